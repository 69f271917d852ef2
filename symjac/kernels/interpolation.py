"""One interpolant for the entries of Gram matrices and kernels, so that an entry's cost doesn't grow with depth.

An entry is a function of the angle θ between two points and, unless all have one length, of their levels log(|x|²/d).
The angle is given as z = cot(θ/2), whose logarithm is the rapidity atanh ρ. However close ρ is to ±1, entries are
analytic within π/2 of the real rapidities. That strip is the unit disc in

    w = (z - z₀)/(z + z₀) = tanh((rapidity - log z₀)/2),

which costs no logarithm. So space is cut into boxes, each with a Chebyshev series in w and the levels. A box is fitted
only where entries outnumber its nodes. The caller runs the other entries through the layers one by one.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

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

_WIDEST = np.array([4, 6, 6])  # in rapidity and in level. No series would converge on a wider box
_LEVEL_STRIP = 2.5  # entries are analytic about this far from the real levels
_FIRST_ORDER, _FIRST_LEVEL_ORDER = 22, 15  # at most, in float64. The fit raises an order that falls short
_MOST_RAISED = 2.5  # times the first order, after which a cut is cheaper
_ORDINARY = 6.0  # repeated points and zero rows lie beyond this rapidity or level, and one cut sets them apart
_MARGIN = 0.08  # of its width, by which a box reaches past a mere sample. Of 1e5 normal draws it then holds 1e7
_NEARLY_SQUARE = 1.2  # two ranges of levels that are this alike are made equal, so that half the nodes are mirrored
_FLOAT_PASS = 2000  # entries that cost as much as NumPy's overhead for one pass through the layers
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
    def _powers(self) -> list[tuple[Floats, Floats, list[slice]]]:
        """For each output: stacked matrices L and R, and the rows of each power of w, whose coefficient is Lᵀ R."""
        stacks = []
        for series in self.patch.coefficients:
            left, right = zip(*self._low_rank(series), strict=True)
            ends = np.cumsum([0, *map(len, left)]).tolist()
            stacks.append((np.vstack(left), np.vstack(right), list(map(slice, ends, ends[1:]))))
        return stacks

    def _low_rank(self, series: Floats) -> Iterator[tuple[Floats, Floats]]:
        """From the highest power down. What a low rank leaves out of w^k goes to the lower powers, but for a far
        smaller multiple of T_k."""
        chebyshev = monomials(FLOAT, len(series))
        matrices = np.tensordot(chebyshev, series, 1)
        for degree in reversed(range(len(series))):
            across, sizes, down = np.linalg.svd(matrices[degree], full_matrices=False)
            rank = max(1, np.count_nonzero(sizes > TOLERANCE / 2 * chebyshev[degree, degree]))
            rest = across[:, rank:] * sizes[rank:] @ down[rank:] / chebyshev[degree, degree]
            matrices -= chebyshev[:, degree, None, None] * rest
            yield (across[:, :rank] * sizes[:rank]).T / (self.patch.box[0][1] or 1) ** degree, down[:rank]

    def on_block(self, cotangents: Floats, row_levels: Floats, column_levels: Floats) -> Floats:
        """Every entry of a block by Horner's rule in w, where a coefficient is one matrix product of low rank."""
        from scipy.linalg.blas import dgemm  # which, unlike NumPy's, adds its product in place

        variable, result = self.variable(cotangents), np.empty((len(self._powers), *cotangents.shape))
        rows, columns = self.patch.basis(1, row_levels).T, self.patch.basis(2, column_levels).T
        for total, (left, right, (highest, *lower)) in zip(result, self._powers, strict=True):
            left, right = left @ rows, right @ columns
            np.matmul(left[highest].T, right[highest], out=total)
            for power in lower:
                total *= variable
                dgemm(1.0, right[power].T, left[power].T, 1.0, total.T, trans_b=1, overwrite_c=1)
        return result


class Interpolant:
    """A function fitted where a ``sample`` of its ``count`` entries is dense.

    The sample has a row of cotangents, and one for each level. Coefficients that stop falling are noise, which may be
    ``slack`` times the function's tolerance, and ``noise`` then says how many times it was.
    """

    def __init__(
        self,
        ar: Arithmetic,
        function: EntryFunction,
        sample: Floats,
        count: int,
        slack: float = 1,
        overhead: int = _FLOAT_PASS,
    ) -> None:
        ar.require_estimates("An interpolated entry")
        self.ar, self.function, self.slack = ar, function, slack
        self.cells: list[_Cell] = []
        self._weight, self._overhead = count / max(1, sample.shape[1]), overhead * ar.is_float
        self._spare = count / 8 + 16 * self._overhead  # entries' worth of work that failed fits may waste
        if sample.size:
            levels = sample[1:]
            limits = np.array([(-np.inf, np.inf), *((levels.min(), levels.max()) for _ in levels)])
            self._cover(np.vstack([np.log(sample[0]), levels]), limits)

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
            box = np.clip(box + _MARGIN * np.diff(box) * [-1, 1], limits[:, :1], limits[:, 1:])
        elif not self.ar.is_float:
            box = box + np.array([-1e-9, 1e-9])  # the points' float64 places are rounded
        if len(box) == 3 and np.ptp(box[1:]) < _NEARLY_SQUARE * np.diff(box[1:]).min():
            box = np.array([box[0], *[(box[1:].min(), box[1:].max())] * 2])
        return box

    def _fit(self, box: Floats, count: float) -> _Cell | int | None:
        """A cell, or the axis to cut, or None if the entries are too few to pay for either."""
        ar, widths = self.ar, np.diff(box)[:, 0]
        if np.any((excess := widths / _WIDEST[: len(box)]) > 1):
            return int(np.argmax(excess))
        centre, radius = math.exp(box[0].mean()), math.tanh(widths[0] / 4)
        # Coefficients fall at the rate of the largest ellipse about the box in which the function is analytic.
        rates = np.append(np.arccosh(1 / np.float64(radius)), np.arcsinh(2 * _LEVEL_STRIP / widths[1:]))
        # A longer arithmetic goes down to its noise, which shows only in a further third of the coefficients.
        wanted, first = (-math.log(TOLERANCE), _FIRST_ORDER) if ar.is_float else (ar.bits, ar.bits * 3 // 5)
        orders = np.clip(np.ceil(wanted / rates) + 2, 4, [first, *[_FIRST_LEVEL_ORDER] * (len(box) - 1)]).astype(int)
        if count < 2 * orders[widths > 0].prod() + self._overhead:
            return None
        spare, sides = self._spare, [(-radius, radius), *box[1:]]
        try:
            most = int(_MOST_RAISED * first)
            patch = fit(ar, self._on_grid(centre), sides, orders.tolist(), most, count / 2, self.slack)
        except _Unknown:
            return int(np.argmax(excess))
        if not isinstance(patch, Patch):
            return patch
        if len(box) == 3:  # `on_block` sums powers, which must not cancel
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
            if levels:  # entries are symmetric in them, so a node and its mirror image are one
                grid = np.sort(np.broadcast_arrays(*levels), axis=0)[:, 0]
                places, index = np.unique(grid.reshape(len(levels), -1), axis=1, return_inverse=True)
                index = index.reshape(grid.shape[1:])
            nodes = np.broadcast_arrays(cotangents, *places)
            self._spare -= nodes[0].size + self._overhead
            found, tolerance = self.function(*(axis.ravel() for axis in nodes))
            if found.dtype != object and np.isnan(found).any():
                raise _Unknown
            return found.reshape(-1, *nodes[0].shape)[:, :, index], tolerance

        return values

    def at(self, result: Reals, cotangents: Reals, *levels: Floats) -> Mask:
        """Write the entries that lie in a box into ``result``, which has a row for each output. Returns the others."""
        places, left = (self.ar.floats(cotangents), *levels), np.ones(len(cotangents), dtype=bool)
        for cell in self.cells:
            held = np.logical_and.reduce([left, *map(cell.holds, range(len(places)), places)])
            here = slice(None) if held.all() else np.flatnonzero(held)
            result[:, here] = cell.patch(cell.variable(cotangents[here]), *(level[here] for level in levels))
            left &= ~held
        return left

    def on_block(self, outputs: int, cotangents: Floats, *levels: Floats) -> tuple[Floats, Mask]:
        """The same for a block of a matrix, given the levels of its rows and columns. NaN marks unwanted entries."""
        result, left = np.empty((outputs, *cotangents.shape)), cotangents >= 0
        if not levels:
            return result, left & self.at(result.reshape(outputs, -1), cotangents.ravel()).reshape(left.shape)
        for cell in self.cells:
            rows, columns = cell.holds(1, levels[0]), cell.holds(2, levels[1])
            if not (rows.any() and columns.any()):
                continue
            held = left & cell.holds(0, cotangents)
            if not (rows.all() and columns.all()):
                held &= rows[:, None] & columns
            if (count := np.count_nonzero(held)) == held.size:
                return cell.on_block(cotangents, *levels), ~held
            if _DENSE * count > held.size:
                np.copyto(result, cell.on_block(cotangents, *levels), where=held)
            elif count:
                i, j = np.nonzero(held)
                result[:, i, j] = cell.patch(cell.variable(cotangents[i, j]), levels[0][i], levels[1][j])
            left &= ~held
        return result, left

    @property
    def divides_levels(self) -> bool:
        """Whether points of like length are best taken together, as their boxes differ from those of others."""
        return len({tuple(bounds) for cell in self.cells for bounds in cell.bounds[1:].tolist()}) > 1
