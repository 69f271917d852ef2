"""1 - ρ after an activation, at one variance, as a function of the chord r = √(1 - ρ) before it.

Quadrature takes differences of φ, which cancel as r → 0. But the gap is A r + r² B(r), where A comes from the
jumps of φ' and B is smooth, so an interpolant of B carries full accuracy down to r = 0, and serves every layer.
"""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from symjac.expectations.panels import octave
from symjac.expectations.plane import over_plane
from symjac.expectations.profiles import kinks, profile, second_moments
from symjac.expectations.quadrature import gaussian_density
from symjac.formulas.formula import Formula
from symjac.formulas.validation import one_sided
from symjac.numbers.arithmetic import Arithmetic, Values
from symjac.numbers.chebyshev import Curve

WIDEST_CHORD = 0.5


def lowest_level(ar: Arithmetic, formula: Formula, q: Values) -> int:
    """Level j holds the chords from 2^(j-1) to 2^j, and the lowest one all below as well."""
    return math.floor(math.log2(min(1.0, profile(ar, formula, q).finest))) - (5 if ar.is_float else 9)


def levels(ar: Arithmetic, chords: Values) -> NDArray[np.intp]:
    return np.ceil(octave(ar, chords)).astype(int)


def table_order(ar: Arithmetic, is_lowest: bool) -> int:
    """The likely cost of a table, in integrals over the plane."""
    return ar.bits // 9 + 4 if is_lowest else ar.bits // 3


def _jump_rate(ar: Arithmetic, formula: Formula, q: Values) -> Values:
    """A E φ'²: u and v fall on opposite sides of a kink with a probability proportional to r."""
    total = ar.number(0)
    for below, above, kink in zip(formula.pieces, formula.pieces[1:], kinks(ar, formula), strict=False):
        jump = ar.number(one_sided(above.slope, below.upper, 1) - one_sided(below.slope, below.upper, -1))
        total = total + jump * jump * gaussian_density(ar, kink, q)
    return total * ar.sqrt(q / ar.pi)


@lru_cache(maxsize=256)
def _table(ar: Arithmetic, formula: Formula, slope: bool, q: Values, level: int) -> tuple[Values, Curve]:
    moment, is_lowest = (
        second_moments(ar, formula, q, slope, "quadrature"),
        level == lowest_level(ar, formula, q),
    )
    rate = _jump_rate(ar, formula, q) / moment if slope and is_lowest and moment != 0 else ar.number(0)
    variances, norms = ar.array([q, q]), ar.sqrt(ar.array([moment, moment]))

    def remainder(fractions: Values) -> tuple[Values, Values]:
        chords = fractions * ar.two_to(level)
        gaps = ar.array([over_plane(ar, formula, slope, variances, norms, 1, r * r)[1] for r in chords])
        noise = ar.eps * (16 * gaps + ar.sqrt(gaps) / 8) / (chords * chords) + ar.eps * ar.eps
        return ((gaps / chords - rate) / chords)[None], np.sort(noise)[-3]

    return rate, Curve.fit(ar, remainder, [0.0 if is_lowest else 0.5, 1.0], table_order(ar, is_lowest))


def tabulated_gaps(
    ar: Arithmetic, formula: Formula, slope: bool, q: Values, level: int, chords: Values
) -> Values:
    rate, curve = _table(ar, formula, slope, q, level)
    return chords * (rate + chords * curve(ar, chords * ar.two_to(-level))[0])
