"""E φ(u) φ(v) and E φ'(u) φ'(v), as correlations: each entry goes to the first rule that serves it.

A rule states its domain, and may still hand on an entry that it finds to have cancelled. The last rule serves all.
The cheap rules come first. Float64 has a list of its own, since there a long series is one matrix product. With
δ = 1 - |ρ|, and the rough cost of one entry among many:

    float64              domain                                                   cost
    RoundedClosedForm    an elementary dual                                       1 µs
    Independent          ρ = 0, or a variance of 0                                1 µs
    Orthants             a piecewise polynomial, at unequal variances             3 µs
    SmallAngles          the same where its gap cancels                           30 µs
    Modes                φ bends only around 0; many entries, unequal variances   1 µs
    ShortSeries          δ > 0.13, or a smooth φ at small variances               50 µs for each variance
    LongSeries           δ > 0.035, or a smooth φ at moderate variances           400 µs for each variance
    ClosedForm           an elementary dual that cancels                          100 µs
    Strips               one variance, and ρ ≥ 3/4                                20 ms for each variance
    Conditioning         all                                                      0.3 to 3 ms

    longer arithmetic    domain                                                   cost, for b bits
    ClosedForm           an elementary dual                                       a few operations
    Independent          ρ = 0, or a variance of 0                                a few operations
    LatticeSeries        variances that enough entries share                      b/δ terms, or the whole series
    Fourier              a smooth φ, and a small δ                                a transform of about b nodes
    Lattice              δ ≥ 2^-16                                                a product of b/√δ nodes
    Strips               one variance, and ρ ≥ 3/4                                b² nodes for each variance
    CompleteSeries       a smooth φ, where the lattice has cancelled              the whole series
    Conditioning         all                                                      b² nodes

Rules keep their tables for the later layers of a computation. A table that is at hand costs nothing, so `Modes` and the
series take entries on it that would not have paid for it.
"""

from collections.abc import Sequence

import numpy as np

from symjac.errors import PrecisionError
from symjac.formulas.formula import Formula
from symjac.formulas.shape import parity
from symjac.gaussian.dual.closed_forms import ClosedForm, Independent, RoundedClosedForm, arc_cosine
from symjac.gaussian.dual.conditional import Conditioning
from symjac.gaussian.dual.correlation import Correlation
from symjac.gaussian.dual.fourier import Fourier
from symjac.gaussian.dual.hermite import LongSeries, ShortSeries
from symjac.gaussian.dual.lattice import CompleteSeries, Lattice, LatticeSeries
from symjac.gaussian.dual.modes import Modes
from symjac.gaussian.dual.orthants import Orthants, SmallAngles
from symjac.gaussian.dual.rule import Batch, DualRule, LaterLayers, Marginals
from symjac.gaussian.dual.strips import Strips
from symjac.gaussian.single.integrands import power_integrand
from symjac.numerics.arithmetic import Arithmetic, Indices, Real, Reals

FLOAT_RULES = (
    RoundedClosedForm,
    Independent,
    Orthants,
    SmallAngles,
    Modes,
    ShortSeries,
    LongSeries,
    ClosedForm,
    Strips,
    Conditioning,
)
LONG_RULES = (ClosedForm, Independent, LatticeSeries, Fourier, Lattice, Strips, CompleteSeries, Conditioning)

_UNKNOWN = LaterLayers()
_RANGE_MARGIN = 1e168  # keeps the product of two variances within float64


class Pairs(Marginals):
    """The Gaussian expectations of one activation in one arithmetic.

    One object serves one computation, whose layers share the tables that its rules build. With the method
    "quadrature" it uses no closed form. What is known of the ``later`` layers may let a quicker rule serve.

    >>> from symjac.formulas.formula import read
    >>> from symjac.numerics.float64 import FLOAT
    >>> with FLOAT.working() as ar:
    ...     close = Correlation.near_end(np.ones(1), np.array([1e-30]))
    ...     print(f"{Pairs(ar, read('hard_tanh')).correlate(1.0, close, False).gap[0]:.9e}")
    1.322891542e-30
    """

    def __init__(
        self,
        ar: Arithmetic,
        formula: Formula,
        method: str = "auto",
        rules: Sequence[type[DualRule]] = (),
        *,
        later: LaterLayers = _UNKNOWN,
    ) -> None:
        super().__init__(ar, formula, method)
        self.later = later
        self._rules = [rule(self) for rule in rules or (FLOAT_RULES if ar.is_float else LONG_RULES)]

    def correlate(self, q: Real, correlation: Correlation, slope: bool) -> Correlation:
        """`between`, at one variance. A gap then has full relative accuracy, however small it is."""
        same = np.zeros(len(correlation.rho), dtype=np.intp)
        return self.between(self.ar.array([q]), same, same, correlation, slope)

    def between(
        self, q: Reals, left: Indices, right: Indices, correlation: Correlation, slope: bool, *, coarse: bool = True
    ) -> Correlation:
        """The correlations of f(u) and f(v), where u and v have the variances q[left] and q[right].

        f is φ or, with ``slope``, φ'. The correlations, and the angles whose cosines they are, are right to rounding.
        With ``coarse``, those at unequal variances may come from quicker rules that lose two digits more.
        """
        if not len(left):
            return correlation
        ar, correlation = self.ar, correlation.settled(self.ar)
        if self.is_homogeneous:
            return arc_cosine(ar, self.formula, slope, correlation)
        q, index = np.unique(ar.settle(q), return_inverse=True)
        ar.require_range(q, "a variance", margin=_RANGE_MARGIN, zero_ok=True)
        # An odd or even f needs only ρ ≥ 0.
        sign = parity(power_integrand(self.formula, int(not slope), int(slope)))
        mirrored, (u, v) = correlation.is_negative & (sign != 0), (index[left], index[right])
        batch = Batch(
            slope, q, np.minimum(u, v), np.maximum(u, v), correlation.negated(mirrored), len(q) == 1, self.later
        )
        return self._by_rules(batch, [rule for rule in self._rules if coarse or not rule.is_coarse]).negated(
            mirrored & (sign < 0)
        )

    def _by_rules(self, batch: Batch, rules: list[DualRule]) -> Correlation:
        result = np.array(batch.correlation.parts)  # which is right as it stands where u and v are the same
        pending = np.flatnonzero((batch.left != batch.right) | np.asarray(batch.correlation.gap != 0, dtype=bool))
        rest = batch[pending]
        for rule in rules:
            if pending.size and (chosen := np.flatnonzero(np.broadcast_to(rule.domain(rest), pending.shape))).size:
                found, holds = rule.correlate(rest if chosen.size == pending.size else rest[chosen])
                holds = np.broadcast_to(holds, chosen.shape)
                result[:, pending[chosen[holds]]] = found[holds].parts
                pending = np.delete(pending, chosen[holds])
                rest = batch[pending] if pending.size else rest
        if pending.size:
            raise PrecisionError("No rule serves this expectation over pairs.")
        return Correlation(*result)

    def products(self, q_u: Reals, q_v: Reals, correlation: Correlation, slope: bool) -> tuple[Reals, Reals]:
        """E f(u) f(v) for flat arrays, and the size √(E f(u)² E f(v)²) beside which it is accurate."""
        q, entries = np.append(q_u, q_v), np.arange(len(q_u))
        sizes = self.norms(q, slope).reshape(2, -1).prod(axis=0)
        return self.between(q, entries, len(q_u) + entries, correlation, slope, coarse=False).rho * sizes, sizes
