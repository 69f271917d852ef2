"""The entries of the Gram matrices as formulas: the numerical recursion, run on SymPy expressions."""

import math
from dataclasses import dataclass
from typing import Any

import sympy as sp

from symjac import limits
from symjac.boundary import public
from symjac.derivations.derivation import Derivation
from symjac.derivations.document.steps import Line, Step
from symjac.derivations.exact.expressions import Assignment
from symjac.derivations.values import check_conditions, check_parameters
from symjac.errors import InputError
from symjac.gaussian.closed.pairs import dual_form
from symjac.gaussian.closed.singles import mean_form
from symjac.gaussian.dual.correlation import Correlation
from symjac.inputs.exact import exact, is_sequence
from symjac.model.gram_network import GramNetwork
from symjac.model.signal import Signal, Symbolic
from symjac.numerics.caching import cached_property
from symjac.numerics.evaluation import evaluator
from symjac.numerics.precision import deliver
from symjac.symbolic import constants
from symjac.symbolic.deferred import Deferred, ordered
from symjac.symbols import Named, cov, q, q_u, q_v, rho, x

_LONGEST, _DEEPEST = 100_000, 30  # copies of ρ in one formula, and layers
_COPIES_OF_AN_ARGUMENT = 12  # SymPy evaluates an integral's argument over and over, as if it had so many copies
_C_SIGMA = Named("c_sigma", r"c_\sigma")


def _named(letter: str, layer: Any, entry: str = "") -> Named:
    return Named(f"{letter}^{layer}{entry and '_' + entry}", f"{letter}^{{{layer}}}{entry and f'_{{{entry}}}'}")


@dataclass(frozen=True)
class _Forms:
    """The Gaussian expectations that a signal asks for, as formulas."""

    network: GramNetwork

    def mean(self, variance: sp.Expr) -> sp.Expr:
        return mean_form(self.network.formula, 1, 0).subs(q, variance)

    def second_moment(self, variance: sp.Expr, slope: bool) -> sp.Expr:
        return mean_form(self.network.formula, *((0, 2) if slope else (2, 0))).subs(q, variance)

    def dual(self, variance: sp.Expr, entry: sp.Expr, slope: bool) -> sp.Expr:
        return dual_form(self.network.formula, slope).xreplace({q_u: q, q_v: q}).xreplace({q: variance, cov: entry})

    def correlate(self, variance: sp.Expr, correlation: Correlation, slope: bool) -> Correlation:
        dual = self.dual(variance, variance * correlation.rho, slope)
        return Correlation.of(dual / self.second_moment(variance, slope))


@public
@dataclass(frozen=True, repr=False)
class GramDerivation(Derivation):
    """Entries in ρ = <x_i, x_j>. Where a dual is not closed, a function that evaluates stands for it."""

    network: GramNetwork

    def __post_init__(self) -> None:
        check_parameters(self.network.formula)

    @property
    def title(self) -> str:
        kind = "fully connected" if self.network.c_res is None else "residual"
        return f"Gram matrices of a {kind} network: {self.network.formula.label}, depth {self.network.depth}"

    @property
    def symbols(self) -> tuple[sp.Symbol, ...]:
        return ordered(self.network.formula.parameters)

    def _completed(self, values: Assignment, wanted: set[str]) -> Assignment:
        check_conditions(self.network.formula, values)
        if "rho" in values and constants.sign(1 - values["rho"] ** 2) < 0:
            raise InputError(f"rho is a cosine, so it must lie in [-1, 1]; got {values['rho']}.")
        return values

    def evaluate(self, formula: Any, /, *, digits: int | None = None, **values: Any) -> Any:
        """The value of a formula, with ``rho`` and any other symbols given by name."""
        nested = isinstance(formula, sp.Expr) and formula.free_symbols == {rho} and not formula.has(Deferred)
        value = exact(values["rho"], "rho") if set(values) == {"rho"} and not is_sequence(values["rho"]) else sp.S.One
        if not (nested and constants.sign(value) != 0 and constants.sign(1 - value**2) > 0):
            return super().evaluate(formula, digits=digits, **values)
        # Substitution would visit every copy of the earlier layers; the evaluator computes each once.
        compiled = evaluator(formula, rho)
        return deliver(lambda ar: compiled(ar, ar.number(value)), digits, "The formula's value", use_float=False)

    def _state(self, layer: int) -> Signal:
        form = dual_form(self.network.formula, False)
        copies = _COPIES_OF_AN_ARGUMENT if form.has(Deferred) else form.count(cov) + (self.network.c_res is not None)
        deepest = int(math.log(_LONGEST, copies)) if copies > 1 else _DEEPEST
        limits.at_most(layer, deepest, "layers nested in one formula for this activation (the steps have none)")
        return self.network.state(Symbolic(), _Forms(self.network), Correlation.of(rho), layer)

    def layer(self, h: int) -> sp.Expr:
        """K^h_ij or S^h_ij, for 0 ≤ h < depth."""
        return self._state(self.network.layer_number(h)).entries

    def mean(self, h: int) -> sp.Expr:
        """b^h_i."""
        return self._state(self.network.layer_number(h)).mean

    @cached_property
    def terminal(self) -> sp.Expr:
        """K^H_ij."""
        return self._state(self.network.depth).entries

    @property
    def c_sigma(self) -> sp.Expr:
        return self.network.gain(Symbolic(), _Forms(self.network))

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        network, forms = self.network, _Forms(self.network)
        value, slope = sp.Function("F"), sp.Function("G")
        residual = network.c_res is not None and network.depth > 1
        letter = "S" if residual else "K"
        steps = [
            Step(
                "The inputs",
                "Points have unit norm, so diagonals are constant and entries depend only on ρ = <x_i, x_j>.",
                (
                    Line(sp.Function("sigma")(x), network.formula.expression),
                    Line(_C_SIGMA, self.c_sigma),
                    Line(_named(letter, 0, "ij"), rho),
                ),
            ),
            Step(
                "The duals",
                "F = E σ(u) σ(v) and G = E σ'(u) σ'(v), for Gaussians of variance q and covariance cov.",
                (
                    Line(value(q, cov), forms.dual(q, cov, False)),
                    Line(slope(q, cov), forms.dual(q, cov, True)),
                ),
            ),
        ]
        if network.depth > 1:
            first = Line(_named(letter, 1, "ij"), self.layer(1)), Line(_named("b", 1), self.mean(1))
            steps.append(Step("The first layer", "It is c_σ F(1, ρ).", first[: 1 + residual]))
        diagonal, entry = _named(letter, "(h-1)", "ii"), _named(letter, "(h-1)", "ij")
        alpha, mean, before = sp.Symbol("alpha"), _named("m", "(h)"), _named("b", "(h-1)")
        lines = [Line(_named(letter, "(h)", "ij"), _C_SIGMA * value(diagonal, entry))]
        if residual:
            lines = [
                Line(mean, forms.mean(q).xreplace({q: diagonal})),
                Line(lines[0].left, entry + 2 * alpha * before * mean + alpha**2 * value(diagonal, entry)),
                Line(_named("b", "(h)"), before + alpha * mean),
            ]
        if network.depth > 2:
            text = f"For 2 ≤ h < {network.depth}{', with α = c_res/H and m = E σ(u)' * residual}:"
            steps.append(Step("The later layers", text, tuple(lines)))
        diagonal, entry = (_named(letter, network.depth - 1, which) for which in ("ii", "ij"))
        factor = alpha**2 if residual else _C_SIGMA
        lines = [Line(alpha, network.c_res / network.depth)] if network.c_res and residual else []
        lines.append(Line(_named("K", network.depth, "ij"), factor * entry * slope(diagonal, entry)))
        return (
            *steps,
            Step("The terminal matrix", "Its least eigenvalue sets the rate of training.", tuple(lines)),
        )
