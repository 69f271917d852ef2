"""Expectations at two points, E φ(u) φ(v), as formulas in q_u, q_v and cov.

The calculus of `stein` leaves the means of at most two signs. Those are an arc sine where the signs switch at the
centre of their Gaussian, and otherwise need Owen's T.
"""

from functools import lru_cache, reduce

import sympy as sp

from symjac.formulas.formula import Formula
from symjac.gaussian.closed.singles import algebra_for, is_elementary
from symjac.gaussian.closed.stein import NormalLaw, written
from symjac.gaussian.closed.terms import OutsideClass, Terms, added, piece_terms
from symjac.symbols import cov, q_u, q_v

_MOST_TERMS = 32  # in φ. Each pair of them is one expectation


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
        if len(terms) > _MOST_TERMS or (_needs_owen(terms) and not owen):
            return None
        return written(NormalLaw(algebra, [algebra.zero] * 2, covariance).expect(terms, terms))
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


@lru_cache(maxsize=256)
def owen_dual(formula: Formula, slope: bool = False) -> sp.Expr | None:
    """The same, if it needs no more than Owen's T. With kinks it holds only for |ρ| < 1."""
    return _derived(formula, slope, owen=True)
