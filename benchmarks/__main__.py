"""Run the benchmarks: `python -m benchmarks [--seed N] [TOPIC ...]`. The output is Markdown."""

import argparse
import compileall
import importlib
import os
import platform
import secrets
from pathlib import Path

import numpy as np

import symjac
from benchmarks import survey
from benchmarks.harness import Comparison

_SUPPORT = {"__init__", "__main__", "calls", "harness", "survey"}
GOALS = tuple(sorted({path.stem for path in Path(__file__).parent.glob("*.py")} - _SUPPORT))


def _row(comparison: Comparison) -> str:
    ratio, cells = comparison.ratio, [comparison.task, f"{comparison.seconds:.3g}", comparison.baseline_name]
    if ratio is None:
        cells += ["not installed", "", f"{comparison.goal:.3g}", "not run"]
    else:
        verdict = "met" if ratio >= comparison.goal else "**missed**"
        cells += [
            f"{comparison.baseline:.3g}",
            f"{ratio:,.1f}" if ratio > 10 else f"{ratio:.2f}",
            f"{comparison.goal:.3g}",
            verdict,
        ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    os.environ.setdefault("MPLBACKEND", "Agg")
    # An installed symjac has its bytecode, as the libraries that it is compared with do.
    compileall.compile_dir(Path(symjac.__file__).parent, quiet=1)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topics", nargs="*", metavar="TOPIC", help=f"any of {', '.join(GOALS)} and survey")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    parser.add_argument("--match", default="", metavar="TEXT", help="survey only the calls that contain this")
    parser.add_argument("--digits", type=int, action="append", help="survey only this precision; 0 is float64")
    options = parser.parse_args()
    if unknown := set(options.topics) - {*GOALS, "survey"}:
        parser.error(f"unknown topic {', '.join(sorted(unknown))}")
    print(f"Seed {options.seed}; Python {platform.python_version()}; {os.cpu_count()} cores.")
    for topic in options.topics or (*GOALS, "survey"):
        rng = np.random.default_rng(options.seed)
        print(f"\n### {topic}\n")
        if topic == "survey":
            survey.report(rng, options.match, [digits or None for digits in options.digits or survey.PRECISIONS])
            continue
        print("| Task | Seconds | Against | Its seconds | Ratio | Goal | |\n|---|---|---|---|---|---|---|")
        for comparison in importlib.import_module(f"benchmarks.{topic}").comparisons(rng):
            print(_row(comparison), flush=True)


if __name__ == "__main__":
    main()
