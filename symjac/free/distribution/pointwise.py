"""Sort a user's points into those on the density, in a gap, on an edge or atom, and beyond (0, ∞)."""

import math
from contextlib import suppress

import numpy as np

from symjac.errors import LostPrecision, PrecisionError
from symjac.free.distribution.scales import Scale
from symjac.free.nodes.factors import Product
from symjac.free.solve.atlas import atlas
from symjac.free.solve.axis import Estimate, OnAxis
from symjac.free.solve.equation import equation
from symjac.free.solve.newton import Targets
from symjac.free.solve.solver import Solver
from symjac.free.support.landscape import Landscape, landscape
from symjac.inputs.exact import Numbers
from symjac.numerics.arithmetic import Arithmetic, Values
from symjac.numerics.float64 import FLOAT
from symjac.numerics.precision import FLOAT_TOLERANCE, fits_float

_CLOSE = 1e-9  # in log λ: nearer than this to an atom or an edge, float64 doesn't decide the side


class Pointwise:
    """One quantity at some points, for `precision.deliver_each`. Its subclasses are in `quantities`."""

    def __init__(self, product: Product, scale: Scale, points: Numbers, *, rounded: bool) -> None:
        self.product, self.scale, self.points = product, scale, points
        self.rounded = rounded  # whether the input may move by its last bit, as in a float64 call
        self.solver = Solver(product)
        self.doubtful = np.ones(math.prod(points.shape), dtype=bool)  # perhaps at an edge or an atom
        self.above_top = ~self.doubtful

    def on_axis(self, axis: OnAxis, points: Values) -> tuple[Values, Estimate]:
        """The values, and the estimate that they are made from."""
        raise NotImplementedError

    def in_gap(self, land: Landscape, region: int | None) -> Values:
        """The value throughout a gap. None stands for the one above the support, which needs no list of edges."""
        raise NotImplementedError

    def on_mark(self, land: Landscape, mark: int) -> Values:
        raise NotImplementedError

    def outside(self, land: Landscape, at_origin: Values, infinite: Values) -> Values:
        """The values at λ = 0 and λ = ∞, and where neither is set, below 0."""
        raise NotImplementedError

    def _outside(self, land: Landscape, points: Values) -> Values:
        return self.outside(land, (points == self.scale.origin).astype(bool), (points > 0).astype(bool))

    def solved(self, ar: Arithmetic, points: Values, logs: Values, rows: Values) -> Estimate:
        """Values with their relative errors."""
        axis = OnAxis(equation(ar, self.product), self.solver(ar, Targets.at_angle(ar, -logs), rows))
        value, source = self.on_axis(axis, points)
        error = np.where(source.error == 0, source.error, source.error / abs(source.value))
        if ar.is_float:  # out of range, on the way or at the end
            fits = (source.value > ar.negligible) & fits_float(value)
            error = np.where(fits | (source.value == 0) & axis.is_real, error, np.inf)
        return Estimate(value, error)

    def in_float(self) -> tuple[Values, Values]:
        """The values, and which of them keep float64's promise."""
        ar, points = FLOAT, np.ravel(self.points.to(FLOAT))
        logs, land = self.scale.to_log(ar, points), landscape(ar, self.product)
        values, errors = np.zeros(len(points)), np.full(len(points), np.inf)
        inside = np.isfinite(logs)
        clear = (
            inside & (np.abs(logs[:, None] - land.atom_logs) > _CLOSE).all(axis=1) if land.atom_logs.size else inside
        )
        if land.is_atomic:
            rows = np.flatnonzero(clear)
            regions, which = np.unique(np.searchsorted(land.atom_logs, logs[rows]), return_inverse=True)
            values[rows], errors[rows] = np.array([self.in_gap(land, region) for region in regions])[which], 0
        else:
            self.above_top = logs > atlas(self.product).top + _CLOSE
            rows = np.flatnonzero(clear & ~self.above_top)
            if rows.size:
                estimate = self.solved(ar, points[rows], logs[rows], rows)
                values[rows], errors[rows] = estimate.value, estimate.error
            if self.above_top.any():
                values[self.above_top], errors[self.above_top] = self.in_gap(land, None), 0
        self.doubtful = ~(errors < 1e-7)
        if self.rounded and not inside.all():
            with suppress(LostPrecision):
                values[~inside] = found = self._outside(land, points[~inside])
                errors[~inside] = np.where(fits_float(found) | (found == 0) | np.isinf(found), 0, np.inf)
        return values, errors <= FLOAT_TOLERANCE

    def near_marks(self, logs: Values) -> Values:
        """Whether float64's edges leave it open where each point lies."""
        try:
            with FLOAT.working():
                land = landscape(FLOAT, self.product)
                return np.array(
                    [
                        land.is_gap(land.region(at))
                        or any(abs(at - m.log_position) < _CLOSE + 4 * m.error for m in land.marks)
                        for at in logs
                    ]
                )
        except LostPrecision:
            return np.ones(len(logs), dtype=bool)
        except PrecisionError:  # the edges are unknown, but the solver may still succeed
            return np.zeros(len(logs), dtype=bool)

    def special(self, land: Landscape, row: int, position: Values) -> Values | None:
        """The value at a point that is on an edge or an atom, or in a gap."""
        ar, region = land.ar, land.region(position)
        for index in {max(region - 1, 0), min(region, len(land.marks) - 1)} if land.marks else ():
            distance, blur = (
                abs(position - land.positions[index]),
                16 * land.marks[index].error + ar.two_to(-ar.bits * 7 // 10),
            )
            if self.rounded:
                blur = blur + 2.0**-51 * (abs(position) if self.scale.logarithmic else 1)
            if distance > blur:
                continue
            # Unless it is the mark itself, a number this short can't be this close to it.
            point = self.points.exact.flat[row]
            length = point.p.bit_length() + point.q.bit_length() if point.is_Rational else 64
            if not self.rounded and 0.7 * ar.bits < min(2 * length, length + 400) + 64:
                raise LostPrecision("a point is too close to an edge to tell its side")
            return self.on_mark(land, index)
        return self.in_gap(land, region) if land.is_gap(region) else None

    def in_multi(self, ar: Arithmetic, rows: Values) -> Values:
        points, land = self.points.at_rows(ar, rows), landscape(ar, self.product)
        values = np.empty(len(rows), dtype=object)
        pending = ar.isfinite(points) & np.asarray(points > self.scale.origin, dtype=bool)
        if not pending.all():
            values[~pending] = self._outside(land, points[~pending])
        values[self.above_top[rows]] = self.in_gap(land, None)
        pending &= ~self.above_top[rows]
        logs = ar.settle(self.scale.to_log(ar, points))
        suspects = np.flatnonzero(pending & (self.doubtful[rows] | land.is_atomic))
        for i in suspects[land.is_atomic | self.near_marks(ar.floats(logs[suspects]))] if suspects.size else ():
            values[i] = self.special(land, rows[i], logs[i])
            pending[i] = values[i] is None
        if pending.any():
            estimate = self.solved(ar, points[pending], logs[pending], rows[pending])
            if not np.all(estimate.error < 2.0**-24):
                raise LostPrecision("the solver did not converge on the right branch")
            values[pending] = estimate.value
        return values
