"""The edge of chaos: fixed points with χ = σw² μ_1 = 1, kept exact."""

from dataclasses import dataclass
from functools import lru_cache

import sympy as sp

from symjac.errors import InputError
from symjac.formulas.formula import Formula
from symjac.gaussian.means import power_mean
from symjac.numerics.arithmetic import Arithmetic, Numeric
from symjac.propagation.crossings import VarianceCurve, crossings, scan
from symjac.propagation.fixed_points import BiasCurve, CriticalBiasVar, CriticalWeightVar, slope_moment_at_zero
from symjac.propagation.traces import homogeneous_gain
from symjac.symbolic.computed import Computed, PositiveComputed
from symjac.symbolic.constants import compare, sign


@dataclass(frozen=True)
class Critical:
    """σw², σb² and q*, exactly."""

    formula: Formula
    weight_var: sp.Expr
    bias_var: sp.Expr
    q: sp.Expr | None  # None when every variance is a fixed point


def _weight_var(formula: Formula, q: sp.Expr | None) -> sp.Expr:
    """1/μ_1(q)."""
    if formula.has_fixed_slope_law and (q != 0 or formula.is_homogeneous):
        return 1 / homogeneous_gain(formula)
    return sp.S.One / slope_moment_at_zero(formula) if q == 0 else PositiveComputed(CriticalWeightVar(formula, q))


def _is_critical_at_zero(formula: Formula) -> bool:
    return slope_moment_at_zero(formula) not in (None, 0, sp.oo)


@lru_cache(maxsize=256)
def with_bias(formula: Formula, bias_var: sp.Expr) -> tuple[Critical, ...]:
    """Every critical point with this σb², by rising q."""
    roots: list[sp.Expr | None] = [None] * (bias_var == 0)
    if not formula.is_homogeneous:
        roots = [*crossings(BiasCurve(formula.require_numeric(), None), bias_var)]
        roots[:0] = [sp.S.Zero] * (bias_var == 0 and _is_critical_at_zero(formula))
    return tuple(Critical(formula, _weight_var(formula, q), bias_var, q) for q in roots)


def with_variance(formula: Formula, q: sp.Expr) -> Critical:
    """The critical point whose fixed variance is ``q``."""
    if formula.is_homogeneous or (q == 0 and _is_critical_at_zero(formula.require_numeric())):
        return Critical(formula, _weight_var(formula, q), sp.S.Zero, q)
    if q == 0:
        raise InputError(f"q = 0 is no critical point of {formula.label}: that needs φ(0) = 0 and a slope there.")
    bias_var = Computed(CriticalBiasVar(formula.require_numeric(), q))
    if sign(bias_var) < 0:
        raise InputError(
            f"{formula.label} has no critical point at q = {q}: it would need the negative "
            f"bias_var = {float(bias_var):.6g}. Try another q."
        )
    return Critical(formula, _weight_var(formula, q), bias_var, q)


@dataclass(frozen=True)
class SlopeSpread(VarianceCurve):
    """μ_2/μ_1² - 1: what each critical orthogonal layer adds to the variance of the spectrum."""

    def __call__(self, ar: Arithmetic, q: Numeric) -> tuple[Numeric, Numeric]:
        (first, first_change), (second, second_change) = (
            power_mean(ar, self.formula, q, 0, power, log_derivative=True) for power in (2, 4)
        )
        ratio = second / first / first
        return ratio - 1, ratio * (second_change / second - 2 * first_change / first) / q


def isometric(formula: Formula, depth: int, spectrum_var: sp.Expr) -> Critical:
    """The critical point at which an orthogonal network's spectrum has this variance."""
    level, wanted = (spectrum_var / depth, f"No critical orthogonal {formula.label} network of depth {depth} has")
    if formula.has_fixed_slope_law:
        fourth = (formula.pieces[0].slope ** 4 + formula.pieces[-1].slope ** 4) / 2
        spread = fourth / homogeneous_gain(formula) ** 2 - 1
        if compare(spread, level) == 0:
            return only(formula, sp.S.Zero)
        raise InputError(
            f"{wanted} spectrum_var = {spectrum_var}: the law of its slopes doesn't depend on q, "
            f"so the variance is always {float(depth * spread):.10g}."
        )
    points, reasons = [], []
    for q in crossings(SlopeSpread(formula), level):
        try:
            points.append(with_variance(formula, q))
        except InputError:
            reasons.append(f"the slopes are right at q = {float(q):.6g}, but χ = 1 there needs a negative bias_var")
    if len(points) > 1:
        listed = ", ".join(f"{float(point.q or 0):.10g}" for point in points)
        raise InputError(
            f"Several critical points have that variance, at q = {listed}. Choose one with Network.critical(q=)."
        )
    if points:
        return points[0]
    values = depth * scan(SlopeSpread(formula))[1]
    reasons.append(f"as q varies, the variance stays between about {max(values.min(), 0):.4g} and {values.max():.4g}")
    raise InputError(f"{wanted} spectrum_var = {float(spectrum_var):.10g}: {reasons[0]}.")


def only(formula: Formula, bias_var: sp.Expr) -> Critical:
    """The one critical point with this σb², or an error that says why there isn't exactly one."""
    points = with_bias(formula, bias_var)
    if len(points) == 1:
        return points[0]
    where = f"at bias_var = {float(bias_var):.10g}"
    if points:
        listed = "; ".join(f"q = {float(p.q or 0):.10g} with weight_var = {float(p.weight_var):.10g}" for p in points)
        raise InputError(
            f"{formula.label} has {len(points)} critical points {where}: {listed}. "
            "Choose one with q=, or get them all from critical_points."
        )
    if formula.is_homogeneous:
        reason = "with χ = 1 each layer adds bias_var to the variance, which never settles. Use bias_var = 0"
    else:
        values = scan(BiasCurve(formula, None))[1]
        if values.max() < 0:
            reason = "at every variance, χ = 1 would need a negative bias_var"
        else:
            reach = f"{max(values.min(), 0):.3g} to {values.max():.3g}"
            reason = f"the edge of chaos reaches only bias_var from about {reach}"
    raise InputError(f"{formula.label} has no critical point {where}: {reason}.")
