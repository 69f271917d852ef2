"""E φ(u) φ(v) by quadrature over the plane, for any activation and any correlation.

With u = √q_u (s + d) and v = ±√q_v (s - d), the variables s and d are independent, with variances cos²(θ/2)
and sin²(θ/2). So nothing sharpens as the angle θ closes, and each kink is a straight line at which to cut.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from symjac.errors import PrecisionError
from symjac.formulas.formula import Formula
from symjac.gaussian.dual.profiles import gaussian_width, profile
from symjac.gaussian.dual.sampling import Floats, Indices, kinks, reciprocal, sample
from symjac.gaussian.single.panels import gaussian_density, panel_nodes, panel_order
from symjac.numerics.arithmetic import Arithmetic, Values
from symjac.numerics.caching import cached_property

_CHUNK = 2**15  # nodes evaluated at once


def _march(
    ar: Arithmetic, start: Floats, stop: Floats, deviation: float, meshes: list[tuple[Floats, Values]]
) -> Floats:
    """Rows of cuts, as fine as a Gaussian of this deviation and every shifted mesh require."""
    widest = deviation * gaussian_width(ar)
    meshes = [(np.sort(np.append(cuts, [-1e6, 1e6])), shift) for cuts, shift in meshes if cuts.size]
    ends = [start]
    while np.any(ends[-1] < stop):
        end = np.minimum(ends[-1] + widest, stop)
        for cuts, shift in meshes:
            # One panel's length ahead, but never over a whole panel that is much narrower.
            at = ends[-1] - shift
            index = np.minimum(np.searchsorted(cuts, at, side="right"), len(cuts) - 1)
            behind, ahead, beyond = cuts[index - 1], cuts[index], cuts[np.minimum(index + 1, len(cuts) - 1)]
            onward = np.minimum(beyond - ahead, 2 * (ahead - behind)) * (at - behind) / (ahead - behind)
            end = np.minimum(end, np.maximum(ahead + onward + shift, np.nextafter(ends[-1], np.inf)))
        ends.append(end)
    return np.array(ends).T


def split_rows(ar: Arithmetic, cuts: Floats, breaks: Values) -> tuple[Indices, Values, Values]:
    """The row, left end and right end of each panel, once each row of cuts is also cut at its breaks."""
    ends = ar.array(cuts)
    breaks = np.minimum(np.maximum(ar.settle(breaks), ends[:, :1]), ends[:, -1:])
    ends = np.sort(np.hstack([ends, breaks]), axis=1)
    wide = np.asarray(ends[:, :-1] < ends[:, 1:], dtype=bool)
    return np.nonzero(wide)[0], ends[:, :-1][wide], ends[:, 1:][wide]


def panel_chunks(ar: Arithmetic, panels: int) -> list[slice]:
    step = _CHUNK // panel_order(ar)
    return [slice(start, start + step) for start in range(0, panels, step)]


@dataclass(frozen=True)
class Samples:
    """Panels in s, one to a row, each at the d of index ``row``. f and g are φ(u) and φ(v), normalised."""

    row: Indices
    s: Values
    weights: Values
    f: Values
    g: Values


class Plane:
    """The rule for the two variances ``q``, at correlations of this sign. ``norms`` are root mean squares."""

    def __init__(self, ar: Arithmetic, formula: Formula, slope: bool, q: Values, norms: Values, sign: int) -> None:
        self.ar, self.formula, self.slope, self.norms = ar, formula, slope, norms
        self.scales, self.is_symmetric = ar.sqrt(q) * np.array([1, sign]), bool(sign > 0 and q[0] == q[1])
        self.shapes = profile(ar, formula, q[0]), profile(ar, formula, q[1]).scaled(sign)
        self.breaks = [ar.zeros(0) if scale == 0 else kinks(ar, formula) / scale for scale in self.scales]
        self.reach = max(shape.reach for shape in self.shapes)

    @cached_property
    def _meetings(self) -> Floats:
        """For each stretch of one factor and each of the other: the d at which they meet, and a width."""
        (left, right), (other_left, other_right) = (shape.stretches for shape in self.shapes)
        widths = np.hypot((right - left)[:, None], other_right - other_left)
        return np.array([left[:, None] - other_right, right[:, None] - other_left, widths])[:, widths > 0] / 2

    def outer_rule(self, unit: Values, start: float, stop: float) -> tuple[Values, Values]:
        """Nodes and weights in d/unit. Where two stretches meet, each smooths the other."""
        ar, (lows, highs, widths), cuts = self.ar, self._meetings / max(float(unit), 1e-30), [start]
        while cuts[-1] < stop:
            steps = np.maximum(widths, lows - cuts[-1])[highs > cuts[-1]]
            cuts.append(min(stop, cuts[-1] + steps.min(initial=gaussian_width(ar))))
        crossings = (self.breaks[0][:, None] - self.breaks[1]).reshape(1, -1) / (2 * unit)
        _, left, right = split_rows(ar, np.array([cuts]), crossings)
        nodes, weights = panel_nodes(ar, left, right)
        return nodes.ravel(), weights.ravel()

    def samples(self, d: Values, reach: Floats, variance: Values) -> Iterator[Samples]:
        """At each d, out to ``reach`` in s. The weights include a Gaussian in s of this variance."""
        ar, to_unit, shift = self.ar, reciprocal(self.norms), self.ar.floats(d)
        meshes = [(self.shapes[0].cuts, -shift), (self.shapes[1].cuts, shift)]
        cuts = _march(ar, -reach, reach, math.sqrt(float(variance)), meshes)
        count = (cuts.size + len(d) * sum(map(len, self.breaks))) * panel_order(ar)
        if count > (50_000_000 if ar.is_float else 10_000_000):
            raise PrecisionError("The activation varies too fast for quadrature over pairs at this precision.")
        row, left, right = split_rows(ar, cuts, np.hstack([self.breaks[0] - d[:, None], self.breaks[1] + d[:, None]]))
        for part in panel_chunks(ar, len(row)):
            s, weights = panel_nodes(ar, left[part], right[part])
            middle, at = (left[part] + right[part]) / 2, d[row[part]]
            f, g = (
                sample(ar, self.formula, (s + side[:, None]) * scale, self.slope, norm, (middle + side) * scale)
                * factor
                for side, scale, norm, factor in zip((at, -at), self.scales, self.norms, to_unit, strict=True)
            )
            yield Samples(row[part], s, weights * gaussian_density(ar, s, variance), f, g)

    def correlation(self, distance: Values) -> Values:
        """ρ, 1 - ρ and 1 + ρ of φ(u) and φ(v), when u and v have the correlation ±(1 - distance), short of ±1."""
        ar, spread, variance = self.ar, self.ar.sqrt(distance / 2), 1 - distance / 2
        nodes, outer = self.outer_rule(spread, 0.0 if self.is_symmetric else -self.reach, self.reach)
        outer = outer * gaussian_density(ar, nodes, ar.number(1)) * (1 + self.is_symmetric)
        disc = np.sqrt(float(variance) * np.maximum(self.reach**2 - ar.floats(nodes) ** 2, 0))
        parts = self.samples(ar.settle(nodes * spread), disc, variance)
        return ar.settle(sum((shares(p.weights, p.f, p.g) @ outer[p.row] for p in parts), ar.zeros(3)))


def shares(weights: Values, f: Values, g: Values) -> Values:
    """Each panel's share of ρ, 1 - ρ and 1 + ρ."""
    apart, together = f - g, f + g
    sums = [(weights * product).sum(axis=1) for product in (f * g, apart * apart, together * together)]
    return np.array([sums[0], sums[1] / 2, sums[2] / 2])
