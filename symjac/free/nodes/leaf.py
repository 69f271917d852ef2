"""Leaves: laws whose moment generating function m_K(w) = E wK/(1 - wK) can be evaluated directly.

A leaf has the one unknown w. With v_K = m_K/(m_K + c), its residual is log(v_K(w)/v), which is linear in log w for a
point mass and nearly so for any law, both as w → 0 and as w → ∞.
"""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import sympy as sp

from symjac.errors import LostPrecision
from symjac.free.nodes.halfplane import log, split_angle, supplement
from symjac.free.nodes.node import Node
from symjac.free.nodes.stack import Angles, GapLevels, Linearised, LogTerm, RealRanges, Stack
from symjac.free.transform.resolvent import Sums
from symjac.numerics.arithmetic import Arithmetic, Complexes, Floats, Mask, Reals
from symjac.numerics.caching import cached_property

# Off the support, d log w/d log v_K is this small only where v_K passes through 0 or ∞ inside a gap of K.
# There it is v_K or 1/v_K that is linear in w, and the step is taken in that.
_STEEP = 1 / 4


class Transforms(Protocol):
    """What `Leaves` asks of its laws, with a row for each. `Resolvents` gives it by quadrature."""

    positive_mass: Reals  # c

    @property
    def moments(self) -> Reals:
        """E K and E K², roughly."""

    @property
    def blocks(self) -> list[list[tuple[Any, Any]]]:
        """The support away from an atom at 0, as disjoint closed intervals from the highest down."""

    def __call__(self, w: Complexes) -> Sums: ...

    def mean_angles(self, w: Complexes, from_above: Mask) -> Reals:
        """`Angles.above` where ``from_above``, and `Angles.below` elsewhere."""


class Leaves(Stack):
    """The stack of any leaves."""

    is_direct = True

    def __init__(self, ar: Arithmetic, nodes: Sequence[Node], laws: Transforms) -> None:
        self.ar, self.laws, self.mass = ar, laws, laws.positive_mass
        self.labels = [(type(node), node) for node in nodes]

    @cached_property
    def _means(self) -> Reals:
        if not np.all(self.laws.moments[:, :1] > 0):
            raise LostPrecision("a slope law's mean underflows")
        return self.laws.moments[:, :1]

    @property
    def log_mean(self) -> Reals:
        return self.ar.log(self._means)

    @property
    def spread(self) -> Reals:
        return self.laws.moments[:, 1:] / self._means / self._means

    @cached_property
    def blocks(self) -> list[Reals]:
        return [self.ar.settle(self.ar.array(own)) for own in self.laws.blocks]

    @cached_property
    def _ends(self) -> tuple[Reals, Reals]:
        """The blocks' lower and upper ends, by block and law. A law with fewer blocks repeats its lowest."""
        most = max(map(len, self.blocks))
        padded = np.stack([own[np.minimum(np.arange(most), len(own) - 1)] for own in self.blocks], axis=1)
        return padded[..., :1], padded[..., 1:]

    def start(self, m: Complexes, rest: Complexes) -> Complexes:
        """As if K were constant, and no nearer to its support than a factor of 2."""
        ar, m, rest = self.ar, self.ar.real(m), self.ar.real(rest)
        w = m / rest * self.mass / self._means
        if np.any(w > 0):
            lows, highs = self._ends
            w = np.where(m > 0, np.minimum(w, 1 / (2 * highs[0])), np.where(rest < 0, np.maximum(w, 2 / lows[-1]), w))
            w = np.where(np.where(m > 0, self.is_bounded, (rest > 0) | self.has_bottom_gap), w, ar.array(math.nan))
        return ar.complex(ar.settle(w))

    def linearise(self, m: Complexes, rest: Complexes, x: Complexes) -> Linearised:
        return self._linearised(m, rest, x, self.laws(x))

    def _linearised(self, m: Complexes, rest: Complexes, w: Complexes, sums: Sums) -> Linearised:
        ar, ratio = self.ar, sums.mgf / m * (rest / sums.rest)
        residual, slope = log(ar, ratio), sums.mgf / sums.change * (sums.rest / self.mass)
        shift, steepness, sizes = -residual * slope, abs(slope), (abs(sums.mgf), abs(sums.rest))
        if (is_steep := steepness < _STEEP).any():
            near_zero = sizes[0] < sizes[1]
            linear = np.where(near_zero, slope / ratio, slope * ratio)
            shift = np.where(is_steep, np.where(near_zero, linear - slope, slope - linear), shift)
            slope = np.where(is_steep, linear, slope)
            steepness = abs(slope)
        least = np.minimum(*sizes)  # either may pass through 0 in a gap of K
        cancellation = 1 + np.where(least < 1, sums.noise / least / 2, 0)
        size, (angle, turns) = ar.log(abs(w) / abs(m)), split_angle(ar, w)
        noise = 3 * steepness + sums.noise / abs(sums.change)
        errors = steepness * cancellation, noise + abs(size), abs(angle) * (1 + noise)
        return Linearised(residual, shift, slope, LogTerm(size, angle, turns.astype(float), shift, slope, *errors))

    def forward(self, w: Complexes) -> tuple[Complexes, Complexes, Linearised]:
        sums = self.laws(w)
        return sums.mgf, sums.rest, self._linearised(sums.mgf, sums.rest, w, sums)

    def angles(self, m: Complexes, rest: Complexes, x: Complexes) -> Angles:
        """One integral gives the angle that is likely to be the smaller, and the other is the remainder."""
        from_above = np.asarray(abs(m) < abs(rest), dtype=bool)
        own, whole = self.laws.mean_angles(x, from_above), self.mass * supplement(self.ar, x)
        own = np.where(whole == 0, whole, own)
        direct, remainder = np.stack([own, own]), np.stack([whole - own, whole + own])
        return Angles(*np.where(from_above, direct, remainder), *np.where(from_above, remainder, direct))

    def ranges(self, x: Reals) -> RealRanges:
        """All of w < 0 is one branch. For w > 0, 1/w lies between two blocks."""
        ar, (lows, highs), zero = self.ar, self._ends, self.ar.number(0)
        under, over = (np.asarray(side & (x >= 0), dtype=bool) for side in (x * highs < 1, x * lows > 1))
        clear = np.where((under | over).all(axis=0) | (x < 0), zero, ar.array(math.nan))
        lower, inverse_upper = np.where(over, ar.settle(1 / lows), zero), np.where(under, highs, zero)
        return RealRanges(lower.max(axis=0) + clear, inverse_upper.max(axis=0) + clear, np.ones(x.shape, dtype=bool))

    @property
    def is_bounded(self) -> Mask:
        return self.ar.isfinite(self._ends[1][0])

    @property
    def has_bottom_gap(self) -> Mask:
        return np.asarray(self._ends[0][-1] > 0, dtype=bool)

    @cached_property
    def inner_levels(self) -> list[GapLevels]:
        ar, (lows, highs) = self.ar, self._ends
        counts = np.array([len(own) - 1 for own in self.blocks])
        above = below = ar.zeros((len(counts), 0))
        if counts.any():
            is_gap = np.arange(counts.max()) < counts[:, None]
            w = ar.complex(np.where(is_gap, ar.settle(2 / (lows[:-1] + highs[1:]))[..., 0].T, -1 / self._means))
            above, below = (self.laws.mean_angles(w, np.full(w.shape, side)) / ar.pi for side in (True, False))
            ar.require_range(np.minimum(above, below)[is_gap], "the mass beyond a gap of a slope law")
        return [GapLevels(above[i, :count], below[i, :count], ar.zeros(count)) for i, count in enumerate(counts)]

    @property
    def origin_order(self) -> Floats:
        return np.ones((len(self.labels), 1))


class Leaf(Node):
    """A law with formulas for its transforms. A subclass gives these three, besides `share` and `equations`."""

    @property
    @abstractmethod
    def support(self) -> list[tuple[sp.Expr, sp.Expr]]:
        """The support away from an atom at 0, as disjoint closed intervals from the highest down."""

    @abstractmethod
    def mgf(self, ar: Arithmetic, w: Complexes) -> tuple[Complexes, Complexes, Complexes]:
        """m(w), m(w) + c and w m'(w), on the closed upper half-plane."""

    @abstractmethod
    def angles(self, ar: Arithmetic, w: Complexes) -> tuple[Reals, Reals]:
        """-E arg(1 - wK) and E arg(K - 1/w), over K ≠ 0."""

    @classmethod
    def stack(cls, ar: Arithmetic, nodes: Sequence[Any]) -> Stack:
        return Leaves(ar, nodes, _Formulas(ar, nodes))


class _Formulas:
    """The `Transforms` of some `Leaf` nodes."""

    def __init__(self, ar: Arithmetic, nodes: Sequence[Leaf]) -> None:
        self.ar, self.nodes = ar, nodes
        self.positive_mass = ar.array([[node.rank / node.width] for node in nodes])
        self.blocks = [[(ar.number(low), ar.number(high)) for low, high in node.support] for node in nodes]
        means = ar.array([node.share(lambda law: law.moments(ar, 1), 1)[0] for node in nodes])
        dispersions = ar.array([node.dispersion(ar) * ar.number(node.width) for node in nodes])
        self.moments = np.stack([means, means * means * (1 + dispersions)], axis=1)

    def __call__(self, w: Complexes) -> Sums:
        own = [node.mgf(self.ar, row) for node, row in zip(self.nodes, w, strict=True)]
        mgf, rest, change = self.ar.settle(np.stack(own, axis=1))
        return Sums(mgf, rest, change, 2 * abs(change))  # as if w had been rounded

    def mean_angles(self, w: Complexes, from_above: Mask) -> Reals:
        own = [node.angles(self.ar, row) for node, row in zip(self.nodes, w, strict=True)]
        return self.ar.settle(np.where(from_above, *np.stack(own, axis=1)))
