"""The variances q^l of a network, as numbers of an arithmetic and as exact SymPy numbers.

They follow q^l = σw² E φ(√q^(l-1) γ)² + σb². One that takes an integral is a SymPy number that keeps its place in the
network, and so evaluates to any precision; in a network with symbols, it is a function of those.
"""

from dataclasses import dataclass

import numpy as np
import sympy as sp

from symjac import limits
from symjac.errors import NoClosedForm
from symjac.gaussian.closed.singles import mean_form
from symjac.inputs.exact import exact, require_numbers
from symjac.inputs.guards import substitute
from symjac.model.network import Model
from symjac.numerics.arithmetic import Arithmetic, Real, Reals
from symjac.numerics.precision import multi
from symjac.propagation.traces import UNKNOWN, exact_trace, homogeneous_gain, trace
from symjac.symbolic.computed import Computed, PositiveComputed, Recipe
from symjac.symbolic.deferred import Deferred, Subject
from symjac.symbols import q

# A mean that decays is left at about so many eps of the signal's size, which is another value in each precision.
_MEAN_NOISE = 2**24
_SQUARING_BITS = 64  # each squaring of a gain doubles its error
_VARYING = "The depth of a network whose layers depend on their variances"


def _homogeneous_variances(ar: Arithmetic, model: Model) -> Reals:
    """For ReLU and its kin, n equal layers map q to G q + B. Composing that map with itself doubles what is known."""
    runs, second = [], ar.number(model.input_var)
    for layer, count in model.runs:
        gain = homogeneous_gain(layer.formula)
        known = ar.settle(ar.array([layer.weight_var]) * second + ar.number(layer.bias_var))
        ar.require_range(known, "a variance")
        with multi(ar.bits + _SQUARING_BITS).working() as longer:
            factor, shift, maps = longer.number(layer.weight_var * gain), longer.number(layer.bias_var), []
            for _ in range((int(count) - 1).bit_length()):
                maps.append((factor, shift))
                factor, shift = longer.settle(factor * factor), longer.settle(shift + factor * shift)
        for factor, shift in maps:
            # Beside a bias, a factor that is far below rounding may as well be 0, and then can't underflow.
            factor = 0 if factor * float(known[0]) < shift * ar.eps**2 and ar.is_float else ar.number(factor)
            known = np.concatenate([known, ar.settle(known[: int(count) - len(known)] * factor + ar.number(shift))])
            ar.require_range(known, "a variance")
        runs.append(known)
        second = known[-1] * ar.number(gain)
    return np.concatenate(runs)


def variances(ar: Arithmetic, model: Model) -> Reals:
    """q^1, ..., q^L: the variances of the outputs of the `Linear` layers."""
    if model.require_numeric().fixed_point is not None:
        return np.repeat(ar.array([model.fixed_point]), int(model.depth))
    if model.is_plain and not ar.is_rigorous and all(f.is_homogeneous for f in model.formulas) and model.first_variance:
        return _homogeneous_variances(ar, model)
    found = trace(ar, model, False)
    return ar.array(found.variances)[found.rows(model.linear_positions)]


@dataclass(frozen=True)
class _SignalAt(Recipe):
    """The variance, or the mean, of a network's signal at one position."""

    encloses = True

    model: Model
    position: int
    is_mean: bool

    def value(self, ar: Arithmetic) -> Real:
        found = trace(ar, self.model, True)
        if self.position > found.last_valid:
            found = trace(ar, self.model, False)
        variance, mean = (column[found.rows(self.position)] for column in (found.variances, found.means))
        if not self.is_mean:
            return variance
        return mean if ar.is_rigorous or abs(mean) > _MEAN_NOISE * ar.eps * ar.sqrt(variance) else ar.number(0)

    @property
    def layer(self) -> int | None:
        """l, if this is q^l."""
        found = np.flatnonzero(self.model.linear_positions == self.position)
        return int(found[0]) + 1 if found.size and not self.is_mean else None

    def names(self) -> tuple[str, str]:
        letter, number = ("q", self.layer) if self.layer else ("b" if self.is_mean else "s", self.position)
        return f"{letter}{number}", f"{{{letter}^{{({number})}}}}"

    def __repr__(self) -> str:
        return f"SignalAt({hash(self.model)}, {self.position:08}, {self.is_mean})"  # SymPy sorts by this

    def expression(self) -> sp.Expr:
        """As a SymPy number that evaluates to any precision, or as a function of the network's symbols."""
        model = self.model
        if model.is_plain and self.position % 2 and (self.position == 1 or model.fixed_point is not None):
            return sp.S.Zero if self.is_mean else model.first_variance
        require_numbers(_VARYING, model.depth)
        found = exact_trace(model)
        if (known := (found.means if self.is_mean else found.variances)[found.rows(self.position)]) is not UNKNOWN:
            return known
        if model.symbols:
            return (_SymbolicSignal if self.is_mean else _SymbolicVariance).of(Subject("signal", self, model.symbols))
        return (Computed if self.is_mean else PositiveComputed)(self)


class _SymbolicSignal(Deferred):
    """A `_SignalAt` of a network with symbols. It becomes a number when they all have values."""

    is_real = True

    @classmethod
    def eval(cls, subject: Subject, *values: sp.Expr) -> sp.Expr | None:
        if not all(value.is_number for value in values):
            return None
        known = {str(s): exact(value, str(s)) for s, value in zip(subject.symbols, values, strict=True)}
        signal = subject.content
        return _SignalAt(signal.model.given(known), signal.position, signal.is_mean).expression()

    def names(self) -> tuple[str, str]:
        name, latex = self.subject.content.names()
        return name, latex[1:-1]

    def fdiff(self, argindex: int = 2) -> sp.Expr:
        """By the chain rule through (2.5)."""
        model, number = self.subject.content.model, self.subject.content.layer
        if not (number and model.is_plain):
            raise NoClosedForm("Only the variances of a plain network can be differentiated.")
        before, layer = list(model.dense_layers())[number - 2 : number]
        second = mean_form(before.formula, 2).xreplace({q: layer_variance(model, number - 1)})
        change = (layer.weight_var * second + layer.bias_var).diff(self.subject.symbols[argindex - 2])
        return substitute(change, self.values)


class _SymbolicVariance(_SymbolicSignal):
    is_positive = True


def layer_variance(model: Model, layer: int) -> sp.Expr:
    """q^layer, exactly."""
    position = 2 * layer - 1 if model.is_plain else int(model.linear_positions[layer - 1])
    return _SignalAt(model, position, False).expression()


@dataclass(frozen=True)
class Signals:
    """A network's signal for `model.layer.Site`. Given an arithmetic, passes that it can't tell apart count as one."""

    model: Model
    ar: Arithmetic | None

    def variance(self, position: int) -> sp.Expr:
        return _SignalAt(self.model, position, False).expression()

    def mean(self, position: int) -> sp.Expr:
        return _SignalAt(self.model, position, True).expression()

    def distinct_passes(self, position: int, steps: int, times: sp.Expr) -> int:
        if self.model.fixed_point is not None:
            return 0
        require_numbers(_VARYING, self.model.depth)
        if self.ar is not None:
            return trace(self.ar, self.model, True).distinct_passes(position, steps, int(times))
        limits.at_most(int(self.model.depth), limits.DISTINCT_LAYERS, "layers with different variances")
        return int(times)
