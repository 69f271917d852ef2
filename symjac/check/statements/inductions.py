"""`induction`: a base, a step and an invariant, for all n or for finitely many.

With x_(n+1) = f(x_n, n), a claim P holds for all n if P(x_start) does, and P(x) implies P(f(x, n)) for every x. Both
are handed to the prover. Where that fails, the orbit itself is followed, which can refute but only support.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import count
from types import FunctionType
from typing import Any

import numpy as np
import sympy as sp

from symjac.boundary import public
from symjac.check.statements import refereeing
from symjac.check.statements.domains import Extent, described
from symjac.check.statements.reading import Reader, Witness, symbols_of, with_values
from symjac.check.statements.recurrences import INDEX, Recurrence, Step
from symjac.check.statements.relations import decide
from symjac.check.statements.tracing import Untraceable, traced
from symjac.check.statements.verdicts import (
    WHEREVER_FINITE,
    Verdict,
    left_out,
    proving,
    reason_for,
    verdict_of,
)
from symjac.errors import InputError
from symjac.inputs.exact import exact, whole
from symjac.inputs.written import Written
from symjac.messages import shorten
from symjac.prover.lowering import Unmodelled
from symjac.prover.work import MOST_WORK, Exhausted, TooLarge, Work
from symjac.reports.claims import Claim, Report, Status

MOST_STEPS = 100_000
_SEARCHED_STEPS = 100, 12  # for a failure, when there is no proof for all n: without parameters, and with them
_REFEREED_STEPS = 8  # after a proof
_WORK_FOR_A_STEP = 5000
_NAME = "the invariant holds at every step"


def _is_function(part: Any) -> bool:
    return callable(part) and (not isinstance(part, sp.Basic) or isinstance(part, sp.Lambda))


def _arguments(function: Callable[..., Any], name: str, state: Any, n: Any) -> list[Any]:
    """What a user's function takes: the state, and perhaps n."""
    if isinstance(function, sp.Lambda):
        required = list(map(str, function.variables))
    else:
        try:
            parameters = inspect.signature(function).parameters.values()
            required = [p.name for p in parameters if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD]
        except ValueError:
            required = []
    if len(required) > 2:
        raise InputError(f"{name} must take the state, or the state and n; it takes {', '.join(required)}.")
    return [state] if len(required) < 2 else [n, state] if required[0] == "n" else [state, n]


def _tree(part: Any, name: str, reader: Reader) -> Written:
    if _is_function(part):
        arguments = _arguments(part, name, reader.symbol("x"), reader.symbol(INDEX))
        return traced(part, arguments, reader, is_condition=name == "invariant")
    if part is sp.true or part is sp.false:
        raise InputError(f"SymPy has already evaluated the invariant to {part}. Write it as text.")
    return reader.statement(part, name) if name == "invariant" else reader.expression(part, name)


def _recurrence(
    base: Any, step: Any, invariant: Any, start: int, domain: Any, reader: Reader, work: Work
) -> Recurrence:
    """Read the user's base, step and invariant, and tell the state's symbols from the parameters."""
    if isinstance(base, Mapping) != isinstance(step, Mapping):
        raise InputError("For several symbols, base and step must both map each symbol to a formula.")
    statement = _tree(invariant, "invariant", reader)
    if isinstance(base, Mapping):
        bases, steps = (
            {reader.name(key): reader.expression(value, name) for key, value in formulas.items()}
            for formulas, name in ((base, "base"), (step, "step"))
        )
        if set(bases) != set(steps) or len(bases) + len(steps) < len(base) + len(step) or INDEX in steps:
            raise InputError("base and step must name the same symbols, once each, and not n.")
    else:
        first, following = reader.expression(base, "base"), _tree(step, "step", reader)
        named = {reader.name(key) for key in domain} if isinstance(domain, Mapping) else set()
        names = symbols_of(following, statement) - symbols_of(first) - named - {INDEX}
        if _is_function(step) or _is_function(invariant):
            names |= {"x"}
        if len(names) > 1 and "x" not in names:
            raise InputError(
                "Can't tell which symbol is the state. Call it x, or give base={symbol: value} and "
                "step={symbol: formula}."
            )
        state = names.pop() if len(names) == 1 else "x"
        bases, steps = {state: first}, {state: following}
    if symbols_of(*bases.values()) & set(steps):
        raise InputError("base must not contain the state's own symbols.")
    moving = frozenset({*steps, INDEX})
    parameters = reader.extents(domain, symbols_of(*bases.values(), *steps.values(), statement) - moving, others=moving)
    return Recurrence(bases, steps, statement, _declared(reader, moving, start), parameters, start, work)


def _declared(reader: Reader, names: frozenset[str], start: int) -> Written:
    """What SymPy may have assumed of the state. Of n, it must have assumed nothing false."""
    conditions = []
    for name in sorted(names & set(reader.given)):
        assumed, indices = Extent.assumed(reader.given[name]), Extent(sp.Integer(start), is_integer=True)
        if (assumed & indices != indices) if name == INDEX else assumed.is_integer:
            raise InputError(
                f"The symbol {name} is declared for {assumed.describe(name)}, which SymPy may have used already, but "
                f"{f'n starts at {start}' if name == INDEX else 'a state is real'}. Use a plain symbol, or write text."
            )
        conditions += [] if name == INDEX else [assumed.condition(reader.symbol(name))]
    return Written("and", tuple(conditions))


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
    statement = (reader := Reader()).statement(answer, "invariant")
    return decide(statement, reader.extents(None, symbols_of(statement)))


def _called_orbit(state: Any, step: Any, invariant: Any, start: int) -> Iterator[Step]:
    """The orbit from calls of Python functions. A formula among them is given the state as an exact number."""

    def call(part: Any, name: str, n: int) -> Any:
        if _is_function(part):
            return part(*_arguments(part, name, state, n))
        if name == "step":
            raise InputError("With an invariant that is called on each state, step must be a function too.")
        values = {"x": (reader := Reader()).expression(state, "the state"), INDEX: reader.tree(n, "n")}
        statement = with_values(reader.statement(part, name), values)
        return decide(statement, reader.extents(None, symbols_of(statement)))

    state = exact(state, "base") if isinstance(state, str) else state
    for n in count(start):
        answer = call(invariant, "invariant", n)
        yield (
            answer if isinstance(answer, Verdict) else _verdict_of(answer),
            state if isinstance(state, Mapping) else {"state": state},
        )
        state = call(step, "step", n)


def _refereed_orbit(recurrence: Recurrence, reader: Reader, bits: int) -> Iterator[Step]:
    """The prover's orbit, in which the referee has confirmed any failure."""
    try:
        for n, (verdict, state) in enumerate(recurrence.orbit(bits), recurrence.start):
            if verdict.point is not None:
                fails = partial(recurrence.fails_within, first=n, last=n)
                verdict = refereeing.refereed(verdict, recurrence.parameters, [], fails, most_bits=4 * bits)
            point = verdict.point and reader.witness(verdict.point)
            yield replace(verdict, point=point), reader.witness(state)
    except (Unmodelled, Exhausted, TooLarge) as error:
        yield Verdict(Status.UNDECIDED, reason_for(error)), {}


def _finite(orbit: Iterator[Step], start: int, steps: int, parameters: str = "") -> Claim:
    """Follow the orbit for so many steps. That can refute the claim for all n, but only support it."""
    scope, statuses, omitted = f"n = {start}..{start + steps}{parameters}", set(), ""
    for n, (verdict, state) in zip(range(start, start + steps + 1), orbit, strict=False):
        if verdict.status in (Status.REFUTED, Status.UNDECIDED):
            word = "fails" if verdict.status == Status.REFUTED else "is undecided"
            where = (
                f"The base case, n = {n}, {word}."
                if n == start
                else f"The first step that {word} is the one to n = {n}."
            )
            witness = Witness({"n": n, **(verdict.point or {}), **state}) if verdict.status == Status.REFUTED else None
            return Claim(
                _NAME, verdict.status, scope, f"{where} {verdict.detail}".strip(), witness=witness, evidence={"step": n}
            )
        statuses.add(verdict.status)
        omitted = verdict.left_out or omitted
    how = "is proved" if statuses == {Status.PROVED} else "holds"
    detail = f"A finite check: the invariant {how} at each of these {steps + 1} values of n, and later ones are open."
    return Claim(_NAME, Status.SUPPORTED, scope + omitted, detail)


def _by_induction(recurrence: Recurrence) -> Verdict:
    """The base case, and the step from any state that the invariant allows. The referee tries the first steps."""
    try:
        base, _ = next(recurrence.orbit(0))
        if base.status != Status.PROVED:
            return Verdict(Status.UNDECIDED, "The base is not proved.")
        outcome = recurrence.inductive()
    except (Unmodelled, Exhausted, TooLarge) as error:
        return Verdict(Status.UNDECIDED, reason_for(error))
    if not outcome.proved:
        return Verdict(Status.UNDECIDED, f"The step is not proved. {outcome.reason}")
    detail = f"Base: {base.detail} Step, for any state that the invariant allows: {verdict_of(outcome, {}).detail}"
    omitted = {base.left_out, left_out(outcome.left_out)} - {""}
    proof = Verdict(
        Status.PROVED, detail, None, omitted.pop() if len(omitted) == 1 else WHEREVER_FINITE if omitted else ""
    )
    fails = partial(recurrence.fails_within, first=recurrence.start, last=recurrence.start + _REFEREED_STEPS)
    return refereeing.refereed(proof, recurrence.parameters, recurrence.trees, fails)


def _for_all(verdict: Verdict, search: Callable[[], Claim], scope: str) -> Claim:
    if verdict.status == Status.PROVED:
        return Claim(_NAME, Status.PROVED, scope + verdict.left_out, verdict.detail)
    if (finite := search()).status == Status.REFUTED:
        return replace(finite, scope=scope)
    return Claim(_NAME, Status.UNDECIDED, scope, f"{verdict.detail} For {finite.scope}: {finite.detail}")


@public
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
    called = _called_orbit(base, step, invariant, start)
    if (
        steps is not None
        and all(_is_function(part) and not isinstance(part, sp.Basic) for part in (step, invariant))
        and not domain
    ):
        return _finite(called, start, steps)
    work = Work(MOST_WORK + _WORK_FOR_A_STEP * (steps or 0))
    try:
        recurrence = _recurrence(base, step, invariant, start, domain, reader, work)
    except Untraceable as error:
        reason = f"A proof needs formulas, and a Python function can't be followed with certainty here: {error}."
        if domain or not _is_function(step) or (steps is None and not isinstance(step, FunctionType)):
            raise InputError(
                f"{reason} Write it as text, or pass steps= and two functions for a finite check."
            ) from None
        search = partial(_finite, called, start, _SEARCHED_STEPS[0] if steps is None else steps)
        return _for_all(Verdict(Status.UNDECIDED, reason), search, f"all n ≥ {start}") if steps is None else search()
    parameters = f"; {described(recurrence.parameters)}" if recurrence.parameters else ""
    with proving():
        if steps is not None:
            return _finite(_refereed_orbit(recurrence, reader, 256 + min(8 * steps, 8192)), start, steps, parameters)
        with work.at_most(MOST_WORK * 3 // 4):
            verdict = _by_induction(recurrence)
        search = partial(_finite, _refereed_orbit(recurrence, reader, 1024), start, _SEARCHED_STEPS[bool(parameters)])
        return _for_all(verdict, search, f"all n ≥ {start}{parameters}")
