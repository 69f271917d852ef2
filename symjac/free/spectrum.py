"""A law's tree, and everything that is computed from it. The rest of the package reaches the solver through this.

    tree --merge--> Product --in an arithmetic--> ProductEquation --Newton's method--> density, distribution, transforms
                                                           --real solutions---> edges and gaps

A `Spectrum` keeps what it has built. Each such thing is a function of the tree and of its own arguments, so keeping
it changes no answer, to the last bit.
"""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, Literal

import numpy as np

from symjac.errors import LostPrecision, PrecisionError
from symjac.free.nodes.halfplane import reflected, upper_half
from symjac.free.nodes.moments import moments
from symjac.free.nodes.node import Node, Tree
from symjac.free.nodes.product import Product, merge
from symjac.free.solve import inverses, transforms
from symjac.free.solve.equation import ProductEquation
from symjac.free.solve.r_transform import r_transform
from symjac.free.solve.solver import Solver
from symjac.free.solve.warm_start import Grid
from symjac.free.support.support import Support
from symjac.inputs.exact import Numbers
from symjac.numerics.arithmetic import Arithmetic, Complex, Complexes, Real, Reals
from symjac.numerics.caching import cached_property
from symjac.numerics.float64 import FLOAT

_KEPT = 12  # arithmetics, or sets of knots: enough for the precisions that one call climbs through


class Spectrum:
    """The limiting law of a tree. Two are equal if their trees are, and a copy or a pickle holds the tree alone."""

    def __init__(self, tree: Tree) -> None:
        self.tree, keep = tree, lru_cache(_KEPT)
        self.product: Callable[[Arithmetic | None], Product] = keep(partial(merge, tree))
        self.equation: Callable[[Arithmetic], ProductEquation] = keep(lambda ar: ProductEquation(ar, self.product(ar)))
        self.support: Callable[[Arithmetic], Support] = keep(
            lambda ar: Support(ar, self.equation, self.support, self.solver)
        )
        self._knots = keep(lambda intervals: self._grid.knots(self.equation(FLOAT), intervals))
        self.summary = self.equation

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Spectrum) and other.tree == self.tree

    def __hash__(self) -> int:
        return hash(self.tree)

    def __reduce__(self) -> tuple[Any, ...]:
        return Spectrum, (self.tree,)

    def moments(self, ar: Arithmetic, order: int, *, first: int = 1) -> list[Real]:
        """m_first, ..., m_order."""
        return moments(ar, self.product(ar), order, first=first)

    def variance(self, ar: Arithmetic) -> Real:
        """The variance, with no cancellation however narrow the law is."""
        dispersion, [mean] = self.product(ar).dispersion(ar), self.moments(ar, 1)
        variance = dispersion * mean * mean
        ar.require_range(variance, "the variance", margin=1, zero_ok=dispersion == 0)
        return variance

    @cached_property
    def top(self) -> float:
        """A log λ that is just above the support, or infinity if float64 finds none."""
        try:
            with FLOAT.working():
                edge = self.support(FLOAT).outer_edge(1)
        except PrecisionError:
            return math.inf
        return float(edge.log_position + 4 * edge.error)

    @cached_property
    def _grid(self) -> Grid:
        return Grid.below(self.equation(FLOAT), self.top)

    def solver(self) -> Solver:
        """A solver for one public call."""
        return Solver(self.equation, lambda: self._grid, self._knots)

    def negative_axis(self, ar: Arithmetic, m: Reals, rest: Reals, *, exact: bool = False) -> inverses.NegativeAxis:
        """z at real m in (-c, 0), where ``rest`` is m + c."""
        return inverses.negative_axis(self.equation, ar, m, rest, exact=exact)

    def faint_mass(self, ar: Arithmetic, ratio: float) -> Real:
        """About how much of the law comes from values of a leaf that are this many times smaller than its mean."""
        masses = [ar.number(0)]
        for group in (group for group in self.equation(ar).tree.groups if group.stack.is_direct):
            rest = group.stack.forward(ar.complex(-ratio / ar.exp(group.stack.log_mean)))[1]
            masses.append((ar.real(rest) * group.widths - group.terms.offsets).max())
        return max(masses)

    def transform(self, points: Numbers, kind: Literal["mgf", "stieltjes"]) -> transforms.Transform:
        return transforms.Transform(self.solver(), self.support, points, kind)

    def s_transform(self, ar: Arithmetic, m: Complexes) -> Complexes:
        return inverses.s_transform(self.equation, ar, m)

    def r_transform(self, ar: Arithmetic, y: Complexes) -> Complexes:
        """R on the closed upper half-plane. `calculus.r_transform` takes a sum apart, and so reaches further."""
        values, away = 0 * y + self.moments(ar, 1)[0], np.asarray(y != 0, dtype=bool)
        if away.any():
            values[away] = r_transform(self.equation, ar, y[away])
        return values

    def subordination(self, ar: Arithmetic, first: Tree, zeta: Complexes, solver: Solver) -> Complexes:
        """Pastur's (h, k), where this law is ``first`` ◇ another."""
        return transforms.subordination(solver, self.equation(ar), ProductEquation(ar, merge(first, ar)), zeta)

    def unknowns(self, ar: Arithmetic, m: Complex) -> list[Complex]:
        """The values of the symbols in `Product.equations` at a non-zero m, on the branch through 0."""
        eq, (point, below) = self.equation(ar), upper_half(ar, ar.array([m]))
        x = inverses.inverse(self.equation, ar, point, point + eq.rank, exact=True)[0]
        return [reflected(ar, values, below)[0] for values in eq.tree.unknowns(x, 0)]

    def subordinate(self, ar: Arithmetic, z: Complex) -> dict[Node, Complex]:
        """The w of each factor that has one, at z or at its conjugate, whichever is in the upper half-plane."""
        solution = transforms.solve_off_axis(self.solver(), ar, ar.array([z]), np.arange(1))
        if not solution.found.all():
            raise LostPrecision("the solver did not converge on the right branch; z may be at an edge")
        return self.equation(ar).by_node(solution.x[:, 0])
