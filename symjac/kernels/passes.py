"""One pass of points and pairs through a tree of layers, which gives entries of the NNGP and NTK kernels.

They are the signal's two kernels at the output, from K = <x, x'>/d and Θ = 0 at the input.

A layer fixes the angle between two points of unequal length only to rounding, and a chaotic network magnifies a small
angle with its error. So does a LayerNorm that makes two points nearly parallel. A float64 pass marks the entries whose
error grows too much.

At an angle θ an entry is smooth in the levels on the scale θ. So between nearly parallel points it can have a thin
ridge: for sin, one of width 1/√q where the lengths are equal. That takes a narrow feature far from 0, or chaos, and
such entries are not interpolated.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from symjac.errors import PrecisionError
from symjac.formulas.formula import Formula
from symjac.gaussian.dual.correlation import Correlation, reciprocal
from symjac.gaussian.dual.pairs import Pairs
from symjac.gaussian.dual.profile import sharpness
from symjac.gaussian.dual.rule import LaterLayers
from symjac.kernels.interpolation import Unresolved
from symjac.kernels.lookahead import bias_floors, without_offsets
from symjac.kernels.points import Points
from symjac.model.layer import Layer
from symjac.model.leaves import Elementwise, LayerNorm
from symjac.model.network import Model
from symjac.model.signal import Expectations, Kernel, Setting, Signal
from symjac.numerics.arithmetic import SMALLEST_FLOAT, Arithmetic, Floats, Indices, Mask, Numeric, Real, Reals
from symjac.numerics.float64 import FLOAT

_MOST_GROWTH = 2e4  # of an angle in float64, whose error of up to 1e-15 then stays below 2e-11
_MOST_CENTRING_ERROR = 1e5  # in an entry, in units of eps
_MOST_VARIANCE_GAIN = 5e4  # from one relative error in the variance of every layer, to that of the output
_NUDGE = 2.0**-40  # far above rounding, and small enough to stay linear after that gain
_RIDGE_GAP = 2.0**-8  # 1 - |ρ|, above which a ridge is wide enough for the nodes on a box's edge to meet it
_MOST_SHARPNESS = 12  # of an activation, or of a network's growth for each layer, below which that is so at any angle
_PATH_WEIGHT = 1e-8  # so that a fit follows the variances of the inner layers to about 1e-4


@dataclass
class _Record:
    """What a pass has seen on its way."""

    is_at_nodes: bool = False
    has_ridge: bool = False
    least_gaps: Numeric = math.inf  # for each pair
    cancellation: Numeric = 1  # in a longer arithmetic, the largest factor by which centring has cut a variance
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
        super().__init__(FLOAT, formula, later=LaterLayers() if passes.is_watched or passes.takes_roots else later)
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
        self.is_centred, self.reads_means = is_centred, model.coverage.reads_input_mean and not is_centred
        self.is_watched = ar.is_float and growth > _MOST_GROWTH
        # Only a kink takes the root of a gap, and only for the tangent kernel.
        self.takes_roots = ar.is_float and ntk and self.tree.reads_mean and any(own.kinks for own in model.formulas)
        self.expectations, self.record = cache(self._expectations), _Record()

    def _expectations(self, formula: Formula) -> Expectations:
        return _WatchedPairs(formula, self) if self.ar.is_float else Pairs(self.ar, formula)

    def moments(self, points: Points, indices: Indices) -> Reals:
        squares = points.mean_squares(self.ar, indices)
        if not self.reads_means:
            return squares[None]
        spreads = squares * np.exp(2 * points.centred.log_norms[indices]) if self.ar.is_float else squares
        return np.array([squares, points.means(self.ar, indices), points.is_constant[indices], spreads])

    def _centred(self, signal: Signal) -> Signal:
        """Taking the means away can cancel a gap, and so magnify the error in its angle."""
        centred = signal.centred()
        if centred is signal or signal.setting.pairs is None:
            return centred
        (left, right), ratios = signal.setting.pairs, self.ar.settle(signal.variance * reciprocal(centred.variance))
        if not self.ar.is_float:
            self.record.cancellation = max(self.record.cancellation, *ratios)
            return centred
        first, second = np.sqrt(ratios)[[left, right],]
        for before, after in zip(signal.correlation.parts[1:], centred.correlation.parts[1:], strict=True):
            # The new gap's error in units of eps, which is that of its terms and of the old angle.
            error = first * second * (before + np.sqrt(abs(before))) + np.maximum(first, second) * abs(first - second)
            angle = np.sqrt(abs(after) + FLOAT.eps * error)
            growth = np.minimum(self.growth, 1 / angle)  # an angle stops growing near 1
            error *= growth / angle if self.takes_roots else growth * growth
            self.record.is_lost = self.record.is_lost | (error > _MOST_CENTRING_ERROR)
        return centred

    def _outputs(
        self,
        moments: Reals,
        pairs: tuple[Indices, Indices] | None = None,
        inputs: Correlation | None = None,
        centred_inputs: Correlation | None = None,
        nudges: Reals | None = None,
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
            if isinstance(layer, Elementwise) and pairs is not None and not self.ar.is_float:
                self.record.least_gaps = np.minimum(self.record.least_gaps, self.ar.settle(before.correlation.distance))
            if isinstance(layer, LayerNorm) and before is first and self.reads_means and self.ar.is_float:
                before = Signal(setting, Kernel(moments[3], centred_inputs), zero, tangent)
            elif isinstance(layer, LayerNorm):
                before = self._centred(before)
            after = layer.propagate(before)
            return after.scaled(nudges) if nudges is not None and isinstance(layer, Elementwise) else after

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

    def nudged_diagonals(self, moments: Reals, factors: list[Real]) -> list[Reals]:
        """The `diagonals` for each of these factors on the output of every activation."""
        self.record = _Record()
        kernels = self._outputs(np.tile(moments, len(factors)), nudges=np.repeat(factors, moments.shape[1]))
        return np.split(np.array([kernel.diagonal for kernel in kernels]), len(factors), axis=1)

    def steady_diagonals(self, moments: Floats) -> Floats:
        """The `diagonals` in float64, with NaN for a point so near an unstable variance that rounding is magnified.

        To find those, each point is also sent through with every activation's output a little larger, and smaller.
        """
        found, larger, smaller = self.nudged_diagonals(moments, [1, 1 + _NUDGE, 1 - _NUDGE])
        return np.where((abs(larger - smaller) > 4 * _NUDGE * _MOST_VARIANCE_GAIN * found).any(axis=0), np.nan, found)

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
