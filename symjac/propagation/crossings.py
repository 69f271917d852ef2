"""Every variance q at which a function of an activation's Gaussian moments crosses a level.

Such a function is analytic for |Im log q| < π/2, however rough the activation is, so nothing in it is narrow. It is
sampled twice an octave, with its turning points, over all the scales on which the activation changes. Beyond those it
is a sum of powers of q. It is followed there while it heads for the level, or is known to end past it. A curve that
falls to the level 0 as one power of q never reaches it.
"""

import math
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np
import sympy as sp

from symjac.errors import InputError, LostPrecision, PrecisionError
from symjac.formulas.formula import Formula
from symjac.formulas.landmarks import landmarks
from symjac.gaussian.single.integrands import largest_variance, power_integrand
from symjac.numerics.arithmetic import Arithmetic, Floats, Numeric, Real, Reals
from symjac.numerics.float64 import FLOAT
from symjac.numerics.precision import SHORTEST_MULTI, converge, multi, preceding
from symjac.numerics.roots import solve_bracketed
from symjac.symbolic.computed import PositiveComputed, Recipe

_OCTAVES = 16  # that are sampled on each side of q = 1, and past the square of any scale of the activation
_ORDINARY_SCALE = 8  # those octaves cover an activation whose scales are within this factor of 1
_STRIDE = 2.0**6  # between the variances beyond them
_FARTHEST_OCTAVE = 900  # brackets are held in float64
_BELOW_CEILING = 0.95  # of a variance at which the moments diverge: the last that is sampled
_NOISE = 2**9  # units of eps in a value, beside the terms that cancel in it
_APPROACH = 1e-6  # the share of its distance from the level that a curve closes in its last octave, if it heads there
_SAME_POWER = 0.01  # by which successive ratios may differ, in a curve that is one power of q
_FLAT = 1e-9  # a relative slope below this may be noise, and a turning point is placed no better
_STEEP = 1e-3  # the relative slope from which a float64 root has all its promised digits
FULL_FLOAT_DIGITS = 17  # asked of a longer arithmetic, for a float64 that is right to its last bit


@dataclass(frozen=True)
class VarianceCurve(ABC):
    """A function of the variance q."""

    formula: Formula

    @abstractmethod
    def __call__(self, ar: Arithmetic, q: Numeric) -> tuple[Numeric, Numeric]:
        """The value and its derivative."""

    def terms(self, q: Numeric) -> Numeric:
        """The size of the terms that cancel in the value."""
        return 1.0

    def final_side(self, level: sp.Expr, end: int) -> int:
        """The sign of value - level as q → 0 (``end`` = -1) or q → ∞ (1), or 0 if algebra doesn't tell."""
        return 0

    def excess(self, q: float, level: sp.Expr) -> float:
        """value - level with its true sign, or 0 if it vanishes even to the fourth power of q or 1/q."""
        for ar in (FLOAT, multi(SHORTEST_MULTI + 32 * int(4 * abs(math.log2(q)) / 32))):  # multiples of 32 share caches
            with ar.working(), suppress(LostPrecision):
                value = self(ar, ar.number(q))[0]
                if abs(excess := value - ar.number(level)) > _NOISE**2 * ar.eps * (self.terms(q) + abs(value)):
                    return math.copysign(max(abs(float(excess)), math.ulp(0)), 1 if excess > 0 else -1)
        return 0.0


@dataclass(frozen=True)
class Crossing(Recipe):
    """One variance at which a curve has this level."""

    encloses = True

    curve: VarianceCurve
    level: sp.Expr
    bracket: tuple[float, float]  # variances at which the curve is below and above the level

    def value(self, ar: Arithmetic) -> Real:
        return _crossing(self, ar)

    def names(self) -> tuple[str, str]:
        return "q_star", "{q^{*}}"

    def solve(self, ar: Arithmetic, start: Reals | None) -> Real:
        level = ar.number(self.level)

        def residual(q: Reals, _: object) -> tuple[Reals, Reals]:
            value, slope = self.curve(ar, q[0])
            return ar.array([value - level]), ar.array([slope])

        negative, positive = (ar.array([end]) for end in self.bracket)
        tolerance = ar.two_to(-ar.bits * 3 // 5)  # on Newton's last step, which squares the error
        return solve_bracketed(ar, residual, negative, positive, start=start, tolerance=tolerance)[0]

    def enclose(self, ar: Arithmetic, centre: Real) -> Real:
        """Interval Newton: if the step from a ball's centre lands inside the ball, that holds exactly one root."""
        margin = centre * ar.two_to(-ar.bits // 2)
        ball = (centre - margin).union(centre + margin)
        root = centre - (self.curve(ar, centre)[0] - ar.number(self.level)) / self.curve(ar, ball)[1]
        if not ball.contains_interior(root):
            raise PrecisionError("The interval Newton test failed: the fixed point may be a double root.")
        return root


@lru_cache(maxsize=256)
def _crossing(recipe: Crossing, ar: Arithmetic) -> Real:
    if ar.is_rigorous:
        with multi(ar.bits).working() as rounded:
            centre = _crossing(recipe, rounded)
        return recipe.enclose(ar, centre)
    if not ar.is_float:
        start = None
        with preceding(ar).working() as shorter, suppress(LostPrecision):
            start = [recipe.solve(shorter, None) if shorter.is_float else _crossing(recipe, shorter)]
        return recipe.solve(ar, None if start is None else ar.array(start))
    with suppress(LostPrecision):
        q = recipe.solve(ar, None)
        if abs(recipe.curve(ar, q)[1]) * q > _STEEP * recipe.curve.terms(q):
            return q
    return ar.array(converge(recipe.value, FULL_FLOAT_DIGITS))[()]


def _sampled_variances(formula: Formula) -> Floats:
    marks = [
        mark for p in formula.pieces for mark in landmarks(p.value, p.lower, p.upper, reach=2.0 ** (_OCTAVES // 2))
    ]
    kinks = [abs(float(kink)) for kink in formula.kinks if kink != 0]
    least = min(1.0, _ORDINARY_SCALE * min([width for _, width in marks] + kinks))
    greatest = max(1.0, max([abs(centre) + width for centre, width in marks] + kinks) / _ORDINARY_SCALE)
    ceiling = min(largest_variance(power_integrand(formula, *powers)) for powers in ((2, 0), (0, 2))) or math.inf
    low, high = math.floor(2 * math.log2(least)) - _OCTAVES, math.ceil(2 * math.log2(greatest)) + _OCTAVES
    q = 2.0 ** np.arange(max(low, -_FARTHEST_OCTAVE), min(high, _FARTHEST_OCTAVE) + 0.1, 0.5) * min(1.0, ceiling)
    return q[q < _BELOW_CEILING * ceiling]


def _where_computable(curve: VarianceCurve, q: Floats) -> Floats:
    """Rows of variances, values and slopes, at those variances for which the integrals fit in float64."""
    try:
        return np.array([q, *curve(FLOAT, q)])
    except PrecisionError:
        if len(q) <= 2:
            return np.empty((3, 0))
    return np.hstack([_where_computable(curve, half) for half in np.array_split(q, 2)])


@lru_cache(maxsize=64)
def scan(curve: VarianceCurve) -> Floats:
    """A row of rising variances, among which are the curve's turning points, and a row of its values there."""
    with FLOAT.working() as ar:
        q, values, slopes = _where_computable(curve, _sampled_variances(curve.formula))
        sure = np.flatnonzero(np.abs(slopes) > _FLAT * (curve.terms(q) + np.abs(values)) / q)
        if (turns := np.flatnonzero(np.diff(np.sign(slopes[sure])))).size:
            before, after = q[sure[turns]], q[sure[turns + 1]]
            negative, positive = np.where(slopes[sure[turns]] < 0, [before, after], [after, before])
            extra = solve_bracketed(ar, lambda at, _: curve(ar, at)[1], negative, positive, tolerance=_FLAT)
            apart = np.abs(np.log(q[:, None] / extra)).min(axis=1) > math.sqrt(_FLAT)  # or else it is that point
            q, values = np.append(q[apart], extra), np.append(values[apart], curve(ar, extra)[0])
    table = np.array([q, values])[:, np.argsort(q)]
    table.flags.writeable = False
    return table


def _stays_on_its_side(excesses: list[float], level: sp.Expr) -> bool:
    """Whether a curve with these excesses over the level, at variances in a geometric series, will not cross it now."""
    if len(excesses) < 2:
        return False
    if not 0 < excesses[-1] / (excesses[-2] or math.inf) <= 1:  # it has just crossed, or is moving away
        return True
    if len(excesses) < 3:
        return False
    first, second, last = excesses[-3:]
    converges_short = abs(last - second) < min(abs(second - first) / 2, abs(last) / 4)
    return converges_short or (level == 0 and abs(last / second * first / second - 1) < _SAME_POWER)


def _samples_past_end(curve: VarianceCurve, level: sp.Expr, q: float, excess: float, end: int) -> dict[float, float]:
    """Variances past one end of the scan, with their excesses, until the curve is on its final side."""
    found, final = {q: excess}, curve.final_side(level, end)
    while (must_cross := excess * final < 0) or not _stays_on_its_side(list(found.values()), level):
        q, excess = q * _STRIDE**end, 0.0
        if abs(math.log2(q)) < _FARTHEST_OCTAVE:
            with suppress(PrecisionError, InputError):  # the moments may be out of range there, or infinite
                excess = curve.excess(q, level)
        if excess == 0 and must_cross:
            side = "above" if end > 0 else "below"
            raise PrecisionError(f"There is a fixed point {side} q = {list(found)[-1]:.3g}, out of reach.")
        if excess == 0:
            break
        found[q] = excess
    return found


def crossings(curve: VarianceCurve, level: sp.Expr, touching: float = _FLAT**2 * _NOISE) -> list[sp.Expr]:
    """Every variance q > 0 at which the curve crosses a level, in order.

    A curve that turns at a relative distance below ``touching`` from the level is refused.
    """
    q, values = scan(curve)
    if len(q) < 3:
        raise PrecisionError("The activation's Gaussian moments are outside the range of float64.")
    excess, sizes = values - float(level), curve.terms(q) + np.abs(values)
    unsure = np.abs(excess) <= _NOISE * FLOAT.eps * sizes
    for i in np.flatnonzero(unsure):
        excess[i] = curve.excess(q[i], level)
        is_alone = 0 < i < len(q) - 1 and not unsure[[i - 1, i + 1]].any()
        if is_alone and (excess[i - 1] < 0) == (excess[i + 1] < 0) and abs(excess[i]) <= touching * sizes[i]:
            raise PrecisionError(
                f"Two fixed points merge near q = {q[i]:.6g}, or just fail to. Change a variance a little."
            )
    found = dict(zip(q.tolist(), excess.tolist(), strict=True))
    known = np.flatnonzero(excess)
    for end, outer, inner in ((-1, 0, 2), (1, -1, -3)):
        closes = abs(excess[inner]) - abs(excess[outer]) > _APPROACH * abs(excess[outer])
        ends_on_level = end < 0 and level == 0 and abs(values[0]) < 2 * q[0]  # q = 0 is no crossing
        must_cross = known.size and excess[known[outer]] * curve.final_side(level, end) < 0
        if must_cross or ((closes or (unsure[outer] and level != 0)) and not ends_on_level):
            last = known[outer] if must_cross else outer
            found |= _samples_past_end(curve, level, float(q[last]), float(excess[last]), end)
    return [
        PositiveComputed(Crossing(curve, level, (a, b) if found[a] < 0 else (b, a)))
        for a, b in pairwise(sorted(filter(found.get, found)))
        if (found[a] < 0) != (found[b] < 0)
    ]
