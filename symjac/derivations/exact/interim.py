"""Orders of zeros and rates of decay, from samples."""

import math
from fractions import Fraction

import sympy as sp

from symjac.formulas.landmarks import landmarks
from symjac.formulas.pieces import Piece
from symjac.formulas.zeros import candidate_zeros
from symjac.numerics.evaluation import evaluator
from symjac.numerics.precision import multi
from symjac.symbols import x

_WINDOW = 40


def vanishing_order(function: sp.Expr, point: sp.Expr, side: int) -> sp.Rational:
    """j, where the function is like |x - point|^j on one side."""
    with multi(512).working() as ar:
        near, far = abs(evaluator(function, x)(ar, ar.number(point) + side * ar.array([2.0**-61, 2.0**-60])))
        return sp.Rational(Fraction(float(ar.log(far / near)) / math.log(2)).limit_denominator(1000))


def decay_rate(function: sp.Expr, side: int) -> sp.Expr:
    """a, where the function is like exp(-a x²) far out; 0 if it is larger than any such, and ∞ if smaller."""
    if function.has(sp.sin, sp.cos):
        return sp.S.Zero
    with multi(512).working() as ar:
        points = side * ar.array([2.0**40, 2.0**60])
        near, far = ar.floats(-ar.log(abs(evaluator(function, x)(ar, points))) / (points * points))
    if not far > near / 2 > 0:
        return sp.S.Zero
    return sp.oo if far > 2 * near else sp.nsimplify(far, [sp.pi], tolerance=1e-14 * far)


def zero_orders(piece: Piece) -> set[sp.Expr]:
    low, high = float(piece.lower), float(piece.upper)
    if piece.slope.has(sp.sin, sp.cos):
        window = _WINDOW * min(width for _, width in landmarks(piece.slope))
        low, high = max(low, min(high, 0) - window), min(high, max(low, 0) + window)
    zeros = candidate_zeros(piece.slope, low, high, touching=True)
    return {vanishing_order(piece.slope, zero, 1) for zero in zeros if zero.is_real and low < zero < high}
