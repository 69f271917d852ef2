"""From an activation to the functional equation of Corollary 3.7."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import sympy as sp

from symjac.derivations.activations import ActivationDerivation
from symjac.derivations.document import narration
from symjac.derivations.document.printing import Named
from symjac.derivations.document.steps import Hypothesis, Line, Step
from symjac.derivations.exact.moments import gain_coefficients, shares
from symjac.derivations.layers import SymbolicJacobian, critical_curve, derivable, symbols_of, variance_of, with_values
from symjac.derivations.products import ProductDerivation
from symjac.derivations.trials import Trial, solved, trial_values
from symjac.derivations.values import assigned, check_conditions
from symjac.derivations.verification import (
    STAND_IN,
    mean_claims,
    moment_claims,
    shape_claims,
    stand_in_moments,
    transform_claims,
)
from symjac.errors import InputError, NoClosedForm
from symjac.formulas.formula import Formula, read
from symjac.formulas.shape import is_bounded
from symjac.free.nodes.factors import Diagonal, Factors
from symjac.free.transform.measure import slope_law
from symjac.gaussian.closed.singles import mean_form
from symjac.jacobian.product import JacobianProduct
from symjac.model.architecture import Architecture, Layer
from symjac.numerics.caching import cached_property
from symjac.propagation import criticality
from symjac.propagation.fixed_points import CriticalWeightVar, fixed_point
from symjac.reports.claims import Claim
from symjac.symbolic.computed import Computed
from symjac.symbols import L, bias_var, q, weight_var


def _bounded(formula: Formula, order: int) -> bool | None:
    """Whether φ (order 0) or φ' (order 1) is bounded; None if that depends on a symbol."""
    if formula.is_piecewise_linear:
        flat = {piece.slope.is_zero for piece in (formula.pieces[0], formula.pieces[-1])}
        return bool(order) or (False if False in flat else None if None in flat else True)
    return None if formula.is_generic or formula.parameters else is_bounded(formula, order)


@dataclass(frozen=True, repr=False, init=False)
class NetworkDerivation(ProductDerivation):
    """The exact mathematics of a network's J Jᵀ. Get one from `Network.derive`."""

    architecture: Architecture
    theorem = "Theorem 2.1"

    def __init__(self, architecture: Architecture) -> None:
        object.__setattr__(self, "architecture", derivable(architecture))
        object.__setattr__(self, "product", SymbolicJacobian(self.architecture))

    @cached_property
    def _layers(self) -> list[Layer]:
        return [layer for layer, _ in self.architecture.runs]

    @cached_property
    def _formulas(self) -> list[Formula]:
        return list(dict.fromkeys(layer.formula for layer in self._layers))

    @cached_property
    def symbols(self) -> tuple[sp.Symbol, ...]:
        return symbols_of(self.architecture)

    @property
    def title(self) -> str:
        labels = [formula.label for formula in self._formulas]
        shown = ", ".join(labels if len(labels) <= 3 else [*labels[:3], "..."])
        weights = " and ".join(dict.fromkeys(layer.weights for layer in self._layers)).replace("gauss", "Gauss")
        return f"The spectrum of J Jᵀ for {shown}, depth {self.architecture.depth}, {weights} weights"

    @cached_property
    def hypotheses(self) -> tuple[Hypothesis, ...]:
        def bounded(order: int) -> bool | None:
            verdicts = {_bounded(formula, order) for formula in self._formulas}
            return False if False in verdicts else None if None in verdicts else True

        layers, beyond = self._layers, "the formulas are used beyond the theorem"
        is_generic = any(formula.is_generic for formula in self._formulas)
        listed = [
            (
                "the weights and biases are Gaussian",
                all(layer.weights == "gaussian" for layer in layers),
                "a Haar matrix is free too, with its own S_W",
            ),
            (
                "the widths are equal",
                all(layer.width_in == layer.width_out for layer in layers),
                "each factor's m is rescaled",
            ),
            (
                "all layers have one activation and the same variances",
                len({(a.formula, a.weight_var, a.bias_var) for a in layers}) == 1,
                "each layer gives its own factor",
            ),
            ("φ is piecewise differentiable, and φ' is not identically zero", None if is_generic else True, ""),
            ("φ is bounded", bounded(0), beyond),
            ("φ' is bounded", bounded(1), "the support is unbounded"),
        ]
        return tuple(Hypothesis(text, holds, note if holds is False else "") for text, holds, note in listed)

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        laws = {narration.kind(f.law): f.law for f, _ in self.factors if isinstance(f, Diagonal)}
        named = [(slope_law(key, q) if isinstance(key, Formula) else law, self._name(law)) for key, law in laws.items()]
        about = "D = diag φ'(y) has D² distributed as K = φ'(√q γ)², with q the layer's variance and μ_n = E K^n."
        laws_of_slopes = narration.law_steps(named, about)
        return (
            self._network_step(),
            self._variance_step(),
            *laws_of_slopes,
            *self._closing_steps(narration.LAYER_RULE),
        )

    def _marked(self) -> list[tuple[Formula, str]]:
        shown = self._formulas[: narration.MOST_SHOWN]
        return [(formula, str(i) if len(shown) > 1 else "") for i, formula in enumerate(shown, 1)]

    def _network_step(self) -> Step:
        lines = [line for formula, mark in self._marked() for line in narration.activation_lines(formula, mark)]
        settings = {L: [self.architecture.depth]}
        settings |= {s: [getattr(layer, s.name) for layer in self._layers] for s in (weight_var, bias_var)}
        for symbol, values in settings.items():
            if len(set(values)) == 1:
                lines += _stated(symbol, values[0])
            elif self.architecture.depth <= narration.MOST_SHOWN:
                lines.append(Line(symbol, sp.Tuple(*(getattr(a, symbol.name) for a in self.architecture.layers()))))
        conditions = " and ".join(str(condition) for formula in self._formulas for condition in formula.conditions)
        text = "Each layer is y = W x + b, then φ(y), and J is the product of the layers' D W."
        if conditions:
            text += f" The pieces of φ assume {conditions}."
        return Step("The network", text, tuple(lines))

    def _variance_step(self) -> Step:
        architecture, second = self.architecture, narration.second_moment()
        lines = [Line(narration.second_moment(mark), mean_form(formula, 2)) for formula, mark in self._marked()]
        text = (
            "By (2.5), each layer's variance is σw² E φ(√q γ)² + σb², with q that of the layer before "
            "and γ a standard normal."
        )
        if architecture.fixed_point is not None:
            lines += [Line(q, weight_var * second + bias_var), *_stated(q, architecture.fixed_point)]
            return Step("The variances", f"{text} Here every layer is at the fixed point.", tuple(lines))
        lines.append(Line(Named("q1", "q^{(1)}"), architecture.first_variance))
        if all(formula.has_fixed_slope_law for formula in self._formulas):
            text += " The law of this slope is the same at every variance."
        elif not self.symbols:
            later = (variance_of(architecture, i) for i in range(2, min(architecture.depth, narration.MOST_SHOWN) + 1))
            lines += [Line(value, value.evalf(10)) for value in later if value != 0]
        return Step("The variances", text, tuple(lines))

    @cached_property
    def _moment_factors(self) -> Factors:
        """With a critical σw² written as 1/μ_1, so that χ is exactly 1."""
        first, point = self._layers[0], self.architecture.fixed_point
        if not isinstance(getattr(first.weight_var, "recipe", None), CriticalWeightVar):
            return self.factors
        critical = critical_curve(first.formula, point)[0]
        return tuple((f if isinstance(f, Diagonal) else replace(f, mean=critical), count) for f, count in self.factors)

    def _only_layer(self, what: str) -> Layer:
        if len(self._layers) > 1:
            raise NoClosedForm(f"{what} needs equal layers. Use the spectrum of each network instead.")
        return self._layers[0]

    def critical_curve(self) -> tuple[sp.Expr, sp.Expr]:
        """The edge of chaos: (σw², σb²) as functions of the fixed variance q."""
        return critical_curve(self._only_layer("The edge of chaos").formula, q)

    def edge_growth(self) -> sp.Expr:
        """The top edge for large L, to leading order: e v L χ^L, where one layer adds v to variance/mean²."""
        layer, factors = self._only_layer("The growth of the top edge"), self._moment_factors
        if len(factors) > 2:
            raise NoClosedForm("The growth of the top edge needs equal layers: pass input_var='fixed_point'.")
        if _bounded(layer.formula, 1) is False:
            raise NoClosedForm("The slope is unbounded, so the spectrum has no top edge. Use the law's icdf.")
        chi, group = shares(tuple((factor, sp.S.One) for factor, _ in factors), 2)
        spread = gain_coefficients(group, 2)[1]
        depth = L if self.architecture.depth.is_number else self.architecture.depth
        return chi**depth * (sp.E * spread * depth if spread != 0 else 1)

    def _completed(self, values: dict[str, Any], wanted: set[str]) -> dict[str, Any]:
        for formula in self._formulas:
            check_conditions(formula, values)
        if "q" in values or "q" not in wanted or self._layers[0].formula.is_generic:
            return values
        point = self.architecture.fixed_point
        if point is None or (point != q and not assigned(point, values).is_number):
            return values
        return values | {"q": assigned(point, values) if point != q else self._fixed_point(values)}

    def _fixed_point(self, values: dict[str, Any]) -> sp.Expr:
        """The variance that these values fix, or still q if they don't."""
        layer = with_values(self.architecture, values).runs[0][0]
        if layer.formula.parameters or not layer.bias_var.is_number:
            return q
        if layer.weight_var.is_number:
            found = fixed_point(layer.formula, layer.weight_var, layer.bias_var)
        else:
            found = criticality.only(layer.formula, layer.bias_var).q if layer.weight_var.has(q) else q
        return sp.S.One if found is None else found

    def _trial(self, given: dict[str, Any]) -> dict[str, Any]:
        values = self._completed(trial_values(self.symbols, self._formulas) | given, set())
        if "q" in values and "q" not in given:
            with suppress(InputError):  # with no fixed point, the formulas still hold at any q
                found = self._completed({name: v for name, v in values.items() if name != "q"}, {"q"}).get("q", q)
                values |= {"q": found} if found.is_number and found != 0 else {}
        return values

    def _claims(self, trial: Trial) -> Iterator[Claim]:
        architecture, is_generic = self.architecture, any(formula.is_generic for formula in self._formulas)
        if is_generic:
            trial = replace(trial, values=stand_in_moments(trial) | trial.values)
            runs = tuple(
                (replace(a, formula=read(STAND_IN), bias_var=sp.S.Zero) if a.formula.is_generic else a, n)
                for a, n in architecture.runs
            )
            architecture = Architecture(runs, sp.S.One, architecture.fixed_point)
        numeric = with_values(architecture, trial.values).require_numeric()
        law = solved(JacobianProduct(numeric))
        yield from moment_claims(self, trial, law)
        if is_generic:
            return
        for formula in self._formulas[: narration.MOST_SHOWN]:
            yield from mean_claims(ActivationDerivation(formula), trial, numeric.first_variance or sp.S.One)
        yield from transform_claims(self, trial, law)
        yield from shape_claims(self, trial, law)


def _stated(symbol: sp.Symbol, value: sp.Expr) -> list[Line]:
    """symbol = value, and the leading digits of a value that is known by name."""
    lines = [] if value == symbol else [Line(symbol, value)]
    return [*lines, Line(value, value.evalf(10))] if isinstance(value, Computed) else lines
