"""The variable X in which a law is read. The solver works in log λ alone, for λ ≥ 0.

    X = factor · g + shift,      g = λ^power   or   g = power · log λ.

So a shifted, reflected or inverted law costs no more than the law itself, and one that reaches below 0 is a shift of
one that does not.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
import sympy as sp

from symjac.errors import LostPrecision
from symjac.inputs import guards
from symjac.inputs.exact import Numbers
from symjac.numerics.arithmetic import Arithmetic, Indices, Numeric, Reals
from symjac.numerics.caching import cached_property
from symjac.numerics.precision import SHORTEST_MULTI, fits_float, multi
from symjac.symbolic.constants import compare, sign

_CANCELLING = 2.0**-16  # a difference that is this small beside its terms is taken exactly


@dataclass(frozen=True)
class LawScale:
    """The power is 1 for eigenvalues, 1/2 for singular values and -1 for an inverse. In a logarithm it is positive."""

    power: Fraction = Fraction(1)
    logarithmic: bool = False
    factor: sp.Expr = sp.S.One
    shift: sp.Expr = sp.S.Zero

    @property
    def bare(self) -> "LawScale":
        """The scale of g."""
        return LawScale(self.power, self.logarithmic)

    @cached_property
    def falls(self) -> bool:
        """Whether X falls as λ rises."""
        return sign(self.factor) * self.power < 0

    def logarithm(self) -> "LawScale":
        """The scale of ln X, for a positive multiple X of a power of λ."""
        return LawScale(
            abs(self.power), True, sp.Integer(1 if self.power > 0 else -1), guards.call(sp.log, self.factor)
        )

    def reduced(self, points: Numbers) -> Numbers:
        """g at these values of X."""
        return points if self == self.bare else Reduced(points, self)

    def to_log(self, ar: Arithmetic, g: Reals) -> Reals:
        """log λ, where 0 < λ < ∞."""
        return (g if self.logarithmic else ar.log(g)) * self.power.denominator / self.power.numerator

    def sides(self, ar: Arithmetic, g: Reals) -> Indices:
        """Where each g lies: at λ = ∞ or past it (1), at 0 < λ < ∞ (0), at λ = 0 (-1), or past that (-2)."""
        infinite = ~ar.isfinite(g)
        if self.logarithmic:
            return np.where(infinite, np.where(g > 0, 1, -1), 0)
        if self.power > 0:
            return np.where(g > 0, infinite * 1, np.where(g == 0, -1, -2))
        return np.where(g > 0, infinite * -1, 1)

    def from_log(self, ar: Arithmetic, logs: Reals) -> Reals:
        """X at these values of log λ."""
        logs = logs * self.power.numerator / self.power.denominator
        g = logs if self.logarithmic else ar.exp(logs)
        return g if self == self.bare else g * ar.number(self.factor) + ar.number(self.shift)

    def speed(self, ar: Arithmetic, g: Numeric) -> Numeric:
        """|dX/d log λ|."""
        return abs(ar.number(self.factor * self.power)) * (1 if self.logarithmic else g)

    def exact(self, eigenvalue: sp.Expr) -> sp.Expr:
        """X at an exact λ ≥ 0."""
        if eigenvalue == 0 and (self.logarithmic or self.power < 0):
            return sp.oo if self.falls else -sp.oo
        power = sp.Rational(self.power)
        g = power * guards.call(sp.log, eigenvalue) if self.logarithmic else guards.power(eigenvalue, power)
        return self.factor * g + self.shift

    def from_exact(self, ar: Arithmetic, eigenvalues: Sequence[sp.Expr]) -> Reals:
        """The same rounded, with full relative accuracy. In float64 it is the nearest: `cdf` takes it for the atom."""
        if ar.is_float and not (self == LawScale() and all(at.is_Rational for at in eigenvalues)):
            with multi(SHORTEST_MULTI).working() as longer:
                places = self.from_exact(longer, eigenvalues)
                rounded, is_exact = longer.floats(places), np.asarray(places == 0, bool) | ~longer.isfinite(places)
            ar.require_range(rounded[~is_exact], "an atom", margin=1)
            return rounded
        values = ar.array(eigenvalues)
        if self == LawScale():
            return values
        logs = np.where(values == 0, ar.number(-math.inf), ar.log(values))
        for row in np.flatnonzero(abs(logs) < 0.5).tolist():  # rounding λ would spoil a small logarithm
            logs[row] = ar.function("log1p")(ar.number(eigenvalues[row] - 1))
        places = ar.settle(self.from_log(ar, logs))
        for row in np.flatnonzero(abs(places) < abs(ar.number(self.shift)) / 2).tolist():
            places[row] = ar.number(self.exact(eigenvalues[row]))
        return places

    def reaches(self, point: sp.Expr, eigenvalue: sp.Expr) -> bool:
        """Whether an exact value of X is at or above that of an exact λ."""
        return compare(point, self.exact(eigenvalue)) >= 0


class Reduced(Numbers):
    """(x - shift)/factor for a user's points x, or for their reciprocals. That of 0 is then any complex number."""

    def __init__(self, points: Numbers, scale: LawScale, *, reciprocal: bool = False) -> None:
        self.points, self.scale, self.reciprocal, self.shape = points, scale, reciprocal, points.shape

    def _reduced(self, point: sp.Expr) -> sp.Expr:
        if point in (sp.oo, -sp.oo):
            return point * sign(self.scale.factor)
        point = (sp.I if point == 0 else 1 / point) if self.reciprocal else point
        return (point - self.scale.shift) / self.scale.factor

    @cached_property
    def exact(self) -> Any:  # type: ignore[override]
        return np.asarray(np.frompyfunc(self._reduced, 1, 1)(self.points.exact), dtype=object)

    def to(self, ar: Arithmetic, where: Any = ...) -> Numeric:
        given, shift = np.asarray(self.points.to(ar, where)), ar.number(self.scale.shift)
        points = np.where(given == 0, ar.complex(0.0, 1.0), 1 / given) if self.reciprocal else given
        values = np.array(ar.settle((points - shift) / ar.number(self.scale.factor)))
        if ar.is_float and not np.all(fits_float(values) | (points == shift) | np.isinf(given)):
            raise LostPrecision("a point is outside the range of float64 in the law's own unit")
        # In float64 the rounding of the shift is no more than the input's own, which a call may ignore.
        if not ar.is_float and np.any(close := abs(points - shift) < _CANCELLING * abs(shift)):
            values[close] = ar.array(np.asarray(self.exact[where], dtype=object)[close])
        return values
