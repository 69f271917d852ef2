"""Gauss-Legendre panels, and how well one resolves a function.

The last Legendre coefficients of a function on a panel, over its mean size there, are its *roughness* τ. That is
the error of interpolation at the nodes. The rule is exact up to twice the degree, so its own error is about τ².
"""

import math
from functools import lru_cache

import numpy as np

from symjac.numerics.arithmetic import Arithmetic, Floats, Indices, Numeric, Reals
from symjac.numerics.precision import GUARD_BITS

Ends = tuple[Indices, Reals, Reals]  # for each panel: the piece that it lies in, its left end and its right end


def panel_order(ar: Arithmetic) -> int:
    """Nodes per panel: enough for a function whose singularities are a panel's length away."""
    return 24 if ar.is_float else 2 * (ar.bits // 9 + 4)


@lru_cache(maxsize=32)
def legendre_rule(ar: Arithmetic, order: int) -> tuple[Reals, Reals]:
    """Ascending nodes and their weights on [-1, 1]; ``order`` is even. In balls they are enclosures."""
    from flint import arb

    from symjac.numerics.multi import Balls

    with Balls(ar.bits + GUARD_BITS).working():
        nodes, weights = zip(*(arb.legendre_p_root(order, i, weight=True) for i in range(order // 2)), strict=True)
        mirrored = [-node for node in nodes] + list(nodes[::-1])
    return ar.settle(ar.array(mirrored)), ar.settle(ar.array(weights + weights[::-1]))


def panel_nodes(ar: Arithmetic, left: Reals, right: Reals) -> tuple[Reals, Reals]:
    """Nodes and weights of many panels, one panel to a row."""
    nodes, weights = legendre_rule(ar, panel_order(ar))
    centre, half = ((left + right) / 2)[:, None], ((right - left) / 2)[:, None]
    return ar.settle(centre + half * nodes), half * weights


@lru_cache(maxsize=32)
def coefficient_columns(ar: Arithmetic) -> Reals:
    """Three columns that turn a panel's values into their mean and, nearly, their last two Legendre coefficients."""
    nodes, weights = legendre_rule(ar, panel_order(ar))
    last = ar.sqrt(2 * weights * (1 - nodes * nodes)) * (-1) ** np.arange(len(nodes))
    return ar.settle(np.stack([weights / 2, last, last * nodes], axis=1))


def last_coefficients(ar: Arithmetic, values: Reals) -> tuple[Reals, Reals]:
    """The size of each panel's mean, and of its last Legendre coefficients. Nodes are the last axis."""
    sizes = abs(ar.matmul(values.reshape(-1, values.shape[-1]), coefficient_columns(ar)))
    sizes = sizes.reshape(*values.shape[:-1], 3)
    return sizes[..., 0], sizes[..., 1] + sizes[..., 2]


def halved(ar: Arithmetic, piece: Indices, left: Reals, right: Reals) -> Ends:
    """The two halves of each panel, one after the other."""
    middle = ar.settle((left + right) / 2)
    return np.repeat(piece, 2), np.stack([left, middle], axis=1).ravel(), np.stack([middle, right], axis=1).ravel()


def octave(ar: Arithmetic, size: Numeric) -> Floats:
    """log₂ of positive numbers, as floats, even where the numbers are outside float64's range."""
    return ar.floats(ar.log(size)) / math.log(2)


def gaussian_density(ar: Arithmetic, points: Numeric, q: Numeric) -> Numeric:
    """The density of N(0, q)."""
    return ar.exp(points * points * (-0.5 / q)) * (1 / ar.sqrt(2 * ar.pi * q))


def gaussian_reach(ar: Arithmetic) -> float:
    """Standard deviations beyond which a Gaussian's density is below rounding, with six bits to spare."""
    return math.sqrt(2 * math.log(2) * (ar.bits + 6))
