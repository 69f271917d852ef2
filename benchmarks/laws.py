"""Ordinary work just beside the headline cases: a measured law's median, fractional moments, and a far lower tail."""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import brentq

import symjac as sj
from benchmarks.harness import Comparison, seconds


def comparisons(rng: np.random.Generator) -> Iterator[Comparison]:
    def measured() -> sj.Law:
        return sj.free_product(sj.laws.from_eigenvalues(rng.chisquare(3, 1000)), sj.laws.marchenko_pastur("1/2"))

    def law(activation: str, depth: int, weight_var: float, bias_var: float = 0) -> sj.Law:
        return sj.Network(activation, depth, round(weight_var * rng.uniform(0.95, 1.05), 5), bias_var).spectrum()

    def by_brentq(own: sj.Law) -> float:
        return brentq(lambda x: own.cdf(x) - 0.5, 0.01, 30)

    fresh = [measured() for _ in range(10)]
    ours, baseline = seconds(lambda: fresh.pop().median(), 5), seconds(lambda: by_brentq(fresh.pop()), 5)
    yield Comparison("The median of 1,000 measured eigenvalues ⊠ MP", ours, "brentq on our own cdf", baseline, 1)
    for name in ("tanh", "gelu"):
        ours = seconds(lambda n=name: law(n, 10, 1.5, 0.1).singular_values().mean(digits=30))
        yield Comparison(f"The mean singular value at 30 digits: {name}, depth 10", ours, "2 s", 2, 1)
    ours = seconds(lambda: law("elu", 10, 4).log().mean(), 3)
    yield Comparison("The mean logarithm: ELU, depth 10, weight_var 4", ours, "2 s", 2, 1)
    ours = seconds(lambda: law("relu(x - 1)^2", 2, 1).cdf(1e-20), 3)
    yield Comparison("cdf(1e-20): relu(x - 1)^2, depth 2", ours, "1 s", 1, 1)
