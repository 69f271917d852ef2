"""Enclosures of terms, at FLINT's current precision.

A *ball* is quick, and suits a point or a narrow box. If it is finite, the term is defined on the whole box.
A *range* is an interval that holds the term's values at those points of a box where it is defined. It suits a box
that is wide or unbounded, or that reaches a pole or the end of a function's domain.
"""

from collections.abc import Mapping
from fractions import Fraction
from functools import reduce
from operator import add, mul, or_

from flint import arb, ctx

from symjac.prover.calculus import restrictions
from symjac.prover.terms import SWITCHES, UNDEFINED, Term, branch, rewritten, switch_test
from symjac.symbolic.intervals import LINE, Interval, ball_power, function_range
from symjac.symbolic.opaque import enclosure

_STRICTLY_MONOTONE = {"erfc": -1, **dict.fromkeys(("exp", "log", "tanh", "erf", "erfi", "atan", "sinh", "asinh"), 1)}


def _ball(node: Term, operands: list[arb]) -> arb:
    """A ball that holds the node's value, given such balls for its operands. NaN stands for any value."""
    match node.head:
        case "+":
            return sum(map(mul, operands, node.fast_data[1:]), node.fast_data[0])
        case "*":
            return reduce(mul, map(ball_power, operands, node.fast_data))
        case "number":
            return arb(node.fast_data[0])
        case "pi":
            return arb.pi()
        case "constant":
            found = enclosure(node.data[0], 1 << ctx.prec.bit_length() - 1, 0)
            return found if isinstance(found, arb) else arb.nan()
        case "undefined":
            return arb.nan()
        case "mean":
            return node.data[0].balls([node.data[1]], *operands)[0]
        case "abs":
            return abs(operands[0])
        case "cases":
            test, *values = operands
            is_possible = (not test >= 0, test.contains(0), not test <= 0)
            possible = [value for value, may_be in zip(values, is_possible, strict=True) if may_be]
            return reduce(arb.union, possible) if test.is_finite() else arb.nan()
    return getattr(arb, node.head)(*operands)


def ball(term: Term, known: dict[Term, arb]) -> arb:
    """``known`` has a ball for each symbol, and gains one for each part of the term."""
    if term not in known:
        for node in term.nodes:
            if node not in known:
                value = _ball(node, [known[part] for part in node.args])
                known[node] = value if value.is_finite() else arb.nan()  # or tanh(1/0) would be finite
    return known[term]


def ball_sign(value: arb) -> int:
    """1 or -1 if that is certain, and otherwise 0."""
    return int(value > 0) - int(value < 0)


def fraction(value: arb) -> Fraction:
    """A ball's midpoint, exactly."""
    mantissa, exponent = value.mid().man_exp()
    return int(mantissa) * Fraction(2) ** int(exponent)


class Box:
    """An interval for each symbol."""

    def __init__(self, sides: Mapping[Term, Interval]) -> None:
        self.ranges = dict(sides)

    @staticmethod
    def everywhere(*terms: Term) -> "Box":
        """The whole line, for each symbol of these terms."""
        return Box({symbol: LINE for term in terms for symbol in term.symbols})

    def range(self, term: Term) -> Interval:
        if term not in self.ranges:
            for node in term.nodes:
                if node not in self.ranges:
                    self.ranges[node] = self._range(node, [self.ranges[part] for part in node.args])
        return self.ranges[term]

    def _range(self, node: Term, operands: list[Interval]) -> Interval:
        """An interval that holds the node's values on the box, given such intervals for its operands."""
        if not node.args:
            return Interval.around(_ball(node, []))
        if node.head == "+":
            offset, *weights = node.fast_data
            scaled = (
                part if weight == 1 else -part if weight == -1 else part * Interval.around(arb(weight))
                for part, weight in zip(operands, weights, strict=True)
            )
            return reduce(add, [*scaled, *([Interval.around(arb(offset))] if offset else [])])
        if node.head == "*":
            return reduce(mul, map(Interval.power, operands, node.data))
        if node.head == "mean":
            if not node.symbols:
                return Interval.around(ball(node, {}))
            return node.data[0].range(node.data[1], *operands)
        if node.head == "max":
            return Interval(max(part.low for part in operands), max(part.high for part in operands))
        if node.head == "cases":
            test = operands[0]
            is_possible = (test.low < 0, not test.sign, test.high > 0)
            branches = zip(node.args[1:], operands[1:], is_possible, strict=True)
            return reduce(
                or_, [values for part, values, may_be in branches if may_be and part is not UNDEFINED] or [LINE]
            )
        return function_range(node.head, operands[0])

    def is_analytic(self, term: Term) -> bool:
        """Whether ranges show a term to be analytic on the whole closed box."""
        needs = ((self.range(each.inner).sign, each.not_negative) for each in restrictions(term))
        return term.is_smooth and all(sign > 0 or (sign < 0 and not not_negative) for sign, not_negative in needs)

    def inner_sign(self, term: Term) -> int:
        """1 or -1 if a term evidently has that sign, strictly, inside the box. Otherwise 0."""
        values = self.range(term)
        if values.sign:
            return values.sign
        return 1 if values.low >= 0 and self.avoids(term, -1) else -(values.high <= 0 and self.avoids(term, 1))

    def decided(self, term: Term) -> Term:
        """The same inside the box, with each switch that is evidently decided there replaced by its branch."""

        def taken(node: Term) -> Term:
            sign = self.inner_sign(switch_test(node)) if node.head in SWITCHES else 0
            return branch(node, sign) if sign else node

        return rewritten(term, taken) if term.has_switch else term

    def avoids(self, term: Term, side: int, depth: int = 0) -> bool:
        """Whether a term never reaches the lower (-1) or upper (1) end of its range, inside the box."""
        end = self.range(term).high if side > 0 else self.range(term).low
        if term.head == "symbol" or not end.is_finite():
            return True
        if depth > 8:
            return False
        if term.head == "+":
            return any(self.avoids(part, side if weight > 0 else -side, depth + 1) for part, weight in term.summands())
        if term.head == "*" and end.is_zero():
            return all(exponent < 0 or self.inner_sign(base) for base, exponent in term.factors())
        if term.head == "*" and len(term.args) == 1 and self.range(term.args[0]).low >= 0:
            return self.avoids(term.args[0], side if term.data[0] > 0 else -side, depth + 1)
        direction = _STRICTLY_MONOTONE.get(term.head)
        return direction is not None and self.avoids(term.args[0], side * direction, depth + 1)
