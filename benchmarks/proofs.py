"""Rigorous enclosures, the check of Pastur's proof and a reader's own claims, against their time limits."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import symjac as sj
from benchmarks.harness import Comparison, seconds

DIMENSION = 10


def _timed(task: str, check: Callable[[], Any], limit: float) -> Comparison:
    def confirm() -> None:
        if not check().ok:
            raise RuntimeError(f"Not confirmed: {task}.")

    return Comparison(task, seconds(confirm), "time limit", limit, 1)


def comparisons(rng: np.random.Generator) -> Iterator[Comparison]:
    def enclose(size: int) -> Any:
        g = sj.gram(rng.standard_normal((size, DIMENSION)), "softplus", depth=5, normalize=True)
        return sj.check.least_eigenvalue(g, digits=30)

    def drawn() -> float:
        return round(rng.uniform(1.3, 1.9), 3)

    def identity() -> Any:
        return sj.check.identity(f"tanh({(a := drawn())}*x)", f"2*sigmoid(2*{a}*x) - 1")

    def psd() -> Any:
        factor = rng.integers(-9, 10, (100, 50))
        return sj.check.psd(factor @ factor.T)

    for size, limit in ((50, 10), (200, 120)):
        task = f"30-digit enclosure of the least eigenvalue: softplus, depth 5, {size} points"
        yield _timed(task, partial(enclose, size), limit)
    yield _timed("check.jacobian: tanh, depth 4", lambda: sj.check.jacobian(sj.Network("tanh", 4, drawn(), 0.05)), 30)
    yield _timed("check.identity: tanh as a sigmoid", identity, 1)
    yield _timed("check.inequality: a bound on mish", lambda: sj.check.inequality(f"{drawn()}*mish(x) > -0.6"), 1)
    yield _timed("check.induction: for all n", lambda: sj.check.induction(0, f"sqrt({drawn()} + x)", "0 <= x < 2"), 1)
    yield _timed("check.psd: 100 × 100 integers of rank 50", psd, 1)
