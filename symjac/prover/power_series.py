"""The classical series Σ c(i) zⁱ over i ≥ 0, and those whose terms are a polynomial p(i) times theirs.

If the series is V(z), then Σ p(i) c(i) zⁱ = p(z d/dz) V(z) inside its radius of convergence.
"""

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from math import factorial
from typing import NamedTuple

from flint import arb, fmpq

from symjac.prover.algebra import by_powers, elementary, expanded
from symjac.prover.calculus import derivative
from symjac.prover.enclosures import Box
from symjac.prover.terms import HALF, ONE, PI, ZERO, Term, cases, function, number, substituted, symbol, total
from symjac.prover.work import TooLarge, Work
from symjac.symbolic.intervals import INFINITY, Interval

_Z = symbol("#z")
_HIGHEST_DEGREE = 8  # of p, and of the 1/(i + 1)^s that are summed at z = 1
_WHOLE_NUMBERS = Interval(arb(-0.25), INFINITY)  # they are all inside it


class _Series(NamedTuple):
    coefficient: Term
    below: Term  # V(z) for z < 0
    above: Term
    margins: tuple[Term, ...] = ()  # it converges where these are positive
    reaches_minus_one: bool = False  # by Abel's theorem, if p is a constant


def binomial(top: Term, bottom: Term) -> Term:
    """For a top above -1."""
    return function("gamma", top + 1) * function("rgamma", bottom + 1) * function("rgamma", top - bottom + 1)


def _classical(i: Term, last: Term | None) -> Iterator[_Series]:
    z, disc, (r, s) = _Z, (1 + _Z, 1 - _Z), ((-_Z) ** HALF, _Z**HALF)
    if last is not None:
        yield _Series(binomial(last, i), value := function("exp", last * function("log", 1 + z)), value, (1 + z,))
        return
    yield _Series(ONE, value := (1 - z) ** -1, value, disc)
    yield _Series(function("gamma", i + 1) ** -1, value := function("exp", z), value)
    yield _Series(function("gamma", 2 * i + 1) ** -1, function("cos", r), function("cosh", s))
    yield _Series(function("gamma", 2 * i + 2) ** -1, function("sin", r) / r, function("sinh", s) / s)
    yield _Series((i + 1) ** -1, value := -function("log", 1 - z) / z, value, disc, True)
    yield _Series((2 * i + 1) ** -1, function("atan", r) / r, function("atanh", s) / s, disc, True)


def _at_one(i: Term, last: Term | None) -> Iterator[tuple[Term, Term]]:
    """More coefficients, each with its sum at z = 1 alone: Vandermonde's, and Euler's ζ(2), ζ(4), ..."""
    if last is not None:
        yield binomial(last, i) ** 2, binomial(2 * last, last)
    for s in range(2, _HIGHEST_DEGREE + 1, 2) if last is None else ():
        yield (i + 1) ** -s, (2 * PI) ** s * (abs(Fraction(str(fmpq.bernoulli(s)))) / (2 * factorial(s)))


def _polynomial(term: Term, i: Term, work: Work) -> dict[Fraction, Term] | None:
    """Its coefficients, if algebra makes a term a polynomial in i."""
    with suppress(TooLarge):
        box = Box({**Box.everywhere(term).ranges, i: _WHOLE_NUMBERS})
        found = by_powers(expanded(elementary(term, box, work), work), i, work)
        if all(k in range(_HIGHEST_DEGREE + 1) and i not in c.symbols for k, c in found.items()):
            return found
    return None


def power_series(
    coefficient: Term, i: Term, z: Term, first: int, last: Term | None, work: Work
) -> tuple[Term, list[Term]] | None:
    """Σ coefficient zⁱ from ``first`` to ``last`` or to ∞, with terms that must not be negative; or None.

    The sum must not be empty.
    """

    def head(summand: Term) -> Term:
        return total((substituted(summand, {i: number(j)}) * z**j, 1) for j in range(first))

    for known, value in _at_one(i, last) if z is ONE else ():
        if (p := _polynomial(coefficient / known, i, work)) and set(p) == {0}:
            return p[Fraction(0)] * (value - head(known)), []
    for series in _classical(i, last):
        if (p := _polynomial(coefficient / series.coefficient, i, work)) is None:
            continue
        values = [[series.below, series.above]]
        while len(values) <= max(p, default=0):
            values.append([_Z * derivative(value, _Z) for value in values[-1]])
        below, above = (total((c * values[int(k)][side], 1) for k, c in p.items()) for side in (0, 1))
        summand = total((c * i**k, 1) for k, c in p.items()) * series.coefficient
        margins = [cases(margin, -ONE, -ONE, ONE) for margin in series.margins]
        if series.reaches_minus_one and set(p) == {0}:
            margins[0] = series.margins[0]
        value = cases(_Z, below, substituted(summand, {i: ZERO}), above) - head(summand)
        return substituted(value, {_Z: z}), [substituted(margin, {_Z: z}) for margin in margins]
    return None
