"""Moments and free cumulants of a product, by Lagrange inversion.

With G(m) = log(S(0)/S(m)), which adds over the factors,

    m_k = (m_1^k/k) [m^(k-1)] exp(k G + k log(1 + m)),      κ_k = (m_1^k/k) [m^(k-1)] exp(k G).

The same code runs on series of balls, of fractions and of polynomials in symbols.
"""

import itertools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import flint
import sympy as sp

from symjac.errors import LostPrecision
from symjac.free.nodes.factors import Diagonal, Explicit, Factor, Product
from symjac.free.transform.measure import Measure
from symjac.numerics.arithmetic import SMALLEST_FLOAT, Arithmetic, Values
from symjac.numerics.multi import series_length
from symjac.numerics.precision import multi, require_accuracy

SeriesType = Callable[..., Any]  # called with coefficients and prec=


@dataclass(frozen=True)
class Share:
    """All that a factor adds to G, in numbers of some ring: see `Explicit` for the first three."""

    count: Any
    drift: Any
    jumps: Any
    powers: tuple[tuple[Any, Any], ...]  # (1/a, e)
    ratios: tuple[Any, ...] = ()  # a law's moments over the powers of its mean
    shrink: Any = 1  # the law's S-transform is taken at shrink × m

    def numbers(self) -> list[Any]:
        return [self.count, self.drift, self.jumps, *sum(self.powers, ()), *self.ratios, self.shrink]

    def converted(self, number: Callable[[Any], Any]) -> "Share":
        powers = tuple((number(rate), number(exponent)) for rate, exponent in self.powers)
        scalars = map(number, (self.count, self.drift, self.jumps))
        return Share(*scalars, powers, tuple(map(number, self.ratios)), number(self.shrink))  # type: ignore[call-arg]

    def log_gain(self, series: SeriesType, terms: int) -> Any:
        total = series([0, self.drift], prec=terms)
        if self.jumps != 0:
            total += series([0, *(-self.jumps * (-1) ** j for j in range(1, terms))], prec=terms)
        for rate, exponent in self.powers:
            total += series([1, rate], prec=terms).log() * exponent
        if self.ratios:
            inverse = series([0, *self.ratios], prec=terms + 1).reversion()
            quotient = series([inverse[j + 1] * self.shrink**j for j in range(terms)], prec=terms)
            total += (quotient * series([1, self.shrink], prec=terms)).log() * -1
        return total * self.count


def mean_and_share(factor: Factor, count: sp.Expr, law_moments: Callable[[Measure], list[Any]]) -> tuple[Any, Share]:
    """The mean of one copy of a factor, and the share of ``count`` copies."""
    factor = factor if isinstance(factor, Explicit) else factor.explicit() or factor
    if isinstance(factor, Explicit):
        powers = tuple((1 / root, exponent) for root, exponent in factor.powers)
        return factor.mean, Share(count, factor.drift, factor.jumps, powers, shrink=sp.S.One)
    mean, *higher = law_moments(factor.law)
    ratios = () if mean == 0 else (sp.S.One, *(value / mean**k for k, value in enumerate(higher, 2)))
    return mean, Share(count, sp.S.Zero, sp.S.Zero, (), ratios, 1 / factor.width)


def log_gain(shares: Iterable[Share], series: SeriesType, terms: int) -> Any:
    """G, to this many terms."""
    return sum((share.log_gain(series, terms) for share in shares), series([0], prec=terms))


def lagrange(gain: Any, series: SeriesType, order: int, *, cumulant: bool = False) -> Any:
    """m_order, or κ_order, over the mean's power."""
    exponent = series([gain[j] for j in range(order)], prec=order)
    if not cumulant:
        exponent += series([1, 1], prec=order).log()
    return (exponent * order).exp()[order - 1] * flint.fmpq(1, order)


def _inverted(parts: list[tuple[Any, Share]], number: Callable[[Any], Any], orders: range) -> list[Values]:
    shares = [share.converted(number) for _, share in parts]
    mean = math.prod(number(scale) ** share.count for (scale, _), share in zip(parts, shares, strict=True))
    gain = log_gain(shares, flint.arb_series, orders[-1])
    return [mean**k * lagrange(gain, flint.arb_series, k) for k in orders]


def moments(ar: Arithmetic, product: Product, order: int, *, first: int = 1) -> list[Values]:
    """m_first, ..., m_order. Only the factors' own moments are taken in ``ar``; the series need more."""
    factors, orders = product.factors(ar), range(first, order + 1)
    if ar.is_float and not any(isinstance(factor, Diagonal) and factor.law.curves for factor, _ in factors):
        raise LostPrecision("with no integrals to take, more bits cost nothing")
    parts = [mean_and_share(*pair, lambda law: law.moments(ar, order)) for pair in factors]
    # The series alternate and grow geometrically, so they cancel by a few bits for each term.
    longer = ar if ar.is_rigorous else multi(ar.bits + 32 + 8 * order)
    with longer.working(), series_length(order + 1):
        values = ar.settle(
            longer.array(_inverted(parts, lambda value: longer.settle(longer.number(ar.number(value))), orders))
        )
        if ar.is_float:  # shake the rounded inputs by far more than their errors, to see what gets through
            shakes = (1 + 2.0**-47 * math.cos(k * k) for k in itertools.count())
            shaken = _inverted(
                parts,
                lambda v: longer.number(ar.number(v)) * (1 if isinstance(v, sp.Rational) else next(shakes)),
                orders,
            )
            require_accuracy(ar, abs(longer.floats(shaken / values - 1)), 1, "the series for the moments cancel")
            if not all(SMALLEST_FLOAT < value < 1e308 for value in values):
                raise LostPrecision("a moment is outside the range of float64")
            return list(ar.array(values))
        return list(values)
