"""What a rule for the dual is, and what it is given.

The dual of f is E f(u) f(v), for centred Gaussians u and v with given variances and correlation. Rules pass it on as a
correlation again, with 1 - ρ and 1 + ρ beside ρ, since the next layer needs the angle and not just its cosine.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import sympy as sp

from symjac.errors import LostPrecision
from symjac.formulas.formula import Formula
from symjac.gaussian.dual.correlation import Correlation
from symjac.gaussian.means import power_mean
from symjac.numerics.arithmetic import Arithmetic, Floats, Indices, Mask, Numeric, Real, Reals
from symjac.numerics.float64 import FLOAT
from symjac.numerics.precision import climb

_GAP_LOSS = 64  # units in the last place that a float64 gap may lose at one variance
_ANGLE_LOSS = 512  # the same for the angle, at unequal variances
_LONG_GAP_LOSS = 2**22  # either, in a longer arithmetic: its guard bits hold this, and a second run checks it
_COARSE_LOSS = 2**10  # units that ρ may always lose in a coarse rule
_MOST_MAGNIFIED = 2**16  # and that ρ or an angle may have lost once later layers have magnified its error


@lru_cache(maxsize=4096)
def _power_mean(ar: Arithmetic, formula: Formula, q: Real, powers: tuple[int, int], method: str) -> Real:
    return ar.settle(power_mean(ar, formula, q, *powers, method=method))


@lru_cache(maxsize=256)
def _half_line_moment(ar: Arithmetic, formula: Formula, powers: tuple[int, int]) -> Real:
    """The same at q = 1 for a homogeneous φ, from its two slopes."""
    below, above = (formula.pieces[end].slope ** sum(powers) for end in (0, -1))
    return ar.number((above - below) / sp.sqrt(2 * sp.pi) if powers == (1, 0) else (above + below) / 2)


class Marginals:
    """The moments of f(u) for one Gaussian u, where f is φ or, with ``slope``, φ'. A variance may be an array."""

    def __init__(self, ar: Arithmetic, formula: Formula, method: str = "auto") -> None:
        ar.require_estimates("The dual by quadrature")
        self.ar, self.formula, self.method = ar, formula, method
        self.is_homogeneous = formula.is_homogeneous and method == "auto"
        self._latest: dict[tuple[int, int], tuple[Reals, Reals]] = {}  # a layer asks for its moments several times

    def mean(self, q: Numeric, slope: bool = False) -> Numeric:
        """E f. One that cancels, as SELU's does, takes more bits without costing the caller its float64."""
        powers = int(not slope), int(slope)
        try:
            return self._moment(q, powers)
        except LostPrecision:
            found = climb(lambda ar: Marginals(ar, self.formula, self.method)._moment(ar.array(q)[()], powers), self.ar)
            return self.ar.settle(self.ar.array(found)[()])

    def second_moment(self, q: Numeric, slope: bool) -> Numeric:
        """E f²."""
        return self._moment(q, (0, 2) if slope else (2, 0))

    def norms(self, q: Reals, slope: bool) -> Reals:
        """√(E f²)."""
        return self.ar.sqrt(self.second_moment(q, slope))

    def _moment(self, q: Numeric, powers: tuple[int, int]) -> Numeric:
        ar = self.ar
        if self.is_homogeneous:
            return _half_line_moment(ar, self.formula, powers) * (q * 0 + 1, ar.sqrt(q), q)[powers[0]]
        if np.size(q) == 1:
            return _power_mean(ar, self.formula, ar.settle(np.ravel(q)[0]), powers, self.method) + ar.settle(0 * q)
        distinct, index = np.unique(ar.settle(q), return_inverse=True)
        known, values = self._latest.get(powers, (distinct[:0], distinct[:0]))
        if (at := np.searchsorted(known, distinct)).max(initial=0) >= len(known) or np.any(known[at] != distinct):
            values = ar.settle(power_mean(ar, self.formula, distinct, *powers, method=self.method))
            self._latest[powers], at = (distinct, values), np.arange(len(distinct))
        return values[at][index].reshape(np.shape(q))


class LaterLayers(NamedTuple):
    """What is known of the layers that take a dual, and so of the accuracy that it needs."""

    growth: float = math.inf  # the most by which they magnify a small angle
    floor: float = 0.0  # what a bias at once adds to every E φ(u) φ(v), and beside which an error then counts


@dataclass(frozen=True)
class Batch:
    """Pairs (u, v) with these correlations, whose variances are q[left] ≤ q[right]. The variances ``q`` ascend."""

    slope: bool  # whether f is φ' and not φ
    q: Reals
    left: Indices
    right: Indices
    correlation: Correlation
    has_one_variance: bool  # in the whole call, which then asks for gaps with full relative accuracy
    later: LaterLayers

    def __len__(self) -> int:
        return len(self.left)

    def __getitem__(self, entries: Indices) -> "Batch":
        """Some of the entries, with only the variances that they use."""
        left, right, used = self.left[entries], self.right[entries], np.zeros(len(self.q), dtype=bool)
        used[left] = used[right] = True
        index = np.cumsum(used) - 1
        return replace(
            self, q=self.q[used], left=index[left], right=index[right], correlation=self.correlation[entries]
        )

    @property
    def has_positive_variances(self) -> Mask:
        return np.asarray(self.q > 0, dtype=bool)[self.left]

    def tolerates(self, ar: Arithmetic, units: Numeric, distance: Reals) -> Mask:
        """Whether gaps of these sizes, found as 1 ∓ ρ, can bear an error in ρ of so many units in the last place.

        At unequal variances the inputs themselves fix only the angle, √(2 gap), to rounding.
        """
        gap = np.abs(ar.floats(distance))
        if not ar.is_float:
            return units <= _LONG_GAP_LOSS * gap
        return units <= (_GAP_LOSS * gap if self.has_one_variance else _ANGLE_LOSS * np.sqrt(gap))

    @property
    def most_units(self) -> float:
        """The error that a coarse rule's ρ may have. The squared growth sums what the layers magnify it by."""
        return max(_COARSE_LOSS, _MOST_MAGNIFIED / self.later.growth**2)

    def keeps_angle(self, units: Floats, distance: Floats) -> Mask:
        """`tolerates` for a coarse rule, which may lose more where later layers magnify little."""
        return self.tolerates(FLOAT, units, distance) | (
            units * self.later.growth <= _MOST_MAGNIFIED * np.sqrt(distance)
        )

    def from_rho(self, ar: Arithmetic, rho: Reals, units: Numeric = 1.0) -> tuple[Correlation, Mask]:
        """The answer of a rule that finds ρ alone: it stands where neither the gap before f nor that after is small."""
        return Correlation.of(rho), self.tolerates(ar, units, np.minimum(1 - abs(rho), self.correlation.distance))


class DualRule(ABC):
    """One way to the correlation E f(u) f(v)/√(E f(u)² E f(v)²). An object serves one computation."""

    is_coarse = False  # whether ρ may be off by 1e-13, which is too much for a small dual that is wanted for itself

    def __init__(self, marginals: Marginals) -> None:
        self.marginals, self.ar, self.formula = marginals, marginals.ar, marginals.formula

    @abstractmethod
    def domain(self, batch: Batch) -> Mask | bool:
        """The entries for which the rule is meant."""

    @abstractmethod
    def correlate(self, batch: Batch) -> tuple[Correlation, Mask | bool]:
        """The correlations of entries in the domain, and which of them have kept their accuracy."""
