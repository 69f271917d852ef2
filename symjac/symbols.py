"""The symbols that appear in symjac's formulas. A user's own symbols are matched to them by name.

>>> (q / 2).subs("q", 3), (L * q).subs(sp.Symbol("L"), 2)
(3/2, 2*q)
"""

from typing import Any

import sympy as sp


class Symbol(sp.Symbol):
    """A symbol that ``subs`` reaches by its name, whatever its assumptions are.

    In all else it is the SymPy symbol with that name and those assumptions. SymPy orders the terms of a sum by the
    names of their classes, so this class must keep its name.
    """

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        if self is other:
            return True
        return type(other) in (Symbol, sp.Symbol) and self._hashable_content() == other._hashable_content()  # type: ignore[attr-defined]

    __hash__ = sp.Symbol.__hash__

    def _eval_subs(self, old: sp.Basic, new: sp.Basic) -> sp.Basic | None:
        is_namesake = type(old) in (Symbol, sp.Symbol) and self.name == ("lambda" if old.name == "lam" else old.name)
        return new if is_namesake else super()._eval_subs(old, new)


class Binding:
    """Lets ``subs`` reach a `Symbol` by name inside a sum, a product or an integral, but never the bound one."""

    __slots__ = ()

    def _eval_subs(self: Any, old: sp.Basic, new: sp.Basic) -> Any:
        namesakes = (symbol for symbol in self.free_symbols if symbol._eval_subs(old, sp.nan) is sp.nan)
        return super()._eval_subs(next(namesakes, old), new)  # type: ignore[misc]


class IndexedSum(Binding, sp.Sum):
    """SymPy's ``Sum``."""


class IndexedProduct(Binding, sp.Product):
    """SymPy's ``Product``."""

    def _sympystr(self, printer: Any) -> str:
        return str(printer._print(sp.Product(*self.args)))


x = Symbol("x", real=True)  # an activation's argument
m, z, zeta = sp.symbols("m z zeta")  # m = m(z) generates the moments; ζ = 1/z is the Stieltjes variable
w = sp.Symbol("w")  # the argument of one layer's m_K
t = Symbol("t", positive=True)  # runs along a parametric density
lam = Symbol("lambda", positive=True)  # an eigenvalue of J Jᵀ
h, k = sp.symbols("h k")  # Pastur's pair, Theorem 3.1
rho, cov = sp.symbols("rho cov", real=True, cls=Symbol)
Theta, b_u, b_v = sp.symbols("Theta b_u b_v", real=True, cls=Symbol)  # two inputs' tangent kernel, and their means
q, q_u, q_v, weight_var = sp.symbols("q q_u q_v weight_var", positive=True, cls=Symbol)
bias_var = Symbol("bias_var", nonnegative=True)
L = Symbol("L", positive=True, integer=True)  # the depth
n = Symbol("n", nonnegative=True, integer=True)  # an order, from 1, or the step of an induction, from 0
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
    return symbol if symbol.is_positive and symbol.is_integer else Symbol(symbol.name, positive=True, integer=True)


def fresh_index(letter: str, *beside: sp.Basic, **assumptions: bool) -> sp.Symbol:
    """An index for a sum or a product. Its letter is doubled until no symbol in these expressions has its name."""
    taken = set(map(str, sp.Tuple(*beside).free_symbols))
    while letter in taken:
        letter += letter[0]
    return sp.Symbol(letter, integer=True, **assumptions)
