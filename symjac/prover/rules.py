"""The rules by which a term is proved positive on an open box. Each takes a goal to easier ones, or gives up.

No rule is trusted to be the right one, so their order affects only the time and which claims are reached. Those that
use derivatives are in `slopes`, and those that change the variable in `substitutions`.
"""

from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction

from symjac.prover.algebra import Factors, Ring, by_powers, coefficients, distributed, elementary, logarithm
from symjac.prover.bisection import Bisection, Touch
from symjac.prover.cuts import about_diagonal, cut_at
from symjac.prover.regions import TRIVIAL, UNKNOWN, Finding, Region, Span, box_of, value_at, without
from symjac.prover.search import Rule, Search
from symjac.prover.slopes import by_convexity, by_lipschitz, by_mixed_derivative, by_monotonicity
from symjac.prover.substitutions import by_angle, by_inner_function, by_inversion, by_period
from symjac.prover.terms import (
    HALF,
    ONE,
    SWITCHES,
    ZERO,
    Term,
    branch,
    fresh_symbol,
    function,
    number,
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


def _in_order(search: Search, term: Term, region: Region) -> tuple[Sequence[Rule], Sequence[Rule]]:
    """A short bisection often works. A long one is the last resort."""
    if search.depth >= _DEEPEST:
        return [], [_by_short_bisection]
    first = [_by_factors, by_inner_function, by_period]
    later, last = (
        [_by_isolation, by_monotonicity, _by_elementary_factors, by_convexity],
        [_by_branches, _by_long_bisection],
    )
    if len(region) == 1:
        return [_by_tangents], [*first, by_angle, _by_round_cuts, _by_short_bisection, *later, by_inversion, *last]
    if any(node.head == "mean" for node in term.nodes):  # bisection is dear here, even a short one
        dear = [_by_factors, by_monotonicity][:: 1 if search.depth else -1]
        first = [by_inner_function, _by_summands, by_mixed_derivative, *dear]
    several = [_by_summands, _by_short_bisection, _by_square, by_mixed_derivative]
    return [by_lipschitz, _by_tangents], list(dict.fromkeys([*first, *several, *later, _by_diagonal, by_angle, *last]))


def _by_factors(search: Search, term: Term, region: Region, strict: bool) -> Finding:
    """The signs of the factors multiply to 1. A denominator is not 0, so a weak sign serves for it."""
    (part, weight), *others = term.summands()
    is_product = not others and part.head == "*" and all(exponent % 1 == 0 for exponent in part.data)
    written = [(number(weight), 1), *((base, int(exponent)) for base, exponent in part.factors())]
    finding = _by_signs(search, written, region, strict) if is_product else UNKNOWN
    if finding.proved:
        return finding
    factors = Ring(term, search.work).factors()
    moving = [(factor, exponent) for factor, exponent in factors if factor.symbols]
    if len(moving) == 1 and moving[0][1] == 1 and len(moving[0][0].nodes) >= len(term.nodes) - 2:
        return UNKNOWN  # a constant times the same problem
    return _by_signs(search, factors, region, strict)


def _by_signs(search: Search, factors: Factors, region: Region, strict: bool) -> Finding:
    sign = 1
    for factor, exponent in sorted(factors, key=lambda pair: len(pair[0].nodes)):
        is_strict = strict and exponent > 0
        if sign and (exponent % 2 or is_strict):
            sign *= (search.sign(factor, region, is_strict) or 0) ** abs(exponent)
    return TRIVIAL.by("the signs of factors") if sign == 1 else UNKNOWN


def _by_elementary_factors(search: Search, term: Term, region: Region, strict: bool) -> Finding:
    """The same, with tanh and its kin in terms of exponentials."""
    plain = elementary(term, box_of(region), search.work)
    return UNKNOWN if plain is term else _by_factors(search, plain, region, strict)


def _by_summands(search: Search, term: Term, region: Region, strict: bool) -> Finding:
    """The summands that have the same symbols are positive together, with a share of the constant."""
    groups = defaultdict(list)
    for part, weight in term.summands():
        groups[part.symbols].append((part, weight))
    offset = total(groups.pop(frozenset(), []))
    goals = [(total(group) + offset / len(groups), strict) for group in groups.values()]
    return search.all_positive(goals, region) if len(goals) > 1 else UNKNOWN


def _by_tangents(search: Search, term: Term, region: Region, strict: bool) -> Finding:
    """Jensen's inequality for powers of a mean M: put the tangent c^k + k c^(k - 1) (M - c) in the place of M^k.

    That is M^k at c = M, so a proof for all real c is enough. The term is then linear in its means.
    """
    linear, wider = term, dict(region)
    for mean in (node for node in term.nodes if node.head == "mean"):
        powers = by_powers(linear, mean, search.work)
        if all(k >= 0 and k % 1 == 0 for k in powers) and max(powers, default=0) > 1:
            wider[c := fresh_symbol(wider)] = Span()
            linear = total((a * (k * c ** (k - 1) * mean - (k - 1) * c**k) if k else a, 1) for k, a in powers.items())
    if linear is term:
        return UNKNOWN
    finding = search.pointwise(linear, wider, lambda f, part: search.positive(f, part, strict))
    return finding.sufficient("Jensen's inequality")


def _by_round_cuts(search: Search, term: Term, region: Region, strict: bool) -> Finding:
    """Cut at singularities, and at 0 and ±1 if the sides may touch there: bisection handles these at an end."""
    if (finding := search.between_singularities(term, region, search.same_goal(strict))).is_final:
        return finding
    (t,) = region
    ties = [point for point in (ZERO, ONE, -ONE) if not value_at(term, {t: point}) > _NEARLY_ZERO]
    return search.on_parts(term, cut_at(region, t, ties), search.same_goal(strict))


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
        return search.on_parts(term, cut_at(region, next(iter(region)), [touch.point]), search.same_goal(strict))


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
    """Write the term as a u + b, where u is a log, an exp, a square root or an absolute value, and undo u."""
    term = rewritten(
        term, lambda n: (n.args[0] + n.args[1] + function("abs", n.args[0] - n.args[1])) / 2 if n.head == "max" else n
    )
    parts = [pair for part, _ in distributed(term, search.work).summands() for pair in part.factors()]
    for base in dict.fromkeys(
        b for b, e in parts if b.symbols and (b.head in ("log", "exp", "abs") or e.denominator == 2)
    ):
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
            options = _undone(search, base, a, b, sign, region) if sign else []
        for goals in filter(None, options):
            finding = search.all_positive([(goal, strict) for goal in goals], region)
            if finding.proved:
                return finding.by("undoing a logarithm, exponential, root or absolute value")
    return UNKNOWN


def _undone(search: Search, u: Term, a: Term, b: Term, sign: int, region: Region) -> list[list[Term]]:
    """Terms that are positive just when a u + b is, for a logarithm or an exponential u, and the sign of a.

    A logarithm that stands alone is gone from the derivative, so that is worth a try too.
    """
    value = distributed(-b / a, search.work)
    if u.head == "log":
        return [[sign * (u.args[0] - function("exp", value))], [sign * (u - value)] if a.symbols else []]
    is_simple = len(value.summands()) == 1 and search.sign(value, region, True) == 1
    return [[sign * (u.args[0] - logarithm(value, box_of(region)))]] if is_simple else []


def _undone_root(search: Search, u: Term, square: Term, a: Term, b: Term, region: Region) -> list[list[Term]]:
    """Lists of terms such that, if all in one list are positive, so is a u + b, where u ≥ 0 has this square."""
    both = [b + a * u.args[0], b - a * u.args[0]] if u.head == "abs" else []
    sign = search.sign(a, region, False)
    gap = distributed(b**2 - a**2 * square, search.work)
    options = [[b, gap]] if sign == -1 else [*([one] for one in both), [-gap], [b]] if sign == 1 else []
    return [both, *options] if both and sign != 1 else options


def _by_diagonal(search: Search, term: Term, region: Region, strict: bool) -> Finding:
    """For two sides that meet where two symbols are equal, as in convexity."""
    parts = about_diagonal(term, region, search.work) if search.depth == 1 else []
    return search.on_parts(term, parts, search.same_goal(strict))


def _by_branches(search: Search, term: Term, region: Region, strict: bool) -> Finding:
    """A switch that could not be decided is harmless if the claim holds on the whole region with each branch."""
    switch = next((node for node in reversed(term.nodes) if node.head in SWITCHES), None)
    if switch is None:
        return UNKNOWN
    signs = (-1, 0, 1) if switch.head == "cases" else (-1, 1)
    goals = dict.fromkeys(substituted(term, {switch: branch(switch, sign)}) for sign in signs)
    return search.all_positive([(goal, strict) for goal in goals], region).sufficient("cases")
