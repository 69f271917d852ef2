"""Proved bounds on Gaussian moments, Hermite coefficients and the critical point."""

from typing import Any

from flint import arb

from symjac import limits
from symjac.api.criticality import locate
from symjac.boundary import public
from symjac.check.bounds import report_bounds
from symjac.formulas.formula import read
from symjac.gaussian.enclosed.moments import enclosed_mean, hermite_coefficients, proved_integrand, proved_pieces
from symjac.inputs.exact import variance, whole
from symjac.numerics.arithmetic import Arithmetic
from symjac.reports.claims import Report

_MOST_COEFFICIENTS = 4096  # their cost grows as the square
_QUADRATURE = "Gauss-Legendre panels with a proved error, and a proved bound on the Gaussian tails."


@public
def moments(activation: Any, q: Any = 1, digits: int = 30, *, order: int = 2) -> Report:
    """Proved bounds on E φ, E φ² and μ_k = E φ'^(2k) for k up to ``order``, all at √q γ for a standard normal γ.

    ``activation`` is a name or a formula, and ``q`` a variance, or 0 for the limit there. Each claim's ``bounds`` agree
    to ``digits``. A moment that can't be bounded, as an infinite one can't, leaves the report undecided.

    >>> moments("relu", digits=8)["E φ"].to_dict()["bounds"]  # 1/√(2π)
    ['0.3989422804', '0.3989422805']
    """
    formula, q = read(activation).require_numeric(), variance(q, "q", zero_ok=True)
    orders = range(1, whole(order, "order", least=0, most=limits.ORDER) + 1)
    powers = {"E φ": (1, 0), "E φ²": (2, 0), **{f"μ_{j}": (0, 2 * j) for j in orders}}

    def enclose(ar: Arithmetic) -> dict[str, arb]:
        return {name: enclosed_mean(ar, formula, ar.number(q), *pair) for name, pair in powers.items()}

    return report_bounds(f"Gaussian moments of {formula.label}", f"q = {q}", _QUADRATURE, digits, enclose)


@public
def hermite(activation: Any, terms: int, q: Any = 1, digits: int = 30) -> Report:
    """Proved bounds on a_k = E φ(√q γ) He_k(γ)/√k! for k < ``terms``, which agree to ``digits``.

    These are the coefficients of the ``activation`` at the variance ``q`` in orthonormal Hermite polynomials.

    >>> hermite("relu", 3, digits=8)["a_2"].to_dict()["bounds"]  # 1/√(4π)
    ['0.2820947917', '0.2820947918']
    """
    formula, q = read(activation).require_numeric(), variance(q, "q")
    terms = whole(terms, "terms", most=_MOST_COEFFICIENTS)

    def enclose(ar: Arithmetic) -> dict[str, arb]:
        found = hermite_coefficients(ar, proved_integrand(formula, 1, 0), ar.number(q), terms)
        return {f"a_{k}": ball for k, ball in enumerate(found)}

    return report_bounds(f"Hermite coefficients of {formula.label}", f"q = {q}", _QUADRATURE, digits, enclose)


@public
def critical_point(activation: Any, bias_var: Any = None, *, q: Any = None, digits: int = 30) -> Report:
    """Proved bounds on the ``weight_var``, ``bias_var`` and ``q`` that `symjac.critical_point` finds.

    They solve q = σw² E φ² + σb² and σw² E φ'² = 1. Give the ``activation`` and either ``bias_var`` or ``q``. The
    bounds agree to ``digits``, and prove that a critical point lies there and that it is the only one nearby.

    >>> critical_point("hard_tanh", q="1/2", digits=8)["weight_var"].to_dict()["bounds"]  # 1/erf(1)
    ['1.186660803', '1.186660804']
    """
    point = locate(read(activation).require_numeric(), bias_var, q)
    values = {"weight_var": point.weight_var, "bias_var": point.bias_var, "q": point.q}
    is_root = q is None and point.q not in (None, 0)
    method = (
        "An interval Newton test on q - E φ²/μ_1 = σb², then σw² = 1/μ_1."
        if is_root
        else "From σw² = 1/μ_1 and σb² = q - σw² E φ²."
    )

    def enclose(ar: Arithmetic) -> dict[str, arb]:
        proved_pieces(point.formula)
        return {name: ar.number(value) for name, value in values.items() if value is not None}

    scope = f"bias_var = {point.bias_var}" if q is None else f"q = {point.q}"
    return report_bounds(f"The critical point of {point.formula.label}", scope, method, digits, enclose)
