"""Subdivision of a finite interval into cells, on each of which interval arithmetic settles a question."""

import heapq
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import sympy as sp
from flint import arb

from symjac.errors import LostPrecision, PrecisionError
from symjac.formulas.points import FIRST_BALLS
from symjac.formulas.taylor import coefficients, taylor_form
from symjac.messages import shorten
from symjac.numerics.arithmetic import Arithmetic
from symjac.numerics.caching import cached_property
from symjac.numerics.precision import climb
from symjac.symbolic.intervals import ONE, ZERO, Interval, Ranges
from symjac.symbols import x

Answer = TypeVar("Answer")

_MOST_STEPS = 30_000  # of one subdivision, with three to a cut; that is some seconds of work
_NEARLY_HALF = 0.4973141592653589  # keeps cuts off the round numbers at which zeros lie
_SHORTEST = 2.0**-600  # of a cell, beside its distance from 0
_CANCELLED_BITS = 40
_WIDE = 16  # a cell whose ends are in a greater ratio is cut at their geometric mean


@dataclass(frozen=True)
class Cell:
    """An interval with exact ends, and the arithmetic in whose scope it is examined."""

    ar: Arithmetic
    low: arb
    high: arb

    @cached_property
    def ranges(self) -> Ranges:
        """Plain interval arithmetic, which is the sharper on a wide cell."""
        return Ranges(self.ar, {x: Interval(self.low, self.high)})

    @cached_property
    def centre(self) -> arb:
        near, far = abs(Interval(self.low, self.high)).ends
        if far > _WIDE * max(near, ONE):
            return ((far * max(near, ONE)).sqrt() * (2 if far == self.high else -2) * _NEARLY_HALF).mid()
        return (self.low + _NEARLY_HALF * (self.high - self.low)).mid()

    def is_narrow(self, share: float) -> bool:
        """Whether its width is under this share of its distance from 0."""
        return bool(self.high - self.low < share * abs(self.low))

    def taylor(self, expression: sp.Expr) -> tuple[Interval, Interval]:
        """The values of an expression and of its derivative by a Taylor form, which is the sharper on a short cell."""
        radius = (self.centre - self.low).upper().max((self.high - self.centre).upper())
        form, steps = taylor_form(self.ar, expression, self.centre, radius), arb(0, radius)
        return Interval.around(form(steps)), Interval.around(form.derivative()(steps))

    def cancels(self, expression: sp.Expr) -> bool:
        """Whether terms cancel to many digits at the centre. Even a Taylor form then needs very short cells."""
        [value] = coefficients(self.ar, expression, self.centre, 1)
        return bool(value.rel_accuracy_bits() < self.ar.bits - _CANCELLED_BITS)

    def sign_at(self, expression: sp.Expr, point: arb) -> int:
        """The sign at a point. One that these balls can't show asks for longer ones."""
        if not (sign := Interval.around(coefficients(self.ar, expression, point, 1)[0]).sign):
            raise LostPrecision(f"{shorten(expression)} has no sign that can be established at x = {float(point):.6g}")
        return sign


def subdivide(
    low: arb, high: arb, settle: Callable[[Cell], Answer | None], subject: sp.Expr
) -> Iterator[tuple[Cell, Answer]]:
    """Cells that cover [low, high], each with its answer, from the nearest to 0 outwards.

    A cell is cut in two if ``settle`` returns None, and tried again in longer balls if it raises `LostPrecision`.
    """
    count = itertools.count()
    pending = [(ZERO, next(count), Cell(FIRST_BALLS, low, high))] if low < high else []
    while pending:
        cell = heapq.heappop(pending)[-1]

        def examine(ar: Arithmetic, ends: tuple[arb, arb] = (cell.low, cell.high)) -> tuple[Cell, Answer | None]:
            cell = Cell(ar, *ends)
            if not cell.low < cell.centre < cell.high or cell.is_narrow(2.0 ** -min(ar.bits - 16, 1000)):
                raise LostPrecision(f"{shorten(subject)} has too fine a detail near x = {float(cell.low):.6g}")
            answer = settle(cell)
            if answer is None and (cell.is_narrow(_SHORTEST) or next(count) > _MOST_STEPS):
                raise PrecisionError(f"Can't establish how {shorten(subject)} behaves near x = {float(cell.low):.6g}.")
            return cell, answer

        cell, answer = climb(examine, cell.ar)
        if answer is not None:
            yield cell, answer
            continue
        for ends in ((cell.low, cell.centre), (cell.centre, cell.high)):
            heapq.heappush(pending, (abs(Interval(*ends)).low, next(count), Cell(cell.ar, *ends)))
