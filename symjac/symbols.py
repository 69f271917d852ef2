"""The symbols that appear in symjac's formulas. A user's own symbols are matched to them by name."""

import sympy as sp

x = sp.Symbol("x", real=True)  # an activation's argument
m, z, zeta = sp.symbols("m z zeta")  # m = m(z) generates the moments; ζ = 1/z is the Stieltjes variable
w = sp.Symbol("w")  # the argument of one layer's m_K
t = sp.Symbol("t", positive=True)  # runs along a parametric density
lam = sp.Symbol("lambda", positive=True)  # an eigenvalue of J Jᵀ
h, k = sp.symbols("h k")  # Pastur's pair, Theorem 3.1
rho, cov = sp.symbols("rho cov", real=True)
q, q_u, q_v, weight_var = sp.symbols("q q_u q_v weight_var", positive=True)
bias_var = sp.Symbol("bias_var", nonnegative=True)
L, n = sp.symbols("L n", positive=True, integer=True)  # depth, order
mu = sp.IndexedBase("mu", positive=True)  # mu[n] = E φ'(√q γ)^(2n)

BY_NAME: dict[str, sp.Symbol] = {
    symbol.name: symbol for symbol in (x, m, z, zeta, lam, h, k, rho, cov, q, q_u, q_v, weight_var, bias_var, L, n)
} | {"lam": lam}


def counting(symbol: sp.Symbol) -> sp.Symbol:
    """The symbol, or its namesake, as a positive integer."""
    return symbol if symbol.is_positive and symbol.is_integer else sp.Symbol(symbol.name, positive=True, integer=True)
