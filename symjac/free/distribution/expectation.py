"""E f(X) for a piecewise analytic f: a sum over the atoms, and an integral against the solver's density.

The support is cut at its marks, at the kinks of f, and around those features of f that float64 can't place in log λ.
On each interval the variable is an angle θ in (0, π/2):

    log λ = low + (high - low) sin^a θ/(sin^a θ + cos^b θ).

The powers a and b are 2, which makes a square root at that end analytic, or 3 for the cube root at a cusp or an inner
pole. An end that is open, or at which f is singular, is first cut off by `singular_ends`. The adaptive mesh then
integrates in θ. The mass is integrated alongside, and must come to 1.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import sympy as sp

from symjac.errors import LostPrecision
from symjac.formulas.landmarks import Landmark, landmarks
from symjac.formulas.pieces import Piece, is_analytic_at
from symjac.free.distribution.scales import LawScale
from symjac.free.distribution.singular_ends import Approach, ToOpenEnd, ToPoint, beyond_cut
from symjac.free.distribution.ties import require_true_tie, tie_width
from symjac.free.spectrum import Spectrum
from symjac.gaussian.single.curves import Curve, Weight
from symjac.gaussian.single.mesh import Mesh, Rule
from symjac.gaussian.single.panels import Ends
from symjac.inputs.guards import substitute
from symjac.numerics.arithmetic import Arithmetic, Floats, Indices, Real, Reals
from symjac.numerics.caching import cached_property
from symjac.numerics.evaluation import evaluator
from symjac.numerics.float64 import FLOAT
from symjac.numerics.precision import require_accuracy
from symjac.numerics.roots import solve_bracketed
from symjac.symbols import x

_ANGLES = (Piece(-sp.pi / 4, sp.pi / 4, sp.S.One),)  # θ - π/4
_MOST_NODES = 40_000  # on one interval; each is a solution of the equation
_NOISE_GAIN = 8  # a panel's roughness over the relative error of its values
_NEAR = 1e-11  # in log λ: a feature that is this near to a singular point of f is that point
_NARROW = 2.0**-30  # in log λ: a narrower feature of f gets intervals of its own
_GRADING = 2**8  # each of those is this many times as wide as the last


@dataclass(frozen=True, eq=False)
class _Interval(Weight):
    """The density of θ between two values of log λ, on which f is one formula."""

    spectrum: Spectrum
    scale: LawScale
    value: sp.Expr
    low: Real
    high: Real
    features: Floats  # values of log λ near which the density or f changes
    powers: tuple[int, int] = (2, 2)
    errors: dict[Real, Reals] = field(default_factory=dict)

    def blur(self, ar: Arithmetic) -> Real:
        """How far rounding moves a node, as a share of the interval."""
        return ar.settle(ar.eps * (1 + abs(self.low)) / (self.high - self.low))

    def _shares(self, ar: Arithmetic, angles: Reals) -> tuple[Reals, Reals, Reals]:
        """The shares of the interval below and above each angle, and the derivative of the first."""
        (a, b), (sine, cosine) = self.powers, (ar.function("sin")(ar.pi / 4 + side * angles) for side in (1, -1))
        below, above = ar.power(sine, a), ar.power(cosine, b)
        below, above = below / (below + above), above / (below + above)
        return below, above, below * above * (a * cosine / sine + b * sine / cosine)

    @cached_property
    def landmarks(self) -> list[Landmark]:  # type: ignore[override]
        """Each feature is as wide as the way to its nearest neighbour."""
        shares = (self.features - float(self.low)) / float(self.high - self.low)
        shares = shares[(shares > 0) & (shares < 1)]
        with FLOAT.working():
            far = np.full(len(shares), math.pi / 4)
            found = solve_bracketed(FLOAT, lambda t, i: self._shares(FLOAT, t)[0] - shares[i], -far, far, floor=1)
        angles = np.unique([-math.pi / 4, *found, math.pi / 4])
        widths = np.minimum(np.diff(angles)[1:], np.diff(angles)[:-1])
        return [(at, width) for at, width in zip(angles[1:-1], widths, strict=True) if width < 1 / 64]

    def logs(self, ar: Arithmetic, angles: Reals) -> tuple[Reals, Reals]:
        """log λ and its derivative. A node within rounding of an end is moved away, and gets no weight."""
        below, above, speed = (share * (self.high - self.low) for share in self._shares(ar, angles))
        logs = ar.settle(np.where(angles < 0, self.low + below, self.high - above))
        is_at_end = np.asarray(np.minimum(below, above) < tie_width(ar) * (1 + abs(logs)), dtype=bool)
        if ar.is_float and is_at_end.any():
            raise LostPrecision("the integrand is singular at an end")
        return np.where(is_at_end, ar.settle((self.low + self.high) / 2), logs), np.where(is_at_end, 0 * speed, speed)

    def density(self, ar: Arithmetic, points: Reals, q: Reals) -> Reals:
        """The solver's errors are kept, by each panel's first node."""
        logs, speed = self.logs(ar, points.ravel())
        density = self.spectrum.solver().on_axis(ar, logs, np.arange(logs.size)).density()
        if not ar.isfinite(density.error).all():
            raise LostPrecision("the solver did not converge beside an edge")
        values, errors = (ar.settle(part * speed).reshape(points.shape) for part in (density.value, density.error))
        self.errors.update(zip(points[:, 0, 0], errors[:, 0], strict=True))
        return values

    def f(self, ar: Arithmetic, logs: Reals) -> Reals:
        """The shift is added inside the formula, where a cancellation with it is seen and made good."""
        unshifted = ar.settle(self.scale.bare.from_log(ar, logs) * ar.number(self.scale.factor))
        return evaluator(substitute(self.value, {x: x + self.scale.shift}), x)(ar, unshifted, floor=ar.negligible)


@dataclass(frozen=True, eq=False)
class _IntervalMesh(Mesh):
    interval: _Interval = field(kw_only=True)

    def values(self, piece: Indices, points: Reals, order: int = 0, floor: "Reals | None" = None) -> Reals:
        return self.interval.f(self.ar, self.interval.logs(self.ar, points)[0])

    def errors(self, rule: Rule) -> Reals:
        return np.stack([self.interval.errors[first] for first in rule.nodes[:, 0]])

    def _measured(self, ends: Ends, powers: range) -> tuple[Rule, Reals, Reals]:
        """Halving can't mend a roughness that the solver's own errors explain, or the rounding of the nodes."""
        rule, sizes, roughness = super()._measured(ends, powers)
        noise = _NOISE_GAIN * self.errors(rule).sum(axis=1) / rule.density[:, 0].sum(axis=1)
        noise = noise + (0 if self.ar.is_float else _NOISE_GAIN * _GRADING * self.interval.blur(self.ar))
        return rule, sizes, np.where(roughness < noise[:, None], 0 * roughness, roughness)


def _integrals(ar: Arithmetic, interval: _Interval) -> Reals:
    """The interval's mass, the integrals of f and of |f|, and the error that the solver leaves in them."""
    if not interval.high - interval.low > ar.two_to(min(ar.bits // 3, 32)) * tie_width(ar) * (1 + abs(interval.low)):
        raise LostPrecision("a part of the support, or a piece of the function, is narrower than rounding")
    mesh = _IntervalMesh(ar, Curve(_ANGLES, interval), ar.array([1]), interval=interval)
    rule = mesh.resolved(range(2), 1.5 if ar.is_float else 1.75, _MOST_NODES)[0]
    masses, sizes = rule.lengths * rule.density[:, 0], abs(rule.values)
    errors = (rule.lengths * mesh.errors(rule) + masses * interval.blur(ar)) * sizes
    return ar.array([masses.sum(), (masses * rule.values).sum(), (masses * sizes).sum(), errors.sum()])


def _approach(ar: Arithmetic, interval: _Interval, piece: Piece, side: int, unit: float) -> Approach | None:
    """The way to an interval's lower (-1) or upper (1) end, if that is open or f is singular there."""
    common, ends = (interval.spectrum, interval.scale, piece.value, side), (interval.low, interval.high)
    others = [at for at in (*interval.features, *map(float, ends)) if math.isfinite(at)]
    if not ar.isfinite(end := ends[side > 0]):
        return ToOpenEnd(*common, side * max(side * at for at in others), unit)
    place = piece.upper if (side > 0) != interval.scale.falls else piece.lower
    tied = [at for at in _logs_of(ar, interval.scale, [place]) if _ties(ar, at, end)]
    if not tied or is_analytic_at(piece.value, place):
        return None
    distances = (abs(at - float(end)) for at in others)
    room = min([1.0, float(interval.high - interval.low), *(distance for distance in distances if distance > _NEAR)])
    return ToPoint(*common, tied[0], place, room / 4)


def _ties(ar: Arithmetic, cut: Real, end: Real) -> bool:
    return bool(abs(cut - end) <= tie_width(ar) * (1 + abs(cut)))


def _positions(ar: Arithmetic, scale: LawScale, points: Sequence[sp.Expr]) -> Reals:
    """log λ at these values of X. It is infinite for those at or past an end of (0, ∞)."""
    g = ar.array([(point - scale.shift) / scale.factor for point in points])
    logs = ar.array(np.where((sides := scale.sides(ar, g)) > 0, math.inf, -math.inf))
    logs[sides == 0] = ar.settle(scale.to_log(ar, g[sides == 0]))
    return logs


def _logs_of(ar: Arithmetic, scale: LawScale, points: Sequence[sp.Expr]) -> Reals:
    """The finite ones of those."""
    return (logs := _positions(ar, scale, points))[ar.isfinite(logs)]


def _graded(ar: Arithmetic, scale: LawScale, centre: sp.Expr, width: sp.Expr) -> Iterator[sp.Expr]:
    """Values of X ever farther from a feature, for as long as they are very close in log λ."""
    while len(logs := _logs_of(ar, scale, pair := [centre - width, centre + width])) == 2:
        if abs(logs[1] - logs[0]) > _NARROW * (1 + abs(logs[0])):
            return
        yield from pair
        width *= _GRADING


def continuous_part(
    ar: Arithmetic, spectrum: Spectrum, scale: LawScale, pieces: Sequence[Piece], bulk: Floats
) -> tuple[Real, Real, Real]:
    """The integrals of f(X) and |f(X)| against the density, and their error. ``bulk`` holds quantiles of log λ."""
    ar.require_estimates("An expectation")
    support, kinks = spectrum.support(ar), [piece.upper for piece in pieces[:-1]]
    marks = {mark for piece in pieces for mark in landmarks(piece.value, piece.lower, piece.upper)} - {(0, 1)}
    spots = [(sp.Rational(centre), sp.Rational(width)) for centre, width in marks]
    around = [centre + side * width for centre, width in spots for side in (-1, 0, 1)]
    features, totals = np.append(bulk, ar.floats(_logs_of(ar, scale, around))), ar.zeros(4)
    stops = list({*kinks, *(point for spot in spots for point in _graded(ar, scale, *spot))})
    kink_logs, stop_logs = _positions(ar, scale, kinks), _logs_of(ar, scale, stops)
    cuts = list(support.positions)
    cusps = [mark.log_position for mark in support.marks if mark.kind in ("soft", "pole")]  # cube roots, if inside
    own_cuts = [stop for stop in stop_logs if not any(_ties(ar, stop, cut) for cut in cuts)]
    if len(own_cuts) < len(stop_logs):
        require_true_tie(ar, spectrum, scale, stops)
    for lowest, highest in support.intervals():
        low, high = lowest.log_position, highest.log_position
        inner = [
            cut
            for cut in sorted(cuts + own_cuts)
            if low < cut < high and not _ties(ar, cut, low) and not _ties(ar, cut, high)
        ]
        for ends in map(list, pairwise([low, *inner, high])):
            finite = [end for end in ends if ar.isfinite(end)] or [ar.number(0)]
            inside = (ends[0] + ends[1]) / 2 if len(finite) == 2 else finite[0] + (1 if ends[1] > finite[0] else -1)
            piece = pieces[int(np.sum(kink_logs > inside if scale.falls else kink_logs < inside))]
            for index, side in ((0, -1), (1, 1)):
                interval = _Interval(spectrum, scale, piece.value, ends[0], ends[1], features)
                if approach := _approach(ar, interval, piece, side, min(1.0, float(np.ptp(bulk)) or 1) / 4):
                    ends[index], rest = beyond_cut(ar, approach)
                    totals = totals + rest
            a, b = (3 if end in inner and end in cusps else 2 for end in ends)
            totals = totals + _integrals(
                ar, _Interval(spectrum, scale, piece.value, ends[0], ends[1], features, (a, b))
            )
    mass, total, size, error = ar.settle(totals)
    expected = support.rank - support.atom_masses.sum()
    if not abs(mass - expected) < ar.two_to(-ar.bits // 2 - 10) * support.rank:
        raise LostPrecision("the quadrature has missed some of the law's mass")
    require_accuracy(ar, error + ar.negligible, abs(total), "an expectation cancels")
    return total, size, error
