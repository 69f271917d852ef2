"""Solve a product's equation at many points, from the best start that is at hand."""

import math
from contextlib import suppress
from functools import lru_cache

import numpy as np

from symjac.measures.edges import top_edge
from symjac.measures.equation import Equation, equation
from symjac.measures.factors import Product
from symjac.measures.newton import Solution, Targets, directly, follow, from_scratch, newton
from symjac.numbers.arithmetic import FLOAT, Arithmetic, Values
from symjac.numbers.errors import LostPrecision, PrecisionError
from symjac.numbers.precision import multi

_COARSE, _FINE = 2, 12  # knots per octave: from the fine ones, one Newton step is usually enough
_BATCH = 4096  # points at once, so that a Newton step stays in the processor's cache
_NUDGE = 1e-6  # an angle off the axis at which float64 is safe even beside an edge


def hermite_cubic(first: Values, last: Values, first_slope: Values, last_slope: Values) -> Values:
    """The coefficients, highest first, of the cubic on [0, 1] with these ends."""
    rise = last - first
    return np.stack([first_slope + last_slope - 2 * rise, 3 * rise - 2 * first_slope - last_slope, first_slope, first])


def horner(terms: Values, t: Values) -> Values:
    return ((terms[0] * t + terms[1]) * t + terms[2]) * t + terms[3]


class Atlas:
    """Solutions at knots along the axis, made on demand, whose interpolant starts Newton's method.

    The coordinate is the square root of the distance in log λ below the top edge, in which m is smooth.
    """

    def __init__(self, product: Product, density: int) -> None:
        self.product, self.density, self.eq = product, density, equation(FLOAT, product)
        try:
            top = top_edge(FLOAT, product)
        except PrecisionError:
            top = None
        self.top = top.log_position + 4 * top.error if top else math.inf
        self.origin = -(self.top if math.isfinite(self.top) else self.eq.log_mean + math.log(self.eq.spread) + 6)
        self.unit = 2.0**-7 * min(1.0, max(-self.origin - self.eq.log_mean, 1e-12))
        self.knots: dict[int, Values] = {}
        self.overflow = math.inf  # a log z from which on the unknowns are too large for float64

    def _distance(self, knots: Values) -> Values:
        return self.unit * 2.0 ** (knots / self.density)

    def _from_scratch(self, targets: Targets) -> Solution:
        hopeless = targets.size > self.overflow
        result = from_scratch(
            self.eq, Targets(np.where(hopeless, self.origin - 1, targets.size), targets.angle, targets.turns)
        )
        result.found &= ~hopeless
        self.overflow = targets.size[np.isinf(result.v)].min(initial=self.overflow)
        return result

    def _table(self, knots: Values) -> Values:
        """The logs of the unknowns at these knots, and their derivatives in the coordinate."""
        missing = np.array([knot for knot in knots.tolist() if knot not in self.knots], dtype=int)
        if missing.size:
            if self.eq.laws is None:  # a knot costs much less than a pass, so make plenty
                missing = np.arange(len(self.knots), missing.max() + 4 * self.density)
            distance = self._distance(missing)
            targets = Targets.at_angle(FLOAT, self.origin + distance)
            refine = self.density == _FINE and self.eq.laws is not None
            found = atlas(self.product, _COARSE).solve(targets) if refine else self._from_scratch(targets)
            values = np.where(found.found, np.log(np.concatenate([found.v[None], found.w])), np.nan)
            slopes = np.concatenate([np.ones((1, len(missing))), found.w_slope]) * (2 * np.sqrt(distance) / found.slope)
            self.knots.update(zip(missing.tolist(), np.stack([values.T, slopes.T], axis=1), strict=True))
        return np.array([self.knots[knot] for knot in knots.tolist()])

    def start(self, size: Values) -> Solution:
        """A guess at each log z on the axis; NaN where there is none."""
        distance = size - self.origin
        lower = (np.log2(np.maximum(distance / self.unit, 1)) * self.density).astype(int)
        used = np.zeros(lower.max() + 2, dtype=bool)
        used[lower] = used[lower + 1] = True
        knots = np.flatnonzero(used)
        table, places = self._table(knots), np.sqrt(self._distance(knots))
        width, values, slopes = np.diff(places), table[:, 0].T, table[:, 1].T
        terms = hermite_cubic(values[:, :-1], values[:, 1:], slopes[:, :-1] * width, slopes[:, 1:] * width)
        row = (np.cumsum(used) - 1)[lower]
        logs = horner(terms.take(row, axis=-1), (np.sqrt(distance) - places[row]) / width[row])
        if knots[0] == 0 and (near := np.flatnonzero(distance < self.unit)).size:
            # Nearer to a soft edge, the real parts are linear in the distance and the imaginary ones in its root.
            ratio, (value, slope) = distance[near] / self.unit, table[0, :, :, None]
            logs[:, near] = value.real + slope.real * places[0] * (ratio - 1) / 2 + 1j * value.imag * np.sqrt(ratio)
        # A start on the real axis could never leave it.
        unknowns = np.exp(FLOAT.complex(logs.real, np.clip(np.abs(logs.imag), 1e-12, math.pi - 1e-12)))
        return Solution.guess(FLOAT, unknowns[0], unknowns[1:])

    def solve(self, targets: Targets) -> Solution:
        near_axis = (targets.turns == 0) & (targets.angle < 0.01)
        if not near_axis.any():
            return from_scratch(self.eq, targets)
        result = newton(self.eq, self.start(np.where(near_axis, targets.size, -np.inf)), targets, iterations=10)
        if not result.found.all():
            missed = np.flatnonzero(~result.found)
            result[missed] = self._from_scratch(targets[missed])
        return result


@lru_cache(maxsize=48)
def atlas(product: Product, density: int = _COARSE) -> Atlas:
    return Atlas(product, density)


def solve_in_float(product: Product, targets: Targets) -> Solution:
    eq, count = equation(FLOAT, product), len(targets.size)
    if eq.is_one_law:
        return directly(eq, targets)
    if not (targets.angle < 0.01).any() or targets.turns.all():
        return from_scratch(eq, targets)
    # Fine knots pay when the points are many, or are so cheap that they will be asked for again and again.
    chart = atlas(product, _FINE if count > 500 or len(eq.counts) <= 1 else _COARSE)
    if count <= _BATCH:
        return chart.solve(targets)
    parts = [chart.solve(targets[start : start + _BATCH]) for start in range(0, count, _BATCH)]
    return Solution(*(np.concatenate(c, axis=-1) for c in zip(*(vars(p).values() for p in parts), strict=True)))


class Solver:
    """Solves at the same points in one arithmetic after another, each time starting from the last answer."""

    def __init__(self, product: Product) -> None:
        self.product = product
        self.last: dict[int, tuple[Values, Values, Equation]] = {}  # v and w at each point, and whose they are
        self.bits = 0

    def __call__(self, ar: Arithmetic, targets: Targets, labels: Values) -> Solution:
        """``labels`` tell which points these are."""
        if ar.is_float:
            return solve_in_float(self.product, targets)
        eq = equation(ar, self.product)
        if eq.is_one_law:
            return directly(eq, targets)
        if ar.bits > 400 and self.bits < ar.bits // 2 - 32:  # each Newton step doubles the digits
            with multi(ar.bits // 64 * 32).working() as shorter:
                self(shorter, targets, labels)
        unknowns = ar.zeros((1 + len(eq.counts), len(labels)), is_complex=True)
        known = np.array([label in self.last for label in labels.tolist()], dtype=bool)
        for i in np.flatnonzero(known):
            v, w, owner = self.last[labels[i]]
            unknowns[0, i], unknowns[1:, i] = v, w[eq.rows_in(owner.diagonals)]
        result = Solution.guess(ar, unknowns[0], unknowns[1:])
        if known.any():
            result[known] = newton(eq, result[known], targets[known], iterations=24)
        for attempt in (self._from_float, self._from_beside, self._from_scratch):
            if not result.found.all():
                rows = np.flatnonzero(~result.found)
                with suppress(LostPrecision):
                    result[rows] = attempt(ar, targets[rows])
        self.bits = ar.bits
        self.last.update((labels[i], (result.v[i], result.w[:, i], eq)) for i in np.flatnonzero(result.found))
        return result

    def _float_start(self, ar: Arithmetic, targets: Targets, least_angle: float) -> Solution:
        with FLOAT.working():
            angle = np.where(
                targets.turns == 0,
                np.maximum(ar.floats(targets.angle), least_angle),
                ar.floats(targets.angle),
            )
            rough = solve_in_float(self.product, Targets(ar.floats(targets.size), angle, targets.turns))
            rough.v[~rough.found] = np.nan
            rows = equation(ar, self.product).rows_in(equation(FLOAT, self.product).diagonals)
        return Solution.guess(ar, ar.array(rough.v), ar.array(rough.w[rows]))

    def _from_float(self, ar: Arithmetic, targets: Targets) -> Solution:
        return newton(equation(ar, self.product), self._float_start(ar, targets, 0.0), targets)

    def _from_beside(self, ar: Arithmetic, targets: Targets) -> Solution:
        """Too close to an edge for float64: come in from just above the axis. That converges only linearly."""
        start, beside = self._float_start(ar, targets, _NUDGE), Targets.at_angle(ar, targets.size, _NUDGE)
        rows = np.flatnonzero(ar.isfinite(start.v) & (targets.turns == 0))
        if rows.size:
            start[rows] = follow(
                equation(ar, self.product),
                start[rows],
                beside[rows],
                targets[rows],
                rough=False,
                iterations=ar.bits // 2,
            )
        return start

    def _from_scratch(self, ar: Arithmetic, targets: Targets) -> Solution:
        return from_scratch(equation(ar, self.product), targets)
