"""From a written tree to terms, with the conditions under which the tree has a value.

Terms cancel as they are built, so the conditions are taken from the tree, one for each operation, in the order of
evaluation. At a point where they all hold, each part of the tree is real and finite, and the terms are its values.
A condition inside a branch is made to hold trivially wherever that branch is not taken.

Only a tree that mentions I has complex values, and each is then a pair of real terms.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, reduce
from itertools import product
from operator import mul
from typing import NamedTuple

import sympy as sp

from symjac import limits
from symjac.inputs.translation import ELEMENTARY
from symjac.inputs.written import Written, literal
from symjac.prover.algebra import coefficients, expanded
from symjac.prover.calculus import own_restrictions
from symjac.prover.closed_means import Mean
from symjac.prover.enclosures import Box
from symjac.prover.power_series import binomial, power_series
from symjac.prover.terms import (
    HALF,
    ONE,
    PI,
    UNDEFINED,
    ZERO,
    Term,
    cases,
    constant,
    function,
    maximum,
    number,
    substituted,
    symbol,
    total,
)
from symjac.prover.work import Work

Pair = tuple[Term, Term]  # the real and the imaginary part
Expectation = Callable[[Term, Term], Mean | None]  # the mean of a term over one of its symbols

SIGNS = {"==": (0,), "!=": (-1, 1), ">": (1,), ">=": (0, 1)}  # that satisfy a goal
NOT_REAL = "It is not real"
_UNPROVED_SUM = "A sum's closed form is not confirmed"
_E = Written("exp", (literal(1),))
_MOST_SKIPPED = 4  # first terms of a classical series that a sum may leave out
_TRUTHS = {"<": (0, 0, 1), "<=": (0, 1, 1), "==": (0, 1, 0), "!=": (1, 0, 1)}  # by the sign of right - left


class Unmodelled(Exception):
    """The tree has a part of which the prover knows nothing."""


class Condition(NamedTuple):
    """A *pole* must not be 0, or the point is left out. Any other term must not be negative, or ``failure`` holds."""

    term: Term
    failure: str | None

    @property
    def is_pole(self) -> bool:
        return self.failure is None


class Goal(NamedTuple):
    """A term that is claimed to be > 0, >= 0, == 0 or != 0, wherever this many of the conditions hold, or all."""

    term: Term
    relation: str
    needs: int | None = None


def _chosen(truth: Term, yes: Term, no: Term) -> Term:
    """For a truth, which is made of cases that end in 1 and 0."""

    @cache
    def choose(part: Term) -> Term:
        if part.head == "cases":
            return cases(part.args[0], *map(choose, part.args[1:]))
        return part if part is UNDEFINED else yes if part is ONE else no

    return choose(truth)


def _times(a: Pair, b: Pair) -> Pair:
    if a[1] is ZERO and b[1] is ZERO:
        return a[0] * b[0], ZERO
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


class Lowering:
    """Lowers trees in turn, and gathers their ``conditions``. ``values`` has terms to put for some symbols.

    ``indices`` has the bound symbols that conditions may hold. Those must be met for all whole numbers from 0 on if
    the symbol counts the terms of a sum (True), and on the whole line if it is a Gaussian variable (False).
    """

    def __init__(
        self, values: Mapping[str, Term] = {}, *, is_complex: bool = False, expectation: Expectation | None = None
    ) -> None:
        self.values, self.is_complex, self.expectation = values, is_complex, expectation
        self.conditions: dict[Condition, None] = {}
        self.indices: dict[Term, bool] = {}
        self._taken = ONE  # the truth of the branches that lead to the present node
        self._known: dict[tuple[Written, Term], Pair] = {}

    def goals(self, statement: Written) -> list[Goal]:
        if statement.head == "and":
            return [goal for part in statement.args for goal in self.goals(part)]
        if statement.head not in _TRUTHS:
            truth = self._truth(statement)
            for side, (relation, signs) in product((1, -1), SIGNS.items()) if truth.head == "cases" else ():
                if truth.args[1:] == tuple(number(int(side * sign in signs)) for sign in (-1, 0, 1)):
                    return [Goal(side * truth.args[0], relation)]  # one comparison, written another way
            return [Goal(_chosen(truth, ONE, -ONE), ">")]
        if statement.head == "==":
            return [Goal(part, "==") for part in self._gap(statement)]
        return [Goal(self._test(statement), statement.head.replace("<", ">"))]

    def term(self, node: Written) -> Term:
        """The value of a tree that must be real."""
        real, imaginary = self._pair(node)
        self._require(-function("abs", imaginary))
        return real

    def change_values(self, values: Mapping[str, Term]) -> None:
        self.values, self._known = values, {}

    def require_that(self, goal: Goal, failure: str) -> None:
        """Make a goal one of the conditions."""
        outcomes = (ONE if sign in SIGNS[goal.relation] else -ONE for sign in (-1, 0, 1))
        self._require(goal.term if goal.relation == ">=" else cases(goal.term, *outcomes), failure)

    def _require(self, term: Term, failure: str | None = NOT_REAL) -> None:
        term = _chosen(self._taken, term, ONE)
        if term is not UNDEFINED and (term.value is None or (term.value < 0 if failure else term.value == 0)):
            self.conditions[Condition(term, failure)] = None

    @contextmanager
    def _within(self, truth: Term) -> Iterator[None]:
        outer, self._taken = self._taken, _chosen(self._taken, truth, ZERO)
        yield
        self._taken = outer

    def _gap(self, relation: Written) -> Pair:
        left, right = map(self._pair, relation.args)
        return right[0] - left[0], right[1] - left[1]

    def _test(self, relation: Written) -> Term:
        """A term whose sign decides a comparison."""
        if relation.head in ("<", "<="):
            left, right = map(self.term, relation.args)
            return right - left
        real, imaginary = self._gap(relation)
        return real if imaginary is ZERO else real**2 + imaginary**2

    def _truth(self, node: Written) -> Term:
        if node.head in _TRUTHS:
            return cases(self._test(node), *map(number, _TRUTHS[node.head]))
        if node.head == "truth":
            return number(int(node.label))
        truth = self._truth(node.args[0]) if node.args else ONE
        if node.head == "not":
            return _chosen(truth, ZERO, ONE)
        for part in node.args[1:]:  # as in Python, a part is reached only if those before it leave the answer open
            with self._within(is_open := truth if node.head == "and" else _chosen(truth, ZERO, ONE)):
                if is_open is not ZERO:
                    truth = _chosen(is_open, self._truth(part), ZERO if node.head == "and" else ONE)
        return truth

    def _pair(self, node: Written) -> Pair:
        if (key := (node, self._taken)) not in self._known:
            self._known[key] = self._lower(node)
        return self._known[key]

    def _lower(self, node: Written) -> Pair:
        """A written node's real and imaginary parts as terms. What they need in order to have a value is recorded."""
        match node.head:
            case "number":
                return number(node.label), ZERO
            case "symbol":
                return self.values.get(node.label) or symbol(node.label), ZERO
            case "pi" | "constant":
                return PI if node.head == "pi" else constant(node.label), ZERO
            case "I":
                return ZERO, ONE
            case "undefined":
                self._require(ZERO, None)
                return UNDEFINED, ZERO
            case "+":
                real, imaginary = zip(*map(self._pair, node.args), strict=True)
                return total((part, 1) for part in real), total((part, 1) for part in imaginary)
            case "*":
                return reduce(_times, map(self._pair, node.args))
            case "^":
                return self._power(*map(self._pair, node.args))
            case "max":
                return reduce(maximum, map(self.term, node.args)), ZERO
            case "re" | "im":
                return self._pair(node.args[0])[node.head == "im"], ZERO
            case "given":
                self._pair(node.args[1])
                return self._pair(node.args[0])
            case "if":
                return self._if(self._truth(node.args[0]), *node.args[1:])
            case "sum" | "product":
                return self._sum(node), ZERO
            case "foreign" if isinstance(node.label[0], sp.binomial):
                top, bottom = map(self.term, node.args)
                self._require(top, "The top of a binomial is negative")
                return binomial(top, bottom), ZERO
            case "expect" if self.expectation is not None:
                return self._mean(node, self.expectation), ZERO
            case name if name in ELEMENTARY:
                return self._function(name, *self._pair(node.args[0]))
        raise Unmodelled(node.label[0] if node.head in ("foreign", "estimate") else f"the {node.head}")

    def _if(self, truth: Term, yes: Written, no: Written) -> Pair:
        branches = []
        for node, is_taken in ((yes, truth), (no, _chosen(truth, ZERO, ONE))):
            with self._within(is_taken):
                branches.append((UNDEFINED, ZERO) if is_taken is ZERO else self._pair(node))
        return _chosen(truth, branches[0][0], branches[1][0]), _chosen(truth, branches[0][1], branches[1][1])

    def _function(self, name: str, a: Term, b: Term) -> Pair:
        """f(a + ib) as its two parts. A real argument is required to be in the function's real domain."""
        if b is ZERO and name == "log" and self.is_complex:
            self._require(a, None)
            return function("log", function("abs", a)), cases(a, PI, ZERO, ZERO)
        if b is ZERO:
            for inner, not_negative, not_zero, _ in own_restrictions(name, a):
                if not_negative:
                    self._require(inner)
                if not_zero:
                    self._require(inner, None)
            return function(name, a), ZERO
        match name:
            case "abs":
                return (a**2 + b**2) ** HALF, ZERO
            case "exp":
                return function("exp", a) * function("cos", b), function("exp", a) * function("sin", b)
            case "cosh" | "sinh":
                other = "sinh" if name == "cosh" else "cosh"
                return function(name, a) * function("cos", b), function(other, a) * function("sin", b)
            case "cos":
                return self._function("cosh", -b, a)
            case "sin":
                return _times((ZERO, -ONE), self._function("sinh", -b, a))
            case "tanh":
                return _times(self._function("sinh", a, b), self._power(self._function("cosh", a, b), (-ONE, ZERO)))
        raise Unmodelled(f"{name} of a complex number")

    def _power(self, base: Pair, exponent: Pair) -> Pair:
        """The principal value of base^exponent, with 0^0 = 1. A power that is not rational goes by the base's sign."""
        (b, imaginary), e = base, exponent[0]
        power = e.value if exponent[1] is ZERO else None
        if power is not None:
            is_number = b.value is not None and imaginary is ZERO
            limits.at_most(int(abs(power)), limits.NUMBER_DIGITS if is_number else limits.EXPONENT, "exponents")
        if imaginary is not ZERO and power is not None and power.denominator == 1:
            if power < 0:
                inverse = self._power((b**2 + imaginary**2, ZERO), (-ONE, ZERO))
                base = _times((b, -imaginary), inverse)
            return reduce(_times, [base] * abs(int(power)), (ONE, ZERO))
        if imaginary is ZERO and power is None and (b.head in ("exp", "pi") or (b.value or 0) > 0):
            return self._function("exp", *_times(exponent, (function("log", b), ZERO)))
        if imaginary is not ZERO or exponent[1] is not ZERO:
            raise Unmodelled("a complex power")
        # For b < 0 the principal value is |b|^e (cos πe + i sin πe), which is real if e is whole.
        turn = cases(b, function("sin", PI * e), ZERO, ZERO)
        if not self.is_complex:
            self._require(b if power is not None and power.denominator > 1 else -function("abs", turn))
        self._require(cases(e, b, ONE, ONE), None)
        if power is not None and (power.denominator == 1 or not self.is_complex):
            return b**power, ZERO
        below, above = (function("exp", e * function("log", side * b)) for side in (-1, 1))
        real = cases(b, below * function("cos", PI * e), cases(e, UNDEFINED, ONE, ZERO), above)
        return real, cases(b, below * function("sin", PI * e), ZERO, ZERO) if self.is_complex else ZERO

    def _mean(self, node: Written, expectation: Expectation) -> Term:
        """A pole of the body that moves with the Gaussian variable is not left out: it must be absent."""
        inner, g = Lowering(self.values, expectation=expectation), symbol(node.label)
        body = inner.term(node.args[0])
        if any(part.head == "mean" and g in part.symbols for part in body.nodes):
            raise Unmodelled("a mean over two Gaussian variables")
        for term, failure in inner.conditions:
            if failure is None and g in term.symbols:
                term, failure = cases(term, ONE, -ONE, ONE), "The function under a mean has a pole"
            if g not in term.symbols or not Box.everywhere(term).range(term).low > 0:
                self._require(term, failure)
                self.indices |= {
                    s: is_whole for s, is_whole in (inner.indices | {g: False}).items() if s in term.symbols
                }
        if (found := (body, []) if body is UNDEFINED else expectation(body, g)) is None:
            raise Unmodelled(
                "this mean: it has no closed form, and is not made of terms g^k h(σ g + μ) in which h has no symbols "
                "and grows at most exponentially"
            )
        for term in found[1]:
            self._require(term, "A mean may not exist")
        return found[0]

    def _sum(self, node: Written) -> Term:
        """A sum or a product of f(j) from a to b: a classical series, or else one that telescopes.

        It is F(b) if F(a - 1) is 0, or 1 in a product, and one more f(j) takes F(j - 1) to F(j) for each j ≥ a.
        """
        body, low, high, suggestion = node.args[:4]
        i, first, last = symbol(node.label), self.term(low), None if high.head == "infinity" else self.term(high)
        for end in filter(None, (first, last)):
            self._require(-function("abs", function("sin", PI * end)), "A sum's end is not whole")
        self._require(ONE if last is None else last - first + 1, "A sum's ends are out of order")
        self.indices[i] = True
        if node.head == "sum" and (value := self._series(body, i, first, last and last - first)):
            return value
        if suggestion.head == "undefined":
            raise Unmodelled(f"the {node.head}")
        summand = self._at(body, i, first + i)
        partial, before = (self._at(suggestion, i, first + i - back) for back in (0, 1))
        step, empty = (before + summand, ZERO) if node.head == "sum" else (before * summand, ONE)
        for difference in (partial - step, substituted(before, {i: ZERO}) - empty):
            self._require(-function("abs", difference), _UNPROVED_SUM)
        if last is not None:
            return substituted(partial, {i: last - first})
        is_rational = all(part is i or (part.head in "+*" and i in part.symbols) for part in partial.nodes)
        limit = substituted(expanded(substituted(partial, {i: i**-1}), Work()), {i: ZERO}) if is_rational else UNDEFINED
        if limit is UNDEFINED:
            raise Unmodelled("the infinite sum")
        return limit

    def _at(self, tree: Written, i: Term, index: Term) -> Term:
        """A part of a sum with a term for its index. It must be real and finite for every whole i ≥ 0."""
        inner = Lowering({**self.values, i.data[0]: index})
        value = inner.term(tree)
        if inner.indices:
            raise Unmodelled("a sum inside a sum")
        for term, failure in inner.conditions:
            self._require(term if failure else cases(term, ONE, -ONE, ONE), _UNPROVED_SUM)
        return value

    def _series(self, body: Written, i: Term, first: Term, count: Term | None) -> Term | None:
        """The sum of a body at first + i for 0 ≤ i ≤ count, if it is c(i) zⁱ in a classical series."""
        own, work, coefficient, ratio, powers = Lowering(self.values), Work(), ONE, ONE, []
        for factor in _factors(body):
            base, exponent = (_E, *factor.args) if factor.head == "exp" else (*factor.args, factor, factor)[:2]
            line = None
            if factor.head in ("^", "exp") and not any(part.label == i.data[0] for part in base.walk()):
                line = coefficients(own._at(exponent, i, first + i), i, work)
            if line and len(line) == 2:
                powers.append((own._at(base, i, i), *line))
                ratio *= own._power_or_positive(powers[-1][0], line[1])
            else:
                coefficient *= own._at(factor, i, first + i)
        for skipped in range(_MOST_SKIPPED + 1):
            shifted = substituted(coefficient, {i: i - skipped})
            if found := power_series(shifted, i, ratio, skipped, count and count + skipped, work):
                scales = [own._power_or_positive(base, offset - skipped * rate) for base, offset, rate in powers]
                for term in (*(each.term for each in own.conditions), *found[1]):
                    self._require(term, _UNPROVED_SUM)
                value = reduce(mul, scales, found[0])
                return value if count is None else cases(count + 1, ZERO, ZERO, value)
        return None

    def _power_or_positive(self, base: Term, exponent: Term) -> Term:
        """A power whose exponents add: a whole one with no pole, or else that of a base that must be positive."""
        if (power := exponent.value) is not None and power.denominator == 1 and (power >= 0 or base.value):
            return self._power((base, ZERO), (exponent, ZERO))[0]
        self._require(cases(base, -ONE, -ONE, ONE), _UNPROVED_SUM)
        return function("exp", exponent * function("log", base))


def _factors(node: Written) -> list[Written]:
    return [factor for part in node.args for factor in _factors(part)] if node.head == "*" else [node]
