"""m_K on the real line. It rises on each interval of w for which 1/w is outside the support of K."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from symjac.errors import LostPrecision
from symjac.free.transform.resolvent import Resolvents, Sums
from symjac.numerics.arithmetic import Arithmetic, Values
from symjac.numerics.caching import cached_property
from symjac.numerics.roots import solve_bracketed

NEGATIVE = -1  # the branch w < 0. Branch j ≥ 0 has j blocks of the support above 1/w


def nearness(ar: Arithmetic) -> Values:
    """How close to the support a branch is followed. A relative change this small is taken for rounding."""
    return ar.two_to((11 if ar.is_float else 14) - ar.bits)


def branch_numbers(blocks: list[tuple[Values, Values]]) -> list[int]:
    """The branches of a law with this support."""
    positive = range(0 if blocks[0][1] < math.inf else 1, len(blocks) + bool(blocks[-1][0] > 0))
    return [NEGATIVE, *positive]


def _ends(ar: Arithmetic, blocks: list[tuple[Values, Values]], branch: int) -> tuple[Values, Values]:
    if branch == NEGATIVE:
        return ar.number(-math.inf), ar.number(0)
    lower = ar.number(0) if branch == 0 else 1 / blocks[branch - 1][0]
    return ar.settle(lower), ar.number(math.inf) if branch == len(blocks) else ar.settle(1 / blocks[branch][1])


@dataclass(frozen=True, eq=False)
class Branches:
    """One branch for each law, with a coordinate y on which log |m_K| is nearly linear towards both ends."""

    laws: Resolvents
    lower: Values  # the ends in w, as columns
    upper: Values

    @classmethod
    @lru_cache(maxsize=64)
    def chosen(cls, laws: Resolvents, numbers: tuple[int, ...]) -> "Branches":
        ends = laws.ar.array(
            [_ends(laws.ar, blocks, branch) for blocks, branch in zip(laws.blocks, numbers, strict=True)]
        )
        return cls(laws, ends[:, :1], ends[:, 1:])

    def limits(self) -> tuple[Values, Values]:
        """The range of y. At the support it stops short by less than the working tolerance."""
        ar = self.laws.ar
        near, far = -float(ar.log(nearness(ar))), 690.0 if ar.is_float else 1e7
        low, high = (np.where(ar.isfinite(end) & (end != 0), near, far) for end in (self.lower, self.upper))
        # A short branch has less room for y before w stops changing.
        room = np.where(high + low == 2 * near, ar.floats(ar.log(1 - self.lower / self.upper)), 0.0)
        return ar.array(-np.maximum(low + room, 4)), ar.array(np.maximum(high + room, 4))

    def point(self, y: Values) -> tuple[Values, Values]:
        """w and dw/dy."""
        ar, lower, upper = self.laws.ar, self.lower, self.upper
        rise = ar.exp(y)
        fall, width = 1 / rise, upper - lower
        inner = np.where(y < 0, lower + width / (1 + fall), upper - width / (1 + rise))
        bounded, negative = ar.isfinite(lower) & ar.isfinite(upper), ~ar.isfinite(lower)
        w = np.where(bounded, inner, np.where(negative, -fall, lower * (1 + rise)))
        speed = np.where(bounded, width / (2 + rise + fall), np.where(negative, fall, lower * rise))
        return ar.settle(w), speed

    def sums(self, y: Values) -> tuple[Values, Sums]:
        w = self.laws.ar.complex(self.point(y)[0])
        return w, self.laws(w)

    @cached_property
    def ends(self) -> dict[int, tuple[Values, Values]]:
        return {side: self._end_values(side, self.limits()[side > 0]) for side in (-1, 1)}

    def first_to_end(self, side: int, widths: Values) -> tuple[int, Values]:
        """The law whose m = A × width gets the least far towards this side, and how far it gets.

        An end is costly to approach. A stop short of it is a bound, which rules out most laws.
        """
        limits = self.limits()[side > 0]
        y = side * np.minimum(side * limits, self.laws.ar.number(12))
        while True:
            reach = (self._end_values(side, y)[0] * widths)[:, 0]
            row = int(np.argmin(side * reach))
            if y[row, 0] == limits[row, 0]:
                return row, reach[row]
            close = np.asarray(abs(reach - reach[row]) <= abs(reach[row]) / 64, dtype=bool)
            y[close] = limits[close]

    def reaches(self, mgf: Values, rest: Values) -> Values:
        """Whether each branch takes these values of A and B."""
        (low, low_rest), (high, high_rest) = self.ends[-1], self.ends[1]
        by_rest = abs(rest) < abs(mgf)
        return np.where(by_rest, (low_rest < rest) & (rest < high_rest), (low < mgf) & (mgf < high)).astype(bool)

    def _end_values(self, side: int, y: Values) -> tuple[Values, Values]:
        """A and B = A + P(K ≠ 0) at the lower (-1) or upper (1) end of each branch, where y stands for an end of K."""
        ar, end = self.laws.ar, self.upper if side > 0 else self.lower
        at_zero, at_infinity = np.asarray(end == 0, dtype=bool), ~ar.isfinite(end)
        mass, zero = self.laws.positive_mass, ar.number(0)
        mgf = rest = 0 * mass
        if not (at_zero | at_infinity).all():
            sums = self.sums(np.where(at_zero | at_infinity, zero, y))[1]
            mgf, rest = ar.real(sums.mgf), ar.real(sums.rest)
            if not ar.isfinite(mgf).all():
                raise LostPrecision("m_K can't be evaluated beside the support of K")
        return np.where(at_zero, zero, np.where(at_infinity, -mass, mgf)), np.where(
            at_zero, mass, np.where(at_infinity, zero, rest)
        )

    def invert(
        self, mgf: Values, rest: Values, start: Values = None, known: Values = False, tolerance: Values = None
    ) -> Values:
        """The y at which A and B take these values, which each branch must reach. Rows in ``known`` keep ``start``."""
        ar, shape = self.laws.ar, mgf.shape
        by_rest = np.asarray(abs(rest) < abs(mgf), dtype=bool)
        goal: Values = np.where(by_rest, rest, mgf)
        low, high = (np.broadcast_to(limit, shape) for limit in self.limits())
        negative, top = ~ar.isfinite(self.lower), np.asarray(self.lower == 0, dtype=bool)
        inner = ar.isfinite(self.upper) & ~negative & ~top
        if start is None:  # as if K were constant
            guess = abs(mgf / rest * self.laws.positive_mass / self.laws.moments[:, :1])
            start = np.where(top, np.minimum(ar.log(guess / self.upper), 2), np.where(negative, -ar.log(guess), 0))
        y = np.minimum(np.maximum(ar.settle(start), low), high).copy()
        known = np.broadcast_to(known, shape)

        def residual(points: Values, active: Values) -> tuple[Values, Values]:
            y.reshape(-1)[active] = points
            columns = np.unique(active % shape[1])
            w, speed = self.point(y[:, columns])
            sums = self.laws(ar.complex(w))
            own, wanted = ar.real(np.where(by_rest[:, columns], sums.rest, sums.mgf)), goal[:, columns]
            # Outer branches keep one sign and span many scales. Inner ones pass through 0.
            unit = np.where(inner, np.maximum(abs(wanted), self.laws.positive_mass / 16), abs(wanted))
            asinh, ratio = ar.function("asinh"), own / unit
            logarithm = np.where(wanted > 0, 1, -1) * ar.log(own / wanted)
            miss = np.where(inner, asinh(ratio) - asinh(wanted / unit), logarithm)
            gain = ar.real(sums.change) / w * speed / unit / np.where(inner, ar.sqrt(1 + ratio * ratio), abs(ratio))
            blur = 2 * ar.eps * (abs(ratio) + sums.noise / unit) / np.maximum(abs(ratio), 1)
            miss = np.where(known[:, columns] | (abs(miss) <= np.minimum(blur, 1e-3)), ar.number(0), miss)
            where = active // shape[1], np.searchsorted(columns, active % shape[1])
            return miss[where], gain[where]

        roots = solve_bracketed(
            ar,
            residual,
            low.ravel(),
            high.ravel(),
            start=y.ravel(),
            tolerance=ar.two_to(-ar.bits * 3 // 5) if tolerance is None else tolerance,
            floor=1,
            stride=8,
        ).reshape(shape)
        if ar.is_float and np.any((abs(roots) > 680) & ~known):
            raise LostPrecision("the inverse of m_K overflows")
        return roots
