"""Points of the closed upper half-plane, where the solver works. The transforms are real on the real line."""

import numpy as np

from symjac.numerics.arithmetic import Arithmetic, Values


def upper(ar: Arithmetic, values: Values) -> Values:
    return ar.settle(ar.complex(ar.real(values), abs(ar.imag(values))))


def upper_half(ar: Arithmetic, values: Values) -> tuple[Values, Values]:
    """Points reflected into the half-plane, and which of them were."""
    return upper(ar, values), np.asarray(ar.imag(values) < 0, dtype=bool)


def reflected(ar: Arithmetic, values: Values, below: Values) -> Values:
    return np.where(below, ar.conj(values), values)


def split_angle(ar: Arithmetic, values: Values) -> tuple[Values, Values]:
    """arg as a part in [-π/2, π/2], and a flag for π more."""
    real, imag = ar.real(values), ar.imag(values)
    negative = np.asarray(real < 0, dtype=bool)
    return ar.angle(abs(real), np.where(negative, -imag, imag)), negative
