"""The rules by which a term is proved positive on an open box. Each takes a goal to easier ones, or gives up."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from math import lcm

from symjac.prover.algebra import Factors, Ring, by_powers, coefficients, distributed, elementary, expanded
from symjac.prover.bisection import Bisection, Touch
from symjac.prover.calculus import derivative, restrictions
from symjac.prover.constants import constant_sign
from symjac.prover.cuts import about_diagonal, cut_at
from symjac.prover.regions import TRIVIAL, UNKNOWN, Finding, Region, Span, box_of, every, value_at, without
from symjac.prover.search import Rule, Search, Settle
from symjac.prover.terms import (
    HALF,
    ONE,
    PI,
    SWITCHES,
    UNDEFINED,
    ZERO,
    Term,
    branch,
    function,
    rewritten,
    substituted,
    total,
)
from symjac.prover.work import Work

_DEEPEST = 4  # rules that rest on rules; past this only bisection is tried
_NEARLY_ZERO = 2.0**-30
_FEW_BOXES, _SOME_BOXES, _MANY_BOXES = 50, 600, 4000


def new_search(work: Work) -> Search:
    return Search(_in_order, work)


def _in_order(search: Search, region: Region) -> Sequence[Rule]:
    """A short bisection often works. A long one is the last resort."""
    if search.depth >= _DEEPEST:
        return [_by_short_bisection]
    first, last = [_by_factors, _by_period], [_by_branches, _by_long_bisection]
    if len(region) == 1:
        return [*first, _by_round_cuts, _by_short_bisection, _by_isolation, _by_slope, _by_inversion, *last]
    return [*first, _by_short_bisection, _by_square, _by_isolation, _by_slope, _by_diagonal, *last]


def _same_goal(search: Search, strict: bool) -> Settle:
    """For the parts of a region, on which the problem is no easier, and so no deeper."""

    def settle(term: Term, region: Region) -> Finding:
        with search.deeper(-1):
            return search.positive(term, region, strict)

    return settle


def _factorings(term: Term, region: Region, work: Work) -> Iterator[Factors]:
    yield Ring(term, work).factors()
    if (plain := elementary(term, box_of(region), work)) is not term:
        yield Ring(plain, work).factors()


def _by_factors(search: Search, term: Term, region: Region, strict: bool) -> Finding:
    """The signs of the factors multiply to 1. A denominator is not 0, so a weak sign serves for it."""
    for factors in _factorings(term, region, search.work):
        moving = [exponent for factor, exponent in factors if factor.symbols]
        if moving == [1] and (factors[-1][0].has_switch or len(factors[-1][0].nodes) >= len(term.nodes) - 1):
            continue  # a constant times the same problem
        sign = 1
        for factor, exponent in sorted(factors, key=lambda pair: len(pair[0].nodes)):
            is_strict = strict and exponent > 0
            if exponent % 2 or is_strict:
                sign *= (search.sign(factor, region, is_strict) or 0) ** abs(exponent)
            if not sign:
                break
        if sign == 1:
            return TRIVIAL.by("the signs of factors")
    return UNKNOWN


def _by_period(search: Search, term: Term, region: Region, strict: bool) -> Finding:
    """A symbol that occurs only in waves with commensurate rates needs one period."""
    for t, span in region.items():
        waves = [node for node in term.nodes if node.head in ("sin", "cos") and t in node.symbols]
        lines = {wave: coefficients(wave.args[0], t, search.work) for wave in waves if not span.is_bounded}
        rates = {wave: line[1] for wave, line in lines.items() if line and len(line) == 2 and not line[1].symbols}
        if not rates or _occurs_outside(term, t, set(rates)):
            continue
        first = next(iter(rates.values()))
        ratios = [(rate / first).value for rate in rates.values()]
        if None not in ratios and (sign := constant_sign(first, search.work)):
            period = 2 * sign * lcm(*(ratio.denominator for ratio in ratios if ratio)) * PI / first
            start = span.low or (-period / 2 if span.high is None else span.high - 2 * period)
            window = {**region, t: Span(start, start + period * Fraction(3, 2))}
            return _same_goal(search, strict)(term, window).by("periodicity")
    return UNKNOWN


def _occurs_outside(term: Term, t: Term, parts: set[Term]) -> bool:
    bare = {t}
    for node in term.nodes:
        if node not in parts and not bare.isdisjoint(node.args):
            bare.add(node)
    return term in bare


def _by_round_cuts(search: Search, term: Term, region: Region, strict: bool) -> Finding:
    """Cut at singularities, and at 0 and ±1 if the sides may touch there: bisection handles these at an end."""
    if (finding := search.between_singularities(term, region, _same_goal(search, strict))).is_final:
        return finding
    (t,) = region
    ties = [point for point in (ZERO, ONE, -ONE) if not value_at(term, {t: point}) > _NEARLY_ZERO]
    return search.on_parts(term, cut_at(region, t, ties), _same_goal(search, strict))


def _by_short_bisection(search: Search, term: Term, region: Region, strict: bool) -> Finding:
    return _bisected(search, term, region, strict, _SOME_BOXES if len(region) == 1 else _FEW_BOXES, False)


def _by_long_bisection(search: Search, term: Term, region: Region, strict: bool) -> Finding:
    """In several symbols nothing but plain ranges reaches infinity, and they succeed soon or never."""
    is_vast = len(region) > 1 and not all(span.is_bounded for span in region.values())
    if search.depth > 1 and (is_vast or len(region) == 1):
        return UNKNOWN
    return _bisected(search, term, region, strict, _SOME_BOXES if is_vast or search.depth > 1 else _MANY_BOXES, True)


def _bisected(search: Search, term: Term, region: Region, strict: bool, boxes: int, patient: bool) -> Finding:
    try:
        return Bisection(term, region, strict, search.work).run(boxes, patient=patient)
    except Touch as touch:
        return search.on_parts(term, cut_at(region, next(iter(region)), [touch.point]), _same_goal(search, strict))


def _by_square(search: Search, term: Term, region: Region, strict: bool) -> Finding:
    """a v² + b v + c, with a > 0 and b² ≤ 4ac."""
    for v in region:
        match coefficients(term, v, search.work):
            case [c, b, a] if search.sign(a, region, True) == 1:
                rest = without(region, v)
                finding = search.positive(distributed(4 * a * c - b * b, search.work), rest, strict)
                finding = finding.through({v: -b / (2 * a)}, rest).by("completing the square")
                if finding.proved or (finding.point and finding.point[v] in region[v]):
                    return finding
    return UNKNOWN


def _by_isolation(search: Search, term: Term, region: Region, strict: bool) -> Finding:
    """Write the term as a u + b, where u is a logarithm, a square root or an absolute value, and undo u."""
    term = rewritten(
        term, lambda n: (n.args[0] + n.args[1] + function("abs", n.args[0] - n.args[1])) / 2 if n.head == "max" else n
    )
    parts = [pair for part, _ in distributed(term, search.work).summands() for pair in part.factors()]
    for base in dict.fromkeys(b for b, e in parts if b.symbols and (b.head in ("log", "abs") or e.denominator == 2)):
        powers = by_powers(term, base, search.work)
        is_root = any(k.denominator == 2 for k in powers)
        if is_root or base.head == "abs":  # u² is free of u
            u, square = (base**HALF, base) if is_root else (base, base.args[0] ** 2)
            powers = {k * (1 + is_root): c for k, c in powers.items()}
            a, b = (total((c * square ** (k // 2), 1) for k, c in powers.items() if k % 2 == odd) for odd in (1, 0))
            options = _undone_root(search, u, square, a, b, region) if all(k.denominator == 1 for k in powers) else []
        else:
            a, b = powers.get(Fraction(1), ZERO), powers.get(Fraction(0), ZERO)
            sign = search.sign(a, region, True) if set(powers) <= {0, 1} else None
            options = [[sign * (base.args[0] - function("exp", distributed(-b / a, search.work)))]] if sign else []
        for goals in options:
            finding = every((search.positive(goal, region, strict) for goal in goals), patient=False)
            if finding.proved:
                return finding.by("undoing a logarithm, root or absolute value")
    return UNKNOWN


def _undone_root(search: Search, u: Term, square: Term, a: Term, b: Term, region: Region) -> list[list[Term]]:
    """Lists of terms such that, if all in one list are positive, so is a u + b, where u ≥ 0 has this square."""
    both = [b + a * u.args[0], b - a * u.args[0]] if u.head == "abs" else []
    sign = search.sign(a, region, False)
    gap = distributed(b**2 - a**2 * square, search.work)
    options = [[b, gap]] if sign == -1 else [*([one] for one in both), [-gap], [b]] if sign == 1 else []
    return [both, *options] if both and sign != 1 else options


def _by_slope(search: Search, term: Term, region: Region, strict: bool) -> Finding:
    """The term is at least 0 at one end of a span, and rises from there."""
    if not search.is_analytic(term, region):
        return UNKNOWN
    for t, span in reversed(list(region.items())):
        for end, inwards in ((span.low, 1), (span.high, -1)):
            if end is not None and _is_continuous_at(search, term, t, end, region):
                goals = ((inwards * derivative(term, t), strict), (substituted(term, {t: end}), False))
                finding = every((search.positive(goal, region, s) for goal, s in goals), patient=False)
                if finding.proved:
                    return finding.by("monotonicity")
    return UNKNOWN


def _is_continuous_at(search: Search, term: Term, t: Term, end: Term, region: Region) -> bool:
    """Whether a term that is analytic in the region is continuous up to the face t = end: it has no pole there."""
    poles = [substituted(each.inner, {t: end}) for each in restrictions(term) if each.not_zero]
    return UNDEFINED not in poles and all(search.sign(pole, region, True) for pole in poles)


def _by_diagonal(search: Search, term: Term, region: Region, strict: bool) -> Finding:
    """For two sides that meet where two symbols are equal, as in convexity."""
    parts = about_diagonal(term, region, search.work) if search.depth == 1 else []
    return search.on_parts(term, parts, _same_goal(search, strict))


def _by_inversion(search: Search, term: Term, region: Region, strict: bool) -> Finding:
    """Bring infinity to a finite end, for two sides that meet only there."""
    ((t, span),) = region.items()
    if search.depth > 1 or (span.low is None) == (span.high is None):
        return UNKNOWN
    shares = {t: Span(ZERO, ONE)}
    inverted = expanded(elementary(substituted(term, {t: span.at(t)}), box_of(shares), search.work), search.work)
    return _by_slope(search, inverted, shares, strict)


def _by_branches(search: Search, term: Term, region: Region, strict: bool) -> Finding:
    """A switch that could not be decided is harmless if the claim holds on the whole region with each branch."""
    switch = next((node for node in reversed(term.nodes) if node.head in SWITCHES), None)
    if switch is None:
        return UNKNOWN
    signs = (-1, 0, 1) if switch.head == "cases" else (-1, 1)
    goals = dict.fromkeys(substituted(term, {switch: branch(switch, sign)}) for sign in signs)
    return every((search.positive(goal, region, strict) for goal in goals), patient=False).sufficient("cases")
