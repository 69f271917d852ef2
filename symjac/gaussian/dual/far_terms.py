"""The far Hermite coefficients of φ' in float64, which depend on its kinks alone.

With H_k = h_k γ for the orthonormal polynomials h_k and the Gaussian density γ, integration by parts gives
√k b_k(f) = Σ jump(f) H_(k-1)(kink) + b_(k-1)(f'). Each repetition gains another factor of √k.

At a large variance the whole curved part of φ is one blunt kink, and its moments stand in for the jumps.
"""

import math
from functools import lru_cache

import numpy as np
import sympy as sp

from symjac.formulas.derivatives import derivative
from symjac.formulas.formula import Formula
from symjac.formulas.pieces import Piece
from symjac.gaussian.dual.sampling import Floats, kinks
from symjac.gaussian.single.asymptotes import WIDE_VARIANCE, Asymptotes, asymptotes, has_waves
from symjac.gaussian.single.panels import gaussian_density
from symjac.gaussian.single.quadrature import resolve
from symjac.numerics.float64 import FLOAT
from symjac.symbols import x

_LONGEST_DERIVATIVE = 300  # operations
_MOMENTS = 32  # or derivatives
_DEGREES = sorted(factor * 2**j - 32 for factor in (2, 3) for j in range(5, 14))


@lru_cache(maxsize=32)
def _hermite_at(point: float, terms: int) -> Floats:
    """H_k for k < terms. The recurrence is a triangular system, which LAPACK runs far faster than a loop."""
    from scipy.linalg.lapack import dtbtrs

    roots, start = np.sqrt(np.arange(terms + 1)), np.zeros(terms)
    bands = np.stack([roots[:-1], np.full(terms, -point), roots[1:]], axis=1).T
    bands[0, 0], start[0] = 1, gaussian_density(FLOAT, point, 1.0)
    return dtbtrs(bands, start, uplo="L")[0]


@lru_cache(maxsize=64)
def _jumps(formula: Formula) -> Floats:
    """The jumps of φ', φ'', ..., a row for each, while they are finite and their formulas are short."""
    derivatives, rows = [piece.slope for piece in formula.pieces], list[list[float]]()
    while len(rows) < _MOMENTS and sp.count_ops(derivatives) < _LONGEST_DERIVATIVE:
        sides = zip(derivatives, derivatives[1:], formula.kinks, strict=False)
        row = [above.subs(x, kink) - below.subs(x, kink) for below, above, kink in sides]
        if not all(jump.is_real and abs(float(jump)) < 1e200 for jump in row):
            break
        rows.append([float(jump) for jump in row])
        derivatives = [derivative(expression) for expression in derivatives]
    return np.array(rows)


def _orders(formula: Formula, q: float, degree: int) -> int:
    """How many derivatives matter from this degree on, beside the first that has a jump."""
    octaves = np.log2(np.abs(_jumps(formula)).sum(axis=1))
    orders = np.arange(len(octaves))
    sizes = octaves + (orders * np.log2(q) - np.cumsum(np.log2(np.maximum(degree - orders, 1)))) / 2
    return int(np.flatnonzero(sizes > octaves[np.isfinite(octaves).argmax()] - FLOAT.bits - 2).max(initial=0)) + 1


def first_far_degree(formula: Formula, q: float) -> float:
    """An estimate of where `far_coefficients` begins to hold, at variances up to q; or infinity.

    A wave has coefficients of its own around one high degree, which no kink shows.
    """
    if not formula.kinks or q == 0 or has_waves(formula) or (known := len(_jumps(formula))) < 4:
        return math.inf
    return next((degree for degree in _DEGREES if _orders(formula, q, degree) < known - 1), math.inf)


def far_coefficients(formula: Formula, q: Floats, start: int, stop: int) -> Floats:
    """b_k of φ'(√q γ) for start ≤ k < stop, a row for each of the ascending positive variances."""
    scales, result, inverse_roots = np.sqrt(q), np.zeros((len(q), stop)), np.arange(1, stop + 1) ** -0.5
    for kink, column in zip(kinks(FLOAT, formula), _jumps(formula).T, strict=True):
        table, low = np.array([_hermite_at(kink / scale, stop) for scale in scales[: None if kink else 1]]), start
        while low < stop:
            high, total = min(4 * low, stop), 0
            for order in reversed(range(min(_orders(formula, q[-1], low), low))):
                if column[order] != 0 or np.ndim(total):
                    window = slice(low - order - 1, high - order - 1)
                    total = (total * scales[:, None] + table[:, window] * column[order]) * inverse_roots[window]
            result[:, low:high] += total
            low = high
    return result[:, start:]


@lru_cache(maxsize=64)
def _blunt_kink(lines: Asymptotes) -> tuple[float, Floats, Floats]:
    """φ' is a step at 0 plus a local δ. The step's height, ∫ δ x^m / m! for each m, and bounds on those."""
    first, *inner, last = lines.formula.pieces
    local = [Piece(first.lower, first.upper, sp.S.Zero)]
    for piece in inner:
        if piece.lower < 0:
            local.append(Piece(piece.lower, sp.Min(piece.upper, 0), piece.slope - first.slope))
        if piece.upper > 0:
            local.append(Piece(sp.Max(piece.lower, 0), piece.upper, piece.slope - last.slope))
    rule = resolve(FLOAT, (*local, Piece(last.lower, last.upper, sp.S.Zero)), WIDE_VARIANCE)
    steps = rule.nodes.ravel() / np.arange(1, _MOMENTS)[:, None]
    terms = np.cumprod(np.vstack([rule.terms.ravel(), steps]), axis=0)
    return float(last.slope - first.slope), terms.sum(axis=1), np.abs(terms).sum(axis=1)


def blunt_orders(formula: Formula, q: float, stop: int) -> int:
    """How many moments `blunt_coefficients` takes at variances from q up; 0 if they don't converge."""
    if not (lines := asymptotes(FLOAT, formula, q)):
        return 0
    bounds, least = _blunt_kink(lines)[2], FLOAT.eps / 16
    sizes = bounds / bounds[0] * ((stop + _MOMENTS) / q) ** (np.arange(_MOMENTS) / 2)
    return int(np.count_nonzero(sizes > least)) if sizes[-1] <= least and sizes.max() <= 2 else 0


def blunt_coefficients(formula: Formula, q: Floats, start: int, stop: int) -> Floats:
    """`far_coefficients` from Taylor's series of H_k about 0, where H_k' = -√(k + 1) H_(k+1)."""
    lines, orders = asymptotes(FLOAT, formula, q), blunt_orders(formula, q[0], stop)
    assert lines is not None
    (height, moments, _), roots = _blunt_kink(lines), np.sqrt(np.arange(start, stop + _MOMENTS))
    functions, count = _hermite_at(0.0, stop + _MOMENTS), stop - start
    table, slopes = [functions[start - 1 : stop - 1] / roots[:count]], functions[start:]
    for _ in range(orders):
        table.append(slopes[:count])
        slopes = -roots[1 : len(slopes)] * slopes[1:]
    return (np.append(height, moments[:orders]) * q[:, None] ** (-np.arange(orders + 1) / 2)) @ np.array(table)
