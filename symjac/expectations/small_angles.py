"""Gaps after an activation, at one variance, as a function of the chord r = √(1 - |ρ|) before it.

Over the plane, r changes only the Gaussian weights. So φ is sampled once, in strips of d that double in
width, and the samples serve every entry of every layer.

Differences of φ cancel as r → 0. But the gap is A r + r² B(r), where A comes from the jumps of φ' and B is
smooth, so an interpolant of B carries full accuracy down to r = 0.
"""

import math
from functools import lru_cache

import numpy as np

from symjac.expectations.panels import octave
from symjac.expectations.plane import Plane
from symjac.expectations.profiles import kinks, profile, second_moments
from symjac.expectations.quadrature import gaussian_density
from symjac.formulas.formula import Formula
from symjac.formulas.validation import one_sided
from symjac.numbers.arithmetic import Arithmetic, Values
from symjac.numbers.chebyshev import Curve

WIDEST_GAP = 0.25


@lru_cache(maxsize=64)
def _plane(ar: Arithmetic, formula: Formula, slope: bool, q: Values, sign: int) -> Plane:
    norm = ar.sqrt(second_moments(ar, formula, q, slope, "quadrature"))
    return Plane(ar, formula, slope, ar.array([q, q]), ar.array([norm, norm]), sign)


@lru_cache(maxsize=512)
def _strip(plane: Plane, level: int, from_zero: bool) -> tuple[Values, Values, Values]:
    """Nodes d up to 2^level, a variance V, and the weighted moments of s²/2 under (f ∓ g)² and N(0, V).

    V is the least variance that s has while the strip matters, so no other's series cancels.
    """
    ar, unit = plane.ar, plane.ar.two_to(level - 2)
    ends = [(0.0 if from_zero else 2.0, 4.0)]
    ends += [] if plane.is_symmetric else [(-4.0, -ends[0][0])]
    nodes, outer = np.hstack([plane.outer_rule(unit, *side) for side in ends])
    d, variance = ar.settle(nodes * unit), ar.number(1 - min(WIDEST_GAP / 2, 4.0 ** (level - 1)))
    ratio, columns = 1 / variance - 1, [ar.zeros(len(d))]
    disc = np.sqrt(np.maximum(plane.reach**2 - ar.floats(d) ** 2 / (WIDEST_GAP / 2), 0))
    for part in plane.samples(d, disc, variance):
        change = part.f - part.g if plane.is_symmetric else part.f + part.g
        term, half_square = part.weights * change * change, part.s * part.s / 2
        factor, first = ar.number(1), None
        for order in range(20 * ar.bits):
            if order == len(columns):
                columns.append(ar.zeros(len(d)))
            sums = term.sum(axis=1)
            np.add.at(columns[order], part.row, sums)
            size = ar.settle(sums.sum() * factor)
            if size <= ar.eps * (first := size if first is None else first) / 4:
                break
            term, factor = term * half_square, factor * ratio / (order + 1)
    return d, variance, ar.settle(np.array(columns).T * (outer * unit / len(ends))[:, None])


def _from_strips(plane: Plane, chords: Values) -> Values:
    ar, result = plane.ar, plane.ar.zeros(len(chords))
    spreads = chords * chords / 2  # the variances of d
    firsts = 2 * np.floor(octave(ar, spreads) / 4 + 0.5).astype(int) + 1
    lasts = np.ceil(octave(ar, spreads) / 2 + math.log2(plane.reach)).astype(int)
    for first in np.unique(firsts).tolist():
        here = firsts == first
        for level in range(first, lasts[here].max() + 1):
            d, variance, moments = _strip(plane, level, level == first)
            steps = (1 / variance - 1 / (1 - spreads[here])) / np.arange(1, moments.shape[1])[:, None]
            powers = np.cumprod(np.vstack([ar.zeros(here.sum()) + 1, steps]), axis=0)
            total = (ar.matmul(moments, powers) * gaussian_density(ar, d[:, None], spreads[here])).sum(axis=0)
            result[here] += total * ar.sqrt(variance / (1 - spreads[here]))
    return ar.settle(result)


def _jump_rate(ar: Arithmetic, formula: Formula, q: Values) -> Values:
    """A E φ'²: u and v fall on opposite sides of a kink with a probability proportional to r."""
    total = ar.number(0)
    for below, above, kink in zip(formula.pieces, formula.pieces[1:], kinks(ar, formula), strict=False):
        jump = ar.number(one_sided(above.slope, below.upper, 1) - one_sided(below.slope, below.upper, -1))
        total = total + jump * jump * gaussian_density(ar, kink, q)
    return total * ar.sqrt(q / ar.pi)


def _interpolated_below(ar: Arithmetic, formula: Formula, q: Values) -> float:
    return 2.0 ** (math.floor(math.log2(min(1.0, profile(ar, formula, q).finest))) - 6)


@lru_cache(maxsize=64)
def _near_zero(ar: Arithmetic, formula: Formula, slope: bool, q: Values) -> tuple[Values, Curve]:
    """A and B."""
    plane = _plane(ar, formula, slope, q, 1)
    rate = _jump_rate(ar, formula, q) / plane.norms.prod() if slope and plane.norms[0] != 0 else ar.number(0)

    def remainder(chords: Values) -> tuple[Values, Values]:
        gaps = _from_strips(plane, chords)
        # Rounding moves u and v, and the values of φ, by eps.
        noise = ar.eps * (gaps * (16 + 1 / chords) + ar.sqrt(gaps) / 8) / (chords * chords) + ar.eps * ar.eps
        return ((gaps / chords - rate) / chords)[None], np.sort(noise)[-3]

    return rate, Curve.fit(ar, remainder, [0.0, _interpolated_below(ar, formula, q)], ar.bits // 6 + 2, 16)


def small_gaps(ar: Arithmetic, formula: Formula, slope: bool, q: Values, sign: int, gaps: Values) -> Values:
    """1 - sign ρ after φ or φ', from positive values of it before, of at most `WIDEST_GAP`."""
    chords, result = ar.settle(ar.sqrt(gaps)), ar.zeros(len(gaps))
    least = _interpolated_below(ar, formula, q) / (8 if ar.is_float else 256) if sign > 0 else 0
    if (tiny := np.asarray(chords < least, dtype=bool)).any():
        rate, curve = _near_zero(ar, formula, slope, q)
        result[tiny] = chords[tiny] * (rate + chords[tiny] * curve(ar, chords[tiny])[0])
    if not tiny.all():
        result[~tiny] = _from_strips(_plane(ar, formula, slope, q, sign), chords[~tiny])
    return result
