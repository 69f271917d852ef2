"""E f(X) for a piecewise analytic f: a sum over the atoms, and an integral against the solver's density.

The support is cut at its marks and at the kinks of f. On each stretch, log λ = centre + half · sin t makes the
square roots at both ends analytic, and the adaptive mesh integrates in t. An open end is first cut where f has
stopped changing, as far as the mass beyond can tell. The mass is integrated alongside, and must come to 1.
"""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import sympy as sp

from symjac.errors import LostPrecision, PrecisionError
from symjac.formulas.landmarks import Landmark, landmarks
from symjac.formulas.pieces import Piece
from symjac.free.distribution.scales import LawScale
from symjac.free.distribution.ties import tie_width
from symjac.free.solve.axis import Estimated
from symjac.free.spectrum import Spectrum
from symjac.gaussian.single.curves import Curve, Weight
from symjac.gaussian.single.mesh import Mesh
from symjac.numerics.arithmetic import Arithmetic, Floats, Indices, Mask, Real, Reals
from symjac.numerics.evaluation import evaluator
from symjac.numerics.precision import require_accuracy
from symjac.symbols import x

_HALF_TURN = (Piece(-sp.pi / 2, sp.pi / 2, sp.S.One),)
_MOST_NODES = 40_000  # on one stretch; each is a solution of the equation
_STRIDE = 1.3  # each step towards an open end is this much longer than the last
_MOST_STRIDES = 60
_EXPONENTIAL = 0.2  # a tail like exp(-λ^a) counts as one from this a on
_DIVERGING = 2.0**200  # a tail's share that has grown this much is not going to die out


@dataclass(frozen=True, eq=False)
class _Stretch(Weight):
    """The density of t between two values of log λ, on which f is one formula."""

    spectrum: Spectrum
    scale: LawScale
    value: sp.Expr
    low: Real
    high: Real
    features: Floats  # values of log λ near which the density or f changes

    @property
    def landmarks(self) -> list[Landmark]:
        """Each feature is as wide as the way to its nearest neighbour."""
        low, high = float(self.low), float(self.high)
        inside = self.features[(low < self.features) & (self.features < high)]
        angles = np.unique([-math.pi / 2, *np.arcsin(2 * (inside - low) / (high - low) - 1), math.pi / 2])
        widths = np.minimum(np.diff(angles)[1:], np.diff(angles)[:-1])
        return [(at, width) for at, width in zip(angles[1:-1], widths, strict=True) if width < 1 / 32]

    def logs(self, ar: Arithmetic, angles: Reals) -> tuple[Reals, Mask]:
        """log λ, and whether it is within rounding of an end. Such a node is moved away, and gets no weight."""
        sine = ar.function("sin")((ar.pi / 2 - abs(angles)) / 2)
        distance = (self.high - self.low) * sine * sine
        logs = ar.settle(np.where(angles < 0, self.low + distance, self.high - distance))
        is_at_end = np.asarray(distance < tie_width(ar) * abs(logs) + tie_width(ar), dtype=bool)
        if ar.is_float and is_at_end.any():
            raise LostPrecision("the integrand is singular at an end")
        return np.where(is_at_end, ar.settle((self.low + self.high) / 2), logs), is_at_end

    def estimate(self, ar: Arithmetic, angles: Reals) -> Estimated:
        logs, is_at_end = self.logs(ar, angles.ravel())
        density = self.spectrum.solver().on_axis(ar, logs, np.arange(logs.size)).density()
        if not ar.isfinite(density.error).all():
            raise LostPrecision("the solver did not converge beside an edge")
        speed = (self.high - self.low) / 2 * ar.function("cos")(angles.ravel()) * np.where(is_at_end, 0, 1)
        return Estimated(*(ar.settle(part * speed).reshape(angles.shape) for part in (density.value, density.error)))

    def density(self, ar: Arithmetic, points: Reals, q: Reals) -> Reals:
        return self.estimate(ar, points).value

    def f(self, ar: Arithmetic, logs: Reals) -> Reals:
        return evaluator(self.value, x)(ar, ar.settle(self.scale.from_log(ar, logs)), floor=ar.negligible)


@dataclass(frozen=True, eq=False)
class _StretchMesh(Mesh):
    stretch: _Stretch = field(kw_only=True)

    def values(self, piece: Indices, points: Reals, order: int = 0, floor: "Reals | None" = None) -> Reals:
        return self.stretch.f(self.ar, self.stretch.logs(self.ar, points)[0])


def _integrals(ar: Arithmetic, stretch: _Stretch) -> Reals:
    """The stretch's mass, the integrals of f and of |f|, and in float64 the error that the solver leaves in them."""
    mesh = _StretchMesh(ar, Curve(_HALF_TURN, stretch), ar.array([1]), stretch=stretch)
    rule = mesh.resolved(range(2), 1.5 if ar.is_float else 1.75, _MOST_NODES)[0]
    masses, sizes = rule.lengths * rule.density[:, 0], abs(rule.values)
    errors = rule.lengths * stretch.estimate(ar, rule.nodes).error * sizes if ar.is_float else 0 * sizes
    return ar.array([masses.sum(), (masses * rule.values).sum(), (masses * sizes).sum(), errors.sum()])


def _cut_tail(ar: Arithmetic, stretch: _Stretch, side: int, unit: float) -> tuple[Real, Reals]:
    """Where to cut an open end, and `_integrals` for the rest, on which f counts as constant."""
    ends = (float(end) for end in (stretch.low, stretch.high))
    start = side * max(side * at for at in (*stretch.features, *ends) if math.isfinite(at))
    steps = unit * _STRIDE ** np.arange(_MOST_STRIDES + 1)
    distances, solver = np.cumsum(steps), stretch.spectrum.solver()
    logs, sizes, log_masses = ar.array(start + side * distances), [], []
    with ar.longer(ar.bits + 16).working() as longer:  # far out, f may be beyond the range of float64
        far_values = stretch.f(longer, longer.array(logs))
    for i in range(_MOST_STRIDES):
        tail = solver.on_axis(ar, logs[i : i + 1], np.arange(1)).tails()[side > 0]
        here, mass, most = stretch.f(ar, logs[i : i + 1])[0], tail.value[0], tail.value[0] + tail.error[0]
        if not ar.isfinite(most * here):
            raise LostPrecision("a tail is outside the range of this arithmetic")
        sizes.append(ar.settle(abs(here) * mass))
        log_masses.append(float(ar.log(most)))
        with longer.working():
            changes = np.nan_to_num(longer.floats(longer.log(abs(far_values[i + 1 :] - far_values[i]))), nan=-np.inf)
        allowed = float(ar.log(ar.eps * max(sizes))) if max(sizes) > 0 else -math.inf
        if np.all(changes + _extrapolated(distances, log_masses, side) <= allowed):
            return logs[i], ar.array([mass, here * mass, sizes[-1], abs(here) * tail.error[0]])
        if sizes[-1] > _DIVERGING * sizes[0] > 0:
            break
    raise PrecisionError("The expectation is infinite, or its tail falls too slowly to integrate.")


def _extrapolated(distances: Floats, log_masses: list[float], side: int) -> Floats:
    """The logarithm of a tail's mass, at each distance beyond the last at which it is known.

    It goes on as a power of λ, unless it is an upper tail whose slope is growing fast, which is exponential.
    """
    i, rate, growth = len(log_masses) - 1, 0.0, 0.0
    if i >= 2:
        before, rate = -np.diff(log_masses[-3:]) / np.diff(distances[i - 2 : i + 1])
        growth = math.log(rate / before) / (distances[i] - distances[i - 1]) if rate > before > 0 else 0.0
    ahead = np.append(0, distances[i + 2 :] - distances[i])  # the next stride is charged the whole mass
    fall = np.expm1(growth * ahead) / growth if side > 0 and growth > _EXPONENTIAL else ahead
    return log_masses[-1] - (max(rate, 0) * fall if rate > 0 else 0 * ahead)


def _logs_of(ar: Arithmetic, scale: LawScale, points: Sequence[sp.Expr]) -> Reals:
    """log λ at those of these values of X that have one."""
    g = ar.array([(point - scale.shift) / scale.factor for point in points])
    return ar.settle(scale.to_log(ar, g[scale.sides(ar, g) == 0]))


def continuous_part(
    ar: Arithmetic, spectrum: Spectrum, scale: LawScale, pieces: Sequence[Piece], bulk: Floats
) -> tuple[Real, Real]:
    """The integrals of f(X) and |f(X)| against the density. ``bulk`` holds some quantiles of log λ."""
    ar.require_estimates("An expectation")
    support, kinks = spectrum.support(ar), [piece.upper for piece in pieces[:-1]]
    marks = {mark for piece in pieces for mark in landmarks(piece.value, piece.lower, piece.upper)} - {(0, 1)}
    around = [sp.Rational(centre) + side * sp.Rational(width) for centre, width in marks for side in (-1, 0, 1)]
    features, totals = np.append(bulk, ar.floats(_logs_of(ar, scale, around))), ar.zeros(4)
    cuts = sorted([*_logs_of(ar, scale, kinks), *support.atom_logs])
    for lowest, highest in support.intervals():
        low, high = lowest.log_position, highest.log_position
        inner = [cut for cut in cuts if min(cut - low, high - cut) > tie_width(ar) * (1 + abs(cut))]
        for ends in map(list, pairwise([low, *inner, high])):
            finite = [end for end in ends if ar.isfinite(end)] or [ar.number(0)]
            inside = (ends[0] + ends[1]) / 2 if len(finite) == 2 else finite[0] + (1 if ends[1] > finite[0] else -1)
            value = pieces[bisect_right(ar.array(kinks).tolist(), scale.from_log(ar, inside))].value
            for index, side in ((0, -1), (1, 1)):
                if not ar.isfinite(ends[index]):
                    stretch = _Stretch(spectrum, scale, value, ends[0], ends[1], features)
                    ends[index], rest = _cut_tail(ar, stretch, side, min(1.0, float(np.ptp(bulk)) or 1) / 4)
                    totals = totals + rest
            totals = totals + _integrals(ar, _Stretch(spectrum, scale, value, ends[0], ends[1], features))
    mass, total, size, error = ar.settle(totals)
    expected = support.rank - support.atom_masses.sum()
    if not abs(mass - expected) < ar.two_to(-ar.bits // 2 - 10) * support.rank:
        raise LostPrecision("the quadrature has missed some of the law's mass")
    require_accuracy(ar, error + ar.negligible, abs(total), "an expectation cancels")
    return total, size
