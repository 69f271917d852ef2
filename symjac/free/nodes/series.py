"""Moments and free cumulants from the S-transform, by Lagrange inversion.

With G(m) = log(S(0)/S(m)), which adds over the factors of a product,

    m_k = (m_1^k/k) [m^(k-1)] exp(k G + k log(1 + m)),      κ_k = (m_1^k/k) [m^(k-1)] exp(k G).

The same code runs on series of balls, of fractions and of polynomials in symbols.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import flint
import sympy as sp

from symjac.numerics.arithmetic import Arithmetic, Real
from symjac.numerics.series import Series

SeriesType = Callable[..., Any]  # called with coefficients and prec=


@dataclass(frozen=True)
class Share:
    """What ``count`` copies of a node add to G, in numbers of some ring.

    G = drift m + jumps m/(1 + m) + Σ e log(1 + rate m) - log(S_law(shrink m)/S_law(0)), for a law with given moments.
    """

    count: Any = sp.S.One
    drift: Any = sp.S.Zero
    jumps: Any = sp.S.Zero
    powers: tuple[tuple[Any, Any], ...] = ()  # (rate, e)
    ratios: tuple[Any, ...] = ()  # the law's moments over the powers of its mean
    shrink: Any = sp.S.One

    @classmethod
    def of_moments(cls, moments: list[Any], width: sp.Expr) -> Self:
        """The share of a matrix with these moments, from the first on."""
        mean, *higher = moments
        ratios = () if mean == 0 else (sp.S.One, *(value / mean**k for k, value in enumerate(higher, 2)))
        return cls(ratios=ratios, shrink=1 / width)

    def numbers(self) -> list[Any]:
        """All that `converted` converts."""
        return [self.count, self.drift, self.jumps, *sum(self.powers, ()), *self.ratios, self.shrink]

    def converted(self, number: Callable[[Any], Any]) -> Self:
        """The same share in another ring."""
        scalars = {name: number(getattr(self, name)) for name in ("count", "drift", "jumps", "shrink")}
        powers = tuple((number(rate), number(exponent)) for rate, exponent in self.powers)
        return replace(self, **scalars, powers=powers, ratios=tuple(map(number, self.ratios)))

    def log_gain(self, series: SeriesType, terms: int) -> Any:
        """The share of G, to this many terms."""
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

    def dispersion(self, ar: Arithmetic) -> Real:
        """G'(0), which is the variance over the squared mean."""
        longer = ar.longer(2 * ar.bits)
        with longer.working():
            slope = self.converted(longer.number).log_gain(Series, 2)[1]
        return ar.array([slope])[0]


def log_gain(shares: Iterable[Share], series: SeriesType, terms: int) -> Any:
    """G, to this many terms."""
    return sum((share.log_gain(series, terms) for share in shares), series([0], prec=terms))


def lagrange(gain: Any, series: SeriesType, order: int, *, cumulant: bool = False) -> Any:
    """m_order, or κ_order, over the mean's power."""
    exponent = series([gain[j] for j in range(order)], prec=order)
    if not cumulant:
        exponent += series([1, 1], prec=order).log()
    return (exponent * order).exp()[order - 1] * flint.fmpq(1, order)
