"""The m at which y = m S(m) = z (1 + m) takes a given value. The R-transform is R(y) = m/y.

It is continued from y = 0 along the ray. A real y stands for the limit from above, so the path runs just above the
axis, and passes any pole or branch point on it. It ends where some 1/w would have to cross the support of its law.
"""

from contextlib import suppress

import numpy as np

from symjac.errors import InputError, LostPrecision
from symjac.free.nodes.halfplane import log, split_angle
from symjac.free.nodes.product_stack import LogZ
from symjac.free.solve.equation import ProductEquation, Targets
from symjac.free.solve.inverses import Equations
from symjac.free.solve.newton import miss_in_log_z
from symjac.free.solve.paths import Paths, follow
from symjac.numerics.arithmetic import Arithmetic, Complexes, Indices, Mask
from symjac.numerics.precision import preceding, require_accuracy

_LEAST_ANGLE = 2.0**-26  # of the path from the real axis
_NEARLY_REAL = 2.0**-12  # an unknown with a smaller angle is on a real branch
_SMALL_M = 1 / 8  # times 1/spread: here every unknown is nearly proportional to y
_OUT_OF_REACH = "The R-transform is singular at this y, or can't be continued to it from 0. Try a y nearer to 0."


def _miss(eq: ProductEquation, logs: LogZ, goal: Targets) -> tuple[Complexes, Complexes]:
    """The goal less log y, and the slope of log y in log v."""
    one_more = logs.rest + eq.zero_mass
    miss = miss_in_log_z(eq.ar, logs, goal) - log(eq.ar, eq.ar.complex(eq.ar.real(one_more), abs(eq.ar.imag(one_more))))
    return miss, logs.slope + logs.m * logs.rest / eq.rank / one_more


def _is_past_support(eq: ProductEquation, x: Complexes) -> Mask:
    """Whether a nearly real 1/w is on its law's support or in an inner gap, as it is if it has leapt a light atom."""
    ar, ranges = eq.ar, eq.tree.ranges(eq.ar.real(x))
    is_outside = (ranges.lower == 0) | (ranges.inverse_upper == 0)
    is_real = abs(ar.imag(x)) < _NEARLY_REAL * ar.real(x)
    return np.asarray((ranges.at_support & is_real & ~is_outside).any(axis=0), dtype=bool)


def _continued(eq: ProductEquation, goal: Targets) -> Complexes:
    """Follow the unknowns from a small y along the ray to each goal, since only continuity fixes R's branch."""
    ar = eq.ar
    angle = ar.settle(np.minimum(np.maximum(goal.argument(ar), ar.number(_LEAST_ANGLE)), ar.pi - _LEAST_ANGLE))
    ray = Targets(goal.size, angle, 0 * goal.turns)
    size = ar.settle(np.minimum(goal.size - 1, ar.log(_SMALL_M / eq.spread) - eq.log_mean))
    m = -ar.exp(size + eq.log_mean)
    x = ar.settle(-eq.start(m, m + eq.rank) * ar.exp(ar.complex(0 * angle, angle)))
    paths = Paths.straight(ar, x, 1 + 0 * x, ar.complex(size - goal.size))

    def log_y(x: Complexes, logs: LogZ, rows: Indices) -> tuple[Complexes, Complexes]:
        miss, slope = _miss(eq, logs, ray[rows])
        return np.where(_is_past_support(eq, x), miss * np.nan, miss), slope

    follow(eq, paths, log_y, ar.zeros(len(m)), np.ones(len(m), dtype=bool))
    if paths.is_lost.any():
        raise InputError(_OUT_OF_REACH)
    return paths.x


def _solved(equations: Equations, ar: Arithmetic, y: Complexes) -> tuple[Complexes, Complexes]:
    """The unknowns, and the error in m. The steps are judged by m, since v may tend to 0 or ∞ where m is regular."""
    eq, (angle, turns), x = equations(ar), split_angle(ar, y), None
    goal = Targets(ar.settle(ar.log(abs(y))), angle, turns.astype(int))
    if not ar.is_float:
        with (shorter := preceding(ar)).working(), suppress(LostPrecision):
            x = ar.array(_solved(equations, shorter, shorter.array(y))[0][eq.rows_in(equations(shorter).labels)])
    x = _continued(eq, goal) if x is None else x
    for _ in range(ar.bits + 16):
        logs = eq.log_z(x := eq.confine(x))
        miss, slope = _miss(eq, logs, goal)
        steps, speed = eq.steps(logs, ar.settle(miss / slope)), abs(logs.m * logs.rest / eq.rank)
        error = ar.eps * ((logs.noise + abs(goal.size) + 4) * speed / abs(slope) + 4 * abs(logs.m))
        x = ar.settle(x * ar.exp(steps / np.maximum(abs(steps).max(axis=0), 1)))
        if np.all((abs(steps[0]) * speed <= 4 * error) & (abs(miss) < _NEARLY_REAL) & (logs.strain < _NEARLY_REAL)):
            if _is_past_support(eq, x).any():
                break
            return x, error
    raise InputError(_OUT_OF_REACH)


def r_transform(equations: Equations, ar: Arithmetic, y: Complexes) -> Complexes:
    """R at non-zero y of the closed upper half-plane."""
    x, error = _solved(equations, ar, y)
    m = equations(ar).mgf(x)[0]
    if np.any(error > abs(m) * _NEARLY_REAL):
        raise InputError(_OUT_OF_REACH)
    require_accuracy(ar, error, abs(m), "y is close to a pole or a branch point of the R-transform")
    return np.where((ar.imag(y) == 0) & (abs(ar.imag(m)) <= 4 * error), ar.complex(ar.real(m)), m) / y
