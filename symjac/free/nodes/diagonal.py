"""The leaf that is a diagonal matrix with a given law, such as a layer's squared slopes K.

Its unknown is the w at which the law's moment generating function takes the product's m:

    m_K(w) = E wK/(1 - wK) = m/width,      S(m) = w (width + m)/m.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import sympy as sp

from symjac.free.nodes.explicit import Explicit
from symjac.free.nodes.leaf import Leaves
from symjac.free.nodes.node import Deficits, Fresh, LawFunction, LawMoments, Node
from symjac.free.nodes.series import Share
from symjac.free.transform.measure import Measure
from symjac.free.transform.resolvent import Resolvents
from symjac.numerics.arithmetic import Arithmetic, Floats, Real
from symjac.numerics.caching import cached_property


@dataclass(frozen=True)
class Diagonal(Node):
    """A diagonal matrix with the given law, ``width`` times as large as the product."""

    law: Measure
    width: sp.Expr = sp.S.One
    merged: bool = field(default=False, compare=False)

    def closed_form(self) -> Explicit | None:
        """A gate, which is a with probability p and otherwise 0, has S(m) = (1 + m)/(a (p + m))."""
        positive = [atom for atom in self.law.atoms if atom[0] != 0] if self.law.is_discrete else []
        if len(positive) != 1:
            return None
        location, mass = positive[0][0], self.law.positive_mass
        gate = ((mass * self.width, sp.S.One), (self.width, sp.S.NegativeOne)) if mass != 1 else ()
        return Explicit(location * mass, gate)

    @property
    def own_law(self) -> Measure:
        return self.law

    @property
    def rank(self) -> sp.Expr:
        return self.law.positive_mass * self.width

    @property
    def nullity(self) -> sp.Expr:
        return self.law.zero_mass * self.width

    def atom_deficits(self) -> Deficits:
        return [(at, self.width * self.law.mass_off(at)) for at, _ in self.law.atoms if at != 0]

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

    def dispersion(self, ar: Arithmetic) -> Real:
        mean = self.law.moments(ar, 1)[0]
        return self.law.variance(ar) / mean / mean / ar.number(self.width)

    @classmethod
    def stack(cls, ar: Arithmetic, nodes: Sequence[Any]) -> Leaves:
        return _Diagonals(ar, nodes)


class _Diagonals(Leaves):
    """Leaves whose transforms are sums over atoms and integrals."""

    def __init__(self, ar: Arithmetic, nodes: Sequence[Diagonal]) -> None:
        self.measures = [node.law for node in nodes]
        super().__init__(ar, nodes, Resolvents(ar, self.measures))
        self.integrals = sum(not law.is_discrete for law in self.measures)

    @cached_property
    def origin_order(self) -> Floats:
        """Where a slope changes sign, K has a density like K^(-1/2), and m + c falls only like |w|^(-1/2)."""
        return np.array([[1.0 + law.crosses_zero(self.ar)] for law in self.measures])
