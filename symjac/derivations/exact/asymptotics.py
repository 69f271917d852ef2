"""The density's power law at 0, from the order of the pole of z(m) at m = -(the mass away from 0)."""

import math
from fractions import Fraction

import sympy as sp

from symjac.derivations.exact.splitting import Split
from symjac.errors import NoClosedForm
from symjac.formulas.landmarks import landmarks
from symjac.formulas.pieces import Piece
from symjac.formulas.zeros import candidate_zeros
from symjac.free.transform.densities import Density
from symjac.free.transform.measure import Measure, SlopeLaw
from symjac.numerics.evaluation import evaluator
from symjac.numerics.precision import multi
from symjac.symbols import x

_NUMERICAL = "The law's logpdf gives the density however close to 0."
_WINDOW = 40  # a slope that oscillates for ever shows all its kinds of zero within this many of its own widths


def _vanishing_order(function: sp.Expr, point: sp.Expr, side: int) -> sp.Rational:
    """j, where the function is like |x - point|^j on one side."""
    with multi(512).working() as ar:
        near, far = abs(evaluator(function, x)(ar, ar.number(point) + side * ar.array([2.0**-61, 2.0**-60])))
        return sp.Rational(Fraction(float(ar.log(far / near)) / math.log(2)).limit_denominator(1000))


def _decay_rate(function: sp.Expr, side: int) -> sp.Expr:
    """a, where the function is like exp(-a x²) far out; 0 if it is larger than any such, and ∞ if smaller."""
    with multi(512).working() as ar:
        points = side * ar.array([2.0**40, 2.0**60])
        near, far = ar.floats(-ar.log(abs(evaluator(function, x)(ar, points))) / (points * points))
    if not far > near / 2 > 0:
        return sp.S.Zero
    return sp.oo if far > 2 * near else sp.nsimplify(far, [sp.pi], tolerance=1e-14 * far)


def _piece_orders(piece: Piece, q: sp.Expr) -> list[sp.Expr]:
    """1/α for each place that gives P(K < ε) a share like ε^α: a zero of the slope, or a Gaussian tail."""
    low, high = float(piece.lower), float(piece.upper)
    if piece.slope.has(sp.sin, sp.cos):
        window = _WINDOW * min(width for _, width in landmarks(piece.slope))
        low, high = max(low, min(high, 0) - window), min(high, max(low, 0) + window)
    zeros = candidate_zeros(piece.slope, low, high, touching=True)
    orders = [2 * _vanishing_order(piece.slope, zero, 1) for zero in zeros if zero.is_real and low < zero < high]
    for end, side in ((piece.lower, -1), (piece.upper, 1)):
        if end.is_finite:
            orders.append(2 * _vanishing_order(piece.slope, end, -side))
        elif not piece.slope.has(sp.sin, sp.cos):
            orders.append(4 * q * _decay_rate(piece.slope, side))
    return orders


def _pole_order(law: Measure) -> sp.Expr:
    """Of z_K(m) at m = -P(K ≠ 0). It is 1 unless E 1/K is infinite, by more than a logarithm."""
    if isinstance(law, Density):
        first = law.pieces[0]
        return sp.Max(1, 1 / (1 + _vanishing_order(first.value, first.lower, 1))) if first.lower == 0 else sp.S.One
    if law.is_discrete or not isinstance(law, SlopeLaw):
        return sp.S.One
    if law.formula.is_generic or law.formula.parameters:
        raise NoClosedForm(
            f"The power law depends on where the slope vanishes: give the activation its values. {_NUMERICAL}"
        )
    return sp.Max(1, *(o for piece in law.formula.pieces if not piece.is_linear for o in _piece_orders(piece, law.q)))


def power_law(split: Split) -> sp.Expr:
    """The exponent e with log density ~ e log λ as λ → 0."""
    least, *others = split.ranks or [sp.S.One]
    if others:
        raise NoClosedForm(f"The power law depends on which layer has the least rank. {_NUMERICAL}")
    if least == 1 and split.explicit.jumps != 0:
        return sp.S.NegativeOne
    order = split.location_powers.get(least, sp.S.Zero)
    for factor, count in split.laws:
        if factor.law.positive_mass * factor.width == least:
            order += count * (_pole_order(factor.law) - int(factor.width == least))
    if (order - 1).is_nonpositive:
        raise NoClosedForm(f"The density has no pole at 0. {_NUMERICAL}")
    return 1 / order - 1
