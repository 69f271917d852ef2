"""Users' numbers → exact SymPy numbers. A float means the shortest decimal that prints it."""

import re
from collections.abc import Set
from decimal import Context, Decimal, Inexact, localcontext
from fractions import Fraction
from typing import Any

import mpmath
import numpy as np
import sympy as sp
from numpy.typing import NDArray

from symjac import limits
from symjac.errors import InputError
from symjac.inputs.guards import guarded, substitute
from symjac.inputs.syntax import parse
from symjac.inputs.tensors import untensored
from symjac.inputs.written import decimal_value
from symjac.messages import shorten
from symjac.numerics.arithmetic import Arithmetic, Indices, Numeric
from symjac.numerics.caching import cached_property
from symjac.symbolic import constants
from symjac.symbols import BY_NAME, Symbol

_DECIMAL = re.compile(r"\s*[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,9})?\s*")
_NARROW = (np.float16, np.float32, np.complex64)
_INFINITY = re.compile(r"\s*([+-]?)(inf|infinity|oo|∞)\s*", re.IGNORECASE)


def adopt(expression: Any, keep: Set[sp.Symbol] = frozenset()) -> Any:
    """A user's SymPy object with our symbols in place of their namesakes, but for ``keep``, and exact numbers."""
    swaps = {s: BY_NAME[s.name] for s in expression.free_symbols - keep if s.is_Symbol and s.name in BY_NAME}
    return guarded(substitute(expression, swaps | {f: _from_sympy_float(f) for f in expression.atoms(sp.Float)}))


def _rational(number: Decimal) -> sp.Rational:
    return sp.Rational(decimal_value(number))


def _from_sympy_float(number: sp.Float) -> sp.Rational:
    return _rational(Decimal(repr(float(number)) if number._prec == 53 else str(number)))


def _from_mpf(number: Any) -> sp.Expr:
    if not mpmath.isfinite(number):
        return _convert(float(number))
    sign, mantissa, exponent, _ = number._mpf_
    limits.at_most(abs(exponent) * 3 // 10, 50 * limits.NUMBER_DIGITS, "a number's decimal exponent")
    return (-1) ** sign * int(mantissa) * sp.Integer(2) ** int(exponent)


def _convert(value: Any) -> Any:
    match value:
        case bool() | np.bool_():
            return None
        case int() | np.integer():
            return sp.Integer(int(value))
        case float() | np.floating() | Decimal():
            number = Decimal(str(value))
            if number.is_finite():
                return _rational(number)
            return sp.nan if number.is_nan() else sp.oo if number > 0 else -sp.oo
        case complex() | np.complexfloating() | mpmath.mpc():
            return _convert(value.real) + sp.I * _convert(value.imag)
        case Fraction():
            return sp.Rational(value.numerator, value.denominator)
        case str() if infinity := _INFINITY.fullmatch(value):
            return -sp.oo if infinity[1] == "-" else sp.oo
        case str():
            return _rational(Decimal(value.strip())) if _DECIMAL.fullmatch(value) else parse(value)
        case sp.Expr():
            return value if value.is_Rational else adopt(value)
        case np.ndarray() if value.ndim == 0:
            return _convert(value[()])
    return _from_mpf(value) if hasattr(value, "_mpf_") else None


def exact(value: Any, name: str, *, symbols: bool = False, complex_ok: bool = False, infinite: bool = False) -> sp.Expr:
    """The exact value of the argument called ``name``: real, finite and free of symbols unless allowed.

    >>> exact(0.05, "bias_var"), exact("32/17", "q"), exact("sqrt(2)", "q")
    (1/20, 32/17, sqrt(2))
    """
    try:
        number = _convert(untensored(value))
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    if not isinstance(number, sp.Expr):
        raise InputError(f"{name} must be a number, or text such as '0.05' or '32/17'; got {shorten(value)}.")
    if number.is_Rational or (infinite and number in (sp.oo, -sp.oo)):
        return number
    without_integrals = number.xreplace(dict.fromkeys(number.atoms(sp.Integral), sp.Dummy()))  # their ends
    if without_integrals.has(sp.nan, sp.zoo, sp.oo, -sp.oo):
        raise InputError(f"{name} must be finite; got {shorten(value)}.")
    if not symbols:
        require_numbers(name, number)
    if number.is_number and not complex_ok and not constants.is_real(number):
        raise InputError(f"{name} must be real; got {shorten(value)}.")
    return constants.undisguised(number)


def exact_text(number: sp.Expr) -> str:
    """Text that `exact` reads back as this very number: a decimal where there is one.

    >>> [exact_text(exact(value, "q")) for value in ("1/20", 1e-30, "2/6", "sqrt(2)")]
    ['0.05', '1e-30', '1/3', 'sqrt(2)']
    """
    if number.is_Rational:
        with localcontext(Context(number.p.bit_length() + number.q.bit_length(), flags=[], traps=[])) as context:
            decimal = Decimal(number.p) / Decimal(number.q)
            if not context.flags[Inexact]:
                return format(decimal.normalize() if decimal.adjusted() > 20 else decimal, "g")
    if "..." in (text := str(number)) or parse(text) != number:
        raise InputError(f"{shorten(text)} can't be written down exactly. Give it as a decimal or a formula.")
    return text


def require_numbers(name: str, *expressions: sp.Basic) -> None:
    """Refuse to compute with a symbol that has no value."""
    unbound = sorted({str(symbol) for expression in expressions for symbol in expression.free_symbols})
    if unbound:
        raise InputError(
            f"{name} has the unbound symbol {', '.join(unbound)}. "
            "Give it a value for a numerical call, or use derive() for a formula."
        )


def variance(value: Any, name: str, *, zero_ok: bool = False, symbols: bool = False) -> sp.Expr:
    """An exact positive (or non-negative) number. A bare symbol gains that assumption."""
    number = exact(value, name, symbols=symbols)
    if number.is_Symbol and number.is_nonnegative is None and number.name not in BY_NAME:
        return Symbol(number.name, **{"nonnegative" if zero_ok else "positive": True})
    sign = constants.sign(number) if number.is_number else -1 if number.is_negative else 1
    if sign < 0 or (sign == 0 and not zero_ok):
        raise InputError(f"{name} must be {'zero or ' if zero_ok else ''}positive; got {shorten(value)}.")
    return number if sign else sp.S.Zero


def whole(value: Any, name: str, *, least: int = 1, most: int) -> int:
    """An integer in ``least..most``."""
    number: Any = value if type(value) is int else exact(value, name)
    if not (type(number) is int or number.is_Integer) or number < least:
        raise InputError(f"{name} must be a whole number, at least {least}; got {shorten(value)}.")
    limits.at_most(int(number), most, name)
    return int(number)


def is_sequence(value: Any) -> bool:
    """Whether a user gave several values rather than one."""
    return isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0


def widened(array: NDArray[Any]) -> NDArray[Any]:
    """An array with float16 and float32 entries as float64. They are computed data, and were never short decimals."""
    if array.dtype == object and any(isinstance(entry, _NARROW) for entry in array.flat):
        return np.frompyfunc(lambda entry: entry.item() if isinstance(entry, _NARROW) else entry, 1, 1)(array)
    return array.astype(np.result_type(array.dtype, float)) if issubclass(array.dtype.type, _NARROW) else array


def as_array(values: Any, name: str, *, most: int = limits.POINTS) -> NDArray[Any]:
    """One number or many as an array, with no value rounded. Narrow floats become the float64 of equal value."""
    if np.ma.is_masked(values):
        raise InputError(f"{name} has masked values. Fill them in, or leave them out.")
    values = values.tolist() if isinstance(values, mpmath.matrix) else untensored(values)
    limits.at_most(len(values) if isinstance(values, list | tuple | range) else 0, most, f"points in {name}")
    array = np.asarray(values) if hasattr(values, "__array__") else np.array(values, dtype=object)
    limits.at_most(array.size, most, f"points in {name}")
    return widened(array) if array.ndim else array


class Numbers:
    """One number or an array of them from a user, checked once and then read in any arithmetic."""

    def __init__(self, values: Any, name: str, *, complex_ok: bool = False, infinite: bool = False) -> None:
        self._read = lambda value: exact(value, name, complex_ok=complex_ok, infinite=infinite)
        given = as_array(values, name)
        if given.dtype == object and given.size and all(type(value) in (float, np.float64) for value in given.flat):
            given = given.astype(float)
        self._given, self.shape = given, given.shape
        self._floats = None  # set when float64 holds the input as it came
        if given.dtype.kind in "iu" or given.dtype == np.float64 or (complex_ok and given.dtype == np.complex128):
            self._floats = given.astype(np.result_type(given.dtype, float), copy=False)
        if self._floats is None or not np.isfinite(self._floats).all():
            suspects = given if self._floats is None else given[~np.isfinite(self._floats)]
            self._checked = [self._read(value) for value in suspects.flat]

    @cached_property
    def exact(self) -> NDArray[Any]:
        """The values as SymPy numbers."""
        result = np.empty(self._given.size, dtype=object)
        result[:] = self._checked if self._floats is None else [self._read(value) for value in self._given.flat]
        return result.reshape(self.shape)

    @cached_property
    def signs(self) -> NDArray[Any]:
        """-1, 0 or 1 for each real value."""
        if self._floats is not None:
            return np.sign(self._floats)
        return np.array([constants.sign(value) for value in self.exact.flat]).reshape(self.shape)

    def to(self, ar: Arithmetic, where: Any = ...) -> Numeric:
        """The values, or those at the indices ``where``, in an arithmetic."""
        if self._floats is None:
            return ar.array(self.exact[where])
        if ar.is_float:
            return self._floats[where]
        chosen = np.asarray(self._given[where])
        return ar.array([self._read(value) for value in chosen.flat]).reshape(chosen.shape)

    def at_rows(self, ar: Arithmetic, rows: Indices) -> Numeric:
        """Some of the values, by their flat indices."""
        return np.ravel(self.to(ar, np.unravel_index(rows, self.shape) if self.shape else ...))
