"""A smooth piece of an activation, and what probing one can tell: its limits, and whether it is zero or linear."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import mpmath
import numpy as np
import sympy as sp

from symjac.formulas.derivatives import derivative
from symjac.formulas.landmarks import sample_points
from symjac.formulas.singularities import real_singularities
from symjac.inputs.guards import degree_bound, is_small_polynomial
from symjac.numerics.caching import cached_property
from symjac.numerics.evaluation import evaluator
from symjac.numerics.float64 import FLOAT
from symjac.numerics.precision import as_mpmath, multi
from symjac.symbols import x

_PROBE_BITS = 512


@dataclass(frozen=True)
class Piece:
    """An expression in x that is analytic between two exact ends, which may be infinite."""

    lower: sp.Expr
    upper: sp.Expr
    value: sp.Expr

    @cached_property
    def slope(self) -> sp.Expr:
        slope = derivative(self.value)
        is_fraction = slope.is_algebraic_expr(x) and not slope.is_polynomial(x)
        is_short = is_fraction and degree_bound(slope) <= 24 and slope.count_ops() <= 60
        return sp.factor(slope) if is_short else slope

    @cached_property
    def is_linear(self) -> bool:
        return not self.slope.has(x)


def value_at(expression: sp.Expr, point: sp.Expr, bits: int = _PROBE_BITS) -> Any:
    """An mpf: 0 if it can't be told from 0, and NaN if it is not surely finite and real.

    Exact substitution could start on a number such as 9^(9^9); balls of a fixed length can't.
    """
    from flint import arb

    with multi(bits).working() as ar:
        centre = ar.number(point)
        ball = evaluator(expression, x).plain(ar, centre + abs(centre) * arb(0, ar.two_to(32 - bits)))
        if not isinstance(ball, arb) or not ball.is_finite():
            return mpmath.nan
        return mpmath.mpf(0) if ball.contains(0) else as_mpmath(ball, bits // 4)


def limit_near(expression: sp.Expr, point: sp.Expr, side: int) -> Any:
    """The limit from the right (``side`` = 1) or the left (-1) as an mpf, or None if values don't settle."""
    if not mpmath.isnan(value := value_at(expression, point)):
        return value
    values = [value_at(expression, point + side * sp.Rational(1, 2**k), 4096) for k in (60, 120, 240, 480)]
    steps = [abs(a - b) for a, b in pairwise(values)]
    return values[-1] if all(later <= 0.95 * step for step, later in pairwise(steps)) else None


def one_sided(expression: sp.Expr, point: sp.Expr, side: int) -> sp.Expr:
    """The limit of an expression from the right (``side`` = 1) or the left (-1); ``zoo`` if there is none."""
    value = expression.subs(x, point)
    inexact = point.is_number and any(
        value_at(inner, point) == 0 for inner, _ in real_singularities(expression) if not inner.free_symbols - {x}
    )
    if not inexact and not value.has(sp.nan, sp.zoo, sp.oo, -sp.oo, sp.AccumBounds):
        return value
    try:
        value = sp.limit(expression, x, point, "+" if side > 0 else "-")
    except (NotImplementedError, ValueError, TypeError, sp.PoleError):
        return sp.zoo
    return sp.zoo if value.has(sp.nan, sp.oo, -sp.oo, sp.AccumBounds, sp.Limit) else value


def is_zero(expression: sp.Expr, lower: float = -np.inf, upper: float = np.inf) -> bool:
    """Whether an analytic expression in x is identically 0: by algebra, or to 140 digits at seven points."""
    if expression.is_Rational:
        return bool(expression == 0)
    if expression.free_symbols - {x}:
        return bool(sp.expand(expression) == 0)
    if is_small_polynomial(expression) and (polynomial := sp.Poly(expression, x)).domain in (sp.ZZ, sp.QQ):
        return bool(polynomial.is_zero)
    points = sample_points(expression, lower, upper)
    with FLOAT.working():
        values, errors = evaluator(expression, x).with_error(FLOAT, points)
        if np.any(np.abs(values) > 4 * errors + 1e-300):
            return False
    nearest = points[np.argsort(np.abs(np.abs(points) - 0.7))[:70:10]]
    return bool(nearest.size) and all(value_at(expression, sp.Rational(point)) == 0 for point in nearest)


def _looks_linear(expression: sp.Expr, lower: float, upper: float) -> bool:
    """Whether float64 can evaluate an expression, and sees no bend in it."""
    points = sample_points(expression, lower, upper)
    with FLOAT.working():
        values, errors = evaluator(expression, x).with_error(FLOAT, points)
        slopes, doubts = np.diff(values) / np.diff(points), (errors[1:] + errors[:-1]) / np.diff(points)
        bends = abs(np.diff(slopes)) > 8 * (doubts[1:] + doubts[:-1]) + 1e-300
    return bool(np.isfinite(doubts).any() and not bends.any())


def straightened(piece: Piece) -> Piece:
    """A piece that is linear in disguise, as log(exp(x)) or sin² + cos² are, written plainly."""
    if is_small_polynomial(piece.value):
        is_linear = sp.degree(piece.value, x) <= 1
        return Piece(piece.lower, piece.upper, sp.expand(piece.value)) if is_linear else piece
    if piece.value.free_symbols != {x} or piece.lower.free_symbols or piece.upper.free_symbols:
        return piece
    lower, upper = float(piece.lower), float(piece.upper)
    if not (_looks_linear(piece.value, lower, upper) and is_zero(derivative(piece.slope), lower, upper)):
        return piece
    inside = sp.Rational((lower + upper) / 2 if np.isfinite(upper - lower) else np.clip(0, lower + 1, upper - 1))
    slope = sp.simplify(piece.slope.subs(x, inside))
    return Piece(piece.lower, piece.upper, slope * x + sp.simplify(piece.value.subs(x, inside) - slope * inside))


def around_zero(pieces: tuple[Piece, ...]) -> tuple[tuple[Piece, int], ...]:
    """The pieces just below and just above x = 0, each with its side, -1 or 1."""
    below = next(piece for piece in pieces if not piece.upper.is_extended_negative)
    return (below, -1), (next(piece for piece in pieces if not piece.upper.is_extended_nonpositive), 1)
