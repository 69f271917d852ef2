"""The inverse of the distribution function F on an interval of the support.

There F rises from one level to another. The logit of its rise is nearly linear in a coordinate y that is logarithmic
towards each edge, and Newton's method solves for y. For many levels the logit is first interpolated on Chebyshev
panels, and a level needs the solver only where that interpolant is rough.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import chebyshev

from symjac.errors import PrecisionError
from symjac.free.solve.solver import Solver
from symjac.free.support.edges import Edge
from symjac.numerics.arithmetic import Arithmetic, Floats, Indices, Mask, Real, Reals
from symjac.numerics.precision import FLOAT_TOLERANCE, GUARD_BITS
from symjac.numerics.roots import solve_bracketed

_FARTHEST = 1e9  # in log λ
_LINEAR = 1e-3  # a first-order estimate is believed while what it neglects is below this share of it
_MOST_STEPS_ACROSS = 40  # a search across several intervals that takes longer is bisecting towards an inner edge
_FLAT = 1e-5  # a slope of the logit inside an interval, at which the search would creep on at ever more bits
_CLAMPED_SHARE = 0.36  # of the bits, by which y may come near to an edge
_UNDERFLOWED = 1e6  # stands for the logit where a mass has underflowed, which still tells the side
_NODES = chebyshev.chebpts2(20)
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(_NODES, len(_NODES) - 1)).T
_FIRST_PANELS = 4
_MOST_HALVINGS = 24
_SMOOTH = 1e-12  # an interpolant with this error in log λ gives the answer


@dataclass(frozen=True)
class Logit:
    """The logit of a span's mass below each y."""

    value: Reals
    slope: Reals
    noise: Reals  # the value's rounding error
    error: Reals  # the error in log λ of a root here


@dataclass(frozen=True)
class Roots:
    y: Reals
    logs: Reals  # log λ
    errors: Reals  # in log λ
    is_quadratic: Mask  # whether Newton's method converged so, which it does not beside an inner edge or in a gap


@dataclass(frozen=True)
class LogSpan:
    """A stretch of log λ between two edges, either of which may be missing, and the masses on its two sides."""

    ar: Arithmetic
    solver: Solver
    low: Edge | None
    high: Edge | None
    unit: Real  # of log λ, where an edge is missing
    below: Real  # without the atom at 0
    above: Real
    centre: Real = 0  # log λ at y = 0, where both are missing
    steepness: float = 1.0  # with no lower edge, F grows about like λ^(1/steepness)
    may_hold_gaps: bool = False

    def position(self, y: Reals) -> tuple[Reals, Reals]:
        """log λ and its derivative: a logistic curve between two edges, a softplus beside one, or a line."""
        ar = self.ar
        fall = ar.exp(-abs(y))
        if self.low and self.high:
            low, high = self.low.log_position, self.high.log_position
            distance = (high - low) * fall / (1 + fall)
            return np.where(y < 0, low + distance, high - distance), distance / (1 + fall)
        end, side = (self.high, -1) if self.high else (self.low, 1)
        if end is None:
            return self.centre + y, 0 * y + 1
        unit, away = self.unit, np.asarray(side * y > 0, dtype=bool)
        distance = ar.function("log1p")(fall) + np.where(away, abs(y), 0 * y)
        return end.log_position + side * unit * distance, unit * np.where(away, 1 + 0 * y, fall) / (1 + fall)

    def clamped(self, y: Reals) -> Reals:
        """y, kept away from each edge. Nearer, the solver is slow and the logit is linear."""
        near = _CLAMPED_SHARE * math.log(2) * self.ar.bits
        least, most = -near if self.low else -_FARTHEST, near if self.high else _FARTHEST
        return np.minimum(np.maximum(y, self.ar.number(least)), self.ar.number(most))

    def logit(self, y: Reals, labels: Indices) -> Logit:
        ar, inner = self.ar, self.clamped(y)
        position, speed = self.position(inner)
        axis = self.solver.on_axis(ar, position, labels)
        (below, above), density = axis.tails(), axis.density().value
        left, right = below.value - self.below, above.value - self.above
        blur = np.minimum(below.error + ar.eps * self.below, above.error + ar.eps * self.above)
        gain = 1 / left + 1 / right
        value, slope, noise = ar.log(left / right), density * speed * gain, ar.settle(blur * gain)
        is_soft = np.where(y < 0, *(bool(end and end.kind == "soft") for end in (self.low, self.high)))
        is_soft &= np.asarray(abs(slope - 1.5) < _LINEAR, dtype=bool)  # so that no other edge lies between
        error = blur / density + np.where(inner == y, 0 * y, np.where(is_soft, speed * speed, speed))
        usable = ar.isfinite(value) & ar.isfinite(slope) & axis.found
        side = ar.array(np.where(axis.found & ar.isfinite(left - right), np.where(left < right, -1, 1), np.nan))
        return Logit(
            np.where(usable, value + slope * (y - inner), side * _UNDERFLOWED),
            np.where(usable, slope, ar.eps * ar.eps),
            np.where(usable & ar.isfinite(noise), noise, 0 * y),
            np.where(usable & np.asarray(noise < _LINEAR, dtype=bool), ar.settle(error), ar.number(math.inf)),
        )

    def solve(self, lower: Reals, upper: Reals, labels: Indices, start: Reals | None = None) -> Roots:
        """Where the span has these masses below and above."""
        ar, goal = self.ar, self.ar.log(lower / upper)
        errors, is_quadratic = ar.array(np.full(len(goal), np.inf)), np.ones(len(goal), dtype=bool)
        if (y := start) is None:
            rough, steepness = ar.floats(goal), self.steepness
            # The logit is about y near an edge, and y/steepness towards an open end. Halfway is a safe start.
            y = np.clip(np.where(rough < 0, rough * steepness, rough) / 2 - (steepness - 1) / 2, -40 * steepness, 3)
            if ar.is_float and len(goal) >= len(_NODES):
                self._interpolate(goal, y, errors)
        y = ar.array(y).copy()
        if (rows := np.flatnonzero(~np.asarray(errors < _SMOOTH, dtype=bool))).size:
            y[rows], errors[rows], is_quadratic[rows] = self._newton(goal[rows], labels[rows], y[rows])
        return Roots(y, self.position(y)[0], errors, is_quadratic)

    def _interpolate(self, goal: Floats, y: Floats, errors: Floats) -> None:
        """Improve y and its errors in place. A rough panel is halved while it holds more levels than it has nodes."""
        cuts = np.sinh(np.linspace(np.arcsinh(2.2 * y.min() - 2), np.arcsinh(goal.max() + 2), _FIRST_PANELS + 1))
        centres, halves, order = (cuts[1:] + cuts[:-1]) / 2, np.diff(cuts) / 2, np.argsort(goal)
        ascending = goal[order]
        for _ in range(_MOST_HALVINGS):
            grid = centres[:, None] + halves[:, None] * _NODES
            table, split = self.logit(grid.ravel(), np.arange(grid.size)), np.zeros(len(grid), dtype=bool)
            columns = (table.value, self.position(grid.ravel())[1] / table.slope, table.error)
            for panel, (values, gains, noises) in enumerate(
                zip(*(c.reshape(grid.shape) for c in columns), strict=True)
            ):
                if not np.isfinite(values).all():
                    continue
                rows, series = order[slice(*np.searchsorted(ascending, values[[0, -1]]))], values @ _TO_SERIES
                t, roughness = np.interp(goal[rows], values, _NODES), np.abs(series[-3:]).sum()
                if rows.size and roughness < _LINEAR * np.diff(values).min():
                    for _ in range(4):
                        miss = chebyshev.chebval(t, series) - goal[rows]
                        t = np.clip(t - miss / chebyshev.chebval(t, chebyshev.chebder(series)), -1, 1)
                    errors[rows] = (roughness + np.abs(miss)) * gains.max() + noises.max()
                y[rows] = centres[panel] + halves[panel] * t
                split[panel] = rows.size > len(_NODES) and errors[rows].max() >= _SMOOTH and noises.min() < _SMOOTH / 2
            if not split.any():
                return
            centres, halves = (centres + np.array([[-1], [1]]) * halves / 2)[:, split], np.tile(halves[split] / 2, 2)
            centres = centres.ravel()

    def _newton(self, goal: Reals, labels: Indices, start: Reals) -> tuple[Reals, Reals, Mask]:
        """Each root, its error in log λ, and whether the convergence was quadratic."""
        ar, steps = self.ar, 0
        errors, is_quadratic, last_step = ar.zeros(len(goal)), np.zeros(len(goal), dtype=bool), ar.zeros(len(goal))
        last = ar.zeros((3, len(goal)))  # y, the miss and the slope
        enough = ar.two_to((8 if ar.is_float else GUARD_BITS // 2) - ar.bits)

        def residual(y: Reals, active: Indices) -> tuple[Reals, Reals]:
            nonlocal steps
            at, steps = self.logit(y, labels[active]), steps + 1
            miss = ar.settle(at.value - goal[active])
            if ar.is_float and not self.may_hold_gaps:
                self._refuse_if_flat(miss, at.slope)
            step = ar.settle((abs(miss) + at.noise) / at.slope)
            # The slope's relative change over Newton's step is the share of that step that is left as error. Across
            # a pole of the density only the secant shows a change.
            run, rise, slope_change = np.stack([y, miss, at.slope]) - last[:, active]
            change = np.maximum(abs(slope_change), (abs(rise - run * at.slope) - 4 * at.noise) / abs(run))
            bend = ar.settle(step * (change / abs(last[2, active] * run) if steps > 1 else 1))
            is_quadratic[active] = np.asarray(bend < _LINEAR, dtype=bool)
            last[:, active] = y, miss, at.slope
            is_last = is_quadratic[active] & np.asarray((step + bend) * step <= enough * (1 + abs(y)), dtype=bool)
            is_last &= steps > 1 or not ar.is_float  # a longer arithmetic has a second run to check its first step
            last_step[active] = np.where(is_last, ar.settle(-miss / at.slope), 0 * y)
            errors[active] = at.error + ar.settle(np.where(is_last, bend, 1) * step * self.position(y)[1])
            # Stop too where rounding hides the rest, or the solver has failed. The error says so.
            stop = is_last | ~np.asarray(abs(miss) > at.noise * np.where(at.slope == 0, 64, 1), dtype=bool)
            return np.where(stop | (self.may_hold_gaps and steps == _MOST_STEPS_ACROSS), 0 * y, miss), at.slope

        ends = [ar.array(np.full(len(goal), side * _FARTHEST)) for side in (-1, 1)]
        y = solve_bracketed(ar, residual, *ends, start=start, tolerance=enough, floor=1, stride=4 * self.steepness)
        return ar.settle(y + last_step), errors, is_quadratic

    def _refuse_if_flat(self, miss: Floats, slope: Floats) -> None:
        if np.any((abs(miss) < FLOAT_TOLERANCE) & (slope * self.steepness < _FLAT)):
            raise PrecisionError(
                "The density all but vanishes at this quantile, so the level doesn't determine it. "
                "Ask for levels a little below and above."
            )
