"""The polynomial P(m, z) = 0 of a law that is made of matrices and of atoms, by products and sums.

The nodes supply rational equations in their unknowns, and z (1 + m) = m S(m). Resultants remove the unknowns one at a
time. A resultant holds every branch, so after each the one irreducible factor is kept that vanishes at the solver's
values of the unknowns. Irrational numbers are treated as symbols.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import comb, prod

import sympy as sp

from symjac import limits
from symjac.derivations.exact.expressions import assigned, trial_values
from symjac.derivations.exact.transforms import assigned_product, mgf_integral, symbols_in
from symjac.errors import InputError, NoClosedForm, PrecisionError
from symjac.free.nodes.product import Product
from symjac.free.spectrum import Spectrum
from symjac.numerics.arithmetic import Complex
from symjac.numerics.caching import cached_property
from symjac.numerics.polynomials import Polynomial, Polynomials, rational
from symjac.numerics.precision import multi
from symjac.symbols import m, z

# Past any of these, elimination takes more than a few seconds.
MOST_DEGREE_IN_Z, MOST_DEGREE_IN_M, MOST_TERMS = 48, 2_000, 500_000
MOST_RESULTANT_WORK = 10**8  # inside a sum: the two polynomials' terms times the cube of the Sylvester matrix's size

_SAMPLE = (1 + 2 * sp.I) / 97  # a small m, in units of the least rank, that is special to no equation
_SAMPLE_BITS = 256  # a factor that vanishes to half of these is the one
_NOT_ALGEBRAIC = (
    "m(z) satisfies no polynomial equation: that needs a piecewise-linear activation, or laws made "
    "of atoms. Use .equation, or get numbers from the law's mgf."
)


def is_algebraic(product: Product) -> bool:
    """Whether S(m) comes from powers and from laws made of atoms alone."""
    return all(law.is_discrete for law in product.laws) and product.shape.drift == 0 and product.shape.jumps == 0


def _generators(expression: sp.Expr, unknowns: list[sp.Symbol]) -> Iterator[sp.Expr]:
    """What a rational function of the unknowns is made of."""
    if expression.is_Add or expression.is_Mul or (expression.is_Pow and expression.exp.is_Integer):
        for part in expression.args:
            yield from _generators(part, unknowns)
    elif expression.args and expression.has(*unknowns):
        if expression.is_Pow and expression.exp.is_integer:
            raise InputError("The degree of this polynomial depends on the depth, so give the depth a number.")
        raise NoClosedForm(_NOT_ALGEBRAIC)
    elif not expression.is_Rational:
        yield expression


def _fraction(ring: Polynomials, expression: sp.Expr) -> tuple[Polynomial, Polynomial]:
    """A numerator and a denominator."""
    if expression in ring.variables or expression.is_Rational:
        return ring.element(expression), ring.element(sp.S.One)
    if expression.is_Pow:
        limits.at_most(power := abs(int(expression.exp)), MOST_DEGREE_IN_M, "the degree of P(m, z) in m")
        top, bottom = _fraction(ring, expression.base)[:: 1 if expression.exp > 0 else -1]
        return top**power, bottom**power
    (top, bottom), *others = (_fraction(ring, part) for part in expression.args)
    for above, below in others:
        top, bottom = top * below + above * bottom if expression.is_Add else top * above, bottom * below
        common = top.gcd(bottom)
        top, bottom = top / common, bottom / common
    return top, bottom


@dataclass(frozen=True)
class _Solution:
    """One point of a product's solution, at trial values of its symbols. ``unknowns`` are those of its equations."""

    product: Product
    ring: Polynomials
    unknowns: list[sp.Symbol]

    @cached_property
    def _point(self) -> list[Complex]:
        trial = trial_values(symbols_in(self.product))
        spectrum = Spectrum(numeric := assigned_product(self.product, trial))
        with multi(_SAMPLE_BITS).working() as ar:
            at = ar.settle(ar.number(sp.expand(_SAMPLE)) * min(ar.array(numeric.ranks)))
            values = dict(zip(self.unknowns, spectrum.unknowns(ar, at) if self.unknowns else [], strict=True))
            values |= {m: at, z: at / (1 + at) * spectrum.s_transform(ar, ar.array([at]))[0]}
            return [values[g] if g in values else ar.number(assigned(g, trial)) for g in self.ring.generators]

    def branch(self, polynomial: Polynomial) -> Polynomial:
        """The irreducible factor that vanishes on the solution. One in m and constants alone can't."""
        factors = [f for f, _ in polynomial.factor()[1] if {z, *self.unknowns} & set(self.ring.held(f))]
        if len(factors) == 1:
            return factors[0]
        with multi(_SAMPLE_BITS).working() as ar:
            for factor in factors:
                monomials = ((c, zip(self._point, map(int, powers), strict=True)) for powers, c in factor.terms())
                terms = [ar.number(rational(c)) * prod(v**p for v, p in pairs if p) for c, pairs in monomials]
                if ar.settle(abs(sum(terms))) < ar.settle(sum(map(abs, terms))) * ar.two_to(-ar.bits // 2):
                    return factor
        raise PrecisionError("No factor of the resultant vanishes on the solution. Use .system.")


def _require_small(product: Product) -> None:
    """Refuse by the degrees that the diagonals bring: each has as many branches as it has atoms away from 0."""
    diagonals = [(node.own_law.atoms, int(count)) for node, count in product.implicit if node.own_law]
    branches = [sum(at != 0 for at, _ in atoms) for atoms, _ in diagonals]
    limits.at_most(in_z := prod(branches), MOST_DEGREE_IN_Z, "the degree of P(m, z) in z")
    in_m = in_z * max(sum(count for _, count in diagonals), sum(int(e) for e in product.z_powers.values() if e > 0))
    limits.at_most(in_m, MOST_DEGREE_IN_M, "the degree of P(m, z) in m")
    terms = in_z * in_m
    for own, (atoms, count) in zip(branches, diagonals, strict=True):
        irrational = len({g for atom in atoms for number in atom for g in _generators(_with_erf(number), [m])})
        terms *= comb(count * in_z // own + irrational, irrational)
    limits.at_most(terms, MOST_TERMS, "the terms of P(m, z), which .system gives in a few lines,")


def _with_erf(expression: sp.Expr) -> sp.Expr:
    """With no erfc, so that a law's masses plainly add up to 1."""
    return expression.replace(sp.erfc, lambda u: 1 - sp.erf(u))


def eliminated(product: Product) -> tuple[Polynomials, Polynomial]:
    """P in flint, irreducible. The first two generators of its ring are z and m."""
    if not is_algebraic(product):
        raise NoClosedForm(_NOT_ALGEBRAIC)
    unknowns: list[sp.Symbol] = []

    def fresh(letter: str) -> sp.Symbol:
        unknowns.append(sp.Dummy(letter))
        return unknowns[-1]

    s_transform, system = product.equations(m, fresh, mgf_integral)
    differences = [_with_erf(d) for d in (z - s_transform * m / (1 + m), *(e.lhs - e.rhs for e in system))]
    ring = Polynomials([z, m, *unknowns, *(g for d in differences for g in _generators(d, [m, *unknowns]))])
    _require_small(product)
    solution, has_sums = _Solution(product, ring, unknowns), not all(node.own_law for node, _ in product.implicit)
    polynomials = [solution.branch(_fraction(ring, difference)[0]) for difference in differences]
    left = set(range(2, 2 + len(unknowns)))  # by their places in the ring
    while choices := [
        (p.degrees()[u], len(p), i, u) for u in left for i, p in enumerate(polynomials) if p.degrees()[u]
    ]:
        degree, terms, row, unknown = min(choices)
        pivot = polynomials.pop(row)
        left.remove(unknown)
        for row, other in enumerate(polynomials):
            if own := other.degrees()[unknown]:
                work = int(terms * len(other) * (degree + own) ** 3) if has_sums else 0
                limits.at_most(work, MOST_RESULTANT_WORK, "the work of a resultant, which .system needs none of,")
                polynomials[row] = solution.branch(pivot.resultant(other, ring.context.names()[unknown]))
    return ring, polynomials[0]


def polynomial(product: Product) -> sp.Expr:
    """P(m, z), with its coefficients in z factored. With no unknowns it needs no algebra, and holds at any depth."""
    if product.implicit:
        ring, result = eliminated(product)
        return ring.collected(result, [m])
    if not (is_algebraic(product) and all(exponent.is_integer for exponent in product.z_powers.values())):
        raise NoClosedForm(_NOT_ALGEBRAIC)
    powers = [(1 + m / root, exponent) for root, exponent in product.z_powers.items()]
    above = (base**exponent for base, exponent in powers if not exponent.is_nonpositive)
    below = (base**-exponent for base, exponent in powers if exponent.is_nonpositive)
    return sp.Mul(z * product.explicit.mean, *above) - sp.Mul(m, *below)


def without_denominators(rational_function: sp.Expr) -> sp.Expr:
    """The factors of its numerator that hold m, as `polynomial` writes them."""
    ring = Polynomials([z, m, *_generators(rational_function, [m, z])])
    factors = _fraction(ring, rational_function)[0].factor()[1]
    return ring.collected(prod(factor for factor, _ in factors if factor.degrees()[1]), [m])
