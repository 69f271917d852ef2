"""The transforms of a diagonal matrix's law as balls, for every w in a few small boxes.

With u = 1/(1 - wK), they are the means of K u, K u², K u ū and log(u)/w. On the real axis and on the ellipses of a
quadrature rule, each of these is at most |K| times a bound that depends on |u| alone. So one rule serves them all,
and the law is then as good as finitely many atoms.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from flint import acb, arb

from symjac.errors import PrecisionError
from symjac.free.transform.measure import Measure, SlopeLaw
from symjac.gaussian.enclosed.bounded_rules import BoundedRule
from symjac.gaussian.enclosed.moments import proved_integrand
from symjac.numerics.arithmetic import Arithmetic, Complexes, Reals
from symjac.symbolic.intervals import INFINITY, Interval

_LOG_FACTOR = 11  # |log u| ≤ 11 (1 + |u|) |wK| while |arg u| ≤ 3π/2: by its series if |wK| ≤ 1/2, and else term by term


def _side_of(w: acb) -> int:
    return -1 if w.imag.mid() < 0 else 1


@dataclass(frozen=True)
class _Resolvents:
    """The `Envelope` of those functions of K, for w in the boxes.

    The logarithm is cut where 1 - wK is on the imaginary axis, on the side that it doesn't reach for a real K.
    """

    boxes: tuple[acb, ...]
    gap_sign: int  # of the real part of 1 - wK, if that is to be proved as well

    def _ratio(self, least_gap: arb) -> arb:
        return _LOG_FACTOR * (1 + 1 / least_gap) * (1 + 1 / least_gap) if least_gap > 0 else INFINITY

    def _is_allowed(self, gap: acb, side: int) -> bool:
        return bool(self.gap_sign * gap.real > 0 if self.gap_sign else gap.real != 0 or side * gap.imag < 0)

    def on_balls(self, slopes: Complexes) -> Reals:
        def least_gap(slope: acb) -> arb:
            # The rule covers half of each ellipse. The other half is like this one at the conjugate w.
            both = (slope, acb(slope).conjugate())
            gaps = [(1 - box * own, _side_of(box)) for box in self.boxes for own in both]
            if not all(map(self._is_allowed, *zip(*gaps, strict=True))):
                return arb(0)
            return min(gap.abs_lower() for gap, _ in gaps)

        return np.array([abs(slope) * self._ratio(least_gap(slope)) for slope in slopes])

    def on_interval(self, slopes: Interval) -> arb:
        def least_gap(w: acb) -> arb:
            pole = 1 / w  # |1 - wK| = |w| |1/w - K|
            distance = abs(Interval.around(pole.real) + -slopes).low
            is_above, is_below = w.real < 0 or pole.real > slopes.high, 0 < pole.real < slopes.low
            if self.gap_sign and not (is_above if self.gap_sign > 0 else is_below):
                return arb(0)
            return (abs(w) * distance.max(pole.imag.abs_lower())).lower()

        gaps = [least_gap(box) for box in self.boxes]
        return self._ratio(min(gaps)) if all(gap > 0 for gap in gaps) else INFINITY


class EnclosedLaw:
    """A law as finitely many atoms. If it is continuous they are one rule, proved for every w in the ``boxes``.

    With a ``gap_sign`` the boxes are real, and the rule proves that 1 - wK has that sign on each piece that is not 0.
    """

    def __init__(self, ar: Arithmetic, law: Measure, boxes: Sequence[acb], gap_sign: int = 0) -> None:
        self.boxes, self.error, self.is_discrete, self.gap_sign = boxes, arb(0), law.is_discrete, gap_sign
        if law.is_discrete:
            self.slopes, self.masses = (ar.array(column) for column in zip(*law.atoms, strict=True))
        elif isinstance(law, SlopeLaw):
            envelope = _Resolvents(tuple(boxes), gap_sign)
            rule = BoundedRule(ar, proved_integrand(law.formula, 0, 2), ar.number(law.q), envelope=envelope)
            (self.slopes, self.masses), self.error = rule.samples(), arb(0, rule.error)
        else:
            raise PrecisionError("Only laws made of atoms, and the laws of an activation's slopes, can be enclosed.")

    def _gaps(self, w: acb) -> Complexes:
        if not self.is_discrete and not any(box.contains(w) for box in self.boxes):
            raise PrecisionError("The solution is too far from where it was first found.")
        return 1 - w * self.slopes

    def _error(self, w: acb) -> acb:
        return acb(self.error) if w.imag == 0 else acb(self.error, self.error)

    def mgf(self, w: acb) -> tuple[acb, acb]:
        """m_K(w) = w E K u, and m_K'(w) = E K u²."""
        u = 1 / self._gaps(w)
        terms = self.masses * self.slopes * u
        return w * (terms.sum() + self._error(w)), terms @ u + self._error(w)

    def absolute_square(self, w: acb) -> arb:
        """E K² |u|², in which w K u = u - 1."""
        sizes = self.slopes / abs(self._gaps(w))
        return self.masses @ (sizes * sizes) + self.error / abs(w)

    def mean_angle(self, w: acb) -> arb:
        """E arg u, for w on the side of the axis where its box is centred. On the axis, it is the limit from above."""
        gaps, side = self._gaps(w), _side_of(w)
        if not (side * w.imag >= 0 and all(_side_of(box) == side for box in self.boxes)):
            return arb.nan()
        angles = np.array([side * arb.pi() / 2 - (gap * acb(0, side)).arg() for gap in gaps])
        return self.masses @ angles + self.error * abs(w)
