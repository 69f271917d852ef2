"""The variable X in which a law is read: X = λ^power, or X = power · log λ. The solver works in log λ alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import sympy as sp

from symjac.inputs.guards import call
from symjac.numerics.arithmetic import Arithmetic, Numeric, Reals
from symjac.symbolic.constants import compare


@dataclass(frozen=True)
class Scale:
    """The power is 1 for eigenvalues, and 1/2 for singular values."""

    power: Fraction = Fraction(1)
    logarithmic: bool = False

    @property
    def name(self) -> str:
        values = "eigenvalues" if self.power == 1 else "singular values"
        return f"the logarithms of {values}" if self.logarithmic else values

    @property
    def origin(self) -> float:
        """X at λ = 0."""
        return -math.inf if self.logarithmic else 0.0

    def to_log(self, ar: Arithmetic, points: Reals) -> Reals:
        """log λ at these values of X."""
        return (points if self.logarithmic else ar.log(points)) * self.power.denominator / self.power.numerator

    def from_log(self, ar: Arithmetic, logs: Reals) -> Reals:
        """X at these values of log λ."""
        logs = logs * self.power.numerator / self.power.denominator
        return logs if self.logarithmic else ar.exp(logs)

    def from_exact(self, ar: Arithmetic, eigenvalues: Sequence[sp.Expr]) -> Reals:
        """X at exact values of λ ≥ 0, with full relative accuracy."""
        values = ar.array(eigenvalues)
        if self == Scale():
            return values
        logs = ar.log(values)
        for row in np.flatnonzero(abs(logs) < 0.5).tolist():  # rounding λ would spoil a small logarithm
            logs[row] = ar.function("log1p")(ar.number(eigenvalues[row] - 1))
        return np.where(values == 0, ar.number(self.origin), ar.settle(self.from_log(ar, logs)))

    def reaches(self, point: sp.Expr, eigenvalue: sp.Expr) -> bool:
        """Whether an exact value of X is at or above that of an exact λ ≥ 0."""
        if self.logarithmic:
            return eigenvalue == 0 or compare(point / self.power, call(sp.log, eigenvalue)) >= 0
        return compare(point, 0) >= 0 and compare(point ** int(1 / self.power), eigenvalue) >= 0

    def density(self, density_of_log: Numeric, points: Numeric) -> Numeric:
        """The density of X at these points, from that of log λ."""
        density = density_of_log * self.power.denominator / self.power.numerator
        return density if self.logarithmic else density / points
