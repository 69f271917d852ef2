"""The law of 1/λ as a tree, for use in products and sums. Its S-transform is 1/S(-1 - m), factor by factor.

Atoms, densities and Marchenko-Pastur laws have inverses with formulas of their own. Any other law that keeps away from
0 becomes one leaf, whose transform comes from solving that law's equation: m_(1/λ)(w) = -1 - m_λ(1/w).
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, Self

import numpy as np
import sympy as sp

from symjac.errors import LostPrecision, PrecisionError
from symjac.free.nodes.diagonal import Diagonal
from symjac.free.nodes.explicit import Explicit
from symjac.free.nodes.leaf import Leaf, Leaves
from symjac.free.nodes.node import Deficits, Fresh, LawFunction, LawMoments, Node, Tree
from symjac.free.nodes.product import Product, merge
from symjac.free.nodes.series import Share
from symjac.free.nodes.stack import GapLevels
from symjac.free.solve.equation import ProductEquation
from symjac.free.solve.newton import Solution
from symjac.free.solve.transforms import solve_off_axis
from symjac.free.spectrum import Spectrum
from symjac.free.transform.measure import Measure
from symjac.free.transform.resolvent import Sums
from symjac.numerics.arithmetic import Arithmetic, Complexes, Mask, Real, Reals
from symjac.numerics.caching import cached_property
from symjac.numerics.precision import SHORTEST_MULTI, climb
from symjac.symbolic.computed import PositiveComputed, Recipe

_LOG_4 = math.log(4)
_ANGLE_BITS = 32


@dataclass(frozen=True)
class InverseWishart(Leaf):
    """The law of 1/λ under Marchenko-Pastur's of ratio c < 1: S(m) = 1 - c - cm, so c m² + (w - 1 + c) m + w = 0."""

    ratio: sp.Expr

    @property
    def _formula(self) -> Explicit:
        """The solver can't take this form, whose root is negative. The series and the derivation can."""
        return Explicit(1 / (1 - self.ratio), ((1 - 1 / self.ratio, sp.S.NegativeOne),))

    def share(self, law_moments: LawMoments, order: int) -> tuple[Any, Share]:
        return self._formula.share(law_moments, order)

    def equations(self, m: sp.Expr, fresh: Fresh, mgf: LawFunction) -> tuple[sp.Expr, list[sp.Eq]]:
        return 1 - self.ratio - self.ratio * m, []

    def mapped(self, number: Callable[[sp.Expr], sp.Expr], law: Callable[[Measure], Measure]) -> Self:
        return type(self)(number(self.ratio))

    @property
    def support(self) -> list[tuple[sp.Expr, sp.Expr]]:
        return [((1 + sp.sqrt(self.ratio)) ** -2, (1 - sp.sqrt(self.ratio)) ** -2)]

    def mgf(self, ar: Arithmetic, w: Complexes) -> tuple[Complexes, Complexes, Complexes]:
        """Each is written so that it cancels at neither end: m ≈ w/(1 - c) at 0, and 1 + m ≈ -1/w at ∞."""
        c, (first, second) = ar.number(self.ratio), (ar.number(1 / end) for end in self.support[0])
        root = -ar.sqrt(ar.settle(w - first)) * ar.sqrt(ar.settle(w - second))
        m, rest = 2 * w / (1 - c - w + root), 2 / (1 + c - w + root)
        return m, rest, w * rest / root

    def angles(self, ar: Arithmetic, w: Complexes) -> tuple[Reals, Reals]:
        """Im ∫ m d log w, from w = 0 and from w = ∞."""
        c, (m, rest, _) = ar.number(self.ratio), self.mgf(ar, w)
        real, height = ar.real(m), abs(ar.imag(m))
        turn = ar.angle(1 - c - c * real, c * height) / c
        return height + ar.angle(ar.real(rest), height) - (1 - c) * turn, ar.angle(-real, height) + turn - height


@dataclass(frozen=True)
class _NegativeMoment(Recipe):
    spectrum: Spectrum
    order: int

    def value(self, ar: Arithmetic) -> Real:
        count = max(2, 1 << (self.order - 1).bit_length())
        return ar.array(_negative_moments(self.spectrum, ar, count))[self.order - 1]


@lru_cache(maxsize=16)  # a series asks for one order after another
def _negative_moments(spectrum: Spectrum, ar: Arithmetic, count: int) -> tuple[Real, ...]:
    """E λ^-k up to k = count: the Taylor coefficients of f(ζ) = E 1/(λ - ζ), by the trapezoid rule on a circle.

    Its radius is a quarter of the lowest edge, so each node gains two bits, and each order costs two.
    """
    ar.require_estimates("A moment of an inverse")
    with (ar if count <= 2 else ar.longer(max(ar.bits, SHORTEST_MULTI) + 3 * count)).working() as own:
        nodes, eq = own.bits // 4 + count, spectrum.equation(own)  # on half of the circle
        log_radius = own.number(climb(lambda rough: float(spectrum.support(rough).extreme(-1).log_position)) - _LOG_4)
        angles = own.settle(own.pi * (own.array(np.arange(nodes)) + 0.5) / nodes)
        z = own.settle(own.exp(own.complex(0 * angles - log_radius, angles)))
        solution = solve_off_axis(spectrum.solver(), own, z, np.arange(nodes))
        if not solution.found.all():
            raise LostPrecision("the solver did not converge beside 0")
        terms = -eq.mgf(solution.x)[1]  # ζ f(ζ) = -(1 + m) at ζ = 1/z
        return tuple(own.settle(own.real(terms * own.power(z, k)).sum() / nodes) for k in range(1, count + 1))


@dataclass(frozen=True)
class SolvedInverse(Node):
    """The law of 1/λ, for any law with no symbols that keeps away from 0."""

    spectrum: Spectrum
    width: sp.Expr = sp.S.One  # a derivation sets it, and always to 1

    @cached_property
    def product(self) -> Product:
        """The factors of the law that is inverted."""
        return merge(self.spectrum.tree)

    @property
    def laws(self) -> tuple[Measure, ...]:
        return self.product.laws

    def mapped(self, number: Callable[[sp.Expr], sp.Expr], law: Callable[[Measure], Measure]) -> Self:
        return self if (inner := self.product.mapped(number, law)) == self.product else type(self)(Spectrum(inner))

    def share(self, law_moments: LawMoments, order: int) -> tuple[Any, Share]:
        moments = [PositiveComputed(_NegativeMoment(self.spectrum, k)) for k in range(1, order + 1)]
        return moments[0], Share.of_moments(moments, self.width)

    def equations(self, m: sp.Expr, fresh: Fresh, mgf: LawFunction) -> tuple[sp.Expr, list[sp.Eq]]:
        s_transform, system = self.product.equations(-1 - m, fresh, mgf)
        return 1 / s_transform, system

    def atom_deficits(self) -> Deficits:
        return [(1 / at, 1 - mass) for at, mass in self.spectrum.product(None).positive_atoms()]

    @classmethod
    def stack(cls, ar: Arithmetic, nodes: Sequence[Any]) -> Leaves:
        return _SolvedLeaves(ar, nodes, _Solved(ar, [node.spectrum for node in nodes]))


class _SolvedLeaves(Leaves):
    laws: "_Solved"

    def unknowns(self, m: Complexes, rest: Complexes, x: Complexes, row: int) -> list[Complexes]:
        """Those of the inverted law, at its own z = 1/w."""
        [(eq, solution)] = _Solved(self.ar, self.laws.spectra[row : row + 1])._solutions(x[row : row + 1])
        return [self.ar.conj(values) for values in eq.tree.unknowns(solution.x, 0)]

    @cached_property
    def inner_levels(self) -> list[GapLevels]:
        """A walk along a gap goes right up to each passage of the inverted law, where its equation is singular."""
        if any(len(own) > 1 for own in self.blocks):
            raise PrecisionError(
                "The gaps can't be listed for a law that is made from the inverse of one with gaps of its own. "
                "Its density and cdf still work."
            )
        return super().inner_levels


class _Solved:
    """The `Transforms` of some inverses. Each law is solved at the conjugate of 1/w, which is in the half-plane."""

    def __init__(self, ar: Arithmetic, spectra: list[Spectrum]) -> None:
        self.ar, self.spectra, self.positive_mass = ar, spectra, ar.zeros((len(spectra), 1)) + 1

    @cached_property
    def moments(self) -> Reals:
        return self.ar.array([climb(partial(_negative_moments, own, count=2)) for own in self.spectra])

    @cached_property
    def blocks(self) -> list[list[tuple[Real, Real]]]:
        found = []
        for support in (own.support(self.ar) for own in self.spectra):
            logs = [(low.log_position, high.log_position) for low, high in support.intervals()]
            logs += [(at, at) for at in support.atom_logs if not any(low <= at <= high for low, high in logs)]
            found.append([(self.ar.exp(-high), self.ar.exp(-low)) for low, high in sorted(logs)])
        return found

    def _solutions(self, w: Complexes) -> Iterator[tuple[ProductEquation, Solution]]:
        ar = self.ar
        for spectrum, row in zip(self.spectra, w, strict=True):
            is_usable = ar.isfinite(row) & np.asarray(row != 0, dtype=bool)
            z = ar.settle(1 / np.where(is_usable, row, ar.complex(-1.0)))
            solution = solve_off_axis(spectrum.solver(), ar, z, np.arange(len(z)))
            is_negative = np.asarray((ar.imag(z) == 0) & (ar.real(z) < 0), dtype=bool)  # there Im x is only rounding
            x, solution.rates = (
                np.where(is_negative, ar.complex(ar.real(own)), own) for own in (solution.x, solution.rates)
            )
            solution.x = np.where(solution.found & is_usable, x, ar.complex(np.nan, np.nan))
            yield spectrum.equation(ar), solution

    def __call__(self, w: Complexes) -> Sums:
        ar, rows = self.ar, []
        for eq, solution in self._solutions(w):
            m, rest = eq.mgf(solution.x)
            change = m * rest * solution.rates[0]
            rows.append(
                [-ar.conj(rest), -ar.conj(m), ar.conj(change), ar.complex(abs(change) * solution.noise / ar.eps)]
            )
        mgf, rest, change, noise = ar.settle(np.array(rows)).transpose(1, 0, 2)
        return Sums(mgf, rest, change, ar.real(noise))

    def mean_angles(self, w: Complexes, from_above: Mask) -> Reals:
        """The angles above and below change places. They are taken with more bits, since their terms cancel."""
        with self.ar.longer(max(self.ar.bits, SHORTEST_MULTI) + _ANGLE_BITS).working() as ar:
            rows = [eq.tree.angles(own.x) for eq, own in _Solved(ar, self.spectra)._solutions(ar.array(w))]
            parts = (np.concatenate(part) for part in zip(*(vars(row).values() for row in rows), strict=True))
            above, above_size, below, below_size = parts
            angles, sizes = np.where(from_above, below, above), np.where(from_above, below_size, above_size)
            return self.ar.settle(self.ar.array(np.where(abs(angles) <= 16 * ar.eps * sizes, 0 * angles, angles)))


def _inverse_factors(node: Node) -> list[tuple[Node, sp.Expr]] | None:
    if form := node.closed_form():
        if form.drift or form.jumps or not all(count.is_Integer and count > 0 for _, count in form.powers):
            return None
        return [(Explicit(1 / form.mean), sp.S.One), *((InverseWishart(1 / a), count) for a, count in form.powers)]
    law = node.own_law.reciprocal() if node.own_law and node.width == 1 else None
    return [(Diagonal(law), sp.S.One)] if law else None


def inverted(tree: Tree) -> Tree:
    """The tree of 1/λ, for a law that keeps away from 0."""
    parts = []
    for node, count in merge(tree).nodes:
        if (factors := _inverse_factors(node)) is None:
            return SolvedInverse(Spectrum(tree))
        parts += [(factor, count * own) for factor, own in factors]
    return Product(tuple(parts))
