"""The terms of several products' equations as rows of arrays, so that one call serves them all.

Each term belongs to one product, and is singular at some m = -a. With c the product's mass away from 0, it keeps the
offset a - c, so that a + m has its digits as m → -c.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import sympy as sp

from symjac.free.nodes.ranks import Ranks
from symjac.free.nodes.stack import LogTerm, Stack
from symjac.numerics.arithmetic import Arithmetic, Complexes, Numeric, Reals
from symjac.numerics.caching import cached_property


class Members:
    """Rows that each belong to one of several owners, in the order of the owners."""

    def __init__(self, count: int, owners: Sequence[int]) -> None:
        self._count, self.owners = count, np.array(owners, dtype=int)
        self._present, self._starts = np.unique(self.owners, return_index=True)
        self._is_one_each = len(self._present) == len(self.owners) == count

    def each(self, values: Numeric) -> Numeric:
        """From a row for each owner, a row for each member."""
        return values if self._count == 1 or self._is_one_each else values.take(self.owners, axis=0)

    def total(self, terms: Numeric) -> Numeric:
        """The sum over the members of each owner."""
        if self._is_one_each:
            return terms
        if self._count == 1:
            return terms.sum(axis=0, keepdims=True)
        sums = terms if len(terms) == len(self._starts) else np.add.reduceat(terms, self._starts)
        if len(sums) == self._count:
            return sums
        totals = np.zeros((self._count, terms.shape[1]), dtype=terms.dtype)
        totals[self._present] = sums
        return totals


class Terms(Members):
    """The terms of some products' log z that are singular at some m = -a."""

    def __init__(self, ar: Arithmetic, ranks: list[Ranks], rows: list[tuple[int, sp.Expr, sp.Expr]]) -> None:
        """A row has the product's index, the term's exponent, and a."""
        super().__init__(len(ranks), [owner for owner, _, _ in rows])
        numbers = ar.array([(exponent, root, *ranks[owner].offset(root)) for owner, exponent, root in rows])
        self.exponents, self.roots, self.offsets, self.blurs = numbers.reshape(-1, 4).T[..., None]
        self.counts = ar.floats(self.exponents)
        self._are_ones, self.is_blurred = bool((self.counts == 1).all()), bool((self.blurs != 0).any())
        self.is_least = np.asarray(self.offsets == 0, dtype=bool)

    def bases(self, rest: Complexes) -> Complexes:
        """a + m, as (a - c) + (m + c). That cancels only where m is close to -a."""
        return self.each(rest) + self.offsets

    def added(self, total: LogTerm, terms: LogTerm) -> LogTerm:
        """Each product's ``total`` plus its own terms, times their exponents."""
        parts = vars(terms)
        if not self._are_ones:
            parts = {name: (self.counts if name == "turns" else self.exponents) * part for name, part in parts.items()}
        return LogTerm(**{name: getattr(total, name) + self.total(part) for name, part in parts.items()})


@dataclass(frozen=True)
class Group:
    """The implicit factors of one kind. Their terms' exponents are their counts, and the roots are their ranks."""

    stack: Stack
    terms: Terms
    widths: Reals
    unknowns: slice

    @cached_property
    def is_square(self) -> bool:
        """Whether each factor has the size and the rank of its product, and so the same m and v."""
        return bool((self.widths == 1).all() and self.terms.is_least.all())

    def own(self, m: Complexes, rest: Complexes) -> tuple[Complexes, Complexes]:
        """Each factor's own m and m + c."""
        if self.is_square:
            rows = self.terms.owners
            return (m, rest) if len(m) == len(rows) == 1 else (m.take(rows, axis=0), rest.take(rows, axis=0))
        return self.terms.each(m) / self.widths, self.terms.bases(rest) / self.widths
