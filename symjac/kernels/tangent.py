"""The NNGP and NTK kernels of a tree of layers, for points of any norm.

They are the signal's two kernels at the output, from K = <x, x'>/d and Θ = 0 at the input.
"""

from functools import partial

import numpy as np

from symjac.gaussian.dual.correlation import Correlation
from symjac.gaussian.dual.pairs import Pairs
from symjac.kernels.interpolation import TOLERANCE, Interpolant, at_cotangent
from symjac.kernels.matrices import FloatMatrices
from symjac.kernels.points import Points
from symjac.model.layer import Layer
from symjac.model.signal import Kernel, Setting, Signal
from symjac.numerics.arithmetic import Arithmetic, Floats, Indices, Reals
from symjac.numerics.float64 import FLOAT

_ZERO_LEVEL = -2000.0  # stands for log 0, since its exponential is 0
_PASS_IN_VARIANCES = 30  # that cost as much as the overhead of a pass through the layers: each takes integrals
_MOST_EXACT_ANGLES = 10_000  # entries. In more, nearly parallel rows might be too many for exact arithmetic


def _outputs(
    ar: Arithmetic, tree: Layer, squares: Reals, pairs: tuple[Indices, Indices] | None, inputs: Correlation | None
) -> tuple[Kernel, Kernel]:
    zero = ar.zeros(len(squares))
    setting = Setting(ar, partial(Pairs, ar), pairs)
    signal = tree.propagate(
        Signal(setting, Kernel(squares, inputs), zero if tree.reads_mean else None, Kernel(zero, inputs))
    )
    assert signal.tangent is not None
    return signal.kernel, signal.tangent


def diagonals(ar: Arithmetic, tree: Layer, squares: Reals) -> Reals:
    """A row for each kernel, at points with these values of |x|²/d."""
    return np.array([kernel.diagonal for kernel in _outputs(ar, tree, squares, None, None)])


def entries(ar: Arithmetic, tree: Layer, squares: Reals, pairs: tuple[Indices, Indices], inputs: Correlation) -> Reals:
    """The `diagonals`, followed by the entries over √(K_ii K_jj) for these pairs of points, with these cosines."""
    found = _outputs(ar, tree, squares, pairs, inputs)
    return np.array([np.append(kernel.diagonal, ar.settle(kernel.rho)) for kernel in found])


def _float_diagonals(tree: Layer, squares: Floats) -> Floats:
    def logarithms(_: Floats, levels: Floats) -> tuple[Floats, float]:
        values = np.log(diagonals(FLOAT, tree, np.exp(levels)))
        return values, TOLERANCE / 10 + 4 * FLOAT.eps * np.abs(values).max()

    distinct, index = np.unique(squares, return_inverse=True)
    result, places = np.zeros((2, len(distinct))), np.array([np.ones(len(distinct)), np.log(distinct)])
    sample = places[:, distinct > 0]
    interpolant = Interpolant(FLOAT, logarithms, sample, sample.shape[1], overhead=_PASS_IN_VARIANCES)
    left = interpolant.at(result, *places)
    result = np.exp(result)
    if left.any():
        result[:, left] = diagonals(FLOAT, tree, distinct[left])
    return result[:, index]


def float_kernels(tree: Layer, points: Points, rows: range, columns: range) -> Floats:
    """Both matrices, between two ranges of the points."""

    def correlations(cotangents: Floats, *levels: Floats) -> tuple[Floats, float]:
        distinct, index = np.unique(np.concatenate(levels), return_inverse=True)
        left, right = index.reshape(2, -1)
        found = entries(FLOAT, tree, np.exp(distinct), (left, right), at_cotangent(FLOAT, cotangents))
        return found[:, len(distinct) :], TOLERANCE

    matrices = FloatMatrices(2, points, rows, columns, exactly=len(rows) * len(columns) <= _MOST_EXACT_ANGLES)
    squares = points.mean_squares(FLOAT, slice(None))
    return matrices.filled(correlations, _float_diagonals(tree, squares), np.maximum(np.log(squares), _ZERO_LEVEL))
