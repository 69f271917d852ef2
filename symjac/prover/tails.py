"""Proved growth: for every t ≥ start, f(t) lies in an interval times exp(a t² + b t) t^c (log t)^d.

This is what bounds a Gaussian tail, and what decides a sign out to infinity.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from operator import add, and_, mul, or_

from flint import arb

from symjac.prover import terms
from symjac.prover.algebra import Ring, distributed, logarithm
from symjac.prover.calculus import derivative
from symjac.prover.enclosures import Box, ball, fraction
from symjac.prover.terms import HALF, PI, Term, fresh_symbol, function, number, product, rewritten, substituted
from symjac.prover.work import BUILDING, TooLarge, Work
from symjac.symbolic.intervals import INFINITY, LINE, ONE, ZERO, Interval, function_range, monotone

Order = tuple[Term, ...]  # the constants (a, b, c, d), the fastest first

_EXACTLY_ONE = Interval(ONE, ONE)
_THROUGH_ORIGIN = ("tanh", "erf", "atan", "sin", "asinh", "sinh", "asin", "atanh")  # like an argument that decays
_FLAT: Order = (terms.ZERO,) * 4
_SQUARE, _LINEAR, _POWER, _LOGARITHM = range(4)  # the places of a, b, c and d
_SLOWEST_RATE, _FASTEST_RATE = arb(2) ** -512, arb(2) ** 4096  # rates beyond these would be long fractions


def _order(place: int, size: Term = terms.ONE) -> Order:
    return (*_FLAT[:place], size, *_FLAT[place + 1 :])


def _quotient(first: Order, second: Order) -> Order:
    return tuple(a - b for a, b in zip(first, second, strict=True))


@dataclass(frozen=True)
class Growth:
    factor: Interval
    order: Order = _FLAT

    def __mul__(self, other: "Growth") -> "Growth":
        return Growth(self.factor * other.factor, tuple(map(add, self.order, other.order)))


def scale(order: list[arb], t: arb) -> arb:
    """exp(a t² + b t) t^c (log t)^d"""
    a, b, c, d = order
    return (a * t * t + b * t + c * t.log() + d * t.log().log()).exp()


def decay(order: list[arb], t: arb) -> arb:
    """A lower bound, from t on, on minus the logarithmic derivative of the scale; negative if it may rise."""
    a, b, c, d = order
    slow = (c + d.nonnegative_part() / t.log()).nonnegative_part()
    return (-2 * a * t - b - slow / t).lower() if a <= 0 else -INFINITY


def _balls(order: Order) -> list[arb]:
    return [ball(part, {}) for part in order]


def _rank(order: Order) -> list[arb]:
    """For choosing among orders. Any choice gives true bounds."""
    return [part.mid() for part in _balls(order)]


class Asymptotics:
    """Terms in ``variable`` on [start, ∞), wherever they are defined. The start is exact, and at least 2."""

    def __init__(self, variable: Term, start: arb, work: Work) -> None:
        self.variable, self.start, self.work = variable, start, work
        self._box = Box({variable: Interval(start, INFINITY)})
        self._wider = Box({variable: Interval((start - 2**-10).lower(), INFINITY)})  # the start is inside it
        self._known = {variable: Growth(_EXACTLY_ONE, _order(_POWER))}

    def growths(self, term: Term) -> Iterator[Growth]:
        """Those of the term as it is, and of forms in which the limits of its parts have cancelled."""
        yield self._of(term)
        with suppress(TooLarge):
            settled = rewritten(term, self._about_limit)
            yield self._of(distributed(settled, self.work))
            yield self._of(product(Ring(settled, self.work).factors()))

    def values(self, growth: Growth) -> Interval:
        return self._relative(growth, _FLAT)

    def envelope(self, term: Term) -> tuple[arb, arb]:
        """C and b such that the term is at most C exp(b t) in size. C is infinite if none is found."""
        for growth in self.growths(term):
            rate = ball(growth.order[_LINEAR], {}).max(ZERO).upper() + 1
            if (
                rate < _FASTEST_RATE
                and (sizes := self._relative(growth, _order(_LINEAR, number(fraction(rate))))).is_bounded
            ):
                return abs(sizes).high, rate
        return INFINITY, ZERO

    def integral(self, term: Term) -> Interval:
        """Bounds on the integral from the start on, which are finite if the term decays like 1/t²."""
        sizes = reduce(and_, (self._relative(growth, _order(_POWER, number(-2))) for growth in self.growths(term)))
        return sizes * Interval.around(1 / self.start)

    def has_no_negative_limit(self, term: Term, end: Term | None, inwards: int) -> bool:
        """Whether a term's lower limit at an end of a span is at least 0. A finite end is approached as exp(-t)."""
        t = self.variable
        approach = -inwards * t if end is None else end + inwards * function("exp", -t)
        for growth in self.growths(substituted(term, {t: approach})):
            fastest = next((ball(part, {}) for part in growth.order if part is not terms.ZERO), ZERO)
            if growth.factor.low >= 0 or (growth.factor.low.is_finite() and fastest < 0):
                return True
        return False

    def _about_limit(self, node: Term) -> Term:
        """A function whose argument runs off to infinity, as its limit or its asymptote and a small rest."""
        if node.head == "mean" and not node.data[1] and not (v := self._values(node.args[0])).is_bounded and v.low > 0:
            limit, rest = node.data[0].far_out(v, self._values(node.args[1]))
            if rest.is_bounded:  # a new symbol stands for the rest
                r = fresh_symbol(self._box.ranges)
                self._box.ranges[r] = self._wider.ranges[r] = rest + Interval.around(arb(0, 2.0**-60))
                self._known[r] = Growth(rest)
                return limit + r * node.args[0] ** -HALF
        if node.head not in ("erf", "erfc", "tanh", "atan", "sinh", "cosh", "log"):
            return node
        u = node.args[0]
        values = self._values(u)
        if node.head == "log" and u.head == "+":
            lead = mul(*max(u.summands(), key=lambda pair: (_rank(self._of(pair[0]).order), pair[0] is terms.ONE)))
            if self._wider.inner_sign(lead) > 0:
                return logarithm(lead, self._wider) + function("log", 1 + distributed((u - lead) / lead, self.work))
        if node.head == "log":
            return logarithm(u, self._wider)
        if values.is_bounded or not (side := values.sign):
            return node
        small = function("exp", -2 * side * u)
        if node.head in ("erf", "erfc"):
            limit = side * (1 - function("erfc", side * u))
            return limit if node.head == "erf" else 1 - limit
        if node.head == "tanh":
            return side * (1 - 2 * small / (1 + small))
        if node.head == "atan":
            return side * PI / 2 - function("atan", u**-1)
        return function("exp", side * u) * (1 + small if node.head == "cosh" else side * (1 - small)) * HALF

    def _scales(self, order: Order) -> Interval:
        """Every value that the scale takes."""
        if order == _FLAT:
            return _EXACTLY_ONE
        sizes = _balls(order)
        first = Interval.around(scale(sizes, self.start))
        if decay(sizes, self.start) >= 0:
            return Interval(ZERO, first.high)
        return Interval(max(ZERO, first.low) if decay([-size for size in sizes], self.start) >= 0 else ZERO, INFINITY)

    def _relative(self, growth: Growth, order: Order) -> Interval:
        return growth.factor * self._scales(_quotient(growth.order, order))

    def _values(self, node: Term) -> Interval:
        return self.values(self._of(node)) & self._box.range(node)

    def _sum(self, parts: list[Growth]) -> Growth:
        top = max((part.order for part in parts), key=_rank)
        return Growth(reduce(add, (self._relative(part, top) for part in parts)), top)

    def _of(self, node: Term) -> Growth:
        if node not in self._known:
            self.work.spend(3 * BUILDING)
            plain = self._box.range(node)
            found = self._evaluate(node) if node.symbols else Growth(plain)
            self._known[node] = Growth(plain) if plain.is_bounded and not found.factor.is_bounded else found
        return self._known[node]

    def _evaluate(self, node: Term) -> Growth:
        """A node's order of growth and a range for its factor, from those of its operands."""
        if node.head == "+":
            return self._sum([self._of(part) * self._of(number(weight)) for part, weight in node.summands()])
        if node.head == "*":
            powers = ((self._of(base), exponent) for base, exponent in node.factors())
            return reduce(mul, (Growth(g.factor.power(e), tuple(p * e for p in g.order)) for g, e in powers))
        if node.head in ("max", "cases") and (decided := self._wider.decided(node)) is not node:
            return self._of(decided)
        if node.head in ("max", "cases"):
            branches = [self._of(part) for part in node.args[node.head == "cases" :]]
            top = max((each.order for each in branches), key=_rank)
            return Growth(reduce(or_, (self._relative(each, top) for each in branches)), top)
        if len(node.args) != 1:
            return Growth(self._box.range(node))
        u, values = node.args[0], self._values(node.args[0])
        if node.head == "exp":
            return self._exp(u)
        if node.head == "abs":
            return Growth(abs(self._of(u).factor), self._of(u).order)
        small = u - 1 if node.head == "log" else u
        if node.head in (*_THROUGH_ORIGIN, "log") and _rank(self._of(small).order) < _rank(_FLAT):
            # f(u) = f'(ξ) (u - u₀) where f(u₀) = 0, by the mean value theorem.
            between = Box({self.variable: values | (_EXACTLY_ONE if node.head == "log" else Interval(ZERO, ZERO))})
            slopes = between.range(derivative(function(node.head, self.variable), self.variable))
            if slopes.is_bounded:
                return self._of(small) * Growth(slopes)
        if node.head == "log":
            return self._log(u)
        if node.head in ("cosh", "sinh") and values.sign and not values.is_bounded:
            return self._of(self._about_limit(node))
        if node.head == "erfc" and values.low > 0:  # Mills' ratio: u² / (u² + 1/2) < √π u exp(u²) erfc u < 1
            least = 1 / (1 + 1 / (2 * values.low * values.low))
            ratio = Interval.around(least, ONE) * Interval.around(arb.pi().rsqrt())
            return self._exp(-(u**2)) * self._of(u**-1) * Growth(ratio)
        return Growth(function_range(node.head, values))

    def _exp(self, argument: Term) -> Growth:
        """The growth of exp(a t² + b t + c log t + rest). A rest that is unbounded leaves a bound on one side only."""
        t = self.variable
        places = {t**2: _SQUARE, t: _LINEAR, function("log", t): _POWER}
        known, rest = Growth(_EXACTLY_ONE), terms.ZERO
        with suppress(TooLarge):
            argument = distributed(argument, self.work)
        for part, weight in argument.summands():
            moving = product(pair for pair in part.factors() if pair[0].symbols)
            if moving in places and not (size := part / moving * weight).symbols:
                known *= Growth(_EXACTLY_ONE, _order(places[moving], size))
            else:
                rest += part * weight
        if self._values(rest).is_bounded:
            return known * Growth(monotone("exp", self._values(rest)))
        # The rest lies between two multiples of t or of t². Either of them bounds it on one side.
        degree = 2 if _rank(self._of(rest).order) >= _rank(_order(_POWER, number(2))) else 1
        rate = self._relative(self._of(rest), _order(_POWER, number(degree)))
        for end, outwards, factor in ((rate.high, 1, Interval(ZERO, ONE)), (rate.low, -1, Interval(ONE, INFINITY))):
            if abs(end) < _FASTEST_RATE:
                end = end if end.is_zero() or abs(end) > _SLOWEST_RATE else outwards * _SLOWEST_RATE
                return known * Growth(factor, _order(_SQUARE if degree == 2 else _LINEAR, number(fraction(end))))
        return known * Growth(Interval(ZERO, INFINITY))

    def _log(self, argument: Term) -> Growth:
        growth = self._of(argument)
        if not growth.factor.low > 0:
            return Growth(LINE)
        # log log t lies between log log 2 and log t, so it is log t times something in [-1, 1].
        scales = [
            Growth(_EXACTLY_ONE, _order(_POWER, number(2))),
            Growth(_EXACTLY_ONE, _order(_POWER)),
            Growth(_EXACTLY_ONE, _order(_LOGARITHM)),
            Growth(Interval(-ONE, ONE), _order(_LOGARITHM)),
        ]
        parts = [self._of(size) * own for size, own in zip(growth.order, scales, strict=True) if size is not terms.ZERO]
        return self._sum([*parts, Growth(monotone("log", growth.factor))])
