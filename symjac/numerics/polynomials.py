"""Polynomials with rational coefficients on flint, to and from SymPy."""

from collections.abc import Iterable
from functools import cmp_to_key, lru_cache
from typing import Any

import flint
import sympy as sp

Polynomial = Any  # flint.fmpq_mpoly


def rational(fraction: Any) -> sp.Rational:
    return sp.Rational.from_coprime_ints(int(fraction.numerator), int(fraction.denominator))


@lru_cache(maxsize=4096)
def _monomial(powers: tuple[tuple[sp.Expr, int], ...]) -> sp.Expr:
    return sp.Mul(*(generator**power for generator, power in powers))


def _combination(terms: list[tuple[sp.Rational, sp.Expr]]) -> sp.Expr:
    """Σ scale × monomial. If no two terms can merge, SymPy needn't examine each, which is most of its time."""
    monomials = {monomial for _, monomial in terms}
    if len(monomials) < len(terms) or any(m.is_Add or m.as_coeff_Mul()[0] is not sp.S.One for m in monomials):
        return sp.Add(*(scale * monomial for scale, monomial in terms))
    factors = ([f for f in (scale, *sp.Mul.make_args(monomial)) if f is not sp.S.One] for scale, monomial in terms)
    products = (sp.Mul(*own, evaluate=False) for own in factors)
    return sp.Add(*sorted(products, key=cmp_to_key(sp.Basic.compare)), evaluate=False)


class Polynomials:
    """The ring over some generators: symbols, or any expressions that are to be treated as unknowns.

    >>> a = sp.Symbol("a")
    >>> ring = Polynomials.holding([a, 2 * sp.erf(a)])
    >>> ring.factored(ring.element(a) ** 2 * 4 - ring.element(2 * sp.erf(a)) ** 2)
    4*(a - erf(a))*(a + erf(a))
    """

    def __init__(self, generators: Iterable[sp.Expr]) -> None:
        self.generators = list(dict.fromkeys(generators))
        self.context = flint.fmpq_mpoly_ctx.get(("t", max(1, len(self.generators))), "lex")
        self.variables = dict(zip(self.generators, self.context.gens(), strict=False))

    @classmethod
    def holding(cls, numbers: Iterable[sp.Expr]) -> "Polynomials":
        """The ring in which each of these is a fraction, or a fraction times a generator."""
        return cls(number.as_coeff_Mul(rational=True)[1] for number in numbers if not number.is_Rational)

    def element(self, number: sp.Expr) -> Polynomial:
        scale, generator = number.as_coeff_Mul(rational=True)
        constant = self.context.constant(flint.fmpq(scale.p, scale.q))
        return constant if generator == 1 else constant * self.variables[generator]

    def held(self, polynomial: Polynomial) -> list[sp.Expr]:
        """The generators that a polynomial holds."""
        return [
            generator for generator, degree in zip(self.generators, polynomial.degrees(), strict=False) if degree > 0
        ]

    def monomial(self, powers: Iterable[int]) -> sp.Expr:
        return _monomial(tuple((g, int(p)) for g, p in zip(self.generators, powers, strict=False) if p))

    def expression(self, polynomial: Polynomial) -> sp.Expr:
        polynomial = self.context.constant(0) + polynomial  # a series may hold plain numbers too
        return _combination([(rational(c), self.monomial(powers)) for powers, c in polynomial.terms()])

    def factored(self, polynomial: Polynomial) -> sp.Expr:
        scale, factors = polynomial.factor()
        return sp.Mul(rational(scale), *(self.expression(factor) ** power for factor, power in factors))

    def collected(self, polynomial: Polynomial, inner: Iterable[sp.Expr]) -> sp.Expr:
        """A sum over monomials in the other generators, whose coefficients in ``inner`` are factored."""
        inside = set(inner)
        mask = [generator in inside for generator in self.generators]
        if not any(mask) or not isinstance(polynomial, flint.fmpq_mpoly):
            return self.expression(polynomial)
        groups: dict[tuple[int, ...], dict[tuple[int, ...], Any]] = {}
        for powers, coefficient in polynomial.terms():
            outer = tuple(0 if hidden else p for p, hidden in zip(powers, mask, strict=True))
            groups.setdefault(outer, {})[tuple(p - o for p, o in zip(powers, outer, strict=True))] = coefficient
        return sp.Add(
            *(self.factored(self.context.from_dict(part)) * self.monomial(key) for key, part in groups.items())
        )
