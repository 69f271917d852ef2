"""The formula of a Python function, found in a way that can't drop a branch.

The function's code is run on stand-ins that record arithmetic and comparisons. Each ``if`` on one of them is taken
both ways, in separate runs, and becomes a case of the formula. Nothing else can tell a stand-in from a number, or
carry state from one call to the next, because the code runs with no access to anything but numbers, SymPy's
functions and other such Python functions, and may use only an allow-list of instructions.
"""

import dis
import operator
from collections.abc import Callable
from fractions import Fraction
from numbers import Number
from types import CellType, CodeType, FunctionType
from typing import Any

import sympy as sp

from symjac.api.activations import Activation
from symjac.check.statements.domains import Extent
from symjac.check.statements.reading import Reader
from symjac.errors import InputError
from symjac.inputs.translation import applied, as_condition, as_number, first_that_holds, from_sympy
from symjac.inputs.written import CONDITIONS, Written, comparison, literal
from symjac.symbols import x

_MOST_RUNS, _MOST_OPERATIONS = 64, 5000

# By the start of their names. Missing are `is`, imports, exceptions, formatting, and stores to anything but locals.
_INSTRUCTIONS = (
    *("RESUME", "NOP", "NOT_TAKEN", "CACHE", "EXTENDED_ARG", "COPY", "SWAP", "POP_TOP", "PUSH_NULL", "RETURN_VALUE"),
    *("RETURN_CONST", "LOAD_CONST", "LOAD_SMALL_INT", "LOAD_FAST", "STORE_FAST", "LOAD_GLOBAL", "LOAD_DEREF"),
    *("LOAD_ATTR", "LOAD_METHOD", "PRECALL", "CALL", "KW_NAMES", "BINARY_OP", "BINARY_SUBSCR", "UNARY_", "TO_BOOL"),
    *("COMPARE_OP", "CONTAINS_OP", "JUMP", "POP_JUMP", "BUILD_TUPLE", "UNPACK_SEQUENCE", "GET_ITER", "FOR_ITER"),
    *("END_FOR", "POP_ITER"),
)
_BUILTINS = {"abs": abs, "max": max, "min": min, "pow": pow, "range": range}
_SYMPY_BUILDERS = (sp.sqrt, sp.cbrt, sp.root)
_SYMPY_RELATIONS = {sp.Lt: "<", sp.Le: "<=", sp.Gt: ">", sp.Ge: ">=", sp.Eq: "==", sp.Ne: "!="}


class Untraceable(Exception):
    """The function does something that a formula can't be trusted to follow."""


class _Run:
    """One path through a function. ``choices`` has the outcomes of its first tests, and later ones come out True."""

    def __init__(self, reader: Reader, choices: tuple[bool, ...]) -> None:
        self.reader, self.choices, self.operations = reader, choices, 0
        self.tests: list[Written] = []

    def node(self, value: Any) -> Written:
        if isinstance(value, _Traced):
            return value._node
        return (
            Written("truth", label=value)
            if isinstance(value, bool)
            else self.reader.tree(self._number(value), "a value")
        )

    @staticmethod
    def _number(value: Any) -> Any:
        if not isinstance(value, Number):
            raise Untraceable(f"it gives a {type(value).__name__}")
        return value

    def traced(self, node: Written) -> "_Traced":
        self.operations += 1
        if self.operations > _MOST_OPERATIONS:
            raise Untraceable("it is too long")
        return _Traced(node, self)

    def choose(self, test: Written) -> bool:
        self.tests.append(test if test.head in CONDITIONS else comparison("!=", test, literal(0)))
        if len(self.tests) > _MOST_RUNS:
            raise Untraceable("it has too many branches")
        return len(self.tests) > len(self.choices) or self.choices[len(self.tests) - 1]

    def admitted(self, value: Any, depth: int = 0) -> Any:
        """What the code sees in place of a function, a global or a default."""
        if isinstance(value, Activation):
            value = sp.Lambda(x, value.formula.expression)
        if type(value) in (int, float, bool) or any(value is builtin for builtin in _BUILTINS.values()):
            return value
        if value is sp or value is sp.S:
            return _Module(value, self)
        if value is sp.Rational or value is sp.Integer or value is Fraction:  # on anything but ints, these may round
            return lambda *parts: self.traced(literal(Fraction(*(operator.index(part) for part in parts))))
        if value is sp.Piecewise:
            return lambda *pairs: self.traced(first_that_holds([[self.node(half) for half in pair] for pair in pairs]))
        if any(value is kind for kind in _SYMPY_RELATIONS):
            return lambda a, b: self.traced(
                comparison(_SYMPY_RELATIONS[value], *map(as_number, map(self.node, (a, b))))
            )
        if any(value is kind for kind in (sp.And, sp.Or, sp.Not)):
            return lambda *tests: self.traced(
                Written(value.__name__.lower(), tuple(as_condition(self.node(t)) for t in tests))
            )
        if isinstance(value, sp.Lambda) and all(Extent.assumed(symbol) == Extent() for symbol in value.variables):
            return lambda *operands: self.traced(
                from_sympy(
                    value.expr, self.reader.symbol, dict(zip(value.variables, map(self.node, operands), strict=True))
                )
            )
        if _is_formula_builder(value):
            return lambda *operands: self.traced(applied(value, list(map(self.node, operands)), (), self.reader.symbol))
        if isinstance(value, sp.Expr | Number) and not isinstance(value, sp.Lambda):
            return self.traced(self.reader.tree(value, "a value"))
        if type(value) is tuple:
            return tuple(self.admitted(item, depth + 1) for item in value)
        if type(value) is FunctionType and depth < 8:
            return self._confined(value, depth + 1)
        raise Untraceable(f"it uses {getattr(value, '__name__', type(value).__name__)}")

    def _confined(self, function: FunctionType, depth: int) -> FunctionType:
        code = function.__code__
        names = {name: function.__globals__[name] for name in _globals_of(code) if name in function.__globals__}
        scope = {name: self.admitted(value, depth) for name, value in names.items()} | {"__builtins__": _BUILTINS}
        cells = tuple(CellType(self.admitted(cell.cell_contents, depth)) for cell in function.__closure__ or ())
        copy = FunctionType(code, scope, None, self.admitted(function.__defaults__ or (), depth), cells)
        copy.__kwdefaults__ = {
            name: self.admitted(value, depth) for name, value in (function.__kwdefaults__ or {}).items()
        }
        return copy


def _is_formula_builder(value: Any) -> bool:
    is_class = isinstance(value, sp.FunctionClass) and (value.__module__ or "").startswith("sympy.")
    return is_class or any(value is builder for builder in _SYMPY_BUILDERS)


def _globals_of(code: CodeType) -> list[str]:
    instructions = list(dis.get_instructions(code))
    for each in instructions:
        is_private = each.opname in ("LOAD_ATTR", "LOAD_METHOD") and each.argval.startswith("_")
        if is_private or not each.opname.startswith(_INSTRUCTIONS):
            raise Untraceable(f"its code has the instruction {each.opname}")
    return [each.argval for each in instructions if each.opname == "LOAD_GLOBAL"]


class _Module:
    def __init__(self, module: Any, run: _Run) -> None:
        self._module, self._run = module, run

    def __call__(self, number: Any) -> "_Traced":
        return self._run.traced(self._run.node(number))

    def __getattr__(self, name: str) -> Any:
        return self._run.admitted(getattr(self._module, name))


def _arithmetic(
    operation: Callable[[Written, Written], Written], *, is_reflected: bool = False
) -> Callable[..., "_Traced"]:
    def method(self: "_Traced", other: Any) -> "_Traced":
        operands = as_number(self._node), as_number(self._run.node(other))
        return self._run.traced(operation(*operands[:: -1 if is_reflected else 1]))

    return method


def _logic(head: str) -> Callable[..., "_Traced"]:
    return lambda self, other: self._run.traced(
        Written(head, (as_condition(self._node), as_condition(self._run.node(other))))
    )


class _Traced:
    """A stand-in for a number or a truth. What it doesn't record raises an error."""

    __hash__ = None  # type: ignore[assignment]

    def __init__(self, node: Written, run: _Run) -> None:
        self._node, self._run = node, run

    def __bool__(self) -> bool:
        return self._run.choose(self._node)

    def __neg__(self) -> "_Traced":
        return self._run.traced(-as_number(self._node))

    def __abs__(self) -> "_Traced":
        return self._run.traced(Written("abs", (as_number(self._node),)))

    def __repr__(self) -> str:
        raise Untraceable("it makes text of a number")

    __and__, __or__ = _logic("and"), _logic("or")


for _name in ("add", "sub", "mul", "truediv", "pow"):
    setattr(_Traced, f"__{_name}__", _arithmetic(getattr(operator, _name)))
    setattr(_Traced, f"__r{_name}__", _arithmetic(getattr(operator, _name), is_reflected=True))
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    setattr(_Traced, f"__{_name}__", _arithmetic(lambda a, b, sign=_sign: comparison(sign, a, b)))  # type: ignore[misc]


def traced(function: Any, arguments: list[Written], reader: Reader, *, is_condition: bool) -> Written:
    """The tree of ``function(*arguments)``, or `Untraceable`."""
    runs = 0

    def tree_after(choices: tuple[bool, ...]) -> Written:
        """Run the function with its first tests answered by ``choices``, and again for both answers to the next."""
        nonlocal runs
        if (runs := runs + 1) > 2 * _MOST_RUNS:
            raise Untraceable("it has too many branches")
        run = _Run(reader, choices)
        try:
            result = run.node(run.admitted(function)(*map(run.traced, arguments)))
        except (
            TypeError,
            ValueError,
            AttributeError,
            NameError,
            LookupError,
            ArithmeticError,
            RecursionError,
        ) as error:
            raise Untraceable(str(error)) from None
        if len(run.tests) > len(choices):
            return Written(
                "if", (run.tests[len(choices)], *(tree_after((*choices, outcome)) for outcome in (True, False)))
            )
        if is_condition and result.head not in CONDITIONS:
            raise InputError("invariant must return True or False, or a relation.")
        return result if is_condition else as_number(result)

    tree = tree_after(())
    return _as_logic(tree) if is_condition else tree


def _as_logic(tree: Written) -> Written:
    """A choice between conditions as one condition. Python's ``a and b`` becomes just that."""
    if tree.head != "if":
        return tree
    test, yes, no = tree.args[0], *map(_as_logic, tree.args[1:])
    if _is_same(no, test) or (no.head == "truth" and not no.label):
        return Written("and", (test, yes))
    return comparison("<", literal(0), Written("if", (test, as_number(yes), as_number(no))))


def _is_same(a: Written, b: Written) -> bool:
    return (a.head, a.label, len(a.args)) == (b.head, b.label, len(b.args)) and all(map(_is_same, a.args, b.args))
