"""Boxes with exact ends, the points to try in them, and what a proof about them can find."""

import random
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import islice, product
from typing import NamedTuple

from flint import arb

from symjac.numerics.caching import cached_property
from symjac.numerics.multi import Balls
from symjac.prover.constants import LONG_BITS, long_ball
from symjac.prover.enclosures import Box, ball
from symjac.prover.terms import ZERO, Term, number, substituted
from symjac.symbolic.intervals import INFINITY, Interval

Point = dict[Term, Term]

_ROUND = [ZERO, *(number(sign * Fraction(size)) for size in (1, "1/2", 2, 3, "1/10", 10, 100) for sign in (1, -1))]
_SHARES = [Fraction(share, 1000) for share in (500, 250, 750, 100, 900, 10, 990, 1, 999)]


@dataclass(frozen=True)
class Span:
    """The reals strictly between two constants. An end that is None is infinite."""

    low: Term | None = None
    high: Term | None = None

    @cached_property
    def _ends(self) -> tuple[arb, arb]:
        return -INFINITY if self.low is None else long_ball(self.low), INFINITY if self.high is None else long_ball(
            self.high
        )

    @cached_property
    def closure(self) -> Interval:
        with Balls(LONG_BITS).working():
            return Interval.around(*self._ends)

    @property
    def is_bounded(self) -> bool:
        return self.low is not None and self.high is not None

    def __contains__(self, point: Term) -> bool:
        """Whether a constant is certainly inside."""
        low, high = self._ends
        return bool(
            low < (value := ball(point, {})) < high
            or (not low > value and not value > high and low < long_ball(point) < high)
        )

    def at(self, share: Term) -> Term:
        """The image of a share in (0, 1) under a rising rational map onto the span."""
        if self.low is None:
            return (share / (1 - share) if self.high is None else self.high) - (1 - share) / share
        return self.low + (share / (1 - share) if self.high is None else share * (self.high - self.low))

    @cached_property
    def samples(self) -> list[Term]:
        """Round numbers first, since a witness is read by a person."""
        inside = [point for point in _ROUND if point in self]
        return list(dict.fromkeys([*inside, *(self.at(number(share)) for share in _SHARES)]))


Region = Mapping[Term, Span]


def box_of(region: Region) -> Box:
    return Box({symbol: span.closure for symbol, span in region.items()})


def used(term: Term, region: Region) -> Region:
    return {symbol: span for symbol, span in region.items() if symbol in term.symbols}


def without(region: Region, symbol: Term) -> Region:
    return {other: span for other, span in region.items() if other is not symbol}


def round_points(region: Region, count: int) -> Iterator[Point]:
    """Round points of a region, the roundest first, and then scattered ones."""
    columns = [span.samples for span in region.values()]
    side = max(2, round(count ** (1 / max(1, len(columns)))))
    corner = islice(product(*(range(min(side, len(column))) for column in columns)), count)
    for indices in sorted(corner, key=sum):
        yield {symbol: column[i] for symbol, column, i in zip(region, columns, indices, strict=True)}
    rng = random.Random(0)
    for _ in range(count if len(columns) > 1 else 0):
        yield {symbol: rng.choice(column) for symbol, column in zip(region, columns, strict=True)}


def generic_points(region: Region, count: int) -> Iterator[Point]:
    """Points at which nothing holds by coincidence."""
    rng = random.Random(0)
    for _ in range(count):
        yield {symbol: span.at(number(Fraction(rng.randrange(20, 989), 1009))) for symbol, span in region.items()}


def value_at(term: Term, point: Point) -> arb:
    return ball(term, {symbol: ball(value, {}) for symbol, value in point.items()})


class Obstacle(NamedTuple):
    """A box on which no proof was found, and the value at its centre if that is known."""

    sides: Mapping[Term, Interval]
    value: arb | None = None


@dataclass(frozen=True)
class Finding:
    """A proof with its methods, or no proof, with perhaps a point at which the statement seems to fail.

    The point is only a suggestion, and may leave out symbols that don't matter.
    """

    proved: bool
    methods: frozenset[str] = field(default=frozenset())
    point: Point | None = None
    obstacle: Obstacle | None = None

    @property
    def is_final(self) -> bool:
        return self.proved or self.point is not None

    def by(self, method: str) -> "Finding":
        return replace(self, methods=self.methods | {method})

    def sufficient(self, method: str) -> "Finding":
        """For a stronger statement than the one wanted, whose failure says nothing."""
        return self.by(method) if self.proved else UNKNOWN

    def through(self, change: Point, region: Region) -> "Finding":
        """The finding before ``change`` expressed some symbols by those of ``region``."""
        if self.obstacle is not None and change:
            fixed = {symbol: Interval.around(ball(at, {})) for symbol, at in change.items() if not at.symbols}
            obstacle = self.obstacle._replace(sides={**self.obstacle.sides, **fixed})
            return replace(self, obstacle=obstacle if len(fixed) == len(change) else None)
        if self.point is None:
            return self
        point = {symbol: span.samples[0] for symbol, span in region.items()} | self.point
        return Finding(False, point=point | {symbol: substituted(value, point) for symbol, value in change.items()})


UNKNOWN, TRIVIAL = Finding(False), Finding(True)


def every(findings: Iterable[Finding], *, patient: bool = True) -> Finding:
    """A conjunction. If ``patient``, it goes on past an unproved part in case a later one has a witness."""
    proved, methods, obstacle = True, frozenset[str](), None
    for finding in findings:
        if finding.point is not None or not (finding.proved or patient):
            return finding
        proved, methods = proved and finding.proved, methods | finding.methods
        obstacle = obstacle or finding.obstacle
    return Finding(proved, methods, obstacle=obstacle)
