"""SymPy expressions evaluated in any arithmetic, to full relative accuracy.

Every step carries an error bound. Where cancellation or overflow spoils a value, as in the tails of a
user's own sigmoid, that value alone is computed again at a higher precision.
"""

from functools import lru_cache
from operator import methodcaller

import numpy as np
import sympy as sp

from symjac.errors import InputError
from symjac.numerics.arithmetic import SMALLEST_FLOAT, Arithmetic, Mask, Numeric, Real, Reals
from symjac.numerics.operations import TINY, Operation, operation, own_value
from symjac.numerics.stable import stabilise, without_overflow

SPARE_BITS = 11  # a value may lose these to rounding before it is computed again
_GUARD_BITS = 16  # added to a multiprecision pass, so that mild cancellation needs no second one
_FIRST_EXTRA_BITS = 75  # for a value that is computed again; from float64 that makes two machine words
_ZERO_BITS = 2000  # a value that has cancelled over this many bits and twice its own is taken for 0

_accuracy_bits, _radius = (np.frompyfunc(methodcaller(name), 1, 1) for name in ("rel_accuracy_bits", "rad"))

Steps = list[tuple[int, Operation, list[int]]]  # the slot that each fills, and the slots of its arguments


class Evaluator:
    """An expression compiled to a list of steps. Build one with `evaluator`.

    A SymPy class takes part by defining ``in_arithmetic(self, ar, *values)``. It must accept arrays and be
    accurate to a few units in the last place. It serves balls only if it also sets ``encloses = True``.
    One that is no plain function of its arguments gets no values, and is computed once in each arithmetic.
    """

    def __init__(self, expression: sp.Expr, variables: tuple[sp.Symbol, ...]) -> None:
        self._slots: dict[sp.Expr, int] = {variable: i for i, variable in enumerate(variables)}
        self._varying = set(self._slots.values())
        self._leaves: dict[int, sp.Expr] = {}
        self._constant_steps: Steps = []
        self._steps: Steps = []
        self._result = self._add(without_overflow(stabilise(expression)))

    def _add(self, node: sp.Expr) -> int:
        """The slot that holds a node's value. A part that occurs twice gets one slot, and constants are kept apart."""
        if node in self._slots:
            return self._slots[node]
        if (step := operation(node)) is None:
            if node.is_Symbol:
                raise InputError(f"The symbol {node} has no value. Give it one, or use derive() for a formula.")
            if not node.is_number:
                raise InputError(f"symjac can't evaluate the function {node.func}.")
            self._leaves[len(self._slots)] = node
        else:
            arguments = [self._add(part) for part in node.args]
            if node.is_Add or node.is_Mul:  # constants meet each other before they meet an array
                arguments.sort(key=self._varying.__contains__)
            if is_varying := self._varying.intersection(arguments):
                self._varying.add(len(self._slots))
            (self._steps if is_varying else self._constant_steps).append((len(self._slots), step, arguments))
        return self._slots.setdefault(node, len(self._slots))

    def plain(self, ar: Arithmetic, *arguments: Numeric) -> Numeric:
        """One pass with no check on cancellation. In ball arithmetic this is an enclosure."""
        values = [*arguments, *_constants(self, ar)[0][len(arguments) :]]
        _run(self._steps, ar, values)
        result, shape = values[self._result], _common_shape(arguments)
        return result if np.shape(result) == shape else np.broadcast_to(result, shape).copy()

    def with_error(self, ar: Arithmetic, *arguments: Numeric) -> tuple[Numeric, Numeric]:
        """The float64 value, and a first-order bound on its rounding error."""
        values, errors = map(list, _constants(self, ar))
        values[: len(arguments)] = arguments
        _run(self._steps, ar, values, errors)
        return values[self._result], errors[self._result]

    def __call__(self, ar: Arithmetic, *arguments: Numeric, floor: Real = 0.0) -> Numeric:
        """The values, with a small relative error, or with an absolute error small beside ``floor``."""
        if ar.is_rigorous:
            return self.plain(ar, *arguments)
        shape = _common_shape(arguments)
        if ar.is_float:
            result, error = self.with_error(ar, *arguments)
            size = abs(result) + floor
            good = np.isfinite(result) & (error <= 2.0 ** (SPARE_BITS - 53) * size + SMALLEST_FLOAT)
        else:
            arguments = tuple(ar.settle(argument) for argument in arguments)
            with ar.longer(ar.bits + _GUARD_BITS).working() as longer:
                result = self.plain(longer, *arguments)
            good = _accurate(result, ar.bits - SPARE_BITS, floor)
            result = ar.settle(result)
        if np.shape(result) != shape or not np.all(good):
            result = np.array(np.broadcast_to(result, shape))
            bad = ~np.broadcast_to(good, shape)
            if bad.any():
                spoilt = [np.broadcast_to(argument, shape)[bad] for argument in arguments]
                result[bad] = ar.array(self._again(ar, spoilt, int(bad.sum())))
            return result[()]
        return result

    def _again(self, short: Arithmetic, arguments: list[Numeric], count: int) -> Reals:
        """Raise the precision until each value is accurate. One that is still not has cancelled to 0."""
        bits = short.bits
        result, pending, extra = np.empty(count, dtype=object), np.arange(count), _FIRST_EXTRA_BITS
        while pending.size:
            with short.longer(bits + extra).working() as ar:
                balls = np.broadcast_to(self.plain(ar, *(ar.array(a[pending]) for a in arguments)), pending.shape)
                done = _accurate(balls, bits, 0.0)
                result[pending] = ar.settle(balls)
                if extra > 2 * bits + _ZERO_BITS:
                    result[pending] = [_last_resort(ball) for ball in balls]
                    break
            pending, extra = pending[~done], 4 * extra
        return result


def _last_resort(ball: Real) -> Real:
    """0 for a ball around 0, and NaN for one of infinite radius, whose midpoint means nothing."""
    if not ball.rad().is_finite():
        return ball * np.nan
    return ball * 0 if ball.is_finite() and ball.contains(0) else ball.mid()


def _common_shape(arguments: tuple[Numeric, ...]) -> tuple[int, ...]:
    return np.shape(arguments[0]) if len(arguments) == 1 else np.broadcast_shapes(*map(np.shape, arguments))


def _run(steps: Steps, ar: Arithmetic, values: list[Numeric], errors: list[Numeric] | None = None) -> None:
    """Fill the steps' slots in ``values``, and in ``errors`` if it is given."""
    for slot, step, sources in steps:
        arguments = [values[source] for source in sources]
        value = values[slot] = step.value(ar, *arguments)
        if errors is not None:
            inherited = step.error(value, arguments, [errors[source] for source in sources])
            errors[slot] = inherited + 2.0**-53 * abs(value) + TINY


@lru_cache(maxsize=4096)
def _constants(compiled: Evaluator, ar: Arithmetic) -> tuple[list[Numeric], list[Numeric]]:
    """The values in the slots that depend on no variable, and in float64 their errors."""
    values: list[Numeric] = [None] * len(compiled._slots)
    errors: list[Numeric] = [0.0] * len(values)
    with ar.working():
        for slot, node in compiled._leaves.items():
            values[slot] = _leaf(ar, node)
            if ar.is_float and not (node.is_Integer and abs(node.p) < 2**53):
                errors[slot] = abs(values[slot]) * 2.0 ** (-50 if node.args else -53) + TINY
        _run(compiled._constant_steps, ar, values, errors if ar.is_float else None)
    return values, errors


def _accurate(balls: Numeric, bits: int, floor: Numeric) -> Mask:
    good = np.asarray(_accuracy_bits(balls) >= bits, dtype=bool)
    if good.all() or not np.any(floor != 0):
        return good
    return good | np.asarray(_radius(balls) * 2**bits <= floor, dtype=bool)


@lru_cache(maxsize=4096)
def _leaf(ar: Arithmetic, node: sp.Expr) -> Real:
    """A constant that is not an `operation` on others. Except in float64, it is an enclosure."""
    if hasattr(node, "in_arithmetic"):
        return own_value(node, ar)
    if ar.is_float:
        rounded = complex(node.p / node.q if node.is_Rational and abs(node.p) < 2**1000 else node)
        return np.array(rounded if rounded.imag else rounded.real)[()]
    from flint import acb, arb, fmpq

    if node.is_Rational:
        return arb(fmpq(node.p, node.q))
    known = {sp.pi: arb.pi, sp.E: arb.const_e, sp.I: lambda: acb(0, 1), sp.oo: arb.pos_inf, -sp.oo: arb.neg_inf}
    if node in known:
        return known[node]()
    if ar.is_rigorous:
        raise InputError(f"symjac can't enclose the constant {node}.")
    parts = [arb(part._to_mpmath(ar.bits)) for part in node.evalf(ar.bits // 3 + 5).as_real_imag()]
    return parts[0] if parts[1] == 0 else acb(*parts)


@lru_cache(maxsize=2048)
def evaluator(expression: sp.Expr, *variables: sp.Symbol) -> Evaluator:
    """Compile an expression.

    >>> from symjac.numerics.float64 import FLOAT
    >>> x = sp.Symbol("x")
    >>> with FLOAT.working():
    ...     print(f"{evaluator(sp.cosh(x) - sp.sinh(x), x)(FLOAT, np.float64(40)):.12e}")
    4.248354255292e-18
    """
    return Evaluator(expression, variables)


def constant(ar: Arithmetic, expression: sp.Expr) -> Real:
    """The value of an expression with no symbols."""
    is_own_atom = hasattr(expression, "in_arithmetic") and not expression.args
    return own_value(expression, ar) if is_own_atom else evaluator(expression)(ar)
