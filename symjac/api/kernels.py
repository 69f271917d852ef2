"""`Kernels`, and the Gaussian expectations over pairs that it is built on."""

from dataclasses import dataclass
from typing import Any

import mpmath
import numpy as np
import sympy as sp
from numpy.typing import NDArray

from symjac.expectations.correlation import Correlation
from symjac.expectations.pairs import pair_mean
from symjac.expectations.single import check_method, power_mean
from symjac.formulas.formula import Formula
from symjac.matrices.entries import symmetric
from symjac.matrices.points import Points, read_table
from symjac.matrices.surfaces import kernel_matrices
from symjac.matrices.tangent import propagate
from symjac.numbers import limits
from symjac.numbers.arithmetic import FLOAT, Arithmetic, Values
from symjac.numbers.errors import InputError, LostPrecision, PrecisionError
from symjac.numbers.exact import Numbers, exact
from symjac.numbers.precision import (
    FLOAT_DIGITS,
    as_float,
    as_mpmath,
    bits_for,
    check_digits,
    converge,
    deliver,
    multi,
    unwrap,
)
from symjac.propagation.architecture import Architecture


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


class _Covariances:
    """q_u, q_v and cov, checked. A correlation that rounding has put just past ±1 is taken as ±1."""

    def __init__(self, q_u: Any, q_v: Any, cov: Any) -> None:
        self.parts = Numbers(q_u, "q_u"), Numbers(q_v, "q_v"), Numbers(cov, "cov")
        try:
            self.shape = np.broadcast_shapes(*(part.shape for part in self.parts))
        except ValueError:
            shapes = ", ".join(str(part.shape) for part in self.parts)
            raise InputError(f"q_u, q_v and cov must broadcast together; got the shapes {shapes}.") from None
        limits.at_most(int(np.prod(self.shape)), limits.POINTS, "points in one call")
        if any(np.any(part.signs < 0) for part in self.parts[:2]):
            raise InputError("q_u and q_v are variances, so they must be zero or positive.")

    def _flat(self, parts: Any, entries: Any) -> list[Values]:
        return [np.broadcast_to(part, self.shape).ravel()[entries] for part in parts]

    def to(self, ar: Arithmetic, entries: NDArray[np.intp]) -> tuple[Values, Values, Correlation]:
        indices = self._flat((np.arange(np.prod(p.shape, dtype=int)).reshape(p.shape) for p in self.parts), entries)
        first, second, cov = (
            np.reshape(part.to(ar, np.unravel_index(index, part.shape) if part.shape else ...), -1)
            + ar.zeros(len(entries))
            for part, index in zip(self.parts, indices, strict=True)
        )
        size = ar.sqrt(first) * ar.sqrt(second)
        if not np.all(abs(cov) <= size * (1 + 2.0**-49)):
            raise InputError("cov must lie between -√(q_u q_v) and √(q_u q_v), or no such Gaussian pair exists.")
        rho = np.where(cov == 0, cov, cov / np.where(cov == 0, size + 1, size))
        distance = 1 - abs(rho)
        if (close := np.flatnonzero(np.asarray(distance < 2.0**-16, dtype=bool))).size:
            a, b, c = self._flat((part.exact for part in self.parts), entries[close])
            sines = ar.array([sp.Max(sp.expand(square), 0) for square in 1 - c * c / (a * b)])
            distance[close] = sines / (1 + abs(rho[close]))
        return first, second, Correlation.near_end(rho, distance)


def dual(formula: Formula, q_u: Any, q_v: Any, cov: Any, *, slope: bool, digits: Any, method: Any) -> Any:
    """See `Activation.dual`. The rules are accurate beside √(E φ² E φ²): a smaller value takes more bits."""
    covariances, digits = _Covariances(q_u, q_v, cov), check_digits(digits)
    formula, method, count = formula.require_numeric(), check_method(method), int(np.prod(covariances.shape))

    def compute(ar: Arithmetic, entries: NDArray[np.intp]) -> tuple[Values, NDArray[np.bool_]]:
        first, second, correlation = covariances.to(ar, entries)
        values, trusted = ar.zeros(len(entries)), np.ones(len(entries), dtype=bool)
        if (free := np.asarray(correlation.rho == 0, dtype=bool)).any():
            powers = int(not slope), int(slope)
            means = [power_mean(ar, formula, q[free], *powers, method=method) for q in (first, second)]
            values[free] = means[0] * means[1]
        if not free.all():
            values[~free], sizes = pair_mean(
                ar, formula, first[~free], second[~free], correlation[~free], slope, method
            )
            least = 2.0**-12 if ar.is_float else ar.two_to(bits_for(digits or FLOAT_DIGITS) - ar.bits)
            disjoint = (values[~free] == 0) & (correlation.distance[~free] == 0)
            trusted[~free] = (abs(values[~free]) >= least * sizes) | disjoint
        return values, trusted

    def precisely(ar: Arithmetic) -> Values:
        values, trusted = compute(ar, pending)
        if trusted.all():
            return values
        if ar.bits < bits_for(digits or FLOAT_DIGITS) + 1100:
            raise LostPrecision("the expectation cancels")
        raise PrecisionError("The expectation is 0, or below 1e-330 of its integrand: too small to compute.")

    result, pending = np.zeros(count, dtype=float if digits is None else object), np.arange(count)
    if digits is None and count:
        try:
            with FLOAT.working():
                result, trusted = compute(FLOAT, pending)
            pending = pending[~trusted | ~np.isfinite(result) | ((np.abs(result) < 1e-290) & (result != 0))]
        except LostPrecision:
            pass
    if pending.size:
        result[pending] = deliver(precisely, digits, "The expectation", use_float=False)
    shaped = result.reshape(covariances.shape)
    return unwrap(shaped) if digits is None else shaped.tolist()
