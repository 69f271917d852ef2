"""`induction`: a base, a step and an invariant, for all n or for finitely many."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np
import sympy as sp

from symjac.check.relations import Comparison, Verdict, comparisons, decide_all
from symjac.check.statements import Domain, Extent, Reader, Witness
from symjac.formulas.regions import Point
from symjac.formulas.vanishing import UNDEFINED, number_sign, vanishes
from symjac.numbers.errors import InputError
from symjac.numbers.exact import whole
from symjac.numbers.intervals import Interval, Ranges
from symjac.numbers.multi import Balls
from symjac.numbers.syntax import shorten
from symjac.reports.claims import Claim, Report, Status

MOST_STEPS = 100_000
_SEARCHED_STEPS = 100  # for a failure, when the proof for all n doesn't go through
_LONGEST_STATE = 1500  # digits and operations; a longer state goes on as an interval
_NAME = "the invariant holds at every step"
_N = sp.Symbol("n", real=True)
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
        return [part.at({**state, _N: index}) for part in self.invariant]

    def _next(self, state: Point, index: sp.Expr) -> Point:
        return {s: formula.subs({**state, _N: index}, simultaneous=True) for s, formula in self.step.items()}

    def trials(self, bits: int) -> Iterator[Trial]:
        """The invariant at n = start, start + 1, ..."""
        state = self.base
        for n in count(self.start):
            if any(value.has(*UNDEFINED) for value in state.values()):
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
                ranges = Ranges(ar, box | {_N: Interval.around(ar.number(n))})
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
                yield (
                    Verdict(Status.UNDECIDED, "The enclosures of the state are too wide to decide it."),
                    shown,
                )

    def inductive(self) -> Verdict:
        """Whether the invariant at n implies the invariant at n + 1, on a set that contains all it allows."""
        state, extents = self._allowed()
        domain = Domain(
            {**self.parameters.extents, _N: Extent(sp.Integer(self.start), is_integer=True), **extents}
        )
        following = self._next(state, _N)
        goals = self._at(following, _N + 1)
        goals = [
            goal
            for goal, before in zip(goals, self._at(state, _N), strict=True)
            if not _carried(goal, before)
        ]
        goals += [
            Comparison(p.base, "!=")
            for v in following.values()
            for p in v.atoms(sp.Pow)
            if p.exp.is_negative and p.base.free_symbols & {_N, *extents} and not self.parameters.extents
        ]
        verdict = decide_all(goals, domain) if goals else Verdict(Status.PROVED, "By exact algebra.")
        if verdict.point is None:
            return verdict
        return replace(
            verdict, point={_N: verdict.point[_N]} | {s: v.subs(verdict.point) for s, v in state.items()}
        )

    def _allowed(self) -> tuple[Point, dict[sp.Symbol, Extent]]:
        """The states that the invariant allows, or more, in terms of symbols that range over extents."""
        state, extents = {}, {}
        for symbol in self.step:
            bounds = {}
            for part in self.invariant:
                for side, end in _bounds(part, symbol):
                    if not end.has(*(other for other in self.step if other not in state)):
                        bounds.setdefault(side, (end.subs(state, simultaneous=True), part.operator == ">"))
            (low, low_open), (high, high_open) = (
                bounds.get(1, (-sp.oo, False)),
                bounds.get(-1, (sp.oo, False)),
            )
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
            for sign in (1, -1):
                yield from _bounds(
                    Comparison(difference + absolute + sign * absolute.args[0], part.operator), symbol
                )
    polynomial = difference.as_poly(symbol)
    if polynomial is None or part.operator == "!=":
        return
    lead, *rest = polynomial.all_coeffs()
    sign = number_sign(lead) if lead.is_number else None
    if sign and len(rest) == 1:
        yield sign * (part.operator != "=="), -rest[0] / lead
    elif sign == -1 and len(rest) == 2 and part.operator in _OPPOSITE and difference.free_symbols == {symbol}:
        centre, spread = -rest[0] / (2 * lead), sp.sqrt(rest[0] ** 2 - 4 * lead * rest[1]) / (-2 * lead)
        yield from ((side, centre - side * spread) for side in (1, -1) if spread.is_real)


def _carried(goal: Comparison, before: Comparison) -> bool:
    """Whether the step leaves a difference as it was or, in an equation, only changes its sign."""
    return any(
        vanishes(goal.difference - sign * before.difference)
        for sign in ((1, -1) if goal.operator == "==" else (1,))
    )


def _with_index(function: Callable[..., Any], name: str) -> Callable[[Any, Any], Any]:
    """A user's function of the state, and perhaps of n, as one of (state, n)."""
    try:
        parameters = inspect.signature(function).parameters.values()
        required = [p.name for p in parameters if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD]
    except ValueError:
        required = []
    if len(required) > 2:
        raise InputError(f"{name} must take the state, or the state and n; it takes {', '.join(required)}.")
    if len(required) < 2:
        return lambda state, n: function(state)
    return (lambda state, n: function(n, state)) if required[0] == "n" else function


def _recurrence(base: Any, step: Any, invariant: Any, start: int, domain: Any, reader: Reader) -> Recurrence:
    if isinstance(base, Mapping) != isinstance(step, Mapping):
        raise InputError("For several symbols, base and step must both map each symbol to a formula.")
    statement = reader.read(invariant, "invariant")
    if isinstance(base, Mapping):
        bases, steps = (
            {reader.symbol(k): reader.expression(v, name) for k, v in m.items()}
            for m, name in ((base, "base"), (step, "step"))
        )
        if set(bases) != set(steps):
            raise InputError("base and step must name the same symbols.")
    else:
        first, following = reader.expression(base, "base"), reader.expression(step, "step")
        named = {reader.symbol(key) for key in domain or ()}
        symbols = (following.free_symbols | statement.free_symbols) - first.free_symbols - named - {_N}
        symbol = reader.symbol("x") if len(symbols) != 1 else symbols.pop()
        if symbols and symbol not in symbols:
            raise InputError(
                "Can't tell which symbol is the state. Call it x, or give base={symbol: value} and step={symbol: formula}."
            )
        bases, steps = {symbol: first}, {symbol: following}
    for symbol in (*steps, _N):
        assumed = Extent.assumed(reader.given.get(symbol, symbol))
        if statement in (sp.true, sp.false) and assumed != Extent():
            raise InputError(
                f"SymPy has already evaluated the invariant from the assumptions on {symbol}. Write it as text."
            )
    parts = comparisons(statement, "invariant")
    hidden = dict.fromkeys((*steps, _N), sp.Dummy())
    formulas = [*bases.values(), *steps.values(), *(part.difference for part in parts)]
    others = set().union(*(formula.free_symbols for formula in formulas)) - set(hidden)
    if any(value.has(*steps) for value in bases.values()):
        raise InputError("base must not contain the state's own symbols.")
    bases = {symbol: value.subs(_N, start) for symbol, value in bases.items()}
    return Recurrence(bases, steps, parts, reader.domain(domain, *others), start)


def _verdict_of(answer: Any) -> Verdict:
    """What a user's invariant returned."""
    if isinstance(answer, Report):
        return _verdict_of(answer.failures[0]) if answer.failures else Verdict(Status.SUPPORTED, "")
    if isinstance(answer, Claim):
        return Verdict(
            answer.status, answer.detail, None if answer.witness is None else {"cause": answer.witness}
        )
    if isinstance(answer, bool | np.bool_) or answer is sp.true or answer is sp.false:
        return (
            Verdict(Status.SUPPORTED, "")
            if answer
            else Verdict(Status.REFUTED, "The invariant returned False.")
        )
    if not isinstance(answer, sp.Basic | str):
        raise InputError(
            f"invariant must return True or False, a relation or a claim; got {shorten(answer)}."
        )
    reader = Reader()
    statement = reader.read(answer, "invariant")
    return decide_all(comparisons(statement, "invariant"), reader.domain(None, statement))


def _called_trials(state: Any, step: Any, invariant: Any, start: int) -> Iterator[Trial]:
    for n in count(start):
        yield _verdict_of(invariant(state, n)), state
        state = step(state, n)


def _finite(trials: Iterator[Trial], start: int, steps: int) -> Claim:
    scope, statuses = f"n = {start}..{start + steps}", set()
    for n, (verdict, state) in zip(range(start, start + steps + 1), trials, strict=False):
        if verdict.status in (Status.REFUTED, Status.UNDECIDED):
            word = "fails" if verdict.status == Status.REFUTED else "is undecided"
            where = (
                f"The base case, n = {n}, {word}."
                if n == start
                else f"The first step that {word} is the one to n = {n}."
            )
            values = state if isinstance(state, Mapping) else {"state": state}
            witness = (
                Witness({"n": n, **values, **(verdict.point or {})})
                if verdict.status == Status.REFUTED
                else None
            )
            return Claim(
                _NAME,
                verdict.status,
                scope,
                f"{where} {verdict.detail}",
                witness=witness,
                evidence={"step": n},
            )
        statuses.add(verdict.status)
    how = "is proved" if statuses == {Status.PROVED} else "holds"
    return Claim(
        _NAME,
        Status.SUPPORTED,
        scope,
        f"A finite check: the invariant {how} at each of these {steps + 1} values of n, and later ones are open.",
    )


def _for_all(recurrence: Recurrence) -> Claim:
    base = next(recurrence.trials(256))[0]
    step = recurrence.inductive() if base.status == Status.PROVED else base
    parameters = f"; {recurrence.parameters}" if recurrence.parameters.extents else ""
    scope = f"all n ≥ {recurrence.start}{parameters}"
    if step.status == Status.PROVED:
        return Claim(
            _NAME,
            Status.PROVED,
            scope,
            f"Base: {base.detail} Step, for any state that the invariant allows: {step.detail}",
        )
    finite = _finite(recurrence.trials(1024), recurrence.start, 12 if parameters else _SEARCHED_STEPS)
    if finite.status == Status.REFUTED:
        return replace(finite, scope=scope)
    at = ", ".join(f"{symbol} = {value}" for symbol, value in (step.point or {}).items())
    reason = (
        f"The step doesn't carry it from {at}: strengthen the invariant."
        if at
        else f"The step is not proved: {step.detail}"
    )
    return Claim(_NAME, Status.UNDECIDED, scope, f"{reason} For {finite.scope}: {finite.detail}")


def _traced(function: Any, name: str) -> Any:
    """A function's formula, from calling it on symbols."""
    if not callable(function) or (isinstance(function, sp.Expr) and not isinstance(function, sp.Lambda)):
        return function
    try:
        return _with_index(function, name)(sp.Symbol("x", real=True), sp.Symbol("n", integer=True))
    except (TypeError, AttributeError) as error:
        raise InputError(
            f"A proof for all n needs formulas, but {name} can't be called on SymPy symbols ({error}). "
            "Pass steps= for a finite check."
        ) from None


def induction(
    base: Any, step: Any, invariant: Any, steps: Any = None, *, start: Any = 0, domain: Any = None
) -> Claim:
    """Whether ``invariant`` holds for x_n at every n, where x_start = ``base`` and x_(n+1) = ``step``.

    ``step`` and ``invariant`` are formulas in x and n, or functions of the state and perhaps n. Several symbols
    go in mappings, and ``domain`` covers any parameters. With ``steps``, only that many are checked, which is
    at most `supported`; then the state can be anything, and the invariant may return a claim.

    >>> induction(0, "sqrt(2 + x)", "0 <= x < 2").status
    'proved'
    >>> induction(41, "x + 2*n + 2", "x < 1000").witness
    {'n': 31, x: 1033}
    """
    start, reader = whole(start, "start", least=0, most=MOST_STEPS), Reader()
    steps = None if steps is None else whole(steps, "steps", least=0, most=MOST_STEPS)
    is_function = [callable(part) and not isinstance(part, sp.Basic) for part in (step, invariant)]
    if steps is not None and all(is_function):
        return _finite(
            _called_trials(base, _with_index(step, "step"), _with_index(invariant, "invariant"), start),
            start,
            steps,
        )
    recurrence = _recurrence(
        base, _traced(step, "step"), _traced(invariant, "invariant"), start, domain, reader
    )
    if steps is None:
        return _for_all(recurrence)
    return _finite(recurrence.trials(256 + min(8 * steps, 8192)), start, steps)
