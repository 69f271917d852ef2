"""The edge of chaos: fixed points with χ = σw² μ_1 = 1, kept exact."""

from dataclasses import dataclass
from functools import lru_cache

import sympy as sp

from symjac.formulas.formula import Formula
from symjac.numbers.computed import Computed, PositiveComputed
from symjac.numbers.errors import InputError
from symjac.propagation.fixed_points import (
    BiasCurve,
    CriticalBiasVar,
    CriticalWeightVar,
    positive_roots,
    scan,
    slope_moment_at_zero,
)
from symjac.propagation.variances import homogeneous_gain


@dataclass(frozen=True)
class Critical:
    formula: Formula
    weight_var: sp.Expr
    bias_var: sp.Expr
    q: sp.Expr | None  # None when every variance is a fixed point


def _weight_var(formula: Formula, q: sp.Expr) -> sp.Expr:
    if formula.has_fixed_slope_law:
        return 1 / homogeneous_gain(formula)
    return PositiveComputed(CriticalWeightVar(formula, q))


@lru_cache(maxsize=256)
def with_bias(formula: Formula, bias_var: sp.Expr) -> tuple[Critical, ...]:
    """Every critical point with this σb², by rising q."""
    if formula.is_homogeneous:
        return (Critical(formula, 1 / homogeneous_gain(formula), bias_var, None),) if bias_var == 0 else ()
    roots = positive_roots(BiasCurve(formula.require_numeric(), None), bias_var)
    points = [Critical(formula, _weight_var(formula, q), bias_var, q) for q in roots]
    if bias_var == 0 and (slope := slope_moment_at_zero(formula)):
        points.insert(0, Critical(formula, 1 / slope, bias_var, sp.S.Zero))
    return tuple(points)


def with_variance(formula: Formula, q: sp.Expr) -> Critical:
    """The critical point whose fixed variance is ``q``."""
    if formula.is_homogeneous:
        return Critical(formula, 1 / homogeneous_gain(formula), sp.S.Zero, q)
    if q == 0:
        if slope := slope_moment_at_zero(formula.require_numeric()):
            return Critical(formula, 1 / slope, sp.S.Zero, q)
        raise InputError(
            f"q = 0 is no critical point of {formula.label}: that needs φ(0) = 0 and a slope there."
        )
    bias_var = Computed(CriticalBiasVar(formula.require_numeric(), q))
    if bias_var.evalf(15) < 0:
        raise InputError(
            f"{formula.label} has no critical point at q = {q}: it would need the negative "
            f"bias_var = {float(bias_var):.6g}. Try another q."
        )
    return Critical(formula, _weight_var(formula, q), bias_var, q)


def only(formula: Formula, bias_var: sp.Expr) -> Critical:
    """The one critical point with this σb², or an error that says why there isn't exactly one."""
    points = with_bias(formula, bias_var)
    if len(points) == 1:
        return points[0]
    where = f"at bias_var = {float(bias_var):.10g}"
    if points:
        listed = "; ".join(
            f"q = {float(p.q or 0):.10g} with weight_var = {float(p.weight_var):.10g}" for p in points
        )
        raise InputError(
            f"{formula.label} has {len(points)} critical points {where}: {listed}. "
            "Choose one with q=, or get them all from critical_points."
        )
    if formula.is_homogeneous:
        reason = "with χ = 1 each layer adds bias_var to the variance, which never settles. Use bias_var = 0"
    else:
        heights = scan(BiasCurve(formula, None))[1]
        if heights.max() < 0:
            reason = "at every variance, χ = 1 would need a negative bias_var"
        else:
            reach = f"{max(heights.min(), 0):.3g} to {heights.max():.3g}"
            reason = f"the edge of chaos reaches only bias_var from about {reach}"
    raise InputError(f"{formula.label} has no critical point {where}: {reason}.")
