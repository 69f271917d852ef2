"""The free product of nodes: S-transforms multiply at equal m (Corollary 3.7).

`merge` puts a product into the one normal form that the solver and the derivation both read, so the equation that
is shown is the equation that is solved.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import sympy as sp

from symjac import limits
from symjac.free.nodes.explicit import Explicit
from symjac.free.nodes.node import Factors, Fresh, LawFunction, LawMoments, Tree
from symjac.free.nodes.series import Share
from symjac.free.transform.measure import Atoms, Measure, gathered
from symjac.numerics.arithmetic import Arithmetic, Real
from symjac.numerics.caching import cached_property
from symjac.numerics.precision import multi
from symjac.symbolic.constants import sign
from symjac.symbolic.powers import grouped_product

MOST_POSSIBLE_ATOMS = 256  # with symbols, which rule none out
NEAR_TIE = 1e-9  # deficits that add up to within this of 1 are compared with it exactly

Key = TypeVar("Key")


def counted(pairs: Iterable[tuple[Key, sp.Expr]]) -> tuple[tuple[Key, sp.Expr], ...]:
    """The pairs with the counts of equal keys added up, without those that come to 0."""
    counts: dict[Key, sp.Expr] = {}
    for key, count in pairs:
        counts[key] = counts[key] + count if key in counts else count
    return tuple((key, count) for key, count in counts.items() if count != 0)


def merge(tree: Tree, ar: Arithmetic | None = None) -> "Product":
    """The tree as a flat product of distinct nodes."""
    return Product(tree.factors(ar))


def approximate(number: sp.Expr) -> float:
    """A float near a number. An expression with symbols counts as 0, so that it rules no atom out."""
    if not number.is_number:
        return 0.0
    with multi(96).working() as ar:
        return float(ar.number(number))


@dataclass(frozen=True)
class Product:
    """The free multiplicative convolution of trees, each taken some number of times."""

    parts: tuple[tuple[Tree, sp.Expr], ...]

    def factors(self, ar: Arithmetic | None = None) -> Factors:
        return counted((node, own * count) for tree, count in self.parts for node, own in tree.factors(ar))

    @cached_property
    def nodes(self) -> Factors:
        """The distinct factors as they were written."""
        return self.factors()

    @cached_property
    def closed(self) -> tuple[tuple[Explicit, sp.Expr], ...]:
        """The factors whose S-transforms are formulas."""
        return tuple((form, count) for node, count in self.nodes if (form := node.closed_form()))

    @cached_property
    def implicit(self) -> Factors:
        """The other factors, which have unknowns of their own."""
        return tuple((node, count) for node, count in self.nodes if not node.closed_form())

    @cached_property
    def shape(self) -> Explicit:
        """The closed factors as one, scaled to the mean 1."""
        return Explicit(
            sp.S.One,
            counted((root, count * exponent) for form, count in self.closed for root, exponent in form.powers),
            sp.Add(*(count * form.drift for form, count in self.closed if form.drift)),
            sp.Add(*(count * form.jumps for form, count in self.closed if form.jumps)),
        )

    @cached_property
    def explicit(self) -> Explicit:
        """The closed factors as one."""
        return replace(self.shape, mean=grouped_product((form.mean, count) for form, count in self.closed))

    @property
    def z_powers(self) -> dict[sp.Expr, sp.Expr]:
        """The exponent of each 1 + m/a in the closed part of m/z = (1 + m)/S."""
        return dict(counted([*self.shape.powers, (sp.S.One, sp.S.One)]))

    @property
    def laws(self) -> tuple[Measure, ...]:
        """The distinct laws of the diagonal matrices in the tree."""
        return tuple(dict.fromkeys(law for node, _ in self.nodes for law in node.laws))

    @property
    def ranks(self) -> list[sp.Expr]:
        """The mass away from 0 is the least of these: 1, the poles of the closed part, and the other factors' ranks."""
        poles = (root for root, exponent in self.shape.powers if not exponent.is_negative)
        return list(dict.fromkeys([sp.S.One, *poles, *(node.rank for node, _ in self.implicit)]))

    def mapped(self, number: Callable[[sp.Expr], sp.Expr], law: Callable[[Measure], Measure]) -> Self:
        """The product with `Node.mapped` applied to each factor."""
        return type(self)(counted((node.mapped(number, law), number(count)) for node, count in self.nodes))

    def shares(self, law_moments: LawMoments, order: int) -> list[tuple[Any, Share]]:
        """For each factor: the mean of one copy, and the share of all its copies."""
        own = [node.share(law_moments, order) for node, _ in self.nodes]
        return [(mean, replace(share, count=count)) for (mean, share), (_, count) in zip(own, self.nodes, strict=True)]

    def equations(self, m: sp.Expr, fresh: Fresh, mgf: LawFunction) -> tuple[sp.Expr, list[sp.Eq]]:
        """S(m) in terms of the implicit factors' unknowns, and one equation for each of those."""
        own = [(*node.equations(m, fresh, mgf), count) for node, count in self.implicit]
        powers = (factor**count for s, _, count in own for factor in sp.Mul.make_args(s))
        return sp.Mul(self.explicit.s_transform(m), *powers), [one for _, system, _ in own for one in system]

    def dispersion(self, ar: Arithmetic) -> Real:
        """The variance over the squared mean. No factor's part of it is negative, so nothing cancels."""
        return sum((ar.number(count) * node.dispersion(ar) for node, count in self.nodes), ar.number(0))

    @cached_property
    def _as_discrete(self) -> Atoms | None:
        """The atoms away from 0, if that is all there is: a multiple of one discrete law, perhaps with more zeros."""
        if len(self.implicit) > 1 or self.shape.drift != 0 or self.shape.jumps != 0:
            return None
        powers = self.z_powers
        atoms: Atoms = ((sp.S.One, sp.S.One),)
        if list(powers.values()) != [1]:
            return None
        [size] = powers
        for node, count in self.implicit:
            if count != 1 or node.width != size or node.own_law is None or not node.own_law.is_discrete:
                return None
            atoms = node.own_law.atoms
        return tuple((at * self.explicit.mean / size, mass * size) for at, mass in atoms if at != 0)

    @property
    def atomic_zero_mass(self) -> sp.Expr:
        """The mass at 0 of a product that `is_atomic`, as a sum of masses that doesn't cancel."""
        rank = self.implicit[0][0].rank if self.implicit else next(iter(self.z_powers))
        return {node.rank: 1 - node.width + node.nullity for node, _ in self.nodes}.get(rank, 1 - rank)

    @property
    def is_constant(self) -> bool:
        """Whether the product is a multiple of the identity."""
        return not self.implicit and self.shape == Explicit(sp.S.One)

    @property
    def is_atomic(self) -> bool:
        """Whether the product has no density."""
        return self._as_discrete is not None

    def positive_atoms(self) -> Atoms:
        """Atoms of the factors multiply to an atom of mass 1 - Σ (1 - mass), when that is positive."""
        if self._as_discrete is not None:  # the masses stay as they are, however small
            return self._as_discrete
        return gathered([(at, mass) for at, mass in self._possible_atoms if mass != 0])

    def vanishing_atoms(self) -> list[sp.Expr]:
        """Where that mass is exactly 0, and m(z) is still infinite. Two such choices at one place cancel."""
        places = [] if self.is_atomic else [at for at, mass in self._possible_atoms if mass == 0]
        return [at for at in places if places.count(at) == 1]

    @cached_property
    def _possible_atoms(self) -> list[tuple[sp.Expr, sp.Expr]]:
        matrices_first = sorted(self.nodes, key=lambda pair: bool(pair[0].laws))  # they rule atoms out soonest
        if not all(node.atom_deficits() for node, _ in matrices_first):
            return []
        partial: list[tuple[list[sp.Expr], list[sp.Expr], float]] = [([], [], 0.0)]
        for node, count in self.nodes:
            # Copies of one law can't choose different atoms: those two deficits alone add up to 1.
            choices = [(at**count, count * deficit) for at, deficit in node.atom_deficits()]
            sized = [(at, deficit, approximate(deficit)) for at, deficit in choices]
            partial = [
                ([*locations, at], [*deficits, deficit], used + size)
                for locations, deficits, used in partial
                for at, deficit, size in sized
                if used + size < 1 + NEAR_TIE
            ]
            if not all(deficit.is_number for _, deficit in choices):
                limits.at_most(len(partial), MOST_POSSIBLE_ATOMS, "the possible atoms of a network with symbols")
        found = []
        for locations, deficits, used in partial:
            mass = 1 - sp.Add(*deficits)
            side = 1 if not mass.is_number or used < 1 - NEAR_TIE else sign(mass)
            if side >= 0:
                found.append((sp.Mul(*locations), side * mass if mass.is_number else sp.Max(0, mass)))
        return found
