"""The spectrum of a finite network's Gram matrix, when the number of points grows with the width (Fan and Wang).

Take n nearly orthogonal inputs of equal norm, no biases, and E φ(√q γ) = 0. Then φ acts on the inner products like
its linear part b x, with b = E φ', and the rest of it adds a multiple of the identity. So the law ν_l of the n × n
matrix X^l X^lᵀ/n_l is

    ν_l = MP(n/n_l) ⊠ (E φ² - b² q^l + b² σw² ν_(l-1)).

A mean in the last layer only adds one outlier, and the variance of φ then stands for E φ².
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal

import numpy as np
import sympy as sp

from symjac import laws, limits
from symjac.api.spectra import Law, free_product
from symjac.errors import InputError
from symjac.formulas.formula import Formula
from symjac.free.distribution.ties import longest
from symjac.free.sums.node import Sum
from symjac.gaussian.closed.singles import closed_mean
from symjac.gaussian.dual.pairs import Pairs
from symjac.inputs.exact import variance
from symjac.inputs.guards import substitute
from symjac.messages import shorten
from symjac.model.network import Model
from symjac.model.weights import GAUSSIAN
from symjac.numerics.arithmetic import Arithmetic, Real
from symjac.numerics.precision import converge
from symjac.propagation.crossings import FULL_FLOAT_DIGITS
from symjac.propagation.fixed_points import side_of_zero
from symjac.symbolic.computed import PositiveComputed, Recipe
from symjac.symbols import q as VARIANCE

_MOST_LAYERS = 32  # each nests the law one level deeper
_MOST_BITS = 1000  # of a formula's numbers, that sharpen the test for a mean of 0
_LONGEST_HINT = 60  # characters of a mean that a message offers to subtract


@dataclass(frozen=True)
class _Part(Recipe):
    """Of φ(√q γ): the whole variance, its linear part b² q, or the rest."""

    formula: Formula
    q: sp.Expr
    part: Literal["whole", "linear", "rest"]

    @lru_cache(maxsize=1024)  # noqa: B019  (each layer's q is a part of the layer before, and is asked for many times)
    def value(self, ar: Arithmetic) -> Real:
        pairs, q = Pairs(ar, self.formula), ar.number(self.q)
        second, linear = pairs.second_moment(q, False), q * ar.power(_mean(ar, self.formula, self.q, slope=True), 2)
        whole = second - ar.power(_mean(ar, self.formula, self.q, slope=False), 2)
        value = {"whole": whole, "linear": linear, "rest": whole - linear}[self.part]
        if ar.is_float and value < second / 100:  # two digits or more have cancelled
            return ar.array(converge(self.value, FULL_FLOAT_DIGITS))[()]
        return ar.settle(value)


def _mean(ar: Arithmetic, formula: Formula, q: sp.Expr, *, slope: bool) -> Real:
    return Pairs(ar, formula).mean(ar.number(q), slope)


def _mean_vanishes(formula: Formula, q: sp.Expr, *, slope: bool) -> bool:
    """A mean may be as small as the formula's least number, or as q, and still not be 0."""

    def share(ar: Arithmetic) -> Real:
        return _mean(ar, formula, q, slope=slope) / Pairs(ar, formula).norms(ar.number(q), slope)

    bits = 0 if formula.shaped_by else min(longest([formula.expression]), _MOST_BITS)  # shaping rounds its numbers
    return not side_of_zero(share, sp.Rational(min(float(q), 2.0**-bits)))


def _uncentred(formula: Formula, q: sp.Expr, layer: int) -> InputError:
    form = closed_mean(formula, 1) if q.is_Rational else None
    mean = "" if form is None else str(substitute(form, {VARIANCE: q}))
    exact = f"Subtract it, as in '{formula.expression} - ({mean})', or p" if 0 < len(mean) < _LONGEST_HINT else ""
    return InputError(
        f"In layer {layer}, {formula.label} has a mean that is not 0 at q = {float(q):.6g}. That gives all points a "
        f"common part, and the formula fails. {exact or 'P'}ass centre=True to subtract each layer's exact mean."
    )


def feature_spectrum(model: Model, data: Any, points: Any, centre: Any) -> Law:
    """See `Network.feature_spectrum`."""
    if not model.require_numeric().is_plain or any(a.bias_var != 0 or a.weights != GAUSSIAN for a, _ in model.runs):
        raise InputError(
            "The features' spectrum is known for a plain chain, as from sj.Network, of Gaussian Linear layers with no "
            "bias, each followed by one activation. A bias, a skip or a norm gives the points a common part, and "
            "orthogonal weights another law."
        )
    if model.input_mean != 0 or model.input_var == 0:
        raise InputError("The features' spectrum needs nearly orthogonal inputs: input_mean = 0 and input_var > 0.")
    if not isinstance(centre, bool | np.bool_):
        raise InputError(f"centre must be True or False; got {shorten(centre)}.")
    limits.at_most(int(model.depth), _MOST_LAYERS, "the layers of a feature spectrum")
    count = variance(points, "points")
    if data is None:
        data = laws.marchenko_pastur(count / model.input_width, model.input_var)
    if not isinstance(data, Law):
        raise InputError(f"data must be the law of X Xᵀ/n_0, as from laws.from_eigenvalues; got {shorten(data)}.")
    law = data._positive("feature_spectrum")
    # Each mean is spelt as a `Sum` spells it, so that it cancels in the next layer's, and they don't nest.
    [square] = Sum(0, ((law.product, sp.S.One),)).means
    for number, layer in enumerate(model.dense_layers(), 1):
        formula, q = layer.formula, layer.weight_var * square
        if not (centre or number == model.depth or _mean_vanishes(formula, q, slope=False)):
            raise _uncentred(formula, q, number)
        if formula.is_piecewise_linear and not formula.kinks:
            gain = layer.weight_var * formula.pieces[0].slope ** 2
            law, square = gain * law, gain * square
        else:
            whole, linear, rest = (PositiveComputed(_Part(formula, q, part)) for part in ("whole", "linear", "rest"))
            if _mean_vanishes(formula, q, slope=True):
                law, square = laws.point_mass() * whole, whole
            else:
                law, square = (linear / square) * law + rest, linear + rest
        law = free_product(laws.marchenko_pastur(count / (layer.width_out * model.output_width)), law)
    return replace(law, name=f"of the features' Gram matrix at depth {model.depth}")
