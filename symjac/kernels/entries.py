"""A whole Gram matrix. Every entry is one function of <x_i, x_j>, which is built once."""

import math

import numpy as np

from symjac.errors import LostPrecision
from symjac.gaussian.dual.correlation import Correlation
from symjac.gaussian.dual.pairs import Pairs
from symjac.gaussian.dual.sampling import Floats
from symjac.kernels.points import PARALLEL, Points
from symjac.kernels.recursion import Recursion, State
from symjac.kernels.tiles import mirror, tiles
from symjac.numerics.arithmetic import Arithmetic, Values
from symjac.numerics.chebyshev import Curve, curve_order
from symjac.numerics.float64 import FLOAT

_SLACK = 700  # keeps the noise of an interpolant below 2e-11
_CLOSEST = 2.0**-16  # to ±1, for a multiprecision interpolant
_EDGES = np.array([1.0, 2.5, 5, 9, 15, 25, 50, 100, 200])  # of an interpolant's first patches, in ±rapidity


class Entries:
    """One layer's entries over its diagonal or, with ``gaps``, 1 minus that, to full relative accuracy."""

    def __init__(self, ar: Arithmetic, recursion: Recursion, layer: int, *, gaps: bool = False) -> None:
        self.ar, self.recursion, self.layer, self.gaps = ar, recursion, layer, gaps
        self._pairs = Pairs(ar, recursion.formula, reuse=max(1, layer) if recursion.keeps_variance else 1)
        # An estimate, beside the diagonal for an entry and beside itself for a gap.
        self.error = self._tolerance = ar.eps * 32 * math.sqrt(1 + layer)

    def state(self, inputs: Correlation | None = None) -> State:
        """The layer at these inner products. Without any, only its diagonal and mean are computed."""
        inputs = Correlation.of(self.ar.zeros(0)) if inputs is None else inputs
        state = self.recursion.state(self.ar, self._pairs, inputs, self.layer)
        if self.ar.is_float and not 1e-290 < state.variance < 1e290:
            raise LostPrecision("the diagonal is near the end of float64's range")
        return state

    def _direct(self, inputs: Correlation) -> Values:
        found = self.state(inputs).correlation.settled(self.ar)
        return found.gap if self.gaps else found.rho

    def _curve(self, low: float, high: float) -> Curve:
        def values(rapidities: Values) -> tuple[Values, Values]:
            inputs = Correlation.at_rapidity(self.ar, rapidities)
            if not self.gaps:
                return self._direct(inputs)[None], 4 * self._tolerance
            ratios = self._direct(inputs) / inputs.gap
            return ratios[None], self._tolerance * ratios.min()

        inside = np.sort([edge for edge in (*_EDGES, *-_EDGES) if low + 0.5 < edge < high - 0.5])
        curve = Curve.fit(self.ar, values, [low, *inside.tolist(), high], slack=_SLACK / math.sqrt(1 + self.layer))
        self.error = self._tolerance * max(patch.error for patch in curve.patches)
        return curve

    def _from_curve(self, curve: Curve, rapidities: Values) -> Values:
        values = curve(self.ar, rapidities)[0]
        return values * 2 / (1 + self.ar.exp(2 * rapidities)) if self.gaps else values

    def precise(self, points: Points) -> Values:
        """The upper triangle, row by row, in multiprecision."""
        ar, inputs = self.ar, points.correlations(self.ar, *np.triu_indices(len(points), 1))
        distances = np.where(inputs.rho == 0, 0, ar.floats(inputs.distance))  # exact zeros must stay exact
        distinct, result = np.unique(distances), ar.zeros(len(distances))
        # Closer to ±1 a curve costs more, so it goes on only as far as entries are plentiful.
        close = distinct[(distinct > _CLOSEST) & (distinct <= 1 / 64)]
        least = close[curve_order(ar)] if len(close) > 8 * curve_order(ar) else 1 / 64
        crowded = (distances > least) & bool(self.layer and np.sum(distinct > least) > 3 * curve_order(ar))
        if crowded.any():
            rapidities = ar.settle(inputs[crowded].rapidity(ar))
            low, high = np.sort(ar.floats(rapidities))[[0, -1]].tolist()
            result[crowded] = self._from_curve(self._curve(low - 1e-9, high + 1e-9), rapidities)
        rest = inputs[~crowded].settled(ar)
        known: dict[tuple[Values, ...], int] = {}
        equals = [known.setdefault(parts, entry) for entry, parts in enumerate(zip(*rest.parts, strict=True))]
        firsts, index = np.unique(np.array(equals, dtype=int), return_inverse=True)
        result[~crowded] = self._direct(rest[firsts])[index]
        return ar.settle(result)

    def rounded(self, rapidities: Floats) -> Floats:
        """Turn a strict upper triangle of rapidities into the whole float64 matrix, in place."""
        special, low, high = np.array([-PARALLEL, 0, PARALLEL]), math.inf, -math.inf
        blocks = [rapidities[tile] for tile in tiles(*rapidities.shape, upper=True)]
        few = np.empty(0)
        for block in blocks:
            ordinary = block[(np.abs(block) < PARALLEL) & (block != 0)]
            low, high = ordinary.min(initial=low), ordinary.max(initial=high)
            few = np.union1d(few, ordinary) if len(few) <= 2 * curve_order(FLOAT) else few
        curve = self._curve(low, high) if len(few) > 2 * curve_order(FLOAT) else None
        listed = special if curve else np.union1d(special, few)
        used = [any((block == value).any() for block in blocks) for value in special]
        listed = np.setdiff1d(listed, special[np.logical_not(used)])
        values = self._direct(Correlation.at_rapidity(FLOAT, listed))
        for block in blocks:
            known = np.isin(block, listed) if curve else ~np.isnan(block)
            given = values[np.searchsorted(listed, block[known])]
            if curve:
                block[:] = self._from_curve(curve, np.clip(block, low, high).ravel()).reshape(block.shape)
            block[known] = given
        return mirror(rapidities, 0.0 if self.gaps else 1.0)


def symmetric(upper: Values, diagonal: Values, size: int) -> Values:
    """A matrix of any arithmetic from its strict upper triangle, row by row."""
    matrix, (rows, columns) = np.empty((size, size), dtype=upper.dtype), np.triu_indices(size, 1)
    matrix[rows, columns] = matrix[columns, rows] = upper
    matrix[np.diag_indices(size)] = diagonal
    return matrix
