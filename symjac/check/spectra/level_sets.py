"""The law of one diagonal matrix, K = φ'(√q γ)², which is no convolution at all.

Its density at t is Σ γ_q(x)/|K'(x)| over the roots of K(x) = t, and its mass above t is that of the intervals between
them. The line is halved until on each part K misses t or is monotone, and so the roots are proved to be all.
"""

from collections.abc import Iterator

import sympy as sp
from flint import arb

from symjac.check.spectra.system import EnclosedPoint
from symjac.errors import LostPrecision, PrecisionError
from symjac.formulas.derivatives import derivative
from symjac.formulas.pieces import Piece
from symjac.free.transform.measure import Measure, SlopeLaw
from symjac.gaussian.enclosed.bounded_rules import range_on
from symjac.gaussian.enclosed.moments import proved_integrand
from symjac.gaussian.single.panels import gaussian_density, gaussian_reach
from symjac.numerics.arithmetic import Arithmetic
from symjac.numerics.evaluation import evaluator
from symjac.numerics.krawczyk import narrowed
from symjac.symbolic.intervals import INFINITY, Interval
from symjac.symbols import x

_MOST_INTERVALS = 4000  # tried on one piece
_FARTHEST = 2.0**200  # at which a root is sought


def level_set(ar: Arithmetic, law: Measure, level: arb) -> EnclosedPoint:
    """The density of log K at a level, and the mass on each side of it."""
    if not isinstance(law, SlopeLaw):
        raise PrecisionError("Only laws made of atoms, and the laws of an activation's slopes, can be enclosed.")
    q, density, masses = ar.number(law.q), arb(0), {-1: arb(0), 0: arb(0), 1: arb(0)}
    for piece in proved_integrand(law.formula, 0, 2):
        for low, high, side, slope in _parts(ar, piece, level, (gaussian_reach(ar) + 2) * q.sqrt()):
            masses[side] += _gaussian_mass(low, high, q)
            if slope is not None:
                density += level * gaussian_density(ar, high, q) / abs(slope)
    unsearched = masses[0] * arb(0.5, 0.5)
    return EnclosedPoint(density, masses[-1] + unsearched, masses[1] + unsearched)


def _gaussian_mass(low: arb, high: arb, q: arb) -> arb:
    def beyond(end: arb) -> arb:
        return (end / (2 * q).sqrt()).erfc() / 2 if end.is_finite() else arb(int(end < 0))

    return beyond(-high) - beyond(-low) if high < 0 else beyond(low) - beyond(high)


def _parts(ar: Arithmetic, piece: Piece, level: arb, reach: arb) -> Iterator[tuple[arb, arb, int, arb | None]]:
    """Intervals, with the side of the level that a piece is on, and its derivative if the upper end is a root.

    A wave has roots without end. It is searched out to ``reach``, and has the side 0 and no density beyond.
    """
    value, change = (evaluator(own, x) for own in (piece.value, derivative(piece.value)))
    pending = [
        tuple(float(end) * INFINITY if end in (sp.oo, -sp.oo) else ar.number(end) for end in (piece.lower, piece.upper))
    ]
    for _ in range(_MOST_INTERVALS):
        if not pending:
            return
        low, high = pending.pop()
        where = Interval.around(low, high)
        sign = (range_on(ar, piece.value, where) + -Interval.around(level)).sign
        if not sign and where.is_bounded and range_on(ar, derivative(piece.value), where).sign:
            ends = [Interval.around(value.plain(ar, end) - level).sign for end in (low, high)]
            if ends[0] * ends[1] < 0 and (root := _root(ar, piece.value, level, where.ball)) is not None:
                yield from ((low, root, ends[0], change.plain(ar, root)), (root, high, ends[1], None))
                continue
            sign = ends[0] if ends[0] == ends[1] else 0
        if sign:
            yield low, high, sign, None
        elif abs(where).low > reach and piece.value.has(sp.sin, sp.cos):
            yield low, high, 0, arb.nan()
        else:
            # Off centre, so that a root at a round number is at no cut. An infinite interval is cut twice as far out.
            finite = next((end for end in (low, high) if end.is_finite()), arb(0))
            outwards = finite + (abs(finite) + 1.03) * (1 if low.is_finite() else -1)
            middle = (low + (high - low) * 0.49 if where.is_bounded else outwards).mid()
            if not (low < middle < high and abs(middle) < _FARTHEST):
                break
            pending += [(low, middle), (middle, high)]
    raise LostPrecision("The roots of φ'² at this level could not be isolated. It may be an atom's or an extreme one.")


def _root(ar: Arithmetic, expression: sp.Expr, level: arb, box: arb) -> arb | None:
    """Narrow a ball that holds one root by interval Newton steps; None if it is too wide for them to converge."""
    found = narrowed(
        lambda at: evaluator(expression, x).plain(ar, at) - level,
        lambda around: range_on(ar, derivative(expression), Interval.around(around)).ball,
        box,
    )
    return found if box.contains_interior(found) else None
