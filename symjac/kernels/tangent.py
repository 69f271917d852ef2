"""The NNGP and NTK kernels of a tree of layers, for points of any norm.

They are the signal's two kernels at the output, from K = <x, x'>/d and Θ = 0 at the input.
"""

from functools import cache, partial

import numpy as np

from symjac.gaussian.dual.correlation import Correlation
from symjac.gaussian.dual.pairs import Pairs
from symjac.kernels.interpolation import TOLERANCE, Interpolant, at_cotangent
from symjac.kernels.matrices import FloatMatrices
from symjac.kernels.points import Points
from symjac.model.network import Model
from symjac.model.signal import Kernel, Setting, Signal
from symjac.numerics.arithmetic import Arithmetic, Floats, Indices, Reals
from symjac.numerics.float64 import FLOAT

_ZERO_LEVEL = -2000.0  # stands for log 0, since its exponential is 0
_PASS_IN_VARIANCES = 30  # that cost as much as the overhead of a pass through the layers: each takes integrals
_MOST_EXACT_ANGLES = 10_000  # entries. In more, nearly parallel rows might be too many for exact arithmetic


class Passes:
    """Sends points through a network. All passes of one call share the tables of their expectations.

    Points are given by their moments: a row of |x|²/d and, if the network reads them, a row of their means.
    """

    def __init__(self, ar: Arithmetic, model: Model, *, ntk: bool) -> None:
        self.ar, self.tree, self.ntk, self.expectations = ar, model.reduced, ntk, cache(partial(Pairs, ar))
        self.reads_means = model.coverage.reads_input_mean

    def moments(self, points: Points, indices: Indices) -> Reals:
        squares = points.mean_squares(self.ar, indices)
        return np.array([squares, points.means(self.ar, indices)] if self.reads_means else [squares])

    def _outputs(
        self, moments: Reals, pairs: tuple[Indices, Indices] | None, inputs: Correlation | None
    ) -> list[Kernel]:
        zero = self.ar.zeros(moments.shape[1])
        mean = moments[1] if self.reads_means else zero if self.tree.reads_mean else None
        setting, tangent = Setting(self.ar, self.expectations, pairs), Kernel(zero, inputs) if self.ntk else None
        signal = self.tree.propagate(Signal(setting, Kernel(moments[0], inputs), mean, tangent))
        return [signal.kernel] if signal.tangent is None else [signal.kernel, signal.tangent]

    def diagonals(self, moments: Reals) -> Reals:
        """A row for each kernel."""
        return np.array([kernel.diagonal for kernel in self._outputs(moments, None, None)])

    def entries(self, moments: Reals, pairs: tuple[Indices, Indices], inputs: Correlation) -> Reals:
        """The `diagonals`, followed by the entries over √(K_ii K_jj) for these pairs of points, with these cosines."""
        found = self._outputs(moments, pairs, inputs)
        return np.array([np.append(kernel.diagonal, self.ar.settle(kernel.rho)) for kernel in found])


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
    sample = places[:, distinct > 0]
    left = Interpolant(FLOAT, logarithms, sample, sample.shape[1], overhead=_PASS_IN_VARIANCES).at(result, *places)
    result = np.exp(result)
    if left.any():
        result[:, left] = passes.diagonals(distinct[None, left])
    return result[:, index]


def float_kernels(passes: Passes, points: Points, rows: range, columns: range) -> Floats:
    """The matrices between two ranges of the points."""
    matrices = FloatMatrices(
        1 + passes.ntk, points, rows, columns, exactly=len(rows) * len(columns) <= _MOST_EXACT_ANGLES
    )
    moments = passes.moments(points, np.arange(len(points)))

    def correlations(cotangents: Floats, *levels: Floats) -> tuple[Floats, float]:
        distinct, index = np.unique(np.concatenate(levels), return_inverse=True)
        left, right = index.reshape(2, -1)
        given = moments[:, distinct] if passes.reads_means else np.exp(distinct)[None]
        return passes.entries(given, (left, right), at_cotangent(FLOAT, cotangents))[:, len(distinct) :], TOLERANCE

    # With means, a point's level doesn't describe it. Its number then stands in, and nothing is interpolated.
    levels = np.arange(len(points)) if passes.reads_means else np.maximum(np.log(moments[0]), _ZERO_LEVEL)
    return matrices.filled(correlations, float_diagonals(passes, points), levels, interpolate=not passes.reads_means)
