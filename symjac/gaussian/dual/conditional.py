"""E f(u) f(v) as a double integral, for any activation, any variances and any correlation.

Given u, v is y + s ξ, where y = ρ √(q_v/q_u) u, s² = q_v (1 - ρ²) and ξ is a standard normal. Let M(y, s) and V(y, s)
be the mean and the variance of f(y + s ξ), and scale f to E f² = 1 on each side. Then

    E f(u) f(v) = E f(u) M,        1 ∓ E f(u) f(v) = ½ E[(f(u) ∓ M)² + V],

and nothing cancels in a small gap. M and V depend on no variance. So in float64, where many entries have about the
same s, they are tabulated once, and an entry is left with a single integral.

y and s are in the units of v's profile.
"""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander

from symjac.formulas.formula import Formula
from symjac.gaussian.dual.correlation import Correlation, reciprocal
from symjac.gaussian.dual.profile import BAND, Features, Profile, Profiles, gaussian_width
from symjac.gaussian.dual.rule import Batch, DualRule, Marginals
from symjac.gaussian.dual.sampling import NODES_AT_ONCE, Panels, kinks, sample, to_legendre
from symjac.gaussian.single.panels import gaussian_density, octave, panel_nodes, panel_order
from symjac.numerics.arithmetic import Arithmetic, Floats, Mask, Real, Reals
from symjac.numerics.float64 import FLOAT

_LEAST_SHARED = 3 / 4  # |ρ| from which entries share their mesh in y, since their y have much the same range
_FEWEST_TABULATED = 6  # entries that cost as much as a table
_TABLE_POINTS = 20  # Chebyshev points in log s, over one octave
_TABLE_ERROR = 2.0**-36  # allowed in its last coefficients, of which the integral over y leaves far less


@dataclass(frozen=True)
class _InnerMoments:
    """f(y + s ξ) for s in the octave ``level``, out to ``reach`` deviations, and accurate beside ``norm``."""

    ar: Arithmetic
    formula: Formula
    slope: bool
    shape: Profile
    level: int
    reach: int
    norm: Real = field(compare=False)

    @property
    def places(self) -> Reals:
        """The kinks."""
        return kinks(self.ar, self.formula) / self.ar.sqrt(self.shape.q)

    def mesh(self, least: float, most: float, finest: float) -> Floats:
        """Cuts in y, but for kinks, under Gaussians with deviations from least to most.

        The noise widens every feature of f to ``finest`` deviations at least.
        """
        width, extent = gaussian_width(self.ar), self.reach * most
        return self.shape.features.mesh(-extent, extent, width * least, width * min(finest, least))

    def about_a_kink(self, least: float, most: float) -> Floats:
        """Offsets at which to cut, where M and V have a step whose deviation is from least to most."""
        width = gaussian_width(self.ar)
        offsets = Features(np.zeros(1), np.zeros(1)).mesh(0.0, self.reach * most, width * most, width * least)
        return np.append(-offsets[1:], offsets)

    def moments(self, y: Reals, s: Reals, ratios: Reals) -> Reals:
        """M and V at each y, for its s times each of the ``ratios``, which are at most 1: by moment, y and ratio."""
        ar, unit, (cuts, widths) = self.ar, self.ar.sqrt(self.shape.q), self.shape.cuts
        centre = sample(ar, self.formula, y * unit, self.slope, self.norm)  # about which V doesn't cancel
        sums, noisy = ar.zeros((len(y), 2, len(ratios))), np.flatnonzero(s != 0)
        count = math.ceil(2 * self.reach / (gaussian_width(ar) * float(ratios.min())))
        mesh = np.linspace(-self.reach, self.reach, count + 1)
        nodes = panel_nodes(ar, ar.array(mesh[:-1]), ar.array(mesh[1:]))[0]
        shared = gaussian_density(ar, nodes[:, :, None], ratios * ratios)
        for rows in filter(len, np.array_split(noisy, 1 + len(noisy) * len(cuts) // NODES_AT_ONCE)):
            at, inverse = y[rows, None], 1 / s[rows, None]
            own = (cuts - ar.floats(at)) * ar.floats(inverse), widths * ar.floats(inverse)
            for part in Panels.of(ar, mesh, (self.places - at) * inverse, *own).chunks(ar):
                (nodes, weights), owners, density = part.nodes(ar), rows[part.row], shared[part.parent]
                density[~part.is_whole] = gaussian_density(ar, nodes[~part.is_whole, :, None], ratios * ratios)
                start, scale = y[owners] * unit, s[owners] * unit
                points, inside = start[:, None] + scale[:, None] * nodes, start + scale * part.middle
                change = sample(ar, self.formula, points, self.slope, self.norm, inside) - centre[owners, None]
                first = weights * change
                np.add.at(sums, owners, np.stack([first, first * change], axis=1) @ density)
        return ar.settle(np.array([centre[:, None] + sums[:, 0], sums[:, 1] - sums[:, 0] * sums[:, 0]]))


@dataclass(frozen=True)
class _Table:
    """M and V in float64 over one octave of s, as Chebyshev series in log s at the nodes of a mesh in y."""

    level: int
    mesh: Floats
    series: Floats  # by degree, panel, moment and node

    @staticmethod
    def of(noise: _InnerMoments) -> "_Table | None":
        """The table, unless its last coefficients in y or in s show that it is not accurate."""
        low, points = 2.0**noise.level, chebpts1(_TABLE_POINTS)
        # Panels that are to interpolate a step are half as wide as those that only integrate it.
        mesh = noise.mesh(_LEAST_SHARED / math.sqrt(BAND), 1.0, low / 2)
        steps = noise.places[:, None] + noise.about_a_kink(low / 2, 2 * low)
        mesh = np.union1d(mesh, steps[np.abs(steps) < mesh[-1]])
        y, weights = panel_nodes(FLOAT, mesh[:-1], mesh[1:])
        values = noise.moments(y.ravel(), np.full(y.size, 2 * low), 2 ** ((points - 1) / 2))
        series = values.reshape(2, *y.shape, -1) @ np.linalg.inv(chebvander(points, _TABLE_POINTS - 1)).T
        errors = np.abs(series[..., -2:]).max(axis=(2, 3)) + np.abs(series[..., 0] @ to_legendre()[:, -2:]).max(axis=2)
        masses, sizes = (weights * gaussian_density(FLOAT, y, 1.0)).sum(axis=1), np.abs(series[0, ..., 0]).max(axis=1)
        if masses @ (errors[0] * (sizes + noise.norm) + errors[1]) > _TABLE_ERROR * (masses @ sizes**2 + noise.norm**2):
            return None
        return _Table(noise.level, mesh, np.ascontiguousarray(series.transpose(3, 1, 0, 2)))

    def moments(self, panels: Panels, s: Floats) -> Floats:
        """M and V at the nodes of panels within the mesh, whose rows have these s: by moment, panel and node."""
        first, last = panels.row[0], panels.row[-1] + 1
        basis = chebvander(2 * (np.log2(s[first:last]) - self.level) - 1, _TABLE_POINTS - 1)
        found, is_cut = np.tensordot(basis, self.series, 1)[panels.row - first, panels.parent], ~panels.is_whole
        found[is_cut] = found[is_cut] @ to_legendre() @ panels.select(is_cut).legendre_in_parent(self.mesh).mT
        return found.transpose(1, 0, 2)


class Conditioning(DualRule):
    """The rule of last resort."""

    def __init__(self, marginals: Marginals) -> None:
        super().__init__(marginals)
        self._tables: dict[_InnerMoments, _Table | None] = {}  # which the layers of a network share

    def domain(self, batch: Batch) -> Mask:
        """Every pair in which v varies."""
        return np.asarray(batch.q > 0, dtype=bool)[batch.right]

    def correlate(self, batch: Batch) -> tuple[Correlation, bool]:
        """Entries go in groups that have one profile for v and one octave of s, and so one mesh in y."""
        ar, inputs, result = self.ar, batch.correlation, self.ar.zeros((3, len(batch)))
        shapes = Profiles(ar, self.formula, np.where(batch.q == 0, batch.q[-1], batch.q))
        norms, spread = self.marginals.norms(batch.q, batch.slope), shapes.spreads[batch.right]
        s, deviations = spread * ar.sqrt(inputs.gap * inputs.cogap), spread * np.maximum(abs(inputs.rho), ar.eps**2)
        levels = np.floor(octave(ar, s + ar.two_to(-1000)))  # to a mesh of floats, a smaller s is as good as 0
        alone = np.where(np.abs(ar.floats(inputs.rho)) < _LEAST_SHARED, np.arange(len(batch)), -1)
        order = np.lexsort(keys := np.array([levels, shapes.which[batch.right], alone]))
        for group in np.split(order, np.flatnonzero(np.diff(keys[:, order]).any(axis=0)) + 1):
            v, level = batch.right[group], int(levels[group[0]])
            shape = shapes.distinct[shapes.which[v[0]]]
            noise = _InnerMoments(ar, self.formula, batch.slope, shape, level, math.ceil(shapes.reach), norms[v].min())
            if ar.is_float and noise not in self._tables and len(group) >= _FEWEST_TABULATED and level > -FLOAT.bits:
                self._tables[noise] = _Table.of(noise)
            table = self._tables.get(noise) if alone[group[0]] < 0 else None
            for some in np.array_split(group, 1 + len(group) * (len(shape.cuts[0]) + 16) // NODES_AT_ONCE):
                u, slant = batch.left[some], np.where(inputs.is_negative[some], -1, 1) * deviations[some]  # y = slant γ
                lines = _OuterIntegrals(
                    ar.sqrt(batch.q[u]) / slant, deviations[some], s[some], norms[u], norms[batch.right[some]]
                )
                result[:, some] = lines.integrate(noise, table, shapes.cuts(u, ar.floats(slant)))
        return Correlation(*ar.settle(result)), True


@dataclass(frozen=True)
class _OuterIntegrals:
    """The integrals over y of some entries, in which u = gain y. The norms are those of f(u) and f(v)."""

    gain: Reals
    deviation: Reals  # of y
    s: Reals
    first_norm: Reals
    second_norm: Reals

    def integrate(self, noise: _InnerMoments, table: _Table | None, cuts: tuple[Floats, Floats]) -> Reals:
        """ρ, 1 - ρ and 1 + ρ, given the cuts in y that f(u) needs and their widths."""
        ar, extents, result = noise.ar, noise.ar.floats(self.deviation), noise.ar.zeros((len(self.s), 3))
        breaks = kinks(ar, noise.formula) * reciprocal(self.gain)[:, None]
        if not table:
            steps = noise.places[:, None] + self.s[:, None, None] * noise.about_a_kink(1.0, 1.0)
            breaks = np.hstack([breaks, steps.reshape(len(breaks), -1)])
        mesh = table.mesh if table else noise.mesh(extents.min(), extents.max(), float(self.s.min()))
        to_first, to_second = reciprocal(self.first_norm)[:, None], reciprocal(self.second_norm)[:, None]
        for part in Panels.of(ar, mesh, breaks, *cuts).within(ar, noise.reach * extents).chunks(ar):
            (y, weights), row = part.nodes(ar), part.row
            if table:
                mean, variance = table.moments(part, self.s)
            else:
                each = np.repeat(self.s[row], panel_order(ar))
                mean, variance = noise.moments(y.ravel(), each, ar.array([1])).reshape(2, *y.shape)
            u, inside = y * self.gain[row, None], part.middle * self.gain[row]
            f = sample(ar, noise.formula, u, noise.slope, self.first_norm[row, None], inside) * to_first[row]
            g, weights = mean * to_second[row], weights * gaussian_density(ar, y, self.deviation[row, None] ** 2)
            product, apart, together, rest = (
                np.einsum("ij,ij->i", weights, h) for h in (f * g, (f - g) * (f - g), (f + g) * (f + g), variance)
            )
            rest = rest * to_second[row, 0] ** 2
            np.add.at(result, row, np.stack([product, (apart + rest) / 2, (together + rest) / 2], axis=1))
        return result.T
