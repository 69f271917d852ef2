"""The quantile function: the least x with F(x) ≥ p.

A level is met at a mark of the support, such as an atom or an edge, or in the interval before one, where `logits`
finds it. Listing the intervals can cost far more than that search, so each level is first sought across the whole
support. That answer stands if Newton's method converged quadratically. If it stalled at a gap with that very level,
the answer is that gap's end.

If X falls as λ rises, the level p of X is the level 1 - p of λ, and a tie with a gap's level goes to the gap's top.
"""

import math
from contextlib import suppress
from dataclasses import replace
from enum import IntEnum

import numpy as np

from symjac.errors import LostPrecision
from symjac.free.distribution.logits import LogSpan
from symjac.free.distribution.pointwise import CONVERGED
from symjac.free.distribution.scales import LawScale
from symjac.free.distribution.ties import INPUT_ROUNDING, places, require_true_tie, tie_width
from symjac.free.spectrum import Spectrum, Support
from symjac.free.support.edges import Edge, walk
from symjac.inputs.exact import Numbers
from symjac.numerics.arithmetic import Arithmetic, Floats, Indices, Mask, Real, Reals
from symjac.numerics.float64 import FLOAT
from symjac.numerics.precision import FLOAT_TOLERANCE, fits_float, preceding

_LOW_LEVEL = 0.1  # only below it is the lowest edge worth finding
_FEW_GAPS = 8  # with more levels at gaps, it is quicker to list them all
_BESIDE = np.array([0, 1e-4, -1e-4, 1e-6, -1e-6, 1e-8, -1e-8])  # in log λ, from where a search has stalled


class _Route(IntEnum):
    MARKS = 0  # by listing the intervals
    LINE = 1  # by Newton's method in log λ, which needs no edges
    ACROSS = 2  # by Newton's method beside an outer edge
    GAP = 3  # at the end of one gap


class Quantiles:
    """Quantiles at some levels in [0, 1], as a job for `precision.deliver_each`."""

    def __init__(self, spectrum: Spectrum, scale: LawScale, levels: Numbers, *, rounded: bool) -> None:
        self.spectrum, self.scale, self.levels, self.rounded = spectrum, scale, levels, rounded
        self.solver, count = spectrum.solver(), math.prod(levels.shape)
        # How a shorter arithmetic found each level, and from where the next one starts: a log λ, or its span's y.
        self.routes, self.starts = np.full(count, _Route.MARKS), np.full(count, math.nan, dtype=object)

    def _span(self, ar: Arithmetic, low: Edge | None, high: Edge | None, below: Real, above: Real) -> LogSpan:
        low, high = (edge if edge and edge.kind != "open" else None for edge in (low, high))
        summary, support = self.spectrum.summary(ar), self.spectrum.support(ar)
        # A narrow law needs a small unit. The mean is as far inside the support as the law is wide.
        outer = low if low and below == support.zero_mass == 0 else support.extreme(1)
        unit = min(abs(outer.log_position - summary.log_mean) + ar.eps, ar.number(1))
        return LogSpan(
            ar, self.solver, low, high, unit, below, above, summary.log_mean, 1.0 if low else summary.steepness
        )

    def _search(self, span: LogSpan, lower: Reals, upper: Reals, rows: Indices) -> tuple[Reals, Reals, Mask]:
        """log λ with these masses below and above it, its error, and whether the convergence was quadratic."""
        start = None if span.ar.is_float else span.ar.array(self.starts[rows])
        known = start is not None and span.ar.isfinite(start).all()
        roots = span.solve(lower - span.below, upper - span.above, rows, start if known else None)
        is_quadratic = roots.is_quadratic & np.asarray(roots.errors < CONVERGED, dtype=bool)
        is_regular = is_quadratic & np.asarray(span.clamped(roots.y) == roots.y, dtype=bool)
        self.routes[rows] = np.select([is_regular, is_quadratic & span.may_hold_gaps], [_Route.LINE, _Route.ACROSS])
        is_start = span.ar.isfinite(roots.errors) & (is_quadratic | (not span.may_hold_gaps))
        self.starts[rows] = np.where(is_regular, roots.logs, np.where(is_start, roots.y, math.nan))
        return roots.logs, roots.errors, is_quadratic

    def _at_gap(self, ar: Arithmetic, lower: Reals, upper: Reals, rows: Indices, points: Reals) -> Edge | None:
        """For one level: the end of a gap that holds one of these points and has that level."""
        axis = self.solver.on_axis(ar, points, rows[0] + len(self.routes) * np.arange(len(points)))
        for i in np.flatnonzero(axis.in_gap & axis.is_clear):
            below, above = (tail.value[i] for tail in axis.tails())
            if not abs(excess := self._excess(ar, (lower, upper), (below, above), rows)[0]) > 0:
                self.routes[rows], self.starts[rows] = _Route.GAP, points[i]
                if excess != 0:  # float64 can't tell
                    return Edge(points[i], math.inf, "soft")
                return walk(axis.eq, axis.solution.x[:, i : i + 1], -1 if self.scale.falls else 1).edge
        self.routes[rows], self.starts[rows] = _Route.MARKS, math.nan
        return None

    def _masses(self, ar: Arithmetic, support: Support, rows: Indices) -> tuple[Reals, Reals]:
        """P(0 < λ' ≤ λ) and P(λ' > λ) at each quantile. The first is 0 or less where the atom at 0 holds the level."""
        given, falls = self.levels.at_rows(ar, rows), self.scale.falls
        if ar.is_float:
            lower, upper = (support.rank - given, given) if falls else (given - support.zero_mass, 1 - given)
            return np.where(abs(lower) > INPUT_ROUNDING * given, lower, 0), upper
        exact = self.levels.exact.ravel()[rows]
        below, above = (1 - exact, exact) if falls else (exact, 1 - exact)
        lower = ar.settle(ar.array(below) - support.zero_mass)
        for i in np.flatnonzero(abs(lower) < support.zero_mass * tie_width(ar)):  # that mass is 1 less the least rank
            lower[i] = min(ar.number(rank - above[i]) for rank in self.spectrum.product(ar).ranks)
        return lower, ar.array(above)

    def _positions(self, ar: Arithmetic, rows: Indices) -> tuple[Reals, Reals]:
        """log λ at each level, and its error."""
        support, zero = self.spectrum.support(ar), ar.number(0)
        lower, upper = self._masses(ar, support, rows)
        logs, errors = ar.array(np.full(len(rows), -math.inf)), ar.zeros(len(rows))
        pending = np.asarray(lower > 0, dtype=bool)
        for side, at_end in ((-1, (lower == 0) & (self.scale.falls or support.zero_mass == 0)), (1, upper == 0)):
            if np.any(at_end):
                edge = support.extreme(side)
                logs[at_end], errors[at_end], pending[at_end] = edge.log_position, edge.error, False
        routes = self.routes[rows]
        if (i := np.flatnonzero(pending & (routes == _Route.LINE))).size:
            line = LogSpan(ar, self.solver, None, None, ar.number(1), zero, zero, may_hold_gaps=True)
            logs[i], errors[i], done = self._search(line, lower[i], upper[i], rows[i])
            pending[i] = ~done
        is_first = ar.is_float and not support.atom_logs.size
        if (i := np.flatnonzero(pending & ((routes == _Route.ACROSS) | is_first))).size:
            low = support.extreme(-1) if lower[i].min() < _LOW_LEVEL * support.rank else None
            whole = replace(self._span(ar, low, support.extreme(1), zero, zero), may_hold_gaps=True)
            logs[i], errors[i], done = self._search(whole, lower[i], upper[i], rows[i])
            pending[i] = ~done
        beside_gaps = np.flatnonzero(pending & ((routes == _Route.GAP) | is_first))
        for i in beside_gaps[:, None] if len(beside_gaps) <= _FEW_GAPS else ():
            points = logs[i] + _BESIDE if is_first else ar.array(self.starts[rows[i]])
            if end := self._at_gap(ar, lower[i], upper[i], rows[i], points):
                logs[i], errors[i], pending[i] = end.log_position, end.error, False
        if (i := np.flatnonzero(pending)).size:
            logs[i], errors[i] = self._between_marks(ar, support, lower[i], upper[i], rows[i])
        return logs, errors

    def _excess(self, ar: Arithmetic, own: tuple[Reals, Reals], mark: tuple[Real, Real], rows: Indices) -> Reals:
        """How far each level is above that of a mark: 0 for a tie, and NaN if float64 can't tell.

        Each level is a pair of masses, below and above, and the smaller is the one that is accurate.
        """
        excess, size = ar.settle(np.where(own[0] < own[1], own[0] - mark[0], mark[1] - own[1])), np.minimum(*own)
        rounding = INPUT_ROUNDING * self.levels.at_rows(ar, rows) if self.rounded else 0
        if ar.is_float:
            doubtful = abs(excess) < FLOAT_TOLERANCE * size
            return np.where(abs(excess) <= rounding, 0, np.where(doubtful, np.nan, excess))
        is_tie = np.asarray(abs(excess) <= rounding + size * tie_width(ar), dtype=bool)
        if is_tie.any() and not self.rounded:
            require_true_tie(ar, self.spectrum, self.scale, self.levels.exact.ravel()[rows[is_tie]])
        return np.where(is_tie, ar.number(0), excess)

    def _between_marks(
        self, ar: Arithmetic, support: Support, lower: Reals, upper: Reals, rows: Indices
    ) -> tuple[Reals, Reals]:
        """Walk up the marks. A level is met in the interval before one, or at the mark itself."""
        logs, errors = ar.zeros(len(rows)), ar.array(np.full(len(rows), math.inf))
        pending, below, marks = np.arange(len(rows)), ar.number(0), [None, *support.marks, None]
        for region, mark in enumerate(marks[1:]):
            own, zero = (lower[pending], upper[pending]), ar.number(0)
            through, beyond = support.mark_tails(region) if mark else (support.rank, zero)
            mass = support.mass_at(region) if mark else zero
            before = self._excess(ar, own, (through - mass, beyond + mass), rows[pending]) if mark else -own[1]
            after = self._excess(ar, own, (through, beyond), rows[pending]) if mass != 0 else before
            inside = np.asarray(before < 0, dtype=bool) & (not support.is_gap(region))
            if (i := pending[inside]).size:
                span = self._span(ar, marks[region], mark, below, beyond + mass)
                logs[i], errors[i], _ = self._search(span, lower[i], upper[i], rows[i])
            ties_go_up = self.scale.falls and region + 1 < len(support.marks) and support.is_gap(region + 1)
            is_above = np.asarray(after >= 0 if ties_go_up else after > 0, dtype=bool)
            if mark:
                i = pending[~inside & ~is_above & ar.isfinite(before + after)]
                logs[i], errors[i] = mark.log_position, mark.error
            pending, below = pending[is_above], through
            if not pending.size:
                break
        return logs, errors

    def in_float(self) -> tuple[Floats, Mask]:
        logs, errors = self._positions(FLOAT, np.arange(math.prod(self.levels.shape)))
        values, errors_of_x = places(FLOAT, self.spectrum, self.scale, logs, errors)
        fits = np.where(np.isinf(logs), np.isfinite(errors), fits_float(values))
        return values, fits & (errors_of_x <= FLOAT_TOLERANCE * np.abs(values))

    def in_multi(self, ar: Arithmetic, rows: Indices) -> Reals:
        if self.solver.bits < (shorter := preceding(ar)).bits:  # its roots start the search in this one
            with shorter.working(), suppress(LostPrecision):
                self.in_multi(shorter, rows)
        logs, errors = self._positions(ar, rows)
        if not np.all(errors < CONVERGED):
            raise LostPrecision("a quantile is lost in rounding")
        return places(ar, self.spectrum, self.scale, logs, errors, self.levels.exact.ravel()[rows])[0]
