"""Text → SymPy, through an allow-list over Python's syntax tree. Nothing is ever evaluated as code."""

import ast
import operator
import warnings
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import partial
from typing import Any

import sympy as sp

from symjac import limits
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
from symjac.messages import plain_name, shorten, suggestion
from symjac.symbols import BY_NAME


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
_NOT_NUMBERS = {"nan", "inf", "infinity", "oo", "zoo", "none"}
_ARITHMETIC: dict[type, Builder] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: _quotient,
    ast.Pow: power,
}
_LOGIC: dict[type, Builder] = {ast.BitAnd: sp.And, ast.And: sp.And, ast.BitOr: sp.Or, ast.Or: sp.Or}
_RELATIONS: dict[type, Builder] = {
    ast.Lt: sp.Lt, ast.LtE: sp.Le, ast.Gt: sp.Gt, ast.GtE: sp.Ge, ast.Eq: sp.Eq, ast.NotEq: sp.Ne,
}  # fmt: skip
_TYPOGRAPHY = str.maketrans({"^": "**", "−": "-", "×": "*", "·": "*", "≤": "<=", "≥": ">=", "²": "**2", "³": "**3"})


def decimal_to_rational(number: Decimal) -> sp.Rational:
    """The exact value of a finite decimal."""
    limits.at_most(abs(number.adjusted()) if number else 0, limits.NUMBER_DIGITS, "a number's decimal exponent")
    return sp.Rational(*number.as_integer_ratio())


def parse(
    text: str,
    functions: Mapping[str, Builder] = FUNCTIONS,
    *,
    symbols: Mapping[str, sp.Symbol] = BY_NAME,
    decide: bool = True,
) -> Any:
    """Read a formula or a relation. Decimals are exact, and names not in ``symbols`` become real symbols.

    With ``decide=False`` a relation stays as written, even where SymPy thinks that it knows its truth.

    >>> parse("MAX(x, 0.1*x)^2")
    Max(x/10, x)**2
    """
    limits.at_most(len(text), limits.FORMULA_LENGTH, "a formula's length in characters")
    if "#" in text:  # Python would drop the rest as a comment
        raise InputError(f"Can't read {shorten(text)}: # has no meaning in a formula.")
    source = " ".join(text.translate(_TYPOGRAPHY).split())
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source, mode="eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        reason = error.msg if isinstance(error, SyntaxError) else "it is malformed or nested too deeply"
        raise InputError(f"Can't read {shorten(text)}: {reason}. Write products with *, as in 2*x.") from None
    result = _Reader(source, functions, symbols, decide).read(tree.body, 0)
    if not isinstance(result, sp.Basic):
        raise InputError(f"{shorten(text)} is not one formula. Write decimals with a point, as in 0.5.")
    if result.has(sp.nan, sp.zoo, sp.oo, -sp.oo):
        raise InputError(f"{shorten(text)} is not finite: a division by zero and the log of zero are infinite.")
    return result


class _Reader:
    def __init__(
        self, source: str, functions: Mapping[str, Builder], symbols: Mapping[str, sp.Symbol], decide: bool
    ) -> None:
        self.source, self.symbols, self.decide = source, symbols, decide
        self.names = list(functions)
        self.functions = {plain_name(name): function for name, function in functions.items()}

    def quote(self, node: ast.AST) -> str:
        return ast.get_source_segment(self.source, node) or self.source

    def read(self, node: ast.expr, level: int) -> Any:
        limits.at_most(level, limits.FORMULA_NESTING, "a formula's nesting")
        try:
            value = self.build(node, lambda child: self.read(child, level + 1))
            return within_limits(value) if isinstance(value, sp.Basic) else value
        except SymjacError:
            raise
        except (TypeError, ValueError, AttributeError, ArithmeticError, NotImplementedError):
            raise InputError(f"Can't make sense of {shorten(self.quote(node))}: check its arguments.") from None

    def build(self, node: ast.expr, read: Callable[[ast.expr], Any]) -> Any:
        def number(child: ast.expr) -> sp.Expr:
            value = read(child)
            if is_condition(value):
                return piecewise((1, value), (0, True))  # x*(x > 0)
            if not isinstance(value, sp.Expr):
                raise TypeError
            return value

        match node:
            case ast.Constant(value=bool(truth)):
                return sp.true if truth else sp.false
            case ast.Constant(value=int(whole)):
                return sp.Integer(whole)
            case ast.Constant(value=float()):
                return decimal_to_rational(Decimal(self.quote(node)))
            case ast.Constant(value=complex()):
                return sp.I * decimal_to_rational(Decimal(self.quote(node)[:-1]))
            case ast.Name(id=name):
                return self.symbol(name)
            case ast.Tuple(elts=items):
                return tuple(read(item) for item in items)
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
                return -number(operand) if isinstance(sign, ast.USub) else number(operand)
            case ast.UnaryOp(operand=operand):
                return _connect(sp.Not, read(operand))
            case ast.BinOp(op=ast.Add() | ast.Sub()):
                terms = []  # a long sum is not deep nesting
                while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
                    terms.append(_ARITHMETIC[type(node.op)](0, number(node.right)))
                    node = node.left
                return sp.Add(number(node), *terms)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _ARITHMETIC:
                return _ARITHMETIC[type(op)](number(left), number(right))
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _LOGIC:
                return _connect(_LOGIC[type(op)], read(left), read(right))
            case ast.BoolOp(op=connective, values=values):
                return _connect(_LOGIC[type(connective)], *map(read, values))
            case ast.Compare(left=left, ops=ops, comparators=rights) if all(type(o) in _RELATIONS for o in ops):
                sides = [number(side) for side in (left, *rights)]
                links = zip(ops, sides, sides[1:], strict=False)
                compared = relation if self.decide else lambda kind, a, b: kind(a, b, evaluate=False)
                return sp.And(*(compared(_RELATIONS[type(o)], a, b) for o, a, b in links))
            case ast.IfExp(test=test, body=yes, orelse=no):
                return piecewise((number(yes), read(test)), (number(no), True))
            case ast.Call(func=ast.Name(id=name), args=args, keywords=keywords):
                function = self.function(name)
                options = {str(keyword.arg): number(keyword.value) for keyword in keywords}
                if "evaluate" in options:  # SymPy's own switch, not mathematics
                    raise TypeError
                return function(*map(read if function in _TAKE_CONDITIONS else number, args), **options)
            case ast.Call(func=ast.Attribute(attr=name)) if plain_name(name) in self.functions:
                raise InputError(f"Write {name}(...) with no module before it, in {shorten(self.quote(node))}.")
        raise InputError(
            f"{shorten(self.quote(node))} is not allowed in a formula. "
            "Use numbers, + - * / ^, comparisons and functions such as tanh(x)."
        )

    def function(self, name: str) -> Builder:
        if plain_name(name) not in self.functions:
            raise InputError(f"Unknown function {shorten(name)}.{suggestion(name, self.names)}")
        return self.functions[plain_name(name)]

    def symbol(self, name: str) -> sp.Expr:
        if name in _CONSTANTS:
            return _CONSTANTS[name]
        if name == "I":
            return sp.I
        if name.lower() in _NOT_NUMBERS or name.startswith("_"):
            raise InputError(f"{shorten(name)} is not a finite number or a symbol.")
        if plain_name(name) in self.functions:
            raise InputError(f"{name} is a function: write {name}(x).")
        return self.symbols.get("x" if name == "X" else name, sp.Symbol(name, real=True))
