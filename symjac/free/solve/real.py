"""Real solutions of the equation, with one unknown held and z left free.

They form curves: the negative axis of z, and the gaps in the support. Along one, each unknown x stays in its range
(`Stack.ranges`), and may come exponentially close to an end, as w does to a pole of m_K. So it is moved in

    y = log(|x| - lower) - log(1 - |x|/upper),

which maps the range onto the line, and in which the equations are nearly linear towards both ends.
"""

import numpy as np

from symjac.free.nodes.product_stack import LogZ
from symjac.free.nodes.stack import RealRanges
from symjac.free.solve.equation import ProductEquation
from symjac.numerics.arithmetic import Arithmetic, Complexes, Mask, Real, Reals

_FIRST_REACH = 4.0  # the longest first step in y
_ITERATIONS = 80  # enough to double a step up to the range of any law, and then to halve it back


def nearness(ar: Arithmetic) -> Real:
    """How close to the end of its range an unknown goes. A relative change this small is taken for rounding."""
    return ar.two_to((11 if ar.is_float else 14) - ar.bits)


def stretch(ar: Arithmetic, x: Complexes, ranges: RealRanges) -> Reals:
    """dy/d log |x|."""
    size = abs(x)
    share = size * ranges.inverse_upper
    return size / (size - ranges.lower) + share / (1 - share)


def moved(ar: Arithmetic, x: Complexes, ranges: RealRanges, change: Reals) -> tuple[Complexes, Mask]:
    """The unknowns after this change in y, and which of them were stopped at the `nearness` of an end."""
    size, lower, inverse_upper = abs(x), ranges.lower, ranges.inverse_upper
    odds = ar.settle((size - lower) / (1 - size * inverse_upper) * ar.exp(change))
    size = ar.settle((lower + odds) / (1 + odds * inverse_upper))
    margin = np.minimum(nearness(ar), (1 - lower * inverse_upper) / 4)
    too_low = np.asarray(size < lower * (1 + margin), dtype=bool)
    too_high = np.asarray(size * inverse_upper > 1 - margin, dtype=bool)
    size = np.where(too_low, lower * (1 + margin), np.where(too_high, (1 - margin) / inverse_upper, size))
    return ar.complex(ar.settle(np.where(ar.real(x) < 0, -size, size))), too_low | too_high


def held_step(eq: ProductEquation, logs: LogZ, held: int) -> Reals:
    """The step in log v for which Newton's method leaves this unknown where it is."""
    return eq.ar.real(-logs.shifts[held - 1] / logs.slopes[held - 1]) if held else 0 * logs.size


def hold(
    eq: ProductEquation,
    start: Complexes,
    ranges: RealRanges,
    held: int,
    tolerance: Real | float,
    iterations: int = _ITERATIONS,
) -> tuple[Complexes, LogZ, Mask]:
    """Solve for the other unknowns, to within ``tolerance`` in y: those, the equation there, and which converged.

    A law whose atoms are far apart makes a staircase of m_K, on which Newton's method would cycle. So each unknown's
    step has a limit, which doubles while it is used up and falls when the step turns back, as in bisection.
    """
    ar, x = eq.ar, start.copy()
    active, found, logs = np.arange(x.shape[1]), np.zeros(x.shape[1], dtype=bool), eq.log_z(x)
    if len(x) == 1:
        return x, logs, ar.isfinite(logs.size)
    result, reach, last, has_turned = logs, np.full(x.shape, _FIRST_REACH), np.zeros(x.shape), np.zeros(x.shape, bool)
    for _ in range(iterations):
        own = RealRanges(*(ends[:, active] for ends in vars(ranges).values()))
        scale = stretch(ar, x[:, active], own)
        steps = eq.steps(logs, ar.complex(held_step(eq, logs, held))) * scale
        change = ar.settle(ar.real(steps))
        change[held] = ar.number(0)
        # Beside the end of a range, y is known only as well as the distance from it.
        blur = 16 * ar.eps * scale
        found[active] = np.asarray(abs(steps) <= np.maximum(blur, blur.max(axis=0) + tolerance), dtype=bool).all(axis=0)
        step = ar.floats(change)
        turns = step * last < 0
        has_turned |= turns
        reach = np.where(turns, np.abs(last) / 2 + np.where(np.abs(last) < 1, 1, 0), reach)
        is_long = np.abs(step) > reach
        last = np.where(is_long, np.copysign(reach, step), step)
        reach = np.where(is_long & ~has_turned, 2 * reach, reach)
        following, stopped = moved(ar, x[:, active], own, np.where(is_long, ar.array(last), change))
        is_stuck = stopped & np.asarray(abs(following - x[:, active]) <= 4 * ar.eps * abs(following), dtype=bool)
        going = ~found[active] & ar.isfinite(following).all(axis=0) & ~(is_stuck & (np.abs(step) > 1)).any(axis=0)
        if not going.any():
            break
        active, reach, last, has_turned = active[going], reach[:, going], last[:, going], has_turned[:, going]
        x[:, active] = following[:, going]
        logs = eq.log_z(x[:, active])
        result[active] = logs
    return x, result, found
