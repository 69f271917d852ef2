"""Where the variance and the correlation of a deep plain network settle, and how fast they get there.

At the fixed variance q, the correlation map is C(c) = (σw² E φ(u) φ(v) + σb²)/q. It is convex on [0, 1], with C(1) = 1
and C'(c) = σw² E φ'(u) φ'(v). So c = 1 attracts if χ = C'(1) ≤ 1, and otherwise one point c* < 1 does. A departure
shrinks by e in ξ = -1/log(gain) layers, where the gain is χ_c = C'(c*) for c, and σw² d/dq E φ² for q.

Without a bias, a variance that vanishes takes the covariance with it, and C is that of φ's two slopes beside 0. If they
differ, c creeps to 1 with C'(1) = 1. If they are equal, C is the identity, and c stays where it has come to.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import sympy as sp

from symjac.errors import LostPrecision
from symjac.formulas.formula import Formula
from symjac.formulas.pieces import one_sided
from symjac.formulas.shape import parity
from symjac.gaussian.dual.correlation import Correlation
from symjac.gaussian.dual.pairs import Pairs
from symjac.gaussian.means import power_mean
from symjac.gaussian.single.integrands import power_integrand
from symjac.numerics.arithmetic import Arithmetic, Real, Reals
from symjac.numerics.caching import cached_property
from symjac.numerics.precision import preceding, require_accuracy
from symjac.numerics.roots import solve_bracketed
from symjac.propagation.fixed_points import Stability, shaping_at, side_of_zero, slope_moment_at_zero, stability
from symjac.symbolic.constants import compare, sign

Phase = Literal["ordered", "critical", "chaotic"]

_PHASES: dict[int, Phase] = {-1: "ordered", 0: "critical", 1: "chaotic"}  # by the sign of χ - 1
_ERROR = 64  # units of eps in an expectation, with the error of q


@dataclass(frozen=True)
class DeepLimit:
    """The quantities at the fixed variance q, in any arithmetic but balls."""

    formula: Formula
    weight_var: sp.Expr
    bias_var: sp.Expr
    q: sp.Expr

    @cached_property
    def _shaping(self) -> str | None:
        """Either method makes the gain of q exactly 1. DKS also makes E φ = 0, and TAT makes χ = 1."""
        return shaping_at(self.formula, self.weight_var, self.q)

    @cached_property
    def _exact_gain(self) -> sp.Expr | None:
        """χ, which is then also the gain of q, where φ is tailored, or homogeneous on the signal's scale."""
        if self._shaping == "tat":
            return sp.S.One
        return (
            self.weight_var * slope_moment_at_zero(self.formula) if self.q == 0 or self.formula.is_homogeneous else None
        )

    @cached_property
    def phase(self) -> Phase:
        exact = self._exact_gain
        return _PHASES[side_of_zero(lambda ar: self.chi(ar) - 1, self.q) if exact is None else sign(exact - 1)]

    @cached_property
    def stability(self) -> Stability:
        return stability(self.formula, self.weight_var, self.q)

    @cached_property
    def at_origin(self) -> Literal["linear", "kinked", "flat"] | None:
        """How φ looks to a signal that sees only its slopes beside 0, or None if the signal sees more."""
        if self.bias_var != 0 or not (self.q == 0 or self.formula.is_homogeneous):
            return None
        left, right = (one_sided(piece.slope, sp.S.Zero, side) for piece, side in self.formula.around_zero)
        return "kinked" if compare(left, right) else "linear" if sign(left) else "flat"

    def chi(self, ar: Arithmetic) -> Real:
        """σw² E φ'²."""
        if self._exact_gain is not None:
            return ar.number(self._exact_gain)
        return ar.number(self.weight_var) * power_mean(ar, self.formula, ar.number(self.q), 0, 2)

    def variance_gain(self, ar: Arithmetic) -> Real:
        """σw² d/dq E φ²."""
        if self._shaping:
            return ar.number(1)
        if self._exact_gain is not None:
            return ar.number(self._exact_gain)
        second, change = power_mean(ar, self.formula, q := ar.number(self.q), 2, log_derivative=True)
        require_accuracy(ar, _ERROR * ar.eps * second, abs(change), "the gain of the variance cancels")
        return ar.number(self.weight_var) * change / q

    def correlation(self, ar: Arithmetic) -> tuple[Real, Real, Real]:
        """c*, 1 - c* and χ_c, with an error estimate that hands float64 over if they are not all accurate."""
        if self.at_origin:
            return ar.number(1), ar.number(0), ar.number(1)
        if self.phase != "chaotic":
            return ar.number(1), ar.number(0), self.chi(ar)
        pairs, q, weight_var = Pairs(ar, self.formula), ar.number(self.q), ar.number(self.weight_var)
        if self._shaping or (self.bias_var == 0 and parity(power_integrand(self.formula, 1, 0)) < 0):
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
