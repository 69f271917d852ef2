"""The node that composes in parallel. Where a product multiplies S at equal m, a sum adds m at equal y:

    m = Σ u_i,      y = m (1 + ρ m) S(m) = u_i (1 + ρ u_i) S_i(u_i)   for every summand i.

- At ρ = 0 it is the law of Σ A_i for free A_i. Then y is the Cauchy transform, and R(y) = m/y adds.
- At ρ = 1 the summands are the laws of B_i B_iᵀ, and the result is that of B Bᵀ for B = Σ B_i, where the B_i are
  square and all but one are invariant under rotations on both sides. A residual block is skip · I + B. The singular
  values, made symmetric, add freely (Haagerup and Larsen), and y is the square of their Cauchy transform.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, Self

import sympy as sp

from symjac import limits
from symjac.free.nodes.node import Deficits, Factors, Fresh, LawFunction, LawMoments, Node, Tree
from symjac.free.nodes.product import MOST_POSSIBLE_ATOMS, NEAR_TIE, Product, approximate, merge
from symjac.free.nodes.series import SeriesType, Share, log_gain
from symjac.free.sums.gaps import dominance
from symjac.free.sums.sum_stack import SumStack
from symjac.free.sums.summands import Summand
from symjac.free.transform.measure import Measure
from symjac.numerics.arithmetic import Arithmetic, Real
from symjac.numerics.caching import cached_property
from symjac.symbolic.computed import PositiveComputed, Recipe
from symjac.symbolic.constants import least, sign
from symjac.symbolic.powers import grouped_product

Counted = tuple[tuple[Tree, sp.Expr], ...]


@dataclass(frozen=True)
class _MeanOf(Recipe):
    law: Measure
    encloses = True

    def value(self, ar: Arithmetic) -> Real:
        return self.law.moments(ar, 1)[0]


def _mean_of(law: Measure) -> sp.Expr:
    """E K as a SymPy number. A few rational atoms give a fraction, so that a tie of two means shows."""
    if law.is_discrete and all(mass.is_Rational for _, mass in law.atoms):
        return sp.Add(*(at * mass for at, mass in law.atoms))
    return PositiveComputed(_MeanOf(law))


@dataclass(frozen=True)
class SumShare(Share):
    """A sum's share of G. With y in units of 1/mean, each summand's u is a series in its weight times y."""

    rho: int = 0
    summands: tuple[tuple[Any, Any, tuple[Share, ...]], ...] = ()  # the count, the mean over the sum's, the shares
    variance: Any = sp.S.Zero  # over the squared mean

    def numbers(self) -> list[Any]:
        own = (
            [count, weight, *(n for share in shares for n in share.numbers())]
            for count, weight, shares in self.summands
        )
        return [*super().numbers(), self.variance, *(number for numbers in own for number in numbers)]

    def converted(self, number: Callable[[Any], Any]) -> Self:
        summands = tuple(
            (number(count), number(weight), tuple(share.converted(number) for share in shares))
            for count, weight, shares in self.summands
        )
        return replace(super().converted(number), summands=summands, variance=number(self.variance))

    def log_gain(self, series: SeriesType, terms: int) -> Any:
        m = [0, 1, self.variance, *[0] * terms][: terms + 1]
        for count, weight, shares in self.summands:
            ratio = (log_gain(shares, series, terms) * -1).exp() * series([1, self.rho], prec=terms)
            u = series([0, 1, *(ratio[j] for j in range(1, terms))], prec=terms + 1).reversion()
            m[2:] = (m[k] + u[k] * weight**k * count for k in range(2, terms + 1))
        y = series(m, prec=terms + 1).reversion()
        ratio = series([1, *(y[j + 1] * self.shrink**j for j in range(1, terms))], prec=terms)
        return (series([1, self.shrink * self.rho], prec=terms).log() + ratio.log() * -1) * self.count


def _rank_of(product: Product) -> sp.Expr:
    return least(product.ranks) if all(rank.is_number for rank in product.ranks) else sp.Min(*product.ranks)


def _has_full_rank(product: Product) -> bool:
    """Whether that is plain, with no comparison of computed numbers."""
    return all(rank.is_Rational and rank >= 1 for rank in product.ranks)


@dataclass(frozen=True)
class Sum(Node):
    """The free sum of trees, each taken some number of times. Widths inside are relative to the sum's own size.

    At ρ = 0 a count may be any number from 1 up, and there are three more terms. With them the law must still be
    positive, with no atom at 0, and with a gap above 0 unless it ``touches_zero``:

        m = Σ n u_i(y) + Σ n u_j(-y) + shift · y + variance · y²,

    for the ``subtracted`` trees j, a constant, and a centred semicircle.
    """

    rho: int
    parts: Counted
    width: sp.Expr = sp.S.One
    subtracted: Counted = ()
    shift: sp.Expr = sp.S.Zero
    variance: sp.Expr = sp.S.Zero
    touches_zero: bool = False

    def _with_trees(self, change: Callable[[Tree], Tree], number: Callable[[sp.Expr], sp.Expr]) -> Self:
        parts, subtracted = (tuple((change(t), number(n)) for t, n in own) for own in (self.parts, self.subtracted))
        numbers = {name: number(getattr(self, name)) for name in ("width", "shift", "variance")}
        return replace(self, parts=parts, subtracted=subtracted, **numbers)

    def factors(self, ar: Arithmetic | None = None) -> Factors:
        return ((self._with_trees(lambda tree: merge(tree, ar), lambda number: number), sp.S.One),)

    def mapped(self, number: Callable[[sp.Expr], sp.Expr], law: Callable[[Measure], Measure]) -> Self:
        return self._with_trees(lambda tree: merge(tree).mapped(number, law), number)

    @cached_property
    def summands(self) -> tuple[Summand, ...]:
        signed = ((1, self.parts), (-1, self.subtracted))
        return tuple(Summand(merge(tree), count, side) for side, own in signed for tree, count in own)

    @cached_property
    def skip(self) -> Summand | None:
        """At ρ = 1, the summand that is a multiple of the identity."""
        constants = (own for own in self.summands if own.count == 1 and own.product.is_constant)
        return next(constants, None) if self.rho else None

    @property
    def laws(self) -> tuple[Measure, ...]:
        return tuple(dict.fromkeys(law for summand in self.summands for law in summand.product.laws))

    @property
    def is_plain(self) -> bool:
        """Whether it has only positive summands, and none of the three further terms."""
        return not self.subtracted and self.shift == 0 and self.variance == 0

    @cached_property
    def rank_excess(self) -> sp.Expr:
        """Ranks add. This is their sum less 1, or any positive number if that is plainly positive."""
        if not self.is_plain or (len(self.parts) > 1 and any(_has_full_rank(own.product) for own in self.summands)):
            return sp.S.One
        return sp.Add(*(own.count * _rank_of(own.product) for own in self.summands)) - 1

    @cached_property
    def rank(self) -> sp.Expr:
        excess = self.rank_excess
        return self.width * (1 + (least(0, excess) if excess.is_number else sp.Min(0, excess)))

    def atom_deficits(self) -> Deficits:
        return [(at, self.width * deficit) for at, deficit in self._atoms]

    @cached_property
    def _atoms(self) -> Deficits:
        """Atoms add up to an atom if their deficits come to less than 1 (Bercovici and Voiculescu).

        At ρ = 1 an atom a is two at ±√a, with half the mass each, so all summands but one must be at 0.
        """
        atoms = [[(at, 1 - mass) for at, mass in own.product.positive_atoms()] for own in self.summands]
        found: Deficits = [] if self.variance != 0 or self.rho else [(self.shift, sp.S.Zero)]
        for own, choices in zip(self.summands, atoms, strict=True):
            if self.rho and choices and own.count == 1:
                others = sp.Add(*(other.count * _rank_of(other.product) for other in self.summands if other is not own))
                found += [(at, deficit + 2 * others) for at, deficit in choices]
            elif not self.rho and found:
                choices = [*choices, (sp.S.Zero, _rank_of(own.product))]
                found = [(a + own.sign * own.count * b, d + own.count * e) for a, d in found for b, e in choices]
                found = [(at, deficit) for at, deficit in found if approximate(deficit) < 1 + NEAR_TIE]
                if not all(deficit.is_number for _, deficit in found):
                    limits.at_most(len(found), MOST_POSSIBLE_ATOMS, "the possible atoms of a sum with symbols")
        return [(at, deficit) for at, deficit in found if at != 0 and (not deficit.is_number or sign(1 - deficit) >= 0)]

    def _means_and_shares(self, law_moments: LawMoments, order: int) -> tuple[list[sp.Expr], list[tuple[Share, ...]]]:
        """Each summand's mean, as a SymPy number whatever kind of number the moments are, and its factors' shares."""
        means, shares = [], []
        for own in self.summands:
            parts = own.product.shares(law_moments, order)
            exact = (
                (_mean_of(node.own_law) if node.own_law and not isinstance(mean, sp.Expr) else sp.S.One * mean, count)
                for (mean, _), (node, count) in zip(parts, own.product.nodes, strict=True)
            )
            means.append(grouped_product(exact))
            shares.append(tuple(share for _, share in parts))
        return means, shares

    def _total(self, means: Sequence[Any], number: Callable[[sp.Expr], Any]) -> Any:
        terms = (number(own.sign * own.count) * mean for own, mean in zip(self.summands, means, strict=True))
        return sum(terms, number(self.shift))

    @cached_property
    def means(self) -> list[sp.Expr]:
        """Each summand's mean, for a sum with no symbols."""
        return self._means_and_shares(lambda law: [_mean_of(law)], 1)[0]

    def share(self, law_moments: LawMoments, order: int) -> tuple[Any, Share]:
        means, shares = self._means_and_shares(law_moments, order)
        mean = self._total(means, lambda number: number)
        summands = tuple((own.count, own.sign * means[i] / mean, shares[i]) for i, own in enumerate(self.summands))
        return mean, SumShare(shrink=1 / self.width, rho=self.rho, summands=summands, variance=self.variance / mean**2)

    def with_same_determinant(self, ar: Arithmetic) -> Tree | None:
        """If one summand dominates at ρ = 1, even by a tie, the others don't change it (Haagerup and Larsen)."""
        place, side = dominance(ar, self) if self.rho and self.width == 1 else (0, -1)
        return self.summands[place].product if side >= 0 else None

    def dispersion(self, ar: Arithmetic) -> Real:
        """Variances add. At ρ = 1, each pair of summands adds twice the product of their means too."""
        means, counts = [ar.number(mean) for mean in self.means], [ar.number(own.count) for own in self.summands]
        earlier = accumulate((count * mean for count, mean in zip(counts, means, strict=True)), initial=0)
        total, dispersion = self._total(means, ar.number), ar.number(0)
        for own, count, mean, before in zip(self.summands, counts, means, earlier, strict=False):
            pairs = self.rho * ((count - 1) * mean + 2 * before)
            dispersion += count * (mean / total) * ((mean * own.product.dispersion(ar) + pairs) / total)
        return (dispersion + ar.number(self.variance) / total / total) / ar.number(self.width)

    def equations(self, m: sp.Expr, fresh: Fresh, mgf: LawFunction) -> tuple[sp.Expr, list[sp.Eq]]:
        y, own_m, terms, system = fresh("y"), m / self.width, [], []
        for own in self.summands:
            s_transform, inner = own.product.equations(u := fresh("u"), fresh, mgf)
            terms.append(own.count * u)
            system += [sp.Eq(own.sign * y, u * (1 + self.rho * u) * s_transform, evaluate=False), *inner]
        total = sp.Eq(own_m, sp.Add(*terms, self.shift * y, self.variance * y**2), evaluate=False)
        return y / (own_m * (1 + self.rho * own_m)), [total, *system]

    @property
    def kind(self) -> Hashable:
        return Sum, self.rho

    @classmethod
    def stack(cls, ar: Arithmetic, nodes: Sequence[Any]) -> SumStack:
        return SumStack(ar, nodes)
