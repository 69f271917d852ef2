"""Branch and bound: cover a region by boxes on each of which a function is provably positive.

A box is covered by the function's range, or by the mean value theorem: f(box) ⊆ f(centre) + f'(box) (box - centre).
In one variable, a box at an end of the span may also be covered by Taylor's theorem there, or by a bound on growth.
"""

import heapq
from collections.abc import Iterator
from itertools import count

from flint import arb

from symjac.numerics.multi import Balls
from symjac.prover.calculus import derivative, restrictions
from symjac.prover.constants import constant_sign
from symjac.prover.cuts import zeros_near
from symjac.prover.enclosures import Box, ball, ball_sign, fraction
from symjac.prover.regions import UNKNOWN, Finding, Region
from symjac.prover.tails import Asymptotics
from symjac.prover.terms import Term, function, number, substituted
from symjac.prover.work import Work
from symjac.symbolic.intervals import ONE, Interval

Sides = dict[Term, Interval]

_FIRST_BITS, _BITS_FOR_EACH_HALVING = 128, 4
_DEEPEST = 240  # halvings of one side
_DEEPEST_AT_FIRST = 16
_FARTHEST = arb(2) ** 1024
_RECOGNITION_DEPTH = 48  # at which a float places a point where the sides touch
_HIGHEST_CONTACT = 16  # the order of a zero at an end
_LONGEST_DERIVATIVE = 1500  # parts
_NARROW = arb(1) / 32  # on a narrower side, balls are about as tight as ranges, and far quicker
_RANGE = 8  # units of work for the range of one part of a term


class Touch(Exception):
    """The function is exactly 0 at an inner point, so no box around that point can succeed."""

    def __init__(self, point: Term) -> None:
        self.point = point


def _cut(side: Interval) -> arb:
    """Where to halve an interval. Long ones are halved on a logarithmic scale."""
    if side.low < 0 < side.high and not side.high - side.low < 16:
        return arb(0)
    if side.high <= 0:
        return -_cut(-side)
    if side.low >= 0 and not side.high < 16 * max(side.low, ONE):
        ratio = 2 if side.low < 64 else min(side.low, (side.high / side.low).sqrt().mid())
        return arb(2) if side.low < 2 else (side.low * ratio).mid()
    return ((side.low + side.high) / 2).mid()


class Bisection:
    """Proves ``term`` > 0 (or ≥ 0) on a region, or finds a point where it is negative."""

    def __init__(self, term: Term, region: Region, strict: bool, work: Work) -> None:
        self.term, self.region, self.strict, self.work = term, region, strict, work
        self.slopes = {symbol: derivative(term, symbol) for symbol in region} if term.is_smooth else {}
        self.size = sum(len(part.nodes) for part in (term, *self.slopes.values()))
        self.methods = {"interval arithmetic"}
        self._contacts: dict[int, list[tuple[int, Term]]] = {}

    def run(self, most_boxes: int, *, patient: bool = True) -> Finding:
        """Unless it is ``patient``, it gives up early on a box at an end, for which other rules are better."""
        whole = {symbol: span.closure for symbol, span in self.region.items()}
        narrowness = max(min(_DEEPEST * 4, side.ball.rel_accuracy_bits()) for side in whole.values())
        tickets = count()
        pending = [(arb(0), 0, next(tickets), whole)]
        for _ in range(most_boxes // 2):
            _, depth, _, sides = heapq.heappop(pending)
            symbol, halvings = list(sides)[depth % len(sides)], depth // len(sides)
            with Balls(_FIRST_BITS + max(0, narrowness) + _BITS_FOR_EACH_HALVING * halvings).working():
                cut = _cut(sides[symbol])
                if halvings > _DEEPEST or not abs(cut) < _FARTHEST:
                    return UNKNOWN
                if depth == _RECOGNITION_DEPTH and len(sides) == 1:
                    for point in zeros_near(self.term, self.region, float(cut), self.work):
                        raise Touch(point)
                for half in (Interval(sides[symbol].low, cut), Interval(cut, sides[symbol].high)):
                    self.work.spend(40 + self.size * (1 + halvings // 32))
                    part = sides | {symbol: half}
                    centre = {s: _cut(side) for s, side in part.items()}
                    value = ball(self.term, dict(centre))
                    if value < 0:
                        return Finding(False, point={s: number(fraction(at)) for s, at in centre.items()})
                    if not (self._covers(part, centre, value) or self._covers_end(part, whole, depth)):
                        is_outer = half.low == whole[symbol].low or half.high == whole[symbol].high
                        if is_outer and halvings >= _DEEPEST_AT_FIRST and not patient:
                            return UNKNOWN
                        height = value.upper() if value.is_finite() else arb.pos_inf()
                        heapq.heappush(pending, (height, depth + 1, next(tickets), part))
            if not pending:
                return Finding(True, frozenset(self.methods))
        return UNKNOWN

    def _suffices(self, values: Interval) -> bool:
        return bool(values.low > 0 if self.strict else values.low >= 0)

    def _covers(self, sides: Sides, centre: dict[Term, arb], value: arb) -> bool:
        if self.slopes and all(side.high - side.low < _NARROW for side in sides.values()):
            balls = {symbol: side.ball for symbol, side in sides.items()}
            if ball(self.term, balls).is_finite() and all(
                ball_sign(ball(r.inner, balls)) for r in restrictions(self.term)
            ):
                changes = (ball(slope, balls) * (balls[s] - centre[s]) for s, slope in self.slopes.items())
                return self._suffices(Interval.around(balls[self.term]) & Interval.around(sum(changes, value)))
        self.work.spend(_RANGE * self.size)
        box, values = Box(sides), Interval.around(value)
        if self._suffices(box.range(self.term)) or not box.is_analytic(self.term):
            return self._suffices(box.range(self.term))
        for symbol, slope in self.slopes.items():
            values += box.range(slope) * (sides[symbol] + Interval.around(-centre[symbol]))
        return self._suffices(values)

    def _covers_end(self, sides: Sides, whole: Sides, depth: int) -> bool:
        """In one variable, a box at an end of the span, which may be a zero, a singularity or infinite."""
        if len(sides) != 1 or (depth > 12 and depth & (depth - 1)):  # if it fails at first, it seldom works soon
            return False
        ((t, side),), (span,) = sides.items(), self.region.values()
        if side.low == whole[t].low:
            end, inwards, inner = span.low, 1, side.high
        elif side.high == whole[t].high:
            end, inwards, inner = span.high, -1, side.low
        else:
            return False
        if end is None:
            return self._far(-inwards * t, (-inwards * inner).lower())
        if (box := Box(sides)).is_analytic(self.term):
            if inwards not in self._contacts:
                self._contacts[inwards] = list(self._contact(t, end, inwards))
            self.work.spend(_RANGE * sum(len(last.nodes) for _, last in self._contacts[inwards]))
            is_covered = any(box.range(last).sign == sign for sign, last in self._contacts[inwards])
            self.methods |= {"Taylor's theorem where the two sides touch"} if is_covered else set()
            return is_covered
        return self._far(end + inwards * function("exp", -t), (-abs(inner - ball(end, {})).log()).lower())

    def _contact(self, t: Term, end: Term, inwards: int) -> Iterator[tuple[int, Term]]:
        """Derivatives, each with the sign that suffices on a box at the end, where no lower one has the wrong sign."""
        term = self.term
        for order in range(_HIGHEST_CONTACT + 1):
            self.work.spend(40 * len(term.nodes))
            value = substituted(term, {t: end})
            sign = constant_sign(value, self.work)
            if sign not in (0, inwards**order) or len(term.nodes) > _LONGEST_DERIVATIVE:
                return
            if sign:
                yield sign, term
                if abs(ball(value, {})) > _NARROW**4:
                    return
            term = derivative(term, t)

    def _far(self, approach: Term, start: arb) -> bool:
        """Whether the term suffices at ``approach``, a term in the same symbol, from the start on."""
        if not (start.is_finite() and start >= 2):
            return False
        (t,) = self.region
        tail = Asymptotics(t, start, self.work)
        for growth in tail.growths(substituted(self.term, {t: approach})):
            if self._suffices(growth.factor) or self._suffices(tail.values(growth)):
                self.methods.add("growth bounds towards the ends")
                return True
        return False
