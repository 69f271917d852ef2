"""SymPy functions that symjac evaluates itself, to any precision and in any arithmetic."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import sympy as sp

from symjac.errors import LostPrecision
from symjac.numerics.arithmetic import Arithmetic, Numeric
from symjac.numerics.evaluation import constant
from symjac.numerics.precision import as_mpmath, converge


def exactly(expression: sp.Expr) -> sp.Expr:
    """With each Float replaced by its binary value."""
    return expression.xreplace({number: sp.Rational(number) for number in expression.atoms(sp.Float)})


@lru_cache(maxsize=512)
def _value(number: sp.Expr, digits: int) -> Any:
    return as_mpmath(converge(lambda ar: constant(ar, number), digits), digits)


class Evaluated:
    """Gives ``evalf`` to a SymPy class that defines ``in_arithmetic``."""

    __slots__ = ()
    free_symbols: set[sp.Symbol]

    def _eval_evalf(self, prec: int) -> sp.Expr | None:
        if self.free_symbols:
            return None
        # SymPy asks again at slightly higher precisions when a sum cancels, so these share one value.
        value = _value(exactly(self), 18 if prec <= 59 else 32 * (prec // 106 + 1))
        return sp.Float(value.real, precision=prec) + sp.I * sp.Float(value.imag, precision=prec)


class RealPart(Evaluated, sp.Function):
    """Re u. Unlike SymPy's ``re`` it never rewrites itself, so a formula stays as short as it was derived."""

    is_real = passes_error = encloses = True

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr:
        return self.func(self.args[0].diff(symbol)) if self.args[0].has(symbol) else sp.S.Zero

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        return latex_call(rf"\operatorname{{{type(self).__name__[:2]}}}", printer, self.args, exp)

    def _sympystr(self, printer: Any) -> str:
        return f"{type(self).__name__[:2].lower()}({printer._print(self.args[0])})"

    def in_arithmetic(self, ar: Arithmetic, value: Numeric) -> Numeric:
        return ar.real(value)


class ImagPart(RealPart):
    """Im u"""

    def in_arithmetic(self, ar: Arithmetic, value: Numeric) -> Numeric:
        return ar.imag(value)


def _on_balls(function: Callable[..., Any], ar: Arithmetic, *values: Numeric) -> Numeric:
    """A function of complex balls, elementwise."""
    from flint import acb

    if ar.is_float:
        raise LostPrecision("this function has no float64 routine")
    return np.frompyfunc(lambda *balls: function(*map(acb, balls)), len(values), 1)(*values)


class OwenT(Evaluated, sp.Function):
    """Owen's T(h, a) = (1/2π) ∫_0^a exp(-h² (1 + t²)/2)/(1 + t²) dt.

    >>> OwenT(1, 2).evalf(15)
    0.0784681869930841
    """

    encloses = True  # FLINT's integration is rigorous, and the integrand has no branch cut

    @classmethod
    def eval(cls, h: sp.Expr, a: sp.Expr) -> sp.Expr | None:
        if h == 0 or a == 0:
            return sp.atan(a) / (2 * sp.pi)
        if a == 1:
            return sp.erfc(h / sp.sqrt(2)) * (1 + sp.erf(h / sp.sqrt(2))) / 8
        if h.could_extract_minus_sign():
            return cls(-h, a)
        return -cls(h, -a) if a.could_extract_minus_sign() else None

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        h, a = self.args
        if argindex == 1:
            return -sp.exp(-(h**2) / 2) * sp.erf(a * h / sp.sqrt(2)) / (2 * sp.sqrt(2 * sp.pi))
        return sp.exp(-(h**2) * (1 + a**2) / 2) / (2 * sp.pi * (1 + a**2))

    def _eval_is_real(self) -> bool | None:
        return all(argument.is_real for argument in self.args) or None

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        return latex_call("T", printer, self.args, exp)

    def in_arithmetic(self, ar: Arithmetic, h: Numeric, a: Numeric) -> Numeric:
        def owen(h: Any, a: Any) -> Any:
            rate, square = h * h / 2, a * a
            area = h.integral(lambda t, _: (-rate * square * t * t).exp() / (1 + square * t * t), 0, 1)
            value = area * a * (-rate).exp() / (2 * ar.pi)
            return value.real if rate.imag == 0 and a.imag == 0 else value

        return _on_balls(owen, ar, h, a)


class BivariateNormal(sp.Function):
    """P(U < h, V < k) for standard normals of correlation ρ. It becomes Owen's T once h and k have signs."""

    @classmethod
    def eval(cls, h: sp.Expr, k: sp.Expr, rho: sp.Expr) -> sp.Expr | None:
        below_h, below_k = ((1 + sp.erf(end / sp.sqrt(2))) / 2 for end in (h, k))
        spread = sp.sqrt(1 - rho**2)
        if rho == 0:
            return below_h * below_k
        if h == 0 and k == 0:
            return sp.S.One / 4 + sp.asin(rho) / (2 * sp.pi)
        if h == 0 or k == 0:
            return (below_h + below_k) / 2 - sp.S.One / 4 + OwenT(h + k, rho / spread)
        if h.is_zero is None or k.is_zero is None:
            return None
        ratio = k / h
        slopes = (ratio - rho) / spread, (1 / ratio - rho) / spread
        if ratio.is_positive or ratio.is_negative:
            offset = sp.S.Zero if ratio.is_positive else -sp.S.Half
        else:  # the same constant, continued to complex h and k
            offset = (sp.asin(rho) + sum(map(sp.atan, slopes))) / (2 * sp.pi) - sp.S.One / 4
        return (below_h + below_k) / 2 - OwenT(h, slopes[0]) - OwenT(k, slopes[1]) + offset

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        h, k, rho = self.args
        spread = sp.sqrt(1 - rho**2)
        if argindex == 3:
            return sp.exp(-(h**2 - 2 * rho * h * k + k**2) / (2 * spread**2)) / (2 * sp.pi * spread)
        h, k = (h, k) if argindex == 1 else (k, h)
        return sp.exp(-(h**2) / 2) * sp.erfc((rho * h - k) / (sp.sqrt(2) * spread)) / (2 * sp.sqrt(2 * sp.pi))

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        return latex_call(r"\Phi_2", printer, self.args, exp)


class LerchPhi(Evaluated, sp.lerchphi):
    """SymPy's ``lerchphi``, evaluated by flint, which keeps to the principal branch outside the unit disc."""

    encloses = True

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return super().fdiff(argindex).replace(sp.lerchphi, LerchPhi)

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        return latex_call(r"\Phi", printer, self.args, exp)

    def _sympystr(self, printer: Any) -> str:
        return f"lerchphi({printer.stringify(self.args, ', ')})"

    def in_arithmetic(self, ar: Arithmetic, z: Numeric, s: Numeric, a: Numeric) -> Numeric:
        def lerch(z: Any, s: Any, a: Any) -> Any:
            value = z.lerch_phi(s, a)
            return value.real if z.imag == s.imag == a.imag == 0 and z.real < 1 and a.real > 0 else value

        return _on_balls(lerch, ar, z, s, a)


def latex_call(name: str, printer: Any, arguments: tuple[sp.Expr, ...], exp: str | None) -> str:
    power = f"^{{{exp}}}" if exp else ""
    return rf"{name}\left({', '.join(map(printer._print, arguments))}\right){power}"
