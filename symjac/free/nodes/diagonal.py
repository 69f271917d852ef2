"""The leaf that is a diagonal matrix with a given law, such as a layer's squared slopes K.

Its unknown is the w at which the law's moment generating function takes the product's m:

    m_K(w) = E wK/(1 - wK) = m/width,      S(m) = w (width + m)/m.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import sympy as sp

from symjac.free.nodes.explicit import Explicit
from symjac.free.nodes.node import Deficits, Fresh, LawFunction, LawMoments, Node
from symjac.free.nodes.series import Share
from symjac.free.transform.measure import Measure


def complement(mass: sp.Expr) -> sp.Expr:
    """1 - mass, written so that it doesn't cancel when the mass is a Gaussian one close to 1."""
    return 1 - mass.replace(sp.erf, lambda u: 1 - sp.erfc(u))


@dataclass(frozen=True)
class Diagonal(Node):
    """A diagonal matrix with the given law, ``width`` times as large as the product."""

    law: Measure
    width: sp.Expr = sp.S.One
    merged: bool = field(default=False, compare=False)  # stands for layers that differ by less than rounding

    def closed_form(self) -> Explicit | None:
        """A gate, which is a with probability p and otherwise 0, has S(m) = (1 + m)/(a (p + m))."""
        positive = [atom for atom in self.law.atoms if atom[0] != 0] if self.law.is_discrete else []
        if len(positive) != 1:
            return None
        location, mass = positive[0][0], self.law.positive_mass
        gate = ((mass * self.width, sp.S.One), (self.width, sp.S.NegativeOne)) if mass != 1 else ()
        return Explicit(location * mass, gate)

    explicit = closed_form

    @property
    def own_law(self) -> Measure:
        return self.law

    @property
    def rank(self) -> sp.Expr:
        return self.law.positive_mass * self.width

    def atom_deficits(self) -> Deficits:
        return [(location, self.width * complement(mass)) for location, mass in self.law.atoms if location != 0]

    def mapped(self, number: Callable[[sp.Expr], sp.Expr], law: Callable[[Measure], Measure]) -> Self:
        return replace(self, law=law(self.law), width=number(self.width))

    def share(self, law_moments: LawMoments, order: int) -> tuple[Any, Share]:
        if gate := self.closed_form():
            return gate.share(law_moments, order)
        moments = law_moments(self.law)
        return moments[0], Share.of_moments(moments, self.width)

    def equations(self, m: sp.Expr, fresh: Fresh, mgf: LawFunction) -> tuple[sp.Expr, list[sp.Eq]]:
        w = fresh("w")
        return w * self.width * (1 + m / self.width) / m, [sp.Eq(mgf(self.law, w), m / self.width, evaluate=False)]
