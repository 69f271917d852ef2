"""The polynomial equation in s and m that a node's S-transform s solves, from the equations that the node supplies.

Resultants remove its unknowns one at a time. A resultant holds every branch, so after each the one irreducible factor
is kept that vanishes at the solver's values of the unknowns.
"""

from collections.abc import Iterable, Iterator, Mapping
from math import prod

import sympy as sp

from symjac import limits
from symjac.derivations.exact.expressions import assigned, trial_values
from symjac.derivations.exact.transforms import assigned_product, mgf_integral, symbols_in
from symjac.errors import InputError, NoClosedForm, PrecisionError
from symjac.free.nodes.node import Node
from symjac.free.nodes.product import Product, merge
from symjac.free.spectrum import Spectrum
from symjac.numerics.arithmetic import Arithmetic, Complex
from symjac.numerics.polynomials import Polynomial, Polynomials, rational
from symjac.numerics.precision import multi
from symjac.symbols import m, z

NOT_ALGEBRAIC = (
    "m(z) satisfies no polynomial equation: that needs a piecewise-linear activation, or laws made "
    "of atoms. Use .equation, or get numbers from the law's mgf."
)
MOST_RESULTANT_WORK = 10**8  # the two polynomials' terms times the cube of the Sylvester matrix's size
_PROBE = (1 + 2 * sp.I) / 97  # a small m, in units of the least rank, that is special to no equation
_PROBE_BITS = 256


class Probe:
    """One point of a product's solution, at trial values of its symbols. Use it inside ``with probe.ar.working()``."""

    def __init__(self, product: Product) -> None:
        self.ar: Arithmetic = multi(_PROBE_BITS)
        self.trial = trial_values(symbols_in(product))
        self.spectrum = Spectrum(numeric := assigned_product(product, self.trial))
        with self.ar.working() as ar:
            point = ar.settle(ar.number(sp.expand(_PROBE)) * min(ar.array(numeric.ranks)))
            self.values = {m: point, z: point / (1 + point) * self.spectrum.s_transform(ar, ar.array([point]))[0]}

    def _value(self, generator: sp.Expr, more: Mapping[sp.Expr, Complex]) -> Complex:
        if generator in more or generator in self.values:
            return (self.values | dict(more))[generator]
        number = assigned(generator, self.trial)
        return self.ar.number(number if number.is_number else 1)  # another unknown, which the polynomial doesn't hold

    def factor(self, ring: Polynomials, factors: Iterable[Polynomial], more: Mapping[sp.Expr, Complex]) -> Polynomial:
        """The one of these that vanishes here, where other unknowns have ``more`` values."""
        with self.ar.working() as ar:
            point = [self._value(generator, more) for generator in ring.generators]
            for factor in factors:
                monomials = ((c, zip(point, map(int, powers), strict=True)) for powers, c in factor.terms())
                terms = [ar.number(rational(c)) * prod(v**p for v, p in pairs if p) for c, pairs in monomials]
                if ar.settle(abs(sum(terms))) < ar.settle(sum(map(abs, terms))) * ar.two_to(-ar.bits // 2):
                    return factor
        raise PrecisionError("No factor of the resultant vanishes on the solution. Use .system.")


def _generators(expression: sp.Expr, unknowns: list[sp.Symbol]) -> Iterator[sp.Expr]:
    """What a rational function is made of."""
    if expression.is_Add or expression.is_Mul or (expression.is_Pow and expression.exp.is_Integer):
        for part in expression.args:
            yield from _generators(part, unknowns)
    elif expression.args and expression.has(*unknowns):
        if expression.is_Pow and expression.exp.is_integer:
            raise InputError("The degree of this polynomial depends on the depth, so give the depth a number.")
        raise NoClosedForm(NOT_ALGEBRAIC)
    elif not expression.is_Rational:
        yield expression


def _fraction(ring: Polynomials, expression: sp.Expr) -> tuple[Polynomial, Polynomial]:
    """A numerator and a denominator."""
    one = ring.element(sp.S.One)
    if expression in ring.variables or expression.is_Rational:
        return ring.variables.get(expression) or ring.element(expression), one
    if expression.is_Pow:
        limits.at_most(abs(int(expression.exp)), limits.EXPONENT, "a power in the polynomial")
        top, bottom = _fraction(ring, expression.base)[:: 1 if expression.exp > 0 else -1]
        return top ** abs(int(expression.exp)), bottom ** abs(int(expression.exp))
    (top, bottom), *others = (_fraction(ring, part) for part in expression.args)
    for above, below in others:
        top, bottom = top * below + above * bottom if expression.is_Add else top * above, bottom * below
    return top, bottom


def node_polynomial(node: Node, s: sp.Symbol) -> tuple[Polynomials, Polynomial]:
    """Q(s, m), irreducible, with Q(S(m), m) = 0. Irrational numbers are treated as unknowns."""
    unknowns: list[sp.Symbol] = []

    def fresh(letter: str) -> sp.Symbol:
        unknowns.append(sp.Dummy(letter))
        return unknowns[-1]

    s_transform, system = node.equations(m, fresh, mgf_integral)
    differences = [s - s_transform, *(equation.lhs - equation.rhs for equation in system)]
    differences = [d.replace(sp.erfc, lambda u: 1 - sp.erf(u)) for d in differences]  # so that masses add up to 1
    ring = Polynomials([s, m, *unknowns, *(g for d in differences for g in _generators(d, [m, *unknowns]))])
    probe = Probe(merge(node))
    with probe.ar.working() as ar:
        point = probe.values[m]
        values = dict(zip(unknowns, probe.spectrum.unknowns(ar, point) if unknowns else [], strict=True))
        values[s] = probe.values[z] * (1 + point) / point

    def branch(polynomial: Polynomial) -> Polynomial:
        return probe.factor(ring, (factor for factor, _ in polynomial.factor()[1]), values)

    polynomials, left = [branch(_fraction(ring, difference)[0]) for difference in differences], set(unknowns)
    while left:
        choices = (
            (p.degrees()[ring.generators.index(u)], len(p), i, unknowns.index(u))
            for u in left
            for i, p in enumerate(polynomials)
        )
        degree, terms, row, column = min(choice for choice in choices if choice[0] > 0)
        pivot, index = polynomials.pop(row), ring.generators.index(unknowns[column])
        left.remove(unknowns[column])
        for row, other in enumerate(polynomials):
            if own := other.degrees()[index]:
                work = int(terms * len(other) * (degree + own) ** 3)
                limits.at_most(work, MOST_RESULTANT_WORK, "the work of a resultant, which .system needs none of,")
                polynomials[row] = branch(pivot.resultant(other, ring.context.names()[index]))
    return ring, polynomials[0]
