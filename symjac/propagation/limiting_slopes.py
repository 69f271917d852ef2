"""When a run of equal layers, whose variance grows or shrinks for ever, may be ended early for its spectrum.

The law of K = φ'(√q γ)² then tends to two atoms, at the slopes beside ±∞ or beside 0. It is not enough that a layer
be within rounding of that limit, since a density can consist of nothing but the layers' departures from it. So the
layers that are left stand in for one another only if all their departures together are below rounding beside that of
the run's first layer.

A slope that vanishes at one end, as softplus's does, has no limit on the scale of log K. It must be below exp(-1/eps)
there, and the shortcut then holds for log λ > -1/eps.
"""

from contextlib import suppress

import sympy as sp

from symjac.errors import PrecisionError
from symjac.formulas.formula import Formula
from symjac.formulas.landmarks import landmarks
from symjac.formulas.pieces import one_sided
from symjac.formulas.shape import limit
from symjac.numerics.arithmetic import Arithmetic, Real
from symjac.numerics.evaluation import evaluator
from symjac.numerics.precision import multi
from symjac.symbols import x

_REACH = 64  # standard deviations, beyond which a Gaussian has no mass that counts beside a nearer one's
_BITS_FOR_A_PASS = 16  # a longer arithmetic always computes more passes, so that comparing two of them tests this


def slopes_have_settled(
    ar: Arithmetic, formula: Formula, first: Real, last: Real, following: Real, *, done: int, left: int
) -> bool:
    """From the variances of the run's first layer, of the latest of the ``done`` layers, and of the next."""
    if formula.has_fixed_slope_law:
        return True
    one, tolerance = ar.number(1), ar.eps / left
    if done * _BITS_FOR_A_PASS < ar.bits:
        return False
    with suppress(PrecisionError):
        if following > last > max(first, one) / (tolerance * tolerance):
            return _is_constant_beyond(ar, formula, ar.sqrt(last / max(first, one)) * tolerance, tolerance)
        if following < last < min(first, one) * tolerance:
            return _is_constant_within(ar, formula, ar.sqrt(last / min(first, one)) * _REACH, tolerance)
    return False


def _is_constant_beyond(ar: Arithmetic, formula: Formula, radius: Real, tolerance: Real) -> bool:
    """Whether φ' has reached its limits for |x| > radius, and one of them is not 0."""
    constant, ends = False, ((formula.pieces[0], -1), (formula.pieces[-1], 1))
    with multi(ar.bits + 32).working() as longer:
        radius, tolerance, eps = longer.array([radius, tolerance, ar.eps])
        for piece, side in ends:
            if (exact := limit(piece.slope, side)) is None:
                return False
            features = [*landmarks(piece.slope, piece.lower, piece.upper), *((kink, 0) for kink in formula.kinks)]
            if any(abs(longer.number(centre)) + width > radius for centre, width in features):
                return False
            final, slope = longer.number(exact), evaluator(piece.slope, x)(longer, side * radius)
            if not abs(slope - final) <= (tolerance * abs(final) if exact != 0 else longer.exp(-1 / eps)):
                return False
            constant |= exact != 0
    return constant


def _is_constant_within(ar: Arithmetic, formula: Formula, radius: Real, tolerance: Real) -> bool:
    """Whether φ' keeps its values beside 0 for |x| < radius, and neither is 0."""
    for piece, side in formula.around_zero:
        features = landmarks(piece.slope, piece.lower, piece.upper, reach=1.0)
        sizes = [*(max(abs(centre), width) for centre, width in features), *(k for k in formula.kinks if k != 0)]
        if not (final := one_sided(piece.slope, sp.S.Zero, side)).is_finite or min(abs(ar.array(sizes))) < radius:
            return False
        change = evaluator(piece.slope - final, x)(ar, side * radius, floor=tolerance * abs(ar.number(final)))
        if not abs(change) < tolerance * abs(ar.number(final)):
            return False
    return True
