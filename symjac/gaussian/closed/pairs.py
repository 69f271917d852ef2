"""Expectations at two points, E φ(u) φ(v), as formulas in q_u, q_v and cov."""

from functools import lru_cache, reduce

import sympy as sp
from sympy.core.function import ArgumentIndexError

from symjac.errors import InputError
from symjac.formulas.formula import Formula
from symjac.gaussian.closed.singles import algebra_for, is_elementary
from symjac.gaussian.closed.stein import Gaussian, written
from symjac.gaussian.closed.terms import OutsideClass, Terms, added, piece_terms
from symjac.gaussian.dual.correlation import Correlation
from symjac.numerics.arithmetic import Arithmetic, Values
from symjac.symbolic.deferred import Deferred, Subject, ordered
from symjac.symbols import cov, q_u, q_v


def _needs_owen(terms: Terms) -> bool:
    """Whether two switches can meet away from the centre of their Gaussian."""
    switches = [switch for term in terms for switch in term.switches]
    return any(s.offset != 0 for s in switches) or any(term.switches and term.b != 0 for term in terms)


def _derived(formula: Formula, slope: bool, *, owen: bool) -> sp.Expr | None:
    pieces = formula.powers(int(not slope), int(slope))
    algebra = algebra_for(pieces, q_u, q_v, cov)
    covariance = [[algebra.form(entry) for entry in row] for row in ((q_u, cov), (cov, q_v))]
    try:
        terms: Terms = reduce(added, (piece_terms(algebra, piece) for piece in pieces))
        if len(terms) > 32 or (_needs_owen(terms) and not owen):
            return None
        return written(Gaussian(algebra, [algebra.zero] * 2, covariance).expect(terms, terms))
    except OutsideClass:
        return None


@lru_cache(maxsize=256)
def closed_dual(formula: Formula, slope: bool = False) -> sp.Expr | None:
    """E φ(u) φ(v), or E φ'(u) φ'(v), if it is elementary. It holds for positive variances and |ρ| ≤ 1.

    >>> from symjac.formulas.formula import read
    >>> closed_dual(read("relu"), slope=True)
    asin(cov/(sqrt(q_u)*sqrt(q_v)))/(2*pi) + 1/4
    """
    form = _derived(formula, slope, owen=False)
    return (
        form if form is not None and is_elementary(form) and not (formula.kinks and form.has(sp.erf, sp.erfc)) else None
    )


class Dual(Deferred):
    """E φ(u) φ(v) with no closed form, as a function of q_u, q_v and cov that evaluates by quadrature."""

    is_real, slope = True, False

    def names(self) -> tuple[str, str]:
        return ("slope_dual", r"\check{\varphi}'") if self.slope else ("dual", r"\check{\varphi}")

    def fdiff(self, argindex: int = 4) -> sp.Expr:
        if argindex != 4 or self.slope:
            raise ArgumentIndexError(self, argindex)
        return SlopeDual(*self.args)  # Price's theorem

    def in_arithmetic(self, ar: Arithmetic) -> Values:
        from symjac.gaussian.dual.pairs import pair_mean

        formula, (first, second, covariance) = self.subject.content.given(self.values), self.operands
        rho = covariance / sp.sqrt(first * second) if covariance != 0 else covariance
        if (1 - rho**2).is_negative or first.is_negative or second.is_negative:
            raise InputError("q_u and q_v must be variances, with cov² at most q_u q_v.")
        correlation = Correlation(*(ar.array([part]) for part in (rho, 1 - rho, 1 + rho)))
        # Where there is a closed form, this is the independent route that checks it.
        method = "auto" if closed_dual(formula.require_numeric(), self.slope) is None else "quadrature"
        return pair_mean(ar, formula, ar.array([first]), ar.array([second]), correlation, self.slope, method)[0][0]


class SlopeDual(Dual):
    """E φ'(u) φ'(v)"""

    slope = True


@lru_cache(maxsize=256)
def dual_form(formula: Formula, slope: bool = False) -> sp.Expr:
    """E φ(u) φ(v), or E φ'(u) φ'(v): elementary, or through Owen's T, or unevaluated."""
    if (form := closed_dual(formula, slope)) is not None:
        return form
    subject = Subject("phi", formula, ordered(formula.parameters))
    integral = (SlopeDual if slope else Dual).of(subject, q_u, q_v, cov)
    if (form := _derived(formula, slope, owen=True)) is None:
        return integral
    # With kinks, the formula is 0/0 where u and v are proportional.
    return sp.Piecewise((form, cov**2 < q_u * q_v), (integral, True)) if formula.kinks else form
