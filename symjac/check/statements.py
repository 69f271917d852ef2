"""A reader's formulas and domains, made exact, with nothing decided on the way in."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import sympy as sp

from symjac.formulas.formula import ACTIVATION_FUNCTIONS
from symjac.numbers import limits
from symjac.numbers.errors import InputError
from symjac.numbers.exact import exact
from symjac.numbers.syntax import FUNCTIONS, parse, shorten
from symjac.prover.regions import Point, Region, Span
from symjac.prover.vanishing import number_sign
from symjac.symbols import BY_NAME

MOST_SYMBOLS = 12
_SINGLED_OUT = 24  # integers that are checked one by one before the rest are treated as reals


class Witness(dict):
    """Values of symbols, which can be looked up by name too."""

    def __missing__(self, key: Any) -> Any:
        by_name = {str(symbol): value for symbol, value in self.items()}
        return by_name[str(key)]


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
        low, high = (
            (sp.S.Zero if symbol.is_nonnegative else -sp.oo),
            (sp.S.Zero if symbol.is_nonpositive else sp.oo),
        )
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


def _extent(given: Any, name: str) -> Extent:
    sets = {sp.Integers: -sp.oo, sp.Naturals0: sp.S.Zero, sp.Naturals: sp.S.One}
    if isinstance(given, sp.Set) and given in sets:
        return Extent(sets[given], is_integer=True)
    if isinstance(given, range | sp.Range) and given.step == 1:
        return replace(_extent((given.start, given.stop - 1), name), is_integer=True)
    if isinstance(given, sp.Interval):
        closed = _extent((given.start, given.end), name)
        return replace(closed, low_open=bool(given.left_open), high_open=bool(given.right_open))
    ends = given if isinstance(given, tuple | list) else (given, given)
    if len(ends) != 2:
        raise InputError(f"The domain of {name} must be (low, high) or a SymPy Interval; got {shorten(given)}.")
    low, high = (exact(end, f"the domain of {name}", infinite=True) for end in ends)
    return Extent(low, high)


class Reader:
    """Reads one statement. Symbols are matched by name, and their assumptions become their domain."""

    def __init__(self) -> None:
        self.given: dict[sp.Symbol, sp.Expr] = {}  # the user's own symbol for each of ours

    def symbol(self, key: Any) -> sp.Symbol:
        if not isinstance(key, str | sp.Symbol | sp.Indexed):
            raise InputError(f"Expected a symbol or its name; got {shorten(key)}.")
        name = str(key)
        return sp.Symbol(BY_NAME[name].name if name in BY_NAME else name, real=True)

    def read(self, value: Any, name: str) -> Any:
        """An expression or a relation."""
        if isinstance(value, str):
            plain = {key: self.symbol(key) for key in BY_NAME}
            value = parse(value, {**FUNCTIONS, **ACTIVATION_FUNCTIONS}, symbols=plain, decide=False)
        elif isinstance(value, sp.Basic):
            indexed = value.atoms(sp.Indexed)
            own = indexed | value.xreplace(dict.fromkeys(indexed, sp.Dummy("_"))).free_symbols
            swaps = {symbol: self.symbol(symbol) for symbol in own if str(symbol) != "__"}
            self.given |= {ours: theirs for theirs, ours in swaps.items()}
            value = _swapped(value, swaps | {number: exact(number, name) for number in value.atoms(sp.Float)})
        else:
            value = exact(value, name, complex_ok=True)
        return value

    def expression(self, value: Any, name: str) -> sp.Expr:
        expression = self.read(value, name)
        if not isinstance(expression, sp.Expr):
            raise InputError(f"{name} must be a number or a formula; got {shorten(value)}.")
        return expression

    def domain(self, given: Any, *expressions: sp.Basic) -> Domain:
        if not isinstance(given, Mapping | None):
            raise InputError(f"domain must map symbols to intervals, as in {{x: (0, 1)}}; got {shorten(given)}.")
        stated = {self.symbol(key): _extent(value, str(key)) for key, value in (given or {}).items()}
        symbols = sorted(set().union(*(expression.free_symbols for expression in expressions)), key=str)
        limits.at_most(len(symbols), MOST_SYMBOLS, "the symbols in a statement")
        if (unused := set(stated) - set(symbols)) and set(symbols) - set(stated):
            raise InputError(
                f"The domain names {', '.join(sorted(map(str, unused)))}, but the statement is in "
                f"{', '.join(map(str, symbols))}."
            )
        return Domain({symbol: self._extent(symbol, stated.get(symbol)) for symbol in symbols})

    def _extent(self, symbol: sp.Symbol, stated: Extent | None) -> Extent:
        if stated is None:
            return Extent.assumed(self.theirs(symbol)).rounded()
        assumed = Extent.assumed(self.given.get(symbol, symbol))
        if (assumed.low == 0 and stated.low < 0) or (assumed.high == 0 and stated.high > 0):
            raise InputError(
                f"The symbol {symbol} is declared for {assumed.describe(symbol.name)}, which SymPy may have "
                "used already, but its domain is larger. Use a plain real symbol, or write the statement "
                "as text."
            )
        extent = replace(
            stated,
            low_open=stated.low_open or (assumed.low_open and stated.low == 0),
            high_open=stated.high_open or (assumed.high_open and stated.high == 0),
            is_integer=stated.is_integer or assumed.is_integer,
        ).rounded()
        width = extent.high - extent.low
        if not (width is sp.oo or (width.is_finite and number_sign(width) == 1) or (width == 0 and extent.ends)):
            raise InputError(f"The domain of {symbol} is empty. Give it as (low, high), with low ≤ high.")
        return extent

    def theirs(self, symbol: sp.Symbol) -> sp.Expr:
        return self.given.get(symbol, BY_NAME.get(symbol.name, symbol))

    def witness(self, point: Point) -> Witness:
        return Witness({self.theirs(symbol): value for symbol, value in point.items()})


def _swapped(statement: Any, swaps: Mapping[Any, Any]) -> Any:
    """A substitution that doesn't let SymPy decide a relation by evaluating it."""
    if isinstance(statement, sp.core.relational.Relational):
        return statement.func(*(side.xreplace(swaps) for side in statement.args), evaluate=False)
    if isinstance(statement, sp.And):
        return sp.And(*(_swapped(part, swaps) for part in statement.args))
    return statement.xreplace(swaps)
