"""Branch and bound: cover a region by boxes on each of which a function is provably positive."""

import heapq
from functools import lru_cache
from itertools import count

import sympy as sp
from flint import arb

from symjac.formulas.singularities import SWITCHES
from symjac.formulas.zeros import simple_numbers_near
from symjac.numerics.arithmetic import Arithmetic
from symjac.numerics.multi import Balls
from symjac.prover.growth import Tail
from symjac.prover.regions import UNKNOWN, Finding, Region
from symjac.prover.switches import substituted
from symjac.symbolic.constants import try_sign
from symjac.symbolic.intervals import ONE, Interval, Ranges, rational
from symjac.symbolic.vanishing import is_undefined

Box = dict[sp.Symbol, Interval]

_BITS = 640
_DEEPEST = 240  # halvings of one side
_FARTHEST = arb(2) ** 1024
_RECOGNITION_DEPTH = 56
_HIGHEST_CONTACT = 16  # the order of a zero at an end
_FAR = sp.Dummy("t", positive=True)


class Touch(Exception):
    """The function is exactly 0 at an inner point, so no box around that point can succeed."""

    def __init__(self, symbol: sp.Symbol, point: sp.Expr) -> None:
        self.symbol, self.point = symbol, point


@lru_cache(maxsize=256)
def _contact(function: sp.Expr, symbol: sp.Symbol, end: sp.Expr) -> tuple[int, sp.Expr] | None:
    """The order and the formula of the first derivative that is not exactly 0 at an end."""
    for order in range(_HIGHEST_CONTACT + 1):
        value = function.subs(symbol, end)
        if is_undefined(value) or sp.count_ops(function) > 3000 or (sign := try_sign(value)) is None:
            break
        if sign:
            return order, function
        function = function.diff(symbol)
    return None


def _cut(side: Interval) -> arb:
    """Where to halve an interval. Long ones are halved on a logarithmic scale."""
    if side.low < 0 < side.high and not side.high - side.low < 16:
        return arb(0)
    if side.high <= 0:
        return -_cut(-side)
    if side.low >= 0 and not side.high < 16 * max(side.low, ONE):
        return (
            arb(2)
            if side.low < 2
            else (side.low * (2 if side.low < 64 else min(side.low, (side.high / side.low).sqrt().mid()))).mid()
        )
    return ((side.low + side.high) / 2).mid()


class Bisection:
    """Proves ``function`` > 0 (or ≥ 0) on a region, or finds a point where it is negative."""

    def __init__(self, function: sp.Expr, region: Region, strict: bool) -> None:
        self.function, self.region, self.strict = function, region, strict
        self.is_smooth = not function.has(*SWITCHES)
        self.slopes = {symbol: function.diff(symbol) for symbol in region} if self.is_smooth else {}
        self.methods = {"interval arithmetic"}
        self.boxes = 0

    def run(self, most_boxes: int) -> Finding:
        with Balls(_BITS).working() as ar:
            whole = {symbol: span.closure(ar) for symbol, span in self.region.items()}
            ticket = count()
            pending = [(arb(0), 0, next(ticket), whole)]
            while pending:
                _, depth, _, box = heapq.heappop(pending)
                symbol = list(box)[depth % len(box)]
                cut = _cut(box[symbol])
                if self.boxes > most_boxes or depth > _DEEPEST * len(box) or abs(cut) > _FARTHEST:
                    return UNKNOWN
                if depth == _RECOGNITION_DEPTH and len(box) == 1:
                    self._look_for_touch(symbol, cut)
                for half in (Interval(box[symbol].low, cut), Interval(cut, box[symbol].high)):
                    self.boxes += 1
                    part = box | {symbol: half}
                    centre = {s: _cut(side) for s, side in part.items()}
                    at_centre = Ranges(ar, {s: Interval(value, value) for s, value in centre.items()})
                    value = at_centre(self.function)
                    if value.high < 0 and at_centre.regular | (not self.is_smooth):
                        return Finding(False, point={s: rational(at) for s, at in centre.items()})
                    if not (self._covers(ar, part, centre, value) or self._covers_end(ar, part, whole)):
                        heapq.heappush(pending, (value.high, depth + 1, next(ticket), part))
        return Finding(True, frozenset(self.methods))

    def _suffices(self, values: Interval) -> bool:
        return bool(values.low > 0 if self.strict else values.low >= 0)

    def _covers(self, ar: Arithmetic, box: Box, centre: dict[sp.Symbol, arb], value: Interval) -> bool:
        ranges = Ranges(ar, box)
        if self._suffices(ranges(self.function)):
            return True
        for symbol, slope in self.slopes.items():  # the mean value theorem
            value += ranges(slope) * (box[symbol] + Interval.around(-centre[symbol]))
        return self.is_smooth and ranges.regular and self._suffices(value)

    def _covers_end(self, ar: Arithmetic, box: Box, whole: Box) -> bool:
        """In one variable, a box at an end of the span, which may be a zero, a singularity or infinite."""
        if len(box) != 1 or not self.is_smooth:
            return False
        ((symbol, side),), (span,) = box.items(), self.region.values()
        if side.low == whole[symbol].low:
            end, inwards, inner = span.low, 1, side.high
        elif side.high == whole[symbol].high:
            end, inwards, inner = span.high, -1, side.low
        else:
            return False
        if end.is_infinite:
            return self._far(ar, self.function.subs(symbol, -inwards * _FAR), (-inwards * inner).lower())
        if contact := _contact(self.function, symbol, end):
            ranges = Ranges(ar, box)
            ranges(self.function)
            if ranges(contact[1]).sign == inwards ** contact[0] and ranges.regular:
                self.methods.add("Taylor's theorem where the two sides touch")
                return True
        start = -abs(inner - Ranges(ar, {})(end).ball).log()
        return self._far(ar, self.function.subs(symbol, end + inwards * sp.exp(-_FAR)), start.lower())

    def _far(self, ar: Arithmetic, function: sp.Expr, start: arb) -> bool:
        if not (start.is_finite() and start >= 2):
            return False
        tail = Tail(ar, _FAR, start)
        if self._suffices(tail.growth(function).factor) or self._suffices(tail.values(function)):
            self.methods.add("growth bounds towards the ends")
            return True
        return False

    def _look_for_touch(self, symbol: sp.Symbol, near: arb) -> None:
        for guess in simple_numbers_near(float(near)):
            if guess in self.region[symbol] and try_sign(substituted(self.function, {symbol: guess})) == 0:
                raise Touch(symbol, guess)
