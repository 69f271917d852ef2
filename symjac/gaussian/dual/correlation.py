"""Correlations that lose nothing near ±1.

Depth drives correlations towards 1, and what a kernel's least eigenvalue or a depth scale then depends on is the
gap 1 - ρ. Subtracting would lose it, so it is carried beside ρ, and so is the cogap 1 + ρ.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from symjac.numerics.arithmetic import Arithmetic, Mask, Numeric, Reals


def reciprocal(values: Numeric) -> Reals:
    """1/values, and 0 for 0: a vector of length 0 is correlated with nothing."""
    zero = np.asarray(values == 0, dtype=bool)
    return np.where(zero, values, 1 / np.where(zero, values + 1, values))


@dataclass(frozen=True)
class Correlation:
    """Arrays of ρ, 1 - ρ and 1 + ρ, each computed in its own right, so that a small one is accurate."""

    rho: Reals
    gap: Reals
    cogap: Reals

    @staticmethod
    def of(rho: Reals) -> "Correlation":
        """From ρ alone, for which the gaps are accurate only beside 1."""
        return Correlation(rho, 1 - rho, 1 + rho)

    @staticmethod
    def near_end(rho: Reals, distance: Reals) -> "Correlation":
        """From ρ and 1 - |ρ|. The smaller of the two decides the other, so that they can't drift apart."""
        negative, close = np.asarray(rho < 0, dtype=bool), np.asarray(2 * distance < 1, dtype=bool)
        distance = np.where(close, distance, 1 - abs(rho))
        return Correlation(
            np.where(close, np.where(negative, distance - 1, 1 - distance), rho),
            np.where(negative, 2 - distance, distance),
            np.where(negative, distance, 2 - distance),
        )

    @property
    def distance(self) -> Reals:
        """1 - |ρ|."""
        return np.minimum(self.gap, self.cogap)

    @property
    def is_negative(self) -> Mask:
        return np.asarray(self.rho < 0, dtype=bool)

    def angle(self, ar: Arithmetic) -> Reals:
        """arccos |ρ|, at most π/2."""
        return 2 * ar.function("asin")(ar.sqrt(self.distance / 2))

    def settled(self, ar: Arithmetic) -> "Correlation":
        """With no error radii, and with the three parts made to agree."""
        rho, gap, cogap = map(ar.settle, self.parts)
        return Correlation(*map(ar.settle, Correlation.near_end(rho, abs(np.minimum(gap, cogap))).parts))

    def negated(self, where: Mask) -> "Correlation":
        """With -ρ for ρ in these entries."""
        if not where.any():
            return self
        rho, gap, cogap = self.parts
        return Correlation(np.where(where, -rho, rho), np.where(where, cogap, gap), np.where(where, gap, cogap))

    @property
    def parts(self) -> tuple[Reals, Reals, Reals]:
        return self.rho, self.gap, self.cogap

    def __getitem__(self, entries: Any) -> "Correlation":
        return Correlation(*(part[entries] for part in self.parts))

    def __mul__(self, other: "Correlation") -> "Correlation":
        """The product of the two ρ. Its gaps are sums of positive terms."""
        return Correlation(
            self.rho * other.rho,
            (self.gap * other.cogap + self.cogap * other.gap) / 2,
            (self.gap * other.gap + self.cogap * other.cogap) / 2,
        )
