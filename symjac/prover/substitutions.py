"""The rules that change the variable: to one period, to an inner function, to an angle or to a bounded span."""

from fractions import Fraction
from math import lcm

from symjac.prover.algebra import coefficients, elementary, expanded
from symjac.prover.constants import constant_sign
from symjac.prover.cuts import Part, solutions
from symjac.prover.enclosures import fraction
from symjac.prover.regions import UNKNOWN, Finding, Region, Span, box_of
from symjac.prover.search import Search
from symjac.prover.slopes import by_monotonicity
from symjac.prover.terms import ONE, PI, ZERO, Term, fresh_symbol, function, number, product, rewritten, substituted


def _symbols_outside(term: Term, parts: set[Term]) -> set[Term]:
    """The symbols that a term has other than inside these parts."""
    reached = {term} - parts
    for node in reversed(term.nodes):
        if node in reached:
            reached |= set(node.args) - parts
    return reached & term.symbols


def by_period(search: Search, term: Term, region: Region, strict: bool) -> Finding:
    """A symbol that occurs only in waves with commensurate rates needs one period."""
    for t, span in region.items():
        waves = [node for node in term.nodes if node.head in ("sin", "cos") and t in node.symbols]
        lines = {wave: coefficients(wave.args[0], t, search.work) for wave in waves if not span.is_bounded}
        rates = {wave: line[1] for wave, line in lines.items() if line and len(line) == 2 and not line[1].symbols}
        if not rates or t in _symbols_outside(term, set(rates)):
            continue
        first = next(iter(rates.values()))
        ratios = [(rate / first).value for rate in rates.values()]
        if None not in ratios and (sign := constant_sign(first, search.work)):
            period = 2 * sign * lcm(*(ratio.denominator for ratio in ratios if ratio)) * PI / first
            start = span.low or (-period / 2 if span.high is None else span.high - 2 * period)
            window = {**region, t: Span(start, start + period * Fraction(3, 2))}
            return search.same_goal(strict)(term, window).by("periodicity")
    return UNKNOWN


def by_inner_function(search: Search, term: Term, region: Region, strict: bool) -> Finding:
    """If some symbols occur only through one function u of them, then u takes their place, over its range."""
    if any(node.head == "cases" for node in term.nodes):  # u might not be defined where the term is
        return UNKNOWN
    box, v = box_of(region), fresh_symbol(region)
    inners = dict.fromkeys(part for node in reversed(term.nodes) if node.head != "+" for part in node.args)
    for u in (u for u in inners if u.symbols and u.args):
        # Where u = c p + rest is spread over a longer sum, it is found by writing p as (u - rest)/c.
        p, c = next((part, weight) for part, weight in u.summands() if part.symbols)
        if p.head == "symbol" and len(u.symbols) == 1 and len(u.nodes) == 2:
            continue  # only a shift
        search.work.spend(20 * len(term.nodes))
        change = {u: v, p: (v - u + p * c) / c}
        # A power of a product p = s r is found by writing its symbol s as p/r.
        for s in (s for s, exponent in p.factors() if exponent == 1 and s in region):
            if (p / s).symbols and box.inner_sign(p / s):
                change[s] = change[p] / (p / s)
                break
        outer = substituted(term, change)
        if outer.symbols & u.symbols or (outer.symbols == {v} and len(outer.nodes) <= 2):
            continue
        values = box.range(u)
        if not all(
            abs(end) < 2**999 and (end.is_zero() or abs(end) > 2.0**-999) for end in values.ends if end.is_finite()
        ):
            continue
        ends = [number(fraction(end)) if end.is_finite() else None for end in values.ends]
        reached = [end for end, side in zip(ends, (-1, 1), strict=True) if end and not box.avoids(u, side)]
        parts: list[Part] = [*(({v: end}, region) for end in reached), ({}, {**region, v: Span(*ends)})]
        finding = (
            search.on_parts(outer, parts, search.same_goal(strict))
            if ends[0] is not ends[1] or not ends[0]
            else UNKNOWN
        )
        if finding.proved:
            return finding.by("a change of variable")
        if finding.point and v in finding.point and len(u.symbols) == 1:  # it may fail where u has that value
            (t,) = u.symbols
            for at in solutions(u, finding.point[v], t, search.work) or ():
                if at in region[t] and (point := finding.point | {t: at}):
                    return Finding(False, point={s: point[s] for s in region if s in point})
        return UNKNOWN
    return UNKNOWN


def by_angle(search: Search, term: Term, region: Region, strict: bool) -> Finding:
    """t = cos 2φ makes acos t, √(1 - t) and √(1 + t) analytic up to t = ±1: they are 2φ, √2 sin φ and √2 cos φ."""
    for t, span in region.items():
        is_inside = span.closure.low >= -1 and span.closure.high <= 1
        if not (is_inside and any(n.head in ("asin", "acos") and n.args[0] is t for n in term.nodes)):
            continue
        sine, cosine = function("sin", t), function("cos", t)
        roots = {sine**2: sine, cosine**2: cosine}  # both are positive for 0 < φ < π/2

        def without_roots(node: Term, roots: dict[Term, Term] = roots) -> Term:
            return (
                product((roots[b], 2 * e) if b in roots else (b, e) for b, e in node.factors())
                if node.head == "*"
                else node
            )

        change = {
            t: function("cos", 2 * t),
            1 - t: 2 * sine**2,
            1 + t: 2 * cosine**2,
            function("asin", t): PI / 2 - 2 * t,
        }
        turned = rewritten(substituted(elementary(term, box_of(region), search.work), change), without_roots)
        angles = {**region, t: Span(*(function("acos", end) / 2 for end in (span.high, span.low) if end))}
        finding = search.same_goal(strict)(turned, angles)
        return finding.sufficient("the substitution of an angle")
    return UNKNOWN


def by_inversion(search: Search, term: Term, region: Region, strict: bool) -> Finding:
    """Bring infinity to a finite end, for two sides that meet only there."""
    ((t, span),) = region.items()
    if search.depth > 1 or (span.low is None) == (span.high is None):
        return UNKNOWN
    shares = {t: Span(ZERO, ONE)}
    inverted = expanded(elementary(substituted(term, {t: span.at(t)}), box_of(shares), search.work), search.work)
    return by_monotonicity(search, inverted, shares, strict)
