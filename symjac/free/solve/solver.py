"""Solve a law's equation at many points, from the best start that is at hand.

Float64 starts from an interpolant. A longer arithmetic starts from the last answer at the same point, or from float64,
and each Newton step then doubles the digits.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from symjac.errors import LostPrecision
from symjac.free.solve.axis import OnAxis
from symjac.free.solve.equation import ProductEquation, Targets
from symjac.free.solve.newton import Solution, directly, newton
from symjac.free.solve.paths import Paths, arrive, from_scratch
from symjac.free.solve.warm_start import Grid, Knots
from symjac.numerics.arithmetic import Arithmetic, Complexes, Indices, Reals
from symjac.numerics.float64 import FLOAT
from symjac.numerics.precision import preceding

_NEAR_AXIS = 0.01  # the angle up to which the solution on the axis is a good start
_SAFE_ANGLE = 1e-6  # off the axis by this much, float64 converges even beside an edge
_SAME_POINT = 2.0**-50  # relative, in log z
_MANY_INTEGRALS = 16  # with more, a knot costs more than the overhead of a call


@dataclass
class Solver:
    """Serves one public call. It remembers its answers as starts for the same points, and is then thrown away."""

    equation: Callable[[Arithmetic], ProductEquation]
    grid: Callable[[], Grid]
    knots: Callable[[range], Knots]

    def __post_init__(self) -> None:
        self.bits = FLOAT.bits  # of the last answers
        self._last: dict[int, tuple[ProductEquation, Complexes]] = {}  # the unknowns at each label, and whose they are
        self._last_in_float: tuple[Targets, Solution] | None = None
        self._used: dict[range, Knots] = {}

    def on_axis(self, ar: Arithmetic, log_lambda: Reals, labels: Indices) -> OnAxis:
        """The solution at z = 1/λ + i0."""
        return OnAxis(self.equation(ar), self(ar, Targets.at_angle(ar, ar.settle(-log_lambda)), labels))

    def __call__(self, ar: Arithmetic, targets: Targets, labels: Indices) -> Solution:
        """``labels`` tell which points these are, from one call to the next."""
        if ar.is_float:
            self._last_in_float = targets, self._in_float(targets)
            return self._last_in_float[1]
        eq = self.equation(ar)
        if (result := directly(eq, targets)) is None:
            if self.bits < (shorter := preceding(ar)).bits:
                with shorter.working():
                    self(shorter, targets, labels)
            result = self._from_last(eq, targets, labels)
            for attempt in (self._from_float, self._from_beside, from_scratch):
                if (rows := np.flatnonzero(~result.found)).size:
                    with suppress(LostPrecision):
                        result[rows] = attempt(eq, targets[rows])
            self._move_off_singular_points(eq, targets, result)
            self._last.update((labels[i], (eq, result.x[:, i])) for i in np.flatnonzero(result.found))
        self.bits = ar.bits
        return result

    def _in_float(self, targets: Targets) -> Solution:
        """Points on or beside the axis start from the knots' interpolant. The rest follow a path from small z."""
        eq = self.equation(FLOAT)
        if (result := directly(eq, targets)) is not None:
            return result
        near_axis = (targets.turns == 0) & (targets.angle < _NEAR_AXIS)
        if near_axis.any():
            near_axis &= targets.size > self.grid().origin
        if not near_axis.any() or (knots := self._covering(eq, targets.size[near_axis])) is None:
            return from_scratch(eq, targets)
        if near_axis.all():
            result = knots.solve(targets)
        else:
            result = Solution.guess(FLOAT, np.zeros((len(eq.labels), len(near_axis)), dtype=complex))
            result[near_axis] = knots.solve(targets[near_axis])
        if (rows := np.flatnonzero(~result.found)).size:
            result[rows] = from_scratch(eq, targets[rows])
        return result

    def _covering(self, eq: ProductEquation, sizes: Reals) -> Knots | None:
        """Knots around these values of log z, unless they would cost more than the points themselves.

        Their range is rounded outwards, so that other calls can use the same ones.
        """
        first, last = (self.grid().interval(size) for size in (sizes.min(), sizes.max()))
        for intervals, knots in self._used.items():
            if first in intervals and last in intervals:
                return knots
        if eq.integrals > _MANY_INTEGRALS:
            if len(sizes) < last - first + 4 and not self._used:
                return None
            start, stop = first, last + 1
        else:
            start, stop = (first // 16 * 16 if eq.integrals else 0), (last // 4 + 1) * 4
        intervals = range(start if start > 0 else -1, max(stop, 1))
        self._used[intervals] = self.knots(intervals)
        return self._used[intervals]

    def _move_off_singular_points(self, eq: ProductEquation, targets: Targets, result: Solution) -> None:
        """Solve just above the axis where the equations are singular on it, and charge that distance as noise.

        The law may be smooth there. Two summands with two equal atoms each have a whole curve of solutions at one
        point of the axis, and only one of them is the limit from above.
        """
        ar, distance = eq.ar, eq.ar.two_to(-eq.ar.bits // 2)
        is_singular = np.asarray(abs(result.rates[0]) ** 2 * distance > 1, dtype=bool) & (ar.imag(result.x[0]) != 0)
        is_singular &= np.asarray(abs(ar.imag(result.x[0]) / result.x[0]) > _NEAR_AXIS, dtype=bool)  # so at no edge
        if (rows := np.flatnonzero(is_singular & result.found & (targets.angle == 0) & (targets.turns == 0))).size:
            moved = from_scratch(
                eq, Targets(targets.size[rows], 0 * targets.angle[rows] + distance, targets.turns[rows])
            )
            moved.angle_noise = moved.angle_noise + distance
            result[rows] = moved

    def _from_last(self, eq: ProductEquation, targets: Targets, labels: Indices) -> Solution:
        result = Solution.guess(eq.ar, eq.ar.zeros((len(eq.labels), len(labels)), is_complex=True))
        if (known := np.flatnonzero([label in self._last for label in labels.tolist()])).size:
            last = [self._last[labels[i]] for i in known]
            rows = {owner: eq.rows_in(owner.labels) for owner in {owner for owner, _ in last}}
            start = np.stack([x[rows[owner]] for owner, x in last], axis=1)
            result[known] = newton(eq, start, targets[known], iterations=24)
        return result

    def _remembered(self, targets: Targets) -> Complexes:
        """The unknowns that float64 last found within rounding of these points, or NaN."""
        if self._last_in_float is None or not (rows := np.flatnonzero(self._last_in_float[1].found)).size:
            return np.full((len(self.equation(FLOAT).labels), len(targets.size)), np.nan + 0j)
        (known, solution), slack = self._last_in_float, _SAME_POINT * (1 + np.abs(targets.size))
        rows = rows[np.argsort(known.size[rows])]
        rows = rows[np.minimum(np.searchsorted(known.size[rows], targets.size - slack), len(rows) - 1)]
        distance = np.hypot(known.size[rows] - targets.size, known[rows].argument(FLOAT) - targets.argument(FLOAT))
        return np.where(distance <= slack, solution.x[:, rows], np.nan)

    def _float_start(self, eq: ProductEquation, targets: Targets, least_angle: float) -> Complexes:
        with FLOAT.working():
            own, angle = self.equation(FLOAT), eq.ar.floats(targets.angle)
            angle = np.where(targets.turns == 0, np.maximum(angle, least_angle), angle)
            rounded = Targets(eq.ar.floats(targets.size), angle, targets.turns)
            x = self._remembered(rounded)
            if (rows := np.flatnonzero(np.isnan(x[0]))).size:
                rough = self._in_float(rounded[rows])
                x[:, rows] = np.where(rough.found, rough.x, np.nan)
            last = newton(own, x, rounded, iterations=1)  # float64's last bits can save a long step
        return eq.ar.array(np.where(last.found, last.x, x)[eq.rows_in(own.labels)])

    def _from_float(self, eq: ProductEquation, targets: Targets) -> Solution:
        return newton(eq, self._float_start(eq, targets, 0.0), targets)

    def _from_beside(self, eq: ProductEquation, targets: Targets) -> Solution:
        """Too close to an edge for float64: come in from just above the axis. That converges only linearly."""
        ar, result = eq.ar, Solution.guess(eq.ar, self._float_start(eq, targets, _SAFE_ANGLE))
        is_beside = (targets.turns == 0) & np.asarray(targets.angle < _SAFE_ANGLE, dtype=bool)
        if (rows := np.flatnonzero(ar.isfinite(result.x[0]) & is_beside)).size:
            x, beside = result.x[:, rows], Targets.at_angle(ar, targets.size[rows], _SAFE_ANGLE)
            paths = Paths.over_axis(ar, x, eq.rates(eq.log_z(x)), beside, targets[rows])
            result[rows] = arrive(eq, paths, targets[rows], x, iterations=ar.bits // 2)
        return result
