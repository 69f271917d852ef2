"""The values over which a statement's symbols range."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product

import sympy as sp

from symjac.prover.regions import Point, Region, Span

_SINGLED_OUT = 24  # integers that are checked one by one before the rest are treated as reals


@dataclass(frozen=True)
class Extent:
    """The values of one symbol."""

    low: sp.Expr = -sp.oo
    high: sp.Expr = sp.oo
    low_open: bool = False
    high_open: bool = False
    is_integer: bool = False

    @staticmethod
    def assumed(symbol: sp.Expr) -> "Extent":
        low, high = ((sp.S.Zero if symbol.is_nonnegative else -sp.oo), (sp.S.Zero if symbol.is_nonpositive else sp.oo))
        return Extent(low, high, bool(symbol.is_positive), bool(symbol.is_negative), bool(symbol.is_integer))

    @property
    def span(self) -> Span:
        return Span(self.low, self.high)

    @property
    def ends(self) -> list[sp.Expr]:
        ends = ((self.low, self.low_open), (self.high, self.high_open))
        return list(dict.fromkeys(end for end, is_open in ends if end.is_finite and not is_open))

    def rounded(self) -> "Extent":
        """For integers, the closed interval from the first to the last."""
        if not self.is_integer:
            return self
        low = sp.floor(self.low) + 1 if self.low_open else sp.ceiling(self.low)
        return Extent(low, sp.ceiling(self.high) - 1 if self.high_open else sp.floor(self.high), is_integer=True)

    def __contains__(self, value: sp.Expr) -> bool:
        return bool(value.is_Integer or not self.is_integer) and (value in self.ends or value in self.span)

    def parts(self, alone: bool) -> list[sp.Expr | Span]:
        """Points and an open span that cover it."""
        if self.is_integer and alone:
            first = sp.Max(self.low, sp.Min(self.high, 0) - _SINGLED_OUT)
            last = sp.Min(self.high, sp.Max(first, 0) + _SINGLED_OUT)
            outer = [*replace(self, high=first).parts(False), *replace(self, low=last).parts(False)]
            return list(dict.fromkeys([*map(sp.Integer, range(first, last)), *outer]))
        return [*self.ends, *([self.span] if self.low != self.high else [])]

    def describe(self, name: str) -> str:
        if self.low == self.high:
            return f"{name} = {self.low}"
        kind = "integer" if self.is_integer else "real"
        below, above = ("<" if is_open else "≤" for is_open in (self.low_open, self.high_open))
        if self.high.is_infinite:
            return f"all {kind} {name}" + (f" {'>' if self.low_open else '≥'} {self.low}" if self.low.is_finite else "")
        if self.low.is_infinite:
            return f"all {kind} {name} {above} {self.high}"
        return f"{self.low} {below} {name} {above} {self.high}" + ", an integer" * self.is_integer


@dataclass(frozen=True)
class Domain:
    """A product of extents. Its symbols are plain real ones, so that SymPy assumes nothing more of them."""

    extents: Mapping[sp.Symbol, Extent]

    def restricted(self, *expressions: sp.Basic) -> "Domain":
        used = set().union(*(expression.free_symbols for expression in expressions))
        return Domain({symbol: extent for symbol, extent in self.extents.items() if symbol in used})

    def faces(self, *, ends: bool = True) -> Iterator[tuple[Point, Region]]:
        """Open boxes that together are the domain, each with the values of the symbols that it fixes."""
        columns = [extent.parts(len(self.extents) == 1) for extent in self.extents.values()]
        if not ends:
            columns = [c if e.is_integer else c[-1:] for c, e in zip(columns, self.extents.values(), strict=True)]
        for parts in product(*columns):
            face = dict(zip(self.extents, parts, strict=True))
            region = {symbol: part for symbol, part in face.items() if isinstance(part, Span)}
            yield {symbol: part for symbol, part in face.items() if symbol not in region}, region

    def __contains__(self, point: Point) -> bool:
        return all(point[symbol] in extent for symbol, extent in self.extents.items())

    def __str__(self) -> str:
        return "; ".join(extent.describe(s.name) for s, extent in self.extents.items()) or "these numbers"
