"""A normal form for closed formulas: Σ (rational function) × (product of radicals and functions).

Like terms always meet and common factors always cancel, so a result is compact without ``simplify``.
"""

from collections.abc import Iterable
from functools import reduce
from operator import mul
from typing import Any

import flint
import sympy as sp

from symjac.inputs.guards import call
from symjac.numerics.polynomials import Polynomial, Polynomials, rational
from symjac.symbolic import constants
from symjac.symbolic.special import ImagPart, RealPart
from symjac.symbols import cov, q, q_u, q_v

Quotient = tuple[Polynomial, Polynomial]

# Variances at which every Gaussian integral converges. A determinant has its sign here everywhere.
_SMALL = sp.Rational(1, 10**9)
_VARIANCES = {q: _SMALL, q_u: _SMALL, q_v: 2 * _SMALL, cov: _SMALL / 10}


def sign_of(value: sp.Expr) -> int | None:
    """The sign of a constant by balls and algebra, or that which symbols' assumptions give; None if it is unknown."""
    if value.is_number:
        return constants.known_sign(value)
    return 1 if value.is_positive else -1 if value.is_negative else None


class Form:
    """An element of an `Algebra`: a rational function for each product of atoms. It is false if it has no terms."""

    __slots__ = ("algebra", "terms")

    def __init__(self, algebra: "Algebra", terms: dict[sp.Expr, Quotient]) -> None:
        self.algebra, self.terms = algebra, terms

    def __bool__(self) -> bool:
        return bool(self.terms)

    def __eq__(self, other: object) -> bool:
        return not self - other

    def __add__(self, other: Any) -> "Form":
        terms = dict(self.terms)
        for monomial, quotient in self.algebra.form(other).terms.items():
            _accumulate(terms, monomial, *quotient)
        return Form(self.algebra, terms)

    __radd__ = __add__

    def __neg__(self) -> "Form":
        return Form(self.algebra, {key: (-top, bottom) for key, (top, bottom) in self.terms.items()})

    def __sub__(self, other: Any) -> "Form":
        return self + -self.algebra.form(other)

    def __mul__(self, other: Any) -> "Form":
        terms: dict[sp.Expr, Quotient] = {}
        for right, (c, d) in self.algebra.form(other).terms.items():
            for left, (a, b) in self.terms.items():
                for monomial, (e, f) in self.algebra.product(left, right).terms.items():
                    _accumulate(terms, monomial, a * c * e, b * d * f)
        return Form(self.algebra, terms)

    __rmul__ = __mul__

    def __truediv__(self, other: Any) -> "Form":
        return self * self.algebra.form(other) ** -1

    def __pow__(self, exponent: int) -> "Form":
        if exponent >= 0:
            return reduce(mul, [self] * exponent, self.algebra.one)
        if len(self.terms) != 1:
            return self.algebra.atom(self.expression() ** exponent)
        [(monomial, (top, bottom))] = self.terms.items()
        return (Form(self.algebra, {sp.S.One: (bottom, top)}) * self.algebra.normal(1 / monomial)) ** -exponent

    @property
    def vanishes(self) -> bool:
        """Whether it is 0, even as a constant in disguise. Ask this before dividing."""
        return not self or (not self.is_rational and sign_of(self.expression()) == 0)

    @property
    def is_rational(self) -> bool:
        return set(self.terms) <= {sp.S.One}

    def sqrt(self) -> "Form":
        """The root of a variance, or of a constant."""
        if not self or not self.is_rational:
            return self.algebra.normal(sp.sqrt(self.expression()))
        scale, factors = self.algebra.factors(self.terms[sp.S.One])
        separate = {base: power for base, power in factors.items() if base.has(*_VARIANCES)}
        rest = scale * sp.Mul(*(base**power for base, power in factors.items() if base not in separate))
        if sign_of(rest) == -1:
            return self.algebra.atom(sp.sqrt(self.expression()))
        roots = (base ** sp.Rational(power, 2) for base, power in separate.items())
        return self.algebra.normal(sp.Mul(sp.sqrt(rest), *roots))

    def replaced(self, swaps: dict[sp.Expr, sp.Expr]) -> "Form":
        """With other expressions in place of some functions."""
        total = self.algebra.zero
        for monomial, quotient in self.terms.items():
            parts = (factor.as_base_exp() for factor in sp.Mul.make_args(monomial))
            changed = sp.Mul(*(swaps.get(b**e, swaps.get(b, b) ** e) for b, e in parts))
            total += Form(self.algebra, {sp.S.One: quotient}) * self.algebra.form(changed)
        return total

    def functions(self) -> list[sp.Expr]:
        """The factors of its monomials that are functions, in a fixed order."""
        factors = {f.base if f.is_Pow else f for monomial in self.terms for f in sp.Mul.make_args(monomial)}
        return sorted((factor for factor in factors if factor.is_Function), key=str)

    def real(self) -> "Form":
        """The real part, written without the imaginary unit wherever a real function will do."""
        swaps = {f: _cartesian(self.algebra, f) for f in self.functions() if f.has(sp.I)}
        terms = (self.replaced(swaps) if swaps else self).terms
        return Form(self.algebra, {key: terms[key] for key in terms if sp.I not in sp.Mul.make_args(key)})

    def expression(self, *, signed: bool = False) -> sp.Expr:
        """With ``signed``, a form and its negative differ only in a leading sign."""
        parts = []
        for monomial, quotient in self.terms.items():
            scale, factors = self.algebra.factors(quotient)
            mixed = [
                b
                for b, p in factors.items()
                if p == 1 and b.is_Add and any(t.could_extract_minus_sign() for t in b.args)
            ]
            mixed = [base for base in mixed if sp.sqrt(base) not in sp.Mul.make_args(monomial)]
            if scale < 0 and mixed and not signed:  # -(1 - q) reads better as q - 1
                scale, factors[-mixed[0]] = -scale, factors.pop(mixed[0])
            parts.append(sp.Mul(scale, monomial, *(base**power for base, power in factors.items())))
        return sp.Add(*parts)


def _accumulate(terms: dict[sp.Expr, Quotient], monomial: sp.Expr, top: Polynomial, bottom: Polynomial) -> None:
    """Add top/bottom to a monomial's coefficient, in lowest terms."""
    if monomial in terms:
        other_top, other_bottom = terms.pop(monomial)
        top, bottom = top * other_bottom + other_top * bottom, bottom * other_bottom
    if top.is_zero():
        return
    if bottom.is_one():
        terms[monomial] = (top, bottom)
    else:
        common = top.gcd(bottom) * bottom.leading_coefficient()
        terms[monomial] = (top / common, bottom / common)


def _cartesian(algebra: "Algebra", function: sp.Expr) -> sp.Expr:
    """A function of complex arguments as u + iv. A function and its conjugate share their u and v."""
    if isinstance(function, sp.exp):
        exponent = algebra.form(function.args[0])
        size, angle = exponent.real().expression(), (exponent * -sp.I).real().expression()
        return sp.exp(size) * (sp.cos(angle) + sp.I * sp.sin(angle))
    if isinstance(function, sp.erf) and not algebra.form(function.args[0]).real():
        return sp.I * sp.erfi((algebra.form(function.args[0]) * -sp.I).expression())
    conjugate = algebra.form(function.xreplace({sp.I: -sp.I})).expression()
    sign, mirrored = conjugate.as_coeff_Mul()
    if mirrored == function:
        return function if sign > 0 else sp.I * ImagPart(function)
    if str(function) <= str(mirrored):
        return RealPart(function) + sp.I * ImagPart(function)
    return sign * (RealPart(mirrored) - sp.I * ImagPart(mirrored))


class Algebra:
    """Forms whose coefficients are rational functions of π and of some real symbols.

    >>> Algebra([q]).form(sp.sqrt(1 + q) * (q / (1 + q) - 1) * sp.exp(q) / sp.exp(q - 1)).expression()
    -E/sqrt(q + 1)
    """

    def __init__(self, symbols: Iterable[sp.Symbol]) -> None:
        self.ring = Polynomials([*sorted(symbols, key=str), sp.pi])
        self._trial = {  # a point at which to read the sign of a polynomial
            symbol: _VARIANCES.get(symbol, sp.Rational(-3 if symbol.is_nonpositive else 3, 17 + i))
            for i, symbol in enumerate(self.ring.generators[:-1])
        }
        self._unit = self.ring.context.constant(1)
        self._forms: dict[sp.Expr, Form] = {}
        self._products: dict[tuple[sp.Expr, sp.Expr], Form] = {}
        self.zero, self.one = Form(self, {}), self.atom(sp.S.One)

    def atom(self, monomial: sp.Expr) -> Form:
        """A monomial as it stands."""
        return Form(self, {monomial: (self._unit, self._unit)})

    def form(self, value: Any) -> Form:
        """The form of a SymPy expression, an integer or a fraction."""
        if isinstance(value, Form):
            return value
        if not isinstance(value, sp.Expr):
            return Form(self, {sp.S.One: (self._unit * value, self._unit)}) if value else self.zero
        if value not in self._forms:
            self._forms[value] = self._convert(value)
        return self._forms[value]

    def _convert(self, node: sp.Expr) -> Form:
        if node.is_Rational:
            return self.form(flint.fmpq(node.p, node.q))
        if node in self.ring.variables:
            return Form(self, {sp.S.One: (self.ring.variables[node], self._unit)})
        if node.is_Add:
            return sum(map(self.form, node.args), self.zero)
        if node.is_Mul:
            return reduce(mul, map(self.form, node.args))
        if node.is_Pow and node.exp.is_Rational and node.exp.q <= 2:
            base = self.form(node.base)
            return (base if node.exp.q == 1 else base.sqrt()) ** node.exp.p
        if node.is_Function and all(isinstance(argument, sp.Expr) for argument in node.args):
            arguments = [self.form(argument).expression(signed=True) for argument in node.args]
            tidy = node.func(*arguments) if node.has(sp.I) else call(node.func, *arguments)  # `real` must see each i
            return self.atom(tidy) if tidy.func == node.func else self.form(tidy)
        return self.atom(node)

    def product(self, left: sp.Expr, right: sp.Expr) -> Form:
        """The form of the product of two monomials."""
        if left is sp.S.One or right is sp.S.One:
            return self.atom(right if left is sp.S.One else left)
        if (left, right) not in self._products:
            self._products[left, right] = self.normal(left * right)
        return self._products[left, right]

    def normal(self, product: sp.Expr) -> Form:
        """A product of atoms, with its rational part taken out and its exponentials merged."""
        result, exponent, atoms = self.one, self.zero, []
        for factor in sp.Mul.make_args(product):
            base, power = factor.as_base_exp()
            if base is sp.E:
                exponent += power
            elif base.is_Rational and power.is_Integer:
                result *= factor
            elif power.is_Rational and power != sp.S.Half and self._divides_out(base, power):
                result *= self.form(base) ** (power.p // power.q)
                atoms.append(base ** (power % 1))
            else:
                atoms.append(factor)
        growth = sp.exp(exponent.expression())
        if exponent and growth is not sp.E and not isinstance(growth, sp.exp):  # as exp(log 2) is
            result, growth = result * growth, sp.S.One
        return result * self.atom(sp.Mul(growth, *atoms))

    def _divides_out(self, base: sp.Expr, power: sp.Rational) -> bool:
        """Whether the whole part of this power belongs to the rational function."""
        if base.is_Add:
            return bool(power >= 1) or self.form(base).is_rational
        return base in self.ring.variables

    def _sign_at_trial(self, polynomial: Polynomial) -> int | None:
        if polynomial.degrees()[-1]:  # π is no variable here
            return constants.known_sign(self.ring.expression(polynomial).xreplace(self._trial))
        value = polynomial(*(flint.fmpq(at.p, at.q) for at in self._trial.values()), flint.fmpq(0))
        return (value > 0) - (value < 0)

    def factors(self, quotient: Quotient) -> tuple[sp.Expr, dict[sp.Expr, int]]:
        """A constant, and irreducible factors with their powers, each positive at small variances."""
        scale, found = sp.S.One, {}
        for polynomial, side in zip(quotient, (1, -1), strict=True):
            constant, factors = polynomial.factor()
            scale *= rational(constant) ** side
            for factor, power in factors:
                sign = -1 if len(factor) > 1 and self._sign_at_trial(factor) == -1 else 1
                scale *= sign**power
                found[self.ring.expression(factor * sign)] = side * power
        return scale, found


def compact(expression: sp.Expr) -> sp.Expr:
    """An expression in its normal form."""
    return Algebra(expression.atoms(sp.Symbol)).form(expression).expression()
