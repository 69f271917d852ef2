"""The leaf whose S-transform is a formula: weight matrices, gates, scalars and deep limits."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import sympy as sp

from symjac.free.nodes.node import Deficits, Fresh, LawFunction, LawMoments, Node
from symjac.free.nodes.series import Share
from symjac.free.transform.measure import Measure
from symjac.numerics.arithmetic import Arithmetic, Real

Powers = tuple[tuple[sp.Expr, sp.Expr], ...]  # pairs (a, e), each for a factor (1 + m/a)^(-e)


@dataclass(frozen=True)
class Explicit(Node):
    """S(m) = Π (1 + m/a)^(-e) · exp(-drift m - jumps m/(1 + m)) / mean, over the pairs (a, e) in ``powers``."""

    mean: sp.Expr
    powers: Powers = ()
    drift: sp.Expr = sp.S.Zero
    jumps: sp.Expr = sp.S.Zero

    def closed_form(self) -> Self:
        return self

    def s_transform(self, m: sp.Expr) -> sp.Expr:
        powers = sp.Mul(*((1 + m / root) ** -exponent for root, exponent in self.powers))
        return powers * sp.exp(-self.drift * m - self.jumps * m / (1 + m)) / self.mean

    def equations(self, m: sp.Expr, fresh: Fresh, mgf: LawFunction) -> tuple[sp.Expr, list[sp.Eq]]:
        return self.s_transform(m), []

    def share(self, law_moments: LawMoments, order: int) -> tuple[Any, Share]:
        rates = tuple((1 / root, exponent) for root, exponent in self.powers)
        return self.mean, Share(drift=self.drift, jumps=self.jumps, powers=rates)

    def dispersion(self, ar: Arithmetic) -> Real:
        return ar.number(sp.Add(self.drift, self.jumps, *(exponent / root for root, exponent in self.powers)))

    def atom_deficits(self) -> Deficits:
        """An atom is a pole of m(z), so it is there if S(m) = (1 + deficit/m + ...)/location for large m."""
        if self.drift != 0 or sum(exponent for _, exponent in self.powers) != 0:
            return []
        location = self.mean * sp.exp(self.jumps) / sp.Mul(*(root**exponent for root, exponent in self.powers))
        return [(location, self.jumps - sum(root * exponent for root, exponent in self.powers))]

    def mapped(self, number: Callable[[sp.Expr], sp.Expr], law: Callable[[Measure], Measure]) -> Self:
        powers = tuple((number(root), number(exponent)) for root, exponent in self.powers)
        return type(self)(number(self.mean), powers, number(self.drift), number(self.jumps))


def gaussian_matrix(variance: sp.Expr, columns: sp.Expr) -> Explicit:
    """W Wᵀ for entries N(0, variance/n), where W has n columns, ``columns`` times the product's size."""
    return Explicit(variance, ((columns, sp.S.One),))
