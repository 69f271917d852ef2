"""Chebyshev interpolation in one variable or several, checked by the decay of its coefficients.

A function that is analytic inside the Bernstein ellipse of size r has coefficients that fall like r^-k. So the last
ones estimate the error, and the rate at which they fall tells which order would be enough.

In one variable the nodes lie inside the interval, so a function may be 0/0 at its ends. In several they include the
faces of the box, so that a layer along a face is seen however thin it is.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import numpy as np

from symjac.errors import LostPrecision
from symjac.numerics.arithmetic import Arithmetic, Floats, Numeric, Reals
from symjac.numerics.float64 import FLOAT
from symjac.numerics.precision import multi

Box = Sequence[tuple[float, float]]
# Maps coordinates, which broadcast, to values with an axis of outputs in front, and to the error allowed.
Function = Callable[..., tuple[Reals, Numeric]]

_CHUNK = 2**14  # points at a time, so that the work stays in the cache
_NEGLIGIBLE = 1e-3  # of the tolerance. It keeps the logarithm of a term of 0 finite
_EDGE = 0.98  # of the way from the middle of a box. On the very edge a function may be simpler than beside it
_PARTIAL_SUMS = 2**20  # that are held at once, in several variables


@lru_cache(maxsize=64)
def _rule(ar: Arithmetic, order: int, with_ends: bool) -> tuple[Reals, Reals]:
    """Chebyshev points in [-1, 1], and the matrix that takes values there to coefficients."""
    with_ends &= order > 1
    panels, steps = order - with_ends, 2 * np.arange(order) + (not with_ends)
    cosines = ar.settle(ar.function("cos")(ar.array(np.arange(4 * panels)) * ar.pi / (2 * panels)))
    matrix = cosines[np.outer(steps, np.arange(order)) % (4 * panels)] * 2 / panels
    matrix[:, 0] /= 2
    if with_ends:
        matrix[:, -1] /= 2
        matrix[[0, -1]] /= 2
    return cosines[steps], matrix


def _between(units: Reals, low: float, high: float) -> Reals:
    """[-1, 1] mapped to [low, high], with no rounding at the ends."""
    return (1 - units) / 2 * low + (1 + units) / 2 * high


def _unit(points: Reals, low: float, high: float) -> Reals:
    """[low, high] mapped to [-1, 1]."""
    return (points - (low + high) / 2) / ((high - low) / 2 or 1.0)


def _sum_series(series: Reals, points: Reals) -> Reals:
    """Σ c_k T_k(points). A float64 coefficient may differ from point to point."""
    if series.dtype == object:  # flint sums powers far faster, in the extra bits that they cancel
        from flint import arb_poly, ctx, fmpz_poly

        with multi(ctx.prec + 2 * len(series)).working():
            polynomial = sum((arb_poly(fmpz_poly.chebyshev_t(k)) * c for k, c in enumerate(series)), arb_poly())
            return np.frompyfunc(polynomial, 1, 1)(points)
    twice, later, current = 2 * points, 0 * points, series[-1] + 0 * points
    for coefficient in series[-2::-1]:
        following = twice * current
        following -= later
        following += coefficient
        later, current = current, following
    return current - points * later


def monomials(ar: Arithmetic, order: int, low: float = -1.0) -> Reals:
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
    coefficients: Reals
    error: float  # in units of the tolerance, and at least 1

    def unit(self, axis: int, points: Reals) -> Reals:
        return _unit(points, *self.box[axis])

    def basis(self, axis: int, points: Reals) -> Reals:
        """T_0, T_1, ... along one axis, a row for each point."""
        return np.polynomial.chebyshev.chebvander(self.unit(axis, points), self.coefficients.shape[axis + 1] - 1)

    def __call__(self, *coordinates: Reals) -> Reals:
        """Values at scattered points. Several variables need float64, and are quickest if the last often repeats."""
        result = np.empty((len(self.coefficients), len(coordinates[0])), dtype=self.coefficients.dtype)
        step = min(_CHUNK, 1 + _PARTIAL_SUMS // self.coefficients[..., 0].size)
        for start in range(0, result.shape[1], step):
            points = [own[start : start + step] for own in coordinates]
            if len(points) == 1:
                result[:, start : start + step] = [_sum_series(own, self.unit(0, *points)) for own in self.coefficients]
                continue
            distinct, index = np.unique(points.pop(), return_inverse=True)
            values = np.tensordot(self.coefficients, self.basis(len(points), distinct).T, 1).take(index, axis=-1)
            for axis in reversed(range(len(points))):
                values = _sum_series(np.moveaxis(values, -2, 0), self.unit(axis, points[axis]))
            result[:, start : start + step] = values
        return result


def _along(ar: Arithmetic, values: Reals, axis: int, matrix: Reals) -> Reals:
    """The transform in one variable. The first axis runs over the outputs."""
    moved = np.moveaxis(values, axis + 1, -1)
    return np.moveaxis(ar.matmul(moved.reshape(-1, len(matrix)), matrix).reshape(moved.shape), -1, axis + 1)


def _transform(ar: Arithmetic, function: Function, box: Box, orders: list[int]) -> tuple[Reals, list[Floats]]:
    """The coefficients of the interpolant of these orders, and for each variable how its terms decay.

    That is the logarithm of a term's size over the tolerance, at the worst node of the other variables. Single
    coefficients would say too little, since thousands of them add up at a face of the box.
    """
    rules = [_rule(ar, order, len(box) > 1) for order in orders]
    nodes = [ar.settle(_between(units, *side)) for (units, _), side in zip(rules, box, strict=True)]
    values, tolerance = function(*np.meshgrid(*nodes, indexing="ij", sparse=True))
    coefficients, decays = values, []
    for axis, (_, matrix) in enumerate(rules):
        terms = ar.settle(_along(ar, values, axis, matrix))
        sizes = ar.settle(np.moveaxis(abs(terms) / tolerance, axis + 1, 0)).reshape(len(matrix), -1).max(axis=1)
        decays.append(ar.floats(ar.log(sizes + _NEGLIGIBLE)))
        coefficients = _along(ar, coefficients, axis, matrix) if axis else terms
    if not all(np.isfinite(decay).all() for decay in decays):
        raise LostPrecision("a function to interpolate is not finite")
    return coefficients, decays


def edge_orders(function: Function, box: Box, order: int) -> list[int]:
    """The orders that a float64 `fit` will need, from the series of this ``order`` along each edge of the box.

    That takes few values, for which the function gets flat coordinates. Where ``order`` falls short, it is returned.
    """
    (nodes, matrix), axes = _rule(FLOAT, order, True), [axis for axis, (low, high) in enumerate(box) if low < high]
    corners = np.array(list(product((-_EDGE, _EDGE), repeat=len(axes) - 1))).T
    units = np.zeros((len(box), len(axes), corners.shape[1], order))  # by coordinate, direction, edge and node
    for direction, axis in enumerate(axes):
        units[axis, direction] = nodes
        units[[other for other in axes if other != axis], direction] = corners[..., None]
    values, tolerance = function(*(_between(unit.ravel(), *side) for unit, side in zip(units, box, strict=True)))
    matters = (np.abs(values.reshape(-1, *units.shape[1:]) @ matrix) > tolerance / 2).any(axis=(0, 2))
    # `fit` wants to see two terms that don't matter, also away from the edges.
    needed = {axis: np.flatnonzero(row).max(initial=1) + 3 for axis, row in zip(axes, matters, strict=True)}
    return [min(order, int(needed.get(axis, 1))) for axis in range(len(box))]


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

    >>> from symjac.numerics.float64 import FLOAT
    >>> patch = fit(FLOAT, lambda t: (np.exp(t)[None], 1e-14), [(0.0, 1.0)], [8], 40, 100)
    >>> bool(abs(patch(np.array([0.5]))[0, 0] - np.exp(0.5)) < 1e-14)
    True
    """
    orders = [1 if low == high else order for order, (low, high) in zip(orders, box, strict=True)]
    worst = int(np.argmax(orders))
    while max(orders) <= most and (budget := budget - math.prod(orders)) >= 0:
        coefficients, decays = _transform(ar, function, box, orders)
        noise = max(0.0, *map(_noise, decays))
        noise = noise if noise < math.log(slack) and max(decay[-2:].max() for decay in decays) > 0 else 0.0
        wanted = [_order_needed(decay - noise) for decay in decays]
        if wanted == orders:
            kept = [slice(None), *(slice(np.flatnonzero(decay > -1).max(initial=0) + 1) for decay in decays)]
            return Patch(box, coefficients[tuple(kept)], math.exp(noise))
        worst, orders = int(np.argmax([w * (w > o) for w, o in zip(wanted, orders, strict=True)])), wanted
    return worst


def _noise(decay: Floats) -> float:
    """The level of the last third of the coefficients, unless they are still falling steadily."""
    count = max(2, len(decay) // 3)
    steps = (decay[2:] - decay[:-2])[-count:]  # in twos, since a parity makes neighbours unlike
    return 0.0 if len(steps) and steps.max() < -1 else float(decay[-count:].max())


def _order_needed(decay: Floats) -> int:
    """From the logarithms of the coefficients over the tolerance. Two are read, since a parity hides one.

    The rate is extrapolated with room to spare, as it often slows, and a further try costs more than a few terms.
    """
    order, last = len(decay), decay[-2:].max()
    if order == 1 or last <= 0:
        return order
    middle = order // 2 - 1
    rate = (decay[middle:].max() - last) / (order - 2 - middle)
    return min(3 * order, order + 1 + math.ceil(1.4 * last / max(rate, 1e-3)))
