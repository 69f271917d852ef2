"""Where a sum may have gaps: above 0, and at which levels of its distribution function."""

from functools import lru_cache
from typing import Any

import numpy as np
import sympy as sp

from symjac.errors import LostPrecision
from symjac.free.nodes.levels import added_levels, inner_levels, proper_levels
from symjac.free.nodes.product import Product
from symjac.free.nodes.stack import GapLevels
from symjac.free.solve.equation import ProductEquation
from symjac.free.solve.inverses import negative_axis
from symjac.free.sums.summands import Summands
from symjac.numerics.arithmetic import Arithmetic, Real, Reals
from symjac.symbolic.computed import Computed
from symjac.symbolic.constants import sign


def has_bottom_gap(node: Any, summands: Summands, row: int) -> bool:
    """Summands of low rank keep their own gaps. Otherwise a sum has one; at ρ = 1, if a summand dominates."""
    ar, excess = summands.ar, sign(node.rank_excess)
    if excess < 0 or (node.is_plain and [own.count for own in node.summands] == [1]):
        return bool(summands.products.has_bottom_gap[summands.owners == row].all())
    if excess == 0 or not node.rho:
        return excess > 0 and not node.touches_zero
    place, ratio = dominance(ar, node)
    if not np.delete(summands.products.is_bounded[summands.owners == row], place).all():
        return False  # a large singular value s of another summand gives the sum one of about 1/s
    return bool(ratio > 1) if abs(ratio - 1) > ar.two_to(-ar.bits * 2 // 3) else _exceeds_exactly(ar, node, place)


def dominance(ar: Arithmetic, node: Any) -> tuple[int, Real]:
    """The summand with the largest mean, and its harmonic mean over the others' mean.

    At ρ = 1, B_i plus a bounded rest is invertible just if that ratio is above 1.
    """
    means, counts = ar.array(node.means), ar.array([own.count for own in node.summands])
    place = int(np.argmax(means))
    harmonic = _harmonic_mean(ar, node.summands[place].product) if counts[place] == 1 else ar.number(0)
    return place, harmonic / np.delete(counts * means, place).sum()


def _harmonic_mean(ar: Arithmetic, product: Product) -> Real:
    """1/E λ⁻¹ = 1/S(-1). It is taken as 0 unless the law keeps away from 0."""
    if product.is_constant:
        return ar.number(product.explicit.mean)
    equations = lru_cache(lambda own: ProductEquation(own, product))
    if equations(ar).zero_mass != 0 or not equations(ar).tree.has_bottom_gap[0, 0]:
        return ar.number(0)
    rest = ar.array([ar.eps * ar.eps])
    return 1 / (ar.exp(negative_axis(equations, ar, rest - 1, rest, exact=False).log_z) * rest)[0]


def _exceeds_exactly(ar: Arithmetic, node: Any, place: int) -> bool:
    """Whether a summand's harmonic mean exceeds the rest's mean, when the two are equal to within rounding."""
    own, means = (
        node.summands[place].product,
        [s.count * mean for s, mean in zip(node.summands, node.means, strict=True)],
    )
    if not own.implicit and own.shape.jumps == 0:
        at_minus_one = sp.Mul(*((1 - 1 / root) ** exponent for root, exponent in own.shape.powers))
        difference = means[place] * (at_minus_one * sp.exp(-own.shape.drift) + 1) - sp.Add(*means)
        if not difference.has(Computed):
            return sign(difference) > 0
    if ar.is_float:
        raise LostPrecision("whether a block is invertible depends on means that differ by less than rounding")
    return False


def gap_levels(summands: Summands, row: int, rank: Real, zero_mass: Real) -> GapLevels:
    """Where G > 0 the summands' masses above add up, and where G < 0 their masses below.

    At ρ = 1 those are the masses of the symmetric laws, which are the same on both sides.
    """
    ar, products = summands.ar, summands.products
    from_above: list[tuple[Reals, Reals]] = []
    from_below: list[tuple[Reals, Reals]] = []
    for place in np.flatnonzero(summands.owners == row):
        inner, own_rank, own_zero = inner_levels(products, int(place)), products.rank[place], products.zero_mass[place]
        is_gap = [True, bool(products.has_bottom_gap[place, 0] and (summands.rho or own_zero[0] != 0))]
        above = np.append(np.append(0 * own_rank, own_rank)[is_gap], inner.above)
        below = np.append(np.append(0 * own_rank, own_zero)[is_gap], own_zero + inner.below)
        radius, count = np.append(ar.zeros(sum(is_gap)), inner.radius), summands.counts[place, 0]
        if summands.rho:
            above, radius = np.append(above / 2, 1 - above / 2), np.tile(radius, 2)
        if summands.is_subtracted[place, 0]:
            above, below = below, above
        from_above.append((count * above, count * radius))
        from_below.append((count * below, count * radius))
    above, radius = added_levels(ar, from_above)
    if summands.rho:
        above, size = 2 * np.minimum(above, 1 - above), 2 * above
        return proper_levels(ar, above, size, rank - above, 2 + size, 2 * radius)
    below, other_radius = added_levels(ar, from_below)
    first, second = (above, above, rank - above, 1 + above, radius), (1 - below, 1 + below, below - zero_mass, below)
    return proper_levels(ar, *(np.append(*pair) for pair in zip(first, (*second, other_radius), strict=True)))
