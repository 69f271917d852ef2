"""A law's atoms, edges and gaps in one arithmetic, and its values at and between them, where no solver can go."""

import math
from bisect import bisect_right
from functools import lru_cache

import numpy as np

from symjac.errors import LostPrecision
from symjac.free.distribution.scales import Scale
from symjac.free.nodes.atoms import is_atomic, positive_atoms
from symjac.free.nodes.factors import Product
from symjac.free.solve.axis import OnAxis
from symjac.free.solve.equation import equation
from symjac.free.solve.newton import Targets
from symjac.free.solve.solver import Solver
from symjac.free.support import edges
from symjac.free.support.edges import Edge
from symjac.numerics.arithmetic import Arithmetic, Values
from symjac.numerics.caching import cached_property
from symjac.numerics.precision import require_accuracy


class Landscape:
    """Positions are values of log λ. Build one with `landscape`."""

    def __init__(self, ar: Arithmetic, product: Product) -> None:
        self.ar, self.product = ar, product
        factors = product.factors(ar)
        self.exact_atoms, self.is_atomic = positive_atoms(factors), is_atomic(factors)
        atoms = sorted(
            ((ar.settle(ar.log(ar.number(at))), ar.number(mass)) for at, mass in self.exact_atoms), key=lambda a: a[0]
        )
        self.atom_logs, self.atom_masses = (ar.array([atom[i] for atom in atoms]) for i in (0, 1))
        if not np.all(self.atom_masses > 0):
            raise LostPrecision("an atom's mass underflows")

    @cached_property
    def zero_mass(self) -> Values:
        return equation(self.ar, self.product).zero_mass

    @cached_property
    def rank(self) -> Values:
        return equation(self.ar, self.product).rank

    @cached_property
    def intervals(self) -> list[tuple[Edge, Edge]]:
        return [] if self.is_atomic else edges.intervals(self.ar, self.product)

    def extreme(self, side: int) -> Edge:
        """The lowest (-1) or highest (1) point of the support, apart from 0 as an atom."""
        atoms = [Edge(at, self.ar.eps * abs(at), "atom") for at in self.atom_logs[::-side][:1]]
        if self.is_atomic:
            return atoms[0]
        edge = (edges.top_edge if side > 0 else edges.bottom_edge)(self.ar, self.product)
        return atoms[0] if atoms and side * (atoms[0].log_position - edge.log_position) > -16 * edge.error else edge

    @cached_property
    def marks(self) -> list[Edge]:
        """Every atom and finite edge, ascending."""
        atoms = [Edge(at, 4 * self.ar.eps * (1 + abs(at)), "atom") for at in self.atom_logs]
        finite = [edge for pair in self.intervals for edge in pair if edge.kind != "open"]
        apart = [e for e in finite if all(abs(e.log_position - a.log_position) > 16 * e.error for a in atoms)]
        return sorted(atoms + apart, key=lambda mark: mark.log_position)

    @cached_property
    def positions(self) -> list[Values]:
        return [mark.log_position for mark in self.marks]

    def region(self, position: Values) -> int:
        """Region i lies between marks i - 1 and i."""
        return bisect_right(self.positions, position)

    def middle(self, region: int) -> Values:
        """A point of a region that is no special one."""
        if not self.positions:
            return self.ar.number(0)
        if region in (0, len(self.positions)):
            return self.positions[0] - 1.07 if region == 0 else self.positions[-1] + 1.07
        return self.ar.settle(self.positions[region - 1] * 0.4375 + self.positions[region] * 0.5625)

    def is_gap(self, region: int) -> bool:
        middle = self.middle(region)
        return not any(low.log_position < middle < high.log_position for low, high in self.intervals)

    def solved(self, positions: list[Values]) -> OnAxis:
        ar = self.ar
        solution = Solver(self.product)(ar, Targets.at_angle(ar, -ar.array(positions)), np.arange(len(positions)))
        if not solution.found.all():
            raise LostPrecision("the solver did not converge beside an edge")
        return OnAxis(equation(ar, self.product), solution)

    def tails_at(self, position: Values) -> tuple[Values, Values]:
        tails = self.solved([position]).tails()
        for tail in tails:
            require_accuracy(self.ar, tail.error, tail.value, "a gap's level is lost in rounding")
        return tails[0].value[0], tails[1].value[0]

    def gap_tails(self, region: int) -> tuple[Values, Values]:
        """P(0 < λ' ≤ λ) and P(λ' > λ) throughout a gap."""
        zero = self.ar.number(0)
        if region in (0, len(self.marks)):
            return (zero, self.rank) if region == 0 else (self.rank, zero)
        if self.is_atomic:
            return self.atom_masses[:region].sum(), self.atom_masses[region:].sum()
        return self.tails_at(self.middle(region))

    def mass_at(self, mark: int) -> Values:
        here = np.asarray(self.atom_logs == self.positions[mark], dtype=bool)
        return self.atom_masses[here].sum() + self.ar.number(0)

    def mark_tails(self, mark: int) -> tuple[Values, Values]:
        """The same at a mark, its own atom counted below."""
        if self.is_gap(mark + 1):
            return self.gap_tails(mark + 1)
        if self.is_gap(mark):
            lower, upper = self.gap_tails(mark)
            return lower + self.mass_at(mark), upper - self.mass_at(mark)
        if self.ar.is_float:
            raise LostPrecision("an atom lies inside the density")
        return self.tails_at(self.positions[mark] + self.ar.two_to(-self.ar.bits * 3 // 5))

    def mark_density(self, mark: int, scale: Scale) -> Values:
        """The limit of the density at a mark, from the side that has one."""
        sides = [side for side, region in ((-1, mark), (1, mark + 1)) if not self.is_gap(region)]
        if not sides or self.marks[mark].kind == "soft":
            return self.ar.number(0)
        steps = (self.ar.two_to(-self.ar.bits * k // 10) for k in (3, 6))
        return self._limit([self.positions[mark] + sides[0] * step for step in steps], scale)

    def origin_density(self, scale: Scale) -> Values:
        """The limit of the density as λ → 0, where it behaves like a power of λ."""
        ar = self.ar
        if scale.logarithmic or self.is_atomic or self.extreme(-1).kind != "open":
            return ar.number(0)
        eq = equation(ar, self.product)
        if eq.is_flushed:
            raise LostPrecision("the density at 0 depends on masses that underflow")
        steepness = eq.origin_steepness
        widest = max([1.0, *(float(ar.number(factor.law.scale)) for factor in eq.diagonals)])
        if steepness * scale.power > 1:
            return ar.number(math.inf)
        depth = ar.bits * math.log(2) * max(steepness, 1) * widest
        return self._limit([eq.log_mean - depth * share for share in (0.6, 1.2)], scale)

    def _limit(self, positions: list[Values], scale: Scale) -> Values:
        ar = self.ar
        if ar.is_float:
            raise LostPrecision("a limit needs more than float64")
        far, near = scale.density(self.solved(positions).density().value, scale.from_log(ar, ar.array(positions)))
        if abs(near - far) <= near * ar.two_to(-ar.bits // 8):
            return near
        return ar.number(math.inf if near > far else 0)


@lru_cache(maxsize=64)
def landscape(ar: Arithmetic, product: Product) -> Landscape:
    return Landscape(ar, product)
