"""What pdf, logpdf, cdf and ccdf each are: on the density, in a gap, on an edge or atom, and beyond (0, ∞)."""

import math

import numpy as np

from symjac.free.distribution.pointwise import Pointwise
from symjac.free.solve.axis import Estimate, OnAxis
from symjac.free.support.landscape import Landscape, landscape
from symjac.numerics.arithmetic import Arithmetic, Values


class Pdf(Pointwise):
    def shown(self, ar: Arithmetic, density: Values) -> Values:
        return density

    def on_axis(self, axis: OnAxis, points: Values) -> tuple[Values, Estimate]:
        estimate = axis.density()
        return self.shown(axis.ar, self.scale.density(estimate.value, points)), estimate

    def in_gap(self, land: Landscape, region: int | None) -> Values:
        return self.shown(land.ar, land.ar.number(0))

    def on_mark(self, land: Landscape, mark: int) -> Values:
        return self.shown(land.ar, land.mark_density(mark, self.scale))

    def outside(self, land: Landscape, at_origin: Values, infinite: Values) -> Values:
        density = land.ar.zeros(len(at_origin))
        if at_origin.any():
            density[at_origin] = land.origin_density(self.scale)
        return self.shown(land.ar, density)


class LogPdf(Pdf):
    def shown(self, ar: Arithmetic, density: Values) -> Values:
        logs = np.where(ar.isfinite(density), ar.log(density), density)
        return np.where(density == 0, ar.number(-math.inf), logs)[()]

    def solved(self, ar: Arithmetic, points: Values, logs: Values, rows: Values) -> Estimate:
        estimate = super().solved(ar, points, logs, rows)
        return Estimate(estimate.value, estimate.error / np.minimum(abs(estimate.value), 1e4))


class Ccdf(Pointwise):
    def shown(self, land: Landscape, lower: Values, upper: Values) -> Values:
        """From P(0 < λ' ≤ λ) and P(λ' > λ)."""
        return upper

    def on_axis(self, axis: OnAxis, points: Values) -> tuple[Values, Estimate]:
        upper = axis.tails()[1]
        return upper.value, upper

    def in_gap(self, land: Landscape, region: int | None) -> Values:
        return self.shown(land, *((land.rank, land.ar.number(0)) if region is None else land.gap_tails(region)))

    def on_mark(self, land: Landscape, mark: int) -> Values:
        return self.shown(land, *land.mark_tails(mark))

    def outside(self, land: Landscape, at_origin: Values, infinite: Values) -> Values:
        zero = land.ar.zeros(len(at_origin))
        return np.where(at_origin, zero + land.rank, np.where(infinite, zero, zero + 1))


class Cdf(Ccdf):
    def shown(self, land: Landscape, lower: Values, upper: Values) -> Values:
        return np.where(upper == 0, land.ar.number(1), lower + land.zero_mass)[()]

    def on_axis(self, axis: OnAxis, points: Values) -> tuple[Values, Estimate]:
        lower, upper = axis.tails()
        value = self.shown(landscape(axis.ar, self.product), lower.value, upper.value)
        return value, Estimate(value, lower.error)

    def outside(self, land: Landscape, at_origin: Values, infinite: Values) -> Values:
        zero = land.ar.zeros(len(at_origin))
        return np.where(at_origin, zero + land.zero_mass, np.where(infinite, zero + 1, zero))
