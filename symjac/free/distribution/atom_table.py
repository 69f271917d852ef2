"""A law of atoms alone. Its distribution function is a step function, so every question is a look-up in a table.

With ``digits`` a point or a level is placed among the steps by exact comparison. In float64 it is placed among the
correctly rounded steps, so that `cdf` and `icdf` undo each other.
"""

import math
from bisect import bisect_left
from collections.abc import Callable
from contextlib import suppress
from itertools import accumulate
from typing import Literal

import numpy as np
import sympy as sp

from symjac.errors import LostPrecision
from symjac.free.distribution.scales import LawScale
from symjac.free.nodes.product import Product
from symjac.inputs.exact import Numbers
from symjac.numerics.arithmetic import Arithmetic, Floats, Indices, Real, Reals
from symjac.numerics.caching import cached_property
from symjac.numerics.float64 import FLOAT
from symjac.numerics.precision import SHORTEST_MULTI, fits_float, multi, require_accuracy
from symjac.symbolic.constants import compare, ordered

# For atom i: its X, and its mass. For a point with i atoms at or below it: P(X ≤ x), and P(X > x).
Column = Literal["place", "mass", "below", "above"]

_SUM_ERROR = 2**8  # of a long sum, in units of eps times the sum of its terms' sizes


class AtomTable:
    """The atoms of a product that has no density, in ascending order of X."""

    def __init__(self, product: Product, scale: LawScale) -> None:
        atoms = list(product.positive_atoms())
        atoms += [(sp.S.Zero, mass)] if (mass := product.atomic_zero_mass) != 0 else []
        atoms.sort(key=lambda atom: float(atom[0]))  # so that the exact sort has one comparison to make for each
        self.eigenvalues, self.masses = zip(
            *ordered(atoms, key=lambda atom: atom[0])[:: -1 if scale.falls else 1], strict=True
        )
        self.scale = scale

    def _table(self, ar: Arithmetic) -> dict[Column, Reals]:
        masses, zero = ar.array(self.masses), ar.zeros(1)
        below, above = np.append(zero, np.cumsum(masses)), np.append(np.cumsum(masses[::-1])[::-1], zero)
        below[-1] = above[0] = ar.number(1)
        return {"place": self.scale.from_exact(ar, self.eigenvalues), "mass": masses, "below": below, "above": above}

    @cached_property
    def _rounded(self) -> dict[Column, tuple[Floats, Floats]]:
        """Each column correctly rounded: for searching, and with NaN where float64 can't hold the value."""
        rounded = {}
        with multi(SHORTEST_MULTI).working() as ar:
            for name, values in self._table(ar).items():
                floats, is_exact = ar.floats(values), np.asarray(values == 0, dtype=bool) | ~ar.isfinite(values)
                keys = np.where(is_exact | (floats != 0), floats, np.copysign(math.ulp(0), floats))
                rounded[name] = keys, np.where(is_exact | fits_float(floats), floats, np.nan)
        return rounded

    def column(self, ar: Arithmetic, name: Column) -> Reals:
        return self._rounded[name][1] if ar.is_float else ar.settle(self._table(ar)[name])

    def _first(self, values: Numbers, holds: Callable[[sp.Expr, int], bool]) -> Indices:
        """For each exact value, the first atom from which on a condition holds."""
        atoms = range(len(self.masses))
        rows = [bisect_left(atoms, True, key=lambda row: holds(value, row)) for value in values.exact.flat]
        return np.array(rows, dtype=int).reshape(values.shape)

    def count_up_to(self, points: Numbers, *, rounded: bool) -> Indices:
        """How many atoms lie at or below each point."""
        if rounded:
            with FLOAT.working(), suppress(LostPrecision):
                return np.searchsorted(self._rounded["place"][0], points.to(FLOAT), side="right")
        return self._first(points, lambda point, row: not self.scale.reaches(point, self.eigenvalues[row]))

    def reaching(self, levels: Numbers, *, rounded: bool) -> Indices:
        """The first atom at which the distribution function reaches each level."""
        if rounded:
            with FLOAT.working(), suppress(LostPrecision):
                floats = levels.to(FLOAT)
                return np.where(floats == 1, -1, np.searchsorted(self._rounded["below"][0][1:], floats))
        # In terms of erf alone, the masses of neighbouring intervals cancel exactly.
        masses = (mass.replace(sp.erfc, lambda u: 1 - sp.erf(u)) for mass in self.masses[:-1])
        totals = [*accumulate(masses), sp.S.One]
        rows = self._first(levels, lambda level, row: level not in (0, 1) and compare(totals[row], level) >= 0)
        return np.where(levels.exact == 0, 0, np.minimum(rows, len(totals) - 1))

    def variance(self, ar: Arithmetic) -> Real:
        """Var X = E (X - c)² - (E (X - c))², where c is the heaviest atom."""
        if len(self.masses) == 1:
            return ar.number(0)
        masses, places = self.column(ar, "mass"), self.column(ar, "place")
        heaviest = np.argmax(masses)
        distances = ar.settle(places - places[heaviest])
        variance = ar.settle((masses * distances * distances).sum() - ar.power((masses * distances).sum(), 2))
        blurs = ar.eps * (abs(places) + abs(places[heaviest]))  # what rounding does to each distance
        error = _SUM_ERROR * np.delete(masses * blurs * (abs(distances) + blurs), heaviest).sum() + ar.negligible
        require_accuracy(ar, error, variance, "the variance cancels")
        if not error < variance:
            raise LostPrecision("the variance cancels")
        return variance
