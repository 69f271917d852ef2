"""`identity` and `inequality`: a reader's own statement, proved or refuted over a domain."""

from collections.abc import Mapping
from typing import Any

import sympy as sp

from symjac.check.statements.comparisons import Comparison, comparisons, decide_all, never_zero, poles
from symjac.check.statements.domains import Domain
from symjac.check.statements.reading import Reader
from symjac.errors import InputError
from symjac.reports.claims import Claim, Status


def _claim(name: str, parts: list[Comparison], reader: Reader, domain: Domain) -> Claim:
    verdict, scope = decide_all(parts, domain), str(domain)
    witness = None if verdict.point is None else reader.witness(verdict.point)
    if verdict.status == Status.PROVED and not never_zero(poles(*(part.difference for part in parts)), domain):
        scope += ", wherever both sides are finite"
    return Claim(name, verdict.status, scope, verdict.detail, witness=witness)


def _entries(side: Any) -> list[Any] | None:
    return list(side) if getattr(side, "is_Matrix", False) else None


def identity(a: Any, b: Any, domain: Any = None) -> Claim:
    """Whether two formulas, or two SymPy matrices, are equal on a domain. A refutation carries a point.

    >>> identity("tanh(x)", "2*sigmoid(2*x) - 1").status
    'proved'
    >>> identity("sqrt(x^2)", "x").witness
    {x: -1}
    """
    reader, (left, right) = Reader(), map(_entries, (a, b))
    if (left is not None or right is not None) and getattr(a, "shape", None) != getattr(b, "shape", None):
        raise InputError("a and b must be two formulas, or two SymPy matrices of one shape.")
    sides = [
        (reader.expression(u, "a"), reader.expression(v, "b")) for u, v in zip(left or [a], right or [b], strict=True)
    ]
    parts = [part for u, v in sides for part in comparisons(sp.Eq(u, v, evaluate=False), "The identity")]
    return _claim(f"{a} = {b}", parts, reader, reader.domain(domain, *(side for pair in sides for side in pair)))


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
    statement = reader.read(relation, "relation")
    if statement in (sp.true, sp.false):
        return _decided_by_sympy(statement, reader, domain)
    parts = comparisons(statement, "relation")
    return _claim(str(relation), parts, reader, reader.domain(domain, statement))


def _decided_by_sympy(truth: Any, reader: Reader, domain: Any) -> Claim:
    """SymPy reduces ``exp(x) > 0`` to True as it is built, from the assumptions on its symbols."""
    keys = list(domain) if isinstance(domain, Mapping) else []
    symbols = [
        reader.expression(reader.theirs(reader.symbol(key)) if isinstance(key, str) else key, "domain") for key in keys
    ]
    extents = reader.domain(domain, *symbols)
    name, detail = "a relation that SymPy has evaluated", f"SymPy reduced it to {truth} when it was built"
    if truth == sp.false:
        verdict = decide_all([Comparison(sp.S.Zero, ">")], extents)
        return Claim(name, Status.REFUTED, str(extents), f"{detail}.", witness=reader.witness(verdict.point or {}))
    if keys and not any(isinstance(key, str) for key in keys):  # a name alone says nothing of assumptions
        return Claim(name, Status.PROVED, str(extents), f"{detail}, from the assumptions on its symbols.")
    return Claim(
        name, Status.SUPPORTED, "as SymPy read it", f"{detail}, perhaps numerically. Write it as text for a proof."
    )
