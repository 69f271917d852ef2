"""A formula as it was written: a small tree in which nothing has been evaluated, cancelled or reordered.

Text is read through an allow-list over Python's syntax tree, and is never run as code. A difference a - b is kept
as a + (-1) b, and a quotient a/b as a b^(-1).
"""

import ast
import operator
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any

from symjac import limits
from symjac.errors import InputError
from symjac.messages import shorten

RELATIONS = ("<", "<=", "==", "!=")
CONDITIONS = (*RELATIONS, "and", "or", "not", "truth")

_TYPOGRAPHY = str.maketrans({"^": "**", "−": "-", "×": "*", "·": "*", "≤": "<=", "≥": ">="})
_SUPERSCRIPTS = re.compile("[⁺⁻⁰¹²³⁴⁵⁶⁷⁸⁹ⁿⁱˣ]+")  # a run of them is one exponent
_NOT_NUMBERS = {"nan", "inf", "infinity", "oo", "zoo", "none"}
_ARITHMETIC = {ast.Mult: operator.mul, ast.Div: operator.truediv, ast.Pow: operator.pow}
_LOGIC = {ast.BitAnd: "and", ast.And: "and", ast.BitOr: "or", ast.Or: "or"}
_COMPARISONS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}


@dataclass(frozen=True, eq=False, slots=True)
class Written:
    """An operation and its operands. Trees compare by identity.

    Text gives the heads + * ^, those of `CONDITIONS`, ``if`` (a test and two values), ``tuple``, ``I``,
    ``number`` and ``truth`` (the label is the value), ``name``, and ``call`` (the label is the function's name
    and the keywords of its last arguments).
    """

    head: str
    args: tuple["Written", ...] = ()
    label: Any = None

    def __add__(self, other: "Written") -> "Written":
        return Written("+", (self, other))

    def __mul__(self, other: "Written") -> "Written":
        return Written("*", (self, other))

    def __pow__(self, other: "Written") -> "Written":
        return Written("^", (self, other))

    def __neg__(self) -> "Written":
        return literal(-self.label) if self.head == "number" else literal(-1) * self

    def __sub__(self, other: "Written") -> "Written":
        return self + -other

    def __truediv__(self, other: "Written") -> "Written":
        return self * other ** literal(-1)

    def walk(self) -> Iterator["Written"]:
        """Each distinct node of the tree, once."""
        seen, pending = {self}, [self]
        while pending:
            yield (node := pending.pop())
            pending += (fresh := [part for part in dict.fromkeys(node.args) if part not in seen])
            seen.update(fresh)


def literal(value: int | Fraction) -> Written:
    return Written("number", label=Fraction(value))


def comparison(relation: str, left: Written, right: Written) -> Written:
    """One of `RELATIONS`, to which > and >= are turned round."""
    return Written(relation.replace(">", "<"), (right, left) if ">" in relation else (left, right))


def decimal_value(number: Decimal) -> Fraction:
    """The exact value of a finite decimal."""
    limits.at_most(abs(number.adjusted()) if number else 0, limits.NUMBER_DIGITS, "a number's decimal exponent")
    return Fraction(number)


def read_text(text: str) -> Written:
    """The tree of a formula or a relation. Decimals are exact, and names are not looked up.

    >>> tree = read_text("x - x < 0.1")
    >>> tree.head, tree.args[0].head, tree.args[1].label
    ('<', '+', Fraction(1, 10))
    """
    limits.at_most(len(text), limits.FORMULA_LENGTH, "a formula's length in characters")
    if "#" in text:  # Python would drop the rest as a comment
        raise InputError(f"Can't read {shorten(text)}: # has no meaning in a formula.")
    raised = _SUPERSCRIPTS.sub(lambda run: f"**({unicodedata.normalize('NFKC', run[0])})", text)
    source = " ".join(raised.translate(_TYPOGRAPHY).split())
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source, mode="eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        reason = error.msg if isinstance(error, SyntaxError) else "it is malformed or nested too deeply"
        raise InputError(f"Can't read {shorten(text)}: {reason}. Write products with *, as in 2*x.") from None

    def read(node: ast.expr, level: int) -> Written:
        limits.at_most(level, limits.FORMULA_NESTING, "a formula's nesting")
        quoted = source.encode()[node.col_offset : node.end_col_offset].decode()
        return _node(node, quoted, lambda child: read(child, level + 1))

    return read(tree.body, 0)


def _node(node: ast.expr, quoted: str, read: Callable[[ast.expr], Written]) -> Written:
    match node:
        case ast.Constant(value=bool(truth)):
            return Written("truth", label=truth)
        case ast.Constant(value=int(whole)):
            return literal(whole)
        case ast.Constant(value=float()):
            return literal(decimal_value(Decimal(quoted)))
        case ast.Constant(value=complex()):
            return Written("I") * literal(decimal_value(Decimal(quoted[:-1])))
        case ast.Name(id=name):
            if name.lower() in _NOT_NUMBERS or name.startswith("_"):
                raise InputError(f"{shorten(name)} is not a finite number or a symbol.")
            return Written("I") if name == "I" else Written("name", label=name)
        case ast.Tuple(elts=items):
            return Written("tuple", tuple(map(read, items)))
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
            return -read(operand) if isinstance(sign, ast.USub) else Written("+", (read(operand),))
        case ast.UnaryOp(operand=operand):
            return Written("not", (read(operand),))
        case ast.BinOp(op=ast.Add() | ast.Sub()):
            terms = []  # a long sum is not deep nesting
            while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
                terms.append(read(node.right) if isinstance(node.op, ast.Add) else -read(node.right))
                node = node.left
            return Written("+", (read(node), *reversed(terms)))
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _ARITHMETIC:
            return _ARITHMETIC[type(op)](read(left), read(right))
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _LOGIC:
            return Written(_LOGIC[type(op)], (read(left), read(right)))
        case ast.BoolOp(op=connective, values=values):
            return Written(_LOGIC[type(connective)], tuple(map(read, values)))
        case ast.Compare(left=left, ops=ops, comparators=rights) if all(type(op) in _COMPARISONS for op in ops):
            sides = [read(side) for side in (left, *rights)]
            links = tuple(comparison(_COMPARISONS[type(op)], *sides[i : i + 2]) for i, op in enumerate(ops))
            return links[0] if len(links) == 1 else Written("and", links)
        case ast.IfExp(test=test, body=yes, orelse=no):
            return Written("if", (read(test), read(yes), read(no)))
        case ast.Call(func=ast.Name(id=name), args=args, keywords=keywords):
            keys = tuple(str(keyword.arg) for keyword in keywords)
            if "evaluate" not in keys and len(set(keys)) == len(keys):  # SymPy's own switch is not mathematics
                return Written(
                    "call", tuple(map(read, [*args, *(keyword.value for keyword in keywords)])), (name, keys)
                )
        case ast.Call(func=ast.Attribute(value=ast.Name(), attr=name)) if not name.startswith("_"):
            raise InputError(f"{shorten(quoted)} is not allowed. Write {name}(...) with no module before it.")
    raise InputError(
        f"{shorten(quoted)} is not allowed in a formula. "
        "Use numbers, + - * / ^, comparisons and functions such as tanh(x)."
    )
