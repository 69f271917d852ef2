"""The rules that need no double integral: closed forms, and independent pairs."""

import math
from functools import lru_cache

import numpy as np
import sympy as sp

from symjac.formulas.formula import Formula
from symjac.gaussian.closed.pairs import closed_dual
from symjac.gaussian.dual.correlation import Correlation, reciprocal
from symjac.gaussian.dual.rule import Batch, DualRule
from symjac.numerics.arithmetic import Arithmetic, Mask, Real
from symjac.numerics.evaluation import Evaluator, evaluator
from symjac.symbols import cov, q_u, q_v

_DISTANCE = sp.Symbol("distance", positive=True)  # 1 - |ρ|
_SMALL_ANGLE = 1 / 32  # below it sin θ - θ cos θ comes from its series, each term of which gains ten bits
_PESSIMISM = 8  # of the evaluator's bound on rounding, which adds up the worst case of every step


@lru_cache(maxsize=64)
def _constants(ar: Arithmetic, formula: Formula) -> tuple[Real, Real, tuple[Real, ...]]:
    """The shares of E φ² in φ's even and odd parts, and the Taylor coefficients of sin θ - θ cos θ."""
    below, above = formula.pieces[0].slope, formula.pieces[-1].slope
    even = (above - below) ** 2 / (2 * (above**2 + below**2))
    taylor = [sp.Rational((-1) ** (k + 1) * 2 * k, math.factorial(2 * k + 1)) for k in range(1, ar.bits // 10 + 2)]
    return ar.number(even), ar.number(1 - even), tuple(map(ar.number, taylor))


def arc_cosine(ar: Arithmetic, formula: Formula, slope: bool, correlation: Correlation) -> Correlation:
    """The correlations after φ = a x + b |x|, which is how ReLU and its kin are made. The variances don't matter.

    With θ = arccos |ρ|, the odd part keeps ρ, and the even part gives |ρ| + 2 (sin θ - θ cos θ)/π. Their slopes give
    1 and ±(1 - 2θ/π).
    """
    even, odd, taylor = _constants(ar, formula)
    angle, negative, zero = correlation.angle(ar), correlation.is_negative, ar.number(0)
    if slope:
        turn = even * angle * (2 / ar.pi)
        return Correlation(
            np.where(negative, odd - even + turn, 1 - turn),
            np.where(negative, 2 * even - turn, turn),
            np.where(negative, 2 * odd + turn, 2 - turn),
        )
    size, distance = abs(correlation.rho), correlation.distance
    bend = ar.sqrt(correlation.gap * correlation.cogap) - angle * size
    if (small := np.asarray(angle < _SMALL_ANGLE, dtype=bool)).any():
        bend[small] = ar.power(angle[small], 3) * np.polyval(taylor[::-1], angle[small] * angle[small])
    bend = bend * (even * 2 / ar.pi)
    return Correlation(
        np.where(negative, (even - odd) * size, size) + bend,
        distance + np.where(negative, 2 * odd * size, zero) - bend,
        distance + 2 * size * np.where(negative, even, zero + 1) + bend,
    )


class ClosedForm(DualRule):
    """An elementary formula, with ρ and each gap as one expression, so that the evaluator sees what cancels.

    It computes such a value again with more bits, which is slow beside float64.
    """

    def domain(self, batch: Batch) -> Mask | bool:
        """Positive variances, if the activation has an elementary dual."""
        return (
            self.marginals.method == "auto"
            and closed_dual(self.formula, batch.slope) is not None
            and batch.has_positive_variances
        )

    def correlate(self, batch: Batch) -> tuple[Correlation, Mask | bool]:
        result, distance = self.ar.zeros((3, len(batch))), batch.correlation.distance
        cases = 2 * np.asarray(distance == 0, dtype=bool) + batch.correlation.is_negative
        for case in np.unique(cases).tolist():
            here = cases == case
            arguments = batch.q[batch.left[here]], batch.q[batch.right[here]], distance[here]
            for part, floor in enumerate((1.0, 0.0, 0.0)):
                compiled = _compiled(self.formula, batch.slope, -1 if case % 2 else 1, case > 1, part)
                result[part, here] = compiled(self.ar, *arguments, floor=floor)
        return Correlation(*result), True


@lru_cache(maxsize=256)
def _compiled(formula: Formula, slope: bool, sign: int, at_end: bool, part: int) -> Evaluator:
    """ρ, 1 - ρ or 1 + ρ after f, for a correlation of this sign before it."""
    form = closed_dual(formula, slope)
    assert form is not None
    moments = [form.xreplace({q_u: v, q_v: v, cov: v}) for v in (q_u, q_v)]
    covariance = sign * sp.sqrt(q_u * q_v) * (1 if at_end else 1 - _DISTANCE)
    rho = form.xreplace({cov: covariance}) / sp.sqrt(moments[0]) / sp.sqrt(moments[1])
    return evaluator((rho, 1 - rho, 1 + rho)[part], q_u, q_v, _DISTANCE)


class RoundedClosedForm(ClosedForm):
    """The same formula in one pass of float64, which leaves to later rules the entries that cancel."""

    def correlate(self, batch: Batch) -> tuple[Correlation, Mask]:
        first, second, norms = batch.q[batch.left], batch.q[batch.right], self.marginals.norms(batch.q, batch.slope)
        compiled = evaluator(closed_dual(self.formula, batch.slope), q_u, q_v, cov)
        value, error = compiled.with_error(self.ar, first, second, batch.correlation.rho * np.sqrt(first * second))
        to_unit = reciprocal(norms[batch.left] * norms[batch.right])
        return batch.from_rho(self.ar, value * to_unit, 1 + error * to_unit / (_PESSIMISM * self.ar.eps))


class Independent(DualRule):
    """E f(u) f(v) = E f(u) E f(v)."""

    def domain(self, batch: Batch) -> Mask:
        """ρ = 0, or a variance of 0."""
        return ~batch.has_positive_variances | np.asarray(batch.correlation.rho == 0, dtype=bool)

    def correlate(self, batch: Batch) -> tuple[Correlation, Mask]:
        means = self.marginals.mean(batch.q, batch.slope) * reciprocal(self.marginals.norms(batch.q, batch.slope))
        rho = means[batch.left] * means[batch.right]
        return Correlation.of(rho), batch.tolerates(self.ar, 1.0, 1 - abs(rho)) | np.asarray(batch.q[batch.right] == 0)
