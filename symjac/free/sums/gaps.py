"""Where a sum may have gaps: above 0, and at which levels of its distribution function."""

from functools import lru_cache
from typing import Any

import numpy as np
import sympy as sp

from symjac.free.nodes.levels import added_levels, inner_levels, proper_levels
from symjac.free.nodes.product import Product
from symjac.free.nodes.stack import GapLevels
from symjac.free.solve.equation import ProductEquation
from symjac.free.solve.inverses import negative_axis
from symjac.free.sums.summands import Summand, Summands
from symjac.numerics.arithmetic import Arithmetic, Real, Reals
from symjac.numerics.precision import SHORTEST_MULTI, ladder, multi
from symjac.symbolic.computed import Computed
from symjac.symbolic.constants import sign

_TIE_BITS = 768  # of the longest arithmetic that looks for a difference. It finds one of 1e-150


def has_bottom_gap(node: Any, summands: Summands, row: int) -> bool:
    """Summands of low rank keep their own gaps. Otherwise a sum has one; at ρ = 1, if a summand dominates."""
    ar, excess = summands.ar, sign(node.rank_excess)
    if excess < 0 or (node.is_plain and [own.count for own in node.summands] == [1]):
        return bool(summands.products.has_bottom_gap[summands.owners == row].all())
    if excess == 0 or not node.rho:
        return excess > 0 and not node.touches_zero
    place, side = dominance(ar, node)
    # A large singular value s of another summand gives the sum one of about 1/s.
    return side > 0 and bool(np.delete(summands.products.is_bounded[summands.owners == row], place).all())


def dominance(ar: Arithmetic, node: Any) -> tuple[int, int]:
    """The summand with the largest mean, and the sign of its harmonic mean less the others' mean.

    At ρ = 1, B_i plus a bounded rest is invertible just if that is positive. Two arithmetics would agree in taking a
    near tie for a tie, so one is settled apart from them.
    """
    return _clear_dominance(ar, node) or _close_dominance(node)


def _clear_dominance(ar: Arithmetic, node: Any) -> tuple[int, int] | None:
    means, counts = ar.array(node.means), ar.array([own.count for own in node.summands])
    place, margin = int(np.argmax(means)), ar.two_to(-ar.bits * 2 // 3)
    if abs(means[place] / (others := np.delete(counts * means, place).sum()) - 1) < margin:
        return None  # even which is the largest is in doubt
    excess = (_harmonic_mean(ar, node.summands[place].product) if counts[place] == 1 else 0) / others - 1
    return (place, 1 if excess > 0 else -1) if abs(excess) > margin else None


@lru_cache(maxsize=256)
def _close_dominance(node: Any) -> tuple[int, int]:
    """By algebra if the means are formulas. Integrals that agree to `_TIE_BITS` count as equal."""
    means = [own.count * mean for own, mean in zip(node.summands, node.means, strict=True)]
    harmonic = [_exact_harmonic_mean(own, mean) for own, mean in zip(node.summands, means, strict=True)]
    if None not in harmonic and not sp.Tuple(*means).has(Computed):
        sides = [sign(own + mean - sp.Add(*means)) for own, mean in zip(harmonic, means, strict=True)]
        return sides.index(max(sides)), max(sides)
    for ar in ladder(multi(SHORTEST_MULTI), most_bits=_TIE_BITS):
        with ar.working():
            if found := _clear_dominance(ar, node):
                return found
    with ar.working():  # of two equal means, a constant's is also its harmonic mean
        ratios = [
            _harmonic_mean(ar, own.product) / ar.number(sp.Add(*means) - mean) if own.count == 1 else ar.number(0)
            for own, mean in zip(node.summands, means, strict=True)
        ]
        return int(np.argmax(ratios)), 0 if max(ratios) > 1 - ar.two_to(-ar.bits // 2) else -1


def _exact_harmonic_mean(own: Summand, mean: sp.Expr) -> sp.Expr | None:
    """1/S(-1), if that is a formula. Among square factors of full rank, harmonic means multiply."""
    product = own.product
    if own.count != 1 or any(sign(rank - 1) < 0 for rank in product.ranks):
        return sp.S.Zero
    if product.shape.jumps != 0:
        return None
    found = sp.Mul(*((1 - 1 / root) ** power for root, power in product.shape.powers)) * sp.exp(-product.shape.drift)
    for node, count in product.implicit:
        if node.width != 1 or node.own_law is None or not node.own_law.is_discrete:
            return None
        found /= sp.Mul(*(sp.Add(*(mass * at**k for at, mass in node.own_law.atoms)) for k in (1, -1))) ** count
    return mean * found


def _harmonic_mean(ar: Arithmetic, product: Product) -> Real:
    """1/E λ⁻¹ = 1/S(-1). It is taken as 0 unless the law keeps away from 0."""
    if product.is_constant:
        return ar.number(product.explicit.mean)
    equations = lru_cache(lambda own: ProductEquation(own, product))
    if equations(ar).zero_mass != 0 or not equations(ar).tree.has_bottom_gap[0, 0]:
        return ar.number(0)
    rest = ar.array([ar.eps * ar.eps])
    return 1 / (ar.exp(negative_axis(equations, ar, rest - 1, rest, exact=False).log_z) * rest)[0]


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
