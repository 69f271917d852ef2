"""A product as one explicit S-transform, times the laws that have none of that form."""

from dataclasses import dataclass, replace

import sympy as sp

from symjac.derivations.exact.moments import grouped_product
from symjac.errors import NoClosedForm
from symjac.free.nodes.atoms import approximate, complement
from symjac.free.nodes.factors import Diagonal, Explicit, Factors

Counted = tuple[Diagonal, sp.Expr]


@dataclass(frozen=True)
class Split:
    explicit: Explicit
    laws: tuple[Counted, ...]

    @classmethod
    def of(cls, factors: Factors, *, keep_laws: bool = False) -> "Split":
        """With ``keep_laws``, no law is absorbed into the explicit part."""
        parts = [(f if isinstance(f, Explicit) or keep_laws else f.explicit() or f, count) for f, count in factors]
        explicit = [(factor, count) for factor, count in parts if isinstance(factor, Explicit)]
        exponents: dict[sp.Expr, sp.Expr] = {}
        for factor, count in explicit:
            for root, exponent in factor.powers:
                exponents[root] = exponents.get(root, sp.S.Zero) + count * exponent
        merged = Explicit(
            grouped_product((factor.mean, count) for factor, count in explicit),
            tuple((root, exponent) for root, exponent in exponents.items() if exponent != 0),
            sp.Add(*(factor.drift * count for factor, count in explicit)),
            sp.Add(*(factor.jumps * count for factor, count in explicit)),
        )
        return cls(merged, tuple((factor, count) for factor, count in parts if isinstance(factor, Diagonal)))

    @property
    def location_powers(self) -> dict[sp.Expr, sp.Expr]:
        """The exponent of each 1 + m/a in m λ(m), where λ = 1/z = (1 + m)/(m S)."""
        powers = dict(self.explicit.powers)
        powers[sp.S.One] = powers.get(sp.S.One, sp.S.Zero) + 1
        return {root: exponent for root, exponent in powers.items() if exponent != 0}

    def exponential(self, m: sp.Expr) -> sp.Expr:
        """The logarithm of the exponential factor in 1/S."""
        return self.explicit.drift * m + self.explicit.jumps * m / (1 + m)

    def lagrange(self, order: sp.Expr, *, cumulant: bool) -> sp.Expr:
        """Lagrange's formula for a symbolic order, by the binomial theorem, for a mean of 1."""
        powers = dict(self.explicit.powers) if cumulant else self.location_powers
        if self.laws or not self.is_algebraic or len(powers) > 2:
            raise NoClosedForm("This law's moments have no formula in their order. Give the order a number.")

        def coefficient(root: sp.Expr, power: sp.Expr) -> sp.Expr:
            return sp.binomial(order * powers.get(root, 0), power) / root**power

        first, *second = powers or [sp.S.One]
        if not second:
            return coefficient(first, order - 1) / order
        j = sp.Symbol("j", integer=True)
        return sp.Sum(coefficient(first, j) * coefficient(second[0], order - 1 - j), (j, 0, order - 1)) / order

    @property
    def is_algebraic(self) -> bool:
        has_atoms_only = all(factor.law.is_discrete for factor, _ in self.laws)
        return has_atoms_only and self.explicit.drift == 0 and self.explicit.jumps == 0

    def unscaled(self, values: dict[sp.Expr, sp.Expr] | None = None) -> "Split":
        """With the explicit part's mean set to 1, and with values for its symbols."""
        explicit, swaps = self.explicit, values or {}
        powers = tuple((root.subs(swaps), exponent.subs(swaps)) for root, exponent in explicit.powers)
        powers = tuple(pair for pair in powers if pair[1] != 0)
        return replace(
            self, explicit=Explicit(sp.S.One, powers, explicit.drift.subs(swaps), explicit.jumps.subs(swaps))
        )

    @property
    def ranks(self) -> list[sp.Expr]:
        """What may be the mass away from 0, if that is below 1: one value, unless symbols leave it open."""
        found = [root for root, exponent in self.explicit.powers if exponent.is_positive]
        found += [factor.law.positive_mass * factor.width for factor, _ in self.laws]
        if all(rank.is_number for rank in found):
            found = sorted(dict.fromkeys(found), key=_size)[:1]
        return [rank for rank in dict.fromkeys(found) if not (rank - 1).is_nonnegative]

    @property
    def factors(self) -> Factors:
        return ((self.explicit, sp.S.One), *self.laws)


def _size(rank: sp.Expr) -> tuple[float, float]:
    """Orders ranks however close to 0 or to 1 they are."""
    return approximate(sp.log(rank, evaluate=False)), -approximate(complement(rank))
