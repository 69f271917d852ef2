"""A law's tree, with everything that is computed from it."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal

import numpy as np

from symjac.free.distribution.scales import Scale
from symjac.free.nodes.moments import moments
from symjac.free.nodes.node import Tree
from symjac.free.nodes.product import Product, merge
from symjac.free.solve import inverses, solver, transforms
from symjac.free.solve.atlas import atlas
from symjac.free.solve.axis import OnAxis
from symjac.free.solve.equation import equation
from symjac.free.solve.newton import Targets
from symjac.free.support import edges
from symjac.free.support.landscape import landscape
from symjac.inputs.exact import Numbers
from symjac.numerics.arithmetic import Arithmetic


class Solver(solver.Solver):
    def on_axis(self, ar: Arithmetic, log_lambda: Any, labels: Any) -> OnAxis:
        solution = self(ar, Targets.at_angle(ar, ar.settle(-log_lambda)), labels)
        axis = OnAxis(equation(ar, self.product), solution)
        axis.found = solution.found
        return axis


class Support:
    def __init__(self, ar: Arithmetic, tree: Any) -> None:
        self.old = landscape(ar, tree)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.old, name)

    def intervals(self, *, strict: bool = False) -> Any:
        return [] if self.old.is_atomic else edges.intervals(self.old.ar, self.old.product, strict=strict)

    def mark_density(self, mark: int) -> Any:
        return self.old.mark_density(mark, Scale(logarithmic=True))

    def origin_density(self, power: Fraction) -> Any:
        return self.old.origin_density(Scale(power))


class Summary:
    def __init__(self, eq: Any) -> None:
        self.eq = eq
        self.steepness = max(1.0, -float(eq.exponents.sum()) + eq.counts.sum())
        self.integrals = sum(not factor.law.is_discrete for factor in eq.diagonals)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.eq, name)


@dataclass
class NegativeAxis:
    log_z: Any
    slope: Any
    noise: Any


@dataclass(frozen=True)
class Spectrum:
    tree: Any

    def product(self, ar: Arithmetic | None = None) -> Product:
        return merge(self.tree, ar)

    def moments(self, ar: Arithmetic, order: int, *, first: int = 1) -> list[Any]:
        return moments(ar, self.tree, order, first=first)

    def variance(self, ar: Arithmetic) -> Any:
        return self.product(ar).dispersion(ar) * self.moments(ar, 1)[0] ** 2

    @property
    def top(self) -> float:
        return atlas(self.tree).top

    def summary(self, ar: Arithmetic) -> Summary:
        return Summary(equation(ar, self.tree))

    def support(self, ar: Arithmetic) -> Support:
        return Support(ar, self.tree)

    def solver(self) -> Solver:
        return Solver(self.tree)

    def negative_axis(self, ar: Arithmetic, m: Any, rest: Any, *, exact: bool = False) -> NegativeAxis:
        logs = inverses.inverse_logs(equation(ar, self.tree), ar.complex(m), ar.complex(rest), exact=exact)
        return NegativeAxis(logs.size + ar.real(logs.shift), ar.real(logs.slope), logs.noise)

    def faint_mass(self, ar: Arithmetic, ratio: float) -> Any:
        eq = equation(ar, self.tree)
        if eq.laws is None:
            return ar.number(0)
        return (ar.real(eq.laws(ar.complex(-ratio / eq.law_means)).rest) * eq.widths - eq.law_offsets).max()

    def transform(self, points: Numbers, kind: Literal["mgf", "stieltjes"]) -> transforms.Transform:
        return transforms.Transform(self.tree, points, kind)

    def s_transform(self, ar: Arithmetic, m: Any) -> Any:
        return inverses.s_transform(ar, self.tree, m)

    def subordination(self, ar: Arithmetic, first: Tree, zeta: Any, solver: Solver) -> Any:
        return transforms.subordination(ar, self.tree, first, zeta, solver)

    def subordinate(self, ar: Arithmetic, z: Any) -> dict[Any, Any]:
        from symjac.errors import LostPrecision

        solution = transforms.solve_off_axis(self.solver(), ar, ar.array([z]), np.arange(1))
        if not solution.found.all():
            raise LostPrecision("the solver did not converge on the right branch; z may be at an edge")
        return dict(zip(equation(ar, self.tree).diagonals, solution.w[:, 0], strict=True))
