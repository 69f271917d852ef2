"""Enclosures of real expressions over boxes that may be wide or unbounded, where balls are of no use.

An interval has two exact ends, and each operation rounds them outwards. `Ranges` applies these operations to an
expression, node by node, from a list of the classes that it models. Any other node may take any value.

Call these inside the scope of a `Balls` arithmetic.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache, reduce
from operator import add, mul, or_
from typing import Any

import sympy as sp
from flint import arb, fmpq

from symjac.errors import PrecisionError, SymjacError
from symjac.numerics.arithmetic import Arithmetic
from symjac.numerics.multi import Balls
from symjac.numerics.stable import Expm1, Log1p, stabilise

INFINITY, ZERO, ONE = arb.pos_inf(), arb(0), arb(1)
_LONGEST_RATIONAL = 1 << 20  # bits; a ball's exponent may be far too large to write out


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
    def ends(self) -> tuple[arb, arb]:
        return self.low, self.high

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
        if not other.low >= ZERO:
            if other.high <= ZERO:
                return -(self * -other)
            return self * Interval(ZERO, other.high) | self * Interval(other.low, ZERO)
        low = _times(self.low, other.low if self.low >= ZERO else other.high)
        high = _times(self.high, other.high if self.high >= ZERO else other.low)
        return Interval(low.lower(), high.upper())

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

    def power(self, exponent: int | Fraction) -> "Interval":
        """Under an exponent that is not whole, only the part that is not negative counts."""
        if exponent <= 0:
            return self.power(-exponent).reciprocal() if exponent else Interval(ONE, ONE)
        if exponent == 1:
            return self
        base = Interval(max(self.low, ZERO), max(self.high, ZERO)) if exponent % 1 else self
        base, power = base if exponent % 2 else abs(base), fmpq(exponent.numerator, exponent.denominator)
        return Interval.around(*(ball_power(end, power) if end.is_finite() else end for end in base.ends))


def ball_power(base: arb, exponent: fmpq) -> arb:
    """It is exact for the square root of a square, and finite for a whole power of a ball that holds 0."""
    if exponent == 1 or (base.is_zero() and exponent > 0):
        return base
    if exponent.q == 2:
        return ball_power(base.sqrt(), fmpq(exponent.p))
    if exponent.q == 1 and exponent > 0 and base.contains(0):
        size = base.abs_upper() ** exponent
        return size.union(-size if exponent.p % 2 else ZERO)
    return base**exponent


def _times(first: arb, second: arb) -> arb:
    """A product of two ends, in which 0 times an infinite end is 0."""
    return ZERO if first.is_zero() or second.is_zero() else first * second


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

_ABOVE_ARGUMENT = ("exp", "expm1", "sinh", "cosh", "erfi")  # f(u) ≥ u for u ≥ 0, which serves where balls overflow
_MONOTONE_CLASSES = {Expm1: "expm1", Log1p: "log1p"} | {
    getattr(sp, name): name for name in _MONOTONE if name not in ("expm1", "log1p", "sqrt")
}
_WITHIN_ONE = ("sin", "cos", "sinc")  # entire, and at most 1 in size
_MEROMORPHIC = ("tan", "gamma", "rgamma")  # a finite ball shows that there is no pole
_OTHER_CLASSES = {getattr(sp, name): name for name in (*_WITHIN_ONE, "tan", "gamma")}
_RELATIONS = (sp.Lt, sp.Le, sp.Gt, sp.Ge, sp.Eq, sp.Ne)


def monotone(name: str, argument: Interval) -> Interval:
    """A monotone function's values on the part of an interval where it is defined."""
    domain, bounds, direction = _MONOTONE[name]
    argument = abs(argument) if name in ("cosh", "sech") else argument & domain
    if not argument.low <= argument.high:
        return LINE
    low, high = (Interval.around(getattr(end, name)()) for end in argument.ends[::direction])
    least = argument.low if low is LINE and name in _ABOVE_ARGUMENT and argument.low > 0 else low.low
    return Interval(least, high.high) & bounds


def function_range(name: str, argument: Interval) -> Interval:
    """The same for any function that is modelled, by its flint name, or for ``abs``."""
    if name in _WITHIN_ONE:
        return Interval.around(getattr(argument.ball, name)()) & _UNIT
    if name in _MEROMORPHIC:
        bounds = Interval(ONE / 2, INFINITY) if name == "gamma" and argument.low >= 0 else LINE
        return Interval.around(getattr(argument.ball, name)()) & bounds
    return abs(argument) if name == "abs" else monotone(name, argument)


class Ranges:
    """Encloses an expression at those points of a box at which each of its parts is real and finite.

    So the range of cos √x over [-1, 1] covers x ≥ 0 alone. ``regular`` stays True while everything that this
    object has evaluated is real and analytic on the whole box, and then no point is left out.

    >>> t = sp.Symbol("t")
    >>> with Balls(53).working() as ar:
    ...     values = Ranges(ar, {t: LINE})(1 / (1 + sp.exp(t)))
    >>> float(values.low), float(values.high)
    (0.0, 1.0)
    """

    def __init__(self, ar: Arithmetic, box: Mapping[sp.Symbol, Interval]) -> None:
        self.ar, self.regular = ar, True
        self._known: dict[sp.Expr, Interval] = dict(box)

    def __call__(self, expression: sp.Expr) -> Interval:
        return self.of(stabilise(expression))

    def of(self, node: sp.Expr) -> Interval:
        """The same, with no rewriting against cancellation."""
        if (found := self._known.get(node)) is None:
            found = self._known[node] = _constant(self.ar.bits, node) or self._evaluate(node)
        return found

    def _unknown(self) -> Interval:
        self.regular = False
        return LINE

    def _evaluate(self, node: sp.Expr) -> Interval:
        kind = type(node)
        if kind in (sp.Add, sp.Mul):
            return reduce(add if kind is sp.Add else mul, map(self.of, node.args))
        if kind is sp.Pow:
            return self._power(self.of(node.base), node.exp)
        if kind is sp.Piecewise:
            return self._piecewise(node)
        return self.apply(node, [self.of(argument) for argument in node.args] if kind in _FUNCTIONS else [])

    def apply(self, node: sp.Expr, arguments: list[Interval]) -> Interval:
        """The outermost function of ``node`` on these intervals."""
        kind = type(node)
        if kind in _MONOTONE_CLASSES:
            return self._monotone(_MONOTONE_CLASSES[kind], arguments[0])
        if kind in _OTHER_CLASSES and (values := function_range(_OTHER_CLASSES[kind], arguments[0])).is_bounded:
            return values
        if kind in (sp.Max, sp.Min):
            self.regular, pick = False, max if kind is sp.Max else min
            return Interval(pick(a.low for a in arguments), pick(a.high for a in arguments))
        if kind not in (sp.Abs, sp.sign, sp.Heaviside):
            return self._unknown()
        sign = arguments[0].sign
        self.regular &= sign != 0
        if kind is sp.Abs:
            return abs(arguments[0])
        if sign:
            return Interval.around(arb(sign if kind is sp.sign else int(sign > 0)))
        return _UNIT if kind is sp.sign else reduce(or_, arguments[1:], _PROBABILITY)

    def _monotone(self, name: str, argument: Interval) -> Interval:
        domain = _MONOTONE[name][0]
        if domain is not LINE:
            below_top = not domain.high.is_finite() or argument.high < domain.high
            self.regular &= bool(argument.low > domain.low and below_top)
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

    def _truth(self, condition: Any) -> bool | None:
        """Whether a condition holds on the whole box or nowhere on it. One that is not modelled is undecided."""
        kind = type(condition)
        if condition is sp.true or condition is sp.false:
            return bool(condition)
        if kind in _RELATIONS:
            sign = (self.of(condition.lhs) + -self.of(condition.rhs)).sign
            return bool(kind(sign, 0)) if sign else None
        if kind not in (sp.And, sp.Or, sp.Not):
            return None
        truths = [self._truth(part) for part in condition.args]
        if kind is sp.Not:
            return None if truths[0] is None else not truths[0]
        decisive = kind is sp.Or
        return decisive if decisive in truths else None if None in truths else not decisive

    def _piecewise(self, node: sp.Piecewise) -> Interval:
        possible = []
        for value, condition in node.args:
            truth = self._truth(condition)
            if truth is not False:
                possible.append(self.of(value))
            if truth:
                self.regular &= len(possible) == 1
                return reduce(or_, possible)
        return self._unknown()


_FUNCTIONS = {*_MONOTONE_CLASSES, *_OTHER_CLASSES, sp.Max, sp.Min, sp.Abs, sp.sign, sp.Heaviside}


@lru_cache(maxsize=8192)
def _constant(bits: int, node: sp.Expr) -> Interval | None:
    """The enclosure of a real constant that balls serve, and None for any other expression."""
    if not getattr(node, "is_number", False):
        return None
    try:
        with Balls(bits).working() as ar:
            value = ar.number(node)
    except SymjacError:
        return None
    return Interval.around(value.real) if value.is_finite() and value.imag.is_zero() else None


def rational(number: arb) -> sp.Rational:
    """A finite ball's midpoint, exactly."""
    mantissa, exponent = map(int, number.mid().man_exp())
    if abs(exponent) > _LONGEST_RATIONAL:
        raise PrecisionError(f"The number {number.str(3, radius=False)} is too long to write as a fraction.")
    return sp.Rational(mantissa << max(exponent, 0), 1 << max(-exponent, 0))
