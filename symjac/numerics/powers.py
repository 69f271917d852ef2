"""Long runs of powers, arranged so that most of the work is a matrix product.

Every k < n is wi + j with w ≈ √n, so x^k = x^(wi) x^j. Only 2√n powers are then formed one by one, and the sums over
the points are left to the arithmetic's matrix product.
"""

from itertools import pairwise

import numpy as np

from symjac.numerics.arithmetic import Arithmetic, Indices, Numeric, Reals

_LONG_POLYNOMIAL = 512  # terms, from which on a matrix product is faster than Horner's rule in FLINT


def powers(points: Numeric, count: int) -> Reals:
    """1, x, x², ... along a new last axis."""
    table = np.repeat(np.asarray(points)[..., None], count, axis=-1)
    table[..., 0] = points * 0 + 1
    return np.cumprod(table, axis=-1, out=table)


def exponential_terms(points: Numeric, count: int) -> Reals:
    """x^k/k! along a new last axis."""
    steps = np.asarray(points)[..., None] / np.maximum(np.arange(count), 1)
    steps[..., 0] = points * 0 + 1
    return np.cumprod(steps, axis=-1)


def _split_powers(points: Reals, count: int) -> tuple[Reals, Reals]:
    """x^(wi) and x^j, for j < w ≈ √count. Their products are all the powers."""
    low = powers(points, width := 2 ** (count.bit_length() // 2))
    return powers(low[..., -1] * points, -(-count // width)), low


def power_sums(ar: Arithmetic, weights: Reals, points: Reals, count: int) -> Reals:
    """Σ w x^k along each row, for k < count. Rows may share one row of points.

    >>> from symjac.numerics.float64 import FLOAT
    >>> power_sums(FLOAT, np.array([[1.0, 1.0]]), np.array([[2.0, 3.0]]), 5)
    array([[ 2.,  5., 13., 35., 97.]])
    """
    if len(points) < len(weights):
        return ar.matmul(weights, powers(points[0], count))
    high, low = _split_powers(points, count)
    return ar.matmul(np.swapaxes(high * weights[..., None], 1, 2), low).reshape(len(points), -1)[:, :count]


def polynomial_values(ar: Arithmetic, coefficients: Reals, rows: Indices, points: Reals) -> Reals:
    """Σ_k coefficients[row, k] x^k, for each point x and its row. The rows ascend, and none is left out."""
    if not ar.is_float and (coefficients.shape[1] < _LONG_POLYNOMIAL or len(points) < 4 * len(coefficients)):
        from flint import arb_poly

        polynomials = [arb_poly(row) for row in coefficients.tolist()]
        return np.fromiter((polynomials[row](point) for row, point in zip(rows, points, strict=True)), dtype=object)
    high, low = _split_powers(points, coefficients.shape[1])
    if spare := high.shape[1] * low.shape[1] - coefficients.shape[1]:
        coefficients = np.hstack([coefficients, ar.zeros((len(coefficients), spare))])
    tables = coefficients.reshape(len(coefficients), high.shape[1], low.shape[1])
    if len(tables) == len(points) or (len(points) < 4 * len(tables) and tables[0].size < 4096):
        return np.vecdot(((tables if len(tables) == len(points) else tables[rows]) @ low[:, :, None])[:, :, 0], high)
    runs = pairwise(np.searchsorted(rows, np.arange(len(tables) + 1)).tolist())
    sums = np.vstack([ar.matmul(low[a:b], table.T) for (a, b), table in zip(runs, tables, strict=True)])
    return np.einsum("ij,ij->i", sums, high)


def convolve(first: Reals, second: Reals) -> Reals:
    """The coefficients of the product of two polynomials, outside float64."""
    from flint import arb, arb_poly

    terms = (arb_poly(first.tolist()) * arb_poly(second.tolist())).coeffs()
    return np.fromiter(terms + [arb(0)] * (len(first) + len(second) - 1 - len(terms)), dtype=object)


def hermite_sums(ar: Arithmetic, points: Reals, even: Reals, odd: Reals, count: int) -> Reals:
    """Σ w h_k(x) for k < count, where h_k are the orthonormal Hermite polynomials, outside float64.

    The weights w are ``even`` for even k and ``odd`` for odd k. The sums come from the moments m_j = Σ w x^j, since
    Σ_k (Σ w h_k(x)) t^k/√k! = exp(-t²/2) Σ_j m_j t^j/j!. That cancels, so ``ar`` must have bits to spare. In balls the
    results are enclosures.
    """
    half = (count + 1) // 2
    inverse_factorials, bell = exponential_terms(ar.number(1), 2 * half), exponential_terms(ar.number(-0.5), half)
    series, squares = ar.zeros(2 * half), ar.settle(points * points)[None]
    for start, weights in enumerate((even, odd * points)):
        if not np.all(weights == 0):
            moments = power_sums(ar, ar.settle(weights)[None], squares, half)[0]
            series[start::2] = convolve(ar.settle(moments * inverse_factorials[start::2]), ar.settle(bell))[:half]
    return (series / ar.sqrt(inverse_factorials))[:count]
