"""When a run of equal layers, whose variance grows or shrinks for ever, may be ended early for its spectrum.

The law of K = φ'(√q γ)² then tends to two atoms, at the slopes beside ±∞ or beside 0. It is not enough that a layer
be within rounding of that limit, since a density can consist of nothing but the layers' departures from it. So the
layers that are left stand in for one another only if all their departures together are below rounding beside that of
the run's first layer.

A slope that vanishes at one end, as softplus's does, has no limit on the scale of log K. It must be below exp(-1/eps)
there, and the shortcut then holds for log λ > -1/eps.
"""

from symjac.formulas.formula import Formula
from symjac.numerics.arithmetic import Arithmetic, Real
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
    grows = following > last > max(first, one) / (tolerance * tolerance)
    shrinks = following < last < min(first, one) * tolerance
    if not (grows or shrinks) or done * _BITS_FOR_A_PASS < ar.bits:
        return False

    from symjac.numerics.multi import Balls
    from symjac.symbolic.intervals import Interval, Ranges

    with Balls(ar.bits + 64).working() as balls:
        first, last, following, tolerance = balls.array([first, last, following, tolerance])
        if grows:
            near = (last / first.max(balls.number(1))).sqrt() * tolerance
            far = _REACH * (last * (2 * following / last) ** left).sqrt()
            sides = (formula.pieces[0], -1), (formula.pieces[-1], 1)
        else:
            near, far = balls.number(0), _REACH * (last / first.min(balls.number(1))).sqrt()
            sides = formula.around_zero
        constant, vanishing = 0, 0
        for piece, side in sides:
            region = Interval.around(side * near, side * far)
            if not balls.number(piece.lower) <= region.low <= region.high <= balls.number(piece.upper):
                return False
            slopes = abs(Ranges(balls, {x: region})(piece.slope))
            constant += bool(slopes.high - slopes.low < tolerance * slopes.low)
            vanishing += bool(grows and slopes.high <= (-1 / balls.array(ar.eps)[()]).exp())
        return constant > 0 and constant + vanishing == 2
