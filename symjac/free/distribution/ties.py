"""When two computed numbers count as equal: a point and an edge, a level and a gap's, a quantile and 0.

Such ties are common, since users ask at round numbers, and no arithmetic can prove one. Two different algebraic numbers
that are built from fractions of n bits are usually at least 2^(-2n) apart. So a tie is believed once it holds to that
many bits, counting the point or level and all the law's parameters. This is a heuristic, and no proof.
"""

import math
from collections.abc import Iterable

import numpy as np
import sympy as sp

from symjac.errors import LostPrecision
from symjac.free.distribution.scales import LawScale
from symjac.free.spectrum import Spectrum
from symjac.free.transform.measure import Measure
from symjac.gaussian.single.panels import octave
from symjac.numerics.arithmetic import Arithmetic, Real, Reals
from symjac.numerics.precision import SHORTEST_MULTI, multi

INPUT_ROUNDING = 2.0**-51  # how far a float64 call may move its input, relatively

_MARGIN = 64  # bits
_MOST_DOUBLED = 400  # bits: a longer number is a close decimal, and not a close fraction
_MOST_OCTAVES = 1500  # so that a true tie still shows within the longest arithmetic


def tie_width(ar: Arithmetic) -> Real:
    """Within this relative distance, two numbers may be equal."""
    return ar.two_to(-ar.bits * 7 // 10)


def longest(numbers: Iterable[sp.Expr]) -> int:
    """The most bits that it takes to write the fractions in one of these."""
    return max(sum(p.p.bit_length() + p.q.bit_length() for p in number.atoms(sp.Rational)) for number in numbers)


def _octaves(numbers: Iterable[sp.Expr]) -> int:
    """The most bits by which a term of one of these is above or below 1. exp(-200) is short, and yet tiny."""
    terms = {term for number in numbers for term in sp.Add.make_args(number) if term.is_number and term != 0}
    with multi(SHORTEST_MULTI).working() as ar:
        return math.ceil(min(np.abs(octave(ar, abs(ar.array([1, *terms])))).max(), _MOST_OCTAVES))


def tie_bits(
    ar: Arithmetic, spectrum: Spectrum, scale: LawScale, given: Iterable[sp.Expr] = (), degree: int = 2
) -> int:
    """Numbers that agree to this many bits count as equal. They depend on the parameters to this ``degree``."""
    numbers, of_laws = [scale.factor, scale.shift, *given], []
    faint: list[sp.Expr] = []

    def note_number(number: sp.Expr) -> sp.Expr:
        numbers.append(number)
        return number

    def note_law(law: Measure) -> Measure:
        of_laws.extend([law.scale, *law.numbers, *(at for at, _ in law.atoms)])
        faint.extend(number for number in law.sizes if not number.is_Rational)
        return law

    spectrum.product(ar).mapped(note_number, note_law)
    length = longest(numbers + of_laws)
    octaves = max(degree * _octaves(numbers), 2 * _octaves(faint))
    return max(length + min(length, _MOST_DOUBLED), min(octaves, _MOST_OCTAVES)) + _MARGIN


def require_true_tie(
    ar: Arithmetic, spectrum: Spectrum, scale: LawScale, given: Iterable[sp.Expr] = (), degree: int = 2
) -> None:
    """Ask for more bits until only a true tie could come within `tie_width`."""
    if tie_width(ar) > ar.two_to(-tie_bits(ar, spectrum, scale, given, degree)):
        raise LostPrecision("two numbers are too close to tell whether they are equal")


def places(
    ar: Arithmetic, spectrum: Spectrum, scale: LawScale, logs: Reals, errors: Reals, levels: Iterable[sp.Expr] = ()
) -> tuple[Reals, Reals]:
    """X at computed values of log λ, and its errors. A logarithm or a shift can leave a true 0 as rounding alone."""
    values, is_finite = scale.from_log(ar, logs), ar.isfinite(logs)
    errors = scale.speed(ar, scale.bare.from_log(ar, logs)) * errors + 4 * ar.eps * abs(ar.number(scale.shift))
    errors = np.where(is_finite, ar.settle(errors), ar.number(0))
    if ar.is_float:  # a quantile or a draw on an atom is the very number that `atoms` gives
        eigenvalues = [at for at, _ in spectrum.product(ar).positive_atoms()]
        atom_logs = ar.log(ar.array(eigenvalues))
        for index in np.flatnonzero(np.isin(atom_logs, logs)):
            values = np.where(logs == atom_logs[index], scale.from_exact(ar, [eigenvalues[index]]), values)
    elif (rows := np.flatnonzero(is_finite & (abs(values) <= errors))).size:
        atoms = scale.from_exact(ar, [at for at, _ in spectrum.product(ar).positive_atoms()])
        near = [place for place in atoms if abs(place) <= 2 * errors[rows].max()]
        if not near:
            require_true_tie(ar, spectrum, scale, levels)
        values[rows] = near[0] if near else ar.number(0)
    return values, errors
