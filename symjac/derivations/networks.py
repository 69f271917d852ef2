"""From an activation to the functional equation of Corollary 3.7."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import sympy as sp

from symjac.boundary import public
from symjac.derivations.activations import ActivationDerivation
from symjac.derivations.document import networks as words_for
from symjac.derivations.document.definitions import Definitions
from symjac.derivations.document.laws import MOST_SHOWN, SOURCE, LawWords
from symjac.derivations.document.layers import activations
from symjac.derivations.document.steps import Hypothesis, Step, prose
from symjac.derivations.exact.criticality import critical_curve
from symjac.derivations.exact.expressions import Assignment, assigned, trial_values
from symjac.derivations.exact.generic import atom_form, generic
from symjac.derivations.exact.moments import gain_coefficients, shares
from symjac.derivations.exact.transforms import law_moment
from symjac.derivations.laws import LawDerivation
from symjac.derivations.values import check_conditions, check_names, check_parameters
from symjac.derivations.verification.activations import layer_moments, mean_claims, variance_claim
from symjac.derivations.verification.laws import ORDERS
from symjac.derivations.verification.trials import TrialRun
from symjac.errors import InputError, NoClosedForm
from symjac.formulas.formula import Formula, read
from symjac.formulas.shape import is_bounded
from symjac.free.distribution.distribution import Distribution
from symjac.free.nodes.product import Product
from symjac.free.transform.measure import Measure, slope_law
from symjac.gaussian.closed.singles import mean_form
from symjac.jacobian.product import JacobianProduct, Side
from symjac.model.network import Dense, Model
from symjac.numerics.caching import cached_property
from symjac.propagation import criticality
from symjac.propagation.fixed_points import CriticalWeightVar, fixed_point
from symjac.propagation.variances import layer_variance
from symjac.reports.claims import Claim
from symjac.symbolic import constants
from symjac.symbols import L, lam, m, mu, q, z

_STAND_IN = "tanh"  # for the generic activation, when its formulas are verified


def _derivable(model: Model) -> Model:
    """The network, checked. The generic activation has the same μ_k in every layer."""
    check_names(model.symbols, (m, z, lam))
    varying = {formula for formula in map(check_parameters, model.formulas) if not formula.has_fixed_slope_law}
    if not model.depth.is_number and not model.is_plain and model.reduced.reads_signal:
        raise InputError("A symbolic depth needs equal blocks, but these change with the signal. Give it a number.")
    if model.fixed_point is not None or not varying:
        return model
    if any(formula.is_generic for formula in varying):
        if not model.is_plain:
            raise InputError("The generic activation passes on no known variance, so it needs a plain network.")
        if len(varying) > 1:
            raise InputError("The generic activation passes on no known variance, so it can't be mixed with others.")
        return replace(model, fixed_point=q)
    if not model.depth.is_number:
        raise InputError(
            "A symbolic depth needs equal layers, but this activation's slope law changes with the variance. "
            "Pass input_var='fixed_point', use Network.critical, or give the depth a number."
        )
    return model


def _bounded(formula: Formula, order: int) -> bool | None:
    """Whether φ (order 0) or φ' (order 1) is bounded; None if that depends on a symbol."""
    if formula.is_piecewise_linear:
        slopes = (formula.pieces[0].slope, formula.pieces[-1].slope)
        flat = {constants.is_zero(slope) if slope.is_number else slope.is_zero for slope in slopes}
        return bool(order) or (False if False in flat else None if None in flat else True)
    return None if formula.is_generic or formula.parameters else is_bounded(formula, order)


def _growth_form(formula: Formula) -> tuple[Any, ...]:
    """What the growth of the top edge assumes of an activation."""
    return *atom_form(formula), _bounded(formula, 1) is False


@public
@dataclass(frozen=True, repr=False, init=False)
class NetworkDerivation(LawDerivation):
    """The exact mathematics of a network's J Jᵀ. Get one from `Network.derive`."""

    tree: JacobianProduct
    model: Model
    theorem = "Theorem 2.1"

    def __init__(self, model: Model, side: Side = "output", assume_free: bool = False) -> None:
        object.__setattr__(self, "model", _derivable(model))
        object.__setattr__(self, "name", "")
        object.__setattr__(self, "tree", JacobianProduct(self.model, side, assume_free))

    @cached_property
    def _layers(self) -> list[Dense]:
        return [layer for layer, _ in self.model.runs]

    @property
    def _formulas(self) -> tuple[Formula, ...]:
        return activations(self.model)

    @property
    def symbols(self) -> tuple[sp.Symbol, ...]:
        return self.model.symbols

    @property
    def title(self) -> str:
        return words_for.network_title(self.model, self._matrix) + ", assuming freeness" * self.tree.assumes_free

    @property
    def _matrix(self) -> str:
        return "J Jᵀ" if self.tree.side == "output" else "Jᵀ J"

    @property
    def source(self) -> str:
        return SOURCE

    @cached_property
    def hypotheses(self) -> tuple[Hypothesis, ...]:
        def bounded(order: int) -> bool | None:
            verdicts = {_bounded(formula, order) for formula in self._formulas}
            return False if False in verdicts else None if None in verdicts else True

        if not self.model.is_plain:
            return (Hypothesis("linear layers and activations alternate", False, "the corollary is extended"),)
        layers, beyond = self._layers, "the formulas are used beyond the theorem"
        is_generic = any(formula.is_generic for formula in self._formulas)
        listed = [
            (
                "the weights and biases are Gaussian",
                all(layer.weights == "gaussian" for layer in layers),
                "a Haar matrix is free too",
            ),
            (
                "the widths are equal",
                all(layer.width_in == layer.width_out for layer in layers),
                "each factor's argument is rescaled",
            ),
            (
                "all layers have one activation and the same variances",
                len({(a.formula, a.weight_var, a.bias_var) for a in layers}) == 1,
                "each layer gives its own factor",
            ),
            ("$φ$ is piecewise differentiable, and $φ'$ is not identically zero", None if is_generic else True, ""),
            ("$φ$ is bounded", bounded(0), beyond),
            ("$φ'$ is bounded", bounded(1), "the support is unbounded"),
        ]
        return tuple(Hypothesis(prose(text), holds, note if holds is False else "") for text, holds, note in listed)

    @cached_property
    def _is_critical(self) -> bool:
        """Whether σw² was chosen as 1/μ_1 at the fixed point, and is no plain fraction."""
        if (point := self.model.fixed_point) is None or (first := self._layers[0]).weight_var.is_Rational:
            return False
        if isinstance(getattr(first.weight_var, "recipe", None), CriticalWeightVar):
            return True
        return not first.weight_var.is_Symbol and first.weight_var == critical_curve(first.formula, point)[0]

    def _with_unit_gain(self, moment: Callable[[Measure, int], sp.Expr]) -> Product:
        """The product with a critical σw² written as 1/μ_1, so that χ is exactly 1."""
        if not self._is_critical:
            return self._product
        old, new = self._layers[0].weight_var, 1 / moment(self._product.laws[0], 1)
        return self._product.mapped(lambda number: new if number == old else number, lambda law: law)

    @cached_property
    def _moment_product(self) -> Product:
        return self._with_unit_gain(law_moment)

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        model, definitions = self.model, Definitions(self.symbols)
        if len(self._formulas) == 1:
            definitions.name_masses(mass for _, mass in slope_law(*self._formulas, q).atoms)
        is_numeric = not self.symbols and not any(formula.is_generic for formula in self._formulas)
        words = LawWords(self._product, definitions, Distribution(self.tree) if is_numeric else None)
        product = self._with_unit_gain(words.moment)
        if model.is_plain:
            opening = [
                words_for.network_step(model, self._matrix, is_critical=self._is_critical),
                words_for.variance_step(model, is_critical=self._is_critical),
            ]
        else:
            opening = words_for.tree_steps(model, self._matrix)
        steps = [
            *opening,
            *words_for.slope_steps(model, words),
            words_for.product_step(self.tree, product, words),
            words.equation_step(product),
            words.results_step(product, is_generic=any(formula.parameters for formula in self._formulas)),
        ]
        return definitions.applied(steps)

    def _only_layer(self, what: str) -> Dense:
        if not self.model.is_plain or len(self._layers) > 1:
            raise NoClosedForm(f"{what} needs equal layers. Use the spectrum of each network instead.")
        return self._layers[0]

    def critical_curve(self) -> tuple[sp.Expr, sp.Expr]:
        """The edge of chaos: (σw², σb²) as functions of the fixed variance q."""
        return critical_curve(self._only_layer("The edge of chaos").formula, q)

    def edge_growth(self) -> sp.Expr:
        """The top edge for large L, to leading order: e v L χ^L, where one layer adds v to variance/mean²."""
        layer, nodes = self._only_layer("The growth of the top edge"), self._moment_product.nodes
        if len(nodes) > 2:
            raise NoClosedForm("The growth of the top edge needs equal layers: pass input_var='fixed_point'.")
        if _bounded(layer.formula, 1) is False:
            raise NoClosedForm("The slope is unbounded, so the spectrum has no top edge. Use the law's icdf.")
        chi, group = shares(Product(tuple((node, sp.S.One) for node, _ in nodes)), 2)
        spread = gain_coefficients(group, 2)[1]
        depth = L if self.model.depth.is_number else self.model.depth
        return generic(chi**depth * (sp.E * spread * depth if spread != 0 else 1), self._formulas, _growth_form)

    def _completed(self, values: Assignment, wanted: set[str]) -> Assignment:
        for formula in self._formulas:
            check_conditions(formula, values)
        if "q" in values or "q" not in wanted or not self.model.is_plain or self._formulas[0].is_generic:
            return values
        point = self.model.fixed_point
        if point is None or (point != q and not assigned(point, values).is_number):
            return values
        return values | {"q": assigned(point, values) if point != q else self._fixed_point(values)}

    def _fixed_point(self, values: Assignment) -> sp.Expr:
        """The variance that these values fix, or still q if they don't."""
        layer = self.model.given(values).runs[0][0]
        if layer.formula.parameters or not layer.bias_var.is_number:
            return q
        if layer.weight_var.is_number:
            found = fixed_point(layer.formula, layer.weight_var, layer.bias_var)
        else:
            found = criticality.only(layer.formula, layer.bias_var).q if layer.weight_var.has(q) else q
        return sp.S.One if found is None else found

    def _trial_values(self, given: Assignment) -> Assignment:
        values = self._completed(trial_values(self.symbols, self._formulas) | given, set())
        if "q" in values and "q" not in given:
            with suppress(InputError):  # with no fixed point, the formulas still hold at any q
                found = self._completed({name: v for name, v in values.items() if name != "q"}, {"q"}).get("q", q)
                values |= {"q": found} if found.is_number and found != 0 else {}
        return values

    def _claims(self, trial: TrialRun) -> Iterator[Claim]:
        if any(formula.is_generic for formula in self._formulas):
            yield from self._generic_claims(trial)
            return
        numeric = self.model.given(trial.values).require_numeric()
        claims = self._law_claims(trial, jacobian := replace(self.tree, model=numeric))
        is_chain = numeric.is_plain and jacobian.side == "output"
        yield from claims.moment_claims(self.variance(), partial(layer_moments, trial, numeric) if is_chain else None)
        variance = (layer_variance(numeric, 1) if self._formulas else 0) or sp.S.One
        for formula in self._formulas[:MOST_SHOWN]:
            yield from mean_claims(trial, formula, ActivationDerivation(formula)._one_point_forms(), variance)
        is_solved = self.model.fixed_point is None or self.model.fixed_point.is_number  # else q is free
        if is_solved and numeric.is_plain and numeric.depth > 1 and numeric.tree.reads_signal:
            yield variance_claim(trial, numeric)
        yield from self._transform_claims(claims)

    def _generic_claims(self, trial: TrialRun) -> Iterator[Claim]:
        """The moments, with a real activation in the generic one's place."""
        real = read(_STAND_IN)
        moments = {str(mu[k]): assigned(mean_form(real, 0, 2 * k), trial.values) for k in ORDERS}
        trial = replace(trial, values=trial.values | moments)
        runs = (
            (replace(a, formula=real, bias_var=sp.S.Zero) if a.formula.is_generic else a, n) for a, n in self.model.runs
        )
        numeric = Model.of_runs(runs, sp.S.One, self.model.fixed_point).given(trial.values).require_numeric()
        return self._law_claims(trial, replace(self.tree, model=numeric)).moment_claims(self.variance())
