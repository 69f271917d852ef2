"""`Kernels`: the NNGP and NTK matrices of a network."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import mpmath
import numpy as np
from numpy.typing import NDArray

from symjac import limits
from symjac.boundary import public
from symjac.errors import InputError, LostPrecision, PrecisionError
from symjac.inputs.exact import exact
from symjac.kernels.matrices import symmetric
from symjac.kernels.passes import Passes
from symjac.kernels.points import Points
from symjac.kernels.precise import precise_diagonals, precise_entries
from symjac.kernels.reading import read_points
from symjac.kernels.tangent import float_diagonals, float_kernels
from symjac.messages import shorten
from symjac.model.network import Model
from symjac.numerics.arithmetic import Arithmetic, Floats, Numeric, Reals
from symjac.numerics.float64 import FLOAT
from symjac.numerics.precision import FLOAT_DIGITS, as_mpmath, bits_for, check_digits, converge, deliver, multi

if TYPE_CHECKING:
    from symjac.derivations.kernels import KernelDerivation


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
    """The kernels of a wide network's output: arrays, or mpmath matrices with ``digits``. See `Network.kernels`.

    >>> from symjac import Network
    >>> kernels = Network("relu", weight_var=2).kernels([[1, 1], [1, -1]])
    >>> kernels.nngp[0].round(6), kernels.ntk[0].round(6)  # 2/π between orthogonal points
    (array([2.     , 0.63662]), array([4.     , 0.63662]))
    """

    _nngp: NDArray[Any]
    _ntk: NDArray[Any] | None
    digits: int | None
    model: Model

    def __repr__(self) -> str:
        names, shape = "nngp" if self._ntk is None else "nngp and ntk", " × ".join(map(str, self._nngp.shape))
        return f"<Kernels {names}, {shape}, digits={self.digits}>"

    @property
    def nngp(self) -> Any:
        """The covariance of the outputs at initialisation: K_ij = E f(x_i) f(x_j)."""
        return handed_out(self._nngp)

    @property
    def ntk(self) -> Any:
        """The neural tangent kernel: Θ_ij = ⟨∇f(x_i), ∇f(x_j)⟩, with gradients in all weights and biases."""
        if self._ntk is None:
            raise InputError("These kernels were computed with ntk=False.")
        return handed_out(self._ntk)

    def derive(self) -> "KernelDerivation":
        """The recursions of both kernels as formulas.

        >>> from symjac import Network
        >>> derivation = Network("linear", weight_var=2).kernels([[1, 0]]).derive()
        >>> derivation.nngp, derivation.ntk
        (4*cov, 8*cov)
        """
        from symjac.derivations.kernels import KernelDerivation

        return KernelDerivation(self.model)


def _joined(points: Any, others: Any) -> tuple[Points, range, range]:
    first = read_points(points, "points")
    if others is None:
        return Points(first), range(len(first)), range(len(first))
    second = read_points(others, "others")
    if first.shape[1] != second.shape[1]:
        raise InputError(f"points has {first.shape[1]} columns and others has {second.shape[1]}. They must agree.")
    table = np.vstack([first, second])
    if first.dtype != second.dtype:
        table = np.frompyfunc(lambda cell: exact(cell, "points"), 1, 1)(table)
    return Points(table), range(len(first)), range(len(first), len(table))


def _precise_kernels(model: Model, points: Points, rows: range, columns: range, digits: int, *, ntk: bool) -> Reals:
    size, square = len(points), rows == columns
    left, right = np.triu_indices(size, 1) if square else (i.ravel() for i in np.meshgrid(rows, columns, indexing="ij"))
    diagonals, cosines = precise_entries(model, points, left, right, digits + 1, ntk=ntk, used=np.arange(size))
    with multi(bits_for(digits) + 32).working() as ar:
        roots = ar.sqrt(diagonals)
        entries = cosines * roots[:, left] * roots[:, right]
    if square:
        return np.array([symmetric(upper, row, size) for upper, row in zip(entries, diagonals, strict=True)])
    return entries.reshape(-1, len(rows), len(columns))


def kernels_of(model: Model, points: Any, others: Any, digits: Any, *, ntk: bool, diagonal: bool) -> Kernels:
    """The kernels of a network's output. See `Network.kernels`."""
    for name, flag in (("ntk", ntk), ("diagonal", diagonal)):
        if not isinstance(flag, bool | np.bool_):
            raise InputError(f"{name} must be True or False; got {shorten(flag)}.")
    if diagonal and others is not None:
        raise InputError("diagonal=True gives each point's kernel with itself, so it takes no second set of points.")
    digits = check_digits(digits)
    data, rows, columns = _joined(points, others)
    lengths = np.where(data.is_zero, data.log_norms.max(), data.log_norms)
    diagonals = partial(precise_diagonals, model, data, ntk=bool(ntk))
    extremes = partial(diagonals, np.unique([lengths.argmin(), lengths.argmax()]))
    if diagonal:
        precise = partial(converge, partial(diagonals, np.arange(len(data))))
        passes = Passes(FLOAT, model, ntk=bool(ntk))
        found = deliver_matrices(lambda: float_diagonals(passes, data).values, precise, extremes, len(data), digits)
    else:
        precise = partial(_precise_kernels, model, data, rows, columns, ntk=bool(ntk))
        rounded = partial(float_kernels, model, data, rows, columns, ntk=bool(ntk))
        found = deliver_matrices(rounded, precise, extremes, len(rows) * len(columns), digits)
    return Kernels(found[0], found[1] if ntk else None, digits, model)
