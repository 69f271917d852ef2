"""The Gaussian expectations of one activation, as formulas."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import sympy as sp

from symjac import limits
from symjac.boundary import public
from symjac.derivations.derivation import Derivation
from symjac.derivations.document import narration
from symjac.derivations.document.steps import Line, Step
from symjac.derivations.exact.criticality import critical_curve
from symjac.derivations.exact.expressions import Assignment, trial_values
from symjac.derivations.exact.transforms import mgf, sigma
from symjac.derivations.values import at_order, check_conditions, check_parameters, read_values
from symjac.derivations.verification.activations import dual_claims, mean_claims, transform_claims
from symjac.derivations.verification.trials import Trial
from symjac.errors import InputError, NoClosedForm
from symjac.formulas.formula import Formula
from symjac.free.transform.measure import slope_law
from symjac.gaussian.closed import singles, taylor
from symjac.gaussian.closed.pairs import Dual, dual_form
from symjac.inputs.exact import whole
from symjac.messages import shorten
from symjac.numerics.caching import cached_property
from symjac.numerics.series import Series
from symjac.reports.claims import Claim, Report
from symjac.symbolic import constants
from symjac.symbolic.deferred import ordered
from symjac.symbols import Named, bias_var, m, mu, n, q, weight_var, z

MOST_SERIES_ORDER = 100

_TRIAL_PAIR = {"q_u": sp.Rational(4, 5), "q_v": sp.Rational(3, 2), "cov": sp.Rational(1, 3)}
_SERIES = ("mean", "second_moment", "slope_moment", "weight_var", "bias_var")


@public
@dataclass(frozen=True, repr=False)
class ActivationDerivation(Derivation):
    """Formulas in the variance q, and for pairs in q_u, q_v and cov. Get one from `Activation.derive`.

    Whatever has no closed form is an unevaluated integral, which ``evalf`` and `evaluate` compute.
    """

    formula: Formula

    def __post_init__(self) -> None:
        check_parameters(self.formula)

    @property
    def title(self) -> str:
        return f"Gaussian expectations of {self.formula.label}"

    @property
    def symbols(self) -> tuple[sp.Symbol, ...]:
        return ordered(self.formula.parameters)

    @property
    def mean(self) -> sp.Expr:
        """E φ(√q γ)."""
        return singles.mean_form(self.formula, 1)

    @property
    def second_moment(self) -> sp.Expr:
        """E φ(√q γ)²."""
        return singles.mean_form(self.formula, 2)

    def slope_moment(self, order: Any = n) -> sp.Expr:
        """μ_order = E φ'(√q γ)^(2 order), for a whole number or a symbol."""
        return at_order(partial(singles.slope_moment, self.formula), order)

    def hermite(self, order: Any) -> sp.Expr:
        """a_order, the coefficient of φ(√q γ) in the orthonormal Hermite polynomials of γ."""
        return at_order(partial(singles.hermite_coefficient, self.formula), order)

    @property
    def dual(self) -> sp.Expr:
        """E φ(u) φ(v)."""
        return dual_form(self.formula, False)

    @property
    def slope_dual(self) -> sp.Expr:
        """E φ'(u) φ'(v), which is the dual's derivative in cov."""
        return dual_form(self.formula, True)

    @property
    def mgf(self) -> sp.Expr:
        """m_K(z) = Σ μ_k z^k."""
        return mgf(slope_law(self.formula, q), z)

    @property
    def inverse_mgf(self) -> sp.Expr:
        """z_K(m)."""
        return m * sigma(slope_law(self.formula, q), m)

    @property
    def s_transform(self) -> sp.Expr:
        """S_K(m) = (1 + m) z_K(m)/m."""
        return (1 + m) * sigma(slope_law(self.formula, q), m)

    def critical_curve(self) -> tuple[sp.Expr, sp.Expr]:
        """The edge of chaos: (σw², σb²) as functions of the fixed variance q."""
        return critical_curve(self.formula, q)

    def series(self, quantity: str, order: int = 4, *, n: int = 1) -> sp.Expr:
        """The expansion in small q, up to O(q^order). It is asymptotic, and need not converge.

        ``quantity`` is "mean", "second_moment", "slope_moment" (μ_n), "weight_var" or "bias_var";
        the last two are those of the edge of chaos.
        """
        if quantity not in _SERIES:
            raise InputError(f"quantity must be one of {', '.join(_SERIES)}; got {shorten(quantity)}.")
        terms = 2 * whole(order, "order", most=MOST_SERIES_ORDER)
        n = whole(n, "n", least=0, most=limits.ORDER)
        powers = {"mean": (1, 0), "second_moment": (2, 0), "slope_moment": (0, 2 * n)}
        algebra = singles.algebra_for(self.formula.pieces)

        def expansion(value_power: int, slope_power: int) -> Series:
            return taylor.root_series(algebra, self.formula.powers(value_power, slope_power), terms)

        if quantity in powers:
            return taylor.in_variance(algebra, expansion(*powers[quantity]), q)
        slope = expansion(0, 2)
        if slope[0] == 0:
            raise NoClosedForm(
                "The slope vanishes at 0, so the critical σw² has a pole at q = 0. Use critical_point(q=)."
            )
        top = (
            Series([algebra.one], terms)
            if quantity == "weight_var"
            else Series([0, 0, 1], terms) * slope + expansion(2, 0) * -1
        )
        return taylor.in_variance(algebra, taylor.quotient(top, slope), q)

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        formula = self.formula
        text = "Any activation." if formula.is_generic else "Split at its kinks."
        if formula.conditions:
            text += f" The pieces assume {' and '.join(map(str, formula.conditions))}."
        return (
            Step("The activation", text, tuple(narration.activation_lines(formula))),
            self._one_point_step(),
            self._two_points_step(),
            *narration.law_steps([(slope_law(formula, q), "K")], "K = φ'(√q γ)² is the squared slope."),
            Step(
                "The edge of chaos",
                "These variances make q a fixed point with χ = σw² μ_1 = 1.",
                tuple(map(Line, (weight_var, bias_var), self.critical_curve())),
            ),
        )

    def _one_point_step(self) -> Step:
        mean = Named("E[phi]", r"\mathbb{E}\,\varphi(\sqrt{q}\,\gamma)")
        lines = [Line(mean, self.mean), Line(narration.second_moment(), self.second_moment)]
        if not self.formula.is_generic:
            lines.append(Line(mu[1], self.slope_moment(1)))
        return Step("One point", "Means over √q γ, with γ a standard normal, and μ_n = E φ'^(2n).", tuple(lines))

    def _two_points_step(self) -> Step:
        text = "u and v are centred Gaussians with variances q_u and q_v and covariance cov."
        if isinstance(self.dual, Dual):
            text += " A dual shown by name is computed by quadrature."
        elif self.dual.is_Piecewise:
            text += " These formulas need cov² < q_u q_v."
        names = (Named(f"E[phi{p}(u)*phi{p}(v)]", rf"\mathbb{{E}}\,\varphi{p}(u)\,\varphi{p}(v)") for p in ("", "'"))
        duals = (form.args[0].expr if form.is_Piecewise else form for form in (self.dual, self.slope_dual))
        return Step("Two points", text, tuple(map(Line, names, duals)))

    def _completed(self, values: Assignment, wanted: set[str]) -> Assignment:
        check_conditions(self.formula, values)
        if (
            _TRIAL_PAIR.keys() <= values.keys()
            and constants.sign(values["q_u"] * values["q_v"] - values["cov"] ** 2) < 0
        ):
            raise InputError("cov² must be at most q_u q_v, for a covariance.")
        return values

    def verify(self, digits: int = 30, **values: Any) -> Report:
        """Hold each formula, to ``digits`` digits, against a quadrature that it doesn't use.

        Symbols that ``values`` doesn't name get trial values.

        >>> import symjac as sj
        >>> sj.activation("relu").derive().verify(q=2).summary
        'ok (conclusions: 11 supported)'
        """
        if self.formula.is_generic:
            raise InputError("The generic activation has no values to verify. Name a real one.")
        known = trial_values((*self.symbols, q), [self.formula]) | _TRIAL_PAIR | read_values(values, self.symbols)
        return Report(self.title, Trial(self._completed(known, set()), digits).run(self._claims))

    def _one_point_forms(self) -> dict[str, sp.Expr]:
        """The means that a network's formulas are made of, by their names in a report."""
        slopes = {"μ_1": self.slope_moment(1), "μ_2": self.slope_moment(2), "μ_n at n = 3": self.slope_moment(n)}
        return {"E φ": self.mean, "E φ²": self.second_moment, **slopes}

    def _claims(self, trial: Trial) -> Iterator[Claim]:
        hermites = {f"Hermite coefficient {order}": self.hermite(order) for order in (1, 2)}
        yield from mean_claims(trial, self.formula, self._one_point_forms() | hermites, trial.values["q"])
        yield from dual_claims(trial, self.formula, self.dual, self.slope_dual)
        yield from transform_claims(trial, self.formula, self.mgf, self.s_transform)
