"""SymPy constructors for users' formulas.

SymPy evaluates an expression as it is built. These constructors refuse what would make that hang, take the signs
of constants from `symbolic.constants`, and seal the function values that SymPy would misjudge.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import sympy as sp
from sympy.functions.elementary.piecewise import ExprCondPair

from symjac import limits
from symjac.errors import InputError, PrecisionError
from symjac.symbolic import constants
from symjac.symbolic.computed import Computed
from symjac.symbolic.opaque import Opaque, enclosure, seal
from symjac.symbols import x

Builder = Callable[..., Any]
EXPONENTIALS = (sp.exp, sp.sinh, sp.cosh, sp.sech, sp.csch)
_SYMPY_BITS = 256  # SymPy follows cancellation in a sum to about 330 bits


def _length(number: sp.Expr) -> float:
    """The decimal digits of the longest numerator or denominator in a number."""
    return max((math.log10(max(abs(r.p), r.q)) for r in number.atoms(sp.Rational)), default=0)


def _magnitude(exponent: sp.Expr) -> Any:
    """An exponent's size. One with symbols is tried near 0, where later steps put exact numbers in it."""
    trials = (substitute(exponent, dict.fromkeys(exponent.free_symbols, at)) for at in map(sp.Integer, (0, 1, -1)))
    return max((abs(value.evalf(5)) for value in trials if value.is_finite), default=0)


def _zero_or_sealed(value: sp.Expr) -> sp.Expr:
    """A sum of constants that balls can't tell from 0 becomes 0 if algebra proves that, and is otherwise sealed.

    Left as it is, SymPy would take the rounding noise of such a sum for its value.
    """
    if not (value.is_Add and value.is_number):
        return value
    ball = None if value.has(Computed) else enclosure(value, 1, _SYMPY_BITS)
    if ball is None or not ball.contains(0):
        return value
    return sp.S.Zero if constants.try_sign(value) == 0 else Opaque(value)


def _inverted(function: Builder, argument: sp.Expr) -> sp.Expr | None:
    """f(g(c)) for a sealed g(c), if f(g(t)) is free of g for every t, as exp(log t) is."""
    sealed = [atom for atom in argument.atoms(Opaque) if atom.content.is_Function]
    if len(sealed) != 1:
        return None
    inner, t = sealed[0].content, sp.Dummy()
    generic = function(argument.xreplace({sealed[0]: inner.func(t)}))
    return None if generic.has(inner.func) else substitute(generic, {t: inner.args[0]})


def call(function: Builder, *arguments: sp.Expr) -> sp.Expr:
    """``function(*arguments)``, for one of SymPy's function classes."""
    if not arguments or not all(argument.is_number for argument in arguments):
        return function(*arguments)
    first, *rest = map(_zero_or_sealed, arguments)
    if function in (sp.Abs, sp.sign, sp.Heaviside) and constants.is_real(first):
        if (sign := constants.known_sign(first)) is None:
            return function(first, *rest, evaluate=False)
        return sign * first if function is sp.Abs else function(sign, *rest)
    inverted = None if rest else _inverted(function, first)
    return seal(function(first, *rest)) if inverted is None else inverted


def relation(kind: Builder, left: sp.Expr, right: sp.Expr) -> Any:
    """A comparison. One between real constants is decided if the sign of their difference is known."""
    difference = left - right
    if not (difference.is_number and constants.is_real(difference)):
        return kind(left, right)
    sign = constants.known_sign(difference)
    return kind(left, right, evaluate=False) if sign is None else kind(sign, 0)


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
    base = _zero_or_sealed(base)
    if isinstance(base, Opaque) and exponent.is_negative:
        constants.sign(base)  # a division needs a divisor that is known not to be 0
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
    return call(function, argument)


def extremum(function: Builder, *values: sp.Expr) -> sp.Expr:
    """Max or Min, without SymPy's attempt to order every pair of symbolic arguments."""
    if not values:
        raise TypeError("no arguments")
    if any(value.is_number and not (value.is_infinite or constants.is_real(value)) for value in values):
        raise InputError(f"{function.__name__} can't compare complex values.")
    if all(value.is_number for value in values):
        with suppress(PrecisionError):
            return (constants.greatest if function is sp.Max else constants.least)(values)
    return function(*values, evaluate=False)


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
    if node.is_Relational:
        return relation(node.func, *arguments)
    if node.is_Function and all(isinstance(argument, sp.Expr) for argument in arguments):
        return call(node.func, *arguments)
    return sp.Tuple(*arguments) if isinstance(node, ExprCondPair) else node.func(*arguments)


def substitute(node: sp.Basic, values: Mapping[Any, Any]) -> Any:
    """``xreplace`` under these guards."""
    if node in values:
        return values[node]
    arguments = tuple(substitute(argument, values) for argument in node.args)
    return node if arguments == node.args else _rebuilt(node, arguments)


def guarded(node: Any) -> Any:
    """An expression that was built without these guards, with its constants sealed as if it had been."""
    arguments = tuple(map(guarded, node.args))
    if isinstance(node, sp.Expr) and node.is_number and node.is_Pow:
        arguments = (_zero_or_sealed(arguments[0]), arguments[1])
    is_value = isinstance(node, sp.Expr) and node.is_number and node.is_Function and node.func is not sp.exp
    return _rebuilt(node, arguments) if is_value or arguments != node.args else node
