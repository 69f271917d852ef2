"""Where the variance and the correlation of a deep plain network settle, and how fast they get there.

At the fixed variance q, the correlation map is C(c) = (σw² E φ(u) φ(v) + σb²)/q. It is convex on [0, 1], with C(1) = 1
and C'(c) = σw² E φ'(u) φ'(v). So c = 1 attracts if χ = C'(1) ≤ 1, and otherwise one point c* < 1 does. A departure
shrinks by e in ξ = -1/log(gain) layers, where the gain is χ_c = C'(c*) for c, and σw² d/dq E φ² for q.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import numpy as np
import sympy as sp

from symjac.errors import InputError, LostPrecision
from symjac.formulas.formula import Formula
from symjac.formulas.shape import parity
from symjac.gaussian.dual.correlation import Correlation
from symjac.gaussian.dual.pairs import Pairs
from symjac.gaussian.means import power_mean
from symjac.gaussian.single.integrands import power_integrand
from symjac.numerics.arithmetic import Arithmetic, Real, Reals
from symjac.numerics.caching import cached_property
from symjac.numerics.precision import preceding, require_accuracy
from symjac.numerics.roots import solve_bracketed
from symjac.propagation.crossings import crossings
from symjac.propagation.fixed_points import (
    BiasCurve,
    Stability,
    fixed_point,
    side_of_zero,
    slope_moment_at_zero,
    stability,
)
from symjac.symbolic.constants import compare, sign

Phase = Literal["ordered", "critical", "chaotic"]

_PHASES: dict[int, Phase] = {-1: "ordered", 0: "critical", 1: "chaotic"}  # by the sign of χ - 1
_ERROR = 64  # units of eps in an expectation, with the error of q


def attracting_variance(
    formula: Formula, weight_var: sp.Expr, bias_var: sp.Expr, start: sp.Expr | None
) -> sp.Expr | None:
    """The fixed point that q^1 = ``start`` runs into, or else the only one that attracts. None if every q is fixed."""
    if formula.is_homogeneous:
        found = fixed_point(formula, weight_var, bias_var) if bias_var != 0 else sp.S.Zero
        excess = sign(weight_var * slope_moment_at_zero(formula) - 1)
        if found == 0 and excess >= 0:
            return start if excess == 0 or start == 0 else _explodes(formula)
        return found
    roots = crossings(curve := BiasCurve(formula, weight_var), bias_var)
    # Below each fixed point and above the last, the sign of the change in q. It alternates, as the roots are simple.
    first = -curve.final_side(bias_var, -1) or _first_change(curve, roots)
    rises = [first * (-1) ** index for index in range(len(roots) + 1)]
    ends = [sp.S.Zero, *roots, sp.oo]
    limits = [ends[index + (rise > 0)] for index, rise in enumerate(rises)]
    if start is not None:
        is_fixed = any(compare(start, q) == 0 for q in roots) or (
            start == 0 and slope_moment_at_zero(formula) is not None
        )
        limits = [start] if is_fixed else [limits[sum(compare(start, q) > 0 for q in roots)]]
    finite = list(dict.fromkeys(q for q in limits if q != sp.oo))
    if len(finite) > 1:
        listed = ", ".join(f"{float(q):.10g}" for q in finite)
        raise InputError(f"Several fixed points attract, at q = {listed}. Give input_var, which decides between them.")
    return finite[0] if finite else _explodes(formula)


def _first_change(curve: BiasCurve, roots: list[sp.Expr]) -> int:
    """Whether a small variance rises or falls, where the gain at 0 is exactly 1."""
    return -int(np.sign(curve.gap(float(roots[0]) / 2 if roots else 1.0, sp.S.Zero)))


def _explodes(formula: Formula) -> sp.Expr:
    raise InputError(f"With {formula.label} and these variances, q grows without bound, so there is no fixed point.")


@dataclass(frozen=True)
class DeepLimit:
    """The quantities at the fixed variance q, in any arithmetic but balls."""

    formula: Formula
    weight_var: sp.Expr
    bias_var: sp.Expr
    q: sp.Expr

    @cached_property
    def _exact_gain(self) -> sp.Expr | None:
        """χ, which is then also the gain of q, where the activation is homogeneous on the signal's scale."""
        return (
            self.weight_var * slope_moment_at_zero(self.formula) if self.q == 0 or self.formula.is_homogeneous else None
        )

    @cached_property
    def phase(self) -> Phase:
        exact = self._exact_gain
        return _PHASES[side_of_zero(lambda ar: self.chi(ar) - 1) if exact is None else sign(exact - 1)]

    @cached_property
    def stability(self) -> Stability:
        return stability(self.formula, self.weight_var, self.q)

    def chi(self, ar: Arithmetic) -> Real:
        """σw² E φ'²."""
        if self._exact_gain is not None:
            return ar.number(self._exact_gain)
        return ar.number(self.weight_var) * power_mean(ar, self.formula, ar.number(self.q), 0, 2)

    def variance_gain(self, ar: Arithmetic) -> Real:
        """σw² d/dq E φ²."""
        if self._exact_gain is not None:
            return ar.number(self._exact_gain)
        second, change = power_mean(ar, self.formula, q := ar.number(self.q), 2, log_derivative=True)
        require_accuracy(ar, _ERROR * ar.eps * second, abs(change), "the gain of the variance cancels")
        return ar.number(self.weight_var) * change / q

    def correlation(self, ar: Arithmetic) -> tuple[Real, Real, Real]:
        """c*, 1 - c* and χ_c, with an error estimate that hands float64 over if they are not all accurate."""
        if self.phase != "chaotic" or self.q == 0:
            return ar.number(1), ar.number(0), self.chi(ar)
        pairs, q, weight_var = Pairs(ar, self.formula), ar.number(self.q), ar.number(self.weight_var)
        if self.bias_var == 0 and parity(power_integrand(self.formula, 1, 0)) < 0:
            return ar.number(0), ar.number(1), weight_var * ar.power(pairs.mean(q, slope=True), 2)
        share, chi = weight_var * pairs.second_moment(q, False) / q, self.chi(ar)

        def step(gaps: Reals) -> tuple[Reals, Reals]:
            """(1 - C(c))/(1 - c), which is 1 at c*, and C'(c)."""
            inputs = Correlation(1 - gaps, gaps, 2 - gaps)
            return share * pairs.correlate(q, inputs, False).gap / gaps, chi * pairs.correlate(q, inputs, True).rho

        def residual(gaps: Reals, _: object) -> tuple[Reals, Reals]:
            ratio, slope = step(gaps)
            return ratio - 1, (slope - ratio) / gaps

        start, tolerance = None, ar.two_to(-ar.bits * 3 // 5)  # on Newton's last step, which squares the error
        if not ar.is_float:
            with preceding(ar).working() as shorter, suppress(LostPrecision):
                start = ar.array([self.correlation(shorter)[1]])
        gap = solve_bracketed(ar, residual, ar.array([1]), ar.array([0]), start=start, tolerance=tolerance)
        (gain,), error = step(gap)[1], _ERROR * ar.eps * chi
        require_accuracy(
            ar, error / abs(1 - gain), min(abs(1 - gain), abs(gain), (1 - gap[0]) / gap[0]), "c* is ill-conditioned"
        )
        return 1 - gap[0], gap[0], gain


def depth_scale(ar: Arithmetic, gain: Real) -> Real:
    """-1/log |gain|."""
    if gain == 0:
        return gain
    logarithm = ar.log(abs(gain))
    require_accuracy(ar, _ERROR * ar.eps, abs(logarithm), "a gain is close to 1")
    return -1 / logarithm
