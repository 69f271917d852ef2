"""The quantile function: the least x with F(x) ≥ p."""

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from symjac.errors import InputError, LostPrecision
from symjac.free.distribution.scales import Scale
from symjac.free.nodes.factors import Product
from symjac.free.solve.axis import OnAxis
from symjac.free.solve.equation import equation
from symjac.free.solve.newton import Targets
from symjac.free.solve.solver import Solver
from symjac.free.support.edges import Edge
from symjac.free.support.landscape import Landscape, landscape
from symjac.inputs.exact import Numbers
from symjac.numerics.arithmetic import Arithmetic, Values
from symjac.numerics.float64 import FLOAT
from symjac.numerics.precision import FLOAT_TOLERANCE, fits_float, preceding
from symjac.numerics.roots import solve_bracketed

_FARTHEST = 1e9  # in log λ


@dataclass(frozen=True)
class Span:
    """A stretch of log λ on which F rises continuously, with a coordinate y in which logit F is nearly linear."""

    ar: Arithmetic
    low: Edge | None
    high: Edge | None
    centre: Values
    below: Values  # the mass below the span, apart from the atom at 0
    above: Values

    def position(self, y: Values) -> tuple[Values, Values]:
        """log λ and its derivative."""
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

    def limits(self) -> tuple[float, float]:
        """Nearer to an edge than this the solver is slow, and logit F is linear."""
        near = 0.36 * math.log(2) * self.ar.bits
        return -near if self.low else -_FARTHEST, near if self.high else _FARTHEST


class Quantiles:
    """Quantiles at some levels, for `precision.deliver_each`."""

    def __init__(self, product: Product, scale: Scale, levels: Numbers) -> None:
        self.product, self.scale, self.levels = product, scale, levels
        self.solver = Solver(product)
        self.starts: dict[int, Values] = {}
        self.clear = np.zeros(math.prod(levels.shape), dtype=bool)  # float64 found these far from any edge or atom

    def logit(self, span: Span, y: Values, labels: Values) -> tuple[Values, Values, Values]:
        """The logit of the span's mass below y, its derivative, and the error in log λ that its own amounts to."""
        ar, (least, most) = span.ar, span.limits()
        inner = np.minimum(np.maximum(y, ar.number(least)), ar.number(most))
        position, speed = span.position(inner)
        solution = self.solver(ar, Targets.at_angle(ar, ar.settle(-position)), labels)
        axis = OnAxis(equation(ar, self.product), solution)
        (below, above), density = axis.tails(), axis.density().value
        left, right = below.value - span.below, above.value - span.above
        error = np.minimum(below.error + ar.eps * span.below, above.error + ar.eps * span.above) / density
        soft = np.where(y < 0, *(bool(end and end.kind == "soft") for end in (span.low, span.high)))
        error = error + np.where(inner == y, 0 * y, np.where(soft, speed * speed, speed))
        value, slope = ar.log(left / right), density * speed * (1 / left + 1 / right)
        usable = ar.isfinite(value) & ar.isfinite(slope) & solution.found
        # Far out in a thin tail the mass underflows, which still tells the side.
        side = np.where(solution.found, np.where(left < right, -1e6, 1e6), np.nan)
        return (
            np.where(usable, value + slope * (y - inner), ar.array(side)),
            np.where(usable, slope, ar.eps * ar.eps),
            np.where(usable, error, ar.number(math.inf)),
        )

    def first_guess(self, span: Span, goal: Values, reach: float) -> Values:
        """From the law's depth alone, or for many levels from a table of the logit."""
        guess = np.clip(np.where(goal < 0, goal * reach, goal) / 2 - (reach - 1) / 2, -40 * reach, 3)
        if len(goal) < 16 or not span.ar.is_float:
            return guess
        count = 64 if equation(span.ar, self.product).laws else 320  # with no integrals, more points cost little
        grid = np.sinh(np.linspace(np.arcsinh(2.2 * guess.min() - 2), np.arcsinh(goal.max() + 2), count))
        values, slopes, errors = self.logit(span, grid, np.arange(count))
        grid, values, slopes = (column[errors < 1e-6] for column in (grid, values, slopes))
        if len(grid) < 2:
            return guess
        row = np.clip(np.searchsorted(values, goal) - 1, 0, len(grid) - 2)
        width = np.diff(values)[row]
        t, rise = (goal - values[row]) / width, np.diff(grid)[row]
        bow = (1 - t) * (width / slopes[row] - rise) - t * (width / slopes[row + 1] - rise)  # Hermite's cubic
        inside = (values[0] <= goal) & (goal <= values[-1])
        return np.where(inside, grid[row] + np.clip(t * (rise + (1 - t) * bow), 0, rise), guess)

    def search(self, span: Span, lower: Values, upper: Values, rows: Values) -> tuple[Values, Values]:
        """log λ with these masses below and above it inside the span, and its error."""
        ar, eq = span.ar, equation(span.ar, self.product)
        goal, errors = ar.log(lower / upper), ar.zeros(len(rows))

        def residual(y: Values, active: Values) -> tuple[Values, Values]:
            value, slope, errors[active] = self.logit(span, y, rows[active])
            # Where the solver failed, stop: the infinite error sends that level on to a longer arithmetic.
            return np.where(ar.isfinite(value), value - goal[active], 0 * y), slope

        reach = max(1.0, -float(eq.exponents.sum()) + eq.counts.sum()) if span.low is None else 1.0
        guess = self.first_guess(span, ar.floats(goal), reach)
        start = (
            ar.array([self.starts.get(row, own) for row, own in zip(rows.tolist(), guess, strict=True)])
            if self.starts
            else ar.array(guess)
        )
        ends = [ar.array(np.full(len(rows), side * _FARTHEST)) for side in (-1, 1)]
        y = solve_bracketed(
            ar, residual, *ends, start=start, tolerance=ar.two_to(2 - ar.bits // 2), floor=1, stride=4 * reach
        )
        self.starts.update((row, at) for row, at, error in zip(rows.tolist(), y, errors, strict=True) if error < 1e-3)
        return span.position(y)[0], errors

    def positions(self, ar: Arithmetic, levels: Values, rows: Values) -> tuple[Values, Values]:
        """log λ at each level, and its error."""
        land = landscape(ar, self.product)
        lower, upper = ar.settle(levels - land.zero_mass), 1 - levels
        if np.any((levels < 0) | (upper < 0)):
            raise InputError("p is a probability, so it must lie between 0 and 1.")
        logs, errors = ar.array(np.full(len(rows), -math.inf)), ar.zeros(len(rows))
        pending = np.asarray(lower > 4 * ar.eps * levels, dtype=bool)
        for side, chosen in ((-1, (levels == 0) & (land.zero_mass == 0)), (1, upper == 0)):
            if np.any(chosen):
                edge = land.extreme(side)
                logs[chosen], errors[chosen], pending[chosen] = edge.log_position, edge.error, False
        below = ar.number(0)
        for region in range(len(land.marks) + 1) if pending.any() else ():
            mark = land.marks[region] if region < len(land.marks) else None
            through, beyond = land.mark_tails(region) if mark else (land.rank, ar.number(0))
            mass = land.mass_at(region) if mark else 0
            # Each level is compared on the side where it is the more accurate.
            slack = 64 * ar.eps
            inside = np.where(
                lower < upper, lower < (through - mass) * (1 - slack), upper > (beyond + mass) * (1 + slack)
            )
            chosen = np.flatnonzero(pending & inside.astype(bool))
            if chosen.size and not land.is_gap(region):
                span = _span(land, region, below, beyond + mass)
                logs[chosen], errors[chosen] = self.search(
                    span, lower[chosen] - below, upper[chosen] - span.above, rows[chosen]
                )
                pending[chosen] = False
            if mark:
                on_mark = pending & np.where(
                    lower < upper, lower <= through * (1 + slack), upper >= beyond * (1 - slack)
                ).astype(bool)
                logs[on_mark], errors[on_mark], pending[on_mark] = mark.log_position, mark.error, False
            below = through
            if not pending.any():
                break
        return logs, errors

    def in_float(self) -> tuple[Values, Values]:
        levels = np.ravel(self.levels.to(FLOAT))
        logs, errors = self.positions(FLOAT, levels, np.arange(len(levels)))
        values = self.scale.from_log(FLOAT, logs)
        fits = np.isinf(logs) | fits_float(values)
        self.clear = (levels > 0) & (levels < 1) & np.isfinite(logs) & (errors < 1e-9)
        if self.clear.any():
            self.clear &= (np.abs(logs[:, None] - landscape(FLOAT, self.product).positions) > 1e-4).all(axis=1)
        self.starts.update(zip(np.flatnonzero(self.clear).tolist(), logs[self.clear], strict=True))
        return values, fits & (errors <= FLOAT_TOLERANCE * (np.abs(logs) if self.scale.logarithmic else 1))

    def in_multi(self, ar: Arithmetic, rows: Values) -> Values:
        if self.solver.bits < (shorter := preceding(ar)).bits:
            with shorter.working(), suppress(LostPrecision):
                self.in_multi(shorter, rows)
        levels, clear = self.levels.at_rows(ar, rows), self.clear[rows]
        logs, errors = ar.zeros((2, len(rows)))
        if clear.any():  # these need no edges at this precision
            line, lower = Span(ar, None, None, 0, 0, 0), levels[clear] - landscape(ar, self.product).zero_mass
            logs[clear], errors[clear] = self.search(line, ar.settle(lower), 1 - levels[clear], rows[clear])
        if not clear.all():
            logs[~clear], errors[~clear] = self.positions(ar, levels[~clear], rows[~clear])
        if not np.all(errors < 2.0**-24):
            raise LostPrecision("a quantile is lost in rounding")
        return self.scale.from_log(ar, logs)


def _span(land: Landscape, region: int, below: Values, above: Values) -> Span:
    low, high = (land.marks[i] if 0 <= i < len(land.marks) else None for i in (region - 1, region))
    return Span(land.ar, low, high, equation(land.ar, land.product).log_mean, below, above)
