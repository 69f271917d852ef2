"""Enclosures of real expressions over boxes that may be wide or unbounded, where balls are of no use.

Call these inside the scope of a `Balls` arithmetic.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache, reduce
from operator import add, mul
from typing import Any

import sympy as sp
from flint import arb

from symjac.errors import SymjacError
from symjac.numerics.arithmetic import Arithmetic
from symjac.numerics.evaluation import evaluator
from symjac.numerics.stable import stabilise

INFINITY, ZERO, ONE = arb.pos_inf(), arb(0), arb(1)


@dataclass(frozen=True, slots=True)
class Interval:
    """The reals between two exact ends, either of which may be infinite."""

    low: arb
    high: arb

    @staticmethod
    def around(*balls: arb) -> "Interval":
        for ball in balls:
            if not ball.is_finite() and (ball.is_nan() or not ball.rad().is_finite()):
                return LINE
        return Interval(min(map(arb.lower, balls)), max(map(arb.upper, balls)))

    @property
    def is_bounded(self) -> bool:
        return bool(self.low.is_finite() and self.high.is_finite())

    @property
    def ball(self) -> arb:
        return self.low.union(self.high) if self.is_bounded else arb.nan()

    @property
    def sign(self) -> int:
        """1 or -1 if 0 is outside, and otherwise 0."""
        return int(self.low > 0) - int(self.high < 0)

    def __add__(self, other: "Interval") -> "Interval":
        return Interval((self.low + other.low).lower(), (self.high + other.high).upper())

    def __neg__(self) -> "Interval":
        return Interval(self.high.neg(exact=True), self.low.neg(exact=True))

    def __mul__(self, other: "Interval") -> "Interval":
        ends = [(self.low, other.low), (self.high, other.high)]
        if not (self.low >= ZERO and other.low >= ZERO):
            ends += [(self.low, other.high), (self.high, other.low)]
        return Interval.around(*(ZERO if a.is_zero() or b.is_zero() else a * b for a, b in ends))

    def __abs__(self) -> "Interval":
        return Interval(max(ZERO, self.low, (-self).low), max(self.high, (-self).high))

    def __and__(self, other: "Interval") -> "Interval":
        return Interval(max(self.low, other.low), min(self.high, other.high))

    def __or__(self, other: "Interval") -> "Interval":
        return Interval(min(self.low, other.low), max(self.high, other.high))

    def reciprocal(self) -> "Interval":
        if self.low >= 0 and self.high > 0:
            return Interval.around(1 / self.high, INFINITY if self.low == 0 else 1 / self.low)
        return -(-self).reciprocal() if self.high <= 0 and self.low < 0 else LINE

    def power(self, exponent: int) -> "Interval":
        if exponent < 0:
            return self.power(-exponent).reciprocal()
        base = self if exponent % 2 else abs(self)
        return Interval.around(base.low**exponent, base.high**exponent)


LINE = Interval(-INFINITY, INFINITY)
_UNIT, _POSITIVE, _ABOVE_ONE = Interval(-ONE, ONE), Interval(ZERO, INFINITY), Interval(ONE, INFINITY)
_WITHIN_TWO, _PROBABILITY = Interval(arb(-2), arb(2)), Interval(ZERO, ONE)

# Monotone functions by their flint names: the domain, bounds on the range, and the direction.
_MONOTONE: dict[str, tuple[Interval, Interval, int]] = {
    "exp": (LINE, _POSITIVE, 1),
    "expm1": (LINE, Interval(-ONE, INFINITY), 1),
    "log": (_POSITIVE, LINE, 1),
    "log1p": (Interval(-ONE, INFINITY), LINE, 1),
    "sqrt": (_POSITIVE, _POSITIVE, 1),
    "sinh": (LINE, LINE, 1),
    "tanh": (LINE, _UNIT, 1),
    "asinh": (LINE, LINE, 1),
    "acosh": (_ABOVE_ONE, _POSITIVE, 1),
    "atanh": (_UNIT, LINE, 1),
    "atan": (LINE, _WITHIN_TWO, 1),
    "asin": (_UNIT, _WITHIN_TWO, 1),
    "acos": (_UNIT, Interval(ZERO, arb(4)), -1),
    "erf": (LINE, _UNIT, 1),
    "erfi": (LINE, LINE, 1),
    "erfc": (LINE, Interval(ZERO, arb(2)), -1),
    "cosh": (LINE, _ABOVE_ONE, 1),  # these two are monotone in the absolute value
    "sech": (LINE, _PROBABILITY, -1),
}


def monotone(name: str, argument: Interval) -> Interval:
    """A monotone function's values on the part of an interval where it is defined."""
    domain, bounds, direction = _MONOTONE[name]
    argument = abs(argument) if name in ("cosh", "sech") else argument & domain
    ends = (argument.low, argument.high)[::direction]
    low, high = (Interval.around(getattr(end, name)()) for end in ends)
    return Interval(low.low, high.high) & bounds if argument.low <= argument.high else LINE


steady = lru_cache(maxsize=4096)(stabilise)


class Ranges:
    """Encloses expressions at all points of a box where they are real.

    ``regular`` stays True while everything evaluated is analytic on the whole box.
    """

    def __init__(self, ar: Arithmetic, box: Mapping[sp.Symbol, Interval]) -> None:
        self.ar, self.regular = ar, True
        self._known: dict[sp.Expr, Interval] = dict(box)

    def __call__(self, expression: sp.Expr) -> Interval:
        return self.of(steady(expression))

    def of(self, node: sp.Expr) -> Interval:
        """The same, with no rewriting against cancellation."""
        if node not in self._known:
            self._known[node] = self._evaluate(node)
        return self._known[node]

    def _unknown(self) -> Interval:
        self.regular = False
        return LINE

    def _evaluate(self, node: sp.Expr) -> Interval:
        if node.is_Add or node.is_Mul:
            return reduce(add if node.is_Add else mul, map(self.of, node.args))
        if node.is_Pow:
            return self._power(self.of(node.base), node.exp)
        if isinstance(node, sp.Piecewise):
            return self._piecewise(node)
        if node.is_Rational or node.is_NumberSymbol:
            return _constant(self.ar, node)
        if not (node.is_Atom or isinstance(node, sp.core.function.Application)):
            return self._unknown()
        return self.apply(node, [self.of(argument) for argument in node.args])

    def apply(self, node: sp.Expr, arguments: list[Interval]) -> Interval:
        """The outermost function of ``node`` on these intervals."""
        name = node.func.__name__.lower()
        if isinstance(node, sp.core.function.AppliedUndef):
            return self._unknown()
        if name in _MONOTONE:
            return self._monotone(name, arguments[0])
        if name in ("max", "min"):
            self.regular, pick = False, max if name == "max" else min
            return Interval(pick(a.low for a in arguments), pick(a.high for a in arguments))
        if name in ("abs", "sign", "heaviside"):
            sign = arguments[0].sign
            self.regular &= sign != 0
            steps = Interval.around(arb(sign)) if sign else _UNIT
            if name == "heaviside":
                return (
                    Interval.around(arb(int(sign > 0)))
                    if sign
                    else reduce(Interval.__or__, arguments[1:], _PROBABILITY)
                )
            return abs(arguments[0]) if name == "abs" else steps
        if name in ("sin", "cos"):
            return Interval.around(getattr(arguments[0].ball, name)()) & _UNIT
        return self._in_balls(node, arguments)

    def _in_balls(self, node: sp.Expr, arguments: list[Interval]) -> Interval:
        stand_ins = _stand_ins(len(arguments))
        try:
            if arguments:
                value = evaluator(node.func(*stand_ins), *stand_ins).plain(self.ar, *(a.ball for a in arguments))
            else:
                value = self.ar.number(node)
        except SymjacError:
            return self._unknown()
        return Interval.around(value) if isinstance(value, arb) and value.is_finite() else self._unknown()

    def _monotone(self, name: str, argument: Interval) -> Interval:
        domain = _MONOTONE[name][0]
        self.regular &= bool(not domain.low.is_finite() or argument.low > domain.low)
        self.regular &= bool(not domain.high.is_finite() or argument.high < domain.high)
        return monotone(name, argument)

    def _power(self, base: Interval, exponent: sp.Expr) -> Interval:
        if exponent.is_Rational and exponent.q == 2:
            base, exponent = self._monotone("sqrt", base), sp.Integer(exponent.p)
        if exponent.is_Integer:
            self.regular &= exponent.p >= 0 or base.sign != 0
            return base.power(exponent.p)
        if not (exponent.is_Rational or base.low >= 0):
            return self._unknown()  # a negative base is real wherever the exponent is whole
        return monotone("exp", self.of(exponent) * self._monotone("log", base))

    def _truth(self, condition: Any) -> Any:
        """A condition with every relation that the box decides replaced by its truth."""
        signs = {r: self.of(r.lhs - r.rhs).sign for r in condition.atoms(sp.core.relational.Relational)}
        return condition.xreplace({r: r.func(sign, 0) for r, sign in signs.items() if sign})

    def _piecewise(self, node: sp.Piecewise) -> Interval:
        possible = []
        for value, condition in node.args:
            truth = self._truth(condition)
            if truth != sp.false:
                possible.append(self.of(value))
            if truth == sp.true:
                self.regular &= len(possible) == 1
                return reduce(Interval.__or__, possible)
        return self._unknown()


@lru_cache(maxsize=1024)
def _constant(ar: Arithmetic, number: sp.Expr) -> Interval:
    return Interval.around(ar.number(number))


@lru_cache(maxsize=8)
def _stand_ins(count: int) -> tuple[sp.Symbol, ...]:
    return tuple(sp.Dummy(real=True) for _ in range(count))


def rational(number: arb) -> sp.Rational:
    """A finite ball's midpoint, exactly."""
    mantissa, exponent = number.mid().man_exp()
    return sp.Integer(int(mantissa)) * sp.Integer(2) ** int(exponent)
