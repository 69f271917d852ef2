"""Entries of the NNGP and NTK kernels to any number of digits, from the exact rows.

Two arithmetics that agree are usually right. But a chaotic network sends all small gaps 1 - |ρ| to one fixed point, so
two can also agree on a gap that both have rounded to 0, or made out of rounding. The squared factor by which an angle
grows is at most Θ_ii/K_ii, and an arithmetic counts only if its rounding stays small after that.
"""

import numpy as np

from symjac.errors import LostPrecision
from symjac.kernels.passes import Passes
from symjac.kernels.points import Points
from symjac.model.network import Model
from symjac.numerics.arithmetic import Arithmetic, Indices, Reals
from symjac.numerics.precision import converge

_ROUNDING_BITS = 20  # by which a gap's error may pass eps, with room for its growth to stay linear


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
        return found

    found = converge(
        compute, digits, lambda values: np.hstack([values[:, : len(used)], values[:, len(used) :] * 0 + 1])
    )
    return found[:, : len(used)], found[:, len(used) :]
