"""Branch and bound: cover a region by boxes on each of which a function is provably positive.

A box is covered by the function's range, or by the mean value theorem: f(box) ⊆ f(centre) + f'(box) (box - centre).
In one symbol, Taylor's theorem is used too: about the centre, or about an end of the span at which the first
coefficients are exactly 0. A box that reaches a singular or an infinite end is covered by a bound on growth.
"""

import heapq
from itertools import count

from flint import arb

from symjac.numerics.multi import Balls
from symjac.prover.calculus import Restriction, derivative, restrictions
from symjac.prover.constants import LONG_BITS, constant_sign
from symjac.prover.cuts import zeros_near
from symjac.prover.enclosures import Box, ball, ball_sign, fraction
from symjac.prover.regions import Finding, Obstacle, Region
from symjac.prover.series import polynomial, taylor
from symjac.prover.tails import Asymptotics
from symjac.prover.terms import Term, function, number, substituted
from symjac.prover.work import BUILDING, RANGE, SERIES, Work
from symjac.symbolic.intervals import INFINITY, ONE, ZERO, Interval

Sides = dict[Term, Interval]

_FIRST_BITS, _BITS_FOR_EACH_HALVING = 128, 4
_DEEPEST = 240  # halvings of one side
_DEEPEST_AT_FIRST = 16  # of a box at an end, for which other rules are better
_FARTHEST = arb(2) ** 1024
_RECOGNITION_DEPTH = 48  # at which a float places a point where the sides touch
_HIGHEST_CONTACT = 16  # the order of a zero at an end
_TAYLOR_TERMS = 6  # past any that are 0
_LONGEST_DERIVATIVE = 1500  # parts
_NARROW = arb(1) / 32  # on a narrower side, balls are about as tight as ranges, and far quicker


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
        self.whole = {symbol: span.closure for symbol, span in region.items()}
        self._closure = Box(self.whole)
        self.methods = {"interval arithmetic"}
        self._contacts: dict[int, list[arb]] = {}
        work.spend(BUILDING * self.size)

    def run(self, most_boxes: int, *, patient: bool) -> Finding:
        """The box with the least value at its centre is halved first."""
        narrowness = max(0, *(min(LONG_BITS, side.ball.rel_accuracy_bits()) for side in self.whole.values()))
        tickets = count()
        pending = [(arb(0), 0, next(tickets), self.whole)]
        for _ in range(most_boxes // 2):
            _, depth, _, sides = pending[0]
            symbol, halvings = list(sides)[depth % len(sides)], depth // len(sides)
            is_outer = sides[symbol].low == self.whole[symbol].low or sides[symbol].high == self.whole[symbol].high
            with Balls(_FIRST_BITS + narrowness + _BITS_FOR_EACH_HALVING * halvings).working():
                cut = _cut(sides[symbol])
                if halvings > (_DEEPEST_AT_FIRST if is_outer and not patient else _DEEPEST) or not abs(cut) < _FARTHEST:
                    break
                if depth == _RECOGNITION_DEPTH and len(sides) == 1:
                    for point in zeros_near(self.term, self.region, float(cut), self.work):
                        raise Touch(point)
                heapq.heappop(pending)
                for half in (Interval(sides[symbol].low, cut), Interval(cut, sides[symbol].high)):
                    self.work.spend(BUILDING + self.size * (2 + halvings // 16))
                    part = sides | {symbol: half}
                    centre = {s: _cut(side) for s, side in part.items()}
                    value = ball(self.term, dict(centre))
                    if value < 0:
                        return Finding(False, point={s: number(fraction(at)) for s, at in centre.items()})
                    if not (self._covers(part, centre, value) or self._covers_end(part, depth)):
                        height = value.upper() if value.is_finite() else INFINITY
                        heapq.heappush(pending, (height, depth + 1, next(tickets), part))
            if not pending:
                return Finding(True, frozenset(self.methods))
        height, _, _, sides = pending[0]
        return Finding(False, obstacle=Obstacle(sides, height))

    def _suffices(self, values: Interval) -> bool:
        return bool(values.low > 0 if self.strict else values.low >= 0)

    def _is_smooth_from_inside(self, restriction: Restriction) -> bool:
        return restriction.is_smooth_at_zero and bool(self._closure.range(restriction.inner).low >= 0)

    def _is_analytic(self, balls: dict[Term, arb]) -> bool:
        inners = (each.inner for each in restrictions(self.term) if not self._is_smooth_from_inside(each))
        return (
            self.term.is_smooth
            and ball(self.term, balls).is_finite()
            and all(ball_sign(ball(u, balls)) for u in inners)
        )

    def _covers(self, sides: Sides, centre: dict[Term, arb], value: arb) -> bool:
        """Whether the sign holds on a box, by the term's range, the mean value theorem or, in one symbol, Taylor's."""
        balls = {symbol: side.ball for symbol, side in sides.items()}
        if is_analytic := self._is_analytic(balls):
            changes = (ball(slope, balls) * (balls[s] - centre[s]) for s, slope in self.slopes.items())
            if balls[self.term] > 0 or sum(changes, value) > 0:
                return True
        if not (is_analytic and all(side.high - side.low < _NARROW for side in sides.values())):
            self.work.spend(RANGE * self.size)
            box, values = Box(sides), Interval.around(value)
            if self._suffices(box.range(self.term)):
                return True
            if len(sides) > 1 and box.is_analytic(self.term):
                for symbol, slope in self.slopes.items():
                    values += box.range(slope) * (sides[symbol] + Interval.around(-centre[symbol]))
                return self._suffices(values)
        if len(sides) > 1 or not (is_analytic and value > 0):
            return False
        (t,) = sides
        self.work.spend(2 * SERIES * len(self.term.nodes))
        last = taylor(self.term, t, balls, _TAYLOR_TERMS + 1)[-1]
        return bool(polynomial([*taylor(self.term, t, dict(centre), _TAYLOR_TERMS), last], balls[t] - centre[t]) > 0)

    def _covers_end(self, sides: Sides, depth: int) -> bool:
        """In one symbol, a box at an end of the span, which may be a zero, a singularity or infinite."""
        if len(sides) != 1 or (depth > 12 and depth & (depth - 1)):  # if it fails at first, it seldom works soon
            return False
        ((t, side),), (span,) = sides.items(), self.region.values()
        if side.low == self.whole[t].low:
            end, inwards, inner = span.low, 1, side.high
        elif side.high == self.whole[t].high:
            end, inwards, inner = span.high, -1, side.low
        else:
            return False
        if end is None:
            return self._far(-inwards * t, (-inwards * inner).lower())
        width = abs(inner - ball(end, {}))
        if not self._is_analytic({t: ball(end, {})}):
            return self._far(end + inwards * function("exp", -t), (-width.log()).lower())
        if not self._is_analytic(balls := {t: side.ball}):
            return False
        if inwards not in self._contacts:
            self._contacts[inwards] = self._contact(t, end)
        self.work.spend(2 * SERIES * len(self.term.nodes))
        about_end = self._contacts[inwards]
        last = taylor(self.term, t, balls, len(about_end) + 1)[-1]
        coefficients = [c * inwards**j for j, c in enumerate([*about_end, last])]
        # The distance h from the end is positive, so leading coefficients that are not negative can be dropped.
        for first, coefficient in enumerate(coefficients):
            if polynomial(coefficients[first:], ZERO.union(width)) > 0:
                self.methods.add("Taylor's theorem where the two sides touch")
                return True
            if not coefficient >= 0:
                break
        return False

    def _contact(self, t: Term, end: Term) -> list[arb]:
        """Taylor coefficients at an end. Those that algebra shows to be 0 are exactly 0."""
        with Balls(LONG_BITS).working():
            found = taylor(self.term, t, {t: ball(end, {})}, _HIGHEST_CONTACT + _TAYLOR_TERMS)
        slope, order = self.term, 0
        while order < _HIGHEST_CONTACT and abs(found[order]) < _NARROW**4:
            if found[order].contains(0) and not found[order].is_zero():
                for _ in range(order):
                    slope = derivative(slope, t) if len(slope.nodes) <= _LONGEST_DERIVATIVE else slope
                    self.work.spend(BUILDING * len(slope.nodes))
                if (
                    len(slope.nodes) > _LONGEST_DERIVATIVE
                    or constant_sign(substituted(slope, {t: end}), self.work) != 0
                ):
                    break
                found[order], slope = ZERO, self.term
            order += 1
        return found[: order + _TAYLOR_TERMS]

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
