"""`induction`: a base, a step and an invariant, for all n or for finitely many."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
import sympy as sp

from symjac.check.statements.comparisons import Verdict, comparisons, decide_all
from symjac.check.statements.domains import Extent
from symjac.check.statements.reading import Reader, Witness
from symjac.check.statements.recurrences import INDEX, Recurrence, Trial
from symjac.errors import InputError
from symjac.inputs.exact import whole
from symjac.messages import shorten
from symjac.reports.claims import Claim, Report, Status

MOST_STEPS = 100_000
_SEARCHED_STEPS = 100  # for a failure, when the proof for all n doesn't go through
_NAME = "the invariant holds at every step"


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
        symbols = (following.free_symbols | statement.free_symbols) - first.free_symbols - named - {INDEX}
        symbol = reader.symbol("x") if len(symbols) != 1 else symbols.pop()
        if symbols and symbol not in symbols:
            raise InputError(
                "Can't tell which symbol is the state. Call it x, or give base={symbol: value} and "
                "step={symbol: formula}."
            )
        bases, steps = {symbol: first}, {symbol: following}
    for symbol in (*steps, INDEX):
        assumed = Extent.assumed(reader.given.get(symbol, symbol))
        if statement in (sp.true, sp.false) and assumed != Extent():
            raise InputError(
                f"SymPy has already evaluated the invariant from the assumptions on {symbol}. Write it as text."
            )
    parts = comparisons(statement, "invariant")
    hidden = dict.fromkeys((*steps, INDEX), sp.Dummy())
    formulas = [*bases.values(), *steps.values(), *(part.difference for part in parts)]
    others = set().union(*(formula.free_symbols for formula in formulas)) - set(hidden)
    if any(value.has(*steps) for value in bases.values()):
        raise InputError("base must not contain the state's own symbols.")
    bases = {symbol: value.subs(INDEX, start) for symbol, value in bases.items()}
    return Recurrence(bases, steps, parts, reader.domain(domain, *others), start)


def _verdict_of(answer: Any) -> Verdict:
    """What a user's invariant returned."""
    if isinstance(answer, Report):
        return _verdict_of(answer.failures[0]) if answer.failures else Verdict(Status.SUPPORTED, "")
    if isinstance(answer, Claim):
        return Verdict(answer.status, answer.detail, None if answer.witness is None else {"cause": answer.witness})
    if isinstance(answer, bool | np.bool_) or answer is sp.true or answer is sp.false:
        return Verdict(Status.SUPPORTED, "") if answer else Verdict(Status.REFUTED, "The invariant returned False.")
    if not isinstance(answer, sp.Basic | str):
        raise InputError(f"invariant must return True or False, a relation or a claim; got {shorten(answer)}.")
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
            witness = Witness({"n": n, **(verdict.point or {}), **values}) if verdict.status == Status.REFUTED else None
            return Claim(
                _NAME, verdict.status, scope, f"{where} {verdict.detail}", witness=witness, evidence={"step": n}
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


def induction(base: Any, step: Any, invariant: Any, steps: Any = None, *, start: Any = 0, domain: Any = None) -> Claim:
    """Whether ``invariant`` holds for x_n at every n, where x_start = ``base`` and x_(n+1) = ``step``.

    ``step`` and ``invariant`` are formulas in x and n, or functions of the state and perhaps n. Several
    symbols go in mappings, and ``domain`` covers any parameters. With ``steps``, only that many are checked,
    which is at most `supported`; then the state can be anything, and the invariant may return a claim.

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
            _called_trials(base, _with_index(step, "step"), _with_index(invariant, "invariant"), start), start, steps
        )
    recurrence = _recurrence(base, _traced(step, "step"), _traced(invariant, "invariant"), start, domain, reader)
    if steps is None:
        return _for_all(recurrence)
    return _finite(recurrence.trials(256 + min(8 * steps, 8192)), start, steps)
