"""The least eigenvalue of a symmetric matrix of balls, bracketed for every matrix that the balls contain.

Above it lies any Rayleigh quotient. Below it lies s - ‖A - s I - L Lᵀ‖, for any s and any L, since L Lᵀ is
positive semidefinite. So the vector, s and L can all be approximate.
"""

from dataclasses import dataclass

import numpy as np
from flint import arb, arb_mat

from symjac.numerics.arithmetic import Arithmetic, Values

_BLOCK = 16
_FLOAT_ERROR = 2.0**-47  # of a float64 eigenvalue, for each row, relative to the largest entry


@dataclass(frozen=True)
class Estimate:
    """An approximate least eigenvalue and its vector. The true one is expected within ``gap``."""

    value: arb
    gap: arb
    vector: Values


def _midpoints(balls: Values) -> Values:
    return np.frompyfunc(arb.mid, 1, 1)(balls)


def _largest_entry(matrix: Values) -> arb:
    return max(entry.abs_upper() for entry in matrix.flat)


def estimate_least(ar: Arithmetic, matrix: Values, relative: arb, absolute: arb) -> Estimate:
    """Each round inverts just below the estimate and gains float64's digits, whatever clusters there are."""
    if ar.is_float:
        values, vectors = np.linalg.eigh(matrix)
        return Estimate(arb(values[0]), arb(len(matrix) * _FLOAT_ERROR), np.array([arb(v) for v in vectors[:, 0]]))
    size, identity = len(matrix), np.eye(len(matrix), dtype=int).astype(object)
    scale, centre = _largest_entry(matrix), _midpoints(matrix)
    scale = scale if scale > 0 else arb(1)
    noise = (size * (scale * ar.eps * 64 + max(entry.rad() for entry in matrix.flat) / 256) + absolute).upper()
    values, vectors = np.linalg.eigh(ar.floats(centre / scale))
    value, gap, vector = ((scale * values[0]).mid(), (scale * size * _FLOAT_ERROR).mid(), ar.array(vectors[:, 0]))
    while gap > noise and gap > relative * abs(value):
        shift = (value - gap).mid()
        inverse = arb_mat((centre - identity * shift).tolist()).solve(arb_mat(identity.tolist()), algorithm="approx")
        inverse = np.array((inverse * gap).tolist())
        values, vectors = np.linalg.eigh(ar.floats(inverse))
        vector = _midpoints(inverse @ _midpoints(inverse @ ar.array(vectors[:, -1])))
        value, gap = (shift + gap / values[-1]).mid(), (gap / abs(values[-1]) * size * _FLOAT_ERROR).mid()
    return Estimate(value, max(gap, noise), vector)


def quadratic_form(matrix: Values, vector: Values) -> arb:
    return vector @ (matrix @ vector)


def _cholesky(ar: Arithmetic, matrix: Values) -> Values | None:
    """An approximate factor, in blocks of columns so that flint's products do most of the work."""
    factor = np.full(matrix.shape, arb(0), dtype=object)
    for start in range(0, len(matrix), _BLOCK):
        done = factor[start:, :start]
        block = matrix[start:, start : start + _BLOCK] - ar.matmul(done, done[:_BLOCK].T)
        for j in range(start, start + block.shape[1]):
            column = _midpoints(block[j - start :, j - start] - factor[j:, start:j] @ factor[j, start:j])
            if not column[0] > 0:
                return None
            factor[j:, j] = _midpoints(column * column[0].rsqrt())
    return factor


def bracket_least(ar: Arithmetic, matrix: Values, estimate: Estimate) -> tuple[arb, arb]:
    """Exact numbers below and above the least eigenvalue."""
    high = (quadratic_form(matrix, estimate.vector) / (estimate.vector @ estimate.vector)).upper()
    identity, gap = np.eye(len(matrix), dtype=int).astype(object), estimate.gap
    while True:
        shift = (estimate.value - gap).mid()
        shifted = matrix - identity * shift
        if (factor := _cholesky(ar, shifted)) is not None:
            residual = abs(shifted - ar.matmul(factor, factor.T)).sum(axis=1)
            return (shift - _largest_entry(residual)).lower(), high
        gap *= 256
