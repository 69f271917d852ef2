"""Ways to cut a region where a term is 0. The parts always make up the whole, so a bad cut costs only time."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import combinations, pairwise

import sympy as sp

from symjac.formulas.zeros import simple_numbers_near
from symjac.inputs.translation import from_sympy
from symjac.prover.algebra import Ring, coefficients, reduces_to_zero
from symjac.prover.constants import constant_sign, long_ball
from symjac.prover.lowering import Lowering
from symjac.prover.regions import Point, Region, Span, box_of, used, without
from symjac.prover.roots import zero_between
from symjac.prover.terms import HALF, ONE, ZERO, Term, function, substituted
from symjac.prover.work import TooLarge, Work

Part = tuple[Point, Region]  # a substitution, and the region of the symbols that remain after it

_INVERSES = {"exp": "log", "log": "exp", "tanh": "atanh", "sinh": "asinh", "asinh": "sinh", "atanh": "tanh"}


def _constant(number: sp.Expr) -> Term:
    return Lowering().term(from_sympy(number, NotImplemented))


def cut_at(region: Region, symbol: Term, points: list[Term]) -> list[Part]:
    """The parts between and at those of some constants that are certainly inside the span, and certainly apart."""
    span = region[symbol]
    inside: list[Term] = []
    for point in sorted((point for point in points if point in region[symbol]), key=lambda p: long_ball(p).mid()):
        if not inside or long_ball(inside[-1]) < long_ball(point):
            inside.append(point)
    between: list[Part] = [({}, {**region, symbol: Span(*ends)}) for ends in pairwise([span.low, *inside, span.high])]
    return [({symbol: point}, without(region, symbol)) for point in inside] + between if inside else []


def solutions(term: Term, value: Term, t: Term, work: Work) -> list[Term] | None:
    """The values of t at which a term may take a value that is free of t, if algebra can tell."""
    if t in value.symbols:  # a factor that was divided out has not cancelled
        return None
    moving = [(part, weight) for part, weight in term.summands() if t in part.symbols]
    if not moving or term is t:
        return [value] if moving else []
    if term.head == "+" and len(moving) == 1:
        ((part, weight),) = moving
        return solutions(part, (value - term + part * weight) / weight, t, work)
    if term.head == "*" and len(powers := [pair for pair in term.factors() if t in pair[0].symbols]) == 1:
        ((base, exponent),) = powers
        if value is ZERO or abs(exponent.numerator) == 1:
            return solutions(base, (value * base**exponent / term) ** (1 if value is ZERO else 1 / exponent), t, work)
    if term.head in _INVERSES or (term.head in ("erf", "atan", "asin") and value is ZERO):
        inverse = function(_INVERSES[term.head], value) if term.head in _INVERSES else value
        return solutions(term.args[0], inverse, t, work)
    match coefficients(term - value, t, work):
        case [c, b]:
            return [-c / b]
        case [c, b, a]:
            return [(side * (b * b - 4 * a * c) ** HALF - b) / (2 * a) for side in (1, -1)]
    return None


def zeros_near(term: Term, region: Region, place: float, work: Work) -> Iterator[Term]:
    """Simple numbers such as π/2, close to a float, at which a term in one symbol is exactly 0."""
    ((t, span),) = region.items()
    for guess in map(_constant, simple_numbers_near(place)):
        if guess in span and constant_sign(substituted(term, {t: guess}), work) == 0:
            yield guess


def parts_at_zeros(term: Term, region: Region, work: Work) -> list[Part]:
    """Parts on which the term may keep one sign, or none if algebra finds no cut."""
    with suppress(TooLarge):
        factors = [term, *(factor for factor, _ in Ring(term, work).factors())]
        for t in used(term, region):
            zeros = [zero for part in factors if part.symbols == {t} for zero in solutions(part, ZERO, t, work) or ()]
            if parts := cut_at(region, t, zeros):
                return parts
        return about_diagonal(term, region, work) or _about_graph(term, region, work)
    return []


def parts_at_sign_change(term: Term, region: Region, below: Point, above: Point, work: Work) -> list[Part]:
    """A cut at a zero of a term in one symbol, between points where it is negative and positive."""
    (t,) = term.symbols
    if ZERO in region[t] and constant_sign(substituted(term, {t: ZERO}), work) == 0:
        return cut_at(region, t, [ZERO])  # no bracket around 0 is narrow beside its centre
    if (root := zero_between(term, long_ball(below[t]), long_ball(above[t]), work)) is None:
        return []
    return cut_at(region, t, [next(zeros_near(term, {t: region[t]}, float(long_ball(root)), work), root)])


def equal_pairs(term: Term, region: Region, work: Work) -> Iterator[tuple[Term, Term]]:
    """Two symbols with one span, such that the term is 0 where they are equal."""
    for u, v in combinations(used(term, region), 2):
        if region[u] == region[v] and reduces_to_zero(substituted(term, {u: v}), box_of(region), work):
            yield u, v


def about_diagonal(term: Term, region: Region, work: Work) -> list[Part]:
    """u = v, u > v and v > u, for such a pair. The larger becomes the gap, or its share of the room above."""
    for u, v in equal_pairs(term, region, work):
        top = region[u].high
        room = Span(ZERO, None if top is None else ONE)
        apart = [({a: b + (a if top is None else a * (top - b))}, {**region, a: room}) for a, b in ((u, v), (v, u))]
        return [({u: v}, without(region, u)), *apart]
    return []


def _about_graph(term: Term, region: Region, work: Work) -> list[Part]:
    """A term a v + b, with v on the whole line and a rational, takes the place of v. It must be defined everywhere."""
    for v, span in used(term, region).items() if len(term.symbols) > 1 else ():
        linear = coefficients(term, v, work) if span == Span() else None
        if linear and len(linear) == 2 and linear[1].value and box_of(region).is_analytic(linear[0]):
            return [({v: (v - linear[0]) / linear[1]}, region)]
    return []
