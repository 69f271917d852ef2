"""Mehler's formula: E φ(u) φ(v) = Σ a_k(q_u) a_k(q_v) ρ^k, with a_k the Hermite coefficients of φ(√q γ)."""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from symjac.gaussian.dual.correlation import Correlation
from symjac.gaussian.dual.sampling import Floats, Indices
from symjac.numerics.arithmetic import Arithmetic, Values
from symjac.numerics.powers import polynomial_values

_SHORTEST = 32  # terms
_CACHED = 2**16  # numbers


def terms_needed(ar: Arithmetic, correlation: Correlation) -> Floats:
    """The N at which |ρ|^N is below rounding."""
    return 1 + (ar.bits - 2) * math.log(2) / np.abs(np.log1p(-np.minimum(ar.floats(correlation.distance), 1)))


def _chunks(codes: Indices, terms: int) -> Iterator[tuple[Indices, Indices, Indices]]:
    """Entries that fit in the cache together, their distinct codes, and which of those each has."""
    order = np.argsort(codes)
    distinct, rows = np.unique(codes[order], return_inverse=True)
    load = (rows * terms + np.arange(len(rows)) * math.isqrt(terms)) // _CACHED
    for start, stop in pairwise([0, *(np.flatnonzero(np.diff(load)) + 1).tolist(), len(rows)]):
        yield order[start:stop], distinct[rows[start] : rows[stop - 1] + 1], rows[start:stop] - rows[start]


def truncated_sums(
    ar: Arithmetic, coefficients: Values, left: Indices, right: Indices, correlation: Correlation
) -> Values:
    """Σ a_k b_k ρ^k, where the series is complete or |ρ|^k ends it. Entries with a small |ρ| pay for few terms."""
    needed = np.minimum(np.maximum(terms_needed(ar, correlation), _SHORTEST), coefficients.shape[1])
    lengths = 2 ** np.ceil(np.log2(np.maximum(needed, 1))).astype(int)
    result, codes = ar.zeros(len(left)), left * len(coefficients) + right
    for length in np.unique(lengths).tolist():
        entries = np.flatnonzero(lengths == length)
        for chunk, distinct, rows in _chunks(codes[entries], length):
            a, b = (coefficients[side, :length] for side in np.divmod(distinct, len(coefficients)))
            result[entries[chunk]] = polynomial_values(ar, a * b, rows, correlation.rho[entries[chunk]])
    return result


def complete_sums(
    ar: Arithmetic, coefficients: Values, left: Indices, right: Indices, correlation: Correlation
) -> Correlation:
    """The correlations of complete series, with small gaps accurate.

    With (-1)^k b_k for b_k where ρ < 0: 1 ∓ Σ a_k b_k ρ^k = ½ |a ∓ b|² ± (1 - ρ) Σ_j ρ^j Σ_(k>j) a_k b_k.
    """
    result, codes = ar.zeros((3, len(left))), 2 * (left * len(coefficients) + right) + correlation.is_negative
    for chunk, distinct, rows in _chunks(codes, coefficients.shape[1]):
        a, b = (coefficients[side] for side in np.divmod(distinct // 2, len(coefficients)))
        b[distinct % 2 == 1, 1::2] *= -1
        products, size = a * b, abs(correlation.rho[chunk])
        tails = np.cumsum(products[:, :0:-1], axis=1)[:, ::-1]
        fall = polynomial_values(ar, tails, rows, size) * correlation.distance[chunk]
        apart, together = ((part * part).sum(axis=1)[rows] / 2 for part in (a - b, a + b))
        result[:, chunk] = products.sum(axis=1)[rows] - fall, apart + fall, together - fall
    return Correlation(*result)
