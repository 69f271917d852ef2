"""The ends of the gaps to full precision, and from them the intervals where the density lives."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeVar

import numpy as np

from symjac.measures.branches import Branches
from symjac.measures.equation import Equation, Logs, equation
from symjac.measures.factors import Product
from symjac.measures.gaps import End, Gap, flatness, law_values, other_gaps, real_logs, rise, top_gap
from symjac.numbers.arithmetic import FLOAT, Arithmetic, Values
from symjac.numbers.errors import LostPrecision
from symjac.numbers.precision import multi
from symjac.numbers.roots import solve_bracketed

T = TypeVar("T")


@dataclass(frozen=True)
class Edge:
    log_position: Values  # log λ; infinite at 0 and ∞
    error: Values
    kind: str  # "soft": a critical point; "boundary": a law's support ends; "pole": m is infinite; "open": no edge

    @classmethod
    def open(cls, ar: Arithmetic, side: int) -> "Edge":
        return cls(ar.number(side * math.inf), ar.number(0), "open")


class _Walk:
    """Points along one gap's branches. With laws, the coordinate is the y of the one whose branch ends first."""

    def __init__(self, eq: Equation, gap: Gap) -> None:
        self.eq, self.ar, self.gap = eq, eq.ar, gap
        self.branches = Branches.chosen(eq.laws, gap.branches) if eq.laws else None
        self.lead, self.y = 0, None

    def enter(self, t: float) -> Values:
        """Every law's y at a point of the stretch."""
        assert self.branches is not None
        values = law_values(self.eq, *self.gap.stretch.point(self.eq, self.ar.array([t])))
        self.y = self.branches.invert(*values, self.y)
        return self.y

    def __call__(self, coordinate: Values) -> Logs:
        eq, ar = self.eq, self.ar
        if self.branches is None:
            return real_logs(eq, *self.gap.stretch.point(eq, coordinate), None, None)
        assert self.y is not None
        leading = (np.arange(len(self.y)) == self.lead)[:, None]
        self.y = np.where(leading, coordinate, self.y)
        w, sums = self.branches.sums(self.y)
        m, rest = (ar.real(part[self.lead]) * eq.widths[self.lead] for part in (sums.mgf, sums.rest))
        rest = np.where(abs(rest) < abs(m), rest - eq.law_offsets[self.lead], m + eq.rank)
        if len(self.y) == 1:
            return eq.logs(ar.complex(m), ar.complex(rest), w, sums)
        self.y = self.branches.invert(*law_values(eq, m, rest), self.y, known=leading)
        return real_logs(eq, m, rest, self.branches, self.y)

    def bracket(self, end: End, direction: int) -> tuple[Values, Values] | None:
        """Coordinates at which z rises, and at which it falls or can go no farther. None: the stretch ends first."""
        ar, stretch = self.ar, self.gap.stretch
        beyond = stretch.upper if direction > 0 else stretch.lower
        if self.branches is None:
            if end.falling is None and beyond is not None:
                return None
            far = direction * max(0.8 * math.log(2) * ar.bits, direction * end.rising)
            return ar.array([end.rising]), ar.array([far if end.falling is None else end.falling])
        if end.falling is not None:
            outer = self.enter(end.falling)
            self.lead = int(np.argmax(direction * ar.floats(outer)))
        else:
            reach = self.branches.ends[direction][0] * self.eq.widths
            self.lead = int(np.argmin(direction * reach))
            own_end = (self.branches.upper if direction > 0 else self.branches.lower)[self.lead, 0]
            limit = None if beyond is None else stretch.point(self.eq, ar.array([direction * 1e3]))[0][0]
            if (
                own_end == 0
                or not ar.isfinite(own_end)
                or (limit is not None and direction * (reach[self.lead, 0] - limit) >= 0)
            ):
                return None
            outer = self.branches.limits()[direction > 0]
        if math.isinf(end.rising):
            self.y = self.branches.limits()[0] * 0 - 40
            return self.y[self.lead] - 40, outer[self.lead]
        return self.enter(end.rising)[self.lead], outer[self.lead]


def edge(eq: Equation, gap: Gap, direction: int, hint: Values = None) -> tuple[Edge, Values]:
    """The end of a gap towards rising (1) or falling (-1) m, and a hint that speeds up the next precision."""
    ar, walk, end = eq.ar, _Walk(eq, gap), gap.ends[direction > 0]
    bracket = walk.bracket(end, direction)
    if bracket is None:
        return Edge.open(ar, -direction), None
    inner, outer = bracket
    logs, kind, at = walk(outer) if end.falling is None else None, "soft", None
    if logs is not None and rise(eq, logs)[0] > -flatness(ar):
        far = abs(logs.m[0]) > ar.two_to(ar.bits // 4)
        kind = "pole" if far else "boundary"
    else:
        # z is stationary there, so half the digits of the coordinate would do.
        start = (
            ar.array(hint)
            if hint is not None and min(inner[0], outer[0]) < hint[0] < max(inner[0], outer[0])
            else None
        )
        tolerance = ar.two_to(-ar.bits * 11 // 20)
        at = solve_bracketed(
            ar, lambda c, _: rise(eq, walk(c)), outer, inner, start=start, tolerance=tolerance, floor=1
        )
        logs = walk(at)
    error = (
        ar.eps * logs.noise[0]
        if kind == "soft"
        else ar.eps * (4096 + abs(logs.size[0]) + eq.log_scale_size) * (1 + eq.counts.sum())
    )
    return Edge(ar.settle(-logs.size[0]), error, kind), at


def _surveyed(find: Callable[..., T], ar: Arithmetic, *arguments: object) -> T:
    """Gaps are located in float64 whenever it can hold the equation."""
    try:
        with FLOAT.working():
            return find(FLOAT, *arguments)
    except LostPrecision:
        if ar.is_float:
            raise
    with multi(96).working() as survey:
        return find(survey, *arguments)


@lru_cache(maxsize=256)
def _edge(ar: Arithmetic, product: Product, gap: Gap, direction: int) -> tuple[Edge, Values]:
    hint = None
    if not ar.is_float and gap.ends[direction > 0].falling is not None:
        try:
            with (FLOAT if ar.bits <= 400 else multi(ar.bits // 64 * 32)).working() as shorter:
                hint = _edge(shorter, product, gap, direction)[1]
        except LostPrecision:
            pass
    return edge(equation(ar, product), gap, direction, hint)


def top_edge(ar: Arithmetic, product: Product) -> Edge:
    """The top of the support, atoms included."""
    gap = _surveyed(top_gap, ar, product)
    return Edge.open(ar, 1) if gap is None else _edge(ar, product, gap, 1)[0]


@lru_cache(maxsize=64)
def _blocks(ar: Arithmetic, product: Product, inner: bool) -> tuple[tuple[Edge, Edge], ...]:
    """What lies between the gaps, ascending: intervals with a density, and lone atoms."""
    eq, found = equation(ar, product), []
    for gap in _surveyed(other_gaps, ar, product, inner):
        walk = _Walk(eq, gap)
        position = -walk(walk.enter(gap.inside)[0] if eq.laws else ar.array([gap.inside])).size[0]
        found.append((position, *(_edge(ar, product, gap, direction)[0] for direction in (1, -1))))
    found.sort(key=lambda gap: gap[0])
    result, below = [], Edge.open(ar, -1)
    for _, low, high in found:
        if low.kind != "open":  # a gap runs on through an open end
            result.append((below, low))
        below = high
    top = top_edge(ar, product)
    return tuple(result) if below.kind == "open" and result else (*result, (below, top))


def bottom_edge(ar: Arithmetic, product: Product) -> Edge:
    """The bottom of the support, apart from an atom at 0."""
    return _blocks(ar, product, False)[0][0]


def intervals(ar: Arithmetic, product: Product) -> list[tuple[Edge, Edge]]:
    """The edges of each interval on which there is a density, ascending."""
    return [
        (low, high)
        for low, high in _blocks(ar, product, True)
        if not (
            low.kind == high.kind == "pole"
            and high.log_position - low.log_position < 16 * (low.error + high.error)
        )
    ]
