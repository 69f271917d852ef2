"""The exact mathematics of a law, read from its tree of nodes.

m(z) = Σ m_k z^k,      z(m) = m S(m)/(1 + m),      S(m) = Π S_node(m).
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import sympy as sp

from symjac import limits
from symjac.boundary import public
from symjac.derivations.derivation import Derivation
from symjac.derivations.document.activations import call_in_words
from symjac.derivations.document.laws import SOURCE, law_steps
from symjac.derivations.document.steps import Step, prose
from symjac.derivations.exact import asymptotics, equations, polynomial
from symjac.derivations.exact.densities import exact_density
from symjac.derivations.exact.edges import exact_atoms, exact_edges
from symjac.derivations.exact.expressions import Assignment, assigned, assigned_formula, trial_values
from symjac.derivations.exact.generic import atom_form, generic, rank_form, require_generic
from symjac.derivations.exact.moments import LawMoment, exact_moment, moment_of_any_order
from symjac.derivations.exact.passes import PassProduct
from symjac.derivations.exact.transforms import assigned_product, law_moment, nodes_in, symbols_in
from symjac.derivations.values import at_order, check_conditions, check_names, read_values
from symjac.derivations.verification.laws import ORDERS, LawClaims
from symjac.derivations.verification.trials import TrialRun
from symjac.errors import InputError, NoClosedForm, PrecisionError
from symjac.free.distribution.distribution import Distribution
from symjac.free.nodes.node import Tree
from symjac.free.nodes.product import Product, merge
from symjac.free.sums.calculus import without_constant_terms
from symjac.inputs.exact import whole
from symjac.numerics.caching import cached_property
from symjac.reports.claims import Claim, Report, Status
from symjac.symbolic import constants
from symjac.symbolic.deferred import Deferred
from symjac.symbols import lam, m, x, z


@public
@dataclass(frozen=True, repr=False)
class LawDerivation(Derivation):
    """Formulas in m = Σ m_k z^k, the moment generating function, and its argument z. Get one from `Law.derive`.

    >>> import symjac as sj
    >>> d = sj.laws.marchenko_pastur("c").derive()
    >>> d.s_transform, d.inverse_mgf, d.equation
    (1/(c*m + 1), m/((m + 1)*(c*m + 1)), Eq(m, z*(m + 1)*(c*m + 1)))
    >>> d = sj.laws.mixture([1, 2]).derive()
    >>> d.unknowns, d.system
    ((m, w), (Eq(w/(2*(1 - w)) + w/(1 - 2*w), m), Eq(z, w)))
    """

    tree: Tree
    name: str = field(default="", kw_only=True)  # the call that made the law
    assumes_free: bool = field(default=False, kw_only=True)  # whether a network in it is only taken to be free
    fractions: frozenset[sp.Expr] = field(default=frozenset(), kw_only=True)  # of compressions, with symbols

    @cached_property
    def _factors(self) -> Product:
        product = merge(self.tree)
        if any(node.rank == 0 for node, _ in product.nodes):
            raise InputError("A factor is zero, so the law is δ_0 and has no S-transform. Use a positive variance.")
        return product

    @property
    def _product(self) -> Product:
        """The factors, for the formulas that need each of them listed."""
        if any(isinstance(node, PassProduct) for node, _ in self._factors.nodes):
            raise NoClosedForm(
                "These layers change with the signal, so at a symbolic depth they have moments and an S-transform "
                "only. Give the depth a number, as in subs(L=8)."
            )
        return self._factors

    @property
    def _moment_factors(self) -> Product:
        return self._factors

    @cached_property
    def symbols(self) -> tuple[sp.Symbol, ...]:
        return symbols_in(self._factors)

    @cached_property
    def source(self) -> str:  # type: ignore[override]
        """The sentence that cites the literature."""
        return SOURCE if any(node.own_law for node, _ in self._factors.implicit) else ""

    def _title(self) -> str:
        kind = {"free_sum": "a free sum", "free_product": "a free product"}.get(self.name.partition("(")[0], "a law")
        called = call_in_words(self.name)
        subject = prose("the law @", called) if called else kind
        return prose("The transforms, moments and support of @" + ", assuming freeness" * self.assumes_free, subject)

    def _steps(self) -> tuple[Step, ...]:
        numeric = None if self.symbols else Distribution(self.tree)
        return law_steps(self._factors, self, numeric, assumes_free=self.assumes_free)

    def _given(self, values: Assignment) -> Self:
        check_names(sp.Tuple(*values.values()).free_symbols, (m, z, lam, x))
        tree = without_constant_terms(assigned_product(self._factors, self._checked(values)))
        return replace(self, tree=tree, name="", fractions=frozenset(assigned(own, values) for own in self.fractions))

    @cached_property
    def s_transform(self) -> sp.Expr:
        """S(m) = (1 + m) z(m)/m, on the branch through m = 0."""
        return equations.s_transform(self._factors)

    @cached_property
    def inverse_mgf(self) -> sp.Expr:
        """z(m), the inverse of m(z) through 0."""
        return m / equations.m_over_z(self.s_transform)

    @cached_property
    def equation(self) -> sp.Eq:
        """The functional equation that m(z) solves, for every z.

        With one law that is not a single atom it has the form of (1.23), which needs no inverse function and holds
        with principal powers. Otherwise it has each factor's σ = z(m)/m, on the branch that z calls for.
        """
        return equations.functional_equation(self._product)

    @cached_property
    def unknowns(self) -> tuple[sp.Symbol, ...]:
        """m, one w for each distinct law of a diagonal, and a y for each sum, with a u for each of its terms."""
        return (m, *equations.system(self._product)[0])

    @cached_property
    def system(self) -> tuple[sp.Eq, ...]:
        """The same equation in Gaussian integrals, with no inverse function: one for each unknown."""
        return equations.system(self._product)[1]

    def _coefficient(
        self, order: sp.Expr, cumulant: bool = False, moment: LawMoment = law_moment, mean: sp.Expr | None = None
    ) -> sp.Expr:
        """A moment or a cumulant. The steps pass names for the laws' moments and for the mean."""
        if not order.is_number:
            return moment_of_any_order(self._moment_factors, order, cumulant=cumulant, mean=mean)
        return (
            exact_moment(self._moment_factors, int(order), moment, cumulant=cumulant, mean=mean) if order else sp.S.One
        )

    def moment(self, order: Any) -> sp.Expr:
        """m_order = ∫ λ^order ν(dλ). The order may be a symbol for linear, ReLU and hard tanh layers.

        >>> import symjac as sj
        >>> sj.Network("linear", depth=2).derive().moment("n")
        binomial(3*n, n - 1)/n
        """
        return at_order(self._coefficient, order)

    def moments(self, order: int) -> list[sp.Expr]:
        """m_1, ..., m_order.

        >>> import symjac as sj
        >>> sj.laws.marchenko_pastur().derive().moments(4)
        [1, 2, 5, 14]
        """
        return [self.moment(k) for k in range(whole(order, "order", most=limits.ORDER), 0, -1)][::-1]  # refusals first

    def cumulant(self, order: Any) -> sp.Expr:
        """The free cumulant κ_order, from R(y) = Σ κ_k y^(k-1).

        >>> import symjac as sj
        >>> sj.laws.marchenko_pastur("c").derive().cumulant(3)
        c**2
        """
        return at_order(partial(self._coefficient, cumulant=True), order, least=1)

    def mean(self) -> sp.Expr:
        """m_1, the product of the factors' means.

        >>> import symjac as sj
        >>> sj.Network("relu", depth="L").derive().mean()
        (1/2)**L
        """
        return self.moment(1)

    def variance(self) -> sp.Expr:
        """m_2 - m_1². Over m_1², it adds over the factors.

        >>> import symjac as sj
        >>> sj.Network("relu", depth="L", weight_var=2).derive().variance()
        2*L
        """
        return self.cumulant(2)

    def polynomial(self) -> sp.Expr:
        """P(m, z), irreducible, with P(m(z), z) = 0.

        >>> import symjac as sj
        >>> sj.laws.marchenko_pastur().derive().polynomial()
        -m + z*(m + 1)**2
        """
        return polynomial.polynomial(self._product)

    def edges(self) -> list[sp.Expr]:
        """The ends of the intervals on which the density lives, ascending. They are values of 1/z where dz/dm = 0.

        >>> import symjac as sj
        >>> sj.laws.fuss_catalan("L").derive().edges()
        [0, (L + 1)**(L + 1)/L**L]
        """
        return exact_edges(self._product)

    def atoms(self) -> list[tuple[sp.Expr, sp.Expr]]:
        """(location, mass) for each atom. A mass with symbols may be zero at some of their values.

        >>> import symjac as sj
        >>> sj.laws.marchenko_pastur("c").derive().atoms()
        [(0, Max(0, 1 - 1/c))]
        """
        return [(at, generic(mass, self._formulas, atom_form)) for at, mass in exact_atoms(self._product)]

    def density(self) -> sp.Expr:
        """Im m(1/λ)/(πλ), as a closed formula in λ, or as a `ParametricDensity`, which evaluates like one.

        >>> import symjac as sj
        >>> sj.laws.marchenko_pastur().derive().density().subs("lam", 2)
        1/(2*pi)
        """
        return exact_density(self._product)

    def power_law(self) -> sp.Expr:
        """The exponent e for which the density is like λ^e as λ → 0, logarithmic factors aside.

        >>> import symjac as sj
        >>> sj.laws.fuss_catalan(3).derive().power_law()
        -3/4
        """
        return generic(asymptotics.power_law(self._product), self._formulas, rank_form)

    def _check_list(self, formulas: Sequence[Any], values: dict[str, Any]) -> None:
        """A list of atoms may lack one that special values bring, and an empty list has no mass to say so."""
        if isinstance(formulas, list) and all(isinstance(part, tuple) for part in formulas):
            given = self._checked(read_values(values, self.symbols, formulas=True))
            for activation in self._formulas:
                require_generic(activation, assigned_formula(activation, given), atom_form)

    def _checked(self, values: Assignment, *, solve_for_q: bool = False) -> Assignment:
        """The values must leave each factor a law: an inverse's mean 1/(1 - c), for one, turns negative with c."""
        for formula in self._formulas:
            check_conditions(formula, values)
        for value in (assigned(fraction, values) for fraction in self.fractions):
            if value.is_number and (
                value.has(sp.zoo, sp.nan) or not constants.sign(value) > 0 >= constants.compare(value, 1)
            ):
                raise InputError(f"The fraction of a compression must be above 0 and at most 1; got {value}.")
        sizes = [mass for law in self._factors.laws for _, mass in law.atoms]
        leaves = (node for node in nodes_in(self._factors) if not (node.laws or hasattr(node, "summands")))
        sizes += [leaf.share(lambda law: [], 1)[0] for leaf in leaves]
        for size in (size for size in sizes if size.free_symbols and not size.has(Deferred, sp.Integral)):
            if (value := assigned(size, values)).is_number and (value.has(sp.zoo) or constants.sign(value) < 0):
                raise InputError(f"At these values a factor has the mass or the mean {value}, so it is no law.")
        return values

    def verify(self, digits: int = 30, **values: Any) -> Report:
        """Hold each formula, to ``digits`` digits, against numbers from a route that shares no formula with it.

        Symbols that ``values`` doesn't name get trial values.

        >>> import symjac as sj
        >>> sj.laws.marchenko_pastur(2).derive().verify()["atoms"].status
        'supported'
        """
        trial = TrialRun(self._trial_values(read_values(values, self.symbols)), digits)
        return Report(self.title, trial.run(self._claims))

    def _trial_values(self, given: Assignment) -> Assignment:
        return self._checked(trial_values(self.symbols, self._formulas) | given)

    def _claims(self, trial: TrialRun) -> Iterator[Claim]:
        claims = self._law_claims(trial, assigned_product(self._product, trial.values) if self.symbols else self.tree)
        yield from claims.moment_claims(self.variance())
        yield from self._transform_claims(claims)

    def _law_claims(self, trial: TrialRun, numeric: Tree) -> LawClaims:
        factors = (
            merge(numeric) if any(isinstance(node, PassProduct) for node, _ in self._factors.nodes) else self._factors
        )
        return LawClaims(trial, factors, Distribution(numeric), [self.moment(k) for k in ORDERS])

    def _transform_claims(self, claims: LawClaims) -> Iterator[Claim]:
        """Those of the formulas that exist, at the trial's values."""
        with suppress(NoClosedForm):
            yield claims.equation_claim(self.equation)
        with suppress(NoClosedForm):
            yield claims.inverse_claim(self.inverse_mgf, self.s_transform)
        yield from claims.integral_claims()
        with suppress(NoClosedForm):
            yield claims.system_claim(self.unknowns[1:], self.system)
        optional: dict[Any, Any] = {self.polynomial: claims.polynomial_claim, self.atoms: claims.atom_claim}
        if not assigned_product(claims.product, claims.trial.values).is_atomic:
            optional |= {self.edges: claims.edge_claim, self.density: claims.density_claim}
        for derive, claim in optional.items():
            try:
                if isinstance(formula := derive(), list):
                    claims.trial.exact(sp.Tuple(*formula))
            except (NoClosedForm, InputError):
                continue
            except PrecisionError as error:  # as when no exact edge matches the solver's
                yield Claim(derive.__name__, Status.UNDECIDED, detail=str(error))
            else:
                yield claim(formula)
