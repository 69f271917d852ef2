"""A law's formulas against the solver, which finds m(z) by Newton's method and uses no series or algebra of theirs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import mpmath
import sympy as sp

from symjac.derivations.exact.expressions import Assignment, Equation
from symjac.derivations.exact.transforms import assigned_product, law_moment, mgf, mgf_integral, sigma
from symjac.derivations.values import as_number
from symjac.derivations.verification.atoms import LEAST_SOUGHT, atom_comparisons
from symjac.derivations.verification.reference import law_means
from symjac.derivations.verification.trials import Comparison, TrialRun, approach, once
from symjac.free.distribution.distribution import Distribution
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
_CIRCLES = 4  # are tried, each far smaller than the last


def _complex(value: mpmath.mpc) -> sp.Expr:
    return exact(value, "a transform's value", complex_ok=True)


@dataclass(frozen=True)
class LawClaims:
    """The claims about one law at one trial. ``product`` and ``moments`` are formulas, and ``law`` is the solver's."""

    trial: TrialRun
    product: Product
    law: Distribution
    moments: Sequence[sp.Expr]  # of the `ORDERS`

    @cached_property
    def _moments(self) -> list[mpmath.mpf]:
        return [self.trial.value(moment) for moment in self.moments]

    def _coefficients(self) -> Iterator[list[mpmath.mpf]]:
        """Cauchy's formula: over N points of a circle of radius r, m(z)/z^k has the mean m_k + O(m_(k+N) r^N)."""
        first, *_, third, fourth = sizes = [abs(moment) or mpmath.mpf(1) for moment in self._moments]
        for count in range(1, _CIRCLES + 1):
            radius = third / fourth / 10 ** (1 + count * self.trial.working / mpmath.mpf(_CIRCLE))
            cancelled = max(first * radius / (size * radius**k) for k, size in zip(ORDERS, sizes, strict=True))
            digits = self.trial.working + int(mpmath.log10(cancelled))
            with mpmath.workdps(digits + 2):
                points = [radius * mpmath.expjpi(mpmath.mpf(j) / _CIRCLE) for j in range(1, _CIRCLE, 2)]
                pairs = list(zip(points, self.law.mgf(points, digits=digits), strict=True))
                means = [sum(value / point**k for point, value in pairs).real / len(pairs) for k in ORDERS]
            yield means

    def moment_claims(self, variance: sp.Expr, direct: Callable[[], Any] | None = None) -> Iterator[Claim]:
        """``direct`` may give the first two moments by a route that doesn't use the list of factors either."""
        moments = once(lambda: approach(self.trial, self._moments, self._coefficients(), self._moments))

        def compare_moments() -> list[Comparison]:
            return [*moments(), *map(Comparison, self._moments, (direct and direct()) or ())]

        def compare_variance() -> list[Comparison]:
            first, second, *_ = (comparison.reference for comparison in moments())
            return [Comparison(self.trial.value(variance), second - first * first, second)]

        route = "the Taylor coefficients of the solver's m(z)"
        yield self.trial.claim("moments 1 to 4", ROUTE, compare_moments, through=route)
        yield self.trial.claim("variance", ROUTE, compare_variance, through=route)

    @cached_property
    def _z(self) -> sp.Expr:
        """A point with m near -1/10 + i/20, or less, where every inverse is on its first branch."""
        mean, second = self._moments[:2]
        return exact(mpmath.nstr(abs(mean / second) / 20, 2), "z") * (sp.I - 2)

    @cached_property
    def _point(self) -> Assignment:
        return {"z": self._z, "m": _complex(self.law.mgf(self._z, digits=self.trial.working + 5))}

    @cached_property
    def _inverses(self) -> list[sp.Expr]:
        """The system's unknowns at that point: each diagonal's w = z_K(m), and what the solver has for other nodes."""
        nodes = [node for node, _ in self.product.nodes if node.equations(m, sp.Dummy, mgf_integral)[1]]
        diagonals = [node for node in nodes if node.own_law is not None]
        formulas = sp.Tuple(*(m / node.width * sigma(node.laws[0], m / node.width) for node in diagonals))
        inverses = dict(zip(diagonals, as_number(formulas, self.trial.values | self._point), strict=True))

        def values(node: Node) -> list[mpmath.mpc]:
            if node in inverses:
                return [self.trial.value(inverses[node])]
            spectrum = Spectrum(assigned_product(merge(node), self.trial.values))
            return list(deliver(lambda ar: spectrum.unknowns(ar, ar.number(self._point["m"])), self.trial.working, "w"))

        return [_complex(value) for node in nodes for value in values(node)]

    def _sides(self, equation: sp.Eq, **more: sp.Expr) -> Comparison:
        return Comparison(*(self.trial.value(side, **self._point, **more) for side in (equation.rhs, equation.lhs)))

    def _own_law(self, law: Measure) -> Iterator[Comparison]:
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
        return [comparison for law in dict.fromkeys(laws[:1] + laws[-1:]) for comparison in self._own_law(law)]

    def _claim_at_point(self, name: str, compare: Callable[[], list[Comparison]], *formulas: sp.Basic) -> Claim:
        """A formula's m_K or σ_K is computed as the solver computes it, so the reference quadrature must confirm it."""
        shares = any(formula.has(Deferred) for formula in formulas)

        def comparisons() -> list[Comparison]:
            return [*compare(), *(self._law_comparisons() if shares else [])]

        return self.trial.claim(name, ROUTE, comparisons, f"z = {self._z.evalf(3)}")

    def equation_claims(self, equation: sp.Eq, inverse: sp.Expr, s_transform: sp.Expr) -> Iterator[Claim]:
        inverses = [Equation(z, inverse), Equation((1 + m) * z / m, s_transform)]
        yield self._claim_at_point("functional equation", lambda: [self._sides(equation)], equation)
        yield self._claim_at_point("inverse and S-transform", lambda: [*map(self._sides, inverses)], *inverses)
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
            return atom_comparisons(self.trial, self.law, atoms, abs(self._moments[0]), merge(self.law.product))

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
                yield Comparison(self.trial.value(density, **{"lambda": point}), expected)

        return self.trial.claim("density", ROUTE, compare, "a point in each interval")
