"""A comparison over a domain: a proof, a point at which it fails, or the reason for neither."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import mpmath
import sympy as sp
from sympy.core.relational import Relational

from symjac.check.statements.domains import Domain
from symjac.errors import InputError, SymjacError
from symjac.formulas.singularities import JUMPS, SWITCHES, singularities
from symjac.messages import shorten
from symjac.numerics.multi import Balls
from symjac.prover.regions import (
    TRIVIAL,
    UNKNOWN,
    Finding,
    Point,
    Region,
    every,
    generic_points,
    parts_at_zeros,
    simple_points,
)
from symjac.prover.signs import Prover
from symjac.prover.switches import substituted
from symjac.reports.claims import Status
from symjac.symbolic.constants import try_sign
from symjac.symbolic.vanishing import is_undefined, vanishes

_SAMPLES, _SAMPLE_DIGITS = 12, 40
_SIGNS = {"==": (0,), "!=": (-1, 1), ">": (1,), ">=": (0, 1)}


@dataclass(frozen=True)
class Comparison:
    """``difference`` compared with 0 by one of ==, !=, > and >=."""

    difference: sp.Expr
    operator: str

    @staticmethod
    def of(relation: Relational) -> "Comparison":
        difference = (relation.lhs - relation.rhs).replace(sp.sinc, lambda u: sp.sin(u) / u)
        if relation.rel_op.startswith("<"):
            return Comparison(-difference, relation.rel_op.replace("<", ">"))
        return Comparison(difference, relation.rel_op)

    def at(self, change: Point) -> "Comparison":
        return Comparison(substituted(self.difference, change), self.operator)

    def fails_at(self, point: Point) -> bool:
        value = substituted(self.difference, point)
        if is_undefined(value):
            return False
        return try_sign(value) not in (None, *_SIGNS[self.operator]) or (self.operator == "==" and _nonzero(value))


@dataclass(frozen=True)
class Verdict:
    status: Status
    detail: str
    point: Point | None = None


def comparisons(statement: Any, name: str) -> list[Comparison]:
    """The parts of a relation, or of several joined by And."""
    parts = sp.And.make_args(statement) if isinstance(statement, sp.And) else (statement,)
    if not all(isinstance(part, Relational) for part in parts):
        raise InputError(
            f"{name} must be a relation such as 'tanh(x) <= x', or several joined by 'and'; got {shorten(statement)}."
        )
    found = [Comparison.of(part) for part in sorted(parts, key=sp.default_sort_key)]
    if any(is_undefined(part.difference) for part in found):
        raise InputError(f"{name} is not finite: {shorten(statement)}.")
    return found


def _nonzero(number: sp.Expr) -> bool:
    """For complex numbers, which intervals don't cover."""
    try:
        with Balls(512).working() as ar:
            return bool(ar.number(number) != 0)
    except SymjacError:
        return False


def _is_real(prover: Prover, expression: sp.Expr, region: Region) -> Finding:
    """Whether roots and logarithms have arguments that keep them real."""

    def settle(smooth: sp.Expr, part: Region) -> Finding:
        inners = [inner for node in smooth.atoms(sp.Pow, sp.Function) for inner in _cuts(node)]
        return every(prover.positive(inner, part, False) for inner in inners) if None not in inners else UNKNOWN

    if expression.has(sp.I) or (
        expression.is_number and not expression.is_extended_real and try_sign(expression) is None
    ):
        return UNKNOWN
    return prover.by_cases(expression, region, settle) if expression.has(*JUMPS) else settle(expression, region)


def _cuts(node: sp.Expr) -> list[sp.Expr | None]:
    """What must not be negative for the outermost function to be real; None for an unknown function."""
    if isinstance(node, SWITCHES) or not isinstance(node, sp.Expr):
        return []
    if node.is_Pow:
        return [] if node.exp.is_Integer else [node.base]
    u = sp.Dummy()
    conditions = singularities(node.func(u)) if len(node.args) == 1 else None
    return [None] if conditions is None else [inner.subs(u, node.args[0]) for inner, is_cut in conditions if is_cut]


def _on_face(prover: Prover, comparison: Comparison, region: Region) -> Finding:
    difference = comparison.difference
    if is_undefined(difference):
        return TRIVIAL
    if comparison.operator == "==":
        return prover.zero(difference, region)
    if comparison.operator != "!=":
        return prover.positive(difference, region, comparison.operator == ">")
    findings = [prover.positive(sign * difference, region, True) for sign in (1, -1)]
    findings += [Finding(False, point=at) for at, rest in parts_at_zeros(difference, region) if not rest]
    zeros = (f for f in findings if f.proved or (f.point is not None and comparison.fails_at(f.point)))
    return next(zeros, UNKNOWN)


def _simplest(comparison: Comparison, point: Point, domain: Domain) -> Point | None:
    """The roundest point near a suggested one at which the statement, as it was given, certainly fails."""
    candidates: list[Callable[[sp.Rational], sp.Expr]] = [sp.floor, sp.ceiling]
    candidates += [lambda v, d=10**digits: v.limit_denominator(d) for digits in (1, 2, 4, 8, 16, 32, 64)]  # type: ignore[misc]
    for simplify in (*candidates, lambda v: v):
        near = {symbol: simplify(value) if value.is_Rational else value for symbol, value in point.items()}
        if near in domain and comparison.fails_at(near):
            return near
    return None


def _on_domain(prover: Prover, domain: Domain, ends: bool, settle: Callable[[Point, Region], Finding]) -> Finding:
    return every(settle(fixed, region).through(fixed, region) for fixed, region in domain.faces(ends=ends))


def decide(comparison: Comparison, domain: Domain) -> Verdict:
    """Prove a comparison on a domain, or find a point of the domain at which it fails."""
    difference, prover = (
        comparison.difference.replace(
            lambda e: isinstance(e, sp.Sum | sp.Product | sp.Derivative), lambda e: e.doit(integrals=False)
        ),
        Prover(),
    )
    comparison = replace(comparison, difference=difference)
    # A continuous function that is not negative inside a box is not negative on its boundary.
    ends = comparison.operator in (">", "!=") or difference.has(*JUMPS, sp.atan) or len(domain.extents) < 3
    finding = _on_domain(prover, domain, ends, lambda fixed, part: _on_face(prover, comparison.at(fixed), part))
    if finding.point is not None and (point := _simplest(comparison, finding.point, domain)) is not None:
        return _refuted(comparison, point)
    if comparison.operator == "==" and not finding.proved:
        return _sampled_identity(comparison, domain)
    if comparison.operator != "==":
        checker = Prover()
        real = _on_domain(
            checker,
            domain,
            difference.has(*JUMPS),
            lambda fixed, part: _is_real(checker, substituted(difference, fixed), part),
        )
        if not real.proved:
            at = ", ".join(f"{symbol} = {value}" for symbol, value in (real.point or {}).items())
            return Verdict(
                Status.UNDECIDED,
                f"It is not real at {at}. Narrow the domain."
                if at
                else "It could not be shown to be real and bounded by intervals on this domain.",
            )
    if finding.proved:
        return Verdict(Status.PROVED, f"By {'; '.join(sorted(finding.methods)) or 'exact algebra'}.")
    return Verdict(
        Status.UNDECIDED,
        "No proof and no counterexample was found. The two sides may touch where intervals can't separate "
        "them: try a smaller domain, or fewer symbols.",
    )


def _refuted(comparison: Comparison, point: Point, how: str = "in exact or ball arithmetic") -> Verdict:
    value = substituted(comparison.difference, point)
    gap = "are equal" if try_sign(value) == 0 else f"differ by {abs(sp.N(value, 8, maxn=6000)).evalf(6)}"
    return Verdict(Status.REFUTED, f"At the witness the two sides {gap}, {how}.", point)


def _sampled_identity(comparison: Comparison, domain: Domain) -> Verdict:
    """An identity with integers, complex values or functions that have no enclosure."""
    region = {symbol: extent.span for symbol, extent in domain.extents.items() if extent.low != extent.high}
    fixed = {symbol: extent.low for symbol, extent in domain.extents.items() if symbol not in region}
    whole = {symbol for symbol, extent in domain.extents.items() if extent.is_integer}
    count = 0
    for point in (*simple_points(region, _SAMPLES // 2), *generic_points(region, _SAMPLES if region else 0)):
        point = fixed | {s: sp.floor(value) if s in whole else value for s, value in point.items()}
        if point not in domain:
            continue
        if comparison.fails_at(point):
            return _refuted(comparison, point)
        terms = [term.subs(point).evalf(_SAMPLE_DIGITS + 10) for term in sp.Add.make_args(comparison.difference)]
        if not all(part.is_Float or part.is_Rational for term in terms for part in term.as_real_imag()):
            continue
        with mpmath.workdps(_SAMPLE_DIGITS + 10):
            size, gap = sum(map(abs, terms)), abs(sum(terms))
        if len(terms) > 1 and gap > size * sp.Integer(10) ** -_SAMPLE_DIGITS:
            return _refuted(comparison, point, f"evaluated to {_SAMPLE_DIGITS} digits")
        count += len(terms) > 1 or gap < sp.Integer(10) ** -_SAMPLE_DIGITS
    if vanishes(comparison.difference.xreplace({symbol: sp.Dummy(integer=True) for symbol in whole})):
        return Verdict(Status.PROVED, "By exact algebra.")
    if not count:
        return Verdict(Status.UNDECIDED, "Algebra doesn't reduce the difference to 0, and it can't be evaluated.")
    return Verdict(
        Status.SUPPORTED,
        f"The sides agree to {_SAMPLE_DIGITS} digits at {count} point{'s' * (count > 1)}, but algebra "
        "doesn't reduce their difference to 0.",
    )


def decide_all(parts: list[Comparison], domain: Domain) -> Verdict:
    """The weakest verdict on several comparisons, or the first refutation."""
    verdicts = []
    for part in parts:
        own = domain.restricted(part.difference)
        verdicts.append(decide(part, own))
        if verdicts[-1].point is not None:
            others = {s: next(p for p in (*e.ends, *e.span.samples()) if p in e) for s, e in domain.extents.items()}
            return replace(verdicts[-1], point=others | verdicts[-1].point)
    weakest = next(
        (s for s in (Status.UNDECIDED, Status.SUPPORTED) if any(v.status == s for v in verdicts)), Status.PROVED
    )
    return Verdict(weakest, " ".join(dict.fromkeys(v.detail for v in verdicts if v.status == weakest)))


def poles(*expressions: sp.Expr) -> set[sp.Expr]:
    """What must not be 0 for these to be finite. `decide` claims nothing where they are not."""
    whole = sp.Tuple(*expressions)
    found = {power.base for power in whole.atoms(sp.Pow) if not power.exp.is_positive}
    found |= {node.args[0] for node in whole.atoms(sp.log)} | {1 - node.args[0] ** 2 for node in whole.atoms(sp.atanh)}
    found |= {1 / node for node in whole.atoms(sp.tan, sp.cot, sp.sec, sp.csc, sp.coth, sp.csch, sp.gamma)}
    return {pole for pole in found if pole.free_symbols}


def never_zero(expressions: Iterable[sp.Expr], domain: Domain) -> bool:
    prover = Prover(boxes=300)
    return all(
        prover.nonzero(substituted(expression, fixed), region)
        for expression in expressions
        for fixed, region in domain.restricted(expression).faces()
    )
