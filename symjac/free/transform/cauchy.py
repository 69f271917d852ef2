"""The Cauchy integral ∫ ρ(x) dx/(1 - wK(x)) and its kin over a curve, for w in the closed upper half-plane.

1. All points share one pass over the base panels, and for most of them that is accurate.
2. For another point, a rough panel is still accepted if it is too light to matter, or if it becomes smooth once
   its poles are subtracted. Otherwise it is halved.
3. Shells beyond the base are added for as long as their mass could show in a total.

Every test of a panel is the same inequality, once for the density and once for 1/(1 - wK):

    roughness^exponent × share ≤ eps,

where the *share* bounds the part of the integrand that varies on the panel, over the total that it goes into.

A total that is tiny, such as the imaginary part in a thin tail, thus keeps its relative accuracy.
Arrays over panels, laws and points have their axes in that order.
"""

import numpy as np

from symjac.free.transform.contour import Contour, PathPanels
from symjac.free.transform.negative import negative_sums, served_points
from symjac.free.transform.poles import without_poles
from symjac.free.transform.rational_sums import ANGLE, CHANGE, INVERSE, MGF, AngleLine, in_batches, rational_sums
from symjac.gaussian.single.panels import halved
from symjac.numerics.arithmetic import Complexes, Indices, Mask, Reals

_MOST_STEPS = 4000  # halvings or shells: a pole may be thousands of octaves from x = 1
_NEARLY_REAL = 2.0**-10  # arg w below which the imaginary part needs a tolerance of its own
_NEAR_AXIS = 1 / 32  # arg w below which finding a pole costs less than halving towards it
_PAIRED = 4096  # |wK| on a panel with a zero of K, from which on the same holds for the two poles beside that zero
_VERY_ROUGH = 0.01  # a smoother panel is served by one halving
_SLACK = 64  # the base panels' errors may add up to this many roundings
_NARROW_BITS, _LOST_BITS = 10, 6  # a panel whose ends differ in so few last bits may err in as many, or is given up
_INTERPOLATED = 1.125  # the exponent of the roughness where the density is interpolated, and not integrated
_RESIDUE_EXCESS = 2**30  # how much more than its panel's mass a pole may add to the imaginary part
_MASS_EXCESS = 2**36  # how far a steep panel's estimated mass may be above the true one


class _Integration:
    """The running totals for one batch of points, flattened over laws. With a line, only the angle must be right."""

    def __init__(self, contour: Contour, w: Complexes, line: AngleLine | None, known: Complexes) -> None:
        self.contour, self.ar, self.shape = contour, contour.ar, w.shape
        self.w, self.law = w.ravel(), np.repeat(np.arange(w.shape[0]), w.shape[1])
        self.line = line and AngleLine(line.offset.ravel(), line.slope.ravel())
        self.totals = known.reshape(w.size, -1).copy()
        self.size = abs(self.w)
        real, imag = self.ar.real(self.w), self.ar.imag(self.w)
        self.is_nearly_real = np.asarray(abs(imag) < _NEARLY_REAL * real, dtype=bool)
        if line is None and self.is_nearly_real.any():  # a real w beyond the curve has no imaginary part to lose
            self.is_nearly_real &= (imag != 0) | contour.sweeps(1 / real)
        self.least_angle = self.ar.zeros(w.size if line else 0)  # a lower bound, until steep panels are resolved
        self.pending = np.ones(w.size, dtype=bool)  # the points that the base panels alone don't serve

    def run(self) -> Complexes:
        base, every_point = self.contour.base, np.arange(len(self.w)).reshape(1, *self.shape)
        sums, roughness = self.measure(base, every_point)
        from_base = self.totals + sums.sum(axis=0).reshape(len(self.w), -1)
        self.pending = self.is_nearly_real | ~self.base_suffices(from_base, roughness)
        if not self.pending.any():
            return from_base.reshape(*self.shape, -1)
        rows, laws, points = np.nonzero(self.add_accurate(base, every_point, sums, roughness))
        self.totals[~self.pending] = from_base[~self.pending]
        self.add_halves(base, rows, laws * self.shape[1] + points)
        for level in range(self.contour.level, self.contour.level + _MOST_STEPS):
            if not (points := self.needing_more_than(level)).size:
                break
            if len((ends := self.contour.mesh.shell(level, level + 1))[0]):
                shell = self.contour.panels(ends)
                rows, points = np.repeat(np.arange(len(shell)), len(points)), np.tile(points, len(shell))
                self.add_halves(shell, *self.add_pairs(shell, rows, points))
        self.totals[points] = self.ar.complex(np.nan, np.nan)
        return self.totals.reshape(*self.shape, -1)

    def measure(self, panels: PathPanels, points: Indices) -> tuple[Complexes, Reals]:
        """Each panel's sums, and the roughness of K/|1 - wK|², which has the integrands' poles and is real."""
        ar, w, line = self.ar, self.w[points], self.line and self.line[points]
        sums, (coefficients,) = rational_sums(ar, panels.square, panels.columns, w, line, panels.coefficients)
        coefficients = abs(coefficients)
        mean, last = coefficients[..., 0], coefficients[..., 1] + coefficients[..., 2]
        # 1 - wK has the absolute error eps, so beside a pole the values themselves are only so smooth.
        noise = 32 * ar.eps * ar.sqrt(1 + mean)
        return sums, np.where(mean == 0, mean, ar.settle(last / mean - noise))

    def base_suffices(self, totals: Complexes, roughness: Reals) -> Mask:
        """Whether the base panels' errors add up to no more than rounding: the usual case, and quick to see."""
        base, sizes = self.contour.base, abs(totals)
        variation = np.minimum(1, self.size.reshape(self.shape) * (4 * base.highest)[:, None, None])
        errors = np.minimum(abs(roughness), 1) ** self.contour.exponent * variation * base.mass[..., None]
        error, (mass, mean) = errors.sum(axis=0).ravel(), self.contour.base_error[:, self.law]
        if self.line is not None:
            share = (error + mass) / sizes[:, ANGLE]
        else:
            share = (error + mass) / sizes[:, INVERSE] + (error + self.size * mean) / sizes[:, MGF]
        return np.asarray(share <= _SLACK * self.ar.eps, dtype=bool)

    def share(self, points: Indices, mass: Reals, varying: Reals) -> Reals:
        """A bound on the share of a total that a panel can hold. ``varying`` is its mass times min(1, |wK|)."""
        totals = abs(self.totals[points])
        if self.line is not None:
            return np.where(mass == 0, mass, mass / np.maximum(totals[..., ANGLE], self.least_angle[points]))
        return mass / totals[..., INVERSE] + varying / totals[..., MGF]

    def imaginary_share(self, points: Indices, mass: Reals) -> Reals:
        """The same for a tiny imaginary part, on a panel that may hold a pole."""
        return mass / abs(self.ar.imag(self.totals[points, MGF])) * _RESIDUE_EXCESS

    def needing_more_than(self, level: int) -> Indices:
        """The points for which the mass beyond this level matters."""
        ar, points = self.ar, np.arange(len(self.w))
        mass, mean = self.contour.beyond(level)[:, self.law]
        is_open = self.pending & np.asarray(mass > 0, dtype=bool) & ar.isfinite(self.totals[:, MGF])
        share = self.share(points, mass, np.minimum(mass, self.size * mean))
        height = 1 / ar.real(self.w)
        if self.line is not None:  # for a real w the angle is 0 until K gets past 1/w
            lows, highs = zip(*self.contour.ranges, strict=True)
            passes = np.where(self.line.slope == 1, min(lows) < height, (max(highs) > height) & (height > 0))
            is_open &= passes.astype(bool) | (self.totals[:, ANGLE] != 0)
        elif self.is_nearly_real.any():
            share = np.where(
                self.is_nearly_real & self.contour.sweeps(height), share + self.imaginary_share(points, mass), share
            )
        return points[is_open & ~np.asarray(share <= ar.eps, dtype=bool)]

    def accumulate(self, points: Indices, sums: Complexes, chosen: Mask) -> None:
        if len(points) == 1:  # every panel is for all the points
            self.totals[points.ravel()] += np.where(chosen[..., None], sums, 0).sum(axis=0).reshape(points.size, -1)
        else:
            np.add.at(self.totals, points[chosen], sums[chosen])

    def add_accurate(self, panels: PathPanels, points: Indices, sums: Complexes, roughness: Reals) -> Mask:
        """Add the panels that are accurate for their points, the smooth ones first. Returns the others."""
        enough = self.ar.eps ** (1 / self.contour.exponent)
        smooth = (roughness <= enough) & (panels.roughness <= enough)[..., None] | ~self.pending[points]
        self.accumulate(points, sums, smooth)
        if smooth.all():
            return ~smooth
        rough, accepted = np.nonzero(~smooth), np.zeros_like(smooth)
        own = np.broadcast_to(points, smooth.shape)[rough]
        accepted[rough], sums[rough] = self.corrected(panels, rough[0], rough[1], own, sums[rough], roughness[rough])
        self.accumulate(points, sums, accepted)
        return ~smooth & ~accepted

    def shares(
        self, panels: PathPanels, rows: Indices, mass: Reals, points: Indices, has_real_pole: Mask
    ) -> tuple[Reals, Reals]:
        """The shares of the totals that a rough density, and a rough 1/(1 - wK), can spoil on each panel."""
        ar, lowest, highest = self.ar, panels.lowest[rows], panels.highest[rows]
        if self.line is not None:  # the angle is monotone in K, so it lies between its values at the extremes
            angles = self.line[points].angles(ar, np.stack([lowest, highest], axis=1))
            least = np.where(has_real_pole, 0 * mass, ar.settle(mass * angles.min(axis=1) / _MASS_EXCESS))
            np.maximum.at(self.least_angle, points, least)
            mass = ar.settle(mass * np.where(has_real_pole, 1, angles.max(axis=1)))
        # The integrand varies by about |wK| where that is small, and by its reciprocal where it is large throughout.
        varying = mass * np.minimum(1, 4 * self.size[points] * highest)
        smallest = np.where(panels.is_monotone()[rows], self.size[points] * lowest, 0)
        unsettled = np.minimum(varying, mass * 4 / np.maximum(smallest, 4))
        of_poles = self.share(points, unsettled, unsettled)
        if self.line is None:
            of_poles = np.where(has_real_pole, of_poles + self.imaginary_share(points, mass), of_poles)
        return self.share(points, mass, varying), of_poles

    def corrected(
        self, panels: PathPanels, rows: Indices, laws: Indices, points: Indices, sums: Complexes, roughness: Reals
    ) -> tuple[Mask, Complexes]:
        """Which rough panels are too light to matter or smooth without their poles, and their corrected sums."""
        ar, w, mass, lowest = self.ar, self.w[points], panels.mass[rows, laws], panels.lowest[rows]
        height = 1 / ar.real(w)
        has_real_pole = self.is_nearly_real[points] & (lowest <= height) & (height <= panels.highest[rows])
        of_density, of_poles = self.shares(panels, rows, mass, points, has_real_pole)
        tolerance = ar.eps * np.where(panels.is_narrow(ar, _NARROW_BITS)[rows], 2**_NARROW_BITS, 1)

        def is_accurate(roughness: Reals, share: Reals, exponent: float = self.contour.exponent) -> Mask:
            error = np.where(roughness < 1, abs(roughness) + ar.eps, ar.number(1)) ** exponent
            return np.asarray((error <= ar.eps) | (error * share <= tolerance) | (mass == 0) | (share == 0), dtype=bool)

        sums[np.asarray(mass == 0, dtype=bool)] = 0  # K may have overflowed where the density underflows
        density_is_accurate = is_accurate(panels.roughness[rows, laws], of_density)
        accepted = density_is_accurate & is_accurate(roughness, of_poles) & ar.isfinite(sums[:, CHANGE])
        has_pole_pair = (lowest == 0) & (self.size[points] * panels.highest[rows] > _PAIRED)
        near = ((abs(ar.imag(w)) < _NEAR_AXIS * ar.real(w)) | has_pole_pair) & ~np.asarray(
            roughness < _VERY_ROUGH, dtype=bool
        )
        has_poles = density_is_accurate & ~accepted & (has_real_pole | near)
        if self.line is not None:  # the angle's correction interpolates the density
            has_poles &= (self.is_nearly_real[points] | (lowest == 0)) & is_accurate(
                panels.roughness[rows, laws], of_density, _INTERPOLATED
            )
        if (chosen := np.flatnonzero(has_poles)).size:
            own, roughness, mesh = points[chosen], roughness.copy(), self.contour.mesh
            pairs, line = panels.pairs(rows[chosen], laws[chosen]), self.line and self.line[own]
            roughness[chosen], sums[chosen] = without_poles(
                mesh, pairs, self.w[own], mesh.scales[self.law[own]], line, self.is_nearly_real[own], sums[chosen]
            )
            accepted[chosen] = is_accurate(roughness, of_poles)[chosen] & np.asarray(roughness[chosen] < 1, dtype=bool)
        return accepted, sums

    def add_pairs(self, panels: PathPanels, rows: Indices, points: Indices) -> tuple[Indices, Indices]:
        """Add each panel to its own point, where it is accurate. Returns the pairs for which it is not."""
        pairs, own = panels.pairs(rows, self.law[points]), points[:, None, None]
        left = self.add_accurate(pairs, own, *self.measure(pairs, own)).ravel()
        return rows[left], points[left]

    def add_halves(self, panels: PathPanels, rows: Indices, points: Indices) -> None:
        """Halve each panel until it is accurate for its point. A point that can't be served gets NaN."""
        ar, failed = self.ar, self.ar.complex(np.nan, np.nan)
        for _ in range(_MOST_STEPS):
            # Poles are isolated. If a point's panels multiply, or are down to rounding, it is rounding that is rough.
            lost = np.bincount(points, minlength=len(self.w)) > 64 + 16 * len(self.contour.base)
            lost[points[panels.is_narrow(ar, _LOST_BITS)[rows]]] = True
            self.totals[lost] = failed
            rows, points = rows[~lost[points]], points[~lost[points]]
            if not len(rows):
                return
            parents, rows = np.unique(rows, return_inverse=True)
            panels = self.contour.panels(halved(ar, panels.piece[parents], panels.left[parents], panels.right[parents]))
            rows, points = self.add_pairs(panels, np.append(2 * rows, 2 * rows + 1), np.tile(points, 2))
        self.totals[points] = failed


def integrate(contour: Contour, w: Complexes, line: AngleLine | None, known: Complexes) -> Complexes:
    """``known``, the atoms' sums, plus the curve's. ``w`` has a row for each of the contour's laws."""
    ar = contour.ar
    usable = ar.isfinite(w) & np.asarray(w != 0, dtype=bool)
    if not usable.all():
        sums = integrate(contour, np.where(usable, w, ar.complex(-1.0)), line, known)
        return np.where(usable[..., None], sums, ar.complex(np.nan, np.nan))
    if line is None and (is_served := served_points(contour, w)).any():
        sums = known.copy()
        sums[:, is_served] += negative_sums(contour, w[:, is_served])
        if not is_served.all():
            sums[:, ~is_served] = integrate(contour, w[:, ~is_served], None, known[:, ~is_served])
        return sums
    batches = in_batches(ar, w, contour.base.nodes.size)
    return np.concatenate([_Integration(contour, w[b], line and line[b], known[b]).run() for b in batches], axis=1)
