"""Gaussian means as functions of their parameters, for the prover: F(v, μ) = E h(√v g + μ), and its derivatives.

F_n stands for ∂ⁿF/∂μⁿ, which is E He_n(g) h(√v g + μ) / √vⁿ, and is E h⁽ⁿ⁾(√v g + μ) if h is smooth. Since F obeys
the heat equation, ∂F_n/∂v = F_(n+2)/2. F is bounded in two ways:

- by ranges of h on panels, weighted by their probabilities. That is coarse, but serves any box, and v = 0;
- by the Hermite coefficients a_j of h at the centre of a cell. With s = (μ - μ₀)/√v₀ and ρ = v/v₀ - 1,
  F = Σ a_j P_j(s, ρ)/√j!, where P_j = E (s + √ρ g)^j. Mehler's formula bounds the tail of that sum.
"""

from collections.abc import Iterator
from fractions import Fraction
from functools import cache, partial, reduce
from itertools import islice, pairwise
from math import factorial
from operator import add, mul

import sympy as sp
from flint import arb

from symjac.errors import InputError, PrecisionError
from symjac.formulas.pieces import Piece
from symjac.gaussian.enclosed.moments import hermite_coefficients
from symjac.numerics.caching import cached_property
from symjac.numerics.multi import Balls
from symjac.prover.algebra import distributed
from symjac.prover.calculus import derivative
from symjac.prover.constants import SHORT_BITS, to_sympy
from symjac.prover.enclosures import Box, ball, fraction
from symjac.prover.lowering import Expectation
from symjac.prover.means import expectation, normal_moments
from symjac.prover.regions import TRIVIAL, UNKNOWN, Finding, Region, Span
from symjac.prover.rules import new_search
from symjac.prover.series import taylor
from symjac.prover.tails import Asymptotics
from symjac.prover.terms import Term, X, number, substituted, total
from symjac.prover.work import RANGE, TooLarge, Work
from symjac.symbolic.intervals import INFINITY, LINE, ONE, ZERO, Interval, monotone
from symjac.symbols import x

_TERMS, _BITS = 64, 96  # of a cell's Hermite coefficients; with |ρ| ≤ 1/3 they give about 13 digits
_MOST_INTERVALS = 16_000  # that the quadratures of one check may try; every rule shares them, so they are not its work
_INTERVALS_FOR_A_CELL = 60  # that cost as much as the sums for its coefficients
_WIDEST_RHO, _MEHLER_SHARE = 0.55, 0.9  # Mehler's sum needs t |ρ| < 1, and their ratio keeps t above 3/2
_LEAST_VARIANCE = 2.0**-24  # of a cell; below it, ranges serve
_SMALL_VARIANCE = 2.0**-3
_HIGHEST_ORDER = 24  # of a derivative of h
_CUTS = [arb(cut) / 2 for cut in (0, 1, 2, 3, 4, 6, 8, 12, 24)]  # of the panels, in standard deviations
_FINE_PANELS = 512  # up to `_FAR`, for an integral with no weight
_FAR = 16  # from where h is bounded by its growth


class GaussianMean:
    """The means of one function h of `X`, which is real and finite everywhere. It serves one check, and its budget."""

    def __init__(self, h: Term, work: Work, allowance: Iterator[int]) -> None:
        self.h, self.work, self._allowance = h, work, allowance
        self._derivatives = [h]
        self._envelopes: dict[int, tuple[arb, arb]] = {}
        self._profiles: dict[Term, list[tuple[arb, Interval]]] = {}
        self._cells: dict[tuple[int, int], tuple[list[arb], arb]] = {}

    def __repr__(self) -> str:
        return f"E {self.h.rank}"

    @cached_property
    def is_smooth(self) -> bool:
        return new_search(self.work).is_analytic(self.h, {X: Span()})

    def derivative(self, n: int) -> Term | None:
        """h⁽ⁿ⁾, if h is smooth enough, and its derivatives grow slowly enough, for F_n to be its mean."""
        if n and not (self.is_smooth and n <= _HIGHEST_ORDER):
            return None
        try:
            while len(self._derivatives) <= n:
                self._derivatives.append(distributed(derivative(self._derivatives[-1], X), self.work))
        except TooLarge:
            return None
        if n not in self._envelopes:
            self._envelopes[n] = self._envelope(self._derivatives[n])
        return self._derivatives[n] if self._envelopes[n][0].is_finite() else None

    def _envelope(self, f: Term) -> tuple[arb, arb]:
        """C and b such that |f(x)| ≤ C exp(b |x|) everywhere. C is infinite if none is found."""
        self.work.spend(RANGE * 4 * _FAR * len(f.nodes))
        pieces = (Box({X: Interval(arb(i) / 2, arb(i + 1) / 2)}).range(f) for i in range(-2 * _FAR, 2 * _FAR))
        tails = (Asymptotics(X, arb(_FAR), self.work).envelope(substituted(f, {X: side * X})) for side in (1, -1))
        sizes, rates = zip(*tails, *((abs(piece).high, ZERO) for piece in pieces), strict=True)
        return max(sizes), max(rates)

    def range(self, n: int, variances: Interval, shifts: Interval) -> Interval:
        spreads = monotone("sqrt", variances) & Interval(ZERO, INFINITY)
        if (n == 0 or variances.low < _SMALL_VARIANCE**4) and (f := self.derivative(n)) is not None:
            return self._by_panels(f, *self._envelopes[n], spreads, shifts)
        size = self._norm(spreads, shifts) * arb(factorial(n)).sqrt() / spreads.low**n  # by Cauchy and Schwarz
        return Interval.around(-size, size)

    def _norm(self, spreads: Interval, shifts: Interval) -> arb:
        """At least √(E h²)."""
        size, rate = self._envelopes[0]
        if (largest := abs(Box({X: LINE}).range(self.h)).high) < 4:
            return largest
        return self._by_panels(self.h**2, size * size, 2 * rate, spreads, shifts).high.sqrt()

    def _by_panels(self, f: Term, size: arb, rate: arb, spreads: Interval, shifts: Interval) -> Interval:
        c, offset, cuts = rate * spreads.high, rate * abs(shifts).high, list(_CUTS)
        while cuts[-1] < 2 * c < 2**128:
            cuts.append(2 * cuts[-1])
        reach = cuts[-1]  # past R, E exp(c g) is at most exp(c R - R²/2)/(R - c)
        beyond = size * (offset + c * reach - reach * reach / 2).exp() / (reach - c)
        self.work.spend(RANGE * len(cuts) * (len(f.nodes) + 4))
        parts = []
        for low, high in pairwise([*cuts, INFINITY]):
            weight = ((low / arb(2).sqrt()).erfc() - ((high / arb(2).sqrt()).erfc() if high.is_finite() else 0)) / 2
            for side in (Interval(low, high), -Interval(low, high)):
                part = Box({X: spreads * side + shifts}).range(f) * Interval.around(weight)
                parts.append(part & Interval.around(-beyond, beyond) if high is INFINITY and c < reach else part)
        return reduce(add, parts)

    def balls(self, orders: list[int], v: arb, shift: arb) -> list[arb]:
        """F_n for these n, which rise. A ball for v may reach a little below 0, and only its other part counts."""
        if not (v.is_finite() and shift.is_finite() and v.mid() >= 0 and v + abs(shift) < 2**200):
            return [arb.nan()] * len(orders)
        if v.is_zero() and self.is_smooth:
            coefficients = taylor(self.h, X, {X: shift}, max(orders) + 1)
            return [coefficients[n] * factorial(n) for n in orders]
        if v > _LEAST_VARIANCE and (found := self._in_cell(orders, v, shift)):
            return found
        if not (v < _SMALL_VARIANCE and v.contains(0)) and (len(orders) > 1 or v.rel_accuracy_bits() < 8):
            return [arb.nan()] * len(orders)  # ranges are dear, and as balls they are of use only near 0 or at a point
        return [self.range(n, Interval.around(v), Interval.around(shift)).ball for n in orders]

    def _in_cell(self, orders: list[int], v: arb, shift: arb) -> list[arb] | None:
        """F_n(v, μ) for these n, by the Hermite series of the nearest cell. None if the balls reach out of it."""
        octave = int(((v.mid() * 1.5).log() / arb(2).log()).mid().floor().unique_fmpz())
        spread, step = (arb(2) ** octave).sqrt(), arb(2) ** (octave // 2)
        place = int((shift.mid() / step + 0.5).mid().floor().unique_fmpz())
        s, rho = (shift - place * step) / spread, v / arb(2) ** octave - 1
        if not (abs(rho) < _WIDEST_RHO and abs(s) < 1):
            return None
        if (octave, place) not in self._cells:
            if len(list(islice(self._allowance, _INTERVALS_FOR_A_CELL))) < _INTERVALS_FOR_A_CELL:
                return None
            self._cells[octave, place] = self._cell(arb(2) ** octave, fraction(place * step))
        scaled, norm = self._cells[octave, place]
        self.work.spend(_TERMS * (3 + len(orders)))
        weights, missing = normal_moments(s, rho, _TERMS), [arb.nan() for n in orders if n >= _TERMS // 3]
        orders = orders[: len(orders) - len(missing)]
        t, size = _MEHLER_SHARE / max(rho.abs_upper(), (s * s / 2).abs_upper(), arb(2**-8)), rho.abs_upper()
        mehler = ((t * s.abs_upper() ** 2 / (1 - t * size)).exp() / (1 - (t * size) ** 2).sqrt()).sqrt()
        # The terms left out have j ≥ N - n, and √((j + n)!/j!) t^(-j/2) falls with j, since t ≥ N/(N - n).
        tails = (
            norm * mehler * (arb(factorial(_TERMS) // factorial(_TERMS - n)) / t ** (_TERMS - n)).sqrt() for n in orders
        )
        sums = (sum(map(mul, scaled[n:], weights), arb(0, 1) * tail) for n, tail in zip(orders, tails, strict=True))
        return [value / spread**n for n, value in zip(orders, sums, strict=True)] + missing

    def _cell(self, v: arb, shift: Fraction) -> tuple[list[arb], arb]:
        """a_j √j! for each j, and a bound on the norm of the a_j."""
        with Balls(_BITS).working() as ar:
            try:
                pieces = tuple(
                    Piece(
                        -sp.oo if span.low is None else to_sympy(span.low - shift),
                        sp.oo if span.high is None else to_sympy(span.high - shift),
                        to_sympy(substituted(value, {X: X + shift}), {X: x}),
                    )
                    for span, value in self._pieces
                )
                found = hermite_coefficients(ar, pieces, v, _TERMS, self._allowance) if pieces else [arb.nan()] * _TERMS
            except (InputError, PrecisionError):
                found = [arb.nan()] * _TERMS
            norm = self._norm(Interval.around(v.sqrt()), Interval.around(ball(number(shift), {})))
            return [a * arb(factorial(j)).sqrt() for j, a in enumerate(found)], norm

    @cached_property
    def _pieces(self) -> list[tuple[Span, Term]]:
        """Spans that cover the line but for points, each with a term for h that has no switch; or none."""
        search = new_search(self.work)
        found: list[tuple[Span, Term]] = []

        def settle(term: Term, region: Region) -> Finding:
            if X in region and term.has_switch:
                return search.by_cases(term, region, settle) or UNKNOWN
            found.extend((span, term) for span in region.values())
            return TRIVIAL

        with Balls(SHORT_BITS).working():
            return found if settle(self.h, {X: Span()}).proved else []

    def far_out(self, variances: Interval, shift: Interval) -> tuple[Fraction, Interval]:
        """c and r such that F lies in c + r/√v, for F = c + ∫ (h - c) exp(-(x - μ)²/2v) dx/√(2πv).

        Without a shift only the even part of h counts. The integral is bounded only if that part tends to c.
        """
        is_centred = shift.low == 0 == shift.high
        sides = [substituted(self.h, {X: side * X}) for side in (1, -1)]
        sides = [total((side, Fraction(1, 2)) for side in sides)] * 2 if is_centred else sides
        with Balls(8 * SHORT_BITS).working():
            limit = ball(sides[0], {X: arb(2) ** 80})
        if not abs(limit) < 2**64:
            return Fraction(0), LINE
        c, parts = fraction(limit).limit_denominator(1000) if abs(limit) > 2**-64 else Fraction(0), []
        for f in dict.fromkeys(side - c for side in sides):
            if f not in self._profiles:
                self.work.spend(RANGE * _FINE_PANELS * len(f.nodes))
                panels = [
                    Interval(*ends)
                    for ends in pairwise(_FAR * (arb(i) / _FINE_PANELS) ** 2 for i in range(_FINE_PANELS + 1))
                ]
                self._profiles[f] = [(p.high, Box({X: p}).range(f) * Interval.around(p.high - p.low)) for p in panels]
            self.work.spend(RANGE * _FINE_PANELS)
            parts.append(Asymptotics(X, arb(_FAR), self.work).integral(f) * Interval(ZERO, ONE))
            for end, area in self._profiles[f]:
                least = (-((end + abs(shift).high) ** 2) / (2 * variances.low)).exp()
                parts.append(area * (Interval.around(least, ONE) & Interval(ZERO, ONE)))
        copies = 2 if sides[0] is sides[1] else 1
        return c, reduce(add, parts) * Interval.around(copies / (2 * arb.pi()).sqrt())


def expectations(work: Work) -> Expectation:
    """What a `Lowering` needs to take means. Equal functions share their bounds."""

    allowance = iter(range(_MOST_INTERVALS))

    @cache
    def averaged(h: Term) -> GaussianMean | None:
        return found if (found := GaussianMean(h, work, allowance)).derivative(0) else None

    return partial(expectation, averaged=averaged, work=work)
