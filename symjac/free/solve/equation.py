"""The functional equation of a product, as numbers in one arithmetic.

    log z = log m - log(1 + m) + Σ log S(m),   and m_K(w) = m/width for each law K with no explicit S.

With c the mass away from zero, the unknowns are v = m/(m + c) and the w. From v, both m and m + c follow
without cancellation. Each logarithm is split into a small angle and a whole number of half turns, so that
the turns cancel exactly at any depth and tiny imaginary parts survive.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import sympy as sp

from symjac.errors import LostPrecision
from symjac.formulas.shape import value_range
from symjac.free.nodes.factors import Diagonal, Explicit, Product
from symjac.free.nodes.ranks import compare
from symjac.free.solve.halfplane import split_angle
from symjac.free.transform.resolvent import Resolvents, Sums
from symjac.numerics.arithmetic import Arithmetic, Values
from symjac.numerics.caching import cached_property
from symjac.numerics.operations import TINY


@dataclass
class Logs:
    """log z = ``size`` + i (``angle`` + π ``turns``) and its linearisation, at given unknowns."""

    m: Values
    rest: Values  # m + c
    size: Values
    angle: Values
    turns: Values
    slope: Values  # d log z/d log v, with each w following its own equation
    slope_size: Values  # of the terms that make it up
    noise: Values  # rounding error in log z
    angle_noise: Values  # in its imaginary part alone
    shift: Values  # the change in log z that puts each w right
    w_shift: Values  # the change in each log w that does so
    w_slope: Values  # d log w/d log v
    w_slope_size: Values


class Equation:
    """Build one with `equation`. Arrays over roots or laws are columns, so that they broadcast over points."""

    def __init__(self, ar: Arithmetic, product: Product) -> None:
        self.ar = ar
        exponents: dict[sp.Expr, sp.Expr] = {sp.S.One: sp.S.NegativeOne}  # of 1 + m/root in z
        explicit: list[tuple[Explicit, sp.Expr]] = []
        implicit: list[tuple[Diagonal, sp.Expr]] = []
        blurred = set()
        for factor, count in product.factors(ar):
            if isinstance(factor, Diagonal) and factor.merged:
                blurred.add(factor.law.positive_mass * factor.width)
            closed = factor.explicit() if isinstance(factor, Diagonal) else factor
            if closed is not None:
                explicit.append((closed, count))
            elif isinstance(factor, Diagonal):
                implicit.append((factor, count))
            for root, exponent in closed.powers if closed else ((factor.width, -1),):  # type: ignore[union-attr]
                exponents[root] = exponents.get(root, 0) - count * exponent
        roots = [root for root, exponent in exponents.items() if exponent != 0]
        law_ranks = [factor.law.positive_mass * factor.width for factor, _ in implicit]
        ranks = compare(ar, [sp.S.One, *roots, *law_ranks], blurred)
        self.rank, self.is_flushed, offsets = ranks.least, bool(ranks.flushed.any()), ranks.offsets
        least_is_flushed = np.any(offsets[ranks.flushed] == 0)
        # An atom at 0 that underflows must still be told from none.
        self.zero_mass = max(offsets[0], TINY) if least_is_flushed else offsets[0]
        self.root_offsets, self.law_offsets = np.split(offsets[1:, None], [len(roots)])
        self.root_spreads, self.law_spreads = np.split(ranks.spreads[1:, None], [len(roots)])
        self.roots, self.law_ranks = ar.array(roots)[:, None], ar.array(law_ranks)[:, None]
        # Where m or a factor a + m changes sign: each a exactly, as a number, and as an offset from c.
        exact = [sp.S.Zero, sp.S.One, *roots, *law_ranks]
        self.breaks = dict(zip(exact, zip(ar.array(exact), [-self.rank, *offsets], strict=True), strict=True))
        self.exponents = ar.array([exponents[root] for root in roots])[:, None]
        self.turn_counts = ar.floats(self.exponents)[:, 0]
        self.counts = np.array([int(count) for _, count in implicit], dtype=int)[:, None]
        self.widths = ar.array([factor.width for factor, _ in implicit])[:, None]
        self.diagonals = tuple(factor for factor, _ in implicit)
        self.m_exponent = 1 - int(self.counts.sum())
        logs = [ar.number(count) * ar.log(ar.number(factor.mean)) for factor, count in explicit]
        self.log_scale, self.log_scale_size = sum(logs, ar.number(0)), sum(map(abs, logs), ar.number(0))
        self.drift = ar.number(sp.Add(*(count * factor.drift for factor, count in explicit if factor.drift)))
        self.jumps = ar.number(sp.Add(*(count * factor.jumps for factor, count in explicit if factor.jumps)))
        self.is_limit_law = bool(self.drift != 0 or self.jumps != 0)
        # One orthogonal layer is no convolution: its w is a multiple of z.
        self.is_one_law = self.m_exponent == 0 and not roots and not self.is_limit_law
        if least_is_flushed and self.origin_steepness < 2:
            raise LostPrecision("the lower part of the law has a mass that underflows")

    @cached_property
    def origin_steepness(self) -> float:
        """z grows at least like this power of 1/(m + c), and the mass below λ = 1/z is about m + c."""
        steepness = -float(self.exponents[np.asarray(self.root_offsets == 0, dtype=bool)].sum())
        for factor, count, offset in zip(self.diagonals, self.counts[:, 0], self.law_offsets[:, 0], strict=True):
            ranges = [value_range(self.ar, piece) for curve in factor.law.curves for piece in curve.roots]
            steepness += (offset == 0) * count * (1 + any(low < 0 < high for low, high in ranges))
        return steepness

    @cached_property
    def laws(self) -> Resolvents | None:
        return Resolvents(self.ar, [factor.law for factor in self.diagonals]) if self.diagonals else None

    @property
    def has_near_ties(self) -> bool:
        """Whether rounding blurs which rank is the least, on which the lowest edge depends."""
        pairs = ((self.root_offsets, self.root_spreads), (self.law_offsets, self.law_spreads))
        margin = self.ar.two_to(-self.ar.bits // 3)
        return self.is_flushed or any(np.any(offsets < spreads * margin) for offsets, spreads in pairs)

    @cached_property
    def law_means(self) -> Values:
        if self.laws is None:
            return self.widths
        if not np.all(self.laws.moments[:, :1] > 0):
            raise LostPrecision("a slope law's mean underflows")
        return self.laws.moments[:, :1]

    @cached_property
    def log_mean(self) -> Values:
        return self.log_scale + (self.counts * self.ar.log(self.law_means)).sum()

    @cached_property
    def dispersion(self) -> Values:
        """m_2/m_1², roughly."""
        total = self.drift + self.jumps - (self.exponents / self.roots).sum()
        if self.laws is not None:
            kurtosis = self.laws.moments[:, 1:] / self.law_means / self.law_means
            total = total + (self.counts * kurtosis / self.widths).sum()
        if not self.ar.isfinite(total):
            raise LostPrecision("a slope law's moments overflow")
        return self.ar.settle(total)

    @cached_property
    def spread(self) -> Values:
        """The same with no term cancelling, so that each is linear in m while |m| is well below its reciprocal."""
        return self.ar.settle(1 + self.dispersion + ((abs(self.exponents) + self.exponents) / self.roots).sum())

    def rows_in(self, others: Sequence[Diagonal]) -> list[int]:
        """Each law's row among another arithmetic's laws. One that was merged there takes its predecessor's."""
        theirs, rows = {factor: row for row, factor in enumerate(others)}, [0]
        for factor in self.diagonals:
            rows.append(theirs.get(factor, rows[-1]))
        return rows[1:]

    def moment_function(self, v: Values) -> tuple[Values, Values]:
        """m and m + c."""
        rest = self.rank / (1 - v)
        return np.where(abs(v) < 0.5, rest * v, rest - self.rank), rest

    def shifted(self, m: Values, rest: Values, roots: Values, offsets: Values) -> Values:
        """root + m, from whichever of m and m + c is the smaller."""
        return np.where(abs(m) < abs(rest), roots + m, offsets + rest)

    def law_values(self, m: Values, rest: Values) -> tuple[Values, Values]:
        """What m_K(w), and that plus P(K ≠ 0), must be for each law at these m."""
        return m / self.widths, self.shifted(m, rest, self.law_ranks, self.law_offsets) / self.widths

    def logs(self, m: Values, rest: Values, w: Values, sums: Sums | None = None) -> Logs:
        logs = self.explicit_logs(m, rest)
        if self.laws is not None:
            self._add_laws(logs, w, sums or self.laws(w))
        return logs

    def explicit_logs(self, m: Values, rest: Values) -> Logs:
        """Every term that has no w in it."""
        ar, growth = self.ar, rest / self.rank  # dm/d log v = m × growth
        bases = self.shifted(m, rest, self.roots, self.root_offsets)
        base_sizes, m_size = abs(bases), abs(m)
        (angles, negative), (m_angle, m_negative) = split_angle(ar, bases), split_angle(ar, m)
        sizes, angles = self.exponents * ar.log(base_sizes / self.roots), self.exponents * angles
        log_m, slopes = ar.log(m_size), self.exponents * m / bases
        size = log_m - self.log_scale + sizes.sum(axis=0)
        angle = self.m_exponent * m_angle + angles.sum(axis=0)
        turns = self.m_exponent * m_negative + self.turn_counts @ negative
        slope, slope_size = self.m_exponent + slopes.sum(axis=0), abs(self.m_exponent) + abs(slopes).sum(axis=0)
        blur = abs(self.exponents) * (1 + self.root_spreads / base_sizes)
        noise = abs(log_m) + self.log_scale_size + (abs(sizes) + blur).sum(axis=0)
        angle_noise = abs(self.m_exponent * m_angle) + abs(angles).sum(axis=0)
        if self.is_limit_law:
            above = self.shifted(m, rest, 1, self.zero_mass)
            for term, change in (
                (self.drift * m, self.drift * m),
                (self.jumps * m / above, self.jumps * m / above / above),
            ):
                size, angle, slope = size - ar.real(term), angle - ar.imag(term), slope - change
                noise, angle_noise = noise + abs(term), angle_noise + abs(ar.imag(term))
                slope_size = slope_size + abs(change)
        none = m[None][:0]
        slopes = slope * growth, slope_size * abs(growth)
        return Logs(m, rest, size, angle, turns, *slopes, noise, angle_noise, 0, none, none, none)

    def _add_laws(self, logs: Logs, w: Values, sums: Sums) -> None:
        """Newton's matrix is an arrow: each w is eliminated by its own equation, A/B = m/(rank + m)."""
        assert self.laws is not None
        ar, m, counts = self.ar, logs.m, self.counts
        bases = self.shifted(m, logs.rest, self.law_ranks, self.law_offsets)
        gain = sums.change / sums.mgf * (self.laws.positive_mass / sums.rest)
        logs.w_slope = logs.rest / bases * (self.law_ranks / self.rank) / gain
        logs.w_shift = -ar.log(sums.mgf / m * (bases / sums.rest)) / gain
        angles, negative = split_angle(ar, w)
        sizes = counts * ar.log(abs(w) * self.widths / abs(m))
        logs.size = logs.size + sizes.sum(axis=0)
        logs.angle = logs.angle + (counts * angles).sum(axis=0)
        logs.turns = logs.turns + counts[:, 0] @ negative
        logs.slope = logs.slope + (counts * logs.w_slope).sum(axis=0)
        least = np.minimum(abs(sums.mgf), abs(sums.rest))  # either may pass through 0 in a gap of K
        cancellation = 1 + np.where(least < 1, sums.noise / least / 2, 0)
        logs.w_slope_size = abs(logs.w_slope) * cancellation
        logs.slope_size = logs.slope_size + (counts * logs.w_slope_size).sum(axis=0)
        logs.shift = (counts * logs.w_shift).sum(axis=0)
        blur = (3 + self.law_spreads / abs(bases)) / abs(gain) + sums.noise / abs(sums.change)
        logs.noise = logs.noise + (abs(sizes) + counts * blur).sum(axis=0)
        logs.angle_noise = logs.angle_noise + (counts * abs(angles) * (1 + blur)).sum(axis=0)


@lru_cache(maxsize=24)
def equation(ar: Arithmetic, product: Product) -> Equation:
    return Equation(ar, product)
