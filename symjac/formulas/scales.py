"""The scales on which functions of t grow or decay as t → ∞:

    exp(c_1 m_1 + ... + c_k m_k) t^a (log t)^b,

where the m_i are scales themselves, that tend to ∞. They include exp(-t²/2), exp(-log² t) and exp(-exp t).
They are closed under products and powers, and any two are ordered by the greatest term in their logarithms.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cmp_to_key, lru_cache
from typing import Any

import sympy as sp
from flint import arb

from symjac.formulas.points import FIRST_BALLS
from symjac.numerics.caching import cached_property
from symjac.symbolic import constants
from symjac.symbolic.intervals import INFINITY, ONE, ZERO, Interval, Ranges


@dataclass(frozen=True)
class GrowthScale:
    """
    >>> GrowthScale.exp([(T, -sp.S.One)]) * T**100 < UNIT < LOG
    True
    """

    exponent: frozenset[tuple["GrowthScale", sp.Expr]] = frozenset()  # the pairs (m_i, c_i); no m_i is log t
    power: sp.Expr = sp.S.Zero
    log_power: sp.Expr = sp.S.Zero

    @staticmethod
    def exp(terms: list[tuple["GrowthScale", sp.Expr]], log_power: sp.Expr = sp.S.Zero) -> "GrowthScale":
        """The exponential of a sum of large terms, times a power of log t."""
        sums: dict[GrowthScale, sp.Expr] = {}
        for scale, size in terms:
            sums[scale] = sums.get(scale, sp.S.Zero) + size
        sums = {scale: tidy for scale, size in sums.items() if (tidy := _tidy(size)) != 0}
        power = sums.pop(LOG, sp.S.Zero)
        return GrowthScale(frozenset(sums.items()), power, _tidy(log_power))

    @cached_property
    def logarithm(self) -> list[tuple["GrowthScale", sp.Expr]]:
        """The terms of its logarithm, the greatest first, without b log log t."""
        terms = [*self.exponent, *([(LOG, self.power)] if self.power != 0 else [])]
        return sorted(terms, key=lambda term: descending(term[0]))

    @cached_property
    def direction(self) -> int:
        """1 if it tends to ∞, -1 if it tends to 0, and 0 for the constant 1."""
        return constants.sign(self.logarithm[0][1] if self.logarithm else self.log_power)

    @cached_property
    def _hash(self) -> int:
        return hash((self.exponent, self.power, self.log_power))

    def __hash__(self) -> int:
        return self._hash

    def __mul__(self, other: "GrowthScale") -> "GrowthScale":
        return _product(self, other, 1)

    def __truediv__(self, other: "GrowthScale") -> "GrowthScale":
        return _product(self, other, -1)

    def __pow__(self, exponent: sp.Expr | int) -> "GrowthScale":
        return _product(UNIT, self, exponent)

    def __lt__(self, other: "GrowthScale") -> bool:
        return _product(self, other, -1).direction < 0

    def written(self, t: sp.Expr) -> sp.Expr:
        exponent = sp.Add(*(size * scale.written(t) for scale, size in self.exponent))
        return sp.exp(exponent) * t**self.power * sp.log(t) ** self.log_power

    def values(self, start: arb) -> Interval:
        """Every value that it takes for t ≥ start ≥ 2."""
        return _values(self, start)


UNIT, T, LOG = GrowthScale(), GrowthScale(power=sp.S.One), GrowthScale(log_power=sp.S.One)
descending: Callable[[GrowthScale], Any] = cmp_to_key(lambda first, second: (second / first).direction)


def _tidy(number: sp.Expr) -> sp.Expr:
    """A constant in a form that lets equal scales be recognised."""
    return number if number.is_Rational else sp.S.Zero if constants.is_zero(number) else sp.expand_mul(number)


@lru_cache(maxsize=8192)
def _product(first: GrowthScale, second: GrowthScale, power: sp.Expr | int) -> GrowthScale:
    terms = [*first.logarithm, *((scale, power * size) for scale, size in second.logarithm)]
    return GrowthScale.exp(terms, first.log_power + power * second.log_power)


@lru_cache(maxsize=8192)
def _values(scale: GrowthScale, start: arb) -> Interval:
    with FIRST_BALLS.working():
        if scale.direction > 0:
            return _values(UNIT / scale, start).reciprocal()
        return Interval(ZERO, _supremum(scale, start)) if scale.direction else Interval(ONE, ONE)


def _supremum(scale: GrowthScale, start: arb) -> arb:
    """For a scale that tends to 0, log(scale) ≤ m_1 (c_1 + Σ_{c_i > 0} c_i m_i/m_1) + Σ_{c_i < 0} c_i m_i."""
    number, log = Ranges(FIRST_BALLS, {}).of, start.log()
    sizes = {term: number(size).high for term, size in scale.logarithm}
    bound, log_power = ZERO, number(scale.log_power).high
    if log_power > 0:  # log log t / log t has its maximum, 1/e, at log t = e, and then falls
        sizes[LOG] = (sizes.get(LOG, ZERO) + log_power * (log.log() / log if log > 3 else (-ONE).exp())).upper()
    else:
        bound = log_power * log.log()
    if sizes:
        top, *others = sorted(sizes, key=descending)
        rate = sizes[top] + sum(sizes[m] * _values(m / top, start).high for m in others if sizes[m] > 0)
        if not rate < 0:
            return INFINITY
        least = {m: log.lower() if m == LOG else _values(m, start).low for m in sizes}
        bound += rate * least[top] + sum(sizes[m] * least[m] for m in others if sizes[m] < 0)
    return Interval.around(bound.upper().exp()).high
