"""A recurrence given by formulas: its orbit, and whether its step carries an invariant."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import sympy as sp

from symjac.check.statements.comparisons import Comparison, Verdict, decide_all, never_zero, poles
from symjac.check.statements.domains import Domain, Extent
from symjac.numerics.multi import Balls
from symjac.prover.regions import Point
from symjac.prover.switches import substituted
from symjac.reports.claims import Status
from symjac.symbolic.constants import try_sign
from symjac.symbolic.intervals import Interval, Ranges
from symjac.symbolic.vanishing import is_undefined, vanishes

_LONGEST_STATE = 1500  # digits and operations; a longer state goes on as an interval
INDEX = sp.Symbol("n", real=True)
_OPPOSITE = {">": ">=", ">=": ">"}

Trial = tuple[Verdict, Any]  # the invariant at one step, and the state there


def _length(value: sp.Expr) -> int:
    nodes = sp.preorder_traversal(value)
    return sum((node.p.bit_length() + node.q.bit_length()) // 3 if node.is_Rational else 50 for node in nodes)


@dataclass(frozen=True)
class Recurrence:
    """A state of one or more symbols, with formulas in those, n and any parameters."""

    base: Point
    step: Point
    invariant: list[Comparison]
    parameters: Domain
    start: int

    def _at(self, state: Point, index: sp.Expr) -> list[Comparison]:
        return [part.at({**state, INDEX: index}) for part in self.invariant]

    def _next(self, state: Point, index: sp.Expr) -> Point:
        return {s: substituted(formula, {**state, INDEX: index}) for s, formula in self.step.items()}

    def trials(self, bits: int) -> Iterator[Trial]:
        """The invariant at n = start, start + 1, ..."""
        state = self.base
        for n in count(self.start):
            if any(is_undefined(value) for value in state.values()):
                yield Verdict(Status.REFUTED, "The state is not finite.", {}), state
                return
            if sum(map(_length, state.values())) > _LONGEST_STATE:
                break
            yield decide_all(self._at(state, sp.Integer(n)), self.parameters), state
            state = {
                s: value if value.is_number else sp.together(value)
                for s, value in self._next(state, sp.Integer(n)).items()
            }
        if all(value.is_number for value in state.values()):
            yield from self._enclosed_trials(state, n, Balls(bits))
        yield Verdict(Status.UNDECIDED, "The state has grown too long to follow."), {}

    def _enclosed_trials(self, state: Point, first: int, ar: Balls) -> Iterator[Trial]:
        with ar.working():
            box = {symbol: Ranges(ar, {})(value) for symbol, value in state.items()}
        for n in count(first):
            with ar.working():
                ranges = Ranges(ar, box | {INDEX: Interval.around(ar.number(n))})
                values = [(ranges(part.difference), part.operator) for part in self.invariant]
                shown = {symbol: side.ball.str(20, radius=False) for symbol, side in box.items()}
                box = {symbol: ranges(formula) for symbol, formula in self.step.items()}
            if not all(side.is_bounded for side in box.values()):
                return
            if any(value.sign and (op == "==" or (op != "!=" and value.sign < 0)) for value, op in values):
                yield Verdict(Status.REFUTED, "It fails there in interval arithmetic.", {}), shown
            elif all((value.sign and op != "==") or (op == ">=" and value.low >= 0) for value, op in values):
                yield Verdict(Status.PROVED, ""), shown
            elif all(value.sign or (op == "==" and abs(value).high < 2.0**-150) for value, op in values):
                yield Verdict(Status.SUPPORTED, ""), shown
            else:
                yield Verdict(Status.UNDECIDED, "The enclosures of the state are too wide to decide it."), shown

    def inductive(self) -> Verdict:
        """Whether the invariant at n implies the invariant at n + 1, on a set that contains all it allows."""
        state, extents = self._allowed()
        domain = Domain({**self.parameters.extents, INDEX: Extent(sp.Integer(self.start), is_integer=True), **extents})
        following = self._next(state, INDEX)
        goals = self._at(following, INDEX + 1)
        goals = [goal for goal, before in zip(goals, self._at(state, INDEX), strict=True) if not _carried(goal, before)]
        verdict = decide_all(goals, domain) if goals else Verdict(Status.PROVED, "By exact algebra.")
        if verdict.point is not None:
            at = {INDEX: verdict.point[INDEX]} | {s: value.subs(verdict.point) for s, value in state.items()}
            return replace(verdict, point=at)
        if verdict.status != Status.PROVED:
            return verdict
        # A parameter's value can be left out of the claim, but a state that the orbit may reach can't.
        moving = [pole for pole in poles(*self.step.values()) if pole.has(INDEX, *self.step)]
        if not never_zero((substituted(pole, state) for pole in moving), domain):
            return Verdict(Status.UNDECIDED, "It may lead to an infinite state from one that the invariant allows.")
        formulas = (*self.base.values(), *following.values(), *(part.difference for part in self._at(state, INDEX)))
        if not never_zero(poles(*formulas), domain):
            return replace(verdict, detail=f"{verdict.detail} Values that make a formula infinite are left out.")
        return verdict

    def _allowed(self) -> tuple[Point, dict[sp.Symbol, Extent]]:
        """The states that the invariant allows, or more, in terms of symbols that range over extents."""
        state: Point = {}
        extents = {}
        for symbol in self.step:
            bounds: dict[int, tuple[sp.Expr, bool]] = {}
            for part in self.invariant:
                for side, end in _bounds(part, symbol):
                    if not end.has(*(other for other in self.step if other not in state)):
                        bounds.setdefault(side, (end.subs(state, simultaneous=True), part.operator == ">"))
            (low, low_open), (high, high_open) = (bounds.get(1, (-sp.oo, False)), bounds.get(-1, (sp.oo, False)))
            if 0 in bounds:
                state[symbol] = bounds[0][0]
            elif low.is_number and high.is_number:
                state[symbol], extents[symbol] = symbol, Extent(low, high, low_open, high_open)
            elif len(bounds) == 2:
                state[symbol] = low + symbol * (high - low)
                extents[symbol] = Extent(sp.S.Zero, sp.S.One, low_open, high_open)
            else:
                state[symbol] = low + symbol if 1 in bounds else high - symbol
                extents[symbol] = Extent(sp.S.Zero, low_open=low_open or high_open)
        return state, extents


def _bounds(part: Comparison, symbol: sp.Symbol) -> Iterator[tuple[int, sp.Expr]]:
    """What a comparison says of a symbol: a value (0), a lower bound (1) or an upper bound (-1)."""
    difference = part.difference
    for absolute in difference.atoms(sp.Abs):  # c - |u| ≥ 0 is two linear bounds
        if part.operator in _OPPOSITE and not (difference + absolute).has(symbol):
            for side in (1, -1):
                yield from _bounds(Comparison(difference + absolute + side * absolute.args[0], part.operator), symbol)
    polynomial = difference.as_poly(symbol)
    if polynomial is None or part.operator == "!=":
        return
    lead, *rest = polynomial.all_coeffs()
    sign = try_sign(lead) if lead.is_number else None
    if sign and len(rest) == 1:
        yield sign * (part.operator != "=="), -rest[0] / lead
    elif sign == -1 and len(rest) == 2 and part.operator in _OPPOSITE and difference.free_symbols == {symbol}:
        centre, spread = -rest[0] / (2 * lead), sp.sqrt(rest[0] ** 2 - 4 * lead * rest[1]) / (-2 * lead)
        yield from ((side, centre - side * spread) for side in (1, -1) if spread.is_real)


def _carried(goal: Comparison, before: Comparison) -> bool:
    """Whether the step leaves a difference as it was or, in an equation, only changes its sign."""
    return any(
        vanishes(goal.difference - sign * before.difference) for sign in ((1, -1) if goal.operator == "==" else (1,))
    )
