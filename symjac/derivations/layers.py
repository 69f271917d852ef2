"""A network's factors while it still has symbols in it."""

from dataclasses import dataclass, replace
from typing import Any

import sympy as sp

from symjac.derivations.transforms import law_moment
from symjac.derivations.values import assigned, check_parameters
from symjac.errors import InputError
from symjac.formulas.formula import Formula
from symjac.free.nodes.factors import Factors, Product
from symjac.free.transform.measure import slope_law
from symjac.gaussian.closed.singles import mean_form
from symjac.inputs.exact import exact
from symjac.jacobian.product import layer_factors
from symjac.model.architecture import Architecture
from symjac.numerics.arithmetic import Arithmetic
from symjac.propagation.variances import layer_variance
from symjac.symbolic.deferred import Deferred, Subject, ordered
from symjac.symbols import mu, q


def critical_curve(formula: Formula, variance: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    """The σw² and σb² that make this variance a fixed point with χ = 1."""
    slope = law_moment(slope_law(formula, variance), 1)
    if formula.is_homogeneous:
        return 1 / slope, sp.S.Zero
    return 1 / slope, variance - mean_form(formula, 2).xreplace({q: variance}) / slope


def symbols_of(architecture: Architecture) -> tuple[sp.Symbol, ...]:
    parts = [architecture.input_var, architecture.first_variance]
    for layer, length in architecture.runs:
        parts += [length, layer.weight_var, layer.bias_var, *layer.formula.parameters]
    return ordered({symbol for part in parts for symbol in part.free_symbols if symbol.is_Symbol} - {mu.label})


def with_values(architecture: Architecture, values: dict[str, Any]) -> Architecture:
    """The same network with numbers for its symbols."""
    runs = []
    for layer, length in architecture.runs:
        formula = layer.formula.given({s: values.get(str(s), s) for s in layer.formula.parameters})
        variances = {name: assigned(getattr(layer, name), values) for name in ("weight_var", "bias_var")}
        runs.append((replace(layer, formula=formula, **variances), assigned(length, values)))
    fixed = None if architecture.fixed_point is None else assigned(architecture.fixed_point, values)
    return Architecture(tuple(runs), assigned(architecture.input_var, values), fixed)


class LayerVariance(Deferred):
    """q^l of a network with symbols. It becomes a number when they all have values."""

    is_positive = True

    @classmethod
    def eval(cls, subject: Subject, *values: sp.Expr) -> sp.Expr | None:
        if not all(value.is_number for value in values):
            return None
        architecture, layer = subject.content
        known = {str(s): exact(value, str(s)) for s, value in zip(subject.symbols, values, strict=True)}
        return layer_variance(with_values(architecture, known), layer)

    def names(self) -> tuple[str, str]:
        return self.subject.name, f"q^{{({self.subject.content[1]})}}"

    def fdiff(self, argindex: int = 2) -> sp.Expr:
        """By the chain rule through (2.5)."""
        architecture, number = self.subject.content
        before, layer = list(architecture.layers())[number - 2 : number]
        second = mean_form(before.formula, 2).xreplace({q: variance_of(architecture, number - 1)})
        change = (layer.weight_var * second + layer.bias_var).diff(self.subject.symbols[argindex - 2])
        return change.subs(self.values, simultaneous=True)


def variance_of(architecture: Architecture, layer: int) -> sp.Expr:
    """q^layer"""
    symbols = symbols_of(architecture)
    if not symbols or layer == 1 or architecture.fixed_point is not None:
        return layer_variance(architecture, layer)
    return LayerVariance.of(Subject(f"q{layer}", (architecture, layer), symbols))


def derivable(architecture: Architecture) -> Architecture:
    """The architecture, checked. The generic activation has the same μ_k in every layer."""
    varying = {check_parameters(layer.formula) for layer, _ in architecture.runs}
    varying = {formula for formula in varying if not formula.has_fixed_slope_law}
    if architecture.fixed_point is not None or not varying:
        return architecture
    if any(formula.is_generic for formula in varying):
        if len(varying) > 1:
            raise InputError("The generic activation passes on no known variance, so it can't be mixed with others.")
        return replace(architecture, fixed_point=q)
    if not architecture.depth.is_number:
        raise InputError(
            "A symbolic depth needs equal layers, but this activation's slope law changes with the variance. "
            "Pass input_var='fixed_point', use Network.critical, or give the depth a number."
        )
    return architecture


@dataclass(frozen=True)
class SymbolicJacobian(Product):
    architecture: Architecture

    def factors(self, ar: Arithmetic | None = None) -> Factors:
        return layer_factors(self.architecture, lambda layer: variance_of(self.architecture, layer))
