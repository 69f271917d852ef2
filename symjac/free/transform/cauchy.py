"""E 1/(1 - wK) and its kin over a curve, for w in the closed upper half-plane.

All points share one pass over the base panels. Each then halves the few panels on which its own integrand is
rough, and corrects for a pole that halving can't escape.
"""

import numpy as np

from symjac.free.transform.meshes import Mesh, Panels
from symjac.free.transform.poles import without_poles
from symjac.free.transform.sums import ANGLE, CHANGE, INVERSE, MGF, Line, rational_sums
from symjac.gaussian.single.panels import halved
from symjac.numerics.arithmetic import Values

_MAX_LEVELS = 4000
_THIN = 2.0**-10  # arg w below which the imaginary part needs a tolerance of its own
_VALUES_AT_ONCE = 200_000  # keeps a pass inside the processor's cache


class _Integration:
    """The running totals for one batch of points, flattened over laws."""

    def __init__(self, mesh: Mesh, w: Values, line: Line | None, known: Values) -> None:
        self.mesh, self.ar, self.shape = mesh, mesh.ar, w.shape
        self.w, self.member = w.ravel(), np.repeat(np.arange(w.shape[0]), w.shape[1])
        self.line = line and Line(line.offset.ravel(), line.slope.ravel())
        self.totals = known.reshape(w.size, -1).copy()
        self.size = abs(self.w)
        real, imag = self.ar.real(self.w), self.ar.imag(self.w)
        self.thin = np.asarray(abs(imag) < _THIN * real, dtype=bool)
        if line is None and self.thin.any():  # a real w beyond the curve has no imaginary part to lose
            self.thin &= (imag != 0) | mesh.sweeps(1 / real)
        self.least_angle = self.ar.zeros(w.size if line else 0)  # a bound, until steep panels are resolved
        self.open = np.ones(w.size, dtype=bool)  # points that the base panels alone don't serve

    def run(self) -> Values:
        base, everything = self.mesh.base, np.arange(len(self.w)).reshape(1, *self.shape)
        sums, roughness = self.measure(base, everything)
        at_once = self.totals + sums.sum(axis=0).reshape(len(self.w), -1)
        self.open = self.thin | ~self.suffices(at_once, roughness)
        if not self.open.any():
            return at_once.reshape(*self.shape, -1)
        rows, members, points = np.nonzero(self.add(base, everything, sums, roughness))
        self.totals[~self.open] = at_once[~self.open]
        self.refine(base, rows, members * self.shape[1] + points)
        level = self.mesh.widest
        while (points := self.reaching_beyond(level)).size:
            ends = self.mesh.shell(level, level + 1)
            if len(ends[0]):
                shell = self.mesh.remembered(*ends)
                rows = np.repeat(np.arange(len(shell)), len(points))
                self.refine(shell, rows, np.tile(points, len(shell)), split_first=False)
            level += 1
        return self.totals.reshape(*self.shape, -1)

    def suffices(self, totals: Values, roughness: Values) -> Values:
        """Whether the base panels' errors add up to no more than rounding: the usual case, and quick to see."""
        base, sizes = self.mesh.base, abs(totals)
        varying = (
            np.minimum(1, self.size.reshape(self.shape) * (4 * base.highest)[:, None, None]) * base.mass[..., None]
        )
        error = (np.minimum(abs(roughness), 1) ** self.mesh.power * varying).sum(axis=0).ravel()
        mass, moment = self.mesh.base_error[:, self.member]
        if self.line is not None:
            share = (error + mass) / sizes[:, ANGLE]
        else:
            share = (error + mass) / sizes[:, INVERSE] + (error + self.size * moment) / sizes[:, MGF]
        return np.asarray(share <= 64 * self.ar.eps, dtype=bool)

    def share(self, points: Values, mass: Values, varying: Values) -> Values:
        """A bound on the part of a total that a panel can hold. ``varying`` is its mass times min(1, |wK|)."""
        totals = abs(self.totals)[points]
        if self.line is not None:
            return mass / np.maximum(totals[..., ANGLE], self.least_angle[points])
        return mass / totals[..., INVERSE] + varying / totals[..., MGF]

    def thin_share(self, points: Values, mass: Values) -> Values:
        """The same for a tiny imaginary part. A pole's residue may be much more than its panel's mass."""
        return mass / abs(self.ar.imag(self.totals[:, MGF]))[points] * 2**30

    def reaching_beyond(self, level: int) -> Values:
        """The points for which the weight beyond this radius matters."""
        ar, points = self.ar, np.arange(len(self.w))
        mass, moment = self.mesh.mass_beyond(level)[:, self.member]
        known = self.open & np.asarray(mass > 0, dtype=bool) & ar.isfinite(self.totals[:, MGF])
        share = self.share(points, mass, np.minimum(mass, self.size * moment))
        if self.thin.any() or self.line is not None:
            height = 1 / ar.real(self.w)
            share = np.where(self.thin & self.mesh.sweeps(height), share + self.thin_share(points, mass), share)
            if self.line is not None:  # for a real w the angle is 0 until K gets past 1/w
                lowest, highest = (min(low for low, _ in self.mesh.ranges), max(high for _, high in self.mesh.ranges))
                passed = np.where(self.line.slope == 1, lowest < height, (highest > height) & (height > 0))
                known &= passed.astype(bool) | (self.totals[:, ANGLE] != 0)
        return points[known & ~np.asarray(share <= ar.eps, dtype=bool)]

    def measure(self, panels: Panels, points: Values) -> tuple[Values, Values]:
        """Each panel's sums, and how rough the integrand is on it."""
        ar, w, line = self.ar, self.w[points], self.line and self.line[points]
        sums, (probed,) = rational_sums(ar, panels.square, panels.columns, w, line, panels.probes)
        probed = abs(probed)
        mean, last = probed[..., 0], probed[..., 1] + probed[..., 2]
        # 1 - wK has the absolute error eps, so beside a pole the values themselves are only so smooth.
        noise = 32 * ar.eps * ar.sqrt(1 + mean)
        return sums, np.where(mean == 0, mean, ar.settle(last / mean - noise))

    def add(self, panels: Panels, points: Values, sums: Values, roughness: Values) -> Values:
        """Add the panels that are accurate for their points. Returns those that are not."""
        resolved = self.ar.eps ** (1 / self.mesh.power)
        smooth = (roughness <= resolved) & (panels.roughness <= resolved)[..., None] | ~self.open[points]
        self.accumulate(points, sums, smooth)
        pending = ~smooth
        if pending.any():
            where = np.nonzero(pending)
            own = np.broadcast_to(points, pending.shape)[where]
            good = np.zeros_like(pending)
            good[where], sums[where] = self.settle_rough(panels, where[:2], own, sums[where], roughness[where])
            self.accumulate(points, sums, good)
            pending &= ~good
        return pending

    def accumulate(self, points: Values, sums: Values, chosen: Values) -> None:
        if len(points) == 1:
            self.totals[points.ravel()] += np.where(chosen[..., None], sums, 0).sum(axis=0).reshape(points.size, -1)
        else:
            np.add.at(self.totals, points[chosen], sums[chosen])

    def settle_rough(
        self, panels: Panels, where: tuple[Values, ...], points: Values, sums: Values, roughness: Values
    ) -> tuple[Values, Values]:
        """Which rough panels are too light to matter, or become smooth once their poles are taken out."""
        ar, rows = self.ar, where[0]
        mass, height = panels.mass[where], 1 / ar.real(self.w[points])
        crossing = self.thin[points] & (panels.lowest[rows] <= height) & (height <= panels.highest[rows])
        if self.line is not None:  # the angle is monotone in K, so it lies between its values at the extremes
            angles = self.line[points].angles(ar, np.stack([panels.lowest[rows], panels.highest[rows]], axis=1))
            least = np.where(crossing, 0 * mass, ar.settle(mass * angles.min(axis=1) / 2**36))
            np.maximum.at(self.least_angle, points, least)
            mass = ar.settle(mass * np.where(crossing, 1, angles.max(axis=1)))
        varying = mass * np.minimum(1, 4 * self.size[points] * panels.highest[rows])
        # Where |wK| is large throughout, the integrand is as nearly constant as where it is small.
        least = np.where(panels.is_monotone()[rows], self.size[points] * panels.lowest[rows], 0)
        unsettled = np.minimum(varying, mass * 4 / np.maximum(least, 4))
        share, pole_share = self.share(points, mass, varying), self.share(points, unsettled, unsettled)
        if self.line is None:
            pole_share = np.where(crossing, pole_share + self.thin_share(points, mass), pole_share)
        # A panel as narrow as rounding can't be halved, and is let off lightly.
        tolerance = ar.eps * np.where(panels.is_narrow(ar, 10)[rows], 1024, 1)

        def fine(roughness: Values, share: Values, power: float = self.mesh.power) -> Values:
            error = np.where(roughness < 1, abs(roughness) + ar.eps, ar.number(1)) ** power
            return np.asarray((error <= ar.eps) | (error * share <= tolerance) | (mass == 0), dtype=bool)

        weight_fine = fine(panels.roughness[where], share)
        good = weight_fine & fine(roughness, pole_share) & ar.isfinite(sums[:, CHANGE])
        # Poles are worth finding where halving would take many steps: near the axis, or around a zero of K.
        w, lowest = self.w[points], panels.lowest[rows]
        close = (abs(ar.imag(w)) < ar.real(w) / 32) | (
            (lowest == 0) & (self.size[points] * panels.highest[rows] > 4096)
        )
        hopeful = weight_fine & ~good & (crossing | (close & ~np.asarray(roughness < 0.01, dtype=bool)))
        if self.line is not None:
            hopeful &= (self.thin[points] | (lowest == 0)) & fine(panels.roughness[where], share, 1.125)
        if hopeful.any():
            chosen = np.flatnonzero(hopeful)
            pairs = panels.pairs(rows[chosen], where[1][chosen])
            roughness = roughness.copy()
            own = points[chosen]
            scales, line = self.mesh.scales[self.member[own]], self.line and self.line[own]
            roughness[chosen], sums[chosen] = without_poles(
                self.mesh, pairs, self.w[own], scales, line, self.thin[own], sums[chosen]
            )
            good[chosen] = fine(roughness, pole_share)[chosen] & np.asarray(roughness[chosen] < 1, dtype=bool)
        return good, sums

    def refine(self, panels: Panels, rows: Values, points: Values, *, split_first: bool = True) -> None:
        """Halve each panel until it is accurate for its point. A point that can't be served gets NaN."""
        ar = self.ar
        for level in range(_MAX_LEVELS):
            if split_first or level:
                stuck = panels.is_narrow(ar, 6)[rows]
                crowded = np.bincount(points, minlength=len(self.w)) > 64 + 16 * len(self.mesh.base)
                crowded[points[stuck]] = True
                self.totals[crowded] = ar.complex(np.nan, np.nan)
                rows, points = rows[~crowded[points]], points[~crowded[points]]
                if not len(rows):
                    return
                parents, rows = np.unique(rows, return_inverse=True)
                ends = halved(ar, panels.piece[parents], panels.left[parents], panels.right[parents])
                panels = self.mesh.remembered(*ends)
                rows, points = np.append(rows, rows + len(parents)), np.tile(points, 2)
            pairs, own = panels.pairs(rows, self.member[points]), points[:, None, None]
            pending = self.add(pairs, own, *self.measure(pairs, own)).ravel()
            rows, points = rows[pending], points[pending]
            if not len(rows):
                return
        self.totals[points] = ar.complex(np.nan, np.nan)


def integrate(mesh: Mesh, w: Values, line: Line | None, known: Values) -> Values:
    """``known``, the atoms' sums, plus the curve's. ``w`` has a row for each of the mesh's laws."""
    usable = mesh.ar.isfinite(w) & np.asarray(w != 0, dtype=bool)
    if not usable.all():
        sums = integrate(mesh, np.where(usable, w, mesh.ar.complex(-1.0)), line, known)
        return np.where(usable[..., None], sums, mesh.ar.complex(np.nan, np.nan))
    count = max(1, _VALUES_AT_ONCE * 53 // mesh.ar.bits // (mesh.base.nodes.size * len(w)))
    batches = [np.s_[:, start : start + count] for start in range(0, w.shape[1], count)]
    return np.concatenate([_Integration(mesh, w[b], line and line[b], known[b]).run() for b in batches], axis=1)
