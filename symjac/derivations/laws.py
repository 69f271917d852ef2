"""The exact mathematics of a law, read from its tree of nodes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import sympy as sp

from symjac import limits
from symjac.boundary import public
from symjac.derivations.derivation import Derivation
from symjac.derivations.document.definitions import Definitions
from symjac.derivations.document.laws import SOURCE, LawWords, law_steps
from symjac.derivations.document.steps import Step
from symjac.derivations.exact import asymptotics, equations, polynomial
from symjac.derivations.exact.densities import exact_density
from symjac.derivations.exact.edges import exact_atoms, exact_edges
from symjac.derivations.exact.expressions import Assignment, assigned, assigned_formula, trial_values
from symjac.derivations.exact.generic import atom_form, generic, rank_form, require_generic
from symjac.derivations.exact.moments import exact_moment, moment_of_any_order, shares
from symjac.derivations.exact.transforms import assigned_product, symbols_in
from symjac.derivations.values import at_order, read_values
from symjac.derivations.verification.laws import ORDERS, LawClaims
from symjac.derivations.verification.trials import TrialRun
from symjac.errors import InputError, NoClosedForm, PrecisionError
from symjac.formulas.formula import Formula
from symjac.free.distribution.distribution import Distribution
from symjac.free.nodes.node import Tree
from symjac.free.nodes.product import Product, merge
from symjac.free.transform.measure import Measure, SlopeLaw
from symjac.inputs.exact import is_sequence, whole
from symjac.numerics.caching import cached_property
from symjac.reports.claims import Claim, Report, Status
from symjac.symbolic import constants
from symjac.symbols import m


@public
@dataclass(frozen=True, repr=False)
class LawDerivation(Derivation):
    """Formulas in m = Σ m_k z^k, the moment generating function, and its argument z. Get one from `Law.derive`.

    >>> import symjac as sj
    >>> d = sj.laws.marchenko_pastur("1/4").derive()
    >>> d.s_transform, d.moments(3), d.edges()
    (1/(m/4 + 1), [1, 5/4, 29/16], [1/4, 9/4])
    """

    tree: Tree
    name: str = field(default="a law", kw_only=True)  # for the title

    @cached_property
    def _product(self) -> Product:
        product = merge(self.tree)
        if any(node.rank == 0 for node, _ in product.nodes):
            raise InputError("A factor is zero, so the law is δ_0 and has no S-transform. Use a positive variance.")
        return product

    @property
    def _formulas(self) -> tuple[Formula, ...]:
        """The activations whose parameters are among the symbols."""
        return ()

    @cached_property
    def symbols(self) -> tuple[sp.Symbol, ...]:
        """The parameters that were left as symbols."""
        return symbols_in(self._product)

    @cached_property
    def _names(self) -> dict[Measure, str]:
        """K, or K1, K2, ... The laws of one activation share a name, since their variance is an argument."""
        kinds = {law: law.formula if isinstance(law, SlopeLaw) else law for law in self._product.laws}
        numbers = {kind: i for i, kind in enumerate(dict.fromkeys(kinds.values()), 1)}
        return {law: f"K{numbers[kind]}" if len(numbers) > 1 else "K" for law, kind in kinds.items()}

    @property
    def title(self) -> str:
        return f"The transforms, moments and support of {self.name}"

    @property
    def source(self) -> str:
        return SOURCE if any(node.own_law for node, _ in self._product.implicit) else ""

    def _words(self, definitions: Definitions) -> LawWords:
        return LawWords(self._product, definitions, None if self.symbols else Distribution(self.tree))

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        definitions = Definitions(self.symbols)
        return definitions.applied(law_steps(self._product, self._words(definitions)))

    @cached_property
    def s_transform(self) -> sp.Expr:
        """S(m) = (1 + m) z(m)/m."""
        return equations.s_transform(self._product, self.symbols, self._names.__getitem__)

    @cached_property
    def inverse_mgf(self) -> sp.Expr:
        """z(m), the inverse of m(z) through 0."""
        return m / equations.gain(self.s_transform)

    @cached_property
    def equation(self) -> sp.Eq:
        """The functional equation that m(z) solves.

        With one law that is not a single atom it has the form of (1.23), which needs no inverse function and
        holds with principal powers. With several, it has their inverses, each on the branch that z calls for.
        A sum enters by its S-transform on the branch through m = 0, so far from z = 0 use the `system`.
        """
        return equations.functional_equation(self._product, self.symbols, self._names.__getitem__)

    @cached_property
    def _system(self) -> tuple[tuple[sp.Symbol, ...], tuple[sp.Eq, ...]]:
        return equations.system(self._product)

    @property
    def unknowns(self) -> tuple[sp.Symbol, ...]:
        """m, and one w for each distinct law of a diagonal."""
        return (m, *self._system[0])

    @property
    def system(self) -> tuple[sp.Eq, ...]:
        """The same equation in Gaussian integrals, with no inverse function: one for each unknown."""
        return self._system[1]

    @property
    def _moment_product(self) -> Product:
        return self._product

    def _coefficient(self, order: sp.Expr, *, cumulant: bool) -> sp.Expr:
        if not order.is_number:
            return moment_of_any_order(self._moment_product, order, cumulant=cumulant)
        return exact_moment(self._moment_product, int(order), cumulant=cumulant) if order else sp.S.One

    def moment(self, order: Any) -> sp.Expr:
        """m_order = ∫ λ^order ν(dλ). The order may be a symbol for linear, ReLU and hard tanh layers.

        >>> import symjac as sj
        >>> sj.Network("linear", depth=2).derive().moment(sj.symbols.n)
        binomial(3*n, n - 1)/n
        """
        return at_order(partial(self._coefficient, cumulant=False), order)

    def moments(self, order: int) -> list[sp.Expr]:
        """m_1, ..., m_order."""
        return [self.moment(k) for k in range(whole(order, "order", most=limits.ORDER), 0, -1)][::-1]  # refusals first

    def cumulant(self, order: Any) -> sp.Expr:
        """The free cumulant κ_order."""
        return at_order(partial(self._coefficient, cumulant=True), order, least=1)

    def mean(self) -> sp.Expr:
        """m_1, the product of the factors' means."""
        return shares(self._moment_product, 1)[0]

    def variance(self) -> sp.Expr:
        """m_2 - m_1². Over m_1², it adds over the factors."""
        return self.cumulant(2)

    def polynomial(self) -> sp.Expr:
        """P(m, z), irreducible, with P(m(z), z) = 0."""
        return polynomial.polynomial(self._product)

    def edges(self) -> list[sp.Expr]:
        """The ends of the intervals on which the density lives, ascending. The last is the top edge."""
        return exact_edges(self._product)

    def atoms(self) -> list[tuple[sp.Expr, sp.Expr]]:
        """(location, mass) for each atom. A mass with symbols may be zero at some of their values."""
        return [(at, generic(mass, self._formulas, atom_form)) for at, mass in exact_atoms(self._product)]

    def density(self) -> sp.Expr:
        """The density in λ: a closed formula, or a `ParametricDensity`, which evaluates like one."""
        return exact_density(self._product)

    def power_law(self) -> sp.Expr:
        """The exponent e for which the density is like λ^e as λ → 0, logarithmic factors aside."""
        return generic(asymptotics.power_law(self._product), self._formulas, rank_form)

    def _check_list(self, formulas: Sequence[Any], values: dict[str, Any]) -> None:
        """A list of atoms may lack one that special values bring, and an empty list has no mass to say so."""
        if isinstance(formulas, list) and all(isinstance(part, tuple) for part in formulas):
            given = read_values(
                {name: v for name, v in values.items() if not is_sequence(v)}, self.symbols, formulas=True
            )
            for activation in self._formulas:
                require_generic(activation, assigned_formula(activation, self._completed(given, set())), atom_form)

    def _completed(self, values: Assignment, wanted: set[str]) -> Assignment:
        for mass in (
            assigned(mass, values) for law in self._product.laws for _, mass in law.atoms if mass.free_symbols
        ):
            if mass.is_number and constants.sign(mass) < 0:
                raise InputError(f"At these values a law has the mass {mass}, and a mass can't be negative.")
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
        return self._completed(trial_values(self.symbols) | given, set())

    def _claims(self, trial: TrialRun) -> Iterator[Claim]:
        tree = assigned_product(self._product, trial.values) if self.symbols else self.tree
        claims = self._law_claims(trial, tree)
        yield from claims.moment_claims(self.variance())
        yield from self._transform_claims(claims)

    def _law_claims(self, trial: TrialRun, numeric: Tree) -> LawClaims:
        return LawClaims(trial, self._product, Distribution(numeric), [self.moment(k) for k in ORDERS])

    def _transform_claims(self, claims: LawClaims) -> Iterator[Claim]:
        """Those of the formulas that exist, at the trial's values."""
        yield from claims.equation_claims(self.equation, self.inverse_mgf, self.s_transform)
        yield claims.system_claim(self.unknowns[1:], self.system)
        optional: list[tuple[Callable[[], Any], Callable[[Any], Claim]]] = [
            (self.polynomial, claims.polynomial_claim),
            (self.atoms, claims.atom_claim),
        ]
        if not assigned_product(self._product, claims.trial.values).is_atomic:
            optional += [(self.edges, claims.edge_claim), (self.density, claims.density_claim)]
        for derive, claim in optional:
            try:
                formula = derive()
                if isinstance(formula, list):
                    claims.trial.exact(sp.Tuple(*formula))
            except (NoClosedForm, InputError):
                continue
            except PrecisionError as error:  # as when no exact edge matches the solver's
                yield Claim(derive.__name__, Status.UNDECIDED, detail=str(error))
            else:
                yield claim(formula)
