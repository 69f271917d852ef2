"""Carry solutions along paths, by predicting along the tangent and correcting with one Newton step.

A path runs in the plane of one *coordinate* of the solutions, such as log z or log m. The unknowns' logarithms are
nearly linear in it, except beside a few singular points, so the stride grows wherever corrections are small and
shrinks where they are not. A waypoint only has to start the next stride, and is known to a digit or two.

The singular points of log z are on the positive axis. A path to a goal there keeps high above it, and comes down at
45°, so that it passes each singular point no nearer than the goal is to it. Newton's method takes the last stretch.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from symjac.free.nodes.halfplane import log
from symjac.free.nodes.product_stack import LogZ
from symjac.free.solve.equation import ProductEquation, Targets
from symjac.free.solve.newton import ITERATIONS, Solution, evaluated, miss_in_log_z, newton
from symjac.numerics.arithmetic import Arithmetic, Complexes, Floats, Indices, Mask, Reals
from symjac.numerics.rows import Columns

# From the unknowns and the equation at some points: the way left in the coordinate, and its slope in log v.
Coordinate = Callable[[Complexes, LogZ, Indices], tuple[Complexes, Complexes]]

_FIRST_STRIDE = 2.0  # in the logarithm of the unknown that moves fastest
_MOST_CORRECTION = 0.6  # as a share of the stride, or of 1: beyond it Newton's method may not be contracting
_AIMED_CORRECTION = 0.3  # the same share, at which the stride stays as it is
_MOST_GROWTH = 4.0  # of the stride
_MOST_FAILURES = 10  # strides in a row with too large a correction; a path with more has run into a singular point
_MOST_STRIDES = 400  # a path that closes in on a singular point takes about one for each bit of the distance
_MOST_NOISE = 2.0**-12  # in log v at a waypoint
_LARGEST_UNKNOWN = 1e200  # in float64; a longer arithmetic has to go on from there
_LAST_STRETCH = 0.25  # that is left to Newton's method; if that fails, the path goes `_NEARER` times nearer
_NEARER = 32
_LARGE_Z = 3.0  # the logarithm of z times the mean
_ROUND_ABOUT = 2.5  # arg z, at which a path keeps clear of the negative axis
_CAUTION = 2.5  # how much shorter the strides are where another solution may be close by
_LEAST_ORDER = 1e-6  # stands for 0, where an unknown is itself a power of the way that is left
_LEAST_SHRINK = 0.1  # of log `left`, over which an order can be told from the rates' errors


@dataclass
class Paths(Columns):
    """Where each point has got to. With ``left`` to go, the coordinate is its goal's plus the `offset`."""

    x: Complexes
    rates: Complexes  # d log x/d coordinate
    orders: Floats  # of the root of `left` like which each log x is seen to change; 1 at a regular goal
    left: Reals
    direction: Complexes
    height: Reals  # the most that the path rises above its goal
    base: Reals  # the `left` at which its rising part is level with the goal
    stride: Floats  # the next; 0 if the path is lost
    correction: Floats  # the last, which bounds the error in x
    failures: Indices

    @classmethod
    def straight(cls, ar: Arithmetic, x: Complexes, rates: Complexes, offset: Complexes) -> "Paths":
        """Straight lines, from rough solutions whose coordinates are this far from their goals'."""
        left, count = ar.settle(abs(offset)), len(offset)
        direction = ar.settle(offset / np.where(left == 0, 1, left))
        progress = np.full(count, _FIRST_STRIDE), np.full(count, 0.4), np.zeros(count, dtype=int)
        return cls(
            x.copy(),
            rates.copy(),
            np.ones(x.shape),
            left,
            direction,
            ar.zeros(count),
            left.copy(),
            *progress,
        )

    @classmethod
    def over_axis(cls, ar: Arithmetic, x: Complexes, rates: Complexes, origin: Targets, goal: Targets) -> "Paths":
        """Paths in log z that rise at 45°, at most to arg z = π/2, and fall again."""
        along, up = origin.size - goal.size, origin.argument(ar) - goal.argument(ar)
        paths = cls.straight(ar, x, rates, ar.complex(np.maximum(abs(along), abs(up))))
        paths.direction = ar.settle(paths.direction * along / np.where(paths.left == 0, 1, paths.left))
        paths.height, paths.base = ar.settle(np.maximum(ar.pi / 2 - goal.argument(ar), 0)), ar.settle(paths.left + up)
        return paths

    def offset(self, ar: Arithmetic, left: Reals) -> Complexes:
        rise = np.minimum(np.minimum(left, self.height), ar.settle(self.base - left))
        return self.direction * left + ar.complex(0 * rise, rise)

    def predicted(self, ar: Arithmetic, left: Reals, shrink: Floats) -> Complexes:
        """The unknowns when so much is left, along the tangent or along a root of the way. ``shrink`` is in log."""
        move = self.rates * (self.offset(ar, left) - self.offset(ar, self.left))
        if (self.orders < 1).any():
            move = move * (np.expm1(self.orders * shrink) / (self.orders * np.expm1(shrink)))
        return ar.settle(self.x * ar.exp(move))

    @property
    def is_lost(self) -> Mask:
        return self.stride == 0


def _bend(ar: Arithmetic, before: Complexes, rates: Complexes, steps: Complexes) -> Floats:
    """How much the rates changed over a stride, and how large the correction is beside them.

    An unknown that settles beside a false root has only its own rate to tell how near that root is.
    """
    speed = abs(before).max(axis=0)
    changes = np.maximum(abs(log(ar, rates / before)) / _CAUTION, abs(steps / rates))
    changes = np.where(abs(before) > ar.sqrt(ar.eps) * speed, changes, 0 * speed)
    return ar.floats(np.maximum(changes, _CAUTION * abs(rates - before) / speed).max(axis=0))


def follow(
    eq: ProductEquation,
    paths: Paths,
    coordinate: Coordinate,
    until: Reals,
    has_sheets: Mask | None = None,
    *,
    patient: bool = False,
) -> None:
    """Move each point along its path until only so much is left, or until it is lost.

    Where the coordinate ``has_sheets``, another solution may be close by, and only continuity tells which is
    meant. The strides are then kept so short that the rates barely change.
    """
    ar = eq.ar
    for _ in range(_MOST_STRIDES):
        if not (rows := np.flatnonzero((paths.left > until) & ~paths.is_lost)).size:
            return
        own = paths[rows]
        speed = abs(own.rates).max(axis=0)
        left = np.maximum(ar.settle(own.left - own.stride / speed), until[rows])
        stride, shrink = ar.floats((own.left - left) * speed), np.minimum(ar.floats(ar.log(left / own.left)), -1e-9)
        trial, logs = evaluated(eq, eq.confine(own.predicted(ar, left, shrink)), patient)
        miss, slope = coordinate(trial, logs, rows)
        miss = miss + own.offset(ar, left)
        steps, rates = eq.steps(logs, ar.settle(miss / slope)), eq.rates(logs, slope)
        correction = ar.floats(abs(steps).max(axis=0))
        x = ar.settle(trial * ar.exp(steps / np.maximum(correction, 1)))

        # The share says how far the trial was off, and sets the next stride.
        share = np.maximum(correction / np.minimum(stride + own.correction, 1), logs.strain / 2)
        slowing = np.ones(len(rows))  # of the unknowns, towards a singular point
        if (is_near := np.asarray((left < _LAST_STRETCH / 2) & (own.height > 0), dtype=bool)).any():
            # A singular point may be as near as the axis is, and the trial must be well clear of it.
            share = np.where(is_near, np.maximum(share, ar.floats(abs(miss) / left)), share)
            gains = ar.floats(abs(rates / own.rates))
            is_falling = is_near & (2 * own.left < own.base) & (shrink < -_LEAST_SHRINK)
            own.orders = np.where(is_falling, np.fmax(np.fmin(1 + np.log(gains) / shrink, 1), _LEAST_ORDER), own.orders)
            slowing = np.where(is_near, np.minimum(ar.floats(abs(rates).max(axis=0) / speed) * np.exp(shrink), 1), 1)
        if has_sheets is not None and has_sheets[rows].any():
            share = np.where(has_sheets[rows], np.maximum(_CAUTION * share, _bend(ar, own.rates, rates, steps)), share)
        growth = np.fmin(np.fmax(np.sqrt(_AIMED_CORRECTION / share), 1 / _MOST_GROWTH), _MOST_GROWTH)

        # A stride that is short beside the error that it started with is not to blame, and Newton's method goes on.
        is_good = share < _MOST_CORRECTION
        is_kept = is_good | ((4 * stride < own.correction) & (shrink > -1 / 4) & np.isfinite(share))
        is_spent = np.asarray(ar.eps * logs.noise > _MOST_NOISE * np.maximum(abs(slope), abs(logs.slope)), dtype=bool)
        if ar.is_float:
            is_spent |= np.abs(x).max(axis=0) > _LARGEST_UNKNOWN
        failures = paths.failures[rows] = np.where(is_good, 0, own.failures + 1)
        following = stride * np.where(is_kept, growth * slowing, np.minimum(growth, 1 / 2))
        following = np.where(is_kept & (left == until[rows]), own.stride, following)
        is_lost = (is_kept & is_spent) | (failures > _MOST_FAILURES) | ~np.isfinite(stride)
        paths.stride[rows] = np.where(is_lost, 0, following)
        for name, values in {
            "x": x,
            "rates": rates,
            "orders": own.orders,
            "left": left,
            "correction": correction,
        }.items():
            getattr(paths, name)[..., rows[is_kept]] = values[..., is_kept]
    paths.stride[np.asarray(paths.left > until, dtype=bool)] = 0


def arrive(
    eq: ProductEquation,
    paths: Paths,
    goal: Targets,
    start: Complexes | None = None,
    *,
    attempts: int | None = None,
    iterations: int = ITERATIONS,
) -> Solution:
    """The solutions at the ends of paths in log z. Where a ``start`` is not NaN, that is tried first."""
    ar, result, rows = eq.ar, Solution.guess(eq.ar, paths.x), np.arange(len(goal.size))
    is_started = np.zeros(len(rows), dtype=bool) if start is None else ar.isfinite(start[0])
    until = ar.settle(np.minimum(paths.base / 2, ar.number(_LAST_STRETCH)))

    def log_z(_: Complexes, logs: LogZ, chosen: Indices) -> tuple[Complexes, Complexes]:
        return miss_in_log_z(ar, logs, goal[chosen]), logs.slope

    for attempt in range(attempts or ar.bits.bit_length()):
        # With a negative term the lowest edge may be at or near 0, and a false root is then near on every large z.
        has_sheets = None if eq.tree.keeps_signs else np.asarray(goal.size + eq.log_mean > _LARGE_Z, dtype=bool)
        follow(eq, paths, log_z, np.where(is_started, paths.left, until), has_sheets, patient=attempt > 0)
        move = -paths.rates * paths.offset(ar, paths.left)
        x = ar.settle(paths.x * ar.exp(move / np.maximum(abs(move).max(axis=0), 1)))
        if start is not None and attempt == 0:
            x = np.where(is_started, start, x)
        if (live := np.flatnonzero(paths.left <= np.where(is_started, paths.left, _LAST_STRETCH))).size:
            result[rows[live]] = newton(
                eq, eq.confine(x[:, live]), goal[live], iterations=iterations, patient=attempt > 0
            )
        # Within rounding of the goal, a nearer waypoint would give the same start.
        if not (again := ~result.found[rows] & ~paths.is_lost & (until > ar.eps * (1 + abs(goal.size)))).any():
            break
        until = ar.settle(np.where(is_started, until, until / ar.number(_NEARER) ** (1 + attempt)))[again]
        rows, paths, goal, is_started = rows[again], paths[again], goal[again], np.zeros(again.sum(), dtype=bool)
    return result


def from_scratch(eq: ProductEquation, goal: Targets, *, attempts: int | None = None) -> Solution:
    """Start at a small z, where m ≈ m_1 z and every unknown is nearly proportional to z."""
    ar, argument = eq.ar, goal.argument(eq.ar)
    if not eq.tree.keeps_signs and np.any(argument > _ROUND_ABOUT):  # go round the passages on the negative axis
        angle = np.minimum(argument, ar.number(_ROUND_ABOUT))
        first = from_scratch(eq, Targets(goal.size, angle, 0 * goal.turns), attempts=attempts)
        x = np.where(first.found, first.x, first.x * np.nan)
        return arrive(eq, Paths.straight(ar, x, first.rates, ar.complex(0 * angle, angle - argument)), goal)
    size = ar.settle(np.minimum(goal.size - 2 * _LAST_STRETCH, -eq.log_mean - ar.log(4 * eq.spread)))
    angle = ar.settle(np.maximum(np.minimum(argument + (goal.size - size), ar.pi / 2), argument))
    m = -ar.exp(size + eq.log_mean)
    x = ar.settle(-eq.start(m, m + eq.rank) * ar.exp(ar.complex(0 * size, angle)))
    paths = Paths.over_axis(ar, x, 0 * x + 1, Targets(size, angle, 0 * goal.turns), goal)
    return arrive(eq, paths, goal, attempts=attempts)
