"""Time every call in `calls`, through the library and the command, on inputs drawn from the seed.

Each runs in a process of its own, so caches are cold and the peak memory is its own. Calls are ranked by their
distance from the arithmetic: their time over that of the elementary operations which the answer needs.
"""

import io
import multiprocessing
import re
import shlex
import signal
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from benchmarks.calls import COMMANDS, NEWTON, NUMERICAL, OTHERS, PROVING, Inputs
from benchmarks.harness import peak_megabytes, seconds

TIME_LIMIT = 30  # seconds for one call
PRECISIONS = (None, 30, 300)
FIXED_COST, IMPORTS = 0.05, 0.5  # seconds to read and compile a formula, and for the command to import its libraries

_PRELOADED = [
    *(f"symjac.{name}" for name in ("api.networks", "api.grams", "api.kernels", "check", "laws", "tables")),
    *("scipy.special", "scipy.linalg", "matplotlib.pyplot"),
]


@dataclass(frozen=True)
class Run:
    call: str
    inputs: Inputs
    seconds: float
    megabytes: float
    outcome: str  # empty, "stopped" or "refused"
    floor: float  # the seconds that the arithmetic needs

    @property
    def distance(self) -> float:
        return self.seconds / self.floor


def _integral_seconds(digits: int | None) -> float:
    """An exponential and a division at two nodes for each bit; twice with digits, which two runs must agree on."""
    from symjac.numerics.float64 import FLOAT
    from symjac.numerics.precision import bits_for, multi

    with (multi(bits_for(digits) + 32) if digits else FLOAT).working() as ar:
        nodes = ar.array(np.linspace(0, 9, 2 * ar.bits))
        return seconds(lambda: (ar.exp(-nodes * nodes) / (1 + nodes)).sum(), 9) * (2 if digits else 1)


def _perform(call: str, inputs: Inputs) -> None:
    if call not in COMMANDS:
        eval(call, inputs.names() | ({"nn": import_module("torch.nn")} if "torch" in call else {}))
        return
    from symjac.cli import main

    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "points.csv")
        np.savetxt(file, inputs.data(), fmt="%.4f", delimiter=",")
        option = f"--digits={inputs.digits}" if inputs.digits else ""
        main(shlex.split(call.format(**vars(inputs) | inputs.sizes(), file=file, option=option)))


def _stop(*_: Any) -> None:
    raise TimeoutError


def _in_child(call: str, inputs: Inputs) -> tuple[float, float, str]:
    from symjac import SymjacError

    signal.signal(signal.SIGALRM, _stop)
    signal.alarm(TIME_LIMIT)
    if "torch" in call:
        import_module("torch.fx")
    start, outcome = time.perf_counter(), ""
    try:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            _perform(call, inputs)
    except (SymjacError, SystemExit) as error:
        outcome = "" if getattr(error, "code", 1) in (0, None) else "refused"
    except TimeoutError:
        pass
    elapsed = time.perf_counter() - start
    return elapsed, peak_megabytes(), "stopped" if elapsed >= TIME_LIMIT - 0.1 else outcome


def _runs(rng: np.random.Generator, match: str, precisions: Sequence[int | None]) -> Iterator[Run]:
    for digits in precisions:
        unit = _integral_seconds(digits)
        verbs = {call: count for call, count in COMMANDS.items() if not digits or "{option}" in call}
        for size in (1, 10):
            for call, integrals in (NUMERICAL | (PROVING if digits else OTHERS) | verbs).items():
                inputs = Inputs.drawn(rng, digits, size)
                if match not in call:
                    continue
                # A library call starts with its imports made. A command makes its own.
                context = multiprocessing.get_context("spawn" if call in COMMANDS else "forkserver")
                context.set_forkserver_preload(_PRELOADED)
                with context.Pool(1) as pool:
                    measured = pool.apply(_in_child, (call, inputs))
                count = eval(integrals, {**inputs.sizes(), "digits": digits, "NEWTON": NEWTON})
                yield Run(call, inputs, *measured, count * unit + FIXED_COST + IMPORTS * (call in COMMANDS))


def _label(run: Run) -> str:
    call = run.call.replace(", digits=digits", "").replace("digits=digits", "")
    words = [word for word in call.split() if "{" not in word or word.startswith("--plot")]
    shown = f"symjac {' '.join(words).replace('={file}.png', '')}" if run.call in COMMANDS else call
    data = f" on {run.inputs.kind} data" if re.search(r"\b(X|E|g\()|^gram", call) else ""
    if not re.search(r"\b(activation|saturating|phi|net|law|deep|tree|g)\b", call):
        return f"`{shown}`{data} | "
    return f"`{shown}`{data} | `{run.inputs.saturating if 'saturating' in call else run.inputs.activation}`"


def report(rng: np.random.Generator, match: str = "", precisions: Sequence[int | None] = PRECISIONS) -> None:
    runs = sorted(_runs(rng, match, precisions), key=lambda run: -run.distance)
    print("| Precision | Runs | Median seconds | Median distance | Over 10 s | Stopped | Refused | Peak MB |")
    print("|---" * 8 + "|")
    for digits in PRECISIONS:
        if own := [run for run in runs if run.inputs.digits == digits]:
            middles = f"{median(r.seconds for r in own):.2g} | {median(r.distance for r in own):.1f}"
            outcomes = [run.outcome for run in own]
            counts = sum(run.seconds > 10 for run in own), outcomes.count("stopped"), outcomes.count("refused")
            cells = f"{len(own)} | {middles} | {' | '.join(map(str, counts))} | {max(r.megabytes for r in own):.0f}"
            print(f"| {f'{digits} digits' if digits else 'float64'} | {cells} |")
    print("\n| Distance | Call | Activation | Digits | Size | Seconds | Peak MB | |\n" + "|---" * 8 + "|")
    for run in runs:
        cells = f"{_label(run)} | {run.inputs.digits or 'float64'} | ×{run.inputs.size} | {run.seconds:.3g}"
        print(f"| {run.distance:.0f} | {cells} | {run.megabytes:.0f} | {run.outcome} |")
