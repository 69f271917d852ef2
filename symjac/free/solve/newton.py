"""The unknowns at a given z: Newton's method, the test for the right branch, and path following.

For Im z > 0, exactly one solution has every unknown in its own half-plane (for Pastur's layers, Theorem 3.1 and
(3.14)). So any route to it will do as long as the answer is tested, and a route that fails is taken again in shorter
legs. On the positive axis the answer is the limit from above, and Newton's method finishes on the axis itself.
"""

from dataclasses import dataclass

import numpy as np

from symjac.free.nodes.halfplane import HALF_TURN_DUST, upper
from symjac.free.nodes.products import LogZ
from symjac.free.solve.equation import ProductEquation, Targets
from symjac.numerics.arithmetic import Arithmetic, Complexes, Floats, Mask, Reals
from symjac.numerics.precision import GUARD_BITS
from symjac.numerics.rows import Columns

_ITERATIONS = 12  # from a fair start, Newton's steps are short well before this
_FINAL_STEPS = 5  # more, for a point whose steps have become short
_WAYPOINT_TOLERANCE = 0.03  # on the last step: a waypoint only has to start the next leg
_MOST_TURN = 1.2  # radians in one step, so that no unknown leaps across its half-plane
_FIRST_REACH = 3.0  # the longest first step in a log |x|; integrals are costly far from where they were
_FREE_REACH = 24.0  # the same with v alone, where log z is nearly linear in log v
_MOST_STRAIN = 1.5  # see `Linearised.strain`: beyond it, a shorter leg is quicker than more steps
_SHORT_STEP = 1 / 64  # below this the convergence is quadratic
_PASSAGE = 1 / 4  # at a passage both the slope and v, or 1/v, are below this
_ROUNDING_ANGLE = 2.0**-20  # an argument this far below that of v, or of 1, is rounding's
_FIRST_ANGLE = 0.25  # of the last waypoint before the axis, which keeps the iteration from the false real roots
_MOST_LEGS = 400
_FIRST_LEG, _SHORTEST_LEG = 2.0, 1e-4  # a leg of this length leaves the share exp(-length) of the way
_MOST_NOISE = 2.0**-18  # in log v at a waypoint
_LARGEST_UNKNOWN = 1e200  # in float64; a longer arithmetic has to go on from there
_FEW_POINTS = 512  # with no integrals, these cost less to carry along than to test and set aside


@dataclass
class Solution(Columns):
    x: Complexes
    found: Mask  # converged, and on the right branch
    rates: Complexes  # d log x/d log z
    noise: Reals  # the rounding error in log z
    angle_noise: Reals  # that in its imaginary part alone

    @classmethod
    def guess(cls, ar: Arithmetic, x: Complexes) -> "Solution":
        """A copy of these unknowns, not yet found."""
        points = x.shape[1]
        return cls(ar.settle(x).copy(), np.zeros(points, dtype=bool), x.copy(), ar.zeros(points), ar.zeros(points))


def _steps(eq: ProductEquation, logs: LogZ, v: Complexes, target: Targets) -> Complexes:
    """Newton's step in the logarithm of each unknown.

    Where v passes through 0 or ∞ in a gap, log z and the unknowns that stay finite are linear in v or 1/v, and the
    others are its powers.
    """
    ar, turns = eq.ar, target.turns - logs.turns
    turns = np.where(np.abs(turns) < HALF_TURN_DUST, 0.0, turns)
    miss = ar.complex(target.size - logs.size, target.angle - logs.angle + ar.pi * turns)
    step = ar.settle((miss - logs.shift) / logs.slope)
    if not (len(logs.shifts) and np.any(is_passing := abs(logs.slope) < _PASSAGE)):
        return eq.steps(logs, step)
    side = np.where(is_passing, 1 * (abs(v) < _PASSAGE) - 1 * (abs(v) * _PASSAGE > 1), 0)
    in_log = ar.settle(np.where(side == 0, step, side * ar.function("log1p")(side * step)))
    stays_finite = np.concatenate([np.zeros((1, len(v)), dtype=bool), abs(logs.slopes) < 1 / 2])
    return np.where(stays_finite, eq.steps(logs, step), eq.steps(logs, in_log))


def _damped(ar: Arithmetic, steps: Complexes, reach: Floats) -> tuple[Complexes, Floats]:
    """The steps, shortened to ``reach`` and `_MOST_TURN`; and the next reach, which doubles if it was used up."""
    along, across = (np.abs(ar.floats(part(steps))).max(axis=0) for part in (ar.real, ar.imag))
    share = np.minimum(1, np.minimum(reach / along, _MOST_TURN / across))
    return steps * share, np.where(along > reach, 2 * reach, reach)


def _has_converged(
    ar: Arithmetic, logs: LogZ, target: Targets, length: Reals, v: Complexes, next_v: Complexes
) -> tuple[Mask, Mask]:
    """Whether a step was the last one needed, and whether the solution is about to be real.

    A density of 1e-100 is an imaginary part of that size, so that part must settle in relative terms too.
    """
    # A step leaves an error of its own square, and a longer arithmetic has guard bits to spend.
    tolerance = ar.two_to(-(ar.bits - (5 if ar.is_float else GUARD_BITS)) // 2)
    steepness = abs(logs.slope)
    flatness, noise = np.minimum(steepness, 1), ar.eps * (logs.noise + abs(target.size)) / steepness
    before, after, size, is_short = ar.imag(v), ar.imag(next_v), abs(next_v), length < _SHORT_STEP
    # A small imaginary part that shrinks 256-fold in one step is set to 0. If it is real, the next step restores it.
    collapsing = is_short & (target.angle == 0) & (abs(after) * 256 < before) & (before < size * _SHORT_STEP)
    blur = np.minimum(64 * (noise / flatness + ar.eps * logs.angle_noise / steepness * size / abs(after)), 0.01)
    settled = abs(after - before) <= np.where(after == 0, 0, (tolerance + blur) * after)
    # Beside a singular point a tiny step in a summand's v can be most of its distance, which only the strain shows.
    done = is_short & (logs.strain < _SHORT_STEP**2) & (length <= np.maximum(tolerance * flatness, 8 * noise))
    return done & ((settled & ~collapsing) | (target.turns == 1)), collapsing


def _on_right_branch(eq: ProductEquation, logs: LogZ, moved: Complexes, confined: Complexes, target: Targets) -> Mask:
    """Whether the last step left each unknown in its half-plane, or found the real limit of such a solution."""
    ar, v = eq.ar, moved[0]
    height = ar.imag(v) / abs(v)
    right = np.asarray(height > 0, dtype=bool)
    if len(moved) > 1:
        right &= np.asarray(abs(confined - moved) <= abs(moved) * (height * _ROUNDING_ANGLE), dtype=bool).all(axis=0)
    if (real := np.flatnonzero((height == 0) & (target.turns == 0))).size:
        right[real] = eq.is_limit_from_above(confined[:, real], logs[real])
    # Beside the negative axis there is one real solution, and rounding decides the imaginary parts' signs.
    return right | np.asarray((target.turns == 1) & (abs(height) < _ROUNDING_ANGLE) & (ar.real(v) < 0), dtype=bool)


def newton(
    eq: ProductEquation, start: Complexes, target: Targets, *, rough: bool = False, iterations: int = _ITERATIONS
) -> Solution:
    """Iterate from the unknowns ``start``, each point until it converges. ``rough`` stops early, for a waypoint."""
    ar, result = eq.ar, Solution.guess(eq.ar, start)
    active, x, is_explicit = np.arange(start.shape[1]), result.x, len(start) == 1
    reach = np.full(len(active), _FREE_REACH if is_explicit else _FIRST_REACH)
    untested = min(8, iterations - 2) if ar.is_float and is_explicit and len(active) <= _FEW_POINTS else 0
    for iteration in range(iterations + _FINAL_STEPS * (iterations > 1)):
        logs = eq.log_z(x)
        steps = _steps(eq, logs, x[0], target)
        length = abs(steps).max(axis=0)
        going = ar.isfinite(length) & (logs.strain < _MOST_STRAIN)
        longest = ar.floats(length).max(initial=0, where=going)
        if longest >= 1:
            steps, reach = _damped(ar, steps, reach)
        moved = ar.settle(x * ar.exp(steps))
        if iteration < untested and longest > (_WAYPOINT_TOLERANCE if rough else _ROUNDING_ANGLE):
            x = eq.confine(moved)
            continue
        if rough:
            done = length <= _WAYPOINT_TOLERANCE * np.minimum(abs(logs.slope), 1)
            done &= (ar.imag(moved[0]) > 0) | (target.turns == 1)
        else:
            done, collapsing = _has_converged(ar, logs, target, length, x[0], moved[0])
            if collapsing.any():
                moved = np.where(collapsing, ar.complex(ar.real(moved)), moved)
        x = eq.confine(moved)
        if done.any():
            right = done & _on_right_branch(eq, logs, moved, x, target)
            noises = ar.eps * (logs.noise + abs(target.size)), ar.eps * (logs.angle_noise + abs(target.angle))
            reached = Solution(x, right, eq.rates(logs), *noises)
            if len(active) == len(result.found):
                result = reached
            else:
                result[active[done]] = reached[done]
        going &= ~done if iteration < iterations - 1 else ~done & np.asarray(length < 4 * _SHORT_STEP, dtype=bool)
        if not going.any():
            break
        if not going.all():
            active, x, reach, target = active[going], x[:, going], reach[going], target[going]
    return result


def follow(
    eq: ProductEquation, start: Complexes, origin: Targets, goal: Targets, *, rough: bool, iterations: int = _ITERATIONS
) -> Solution:
    """Carry solutions from ``origin`` to ``goal`` along straight lines in log z, each point at its own pace.

    Each round tries to leap to the goal. If that fails it goes a part of the way, and adapts that part.
    """
    ar, result = eq.ar, Solution.guess(eq.ar, start)
    active, x = np.arange(start.shape[1]), start.copy()
    size, angle = origin.size.copy(), origin.angle + ar.pi * origin.turns
    length = np.full(len(active), _FIRST_LEG)
    for _ in range(_MOST_LEGS):
        leap = newton(eq, x, goal, rough=rough, iterations=iterations)
        result[active[leap.found]] = leap[leap.found]
        go = ~leap.found & (length > _SHORTEST_LEG)
        if not go.any():
            break
        active, x, goal, size, angle, length = active[go], x[:, go], goal[go], size[go], angle[go], length[go]
        left, goal_angle = ar.exp(ar.array(-length)), goal.angle + ar.pi * goal.turns
        next_size = ar.settle(goal.size + left * (size - goal.size))
        next_angle = ar.settle(goal_angle + left * (angle - goal_angle))
        on_negative_axis = (goal.turns == 1) & np.asarray(abs(angle - ar.pi) < 1e-9, dtype=bool)
        waypoint = Targets(next_size, np.where(on_negative_axis, ar.number(0), next_angle), 1 * on_negative_axis)
        leg = newton(eq, x, waypoint, rough=True, iterations=iterations)
        x = np.where(leg.found, leg.x, x)
        size, angle = np.where(leg.found, next_size, size), np.where(leg.found, next_angle, angle)
        length = np.where(leg.found, 1.5 * length, length / 4)
        if ar.is_float:
            too_large = np.abs(x).max(axis=0) > _LARGEST_UNKNOWN
            length[too_large], result.x[0, active[too_large]] = 0, np.inf
        # The goal is within rounding of the waypoint, or of a singular point: another leg would be the same leap.
        is_close = np.asarray(abs(angle - goal_angle) < leg.noise, dtype=bool) & ~on_negative_axis
        length[leg.found & (is_close | np.asarray(leg.noise * abs(leg.rates[0]) > _MOST_NOISE, dtype=bool))] = 0
    return result


def from_scratch(eq: ProductEquation, goal: Targets, *, leaps_only: bool = False) -> Solution:
    """Start where m ≈ m_1 z, and leap to above the goal and then to it.

    If that fails, go out along the negative axis, where all is real, and then turn; unless ``leaps_only``.
    """
    ar = eq.ar
    size = ar.settle(np.minimum(goal.size, -eq.log_mean - ar.log(2 * eq.spread)))
    m = -ar.exp(size + eq.log_mean)
    start, angle = eq.start(m, m + eq.rank), ar.floats(goal.angle + ar.pi * goal.turns)
    is_negative = angle > 3
    near = Targets(goal.size, ar.array(np.where(is_negative, 0, np.maximum(angle, _FIRST_ANGLE))), 1 * is_negative)
    result = newton(eq, start, near, rough=True, iterations=_ITERATIONS // (1 + leaps_only))
    if leaps_only:
        return newton(eq, np.where(result.found, result.x, np.nan), goal, iterations=_ITERATIONS // 2)
    if (rows := np.flatnonzero(~result.found)).size:
        origin, behind = (Targets.at_angle(ar, at[rows], turns=1) for at in (size, goal.size))
        result[rows] = out = follow(eq, start[:, rows], origin, behind, rough=True, iterations=3 * _ITERATIONS)
        if (rows := rows[out.found]).size:
            result[rows] = follow(eq, out.x[:, out.found], behind[out.found], near[rows], rough=True)
    if (rows := np.flatnonzero(result.found)).size:
        result[rows] = follow(eq, result.x[:, rows], near[rows], goal[rows], rough=False)
    return result


def directly(eq: ProductEquation, goal: Targets) -> Solution | None:
    """The solution for a product that is one leaf times a number. It is no convolution: w is that number times z."""
    ar, tree, stack = eq.ar, eq.tree, eq.only_leaf
    if stack is None:
        return None
    w = ar.settle(ar.exp(ar.complex(goal.size + eq.log_multiple, goal.angle)) * (1 - 2 * goal.turns))[None]
    m, rest, own = stack.forward(w)
    v = upper(ar, ar.complex(ar.real(m / rest), ar.imag(m) * (eq.rank / tree.groups[0].widths) / abs(rest) / abs(rest)))
    noise = ar.eps * (own.noise + tree.log_scale_size + abs(ar.log(abs(w))) + abs(goal.size))[0]
    rates = np.concatenate([1 / own.slope, 1 + 0 * w])
    return Solution(np.concatenate([v, w]), ar.isfinite(v[0]), ar.settle(rates), noise, noise * abs(goal.angle))
