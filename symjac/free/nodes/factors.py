"""The factors of a free product. Each knows its S-transform, and the product's is the product of theirs.

The derivation, the moments and the solver all read these, so the equation shown is the equation solved.
"""

from dataclasses import dataclass, field

import sympy as sp

from symjac.free.transform.measure import Measure
from symjac.numerics.arithmetic import Arithmetic


@dataclass(frozen=True)
class Explicit:
    """S(m) = Π (1 + m/a)^(-e) · exp(-drift m - jumps m/(1 + m)) / mean, over the pairs (a, e) in ``powers``."""

    mean: sp.Expr
    powers: tuple[tuple[sp.Expr, sp.Expr], ...] = ()
    drift: sp.Expr = sp.S.Zero
    jumps: sp.Expr = sp.S.Zero

    def s_transform(self, m: sp.Expr) -> sp.Expr:
        powers = sp.Mul(*((1 + m / root) ** -exponent for root, exponent in self.powers))
        return powers * sp.exp(-self.drift * m - self.jumps * m / (1 + m)) / self.mean


@dataclass(frozen=True)
class Diagonal:
    """A diagonal matrix with the given law, ``width`` times as large as the product: S(m) = S_law(m/width)."""

    law: Measure
    width: sp.Expr = sp.S.One
    merged: bool = field(default=False, compare=False)  # stands for layers that differ by less than rounding

    def explicit(self) -> Explicit | None:
        """The same factor in closed form, if the law is one atom away from zero and perhaps one at zero."""
        positive = [atom for atom in self.law.atoms if atom[0] != 0] if self.law.is_discrete else []
        if len(positive) != 1:
            return None
        location, mass = positive[0][0], self.law.positive_mass
        gate = ((mass * self.width, sp.S.One), (self.width, sp.S.NegativeOne)) if mass != 1 else ()
        return Explicit(location * mass, gate)


Factor = Explicit | Diagonal


Factors = tuple[tuple[Factor, sp.Expr], ...]  # each with the number of times that it occurs


class Product:
    """A free multiplicative convolution of factors. Subclasses are frozen dataclasses."""

    def factors(self, ar: Arithmetic | None = None) -> Factors:
        """The distinct factors. Given an arithmetic, factors that it can't tell apart may be merged."""
        raise NotImplementedError


def counted(factors: list[tuple[Factor, sp.Expr]]) -> Factors:
    counts: dict[Factor, sp.Expr] = {}
    for factor, count in factors:
        counts[factor] = counts[factor] + count if factor in counts else count
    return tuple(counts.items())


@dataclass(frozen=True)
class FixedProduct(Product):
    parts: Factors

    def factors(self, ar: Arithmetic | None = None) -> Factors:
        return self.parts


@dataclass(frozen=True)
class JointProduct(Product):
    """Several products multiplied together."""

    parts: tuple[Product, ...]

    def factors(self, ar: Arithmetic | None = None) -> Factors:
        return counted([pair for part in self.parts for pair in part.factors(ar)])
