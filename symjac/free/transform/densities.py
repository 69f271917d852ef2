"""A law given by a formula p(λ) for its density.

Each analytic piece (a, b) is stretched over the whole line, by λ = a + (b - a)/(1 + e^-x), or by λ = a + e^x if b
is infinite. A singularity at an end then becomes a tail that falls exponentially, and the same mesh serves as under
a Gaussian.
"""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import sympy as sp

from symjac.errors import InputError, PrecisionError
from symjac.formulas.derivatives import derivative
from symjac.formulas.landmarks import Landmark, landmarks
from symjac.formulas.pieces import Piece, one_sided
from symjac.formulas.splitting import negative_point, smooth_pieces
from symjac.formulas.zeros import candidate_zeros
from symjac.free.transform.measure import Measure
from symjac.gaussian.single.curves import Curve, Weight
from symjac.gaussian.single.quadrature import Quadrature, power_batches
from symjac.inputs.guards import substitute
from symjac.numerics.arithmetic import Arithmetic, Numeric, Real, Reals
from symjac.numerics.caching import cached_property
from symjac.numerics.evaluation import evaluator
from symjac.symbolic.computed import Recipe
from symjac.symbolic.constants import compare, is_real, ordered, sign
from symjac.symbolic.vanishing import is_undefined
from symjac.symbols import x


@dataclass(frozen=True)
class LogisticDensity(Weight):
    """The density of x, p(λ(x)) λ'(x), for one piece of p. It has no scale."""

    piece: Piece

    @cached_property
    def eigenvalue(self) -> sp.Expr:
        """λ(x)."""
        lower, upper = self.piece.lower, self.piece.upper
        return lower + (sp.exp(x) if upper == sp.oo else (upper - lower) / (1 + sp.exp(-x)))

    @cached_property
    def _factors(self) -> tuple[sp.Expr, sp.Expr]:
        """The density as a constant times a function of x."""
        lower, upper = self.piece.lower, self.piece.upper
        speed = sp.exp(x) if upper == sp.oo else (upper - lower) * sp.sech(x / 2) ** 2 / 4
        constant, varying = self.piece.value.as_independent(x, as_Add=False)
        changes = {x: self.eigenvalue}
        for term in varying.atoms(sp.Add) if upper != sp.oo else ():  # 1 - λ would cancel far out
            if not (slope := derivative(term)).has(x) and term.xreplace({x: upper}) == 0:
                changes[term] = slope * (lower - upper) / (1 + sp.exp(x))
        return constant, varying.xreplace(changes) * speed

    @cached_property
    def landmarks(self) -> tuple[Landmark, ...]:  # type: ignore[override]
        """Those of p, in terms of x. One at or beyond an end is felt as far inside as it is wide, or far off."""
        lower, upper = self.piece.lower, self.piece.upper
        found = {(0.0, 1.0)}
        for centre, width in landmarks(self.piece.value, lower, upper):
            if not math.isfinite(centre + width):
                raise PrecisionError("The density changes on a scale that is outside the range of float64.")
            distances = (float(sp.Rational(centre) - lower), float(upper - sp.Rational(centre)))
            below, above = (min(max(abs(distance), width), float(upper - lower)) for distance in distances)
            place = math.log(below) - (0 if upper == sp.oo else math.log(above))
            found.add((place, min(1.0, width / below + width / above) if min(distances) > 0 else 1.0))
        return tuple(found)

    def density(self, ar: Arithmetic, points: Numeric, q: Numeric, order: int = 0) -> Numeric:
        # Far out the formula is evaluated again with many more bits, which a normalising integral must be spared.
        constant, varying = self._factors
        factor = ar.number(constant)
        values = evaluator(derivative(varying, order), x)(ar, points, floor=ar.negligible / abs(factor)) * factor
        return np.broadcast_to(ar.settle(values), np.broadcast_shapes(np.shape(points), np.shape(q)))

    def written(self, ar: Arithmetic, q: Real) -> tuple[Real, sp.Expr]:
        return ar.number(self._factors[0]), self._factors[1]

    def slope(self, ar: Arithmetic, points: Numeric, q: Numeric) -> Numeric:
        return self.density(ar, points, q, 1)

    def curve(self, value: sp.Expr) -> Curve:
        return Curve((Piece(-sp.oo, sp.oo, value),), self)


@dataclass(frozen=True)
class Density(Measure):
    """``expression``, in x, on [lower, upper]. It may have kinks and jumps, and be infinite at those or the ends."""

    expression: sp.Expr
    lower: sp.Expr
    upper: sp.Expr

    @cached_property
    def pieces(self) -> tuple[Piece, ...]:
        return tuple(piece for piece in smooth_pieces(self.expression, self.lower, self.upper) if piece.value != 0)

    @cached_property
    def _weights(self) -> tuple[LogisticDensity, ...]:
        return tuple(map(LogisticDensity, self.pieces))

    @cached_property
    def curves(self) -> tuple[Curve, ...]:  # type: ignore[override]
        return tuple(weight.curve(sp.sqrt(weight.eigenvalue)) for weight in self._weights)

    @cached_property
    def breaks(self) -> tuple[sp.Expr, ...]:  # type: ignore[override]
        """The ends of the pieces, and their zeros unless those never end."""
        points = [end for piece in self.pieces for end in (piece.lower, piece.upper)]
        for piece in self.pieces:
            with suppress(InputError, PrecisionError):
                zeros = candidate_zeros(piece.value, piece.lower, piece.upper, touching=True)
                points += [zero for zero in zeros if compare(piece.lower, zero) < 0 < compare(piece.upper, zero)]
        return tuple(dict.fromkeys(point for point in points if point not in (0, sp.oo)))

    @property
    def numbers(self) -> list[sp.Expr]:
        return [self.expression]

    @property
    def sizes(self) -> list[sp.Expr]:
        """The density where it is cut off."""
        ends = ((piece.value, end) for piece in self.pieces for end in (piece.lower, piece.upper) if end != sp.oo)
        values = (substitute(value, {x: end}) for value, end in ends)
        return [value for value in values if not is_undefined(value) and is_real(value)]

    def density_limit(self, value: sp.Expr, side: int, power: sp.Expr) -> sp.Expr:
        for piece in self.pieces:
            if compare(piece.lower, value) < (side > 0) and compare(value, piece.upper) < (side < 0):
                constant, varying = piece.value.as_independent(x, as_Add=False)
                limit = one_sided(varying * x ** (1 - power), value, side)
                return sp.oo if limit.is_infinite else constant * limit
        return sp.S.Zero

    def affine(self, factor: sp.Expr, shift: sp.Expr) -> "Density":
        ends = (end * sign(factor) if end == sp.oo else factor * end + shift for end in (self.lower, self.upper))
        expression = substitute(self.expression, {x: (x - shift) / factor}) / (sign(factor) * factor)
        return Density(expression, *ordered(ends))

    def reciprocal(self) -> "Density":
        return Density(substitute(self.expression, {x: 1 / x}) / x**2, 1 / self.upper, 1 / self.pieces[0].lower)

    def integrals(self, ar: Arithmetic, powers: range, centre: sp.Expr = sp.S.Zero) -> Reals:
        """∫ (λ - centre)^k p(λ) dλ for each power k."""
        curves = (weight.curve(weight.eigenvalue - centre) for weight in self._weights)
        totals = np.sum([Quadrature.built(ar, curve, ar.array([1]), powers).integrals[0, :, 0] for curve in curves], 0)
        ar.require_range(totals[-1], "an integral of the density")
        return totals

    def continuous_mean(self, ar: Arithmetic, function: sp.Expr) -> tuple[Real, Real]:
        parts = (part for p in self.pieces for part in smooth_pieces(p.value * function, p.lower, p.upper))
        curves = (LogisticDensity(part).curve(sp.S.One) for part in parts if part.value != 0)
        mean, size = sum(
            (Quadrature.built(ar, curve, ar.array([1]), range(1)).integrals.ravel() for curve in curves), ar.zeros(2)
        )
        return mean, size

    def moments(self, ar: Arithmetic, order: int) -> list[Real]:
        return [moment for powers in power_batches(order) for moment in self.integrals(ar, powers)]

    def _centred_moments(self, ar: Arithmetic) -> tuple[Real, Real]:
        first, second = self.integrals(ar, range(1, 3), sp.Rational(float(self.moments(ar, 1)[0])))
        return first, second

    def require_nonnegative(self) -> None:
        if not self.pieces:
            raise InputError("The density is zero everywhere.")
        for piece in self.pieces:
            if (point := negative_point(piece)) is not None:
                raise InputError(f"The density is negative at x = {float(point):.6g}.")


@dataclass(frozen=True)
class TotalMass(Recipe):
    """∫ p(λ) dλ."""

    density: Density

    def value(self, ar: Arithmetic) -> Real:
        return _total_mass(ar, self.density)


@lru_cache(maxsize=64)
def _total_mass(ar: Arithmetic, density: Density) -> Real:
    with ar.working():
        return density.integrals(ar, range(1))[0]
