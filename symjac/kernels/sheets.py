"""An interpolant for kernel entries on one box of angles and lengths, and its sum over tiles of a matrix.

Its first variable is w = (z - z₀)/(z + z₀) for z = cot(θ/2). Kernels are analytic in the disc |w| < 1, and w costs
no logarithm. Each power of w has a coefficient that is a low-rank matrix over the pairs of points.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from symjac.gaussian.dual.sampling import Floats
from symjac.numerics.chebyshev import Box, Patch, fit, monomials
from symjac.numerics.float64 import FLOAT

_TOLERANCE = 1e-12  # on each coefficient left out
_WIDEST = np.array([4, 6, 6])  # no box that is wider would converge
_FIRST_ORDERS = np.array([22, 15, 15])  # at most

Factors = list[tuple[Floats, Floats]]


@dataclass(frozen=True)
class Sheet:
    """``patch`` is a function of w and the two points' levels, and ``centre`` is z₀."""

    patch: Patch
    centre: float

    @staticmethod
    def fit(function: Callable[[Floats, Floats, Floats], Floats], box: Box, budget: float) -> "Sheet | int":
        """For a function of the rapidity and the levels; or the axis to cut, if ``budget`` values won't do."""
        widths, middle = np.ptp(np.array(box), axis=1), sum(box[0]) / 2
        if np.any(widths > _WIDEST):
            return int(np.argmax(widths / _WIDEST))
        radius = math.tanh(widths[0] / 4)
        rates = np.append(np.arccosh(1 / np.float64(radius)), np.arcsinh(5 / widths[1:]))
        orders = np.clip(np.ceil(28 / rates) + 2, 4, _FIRST_ORDERS).astype(int).tolist()

        def values(w: Floats, first: Floats, second: Floats) -> tuple[Floats, float]:
            return function(middle + 2 * np.arctanh(w), first, second), _TOLERANCE

        patch = fit(FLOAT, values, [(-radius, radius), *box[1:]], orders, 56, budget)
        if not isinstance(patch, Patch):
            return patch
        sizes = np.abs(patch.coefficients).max(axis=(0, 2, 3))
        powers_cancel = sizes @ np.abs(monomials(FLOAT, len(sizes))).sum(axis=0) * FLOAT.eps > _TOLERANCE
        return 0 if powers_cancel else Sheet(patch, math.exp(middle))

    def _variable(self, cotangents: Floats) -> Floats:
        return (cotangents - self.centre) / (cotangents + self.centre)

    def at(self, cotangents: Floats, first: Floats, second: Floats) -> Floats:
        """Both outputs at scattered entries."""
        return self.patch(self._variable(cotangents), first, second)

    def factors(self, levels: tuple[Floats, Floats], scales: tuple[Floats, Floats]) -> list[Factors]:
        """For each output, what `on_tile` needs of the rows and of the columns. Scales multiply the entries."""
        left, right = self.patch.basis(1, levels[0]).T, self.patch.basis(2, levels[1]).T
        return [
            [(across @ (left * first), down @ (right * second)) for across, down in self._low_rank(series)]
            for series, first, second in zip(self.patch.coefficients, *scales, strict=True)
        ]

    def _low_rank(self, series: Floats) -> Iterator[tuple[Floats, Floats]]:
        """L and R for each power of w, from the highest down. Its coefficient is Lᵀ R.

        What a low rank leaves out of w^k goes to the lower powers, all but a far smaller multiple of T_k.
        """
        chebyshev = monomials(FLOAT, len(series))
        matrices = np.tensordot(chebyshev, series, 1)
        for degree in reversed(range(len(series))):
            across, sizes, down = np.linalg.svd(matrices[degree], full_matrices=False)
            rank = max(1, np.count_nonzero(sizes > _TOLERANCE / 2 * chebyshev[degree, degree]))
            rest = across[:, rank:] * sizes[rank:] @ down[rank:] / chebyshev[degree, degree]
            matrices -= chebyshev[:, degree, None, None] * rest
            yield (across[:, :rank] * sizes[:rank]).T / (self.patch.box[0][1] or 1) ** degree, down[:rank]

    def on_tile(self, factors: list[Factors], tile: tuple[slice, slice], cotangents: Floats) -> Iterator[Floats]:
        """Each output in turn, by Horner's rule."""
        from scipy.linalg.blas import dgemm  # which, unlike NumPy's, adds its product in place

        variable = self._variable(cotangents)
        for (left, right), *lower in factors:
            total = left[:, tile[0]].T @ right[:, tile[1]]
            for left, right in lower:
                total *= variable
                dgemm(1.0, right[:, tile[1]].T, left[:, tile[0]].T, 1.0, total.T, trans_b=1, overwrite_c=1)
            yield total
