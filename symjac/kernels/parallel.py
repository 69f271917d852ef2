"""The interpolant for points on one line through 0, whose pairs are all the entries of one-dimensional data.

Such an entry is a function of the two lengths, one for ρ = 1 and one for ρ = -1. It has a corner where the lengths
meet, but is analytic up to there. So the triangle a ≤ b is stretched to a square, as in Duffy's transformation, with
the sides (b - a)/(b - least a) and b.

Here a and b are 2 asinh(length/c), which for long points is the level plus a constant. Below the length c the points
are few, and entries are smooth in the length itself.
"""

import numpy as np

from symjac.kernels.interpolation import EntryFunction, Interpolant
from symjac.numerics.arithmetic import Floats, Mask, Real, Reals
from symjac.numerics.float64 import FLOAT

_SHORT_SHARE = 1 / 16  # of the points, which are shorter than c
_BELOW_KNEE = 8.0  # levels. Still shorter points are left out, since no node would see what a tiny bias does to them


class ParallelPairs:
    """The two signs of ρ are outputs of one fit, so they share their passes and their variances."""

    def __init__(self, function: EntryFunction, sample: Floats, weight: float, levels: Floats, outputs: int) -> None:
        """The ``sample`` has only parallel pairs, and ``levels`` are those of all points but 0."""
        self.ends, self.knee = np.unique(sample[0]), np.quantile(levels, _SHORT_SHARE)  # the knee is the level of c
        self.least, most = self._position(np.array([max(levels.min(), self.knee - _BELOW_KNEE), levels.max()]))
        self.span = most - self.least or 1.0
        most = max(most, self.least + self.span)  # as rounding has it

        def on_square(_: Floats, apart: Floats, higher: Floats) -> tuple[Reals, Real]:
            lower = higher - (higher - self.least) * (apart - self.least) / self.span
            pair = (np.tile(self.knee + 2 * np.log(np.sinh(own / 2)), len(self.ends)) for own in (lower, higher))
            values, tolerance = function(np.repeat(self.ends, len(higher)), *pair)
            return values.reshape(-1, len(higher)), tolerance

        square = np.array([np.ones(sample.shape[1]), *self._sides(*self._position(sample[1:]))])
        square, extent = square[:, square[1] <= most], (self.least, most)
        self.interpolant = Interpolant(
            FLOAT,
            on_square,
            square,
            weight / len(self.ends),
            extent=extent,
            outputs=outputs * len(self.ends),
            is_symmetric=False,
        )

    def _position(self, levels: Floats) -> Floats:
        return 2 * np.arcsinh(np.exp((levels - self.knee) / 2))

    def _sides(self, first: Floats, second: Floats) -> tuple[Floats, Floats]:
        """The place in the square. Its first side is given the same range as the second."""
        higher = np.maximum(first, second)
        return self.least + self.span * (np.abs(first - second) / np.maximum(higher - self.least, FLOAT.eps)), higher

    def complete(self, values: Floats, left: Mask, cotangents: Floats, *levels: Floats) -> None:
        """Write those entries of a block that are ``left`` and lie in a box, and take them out of that mask."""
        rows, columns = map(self._position, levels)
        for index, end in enumerate(self.ends):
            i, j = np.divmod(np.flatnonzero(left & (cotangents == end)), len(columns))
            found, outputs = np.empty((len(values), len(i))), slice(index, None, len(self.ends))
            left[i, j] = self.interpolant.at(found, np.ones(len(i)), *self._sides(rows[i], columns[j]), outputs=outputs)
            values[:, i, j] = found
