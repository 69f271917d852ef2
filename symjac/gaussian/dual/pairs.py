"""E φ(u) φ(v) and E φ'(u) φ'(v): each entry goes to the cheapest rule that is accurate for it."""

import math
from functools import lru_cache

import numpy as np

from symjac.errors import LostPrecision
from symjac.formulas.formula import Formula
from symjac.gaussian.closed.pairs import closed_dual
from symjac.gaussian.dual import fourier, hermite, lines, mehler, strips
from symjac.gaussian.dual.batch import Batch, rounding
from symjac.gaussian.dual.correlation import Correlation
from symjac.gaussian.dual.exact_pairs import closed_pairs, homogeneous_pairs, rounded_dual
from symjac.gaussian.dual.lattice import Lattice, lattice_size
from symjac.gaussian.dual.plane import Plane
from symjac.gaussian.dual.profiles import outline
from symjac.gaussian.dual.sampling import Floats, Indices, reciprocal, second_moments
from symjac.gaussian.single.integrands import parity
from symjac.gaussian.single.means import power_integrand, power_mean
from symjac.gaussian.single.panels import gaussian_reach
from symjac.numerics.arithmetic import Arithmetic, Mask, Values
from symjac.numerics.caching import cached_property
from symjac.numerics.precision import multi

_FARTHEST = 16  # times the usual reach. A grid grows with its square, when the mass of φ lies far out
_EXTRA_BITS = 32  # for a lattice whose gaps cancel


@lru_cache(maxsize=4096)
def _scalar_mean(ar: Arithmetic, formula: Formula, q: Values, powers: tuple[int, int], method: str) -> Values:
    return ar.settle(power_mean(ar, formula, q, *powers, method=method))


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
        batch = Batch(slope, q, left, right, correlation, ar.zeros((3, count)), np.ones(count, bool))
        identical = batch.select((batch.left == batch.right) & np.asarray(correlation.gap == 0, dtype=bool))
        batch.finish(identical, correlation[identical])
        by_precision = (self._by_best_series,) if ar.is_float else (self._by_means, self._by_grids)
        for rule in (self._by_closed_form, *by_precision, self._by_strips, self._by_lines, self._by_plane):
            if batch.pending.any():
                rule(batch)
        return Correlation(*batch.result).negated(mirrored & (sign < 0))

    def _norms(self, q: Values, slope: bool) -> Values:
        return np.reshape(self.ar.sqrt(self.second_moment(q if len(q) > 1 else q[0], slope)), -1)

    def _columns(self, batch: Batch, entries: Indices) -> tuple[Values, Values, Correlation]:
        """The entries' variances and root mean squares, a row for each side, and their correlations."""
        sides = batch.sides(entries)
        return batch.q[sides], self._norms(batch.q, batch.slope)[sides], batch.correlation[entries]

    @cached_property
    def _longer(self) -> "Pairs":
        return Pairs(multi(self.ar.bits + _EXTRA_BITS), self.formula, self.method, self.reuse)

    def _by_closed_form(self, batch: Batch) -> None:
        if not self._is_closed(batch.slope):
            return
        ar, entries = self.ar, batch.select(batch.both_vary)
        if ar.is_float:
            (first, second), norms, inputs = self._columns(batch, entries)
            value, error = rounded_dual(self.formula, batch.slope, first, second, inputs.rho)
            to_unit = reciprocal(norms[0] * norms[1])
            batch.finish_unless_cancelled(ar, entries, value * to_unit, error * to_unit / 8 + ar.eps)
            if not batch.pending.any() or hermite.is_short(self.formula, batch.q[-1]):
                return
            entries = batch.select(batch.both_vary)
        (first, second), inputs = batch.q[batch.sides(entries)], batch.correlation[entries]
        batch.finish(entries, closed_pairs(ar, self.formula, batch.slope, first, second, inputs))

    def _by_best_series(self, batch: Batch) -> None:
        if hermite.is_short(self.formula, batch.q[-1]):
            return self._by_series(batch)
        entries = batch.select()
        costs = self._plane_costs(batch, entries).min(axis=0) / (1 if len(batch.q) > 1 else 2 * self.reuse)
        needed = mehler.terms_needed(self.ar, batch.correlation[entries])
        return self._by_series(batch, hermite.best_length(self.formula, batch.q, needed, costs))

    def _plane_costs(self, batch: Batch, entries: Indices) -> Floats:
        """In planes: a row for each entry on its own, and a row for its share of strips."""
        q, inputs = batch.q[batch.sides(entries)], batch.correlation[entries]
        alone = np.where(lines.are_thin(self.ar, self.formula, q, inputs), lines.COST, 1)
        return np.array([alone, strips.strip_costs(self.ar, q, inputs)])

    def _has_series(self, batch: Batch, terms: int = hermite.MOST_INTEGRATED) -> bool:
        return self._last is not None and self._last[0] == (terms, *batch.q)

    def _by_series(self, batch: Batch, terms: int = hermite.MOST_INTEGRATED) -> None:
        ar, needed = self.ar, mehler.terms_needed(self.ar, batch.correlation)
        if self._last is None or not self._has_series(batch, terms):
            norms = np.array([self._norms(batch.q, slope) for slope in (False, True)])
            self._last = (terms, *batch.q), hermite.expand(ar, self.formula, batch.q, norms, terms)
        expansion = self._last[1]
        coefficients = expansion.slopes if batch.slope else expansion.values
        known = np.minimum(expansion.lengths[batch.left], expansion.lengths[batch.right])

        def arguments(entries: Indices) -> tuple[Arithmetic, Values, Indices, Indices, Correlation]:
            return ar, coefficients, batch.left[entries], batch.right[entries], batch.correlation[entries]

        entries = batch.select((needed <= known) & batch.allows(rounding(ar), ar.floats(batch.correlation.distance)))
        batch.finish_unless_cancelled(ar, entries, mehler.truncated_sums(*arguments(entries)), rounding(ar))
        if (entries := batch.select(known == np.inf)).size:
            batch.finish(entries, mehler.complete_sums(*arguments(entries)))

    def _by_means(self, batch: Batch) -> None:
        """Where u and v are independent."""
        if (entries := batch.select(~batch.both_vary | np.asarray(batch.correlation.rho == 0, dtype=bool))).size:
            powers = (0, 1) if batch.slope else (1, 0)
            means = power_mean(self.ar, self.formula, batch.q, *powers, method=self.method)
            rho = (means * reciprocal(self._norms(batch.q, batch.slope)))[batch.sides(entries)].prod(axis=0)
            batch.finish_unless_cancelled(self.ar, entries, rho, rounding(self.ar))

    def _by_grids(self, batch: Batch) -> None:
        """Multiprecision. Near ±1 a lattice grows, and gives way to a transform, a complete series or strips."""
        ar, sizes = self.ar, lattice_size(self.ar, batch.correlation)
        if max(outline(ar, self.formula, q).reach for q in batch.q) > _FARTHEST * gaussian_reach(ar):
            return
        transform = 2 * fourier.fourier_grid(ar, self.formula, batch.q)[1]  # costs are in nodes of a lattice
        terms = hermite.full_length(outline(ar, self.formula, batch.q[-1])) if math.isfinite(transform) else math.inf
        if has_series := terms <= hermite.MOST_INTEGRATED:
            # A series usually ends at a quarter of its upper estimate.
            saved = self.reuse * (np.minimum(sizes[batch.select(sizes > 2 * ar.bits)], transform) - terms / 128).sum()
            if saved > transform * (len(batch.q) + terms * (1 + len(batch.q) / 8) / 96) or self._has_series(batch):
                self._by_series(batch)
        close = np.asarray(batch.correlation.distance <= fourier.WIDEST_GAP, dtype=bool)
        wanted = batch.both_vary & (~close | (sizes <= min(transform, 200 * ar.bits)))
        if math.isinf(transform):
            wanted &= ~self._prefers_strips(batch, sizes)
        self._by_lattice(batch, batch.select(wanted & (sizes < 64 * ar.bits)), self)
        if math.isfinite(transform):
            self._by_fourier(batch, batch.select(close))
        if has_series and batch.pending.any():
            self._by_series(batch)
        self._by_lattice(batch, batch.select(wanted), self._longer)

    def _prefers_strips(self, batch: Batch, sizes: Floats) -> Mask:
        """They cost less than a lattice for each entry, but more to set up: far more in a plane with no symmetry."""
        bits, symmetric = self.ar.bits, ~batch.correlation.is_negative & (len(batch.q) == 1)
        chosen = symmetric & (sizes > 32 * bits)
        for side, budget in ((symmetric, 100 / self.reuse), (~symmetric, 1000)):
            costly = batch.pending & side & ~chosen & (sizes > 8 * bits) & (sizes <= 200 * bits)
            chosen |= costly & (sizes[costly].sum() > budget * bits**2)
        return chosen

    def _by_lattice(self, batch: Batch, entries: Indices, source: "Pairs") -> None:
        if not entries.size:
            return
        with source.ar.working() as ar:
            norms, sides = source._norms(batch.q, batch.slope), batch.sides(entries)
            means = source._lattices[batch.slope].means(batch.q, norms, sides, batch.correlation[entries])
            error = rounding(ar) * 2.0 ** (self.ar.bits - ar.bits)
            batch.finish_unless_cancelled(ar, entries, means * reciprocal(norms[sides].prod(axis=0)), error)

    def _by_fourier(self, batch: Batch, entries: Indices) -> None:
        if entries.size:
            grid = fourier.Fourier(self.ar, self.formula, batch.slope, batch.q, self._norms(batch.q, batch.slope))
            inputs = batch.correlation[entries]
            found = map(grid.correlation, *batch.sides(entries), inputs.is_negative, inputs.distance)
            batch.finish(entries, Correlation(*np.array(list(found)).T))

    def _by_strips(self, batch: Batch) -> None:
        pending, subject = batch.select(), (self.ar, self.formula, batch.slope)
        (alone, shared), is_negative = self._plane_costs(batch, pending), batch.correlation.is_negative[pending]
        # At one variance only strips keep tiny gaps accurate.
        chosen = (shared <= alone) | (np.isfinite(shared) & ~is_negative & (len(batch.q) == 1))
        for sign, entries in ((1, pending[chosen & ~is_negative]), (-1, pending[chosen & is_negative])):
            if not entries.size:
                continue
            q, norms, inputs = self._columns(batch, entries)
            if len(batch.q) == 1:
                gaps, served = strips.equal_gaps(*subject, q[0, 0], sign, inputs.distance), np.ones(entries.size, bool)
            else:
                gaps, served = strips.unequal_gaps(*subject, q, norms, sign, inputs.distance)
            served &= np.asarray(gaps < 1.98, dtype=bool)  # or the other gap cancels
            found = Correlation(1 - gaps, gaps, 2 - gaps).negated(np.full(len(gaps), sign < 0))
            batch.finish(entries[served], found[served])

    def _by_lines(self, batch: Batch) -> None:
        q, norms, inputs = self._columns(batch, entries := batch.select())
        if (thin := lines.are_thin(self.ar, self.formula, q, inputs)).any():
            found = lines.along_lines(self.ar, self.formula, batch.slope, q[:, thin], norms[:, thin], inputs[thin])
            batch.finish(entries[thin], found)

    def _by_plane(self, batch: Batch) -> None:
        q, norms, inputs = self._columns(batch, entries := batch.select())
        cases = zip(q.T, norms.T, np.where(inputs.is_negative, -1, 1).tolist(), strict=True)
        planes = (Plane(self.ar, self.formula, batch.slope, *case) for case in cases)
        batch.finish(entries, Correlation(*np.array(list(map(Plane.correlation, planes, inputs.distance))).T))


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
