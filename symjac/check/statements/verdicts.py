"""The prover's verdict on a written statement over a domain, in the reader's own terms."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial

import sympy as sp

from symjac.check.statements.domains import Extents, lowered, printable
from symjac.check.statements.expectations import expectations
from symjac.errors import InputError, PrecisionError
from symjac.inputs.written import Written
from symjac.numerics.multi import Balls
from symjac.prover.closed_means import Mean, closed_mean
from symjac.prover.constants import SHORT_BITS, to_sympy
from symjac.prover.enclosures import Box
from symjac.prover.lowering import Condition, Expectation, Lowering, Unmodelled
from symjac.prover.means import grows_at_most_exponentially, written_integrands
from symjac.prover.problems import OUT_OF_WORK, Outcome, Problem, SymbolRange
from symjac.prover.regions import Point, Span
from symjac.prover.terms import ZERO, Term, fresh_symbol, substituted, symbol
from symjac.prover.work import Exhausted, TooLarge, Work
from symjac.reports.claims import Status
from symjac.symbolic.intervals import LINE

WHEREVER_FINITE = ", wherever both sides are finite"


@dataclass(frozen=True)
class Verdict:
    """``point`` is a witness, and ``left_out`` is what a proof adds to the scope. A ``place`` is suspect."""

    status: Status
    detail: str
    point: Mapping[str, sp.Expr] | None = None
    left_out: str = ""
    place: Mapping[str, sp.Expr] | None = None


def listed(point: Mapping[str, sp.Expr]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in point.items())


def is_complex(*trees: Written) -> bool:
    return any(node.head == "I" for tree in trees for node in tree.walk())


@contextmanager
def proving() -> Iterator[None]:
    """The scope in which terms are built and bounded."""
    try:
        with Balls(SHORT_BITS).working():
            yield
    except TooLarge:
        raise InputError("A number in the statement is too large: it has far more than 20,000 digits.") from None


def with_indices(domain: Mapping[Term, SymbolRange], lowering: Lowering) -> dict[Term, SymbolRange]:
    counting = SymbolRange(Span(ZERO), (ZERO,), is_integer=True)
    return {**domain, **{j: counting if is_whole else SymbolRange() for j, is_whole in lowering.indices.items()}}


def require_a_value(lowering: Lowering, name: str) -> None:
    if Condition(ZERO, None) in lowering.conditions:
        raise InputError(f"{name} is not finite: it divides by zero, or takes the log of zero.")


def in_sympy(point: Point, names: Mapping[str, object]) -> dict[str, sp.Expr]:
    by_name = {symbol.data[0]: value for symbol, value in point.items()}
    return {name: printable(to_sympy(by_name[name])) for name in names if name in by_name}


def left_out(poles: tuple[Term, ...]) -> str:
    """The words for a scope, with the poles named if they are simple."""
    named = []
    for pole in poles:
        with suppress(ValueError, PrecisionError):
            named += [f"{to_sympy(pole)} = 0"] if len(pole.nodes) <= 12 else []
    which = f", which leaves out {' and '.join(named)}" if len(named) == len(poles) <= 3 else ""
    return WHEREVER_FINITE + which if poles else ""


def verdict_of(outcome: Outcome, extents: Extents) -> Verdict:
    """The prover's outcome in the user's terms, with its witness as SymPy numbers."""
    if outcome.proved:
        return Verdict(
            Status.PROVED,
            f"By {'; '.join(sorted(outcome.methods)) or 'exact algebra'}.",
            None,
            left_out(outcome.left_out),
        )
    try:
        if outcome.witness is not None:
            return Verdict(Status.REFUTED, "", in_sympy(outcome.witness, extents))
        if outcome.place is not None:
            place = in_sympy(outcome.place, extents)
            where = f" at {listed(place)}. Narrow the domain." if place else "."
            return Verdict(Status.UNDECIDED, outcome.reason + where, place=place)
    except (InputError, PrecisionError):
        return Verdict(Status.UNDECIDED, "It seems to fail at a point that can't be written down.")
    return Verdict(Status.UNDECIDED, outcome.reason)


def reason_for(error: Exception) -> str:
    """Why the prover stopped."""
    if isinstance(error, Exhausted | TooLarge):
        return OUT_OF_WORK
    return f"The prover has no model of {error}." if isinstance(error, Unmodelled) else str(error)


def _problem(statement: Written, extents: Extents, expectation: Expectation, work: Work) -> Problem:
    lowering = Lowering(is_complex=is_complex(statement), expectation=expectation)
    parts = statement.args if statement.head == "and" else (statement,)
    goals = [goal._replace(needs=len(lowering.conditions)) for part in parts for goal in lowering.goals(part)]
    require_a_value(lowering, "The statement")
    return Problem(goals, lowering.conditions, with_indices(lowered(extents), lowering), work)


def _by_written_integrands(statement: Written, extents: Extents, work: Work) -> Outcome:
    """A statement that is linear in its means follows from the same one about their integrands, whatever those are."""
    y, bodies = symbol("|g|"), dict[Term, Term]()
    sides = {s: values.span.closure for s, values in lowered(extents).items()}

    def stand_in(body: Term, g: Term) -> Mean | None:
        if not (body.symbols <= {*sides, g} and grows_at_most_exponentially(body, g, Box({**sides, g: LINE}), work)):
            return None
        bodies[mean := fresh_symbol(bodies)] = substituted(body, {g: y})
        return mean, []

    problem, proofs = _problem(statement, extents, stand_in, work), []
    if any(each.term.symbols & set(bodies) for each in problem.conditions):
        return Outcome()
    domain = {**problem.domain, y: SymbolRange(Span(ZERO))}
    for goal in problem.goals:
        integrands = written_integrands(goal.term, bodies, y, work) if goal.relation != "!=" else ()
        outcomes = (Problem([goal._replace(term=f)], problem.conditions, domain, work).settle() for f in integrands)
        if (proof := next((outcome for outcome in outcomes if outcome.proved), None)) is None:
            return Outcome()
        proofs.append(proof)
    methods = frozenset({"comparing the integrands"}).union(*(proof.methods for proof in proofs))
    return Outcome(True, methods, left_out=tuple(dict.fromkeys(pole for proof in proofs for pole in proof.left_out)))


def _by_closed_forms(statement: Written, extents: Extents, work: Work) -> Outcome:
    outcome = _problem(statement, extents, partial(closed_mean, work=work), work).settle()
    return replace(outcome, methods=outcome.methods | {"closed forms of the means"})


def by_prover(statement: Written, extents: Extents, work: Work) -> Verdict:
    """Means are bounded by quadrature only after two attempts that need none."""
    has_means = any(node.head == "expect" for node in statement.walk())
    with proving():
        for attempt, share in ((_by_written_integrands, 16), (_by_closed_forms, 4)) if has_means else ():
            with suppress(Unmodelled, Exhausted, TooLarge), work.at_most(work.left // share):
                if (outcome := attempt(statement, extents, work)).proved or outcome.witness is not None:
                    return verdict_of(outcome, extents)
        try:
            return verdict_of(_problem(statement, extents, expectations(work), work).settle(), extents)
        except (Unmodelled, Exhausted) as error:
            return Verdict(Status.UNDECIDED, reason_for(error))
