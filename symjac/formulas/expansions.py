"""Expansions of a formula near an end of its interval, with exact terms and a proved remainder.

The end is approached as t → ∞, by x = ±t or by x = a ± 1/t. For every t ≥ start,

    f(x) ∈ c_1 m_1(t) + ... + c_n m_n(t) + [low, high] m(t),

with descending scales m_i and m. The c_i are exact, so terms that cancel are gone, as in softplus(x) - x. A wave
has no expansion, and so stays in the coefficients, as in cos(x) - sin(x)/t. The first term gives limits and growth,
and once it outweighs the rest, the sign on the whole neighbourhood.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache, reduce
from operator import add, or_

import sympy as sp
from flint import arb

from symjac.errors import PrecisionError
from symjac.formulas.cells import Cell, subdivide
from symjac.formulas.derivatives import derivative
from symjac.formulas.points import FIRST_BALLS, OFF_ROUND, ball_around, known_sign
from symjac.formulas.scales import LOG, UNIT, GrowthScale, T, descending
from symjac.formulas.waves import period
from symjac.messages import shorten
from symjac.numerics.caching import cached_property
from symjac.numerics.multi import Balls
from symjac.numerics.stable import Expm1, Log1p, stabilise
from symjac.symbolic.intervals import INFINITY, LINE, ONE, ZERO, Interval, Ranges, monotone, rational
from symjac.symbolic.opaque import enclosure, seal
from symjac.symbols import x

Term = tuple[GrowthScale, sp.Expr]
Remainder = tuple[GrowthScale, Interval]

_LENGTHS = (2, 4, 8)  # the numbers of terms to keep, tried in turn until one term survives cancellation
_LAST_OCTAVE = 2**14  # of a neighbourhood's start; no number in a formula is as large
_PHASE_CELLS = 4096  # the finest division of a period, in looking for a coefficient's sign
_NOTHING, _UP_TO_ONE = Interval(ZERO, ZERO), Interval(ZERO, ONE)


@dataclass(frozen=True)
class Expansion:
    terms: tuple[Term, ...] = ()
    remainder: Remainder | None = None

    @property
    def scale(self) -> GrowthScale:
        """That of its greatest part."""
        return self.terms[0][0] if self.terms else self.remainder[0] if self.remainder else UNIT

    @property
    def remainders(self) -> list[Remainder]:
        return [self.remainder] if self.remainder else []

    def bounds(self, phases: Interval = LINE) -> list[Remainder]:
        """Each part as an interval times its scale. ``phases`` are the values of x that the waves are given."""
        return [(scale, _coefficient_range(size, phases)) for scale, size in self.terms] + self.remainders

    def scaled(self, scale: GrowthScale, size: sp.Expr) -> "Expansion":
        remainder = self.remainder and (self.remainder[0] * scale, self.remainder[1] * _coefficient_range(size, LINE))
        return Expansion(tuple((own * scale, factor * size) for own, factor in self.terms), remainder)


Test = Callable[[Expansion], bool]


def has_terms(expansion: Expansion) -> bool:
    return bool(expansion.terms)


def _has_small_remainder(expansion: Expansion) -> bool:
    return not expansion.remainder or expansion.remainder[0].direction < 0


def _shows_limit(expansion: Expansion) -> bool:
    return has_terms(expansion) or _has_small_remainder(expansion)


@dataclass(frozen=True)
class End:
    """An end of an interval, which may be infinite. ``inwards`` is 1 at a lower end and -1 at an upper one."""

    point: sp.Expr
    inwards: int

    def beyond(self, octave: float) -> "Neighbourhood":
        with FIRST_BALLS.working():
            return Neighbourhood(self, (OFF_ROUND * 2 ** (octave % 1) * arb((1, int(octave)))).mid())

    def holds(self, test: Callable[["Neighbourhood"], object], octave: float) -> bool:
        with FIRST_BALLS.working():
            return bool(test(self.beyond(octave)))

    def where(self, holds: Callable[["Neighbourhood"], object]) -> "Neighbourhood | None":
        """A neighbourhood on which something is proved, and nearly the largest: cells are slow where terms cancel."""
        failed, octave = 1.0, 2.0
        while not self.holds(holds, octave):
            failed, octave = octave, 2 * octave
            if octave > _LAST_OCTAVE:
                return None
        while octave - failed > max(2 ** (3 - failed), 2**-8):  # to within 6 units, or 0.3%
            middle = (failed + octave) / 2
            failed, octave = (failed, middle) if self.holds(holds, middle) else (middle, octave)
        return self.beyond(octave)

    def edge(self, at_point: Callable[[Ranges], object], holds: Callable[["Neighbourhood"], object]) -> arb | None:
        """Where cells take over: just outside the end if ``at_point`` is true there, or else where ``holds`` ends."""
        if not self.point.is_infinite:
            with FIRST_BALLS.working():
                around = Interval.around(ball_around(self.point, 64))
                if at_point(ranges := Ranges(FIRST_BALLS, {x: around})) and ranges.regular:
                    return around.low if self.inwards > 0 else around.high
        return near.edge if (near := self.where(holds)) else None

    def expansion(self, expression: sp.Expr, suffices: Test | None = None) -> Expansion:
        """One whose remainder is bounded on some neighbourhood. By default it may have no terms if it tends to 0."""
        with FIRST_BALLS.working():
            for octave in (2, 64, _LAST_OCTAVE):
                near = self.beyond(octave)
                if near.relative(found := near.expansion(expression, suffices or _shows_limit)).is_bounded:
                    return found
        raise PrecisionError(f"Can't establish how {shorten(expression)} behaves as x → {self.point}.")

    def limit(self, expression: sp.Expr) -> sp.Expr | None:
        """The exact limit, or None if the expansion shows no finite one."""
        found = self.expansion(expression)
        if found.scale.direction < 0 or found == Expansion():
            return sp.S.Zero
        return found.terms[0][1] if found.terms and found.scale == UNIT and found.terms[0][1].is_number else None


@dataclass(frozen=True)
class Neighbourhood:
    """The points with t ≥ ``start``. Use it inside the scope of `FIRST_BALLS`."""

    end: End
    start: arb

    @cached_property
    def edge(self) -> arb:
        """An exact point inside it, close to its boundary."""
        point, inwards = self.end.point, self.end.inwards
        if point.is_infinite:
            return self.start if inwards < 0 else self.start.neg(exact=True)
        bits = 64 + int(float((self.start * (1 + abs(ball_around(point, 1)))).log()) * 1.5)
        with Balls(2 * bits).working():
            return (ball_around(point, bits) + inwards * (1 - 2.0**-20) / self.start).mid()

    @cached_property
    def ranges(self) -> Ranges:
        """Plain interval arithmetic."""
        point, inwards = self.end.point, self.end.inwards
        steps = Interval(self.start, INFINITY)
        if point.is_infinite:
            return Ranges(FIRST_BALLS, {x: steps if inwards < 0 else -steps})
        steps = steps.reciprocal() if inwards > 0 else -steps.reciprocal()
        return Ranges(FIRST_BALLS, {x: Interval.around(ball_around(point, 64)) + steps})

    def expansion(self, expression: sp.Expr, suffices: Test = has_terms) -> Expansion:
        return _Expander(self, _LENGTHS[0]).lengthened(stabilise(expression), suffices)

    def relative(self, expansion: Expansion, scale: GrowthScale | None = None, phases: Interval = LINE) -> Interval:
        """The values of f/scale. By default the scale is f's own."""
        own = self.total(expansion.bounds(phases), expansion.scale)
        return own if scale is None else own * (expansion.scale / scale).values(self.start)

    def total(self, parts: Iterable[Remainder], scale: GrowthScale) -> Interval:
        return reduce(add, (size * (own / scale).values(self.start) for own, size in parts), _NOTHING)

    def values(self, expression: sp.Expr) -> Interval:
        return self.relative(self.expansion(expression, _shows_limit), UNIT) & self.ranges(expression)

    def signs(self, expression: sp.Expr) -> Interval:
        """An interval that has every sign that an expression takes."""
        plain = self.ranges(expression)
        if plain.sign:
            return plain
        found = self.relative(self.expansion(expression))
        return found if found.sign or not (plain.low >= 0 or plain.high <= 0) else plain


def far_values(cell: Cell, expression: sp.Expr) -> Interval:
    """Values on a cell far from 0, by the expansion at infinity, from which the terms that cancel there are gone."""
    side, distance = (1, cell.low) if cell.low > 0 else (-1, -cell.high)
    if not 5 < distance < 2**16:
        return LINE
    with FIRST_BALLS.working():
        near = End(side * sp.oo, -side).beyond(math.floor(32 * math.log2(float(distance))) / 32 - 1 / 32)
        found = near.expansion(expression)
    terms = sp.Add(*(size * scale.written(side * x) for scale, size in found.terms))
    rest = (size * cell.ranges(scale.written(side * x)) for scale, size in found.remainders)
    return reduce(add, rest, cell.ranges(terms))


def _coefficient_range(size: sp.Expr, phases: Interval) -> Interval:
    return _whole_range(size) if phases is LINE or size.is_number else Ranges(FIRST_BALLS, {x: phases})(size)


@lru_cache(maxsize=8192)
def _whole_range(size: sp.Expr) -> Interval:
    """The values of a coefficient. That of a constant is exactly 0 if algebra proves it so."""
    if size.is_number:
        rough = Ranges(FIRST_BALLS, {}).of(size)
        if size.is_Rational or (rough.sign and rough.ball.rel_accuracy_bits() > 32):
            return rough
        return _NOTHING if known_sign(size) == 0 else Interval.around(enclosure(size, 32) or arb.nan())
    plain = Ranges(FIRST_BALLS, {x: LINE})(size)
    if plain.sign or not size.has(sp.Add) or (length := period(size)) is None:
        return plain

    def settle(cell: Cell) -> Interval | None:  # plain intervals overestimate a sum such as 1.5 + sin x + cos x
        values = cell.ranges(size) & cell.taylor(size)[0]
        return values if values.sign or (cell.high - cell.low) * _PHASE_CELLS < float(length) else None

    parts = []
    for _, values in subdivide(ZERO, ball_around(length, 32).upper(), settle, size):
        if not values.sign:
            return plain
        parts.append(values)
    return reduce(or_, parts) & plain


@lru_cache(maxsize=8192)
def _expanded(near: Neighbourhood, length: int, node: sp.Expr) -> Expansion:
    return _Expander(near, length).evaluate(node)


@lru_cache(maxsize=1024)
def _taylor_coefficient(function: sp.Expr, order: int, centre: sp.Expr = x) -> sp.Expr:
    """f^(k)(centre)/k!"""
    if centre != x:
        return seal(_taylor_coefficient(function, order).xreplace({x: centre}))
    return sp.expand_mul(derivative(_taylor_coefficient(function, order - 1)) / order) if order else function


def as_written(node: sp.Expr) -> sp.Expr:
    """Without the functions that only our evaluation knows, since a coefficient may reach the user."""
    return (
        seal(node.replace(Log1p, lambda u: sp.log(1 + u)).replace(Expm1, lambda u: sp.exp(u) - 1))
        if node.args
        else node
    )


def _unevaluated(function: type[sp.Function], argument: sp.Expr) -> sp.Expr:
    return function(argument, evaluate=False)


# Identities that hold wherever the function is real.
_RESPELT: dict[type, Callable[[sp.Expr], sp.Expr]] = {
    Expm1: lambda u: _unevaluated(sp.exp, u) - 1,
    Log1p: lambda u: _unevaluated(sp.log, 1 + u),
    sp.tan: lambda u: sp.sin(u) / sp.cos(u),
    sp.asin: lambda u: 2 * sp.atan(u / (1 + sp.sqrt(1 - u**2))),
    sp.acos: lambda u: sp.pi / 2 - _unevaluated(sp.asin, u),
    sp.atanh: lambda u: (sp.log(1 + u) - sp.log(1 - u)) / 2,
    sp.acosh: lambda u: sp.log(u + sp.sqrt(u**2 - 1)),
}
# f(s u) for u > 0 and the sign s, in terms that expand as u → ∞.
_FAR_FORMS: dict[type, Callable[[sp.Expr, int], sp.Expr]] = {
    sp.tanh: lambda u, s: s * (2 / (1 + _unevaluated(sp.exp, -2 * u)) - 1),
    sp.sinh: lambda u, s: s * (_unevaluated(sp.exp, u) - _unevaluated(sp.exp, -u)) / 2,
    sp.cosh: lambda u, s: (_unevaluated(sp.exp, u) + _unevaluated(sp.exp, -u)) / 2,
    sp.sech: lambda u, s: 2 * _unevaluated(sp.exp, -u) / (1 + _unevaluated(sp.exp, -2 * u)),
    sp.atan: lambda u, s: s * (sp.pi / 2 - _unevaluated(sp.atan, 1 / u)),
    sp.asinh: lambda u, s: s * _unevaluated(sp.log, u + sp.sqrt(u**2 + 1)),
    sp.erf: lambda u, s: s * (1 - _unevaluated(sp.erfc, u)),
    sp.erfc: lambda u, s: 2 - _unevaluated(sp.erfc, u),  # for s = -1
}
_ANALYTIC_ON_THE_LINE = {*_FAR_FORMS, sp.erfi, sp.sin, sp.cos}
_DAWSON = Interval(ONE, arb(1.3))  # holds √π u exp(-u²) erfi u for u ≥ 1


@dataclass(frozen=True)
class _Expander:
    """The arithmetic of expansions on one neighbourhood, each cut to ``length`` terms."""

    near: Neighbourhood
    length: int

    def of(self, node: sp.Expr) -> Expansion:
        return _expanded(self.near, self.length, node)

    def lengthened(self, node: sp.Expr, suffices: Test) -> Expansion:
        """The shortest that suffices, or after which the remainder no longer shrinks."""
        previous = None
        for length in _LENGTHS[_LENGTHS.index(self.length) :]:
            found = _expanded(self.near, length, node)
            if not found.remainder or suffices(found):
                break
            if previous == (previous := found.remainder[0]) and length > 4:
                break
        return found

    def evaluate(self, node: sp.Expr) -> Expansion:
        point, inwards = self.near.end.point, sp.Integer(self.near.end.inwards)
        if node == x:
            return self.collect([(T, -inwards)] if point.is_infinite else [(UNIT, point), (UNIT / T, inwards)])
        if node.is_number:
            return self.collect([(UNIT, as_written(node))])
        if node.is_Add:
            return self.sum([self.of(term) for term in node.args])
        if node.is_Mul:
            return reduce(self.product, map(self.of, node.args))
        if node.is_Pow and node.exp.has(x):
            return self.of(_unevaluated(sp.exp, node.exp * sp.log(node.base)))
        if type(node) in _RESPELT:
            return self.of(_RESPELT[type(node)](node.args[0]))
        found = None
        if node.is_Pow:
            found = self.power(self.lengthened(node.base, has_terms), node.exp)
        elif type(node) is sp.log:
            found = self.log(self.lengthened(node.args[0], has_terms))
        elif type(node) is sp.exp:
            found = self.exp(self.lengthened(node.args[0], _has_small_remainder))
        elif type(node) in _ANALYTIC_ON_THE_LINE:
            found = self.function(node, self.lengthened(node.args[0], _has_small_remainder))
        return found or Expansion((), (UNIT, self.near.ranges.of(node)))

    def collect(self, terms: Iterable[Term], remainders: Iterable[Remainder] = ()) -> Expansion:
        """Add like terms, and move into the remainder those that are too many or that it hides."""
        like: dict[GrowthScale, list[sp.Expr]] = {}
        for scale, size in terms:
            like.setdefault(scale, []).append(size)
        sums = ((scale, sp.Add(*like[scale])) for scale in sorted(like, key=descending))
        exact = [(scale, size) for scale, size in sums if _whole_range(size) != _NOTHING]
        rest = [part for part in remainders if part[1] != _NOTHING]
        if not rest and len(exact) <= self.length:
            return Expansion(tuple(exact))
        order = max(scale for scale, _ in (*rest, *exact[self.length :]))
        kept = tuple(term for term in exact if order < term[0])
        return Expansion(kept, (order, self.near.total(rest + Expansion(tuple(exact[len(kept) :])).bounds(), order)))

    def sum(self, parts: list[Expansion]) -> Expansion:
        return self.collect((t for part in parts for t in part.terms), (r for part in parts for r in part.remainders))

    def product(self, first: Expansion, second: Expansion) -> Expansion:
        if len(first.terms) == 1 and not first.remainder:
            return second.scaled(*first.terms[0])
        exact = Expansion(first.terms)
        pairs = [(rest, part) for rest in first.remainders for part in second.bounds()]
        pairs += [(rest, part) for rest in second.remainders for part in exact.bounds()]
        terms = ((m * n, a * b) for m, a in first.terms for n, b in second.terms)
        return self.collect(terms, ((m * n, a * b) for (m, a), (n, b) in pairs))

    def series(self, sizes: Callable[[int], sp.Expr], last: Callable[[int], Interval], small: Expansion) -> Expansion:
        """Σ_{k<n} sizes(k) ε^k + last(n) ε^n, with as many terms that aren't 0 as the length allows."""
        parts, power, order = list[Expansion](), self.collect([(UNIT, sp.S.One)]), 0
        while power.terms and len(parts) < self.length and order <= 2 * self.length + 1:
            if _whole_range(size := sizes(order)) != _NOTHING:
                parts.append(power.scaled(UNIT, size))
            order += 1
            power = self.product(power, small) if len(parts) < self.length else Expansion()
        rest = last(order) * self.near.relative(small).power(order)
        return self.sum([*parts, Expansion((), (small.scale**order, rest))])

    def taylor(self, function: sp.Expr, centre: sp.Expr, small: Expansion) -> Expansion:
        """f(centre + ε) for an ε that tends to 0, with Lagrange's remainder."""
        between = Ranges(FIRST_BALLS, {x: _whole_range(centre) + (self.near.relative(small, UNIT) | _NOTHING)})

        def last(order: int) -> Interval:
            values = between(_taylor_coefficient(function, order))
            return values if between.regular else LINE

        return self.series(lambda order: _taylor_coefficient(function, order, centre), last, small)

    def _factored(self, u: Expansion) -> tuple[GrowthScale, sp.Expr, Expansion] | None:
        """m, c and ε in u = c m (1 + ε), if the first coefficient keeps away from 0."""
        if not u.terms or not _whole_range(u.terms[0][1]).sign:
            return None
        scale, size = u.terms[0]
        return scale, size, Expansion(u.terms[1:], u.remainder).scaled(UNIT / scale, 1 / size)

    def power(self, u: Expansion, exponent: sp.Expr) -> Expansion | None:
        if (factored := self._factored(u)) and (exponent.is_Integer or _whole_range(factored[1]).sign > 0):
            scale, size, small = factored
            if not (exponent == 2 and len(u.terms) > 1):  # a square is exact as a product
                return self.taylor(x**exponent, sp.S.One, small).scaled(scale**exponent, size**exponent)
        if u.terms and exponent.is_Integer and 0 < exponent <= 3 * _LENGTHS[-1]:
            return reduce(self.product, [u] * int(exponent))
        ranges = Ranges(FIRST_BALLS, {x: self.near.relative(u)})
        factor = ranges.of(x**exponent)
        return Expansion((), (u.scale**exponent, factor)) if factor.is_bounded else None

    def log(self, u: Expansion) -> Expansion | None:
        if (factored := self._factored(u)) and _whole_range(factored[1]).sign > 0:
            rest = [self.collect([(UNIT, seal(sp.log(factored[1])))]), self.taylor(sp.log(x), sp.S.One, factored[2])]
        elif (factor := self.near.relative(u)).sign > 0:
            rest = [Expansion((), (UNIT, monotone("log", factor)))]
        else:
            return None
        slowest = _whole_range(u.scale.log_power) * Interval(-ONE, ONE)  # |log log t| ≤ √(log t)
        return self.sum([self.collect(u.scale.logarithm, [(LOG**sp.S.Half, slowest)]), *rest])

    def _by_size(self, u: Expansion) -> tuple[list[Term], sp.Expr, Expansion]:
        """The terms that tend to ∞, the constant, and the rest."""
        large, small = ([term for term in u.terms if term[0].direction == sign] for sign in (1, -1))
        return large, dict(u.terms).get(UNIT, sp.S.Zero), Expansion(tuple(small), u.remainder)

    def exp(self, u: Expansion) -> Expansion | None:
        large, constant, small = self._by_size(u)
        steady = [term for term in large if term[1].is_number]
        if steady == large and _has_small_remainder(u):
            return self.taylor(sp.exp(x), sp.S.Zero, small).scaled(GrowthScale.exp(large), seal(sp.exp(constant)))
        rest = Expansion(tuple(term for term in u.terms if term not in steady), u.remainder)
        factor = self.near.relative(rest)
        if rest.scale == UNIT:
            return Expansion((), (GrowthScale.exp(steady), monotone("exp", factor)))
        if not abs(factor).high < 2**1000:
            return None
        rate = rational((factor.high * 2**20).ceil().upper()) / 2**20  # exp(rest) is at most exp(rate × its scale)
        return Expansion((), (GrowthScale.exp([*steady, (rest.scale, rate)]), _UP_TO_ONE))

    def function(self, node: sp.Expr, u: Expansion) -> Expansion | None:
        kind, (large, constant, small) = type(node), self._by_size(u)
        is_exact = _has_small_remainder(u)
        if is_exact and not large:
            return self.taylor(kind(x), constant, small)
        if kind in (sp.sin, sp.cos) and u.scale.direction > 0:
            is_linear = is_exact and self.near.end.point.is_infinite and [scale for scale, _ in large] == [T]
            if is_linear and large[0][1].is_number:
                return self.taylor(kind(x), constant - self.near.end.inwards * large[0][1] * x, small)
            return self.collect([(UNIT, as_written(node))])
        if kind is sp.asinh and not u.terms:  # |asinh u| ≤ |u|
            return Expansion((), (u.scale, self.near.relative(u) * _UP_TO_ONE))
        if not large or not (sign := _whole_range(large[0][1]).sign):
            return Expansion((), (UNIT, self.near.ranges.apply(node, [self.near.relative(u, UNIT)])))
        size = sign * node.args[0]
        if kind is sp.erfi:
            growth = sign * _unevaluated(sp.exp, size**2) / (sp.sqrt(sp.pi) * size)
            factor = _DAWSON if abs(self.near.relative(u, UNIT)).low >= 1 else LINE
            found = self.product(self.of(growth), Expansion((), (UNIT, factor)))
        else:
            found = self.erfc(size) if kind is sp.erfc and sign > 0 else self.of(_FAR_FORMS[kind](size, sign))
        if kind in (sp.atan, sp.erfc) and self.near.relative(u).sign != sign:  # their forms need that sign throughout
            return Expansion(found.terms, (found.remainder[0] if found.remainder else found.scale, LINE))
        return found

    def erfc(self, u: sp.Expr) -> Expansion:
        """√π u exp(u²) erfc u = Σ (2k - 1)!! (-2u²)^-k, with a remainder between 0 and the first term left out."""

        def size(order: int) -> sp.Expr:
            return sp.factorial2(2 * order - 1) / sp.Integer(-2) ** order

        series = self.series(size, lambda order: _whole_range(size(order)) * _UP_TO_ONE, self.of(u**-2))
        return self.product(self.of(_unevaluated(sp.exp, -(u**2)) / (sp.sqrt(sp.pi) * u)), series)
