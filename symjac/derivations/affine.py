"""The exact mathematics of X = a λ + b, for a law of λ on [0, ∞). That is how a law reaches below 0.

Since E 1/(1 - zX) = E 1/(1 - z'λ)/(1 - bz) for z' = az/(1 - bz), each equation for λ becomes one for X when
z and m are replaced by z' and (1 + m)(1 - bz) - 1.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import sympy as sp

from symjac.boundary import public
from symjac.derivations.document.laws import law_steps
from symjac.derivations.document.steps import Step
from symjac.derivations.exact import equations
from symjac.derivations.exact.expressions import Assignment, Equation, assigned
from symjac.derivations.exact.generic import symbolic_sign
from symjac.derivations.exact.moments import LawMoment
from symjac.derivations.exact.polynomial import without_denominators
from symjac.derivations.exact.transforms import law_moment, symbols_in
from symjac.derivations.laws import LawDerivation
from symjac.derivations.values import check_names
from symjac.derivations.verification.laws import LawClaims
from symjac.derivations.verification.trials import TrialRun
from symjac.errors import InputError, NoClosedForm
from symjac.free.distribution.distribution import Distribution
from symjac.free.distribution.scales import LawScale
from symjac.free.nodes.node import Tree
from symjac.free.nodes.product import merge
from symjac.free.sums import calculus
from symjac.numerics.caching import cached_property
from symjac.symbolic.deferred import ordered
from symjac.symbols import lam, m, x, z


def _assumes_free(tree: Tree) -> bool:
    """Whether the tree holds a network whose layers are only taken to be free."""
    parts = (*getattr(tree, "parts", ()), *getattr(tree, "subtracted", ()))
    return getattr(tree, "assumes_free", False) or any(_assumes_free(part) for part, _ in parts)


def derive_law(tree: Tree, factor: Any = 1, shift: Any = 0, title: str = "") -> LawDerivation:
    """The derivation for factor · λ + shift, where λ has the law of this tree."""
    factor, shift = sp.S.One * factor, sp.S.One * shift
    is_moved = shift != 0 or symbolic_sign(factor) != 1
    about: dict[str, Any] = {"name": title, "assumes_free": _assumes_free(tree)}
    found = (
        AffineDerivation(tree, factor, shift, **about)
        if is_moved
        else LawDerivation(calculus.scaled(tree, factor), **about)
    )
    check_names(found.symbols, (m, z, lam, x) if is_moved else (m, z, lam))
    return found


@public
@dataclass(frozen=True, repr=False)
class AffineDerivation(LawDerivation):
    """The formulas of a law that is a shifted or reflected one. Its density is in x, since x may be negative.

    >>> import symjac as sj
    >>> d = sj.laws.semicircle().derive()
    >>> d.moments(6), d.edges(), d.polynomial()
    ([0, 1, 0, 2, 0, 5], [-2, 2], -m + z**2*(m + 1)**2)
    """

    factor: sp.Expr
    shift: sp.Expr

    @cached_property
    def symbols(self) -> tuple[sp.Symbol, ...]:
        return ordered({*symbols_in(self._factors), *self.factor.free_symbols, *self.shift.free_symbols})

    @property
    def _as_sum(self) -> Tree:
        """X as a free sum with a constant term. Its equations hold even where the solver can't take it."""
        return calculus.shifted(calculus.scaled(self.tree, self.factor), self.shift)

    def _steps(self) -> tuple[Step, ...]:
        numeric = None if self.symbols else Distribution(self.tree, LawScale(factor=self.factor, shift=self.shift))
        return law_steps(merge(self._as_sum), self, numeric, assumes_free=self.assumes_free)

    def _given(self, values: Assignment) -> Self:
        moved = {"factor": assigned(self.factor, values), "shift": assigned(self.shift, values)}
        return replace(super()._given(values), **moved)

    def _law_claims(self, trial: TrialRun, numeric: Tree) -> LawClaims:
        scale = LawScale(factor=trial.exact(self.factor), shift=trial.exact(self.shift))
        return replace(super()._law_claims(trial, numeric), scale=scale)

    def _moved(self, formula: Any) -> Any:
        rest = 1 - self.shift * z
        return formula.xreplace({z: self.factor * z / rest, m: sp.expand((1 + m) * rest - 1)})

    def _images(self, items: list[Any]) -> list[Any]:
        """Points of λ as points of X, ascending."""
        if (sign := symbolic_sign(self.factor)) is None:
            raise NoClosedForm(f"The order depends on the sign of {self.factor}. Declare it positive or negative.")
        if sign == 0:
            raise InputError("A law's factor must not be 0.")
        return [(sp.expand_mul(self.factor * point + self.shift), *rest) for point, *rest in items][::sign]

    @cached_property
    def s_transform(self) -> sp.Expr:
        if symbolic_sign(self.factor) != 1 or symbolic_sign(self.shift) != 1:
            raise NoClosedForm("Only a law on [0, ∞) has an S-transform here. Use .equation, or the free cumulants.")
        return equations.s_transform(merge(self._as_sum))

    @cached_property
    def equation(self) -> sp.Eq:
        return Equation(*map(self._moved, equations.functional_equation(self._product).args))

    @cached_property
    def system(self) -> tuple[sp.Eq, ...]:
        return tuple(Equation(*map(self._moved, own.args)) for own in equations.system(self._product)[1])

    def _coefficient(
        self, order: sp.Expr, cumulant: bool = False, moment: LawMoment = law_moment, mean: sp.Expr | None = None
    ) -> sp.Expr:
        """A shift changes only the first cumulant, and the moments by the binomial theorem."""
        if not order.is_number:
            raise NoClosedForm("A shifted law's moments have no formula in their order. Give the order a number.")
        of_lambda, orders = super()._coefficient, map(sp.Integer, range(order, -1, -1))
        if cumulant:
            total = self.factor**order * of_lambda(order, True, moment) + self.shift * int(order == 1)
        else:
            weights = ((j, sp.binomial(order, j) * self.factor**j * self.shift ** (order - j)) for j in orders)
            total = sp.Add(*(weight * of_lambda(j, False, moment) for j, weight in weights))
        return sp.expand(sp.cancel(total) if total.free_symbols else total)

    def polynomial(self) -> sp.Expr:
        return without_denominators(self._moved(super().polynomial()))

    def edges(self) -> list[sp.Expr]:
        return [edge for [edge] in self._images([[edge] for edge in super().edges()])]

    def atoms(self) -> list[tuple[sp.Expr, sp.Expr]]:
        return self._images(super().atoms())

    def density(self) -> sp.Expr:
        density, point = super().density(), (x - self.shift) / self.factor
        if not density.is_Piecewise:
            return sp.Piecewise((density.subs(lam, point) / abs(self.factor), point > 0), (0, True))
        inside, test = density.args[0]
        root = inside.subs(lam, point).replace(lambda e: e.is_Add, lambda e: sp.factor(sp.expand(e))) / abs(self.factor)
        margin = sp.factor(sp.expand((test.gts - test.lts).subs(lam, point)), extension=True)
        return sp.Piecewise((root, margin > 0), (0, True))

    def power_law(self) -> sp.Expr:
        raise NoClosedForm("The power law at 0 is that of a law on [0, ∞). Derive the law before its shift.")
