"""The law of 1/λ as a tree, for use in products and sums. Its S-transform is 1/S(-1 - m), factor by factor."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import sympy as sp

from symjac.errors import InputError
from symjac.free.nodes.diagonal import Diagonal
from symjac.free.nodes.explicit import Explicit
from symjac.free.nodes.leaf import Leaf
from symjac.free.nodes.node import Fresh, LawFunction, LawMoments, Node, Tree
from symjac.free.nodes.product import Product, merge
from symjac.free.nodes.series import Share
from symjac.free.transform.measure import Measure
from symjac.numerics.arithmetic import Arithmetic, Complexes, Reals


@dataclass(frozen=True)
class InverseWishart(Leaf):
    """The law of 1/λ under Marchenko-Pastur's of ratio c < 1: S(m) = 1 - c - cm, so c m² + (w - 1 + c) m + w = 0."""

    ratio: sp.Expr

    @property
    def _formula(self) -> Explicit:
        """The solver can't take this form, whose root is negative. The series and the derivation can."""
        return Explicit(1 / (1 - self.ratio), ((1 - 1 / self.ratio, sp.S.NegativeOne),))

    def share(self, law_moments: LawMoments, order: int) -> tuple[Any, Share]:
        return self._formula.share(law_moments, order)

    def equations(self, m: sp.Expr, fresh: Fresh, mgf: LawFunction) -> tuple[sp.Expr, list[sp.Eq]]:
        return 1 - self.ratio - self.ratio * m, []

    def mapped(self, number: Callable[[sp.Expr], sp.Expr], law: Callable[[Measure], Measure]) -> Self:
        return type(self)(number(self.ratio))

    @property
    def support(self) -> list[tuple[sp.Expr, sp.Expr]]:
        return [((1 + sp.sqrt(self.ratio)) ** -2, (1 - sp.sqrt(self.ratio)) ** -2)]

    def mgf(self, ar: Arithmetic, w: Complexes) -> tuple[Complexes, Complexes, Complexes]:
        """Each is written so that it cancels at neither end: m ≈ w/(1 - c) at 0, and 1 + m ≈ -1/w at ∞."""
        c, (first, second) = ar.number(self.ratio), (ar.number(1 / end) for end in self.support[0])
        root = -ar.sqrt(ar.settle(w - first)) * ar.sqrt(ar.settle(w - second))
        m, rest = 2 * w / (1 - c - w + root), 2 / (1 + c - w + root)
        return m, rest, w * rest / root

    def angles(self, ar: Arithmetic, w: Complexes) -> tuple[Reals, Reals]:
        """Im ∫ m d log w, from w = 0 and from w = ∞."""
        c, (m, rest, _) = ar.number(self.ratio), self.mgf(ar, w)
        real, height = ar.real(m), abs(ar.imag(m))
        turn = ar.angle(1 - c - c * real, c * height) / c
        return height + ar.angle(ar.real(rest), height) - (1 - c) * turn, ar.angle(-real, height) + turn - height


def _inverse_factors(node: Node) -> list[tuple[Node, sp.Expr]] | None:
    if form := node.closed_form():
        if form.drift or form.jumps or not all(count.is_Integer and count > 0 for _, count in form.powers):
            return None
        return [(Explicit(1 / form.mean), sp.S.One), *((InverseWishart(1 / a), count) for a, count in form.powers)]
    law = node.own_law.reciprocal() if node.own_law and node.width == 1 else None
    return [(Diagonal(law), sp.S.One)] if law else None


def inverted(tree: Tree) -> Tree:
    """The tree of 1/λ, for a law that keeps away from 0."""
    parts = []
    for node, count in merge(tree).nodes:
        if (factors := _inverse_factors(node)) is None:
            raise InputError(
                "An inverse enters a product, a sum or derive() only if it is that of a product of atoms, densities "
                "and Marchenko-Pastur laws. Its pdf, cdf, quantiles, moments and Stieltjes transform all work."
            )
        parts += [(factor, count * own) for factor, own in factors]
    return Product(tuple(parts))
