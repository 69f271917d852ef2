"""A piecewise analytic function under a Gaussian: its growth, and its limit at variance 0."""

import math
from functools import lru_cache

import sympy as sp

from symjac.formulas.formula import Formula
from symjac.formulas.pieces import Piece, around_zero, one_sided
from symjac.formulas.points import compare
from symjac.formulas.shape import tail
from symjac.inputs.guards import degree_bound
from symjac.symbols import x

Integrand = tuple[Piece, ...]  # covers the line from left to right

_LOW_DEGREE = 64  # x^64 peaks eight deviations out, within every mesh
_FAST_GROWERS = (sp.exp, sp.cosh, sp.sinh, sp.erfi, sp.gamma, sp.sech, sp.erfc)


@lru_cache(maxsize=1024)
def power_integrand(formula: Formula, value_power: int, slope_power: int) -> Integrand:
    """φ^a φ'^b, piece by piece."""
    return formula.require_numeric().powers(value_power, slope_power)


@lru_cache(maxsize=1024)
def right_half(integrand: Integrand) -> Integrand:
    """The part on x > 0."""
    right = (piece for piece in integrand if compare(piece.upper, sp.S.Zero) > 0)
    return tuple(p if compare(p.lower, sp.S.Zero) > 0 else Piece(sp.S.Zero, p.upper, p.value) for p in right)


def may_grow_fast(value: sp.Expr, power: int = 1) -> bool:
    """Whether a power of an expression might outgrow a Gaussian over some range, to judge by its form."""
    in_exponent = any(node.exp.has(x) for node in value.atoms(sp.Pow))
    return in_exponent or value.has(*_FAST_GROWERS) or degree_bound(value) * power > _LOW_DEGREE


@lru_cache(maxsize=1024)
def largest_variance(integrand: Integrand) -> float:
    """The variance from which on E|f| is infinite."""
    rate = 0.0
    for piece, side in ((integrand[0], -1), (integrand[-1], 1)):
        end = piece.upper if side > 0 else piece.lower
        if end in (sp.oo, -sp.oo) and may_grow_fast(piece.value):
            rate = max(rate, tail(piece.value, side).gaussian_rate)
    return (1 - 1e-9) / (2 * rate) if rate else math.inf


def at_origin(integrand: Integrand, power: int = 1) -> sp.Expr:
    """The limit of E f^power as q → 0."""
    return sum(one_sided(piece.value, sp.S.Zero, side) ** power for piece, side in around_zero(integrand)) / 2
