"""Deriving closed forms, exact moments and polynomials. Every figure starts from empty caches."""

import importlib.util
import sys
from collections.abc import Callable, Iterator

import numpy as np
import sympy as sp

import symjac as sj
from benchmarks.harness import Comparison, seconds
from symjac.symbols import L, m, weight_var, z

SINGLES = [
    "relu", "leaky_relu(x, a)", "hard_tanh", "erf", "sin", "elu", "gelu", "relu6", "hard_swish", "selu",
    "celu", "x*exp(-x**2)", "Max(x - 1/2, 0)", "Max(x, 0)**2", "x + sin(x)**2",
]  # fmt: skip
PAIRS = ["relu", "leaky_relu(x, a)", "abs(x)", "erf", "gelu", "sin", "exp(x)", "exp(-x**2)", "x**3 - x"]


def _cold(call: Callable[[], object]) -> float:
    """The time of a call once everything is imported, with symjac's and SymPy's caches emptied."""
    call()
    for name, module in list(sys.modules.items()):
        for value in vars(module).values() if name.startswith("symjac.") else ():
            if hasattr(value, "cache_clear"):
                value.cache_clear()
    sp.core.cache.clear_cache()
    return seconds(call)


def _singles(name: str) -> object:
    f = sj.activation(name).derive()
    return f.mean, f.second_moment, f.slope_moment(1), f.slope_moment(2)


def _pairs(name: str) -> object:
    f = sj.activation(name).derive()
    return f.dual, f.slope_dual


def _rmtool(depth: int, order: int | None) -> float | None:
    """The same ReLU network as free products in rmtool, and perhaps its moments."""
    if importlib.util.find_spec("rmtool") is None:
        return None
    import rmtool

    def call() -> object:
        gate, law = rmtool.atomLmz([0, 2], [sp.S.Half, sp.S.Half]), rmtool.atomLmz([1], [1])
        for _ in range(depth):
            law = rmtool.AtimesB(rmtool.AtimesWish(law, 1), gate)
        return law if order is None else rmtool.Lmz2MomS(law, order)

    return seconds(call)


def comparisons(rng: np.random.Generator) -> Iterator[Comparison]:
    for what, derive, names in (("E φ, E φ², μ_1 and μ_2", _singles, SINGLES), ("both duals", _pairs, PAIRS)):
        time, name = max((_cold(lambda: derive(name)), name) for name in names)  # noqa: B023
        yield Comparison(f"{what}: the slowest of {len(names)} activations ({name})", time, "1 s", 1, 1)

    time = _cold(lambda: sj.Network("relu", 16, 2).derive().moments(10))
    yield Comparison("10 exact moments, ReLU at depth 16", time, "rmtool", _rmtool(16, 10), 500)
    time = _cold(lambda: sp.Poly(sj.Network("relu", 20, 2).derive().polynomial(), m, z))
    yield Comparison("the expanded polynomial, ReLU at depth 20", time, "rmtool", _rmtool(20, None), 100)

    depth = int(rng.integers(10, 30))
    for name in ("relu", "leaky_relu"):
        time = _cold(lambda: sj.Network(name, depth, 2).derive().moments(100))  # noqa: B023
        yield Comparison(f"100 exact moments, {name} at depth {depth}", time, "1 s", 1, 1)
    time = _cold(lambda: sj.Network("hard_tanh", depth, 2, 0.1, input_var="fixed_point").derive().moments(100))
    yield Comparison(f"100 exact moments, hard_tanh at depth {depth}", time, "1 s", 1, 1)
    time = _cold(lambda: sj.Network("generic", L, weight_var).derive().moments(8))
    yield Comparison("8 moments in L and the μ_k", time, "5 s", 5, 1)
