"""Correlations that lose nothing near ±1."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from symjac.numerics.arithmetic import Arithmetic, Mask, Values


@dataclass(frozen=True)
class Correlation:
    """Arrays of ρ, 1 - ρ and 1 + ρ, each computed in its own right, so that a small one is accurate."""

    rho: Values
    gap: Values
    cogap: Values

    @staticmethod
    def of(rho: Values) -> "Correlation":
        return Correlation(rho, 1 - rho, 1 + rho)

    @staticmethod
    def near_end(rho: Values, distance: Values) -> "Correlation":
        """From ρ and 1 - |ρ|. The smaller of the two decides the other, so that they can't drift apart."""
        negative, close = np.asarray(rho < 0, dtype=bool), np.asarray(2 * distance < 1, dtype=bool)
        distance = np.where(close, distance, 1 - abs(rho))
        return Correlation(
            np.where(close, np.where(negative, distance - 1, 1 - distance), rho),
            np.where(negative, 2 - distance, distance),
            np.where(negative, distance, 2 - distance),
        )

    @staticmethod
    def at_rapidity(ar: Arithmetic, rapidity: Values) -> "Correlation":
        """ρ = tanh(rapidity). Kernels are analytic in a strip about this axis, however close ρ is to ±1."""
        small = ar.exp(-2 * abs(rapidity))
        return Correlation.near_end(ar.function("tanh")(rapidity), 2 * small / (1 + small))

    def rapidity(self, ar: Arithmetic) -> Values:
        return ar.log(self.cogap / self.gap) / 2

    @property
    def distance(self) -> Values:
        """1 - |ρ|."""
        return np.minimum(self.gap, self.cogap)

    @property
    def is_negative(self) -> Mask:
        return np.asarray(self.rho < 0, dtype=bool)

    def angle(self, ar: Arithmetic) -> Values:
        """arccos |ρ|, at most π/2."""
        return 2 * ar.function("asin")(ar.sqrt(self.distance / 2))

    def settled(self, ar: Arithmetic) -> "Correlation":
        rho, gap, cogap = map(ar.settle, self.parts)
        return Correlation(*map(ar.settle, Correlation.near_end(rho, abs(np.minimum(gap, cogap))).parts))

    def negated(self, where: Mask) -> "Correlation":
        if not where.any():
            return self
        rho, gap, cogap = self.parts
        return Correlation(np.where(where, -rho, rho), np.where(where, cogap, gap), np.where(where, gap, cogap))

    @property
    def parts(self) -> tuple[Values, Values, Values]:
        return self.rho, self.gap, self.cogap

    def __getitem__(self, entries: Any) -> "Correlation":
        return Correlation(*(part[entries] for part in self.parts))

    def __mul__(self, other: "Correlation") -> "Correlation":
        return Correlation(
            self.rho * other.rho,
            (self.gap * other.cogap + self.cogap * other.gap) / 2,
            (self.gap * other.gap + self.cogap * other.cogap) / 2,
        )
