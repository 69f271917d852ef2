"""E φ(u) φ(v) for many nearly parallel pairs at once, whatever their variances.

In the `plane`, d then stays so small that a few lines of constant d are enough. At ρ = ±1 there is one line.
"""

import math
from functools import cache

import numpy as np

from symjac.formulas.formula import Formula
from symjac.gaussian.dual.correlation import Correlation
from symjac.gaussian.dual.plane import panel_chunks, shares, split_rows
from symjac.gaussian.dual.profiles import gaussian_width, profile
from symjac.gaussian.dual.sampling import Floats, kinks, reciprocal, sample
from symjac.gaussian.single.panels import gaussian_density, octave, panel_nodes
from symjac.numerics.arithmetic import Arithmetic, Mask, Values
from symjac.numerics.float64 import FLOAT

COST = 0.2  # of an entry, in planes
_LINES = 10  # on each side of d = 0, in float64
_THINNEST = 0.06  # the deviation of d that they resolve, beside the narrowest panel
_GROUP = 512  # entries


@cache
def _half_gaussian_rule() -> tuple[Floats, Floats]:
    """Gauss's rule on each half of a standard Gaussian, since kinks at 0 cross at d = 0."""
    nodes, weights = (part.ravel() for part in panel_nodes(FLOAT, np.arange(16.0), np.arange(1.0, 17)))
    basis = np.sqrt(weights * gaussian_density(FLOAT, nodes, 1.0) * 2)[:, None]
    for _ in range(_LINES - 1):
        basis = np.linalg.qr(np.column_stack([basis, nodes * basis[:, -1]]))[0]
    roots, vectors = np.linalg.eigh(basis.T @ (nodes[:, None] * basis))
    return np.append(-roots, roots), np.tile(vectors[0] ** 2 / 2, 2)


def are_thin(ar: Arithmetic, formula: Formula, q: Values, correlation: Correlation) -> Mask:
    """Which entries the lines serve: no feature of φ, and no crossing of kinks, is on the scale of their d."""
    thin = np.asarray(correlation.distance == 0, dtype=bool)
    if not ar.is_float or not q.size or len(formula.kinks) > 8:
        return thin
    shape, spread = profile(ar, formula, q.max()), np.sqrt(correlation.distance / 2)
    near = np.flatnonzero(spread < _THINNEST * np.minimum(1, shape.narrowest * np.sqrt(q.max() / q.max(axis=0))))
    first, second = kinks(ar, formula) / np.sqrt(q[:, near, None])
    second = np.where(correlation.is_negative[near, None], -second, second)
    crossings = np.abs(first[:, :, None] - second[:, None]) / (2 * spread[near, None, None])
    thin[near] |= np.all((crossings == 0) | (crossings > shape.reach), axis=(1, 2))
    return thin


def along_lines(
    ar: Arithmetic, formula: Formula, slope: bool, q: Values, norms: Values, correlation: Correlation
) -> Correlation:
    """For entries that `are_thin`, with a row of variances and of root mean squares for each side."""
    scales, result = ar.sqrt(q), ar.zeros((q.shape[1], 3))
    scales[1, correlation.is_negative] *= -1
    octaves = np.where(q == 0, -np.inf, np.floor(octave(ar, np.where(q == 0, q + 1, q))))
    kinds = np.unique(np.vstack([octaves, correlation.distance == 0]).astype(float), axis=1, return_inverse=True)[1]
    for kind in np.unique(kinds):
        alike = np.flatnonzero(kinds.ravel() == kind)
        for group in np.array_split(alike, 1 + len(alike) // _GROUP):
            sides = q[:, group], scales[:, group], norms[:, group]
            result[group] = _integrate(ar, formula, slope, *sides, correlation.distance[group])
    return Correlation(*ar.settle(result.T))


def _integrate(
    ar: Arithmetic, formula: Formula, slope: bool, q: Values, scales: Values, norms: Values, distance: Values
) -> Values:
    """Entries whose variances lie in one octave on each side, so that they share their cuts."""
    offsets, outer = (np.zeros(1), np.ones(1)) if distance[0] == 0 else _half_gaussian_rule()
    owners, d = np.repeat(np.arange(len(distance)), len(outer)), np.outer(ar.sqrt(distance / 2), offsets).ravel()
    reach = max(profile(ar, formula, variance).reach for variance in (*q.min(axis=1), *q.max(axis=1)))
    common = np.linspace(-reach, reach, math.ceil(2 * reach / gaussian_width(ar)) + 1)
    breaks = [
        np.append(ar.array(profile(ar, formula, top).cuts) * ar.sqrt(top), kinks(ar, formula)) * inverse - shift
        for top, inverse, shift in zip(
            q.max(axis=1), reciprocal(scales)[:, owners, None], (d[:, None], -d[:, None]), strict=True
        )
    ]
    row, left, right = split_rows(ar, np.tile(common, (len(d), 1)), np.hstack(breaks))
    result = ar.zeros((len(distance), 3))
    for part in panel_chunks(ar, len(row)):
        (s, weights), middle = panel_nodes(ar, left[part], right[part]), (left[part] + right[part]) / 2
        entries, at = owners[row[part]], d[row[part]]
        f, g = (
            sample(ar, formula, (s + side[:, None]) * scale[:, None], slope, norm, (middle + side) * scale)
            * reciprocal(norm)
            for side, scale, norm in zip((at, -at), scales[:, entries], norms[:, entries, None], strict=True)
        )
        weights = weights * gaussian_density(ar, s, 1 - distance[entries, None] / 2)
        np.add.at(result, entries, (shares(weights, f, g) * outer[row[part] % len(outer)]).T)
    return result
