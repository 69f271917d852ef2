"""The NNGP and NTK matrices in float64, for points of any norm.

The diagonal is a function of a point's length, and an entry of two lengths and an angle. Both functions are
interpolated from `Passes` through the network. The entries that a pass can't give are computed again in a longer
arithmetic, from the exact rows.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from symjac.errors import PrecisionError
from symjac.kernels.input_mean import mean_weights
from symjac.kernels.interpolation import TOLERANCE, Interpolant, at_cotangent
from symjac.kernels.matrices import FloatMatrices
from symjac.kernels.passes import Passes
from symjac.kernels.points import Points
from symjac.kernels.precise import precise_diagonals, precise_entries
from symjac.model.network import Model
from symjac.numerics.arithmetic import Floats, Indices
from symjac.numerics.float64 import FLOAT
from symjac.numerics.precision import converge

_ZERO_LEVEL = -2000.0  # stands for log 0, since its exponential is 0
_PASS_IN_VARIANCES = 30  # that cost as much as the overhead of a pass through the layers: each takes integrals
_MOST_EXACT_ANGLES = 10_000  # entries. In more, nearly parallel rows might be too many for exact arithmetic
_MOST_MAGNIFIED = 2000  # entries that are computed again. Each can take seconds
_DIGITS = 11  # on which two arithmetics must agree for those. The longer one, which is kept, has far more


class Diagonals(NamedTuple):
    """A row of values for each kernel, and the points whose variances float64 can't follow."""

    values: Floats
    unsteady: Indices


def float_diagonals(passes: Passes, points: Points) -> Diagonals:
    values = _steady_diagonals(passes, points)
    if (unsteady := np.flatnonzero(np.isnan(values[0]))).size:
        if passes.is_centred:  # these are not the exact rows
            return Diagonals(values, unsteady)
        found = converge(partial(precise_diagonals, passes.model, points, unsteady, ntk=passes.ntk), _DIGITS)
        values[:, unsteady] = FLOAT.array(found)
        FLOAT.require_range(values[:, unsteady], "a variance")
    return Diagonals(values, unsteady)


def _steady_diagonals(passes: Passes, points: Points) -> Floats:
    """`Passes.steady_diagonals`, interpolated where that pays."""

    def logarithms(_: Floats, levels: Floats) -> tuple[Floats, float]:
        values = np.log(passes.diagonals(np.exp(levels)[None], at_nodes=True))
        return passes.with_path(values, np.arange(len(levels))), TOLERANCE / 10 + 4 * FLOAT.eps * np.abs(values).max()

    moments = passes.moments(points, np.arange(len(points)))
    if passes.reads_means:
        return passes.steady_diagonals(moments)
    distinct, index = np.unique(moments[0], return_inverse=True)
    result, places = np.zeros((1 + passes.ntk, len(distinct))), np.array([np.ones(len(distinct)), np.log(distinct)])
    interpolant = Interpolant(
        FLOAT, logarithms, places[:, distinct > 0], outputs=len(result), overhead=_PASS_IN_VARIANCES
    )
    left = interpolant.at(result, *places)
    result = np.exp(result)
    left[-1] = True  # after a normalisation all points share their variances, and a fit can't see those to be unsteady
    result[:, left] = passes.steady_diagonals(distinct[None, left])
    if np.isnan(result[0, -1]) and not left.all():
        result[:, ~left] = passes.steady_diagonals(distinct[None, ~left])
    return result[:, index]


def float_kernels(model: Model, points: Points, rows: range, columns: range, *, ntk: bool) -> Floats:
    """The matrices between two ranges of the points."""
    if model.coverage.reads_input_mean and (weights := mean_weights(model.reduced)):
        means, centred = points.means(FLOAT, np.arange(len(points))), points.less_means()
        passes, diagonals = _prepared(model, centred, ntk=ntk, is_centred=True)
        is_magnified = passes.is_watched or diagonals.unsteady.size or points.bearing(passes.growth) is not points
        if not is_magnified:  # which the rounding of the centred rows would be
            result = _matrices(passes, centred, diagonals, rows, columns)
            for matrix, factors in zip(result, np.outer(np.sqrt(weights[: len(result)]), means), strict=True):
                FLOAT.require_range(1 + factors * factors, "a point's mean")
                matrix += np.outer(factors[rows], factors[columns])
            return result
    passes, diagonals = _prepared(model, points, ntk=ntk)
    return _matrices(passes, points.bearing(passes.growth) if passes.reads_means else points, diagonals, rows, columns)


def _prepared(model: Model, points: Points, *, ntk: bool, is_centred: bool = False) -> tuple[Passes, Diagonals]:
    """Passes that know how much an angle can grow, and the diagonals that tell it."""
    diagonals, unsteady = float_diagonals(Passes(FLOAT, model, ntk=True, is_centred=is_centred), points)
    # The tangent kernel's diagonal sums the squares of the factors by which each layer's change reaches the output.
    growth = math.sqrt(np.fmax.reduce(diagonals[1] / diagonals[0], initial=1))
    return Passes(FLOAT, model, ntk=ntk, growth=growth, is_centred=is_centred), Diagonals(
        diagonals[: 1 + ntk], unsteady
    )


def _matrices(passes: Passes, points: Points, known: Diagonals, rows: range, columns: range) -> Floats:
    diagonals, unsteady = known
    matrices = FloatMatrices(len(diagonals), points, rows, columns)
    moments = passes.moments(points, np.arange(len(points)))
    exactly = passes.is_watched and len(rows) * len(columns) <= _MOST_EXACT_ANGLES

    def correlations(cotangents: Floats, *levels: Floats, at_nodes: bool = False) -> tuple[Floats, float]:
        distinct, index = np.unique(np.concatenate(levels), return_inverse=True)
        left, right = index.reshape(2, -1)
        given = moments[:, distinct.astype(int)] if passes.reads_means else np.exp(distinct)[None]
        inputs, centred_inputs = at_cotangent(FLOAT, cotangents), None
        if passes.reads_means:
            first, second = np.array(levels, dtype=int)
            centred = points.centred_cotangents(first, second, inputs.rho)
            centred_inputs = at_cotangent(
                FLOAT, points.centred.sharpened(first, second, centred) if exactly else centred
            )
        found = passes.entries(given, (left, right), inputs, centred_inputs, at_nodes=at_nodes)[:, len(distinct) :]
        return passes.with_path(found, left, right) if at_nodes else found, TOLERANCE

    # With means, a point's level doesn't describe it. Its number then stands in, and nothing is interpolated.
    levels = np.arange(float(len(points))) if passes.reads_means else np.maximum(np.log(moments[0]), _ZERO_LEVEL)
    at_nodes = None if passes.reads_means else partial(correlations, at_nodes=True)
    result = matrices.filled(correlations, diagonals, levels, exactly=exactly, at_nodes=at_nodes)
    if passes.is_watched:
        left, right = points.near_copies(rows, columns)
        result[:, left, right - columns.start] = np.nan
    if unsteady.size:
        is_unsteady = np.isin(rows, unsteady)[:, None] | np.isin(columns, unsteady)
        result[:, is_unsteady & np.not_equal.outer(rows, columns)] = np.nan
    if (passes.is_watched or passes.tree.reads_mean or unsteady.size) and (lost := np.isnan(result[0])).any():
        left, right = np.nonzero(np.triu(lost) if rows == columns else lost)
        right, scales = right + columns.start, np.sqrt(diagonals)
        matrices.write(left, right, _magnified(passes, points, left, right) * scales[:, left] * scales[:, right])
    return result


def _magnified(passes: Passes, points: Points, left: Indices, right: Indices) -> Floats:
    """These entries over √(K_ii K_jj), from a longer arithmetic."""
    if len(left) > _MOST_MAGNIFIED:
        raise PrecisionError(
            f"This network is chaotic, has an unstable variance, or has a LayerNorm that makes points parallel, so "
            f"float64 can't resolve {len(left):,} pairs. The limit on such pairs is {_MOST_MAGNIFIED:,}. "
            "Use fewer points or layers."
        )
    used = np.union1d(left, right)
    return FLOAT.array(precise_entries(passes.model, points, left, right, _DIGITS, ntk=passes.ntk, used=used)[1])
