"""A reader's formulas and domains as written trees and extents, with nothing decided on the way in."""

from collections.abc import Mapping
from typing import Any

import sympy as sp

from symjac import limits
from symjac.check.statements.domains import Extent, Extents, printable
from symjac.errors import InputError, SymjacError
from symjac.formulas.spellings import ACTIVATION_FUNCTIONS
from symjac.inputs.exact import exact
from symjac.inputs.syntax import FUNCTIONS
from symjac.inputs.translation import BINDERS, applied, as_condition, as_number, first_that_holds, from_sympy
from symjac.inputs.written import CONDITIONS, Written, literal, read_text
from symjac.messages import plain_name, shorten, suggestion
from symjac.symbolic.constants import compare
from symjac.symbols import BY_NAME

MOST_SYMBOLS = 12
MOST_PARTS = 5000  # of a formula, with named functions written out

_FUNCTIONS = {plain_name(name): function for name, function in {**FUNCTIONS, **ACTIVATION_FUNCTIONS}.items()}
_CONSTANTS = {
    **dict.fromkeys(("pi", "Pi", "PI", "π"), Written("pi")),
    **dict.fromkeys("eE", Written("exp", (literal(1),))),
}
_COUNTING = Extent(sp.S.One, is_integer=True)


class Witness(dict):
    """Values of symbols, which can be looked up by name too."""

    def __missing__(self, key: Any) -> Any:
        by_name = {str(symbol): value for symbol, value in self.items()}
        return by_name[str(key)]


def symbols_of(*trees: Written) -> set[str]:
    """The names of the free symbols."""
    nodes = [node for tree in trees for node in tree.walk()]
    return {n.label for n in nodes if n.head == "symbol"} - {n.label for n in nodes if n.head in BINDERS}


def with_values(tree: Written, values: Mapping[str, Written]) -> Written:
    """A tree with others in place of some of its symbols."""
    new: dict[Written, Written] = {}

    def rebuilt(node: Written) -> Written:
        if node not in new:
            is_replaced = node.head == "symbol" and node.label in values
            new[node] = (
                values[node.label] if is_replaced else Written(node.head, tuple(map(rebuilt, node.args)), node.label)
            )
        return new[node]

    return rebuilt(tree)


class Reader:
    """Reads the parts of one statement. Symbols are matched by name, and their assumptions narrow their domain."""

    def __init__(self) -> None:
        self.given: dict[str, sp.Expr] = {}  # the reader's own SymPy symbols
        self._spellings: set[str] = set()
        self._bound = 0  # symbols that means have bound
        self._constants = {"I"}  # names that text has used, or always uses, for a constant

    def name(self, key: Any) -> str:
        """That of a symbol, or of the symbol that a text names."""
        if not isinstance(key, str | sp.Symbol | sp.Indexed):
            raise InputError(f"Expected a symbol or its name; got {shorten(key)}.")
        name = BY_NAME[str(key)].name if str(key) in BY_NAME else str(key)
        if isinstance(key, str):
            self._spellings |= {key} & {"x", "X"}
            if len(self._spellings) > 1 or (key == "X" and "x" in self.given):
                raise InputError("In text, X is another spelling of x. Use one of them, or rename it.")
            return "x" if key == "X" and key not in self.given else name
        other = self.given.setdefault(name, key)
        if other != key:
            extents = [Extent.assumed(symbol) for symbol in (key, other)]
            if key.is_Dummy or other.is_Dummy or extents[0] & extents[1] not in extents:
                raise InputError(f"Two different symbols are both called {name}. Rename one.")
            self.given[name] = key if extents[0] & extents[1] == extents[0] else other
        return name

    def symbol(self, key: Any) -> Written:
        return Written("symbol", label=self.name(key))

    def tree(self, value: Any, name: str) -> Written:
        """A formula or a condition."""
        if isinstance(value, str):
            tree = self._resolved(read_text(value), {})
        else:
            tree = from_sympy(
                value if isinstance(value, sp.Basic) else exact(value, name, complex_ok=True), self.symbol
            )
        limits.at_most(sum(1 for _ in tree.walk()), MOST_PARTS, "the parts of a formula in a check")
        for node in (node for node in tree.walk() if node.head == "number") if symbols_of(tree) else ():
            printable(sp.Rational(node.label))
        return tree

    def expression(self, value: Any, name: str) -> Written:
        tree = self.tree(value, name)
        if tree.head in (*CONDITIONS, "tuple"):
            raise InputError(f"{name} must be a number or a formula; got {shorten(value)}.")
        return tree

    def statement(self, value: Any, name: str) -> Written:
        tree = self.tree(value, name)
        if tree.head not in CONDITIONS:
            raise InputError(
                f"{name} must be a relation such as 'tanh(x) <= x', or several joined by 'and'; got {shorten(value)}."
            )
        return tree

    def _expectation(self, keywords: tuple[str, ...], operands: list[Written]) -> Written:
        if keywords or len(operands) != 2 or operands[1].head != "symbol":
            raise InputError("Write a mean as expect(f, g), where g is the symbol in f that is a standard normal.")
        self._bound += 1
        name = f"{operands[1].label} in mean {self._bound}"  # no other symbol has such a name
        body = with_values(as_number(operands[0]), {operands[1].label: Written("symbol", label=name)})
        return Written("expect", (body,), name)

    def _resolved(self, node: Written, known: dict[Written, Written]) -> Written:
        """A tree from text, with its names looked up."""
        if node not in known:
            operands = [self._resolved(part, known) for part in node.args]
            if node.head == "name":
                known[node] = self._named(node.label)
            else:
                known[node] = (
                    self._called(node.label[0], node.label[1], operands)
                    if node.head == "call"
                    else _checked(node, operands)
                )
        return known[node]

    def _named(self, name: str) -> Written:
        if name in _CONSTANTS:
            self._constants.add(name)
            return _CONSTANTS[name]
        if plain_name(name) in _FUNCTIONS:
            raise InputError(f"{name} is a function: write {name}(x).")
        return self.symbol(name)

    def _called(self, name: str, keywords: tuple[str, ...], operands: list[Written]) -> Written:
        """The tree of a call in the user's text, with its operands as they were written."""
        if plain_name(name) == "expect":
            return self._expectation(keywords, operands)
        if (plain := plain_name(name)) not in _FUNCTIONS:
            raise InputError(
                f"Unknown function {shorten(name)}.{suggestion(name, [*FUNCTIONS, *ACTIVATION_FUNCTIONS, 'expect'])}"
            )
        counts = {"where": [3], "not": [1], **dict.fromkeys(("and", "or", "piecewise"), range(1, MOST_PARTS))}
        try:
            if plain not in counts:
                return applied(_FUNCTIONS[plain], operands, keywords, self.symbol)
            if keywords or len(operands) not in counts[plain]:
                raise TypeError
            if plain != "piecewise":
                return _checked(Written("if" if plain == "where" else plain), operands)
            return first_that_holds([pair.args if pair.head == "tuple" else () for pair in operands])
        except SymjacError:
            raise
        except (TypeError, ValueError, AttributeError):
            raise InputError(f"Can't make sense of {name}(...): check its arguments.") from None

    def extents(self, given: Any, names: set[str], *, others: frozenset[str] = frozenset()) -> Extents:
        """The domain of these symbols. ``others`` are symbols of the statement that can't be given one."""
        if not isinstance(given, Mapping | None):
            raise InputError(f"domain must map symbols to intervals, as in {{x: (0, 1)}}; got {shorten(given)}.")
        stated = {self.name(key): Extent.stated(value, str(key)) for key, value in (given or {}).items()}
        if len(stated) < len(given or ()):
            raise InputError("The domain names one symbol twice.")
        limits.at_most(len(names), MOST_SYMBOLS, "the symbols in a statement")
        for name in (set(stated) | names) & (self._constants | (set(_CONSTANTS) - names)) - ({"I"} & names):
            raise InputError(f"In text, {name} is a constant, so it can't have a domain. Give the symbol another name.")
        if (unused := set(stated) - names) and (names - set(stated) or unused & others):
            raise InputError(
                f"The domain names {', '.join(sorted(unused))}, but "
                + (
                    "it is only for parameters."
                    if unused & others
                    else f"the statement is in {', '.join(sorted(names))}."
                )
            )
        for symbol in (
            s for s in self.given.values() if isinstance(s, sp.Indexed) and not all(i.is_Integer for i in s.indices)
        ):
            if {str(i) for i in sp.Tuple(*symbol.indices).free_symbols} & {*names, *stated, *others}:
                raise InputError(
                    f"{symbol} changes with its index, in a way that a check can't know. Use a plain symbol."
                )
        extents = {name: self._extent(name, stated.get(name)) for name in sorted(names | unused)}
        return {name: extent for name, extent in extents.items() if name in names}

    def _extent(self, name: str, stated: Extent | None) -> Extent:
        assumed = Extent.assumed(self.given[name]) if name in self.given else Extent()
        if stated is None:
            is_ours = name in BY_NAME and self.theirs(name) == BY_NAME[name]
            return _COUNTING if is_ours and name == "n" else Extent.assumed(BY_NAME[name]) if is_ours else assumed
        if (assumed.low >= 0 > compare(stated.low, 0)) or (assumed.high <= 0 < compare(stated.high, 0)):
            raise InputError(
                f"The symbol {name} is declared for {assumed.describe(name)}, which SymPy may have used already, "
                "but its domain is larger. Use a plain real symbol, or write the statement as text."
            )
        if stated.is_empty or (extent := stated & assumed).is_empty:
            raise InputError(f"The domain of {name} is empty. Give it as (low, high), with low ≤ high.")
        return extent

    def theirs(self, name: str) -> sp.Expr:
        return self.given.get(name) or BY_NAME.get(name) or sp.Symbol(name, real=True)

    def witness(self, point: Mapping[str, Any]) -> Witness:
        return Witness({self.theirs(name): value for name, value in point.items()})


def _checked(node: Written, operands: list[Written]) -> Written:
    """A node with these operands, each made a condition or a number as its place demands."""
    conditions = {"and": len(operands), "or": len(operands), "not": 1, "if": 1}.get(node.head, 0)
    if node.head != "tuple":
        operands = [*map(as_condition, operands[:conditions]), *map(as_number, operands[conditions:])]
    return Written(node.head, tuple(operands), node.label)
