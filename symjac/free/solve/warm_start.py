"""Starts for Newton's method at many points of the axis, from solutions at a few knots.

Below a soft top edge, m is a smooth function of s = √(log λ_top - log λ). Between two knots, each unknown x is
replaced by the polynomial in s with its values and slopes at the four nearest, and one Newton step is then usually
enough. The polynomial is that of log x, x or 1/x, whichever fits best: x may grow exponentially, and in a gap it may
pass through 0 or ∞.

Where the fit is poor, as beside another edge, some of the points become knots for the others. What is left follows a
path from the nearest knot. The knots depend on the points, and on nothing that was asked for earlier.
"""

import math
from dataclasses import dataclass

import numpy as np

from symjac.free.nodes.halfplane import log
from symjac.free.solve.equation import ProductEquation, Targets
from symjac.free.solve.newton import Solution, newton
from symjac.free.solve.paths import Paths, arrive, from_scratch
from symjac.numerics.arithmetic import Complexes, Floats, Indices
from symjac.numerics.float64 import FLOAT

_SPACING = math.log(2) / 8  # far from the top, there are eight knots as s doubles
_UNIT = 1.2  # of s for a wide law; its square is no power of 2, which could put a knot on a special point
_OPEN_TOP = 6  # with no top edge, s starts this far above the scale of the moments
_NEIGHBOURS = 4  # the knots that one polynomial fits
_USABLE = 0.1  # a polynomial with a larger error is no start
_ONE_STEP = 1e-6  # with a larger one, as it is estimated, Newton's method needs a second step
_FEWEST_POOR = 256  # points with poor starts, for which more knots pay
_POINTS_PER_KNOT, _MOST_NEW_KNOTS = 8, 1000
_MOST_POINTS, _MOST_UNKNOWNS = 8192, 65536  # at once, so that a Newton step stays in the processor's cache


@dataclass(frozen=True)
class Grid:
    """Knot k is at s = unit · sinh((k + 1/2) · spacing): evenly spaced across the top edge, and geometric far below."""

    origin: float  # log z at s = 0
    unit: float

    @classmethod
    def below(cls, eq: ProductEquation, top: float) -> "Grid":
        top = top if math.isfinite(top) else eq.log_mean + math.log(eq.spread) + _OPEN_TOP
        return cls(-top, _UNIT * math.sqrt(min(1.0, max(top - eq.log_mean, 1e-12))))

    def interval(self, size: float) -> int:
        """The last knot before this log z, or -1."""
        return math.floor(math.asinh(math.sqrt(size - self.origin) / self.unit) / _SPACING - 0.5)

    def knots(self, eq: ProductEquation, intervals: range) -> "Knots":
        """The knots that these intervals need. One that is hard to solve for is left out."""
        indices = np.arange(max(intervals.start - 1, 0), max(intervals.stop + 2, _NEIGHBOURS))
        sizes = self.origin + (self.unit * np.sinh((indices + 0.5) * _SPACING)) ** 2
        solution = from_scratch(eq, Targets.at_angle(FLOAT, sizes), attempts=1)
        return Knots(eq, self.origin, sizes, solution)


class Knots:
    """Solutions at points of the axis, and the polynomials between them, in float64."""

    def __init__(self, eq: ProductEquation, origin: float, sizes: Floats, solution: Solution) -> None:
        self.eq, self.origin = eq, origin
        self.sizes, rows = np.unique(sizes[solution.found], return_index=True)
        self.solution = solution[solution.found][rows]
        # At -s the solution is the conjugate, which gives two knots beyond the top edge.
        places, x = np.sqrt(self.sizes - origin), self.solution.x
        slopes = self.solution.rates * 2 * places
        self._places = np.append(-places[1::-1], places)
        self._x = np.hstack([x[:, 1::-1].conj(), x])
        if len(self.sizes) >= 2:
            self._fit(np.hstack([-slopes[:, 1::-1].conj(), slopes]))

    def _fit(self, slopes: Complexes) -> None:
        """For each interval, (x/x_left)^power as a polynomial in the place from 0 to 1. Power 0 is the logarithm."""
        left = np.arange(len(self._places) - 1)[:, None]
        near = np.clip(left - 1, 0, len(self._places) - _NEIGHBOURS) + np.arange(_NEIGHBOURS)
        self._widths = np.diff(self._places)
        places = (self._places[near] - self._places[left]) / self._widths[:, None]
        ratios, slopes = self._x.T[near] / self._x.T[left], slopes.T[near] * self._widths[:, None, None]
        forms = [(1 / ratios, -slopes / ratios), (log(FLOAT, ratios), slopes), (ratios, slopes * ratios)]
        fitted = _hermite(
            places.T[..., None], *(np.stack(part).transpose(2, 0, 1, 3) for part in zip(*forms, strict=True))
        )
        errors = np.nan_to_num(np.abs(fitted[0]), nan=np.inf)  # the last term stands for those that are left out
        best = errors.argmin(axis=0)
        self._errors = errors.min(axis=0).max(axis=1) * np.prod((0.5 - places) ** 2, axis=1)
        self._coefficients = np.take_along_axis(fitted, best[None, None], axis=1)[:, 0].transpose(0, 2, 1).copy()
        self._powers = best.T - 1

    def _locate(self, sizes: Floats) -> tuple[Indices, Floats, Floats]:
        """Each point's interval, its place in it, and the polynomial's error there, which is NaN beyond the knots."""
        places = np.sqrt(sizes - self.origin)
        rows = np.searchsorted(self._places[1:-1], places)
        place = (places - self._places[rows]) / self._widths[rows]
        return rows, place, np.where(place <= 1, self._errors[rows], np.nan)

    def _interpolated(self, rows: Indices, place: Floats) -> Complexes:
        values, place = self._coefficients[0].take(rows, axis=1), place.astype(complex)
        for coefficient in self._coefficients[1:]:
            values *= place
            values += coefficient.take(rows, axis=1)
        powers = self._powers.take(rows, axis=1)
        np.exp(values, out=values, where=powers == 0)
        np.divide(1, values, out=values, where=powers < 0)
        return self.eq.confine(self._x.take(rows, axis=1) * values)

    def solve(self, goal: Targets, *, is_optional: bool = False) -> Solution:
        """The solutions at points on or beside the axis, below the top edge."""
        if len(self.sizes) < 2:
            return from_scratch(self.eq, goal, attempts=1)
        knots, (rows, place, errors) = self, self._locate(goal.size)
        if not is_optional and len(poor := np.sort(goal.size[errors > _ONE_STEP])) > _FEWEST_POOR:
            knots = self._with_knots_at(poor[:: max(_POINTS_PER_KNOT, len(poor) // _MOST_NEW_KNOTS)])
            rows, place, errors = knots._locate(goal.size)
        result = Solution.guess(FLOAT, np.full((len(self._x), len(rows)), np.nan + 0j))
        most = min(_MOST_POINTS, math.ceil(_MOST_UNKNOWNS / len(self._x)))
        for batch in _batches(np.flatnonzero(errors < _USABLE), most):
            result[batch] = newton(self.eq, knots._interpolated(rows[batch], place[batch]), goal[batch], iterations=1)
        for batch in _batches(np.flatnonzero(~result.found), most):
            nearest = np.clip(rows[batch] - 2 + (place[batch] > 0.5), 0, len(knots.sizes) - 1)
            known, origin = knots.solution[nearest], Targets.at_angle(FLOAT, knots.sizes[nearest])
            paths = Paths.over_axis(FLOAT, known.x, known.rates, origin, goal[batch])
            result[batch] = arrive(self.eq, paths, goal[batch], result.x[:, batch], attempts=2 - is_optional)
        return result

    def _with_knots_at(self, sizes: Floats) -> "Knots":
        solution = Solution.joined([self.solution, self.solve(Targets.at_angle(FLOAT, sizes), is_optional=True)])
        return Knots(self.eq, self.origin, np.append(self.sizes, sizes), solution)


def _hermite(places: Floats, values: Complexes, slopes: Complexes) -> Complexes:
    """The coefficients, highest first, of polynomials with these values and slopes, by divided differences."""
    places, table = np.repeat(places, 2, axis=0)[:, None], np.repeat(values, 2, axis=0)
    table[2::2], table[1::2] = np.diff(values, axis=0) * (1 / np.diff(places[::2], axis=0)), slopes
    for order in range(2, len(table)):
        table[order:] = (table[order:] - table[order - 1 : -1]) * (1 / (places[order:] - places[:-order]))
    for order in reversed(range(len(table) - 1)):  # from Newton's form to powers
        table[order:-1] -= places[order] * table[order + 1 :]
    return table[::-1]


def _batches(rows: Indices, most: int) -> list[Indices | slice]:
    """Consecutive rows come as a slice, which copies less."""
    parts = np.array_split(rows, math.ceil(len(rows) / most)) if len(rows) else []
    return [slice(own[0], own[-1] + 1) if own[-1] - own[0] < len(own) else own for own in parts]
