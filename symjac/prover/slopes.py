"""The rules that rest on derivatives: monotonicity, convexity and Lipschitz bounds. Each needs an analytic term.

By the mean value theorem, a sign of f on a span follows from its sign at one end and the sign of f' inside. The
derivative is often simpler than the term, and does not vanish where the two sides touch.
"""

from fractions import Fraction
from itertools import product

from flint import arb

from symjac.numerics.multi import Balls
from symjac.prover.algebra import by_powers, distributed
from symjac.prover.calculus import derivative, restrictions
from symjac.prover.constants import LONG_BITS
from symjac.prover.cuts import equal_pairs, solutions
from symjac.prover.regions import UNKNOWN, Finding, Region, every, value_at, without
from symjac.prover.search import Search
from symjac.prover.tails import Asymptotics
from symjac.prover.terms import UNDEFINED, ZERO, Term, substituted

_NEARBY = [Fraction(side, 10**k) for k in (2, 6, 20) for side in (1, -1)]
_FAR = arb(2) ** 20  # from where a limit at infinity is bounded


def _face(search: Search, term: Term, t: Term, end: Term | None, region: Region) -> Term | None:
    """The term's limit on the face t = end, if it has no pole there, so that the limit is its value."""
    if end is None:
        return None
    poles = [substituted(each.inner, {t: end}) for each in restrictions(term) if each.not_zero]
    is_finite = UNDEFINED not in poles and all(search.sign(pole, region, True) for pole in poles)
    return substituted(term, {t: end}) if is_finite else None


def by_monotonicity(search: Search, term: Term, region: Region, strict: bool) -> Finding:
    """The term is at least 0 at one end of a span, or in the limit there, and rises from there."""
    symbols = list(region)[::-1] if search.is_analytic(term, region) else []
    for t in sorted(symbols, key=lambda t: len(derivative(term, t).nodes)):
        span = region[t]
        for end, inwards in ((span.low, 1), (span.high, -1)):
            slope = inwards * derivative(term, t)
            if search.seems_negative(slope, region):
                continue
            if (start := _face(search, term, t, end, region)) is None and len(region) == 1:
                start = ZERO if Asymptotics(t, _FAR, search.work).has_no_negative_limit(term, end, inwards) else None
            for is_steep in (True, False) if strict else (False,):
                goals = [] if start is None else [(start, strict and not is_steep), (slope, is_steep)]
                if goals and (finding := search.all_positive(goals, region)).proved:
                    return finding.by("monotonicity")
    return UNKNOWN


def by_convexity(search: Search, term: Term, region: Region, strict: bool) -> Finding:
    """A concave function is least at an end, and a convex one where its slope is 0."""
    for t, span in region.items() if search.is_analytic(term, region) else ():
        slope = derivative(term, t)
        bend = derivative(slope, t)
        ends = [_face(search, term, t, end, region) for end in (span.low, span.high) if span.is_bounded]
        if ends and None not in ends:
            for is_bent in (False, True) if strict else (False,):
                goals = [(-bend, is_bent), *((end, strict and not is_bent) for end in ends if end)]
                if (finding := search.all_positive(goals, region)).proved:
                    return finding.by("concavity")
        rest = without(region, t)
        for least in (solutions(slope, ZERO, t, search.work) or []) if rest else ():
            gaps = [(side * (least - end), True) for end, side in ((span.low, 1), (span.high, -1)) if end is not None]
            goals = [(bend, False), *gaps, (substituted(term, {t: least}), strict)]
            is_stationary = search.is_analytic(least, rest) and search.zero(substituted(slope, {t: least}), rest).proved
            if is_stationary and (finding := search.all_positive(goals, region)).proved:
                return finding.by("convexity")
    return UNKNOWN


def _by_derivatives(search: Search, term: Term, goals: list[Term], region: Region, u: Term, v: Term) -> Finding:
    """Where one of these derivatives is negative, the term itself may be, for v close to u."""
    finding = every(search.positive(goal, region, False) for goal in goals).through({}, region)
    for at, share in product((finding.point[u], finding.point[v]) if finding.point else (), _NEARBY):
        point = (finding.point or {}) | {u: at, v: at + share}
        with Balls(LONG_BITS).working():
            if point[v] in region[v] and value_at(term, point) < 0:
                return Finding(False, point=point)
    return finding if finding.proved else UNKNOWN


def by_mixed_derivative(search: Search, term: Term, region: Region, strict: bool) -> Finding:
    """Jensen's inequality and its kin. If f and ∂f/∂u are 0 where u = v, then f = -∬ ∂²f/∂u∂v over a triangle."""
    for u, v in equal_pairs(term, region, search.work) if not strict and search.is_analytic(term, region) else ():
        slope = derivative(term, u)
        if search.zero(substituted(slope, {u: v}), region).proved:
            mixed = distributed(derivative(slope, v), search.work)
            return _by_derivatives(search, term, [-mixed], region, u, v).by("convexity")
    return UNKNOWN


def by_lipschitz(search: Search, term: Term, region: Region, strict: bool) -> Finding:
    """a |u - v| - |g| ≥ 0, if g is 0 where u = v and |∂g/∂u| ≤ a."""
    for u, v in equal_pairs(term, region, search.work) if term.has_switch and not strict else ():
        for distance in (n for n in term.nodes if n.head == "abs" and n.args[0] in (u - v, v - u)):
            powers = by_powers(term, distance, search.work)
            if set(powers) != {0, 1} or u in powers[1].symbols or len(powers[0].summands()) != 1:  # type: ignore[index]
                continue
            a, ((size, weight),) = powers[1], powers[0].summands()  # type: ignore[index]
            is_zero = size.head == "abs" and (u, v) in equal_pairs(size.args[0], region, search.work)
            if is_zero and weight < 0 and search.is_analytic(size.args[0], region):
                slope = derivative(size.args[0], u) * weight
                return _by_derivatives(search, term, [a - slope, a + slope], region, u, v).by("a bound on the slope")
    return UNKNOWN
