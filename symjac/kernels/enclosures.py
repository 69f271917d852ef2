"""The least eigenvalue of a symmetric matrix of balls, bracketed for every matrix that the balls contain.

Above it lies any Rayleigh quotient. Below it lies s - ‖A - s I - L Lᵀ‖, for any s and any L, since L Lᵀ is
positive semidefinite. So the vector, s and L can all be approximate.
"""

from dataclasses import dataclass, replace

import numpy as np
from flint import arb, arb_mat

from symjac.numerics.arithmetic import Arithmetic, Reals

_BLOCK = 16  # columns of the Cholesky factor that are found together
_FLOAT_ERROR = 2.0**-47  # of a float64 eigenvalue, for each row, relative to the largest entry


@dataclass(frozen=True)
class Estimate:
    """An approximate least eigenvalue and its vector. The true one is expected within ``gap``."""

    value: arb
    gap: arb
    vector: Reals


def _midpoints(balls: Reals) -> Reals:
    return np.frompyfunc(arb.mid, 1, 1)(balls)


def _largest_entry(matrix: Reals) -> arb:
    return max(entry.abs_upper() for entry in matrix.flat)


def invert_shifted(ar: Arithmetic, matrix: Reals, shift: arb, relative: arb, noise: arb) -> Estimate | None:
    """The eigenvalue nearest ``shift``, to a ``relative`` error or down to the ``noise``. None if they are equal.

    It is the largest of (A - shift)⁻¹, which float64 finds whatever clusters there are. Each round then shifts to just
    below it, and gains float64's digits.
    """
    size, estimate = len(matrix), None
    entries, identity = arb_mat(matrix.tolist()), arb_mat(np.eye(size, dtype=int).tolist())
    while estimate is None or (estimate.gap > noise and estimate.gap > relative * abs(estimate.value)):
        try:
            inverse = np.array((entries - identity * shift).solve(identity, algorithm="approx").tolist())
        except ZeroDivisionError:
            break
        scale = _largest_entry(inverse)
        values, vectors = np.linalg.eigh(ar.floats(inverse / scale))
        largest = np.abs(values).argmax()
        step = 1 / (scale * values[largest].item())
        vector = _midpoints(inverse @ _midpoints(inverse @ ar.array(vectors[:, largest]) * step) * step)
        estimate = Estimate((shift + step).mid(), (abs(step) * size * _FLOAT_ERROR).mid(), vector)
        shift = (estimate.value - estimate.gap).mid()
    return estimate


def estimate_least(ar: Arithmetic, matrix: Reals, relative: arb, absolute: arb) -> Estimate:
    """The least eigenvalue from float64, and then from `invert_shifted` until it has one of the two accuracies."""
    size = len(matrix)
    if ar.is_float:
        values, vectors = np.linalg.eigh(matrix)
        return Estimate(arb(values[0]), arb(size * _FLOAT_ERROR), np.array([arb(v) for v in vectors[:, 0]]))
    scale, centre = _largest_entry(matrix), _midpoints(matrix)
    scale = scale if scale > 0 else arb(1)
    noise = (size * (scale * ar.eps * 64 + max(entry.rad() for entry in matrix.flat) / 256) + absolute).upper()
    values, vectors = np.linalg.eigh(ar.floats(centre / scale))
    found = Estimate((scale * values[0]).mid(), (scale * size * _FLOAT_ERROR).mid(), ar.array(vectors[:, 0]))
    if found.gap > noise and found.gap > relative * abs(found.value):
        found = invert_shifted(ar, centre, (found.value - found.gap).mid(), relative, noise) or found
    return replace(found, gap=max(found.gap, noise))


def quadratic_form(matrix: Reals, vector: Reals) -> arb:
    return vector @ (matrix @ vector)


def _cholesky(ar: Arithmetic, matrix: Reals) -> Reals | None:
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


def bracket_least(ar: Arithmetic, matrix: Reals, estimate: Estimate) -> tuple[arb, arb]:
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
