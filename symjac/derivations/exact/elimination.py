"""The polynomial P(m, z) = 0 of a product of atoms and matrices, by resultants."""

from functools import reduce
from math import comb, prod
from operator import mul

import sympy as sp

from symjac import limits
from symjac.derivations.exact.splitting import Split
from symjac.errors import InputError, NoClosedForm
from symjac.free.transform.measure import Atoms, Measure
from symjac.numerics.polynomials import Polynomial, Polynomials
from symjac.symbols import m, z

MOST_BRANCHES = 48  # the degree in z
MOST_DEGREE = 2_000  # in m
MOST_TERMS = 500_000  # by a rough upper bound

_S, _TOTAL = (sp.Dummy("s"), sp.Dummy("total"))  # one law's S-transform, and the product of those not yet eliminated


def _check(split: Split) -> None:
    exponents = split.location_powers.values()
    if not split.is_algebraic or not all(exponent.is_integer for exponent in exponents):
        raise NoClosedForm(
            "m(z) satisfies no polynomial equation: that needs a piecewise-linear activation, or laws made "
            "of atoms. Use .equation, or get numbers from the law's mgf."
        )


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


def _check_size(split: Split, atoms: list[Atoms]) -> None:
    degree, counts = prod(map(len, atoms)), [int(count) for _, count in split.laws]
    limits.at_most(degree, MOST_BRANCHES, "the degree of P(m, z) in z")
    size = degree * max(sum(counts), sum(int(e) for e in split.location_powers.values() if e > 0))
    limits.at_most(size, MOST_DEGREE, "the degree of P(m, z) in m")
    terms = degree * size
    for law, count in zip(atoms, counts, strict=True):
        unknowns = sum(number is not None and not number.is_Rational for atom in law for number in atom)
        terms *= comb(count * degree // len(law) + unknowns, unknowns)
    limits.at_most(terms, MOST_TERMS, "the terms of P(m, z), which .system gives in a few lines,")


def eliminated(split: Split) -> tuple[Polynomials, Polynomial]:
    """P in flint, irreducible. Irrational numbers are treated as unknowns."""
    _check(split)
    powers, counts = split.location_powers, [count for _, count in split.laws]
    if not all(number.is_Integer for number in (*counts, *powers.values())):
        raise InputError("The degree of this polynomial depends on the depth, so give the depth a number.")
    atoms = [_independent_atoms(factor.law) for factor, _ in split.laws]
    _check_size(split, atoms)
    numbers = [number for law in atoms for atom in law for number in atom if number is not None]
    numbers += [split.explicit.mean, *(1 / root for root in powers), *(1 / f.width for f, _ in split.laws)]
    ring = Polynomials.holding([z, m, _S, _TOTAL, *numbers])
    variables = ring.variables
    left, right = variables[m] * variables[_TOTAL], variables[z] * ring.element(split.explicit.mean)
    for root, exponent in powers.items():
        power = (1 + variables[m] * ring.element(1 / root)) ** abs(int(exponent))
        left, right = (left, right * power) if exponent > 0 else (left * power, right)
    result, names = right - left, dict(zip(ring.generators, ring.context.names(), strict=False))
    for (factor, count), law in zip(split.laws, atoms, strict=True):
        peeled = variables | {_TOTAL: variables[_TOTAL] * variables[_S] ** int(count)}
        equation = _law_polynomial(ring, law, 1 / factor.width)
        result = _through(equation.resultant(result.compose(*peeled.values()), names[_S]), ring, z)
    # Of all the branches, only that of the moments passes through m = z = 0.
    factors = result.subs({names[_TOTAL]: 1}).factor()[1]
    return ring, next(f for f, _ in factors if f.subs({names[m]: 0, names[z]: 0}).is_zero())


def polynomial(split: Split) -> sp.Expr:
    """P(m, z), with its coefficients in z factored."""
    if split.laws:
        ring, result = eliminated(split)
        return ring.collected(result, [m])
    _check(split)
    powers = [(1 + m / root, exponent) for root, exponent in split.location_powers.items()]
    above = (base**exponent for base, exponent in powers if not exponent.is_nonpositive)
    below = (base**-exponent for base, exponent in powers if exponent.is_nonpositive)
    return sp.Mul(z * split.explicit.mean, *above) - sp.Mul(m, *below)
