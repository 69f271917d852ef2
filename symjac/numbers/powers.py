"""Long runs of powers, arranged so that most of the work is a matrix product."""

import math

import numpy as np

from symjac.numbers.arithmetic import Arithmetic, Values


def powers(points: Values, count: int) -> Values:
    """1, x, x², ... along a new last axis."""
    table = np.repeat(np.asarray(points)[..., None], count, axis=-1)
    table[..., 0] = points * 0 + 1
    return np.cumprod(table, axis=-1, out=table)


def _split_powers(points: Values, count: int) -> tuple[Values, Values]:
    """x^(wi) and x^j, for j < w ≈ √count. Their products are all the powers."""
    low = powers(points, width := math.isqrt(count - 1) + 1)
    return powers(low[..., -1] * points, -(-count // width)), low


def power_sums(ar: Arithmetic, weights: Values, points: Values, count: int) -> Values:
    """Σ w x^k along each row, for k < count.

    >>> from symjac.numbers.arithmetic import FLOAT
    >>> power_sums(FLOAT, np.array([[1.0, 1.0]]), np.array([[2.0, 3.0]]), 5)
    array([[ 2.,  5., 13., 35., 97.]])
    """
    high, low = _split_powers(points, count)
    return ar.matmul(np.swapaxes(high * weights[..., None], 1, 2), low).reshape(len(points), -1)[:, :count]


def polynomial_values(ar: Arithmetic, coefficients: Values, points: Values) -> Values:
    """Σ c_k x^k at each point."""
    if not ar.is_float:
        from flint import arb_poly

        return np.frompyfunc(arb_poly(list(coefficients)), 1, 1)(points)
    high, low = _split_powers(points, len(coefficients))
    table = np.zeros((high.shape[1], low.shape[1]))
    table.flat[: len(coefficients)] = coefficients
    return np.vecdot(low @ table.T, high)
