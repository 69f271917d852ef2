"""The ranks of a product's factors, as offsets from the least. Near-ties decide its lower tail, so they are kept."""

from dataclasses import dataclass

import numpy as np
import sympy as sp

from symjac.errors import LostPrecision
from symjac.free.nodes.atoms import complement
from symjac.numerics.arithmetic import SMALLEST_FLOAT, Arithmetic, Mask, Values
from symjac.numerics.evaluation import constant


@dataclass(frozen=True)
class Ranks:
    least: Values
    offsets: Values  # each rank's excess over the least
    spreads: Values  # the size of the terms whose rounding blurs that excess
    flushed: Mask  # whether a rank is a rational number less something that underflowed, and was taken as 0


def compare(ar: Arithmetic, ranks: list[sp.Expr], blurred: set[sp.Expr]) -> Ranks:
    """``blurred`` ranks each stand for several that differ by rounding."""
    distinct = list(dict.fromkeys(ranks))
    values = ar.array(distinct)
    close = np.asarray(values < values.min() * (1 + 1 / 64), dtype=bool)
    # Near-ties are told apart by their small parts: 1 - erfc(20) is not 1.
    parts = [
        (1 - complement(rank)).as_coeff_Add() if tie and not rank.is_Rational and value > 0.25 else (rank, sp.S.Zero)
        for rank, value, tie in zip(distinct, values, close, strict=True)
    ]
    lost = np.array([ar.is_float and rest != 0 and abs(constant(ar, rest)) < SMALLEST_FLOAT for _, rest in parts])
    if not all(term.could_extract_minus_sign() for i in lost.nonzero()[0] for term in sp.Add.make_args(parts[i][1])):
        raise LostPrecision("the order of two ranks depends on masses that underflow")
    large = [part[0] for part in parts]
    small = ar.array([sp.S.Zero if is_lost else rest for (_, rest), is_lost in zip(parts, lost, strict=True)])
    sizes = abs(small) + np.where(lost, SMALLEST_FLOAT * 2**53, 0)

    def excess(over: int) -> tuple[Values, Values]:
        exact = [rank.is_Rational and large[over].is_Rational for rank in large]
        rounded = ar.array(large)
        steps = ar.array([rank - large[over] if known else 0 for rank, known in zip(large, exact, strict=True)])
        steps = np.where(exact, steps, rounded - rounded[over])
        spreads = sizes + sizes[over] + np.where(exact, abs(steps), rounded)
        if distinct[over] not in blurred:
            spreads[over] = ar.number(0)
        return ar.settle(steps + (small - small[over])), ar.settle(spreads)

    least = int(np.argmin(excess(int(np.argmin(values)))[0]))
    offsets, spreads = excess(least)
    position = {rank: row for row, rank in enumerate(distinct)}
    rows = [position[rank] for rank in ranks]
    offsets = np.maximum(offsets, ar.number(0))
    return Ranks(values[least], offsets[rows], spreads[rows], lost[rows])
