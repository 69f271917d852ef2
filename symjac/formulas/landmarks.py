"""Where an expression in x changes, and so where a quadrature must look.

An adaptive rule refines what its nodes see. It can miss a bump or a step that lies between them, and those have two
sources: the argument of a function such as exp or tanh sweeps through the values near 0 at which that function is
active, or a denominator nearly vanishes. So each such inner expression is followed, by interval arithmetic, over
cells on which it changes little, and out to where its expansion settles it. The narrow cells are the landmarks.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, reduce
from itertools import combinations

import sympy as sp
from flint import arb

from symjac.errors import PrecisionError
from symjac.formulas.cells import Cell, subdivide
from symjac.formulas.derivatives import derivative
from symjac.formulas.expansions import End, Neighbourhood, as_written
from symjac.formulas.points import FIRST_BALLS, ball_around, compare, exact_end, with_estimates
from symjac.formulas.singularities import modulus, real_singularities
from symjac.formulas.waves import WAVES, has_waves, period
from symjac.inputs.guards import is_small_polynomial
from symjac.messages import shorten
from symjac.numerics.stable import Expm1, stabilise
from symjac.symbolic.intervals import Interval
from symjac.symbolic.opaque import Opaque, enclosure
from symjac.symbols import x

Landmark = tuple[float, float]  # where a function changes, and over what distance

_EXPONENTIAL = (sp.exp, sp.sinh, sp.cosh, sp.tanh, sp.coth, sp.sech, sp.csch, sp.erf, sp.erfc, sp.erfi, sp.gamma)
_INACTIVE = 8  # an argument that is beyond this and monotone makes no peak and no step
_SATURATED = 2**16  # exp of this is beyond any coefficient that a formula may have
_EXTREME = 30  # a term that is smaller by exp of this is hidden by rounding
_MOST_EXPONENTS = 200
_HIGH_POWER = 32  # cos(x)^p has peaks of width 1/√p
_FAR = 32  # a change beyond this gets a landmark even if it is wide
_FINEST = 2.0**-44  # of a landmark's width, beside its centre: float64 must tell the cuts apart
_MOST_RECURRING = 20_000  # landmarks
_SLACK = 4  # panels may be this many times as wide as the cells


@dataclass(frozen=True)
class _Argument:
    """That of a function that is active near 0. It changes little if it moves by 2, or by a factor of 4."""

    expression: sp.Expr

    @property
    def step(self) -> float:
        """Where waves make the change recur, nodes see some of it unless it is much steeper."""
        return 8 if has_waves(self.expression) else 2

    def is_regular_at(self, values: Interval) -> bool:
        return values.is_bounded

    def varies_little_on(self, cell: Cell) -> bool:
        def suffices(values: Interval) -> bool:
            least = abs(values).low
            return bool(least > _SATURATED or values.high - values.low <= max(self.step, 3 * least))

        plain = cell.ranges(self.expression)
        if suffices(plain):
            return True
        if abs(plain).low > _INACTIVE and cell.ranges(derivative(self.expression)).sign:
            return True
        return suffices(plain & cell.taylor(self.expression)[0])

    def varies_little_near(self, near: Neighbourhood) -> bool:
        values = near.values(self.expression)
        if values.high - values.low <= self.step or abs(values).low > _SATURATED:
            return True
        return bool(abs(values).low >= 1) and _is_within(near.relative(near.expansion(self.expression)), 4)


@dataclass(frozen=True)
class _Base:
    """That of a root, a logarithm or a negative power. It changes little if it keeps near one of its terms."""

    expression: sp.Expr

    @property
    def ratio(self) -> float:
        return 1024 if has_waves(self.expression) else 8

    def is_regular_at(self, values: Interval) -> bool:
        return values.sign != 0

    def varies_little_on(self, cell: Cell) -> bool:
        return self._is_steady(cell, self.expression)

    def _is_steady(self, cell: Cell, node: sp.Expr) -> bool:
        if isinstance(node, sp.exp | sp.cosh | sp.sech | sp.erfc) or _is_within(cell.ranges(node), self.ratio):
            return True
        if node.is_Mul:
            return all(self._is_steady(cell, factor) for factor in node.args)
        if node.is_Pow:
            return self._is_steady(cell, node.base)
        for term, share in _shares(node) if node.is_Add else ():
            if _is_within(cell.ranges(share), self.ratio) and self._is_steady(cell, term):
                return True
        return _is_within(cell.taylor(node)[0], self.ratio)

    def varies_little_near(self, near: Neighbourhood) -> bool:
        if _is_within(near.ranges(self.expression), self.ratio):
            return True
        return _is_within(near.relative(near.expansion(self.expression)), self.ratio)


def _is_within(values: Interval, ratio: float) -> bool:
    return bool(values.sign and abs(values).high <= ratio * abs(values).low)


def _merged_exponent(product: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    """u and r in exp(u) r."""
    parts = sp.sift(sp.Mul.make_args(product), lambda factor: isinstance(factor, sp.exp))
    return sp.Add(*(factor.args[0] for factor in parts[True])), sp.Mul(*parts[False])


@lru_cache(maxsize=256)
def _shares(total: sp.Expr) -> list[tuple[sp.Expr, sp.Expr]]:
    """Each term of a sum that varies, with the sum divided by it."""
    ratios = {term: [_merged_exponent(other / term) for other in total.args] for term in total.args if term.has(x)}
    return [(term, sp.Add(*(sp.exp(u) * rest for u, rest in parts))) for term, parts in ratios.items()]


def _inner_expressions(expression: sp.Expr) -> Iterator[_Argument | _Base]:
    yield from (_Base(modulus(inner)) for inner, _ in real_singularities(expression) if not isinstance(inner, sp.exp))
    for node in expression.atoms(sp.Function, sp.Pow, sp.Mul):
        inner = node.args[0]
        if isinstance(node, _EXPONENTIAL) or (isinstance(node, WAVES) and not has_waves(inner)):
            yield _Argument(inner)
        elif isinstance(node, sp.atan | sp.asinh):
            yield _Base(1 + inner**2)
        elif node.is_Mul and sum(isinstance(factor, sp.exp) and factor.has(x) for factor in node.args) > 1:
            yield _Argument(_merged_exponent(node)[0])
        elif node.is_Pow and node.exp.has(x):
            yield _Argument(node.exp * sp.log(inner))
        elif node.is_Pow and has_waves(inner) and node.exp.is_number and abs(float(node.exp)) > _HIGH_POWER:
            yield _Argument(inner * 2 ** math.ceil(math.log2(abs(float(node.exp))) / 2))


def _exponents(node: sp.Expr) -> set[sp.Expr]:
    """Expressions u such that everywhere an expression is like exp(u) for one of them, up to moderate factors."""
    if not node.has(x):
        size = abs(enclosure(node, 1, 0) or arb(1))
        logarithm = float(size.log()) if size > 0 and size.is_finite() else 0.0
        return {sp.Integer(round(logarithm) if abs(logarithm) > _INACTIVE else 0)}
    if node.is_Pow and node.exp.has(x):
        return {as_written(node.exp * sp.log(node.base))}
    parts = [_exponents(part) for part in node.args]
    if node.is_Pow:
        return {node.exp * u for u in parts[0]}
    if node.is_Mul:
        return reduce(lambda left, right: _limited({a + b for a in left for b in right}), parts)
    if node.is_Add:
        return _limited(set().union(*parts))
    u, zero = as_written(node.args[0]) if node.args else x, sp.S.Zero
    own = {
        sp.exp: {u},
        sp.cosh: {u, -u},
        sp.sinh: {u, -u},
        sp.sech: {u, -u},
        sp.erfc: {-(u**2), zero},
        sp.erfi: {u**2, zero},
        Expm1: {u, zero},
    }
    return own.get(type(node)) or {zero}.union(*parts)  # any other function is like its argument where that is small


def _limited(exponents: set[sp.Expr]) -> set[sp.Expr]:
    """Deep nesting multiplies the exponents, and each must be followed."""
    if len(exponents) > _MOST_EXPONENTS:
        raise PrecisionError("Can't establish where a formula peaks: it has extreme numbers and too many exponentials.")
    return exponents


def _is_offset(exponent: sp.Expr) -> bool:
    """Whether it has a large constant term, without which its peaks are either near 0 or too high to miss."""
    constant = (sp.expand(exponent) if is_small_polynomial(exponent) else exponent).as_independent(x, as_Add=True)[0]
    return exponent.free_symbols == {x} and not exponent.has(sp.I) and bool(abs(ball_around(constant, 1)) > _EXTREME)


def _competing_exponents(expression: sp.Expr) -> set[sp.Expr]:
    """The exponents of its products, and the differences between those of the terms of its sums.

    Factors that are each huge or tiny can make a peak together, as in exp(600 x - 90) sech(1000 x²), and a term with
    a tiny coefficient can take over far out, as in x + e^-900 e^(30 x). Neither happens without an extreme number.
    """
    is_moderate = all(math.exp(-_EXTREME) < abs(n) <= _EXTREME for n in expression.atoms(sp.Rational) if n)
    if is_moderate and not expression.has(Opaque):
        return set()
    found: set[sp.Expr] = set()
    for node in stabilise(modulus(expression)).atoms(sp.Mul, sp.Add):
        if node.is_Mul:
            found |= _exponents(node)
        else:
            pairs = combinations(map(_exponents, node.args), 2)
            found |= {a - b for left, right in pairs for a in left for b in right}
    return _limited(set(filter(_is_offset, found)))


def _landmark(centre: arb, width: arb) -> Landmark:
    octave = round(float(width.log()) / math.log(2))
    return float(centre), 2.0**octave if octave < 1024 else math.inf


@lru_cache(maxsize=1024)
def _followed(inner: _Argument | _Base, lower: sp.Expr, upper: sp.Expr) -> tuple[Landmark, ...] | None:
    """The cells on which an inner expression changes little. It is None if they never end."""
    expression = inner.expression
    with FIRST_BALLS.working():
        if isinstance(inner, _Argument) and (slope := derivative(expression)).is_number:
            rate, height = abs(ball_around(slope, 53)), ball_around(expression.xreplace({x: sp.S.Zero}), 53)
            centre = -height / ball_around(slope, 53)
            far = [_landmark(centre + side / rate, 1 / rate) for side in (-1, 1)] if rate * _FAR < 1 else []
            return (_landmark(centre, 1 / rate), *far) if rate > 0 else ()
    ends = End(lower, 1), End(upper, -1)
    low, high = (
        end.edge(lambda ranges: inner.is_regular_at(ranges(expression)), inner.varies_little_near) for end in ends
    )
    if low is None or high is None:
        return None
    cells = list(subdivide(low, high, lambda cell: inner.varies_little_on(cell) or None, expression))
    with FIRST_BALLS.working():
        narrow = [_landmark(cell.centre, cell.high - cell.low) for cell, _ in cells]
        edges = [(end, edge) for end, edge in zip(ends, (low, high), strict=True) if end.point.is_infinite]
        far = [_landmark(edge, abs(edge)) for _, edge in edges if abs(edge) > _FAR]
    return (*_essential(narrow if len(narrow) > 1 else []), *far)


def _recurring(inner: _Argument | _Base, lower: sp.Expr, upper: sp.Expr) -> tuple[Landmark, ...] | None:
    """The same on a long finite interval. If the expression is periodic, one period far from the origin serves."""
    length, low, high = float(period(inner.expression) or sp.oo), float(lower), float(upper)
    if high - low < 4 * length:
        return _followed(inner, lower, upper)
    start = (low + high) / 2 if low * high > 0 else (low if -low > high else high) / 2
    marks = _followed(inner, exact_end(start - length / 2), exact_end(start + length / 2)) or ()
    turns = range(math.floor((low - start) / length), math.ceil((high - start) / length) + 1)
    if len(marks) * len(turns) > _MOST_RECURRING:
        return None
    return tuple((centre + turn * length, width) for turn in turns for centre, width in marks)


def _essential(marks: list[Landmark]) -> list[Landmark]:
    """Those that the panels about narrower ones, and about the origin, would not resolve."""
    kept = [(0.0, 1.0)]
    for centre, width in sorted(marks, key=lambda mark: mark[::-1]):
        if all(max(own, abs(centre - place)) > _SLACK * width for place, own in kept):
            kept.append((centre, width))
    return kept[1:]


@lru_cache(maxsize=1024)
def landmarks(
    expression: sp.Expr, lower: sp.Expr = -sp.oo, upper: sp.Expr = sp.oo, *, reach: float | None = None
) -> tuple[Landmark, ...]:
    """Places, with widths, such that panels that double in width away from each of them resolve the expression.

    It must be analytic between the two ends. Landmarks that never end, or that float64 can't place, are an error,
    unless ``reach`` says that only |x| ≤ reach matters.

    >>> landmarks(sp.tanh(1000 * (x - 3)), -sp.oo, sp.oo)
    ((0.0, 1.0), (3.0, 0.0009765625))
    """
    found = {(0.0, 1.0)}
    expression = with_estimates(expression)
    for inner in {*_inner_expressions(expression), *map(_Argument, _competing_exponents(expression))}:
        if inner.expression == x or inner.expression.free_symbols != {x}:
            continue
        marks = _followed(inner, lower, upper)
        if marks is None and reach is not None:
            low = lower if compare(lower, exact_end(-reach)) > 0 else exact_end(-reach)
            high = upper if compare(upper, exact_end(reach)) < 0 else exact_end(reach)
            marks = _recurring(inner, low, high) if compare(low, high) < 0 else ()
        if marks is None:
            raise PrecisionError(f"Can't resolve {shorten(inner.expression)}: it changes steeply again and again.")
        for centre, width in marks:
            if _FINEST * abs(centre) < width < math.inf:
                found.add((centre + 0.0, width))
            elif not abs(centre) > 2 * (reach or math.inf) and width <= 2 * (reach or math.inf):
                raise PrecisionError(
                    f"{shorten(inner.expression)} changes too sharply or too far out, at x = {centre:.6g}."
                )
    return tuple(sorted(found))
