"""The NNGP and NTK kernels of a tree of layers, for points of any norm.

They are the signal's two kernels at the output, from K = <x, x'>/d and Θ = 0 at the input.

A layer fixes the angle between two points of unequal length only to rounding, and a chaotic network magnifies a small
angle with its error. Entries whose angle grows too much are computed again in a longer arithmetic, from the exact rows.

At an angle θ an entry is smooth in the levels on the scale θ. So between nearly parallel points it can have a thin
ridge: for sin, one of width 1/√q where the lengths are equal. That takes a narrow feature far from 0, or chaos, and
such entries are not interpolated.
"""

import math
from collections.abc import Iterator
from functools import cache, partial
from itertools import pairwise

import numpy as np

from symjac.errors import PrecisionError
from symjac.formulas.formula import Formula
from symjac.gaussian.dual.correlation import Correlation
from symjac.gaussian.dual.pairs import Pairs
from symjac.gaussian.dual.profile import sharpness
from symjac.gaussian.dual.rule import LaterLayers
from symjac.kernels.interpolation import TOLERANCE, Interpolant, Unresolved, at_cotangent
from symjac.kernels.matrices import FloatMatrices
from symjac.kernels.points import Points
from symjac.model.containers import Repeat, Residual
from symjac.model.leaves import Elementwise, Linear
from symjac.model.network import Model
from symjac.model.signal import Expectations, Kernel, Setting, Signal
from symjac.numerics.arithmetic import Arithmetic, Floats, Indices, Reals
from symjac.numerics.float64 import FLOAT
from symjac.numerics.precision import multi

_ZERO_LEVEL = -2000.0  # stands for log 0, since its exponential is 0
_PASS_IN_VARIANCES = 30  # that cost as much as the overhead of a pass through the layers: each takes integrals
_MOST_EXACT_ANGLES = 10_000  # entries. In more, nearly parallel rows might be too many for exact arithmetic
_MOST_GROWTH = 2e4  # of an angle in float64, whose error of up to 1e-15 then stays below 2e-11
_RIDGE_GAP = 2.0**-8  # 1 - |ρ|, above which a ridge is wide enough for the nodes on a box's edge to meet it
_MOST_SHARPNESS = 12  # of an activation, or of a network's growth for each layer, below which that is so at any angle
_MOST_MAGNIFIED = 2000  # entries that are computed again. Each takes up to a second


class _Growth:
    """For each pair, the most by which its angle has grown since it was least."""

    def __init__(self) -> None:
        self.least_gap = self.most = np.zeros(0)

    def watch(self, correlation: Correlation) -> None:
        gap = np.where(correlation.distance > 0, correlation.distance, np.nan)  # a pair that coincides has no error
        self.least_gap = np.fmin(self.least_gap, gap) if self.most.size else gap
        self.most = np.fmax(self.most if self.most.size else 1.0, np.sqrt(gap / self.least_gap))


def _floors(tree: Repeat, formula: Formula) -> Iterator[float]:
    """σb²/σw² of the `Linear` layer after each use of an activation, or 0 where another kind of layer comes next."""
    for layer, following in set(pairwise([*tree.unrolled(), None])):
        if isinstance(layer, Residual):
            yield from _floors(layer.branch, formula)
        elif isinstance(layer, Elementwise) and layer.formula == formula:
            yield FLOAT.number(following.bias_var / following.weight_var) if isinstance(following, Linear) else 0.0


class _WatchedPairs(Pairs):
    """Float64 pairs that look out for ridges, and tell their `Passes` how the angles grow."""

    def __init__(self, formula: Formula, passes: "Passes") -> None:
        floor = 0.0 if passes.is_watched else min(_floors(passes.tree, formula), default=0.0)
        super().__init__(FLOAT, formula, later=LaterLayers(passes.growth, floor))
        self.passes = passes

    def between(
        self, q: Reals, left: Indices, right: Indices, correlation: Correlation, slope: bool, *, coarse: bool = True
    ) -> Correlation:
        if self.passes.is_at_nodes and not (slope or self.is_homogeneous):
            close = correlation.distance < _RIDGE_GAP
            largest = np.maximum(q[left[close]], q[right[close]]).max(initial=0)
            self.passes.has_ridge |= bool(largest > 0 and sharpness(self.formula, largest) > _MOST_SHARPNESS)
        if self.passes.has_ridge:  # the pass is of no use
            return correlation
        found = super().between(q, left, right, correlation, slope, coarse=coarse)
        if self.passes.is_watched and not slope:
            self.passes.angles.watch(found)
        return found


class Passes:
    """Sends points through a network. All passes of one call share the tables of their expectations.

    Points are given by their moments: a row of |x|²/d and, if the network reads them, a row of their means
    and a row that is 1 where all coordinates are equal.
    """

    def __init__(self, ar: Arithmetic, model: Model, *, ntk: bool, growth: float = math.inf) -> None:
        """``growth`` bounds the factor by which the network magnifies a small angle."""
        self.ar, self.model, self.tree, self.ntk, self.growth = ar, model, model.reduced, ntk, growth
        self.reads_means, self.is_watched = model.coverage.reads_input_mean, ar.is_float and growth > _MOST_GROWTH
        self.expectations = cache(self._expectations)
        self.angles, self.is_at_nodes, self.has_ridge = _Growth(), False, False  # in the pass that is under way

    def _expectations(self, formula: Formula) -> Expectations:
        return _WatchedPairs(formula, self) if self.ar.is_float else Pairs(self.ar, formula)

    def moments(self, points: Points, indices: Indices) -> Reals:
        squares = points.mean_squares(self.ar, indices)
        if not self.reads_means:
            return squares[None]
        is_constant = (points.table[indices] == points.table[indices, :1]).all(axis=1)
        return np.array([squares, points.means(self.ar, indices), is_constant])

    def _outputs(
        self, moments: Reals, pairs: tuple[Indices, Indices] | None, inputs: Correlation | None
    ) -> list[Kernel]:
        zero = self.ar.zeros(moments.shape[1])
        mean = moments[1] if self.reads_means else zero if self.tree.reads_mean else None
        setting, tangent = Setting(self.ar, self.expectations, pairs), Kernel(zero, inputs) if self.ntk else None
        is_constant = self.reads_means and moments[2].astype(bool)
        signal = self.tree.propagate(Signal(setting, Kernel(moments[0], inputs), mean, tangent, None, is_constant))
        # Only a constant can be sent to 0, and an expectation that is past all reach must not pass for that.
        if np.any((signal.variance == 0) & (moments[0] != 0) & np.logical_not(is_constant)) and not self.ar.is_float:
            raise PrecisionError(
                "A diagonal entry is too small to compute: its variance collapses from layer to layer."
            )
        return [signal.kernel] if signal.tangent is None else [signal.kernel, signal.tangent]

    def diagonals(self, moments: Reals) -> Reals:
        """A row for each kernel."""
        return np.array([kernel.diagonal for kernel in self._outputs(moments, None, None)])

    def entries(
        self, moments: Reals, pairs: tuple[Indices, Indices], inputs: Correlation, *, at_nodes: bool = False
    ) -> Reals:
        """The `diagonals`, followed by the entries over √(K_ii K_jj) for these pairs of points, with these cosines.

        An entry that float64 can't give is NaN. With ``at_nodes``, one that may lie beside a ridge raises `Unresolved`.
        """
        is_chaotic = self.growth > _MOST_SHARPNESS * math.sqrt(1 + self.tree.depth)
        if at_nodes and is_chaotic and np.any(inputs.distance < _RIDGE_GAP):
            raise Unresolved
        self.angles, self.is_at_nodes, self.has_ridge = _Growth(), at_nodes, False
        kernels = self._outputs(moments, pairs, inputs)
        if self.has_ridge:
            raise Unresolved
        found = np.array([np.append(kernel.diagonal, self.ar.settle(kernel.rho)) for kernel in kernels])
        if (magnified := np.flatnonzero(self.angles.most > _MOST_GROWTH)).size:
            found[:, moments.shape[1] + magnified] = np.nan
        return found


def float_diagonals(passes: Passes, points: Points) -> Floats:
    """A row for each kernel."""

    def logarithms(_: Floats, levels: Floats) -> tuple[Floats, float]:
        values = np.log(passes.diagonals(np.exp(levels)[None]))
        return values, TOLERANCE / 10 + 4 * FLOAT.eps * np.abs(values).max()

    moments = passes.moments(points, np.arange(len(points)))
    if passes.reads_means:
        return passes.diagonals(moments)
    distinct, index = np.unique(moments[0], return_inverse=True)
    result, places = np.zeros((1 + passes.ntk, len(distinct))), np.array([np.ones(len(distinct)), np.log(distinct)])
    interpolant = Interpolant(FLOAT, logarithms, places[:, distinct > 0], overhead=_PASS_IN_VARIANCES)
    left = interpolant.at(result, *places)
    result = np.exp(result)
    if left.any():
        result[:, left] = passes.diagonals(distinct[None, left])
    return result[:, index]


def float_kernels(model: Model, points: Points, rows: range, columns: range, *, ntk: bool) -> Floats:
    """The matrices between two ranges of the points."""
    matrices = FloatMatrices(1 + ntk, points, rows, columns)
    diagonals = float_diagonals(Passes(FLOAT, model, ntk=True), points)
    # The tangent kernel's diagonal sums the squares of the factors by which each layer's change reaches the output.
    passes = Passes(FLOAT, model, ntk=ntk, growth=math.sqrt(np.fmax.reduce(diagonals[1] / diagonals[0], initial=1)))
    moments, diagonals = passes.moments(points, np.arange(len(points))), diagonals[: 1 + ntk]

    def correlations(cotangents: Floats, *levels: Floats, at_nodes: bool = False) -> tuple[Floats, float]:
        distinct, index = np.unique(np.concatenate(levels), return_inverse=True)
        left, right = index.reshape(2, -1)
        given = moments[:, distinct.astype(int)] if passes.reads_means else np.exp(distinct)[None]
        found = passes.entries(given, (left, right), at_cotangent(FLOAT, cotangents), at_nodes=at_nodes)
        return found[:, len(distinct) :], TOLERANCE

    # With means, a point's level doesn't describe it. Its number then stands in, and nothing is interpolated.
    levels = np.arange(float(len(points))) if passes.reads_means else np.maximum(np.log(moments[0]), _ZERO_LEVEL)
    exactly = passes.is_watched and len(rows) * len(columns) <= _MOST_EXACT_ANGLES
    at_nodes = None if passes.reads_means else partial(correlations, at_nodes=True)
    result = matrices.filled(correlations, diagonals, levels, exactly=exactly, at_nodes=at_nodes)
    if passes.is_watched and (lost := np.isnan(result[0])).any():
        left, right = np.nonzero(np.triu(lost) if rows == columns else lost)
        right, scales = right + columns.start, np.sqrt(diagonals)
        matrices.write(left, right, _magnified(passes, points, left, right) * scales[:, left] * scales[:, right])
    return result


def _magnified(passes: Passes, points: Points, left: Indices, right: Indices) -> Floats:
    """These entries over √(K_ii K_jj), in enough bits for any growth of their angles."""
    if len(left) > _MOST_MAGNIFIED:
        raise PrecisionError(
            f"This network is chaotic, and magnifies the angles of {len(left):,} nearly parallel pairs beyond what "
            f"float64 resolves. The limit on such pairs is {_MOST_MAGNIFIED:,}. Use fewer points or layers."
        )
    used, index = np.unique(np.append(left, right), return_inverse=True)
    growth = min(passes.growth, FLOAT.eps**-2)  # an angle stops growing near 1, and a float64 row's is far above eps²
    with multi(32 * math.ceil((FLOAT.bits + math.log2(growth)) / 32)).working() as ar:
        longer, (first, second) = Passes(ar, passes.model, ntk=passes.ntk), index.reshape(2, -1)
        found = longer.entries(longer.moments(points, used), (first, second), points.correlations(ar, left, right))
        return ar.floats(found[:, len(used) :])
