"""Correlations of φ(u) and φ(v) from closed forms, with gaps that keep their accuracy near ρ = ±1."""

import math
from functools import lru_cache

import numpy as np
import sympy as sp

from symjac.formulas.formula import Formula
from symjac.gaussian.closed.pairs import closed_dual
from symjac.gaussian.dual.correlation import Correlation
from symjac.numerics.arithmetic import Arithmetic, Values
from symjac.numerics.evaluation import Evaluator, evaluator
from symjac.numerics.float64 import FLOAT
from symjac.symbols import cov, q_u, q_v

_DISTANCE = sp.Symbol("distance", positive=True)  # 1 - |ρ|


@lru_cache(maxsize=64)
def _constants(ar: Arithmetic, formula: Formula) -> tuple[Values, Values, list[Values]]:
    """The shares of E φ² in φ's even and odd parts, and the Taylor coefficients of sin θ - θ cos θ."""
    below, above = formula.pieces[0].slope, formula.pieces[-1].slope
    even = (above - below) ** 2 / (2 * (above**2 + below**2))
    taylor = [sp.Rational((-1) ** (k + 1) * 2 * k, math.factorial(2 * k + 1)) for k in range(1, ar.bits // 10 + 2)]
    return ar.number(even), ar.number(1 - even), [ar.number(term) for term in taylor]


def homogeneous_pairs(ar: Arithmetic, formula: Formula, slope: bool, correlation: Correlation) -> Correlation:
    """For φ = a x + b |x|, which is how ReLU and its kin are made. The variances don't matter."""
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
    if (small := np.asarray(32 * angle < 1, dtype=bool)).any():
        bend[small] = ar.power(angle[small], 3) * np.polyval(taylor[::-1], angle[small] * angle[small])
    bend = bend * (even * 2 / ar.pi)
    return Correlation(
        np.where(negative, (even - odd) * size, size) + bend,
        distance + np.where(negative, 2 * odd * size, zero) - bend,
        distance + 2 * size * np.where(negative, even, zero + 1) + bend,
    )


@lru_cache(maxsize=256)
def _compiled(formula: Formula, slope: bool, sign: int, at_end: bool, output: int) -> Evaluator:
    """ρ, 1 - ρ or 1 + ρ as one expression, so that the evaluator sees what cancels."""
    form = closed_dual(formula, slope)
    assert form is not None
    moments = [form.xreplace({q_u: v, q_v: v, cov: v}) for v in (q_u, q_v)]
    covariance = sign * sp.sqrt(q_u * q_v) * (1 if at_end else 1 - _DISTANCE)
    rho = form.xreplace({cov: covariance}) / sp.sqrt(moments[0]) / sp.sqrt(moments[1])
    return evaluator((rho, 1 - rho, 1 + rho)[output], q_u, q_v, _DISTANCE)


def closed_pairs(
    ar: Arithmetic, formula: Formula, slope: bool, first: Values, second: Values, correlation: Correlation
) -> Correlation:
    """At positive variances. Entries that cancel are computed again in a longer arithmetic, which is slow."""
    result, distance = ar.zeros((3, len(first))), correlation.distance
    cases = 2 * np.asarray(distance == 0, dtype=bool) + correlation.is_negative
    for case in np.unique(cases).tolist():
        here = cases == case
        for output, floor in enumerate((1.0, 0.0, 0.0)):
            compiled = _compiled(formula, slope, -1 if case % 2 else 1, case > 1, output)
            result[output, here] = compiled(ar, first[here], second[here], distance[here], floor=floor)
    return Correlation(*result)


def rounded_dual(formula: Formula, slope: bool, first: Values, second: Values, rho: Values) -> tuple[Values, Values]:
    """E φ(u) φ(v) in one float64 pass, and a bound on its error."""
    form = closed_dual(formula, slope)
    return evaluator(form, q_u, q_v, cov).with_error(FLOAT, first, second, rho * np.sqrt(first) * np.sqrt(second))
