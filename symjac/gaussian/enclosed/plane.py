"""E f(u) f(v) by proved quadrature in the plane, at a cost that doesn't grow as the correlation nears ±1.

The density is a narrow ridge along u = v, so the coordinates are d = u - v and v. Lines on which u or v meets a
kink cut the plane into trapezoids, and those are halved until a product of two Gauss-Legendre rules serves each.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cmp_to_key
from itertools import pairwise, product

import numpy as np
import sympy as sp
from flint import arb

from symjac.errors import PrecisionError
from symjac.formulas.pieces import Piece
from symjac.gaussian.enclosed import ellipses
from symjac.gaussian.enclosed.bounded_rules import BoundedRule
from symjac.gaussian.single.integrands import Integrand
from symjac.gaussian.single.panels import legendre_rule
from symjac.inputs.guards import substitute
from symjac.numerics.arithmetic import Arithmetic, Numeric
from symjac.numerics.evaluation import evaluator
from symjac.symbolic.constants import try_sign
from symjac.symbolic.intervals import Interval, Ranges, rational
from symjac.symbols import x

_MOST_CELLS = 8000  # tried for one pair of pieces
_WIDEST = 8  # standard deviations, for a side of a cell


def _compare(left: sp.Expr, right: sp.Expr) -> int:
    """The proved order of two ends, which may be infinite."""
    if left == right:
        return 0
    infinite = [end for end in (left, -right) if end in (sp.oo, -sp.oo)]
    if (sign := try_sign(infinite[0] if infinite else left - right)) is None:
        raise PrecisionError("Two kinks can't be told apart.")
    return sign


_exactly = cmp_to_key(_compare)


def _reflected(integrand: Integrand) -> Integrand:
    """f(-x)."""
    return tuple(Piece(-p.upper, -p.lower, substitute(p.value, {x: -x})) for p in reversed(integrand))


def _times(first: Integrand, second: Integrand) -> Integrand:
    """The product, where both are given."""
    overlaps = (
        Piece(max(a.lower, b.lower, key=_exactly), min(a.upper, b.upper, key=_exactly), a.value * b.value)
        for a, b in product(first, second)
    )
    return tuple(piece for piece in overlaps if _compare(piece.lower, piece.upper) < 0)


def opposite_mean(ar: Arithmetic, integrand: Integrand, q: arb) -> arb:
    """E f(u) f(-u): at the correlation -1 there is only one variable."""
    return BoundedRule(ar, _times(integrand, _reflected(integrand)), q).mean()


@dataclass(frozen=True)
class Trapezoid:
    """A trapezoid on which the integrand is f(v + d) g(v). Each pair holds the values at its two ends."""

    f: sp.Expr
    g: sp.Expr
    d: tuple[arb, arb]
    low: tuple[arb, arb]  # of v
    high: tuple[arb, arb]

    def at(self, s: Numeric, t: Numeric) -> tuple[Numeric, Numeric, Numeric]:
        """d, v and the element of area, at coordinates in [-1, 1]."""
        d, low, high = ((a + b) / 2 + (b - a) / 2 * s for a, b in (self.d, self.low, self.high))
        half = (self.high[0] - self.low[0]) * (1 - s) / 4 + (self.high[1] - self.low[1]) * (1 + s) / 4
        return d, (low + high) / 2 + half * t, half * (self.d[1] - self.d[0]) / 2

    @property
    def sides(self) -> tuple[arb, arb]:
        return self.d[1] - self.d[0], (self.high[0] - self.low[0]).max(self.high[1] - self.low[1])

    def halves(self, axis: int) -> list["Trapezoid"]:
        if axis:
            middle = (self.low[0] + self.high[0]) / 2, (self.low[1] + self.high[1]) / 2
            return [replace(self, high=middle), replace(self, low=middle)]
        pairs = self.d, self.low, self.high
        return [
            Trapezoid(self.f, self.g, *((a, (a + b) / 2) for a, b in pairs)),
            Trapezoid(self.f, self.g, *(((a + b) / 2, b) for a, b in pairs)),
        ]


def _distinct_pairs(first: Integrand, second: Integrand) -> Counter[tuple[Piece, Piece]]:
    """Pairs of pieces whose integrals over u > v add up to the whole, each with the number of times that it counts.

    The density is the same at (u, v), (v, u) and (-v, -u).
    """

    def unsigned(piece: Piece) -> tuple[Piece, int]:
        sign = -1 if piece.value.could_extract_minus_sign() else 1
        return replace(piece, value=sign * piece.value), sign

    counts: Counter[tuple[Piece, Piece]] = Counter()
    for pair in (*product(first, second), *product(second, first)):
        forms = [tuple(map(unsigned, form)) for form in (pair, _reflected(pair))]
        (a, a_sign), (b, b_sign) = next((form for form in forms if (form[0][0], form[1][0]) in counts), forms[0])
        counts[a, b] += a_sign * b_sign * (a.value != 0 and b.value != 0)
    return counts


def _trapezoids(ar: Arithmetic, a: Piece, b: Piece) -> Iterator[Trapezoid]:
    """Where u is in one finite piece, v is in another, and u > v."""
    corners = (a.lower - b.upper, a.lower - b.lower, a.upper - b.upper, a.upper - b.lower)
    for ends in pairwise(sorted((max(d, sp.S.Zero, key=_exactly) for d in corners), key=_exactly)):
        if _compare(*ends):
            low = [max(b.lower, a.lower - d, key=_exactly) for d in ends]
            high = [min(b.upper, a.upper - d, key=_exactly) for d in ends]
            yield Trapezoid(a.value, b.value, *((ar.number(start), ar.number(end)) for start, end in (ends, low, high)))


class PlaneRule:
    """For one f and one variance. ``second`` is E f²."""

    def __init__(self, ar: Arithmetic, integrand: Integrand, q: arb, second: arb) -> None:
        self.ar, self.q, self.tolerance = ar, q, (second * ar.eps * 16).lower()
        # f is set to 0 far out. By Cauchy and Schwarz, that costs at most 2 √(E f² × the part of it lost).
        squares, reach = _times(integrand, integrand), rational((q * (3 * ar.bits)).sqrt())
        for _ in range(20):
            outside = Piece(-sp.oo, -reach, sp.S.One), Piece(reach, sp.oo, sp.S.One)
            self.cut_off = 2 * (second * BoundedRule(ar, _times(squares, outside), q).mean().abs_upper()).sqrt()
            self.inside = _times(integrand, (Piece(-reach, reach, sp.S.One),))
            if self.cut_off <= self.tolerance:
                break
            reach *= sp.Rational(5, 4)
        for piece in self.inside:
            ends = ar.array([piece.lower, piece.upper]) + ellipses.BOXES[0] * arb(0, 2.0**-20)
            if not ar.isfinite(ellipses.analytic_values(ar, piece.value, ends)).all():
                raise PrecisionError("A piece is singular at its end, and no number of cells would resolve that line.")

    def mean(self, rho: arb) -> arb:
        """E f(u) f(v), for an exact ρ strictly between -1 and 1."""
        pairs = _distinct_pairs(self.inside, self.inside if rho > 0 else _reflected(self.inside))
        variances = 2 * self.q * (1 - abs(rho)), self.q * (1 + abs(rho)) / 2  # of d and v + d/2, which are independent
        parts = (count * self._integral(*pair, variances) for pair, count in pairs.items() if count)
        return sum(parts, arb(0, self.cut_off))

    def _integral(self, a: Piece, b: Piece, variances: tuple[arb, arb]) -> arb:
        """Enclose the integral where u and v are in these pieces. A cell is halved until its rule has a small bound."""
        total, pending = arb(0), list(_trapezoids(self.ar, a, b))
        for _ in range(_MOST_CELLS):
            if not pending:
                return total / (2 * arb.pi())
            cell = pending.pop()
            if (size := self._rough_size(cell, variances)) <= self.tolerance:
                total += arb(0, size)
                continue
            widths = [float(side / variance.sqrt()) for side, variance in zip(cell.sides, variances, strict=True)]
            if max(widths) > _WIDEST:
                pending += cell.halves(int(widths[0] <= _WIDEST))
                continue
            sizes = self._sizes_on_ellipses(cell, variances)
            needed = [ellipses.needed_order(size, self.tolerance) for size in sizes]
            if max(needed) < self.ar.bits / 3 + 8:
                total += self._quadrature(cell, variances, [4 * math.ceil(max(n, 1) / 4) for n in needed], sizes)
            else:  # a singularity may be within reach of either side
                pending += cell.halves(int(np.argmax(cell.sides if math.inf in needed else needed)))
        raise PrecisionError("The integrand of a pair could not be bounded: it is singular, or varies too fast.")

    def _density(self, d: Numeric, v: Numeric, area: Numeric, variances: tuple[arb, arb]) -> Numeric:
        """Times 2π and the element of area."""
        across, along = variances
        centre = v + d / 2
        exponent = centre * centre * (-0.5 / along) - d * d / (2 * across)
        return self.ar.exp(exponent) * (area / (across * along).sqrt())

    def _rough_size(self, cell: Trapezoid, variances: tuple[arb, arb]) -> arb:
        """A bound on the integral that needs no analyticity."""
        corners = list(zip(cell.d * 2, cell.low + cell.high, strict=True))
        v, centre, u = (Interval.around(*(v + share * d for d, v in corners)) for share in (0, 0.5, 1))
        f, g = (abs(Ranges(self.ar, {x: at})(value)).high for value, at in ((cell.f, u), (cell.g, v)))
        d = abs(Interval.around(*cell.d)).low
        return (f * g * self._density(d, abs(centre).low - d / 2, math.prod(cell.sides), variances)).abs_upper()

    def _sizes_on_ellipses(self, cell: Trapezoid, variances: tuple[arb, arb]) -> list[arb]:
        """Bounds on the integrand with one coordinate on its ellipse, and the other anywhere in [-1, 1]."""
        sizes = []
        for s, t in ((ellipses.BOXES, arb(0, 1)), (arb(0, 1), ellipses.BOXES)):
            d, v, area = cell.at(s, t)
            values = ellipses.analytic_values(self.ar, cell.f, v + d) * ellipses.analytic_values(self.ar, cell.g, v)
            sizes.append(ellipses.largest(abs(values) * abs(self._density(d, v, area, variances))))
        return sizes

    def _quadrature(self, cell: Trapezoid, variances: tuple[arb, arb], orders: list[int], sizes: list[arb]) -> arb:
        """The product rule. Each direction errs by its own bound, times the length 2 of the other."""
        (s, s_weights), (t, t_weights) = (legendre_rule(self.ar, order) for order in orders)
        d, v, area = cell.at(s[:, None], t)
        values = evaluator(cell.f, x).plain(self.ar, v + d) * evaluator(cell.g, x).plain(self.ar, v)
        error = 2 * sum(map(ellipses.quadrature_error, sizes, orders))
        return s_weights @ (values * self._density(d, v, area, variances)) @ t_weights + arb(0, error)
