"""NNGP and NTK matrices in float64, at data-set size.

Whatever the depth, an entry is one smooth function of three numbers: the rapidity between two points and the
logarithms of their mean squares. Where entries are dense it is interpolated, and the interpolant's
dependence on the two points is a matrix product. The other entries go through the recursion one by one.
"""

import numpy as np

from symjac.expectations.correlation import Correlation
from symjac.expectations.profiles import Floats, Indices
from symjac.matrices.points import Points, mirror, tiles
from symjac.matrices.tangent import propagate
from symjac.numbers.arithmetic import FLOAT
from symjac.numbers.chebyshev import Box, Patch, clenshaw, fit, scattered
from symjac.propagation.architecture import Architecture

_TOLERANCE = 1e-12  # on each coefficient left out
_ORDERS = (14, 10, 10)
_WIDEST = np.array([4, 6, 6])  # no patch that is wider would converge
_NO_LENGTH = -2000.0  # stands for log 0
_BATCH = 2**17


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
    """Fills both matrices' correlations. In a block of rapidities, NaN marks an entry that is not wanted."""

    def __init__(self, architecture: Architecture, first: Floats, second: Floats) -> None:
        self.architecture, self.squares = architecture, (first, second)
        self.levels = [np.maximum(np.log(side), _NO_LENGTH) for side in self.squares]
        self.result = np.zeros((2, len(first), len(second)))
        self.sparse: list[tuple[Floats, Indices, Indices]] = []

    def _on_grid(self, rapidities: Floats, first: Floats, second: Floats) -> tuple[Floats, float]:
        rapidities, first, second = np.broadcast_arrays(rapidities, np.exp(first), np.exp(second))
        # The kernels are symmetric, so a node and its mirror image are one.
        lower, higher = np.minimum(first[0], second[0]), np.maximum(first[0], second[0])
        pairs, index = np.unique([lower.ravel(), higher.ravel()], axis=1, return_inverse=True)
        grid = np.broadcast_arrays(rapidities[:, 0, :1], *pairs)
        values = _directly(self.architecture, *(axis.ravel() for axis in grid)).reshape(2, *grid[0].shape)
        return values[:, :, index.reshape(lower.shape)], _TOLERANCE

    def _patch(self, box: Box, count: int) -> Patch | int:
        excess = np.ptp(np.array(box), axis=1) / _WIDEST
        return int(excess.argmax()) if excess.max() > 1 else fit(FLOAT, self._on_grid, box, _ORDERS, 56, count / 2)

    def fill(self, block: Floats, rows: Indices, columns: Indices) -> None:
        wanted = ~np.isnan(block)
        if (count := int(np.count_nonzero(wanted))) < 8 * np.prod(_ORDERS):
            i, j = np.nonzero(wanted)
            self.sparse.append((block[i, j], rows[i], columns[j]))
            return
        first, second = self.levels[0][rows], self.levels[1][columns]
        sides = first[wanted.any(axis=1)], second[wanted.any(axis=0)]
        if np.ptp(both := np.concatenate(sides)) < 1.2 * min(map(np.ptp, sides)):
            sides = both, both
        box = [(np.nanmin(block), np.nanmax(block)), *((side.min(), side.max()) for side in sides)]
        patch = self._patch(box, count)
        if isinstance(patch, Patch):
            if 16 * count > block.size:
                self._apply(patch, block, rows, columns)
            else:
                i, j = np.nonzero(wanted)
                self.result[:, rows[i], columns[j]] = patch(block[i, j], first[i], second[j])
            return
        lower = (block, first, second)[patch] < max(sum(box[patch]) / 2, np.nextafter(box[patch][0], np.inf))
        for half in (lower, ~lower):
            if patch == 0:
                self.fill(np.where(half, block, np.nan), rows, columns)
            elif patch == 1:
                self.fill(block[half], rows[half], columns)
            else:
                self.fill(block[:, half], rows, columns[half])

    def _apply(self, patch: Patch, block: Floats, rows: Indices, columns: Indices) -> None:
        left, right = patch.basis(1, self.levels[0][rows]), patch.basis(2, self.levels[1][columns]).T.copy()
        whole = block.shape == self.result.shape[1:]
        for result, coefficients in zip(self.result, patch.coefficients, strict=True):
            # Higher degrees in the rapidity need fewer in the lengths.
            needed = (np.abs(coefficients) > _TOLERANCE / 8).any(axis=1)
            ranks = [np.flatnonzero(row).max(initial=0) + 1 for row in needed]
            factors = [left @ matrix[:, :rank] for matrix, rank in zip(coefficients, ranks, strict=True)]
            for across, down in tiles(*block.shape):
                if (wanted := ~np.isnan(block[across, down])).any():
                    terms = (factor[across] @ right[: factor.shape[1], down] for factor in reversed(factors))
                    values = clenshaw(terms, patch.unit(0, block[across, down]))
                    tile = (across, down) if whole else np.ix_(rows[across], columns[down])
                    result[tile] = values if wanted.all() else np.where(wanted, values, result[tile])

    def finish(self) -> Floats:
        if self.sparse:
            rapidities, rows, columns = map(np.concatenate, zip(*self.sparse, strict=True))
            for start in range(0, len(rows), _BATCH):
                i, j, part = (array[start : start + _BATCH] for array in (rows, columns, rapidities))
                self.result[:, i, j] = _directly(self.architecture, part, self.squares[0][i], self.squares[1][j])
        return self.result


def kernel_matrices(architecture: Architecture, points: Points, rows: range, columns: range) -> Floats:
    """NNGP and NTK between two ranges of the points, which are the same or don't overlap."""
    squares = points.mean_squares(FLOAT, slice(None))
    diagonals = _diagonals(architecture, squares)
    cover = _Cover(architecture, squares[rows], squares[columns])
    rapidities = points.rapidities(rows, columns, exactly=len(rows) * len(columns) <= 10_000)
    cover.fill(rapidities, np.arange(len(rows)), np.arange(len(columns)))
    result = cover.finish()
    for matrix, diagonal in zip(result, diagonals, strict=True):
        first, second = np.sqrt(diagonal[rows]), np.sqrt(diagonal[columns])
        for across, down in tiles(*matrix.shape, upper=rows == columns):
            matrix[across, down] *= np.outer(first[across], second[down])
        if rows == columns:
            mirror(matrix, diagonal)
    return result
