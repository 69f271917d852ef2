"""The numerical side of a node: its unknowns, residuals and derivatives, in one arithmetic.

A factor with no closed S-transform is a law of its own, with the moment generating function m_node. Its first unknown
is its subordination function: the point w at which it has the same m as the product,

    m_node(w) = m,      so that   S_node(m) = w (1 + m)/m.

It may have further unknowns, with one equation each. All are non-zero, and Newton's method works on their logarithms.
Here m is the node's own, which is the product's over the node's width. With c the mass away from 0, it comes with
``rest`` = m + c, which keeps its digits as λ → 0, and derivatives are taken in log v, where v = m/(m + c).

In a gap of the law, v or another unknown may pass through 0 or ∞ although the law is regular there. Such a point is
called a *passage*.

A `Stack` holds all the nodes of one kind, a row for each, so that 1,000 different layers cost one call. Arrays have a
column for each point.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from symjac.free.nodes.halfplane import upper
from symjac.numerics.arithmetic import Arithmetic, Complexes, Floats, Indices, Mask, Reals
from symjac.numerics.rows import Rows

Label = tuple[Hashable, Hashable]  # an unknown's role in the tree, and the node that it belongs to


@dataclass
class LogTerm:
    """A term of log z, and what Newton's step does to it.

    Its value is ``size`` + i (``angle`` + π ``turns``). The half turns are kept apart, so that they cancel exactly at
    any depth and a tiny imaginary part survives. It changes by ``shift`` + ``slope`` × (the change in log v).
    """

    size: Reals
    angle: Reals
    turns: Floats
    shift: Complexes
    slope: Complexes
    slope_size: Reals  # of the parts that make up the slope
    noise: Reals  # the rounding error in the value, in units of eps
    angle_noise: Reals  # that in its imaginary part alone


@dataclass(frozen=True)
class Linearised:
    """The nodes' equations to first order: each log x must change by ``shift`` + ``slope`` × (the change in log v)."""

    residual: Complexes  # these three have a row for each unknown
    shift: Complexes
    slope: Complexes
    term: LogTerm  # a row for each node: log w - log |m|, or log S if the stack `gives_s`
    strain: Floats | float = 0.0  # for each point, a sum's largest residual over the size of its terms


@dataclass(frozen=True)
class Angles:
    """Two mean angles over the λ ≠ 0 of a law at the point z, which add up to c (π - arg z).

    For z > 0 they are π times the masses above and below 1/z. Each comes with the size of the terms that make it up.
    """

    above: Reals  # -E arg(1 - zλ)
    above_size: Reals
    below: Reals  # E arg(λ - 1/z)
    below_size: Reals


@dataclass(frozen=True)
class RealRanges(Rows):
    """For real unknowns x: the open intervals ``lower`` < |x| < 1/``inverse_upper`` on which the equations stay real.

    Both are NaN for an unknown that is in no such interval, as when 1/w is on the support of its law.
    """

    lower: Reals
    inverse_upper: Reals
    at_support: Mask  # whether a law's support begins at the finite ends


@dataclass(frozen=True)
class GapLevels:
    """Where a law's distribution function may be flat: each gap has its masses within ``radius`` of one pair here."""

    above: Reals
    below: Reals  # apart from an atom at 0
    radius: Reals


class Stack(ABC):
    """Nodes of one kind in one arithmetic. The first unknowns are their w, in order. Attributes are columns."""

    ar: Arithmetic
    labels: list[Label]  # one for each unknown, to carry a solution from one arithmetic to the next
    integrals = 0  # how many laws are integrated by quadrature in each call: a measure of cost
    is_direct = False  # whether the laws are known without an equation, so that `blocks` and `forward` serve
    keeps_signs = True  # whether no unknown passes through 0 or ∞ while z < 0, as one may in a sum with a negative term
    gives_s = False  # if not, the product takes (1 + m)/m out of S, and cancels it against its closed factors

    @property
    def owners(self) -> Indices:
        """The node that each unknown belongs to."""
        return np.arange(len(self.labels))

    @property
    @abstractmethod
    def log_mean(self) -> Reals:
        """log m_1, roughly."""

    @property
    @abstractmethod
    def spread(self) -> Reals:
        """At least m_2/m_1², and such that every unknown is nearly proportional to m while |m| ≪ 1/spread."""

    @abstractmethod
    def start(self, m: Complexes, rest: Complexes) -> Complexes:
        """A guess at the unknowns for a real m, on the branch through m = 0. It is NaN if that doesn't get there."""

    @abstractmethod
    def linearise(self, m: Complexes, rest: Complexes, x: Complexes) -> Linearised:
        """The residuals at the unknowns x, and Newton's step. It chooses no branch."""

    def confine(self, m: Complexes, rest: Complexes, x: Complexes) -> Complexes:
        """The unknowns, reflected into the half-planes in which they are for Im z > 0. Only one solution is there."""
        return upper(self.ar, x)

    def unknowns(self, m: Complexes, rest: Complexes, x: Complexes, row: int) -> list[Complexes]:
        """The values of the symbols in one node's `Node.equations`, in the order in which it makes them."""
        return [x[row]]

    @abstractmethod
    def angles(self, m: Complexes, rest: Complexes, x: Complexes) -> Angles:
        """Each node's share of the distribution function, at a solution."""

    @abstractmethod
    def ranges(self, x: Reals) -> RealRanges:
        """The real branches that these unknowns are on. An unknown of 0 counts as positive."""

    @property
    @abstractmethod
    def is_bounded(self) -> Mask:
        """Whether the support is."""

    @property
    @abstractmethod
    def has_bottom_gap(self) -> Mask:
        """Whether the support keeps away from 0, but for an atom there."""

    @property
    @abstractmethod
    def inner_levels(self) -> list[GapLevels]:
        """For each node, the levels of its other gaps. It may list more than there are."""

    @property
    @abstractmethod
    def origin_order(self) -> Floats:
        """|w| grows at least like this power of 1/(m + c) as m → -c."""

    @property
    def blocks(self) -> list[Reals]:
        """Each law's support away from an atom at 0, as intervals from the highest down."""
        raise NotImplementedError

    def forward(self, w: Complexes) -> tuple[Complexes, Complexes, Linearised]:
        """m, m + c and the linearised equation at given w."""
        raise NotImplementedError
