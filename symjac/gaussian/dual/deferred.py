"""The dual as a SymPy expression: a closed form where there is one, and otherwise a function that evaluates."""

from typing import Any

import sympy as sp
from sympy.core.function import ArgumentIndexError

from symjac.errors import InputError
from symjac.formulas.formula import Formula
from symjac.gaussian.closed.pairs import closed_dual, owen_dual
from symjac.gaussian.closed.singles import mean_form, symmetry
from symjac.gaussian.dual.correlation import Correlation
from symjac.gaussian.dual.pairs import Pairs
from symjac.numerics.arithmetic import Arithmetic, Real
from symjac.symbolic.constants import is_zero, sign
from symjac.symbolic.deferred import Deferred, Subject, ordered
from symjac.symbols import cov, q, q_u, q_v


class Dual(Deferred):
    """E φ(u) φ(v), as a function of q_u, q_v and cov. It evaluates by quadrature, and so can check a closed form."""

    is_real, slope = True, False

    @classmethod
    def eval(cls, subject: Subject, first: sp.Expr, second: sp.Expr, covariance: sp.Expr, *values: sp.Expr) -> Any:
        """Where v = ±u it is a mean at one point, so that a later layer can see that its correlation is exactly ±1."""
        if first != second or covariance not in (first, -first) or not first.is_positive:
            return None
        formula = subject.content.given(dict(zip(subject.symbols, values, strict=True)))
        sign = 1 if covariance == first else symmetry(formula) * (-1) ** cls.slope
        return sign * mean_form(formula, 2 * (not cls.slope), 2 * cls.slope).xreplace({q: first}) if sign else None

    def names(self) -> tuple[str, str]:
        return ("slope_dual", r"\check{\varphi}'") if self.slope else ("dual", r"\check{\varphi}")

    def fdiff(self, argindex: int = 4) -> sp.Expr:
        if argindex != 4 or self.slope:
            raise ArgumentIndexError(self, argindex)
        return SlopeDual(*self.args)  # Price's theorem

    def in_arithmetic(self, ar: Arithmetic) -> Real:
        formula, (first, second, covariance) = self.subject.content.given(self.values), self.operands
        if min(sign(first), sign(second), room := sign(first * second - covariance**2)) < 0:
            raise InputError("q_u and q_v must be variances, with cov² at most q_u q_v.")
        rho = covariance / sp.sqrt(first * second) if room else sp.Integer(sign(covariance))
        rho = sp.S.Zero if is_zero(covariance) else rho
        correlation = Correlation(*(ar.array([part]) for part in (rho, 1 - rho, 1 + rho)))
        pairs = Pairs(
            ar, formula.require_numeric(), "auto" if closed_dual(formula, self.slope) is None else "quadrature"
        )
        return pairs.products(ar.array([first]), ar.array([second]), correlation, self.slope)[0][0]


class SlopeDual(Dual):
    """E φ'(u) φ'(v)"""

    slope = True


def dual_form(formula: Formula, slope: bool = False) -> sp.Expr:
    """E φ(u) φ(v), or E φ'(u) φ'(v): elementary, or through Owen's T, or unevaluated."""
    if (form := closed_dual(formula, slope)) is not None:
        return form
    integral = (SlopeDual if slope else Dual).of(Subject("phi", formula, ordered(formula.parameters)), q_u, q_v, cov)
    if (form := owen_dual(formula, slope)) is None:
        return integral
    # With kinks, the formula is 0/0 where u and v are proportional.
    return sp.Piecewise((form, cov**2 < q_u * q_v), (integral, True)) if formula.kinks else form
