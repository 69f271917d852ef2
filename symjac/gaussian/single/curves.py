"""What a mesh is laid along: a piecewise analytic function f(x), and the density ρ(x) that it is averaged against.

Under a Gaussian, symmetry shortens the line. An even f is folded onto x > 0, and a periodic one is wound onto one
period, where the density is Σ_k ρ(x + kP). The cost then doesn't grow with the variance.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import sympy as sp

from symjac import symbols
from symjac.formulas.landmarks import Landmark
from symjac.formulas.pieces import Piece
from symjac.gaussian.single.integrands import Integrand, right_half
from symjac.gaussian.single.panels import gaussian_density, gaussian_reach
from symjac.numerics.arithmetic import Arithmetic, Mask, Numeric, Real
from symjac.numerics.caching import cached_property

_BELL = sp.exp(-(symbols.x**2) / (2 * symbols.q))
_SEAM = sp.Rational(5637, 10_000)  # of a period: the ends of a wound curve keep off its zeros and turning points


class Weight(ABC):
    """A density in x with a squared scale q. Points may be complex, and broadcast with q."""

    @property
    def landmarks(self) -> Sequence[Landmark]:
        """Where it changes, other than on the scale √q around 0. Beyond the last of them it only falls."""
        return ()

    @abstractmethod
    def density(self, ar: Arithmetic, points: Numeric, q: Numeric) -> Numeric: ...

    def written(self, ar: Arithmetic, q: Real) -> tuple[Real, sp.Expr] | None:
        """The density as a constant times an expression in x and q. It is None if the curve has no far tail."""
        return None

    def slope(self, ar: Arithmetic, points: Numeric, q: Numeric) -> Numeric:
        """The derivative of the density in x, which only a Cauchy integral asks for."""
        raise NotImplementedError


@dataclass(frozen=True)
class Gaussian(Weight):
    """N(0, q), counted twice if the line is folded, or summed over its images if the line is wound.

    If x is measured from an ``origin`` other than 0, the curve must end within half the way from there to 0.
    """

    copies: int = 1
    period: sp.Expr | None = None
    origin: sp.Expr = sp.S.Zero

    @property
    def landmarks(self) -> Sequence[Landmark]:
        return () if self.origin == 0 else ((0.0, abs(float(self.origin))),)

    def images(self, ar: Arithmetic, points: Numeric, q: Numeric) -> tuple[Numeric, Numeric, Numeric]:
        """The points x + kP that matter, along a new first axis; the density at each; and the variance used."""
        shifted = points[(None,) * (1 + max(0, np.ndim(q) - np.ndim(points)))]
        if self.origin != 0:
            shifted = shifted + ar.number(self.origin)
        if self.period is not None:
            period = ar.number(self.period)
            # From this deviation on, in periods, the phase is uniform to working accuracy.
            uniform = gaussian_reach(ar) / (2 * math.pi)
            q = np.minimum(q, ar.settle(period * period * uniform**2))
            count = math.ceil(gaussian_reach(ar) * math.sqrt(float(np.max(q) / period / period)) + 0.1)
            shifted = shifted + ar.array(np.arange(-count, count + 1).reshape(-1, *[1] * (shifted.ndim - 1))) * period
        densities = gaussian_density(ar, shifted, q)
        return shifted, densities if self.copies == 1 else densities + densities, q

    def density(self, ar: Arithmetic, points: Numeric, q: Numeric) -> Numeric:
        return ar.settle(self.images(ar, points, q)[1].sum(axis=0))

    def written(self, ar: Arithmetic, q: Real) -> tuple[Real, sp.Expr] | None:
        is_whole_line = self.period is None and self.origin == 0
        return (self.copies / ar.sqrt(2 * ar.pi * q), _BELL) if is_whole_line else None

    def slope(self, ar: Arithmetic, points: Numeric, q: Numeric) -> Numeric:
        shifted, densities, q = self.images(ar, points, q)
        return (shifted * densities).sum(axis=0) / -q


@dataclass(frozen=True)
class Curve:
    """f on its pieces, which need not cover the line, with the density of x."""

    pieces: Integrand
    weight: Weight
    period: sp.Expr | None = None  # if the curve may be wound

    @classmethod
    def under_gaussian(cls, pieces: Integrand, *, is_even: bool, period: sp.Expr | None) -> "Curve":
        return cls(right_half(pieces) if is_even else pieces, Gaussian(1 + is_even), period)

    def is_wide(self, ar: Arithmetic, q: Numeric) -> "Mask | bool":
        """Whether the Gaussian of each variance spans more than a period, so that the curve is to be `wound`."""
        return self.period is not None and np.asarray(gaussian_reach(ar) ** 2 * q > ar.number(self.period**2), bool)

    @cached_property
    def wound(self) -> "Curve":
        piece = Piece((_SEAM - 1) * self.period, _SEAM * self.period, self.pieces[0].value)
        return Curve((piece,), Gaussian(period=self.period))
