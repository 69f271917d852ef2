"""The referee: a statement, as it was written, evaluated in complex balls at one point.

It shares no code with the prover. A refutation must pass it, and a proof must survive it. Rationals stay exact, a
ball that excludes 0 gives a sign, and a tie is settled only by the exact algebra of `symbolic.constants`.
"""

import operator
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import reduce
from typing import Any, TypeAlias

import sympy as sp
from flint import acb, arb, fmpq

from symjac.check.referee_integrals import RealIntegrand
from symjac.errors import InputError, PrecisionError
from symjac.inputs import guards
from symjac.inputs.translation import BINDERS, ELEMENTARY
from symjac.inputs.written import Written, literal
from symjac.numerics.arithmetic import Arithmetic
from symjac.symbolic.constants import try_sign

Value: TypeAlias = "Fraction | acb"

_RELATIONS = {"<": operator.lt, "<=": operator.le, "==": operator.eq, "!=": operator.ne}
_LONGEST_RATIONAL = 20_000  # bits; a longer one goes on as a ball
_MOST_TERMS = 2000  # of a sum
_MOST_INTEGRAL_BITS = 170
_FAR = 2**40  # stands for infinity, in an estimate of an integral
_LONGEST_CHAIN = 40  # of states, through which exact algebra is tried


class LeftOut(Exception):
    """The statement has no value here: it divides by 0, or meets another pole."""


class Unclear(Exception):
    """Neither balls nor algebra settle it."""


def as_ball(value: Value) -> acb:
    return acb(fmpq(value.numerator, value.denominator)) if isinstance(value, Fraction) else value


class Trial:
    """One point, in the scope of an arithmetic. Its coordinates are trees, whose own symbols are those of ``outer``.

    Without ``ties``, a tie that rationals don't show is `Unclear`. ``is_real`` stays True while all values are real.
    Outside `Balls`, estimates are allowed for the parts that have no enclosure.
    """

    def __init__(
        self, ar: Arithmetic, point: Mapping[str, Written], outer: "Trial | None" = None, *, ties: bool
    ) -> None:
        self.ar, self.point, self.ties, self.is_real = ar, point, ties, True
        self.outer = outer or self
        self.chain: int = 0 if outer is None else outer.chain + 1
        self._values: dict[Written, Value] = {}
        self._coordinates = {name: self.outer.value(node) for name, node in point.items()}
        if self.chain > _LONGEST_CHAIN:
            self.outer = self

    def holds(self, node: Written) -> bool:
        if node.head in _RELATIONS:
            left, right = node.args
            if node.head in ("==", "!="):
                return self.is_zero(left - right) == (node.head == "==")
            self.sign(left, only_real=True), self.sign(right, only_real=True)
            return _RELATIONS[node.head](self.sign(left - right), 0)
        if node.head in ("truth", "not"):
            return node.label if node.head == "truth" else not self.holds(node.args[0])
        return (all if node.head == "and" else any)(map(self.holds, node.args))

    def is_zero(self, node: Written) -> bool:
        value = as_ball(self.value(node))
        return not (value.is_finite() and not value.contains(0)) and (value.is_zero() or self._exact_sign(node) == 0)

    def sign(self, node: Written, *, only_real: bool = False) -> int:
        value = as_ball(self.value(node))
        if not value.imag.contains(0):
            raise Unclear
        if value.is_finite() and value.imag.is_zero() and (only_real or value.is_zero() or not value.contains(0)):
            return int(value.real > 0) - int(value.real < 0)
        return self._exact_sign(node)

    def _exact_sign(self, node: Written) -> int:
        try:
            sign = try_sign(self.exact(node)) if self.ties and self.chain <= _LONGEST_CHAIN else None
        except (InputError, PrecisionError):
            raise Unclear from None
        if sign is None:
            raise Unclear
        return sign

    def value(self, node: Written) -> Value:
        if node not in self._values:
            value = self._evaluate(node)
            if isinstance(value, Fraction) and (value.numerator * value.denominator).bit_length() > _LONGEST_RATIONAL:
                value = as_ball(value)
            self._values[node] = value
            self.is_real &= isinstance(value, Fraction) or value.imag.contains(0)
        return self._values[node]

    def _taken(self, node: Written) -> Written:
        """The operand that an if, a max or a given stands for."""
        if node.head == "if":
            return node.args[1 if self.holds(node.args[0]) else 2]
        for part in node.args:
            self.value(part)
        if node.head == "max":
            return reduce(lambda a, b: b if self.holds(Written("<", (a, b))) else a, node.args)
        return node.args[0]

    def _evaluate(self, node: Written) -> Value:
        """A node's value from those of its operands: a fraction while that is possible, and then a complex ball."""
        match node.head:
            case "number":
                return node.label
            case "symbol":
                return self._coordinates[node.label] if node.label in self.point else self.outer.value(node)
            case "if" | "max" | "given":
                return self.value(self._taken(node))
            case "undefined":
                raise LeftOut
            case "sum" if node.args[2].head == "infinity":
                return self.value(node.args[4])
            case "sum" | "product":
                operation, empty = (operator.add, 0) if node.head == "sum" else (operator.mul, 1)
                return _combined(
                    operation, [Fraction(empty), *(term.value(node.args[0]) for term in self._terms(node))]
                )
            case "expect" if self._has_no_variance(node):
                return Trial(self.ar, {node.label: literal(0)}, self, ties=self.ties).value(node.args[0])
            case "integral" | "expect":
                return self._integral(node)
        values = [self.value(part) for part in node.args]
        match node.head:
            case "+" | "*":
                return _combined(operator.add if node.head == "+" else operator.mul, values)
            case "^":
                return self._power(node, *values)
            case "pi" | "I":
                return acb.pi() if node.head == "pi" else acb(0, 1)
            case "constant" | "foreign" | "estimate":
                return self._from_sympy(node)
        (u,), (value,) = node.args, values
        if isinstance(value, Fraction) and node.head in ("abs", "re"):
            return abs(value) if node.head == "abs" else value
        if node.head in ("abs", "re", "im"):
            return acb({"abs": abs(as_ball(value)), "re": as_ball(value).real, "im": as_ball(value).imag}[node.head])
        pole = {"log": u, "atanh": u * u - literal(1)}.get(node.head)
        if pole is not None and self.is_zero(pole):
            raise LeftOut
        result = getattr(as_ball(value), node.head)()
        if node.head == "gamma" and not result.is_finite():
            raise LeftOut if isinstance(value, Fraction) and value <= 0 and value.denominator == 1 else Unclear
        return result

    def _power(self, node: Written, base: Value, exponent: Value) -> Value:
        is_whole = isinstance(exponent, Fraction) and exponent.denominator == 1
        if is_whole and 0 <= exponent <= 64:  # type: ignore[operator]
            return _combined(operator.mul, [Fraction(1), *[base] * int(exponent)])
        if self.is_zero(node.args[0]):
            if (sign := self.sign(node.args[1])) < 0:
                raise LeftOut
            return Fraction(sign == 0)
        if (
            is_whole
            and isinstance(base, Fraction)
            and abs(exponent) * (base.numerator * base.denominator).bit_length() < _LONGEST_RATIONAL
        ):
            return base ** int(exponent)
        return as_ball(base).sqrt() if exponent == Fraction(1, 2) else as_ball(base) ** as_ball(exponent)

    def _terms(self, node: Written) -> list["Trial"]:
        low, high = (self.value(end) for end in node.args[1:3])
        if (
            not all(isinstance(end, Fraction) and end.denominator == 1 for end in (low, high))
            or not -1 <= high - low < _MOST_TERMS
        ):
            raise Unclear
        return [Trial(self.ar, {node.label: literal(j)}, self, ties=self.ties) for j in range(int(low), int(high) + 1)]

    def _from_sympy(self, node: Written) -> Value:
        """SymPy is trusted with a function of rationals. Anything else that it says is at most an estimate."""
        is_certain = node.head != "estimate" and all(isinstance(self.value(part), Fraction) for part in node.args)
        if self.ar.is_rigorous and not is_certain:
            raise Unclear
        try:
            expression, symbols = (node.label, ()) if node.head == "constant" else node.label
            if expression.has(sp.Sum, sp.Product, sp.Integral, sp.Limit):  # SymPy's time on these has no bound
                raise Unclear
            number = guards.substitute(expression, dict(zip(symbols, map(self.exact, node.args), strict=True)))
            if number.is_Rational and (is_certain or node.head == "estimate"):
                return Fraction(number.p, number.q)
            if number.is_number and not number.is_Rational:
                return acb(self.ar.number(number))
        except Exception:  # SymPy's own functions fail in many ways
            raise Unclear from None
        raise Unclear

    def exact(self, node: Written) -> sp.Expr:
        """The value as a SymPy number, built under the guards that keep SymPy from judging signs."""
        if isinstance(value := self._values.get(node), Fraction):
            return sp.Rational(value)
        match node.head:
            case "symbol":
                return self.outer.exact(self.point.get(node.label, node))
            case "if" | "max" | "given":
                return self.exact(self._taken(node))
            case "sum" | "product" if node.args[2].head != "infinity":
                terms = (term.exact(node.args[0]) for term in self._terms(node))
                return sp.Add(*terms) if node.head == "sum" else sp.Mul(*terms)
            case "sum" | "integral" | "expect" | "foreign" | "estimate" | "undefined":
                raise Unclear
        operands = [self.exact(part) for part in node.args]
        if node.head in ELEMENTARY:
            function = ELEMENTARY[node.head]
            return (guards.exponential if function in guards.EXPONENTIALS else guards.call)(function, *operands)
        builders = {"+": sp.Add, "*": sp.Mul, "^": guards.power, "re": sp.re, "im": sp.im}
        if operands:
            return builders[node.head](*operands)
        return sp.Rational(node.label) if node.head == "number" else {"pi": sp.pi, "I": sp.I}.get(node.head, node.label)

    def _aside(self) -> Callable[[Written], acb]:
        """Values for parts of an integrand. They may be in branches that are never taken, so they leave `is_real`."""
        trial = Trial(self.ar, {}, self, ties=self.ties)
        return lambda part: as_ball(trial.value(part))

    def _has_no_variance(self, mean: Written) -> bool:
        """Whether the variable of a mean stands only in products with an exact 0."""
        bound, value = {node.label for node in mean.walk() if node.head in BINDERS}, self._aside()

        def is_nought(node: Written) -> bool:
            is_fixed = not any(part.head == "symbol" and part.label in bound for part in node.walk())
            return is_fixed and value(node).is_zero()

        uses = (node for node in mean.walk() if any((p.head, p.label) == ("symbol", mean.label) for p in node.args))
        return all(node.head == "*" and any(map(is_nought, node.args)) for node in uses)

    def _integral(self, node: Written) -> acb:
        """Quadrature is slow, so a proof asks it for a part of the working precision."""
        integrand = RealIntegrand(node.args[0], node.label, self._aside())
        bits = min(self.ar.bits // 6, _MOST_INTEGRAL_BITS) if self.ar.is_rigorous else self.ar.bits - 16
        if node.head == "expect":
            return integrand.gaussian_mean(bits)
        ends = [acb(e.label * _FAR) if e.head == "infinity" else as_ball(self.value(e)) for e in node.args[1:]]
        far = [end for end, written in zip(ends, node.args[1:], strict=True) if written.head == "infinity"]
        if (far and self.ar.is_rigorous) or not all(end.imag.is_zero() for end in ends):
            raise Unclear
        tails = (abs(integrand.integral(end, 2 * end, bits)) * arb(0, 1) for end in far)  # an estimate
        return sum(tails, integrand.integral(ends[0], ends[1], bits))


def _combined(operation: Callable[[Any, Any], Any], values: list[Value]) -> Value:
    return reduce(operation, values if all(isinstance(value, Fraction) for value in values) else map(as_ball, values))
