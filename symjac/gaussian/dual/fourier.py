"""The dual of a smooth activation in multiprecision, as close to ρ = ±1 as one likes.

In standard units the pair's density is w(x) w(y) K(x - y)/√(2πρ), where w = exp(-x²/2(1 + ρ)) and K is a
Gaussian of variance (1 - ρ²)/ρ. However narrow K is, it only multiplies a discrete Fourier transform.
"""

import math

import numpy as np

from symjac.gaussian.dual.correlation import Correlation, reciprocal
from symjac.gaussian.dual.lattice import lattice_size, transform_size
from symjac.gaussian.dual.profile import bandwidth, reach_of
from symjac.gaussian.dual.rule import Batch, DualRule
from symjac.gaussian.dual.sampling import sample
from symjac.gaussian.single.panels import gaussian_density
from symjac.numerics.arithmetic import Arithmetic, Mask, Real, Reals

_WIDEST_GAP = 1 / 4  # up to which K fits in the margin of the period
_PERIOD = 2.05  # times the reach: both sides of 0, and that margin
_GUARD_BITS = 16  # for the rounding of the transform


class Fourier(DualRule):
    """One transform for each entry, on a grid that doesn't depend on ρ."""

    def domain(self, batch: Batch) -> Mask | bool:
        """A smooth activation, and a gap of at most 1/4 whose lattice would have twice as many nodes as this grid."""
        close = batch.has_positive_variances & np.asarray(batch.correlation.distance <= _WIDEST_GAP, dtype=bool)
        size = self._grid(batch[np.flatnonzero(close)].q)[1] if close.any() else math.inf
        return math.isfinite(size) and close & (lattice_size(self.ar, batch.correlation) >= 2 * size)

    def _grid(self, q: Reals) -> tuple[float, float]:
        """The period and the number of nodes, which is infinite if φ is not smooth enough."""
        period = _PERIOD * max(reach_of(self.ar, self.formula, variance) for variance in q)
        needed = period * (bandwidth(self.ar, self.formula, q[-1]) + period / 4) / (2 * math.pi)
        return period, transform_size(needed) if needed < math.inf else needed

    def correlate(self, batch: Batch) -> tuple[Correlation, bool]:
        (period, size), norms = self._grid(batch.q), self.marginals.norms(batch.q, batch.slope)[:, None]
        with self.ar.longer(self.ar.bits + _GUARD_BITS).working() as ar:
            step = ar.number(period) / size
            nodes = ar.settle((ar.array(np.arange(size)) - (size - 1) / 2) * step)
            weights = gaussian_density(ar, nodes, ar.number(1)) * step
            f = sample(ar, self.formula, ar.sqrt(batch.q)[:, None] * nodes, batch.slope, norms) * reciprocal(norms)
            steps = np.where(batch.correlation.is_negative, -1, 1).tolist()  # f(-x) at -ρ
            entries = zip(batch.left, batch.right, steps, batch.correlation.distance, strict=True)
            found = [_entry(ar, period, nodes, weights, f[i], f[j, ::step], gap) for i, j, step, gap in entries]
        return Correlation(*self.ar.settle(np.array(found)).T), True


def _entry(ar: Arithmetic, period: float, nodes: Reals, weights: Reals, f: Reals, g: Reals, gap: Real) -> list[Real]:
    """ρ, 1 - ρ and 1 + ρ. Their change from the end, where u and v are proportional, is found on its own."""
    from flint import acb

    def even(half: Reals) -> Reals:
        return np.append(half[::-1], half)

    size, expm1, rho = len(nodes), ar.function("expm1"), 1 - gap
    squares = nodes[size // 2 :] ** 2 / (4 - 2 * gap)
    window, product = even(ar.exp(-squares)), f * g * weights
    change = product @ even(expm1(-squares * gap - ar.function("log1p")(-gap) / 2))
    # For real f and g, and Z the transform of f + i g: Im Z(ω) Z(-ω) = 2 Re f̂ ĝ*.
    spectrum = np.fromiter(acb.dft(ar.complex(f * window, g * window).tolist()), dtype=object)
    cross = ar.imag(spectrum[1 : size // 2] * spectrum[: size // 2 : -1])
    rate = -2 * ar.pi**2 * gap * (1 + rho) / (rho * ar.number(period) ** 2)
    change += cross @ expm1(rate * np.arange(1, size // 2) ** 2) * period / (size**2 * ar.sqrt(2 * ar.pi * rho))
    apart, together = ((part * part) @ weights / 2 for part in (f - g, f + g))
    return [product.sum() + change, apart - change, together + change]
