"""The values over which a statement's symbols range, as they were given, and the points at which it is tried."""

import random
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import islice, product
from typing import Any

import sympy as sp

from symjac import limits
from symjac.errors import InputError
from symjac.inputs.exact import exact
from symjac.inputs.translation import from_sympy
from symjac.inputs.written import Written, comparison, literal
from symjac.messages import shorten
from symjac.prover.lowering import Lowering
from symjac.prover.problems import SymbolRange
from symjac.prover.regions import Span
from symjac.prover.terms import Term, symbol
from symjac.symbolic.constants import compare, greatest, least

_MODELLED = ("positive", "negative", "nonnegative", "nonpositive", "nonzero", "integer")
_WHOLE_SETS = {sp.Integers: -sp.oo, sp.Naturals0: sp.S.Zero, sp.Naturals: sp.S.One}
_SEEDED_POINTS = 12


def written_number(number: sp.Expr) -> Written:
    return from_sympy(number, NotImplemented)


def printable(number: sp.Expr) -> sp.Expr:
    """A number, if it is short enough for Python to print it."""
    bits = max((max(abs(part.p), part.q).bit_length() for part in number.atoms(sp.Rational)), default=0)
    limits.at_most(bits * 3 // 10, limits.COEFFICIENT_DIGITS, "the digits of a number in a check")
    return number


def _floor(number: sp.Expr) -> sp.Expr:
    if number.is_Rational or number.is_infinite:
        return sp.floor(number)
    guess = sp.floor(number.evalf(30 + len(str(printable(sp.Integer(number.evalf(5)))))) + sp.S.Half)
    return guess - int(compare(number, guess) < 0)


@dataclass(frozen=True)
class Extent:
    """The values of one symbol."""

    low: sp.Expr = -sp.oo
    high: sp.Expr = sp.oo
    low_open: bool = False
    high_open: bool = False
    is_integer: bool = False
    is_nonzero: bool = False

    @staticmethod
    def assumed(given: sp.Expr) -> "Extent":
        """What a SymPy symbol's assumptions allow, if they say no more than an extent can."""
        facts = {name: True for name in _MODELLED if getattr(given, f"is_{name}")}
        model = sp.Dummy(real=True, **facts)
        if given.is_zero or any(getattr(model, f"is_{name}") != value for name, value in given.assumptions0.items()):
            raise InputError(
                f"The symbol {given} has an assumption that the checks don't model. They know real, integer, nonzero "
                "and the signs; give anything else as a domain."
            )
        low, high = (sp.S.Zero if given.is_nonnegative else -sp.oo), (sp.S.Zero if given.is_nonpositive else sp.oo)
        return Extent(low, high, is_integer="integer" in facts, is_nonzero="nonzero" in facts) & Extent()

    @staticmethod
    def stated(given: Any, name: str) -> "Extent":
        if isinstance(given, sp.Set) and given in _WHOLE_SETS:
            return Extent(_WHOLE_SETS[given], is_integer=True)
        if isinstance(given, range | sp.Range) and given.step == 1:
            return replace(Extent.stated((given.start, given.stop - 1), name), is_integer=True)
        if isinstance(given, sp.Interval):
            closed = Extent.stated((given.start, given.end), name)
            return replace(closed, low_open=bool(given.left_open), high_open=bool(given.right_open))
        ends = given if isinstance(given, tuple | list) else (given, given)
        if len(ends) != 2 or isinstance(given, range | sp.Set):
            raise InputError(
                f"The domain of {name} must be (low, high), a SymPy Interval, or a range with step 1; "
                f"got {shorten(given)}."
            )
        return Extent(*(printable(exact(end, f"the domain of {name}", infinite=True)) for end in ends))

    def __and__(self, other: "Extent") -> "Extent":
        """The values in both. For integers, it is the closed interval from the first to the last."""
        low, high, both = greatest(self.low, other.low), least(self.high, other.high), (self, other)
        is_nonzero = self.is_nonzero or other.is_nonzero
        low_open = any(e.low_open and compare(e.low, low) == 0 for e in both) or (is_nonzero and compare(low, 0) == 0)
        high_open = any(e.high_open and compare(e.high, high) == 0 for e in both) or (
            is_nonzero and compare(high, 0) == 0
        )
        is_nonzero = is_nonzero and compare(low, 0) < 0 < compare(high, 0)
        if not (self.is_integer or other.is_integer):
            high = low if compare(low, high) == 0 else high
            return Extent(
                low, high, low_open and not low.is_infinite, high_open and not high.is_infinite, False, is_nonzero
            )
        first, last = _floor(low) + 1 if low_open else -_floor(-low), -_floor(-high) - 1 if high_open else _floor(high)
        return Extent(first, last, is_integer=True, is_nonzero=is_nonzero)

    @property
    def ends(self) -> list[sp.Expr]:
        ends = ((self.low, self.low_open), (self.high, self.high_open))
        return list(dict.fromkeys(end for end, is_open in ends if not (end.is_infinite or is_open)))

    @property
    def is_empty(self) -> bool:
        order = compare(self.low, self.high)
        return order > 0 or (order == 0 and bool(self.low_open or self.high_open or self.low.is_infinite))

    def condition(self, value: Written) -> Written:
        """The statement that a value is one of these, apart from being whole."""
        ends = ((self.low, ">", self.low_open), (self.high, "<", self.high_open))
        parts = [
            comparison(r + "=" * (not is_open), value, written_number(e)) for e, r, is_open in ends if not e.is_infinite
        ]
        return Written("and", (*parts, *[comparison("!=", value, literal(0))] * self.is_nonzero))

    def lowered(self) -> SymbolRange:
        def term(end: sp.Expr) -> Term:
            return Lowering().term(written_number(end))

        span = Span(*(None if end.is_infinite else term(end) for end in (self.low, self.high)))
        return SymbolRange(span, tuple(map(term, self.ends)), self.is_integer, self.is_nonzero)

    def trial_values(self, special: list[Fraction], rng: random.Random) -> tuple[list[Written], list[Written]]:
        """Its ends and the special values, and seeded values of many sizes. Some of either kind may lie outside."""
        low, high = (Fraction(float(end)) if abs(float(end)) < 1e300 else None for end in (self.low, self.high))
        seeded = []
        for _ in range(_SEEDED_POINTS):
            size = Fraction(rng.randrange(1, 1009), 1009) * 10 ** rng.choice((0, 1, 1, 2, 4, 9))
            if low is None or high is None:
                seeded.append(
                    low + size if low is not None else high - size if high is not None else size * rng.choice((1, -1))
                )
            else:
                seeded.append(low + (high - low) * (size % 1))
        if self.is_integer:
            special, seeded = ([Fraction(value // 1) for value in values] for values in (special, seeded))
        special = [v for v in dict.fromkeys(special) if (low is None or low <= v) and (high is None or v <= high)]
        return [*map(written_number, self.ends), *map(literal, special)], list(map(literal, seeded))

    def describe(self, name: str) -> str:
        if self.low == self.high:
            return f"{name} = {self.low}"
        kind, rest = "integer" if self.is_integer else "real", f", {name} ≠ 0" * self.is_nonzero
        below, above = ("<" if is_open else "≤" for is_open in (self.low_open, self.high_open))
        if self.high.is_infinite:
            return (
                f"all {kind} {name}"
                + ("" if self.low.is_infinite else f" {'>' if self.low_open else '≥'} {self.low}")
                + rest
            )
        if self.low.is_infinite:
            return f"all {kind} {name} {above} {self.high}{rest}"
        return f"{self.low} {below} {name} {above} {self.high}" + ", an integer" * self.is_integer + rest


Extents = Mapping[str, Extent]


def lowered(extents: Extents) -> dict[Term, SymbolRange]:
    return {symbol(name): extent.lowered() for name, extent in extents.items()}


def described(extents: Extents) -> str:
    return "; ".join(extent.describe(name) for name, extent in extents.items()) or "these numbers"


def trial_points(extents: Extents, *trees: Written, count: int = 24) -> Iterator[dict[str, Written]]:
    """The corners, points made of 0, ±1 and the numbers in the trees, and a seeded sample."""
    numbers = [
        node.label for tree in trees for node in tree.walk() if node.head == "number" and abs(node.label) < 10**300
    ]
    special = [
        side * size for size in dict.fromkeys(map(abs, [Fraction(0), Fraction(1), *numbers[:16]])) for side in (1, -1)
    ]
    rng = random.Random(0)
    columns = [extent.trial_values(special, rng) for extent in extents.values()]
    side = max(2, round(count ** (1 / max(1, len(columns)))))
    rows = list(islice(product(*(first[:side] or seeded[:1] for first, seeded in columns)), count))
    rows += zip(*(seeded for _, seeded in columns), strict=True)
    if len(columns) > 1:
        rows += [tuple(rng.choice(first or seeded) for first, seeded in columns) for _ in range(count // 2)]
    return (dict(zip(extents, row, strict=True)) for row in rows)
