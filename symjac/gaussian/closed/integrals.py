"""Gaussian integrals that have no closed form. They stay unevaluated, and evaluate by quadrature."""

from typing import Any

import sympy as sp

from symjac.errors import InputError
from symjac.formulas.pieces import Piece
from symjac.gaussian.closed.algebra import Algebra
from symjac.gaussian.closed.taylor import in_variance, root_series
from symjac.gaussian.single.quadrature import expect
from symjac.inputs.guards import substitute
from symjac.numerics.arithmetic import Arithmetic, Numeric
from symjac.symbolic.constants import sign
from symjac.symbolic.deferred import Deferred
from symjac.symbolic.intervals import rational
from symjac.symbolic.special import Evaluated, ImagPart, RealPart, latex_call
from symjac.symbols import Binding, x


class NormalDensity(sp.Function):
    """The density of N(0, q) at x."""

    is_real = True

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        point, variance = self.args
        return self * (-point / variance if argindex == 1 else (point**2 - variance) / (2 * variance**2))

    def _eval_rewrite_as_exp(self, point: sp.Expr, variance: sp.Expr, **hints: Any) -> sp.Expr:
        return sp.exp(-(point**2) / (2 * variance)) / sp.sqrt(2 * sp.pi * variance)

    def _eval_evalf(self, prec: int) -> sp.Expr | None:
        return None if self.free_symbols else self.rewrite(sp.exp)._eval_evalf(prec)

    def _sympystr(self, printer: Any) -> str:
        return f"normal({printer.stringify(self.args, ', ')})"

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        return latex_call(rf"\mathcal{{N}}_{{{printer._print(self.args[1])}}}", printer, self.args[:1], exp)


class GaussianIntegral(Evaluated, Binding, sp.Integral):
    """∫ f(x) N(x; 0, q) dx between two ends. Build one with `gaussian_integral`.

    >>> from symjac.symbols import q
    >>> second = gaussian_integral(Piece(-sp.oo, sp.oo, sp.tanh(x) ** 2), q)
    >>> second.subs(q, 1).evalf(20), second.series(q, 0, 3)
    (0.39429449039784117442, q - 2*q**2 + O(q**3))
    """

    __slots__ = ()

    def doit(self, **hints: Any) -> sp.Expr:
        return sp.S.Zero if self.function == 0 else self  # SymPy's own search takes a minute to fail

    def _eval_simplify(self, **options: Any) -> sp.Expr:
        return self

    def _eval_is_zero(self) -> bool | None:
        return True if self.function == 0 else None

    def parts(self) -> tuple[Piece, sp.Expr]:
        """The function under the density, and the variance."""
        walk = sp.preorder_traversal(self.function)
        for node in walk:
            if isinstance(node, NormalDensity):
                _, lower, upper = self.limits[0]
                return Piece(lower, upper, self.function.xreplace({node: sp.S.One})), node.args[1]
            if isinstance(node, sp.Integral):
                walk.skip()
        return Piece(-sp.oo, sp.oo, sp.S.Zero), sp.S.One

    def _eval_nseries(self, variable: sp.Symbol, n: int, logx: Any = None, cdir: int = 0) -> sp.Expr:
        piece, variance = self.parts()
        if variance != variable or sp.Tuple(piece.lower, piece.upper, piece.value).has(variable):
            return super()._eval_nseries(variable, n, logx, cdir)
        algebra = Algebra(self.free_symbols)
        return in_variance(algebra, root_series(algebra, _padded(piece), 2 * int(sp.ceiling(n))), variable)

    def _eval_as_leading_term(self, variable: sp.Symbol, logx: Any = None, cdir: int = 0) -> sp.Expr:
        for order in (2, 8, 32):  # the first terms may vanish
            if (known := self._eval_nseries(variable, order, logx, cdir).removeO()) != 0:
                return known.as_leading_term(variable)
        raise sp.PoleError(f"{self} is smaller than any power of {variable} that was tried.")

    def in_arithmetic(self, ar: Arithmetic) -> Numeric:
        piece, variance = self.parts()
        ar.require_estimates("A Gaussian integral")
        if sign(variance) < 0:
            raise InputError(f"A variance must be zero or positive; got {variance}.")
        piece = Piece(piece.lower, piece.upper, _with_values(ar, piece.value))
        if not piece.value.has(sp.I):
            return expect(ar, _padded(piece), ar.number(variance))
        parts = (Piece(piece.lower, piece.upper, part(piece.value)) for part in (RealPart, ImagPart))
        return ar.complex(*(expect(ar, _padded(part), ar.number(variance)) for part in parts))


def _with_values(ar: Arithmetic, integrand: sp.Expr) -> sp.Expr:
    """With fractions for the constants that are only estimated. Finding an integrand's landmarks needs enclosures."""
    fractions = {}
    for constant in (node for node in integrand.atoms(Deferred, GaussianIntegral) if not node.free_symbols):
        with ar.longer(ar.bits + 32).working() as longer:
            value = longer.number(constant)
            fractions[constant] = rational(value.real) + sp.I * rational(value.imag)
    return substitute(integrand, fractions)


def _padded(piece: Piece) -> tuple[Piece, ...]:
    """The function that is zero outside the piece."""
    pieces = (Piece(-sp.oo, piece.lower, sp.S.Zero), piece, Piece(piece.upper, sp.oo, sp.S.Zero))
    return tuple(part for part in pieces if part.lower != part.upper)


def gaussian_integral(piece: Piece, variance: sp.Expr) -> sp.Expr:
    """E[f(√q γ); lower < √q γ < upper], unevaluated."""
    if piece.value == 0:
        return sp.S.Zero
    return GaussianIntegral(piece.value * NormalDensity(x, variance), (x, piece.lower, piece.upper))
