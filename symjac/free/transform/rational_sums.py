"""Sums of 1/(1 - wK) and its kin over given values of K: the solver's innermost loop.

With 1/w = a + ib and r = 1/|1/w - K|², each is a combination of the real sums of r and r² against 1, K and K²:

    1/(1 - wK) = (a² + b² - aK - ibK) r,      wK/(1 - wK) = (aK - K² - ibK) r.

The imaginary part is b times a sum of positive terms, so it keeps its relative accuracy however small b is.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from symjac.numerics.arithmetic import Arithmetic, Complexes, Reals

# The last axis of the sums: E 1/(1 - wK); E wK/(1 - wK); w d/dw of either; their rounding error in
# units of eps; and if an `AngleLine` is given, E arg(α + βK)
INVERSE, MGF, CHANGE, NOISE, ANGLE = range(5)

_MODERATE = 1e50  # within this factor of 1, float64 holds the fourth powers of w and K
_BITS_AT_ONCE = 10_000_000  # keeps a pass inside the processor's cache


@dataclass(frozen=True)
class AngleLine:
    """α + βK at each point: its mean angle, taken in [0, π], gives the distribution function."""

    offset: Complexes
    slope: Complexes

    def __getitem__(self, index: Any) -> "AngleLine":
        return AngleLine(self.offset[index], self.slope[index])

    def angles(self, ar: Arithmetic, square: Reals) -> Reals:
        real, imag = (
            part(self.offset)[..., None] + part(self.slope)[..., None] * square for part in (ar.real, ar.imag)
        )
        return ar.angle(real, abs(imag))


def in_batches(ar: Arithmetic, w: Complexes, nodes: int) -> list[tuple[slice, slice]]:
    """The points, which are the columns of w, in batches to sum over so many values of K."""
    count = max(1, _BITS_AT_ONCE // ar.bits // (nodes * len(w)))
    return [np.s_[:, start : start + count] for start in range(0, max(1, w.shape[1]), count)]


def moment_columns(ar: Arithmetic, square: Reals, weights: Reals) -> Reals:
    """The weights times 1, K and K², packed for each panel and law."""
    first = weights * square[:, None]
    return ar.pack(np.stack([weights, first, first * square[:, None]], axis=-1))


def rational_sums(
    ar: Arithmetic, square: Reals, columns: Reals, w: Complexes, line: AngleLine | None, *others: Reals
) -> tuple[Complexes, list[Reals]]:
    """The sums over the last axis of K, indexed by panel, law and point; and those of |w| others/|1 - wK|²."""
    square, pole, size = square[:, None, None, :], ar.settle(1 / w), 1 / abs(w)
    extreme = ar.is_float and not 1 / _MODERATE < size.min() <= max(size.max(), square.max()) < _MODERATE
    found, extra = (_scaled_sums if extreme else _real_sums)(ar, square, columns, pole, size, others)
    if line is not None:
        found.append(ar.times_packed(line.angles(ar, square), columns)[0][..., 0])
    return np.stack(found, axis=-1), extra


def _real_sums(
    ar: Arithmetic, square: Reals, columns: Reals, pole: Complexes, size: Reals, others: tuple[Reals, ...]
) -> tuple[list[Complexes], list[Reals]]:
    """By the formulas above. Real terms are several times cheaper than complex ones."""
    a, b = ar.real(pole), ar.imag(pole)
    r = a[..., None] - square
    r *= r
    r += (b * b)[..., None]
    np.divide(ar.number(1), r, out=r)
    first, *extra = ar.times_packed(r, columns, *others)
    r *= r
    (second,) = ar.times_packed(r, columns)
    (r_0, r_1, r_2), rr_1, rr_2 = (first[..., k] for k in range(3)), second[..., 1], second[..., 2]
    norm, real, imag = a * a + b * b, a * r_1, -b * r_1
    change = ar.complex(real - (2 * b * b) * rr_2, (2 * b) * (a * rr_2 - norm * rr_1) - imag)
    sums = [ar.complex(norm * r_0 - real, imag), ar.complex(real - r_2, imag), change, size * r_1]
    return [ar.settle(column) for column in sums], [values * size[..., None] for values in extra]


def _scaled_sums(
    ar: Arithmetic, square: Reals, columns: Reals, pole: Complexes, size: Reals, others: tuple[Reals, ...]
) -> tuple[list[Complexes], list[Reals]]:
    """The same near the ends of float64's range, from terms scaled so that their squares stay inside it."""
    scale = np.sqrt(size)
    inverse = scale[..., None] / (pole[..., None] - square)
    first, second = inverse @ columns[..., :2], (inverse * inverse) @ columns[..., 1:2]
    noise, *extra = ar.times_packed(np.abs(inverse) ** 2, columns[..., 1:2], *others)
    sums = [first[..., 0] * (pole / scale), first[..., 1] / scale, second[..., 0] * (pole / size), noise[..., 0]]
    return sums, extra
