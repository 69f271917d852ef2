"""Fixed points of the variance recursion, and the edge of chaos among them.

Both are roots of ``q - σw² E φ² = σb²``: with σw² given, or with σw² = 1/μ_1(q), which makes χ = 1.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import sympy as sp

from symjac.errors import InputError, LostPrecision, PrecisionError
from symjac.formulas.formula import Formula
from symjac.formulas.pieces import one_sided
from symjac.formulas.shape import limit, tail
from symjac.gaussian.means import power_mean
from symjac.numerics.arithmetic import Arithmetic, Numeric, Real
from symjac.numerics.float64 import FLOAT
from symjac.numerics.precision import converge, multi
from symjac.propagation.crossings import FULL_FLOAT_DIGITS, VarianceCurve, crossings
from symjac.propagation.traces import homogeneous_gain
from symjac.symbolic.computed import Recipe
from symjac.symbolic.constants import is_zero, sign
from symjac.symbols import x

Stability = Literal["stable", "marginal", "unstable"]

_STABILITIES: dict[int, Stability] = {1: "stable", 0: "marginal", -1: "unstable"}  # by the sign of 1 - the gain
_FLOAT_MARGIN = 1e-9  # by which a float64 gain must differ from 1 to be sure of its side
_MARGINAL, _MARGINAL_BITS = 1e-40, 192  # a gain this close to 1, in this many bits, counts as 1


def slope_moment_at_zero(formula: Formula) -> sp.Expr | None:
    """μ_1 as q → 0, if 0 is a fixed point without bias, which needs φ(0) = 0."""
    zero, sides = sp.S.Zero, formula.around_zero
    if not is_zero(one_sided(sides[0][0].value, zero, -1)):
        return None
    moment = sp.Add(*(one_sided(piece.slope, zero, side) ** 2 for piece, side in sides)) / 2
    return sp.oo if not moment.is_finite else zero if is_zero(moment) else moment


def _gain_at_infinity(formula: Formula) -> float | None:
    """The limit of E φ²/q, which is the mean of (φ/x)² at the two ends, if those have limits."""
    ends = [(piece.value / x, side) for piece, side in ((formula.pieces[0], -1), (formula.pieces[-1], 1))]
    with suppress(PrecisionError):
        if any(tail(*end).kind == "diverges" for end in ends):
            return float("inf")
        left, right = (limit(*end) for end in ends)
        if left is not None and right is not None:
            return float((left**2 + right**2) / 2)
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
            shortfall = 0.0 if gain is None else 1 - float(self.weight_var) * gain
            return (shortfall > _FLOAT_MARGIN) - (shortfall < -_FLOAT_MARGIN)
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


def side_of_zero(excess: Callable[[Arithmetic], Real]) -> int:
    """The sign of a gain's difference from 1. Within 1e-40 it counts as 0."""
    for ar, margin in ((FLOAT, _FLOAT_MARGIN), (multi(_MARGINAL_BITS), _MARGINAL)):
        with ar.working(), suppress(LostPrecision):
            if abs(value := float(excess(ar))) > margin:
                return 1 if value > 0 else -1
    return 0


def stability(formula: Formula, weight_var: sp.Expr, q: sp.Expr | None) -> Stability:
    """Whether the gain σw² d/dq E φ² is below 1 at a fixed point."""
    if q is None:
        return "marginal"
    if q == 0 or formula.is_homogeneous:
        return _STABILITIES[sign(1 - weight_var * slope_moment_at_zero(formula))]
    return _STABILITIES[side_of_zero(lambda ar: BiasCurve(formula, weight_var)(ar, ar.number(q))[1])]


def fixed_point(formula: Formula, weight_var: sp.Expr, bias_var: sp.Expr) -> sp.Expr | None:
    """The only positive fixed point, or else the only stable one; None when every variance is fixed."""
    if formula.is_homogeneous:
        shortfall = 1 - weight_var * homogeneous_gain(formula)
        if bias_var == 0 and is_zero(shortfall):
            return None
        roots = [bias_var / shortfall] if bias_var != 0 and sign(shortfall) > 0 else []
    else:
        roots = crossings(BiasCurve(formula, weight_var), bias_var)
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
