"""The transforms of one law K as formulas.

    m_K(w) = E wK/(1 - wK) = Σ E K^n w^n,      z_K(m) = m σ_K(m) its inverse through 0,      S_K = (1 + m) σ_K.

Where one has no closed form, a SymPy function stands for it that evaluates, differentiates and expands. Their errors
are estimated and not bounded, so none of them serves balls.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import sympy as sp

from symjac.derivations.exact.expressions import Assignment, assigned, assigned_formula
from symjac.formulas.formula import Formula
from symjac.formulas.pieces import Piece
from symjac.free.nodes.diagonal import Diagonal
from symjac.free.nodes.node import Node
from symjac.free.nodes.product import Product
from symjac.free.solve import inverses, transforms
from symjac.free.sums.inverse import SolvedInverse
from symjac.free.transform.densities import Density
from symjac.free.transform.measure import Discrete, Measure, SlopeLaw, gathered, slope_law
from symjac.gaussian.closed.integrals import gaussian_integral
from symjac.gaussian.closed.singles import slope_moment
from symjac.numerics.arithmetic import Arithmetic, Complex, Real
from symjac.numerics.polynomials import Polynomials
from symjac.numerics.series import Series
from symjac.symbolic.deferred import Deferred, Subject, ordered
from symjac.symbolic.special import LerchPhi
from symjac.symbols import counting, n, q, x

MOST_ATOMS = 12  # that are written out in m_K; more are no longer read


def symbols_in(product: Product) -> tuple[sp.Symbol, ...]:
    """The symbols in a product's numbers and laws."""
    numbers = [part for law in product.laws for part in (law.scale, *sum(law.atoms, ()))]
    numbers += [symbol for law in product.laws if isinstance(law, SlopeLaw) for symbol in law.formula.parameters]

    def noted(number: sp.Expr) -> sp.Expr:
        numbers.append(number)
        return number

    product.mapped(noted, lambda law: law)
    return ordered(sp.Tuple(*numbers).free_symbols)


def nodes_in(product: Product) -> Iterator[Node]:
    """Every node of the tree, at any depth."""
    for node, _ in product.nodes:
        yield node
        for inner in [node] if isinstance(node, SolvedInverse) else getattr(node, "summands", ()):
            yield from nodes_in(inner.product)


def assigned_product(product: Product, values: Assignment) -> Product:
    """The product with these values for its symbols."""

    def given(law: Measure) -> Measure:
        if isinstance(law, SlopeLaw):
            return slope_law(assigned_formula(law.formula, values), assigned(law.q, values))
        if isinstance(law, Discrete):
            return Discrete(gathered([(assigned(at, values), assigned(mass, values)) for at, mass in law.atoms]))
        return law

    return product.mapped(lambda number: assigned(number, values), given)


def law_moment(law: Measure, order: int | sp.Expr) -> sp.Expr:
    """E K^order. A given density has a formula for it when it is a sum of powers."""
    if law.is_discrete:
        return sp.Add(*(mass * location**order for location, mass in law.atoms))
    if isinstance(law, SlopeLaw):
        return slope_moment(law.formula, sp.S.One * order).xreplace({q: law.q})
    if not isinstance(law, Density):
        return Moment.at(law, "K", sp.S.One * order)
    total = sp.S.Zero
    for piece in law.pieces:
        for term in sp.Add.make_args(sp.expand(piece.value)):
            scale, power = term.as_coeff_exponent(x)
            raised = power + order + 1
            if scale.has(x) or piece.upper == sp.oo or not (power.is_Rational and raised.is_zero is False):
                return Moment.at(law, "K", sp.S.One * order)
            total += scale * (piece.upper**raised - piece.lower**raised) / raised
    return total


def mgf_integral(law: Measure, w: sp.Expr) -> sp.Expr:
    """E wK/(1 - wK), as a sum over atoms and Gaussian integrals."""

    def integrand(square: sp.Expr) -> sp.Expr:
        return w * square / (1 - w * square)

    if not (law.is_discrete or isinstance(law, SlopeLaw)):
        return Mgf.at(law, "K", w)
    total = sp.Add(*(mass * integrand(location) for location, mass in law.atoms))
    if isinstance(law, SlopeLaw):
        curved = (Piece(p.lower, p.upper, integrand(p.slope**2)) for p in law.formula.pieces if not p.is_linear)
        total += sp.Add(*(gaussian_integral(piece, law.q) for piece in curved))
    return total


def mgf(law: Measure, w: sp.Expr, name: str = "K") -> sp.Expr:
    """m_K(w): rational for atoms, a Lerch function when E K^n = c^n/√(1 + βn), and otherwise by name."""
    if law.is_discrete and len(law.atoms) <= MOST_ATOMS:
        return mgf_integral(law, w)
    if isinstance(law, SlopeLaw) and (lerch := _lerch_parameters(law.formula)):
        ratio, rate = (part.xreplace({q: law.q}) for part in lerch)
        return ratio * w * LerchPhi(ratio * w, sp.S.Half, 1 + 1 / rate) / sp.sqrt(rate)
    return Mgf.at(law, name, w)


@lru_cache(maxsize=256)
def _lerch_parameters(formula: Formula) -> tuple[sp.Expr, sp.Expr] | None:
    """(c, β) if μ_n = c^n/√(1 + βn), as for erf."""
    ratio, rest, order = sp.S.One, [], counting(n)
    for factor in sp.Mul.make_args(slope_moment(formula, order)):
        base, exponent = factor.as_base_exp()
        if (exponent / order).is_Integer:
            ratio *= base ** (exponent / order)
        else:
            rest.append((base, exponent))
    if len(rest) != 1 or rest[0][1] != -sp.S.Half or rest[0][0].diff(order).has(order):
        return None
    return (ratio, rest[0][0].diff(order)) if rest[0][0].subs(order, 0) == 1 else None


def sigma(law: Measure, m: sp.Expr, name: str = "K") -> sp.Expr:
    """σ_K(m), on the branch through σ_K(0) = 1/E K. It is explicit for at most two atoms away from 0."""
    if explicit := Diagonal(law).closed_form():
        return sp.factor(explicit.s_transform(m) / (1 + m), m)
    locations = [location for location, _ in law.atoms if location != 0]
    if law.is_discrete and len(locations) == 2:
        middle = sum(locations) * m + law_moment(law, 1)
        return 2 / (middle + sp.sqrt(middle**2 - 4 * sp.Mul(*locations) * m * (m + law.positive_mass)))
    return Sigma.at(law, name, m)


class _OfLaw(Deferred):
    """A function of a law. That of a slope keeps q and the activation's parameters as arguments."""

    @classmethod
    def at(cls, law: Measure, name: str, operand: sp.Expr) -> sp.Expr:
        if not isinstance(law, SlopeLaw):
            return cls.of(Subject(name, law), operand)
        parameters = ordered(law.formula.parameters)
        return cls(Subject(name, law.formula, (q, *parameters)), operand, law.q, *parameters)

    @property
    def law(self) -> Measure:
        content, values = self.subject.content, self.values
        return slope_law(content.given(values), values[q]) if isinstance(content, Formula) else content

    def _coefficients(self, terms: int) -> list[sp.Expr]:
        raise NotImplementedError

    def _eval_nseries(self, variable: sp.Symbol, n: int, logx: Any = None, cdir: int = 0) -> sp.Expr:
        [inner], terms = self.operands, max(1, int(sp.ceiling(n)))
        if any(value.has(variable) for value in self.values.values()):
            raise sp.PoleError(f"{self} has a series in its first argument only.")
        if (centre := inner.subs(variable, 0)) == 0:
            parts = self._coefficients(terms)
        else:
            function = self.func(self.subject, point := sp.Dummy(), *self.values.values())
            parts = [function.diff(point, j).subs(point, centre) / sp.factorial(j) for j in range(terms)]
        change = (inner - centre)._eval_nseries(variable, n, logx, cdir)
        powers = [sp.S.One]
        for _ in parts:
            powers.append(sp.expand(powers[-1] * change))
        summands = (part * term for part, power in zip(parts, powers, strict=False) for term in sp.Add.make_args(power))
        return sp.Add(*summands) + sp.Order(powers[-1], variable)

    def _eval_as_leading_term(self, variable: sp.Symbol, logx: Any = None, cdir: int = 0) -> sp.Expr:
        return self._eval_nseries(variable, 2, logx, cdir).removeO().as_leading_term(variable)


def real_if_possible(ar: Arithmetic, argument: Complex, value: Complex) -> Complex:
    """The value, as a real number if it and its argument are real."""
    return ar.real(value) if ar.imag(argument) == 0 and ar.imag(value) == 0 else value


class Moment(_OfLaw):
    """E K^n for a law whose moments have no formula."""

    is_positive = True

    def names(self) -> tuple[str, str]:
        return f"moment_{self.subject.name}", rf"\mu^{{{self.subject.name}}}"

    def in_arithmetic(self, ar: Arithmetic) -> Real:
        return self.law.moments(ar, int(self.operands[0]))[-1]


class Mgf(_OfLaw):
    """m_K(w) = E wK/(1 - wK)"""

    @classmethod
    def eval(cls, subject: Subject, w: sp.Expr, *values: sp.Expr) -> sp.Expr | None:
        return sp.S.Zero if w == 0 else None

    def names(self) -> tuple[str, str]:
        return f"m_{self.subject.name}", f"m_{{{self.subject.name}}}"

    def fdiff(self, argindex: int = 2) -> sp.Expr:
        content, [w] = self.subject.content, self.operands
        if not isinstance(content, Formula):
            return MgfSlope(*self.args)
        point = sp.Dummy()
        change = mgf_integral(SlopeLaw(content, q), point).diff((point, *self.subject.symbols)[argindex - 2])
        return change.subs({point: w, **self.values}, simultaneous=True)

    def _coefficients(self, terms: int) -> list[sp.Expr]:
        return [sp.S.Zero, *(law_moment(self.law, k) for k in range(1, terms))]

    def in_arithmetic(self, ar: Arithmetic) -> Complex:
        w = ar.number(*self.operands)
        return real_if_possible(ar, w, transforms.mgf(ar, self.law, ar.array([w]))[0][0])


class MgfSlope(_OfLaw):
    """m_K'(w)"""

    def names(self) -> tuple[str, str]:
        return f"m_{self.subject.name}'", f"m_{{{self.subject.name}}}'"

    def in_arithmetic(self, ar: Arithmetic) -> Complex:
        w = ar.number(*self.operands)
        return real_if_possible(ar, w, transforms.mgf(ar, self.law, ar.array([w]))[1][0])


class Sigma(_OfLaw):
    """σ_K(m) = z_K(m)/m, where z_K is the inverse of m_K through 0."""

    @classmethod
    def eval(cls, subject: Subject, m: sp.Expr, *values: sp.Expr) -> sp.Expr | None:
        return cls(subject, m, *values, evaluate=False)._coefficients(1)[0] if m == 0 else None

    def names(self) -> tuple[str, str]:
        return f"sigma_{self.subject.name}", rf"\sigma_{{{self.subject.name}}}"

    def fdiff(self, argindex: int = 2) -> sp.Expr:
        [m] = self.operands
        forward = Mgf(self.subject, m * self, *self.values.values())
        change = 1 - self * forward.fdiff(2) if argindex == 2 else -forward.fdiff(argindex)
        return change / (m * forward.fdiff(2))

    def _coefficients(self, terms: int) -> list[sp.Expr]:
        mean, *higher = (law_moment(self.law, k) for k in range(1, terms + 1))
        ratios = [sp.S.One, *(value / mean**k for k, value in enumerate(higher, 2))]
        ring = Polynomials.holding(ratios)
        inverse = Series([0, *map(ring.element, ratios)], terms + 1).reversion()
        return [ring.expression(inverse[j + 1]) / mean for j in range(terms)]

    def in_arithmetic(self, ar: Arithmetic) -> Complex:
        m = ar.number(*self.operands)
        return real_if_possible(ar, m, inverses.inverse_mgfs(ar, [self.law], m)[0]) / m
