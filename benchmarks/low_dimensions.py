"""Kernels on low-dimensional and wide-ranged data, beside neural-tangents with its rule of degree 25.

symjac is at its full accuracy, which that rule is far from. The peer takes it for every activation, closed form or not.
Its time is that of 100 rows, scaled up to all.
"""

import tracemalloc
from collections.abc import Iterator

import numpy as np

from benchmarks.harness import Comparison
from benchmarks.kernels import KernelTask, peer_results
from symjac.formulas.named import NAMED

DEPTH, DEGREE, ROWS = 3, 25, 100
FIXED_MEGABYTES = 100


def comparisons(rng: np.random.Generator) -> Iterator[Comparison]:
    cases = [(name, np.linspace(-3, 3, 500)[:, None], "500 points on [-3, 3]") for name in NAMED]
    cases += [("tanh", np.linspace(-30, 30, count)[:, None], f"{count} points on [-30, 30]") for count in (100, 500)]
    cases += [("elu", rng.standard_normal((600, 4)), "600 points in 4-D")]
    tasks = [KernelTask(name, points, DEPTH, DEGREE, ROWS) for name, points, _ in cases]
    for (name, _, where), task, peer in zip(cases, tasks, peer_results(tasks), strict=True):
        yield Comparison(f"kernels, {name}, {where}", task.seconds(rng), *peer, 10)

    tracemalloc.start()
    size, peak = 2 * tasks[-1].kernels().ntk.nbytes / 1e6, tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    allowed = f"3 times the result, and {FIXED_MEGABYTES} MB"
    yield Comparison("kernels, elu, 600 points in 4-D: peak MB", peak, allowed, 3 * size + FIXED_MEGABYTES, 1)
