"""Hermite functions, and the far Hermite coefficients of φ', which depend on its kinks alone.

With H_k = h_k γ for the orthonormal polynomials h_k and the Gaussian density γ, integration by parts gives
√k b_k(f) = Σ jump(f) H_(k-1)(kink) + b_(k-1)(f'). Each repetition gains another factor of √k.

At a large variance the whole curved part of φ is one blunt kink, and its moments stand in for the jumps.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

import numpy as np
import sympy as sp

from symjac.expectations.asymptotes import WIDE_VARIANCE, Asymptotes, asymptotes
from symjac.expectations.panels import octave
from symjac.expectations.profiles import Floats, kinks
from symjac.expectations.quadrature import gaussian_density, resolve
from symjac.formulas.formula import Formula
from symjac.formulas.pieces import Piece
from symjac.numbers.arithmetic import FLOAT, Arithmetic, Values
from symjac.numbers.precision import multi
from symjac.symbols import x

_LONGEST_DERIVATIVE = 300  # operations
_MOMENTS = 32
_DEGREES = sorted(factor * 2**j - 32 for factor in (2, 3) for j in range(5, 14))


def hermite_functions(ar: Arithmetic, nodes: Values) -> Iterator[Values]:
    """The orthonormal Hermite polynomials in turn, times the root of the Gaussian density."""
    before, current, root = 0 * nodes, ar.sqrt(gaussian_density(ar, nodes, ar.number(1))), ar.number(0)
    for degree in range(1, 2**31):
        yield current
        last_root, root = root, math.sqrt(degree) if ar.is_float else ar.sqrt(ar.number(degree))
        before, current = current, (nodes * current - last_root * before) * (1 / root)
        if degree % 4 == 0:
            before, current = ar.settle(before), ar.settle(current)


@lru_cache(maxsize=32)
def _at_point(ar: Arithmetic, point: Values, terms: int) -> Values:
    """H_k for k < terms. In float64 the recurrence is a triangular system, which LAPACK runs far faster."""
    density = gaussian_density(ar, point, ar.number(1))
    if not ar.is_float:
        return ar.array(list(islice(hermite_functions(ar, point), terms))) * ar.sqrt(density)
    from scipy.linalg.lapack import dtbtrs

    roots, start = np.sqrt(np.arange(terms + 1)), np.zeros(terms)
    bands = np.stack([roots[:-1], np.full(terms, -point), roots[1:]], axis=1).T
    bands[0, 0], start[0] = 1, density
    return dtbtrs(bands, start, uplo="L")[0]


@lru_cache(maxsize=64)
def _jumps(ar: Arithmetic, formula: Formula) -> Values:
    """The jumps of φ', φ'', ..., a row for each, while they are finite and their formulas are short."""
    derivatives, rows = [piece.slope for piece in formula.pieces], list[list[sp.Expr]]()
    while len(rows) < min(ar.bits // 2 + 4, 80) and sp.count_ops(derivatives) < _LONGEST_DERIVATIVE:
        sides = zip(derivatives, derivatives[1:], formula.kinks, strict=False)
        row = [above.subs(x, kink) - below.subs(x, kink) for below, above, kink in sides]
        if not all(jump.is_real for jump in row):
            break
        rows.append(row)
        derivatives = [derivative.diff(x) for derivative in derivatives]
    with multi(ar.bits).working() as wide:  # factorials leave the range of float64
        return wide.array(rows)


@lru_cache(maxsize=64)
def _jump_octaves(ar: Arithmetic, formula: Formula) -> Floats:
    """log₂ of each derivative's jumps, beside the first that has any."""
    with multi(ar.bits).working() as wide:
        sizes = abs(_jumps(ar, formula)).sum(axis=1)
        octaves = np.array([-np.inf if size == 0 else octave(wide, size) for size in sizes])
    return octaves - octaves[np.isfinite(octaves).argmax()]


def _orders(ar: Arithmetic, formula: Formula, q: Values, degree: int) -> int:
    """How many derivatives matter from this degree on."""
    octaves = _jump_octaves(ar, formula)
    falls = np.log2(np.maximum(degree - np.arange(len(octaves)), 1))
    sizes = octaves + (np.arange(len(octaves)) * octave(ar, q) - np.cumsum(falls)) / 2
    return int(np.flatnonzero(sizes > -ar.bits - 2).max(initial=0)) + 1


def first_far_degree(ar: Arithmetic, formula: Formula, q: Values) -> float:
    """An estimate of where `far_coefficients` begins to hold, at variances up to q; or infinity.

    A wave has coefficients of its own around one high degree, which no kink shows.
    """
    if not formula.kinks or q == 0 or any(p.value.has(sp.sin, sp.cos, sp.tan) for p in formula.pieces):
        return math.inf
    if (known := len(_jumps(ar, formula))) < 4 or np.abs(ar.floats(_jumps(ar, formula))).max() > 1e200:
        return math.inf
    return next((k for k in _DEGREES if _orders(ar, formula, q, k) < min(known - 1, k)), math.inf)


def far_coefficients(ar: Arithmetic, formula: Formula, q: Values, start: int, stop: int) -> Values:
    """b_k of φ'(√q γ) for start ≤ k < stop, a row for each of the ascending positive variances."""
    scales, result = ar.sqrt(q), ar.zeros((len(q), stop))
    jumps, inverse_roots = ar.array(_jumps(ar, formula)), 1 / ar.sqrt(ar.array(np.arange(1, stop + 1)))
    for kink, column in zip(kinks(ar, formula), jumps.T, strict=True):
        points = ar.settle(kink / scales[: 1 if kink == 0 else None])
        table, low = np.array([_at_point(ar, point, stop) for point in points]), start
        while low < stop:
            high, total = min(4 * low, stop), 0
            for order in reversed(range(min(_orders(ar, formula, q[-1], low), low))):
                if column[order] != 0 or np.ndim(total):
                    window = slice(low - order - 1, high - order - 1)
                    total = (total * scales[:, None] + table[:, window] * column[order]) * inverse_roots[window]
            result[:, low:high] += total
            low = high
    return ar.settle(result[:, start:])


@lru_cache(maxsize=64)
def _blunt_kink(lines: Asymptotes) -> tuple[float, Floats, Floats]:
    """φ' is a step at 0 plus a local δ. The step's height, ∫ δ x^m / m! for each m, and bounds on those."""
    first, *inner, last = lines.formula.pieces
    local = tuple(
        Piece(lower, upper, piece.slope - line.slope)
        for piece in inner
        for lower, upper, line in (
            (piece.lower, sp.Min(piece.upper, 0), first),
            (sp.Max(piece.lower, 0), piece.upper, last),
        )
        if lower < upper
    )
    rule = resolve(
        FLOAT,
        (Piece(first.lower, first.upper, sp.S.Zero), *local, Piece(last.lower, last.upper, sp.S.Zero)),
        WIDE_VARIANCE,
    )
    steps = rule.nodes.ravel() / np.arange(1, _MOMENTS)[:, None]
    terms = np.cumprod(np.vstack([rule.terms.ravel(), steps]), axis=0)
    return float(last.slope - first.slope), terms.sum(axis=1), np.abs(terms).sum(axis=1)


def blunt_orders(ar: Arithmetic, formula: Formula, q: Values, stop: int) -> int:
    """How many moments `blunt_coefficients` takes at variances from q up; 0 if they don't converge."""
    if not (lines := asymptotes(ar, formula, q)):
        return 0
    bounds = _blunt_kink(lines)[2]
    sizes = bounds / bounds[0] * ((stop + _MOMENTS) / q) ** (np.arange(_MOMENTS) / 2)
    return int(np.count_nonzero(sizes > ar.eps / 16)) if sizes[-1] <= ar.eps / 16 and sizes.max() <= 2 else 0


def blunt_coefficients(ar: Arithmetic, formula: Formula, q: Values, start: int, stop: int) -> Floats:
    """`far_coefficients` from Taylor's series of H_k about 0, where H_k' = -√(k + 1) H_(k+1)."""
    lines, orders = asymptotes(ar, formula, q), blunt_orders(ar, formula, q[0], stop)
    assert lines is not None
    (height, moments, _), roots = _blunt_kink(lines), np.sqrt(np.arange(start, stop + _MOMENTS))
    functions, count = _at_point(ar, 0.0, stop + _MOMENTS), stop - start
    table, derivative = [functions[start - 1 : stop - 1] / roots[:count]], functions[start:]
    for _ in range(orders):
        table.append(derivative[:count])
        derivative = -roots[1 : len(derivative)] * derivative[1:]
    return (np.append(height, moments[:orders]) * q[:, None] ** (-np.arange(orders + 1) / 2)) @ np.array(table)
