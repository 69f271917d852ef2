"""Balls as the bounds that users get: pairs of mpf numbers, rounded outwards."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import mpmath
from flint import arb
from mpmath.libmp import from_man_exp

from symjac.errors import PrecisionError
from symjac.inputs.exact import whole
from symjac.numerics.arithmetic import Arithmetic
from symjac.numerics.multi import Balls
from symjac.numerics.precision import bits_for, ladder
from symjac.reports.claims import Claim, Report, Status

Bounds = tuple[Any, Any]

MOST_DIGITS = 1000
_MOST_EXTRA_BITS = 2048  # past four times the first precision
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


def _narrowest(enclose: Callable[[Arithmetic], Mapping[str, arb]], digits: int) -> tuple[Arithmetic, Mapping[str, arb]]:
    """Double the precision until each ball has its digits. A failure, or a ball around 0, gets one more try."""
    first = working_bits(digits)
    for ar in ladder(Balls(first), most_bits=4 * first + _MOST_EXTRA_BITS):
        try:
            with ar.working():
                balls = enclose(ar)
            if not all(ball.is_finite() for ball in balls.values()):
                raise PrecisionError("An enclosure is infinite.")
        except PrecisionError:
            if ar.bits > first:
                raise
        else:
            short = [ball for ball in balls.values() if ball.rel_accuracy_bits() < bits_for(digits)]
            if not short or (ar.bits > first and all(ball.contains(0) for ball in short)):
                break
    return ar, balls


def report_bounds(
    title: str, scope: str, method: str, digits: Any, enclose: Callable[[Arithmetic], Mapping[str, arb]]
) -> Report:
    """A claim for each ball that ``enclose`` names, with bounds to ``digits``. Around 0, they count from the point."""
    digits = read_digits(digits)

    def claim(name: str, ball: arb) -> Claim:
        status, note = Status.PROVED, ""
        if ball.rel_accuracy_bits() < bits_for(digits):
            if ball.contains(0) and ball.abs_upper() < arb(10) ** -digits:
                note = " It can't be told from 0."
            else:
                status, note = Status.UNDECIDED, f" The bounds agree to fewer than {digits} digits."
        return Claim(name, status, scope, method + note, bounds=enclosure(ball, digits), digits=digits)

    try:
        ar, balls = _narrowest(enclose, digits)
    except PrecisionError as error:
        return Report(title, (Claim(title, Status.UNDECIDED, scope, str(error)),))
    with ar.working():
        return Report(title, tuple(claim(name, ball) for name, ball in balls.items()))
