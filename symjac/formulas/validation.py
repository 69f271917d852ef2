"""What an activation must be: real, finite and continuous, with a finite slope that is not always zero."""

from itertools import pairwise
from typing import Any

import mpmath
import numpy as np
import sympy as sp

from symjac.formulas.derivatives import derivative
from symjac.formulas.pieces import Piece, is_zero, limit_near, value_at
from symjac.formulas.splitting import Splitter, domains
from symjac.formulas.zeros import is_small_polynomial, sample_points
from symjac.numbers.arithmetic import FLOAT
from symjac.numbers.errors import InputError
from symjac.numbers.evaluation import evaluator
from symjac.symbols import x


def one_sided(expression: sp.Expr, point: sp.Expr, side: int) -> sp.Expr:
    """The limit of an expression from the right (``side`` = 1) or the left (-1); ``zoo`` if there is none."""
    value = expression.subs(x, point)
    inexact = point.is_number and any(
        value_at(inner, point) == 0 for inner, _ in domains(expression) if not inner.free_symbols - {x}
    )
    if not inexact and not value.has(sp.nan, sp.zoo, sp.oo, -sp.oo, sp.AccumBounds):
        return value
    try:
        value = sp.limit(expression, x, point, "+" if side > 0 else "-")
    except (NotImplementedError, ValueError, TypeError, sp.PoleError):
        return sp.zoo
    return sp.zoo if value.has(sp.nan, sp.oo, -sp.oo, sp.AccumBounds, sp.Limit) else value


def _check_kink(left: Piece, right: Piece, trial: dict[sp.Symbol, sp.Expr]) -> None:
    def limits(below: sp.Expr, above: sp.Expr) -> list[Any]:
        kink = left.upper.xreplace(trial)
        return [limit_near(e.xreplace(trial), kink, side) for e, side in ((below, -1), (above, 1))]

    where = f"at x = {left.upper}"
    if None in (values := limits(left.value, right.value)):
        raise InputError(f"The activation has a pole {where}. It must be finite for every x.")
    jump = mpmath.fsub(values[1], values[0], prec=64)
    if abs(jump) > 1e-100 * (abs(values[0]) + abs(values[1])) + 1e-120:
        size = "" if trial else f" by {mpmath.nstr(jump, 6)}"
        raise InputError(f"The activation jumps{size} {where}, so it has no Jacobian there. It must be continuous.")
    if None in limits(left.slope, right.slope):
        raise InputError(f"The activation's slope has a pole {where}. It must be finite for every x.")


def validate(pieces: list[Piece], splitter: Splitter) -> None:
    """Raise `InputError` with a reason why these pieces are no activation: the one nearest to x = 0."""
    for left, right in sorted(pairwise(pieces), key=lambda pair: abs(splitter.position(pair[0].upper))):
        _check_kink(left, right, splitter.trial)
    if all(piece.slope == 0 for piece in pieces):
        raise InputError(
            "The activation's slope is zero everywhere, so its Jacobian is zero. "
            "It must depend on x, as leaky_relu(x, 0.1) does."
        )


def _looks_linear(expression: sp.Expr, lower: float, upper: float) -> bool:
    """Whether float64 can evaluate an expression, and sees no bend in it."""
    points = sample_points(expression, lower, upper)
    with FLOAT.working():
        values, errors = evaluator(expression, x).with_error(points)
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
