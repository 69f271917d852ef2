"""Numbers for a derivation's symbols, and the values of its formulas."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import mpmath
import numpy as np
import sympy as sp

from symjac import limits
from symjac.derivations.transforms import with_shared_meshes
from symjac.errors import InputError
from symjac.formulas.formula import Formula
from symjac.formulas.singularities import real_singularities
from symjac.gaussian.single.integrands import largest_variance
from symjac.inputs.exact import adopt, exact, is_sequence, require_numbers, whole
from symjac.inputs.guards import degree_bound
from symjac.messages import shorten, suggestion
from symjac.numerics.arithmetic import Arithmetic, Values
from symjac.numerics.precision import deliver
from symjac.symbolic.computed import PositiveComputed, Recipe
from symjac.symbols import BY_NAME, L, counting, mu, x

_ASSUMPTIONS = ("integer", "positive", "nonnegative", "negative", "nonpositive", "real")
_LONGEST_POWER = 12_000  # bits
_DERIVE_AGAIN = "Give the activation its values first, and derive again."
_RESERVED = {"w", "n", "t", "lambda", "mu"}  # beside those that no activation may have


class Equation(sp.Eq):
    """An ``Eq`` that stays one when numbers are put in, where SymPy's would become False by rounding."""

    __slots__ = ()

    def __new__(cls, lhs: sp.Expr, rhs: sp.Expr, **options: Any) -> "Equation":
        return super().__new__(cls, lhs, rhs, evaluate=False)

    def subs(self, *args: Any, **options: Any) -> "Equation":
        """Numbers keep symjac's meaning: an mpf keeps all its digits, and the float 0.01 is 1/100."""
        pairs = [args] if len(args) == 2 else args[0].items() if isinstance(args[0], Mapping) else args[0]
        return super().subs([(old, _as_given(new)) for old, new in pairs], **options)

    def _eval_evalf(self, prec: int) -> "Equation":
        return Equation(*(side.evalf(mpmath.libmp.prec_to_dps(prec) + 1) for side in self.args))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, sp.Eq) and self.args == other.args

    def __hash__(self) -> int:
        return hash(sp.Eq(*self.args, evaluate=False))


def _as_given(value: Any) -> Any:
    if isinstance(value, mpmath.mpc):
        return _as_given(value.real) + sp.I * _as_given(value.imag)
    if isinstance(value, mpmath.mpf):
        return sp.Float(value, precision=max(value.bc, mpmath.mp.prec, 256) + 64)
    return exact(value, "A value", complex_ok=True) if isinstance(value, float | complex) else value


@dataclass(frozen=True)
class _Fraction(Recipe):
    number: sp.Rational
    encloses = True

    def value(self, ar: Arithmetic) -> Values:
        return ar.number(self.number)

    def names(self) -> tuple[str, str]:
        return f"({self.number})", rf"\left({sp.latex(self.number)}\right)"


def held(base: sp.Expr, exponent: sp.Expr) -> sp.Expr:
    """``base``, in a form that SymPy won't multiply out if that power has thousands of digits."""
    scale, rest = base.as_coeff_Mul(rational=True)
    if not exponent.is_Rational or abs(exponent) * (max(abs(scale.p), scale.q).bit_length() - 1) < _LONGEST_POWER:
        return base
    return sp.sign(scale) * PositiveComputed(_Fraction(abs(scale))) * rest


def read_order(order: Any, least: int = 0) -> sp.Expr:
    """A whole number, or a symbol that stands for a positive one."""
    number = exact(order, "order", symbols=True)
    if number.is_Symbol:
        return counting(number)
    if number.free_symbols and number.is_integer and number.is_positive:
        return number
    return sp.Integer(whole(order, "order", least=least, most=limits.ORDER))


def read_values(formula: Any, values: dict[str, Any], symbols: tuple[sp.Symbol, ...]) -> tuple[Any, dict[str, Any]]:
    """A formula, and exact values by name that meet the assumptions of their symbols."""
    formula = adopt(formula) if isinstance(formula, sp.Expr | sp.Eq) else exact(formula, "formula", symbols=True)
    known = BY_NAME | {"depth": L} | {str(symbol): symbol for symbol in (*formula.free_symbols, *symbols)}
    result: dict[str, Any] = {}
    for name, value in values.items():
        if name == "mu" and is_sequence(value):
            result |= {str(mu[i]): exact(moment, "mu") for i, moment in enumerate(value, 1)}
            continue
        if name not in known or name == "mu":
            raise InputError(f"There is no symbol {shorten(name)} to give one value to.{suggestion(name, list(known))}")
        symbol, number = known[name], exact(value, name, complex_ok=True)
        for quality in _ASSUMPTIONS:
            if getattr(symbol, f"is_{quality}") and not getattr(number, f"is_{quality}"):
                raise InputError(
                    f"{name} must be {quality.replace('integer', 'a whole number')}; got {shorten(value)}."
                )
        if symbol.is_integer:
            limits.at_most(abs(int(number)), limits.DEPTH, name)
        result[str(symbol)] = number
    return formula, result


def assigned(formula: Any, values: dict[str, Any]) -> Any:
    """With values for the symbols of these names."""
    symbols = formula.free_symbols if values else ()
    result = formula.subs({s: values[str(s)] for s in symbols if str(s) in values})
    if not any(s.is_Indexed and s.indices[0].free_symbols for s in symbols):
        return result
    return result.subs({s: values[str(s)] for s in result.free_symbols if str(s) in values})  # mu[n], now named


def numerical_sides(formula: Any, values: dict[str, Any]) -> list[sp.Expr]:
    """A formula, or the two sides of an equation, with these values for all the symbols."""
    integers = {name: value for name, value in values.items() if value.is_Integer}
    sides = [assigned(side, integers) for side in (formula.args if isinstance(formula, sp.Eq) else [formula])]
    highest = max((abs(p.exp) for side in sides for p in side.atoms(sp.Pow) if p.exp.is_Integer), default=0)
    rest = {name: held(value, highest) if highest > 500 else value for name, value in values.items()}
    sides = [assigned(side, rest) for side in sides]
    require_numbers("The formula", *sides)
    if any(side.has(sp.nan, sp.zoo) for side in sides):
        raise InputError("The formula has a pole, or is 0/0, at these values.")
    return list(map(with_shared_meshes, sides))


def evaluate(formula: Any, values: dict[str, Any], digits: int | None) -> Any:
    sides = numerical_sides(formula, values)

    def compute(ar: Arithmetic) -> Values:
        left, *right = map(ar.number, sides)
        return np.array([left - sum(right), left], dtype=object)

    def scale(results: Values) -> Values:
        return abs(results).max()

    value = deliver(compute, digits, "The formula's value", scale=scale, use_float=False)[0]
    value = value.item() if isinstance(value, np.generic) else value
    return value.real if value.imag == 0 else value


def check_parameters(formula: Formula) -> Formula:
    """Refuse a parameter that would be taken for one of the derivation's own variables."""
    if taken := _RESERVED & set(map(str, formula.parameters)):
        raise InputError(f"The activation's parameter {min(taken)} is a variable of the derivation. Rename it.")
    return formula


def check_conditions(formula: Formula, values: dict[str, Any]) -> None:
    """Refuse values at which the activation, or its pieces, are not what the formulas were derived from."""
    for condition in formula.conditions:
        margin = assigned(condition.gts - condition.lts, values)
        if margin.is_negative or margin.has(sp.zoo, sp.nan, sp.I):
            raise InputError(
                f"These formulas assume {condition}, to split {shorten(formula.label)} at its kinks. {_DERIVE_AGAIN}"
            )
    for kink in formula.kinks:
        if assigned(kink, values).has(sp.zoo, sp.nan):
            raise InputError(f"These formulas assume a kink at {kink}. {_DERIVE_AGAIN}")
    if not formula.parameters or not all(str(symbol) in values for symbol in formula.parameters):
        return
    # Poles, branch cuts and growth that no condition describes are checked on the activation itself.
    inners = [inner for piece in formula.pieces for inner, _ in real_singularities(piece.value)]
    inners += [growth.args[0] for growth in formula.expression.atoms(sp.exp) if degree_bound(growth) > 2]
    if any(inner.has(x) and inner.has(*formula.parameters) for inner in inners):
        numeric = formula.given({symbol: values[str(symbol)] for symbol in formula.parameters})
        if largest_variance(numeric.pieces) < math.inf:
            raise InputError(
                f"At these values {shorten(formula.label)} grows like exp(x²), so its formulas fail for large q. "
                + _DERIVE_AGAIN
            )
