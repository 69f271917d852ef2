"""Mehler's series in float64, with the coefficients a_k = ∫ f(√q z) h_k(z) γ(z) dz by quadrature.

One table of h_k √γ on a uniform mesh serves every activation and variance, so the coefficients are a matrix product.
Where a kink or a narrow feature cuts a panel, the table is interpolated within it.
"""

import math
from functools import lru_cache

import numpy as np

from symjac.formulas.shape import parity
from symjac.gaussian.dual.correlation import Correlation, reciprocal
from symjac.gaussian.dual.mehler import complete_lengths, mehler_sums, terms_needed
from symjac.gaussian.dual.profile import Profiles
from symjac.gaussian.dual.rule import Batch, DualRule, Marginals
from symjac.gaussian.dual.sampling import Panels, kinks, sample, to_legendre
from symjac.gaussian.single.integrands import power_integrand
from symjac.gaussian.single.panels import gaussian_density, panel_nodes, panel_order
from symjac.numerics.arithmetic import Floats, Mask
from symjac.numerics.float64 import FLOAT

_RADIANS = 10  # that h_k, whose frequency is √k, may turn through in a panel and still be interpolated to rounding
_TERMS_PER_VARIANCE = 40  # in a complete series, at the least: softplus takes 50 q, erf 40 q and tanh 200 q
_VARIANCES_AT_ONCE = 32


@lru_cache(maxsize=4)
def _hermite_table(terms: int, reach: int) -> tuple[Floats, Floats]:
    """A mesh out to ``reach``, and h_k √γ at its nodes, a column for each k, by the three-term recurrence."""
    mesh = np.linspace(-reach, reach, 2 * math.ceil(reach * math.sqrt(terms) / _RADIANS) + 1)
    nodes = panel_nodes(FLOAT, mesh[:-1], mesh[1:])[0].ravel()
    table = np.zeros((terms, len(nodes)))
    table[0] = np.sqrt(gaussian_density(FLOAT, nodes, 1.0))
    for k in range(1, terms):
        table[k] = (nodes * table[k - 1] - math.sqrt(k - 1) * table[k - 2]) / math.sqrt(k)
    mesh.flags.writeable = table.flags.writeable = False
    return mesh, table.T


class ShortSeries(DualRule):
    """Mehler's series to a fixed number of terms."""

    terms = 256

    def __init__(self, marginals: Marginals) -> None:
        super().__init__(marginals)
        self._latest = (np.empty(0),) * 3  # the variances and their `_expansion`, which φ and φ' share

    def domain(self, batch: Batch) -> Mask:
        """|ρ|^N below rounding; or any ρ, for a smooth activation at variances at which its series may be complete."""
        may_end = np.isfinite(self._latest[2]) if self._is_expanded(batch.q) else self._may_end(batch.q)
        is_short = terms_needed(FLOAT, batch.correlation) <= self.terms
        is_short &= batch.tolerates(FLOAT, 1.0, batch.correlation.distance)
        return batch.has_positive_variances & (is_short | (may_end[batch.left] & may_end[batch.right]))

    def _is_expanded(self, q: Floats) -> bool:
        return np.array_equal(self._latest[0], q)

    def _may_end(self, q: Floats) -> Mask:
        """A feature of width w has terms up to the degree 1/w², which Parseval's identity misses if they are tiny."""
        if (result := (q > 0) & (_TERMS_PER_VARIANCE * q <= self.terms)).any():
            shapes = Profiles(FLOAT, self.formula, q[result])
            blunt = [shape.is_smooth and shape.features.narrowest**2 * self.terms > 4 for shape in shapes.distinct]
            result[result] = np.array(blunt)[shapes.which]
        return result

    def correlate(self, batch: Batch) -> tuple[Correlation, Mask]:
        if not self._is_expanded(batch.q):
            self._latest = batch.q, *self._expansion(batch.q)
        _, coefficients, lengths = self._latest
        return mehler_sums(FLOAT, coefficients[int(batch.slope)], lengths, batch)

    def _expansion(self, q: Floats) -> tuple[Floats, Floats]:
        """The scaled coefficients of φ and of φ', a row for each variance, and the `complete_lengths`."""
        norms = np.array([self.marginals.norms(q, slope) for slope in (False, True)])[:, :, None]
        found = np.empty((2, len(q), self.terms))
        for start in range(0, len(q), _VARIANCES_AT_ONCE):
            rows = slice(start, start + _VARIANCES_AT_ONCE)
            found[:, rows] = self._coefficients(q[rows], norms[:, rows])
        values, slopes = found
        lengths = complete_lengths(FLOAT, slopes * reciprocal(norms[1]), 1.0)
        lengths[~self._may_end(q)] = np.inf
        # Integrating by parts, a_k = √(q/k) a'_(k-1). That keeps their relative accuracy when φ is nearly constant.
        complete = np.isfinite(lengths)
        values[complete, 1:] = slopes[complete, :-1] * np.sqrt(q[complete, None] / np.arange(1, self.terms))
        if sign := parity(power_integrand(self.formula, 1, 0)):
            values[:, int(sign > 0) :: 2] = slopes[:, int(sign < 0) :: 2] = 0
        return found * reciprocal(norms), lengths

    def _coefficients(self, q: Floats, norms: Floats) -> Floats:
        shapes, scales = Profiles(FLOAT, self.formula, q), np.sqrt(q)[:, None]
        mesh, table = _hermite_table(self.terms, math.ceil(shapes.reach))
        panels = Panels.of(FLOAT, mesh, kinks(FLOAT, self.formula) / scales, *shapes.cuts(slice(None)))
        masses = np.zeros((2, len(q), len(mesh) - 1, panel_order(FLOAT)))  # at the table's nodes
        for part in panels.chunks(FLOAT):
            (nodes, weights), scale, cut = part.nodes(FLOAT), scales[part.row], part.select(~part.is_whole)
            weights, basis = weights * np.sqrt(gaussian_density(FLOAT, nodes, 1.0)), cut.legendre_in_parent(mesh)
            for slope in (False, True):
                sizes, inside = norms[int(slope), part.row], part.middle * scale[:, 0]
                terms = weights * sample(FLOAT, self.formula, nodes * scale, slope, sizes, inside)
                terms[~part.is_whole] = (terms[~part.is_whole, None] @ basis)[:, 0] @ to_legendre().T
                np.add.at(masses[int(slope)], (part.row, part.parent), terms)
        return (masses.reshape(2 * len(q), -1) @ table).reshape(2, len(q), -1)


class LongSeries(ShortSeries):
    """The same for the entries that need more terms. A variance costs eight times as much."""

    terms = 1024
