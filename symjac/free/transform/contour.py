"""The path of integration for E 1/(1 - wK) over a curve, shared by laws that differ only in their scale.

K = f(x)². The base panels resolve the density and E K, so they serve every w whose poles, the solutions of
f(x)² = 1/w, are far from the real line. f is evaluated once for each node, however many laws and points ask.
"""

from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from symjac.formulas.extremes import turning_points, value_range
from symjac.formulas.pieces import Piece
from symjac.free.transform.rational_sums import moment_columns
from symjac.gaussian.single.curves import Curve
from symjac.gaussian.single.mesh import STRETCH, Mesh, Rule
from symjac.gaussian.single.panels import Ends, coefficient_columns, last_coefficients
from symjac.numerics.arithmetic import Arithmetic, Indices, Mask, Real, Reals
from symjac.numerics.caching import cached_property
from symjac.numerics.rows import Rows

_MASS_AND_MEAN = range(0, 3, 2)  # the powers of f
_MOST_NODES = 200_000  # every point of every Newton step passes over them all
_KEPT = 256  # sets of panels
_MOST_KEPT_AT_ONCE = 256  # panels times laws, which bounds the memory that is kept
_STEEP = 2**20  # a density that is this much larger at a panel's end than on average has its mass between the nodes


@dataclass(frozen=True)
class PathPanels(Rows):
    """One panel to a row. The last four fields have a second axis, with one law for each scale."""

    piece: Indices
    left: Reals
    right: Reals
    nodes: Reals
    root: Reals  # f
    square: Reals  # K
    lowest: Reals  # of K
    highest: Reals
    coefficients: Reals  # K times `coefficient_columns`, packed
    weights: Reals
    columns: Reals  # see `moment_columns`
    mass: Reals
    roughness: Reals  # of the density

    def __len__(self) -> int:
        return len(self.piece)

    def is_monotone(self) -> Mask:
        before, after = self.root[:, :-1], self.root[:, 1:]
        return np.asarray((after >= before).all(axis=1) | (after <= before).all(axis=1))

    def is_narrow(self, ar: Arithmetic, bits: int) -> Mask:
        """Whether a panel's ends share all but this many of their bits."""
        return np.asarray(self.right - self.left <= 2**bits * ar.eps * abs(self.left), dtype=bool)

    def pairs(self, rows: Indices, laws: Indices) -> "PathPanels":
        """These rows, each for one law alone."""
        columns = list(vars(self).values())
        return PathPanels(*(c[rows] for c in columns[:-4]), *(c[rows, laws][:, None] for c in columns[-4:]))


def _prepared(mesh: Mesh, rule: Rule) -> PathPanels:
    """A rule with what the sums need. K and the density are also taken at the ends, which no node reaches."""
    ar, left, right = mesh.ar, rule.left, rule.right
    inset = (right - left) * ar.eps * 4  # the formula may be singular at the very end
    ends = ar.settle(np.stack([left + inset + abs(left) * ar.eps, right - inset - abs(right) * ar.eps], axis=1))
    root = np.concatenate([rule.values, mesh.values(rule.piece, ends)], axis=1)
    square = ar.settle(root * root)
    crosses_zero = np.asarray(root.min(axis=1) * root.max(axis=1) < 0, dtype=bool)
    lowest, highest = np.where(crosses_zero, ar.number(0), square.min(axis=1)), square.max(axis=1)
    mean, last = last_coefficients(ar, rule.density)
    at_ends = mesh.curve.weight.density(ar, ends[:, None], mesh.scales[:, None]).max(axis=2)
    steep = np.asarray(at_ends > _STEEP * mean, dtype=bool)
    mass = ar.settle(np.where(steep, at_ends, mean) * (right - left)[:, None])
    roughness = np.where(steep | (mean == 0), ar.number(1), ar.settle(last / mean))
    square, weights = square[:, :-2], rule.lengths[:, None] * rule.density
    shared = rule.piece, left, right, rule.nodes, rule.values, square, lowest, highest
    coefficients = ar.pack(square[:, None, :, None] * coefficient_columns(ar))
    return PathPanels(*shared, coefficients, weights, moment_columns(ar, square, weights), mass, roughness)


def _listed_panels(mesh: Mesh, *panels: tuple[int, Real, Real]) -> PathPanels:
    return _prepared(mesh, mesh.sample(*map(np.array, zip(*panels, strict=True))))


def _tail_bounds(mesh: Mesh, level: int) -> Reals:
    """For each law, upper estimates of the mass beyond a level, and of its share of E K."""
    ar, radius = mesh.ar, mesh.radius(level)
    total = ar.zeros((2, len(mesh.scales)))
    for index, (lower, upper) in enumerate(mesh.ends):
        for side, near, far in ((-1, -upper, -lower), (1, lower, upper)):
            if far > radius:
                start = max(radius, near)
                mass = mesh.curve.weight.density(ar, ar.array([side * start]), mesh.scales) * radius
                root = mesh.values(np.array([index]), ar.array([side * min(start * STRETCH, (start + far) / 2)]))
                total = total + np.stack([mass, np.where(mass == 0, mass, mass * root * root)])
    return ar.settle(total)


def _range_of_square(ar: Arithmetic, piece: Piece) -> tuple[Real, Real]:
    low, high = value_range(ar, piece)
    small, large = sorted((abs(low), abs(high)))
    lowest = ar.number(0) if low < 0 < high else small * small
    return ar.settle(lowest), ar.settle(large * large if ar.isfinite(large) else large)


class Contour:
    """The base panels of one curve, and more on request. ``beyond`` gives the `_tail_bounds` at a level."""

    def __init__(self, ar: Arithmetic, curve: Curve, scales: Reals) -> None:
        turns = (turn for piece in curve.pieces for turn in turning_points(piece.value, piece.lower, piece.upper))
        self.ar, self.mesh = ar, Mesh(ar, curve, scales, tuple(map(ar.number, turns)))
        self.beyond = lru_cache(_KEPT)(partial(_tail_bounds, self.mesh))
        self._kept = lru_cache(_KEPT)(partial(_listed_panels, self.mesh))
        # A panel's error is this power of its roughness: 2 in theory, and less in float64, which has no second run.
        self.exponent = 1.625 if ar.is_float else 1.75
        rule, is_needed = self.mesh.resolved(_MASS_AND_MEAN, self.exponent, _MOST_NODES)
        levels = rule.levels(ar)
        self.level = int(max(self.mesh.bulk_level, levels.min(), *levels[is_needed]))  # to which the base reaches
        self.base = base = _prepared(self.mesh, rule[levels <= self.level])
        unresolved = np.minimum(base.roughness, 1) ** self.exponent * base.mass
        missed = np.stack([unresolved, unresolved * base.highest[:, None]]).sum(axis=1)
        self.base_error = self.beyond(self.level) + missed  # of the mass, and of E K

    @cached_property
    def mean(self) -> Real:
        """The greatest of the laws' means of K over the curve, roughly."""
        weights = self.base.weights
        return self.ar.settle((weights * self.base.square[:, None]).sum(axis=(0, 2)) / weights.sum(axis=(0, 2))).max()

    @cached_property
    def ranges(self) -> list[tuple[Real, Real]]:
        """The interval that K sweeps on each piece."""
        return [_range_of_square(self.ar, piece) for piece in self.mesh.curve.pieces]

    def sweeps(self, heights: Reals) -> Mask:
        """Whether each height is inside the range of K."""
        return np.any([(low < heights) & (heights < high) for low, high in self.ranges], axis=0)

    def panels(self, ends: Ends) -> PathPanels:
        """Newton's steps ask for the same halves again and again, so they are kept.

        In multiprecision the cost is in the values, and each pair is kept by itself. In float64 it is in the calls.
        """
        count = len(ends[0])
        if self.ar.is_float and count * len(self.mesh.scales) > _MOST_KEPT_AT_ONCE:
            return _prepared(self.mesh, self.mesh.sample(*ends))
        each, step = list(zip(*(column.tolist() for column in ends), strict=True)), count if self.ar.is_float else 2
        return PathPanels.joined([self._kept(*each[row : row + step]) for row in range(0, count, step)])
