"""Sums of 1/(1 - wK) and its kin over given values of K: the solver's innermost loop."""

from dataclasses import dataclass

import numpy as np

from symjac.numerics.arithmetic import Arithmetic, Values
from symjac.numerics.rows import Rows

# E 1/(1 - wK); E wK/(1 - wK); w d/dw of either; their rounding error in units of eps; E arg(α + βK)
INVERSE, MGF, CHANGE, NOISE, ANGLE = range(5)

_MODERATE = 1e50  # within this factor of 1, float64 holds the fourth powers of w and K


@dataclass(frozen=True)
class Line(Rows):
    """α + βK at each point: its mean angle, taken in [0, π], gives the distribution function."""

    offset: Values
    slope: Values

    def angles(self, ar: Arithmetic, square: Values) -> Values:
        real, imag = (
            part(self.offset)[..., None] + part(self.slope)[..., None] * square for part in (ar.real, ar.imag)
        )
        return ar.angle(real, abs(imag))


def moment_columns(ar: Arithmetic, square: Values, weights: Values) -> Values:
    """The weights times 1, K and K², packed for each panel and law."""
    first = weights * square[:, None]
    return ar.pack(np.stack([weights, first, first * square[:, None]], axis=-1))


def rational_sums(
    ar: Arithmetic, square: Values, columns: Values, w: Values, line: Line | None, *probes: Values
) -> tuple[Values, list[Values]]:
    """The sums over the last axis of K, indexed by panel, law and point; and those of |w| probes/|1 - wK|²."""
    square, pole, size = square[:, None, None, :], ar.settle(1 / w), 1 / abs(w)
    extreme = ar.is_float and not 1 / _MODERATE < size.min() <= max(size.max(), square.max()) < _MODERATE
    found, probed = (_scaled_sums if extreme else _real_sums)(ar, square, columns, pole, size, probes)
    if line is not None:
        found.append(ar.times_packed(line.angles(ar, square), columns)[0][..., 0])
    return np.stack(found, axis=-1), probed


def _real_sums(
    ar: Arithmetic, square: Values, columns: Values, pole: Values, size: Values, probes: tuple[Values, ...]
) -> tuple[list[Values], list[Values]]:
    """From the sums of r = 1/|1/w - K|² and r² against 1, K and K². Real terms are several times cheaper."""
    a, b = ar.real(pole), ar.imag(pole)
    r = a[..., None] - square
    r *= r
    r += (b * b)[..., None]
    np.divide(ar.number(1), r, out=r)
    first, *probed = ar.times_packed(r, columns, *probes)
    r *= r
    (second,) = ar.times_packed(r, columns)
    (r_0, r_1, r_2), rr_1, rr_2 = (first[..., k] for k in range(3)), second[..., 1], second[..., 2]
    norm, real, imag = a * a + b * b, a * r_1, -b * r_1
    change = ar.complex(real - (2 * b * b) * rr_2, (2 * b) * (a * rr_2 - norm * rr_1) - imag)
    sums = [ar.complex(norm * r_0 - real, imag), ar.complex(real - r_2, imag), change, size * r_1]
    return [ar.settle(column) for column in sums], [values * size[..., None] for values in probed]


def _scaled_sums(
    ar: Arithmetic, square: Values, columns: Values, pole: Values, size: Values, probes: tuple[Values, ...]
) -> tuple[list[Values], list[Values]]:
    """The same near the ends of float64's range, from terms scaled so that their squares stay inside it."""
    scale = np.sqrt(size)
    inverse = scale[..., None] / (pole[..., None] - square)
    first, second = inverse @ columns[..., :2], (inverse * inverse) @ columns[..., 1:2]
    noise, *probed = ar.times_packed(np.abs(inverse) ** 2, columns[..., 1:2], *probes)
    sums = [first[..., 0] * (pole / scale), first[..., 1] / scale, second[..., 0] * (pole / size), noise[..., 0]]
    return sums, probed
