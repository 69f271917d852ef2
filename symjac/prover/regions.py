"""Open boxes with exact ends, the points to try in them, and what a proof about them can find."""

import random
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import combinations, islice, pairwise, product

import sympy as sp

from symjac.errors import SymjacError
from symjac.formulas.zeros import candidate_zeros
from symjac.numerics.arithmetic import Arithmetic
from symjac.symbolic.constants import try_sign
from symjac.symbolic.intervals import INFINITY, Interval, Ranges
from symjac.symbols import x

Point = dict[sp.Symbol, sp.Expr]

_SIMPLE = [sp.S.Zero, *(sign * sp.Rational(size) for size in (1, "1/2", 2, 3, "1/10", 10, 100) for sign in (1, -1))]


@dataclass(frozen=True)
class Span:
    """The reals strictly between two exact ends."""

    low: sp.Expr
    high: sp.Expr

    def __contains__(self, point: sp.Expr) -> bool:
        gaps = ((self.low, point - self.low), (self.high, self.high - point))
        return all(end.is_infinite or try_sign(gap) == 1 for end, gap in gaps)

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


def used(expression: sp.Expr, region: Region) -> Region:
    symbols = expression.free_symbols
    return {symbol: span for symbol, span in region.items() if symbol in symbols}


def without(region: Region, symbol: sp.Symbol) -> Region:
    return {other: span for other, span in region.items() if other != symbol}


def cut_at(region: Region, symbol: sp.Symbol, points: list[sp.Expr]) -> list[tuple[Point, Region]]:
    """Parts that make up a region, each with the substitution that leads to it."""
    ends = [region[symbol].low, *points, region[symbol].high]
    return [({symbol: point}, without(region, symbol)) for point in points] + [
        ({}, {**region, symbol: Span(low, high)}) for low, high in pairwise(ends)
    ]


def parts_at_zeros(test: sp.Expr, region: Region) -> list[tuple[Point, Region]]:
    own = used(test, region)
    if len(own) != 1:
        return _parts_about_diagonal(test, region)
    ((symbol, span),) = own.items()
    try:
        zeros = candidate_zeros(test.subs(symbol, x), float(span.low), float(span.high))
    except SymjacError:
        return []
    inside = sorted({zero for zero in zeros if zero.is_real and zero in span}, key=float)
    in_order = all(try_sign(b - a) == 1 for a, b in pairwise(inside))
    return cut_at(region, symbol, inside) if inside and in_order else []


def _parts_about_diagonal(test: sp.Expr, region: Region) -> list[tuple[Point, Region]]:
    """u = v, u > v and v > u, for two symbols with one span, if the test vanishes where they are equal."""
    for u, v in combinations(used(test, region), 2):
        if region[u] == region[v] and sp.expand(test.subs(u, v)) == 0:
            t, top = sp.Dummy("t", positive=True), region[u].high
            gap = Span(sp.S.Zero, top if top.is_infinite else sp.S.One)
            return [({u: v}, without(region, u))] + [
                ({a: b + (t if top.is_infinite else t * (top - b))}, {**without(region, a), t: gap})
                for a, b in ((u, v), (v, u))
            ]
    return []
