"""Laws on [0, ∞) that are known directly: atoms, a continuous part, or both. All data is exact."""

from dataclasses import dataclass
from functools import lru_cache

import sympy as sp

from symjac.errors import InputError
from symjac.formulas.formula import Formula
from symjac.formulas.pieces import one_sided
from symjac.free.transform.curves import Curve, slope_curve
from symjac.gaussian.single.means import slope_moments
from symjac.numerics.arithmetic import Arithmetic, Values
from symjac.numerics.caching import cached_property

Atoms = tuple[tuple[sp.Expr, sp.Expr], ...]  # (location, mass)


class Measure:
    """A probability law. Subclasses are frozen dataclasses."""

    @property
    def atoms(self) -> Atoms:
        return ()

    @property
    def is_discrete(self) -> bool:
        return False

    @property
    def curves(self) -> tuple[Curve, ...]:
        """The continuous parts."""
        return ()

    @property
    def scale(self) -> sp.Expr:
        """The q in the curves' weights."""
        return sp.S.One

    @property
    def positive_mass(self) -> sp.Expr:
        """P(K ≠ 0), as a sum of masses and not as a difference from 1, so that it doesn't cancel."""
        return sp.Add(*(mass for location, mass in self.atoms if location != 0)) if self.is_discrete else sp.S.One

    def moments(self, ar: Arithmetic, order: int) -> list[Values]:
        """E K, ..., E K^order."""
        locations, masses = (ar.array(column) for column in zip(*self.atoms, strict=True))
        return [(masses * ar.power(locations, k)).sum() for k in range(1, order + 1)]


def gathered(atoms: list[tuple[sp.Expr, sp.Expr]]) -> Atoms:
    """Atoms with equal locations merged, and empty ones dropped."""
    masses: dict[sp.Expr, list[sp.Expr]] = {}
    for location, mass in atoms:
        masses.setdefault(location, []).append(mass)
    return tuple((location, total) for location, parts in masses.items() if (total := sp.Add(*parts)) != 0)


@dataclass(frozen=True)
class Discrete(Measure):
    points: Atoms

    @property
    def atoms(self) -> Atoms:
        return self.points

    @property
    def is_discrete(self) -> bool:
        return True


def gaussian_mass(lower: sp.Expr, upper: sp.Expr, q: sp.Expr) -> sp.Expr:
    """P(lower < √q γ < upper)."""
    below, above = (sp.sign(end) if end.is_infinite else sp.erf(end / sp.sqrt(2 * q)) for end in (lower, upper))
    if (lower.is_positive or upper.is_negative) and not (lower.free_symbols | upper.free_symbols):
        near, far = sorted((abs(lower), abs(upper)))
        return (sp.erfc(near / sp.sqrt(2 * q)) - (sp.erfc(far / sp.sqrt(2 * q)) if far.is_finite else 0)) / 2
    return (above - below) / 2


@dataclass(frozen=True)
class SlopeLaw(Measure):
    """The law of K = φ'(√q γ)². Build one with `slope_law`."""

    formula: Formula
    q: sp.Expr

    @cached_property
    def atoms(self) -> Atoms:
        flat = [piece for piece in self.formula.pieces if piece.is_linear]
        return gathered([(piece.slope**2, gaussian_mass(piece.lower, piece.upper, self.q)) for piece in flat])

    @property
    def is_discrete(self) -> bool:
        return self.formula.is_piecewise_linear

    @property
    def curves(self) -> tuple[Curve, ...]:
        return () if self.is_discrete else (slope_curve(self.formula),)

    @property
    def scale(self) -> sp.Expr:
        return self.q

    @cached_property
    def positive_mass(self) -> sp.Expr:
        sloping = [piece for piece in self.formula.pieces if piece.slope != 0]
        if len(sloping) == len(self.formula.pieces):
            return sp.S.One
        return sp.Add(*(gaussian_mass(piece.lower, piece.upper, self.q) for piece in sloping))

    def moments(self, ar: Arithmetic, order: int) -> list[Values]:
        if self.is_discrete:
            return super().moments(ar, order)
        return slope_moments(ar, self.formula, ar.number(self.q), order)


@lru_cache(maxsize=256)
def slope_law(formula: Formula, q: sp.Expr) -> Measure:
    """The law of K at variance q. At q = 0 it is the limit, and where q doesn't matter it forgets q."""
    if formula.has_fixed_slope_law or q == 0:
        slopes = [one_sided(piece.slope, sp.S.Zero, side) for piece, side in formula.around_zero]
        if all(slope == 0 for slope in slopes):
            raise InputError(
                f"A layer has the variance 0, where the slope of {formula.label} is 0, so the Jacobian is zero. "
                "Raise input_var or bias_var."
            )
        return Discrete(gathered([(slope**2, sp.S.Half) for slope in slopes]))
    return SlopeLaw(formula, q)
