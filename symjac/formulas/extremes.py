"""The least and the greatest values of a smooth expression, and the places where it takes them.

They are taken at an end or where the derivative changes sign. The zeros of the derivative are isolated only on
cells whose values might pass those already seen. Near an end that is infinite or singular, f = P + (what decays),
where P is a limit or a lasting oscillation, and the expansion must show that f adds nothing to the range.
"""

import math
from collections.abc import Iterator
from functools import lru_cache, partial

import sympy as sp
from flint import arb

from symjac.errors import PrecisionError
from symjac.formulas.cells import Cell, subdivide
from symjac.formulas.derivatives import derivative
from symjac.formulas.expansions import End, Neighbourhood
from symjac.formulas.fractions import numerator
from symjac.formulas.landmarks import landmarks
from symjac.formulas.pieces import SHARES, Piece, is_analytic_at
from symjac.formulas.points import (
    FIRST_BALLS,
    accurate_value,
    ball_around,
    compare,
    inside,
    known_sign,
    sign_at,
    value_at,
    value_near,
)
from symjac.formulas.scales import UNIT
from symjac.formulas.taylor import coefficients
from symjac.formulas.waves import WAVES, are_unrelated, period
from symjac.formulas.zeros import algebraic_zeros, around_one_period, factors, isolated_zeros
from symjac.messages import shorten
from symjac.numerics.arithmetic import Arithmetic, Real
from symjac.symbolic.intervals import INFINITY, ZERO, Interval, rational
from symjac.symbols import x

_NEAR_TIE = 0.01  # of the range: turning points this close to the highest or the lowest are reported too
_PHASE_CELLS = 300  # for one period of an oscillation
_WIDENINGS = (1, 8, 64)  # of the stretch that holds the landmarks, for the first search
_RECURRING_REACH = 16.0  # of landmarks that never end


def _height(expression: sp.Expr, point: sp.Expr) -> sp.Expr:
    """f(point), which is exactly 0 where f touches 0."""
    return sp.S.Zero if sign_at(expression, point) == 0 else value_at(expression, point)


def _oscillation_range(waves: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    """The least and greatest values that an expression in waves comes back to for ever."""
    phases = {wave.args[0] for wave in waves.atoms(*WAVES) if not any(w.has(x) for w in wave.args[0].atoms(*WAVES))}
    if len(phases := {phase for phase in phases if phase.has(x)}) == 1:  # it takes every value, however unevenly
        waves = waves.xreplace({phases.pop(): x})
    parts = [waves, sp.S.Zero] if period(waves) else _independent_waves(waves)
    lows, highs = [], []
    for part in parts:
        heights = [_height(part, turn) for turn in _turns(part, -sp.oo, sp.oo)] or [part.xreplace({x: 0})]
        with FIRST_BALLS.working():
            heights.sort(key=lambda height: ball_around(height, 512).mid())  # those that agree are a period apart
        lows.append(heights[0])
        highs.append(heights[-1])
    return sp.Add(*lows), sp.Add(*highs)


def _independent_waves(waves: sp.Expr) -> list[sp.Expr]:
    """A sum as periodic parts of unrelated periods, which come as near as one likes to any phases."""
    parts: list[sp.Expr] = []
    for term in sorted(sp.Add.make_args(sp.expand_mul(waves)), key=lambda term: not term.has(x)):
        home = next((i for i, part in enumerate(parts) if period(part + term)), len(parts))
        parts[home : home + 1] = [sp.Add(*parts[home : home + 1], term)]
    if None in (periods := list(map(period, parts))) or not are_unrelated(periods):
        raise PrecisionError(f"Can't bound {shorten(waves)}, which oscillates for ever without repeating.")
    return parts


def _is_regular(expression: sp.Expr, end: End) -> bool:
    return not end.point.is_infinite and is_analytic_at(expression, end.point)


def _approached(expression: sp.Expr, end: End) -> list[sp.Expr]:
    """The least and greatest values that are approached at an infinite or singular end, if its expansion shows them."""
    if (limit := end.limit(expression)) is not None:
        return [limit]
    if not (found := end.expansion(expression)).terms:
        return []
    scale, size = found.terms[0]
    values = [size] if size.is_number else list(_oscillation_range(size))
    return values if scale == UNIT else [sign * sp.oo for value in values if (sign := known_sign(value))]


def _turning_factors(expression: sp.Expr) -> list[sp.Expr]:
    """Expressions that have all the zeros at which the derivative changes sign."""
    parts = factors(derivative(expression), touching=False)
    return [factor for part in parts for factor in factors(numerator(part), touching=False)]


class _Records:
    """The values that an expression is known to take or approach. They lie within its range, and grow towards it."""

    def __init__(self, expression: sp.Expr, lower: sp.Expr, upper: sp.Expr) -> None:
        self.expression, self.span, self.factors = expression, (lower, upper), _turning_factors(expression)
        self.low, self.high = INFINITY, -INFINITY
        for share in SHARES:
            self.note(value_near(expression, inside(lower, upper, share)))

    def note(self, value: arb) -> None:
        with FIRST_BALLS.working():
            bounds = Interval.around(value)
        self.low, self.high = min(self.low, bounds.high), max(self.high, bounds.low)

    def hold_on_cell(self, cell: Cell) -> bool:
        """Whether a cell holds no new record."""
        values = cell.ranges(self.expression)
        if self.low <= values.low and values.high <= self.high:
            return True
        self.note(coefficients(cell.ar, self.expression, cell.centre, 1)[0])
        return False

    def turns(self, lower: sp.Expr, upper: sp.Expr) -> Iterator[sp.Expr]:
        for factor in self.factors:
            zeros = algebraic_zeros(factor)
            for zero in (
                isolated_zeros(factor, lower, upper, touching=False, skip=self.hold_on_cell) if zeros is None else zeros
            ):
                if compare(self.span[0], zero) < 0 < compare(self.span[1], zero):
                    self.note(value_near(self.expression, zero))
                    yield zero

    def hold_near_end(self, near: Neighbourhood, lasting: sp.Expr | None) -> bool:
        """Whether a neighbourhood holds no new record. ``lasting`` is P, all of whose values are approached."""
        edge = rational(near.edge) if abs(near.edge) < 2.0**1000 else None
        if edge is not None and compare(self.span[0], edge) < 0 < compare(self.span[1], edge):
            self.note(value_near(self.expression, edge, most_bits=256))
        values = near.values(self.expression)
        if self._contain(values, None):
            return True
        if lasting is None:
            return False
        if self._contain(values, near.signs(self.expression - lasting)):
            return True
        whole, rest = near.expansion(self.expression), near.expansion(self.expression - lasting)
        if not (length := period(sp.Tuple(*(size for _, size in (*whole.terms, *rest.terms))))):
            return False

        def settle(cell: Cell) -> bool | None:
            phases = Interval(cell.low, cell.high)
            is_clear = self._contain(near.relative(whole, UNIT, phases), near.relative(rest, None, phases))
            return is_clear or (False if (cell.high - cell.low) * _PHASE_CELLS < float(length) else None)

        return all(is_clear for _, is_clear in subdivide(ZERO, ball_around(length, 32).upper(), settle, lasting))

    def _contain(self, values: Interval, excess: Interval | None) -> bool:
        """Each side is within the records, or on the inner side of P. ``excess`` has the signs of f - P."""
        above = self.low <= values.low or (excess is not None and excess.low >= 0)
        return bool(above and (values.high <= self.high or (excess is not None and excess.high <= 0)))


def _first_edge(end: End, reach: float) -> sp.Expr:
    return rational(end.beyond(math.log2(reach)).edge)


@lru_cache(maxsize=1024)
def _turns(expression: sp.Expr, lower: sp.Expr, upper: sp.Expr) -> tuple[sp.Expr, ...]:
    """Places inside an interval that include all those where an extreme is taken, or one period's worth of them."""
    if not expression.has(x):
        return ()
    expression = expression.as_independent(x, as_Add=True)[1]  # a constant term would hide small changes
    if length := period(expression):
        lower, upper = around_one_period(length, lower, upper)
    records, ends = _Records(expression, lower, upper), [End(lower, 1), End(upper, -1)]
    if all(algebraic_zeros(factor) is not None for factor in records.factors):
        return tuple(dict.fromkeys(records.turns(lower, upper)))
    lasting: dict[End, sp.Expr | None] = {}
    for end in ends:
        if _is_regular(expression, end):
            records.note(value_near(expression, end.point))
            continue
        for value in _approached(expression, end):
            records.note(arb(float(value)) if value.is_infinite else ball_around(value, 64))
        found = end.expansion(expression)
        lasting[end] = sp.S.Zero if found.scale.direction < 0 else dict(found.terms[:1]).get(UNIT)
    marks = landmarks(expression, lower, upper, reach=_RECURRING_REACH)
    reach = max(abs(centre) + 4 * min(width, 1) for centre, width in marks)
    for widening in _WIDENINGS:  # the records must be nearly right before an end can be shown not to pass them
        first = [_first_edge(end, reach * widening) if end in lasting else end.point for end in ends]
        turns = list(records.turns(*first)) if compare(*first) < 0 else []
        nears = {end: end.where(partial(records.hold_near_end, lasting=part)) for end, part in lasting.items()}
        if None not in nears.values():
            low, high = (rational(near.edge) if (near := nears.get(end)) else end.point for end in ends)
            rest = [(low, first[0]), (first[1], high)] if compare(*first) < 0 else [(low, high)]
            return (*turns, *(turn for part in rest if compare(*part) < 0 for turn in records.turns(*part)))
    raise PrecisionError(f"Can't establish the range of {shorten(expression)} between x = {lower} and {upper}.")


def turning_points(expression: sp.Expr, lower: sp.Expr, upper: sp.Expr) -> tuple[sp.Expr, ...]:
    """The local extrema at which an expression is highest and lowest inside an interval, and those that come close.

    >>> turning_points(x * sp.exp(-(x**2) / 2), -sp.oo, sp.oo)
    (-1, 1)
    """
    heights = {turn: float(value_near(expression, turn, 16, 256)) for turn in _turns(expression, lower, upper)}
    low, high = min(heights.values(), default=0), max(heights.values(), default=0)
    margin = _NEAR_TIE * (high - low)
    return tuple(sorted((turn for turn, h in heights.items() if not low + margin < h < high - margin), key=float))


@lru_cache(maxsize=1024)
def value_range(ar: Arithmetic, piece: Piece) -> tuple[Real, Real]:
    """The infimum and the supremum of a piece's value. Either may be infinite."""
    ar.require_estimates("a range")
    expression, lower, upper = piece.value, piece.lower, piece.upper
    points, heights = list(_turns(expression, lower, upper)), list[Real]()
    if length := period(expression):
        lower, upper = around_one_period(length, lower, upper)
    for end in (End(lower, 1), End(upper, -1)):
        if _is_regular(expression, end):
            points.append(end.point)
        else:
            heights += map(ar.number, _approached(expression, end))
    heights += list(ar.settle(ar.array([accurate_value(expression, point, ar.bits) for point in points])))
    return min(heights), max(heights)
