"""Chebyshev interpolation in one variable or several, checked by the decay of its coefficients."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from symjac.errors import LostPrecision
from symjac.numerics.arithmetic import Arithmetic, Values
from symjac.numerics.precision import multi

Box = Sequence[tuple[float, float]]
# Maps coordinates, which broadcast, to values with an axis of outputs in front, and to the error allowed.
Function = Callable[..., tuple[Values, Values]]

_CHUNK = 2**14  # points at a time, so that the work stays in the cache


@lru_cache(maxsize=64)
def _rule(ar: Arithmetic, order: int) -> tuple[Values, Values]:
    """Nodes inside [-1, 1], and the matrix that takes values there to coefficients."""
    cosines = ar.settle(ar.function("cos")(ar.array(np.arange(4 * order)) * ar.pi / (2 * order)))
    odd = 2 * np.arange(order) + 1
    matrix = cosines[np.outer(odd, np.arange(order)) % (4 * order)] * 2 / order
    matrix[:, 0] /= 2
    return cosines[odd], matrix


def _unit(points: Values, low: float, high: float) -> Values:
    return (points - (low + high) / 2) / ((high - low) / 2 or 1.0)


def _sum_series(series: Values, points: Values) -> Values:
    """Σ c_k T_k(points). A float64 coefficient may differ from point to point."""
    if series.dtype == object:  # flint sums powers far faster, in the extra bits that they cancel
        from flint import arb_poly, ctx, fmpz_poly

        with multi(ctx.prec + 2 * len(series)).working():
            polynomial = sum((arb_poly(fmpz_poly.chebyshev_t(k)) * c for k, c in enumerate(series)), arb_poly())
            return np.frompyfunc(polynomial, 1, 1)(points)
    twice, later, current = 2 * points, 0 * points, 0 * points
    for coefficient in series[::-1]:
        following = twice * current
        following -= later
        following += coefficient
        later, current = current, following
    return current - points * later


def monomials(ar: Arithmetic, order: int, low: float = -1.0) -> Values:
    """Column k holds the coefficients of T_k for the interval [low, 1], in rising powers."""
    table = ar.zeros((order, order))
    table[0, 0] = ar.number(1)
    for degree in range(1, order):
        product = (2 * np.roll(table[:, degree - 1], 1) - (1 + low) * table[:, degree - 1]) / (1 - low)
        table[:, degree] = product if degree == 1 else 2 * product - table[:, degree - 2]
    return table


@dataclass(frozen=True)
class Patch:
    """An interpolant on a box. The coefficients' first axis runs over the outputs."""

    box: Box
    coefficients: Values
    error: float  # in units of the tolerance, and at least 1

    def unit(self, axis: int, points: Values) -> Values:
        return _unit(points, *self.box[axis])

    def basis(self, axis: int, points: Values) -> Values:
        return np.polynomial.chebyshev.chebvander(self.unit(axis, points), self.coefficients.shape[axis + 1] - 1)

    def __call__(self, *coordinates: Values) -> Values:
        """Values at scattered points. Several variables need float64."""
        step = _CHUNK if len(coordinates) == 1 else _CHUNK // 32
        result = np.empty((len(self.coefficients), len(coordinates[0])), dtype=self.coefficients.dtype)
        for start in range(0, result.shape[1], step):
            first, *others = (points[start : start + step] for points in coordinates)
            values = self.coefficients
            for axis in range(len(others), 0, -1):
                basis = self.basis(axis, others[axis - 1]).T
                values = np.tensordot(values, basis, 1) if axis == len(others) else (values * basis).sum(axis=-2)
            for output, series in zip(result, values, strict=True):
                output[start : start + step] = _sum_series(series, self.unit(0, first))
        return result


def _transform(ar: Arithmetic, function: Function, box: Box, orders: list[int]) -> tuple[Values, Values]:
    nodes = [
        ar.settle(_rule(ar, order)[0] * ((high - low) / 2) + (low + high) / 2)
        for order, (low, high) in zip(orders, box, strict=True)
    ]
    values, tolerance = function(*np.meshgrid(*nodes, indexing="ij", sparse=True))
    for order in orders:
        values = np.moveaxis(values, 1, -1)
        values = ar.matmul(values.reshape(-1, order), _rule(ar, order)[1]).reshape(values.shape)
    return ar.settle(values), tolerance


def fit(
    ar: Arithmetic,
    function: Function,
    box: Box,
    orders: Sequence[int],
    most: int,
    budget: float,
    slack: float = 1,
) -> Patch | int:
    """A patch, or the axis to halve if one would take an order above ``most`` or over ``budget`` values.

    Coefficients that have stopped falling are noise, which may be ``slack`` times the tolerance.
    """
    orders = [1 if low == high else order for order, (low, high) in zip(orders, box, strict=True)]
    worst = int(np.argmax(orders))
    while max(orders) <= most and (budget := budget - math.prod(orders)) >= 0:
        coefficients, tolerance = _transform(ar, function, box, orders)
        sizes = abs(coefficients) / tolerance
        excess = ar.floats(ar.log(sizes + 1e-3)).max(axis=0)
        if not np.isfinite(excess).all():
            raise LostPrecision("a function to interpolate is not finite")
        decays = [np.moveaxis(excess, axis, 0).reshape(n, -1).max(axis=1) for axis, n in enumerate(orders)]
        noise = max(0.0, *(decay[-max(2, len(decay) // 3) :].max() for decay in decays))
        noise = noise if noise < math.log(slack) and max(decay[-2:].max() for decay in decays) > 0 else 0.0
        wanted = [_order_needed(decay - noise) for decay in decays]
        if wanted == orders:
            kept = [slice(np.flatnonzero(decay > -1).max(initial=0) + 1) for decay in decays]
            return Patch(box, coefficients[(..., *kept)], math.exp(noise))
        worst, orders = int(np.argmax([w * (w > o) for w, o in zip(wanted, orders, strict=True)])), wanted
    return worst


def _order_needed(decay: NDArray[np.float64]) -> int:
    """From the logarithms of the coefficients over the tolerance. Two are read, since a parity hides one."""
    order, last = len(decay), decay[-2:].max()
    if order == 1 or last <= 0:
        return order
    middle = order // 2 - 1
    rate = (decay[middle:].max() - last) / (order - 2 - middle)
    return min(3 * order, order + 1 + math.ceil(1.05 * last / max(rate, 1e-3)))


def halves(box: Box, axis: int) -> list[Box]:
    low, high = box[axis]
    return [(*box[:axis], side, *box[axis + 1 :]) for side in ((low, (low + high) / 2), ((low + high) / 2, high))]


def curve_order(ar: Arithmetic) -> int:
    """A first guess at the order for a function of one variable."""
    return ar.bits // 2


@dataclass(frozen=True)
class Curve:
    """Patches that cover an interval, from left to right.

    >>> from symjac.numerics.float64 import FLOAT
    >>> curve = Curve.fit(FLOAT, lambda t: (np.tanh(50 * t)[None], 1e-14), [-1.0, 1.0])
    >>> bool(abs(curve(FLOAT, np.array([0.01]))[0, 0] - np.tanh(0.5)) < 1e-13)
    True
    """

    patches: tuple[Patch, ...]

    @staticmethod
    def fit(
        ar: Arithmetic, function: Function, edges: Sequence[float], order: int | None = None, slack: float = 1
    ) -> "Curve":
        pending: list[Box] = [(ends,) for ends in reversed(list(pairwise(edges)))]
        patches = []
        for _ in range(len(pending) + 200):
            box = pending.pop()
            found = fit(ar, function, box, [order or curve_order(ar)], 2 * curve_order(ar), math.inf, slack)
            if isinstance(found, Patch):
                patches.append(found)
            else:
                pending += halves(box, 0)[::-1]
            if not pending:
                return Curve(tuple(patches))
        raise LostPrecision("an interpolant does not converge")

    def __call__(self, ar: Arithmetic, points: Values) -> Values:
        if len(self.patches) == 1:
            return self.patches[0](points)
        which = np.searchsorted([patch.box[0][0] for patch in self.patches[1:]], ar.floats(points))
        result = np.empty((len(self.patches[0].coefficients), len(points)), dtype=points.dtype)
        for index in np.flatnonzero(np.bincount(which)):
            here = np.flatnonzero(which == index)
            result[:, here] = self.patches[index](points[here])
        return result


def scattered(
    ar: Arithmetic, function: Function, coordinates: NDArray[np.float64], orders: Sequence[int]
) -> list[tuple[NDArray[np.intp], Values]]:
    """Interpolate a costly function where these points are dense enough to pay: their indices and values."""
    pending, found = [np.arange(coordinates.shape[1])], []
    while pending:
        chosen = pending.pop()
        if len(chosen) < 3 * math.prod(orders):
            continue
        points = coordinates[:, chosen]
        box = list(zip(points.min(axis=1), points.max(axis=1), strict=True))
        patch = fit(ar, function, box, orders, 40, len(chosen) / 2)
        if isinstance(patch, Patch):
            found.append((chosen, patch(*points)))
        elif 0 < (below := points[patch] <= sum(box[patch]) / 2).sum() < len(chosen):
            pending += [chosen[below], chosen[~below]]
    return found
