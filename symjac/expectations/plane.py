"""E φ(u) φ(v) by quadrature over the plane, for any activation and any correlation.

With u = √q_u (s + d) and v = ±√q_v (s - d), the variables s and d are independent, with variances cos²(θ/2) and
sin²(θ/2). So nothing sharpens as the angle θ closes, and each kink is a straight line at which to cut.
"""

import math
from collections.abc import Iterator

import numpy as np

from symjac.expectations.panels import panel_nodes, panel_order
from symjac.expectations.profiles import Floats, Profile, kinks, profile, reciprocal, sample
from symjac.expectations.quadrature import gaussian_density
from symjac.formulas.formula import Formula
from symjac.numbers.arithmetic import Arithmetic, Values
from symjac.numbers.errors import PrecisionError

_CHUNK = 2**15  # nodes evaluated at once


def _march(ar: Arithmetic, reach: Floats, deviation: float, meshes: list[tuple[Floats, Floats]]) -> Floats:
    """Cuts from -reach to reach, a row for each, as fine as the Gaussian and every shifted mesh require."""
    order = panel_order(ar)
    widest = deviation * math.sqrt(10 * order * 2 ** (-(ar.bits + 10) / order))
    meshes = [(np.sort(np.append(cuts, [-1e6, 1e6])), shift) for cuts, shift in meshes if cuts.size]
    ends = [-reach]
    while np.any(ends[-1] < reach):
        end = np.minimum(ends[-1] + widest, reach)
        for cuts, shift in meshes:
            # One panel's length ahead, but never over a whole panel that is much narrower.
            at = ends[-1] - shift
            index = np.minimum(np.searchsorted(cuts, at, side="right"), len(cuts) - 1)
            behind, ahead, beyond = cuts[index - 1], cuts[index], cuts[np.minimum(index + 1, len(cuts) - 1)]
            onward = np.minimum(beyond - ahead, 2 * (ahead - behind)) * (at - behind) / (ahead - behind)
            end = np.minimum(end, np.maximum(ahead + onward + shift, np.nextafter(ends[-1], np.inf)))
        ends.append(end)
    return np.array(ends).T


def _split(ar: Arithmetic, cuts: Floats, breaks: Values) -> tuple[Values, Values, Values]:
    """The row, left end and right end of each panel, once each row of cuts is also cut at its breaks."""
    ends = ar.array(cuts)
    breaks = np.minimum(np.maximum(ar.settle(breaks), ends[:, :1]), ends[:, -1:])
    ends = np.sort(np.hstack([ends, breaks]), axis=1)
    wide = np.asarray(ends[:, :-1] < ends[:, 1:], dtype=bool)
    return np.nonzero(wide)[0], ends[:, :-1][wide], ends[:, 1:][wide]


def _outer_rule(
    ar: Arithmetic, shapes: list[Profile], breaks: list[Values], spread: Values, reach: float, folded: bool
) -> tuple[Values, Values]:
    """Nodes and weights in d/spread. The inner integral varies where features of the two factors cross."""
    if spread == 0:
        return ar.zeros(1), ar.zeros(1) + 1
    first, second = shapes
    unit = 2 * max(float(spread), 1e-30)
    meshes = [first.cuts - at for at in second.features] + [at - second.cuts for at in first.features]
    meshes = [cuts[np.abs(cuts) < 1e5 * unit] / unit for cuts in meshes]
    cuts = _march(ar, np.array([reach]), 1.0, [(cuts, np.zeros(1)) for cuts in meshes])
    crossings = (breaks[0][:, None] - breaks[1]).reshape(1, -1) / (2 * spread)
    _, left, right = _split(ar, np.maximum(cuts, 0) if folded else cuts, crossings)
    nodes, weights = (part.ravel() for part in panel_nodes(ar, left, right))
    return nodes, weights * gaussian_density(ar, nodes, ar.number(1)) * (1 + folded)


def _nodes(
    ar: Arithmetic, formula: Formula, q: Values, sign: int, distance: Values
) -> Iterator[tuple[Values, Values, Values, Values]]:
    """Chunks of s, d, the middles of the panels in s, and the weights, with one panel to a row."""
    shapes = [profile(ar, formula, q[0]), profile(ar, formula, q[1]).scaled(sign)]
    breaks = [
        kinks(ar, formula)[: 0 if v == 0 else None] * reciprocal(ar.sqrt(v))[()] * side
        for v, side in zip(q, (1, sign), strict=True)
    ]
    reach, spread, variance = max(s.reach for s in shapes), ar.sqrt(distance / 2), 1 - distance / 2
    standard, outer = _outer_rule(ar, shapes, breaks, spread, reach, bool(sign > 0 and q[0] == q[1]))
    d, deviation = ar.settle(standard * spread), math.sqrt(float(variance))
    disc = deviation * np.sqrt(np.maximum(reach**2 - ar.floats(standard) ** 2, 0))
    cuts = _march(ar, disc, deviation, [(shapes[0].cuts, -ar.floats(d)), (shapes[1].cuts, ar.floats(d))])
    if cuts.size * panel_order(ar) > (50_000_000 if ar.is_float else 10_000_000):
        raise PrecisionError("The activation varies too fast for quadrature over pairs at this precision.")
    row, left, right = _split(ar, cuts, np.hstack([breaks[0] - d[:, None], breaks[1] + d[:, None]]))
    for part in np.array_split(np.arange(len(row)), 1 + len(row) * panel_order(ar) // _CHUNK):
        s, weights = panel_nodes(ar, left[part], right[part])
        weights = weights * outer[row[part], None] * gaussian_density(ar, s, variance)
        yield s, d[row[part], None], (left[part] + right[part])[:, None] / 2, weights


def over_plane(
    ar: Arithmetic, formula: Formula, slope: bool, q: Values, norms: Values, sign: int, distance: Values
) -> Values:
    """ρ, 1 - ρ and 1 + ρ of φ(u) and φ(v), whose root mean squares are ``norms``.

    u and v have the two variances ``q`` and the correlation sign × (1 - distance).
    """
    scales, to_unit, total = ar.sqrt(q) * np.array([1, sign]), reciprocal(norms), ar.zeros(3)
    for s, d, middle, weights in _nodes(ar, formula, q, sign, distance):
        f, g = (
            sample(ar, formula, (s + shift) * scale, slope, norm, ((middle + shift) * scale)[:, 0]) * factor
            for shift, scale, norm, factor in zip((d, -d), scales, norms, to_unit, strict=True)
        )
        apart, together = f - g, f + g
        total += [(weights * a * b).sum() for a, b in ((f, g), (apart, apart), (together, together))]
    return ar.settle(total / np.array([1, 2, 2]))
