"""Solutions at knots along the axis, made on demand, whose interpolant starts Newton's method."""

import math
from functools import cache, lru_cache

import numpy as np

from symjac.errors import PrecisionError
from symjac.free.nodes.factors import Product
from symjac.free.solve.equation import equation
from symjac.free.solve.newton import Solution, Targets, from_scratch, newton
from symjac.free.support.edges import top_edge
from symjac.numerics.arithmetic import Values
from symjac.numerics.float64 import FLOAT

_COARSE, _FINE = 2, 4  # knots per octave: from the fine ones, one Newton step is usually enough
_AROUND = np.arange(-1, 3)  # the knots that an interval's polynomial fits, from its lower end


@cache
def _fitting(*places: float) -> Values:
    """The matrix from values and slopes at four places to a polynomial's coefficients, highest first."""
    at, powers = np.array(places)[:, None], np.arange(7, -1, -1)
    return np.linalg.inv(np.concatenate([at**powers, powers * at ** np.maximum(powers - 1, 0)]))


class Atlas:
    """Build one with `atlas`. It works in the root of the distance in log λ below the top edge, where m is smooth."""

    def __init__(self, product: Product, density: int) -> None:
        self.product, self.density, self.eq = product, density, equation(FLOAT, product)
        try:
            top = top_edge(FLOAT, product)
        except PrecisionError:
            top = None
        self.top = top.log_position + 4 * top.error if top else math.inf
        self.origin = -(self.top if math.isfinite(self.top) else self.eq.log_mean + math.log(self.eq.spread) + 6)
        self.unit = 2.0**-7 * min(1.0, max(-self.origin - self.eq.log_mean, 1e-12))
        self.ratio = 2 ** (0.5 / density)  # of neighbouring knots
        self.knots: dict[int, Values] = {}  # the logs of the unknowns, and their derivatives in the coordinate
        self.polynomials: dict[int, Values] = {}  # by the interval's lower knot; -1 reaches to the edge
        self.overflow = math.inf  # a log z from which on the unknowns are too large for float64

    def _place(self, knots: Values) -> Values:
        return math.sqrt(self.unit) * self.ratio**knots

    def _from_scratch(self, targets: Targets) -> Solution:
        hopeless = targets.size > self.overflow
        sizes = np.where(hopeless, self.origin - 1, targets.size)
        result = from_scratch(self.eq, Targets(sizes, targets.angle, targets.turns))
        result.found &= ~hopeless
        self.overflow = targets.size[np.isinf(result.v)].min(initial=self.overflow)
        return result

    def _add_knots(self, knots: Values) -> None:
        places = self._place(knots)
        targets = Targets.at_angle(FLOAT, self.origin + places * places)
        refine = self.density == _FINE and self.eq.laws is not None and len(knots) > 4 * _FINE
        found = atlas(self.product, _COARSE).solve(targets) if refine else self._from_scratch(targets)
        values = np.where(found.found, np.log(np.concatenate([found.v[None], found.w])), np.nan)
        slopes = np.concatenate([np.ones((1, len(knots))), found.w_slope]) * (2 * places / found.slope)
        self.knots.update(zip(knots.tolist(), np.stack([values.T, slopes.T], axis=1), strict=True))

    def _fit(self, intervals: Values) -> None:
        # With few integrals a knot costs much less than a pass, so a law that is asked again gets all at once.
        if self.eq.laws is None:
            intervals = np.arange(intervals.max() + 4 * self.density)
        elif len(self.polynomials) > 2 and len(self.eq.diagonals) <= 16:
            intervals = np.arange(intervals.max() + 1)
        intervals = np.unique(np.maximum(intervals, 0))
        around = intervals[:, None] + _AROUND
        if missing := sorted(set(around.ravel().tolist()) - set(self.knots)):
            self._add_knots(np.array(missing))
        values, slopes = np.array([[self.knots[knot] for knot in row] for row in around.tolist()]).transpose(2, 0, 1, 3)
        widths = (self._place(intervals + 1) - self._place(intervals))[:, None, None]
        fitting = _fitting(*(self.ratio**_AROUND - 1) / (self.ratio - 1))
        fitted = fitting @ np.concatenate([values, slopes * widths], axis=1)
        self.polynomials.update(zip(intervals.tolist(), fitted, strict=True))
        if intervals[0] == 0:  # across a soft edge the solution turns into its conjugate, which gives two more knots
            places, value, slope = self.ratio ** _AROUND[::3], values[0, ::3], slopes[0, ::3] * self._place(0)
            self.polynomials[-1] = _fitting(*places, *-places) @ np.vstack([value, value.conj(), slope, -slope.conj()])

    def start(self, size: Values) -> Solution:
        """A guess at each log z on the axis; NaN where there is none."""
        place = np.sqrt((size - self.origin) / self.unit)
        lower = np.where(place >= 1, np.log2(place) * (2 * self.density), -1).astype(int)
        t = np.where(lower < 0, place, (place * np.exp2(lower * (-0.5 / self.density)) - 1) / (self.ratio - 1)) + 0j
        used = np.bincount(lower + 1) > 0
        intervals, rows = (used.nonzero()[0] - 1).tolist(), (used.cumsum() - 1)[lower + 1]
        if missing := [interval for interval in intervals if interval not in self.polynomials]:
            self._fit(np.array(missing))
        terms = np.array([self.polynomials[interval] for interval in intervals]).transpose(1, 2, 0)
        logs = terms[0].take(rows, axis=1)
        for term in terms[1:]:
            logs *= t
            logs += term.take(rows, axis=1)
        # A start on the real axis could never leave it.
        logs.imag = np.minimum(np.maximum(np.abs(logs.imag), 1e-12), math.pi - 1e-12)
        unknowns = np.exp(logs)
        return Solution.guess(FLOAT, unknowns[0], unknowns[1:])

    def solve(self, targets: Targets) -> Solution:
        """For targets of which some are on or near the positive axis."""
        near_axis = (targets.turns == 0) & (targets.angle < 0.01)
        result = newton(self.eq, self.start(np.where(near_axis, targets.size, -np.inf)), targets, iterations=10)
        if not result.found.all():
            missed = np.flatnonzero(~result.found)
            result[missed] = self._from_scratch(targets[missed])
        return result


@lru_cache(maxsize=48)
def atlas(product: Product, density: int = _FINE) -> Atlas:
    return Atlas(product, density)
