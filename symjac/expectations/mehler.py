"""Mehler's formula: E φ(u) φ(v) = Σ a_k(q_u) a_k(q_v) ρ^k, with a_k the Hermite coefficients of φ(√q γ)."""

import math
from collections.abc import Iterator

import numpy as np

from symjac.expectations.correlation import Correlation
from symjac.expectations.sampling import Floats, Indices
from symjac.numbers.arithmetic import Arithmetic, Values
from symjac.numbers.powers import polynomial_values

_SHORTEST = 32  # terms
_LONG = 2**9  # terms from which a float64 series is summed for one pair of variances at a time


def terms_needed(ar: Arithmetic, correlation: Correlation) -> Floats:
    """The N at which |ρ|^N is below rounding."""
    return 1 + (ar.bits - 2) * math.log(2) / np.abs(np.log1p(-np.minimum(ar.floats(correlation.distance), 1)))


def _chunks(ar: Arithmetic, codes: Indices, terms: int) -> Iterator[tuple[Indices, Indices, Indices]]:
    """Entries that fit in the cache together, their distinct codes, and which of those each has."""
    order = np.argsort(codes)
    changes = np.flatnonzero(np.diff(codes[order])) + 1
    if ar.is_float and terms >= _LONG and len(codes) * terms > 16 * _LONG * len(changes):
        chunks = np.split(order, np.union1d(changes, np.arange(512, len(codes), 512)))
    else:
        chunks = np.array_split(order, 1 + len(codes) * terms // 2 ** (16 if ar.is_float else 22))
    for chunk in chunks:
        yield chunk, *np.unique(codes[chunk], return_inverse=True)


def truncated_sums(
    ar: Arithmetic, coefficients: Values, left: Indices, right: Indices, correlation: Correlation
) -> Values:
    """Σ a_k b_k ρ^k, where |ρ|^k ends the series. Entries with a small |ρ| pay for few terms."""
    lengths = 2 ** np.ceil(np.log2(np.maximum(terms_needed(ar, correlation), _SHORTEST))).astype(int)
    result, codes = ar.zeros(len(left)), left * len(coefficients) + right
    for length in np.unique(lengths):
        entries = np.flatnonzero(lengths == length)
        for chunk, distinct, rows in _chunks(ar, codes[entries], length):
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
    for chunk, distinct, rows in _chunks(ar, codes, coefficients.shape[1]):
        a, b = (coefficients[side] for side in np.divmod(distinct // 2, len(coefficients)))
        b[distinct % 2 == 1, 1::2] *= -1
        products, size = a * b, abs(correlation.rho[chunk])
        tails = np.cumsum(products[:, :0:-1], axis=1)[:, ::-1]
        fall = polynomial_values(ar, tails, rows, size) * correlation.distance[chunk]
        apart, together = ((part * part).sum(axis=1)[rows] / 2 for part in (a - b, a + b))
        result[:, chunk] = products.sum(axis=1)[rows] - fall, apart + fall, together - fall
    return Correlation(*result)
