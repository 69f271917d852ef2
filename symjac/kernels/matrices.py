"""Whole matrices from a function of their entries.

A float64 matrix is filled a block at a time, so the memory is that of the result. The interpolant is fitted first, to
a sample of the entries, and those that it leaves are gathered into batches for the function itself.
"""

from functools import cache

import numpy as np

from symjac.kernels.interpolation import EntryFunction, Interpolant
from symjac.kernels.points import Points
from symjac.numerics.arithmetic import Floats, Indices, Numeric, Reals
from symjac.numerics.float64 import FLOAT
from symjac.progress import counted

_BLOCK = 200  # rows and columns of a block that fits in the cache
_SAMPLED = 450  # rows and columns, whose entries show where all lie
_BATCH = 2**17  # entries that go through the layers together


def symmetric(upper: Reals, diagonal: Numeric, size: int) -> Reals:
    """A matrix of any arithmetic from its strict upper triangle, row by row."""
    matrix, (rows, columns) = np.empty((size, size), dtype=upper.dtype), np.triu_indices(size, 1)
    matrix[rows, columns] = matrix[columns, rows] = upper
    matrix[np.diag_indices(size)] = diagonal
    return matrix


class FloatMatrices:
    """Float64 matrices between two ranges of the points, which are the same or don't overlap.

    With ``exactly``, tiny angles come from the exact rows. Otherwise they are off by one rounding, as the rows are.
    """

    def __init__(self, outputs: int, points: Points, rows: range, columns: range, *, exactly: bool) -> None:
        self.points, self.rows, self.columns, self.exactly = points, rows, columns, exactly
        self.is_square = rows == columns
        self.result = np.empty((outputs, len(rows), len(columns)))  # first, so that a lack of memory shows at once

    def filled(
        self,
        function: EntryFunction,
        diagonals: Floats,
        levels: Floats | None,
        slack: float = 1,
        *,
        interpolate: bool = True,
    ) -> Floats:
        """``function`` gives entries over √(K_ii K_jj). ``diagonals`` and ``levels`` have a column for each point."""
        count = len(self.rows) * (len(self.rows) - 1) // 2 if self.is_square else self.result[0].size
        interpolant = Interpolant(
            FLOAT, function, self._sample(levels) if interpolate else np.empty((0, 0)), count, slack
        )
        at_right_angles, scales = cache(lambda: function(np.ones(1))[0]), np.sqrt(diagonals)
        waiting: list[tuple[Indices, Indices, Floats]] = []

        def finish_waiting() -> None:
            i, j, cotangents = map(np.concatenate, zip(*waiting, strict=True))
            values, _ = function(cotangents, *(() if levels is None else (levels[i], levels[j])))
            self.write(i, j, values * scales[:, i] * scales[:, j])
            waiting.clear()

        for rows, columns, is_diagonal in counted(
            self._blocks(levels if interpolant.divides_levels else None), "blocks"
        ):
            cotangents = self.points.cotangents(rows, columns, upper=is_diagonal, exactly=self.exactly)
            sides = () if levels is None else (levels[rows], levels[columns])
            values, left = interpolant.on_block(len(diagonals), cotangents, *sides)
            if levels is None and (orthogonal := ~left & (cotangents == 1)).any():  # an exact 0 stays exact
                values[:, orthogonal] = at_right_angles()
            values *= scales[:, rows, None]
            values *= scales[:, None, columns]
            if is_diagonal:
                values = np.where(cotangents >= 0, values, values.mT)
            self.write(rows, columns, values)
            if left.any():
                i, j = np.nonzero(left)
                waiting.append((rows[i], columns[j], cotangents[i, j]))
                if sum(len(part[0]) for part in waiting) >= _BATCH:
                    finish_waiting()
        if waiting:
            finish_waiting()
        if self.is_square:
            self.result[:, self.rows, self.rows] = diagonals
        return self.result

    def _sample(self, levels: Floats | None) -> Floats:
        """The entries between some random points, and the longest and the shortest."""

        def chosen(side: range) -> Indices:
            picks = np.random.default_rng(0).permutation(len(side))[:_SAMPLED]
            extremes = picks[:0] if levels is None else [levels[side].argmin(), levels[side].argmax()]
            return side.start + np.union1d(picks, extremes)

        rows, columns = chosen(self.rows), chosen(self.columns)
        cotangents = self.points.cotangents(rows, columns, upper=self.is_square, exactly=False)
        i, j = np.nonzero(cotangents >= 0)
        if levels is None:
            return cotangents[None, i, j]
        sides = levels[rows[i]], levels[columns[j]]
        return np.array([cotangents[i, j], *((np.minimum(*sides), np.maximum(*sides)) if self.is_square else sides)])

    def _blocks(self, levels: Floats | None) -> list[tuple[Indices, Indices, bool]]:
        """The points of each block, in order of level if that is given, and whether it lies on the diagonal."""
        rows, columns = (
            side.start + (np.arange(len(side)) if levels is None else np.argsort(levels[side], kind="stable"))
            for side in (self.rows, self.columns)
        )
        return [
            (rows[top : top + _BLOCK], columns[left : left + _BLOCK], self.is_square and top == left)
            for top in range(0, len(rows), _BLOCK)
            for left in range(top if self.is_square else 0, len(columns), _BLOCK)
        ]

    def write(self, rows: Indices, columns: Indices, values: Floats) -> None:
        """Single entries or a block, and their mirror images."""
        sides = rows, columns - self.columns.start
        place: tuple[Indices | slice, ...] = sides
        if values.ndim == 3:
            in_order = all(np.all(np.diff(side) == 1) for side in sides)
            place = tuple(slice(side[0], side[-1] + 1) for side in sides) if in_order else np.ix_(*sides)
        self.result[:, *place] = values
        if self.is_square:
            self.result.mT[:, *place] = values
