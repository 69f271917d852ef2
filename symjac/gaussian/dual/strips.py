"""Small gaps at one variance, with full relative accuracy, for any activation and for many entries at once.

With u = √q (s + d) and v = √q (s - d), the variables s and d are independent, with variances 1 - δ/2 and δ/2 for
δ = 1 - ρ. For f scaled to E f² = 1, the gap after it is ½ E (f(u) - f(v))². Entries differ only in their Gaussian
weights, so f is sampled once, in strips of d that double in width. The weight in s is a power series beside a fixed
Gaussian, so each d keeps only its moments in s, and they serve every entry of every layer.

Differences of f cancel as d → 0. But the moments are A d + d² B(d), where A comes from the jumps of f and B is
smooth. So a polynomial for B gives the smallest gaps.
"""

import math
from functools import cache
from itertools import pairwise

import numpy as np

from symjac.errors import LostPrecision, PrecisionError
from symjac.formulas.pieces import is_analytic_at, one_sided
from symjac.gaussian.dual.correlation import Correlation
from symjac.gaussian.dual.profile import Features, gaussian_width, profile
from symjac.gaussian.dual.rule import Batch, DualRule, Marginals
from symjac.gaussian.dual.sampling import Panels, kinks, sample
from symjac.gaussian.single.panels import gaussian_density, octave
from symjac.numerics.arithmetic import Mask, Real, Reals
from symjac.numerics.caching import cached_property
from symjac.numerics.chebyshev import Patch, fit, monomials
from symjac.numerics.powers import exponential_terms, power_sums, powers
from symjac.numerics.precision import require_accuracy

_WIDEST_GAP = 1 / 4
_MOST_HALVINGS = 200  # of the range of B, which at a singular kink becomes a polynomial only to within the noise
_MAGNIFICATION = 2048  # of rounding in B: its range over the least of its nodes
_AVERAGING = 8  # by which the roundings at thousands of nodes cancel, though they are not quite independent
_LEAST_SINGULAR_GAP = 1e-30  # beside a singular kink, where each octave of the gap takes more panels and more bits
_NOISY_NODES = 2  # next to d = 0, whose far greater noise the coefficients average away
_TYPICAL_NODE = 64  # B's range, over the d whose rounding decides its error
_SMOOTH_PANELS = 16  # of the narrowest feature, over which B is first tried
_SAME_WIDTH = 1.01  # times a panel's width, so that rounding doesn't make its shifted copy look narrower
_GUARD_BITS = 16  # for the powers of s that multiply the terms of the series
_LEAST_LEVEL = -500  # whose power of 4 is still a float
_NOISE = 16  # times rounding, at which B's coefficients may stop falling


class Strips(DualRule):
    """Sums over the strips that an entry's Gaussian reaches, or else the polynomial."""

    def __init__(self, marginals: Marginals) -> None:
        super().__init__(marginals)
        self._samples: dict[bool, _StripMoments] = {}  # for φ and φ', at the latest variance

    def domain(self, batch: Batch) -> Mask:
        """One variance, and a gap of at most 1/4."""
        return (
            batch.has_one_variance
            & batch.has_positive_variances
            & np.asarray(batch.correlation.gap <= _WIDEST_GAP, dtype=bool)
        )

    def correlate(self, batch: Batch) -> tuple[Correlation, bool]:
        if batch.slope not in self._samples or self._samples[batch.slope].q != batch.q[0]:
            self._samples[batch.slope] = _StripMoments(self.marginals, batch.slope, batch.q[0])
        gaps = self._samples[batch.slope].gaps(batch.correlation.gap)
        return Correlation(1 - gaps, gaps, 2 - gaps), True


class _StripMoments:
    """The samples of f at one variance. Lengths are in standard deviations."""

    def __init__(self, marginals: Marginals, slope: bool, q: Real) -> None:
        self.ar, self.formula, self.slope, self.q = marginals.ar, marginals.formula, slope, q
        ar, shape = self.ar, profile(self.ar, self.formula, q)
        factor, self.reach = float(ar.sqrt(shape.q / q)), shape.reach
        self.features = shape.features.scaled(factor)
        self.norm, self.places = marginals.norms(q, slope), kinks(ar, self.formula) / ar.sqrt(q)
        sides = pairwise(self.formula.pieces)
        singular = [not (is_analytic_at(a.value, a.upper) and is_analytic_at(b.value, a.upper)) for a, b in sides]
        places = ar.floats(self.places)
        self.singular = places[np.array(singular, dtype=bool) & (np.abs(places) < self.reach)]  # as in |x|^1.5
        self._strip = cache(self._sample_strip)

    def gaps(self, distance: Reals) -> Reals:
        """1 - ρ after f, from δ before it."""
        ar, result, deviations = self.ar, self.ar.zeros(len(distance)), octave(self.ar, distance / 2) / 2
        extents = deviations + math.log2(self.reach)  # log₂ of the largest d that matters
        if self.singular.size and np.any(distance < _LEAST_SINGULAR_GAP):
            raise PrecisionError(f"1 - ρ is below {_LEAST_SINGULAR_GAP}, which is too small beside a singular kink.")
        small = (extents < math.log2(self._smooth_width)) & (not self.singular.size)
        if small.any() and (small := extents < math.log2(self._remainder[0])).any():
            result[small] = self._smallest_gaps(distance[small])
        lowest = 2 * np.floor(deviations / 2 + 0.5).astype(int) + 1  # the strip that starts at d = 0
        for low in np.unique(lowest[~small]).tolist():
            for level in range(low, math.ceil(extents[lowest == low].max()) + 1):
                here = np.flatnonzero(~small & (lowest == low) & (extents > level - 1))
                d, deficit, moments = self._strip(level, level == low)
                half = distance[here, None] / 2
                series = exponential_terms((1 / (1 - deficit) - 1 / (1 - half[:, 0])) / 2, moments.shape[1])
                weights = gaussian_density(ar, d, half) * ar.sqrt((1 - deficit) / (1 - half))
                result[here] += (ar.matmul(weights, moments) * series).sum(axis=1)
        # Rounding in f is magnified by the root of the gap at the d that were sampled, less the averaging over nodes.
        # A slope's gap is only ever added to δ, so it needs no more accuracy than δ has.
        sampled = np.maximum(result, distance) if self.slope else result.copy()
        sampled[small] *= (self._remainder[0] / _TYPICAL_NODE) ** 2 / distance[small] if small.any() else 1
        require_accuracy(ar, ar.eps / _AVERAGING, ar.sqrt(sampled), "a small gap cancels")
        if np.any(sampled < ar.eps):
            raise LostPrecision("a small gap cancels")
        return ar.settle(result)

    def _sample(self, points: Reals, inside: Reals) -> Reals:
        scale = self.ar.sqrt(self.q)
        return sample(self.ar, self.formula, points * scale, self.slope, self.norm, inside * scale)

    def _moments(self, d: Reals, deficit: float) -> Reals:
        """At each d, the even moments of s under (f(u) - f(v))² and N(0, 1 - deficit): enough for variances up to 1."""
        ar, variance, shift = self.ar, 1 - self.ar.number(deficit), 2 * d[:, None]
        # The panels are in s + d, where the features of f(u) stand still.
        # At a singular kink, the difference has on the scale of d all the detail that f has on the scale of 1.
        finest = np.full(len(self.singular), self.features.narrowest * float(d.max()))
        features = Features(np.append(self.features.centres, self.singular), np.append(self.features.widths, finest))
        mesh = features.mesh(-self.reach, self.reach + float(d.max()), gaussian_width(ar) * math.sqrt(1 - deficit))
        widths = np.minimum(np.diff(mesh)[1:], np.diff(mesh)[:-1])
        breaks = np.hstack([self.places + 0 * shift, self.places + shift])
        panels = Panels.of(ar, mesh, breaks, mesh[1:-1] + ar.floats(shift), _SAME_WIDTH * widths)
        count = math.ceil((ar.bits + _GUARD_BITS) / -math.log2(deficit)) + 2
        while True:
            moments = ar.zeros((len(d), count))
            for part in panels.chunks(ar):
                (nodes, weights), at = part.nodes(ar), d[part.row]
                s, middle = nodes - at[:, None], part.middle - at
                change = self._sample(s + at[:, None], middle + at) - self._sample(s - at[:, None], middle - at)
                masses = weights * gaussian_density(ar, s, variance) * change * change
                np.add.at(moments, part.row, power_sums(ar, masses, s * s, count))
            terms = ar.settle(moments.sum(axis=0) * exponential_terms(deficit / variance / 2, count))
            if not terms[-1] > ar.eps * terms.sum():  # as it is when the mass lies far out
                return moments / (self.norm * self.norm)
            count += count // 2

    def _sample_strip(self, level: int, from_zero: bool) -> tuple[Reals, Real, Reals]:
        """Nodes d up to 2^level, a deficit, and `_moments` times the nodes' weights. d and -d give the same.

        1 - deficit is the least variance that s has while the strip matters, so no entry's series cancels.
        """
        ar, unit, (centres, widths) = self.ar, self.ar.two_to(level - 2), (self.features.centres, self.features.widths)
        centres, widths = np.append(centres, ar.floats(self.places)), np.append(widths, np.zeros(len(self.places)))
        # A feature of f(u) meets one of f(v) at some d, where their widths add in squares. Two kinks meet in a kink.
        joint = np.hypot(widths[:, None], widths)
        meetings = Features((centres[:, None] - centres)[joint > 0] / 2, joint[joint > 0] / 2)
        meetings = meetings.scaled(1 / max(float(unit), 1e-100))
        if self.singular.size:  # the moments then have a fractional power of d
            finest = math.sqrt(self.features.narrowest)
            meetings = Features(np.append(meetings.centres, 0.0), np.append(meetings.widths, finest))
        mesh = meetings.mesh(0.0 if from_zero else 2.0, 4.0, gaussian_width(ar))
        crossings = (self.places[:, None] - self.places).reshape(1, -1) / (2 * unit)
        nodes, weights = Panels.of(ar, mesh, crossings, np.empty((1, 0)), np.empty(0)).nodes(ar)
        d, deficit = (
            ar.settle(nodes.ravel() * unit),
            min(_WIDEST_GAP / 2, 4.0 ** max(level - 1, -ar.bits // 4, _LEAST_LEVEL)),
        )
        return d, ar.number(deficit), ar.settle(self._moments(d, deficit) * (weights * unit).reshape(-1, 1))

    @cached_property
    def _smooth_width(self) -> float:
        """A d up to which B is smooth: within a few of any feature's panels, and half way from a kink to the next."""
        spacing = self.ar.floats(np.diff(self.places)).min(initial=1.0)
        return 2.0 ** math.floor(math.log2(max(min(_SMOOTH_PANELS * self.features.narrowest, spacing), 1e-300)) - 1)

    @cached_property
    def _jump_rates(self) -> Reals:
        """Each kink's share of A: for a length 2 d of s, u and v lie on opposite sides of it."""
        sides = pairwise(self.formula.pieces)
        jumps = self.ar.array([one_sided(b.slope, a.upper, 1) - one_sided(a.slope, a.upper, -1) for a, b in sides])
        return 2 * int(self.slope) * jumps * jumps / (self.norm * self.norm)

    @cached_property
    def _remainder(self) -> tuple[float, float, Reals]:
        """B up to some d = D: that D, the deficit of the moments, and coefficients by moment and by power of d/D."""
        ar, deficit = self.ar, max((self._smooth_width / self.reach) ** 2, 1e-100)
        variance = 1 - ar.number(deficit)

        def remainders(d: Reals) -> tuple[Reals, Real]:
            moments = self._moments(d, deficit)
            count, sizes = moments.shape[1], moments[:, 0]
            rates = self._jump_rates * gaussian_density(ar, self.places, variance)
            rest = moments - d[:, None] * (rates @ powers(self.places * self.places, count))
            # Rounding enters through the sum, through u and v, which it moves by eps, and through the values of f.
            noise = ar.eps * (sizes * (_NOISE + 1 / d) + ar.sqrt(sizes) / _AVERAGING) / (d * d) + ar.eps * ar.eps
            return (rest * exponential_terms(deficit / variance / 2, count)).T / (d * d), np.sort(noise)[
                -1 - _NOISY_NODES
            ]

        width, order = self._smooth_width, ar.bits // 4 + 2
        for _ in range(_MOST_HALVINGS):
            if isinstance(patch := fit(ar, remainders, [(0.0, width)], [order], ar.bits, math.inf, _NOISE), Patch):
                # Towards d = 0, B magnifies the rounding of u within a narrow feature.
                moved = np.abs(self.features.centres) / np.maximum(self.features.widths, width)
                require_accuracy(ar, _MAGNIFICATION * ar.eps * moved, 1, "a small gap cancels within a narrow feature")
                return width, deficit, ar.matmul(patch.coefficients, monomials(ar, patch.coefficients.shape[1], 0.0).T)
            width /= 2
        raise LostPrecision("a small gap is not a smooth function of the angle")

    def _smallest_gaps(self, distance: Reals) -> Reals:
        """From the `_remainder`, whose powers of d have Gaussian means in closed form."""
        ar, (widest, deficit, table), variance = self.ar, self._remainder, 1 - distance / 2
        size, means = ar.sqrt(distance / 2), [ar.sqrt(2 / ar.pi), ar.number(1)]  # E |γ|, E γ², ...
        for power in range(2, table.shape[1] + 1):
            means.append(power * means[-2])
        moments = ar.matmul(powers(size / widest, table.shape[1]), (table * ar.array(means[1:])).T)
        rest = (moments * powers((1 - distance / (2 * deficit)) / variance, len(table))).sum(axis=1)
        linear = gaussian_density(ar, self.places, variance[:, None]) @ self._jump_rates
        return size * (means[0] * linear + size * rest * ar.sqrt((1 - ar.number(deficit)) / variance)) / 2
