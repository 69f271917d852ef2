"""The prover's verdict on a written statement over a domain, in the reader's own terms."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import sympy as sp

from symjac.check.statements.domains import Extents, lowered, printable
from symjac.check.statements.expectations import expectations
from symjac.errors import InputError, PrecisionError
from symjac.inputs.written import Written
from symjac.numerics.multi import Balls
from symjac.prover.constants import SHORT_BITS, to_sympy
from symjac.prover.lowering import Condition, Lowering, Unmodelled
from symjac.prover.problems import OUT_OF_WORK, Outcome, Problem, SymbolRange
from symjac.prover.regions import Point, Span
from symjac.prover.terms import ZERO, Term
from symjac.prover.work import Exhausted, TooLarge, Work
from symjac.reports.claims import Status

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
    return {
        **domain,
        **{
            j: SymbolRange(Span(first), (first,), True) if first else SymbolRange()
            for j, first in lowering.indices.items()
        },
    }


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


def by_prover(statement: Written, extents: Extents, work: Work) -> Verdict:
    with proving():
        lowering = Lowering(is_complex=is_complex(statement), expectation=expectations(work))
        try:
            parts = statement.args if statement.head == "and" else (statement,)
            goals = [goal._replace(needs=len(lowering.conditions)) for part in parts for goal in lowering.goals(part)]
        except (Unmodelled, Exhausted) as error:
            return Verdict(Status.UNDECIDED, reason_for(error))
        require_a_value(lowering, "The statement")
        domain = with_indices(lowered(extents), lowering)
        return verdict_of(Problem(goals, lowering.conditions, domain, work).settle(), extents)
