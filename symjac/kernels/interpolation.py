"""One interpolant for the entries of Gram matrices and kernels, so that an entry's cost doesn't grow with depth.

An entry is a function of the angle θ between two points and, unless all have one length, of their levels log(|x|²/d).
The angle is given as z = cot(θ/2), whose logarithm is the rapidity atanh ρ. However close ρ is to ±1, entries are
analytic within π/2 of the real rapidities. That strip is the unit disc in

    w = (z - z₀)/(z + z₀) = tanh((rapidity - log z₀)/2),

which costs no logarithm. So space is cut into boxes, each with a Chebyshev series in w and the levels. A box is fitted
only where entries outnumber its nodes, whose number its edges tell. The caller runs the other entries through the
layers one by one.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from symjac.gaussian.dual.correlation import Correlation
from symjac.numerics.arithmetic import Arithmetic, Floats, Mask, Real, Reals
from symjac.numerics.caching import cached_property
from symjac.numerics.chebyshev import Patch, edge_orders, fit, monomials
from symjac.numerics.float64 import FLOAT

# Maps flat arrays of cotangents and of each level to a row for each output, and to the error that they may have.
# A float64 value that can't be had is NaN.
EntryFunction = Callable[..., tuple[Reals, Real]]

TOLERANCE = 1e-12  # on each term that is left out of a float64 kernel's entry, beside its diagonal

_WIDEST = np.array([4, 12, 12])  # in rapidity and in level. No series would converge on a wider box
_FIRST_ORDER = 28  # in one variable, at most, in float64. The fit raises an order that falls short
_MOST_RAISED = 2.5  # times the first order, after which a cut is cheaper
_MOST_ORDERS = {2: 110, 3: 48}  # the same in two and in three variables
_LEAST_ORDER = 12  # that a box in several variables is likely to need
_WORTH = 1.5  # entries that a box must hold for each of its nodes
_FLOAT_PASS = 2000  # entries that cost as much as NumPy's overhead for one pass through the layers
_ORDINARY = 6.0  # repeated points and zero rows lie beyond this rapidity or level, and one cut sets them apart
_MARGIN = 0.045  # of its width, by which a box reaches past a sample, for each factor e that the sample leaves out
_WIDEST_MARGIN = 0.2  # since with that many entries, a pass for the few outside costs nothing
_NEARLY_SQUARE = 1.2  # two ranges of levels that are this alike are made equal, so that half the nodes are mirrored
_DENSE = 16  # a whole block is summed at once if a box holds at least one in this many of its entries


def at_cotangent(ar: Arithmetic, cotangents: Reals) -> Correlation:
    """ρ = (z² - 1)/(z² + 1), with its distance from ±1."""
    least = np.minimum(cotangents, 1 / cotangents)
    square = ar.settle(least * least)
    size = (1 - square) / (1 + square)
    return Correlation.near_end(np.where(cotangents < 1, -size, size), 2 * square / (1 + square))


class Unresolved(Exception):
    """The function has no value at some node of a box, or may have a ridge that passes between the nodes."""


@dataclass(frozen=True)
class _Cell:
    """A fitted box. ``bounds`` has a row for z and for each level, and ``centre`` is z₀."""

    bounds: Floats
    centre: float
    patch: Patch

    def holds(self, axis: int, points: Floats) -> Mask:
        return (self.bounds[axis, 0] <= points) & (points <= self.bounds[axis, 1])

    def variable(self, cotangents: Reals) -> Reals:
        return (cotangents - self.centre) / (cotangents + self.centre)

    @cached_property
    def _powers(self) -> list[tuple[Floats, Floats]]:
        """For each power of w, from the highest down: L and R of low rank, by output, whose product is its coefficient.

        What the low rank leaves out of w^k goes to the lower powers, but for a far smaller multiple of T_k.
        """
        chebyshev, factors = monomials(FLOAT, self.patch.coefficients.shape[1]), []
        matrices = np.tensordot(chebyshev, self.patch.coefficients, (1, 1))
        for degree in reversed(range(len(matrices))):
            (across, sizes, down), leading = np.linalg.svd(matrices[degree], False), chebyshev[degree, degree]
            across, rank = across * sizes[:, None], max(2, np.count_nonzero(sizes.max(0) > TOLERANCE / 2 * leading))
            matrices -= np.multiply.outer(chebyshev[:, degree] / leading, across[..., rank:] @ down[:, rank:])
            factors.append((across[..., :rank] / (self.patch.box[0][1] or 1) ** degree, down[:, :rank]))
        return factors

    def on_block(self, cotangents: Floats, levels: tuple[Floats, ...], total: Floats, term: Floats) -> Floats:
        """Every entry of a block by Horner's rule in w, where a coefficient is one matrix product of low rank.

        The sum is made in ``total``, and ``term`` is scratch space of the same shape.
        """
        rows, columns = self.patch.basis(1, levels[0]), self.patch.basis(2, levels[1]).T
        variable, (highest, *lower) = self.variable(cotangents), [(rows @ a, b @ columns) for a, b in self._powers]
        np.matmul(*highest, out=total)
        for left, right in lower:
            total *= variable
            total += np.matmul(left, right, out=term)
        return total


class Interpolant:
    """A function fitted where a ``sample`` of its entries is dense. Each of those stands for ``weight`` entries.

    The sample has a row of cotangents, and one for each level. No level lies outside the ``extent``, and unless told
    otherwise the function is symmetric in two. Coefficients that stop falling are noise, which may be ``slack`` times
    the function's tolerance, and ``noise`` then says how many times it was. Rows past the first ``outputs`` only have
    to converge, and are not kept.
    """

    def __init__(
        self,
        ar: Arithmetic,
        function: EntryFunction,
        sample: Floats,
        weight: float = 1,
        *,
        extent: tuple[float, float] = (-math.inf, math.inf),
        outputs: int | None = None,
        is_symmetric: bool = True,
        slack: float = 1,
        overhead: int = _FLOAT_PASS,
    ) -> None:
        ar.require_estimates("An interpolated entry")
        self.ar, self.function, self.is_symmetric, self.slack = ar, function, is_symmetric, slack
        self.outputs = outputs
        self.cells: list[_Cell] = []
        self._weight, self._overhead = weight, overhead * ar.is_float
        self._spare = weight * sample.shape[1] / 8 + 16 * self._overhead  # entries' worth that failed fits may waste
        limits = np.array([(-math.inf, math.inf), *[extent] * (len(sample) - 1)])
        self._cover(np.vstack([np.log(sample[0]), sample[1:]]), limits)

    @property
    def noise(self) -> float:
        return max((cell.patch.error for cell in self.cells), default=1.0)

    def _cover(self, points: Floats, limits: Floats) -> None:
        """Fit a box around these points, within the limits, or else cut it in two."""
        count = points.shape[1] * self._weight
        if count <= self._overhead or self._spare < 0:
            return
        box = np.array([points.min(axis=1), points.max(axis=1)]).T
        found = self._fit(self._widened(box, limits), count)
        if isinstance(found, _Cell):
            self.cells.append(found)
        elif found is not None and box[found, 0] < box[found, 1]:
            low, high = box[found]
            middle = (low + high) / 2
            if low < _ORDINARY - 1 and high > 1 - _ORDINARY:
                middle = np.clip(middle, -_ORDINARY, _ORDINARY)
            below = points[found] <= min(middle, np.nextafter(high, -np.inf))
            for end, half in ((1, below), (0, ~below)):
                part = limits.copy()
                part[found, end] = middle
                self._cover(points[:, half], part)

    def _widened(self, box: Floats, limits: Floats) -> Floats:
        if self._weight > 1:
            margin = min(_MARGIN * math.log(self._weight), _WIDEST_MARGIN)
            box = np.clip(box + margin * np.diff(box) * [-1, 1], limits[:, :1], limits[:, 1:])
        elif not self.ar.is_float:
            box = box + np.array([-1e-9, 1e-9])  # the points' float64 places are rounded
        if self.is_symmetric and len(box) == 3 and np.ptp(box[1:]) < _NEARLY_SQUARE * np.diff(box[1:]).min():
            box = np.array([box[0], *[(box[1:].min(), box[1:].max())] * 2])
        return box

    def _fit(self, box: Floats, count: float) -> _Cell | int | None:
        """A cell, or the axis to cut, or None if the entries are too few to pay for either."""
        widths, spare = np.diff(box)[:, 0], self._spare
        if np.any((excess := widths / _WIDEST[: len(box)]) > 1):
            return int(np.argmax(excess))
        centre, radius = math.exp(box[0].mean()), math.tanh(widths[0] / 4)
        sides, function = [(-radius, radius), *box[1:]], partial(self._values, centre)
        is_square = self.is_symmetric and len(box) == 3 and np.array_equal(box[1], box[2])
        nodes = (count - self._overhead) / _WORTH * (2 if is_square else 1)  # that the entries pay for
        try:
            if (variables := int(np.count_nonzero(widths))) > 1:
                if nodes < _LEAST_ORDER**variables + self._overhead:
                    return None
                orders = edge_orders(function, sides, most := _MOST_ORDERS[variables])
                orders[1:] = [max(orders[1:])] * 2 if is_square else orders[1:]
                if max(orders) == most or nodes < math.prod(orders):
                    return int(np.argmax(orders)) if max(orders) == most or 3 * nodes > math.prod(orders) else None
            else:
                first, most = self._first_order(radius)
                if nodes < first**variables:
                    return None
                orders = [first] * len(box)
            patch = fit(self.ar, partial(self._on_grid, function), sides, orders, most, _WORTH * nodes, self.slack)
        except Unresolved:
            return int(np.argmax(excess))
        if not isinstance(patch, Patch):
            return patch
        patch = replace(patch, coefficients=patch.coefficients[: self.outputs])
        if len(box) == 3 and widths[0] > 0:  # `on_block` sums powers, which must not cancel
            sizes = np.abs(patch.coefficients).max(axis=(0, 2, 3))
            if sizes @ np.abs(monomials(FLOAT, len(sizes))).sum(axis=0) * FLOAT.eps > TOLERANCE:
                return 0
        self._spare = spare
        reach = 4 * FLOAT.eps * (1 + np.abs(box[0]))  # for the rounding of log and exp
        return _Cell(np.vstack([np.exp(box[0]) * (1 + reach * [-1, 1]), box[1:]]), centre, patch)

    def _first_order(self, radius: float) -> tuple[int, int]:
        """In one variable, the order to try first and the highest. ``radius`` is that of w, or 0 for a level."""
        # A longer arithmetic goes down to its noise, which shows only in a further third of the coefficients.
        wanted, first = (
            (-math.log(TOLERANCE), _FIRST_ORDER) if self.ar.is_float else (self.ar.bits, self.ar.bits * 3 // 5)
        )
        # Coefficients fall at the rate of the largest ellipse about the box in which the function is analytic.
        expected = max(4, math.ceil(wanted / math.acosh(1 / radius)) + 2) if radius else first
        return min(expected, first), int(_MOST_RAISED * first)

    def _values(self, centre: float, w: Reals, *levels: Floats) -> tuple[Reals, Real]:
        self._spare -= len(w) + self._overhead
        found, tolerance = self.function(self.ar.settle(centre * (1 + w) / (1 - w)), *levels)
        if found.dtype != object and np.isnan(found).any():
            raise Unresolved
        return found, tolerance

    def _on_grid(self, function: EntryFunction, w: Reals, *levels: Floats) -> tuple[Reals, Real]:
        """A function of flat arrays on a grid. Where it is symmetric, a node and its mirror image are one."""
        grid = np.broadcast_arrays(w, *levels)
        nodes = np.arange(grid[0].size).reshape(grid[0].shape)
        if self.is_symmetric and len(levels) == 2 and np.array_equal(levels[0], levels[1].mT):
            nodes = np.minimum(nodes, nodes.mT)
        needed, index = np.unique(nodes, return_inverse=True)
        found, tolerance = function(*(axis.flat[needed] for axis in grid))
        return found[:, index.reshape(nodes.shape)], tolerance

    def at(self, result: Reals, cotangents: Reals, *levels: Floats, outputs: slice = slice(None)) -> Mask:
        """Write the entries that lie in a box into ``result``, which has a row for each output. Returns the others."""
        places, left = (self.ar.floats(cotangents), *levels), np.ones(len(cotangents), dtype=bool)
        for cell in self.cells:
            held = np.logical_and.reduce([left, *map(cell.holds, range(len(places)), places)])
            here = slice(None) if held.all() else np.flatnonzero(held)
            patch = replace(cell.patch, coefficients=cell.patch.coefficients[outputs])
            result[:, here] = patch(cell.variable(cotangents[here]), *(level[here] for level in levels))
            left &= ~held
        return left

    def on_block(self, outputs: int, cotangents: Floats, *levels: Floats) -> tuple[Floats, Mask]:
        """The same for a block of a matrix, given the levels of its rows and columns. NaN marks unwanted entries."""
        scratch, left = np.empty((2, outputs, *cotangents.shape)), cotangents >= 0
        result = scratch[0]
        if not levels:
            return result, left & self.at(result.reshape(outputs, -1), cotangents.ravel()).reshape(left.shape)
        is_empty = True
        for cell in self.cells:
            rows, columns = cell.holds(1, levels[0]), cell.holds(2, levels[1])
            if not (rows.any() and columns.any()):
                continue
            held = left & cell.holds(0, cotangents)
            if not (rows.all() and columns.all()):
                held &= rows[:, None] & columns
            if _DENSE * (count := np.count_nonzero(held)) <= held.size:
                i, j = np.divmod(np.flatnonzero(held), held.shape[1])
                result[:, i, j] = cell.patch(cell.variable(cotangents[i, j]), levels[0][i], levels[1][j])
            elif is_empty:
                cell.on_block(cotangents, levels, result, scratch[1])
            else:
                np.copyto(result, cell.on_block(cotangents, levels, np.empty_like(result), scratch[1]), where=held)
            left, is_empty = left & ~held, is_empty and not count
        return result, left

    @property
    def divides_levels(self) -> bool:
        """Whether points of like length are best taken together, as their boxes differ from those of others."""
        return len({tuple(bounds) for cell in self.cells for bounds in cell.bounds[1:].tolist()}) > 1
