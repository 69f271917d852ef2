"""The variable that a law is read in: the eigenvalue λ, a power of it, or the logarithm of either."""

import math
from dataclasses import dataclass
from fractions import Fraction

from symjac.numerics.arithmetic import Arithmetic, Values


@dataclass(frozen=True)
class Scale:
    power: Fraction = Fraction(1)
    logarithmic: bool = False

    @property
    def name(self) -> str:
        values = "eigenvalues" if self.power == 1 else "singular values"
        return f"the logarithms of {values}" if self.logarithmic else values

    @property
    def origin(self) -> float:
        """Where λ = 0 goes."""
        return -math.inf if self.logarithmic else 0.0

    def to_log(self, ar: Arithmetic, points: Values) -> Values:
        """log λ at these points."""
        return (points if self.logarithmic else ar.log(points)) * self.power.denominator / self.power.numerator

    def from_log(self, ar: Arithmetic, logs: Values) -> Values:
        logs = logs * self.power.numerator / self.power.denominator
        return logs if self.logarithmic else ar.exp(logs)

    def density(self, density_of_log: Values, points: Values) -> Values:
        """The density at these points, from that of log λ."""
        density = density_of_log * self.power.denominator / self.power.numerator
        return density if self.logarithmic else density / points
