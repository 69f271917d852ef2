"""Balls as the bounds that users get: pairs of mpf numbers, rounded outwards."""

import math
from typing import Any

import mpmath
from flint import arb
from mpmath.libmp import from_man_exp

from symjac.numbers.exact import whole
from symjac.numbers.precision import bits_for

Bounds = tuple[Any, Any]

MOST_DIGITS = 1000
EXACT_ZERO: Bounds = (mpmath.mpf(0), mpmath.mpf(0))


def read_digits(digits: Any) -> int:
    return whole(digits, "digits", most=MOST_DIGITS)


def working_bits(digits: int) -> int:
    """A first precision to try. It is a multiple of 32, so that caches are shared."""
    return 32 * math.ceil((bits_for(digits) + 48) / 32)


def as_bounds(low: arb, high: arb, digits: int) -> Bounds:
    """Exact, finite ends, cut to a little more than ``digits``."""
    below, above = (
        mpmath.mp.make_mpf(from_man_exp(*map(int, end.man_exp()), bits_for(digits) + 4, rounding))
        for end, rounding in ((low, "f"), (high, "c"))
    )
    return below, above


def enclosure(ball: arb, digits: int = 20) -> Bounds:
    return as_bounds(ball.lower(), ball.upper(), digits)
