"""The symbols that appear in symjac's formulas. A user's own symbols are matched to them by name."""

from typing import Any

import sympy as sp

x = sp.Symbol("x", real=True)  # an activation's argument
m, z, zeta = sp.symbols("m z zeta")  # m = m(z) generates the moments; ζ = 1/z is the Stieltjes variable
w = sp.Symbol("w")  # the argument of one layer's m_K
t = sp.Symbol("t", positive=True)  # runs along a parametric density
lam = sp.Symbol("lambda", positive=True)  # an eigenvalue of J Jᵀ
h, k = sp.symbols("h k")  # Pastur's pair, Theorem 3.1
rho, cov = sp.symbols("rho cov", real=True)
Theta, b_u, b_v = sp.symbols("Theta b_u b_v", real=True)  # the tangent kernel of two inputs, and their means
q, q_u, q_v, weight_var = sp.symbols("q q_u q_v weight_var", positive=True)
bias_var = sp.Symbol("bias_var", nonnegative=True)
L = sp.Symbol("L", positive=True, integer=True)  # the depth
n = sp.Symbol("n", nonnegative=True, integer=True)  # an order, from 1, or the step of an induction, from 0
mu = sp.IndexedBase("mu", positive=True)  # mu[n] = E φ'(√q γ)^(2n)

BY_NAME: dict[str, sp.Symbol] = {
    symbol.name: symbol for symbol in (x, m, z, zeta, lam, h, k, rho, cov, q, q_u, q_v, weight_var, bias_var, L, n)
} | {"lam": lam}


class Named(sp.Symbol):
    """A symbol that prints as it is told: ``Named("E phi**2", r"\\mathbb{E}\\varphi^2")``."""

    __slots__ = ("tex",)

    def __new__(cls, name: str, tex: str) -> "Named":
        self = sp.Symbol.__xnew__(cls, name)
        self.tex = tex
        return self

    def __getnewargs_ex__(self) -> tuple[tuple[str, str], dict[str, Any]]:
        return (self.name, self.tex), {}

    def _hashable_content(self) -> tuple[str, str]:
        return self.name, self.tex

    def _latex(self, printer: Any) -> str:
        return self.tex


def counting(symbol: sp.Symbol) -> sp.Symbol:
    """The symbol, or its namesake, as a positive integer."""
    return symbol if symbol.is_positive and symbol.is_integer else sp.Symbol(symbol.name, positive=True, integer=True)
