"""m_K(w) = E wK/(1 - wK) for many laws at once, with the quantities that Newton's method needs beside it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import sympy as sp

from symjac.errors import LostPrecision
from symjac.free.transform.cauchy import integrate
from symjac.free.transform.curves import Curve
from symjac.free.transform.measure import Measure
from symjac.free.transform.meshes import Mesh
from symjac.free.transform.sums import ANGLE, CHANGE, INVERSE, MGF, NOISE, Line, moment_columns, rational_sums
from symjac.gaussian.single.panels import octave
from symjac.numerics.arithmetic import Arithmetic, Values
from symjac.numerics.caching import cached_property


@dataclass(frozen=True)
class Sums:
    """Arrays with a row for each law."""

    mgf: Values  # A = m_K(w)
    rest: Values  # B = A + P(K ≠ 0), accurate when it is small
    change: Values  # w dA/dw
    noise: Values  # what rounding in 1 - wK does to A and B, in units of eps


class Family:
    """Laws with the same curve and the same atoms' locations, which differ only in their weights."""

    def __init__(self, ar: Arithmetic, laws: list[Measure], curves: tuple[Curve, ...]) -> None:
        self.ar = ar
        atoms = [[atom for atom in law.atoms if atom[0] != 0] for law in laws]
        self.locations = ar.array([location for location, _ in atoms[0]])
        self.meshes = [Mesh(ar, curve, ar.array([law.scale for law in laws])) for curve in curves]
        self.masses = ar.array([[self._mass(*atom) for atom in row] for row in atoms])
        self.columns = moment_columns(ar, self.locations[None], self.masses[None]) if self.locations.size else None

    def _mass(self, location: sp.Expr, mass: sp.Expr) -> Values:
        """An atom too light for float64 can be left out where the density covers it."""
        try:
            return self.ar.number(mass)
        except LostPrecision:
            if not any(mesh.sweeps(self.ar.number(location)) for mesh in self.meshes):
                raise
            return self.ar.number(0)

    def sums(self, w: Values, line: Line | None = None) -> Values:
        ar = self.ar
        if self.locations.size:
            known = rational_sums(ar, self.locations[None], self.columns, w[None], line and line[None])[0][0]
        else:
            known = ar.zeros((*w.shape, ANGLE + (line is not None)), is_complex=True)
        for mesh in self.meshes:
            known = integrate(mesh, w, line, known)
        return known

    def moments(self) -> Values:
        """E K and E K², roughly."""
        nodes, weights = [self.locations], [self.masses]
        for mesh in self.meshes:
            nodes.append(mesh.base.square.ravel())
            weights.append(mesh.base.weights.transpose(1, 0, 2).reshape(len(self.masses), -1))
        square, weight = np.concatenate(nodes), np.concatenate(weights, axis=1)
        return np.stack([(weight * square).sum(axis=1), (weight * square * square).sum(axis=1)], axis=1)

    @cached_property
    def blocks(self) -> list[tuple[Values, Values]]:
        """The support away from an atom at 0, as disjoint closed intervals from the highest down."""
        parts = [(at, at) for at in self.locations] + [swept for mesh in self.meshes for swept in mesh.ranges]
        blocks: list[tuple[Values, Values]] = []
        for low, high in sorted(parts, key=lambda part: part[1], reverse=True):
            if blocks and high >= blocks[-1][0] * (1 - 64 * self.ar.eps):
                blocks[-1] = (min(low, blocks[-1][0]), blocks[-1][1])
            else:
                blocks.append((low, high))
        return blocks


class Resolvents:
    """Any laws, grouped into families. Arrays have a row for each law, in the order given."""

    def __init__(self, ar: Arithmetic, laws: Sequence[Measure]) -> None:
        self.ar, self.measures = ar, tuple(laws)
        groups: dict[Any, list[int]] = {}
        scales = ar.array([law.scale if law.curves else 1 for law in laws])
        octaves = octave(ar, scales)
        # Laws whose variances are within a span share their nodes. A wide one saves calls, and a narrow one nodes.
        bands = (octaves - octaves.min()) // (16 if ar.is_float and len(laws) <= 64 else 8)
        for row, law in enumerate(laws):
            curves = tuple(curve.wound_if_wide(ar, scales[row]) for curve in law.curves)
            band = bands[row] if curves == law.curves else 0
            groups.setdefault((curves, band, tuple(at for at, _ in law.atoms)), []).append(row)
        self.families = [(np.array(rows), Family(ar, [laws[i] for i in rows], key[0])) for key, rows in groups.items()]
        self.positive_mass = ar.array([law.positive_mass for law in laws])[:, None]

    def _gather(self, parts: list[Values]) -> Values:
        if len(parts) == 1:
            return parts[0]
        return np.concatenate(parts)[np.argsort(np.concatenate([rows for rows, _ in self.families]))]

    @cached_property
    def moments(self) -> Values:
        return self._gather([family.moments() for _, family in self.families])

    @cached_property
    def blocks(self) -> list[list[tuple[Values, Values]]]:
        by_row = {row: family.blocks for rows, family in self.families for row in rows}
        return [by_row[row] for row in range(len(self.measures))]

    def __call__(self, w: Values) -> Sums:
        sums = self.ar.settle(self._gather([family.sums(w[rows]) for rows, family in self.families]))
        mgf, rest = sums[..., MGF], sums[..., INVERSE]
        small = np.asarray(abs(mgf) <= abs(rest), dtype=bool)
        mass = self.positive_mass
        mgf, rest = np.where(small, mgf, rest - mass), np.where(small, mgf + mass, rest)
        return Sums(mgf, rest, sums[..., CHANGE], self.ar.real(sums[..., NOISE]))

    def mean_angles(self, w: Values, from_above: Values) -> Values:
        """Over K ≠ 0, -E arg(1 - wK) where ``from_above`` and E arg(K - 1/w) elsewhere. Both are in [0, π]."""
        one = self.ar.complex(self.ar.number(1))
        line = Line(np.where(from_above, one, -1 / w), np.where(from_above, -w, one))
        sums = self._gather([family.sums(w[rows], line[rows]) for rows, family in self.families])
        return self.ar.settle(self.ar.real(sums[..., ANGLE]))

    def meets_density(self, w: Values) -> Values:
        """For real w: whether 1/w lies inside the continuous part of any law."""
        height, met = 1 / self.ar.real(w), np.zeros(w.shape[1], dtype=bool)
        for rows, family in self.families:
            for mesh in family.meshes:
                met |= mesh.sweeps(height[rows]).any(axis=0)
        return met


@lru_cache(maxsize=64)
def resolvents(ar: Arithmetic, measures: tuple[Measure, ...]) -> Resolvents:
    return Resolvents(ar, measures)
