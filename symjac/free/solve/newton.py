"""The unknowns at a given z, from a fair start: Newton's method, and the test for the right branch.

For Im z > 0, exactly one solution has every unknown in its own half-plane (for Pastur's layers, Theorem 3.1 and
(3.14)). So any start will do as long as the answer is tested. On the positive axis the answer is the limit from above,
and Newton's method finishes on the axis itself.
"""

from dataclasses import dataclass

import numpy as np

from symjac.free.nodes.halfplane import HALF_TURN_DUST, upper
from symjac.free.nodes.product_stack import LogZ
from symjac.free.solve.equation import ProductEquation, Targets
from symjac.numerics.arithmetic import Arithmetic, Complexes, Mask, Reals
from symjac.numerics.precision import GUARD_BITS
from symjac.numerics.rows import Columns

ITERATIONS = 8  # from a fair start, Newton's steps are short before this
_FINAL_STEPS = 5  # more, for a point whose steps have become short
_LONGEST_STEP = 1.2  # in any log x, so that no unknown leaps across its half-plane
_MOST_STRAIN = 1.5  # see `Linearised.strain`: beyond it, a nearer start is quicker than more steps
_SHORT_STEP = 1 / 64  # below this the convergence is quadratic
_FLAT, _RELAXATIONS = 1 / 16, 4  # a slope below which `evaluated` may take so many steps with v held
_PASSAGE = 1 / 4  # at a passage both the slope and v, or 1/v, are below this
_FLOAT_GUARD_BITS = 7  # the error that is left is then about 1e-14
_COLLAPSE = 256  # an imaginary part that shrinks by this factor in a step is converging to 0
_ROUNDINGS = 8  # a step within so many rounding errors is as short as it will get
_FEW_POINTS = 128  # with no integrals, these cost less to carry along than to test and set aside
_ROUNDING_ANGLE = 2.0**-20  # an argument this far below that of v, or of 1, is rounding's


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


def miss_in_log_z(ar: Arithmetic, logs: LogZ, target: Targets) -> Complexes:
    """The target less log z, once the factors' equations are put right. The half turns cancel exactly."""
    turns = target.turns - logs.turns
    turns = np.where(np.abs(turns) < HALF_TURN_DUST, 0.0, turns)
    return ar.complex(target.size - logs.size, target.angle - logs.angle + ar.pi * turns) - logs.shift


def _steps(eq: ProductEquation, logs: LogZ, v: Complexes, target: Targets) -> Complexes:
    """Newton's step in the logarithm of each unknown.

    Where v passes through 0 or ∞ in a gap, log z and the unknowns that stay finite are linear in v or 1/v, and the
    others are its powers.
    """
    ar = eq.ar
    step = ar.settle(miss_in_log_z(ar, logs, target) / logs.slope)
    steps = eq.steps(logs, step)
    if not (len(logs.shifts) and (is_flat := abs(logs.slope) < _PASSAGE).any()):
        return steps
    side = np.where(is_flat, 1 * (abs(v) < _PASSAGE) - 1 * (abs(v) * _PASSAGE > 1), 0)
    if (rows := np.flatnonzero(side)).size:
        in_log = ar.settle(side[rows] * ar.function("log1p")(side[rows] * step[rows]))
        slopes = np.concatenate([1 + 0 * step[None, rows], logs.slopes[:, rows]])
        steps[:, rows] += ar.settle(np.where(abs(slopes) < 1 / 2, 0, slopes) * (in_log - step[rows]))
    return steps


def _has_converged(
    ar: Arithmetic, logs: LogZ, target: Targets, length: Reals, v: Complexes, next_v: Complexes
) -> tuple[Mask, Mask]:
    """Whether a step was the last one needed, and whether the solution is about to be real.

    A density of 1e-100 is an imaginary part of that size, so that part must settle in relative terms too.
    """
    # A step leaves an error of its own square, and a longer arithmetic has guard bits to spend.
    tolerance = ar.two_to(-(ar.bits - (_FLOAT_GUARD_BITS if ar.is_float else GUARD_BITS)) // 2)
    steepness = abs(logs.slope)
    flatness, noise = np.minimum(steepness, 1), ar.eps * (logs.noise + abs(target.size)) / steepness
    before, after, size, is_short = ar.imag(v), ar.imag(next_v), abs(next_v), length < _SHORT_STEP
    # A small imaginary part that collapses in one step is set to 0. If it is not 0, the next step restores it.
    collapsing = is_short & (target.angle == 0) & (abs(after) * _COLLAPSE < before) & (before < size * _SHORT_STEP)
    blur = noise / flatness + ar.eps * logs.angle_noise / steepness * size / abs(after)  # relative, in Im v
    blur = np.minimum(_ROUNDINGS**2 * blur, _SHORT_STEP / 2)
    settled = abs(after - before) <= np.where(after == 0, 0, (tolerance + blur) * after)
    # Beside a singular point a tiny step in a summand's v can be most of its distance, which only the strain shows.
    done = is_short & (logs.strain < _SHORT_STEP**2) & (length <= np.maximum(tolerance * flatness, _ROUNDINGS * noise))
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
    # Beside the negative axis rounding decides the imaginary parts' signs. Only a negative term gives false roots.
    is_negative = np.asarray((target.turns == 1) & (abs(height) < _ROUNDING_ANGLE) & (ar.real(v) < 0), dtype=bool)
    right |= is_negative
    if not eq.tree.keeps_signs and (real := np.flatnonzero(is_negative)).size:
        right[real] = eq.is_limit_from_above(ar.complex(ar.real(moved[:, real])), logs[real], -1)
    return right


def evaluated(eq: ProductEquation, x: Complexes, patient: bool) -> tuple[Complexes, LogZ]:
    """The equation at x. If ``patient``, the factors' equations are first put right wherever z barely depends on v.

    That is so where two factors are both critical. The slope is then lost in the residuals, unless those are smaller.
    """
    logs = eq.log_z(x)
    for _ in range(_RELAXATIONS * patient):
        slope = eq.ar.floats(abs(logs.slope))
        if not (rows := np.flatnonzero((slope < _FLAT) & (slope * _FLAT < logs.strain) & (logs.strain < 1))).size:
            break
        x = x.copy()
        x[:, rows] = eq.confine(eq.ar.settle(x[:, rows] * eq.ar.exp(eq.steps(logs[rows], 0 * x[0, rows]))))
        logs[rows] = eq.log_z(x[:, rows])
    return x, logs


def newton(
    eq: ProductEquation, start: Complexes, target: Targets, *, iterations: int = ITERATIONS, patient: bool = False
) -> Solution:
    """Iterate from the unknowns ``start``, each point until it converges. The others are left where they got to."""
    ar, active, x, result = eq.ar, np.arange(start.shape[1]), eq.ar.settle(start), None
    last = iterations - 1 + _FINAL_STEPS * (iterations > 1)
    untested = (iterations - 1) * (ar.is_float and not eq.integrals and len(active) <= _FEW_POINTS)
    for iteration in range(last + 1):
        x, logs = evaluated(eq, x, patient)
        steps = _steps(eq, logs, x[0], target)
        length = abs(steps).max(axis=0)
        if (length > _LONGEST_STEP).any():
            steps = steps * np.minimum(_LONGEST_STEP / length, 1)
        moved = ar.settle(x * ar.exp(steps))
        if iteration < untested and _SHORT_STEP**2 < length.max() < np.inf and logs.strain.max() < _MOST_STRAIN:
            x = eq.confine(moved)
            continue
        going = ar.isfinite(length) & (logs.strain < _MOST_STRAIN) & (iteration < last)
        if iteration >= iterations - 1:
            going &= np.asarray(length < 4 * _SHORT_STEP, dtype=bool)
        done, collapsing = _has_converged(ar, logs, target, length, x[0], moved[0])
        if collapsing.any():
            moved = np.where(collapsing, ar.complex(ar.real(moved)), moved)
        x, going = eq.confine(moved), going & ~done
        if going.all():
            continue
        right = done & _on_right_branch(eq, logs, moved, x, target)
        noises = ar.eps * (logs.noise + abs(target.size)), ar.eps * (logs.angle_noise + abs(target.angle))
        reached = Solution(x, right, eq.rates(logs), *noises)
        if result is None:
            result = reached
        else:
            result[active] = reached
        if not going.any():
            break
        active, x, target = active[going], x[:, going], target[going]
    return result or Solution.guess(ar, start)


def directly(eq: ProductEquation, goal: Targets) -> Solution | None:
    """The solution for a product that is one leaf times a number. It is no convolution: w is that number times z."""
    ar, tree, stack = eq.ar, eq.tree, eq.only_leaf
    if stack is None:
        return None
    w = ar.settle(ar.exp(ar.complex(goal.size + eq.log_multiple, goal.angle)) * (1 - 2 * goal.turns))[None]
    m, rest, own = stack.forward(w)
    v = upper(ar, ar.complex(ar.real(m / rest), ar.imag(m) * (eq.rank / tree.groups[0].widths) / abs(rest) / abs(rest)))
    noise = ar.eps * (own.term.noise + tree.log_scale_size + abs(ar.log(abs(w))) + abs(goal.size))[0]
    rates = np.concatenate([1 / own.slope, 1 + 0 * w])
    return Solution(np.concatenate([v, w]), ar.isfinite(v[0]), ar.settle(rates), noise, noise * abs(goal.angle))
