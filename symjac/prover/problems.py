"""A lowered statement on a domain: it is proved, it fails at a point, or there is a reason for neither.

The domain is cut into its faces, which are open boxes. A statement is proved if, on each, its conditions for being
real hold and its goals hold, at all points but the zeros of its poles.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from itertools import chain, islice, product
from math import ceil, floor

from symjac.numerics.multi import Balls
from symjac.prover.algebra import distributed
from symjac.prover.constants import LONG_BITS, constant_sign, long_ball
from symjac.prover.enclosures import Box, ball_sign
from symjac.prover.lowering import SIGNS, Condition, Goal
from symjac.prover.regions import (
    TRIVIAL,
    Finding,
    Obstacle,
    Point,
    Region,
    Span,
    box_of,
    every,
    generic_points,
    round_points,
    value_at,
)
from symjac.prover.rules import new_search
from symjac.prover.search import Search
from symjac.prover.terms import PI, UNDEFINED, ZERO, Term, cases, function, number, rewritten, substituted, total
from symjac.prover.work import Exhausted, TooLarge, Work

OUT_OF_WORK = "No proof and no counterexample was found within the budget of work."

_SINGLED_OUT = 24  # integers on each side of 0 that are checked one by one, before the rest are treated as reals
_CORNERS = 8
_CLOSE = 1e-6
_SIDE_QUESTION = 100_000  # units of work for a question on which no proof depends


@dataclass(frozen=True)
class SymbolRange:
    """The values of one symbol: a span and some of its ends. The ends of a span of integers are whole."""

    span: Span = Span()  # noqa: RUF009
    ends: tuple[Term, ...] = ()
    is_integer: bool = False
    is_nonzero: bool = False

    def __contains__(self, value: Term) -> bool:
        is_whole = value.value is not None and value.value.denominator == 1
        if (self.is_integer and not is_whole) or (self.is_nonzero and long_ball(value).contains(0)):
            return False
        return value in self.ends or value in self.span

    def parts(self, singled_out: int, with_ends: bool) -> list[Term | Span]:
        """Points and open spans that cover these values. Without the ends, their closures do."""
        low, high = self.span.low, self.span.high
        if low is not None and low is high:
            return [low]
        cuts = [ZERO] if self.is_nonzero and ZERO in self.span else []
        if self.is_integer:  # a run of integers, as near to 0 as can be
            least, most = (None if end is None else int(end.data[0]) for end in (low, high))
            middle = max(least or 0, 0) if most is None or most >= 0 else most
            run = range(middle - singled_out, middle + singled_out + 1)
            cuts = [point for point in map(number, run) if point in self.span]
        spans = [Span(a, b) for a, b in zip([low, *cuts], [*cuts, high], strict=True)]
        if self.is_integer:
            spans = [
                span for span in spans if span.low is None or span.high is None or (span.high - span.low).value != 1
            ]
        points = [point for point in (*(self.ends if with_ends or self.is_integer else ()), *cuts) if point in self]
        return [*sorted(points, key=lambda point: float(abs(long_ball(point)))), *spans]


Domain = Mapping[Term, SymbolRange]


@dataclass(frozen=True)
class Outcome:
    """``left_out`` has the poles that may be 0 in the domain. Without a proof or a witness, there is a ``reason``."""

    proved: bool = False
    methods: frozenset[str] = frozenset()
    witness: Point | None = None
    left_out: tuple[Term, ...] = ()
    reason: str = ""
    place: Point | None = None  # to which the reason refers


def _without_whole_turns(term: Term, integers: set[Term], work: Work) -> Term:
    """sin and cos don't see 2π times a polynomial that has whole coefficients and is in whole symbols."""

    def reduce_wave(node: Term) -> Term:
        if node.head not in ("sin", "cos"):
            return node
        kept = []
        for part, weight in distributed(node.args[0], work).summands():
            powers = dict(part.factors())
            is_whole = powers.pop(PI, 0) == 1 and all(b in integers and e > 0 and e % 1 == 0 for b, e in powers.items())
            kept.append((part, weight % 2 if is_whole else weight))
        return function(node.head, total(kept))

    return rewritten(term, reduce_wave)


def _parities(term: Term, region: Region, domain: Domain, work: Work) -> Iterator[tuple[Term, Point, Region]]:
    """The term for n = 2m and for n = 2m + 1, for each whole symbol n in a wave such as cos πn, which is (-1)^n."""
    term = box_of(region).decided(term)
    waves = [node for node in term.nodes if node.head in ("sin", "cos") and PI in node.nodes]
    integers = [s for s in region if domain[s].is_integer and any(s in wave.symbols for wave in waves)]
    for remainders in product((0, 1), repeat=len(integers)):
        change, halved = {}, dict(region)
        for n, remainder in zip(integers, remainders, strict=True):
            change[n] = 2 * n + remainder
            halved[n] = Span(*(end and (end - remainder) / 2 for end in (region[n].low, region[n].high)))
        yield _without_whole_turns(substituted(term, change), set(integers), work) if integers else term, change, halved


def _on_open_box(search: Search, term: Term, relation: str, region: Region) -> Finding:
    if relation != "!=":
        if relation == ">=" and (size := -term).head == "abs":
            return search.zero(size.args[0], region)
        return search.zero(term, region) if relation == "==" else search.positive(term, region, relation == ">")
    if term is UNDEFINED or (sign := search.sign(term, region, True)):
        return TRIVIAL.by("interval arithmetic")
    if sign == 0:
        return Finding(False, point={})
    if term.symbols and not term.has_switch and (parts := search.parts_at_zeros(term, region)):
        return search.on_parts(term, parts, lambda part, own: _on_open_box(search, part, "!=", own))
    return search.positive(function("abs", term) if term.has_switch else term**2, region, True)


def _jumping(*terms: Term) -> set[Term]:
    """The symbols in which some terms may be discontinuous."""
    return {s for term in terms for node in term.nodes if node.head == "cases" for s in node.args[0].symbols}


def _resistance(obstacle: Obstacle | None) -> str:
    """A sentence on where a proof got stuck. It speaks of contact only where the sides were seen to come close."""
    if obstacle is None or not obstacle.sides:
        return ""
    places = []
    for s, side in sorted(obstacle.sides.items(), key=lambda pair: pair[0].data):
        low, high = (f"{float(end):.6g}".replace("inf", "∞") for end in side.ends)
        places.append(f"{s.data[0]} = {low}" if low == high else f"{low} < {s.data[0]} < {high}")
    if obstacle.value is None or not obstacle.value.is_finite():
        return f" It resisted on {', '.join(places)}."
    gap = f"the sides are within {obstacle.value.str(2, radius=False)}"
    reason = (
        f"{gap}, so they may touch"
        if obstacle.value < _CLOSE
        else "the sides are apart, but the enclosures are too wide"
    )
    return f" It resisted on {', '.join(places)}. There {reason}."


class Problem:
    """Goals, and the conditions of the statement that they came from, over a domain.

    If the conditions are not all that the terms need in order to be defined, set ``on_every_face``.
    """

    def __init__(
        self,
        goals: Sequence[Goal],
        conditions: Iterable[Condition],
        domain: Domain,
        work: Work,
        *,
        on_every_face: bool = False,
    ) -> None:
        self.goals, self.conditions, self.domain, self.work = goals, list(conditions), domain, work
        self._search = new_search(work)
        self._face: Obstacle | None = None  # the one in hand
        self._jumping = set(domain) if on_every_face else _jumping(*(c.term for c in self.conditions if c.is_pole))

    def settle(self) -> Outcome:
        """Call it in the scope of `Balls`."""
        unreal = None
        try:
            unreal = self._realness()
            findings = []
            for goal in self.goals:
                with self.work.at_most(self.work.left if unreal is None else _SIDE_QUESTION):
                    findings.append(finding := self._holds(goal, self.conditions[: goal.needs]))
                if finding.point is not None:
                    return Outcome(witness=finding.point)
            if unreal is None and (proof := every(findings)).proved:
                return self._proved(proof.methods)
        except (Exhausted, TooLarge):
            return unreal or Outcome(reason=OUT_OF_WORK + _resistance(self._face))
        return unreal or Outcome(
            reason=f"No proof and no counterexample was found.{_resistance(every(findings).obstacle)}"
        )

    def _realness(self) -> Outcome | None:
        """Why the statement may not be real. Each condition may rest only on those that are met before it."""
        for index, (term, failure) in enumerate(self.conditions):
            if failure and not (finding := self._holds(Goal(term, ">="), self.conditions[:index])).proved:
                if finding.point is not None:
                    return Outcome(reason=failure, place=finding.point)
                return Outcome(reason=f"It could not be ruled out that {failure[0].lower()}{failure[1:]} somewhere.")
        return None

    def _proved(self, methods: frozenset[str]) -> Outcome:
        poles = tuple(each.term for each in self.conditions if each.is_pole and not self.is_nowhere_zero(each.term))
        if poles and not any(self._meets(self.conditions, point) for point in self._completions({})):
            return Outcome(reason="No point was found at which it is finite.")
        return Outcome(True, methods, left_out=poles)

    def is_nowhere_zero(self, term: Term) -> bool:
        with suppress(Exhausted, TooLarge), self.work.at_most(_SIDE_QUESTION):
            return self._on_faces(new_search(self.work), Goal(term, "!="), set()).proved
        return False

    def _holds(self, goal: Goal, conditions: list[Condition]) -> Finding:
        """Its point, if it has one, is certain: the conditions are met there, and the goal is not."""
        poles = [each.term for each in conditions if each.is_pole]
        finding = self._on_faces(self._search, goal, self._jumping, conditions)
        if not finding.is_final and poles:  # it may fail only where a pole has cancelled
            term = goal.term
            for pole in (pole for pole in reversed(poles) if not self.is_nowhere_zero(pole)):
                term = cases(pole, term, UNDEFINED, term)
            if term is not goal.term:
                return self._on_faces(self._search, goal._replace(term=term), set(self.domain), conditions)
        return finding

    def _on_faces(
        self, search: Search, goal: Goal, jumping: set[Term], conditions: Sequence[Condition] = ()
    ) -> Finding:
        """A weak inequality or an equation passes to the ends of a symbol in which the statement is continuous."""
        term, relation, _ = goal
        own = {s: values for s, values in self.domain.items() if s in term.symbols}
        values = Box({s: values.span.closure for s, values in own.items()}).range(term)
        if own and ((relation != "==" and values.low > 0) or (relation == ">=" and values.low >= 0)):
            return TRIVIAL.by("interval arithmetic")
        corners = (
            dict(zip(own, ends, strict=True)) for ends in product(*(v.ends or v.span.samples[:1] for v in own.values()))
        )
        for corner in islice(corners, _CORNERS):  # the proof may not visit them, and a failure there is quick to see
            with Balls(LONG_BITS).working():
                is_wrong = ball_sign(value_at(term, corner)) not in (0, *SIGNS[relation])
            if is_wrong and (point := self._witness(goal, conditions, corner)) is not None:
                return Finding(False, point=point)
        singled_out = _SINGLED_OUT if len(own) == 1 else 2
        columns = [own[s].parts(singled_out, relation in (">", "!=") or s in jumping | _jumping(term)) for s in own]
        findings = []
        for face in (dict(zip(own, parts, strict=True)) for parts in product(*columns)):
            search.work.spend(20 * len(term.nodes))
            fixed = {s: part for s, part in face.items() if isinstance(part, Term)}
            region = {s: part for s, part in face.items() if isinstance(part, Span)}
            sides = {s: span.closure for s, span in region.items()} | {
                s: Span(at, at).closure for s, at in fixed.items()
            }
            self._face = Obstacle(sides)
            for case, change, halved in _parities(substituted(term, fixed), region, self.domain, search.work):
                finding = _on_open_box(search, case, relation, halved).through(change, halved).through(fixed, region)
                if finding.point is not None and (point := self._witness(goal, conditions, finding.point)) is not None:
                    return Finding(False, point=point)
                findings.append(
                    finding if finding.proved else Finding(False, obstacle=finding.obstacle or Obstacle(sides))
                )
        return every(findings)

    def _completions(self, point: Point) -> Iterator[Point]:
        """A point with values for the symbols that it lacks."""
        others = {s: values for s, values in self.domain.items() if s not in point}
        ends = (
            dict(zip(others, c, strict=True)) for c in product(*(v.ends or v.span.samples[:1] for v in others.values()))
        )
        region = {s: values.span for s, values in others.items()}
        for rest in (
            chain(islice(round_points(region, 4), 6), islice(ends, 4), generic_points(region, 4)) if others else [{}]
        ):
            rest = {
                s: number(floor(v.value)) if others[s].is_integer and v.value is not None else v
                for s, v in rest.items()
            }
            if all(value in others[s] for s, value in rest.items()):
                yield point | rest

    def _meets(self, conditions: Sequence[Condition], point: Point) -> bool:
        signs = ((constant_sign(substituted(each.term, point), self.work), each.is_pole) for each in conditions)
        return all(sign in ((-1, 1) if is_pole else (0, 1)) for sign, is_pole in signs)

    def _witness(self, goal: Goal, conditions: Sequence[Condition], near: Point) -> Point | None:
        """The roundest point near a suggested one at which the statement certainly has a value, and fails."""
        roundings: list[Callable[[Fraction], int | Fraction]] = [
            floor,
            ceil,
            *(partial(Fraction.limit_denominator, max_denominator=10**k) for k in (1, 2, 4, 8, 16, 32, 64)),
            Fraction,
        ]
        tried = []
        for rounding in roundings:
            point = {s: at if at.value is None else number(rounding(at.value)) for s, at in near.items()}
            if point in tried or not all(value in self.domain[s] for s, value in point.items()):
                continue
            tried.append(point)
            for whole in self._completions(point):
                sign = constant_sign(substituted(goal.term, whole), self.work, thorough=point == near)
                if sign is None or sign in SIGNS[goal.relation]:
                    break
                if self._meets(conditions, whole):
                    return whole
        return None
