"""From a network's layers to the functional equation of Corollary 3.7: m = z (1 + m)/Π_l S_K^l(m) S_W^l(m)."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import sympy as sp

from symjac.boundary import public
from symjac.derivations.activations import ActivationDerivation
from symjac.derivations.document import networks as words_for
from symjac.derivations.document.definitions import Definitions
from symjac.derivations.document.laws import MOST_SHOWN, SOURCE, LawWords
from symjac.derivations.document.steps import Hypothesis, Line, Step, prose
from symjac.derivations.exact.criticality import critical_curve
from symjac.derivations.exact.expressions import Assignment, assigned
from symjac.derivations.exact.generic import atom_form, generic
from symjac.derivations.exact.moments import gain_coefficients, shares
from symjac.derivations.exact.passes import VaryingSignals
from symjac.derivations.exact.transforms import law_moment
from symjac.derivations.laws import LawDerivation
from symjac.derivations.values import check_names, check_parameters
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
from symjac.model.containers import Repeat, series
from symjac.model.network import Dense, Model
from symjac.numerics.caching import cached_property
from symjac.propagation import criticality
from symjac.propagation.fixed_points import CriticalWeightVar, fixed_point
from symjac.propagation.variances import layer_variance
from symjac.reports.claims import Claim
from symjac.symbolic import constants
from symjac.symbols import L, bias_var, counting, lam, m, mu, q, weight_var, z

_STAND_IN = "tanh"  # for the generic activation, when its formulas are verified


def _derivable(model: Model) -> Model:
    """The network, checked. The generic activation has the same μ_k in every layer."""
    check_names(model.symbols, (m, z, lam))
    varying = {formula for formula in map(check_parameters, model.formulas) if not formula.has_fixed_slope_law}
    if model.fixed_point is not None or not any(formula.is_generic for formula in varying):
        return model
    if len(varying) > 1 or not model.is_plain:
        raise InputError(
            "The generic activation passes on no known variance, so it needs a plain network, and can't be mixed with "
            "others."
        )
    return replace(model, fixed_point=q)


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
    """The exact mathematics of a network's J Jᵀ. Get one from `Network.derive`.

    >>> import symjac as sj
    >>> d = sj.Network("relu", depth=3, weight_var=2).derive()
    >>> d.equation, [one.statement for one in d.hypotheses if not one.holds]
    (Eq(m, z*(m + 1)*(2*m + 1)**3), ['φ is bounded'])
    """

    tree: JacobianProduct
    source = SOURCE

    def __init__(self, model: Model, side: Side = "output", assume_free: bool = False) -> None:
        vars(self).update(tree=JacobianProduct(_derivable(model), side, assume_free), name="")

    @property
    def _model(self) -> Model:
        return self.tree.model

    @cached_property
    def _layers(self) -> list[Dense]:
        return [layer for layer, _ in self._model.runs]

    @cached_property
    def _signals(self) -> VaryingSignals | None:
        """The signal as formulas, if a symbolic number of layers change with it."""
        model = self._model
        varies = not model.depth.is_number and model.fixed_point is None and model.reduced.reads_signal
        return VaryingSignals(self.tree) if varies else None

    @cached_property
    def _factors(self) -> Product:
        return LawDerivation(self._signals.product() if self._signals else self.tree)._factors

    @property
    def _formulas(self) -> tuple[Formula, ...]:
        return words_for.activations(self._model)

    @cached_property
    def symbols(self) -> tuple[sp.Symbol, ...]:
        return self._model.symbols

    @property
    def _expected_symbols(self) -> set[sp.Symbol]:
        model = self._model
        variances = {symbol for symbol in (weight_var, bias_var) if (symbol.name, symbol) in model.values}
        return variances | ({L} & {model.depth}) | ({q} & {model.fixed_point})

    @property
    def _matrix(self) -> str:
        return "J Jᵀ" if self.tree.side == "output" else "Jᵀ J"

    def _title(self) -> str:
        return words_for.network_title(self._model, self._matrix) + ", assuming freeness" * self.tree.assumes_free

    def _given(self, values: Assignment) -> Self:
        model = self._model.given(self._with_fixed_point(values))
        return type(self)(model, self.tree.side, self.tree.assume_free)

    @cached_property
    def hypotheses(self) -> tuple[Hypothesis, ...]:  # type: ignore[override]
        """Those of Theorem 2.1, each with ``statement`` and ``holds``, which is None if a symbol leaves it open."""

        def bounded(order: int) -> bool | None:
            verdicts = {_bounded(formula, order) for formula in self._formulas}
            return False if False in verdicts else None if None in verdicts else True

        if not self._model.is_plain:
            return (Hypothesis("linear layers and activations alternate", False, "the corollary is extended"),)
        layers, beyond = self._layers, "the formulas are used beyond the theorem"
        is_generic = any(formula.is_generic for formula in self._formulas)
        listed = [
            (
                "the weights and biases are Gaussian",
                all(layer.weights == "gaussian" for layer in layers),
                "these weights are free too",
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
        if (point := self._model.fixed_point) is None or (first := self._layers[0]).weight_var.is_Rational:
            return False
        if isinstance(getattr(first.weight_var, "recipe", None), CriticalWeightVar):
            return True
        return not first.weight_var.is_Symbol and first.weight_var == critical_curve(first.formula, point)[0]

    def _with_unit_gain(self, moment: Callable[[Measure, int], sp.Expr]) -> Product:
        """The product with a critical σw² written as 1/μ_1, so that χ is exactly 1."""
        if not self._is_critical:
            return self._factors
        old, new = self._layers[0].weight_var, 1 / moment(self._factors.laws[0], 1)
        return self._factors.mapped(lambda number: new if number == old else number, lambda law: law)

    @cached_property
    def _moment_factors(self) -> Product:
        return self._with_unit_gain(law_moment)

    def _signals_for_steps(self) -> tuple[VaryingSignals | None, list[Line]]:
        """Layers that are too many to list are shown by one pass too. A line then gives the number of passes."""
        model = self._model
        if self._signals:
            return VaryingSignals(self.tree, by_name=True), []
        layers = list(model.reduced.layers)
        longest = max(layers, key=lambda layer: layer.steps) if not model.symbols else None
        if isinstance(longest, Repeat) and LawWords(self._factors, Definitions(), None).is_abridged:
            is_depth = model.is_plain and longest.times == model.depth
            times = L if is_depth or not model.is_plain else counting(sp.Symbol("M"))
            layers[layers.index(longest)] = Repeat.exactly(times=times, layers=longest.layers)
            with suppress(InputError):  # as when the block changes the width
                general = replace(self.tree, model=replace(model, tree=series(*layers)))
                return VaryingSignals(general, by_name=True), [] if is_depth else [Line(times, longest.times)]
        return None, []

    def _steps(self) -> tuple[Step, ...]:
        model, definitions = self._model, Definitions()
        if len(self._formulas) == 1:
            definitions.name_masses(mass for _, mass in slope_law(*self._formulas, q).atoms)
        is_numeric = not self.symbols and not any(formula.is_generic for formula in self._formulas)
        numeric = Distribution(self.tree) if is_numeric else None
        signals, count = self._signals_for_steps()
        words = LawWords(factors := signals.product() if signals else self._factors, definitions, numeric)
        product = factors if signals else self._with_unit_gain(words.moment)
        base, exponent = product.explicit.mean.as_base_exp()
        if not product.implicit and base.is_Mul and exponent.free_symbols:  # the mean of one layer
            definitions.name(base, "χ", shortest=0)
        if model.is_plain:
            opening = [
                words_for.network_step(model, self._matrix, self.hypotheses, is_critical=self._is_critical),
                words_for.variance_step(model, is_critical=self._is_critical),
            ]
        else:
            opening = words_for.tree_steps(model, self._matrix, self.hypotheses)
        results = LawDerivation(product)
        steps = [
            *opening,
            *([words_for.passes_step(signals.recurrences, count)] if signals else []),
            *words_for.slope_steps(model, words),
            words_for.product_step(self.tree, product, words),
            words.equation_step(product, results),
            words.results_step(product, results, has_parameters=any(own.parameters for own in self._formulas)),
        ]
        return definitions.applied(steps)

    def _only_layer(self, what: str) -> Dense:
        if not self._model.is_plain or len(self._layers) > 1:
            raise NoClosedForm(f"{what} needs equal layers. Use the spectrum of each network instead.")
        return self._layers[0]

    def critical_curve(self) -> tuple[sp.Expr, sp.Expr]:
        """The edge of chaos: (σw², σb²) as functions of the fixed variance q, which are 1/μ_1 and q - E φ²/μ_1.

        >>> import symjac as sj
        >>> sj.Network("erf", depth=8).derive().critical_curve()[0]
        pi*sqrt(4*q + 1)/4
        """
        return critical_curve(self._only_layer("The edge of chaos").formula, q)

    def edge_growth(self) -> sp.Expr:
        """The top edge for large L, to leading order: e v L χ^L, where one layer adds v to variance/mean².

        >>> import symjac as sj
        >>> sj.Network("relu", depth="L", weight_var=2).derive().edge_growth()
        2*E*L
        """
        layer, nodes = self._only_layer("The growth of the top edge"), self._moment_factors.nodes
        if len(self._product.nodes) > 2:
            raise NoClosedForm("The growth of the top edge needs equal layers: pass input_var='fixed_point'.")
        if _bounded(layer.formula, 1) is False:
            raise NoClosedForm("The slope is unbounded, so the spectrum has no top edge. Use the law's icdf.")
        chi, group = shares(Product(tuple((node, sp.S.One) for node, _ in nodes)), 2)
        spread = gain_coefficients(group, 2)[1]
        depth = L if self._model.depth.is_number else self._model.depth
        return generic(chi**depth * (sp.E * spread * depth if spread != 0 else 1), self._formulas, _growth_form)

    def _checked(self, values: Assignment, *, solve_for_q: bool = False) -> Assignment:
        values = super()._checked(values)
        return self._with_fixed_point(values) if solve_for_q else values

    def _with_fixed_point(self, values: Assignment) -> Assignment:
        """With the variance q that these values fix, if the network is at a fixed point and they fix one."""
        point = self._model.fixed_point
        if "q" in values or point is None or self._formulas[0].is_generic:
            return values
        if point != q:
            return values | ({"q": found} if (found := assigned(point, values)).is_number else {})
        layer = self._model.given(values).runs[0][0]
        if layer.formula.parameters or not layer.bias_var.is_number:
            return values
        if layer.weight_var.is_number:
            found = fixed_point(layer.formula, layer.weight_var, layer.bias_var)
        else:
            found = criticality.only(layer.formula, layer.bias_var).q if layer.weight_var.has(q) else q
        return values | {"q": sp.S.One if found is None else found}

    def _trial_values(self, given: Assignment) -> Assignment:
        values = super()._trial_values(given)
        if "q" in values and "q" not in given:
            with suppress(InputError):  # with no fixed point, the formulas still hold at any q
                found = self._with_fixed_point({name: v for name, v in values.items() if name != "q"}).get("q", q)
                values |= {"q": found} if found.is_number and found != 0 else {}
        return values

    def _claims(self, trial: TrialRun) -> Iterator[Claim]:
        if any(formula.is_generic for formula in self._formulas):
            yield from self._generic_claims(trial)
            return
        numeric = self._model.given(trial.values).require_numeric()
        claims = self._law_claims(trial, jacobian := replace(self.tree, model=numeric))
        is_chain = numeric.is_plain and jacobian.side == "output"
        yield from claims.moment_claims(self.variance(), partial(layer_moments, trial, numeric) if is_chain else None)
        variance = (layer_variance(numeric, 1) if self._formulas else 0) or sp.S.One
        for formula in self._formulas[:MOST_SHOWN]:
            yield from mean_claims(trial, formula, ActivationDerivation(formula)._one_point_forms(), variance)
        is_solved = self._model.fixed_point is None or self._model.fixed_point.is_number  # else q is free
        if is_solved and numeric.is_plain and numeric.depth > 1 and numeric.tree.reads_signal:
            yield variance_claim(trial, numeric)
        yield from self._transform_claims(claims)

    def _generic_claims(self, trial: TrialRun) -> Iterator[Claim]:
        """The moments, with a real activation in the generic one's place."""
        real = read(_STAND_IN)
        moments = {str(mu[k]): assigned(mean_form(real, 0, 2 * k), trial.values) for k in ORDERS}
        trial = replace(trial, values=trial.values | moments)
        runs = (
            (replace(a, formula=real, bias_var=sp.S.Zero) if a.formula.is_generic else a, n)
            for a, n in self._model.runs
        )
        numeric = Model.of_runs(runs, sp.S.One, self._model.fixed_point).given(trial.values).require_numeric()
        return self._law_claims(trial, replace(self.tree, model=numeric)).moment_claims(self.variance())
