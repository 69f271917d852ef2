"""The Gaussian expectations of one activation, as formulas."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import sympy as sp

from symjac import limits
from symjac.boundary import public
from symjac.derivations.derivation import Derivation
from symjac.derivations.document.activations import (
    activation_lines,
    activation_name,
    assumptions,
    expectation_lines,
    is_shown,
)
from symjac.derivations.document.definitions import Definitions
from symjac.derivations.document.laws import law_lines, transform_step
from symjac.derivations.document.notation import named
from symjac.derivations.document.steps import Line, Step, prose
from symjac.derivations.exact.criticality import critical_curve
from symjac.derivations.exact.expressions import Assignment, assigned_formula, trial_values
from symjac.derivations.exact.transforms import mgf, sigma
from symjac.derivations.values import at_order, check_parameters, read_values
from symjac.derivations.verification.activations import dual_claims, mean_claims, transform_claims
from symjac.derivations.verification.trials import TrialRun
from symjac.errors import InputError, NoClosedForm
from symjac.formulas.formula import Formula
from symjac.formulas.integrands import in_derivatives
from symjac.free.transform.measure import slope_law
from symjac.gaussian.closed import singles, taylor
from symjac.gaussian.dual.deferred import dual_form
from symjac.gaussian.expressions import mean_formula
from symjac.inputs.exact import whole
from symjac.messages import shorten
from symjac.numerics.series import Series
from symjac.reports.claims import Claim, Report
from symjac.symbols import bias_var, m, mu, n, q, weight_var, z

MOST_SERIES_ORDER = 100  # which takes a few seconds
_LONGEST_CRITICAL = 12  # the size of a formula for the edge of chaos that is plainer than its definition
_SHOWN_ORDER = 4  # of a series that stands for a formula in the steps

_TRIAL_PAIR = {"q_u": sp.Rational(4, 5), "q_v": sp.Rational(3, 2), "cov": sp.Rational(1, 3)}
_SERIES = ("mean", "second_moment", "slope_moment", "weight_var", "bias_var")


@public
@dataclass(frozen=True, repr=False)
class ActivationDerivation(Derivation):
    """Formulas in the variance q, and for pairs in q_u, q_v and cov. Get one from `Activation.derive`.

    Whatever has no closed form is an unevaluated integral, which ``evalf`` and `evaluate` compute.

    >>> import symjac as sj
    >>> f = sj.activation("relu").derive()
    >>> f.mean, f.second_moment, f.dual.subs("cov", 0), f.slope_dual
    (sqrt(2)*sqrt(q)/(2*sqrt(pi)), q/2, sqrt(q_u)*sqrt(q_v)/(2*pi), asin(cov/(sqrt(q_u)*sqrt(q_v)))/(2*pi) + 1/4)
    >>> f.mgf, f.inverse_mgf, f.s_transform
    (z/(2*(1 - z)), 2*m/(2*m + 1), 2*(m + 1)/(2*m + 1))
    """

    formula: Formula

    def __post_init__(self) -> None:
        check_parameters(self.formula)

    @property
    def _formulas(self) -> tuple[Formula, ...]:
        return (self.formula,)

    def _title(self) -> str:
        return prose("Gaussian expectations of @", activation_name(self.formula))

    def _given(self, values: Assignment) -> Self:
        return type(self)(assigned_formula(self.formula, values))

    @property
    def mean(self) -> sp.Expr:
        """E φ(√q γ)."""
        return singles.mean_form(self.formula, 1)

    @property
    def second_moment(self) -> sp.Expr:
        """E φ(√q γ)²."""
        return singles.mean_form(self.formula, 2)

    def slope_moment(self, order: Any = n) -> sp.Expr:
        """μ_order = E φ'(√q γ)^(2 order), for a whole number or a symbol.

        >>> import symjac as sj
        >>> sj.activation("erf").derive().slope_moment("n")
        (4/pi)**n/sqrt(4*n*q + 1)
        """
        return at_order(partial(singles.slope_moment, self.formula), order)

    def hermite(self, order: Any) -> sp.Expr:
        """a_order, the coefficient of φ(√q γ) in the orthonormal Hermite polynomials of γ.

        >>> import symjac as sj
        >>> sj.activation("relu").derive().hermite(2)
        sqrt(q)/(2*sqrt(pi))
        """
        return at_order(partial(singles.hermite_coefficient, self.formula), order)

    def expect(self, expression: Any) -> sp.Expr:
        """E f(√q γ), for any expression f in x, phi, phi', phi'', ... At a kink, phi'' has a delta.

        >>> import symjac as sj
        >>> sj.activation("relu").derive().expect("phi''")
        sqrt(2)/(2*sqrt(pi)*sqrt(q))
        """
        return mean_formula(self.formula, in_derivatives(expression))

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
        """z_K(m), the inverse of m_K through 0."""
        return m * sigma(slope_law(self.formula, q), m)

    @property
    def s_transform(self) -> sp.Expr:
        """S_K(m) = (1 + m) z_K(m)/m."""
        return (1 + m) * sigma(slope_law(self.formula, q), m)

    def critical_curve(self) -> tuple[sp.Expr, sp.Expr]:
        """The edge of chaos: (σw², σb²) as functions of the fixed variance q, which are 1/μ_1 and q - E φ²/μ_1.

        >>> import symjac as sj
        >>> sj.activation("x^3").derive().critical_curve()
        (1/(27*q**2), 4*q/9)
        """
        return critical_curve(self.formula, q)

    def series(self, quantity: str, order: int = 4, *, n: int = 1) -> sp.Expr:
        """The expansion in small q, up to O(q^order). It is asymptotic, and need not converge.

        ``quantity`` is "mean", "second_moment", "slope_moment" (μ_n), "weight_var" or "bias_var";
        the last two are those of the edge of chaos.

        >>> import symjac as sj
        >>> sj.activation("tanh").derive().series("second_moment", 3)
        q - 2*q**2 + O(q**3)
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

    def _steps(self) -> tuple[Step, ...]:
        formula, law, definitions = self.formula, slope_law(self.formula, q), Definitions()
        definitions.name_masses(mass for _, mass in law.atoms)
        about = prose("Let $φ$ be any activation." if formula.is_generic else "The activation and its slope are these.")
        about_slope, transforms = (
            prose("Let $K = φ'(√q γ)²$, so that $μ_n = E K^n$. "),
            transform_step([(law, "K")], definitions),
        )
        steps = [
            Step("The activation", about + assumptions([formula]), tuple(activation_lines(formula))),
            self._one_point_step(),
            self._two_points_step(definitions),
            Step("The squared slope", about_slope + transforms.text, (*law_lines(law, "K"), *transforms.formulas)),
            self._critical_step(),
        ]
        return definitions.applied(steps)

    def _series_line(self, left: sp.Symbol, quantity: str, **options: int) -> list[Line]:
        with suppress(NoClosedForm, InputError):
            series = None if self.formula.is_generic else self.series(quantity, _SHOWN_ORDER, **options)
            return [Line(left, series)] if series is not None and series.is_Add and is_shown(series) else []
        return []

    def _one_point_step(self) -> Step:
        text = prose(
            "Let $γ$ be a standard normal variable and let $q$ be a variance. We write $μ_n = E φ'(√q γ)^{2n}$."
        )
        means = [
            (named("E φ(√q γ)"), self.mean, "mean", 1),
            (named("E φ(√q γ)²"), self.second_moment, "second_moment", 1),
            *((mu[k], self.slope_moment(k), "slope_moment", k) for k in (1, 2)),
        ]
        lines = []
        for left, form, quantity, order in means if not self.formula.is_generic else ():
            lines += [Line(left, form)] if is_shown(form) else self._series_line(left, quantity, n=order)
        if any(line.right.has(sp.Order) for line in lines):
            text += prose(" A mean with no closed form is given by its asymptotic series for small $q$.")
        return Step("One point", text, tuple(lines))

    def _two_points_step(self, definitions: Definitions) -> Step:
        text = prose("Let $u$ and $v$ be centred Gaussians with variances $q_u$ and $q_v$ and covariance $c$.")
        lines = expectation_lines({"E φ(u) φ(v)": self.dual, "E φ'(u) φ'(v)": self.slope_dual}, definitions)
        if len(lines) < 2:
            text += prose(" By Price's theorem $E φ'(u) φ'(v)$ is the derivative of $E φ(u) φ(v)$ in $c$.")
            text += " Only one has a short formula." if lines else " Neither has a short formula."
        elif self.dual.is_Piecewise:
            text += prose(" These formulas need $c² < q_u q_v$.")
        return Step("Two points", text, lines)

    def _critical_step(self) -> Step:
        text = prose(
            "A layer whose weights and biases have the variances $σw²$ and $σb²$ takes $q$ to $σw² E φ(√q γ)² + σb²$. "
            "Where they give $σb² ≥ 0$, these make $q$ a fixed point at which $σw² μ_1 = 1$."
        )
        lines, definitions = [], {weight_var: "σw² = 1/μ_1", bias_var: "σb² = q - σw² E φ(√q γ)²"}
        for (symbol, definition), form in zip(definitions.items(), self.critical_curve(), strict=True):
            own = [Line(named(definition), form)] if is_shown(form, _LONGEST_CRITICAL) else []
            own = own or self._series_line(named(definition), symbol.name)
            lines += own or [Line(symbol, named(definition.partition(" = ")[2]))]
        if any(line.right.has(sp.Order) for line in lines):
            text += prose(" A long formula is given by its series for small $q$.")
        return Step("The edge of chaos", text, tuple(lines))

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
        return Report(self.title, TrialRun(self._checked(known), digits).run(self._claims))

    def _one_point_forms(self) -> dict[str, sp.Expr]:
        """The means that a network's formulas are made of, by their names in a report."""
        slopes = {"μ_1": self.slope_moment(1), "μ_2": self.slope_moment(2), "μ_n at n = 3": self.slope_moment(n)}
        return {"E φ": self.mean, "E φ²": self.second_moment, **slopes}

    def _claims(self, trial: TrialRun) -> Iterator[Claim]:
        hermites = {f"Hermite coefficient {order}": self.hermite(order) for order in (1, 2)}
        yield from mean_claims(trial, self.formula, self._one_point_forms() | hermites, trial.values["q"])
        yield from dual_claims(trial, self.formula, self.dual, self.slope_dual)
        yield from transform_claims(trial, self.formula, self.mgf, self.s_transform)
