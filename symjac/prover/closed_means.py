"""Gaussian means in closed form, with symbols anywhere in them.

The line is cut where a switch turns, which needs a test that is linear in g. Between the cuts, the body times the
density must be a sum of terms g^k R(g) w(g), where w = exp(c + b g - P g²/2) with P > 0, and R is a product of waves
and error functions of lines in g. Since P g w = b w - w', integration by parts lowers k:

    P ∫ g f w = ∫ (b f + f') w - [f w].

What is left is the mass of an interval under N(b/P, 1/P), or that law's mean of one wave, or of one or two erfs.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress

from symjac.prover.algebra import coefficients, distributed, elementary
from symjac.prover.calculus import derivative
from symjac.prover.enclosures import Box
from symjac.prover.terms import (
    HALF,
    ONE,
    PI,
    SWITCHES,
    UNDEFINED,
    ZERO,
    Term,
    branch,
    cases,
    function,
    product,
    substituted,
    switch_test,
    total,
)
from symjac.prover.work import BUILDING, TooLarge, Work

Mean = tuple[Term, list[Term]]  # its value, wherever none of these terms is negative
Ends = tuple[Term | None, Term | None]  # None is infinite
Signs = Mapping[Term, int]  # of the tests that lead to a case

PIECEWISE_POLYNOMIAL = ("symbol", "+", "*", *SWITCHES)

_HEADS = (*PIECEWISE_POLYNOMIAL, "exp", "sinh", "cosh", "sin", "cos", "erf", "erfc")
_HIGHEST_DEGREE = 24  # of g^k R, in g, waves and erfs together
_MOST_CASES = 200


class _NoClosedForm(Exception):
    pass


def closed_mean(body: Term, g: Term, work: Work) -> Mean | None:
    """E body over a standard normal g, if it has a closed form."""
    if all(node.head in _HEADS for node in body.nodes if g in node.symbols):
        with suppress(_NoClosedForm, TooLarge):
            integrals = _Integrals(g, work)
            value = integrals.piecewise(body, (None, None), {})
            return value, [cases(precision, -ONE, -ONE, ONE) for precision in integrals.precisions]
    return None


def _first_switch(term: Term, g: Term) -> Term | None:
    """A switch that holds g, is in no branch of a case, and has no such switch in its test."""
    reached = {term}
    for node in reversed(term.nodes):
        if node in reached:
            reached.update(node.args[:1] if node.head == "cases" else node.args)
    return next((node for node in term.nodes if node in reached and node.head in SWITCHES and g in node.symbols), None)


def _product_of_waves(first: Term, second: Term) -> Term:
    """As a sum of two. If only one is a sine, it comes first."""
    name = "cos" if first.head == second.head else "sin"
    slow, fast = (function(name, first.args[0] + side * second.args[0]) for side in (-1, 1))
    return (slow - fast if second.head == "sin" else slow + fast) * HALF


class _Integrals:
    """Integrals against the density of g. Each holds if all the ``precisions`` P are positive."""

    def __init__(self, g: Term, work: Work) -> None:
        self.g, self.work, self._cases = g, work, 0
        self.precisions: dict[Term, None] = {}
        self._known: dict[tuple[Term, Ends], Term] = {}

    def _line(self, term: Term) -> list[Term]:
        line = coefficients(term, self.g, self.work) if self.g in term.symbols else [term, ZERO]
        if line is None or len(line) != 2:
            raise _NoClosedForm
        return line

    def _by_sign(self, test: Term, signs: Signs, value: Callable[[int, Signs], Term]) -> Term:
        """The cases of a test that is free of g. No work is spent on those that can't occur."""
        if test is UNDEFINED or test is ZERO:
            return test if test is UNDEFINED else value(0, signs)
        scale, box = test.summands()[-1][1], Box.everywhere(test)
        key, side = test / scale, 1 if scale > 0 else -1
        if key in signs or box.inner_sign(test):
            return value(side * signs[key] if key in signs else box.inner_sign(test), signs)
        possible = {-1: box.range(test).low < 0, 0: True, 1: box.range(test).high > 0}
        return cases(test, *(value(s, {**signs, key: s * side}) if can else UNDEFINED for s, can in possible.items()))

    def piecewise(self, body: Term, ends: Ends, signs: Signs) -> Term:
        """Between two ends that are in order."""
        self._cases += 1
        if self._cases > _MOST_CASES:
            raise _NoClosedForm
        self.work.spend(BUILDING * len(body.nodes))
        if (switch := _first_switch(body, self.g)) is None:
            plain = elementary(body, Box.everywhere(body), self.work)
            return self._smooth(plain * function("exp", self.g**2 * -HALF), ends)
        (offset, slope), (low, high) = self._line(switch_test(switch)), ends

        def taken(sign: int, signs: Signs, ends: Ends = ends) -> Term:
            return self.piecewise(substituted(body, {switch: branch(switch, sign)}), ends, signs)

        def given_slope(sign: int, signs: Signs) -> Term:
            def given_room_below(room: int, signs: Signs) -> Term:
                above = ONE if high is None else high - cut
                return self._by_sign(above, signs, given_room_above) if room > 0 else taken(sign, signs)

            def given_room_above(room: int, signs: Signs) -> Term:
                if room <= 0:
                    return taken(-sign, signs)
                return taken(-sign, signs, (low, cut)) + taken(sign, signs, (cut, high))

            if not sign:
                return self._by_sign(offset, signs, taken)
            cut = -offset / slope
            return self._by_sign(ONE if low is None else cut - low, signs, given_room_below)

        return self._by_sign(slope, signs, given_slope)

    def _smooth(self, integrand: Term, ends: Ends) -> Term:
        """∫ integrand dg/√(2π)"""
        if integrand is UNDEFINED:
            return integrand
        results = []
        for part, weight in distributed(integrand, self.work).summands():
            moving = product(pair for pair in part.factors() if self.g in pair[0].symbols)
            if (moving, ends) not in self._known:
                self._known[moving, ends] = self._monomial(moving, ends)
            results.append((part / moving * self._known[moving, ends], weight))
        return total(results)

    def _monomial(self, part: Term, ends: Ends) -> Term:
        """∫ g^k R(g) w(g) dg/√(2π). Products of waves become sums, k is lowered by parts, and a known mean is left."""
        g, powers = self.g, dict(part.factors())
        weight = next((base for base in powers if base.head == "exp"), None)
        exponent = coefficients(weight.args[0], g, self.work) if weight else None
        is_known = all(b in (g, weight) or b.head in ("sin", "cos", "erf") for b in powers)
        is_low = all(k > 0 and k % 1 == 0 for k in powers.values()) and sum(powers.values()) <= _HIGHEST_DEGREE
        if not (weight and exponent and len(exponent) == 3 and is_known and is_low):
            raise _NoClosedForm
        others = [base for base, k in powers.items() if base not in (g, weight) for _ in range(int(k))]
        lines, (c, b, a) = [self._line(base.args[0]) for base in others], exponent
        self.precisions[precision := -2 * a] = None
        waves = sorted((base for base in others if base.head != "erf"), key=lambda wave: wave.head != "sin")
        if len(waves) > 1:
            return self._smooth(part / waves[0] / waves[1] * _product_of_waves(*waves[:2]), ends)
        if g in powers:
            f = part / g / weight
            low, high = (ZERO if end is None else substituted(f * weight, {g: end}) for end in ends)
            rest = self._smooth((b * f + derivative(f, g)) * weight, ends)
            return (rest + (low - high) * (2 * PI) ** -HALF) / precision
        centre, variance = b / precision, precision**-1
        mass = function("exp", c + b * centre * HALF) * precision**-HALF
        if not others:
            below, above = (end and function("erf", (end - centre) * (precision * HALF) ** HALF) for end in ends)
            return mass * ((above or ONE) - (below or -ONE)) * HALF
        if ends != (None, None):
            raise _NoClosedForm
        angles = [offset + slope * centre for offset, slope in lines]
        shrinks = [(1 + 2 * slope**2 * variance) ** -HALF for _, slope in lines]
        if len(others) == 1 and waves:
            return mass * function("exp", lines[0][1] ** 2 * variance * -HALF) * function(waves[0].head, angles[0])
        if len(others) == 1:
            return mass * function("erf", angles[0] * shrinks[0])
        if waves or angles != [ZERO, ZERO]:
            raise _NoClosedForm
        return mass * 2 / PI * function("asin", 2 * lines[0][1] * lines[1][1] * variance * shrinks[0] * shrinks[1])
