"""The NNGP and NTK kernels of a tree of layers, for points of any norm.

They are the signal's two kernels at the output, from K = <x, x'>/d and Θ = 0 at the input.

A layer fixes the angle between two points of unequal length only to rounding, and a chaotic network magnifies a small
angle with its error. So does a LayerNorm that makes two points nearly parallel. Entries whose error grows too much are
computed again in a longer arithmetic, from the exact rows.

At an angle θ an entry is smooth in the levels on the scale θ. So between nearly parallel points it can have a thin
ridge: for sin, one of width 1/√q where the lengths are equal. That takes a narrow feature far from 0, or chaos, and
such entries are not interpolated.
"""

import math
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from symjac.errors import PrecisionError
from symjac.formulas.formula import Formula
from symjac.gaussian.dual.correlation import Correlation, reciprocal
from symjac.gaussian.dual.pairs import Pairs
from symjac.gaussian.dual.profile import sharpness
from symjac.gaussian.dual.rule import LaterLayers
from symjac.kernels.input_mean import mean_weights
from symjac.kernels.interpolation import TOLERANCE, Interpolant, Unresolved, at_cotangent
from symjac.kernels.lookahead import bias_floors, without_offsets
from symjac.kernels.matrices import FloatMatrices
from symjac.kernels.points import Points
from symjac.model.layer import Layer
from symjac.model.leaves import Elementwise, LayerNorm
from symjac.model.network import Model
from symjac.model.signal import Expectations, Kernel, Setting, Signal
from symjac.numerics.arithmetic import SMALLEST_FLOAT, Arithmetic, Floats, Indices, Mask, Reals
from symjac.numerics.float64 import FLOAT
from symjac.numerics.precision import multi

_ZERO_LEVEL = -2000.0  # stands for log 0, since its exponential is 0
_PASS_IN_VARIANCES = 30  # that cost as much as the overhead of a pass through the layers: each takes integrals
_MOST_EXACT_ANGLES = 10_000  # entries. In more, nearly parallel rows might be too many for exact arithmetic
_MOST_GROWTH = 2e4  # of an angle in float64, whose error of up to 1e-15 then stays below 2e-11
_RIDGE_GAP = 2.0**-8  # 1 - |ρ|, above which a ridge is wide enough for the nodes on a box's edge to meet it
_MOST_SHARPNESS = 12  # of an activation, or of a network's growth for each layer, below which that is so at any angle
_PATH_WEIGHT = 1e-8  # so that a fit follows the variances of the inner layers to about 1e-4
_MOST_MAGNIFIED = 2000  # entries that are computed again. Each takes up to a second


@dataclass
class _Record:
    """What a float64 pass has seen on its way."""

    is_at_nodes: bool = False
    has_ridge: bool = False
    least_gaps: Floats | float = math.inf  # for each pair
    is_lost: Mask | bool = False  # whether the error in a pair's angle has been magnified too much
    path: Floats | float = 0.0  # for each point, the sum of the logarithms of its variances at the activations

    def watch_growth(self, correlation: Correlation) -> None:
        gaps = np.where(correlation.distance > 0, correlation.distance, np.nan)  # a pair that coincides has no error
        self.least_gaps = np.fmin(self.least_gaps, gaps)
        self.is_lost = self.is_lost | (gaps > _MOST_GROWTH**2 * self.least_gaps)


class _WatchedPairs(Pairs):
    """Float64 pairs that look out for ridges, and tell their `Passes` how the angles grow."""

    def __init__(self, formula: Formula, passes: "Passes") -> None:
        later = LaterLayers(passes.growth, min(bias_floors(passes.tree, formula), default=0.0))
        super().__init__(FLOAT, formula, later=LaterLayers() if passes.is_watched or passes.checks_norms else later)
        self.passes = passes

    def between(
        self, q: Reals, left: Indices, right: Indices, correlation: Correlation, slope: bool, *, coarse: bool = True
    ) -> Correlation:
        if self.passes.record.is_at_nodes and not (slope or self.is_homogeneous):
            close = correlation.distance < _RIDGE_GAP
            largest = np.maximum(q[left[close]], q[right[close]]).max(initial=0)
            self.passes.record.has_ridge |= bool(largest > 0 and sharpness(self.formula, largest) > _MOST_SHARPNESS)
        if self.passes.record.has_ridge:  # the pass is of no use
            return correlation
        found = super().between(q, left, right, correlation, slope, coarse=coarse)
        if self.passes.is_watched and not slope:
            self.passes.record.watch_growth(found)
        return found


class Passes:
    """Sends points through a network. All passes of one call share the tables of their expectations.

    Points are given by their moments: a row of |x|²/d and, if the network reads their means, rows of those, of whether
    all coordinates are equal, and of their variances in float64. A LayerNorm on the input takes these, and the cosines
    of the centred points, so that nothing cancels there.
    """

    def __init__(
        self, ar: Arithmetic, model: Model, *, ntk: bool, growth: float = math.inf, is_centred: bool = False
    ) -> None:
        """``growth`` bounds the factor by which the network magnifies a small angle. Centred points have the mean 0."""
        self.ar, self.model, self.tree, self.ntk, self.growth = ar, model, without_offsets(model.reduced), ntk, growth
        self.reads_means = model.coverage.reads_input_mean and not is_centred
        self.is_watched = ar.is_float and growth > _MOST_GROWTH
        # Only a kink takes the root of a gap, and only for the tangent kernel.
        self.checks_norms = ar.is_float and ntk and self.tree.reads_mean and any(own.kinks for own in model.formulas)
        self.expectations, self.record = cache(self._expectations), _Record()

    def _expectations(self, formula: Formula) -> Expectations:
        return _WatchedPairs(formula, self) if self.ar.is_float else Pairs(self.ar, formula)

    def moments(self, points: Points, indices: Indices) -> Reals:
        squares = points.mean_squares(self.ar, indices)
        if not self.reads_means:
            return squares[None]
        spreads = squares * self.ar.array(np.exp(2 * points.centred.log_norms[indices]))
        return np.array([squares, points.means(self.ar, indices), points.is_constant[indices], spreads])

    def _centred(self, signal: Signal) -> Signal:
        """Taking the means away can cancel a gap, and so magnify the error in its angle."""
        centred = signal.centred()
        if centred is not signal and signal.setting.pairs is not None:
            (left, right), gains = signal.setting.pairs, np.sqrt(signal.variance * reciprocal(centred.variance))
            for before, after in zip(signal.correlation.parts[1:], centred.correlation.parts[1:], strict=True):
                is_lost = before * gains[left] * gains[right] * self.growth**2 > _MOST_GROWTH**2 * after
                self.record.is_lost = self.record.is_lost | (is_lost & (before > 0))
        return centred

    def _outputs(
        self,
        moments: Reals,
        pairs: tuple[Indices, Indices] | None = None,
        inputs: Correlation | None = None,
        centred_inputs: Correlation | None = None,
    ) -> list[Kernel]:
        """Send the points through the tree, and return the NNGP kernel at its output, and the NTK if it is wanted."""
        zero = self.ar.zeros(moments.shape[1])
        mean = moments[1] if self.reads_means else zero if self.tree.reads_mean else None
        setting, tangent = Setting(self.ar, self.expectations, pairs), Kernel(zero, inputs) if self.ntk else None
        is_constant = self.reads_means and moments[2].astype(bool)
        first = Signal(setting, Kernel(moments[0], inputs), mean, tangent, None, is_constant)

        def step(layer: Layer, before: Signal) -> Signal:
            if self.record.is_at_nodes and isinstance(layer, Elementwise):
                self.record.path = self.record.path + np.log(before.variance + SMALLEST_FLOAT)
            if isinstance(layer, LayerNorm) and before is first and self.reads_means and self.ar.is_float:
                before = Signal(setting, Kernel(moments[3], centred_inputs), zero, tangent)
            elif isinstance(layer, LayerNorm) and self.checks_norms:
                before = self._centred(before)
            return layer.propagate(before)

        signal = self.tree.walk(first, step)
        # Only a constant can be sent to 0, and an expectation that is past all reach must not pass for that.
        if np.any((signal.variance == 0) & (moments[0] != 0) & np.logical_not(is_constant)) and not self.ar.is_float:
            raise PrecisionError(
                "A diagonal entry is too small to compute: its variance collapses from layer to layer."
            )
        return [signal.kernel] if signal.tangent is None else [signal.kernel, signal.tangent]

    def diagonals(self, moments: Reals, *, at_nodes: bool = False) -> Reals:
        """A row for each kernel."""
        self.record = _Record(at_nodes)
        return np.array([kernel.diagonal for kernel in self._outputs(moments)])

    def entries(
        self,
        moments: Reals,
        pairs: tuple[Indices, Indices],
        inputs: Correlation,
        centred_inputs: Correlation | None = None,
        *,
        at_nodes: bool = False,
    ) -> Reals:
        """The `diagonals`, followed by the entries over √(K_ii K_jj) for these pairs of points, with these cosines.

        An entry that float64 can't give is NaN. With ``at_nodes``, one that may lie beside a ridge raises `Unresolved`.
        """
        is_chaotic = self.growth > _MOST_SHARPNESS * math.sqrt(1 + self.tree.depth)
        if at_nodes and is_chaotic and np.any(inputs.distance < _RIDGE_GAP):
            raise Unresolved
        self.record = _Record(at_nodes)
        kernels = self._outputs(moments, pairs, inputs, centred_inputs)
        if self.record.has_ridge:
            raise Unresolved
        found = np.array([np.append(kernel.diagonal, self.ar.settle(kernel.rho)) for kernel in kernels])
        found[:, moments.shape[1] + np.flatnonzero(self.record.is_lost)] = np.nan
        return found

    def with_path(self, values: Floats, *sides: Indices) -> Floats:
        """Values at the latest nodes, and a last row that a fit must follow too, though only roughly.

        In a network with two stable variances, a narrow band of lengths may end at the other one. No node need lie in
        it, but the variances on the way there show it.
        """
        path = np.broadcast_to(self.record.path, max(side.max() for side in sides) + 1)
        return np.vstack([values, _PATH_WEIGHT * sum(path[side] for side in sides)])


def float_diagonals(passes: Passes, points: Points) -> Floats:
    """A row for each kernel."""

    def logarithms(_: Floats, levels: Floats) -> tuple[Floats, float]:
        values = np.log(passes.diagonals(np.exp(levels)[None], at_nodes=True))
        return passes.with_path(values, np.arange(len(levels))), TOLERANCE / 10 + 4 * FLOAT.eps * np.abs(values).max()

    moments = passes.moments(points, np.arange(len(points)))
    if passes.reads_means:
        return passes.diagonals(moments)
    distinct, index = np.unique(moments[0], return_inverse=True)
    result, places = np.zeros((1 + passes.ntk, len(distinct))), np.array([np.ones(len(distinct)), np.log(distinct)])
    interpolant = Interpolant(
        FLOAT, logarithms, places[:, distinct > 0], outputs=len(result), overhead=_PASS_IN_VARIANCES
    )
    left = interpolant.at(result, *places)
    result = np.exp(result)
    if left.any():
        result[:, left] = passes.diagonals(distinct[None, left])
    return result[:, index]


def float_kernels(model: Model, points: Points, rows: range, columns: range, *, ntk: bool) -> Floats:
    """The matrices between two ranges of the points."""
    if model.coverage.reads_input_mean and (weights := mean_weights(model.reduced)):
        means, centred = points.means(FLOAT, np.arange(len(points))), points.less_means()
        passes, diagonals = _prepared(model, centred, ntk=ntk, is_centred=True)
        if not passes.is_watched:  # chaos would magnify the rounding of the centred rows
            result = _matrices(passes, centred, diagonals, rows, columns)
            for matrix, factors in zip(result, np.outer(np.sqrt(weights[: len(result)]), means), strict=True):
                FLOAT.require_range(1 + factors * factors, "a point's mean")
                matrix += np.outer(factors[rows], factors[columns])
            return result
    passes, diagonals = _prepared(model, points, ntk=ntk)
    return _matrices(passes, points, diagonals, rows, columns)


def _prepared(model: Model, points: Points, *, ntk: bool, is_centred: bool = False) -> tuple[Passes, Floats]:
    """Passes that know how much an angle can grow, and the diagonals that tell it."""
    diagonals = float_diagonals(Passes(FLOAT, model, ntk=True, is_centred=is_centred), points)
    # The tangent kernel's diagonal sums the squares of the factors by which each layer's change reaches the output.
    growth = math.sqrt(np.fmax.reduce(diagonals[1] / diagonals[0], initial=1))
    return Passes(FLOAT, model, ntk=ntk, growth=growth, is_centred=is_centred), diagonals[: 1 + ntk]


def _matrices(passes: Passes, points: Points, diagonals: Floats, rows: range, columns: range) -> Floats:
    matrices = FloatMatrices(len(diagonals), points, rows, columns)
    moments = passes.moments(points, np.arange(len(points)))

    def correlations(cotangents: Floats, *levels: Floats, at_nodes: bool = False) -> tuple[Floats, float]:
        distinct, index = np.unique(np.concatenate(levels), return_inverse=True)
        left, right = index.reshape(2, -1)
        given = moments[:, distinct.astype(int)] if passes.reads_means else np.exp(distinct)[None]
        inputs, centred_inputs = at_cotangent(FLOAT, cotangents), None
        if passes.reads_means:
            first, second = np.array(levels, dtype=int)
            centred_inputs = at_cotangent(FLOAT, points.centred_cotangents(first, second, inputs.rho))
        found = passes.entries(given, (left, right), inputs, centred_inputs, at_nodes=at_nodes)[:, len(distinct) :]
        return passes.with_path(found, left, right) if at_nodes else found, TOLERANCE

    # With means, a point's level doesn't describe it. Its number then stands in, and nothing is interpolated.
    levels = np.arange(float(len(points))) if passes.reads_means else np.maximum(np.log(moments[0]), _ZERO_LEVEL)
    exactly = passes.is_watched and len(rows) * len(columns) <= _MOST_EXACT_ANGLES
    at_nodes = None if passes.reads_means else partial(correlations, at_nodes=True)
    result = matrices.filled(correlations, diagonals, levels, exactly=exactly, at_nodes=at_nodes)
    if (passes.is_watched or passes.checks_norms) and (lost := np.isnan(result[0])).any():
        left, right = np.nonzero(np.triu(lost) if rows == columns else lost)
        right, scales = right + columns.start, np.sqrt(diagonals)
        matrices.write(left, right, _magnified(passes, points, left, right) * scales[:, left] * scales[:, right])
    return result


def _magnified(passes: Passes, points: Points, left: Indices, right: Indices) -> Floats:
    """These entries over √(K_ii K_jj), in enough bits for any growth of their angles."""
    if len(left) > _MOST_MAGNIFIED:
        raise PrecisionError(
            f"This network is chaotic, or its LayerNorm makes points parallel, so float64 can't resolve the angles of "
            f"{len(left):,} pairs. The limit on such pairs is {_MOST_MAGNIFIED:,}. Use fewer points or layers."
        )
    used, index = np.unique(np.append(left, right), return_inverse=True)
    growth = min(passes.growth, FLOAT.eps**-2)  # an angle stops growing near 1, and a float64 row's is far above eps²
    bits = (FLOAT.bits + math.log2(growth)) * (2 if passes.checks_norms else 1)  # a cancelled gap's angle has half
    with multi(32 * math.ceil(bits / 32)).working() as ar:
        longer, (first, second) = Passes(ar, passes.model, ntk=passes.ntk), index.reshape(2, -1)
        found = longer.entries(longer.moments(points, used), (first, second), points.correlations(ar, left, right))
        return ar.floats(found[:, len(used) :])
