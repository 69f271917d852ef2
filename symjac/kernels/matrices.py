"""Whole matrices from a function of their entries.

A float64 matrix is filled a block at a time, so the memory is that of the result. The interpolants are fitted first, to
a sample of the entries, and threads then evaluate them on the blocks. The entries that they leave are gathered into
batches for the function itself.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from symjac.kernels.interpolation import EntryFunction, Interpolant
from symjac.kernels.parallel import ParallelPairs
from symjac.kernels.points import PARALLEL, Points, is_tiny_angle
from symjac.numerics.arithmetic import Floats, Indices, Numeric, Reals
from symjac.numerics.float64 import FLOAT
from symjac.numerics.threads import threads
from symjac.progress import counted

_BLOCK = (
    340  # rows and columns, at most. A smaller block fits the cache better, but threads then wait for each other more
)
_SAMPLED = 200  # rows and columns, whose entries show where all lie
_BATCH = 2**17  # entries that go through the layers together


def symmetric(upper: Reals, diagonal: Numeric, size: int) -> Reals:
    """A matrix of any arithmetic from its strict upper triangle, row by row."""
    matrix, (rows, columns) = np.empty((size, size), dtype=upper.dtype), np.triu_indices(size, 1)
    matrix[rows, columns] = matrix[columns, rows] = upper
    matrix[np.diag_indices(size)] = diagonal
    return matrix


def _in_batches(parts: Iterator[tuple[Reals, ...]]) -> Iterator[tuple[Reals, ...]]:
    """The parts joined array by array, until they have a batch of entries."""
    waiting = []
    for part in filter(lambda part: len(part[0]), parts):
        waiting.append(part)
        if sum(len(own[0]) for own in waiting) >= _BATCH:
            yield tuple(map(np.concatenate, zip(*waiting, strict=True)))
            waiting = []
    if waiting:
        yield tuple(map(np.concatenate, zip(*waiting, strict=True)))


class _Block(NamedTuple):
    rows: Indices
    columns: Indices
    is_diagonal: bool


class FloatMatrices:
    """Float64 matrices between two ranges of the points, which are the same or don't overlap."""

    def __init__(self, outputs: int, points: Points, rows: range, columns: range) -> None:
        self.points, self.rows, self.columns, self.is_square = points, rows, columns, rows == columns
        self.result = np.empty((outputs, len(rows), len(columns)))  # first, so that a lack of memory shows at once

    def filled(
        self,
        function: EntryFunction,
        diagonals: Floats,
        levels: Floats | None,
        *,
        exactly: bool,
        at_nodes: EntryFunction | None,
        slack: float = 1,
    ) -> Floats:
        """``function`` gives entries over √(K_ii K_jj). ``diagonals`` and ``levels`` have a column for each point.

        ``at_nodes`` is the same for the nodes of an interpolant, or None if there is to be none.

        With ``exactly``, tiny angles come from the exact rows. ``slack`` is that of `Interpolant`.
        """
        count = len(self.rows) * (len(self.rows) - 1) // 2 if self.is_square else self.result[0].size
        with threads() as in_threads:
            sample, scales = self._sample(levels), np.sqrt(diagonals)
            weight = count / max(1, sample.shape[1]) if at_nodes else 0
            is_parallel = np.isin(sample[0], [PARALLEL, 1 / PARALLEL])
            extent = (0, 0) if levels is None else (levels.min(), levels.max())
            general = Interpolant(
                FLOAT,
                at_nodes or function,
                sample[:, ~is_parallel],
                weight,
                extent=extent,
                outputs=len(scales),
                slack=slack,
            )
            parallel = None
            if at_nodes and levels is not None and is_parallel.any():
                parallel = ParallelPairs(
                    at_nodes, sample[:, is_parallel], weight, levels[~self.points.is_zero], len(scales)
                )
            at_right_angles = function(np.ones(1))[0] if levels is None and general.cells else None

            def fill(block: _Block) -> tuple[Indices, Indices, Floats]:
                """Write what is interpolated, and return the points and the cotangents of the other entries."""
                rows, columns, is_diagonal = block
                cotangents = self.points.cotangents(rows, columns, upper=is_diagonal)
                sides = () if levels is None else (levels[rows], levels[columns])
                values, left = general.on_block(len(scales), cotangents, *sides)
                if parallel:
                    parallel.complete(values, left, cotangents, *sides)
                if at_right_angles is not None:  # an exact 0 stays exact
                    values[:, cotangents == 1] = at_right_angles
                if exactly:
                    left |= is_tiny_angle(cotangents)
                values *= scales[:, rows, None]
                values *= scales[:, None, columns]
                self.write(rows, columns, np.where(cotangents >= 0, values, values.mT) if is_diagonal else values)
                i, j = np.divmod(np.flatnonzero(left), len(columns))
                return rows[i], columns[j], cotangents[i, j]

            blocks = self._blocks(levels if general.divides_levels else None)
            for i, j, cotangents in _in_batches(in_threads(fill, counted(blocks, "blocks"))):
                cotangents = self.points.sharpened(i, j, cotangents) if exactly else cotangents
                values, _ = function(cotangents, *(() if levels is None else (levels[i], levels[j])))
                self.write(i, j, values * scales[:, i] * scales[:, j])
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
        cotangents = self.points.cotangents(rows, columns, upper=self.is_square)
        i, j = np.nonzero(cotangents >= 0)
        if levels is None:
            return cotangents[None, i, j]
        sides = levels[rows[i]], levels[columns[j]]
        return np.array([cotangents[i, j], *((np.minimum(*sides), np.maximum(*sides)) if self.is_square else sides)])

    def _blocks(self, levels: Floats | None) -> list[_Block]:
        """The points of each block, in order of level if that is given, and whether it lies on the diagonal."""
        sides = (
            side.start + (np.arange(len(side)) if levels is None else np.argsort(levels[side], kind="stable"))
            for side in (self.rows, self.columns)
        )
        rows, columns = (np.array_split(side, -(-len(side) // _BLOCK)) for side in sides)
        return [
            _Block(rows[top], columns[left], self.is_square and top == left)
            for top in range(len(rows))
            for left in range(top if self.is_square else 0, len(columns))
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
