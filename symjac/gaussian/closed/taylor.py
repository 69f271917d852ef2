"""Series in small q: expand the function at 0 from each side, and take Gaussian moments of half-lines."""

from contextlib import suppress
from functools import reduce
from operator import add, mul

import sympy as sp

from symjac.errors import NoClosedForm
from symjac.formulas.pieces import Piece, around_zero
from symjac.gaussian.closed.algebra import Algebra, Form, sign_of
from symjac.inputs.guards import call, substitute
from symjac.numerics.series import Series
from symjac.symbols import x

_SPARE_TERMS = (0, 3, 12)  # tried in turn, for the zeros that numerators and denominators share
_MOST_FACTORS = 7  # a higher power is quicker by its logarithm
_EXPONENTIAL = (sp.sin, sp.cos, sp.tan, sp.sec, sp.sinh, sp.cosh, sp.tanh, sp.sech)


class Taylor:
    """Taylor series at x = 0, of one length, with shared subexpressions expanded once."""

    def __init__(self, algebra: Algebra, wanted: int, spare: int) -> None:
        self.algebra, self.wanted, self.terms, self._spare = algebra, wanted, wanted + spare, spare
        self._known = {x: Series([algebra.zero, algebra.one], self.terms)}

    def __call__(self, node: sp.Expr) -> Series:
        if node not in self._known:
            try:
                self._known[node] = self._expand(node)
            except NoClosedForm:
                if node.as_numer_denom()[1] == 1 or (cancelled := self._cancelled(node)) is None:
                    raise
                self._known[node] = cancelled
        return self._known[node]

    def _expand(self, node: sp.Expr) -> Series:
        if not node.has(x):
            return Series([self.algebra.form(node)], self.terms)
        if node.is_Add or node.is_Mul:
            return reduce(add if node.is_Add else mul, map(self, node.args))
        if node.is_Pow and node.exp.is_Integer and 0 < node.exp <= _MOST_FACTORS:
            return reduce(mul, [self(node.base)] * int(node.exp))
        if node.func == sp.tanh and not substitute(node.args[0], {x: sp.S.Zero}).has(sp.log, sp.nan):
            return self._tanh(self(node.args[0]))
        if node.func in _EXPONENTIAL:
            return self(node.rewrite(node.func, sp.exp, deep=False))
        if node.is_Pow and node.exp.has(x):
            return self(sp.exp(node.exp * sp.log(node.base), evaluate=False))
        inner = self(node.args[0])
        start = self.algebra.form(inner[0])
        if node.is_Pow and node.exp.is_Integer and node.exp > 0 and start.vanishes:
            half = self(node.base ** (node.exp // 2))
            return half * half * self(node.base ** (node.exp % 2))
        if node.func == sp.exp:
            return (inner + -start).exp() * self.algebra.form(sp.exp(start.expression()))
        if node.is_Pow and not start.vanishes:
            unit = ((inner * start**-1).log() * self.algebra.form(node.exp)).exp()
            return unit * self.algebra.form(start.expression() ** node.exp)
        if node.func in (sp.log, sp.erf, sp.erfc, sp.atan, sp.asin, sp.acos, sp.asinh, sp.acosh, sp.atanh):
            change = self(node.fdiff()) * inner.derivative()
            return change.integral() + self.algebra.form(call(node.func, start.expression()))
        raise NoClosedForm(f"{node} has no Taylor series at x = 0, so there is no series in small q.")

    def _tanh(self, inner: Series) -> Series:
        """By the addition formula, so that the coefficients are polynomials in the tanh of the starting value."""
        start = self.algebra.form(inner[0])
        growth = ((inner + -start) * 2).exp() * self.algebra.one
        rest, height = quotient(growth + -1, growth + 1), self.algebra.form(call(sp.tanh, start.expression()))
        return quotient(rest + height, rest * height + self.algebra.one)

    def expectation(self, pieces: tuple[Piece, ...]) -> list[Form]:
        """The coefficients of E f(√q γ) in powers of √q."""
        for kink in (piece.upper for piece in pieces[:-1]):
            if sign_of(kink) is None:
                raise NoClosedForm(f"The series depends on the sign of the kink at {kink}. Use positive symbols.")
        below, above = (self(piece.value) for piece, _ in around_zero(pieces))
        coefficients, moments = [], [self.algebra.one / 2, self.algebra.form(1 / sp.sqrt(2 * sp.pi))]
        for j in range(self.wanted):
            coefficients.append((moments[j] * (above[j] + below[j] * (-1) ** j)).real())
            moments.append(moments[j] * (j + 1))
        return coefficients

    def _cancelled(self, node: sp.Expr) -> Series | None:
        """The series of a quotient that is 0/0 at x = 0, as sin(x)/x is."""
        top, bottom = map(self, node.as_numer_denom())
        shift = next((j for j in range(self._spare + 1) if not self.algebra.form(bottom[j]).vanishes), None)
        if shift is None or not all(self.algebra.form(top[j]).vanishes for j in range(shift)):
            return None
        self._spare -= shift
        return quotient(*(Series(part.coefficients[shift:], self.terms) for part in (top, bottom)))


def quotient(top: Series, bottom: Series) -> Series:
    """top/bottom, for series of forms."""
    scale = bottom[0] ** -1
    return top * scale * ((bottom * scale).log() * -1).exp()


def root_series(algebra: Algebra, pieces: tuple[Piece, ...], terms: int) -> Series:
    """E f(√q γ) as a series in √q. Kinks away from 0 add only terms that are smaller than any power."""
    for spare in _SPARE_TERMS[:-1]:
        with suppress(NoClosedForm):
            return Series(Taylor(algebra, terms, spare).expectation(pieces), terms)
    return Series(Taylor(algebra, terms, _SPARE_TERMS[-1]).expectation(pieces), terms)


def in_variance(algebra: Algebra, series: Series, variance: sp.Symbol) -> sp.Expr:
    """A series in √q as an expression, with its order term."""
    terms = (algebra.form(c).expression() * variance ** sp.Rational(j, 2) for j, c in enumerate(series.coefficients))
    return sp.Add(*terms) + sp.Order(variance ** sp.Rational(series.prec, 2), variance)
