"""A start for Newton's method at many points of the axis, from solutions at a few knots.

Below a soft top edge, m is a smooth function of s = √(log λ_top - log λ). The knots are geometric in s, and between
two of them the logarithm of each unknown is replaced by the polynomial with its values and slopes at the four nearest.
One Newton step is then usually enough. The knots depend on the points that are asked for, and on nothing earlier.
"""

import math
from dataclasses import dataclass

import numpy as np

from symjac.free.solve.equation import ProductEquation, Targets
from symjac.free.solve.sweep import sweep
from symjac.numerics.arithmetic import Complexes, Floats, Indices
from symjac.numerics.float64 import FLOAT

_PER_DOUBLING = 8  # knots, as s doubles
_RATIO = 2 ** (1 / _PER_DOUBLING)
_FIRST_DISTANCE = 1 / 120  # of knot 0 from a wide law's edge; no power of 2, which would put a knot on the mean
_NEIGHBOURS = np.arange(-1, 3)  # the knots that an interval's polynomial fits, counted from its first
_OPEN_TOP = 6  # with no top edge, s starts this far above the scale of the moments
_LEAST_ANGLE = 1e-12  # a start on the real axis could never leave it


def _hermite_matrix(places: Floats) -> Floats:
    """The matrix from values and slopes at four places to a polynomial's coefficients, highest first."""
    at, powers = places[:, None], np.arange(7, -1, -1)
    return np.linalg.inv(np.concatenate([at**powers, powers * at ** np.maximum(powers - 1, 0)]))


_BETWEEN_KNOTS = _hermite_matrix((_RATIO**_NEIGHBOURS - 1) / (_RATIO - 1))
_ACROSS_EDGE = _hermite_matrix(np.append(_RATIO ** _NEIGHBOURS[::3], -(_RATIO ** _NEIGHBOURS[::3])))


@dataclass(frozen=True)
class Grid:
    """Knot k is at s = √unit · ratio^k. Interval k lies between knots k and k + 1, and interval -1 reaches the edge."""

    origin: float  # log z at s = 0
    unit: float

    @classmethod
    def below(cls, eq: ProductEquation, top: float) -> "Grid":
        top = top if math.isfinite(top) else eq.log_mean + math.log(eq.spread) + _OPEN_TOP
        return cls(-top, _FIRST_DISTANCE * min(1.0, max(top - eq.log_mean, 1e-12)))

    def locate(self, size: Floats) -> tuple[Indices, Floats]:
        """The interval of each log z, and the place in it from 0 to 1. The place is NaN above the top."""
        place = np.sqrt((size - self.origin) / self.unit)
        interval = np.where(place >= 1, np.log2(place) * _PER_DOUBLING, -1).astype(int)
        return interval, np.where(interval < 0, place, (place * np.exp2(-interval / _PER_DOUBLING) - 1) / (_RATIO - 1))


class WarmStart:
    """The polynomials on some consecutive intervals of a grid, in float64."""

    def __init__(self, eq: ProductEquation, grid: Grid, intervals: range) -> None:
        self.eq, self.intervals = eq, intervals
        places = math.sqrt(grid.unit) * _RATIO ** np.arange(max(intervals.start, 0) - 1, intervals.stop + 2)
        sizes = grid.origin + places * places
        solution = sweep(eq, Targets.at_angle(FLOAT, sizes), as_starts=True)
        self.overflow = sizes[np.isinf(solution.x[0])].min(initial=math.inf)  # a log z at which float64 gave out
        # An unknown that changes its half-plane does so across the negative axis.
        logs = np.log(np.where(solution.found, solution.x, np.nan)).T
        logs.imag %= 2 * math.pi
        rows = np.arange(len(places) - 3)[:, None] + 1 + _NEIGHBOURS
        values, slopes = logs[rows], (solution.rates * 2 * places).T[rows]
        is_real = (solution.x[0].imag == 0)[rows]
        values[is_real.any(axis=1) & ~is_real.all(axis=1)] = np.nan  # an edge is among these knots
        widths = np.diff(places)[1:-1, None, None]
        fitted = _BETWEEN_KNOTS @ np.concatenate([values, slopes * widths], axis=1)
        if intervals.start < 0:  # at -s the solution is the conjugate, which gives two more knots
            value, slope = values[0, ::3], slopes[0, ::3] * places[1]
            at_edge = 1j * math.pi * np.round(value[0].imag / math.pi)
            mirrored = np.vstack([value, (value - at_edge).conj() + at_edge, slope, -slope.conj()])
            fitted = np.concatenate([(_ACROSS_EDGE @ mirrored)[None], fitted])
        self._coefficients = np.ascontiguousarray(fitted.transpose(1, 2, 0))

    def __call__(self, interval: Indices, place: Floats) -> Complexes:
        """The unknowns, or NaN where a knot is missing or an edge is near."""
        rows, t = interval - self.intervals.start, place + 0j
        logs = self._coefficients[0].take(rows, axis=1)
        for coefficient in self._coefficients[1:]:
            logs *= t
            logs += coefficient.take(rows, axis=1)
        x = np.exp(logs)
        x.imag = np.copysign(np.maximum(np.abs(x.imag), _LEAST_ANGLE * np.abs(x.real)), x.imag)
        return self.eq.confine(x)
