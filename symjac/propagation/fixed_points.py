"""Fixed points of the variance recursion, and the edge of chaos among them.

Both are roots of ``q - σw² E φ² = σb²``: with σw² given, or with σw² = 1/μ_1(q), which makes χ = 1.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import numpy as np
import sympy as sp

from symjac.errors import InputError, LostPrecision, PrecisionError
from symjac.formulas.formula import Formula
from symjac.formulas.pieces import one_sided
from symjac.formulas.shape import limit, tail
from symjac.gaussian.means import power_mean
from symjac.numerics.arithmetic import Arithmetic, Numeric, Real
from symjac.numerics.float64 import FLOAT
from symjac.numerics.precision import converge, multi
from symjac.propagation.crossings import FULL_FLOAT_DIGITS, VarianceCurve, crossings, scan
from symjac.propagation.traces import homogeneous_gain
from symjac.symbolic.computed import Recipe
from symjac.symbolic.constants import is_zero, known_sign, sign
from symjac.symbols import x

Stability = Literal["stable", "marginal", "unstable"]

_STABILITIES: dict[int, Stability] = {1: "stable", 0: "marginal", -1: "unstable"}  # by the sign of 1 - the gain
_FLOAT_MARGIN = 1e-9  # by which a float64 gain must differ from 1 to be sure of its side
_MARGINAL_BITS, _SPARE_BITS = 133, 59  # a gain within 1e-40 of 1 counts as 1, and is computed with these bits more
_NEAR = 1e-9  # a relative slope or distance that may be rounding
_ROUNDED = 1e-14  # a limit that rests on less than this rests on the rounding of parameters, as after shaping
_SPLIT = 1e-2  # rounding splits a shaped activation's double root at q = 1 by less than this
_MOST_STEPS = 1000  # of a recursion that isn't monotone. Where it falls, each step at least halves the distance


def _value_at_zero(formula: Formula) -> sp.Expr:
    return one_sided(formula.around_zero[0][0].value, sp.S.Zero, -1)


def slope_moment_at_zero(formula: Formula) -> sp.Expr | None:
    """μ_1 as q → 0, if 0 is a fixed point without bias, which needs φ(0) = 0."""
    zero = sp.S.Zero
    if not is_zero(_value_at_zero(formula)):
        return None
    moment = sp.Add(*(one_sided(piece.slope, zero, side) ** 2 for piece, side in formula.around_zero)) / 2
    return sp.oo if not moment.is_finite else zero if is_zero(moment) else moment


def _gain_at_infinity(formula: Formula) -> sp.Expr | None:
    """The limit of E φ²/q, which is the mean of (φ/x)² at the two ends, if those have limits."""
    ends = [(piece.value / x, side) for piece, side in ((formula.pieces[0], -1), (formula.pieces[-1], 1))]
    with suppress(PrecisionError):
        if any(tail(*end).kind == "diverges" for end in ends):
            return sp.oo
        left, right = (limit(*end) for end in ends)
        if left is not None and right is not None:
            return (left**2 + right**2) / 2
    return None


@dataclass(frozen=True)
class BiasCurve(VarianceCurve):
    """The σb² that makes q a fixed point; ``weight_var=None`` means the edge of chaos."""

    weight_var: sp.Expr | None

    def __call__(self, ar: Arithmetic, q: Numeric) -> tuple[Numeric, Numeric]:
        second, second_change = power_mean(ar, self.formula, q, 2, log_derivative=True)
        if self.weight_var is not None:
            weight_var = ar.number(self.weight_var)
            return q - weight_var * second, 1 - weight_var * second_change / q
        slope, slope_change = power_mean(ar, self.formula, q, 0, 2, log_derivative=True)
        return q - second / slope, 1 - (second_change - second * slope_change / slope) / (slope * q)

    def terms(self, q: Numeric) -> Numeric:
        return q

    def final_side(self, level: sp.Expr, end: int) -> int:
        if self.weight_var is None:
            return 0
        if end > 0:
            gain = _gain_at_infinity(self.formula)
            return 0 if gain is None else -1 if gain == sp.oo else known_sign(1 - self.weight_var * gain) or 0
        moment = slope_moment_at_zero(self.formula)
        return -1 if level != 0 or moment in (None, sp.oo) else sign(1 - self.weight_var * moment)


@dataclass(frozen=True)
class CriticalWeightVar(Recipe):
    """1/μ_1(q)."""

    encloses = True

    formula: Formula
    q: sp.Expr

    def value(self, ar: Arithmetic) -> Real:
        return 1 / power_mean(ar, self.formula, ar.number(self.q), 0, 2)

    def names(self) -> tuple[str, str]:
        return "weight_var_star", r"{\sigma_{w*}^{2}}"


@dataclass(frozen=True)
class CriticalBiasVar(Recipe):
    """q - E φ²/μ_1(q)."""

    encloses = True

    formula: Formula
    q: sp.Expr

    def value(self, ar: Arithmetic) -> Real:
        q = ar.number(self.q)
        bias_var = BiasCurve(self.formula, None)(ar, q)[0]
        if ar.is_float and abs(bias_var) < q / 100:  # two digits or more have cancelled
            return ar.array(converge(self.value, FULL_FLOAT_DIGITS))[()]
        return bias_var

    def names(self) -> tuple[str, str]:
        return "bias_var_star", r"{\sigma_{b*}^{2}}"


def side_of_zero(excess: Callable[[Arithmetic], Real], q: sp.Expr = sp.S.One) -> int:
    """The sign of a gain's difference from 1. Within 1e-40 it counts as 0, or within 1e-40 q² at a small variance q."""
    bits = _MARGINAL_BITS + 32 * max(0, math.floor(-2 * math.log2(float(q) or math.ulp(0)) / 32))
    for ar in (FLOAT, multi(bits + _SPARE_BITS)):
        with ar.working(), suppress(LostPrecision):
            if abs(value := excess(ar)) > (_FLOAT_MARGIN if ar.is_float else ar.two_to(-bits)):
                return 1 if value > 0 else -1
    return 0


def shaping_at(formula: Formula, weight_var: sp.Expr, q: sp.Expr | None) -> str | None:
    """The method that shaped an activation, if a fixed point is the one that it was shaped for.

    There the variance map touches the diagonal. The rounded parameters would make that two points or none, and
    decide the phase, so the conditions are taken as exact instead.
    """
    return formula.shaped_by if weight_var == 1 and (q == 1 or formula.is_homogeneous) else None


def stability(formula: Formula, weight_var: sp.Expr, q: sp.Expr | None) -> Stability:
    """Whether the gain σw² d/dq E φ² is below 1 at a fixed point."""
    if q is None or shaping_at(formula, weight_var, q):
        return "marginal"
    if q == 0 or formula.is_homogeneous:
        return _STABILITIES[sign(1 - weight_var * slope_moment_at_zero(formula))]
    return _STABILITIES[side_of_zero(lambda ar: BiasCurve(formula, weight_var)(ar, ar.number(q))[1], q)]


def _positive_fixed_points(
    formula: Formula, weight_var: sp.Expr, bias_var: sp.Expr, *touching: float
) -> list[sp.Expr] | None:
    """In order, with a double root twice, or None if every variance is fixed."""
    is_shaped = shaping_at(formula, weight_var, sp.S.One)
    if is_shaped and bias_var == 0 and not formula.is_homogeneous:
        roots = crossings(BiasCurve(formula, weight_var), bias_var, -math.inf)
        split = sorted((q for q in roots if abs(float(q) - 1) < _SPLIT), key=lambda q: abs(float(q) - 1))
        return sorted([q for q in roots if len(split) < 2 or q not in split[:2]] + [sp.S.One] * 2, key=float)
    if not formula.is_homogeneous:
        return crossings(BiasCurve(formula, weight_var), bias_var, *touching)
    shortfall = sp.S.Zero if is_shaped else 1 - weight_var * homogeneous_gain(formula)
    if bias_var == 0:
        return None if is_zero(shortfall) else []
    return [bias_var / shortfall] if sign(shortfall) > 0 else []


def _listed(variances: list[sp.Expr]) -> str:
    return ", ".join(f"{float(q):.10g}" for q in variances)


def fixed_point(formula: Formula, weight_var: sp.Expr, bias_var: sp.Expr) -> sp.Expr | None:
    """The only positive fixed point, or else the only stable one; None when every variance is fixed."""
    if (roots := _positive_fixed_points(formula, weight_var, bias_var)) is None:
        return None
    if bias_var == 0 and shaping_at(formula, weight_var, sp.S.One):
        return sp.S.One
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
    raise InputError(
        f"There are several fixed points, q = {_listed(roots)}. Give input_var = (q - bias_var)/weight_var."
    )


def attracting_variance(
    formula: Formula, weight_var: sp.Expr, bias_var: sp.Expr, start: sp.Expr | None
) -> sp.Expr | None:
    """The fixed point that q^1 = ``start`` runs into, or else the only one that attracts. None if every q is fixed."""
    if start == 0 and is_zero(start := weight_var * _value_at_zero(formula) ** 2):
        raise InputError("With no input and no bias there is no signal to follow. Raise input_var or bias_var.")
    if (roots := _positive_fixed_points(formula, weight_var, bias_var, _ROUNDED)) is None:
        return start
    if start is None and bias_var == 0 and shaping_at(formula, weight_var, sp.S.One):
        return sp.S.One
    # Below each fixed point and above the last, q moves towards one end. The way alternates, root by root.
    curve, ends = BiasCurve(formula, weight_var), [sp.S.Zero, *roots, sp.oo]
    rises = (curve.final_side(bias_var, -1) or curve.excess(float(roots[0]) / 2 if roots else 1.0, bias_var)) < 0
    limits = [ends[index + (index + rises) % 2] for index in range(len(roots) + 1)]
    if start is not None:
        sides = [known_sign(start - root) for root in roots]  # None for a start that can't be told from the root
        limits = [_limit_from(curve, bias_var, start, roots, limits, sides.count(1)) if all(sides) else start]
    if len(finite := list(dict.fromkeys(q for q in limits if q != sp.oo))) > 1:
        raise InputError(
            f"Several fixed points attract, at q = {_listed(finite)}. Give input_var, which decides between them."
        )
    if not finite:
        raise InputError(
            f"With {formula.label} and these variances, q grows without bound, so there is no fixed point."
        )
    return finite[0]


def _limit_from(
    curve: BiasCurve, bias_var: sp.Expr, start: sp.Expr, roots: list[sp.Expr], limits: list[sp.Expr], below: int
) -> sp.Expr:
    """The limit of the recursion from a start with ``below`` roots below it.

    Where E φ² falls as q grows, a step can leap over roots, so those steps are taken one by one.
    """
    with FLOAT.working() as ar:
        grid = scan(curve)[0]
        second, change = power_mean(ar, curve.formula, grid, 2, log_derivative=True)
        ends, falls = np.concatenate([[0], grid, [np.inf]]), np.flatnonzero(change < -_NEAR * second)
        q = ar.number(start)
        for _ in range(_MOST_STEPS):
            low, high = sorted((q, float(limits[below])))
            if high - low <= _NEAR * q or not np.any((ends[falls + 2] > low) & (ends[falls] < high)):
                return limits[below]
            q = ar.number(curve.weight_var) * power_mean(ar, curve.formula, q, 2) + ar.number(bias_var)
            below = sum(q > float(root) for root in roots)
    raise InputError("From this input_var the variance keeps swinging, and reaches no fixed point.")
