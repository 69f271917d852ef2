"""The fully connected and residual recursions of Du, Lee, Li, Wang and Zhai, in any arithmetic.

Inputs have unit norm, so a layer's diagonal is one number, and each entry depends only on its own <x_i, x_j>.
Nothing here branches on a value, so with enclosures for expectations the results are enclosures.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import sympy as sp

from symjac.errors import InputError
from symjac.formulas.formula import Formula
from symjac.gaussian.dual.correlation import Correlation
from symjac.inputs.exact import exact
from symjac.messages import shorten
from symjac.numerics.arithmetic import Arithmetic, Values


class Expectations(Protocol):
    """Gaussian expectations of one activation σ, at the variance q. With ``slope``, σ' stands for σ."""

    def mean(self, q: Values) -> Values:
        """E σ."""

    def second_moment(self, q: Values, slope: bool) -> Values:
        """E σ²."""

    def correlate(self, q: Values, correlation: Correlation, slope: bool) -> Correlation:
        """E σ(u) σ(v) / E σ², for u and v with each of these correlations."""


@dataclass(frozen=True)
class State:
    """One layer: its diagonal, its mean b, and its entries divided by the diagonal."""

    variance: Values
    mean: Values
    correlation: Correlation

    @property
    def entries(self) -> Values:
        return self.variance * self.correlation.rho


@dataclass(frozen=True)
class Recursion:
    """``c_res`` is None for a fully connected network, and ``c_sigma`` is None for 1/E σ(γ)²."""

    formula: Formula
    depth: int
    c_res: sp.Expr | None
    c_sigma: sp.Expr | None

    @property
    def keeps_variance(self) -> bool:
        return self.c_res is None and self.c_sigma is None

    def layer_number(self, h: Any) -> int:
        """A user's ``h``, validated."""
        number = exact(h, "h")
        if not (number.is_Integer and 0 <= number < self.depth):
            raise InputError(
                f"The layer must be a whole number from 0 to {self.depth - 1}; got {shorten(h)}. "
                f"Layer {self.depth} is the terminal matrix."
            )
        return int(number)

    def gain(self, ar: Arithmetic, expectations: Expectations) -> Values:
        """c_σ."""
        if self.c_sigma is None:
            return 1 / expectations.second_moment(ar.number(1), False)
        return ar.number(self.c_sigma)

    def layers(self, ar: Arithmetic, expectations: Expectations, inputs: Correlation) -> Iterator[State]:
        """K^h or S^h for h = 0..depth - 1, at the entries whose inner products are ``inputs``."""
        state, gain = State(ar.number(1), ar.number(0), inputs), self.gain(ar, expectations)
        yield state
        for layer in range(1, self.depth):
            q = state.variance
            mean, second = expectations.mean(q), expectations.second_moment(q, False)
            activated = expectations.correlate(q, state.correlation, False)
            if self.c_res is None or layer == 1:
                variance = q if self.c_sigma is None else ar.settle(gain * second)
                state = State(variance, ar.sqrt(gain) * mean, activated)
            else:
                state = _add_branch(ar, state, ar.number(self.c_res / self.depth), mean, second, activated)
            yield state

    def terminal(self, ar: Arithmetic, expectations: Expectations, last: State) -> State:
        """The terminal matrix, from layer depth - 1. It has no mean."""
        if self.c_res is None or self.depth == 1:
            gain = self.gain(ar, expectations)
        else:
            gain = ar.number((self.c_res / self.depth) ** 2)
        variance = gain * last.variance * expectations.second_moment(last.variance, True)
        slopes = expectations.correlate(last.variance, last.correlation, True)
        return State(variance, ar.number(0), last.correlation * slopes)

    def state(self, ar: Arithmetic, expectations: Expectations, inputs: Correlation, layer: int) -> State:
        """One layer, with no other kept. Layer ``depth`` is the terminal matrix."""
        for index, state in enumerate(self.layers(ar, expectations, inputs)):
            if index == layer:
                return state
        return self.terminal(ar, expectations, state)


def _add_branch(
    ar: Arithmetic, state: State, alpha: Values, mean: Values, second: Values, activated: Correlation
) -> State:
    """S + α (b μᵀ + μ bᵀ) + α² E σ σᵀ. The mean terms are the same in every entry, so they leave no gap."""
    q, before = state.variance, state.correlation
    cross, branch = 2 * alpha * state.mean * mean, alpha * alpha * second
    variance = ar.settle(q + cross + branch)
    correlation = Correlation(
        (q * before.rho + cross + branch * activated.rho) / variance,
        (q * before.gap + branch * activated.gap) / variance,
        (q * before.cogap + 2 * cross + branch * activated.cogap) / variance,
    )
    return State(variance, ar.settle(state.mean + alpha * mean), correlation)
