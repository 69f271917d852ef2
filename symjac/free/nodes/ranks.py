"""The ranks of a product's factors, as offsets from the least, which is the mass c away from 0.

As λ → 0, m → -c and each factor a + m tends to its offset a - c. So near ties decide the lower tail: two gates that
close with the probabilities 1e-23 and 2e-23 open a gap. Each rank is therefore split into a rational number and a small
remainder, and those parts are subtracted apart.
"""

from dataclasses import dataclass

import numpy as np
import sympy as sp

from symjac.errors import LostPrecision
from symjac.free.nodes.product import Product
from symjac.numerics.arithmetic import SMALLEST_FLOAT, Arithmetic, Mask, Real, Reals
from symjac.numerics.evaluation import constant
from symjac.numerics.operations import TINY

_NEAR = 1 + 1 / 64  # ranks within this factor of the least lose six bits or more when it is subtracted


@dataclass(frozen=True)
class Ranks:
    least: Real
    rows: dict[sp.Expr, int]  # of each rank in the arrays
    offsets: Reals  # each rank's excess over the least
    blurs: Reals  # the size of the terms whose rounding blurs that excess
    flushed: Mask  # whether a rank is a rational number less something that underflowed, and was taken as 0

    def offset(self, rank: sp.Expr) -> tuple[Real, Real]:
        """A rank's excess over the least, and its blur."""
        return self.offsets[self.rows[rank]], self.blurs[self.rows[rank]]

    @property
    def is_least_flushed(self) -> bool:
        return bool(np.any(self.offsets[self.flushed] == 0))

    @property
    def zero_mass(self) -> Real:
        """1 - c. An atom at 0 whose mass underflows must still be told from none."""
        return max(self.offset(sp.S.One)[0], TINY) if self.is_least_flushed else self.offset(sp.S.One)[0]


def _split(ar: Arithmetic, spellings: list[sp.Expr]) -> tuple[sp.Expr, sp.Expr]:
    """A rational part and a remainder, from the spelling of a rank that makes the remainder least."""
    return min((own.as_coeff_Add() for own in spellings), key=lambda parts: abs(constant(ar, parts[1])))


def compare_ranks(ar: Arithmetic, ranks: list[sp.Expr], product: Product) -> Ranks:
    """The offsets of these ranks, which are 1 and those of the product's factors."""
    complements = {node.rank: node.width - node.nullity for node, _ in product.nodes}
    merged = {node.rank for node, _ in product.nodes if node.merged}  # each stands for several that differ by rounding
    distinct = list(dict.fromkeys(ranks))
    values = ar.array(distinct)
    near = np.asarray(values < values.min() * _NEAR, dtype=bool)
    parts = [
        _split(ar, [rank, complements.get(rank, rank)]) if is_near and not rank.is_Rational else (rank, sp.S.Zero)
        for rank, is_near in zip(distinct, near, strict=True)
    ]
    lost = np.array([ar.is_float and small != 0 and abs(constant(ar, small)) < SMALLEST_FLOAT for _, small in parts])
    if not all(term.could_extract_minus_sign() for i in lost.nonzero()[0] for term in sp.Add.make_args(parts[i][1])):
        raise LostPrecision("the order of two ranks depends on masses that underflow")
    large = [part for part, _ in parts]
    rounded = ar.array(large)
    small = ar.array([sp.S.Zero if is_lost else part for (_, part), is_lost in zip(parts, lost, strict=True)])
    sizes = abs(small) + np.where(lost, SMALLEST_FLOAT * 2**53, 0)

    def excess(over: int) -> tuple[Reals, Reals]:
        exact = [rank.is_Rational and large[over].is_Rational for rank in large]
        steps = ar.array([rank - large[over] if known else 0 for rank, known in zip(large, exact, strict=True)])
        steps = np.where(exact, steps, rounded - rounded[over])
        blurs = sizes + sizes[over] + np.where(exact, abs(steps), rounded)
        if distinct[over] not in merged:
            blurs[over] = ar.number(0)
        return ar.settle(steps + (small - small[over])), ar.settle(blurs)

    least = int(np.argmin(excess(int(np.argmin(values)))[0]))
    offsets, blurs = excess(least)
    rows = {rank: row for row, rank in enumerate(distinct)}
    return Ranks(values[least], rows, np.maximum(offsets, ar.number(0)), blurs, lost)
