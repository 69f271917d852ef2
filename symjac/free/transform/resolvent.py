"""m_K(w) = E wK/(1 - wK) for many laws at once, with the quantities that Newton's method needs beside it.

Atoms are a finite sum, and each curve is a Cauchy integral. Layers with one activation differ only in their
weights, so they are summed together. w is in the closed upper half-plane, and a real w stands for w + i0.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import sympy as sp

from symjac.errors import LostPrecision
from symjac.free.transform.cauchy import integrate
from symjac.free.transform.contour import Contour
from symjac.free.transform.measure import Measure
from symjac.free.transform.rational_sums import (
    ANGLE,
    CHANGE,
    INVERSE,
    MGF,
    NOISE,
    AngleLine,
    in_batches,
    moment_columns,
    rational_sums,
)
from symjac.gaussian.single.curves import Curve
from symjac.gaussian.single.panels import octave
from symjac.numerics.arithmetic import Arithmetic, Complexes, Mask, Real, Reals
from symjac.numerics.caching import cached_property


@dataclass(frozen=True)
class Sums:
    """Arrays with a row for each law."""

    mgf: Complexes  # A = m_K(w)
    rest: Complexes  # B = A + P(K ≠ 0), accurate when it is small
    change: Complexes  # w dA/dw
    noise: Reals  # what rounding in 1 - wK does to A and B, in units of eps


class Family:
    """Laws with the same curve and the same atoms' locations, which differ only in their weights."""

    def __init__(self, ar: Arithmetic, laws: list[Measure], curves: tuple[Curve, ...]) -> None:
        self.ar = ar
        atoms = [[atom for atom in law.atoms if atom[0] != 0] for law in laws]
        self.locations = ar.array([location for location, _ in atoms[0]])
        self.contours = [Contour(ar, curve, ar.array([law.scale for law in laws])) for curve in curves]
        self.masses = ar.array([[self._mass(*atom) for atom in row] for row in atoms])
        self.columns = moment_columns(ar, self.locations[None], self.masses[None]) if self.locations.size else None

    def _mass(self, location: sp.Expr, mass: sp.Expr) -> Real:
        """An atom too light for float64 can be left out where the density covers it."""
        try:
            return self.ar.number(mass)
        except LostPrecision:
            if not any(contour.sweeps(self.ar.number(location)) for contour in self.contours):
                raise
            return self.ar.number(0)

    def sums(self, w: Complexes, line: AngleLine | None = None) -> Complexes:
        ar = self.ar
        if self.columns is not None:
            parts = (
                rational_sums(ar, self.locations[None], self.columns, w[batch][None], line and line[batch][None])
                for batch in in_batches(ar, w, self.locations.size)
            )
            known = np.concatenate([sums[0] for sums, _ in parts], axis=1)
        else:
            known = ar.zeros((*w.shape, ANGLE + (line is not None)), is_complex=True)
        for contour in self.contours:
            known = integrate(contour, w, line, known)
        return known

    def moments(self) -> Reals:
        """E K and E K², roughly."""
        nodes, weights = [self.locations], [self.masses]
        for contour in self.contours:
            nodes.append(contour.base.square.ravel())
            weights.append(contour.base.weights.transpose(1, 0, 2).reshape(len(self.masses), -1))
        square, weight = np.concatenate(nodes), np.concatenate(weights, axis=1)
        return np.stack([(weight * square).sum(axis=1), (weight * square * square).sum(axis=1)], axis=1)

    @cached_property
    def blocks(self) -> list[tuple[Real, Real]]:
        """The support away from an atom at 0, as disjoint closed intervals from the highest down."""
        parts = [(at, at) for at in self.locations] + [swept for contour in self.contours for swept in contour.ranges]
        blocks: list[tuple[Real, Real]] = []
        for low, high in sorted(parts, key=lambda part: part[1], reverse=True):
            if blocks and high >= blocks[-1][0] * (1 - 64 * self.ar.eps):
                blocks[-1] = (min(low, blocks[-1][0]), blocks[-1][1])
            else:
                blocks.append((low, high))
        return blocks


class Resolvents:
    """Any laws, grouped into families. Arrays have a row for each law, in the order given."""

    def __init__(self, ar: Arithmetic, laws: Sequence[Measure]) -> None:
        ar.require_estimates("The transform of a law")
        self.ar, self.measures = ar, tuple(laws)
        groups: dict[Any, list[int]] = {}
        scales = ar.array([law.scale if law.curves else 1 for law in laws])
        octaves = octave(ar, scales)
        # Laws whose variances are within a span share their nodes. A wide one saves calls, and a narrow one nodes.
        bands = (octaves - octaves.min()) // (16 if ar.is_float and len(laws) <= 64 else 8)
        for row, law in enumerate(laws):
            curves = tuple(curve.wound if curve.is_wide(ar, scales[row]) else curve for curve in law.curves)
            band = bands[row] if curves == law.curves else 0
            groups.setdefault((curves, band, tuple(at for at, _ in law.atoms)), []).append(row)
        self.families = [(np.array(rows), Family(ar, [laws[i] for i in rows], key[0])) for key, rows in groups.items()]
        self.positive_mass = ar.array([law.positive_mass for law in laws])[:, None]

    def _gather(self, parts: list[Reals]) -> Reals:
        if len(parts) == 1:
            return parts[0]
        return np.concatenate(parts)[np.argsort(np.concatenate([rows for rows, _ in self.families]))]

    @cached_property
    def moments(self) -> Reals:
        """E K and, roughly, E K²."""
        return self._gather([family.moments() for _, family in self.families])

    @cached_property
    def blocks(self) -> list[list[tuple[Real, Real]]]:
        by_row = {row: family.blocks for rows, family in self.families for row in rows}
        return [by_row[row] for row in range(len(self.measures))]

    def __call__(self, w: Complexes) -> Sums:
        """The smaller of A and B is summed, and the other follows from it."""
        sums = self.ar.settle(self._gather([family.sums(w[rows]) for rows, family in self.families]))
        mgf, rest = sums[..., MGF], sums[..., INVERSE]
        small = np.asarray(abs(mgf) <= abs(rest), dtype=bool)
        mass = self.positive_mass
        mgf, rest = np.where(small, mgf, rest - mass), np.where(small, mgf + mass, rest)
        return Sums(mgf, rest, sums[..., CHANGE], self.ar.real(sums[..., NOISE]))

    def mean_angles(self, w: Complexes, from_above: Mask) -> Reals:
        """Over K ≠ 0, -E arg(1 - wK) where ``from_above`` and E arg(K - 1/w) elsewhere. Both are in [0, π]."""
        one = self.ar.complex(self.ar.number(1))
        line = AngleLine(np.where(from_above, one, -1 / w), np.where(from_above, -w, one))
        sums = self._gather([family.sums(w[rows], line[rows]) for rows, family in self.families])
        return self.ar.settle(self.ar.real(sums[..., ANGLE]))


@lru_cache(maxsize=64)
def resolvents(ar: Arithmetic, measures: tuple[Measure, ...]) -> Resolvents:
    return Resolvents(ar, measures)
