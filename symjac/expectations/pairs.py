"""E φ(u) φ(v) and E φ'(u) φ'(v): each entry goes to the cheapest rule that is accurate for it."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from symjac.expectations import fourier, hermite, mehler, strips
from symjac.expectations.closed.pairs import closed_dual
from symjac.expectations.correlation import Correlation
from symjac.expectations.exact_pairs import closed_pairs, homogeneous_pairs, rounded_dual
from symjac.expectations.lattice import Lattice, lattice_size
from symjac.expectations.plane import Plane
from symjac.expectations.profiles import outline
from symjac.expectations.quadrature import parity
from symjac.expectations.sampling import Floats, Indices, reciprocal, second_moments
from symjac.expectations.single import power_integrand, power_mean
from symjac.formulas.formula import Formula
from symjac.numbers.arithmetic import Arithmetic, Mask, Values
from symjac.numbers.caching import cached_property
from symjac.numbers.errors import LostPrecision
from symjac.numbers.precision import multi

# What a gap found as 1 - ρ may lose. At unequal variances, the inputs fix the angle only to rounding.
_GAP_ERROR, _ANGLE_ERROR = 2.0**-46, 2.0**-43
_LONG_ERROR = 2.0**-59  # stands for the rounding of a longer arithmetic, whose guard bits let it lose more
_EXTRA_BITS = 32  # for a lattice whose gaps cancel


@lru_cache(maxsize=4096)
def _scalar_mean(ar: Arithmetic, formula: Formula, q: Values, powers: tuple[int, int], method: str) -> Values:
    return ar.settle(power_mean(ar, formula, q, *powers, method=method))


@dataclass
class _Batch:
    """Entries on their way through the rules. ``left`` ≤ ``right`` index the ascending variances ``q``."""

    slope: bool
    q: Values
    left: Indices
    right: Indices
    correlation: Correlation
    result: Values
    pending: Mask

    @property
    def both_vary(self) -> Mask:
        positive = np.asarray(self.q > 0, dtype=bool)
        return positive[self.left] & positive[self.right]

    def select(self, wanted: Mask | bool = True) -> Indices:
        return np.flatnonzero(self.pending & wanted)

    def finish(self, entries: Indices, found: Correlation) -> None:
        self.result[:, entries], self.pending[entries] = found.parts, False

    def allows(self, error: Values, distances: Floats) -> Mask:
        """Whether gaps of this size may have this error."""
        return error <= (_GAP_ERROR * distances if len(self.q) == 1 else _ANGLE_ERROR * np.sqrt(np.abs(distances)))

    def finish_unless_cancelled(self, ar: Arithmetic, entries: Indices, rho: Values, error: Values) -> None:
        good = self.allows(error, np.minimum(ar.floats(1 - abs(rho)), ar.floats(self.correlation.distance[entries])))
        self.finish(entries[good], Correlation.of(rho[good]))


class Pairs:
    """The expectations of one activation in one arithmetic. One object serves one computation.

    ``reuse`` is how many batches of entries it will see at the same variances, which can share their set-up.
    """

    def __init__(self, ar: Arithmetic, formula: Formula, method: str = "auto", reuse: int = 1) -> None:
        self.ar, self.formula, self.method, self.reuse = ar, formula, method, reuse
        self._is_homogeneous = formula.is_homogeneous and method == "auto"
        self._moments: dict[bool, tuple[Values, Values]] = {}  # the latest, which a layer asks for twice
        self._last: tuple[tuple[Values, ...], hermite.Expansion] | None = None  # φ and φ' share an expansion
        self._lattices = {slope: Lattice(ar, formula, slope, 1 if slope else reuse) for slope in (False, True)}

    def mean(self, q: Values) -> Values:
        """E φ, accurate beside √(E φ²)."""
        if self._is_homogeneous and q != 1:
            return self.mean(self.ar.number(1)) * self.ar.sqrt(q)
        try:
            return _scalar_mean(self.ar, self.formula, q, (1, 0), self.method)
        except LostPrecision:  # it cancels, as SELU's does, which need not cost the whole matrix its float64
            with self._longer.ar.working() as longer:
                return self.ar.array(_scalar_mean(longer, self.formula, longer.number(q), (1, 0), self.method))[()]

    def second_moment(self, q: Values, slope: bool) -> Values:
        if self._is_homogeneous and (np.ndim(q) or q != 1):
            return self.second_moment(self.ar.number(1), slope) * (q * 0 + 1 if slope else q)
        if np.ndim(q):
            if slope not in self._moments or not np.array_equal(self._moments[slope][0], q):
                self._moments[slope] = q, self._second_moments(q, slope)
            return self._moments[slope][1]
        return _scalar_mean(self.ar, self.formula, q, (0, 2) if slope else (2, 0), self.method)

    def _second_moments(self, q: Values, slope: bool) -> Values:
        if self.ar.is_float and self._is_closed(slope):
            values, errors = rounded_dual(self.formula, slope, q, q, 1.0)
            if np.all(errors < 16 * self.ar.eps * values):
                return values + 0 * q
        return second_moments(self.ar, self.formula, q, slope, self.method)

    def _is_closed(self, slope: bool) -> bool:
        return self.method == "auto" and closed_dual(self.formula, slope) is not None

    def correlate(self, q: Values, correlation: Correlation, slope: bool) -> Correlation:
        same = np.zeros(len(correlation.rho), dtype=np.intp)
        return self.between(self.ar.array([q]), same, same, correlation, slope)

    def between(self, q: Values, left: Indices, right: Indices, correlation: Correlation, slope: bool) -> Correlation:
        """The correlations of φ(u) and φ(v), where u and v have the variances q[left] and q[right]."""
        if not len(left):
            return correlation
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
        left, right = np.sort([index[left], index[right]], axis=0)
        batch = _Batch(slope, q, left, right, correlation, ar.zeros((3, count)), np.ones(count, bool))
        identical = batch.select((batch.left == batch.right) & np.asarray(correlation.gap == 0, dtype=bool))
        batch.finish(identical, correlation[identical])
        by_precision = (self._by_best_series,) if ar.is_float else (self._by_means, self._by_grids)
        for rule in (self._by_closed_form, *by_precision, self._by_strips, self._by_plane):
            if batch.pending.any():
                rule(batch)
        return Correlation(*batch.result).negated(mirrored & (sign < 0))

    def _norms(self, q: Values, slope: bool) -> Values:
        return np.reshape(self.ar.sqrt(self.second_moment(q if len(q) > 1 else q[0], slope)), -1)

    @cached_property
    def _longer(self) -> "Pairs":
        return Pairs(multi(self.ar.bits + _EXTRA_BITS), self.formula, self.method, self.reuse)

    def _by_closed_form(self, batch: _Batch) -> None:
        if not self._is_closed(batch.slope):
            return
        allowed = batch.both_vary
        if self.ar.is_float:
            entries, to_unit = batch.select(allowed), reciprocal(self._norms(batch.q, batch.slope))
            left, right = batch.left[entries], batch.right[entries]
            value, error = rounded_dual(
                self.formula, batch.slope, batch.q[left], batch.q[right], batch.correlation.rho[entries]
            )
            factor = to_unit[left] * to_unit[right]
            batch.finish_unless_cancelled(self.ar, entries, value * factor, error * factor / 8 + self.ar.eps)
            if not batch.pending.any() or hermite.is_short(self.formula, batch.q[-1]):
                return
        entries = batch.select(allowed)
        variances = batch.q[batch.left[entries]], batch.q[batch.right[entries]]
        batch.finish(entries, closed_pairs(self.ar, self.formula, batch.slope, *variances, batch.correlation[entries]))

    def _by_best_series(self, batch: _Batch) -> None:
        needed = mehler.terms_needed(self.ar, batch.correlation)
        self._by_series(batch, hermite.best_length(self.formula, batch.q, needed[batch.pending]))

    def _has_series(self, batch: _Batch, terms: int = hermite.MOST_INTEGRATED) -> bool:
        return self._last is not None and self._last[0] == (terms, *batch.q)

    def _by_series(self, batch: _Batch, terms: int = hermite.MOST_INTEGRATED) -> None:
        ar, needed = self.ar, mehler.terms_needed(self.ar, batch.correlation)
        if self._last is None or not self._has_series(batch, terms):
            norms = np.array([self._norms(batch.q, slope) for slope in (False, True)])
            self._last = (terms, *batch.q), hermite.expand(ar, self.formula, batch.q, norms, terms)
        expansion = self._last[1]
        coefficients = expansion.slopes if batch.slope else expansion.values
        known = np.minimum(expansion.lengths[batch.left], expansion.lengths[batch.right])

        def arguments(entries: Indices) -> tuple[Arithmetic, Values, Indices, Indices, Correlation]:
            return ar, coefficients, batch.left[entries], batch.right[entries], batch.correlation[entries]

        error = ar.eps if ar.is_float else _LONG_ERROR
        entries = batch.select((needed <= known) & batch.allows(error, ar.floats(batch.correlation.distance)))
        batch.finish_unless_cancelled(ar, entries, mehler.truncated_sums(*arguments(entries)), error)
        if (entries := batch.select(known == np.inf)).size:
            batch.finish(entries, mehler.complete_sums(*arguments(entries)))

    def _by_means(self, batch: _Batch) -> None:
        """Where u and v are independent."""
        if (entries := batch.select(~batch.both_vary | np.asarray(batch.correlation.rho == 0, dtype=bool))).size:
            means = power_mean(
                self.ar, self.formula, batch.q, int(not batch.slope), int(batch.slope), method=self.method
            )
            means = means * reciprocal(self._norms(batch.q, batch.slope))
            rho = means[batch.left[entries]] * means[batch.right[entries]]
            batch.finish_unless_cancelled(self.ar, entries, rho, _LONG_ERROR)

    def _by_grids(self, batch: _Batch) -> None:
        """Multiprecision. Near ±1 a lattice grows, and gives way to a transform, a complete series or strips."""
        ar, sizes = self.ar, lattice_size(self.ar, batch.correlation)
        transform = 2 * fourier.fourier_grid(ar, self.formula, batch.q)[1]  # costs are in nodes of a lattice
        terms = hermite.full_length(outline(ar, self.formula, batch.q[-1])) if math.isfinite(transform) else math.inf
        has_series, costly = terms <= hermite.MOST_INTEGRATED, batch.pending & (sizes > 4 * ar.bits)
        cost = self.reuse * (np.minimum(sizes[costly], transform) - terms / 32).sum() if has_series else 0
        if cost > transform * (len(batch.q) + terms * (1 + len(batch.q) / 8) / 24) or self._has_series(batch):
            self._by_series(batch)
        # Strips cost more to set up, above all near -1 or at unequal variances, and less for each entry.
        symmetric = ~batch.correlation.is_negative & (len(batch.q) == 1)
        wanted = sizes <= np.minimum(transform, np.where(symmetric, 32, 200) * ar.bits)
        for side, budget in ((symmetric, 100 / self.reuse), (~symmetric, 1000)):
            if math.isinf(transform) and sizes[costly & wanted & side].sum() > budget * ar.bits**2:
                wanted &= ~side | (sizes <= 8 * ar.bits)
        close = np.asarray(batch.correlation.distance <= fourier.WIDEST_GAP, dtype=bool)
        wanted = batch.both_vary & (wanted | ~close)
        self._by_lattice(batch, wanted & (sizes < 64 * ar.bits), self)
        if math.isfinite(transform):
            self._by_fourier(batch, batch.select(close))
        if has_series and batch.pending.any():
            self._by_series(batch)
        self._by_lattice(batch, wanted, self._longer)

    def _by_lattice(self, batch: _Batch, wanted: Mask, source: "Pairs") -> None:
        if not (entries := batch.select(wanted)).size:
            return
        left, right = batch.left[entries], batch.right[entries]
        with source.ar.working():
            norms = source._norms(batch.q, batch.slope)
            means = source._lattices[batch.slope].means(batch.q, norms, left, right, batch.correlation[entries])
            rho, error = (
                means * reciprocal(norms[left] * norms[right]),
                _LONG_ERROR * 2.0 ** (self.ar.bits - source.ar.bits),
            )
            batch.finish_unless_cancelled(source.ar, entries, rho, error)

    def _by_fourier(self, batch: _Batch, entries: Indices) -> None:
        if entries.size:
            grid = fourier.Fourier(self.ar, self.formula, batch.slope, batch.q, self._norms(batch.q, batch.slope))
            inputs = batch.correlation[entries]
            found = map(
                grid.correlation, batch.left[entries], batch.right[entries], inputs.is_negative, inputs.distance
            )
            batch.finish(entries, Correlation(*np.array(list(found)).T))

    def _by_strips(self, batch: _Batch) -> None:
        for sign, distance in ((1, batch.correlation.gap), (-1, batch.correlation.cogap)):
            entries = batch.select(
                batch.both_vary & np.asarray((distance > 0) & (distance <= strips.WIDEST_GAP), dtype=bool)
            )
            if entries.size <= (0 if sign > 0 else 3):
                continue
            subject, sides = (self.ar, self.formula, batch.slope), np.array([batch.left[entries], batch.right[entries]])
            if len(batch.q) == 1:
                gaps, served = (
                    strips.equal_gaps(*subject, batch.q[0], sign, distance[entries]),
                    np.ones(entries.size, bool),
                )
            else:
                norms = self._norms(batch.q, batch.slope)[sides]
                gaps, served = strips.unequal_gaps(*subject, batch.q[sides], norms, sign, distance[entries])
            served &= np.asarray(gaps < 1.98, dtype=bool)  # or the other gap cancels
            found = Correlation(1 - gaps, gaps, 2 - gaps).negated(np.full(len(gaps), sign < 0))
            batch.finish(entries[served], found[served])

    def _by_plane(self, batch: _Batch) -> None:
        entries, norms = batch.select(), self._norms(batch.q, batch.slope)
        inputs, found = batch.correlation[entries], []
        sides = np.stack([batch.left[entries], batch.right[entries]], axis=1)
        for pair, is_negative, distance in zip(sides, inputs.is_negative, inputs.distance, strict=True):
            plane = Plane(self.ar, self.formula, batch.slope, batch.q[pair], norms[pair], -1 if is_negative else 1)
            found.append(plane.correlation(distance))
        batch.finish(entries, Correlation(*np.array(found).T))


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
