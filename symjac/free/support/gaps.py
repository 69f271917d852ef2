"""Find every gap of a law, by the level of its distribution function there.

The distribution function is monotone, and in a gap it has one of finitely many levels (`nodes.levels`). So each such
level is bracketed between two values of λ, and the bracket is subdivided until the solution is real at some point,
which is then in a gap, or until it is plainly smooth and not real across the whole bracket. Where two factors each
have a critical point, a narrow gap leaves almost no trace beside it. So even a smooth bracket is narrowed around its
level, which takes few rounds, since the secant converges there.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from symjac.errors import LostPrecision, PrecisionError
from symjac.free.nodes.levels import inner_levels
from symjac.free.nodes.product_stack import LogZ
from symjac.free.solve.axis import OnAxis
from symjac.free.solve.equation import ProductEquation, Targets
from symjac.free.solve.newton import Solution, newton
from symjac.free.solve.real import stretch
from symjac.free.support.cusps import inflection_near
from symjac.free.support.edges import Edge, GapEnd, walk
from symjac.numerics.arithmetic import Arithmetic, Complexes, Indices, Mask, Real, Reals
from symjac.numerics.rows import Rows

Solve = Callable[[Reals], OnAxis]  # the solution at these values of log λ
Gap = tuple[GapEnd, GapEnd]  # its lower and its upper end in λ

_MOST_SAMPLES = 20_000
_CUTS = np.array([1 / 256, 1 / 16, 1 / 4, 1 / 2, 3 / 4, 15 / 16, 255 / 256])  # a gap often starts beside a known point
_OUTWARDS = 2.0 ** np.arange(-2, 3)  # steps towards an open end, relative to the distance from the mean
_SMOOTH = 1 / 4  # v is smooth across a bracket if it moves by less than this share of its height above the axis
_NARROWEST_SMOOTH = 2.0**-21  # in log λ: a smooth bracket is narrowed to this, beyond which float64 has few digits
_FIRST_DEPTHS = [4, 6, 8, 10, 13]  # in bits below the scale of m + c: where the gap above 0 is first sought
_NEARLY_WHOLE = 1 / 8


@dataclass(frozen=True)
class _Samples(Rows):
    """Points of the axis with the masses above and below them, and those masses' errors."""

    position: Reals  # log λ
    above: Reals
    above_error: Reals
    below: Reals
    below_error: Reals
    x: Complexes  # the unknowns, in a row
    speed: Reals  # |dv/d log λ|; NaN at an edge
    starts_gap: Mask

    @classmethod
    def solved(cls, positions: Reals, axis: OnAxis) -> "_Samples":
        (below, above), x = axis.masses, axis.solution.x
        speed, none = abs(x[0] * axis.solution.rates[0]), np.zeros(len(positions), dtype=bool)
        return cls(positions, above.value, above.error, below.value, below.error, x.T, speed, none)

    def at_edge(self, ar: Arithmetic, edge: Edge, *, starts_gap: bool = False) -> "_Samples":
        """One sample's masses, at an edge of the gap that it is in."""
        place = {"position": ar.array([edge.log_position]), "starts_gap": np.array([starts_gap])}
        return replace(self, **place, speed=ar.array([math.nan]))


def _resolution(ar: Arithmetic, position: Reals) -> Reals:
    """The shortest bracket in log λ. Closer to an edge than this, the solver's noise hides the side."""
    return ar.two_to(-ar.bits * 7 // 10) * (1 + abs(position))


def _beyond(ar: Arithmetic, position: Real, direction: int) -> Reals:
    """Points at every scale from a position, towards rising (1) or falling (-1) z, the farthest first."""
    distances = ar.array([ar.two_to(-bits) for bits in np.linspace(3, ar.bits * 2 // 3, 9).astype(int).tolist()])
    return ar.settle(position - direction * distances)


def _clearest_first(axis: OnAxis, rows: Indices) -> Indices:
    """Solutions in gaps, with those last in which an unknown moves fast with z, as it does beside any end."""
    ar, x = axis.ar, axis.solution.x[:, rows]
    speeds = abs(axis.solution.rates[:, rows]) * stretch(ar, x, axis.eq.tree.ranges(ar.real(x)))
    return rows[np.argsort(ar.floats(speeds.max(axis=0)))]


def bottom_end(eq: ProductEquation, at_negative_z: Callable[[Reals], tuple[Complexes, LogZ]]) -> GapEnd:
    """The end of the gap above 0, for a law that has one. ``at_negative_z`` solves at a small m + c > 0.

    That gap goes on from the negative axis, through z = ∞, where each unknown is a whole power of z.
    """
    ar, tree = eq.ar, eq.tree
    offsets = np.concatenate([tree.powers.offsets, *(group.terms.offsets for group in tree.groups)])
    scale = offsets[np.asarray(offsets != 0, dtype=bool)].min(initial=eq.rank) / eq.spread
    for depths in (_FIRST_DEPTHS, *([_FIRST_DEPTHS[-1] << k] for k in range(1, ar.bits.bit_length() + 6))):
        ar.require_range(rests := scale * ar.array([ar.two_to(-bits) for bits in depths]), "the lowest edge")
        x, logs = at_negative_z(rests)
        powers, target = ar.floats(ar.real(eq.rates(logs))), Targets.at_angle(ar, ar.settle(logs.size))
        x = ar.complex(ar.real(x) * (1 - 2 * (np.round(powers) % 2)))
        for row in np.flatnonzero(np.abs(powers - np.round(powers)).max(axis=0) < _NEARLY_WHOLE)[:, None]:
            axis = OnAxis(eq, newton(eq, x[:, row], target[row]))
            if axis.in_gap[0] and axis.masses[0].value[0] == 0 and axis.is_clear[0]:
                return walk(eq, axis.solution.x, -1)
    raise LostPrecision("the lowest edge is too close to 0")


class GapSearch:
    """The gaps between the lowest and the highest edge. `run` fills ``gaps``, and says whether all was resolved."""

    def __init__(
        self,
        eq: ProductEquation,
        solve: Solve,
        outer_ends: Callable[[], tuple[GapEnd | None, ...]],
        atoms: tuple[Reals, Reals],
        poles: Reals,
    ) -> None:
        self.eq, self.ar, self.solve, self.outer_ends, self.atoms = eq, eq.ar, solve, outer_ends, atoms
        self.levels = inner_levels(eq.tree, 0)
        self.is_pending = np.ones(len(self.levels.above), dtype=bool)
        self.gaps: list[Gap] = []
        self.poles = np.append(
            poles, atoms[0]
        )  # where m is infinite, with an atom or with one whose mass has come to 0
        self.probes: list[Real] = []  # the positions to solve at next
        self.cusps: list[tuple[Edge, Complexes]] = []  # with a solution beside each; it may be a gap below rounding

    def run(self) -> bool:
        if not self.is_pending.any():
            return True
        ar, ends, masses = self.ar, self.outer_ends(), self.ar.array([self.eq.rank, 0])
        edges = [end.edge if end else Edge.open(ar, side) for end, side in zip(ends, (-1, 1), strict=True)]
        errors, x = 4 * ar.eps * masses, ar.zeros((2, len(self.eq.labels)), is_complex=True)
        outer = _Samples(masses, masses, errors, masses[::-1], errors[::-1], x, masses, masses)
        self.samples = _Samples.joined([outer[i : i + 1].at_edge(ar, edge) for i, edge in enumerate(edges)])
        self._probe_beyond([end for end in ends if end])
        tried: set[tuple[str, str]] = set()
        while len(self.samples.position) < _MOST_SAMPLES:
            low, high = self.samples[:-1], self.samples[1:]
            brackets = {
                (repr(low.position[i]), repr(high.position[i])): i
                for i in np.flatnonzero(self._may_hold_gap(low, high)).tolist()
            }
            new = [i for key, i in brackets.items() if key not in tried]
            if not (new or self.probes):
                rough = [i for i in brackets.values() if not self._is_smooth(low[i : i + 1], high[i : i + 1])[0]]
                verdicts = [self._is_harmless(low[i], high[i]) for i in rough]  # any of them may raise
                return all(verdicts)
            tried.update(brackets)
            for i in new:
                if not self._decide_cusp(low[i : i + 1], high[i : i + 1]):
                    self.probes += list(self._cuts(low[i : i + 1], high[i : i + 1]))
            positions, self.probes = ar.settle(ar.array(self.probes)), []
            if len(positions):
                self._add(positions, self.solve(positions))
        raise PrecisionError("The support may have too many gaps to list. The density and cdf still work.")

    def _probe_beyond(self, ends: Sequence[GapEnd]) -> None:
        """An island of tiny mass ends a gap at a boundary, and rounding can't tell its two levels apart."""
        for end in (end for end in ends if end.edge.kind == "boundary"):
            self.probes += list(_beyond(self.ar, end.edge.log_position, end.direction))

    def _holds_level(self, low: _Samples, high: _Samples) -> Mask:
        """For each bracket and level: whether it is between the bracket's, judged by the smaller of its two masses."""
        levels, slack = self.levels, self.ar.two_to(-self.ar.bits * 3 // 4)
        by_above = np.asarray(levels.above < levels.below, dtype=bool)
        mass = np.where(by_above, levels.above, levels.below)
        radius = levels.radius + slack * abs(mass)
        least = np.where(by_above, (high.above - high.above_error)[:, None], (low.below - low.below_error)[:, None])
        most = np.where(by_above, (low.above + low.above_error)[:, None], (high.below + high.below_error)[:, None])
        return np.asarray((least <= mass + radius) & (mass - radius <= most), dtype=bool)

    def _is_smooth(self, low: _Samples, high: _Samples) -> Mask:
        height = np.minimum(self.ar.imag(low.x[:, 0]), self.ar.imag(high.x[:, 0]))
        travel = abs(high.x[:, 0] - low.x[:, 0]) + (high.position - low.position) * (low.speed + high.speed)
        has_pole = (
            ((low.position[:, None] < self.poles) & (self.poles < high.position[:, None])).astype(bool).any(axis=1)
        )
        return np.asarray(travel < 3 * _SMOOTH * height, dtype=bool) & self.ar.isfinite(travel) & ~has_pole

    def _may_hold_gap(self, low: _Samples, high: _Samples) -> Mask:
        held = self._holds_level(low, high) & self.is_pending
        is_wide = np.asarray(high.position - low.position > _NARROWEST_SMOOTH, dtype=bool)
        is_located = is_wide & (held & np.asarray(self.levels.radius == 0, dtype=bool)).any(axis=1)
        return held.any(axis=1) & (is_located | ~self._is_smooth(low, high)) & ~low.starts_gap

    def _decide_cusp(self, low: _Samples, high: _Samples) -> bool:
        """Whether the real solutions settle a bracket beside a cusp, where cutting would take long."""
        ar, eq, held = self.ar, self.eq, self._holds_level(low, high)[0] & self.is_pending
        if self._is_smooth(low, high)[0]:
            return False
        if held.sum() != 1 or self.levels.radius[held][0] != 0 or not ar.isfinite(low.speed + high.speed)[0]:
            return False
        beside = max(low, high, key=lambda sample: sample.speed[0]).x.T
        if not (found := inflection_near(eq, beside)):
            return False
        if (x := found.in_gap) is not None:
            logs = eq.log_z(x)
            axis = OnAxis(eq, Solution(x, np.ones(1, dtype=bool), eq.rates(logs), ar.eps * logs.noise, ar.zeros(1)))
            self._add_gap(_Samples.solved(-logs.size, axis))
        self.is_pending &= ~held
        self.cusps += [(found.cusp, beside)] if found.cusp else []
        return True

    def _cuts(self, low: _Samples, high: _Samples) -> Reals:
        ar, centre, start, stop = self.ar, self.eq.log_mean, low.position[0], high.position[0]
        if self._is_smooth(low, high)[0]:  # on both sides of each level's place by the secant, and never on it
            held, width = self._holds_level(low, high)[0] & self.is_pending, stop - start
            by_above = (low.above - self.levels.above[held]) / (low.above - high.above)
            by_below = (self.levels.below[held] - low.below) / (high.below - low.below)
            places = start + width * np.where(self.levels.above[held] < self.levels.below[held], by_above, by_below)
            margins = np.maximum(width * ar.array([1 / 32, min(width, 1 / 512)]), ar.number(_NARROWEST_SMOOTH / 3))
            cuts = np.add.outer(places, np.append(margins, -margins)).ravel()
            return np.unique(cuts[np.asarray((start < cuts) & (cuts < stop), dtype=bool)])
        for pole in (pole for pole in self.poles if start < pole < stop and stop - start > _resolution(ar, pole)):
            cuts = np.append(_beyond(ar, pole, 1), _beyond(ar, pole, -1))  # in one round, since each is slow to solve
            if len(cuts := cuts[np.asarray((start < cuts) & (cuts < stop), dtype=bool)]) or stop - start < 1 / 4:
                return cuts
        if ar.isfinite(start) and ar.isfinite(stop):
            return start + (stop - start) * ar.array(_CUTS if stop - start > _resolution(ar, start) else [])
        if not (ar.isfinite(start) or ar.isfinite(stop)):
            return centre + ar.array(np.append(-_OUTWARDS, _OUTWARDS) * 1.07)  # and not at a round number
        known, side = (start, 1) if ar.isfinite(start) else (stop, -1)
        return known + side * (1.07 + abs(known - centre)) * ar.array(_OUTWARDS)

    def _add(self, positions: Reals, axis: OnAxis) -> None:
        """Take in new samples, and walk each new gap that one falls in."""
        new, (lowest, highest) = _Samples.solved(positions, axis), self.samples.position[[0, -1]]
        usable = axis.found & (axis.is_clear | ~axis.is_real) & self.ar.isfinite(new.above)
        usable &= np.asarray((lowest < positions) & (positions < highest), dtype=bool)
        self._insert(new[usable & ~axis.in_gap])
        for i in _clearest_first(axis, np.flatnonzero(usable & axis.in_gap)):
            if min(new.above[i], new.below[i]) > 0:
                self._add_gap(new[i : i + 1])

    def _add_gap(self, level: _Samples) -> None:
        if self._in_known_gap(level.position, 16)[0]:
            return
        low, high = (walk(self.eq, level.x.T, direction) for direction in (1, -1))
        self.gaps.append((low, high))
        self.is_pending &= ~self._holds_level(level, level)[0] | np.asarray(self.levels.radius != 0, dtype=bool)
        self._insert(level.at_edge(self.ar, low.edge, starts_gap=True), level.at_edge(self.ar, high.edge))
        self._probe_beyond((low, high))

    def _insert(self, *new: _Samples) -> None:
        samples = _Samples.joined([self.samples, *new])
        samples = samples[~self._in_known_gap(samples.position, 0) | ~self.ar.isfinite(samples.speed)]
        self.samples = samples[np.argsort(samples.position, kind="stable")]

    def _in_known_gap(self, positions: Reals, errors: int) -> Mask:
        inside = np.zeros(len(positions), dtype=bool)
        for low, high in ((low.edge, high.edge) for low, high in self.gaps):
            start, stop = low.log_position - errors * low.error, high.log_position + errors * high.error
            inside |= np.asarray((start <= positions) & (positions <= stop), dtype=bool)
        return inside

    def _is_harmless(self, low: _Samples, high: _Samples) -> bool:
        """Whether a bracket that can't be cut further is explained by an atom, an edge or a pole of m in it.

        If it is not, it is a point where a gap is about to open, or one that is narrower than rounding.
        """
        ar, (places, masses) = self.ar, self.atoms
        width, slack = high.position - low.position, _resolution(ar, low.position)
        inside = np.asarray((places >= low.position - slack) & (places <= high.position + slack), dtype=bool)
        unexplained = abs(high.below - low.below - masses[inside].sum()) if inside.any() else high.below - low.below
        if not (width < ar.two_to(-ar.bits // 3) and unexplained < ar.two_to(-ar.bits // 8) * self.eq.rank):
            raise LostPrecision("a part of the support is narrower than rounding, or out of range")
        # m is large around an atom whose mass has just come to 0, where the density is infinite on both sides.
        has_pole = abs(low.x[0] - 1) + abs(high.x[0] - 1) < ar.two_to(-ar.bits // 10)
        return bool(inside.any() or has_pole) or not ar.isfinite(low.speed + high.speed)
