"""Fixed points of the variance recursion, and the edge of chaos among them.

Both are roots of ``q - σw² E φ² = σb²``: with σw² given, or with σw² = 1/μ_1(q), which makes χ = 1.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Literal

import numpy as np
import sympy as sp

from symjac.errors import InputError, LostPrecision, PrecisionError
from symjac.formulas.formula import Formula
from symjac.formulas.pieces import one_sided
from symjac.gaussian.means import power_mean
from symjac.gaussian.single.integrands import largest_variance, power_integrand
from symjac.numerics.arithmetic import Arithmetic, Values
from symjac.numerics.float64 import FLOAT
from symjac.numerics.precision import converge, multi, preceding
from symjac.numerics.roots import solve_bracketed
from symjac.propagation.traces import homogeneous_gain
from symjac.symbolic.computed import PositiveComputed, Recipe

Stability = Literal["stable", "marginal", "unstable"]

_SCANNED_OCTAVES = 16  # the scan covers q in 2^±16 densely, and follows a trend beyond
_FARTHEST_OCTAVE = 400


@dataclass(frozen=True)
class VarianceCurve:
    """A function of the variance q, made of an activation's Gaussian moments, whose level crossings are sought."""

    formula: Formula

    def __call__(self, ar: Arithmetic, q: Values) -> tuple[Values, Values]:
        """The height and its derivative."""
        raise NotImplementedError

    def terms(self, q: Values) -> Values:
        """The size of the terms that cancel in the height."""
        return 1.0

    def at(self, q: float) -> tuple[float, float]:
        """The height in float64 with its own error, however much it cancels."""
        with multi(96 + 32 * int(abs(np.log2(q)) / 8)).working() as ar:
            return float(self(ar, ar.number(q))[0]), self.terms(q) * float(ar.eps) * 2**20


@dataclass(frozen=True)
class BiasCurve(VarianceCurve):
    """The σb² that makes q a fixed point; ``weight_var=None`` means the edge of chaos."""

    weight_var: sp.Expr | None

    def __call__(self, ar: Arithmetic, q: Values) -> tuple[Values, Values]:
        second, second_change = power_mean(ar, self.formula, q, 2, log_derivative=True)
        if self.weight_var is not None:
            weight_var = ar.number(self.weight_var)
            return q - weight_var * second, 1 - weight_var * second_change / q
        slope, slope_change = power_mean(ar, self.formula, q, 0, 2, log_derivative=True)
        return q - second / slope, 1 - (second_change - second * slope_change / slope) / (slope * q)

    def terms(self, q: Values) -> Values:
        return q


@dataclass(frozen=True)
class FixedVariance(Recipe):
    encloses = True

    curve: VarianceCurve
    level: sp.Expr
    bracket: tuple[float, float]  # variances at which the curve is below and above the level

    def value(self, ar: Arithmetic) -> Values:
        return _fixed_variance(self, ar)

    def names(self) -> tuple[str, str]:
        return "q_star", "{q^{*}}"

    def solve(self, ar: Arithmetic, start: Values) -> Values:
        level = ar.number(self.level)

        def residual(q: Values, _: Values) -> tuple[Values, Values]:
            height, slope = self.curve(ar, q[0])
            return ar.array([height - level]), ar.array([slope])

        negative, positive = (ar.array([end]) for end in self.bracket)
        return solve_bracketed(ar, residual, negative, positive, start=start, tolerance=ar.two_to(-ar.bits * 3 // 5))[0]

    def enclose(self, ar: Arithmetic, centre: Values) -> Values:
        """Interval Newton: if the step from a ball's centre lands inside the ball, that holds exactly one root."""
        margin = centre * ar.two_to(-ar.bits // 2)
        ball = (centre - margin).union(centre + margin)
        root = centre - (self.curve(ar, centre)[0] - ar.number(self.level)) / self.curve(ar, ball)[1]
        if not ball.contains_interior(root):
            raise PrecisionError("The interval Newton test failed: the fixed point may be a double root.")
        return root


@lru_cache(maxsize=256)
def _fixed_variance(recipe: FixedVariance, ar: Arithmetic) -> Values:
    if ar.is_rigorous:
        with multi(ar.bits).working() as rounded:
            centre = _fixed_variance(recipe, rounded)
        return recipe.enclose(ar, centre)
    if not ar.is_float:
        start = None
        with preceding(ar).working() as shorter, suppress(LostPrecision):
            start = [recipe.solve(shorter, None) if shorter.is_float else _fixed_variance(recipe, shorter)]
        return recipe.solve(ar, start and ar.array(start))
    try:
        q = recipe.solve(ar, None)
        if abs(recipe.curve(ar, q)[1]) * q > 1e-3 * recipe.curve.terms(q):
            return q
    except LostPrecision:
        pass
    return ar.array(converge(recipe.value, 17))[()]


@dataclass(frozen=True)
class CriticalWeightVar(Recipe):
    encloses = True

    formula: Formula
    q: sp.Expr

    def value(self, ar: Arithmetic) -> Values:
        return 1 / power_mean(ar, self.formula, ar.number(self.q), 0, 2)

    def names(self) -> tuple[str, str]:
        return "weight_var_star", r"{\sigma_{w*}^{2}}"


@dataclass(frozen=True)
class CriticalBiasVar(Recipe):
    encloses = True

    formula: Formula
    q: sp.Expr

    def value(self, ar: Arithmetic) -> Values:
        q = ar.number(self.q)
        bias_var = BiasCurve(self.formula, None)(ar, q)[0]
        if ar.is_float and abs(bias_var) < 1e-2 * q:
            return ar.array(converge(self.value, 17))[()]
        return bias_var

    def names(self) -> tuple[str, str]:
        return "bias_var_star", r"{\sigma_{b*}^{2}}"


@lru_cache(maxsize=64)
def scan(curve: VarianceCurve) -> tuple[Values, Values, Values]:
    """Variances with the curve's heights and their errors. Its turning points are among the variances."""
    ceiling = min(largest_variance(power_integrand(curve.formula, *powers)) for powers in ((2, 0), (0, 2)))
    q = 2.0 ** np.arange(-_SCANNED_OCTAVES, _SCANNED_OCTAVES + 0.1, 0.5) * min(1.0, ceiling or 1.0)
    q = q[q < 0.95 * ceiling] if ceiling else q
    with FLOAT.working() as ar:
        q, heights, slopes = _where_computable(curve, q)
        sure = np.flatnonzero(np.abs(slopes) > 1e-9 * (curve.terms(q) + np.abs(heights)) / q)
        turns = np.flatnonzero(slopes[sure[1:]] * slopes[sure[:-1]] < 0)
        if turns.size:
            before, after = sure[turns], sure[turns + 1]
            negative, positive = (
                np.where(slopes[before] < 0, q[a], q[b]) for a, b in ((before, after), (after, before))
            )
            extra = solve_bracketed(ar, lambda at, _: curve(ar, at)[1], negative, positive, tolerance=1e-9)
            q, heights = np.append(q, extra), np.append(heights, curve(ar, extra)[0])
    order = np.argsort(q)
    return q[order], heights[order], 1e-13 * (curve.terms(q) + np.abs(heights))[order]


def _where_computable(curve: VarianceCurve, q: Values) -> tuple[Values, Values, Values]:
    """The curve at those variances for which its integrals fit in float64."""
    try:
        return q, *curve(FLOAT, q)
    except PrecisionError:
        if len(q) <= 2:
            return q[:0], q[:0], q[:0]
    halves = (_where_computable(curve, half) for half in np.array_split(q, 2))
    variances, heights, slopes = map(np.concatenate, zip(*halves, strict=True))
    return variances, heights, slopes


def _beyond(curve: VarianceCurve, target: float, start: float, stride: float) -> list[tuple[float, float]]:
    """Points past one end of the scan, for as long as the curve is heading for the target."""
    points, q = [(start, curve.at(start)[0] - target)], start
    while abs(np.log2(q)) < _FARTHEST_OCTAVE:
        q *= stride
        try:
            height, error = curve.at(q)
        except PrecisionError:
            break
        if abs(height - target) <= error:
            break
        points.append((q, height - target))
        if points[-1][1] * points[-2][1] < 0:
            break
        moves = np.abs(np.diff([gap for _, gap in points]))
        settled = len(moves) > 1 and moves[-1] < moves[-2] / 2 and moves[-1] < abs(points[-1][1]) / 4
        if settled or abs(points[-1][1]) > abs(points[-2][1]):
            break
    return points


def positive_roots(curve: VarianceCurve, level: sp.Expr) -> list[sp.Expr]:
    """Every variance q > 0 at which the curve crosses a level, in order."""
    q, heights, errors = scan(curve)
    if len(q) < 3:
        raise PrecisionError("The activation's Gaussian moments are outside the range of float64.")
    target = float(level)
    gaps = heights - target
    unsure = np.abs(gaps) <= errors
    for i in np.flatnonzero(unsure):
        height, error = curve.at(q[i])
        gaps[i] = height - target if abs(height - target) > error + 1e-16 * target else 0
    points = [(a, gap) for a, gap in zip(q, gaps, strict=True) if gap != 0]
    for end, inner, stride in ((0, 2, 2.0**-6), (-1, -3, 2.0**6)):
        approach = abs(gaps[inner]) - abs(gaps[end])
        heading = approach > 1e-6 * abs(gaps[end]) or (unsure[end] and target > 0)
        if heading and not (end == 0 and target == 0 and abs(heights[0]) < 2 * q[0]):
            points += _beyond(curve, target, q[end], stride)[1:]
    points.sort()
    return [
        PositiveComputed(FixedVariance(curve, level, (float(a), float(b)) if gap < 0 else (float(b), float(a))))
        for (a, gap), (b, next_gap) in pairwise(points)
        if (gap < 0) != (next_gap < 0)
    ]


def slope_moment_at_zero(formula: Formula) -> sp.Expr | None:
    """μ_1 as q → 0, if 0 is a fixed point without bias, which needs φ(0) = 0."""
    zero, sides = sp.S.Zero, formula.around_zero
    if one_sided(sides[0][0].value, zero, -1) != 0:
        return None
    return sum(one_sided(piece.slope, zero, side) ** 2 for piece, side in sides) / 2


def stability(formula: Formula, weight_var: sp.Expr, q: sp.Expr | None) -> Stability:
    """Whether σw² d/dq E φ² is below 1 at a fixed point. Within 1e-40 of 1 it counts as marginal."""
    if q is None:
        return "marginal"
    if q == 0:
        excess = float(sp.sign(weight_var * slope_moment_at_zero(formula) - 1))
    else:
        curve, excess = BiasCurve(formula, weight_var), 0.0
        for ar, margin in ((FLOAT, 1e-9), (multi(192), 1e-40)):
            with ar.working():
                try:
                    slope = float(curve(ar, ar.number(q))[1])
                except LostPrecision:
                    continue
            if abs(slope) > margin:
                excess = -slope
                break
    return "stable" if excess < 0 else "unstable" if excess > 0 else "marginal"


def fixed_point(formula: Formula, weight_var: sp.Expr, bias_var: sp.Expr) -> sp.Expr | None:
    """The only positive fixed point, or else the only stable one; None when every variance is fixed."""
    if formula.is_homogeneous:
        shortfall = 1 - weight_var * homogeneous_gain(formula)
        if bias_var == 0 and shortfall == 0:
            return None
        roots = [] if bias_var == 0 or shortfall.is_nonpositive else [bias_var / shortfall]
    else:
        roots = positive_roots(BiasCurve(formula, weight_var), bias_var)
    if not roots and bias_var == 0 and slope_moment_at_zero(formula) is not None:
        return sp.S.Zero
    chosen = roots if len(roots) < 2 else [q for q in roots if stability(formula, weight_var, q) == "stable"]
    if len(chosen) == 1:
        return chosen[0]
    if not roots:
        raise InputError(
            f"input_var='fixed_point', but with {formula.label} and these variances there is none: the variance "
            "grows without bound. Lower weight_var or bias_var, or give input_var a number."
        )
    listed = ", ".join(f"{float(q):.10g}" for q in roots)
    raise InputError(f"There are several fixed points, q = {listed}. Give input_var = (q - bias_var)/weight_var.")
