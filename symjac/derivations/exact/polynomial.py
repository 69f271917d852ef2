"""The polynomial P(m, z) = 0 of a product of matrices and of laws made of atoms.

The S-transform s of such a law, or of a sum of them, solves a polynomial equation in s and m. Resultants eliminate
each s in turn from m Π s^count = z (1 + m)/S_explicit(m), and P is the irreducible factor on which the solution lies.
"""

from functools import reduce
from math import comb, prod
from operator import mul

import sympy as sp

from symjac import limits
from symjac.derivations.exact.elimination import NOT_ALGEBRAIC, Probe, node_polynomial
from symjac.errors import InputError, NoClosedForm
from symjac.free.nodes.product import Product
from symjac.free.transform.measure import Atoms, Measure
from symjac.numerics.polynomials import Polynomial, Polynomials
from symjac.symbols import m, z

MOST_BRANCHES = 48  # the degree in z
MOST_DEGREE = 2_000  # in m
MOST_TERMS = 500_000  # by a rough upper bound

_S, _TOTAL = (sp.Dummy("s"), sp.Dummy("total"))  # one law's S-transform, and the product of those not yet eliminated


def is_algebraic(product: Product) -> bool:
    """Whether S(m) comes from powers and from laws made of atoms alone."""
    return all(law.is_discrete for law in product.laws) and product.shape.drift == 0 and product.shape.jumps == 0


def _require_algebraic(product: Product) -> None:
    if not is_algebraic(product) or not all(exponent.is_integer for exponent in product.z_powers.values()):
        raise NoClosedForm(NOT_ALGEBRAIC)


def _independent_atoms(law: Measure) -> Atoms:
    """The atoms away from 0. If they hold all the mass, the last mass is None: the others fix it."""
    *others, last = (atom for atom in law.atoms if atom[0] != 0)
    return (*others, (last[0], None) if law.positive_mass == 1 else last)


def _law_polynomial(ring: Polynomials, atoms: Atoms, shrink: sp.Expr) -> Polynomial:
    """Σ mass × a s/(1 + m - a s m) = 1, which is m_K(w) = m for w = s m/(1 + m), without denominators."""
    s, argument = ring.variables[_S], ring.variables[m] * ring.element(shrink)
    scaled = [ring.element(location) * s for location, _ in atoms]
    masses = [ring.element(mass) for _, mass in atoms if mass is not None]
    masses += [1 - sum(masses)] * (len(atoms) - len(masses))
    bottoms = [1 + argument - term * argument for term in scaled]
    whole = reduce(mul, bottoms)
    cleared = whole - sum(p * term * (whole / b) for p, term, b in zip(masses, scaled, bottoms, strict=True))
    return _through(cleared, ring, _S)


def _through(polynomial: Polynomial, ring: Polynomials, variable: sp.Symbol) -> Polynomial:
    """The product of the distinct factors that involve a variable."""
    index = ring.generators.index(variable)
    return reduce(mul, (factor for factor, _ in polynomial.factor()[1] if factor.degrees()[index] > 0))


def _require_small(product: Product, degrees: list[int], constants: list[list[sp.Expr]]) -> None:
    """For implicit factors whose equations have these degrees in s, and hold these numbers."""
    degree, counts = prod(degrees), [int(count) for _, count in product.implicit]
    limits.at_most(degree, MOST_BRANCHES, "the degree of P(m, z) in z")
    size = degree * max(sum(counts), sum(int(e) for e in product.z_powers.values() if e > 0))
    limits.at_most(size, MOST_DEGREE, "the degree of P(m, z) in m")
    terms = degree * size
    for own, numbers, count in zip(degrees, constants, counts, strict=True):
        unknowns = sum(not number.is_Rational for number in numbers)
        terms *= comb(count * degree // own + unknowns, unknowns)
    limits.at_most(terms, MOST_TERMS, "the terms of P(m, z), which .system gives in a few lines,")


def eliminated(product: Product) -> tuple[Polynomials, Polynomial]:
    """P in flint, irreducible. Irrational numbers are treated as unknowns."""
    _require_algebraic(product)
    powers, counts = product.z_powers, [count for _, count in product.implicit]
    if not all(number.is_Integer for number in (*counts, *powers.values())):
        raise InputError("The degree of this polynomial depends on the depth, so give the depth a number.")
    nodes = [node for node, _ in product.implicit]
    atoms = {node: _independent_atoms(node.own_law) for node in nodes if node.own_law is not None}
    others = {node: node_polynomial(node, _S) for node in nodes if node not in atoms}
    constants = {node: [number for atom in own for number in atom if number is not None] for node, own in atoms.items()}
    constants |= {node: [g for g in own.held(relation) if g not in (_S, m)] for node, (own, relation) in others.items()}
    degrees = [len(atoms[node]) if node in atoms else int(others[node][1].degrees()[0]) for node in nodes]
    _require_small(product, degrees, [constants[node] for node in nodes])
    numbers = [number for own in constants.values() for number in own]
    numbers += [
        product.explicit.mean,
        *(1 / root for root in powers),
        *(1 / node.width for node, _ in product.implicit),
    ]
    ring = Polynomials.holding([z, m, _S, _TOTAL, *numbers])
    variables = ring.variables
    left, right = variables[m] * variables[_TOTAL], variables[z] * ring.element(product.explicit.mean)
    for root, exponent in powers.items():
        power = (1 + variables[m] * ring.element(1 / root)) ** abs(int(exponent))
        left, right = (left, right * power) if exponent > 0 else (left * power, right)
    result, names = right - left, dict(zip(ring.generators, ring.context.names(), strict=False))
    for node, count in product.implicit:
        peeled = variables | {_TOTAL: variables[_TOTAL] * variables[_S] ** int(count)}
        equation = _law_polynomial(ring, atoms[node], 1 / node.width) if node in atoms else ring.taken(*others[node])
        result = _through(equation.resultant(result.compose(*peeled.values()), names[_S]), ring, z)
    factors = [factor for factor, _ in result.subs({names[_TOTAL]: 1}).factor()[1]]
    factors = [factor for factor in factors if factor.subs({names[m]: 0, names[z]: 0}).is_zero()]
    return ring, factors[0] if len(factors) == 1 else Probe(product).factor(ring, factors, {})


def polynomial(product: Product) -> sp.Expr:
    """P(m, z), with its coefficients in z factored."""
    if product.implicit:
        ring, result = eliminated(product)
        return ring.collected(result, [m])
    _require_algebraic(product)
    powers = [(1 + m / root, exponent) for root, exponent in product.z_powers.items()]
    above = (base**exponent for base, exponent in powers if not exponent.is_nonpositive)
    below = (base**-exponent for base, exponent in powers if exponent.is_nonpositive)
    return sp.Mul(z * product.explicit.mean, *above) - sp.Mul(m, *below)
