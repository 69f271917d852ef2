"""Large float64 matrices, a block at a time."""

from collections.abc import Iterator

import numpy as np

from symjac.gaussian.dual.sampling import Floats
from symjac.numerics.arithmetic import Values

TILE = 200  # rows and columns of a block that fits in the cache


def tiles(rows: int, columns: int, *, upper: bool = False) -> Iterator[tuple[slice, slice]]:
    for top in range(0, rows, TILE):
        for left in range(top if upper else 0, columns, TILE):
            yield slice(top, top + TILE), slice(left, left + TILE)


def mirror(matrix: Floats, diagonal: Values) -> Floats:
    """Copy the upper triangle to the lower one, in place."""
    for rows, columns in tiles(*matrix.shape, upper=True):
        block = matrix[rows, columns]
        matrix[columns, rows] = np.triu(block, 1) + np.triu(block, 1).T if rows == columns else block.T
    np.fill_diagonal(matrix, diagonal)
    return matrix
