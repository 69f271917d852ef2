"""Entries of the NNGP and NTK kernels to any number of digits, from the exact rows.

Two arithmetics that agree are usually right. But a chaotic network sends all small gaps 1 - |ρ| to one fixed point, so
two can also agree on a gap that both have rounded to 0, or made out of rounding. The squared factor by which an angle
grows is at most Θ_ii/K_ii, and an arithmetic counts only if its rounding stays small after that. Two can also
leave an unstable variance on the same, wrong side, so an arithmetic must hold the variances steady as well.
"""

import numpy as np

from symjac.errors import HeavyTail, LostPrecision, PrecisionError
from symjac.kernels.passes import Passes
from symjac.kernels.points import Points
from symjac.model.network import Model
from symjac.numerics.arithmetic import Arithmetic, Indices, Reals
from symjac.numerics.precision import converge

_ROUNDING_BITS = 20  # by which a gap's error may pass eps, with room for its growth to stay linear
_STEADY_BITS = 8  # of a diagonal entry that must be left after errors of that size in every layer


def _require_steady(ar: Arithmetic, model: Model, moments: Reals) -> None:
    passes, reason = Passes(ar, model, ntk=False), "the variance recursion amplifies rounding"
    nudge = ar.two_to(_ROUNDING_BITS - ar.bits)
    try:
        larger, smaller = map(ar.settle, passes.nudged_diagonals(moments, [1 + nudge, 1 - nudge]))
    except (HeavyTail, PrecisionError) as error:  # the points have passed, so a nudge has sent a variance out of reach
        raise LostPrecision(reason) from error
    if not np.all(abs(larger - smaller) <= ar.settle(larger * ar.two_to(-_STEADY_BITS))):
        raise LostPrecision(reason)


def precise_diagonals(model: Model, points: Points, used: Indices, ar: Arithmetic, *, ntk: bool) -> Reals:
    """The diagonals at the ``used`` points, in a longer arithmetic that can follow their variances."""
    passes = Passes(ar, model, ntk=ntk)
    found = passes.diagonals(moments := passes.moments(points, used))
    _require_steady(ar, model, moments)
    return found


def precise_entries(
    model: Model, points: Points, left: Indices, right: Indices, digits: int, *, ntk: bool, used: Indices
) -> tuple[Reals, Reals]:
    """The diagonals at the ``used`` points, and the entries over √(K_ii K_jj) for these pairs of them."""
    pairs, differ = (np.searchsorted(used, left), np.searchsorted(used, right)), points.differ(left, right)

    def compute(ar: Arithmetic) -> Reals:
        moments = (passes := Passes(ar, model, ntk=ntk)).moments(points, used)
        found = passes.entries(moments, pairs, inputs := points.correlations(ar, left, right))
        noise = ar.eps * 2**_ROUNDING_BITS * passes.record.cancellation
        if np.any((differ | inputs.is_negative) & (passes.record.least_gaps < noise)):
            nngp, tangent = found[:, : len(used)] if ntk else Passes(ar, model, ntk=True).diagonals(moments)
            if np.any(ar.settle(noise * tangent) > nngp):
                raise LostPrecision("this chaotic network magnifies the rounding of a tiny angle")
        _require_steady(ar, model, moments)
        return found

    found = converge(
        compute, digits, lambda values: np.hstack([values[:, : len(used)], values[:, len(used) :] * 0 + 1])
    )
    return found[:, : len(used)], found[:, len(used) :]
