"""From a target for the whole network to one for each activation.

Let every layer keep the variance at 1. Then the correlation maps of layers in series compose, and a residual block
has the map (1 - s) c + s C(c), where s = scale² is its branch's share of the variance. A target applies to the
largest value over the subnetworks, and since each activation only adds to it, that is the whole or a whole branch.
"""

from collections.abc import Callable, Iterator
from enum import IntEnum

import sympy as sp

from symjac import limits
from symjac.errors import InputError
from symjac.messages import shorten
from symjac.model.containers import Repeat, Residual
from symjac.model.layer import Layer
from symjac.model.leaves import Elementwise, LayerNorm, Linear, RMSNorm
from symjac.numerics.arithmetic import Arithmetic, Real
from symjac.numerics.roots import solve_bracketed
from symjac.symbolic import constants


def _subnetworks(layer: Layer, *, is_whole: bool = True) -> Iterator[Layer]:
    """The whole, and each branch on its own."""
    if is_whole:
        yield layer
    if isinstance(layer, Residual):
        yield from _subnetworks(layer.branch)
    for part in layer.layers if isinstance(layer, Repeat) else ():
        yield from _subnetworks(part, is_whole=False)


def _total(layer: Layer, local: Real, diluted: Callable[[sp.Expr, Real], Real]) -> Real:
    """A quantity that is ``local`` in an activation, adds up in series, and is diluted by a branch's share."""
    if isinstance(layer, Residual):
        return diluted(layer.scale**2, _total(layer.branch, local, diluted))
    if isinstance(layer, Repeat):
        return int(layer.times) * sum(_total(part, local, diluted) for part in layer.layers)
    return local * int(isinstance(layer, Elementwise))


def activation_count(layer: Layer) -> int:
    return int(_total(layer, 1, lambda _, count: count))


def _correlation(ar: Arithmetic, layer: Layer, c: Real, local_map: Callable[[Real], Real]) -> Real:
    if isinstance(layer, Residual):
        return c + ar.number(layer.scale**2) * (_correlation(ar, layer.branch, c, local_map) - c)
    for part in layer.unrolled() if isinstance(layer, Repeat) and activation_count(layer) else ():
        c = _correlation(ar, part, c, local_map)
    return ar.settle(local_map(c)) if isinstance(layer, Elementwise) else c


def _keeps_signal(layer: Layer) -> bool:
    """Whether a leaf keeps both the variance 1 and the correlation."""
    if isinstance(layer, Linear):
        return layer.weight_var == 1 and layer.bias_var == 0
    return isinstance(layer, RMSNorm | LayerNorm) and layer.eps == 0


class _Units(IntEnum):
    """What is known of the units at one place, from the best to the worst."""

    GAUSSIAN = 0
    CENTRED = 1
    UNCENTRED = 2


def _has_weights(layer: Layer) -> bool:
    """Whether every path through it passes a `Linear` layer."""
    return any(map(_has_weights, layer.layers)) if isinstance(layer, Repeat) else isinstance(layer, Linear)


def require_shapeable(layer: Layer, *, keeps_centred: bool, units: _Units = _Units.GAUSSIAN) -> _Units:
    """Refuse a tree unless each activation gets standard normals, and no mean meets a skip or a `LayerNorm`."""
    if isinstance(layer, Repeat):
        if not layer.times.is_Integer:
            raise InputError(f"Shaping needs a number of layers; got {layer.times}.")
        for part in layer.layers * (1 if layer.times == 1 else 2):
            units = require_shapeable(part, keeps_centred=keeps_centred, units=units)
        return units
    if isinstance(layer, Residual):
        end = require_shapeable(layer.branch, keeps_centred=keeps_centred, units=units)
        if end is _Units.UNCENTRED or not _has_weights(layer.branch):
            raise InputError(
                f"Shaping needs a branch that is uncorrelated with its skip. End {shorten(layer)} with Linear."
            )
        if not ((gain := layer.skip**2 + layer.scale**2).is_number and constants.is_zero(gain - 1)):
            raise InputError(
                f"Shaping needs residual blocks with skip² + scale² = 1, so that the variance stays at 1; got {gain}. "
                "Give exact values, such as scale=0.6 and skip=0.8, or 'sqrt(1/2)' for both."
            )
        return max(units, end)
    if isinstance(layer, Elementwise):
        if units is not _Units.GAUSSIAN:
            raise InputError(f"Shaping needs Gaussian inputs for each activation. Put a Linear layer before {layer!r}.")
        return _Units.CENTRED if keeps_centred else _Units.UNCENTRED
    if not _keeps_signal(layer):
        raise InputError(
            f"Shaping needs layers that keep the variance at 1 and the correlation as it is, such as Linear with "
            f"weight_var=1 and no bias; got {layer!r}."
        )
    if isinstance(layer, LayerNorm) and units is _Units.UNCENTRED:
        raise InputError("TAT can't shape an activation whose mean a LayerNorm then removes. Use RMSNorm, or DKS.")
    return _Units.GAUSSIAN if isinstance(layer, Linear) else units


def _increasing_root(ar: Arithmetic, excess: Callable[[Real], Real], low: Real, high: Real, start: Real) -> Real:
    ends = ar.array([low]), ar.array([high])
    return solve_bracketed(ar, lambda at, _: ar.array([excess(at[0])]), *ends, start=ar.array([start]))[0]


def local_slope_excess(ar: Arithmetic, network: Layer, zeta: sp.Expr) -> Real:
    """C'(1) - 1 for one activation, if the largest C'(1) of a subnetwork is zeta. Logarithms of slopes add up."""
    log1p, expm1 = ar.function("log1p"), ar.function("expm1")
    goal = log1p(ar.number(zeta - 1))

    def diluted(share: sp.Expr, inner: Real) -> Real:
        return log1p(ar.number(share) * expm1(inner))

    def excess(local: Real) -> Real:
        return max(_total(part, local, diluted) for part in _subnetworks(network)) - goal

    return expm1(_increasing_root(ar, excess, 0 * goal, 2 * goal, goal / activation_count(network)))


def local_curvature(ar: Arithmetic, network: Layer, tau: sp.Expr) -> Real:
    """C''(1) for one activation, if the largest of a subnetwork is tau. Where C'(1) = 1, curvatures add up."""
    return ar.number(tau / constants.greatest(_total(part, sp.S.One, sp.Mul) for part in _subnetworks(network)))


def leaky_slope(ar: Arithmetic, network: Layer, eta: sp.Expr) -> Real:
    """The negative slope a for which the largest C(0) of a subnetwork is eta.

    For leaky ReLU, C(c) = c + (1 - a)²/(π (1 + a²)) (√(1 - c²) - c arccos c).
    """
    limits.at_most(
        activation_count(network), limits.DISTINCT_LAYERS, "the activations of a network that is shaped for C(0)"
    )

    def shortfall(slope: Real) -> Real:
        bend = (1 - slope) * (1 - slope) / (ar.pi * (1 + slope * slope))

        def step(c: Real) -> Real:
            return c + bend * (ar.sqrt(1 - c * c) - c * ar.function("acos")(c))

        return ar.number(eta) - max(_correlation(ar, part, ar.number(0), step) for part in _subnetworks(network))

    if (missing := shortfall(ar.number(0))) > 0:
        raise InputError(
            f"Even ReLU takes the correlation 0 only to {float(eta) - float(missing):.6g} in this network, and not to "
            f"eta = {float(eta):.6g}. Lower eta, or make the network deeper."
        )
    return _increasing_root(ar, shortfall, ar.number(0), ar.number(1), ar.number(0.5))
