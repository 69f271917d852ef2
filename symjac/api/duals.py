"""`Activation.dual` and `Activation.slope_dual`: Gaussian expectations over pairs, to relative accuracy."""

from typing import Any

import numpy as np
import sympy as sp
from numpy.typing import NDArray

from symjac import limits
from symjac.errors import InputError, LostPrecision, PrecisionError
from symjac.formulas.formula import Formula
from symjac.gaussian.dual.correlation import Correlation
from symjac.gaussian.dual.pairs import pair_mean
from symjac.gaussian.single.means import check_method, power_mean
from symjac.inputs.exact import Numbers
from symjac.numerics.arithmetic import Arithmetic, Values
from symjac.numerics.float64 import FLOAT
from symjac.numerics.precision import FLOAT_DIGITS, bits_for, check_digits, deliver, unwrap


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
            part.at_rows(ar, index) + ar.zeros(len(entries)) for part, index in zip(self.parts, indices, strict=True)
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
