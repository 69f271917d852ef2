"""A law's atoms, edges and gaps in one arithmetic, and its values at and between them, where no solver can go.

Positions are values of log λ. The atoms and the finite edges are its *marks*, and they cut the line into *regions*.
Gaps are found in the shortest arithmetic that can hold them, and longer ones only refine their ends.
"""

import math
from bisect import bisect_right
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import chain, pairwise
from typing import TypeVar

import numpy as np
import sympy as sp

from symjac.errors import LostPrecision, PrecisionError
from symjac.free.nodes.levels import inner_levels
from symjac.free.nodes.product_stack import LogZ
from symjac.free.solve.axis import OnAxis
from symjac.free.solve.equation import ProductEquation
from symjac.free.solve.inverses import inverse
from symjac.free.solve.real import nearness
from symjac.free.solve.solver import Solver
from symjac.free.support.cusps import inflection_near
from symjac.free.support.edges import Edge, GapEnd, refined, top_end
from symjac.free.support.gaps import Gap, GapSearch, bottom_end
from symjac.numerics.arithmetic import Arithmetic, Complexes, Floats, Real, Reals
from symjac.numerics.caching import cached_property
from symjac.numerics.precision import SHORTEST_MULTI, multi, preceding, require_accuracy

Found = TypeVar("Found")

_SAME_PLACE = 16  # two positions within this many errors are one
_BESIDE_POLE = 2.0**-16  # in log λ: near enough to tell levels apart, and easy for the solver
_DEPTHS = 1.2 / 2.0 ** np.arange(4, -1, -1)  # where a limit is sampled, in units of the working precision
_MOST_TREND_BITS = 192
_ROUNDED = 1e-9  # relative: a smaller difference of those samples' logarithms may be rounding's
_OFF_CENTRE = 0.4375  # where a region is sampled: its middle is often a special point, by symmetry


@dataclass(frozen=True)
class _InnerGaps:
    """The gaps between the lowest and the highest edge, as one arithmetic finds them."""

    eq: ProductEquation
    gaps: list[Gap]
    cusps: list[tuple[Edge, Complexes]]  # with a solution beside each
    is_complete: bool  # whether it is certain that no gap is missing for being below rounding, except at a cusp


class Support:
    """``supports`` gives the same law's in other arithmetics, and ``solver`` a new solver for it."""

    def __init__(
        self,
        ar: Arithmetic,
        equation: Callable[[Arithmetic], ProductEquation],
        supports: Callable[[Arithmetic], "Support"],
        solver: Callable[[], Solver],
    ) -> None:
        self.ar, self._equation, self._supports, self._solver = ar, equation, supports, solver
        self.eq = equation(ar)
        self.rank, self.zero_mass, self.is_atomic = self.eq.rank, self.eq.zero_mass, self.eq.product.is_atomic

    @cached_property
    def _atoms(self) -> tuple[Reals, Reals]:
        ar, atoms = self.ar, self.eq.product.positive_atoms()
        logs, masses = ar.settle(ar.log(ar.array([at for at, _ in atoms]))), ar.array([mass for _, mass in atoms])
        if not np.all(masses > 0):
            raise LostPrecision("an atom's mass underflows")
        order = np.argsort(logs)
        return logs[order], masses[order]

    @property
    def atom_logs(self) -> Reals:
        return self._atoms[0]

    @property
    def atom_masses(self) -> Reals:
        return self._atoms[1]

    def _from_shorter(self, find: Callable[["Support"], Found | None]) -> Found | None:
        """What a shorter arithmetic finds, if one can."""
        shorter = [] if self.ar.is_float else [preceding(self.ar), multi(SHORTEST_MULTI)]
        for ar in (ar for ar in shorter if ar.bits < self.ar.bits):
            with ar.working(), suppress(LostPrecision):
                if (found := find(self._supports(ar))) is not None:
                    return found
        return None

    def _refined(self, rough: GapEnd | None) -> GapEnd | None:
        with suppress(LostPrecision):
            return rough and refined(self.eq, rough)
        return None

    @cached_property
    def _top(self) -> GapEnd | None:
        return self._refined(self._from_shorter(lambda other: other._top)) or top_end(self.eq)

    @cached_property
    def _bottom(self) -> GapEnd | None:
        """None too if near ties leave it open whether there is a gap above 0. It is then narrower than rounding."""
        if not self.eq.tree.has_bottom_gap[0, 0] or self.eq.tree.has_near_ties:
            return None

        def at_negative_z(rest: Reals) -> tuple[Complexes, LogZ]:
            ar = self.ar
            return inverse(self._equation, ar, ar.complex(rest - self.rank), ar.complex(rest), exact=False)

        return self._refined(self._from_shorter(lambda other: other._bottom)) or bottom_end(self.eq, at_negative_z)

    @cached_property
    def _poles(self) -> Reals:
        """Where an atom's mass is exactly 0."""
        return self.ar.settle(self.ar.log(self.ar.array(self.eq.product.vanishing_atoms())))

    @cached_property
    def _inner(self) -> _InnerGaps:
        if rough := self._from_shorter(lambda other: other._inner if other._inner.is_complete else None):
            with suppress(LostPrecision):
                gaps = [(refined(self.eq, low), refined(self.eq, high)) for low, high in rough.gaps]
                starts = [self.ar.array(x[self.eq.rows_in(rough.eq.labels)]) for _, x in rough.cusps]
                found = [inflection_near(self.eq, x) for x in starts]
                if all(own and own.in_gap is None for own in found):
                    cusps = [(own.cusp, x) for own, x in zip(found, starts, strict=True) if own and own.cusp]
                    return _InnerGaps(self.eq, gaps, cusps, True)
        search = GapSearch(self.eq, self._solve, lambda: (self._bottom, self._top), self._atoms, self._poles)
        is_complete = search.run() and not self.eq.tree.is_flushed
        return _InnerGaps(
            self.eq, sorted(search.gaps, key=lambda gap: gap[0].edge.log_position), search.cusps, is_complete
        )

    @cached_property
    def _scaled_blocks(self) -> list[tuple[Edge, Edge]] | None:
        """For one leaf times a number: the leaf's own support, scaled."""
        ar, stack = self.ar, self.eq.only_leaf
        if stack is None:
            return None

        def edge(end: Real) -> Edge:
            if end == 0 or not ar.isfinite(end):
                return Edge.open(ar, 1 if end > 0 else -1)
            position = ar.settle(ar.log(end) + self.eq.log_multiple)
            return Edge(
                position, nearness(ar) + ar.eps * (abs(position) + self.eq.tree.log_scale_size[0, 0]), "boundary"
            )

        return [(edge(low), edge(high)) for low, high in stack.blocks[0][::-1]]

    @cached_property
    def breaks(self) -> dict[Real, sp.Expr]:
        """For one diagonal times a number: the `Measure.breaks` of its law, by their positions."""
        law = self.eq.only_leaf and self.eq.product.implicit[0][0].own_law
        values = law.breaks if law else ()
        return {self.ar.settle(self.ar.log(self.ar.number(at)) + self.eq.log_multiple): at for at in values}

    def outer_edge(self, side: int) -> Edge:
        """The end of the gap below (-1) or above (1) the whole support, apart from 0 as an atom."""
        if self._scaled_blocks:
            return self._scaled_blocks[0][0] if side < 0 else self._scaled_blocks[-1][1]
        end = self._top if side > 0 else self._bottom
        return end.edge if end else Edge.open(self.ar, side)

    def intervals(self, *, strict: bool = False) -> list[tuple[Edge, Edge]]:
        """The edges of each interval on which there is a density, ascending.

        Unless ``strict``, a gap that is narrower than rounding may be left out.
        """
        if self.is_atomic:
            return []
        if strict and not self._scaled_blocks and self._may_miss_gaps:
            raise LostPrecision("whether there is a gap depends on numbers that differ by less than rounding")
        if strict and not (self.ar.is_float or self._scaled_blocks or len(inner_levels(self.eq.tree, 0).above)):
            return [(self.outer_edge(-1), self.outer_edge(1))]  # there is no room for a gap, however narrow it is
        if strict and self._hides_atom:
            raise PrecisionError("The gap around an atom is too narrow to find. The density and cdf away from it work.")
        return self._intervals

    @property
    def _hides_atom(self) -> bool:
        """Whether an atom is inside an interval, although those of a law that is made from atoms are all isolated."""
        laws = self.eq.product.laws
        return bool(laws and all(law.is_discrete for law in laws)) and any(
            low.log_position + _SAME_PLACE * low.error < at < high.log_position - _SAME_PLACE * high.error
            for low, high in self._intervals
            for at in self.atom_logs
        )

    @property
    def _may_miss_gaps(self) -> bool:
        return self.eq.tree.has_near_ties or (
            self.ar.is_float and not (self._inner.is_complete and not self._inner.cusps)
        )

    @cached_property
    def _intervals(self) -> list[tuple[Edge, Edge]]:
        if (blocks := self._scaled_blocks) is None:
            edges = [self.outer_edge(-1), *(end.edge for gap in self._inner.gaps for end in gap), self.outer_edge(1)]
            blocks = list(zip(edges[::2], edges[1::2], strict=True))
        intervals = [(low, high) for low, high in blocks if not self._is_lone_atom(low, high)]
        if not intervals or any(
            b.log_position <= a.log_position + a.error + b.error for a, b in pairwise(chain(*intervals))
        ):
            raise LostPrecision("a part of the support is narrower than rounding")
        return intervals

    def _is_lone_atom(self, low: Edge, high: Edge) -> bool:
        slack = _SAME_PLACE * (low.error + high.error)
        return any(abs(low.log_position - at) < slack and abs(high.log_position - at) < slack for at in self.atom_logs)

    def _atom_edge(self, position: Real) -> Edge:
        return Edge(position, 4 * self.ar.eps * (1 + abs(position)), "atom")

    def extreme(self, side: int) -> Edge:
        """The lowest (-1) or highest (1) point of the support, apart from 0 as an atom."""
        atoms = [Edge(at, self.ar.eps * abs(at), "atom") for at in self.atom_logs[::-side][:1]]
        if self.is_atomic:
            return atoms[0]
        edge = self.outer_edge(side)
        if atoms and side * (atoms[0].log_position - edge.log_position) > -_SAME_PLACE * edge.error:
            return atoms[0]
        return edge

    @cached_property
    def marks(self) -> list[Edge]:
        """Every atom, finite edge, cusp, inner pole and break, ascending."""
        finite = [edge for pair in self.intervals() for edge in pair if edge.kind != "open"]
        finite += [] if self.is_atomic or self._scaled_blocks else [cusp for cusp, _ in self._inner.cusps]
        for at, kind in [*((at, "pole") for at in self._poles), *((at, "break") for at in self.breaks)]:
            margins = ((low, high, _SAME_PLACE * (low.error + high.error)) for low, high in self.intervals())
            if any(low.log_position + margin < at < high.log_position - margin for low, high, margin in margins):
                finite.append(replace(self._atom_edge(at), kind=kind))
        apart = [e for e in finite if all(abs(e.log_position - at) > _SAME_PLACE * e.error for at in self.atom_logs)]
        return sorted([*map(self._atom_edge, self.atom_logs), *apart], key=lambda mark: mark.log_position)

    @cached_property
    def positions(self) -> list[Real]:
        return [mark.log_position for mark in self.marks]

    def region(self, position: Real) -> int:
        """Region i lies between marks i - 1 and i."""
        return bisect_right(self.positions, position)

    def _inside(self, region: int) -> Real:
        """A point of a region."""
        if not self.positions:
            return self.ar.number(0)
        if region in (0, len(self.positions)):
            return self.positions[0] - 1 if region == 0 else self.positions[-1] + 1
        return self.ar.settle(self.positions[region - 1] * _OFF_CENTRE + self.positions[region] * (1 - _OFF_CENTRE))

    def is_gap(self, region: int) -> bool:
        point = self._inside(region)
        return not any(low.log_position < point < high.log_position for low, high in self.intervals())

    def _solve(self, positions: Reals) -> OnAxis:
        return self._solver().on_axis(self.ar, positions, np.arange(len(positions)))

    def _solved(self, positions: list[Real]) -> OnAxis:
        axis = self._solve(self.ar.array(positions))
        if not axis.found.all():
            raise LostPrecision("the solver did not converge beside an edge")
        return axis

    def _tails_at(self, position: Real) -> tuple[Real, Real]:
        below, above = self._solved([position]).tails()
        for tail in (below, above):
            require_accuracy(self.ar, tail.error, tail.value, "a gap's level is lost in rounding")
        return below.value[0], above.value[0]

    def gap_tails(self, region: int) -> tuple[Real, Real]:
        """P(0 < λ' ≤ λ) and P(λ' > λ) throughout a gap."""
        zero = self.ar.number(0)
        if region in (0, len(self.marks)):
            return (zero, self.rank) if region == 0 else (self.rank, zero)
        return self._tails_at(self._inside(region))

    def mass_at(self, mark: int) -> Real:
        here = np.asarray(self.atom_logs == self.positions[mark], dtype=bool)
        return self.atom_masses[here].sum() + self.ar.number(0)

    def mark_tails(self, mark: int) -> tuple[Real, Real]:
        """The same at a mark, with its own atom counted below."""
        if self.is_gap(mark + 1):
            return self.gap_tails(mark + 1)
        if self.is_gap(mark):
            lower, upper = self.gap_tails(mark)
            return lower + self.mass_at(mark), upper - self.mass_at(mark)
        if self.marks[mark].kind in ("pole", "soft"):  # m is real there, so the level is one that a gap could have
            sides = self._solved([self.positions[mark] + side * _BESIDE_POLE for side in (-1, 1)]).masses[0].value
            levels = inner_levels(self.eq.tree, 0)
            between = np.flatnonzero((sides[0] < levels.below) & (levels.below < sides[1]) & (levels.radius == 0))
            if len(between) == 1:
                return levels.below[between[0]], levels.above[between[0]]
        if self.marks[mark].kind == "break":
            node = self.eq.product.implicit[0][0]
            if node.own_law and (tails := node.own_law.tails(self.ar, self.breaks[self.positions[mark]])):
                return tails[0] * self.ar.number(node.width), tails[1] * self.ar.number(node.width)
        if self.ar.is_float:
            raise LostPrecision("an atom lies inside the density")
        return self._tails_at(self.positions[mark] + self.ar.two_to(-self.ar.bits * 3 // 5))

    def mark_density(self, mark: int) -> Real:
        """The limit of the density of log λ at a mark, from above if there is a density on that side."""
        sides = [side for side, region in ((1, mark + 1), (-1, mark)) if not self.is_gap(region)]
        if not sides or self.marks[mark].kind == "soft":
            return self.ar.number(0)
        if self.marks[mark].kind == "pole":  # m is infinite there, and with no atom so is its imaginary part
            return self.ar.number(math.inf)
        steps = (self.ar.two_to(-round(self.ar.bits * share)) for share in _DEPTHS / 2)
        return self._limit([self.positions[mark] + sides[0] * step for step in steps], Fraction(0))

    def origin_density(self, power: Fraction) -> Real:
        """The limit of the density of λ^power as λ → 0, where the mass below λ is at least λ^(1/order)."""
        ar, tree = self.ar, self.eq.tree
        if self.is_atomic or self.extreme(-1).kind != "open":
            return ar.number(0)
        if tree.is_flushed or tree.has_bottom_gap[0, 0]:
            raise LostPrecision("the density at 0 depends on ranks that differ by less than rounding")
        order = float(tree.origin_order[0, 0])
        if order * power > 1:
            return ar.number(math.inf)
        widest = max([1.0, *(float(ar.number(law.scale)) for law in self.eq.product.laws)])
        depth = ar.bits * math.log(2) * max(order, 1) * widest  # in log λ, at which corrections are below rounding
        return self._limit([self.eq.log_mean - depth * share for share in _DEPTHS], power)

    def _limit(self, positions: list[Real], power: Fraction) -> Real:
        """The limit of the density of λ^power, or of log λ, from points at `_DEPTHS`: 0, finite or infinite."""
        ar = self.ar
        if ar.is_float:
            raise LostPrecision("a limit needs more than float64")
        values = self._solved(positions).density().value
        values = values / (ar.exp(ar.array(positions) * ar.number(power)) * ar.number(power)) if power else values
        if abs(values[-1] - values[-2]) <= values[-1] * ar.two_to(-ar.bits // 8):
            return values[-1]
        try:
            return ar.number(math.inf if _trend(ar.floats(np.diff(ar.log(values)))) > 0 else 0)
        except LostPrecision as error:
            if ar.bits < _MOST_TREND_BITS:
                raise
            raise PrecisionError(
                "The density nears its limit at this point too slowly to tell. Ask beside it."
            ) from error


def _trend(changes: Floats) -> float:
    """The sign of the limit of f(t) ≈ a + b log t + c t + d t², from its changes as t doubles.

    A term decides if it has grown as it should over the last two doublings, and none that grows faster shows.
    """
    linear = np.diff(changes)  # without b
    quadratic = linear[1:] - 2 * linear[:-1]  # without c either
    for terms, growing, fading in ((quadratic, 3, 1.6), (linear, 1.2, 0.8), (changes, 0.8, 0)):
        if abs(terms[-1]) > _ROUNDED * np.abs(changes).max():
            if terms[-1] / terms[-2] > growing:
                return float(np.sign(terms[-1]))
            if abs(terms[-1] / terms[-2]) > fading:
                break
    raise LostPrecision("the density's limit doesn't show yet")
