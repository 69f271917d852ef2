"""The integrals in (3.11) and (3.12) as balls, for one law and many values of h."""

from collections.abc import Sequence

import numpy as np
from flint import acb, arb

from symjac.errors import PrecisionError
from symjac.free.transform.measure import Measure, SlopeLaw
from symjac.gaussian.enclosed.bounded_rules import BoundedRule, Envelope
from symjac.gaussian.enclosed.moments import proved_integrand
from symjac.numerics.arithmetic import Arithmetic, Complexes, Reals

_LEEWAY = 2.0**-16  # of a float64 guess, relative to its size


def _box_around(w: complex) -> acb:
    radius = abs(w) * _LEEWAY
    return acb(arb(w.real, radius), arb(w.imag, radius if w.real < 0 else min(radius, abs(w.imag) / 2)))


def _envelope(boxes: Sequence[acb]) -> Envelope:
    """Of K u, K u² and w K² u ū = K u (ū - 1), where u = 1/(1 - wK), for w in any of the boxes."""

    def on_balls(slopes: Complexes) -> Reals:
        gaps = 1 - np.multiply.outer(slopes, [w for box in boxes for w in (box, box.conjugate())])
        u = 1 / np.frompyfunc(acb.abs_lower, 1, 1)(gaps).min(axis=1)
        return abs(slopes) * u * (1 + u)

    def ceiling(w: acb) -> arb:
        distance = max(w.imag.abs_lower(), (-w.real).lower())  # |K u| = 1/|1/K - w|, and u = 1 + w K u
        if not distance > 0:
            raise PrecisionError("A pole of the integrand can't be separated from the support.")
        return ((2 + abs(w) / distance) / distance).upper()

    return Envelope(on_balls, max(map(ceiling, boxes)))


class EnclosedLaw:
    """A law as finitely many atoms. If it is continuous they are one rule, proved for every w near the ``guesses``."""

    def __init__(self, ar: Arithmetic, law: Measure, guesses: Sequence[complex]) -> None:
        self.boxes, self.error = None, arb(0)
        if law.is_discrete:
            self.slopes, masses = (ar.array(column) for column in zip(*law.atoms, strict=True))
        elif isinstance(law, SlopeLaw):
            self.boxes = [_box_around(w) for w in dict.fromkeys(guesses)]
            integrand = proved_integrand(law.formula, 0, 2)
            rule = BoundedRule(ar, integrand, ar.number(law.q), envelope=_envelope(self.boxes))
            (self.slopes, masses), self.error = rule.samples(), arb(0, rule.error)
        else:
            raise PrecisionError("Only laws made of atoms, and the laws of an activation's slopes, can be enclosed.")
        self.terms = masses * self.slopes

    def _reciprocals(self, w: acb) -> Complexes:
        if self.boxes is not None and not any(box.contains(w) for box in self.boxes):
            raise PrecisionError("The solution is too far from where float64 put it.")
        return 1 / (1 - w * self.slopes)

    def mgf(self, w: acb) -> tuple[acb, acb]:
        """m_K(w) and m_K'(w)."""
        u, error = self._reciprocals(w), acb(self.error, self.error)
        terms = self.terms * u
        return w * (terms.sum() + error), terms @ u + error

    def absolute_square(self, w: acb) -> arb:
        """E K²/|1 - wK|²."""
        sizes = abs(self._reciprocals(w))
        return (self.terms * sizes) @ (self.slopes * sizes) + self.error / abs(w)
