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
from symjac.free.solve.newton import Solution, directly, follow, from_scratch, newton
from symjac.free.solve.sweep import sweep
from symjac.free.solve.warm_start import Grid, WarmStart
from symjac.numerics.arithmetic import Arithmetic, Complexes, Indices, Reals
from symjac.numerics.float64 import FLOAT
from symjac.numerics.precision import preceding

_BATCH = 4096  # points at once, so that a Newton step stays in the processor's cache
_WARM_ITERATIONS = 3  # a start that needs more is beside an edge
_NEAR_AXIS = 0.01  # the angle up to which the solution on the axis is a good start
_SAFE_ANGLE = 1e-6  # off the axis by this much, float64 converges even beside an edge
_MANY_INTEGRALS = 16  # with more, a knot costs more than the overhead of a call


@dataclass
class Solver:
    """Serves one public call. It remembers its answers as starts for the same points, and is then thrown away."""

    equation: Callable[[Arithmetic], ProductEquation]
    grid: Callable[[], Grid]
    interpolant: Callable[[range], WarmStart]

    def __post_init__(self) -> None:
        self.bits = FLOAT.bits  # of the last answers
        self._last: dict[int, tuple[ProductEquation, Complexes]] = {}  # the unknowns at each label, and whose they are
        self._used: list[WarmStart] = []

    def on_axis(self, ar: Arithmetic, log_lambda: Reals, labels: Indices) -> OnAxis:
        """The solution at z = 1/λ + i0."""
        return OnAxis(self.equation(ar), self(ar, Targets.at_angle(ar, ar.settle(-log_lambda)), labels))

    def __call__(self, ar: Arithmetic, targets: Targets, labels: Indices) -> Solution:
        """``labels`` tell which points these are, from one call to the next."""
        if ar.is_float:
            return self._in_float(targets)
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
        eq = self.equation(FLOAT)
        if (result := directly(eq, targets)) is not None:
            return result
        near_axis = (targets.turns == 0) & (targets.angle < _NEAR_AXIS)
        if not near_axis.any():
            return from_scratch(eq, targets)
        interval, place = self.grid().locate(np.where(near_axis, targets.size, -np.inf))
        needed = interval[np.isfinite(place)]
        if not needed.size or (curve := self._covering(eq, needed)) is None:
            return from_scratch(eq, targets)
        start = curve(np.where(np.isfinite(place), interval, needed[0]), place)
        result, rows = Solution.guess(FLOAT, start), np.flatnonzero(np.isfinite(start).all(axis=0))
        for batch in (rows[first : first + _BATCH] for first in range(0, len(rows), _BATCH)):
            own = slice(batch[0], batch[-1] + 1) if batch[-1] - batch[0] < len(batch) else batch  # a slice copies less
            result[own] = newton(eq, start[:, own], targets[own], iterations=_WARM_ITERATIONS)
        missed, on_axis = ~result.found & (targets.size <= curve.overflow), near_axis & (targets.angle == 0)
        for solve, chosen in ((sweep, missed & on_axis), (from_scratch, missed & ~on_axis)):
            if chosen.any():
                result[chosen] = solve(eq, targets[chosen])
        return result

    def _covering(self, eq: ProductEquation, needed: Indices) -> WarmStart | None:
        """An interpolant on these intervals, unless it would cost more than the points themselves.

        Its range is rounded outwards, so that other calls can use the same one.
        """
        first, last = int(needed.min()), int(needed.max())
        for curve in self._used:
            if first in curve.intervals and last in curve.intervals:
                return curve
        if eq.integrals > _MANY_INTEGRALS:
            if len(needed) < last - first + 4 and not self._used:
                return None
            start, stop = first, last + 1
        else:
            start, stop = (first // 32 * 32 if eq.integrals else 0), (last // 8 + 1) * 8
        self._used.append(self.interpolant(range(start if start > 0 else -1, max(stop, 1))))
        return self._used[-1]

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

    def _float_start(self, eq: ProductEquation, targets: Targets, least_angle: float) -> Complexes:
        with FLOAT.working():
            own, angle = self.equation(FLOAT), eq.ar.floats(targets.angle)
            angle = np.where(targets.turns == 0, np.maximum(angle, least_angle), angle)
            rounded = Targets(eq.ar.floats(targets.size), angle, targets.turns)
            rough = self._in_float(rounded)
            x = np.where(rough.found, rough.x, np.nan)
            last = newton(own, x, rounded, iterations=1)  # float64's last bits can save a long step
        return eq.ar.array(np.where(last.found, last.x, x)[eq.rows_in(own.labels)])

    def _from_float(self, eq: ProductEquation, targets: Targets) -> Solution:
        return newton(eq, self._float_start(eq, targets, 0.0), targets)

    def _from_beside(self, eq: ProductEquation, targets: Targets) -> Solution:
        """Too close to an edge for float64: come in from just above the axis. That converges only linearly."""
        ar, result = eq.ar, Solution.guess(eq.ar, self._float_start(eq, targets, _SAFE_ANGLE))
        if (rows := np.flatnonzero(ar.isfinite(result.x[0]) & (targets.turns == 0))).size:
            beside = Targets.at_angle(ar, targets.size[rows], _SAFE_ANGLE)
            result[rows] = follow(eq, result.x[:, rows], beside, targets[rows], rough=False, iterations=ar.bits // 2)
        return result
