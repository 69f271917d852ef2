"""The law of a diagonal entry K ≥ 0, given directly: its atoms, its continuous part, or both.

All data is exact. A mass is always a sum of masses and never a difference from 1, so that it keeps its relative
accuracy however small it is: hard tanh at the variance 1e-4 is closed with the probability erfc(70.7) = 1e-2174.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise

import numpy as np
import sympy as sp

from symjac.errors import InputError, LostPrecision, PrecisionError
from symjac.formulas.extremes import turning_points, value_range
from symjac.formulas.formula import Formula
from symjac.formulas.pieces import Piece, is_zero, one_sided
from symjac.formulas.points import value_at
from symjac.formulas.shape import limit, parity, period
from symjac.formulas.splitting import smooth_pieces
from symjac.formulas.waves import has_waves
from symjac.gaussian.means import slope_moments
from symjac.gaussian.single.curves import Curve, Gaussian
from symjac.gaussian.single.quadrature import Quadrature, expect
from symjac.inputs.guards import piecewise, substitute
from symjac.numerics.arithmetic import Arithmetic, Real
from symjac.numerics.caching import cached_property
from symjac.numerics.precision import require_accuracy
from symjac.symbolic.constants import compare, known_sign, ordered, sign
from symjac.symbols import x

Atoms = tuple[tuple[sp.Expr, sp.Expr], ...]  # (location, mass)

_MOMENT_ERROR = 2**9  # of a moment from quadrature or from a long sum, in units of eps


class Divergent(PrecisionError):
    """An integral that is infinite."""

    def __init__(self, message: str = "The expectation is infinite, or all but infinite.") -> None:
        super().__init__(message)


class Measure:
    """A probability law on [0, ∞). Subclasses are frozen dataclasses."""

    @property
    def atoms(self) -> Atoms:
        return ()

    @property
    def curves(self) -> tuple[Curve, ...]:
        """The continuous parts, each as the law of ±√K."""
        return ()

    @property
    def is_discrete(self) -> bool:
        return False

    @property
    def scale(self) -> sp.Expr:
        """The variance q in the curves' weights."""
        return sp.S.One

    @property
    def breaks(self) -> tuple[sp.Expr, ...]:
        """Values above 0 at which the density has a kink, a jump, a zero or a pole. The Cauchy integral fails there."""
        return ()

    @property
    def numbers(self) -> list[sp.Expr]:
        """The masses and formulas that say how the law's mass is spread."""
        return [mass for _, mass in self.atoms]

    @property
    def sizes(self) -> list[sp.Expr]:
        """Numbers that may be short to write and yet tiny, and then all that is left when the rest cancels."""
        return [number for atom in self.atoms for number in atom]

    @property
    def _has_waves(self) -> bool:
        return any(has_waves(piece.value) for curve in self.curves for piece in curve.pieces)

    @cached_property
    def _masses(self) -> dict[sp.Expr, sp.Expr]:
        return dict(self.atoms)

    def mass_off(self, location: sp.Expr) -> sp.Expr:
        """P(K ≠ location)."""
        mass = self._masses.get(location, sp.S.Zero)
        return 1 - mass if mass.is_Rational else sp.Add(*self._masses_off(location))

    def _masses_off(self, location: sp.Expr) -> list[sp.Expr]:
        return [mass for at, mass in self.atoms if at != location]

    @cached_property
    def positive_mass(self) -> sp.Expr:
        """P(K ≠ 0)."""
        return self.mass_off(sp.S.Zero)

    @property
    def zero_mass(self) -> sp.Expr:
        """P(K = 0)."""
        return self._masses.get(sp.S.Zero, sp.S.Zero)

    def crosses_zero(self, ar: Arithmetic) -> bool:
        """Whether ±√K changes sign, so that the density of K grows like K^(-1/2) at 0."""
        ranges = (value_range(ar, piece) for curve in self.curves for piece in curve.pieces)
        return any(low < 0 < high for low, high in ranges)

    def affine(self, factor: sp.Expr, shift: sp.Expr) -> "Measure | None":
        """The law of factor · K + shift, which must be ≥ 0, if it can be given as directly."""
        if not self.is_discrete:
            return None
        atoms = [(factor * at + shift, mass) for at, mass in self.atoms]
        return Discrete(tuple(atoms) if min(sign(factor), sign(shift)) >= 0 else gathered(atoms))  # one may be at 0

    def reciprocal(self) -> "Measure | None":
        """The same for 1/K, where K keeps away from 0."""
        return Discrete(tuple((1 / at, mass) for at, mass in self.atoms)) if self.is_discrete else None

    def moments(self, ar: Arithmetic, order: int) -> list[Real]:
        """E K, ..., E K^order."""
        locations, masses = (ar.array(column) for column in zip(*self.atoms, strict=True))
        return [(masses * ar.power(locations, k)).sum() for k in range(1, order + 1)]

    def continuous_mean(self, ar: Arithmetic, function: sp.Expr) -> tuple[Real, Real]:
        """The integrals of f(K) and |f(K)| over the continuous part, for a formula f in x."""
        return ar.number(0), ar.number(0)

    def tails(self, ar: Arithmetic, value: sp.Expr) -> tuple[Real, Real] | None:
        """P(0 < K ≤ value) and P(K > value), by integrating up to the places where K is the value, if they are few."""
        if self._has_waves:
            return None
        sides = (piecewise((sp.S.One, condition), (sp.S.Zero, sp.true)) for condition in (x <= value, x > value))
        below, above = (self.continuous_mean(ar, side)[0] for side in sides)
        for at, mass in (atom for atom in self.atoms if atom[0] != 0):
            below, above = (
                (below, above + ar.number(mass)) if compare(at, value) > 0 else (below + ar.number(mass), above)
            )
        return below, above

    def density_limit(self, value: sp.Expr, side: int, power: sp.Expr) -> sp.Expr | None:
        """The limit of K^(1 - power) times the density at a value, from above (1) or below (-1), if it is known."""
        return None

    def mean_log(self, ar: Arithmetic) -> "Real | None":
        """E log K, for a law with no atom at 0, unless its zeros may never end."""
        if self._has_waves:
            return None
        at_atoms = (ar.number(mass) * ar.log(ar.number(at)) for at, mass in self.atoms)
        return sum(at_atoms, self.continuous_mean(ar, sp.log(x))[0])

    def variance(self, ar: Arithmetic) -> Real:
        """Var K = E (K - c)² - (E (K - c))², about a centre c near the mass, so that little cancels."""
        ar.require_estimates("The variance of a law")
        first, second = self._centred_moments(ar)
        variance, error = ar.settle(second - first * first), _MOMENT_ERROR * ar.eps * second
        require_accuracy(ar, error, variance, "a variance cancels")
        if variance < error:
            raise LostPrecision("a variance cancels")
        return variance

    def _centred_moments(self, ar: Arithmetic) -> tuple[Real, Real]:
        """E (K - c) and E (K - c)². For atoms alone, c is the heaviest."""
        masses = ar.array([mass for _, mass in self.atoms])
        centre = self.atoms[int(np.argmax(masses))][0]
        distances = ar.array([at - centre for at, _ in self.atoms])
        second = (masses * distances * distances).sum()
        if len(masses) > 1:
            ar.require_range(second, "a variance")
        return (masses * distances).sum(), second


def gathered(atoms: list[tuple[sp.Expr, sp.Expr]]) -> Atoms:
    """Atoms with equal locations merged, however they are spelt, and with empty ones dropped."""
    spellings = _equal_spellings([location for location, _ in atoms])
    masses: dict[sp.Expr, list[sp.Expr]] = {}
    for location, mass in atoms:
        masses.setdefault(spellings.get(location, location), []).append(mass)
    return tuple((location, total) for location, parts in masses.items() if (total := sp.Add(*parts)) != 0)


def _equal_spellings(locations: list[sp.Expr]) -> dict[sp.Expr, sp.Expr]:
    """Maps each number that equals another, or 0, to one spelling of it: a rational one if there is any."""
    if all(location.is_Rational or not location.is_number for location in locations):
        return {}
    numbers = dict.fromkeys([sp.S.Zero, *(location for location in locations if location.is_number)])
    spellings: dict[sp.Expr, sp.Expr] = {}
    for before, after in pairwise(ordered(sorted(numbers, key=lambda number: not number.is_Rational))):
        if compare(before, after) == 0:
            spellings[after] = spellings.get(before, before)
    return spellings


@dataclass(frozen=True)
class Discrete(Measure):
    """Finitely many atoms, at distinct locations."""

    points: Atoms

    def __hash__(self) -> int:
        """A law of thousands of atoms is part of many keys."""
        return hash((len(self.points), self.points[:8], self.points[-8:]))

    @property
    def atoms(self) -> Atoms:
        return self.points

    @property
    def is_discrete(self) -> bool:
        return True


def gaussian_mass(lower: sp.Expr, upper: sp.Expr, q: sp.Expr) -> sp.Expr:
    """P(lower < √q γ < upper). An interval on one side of 0 is written with erfc, which doesn't cancel far out."""
    unit = sp.sqrt(2 * q)
    if lower.is_number and upper.is_number and sign(lower) == sign(upper):
        near, far = (lower, upper) if sign(lower) > 0 else (-upper, -lower)
        return (sp.erfc(near / unit) - (0 if far == sp.oo else sp.erfc(far / unit))) / 2
    below = -sp.S.One if lower == -sp.oo else sp.erf(lower / unit)
    return ((1 if upper == sp.oo else sp.erf(upper / unit)) - below) / 2


@dataclass(frozen=True)
class SlopeLaw(Measure):
    """The law of K = φ'(√q γ)². Each linear piece of φ gives an atom. Build one with `slope_law`."""

    formula: Formula
    q: sp.Expr

    def _mass_of(self, piece: Piece) -> sp.Expr:
        return gaussian_mass(piece.lower, piece.upper, self.q)

    @cached_property
    def atoms(self) -> Atoms:
        return gathered([(piece.slope**2, self._mass_of(piece)) for piece in self.formula.pieces if piece.is_linear])

    @property
    def curves(self) -> tuple[Curve, ...]:
        return () if self.is_discrete else _slope_curves(self.formula)

    @property
    def is_discrete(self) -> bool:
        return self.formula.is_piecewise_linear

    @property
    def scale(self) -> sp.Expr:
        return self.q

    @cached_property
    def breaks(self) -> tuple[sp.Expr, ...]:  # type: ignore[override]
        """K at the ends of the pieces and at their extremes, where that is a fraction, which a user's point can be."""
        slopes = []
        for piece in (piece for piece in self.formula.pieces if not piece.is_linear):
            slopes += [value_at(piece.slope, turn) for turn in turning_points(piece.slope, piece.lower, piece.upper)]
            for end, side in ((piece.lower, 1), (piece.upper, -1)):
                slopes.append(limit(piece.slope, -side) if end.is_infinite else one_sided(piece.slope, end, side))
        return tuple(dict.fromkeys(slope**2 for slope in slopes if slope and (slope**2).is_Rational))

    @property
    def numbers(self) -> list[sp.Expr]:
        return [self.formula.expression]

    @property
    def sizes(self) -> list[sp.Expr]:
        return [self.q, *super().sizes, *map(self._mass_of, self.formula.pieces)]

    def _masses_off(self, location: sp.Expr) -> list[sp.Expr]:
        curved = [self._mass_of(piece) for piece in self.formula.pieces if not piece.is_linear]
        return curved + super()._masses_off(location)

    def moments(self, ar: Arithmetic, order: int) -> list[Real]:
        if self.is_discrete:
            return super().moments(ar, order)
        return slope_moments(ar, self.formula, ar.number(self.q), order)

    def continuous_mean(self, ar: Arithmetic, function: sp.Expr) -> tuple[Real, Real]:
        if self.is_discrete:
            return super().continuous_mean(ar, function)
        curved = (piece for piece in self.formula.pieces if not piece.is_linear)
        composed = ((substitute(function, {x: piece.slope**2}), piece.lower, piece.upper) for piece in curved)
        curve = Curve(tuple(part for piece in composed for part in smooth_pieces(*piece)), Gaussian())
        for part in curve.pieces:  # the mesh would go on halving towards a pole
            ends = ((end, side) for end, side in ((part.lower, 1), (part.upper, -1)) if end.is_Rational)
            if any(one_sided(part.value * (x - end), end, side) != 0 for end, side in ends):
                raise Divergent
        mean, size = Quadrature.built(ar, curve, ar.array([self.q]), range(1, 2)).integrals.ravel()
        return mean, size

    def _centred_moments(self, ar: Arithmetic) -> tuple[Real, Real]:
        """As q → 0 the mass gathers at φ'(0)², perhaps exponentially fast. That is c, unless 0 is nearer the mean."""
        if self.is_discrete:
            return super()._centred_moments(ar)
        mean, second = self.moments(ar, 2)
        centre = _slopes_at_zero(self.formula)[1] ** 2
        if 2 * mean * mean < second or not abs(mean - ar.number(centre)) < mean / 2:
            return mean, second
        centred = tuple(Piece(piece.lower, piece.upper, piece.slope**2 - centre) for piece in self.formula.pieces)
        squared = tuple(Piece(piece.lower, piece.upper, piece.value**2) for piece in centred)
        return expect(ar, centred, ar.number(self.q)), expect(ar, squared, ar.number(self.q))


def _period_of_square(root: sp.Expr) -> sp.Expr | None:
    """A period of f², which is often a half or a quarter of the one that f shows."""
    if (length := period(root)) is None:
        return None
    for _ in range(2):
        shifted = root.xreplace({x: x + length / 2})
        if not (is_zero(shifted - root) or is_zero(shifted + root)):
            break
        length /= 2
    return length


@lru_cache(maxsize=256)
def _slope_curves(formula: Formula) -> tuple[Curve, ...]:
    """φ' on the pieces where it varies. Only its square matters, so an odd slope is folded like an even one.

    Where the slope comes down to 0 at a kink, poles crowd nearer to the kink than x can resolve. So the part beside it
    is a curve of its own, with x measured from the kink.
    """
    slopes = tuple(Piece(piece.lower, piece.upper, piece.slope) for piece in formula.pieces)
    length = _period_of_square(slopes[0].value) if len(slopes) == 1 else None
    curved = tuple(piece for piece in slopes if piece.value.has(x))
    whole, pieces, beside_kinks = Curve.under_gaussian(curved, is_even=parity(slopes) != 0, period=length), [], []
    for piece in whole.pieces:
        ends = {1: piece.lower, -1: piece.upper}
        for side, end in list(ends.items()):
            if end.is_Rational and end != 0 and known_sign(one_sided(piece.value, end, side)) == 0:
                reach = side * sp.Rational(min(abs(float(end)), float(piece.upper - piece.lower), 2) / 3)
                moved = Piece(min(reach, sp.S.Zero), max(reach, sp.S.Zero), piece.value.xreplace({x: x + end}))
                beside_kinks.append(Curve((moved,), replace(whole.weight, origin=end)))  # type: ignore[type-var]
                ends[side] = end + reach
        pieces.append(Piece(ends[1], ends[-1], piece.value))
    return replace(whole, pieces=tuple(pieces)), *beside_kinks


def _slopes_at_zero(formula: Formula) -> list[sp.Expr]:
    """φ'(0-) and φ'(0+)."""
    return [one_sided(piece.slope, sp.S.Zero, side) for piece, side in formula.around_zero]


@lru_cache(maxsize=256)
def slope_law(formula: Formula, q: sp.Expr) -> Measure:
    """The law of K at the variance q. At q = 0 it is the limit, and where q doesn't matter it forgets q."""
    if not (formula.has_fixed_slope_law or q == 0):
        return SlopeLaw(formula, q)
    law = Discrete(gathered([(slope**2, sp.S.Half) for slope in _slopes_at_zero(formula)]))
    if law.positive_mass == 0:
        raise InputError(
            f"A layer has the variance 0, where the slope of {formula.label} is 0, so the Jacobian is zero. "
            "Raise input_var or bias_var."
        )
    return law
