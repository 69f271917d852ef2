"""`Activation.dual` and `Activation.slope_dual`: E f(u) f(v), accurate beside its own value.

The rules for pairs are accurate beside the size √(E f(u)² E f(v)²). A value that is far smaller takes more bits.
"""

import math
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from symjac import limits
from symjac.errors import InputError, LostPrecision, PrecisionError
from symjac.formulas.formula import Formula
from symjac.gaussian.dual.correlation import Correlation, reciprocal
from symjac.gaussian.dual.pairs import Pairs
from symjac.gaussian.means import check_method, power_mean
from symjac.inputs.exact import Numbers
from symjac.numerics.arithmetic import Arithmetic, Floats, Indices, Mask, Reals
from symjac.numerics.float64 import FLOAT
from symjac.numerics.precision import FLOAT_DIGITS, bits_for, check_digits, deliver_each, fits_float

_ROUNDED_PAST_ONE = 2.0**-49  # a correlation that rounding has put this far past ±1 is taken as ±1
_CLOSE_TO_ONE = 2.0**-16  # from here on, 1 - |ρ| is taken from the exact arguments
_LEAST_FLOAT_SHARE = 2.0**-12  # of the size, at which a float64 value still has ten digits
_MOST_CANCELLED_BITS = 1100  # the whole range of float64
_ENTRIES_AT_ONCE = 2**13  # each may have two variances of its own, and each of those a series


class _Covariances:
    """q_u, q_v and cov, checked and broadcast."""

    def __init__(self, q_u: Any, q_v: Any, cov: Any) -> None:
        self.parts = Numbers(q_u, "q_u"), Numbers(q_v, "q_v"), Numbers(cov, "cov")
        try:
            self.shape = np.broadcast_shapes(*(part.shape for part in self.parts))
        except ValueError:
            shapes = ", ".join(str(part.shape) for part in self.parts)
            raise InputError(f"q_u, q_v and cov must broadcast together; got the shapes {shapes}.") from None
        limits.at_most(math.prod(self.shape), limits.POINTS, "points in one call")
        if any(np.any(part.signs < 0) for part in self.parts[:2]):
            raise InputError("q_u and q_v are variances, so they must be zero or positive.")

    def to(self, ar: Arithmetic, entries: Indices) -> tuple[Reals, Reals, Correlation]:
        """The variances and the correlations at these flat indices."""
        own = [
            np.broadcast_to(np.arange(math.prod(part.shape)).reshape(part.shape), self.shape).flat[entries]
            for part in self.parts
        ]
        first, second, cov = (p.at_rows(ar, at) + ar.zeros(len(at)) for p, at in zip(self.parts, own, strict=True))
        size = ar.sqrt(first) * ar.sqrt(second)
        if np.any(ar.settle(abs(cov)) > ar.settle(size * (1 + _ROUNDED_PAST_ONE))):
            raise InputError("cov must lie between -√(q_u q_v) and √(q_u q_v), or no such Gaussian pair exists.")
        rho = cov * reciprocal(size)
        distance = 1 - abs(rho)
        if (close := np.flatnonzero(distance < _CLOSE_TO_ONE)).size:
            a, b, c = (part.exact.flat[at[close]] for part, at in zip(self.parts, own, strict=True))
            distance[close] = np.maximum(ar.array(1 - c * c / (a * b)), ar.number(0)) / (1 + abs(rho[close]))
        return first, second, Correlation.near_end(rho, distance)


@dataclass(frozen=True)
class _Duals:
    """The job that `deliver_each` runs."""

    formula: Formula
    covariances: _Covariances
    slope: bool
    method: str
    digits: int | None

    def in_float(self) -> tuple[Floats, Mask]:
        count = math.prod(self.covariances.shape)
        if self.digits:
            return np.zeros(count), np.zeros(count, dtype=bool)
        values, trusted = self._values(FLOAT, np.arange(count), _LEAST_FLOAT_SHARE)
        return values, trusted & (fits_float(values * FLOAT.eps) | (values == 0))

    def in_multi(self, ar: Arithmetic, rows: Indices) -> Reals:
        spare = ar.bits - bits_for(self.digits or FLOAT_DIGITS)
        values, trusted = self._values(ar, rows, ar.two_to(-spare))
        if trusted.all():
            return values
        if spare < _MOST_CANCELLED_BITS:
            raise LostPrecision("the expectation cancels")
        raise PrecisionError("The expectation is 0, or below 1e-330 of its integrand: too small to compute.")

    def _values(self, ar: Arithmetic, entries: Indices, least_share: float) -> tuple[Reals, Mask]:
        """The expectations, and which are at least this share of their size, or are known to be exact."""
        first, second, correlation = self.covariances.to(ar, entries)
        values, trusted = ar.zeros(len(entries)), np.asarray(correlation.rho == 0, dtype=bool)
        if trusted.any():  # u and v are independent, and each mean is accurate beside itself
            powers = int(not self.slope), int(self.slope)
            a, b = (power_mean(ar, self.formula, q[trusted], *powers, method=self.method) for q in (first, second))
            ar.require_range(np.append(a, b), "a mean", margin=1e160, zero_ok=True)
            values[trusted] = a * b
        pairs, rest = Pairs(ar, self.formula, self.method), np.flatnonzero(~trusted)
        for rows in filter(len, np.array_split(rest, 1 + len(rest) // _ENTRIES_AT_ONCE)):
            values[rows], sizes = pairs.products(first[rows], second[rows], correlation[rows], self.slope)
            trusted[rows] = abs(values[rows]) > least_share * sizes
        if (ends := np.flatnonzero(~trusted & np.asarray(correlation.distance == 0, dtype=bool))).size:
            ends = ends[self._are_disjoint(ar, ar.sqrt(second[ends] / first[ends]) * correlation.rho[ends])]
            values[ends], trusted[ends] = ar.number(0), True
        return values, trusted

    def _are_disjoint(self, ar: Arithmetic, ratios: Reals) -> Mask:
        """Whether f(u) f(ratio u) is 0 for every u, as it is for ReLU at a negative ratio."""
        pieces = [piece for piece in self.formula.pieces if (piece.slope if self.slope else piece.value) != 0]
        result = np.ones(len(ratios), dtype=bool)
        for a, b in product([ar.array([piece.lower, piece.upper]) for piece in pieces], repeat=2):
            ends = ar.settle(a[:, None] * ratios)
            result &= np.asarray((ends.max(axis=0) <= b[0]) | (ends.min(axis=0) >= b[1]), dtype=bool)
        return result


def dual(formula: Formula, q_u: Any, q_v: Any, cov: Any, *, slope: bool, digits: Any, method: Any) -> Any:
    """See `Activation.dual`."""
    covariances, digits = _Covariances(q_u, q_v, cov), check_digits(digits)
    job = _Duals(formula.require_numeric(), covariances, slope, check_method(method), digits)
    return deliver_each(job, covariances.shape, digits, "The expectation")
