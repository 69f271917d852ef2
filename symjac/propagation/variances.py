"""The variance recursion (2.5): q^l = σw² E φ(√q^(l-1) γ)² + σb²."""

import math
from bisect import bisect_right
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import sympy as sp

from symjac import limits
from symjac.errors import LostPrecision
from symjac.formulas.formula import Formula
from symjac.formulas.pieces import one_sided
from symjac.formulas.shape import limit_at_infinity, tail
from symjac.gaussian.single.means import power_mean
from symjac.model.architecture import Architecture, Layer
from symjac.numerics.arithmetic import Arithmetic, Values
from symjac.symbolic.computed import PositiveComputed, Recipe
from symjac.symbols import x

_FLOAT_DRIFT = 1e-12  # beyond this relative error, the spectrum could miss its promise


def _second_moment(ar: Arithmetic, formula: Formula, q: Values) -> tuple[Values, Values]:
    """E φ² and q d/dq E φ²."""
    if formula.is_homogeneous:
        value = q * _homogeneous_gain(ar, formula)
        return value, value
    return (_integrated.__wrapped__ if ar.is_rigorous else _integrated)(ar, formula, q)


@lru_cache(maxsize=4096)  # networks that differ only in depth share their first layers; a ball can't be a key
def _integrated(ar: Arithmetic, formula: Formula, q: Values) -> tuple[Values, Values]:
    return power_mean(ar, formula, q, 2, log_derivative=True)


@lru_cache(maxsize=64)
def _homogeneous_gain(ar: Arithmetic, formula: Formula) -> Values:
    return ar.number(homogeneous_gain(formula))


def homogeneous_gain(formula: Formula) -> sp.Expr:
    """E φ²/q, which is also μ_1, for an activation such as ReLU."""
    return (formula.pieces[0].slope ** 2 + formula.pieces[-1].slope ** 2) / 2


def _slope_law_has_settled(ar: Arithmetic, layer: Layer, before: Values, after: Values) -> bool:
    formula, tiny = layer.formula, ar.eps * ar.eps / 256
    if formula.has_fixed_slope_law:
        return True
    if after < before < tiny:
        at_zero = [one_sided(piece.slope, sp.S.Zero, side) for piece, side in formula.around_zero]
        return 0 not in at_zero
    if after > before > 1 / tiny:
        ends = ((formula.pieces[0].slope, -1), (formula.pieces[-1].slope, 1))
        return all(tail(*end).kind == "converges" for end in ends) and any(
            limit_at_infinity(ar, *end) != 0 for end in ends
        )
    return False


@lru_cache(maxsize=32)
def variance_steps(ar: Arithmetic, architecture: Architecture, slopes_only: bool) -> tuple[list[int], list[Values]]:
    """The layers (from 0) at which the variance changes, and its value from each on.

    Once a run of equal layers has converged to rounding, the rest of it costs nothing. With ``slopes_only``
    the last run also stops when its variance has grown or shrunk so far that its slope law no longer changes.
    """
    starts, values = [0], [ar.number(architecture.require_numeric().first_variance)]
    if architecture.fixed_point is not None:
        return starts, values
    position, drift, costly, previous = 0, 0.0, 0, architecture.runs[0][0]
    for layer, length in architecture.runs:
        weight_var, bias_var = ar.number(layer.weight_var), ar.number(layer.bias_var)
        for index in range(max(position, 1), position + int(length)):
            source = layer.formula if index > position else previous.formula
            second, change = _second_moment(ar, source, values[-1])
            q = ar.settle(weight_var * second + bias_var)
            if ar.is_float and values[-1] + bias_var != 0 and not 1e-250 < q < 1e250:
                raise LostPrecision("a variance leaves the range of float64")
            gain = abs(float(weight_var * change / q)) if q != 0 else 0.0
            may_stop = index > position and not ar.is_rigorous
            if may_stop and abs(q - values[-1]) <= 8 * ar.eps * q * (gain < 0.99):
                break
            is_last = position + int(length) == architecture.depth
            if may_stop and slopes_only and is_last and _slope_law_has_settled(ar, layer, values[-1], q):
                break
            drift = math.hypot(gain * drift, 4e-16)
            costly += not source.is_homogeneous
            limits.at_most(costly, limits.DISTINCT_LAYERS, "layers with different variances")
            if ar.is_float and drift > _FLOAT_DRIFT:
                raise LostPrecision("the variance recursion amplifies rounding")
            starts.append(index)
            values.append(q)
        position, previous = position + int(length), layer
    return starts, values


def variances(ar: Arithmetic, architecture: Architecture) -> Values:
    """q^1, ..., q^L."""
    starts, values = variance_steps(ar, architecture, False)
    return np.repeat(ar.array(values), np.diff([*starts, int(architecture.depth)]))


@dataclass(frozen=True)
class LayerVariance(Recipe):
    encloses = True

    architecture: Architecture
    layer: int  # from 1

    def value(self, ar: Arithmetic) -> Values:
        starts, values = variance_steps(ar, self.architecture, True)
        if self.layer - 1 > starts[-1]:
            starts, values = variance_steps(ar, self.architecture, False)
        return values[bisect_right(starts, self.layer - 1) - 1]

    def names(self) -> tuple[str, str]:
        return f"q{self.layer}", f"{{q^{{({self.layer})}}}}"

    def __repr__(self) -> str:
        return f"LayerVariance({hash(self.architecture)}, {self.layer:07})"


def layer_variance(architecture: Architecture, layer: int) -> sp.Expr:
    """q^layer of a numerical network as a SymPy number, which evaluates to any precision."""
    if layer == 1 or architecture.fixed_point is not None:
        return architecture.first_variance
    if architecture.first_variance == 0 and _stays_zero(architecture, layer):
        return sp.S.Zero
    return PositiveComputed(LayerVariance(architecture, layer))


def _stays_zero(architecture: Architecture, layer: int) -> bool:
    position = 0
    for run, length in architecture.runs:
        if position < layer and run.bias_var != 0:
            return False
        if position < layer - 1 and run.formula.expression.subs(x, 0) != 0:
            return False
        position += int(length)
    return True
