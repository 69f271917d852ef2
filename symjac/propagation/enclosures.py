"""Variances, fixed points and critical parameters as balls, and expectations over slope laws."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import sympy as sp
from flint import arb, arb_series

from symjac.expectations.bounded_rules import BoundedRule
from symjac.expectations.enclosures import enclosed_mean, hermite_coefficients, proved_integrand
from symjac.formulas.pieces import Piece
from symjac.measures.base import Measure, SlopeLaw
from symjac.numbers.arithmetic import Arithmetic, Values
from symjac.numbers.computed import Computed
from symjac.numbers.errors import PrecisionError
from symjac.numbers.evaluation import evaluator
from symjac.numbers.multi import series_length
from symjac.numbers.precision import multi
from symjac.propagation.architecture import Architecture
from symjac.propagation.criticality import SlopeSpread
from symjac.propagation.fixed_points import BiasCurve, CriticalBiasVar, CriticalWeightVar, FixedVariance
from symjac.propagation.variances import LayerVariance

K = sp.Dummy("K", real=True)  # the variable of a law


@lru_cache(maxsize=1024)
def enclosed(ar: Arithmetic, number: sp.Expr) -> Values:
    """An exact number, which may contain roots and variances that are known by their defining equations."""
    if not isinstance(number, Computed):
        stand_ins = {part: sp.Dummy(real=True) for part in number.atoms(Computed)}
        if not stand_ins:
            return ar.number(number)
        outer = evaluator(number.xreplace(stand_ins), *stand_ins.values())
        return outer.plain(ar, *(enclosed(ar, part) for part in stand_ins))
    match recipe := number.recipe:
        case FixedVariance():
            return _root(ar, recipe)
        case LayerVariance(architecture, layer):
            return _variances(ar, architecture, layer)
        case CriticalWeightVar(formula, q):
            return 1 / enclosed_mean(ar, formula, enclosed(ar, q), 0, 2)
        case CriticalBiasVar(formula, q):
            return _height(ar, BiasCurve(formula, None), enclosed(ar, q))[0]
    return ar.number(number)


def _variances(ar: Arithmetic, architecture: Architecture, last: int) -> arb:
    """q^last, by (2.5)."""
    q, layers = enclosed(ar, architecture.first_variance), architecture.layers()
    before = next(layers)
    for _, layer in zip(range(1, last), layers, strict=False):
        second = enclosed_mean(ar, before.formula, q, 2)
        q, before = enclosed(ar, layer.weight_var) * second + enclosed(ar, layer.bias_var), layer
    return q


def _height(ar: Arithmetic, curve: Any, q: arb) -> tuple[arb, arb]:
    """A curve's height and slope. The derivative of E f(√q γ) in q is a_2/(√2 q)."""

    def moment(value_power: int, slope_power: int) -> arb_series:
        a = hermite_coefficients(ar, proved_integrand(curve.formula, value_power, slope_power), q, 3)
        return arb_series([a[0], a[2] / (q * arb(2).sqrt())])

    with series_length(2):
        if isinstance(curve, SlopeSpread):
            height = moment(0, 4) / moment(0, 2) ** 2 - 1
        else:
            gain = 1 / moment(0, 2) if curve.weight_var is None else enclosed(ar, curve.weight_var)
            height = arb_series([q, 1]) - moment(2, 0) * gain
    return height[0], height[1]


def _root(ar: Arithmetic, recipe: FixedVariance) -> arb:
    """Interval Newton: if a step from a ball's centre lands inside it, it holds exactly one root."""
    with multi(ar.bits).working() as rounded:
        centre = recipe.value(rounded)
    ball = centre * (1 + arb(0, ar.two_to(-ar.bits // 2)))
    miss = _height(ar, recipe.curve, centre)[0] - enclosed(ar, recipe.level)
    root = centre - miss / _height(ar, recipe.curve, ball)[1]
    if not ball.contains_interior(root):
        raise PrecisionError("The interval Newton test failed: the fixed point may be a double root.")
    return root


def law_mean(
    ar: Arithmetic,
    law: Measure,
    function: sp.Expr,
    parameters: Mapping[sp.Symbol, Values] | None = None,
    ceiling: arb | None = None,
) -> Values:
    """E function(K). With ``parameters``, ``ceiling`` must bound the function for K ≥ 0."""
    parameters = parameters or {}
    if isinstance(law, SlopeLaw):
        pieces = tuple(Piece(p.lower, p.upper, function.subs(K, p.value)) for p in proved_integrand(law.formula, 0, 2))
        if not law.is_discrete:
            return BoundedRule(ar, pieces, enclosed(ar, law.q), 1, parameters, ceiling).mean()
    if not law.is_discrete:
        raise PrecisionError("Only laws made of atoms, and the laws of an activation's slopes, can be enclosed.")
    formula = evaluator(function, K, *parameters)
    return sum(enclosed(ar, mass) * formula.plain(ar, enclosed(ar, at), *parameters.values()) for at, mass in law.atoms)
