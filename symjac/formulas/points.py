"""Exact points of the line: zeros that are known by a bracket, their order, and a function's values at them.

A ball that excludes 0 proves a sign. A tie is proved by algebra, in which a `Zero` is known by its equation.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import sympy as sp
from flint import arb

from symjac.errors import InputError, LostPrecision, PrecisionError
from symjac.formulas.taylor import coefficients
from symjac.inputs.guards import is_small_polynomial, substitute
from symjac.messages import shorten
from symjac.numerics.arithmetic import Arithmetic, Real
from symjac.numerics.multi import Balls
from symjac.numerics.precision import climb, ladder
from symjac.numerics.stable import stabilise
from symjac.symbolic import constants
from symjac.symbolic.computed import Computed, Recipe
from symjac.symbolic.intervals import Interval, rational
from symjac.symbolic.opaque import MOST_BITS, Opaque, enclosure
from symjac.symbolic.vanishing import vanishes
from symjac.symbols import x

FIRST_BALLS = Balls(128)  # two machine words cost no more than one
OFF_ROUND = 1.0137  # a factor that keeps cuts off the round numbers, at which zeros and poles tend to lie
_BITS_BEFORE_ALGEBRA = 256


@dataclass(frozen=True)
class Zero(Recipe):
    """The only zero of ``function`` between two dyadic numbers, at the first of which it is negative."""

    function: sp.Expr
    bracket: tuple[sp.Rational, sp.Rational]
    encloses = True

    def value(self, ar: Arithmetic) -> Real:
        ball = _refined(self, 64 * (ar.bits // 64 + 1))
        return np.float64(float(ball)) if ar.is_float else ball

    def vanishing(self) -> sp.Expr:
        return self.function

    def __float__(self) -> float:
        return float(_refined(self, 64))


def dyadic(number: sp.Rational) -> arb:
    """A fraction whose denominator is a power of 2, exactly."""
    return arb((number.p, 1 - number.q.bit_length()))


@lru_cache(maxsize=4096)
def _refined(zero: Zero, bits: int) -> arb:
    """Newton's method within the bracket, until the function has both signs on a ball of this accuracy."""

    def newton(ar: Arithmetic) -> arb:
        negative, positive = map(dyadic, zero.bracket)
        point, last = (_refined(zero, 64) if bits > 64 else (negative + positive) / 2).mid(), abs(positive - negative)
        for _ in range(4 * ar.bits):
            value, slope = coefficients(ar, zero.function, point, 2)
            step, radius = value / slope, abs(point) * ar.two_to(-bits)
            low, high = sorted((negative, positive))
            if abs(step) < radius / 4 or high - low < radius:
                ends = max(low, (point - radius).mid()), min(high, (point + radius).mid())
                below, above = (coefficients(ar, zero.function, end, 1)[0] for end in ends)
                if below * above < 0:
                    return ends[0].union(ends[1])
            if value.contains(0):
                break
            negative, positive = (point, positive) if value < 0 else (negative, point)
            is_progress = (point - step - negative) * (point - step - positive) < 0 and abs(step) < last / 2
            step = step if is_progress else point - (negative + positive) / 2
            point, last = (point - step).mid(), abs(step).mid()
        raise LostPrecision(f"a zero of {shorten(zero.function)} could not be enclosed")

    return climb(newton, Balls(bits + 64), most_bits=2 * bits + MOST_BITS)


def _unsealed(node: sp.Expr, zero: Computed) -> sp.Expr:
    """A constant as a function of one of its numerical zeros, for which x stands."""
    sealed = {atom: _unsealed(atom.content, zero) for atom in node.atoms(Opaque) if zero in _zeros_in(atom)}
    return node.xreplace(sealed | {zero: x})


def _zeros_in(number: sp.Expr) -> set[Computed]:
    own = {atom for atom in number.atoms(Computed) if isinstance(atom.recipe, Zero)}
    return own.union(*(_zeros_in(atom.content) for atom in number.atoms(Opaque)))


def _vanishes_by_equation(number: sp.Expr, zero: Computed) -> bool:
    """Whether a constant vanishes once the zero's equation, solved for one of its parts, is put into it."""
    function, equation, unknown = _unsealed(number, zero), zero.recipe.function, sp.Dummy()
    # An expansion spells the equation as `stabilise` does, and general algebra is slow to see through that.
    if any(sp.expand_mul(stabilise(function).doit() - sign * stabilise(equation).doit()) == 0 for sign in (1, -1)):
        return True
    parts = {part for part in equation.atoms(sp.Function, sp.Pow, sp.Symbol) if part.has(x) and function.has(part)}
    for part in sorted(parts, key=lambda part: (-part.count_ops(), sp.default_sort_key(part))):
        linear = equation.xreplace({part: unknown})
        slope = linear.diff(unknown)
        if slope.has(unknown) or not _ball_sign(value_near(slope, zero, most_bits=_BITS_BEFORE_ALGEBRA)):
            continue
        if vanishes(function.xreplace({part: -linear.xreplace({unknown: 0}) / slope})):
            return True
    return vanishes(function)


def _ball_sign(ball: arb | None) -> int:
    return 0 if ball is None or not ball.imag.is_zero() else int(ball.real > 0) - int(ball.real < 0)


@lru_cache(maxsize=4096)
def known_sign(number: sp.Expr) -> int | None:
    """As `constants.known_sign`, and it also proves ties that follow from the equations of numerical zeros."""
    if number.is_Rational or not (zeros := sorted(_zeros_in(number), key=float)):
        return constants.known_sign(number)
    if sign := _ball_sign(enclosure(number, 1, _BITS_BEFORE_ALGEBRA)):
        return sign
    for zero in zeros:  # c (z - a) has the sign of -c f(a), if a is in the bracket and f rises through z
        rest, size = number.as_independent(zero, as_Add=True)
        size, (negative, positive) = size / zero, zero.recipe.bracket
        if size.is_Rational and size != 0 and zero not in _zeros_in(rest):
            other = -rest / size
            is_inside = constants.try_sign((other - negative) * (positive - other)) == 1
            if is_inside and (there := known_sign(value_at(zero.recipe.function, other))) is not None:
                return -there * constants.sign(size * (positive - negative))
    return 0 if any(_vanishes_by_equation(number, zero) for zero in zeros) else constants.try_sign(number)


def compare(first: sp.Expr, second: sp.Expr) -> int:
    """The sign of the difference of two exact points, which may be infinite."""
    if first == second or first.is_infinite or second.is_infinite or (first.is_Rational and second.is_Rational):
        return constants.compare(first, second)
    left, right = (ball_around(point, 32) for point in (first, second))
    if (sign := int(left > right) - int(left < right) or known_sign(first - second)) is None:
        raise PrecisionError(f"Can't tell whether the points {shorten(first)} and {shorten(second)} are the same.")
    return sign


def ball_around(point: sp.Expr, bits: int) -> arb:
    """A finite point to this many bits. For a computed one that has no enclosure, its radius is an estimate."""
    if (ball := enclosure(point, bits)) is not None:
        return ball.real
    with FIRST_BALLS.longer(2 * bits + 64).working():
        digits = point.evalf(bits // 3 + 10)
        return arb(digits._to_mpmath(2 * bits + 64)) * arb(1, 2.0 ** -min(bits, 1000))


def with_estimates(node: sp.Expr) -> sp.Expr:
    """With a fraction for each constant that balls don't serve, such as an integral. It is for placing features."""
    if node.is_Rational or node.is_Symbol or (node.is_number and enclosure(node, 1, 0) is not None):
        return node
    if node.is_number:
        return sp.Rational((value := complex(node)).real) + sp.I * sp.Rational(value.imag)
    parts = tuple(map(with_estimates, node.args))
    return node if parts == node.args else node.func(*parts)


def exact_end(end: sp.Expr | float) -> sp.Expr:
    """An end of an interval, with a float taken literally."""
    return end if isinstance(end, sp.Expr) else sp.Rational(end) if np.isfinite(end) else sp.oo if end > 0 else -sp.oo


def _ball_or_infinity(end: sp.Expr, bits: int) -> arb:
    return arb(float(end)) if end.is_infinite else ball_around(end, bits)


def span(lower: sp.Expr, upper: sp.Expr) -> Interval:
    """An interval that holds the one between two exact ends. Call it inside the scope of an arithmetic."""
    return Interval.around(_ball_or_infinity(lower, 64), _ball_or_infinity(upper, 64))


def inside(lower: sp.Expr, upper: sp.Expr, share: float) -> sp.Rational:
    """A dyadic point this share of the way along an interval, or along a unit stretch of an unbounded one."""

    def locate(ar: Arithmetic) -> sp.Rational:
        low, high = (_ball_or_infinity(end, ar.bits // 2) for end in (lower, upper))
        start = low if low.is_finite() else high if high.is_finite() else arb(0)
        stretch = (1 + abs(start) / 2**20) * (-1 if high.is_finite() else 1)
        point = (start + share * (high - low if (high - low).is_finite() else stretch)).mid()
        if not low < point < high:
            raise LostPrecision(f"the interval from {shorten(lower)} to {shorten(upper)} is too short to look into")
        return rational(point)

    return climb(locate, FIRST_BALLS, most_bits=2 * MOST_BITS)


def value_near(expression: sp.Expr, point: sp.Expr, accuracy: int = 1, most_bits: int = 4096) -> arb:
    """A ball around f(point), with this many correct bits if ``most_bits`` of precision can give them.

    It is not finite unless f is real there. Exact substitution could start on a number such as 9^(9^9); this can't.
    """
    for ar in ladder(Balls(max(FIRST_BALLS.bits, accuracy + 32)), most_bits=most_bits):
        with ar.working():
            [value] = coefficients(ar, expression, ball_around(point, ar.bits // 2), 1)
        if value.is_finite() and value.rel_accuracy_bits() >= accuracy:
            break
    return value


def value_at(expression: sp.Expr, point: sp.Expr) -> sp.Expr:
    """f(point), exactly. A number that is too long to write out, such as 9^(10^9), is left unevaluated."""
    phases = {}
    if any(power.base.is_Add for power in point.atoms(sp.Pow)):  # as for sin(πx + x) at π/(π + 1)
        linear = (wave.args[0] for wave in expression.atoms(sp.sin, sp.cos) if is_small_polynomial(wave.args[0], 1))
        phases = {phase: sp.cancel(phase.xreplace({x: point})) for phase in linear}
    try:
        return substitute(expression, phases | {x: point})
    except InputError:
        with sp.evaluate(False):
            return Opaque(expression.xreplace({x: point}))


def sign_at(expression: sp.Expr, point: sp.Expr) -> int | None:
    """The proved sign of f(point), or None if it is unsettled or f has no real value there."""
    value = value_near(expression, point, most_bits=_BITS_BEFORE_ALGEBRA)
    return _ball_sign(value) or known_sign(value_at(expression, point)) if value.is_finite() else None


def accurate_value(expression: sp.Expr, point: sp.Expr, bits: int) -> arb:
    """f(point) to this many bits, which is 0 only if algebra proves it."""
    if (value := value_near(expression, point, bits, 4 * bits + 256)).rel_accuracy_bits() >= bits:
        return value
    if sign_at(expression, point) == 0:
        return arb(0)
    if (value := value_near(expression, point, bits, 2 * (MOST_BITS + bits))).rel_accuracy_bits() < bits:
        raise PrecisionError(f"Can't compute {shorten(expression)} at x = {shorten(point)}: it overflows or cancels.")
    return value
