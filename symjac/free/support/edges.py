"""The end of a gap in the support, found by walking along the real solutions from a point inside it.

In a gap every unknown is real and monotone in z. The walk moves the unknown that changes fastest in its coordinate y
(`solve.real`), solves for the others, and watches dz/dy. The gap ends in one of three ways:

- *soft*: z turns back. That is a critical point of z(m), beyond which the density grows like a square root.
- *boundary*: some 1/w reaches the support of its own law, with m still finite. This is how softplus ends.
- *pole*: m becomes infinite, as at an atom.

In the last two z converges as y grows. It also converges where an unknown passes through 0 or ∞ at a *passage*, such
as m = 0, where the walk steps across and goes on.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from symjac.errors import LostPrecision
from symjac.free.nodes.stack import RealRanges
from symjac.free.solve.equation import ProductEquation
from symjac.free.solve.real import held_step, hold, moved, nearness, stretch
from symjac.numerics.arithmetic import Arithmetic, Complexes, Indices, Real, Reals
from symjac.numerics.roots import solve_bracketed

_STRIDE = 2.0  # the first step in y, and the longest that may end on a level stretch, where z could have turned unseen
_SHORTEST_STRIDE = 2.0**-20
_MOST_STRIDES = 400
_CORRECTIONS = 8  # Newton steps after a stride; if they don't suffice, the stride was too long
_ROUGH = 2.0**-10  # the tolerance in y of a point that only tells on which side of the end it is
_SMALL_RISE = 0.01
_STEADY = 0.8  # a rise that keeps this share over a stride is far from a turning point
_STEP_BACK, _MOST_STEPS_BACK = 4.0, 5  # in y: from the limit at a passage to where the rise is well above rounding
_LEAST_POWER = 0.2  # of the lead's distance: an unknown that moves more slowly is regular at a passage
_FIRST_M = 1 / 8  # times 1/spread: the walk to the top edge starts here


@dataclass(frozen=True)
class Edge:
    log_position: Real  # log λ; infinite at 0 and ∞
    error: Real
    kind: str  # "soft", "boundary" or "pole"; "atom"; or "open" where the support has no end

    @classmethod
    def open(cls, ar: Arithmetic, side: int) -> "Edge":
        return cls(ar.number(side * math.inf), ar.number(0), "open")


@dataclass(frozen=True)
class GapEnd:
    """An edge, with the unknowns from which a longer arithmetic can find it again."""

    edge: Edge
    eq: ProductEquation
    direction: int  # in which log z moves from the gap to the edge
    inside: Complexes  # a solution near the edge that is clearly in the gap
    turn: tuple[Complexes, int, Real] | None = None  # at a soft edge: the solution, the lead, and d² log z/dy²


class _Point:
    """A real solution, and how log z changes there with the y of the unknown ``lead``."""

    def __init__(
        self, eq: ProductEquation, start: Complexes, ranges: RealRanges, lead: int, tolerance: Real | float
    ) -> None:
        ar, self.eq, self.ranges, self.lead = eq.ar, eq, ranges, lead
        self.x, self.logs, (self.found,) = hold(eq, start, ranges, lead, tolerance, _CORRECTIONS)
        self._stretch = stretch(ar, self.x, ranges)
        self.speeds = ar.settle(np.concatenate([self._stretch[:1], ar.real(self.logs.slopes) * self._stretch[1:]]))
        self._step = held_step(eq, self.logs, lead)
        self._corrections = ar.real(eq.steps(self.logs, ar.complex(self._step))) * self._stretch
        self.error = abs(self._corrections).max() - 16 * ar.eps * self._stretch.max()  # in y, beyond rounding
        self._slope = ar.settle(ar.real(self.logs.slope))[0]
        self.log_z = ar.settle(self.logs.size + ar.real(self.logs.shift) + self._slope * self._step)[0]

    @property
    def level(self) -> Real:
        """A rise below this is rounding's.

        Inside a sum, a v beside a finite singular point has few digits of its distance, and the rise has no more.
        """
        ar, is_finite = self.eq.ar, np.asarray(abs(self.x - 1) * self._stretch > 16, dtype=bool)
        blurred = self._stretch[is_finite & ~self.ranges.at_support & (not self.eq.tree.has_only_leaves)]
        return nearness(ar) + 64 * ar.eps * blurred.max(initial=ar.number(0))

    def gradient(self, lead: int) -> Real:
        """d log z/dy."""
        return self._slope / self.speeds[lead, 0]

    @property
    def fastest(self) -> int:
        return int(np.argmax(abs(self.speeds[:, 0])))

    def rise(self, lead: int, heading: int) -> Real:
        """The gradient along a heading in y, over the size of its terms: a number in [-1, 1]."""
        return self._slope / self.logs.slope_size[0] * (heading if self.speeds[lead, 0] > 0 else -heading)

    def advanced(self, lead: int, change: Real | float, tolerance: Real | float) -> tuple["_Point", bool]:
        """The solution after this change in the lead's y, and whether the lead came to the end of its range."""
        ar = self.eq.ar
        along = self.speeds / self.speeds[lead, 0] * (change - self._corrections[lead, 0])
        x, stopped = moved(ar, self.x, self.ranges, ar.settle(self._corrections + along))
        return _Point(self.eq, x, self.ranges, lead, tolerance), bool(stopped[lead, 0])

    def polished(self, lead: int) -> "_Point":
        """The same solution, fine enough to give log z all its digits."""
        return self._corrected(lead) if self.error > _fine(self.eq.ar) else self

    def with_clear_rise(self, lead: int) -> "_Point":
        """The same solution, fine enough to tell the sign of the rise."""
        return self._corrected(lead) if abs(self.rise(lead, 1)) < 16 * self.error else self

    def _corrected(self, lead: int) -> "_Point":
        """At a passage, rounding may leave nothing to correct."""
        better = self.advanced(lead, 0, _fine(self.eq.ar))[0] if self.found else self
        return better if self.eq.ar.isfinite(better.speeds).all() else self


def _fine(ar: Arithmetic) -> Real:
    """The tolerance in y that gives log z all its digits, since its shift takes care of the first order."""
    return ar.two_to(-ar.bits // 2 - 2)


def _turning_point(
    start: _Point, lead: int, sense: int, bracket: tuple[float, float], first: Real, bend: Real
) -> tuple[Edge, tuple[Complexes, int, Real]]:
    """The zero of the gradient between two changes in y, by the secant method. ``sense`` is its sign at the first.

    The rise would not do: it also comes down to 0 where v turns back and z does not.
    """
    ar, point, at, is_first = start.eq.ar, start, start.eq.ar.number(0), True

    def gradient(changes: Reals, _: Indices) -> tuple[Reals, Reals]:
        nonlocal point, at, bend, is_first
        trial = point.advanced(lead, changes[0] - at, _ROUGH)[0].with_clear_rise(lead) if changes[0] != at else point
        if not trial.found:
            return ar.array([-1]), ar.array([0])
        if not is_first:
            bend = ar.settle((trial.gradient(lead) - point.gradient(lead)) / (changes[0] - at))
        point, at, is_first = trial, changes[0], False
        is_level = abs(point.rise(lead, 1)) < 8 * ar.eps
        return ar.array([0 if is_level else sense * point.gradient(lead)]), ar.array([sense * bend])

    inner, outer = (ar.array([end]) for end in bracket)
    [root] = solve_bracketed(
        ar, gradient, outer, inner, start=ar.array([first]), tolerance=ar.two_to(-ar.bits * 2 // 5), floor=1
    )
    # Towards a pole the gradient is small too, but so is its derivative.
    if not (abs(point.rise(lead, 1)) < 8 * ar.eps or abs(point.gradient(lead)) < abs(bend) * ar.two_to(-ar.bits // 4)):
        raise LostPrecision("the search for an edge did not converge")
    point = point.polished(lead)
    log_z = ar.settle(point.log_z + point.gradient(lead) * (root - at) / 2)
    return Edge(-log_z, ar.eps * point.logs.noise[0], "soft"), (point.x, lead, bend)


def _limit(point: _Point, left: Real) -> Edge:
    """The edge to which log z has converged, but for about ``left``."""
    ar, tree = point.eq.ar, point.eq.tree
    rounding = ar.eps * (abs(point.log_z) + tree.log_scale_size[0, 0] + 64 * (1 + abs(tree.m_exponent[0, 0])))
    kind = "pole" if abs(point.logs.m[0]) > point.eq.rank * ar.two_to(ar.bits // 4) else "boundary"
    return Edge(-point.log_z, 2 * abs(left) + nearness(ar) + rounding, kind)


def _across(point: _Point, lead: int, heading: int) -> _Point | None:
    """The solution on the other side of a passage, if this end of the lead's range is one.

    An unknown whose distance from an end of its range is an odd power of the way to the passage is reflected there.
    """
    eq, ar, ranges = point.eq, point.eq.ar, point.ranges
    ratios = ar.floats(point.speeds / point.speeds[lead, 0])  # the lead may itself be a square
    powers = np.round(ratios / np.abs(ratios)[np.abs(ratios) > _LEAST_POWER].min()) * heading
    ends = np.where(powers > 0, ranges.inverse_upper, ranges.lower)
    is_finite = np.asarray(ends != 0, dtype=bool)
    if np.any((powers != 0) & is_finite & ranges.at_support):
        return None
    for _ in range(_MOST_STEPS_BACK):
        point = point.advanced(lead, -heading * _STEP_BACK, _fine(ar))[0].with_clear_rise(lead)
        if abs(point.rise(lead, 1)) > 16 * point.level and abs(point.gradient(lead)) > 16 * nearness(ar):
            break
    x = ar.real(point.x)
    x = ar.settle(np.where(powers % 2 == 0, x, np.where(is_finite, 2 * np.where(powers > 0, 1 / ends, ends) - x, -x)))
    other = _Point(eq, ar.complex(x), eq.tree.ranges(x), lead, _fine(ar)).with_clear_rise(lead)
    if ar.is_float and not other.found:
        raise LostPrecision("the other side of a passage is lost in rounding")
    return other if other.found and other.logs.turns[0] == 0 else None


def _longest_stride(ar: Arithmetic, before: Real, rise: Real, level: Real) -> float:
    """A small rise changes exponentially, and is followed to near rounding or to 1. A large one may soon turn."""
    if rise < _SMALL_RISE:
        return float(ar.log(rise / level if rise < before else 1 / rise)) - _STRIDE
    return math.inf if rise > before * _STEADY else 0


def walk(eq: ProductEquation, start: Complexes, direction: int, lead: int = 0) -> GapEnd:
    """From the unknowns at a point of a gap, to its end towards rising (1) or falling (-1) z."""
    ar = eq.ar
    point = _Point(eq, start, eq.tree.ranges(ar.real(start)), lead, _ROUGH)
    if not (point.found and eq.is_limit_from_above(point.x, point.logs)[0]):
        raise LostPrecision("a gap is lost in rounding")
    stride, inside = _STRIDE, point.x
    for _ in range(_MOST_STRIDES):
        lead = point.fastest
        heading = direction if point.gradient(lead) > 0 else -direction
        trial, stopped = point.advanced(lead, heading * stride, _ROUGH)
        trial = trial.with_clear_rise(lead)
        level = trial.level
        before, rise = (direction * own.rise(lead, heading) for own in (point, trial))
        # Beyond a turning point the rise may fade again, so only a short stride is searched for one.
        if trial.found and rise < -level and stride <= _STRIDE:
            bend = (trial.gradient(lead) - point.gradient(lead)) / (heading * stride)
            first = -point.gradient(lead) / bend
            with suppress(LostPrecision):
                edge, turn = _turning_point(point, lead, heading * direction, (0, heading * stride), first, bend)
                return GapEnd(edge, eq, direction, inside, turn=turn)
        is_rising = trial.found and rise > level and eq.is_limit_from_above(trial.x, trial.logs)[0]
        is_level = trial.found and abs(rise) <= level and stride <= _STRIDE
        if not (is_rising or is_level):
            if (stride := min(stride / 2, max(stride / 4, _STRIDE))) < _SHORTEST_STRIDE:
                break
            continue
        has_converged = abs(trial.gradient(lead)) < min(nearness(ar), abs(point.gradient(lead)))
        point, inside = trial, trial.x if rise > ar.two_to(-ar.bits // 3) else inside
        if is_level or stopped or has_converged:
            last = point.polished(lead)
            edge = _limit(last, last.gradient(lead))
            if edge.kind == "pole" or (other := _across(last, lead, heading)) is None:
                return GapEnd(edge, eq, direction, inside)
            point = other
            if not (abs(point.rise(lead, 1)) > point.level and eq.is_limit_from_above(point.x, point.logs)[0]):
                left = abs(point.gradient(lead)) + abs(last.gradient(lead))  # z turns at the passage itself
                return GapEnd(replace(_limit(last, left), kind="soft"), eq, direction, inside)
            before, rise = level, abs(point.rise(lead, 1))
        stride = min(2 * stride, max(_STRIDE, _longest_stride(ar, before, rise, point.level)))
    raise LostPrecision("the search for an edge did not converge")


def refined(eq: ProductEquation, rough: GapEnd) -> GapEnd:
    """The same end in a longer arithmetic, which may see z turn where the shorter one saw it level off."""
    ar, rows = eq.ar, eq.rows_in(rough.eq.labels)
    inside = ar.array(rough.inside[rows])
    if rough.turn and rough.turn[1] in rows:
        x, lead, bend = ar.array(rough.turn[0][rows]), rows.index(rough.turn[1]), ar.number(rough.turn[2])
        point = _Point(eq, x, eq.tree.ranges(ar.real(x)), lead, _fine(ar))
        with suppress(LostPrecision):
            edge, turn = _turning_point(point, lead, 1 if bend < 0 else -1, (-1 / 4, 1 / 4), ar.number(0), bend)
            return GapEnd(edge, eq, rough.direction, inside, turn=turn)
    closest = int(np.argmax(stretch(ar, inside, eq.tree.ranges(ar.real(inside)))[:, 0]))
    return walk(eq, inside, rough.direction, closest)


def top_end(eq: ProductEquation) -> GapEnd | None:
    """The end of the gap that reaches to λ = ∞, where m is small and positive. None if the support is unbounded."""
    ar = eq.ar
    if not eq.tree.is_bounded[0, 0]:
        return None
    m, shrink = ar.array([_FIRST_M / eq.spread]), ar.number(1) / 4
    while True:  # a thin tail can end the gap far below the scale of the moments
        start = eq.start(m, m + eq.rank)
        ar.require_range(start, "the top of a slope law")
        if np.all(abs(start) * eq.tree.ranges(0 * ar.real(start)).inverse_upper < 0.4):
            return walk(eq, start, 1)
        m, shrink = ar.settle(m * shrink), shrink * shrink
