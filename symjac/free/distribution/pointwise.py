"""The density and the distribution function at a user's points.

The solver gives both wherever its solution is regular. The other points take their values from the support:
those in a gap, those on a mark (an edge or an atom), and those with λ outside (0, ∞).
Points are held as values of the scale's g.
"""

import math
from abc import ABC, abstractmethod
from contextlib import suppress
from functools import partial

import numpy as np
import sympy as sp

from symjac.errors import InputError, LostPrecision, PrecisionError
from symjac.free.distribution.scales import LawScale
from symjac.free.distribution.ties import INPUT_ROUNDING, require_true_tie, tie_width
from symjac.free.solve.axis import Estimated, OnAxis
from symjac.free.spectrum import Spectrum, Support
from symjac.inputs.exact import Numbers, exact
from symjac.numerics.arithmetic import Arithmetic, Floats, Indices, Mask, Numeric, Real, Reals
from symjac.numerics.float64 import FLOAT
from symjac.numerics.precision import FLOAT_TOLERANCE, SHORTEST_MULTI, climb, fits_float
from symjac.symbols import x

CONVERGED = 2.0**-24  # an error above this means that the solver has failed, and not just that it needs more bits

_CLOSE = 1e-9  # in log λ: nearer than this to a mark, float64 doesn't decide the side
_REGULAR = 1e-7  # a point that float64 solves to this relative error is on no mark
_LOG_SLACK = 1e4  # the most that a large logarithm is allowed to excuse of its argument's error


def _is_a_float(number: sp.Expr) -> bool:
    return bool(number.is_Rational and exact(float(number), "x", infinite=True) == number)


class Pointwise(ABC):
    """One quantity at some points, as a job for `precision.deliver_each`."""

    def __init__(self, spectrum: Spectrum, scale: LawScale, points: Numbers, *, rounded: bool) -> None:
        self.spectrum, self.scale, self.points = spectrum, scale, scale.reduced(points)
        self.rounded = rounded  # whether the input may move by `INPUT_ROUNDING`
        self.given, self.solver = points, spectrum.solver()
        # What the float64 pass has found out about each point.
        self.is_regular = np.zeros(math.prod(points.shape), dtype=bool)
        self.is_above_top = self.is_regular.copy()
        self.has_density = self.is_regular.copy()  # as the marks show, where a longer arithmetic has looked at them

    @abstractmethod
    def on_axis(self, ar: Arithmetic, axis: OnAxis, points: Reals) -> tuple[Reals, Estimated]:
        """The values at the solver's solutions, and the estimate that they are made from."""

    @abstractmethod
    def in_gap(self, ar: Arithmetic, support: Support, region: int) -> Real: ...

    @abstractmethod
    def on_mark(self, ar: Arithmetic, support: Support, mark: int, point: Real) -> Real: ...

    @abstractmethod
    def at_origin(self, ar: Arithmetic, support: Support) -> Real:
        """The value at λ = 0."""

    @abstractmethod
    def beyond(self, ar: Arithmetic, side: int) -> Real:
        """The value where λ is below (-1) or above (1) the whole support."""

    def _outside(self, ar: Arithmetic, sides: Indices) -> Reals:
        """The values where λ is not in (0, ∞), given the points' `LawScale.sides`."""
        values = np.where(sides > 0, self.beyond(ar, 1), self.beyond(ar, -1))
        if np.any(sides == -1):
            values[sides == -1] = self.at_origin(ar, self.spectrum.support(ar))
        return values

    def solved(self, ar: Arithmetic, points: Reals, logs: Reals, rows: Indices) -> Estimated:
        """The values from the solver, with their relative errors."""
        axis = self.solver.on_axis(ar, logs, rows)
        value, source = self.on_axis(ar, axis, points)
        error = np.where(source.error == 0, source.error, source.error / abs(source.value))
        if ar.is_float:  # out of range, on the way or at the end
            fits = (source.value > ar.negligible) & fits_float(value)
            # A part of the law that is narrower than rounding looks like a gap, in which m is all but infinite.
            is_steady = axis.solution.noise * abs(axis.rest / axis.eq.rank * axis.solution.rates[0]) < _REGULAR
            error = np.where((fits | (source.value == 0) & axis.is_real) & (is_steady | ~axis.is_real), error, np.inf)
        # In a law that is all but a point mass, rounding can pass for a real root.
        return Estimated(value, np.where(self.has_density[rows] & axis.is_real, ar.number(math.inf), error))

    def in_float(self) -> tuple[Floats, Mask]:
        points = np.ravel(self.points.to(FLOAT))
        logs, support = self.scale.to_log(FLOAT, points), self.spectrum.support(FLOAT)
        values, errors, sides = np.zeros(len(points)), np.full(len(points), np.inf), self.scale.sides(FLOAT, points)
        inside = sides == 0
        self.is_above_top = inside & (logs > self.spectrum.top + _CLOSE)
        values[self.is_above_top], errors[self.is_above_top] = self.beyond(FLOAT, 1), 0
        off_marks = (np.abs(logs[:, None] - [*support.atom_logs, *support.breaks, self.spectrum.top]) > _CLOSE).all(
            axis=1
        )
        if (rows := np.flatnonzero(inside & off_marks & ~self.is_above_top)).size:
            estimate = self.solved(FLOAT, points[rows], logs[rows], rows)
            values[rows], errors[rows] = estimate.value, estimate.error
        self.is_regular = errors < _REGULAR
        if self.rounded and not inside.all():
            with suppress(LostPrecision):
                values[~inside] = found = self._outside(FLOAT, sides[~inside])
                errors[~inside] = np.where(fits_float(found) | (found == 0) | np.isinf(found), 0, np.inf)
        return values, errors <= FLOAT_TOLERANCE

    def in_multi(self, ar: Arithmetic, rows: Indices) -> Reals:
        points, values = self.points.at_rows(ar, rows), np.empty(len(rows), dtype=object)
        sides = np.where(self.is_above_top[rows], 1, self.scale.sides(ar, points))
        inside = sides == 0
        values[~inside] = self._outside(ar, sides[~inside])
        logs, pending = ar.settle(self.scale.to_log(ar, points)), inside
        if (suspects := np.flatnonzero(inside & ~self.is_regular[rows])).size:
            for i in suspects[self._may_be_special(ar.floats(logs[suspects]))]:
                values[i] = self._special(ar, rows[i], points[i], logs[i])
                pending[i] = self.has_density[rows[i]] = values[i] is None
        if pending.any():
            estimate = self.solved(ar, points[pending], logs[pending], rows[pending])
            if not np.all(estimate.error < CONVERGED):
                raise LostPrecision("the solver did not converge on the right branch")
            values[pending] = estimate.value
        return values

    def _may_be_special(self, logs: Floats) -> Mask:
        """Whether each point may be in a gap or on a mark, as float64 sees the support. Longer edges are costly."""
        try:
            with FLOAT.working():
                support = self.spectrum.support(FLOAT)
                blurs = np.array([_CLOSE + 4 * mark.error for mark in support.marks])
                on_mark = (np.abs(logs[:, None] - np.array(support.positions)) < blurs).any(axis=1)
                return on_mark | [support.is_gap(support.region(at)) for at in logs]
        except LostPrecision:
            return np.ones(len(logs), dtype=bool)
        except PrecisionError:  # the edges are unknown, but the solver may still succeed
            return np.zeros(len(logs), dtype=bool)

    def _special(self, ar: Arithmetic, row: int, point: Real, position: Real) -> "Real | None":
        """The value at a point on a mark or in a gap, and None elsewhere."""
        support = self.spectrum.support(ar)
        region = support.region(position)
        neighbours = [index for index in (region - 1, region) if 0 <= index < len(support.marks)]
        for index in sorted(neighbours, key=lambda index: abs(position - support.positions[index]))[:1]:
            blur = 16 * support.marks[index].error + tie_width(ar)
            rounding = INPUT_ROUNDING * abs(self.scale.from_log(ar, position)) / self.scale.speed(ar, point)
            # A float stands for a mark that rounds to it, unless several do. Longer input is taken as it is.
            is_alone = sum(abs(position - other) <= blur + rounding for other in support.positions) == 1
            may_move = self.rounded and is_alone and _is_a_float(self.given.exact.flat[row])
            if abs(position - support.positions[index]) <= (blur + rounding if may_move else blur):
                if not (may_move and blur < rounding):  # beside X = 0, a float is finer than this arithmetic
                    require_true_tie(ar, self.spectrum, self.scale, [self.points.exact.flat[row]])
                return self.on_mark(ar, support, index, point)
        return self.in_gap(ar, support, region) if support.is_gap(region) else None


def _limit_of_formula(ar: Arithmetic, support: Support, value: sp.Expr, side: int, power: sp.Expr) -> "Real | None":
    """If λ = cK for a K whose density is a formula: that of λ^power, or of log λ, as K tends to a value."""
    node = support.eq.only_leaf and support.eq.product.implicit[0][0]
    if not node or not node.own_law or (limit := node.own_law.density_limit(value, side, power)) is None:
        return None
    if limit == sp.oo:
        return ar.number(math.inf)
    return ar.number(node.width * limit / (power or 1)) / ar.exp(ar.number(power) * support.eq.log_multiple)


def _has_mean_inverse(support: Support) -> bool:
    """Whether E 1/λ is plainly finite over λ ≠ 0, so that the density vanishes at 0.

    It is if z(m) has a simple pole at m = -c, and each factor with unknowns is a diagonal with a finite E 1/K.
    """
    tree, product = support.eq.tree, support.eq.product
    if tree.origin_order[0, 0] != 1 or tree.has_near_ties or product.shape.jumps != 0:
        return False
    try:
        for node, _ in product.implicit:
            if (law := node.own_law) is None:
                return False
            climb(partial(law.continuous_mean, function=1 / x), most_bits=SHORTEST_MULTI)
    except (InputError, PrecisionError):
        return False
    return True


class Pdf(Pointwise):
    """The density, which is Im m/π in the variable log λ. At a mark it is the limit from the side that has one."""

    def shown(self, ar: Arithmetic, density: Numeric) -> Numeric:
        return density

    def on_axis(self, ar: Arithmetic, axis: OnAxis, points: Reals) -> tuple[Reals, Estimated]:
        estimate = axis.density()
        return self.shown(ar, estimate.value / self.scale.speed(ar, points)), estimate

    def in_gap(self, ar: Arithmetic, support: Support, region: int) -> Real:
        return self.beyond(ar, 1)

    def on_mark(self, ar: Arithmetic, support: Support, mark: int, point: Real) -> Real:
        edge, side = support.marks[mark], -1 if support.is_gap(mark + 1) else 1
        values = [at for position, at in support.breaks.items() if abs(position - edge.log_position) <= 16 * edge.error]
        if not values or (density := _limit_of_formula(ar, support, values[0], side, sp.S.Zero)) is None:
            density = support.mark_density(mark)
        return self.shown(ar, density / self.scale.speed(ar, point) if ar.isfinite(density) else density)

    def at_origin(self, ar: Arithmetic, support: Support) -> Real:
        if self.scale.logarithmic or self.scale.power < 0:  # X is infinite
            return self.beyond(ar, -1)
        if (density := _limit_of_formula(ar, support, sp.S.Zero, 1, sp.Rational(self.scale.power))) is None:
            is_zero = support.extreme(-1).kind == "open" and _has_mean_inverse(support)
            density = ar.number(0) if is_zero else support.origin_density(self.scale.power)
        return self.shown(ar, density / abs(ar.number(self.scale.factor)) if ar.isfinite(density) else density)

    def beyond(self, ar: Arithmetic, side: int) -> Real:
        return self.shown(ar, ar.number(0))


class LogPdf(Pdf):
    """The logarithm of the density."""

    def shown(self, ar: Arithmetic, density: Numeric) -> Numeric:
        logs = np.where(ar.isfinite(density), ar.log(density), density)
        return np.where(density == 0, ar.number(-math.inf), logs)[()]

    def solved(self, ar: Arithmetic, points: Reals, logs: Reals, rows: Indices) -> Estimated:
        estimate = super().solved(ar, points, logs, rows)
        return Estimated(estimate.value, estimate.error / np.minimum(abs(estimate.value), _LOG_SLACK))


class UpperTail(Pointwise):
    """P(λ' > λ). The solver and the support give it together with P(0 < λ' ≤ λ), and neither cancels.

    If X falls as λ rises, an atom at the point counts as above it, so that the cdf of X still includes it.
    """

    def shown(self, ar: Arithmetic, lower: Numeric, upper: Numeric) -> Numeric:
        return upper

    def on_axis(self, ar: Arithmetic, axis: OnAxis, points: Reals) -> tuple[Reals, Estimated]:
        upper = axis.tails()[1]
        return upper.value, upper

    def in_gap(self, ar: Arithmetic, support: Support, region: int) -> Real:
        return self.shown(ar, *support.gap_tails(region))

    def on_mark(self, ar: Arithmetic, support: Support, mark: int, point: Real) -> Real:
        if self.scale.falls and support.is_gap(mark):
            return self.in_gap(ar, support, mark)
        (lower, upper), mass = support.mark_tails(mark), support.mass_at(mark) * int(self.scale.falls)
        return self.shown(ar, lower - mass, upper + mass)

    def at_origin(self, ar: Arithmetic, support: Support) -> Real:
        return self.beyond(ar, -1) if self.scale.falls else self.shown(ar, ar.number(0), support.rank)

    def beyond(self, ar: Arithmetic, side: int) -> Real:
        return ar.number(int(side < 0))


class LowerTail(UpperTail):
    """P(λ' ≤ λ), which is P(0 < λ' ≤ λ) and the atom at 0."""

    def shown(self, ar: Arithmetic, lower: Numeric, upper: Numeric) -> Numeric:
        return np.where(upper == 0, ar.number(1), lower + self.spectrum.support(ar).zero_mass)[()]

    def on_axis(self, ar: Arithmetic, axis: OnAxis, points: Reals) -> tuple[Reals, Estimated]:
        lower, upper = axis.tails()
        value = self.shown(ar, lower.value, upper.value)
        return value, Estimated(value, lower.error)

    def beyond(self, ar: Arithmetic, side: int) -> Real:
        return ar.number(int(side > 0))
