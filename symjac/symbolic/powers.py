"""Powers of exact numbers that stay as powers: 1.5^10000 is not multiplied out."""

from collections.abc import Iterable
from dataclasses import dataclass

import sympy as sp

from symjac.numerics.arithmetic import Arithmetic, Real
from symjac.symbolic.computed import PositiveComputed, Recipe

_LONGEST_POWER = 12_000  # bits; Python refuses to print an integer that is much longer


@dataclass(frozen=True)
class _HeldFraction(Recipe):
    number: sp.Rational
    encloses = True

    def value(self, ar: Arithmetic) -> Real:
        return ar.number(self.number)

    def names(self) -> tuple[str, str]:
        return f"({self.number})", rf"\left({sp.latex(self.number)}\right)"


def held(base: sp.Expr, exponent: sp.Expr) -> sp.Expr:
    """``base``, in a form that SymPy won't multiply out if that power has thousands of digits."""
    scale, rest = base.as_coeff_Mul(rational=True)
    if not exponent.is_Rational or abs(exponent) * (max(abs(scale.p), scale.q).bit_length() - 1) < _LONGEST_POWER:
        return base
    return sp.sign(scale) * PositiveComputed(_HeldFraction(abs(scale))) * rest


def grouped_product(powers: Iterable[tuple[sp.Expr, sp.Expr]]) -> sp.Expr:
    """Π base^count, with the bases of one count under one power, so that χ = σw² μ_1 shows."""
    groups: dict[sp.Expr, list[sp.Expr]] = {}
    for base, count in powers:
        groups.setdefault(count, []).append(base)
    return sp.Mul(*(held(sp.Mul(*bases), count) ** count for count, bases in groups.items()))
