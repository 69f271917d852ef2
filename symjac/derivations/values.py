"""The values that users give to a derivation's symbols: read, checked, and put into a formula."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import sympy as sp

from symjac import limits
from symjac.derivations.exact.expressions import UNDEFINED, Assignment, assigned, assigned_formula
from symjac.errors import InputError
from symjac.formulas.formula import Formula
from symjac.formulas.singularities import real_singularities
from symjac.gaussian.single.integrands import largest_variance
from symjac.inputs.exact import adopt, exact, is_sequence, require_numbers, whole
from symjac.inputs.guards import degree_bound
from symjac.messages import shorten, suggestion
from symjac.numerics.arithmetic import Arithmetic, Complexes
from symjac.numerics.precision import deliver
from symjac.symbolic import constants
from symjac.symbols import BY_NAME, L, Theta, b_u, b_v, counting, cov, mu, n, q_u, q_v, rho, x

_SIGNS = {"positive": {1}, "nonnegative": {0, 1}, "negative": {-1}, "nonpositive": {-1, 0}, "nonzero": {-1, 1}}
_DERIVE_AGAIN = "Give the activation its values first, and derive again."
_RESERVED = {"w", "n", "t", "lambda", "mu", "Theta", "b_u", "b_v"}  # beside those that no activation may have


def at_order(formula: Callable[[sp.Expr], sp.Expr], order: Any, least: int = 0) -> sp.Expr:
    """A formula at an order that is a whole number, or that has symbols which stand for a positive one."""
    number = exact(order, "order", symbols=True)
    if not number.free_symbols:
        return formula(sp.Integer(whole(order, "order", least=least, most=limits.ORDER)))
    number = number.xreplace({symbol: counting(symbol) for symbol in number.free_symbols})
    if not (number.is_integer and number.is_positive):
        raise InputError(f"order must be a positive whole number whenever its symbols are; got {shorten(order)}.")
    return formula(number).xreplace({counting(n): n})


def read_formula(formula: Any) -> Any:
    """A formula in our symbols. An order stays a whole number, even if it is named like one of them, such as k."""
    if not isinstance(formula, sp.Expr | sp.Eq):
        return exact(formula, "formula", symbols=True)
    return adopt(formula, keep={own for own in formula.free_symbols if own.is_integer and str(own) not in ("L", "n")})


def _unmet_assumption(symbol: sp.Symbol, number: sp.Expr) -> str | None:
    if not number.is_number:
        wanted = (quality for quality in _SIGNS if getattr(symbol, f"is_{quality}"))
        return next((quality for quality in wanted if getattr(number, f"is_{quality}") is False), None)
    if symbol.is_integer and not number.is_Integer:
        return "a whole number"
    is_real = constants.is_real(number)
    for quality, signs in _SIGNS.items():
        if getattr(symbol, f"is_{quality}") and not (is_real and constants.sign(number) in signs):
            return quality
    return "real" if symbol.is_real and not is_real else None


def find_symbol(name: str, symbols: tuple[sp.Symbol, ...]) -> sp.Symbol:
    """One of these symbols, or of the package's own, by its name."""
    known = BY_NAME | {"depth": L} | {str(symbol): symbol for symbol in (Theta, b_u, b_v, *symbols)}
    if str(name) not in known or name == "mu":
        raise InputError(
            f"There is no symbol {shorten(name)} to give one value to.{suggestion(str(name), list(known))}"
        )
    return known[str(name)]


def read_values(values: dict[str, Any], symbols: tuple[sp.Symbol, ...], *, formulas: bool = False) -> Assignment:
    """Exact values that meet the assumptions of their symbols. With ``formulas`` they may hold symbols themselves."""
    result: Assignment = {}
    for name, value in values.items():
        if name == "mu":
            if not (is_sequence(value) and len(value)):
                raise InputError(f"mu takes a list of the values of mu[1], mu[2], ...; got {shorten(value)}.")
            result |= {str(mu[i]): exact(moment, "mu", symbols=formulas) for i, moment in enumerate(value, 1)}
            continue
        symbol, number = find_symbol(name, symbols), exact(value, name, complex_ok=True, symbols=formulas)
        number = number if number.is_number else assigned(number, {str(own): own for own in symbols})
        if quality := _unmet_assumption(counting(n) if symbol == n else symbol, number):
            raise InputError(f"{name} must be {quality}; got {shorten(value)}.")
        if symbol.is_integer and number.is_number:
            limits.at_most(abs(int(number)), limits.DEPTH, name)
        result[str(symbol)] = number
    return result


def require_defined(formula: Any) -> Any:
    """A formula into which values have been put, unless it has no value there."""
    if formula.has(sp.nan, sp.zoo):
        raise InputError(UNDEFINED)
    return formula


def as_number(formula: sp.Expr, values: Assignment) -> sp.Expr:
    """The exact constant that a formula is at these values, which must leave no symbol."""
    number = assigned(formula, values)
    require_numbers("The formula", number)
    return require_defined(number)


def evaluate(formula: Any, values: Assignment, digits: int | None) -> Any:
    """A formula's value, or an equation's left side less its right, to ``digits`` digits of the larger."""
    sides = [as_number(side, values) for side in (formula.args if isinstance(formula, sp.Eq) else [formula])]

    def compute(ar: Arithmetic) -> Complexes:
        left, *right = map(ar.number, sides)
        return np.array([left - sum(right), left], dtype=object)

    value = deliver(compute, digits, "The formula's value", scale=lambda both: abs(both).max(), use_float=False)[0]
    value = value.item() if isinstance(value, np.generic) else value
    return value.real if value.imag == 0 else value


def check_covariance(values: Assignment) -> None:
    slack = assigned(q_u * q_v - cov**2, values)
    if constants.sign(slack) < 0 if slack.is_number else slack.is_negative:
        raise InputError("cov² must be at most q_u q_v, for a covariance.")
    if values.get("rho", rho).is_number and constants.sign(1 - values["rho"] ** 2) < 0:
        raise InputError(f"rho is a cosine, so it must lie in [-1, 1]; got {values['rho']}.")


def check_names(symbols: Iterable[sp.Symbol], variables: Iterable[sp.Symbol]) -> None:
    """Refuse a user's symbol that has the name of one of these variables of the formulas."""
    if taken := set(map(str, symbols)) & set(map(str, variables)):
        raise InputError(f"The symbol {min(taken)} is a variable of the derivation. Rename it.")


def check_parameters(formula: Formula) -> Formula:
    """Refuse a parameter that would be taken for one of the derivation's own variables."""
    if taken := _RESERVED & set(map(str, formula.parameters)):
        raise InputError(f"The activation's parameter {min(taken)} is a variable of the derivation. Rename it.")
    return formula


def check_conditions(formula: Formula, values: Assignment) -> None:
    """Refuse values at which the activation, or its pieces, are not what the formulas were derived from."""
    for condition in formula.conditions:
        margin = assigned(condition.gts - condition.lts, values)
        is_undefined = margin.has(sp.zoo, sp.nan, sp.I)
        if is_undefined or (constants.sign(margin) < 0 if margin.is_number else margin.is_negative):
            raise InputError(
                f"These formulas assume {condition}, to split {shorten(formula.label)} at its kinks. {_DERIVE_AGAIN}"
            )
    for kink in formula.kinks:
        if assigned(kink, values).has(sp.zoo, sp.nan):
            raise InputError(f"These formulas assume a kink at {kink}. {_DERIVE_AGAIN}")
    if not formula.parameters or not all(values.get(str(symbol), symbol).is_number for symbol in formula.parameters):
        return
    # Poles, branch cuts and growth that no condition describes are checked on the activation itself.
    inners = [inner for piece in formula.pieces for inner, _ in real_singularities(piece.value)]
    inners += [growth.args[0] for growth in formula.expression.atoms(sp.exp) if degree_bound(growth) > 2]
    is_open = any(inner.has(x) and inner.has(*formula.parameters) for inner in inners)
    if is_open and largest_variance(assigned_formula(formula, values).pieces) < math.inf:
        raise InputError(
            f"At these values {shorten(formula.label)} grows like exp(x²), so its formulas fail for large q. "
            + _DERIVE_AGAIN
        )
