"""`identity` and `inequality`: a reader's own statement, proved or refuted over a domain."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import sympy as sp

from symjac.boundary import public
from symjac.check.statements import refereeing
from symjac.check.statements.domains import Extents, described
from symjac.check.statements.reading import Reader, symbols_of
from symjac.check.statements.verdicts import Verdict, by_prover
from symjac.errors import InputError
from symjac.inputs.written import Written, comparison
from symjac.prover.work import Work
from symjac.reports.claims import Claim, Status


def decide(statement: Written, extents: Extents) -> Verdict:
    """The prover's verdict, with the referee's word on it."""
    verdict = by_prover(statement, extents, Work())
    if verdict.status == Status.UNDECIDED:
        verdict = refereeing.sampled(statement, extents, verdict)
    else:
        fails = refereeing.is_false_or_unreal if verdict.status == Status.PROVED else refereeing.is_false
        verdict = refereeing.refereed(verdict, extents, [statement], fails(statement))
    if verdict.point is None:
        return verdict
    how = refereeing.how_it_fails(statement, verdict.point)
    return replace(verdict, detail=f"At the witness {how}, in exact or ball arithmetic.")


def claim_of(name: str, statement: Written, reader: Reader, domain: Any) -> Claim:
    """The claim that a tree from this reader holds on a domain."""
    extents = reader.extents(domain, symbols_of(statement))
    verdict = decide(statement, extents)
    witness = None if verdict.point is None else reader.witness(verdict.point)
    return Claim(name, verdict.status, described(extents) + verdict.left_out, verdict.detail, witness=witness)


@public
def identity(a: Any, b: Any, domain: Any = None) -> Claim:
    """Whether ``a`` = ``b`` on a domain, for two formulas or two SymPy matrices. A refutation carries a point.

    ``domain`` is as for `inequality`. A proof shows that both sides are real, unless they mention I.

    >>> identity("tanh(x)", "2*sigmoid(2*x) - 1").status
    'proved'
    >>> identity("sqrt(x^2)", "x").witness
    {x: -1}
    """
    reader, is_matrix = Reader(), [isinstance(side, sp.MatrixBase) for side in (a, b)]
    if any(is_matrix) and not (all(is_matrix) and a.shape == b.shape):
        raise InputError("a and b must be two formulas, or two SymPy matrices of one shape.")
    sides = zip(a, b, strict=True) if all(is_matrix) else [(a, b)]
    equations = tuple(comparison("==", reader.expression(u, "a"), reader.expression(v, "b")) for u, v in sides)
    return claim_of(f"{a} = {b}", Written("and", equations) if all(is_matrix) else equations[0], reader, domain)


@public
def inequality(relation: Any, domain: Any = None) -> Claim:
    """Whether a relation holds throughout a domain. A refutation carries a point.

    ``domain`` maps symbols to (low, high), which includes its ends, or to SymPy intervals. A symbol that it
    leaves out ranges over all the real values that its assumptions allow.

    >>> inequality("tanh(x) <= x", {"x": (0, 1)}).status
    'proved'
    >>> inequality("tanh(x) < x", {"x": (0, 1)}).witness
    {x: 0}
    """
    if isinstance(relation, bool):
        raise InputError(f"Python has already evaluated the relation to {relation}. Write it as text, or with SymPy.")
    reader = Reader()
    if relation is sp.true or relation is sp.false:
        for key in domain if isinstance(domain, Mapping) else ():
            reader.name(reader.theirs(reader.name(key)))  # its assumptions may be all that SymPy went by
        reader.extents(domain, set())
        detail = f"SymPy reduced it to {relation} when it was built, perhaps wrongly. Write it as text for a verdict."
        status = Status.SUPPORTED if relation else Status.UNDECIDED
        return Claim("a relation that SymPy has evaluated", status, "as SymPy read it", detail)
    return claim_of(str(relation), reader.statement(relation, "relation"), reader, domain)
