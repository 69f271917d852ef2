"""Where a product's law has no density.

Outside the support, m and every w are real, the half turns in the equation balance, and dz/dm > 0; and any such
solution is the right one. So the gaps are found on the real m-line, with no search along λ that could miss one.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np

from symjac.measures.branches import NEGATIVE, Branches, branch_numbers
from symjac.measures.equation import Equation, Logs, equation
from symjac.measures.factors import Product
from symjac.numbers.arithmetic import Arithmetic, Values
from symjac.numbers.errors import PrecisionError

MAX_COMBINATIONS = 20_000
_STEP = 0.5
_GRAZING = 0.05  # a rise this close to 0 on the grid may peak above it between two points


@dataclass(frozen=True)
class Stretch:
    """An interval of m between neighbours in 0, -roots, ±∞, with a coordinate t that rises with m.

    An end is the index of its root in `special_points`, or None for infinity.
    """

    lower: int | None
    upper: int | None

    def point(self, eq: Equation, t: Values) -> tuple[Values, Values]:
        """m and m + c."""
        ar, (roots, offsets) = eq.ar, special_points(eq)
        if self.upper is None or self.lower is None:
            end = self.lower if self.upper is None else self.upper
            distance = ar.exp(t) if self.upper is None else -ar.exp(-t)
            return distance - roots[end], distance - offsets[end]
        width = offsets[self.lower] - offsets[self.upper]
        below, end = np.asarray(t < 0, dtype=bool), np.where(t < 0, self.lower, self.upper)
        distance = np.where(below, width, -width) / (1 + ar.exp(abs(t)))
        return distance - roots[end], distance - offsets[end]

    def grid(self, eq: Equation) -> Values:
        """Points around each distance at which the equation changes its behaviour."""
        ar, offsets = eq.ar, special_points(eq)[1]
        if self.upper is None:
            return ar.array(np.arange(math.floor(-float(ar.log(eq.spread))) - 4, 30, _STEP))
        span = 1 if self.lower is None else offsets[self.lower] - offsets[self.upper]
        centres = [0.0]
        for end, sign in ((self.lower, 1), (self.upper, -1)):
            others = [
                abs(offset - offsets[end]) for offset in offsets if end is not None and offset != offsets[end]
            ]
            centres += [sign * min(0.0, float(ar.log(min(others) / span)))] if others else []
        marks = np.round(np.array(centres)[:, None] / _STEP + np.arange(-48, 49)) * _STEP
        return ar.array(np.unique(marks))


def special_points(eq: Equation) -> tuple[Values, Values]:
    """The roots a at which 0 or a factor a + m changes sign, and their offsets a - c."""
    zero = eq.ar.array([0])
    roots = np.concatenate([zero, zero + 1, eq.roots[:, 0], eq.law_ranks[:, 0]])
    return roots, np.concatenate(
        [zero - eq.rank, zero + eq.zero_mass, eq.root_offsets[:, 0], eq.law_offsets[:, 0]]
    )


@dataclass(frozen=True)
class End:
    """One end of a gap, between two values of t, or beyond the first if there is no second."""

    rising: float  # dz/dm > 0 here
    falling: float | None


@dataclass(frozen=True)
class Gap:
    """A gap as it was found, in terms that hold at any precision."""

    stretch: Stretch
    branches: tuple[int, ...]
    inside: float
    ends: tuple[End, End]  # at the lower t, which is the higher λ, and at the higher t


def real_logs(eq: Equation, m: Values, rest: Values, branches: Branches | None, y: Values) -> Logs:
    ar = eq.ar
    w, sums = branches.sums(y) if branches else (ar.zeros((0, len(m)), is_complex=True), None)
    return eq.logs(ar.complex(ar.settle(m)), ar.complex(ar.settle(rest)), w, sums)


def law_values(eq: Equation, m: Values, rest: Values) -> tuple[Values, Values]:
    """What A and B must be for each law, at these m."""
    return m / eq.widths, eq.shifted(m, rest, eq.law_ranks, eq.law_offsets) / eq.widths


def rise(eq: Equation, logs: Logs) -> Values:
    """dz/dm, scaled into [-1, 1]."""
    ar = eq.ar
    return ar.settle(ar.real(logs.slope) / logs.slope_size * np.where(ar.real(logs.m * logs.rest) < 0, -1, 1))


def flatness(ar: Arithmetic) -> Values:
    """A rise this small is rounding, and z is constant there to working accuracy."""
    return ar.two_to(-ar.bits * 4 // 5)


class _Search:
    def __init__(self, eq: Equation, inner: bool = False) -> None:
        self.eq, self.ar = eq, eq.ar
        self.blocks = eq.laws.blocks if eq.laws else []
        self.numbers = [
            [j for j in branch_numbers(own) if inner or not 0 < j < len(own)] for own in self.blocks
        ]
        self.counts = eq.counts[:, 0]

    def stretches(self) -> Iterator[tuple[Stretch, Values]]:
        """Each stretch, with the offset below which a root's factor is negative on it."""
        offsets = special_points(self.eq)[1]
        order = [int(i) for i in np.unique(offsets, return_index=True)[1]]
        for upper, lower in pairwise([None, *order, None]):
            yield Stretch(lower, upper), None if upper is None else offsets[upper]

    def options(self, bound: Values) -> tuple[list[list[int]], float]:
        """Each law's branches that can meet a stretch, and how many of the w must then be negative."""
        eq, laws = self.eq, list(zip(self.numbers, map(len, self.blocks), strict=True))
        if bound is None:
            return [[j for j in numbers if 0 <= j < lowest] for numbers, lowest in laws], 0
        negatives = -eq.m_exponent - eq.turn_counts @ np.asarray(eq.root_offsets[:, 0] <= bound, dtype=bool)
        past = np.asarray(eq.law_offsets[:, 0] <= bound, dtype=bool)  # whether A < -P(K ≠ 0)
        return [
            [j for j in numbers if 0 < j < lowest or j == (lowest if beyond else NEGATIVE)]
            for (numbers, lowest), beyond in zip(laws, past, strict=True)
        ], negatives

    def sample(self, stretch: Stretch, numbers: tuple[int, ...], t: Values) -> tuple[Logs, Values]:
        """The equation at each t, and for each law whether its branch gets there."""
        eq = self.eq
        m, rest = stretch.point(eq, t)
        if eq.laws is None:
            return real_logs(eq, m, rest, None, None), np.ones((0, len(t)), dtype=bool)
        branches, values = Branches.chosen(eq.laws, numbers), law_values(eq, m, rest)
        reached = branches.reaches(*values)
        y = branches.invert(*values, known=~reached)
        return real_logs(eq, m, rest, branches, np.where(reached, y, self.ar.number(0))), reached

    def rises(self, stretch: Stretch, numbers: tuple[int, ...], t: Values) -> Values:
        """The rise in float64, or NaN where a branch has ended."""
        logs, reached = self.sample(stretch, numbers, t)
        return np.where(reached.all(axis=0), self.ar.floats(rise(self.eq, logs)), np.nan)

    def top(self) -> Gap | None:
        """The gap above the support, found by walking up from m = 0."""
        stretch, numbers = Stretch(0, None), (0,) * len(self.numbers)
        if any(0 not in own for own in self.numbers):
            return None
        grid = self.ar.floats(stretch.grid(self.eq))
        grid = np.concatenate([grid[0] - 2.0 ** np.arange(10, 0, -1), grid])
        start, width = 10, 14 if self.eq.laws else 80
        rises = self.rises(stretch, numbers, self.ar.array(grid[start : start + width]))
        if not rises[0] > 0:  # a branch ends far below the scale of the moments
            start, rises = 0, np.append(self.rises(stretch, numbers, self.ar.array(grid[:start])), rises)
        while np.all(rises > -float(flatness(self.ar))) and start + len(rises) < len(grid):
            rises = np.append(
                rises, self.rises(stretch, numbers, self.ar.array(grid[start + len(rises) :][: 2 * width]))
            )
        if not rises[0] > 0:
            return Gap(stretch, numbers, -math.inf, (End(-math.inf, None), End(-math.inf, None)))
        return self.around(stretch, numbers, grid[start : start + len(rises)], rises, 0)

    def around(self, stretch: Stretch, numbers: tuple[int, ...], t: Values, rises: Values, peak: int) -> Gap:
        ends, flat = [], float(flatness(self.ar))
        for direction in (-1, 1):
            last = i = peak
            while 0 <= i + direction < len(t) and rises[i + direction] > -flat:
                i += direction
                last = i if rises[i] > flat else last
            falls = 0 <= i + direction < len(t) and rises[i + direction] <= -flat
            ends.append(End(float(t[last]), float(t[i + direction]) if falls else None))
        return Gap(stretch, numbers, float(t[peak]), (ends[0], ends[1]))

    def examine(self, stretch: Stretch, numbers: tuple[int, ...], t: Values, rises: Values) -> Gap | None:
        """The gap on one choice of branches. There is at most one, since they fix its distribution function."""
        for _ in range(12):
            if np.isnan(rises).all():
                return None
            peak = int(np.nanargmax(rises))
            if rises[peak] > float(flatness(self.ar)):
                return self.around(stretch, numbers, t, rises, peak)
            if peak in (0, len(t) - 1):
                return None
            drop = np.nanmax(np.append(rises[peak] - rises[[peak - 1, peak + 1]], 0))
            cut_off = np.isnan(rises[[peak - 1, peak + 1]]).any()
            if rises[peak] < -(max(drop, _GRAZING) * 4 if cut_off else drop):
                return None
            finer = np.delete(np.linspace(t[peak - 1], t[peak + 1], 11), [0, 10])
            t, order = np.unique(np.append(t, finer), return_index=True)
            rises = np.append(rises, self.rises(stretch, numbers, self.ar.array(finer)))[order]
        return None

    def candidates(
        self, stretch: Stretch, options: list[list[int]], negatives: float
    ) -> Iterator[tuple[int, ...]]:
        """Choices of branches whose half turns balance and whose slopes could add up to dz/dm > 0."""
        ar, eq, most = self.ar, self.eq, max(map(len, options), default=1)
        gains = {}
        if math.prod(map(len, options)) > 4:
            t = stretch.grid(eq)
            for k in range(most):
                numbers = tuple(own[min(k, len(own) - 1)] for own in options)
                logs, reached = self.sample(stretch, numbers, t)
                sign = np.where(ar.real(logs.m * logs.rest) < 0, -1, 1)
                terms = ar.floats(ar.real(logs.w_slope) * eq.counts * sign)
                if k == 0:
                    base = ar.floats(ar.real(logs.slope) * sign) - terms.sum(axis=0)
                    base += _GRAZING * ar.floats(abs(logs.rest) / eq.rank)
                gains.update(
                    {(row, j): np.where(reached[row], terms[row], -np.inf) for row, j in enumerate(numbers)}
                )
            best = np.array([np.max([gains[row, j] for j in own], axis=0) for row, own in enumerate(options)])
            ahead = np.vstack([np.cumsum(best[::-1], axis=0)[::-1], 0 * base])
        must, may = (
            np.append(
                np.cumsum([n * test(own) for n, own in zip(self.counts, options, strict=True)][::-1])[::-1], 0
            )
            for test in (lambda own: own == [NEGATIVE], lambda own: NEGATIVE in own)
        )
        stack, visited = [((), negatives, base if gains else 0)], 0
        while stack:
            chosen, left, total = stack.pop()
            row = len(chosen)
            if not must[row] - 1e-9 <= left <= may[row] + 1e-9 or (
                gains and not np.any(total + ahead[row] > 0)
            ):
                continue
            if row == len(options):
                yield chosen
                continue
            visited += len(options[row]) > 1
            if visited > MAX_COMBINATIONS:
                raise PrecisionError(
                    "The support may have too many gaps to list. The density and cdf still work."
                )
            for j in options[row]:
                stack.append(
                    ((*chosen, j), left - self.counts[row] * (j == NEGATIVE), total + gains.get((row, j), 0))
                )

    def others(self) -> Iterator[Gap]:
        for stretch, bound in self.stretches():
            options, negatives = self.options(bound)
            least = sum(n for n, own in zip(self.counts, options, strict=True) if own == [NEGATIVE])
            if not all(options) or least > negatives + 1e-9 or negatives > self.counts.sum() + 1e-9:
                continue
            for numbers in self.candidates(stretch, options, negatives):
                if bound is not None or any(numbers):
                    t = stretch.grid(self.eq)
                    if bound is None:
                        t = np.append(t[0] - self.ar.array(np.arange(20, 0, -1.0)), t)
                    gap = self.examine(stretch, numbers, self.ar.floats(t), self.rises(stretch, numbers, t))
                    yield from [gap] if gap else []


@lru_cache(maxsize=64)
def top_gap(ar: Arithmetic, product: Product) -> Gap | None:
    """The gap that reaches to λ = ∞, if the support is bounded."""
    return _Search(equation(ar, product)).top()


@lru_cache(maxsize=64)
def other_gaps(ar: Arithmetic, product: Product, inner: bool) -> tuple[Gap, ...]:
    """The rest. Without ``inner``, only those in which no 1/w is inside a gap of its law; the lowest is one."""
    return tuple(_Search(equation(ar, product), inner).others())
