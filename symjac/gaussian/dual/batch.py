"""Entries on their way through the rules for pairs. Each rule finishes those that it is accurate for."""

from dataclasses import dataclass

import numpy as np

from symjac.gaussian.dual.correlation import Correlation
from symjac.gaussian.dual.sampling import Floats, Indices
from symjac.numerics.arithmetic import Arithmetic, Mask, Values

# What a gap found as 1 - ρ may lose. At unequal variances, the inputs fix the angle only to rounding.
_GAP_ERROR, _ANGLE_ERROR = 2.0**-46, 2.0**-43


def rounding(ar: Arithmetic) -> float:
    """The error of a sum that gives ρ. A longer arithmetic has guard bits, so it counts as a better float64."""
    return 2.0**-52 if ar.is_float else 2.0**-59


@dataclass
class Batch:
    """``left`` ≤ ``right`` index the ascending variances ``q``. ``result`` has rows for ρ, 1 - ρ and 1 + ρ."""

    slope: bool
    q: Values
    left: Indices
    right: Indices
    correlation: Correlation
    result: Values
    pending: Mask

    @property
    def both_vary(self) -> Mask:
        positive = np.asarray(self.q > 0, dtype=bool)
        return positive[self.left] & positive[self.right]

    def sides(self, entries: Indices) -> Indices:
        return np.array([self.left[entries], self.right[entries]])

    def select(self, wanted: Mask | bool = True) -> Indices:
        return np.flatnonzero(self.pending & wanted)

    def finish(self, entries: Indices, found: Correlation) -> None:
        self.result[:, entries], self.pending[entries] = found.parts, False

    def allows(self, error: Values, distances: Floats) -> Mask:
        """Whether gaps of this size may have this error."""
        return error <= (_GAP_ERROR * distances if len(self.q) == 1 else _ANGLE_ERROR * np.sqrt(np.abs(distances)))

    def finish_unless_cancelled(self, ar: Arithmetic, entries: Indices, rho: Values, error: Values) -> None:
        good = self.allows(error, np.minimum(ar.floats(1 - abs(rho)), ar.floats(self.correlation.distance[entries])))
        self.finish(entries[good], Correlation.of(rho[good]))
