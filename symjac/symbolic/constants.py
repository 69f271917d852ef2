"""The signs and the order of exact real constants, from balls and exact algebra and never from SymPy's estimates.

A ball that excludes 0 proves a sign, and only exact algebra proves a zero. `try_sign` is such a proof or nothing.
`sign` and the comparisons serve ordinary numbers, so they also accept an error estimate for a constant that holds
a computed number, such as a critical variance.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cmp_to_key, lru_cache
from typing import Any, TypeVar

import sympy as sp

from symjac.errors import LostPrecision, PrecisionError
from symjac.messages import shorten
from symjac.numerics.evaluation import evaluator
from symjac.numerics.float64 import FLOAT
from symjac.numerics.precision import converge
from symjac.symbolic.computed import Computed, PositiveComputed
from symjac.symbolic.opaque import MOST_BITS, Opaque, enclosure
from symjac.symbolic.vanishing import vanishes

_BITS_BEFORE_ALGEBRA = 1024  # balls are far cheaper than algebra up to here
_ESTIMATE_MARGIN = 2.0**30  # a computed number has 1e-10 of accuracy in float64, where rounding alone has 1e-16
_SIMPLE = 10**5  # a fraction whose size and denominator are below this is recognised from a float
_INFINITE_SIGNS = {sp.oo: 1, -sp.oo: -1}

Item = TypeVar("Item")


@lru_cache(maxsize=4096)
def try_sign(number: sp.Expr) -> int | None:
    """The proved sign of a real constant. It is None if that is unsettled, or if the constant is not real.

    >>> try_sign(sp.acos(1 - sp.Rational(1, 10**8))), try_sign(sp.atan(3) + sp.atan(sp.S.One / 3) - sp.pi / 2)
    (1, 0)
    """
    if number.is_Rational:
        return (number.p > 0) - (number.p < 0)
    if number in _INFINITE_SIGNS:
        return _INFINITE_SIGNS[number]
    if isinstance(number, PositiveComputed):
        return 1
    for bits in (_BITS_BEFORE_ALGEBRA, MOST_BITS):
        ball = enclosure(number, 1, bits)
        if ball is not None and ball.is_finite() and not ball.contains(0):
            return (1 if ball.real > 0 else -1) if ball.imag.is_zero() else None
        if bits < MOST_BITS and vanishes(number.content if isinstance(number, Opaque) else number):
            return 0
    return None


@lru_cache(maxsize=4096)
def _estimated_sign(number: sp.Expr) -> int | None:
    with FLOAT.working(), suppress(LostPrecision):
        value, error = evaluator(number).with_error(FLOAT)
        if value.imag == 0 and abs(value) > _ESTIMATE_MARGIN * error:
            return 1 if value > 0 else -1
    if vanishes(number):
        return 0
    with suppress(PrecisionError):
        value = converge(lambda ar: ar.number(number), digits=3)[()]
        if value.imag == 0 and value != 0:
            return 1 if value.real > 0 else -1
    return None


def known_sign(number: sp.Expr) -> int | None:
    """`sign`, with None where that raises."""
    if number.is_Rational or isinstance(number, PositiveComputed):
        return try_sign(number)
    is_estimated = number.has(Computed) or (number not in _INFINITE_SIGNS and enclosure(number, 1, 0) is None)
    return _estimated_sign(number) if is_estimated else try_sign(number)


def sign(number: Any) -> int:
    """-1, 0 or 1. A constant that is too close to 0 to tell, and that algebra can't show to be 0, is an error."""
    found = known_sign(sp.S.One * number)
    if found is None:
        raise PrecisionError(
            f"Can't settle the sign of {shorten(number)}. If it is exactly 0 or not real, write it in a simpler form."
        )
    return found


def is_zero(number: Any) -> bool:
    return sign(number) == 0


def is_real(number: sp.Expr) -> bool:
    """Whether a constant is known to be real and finite."""
    if number.is_Rational:
        return True
    ball = None if number.has(Computed) else enclosure(number, 1, _BITS_BEFORE_ALGEBRA)
    if ball is not None and ball.is_finite() and (ball.imag.is_zero() or not ball.imag.contains(0)):
        return bool(ball.imag.is_zero())
    return bool(number.is_real)


def undisguised(number: sp.Expr) -> sp.Expr:
    """A constant as a simple fraction, if algebra proves it to be one. Ties are then ties between fractions.

    >>> undisguised(sp.log(2) / sp.log(4)), undisguised(1 + sp.exp(-100))
    (1/2, exp(-100) + 1)
    """
    if not number.is_number or number.has(Computed, sp.I, sp.Integral):
        return number
    ball = enclosure(number, 64, _BITS_BEFORE_ALGEBRA)
    if ball is None or not ball.imag.is_zero() or not abs(ball) < _SIMPLE:
        return number
    guess = sp.Rational(float(ball.real)).limit_denominator(_SIMPLE)
    return guess if try_sign(number - guess) == 0 else number


def compare(a: Any, b: Any) -> int:
    """The sign of a - b. Either may be infinite."""
    if a == b:
        return 0
    if a in _INFINITE_SIGNS or b in _INFINITE_SIGNS:
        return _INFINITE_SIGNS.get(a) or -_INFINITE_SIGNS[b]
    return sign(a - b)


def ordered(items: Iterable[Item], key: Callable[[Item], Any] = lambda item: item) -> list[Item]:
    """Constants, or items by a constant key, in ascending order. Equal ones keep their order."""
    return sorted(items, key=lambda item: cmp_to_key(compare)(key(item)))


def least(*numbers: Any) -> Any:
    """The least of several constants, or of one iterable of them, as with ``min``."""
    return min(*numbers, key=cmp_to_key(compare))


def greatest(*numbers: Any) -> Any:
    return max(*numbers, key=cmp_to_key(compare))
