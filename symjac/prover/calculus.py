"""Derivatives of terms, and the conditions under which a term is analytic."""

from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from symjac.prover.terms import HALF, ONE, PI, ZERO, Averaged, Term, cases, function, mean, product, total

_SLOPES: dict[str, Callable[[Term], Term]] = {
    "exp": lambda u: function("exp", u),
    "log": lambda u: u**-1,
    "sin": lambda u: function("cos", u),
    "cos": lambda u: -function("sin", u),
    "sinh": lambda u: function("cosh", u),
    "cosh": lambda u: function("sinh", u),
    "tanh": lambda u: 1 - function("tanh", u) ** 2,
    "asin": lambda u: (1 - u**2) ** -HALF,
    "acos": lambda u: -((1 - u**2) ** -HALF),
    "atan": lambda u: (1 + u**2) ** -1,
    "asinh": lambda u: (1 + u**2) ** -HALF,
    "acosh": lambda u: (u**2 - 1) ** -HALF,
    "atanh": lambda u: (1 - u**2) ** -1,
    "erf": lambda u: 2 * PI**-HALF * function("exp", -(u**2)),
    "erfc": lambda u: -2 * PI**-HALF * function("exp", -(u**2)),
    "erfi": lambda u: 2 * PI**-HALF * function("exp", u**2),
}


class Restriction(NamedTuple):
    """What an operation needs of ``inner``: that it is not negative, that it is not 0, or both."""

    inner: Term
    not_negative: bool
    not_zero: bool
    is_smooth_at_zero: bool = (
        False  # from one side, as a Gaussian mean is in its variance, to each order that has a bound
    )


def is_continuous_at_zero(function: Averaged, n: int) -> bool:
    """Whether F_n(v, μ) tends to its value at v = 0."""
    h = function.derivative(n)
    return h is not None and not any(node.head == "cases" for node in h.nodes)


def own_restrictions(head: str, u: Term) -> list[Restriction]:
    """Where a function of u is defined."""
    if head in ("asin", "acos", "atanh"):
        return [Restriction(1 + side * u, True, head == "atanh") for side in (1, -1)]
    if head == "gamma":
        return [Restriction(cases(u, function("sin", PI * u), ZERO, ONE), False, True)]
    return (
        [Restriction(u, True, True)] if head == "log" else [Restriction(u - 1, True, False)] if head == "acosh" else []
    )


@lru_cache(maxsize=1024)
def restrictions(term: Term) -> tuple[Restriction, ...]:
    """Those of all its parts, innermost first.

    A smooth term is analytic wherever each ``inner`` is not 0 and, if ``not_negative``, is positive.
    """
    found: list[Restriction] = []
    for node in term.nodes:
        if node.head == "*":
            powers = [(base, e) for base, e in node.factors() if e < 0 or e.denominator > 1]
            found += [Restriction(base, e.denominator > 1, e < 0) for base, e in powers]
        elif node.head == "mean":
            found.append(Restriction(node.args[0], True, not is_continuous_at_zero(*node.data), True))
        elif node.args:
            found += own_restrictions(node.head, node.args[0])
    return tuple(dict.fromkeys(each for each in found if each.inner.value is None))


@lru_cache(maxsize=1024)
def derivative(term: Term, variable: Term) -> Term:
    """Of a term that `is_smooth`. It is defined, and is the derivative, wherever the term is analytic."""
    slopes = {variable: ONE}
    for node in term.nodes:
        if node is variable or variable not in node.symbols:
            continue
        if node.head == "+":
            slopes[node] = total((slopes[part], weight) for part, weight in node.summands() if part in slopes)
        elif node.head == "*":
            moving = [(base, exponent) for base, exponent in node.factors() if base in slopes]
            slopes[node] = total((product([*node.factors(), (base, -1), (slopes[base], 1)]), e) for base, e in moving)
        elif node.head == "mean":  # by the heat equation
            h, n = node.data
            rates = zip(node.args, ((2, HALF), (1, Fraction(1))), strict=True)
            slopes[node] = total((mean(h, n + k, *node.args) * slopes[u], c) for u, (k, c) in rates if u in slopes)
        else:
            slopes[node] = _SLOPES[node.head](node.args[0]) * slopes[node.args[0]]
    return slopes.get(term, ZERO)
