"""The atoms of a free product, exactly."""

from itertools import islice

import sympy as sp

from symjac import limits
from symjac.free.nodes.factors import Diagonal, Factor, Factors
from symjac.free.transform.measure import Atoms, gathered
from symjac.numerics.precision import multi

_MOST_POSSIBLE = 256

_Choice = tuple[sp.Expr, sp.Expr]  # an atom's location, and the mass that is not in it


def _is_point_mass(factor: Factor) -> bool:
    return [deficit for _, deficit in _choices(factor)] == [0]


def is_atomic(factors: Factors) -> bool:
    """Whether the product has no density: its factors are point masses, but for one discrete law at most."""
    spread = list(islice((pair for pair in factors if not _is_point_mass(pair[0])), 2))
    return len(spread) < 2 and all(count == 1 and isinstance(f, Diagonal) and f.law.is_discrete for f, count in spread)


def _choices(factor: Factor) -> list[_Choice]:
    if isinstance(factor, Diagonal):
        return [(location, factor.width * complement(mass)) for location, mass in factor.law.atoms if location != 0]
    if factor.drift != 0 or sum(exponent for _, exponent in factor.powers) != 0:
        return []
    location = factor.mean * sp.exp(factor.jumps) / sp.Mul(*(root**exponent for root, exponent in factor.powers))
    return [(location, factor.jumps - sum(root * exponent for root, exponent in factor.powers))]


def complement(mass: sp.Expr) -> sp.Expr:
    """1 - mass, written so that it doesn't cancel when the mass is a Gaussian one close to 1."""
    return 1 - mass.replace(sp.erf, lambda u: 1 - sp.erfc(u))


def positive_atoms(factors: Factors) -> Atoms:
    """Atoms of the factors multiply to an atom of mass 1 - Σ (1 - mass), when that is positive."""
    matrices_first = sorted(factors, key=lambda pair: isinstance(pair[0], Diagonal))  # they rule atoms out soonest
    if not all(_choices(factor) for factor, _ in matrices_first):
        return ()
    if is_atomic(factors):  # the masses stay as they are, however small
        scale = sp.S.One
        atoms: Atoms = ((scale, scale),)
        for factor, count in factors:
            if _is_point_mass(factor):
                scale *= _choices(factor)[0][0] ** count
            elif isinstance(factor, Diagonal):
                atoms = factor.law.atoms
        return tuple((at * scale, mass) for at, mass in atoms if at != 0)
    partial: list[tuple[list[sp.Expr], list[sp.Expr], float]] = [([], [], 0.0)]
    for factor, count in factors:
        # Copies of one law can't choose different atoms: those two deficits alone add up to 1.
        costs = [(at**count, count * deficit) for at, deficit in _choices(factor)]
        sized = [(at, deficit, approximate(deficit)) for at, deficit in costs]
        partial = [
            ([*locations, at], [*deficits, deficit], used + size)
            for locations, deficits, used in partial
            for at, deficit, size in sized
            if used + size < 1 + 1e-9
        ]
        if not all(deficit.is_number for _, deficit in costs):  # symbols rule nothing out
            limits.at_most(len(partial), _MOST_POSSIBLE, "the possible atoms of a network with symbols")
    found = [(sp.Mul(*locations), 1 - sp.Add(*deficits), used) for locations, deficits, used in partial]
    possible = [(at, mass) for at, mass, used in found if used < 1 - 1e-9 or not mass.is_nonpositive]
    return gathered([(at, mass if mass.is_number else sp.Max(0, mass)) for at, mass in possible])


def approximate(number: sp.Expr) -> float:
    """A float near a number. An expression with symbols counts as 0, so that it rules no atom out."""
    if not number.is_number:
        return 0.0
    with multi(96).working() as ar:
        return float(ar.number(number))
