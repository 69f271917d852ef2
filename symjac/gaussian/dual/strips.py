"""Gaps after an activation, for many entries close to ρ = ±1 at once.

Over the plane, entries with like variances differ only in their Gaussian weights. So φ is sampled once for
such a cell of entries, in strips of d that double in width. A weight is a power series in s beside the cell's
own, so each d keeps only moments in s, and they serve every entry of every layer.

Differences of φ cancel as d → 0. But at one variance the moments are A d + d² B(d), where A comes from the
jumps of φ' and B is smooth. So a polynomial for B gives the smallest gaps, with full relative accuracy.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np

from symjac.formulas.formula import Formula
from symjac.formulas.pieces import one_sided
from symjac.gaussian.dual.correlation import Correlation
from symjac.gaussian.dual.plane import Plane
from symjac.gaussian.dual.sampling import Floats, Indices, reciprocal, second_moments
from symjac.gaussian.single.integrands import largest_variance
from symjac.gaussian.single.means import power_integrand
from symjac.gaussian.single.panels import gaussian_density, octave
from symjac.numerics.arithmetic import Arithmetic, Mask, Values
from symjac.numerics.caching import cached_property
from symjac.numerics.chebyshev import Curve, monomials
from symjac.numerics.powers import exponential_terms, power_sums, powers

WIDEST_GAP = 0.25
_NARROWEST = 0.42  # of the variances of s at a given d in a shared cell, beside the widest


@dataclass(frozen=True)
class _Cell:
    """Entries of one sign, at variances equal to ``q`` or, if it is shared, up to half an octave below."""

    ar: Arithmetic
    formula: Formula
    slope: bool
    q: tuple[Values, Values]
    sign: int
    is_shared: bool

    @cached_property
    def plane(self) -> Plane:
        q = self.ar.array(self.q)
        norms = self.ar.sqrt(second_moments(self.ar, self.formula, q, self.slope, "quadrature"))
        return Plane(self.ar, self.formula, self.slope, q, norms, self.sign)


def _moments(cell: _Cell, d: Values, fall: float) -> Values:
    """At each d, the moments of s under (f ∓ g)² and N(0, 1 - fall): enough for variances of s up to 1.

    In a symmetric plane the odd ones cancel between d and -d, and are left 0.
    """
    ar, plane, variance = cell.ar, cell.plane, 1 - cell.ar.number(fall)
    count = math.ceil((ar.bits + 16) / -math.log2(fall)) + 2
    while True:
        moments = ar.zeros((len(d), 2 * count))
        for part in plane.samples(d, np.full(len(d), plane.reach), variance):
            change = part.f - cell.sign * part.g
            points, columns = (part.s * part.s, moments[:, ::2]) if plane.is_symmetric else (part.s, moments)
            np.add.at(columns, part.row, power_sums(ar, part.weights * change * change, points, columns.shape[1]))
        terms = ar.settle(moments[:, ::2].sum(axis=0) * exponential_terms(fall / variance / 2, count))
        if not terms[-1] > ar.eps * terms.sum():  # as it is when the mass lies far out
            return moments
        count += count // 2


@lru_cache(maxsize=256)
def _strip(cell: _Cell, level: int, from_zero: bool) -> tuple[Values, Values, Values]:
    """Nodes d up to 2^level, a variance V, and `_moments` times the nodes' weights.

    V is the least variance that s has while the strip matters, so no other's series cancels.
    """
    ar, plane, unit = cell.ar, cell.plane, cell.ar.two_to(level - 2)
    ends = [(0.0 if from_zero else 2.0, 4.0)]
    ends += [] if plane.is_symmetric else [(-4.0, -ends[0][0])]
    nodes, weights = np.hstack([plane.outer_rule(unit, *side) for side in ends])
    spread = min(WIDEST_GAP / 2, 4.0 ** max(level - 1, -ar.bits // 4, -500))
    d, fall = ar.settle(nodes * unit), 1 - _NARROWEST * (1 - spread) if cell.is_shared else spread
    return d, 1 - ar.number(fall), ar.settle(_moments(cell, d, fall) * (weights * unit * (2 // len(ends)))[:, None])


def _mean_squares(cell: _Cell, scales: Values, distance: Values) -> Values:
    """E (f ∓ g)², where ``scales`` has two rows: the deviations of u and v beside the cell's."""
    ar, (first, second), result = cell.ar, 1 / scales, cell.ar.zeros(len(distance))
    # The density is exp(-(along s² + across d²)/2 - mixed s d)/π√area.
    area, product = distance * (2 - distance), 2 * distance * first * second
    along, across = ((first - second) ** 2 + product) / area, ((first + second) ** 2 - product) / area
    mixed = (first - second) * (first + second) / area
    deviations = octave(ar, along / (along * across - mixed * mixed)) / 2  # of d
    lowest = 2 * np.floor(deviations / 2 + 0.5).astype(int) + 1
    for low in np.unique(lowest).tolist():
        for level in range(low, low + 8):
            here = np.flatnonzero((lowest == low) & (deviations + math.log2(cell.plane.reach) > level - 1))
            if here.size:
                strip = _strip(cell, level, level == low)
                result[here] += _over_strip(cell, strip, along[here], across[here], mixed[here], result[here])
    return ar.settle(result * first * second * ar.sqrt(2 / (ar.pi * area)))


def _over_strip(
    cell: _Cell, strip: tuple[Values, Values, Values], along: Values, across: Values, mixed: Values, floor: Values
) -> Values:
    """The sum, power by power of ``mixed``. An entry drops out once its terms are small beside it or ``floor``."""
    ar, (d, variance, moments), stride = cell.ar, strip, 1 + cell.plane.is_symmetric
    series = exponential_terms((1 / variance - along) / 2, moments.shape[1] // 2)
    weights = ar.exp(across[:, None] * (d * d / -2)) * ar.sqrt(variance)
    steps = ar.power(mixed[:, None] * -d, stride)
    total, live = ar.zeros(len(along)), np.arange(len(along))
    for power in range(0, moments.shape[1], stride):
        columns = moments[:, power::2]
        terms = (ar.matmul(weights, columns) * series[:, : columns.shape[1]]).sum(axis=1)
        total[live] += terms
        if power % 8 == 2 or not power:
            sizes = ar.eps * (total + floor)[live]
            going = np.asarray(abs(terms) > sizes if power else mixed != 0, dtype=bool)
            live, weights, steps, series = live[going], weights[going], steps[going], series[going]
            if not live.size:
                break
        weights = weights * steps * (1 / ar.number(math.perm(power + stride, stride)))
    return total


@lru_cache(maxsize=64)
def _jumps(cell: _Cell) -> tuple[Values, Values]:
    """Each kink's s, and its share of A: for a length 2 d of s, u and v lie on opposite sides of it."""
    ar, pairs = cell.ar, pairwise(cell.formula.pieces)
    jumps = ar.array([one_sided(b.slope, a.upper, 1) - one_sided(a.slope, a.upper, -1) for a, b in pairs])
    jumps = jumps * reciprocal(cell.plane.norms)[0] * int(cell.slope)
    return cell.plane.breaks[0], 2 * jumps * jumps


@lru_cache(maxsize=64)
def _remainder(cell: _Cell, widest: float) -> tuple[float, float, Values]:
    """B up to some d = D ≤ widest. Returns D, the fall of the moments, and coefficients by moment and power of d/D."""
    ar, (places, rates), fall = cell.ar, _jumps(cell), max((widest / cell.plane.reach) ** 2, 1e-100)
    variance = 1 - ar.number(fall)

    def remainders(d: Values) -> tuple[Values, Values]:
        moments = _moments(cell, d, fall)[:, ::2]
        count, sizes = moments.shape[1], moments[:, 0]
        linear = (rates * gaussian_density(ar, places, variance)) @ powers(places * places, count)
        rest = (moments - d[:, None] * linear) * exponential_terms(fall / variance / 2, count)
        # Rounding moves u and v, and the values of φ, by eps.
        noise = ar.eps * (sizes * (16 + 1 / d) + ar.sqrt(sizes) / 8) / (d * d) + ar.eps * ar.eps
        return rest.T / (d * d), np.sort(noise)[-3]

    patch = Curve.fit(ar, remainders, [0.0, widest], ar.bits // 4 + 2, 16).patches[0]
    return patch.box[0][1], fall, ar.matmul(patch.coefficients, monomials(ar, patch.coefficients.shape[1], 0.0).T)


def _smallest_gaps(cell: _Cell, widest: float, fall: float, table: Values, distance: Values) -> Values:
    """From the `_remainder`, whose powers of d have Gaussian means in closed form."""
    ar, (places, rates), variance = cell.ar, _jumps(cell), 1 - distance / 2
    size, means = ar.sqrt(distance / 2), [ar.sqrt(2 / ar.pi), ar.number(1)]  # E |γ|, E γ², ...
    for power in range(2, table.shape[1] + 1):
        means.append(power * means[-2])
    moments = ar.matmul(powers(size / widest, table.shape[1]), (table * ar.array(means[1:])).T)
    rest = (moments * powers((1 - distance / (2 * fall)) / variance, len(table))).sum(axis=1)
    linear = gaussian_density(ar, places, variance[:, None]) @ rates
    return ar.settle(size * (means[0] * linear + size * rest * ar.sqrt((1 - ar.number(fall)) / variance)) / 2)


def equal_gaps(ar: Arithmetic, formula: Formula, slope: bool, q: Values, sign: int, distance: Values) -> Values:
    """1 - sign ρ after φ or φ' at one variance, from positive values of it before, of at most `WIDEST_GAP`."""
    cell, result = _Cell(ar, formula, slope, (q, q), sign, False), ar.zeros(len(distance))
    extents = ar.floats(ar.sqrt(distance / 2)) * cell.plane.reach  # of d
    shape = cell.plane.shapes[0]
    widest = 2.0 ** math.floor(math.log2(min(shape.narrowest, np.diff(shape.kinks).min(initial=1))) - 1)
    if (small := (extents < widest) & (sign > 0)).any():
        remainder = _remainder(cell, widest)
        small = extents < remainder[0]
        result[small] = _smallest_gaps(cell, *remainder, distance[small])
    result[~small] = _mean_squares(cell, ar.zeros((2, int(np.count_nonzero(~small)))) + 1, distance[~small]) / 2
    return result


def _cells(ar: Arithmetic, q: Values, distance: Values, is_negative: Mask | bool) -> tuple[Floats, Indices, Floats]:
    """log₂ of each entry's cell's variances, a number for that cell, and the entry's share of its cost in planes.

    The closer an entry is to ±1, the closer the ratio of its cell's variances is to its own.
    """
    low, high = octave(ar, q)
    unit = np.minimum(2 ** np.floor(octave(ar, distance) / 2 + 1), 1 / 4) * 2 / math.log(2)
    ratio = np.round((high - low) / unit) * unit
    top = np.ceil(2 * np.maximum(high, low + ratio)) / 2
    _, which, counts = np.unique(top + np.divide(is_negative, 4) + 1j * ratio, return_inverse=True, return_counts=True)
    return np.array([top - ratio, top]), which, np.where((ratio != 0) | is_negative, 30, 6) / counts[which]


def strip_costs(ar: Arithmetic, q: Values, correlation: Correlation) -> Floats:
    """What each entry would cost, in planes; infinite if strips can't serve it. ``q`` is as in `unequal_gaps`."""
    distance, costs = correlation.distance, np.full(q.shape[1], np.inf)
    near = np.asarray((distance > 0) & (distance <= WIDEST_GAP) & (q[0] > 0), dtype=bool)
    costs[near] = _cells(ar, q[:, near], distance[near], correlation.is_negative[near])[2] + 0.005
    return costs


def unequal_gaps(
    ar: Arithmetic, formula: Formula, slope: bool, q: Values, norms: Values, sign: int, distance: Values
) -> tuple[Values, Mask]:
    """The same for two rows of positive variances, the lower first; and which entries it has served."""
    result, served = ar.zeros(len(distance)), np.zeros(len(distance), dtype=bool)
    octaves, which, _ = _cells(ar, q, distance, sign < 0)
    is_finite = octaves[1] < math.log2(largest_variance(power_integrand(formula, 2, 0)))
    for index in np.unique(which[is_finite]):
        here = np.flatnonzero(which == index)
        variances = ar.settle(ar.number(2) ** ar.array(octaves[:, here[0]]))
        cell = _Cell(ar, formula, slope, tuple(variances), sign, True)
        squares = _mean_squares(cell, ar.sqrt(q[:, here] / variances[:, None]), distance[here])
        first, second = norms[:, here] * reciprocal(cell.plane.norms)[:, None]
        result[here] = abs(squares - (first - second) ** 2) * reciprocal(2 * first * second)
        # Rounding in the variances already moves a gap by eps times its root.
        served[here] = squares <= 64 * first * second * ar.sqrt(np.maximum(result[here], distance[here]))
    return ar.settle(result), served
