"""The quantile function: the least x with F(x) ≥ p.

On an interval of the support, F rises from one level to another, and the logit of its rise is nearly linear in a
coordinate that is logarithmic towards each edge. Newton's method solves for that coordinate.

Listing the intervals can cost far more than the search, so each level is first sought across the whole support.
That answer stands if Newton's method converged quadratically, which it does not beside an inner edge or in a gap.

If X falls as λ rises, the level p of X is the level 1 - p of λ, and a tie with a gap's level goes to the gap's top.
"""

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from symjac.errors import LostPrecision, PrecisionError
from symjac.free.distribution.pointwise import CONVERGED
from symjac.free.distribution.scales import LawScale
from symjac.free.distribution.ties import INPUT_ROUNDING, places, require_true_tie, tie_width
from symjac.free.spectrum import Spectrum, Support
from symjac.free.support.edges import Edge
from symjac.inputs.exact import Numbers
from symjac.numerics.arithmetic import Arithmetic, Floats, Indices, Mask, Real, Reals
from symjac.numerics.float64 import FLOAT
from symjac.numerics.precision import FLOAT_TOLERANCE, fits_float, preceding
from symjac.numerics.roots import solve_bracketed

_FARTHEST = 1e9  # in log λ
_LINEAR = 1e-3  # a first-order estimate is believed while what it neglects is below this share of it
_MOST_STEPS_ACROSS = 24  # a search across the whole support that takes longer is bisecting towards an inner edge
_FLAT = 1e-5  # a slope of the logit inside an interval, at which the search would creep on at ever more bits
_LOW_LEVEL = 0.1  # only below it is the lowest edge worth finding
_MANY_LEVELS = 16  # from here on, a table of the logit saves more steps than it costs


@dataclass(frozen=True)
class LogSpan:
    """A stretch of log λ between two edges, either of which may be missing, and the masses on its two sides."""

    ar: Arithmetic
    low: Edge | None
    high: Edge | None
    centre: Real  # a point in the bulk, which sets the scale where an edge is missing
    below: Real  # without the atom at 0
    above: Real

    def position(self, y: Reals) -> tuple[Reals, Reals]:
        """log λ and its derivative: a logistic curve between two edges, a softplus beside one, or a line."""
        ar = self.ar
        fall = ar.exp(-abs(y))
        if self.low and self.high:
            low, high = self.low.log_position, self.high.log_position
            distance = (high - low) * fall / (1 + fall)
            return np.where(y < 0, low + distance, high - distance), distance / (1 + fall)
        end, side = (self.high, -1) if self.high else (self.low, 1)
        if end is None:
            return self.centre + y, 0 * y + 1
        unit = min(abs(end.log_position - self.centre) + ar.eps, ar.number(1))
        away = np.asarray(side * y > 0, dtype=bool)
        distance = ar.function("log1p")(fall) + np.where(away, abs(y), 0 * y)
        return end.log_position + side * unit * distance, unit * np.where(away, 1 + 0 * y, fall) / (1 + fall)

    def clamped(self, y: Reals) -> Reals:
        """y, kept a third of the digits away from each edge. Nearer, the solver is slow and the logit is linear."""
        near = 0.36 * math.log(2) * self.ar.bits
        least, most = -near if self.low else -_FARTHEST, near if self.high else _FARTHEST
        return np.minimum(np.maximum(y, self.ar.number(least)), self.ar.number(most))


@dataclass(frozen=True)
class Logit:
    """The logit of a span's mass below each y."""

    value: Reals
    slope: Reals
    noise: Reals  # the value's rounding error
    error: Reals  # the error in log λ of a root here


class Quantiles:
    """Quantiles at some levels in [0, 1], as a job for `precision.deliver_each`."""

    def __init__(self, spectrum: Spectrum, scale: LawScale, levels: Numbers, *, rounded: bool) -> None:
        self.spectrum, self.scale, self.levels, self.rounded = spectrum, scale, levels, rounded
        self.solver = spectrum.solver()
        self.regular: dict[int, Real] = {}  # log λ for each level at which Newton's method has converged quadratically

    def _logit(self, span: LogSpan, y: Reals, labels: Indices) -> Logit:
        ar, inner = span.ar, span.clamped(y)
        position, speed = span.position(inner)
        axis = self.solver.on_axis(ar, position, labels)
        (below, above), density = axis.tails(), axis.density().value
        left, right = below.value - span.below, above.value - span.above
        blur = np.minimum(below.error + ar.eps * span.below, above.error + ar.eps * span.above)
        gain = 1 / left + 1 / right
        value, slope, noise = ar.log(left / right), density * speed * gain, ar.settle(blur * gain)
        is_soft = np.where(y < 0, *(bool(end and end.kind == "soft") for end in (span.low, span.high)))
        error = blur / density + np.where(inner == y, 0 * y, np.where(is_soft, speed * speed, speed))
        usable = ar.isfinite(value) & ar.isfinite(slope) & axis.found
        # Far out in a thin tail the mass underflows, which still tells the side.
        side = ar.array(np.where(axis.found, np.where(left < right, -1e6, 1e6), np.nan))
        return Logit(
            np.where(usable, value + slope * (y - inner), side),
            np.where(usable, slope, ar.eps * ar.eps),
            np.where(usable & ar.isfinite(noise), noise, 0 * y),
            np.where(usable & np.asarray(noise < _LINEAR, dtype=bool), ar.settle(error), ar.number(math.inf)),
        )

    def _first_guess(self, span: LogSpan, goal: Floats, steepness: float) -> Floats:
        """F grows like λ^(1/steepness) from an open lower end. For many levels, a table of the logit does better."""
        guess = np.clip(np.where(goal < 0, goal * steepness, goal) / 2 - (steepness - 1) / 2, -40 * steepness, 3)
        if len(goal) < _MANY_LEVELS or not span.ar.is_float:
            return guess
        count = 64 if self.spectrum.summary(FLOAT).integrals else 320  # with no integrals, more points cost little
        grid = np.sinh(np.linspace(np.arcsinh(2.2 * guess.min() - 2), np.arcsinh(goal.max() + 2), count))
        table = self._logit(span, grid, np.arange(count))
        grid, values, slopes = (column[table.error < 1e-6] for column in (grid, table.value, table.slope))
        if len(grid) < 2:
            return guess
        row = np.clip(np.searchsorted(values, goal) - 1, 0, len(grid) - 2)
        width = np.diff(values)[row]
        t, rise = (goal - values[row]) / width, np.diff(grid)[row]
        bow = (1 - t) * (width / slopes[row] - rise) - t * (width / slopes[row + 1] - rise)  # Hermite's cubic
        inside = (values[0] <= goal) & (goal <= values[-1]) & (width > 0)
        return np.where(inside, grid[row] + np.clip(t * (rise + (1 - t) * bow), 0, rise), guess)

    def _search(
        self, span: LogSpan, lower: Reals, upper: Reals, rows: Indices, start: Reals | None = None, most_steps: int = -1
    ) -> tuple[Reals, Reals, Mask]:
        """log λ with these masses below and above it in the span, its error, and whether convergence was quadratic."""
        ar, goal = span.ar, span.ar.log(lower / upper)
        errors, is_quadratic = ar.zeros(len(rows)), np.zeros(len(rows), dtype=bool)
        last_y, last_slope, steps = ar.zeros(len(rows)), ar.zeros(len(rows)), 0

        def residual(y: Reals, active: Indices) -> tuple[Reals, Reals]:
            nonlocal steps
            at, steps = self._logit(span, y, rows[active]), steps + 1
            miss = ar.settle(at.value - goal[active])
            if (
                ar.is_float
                and most_steps < 0
                and np.any((abs(miss) < FLOAT_TOLERANCE) & (at.slope * steepness < _FLAT))
            ):
                raise PrecisionError(
                    "The density all but vanishes at this quantile, so the level doesn't determine it. "
                    "Ask for levels a little below and above."
                )
            step = ar.settle((abs(miss) + at.noise) / at.slope)
            # The slope's relative change over Newton's step is the share of that step that is left as error.
            curvature = abs((at.slope / last_slope[active] - 1) / (y - last_y[active])) if steps > 1 else 1
            bend = ar.settle(step * curvature)
            is_quadratic[active] = np.asarray(bend < _LINEAR, dtype=bool)
            errors[active] = at.error + np.where(ar.isfinite(bend), bend * step * span.position(y)[1], 0 * y)
            last_y[active], last_slope[active] = y, at.slope
            # Stop where the solver has failed, or the level is that of a gap. The error is then infinite.
            stop = ~ar.isfinite(miss) | np.asarray((at.slope == 0) & (abs(miss) <= 64 * at.noise), dtype=bool)
            return np.where(stop | (steps == most_steps), 0 * y, miss), at.slope

        steepness = self.spectrum.summary(ar).steepness if span.low is None else 1.0
        if start is None:
            start = ar.array(self._first_guess(span, ar.floats(goal), steepness))
        ends = [ar.array(np.full(len(rows), side * _FARTHEST)) for side in (-1, 1)]
        tolerance = ar.two_to(2 - ar.bits // 2)  # the last step's square is the error
        y = solve_bracketed(ar, residual, *ends, start=start, tolerance=tolerance, floor=1, stride=4 * steepness)
        logs, is_quadratic = span.position(y)[0], is_quadratic & np.asarray(errors < CONVERGED, dtype=bool)
        is_inner = is_quadratic & np.asarray(span.clamped(y) == y, dtype=bool)
        self.regular.update(zip(rows[is_inner].tolist(), logs[is_inner], strict=True))
        return logs, errors, is_quadratic

    def _span(self, ar: Arithmetic, low: Edge | None, high: Edge | None, below: Real, above: Real) -> LogSpan:
        low, high = (edge if edge and edge.kind != "open" else None for edge in (low, high))
        return LogSpan(ar, low, high, self.spectrum.summary(ar).log_mean, below, above)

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
        if (i := np.flatnonzero(pending & [row in self.regular for row in rows.tolist()])).size:
            # A shorter arithmetic has placed these, so they need no edges in this one.
            start = ar.array([self.regular[row] for row in rows[i].tolist()])
            line = LogSpan(ar, None, None, zero, zero, zero)
            logs[i], errors[i], _ = self._search(line, lower[i], upper[i], rows[i], start)
            pending[i] = ~np.asarray(errors[i] < CONVERGED, dtype=bool)
        elif ar.is_float and not support.atom_logs.size and (i := np.flatnonzero(pending)).size:
            low = support.extreme(-1) if lower[i].min() < _LOW_LEVEL * support.rank else None
            whole = self._span(ar, low, support.extreme(1), zero, zero)
            logs[i], errors[i], done = self._search(whole, lower[i], upper[i], rows[i], None, _MOST_STEPS_ACROSS)
            pending[i] = ~done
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
                logs[i], errors[i], _ = self._search(span, lower[i] - span.below, upper[i] - span.above, rows[i])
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
