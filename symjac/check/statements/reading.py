"""A reader's formulas and domains, made exact, with nothing decided on the way in."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import sympy as sp

from symjac import limits
from symjac.check.statements.domains import Domain, Extent
from symjac.errors import InputError
from symjac.formulas.formula import ACTIVATION_FUNCTIONS
from symjac.inputs.exact import exact
from symjac.inputs.syntax import FUNCTIONS, parse
from symjac.messages import shorten
from symjac.prover.regions import Point
from symjac.symbolic.constants import try_sign
from symjac.symbols import BY_NAME

MOST_SYMBOLS = 12


class Witness(dict):
    """Values of symbols, which can be looked up by name too."""

    def __missing__(self, key: Any) -> Any:
        by_name = {str(symbol): value for symbol, value in self.items()}
        return by_name[str(key)]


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
        if not (width is sp.oo or (width.is_finite and try_sign(width) == 1) or (width == 0 and extent.ends)):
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
