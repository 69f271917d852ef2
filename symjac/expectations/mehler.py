"""Mehler's formula: E φ(u) φ(v) = Σ a_k(q_u) a_k(q_v) ρ^k, with a_k the Hermite coefficients of φ(√q γ)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice, pairwise

import numpy as np

from symjac.expectations.correlation import Correlation
from symjac.expectations.hermite import (
    blunt_coefficients,
    blunt_orders,
    far_coefficients,
    first_far_degree,
    hermite_functions,
)
from symjac.expectations.panels import octave, panel_nodes, panel_order
from symjac.expectations.profiles import (
    Floats,
    Indices,
    Profile,
    agrees,
    kinks,
    profile,
    reciprocal,
    sample,
    second_moments,
)
from symjac.expectations.quadrature import gaussian_density, parity
from symjac.expectations.single import power_integrand
from symjac.formulas.formula import Formula
from symjac.numbers.arithmetic import Arithmetic, Mask, Values

_LENGTHS = 2 ** np.arange(5, 21)
_MOST_INTEGRATED = 2**15  # terms found by quadrature
_MOST_STORED = 2**24  # coefficients of a longer series, over all its variances
_LONG = 2**9  # terms from which a float64 series is summed for one pair of variances at a time
_BLOCK = 32  # terms computed between tests for the end of a series
_GROUP = 32  # variances that share their nodes


@dataclass(frozen=True)
class Expansion:
    """Coefficients of φ and of φ', a row for each variance, scaled so that all their squares add up to 1."""

    values: Values
    slopes: Values
    lengths: Floats  # terms known; infinite if the rest are below rounding even at ρ = ±1


def terms_needed(ar: Arithmetic, correlation: Correlation) -> Floats:
    """The N at which |ρ|^N is below rounding."""
    return 1 + (ar.bits - 2) * math.log(2) / np.abs(np.log1p(-np.minimum(ar.floats(correlation.distance), 1)))


def _full_length(shape: Profile) -> float:
    """An upper estimate of the length of a complete series."""
    return math.inf if shape.bandwidth is None else (0.6 * shape.bandwidth) ** 2 + 2 * _BLOCK


def is_short(ar: Arithmetic, formula: Formula, q: Values) -> bool:
    """Whether the complete series is cheap, at variances up to q."""
    return _full_length(profile(ar, formula, q)) <= (2**14 if ar.is_float else min(ar.bits**2 // 2, 2**15))


def _head(ar: Arithmetic, formula: Formula, q: Values) -> float:
    """Terms to integrate before the kinks take over, with one block in which to compare the two.

    Mass that lies far out, at x, shows only around the degree x²/4.
    """
    if (shape := profile(ar, formula, q)).bandwidth:
        return math.inf
    return max(first_far_degree(ar, formula, q), _BLOCK * math.ceil(shape.reach**2 / 4 / _BLOCK)) + _BLOCK


def best_length(ar: Arithmetic, formula: Formula, q: Values, needed: Floats) -> int:
    """Balance the series' cost against that of integrating over the plane for each entry that it misses."""
    missed = len(needed) - np.searchsorted(np.sort(needed), _LENGTHS, side="right")
    shape = profile(ar, formula, q[-1])
    if is_short(ar, formula, q[-1]):
        enough = int(_LENGTHS[missed == 0].min(initial=_MOST_INTEGRATED))
        # A complete series serves every later call too.
        return _MOST_INTEGRATED if ar.is_float or 4 * enough > _full_length(shape) else enough
    integrated = np.minimum(_LENGTHS, float(_head(ar, formula, q[-1])))
    integrated[[blunt_orders(ar, formula, q[0], length) > 0 for length in _LENGTHS.tolist()]] = _BLOCK
    roots = np.sqrt(integrated)
    nodes = shape.reach * (3 * (roots + shape.reach) if shape.bandwidth is None else (roots + shape.bandwidth) / 6)
    work = integrated * (2500 + nodes * (1 + len(q) / 16) if ar.is_float else nodes * (1 + len(q) / 2))
    work += (_LENGTHS - integrated) * len(q) * 20 * max(1, len(formula.kinks))
    most = _MOST_STORED // len(q) // (1 if ar.is_float else 64)
    work[(integrated > _MOST_INTEGRATED) | (max(most, _MOST_INTEGRATED) < _LENGTHS)] = np.inf
    if len(q) == 1:  # then small angles share their samples
        missed = np.minimum(missed, 3) + [np.sum((needed > n) & (needed < 2.4 * ar.bits)) for n in _LENGTHS]
    return int(_LENGTHS[np.argmin(work / ((2500 if ar.is_float else 400) * panel_order(ar) ** 2) + missed)])


def _grid(ar: Arithmetic, bandwidth: float, reach: float, terms: int) -> tuple[Values, Values]:
    """The positive half of a trapezoidal rule."""
    step = 2 * math.pi / (bandwidth + 1.1 * math.sqrt(terms))
    return (ar.array(np.arange(math.ceil(reach / step))) + 0.5) * step, ar.number(step)


def _panels(ar: Arithmetic, formula: Formula, q: Values, reach: float, terms: int) -> tuple[Values, Values]:
    """Nodes, and a row of weights for each variance. Only the panels near a kink or a steep part differ."""
    order = panel_order(ar)
    width = 2.0 ** math.floor(math.log2(2 * order * 2 ** (-ar.bits / (2 * order)) / (math.sqrt(terms) + reach)))
    common = width * np.arange(-math.ceil(reach / width), math.ceil(reach / width) + 1)
    numbers: dict[tuple[Values, Values], int] = {}
    chosen = []
    for variance in q:
        own = profile(ar, formula, variance).cuts
        gaps = np.diff(own, prepend=-np.inf, append=np.inf)
        cuts = list(ar.array(np.append(common, own[np.minimum(gaps[1:], gaps[:-1]) < 4 * width])))
        cuts += [] if variance == 0 else list(ar.settle(kinks(ar, formula) / ar.sqrt(variance)))
        inside = sorted({cut for cut in cuts if abs(cut) <= float(common[-1])})
        chosen.append([numbers.setdefault(panel, len(numbers)) for panel in pairwise(inside)])
    nodes, weights = panel_nodes(ar, *ar.array(list(numbers)).T)
    rows = ar.zeros((len(q), *weights.shape))
    for row, panels in zip(rows, chosen, strict=True):
        row[panels] = weights[panels]
    return nodes.ravel(), rows.reshape(len(q), -1)


def _integrated(
    ar: Arithmetic, formula: Formula, q: Values, norms: list[Values], terms: int, *, is_head: bool = False
) -> tuple[Values, Values, Mask]:
    """By quadrature: E φ, the normalised coefficients of φ', and which of their series are complete.

    A whole series may be that of φ' cut off where its square is negligible. A head must be that of φ' itself.
    """
    shapes = [profile(ar, formula, variance) for variance in (q[0], q[-1])]
    reach, scales = max(shape.reach for shape in shapes), ar.sqrt(q)[:, None]

    def sampled(nodes: Values, weights: Values, slope: bool) -> Values:
        used = np.broadcast_to(np.asarray(weights != 0, dtype=bool), (len(q), len(nodes)))
        values, sizes = ar.zeros(used.shape), np.broadcast_to(norms[slope], used.shape)[used]
        values[used] = sample(ar, formula, (scales * nodes)[used], slope, sizes)
        return values * weights * ar.sqrt(gaussian_density(ar, nodes, ar.number(1)))

    bandwidths = [shape.bandwidth for shape in shapes if shape.bandwidth]
    if len(bandwidths) == 2:
        terms = min(terms, math.ceil(max(map(_full_length, shapes))))
        nodes, step = _grid(ar, max(bandwidths), reach, terms)
        right, left = sampled(nodes, step, True), sampled(-nodes, step, True)
        by_parity = right + left, right - left
        values = sampled(nodes, step, False) + sampled(-nodes, step, False)
    else:
        nodes, weights = _panels(ar, formula, q, reach * (math.sqrt(2) if is_head else 1), terms)
        by_parity, values = (sampled(nodes, weights, True),) * 2, sampled(nodes, weights, False)

    blocks, functions, total = [], hermite_functions(ar, nodes), ar.zeros(len(q))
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
    mean = (values * next(hermite_functions(ar, nodes))).sum(axis=1, keepdims=True)
    return mean, np.hstack(blocks), complete


def _continued(
    ar: Arithmetic, formula: Formula, q: Values, norms: list[Values], terms: int
) -> tuple[Values, Values, Mask]:
    """`_integrated`, but the kinks give the rest of the series once they have matched a whole block."""
    head, continuation = _head(ar, formula, q[-1]), far_coefficients
    if blunt_orders(ar, formula, q[0], terms):
        head, continuation = 2 * _BLOCK, blunt_coefficients
    while head < min(terms, _MOST_INTEGRATED):
        mean, near, complete = _integrated(ar, formula, q, norms, int(head), is_head=True)
        far = ar.settle(continuation(ar, formula, q, int(head) - _BLOCK, terms) * reciprocal(norms[1]))
        if np.all(ar.settle(abs(far[:, :_BLOCK] - near[:, -_BLOCK:])) <= ar.eps * (8 if ar.is_float else 256)):
            return mean, np.hstack([near, far[:, _BLOCK:]]), complete
        head *= 4
    return _integrated(ar, formula, q, norms, min(terms, _MOST_INTEGRATED))


def _expand_group(ar: Arithmetic, formula: Formula, q: Values, terms: int, method: str) -> Expansion:
    """Expands φ' alone: a_(k+1) = √q b_k/√(k+1) then stays accurate when φ is nearly constant."""
    norms = [ar.sqrt(second_moments(ar, formula, q, slope, method))[:, None] for slope in (False, True)]
    (mean, slopes, complete), scales = _continued(ar, formula, q, norms, terms), ar.sqrt(q)[:, None]
    higher = slopes[:, :-1] * (scales * norms[1]) / ar.sqrt(ar.array(np.arange(1, slopes.shape[1])))
    lengths = np.where(complete, np.inf, slopes.shape[1])
    expansion = Expansion(ar.settle(np.hstack([mean, higher]) * reciprocal(norms[0])), slopes, lengths)
    if sign := parity(power_integrand(formula, 1, 0)):
        expansion.values[:, int(sign > 0) :: 2] = expansion.slopes[:, int(sign < 0) :: 2] = ar.number(0)
    return expansion


@lru_cache(maxsize=64)
def _expand_one(ar: Arithmetic, formula: Formula, q: Values, terms: int, method: str) -> Expansion:
    return _expand_group(ar, formula, ar.array([q]), terms, method)


def expand(ar: Arithmetic, formula: Formula, q: Values, terms: int, method: str) -> Expansion:
    """The series at ascending variances, each to its end or to at least ``terms`` terms."""
    if len(q) == 1:
        return _expand_one(ar, formula, q[0], terms, method)
    levels = np.where(q == 0, -np.inf, np.floor(octave(ar, np.where(q == 0, q + 1, q)) / 2))
    starts = np.union1d(np.unique(levels, return_index=True)[1], np.arange(0, len(q), _GROUP))
    groups = [_expand_group(ar, formula, part, terms, method) for part in np.split(q, starts[1:])]
    length = max(group.values.shape[1] for group in groups)

    def stacked(parts: list[Values]) -> Values:
        return np.vstack([np.pad(p, ((0, 0), (0, length - p.shape[1])), constant_values=ar.number(0)) for p in parts])

    return Expansion(
        stacked([group.values for group in groups]),
        stacked([group.slopes for group in groups]),
        np.concatenate([group.lengths for group in groups]),
    )


def _powers(points: Floats, count: int) -> Floats:
    powers = np.repeat(points[:, None], count, axis=1)
    powers[:, 0] = 1
    return np.cumprod(powers, axis=1, out=powers)


def _power_sums(ar: Arithmetic, coefficients: Values, rows: Indices, points: Values) -> Values:
    """Σ_k coefficients[row, k] point^k for each point."""
    if not ar.is_float:
        from flint import arb_poly

        polynomials = [arb_poly(list(row)) for row in coefficients]
        return ar.array([polynomials[row](point) for row, point in zip(rows, points, strict=True)])
    if len(coefficients) == 1 and coefficients.size >= _LONG:  # a polynomial in point^width, of polynomials
        width = 2 ** (coefficients.size.bit_length() // 2)
        table = (
            np.pad(coefficients[0], (0, -coefficients.size % width)) if coefficients.size % width else coefficients[0]
        )
        inner = _powers(points, width) @ table.reshape(-1, width).T
        return np.vecdot(inner, _powers(points**width, inner.shape[1]))
    powers = _powers(points, coefficients.shape[1])
    return powers @ coefficients[0] if len(coefficients) == 1 else np.vecdot(powers, coefficients[rows])


def _chunks(ar: Arithmetic, codes: Indices, terms: int) -> Iterator[tuple[Indices, Indices, Indices]]:
    """Entries that fit in the cache together, their distinct codes, and which of those each has."""
    order = np.argsort(codes)
    changes = np.flatnonzero(np.diff(codes[order])) + 1
    if ar.is_float and terms >= _LONG and len(codes) * terms > 16 * _LONG * len(changes):
        chunks = np.split(order, np.union1d(changes, np.arange(512, len(codes), 512)))
    else:
        chunks = np.array_split(order, 1 + len(codes) * terms // 2 ** (17 if ar.is_float else 22))
    for chunk in chunks:
        yield chunk, *np.unique(codes[chunk], return_inverse=True)


def truncated_sums(
    ar: Arithmetic, coefficients: Values, left: Indices, right: Indices, correlation: Correlation
) -> Values:
    """Σ a_k b_k ρ^k, where |ρ|^k ends the series. Entries with a small |ρ| pay for few terms."""
    lengths = 2 ** np.ceil(np.log2(np.maximum(terms_needed(ar, correlation), _BLOCK))).astype(int)
    result, codes = ar.zeros(len(left)), left * len(coefficients) + right
    for length in np.unique(lengths):
        entries = np.flatnonzero(lengths == length)
        for chunk, distinct, rows in _chunks(ar, codes[entries], length):
            a, b = (coefficients[side, :length] for side in np.divmod(distinct, len(coefficients)))
            result[entries[chunk]] = _power_sums(ar, a * b, rows, correlation.rho[entries[chunk]])
    return result


def complete_sums(
    ar: Arithmetic, coefficients: Values, left: Indices, right: Indices, correlation: Correlation
) -> Correlation:
    """The correlations of complete series, with small gaps accurate.

    With (-1)^k b_k for b_k where ρ < 0: 1 ∓ Σ a_k b_k ρ^k = ½ |a ∓ b|² ± (1 - ρ) Σ_j ρ^j Σ_(k>j) a_k b_k.
    """
    result, codes = ar.zeros((3, len(left))), 2 * (left * len(coefficients) + right) + correlation.is_negative
    for chunk, distinct, rows in _chunks(ar, codes, coefficients.shape[1]):
        a, b = (coefficients[side] for side in np.divmod(distinct // 2, len(coefficients)))
        b[distinct % 2 == 1, 1::2] *= -1
        products, size = a * b, abs(correlation.rho[chunk])
        tails = np.cumsum(products[:, :0:-1], axis=1)[:, ::-1]
        fall = _power_sums(ar, tails, rows, size) * correlation.distance[chunk]
        apart, together = ((part * part).sum(axis=1)[rows] / 2 for part in (a - b, a + b))
        result[:, chunk] = products.sum(axis=1)[rows] - fall, apart + fall, together - fall
    return Correlation(*result)
