"""Proved densities, distribution values and top edges of the reference networks, against their time limit."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import symjac as sj
from benchmarks.harness import Comparison, seconds
from symjac.check.spectra.claims import cdf, pdf, top_edge

REFERENCE = Path(__file__).parents[1] / "tests" / "reference" / "spectra.json"
LIMIT = 10  # seconds for each value


def comparisons(rng: np.random.Generator) -> Iterator[Comparison]:
    for check in (pdf, cdf, top_edge):
        times = []
        for case in json.loads(REFERENCE.read_text()):
            options = dict(case["network"])
            build = sj.Network.critical if options.pop("at_critical", False) else sj.Network
            for point in [()] if check is top_edge else [(point["x"],) for point in case["points"]]:

                def prove(check=check, build=build, options=options, point=point) -> None:
                    if check(build(**options), *point).status != "proved":
                        raise RuntimeError(f"Not proved: {check.__name__} of {options} at {point}.")

                times.append((seconds(prove), options["activation"]))
        slowest, name = max(times)
        task = f"check.{check.__name__} to 30 digits: the slowest of {len(times)} reference values ({name})"
        yield Comparison(task, slowest, "time limit", LIMIT, 1)
