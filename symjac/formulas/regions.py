"""Open boxes with exact ends, the points to try in them, and what a proof about them can find."""

import random
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice, product

import sympy as sp

from symjac.formulas.vanishing import number_sign
from symjac.numbers.arithmetic import Arithmetic
from symjac.numbers.intervals import INFINITY, Interval, Ranges

Point = dict[sp.Symbol, sp.Expr]

_SIMPLE = [
    sp.Rational(text)
    for text in [
        "0",
        "1",
        "-1",
        "1/2",
        "-1/2",
        "2",
        "-2",
        "3",
        "-3",
        "1/10",
        "-1/10",
        "10",
        "-10",
        "100",
        "-100",
    ]
]


@dataclass(frozen=True)
class Span:
    """The reals strictly between two exact ends."""

    low: sp.Expr
    high: sp.Expr

    def __contains__(self, point: sp.Expr) -> bool:
        gaps = ((self.low, point - self.low), (self.high, self.high - point))
        return all(end.is_infinite or number_sign(gap) == 1 for end, gap in gaps)

    def closure(self, ar: Arithmetic) -> Interval:
        ranges = Ranges(ar, {})
        return Interval(
            -INFINITY if self.low.is_infinite else ranges(self.low).low,
            INFINITY if self.high.is_infinite else ranges(self.high).high,
        )

    def at(self, share: sp.Expr) -> sp.Expr:
        """The image of a share in (0, 1) under a rational map onto the span."""
        if self.low.is_infinite:
            return (share / (1 - share) if self.high.is_infinite else self.high) - (1 - share) / share
        return self.low + (share / (1 - share) if self.high.is_infinite else share * (self.high - self.low))

    def samples(self) -> list[sp.Expr]:
        """Simple numbers first, since a witness is read by a person."""
        spread = [self.at(sp.Rational(share, 1000)) for share in (500, 250, 750, 100, 900, 10, 990, 1, 999)]
        return list(dict.fromkeys([*(point for point in _SIMPLE if point in self), *spread]))


Region = Mapping[sp.Symbol, Span]


def simple_points(region: Region, count: int) -> Iterator[Point]:
    """Round points of a region, the roundest first, and then scattered ones."""
    columns = [span.samples() for span in region.values()]
    side = max(2, round(count ** (1 / max(1, len(columns)))))
    corner = islice(product(*(range(min(side, len(column))) for column in columns)), count)
    for indices in sorted(corner, key=sum):
        yield {symbol: column[i] for symbol, column, i in zip(region, columns, indices, strict=True)}
    rng = random.Random(0)
    for _ in range(count if len(columns) > 1 else 0):
        yield {symbol: rng.choice(column) for symbol, column in zip(region, columns, strict=True)}


def generic_points(region: Region, count: int) -> Iterator[Point]:
    """Rational points at which nothing holds by coincidence."""
    rng = random.Random(0)
    for _ in range(count):
        yield {symbol: span.at(sp.Rational(rng.randrange(20, 989), 1009)) for symbol, span in region.items()}


def ranges_at(ar: Arithmetic, point: Point) -> Ranges:
    constants = Ranges(ar, {})
    return Ranges(ar, {symbol: constants.of(value) for symbol, value in point.items()})


@dataclass(frozen=True)
class Finding:
    """A proof with its methods, or no proof, with perhaps a point at which the statement seems to fail."""

    proved: bool
    methods: frozenset[str] = field(default=frozenset())
    point: Point | None = None

    @property
    def is_final(self) -> bool:
        return self.proved or self.point is not None

    def by(self, method: str) -> "Finding":
        return Finding(self.proved, self.methods | {method}, self.point)

    def sufficient(self, method: str) -> "Finding":
        """For a stronger statement than the one wanted, whose failure says nothing."""
        return self.by(method) if self.proved else UNKNOWN

    def through(self, substitution: Point, region: Region) -> "Finding":
        """The finding in the symbols that ``substitution`` expressed by those of ``region``."""
        if self.point is None:
            return self
        point = {symbol: span.samples()[0] for symbol, span in region.items()} | self.point
        return Finding(False, point=point | {s: value.subs(point) for s, value in substitution.items()})


UNKNOWN, TRIVIAL = Finding(False), Finding(True)


def every(findings: Iterable[Finding], *, patient: bool = True) -> Finding:
    """A conjunction. If ``patient``, it goes on past an unproved part in case a later one has a witness."""
    proved, methods = True, frozenset[str]()
    for finding in findings:
        if finding.point is not None or not (finding.proved or patient):
            return finding
        proved, methods = proved and finding.proved, methods | finding.methods
    return Finding(proved, methods)
