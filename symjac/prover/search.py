"""The search for a proof that a term is positive, or zero, wherever it is defined in an open box.

It cuts the box until each abs, max and case is decided, and then tries its rules in turn. Every rule is sound on
its own; samples only suggest what to try, and where the statement may fail.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain

from symjac.prover.algebra import reduces_to_zero, separated_roots
from symjac.prover.calculus import derivative, restrictions
from symjac.prover.constants import constant_sign
from symjac.prover.cuts import Part, parts_at_sign_change, parts_at_zeros
from symjac.prover.enclosures import ball_sign
from symjac.prover.means import integrands
from symjac.prover.regions import (
    TRIVIAL,
    UNKNOWN,
    Finding,
    Region,
    Span,
    box_of,
    every,
    generic_points,
    round_points,
    used,
    value_at,
)
from symjac.prover.terms import SWITCHES, UNDEFINED, ZERO, Term, branch, fresh_symbol, substituted, switch_test
from symjac.prover.work import RANGE, Exhausted, TooLarge, Work

Rule = Callable[["Search", Term, Region, bool], Finding]
Settle = Callable[[Term, Region], Finding]

_ALGEBRA, _INTERVALS = TRIVIAL.by("exact algebra"), TRIVIAL.by("interval arithmetic")
_MOST_CUTS = 24  # one inside another
_GOAL = 300, 100  # units of work to take up a goal, and more for each part of its term


class Search:
    """One attempt at a proof. ``depth`` counts the rules on which the present goal rests.

    ``rules`` gives those to try before the cases are decided, and those to try after.
    """

    def __init__(
        self, rules: Callable[["Search", Term, Region], tuple[Sequence[Rule], Sequence[Rule]]], work: Work
    ) -> None:
        self.rules, self.work, self.depth = rules, work, 0
        self._cuts = 0
        self._found: dict[tuple[object, ...], tuple[Finding, int]] = {}

    @contextmanager
    def deeper(self, levels: int = 1) -> Iterator[None]:
        self.depth += levels
        try:
            yield
        finally:
            self.depth -= levels

    def positive(self, term: Term, region: Region, strict: bool) -> Finding:
        """The term is > 0, or ≥ 0 unless ``strict``."""
        return self._once(term, region, strict, lambda own: self._positive(term, own, strict))

    def zero(self, term: Term, region: Region) -> Finding:
        return self._once(term, region, None, lambda own: self._zero(term, own))

    def all_positive(self, goals: Sequence[tuple[Term, bool]], region: Region) -> Finding:
        """For terms, each with whether it is strict. No proof is begun if a sample goes against one of them."""
        if any(self.seems_negative(term, region) for term, _ in goals):
            return UNKNOWN
        finding = every((self.positive(term, region, strict) for term, strict in goals), patient=False)
        return finding if finding.proved else UNKNOWN

    def seems_negative(self, term: Term, region: Region) -> bool:
        self.work.spend(16 * len(term.nodes))
        return any(value_at(term, point) < 0 for point in round_points(used(term, region), 8))

    def same_goal(self, strict: bool) -> Settle:
        """For a rule that leads to a problem that is no easier, and so no deeper: the same on parts, say."""

        def settle(term: Term, region: Region) -> Finding:
            with self.deeper(-1):
                return self.positive(term, region, strict)

        return settle

    def _once(self, term: Term, region: Region, kind: bool | None, attempt: Callable[[Region], Finding]) -> Finding:
        """A goal is tried again only with more room for rules than before."""
        if term is UNDEFINED:
            return TRIVIAL
        region = used(term, region)
        finding, depth = self._found.get(key := (term, kind, *region.items()), (UNKNOWN, None))
        if not finding.is_final and (depth is None or depth > self.depth):
            self.work.spend(_GOAL[0] + _GOAL[1] * len(term.nodes))
            self._found[key] = UNKNOWN, self.depth
            try:
                self._found[key] = (finding := attempt(region)), self.depth
            except Exhausted:
                self._found.pop(key, None)  # it may be met again with more to spend
                raise
        return finding

    def sign(self, term: Term, region: Region, strict: bool) -> int | None:
        """The sign that a term keeps: 0 only if it vanishes throughout."""
        region = used(term, region)
        if not region:
            return constant_sign(term, self.work)
        self.work.spend(2 * RANGE * len(term.nodes))
        if sign := box_of(region).inner_sign(term):
            return sign
        seen = {ball_sign(value_at(term, point)) for point in round_points(region, 8)}
        if seen == {0} and self.zero(term, region).proved:
            return 0
        return next((s for s in (1, -1) if -s not in seen and self.positive(s * term, region, strict).proved), None)

    def is_analytic(self, term: Term, region: Region) -> bool:
        """Whether a term is defined throughout the region, with no switch, pole or branch point."""
        return term.is_smooth and all(
            self.sign(each.inner, region, True) in ((1,) if each.not_negative else (1, -1))
            for each in restrictions(term)
        )

    def parts_at_zeros(self, term: Term, region: Region) -> list[Part]:
        """Parts on which a term may keep one sign: from algebra, or from points at which it has each sign."""
        if (parts := parts_at_zeros(term, region, self.work)) or len(term.symbols) != 1:
            return parts
        below = self.positive(term, region, False).point
        above = below and self.positive(-term, region, False).point
        return parts_at_sign_change(term, region, below, above, self.work) if below and above else []

    def on_parts(self, term: Term, parts: list[Part], settle: Settle) -> Finding:
        if not parts or self._cuts >= _MOST_CUTS:
            return UNKNOWN
        self._cuts += 1
        try:
            return every(settle(substituted(term, change), part).through(change, part) for change, part in parts)
        finally:
            self._cuts -= 1

    def by_cases(self, term: Term, region: Region, settle: Settle) -> Finding | None:
        """Decide a switch, or cut the region where it turns. None if neither can be done."""
        switches = [node for node in reversed(term.nodes) if node.head in SWITCHES] if term.has_switch else []
        tests = {node: test for node in switches if not (test := switch_test(node)).has_switch}
        if (evident := box_of(region).decided(term)) is not term:
            return settle(evident, region)
        for switch, test in sorted(tests.items(), key=lambda pair: (len(pair[1].symbols), len(pair[1].nodes))):
            if (sign := self.sign(test, region, switch.head == "cases")) is not None:
                return settle(substituted(term, {switch: branch(switch, sign)}), region)
            if test.symbols and (parts := self.parts_at_zeros(test, region)):
                finding = self.on_parts(term, parts, settle).by("cases")
                return finding if finding.is_final or len(region) == 1 else None
        return None

    def _zero(self, term: Term, region: Region) -> Finding:
        """A term is 0 by algebra, case by case, by its integrand, or because it is 0 at a point and has no slope."""
        if not region:
            if (sign := constant_sign(term, self.work)) is None:
                return self.pointwise(term, region, self.zero)
            return Finding(False, point={}) if sign else _ALGEBRA
        for point in chain(round_points(region, 8), generic_points(region, 3)):
            if ball_sign(value_at(term, point)):
                return Finding(False, point=point)
        if reduces_to_zero(term, box_of(region), self.work):
            return _ALGEBRA
        if (finding := self.by_cases(term, region, self.zero)) is not None:
            return finding
        if (finding := self.pointwise(term, region, self.zero)).proved:
            return finding
        point = next(generic_points(region, 1))
        if constant_sign(substituted(term, point), self.work, thorough=False):
            return Finding(False, point=point)
        if self.depth > 2:
            return UNKNOWN
        with self.deeper():
            if self.is_analytic(term, region):
                symbol, span = next(iter(region.items()))
                if (slope := self.zero(derivative(term, symbol), region)).proved:
                    starts = (self.zero(substituted(term, {symbol: at}), region) for at in span.samples[:2])
                    return every([slope, next((s for s in starts if s.proved), UNKNOWN)]).by(
                        "a derivative that vanishes"
                    )
                return UNKNOWN
        return self.between_singularities(term, region, self.zero)

    def pointwise(self, term: Term, region: Region, settle: Settle) -> Finding:
        """A claim about a Gaussian mean follows from the same claim about its integrand."""
        if not any(node.head == "mean" for node in term.nodes):
            return UNKNOWN
        y = fresh_symbol(region)
        with suppress(TooLarge):
            for f, v in dict.fromkeys(integrands(separated_roots(term, box_of(region)), y, self.work)):
                if self.sign(v, region, True) == 1 and (finding := settle(f, {**region, y: Span(ZERO)})).proved:
                    return finding.by("comparing the integrands")
        return UNKNOWN

    def between_singularities(self, term: Term, region: Region, settle: Settle) -> Finding:
        """Cut the region at a pole or a branch point that algebra finds."""
        box = box_of(region)
        for each in restrictions(term):
            if not box.inner_sign(each.inner) and (parts := parts_at_zeros(each.inner, region, self.work)):
                return self.on_parts(term, parts, settle)
        return UNKNOWN

    def _positive(self, term: Term, region: Region, strict: bool) -> Finding:
        """Try the integrands, a few samples and the early rules. Then decide the cases, or else try the late rules."""
        if not region:
            if (sign := constant_sign(term, self.work)) is None:
                return self.pointwise(term, region, lambda f, part: self.positive(f, part, strict))
            proof = _ALGEBRA if term.value is not None or sign == 0 else _INTERVALS
            return proof if sign >= strict else Finding(False, point={})
        with self.deeper():  # before any sample, since each costs a quadrature
            if (finding := self.pointwise(term, region, lambda f, part: self.positive(f, part, strict))).proved:
                return finding
        if (finding := self._by_sampling(term, region, strict)).is_final:
            return finding
        early, late = self.rules(self, term, region)
        if (finding := self._by_rules(early, term, region, strict)).is_final:
            return finding
        in_cases = self.by_cases(term, region, lambda part, own: self.positive(part, own, strict))
        return self._by_rules(late, term, region, strict) if in_cases is None else in_cases

    def _by_rules(self, rules: Sequence[Rule], term: Term, region: Region, strict: bool) -> Finding:
        obstacle = None
        for rule in rules:
            # One rule may take half of what is left, so that a hopeless one leaves room for the others.
            share = self.work.left if rule is rules[-1] else self.work.left // 2
            with self.deeper(), suppress(TooLarge, Exhausted), self.work.at_most(share):
                if (finding := rule(self, term, region, strict)).is_final:
                    return finding
                obstacle = obstacle or finding.obstacle
            self.work.spend(0)
        return Finding(False, obstacle=obstacle)

    def _by_sampling(self, term: Term, region: Region, strict: bool) -> Finding:
        """The quick answers: a range that has the sign, a round point that fails, or a term that is 0 throughout."""
        box = box_of(region)
        if box.inner_sign(term) > 0 or (not strict and box.range(term).low >= 0):
            return _INTERVALS
        ties, is_flat = [], True
        for point in round_points(region, 24):
            value = value_at(term, point)
            if value < 0:
                return Finding(False, point=point)
            is_flat = is_flat and not value > 0
            if value.is_finite() and value.contains(0):
                ties.append(point)
        for point in ties[:4] if strict or is_flat else ():
            if constant_sign(substituted(term, point), self.work, thorough=False) in (-1, 0 if strict else -1):
                return Finding(False, point=point)
        is_hopeful = is_flat and not strict
        return self.zero(term, region).sufficient("exact algebra") if is_hopeful else UNKNOWN
