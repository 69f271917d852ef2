"""The NNGP and NTK recursions, for inputs of any norm, in float64 or multiprecision."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from symjac.errors import LostPrecision
from symjac.gaussian.dual.correlation import Correlation
from symjac.gaussian.dual.pairs import Pairs
from symjac.gaussian.dual.sampling import Indices, reciprocal
from symjac.model.architecture import Architecture, Layer
from symjac.numerics.arithmetic import Arithmetic, Values


@dataclass(frozen=True)
class Tangent:
    """Both kernels, NNGP first: each point's diagonal entry, and each pair's entry over √(K_ii K_jj)."""

    diagonals: Values
    correlations: Values


def _affine(
    ar: Arithmetic, layer: Layer, squares: Values, left: Indices, right: Indices, before: Correlation
) -> tuple[Values, Correlation]:
    """Variances and correlations after W x + b. A bias is one more coordinate, which all points share."""
    signal, bias = ar.number(layer.weight_var) * squares, ar.number(layer.bias_var)
    q = ar.settle(signal + bias)
    if ar.is_float and not np.all(((q > 1e-280) & (q < 1e280)) | ((squares == 0) & (bias == 0))):
        raise LostPrecision("a variance is near the end of float64's range")
    if layer.bias_var == 0:
        return q, before
    cosines, sines = ar.sqrt(signal / q), ar.sqrt(bias / q)
    (cos_u, cos_v), (sin_u, sin_v) = ((part[left], part[right]) for part in (cosines, sines))
    shrink, shared, along, across = cos_u * cos_v, sin_u * sin_v, cos_u - cos_v, sin_u - sin_v
    apart = (along * along + across * across) / 2
    return q, Correlation(
        shrink * before.rho + shared, shrink * before.gap + apart, shrink * before.cogap + apart + 2 * shared
    )


def propagate(
    ar: Arithmetic,
    architecture: Architecture,
    squares: Values,
    left: Indices | None = None,
    right: Indices | None = None,
    inputs: Correlation | None = None,
) -> Tangent:
    """For points with |x|²/d = ``squares``, and the pairs (left, right) whose cosines are ``inputs``."""
    if left is None or right is None or inputs is None:
        left = right = np.empty(0, dtype=np.intp)
        inputs = Correlation.of(ar.zeros(0))
    layers = list(architecture.layers())
    expectations = {layer.formula: Pairs(ar, layer.formula) for layer, _ in architecture.runs}
    q, correlation = _affine(ar, layers[0], squares, left, right, inputs)
    tangent_diagonal, tangent = q, correlation.rho
    for layer, following in pairwise([*layers, layers[-1]]):  # the read-out has the last layer's variances
        pairs = expectations[layer.formula]
        values, slopes = (pairs.between(q, left, right, correlation, slope) for slope in (False, True))
        carried = ar.number(following.weight_var) * tangent_diagonal * pairs.second_moment(q, True)
        q, correlation = _affine(ar, following, pairs.second_moment(q, False), left, right, values)
        tangent_diagonal = ar.settle(q + carried)
        if ar.is_float and not np.all(tangent_diagonal < 1e300):
            raise LostPrecision("the NTK is near the end of float64's range")
        new, old = (ar.sqrt(part * reciprocal(tangent_diagonal)) for part in (q, carried))
        tangent = new[left] * new[right] * correlation.rho + old[left] * old[right] * tangent * slopes.rho
    return Tangent(np.array([q, tangent_diagonal]), ar.settle(np.array([correlation.rho, tangent])))
