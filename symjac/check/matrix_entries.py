"""A reader's matrix, and its entries: exact, enclosed, rounded or with symbols."""

from collections.abc import Callable
from typing import Any

import flint
import mpmath
import numpy as np
import sympy as sp
from flint import arb

from symjac import limits
from symjac.check.statements.reading import Reader
from symjac.errors import InputError
from symjac.inputs.exact import as_array
from symjac.numerics.arithmetic import Arithmetic, Values
from symjac.numerics.multi import Balls
from symjac.symbolic.vanishing import is_undefined, vanishes

MOST_ROWS = 2000
MOST_PROVED_ROWS = 500


def square_array(matrix: Any) -> Values:
    """A user's matrix as an array of its own entries."""
    array = as_array(matrix.tolist() if hasattr(matrix, "nrows") or hasattr(matrix, "is_Matrix") else matrix, "matrix")
    if array.ndim != 2 or array.shape[0] != array.shape[1] or not array.size:
        raise InputError(f"matrix must be square, with rows of equal length; got the shape {array.shape}.")
    limits.at_most(len(array), MOST_ROWS, "a checked matrix's rows")
    return array.astype(float) if array.dtype == object and set(map(type, array.flat)) == {float} else array


def map_entries(convert: Callable[[Any], Any], array: Values) -> Values:
    result = np.empty(array.size, dtype=object)
    result[:] = [convert(entry) for entry in array.flat]
    return result.reshape(array.shape)


def _exact_entry(entry: Any, reader: Reader) -> Any:
    if isinstance(entry, arb):
        if not entry.is_finite():
            raise InputError("matrix must be finite; it has a ball that is not.")
        return entry
    number = reader.expression(str(entry) if isinstance(entry, flint.fmpq | flint.fmpz) else entry, "matrix")
    if number.is_Rational:
        return number
    if number.has(sp.I) or is_undefined(number) or (number.is_number and number.is_extended_real is False):
        raise InputError(f"matrix must be real and finite; it has the entry {number}.")
    return number


def exact_entries(array: Values, reader: Reader) -> Values:
    """SymPy expressions and balls, checked to be symmetric."""
    limits.at_most(len(array), MOST_PROVED_ROWS, "the rows of a matrix in a proof")
    entries = map_entries(lambda entry: _exact_entry(entry, reader), array)
    for i, j in zip(*np.triu_indices(len(entries), 1), strict=True):
        upper, lower = entries[i, j], entries[j, i]
        if isinstance(upper, arb) or isinstance(lower, arb):
            with Balls(128).working() as ar:
                equal = ar.number(upper).overlaps(ar.number(lower))
        else:
            equal = upper == lower or vanishes(upper - lower)
        if not equal:
            raise _asymmetry(array, i, j)
    return entries


def _asymmetry(array: Values, i: Any, j: Any) -> InputError:
    return InputError(
        f"matrix is not symmetric: entry ({i}, {j}) is {array[i, j]}, and entry ({j}, {i}) is {array[j, i]}. "
        "Its quadratic form is that of (A + Aᵀ)/2."
    )


def rounded_entries(ar: Arithmetic, array: Values, share: Values) -> tuple[Values, arb]:
    """The symmetric part over the largest entry, and that entry. Each entry may be off by this share of it."""

    def literal(entry: Any) -> arb:
        return arb(entry) if isinstance(entry, float | mpmath.mpf) else ar.number(_exact_entry(entry, Reader()))

    given = ar.array(array) if ar.is_float else ar.function("mid")(map_entries(literal, array))
    if not ar.isfinite(given).all():
        raise InputError("matrix must be finite; it has an entry that is NaN or infinite.")
    largest = abs(given).max()
    given = given / largest if largest > 0 else given
    for i, j in np.argwhere(abs(given - given.T) > 2 * share)[:1]:
        raise _asymmetry(array, i, j)
    return (given + given.T) / 2, arb(largest)


def symmetric_balls(ar: Arithmetic, entries: Values) -> Values:
    """The symmetric part, which has the same quadratic form."""
    balls = ar.array(entries)
    return (balls + balls.T) / 2


def rounded_bits(array: Values) -> int | None:
    """The length of the shortest kind of floating-point entry, or None if every entry is exact."""
    kinds = {array.dtype.type} if array.dtype != object else set(map(type, array.flat))
    lengths = [np.finfo(kind).nmant + 1 for kind in kinds if issubclass(kind, float | np.floating)]
    if array.dtype == object:
        numbers = [n for e in array.flat for n in (e.atoms(sp.Float) if isinstance(e, sp.Expr) else [e])]
        mantissas = [number._mpf_[3] for number in numbers if isinstance(number, mpmath.mpf | sp.Float)]
        lengths += [max(53, *mantissas)] if mantissas else []
    return min(lengths, default=None)


def has_symbols(array: Values) -> bool:
    return array.dtype == object and any(getattr(entry, "free_symbols", None) for entry in array.flat)
