"""A law's formulas against the solver, which finds m(z) by Newton's method and uses no series or algebra of theirs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import mpmath
import sympy as sp

from symjac.derivations.exact.expressions import Assignment, Equation
from symjac.derivations.exact.transforms import assigned_product, law_moment, mgf, mgf_integral, sigma
from symjac.derivations.verification.atoms import LEAST_SOUGHT, atom_comparisons
from symjac.derivations.verification.reference import law_means
from symjac.derivations.verification.trials import GUARD_DIGITS, Comparison, TrialRun, against_limit, once
from symjac.free.distribution.distribution import Distribution
from symjac.free.distribution.scales import LawScale
from symjac.free.nodes.node import Node
from symjac.free.nodes.product import Product, merge
from symjac.free.spectrum import Spectrum
from symjac.free.transform.measure import Discrete, Measure
from symjac.inputs.exact import exact
from symjac.numerics.arithmetic import Reals
from symjac.numerics.caching import cached_property
from symjac.numerics.precision import bits_for, deliver, multi
from symjac.reports.claims import Claim
from symjac.symbolic.deferred import Deferred
from symjac.symbols import m, z

ROUTE = "the solver"
ORDERS = (1, 2, 3, 4)  # of the moments that are compared
_CIRCLE = 8  # points; half of them are the others' conjugates
_ROUGH_DIGITS = 3  # of the moments that place a point
_CIRCLES = 4  # are tried, each far smaller than the last


def _complex(value: mpmath.mpc) -> sp.Expr:
    return exact(value, "a transform's value", complex_ok=True)


@dataclass(frozen=True)
class LawClaims:
    """The claims about one law at one trial: that of a λ + b, where the ``scale`` has a and b.

    ``product`` is the tree of λ with its symbols, ``base`` is the solver's law of λ, and ``moments`` are formulas.
    """

    trial: TrialRun
    product: Product
    base: Distribution
    moments: Sequence[sp.Expr]  # of the `ORDERS`
    scale: LawScale = field(default_factory=LawScale)

    @cached_property
    def law(self) -> Distribution:
        return self.base if self.scale == self.base.scale else replace(self.base, scale=self.scale)

    @cached_property
    def _moments(self) -> list[mpmath.mpf]:
        return [self.trial.value(moment) for moment in self.moments]

    @cached_property
    def _sizes(self) -> list[mpmath.mpf]:
        """What each moment is accurate beside. An odd one of a shifted law may be 0."""
        unit = 0 if self.law is self.base else mpmath.sqrt(abs(self._moments[1]))
        return [max(abs(moment), unit**k) or mpmath.mpf(1) for k, moment in zip(ORDERS, self._moments, strict=True)]

    def _coefficients(self) -> Iterator[list[mpmath.mpf]]:
        """Cauchy's formula: over N points of a circle of radius r, m(z)/z^k has the mean m_k + O(m_(k+N) r^N)."""
        first, *_, third, fourth = sizes = self._sizes
        for count in range(1, _CIRCLES + 1):
            radius = third / fourth / 10 ** (1 + count * self.trial.working / mpmath.mpf(_CIRCLE))
            cancelled = max(first * radius / (size * radius**k) for k, size in zip(ORDERS, sizes, strict=True))
            digits = self.trial.working + int(mpmath.log10(cancelled))
            with mpmath.workdps(digits + 2):
                points = [radius * mpmath.expjpi(mpmath.mpf(j) / _CIRCLE) for j in range(1, _CIRCLE, 2)]
                pairs = list(zip(points, self.law.mgf(points, digits=digits), strict=True))
                means = [sum(value / point**k for point, value in pairs).real / len(pairs) for k in ORDERS]
            yield means

    def moment_claims(self, variance: sp.Expr, from_layers: Callable[[], Any] | None = None) -> Iterator[Claim]:
        """``from_layers`` may give the first two moments by a route that doesn't use the list of factors either."""
        moments = once(lambda: against_limit(self.trial, self._moments, self._coefficients(), self._sizes))

        def compare_moments() -> list[Comparison]:
            return [*moments(), *map(Comparison, self._moments, (from_layers and from_layers()) or ())]

        def compare_variance() -> list[Comparison]:
            first, second, *_ = (comparison.reference for comparison in moments())
            return [Comparison(self.trial.value(variance), second - first * first, second)]

        route = "the Taylor coefficients of the solver's m(z)"
        yield self.trial.claim("moments 1 to 4", ROUTE, compare_moments, through=route)
        yield self.trial.claim("variance", ROUTE, compare_variance, through=route)

    @cached_property
    def _base_point(self) -> Assignment:
        """A point of λ's m(z) with m near -1/10 + i/20, or less, where every inverse is on its first branch."""
        mean, second = (self.base.moment(k, digits=_ROUGH_DIGITS) for k in (1, 2))
        at = exact(mpmath.nstr(abs(mean / second) / 20, 2), "z") * (sp.I - 2)
        return {"z": at, "m": _complex(self.base.mgf(at, digits=self.trial.working + GUARD_DIGITS))}

    @cached_property
    def _point(self) -> Assignment:
        """The same point of the law's own m(z)."""
        if self.law is self.base:
            return self._base_point
        at = sp.expand(self._base_point["z"] / (self.scale.factor + self.scale.shift * self._base_point["z"]))
        return {"z": at, "m": _complex(self.law.mgf(at, digits=2 * self.trial.working))}

    @cached_property
    def _inverses(self) -> list[sp.Expr]:
        """The system's unknowns at that point: each diagonal's w = z_K(m), and what the solver has for other nodes."""

        def values(node: Node) -> list[mpmath.mpc]:
            if node.own_law is not None:
                return [self.trial.value(m / node.width * sigma(node.own_law, m / node.width), **self._base_point)]
            spectrum, at = Spectrum(assigned_product(merge(node), self.trial.values)), self._base_point["m"]
            return list(deliver(lambda ar: spectrum.unknowns(ar, ar.number(at)), self.trial.working, "w"))

        nodes = (node for node, _ in self.product.nodes if node.equations(m, sp.Dummy, mgf_integral)[1])
        return [_complex(value) for node in nodes for value in values(node)]

    def _sides(self, equation: sp.Eq, **more: sp.Expr) -> Comparison:
        return Comparison(*(self.trial.value(side, **self._point, **more) for side in (equation.rhs, equation.lhs)))

    def _integrals(self, law: Measure) -> Iterator[Comparison]:
        """E K, E K² and m_K(w) as the formulas have them, and from the law's definition."""
        w = (sp.I - 2) / exact(mpmath.nstr(20 * self.trial.value(law_moment(law, 1)), 1), "a mean")
        point = multi(bits_for(2 * self.trial.working)).number(w)

        def functions(square: Reals) -> list[Reals]:
            return [square, square * square, (term := point * square) / (1 - term)]

        formulas = law_moment(law, 1), law_moment(law, 2), mgf(law, w)
        for formula, mean in zip(formulas, law_means(law, functions, self.trial.working), strict=True):
            yield Comparison(self.trial.value(formula), *mean)

    @cached_property
    def _law_comparisons(self) -> Callable[[], list[Comparison]]:
        return once(self._compare_laws)

    def _compare_laws(self) -> list[Comparison]:
        """For the first and the last law that comes from an integral. The formulas and the solver both use these."""
        laws = [law for law in assigned_product(self.product, self.trial.values).laws if not isinstance(law, Discrete)]
        return [comparison for law in dict.fromkeys(laws[:1] + laws[-1:]) for comparison in self._integrals(law)]

    def _claim_at_point(self, name: str, compare: Callable[[], list[Comparison]], *formulas: sp.Basic) -> Claim:
        """A formula's m_K or σ_K is computed as the solver computes it, so the reference quadrature must confirm it."""
        shares = any(formula.has(Deferred) for formula in formulas)

        def comparisons() -> list[Comparison]:
            return [*compare(), *(self._law_comparisons() if shares else [])]

        return self.trial.claim(name, ROUTE, comparisons, f"z = {self._point['z'].evalf(3)}")

    def equation_claim(self, equation: sp.Eq) -> Claim:
        return self._claim_at_point("functional equation", lambda: [self._sides(equation)], equation)

    def inverse_claim(self, inverse: sp.Expr, s_transform: sp.Expr) -> Claim:
        inverses = [Equation(z, inverse), Equation((1 + m) * z / m, s_transform)]
        return self._claim_at_point("inverse and S-transform", lambda: [*map(self._sides, inverses)], *inverses)

    def integral_claims(self) -> Iterator[Claim]:
        if not all(isinstance(law, Discrete) for law in self.product.laws):
            yield self.trial.claim("the laws of K", "quadrature", self._law_comparisons)

    def system_claim(self, unknowns: Sequence[sp.Symbol], system: Sequence[sp.Eq]) -> Claim:
        def compare() -> list[Comparison]:
            values = dict(zip(map(str, unknowns), self._inverses, strict=True))
            return [self._sides(equation, **values) for equation in system]

        return self._claim_at_point("system of integrals", compare, *system)

    def polynomial_claim(self, polynomial: sp.Expr) -> Claim:
        constant = polynomial.subs(z, 0)
        return self._claim_at_point("polynomial", lambda: [self._sides(Equation(-constant, polynomial - constant))])

    def atom_claim(self, atoms: list[tuple[sp.Expr, sp.Expr]]) -> Claim:
        def compare() -> Iterator[Comparison]:
            of_base = [(sp.expand((at - self.scale.shift) / self.scale.factor), mass) for at, mass in atoms]
            return atom_comparisons(self.trial, self.base, of_base, self.base.mean(digits=_ROUGH_DIGITS))

        where = f"at 0, at each atom, and at any other of mass {LEAST_SOUGHT} off the density"
        return self.trial.claim("atoms", ROUTE, compare, where, through="the residues of the solver's transform")

    def edge_claim(self, edges: list[sp.Expr]) -> Claim:
        def compare() -> Iterator[Comparison]:
            ends = [*chain(*self.law.intervals(digits=self.trial.working))]
            yield Comparison(len(edges), len(ends))
            yield from map(Comparison, map(self.trial.value, edges), ends)

        return self.trial.claim("edges", ROUTE, compare)

    def density_claim(self, density: sp.Expr) -> Claim:
        def compare() -> Iterator[Comparison]:
            for low, high in self.law.intervals(digits=self.trial.working):
                point = exact((3 * low + high) / 4, "lambda")
                expected = self.law.pdf(point, digits=self.trial.working)
                yield Comparison(self.trial.value(density, **{"lambda": point, "x": point}), expected)

        return self.trial.claim("density", ROUTE, compare, "a point in each interval")
