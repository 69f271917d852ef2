"""The Cauchy integral at many negative w in multiprecision, as ratios of polynomials.

With t = -w, a panel's nodes K_j and weights c_j give

    Σ c_j/(1 + tK_j) = P(t)/Q(t),      Σ c_j tK_j/(1 + tK_j) = R(t)/Q(t),      Q = Π (1 + tK_j) = (P + R)/Σ c_j.

Every coefficient is positive, so nothing cancels. One product of matrices evaluates the polynomials at all the points,
in a fifth of the time that the terms take one by one. The panels are refined once for each band of t.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from operator import mul

import numpy as np
from flint import arb_poly

from symjac.errors import LostPrecision
from symjac.free.transform.contour import Contour, PathPanels
from symjac.gaussian.single.panels import halved, last_coefficients, octave, panel_order
from symjac.numerics.arithmetic import Arithmetic, Complexes, Indices, Mask, Real, Reals

_BAND = 4  # octaves of t
_FIRST_BAND, _LAST_BAND = 0, 8  # further on, subtracting the poles costs less than refining towards them
_SLACK = 64  # a panel's error may be this many roundings of a total


def _bands(contour: Contour, w: Complexes) -> Indices:
    """For each point, the least b with |w| · (the laws' greatest mean) ≤ 2^(`_BAND` b) in every row."""
    octaves = octave(contour.ar, abs(w).max(axis=0) * contour.mean)
    return np.ceil(np.clip(octaves / _BAND, _FIRST_BAND, _LAST_BAND + 1)).astype(int)


def served_points(contour: Contour, w: Complexes) -> Mask:
    """Which columns of w to take here. The polynomials cost as much to make as a panel has nodes."""
    ar = contour.ar
    if ar.is_float or w.size < panel_order(ar):
        return np.zeros(w.shape[1], dtype=bool)
    is_negative = np.asarray(((ar.imag(w) == 0) & (ar.real(w) < 0)).all(axis=0), dtype=bool)
    return is_negative & (_bands(contour, w) <= _LAST_BAND) if is_negative.any() else is_negative


def _polynomials(ar: Arithmetic, square: Reals, weights: Reals) -> Reals:
    """For each law, the coefficients of P, R, t dP/dt and t dR/dt on one panel, as the columns of a packed matrix."""
    factors, one = [arb_poly([1, value]) for value in square], arb_poly([1])
    before, after = (list(accumulate(own, mul, initial=one))[:-1] for own in (factors, factors[::-1]))
    cofactors = [(left * right).coeffs() for left, right in zip(before, after[::-1], strict=True)]
    table = np.array([own + [0] * (len(square) - len(own)) for own in cofactors], dtype=object)
    p, r = np.split(ar.matmul(np.vstack([weights, weights * square]), table), 2)
    zero, degrees = ar.zeros((len(weights), 1)), ar.array(np.arange(len(square) + 1))
    p, r = np.hstack([p, zero]), np.hstack([zero, r])
    return ar.pack(np.stack([p, r, p * degrees, r * degrees], axis=-1))


@dataclass(frozen=True)
class _Fractions:
    """Panels out to a level, and by panel and law, their `_polynomials` and the sums of their weights."""

    level: int
    panels: PathPanels
    polynomials: Reals
    masses: Reals


def _too_rough(contour: Contour, panels: PathPanels, t: Real) -> tuple[Mask, Reals]:
    """Which panels would spoil a sum at this t, by their poles or their density; and each law's E 1/(1 + tK)."""
    ar = contour.ar
    inverse = ar.settle(1 / (1 + t * panels.square))
    fraction = t * panels.square * inverse
    mean, last = last_coefficients(ar, inverse * fraction)
    parts = np.stack([panels.mass * values.mean(axis=1)[:, None] for values in (inverse, fraction)])
    totals = ar.settle(parts.sum(axis=1, keepdims=True))
    of_poles = panels.mass * (mean * ar.settle(last / mean) ** contour.exponent)[:, None] / totals.min(axis=0)
    of_density = parts * np.minimum(panels.roughness, 1) ** contour.exponent / totals
    return np.asarray((of_poles + of_density > _SLACK * ar.eps).any(axis=(0, 2)), dtype=bool), totals[0, 0]


@lru_cache(maxsize=32)
def _fractions(contour: Contour, band: int) -> _Fractions:
    """Panels that serve every t up to the top of a band: those of the band below, halved and added to."""
    ar, below = contour.ar, _fractions(contour, band - 1) if band > _FIRST_BAND else None
    level, panels = (below.level, below.panels) if below else (contour.level, contour.base)
    kept = np.arange(len(panels) if below else 0)  # the first panels, by their rows in the band below
    while True:
        split, totals = _too_rough(contour, panels, ar.two_to(_BAND * band) / contour.mean)
        if panels.is_narrow(ar, 10)[split].any():
            raise LostPrecision("a pole of the integrand is within rounding of the path")
        if split.any():
            ends = halved(ar, panels.piece[split], panels.left[split], panels.right[split])
        elif np.any(contour.beyond(level)[0] > _SLACK * ar.eps * totals):
            ends = contour.mesh.shell(level, level := level + 1)
        else:
            break
        if len(ends[0]):
            panels, kept = PathPanels.joined([panels[~split], contour.panels(ends)]), kept[~split[: len(kept)]]
    new = (_polynomials(ar, panels.square[row], panels.weights[row]) for row in range(len(kept), len(panels)))
    polynomials = np.stack([*(below.polynomials[kept] if below else ()), *new])
    return _Fractions(level, panels, polynomials, panels.weights.sum(axis=2, keepdims=True))


def negative_sums(contour: Contour, w: Complexes) -> Complexes:
    """The curve's sums at its `served_points`, as `rational_sums` orders them."""
    ar, bands = contour.ar, _bands(contour, w)
    sums = ar.zeros((*w.shape, 4), is_complex=True)
    for band in np.unique(bands).tolist():
        rule, t = _fractions(contour, band), -ar.real(w[:, bands == band])
        powers = np.stack(list(accumulate([t] * panel_order(ar), mul, initial=t * 0 + 1)), axis=-1)
        p, r, p_slope, r_slope = np.moveaxis(np.stack(ar.times_packed(powers, *rule.polynomials)), -1, 0)
        total = p + r
        scale = rule.masses / total
        inverse, fraction = p * scale, r * scale
        change = ((r_slope * inverse - p_slope * fraction) / total).sum(axis=0)
        sums[:, bands == band] = ar.complex(np.stack([inverse.sum(axis=0), -fraction.sum(axis=0), -change, change], -1))
    return sums
