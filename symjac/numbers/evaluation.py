"""SymPy expressions evaluated in any arithmetic, to full relative accuracy.

Every step carries an error bound. Where cancellation or overflow spoils a value, as in the tails of a
user's own sigmoid, that value alone is computed again at a higher precision.
"""

from collections.abc import Callable
from functools import lru_cache, reduce
from typing import Any

import numpy as np
import sympy as sp

from symjac.numbers.arithmetic import FLOAT, SMALLEST_FLOAT, Arithmetic, Values
from symjac.numbers.errors import InputError
from symjac.numbers.precision import multi
from symjac.numbers.stable import Expm1, Log1p, stabilise

SPARE_BITS = 11  # a value may lose these to rounding before it is computed again

# |f'(u)|, from u and f(u): how much of the argument's error reaches the value.
_GAINS: dict[Any, Callable[[Any, Any], Any]] = {
    sp.exp: lambda u, f: abs(f),
    Expm1: lambda u, f: abs(f + 1),
    sp.log: lambda u, f: 1 / abs(u),
    Log1p: lambda u, f: 1 / abs(1 + u),
    sp.sin: lambda u, f: np.sqrt(abs(1 - f * f)),
    sp.cos: lambda u, f: np.sqrt(abs(1 - f * f)),
    sp.tan: lambda u, f: abs(1 + f * f),
    sp.sinh: lambda u, f: 1 + abs(f),
    sp.cosh: lambda u, f: abs(f),
    sp.tanh: lambda u, f: abs(1 - f * f),
    sp.sech: lambda u, f: abs(f),
    sp.asin: lambda u, f: 1 / np.sqrt(abs(1 - u * u) + 1e-17),
    sp.acos: lambda u, f: 1 / np.sqrt(abs(1 - u * u) + 1e-17),
    sp.atan: lambda u, f: 1 / abs(1 + u * u),
    sp.asinh: lambda u, f: 1 / np.sqrt(abs(1 + u * u)),
    sp.acosh: lambda u, f: 1 / np.sqrt(abs(1 - u * u) + 1e-17),
    sp.atanh: lambda u, f: 1 / abs(1 - u * u),
    sp.erf: lambda u, f: 1.2 * abs(np.exp(-u * u)),
    sp.erfc: lambda u, f: 1.2 * abs(np.exp(-u * u)),
    sp.erfi: lambda u, f: 1.2 * abs(np.exp(u * u)),
    sp.gamma: lambda u, f: abs(f) * (1 / abs(u) + np.log(2 + abs(u))),
}


class Evaluator:
    """An expression compiled to a list of steps. Build one with `evaluator`.

    A SymPy class takes part by defining ``in_arithmetic(self, ar, *values)``. It must accept arrays, be
    accurate to a few units in the last place, and enclose its value when ``ar`` is not float64.
    The values are those of its ``operands``, if it names some, and otherwise of all its arguments.
    """

    def __init__(self, expression: sp.Expr, variables: tuple[sp.Symbol, ...]) -> None:
        self.variables = variables
        self.slots: dict[sp.Expr, int] = {variable: i for i, variable in enumerate(variables)}
        self.steps: list[tuple[sp.Expr, list[int]]] = []
        self.result = self._add(stabilise(expression))
        self._floats: dict[sp.Expr, Values] = {}

    def _add(self, node: sp.Expr) -> int:
        if node not in self.slots:
            if node.is_Symbol:
                raise InputError(f"The symbol {node} has no value. Give it one, or use derive() for a formula.")
            known = node.is_Add or node.is_Mul or node.is_Pow or node.func in _GAINS or isinstance(node, sp.Abs)
            known = known or (node.is_Function and hasattr(node, "in_arithmetic"))
            if not known and not node.is_number:
                raise InputError(f"symjac can't evaluate the function {node.func}.")
            arguments = [self._add(part) for part in getattr(node, "operands", node.args)] if known else []
            self.slots[node] = len(self.variables) + len(self.steps)
            self.steps.append((node, arguments))
        return self.slots[node]

    def _step(self, ar: Arithmetic, node: sp.Expr, values: list[Values]) -> Values:
        if hasattr(node, "in_arithmetic"):
            return node.in_arithmetic(ar, *values)
        if not values:
            if not ar.is_float:
                return _leaf(ar, node)
            if node not in self._floats:
                rounded = complex(node)
                self._floats[node] = np.array(rounded if rounded.imag else rounded.real)[()]
            return self._floats[node]
        if node.is_Add:
            return reduce(np.add, values)
        if node.is_Mul:
            return reduce(np.multiply, values)
        if node.is_Pow:
            if node.exp.is_Integer:
                return ar.power(values[0], int(node.exp))
            if not self.variables and ar.imag(values[0]) == 0 and ar.real(values[0]) < 0:
                values = [ar.complex(ar.real(values[0])), values[1]]  # the principal power
            if node.exp.is_Rational and node.exp.q == 2:
                return ar.power(ar.sqrt(values[0]), node.exp.p)
            return values[0] ** values[1]
        if isinstance(node, sp.Abs):
            return abs(values[0])
        return ar.function(node.func.__name__.lower())(values[0])

    def _run(self, ar: Arithmetic, arguments: tuple[Values, ...]) -> list[Values]:
        values = list(arguments)
        for node, slots in self.steps:
            values.append(self._step(ar, node, [values[slot] for slot in slots]))
        return values

    def plain(self, ar: Arithmetic, *arguments: Values) -> Values:
        """One pass with no check on cancellation. In ball arithmetic this is an enclosure."""
        result = self._run(ar, arguments)[self.result]
        shape = np.broadcast_shapes(*map(np.shape, arguments))
        return result if np.shape(result) == shape else np.broadcast_to(result, shape).copy()

    def with_error(self, *arguments: Values) -> tuple[Values, Values]:
        """The float64 value, and a first-order bound on its rounding error."""
        values = self._run(FLOAT, arguments)
        errors: list[Values] = [0.0] * len(arguments)
        for (node, slots), value in zip(self.steps, values[len(arguments) :], strict=True):
            is_exact = node.is_Integer and abs(node.p) < 2**53
            inherited = _inherited(node, value, [values[s] for s in slots], [errors[s] for s in slots])
            errors.append(0.0 if is_exact else inherited + 2.0**-53 * abs(value) + 5e-324)
        return values[self.result], errors[self.result]

    def __call__(self, ar: Arithmetic, *arguments: Values, floor: Values = 0.0) -> Values:
        """Values with a small relative error, or with an absolute error small beside ``floor``."""
        if ar.is_rigorous:
            return self.plain(ar, *arguments)
        shape = np.broadcast_shapes(*map(np.shape, arguments))
        if ar.is_float:
            result, error = self.with_error(*arguments)
            size = abs(result) + floor
            good = np.isfinite(result) & (error <= 2.0 ** (SPARE_BITS - 53) * size + SMALLEST_FLOAT)
        else:
            arguments = tuple(ar.settle(argument) for argument in arguments)
            with multi(ar.bits + 16).working() as longer:
                result = self.plain(longer, *arguments)
            good = _accurate(result, ar.bits - SPARE_BITS, floor)
            result = ar.settle(result)
        if np.shape(result) != shape or not np.all(good):
            result = np.array(np.broadcast_to(result, shape))
            bad = ~np.broadcast_to(good, shape)
            if bad.any():
                spoilt = [np.broadcast_to(argument, shape)[bad] for argument in arguments]
                result[bad] = ar.array(self._again(ar.bits, spoilt, int(bad.sum())))
            return result[()]
        return result

    def _again(self, bits: int, arguments: list[Values], count: int) -> Values:
        """Raise the precision until each value is accurate. One that is still not has cancelled to 0."""
        result, pending, extra = np.empty(count, dtype=object), np.arange(count), 75
        while pending.size:
            with multi(bits + extra).working() as ar:
                balls = np.broadcast_to(self.plain(ar, *(ar.array(a[pending]) for a in arguments)), pending.shape)
                done = _accurate(balls, bits, 0.0)
                result[pending] = ar.settle(balls)
                if extra > 2 * bits + 2000:
                    result[pending] = [_last_resort(ball) for ball in balls]
                    break
            pending, extra = pending[~done], 4 * extra
        return result


def _last_resort(ball: Any) -> Any:
    """0 for a ball around 0, and NaN for one of infinite radius, whose midpoint means nothing."""
    if not ball.rad().is_finite():
        return ball * np.nan
    return ball * 0 if ball.is_finite() and ball.contains(0) else ball.mid()


def _inherited(node: sp.Expr, value: Values, arguments: list[Values], errors: list[Values]) -> Values:
    """The error that a step's arguments pass on to its value."""
    if not arguments:
        return 0.0
    if node.is_Add or isinstance(node, sp.Abs) or hasattr(node, "passes_error"):
        return sum(errors)
    if node.is_Mul:
        size, error = abs(arguments[0]), errors[0]
        for factor, factor_error in zip(arguments[1:], errors[1:], strict=True):
            size, error = (
                size * abs(factor),
                error * (abs(factor) + factor_error) + size * factor_error + 5e-324,
            )
        return error
    if node.is_Pow:
        (base, exponent), size = arguments, abs(arguments[0]) + 5e-324
        through_exponent = 0.0 if node.exp.is_Integer else errors[1] * abs(np.log(size))
        gain = abs(exponent) * errors[0] / size + through_exponent
        return abs(value) * gain + np.where(base == 0, errors[0] ** abs(exponent), 0.0)
    if node.func in _GAINS:
        return errors[0] * _GAINS[node.func](arguments[0], value) + 2.0**-52 * abs(value)
    return abs(value) * (2.0**-50 + sum(e / (abs(a) + 5e-324) for a, e in zip(arguments, errors, strict=True)))


def _accurate(balls: Values, bits: int, floor: Values) -> Values:
    def good(ball: Any, least: Any) -> bool:
        return bool(ball.rel_accuracy_bits() >= bits or (least != 0 and ball.rad() * 2**bits <= least))

    return np.asarray(np.frompyfunc(good, 2, 1)(balls, floor), dtype=bool)


def _leaf(ar: Arithmetic, node: sp.Expr) -> Values:
    """An enclosure of a constant that has no parts."""
    from flint import acb, arb, fmpq

    if node.is_Rational:
        return arb(fmpq(node.p, node.q))
    known = {
        sp.pi: arb.pi,
        sp.E: arb.const_e,
        sp.I: lambda: acb(0, 1),
        sp.oo: arb.pos_inf,
        -sp.oo: arb.neg_inf,
    }
    if node in known:
        return known[node]()
    if ar.is_rigorous:
        raise InputError(f"symjac can't enclose the constant {node}.")
    parts = [arb(part._to_mpmath(ar.bits)) for part in node.evalf(ar.bits // 3 + 5).as_real_imag()]
    return parts[0] if parts[1] == 0 else acb(*parts)


@lru_cache(maxsize=2048)
def evaluator(expression: sp.Expr, *variables: sp.Symbol) -> Evaluator:
    """Compile an expression.

    >>> x = sp.Symbol("x")
    >>> with FLOAT.working():
    ...     print(f"{evaluator(sp.cosh(x) - sp.sinh(x), x)(FLOAT, np.float64(40)):.12e}")
    4.248354255292e-18
    """
    return Evaluator(expression, variables)


def constant(ar: Arithmetic, expression: sp.Expr) -> Values:
    """The value of an expression with no symbols."""
    in_arithmetic = getattr(expression, "in_arithmetic", None)
    return in_arithmetic(ar) if in_arithmetic and not expression.args else evaluator(expression)(ar)
