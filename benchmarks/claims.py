"""Claims of the kind found in papers on deep networks. Each is proved, and a false twin of each refuted, in 10 s."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import sympy as sp

import symjac as sj
from benchmarks.harness import Comparison, seconds
from symjac.check import Claim, inequality, psd
from symjac.symbols import q

TIME_LIMIT = 10
CORRELATIONS = {"r": (-1, 1), "s": (-1, 1)}


def _kernel(r: str) -> str:
    return f"((sqrt(1 - {r}^2) + (pi - acos({r}))*{r})/pi)"


def _rising_bias(least_slope: str) -> Claim:
    _, bias_var = sj.activation("tanh").derive().critical_curve()
    return inequality(sp.Gt(bias_var.diff(q), sp.Rational(least_slope), evaluate=False), {q: ("1/100", 100)})


K = _kernel("r")

# Each claim has a number in it: one value that makes it true, and one that makes it false.
CLAIMS: dict[str, tuple[Callable[[str], Claim], str, str]] = {
    "K(r) ≤ (1 + r)/2": (lambda c: inequality(f"{K} <= (1 + r)/2 - {c}", CORRELATIONS), "0", "1e-60"),
    "K is 1-Lipschitz": (
        lambda c: inequality(f"abs({K} - {_kernel('s')}) <= {c}*abs(r - s)", CORRELATIONS),
        "1",
        "0.99",
    ),
    "[[1, K], [K, 1]] is semidefinite": (lambda c: psd([[c, K], [K, c]], domain=CORRELATIONS), "1", "0.999999"),
    "acos r ≤ π √((1 - r)/2)": (lambda c: inequality(f"acos(r) <= {c}*sqrt((1 - r)/2)", CORRELATIONS), "pi", "3.14159"),
    "(1 + c/L)^L ≤ exp(c)": (lambda c: inequality(f"(1 + c/L)^L <= exp({c}*c)", {"c": (0, sp.oo)}), "1", "0.999"),
    "1 + a (1 - x²) exp(-x²/2) > 0": (
        lambda c: inequality("1 + a*(1 - x^2)*exp(-x^2/2) > 0", {"a": (0, c)}),
        "2",
        "2.25",
    ),
    "gelu is close to gelu_tanh": (lambda c: inequality(f"abs(gelu(x) - gelu_tanh(x)) <= {c}"), "0.0005", "0.00047"),
    "E gelu² ≤ q/2": (lambda c: inequality(f"expect(gelu(sqrt(q)*g)^2, g) <= {c}*q"), "1/2", "0.4999"),
    "E tanh² ≤ q": (lambda c: inequality(f"expect(tanh(sqrt(q)*g)^2, g) <= {c}*q"), "1", "0.9999"),
    "tanh's critical σb² rises with q": (_rising_bias, "0", "1/1000"),
}


def comparisons(rng: np.random.Generator) -> Iterator[Comparison]:
    def confirm(check: Callable[[str], Claim], number: str, status: str) -> None:
        if (claim := check(number)).status != status:
            raise RuntimeError(f"Not {status}: {claim}")

    for name, (check, true, false) in CLAIMS.items():
        for number, status, task in ((true, "proved", f"prove {name}"), (false, "refuted", f"refute a twin of {name}")):
            yield Comparison(task, seconds(partial(confirm, check, number, status)), "time limit", TIME_LIMIT, 1)
