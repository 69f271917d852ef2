"""The density of x along a curve K = root(x)². Points may be complex, and broadcast with the squared scale q."""

import math
from dataclasses import dataclass

import numpy as np
import sympy as sp

from symjac.formulas.derivatives import derivative
from symjac.gaussian.single.panels import gaussian_density, gaussian_on_panels, gaussian_reach
from symjac.numerics.arithmetic import Arithmetic, Values
from symjac.numerics.evaluation import evaluator
from symjac.symbols import x


class Weight:
    """Subclasses are frozen dataclasses."""

    def density(self, ar: Arithmetic, points: Values, q: Values) -> Values:
        raise NotImplementedError

    def slope(self, ar: Arithmetic, points: Values, q: Values) -> Values:
        raise NotImplementedError

    def on_panels(self, ar: Arithmetic, left: Values, right: Values, nodes: Values, q: Values) -> Values:
        """The density, indexed by scale, panel and node."""
        return self.density(ar, nodes, q[:, None, None])


@dataclass(frozen=True)
class Written(Weight):
    """A formula in x, with no scale."""

    expression: sp.Expr

    def density(self, ar: Arithmetic, points: Values, q: Values, order: int = 0) -> Values:
        values = evaluator(derivative(self.expression, order), x)(ar, points, floor=ar.negligible)
        return np.broadcast_to(values, np.broadcast_shapes(np.shape(points), np.shape(q)))

    def slope(self, ar: Arithmetic, points: Values, q: Values) -> Values:
        return self.density(ar, points, q, 1)


@dataclass(frozen=True)
class Gaussian(Weight):
    """N(0, q), counted twice if the line is folded at 0."""

    copies: int

    def density(self, ar: Arithmetic, points: Values, q: Values) -> Values:
        return ar.settle(gaussian_density(ar, points, q) * self.copies)

    def slope(self, ar: Arithmetic, points: Values, q: Values) -> Values:
        return self.density(ar, points, q) * points / -q

    def on_panels(self, ar: Arithmetic, left: Values, right: Values, nodes: Values, q: Values) -> Values:
        density = gaussian_on_panels(ar, left, right, nodes, q)
        return density if self.copies == 1 else density + density


@dataclass(frozen=True)
class WrappedGaussian(Weight):
    """N(0, q) wound round one period near 0: a theta function, summed over images or as a Fourier series."""

    period: sp.Expr

    def density(self, ar: Arithmetic, points: Values, q: Values, order: int = 0) -> Values:
        period = ar.number(self.period)
        limit = ar.settle(period * period / 25)  # from this variance on, the Fourier series hardly cancels
        wide = np.asarray(q > limit, dtype=bool)
        images = 0 if wide.all() else _over_images(ar, points, np.minimum(q, limit), period, order)
        waves = _over_waves(ar, points, np.maximum(q, limit), period, order) if wide.any() else 0
        return ar.settle(np.where(wide, waves, images))

    def slope(self, ar: Arithmetic, points: Values, q: Values) -> Values:
        return self.density(ar, points, q, 1)


def _over_images(ar: Arithmetic, points: Values, q: Values, period: Values, order: int) -> Values:
    decay, phase = period * period / (2 * q), points * (period / q)
    terms = 1 + math.ceil(gaussian_reach(ar) * math.sqrt(float(np.max(q) / period / period)))
    cosh = ar.function("cosh")(phase)
    total = _theta(ar, cosh, None, decay, terms)
    if order:
        total = _theta(ar, cosh, ar.function("sinh")(phase), decay, terms) * (period / q) - total * points / q
    return total * gaussian_density(ar, points, q)


def _over_waves(ar: Arithmetic, points: Values, q: Values, period: Values, order: int) -> Values:
    frequency = 2 * ar.pi / period
    decay, phase = frequency * frequency * q / 2, points * frequency
    terms = 1 + math.ceil(gaussian_reach(ar) / math.sqrt(2 * float(np.min(decay))))
    sine = ar.function("sin")(phase) * -frequency if order else None
    return _theta(ar, ar.function("cos")(phase), sine, decay, terms) / period


def _theta(ar: Arithmetic, cosine: Values, sine: Values, decay: Values, terms: int) -> Values:
    """1 + 2 Σ exp(-decay k²) cos kφ, or 2 Σ k exp(-decay k²) sin kφ given the sine. Hyperbolic ones do as well."""
    before, current, total = (1, cosine, 1) if sine is None else (0, sine, 0)
    doubled = cosine + cosine
    for k in range(1, terms + 1):
        total = current * (ar.exp(decay * -(k * k)) * (2 if sine is None else 2 * k)) + total
        before, current = current, ar.settle(doubled * current - before)
    return total
