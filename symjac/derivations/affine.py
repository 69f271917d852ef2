"""The exact mathematics of X = a λ + b, for a law of λ on [0, ∞). That is how a law reaches below 0.

Since E 1/(1 - zX) = E 1/(1 - z'λ)/(1 - bz) for z' = az/(1 - bz), each equation for λ becomes one for X when
z and m are replaced by z' and (1 + m)(1 - bz) - 1.
"""

from dataclasses import dataclass
from typing import Any

import sympy as sp

from symjac.boundary import public
from symjac.derivations.document.definitions import Definitions
from symjac.derivations.document.laws import affine_step, law_steps
from symjac.derivations.document.steps import Step
from symjac.derivations.exact.expressions import Equation
from symjac.derivations.exact.generic import symbolic_sign
from symjac.derivations.laws import LawDerivation
from symjac.derivations.values import check_names
from symjac.errors import NoClosedForm
from symjac.free.nodes.node import Tree
from symjac.numerics.caching import cached_property
from symjac.reports.claims import Report
from symjac.symbolic.deferred import ordered
from symjac.symbols import lam, m, x, z


def derive_law(tree: Tree, factor: Any = 1, shift: Any = 0, title: str | None = None) -> LawDerivation:
    """The derivation for factor · λ + shift, where λ has the law of this tree."""
    name, is_moved = title or "a law", (factor, shift) != (1, 0)
    found = (
        AffineDerivation(tree, sp.S.One * factor, sp.S.One * shift, name=name)
        if is_moved
        else LawDerivation(tree, name=name)
    )
    check_names(found.symbols, (m, z, lam, x) if is_moved else (m, z, lam))
    return found


@public
@dataclass(frozen=True, repr=False)
class AffineDerivation(LawDerivation):
    """The formulas of a law that is a shifted or reflected one. Its density is in x, since x may be negative.

    >>> import symjac as sj
    >>> d = sj.laws.semicircle().derive()
    >>> d.moments(6), d.edges()
    ([0, 1, 0, 2, 0, 5], [-2, 2])
    """

    factor: sp.Expr
    shift: sp.Expr

    @cached_property
    def _base(self) -> LawDerivation:
        return LawDerivation(self.tree, name=self.name)

    @cached_property
    def symbols(self) -> tuple[sp.Symbol, ...]:
        return ordered({*self._base.symbols, *self.factor.free_symbols, *self.shift.free_symbols})

    def _moved(self, formula: sp.Expr) -> sp.Expr:
        rest = 1 - self.shift * z
        return formula.xreplace({z: self.factor * z / rest, m: sp.expand((1 + m) * rest - 1)})

    def _image(self, point: sp.Expr) -> sp.Expr:
        return sp.expand_mul(self.factor * point + self.shift)

    def _ascending(self, items: list[Any]) -> list[Any]:
        if (sign := symbolic_sign(self.factor)) is None:
            raise NoClosedForm(f"The order depends on the sign of {self.factor}. Declare it positive or negative.")
        return items[::sign]

    @property
    def s_transform(self) -> sp.Expr:  # type: ignore[override]
        raise NoClosedForm("Only a law on [0, ∞) has an S-transform here. Use .equation, or the free cumulants.")

    @cached_property
    def equation(self) -> sp.Eq:
        """The functional equation that m(z) solves near z = 0."""
        return Equation(*map(self._moved, self._base.equation.args))

    @property
    def system(self) -> tuple[sp.Eq, ...]:
        """The same equation with no inverse function: one for each unknown."""
        return tuple(Equation(*map(self._moved, equation.args)) for equation in self._base.system)

    def _coefficient(self, order: sp.Expr, *, cumulant: bool) -> sp.Expr:
        if not order.is_number:
            raise NoClosedForm("A shifted law's moments have no formula in their order. Give the order a number.")
        if cumulant:
            return sp.expand(self.factor**order * self._base.cumulant(order) + (self.shift if order == 1 else 0))
        terms = (self._base.moment(j) * self.factor**j * self.shift ** (order - j) for j in range(order, -1, -1))
        return sp.expand(sp.Add(*(sp.binomial(order, j) * term for j, term in enumerate(terms))))

    def mean(self) -> sp.Expr:
        """a m_1 + b."""
        return self.cumulant(1)

    def polynomial(self) -> sp.Expr:
        """P(m, z), irreducible, with P(m(z), z) = 0."""
        top = sp.numer(sp.together(self._moved(self._base.polynomial())))
        factors = (factor.as_base_exp()[0] for factor in sp.Mul.make_args(sp.factor(sp.expand(top))))
        return sp.collect(sp.expand(sp.Mul(*(factor for factor in factors if factor.has(m)))), z, sp.factor)

    def edges(self) -> list[sp.Expr]:
        """The ends of the intervals on which the density lives, ascending."""
        return self._ascending([self._image(edge) for edge in self._base.edges()])

    def atoms(self) -> list[tuple[sp.Expr, sp.Expr]]:
        """(location, mass) for each atom, ascending."""
        return self._ascending([(self._image(location), mass) for location, mass in self._base.atoms()])

    def density(self) -> sp.Expr:
        """The density, in x."""
        density, point = self._base.density(), (x - self.shift) / self.factor
        if not density.is_Piecewise:
            return sp.Piecewise((density.subs(lam, point) / abs(self.factor), point > 0), (0, True))
        inside, test = density.args[0]
        root = inside.subs(lam, point).replace(lambda e: e.is_Add, lambda e: sp.factor(sp.expand(e))) / abs(self.factor)
        return sp.Piecewise(
            (root, sp.factor(sp.expand((test.gts - test.lts).subs(lam, point)), extension=True) > 0), (0, True)
        )

    def power_law(self) -> sp.Expr:
        """A shifted law has none."""
        raise NoClosedForm("The power law at 0 is that of a law on [0, ∞). Derive the law before its shift.")

    def verify(self, digits: int = 30, **values: Any) -> Report:
        """Hold the formulas of the law of λ against the solver. The shift is exact algebra on them."""
        own = set(map(str, self.symbols)) - set(map(str, self._base.symbols))
        return self._base.verify(digits, **{name: value for name, value in values.items() if name not in own})

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        definitions = Definitions(self.symbols)
        *steps, _ = law_steps(self._product, self._base._words(definitions))
        results = affine_step(
            self._image(lam), self.mean(), self.variance(), self.polynomial, self.edges, self.atoms, self.density
        )
        return definitions.applied([*steps, results])
