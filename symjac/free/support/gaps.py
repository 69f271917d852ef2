"""Find every gap of a law, by the level of its distribution function there.

The distribution function is monotone, and in a gap it has one of finitely many levels (`nodes.levels`). So each such
level is bracketed between two values of λ, and the bracket is subdivided until the solution is real at some point,
which is then in a gap, or until it is plainly smooth and not real across the whole bracket. No gap can fall between
the samples, however narrow it is.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from symjac.errors import LostPrecision, PrecisionError
from symjac.free.nodes.levels import inner_levels
from symjac.free.solve.axis import OnAxis
from symjac.free.solve.equation import Equation
from symjac.free.solve.real import stretch
from symjac.free.support.edges import Edge, End, walk
from symjac.numerics.arithmetic import Arithmetic, Complexes, Indices, Mask, Real, Reals
from symjac.numerics.rows import Rows

Solve = Callable[[Reals], OnAxis]  # the solution at these values of log λ
Gap = tuple[End, End]  # its lower and its upper end in λ

_MOST_SAMPLES = 20_000
_CUTS = np.array([1 / 256, 1 / 16, 1 / 4, 1 / 2, 3 / 4, 15 / 16, 255 / 256])  # a gap often starts beside a known point
_OUTWARDS = 2.0 ** np.arange(-2, 3)  # steps towards an open end, relative to the distance from the mean
_SMOOTH = 1 / 4  # v is smooth across a bracket if it moves by less than this share of its height above the axis
_FIRST_DEPTH = 1 / 16  # times the scale of m + c: where the gap above 0 is first sought


@dataclass(frozen=True)
class _Samples(Rows):
    """Points of the axis with the masses above and below them, and those masses' errors."""

    position: Reals  # log λ
    above: Reals
    above_error: Reals
    below: Reals
    below_error: Reals
    v: Complexes  # NaN at an edge
    speed: Reals  # |dv/d log λ|
    starts_gap: Mask

    @classmethod
    def solved(cls, positions: Reals, axis: OnAxis) -> "_Samples":
        (below, above), v = axis.masses, axis.solution.x[0]
        speed, none = abs(v * axis.solution.rates[0]), np.zeros(len(v), dtype=bool)
        return cls(positions, above.value, above.error, below.value, below.error, v, speed, none)

    def at_edge(self, ar: Arithmetic, edge: Edge, *, starts_gap: bool = False) -> "_Samples":
        """One sample's masses, at an edge of the gap that it is in."""
        levels, nan = (self.above, self.above_error, self.below, self.below_error), ar.array([math.nan])
        return _Samples(ar.array([edge.log_position]), *levels, ar.complex(nan), nan, np.array([starts_gap]))

    def has_level_of(self, other: "_Samples") -> Mask:
        same_above = abs(self.above - other.above) <= 8 * (self.above_error + other.above_error)
        same_below = abs(self.below - other.below) <= 8 * (self.below_error + other.below_error)
        return np.asarray(same_above & same_below, dtype=bool)


def _resolution(ar: Arithmetic, position: Reals) -> Reals:
    """The shortest bracket in log λ. Closer to an edge than this, the solver's noise hides the side."""
    return ar.two_to(-ar.bits * 7 // 10) * (1 + abs(position))


def _beyond(ar: Arithmetic, end: End) -> Reals:
    """Points past an end at every scale, the farthest first."""
    distances = ar.array([ar.two_to(-bits) for bits in np.linspace(3, ar.bits * 2 // 3, 9).astype(int).tolist()])
    return ar.settle(end.edge.log_position - end.direction * distances)


def _clearest_first(axis: OnAxis, rows: Indices) -> Indices:
    """Solutions in gaps, with those last in which an unknown moves fast with z, as it does beside any end."""
    ar, x = axis.ar, axis.solution.x[:, rows]
    speeds = abs(axis.solution.rates[:, rows]) * stretch(ar, x, axis.eq.tree.ranges(ar.real(x)))
    return rows[np.argsort(ar.floats(speeds.max(axis=0)))]


def _end_of_gap(eq: Equation, solve: Solve, x: Complexes, level: _Samples, direction: int) -> End:
    """Walk from a solution in a gap to its end, and on through each passage that has the same level beyond it."""
    while (end := walk(eq, x, direction)).is_passage:
        for positions in np.array_split(_beyond(eq.ar, end), 3):  # the solver is slow right beside a passage
            axis = solve(positions)
            if (same := np.flatnonzero(axis.in_gap & _Samples.solved(positions, axis).has_level_of(level))).size:
                x = axis.solution.x[:, same[:1]]
                break
        else:
            break
    return end


def bottom_end(eq: Equation, solve: Solve, distance_to: Callable[[Reals], Reals]) -> End:
    """The end of the gap above 0, for a law that has one. ``distance_to`` gives log |z| at small m + c > 0."""
    ar, tree = eq.ar, eq.tree
    offsets = np.concatenate([tree.powers.offsets, *(group.terms.offsets for group in tree.groups)])
    depth, scale = ar.number(_FIRST_DEPTH), offsets[np.asarray(offsets != 0, dtype=bool)].min(initial=eq.rank)
    for _ in range(ar.bits.bit_length() + 8):
        axis = solve(position := -distance_to(ar.array([scale * depth / eq.spread])))
        sample = _Samples.solved(position, axis)
        if axis.in_gap[0] and sample.below[0] == 0 and axis.is_clear[0]:
            return _end_of_gap(eq, solve, axis.solution.x, sample, -1)
        depth = depth * depth
    raise LostPrecision("the lowest edge is too close to 0")


class GapSearch:
    """The gaps between the lowest and the highest edge. `run` fills ``gaps``, and says whether all was resolved."""

    def __init__(
        self, eq: Equation, solve: Solve, outer_ends: Callable[[], tuple[End | None, ...]], atoms: tuple[Reals, Reals]
    ) -> None:
        self.eq, self.ar, self.solve, self.outer_ends, self.atoms = eq, eq.ar, solve, outer_ends, atoms
        self.levels = inner_levels(eq.tree, 0)
        self.is_pending = np.ones(len(self.levels.above), dtype=bool)
        self.gaps: list[Gap] = []

    def run(self) -> bool:
        if not self.is_pending.any():
            return True
        ar, ends, masses = self.ar, self.outer_ends(), self.ar.array([self.eq.rank, 0])
        edges = [end.edge if end else Edge.open(ar, side) for end, side in zip(ends, (-1, 1), strict=True)]
        outer = _Samples(masses, masses, 4 * ar.eps * masses, masses[::-1], 4 * ar.eps * masses[::-1], *[masses] * 3)
        self.samples = _Samples.joined([outer[i : i + 1].at_edge(ar, edge) for i, edge in enumerate(edges)])
        # An island of tiny mass has a level that rounding can't tell from its neighbour's. It is beside a hard end.
        probes = [_beyond(ar, end) for end in ends if end and end.edge.kind != "soft"]
        tried: set[tuple[str, str]] = set()
        while True:
            low, high = self.samples[:-1], self.samples[1:]
            brackets = np.flatnonzero(self._may_hold_gap(low, high))
            for start, stop in zip(low.position[brackets], high.position[brackets], strict=True):
                if (key := (repr(start), repr(stop))) not in tried:
                    tried.add(key)
                    probes.append(self._cuts(start, stop))
            if not sum(map(len, probes)):
                return all(self._is_harmless(low[i], high[i]) for i in brackets)
            if len(self.samples.position) > _MOST_SAMPLES:
                raise PrecisionError("The support may have too many gaps to list. The density and cdf still work.")
            probes = self._add(self.ar.settle(np.concatenate(probes)))

    def _holds_level(self, low: _Samples, high: _Samples) -> Mask:
        """For each bracket and level: whether it is between the bracket's, judged by the smaller of its two masses."""
        levels, slack = self.levels, self.ar.two_to(-self.ar.bits * 3 // 4)
        by_above = np.asarray(levels.above < levels.below, dtype=bool)
        mass = np.where(by_above, levels.above, levels.below)
        radius = levels.radius + slack * abs(mass)
        least = np.where(by_above, (high.above - high.above_error)[:, None], (low.below - low.below_error)[:, None])
        most = np.where(by_above, (low.above + low.above_error)[:, None], (high.below + high.below_error)[:, None])
        return np.asarray((least <= mass + radius) & (mass - radius <= most), dtype=bool)

    def _may_hold_gap(self, low: _Samples, high: _Samples) -> Mask:
        height = np.minimum(self.ar.imag(low.v), self.ar.imag(high.v))
        travel = abs(high.v - low.v) + (high.position - low.position) * (low.speed + high.speed)
        is_smooth = np.asarray(travel < 3 * _SMOOTH * height, dtype=bool) & self.ar.isfinite(travel)
        return (self._holds_level(low, high) & self.is_pending).any(axis=1) & ~is_smooth & ~low.starts_gap

    def _cuts(self, start: Real, stop: Real) -> Reals:
        ar, centre = self.ar, self.eq.log_mean
        if ar.isfinite(start) and ar.isfinite(stop):
            return start + (stop - start) * ar.array(_CUTS if stop - start > _resolution(ar, start) else [])
        if not (ar.isfinite(start) or ar.isfinite(stop)):
            return centre + ar.array(np.append(-_OUTWARDS, _OUTWARDS) * 1.07)  # and not at a round number
        known, side = (start, 1) if ar.isfinite(start) else (stop, -1)
        return known + side * (1.07 + abs(known - centre)) * ar.array(_OUTWARDS)

    def _add(self, positions: Reals) -> list[Reals]:
        """Solve at these points, and walk each new gap that one falls in. Returns the points to try next."""
        ar, axis, probes = self.ar, self.solve(positions), []
        new = _Samples.solved(positions, axis)
        usable = axis.found & (axis.is_clear | ~axis.is_real) & ar.isfinite(new.above)
        usable &= np.asarray(
            (positions > self.samples.position[0]) & (positions < self.samples.position[-1]), dtype=bool
        )
        parts = [self.samples, new[usable & ~axis.in_gap]]
        for i in _clearest_first(axis, np.flatnonzero(usable & axis.in_gap)):
            if not self._in_known_gap(positions[i : i + 1], 16)[0] and min(new.above[i], new.below[i]) > 0:
                level, x = new[i : i + 1], axis.solution.x[:, i : i + 1]
                low, high = (_end_of_gap(self.eq, self.solve, x, level, direction) for direction in (1, -1))
                self.gaps.append((low, high))
                self.is_pending &= ~self._holds_level(level, level)[0] | np.asarray(self.levels.radius != 0, dtype=bool)
                parts += [level.at_edge(ar, low.edge, starts_gap=True), level.at_edge(ar, high.edge)]
                probes += [_beyond(ar, end) for end in (low, high) if end.edge.kind != "soft"]
        samples = _Samples.joined(parts)
        samples = samples[~self._in_known_gap(samples.position, 0) | ~ar.isfinite(samples.speed)]
        self.samples = samples[np.argsort(samples.position, kind="stable")]
        return probes

    def _in_known_gap(self, positions: Reals, errors: int) -> Mask:
        inside = np.zeros(len(positions), dtype=bool)
        for low, high in ((low.edge, high.edge) for low, high in self.gaps):
            start, stop = low.log_position - errors * low.error, high.log_position + errors * high.error
            inside |= np.asarray((start <= positions) & (positions <= stop), dtype=bool)
        return inside

    def _is_harmless(self, low: _Samples, high: _Samples) -> bool:
        """Whether a bracket that can't be cut further is explained by an atom or an edge in it.

        If it is not, it is a point where a gap is about to open, or one that is narrower than rounding.
        """
        ar, (places, masses) = self.ar, self.atoms
        width, slack = high.position - low.position, _resolution(ar, low.position)
        inside = np.asarray((places >= low.position - slack) & (places <= high.position + slack), dtype=bool)
        unexplained = abs(high.below - low.below - masses[inside].sum()) if inside.any() else high.below - low.below
        if not (width < ar.two_to(-ar.bits // 3) and unexplained < ar.two_to(-ar.bits // 8) * self.eq.rank):
            raise LostPrecision("a part of the support is narrower than rounding, or out of range")
        return bool(inside.any()) or not ar.isfinite(low.speed + high.speed)
