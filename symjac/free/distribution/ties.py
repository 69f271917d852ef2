"""When two computed numbers count as equal: a point and an edge, a level and a gap's, a quantile and 0.

Such ties are common, since users ask at round numbers, and no arithmetic can prove one. Two different algebraic numbers
that are built from fractions of n bits are usually at least 2^(-2n) apart. So a tie is believed once it holds to that
many bits, counting the point or level and all the law's parameters. This is a heuristic, and no proof.
"""

from collections.abc import Iterable

import numpy as np
import sympy as sp

from symjac.errors import LostPrecision
from symjac.free.distribution.scales import LawScale
from symjac.free.spectrum import Spectrum
from symjac.free.transform.measure import Measure
from symjac.numerics.arithmetic import Arithmetic, Real, Reals

INPUT_ROUNDING = 2.0**-51  # how far a float64 call may move its input, relatively

_MARGIN = 64  # bits
_MOST_DOUBLED = 400  # bits: a longer number is a close decimal, and not a close fraction


def tie_width(ar: Arithmetic) -> Real:
    """Within this relative distance, two numbers may be equal."""
    return ar.two_to(-ar.bits * 7 // 10)


def longest(numbers: Iterable[sp.Expr]) -> int:
    """The most bits that it takes to write the fractions in one of these."""
    return max(sum(p.p.bit_length() + p.q.bit_length() for p in number.atoms(sp.Rational)) for number in numbers)


def tie_bits(ar: Arithmetic, spectrum: Spectrum, scale: LawScale, given: Iterable[sp.Expr] = ()) -> int:
    """Numbers that agree to this many bits count as equal."""
    numbers = [scale.factor, scale.shift, *given]

    def note_number(number: sp.Expr) -> sp.Expr:
        numbers.append(number)
        return number

    def note_law(law: Measure) -> Measure:
        numbers.extend([law.scale, *law.numbers, *(at for at, _ in law.atoms)])
        return law

    spectrum.product(ar).mapped(note_number, note_law)
    length = longest(numbers)
    return length + min(length, _MOST_DOUBLED) + _MARGIN


def require_true_tie(ar: Arithmetic, spectrum: Spectrum, scale: LawScale, given: Iterable[sp.Expr] = ()) -> None:
    """Ask for more bits until only a true tie could come within `tie_width`."""
    if tie_width(ar) > ar.two_to(-tie_bits(ar, spectrum, scale, given)):
        raise LostPrecision("two numbers are too close to tell whether they are equal")


def places(
    ar: Arithmetic, spectrum: Spectrum, scale: LawScale, logs: Reals, errors: Reals, levels: Iterable[sp.Expr] = ()
) -> tuple[Reals, Reals]:
    """X at computed values of log λ, and its errors. A logarithm or a shift can leave a true 0 as rounding alone."""
    values, is_finite = scale.from_log(ar, logs), ar.isfinite(logs)
    errors = scale.speed(ar, scale.bare.from_log(ar, logs)) * errors + 4 * ar.eps * abs(ar.number(scale.shift))
    errors = np.where(is_finite, ar.settle(errors), ar.number(0))
    if not ar.is_float and (rows := np.flatnonzero(is_finite & (abs(values) <= errors))).size:
        atoms = scale.from_exact(ar, [at for at, _ in spectrum.product(ar).positive_atoms()])
        near = [place for place in atoms if abs(place) <= 2 * errors[rows].max()]
        if not near:
            require_true_tie(ar, spectrum, scale, levels)
        values[rows] = near[0] if near else ar.number(0)
    return values, errors
