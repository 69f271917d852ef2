"""Correlations of a smooth activation in multiprecision, as close to ρ = ±1 as one likes.

In standard units the pair's density is w(x) w(y) K(x - y)/√(2πρ), where w = exp(-x²/2(1 + ρ)) and K is a
Gaussian of variance (1 - ρ²)/ρ. However narrow K is, it only multiplies a discrete Fourier transform.
"""

import math
from functools import lru_cache

import numpy as np

from symjac.formulas.formula import Formula
from symjac.gaussian.dual.profiles import outline
from symjac.gaussian.dual.sampling import reciprocal, sample
from symjac.gaussian.single.panels import gaussian_density
from symjac.numerics.arithmetic import Arithmetic, Values
from symjac.numerics.precision import multi

WIDEST_GAP = 0.25  # up to which K fits in the margin of the period
_SIZES = sorted(odd * 2**j for odd in (1, 3, 5) for j in range(4, 30))  # that transform quickly


def fourier_grid(ar: Arithmetic, formula: Formula, q: Values) -> tuple[float, float]:
    """The period and the number of nodes for these variances, which is infinite if φ is not smooth enough."""
    shapes = [outline(ar, formula, variance) for variance in q]
    period = 2.05 * max(shape.reach for shape in shapes)
    needed = period * (max(shape.bandwidth or math.inf for shape in shapes) + period / 4) / (2 * math.pi)
    return period, next((size for size in _SIZES if size >= needed), math.inf)


@lru_cache(maxsize=8)
def _nodes(ar: Arithmetic, period: float, size: int) -> tuple[Values, Values]:
    """Nodes that are symmetric about 0, and their weights under a standard Gaussian."""
    step = ar.number(period) / size
    nodes = ar.settle((ar.array(np.arange(size)) - (size - 1) / 2) * step)
    return nodes, gaussian_density(ar, nodes, ar.number(1)) * step


def _even(half: Values) -> Values:
    return np.append(half[::-1], half)


class Fourier:
    """One grid, for φ or φ' at these variances, where it has these root mean squares."""

    def __init__(self, ar: Arithmetic, formula: Formula, slope: bool, q: Values, norms: Values) -> None:
        self.period, size = fourier_grid(ar, formula, q)
        self.work = multi(ar.bits + 16)
        with self.work.working() as work:
            self.nodes, self.weights = _nodes(work, self.period, int(size))
            points, norms = work.sqrt(q)[:, None] * self.nodes, norms[:, None]
            self.samples = sample(work, formula, points, slope, norms) * reciprocal(norms)

    def correlation(self, left: int, right: int, is_negative: bool, distance: Values) -> Values:
        """ρ, 1 - ρ and 1 + ρ. Their change from the end, where u and v are proportional, is found on its own."""
        from flint import acb

        f, g, size = self.samples[left], self.samples[right, :: -1 if is_negative else 1], len(self.nodes)
        with self.work.working() as ar:
            expm1, rho, squares = ar.function("expm1"), 1 - distance, self.nodes[size // 2 :] ** 2 / (4 - 2 * distance)
            window, product = _even(ar.exp(-squares)), f * g * self.weights
            change = product @ _even(expm1(-squares * distance - ar.function("log1p")(-distance) / 2))
            # For real f and g, and Z the transform of f + i g: Im Z(ω) Z(-ω) = 2 Re f̂ ĝ*.
            spectrum = np.fromiter(acb.dft(ar.complex(f * window, g * window).tolist()), dtype=object)
            cross = ar.imag(spectrum[1 : size // 2] * spectrum[: size // 2 : -1])
            rate = -2 * ar.pi**2 * distance * (1 + rho) / (rho * ar.number(self.period) ** 2)
            spread = cross @ expm1(rate * np.arange(1, size // 2) ** 2)
            change += spread * self.period / (size**2 * ar.sqrt(2 * ar.pi * rho))
            apart, together = ((part * part) @ self.weights / 2 for part in (f - g, f + g))
            return ar.settle(np.array([product.sum() + change, apart - change, together + change]))
