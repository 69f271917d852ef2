"""Points of the closed upper half-plane, where the solver works. A real point stands for the limit from above."""

import numpy as np

from symjac.numerics.arithmetic import Arithmetic, Complexes, Mask, Reals

HALF_TURN_DUST = 1e-9  # fractional exponents add up to whole half turns only to within rounding


def upper(ar: Arithmetic, values: Complexes) -> Complexes:
    """Each point or its conjugate, whichever is in the half-plane."""
    return ar.settle(ar.complex(ar.real(values), abs(ar.imag(values))))


def upper_half(ar: Arithmetic, values: Complexes) -> tuple[Complexes, Mask]:
    """The points reflected into the half-plane, and which of them were."""
    return upper(ar, values), np.asarray(ar.imag(values) < 0, dtype=bool)


def reflected(ar: Arithmetic, values: Complexes, below: Mask) -> Complexes:
    """The values, conjugated where ``below``."""
    return np.where(below, ar.conj(values), values) if below.any() else values


def split_angle(ar: Arithmetic, values: Complexes) -> tuple[Reals, Mask]:
    """arg as a part in [-π/2, π/2], and a flag for π more. Beside the negative axis the small part keeps its digits."""
    real, imag = ar.real(values), ar.imag(values)
    negative = np.asarray(real < 0, dtype=bool)
    if negative.any():
        real, imag = np.where(negative, -real, real), np.where(negative, -imag, imag)
    return ar.angle(real, imag), negative


def log(ar: Arithmetic, values: Complexes) -> Complexes:
    """The principal logarithm. NumPy's is several times slower beside 1, where every residual ends up."""
    return ar.complex(ar.log(abs(values)), ar.angle(ar.real(values), ar.imag(values)))


def supplement(ar: Arithmetic, values: Complexes) -> Reals:
    """π - arg, for points of the half-plane."""
    return ar.angle(-ar.real(values), abs(ar.imag(values)))
