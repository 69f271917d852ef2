"""The levels at which the distribution function of a product may be flat.

In a gap m and every w are real. So each argument in the product's equation is 0 or π, and they must add up to
arg z = 0; and each factor's 1/w is negative or in a gap of its own, where its distribution function has a known level.
The product's level is then a finite sum (`ProductStack.angles`). Trying each interval of m between the singular points
-a, with each choice of the factors' gaps, lists every level that a gap can have. The list may hold more.
"""

from dataclasses import dataclass

import numpy as np

from symjac.free.nodes.halfplane import HALF_TURN_DUST
from symjac.free.nodes.product_stack import ProductStack
from symjac.free.nodes.stack import GapLevels
from symjac.numerics.arithmetic import Arithmetic, Floats, Mask, Real, Reals
from symjac.numerics.rows import Rows

_MOST_LEVELS = 256  # beyond this many, neighbours are merged into intervals
_ROUNDING = 256  # the error of a level, in units of eps times the terms that make it up


@dataclass(frozen=True)
class _Choices(Rows):
    """Partial sums over some factors, one for each choice of their branches."""

    turns: Floats  # arg z/π
    above: Reals
    above_size: Reals
    below: Reals
    below_size: Reals
    radius: Reals

    def plus(self, other: "_Choices") -> "_Choices":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return _Choices(*(np.add.outer(mine, theirs).ravel() for mine, theirs in pairs))


@dataclass(frozen=True)
class _Factors(Rows):
    """The implicit factors of one product."""

    counts: Reals
    widths: Reals
    ranks: Reals
    offsets: Reals
    is_bounded: Mask
    has_bottom_gap: Mask


def _merged(ar: Arithmetic, choices: _Choices) -> _Choices:
    """Equal choices as one. If too many remain, the closest neighbours become one interval."""
    choices = choices[np.lexsort((-ar.floats(choices.below), ar.floats(choices.above), choices.turns))]
    before, after = choices[:-1], choices[1:]
    distances = abs(after.above - before.above)
    apart = (distances > _ROUNDING * ar.eps * after.above_size) | (
        abs(after.below - before.below) > _ROUNDING * ar.eps * after.below_size
    )
    scores = np.where(after.turns != before.turns, np.inf, np.where(apart, 1e-300 + ar.floats(distances), 0))
    threshold = np.sort(scores)[-_MOST_LEVELS] if len(scores) >= _MOST_LEVELS else 0
    starts = np.flatnonzero(np.append(True, (scores > threshold) | np.isinf(scores)))
    first = choices[starts]
    spans = np.add.reduceat(np.append(0, np.where(apart, distances, 0 * distances)), starts)
    spans = spans - np.append(0, np.where(apart, distances, 0 * distances))[starts]
    radius = np.maximum.reduceat(choices.radius, starts) + spans / 2
    return _Choices(
        first.turns, first.above + spans / 2, first.above_size, first.below - spans / 2, first.below_size, radius
    )


def _branches(ar: Arithmetic, factors: _Factors, passed: Mask | None) -> tuple[_Choices, Mask]:
    """Each factor's outer branch, and whether it has it. ``passed`` marks those with m < -rank; None is m > 0.

    That branch is the gap above its support, or w < 0, or the gap below its support.
    """
    zero, rank = 0 * factors.ranks, factors.ranks - factors.offsets
    if passed is None:
        below = factors.counts * rank
        return _Choices(ar.floats(zero), zero, zero, below, below, zero), factors.is_bounded
    above, below = (np.where(passed, factors.counts * part, zero) for part in (factors.ranks, factors.offsets))
    choices = _Choices(ar.floats(factors.counts) * ~passed, above, above, -below, below, zero)
    return choices, ~passed | factors.has_bottom_gap


def _on_interval(
    products: ProductStack, row: int, factors: _Factors, inner: list[GapLevels], bound: Real | None
) -> _Choices:
    """The choices that balance where a + m < 0 just for the offsets up to ``bound``. None is m > 0."""
    ar, powers, rank = products.ar, products.powers, products.rank[row, 0]
    own = (powers.owners == row) & (bound is not None and np.asarray(powers.offsets[:, 0] <= bound, dtype=bool))
    exponents, m_exponent = powers.exponents[own, 0], products.m_exponent[row, 0]
    jumps = products.jumps[row] * int(bound is not None and bool(products.zero_mass[row, 0] <= bound))
    above = np.append(-exponents * powers.roots[own, 0], -jumps)
    below = np.append(exponents * powers.offsets[own, 0], jumps + rank * int(m_exponent * (bound is None)))
    turns = powers.counts[own].sum() + m_exponent * (bound is not None)
    outer, exists = _branches(ar, factors, None if bound is None else np.asarray(factors.offsets <= bound, dtype=bool))
    free = np.array([len(levels.above) > 0 for levels in inner], dtype=bool)
    closed = [turns, above.sum(), abs(above).sum(), below.sum(), abs(below).sum(), ar.number(0)]
    sums = _Choices(*(np.array([a + b[~free].sum()]) for a, b in zip(closed, vars(outer).values(), strict=True)))
    if not (exists | free).all():
        return sums[:0]
    turns_left = np.cumsum(np.append(outer.turns * free, 0)[::-1])[::-1]
    for i in np.flatnonzero(free):
        sums = sums[(sums.turns < HALF_TURN_DUST) & (sums.turns + turns_left[i] > -HALF_TURN_DUST)]
        sums = sums[np.asarray(sums.above - sums.radius < rank + _ROUNDING * ar.eps * sums.above_size, dtype=bool)]
        if not len(sums.turns):
            return sums
        above, below, radius = (factors.counts[i] * factors.widths[i] * part for part in vars(inner[i]).values())
        excess = factors.counts[i] * factors.offsets[i]
        choices = _Choices(np.zeros(len(above)), above, above, below - excess, below + excess, radius)
        sums = _merged(ar, sums.plus(_Choices.joined([choices, outer[i : i + exists[i]]])))
    return sums[np.abs(sums.turns) < HALF_TURN_DUST]


def inner_levels(products: ProductStack, row: int) -> GapLevels:
    """The levels that gaps of one product can have, other than those above and below all its support."""
    ar, none = products.ar, products.rank[:0, 0]
    parts, inner = [_Factors(none, none, none, none, np.zeros(0, dtype=bool), np.zeros(0, dtype=bool))], []
    for group in products.groups:
        terms, stack, own = group.terms, group.stack, np.flatnonzero(group.terms.owners == row)
        columns = (terms.exponents, group.widths, terms.roots, terms.offsets, stack.is_bounded, stack.has_bottom_gap)
        parts.append(_Factors(*(column[own, 0] for column in columns)))
        inner += [stack.inner_levels[i] for i in own]
    factors = _Factors.joined(parts)
    offsets = [products.powers.offsets[products.powers.owners == row, 0], factors.offsets, products.zero_mass[row]]
    bounds = [None, ar.number(-1), *np.unique(np.concatenate(offsets))]
    found = _Choices.joined([_on_interval(products, row, factors, inner, bound) for bound in bounds])
    return proper_levels(ar, found.above, found.above_size, found.below, found.below_size, found.radius)


def proper_levels(
    ar: Arithmetic, above: Reals, above_size: Reals, below: Reals, below_size: Reals, radius: Reals
) -> GapLevels:
    """The distinct levels that have some mass on both sides, beyond the rounding of terms of these sizes."""
    found = _Choices(np.zeros(len(above)), above, above_size, below, below_size, radius)
    rounding = _ROUNDING * ar.eps
    found = found[np.asarray((above + radius > rounding * above_size) & (below + radius > rounding * below_size), bool)]
    if len(found.turns):
        found = _merged(ar, found)
    return GapLevels(ar.settle(found.above), ar.settle(found.below), ar.settle(found.radius))


def added_levels(ar: Arithmetic, choices: list[tuple[Reals, Reals]]) -> tuple[Reals, Reals]:
    """The sums, up to 1, of one mass from each list of masses and radii; and those sums' radii."""
    sums = _Choices(np.zeros(1), *[ar.zeros(1)] * 5)
    for masses, radius in choices:
        sums = _merged(ar, sums.plus(_Choices(np.zeros(len(masses)), masses, masses, -masses, masses, radius)))
        sums = sums[np.asarray(sums.above - sums.radius <= 1, dtype=bool)]
    return sums.above, sums.radius
