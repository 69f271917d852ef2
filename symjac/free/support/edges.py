"""The ends of the gaps to full precision, and from them the intervals where the density lives."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeVar

import numpy as np

from symjac.errors import LostPrecision
from symjac.free.nodes.factors import Diagonal, Product
from symjac.free.solve.equation import Equation, Logs, equation
from symjac.free.support.gaps import End, Gap, other_gaps, real_logs, rise, top_gap
from symjac.free.transform.branches import Branches, nearness
from symjac.numerics.arithmetic import Arithmetic, Values
from symjac.numerics.float64 import FLOAT
from symjac.numerics.precision import multi, preceding
from symjac.numerics.roots import solve_bracketed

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
        numbers = tuple(gap.branches[row] for row in eq.rows_in(gap.laws))
        self.branches = Branches.chosen(eq.laws, numbers) if eq.laws else None
        self.lead = 0
        self.y: Values = None

    def enter(self, t: float) -> Values:
        """Every law's y at a point of the stretch."""
        assert self.branches is not None
        values = self.eq.law_values(*self.gap.stretch.point(self.eq, self.ar.array([t])))
        self.y = self.branches.invert(*values, self.y)
        return self.y

    def __call__(self, coordinate: Values) -> Logs:
        eq, ar = self.eq, self.ar
        if self.branches is None:
            return real_logs(eq, *self.gap.stretch.point(eq, coordinate), None, None)
        leading = (np.arange(len(self.y)) == self.lead)[:, None]
        self.y = np.where(leading, coordinate, self.y)
        w, sums = self.branches.sums(self.y)
        m, rest = (ar.real(part[self.lead]) * eq.widths[self.lead] for part in (sums.mgf, sums.rest))
        rest = np.where(abs(rest) < abs(m), rest - eq.law_offsets[self.lead], m + eq.rank)
        if len(self.y) == 1:
            return eq.logs(ar.complex(m), ar.complex(rest), w, sums)
        self.y = self.branches.invert(*eq.law_values(m, rest), self.y, leading, ar.two_to(-ar.bits * 2 // 5))
        return real_logs(eq, m, rest, self.branches, self.y)

    def outer(self, end: End, direction: int) -> Values | None:
        """A coordinate at which z falls or can go no farther. None: the stretch ends first."""
        ar, stretch = self.ar, self.gap.stretch
        beyond = stretch.upper if direction > 0 else stretch.lower
        if self.branches is None:
            if end.falling is None and beyond is not None:
                return None
            far = direction * max(-float(ar.log(nearness(ar))), direction * end.rising)
            return ar.array([far if end.falling is None else end.falling])
        if end.falling is not None:
            self.lead = int(np.argmax(direction * ar.floats(self.enter(end.falling))))
            return self.y[self.lead]
        self.lead, reach = self.branches.first_to_end(direction, self.eq.widths)
        own_end = (self.branches.upper if direction > 0 else self.branches.lower)[self.lead, 0]
        limit = None if beyond is None else stretch.point(self.eq, ar.array([direction * 1e3]))[0][0]
        if own_end == 0 or not ar.isfinite(own_end) or (limit is not None and direction * (reach - limit) >= 0):
            return None
        if self.y is None:
            self.inner(end)
        return self.branches.limits()[direction > 0][self.lead]

    def inner(self, end: End) -> Values:
        """A coordinate at which z rises."""
        if self.branches is None:
            return self.ar.array([end.rising])
        if math.isinf(end.rising):
            self.y = self.ar.zeros(self.branches.lower.shape) - 40
            return self.y[self.lead] - 40
        return self.enter(end.rising)[self.lead]


@dataclass(frozen=True)
class _Unknowns:
    """The unknowns at an edge, from which a longer arithmetic can go on."""

    laws: tuple[Diagonal, ...]
    y: Values  # on each law's branch
    v: Values = None  # these are known only at a critical point
    w: Values = None
    bend: Values = None  # d² log z/d (log v)²


def _soft(eq: Equation, logs: Logs) -> Edge:
    ar = eq.ar
    return Edge(ar.settle(-logs.size[0] - ar.real(np.ravel(logs.shift)[0])), ar.eps * logs.noise[0], "soft")


def _polished(eq: Equation, known: _Unknowns) -> tuple[Edge, _Unknowns] | None:
    """Secant steps on the slope, with each w carried along by its own Newton step."""
    ar, bend, before, step = eq.ar, known.bend, None, None
    v, w = ar.array(known.v), ar.array(known.w)[eq.rows_in(known.laws)]
    for _ in range(12):
        logs = eq.logs(*eq.moment_function(v), w)
        slope, stray = ar.real(logs.slope), abs(logs.w_shift).max() if eq.laws else 0
        bend = bend if before is None else (slope - before) / step
        step = ar.array([2.0**-44]) if bend is None else ar.settle(-slope / bend)
        if not (abs(step[0]) < 1e-6 and stray < 1e-6 and np.all(ar.imag(logs.slope) == 0)):
            return None
        # z is stationary here, so half the digits of the unknowns are enough.
        if bend is not None and max(abs(step[0] * slope[0]), stray * stray) < ar.eps:
            return _soft(eq, logs), _Unknowns(eq.diagonals, None, v, w, bend)
        v, w = ar.settle(v * ar.exp(step)), ar.settle(w * ar.exp(logs.w_slope * step + logs.w_shift))
        before = slope if stray * 2**8 < abs(step[0]) else None
    return None


def _searched(eq: Equation, gap: Gap, direction: int, start: _Unknowns | None) -> tuple[Edge, _Unknowns | None]:
    """The end of a gap towards rising (1) or falling (-1) m."""
    ar, walk, end = eq.ar, _Walk(eq, gap), gap.ends[direction > 0]
    if start and start.y is not None:
        walk.y = ar.array(start.y)[eq.rows_in(start.laws)]
    if (outer := walk.outer(end, direction)) is None:
        return Edge.open(ar, -direction), None
    if end.falling is None:
        last = walk(outer)
        far = abs(last.m[0]) > ar.two_to(ar.bits // 4)
        falls = rise(eq, last)[0] < -nearness(ar)
        # A longer arithmetic may see z turn where the survey saw it flatten out.
        if far and not (falls or ar.is_float or eq.is_one_law):
            inner = walk.inner(end)
            for probe in ((inner + outer) / 2, (3 * inner + outer) / 4):
                if not falls and rise(eq, walk(probe))[0] < -nearness(ar):
                    falls, outer = True, probe
        if not falls:
            error = 2 * nearness(ar) * (1 + eq.counts.sum()) + ar.eps * (abs(last.size[0]) + eq.log_scale_size)
            edge = Edge(_soft(eq, last).log_position, error, "pole" if far else "boundary")
            return edge, None if far else _Unknowns(eq.diagonals, walk.y)
    inner, tolerance = walk.inner(end), ar.two_to(-ar.bits * 2 // 5)
    logs = walk(solve_bracketed(ar, lambda at, _: rise(eq, walk(at)), outer, inner, tolerance=tolerance, floor=1))
    w = ar.complex(walk.branches.point(walk.y)[0]) if walk.branches else ar.zeros((0, 1), is_complex=True)
    return _soft(eq, logs), _Unknowns(eq.diagonals, walk.y, logs.m / logs.rest, w)


def _surveyed(find: Callable[..., T], ar: Arithmetic, product: Product, *options: bool, strict: bool = False) -> T:
    """Gaps are located in the shortest arithmetic that can hold the equation."""
    for survey in (FLOAT,) if ar.is_float else (FLOAT, multi(96), ar):
        with survey.working():
            try:
                if strict and equation(survey, product).has_near_ties:
                    raise LostPrecision("the lowest edge depends on ranks that differ by less than rounding")
                return find(survey, product, *options)
            except LostPrecision:
                if survey == ar:
                    raise
    raise AssertionError


@lru_cache(maxsize=256)
def _edge(ar: Arithmetic, product: Product, gap: Gap, direction: int) -> tuple[Edge, _Unknowns | None]:
    known, shorter = None, preceding(ar)
    if gap.bits <= shorter.bits < ar.bits:
        with shorter.working(), suppress(LostPrecision):
            known = _edge(shorter, product, gap, direction)[1]
            with ar.working():
                if known and known.v is not None and (polished := _polished(equation(ar, product), known)):
                    return polished
    return _searched(equation(ar, product), gap, direction, known)


def top_edge(ar: Arithmetic, product: Product) -> Edge:
    """The top of the support, atoms included."""
    gap = _surveyed(top_gap, ar, product)
    return Edge.open(ar, 1) if gap is None else _edge(ar, product, gap, 1)[0]


@lru_cache(maxsize=64)
def _blocks(ar: Arithmetic, product: Product, inner: bool, strict: bool) -> tuple[tuple[Edge, Edge], ...]:
    """What lies between the gaps, ascending: intervals with a density, and lone atoms."""
    eq, found = equation(ar, product), []
    if not ar.is_float:  # float64 may have lost a gap above 0 with a mass that underflows
        with FLOAT.working(), suppress(LostPrecision):
            strict = strict or equation(FLOAT, product).is_flushed
    for gap in _surveyed(other_gaps, ar, product, inner, strict=strict):
        walk = _Walk(eq, gap)
        position = -walk(walk.enter(gap.inside)[0] if eq.laws else ar.array([gap.inside])).size[0]
        found.append((position, _edge(ar, product, gap, 1)[0], _edge(ar, product, gap, -1)[0]))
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
    return _blocks(ar, product, False, False)[0][0]


def intervals(ar: Arithmetic, product: Product, *, strict: bool = False) -> list[tuple[Edge, Edge]]:
    """The edges of each interval on which there is a density, ascending.

    Unless ``strict``, a gap above 0 that is narrower than rounding may be left out.
    """
    return [
        (low, high)
        for low, high in _blocks(ar, product, True, strict)
        if not (
            low.kind == high.kind == "pole" and high.log_position - low.log_position < 16 * (low.error + high.error)
        )
    ]
