"""A table of points as a user gives it, checked and copied."""

import sys
from typing import Any

import mpmath
import numpy as np
import sympy as sp
from numpy.typing import NDArray

from symjac import limits
from symjac.errors import InputError
from symjac.inputs.exact import as_array, exact, is_sequence
from symjac.symbolic.constants import is_zero

_PLAIN = {int, float, np.int64, np.float64}
_LARGEST_WHOLE = 2**53  # up to which float64 holds every integer


def _check_lengths(values: Any, name: str) -> None:
    if isinstance(values, list | tuple) and any(map(is_sequence, values)):
        lengths = [len(row) if is_sequence(row) else 1 for row in values]
        for number, length in enumerate(lengths, 1):
            if length != lengths[0]:
                raise InputError(f"Row {number} of {name} has {length} values, but row 1 has {lengths[0]}.")


def read_points(values: Any, name: str) -> NDArray[Any]:
    """A private copy of a table: float64 where that says the same, and otherwise exact SymPy numbers."""
    _check_lengths(values, name)
    if is_sequence(values) or isinstance(values, mpmath.matrix):
        limits.at_most(len(values), limits.GRAM_ROWS, f"rows in {name}")
    table = as_array(values, name, most=sys.maxsize)  # a table of floats is limited only by its rows
    if table.ndim != 2 or not table.size:
        raise InputError(f"{name} must be a table with one point to a row; got shape {table.shape}.")
    if table.dtype.kind in "iub" or (table.dtype == object and set(map(type, table.flat)) <= _PLAIN):
        with np.errstate(invalid="ignore"):
            table = table.astype(float) if np.all(np.abs(table) <= _LARGEST_WHOLE) else table
    if table.dtype == np.float64:
        for row, column in np.argwhere(~np.isfinite(table))[:1]:
            exact(table[row, column], f"Row {row + 1}, column {column + 1} of {name}")
        return table.copy(order="C")
    limits.at_most(table.size, limits.POINTS, f"entries of {name} that are not floats")
    cells = [exact(cell, f"Row {i + 1}, column {j + 1} of {name}") for (i, j), cell in np.ndenumerate(table)]
    return np.array([sp.S.Zero if is_zero(cell) else cell for cell in cells], dtype=object).reshape(table.shape)
