"""The transforms of X = a g + b, for g = λ or 1/λ, from those of λ:

    f_X(ζ) = f_g((ζ - b)/a)/a,    f_(1/λ)(ζ) = m(ζ)/ζ,    m_X(z) = -1 - f_X(1/z)/z,    R_X(y) = a R(a y) + b.

R(y) = m/y, where m solves y = m S(m) on the branch through 0.
"""

from typing import Literal

import numpy as np

from symjac.errors import InputError, LostPrecision
from symjac.free.distribution.scales import LawScale, Reduced
from symjac.free.spectrum import Spectrum
from symjac.inputs.exact import Numbers
from symjac.numerics.arithmetic import Arithmetic, Complexes, Indices, Mask
from symjac.numerics.float64 import FLOAT
from symjac.numerics.precision import fits_float, require_accuracy
from symjac.symbolic.constants import sign

_MOST_LEGS = 200
_SECANT_STEPS = 8  # on one leg, and one more for each doubling of the precision
_LEG_TOLERANCE = 1e-4  # on the last step of a leg that only starts the next
_LARGEST_CORRECTION = 0.3  # to a leg's predicted log m: a larger one may have landed on another branch


class ScaledTransform:
    """f_X(ζ) or m_X(z), as a job for `precision.deliver_each`. On the support, it is the limit from above."""

    def __init__(self, spectrum: Spectrum, scale: LawScale, points: Numbers, kind: Literal["mgf", "stieltjes"]) -> None:
        self.spectrum, self.scale, self.points, self.is_mgf = spectrum, scale, points, kind == "mgf"
        self.reduced = Reduced(points, scale, reciprocal=self.is_mgf)
        self.inner = spectrum.transform(self.reduced, "stieltjes" if scale.power > 0 else "mgf")

    def _converted(self, ar: Arithmetic, values: Complexes, rows: Indices) -> Complexes:
        zeta, points = self.reduced.at_rows(ar, rows), self.points.at_rows(ar, rows)
        if self.scale.power < 0:
            at_zero = np.asarray(zeta == 0, dtype=bool)
            values = np.where(at_zero, self.spectrum.moments(ar, 1)[0] if at_zero.any() else 0, values / zeta)
        if (sign(self.scale.factor) < 0) != self.is_mgf:  # the limit from above has become one from below
            values = np.where(ar.imag(zeta) == 0, ar.conj(values), values)
        values = values / ar.number(self.scale.factor)
        return np.where(points == 0, ar.complex(0.0), -1 - values / points) if self.is_mgf else values

    def in_float(self) -> tuple[Complexes, Mask]:
        values, good = self.inner.in_float()
        values = self._converted(FLOAT, values, np.arange(len(values)))
        return values, good & fits_float(values) & (abs(values) > self.is_mgf / 4)

    def in_multi(self, ar: Arithmetic, rows: Indices) -> Complexes:
        values = self._converted(ar, self.inner.in_multi(ar, rows), rows)
        if self.is_mgf and np.any((abs(values) < ar.sqrt(ar.eps)) & (self.points.at_rows(ar, rows) != 0)):
            raise LostPrecision("m(z) cancels")
        return values


def _solved_for_m(ar: Arithmetic, spectrum: Spectrum, y: Complexes) -> Complexes:
    """The m with m S(m) = y ≠ 0, continued along the ray from 0 by the secant method in log m and log y."""
    summary = spectrum.summary(ar)
    mean = ar.exp(summary.log_mean)
    share = ar.floats(np.minimum(1 / (16 * summary.spread * mean * abs(y)), 1))
    m, slope, reached, growth = ar.settle(y * share * mean), y * 0 + 1, share, np.full(len(y), 2.0)
    for _ in range(_MOST_LEGS):
        predicted = ar.settle(m * ar.exp(slope * np.log(share / reached)))
        trial, rate, last = predicted, slope, None
        tolerance = np.where(share < 1, ar.number(_LEG_TOLERANCE), ar.two_to(-ar.bits * 2 // 3))
        try:
            for _ in range(_SECANT_STEPS + ar.bits.bit_length()):
                miss = ar.settle(ar.log(y * share / (trial * spectrum.s_transform(ar, trial))))
                if last is not None:
                    rate = np.where(abs(last[1]) > tolerance, ar.settle(last[1] / (last[0] - miss)), rate)
                step = ar.settle(miss * rate)
                trial, last = ar.settle(trial * ar.exp(step)), (miss, step)
                is_near = np.asarray(abs(trial / predicted - 1) < _LARGEST_CORRECTION, dtype=bool)
                trial, good = np.where(is_near, trial, predicted), is_near & (abs(step) <= tolerance)
                if (good | ~is_near).all():
                    break
        except InputError:  # a step has left the range of m(z)
            good = reached == share
        m, slope, reached = np.where(good, trial, m), np.where(good, rate, slope), np.where(good, share, reached)
        if good.all() and (reached == 1).all():
            require_accuracy(ar, 2**8 * ar.eps * abs(slope), 1, "y is close to a branch point of the R-transform")
            return m
        growth = np.where(good, np.minimum(growth**2, 4), np.sqrt(growth))
        if (growth < 1 + _LEG_TOLERANCE).any():
            break
        share = np.minimum(reached * growth, 1)
    raise InputError("The R-transform can't be continued from 0 to this y. Try a y nearer to 0.")


def r_transform(ar: Arithmetic, spectrum: Spectrum, scale: LawScale, y: Complexes) -> tuple[Complexes, Complexes]:
    """R_X(y) for X = a λ + b, and the size of the two terms that it is the sum of."""
    factor, shift = ar.number(scale.factor), ar.number(scale.shift)
    points = np.ravel(y) * ar.complex(factor)
    values, away = points * 0 + spectrum.moments(ar, 1)[0], np.asarray(points != 0, dtype=bool)
    if away.any():
        values[away] = _solved_for_m(ar, spectrum, points[away]) / points[away]
    values = values.reshape(np.shape(y)) * factor
    return values + shift, abs(values) + abs(shift)
