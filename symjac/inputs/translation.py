"""SymPy expressions as written trees, through an allow-list of classes. Nothing is evaluated on the way.

Beside the heads of `inputs.written`, a tree may then have:

- ``symbol`` (the label is its name), ``pi``, and ``constant`` (the label is a computed number);
- those of `ELEMENTARY`, ``max``, ``re`` and ``im``;
- ``undefined``, which has no value, and ``given``, which is its first operand wherever the second has a value;
- ``sum``, ``product`` and ``integral``, of a body between two ends, with the name of the bound symbol as the label.
  An end may be ``infinity``. A sum or a product has a fourth operand, which is ``undefined`` or a suggestion for its
  part up to the bound symbol, and an infinite sum has an ``estimate`` of itself as a fifth;
- ``expect``, the mean of a body over a standard normal, with the name of the bound symbol as the label;
- ``foreign``, for any other function, and ``estimate``, for all else.
  The label is a SymPy expression and the symbols in it that stand for the operands.

Other functions are replaced by their definitions: tan u is sin u / cos u, and sinc u is 1 at 0 and sin(u)/u elsewhere.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import lru_cache, reduce
from typing import Any

import sympy as sp

from symjac.errors import InputError
from symjac.inputs.exact import exact
from symjac.inputs.guards import Builder, guarded
from symjac.inputs.written import CONDITIONS, Written, comparison, literal
from symjac.messages import shorten
from symjac.symbolic.computed import Computed
from symjac.symbolic.opaque import Opaque
from symjac.symbolic.special import ImagPart, RealPart

_NAMES = "exp log sin cos sinh cosh tanh asin acos atan asinh acosh atanh erf erfc erfi gamma"
ELEMENTARY = {**{name: getattr(sp, name) for name in _NAMES.split()}, "abs": sp.Abs}
BINDERS = ("sum", "product", "integral", "expect")

_MOST_TERMS = 200  # of a sum or a product that is written out
_LONGEST_SUMMAND = 30  # operations; SymPy's search for a closed form has no bound on longer ones
_ZERO, _HALF, _ONE, _UNDEFINED = literal(0), literal(Fraction(1, 2)), literal(1), Written("undefined")
_PI = Written("pi")


def _of(head: str, *operands: Written) -> Written:
    return Written(head, operands)


def _by_sign(u: Written, negative: Written, zero: Written, positive: Written) -> Written:
    return _of("if", _of("<", u, _ZERO), negative, _of("if", _of("<", _ZERO, u), positive, zero))


_HEADS = {
    **{function: name for name, function in ELEMENTARY.items() if name != "log"},
    **{sp.Add: "+", sp.Mul: "*", sp.Pow: "^", sp.Max: "max", sp.re: "re", sp.im: "im", RealPart: "re", ImagPart: "im"},
}
_DEFINITIONS: dict[Any, Callable[..., Written]] = {
    sp.log: lambda u, base=None: _of("log", u) if base is None else _of("log", u) / _of("log", base),
    sp.tan: lambda u: _of("sin", u) / _of("cos", u),
    sp.cot: lambda u: _of("cos", u) / _of("sin", u),
    sp.sec: lambda u: _ONE / _of("cos", u),
    sp.csc: lambda u: _ONE / _of("sin", u),
    sp.coth: lambda u: _ONE / _of("tanh", u),
    sp.sech: lambda u: _ONE / _of("cosh", u),
    sp.csch: lambda u: _ONE / _of("sinh", u),
    sp.sinc: lambda u: _of("if", _of("==", u, _ZERO), _ONE, _of("sin", u) / u),
    sp.sign: lambda u: _by_sign(u, -_ONE, _ZERO, _ONE),
    sp.Heaviside: lambda u, at_zero: _by_sign(u, _ZERO, at_zero, _ONE),
    sp.atan2: lambda y, x: _by_sign(
        x,
        _of("atan", y / x) + _by_sign(y, -_PI, _PI, _PI),
        _by_sign(y, -_PI, _UNDEFINED, _PI) * _HALF,
        _of("atan", y / x),
    ),
    sp.Min: lambda *values: -_of("max", *(-value for value in values)),
    sp.factorial: lambda u: _of("gamma", u + _ONE),
    sp.conjugate: lambda u: _of("re", u) - Written("I") * _of("im", u),
    sp.UnevaluatedExpr: lambda u: u,
}
_CONNECTIVES = {sp.And: "and", sp.Or: "or", sp.Not: "not"}
_CONSTANTS = {
    sp.pi: _PI,
    sp.E: _of("exp", _ONE),
    sp.I: Written("I"),
    sp.GoldenRatio: (_ONE + literal(5) ** _HALF) / literal(2),
    sp.true: Written("truth", label=True),
    sp.false: Written("truth", label=False),
    **dict.fromkeys((sp.nan, sp.zoo, sp.oo, -sp.oo), _UNDEFINED),
}


def as_number(node: Written) -> Written:
    """A condition counts as 1 or 0 where a number is wanted, as in x*(x > 0)."""
    if node.head == "tuple":
        raise InputError("A list of values is not one formula. Write decimals with a point, as in 0.5.")
    return _of("if", node, _ONE, _ZERO) if node.head in CONDITIONS else node


def as_condition(node: Written) -> Written:
    if node.head not in CONDITIONS:
        raise InputError("A formula stands where a condition such as x > 0 is wanted: check the arguments.")
    return node


def first_that_holds(branches: Sequence[Sequence[Written]]) -> Written:
    """The value of the first (value, condition) whose condition holds."""
    result = _UNDEFINED
    for value, test in reversed(branches):
        is_certain = as_condition(test).head == "truth" and test.label
        result = as_number(value) if is_certain else _of("if", test, as_number(value), result)
    return result


def from_sympy(expression: Any, symbol: Callable[[Any], Written], bound: Mapping[Any, Written] = {}) -> Written:
    """The tree of an expression or a condition. ``symbol`` gives the node of each symbol that is not ``bound``."""
    known = dict(bound)

    def read(part: Any) -> Written:
        if part not in known:
            known[part] = translate(part)
        return known[part]

    def translate(part: Any) -> Written:
        kind = type(part)
        if part.is_Rational or part.is_Float:
            value = exact(part, "a number")
            return literal(Fraction(value.p, value.q))
        if part in _CONSTANTS:
            return _CONSTANTS[part]
        if isinstance(part, sp.Indexed) and (indices := {s: bound[s] for s in part.free_symbols if s in bound}):
            if not all(index.head == "number" for index in indices.values()):
                raise InputError(f"{part} changes with its index, in a way that a check can't know.")
            return symbol(part.xreplace({s: sp.Rational(index.label) for s, index in indices.items()}))
        if kind is sp.binomial and part.args[1].is_Integer and 0 <= (count := int(part.args[1])) <= _MOST_TERMS:
            top = read(part.args[0])
            return _of("given", _of("*", _ONE, *((top - literal(j)) / literal(j + 1) for j in range(count))), top)
        if isinstance(part, sp.Symbol | sp.Indexed):
            return symbol(part)
        if isinstance(part, Opaque | Computed):
            return read(part.content) if isinstance(part, Opaque) else Written("constant", label=part)
        if kind in _HEADS or kind in _DEFINITIONS:
            operands = [as_number(read(argument)) for argument in part.args]
            return _of(_HEADS[kind], *operands) if kind in _HEADS else _DEFINITIONS[kind](*operands)
        if kind is sp.Piecewise:
            return first_that_holds([[read(half) for half in pair.args] for pair in part.args])
        if isinstance(part, sp.Sum | sp.Product | sp.Integral) and len(part.limits[-1]) == 3:
            return _over_a_range(part, lambda inner, more: from_sympy(inner, symbol, {**bound, **more}))
        if kind is sp.Derivative and (derivatives := _derivatives(part, read)):
            return reduce(lambda lower, higher: _of("given", higher, lower), map(read, derivatives))
        if not isinstance(part, sp.Expr) or part.is_Matrix:
            return _condition(part, read)
        if part.is_Function and not hasattr(part, "operands") and all(isinstance(a, sp.Expr) for a in part.args):
            stand_ins = _stand_ins(len(part.args))
            return Written("foreign", tuple(map(read, part.args)), (part.func(*stand_ins), stand_ins))
        return _estimate(part, read)

    return read(expression)


def _estimate(expression: sp.Expr, read: Callable[[Any], Written]) -> Written:
    symbols = tuple(sorted(expression.free_symbols, key=str))
    return Written("estimate", tuple(map(read, symbols)), (expression, symbols))


def _condition(part: Any, read: Callable[[Any], Written]) -> Written:
    if part.is_Relational:
        return comparison(part.rel_op, *(as_number(read(side)) for side in part.args))
    if type(part) in _CONNECTIVES:
        return _of(_CONNECTIVES[type(part)], *(as_condition(read(argument)) for argument in part.args))
    if type(part) is sp.ITE:
        test, yes, no = (as_condition(read(argument)) for argument in part.args)
        return _of("<", _ZERO, _of("if", test, as_number(yes), as_number(no)))
    if type(part) is sp.Contains and isinstance(interval := part.args[1], sp.Interval):
        value = read(part.args[0])
        ends = ((interval.start, ">", interval.left_open), (interval.end, "<", interval.right_open))
        sides = [comparison(r + "=" * (not is_open), value, read(e)) for e, r, is_open in ends if not e.is_infinite]
        return _of("and", _of("<=", value, value), *sides)
    raise InputError(f"{shorten(part)} is not a formula, or a condition made of comparisons, and, or and not.")


def _over_a_range(part: Any, read: Callable[[Any, Mapping[Any, Written]], Written]) -> Written:
    """A sum, a product or an integral, by its outermost range."""
    *inner, (variable, low, high) = part.limits
    body = part.func(part.function, *inner) if inner else part.function
    is_integral = isinstance(part, sp.Integral)
    if not is_integral and low.is_Integer and high.is_Integer and 0 <= high.p - low.p < _MOST_TERMS and not inner:
        terms = (read(body, {variable: literal(j)}) for j in range(low.p, high.p + 1))
        return _of("+" if isinstance(part, sp.Sum) else "*", *terms)
    is_endless = not is_integral and (low.is_infinite or high.is_infinite)
    estimate = [_estimate(_closed_form(part) or part, lambda symbol: read(symbol, {}))] if is_endless else []
    if is_endless and (isinstance(part, sp.Product) or low.is_infinite or high != sp.oo):
        return estimate[0]
    name = f"{variable} in {part}"  # no other symbol has such a name
    scope = {variable: Written("symbol", label=name)}
    ends = [
        Written("infinity", label=1 if end > 0 else -1) if end.is_infinite else read(end, {}) for end in (low, high)
    ]
    factors = sp.Mul.make_args(body)
    densities = [f for f in factors if _is_normal_density(f) and f.args[0] == variable and not f.args[1].has(variable)]
    if is_integral and len(densities) == 1 and low != sp.oo and high != -sp.oo:
        variance = read(densities[0].args[1], {})
        point = variance**_HALF * scope[variable]
        rest = _of("*", _ONE, *(read(factor, {variable: point}) for factor in factors if factor is not densities[0]))
        for end, relation in zip(ends, "><", strict=True):
            rest = rest if end.head == "infinity" else _of("if", comparison(relation, point, end), rest, _ZERO)
        # It has no value at a variance of 0, and with its ends the wrong way round it is no mean.
        order = _ZERO if "infinity" in (ends[0].head, ends[1].head) else (ends[1] - ends[0]) ** _HALF
        return _of("given", Written("expect", (rest,), name), _ONE / variance**_HALF + order)
    if is_integral:
        return Written("integral", (read(body, scope), *ends), name)
    last = sp.Dummy(integer=True, nonnegative=True)
    closed = _closed_form(part.func(body, (variable, low, last)))
    suggestion = _UNDEFINED if closed is None else read(closed, {last: scope[variable]})
    return Written(type(part).__name__.lower(), (read(body, scope), *ends, suggestion, *estimate), name)


def _is_normal_density(factor: sp.Expr) -> bool:
    """That of N(0, q) at x, as `derive` writes it. Its class lives in a package above this one."""
    return type(factor).__name__ == "NormalDensity" and type(factor).__module__.startswith("symjac.")


def _closed_form(total: sp.Expr) -> sp.Expr | None:
    """SymPy's value of a sum or a product. It may be wrong at special values, so it is only a suggestion."""
    if sp.count_ops(total.function) <= _LONGEST_SUMMAND and all(abs(n) < 64 for n in total.function.atoms(sp.Integer)):
        with suppress(Exception):  # its summation fails in many ways
            closed = total.doit().replace(sp.RisingFactorial, lambda a, k: sp.gamma(a + k) / sp.gamma(a))
            return None if closed.has(sp.Sum, sp.Product, sp.AccumBounds) else closed
    return None


def _derivatives(derivative: sp.Derivative, read: Callable[[Any], Written]) -> list[sp.Expr]:
    """A function with no kink or jump, at which SymPy's rules would be wrong, and its derivatives up to this one.

    The last has a value only where the others do, as at the corner of √(x²). Off its cut, atan2 is twice an atan.
    """
    smooth = {*ELEMENTARY, "+", "*", "^", "number", "pi", "symbol", "constant", "given", "expect"} - {"abs"}
    is_low = all(symbol.is_Symbol and order.is_Integer and order <= 8 for symbol, order in derivative.variable_count)
    off_cut = derivative.expr.replace(
        sp.atan2, lambda y, x: 2 * sp.atan(y / (sp.sqrt(x**2 + y**2) + x), evaluate=False)
    )
    if not (is_low and all(node.head in smooth for node in read(off_cut).walk())):
        return []
    found = [guarded(derivative.expr).doit()]
    for symbol in derivative.variables:
        found.append(sp.diff(found[-1], symbol))
    return [off_cut, *found[1:]]


@lru_cache(maxsize=16)
def _stand_ins(count: int) -> tuple[sp.Symbol, ...]:
    return tuple(sp.Dummy(f"u{i}") for i in range(count))


def applied(
    function: Builder, operands: Sequence[Written], keywords: Sequence[str], symbol: Callable[[Any], Written]
) -> Written:
    """A function that builds SymPy expressions, on trees. It sees only stand-ins, so it can't cancel anything.

    The last operands are passed by ``keywords``.
    """
    template, stand_ins = _template(function, len(operands), tuple(keywords))
    values = dict(zip(stand_ins, map(as_number, operands), strict=True))
    result = from_sympy(template, symbol, values)
    for stand_in in set(stand_ins) - template.free_symbols:
        result = _of("given", result, values[stand_in])
    return result


@lru_cache(maxsize=256)
def _template(function: Builder, count: int, keywords: tuple[str, ...]) -> tuple[Any, tuple[sp.Symbol, ...]]:
    stand_ins, plain = _stand_ins(count), count - len(keywords)
    return sp.S.One * function(*stand_ins[:plain], **dict(zip(keywords, stand_ins[plain:], strict=True))), stand_ins
