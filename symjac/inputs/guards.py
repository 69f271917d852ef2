"""SymPy constructors for users' formulas. They refuse, or step around, what would hang SymPy."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import sympy as sp
from sympy.functions.elementary.piecewise import ExprCondPair

from symjac import limits
from symjac.errors import InputError
from symjac.symbols import x

Builder = Callable[..., Any]
EXPONENTIALS = (sp.exp, sp.sinh, sp.cosh, sp.sech, sp.csch)


def _length(number: sp.Expr) -> float:
    """The decimal digits of the longest numerator or denominator in a number."""
    return max((math.log10(max(abs(r.p), r.q)) for r in number.atoms(sp.Rational)), default=0)


def _magnitude(exponent: sp.Expr) -> Any:
    """An exponent's size. One with symbols is tried near 0, where later steps put exact numbers in it."""
    trials = (substitute(exponent, dict.fromkeys(exponent.free_symbols, at)) for at in map(sp.Integer, (0, 1, -1)))
    return max((abs(value.evalf(5)) for value in trials if value.is_finite), default=0)


def power(base: sp.Expr, exponent: sp.Expr) -> sp.Expr:
    """``base**exponent``, refused before SymPy starts on a number too large to write down or to factor."""
    if base is sp.E:
        return exponential(sp.exp, exponent)
    size = _magnitude(exponent)
    length = _length(base.as_independent(*base.free_symbols, as_Add=False)[0] if base.free_symbols else base)
    if size > (limits.NUMBER_DIGITS if base.is_Rational else limits.EXPONENT) or (size * length > limits.NUMBER_DIGITS):
        raise InputError(
            f"A power is too large: the limit on exponents is {limits.EXPONENT:,}, "
            f"and on a number's digits {limits.NUMBER_DIGITS:,}."
        )
    if not exponent.is_Integer:
        limits.at_most(int(length), limits.ROOT_DIGITS, "the digits of a number under a root")
    return base**exponent


def exponential(function: Builder, argument: sp.Expr) -> sp.Expr:
    """One of `EXPONENTIALS`. exp(exp(exp(9))) and exp(10^9 log 9) are towers of powers in disguise."""
    for term in sp.Add.make_args(argument):
        logs = [factor for factor in sp.Mul.make_args(term) if isinstance(factor, sp.log)]
        if len(logs) == 1:
            power(logs[0].args[0], term / logs[0])
        elif term.is_number and _magnitude(term) > limits.NUMBER_DIGITS:
            raise InputError(f"An exponent is too large: the limit is {limits.NUMBER_DIGITS:,}.")
    return function(argument)


def extremum(function: Builder, *values: sp.Expr) -> sp.Expr:
    """Max or Min, without SymPy's attempt to order every pair of symbolic arguments."""
    if not values:
        raise TypeError("no arguments")
    if any(value.is_number and not value.is_extended_real for value in values):
        raise InputError(f"{function.__name__} can't compare complex values.")
    return function(*values, evaluate=all(value.is_number for value in values))


def is_condition(value: Any) -> bool:
    return isinstance(value, sp.logic.boolalg.Boolean) and not isinstance(value, sp.Expr)


def piecewise(*branches: tuple[Any, Any]) -> sp.Expr:
    """Piecewise, without SymPy's folding of one inside another's condition, which takes exponential time."""
    pairs = [sp.Tuple(value, test) for value, test in branches]
    if not pairs or not all(isinstance(value, sp.Expr) and is_condition(test) for value, test in pairs):
        raise TypeError("a branch is (value, condition)")
    if any(test.has(sp.Piecewise) for _, test in pairs):
        return sp.Basic.__new__(sp.Piecewise, *(sp.Basic.__new__(ExprCondPair, *pair) for pair in pairs))
    return sp.Piecewise(*pairs)


@lru_cache(maxsize=4096)
def _extent(node: sp.Basic) -> tuple[int, float]:
    """The number of operations and operands, with shared parts written out, and a bound on the degree."""
    if not node.args:
        return 1, int(node.is_Symbol)
    sizes, degrees = zip(*map(_extent, node.args), strict=True)
    if node.is_Pow and node.exp.is_Rational:
        return 1 + sum(sizes), degrees[0] * float(abs(node.exp))
    return 1 + sum(sizes), sum(degrees) if node.is_Mul else max(degrees)


def degree_bound(expression: sp.Expr) -> float:
    """At least the degree of a polynomial, found without expanding it."""
    return _extent(expression)[1]


def is_small_polynomial(expression: sp.Expr, degree: int = 12) -> bool:
    """Whether an expression is a polynomial in x that is cheap to expand."""
    return degree_bound(expression) <= degree and bool(expression.is_polynomial(x))


def within_limits(expression: Any) -> Any:
    """An expression, if it is small enough to work with."""
    size, degree = _extent(expression)
    limits.at_most(size, limits.FORMULA_SIZE, "a formula's size, with named functions written out,")
    limits.at_most(int(degree), limits.EXPONENT, "exponents, multiplied out,")
    if degree:
        limits.at_most(int(_length(expression)), limits.COEFFICIENT_DIGITS, "a coefficient's digits")
    else:
        limits.at_most(int(_length(expression)), limits.NUMBER_DIGITS, "a number's digits")
    return expression


def _rebuilt(node: sp.Basic, arguments: Sequence[Any]) -> Any:
    if node.is_Pow:
        return power(*arguments)
    if node.func in EXPONENTIALS:
        return exponential(node.func, *arguments)
    if isinstance(node, sp.Max | sp.Min):
        return extremum(node.func, *arguments)
    if isinstance(node, sp.Piecewise):
        return piecewise(*arguments)
    return sp.Tuple(*arguments) if isinstance(node, ExprCondPair) else node.func(*arguments)


def substitute(node: sp.Basic, values: Mapping[Any, Any]) -> Any:
    """``xreplace`` under these guards."""
    if node in values:
        return values[node]
    arguments = tuple(substitute(argument, values) for argument in node.args)
    return node if arguments == node.args else _rebuilt(node, arguments)
