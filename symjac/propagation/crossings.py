"""Every variance q at which a function of an activation's Gaussian moments crosses a level.

Such a function is analytic for |Im log q| < π/2, however rough the activation is, so nothing in it is narrow. It is
sampled twice an octave, with its turning points, over all the scales on which the activation changes. Beyond those it
is a sum of powers of q. It is followed there while it heads for the level, or is known to end past it.
"""

import math
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np
import sympy as sp

from symjac.errors import LostPrecision, PrecisionError
from symjac.formulas.formula import Formula
from symjac.formulas.landmarks import landmarks
from symjac.gaussian.single.integrands import largest_variance, power_integrand
from symjac.numerics.arithmetic import Arithmetic, Floats, Numeric, Real, Reals
from symjac.numerics.float64 import FLOAT
from symjac.numerics.precision import converge, multi, preceding
from symjac.numerics.roots import solve_bracketed
from symjac.symbolic.computed import PositiveComputed, Recipe

_OCTAVES = 16  # that are sampled on each side of q = 1, and past the square of any scale of the activation
_ORDINARY_SCALE = 8  # those octaves cover an activation whose scales are within this factor of 1
_STRIDE = 2.0**6  # between the variances beyond them
_FARTHEST_OCTAVE = 900  # brackets are held in float64
_NOISE = 2**9  # units of eps in a height, beside the terms that cancel in it
_FLAT = 1e-9  # a relative slope below this may be noise, and a turning point is placed no better
_STEEP = 1e-3  # the relative slope from which a float64 root has all its promised digits
FULL_FLOAT_DIGITS = 17  # asked of a longer arithmetic, for a float64 that is right to its last bit


@dataclass(frozen=True)
class VarianceCurve(ABC):
    """A function of the variance q."""

    formula: Formula

    @abstractmethod
    def __call__(self, ar: Arithmetic, q: Numeric) -> tuple[Numeric, Numeric]:
        """The height and its derivative."""

    def terms(self, q: Numeric) -> Numeric:
        """The size of the terms that cancel in the height."""
        return 1.0

    def final_side(self, level: sp.Expr, end: int) -> int:
        """The sign of height - level as q → 0 (``end`` = -1) or q → ∞ (1), or 0 if algebra doesn't tell."""
        return 0

    def gap(self, q: float, level: sp.Expr) -> float:
        """height - level with its true sign, or 0 if it vanishes even to the fourth power of q or 1/q."""
        for ar in (FLOAT, multi(96 + 32 * int(abs(math.log2(q)) / 8))):
            with ar.working(), suppress(LostPrecision):
                height = self(ar, ar.number(q))[0]
                if abs(gap := height - ar.number(level)) > _NOISE**2 * ar.eps * (self.terms(q) + abs(height)):
                    return math.copysign(max(abs(float(gap)), math.ulp(0)), 1 if gap > 0 else -1)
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
            height, slope = self.curve(ar, q[0])
            return ar.array([height - level]), ar.array([slope])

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
    return q[q < 0.95 * ceiling]  # the moments diverge there


def _where_computable(curve: VarianceCurve, q: Floats) -> Floats:
    """Rows of variances, heights and slopes, at those variances for which the integrals fit in float64."""
    try:
        return np.array([q, *curve(FLOAT, q)])
    except PrecisionError:
        if len(q) <= 2:
            return np.empty((3, 0))
    return np.hstack([_where_computable(curve, half) for half in np.array_split(q, 2)])


@lru_cache(maxsize=64)
def scan(curve: VarianceCurve) -> Floats:
    """A row of rising variances, among which are the curve's turning points, and a row of its heights."""
    with FLOAT.working() as ar:
        q, heights, slopes = _where_computable(curve, _sampled_variances(curve.formula))
        sure = np.flatnonzero(np.abs(slopes) > _FLAT * (curve.terms(q) + np.abs(heights)) / q)
        if (turns := np.flatnonzero(np.diff(np.sign(slopes[sure])))).size:
            before, after = q[sure[turns]], q[sure[turns + 1]]
            negative, positive = np.where(slopes[sure[turns]] < 0, [before, after], [after, before])
            extra = solve_bracketed(ar, lambda at, _: curve(ar, at)[1], negative, positive, tolerance=_FLAT)
            q, heights = np.append(q, extra), np.append(heights, curve(ar, extra)[0])
    table = np.array([q, heights])[:, np.argsort(q)]
    table.flags.writeable = False
    return table


def _beyond(curve: VarianceCurve, level: sp.Expr, q: float, gap: float, end: int) -> list[tuple[float, float]]:
    """Variances past one end of the scan, with their gaps, until the curve has settled on its final side."""
    points, final = [(q, gap)], curve.final_side(level, end)
    while True:
        q, gaps = q * _STRIDE**end, [gap for _, gap in points]
        must_cross = gaps[-1] * final < 0
        moves = np.abs(np.diff(gaps[-3:]))
        has_settled = len(moves) == 2 and moves[1] < moves[0] / 2 and moves[1] < abs(gaps[-1]) / 4
        is_leaving = len(gaps) > 1 and (abs(gaps[-1]) > abs(gaps[-2]) or np.sign(gaps[-1]) != np.sign(gaps[-2]))
        if not must_cross and (has_settled or is_leaving):
            return points[1:]
        gap = 0.0
        if abs(math.log2(q)) < _FARTHEST_OCTAVE:
            with suppress(PrecisionError):
                gap = curve.gap(q, level)
        if gap == 0 and must_cross:
            raise PrecisionError(f"There is a fixed point {'above' if end > 0 else 'below'} q = {q:.3g}, out of reach.")
        if gap == 0:
            return points[1:]
        points.append((q, gap))


def crossings(curve: VarianceCurve, level: sp.Expr) -> list[sp.Expr]:
    """Every variance q > 0 at which the curve crosses a level, in order."""
    q, heights = scan(curve)
    if len(q) < 3:
        raise PrecisionError("The activation's Gaussian moments are outside the range of float64.")
    gaps, sizes = heights - float(level), curve.terms(q) + np.abs(heights)
    unsure = np.abs(gaps) <= _NOISE * FLOAT.eps * sizes
    for i in np.flatnonzero(unsure):
        gaps[i] = curve.gap(q[i], level)
        is_alone = 0 < i < len(q) - 1 and not unsure[[i - 1, i + 1]].any()
        if is_alone and np.sign(gaps[i - 1]) == np.sign(gaps[i + 1]) and abs(gaps[i]) <= _FLAT**2 * _NOISE * sizes[i]:
            raise PrecisionError(
                f"Two fixed points merge near q = {q[i]:.6g}, or just fail to. Change a variance a little."
            )
    points = [(a, gap) for a, gap in zip(q.tolist(), gaps.tolist(), strict=True) if gap != 0]
    for end, outer, inner in ((-1, 0, 2), (1, -1, -3)):
        approaches = abs(gaps[inner]) - abs(gaps[outer]) > 1e-6 * abs(gaps[outer]) or (unsure[outer] and level != 0)
        ends_on_level = end < 0 and level == 0 and abs(heights[0]) < 2 * q[0]  # q = 0 is no crossing
        if (approaches and not ends_on_level) or gaps[outer] * curve.final_side(level, end) < 0:
            points += _beyond(curve, level, float(q[outer]), float(gaps[outer]), end)
    return [
        PositiveComputed(Crossing(curve, level, (a, b) if gap < 0 else (b, a)))
        for (a, gap), (b, next_gap) in pairwise(sorted(points))
        if (gap < 0) != (next_gap < 0)
    ]
