"""The least eigenvalue of a terminal matrix, to full relative accuracy however small it is.

Depth drives many matrices towards 11ᵀ, so the work is on the gaps G = 11ᵀ - K/diagonal. A reflection that
takes 1 to the first axis leaves 11ᵀ in one corner, where it can't swamp them. The inverse then shows the
least eigenvalue as its largest.
"""

import math
from typing import Any

import numpy as np

from symjac import limits
from symjac.errors import LostPrecision, PrecisionError
from symjac.gaussian.dual.sampling import Floats
from symjac.kernels.entries import Entries, symmetric
from symjac.kernels.points import CHORD_GAP, EXACT_GAP, Points
from symjac.kernels.recursion import Recursion
from symjac.kernels.singular import why_singular
from symjac.numerics.arithmetic import Arithmetic, Values
from symjac.numerics.float64 import FLOAT
from symjac.numerics.precision import FLOAT_DIGITS, FLOAT_TOLERANCE, as_float, bits_for, deliver, deliver_exact, multi

_WHAT = "The least eigenvalue"
_DEEPEST = 600  # bits by which the eigenvalue may lie below the largest gap


def _axis(ar: Arithmetic, size: int) -> Values:
    """w such that I - w wᵀ takes 1 to a multiple of the first axis."""
    root = ar.sqrt(ar.number(size))
    axis = ar.zeros(size) + 1
    axis[0] += root
    return axis / ar.sqrt(size + root)


def _reflected(ar: Arithmetic, gaps: Values) -> Values:
    axis = _axis(ar, len(gaps))
    image = gaps @ axis
    update = np.outer(axis, image - axis * (axis @ image / 2))
    matrix = update + update.T - gaps
    matrix[0, 0] += len(gaps)
    return ar.settle(matrix)


def _rayleigh_quotient(ar: Arithmetic, gaps: Values, reflected: Floats) -> tuple[Values, Values]:
    """The quotient at a vector given in reflected coordinates, and that vector in the original ones."""
    given, axis = ar.array(reflected), _axis(ar, len(gaps))
    vector = given - axis * (axis @ given)
    return (len(gaps) * given[0] * given[0] - vector @ (gaps @ vector)) / (given @ given), vector


def _from_floats(recursion: Recursion, points: Points, tolerance: float) -> float:
    """In float64, or with a float64 eigenvector, whose error counts only squared, and longer entries."""
    import scipy.linalg

    entries, rapidities = Entries(FLOAT, recursion, recursion.depth, gaps=True), points.rapidities()
    inputs = np.nan_to_num(2 / (1 + np.exp(2 * np.fmax(rapidities, rapidities.T))), nan=1.0)
    gaps = entries.rounded(rapidities)
    input_errors = np.where(inputs < EXACT_GAP, 0, np.where(inputs < CHORD_GAP, inputs**-0.5, 1 / inputs))
    errors = gaps * (entries.error + FLOAT.eps * input_errors)
    # A jump in σ' takes the root of the gap before it.
    if np.count_nonzero(gaps < (1e-140 if recursion.formula.kinks else 1e-280)) > len(gaps):
        raise LostPrecision("the gaps underflow")
    try:
        factor = scipy.linalg.cho_factor(_reflected(FLOAT, gaps))
        inverse = scipy.linalg.cho_solve(factor, np.eye(len(gaps)) * gaps.max())
        tops, vectors = scipy.linalg.eigh(inverse, subset_by_index=(len(gaps) - 2, len(gaps) - 1))
    except (np.linalg.LinAlgError, ValueError):
        raise LostPrecision("rounding hides the least eigenvalue") from None
    value, vector = _rayleigh_quotient(FLOAT, gaps, vectors[:, 1])
    # Errors are independent from entry to entry, so they add in squares.
    errors /= gaps.max()
    disturbance = 2 * math.sqrt((errors * errors).sum(axis=1).max())
    separation = 1 / max(tops[0], 1e-16 * tops[1]) - 1 / tops[1]
    allowed = tolerance * value / gaps.max()
    if not disturbance * min(1, disturbance / separation) <= allowed:
        raise LostPrecision("rounding hides the least eigenvalue")
    if (shortfall := math.sqrt(vector**2 @ (errors * errors) @ vector**2) / allowed) <= 1:
        return float(as_float(multi(64).array(value * entries.state().variance), _WHAT))
    _require_size(points, limits.PRECISE_ROWS)
    # A longer arithmetic lets its gaps lose 13 bits, and its errors are smooth, so they may add up.
    with multi(FLOAT.bits + 16 + math.ceil(math.log2(shortfall))).working() as ar:
        entries = Entries(ar, recursion, recursion.depth, gaps=True)
        value, _ = _rayleigh_quotient(ar, symmetric(entries.precise(points), ar.number(0), len(points)), vectors[:, 1])
        return float(as_float(value * entries.state().variance, _WHAT))


def _require_size(points: Points, most: int) -> None:
    if len(points) > most:
        raise PrecisionError(
            f"The least eigenvalue needs more than float64 here, and that is limited to {most:,} points; "
            f"got {len(points):,}. Use a subset: its least eigenvalue is an upper bound."
        )


def _nearest_eigenvalue(ar: Arithmetic, matrix: Values, bits: int) -> Values:
    """The one nearest 0. Each shifted inverse, read in float64, gives 40 more bits, even in a cluster."""
    from flint import arb_mat

    shifted, identity = arb_mat(matrix.tolist()), arb_mat(np.eye(len(matrix), dtype=int).tolist())
    shift = ar.number(0)
    for _ in range(bits // 40 + 1):
        try:
            inverse = np.array((shifted - identity * shift).solve(identity, algorithm="approx").tolist())
        except ZeroDivisionError:
            return shift
        size = ar.settle(abs(inverse.diagonal()).max())
        spectrum = np.linalg.eigvalsh(ar.floats(inverse / size))
        step = 1 / (size * max(spectrum[0], spectrum[-1], key=abs).item())
        value, shift = shift + step, ar.settle(shift + step * (1 - 2.0**-42))
    return value


def _precise(ar: Arithmetic, recursion: Recursion, points: Points, bits: int) -> Values:
    entries = Entries(ar, recursion, recursion.depth, gaps=True)
    gaps = symmetric(entries.precise(points), ar.number(0), len(points))
    value = _nearest_eigenvalue(ar, _reflected(ar, gaps), bits)
    if value > gaps.max() * ar.two_to(bits - ar.bits):
        return value * entries.state().variance
    if ar.bits < bits + _DEEPEST:
        raise LostPrecision("rounding hides the least eigenvalue")
    raise PrecisionError(
        f"The least eigenvalue is 0, or below 1e-{_DEEPEST * 3 // 10} of the diagonal: too small to compute."
    )


def least_eigenvalue(
    recursion: Recursion, points: Points, digits: int | None, *, tolerance: float = FLOAT_TOLERANCE
) -> Any:
    """Under the accuracy contract, unless a picture can do with a looser ``tolerance`` in float64."""
    if len(points) == 1:
        return deliver(lambda ar: Entries(ar, recursion, recursion.depth).state().variance, digits, _WHAT)
    if why_singular(recursion, points):
        return deliver_exact(0, digits, _WHAT)
    if digits is None:
        try:
            with FLOAT.working():
                return _from_floats(recursion, points, tolerance)
        except LostPrecision:
            pass
    _require_size(points, limits.PRECISE_EIGENVALUE_ROWS)
    bits = bits_for(digits or FLOAT_DIGITS)
    return deliver(lambda ar: _precise(ar, recursion, points, bits), digits, _WHAT, use_float=False)
