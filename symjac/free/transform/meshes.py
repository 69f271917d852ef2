"""Panels for quadrature along a curve, shared by laws that differ only in their scale."""

import math
from dataclasses import dataclass

import numpy as np

from symjac.errors import InputError, LostPrecision, PrecisionError
from symjac.formulas.derivatives import derivative
from symjac.formulas.landmarks import landmarks
from symjac.formulas.shape import turning_points
from symjac.free.transform.curves import Curve
from symjac.free.transform.sums import moment_columns
from symjac.gaussian.single.panels import (
    PanelMemory,
    clipped,
    dyadic_cuts,
    gaussian_reach,
    halved,
    last_coefficients,
    octave,
    panel_nodes,
    panel_order,
    probes,
)
from symjac.gaussian.single.quadrature import MAX_NODES
from symjac.numerics.arithmetic import Arithmetic, Values
from symjac.numerics.caching import cached_property
from symjac.numerics.evaluation import evaluator
from symjac.numerics.rows import Rows
from symjac.symbols import x

_STRETCH = 1.0137  # keeps cuts off the round numbers where a user's point puts a pole


@dataclass(frozen=True)
class Panels(Rows):
    """One panel to a row. The last four fields have a second axis: one law for each scale."""

    piece: Values
    left: Values
    right: Values
    nodes: Values
    root: Values
    square: Values  # K
    lowest: Values  # of K
    highest: Values
    probes: Values  # K times the columns that measure roughness, packed
    weights: Values
    columns: Values  # see `moment_columns`
    mass: Values
    roughness: Values  # of the weight: its interpolation error

    def __len__(self) -> int:
        return len(self.piece)

    def is_monotone(self) -> Values:
        rising = np.asarray(self.root[:, 1:] >= self.root[:, :-1], dtype=bool)
        return rising.all(axis=1) | np.asarray(self.root[:, 1:] <= self.root[:, :-1], dtype=bool).all(axis=1)

    def is_narrow(self, ar: Arithmetic, bits: int) -> Values:
        """Whether a panel's ends share all but this many of their bits."""
        return np.asarray(self.right - self.left <= 2**bits * ar.eps * abs(self.left), dtype=bool)

    def pairs(self, rows: Values, members: Values) -> "Panels":
        """These rows, each for one law alone."""
        columns = list(vars(self).values())
        return Panels(*(c[rows] for c in columns[:-4]), *(c[rows, members][:, None] for c in columns[-4:]))


class Mesh:
    """Panels for one curve at several scales. The root is evaluated once for each node, however many ask."""

    def __init__(self, ar: Arithmetic, curve: Curve, scales: Values) -> None:
        self.ar, self.curve, self.scales = ar, curve, scales
        self.ends = [(ar.number(piece.lower), ar.number(piece.upper)) for piece in curve.roots]
        octaves = octave(ar, scales) / 2
        self.finest = math.floor(octaves.min()) + 1
        self.marks = {mark for piece in curve.roots for mark in landmarks(piece.value)}
        self.turns = [ar.number(t) for p in curve.roots for t in turning_points(p.value, p.lower, p.upper)]
        self.remembered = PanelMemory(ar, self.sample, 4 * len(scales) + 6)  # Newton steps ask for the same panels
        self._beyond: dict[int, Values] = {}
        self.widest = math.ceil(octaves.max() + math.log2(gaussian_reach(ar)))
        self.power = 1.625 if ar.is_float else 1.75  # quadrature's error is this power of interpolation's
        self.base = base = self._base()
        unresolved = np.minimum(base.roughness, 1) ** self.power * base.mass
        # What the base panels miss of the weight, and of E K.
        self.base_error = self.mass_beyond(self.widest) + np.stack(
            [unresolved, unresolved * base.highest[:, None]]
        ).sum(axis=1)

    @cached_property
    def ranges(self) -> list[tuple[Values, Values]]:
        return self.curve.ranges(self.ar)

    def sweeps(self, heights: Values) -> Values:
        """Whether each height is inside the range of K."""
        return np.any([(low < heights) & (heights < high) for low, high in self.ranges], axis=0)

    def roots(self, piece: Values, points: Values, order: int = 0, floor: Values = None) -> Values:
        """The root, or its derivative of this order, at points that lie in rows of the given pieces."""
        result, floor = np.empty_like(points), self.ar.negligible**0.55 if floor is None else floor
        for index in np.unique(piece):
            compiled = evaluator(derivative(self.curve.roots[index].value, order), x)
            rows = piece == index
            result[rows] = compiled(self.ar, points[rows], floor=floor[rows] if np.ndim(floor) else floor)
        return result

    def sample(self, piece: Values, left: Values, right: Values) -> Panels:
        ar = self.ar
        nodes, weights = panel_nodes(ar, left, right)
        inset = (right - left) * ar.eps * 4  # the formula may be singular at the very end
        rim = np.stack([left + inset + abs(left) * ar.eps, right - inset - abs(right) * ar.eps], axis=1)
        root = self.roots(piece, ar.settle(np.concatenate([nodes, rim], axis=1)))
        square = ar.settle(root * root)
        crosses_zero = np.asarray(root.min(axis=1) * root.max(axis=1) < 0, dtype=bool)
        lowest = np.where(crosses_zero, ar.number(0), square.min(axis=1))
        density = self.curve.weight.on_panels(ar, left, right, nodes, self.scales).transpose(1, 0, 2)
        mean, last = last_coefficients(ar, density)
        # The nodes can miss the mass of a steep tail, so its ends count too.
        at_rim = self.curve.weight.density(ar, ar.settle(rim)[:, None], self.scales[:, None]).max(axis=2)
        steep = np.asarray(at_rim > 2**20 * mean, dtype=bool)
        mass = ar.settle(np.where(steep, at_rim, mean) * (right - left)[:, None])
        roughness = np.where(steep | (mean == 0), ar.number(1), ar.settle(last / mean))
        highest, square, weights = square.max(axis=1), square[:, :-2], weights[:, None] * density
        shared = piece, left, right, nodes, root[:, :-2], square, lowest, highest
        probing = ar.pack(square[:, None, :, None] * probes(ar))
        return Panels(*shared, probing, weights, moment_columns(ar, square, weights), mass, roughness)

    def radius(self, level: int) -> Values:
        return self.ar.two_to(level) * _STRETCH

    def shell(self, inner: int | None, outer: int) -> tuple[Values, Values, Values]:
        """The dyadic panels within radius(outer) and beyond radius(inner)."""
        ar, limit = self.ar, self.radius(outer)
        cuts = [ar.settle(cut * _STRETCH) for cut in dyadic_cuts(ar, self.marks, min(self.finest, outer), outer)]
        cuts = [cut if cut != 0 else -self.radius(min(self.finest, outer) - 3) for cut in cuts]
        cuts = sorted([*cuts, *(turn for turn in self.turns if abs(turn) < limit)])
        parts = [clipped(ar, cuts, *ends) for ends in self.ends]
        piece = np.concatenate([np.full(len(left), index) for index, (left, _) in enumerate(parts)])
        left, right = (np.concatenate(side) for side in zip(*parts, strict=True))
        wanted = np.asarray(inner is None or abs(left + right) > 2 * self.radius(inner), dtype=bool)
        wanted = np.broadcast_to(wanted, piece.shape)
        return piece[wanted], left[wanted], right[wanted]

    def mass_beyond(self, level: int) -> Values:
        """For each law, upper estimates of the weight beyond radius(level), and of its share of E K."""
        if level not in self._beyond:
            self._beyond[level] = self._mass_beyond(level)
        return self._beyond[level]

    def _mass_beyond(self, level: int) -> Values:
        ar, radius = self.ar, self.radius(level)
        total = ar.zeros((2, len(self.scales)))
        for index, (lower, upper) in enumerate(self.ends):
            for side, near, far in ((-1, -upper, -lower), (1, lower, upper)):
                if far > radius:
                    start = max(radius, near)
                    mass = self.curve.weight.density(ar, ar.array([side * start]), self.scales) * radius
                    inside = min(start * _STRETCH, (start + far) / 2)
                    root = self.roots(np.array([index]), ar.array([side * inside]))
                    total = total + np.stack([mass, np.where(mass == 0, mass, mass * root * root)])
        return ar.settle(total)

    def _base(self) -> Panels:
        """Panels that resolve K and the weight wherever either E K or the mass notices."""
        ar = self.ar
        while not len(self.shell(None, self.widest)[0]):
            self.widest += 1
        panels = self.sample(*self.shell(None, self.widest))
        for _ in range(12):
            mean = (panels.weights * panels.square[:, None]).sum(axis=(0, 2))
            if not ar.isfinite(mean).all():
                raise LostPrecision("the slope overflows")
            mass, moment = self.mass_beyond(self.widest)
            if np.all((mass < ar.eps) & (moment <= ar.eps * mean)) or not np.all(mean > 0):
                break
            self.widest += 1
            panels = Panels.joined([panels, self.sample(*self.shell(self.widest - 1, self.widest))])
        else:
            raise InputError("The law's tail is too heavy: the mean or moment that is needed is infinite.")
        kept: list[Panels] = []
        totals = panels.mass.sum(axis=0), (panels.weights * panels.square[:, None]).sum(axis=(0, 2))
        while True:
            mean, last = last_coefficients(ar, panels.square)
            power = 1.3125 if ar.is_float else self.power
            of_mean = ar.settle(panels.mass * panels.highest[:, None] / totals[1])
            error = panels.roughness**self.power * (panels.mass / totals[0] + of_mean)
            error = error + np.minimum(ar.settle(last / mean), 1)[:, None] ** power * of_mean
            narrow = panels.is_narrow(ar, ar.bits - 20)
            split = np.asarray(error > ar.eps, dtype=bool).any(axis=1) & ~narrow
            kept.append(panels[~split])
            if not split.any():
                return Panels.joined(kept)
            if sum(map(len, kept)) + 2 * split.sum() > MAX_NODES / 10 / panel_order(ar):
                raise PrecisionError("The activation's slope varies too fast for quadrature at this variance.")
            panels = self.sample(*halved(ar, panels.piece[split], panels.left[split], panels.right[split]))
