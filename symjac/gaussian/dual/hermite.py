"""The Hermite coefficients a_k of φ(√q γ) and b_k of φ'(√q γ), and how many of them are worth finding."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

import numpy as np

from symjac.formulas.formula import Formula
from symjac.gaussian.dual.far_terms import blunt_coefficients, blunt_orders, far_coefficients, first_far_degree
from symjac.gaussian.dual.profiles import Profile, agrees, outline, profile
from symjac.gaussian.dual.sampling import Floats, kinks, reciprocal, sample
from symjac.gaussian.single.integrands import parity
from symjac.gaussian.single.means import power_integrand
from symjac.gaussian.single.panels import gaussian_density, octave, panel_nodes, panel_order
from symjac.numerics.arithmetic import Arithmetic, Mask, Values
from symjac.numerics.float64 import FLOAT

MOST_INTEGRATED = 2**15  # terms found by quadrature
_LENGTHS = 2 ** np.arange(7, 21)  # the first serves all but the entries that strips do
_MOST_STORED = 2**24  # coefficients of a longer series, over all its variances
_BLOCK = 32  # terms computed between tests for the end of a series
_GROUP = 32  # variances that share their nodes


@dataclass(frozen=True)
class Expansion:
    """Coefficients of φ and of φ', a row for each variance, scaled so that all their squares add up to 1."""

    values: Values
    slopes: Values
    lengths: Floats  # terms known; infinite if the rest are below rounding even at ρ = ±1


def full_length(shape: Profile) -> float:
    """An upper estimate of the length of a complete series."""
    return math.inf if shape.bandwidth is None else (0.6 * shape.bandwidth) ** 2 + 2 * _BLOCK


def is_short(formula: Formula, q: float) -> bool:
    """Whether the complete series is cheap in float64, at variances up to q."""
    return full_length(profile(FLOAT, formula, q)) <= MOST_INTEGRATED / 2


def _head(formula: Formula, q: float) -> float:
    """Terms to integrate before the kinks take over, with one block in which to compare the two.

    Mass that lies far out, at x, shows only around the degree x²/4.
    """
    if (shape := profile(FLOAT, formula, q)).bandwidth:
        return math.inf
    return max(first_far_degree(formula, q), _BLOCK * math.ceil(shape.reach**2 / 4 / _BLOCK)) + _BLOCK


def best_length(formula: Formula, q: Floats, needed: Floats, costs: Floats) -> int:
    """In float64, balance the series' cost against the ``costs``, in planes, of the entries that it misses."""
    shape, integrated = profile(FLOAT, formula, q[-1]), np.minimum(_LENGTHS, float(_head(formula, q[-1])))
    integrated[[blunt_orders(formula, q[0], length) > 0 for length in _LENGTHS.tolist()]] = _BLOCK
    roots = np.sqrt(integrated)
    nodes = shape.reach * (3 * (roots + shape.reach) if shape.bandwidth is None else (roots + shape.bandwidth) / 6)
    work = integrated * (2500 + nodes * (1 + len(q) / 16))
    work += (_LENGTHS - integrated) * len(q) * 20 * max(1, len(formula.kinks))
    work[(integrated > MOST_INTEGRATED) | (max(_MOST_STORED // len(q), MOST_INTEGRATED) < _LENGTHS)] = np.inf
    shortest = np.searchsorted(_LENGTHS, needed)  # that serves each entry
    summing, missing = (np.cumsum(np.bincount(shortest, part, len(_LENGTHS) + 1))[:-1] for part in (needed, -costs))
    return int(_LENGTHS[np.argmin((work + summing / 2) / 1.4e6 + missing * (1 + len(shape.cuts) / 8) ** 2)])


def _hermite_functions(ar: Arithmetic, nodes: Values) -> Iterator[Values]:
    """The orthonormal Hermite polynomials in turn, times the root of the Gaussian density."""
    before, current, root = 0 * nodes, ar.sqrt(gaussian_density(ar, nodes, ar.number(1))), ar.number(0)
    for degree in range(1, 2**31):
        yield current
        last_root, root = root, math.sqrt(degree) if ar.is_float else ar.sqrt(ar.number(degree))
        before, current = current, (nodes * current - last_root * before) * (1 / root)
        if degree % 4 == 0:
            before, current = ar.settle(before), ar.settle(current)


def _grid(ar: Arithmetic, bandwidth: float, reach: float, terms: int) -> tuple[Values, Values]:
    """The positive half of a trapezoidal rule."""
    step = 2 * math.pi / (bandwidth + 1.1 * math.sqrt(terms))
    return (ar.array(np.arange(math.ceil(reach / step))) + 0.5) * step, ar.number(step)


def _panels(ar: Arithmetic, formula: Formula, q: Values, reach: float, terms: int) -> tuple[Values, Values]:
    """Nodes, and a row of weights for each variance. Only the panels near a kink or a steep part differ."""
    order, own = panel_order(ar), profile(ar, formula, q[-1]).cuts
    width = 2.0 ** math.floor(math.log2(2 * order * 2 ** (-ar.bits / (2 * order)) / (math.sqrt(terms) + reach)))
    common = width * np.arange(-math.ceil(reach / width), math.ceil(reach / width) + 1)
    gaps = np.diff(own, prepend=-np.inf, append=np.inf)
    moving = np.append(own[np.minimum(gaps[1:], gaps[:-1]) < 4 * width] * np.sqrt(q[-1]), kinks(ar, formula))
    moving = np.clip(moving * reciprocal(np.sqrt(q))[:, None], common[0], common[-1])
    ends = np.sort(np.hstack([np.tile(common, (len(q), 1)), moving]), axis=1)
    wide = ends[:, 1:] > ends[:, :-1]
    panels, which = np.unique(ends[:, :-1][wide] + 1j * ends[:, 1:][wide], return_inverse=True)
    nodes, weights = panel_nodes(ar, panels.real, panels.imag)
    rows = np.zeros((len(q), *weights.shape))
    rows[np.nonzero(wide)[0], which] = weights[which]
    return nodes.ravel(), rows.reshape(len(q), -1)


def _integrated(
    ar: Arithmetic, formula: Formula, q: Values, norms: Values, terms: int, *, is_head: bool = False
) -> tuple[Values, Values, Mask]:
    """By quadrature: E φ, the normalised coefficients of φ', and which of their series are complete.

    A whole series may be that of φ' cut off where its square is negligible. A head must be that of φ' itself.
    """
    shapes = [outline(ar, formula, variance) for variance in (q[0], q[-1])]
    reach, scales = max(shape.reach for shape in shapes), ar.sqrt(q)[:, None]

    def sampled(nodes: Values, weights: Values, slope: bool) -> Values:
        used = np.broadcast_to(np.asarray(weights != 0, dtype=bool), (len(q), len(nodes)))
        values, sizes = ar.zeros(used.shape), np.broadcast_to(norms[int(slope)], used.shape)[used]
        values[used] = sample(ar, formula, (scales * nodes)[used], slope, sizes)
        return values * weights * ar.sqrt(gaussian_density(ar, nodes, ar.number(1)))

    bandwidths = [shape.bandwidth for shape in shapes if shape.bandwidth]
    if len(bandwidths) == 2:
        terms = min(terms, math.ceil(max(map(full_length, shapes))))
        nodes, step = _grid(ar, max(bandwidths), reach, terms)
        right, left = sampled(nodes, step, True), sampled(-nodes, step, True)
        by_parity = right + left, right - left
        values = sampled(nodes, step, False) + sampled(-nodes, step, False)
    else:
        nodes, weights = _panels(ar, formula, q, reach * (math.sqrt(2) if is_head else 1), terms)
        by_parity, values = (sampled(nodes, weights, True),) * 2, sampled(nodes, weights, False)

    blocks, functions, total = [], _hermite_functions(ar, nodes), ar.zeros(len(q))
    complete, to_unit = np.zeros(len(q), dtype=bool), reciprocal(norms[1])
    for length in range(_BLOCK, terms + _BLOCK, _BLOCK):
        table, block = np.array(list(islice(functions, _BLOCK))).T, ar.zeros((len(q), _BLOCK))
        for odd in (0, 1):
            block[:, odd::2] = ar.settle(ar.matmul(by_parity[odd], table[:, odd::2]) * to_unit)
        blocks.append(block)
        squares = (block * block).sum(axis=1)
        total = total + squares
        accounted = agrees(ar, total, ar.number(1)) | (to_unit[:, 0] == 0)
        complete = accounted & np.asarray(squares * length < ar.eps, dtype=bool) & (len(bandwidths) == 2)
        if complete.all():
            break
    mean = (values * next(_hermite_functions(ar, nodes))).sum(axis=1, keepdims=True)
    return mean, np.hstack(blocks), complete


def _continued(ar: Arithmetic, formula: Formula, q: Values, norms: Values, terms: int) -> tuple[Values, Values, Mask]:
    """`_integrated`, but the kinks give the rest of the series once they have matched a whole block."""
    head, continuation = _head(formula, q[-1]) if ar.is_float else math.inf, far_coefficients
    if ar.is_float and blunt_orders(formula, q[0], terms):
        head, continuation = 2 * _BLOCK, blunt_coefficients
    while head < min(terms, MOST_INTEGRATED):
        mean, near, complete = _integrated(ar, formula, q, norms, int(head), is_head=True)
        far = continuation(formula, q, int(head) - _BLOCK, terms) * reciprocal(norms[1])
        if np.all(abs(far[:, :_BLOCK] - near[:, -_BLOCK:]) <= 8 * ar.eps):
            return mean, np.hstack([near, far[:, _BLOCK:]]), complete
        head *= 4
    return _integrated(ar, formula, q, norms, min(terms, MOST_INTEGRATED))


def _expand_group(ar: Arithmetic, formula: Formula, q: Values, norms: Values, terms: int) -> Expansion:
    """Expands φ' alone: a_(k+1) = √q b_k/√(k+1) then stays accurate when φ is nearly constant."""
    (mean, slopes, complete), scales = _continued(ar, formula, q, norms, terms), ar.sqrt(q)[:, None]
    higher = slopes[:, :-1] * (scales * norms[1]) / ar.sqrt(ar.array(np.arange(1, slopes.shape[1])))
    lengths = np.where(complete, np.inf, slopes.shape[1])
    expansion = Expansion(ar.settle(np.hstack([mean, higher]) * reciprocal(norms[0])), slopes, lengths)
    if sign := parity(power_integrand(formula, 1, 0)):
        expansion.values[:, int(sign > 0) :: 2] = expansion.slopes[:, int(sign < 0) :: 2] = ar.number(0)
    return expansion


@lru_cache(maxsize=256)
def _expand_one(ar: Arithmetic, formula: Formula, q: Values, norms: tuple[Values, ...], terms: int) -> Expansion:
    return _expand_group(ar, formula, ar.array([q]), ar.array(norms)[:, None, None], terms)


def expand(ar: Arithmetic, formula: Formula, q: Values, norms: Values, terms: int) -> Expansion:
    """The series at ascending variances, each to its end or to at least ``terms`` terms.

    ``norms`` has two rows: the root mean squares of φ and of φ'.
    """
    if len(q) == 1:
        return _expand_one(ar, formula, q[0], tuple(ar.settle(norms[:, 0])), terms)
    levels = np.where(q == 0, -np.inf, np.floor(octave(ar, np.where(q == 0, q + 1, q)) / 2))
    starts = np.union1d(np.unique(levels, return_index=True)[1], np.arange(0, len(q), _GROUP))
    parts = np.split(np.arange(len(q)), starts[1:])
    groups = [_expand_group(ar, formula, q[rows], norms[:, rows, None], terms) for rows in parts]
    length = max(group.values.shape[1] for group in groups)

    def stacked(parts: list[Values]) -> Values:
        return np.vstack([np.pad(p, ((0, 0), (0, length - p.shape[1])), constant_values=ar.number(0)) for p in parts])

    return Expansion(
        stacked([group.values for group in groups]),
        stacked([group.slopes for group in groups]),
        np.concatenate([group.lengths for group in groups]),
    )
