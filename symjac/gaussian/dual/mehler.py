"""Mehler's formula: E f(u) f(v) = Σ a_k b_k ρ^k.

Here a_k and b_k are the coefficients of f(√q_u γ) and f(√q_v γ) in orthonormal Hermite polynomials, scaled so that
their squares add up to 1. A sum may stop for one of two reasons, and neither is a guess from the terms seen so far.
Either |ρ|^N is below rounding, which bounds the rest by Cauchy and Schwarz. Or the series is complete: the squares of
its terms have added up to 1, so that by Parseval's identity nothing is left. A complete series serves every ρ.
"""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from symjac.gaussian.dual.correlation import Correlation
from symjac.gaussian.dual.profile import agrees
from symjac.gaussian.dual.rule import Batch
from symjac.gaussian.dual.sampling import NODES_AT_ONCE
from symjac.numerics.arithmetic import Arithmetic, Floats, Indices, Mask, Numeric, Reals
from symjac.numerics.powers import polynomial_values

BLOCK = 32  # terms: the shortest series, and the step in which one is trimmed


def terms_needed(ar: Arithmetic, correlation: Correlation) -> Floats:
    """The N at which |ρ|^N is below rounding."""
    return 1 + (ar.bits - 2) * math.log(2) / np.abs(np.log1p(-np.minimum(ar.floats(correlation.distance), 1)))


def complete_lengths(ar: Arithmetic, coefficients: Reals, size: Numeric) -> Floats:
    """How many terms of each row matter even at ρ = ±1, or infinity if its series is not complete.

    A small gap is proportional to Σ k a_k², so the terms past that length must be below rounding beside ``size`` there.
    """
    squares = coefficients * coefficients
    tails = np.cumsum((squares * np.arange(squares.shape[1]))[:, ::-1], axis=1)[:, ::-1][:, BLOCK::BLOCK]
    small = np.asarray(ar.settle(tails) <= ar.eps * np.reshape(size, (-1, 1)), dtype=bool)
    is_complete = agrees(ar, squares.sum(axis=1), ar.number(1)) & small[:, -1]
    return np.where(is_complete, BLOCK * (1 + small.argmax(axis=1)), np.inf)


def mehler_sums(ar: Arithmetic, coefficients: Reals, lengths: Floats, batch: Batch) -> tuple[Correlation, Mask]:
    """The correlations from a row of coefficients and of `complete_lengths` for each variance, and where they hold."""
    needed, complete = terms_needed(ar, batch.correlation), np.maximum(lengths[batch.left], lengths[batch.right])
    needed = np.minimum(needed, complete)
    short = (needed <= coefficients.shape[1]) & batch.tolerates(ar, 1.0, batch.correlation.distance)
    rho = ar.zeros(len(batch))
    for length, entries in _by_length(needed, short):
        for chunk, a, b, rows in _products(coefficients[:, :length], batch, entries):
            rho[chunk] = polynomial_values(ar, a * b, rows, abs(batch.correlation.rho[chunk]))
    found, served = batch.from_rho(ar, rho)
    result, served = np.array(found.parts), served & short
    for length, entries in _by_length(complete, ~served & np.isfinite(complete)):
        for chunk, a, b, rows in _products(coefficients[:, :length], batch, entries):
            result[:, chunk] = _near_the_end(ar, a, b, rows, batch.correlation[chunk])
    return Correlation(*result), served | np.isfinite(complete)


def _near_the_end(ar: Arithmetic, a: Reals, b: Reals, rows: Indices, correlation: Correlation) -> list[Reals]:
    """1 ∓ Σ a_k b_k ρ^k = ½ |a ∓ b|² ± (1 - ρ) Σ_j ρ^j Σ_(k>j) a_k b_k, in which a small gap doesn't cancel."""
    products = a * b
    tails = np.cumsum(products[:, :0:-1], axis=1)[:, ::-1]
    fall = polynomial_values(ar, tails, rows, abs(correlation.rho)) * correlation.distance
    apart, together = ((part * part).sum(axis=1)[rows] / 2 for part in (a - b, a + b))
    return [products.sum(axis=1)[rows] - fall, apart + fall, together - fall]


def _by_length(needed: Floats, wanted: Mask) -> Iterator[tuple[int, Indices]]:
    """The wanted entries, grouped by their number of terms, which is rounded up to a power of 2."""
    entries = np.flatnonzero(wanted)
    octaves = np.ceil(np.log2(np.maximum(needed[entries], BLOCK))).astype(int)
    for level in np.flatnonzero(np.bincount(octaves)).tolist():
        yield 2**level, entries[octaves == level]


def _products(coefficients: Reals, batch: Batch, entries: Indices) -> Iterator[tuple[Indices, Reals, Reals, Indices]]:
    """A few entries at a time, the distinct rows a_k and b_k among them, and which row each has.

    Where ρ < 0 the b_k are those of f(-x), so that the series is one in |ρ|.
    """
    count, terms = coefficients.shape
    codes = 2 * (batch.left[entries] * count + batch.right[entries]) + batch.correlation.is_negative[entries]
    order = np.argsort(codes)
    distinct, rows = np.unique(codes[order], return_inverse=True)
    load = (rows * terms + np.arange(len(rows)) * math.isqrt(terms)) // (2 * NODES_AT_ONCE)
    for start, stop in pairwise([0, *(np.flatnonzero(np.diff(load)) + 1).tolist(), len(rows)]):
        some = distinct[rows[start] : rows[stop - 1] + 1]
        a, b = (coefficients[side] for side in np.divmod(some // 2, count))
        b[some % 2 == 1, 1::2] *= -1
        yield entries[order[start:stop]], a, b, rows[start:stop] - rows[start]
