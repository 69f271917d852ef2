"""A written statement over a domain: the prover's verdict, and the referee's word on it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from fractions import Fraction

import sympy as sp

from symjac.check.referee import LeftOut, Trial, Unclear, as_ball
from symjac.check.statements.domains import Extents, lowered, trial_points, written_number
from symjac.errors import InputError, PrecisionError
from symjac.inputs.written import Node
from symjac.numerics.multi import Balls, Multi
from symjac.numerics.precision import ladder
from symjac.prover.constants import SHORT_BITS, to_sympy
from symjac.prover.lowering import Condition, Lowering, Unmodelled
from symjac.prover.problems import OUT_OF_WORK, Outcome, Problem, Values
from symjac.prover.regions import Point, Span
from symjac.prover.terms import ZERO, Term
from symjac.prover.work import Exhausted, TooLarge, Work
from symjac.reports.claims import Status

Coordinates = Mapping[str, Node]

WHEREVER_FINITE = ", wherever both sides are finite"
OVERRULED = "The prover and the referee disagree, which is a fault in symjac. Please report this statement."

_SAMPLE_BITS, _WITNESS_BITS = 256, 4096  # the referee's precision, and its most for a witness
_SAMPLE_DIGITS = 40


@dataclass(frozen=True)
class Verdict:
    """``point`` is a witness, and ``left_out`` is what a proof adds to the scope."""

    status: Status
    detail: str
    point: Mapping[str, sp.Expr] | None = None
    left_out: str = ""


def listed(point: Mapping[str, sp.Expr]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in point.items())


def is_complex(*trees: Node) -> bool:
    return any(node.head == "I" for tree in trees for node in tree.walk())


# The prover


@contextmanager
def proving() -> Iterator[None]:
    """The scope in which terms are built and bounded."""
    try:
        with Balls(SHORT_BITS).working():
            yield
    except TooLarge:
        raise InputError("A number in the statement is too large: it has far more than 20,000 digits.") from None


def with_indices(domain: Mapping[Term, Values], lowering: Lowering) -> dict[Term, Values]:
    return {**domain, **{j: Values(Span(first), (first,), True) for j, first in lowering.indices.items()}}


def require_a_value(lowering: Lowering, name: str) -> None:
    if Condition(ZERO, None) in lowering.conditions:
        raise InputError(f"{name} is not finite: it divides by zero, or takes the log of zero.")


def in_sympy(point: Point, names: Mapping[str, object]) -> dict[str, sp.Expr]:
    by_name = {symbol.data[0]: value for symbol, value in point.items()}
    return {name: to_sympy(by_name[name]) for name in names if name in by_name}


def left_out(poles: tuple[Term, ...]) -> str:
    """The words for a scope, with the poles named if they are simple."""
    named = []
    for pole in poles:
        with suppress(InputError, PrecisionError):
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
            place = listed(in_sympy(outcome.place, extents))
            return Verdict(Status.UNDECIDED, outcome.reason + (f" at {place}. Narrow the domain." if place else "."))
    except (InputError, PrecisionError):
        return Verdict(Status.UNDECIDED, "It seems to fail at a point that can't be written down.")
    return Verdict(Status.UNDECIDED, outcome.reason)


def reason_for(error: Exception) -> str:
    """Why the prover stopped."""
    if isinstance(error, Exhausted | TooLarge):
        return OUT_OF_WORK
    return f"The prover has no model of {error}." if isinstance(error, Unmodelled) else str(error)


def by_prover(statement: Node, extents: Extents, work: Work) -> Verdict:
    with proving():
        lowering = Lowering(is_complex=is_complex(statement))
        try:
            goals = lowering.goals(statement)
        except Unmodelled as error:
            return Verdict(Status.UNDECIDED, reason_for(error))
        require_a_value(lowering, "The statement")
        domain = with_indices(lowered(extents), lowering)
        return verdict_of(Problem(goals, lowering.conditions, domain, work).settle(), extents)


# The referee


def is_inside(trial: Trial, extents: Extents) -> bool:
    for name, extent in extents.items():
        value = trial.value(node := Node("symbol", label=name))
        if extent.is_integer and not (isinstance(value, Fraction) and value.denominator == 1):
            return False
        with suppress(Unclear):
            if trial.holds(extent.condition(node)):
                continue
            return False
        if trial.exact(node) not in extent.ends:
            raise Unclear
    return True


def found_at(point: Coordinates, extents: Extents, fails: Callable[[Trial], bool], most_bits: int) -> bool:
    """Whether a point is in the domain, and a statement certainly has a value there and ``fails``."""
    lengths = [ar.bits for ar in ladder(Balls(_SAMPLE_BITS), most_bits=most_bits)]
    for bits, ties in [*((bits, False) for bits in lengths[::2]), *[(most_bits, True)] * (len(lengths) > 1)]:
        with Balls(bits).working() as ar, suppress(Unclear):
            try:
                trial = Trial(ar, point, ties=ties)
                return fails(trial) and is_inside(trial, extents)
            except LeftOut:
                return False
    return False


def is_false(statement: Node) -> Callable[[Trial], bool]:
    """An inequality with no I in it counts as false only where all its parts are real."""
    may_be_complex = (
        is_complex(statement)
        or statement.head == "=="
        or (statement.head == "and" and all(part.head == "==" for part in statement.args))
    )
    return lambda trial: not trial.holds(statement) and (may_be_complex or trial.is_real)


def refereed(
    verdict: Verdict,
    extents: Extents,
    trees: list[Node],
    fails: Callable[[Trial], bool],
    most_bits: int = _WITNESS_BITS,
    *,
    may_refute: bool = True,
) -> Verdict:
    """A witness must be confirmed, and a proof must survive a sample. With neither, the sample may find a witness."""
    if verdict.point is not None:
        if found_at({name: written_number(v) for name, v in verdict.point.items()}, extents, fails, most_bits):
            return verdict
        verdict = Verdict(
            Status.UNDECIDED,
            f"It seems to fail at {listed(verdict.point) or 'these numbers'}, but the referee can't confirm that.",
        )
    for point in trial_points(extents, *trees) if may_refute or verdict.status == Status.PROVED else ():
        if found_at(point, extents, fails, _SAMPLE_BITS):
            if verdict.status == Status.PROVED:
                return Verdict(Status.UNDECIDED, OVERRULED)
            with Balls(_SAMPLE_BITS).working() as ar:
                return Verdict(
                    Status.REFUTED, "", {name: Trial(ar, {}, ties=False).exact(v) for name, v in point.items()}
                )
    return verdict


def _gap(statement: Node, point: Mapping[str, sp.Expr]) -> str:
    """How a comparison fails at its witness."""
    for bits in (_SAMPLE_BITS, _WITNESS_BITS) if statement.head in ("<", "<=", "==") else ():
        with Balls(bits).working() as ar, suppress(Unclear):
            trial = Trial(ar, {name: written_number(value) for name, value in point.items()}, ties=False)
            gap = abs(as_ball(trial.value(statement.args[0] - statement.args[1])))
            if gap.is_zero() or gap.rel_accuracy_bits() > 30:
                return (
                    "the two sides are equal"
                    if gap.is_zero()
                    else f"the two sides differ by {gap.str(6, radius=False)}"
                )
    return "the two sides are equal" if statement.head == "!=" else "it fails"


def _agreements(equations: list[Node], extents: Extents, is_real: bool) -> int:
    """The number of sampled points at which the sides agree to many digits, by estimates; 0 if they don't at one."""
    count = 0
    for point in list(trial_points(extents, count=4))[:8]:
        with Multi(4 * _SAMPLE_DIGITS).working() as ar, suppress(Unclear, LeftOut):
            trial = Trial(ar, point, ties=True)
            if not is_inside(trial, extents):
                continue
            sides = [[as_ball(trial.value(side)) for side in equation.args] for equation in equations]
            if all(
                side.is_finite() and side.rad() < ar.two_to(-_SAMPLE_DIGITS) * (1 + abs(side))
                for pair in sides
                for side in pair
            ):
                slack = [(a.rad() + b.rad() + (abs(a) + abs(b)) / 10**_SAMPLE_DIGITS).upper() for a, b in sides]
                if any(abs(a.mid() - b.mid()) > s for (a, b), s in zip(sides, slack, strict=True)) or (
                    is_real and not trial.is_real
                ):
                    return 0
                count += 1
    return count


def decide(statement: Node, extents: Extents, work: Work | None = None) -> Verdict:
    """The verdict on a statement."""
    first = by_prover(statement, extents, work or Work())
    fails = is_false(statement)

    def is_false_or_unreal(trial: Trial) -> bool:
        with suppress(Unclear):
            if not trial.holds(statement):
                return True
        return not trial.is_real

    is_real = not is_complex(statement)
    verdict = refereed(
        first, extents, [statement], is_false_or_unreal if first.status == Status.PROVED and is_real else fails
    )
    if verdict.point is not None:
        return replace(verdict, detail=f"At the witness {_gap(statement, verdict.point)}, in exact or ball arithmetic.")
    equations = list(statement.args) if statement.head == "and" else [statement]
    is_open = first.status == Status.UNDECIDED and not first.detail.startswith("It is not real")
    if is_open and all(part.head == "==" for part in equations) and (count := _agreements(equations, extents, is_real)):
        points = f"{count} point{'s' * (count > 1)}"
        return Verdict(
            Status.SUPPORTED, f"The sides agree to {_SAMPLE_DIGITS} digits at {points}, but there is no proof."
        )
    return verdict
