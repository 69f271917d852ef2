"""Bracketed root finding, for many brackets at once: Newton's method, kept safe by bisection.

A step is taken only if it stays in the bracket and is at most half the step before the last. Otherwise the bracket
is halved, so the search converges as fast as Newton's method near a simple root, and always converges.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from symjac.errors import LostPrecision
from symjac.numerics.arithmetic import Arithmetic, Indices, Numeric, Reals

# Maps points, and the brackets that they belong to, to values, or to values and derivatives.
Residual = Callable[[Reals, Indices], Any]

_ROUNDING_STEPS = 16  # a step of this many units in the last place is rounding noise
_SPARE_ITERATIONS = 200  # beyond four for each bit; bisection alone needs one, and a far bound a few more
# With no derivative, the first step only supplies a second point for the secant. The way to the bracket's middle is
# divided by this, and by far more from a start that was given, which is already close.
_FIRST_DIVISOR, _FIRST_DIVISOR_FROM_START = 8, 2**20
_LOCAL_SECANT = 2**30  # a secant over this many tolerances still says how far the root is


def solve_bracketed(
    ar: Arithmetic,
    residual: Residual,
    negative: Numeric,
    positive: Numeric,
    *,
    start: Numeric | None = None,
    tolerance: Numeric | None = None,
    floor: Numeric = 0.0,
    stride: float | None = None,
) -> Reals:
    """A root between each point where the residual is negative and its partner where it is positive.

    Takes Newton steps (secant steps if no derivative is returned), and bisects when they leave the bracket or
    stall. Stops at a step below ``tolerance * (|root| + floor)``. The ends are never evaluated. If they are only
    far bounds, ``stride`` limits the first step, and doubles with each one.
    """
    ar.require_estimates("A root from a search")
    negative, positive = (np.array(end, ndmin=1) for end in np.broadcast_arrays(negative, positive))
    point = ar.settle((negative + positive) / 2 if start is None else np.array(start, ndmin=1))
    tolerance = _ROUNDING_STEPS * ar.eps if tolerance is None else tolerance
    result, active = point.copy(), np.arange(point.size)
    before = last = abs(positive - negative)
    earlier_point = earlier_value = None
    for _ in range(4 * ar.bits + _SPARE_ITERATIONS):
        answer = residual(point, active)
        value, slope = answer if isinstance(answer, tuple) else (answer, None)
        value = ar.settle(value)
        if not np.all((value <= 0) | (value > 0)):
            break
        below = value < 0
        negative, positive = np.where(below, point, negative), np.where(below, positive, point)
        middle, width = (negative + positive) / 2, abs(positive - negative)
        if slope is not None:
            step = -value / slope
        elif earlier_point is not None:
            step = -value * (point - earlier_point) / (value - earlier_value)
        else:
            step = (middle - point) / (_FIRST_DIVISOR if start is None else _FIRST_DIVISOR_FROM_START)
        step = ar.settle(step)
        small = tolerance * (abs(point) + floor)
        informed = slope is not None or (earlier_point is not None and abs(last) <= width + _LOCAL_SECANT * small)
        done = (value == 0) | (width <= small) | (informed & (abs(step) <= small) & (step != 0))
        inside = (np.minimum(negative, positive) <= point + step) & (point + step <= np.maximum(negative, positive))
        step = np.where(inside & (abs(step) <= before / 2), step, np.where(done, 0 * point, middle - point))
        if stride is not None:
            step, stride = np.minimum(np.maximum(step, ar.number(-stride)), ar.number(stride)), 2 * stride
        result[active] = ar.settle(point + np.where(value == 0, 0 * point, step))
        if done.all():
            return result
        go = ~done
        earlier_point, earlier_value, before, last = point[go], value[go], last[go], abs(step[go])
        active, negative, positive = active[go], negative[go], positive[go]
        point = result[active]
    raise LostPrecision("a root search did not converge")
