"""A recurrence given by formulas: its orbit, and whether its step carries an invariant.

The step is proved on a set that contains every state that the invariant allows. Linear and quadratic parts of the
invariant bound each state symbol, which is then written as low + s (high - low) with s in [0, 1].
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count

from flint import arb

from symjac.check.referee import LeftOut, Trial
from symjac.check.statements.domains import Extents, lowered
from symjac.check.statements.expectations import expectations
from symjac.check.statements.refereeing import is_false
from symjac.check.statements.verdicts import (
    Verdict,
    in_sympy,
    is_complex,
    listed,
    verdict_of,
    with_indices,
)
from symjac.errors import InputError, PrecisionError
from symjac.inputs.written import Written, literal
from symjac.numerics.caching import cached_property
from symjac.numerics.multi import Balls
from symjac.prover.algebra import coefficients, expanded, reduces_to_zero
from symjac.prover.constants import constant_sign, long_ball
from symjac.prover.enclosures import Box, ball, ball_sign
from symjac.prover.lowering import SIGNS, Condition, Expectation, Goal, Lowering
from symjac.prover.problems import Outcome, Problem, SymbolRange
from symjac.prover.regions import Point, Span
from symjac.prover.terms import HALF, ONE, UNDEFINED, ZERO, Term, number, substituted, symbol
from symjac.prover.work import TooLarge, Work
from symjac.reports.claims import Status

INDEX = "n"

_N = symbol(INDEX)
_LONGEST_STATE = 5000  # bits of its numbers, with 250 for each other part; a longer state goes on in balls
_NOT_FINITE = "The state is not finite."

Step = tuple[Verdict, Mapping[str, object]]  # the invariant at one n, and the state there
Limit = tuple[Term, bool]  # a bound on a state symbol, and whether it is strict


def _length(value: Term) -> int:
    numbers = (r for node in value.nodes if node.head in ("number", "+") for r in node.data)
    return 250 * len(value.nodes) + sum((r.numerator * r.denominator).bit_length() for r in numbers)


@dataclass(frozen=True)
class Recurrence:
    """A state of one or more symbols, with trees in those, n and any parameters. Use it in the scope of `proving`.

    ``declared`` says what SymPy has assumed of the state, which the orbit must keep to.
    """

    base: Mapping[str, Written]
    step: Mapping[str, Written]
    invariant: Written
    declared: Written
    parameters: Extents
    start: int
    work: Work

    @property
    def trees(self) -> list[Written]:
        return [*self.base.values(), *self.step.values(), self.invariant]

    @cached_property
    def expectation(self) -> Expectation:
        return expectations(self.work)

    def _lowered(
        self, formulas: Mapping[str, Written], state: Mapping[str, Term], n: Term, next_n: Term
    ) -> tuple[dict[str, Term], list[Goal], Lowering]:
        """A new state from formulas, the invariant there, and the conditions of both."""
        lowering = Lowering({**state, INDEX: n}, is_complex=is_complex(*self.trees), expectation=self.expectation)
        following = {name: lowering.term(formula) for name, formula in formulas.items()}
        lowering.change_values({**following, INDEX: next_n})
        for goal in lowering.goals(self.declared):
            lowering.require_that(goal, "The state leaves what its SymPy symbol is declared to be")
        return following, lowering.goals(self.invariant), lowering

    def orbit(self, bits: int) -> Iterator[Step]:
        """The invariant at n = start, start + 1, ..., exactly while the state is short, and then in balls."""
        formulas, before, domain = self.base, self.start, lowered(self.parameters)
        state: dict[str, Term] = {}
        history: dict[Condition, None] = {}  # what the earlier states needed of the parameters
        for n in count(self.start):
            following, goals, lowering = self._lowered(formulas, state, number(before), number(n))
            if sum(map(_length, following.values())) > _LONGEST_STATE and state:
                break
            formulas, state, before = self.step, following, n
            if UNDEFINED in state.values() and Condition(ZERO, None) in lowering.conditions:
                yield Verdict(Status.UNDECIDED, _NOT_FINITE) if domain else Verdict(Status.REFUTED, _NOT_FINITE, {}), {}
            history |= lowering.conditions
            outcome = Problem(goals, history, with_indices(domain, lowering), self.work).settle()
            history = {each: None for each in history if each.term.symbols}
            verdict = verdict_of(outcome, self.parameters)
            yield verdict, {} if verdict.status == Status.PROVED else self._shown(state)
            if domain:
                with suppress(TooLarge):
                    state = {name: expanded(value, self.work) for name, value in state.items()}
        if not any(value.symbols for value in state.values()) and not domain:
            yield from self._orbit_in_balls(state, before, bits)
        yield Verdict(Status.UNDECIDED, "The state has grown too long to follow."), {}

    @staticmethod
    def _shown(state: Mapping[str, Term]) -> Mapping[str, object]:
        with suppress(InputError, PrecisionError):
            return in_sympy({symbol(name): value for name, value in state.items()}, state)
        return {name: long_ball(value).str(20, radius=False) for name, value in state.items() if not value.symbols}

    def _orbit_in_balls(self, state: Mapping[str, Term], last: int, bits: int) -> Iterator[Step]:
        """The verdict at each n after ``last``, with the state in balls. It ends where a step may have no value."""
        following, goals, lowering = self._lowered(self.step, {name: symbol(name) for name in state}, _N, _N + 1)
        with Balls(bits).working():
            balls = {symbol(name): ball(value, {}) for name, value in state.items()}
        for n in count(last) if not lowering.indices else ():
            with Balls(bits).working():
                known = balls | {_N: arb(n)}
                balls = {symbol(name): ball(value, known) for name, value in following.items()}
                needs = [(ball(each.term, known), each.is_pole) for each in lowering.conditions]
                values = [(ball(term, known), relation) for term, relation, _ in goals]
            if not all(ball_sign(value) if is_pole else value >= 0 for value, is_pole in needs):
                return
            if any(ball_sign(value) and ball_sign(value) not in SIGNS[relation] for value, relation in values):
                verdict = Verdict(Status.REFUTED, "It fails there in interval arithmetic.", {})
            elif all(ball_sign(value) or (relation == ">=" and value >= 0) for value, relation in values):
                verdict = Verdict(Status.PROVED, "")
            elif all(ball_sign(value) or (relation == "==" and abs(value) < 2.0**-150) for value, relation in values):
                verdict = Verdict(Status.SUPPORTED, "")
            else:
                verdict = Verdict(Status.UNDECIDED, "The enclosures of the state are too wide to decide it.")
            is_shown = verdict.status == Status.REFUTED
            yield verdict, {s.data[0]: value.str(20, radius=False) for s, value in balls.items() if is_shown}

    def fails_within(self, trial: Trial, first: int, last: int) -> bool:
        """The referee's own orbit: whether the invariant is false, or the state infinite, at some n in a range."""
        point, fails = {**self.base, INDEX: literal(self.start)}, is_false(self.invariant)
        parameters = {name: Written("symbol", label=name) for name in self.parameters}
        trial = Trial(trial.ar, {**parameters, INDEX: literal(self.start)}, trial, ties=trial.ties)
        for n in range(self.start, last + 1):
            try:
                before, trial = trial, Trial(trial.ar, {**parameters, **point}, trial, ties=trial.ties)
            except LeftOut:
                return n >= first and not self.parameters
            if not (before.is_real or is_complex(*self.trees)):
                return False
            if n >= first and fails(trial):
                return True
            point = {**self.step, INDEX: literal(n + 1)}
        return False

    def inductive(self) -> Outcome:
        """Whether the invariant at n makes the next state real and finite, and the invariant true at n + 1."""
        plain = {name: symbol(name) for name in self.step}
        hypothesis = Lowering(is_complex=is_complex(*self.trees), expectation=self.expectation)
        assumed = hypothesis.goals(self.invariant)
        state, ranges = self._allowed([*assumed, *hypothesis.goals(self.declared)], plain)
        first = number(self.start)
        domain = {**lowered(self.parameters), _N: SymbolRange(Span(first), (first,), True), **ranges}
        _, goals, lowering = self._lowered(self.step, state, _N, _N + 1)
        change = {plain[name]: value for name, value in state.items()}
        before = [goal._replace(term=substituted(goal.term, change)) for goal in assumed]
        goals = [goal for goal in goals if not any(self._is_carried(goal, earlier) for earlier in before)]
        # A parameter's value can be left out of the claim, but a state or an n that the orbit may reach can't.
        moving = [each for each in lowering.conditions if each.is_pole and each.term.symbols & {_N, *ranges}]
        goals += [Goal(each.term, "!=") for each in moving]
        conditions = [each for each in lowering.conditions if each not in moving]
        outcome = Problem(goals, conditions, with_indices(domain, lowering), self.work, on_every_face=True).settle()
        if (point := outcome.witness or outcome.place) is None:
            return outcome
        at = self._shown({INDEX: point[_N]} | {name: substituted(value, point) for name, value in state.items()})
        what = f"{outcome.reason} after a step" if outcome.reason else "The step doesn't carry it"
        return replace(outcome, witness=None, place=None, reason=f"{what} from {listed(at)}: strengthen the invariant.")

    def _is_carried(self, goal: Goal, before: Goal) -> bool:
        """Whether the step leaves a difference as it was or, in an equation, only changes its sign."""
        box = Box.everywhere(goal.term, before.term)
        return goal.relation == before.relation and any(
            reduces_to_zero(goal.term - s * before.term, box, self.work)
            for s in ((1, -1) if goal.relation == "==" else (1,))
        )

    def _allowed(
        self, assumed: list[Goal], symbols: Mapping[str, Term]
    ) -> tuple[dict[str, Term], dict[Term, SymbolRange]]:
        """The states that the invariant allows, or more, as terms in symbols with these values."""
        state: Point = {}
        ranges = {}
        for s in symbols.values():
            limits: dict[int, Limit] = {}
            for side, end, is_strict in (limit for goal in assumed for limit in self._limits(goal, s)):
                if not end.symbols & (set(symbols.values()) - set(state)):
                    end, (other, _) = substituted(end, state), limits.get(side, (None, None))
                    if other is None or (not (end - other).symbols and side * ball_sign(long_ball(end - other)) > 0):
                        limits[side] = end, is_strict
            (low, low_open), (high, high_open) = (limits.get(side, (None, True)) for side in (1, -1))
            ends = [end for end in (low, high) if end is not None]
            if 0 in limits:
                state[s] = limits[0][0]
                continue
            if any(end.symbols for end in ends) or (len(ends) == 2 and not long_ball(ends[1] - ends[0]) > 0):
                state[s] = ends[0] + s * (ends[1] - ends[0] if len(ends) == 2 else -1 if low is None else 1)
                low_open, high_open = (high_open, True) if low is None else (low_open, high_open)
                low, high = ZERO, ONE if len(ends) == 2 else None
            else:
                state[s] = s
            closed = (end for end, is_open in ((low, low_open), (high, high_open)) if end is not None and not is_open)
            ranges[s] = SymbolRange(Span(low, high), tuple(closed))
        return {name: state[s] for name, s in symbols.items()}, ranges

    def _limits(self, goal: Goal, s: Term) -> Iterator[tuple[int, Term, bool]]:
        """What a goal says of a symbol: a value (0), a lower bound (1) or an upper bound (-1), and if it is strict."""
        term, relation, _ = goal
        is_inequality, is_strict = relation in (">", ">="), relation == ">"
        for part, weight in term.summands():
            if part.head == "abs" and weight < 0 and is_inequality:  # c - |u| ≥ 0 is c - u ≥ 0 and c + u ≥ 0
                for side in (1, -1):
                    yield from self._limits(Goal(term + (side * part.args[0] - part) * weight, relation), s)
                return
        match coefficients(term, s, self.work) if relation != "!=" else None:
            case [b, a] if not a.symbols and (sign := constant_sign(a, self.work)):
                yield sign * is_inequality, -b / a, is_strict
            case [c, b, a] if is_inequality and term.symbols == {s} and constant_sign(a, self.work) == -1:
                if long_ball(discriminant := b * b - 4 * a * c) > 0:
                    yield from ((side, (side * discriminant**HALF - b) / (2 * a), is_strict) for side in (1, -1))
