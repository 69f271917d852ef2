"""Gaussian expectations of an activation and its slope at one point."""

from functools import lru_cache
from typing import Any

from symjac.expectations.quadrature import Integrand, expect
from symjac.formulas.formula import Formula
from symjac.formulas.pieces import Piece
from symjac.numbers.arithmetic import Arithmetic, Values
from symjac.numbers.errors import InputError


def check_method(method: Any) -> str:
    """The ``method=`` argument, validated."""
    if method not in ("auto", "quadrature"):
        raise InputError(f"method must be 'auto' or 'quadrature'; got {method!r}.")
    return str(method)


@lru_cache(maxsize=1024)
def power_integrand(formula: Formula, value_power: int, slope_power: int) -> Integrand:
    """φ^a φ'^b, piece by piece."""
    pieces = formula.require_numeric().pieces
    return tuple(Piece(p.lower, p.upper, p.value**value_power * p.slope**slope_power) for p in pieces)


def power_mean(
    ar: Arithmetic,
    formula: Formula,
    q: Values,
    value_power: int = 0,
    slope_power: int = 0,
    *,
    method: str = "auto",
    log_derivative: bool = False,
) -> Values:
    """E φ^a φ'^b at √q γ, for one variance or an array; with ``log_derivative``, also q d/dq of it."""
    return expect(ar, power_integrand(formula, value_power, slope_power), q, log_derivative=log_derivative)
