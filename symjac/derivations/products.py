"""The exact mathematics of any product of factors."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import sympy as sp

from symjac import limits
from symjac.derivations.document import narration
from symjac.derivations.document.steps import Derivation, Step
from symjac.derivations.exact import asymptotics, elimination
from symjac.derivations.exact.branches import FollowingSigma
from symjac.derivations.exact.densities import exact_density
from symjac.derivations.exact.edges import exact_edges
from symjac.derivations.exact.moments import exact_moment, shares
from symjac.derivations.exact.splitting import Split
from symjac.derivations.transforms import mgf, mgf_integral, sigma
from symjac.derivations.trials import Trial, solved, trial_values
from symjac.derivations.values import Equation, assigned, read_order, read_values
from symjac.derivations.verification import moment_claims, shape_claims, transform_claims
from symjac.errors import InputError
from symjac.free.nodes.atoms import approximate, complement, positive_atoms
from symjac.free.nodes.factors import Diagonal, Factors, Product
from symjac.free.transform.measure import Measure
from symjac.inputs.exact import is_sequence, whole
from symjac.numerics.caching import cached_property
from symjac.reports.claims import Claim, Report
from symjac.symbolic.deferred import Subject
from symjac.symbols import m, w, z


@dataclass(frozen=True, repr=False)
class ProductDerivation(Derivation):
    """Formulas in m = Σ m_k z^k, the moment generating function, and its argument z."""

    product: Product

    @cached_property
    def factors(self) -> Factors:
        factors = self.product.factors()
        if any(isinstance(factor, Diagonal) and factor.law.positive_mass == 0 for factor, _ in factors):
            raise InputError("A factor is zero, so the law is δ_0 and has no S-transform. Use a positive variance.")
        return factors

    @cached_property
    def _split(self) -> Split:
        return Split.of(self.factors)

    @cached_property
    def _names(self) -> dict[Any, str]:
        kinds = dict.fromkeys(narration.kind(f.law) for f, _ in self.factors if isinstance(f, Diagonal))
        return {kind: f"K{i}" if len(kinds) > 1 else "K" for i, kind in enumerate(kinds, 1)}

    def _name(self, law: Measure) -> str:
        return self._names[narration.kind(law)]

    @property
    def title(self) -> str:
        return "A free product of laws"

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        laws = {narration.kind(f.law): f.law for f, _ in self.factors if isinstance(f, Diagonal)}
        named = [(law, self._name(law)) for law in laws.values()]
        return (*narration.law_steps(named), *self._closing_steps(narration.PRODUCT_RULE))

    def _closing_steps(self, rule: Step) -> list[Step]:
        is_long = len(self._split.laws) + len(self._split.explicit.powers) > narration.MOST_SHOWN
        if is_long:
            return [rule, *narration.ABRIDGED_ENDING]
        system = self.system if self._split.laws else ()
        return [rule, *narration.ending(self.s_transform, self.inverse_mgf, system, self.equation)]

    def _s_transform(self, sigmas: Iterable[sp.Expr]) -> sp.Expr:
        pairs = zip(self._split.laws, sigmas, strict=True)
        parts = (part**count for (factor, count), own in pairs for part in (1 + m / factor.width, own))
        return _merged(sp.Mul(self._split.explicit.s_transform(m), *parts))

    @cached_property
    def s_transform(self) -> sp.Expr:
        """S(m) = (1 + m) z(m)/m."""
        return self._s_transform(sigma(f.law, m / f.width, self._name(f.law)) for f, _ in self._split.laws)

    @cached_property
    def inverse_mgf(self) -> sp.Expr:
        """z(m), the inverse of m(z) through 0."""
        return m / _gain(self.s_transform)

    @cached_property
    def equation(self) -> sp.Eq:
        """The functional equation that m(z) solves.

        With one law that is not a single atom it has the form of (1.23), which needs no inverse function and
        holds with principal powers. With several, it has their inverses, each on the branch that z calls for.
        """
        split = self._split
        if len(split.laws) != 1:
            subjects = {name: Subject(name, split.factors, self.symbols) for name in self._names.values()}
            sigmas = (FollowingSigma.at(subjects[self._name(f.law)], i) for i, (f, _) in enumerate(split.laws, 1))
            return Equation(m, z * _gain(self._s_transform(sigmas)))
        [(factor, count)] = split.laws
        exponents = {1 + m / root: exponent / count for root, exponent in split.location_powers.items()}
        exponents[1 + m / factor.width] = exponents.get(1 + m / factor.width, 0) - 1
        powers = sp.Mul(*(base ** sp.expand(exponent) for base, exponent in exponents.items()))
        scale = sp.powdenest(split.explicit.mean ** (1 / count), force=True) / factor.width
        point = scale * z ** (1 / count) * m ** (1 - 1 / count) * powers * sp.exp(split.exponential(m) / count)
        return Equation(m, factor.width * mgf(factor.law, point, self._name(factor.law)))

    @cached_property
    def unknowns(self) -> tuple[sp.Symbol, ...]:
        """m, and one w for each distinct law of a diagonal."""
        count = sum(isinstance(factor, Diagonal) for factor, _ in self.factors)
        return (m, w) if count == 1 else (m, *sp.symbols(f"w1:{count + 1}"))

    @cached_property
    def system(self) -> tuple[sp.Eq, ...]:
        """The same equation in Gaussian integrals, with no inverse function: one for each unknown."""
        split = Split.of(self.factors, keep_laws=True)
        pairs = list(zip(split.laws, self.unknowns[1:], strict=True))
        means = [Equation(mgf_integral(factor.law, point), m / factor.width) for (factor, _), point in pairs]
        parts = [part**count for (f, count), point in pairs for part in (point * f.width, 1 + m / f.width, 1 / m)]
        total = sp.Mul(m / (1 + m), split.explicit.s_transform(m), *parts)
        return (*means, Equation(z, _merged(total)))

    def moment(self, order: Any) -> sp.Expr:
        """m_order = ∫ λ^order ν(dλ). The order may be a symbol for linear, ReLU and hard tanh layers."""
        return self._coefficient(read_order(order), cumulant=False)

    def moments(self, order: int) -> list[sp.Expr]:
        """m_1, ..., m_order."""
        return [self.moment(k) for k in range(whole(order, "order", most=limits.ORDER), 0, -1)][::-1]  # refusals first

    def cumulant(self, order: Any) -> sp.Expr:
        """The free cumulant κ_order."""
        return self._coefficient(read_order(order, least=1), cumulant=True)

    def _coefficient(self, order: sp.Expr, *, cumulant: bool) -> sp.Expr:
        if not order.is_number:
            return self.mean() ** order * self._split.lagrange(order, cumulant=cumulant)
        return exact_moment(self._moment_factors, int(order), cumulant=cumulant) if order else sp.S.One

    @property
    def _moment_factors(self) -> Factors:
        return self.factors

    def mean(self) -> sp.Expr:
        return shares(self._moment_factors, 1)[0]

    def variance(self) -> sp.Expr:
        return self.cumulant(2)

    def polynomial(self) -> sp.Expr:
        """P(m, z), irreducible, with P(m(z), z) = 0."""
        return elimination.polynomial(self._split)

    def edges(self) -> list[sp.Expr]:
        """The ends of the intervals on which the density lives, ascending. The last is the top edge."""
        return exact_edges(self._split)

    def atoms(self) -> list[tuple[sp.Expr, sp.Expr]]:
        """(location, mass) for each atom. A mass with symbols may be zero at some of their values."""
        deficits = [complement(rank) for rank in self._split.ranks]
        zero = [(sp.S.Zero, sp.Max(*deficits, evaluate=False))] if deficits else []
        return zero + sorted(positive_atoms(self.factors), key=lambda atom: approximate(sp.log(atom[0])))

    def evaluate(self, formula: Any, /, *, digits: int | None = None, **values: Any) -> Any:
        if isinstance(formula, list) and all(isinstance(part, tuple) for part in formula):  # atoms or edges
            self._require_generic_slopes({name: value for name, value in values.items() if not is_sequence(value)})
        return super().evaluate(formula, digits=digits, **values)

    def _require_generic_slopes(self, values: dict[str, Any]) -> None:
        given = read_values(sp.S.Zero, values, self.symbols)[1]
        for law in (factor.law for factor, _ in self.factors if isinstance(factor, Diagonal)):
            squares = {sp.S.Zero, *(location for location, _ in law.atoms)}
            if len({assigned(square, given) for square in squares}) < len(squares):
                raise InputError(
                    "At these values a slope is 0, or equal in size to another, which gives other atoms and edges. "
                    "Write the values into the activation, and derive again."
                )

    def density(self) -> sp.Expr:
        """The density in λ: a closed formula, or a `ParametricDensity`, which evaluates like one."""
        return exact_density(self._split)

    def power_law(self) -> sp.Expr:
        """The exponent e for which the density is like λ^e as λ → 0, logarithmic factors aside."""
        return asymptotics.power_law(self._split)

    def verify(self, digits: int = 30, **values: Any) -> Report:
        """Hold the formulas against quadrature and the solver. Symbols without a value get trial ones."""
        given = read_values(sp.S.Zero, values, self.symbols)[1]
        return Report(f"{self.title}: its formulas", Trial(self._trial(given), digits).run(self._claims))

    def _trial(self, given: dict[str, Any]) -> dict[str, Any]:
        return trial_values(self.symbols) | given

    def _claims(self, trial: Trial) -> Iterator[Claim]:
        law = solved(self.product)
        yield from moment_claims(self, trial, law)
        yield from transform_claims(self, trial, law)
        yield from shape_claims(self, trial, law)


def _gain(s_transform: sp.Expr) -> sp.Expr:
    """m/z(m)"""
    return _merged((1 + m) / s_transform)


def _merged(product: sp.Expr) -> sp.Expr:
    """With the powers of one base combined. SymPy does that itself unless an exponent has symbols."""
    has_symbolic_power = any(not factor.as_base_exp()[1].is_Rational for factor in sp.Mul.make_args(product))
    return sp.powsimp(product, combine="exp") if has_symbolic_power else product
