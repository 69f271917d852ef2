"""NNGP and NTK matrices in float64, at data-set size.

Whatever the depth, an entry is one smooth function of three numbers: the rapidity between two points and the
logarithms of their mean squares, or levels. Where entries are dense it is interpolated. The others go through
the recursion one by one.
"""

import math

import numpy as np

from symjac.gaussian.dual.correlation import Correlation
from symjac.gaussian.dual.sampling import Floats, Indices
from symjac.kernels.points import Points
from symjac.kernels.sheets import Sheet
from symjac.kernels.tangent import propagate
from symjac.kernels.tiles import mirror, tiles
from symjac.model.architecture import Architecture
from symjac.numerics.arithmetic import Mask
from symjac.numerics.chebyshev import Box, scattered
from symjac.numerics.float64 import FLOAT

_FEWEST = 11_000  # entries that pay for an interpolant
_NO_LENGTH = -2000.0  # stands for log 0
_FAR = 6.0  # in rapidity or in level
_BATCH = 2**18
_PASS = 4000  # entries that cost as much as the rest of one pass through the layers


def _diagonals(architecture: Architecture, squares: Floats) -> Floats:
    def logarithms(levels: Floats) -> tuple[Floats, Floats]:
        values = np.log(propagate(FLOAT, architecture, np.exp(levels)).diagonals)
        return values, 1e-13 + 4 * FLOAT.eps * np.abs(values).max()

    distinct, index = np.unique(squares, return_inverse=True)
    result, positive = np.full((2, len(distinct)), np.nan), np.flatnonzero(distinct)
    for chosen, values in scattered(FLOAT, logarithms, np.log(distinct[positive])[None], (24,)):
        result[:, positive[chosen]] = np.exp(values)
    if (rest := np.isnan(result[0])).any():
        result[:, rest] = propagate(FLOAT, architecture, distinct[rest]).diagonals
    return result[:, index]


def _directly(architecture: Architecture, rapidities: Floats, first: Floats, second: Floats) -> Floats:
    squares, index = np.unique(np.append(first, second), return_inverse=True)
    inputs = Correlation.at_rapidity(FLOAT, rapidities)
    left, right = index.reshape(2, -1)
    return propagate(FLOAT, architecture, squares, left, right, inputs).correlations


class _Cover:
    """Fills in both matrices. In a block of cotangents, NaN marks an entry that is not wanted."""

    def __init__(self, architecture: Architecture, squares: Floats, scales: Floats, rows: range, columns: range):
        self.architecture, self.squares = architecture, (squares[rows], squares[columns])
        self.scales = scales[:, rows], scales[:, columns]
        self.levels = [np.maximum(np.log(side), _NO_LENGTH) for side in self.squares]
        self.result = np.empty((2, len(rows), len(columns)))
        self.spare = len(rows) * len(columns) / 8 + 4 * _PASS  # entries' worth of work that failed fits may waste
        self.sparse: list[tuple[Floats, Indices, Indices]] = []

    def _store(self, rows: Indices, columns: Indices, correlations: Floats) -> None:
        self.result[:, rows, columns] = correlations * self.scales[0][:, rows] * self.scales[1][:, columns]

    def _on_grid(self, rapidities: Floats, first: Floats, second: Floats) -> Floats:
        rapidities, first, second = np.broadcast_arrays(rapidities, np.exp(first), np.exp(second))
        # The kernels are symmetric, so a node and its mirror image are one.
        lower, higher = np.minimum(first[0], second[0]), np.maximum(first[0], second[0])
        pairs, index = np.unique([lower.ravel(), higher.ravel()], axis=1, return_inverse=True)
        grid = np.broadcast_arrays(rapidities[:, 0, :1], *pairs)
        self.spare -= grid[0].size + _PASS
        values = _directly(self.architecture, *(axis.ravel() for axis in grid)).reshape(2, *grid[0].shape)
        return values[:, :, index.reshape(lower.shape)]

    def _sheet(self, box: Box, count: int) -> Sheet | int:
        spare = self.spare
        if isinstance(sheet := Sheet.fit(self._on_grid, box, count / 2), Sheet):
            self.spare = spare
        return sheet

    def fill(self, block: Floats, rows: Indices, columns: Indices) -> None:
        wanted = ~np.isnan(block)
        if (count := int(np.count_nonzero(wanted))) < _FEWEST or self.spare < 0:
            i, j = np.nonzero(wanted)
            self.sparse.append((np.log(block[i, j]), rows[i], columns[j]))
            return
        first, second = self.levels[0][rows], self.levels[1][columns]
        sides = first[wanted.any(axis=1)], second[wanted.any(axis=0)]
        if np.ptp(both := np.concatenate(sides)) < 1.2 * min(map(np.ptp, sides)):
            sides = both, both
        box = [(side.min(), side.max()) for side in (np.log([np.nanmin(block), np.nanmax(block)]), *sides)]
        sheet = self._sheet(box, count)
        if not isinstance(sheet, Sheet):
            for part in self._parts(block, rows, columns, sheet, *box[sheet]):
                self.fill(*part)
        elif 16 * count > block.size:
            self._apply(sheet, block, wanted, rows, columns)
        else:
            i, j = np.nonzero(wanted)
            self._store(rows[i], columns[j], sheet.at(block[i, j], first[i], second[j]))

    def _parts(
        self, block: Floats, rows: Indices, columns: Indices, axis: int, low: float, high: float
    ) -> list[tuple[Floats, Indices, Indices]]:
        """Copies of both sides of a cut. Repeated points and zero rows lie far out, and one cut sets them apart."""
        middle = np.clip((low + high) / 2, -_FAR, _FAR) if low < _FAR - 1 and high > 1 - _FAR else (low + high) / 2
        if axis == 0:
            lower = block <= min(math.exp(middle), np.nextafter(np.nanmax(block), 0))
            return [(np.where(half, block, np.nan), rows, columns) for half in (lower, ~lower)]
        lower = self.levels[axis - 1][rows if axis == 1 else columns] <= min(middle, np.nextafter(high, -np.inf))
        if axis == 1:
            return [(block[half], rows[half], columns) for half in (lower, ~lower)]
        return [(block[:, half], rows, columns[half]) for half in (lower, ~lower)]

    def _apply(self, sheet: Sheet, block: Floats, wanted: Mask, rows: Indices, columns: Indices) -> None:
        levels = self.levels[0][rows], self.levels[1][columns]
        factors = sheet.factors(levels, (self.scales[0][:, rows], self.scales[1][:, columns]))
        is_whole = block.shape == self.result.shape[1:]
        for tile in tiles(*block.shape):
            if (here := wanted[tile]).any():
                place = tile if is_whole else np.ix_(rows[tile[0]], columns[tile[1]])
                for result, values in zip(self.result, sheet.on_tile(factors, tile, block[tile]), strict=True):
                    result[place] = values if here.all() else np.where(here, values, result[place])

    def finish(self) -> Floats:
        if self.sparse:
            rapidities, rows, columns = map(np.concatenate, zip(*self.sparse, strict=True))
            for start in range(0, len(rows), _BATCH):
                i, j, part = (array[start : start + _BATCH] for array in (rows, columns, rapidities))
                self._store(i, j, _directly(self.architecture, part, self.squares[0][i], self.squares[1][j]))
        return self.result


def kernel_matrices(architecture: Architecture, points: Points, rows: range, columns: range) -> Floats:
    """NNGP and NTK between two ranges of the points, which are the same or don't overlap."""
    squares = points.mean_squares(FLOAT, slice(None))
    diagonals = _diagonals(architecture, squares)
    cover = _Cover(architecture, squares, np.sqrt(diagonals), rows, columns)
    # Each cotangent is read before its entry is written, so they can share memory.
    cotangents = points.cotangents(rows, columns, exactly=len(rows) * len(columns) <= 10_000, out=cover.result[0])
    cover.fill(cotangents, np.arange(len(rows)), np.arange(len(columns)))
    result = cover.finish()
    if rows == columns:
        for matrix, diagonal in zip(result, diagonals, strict=True):
            mirror(matrix, diagonal)
    return result
