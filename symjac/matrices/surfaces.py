"""NNGP and NTK matrices in float64, at data-set size.

Whatever the depth, an entry is one smooth function of three numbers: the rapidity between two points and the
logarithms of their mean squares. Where entries are dense it is interpolated, and the interpolant's
dependence on the two points is a matrix product. The other entries go through the recursion one by one.
"""

from collections.abc import Iterator

import numpy as np

from symjac.expectations.correlation import Correlation
from symjac.expectations.sampling import Floats, Indices
from symjac.matrices.points import Points, mirror, tiles
from symjac.matrices.tangent import propagate
from symjac.numbers.arithmetic import FLOAT
from symjac.numbers.chebyshev import Box, Patch, fit, monomials, scattered
from symjac.propagation.architecture import Architecture

_TOLERANCE = 1e-12  # on each coefficient left out
_ORDERS = (14, 10, 10)
_WIDEST = np.array([4, 6, 6])  # no patch that is wider would converge
_NO_LENGTH = -2000.0  # stands for log 0
_FAR = 6.0  # in rapidity or in level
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


def _products(series: Floats, left: Floats, right: Floats) -> Iterator[tuple[Floats, Floats]]:
    """Thin matrices L and R for each power of the rapidity, from the highest down. Its coefficient is L Rᵀ.

    What a low rank leaves out of t^k goes to the lower powers, all but a far smaller multiple of T_k.
    """
    chebyshev = monomials(len(series))
    matrices = np.tensordot(chebyshev, series, 1)
    for degree in reversed(range(len(series))):
        across, sizes, down = np.linalg.svd(matrices[degree], full_matrices=False)
        rank = max(1, np.count_nonzero(sizes > _TOLERANCE / 2 * chebyshev[degree, degree]))
        rest = across[:, rank:] * sizes[rank:] @ down[rank:] / chebyshev[degree, degree]
        matrices -= chebyshev[:, degree, None, None] * rest
        yield left @ (across[:, :rank] * sizes[:rank]), right @ down[:rank].T


def _horner(products: list[tuple[Floats, Floats]], tile: tuple[slice, slice], points: Floats) -> Floats:
    from scipy.linalg.blas import dgemm  # which, unlike NumPy's, adds its product in place

    total = np.zeros(points.shape)
    for left, right in products:
        total *= points
        dgemm(1.0, right[tile[1]].T, left[tile[0]].T, 1.0, total.T, trans_a=1, overwrite_c=1)
    return total


class _Cover:
    """Fills in both matrices. In a block of rapidities, NaN marks an entry that is not wanted."""

    def __init__(self, architecture: Architecture, squares: Floats, scales: Floats, rows: range, columns: range):
        self.architecture, self.squares = architecture, (squares[rows], squares[columns])
        self.scales = scales[:, rows], scales[:, columns]
        self.levels = [np.maximum(np.log(side), _NO_LENGTH) for side in self.squares]
        self.result = np.empty((2, len(rows), len(columns)))
        self.sparse: list[tuple[Floats, Indices, Indices]] = []

    def _store(self, rows: Indices, columns: Indices, correlations: Floats) -> None:
        self.result[:, rows, columns] = correlations * self.scales[0][:, rows] * self.scales[1][:, columns]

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
        patch = int(excess.argmax()) if excess.max() > 1 else fit(FLOAT, self._on_grid, box, _ORDERS, 56, count / 2)
        if isinstance(patch, Patch):
            sizes = np.abs(patch.coefficients).max(axis=(0, 2, 3))
            if sizes @ np.abs(monomials(len(sizes))).sum(axis=0) * FLOAT.eps > _TOLERANCE:
                return 0  # powers of the rapidity would cancel
        return patch

    def fill(self, block: Floats, rows: Indices, columns: Indices) -> None:
        wanted = block == block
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
        if not isinstance(patch, Patch):
            self._divide(block, rows, columns, patch, *box[patch])
        elif 16 * count > block.size:
            self._apply(patch, block, rows, columns)
        else:
            i, j = np.nonzero(wanted)
            self._store(rows[i], columns[j], patch(block[i, j], first[i], second[j]))

    def _divide(self, block: Floats, rows: Indices, columns: Indices, axis: int, low: float, high: float) -> None:
        # Repeated points and zero rows lie far from all the others, and one cut sets them apart.
        middle = np.clip((low + high) / 2, -_FAR, _FAR) if low < _FAR and high > -_FAR else (low + high) / 2
        lower = (block, self.levels[0][rows], self.levels[1][columns])[axis] < max(middle, np.nextafter(low, np.inf))
        if axis == 0:
            upper = np.where(lower, np.nan, block)
            self.fill(np.where(lower, block, np.nan), rows, columns)
            self.fill(upper, rows, columns)
            return
        for half in (lower, ~lower):
            self.fill(*((block[half], rows[half], columns) if axis == 1 else (block[:, half], rows, columns[half])))

    def _apply(self, patch: Patch, block: Floats, rows: Indices, columns: Indices) -> None:
        left, right = patch.basis(1, self.levels[0][rows]), patch.basis(2, self.levels[1][columns])
        products = [
            list(_products(series, left * first[rows, None], right * second[columns, None]))
            for series, first, second in zip(patch.coefficients, *self.scales, strict=True)
        ]
        is_whole = block.shape == self.result.shape[1:]
        for tile in tiles(*block.shape):
            if (wanted := block[tile] == block[tile]).any():
                points, is_full = patch.unit(0, block[tile]), wanted.all()
                place = tile if is_whole else np.ix_(rows[tile[0]], columns[tile[1]])
                for result, terms in zip(self.result, products, strict=True):
                    values = _horner(terms, tile, points)
                    result[place] = values if is_full else np.where(wanted, values, result[place])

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
    # Each rapidity is read before its entry is written, so they can share memory.
    rapidities = points.rapidities(rows, columns, exactly=len(rows) * len(columns) <= 10_000, out=cover.result[0])
    cover.fill(rapidities, np.arange(len(rows)), np.arange(len(columns)))
    result = cover.finish()
    if rows == columns:
        for matrix, diagonal in zip(result, diagonals, strict=True):
            mirror(matrix, diagonal)
    return result
