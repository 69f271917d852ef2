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
import sympy as sp

from symjac.errors import PrecisionError
from symjac.free.nodes.factors import Diagonal, Product
from symjac.free.solve.equation import Equation, Logs, equation
from symjac.free.transform.branches import NEGATIVE, Branches, branch_numbers, nearness
from symjac.numerics.arithmetic import Arithmetic, Values

MAX_COMBINATIONS = 20_000
_STEP = 0.5
_GRAZING = 0.05  # a rise this close to 0 on the grid may peak above it between two points


@dataclass(frozen=True)
class Stretch:
    """An interval of m between neighbours in 0, -roots, ±∞, with a coordinate t that rises with m.

    An end is given by its exact root, or is None for infinity.
    """

    lower: sp.Expr | None
    upper: sp.Expr | None

    def point(self, eq: Equation, t: Values) -> tuple[Values, Values]:
        """m and m + c."""
        ar = eq.ar
        if self.upper is None or self.lower is None:
            root, offset = eq.breaks[self.lower if self.upper is None else self.upper]
            distance = ar.exp(t) if self.upper is None else -ar.exp(-t)
            return distance - root, distance - offset
        (low_root, low_offset), (high_root, high_offset) = eq.breaks[self.lower], eq.breaks[self.upper]
        below, distance = np.asarray(t < 0, dtype=bool), (low_offset - high_offset) / (1 + ar.exp(abs(t)))
        return (
            np.where(below, distance - low_root, -distance - high_root),
            np.where(below, distance - low_offset, -distance - high_offset),
        )

    def grid(self, eq: Equation) -> Values:
        """Points around each distance at which the equation changes its behaviour."""
        ar, offsets = eq.ar, {root: offset for root, (_, offset) in eq.breaks.items()}
        if self.upper is None:
            return ar.array(np.arange(math.floor(-float(ar.log(eq.spread))) - 4, 30, _STEP))
        span = 1 if self.lower is None else offsets[self.lower] - offsets[self.upper]
        centres = [0.0]
        for end, sign in ((self.lower, 1), (self.upper, -1)):
            others = [
                abs(offset - offsets[end]) for offset in offsets.values() if end is not None and offset != offsets[end]
            ]
            centres += [sign * min(0.0, float(ar.log(min(others) / span)))] if others else []
        marks = np.round(np.array(centres)[:, None] / _STEP + np.arange(-48, 49)) * _STEP
        return ar.array(np.unique(marks))


@dataclass(frozen=True)
class End:
    """One end of a gap, between two values of t, or beyond the first if there is no second."""

    rising: float  # dz/dm > 0 here
    falling: float | None


@dataclass(frozen=True)
class Gap:
    """A gap as it was found, in terms that hold at any precision."""

    stretch: Stretch
    bits: int  # of the arithmetic that found it, which had these laws
    laws: tuple[Diagonal, ...]
    branches: tuple[int, ...]
    inside: float
    ends: tuple[End, End]  # at the lower t, which is the higher λ, and at the higher t


def real_logs(eq: Equation, m: Values, rest: Values, branches: Branches | None, y: Values) -> Logs:
    ar = eq.ar
    w, sums = branches.sums(y) if branches else (ar.zeros((0, len(m)), is_complex=True), None)
    return eq.logs(ar.complex(ar.settle(m)), ar.complex(ar.settle(rest)), w, sums)


def rise(eq: Equation, logs: Logs) -> Values:
    """dz/dm, scaled into [-1, 1]."""
    ar = eq.ar
    return ar.settle(ar.real(logs.slope) / logs.slope_size * np.where(ar.real(logs.m * logs.rest) < 0, -1, 1))


class _Search:
    def __init__(self, eq: Equation, inner: bool = False) -> None:
        self.eq, self.ar = eq, eq.ar
        self.blocks = eq.laws.blocks if eq.laws else []
        self.numbers = [[j for j in branch_numbers(own) if inner or not 0 < j < len(own)] for own in self.blocks]
        self.counts = eq.counts[:, 0]

    def stretches(self) -> Iterator[tuple[Stretch, Values]]:
        """Each stretch, with the offset below which a root's factor is negative on it."""
        roots, offsets = (list(self.eq.breaks), self.ar.array([offset for _, offset in self.eq.breaks.values()]))
        order = [roots[i] for i in np.unique(offsets, return_index=True)[1]]
        for upper, lower in pairwise([None, *order, None]):
            yield Stretch(lower, upper), None if upper is None else self.eq.breaks[upper][1]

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
        branches, values = Branches.chosen(eq.laws, numbers), eq.law_values(m, rest)
        reached = branches.reaches(*values)
        y = branches.invert(*values, known=~reached)
        return real_logs(eq, m, rest, branches, np.where(reached, y, self.ar.number(0))), reached

    def rises(self, stretch: Stretch, numbers: tuple[int, ...], t: Values) -> Values:
        """The rise in float64, or NaN where a branch has ended."""
        logs, reached = self.sample(stretch, numbers, t)
        return np.where(reached.all(axis=0), self.ar.floats(rise(self.eq, logs)), np.nan)

    def top(self) -> Gap | None:
        """The gap above the support, found by walking up from m = 0."""
        stretch, numbers = Stretch(sp.S.Zero, None), (0,) * len(self.numbers)
        if any(0 not in own for own in self.numbers):
            return None
        grid = self.ar.floats(stretch.grid(self.eq))
        width = 14 if self.eq.laws else 80
        rises = self.rises(stretch, numbers, self.ar.array(grid[:width]))
        if not rises[0] > 0:  # a thin tail ends the gap far below the scale of the moments
            start = End(-math.inf, None)
            return Gap(stretch, self.ar.bits, self.eq.diagonals, numbers, -math.inf, (start, start))
        while np.all(rises > -float(nearness(self.ar))) and len(rises) < len(grid):
            more = self.ar.array(grid[len(rises) :][: 2 * width])
            rises = np.append(rises, self.rises(stretch, numbers, more))
        return self.around(stretch, numbers, grid[: len(rises)], rises, 0)

    def around(self, stretch: Stretch, numbers: tuple[int, ...], t: Values, rises: Values, peak: int) -> Gap:
        ends, flat = [], float(nearness(self.ar))
        for direction in (-1, 1):
            last = i = peak
            while 0 <= i + direction < len(t) and rises[i + direction] > -flat:
                i += direction
                last = i if rises[i] > flat else last
            falls = 0 <= i + direction < len(t) and rises[i + direction] <= -flat
            ends.append(End(float(t[last]), float(t[i + direction]) if falls else None))
        return Gap(stretch, self.ar.bits, self.eq.diagonals, numbers, float(t[peak]), (ends[0], ends[1]))

    def examine(self, stretch: Stretch, numbers: tuple[int, ...], t: Values, rises: Values) -> Gap | None:
        """The gap on one choice of branches. There is at most one, since they fix its distribution function."""
        flat = float(nearness(self.ar))
        for _ in range(12):
            heights = np.nan_to_num(rises, nan=-np.inf)
            if heights.max() > flat:
                return self.around(stretch, numbers, t, rises, int(heights.argmax()))
            # A peak may still pass 0 between two points, or just before its branch ends.
            left, middle, right = heights[:-2], heights[1:-1], heights[2:]
            drop = np.minimum(middle - np.minimum(left, right), np.where(np.abs(t[1:-1]) < 12, 4 * _GRAZING, 0))
            hopeful = np.flatnonzero((middle >= np.maximum(left, right)) & (middle < -16 * flat) & (-middle < drop))
            if not hopeful.size:
                return None
            peak = 1 + hopeful[np.argmax(middle[hopeful] / drop[hopeful])]
            finer = np.delete(np.linspace(t[peak - 1], t[peak + 1], 11), [0, 10])
            t, order = np.unique(np.append(t, finer), return_index=True)
            rises = np.append(rises, self.rises(stretch, numbers, self.ar.array(finer)))[order]
        return None

    def tabulate(
        self, stretch: Stretch, options: list[list[int]], t: Values
    ) -> tuple[Values, dict[tuple[int, int], Values]]:
        """The slope along a stretch is a sum: the explicit factors' part, and one for each law on its branch.

        Each part is a pair of rows, its value and its size, scaled so that their sums' ratio is the rise.
        """
        ar, eq, parts = self.ar, self.eq, {}
        for k in range(max(map(len, options), default=1)):
            numbers = tuple(own[min(k, len(own) - 1)] for own in options)
            logs, reached = self.sample(stretch, numbers, t)
            scale = np.where(ar.real(logs.m * logs.rest) < 0, -eq.rank, eq.rank) / abs(logs.rest)
            terms = np.stack(
                [ar.real(logs.w_slope) * eq.counts * scale, ar.real(logs.w_slope_size) * eq.counts * abs(scale)], axis=1
            )
            if k == 0:
                explicit = eq.explicit_logs(logs.m, logs.rest)
                base = np.stack([ar.real(explicit.slope) * scale, explicit.slope_size * abs(scale)])
            parts.update(
                {(row, j): np.where(reached[row], terms[row], ar.number(-np.inf)) for row, j in enumerate(numbers)}
            )
        return base, parts

    def negative_counts(self, options: list[list[int]]) -> tuple[Values, Values]:
        """From each law on, how many of the w must be negative, and how many may be."""
        must = np.append(self.counts * [own == [NEGATIVE] for own in options], 0)
        may = np.append(self.counts * [NEGATIVE in own for own in options], 0)
        return np.cumsum(must[::-1])[::-1], np.cumsum(may[::-1])[::-1]

    def along(self, stretch: Stretch, options: list[list[int]], negatives: float) -> Iterator[Gap]:
        """Try each choice of branches whose half turns balance and whose slopes could add up to dz/dm > 0."""
        ar, t = self.ar, stretch.grid(self.eq)
        if stretch.upper is None:
            t = np.append(t[0] - ar.array(np.arange(20, 0, -1.0)), t)
        base, parts = self.tabulate(stretch, options, t)
        slack = 2 * _GRAZING / (1 + np.abs(ar.floats(stretch.point(self.eq, t)[0])))
        hopes = {key: np.nan_to_num(ar.floats(part[0]), nan=-np.inf) for key, part in parts.items()}
        best = [np.max([hopes[row, j] for j in own], axis=0) for row, own in enumerate(options)]
        ahead = np.cumsum([np.zeros(len(t)), *best[::-1]], axis=0)[::-1]
        must, may = self.negative_counts(options)
        stack: list[tuple[tuple[int, ...], float, Values]] = [((), negatives, ar.floats(base[0]) + slack)]
        visited = 0
        while stack:
            chosen, left, hope = stack.pop()
            row = len(chosen)
            if not must[row] - 1e-9 <= left <= may[row] + 1e-9 or not np.any(hope + ahead[row] > 0):
                continue
            if row < len(options):
                visited += len(options[row]) > 1
                if visited > MAX_COMBINATIONS:
                    raise PrecisionError("The support may have too many gaps to list. The density and cdf still work.")
                stack += [
                    ((*chosen, j), left - self.counts[row] * (j == NEGATIVE), hope + hopes[row, j])
                    for j in options[row]
                ]
            elif stretch.upper is not None or any(chosen):  # the top gap is found apart
                slope, size = base + sum(parts[key] for key in enumerate(chosen))
                gap = self.examine(stretch, chosen, ar.floats(t), ar.floats(slope / size))
                yield from [gap] if gap else []

    def others(self) -> Iterator[Gap]:
        for stretch, bound in self.stretches():
            options, negatives = self.options(bound)
            must, may = self.negative_counts(options)
            only_top = bound is None and all(own == [0] for own in options)
            if all(options) and not only_top and must[0] - 1e-9 <= negatives <= may[0] + 1e-9:
                yield from self.along(stretch, options, negatives)


@lru_cache(maxsize=64)
def top_gap(ar: Arithmetic, product: Product) -> Gap | None:
    """The gap that reaches to λ = ∞, if the support is bounded."""
    return _Search(equation(ar, product)).top()


@lru_cache(maxsize=64)
def other_gaps(ar: Arithmetic, product: Product, inner: bool) -> tuple[Gap, ...]:
    """The rest. Without ``inner``, only those in which no 1/w is inside a gap of its law; the lowest is one."""
    return tuple(_Search(equation(ar, product), inner).others())
