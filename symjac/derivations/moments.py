"""Exact moments and free cumulants of a product, as fractions or as polynomials in its symbols."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import flint
import sympy as sp

from symjac.derivations.transforms import law_moment
from symjac.derivations.values import held
from symjac.measures.factors import Factors
from symjac.measures.moments import Shape, lagrange, log_gain, mean_and_shape
from symjac.numbers.errors import InputError
from symjac.numbers.multi import series_length
from symjac.numbers.polynomials import Polynomials, rational
from symjac.numbers.series import Series

MOST_SYMBOLIC_ORDER = 150
MOST_TERMS = 2_500
_FEW_FACTORS = 6  # with more, the factors' shares of G are added up before they are multiplied out


def grouped_product(powers: Iterable[tuple[sp.Expr, sp.Expr]]) -> sp.Expr:
    """Π base^count, with the bases of one count under one power, so that χ = σw² μ_1 shows."""
    groups: dict[sp.Expr, list[sp.Expr]] = {}
    for base, count in powers:
        groups.setdefault(count, []).append(base)
    return sp.Mul(*(held(sp.Mul(*bases), count) ** count for count, bases in groups.items()))


@lru_cache(maxsize=64)
def shapes(factors: Factors, order: int) -> tuple[sp.Expr, tuple[Shape, ...]]:
    """The product's mean, and the shapes of its factors."""
    parts = [mean_and_shape(*pair, lambda law: [law_moment(law, k + 1) for k in range(order)]) for pair in factors]
    return grouped_product((mean, shape.count) for mean, shape in parts), tuple(shape for _, shape in parts)


@lru_cache(maxsize=16)
def _rational_gain(factors: Factors, terms: int) -> Any:
    exact = (shape.converted(lambda number: flint.fmpq(number.p, number.q)) for shape in shapes(factors, terms)[1])
    return log_gain(exact, flint.fmpq_series, terms)


def _check_size(order: int, weights: Iterable[int]) -> None:
    """Count the monomials of the right weight, in unknowns of these weights."""
    counts = [1] + [0] * (order - 1)
    for weight in weights:
        for total in range(weight, order):
            counts[total] += counts[total - weight]
    if order > MOST_SYMBOLIC_ORDER or sum(counts) > MOST_TERMS:
        raise InputError(
            f"The exact formula of order {order} is too long: with symbols or irrational numbers, "
            f"the limits are order {MOST_SYMBOLIC_ORDER} and {MOST_TERMS:,} terms. "
            "For its value, call moment on the law."
        )


def _symbolic_gain(group: tuple[Shape, ...], terms: int) -> tuple[Polynomials, Series]:
    unknowns = {(ratio, j) for shape in group for j, ratio in enumerate(shape.ratios)}
    unknowns |= {(n, 1) for shape in group for n in (shape.drift, shape.jumps, *(rate for rate, _ in shape.powers))}
    _check_size(terms, (weight for number, weight in unknowns if not number.is_Rational))
    ring = Polynomials.holding(number for shape in group for number in shape.numbers())
    return ring, log_gain((shape.converted(ring.element) for shape in group), Series, terms)


def gain_coefficients(group: tuple[Shape, ...], terms: int) -> list[sp.Expr]:
    """G's coefficients, as sums over the factors."""
    gains = [_symbolic_gain((shape,), terms) for shape in group]
    return [sp.Add(*(ring.expression(gain[j]) for ring, gain in gains)) for j in range(terms)]


def _is_rational(group: tuple[Shape, ...]) -> bool:
    return all(number.is_Rational for shape in group for number in shape.numbers())


def exact_moment(factors: Factors, order: int, *, cumulant: bool = False) -> sp.Expr:
    """m_order, or κ_order."""
    mean, group = shapes(factors, min(order, 3))
    if not _is_rational(group):  # refuse before the laws' higher moments are derived
        _check_size(order, range(1, order) if any(not r.is_Rational for s in group for r in s.ratios) else ())
    # Rational moments are cheap, so a run of orders shares one longer series.
    terms = order + -order % 25 if order > 8 and _is_rational(shapes(factors, 8)[1]) else order
    if _is_rational(shapes(factors, terms)[1]):
        with series_length(terms + 1):
            value = lagrange(_rational_gain(factors, terms), flint.fmpq_series, order, cumulant=cumulant)
        return mean**order * rational(value)
    group = shapes(factors, order)[1]
    if len(group) <= _FEW_FACTORS:
        ring, gain = _symbolic_gain(group, order)
    else:
        coefficients = gain_coefficients(group, order)
        _check_size(order, (j for j, number in enumerate(coefficients) if not number.is_Rational))
        ring = Polynomials.holding(coefficients)
        gain = Series(map(ring.element, coefficients), order)
    value = lagrange(gain, Series, order, cumulant=cumulant)
    return mean**order * ring.collected(value, (shape.count for shape in group))
