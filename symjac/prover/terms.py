"""The prover's expressions: real functions of real symbols, in a form that is cheap to compare and to bound.

A term is *defined* at a point if each operation in it has a real, finite value there; of `cases`, only the branch
that is taken counts. Everything that builds or rewrites terms keeps to one law:

    wherever the original is defined, the result is defined too, and has the same value.

So x/x may become 1, but log(ab) never becomes log a + log b. No sign but that of a rational is ever decided here.
Equal terms are one object.
"""

from collections.abc import Callable, Container, Iterable, Mapping
from fractions import Fraction
from itertools import count
from math import factorial
from typing import Any, Protocol
from weakref import WeakValueDictionary
from zlib import crc32

from flint import arb, fmpq, fmpz

from symjac.numerics.caching import cached_property
from symjac.prover.work import TooLarge
from symjac.symbolic.intervals import Interval

Rational = int | Fraction

SWITCHES = ("abs", "max", "cases")
ODD = ("sin", "sinh", "tanh", "asin", "atan", "asinh", "atanh", "erf", "erfi")
HALF = Fraction(1, 2)

_NO_DERIVATIVE = (*SWITCHES, "gamma", "rgamma")
_EVEN = ("cos", "cosh", "abs")
_LONGEST_POWER = 70_000  # bits; a longer power of a rational is left as a power
_LONGEST_NUMBER = 4 * _LONGEST_POWER


class Averaged(Protocol):
    """A function h of `X`, with bounds on F_n(v, μ), the nth derivative in μ of E h(√v g + μ)."""

    def derivative(self, n: int) -> "Term | None":
        """h⁽ⁿ⁾, if F_n is its mean."""

    def balls(self, orders: list[int], v: arb, shift: arb) -> list[arb]: ...

    def range(self, n: int, variances: Interval, shifts: Interval) -> Interval: ...

    def far_out(self, variances: Interval, shift: Interval) -> tuple[Fraction, Interval]:
        """c and r such that F_0 lies in c + r/√v."""


class Term:
    """One of: a ``number``, a ``symbol``, a ``constant`` or ``pi``; a function of its ``args``; or

    - ``+``, which is data[0] + Σ data[i + 1] args[i], with rational data;
    - ``*``, which is Π args[i]^data[i]. A base under an exponent that is not whole must not be negative;
    - ``cases``, which is args[1], args[2] or args[3] as args[0] is negative, zero or positive;
    - ``mean``, which is F_n(args[0], args[1]) for the `Averaged` function data[0], and n = data[1].
    """

    def __init__(self, head: str, args: tuple["Term", ...], data: tuple[Any, ...]) -> None:
        self.head, self.args, self.data = head, args, data
        is_named = head in ("symbol", "constant", "mean")
        if not is_named and any(max(abs(r.numerator), r.denominator).bit_length() > _LONGEST_NUMBER for r in data):
            raise TooLarge
        # The order of the operands of a sum or a product. It is the same in every process.
        self.rank: int = hash((crc32(f"{head}{data if is_named else ''}".encode()), () if is_named else data,
                               *(part.rank for part in args)))  # fmt: skip
        self.symbols: frozenset[Term] = (
            frozenset({self}) if head == "symbol" else frozenset().union(*(part.symbols for part in args))
        )
        self.has_switch: bool = head in SWITCHES or any(part.has_switch for part in args)

    @cached_property
    def nodes(self) -> tuple["Term", ...]:
        """Its distinct parts, each after its own operands."""
        found: dict[Term, None] = {}
        pending = [(self, False)]
        while pending:
            node, is_ready = pending.pop()
            if is_ready:
                found[node] = None
            elif node not in found:
                pending += [(node, True), *((part, False) for part in node.args)]
        return tuple(found)

    @cached_property
    def fast_data(self) -> tuple[fmpq, ...]:
        return tuple(fmpq(r.numerator, r.denominator) for r in self.data)

    @cached_property
    def is_smooth(self) -> bool:
        """Whether `derivative` knows each of its functions."""
        return not any(node is UNDEFINED or (node.symbols and node.head in _NO_DERIVATIVE) for node in self.nodes)

    @property
    def value(self) -> Fraction | None:
        """That of a rational number."""
        return self.data[0] if self.head == "number" else None

    def summands(self) -> list[tuple["Term", Fraction]]:
        """Terms and their coefficients. The constant is the coefficient of `ONE`."""
        if self.head not in ("+", "number"):
            return [(self, Fraction(1))]
        return [pair for pair in zip((ONE, *self.args), self.data, strict=True) if pair[1]]

    def factors(self) -> list[tuple["Term", Fraction]]:
        """Bases and their exponents."""
        return list(zip(self.args, self.data, strict=True)) if self.head == "*" else [(self, Fraction(1))]

    def __add__(self, other: "Term | Rational") -> "Term":
        return self if other is ZERO else total([(self, 1), (_term(other), 1)])

    def __sub__(self, other: "Term | Rational") -> "Term":
        return self if other is ZERO else total([(self, 1), (_term(other), -1)])

    def __rsub__(self, other: Rational) -> "Term":
        return number(other) - self

    def __neg__(self) -> "Term":
        return total([(self, -1)])

    def __mul__(self, other: "Term | Rational") -> "Term":
        return product([(self, 1), (other, 1)]) if isinstance(other, Term) else total([(self, other)])

    def __truediv__(self, other: "Term | Rational") -> "Term":
        return product([(self, 1), (_term(other), -1)])

    def __pow__(self, exponent: Rational) -> "Term":
        return product([(self, exponent)])

    __radd__, __rmul__ = __add__, __mul__

    def __reduce__(self) -> tuple[Any, ...]:
        return _unique, (self.head, self.args, self.data)

    def __repr__(self) -> str:
        return (
            f"{self.head}({', '.join(map(str, (*self.args, *self.data)))})"
            if self.args
            else str(*self.data or [self.head])
        )


_TERMS: WeakValueDictionary[Any, Term] = WeakValueDictionary()


def _unique(head: str, args: tuple[Term, ...] = (), data: tuple[Any, ...] = ()) -> Term:
    return _TERMS.get(key := (head, args, data)) or _TERMS.setdefault(key, Term(*key))


def number(value: Rational) -> Term:
    return _unique("number", (), (Fraction(value),))


def symbol(name: str) -> Term:
    return _unique("symbol", (), (name,))


def fresh_symbol(taken: Container[Term]) -> Term:
    return next(new for index in count() if (new := symbol(f"#{index}")) not in taken)


def constant(atom: Any) -> Term:
    """A real number that SymPy holds as an atom, such as a computed root."""
    return _unique("constant", (), (atom,))


def _term(value: Term | Rational) -> Term:
    return value if isinstance(value, Term) else number(value)


ZERO, ONE, PI, UNDEFINED = number(0), number(1), _unique("pi"), _unique("undefined")
X = symbol("#x")  # the argument of a function that is averaged


def _in_order(weights: Mapping[Term, Rational]) -> tuple[tuple[Term, ...], tuple[Fraction, ...]]:
    terms = tuple(sorted((term for term, weight in weights.items() if weight), key=lambda term: term.rank))
    return terms, tuple(Fraction(weights[term]) for term in terms)


def total(summands: Iterable[tuple[Term, Rational]]) -> Term:
    """Σ coefficient · term, with like terms collected."""
    weights: dict[Term, Rational] = {}
    for term, coefficient in summands:
        for part, weight in term.summands():
            weight = weight if coefficient == 1 else weight * coefficient
            weights[part] = weights[part] + weight if part in weights else weight
    if UNDEFINED in weights:
        return UNDEFINED
    offset = weights.pop(ONE, 0)
    terms, coefficients = _in_order(weights)
    if not terms:
        return number(offset)
    return terms[0] if coefficients == (1,) and not offset else _unique("+", terms, (Fraction(offset), *coefficients))


def product(factors: Iterable[tuple[Term, Rational]]) -> Term:
    """Π base^exponent, with like bases collected, and exponentials merged."""
    powers: dict[Term, Rational] = {}
    pending, exponents, scale = list(factors), [], Fraction(1)
    while pending:
        base, exponent = pending.pop()
        is_whole, value = exponent.denominator == 1, base.value
        if base is UNDEFINED or (value is not None and ((value == 0 and exponent < 0) or (value < 0 and not is_whole))):
            return UNDEFINED
        if base.head == "*" and is_whole:
            pending += [(inner, own * exponent) for inner, own in base.factors()]
        elif base.head == "+" and len(base.args) == 1 and not base.data[0] and (is_whole or base.data[1] > 0):
            pending += [(number(base.data[1]), exponent), (base.args[0], exponent)]
        elif base.head == "exp":
            exponents.append((base.args[0], exponent))
        elif value is not None and exponent == 1:
            scale *= value
        else:
            powers[base] = powers.get(base, 0) + exponent
    if exponents:
        merged = total(exponents)
        powers[_unique("exp", (merged,))] = int(merged is not ZERO)
    for base, exponent in list(powers.items()):
        if base.value is not None:
            rational, powers[base] = _rational_power(base.value, exponent)
            scale *= rational
        elif base.head == "*" and exponent and exponent.denominator == 1:  # two roots of a product have met
            return product(powers.items()) * scale
    bases, own = _in_order(powers)
    result = ONE if not bases else bases[0] if own == (1,) else _unique("*", bases, own)
    return result if scale == 1 else total([(result, scale)])


def _rational_power(base: Fraction, exponent: Rational) -> tuple[Fraction, Rational]:
    """A rational r and an exponent e, such that base^exponent = r base^e."""
    if base in (0, 1):
        return base if exponent else Fraction(1), 0
    if abs(Fraction(exponent)) * max(abs(base.numerator), base.denominator).bit_length() > _LONGEST_POWER:
        return Fraction(1), exponent
    if 1 < (degree := exponent.denominator) <= 64:
        root = Fraction(*(int(fmpz(part).root(degree)) for part in (base.numerator, base.denominator)))
        if root**degree == base:
            return root**exponent.numerator, 0
    return base ** (exponent // 1), exponent % 1


def _sine_of_pi_times(turns: Fraction) -> Term | None:
    squares: dict[Rational, Rational] = {
        0: 0,
        Fraction(1, 6): Fraction(1, 4),
        Fraction(1, 4): HALF,
        Fraction(1, 3): Fraction(3, 4),
        HALF: 1,
    }
    square = squares.get(min(turns % 1, -turns % 1))
    return None if square is None else number(square) ** HALF * (1 if turns % 2 < 1 else -1)


def _special_value(name: str, u: Term) -> Term | None:
    """f(u) where that is exact and simpler, as for sin(π/6) or exp(log x), or is undefined. Otherwise None."""
    value = u.value
    (first, weight), *others = u.summands() or [(PI, Fraction(0))]
    if name in ("sin", "cos") and first is PI and not others:
        return _sine_of_pi_times(weight + HALF if name == "cos" else weight)
    if name == "exp" and first.head == "log" and not others:
        return first.args[0] ** weight
    if name == "log" and u.head == "exp":
        return u.args[0]
    if value is None:
        return None
    if name == "abs":
        return u
    if name in ("gamma", "rgamma") and value.denominator == 1 and value < 1000:
        if value <= 0:
            return UNDEFINED if name == "gamma" else ZERO
        return number(factorial(int(value) - 1)) ** (1 if name == "gamma" else -1)
    outside = {"log": value <= 0, "acosh": value < 1, "atanh": value >= 1, "asin": value > 1, "acos": abs(value) > 1}
    if outside.get(name):
        return UNDEFINED
    if name in ("asin", "acos") and abs(value) in (0, HALF, 1):
        turns = value / (3 if abs(value) == HALF else 2)
        return PI * (turns if name == "asin" else HALF - turns)
    if value == 1:
        return {"log": ZERO, "acosh": ZERO, "atan": PI / 4}.get(name)
    return None if value else ZERO if name in ODD else ONE


def function(name: str, u: Term) -> Term:
    """An elementary function by its FLINT name, or ``abs``. The entire function 1/Γ is ``rgamma``."""
    if u is UNDEFINED:
        return u
    if name in (*ODD, *_EVEN) and u is not ZERO and u.summands()[-1][1] < 0:
        return -function(name, -u) if name in ODD else function(name, -u)
    return _special_value(name, u) or _unique(name, (u,))


def maximum(a: Term, b: Term) -> Term:
    if (gap := (a - b).value) is not None:
        return a if gap > 0 else b
    return UNDEFINED if UNDEFINED in (a, b) else _unique("max", (a, b))


def cases(test: Term, negative: Term, zero: Term, positive: Term) -> Term:
    if test.value is not None:
        return negative if test.value < 0 else positive if test.value else zero
    if test.summands()[-1][1] < 0:
        return cases(-test, positive, zero, negative)
    branches = enumerate((negative, zero, positive), 1)
    negative, zero, positive = (b.args[i] if b.head == "cases" and b.args[0] is test else b for i, b in branches)
    if test is UNDEFINED or negative is zero is positive:
        return test if test is UNDEFINED else zero
    return _unique("cases", (test, negative, zero, positive))


def mean(function: Averaged, n: int, variance: Term, shift: Term) -> Term:
    if variance is ZERO:
        return substituted(function.derivative(n) or UNDEFINED, {X: shift})
    is_defined = UNDEFINED not in (variance, shift) and (variance.value or 0) >= 0
    return _unique("mean", (variance, shift), (function, n)) if is_defined else UNDEFINED


def switch_test(switch: Term) -> Term:
    """The term whose sign picks the branch of one of `SWITCHES`."""
    return switch.args[0] - switch.args[1] if switch.head == "max" else switch.args[0]


def branch(switch: Term, sign: int) -> Term:
    if switch.head == "cases":
        return switch.args[2 + sign]
    return switch.args[0] * sign if switch.head == "abs" else switch.args[sign < 0]


def with_operands(node: Term, args: tuple[Term, ...]) -> Term:
    if args == node.args:
        return node
    if node.head == "mean":
        return mean(node.data[0], node.data[1], *args)
    if node.head == "+":
        return total(zip((ONE, *args), node.data, strict=True))
    if node.head == "*":
        return product(zip(args, node.data, strict=True))
    return (
        maximum(*args) if node.head == "max" else cases(*args) if node.head == "cases" else function(node.head, *args)
    )


def rewritten(term: Term, rule: Callable[[Term], Term], change: Mapping[Term, Term] = {}) -> Term:
    """With ``rule`` applied to each part, from the inside out, and the parts in ``change`` replaced all at once."""
    new = dict(change)
    for node in term.nodes:
        if node not in new:
            new[node] = rule(with_operands(node, tuple(new[part] for part in node.args)))
    return new[term]


def substituted(term: Term, change: Mapping[Term, Term]) -> Term:
    return rewritten(term, lambda node: node, change) if change else term
