"""`Kernels`: the NNGP and NTK matrices of a network."""

from dataclasses import dataclass
from typing import Any

import mpmath
import numpy as np
from numpy.typing import NDArray

from symjac import limits
from symjac.errors import InputError, LostPrecision, PrecisionError
from symjac.inputs.exact import exact
from symjac.kernels.entries import symmetric
from symjac.kernels.points import Points
from symjac.kernels.reading import read_table
from symjac.kernels.surfaces import kernel_matrices
from symjac.kernels.tangent import propagate
from symjac.model.architecture import Architecture
from symjac.numerics.arithmetic import Arithmetic, Values
from symjac.numerics.float64 import FLOAT
from symjac.numerics.precision import FLOAT_DIGITS, as_float, as_mpmath, bits_for, check_digits, converge, multi


def frozen(matrix: Values, digits: int | None) -> NDArray[Any]:
    """Float64 or multiprecision entries as a read-only array that can be pickled."""
    if digits is not None:
        matrix = np.array(as_mpmath(matrix, digits), dtype=object)
    elif matrix.dtype == object:
        matrix = FLOAT.array(matrix)
    matrix.flags.writeable = False
    return matrix


def handed_out(matrix: NDArray[Any]) -> Any:
    """A `frozen` matrix as users get it."""
    return mpmath.matrix(matrix.tolist()) if matrix.dtype == object else matrix


def require_precise_size(entries: int, digits: int | None) -> None:
    """Refuse a multiprecision matrix that would take too long."""
    if digits is not None:
        limits.at_most(entries, limits.PRECISE_ROWS**2, "entries of a matrix with digits=")
    elif entries > limits.PRECISE_ROWS**2:
        raise PrecisionError(
            f"float64 can't hold the steps of this recursion, and longer arithmetic is limited to "
            f"{limits.PRECISE_ROWS:,} points. Use fewer, or variances nearer 1."
        )


@dataclass(frozen=True, eq=False)
class Kernels:
    """The kernels of a wide network with a linear read-out: arrays, or mpmath matrices with ``digits``."""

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
    first = read_table(points, "points")
    if others is None or others is points:
        return Points(first), range(len(first)), range(len(first))
    second = read_table(others, "others")
    if first.shape[1] != second.shape[1]:
        raise InputError(f"points has {first.shape[1]} columns and others has {second.shape[1]}. They must agree.")
    table = np.vstack([first, second])
    if first.dtype != second.dtype:
        table = np.frompyfunc(lambda cell: exact(cell, "points"), 1, 1)(table)
    return Points(table), range(len(first)), range(len(first), len(table))


def _precise_kernels(architecture: Architecture, points: Points, rows: range, columns: range, digits: int) -> Values:
    size, square = len(points), rows == columns
    left, right = np.triu_indices(size, 1) if square else (i.ravel() for i in np.meshgrid(rows, columns, indexing="ij"))

    def compute(ar: Arithmetic) -> Values:
        inputs = points.correlations(ar, left, right)
        found = propagate(ar, architecture, points.mean_squares(ar, range(size)), left, right, inputs)
        return np.hstack([found.diagonals, found.correlations])

    found = converge(compute, digits + 1, lambda values: np.hstack([values[:, :size], values[:, size:] * 0 + 1]))
    with multi(bits_for(digits) + 32).working() as ar:
        roots = ar.sqrt(found[:, :size])
        entries = found[:, size:] * roots[:, left] * roots[:, right]
    if square:
        return np.array([symmetric(upper, row[:size], size) for upper, row in zip(entries, found, strict=True)])
    return entries.reshape(2, len(rows), len(columns))


def network_kernels(architecture: Architecture, points: Any, others: Any, digits: Any) -> Kernels:
    """See `Network.kernels`."""
    digits, (data, rows, columns) = check_digits(digits), _joined(points, others)
    architecture.require_numeric()
    if digits is None:
        try:
            with FLOAT.working():
                nngp, ntk = frozen(kernel_matrices(architecture, data, rows, columns), None)
            return Kernels(nngp, ntk, None)
        except LostPrecision:
            pass
        lengths = np.where(data.is_zero, data.log_norms.max(), data.log_norms)
        extremes = np.unique([lengths.argmin(), lengths.argmax()]).tolist()
        with multi(64).working() as ar:
            diagonals = propagate(ar, architecture, data.mean_squares(ar, extremes)).diagonals
        as_float(diagonals, "A kernel's diagonal entry")
    require_precise_size(len(rows) * len(columns), digits)
    nngp, ntk = frozen(_precise_kernels(architecture, data, rows, columns, digits or FLOAT_DIGITS), digits)
    return Kernels(nngp, ntk, digits)
