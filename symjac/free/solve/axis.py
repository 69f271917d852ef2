"""The density and the distribution function on the real axis, each with an estimate of its error.

At z = 1/λ + i0 the density of log λ is Im m/π, by (1.19) and (1.21), and the masses above and below λ are the mean
angles of `ProductStack.angles` over π.
"""

from dataclasses import dataclass

import numpy as np

from symjac.free.solve.equation import ProductEquation
from symjac.free.solve.newton import Solution
from symjac.numerics.arithmetic import Mask, Reals
from symjac.numerics.caching import cached_property

_CLEAR_OF_EDGE = 256  # slope² is about the distance to a soft edge in log z; it must be this many rounding errors


@dataclass(frozen=True)
class Estimated:
    value: Reals
    error: Reals  # absolute; infinite or NaN where there is no answer


class OnAxis:
    """Quantities at z = 1/λ + i0, from the equation's solution there."""

    def __init__(self, eq: ProductEquation, solution: Solution) -> None:
        self.eq, self.ar, self.solution, self.found = eq, eq.ar, solution, solution.found
        self.m, self.rest = eq.mgf(solution.x)
        self.is_real = np.asarray(self.ar.imag(solution.x[0]) == 0, dtype=bool)

    @cached_property
    def in_gap(self) -> Mask:
        """Whether a solution is real because there is no density, and not because the density underflowed."""
        in_gap = self.found & self.is_real
        if in_gap.any():
            ranges = self.eq.tree.ranges(self.ar.real(self.solution.x[:, in_gap]))
            in_gap[in_gap] = self.ar.isfinite(ranges.lower).all(axis=0)
        return in_gap

    @cached_property
    def is_clear(self) -> Mask:
        """Whether the point is farther from a soft edge than rounding could move it."""
        return np.asarray(_CLEAR_OF_EDGE * self.solution.noise * abs(self.solution.rates[0]) ** 2 < 1, dtype=bool)

    def _doubt(self, is_complex: Mask | bool = False) -> Reals:
        """An error to add: infinite unless the solution is clear of an edge, and tiny if a tail underflowed."""
        ar = self.ar
        is_regular = self.is_clear | is_complex | (~self.is_real & (self.eq.only_leaf is not None))
        doubt = ar.array(np.where(self.found & is_regular, 0.0, np.inf))
        if ar.negligible and (real := np.flatnonzero(self.found & is_regular & self.is_real)).size:
            doubt[real] = ar.negligible * (self.eq.tree.is_flushed | ~self.in_gap[real])
        return doubt

    def density(self) -> Estimated:
        """The density of log λ."""
        ar, solution, height = self.ar, self.solution, abs(self.ar.imag(self.m))
        speed = self.m * self.rest / self.eq.rank * solution.rates[0]  # dm/d log z
        noise = solution.noise * abs(ar.imag(speed)) + solution.angle_noise * abs(speed)
        error = np.where(height == 0, height, noise + 8 * ar.eps * height * (1 + abs(self.m)))
        is_complex = np.zeros(len(height), dtype=bool)  # beyond doubt, as it is beside a cusp
        if not self.is_clear.all():
            v, blur = solution.x[0], _CLEAR_OF_EDGE * solution.noise * abs(solution.rates[0])
            is_complex = np.asarray(blur < abs(ar.imag(v) / v), dtype=bool)
        return Estimated(height / ar.pi, error / ar.pi + self._doubt(is_complex))

    def tails(self) -> tuple[Estimated, Estimated]:
        """P(0 < λ' ≤ λ) and P(λ' > λ)."""
        doubt = self._doubt()
        below, above = (Estimated(mass.value, mass.error + doubt) for mass in self.masses)
        return below, above

    @cached_property
    def masses(self) -> tuple[Estimated, Estimated]:
        """The `tails`, with only their rounding errors. Each is its own angle, or the rank less the other's."""
        angles = self.eq.tree.angles(self.solution.x)
        below = self._mass(angles.below[0], angles.below_size[0])
        above = self._mass(angles.above[0], angles.above_size[0])
        return self._better(below, above), self._better(above, below)

    def _mass(self, angle: Reals, size: Reals) -> Estimated:
        ar, solution, height = self.ar, self.solution, self.ar.imag(self.m)
        mass, rounding = ar.settle(angle / ar.pi), ar.eps * size
        # T is stationary in the unknowns but for the term m log z, so only the noise in log z gets through.
        noise = solution.noise * height + solution.angle_noise * np.minimum(abs(self.m), abs(self.rest))
        is_empty = (height == 0) & (abs(mass) <= rounding)
        return Estimated(np.where(is_empty, 0 * mass, mass), np.where(is_empty, 0 * mass, rounding + noise / ar.pi))

    def _better(self, direct: Estimated, other: Estimated) -> Estimated:
        rank = self.eq.rank
        indirect = other.error + 2 * self.ar.eps * rank
        swap = (indirect < direct.error) | (other.value == 0)
        error = np.where(swap, indirect, direct.error)
        return Estimated(np.where(swap, rank - other.value, direct.value), error)
