"""The prover for the rest of symjac, whose functions are SymPy expressions."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import sympy as sp
from flint import arb

from symjac.errors import PrecisionError
from symjac.inputs.translation import from_sympy
from symjac.inputs.written import Written
from symjac.numerics.arithmetic import Arithmetic
from symjac.numerics.multi import Balls
from symjac.prover import tails
from symjac.prover.constants import SHORT_BITS, to_sympy
from symjac.prover.lowering import Goal, Lowering, Unmodelled
from symjac.prover.problems import Outcome, Problem, SymbolRange
from symjac.prover.regions import Region, Span, box_of
from symjac.prover.rules import new_search
from symjac.prover.terms import Term, symbol
from symjac.prover.work import Exhausted, TooLarge, Work
from symjac.symbolic.intervals import LINE, Interval

_BOX = 200  # units of work, about


def _name(variable: sp.Symbol) -> str:
    return sp.srepr(variable)


def _lowered(expression: sp.Expr, lowering: Lowering) -> Term:
    return lowering.term(from_sympy(sp.S.One * expression, lambda variable: Written("symbol", label=_name(variable))))


class Answer(NamedTuple):
    """``point`` is one at which the claim certainly fails."""

    proved: bool = False
    point: dict[sp.Symbol, sp.Expr] | None = None


class Prover:
    """Claims about an expression between the ends of a `Span` of SymPy numbers, for each of its symbols.

    A proof shows that the expression is real there, and claims nothing at its poles.

    >>> from symjac.symbols import x
    >>> Prover().positive(x - sp.tanh(x), {x: Span(0, sp.oo)}, True).proved
    True
    """

    def __init__(self, boxes: int = 12_000) -> None:
        self.work = Work(_BOX * boxes)

    def zero(self, expression: sp.Expr, spans: Mapping[sp.Symbol, Span]) -> Answer:
        return self._answer(expression, spans, "==")

    def positive(self, expression: sp.Expr, spans: Mapping[sp.Symbol, Span], strict: bool) -> Answer:
        return self._answer(expression, spans, ">" if strict else ">=")

    def is_analytic(self, expression: sp.Expr, spans: Mapping[sp.Symbol, Span]) -> bool:
        """Whether an expression has no kink, pole or branch point in the region."""
        with Balls(SHORT_BITS).working(), suppress(Unmodelled, Exhausted, TooLarge):
            term, region = _lowered(expression, lowering := Lowering()), _region(spans)
            if term.symbols <= set(region) and new_search(self.work).is_analytic(box_of(region).decided(term), region):
                outcome = self._settle([], lowering, region)
                return outcome.proved and not outcome.left_out
        return False

    def _settle(self, goals: list[Goal], lowering: Lowering, region: Region) -> Outcome:
        if not all(
            term.symbols <= set(region) for term in [g.term for g in goals] + [c.term for c in lowering.conditions]
        ):
            return Outcome()
        return Problem(
            goals, lowering.conditions, {s: SymbolRange(span) for s, span in region.items()}, self.work
        ).settle()

    def _answer(self, expression: sp.Expr, spans: Mapping[sp.Symbol, Span], relation: str) -> Answer:
        with Balls(SHORT_BITS).working(), suppress(Unmodelled, TooLarge):
            term = _lowered(expression, lowering := Lowering())
            outcome = self._settle([Goal(term, relation)], lowering, _region(spans))
            point = outcome.witness
            return Answer(outcome.proved, point and {s: to_sympy(point[symbol(_name(s))]) for s in spans})
        return Answer()


def _region(spans: Mapping[sp.Symbol, Span]) -> Region:
    def end(value: sp.Expr) -> Term | None:
        return None if value in (sp.oo, -sp.oo) else _lowered(value, Lowering())

    return {symbol(_name(variable)): Span(end(span.low), end(span.high)) for variable, span in spans.items()}


class Bound(NamedTuple):
    """A function lies in ``factor`` times exp(a t² + b t) t^c (log t)^d, where ``order`` is (a, b, c, d)."""

    factor: Interval
    order: tuple[sp.Expr, ...] = (sp.S.Zero,) * 4


class TailBounds:
    """Expressions in ``variable`` on [start, ∞), where ``start`` is exact and at least 2, in the scope of balls."""

    def __init__(self, ar: Arithmetic, variable: sp.Symbol, start: arb) -> None:
        self.ar, self.variable, self.start = ar, variable, start

    def growth(self, expression: sp.Expr) -> Bound:
        """A bound that shows the exact order, if one does, and otherwise the slowest that is found."""
        t, found = symbol(_name(self.variable)), []
        with suppress(Unmodelled, Exhausted, TooLarge, PrecisionError):
            term = _lowered(expression, Lowering())
            for growth in tails.Asymptotics(t, self.start, Work()).growths(term) if term.symbols <= {t} else ():
                found.append(Bound(growth.factor, tuple(map(to_sympy, growth.order))))
                if growth.factor.is_bounded and growth.factor.sign:
                    return found[-1]
        return min(
            found, key=lambda b: (not b.factor.is_bounded, not b.factor.sign, self._balls(b.order)), default=Bound(LINE)
        )

    def _balls(self, order: tuple[sp.Expr, ...]) -> list[arb]:
        return [self.ar.number(part) for part in order]

    def scale(self, order: tuple[sp.Expr, ...]) -> arb:
        """The scale of this order, at the start."""
        return tails.scale(self._balls(order), self.start)

    def decay(self, order: tuple[sp.Expr, ...]) -> arb:
        """A lower bound on minus the logarithmic derivative of the scale; negative if it may rise."""
        return tails.decay(self._balls(order), self.start)
