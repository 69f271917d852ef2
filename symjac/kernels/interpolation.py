"""One interpolant for the entries of Gram matrices and kernels, so that an entry's cost doesn't grow with depth.

An entry is a function of the angle θ between two points and, unless all have one length, of their levels log(|x|²/d).
The angle is given as z = cot(θ/2), whose logarithm is the rapidity atanh ρ. However close ρ is to ±1, entries are
analytic within π/2 of the real rapidities. That strip is the unit disc in

    w = (z - z₀)/(z + z₀) = tanh((rapidity - log z₀)/2),

which costs no logarithm. So space is cut into boxes, each with a Chebyshev series in w and the levels. A box is fitted
only where entries outnumber its nodes. The caller runs the other entries through the layers one by one.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from symjac.gaussian.dual.correlation import Correlation
from symjac.numerics.arithmetic import Arithmetic, Floats, Mask, Real, Reals
from symjac.numerics.caching import cached_property
from symjac.numerics.chebyshev import Patch, fit, monomials
from symjac.numerics.float64 import FLOAT

# Maps flat arrays of cotangents and of each level to a row for each output, and to the error that they may have.
# A float64 value that can't be had is NaN.
EntryFunction = Callable[..., tuple[Reals, Real]]

TOLERANCE = 1e-12  # on each term that is left out of a float64 kernel's entry, beside its diagonal

_FIRST_ORDER = 22  # in w, at most, in float64. The fit raises an order that falls short
_MOST_RAISED = 2.5  # times the first order, after which a cut is cheaper
_LOW_ORDER = 15  # in a level, from which a cut saves few nodes
_ORDINARY = 6.0  # repeated points and zero rows lie beyond this rapidity or level, and one cut sets them apart
_MARGIN = 0.045  # of its width, by which a box reaches past a sample, for each factor e that the sample leaves out
_NEARLY_SQUARE = 1.2  # two ranges of levels that are this alike are made equal, so that half the nodes are mirrored
_DENSE = 16  # a whole block is summed at once if a box holds at least one in this many of its entries


def at_cotangent(ar: Arithmetic, cotangents: Reals) -> Correlation:
    """ρ = (z² - 1)/(z² + 1), with its distance from ±1."""
    least = np.minimum(cotangents, 1 / cotangents)
    square = ar.settle(least * least)
    size = (1 - square) / (1 + square)
    return Correlation.near_end(np.where(cotangents < 1, -size, size), 2 * square / (1 + square))


class _Unknown(Exception):
    """The function has no value at some node of a box."""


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

    The sample has a row of cotangents, and one for each level. Coefficients that stop falling are noise, which may be
    ``slack`` times the function's tolerance, and ``noise`` then says how many times it was. A ``guide`` has fitted the
    diagonal, and the entries are expected to be as smooth in each level as that is.
    """

    passes_per_node = 1  # entries that go through the layers for each node
    is_symmetric = True  # in the two levels
    widest = 4.0, 6.0, 6.0  # in rapidity and in level. No series of a low order would converge on a wider box
    level_strip = 2.5  # entries are typically analytic about this far from the real levels
    most_in_level = 48  # terms, after which a cut is cheaper
    overhead = 2000  # entries that cost as much as NumPy's overhead for one pass through the layers

    def __init__(
        self,
        ar: Arithmetic,
        function: EntryFunction,
        sample: Floats,
        weight: float,
        *,
        slack: float = 1,
        guide: "Interpolant | None" = None,
    ) -> None:
        ar.require_estimates("An interpolated entry")
        self.ar, self.function, self.slack, self.guide = ar, function, slack, guide
        self.cells: list[_Cell] = []
        self._weight, self._overhead = weight, self.overhead * ar.is_float
        self._spare = weight * sample.shape[1] / 8 + 16 * self._overhead  # entries' worth that failed fits may waste
        if sample.size:
            limits = np.array([(-np.inf, np.inf), *self._limits(sample[1:])])
            self._cover(np.vstack([np.log(sample[0]), sample[1:]]), limits)

    def _limits(self, levels: Floats) -> list[tuple[float, float]]:
        """The range of each level. The sample has the longest point and the shortest."""
        return [(levels.min(), levels.max()) for _ in levels]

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
            box = np.clip(box + _MARGIN * math.log(self._weight) * np.diff(box) * [-1, 1], limits[:, :1], limits[:, 1:])
        elif not self.ar.is_float:
            box = box + np.array([-1e-9, 1e-9])  # the points' float64 places are rounded
        if self.is_symmetric and len(box) == 3 and np.ptp(box[1:]) < _NEARLY_SQUARE * np.diff(box[1:]).min():
            box = np.array([box[0], *[(box[1:].min(), box[1:].max())] * 2])
        return box

    def _strip(self, low: float, high: float) -> float:
        """How far from these real levels entries are analytic, by the number of terms that the guide took there."""
        cells = (
            [cell for cell in self.guide.cells if low <= cell.bounds[1, 1] and cell.bounds[1, 0] <= high]
            if self.guide
            else []
        )
        rates = (-math.log(TOLERANCE) / cell.patch.coefficients.shape[-1] for cell in cells)
        strips = (np.ptp(cell.bounds[1]) / 2 * math.sinh(rate) for cell, rate in zip(cells, rates, strict=True))
        return min(strips, default=self.level_strip)

    def _fit(self, box: Floats, count: float) -> _Cell | int | None:
        """A cell, or the axis to cut, or None if the entries are too few to pay for either."""
        ar, widths, count = self.ar, np.diff(box)[:, 0], count / self.passes_per_node
        if np.any((excess := widths / self.widest[: len(box)]) > 1):
            return int(np.argmax(excess))
        centre, radius = math.exp(box[0].mean()), math.tanh(widths[0] / 4)
        # Coefficients fall at the rate of the largest ellipse about the box in which the function is analytic.
        strips = np.array([self._strip(*side) for side in box[1:]])
        rates = np.append(np.arccosh(1 / np.float64(radius)), np.arcsinh(2 * strips / widths[1:]))
        # A longer arithmetic goes down to its noise, which shows only in a further third of the coefficients.
        wanted, first = (-math.log(TOLERANCE), _FIRST_ORDER) if ar.is_float else (ar.bits, ar.bits * 3 // 5)
        orders = np.where(widths > 0, np.maximum(np.ceil(wanted / rates) + 2, 4), 1).astype(int)
        orders[0], finest = min(orders[0], first), orders[1:].max(initial=0)
        if finest > self.most_in_level or count < 2 * orders.prod() + self._overhead:
            return 1 + int(np.argmax(orders[1:])) if finest > _LOW_ORDER else None
        spare, sides = self._spare, [(-radius, radius), *box[1:]]
        try:
            most = max(int(_MOST_RAISED * first), self.most_in_level)
            patch = fit(ar, self._on_grid(centre), sides, orders.tolist(), most, count / 2, self.slack)
        except _Unknown:
            return int(np.argmax(excess))
        if not isinstance(patch, Patch):
            return patch
        if len(box) == 3 and widths[0] > 0:  # `on_block` sums powers, which must not cancel
            sizes = np.abs(patch.coefficients).max(axis=(0, 2, 3))
            if sizes @ np.abs(monomials(FLOAT, len(sizes))).sum(axis=0) * FLOAT.eps > TOLERANCE:
                return 0
        self._spare = spare
        reach = 4 * FLOAT.eps * (1 + np.abs(box[0]))  # for the rounding of log and exp
        return _Cell(np.vstack([np.exp(box[0]) * (1 + reach * [-1, 1]), box[1:]]), centre, patch)

    def _on_grid(self, centre: float) -> EntryFunction:
        def values(w: Reals, *levels: Floats) -> tuple[Reals, Real]:
            cotangents = self.ar.settle(centre * (1 + w) / (1 - w)).reshape(-1, 1)
            places, index = np.empty((0, 1)), np.zeros((), dtype=int)
            if levels:
                grid = np.array(np.broadcast_arrays(*levels))[:, 0]
                grid = np.sort(grid, axis=0) if self.is_symmetric else grid  # a node and its mirror image are one
                places, index = np.unique(grid.reshape(len(levels), -1), axis=1, return_inverse=True)
                index = index.reshape(grid.shape[1:])
            nodes = np.broadcast_arrays(cotangents, *places)
            self._spare -= nodes[0].size + self._overhead
            found, tolerance = self.function(*(axis.ravel() for axis in nodes))
            if found.dtype != object and np.isnan(found).any():
                raise _Unknown
            return found.reshape(-1, *nodes[0].shape)[:, :, index], tolerance

        return values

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


class DiagonalInterpolant(Interpolant):
    """A function of one level, for which nodes cost little beside a pass."""

    level_strip = 0.65  # a first order that is seldom too low
    overhead = 30  # variances, each of which takes integrals
