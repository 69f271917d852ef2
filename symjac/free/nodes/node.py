"""The interface of a node of a law's tree.

A node is a factor of a free product, where S-transforms multiply at equal m:

    z(m) = m/(1 + m) · Π S_node(m)^count                                        (3.87), (3.88)

The solver, the moments and the derivation ask a node for nothing but what is listed here, so a new kind
of node is one class. All its data is exact, and may hold symbols. Its numerical side is a `Stack`;
`Leaf` supplies one for any law with a formula for m(z).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Protocol, Self

import sympy as sp

from symjac.free.nodes.series import Share
from symjac.free.nodes.stack import Stack
from symjac.free.transform.measure import Measure
from symjac.numerics.arithmetic import Arithmetic, Real

Factors = tuple[tuple["Node", sp.Expr], ...]  # each with the number of times that it occurs
Deficits = list[tuple[sp.Expr, sp.Expr]]  # an atom's location, and the mass that is not in it
LawMoments = Callable[[Measure], list[Any]]  # E K, E K², ..., as SymPy numbers or in an arithmetic
Fresh = Callable[[str], sp.Symbol]  # a new symbol that starts with this letter
LawFunction = Callable[[Measure, sp.Expr], sp.Expr]  # m_K(w) or σ_K(m), written as the caller wants it shown


class Tree(Protocol):
    """What a law is made from: a node, a product, or something hashable that lists its factors on demand."""

    def factors(self, ar: Arithmetic | None = None) -> Factors:
        """The distinct factors. Given an arithmetic, those that it can't tell apart may be counted as one."""


class Node(ABC):
    """A random matrix, by its S-transform. Subclasses are frozen dataclasses.

    The matrix is ``width`` times as large as the product that it is in, and S(m) is its own S-transform at m/width.
    """

    width: sp.Expr = sp.S.One
    merged: bool = False  # whether it stands for several nodes that differ by less than rounding

    def factors(self, ar: Arithmetic | None = None) -> Factors:
        return ((self, sp.S.One),)

    def closed_form(self) -> Any:
        """The same factor as an `Explicit`, or None. With one, the solver needs no unknown for it."""
        return None

    @property
    def own_law(self) -> Measure | None:
        """The node's law, if it is known directly and not through an equation."""
        return None

    @property
    def laws(self) -> tuple[Measure, ...]:
        """The laws of the diagonal matrices at and under this node."""
        return () if self.own_law is None else (self.own_law,)

    @property
    def rank(self) -> sp.Expr:
        """The mass away from 0, times the width."""
        return self.width

    @property
    def nullity(self) -> sp.Expr:
        """The mass at 0, times the width, spelt so that it doesn't cancel when it is small."""
        return self.width - self.rank

    def atom_deficits(self) -> Deficits:
        """For each atom away from 0: its location, and the mass that is not in it, times the width."""
        return []

    def mapped(self, number: Callable[[sp.Expr], sp.Expr], law: Callable[[Measure], Measure]) -> Self:
        """The same node with these functions applied to its parameters and laws, as to give values to symbols."""
        return self

    @abstractmethod
    def share(self, law_moments: LawMoments, order: int) -> tuple[Any, Share]:
        """The mean, and the series of log(S(0)/S(m)) as far as the moment of this order needs it."""

    @abstractmethod
    def equations(self, m: sp.Expr, fresh: Fresh, mgf: LawFunction) -> tuple[sp.Expr, list[sp.Eq]]:
        """S(m) in terms of the node's unknowns, and one equation for each of them."""

    @property
    def shows_unknowns(self) -> bool:
        """Whether `equations` has any. A leaf may have a formula for S that is not an `Explicit`."""
        return bool(self.equations(sp.Dummy(), sp.Dummy, lambda _, w: w)[1])

    def dispersion(self, ar: Arithmetic) -> Real:
        """The variance over the squared mean and the width, which adds over a product."""
        return self.share(lambda law: law.moments(ar, 2), 2)[1].dispersion(ar)

    def with_same_determinant(self, ar: Arithmetic) -> Tree | None:
        """A simpler tree with the same E log λ, if one is known."""
        return None

    @property
    def kind(self) -> Hashable:
        """Nodes of one kind are evaluated together."""
        return type(self)

    @classmethod
    def stack(cls, ar: Arithmetic, nodes: Sequence[Any]) -> Stack:
        """The numerical side of these nodes, which are of one kind. A node with a closed form needs none."""
        raise NotImplementedError
