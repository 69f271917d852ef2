"""The least eigenvalue of a terminal matrix, to full relative accuracy however small it is.

Depth drives many matrices towards 11ᵀ, so the work is on the gaps G = 11ᵀ - K/diagonal. A reflection that
takes 1 to the first axis leaves 11ᵀ in one corner, where it can't swamp them. The inverse then shows the
least eigenvalue as its largest.
"""

import math
from contextlib import suppress
from typing import Any

import numpy as np

from symjac import limits
from symjac.errors import LostPrecision, PrecisionError
from symjac.kernels.grams import Entries
from symjac.kernels.interpolation import at_cotangent
from symjac.kernels.matrices import symmetric
from symjac.kernels.points import CHORD_GAP, EXACT_GAP, Points, has_underflowed
from symjac.kernels.singular import why_singular
from symjac.model.gram_network import GramNetwork
from symjac.numerics.arithmetic import Arithmetic, Floats, Real, Reals
from symjac.numerics.float64 import FLOAT
from symjac.numerics.precision import FLOAT_TOLERANCE, as_float, bits_for, climb, deliver, deliver_exact, multi

_WHAT = "The least eigenvalue"
_HIDDEN = "rounding hides the least eigenvalue"
_DEEPEST = 600  # bits by which the eigenvalue may lie below the largest gap
_FIRST_BITS = 192  # of a longer arithmetic, which see an eigenvalue of 1e-40
_LEAST_GAP = 1e-280  # that float64 holds with room to spare
_GAP_BITS = 24  # a longer arithmetic lets its gaps lose 22 bits, and its errors are smooth, so they may add up


def _axis(ar: Arithmetic, size: int) -> Reals:
    """w such that I - w wᵀ takes 1 to a multiple of the first axis."""
    root = ar.sqrt(ar.number(size))
    axis = ar.zeros(size) + 1
    axis[0] += root
    return axis / ar.sqrt(size + root)


def _reflected(ar: Arithmetic, gaps: Reals) -> Reals:
    axis = _axis(ar, len(gaps))
    image = gaps @ axis
    update = np.outer(axis, image - axis * (axis @ image / 2))
    matrix = update + update.T - gaps
    matrix[0, 0] += len(gaps)
    return ar.settle(matrix)


def _rayleigh_quotient(ar: Arithmetic, gaps: Reals, reflected: Floats) -> tuple[Real, Reals]:
    """The quotient at a vector given in reflected coordinates, and that vector in the original ones."""
    given, axis = ar.array(reflected), _axis(ar, len(gaps))
    vector = given - axis * (axis @ given)
    return (len(gaps) * given[0] * given[0] - vector @ (gaps @ vector)) / (given @ given), vector


def _precise_gaps(ar: Arithmetic, network: GramNetwork, points: Points) -> tuple[Reals, Real]:
    """G, and the diagonal."""
    entries = Entries(ar, network, network.depth, gaps=True)
    upper, _ = entries.at(points.correlations(ar, *np.triu_indices(len(points), 1)))
    return symmetric(upper, ar.number(0), len(points)), entries.state().variance


def _float_gaps(network: GramNetwork, points: Points) -> tuple[Floats, Floats, float]:
    """G, the errors of its entries, and the diagonal."""
    entries, size, everyone = Entries(FLOAT, network, network.depth, gaps=True), len(points), np.arange(len(points))
    left, right = np.triu_indices(size, 1)
    cotangents = points.cotangents(everyone, everyone, upper=True)[left, right]
    inputs = at_cotangent(FLOAT, points.sharpened(left, right, cotangents))
    gaps, error = entries.at(inputs)
    least = math.sqrt(_LEAST_GAP) if network.formula.kinks else _LEAST_GAP  # a jump in σ' takes the root
    if gaps.min() < least or has_underflowed(inputs).any():
        raise LostPrecision("the gaps underflow")
    rounding = np.where(inputs.gap < EXACT_GAP, 0, np.where(inputs.gap < CHORD_GAP, inputs.gap**-0.5, 1 / inputs.gap))
    errors = gaps * (error + FLOAT.eps * rounding)
    return symmetric(gaps, 0.0, size), symmetric(errors, 0.0, size), entries.state().variance


def _from_floats(network: GramNetwork, points: Points, tolerance: float) -> float:
    """In float64, or with a float64 eigenvector, whose error counts only squared, and longer entries."""
    import scipy.linalg

    gaps, errors, diagonal = _float_gaps(network, points)
    try:
        factor = scipy.linalg.cho_factor(_reflected(FLOAT, gaps))
        inverse = scipy.linalg.cho_solve(factor, np.eye(len(gaps)) * gaps.max())
        tops, vectors = scipy.linalg.eigh(inverse, subset_by_index=(len(gaps) - 2, len(gaps) - 1))
    except (np.linalg.LinAlgError, ValueError):
        raise LostPrecision(_HIDDEN) from None
    value, vector = _rayleigh_quotient(FLOAT, gaps, vectors[:, 1])
    # Errors are independent from entry to entry, so they add in squares.
    errors /= gaps.max()
    disturbance = 2 * math.sqrt((errors * errors).sum(axis=1).max())
    separation = 1 / max(tops[0], 1e-16 * tops[1]) - 1 / tops[1]
    allowed = tolerance * value / gaps.max()
    if not disturbance * min(1, disturbance / separation) <= allowed:
        raise LostPrecision(_HIDDEN)
    if (shortfall := math.sqrt(vector**2 @ (errors * errors) @ vector**2) / allowed) <= 1:
        return float(as_float(multi(64).array(value * diagonal), _WHAT))
    _require_size(points, limits.PRECISE_ROWS)
    with multi(FLOAT.bits + _GAP_BITS + math.ceil(math.log2(shortfall))).working() as ar:
        gaps, diagonal = _precise_gaps(ar, network, points)
        return float(as_float(_rayleigh_quotient(ar, gaps, vectors[:, 1])[0] * diagonal, _WHAT))


def _require_size(points: Points, most: int) -> None:
    if len(points) > most:
        raise PrecisionError(
            f"The least eigenvalue needs more than float64 here, and that is limited to {most:,} points; "
            f"got {len(points):,}. Use a subset: its least eigenvalue is an upper bound."
        )


def _precise(ar: Arithmetic, network: GramNetwork, points: Points, bits: int, tolerance: Real) -> Real:
    """The eigenvalue to a relative ``tolerance``, if it stands so many ``bits`` above the rounding of the gaps."""
    from symjac.kernels.enclosures import invert_shifted  # FLINT loads only when it is needed

    gaps, diagonal = _precise_gaps(ar, network, points)
    least = gaps.max() * ar.two_to(bits - ar.bits)
    found = invert_shifted(ar, _reflected(ar, gaps), ar.number(0), tolerance, gaps.max() * ar.eps)
    if found is not None and found.value > least:
        return found.value * diagonal
    if ar.bits < bits + _DEEPEST:
        raise LostPrecision(_HIDDEN)
    raise PrecisionError(
        f"The least eigenvalue is 0, or below 1e-{_DEEPEST * 3 // 10} of the diagonal: too small to compute."
    )


def least_eigenvalue(
    network: GramNetwork, points: Points, digits: int | None, *, tolerance: float = FLOAT_TOLERANCE
) -> Any:
    """Under the accuracy contract, unless a picture can do with a looser ``tolerance`` in float64."""
    if len(points) == 1:
        return deliver(lambda ar: Entries(ar, network, network.depth).state().variance, digits, _WHAT)
    if why_singular(network, points):
        return deliver_exact(0, digits, _WHAT)
    if digits is None:
        with FLOAT.working(), suppress(LostPrecision):
            return _from_floats(network, points, tolerance)
    _require_size(points, limits.PRECISE_EIGENVALUE_ROWS)
    if digits is not None:
        bits = bits_for(digits)
        return deliver(lambda ar: _precise(ar, network, points, bits, ar.two_to(-bits - 2)), digits, _WHAT)
    # By Weyl's inequality the eigenvalue moves by at most n times the error of a gap, so one run is enough.
    bits = math.ceil(math.log2(len(points) / tolerance)) + _GAP_BITS
    return float(
        climb(lambda ar: as_float(_precise(ar, network, points, bits, tolerance / 4), _WHAT), multi(_FIRST_BITS))
    )
