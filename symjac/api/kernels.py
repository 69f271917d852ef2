"""`Kernels`: the NNGP and NTK matrices of a network."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import mpmath
import numpy as np
from numpy.typing import NDArray

from symjac import limits
from symjac.boundary import public
from symjac.errors import InputError, LostPrecision, PrecisionError
from symjac.inputs.exact import exact
from symjac.kernels import tangent
from symjac.kernels.matrices import symmetric
from symjac.kernels.points import Points
from symjac.kernels.reading import read_points
from symjac.model.layer import Layer
from symjac.numerics.arithmetic import Arithmetic, Floats, Numeric, Reals
from symjac.numerics.float64 import FLOAT
from symjac.numerics.precision import FLOAT_DIGITS, as_mpmath, bits_for, check_digits, converge, deliver, multi


def deliver_matrices(
    rounded: Callable[[], Floats],
    precise: Callable[[int], Reals],
    diagonals: Callable[[Arithmetic], Numeric],
    entries: int,
    digits: int | None,
) -> NDArray[Any]:
    """Read-only matrices that can be pickled, under the contract that an entry is accurate beside its diagonal.

    They come from ``rounded`` if float64 serves, and otherwise from ``precise``, which takes the digits.
    """
    found = None
    if digits is not None:
        limits.at_most(entries, limits.PRECISE_ROWS**2, "entries of a matrix with digits=")
        found = np.array(as_mpmath(precise(digits), digits), dtype=object)
    else:
        with FLOAT.working(), suppress(LostPrecision):
            found = rounded()
    if found is None:
        deliver(diagonals, None, "A diagonal entry", use_float=False)  # refuses a result outside float64's range
        if entries > limits.PRECISE_ROWS**2:
            raise PrecisionError(
                f"float64 can't hold the steps of this recursion, and longer arithmetic is limited to "
                f"{limits.PRECISE_ROWS:,} points. Use fewer, or variances nearer 1."
            )
        found = FLOAT.array(precise(FLOAT_DIGITS))
    found.flags.writeable = False
    return found


def handed_out(matrix: NDArray[Any]) -> Any:
    """One of those matrices as users get it."""
    return mpmath.matrix(matrix.tolist()) if matrix.dtype == object else matrix


@public
@dataclass(frozen=True, eq=False)
class Kernels:
    """The kernels of a wide network's output: arrays, or mpmath matrices with ``digits``."""

    _nngp: NDArray[Any]
    _ntk: NDArray[Any]
    digits: int | None

    def __repr__(self) -> str:
        return f"<Kernels nngp and ntk, {self._nngp.shape[0]} × {self._nngp.shape[1]}, digits={self.digits}>"

    @property
    def nngp(self) -> Any:
        """The covariance of the outputs at initialisation."""
        return handed_out(self._nngp)

    @property
    def ntk(self) -> Any:
        """The neural tangent kernel."""
        return handed_out(self._ntk)


def _joined(points: Any, others: Any) -> tuple[Points, range, range]:
    first = read_points(points, "points")
    if others is None or others is points:
        return Points(first), range(len(first)), range(len(first))
    second = read_points(others, "others")
    if first.shape[1] != second.shape[1]:
        raise InputError(f"points has {first.shape[1]} columns and others has {second.shape[1]}. They must agree.")
    table = np.vstack([first, second])
    if first.dtype != second.dtype:
        table = np.frompyfunc(lambda cell: exact(cell, "points"), 1, 1)(table)
    return Points(table), range(len(first)), range(len(first), len(table))


def _precise_kernels(tree: Layer, points: Points, rows: range, columns: range, digits: int) -> Reals:
    size, square = len(points), rows == columns
    left, right = np.triu_indices(size, 1) if square else (i.ravel() for i in np.meshgrid(rows, columns, indexing="ij"))

    def compute(ar: Arithmetic) -> Reals:
        squares, inputs = points.mean_squares(ar, range(size)), points.correlations(ar, left, right)
        return tangent.entries(ar, tree, squares, (left, right), inputs)

    found = converge(compute, digits + 1, lambda values: np.hstack([values[:, :size], values[:, size:] * 0 + 1]))
    with multi(bits_for(digits) + 32).working() as ar:
        roots = ar.sqrt(found[:, :size])
        entries = found[:, size:] * roots[:, left] * roots[:, right]
    if square:
        return np.array([symmetric(upper, row[:size], size) for upper, row in zip(entries, found, strict=True)])
    return entries.reshape(2, len(rows), len(columns))


def kernels_of(tree: Layer, points: Any, others: Any, digits: Any) -> Kernels:
    """The kernels of a tree's output. See `Network.kernels`."""
    digits, (data, rows, columns) = check_digits(digits), _joined(points, others)
    lengths = np.where(data.is_zero, data.log_norms.max(), data.log_norms)
    extremes = np.unique([lengths.argmin(), lengths.argmax()]).tolist()
    nngp, ntk = deliver_matrices(
        lambda: tangent.float_kernels(tree, data, rows, columns),
        lambda digits: _precise_kernels(tree, data, rows, columns, digits),
        lambda ar: tangent.diagonals(ar, tree, data.mean_squares(ar, extremes)),
        len(rows) * len(columns),
        digits,
    )
    return Kernels(nngp, ntk, digits)
