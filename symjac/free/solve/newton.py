"""Newton's method on the equation, the test for the right branch, and path following.

For Im z > 0 exactly one solution has m and every w in the upper half-plane. So any route to it will do, as
long as the answer is tested, and a route that fails is simply taken again in smaller steps.
"""

from dataclasses import dataclass

import numpy as np

from symjac.free.solve.equation import Equation, Logs
from symjac.free.solve.halfplane import upper
from symjac.numerics.arithmetic import Arithmetic, Values
from symjac.numerics.precision import GUARD_BITS
from symjac.numerics.rows import Columns

_WAYPOINT_TOLERANCE = 0.03
_MAX_LEGS = 400


@dataclass
class Targets(Columns):
    """log z = size + i (angle + π turns), on the closed upper half-plane."""

    size: Values
    angle: Values
    turns: Values

    @classmethod
    def at_angle(cls, ar: Arithmetic, size: Values, angle: float = 0.0, turns: int = 0) -> "Targets":
        return cls(size, ar.array(np.full(len(size), angle)), np.full(len(size), turns))


@dataclass
class Solution(Columns):
    v: Values
    w: Values
    found: Values  # converged, and on the right branch
    slope: Values  # d log z/d log v
    w_slope: Values  # d log w/d log v
    noise: Values  # rounding error in log z
    angle_noise: Values  # in its imaginary part alone

    @classmethod
    def guess(cls, ar: Arithmetic, v: Values, w: Values) -> "Solution":
        v, w, zeros = ar.settle(v), ar.settle(w) if w.size else w, ar.zeros(len(v))
        return cls(v, w, np.zeros(len(v), dtype=bool), v.copy(), w.copy(), zeros, zeros.copy())

    def fresh(self, ar: Arithmetic) -> "Solution":
        """A copy of the unknowns, not yet found."""
        return self.guess(ar, self.v.copy(), self.w.copy())


def _step(eq: Equation, logs: Logs, target: Targets) -> tuple[Values, Values]:
    """Newton's steps in log v and in each log w."""
    ar, turns = eq.ar, target.turns - logs.turns
    turns = np.where(np.abs(turns) < 1e-9, 0.0, turns)  # fractional exponents leave dust
    miss = ar.complex(target.size - logs.size, target.angle - logs.angle + ar.pi * turns)
    step = ar.settle((miss - logs.shift) / logs.slope)
    return step, (ar.settle(logs.w_slope * step + logs.w_shift) if eq.laws else logs.w_slope)


def _damping(ar: Arithmetic, steps: Values, reach: Values) -> tuple[Values, Values]:
    """A factor that keeps each step within ``reach`` in size and a fixed angle, and the reach for the next one."""
    along, across = (np.abs(ar.floats(part(steps))).max(axis=0) for part in (ar.real, ar.imag))
    return np.minimum(1, np.minimum(reach / along, 1.2 / across)), np.where(along > reach, 2 * reach, reach)


def _has_converged(
    ar: Arithmetic, logs: Logs, target: Targets, length: Values, v: Values, next_v: Values
) -> tuple[Values, Values]:
    """Whether a step was the last one needed, by the imaginary part too, and whether that part is about to vanish."""
    # A step's square is the error that it leaves, and a longer arithmetic has guard bits to spend.
    tolerance = ar.two_to(-(ar.bits - (5 if ar.is_float else GUARD_BITS)) // 2)
    steepness = abs(logs.slope)
    flatness, noise = np.minimum(steepness, 1), ar.eps * (logs.noise + abs(target.size)) / steepness
    before, after, size, is_short = ar.imag(v), ar.imag(next_v), abs(next_v), length < 1 / 64
    # An imaginary part that is collapsing is rounding's. If it is real, the next step restores it.
    collapsing = is_short & (target.angle == 0) & (abs(after) * 256 < before) & (before < size / 64)
    blur = np.minimum(64 * (noise / flatness + ar.eps * logs.angle_noise / steepness * size / abs(after)), 0.01)
    settled = abs(after - before) <= np.where(after == 0, 0, (tolerance + blur) * after)
    done = is_short & (length <= np.maximum(tolerance * flatness, 8 * noise))
    return done & ((settled & ~collapsing) | (target.turns == 1)), collapsing


def newton(eq: Equation, start: Solution, target: Targets, *, rough: bool = False, iterations: int = 14) -> Solution:
    """Iterate from ``start``. ``rough`` stops early, for a waypoint."""
    ar, result = eq.ar, start.fresh(eq.ar)
    active, v, w = np.arange(len(start.v)), result.v, result.w
    reach = np.full(len(v), 3.0 if eq.laws else 24.0)
    # A few points with no integrals cost less to carry along than to test and set aside.
    together = min(8, iterations - 4) if ar.is_float and not eq.laws and len(v) <= 512 else 0
    for iteration in range(iterations):
        logs = eq.logs(*eq.moment_function(v), w)
        step, w_step = _step(eq, logs, target)
        length = np.maximum(abs(step), abs(w_step).max(axis=0)) if eq.laws else abs(step)
        going, lengths = ar.isfinite(length), ar.floats(length)
        longest = lengths.max(initial=0, where=going)
        if longest >= 1:
            damping, reach = _damping(ar, np.concatenate([step[None], w_step]), reach)
            step, w_step = step * damping, w_step * damping
        next_v, next_w = v * ar.exp(step), (w * ar.exp(w_step) if eq.laws else w)
        if iteration < together and longest > (_WAYPOINT_TOLERANCE if rough else 2**-20):
            v = upper(ar, next_v)
            continue
        if rough:
            done = length <= _WAYPOINT_TOLERANCE * np.minimum(abs(logs.slope), 1)
            done &= (ar.imag(next_v) > 0) | (target.turns == 1)
        else:
            done, collapsing = _has_converged(ar, logs, target, length, v, next_v)
            if collapsing.any():
                next_v, next_w = (np.where(collapsing, ar.complex(ar.real(z)), z) for z in (next_v, next_w))
        v, w = upper(ar, next_v), (upper(ar, next_w) if eq.laws else w)
        if done.any():
            right = done & _on_right_branch(eq, logs, next_v, next_w, target)
            noises = ar.eps * (logs.noise + abs(target.size)), ar.eps * (logs.angle_noise + abs(target.angle))
            reached = Solution(v, w, right, logs.slope, logs.w_slope, *noises)
            if len(active) == len(result.v):
                result = reached
            else:
                result[active[done]] = reached[done]
        going &= ~done
        if not going.any():
            break
        if not going.all():
            active, v, w, reach, target = active[going], v[going], w[:, going], reach[going], target[going]
    return result


def _on_right_branch(eq: Equation, logs: Logs, v: Values, w: Values, target: Targets) -> Values:
    """Off the real axis, the half-plane test. On it, a real solution must also have dz/dm > 0."""
    ar = eq.ar
    height = ar.imag(v) / abs(v)
    sign = np.where(ar.real(v) < 0, -1, 1) * (1 - 2 * target.turns)
    right = (height > 0) | ((height == 0) & (sign * ar.real(logs.slope) > 0))
    if eq.laws is not None:
        right &= np.asarray(ar.imag(w) >= -abs(w) * height / 2**20, dtype=bool).all(axis=0)
    # Beside the negative axis there is one real solution, and rounding decides the imaginary parts' signs.
    return np.asarray(right | ((target.turns == 1) & (abs(height) < 2**-20) & (ar.real(v) < 0)), dtype=bool)


def follow(
    eq: Equation, start: Solution, origin: Targets, goal: Targets, *, rough: bool, iterations: int = 14
) -> Solution:
    """Carry solutions from ``origin`` to ``goal`` along straight lines in log z, each point at its own pace."""
    ar, result = eq.ar, start.fresh(eq.ar)
    active, here = np.arange(len(start.v)), start.fresh(ar)
    size, angle = origin.size.copy(), origin.angle + ar.pi * origin.turns
    stride = np.full(len(active), 7 / 8)
    for _ in range(_MAX_LEGS):
        leap = newton(eq, here, goal, rough=rough, iterations=iterations)
        result[active[leap.found]] = leap[leap.found]
        keep = ~leap.found & (stride > 1e-4)
        if not keep.any():
            break
        active, here, goal = active[keep], here[keep], goal[keep]
        size, angle, stride = size[keep], angle[keep], stride[keep]
        size_to = ar.settle(size + stride * (goal.size - size))
        angle_to = ar.settle(angle + stride * (goal.angle + ar.pi * goal.turns - angle))
        negative = (goal.turns == 1) & np.asarray(abs(angle - ar.pi) < 1e-9, dtype=bool)
        waypoint = Targets(size_to, np.where(negative, ar.number(0), angle_to), negative.astype(int))
        leg = newton(eq, here, waypoint, rough=True, iterations=iterations)
        here[leg.found] = leg[leg.found]
        size, angle = np.where(leg.found, size_to, size), np.where(leg.found, angle_to, angle)
        stride = np.where(leg.found, np.minimum(2 * stride, 7 / 8), stride / 4)
        if ar.is_float:  # a longer arithmetic will have to go on from here
            too_large = np.abs(np.concatenate([here.v[None], here.w])).max(axis=0) > 1e200
            stride[too_large], result.v[active[too_large]] = 0, np.inf
        # Rounding has the last word this close to the axis.
        stride[~negative & np.asarray(abs(angle - goal.angle - ar.pi * goal.turns) < ar.eps, dtype=bool)] = 0
    return result


def directly(eq: Equation, goal: Targets) -> Solution:
    """The solution for a product that is one law, scaled."""
    assert eq.laws is not None
    ar = eq.ar
    w = ar.settle(ar.exp(ar.complex(goal.size + eq.log_scale, goal.angle)) * (1 - 2 * goal.turns))[None]
    sums = eq.laws(w)
    logs, v = eq.logs(sums.mgf[0], sums.rest[0], w, sums), sums.mgf[0] / sums.rest[0]
    v = upper(ar, ar.complex(ar.real(v), ar.imag(sums.mgf[0]) * eq.rank / abs(sums.rest[0]) / abs(sums.rest[0])))
    noise = ar.eps * (logs.noise + abs(goal.size))
    return Solution(v, w, ar.isfinite(v), logs.slope, logs.w_slope, noise, ar.eps * logs.angle_noise)


def from_scratch(eq: Equation, goal: Targets) -> Solution:
    """Start where m ≈ m_1 z. If one leap fails, go out along the negative axis, where all is real, and then turn."""
    ar = eq.ar
    size = ar.settle(np.minimum(goal.size, -eq.log_mean - ar.log(2 * eq.spread)))
    m = ar.complex(-ar.exp(size + eq.log_mean))
    start = Solution.guess(ar, m / (m + eq.rank), m / (eq.widths * eq.law_means))
    # A first stop short of the axis keeps Newton's method away from the false real roots.
    angle = ar.floats(goal.angle + ar.pi * goal.turns)
    near = Targets(goal.size, ar.array(np.where(angle > 3, 0, np.maximum(angle, 0.25))), 1 * (angle > 3))
    result = newton(eq, start, near, rough=True)
    if (rows := np.flatnonzero(~result.found)).size:
        origin, behind = (Targets.at_angle(ar, at[rows], turns=1) for at in (size, goal.size))
        result[rows] = out = follow(eq, start[rows], origin, behind, rough=True, iterations=40)
        if (rows := rows[out.found]).size:
            result[rows] = follow(eq, out[out.found], behind[out.found], near[rows], rough=True)
    if (rows := np.flatnonzero(result.found)).size:
        result[rows] = follow(eq, result[rows], near[rows], goal[rows], rough=False)
    return result
