"""A law given by a formula for its density."""

from dataclasses import dataclass

import numpy as np
import sympy as sp

from symjac.errors import InputError
from symjac.formulas.landmarks import sample_points
from symjac.formulas.pieces import Piece
from symjac.formulas.splitting import Splitter
from symjac.free.transform.curve_weights import Written
from symjac.free.transform.curves import Curve
from symjac.free.transform.measure import Measure
from symjac.free.transform.meshes import Mesh
from symjac.numerics.arithmetic import Arithmetic, Values
from symjac.numerics.caching import cached_property
from symjac.numerics.evaluation import evaluator
from symjac.numerics.float64 import FLOAT
from symjac.symbolic.computed import Recipe
from symjac.symbols import x


@dataclass(frozen=True)
class Density(Measure):
    """``expression``, in x, on [lower, upper]. It may have kinks and jumps, and be infinite at those or the ends."""

    expression: sp.Expr
    lower: sp.Expr
    upper: sp.Expr

    @cached_property
    def pieces(self) -> tuple[Piece, ...]:
        splitter = Splitter(self.expression)
        smooth = splitter.split(self.expression, self.lower, self.upper)
        return tuple(part for piece in smooth if piece.value != 0 for part in splitter.analytic(piece))

    @cached_property
    def curves(self) -> tuple[Curve, ...]:
        """Each piece is stretched over the whole line, which turns a singularity at an end into a smooth tail."""
        curves = []
        for piece in self.pieces:
            if piece.upper.is_finite:
                width = piece.upper - piece.lower
                point, speed = piece.lower + width / (1 + sp.exp(-x)), width * sp.sech(x / 2) ** 2 / 4
            else:
                point, speed = piece.lower + sp.exp(x), sp.exp(x)
            weight = Written(piece.value.xreplace({x: point}) * speed)
            curves.append(Curve((Piece(-sp.oo, sp.oo, sp.sqrt(point)),), weight))
        return tuple(curves)

    def integral(self, ar: Arithmetic, order: int) -> Values:
        """∫ x^order times the density."""
        total = ar.number(0)
        for curve in self.curves:
            power = Curve((Piece(-sp.oo, sp.oo, curve.roots[0].value ** order),), curve.weight)
            base = Mesh(ar, power, ar.array([1])).base
            total = total + (base.weights[:, 0] * base.square).sum()
        return total

    def moments(self, ar: Arithmetic, order: int) -> list[Values]:
        return [self.integral(ar, k) for k in range(1, order + 1)]

    def require_nonnegative(self) -> None:
        if not self.pieces:
            raise InputError("The density is zero everywhere.")
        for piece in self.pieces:
            points = sample_points(piece.value, float(piece.lower), float(piece.upper))
            with FLOAT.working():
                values, errors = evaluator(piece.value, x).with_error(FLOAT, points)
                wrong = np.broadcast_to((np.imag(values) != 0) | (np.real(values) < -4 * errors), points.shape)
            if wrong.any():
                raise InputError(f"The density is negative or complex at x = {points[wrong][0]:.6g}.")


@dataclass(frozen=True)
class TotalMass(Recipe):
    density: Density

    def value(self, ar: Arithmetic) -> Values:
        return self.density.integral(ar, 0)
