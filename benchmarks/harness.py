"""What every benchmark module shares. Each has `comparisons(rng)`, which yields `Comparison`s."""

import resource
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median


@dataclass(frozen=True)
class Comparison:
    """symjac's time beside a baseline's from the same run. The goal is met if baseline/seconds ≥ goal.

    A time limit is a baseline with goal 1. A peer that is not importable has the baseline None.
    """

    task: str
    seconds: float
    baseline_name: str
    baseline: float | None
    goal: float

    @property
    def ratio(self) -> float | None:
        return None if self.baseline is None else self.baseline / self.seconds


def seconds(call: Callable[[], object], repeats: int = 1) -> float:
    """The median wall time. A call that must be cold draws new parameters each time."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return median(times)


def peak_megabytes() -> float:
    """The most memory that this process has held."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
