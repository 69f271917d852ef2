"""Rigorous enclosures and the check of Pastur's proof, against their time limits."""

from collections.abc import Iterator

import numpy as np

import symjac as sj
from benchmarks.harness import Comparison, seconds

DIMENSION = 10


def _enclosure_seconds(size: int, rng: np.random.Generator) -> float:
    def enclose() -> None:
        g = sj.gram(rng.standard_normal((size, DIMENSION)), "softplus", depth=5, normalize=True)
        if sj.check.least_eigenvalue(g, digits=30).status != "proved":
            raise RuntimeError("The enclosure fell short of 30 digits.")

    return seconds(enclose)


def comparisons(rng: np.random.Generator) -> Iterator[Comparison]:
    for size, limit in ((50, 10.0), (200, 120.0)):
        task = f"30-digit enclosure of the least eigenvalue: softplus, depth 5, {size} points"
        yield Comparison(task, _enclosure_seconds(size, rng), "time limit", limit, 1)

    def check_proof() -> None:
        if not sj.check.jacobian(sj.Network("tanh", 4, round(rng.uniform(1.3, 1.9), 3), 0.05)).ok:
            raise RuntimeError("A claim was not confirmed.")

    yield Comparison("check.jacobian: tanh, depth 4", seconds(check_proof), "time limit", 30.0, 1)
