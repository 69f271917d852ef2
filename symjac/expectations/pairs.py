"""E φ(u) φ(v) and E φ'(u) φ'(v): each entry goes to the cheapest rule that is accurate for it."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from symjac.expectations import mehler, small_angles
from symjac.expectations.closed.pairs import closed_dual
from symjac.expectations.correlation import Correlation
from symjac.expectations.exact_pairs import closed_pairs, homogeneous_pairs, rounded_dual
from symjac.expectations.mehler import Expansion
from symjac.expectations.plane import Plane
from symjac.expectations.profiles import Indices, reciprocal, second_moments
from symjac.expectations.quadrature import parity
from symjac.expectations.single import power_integrand, power_mean
from symjac.formulas.formula import Formula
from symjac.numbers.arithmetic import Arithmetic, Mask, Values
from symjac.numbers.chebyshev import scattered
from symjac.numbers.errors import LostPrecision
from symjac.numbers.precision import multi

# What a gap found as 1 - ρ may lose. At unequal variances, the inputs fix the angle only to rounding.
_GAP_ERROR, _ANGLE_ERROR = 2.0**-46, 2.0**-43


@lru_cache(maxsize=4096)
def _scalar_mean(ar: Arithmetic, formula: Formula, q: Values, powers: tuple[int, int], method: str) -> Values:
    return ar.settle(power_mean(ar, formula, q, *powers, method=method))


@dataclass
class _Batch:
    """Entries on their way through the rules. ``left`` and ``right`` index the distinct variances ``q``."""

    slope: bool
    q: Values
    left: Indices
    right: Indices
    correlation: Correlation
    result: Values
    pending: Mask

    def select(self, wanted: Mask | bool = True) -> Indices:
        return np.flatnonzero(self.pending & wanted)

    def finish(self, entries: Indices, found: Correlation) -> None:
        self.result[:, entries], self.pending[entries] = found.parts, False

    def finish_unless_cancelled(self, ar: Arithmetic, entries: Indices, rho: Values, error: Values) -> None:
        distances = np.maximum(np.minimum(ar.floats(1 - abs(rho)), ar.floats(self.correlation.distance[entries])), 0)
        good = error <= (_GAP_ERROR * distances if len(self.q) == 1 else _ANGLE_ERROR * np.sqrt(distances))
        self.finish(entries[good], Correlation.of(rho[good]))


class Pairs:
    """The expectations of one activation in one arithmetic. One object serves one computation."""

    def __init__(self, ar: Arithmetic, formula: Formula, method: str = "auto") -> None:
        self.ar, self.formula, self.method = ar, formula, method
        self._is_homogeneous = formula.is_homogeneous and method == "auto"
        self._moments: dict[bool, tuple[Values, Values]] = {}  # the latest, which a layer asks for twice
        self._last: tuple[object, Expansion] | None = None  # φ and φ' share an expansion

    def mean(self, q: Values) -> Values:
        """E φ, accurate beside √(E φ²)."""
        if self._is_homogeneous and q != 1:
            return self.mean(self.ar.number(1)) * self.ar.sqrt(q)
        try:
            return _scalar_mean(self.ar, self.formula, q, (1, 0), self.method)
        except LostPrecision:  # it cancels, as SELU's does, which need not cost the whole matrix its float64
            with multi(self.ar.bits + 32).working() as longer:
                return self.ar.array(_scalar_mean(longer, self.formula, longer.number(q), (1, 0), self.method))[()]

    def second_moment(self, q: Values, slope: bool) -> Values:
        if self._is_homogeneous and (np.ndim(q) or q != 1):
            return self.second_moment(self.ar.number(1), slope) * (q * 0 + 1 if slope else q)
        if np.ndim(q):
            if slope not in self._moments or not np.array_equal(self._moments[slope][0], q):
                self._moments[slope] = q, second_moments(self.ar, self.formula, q, slope, self.method)
            return self._moments[slope][1]
        return _scalar_mean(self.ar, self.formula, q, (0, 2) if slope else (2, 0), self.method)

    def correlate(self, q: Values, correlation: Correlation, slope: bool) -> Correlation:
        same = np.zeros(len(correlation.rho), dtype=np.intp)
        return self.between(self.ar.array([q]), same, same, correlation, slope)

    def between(self, q: Values, left: Indices, right: Indices, correlation: Correlation, slope: bool) -> Correlation:
        """The correlations of φ(u) and φ(v), where u and v have the variances q[left] and q[right]."""
        ar, correlation = self.ar, correlation.settled(self.ar)
        if self._is_homogeneous:
            return homogeneous_pairs(ar, self.formula, slope, correlation)
        q, index = np.unique(ar.settle(q), return_inverse=True)
        if ar.is_float and not (q[-1] < 1e140 and q[q > 0].min(initial=1) > 1e-140):
            raise LostPrecision("a variance is near the end of float64's range")
        # An odd or even activation needs only ρ ≥ 0.
        sign = parity(power_integrand(self.formula, int(not slope), int(slope)))
        mirrored = correlation.is_negative & (sign != 0)
        correlation, count = correlation.negated(mirrored), len(left)
        batch = _Batch(slope, q, index[left], index[right], correlation, ar.zeros((3, count)), np.ones(count, bool))
        identical = batch.select((batch.left == batch.right) & np.asarray(correlation.gap == 0, dtype=bool))
        batch.finish(identical, correlation[identical])
        for rule in (
            self._by_closed_form,
            self._by_series,
            self._by_strips,
            self._by_interpolation,
            self._by_plane,
        ):
            if batch.pending.any():
                rule(batch)
        return Correlation(*batch.result).negated(mirrored & (sign < 0))

    def _norms(self, batch: _Batch) -> Values:
        q = batch.q if len(batch.q) > 1 else batch.q[0]
        return np.reshape(self.ar.sqrt(self.second_moment(q, batch.slope)), -1)

    def _by_closed_form(self, batch: _Batch) -> None:
        if self.method != "auto" or closed_dual(self.formula, batch.slope) is None:
            return
        positive = np.asarray(batch.q > 0, dtype=bool)
        allowed = positive[batch.left] & positive[batch.right]
        if self.ar.is_float:
            entries, to_unit = batch.select(allowed), reciprocal(self._norms(batch))
            left, right = batch.left[entries], batch.right[entries]
            value, error = rounded_dual(
                self.formula, batch.slope, batch.q[left], batch.q[right], batch.correlation.rho[entries]
            )
            factor = to_unit[left] * to_unit[right]
            batch.finish_unless_cancelled(self.ar, entries, value * factor, error * factor / 8 + self.ar.eps)
            if not batch.pending.any() or mehler.is_short(self.ar, self.formula, batch.q[-1]):
                return
        entries = batch.select(allowed)
        variances = batch.q[batch.left[entries]], batch.q[batch.right[entries]]
        batch.finish(entries, closed_pairs(self.ar, self.formula, batch.slope, *variances, batch.correlation[entries]))

    def _by_series(self, batch: _Batch) -> None:
        ar, needed = self.ar, mehler.terms_needed(self.ar, batch.correlation)
        terms = mehler.best_length(ar, self.formula, batch.q, needed[batch.pending])
        if self._last is None or self._last[0] != (terms, *batch.q):
            self._last = (terms, *batch.q), mehler.expand(ar, self.formula, batch.q, terms, self.method)
        expansion = self._last[1]
        coefficients = expansion.slopes if batch.slope else expansion.values
        known = np.minimum(expansion.lengths[batch.left], expansion.lengths[batch.right])

        def arguments(entries: Indices) -> tuple[Arithmetic, Values, Indices, Indices, Correlation]:
            return ar, coefficients, batch.left[entries], batch.right[entries], batch.correlation[entries]

        entries = batch.select(needed <= np.minimum(known, coefficients.shape[1]))
        rho = mehler.truncated_sums(*arguments(entries))
        batch.finish_unless_cancelled(ar, entries, rho, 2.0**-52 if ar.is_float else 2.0**-59)
        if (entries := batch.select(known == np.inf)).size:
            batch.finish(entries, mehler.complete_sums(*arguments(entries)))

    def _by_strips(self, batch: _Batch) -> None:
        """For a whole layer at one variance."""
        for sign, gaps in ((1, batch.correlation.gap), (-1, batch.correlation.cogap)):
            entries = batch.select(np.asarray((gaps > 0) & (gaps <= small_angles.WIDEST_GAP), dtype=bool))
            if len(batch.q) == 1 and entries.size > (0 if sign > 0 else 3):
                gaps = small_angles.small_gaps(self.ar, self.formula, batch.slope, batch.q[0], sign, gaps[entries])
                good = np.asarray(gaps < 1.98, dtype=bool)  # or the other gap cancels
                found = Correlation(1 - gaps, gaps, 2 - gaps).negated(np.full(len(gaps), sign < 0))
                batch.finish(entries[good], found[good])

    def _by_interpolation(self, batch: _Batch) -> None:
        """Deep layers crowd their entries into a small range of variances and angles."""
        if not self.ar.is_float:
            return
        ar = self.ar

        def rapidities(*grid: Values) -> tuple[Values, Values]:
            first, second, rapidity = (axis.ravel() for axis in np.broadcast_arrays(*grid))
            q = np.exp([first, second]).T
            norms = np.sqrt(self.second_moment(q, batch.slope))
            found = self._integrate(batch.slope, q, norms, Correlation.at_rapidity(ar, rapidity)).rapidity(ar)
            shape = np.broadcast_shapes(*(axis.shape for axis in grid))
            return found.reshape(1, *shape), 1e-13 + ar.eps * np.exp(np.abs(found).max())

        sides = np.log(batch.q[np.sort([batch.left, batch.right], axis=0)])
        coordinates = np.vstack([sides, batch.correlation.rapidity(ar)])
        entries = batch.select(np.isfinite(coordinates).all(axis=0))
        for chosen, values in scattered(ar, rapidities, coordinates[:, entries], (4, 4, 10)):
            batch.finish(entries[chosen], Correlation.at_rapidity(ar, values[0]))

    def _by_plane(self, batch: _Batch) -> None:
        entries = batch.select()
        sides = np.stack([batch.left[entries], batch.right[entries]], axis=1)
        found = self._integrate(batch.slope, batch.q[sides], self._norms(batch)[sides], batch.correlation[entries])
        batch.finish(entries, found)

    def _integrate(self, slope: bool, q: Values, norms: Values, correlation: Correlation) -> Correlation:
        signs = np.where(correlation.is_negative, -1, 1).tolist()
        planes = (Plane(self.ar, self.formula, slope, *case) for case in zip(q, norms, signs, strict=True))
        return Correlation(*np.array(list(map(Plane.correlation, planes, correlation.distance))).T)


def pair_mean(
    ar: Arithmetic,
    formula: Formula,
    q_u: Values,
    q_v: Values,
    correlation: Correlation,
    slope: bool,
    method: str = "auto",
) -> tuple[Values, Values]:
    """E φ(u) φ(v) for flat arrays, and the size √(E φ(u)² E φ(v)²) beside which it is accurate."""
    pairs, entries = Pairs(ar, formula, method), np.arange(len(q_u))
    q, index = np.unique(ar.settle(np.append(q_u, q_v)), return_inverse=True)
    left, right, norms = index[entries], index[len(q_u) + entries], ar.sqrt(pairs.second_moment(q, slope))
    sizes = norms[left] * norms[right]
    return pairs.between(q, left, right, correlation, slope).rho * sizes, sizes
