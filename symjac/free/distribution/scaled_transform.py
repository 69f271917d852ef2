"""The transforms of X = a g + b, for g = λ or 1/λ, from those of λ:

f_X(ζ) = f_g((ζ - b)/a)/a,    f_(1/λ)(ζ) = m(ζ)/ζ,    m_X(z) = -1 - f_X(1/z)/z.
"""

from typing import Literal

import numpy as np

from symjac.errors import LostPrecision
from symjac.free.distribution.scales import LawScale, Reduced
from symjac.free.distribution.ties import require_true_tie, tie_width
from symjac.free.spectrum import Spectrum
from symjac.inputs.exact import Numbers
from symjac.numerics.arithmetic import Arithmetic, Complexes, Indices, Mask
from symjac.numerics.float64 import FLOAT
from symjac.numerics.precision import fits_float
from symjac.symbolic.constants import sign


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
        if self.is_mgf and np.any(is_small := (abs(values) < ar.sqrt(ar.eps)) & (self.points.at_rows(ar, rows) != 0)):
            if np.any(abs(values[is_small]) > tie_width(ar)):
                raise LostPrecision("m(z) cancels")
            require_true_tie(ar, self.spectrum, self.scale, self.points.exact.ravel()[rows[is_small]])
            values[is_small] = ar.complex(0.0)
        return values
