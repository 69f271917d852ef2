"""The α, β, γ and δ with which ψ(x) = γ (φ(α x + β) + δ) meets a method's conditions, for a standard normal x.

Let V be the variance of φ(α x + β), let D = α² E φ'², and let e = E φ + δ. Both methods ask for E ψ² = 1, so that
γ² (V + e²) = 1, and for E x ψ ψ' = 1. Then

    DKS (Martens et al., 2021):  e = 0            and  D/V - 1 = C'(1) - 1;
    TAT (Zhang et al., 2022):    e = ±√(D - V)    and  α⁴ E φ''²/D = C''(1).

That leaves two equations in α and β. The last fixes α for each β, a scan over β brackets the solutions of the
other, and Newton's method refines one. Derivatives cost no evaluations: for T_j = E f(α x + β) He_j(x),

    α ∂T_j/∂β = T_(j+1),    α ∂T_j/∂α = T_(j+2) + j T_j.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from symjac.errors import InputError, LostPrecision
from symjac.formulas.derivatives import derivative
from symjac.formulas.formula import Formula
from symjac.formulas.landmarks import landmarks
from symjac.formulas.pieces import is_analytic_at
from symjac.gaussian.single.panels import gaussian_reach, legendre_rule, panel_order
from symjac.messages import shorten
from symjac.numerics.arithmetic import Arithmetic, Floats, Mask, Real, Reals
from symjac.numerics.evaluation import evaluator
from symjac.numerics.float64 import FLOAT
from symjac.numerics.precision import FLOAT_TOLERANCE, multi
from symjac.symbols import x

_SCAN_ORDER = 6  # nodes of a panel, while solutions are only bracketed
# The values of β, from each feature and in its widths. They are off round numbers, at which a symmetry may put a root.
_SCAN_OFFSETS = np.outer([-1, 1], 1.0137 * 1.6 ** np.arange(-7, 6)).ravel()
_SCANNED_FEATURES = 8  # the nearest to the β that is wanted, since a periodic φ has no end of them
_SCAN_STEPS = 14  # in log α, which are enough to cross its whole range and then converge
_SCAN_REACH = 6.0  # standard deviations
_SCAN_TOLERANCE = 0.02  # of the logarithm of the nonlinearity; the rest is corrected to first order
_RESCANS, _PARTS = 3, 4  # times that a gap in the scan which may hide solutions is divided, and into how many
_BRACKET_SLACK = 1.3  # the scan is rough, so a bracket that is farther by this factor is refined too
_FARTHEST_REACH = 256.0  # of landmarks that recur
LEAST_SCANNED = 2e-5  # a weaker nonlinearity cancels too much for float64
_PANEL = 2.0  # standard deviations
_TIE = 1e-6  # solutions that a symmetry of φ exchanges agree this well
_NEWTON_STEPS = 30  # a damped start, and then a doubling of the digits in each
_REFINEMENTS = 3  # quadrature rules, of which two in a row must agree


class Affine(NamedTuple):
    alpha: Real
    beta: Real
    gamma: Real
    delta: Real


@dataclass(frozen=True)
class Conditions:
    """``sign`` is that of e, and is 0 for DKS. ``target`` is C'(1) - 1 for DKS, and C''(1) for TAT."""

    ar: Arithmetic
    formula: Formula
    target: Real
    order: int  # nodes of a panel
    refinement: int = 0

    def _rule(self, alpha: Reals, beta: Reals) -> tuple[Reals, Reals]:
        """For each α and β, a row of nodes x and one of weights. Panels end at the kinks, and follow the landmarks."""
        ar, reach = (
            self.ar,
            gaussian_reach(self.ar) + 2 + 2 * self.refinement if self.order > _SCAN_ORDER else _SCAN_REACH,
        )
        count = math.ceil(reach / _PANEL * 1.5**self.refinement)
        features = ar.array(_cuts(ar, self.formula, self.order * (2 + self.refinement)))
        moved = np.minimum(np.maximum((features - beta[:, None]) / alpha[:, None], ar.number(-reach)), ar.number(reach))
        moved = np.sort(ar.settle(moved), axis=1)
        inner = np.asarray(abs(moved) < reach, dtype=bool)
        first = np.minimum(inner.argmax(axis=1), len(features) - (most := inner.sum(axis=1).max()))
        moved = np.take_along_axis(moved, first[:, None] + np.arange(most), axis=1)
        even = np.broadcast_to(ar.array(np.linspace(-reach, reach, 2 * count + 1)), (len(alpha), 2 * count + 1))
        cuts = np.sort(np.hstack([even, moved]), axis=1)
        nodes, weights = legendre_rule(ar, self.order + 4 * self.refinement)
        centres, halves = (cuts[:, 1:] + cuts[:, :-1])[..., None] / 2, (cuts[:, 1:] - cuts[:, :-1])[..., None] / 2
        points = ar.settle(centres + halves * nodes).reshape(len(alpha), -1)
        weights = (halves * weights).reshape(points.shape) * ar.exp(points * points * -0.5)
        return points, weights / weights.sum(axis=1)[:, None]

    def _derivatives(self, points: Reals, count: int) -> Reals:
        """φ, φ', ... at these points, to an accuracy beside the largest of each."""
        ar, pieces = self.ar, self.formula.pieces
        which = np.searchsorted(ar.array([ar.number(kink) for kink in self.formula.kinks]), points)
        result = ar.zeros((count, *points.shape))
        for index, piece in enumerate(pieces):
            here = which == index
            for order, function in enumerate((piece.value, piece.slope, None)[:count] if here.any() else ()):
                compiled = evaluator(derivative(piece.slope) if function is None else function, x)
                values = compiled.plain(ar, points[here])
                if self.order > _SCAN_ORDER:
                    values = compiled(ar, points[here], floor=abs(values[ar.isfinite(values)]).mean())
                result[order][here] = values
        return result

    def table(self, alpha: Reals, beta: Reals, *, curved: bool) -> tuple[Reals, Reals]:
        """m = E φ, and T_0..T_4 of φ - m, (φ - m)², φ'² and perhaps φ''², indexed by function, j and row."""
        ar, (points, weights) = self.ar, self._rule(alpha, beta)
        value, *slopes = self._derivatives(ar.settle(alpha[:, None] * points + beta[:, None]), 2 + curved)
        mean = ar.settle((weights * value).sum(axis=1))
        value, hermite = value - mean[:, None], [weights, weights * points]
        for j in (1, 2, 3):
            hermite.append(points * hermite[j] - j * hermite[j - 1])
        functions = np.stack([value, value * value, *(slope * slope for slope in slopes)], axis=1)
        return mean, ar.settle(ar.matmul(functions, np.stack(hermite, axis=2))).transpose(1, 2, 0)

    def residuals(self, table: Reals, alpha: Reals, sign: Reals | int) -> tuple[Reals, Reals, Reals]:
        """Those of the two equations, and then e and 1/γ²."""
        ar, (first, second, slope, *bend) = self.ar, table
        variance, gain = second[0] - first[0] * first[0], alpha * alpha * slope[0]
        shift = sign * ar.sqrt(abs(gain - variance))
        size = gain if bend else variance
        nonlinearity = alpha * alpha * bend[0][0] / slope[0] if bend else gain / variance - 1
        growth = second[2] / 2 + (shift - first[0]) * first[2]  # E x ψ ψ'/γ², by Stein's lemma
        return ar.settle(np.stack([ar.log(abs(nonlinearity) / self.target), growth / size - 1])), shift, size

    def linearised(self, table: Reals, alpha: Reals, sign: Reals | int) -> tuple[Reals, Reals, Reals]:
        """The residuals, and their derivatives in log α and in β/α."""
        step, low = self.ar.two_to(-self.ar.bits // 3), table[:, :3]
        changes = (table[:, 2:] + np.arange(3)[:, None] * low, 1), (table[:, 1:4], 0)
        slopes = []
        for change, stretch in changes:
            moved = (self.residuals(low + h * change, alpha * (1 + h * stretch), sign)[0] for h in (step, -step))
            slopes.append((next(moved) - next(moved)) / (2 * step))
        return self.residuals(table, alpha, sign)[0], slopes[0], slopes[1]


@lru_cache(maxsize=64)
def _cuts(ar: Arithmetic, formula: Formula, finest: int) -> list[Real]:
    """The kinks, and points at doubling distances from each landmark, and from 2^-finest beside a singular kink."""
    cuts = [ar.number(kink) for kink in formula.kinks]
    graded = [(ar.number(centre), 2 * width) for centre, width in _features(formula)]
    for kink, left, right in zip(formula.kinks, formula.pieces, formula.pieces[1:], strict=False):
        if not (is_analytic_at(left.value, kink) and is_analytic_at(right.value, kink)):
            graded.append((ar.number(kink), 2.0 ** -min(finest, 1000)))
    for centre, width in graded:
        octaves = range(max(1, math.ceil(math.log2(_FARTHEST_REACH * _widest(formula) / width))))
        cuts += [centre + side * width * ar.two_to(octave) for octave in octaves for side in (-1, 1)]
    return cuts


def _features(formula: Formula) -> list[tuple[float, float]]:
    pieces = formula.pieces
    return sorted({mark for p in pieces for mark in landmarks(p.value, p.lower, p.upper, reach=_FARTHEST_REACH)})


def _widest(formula: Formula) -> float:
    return max(width for _, width in _features(formula))


def _scanned(scan: Conditions, beta: Floats, *, curved: bool) -> tuple[Floats, Floats]:
    """For each β, the α that gives the nonlinearity asked for, or NaN, and the table there.

    It takes Newton's steps in log α, and bisects where they leave the bracket.
    """
    alpha, active = np.full(beta.shape, min(2 * math.sqrt(scan.target), 1.0)), np.arange(beta.size)
    low, high = np.zeros(beta.shape), np.full(beta.shape, np.inf)
    tables, found = np.full((3 + curved, 5, beta.size), np.nan), np.full(beta.shape, np.nan)
    for _ in range(_SCAN_STEPS):
        at = alpha[active]
        table = scan.table(at, beta[active], curved=curved)[1]
        (excess, _), (rate, _), _ = scan.linearised(table, at, 0)
        done = abs(excess) < _SCAN_TOLERANCE
        tables[..., active[done]], found[active[done]] = table[..., done], at[done]
        too_large = excess > 0
        high[active[too_large]], low[active[~too_large]] = at[too_large], at[~too_large]
        proposal = at * np.exp(np.where(rate > 0, -excess / rate, np.where(too_large, -1, 1)).clip(-1.5, 1.5))
        is_inside = (low[active] < proposal) & (proposal < high[active])
        alpha[active] = np.where(
            is_inside, proposal, np.sqrt(np.maximum(low[active], at / 9) * np.minimum(high[active], 9 * at))
        )
        if not (active := active[~done & (alpha[active] < _FARTHEST_REACH / 8 * _widest(scan.formula))]).size:
            break
    return found, tables


class _Bracket(NamedTuple):
    """A rough solution, with the least and the greatest distance of its β from the one that is wanted."""

    nearest: float
    farthest: float
    alpha: float
    beta: float
    sign: int


def _may_hide_roots(values: Floats) -> Mask:
    """For each gap between samples, whether they end there, or dip towards 0 beside it by more than is left."""
    sizes, is_known = abs(values), np.isfinite(values)
    before, middle, after = sizes[:-2], sizes[1:-1], sizes[2:]
    keeps_sign = (values[:-2] * values[1:-1] > 0) & (values[1:-1] * values[2:] > 0)
    dips = np.pad(keeps_sign & (middle <= np.minimum(before, after)) & (3 * middle < before + after), 1)
    return dips[:-1] | dips[1:] | (is_known[:-1] != is_known[1:])


def _brackets(formula: Formula, target: float, near: float, *, curved: bool) -> list[_Bracket]:
    """From a scan of β around ``near`` and around the kinks and landmarks, the nearest first."""
    scan, scale = Conditions(FLOAT, formula, target, _SCAN_ORDER), min(1.0, 16 * math.sqrt(target))
    kinks = [(float(kink), width) for kink in formula.kinks for width in {scale**2, 1.0}]
    features = sorted({*_features(formula), *kinks}, key=lambda mark: (abs(mark[0] - near), mark))[:_SCANNED_FEATURES]
    fresh = np.unique([centre + width * _SCAN_OFFSETS for centre, width in (*features, (near, features[0][1]))])
    beta, alpha, tables = np.empty(0), np.empty(0), np.empty((3 + curved, 5, 0))
    for _ in range(1 + _RESCANS):
        order, more = np.argsort(np.append(beta, fresh)), (fresh, *_scanned(scan, fresh, curved=curved))
        beta, alpha, tables = (np.concatenate(p, -1)[..., order] for p in zip((beta, alpha, tables), more, strict=True))
        below, above = beta[:-1] - near, beta[1:] - near
        nearest, farthest = np.maximum(0, np.maximum(below, -above)), np.maximum(-below, above)
        found, suspect = [], np.zeros(len(nearest), bool)
        for sign in (-1, 1) if curved else (0,):
            (excess, growth), (rate, change), _ = scan.linearised(tables, alpha, sign)
            exact, growth = np.log(alpha) - excess / rate, growth - change * excess / rate
            suspect |= _may_hide_roots(growth)
            for i in np.flatnonzero(growth[:-1] * growth[1:] <= 0):
                share = growth[i] / (growth[i] - growth[i + 1])
                size, place = (row[i] + share * (row[i + 1] - row[i]) for row in (exact, beta))
                found.append(_Bracket(nearest[i], farthest[i], math.exp(size), float(place), sign))
        suspect &= nearest < min((rough.farthest for rough in found), default=math.inf)
        if not suspect.any():
            break
        fresh = np.linspace(beta[:-1][suspect], beta[1:][suspect], _PARTS + 1)[1:-1].ravel()
    return sorted(found)


def _newton(conditions: Conditions, alpha: Real, beta: Real, sign: int, *, moves_beta: bool) -> Affine:
    ar, last = conditions.ar, math.inf
    for _ in range(_NEWTON_STEPS):
        sizes = ar.array([alpha])
        mean, table = conditions.table(sizes, ar.array([beta]), curved=sign != 0)
        (u, v), (a, c), (b, d) = (part[:, 0] for part in conditions.linearised(table, sizes, sign))
        stretch, shift = (
            ((b * v - d * u) / (a * d - b * c), (c * u - a * v) / (a * d - b * c)) if moves_beta else (-u / a, 0 * u)
        )
        size = ar.settle(abs(stretch) + abs(shift) * alpha / (alpha + abs(beta)))
        if not ar.isfinite(size):
            break
        if size < 64 * ar.eps or last / 4 < size < ar.sqrt(ar.eps):  # from here on, steps are rounding
            _, mean_shift, square = conditions.residuals(table, sizes, sign)
            return Affine(alpha, beta, 1 / ar.sqrt(square[0]), mean_shift[0] - mean[0] - table[0, 0, 0])
        damping, last = 1 / max(ar.number(1), 2 * size), size
        alpha, beta = ar.settle(alpha * ar.exp(damping * stretch)), ar.settle(beta + damping * shift * alpha)
    raise LostPrecision("the conditions have no solution nearby")


def refined(
    ar: Arithmetic, formula: Formula, target: Real, start: tuple[float, float, int], *, moves_beta: bool = True
) -> Affine:
    """The solution near a rough one, once a finer quadrature leaves it where it is."""
    (alpha, beta), previous = map(ar.number, start[:2]), None
    for refinement in range(_REFINEMENTS):
        found = _newton(
            Conditions(ar, formula, target, panel_order(ar), refinement), alpha, beta, start[2], moves_beta=moves_beta
        )
        tolerance = FLOAT_TOLERANCE if ar.is_float else ar.two_to(-3 * ar.bits // 4)
        if previous and all(abs(new - old) <= tolerance * abs(new) for new, old in zip(found, previous, strict=True)):
            return found
        (alpha, beta, *_), previous = found, found
    raise LostPrecision("the conditions are too ill-conditioned")


def chosen(formula: Formula, target: float, *, curved: bool, near: float = 0.0) -> tuple[float, float, int]:
    """The solution whose β is nearest to ``near``. A tie goes to the lesser |δ|, and then to the greater β."""
    if target < LEAST_SCANNED:  # float64 would cancel, so the solution for a stronger target is followed down
        alpha, beta, sign = chosen(formula, 4 * target, curved=curved, near=near)
        with multi(128 - 2 * math.floor(math.log2(target))).working() as ar:
            conditions = Conditions(ar, formula, ar.number(target), 2 * panel_order(FLOAT))
            found = _newton(conditions, ar.number(alpha / 2), ar.number(beta), sign, moves_beta=True)
        return float(found.alpha), float(found.beta), sign
    best: list[tuple[Affine, int]] = []
    with FLOAT.working():
        conditions = Conditions(FLOAT, formula, target, 2 * _SCAN_ORDER)
        for nearest, _, alpha, beta, sign in _brackets(formula, target, near, curved=curved):
            if any(_BRACKET_SLACK * abs(solution.beta - near) < nearest for solution, _ in best):
                break
            try:
                best.append((_newton(conditions, alpha, beta, sign, moves_beta=True), sign))
            except LostPrecision:
                continue
    if not best:
        raise InputError(f"No α and β were found with which {shorten(formula.label)} meets the conditions.")
    for key in (lambda s: abs(s.beta - near), lambda s: abs(s.delta), lambda s: -s.beta):
        least = min(key(solution) for solution, _ in best)
        best = [pair for pair in best if key(pair[0]) <= least + _TIE * abs(least)]
    return float(best[0][0].alpha), float(best[0][0].beta), best[0][1]
