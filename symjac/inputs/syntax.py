"""Text → SymPy: the functions and constants that a formula may name, and the expression that it then means."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import sympy as sp

from symjac.errors import InputError, SymjacError
from symjac.inputs.guards import (
    EXPONENTIALS,
    Builder,
    call,
    exponential,
    extremum,
    is_condition,
    piecewise,
    power,
    relation,
    within_limits,
)
from symjac.inputs.written import Written, read_text
from symjac.messages import plain_name, shorten, suggestion
from symjac.symbols import BY_NAME, Symbol


def _clip(value: sp.Expr, min: sp.Expr | None = None, max: sp.Expr | None = None) -> sp.Expr:
    """The keywords are PyTorch's."""
    if min is None and max is None:
        raise TypeError("no bound")
    value = value if min is None else extremum(sp.Max, value, min)
    return value if max is None else extremum(sp.Min, value, max)


def _quotient(top: sp.Expr, bottom: sp.Expr) -> sp.Expr:
    return top * power(bottom, sp.S.NegativeOne) if bottom.is_number and not bottom.is_Rational else top / bottom


def _connect(connective: Builder, *conditions: Any) -> Any:
    if not conditions or not all(map(is_condition, conditions)):
        raise TypeError("not a condition")
    return connective(*conditions)


_PLAIN = "sin cos tan cot sec csc tanh coth asin acos atan asinh acosh atanh log erf erfc sign sinc"
FUNCTIONS: dict[str, Builder] = {
    **{name: partial(call, getattr(sp, name)) for name in _PLAIN.split()},
    **{function.__name__: partial(exponential, function) for function in EXPONENTIALS},
    **{f"arc{name}": partial(call, getattr(sp, f"a{name}")) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "ln": partial(call, sp.log),
    "log2": lambda u: call(sp.log, u, sp.Integer(2)),
    "log10": lambda u: call(sp.log, u, sp.Integer(10)),
    "log1p": lambda u: call(sp.log, 1 + u),
    "expm1": lambda u: exponential(sp.exp, u) - 1,
    "sqrt": lambda u: power(u, sp.S.Half),
    "cbrt": lambda u: call(sp.sign, u) * power(call(sp.Abs, u), sp.Rational(1, 3)),  # the real root
    "square": lambda u: power(u, sp.Integer(2)),
    "hypot": lambda u, v: power(u * u + v * v, sp.S.Half),
    "logaddexp": lambda u, v: call(sp.log, exponential(sp.exp, u) + exponential(sp.exp, v)),
    **dict.fromkeys(("pow", "power"), power),
    **dict.fromkeys(("ncdf", "normcdf", "ndtr"), lambda u: (1 + call(sp.erf, u / sp.sqrt(2))) / 2),
    "abs": partial(call, sp.Abs),
    **dict.fromkeys(("max", "maximum"), partial(extremum, sp.Max)),
    **dict.fromkeys(("min", "minimum"), partial(extremum, sp.Min)),
    "clip": _clip,
    "clamp": _clip,
    "heaviside": partial(call, sp.Heaviside),
    "piecewise": piecewise,
    "where": lambda test, yes, no: piecewise((yes, test), (no, True)),
    **{connective.__name__.lower(): partial(_connect, connective) for connective in (sp.And, sp.Or, sp.Not)},
    "rational": _quotient,
}
_TAKE_CONDITIONS = [FUNCTIONS[name] for name in ("piecewise", "where", "and", "or", "not")]
_CONSTANTS = {"pi": sp.pi, "Pi": sp.pi, "PI": sp.pi, "π": sp.pi, "e": sp.E, "E": sp.E}
_RELATIONS = {"<": sp.Lt, "<=": sp.Le, "==": sp.Eq, "!=": sp.Ne}


def parse(text: str, functions: Mapping[str, Builder] = FUNCTIONS) -> Any:
    """Read a formula or a relation. Decimals are exact, and names that are not our own symbols become real ones.

    >>> parse("MAX(x, 0.1*x)^2")
    Max(x/10, x)**2
    """
    result = ExpressionBuilder(text, functions).read(read_text(text))
    if not isinstance(result, sp.Basic):
        raise InputError(f"{shorten(text)} is not one formula. Write decimals with a point, as in 0.5.")
    if result.has(sp.nan, sp.zoo, sp.oo, -sp.oo):
        raise InputError(f"{shorten(text)} is not finite: a division by zero and the log of zero are infinite.")
    return result


class ExpressionBuilder:
    """Builds the SymPy expression of a written formula from its leaves up, under the guards."""

    def __init__(self, text: str, functions: Mapping[str, Builder]) -> None:
        self.text, self.names = text, list(functions)
        self.functions = {plain_name(name): function for name, function in functions.items()}

    def read(self, node: Written) -> Any:
        try:
            value = self.build(node)
            return within_limits(value) if isinstance(value, sp.Basic) else value
        except SymjacError:
            raise
        except (TypeError, ValueError, AttributeError, ArithmeticError, NotImplementedError):
            part = node.label[0] if node.head == "call" else repr(node.head)
            raise InputError(f"Can't make sense of {part} in {shorten(self.text)}: check its arguments.") from None

    def number(self, node: Written) -> sp.Expr:
        """An operand of arithmetic, where a condition counts as 1 or 0, as in x*(x > 0)."""
        value = self.read(node)
        if is_condition(value):
            return piecewise((1, value), (0, True))
        if not isinstance(value, sp.Expr):
            raise TypeError("not a number")
        return value

    def build(self, node: Written) -> Any:
        match node.head:
            case "truth":
                return sp.true if node.label else sp.false
            case "number":
                return sp.Rational(node.label)
            case "I":
                return sp.I
            case "name":
                return self.symbol(node.label)
            case "tuple":
                return tuple(map(self.read, node.args))
            case "+":
                return sp.Add(*map(self.number, node.args))
            case "*":
                return sp.Mul(*map(self.number, node.args))
            case "^":
                base, exponent = map(self.number, node.args)
                return _quotient(sp.S.One, base) if exponent == -1 else power(base, exponent)
            case "and" | "or" | "not":
                return FUNCTIONS[node.head](*map(self.read, node.args))
            case "if":
                test, yes, no = node.args
                return piecewise((self.number(yes), self.read(test)), (self.number(no), True))
            case "call":
                return self.call(node.label[0], node.label[1], node.args)
        left, right = map(self.number, node.args)
        compared = relation(_RELATIONS[node.head], left, right)
        return compared.reversed if compared.is_Relational and left.is_number else compared  # x > 0, not 0 < x

    def call(self, name: str, keywords: tuple[str, ...], arguments: tuple[Written, ...]) -> Any:
        if plain_name(name) not in self.functions:
            raise InputError(f"Unknown function {shorten(name)}.{suggestion(name, self.names)}")
        function, plain = self.functions[plain_name(name)], len(arguments) - len(keywords)
        options = dict(zip(keywords, map(self.number, arguments[plain:]), strict=True))
        return function(*map(self.read if function in _TAKE_CONDITIONS else self.number, arguments[:plain]), **options)

    def symbol(self, name: str) -> sp.Expr:
        if name in _CONSTANTS:
            return _CONSTANTS[name]
        if plain_name(name) in self.functions:
            raise InputError(f"{name} is a function: write {name}(x).")
        return BY_NAME.get("x" if name == "X" else name, Symbol(name, real=True))
