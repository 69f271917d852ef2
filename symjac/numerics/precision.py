"""The accuracy contract: run a computation at whatever working precision its answer needs.

A computation is a function of an arithmetic. It raises `LostPrecision` when that arithmetic is too short, and this
module is the only place that then tries a longer one:

- `climb` returns the first result that it gets, for work whose accuracy is tested in some other way;
- `converge` goes on until two precisions agree, which is how ``digits=`` is kept;
- `deliver` and `deliver_each` give users their numbers: from float64 where it serves, and else by `converge`.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from fractions import Fraction
from typing import Any, Protocol, TypeVar

import mpmath
import numpy as np

from symjac import limits
from symjac.errors import InputError, LostPrecision, PrecisionError
from symjac.messages import shorten
from symjac.numerics.arithmetic import SMALLEST_FLOAT, Arithmetic, Indices, Mask, Numeric
from symjac.numerics.float64 import FLOAT

FLOAT_TOLERANCE = 2e-11  # on an error estimate, for a promise of 1e-10
FLOAT_DIGITS = 14  # asked of a longer arithmetic when float64 falls short
GUARD_BITS = 19  # beyond the digits asked for; with these, 50 digits just fit three machine words
SHORTEST_MULTI = 96  # bits, on the first rung above float64
_FLOAT_START_BITS = 400  # three Newton steps take a float64 answer this far
EXTRA_BITS_CEILING = 4096  # working precision stops at twice the bits asked for, plus these

Result = TypeVar("Result")
Computation = Callable[[Arithmetic], Numeric]


def check_digits(digits: Any) -> int | None:
    """The ``digits=`` argument, validated."""
    if digits is None:
        return None
    digits = digits.item() if getattr(digits, "ndim", None) == 0 else digits  # from NumPy or PyTorch
    try:
        number = Fraction(digits if type(digits) is int else float(str(digits)))
    except (ValueError, OverflowError):
        number = Fraction(0)
    if number.denominator != 1 or number < 1:
        raise InputError(f"digits must be a whole number, at least 1; got {shorten(digits)}.")
    limits.at_most(int(number), limits.DIGITS, "digits")
    return int(number)


def bits_for(digits: int) -> int:
    """Bits that hold this many decimal digits, to a small fraction of the last."""
    return math.ceil(digits * math.log2(10)) + 6


def multi(bits: int) -> Arithmetic:
    """The multiprecision arithmetic of this length. Importing flint waits until here."""
    return FLOAT.longer(bits)


def ladder(start: Arithmetic = FLOAT, *, most_bits: int = EXTRA_BITS_CEILING) -> Iterator[Arithmetic]:
    """The arithmetics to try in turn: ``start``, and then longer ones of its kind, each twice the last.

    >>> list(ladder(most_bits=400))
    [Float64(53), Multi(96), Multi(192), Multi(384)]
    """
    yield start
    bits = SHORTEST_MULTI if start.is_float else 2 * start.bits
    while bits <= most_bits:
        yield start.longer(bits)
        bits *= 2


def climb(
    compute: Callable[[Arithmetic], Result], start: Arithmetic = FLOAT, *, most_bits: int = EXTRA_BITS_CEILING
) -> Result:
    """The result in the first arithmetic of the `ladder` in which ``compute`` doesn't raise `LostPrecision`.

    If none is long enough the last such error is raised, and it is a `PrecisionError`.
    """
    for ar in ladder(start, most_bits=most_bits):
        try:
            with ar.working():
                return compute(ar)
        except LostPrecision as error:
            last = error
    raise last


def preceding(ar: Arithmetic) -> Arithmetic:
    """The arithmetic whose answer should start an iteration in this one. Each Newton step doubles the digits."""
    return FLOAT if ar.bits <= _FLOAT_START_BITS else multi(ar.bits // 64 * 32)


def rising_bits(digits: int) -> Iterator[int]:
    """Working precisions to try in turn. They are multiples of 32, so that caches are shared."""
    needed = bits_for(digits)
    bits = max(SHORTEST_MULTI, 32 * math.ceil((needed + GUARD_BITS) / 32))
    yield bits
    bits += 32
    while bits <= 2 * needed + EXTRA_BITS_CEILING:
        yield bits
        bits = 32 * math.ceil(min(1.5 * bits, 2 * bits - needed) / 32)


def converge(compute: Computation, digits: int, scale: Callable[[Numeric], Numeric] = abs) -> Numeric:
    """Repeat a computation at rising precision until two runs agree; return the last, as balls.

    Each precision has its own quadrature rules and tolerances, so agreement tests those too.
    ``scale`` maps the result to the sizes that its errors are relative to.
    """
    previous, reason = None, "runs at two working precisions still differ"
    for bits in rising_bits(digits):
        with multi(bits).working() as ar:
            try:
                current = ar.settle(ar.array(compute(ar)))
            except LostPrecision as error:
                reason = str(error)
                continue
            current = np.asarray(current, dtype=object)
            if previous is not None and previous.shape == current.shape:
                close = abs(current - previous) <= ar.two_to(-bits_for(digits)) * scale(current)
                if np.all(close | (current == previous)):
                    return current
            previous = current
    raise PrecisionError(f"Can't reach {digits} digits within {bits} bits of working precision: {reason}.")


def as_mpmath(balls: Numeric, digits: int) -> Any:
    """Results at ``digits`` as users get them: an mpf or mpc, or nested lists of them."""
    from symjac.numerics.multi import to_mpmath

    rounded = np.frompyfunc(lambda ball: to_mpmath(ball, bits_for(digits) + 8), 1, 1)(balls)
    return rounded.tolist() if isinstance(rounded, np.ndarray) else rounded


def fits_float(values: Numeric) -> Mask:
    """Whether float64 results have neither overflowed nor underflowed. A true 0 is for the caller to allow."""
    size = np.abs(values)
    return (size >= SMALLEST_FLOAT) & (size < np.inf)


def as_float(balls: Numeric, what: str, remedy: str = "pass digits=") -> Any:
    """Multiprecision results in float64, refusing those that it can't hold."""
    balls = np.asarray(balls, dtype=object)
    rounded = FLOAT.array(balls)
    for ball, size in zip(balls.flat, np.abs(rounded).flat, strict=True):
        if not fits_float(size) and ball != 0 and ball.is_finite():
            shown = mpmath.nstr(as_mpmath(ball, 6), 6)
            raise PrecisionError(f"{what} is {shown}, which {'over' if size > 1 else 'under'}flows float64: {remedy}.")
    return rounded


def unwrap(array: Numeric) -> Any:
    """A Python scalar for a scalar call, and an array otherwise."""
    array = np.asarray(array)
    return array.item() if array.ndim == 0 else array


def deliver(
    compute: Computation,
    digits: Any,
    what: str,
    *,
    scale: Callable[[Numeric], Numeric] = abs,
    use_float: bool = True,
    infinite: bool = False,
    remedy: str = "pass digits=",
) -> Any:
    """A number or an array under the accuracy contract.

    Without ``digits``, ``compute`` runs in float64 and raises `LostPrecision` if its own error estimate is
    above `FLOAT_TOLERANCE`; then, or if a result is out of range, it runs again in a longer arithmetic.
    A computation with no such estimate passes ``use_float=False``, and one that checks for overflow itself
    and may return a true infinity passes ``infinite=True``.
    """
    digits = check_digits(digits)
    if digits is not None:
        return as_mpmath(converge(compute, digits, scale), digits)
    if use_float:
        try:
            with FLOAT.working():
                result = np.asarray(compute(FLOAT))
            if np.all(fits_float(result) | (result == 0) | (infinite & np.isinf(result))):
                return unwrap(result)
        except LostPrecision:
            pass
    return unwrap(as_float(converge(compute, FLOAT_DIGITS, scale), what, remedy))


class EachPoint(Protocol):
    """A computation at many points, of which float64 may serve only some."""

    def in_float(self) -> tuple[Numeric, Mask]:
        """The results, and a mask of those that keep the promise. It also prepares the ground for `in_multi`."""

    def in_multi(self, ar: Arithmetic, rows: Indices) -> Numeric: ...


def deliver_each(
    job: EachPoint, shape: tuple[int, ...], digits: int | None, what: str, remedy: str = "pass digits="
) -> Any:
    """`deliver`, with only the points that need it going on to a longer arithmetic."""
    count = math.prod(shape)
    values, good = np.zeros(count), np.zeros(count, dtype=bool)
    if count:
        with FLOAT.working(), suppress(LostPrecision):
            values, good = job.in_float()
    rows = np.arange(count) if digits else np.flatnonzero(~good)
    if rows.size:
        balls = converge(lambda ar: job.in_multi(ar, rows), digits or FLOAT_DIGITS)
        if digits:
            return as_mpmath(balls.reshape(shape), digits)
        rounded = as_float(balls, what, remedy)
        values = values.astype(np.result_type(values, rounded))
        values[rows] = rounded
    return values.reshape(shape).tolist() if digits else unwrap(values.reshape(shape))


def deliver_exact(number: Any, digits: Any, what: str) -> Any:
    """An exact SymPy number under the accuracy contract."""
    return deliver(lambda ar: ar.number(number), digits, what)


def require_accuracy(ar: Arithmetic, error: Numeric, size: Numeric, reason: str) -> None:
    """In float64, hand over to a longer arithmetic if an estimated error breaks the promise."""
    if ar.is_float and not np.all(error <= FLOAT_TOLERANCE * size):
        raise LostPrecision(reason)


def to_text(value: Any, digits: int | None) -> str:
    """A result with all its digits, and none that isn't promised: 10 for float64."""
    if isinstance(value, complex | mpmath.mpc):
        imag = to_text(value.imag, digits)
        return f"{to_text(value.real, digits)}{'' if imag.startswith('-') else '+'}{imag}j"
    if value == 0 or not mpmath.isfinite(value):
        return f"{float(value) + 0.0:g}"
    number = value if isinstance(value, mpmath.mpf) else mpmath.mp.make_mpf(mpmath.libmp.from_float(float(value)))
    shown = digits or 10
    return (
        str(mpmath.nstr(number, shown, strip_zeros=False, min_fixed=-5, max_fixed=shown)).replace(".e", "e").rstrip(".")
    )
