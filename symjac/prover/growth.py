"""Proved growth: for every t ≥ start, f(t) lies in an interval times exp(a t² + b t) t^c (log t)^d.

This is what bounds a Gaussian tail, and what decides a sign out to infinity.
"""

from dataclasses import dataclass
from functools import reduce

import sympy as sp
from flint import arb

from symjac.numerics.arithmetic import Arithmetic
from symjac.symbolic.intervals import INFINITY, LINE, ONE, ZERO, Interval, Ranges, monotone, rational, steady

Order = tuple[sp.Expr, ...]  # (a, b, c, d), the fastest first

_EXACTLY_ONE = Interval(ONE, ONE)
_THROUGH_ORIGIN = ("tanh", "erf", "atan", "sin", "asinh")  # each is like its argument where that decays


def _order(a: sp.Expr = 0, b: sp.Expr = 0, c: sp.Expr = 0, d: sp.Expr = 0) -> Order:
    return tuple(sp.S.One * part for part in (a, b, c, d))


def _combined(first: Order, second: Order, sign: int) -> Order:
    return tuple(a + sign * b for a, b in zip(first, second, strict=True))


@dataclass(frozen=True)
class Growth:
    factor: Interval
    order: Order = (sp.S.Zero,) * 4

    def __mul__(self, other: "Growth") -> "Growth":
        return Growth(self.factor * other.factor, _combined(self.order, other.order, 1))


class Tail:
    """Expressions in ``variable`` on [start, ∞), where ``start`` is exact and at least 2."""

    def __init__(self, ar: Arithmetic, variable: sp.Symbol, start: arb) -> None:
        self.ar, self.variable, self.start = ar, variable, start
        self._ranges = Ranges(ar, {variable: Interval(start, INFINITY)})
        self._known = {variable: Growth(_EXACTLY_ONE, _order(c=1))}

    def growth(self, expression: sp.Expr) -> Growth:
        return self._of(steady(expression))

    def values(self, expression: sp.Expr) -> Interval:
        return self._values(steady(expression))

    def scale(self, order: Order) -> arb:
        """The scale of this order, at the start."""
        (a, b, c, d), t = map(self.ar.number, order), self.start
        return (a * t * t + b * t + c * t.log() + d * t.log().log()).exp()

    def decay(self, order: Order) -> arb:
        """A lower bound on minus the logarithmic derivative of the scale; negative if it may rise."""
        (a, b, c, d), t = map(self.ar.number, order), self.start
        slow = (c + d.nonnegative_part() / t.log()).nonnegative_part()
        return (-2 * a * t - b - slow / t).lower() if a <= 0 else -INFINITY

    def _scales(self, order: Order) -> Interval:
        """Every value that the scale takes."""
        if not any(order):
            return _EXACTLY_ONE
        if self.decay(order) >= 0:
            return Interval(ZERO, self.scale(order).upper())
        rises = self.decay(_combined(_order(), order, -1)) >= 0
        return Interval(self.scale(order).lower() if rises else ZERO, INFINITY)

    def _relative(self, growth: Growth, order: Order) -> Interval:
        return growth.factor * self._scales(_combined(growth.order, order, -1))

    def _values(self, node: sp.Expr) -> Interval:
        return self._relative(self._of(node), _order()) & self._ranges.of(node)

    def _rank(self, order: Order) -> list[arb]:
        return [self.ar.number(part).mid() for part in order]

    def _sum(self, terms: list[Growth]) -> Growth:
        top = max((term.order for term in terms), key=self._rank)
        return Growth(reduce(Interval.__add__, (self._relative(term, top) for term in terms)), top)

    def _of(self, node: sp.Expr) -> Growth:
        if node not in self._known:
            plain = self._ranges.of(node)
            found = self._evaluate(node) if node.has(self.variable) else Growth(plain)
            no_better = not found.factor.is_bounded and plain.is_bounded
            self._known[node] = Growth(plain) if no_better else found
        return self._known[node]

    def _evaluate(self, node: sp.Expr) -> Growth:
        if node.is_Add:
            return self._sum([self._of(term) for term in node.args])
        if node.is_Mul:
            return reduce(Growth.__mul__, map(self._of, node.args))
        if node.is_Pow:
            return self._power(node)
        if not node.is_Function or len(node.args) != 1 or isinstance(node, sp.Piecewise):
            return Growth(self._ranges.of(node))
        name, argument = node.func.__name__.lower(), node.args[0]
        values = self._values(argument)
        if name == "exp":
            return self._exp(argument)
        if name == "expm1" and values.low > 0:
            return self._sum([self._exp(argument), Growth(-_EXACTLY_ONE)])
        if name == "log1p" and values.is_bounded and values.low > -1:  # the mean value theorem
            return self._of(argument) * Growth(((values + _EXACTLY_ONE) | _EXACTLY_ONE).reciprocal())
        decays = values.is_bounded and self._rank(self._of(argument).order) < self._rank(_order())
        if name in _THROUGH_ORIGIN and decays:
            between = Ranges(self.ar, {self.variable: values | Interval(ZERO, ZERO)})  # the same theorem
            return self._of(argument) * Growth(between(node.func(self.variable).diff(self.variable)))
        if name in ("log", "log1p"):
            return self._log(argument + int(name == "log1p"))
        if name in ("cosh", "sinh", "sech") and values.sign:
            size, sign = values.sign * argument, -1 if name == "sinh" else 1
            lead = sp.Rational(values.sign if name == "sinh" else 1, 2)
            rest = self._values(lead * (1 + sign * sp.exp(-2 * size)))
            return self._exp(-size) * Growth(rest.reciprocal()) if name == "sech" else self._exp(size) * Growth(rest)
        if name == "erfc" and values.low > 0:  # Mills' ratio: u² / (u² + 1/2) < √π u exp(u²) erfc u < 1
            least = 1 / (1 + 1 / (2 * values.low * values.low))
            ratio = Interval.around(least, ONE) * Interval.around(arb.pi().rsqrt())
            return self._exp(-(argument**2)) * self._of(1 / argument) * Growth(ratio)
        return Growth(self._ranges.apply(node, [values]))

    def _power(self, node: sp.Pow) -> Growth:
        base = self._of(node.base)
        if node.exp.is_Integer:
            factor = base.factor.power(node.exp.p)
        elif not base.factor.low >= 0:
            return Growth(self._ranges.of(node))
        elif node.exp.has(self.variable):
            return self._exp(node.exp * sp.log(node.base))
        else:
            factor = monotone("exp", self._ranges.of(node.exp) * monotone("log", base.factor))
        return Growth(factor, tuple(part * node.exp for part in base.order))

    def _exp(self, argument: sp.Expr) -> Growth:
        t = self.variable
        terms = [term.as_independent(t, as_Add=False) for term in sp.Add.make_args(sp.expand(argument, deep=False))]
        known = Growth(_EXACTLY_ONE, _order(*(sum(c for c, part in terms if part == p) for p in (t**2, t))))
        rest = sp.Add(*(c * part for c, part in terms if part not in (t**2, t)))
        if self._values(rest).is_bounded:
            return known * Growth(monotone("exp", self._values(rest)))
        growth = self._of(rest)
        degree = 2 if self._rank(growth.order) >= self._rank(_order(c=2)) else 1
        rate = self._relative(growth, _order(c=degree))
        for end, factor in ((rate.high, Interval(ZERO, ONE)), (rate.low, Interval(ONE, INFINITY))):
            if end.is_finite() and abs(end) < 2**4096:
                end = end if abs(end) > 2**-512 else arb(2**-512 if factor.high == 1 else -(2**-512)) * (end != 0)
                return known * Growth(factor, _order(**{"a" if degree == 2 else "b": rational(end)}))
        return known * Growth(Interval(ZERO, INFINITY))

    def _log(self, argument: sp.Expr) -> Growth:
        growth = self._of(argument)
        a, b, c, d = growth.order
        if not growth.factor.low > 0:
            return Growth(LINE)
        # log log t lies between log log 2 and log t.
        parts = [(a, _order(c=2)), (b, _order(c=1)), (c, _order(d=1))]
        terms = [Growth(self._ranges.of(size), order) for size, order in parts if size != 0]
        if d != 0:
            terms.append(Growth(self._ranges.of(d) * Interval(-ONE, ONE), _order(d=1)))
        return self._sum([*terms, Growth(monotone("log", growth.factor))])
