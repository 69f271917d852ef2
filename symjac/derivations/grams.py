"""The entries of the Gram matrices as formulas: the numerical recursion, run on SymPy expressions."""

import math
from dataclasses import dataclass, replace
from typing import Self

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
from symjac.derivations.document.definitions import Definitions, rounded
from symjac.derivations.document.notation import Applied, named
from symjac.derivations.document.steps import Line, Step, prose
from symjac.derivations.exact.expressions import Assignment, assigned_formula
from symjac.derivations.values import check_parameters
from symjac.formulas.formula import Formula
from symjac.gaussian.closed.singles import mean_form
from symjac.gaussian.dual.correlation import Correlation
from symjac.gaussian.dual.deferred import dual_form
from symjac.model.gram_network import GramNetwork
from symjac.model.signal import Signal, Symbolic
from symjac.numerics.caching import cached_property
from symjac.symbolic.deferred import Deferred
from symjac.symbols import cov, q, q_u, q_v, rho

_LONGEST, _DEEPEST = 100_000, 30  # copies of ρ in one formula, and layers
_COPIES_OF_AN_ARGUMENT = 12  # SymPy evaluates an integral's argument over and over, as if it had so many copies
_LONGEST_ENTRY = 40  # the size of a first layer's entry that is written out
_SOURCE = (
    "The matrices are those of S. S. Du, J. D. Lee, H. Li, L. Wang and X. Zhai, "
    "Gradient Descent Finds Global Minima of Deep Neural Networks, arXiv:1811.03804."
)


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
    """Entries in ρ = <x_i, x_j>. Where a dual is not closed, a function that evaluates stands for it.

    >>> import symjac as sj
    >>> d = sj.gram([[1, 0], [0, 1]], "relu", depth=1).derive()
    >>> d.c_sigma, d.terminal.expand()
    (2, rho*asin(rho)/pi + rho/2)
    """

    network: GramNetwork
    source = _SOURCE

    def __post_init__(self) -> None:
        check_parameters(self.network.formula)

    @property
    def _formulas(self) -> tuple[Formula, ...]:
        return (self.network.formula,)

    def _title(self) -> str:
        kind = "fully connected" if self.network.c_res is None else "residual"
        name = activation_name(self.network.formula, "σ")
        return prose(f"Gram matrices of a {kind} network with @, depth {self.network.depth}", name)

    def _given(self, values: Assignment) -> Self:
        return type(self)(replace(self.network, formula=assigned_formula(self.network.formula, values)))

    def _state(self, layer: int) -> Signal:
        form = dual_form(self.network.formula, False)
        copies = _COPIES_OF_AN_ARGUMENT if form.has(Deferred) else form.count(cov) + (self.network.c_res is not None)
        deepest = int(math.log(_LONGEST, copies)) if copies > 1 else _DEEPEST
        limits.at_most(layer, deepest, "layers nested in one formula for this activation (the steps have none)")
        return self.network.state(Symbolic(), _Forms(self.network), Correlation.of(rho), layer)

    def layer(self, h: int) -> sp.Expr:
        """K^h_ij or S^h_ij, for 0 ≤ h < depth.

        >>> import symjac as sj
        >>> sj.gram([[1, 0], [0, 1]], "x^2", depth=2).derive().layer(1)
        2*rho**2/3 + 1/3
        """
        return self._state(self.network.layer_number(h)).entries

    def mean(self, h: int) -> sp.Expr:
        """b^h_i, the mean of a point's features after h layers.

        >>> import symjac as sj
        >>> sj.gram([[1, 0], [0, 1]], "relu", depth=2).derive().mean(1)
        1/sqrt(pi)
        """
        return self._state(self.network.layer_number(h)).mean

    @cached_property
    def terminal(self) -> sp.Expr:
        """K^H_ij = c_σ K^(H-1)_ij E σ'(u) σ'(v), or with α² S^(H-1) for c_σ K^(H-1)."""
        return self._state(self.network.depth).entries

    @property
    def c_sigma(self) -> sp.Expr:
        """1/E σ(γ)², for a standard normal γ, unless the network was given another."""
        return self.network.gain(Symbolic(), _Forms(self.network))

    def _steps(self) -> tuple[Step, ...]:
        network, forms, definitions = self.network, _Forms(self.network), Definitions()
        residual = network.c_res is not None and network.depth > 1
        letter, has_mean = "S" if residual else "K", residual and forms.mean(q) != 0
        c_sigma, alpha = named("c_σ"), named("α")

        def entry(layer: str, which: str = "ij") -> sp.Expr:
            return named(f"{letter}^{{{layer}}}_{{{which}}}")

        def dual(name: str, layer: str) -> sp.Expr:
            return Applied(named(name), entry(layer, "ii"), entry(layer))

        text = prose(
            "The points $x_i$ have unit norm, and $ρ = ⟨x_i, x_j⟩$. The first of $H$ wide layers takes $x$ to "
            "$√{c_σ} σ(W x)$, with Gaussian weights $W$, and "
            + ("each later one to $x + α σ(W x)$. " if residual else "so does each later one. ")
            + f"Let ${letter}^h$ be the Gram matrix of the points after $h$ layers. "
            "Its diagonal is constant, and each entry depends on its own $ρ$ alone."
        )
        lines = [*activation_lines(network.formula, "σ"), Line(named("H"), sp.Integer(network.depth))]
        known = is_shown(self.c_sigma)
        lines.append(Line(c_sigma, self.c_sigma if known else named("1/E σ(γ)²"), rounded(self.c_sigma)))
        lines += [Line(alpha, network.c_res / network.depth)] if residual and network.c_res else []
        text += assumptions([network.formula]) + prose("" if known else " Here $γ$ is a standard normal.")
        steps = [Step("The network", text, tuple(lines))]

        text = prose(
            "For Gaussians $u$ and $v$ of variance $q$ and covariance $c$, let $F(q, c) = E σ(u) σ(v)$ and "
            "$G(q, c) = E σ'(u) σ'(v)$" + (", and let $M(q) = E σ(u)$." if has_mean else ".")
        )
        duals = {"F(q, c)": forms.dual(q, cov, False), "G(q, c)": forms.dual(q, cov, True)}
        duals |= {"M(q)": forms.mean(q)} if has_mean else {}
        steps.append(Step("The expectations", text, expectation_lines(duals, definitions)))

        if network.depth > 1:
            gain, one = self.c_sigma if self.c_sigma.is_Rational else c_sigma, sp.S.One
            first = [(f"{letter}^1_{{ij}}", "c_σ F(1, ρ)", gain * forms.dual(one, rho, False))]
            first += [("b^1", "√{c_σ} M(1)", sp.sqrt(gain) * forms.mean(one))] if has_mean else []
            lines = [
                Line(named(f"{left} = {plain}"), form)
                if is_shown(form, _LONGEST_ENTRY)
                else Line(named(left), named(plain))
                for left, plain, form in first
            ]
            text = prose(f"It starts from ${letter}^0_{{ij}} = ρ$." + " Let $b^h$ be the mean of the units." * has_mean)
            steps.append(Step("The first layer", text, tuple(lines)))
        if network.depth > 2:
            lines = [Line(entry("h"), c_sigma * dual("F", "h-1"))]
            if residual:
                mean, before = Applied(named("M"), entry("h-1", "ii")), named("b^{h-1}")
                later = entry("h-1") + 2 * alpha * before * mean * int(has_mean) + alpha**2 * dual("F", "h-1")
                lines = [Line(entry("h"), later), *[Line(named("b^h"), before + alpha * mean)] * has_mean]
            steps.append(
                Step("The later layers", prose("These hold for $2 ≤ h < H$, and for $i = j$ too."), tuple(lines))
            )
        terminal = Line(named("K^H_{ij}"), (alpha**2 if residual else c_sigma) * entry("H-1") * dual("G", "H-1"))
        text = prose(
            "It is the Gram matrix of the last weights' gradients. Its least eigenvalue sets the rate of training."
        )
        return definitions.applied([*steps, Step("The terminal matrix", text, (terminal,))])
