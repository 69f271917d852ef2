"""Where the referee is asked, and what its answers do to a verdict.

The referee evaluates a statement as it was written, at single points, and shares no code with the prover. So it can
confirm a witness or overrule a proof, but never prove. If the two disagree, the verdict is undecided.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from fractions import Fraction

import sympy as sp

from symjac.check.referee import LeftOut, Trial, Unclear, as_ball
from symjac.check.statements.domains import Extents, trial_points, written_number
from symjac.check.statements.verdicts import Verdict, is_complex, listed
from symjac.inputs.written import RELATIONS, Written
from symjac.numerics.multi import Balls, Multi
from symjac.numerics.precision import ladder
from symjac.reports.claims import Status

OVERRULED = "The prover and the referee disagree, which is a fault in symjac. Please report this statement."

_SAMPLE_BITS, _WITNESS_BITS = 256, 4096  # the referee's precision for a sample, and its most for a witness
_FEW_POINTS = 4
_SAMPLE_DIGITS = 40  # to which two sides must agree, to count as evidence

Test = Callable[[Trial], bool]


def _written(point: Mapping[str, sp.Expr]) -> dict[str, Written]:
    return {name: written_number(value) for name, value in point.items()}


def _sample(extents: Extents, trees: list[Written]) -> list[dict[str, Written]]:
    """A statement with integrals gets the first points, which are the corners, and a few others."""
    points = list(trial_points(extents, *trees))
    is_slow = any(node.head in ("integral", "expect") for tree in trees for node in tree.walk())
    return points[:4] + points[4:][-_FEW_POINTS:] if is_slow else points


def _is_inside(trial: Trial, extents: Extents) -> bool:
    for name, extent in extents.items():
        value = trial.value(node := Written("symbol", label=name))
        if extent.is_integer and not (isinstance(value, Fraction) and value.denominator == 1):
            return False
        with suppress(Unclear):
            if trial.holds(extent.condition(node)):
                continue
            return False
        if trial.exact(node) not in extent.ends:
            raise Unclear
    return True


def _fails_at(point: Mapping[str, Written], extents: Extents, fails: Test, most_bits: int) -> bool:
    """Whether a point is in the domain, and a statement certainly has a value there and ``fails``."""
    lengths = [ar.bits for ar in ladder(Balls(_SAMPLE_BITS), most_bits=most_bits)]
    for bits, ties in [*((bits, False) for bits in lengths[::2]), *[(most_bits, True)] * (len(lengths) > 1)]:
        with Balls(bits).working() as ar, suppress(Unclear):
            try:
                trial = Trial(ar, point, ties=ties)
                return fails(trial) and _is_inside(trial, extents)
            except LeftOut:
                return False
    return False


def is_false(statement: Written) -> Test:
    """An inequality with no I in it counts as false only where all its parts are real."""
    may_be_complex = is_complex(statement) or bool(_equations(statement))
    return lambda trial: not trial.holds(statement) and (may_be_complex or trial.is_real)


def is_false_or_unreal(statement: Written) -> Test:
    """What a proof rules out."""

    def fails(trial: Trial) -> bool:
        with suppress(Unclear):
            if not trial.holds(statement):
                return True
        return not (trial.is_real or is_complex(statement))

    return fails


def refereed(
    verdict: Verdict, extents: Extents, trees: list[Written], fails: Test, most_bits: int = _WITNESS_BITS
) -> Verdict:
    """A witness must be confirmed, and a proof must survive the ends, the special points and a seeded sample."""
    if verdict.point is not None and not _fails_at(_written(verdict.point), extents, fails, most_bits):
        place = listed(verdict.point) or "these numbers"
        return Verdict(Status.UNDECIDED, f"It seems to fail at {place}, but the referee can't confirm that.")
    points = _sample(extents, trees) if verdict.status == Status.PROVED else ()
    if any(_fails_at(point, extents, fails, _SAMPLE_BITS) for point in points):
        return Verdict(Status.UNDECIDED, OVERRULED)
    return verdict


def sampled(statement: Written, extents: Extents, undecided: Verdict) -> Verdict:
    """Where the prover has no verdict, a sample may still hold a witness, or support an identity."""
    suspects = [] if undecided.place is None else [_written(undecided.place)]
    for point in (*suspects, *_sample(extents, [statement])):
        if _fails_at(point, extents, is_false(statement), _SAMPLE_BITS):
            with Balls(_SAMPLE_BITS).working() as ar:
                trial = Trial(ar, point, ties=False)
                return Verdict(Status.REFUTED, "", {name: trial.exact(value) for name, value in point.items()})
    points = [*suspects, *trial_points(extents, count=4)][:8] if _equations(statement) else []
    agreements = [_sides_agree(statement, point, extents) for point in points]
    if False in agreements or not (count := agreements.count(True)):
        return undecided
    detail = f"The sides agree to {_SAMPLE_DIGITS} digits at {count} point{'s' * (count > 1)}, but there is no proof."
    return Verdict(Status.SUPPORTED, f"{detail} {undecided.detail}" if suspects else detail)


def _equations(statement: Written) -> tuple[Written, ...]:
    """The parts of a statement that has only equations."""
    parts = statement.args if statement.head == "and" else (statement,)
    return parts if all(part.head == "==" for part in parts) else ()


def _sides_agree(statement: Written, point: Mapping[str, Written], extents: Extents) -> bool | None:
    """By estimates, where there are no enclosures. None if the point is of no use."""
    with Multi(4 * _SAMPLE_DIGITS).working() as ar, suppress(Unclear, LeftOut):
        trial, small = Trial(ar, point, ties=True), ar.number(10) ** -_SAMPLE_DIGITS
        sides = [[as_ball(trial.value(side)) for side in equation.args] for equation in _equations(statement)]
        if _is_inside(trial, extents) and all(
            (a - b).is_finite() and (a - b).rad() < small * (1 + abs(a)) for a, b in sides
        ):
            return not any(abs(a - b) > small * abs(a) for a, b in sides)
    return None


def how_it_fails(statement: Written, point: Mapping[str, sp.Expr]) -> str:
    """The words for a confirmed witness."""
    for bits in (_SAMPLE_BITS, _WITNESS_BITS) if statement.head in RELATIONS else ():
        with Balls(bits).working() as ar, suppress(Unclear, LeftOut):
            left, right = statement.args
            gap = abs(as_ball(Trial(ar, _written(point), ties=False).value(left - right)))
            if gap.is_zero() or statement.head == "!=":
                return "the two sides are equal"
            if gap.rel_accuracy_bits() > 30:
                return f"the two sides differ by {gap.str(6, radius=False)}"
    return "it fails"
