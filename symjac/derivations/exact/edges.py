"""The edges of the density, and the atoms, exactly.

An edge is a value of λ(m) = 1/z(m) at a real zero of dλ/dm, or at m = ∞, or it is 0. Algebra lists these candidates.
Some lie inside the support, so the solver says which are edges.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import flint
import mpmath
import sympy as sp

from symjac import limits
from symjac.derivations.exact.equations import exponential_part
from symjac.derivations.exact.expressions import Assignment, assigned, trial_values
from symjac.derivations.exact.generic import least_ranks, provided, symbolic_sign
from symjac.derivations.exact.polynomial import eliminated, is_algebraic
from symjac.derivations.exact.transforms import assigned_product, symbols_in
from symjac.errors import NoClosedForm, PrecisionError
from symjac.free.distribution.distribution import Distribution
from symjac.free.nodes.product import Product, approximate
from symjac.numerics.polynomials import rational
from symjac.numerics.precision import bits_for, multi
from symjac.symbolic import constants
from symjac.symbolic.powers import held
from symjac.symbols import m, q, z

MOST_DEGREE = 200  # SymPy takes seconds to isolate the roots of a longer polynomial
MOST_ELIMINATED = 36  # the time of a discriminant grows as the sixth power of this degree
_SHALLOW = 4  # up to this degree, an edge reads better as a root than as a function of one
_NUMERICAL = "The law's intervals() gives the edges to any number of digits."
_NO_FORMULA = f"The edges are roots of a polynomial with no formula. {_NUMERICAL}"

_ROOT_DIGITS = 110  # of a close number, which a power of the depth must not spoil
_MATCHED_DIGITS = 17  # on which a candidate must agree with the solver's edge
_MOST_SURD_POWER, _MOST_SURD_OPERATIONS = 4, 40  # a longer product of surds reads better as it is


class Candidate(NamedTuple):
    """A formula or a close number, and how to write it exactly. That is slow, so it waits until one is chosen."""

    near: sp.Expr
    exact: Callable[[], sp.Expr]

    @classmethod
    def of(cls, formula: sp.Expr) -> "Candidate":
        return cls(formula, lambda: formula)

    def image(self, function: Callable[[sp.Expr], sp.Expr]) -> "Candidate":
        return Candidate(function(self.near), lambda: function(self.exact()))


def _real_roots(coefficients: list[sp.Expr]) -> list[Candidate]:
    """Of a polynomial with these coefficients, highest first."""
    if len(coefficients) == 2:
        roots = [-coefficients[1] / coefficients[0]]
    elif len(coefficients) == 3:
        a, b, c = coefficients
        roots = [(-b + sign * sp.sqrt(sp.factor(b * b - 4 * a * c))) / (2 * a) for sign in (-1, 1)]
    elif all(number.is_Rational for number in coefficients):
        return _rational_roots(flint.fmpq_poly([flint.fmpq(c.p, c.q) for c in reversed(coefficients)]))
    else:
        raise NoClosedForm(_NO_FORMULA)
    return [Candidate.of(root) for root in roots]


def _rational_roots(polynomial: flint.fmpq_poly) -> list[Candidate]:
    limits.at_most(polynomial.degree(), MOST_DEGREE, "the degree of the edges' polynomial")
    found: list[Candidate] = []
    for factor, _ in polynomial.factor()[1]:
        coefficients = [rational(c) for c in reversed(factor.coeffs())]
        if factor.degree() <= 2:
            found += _real_roots(coefficients)
            continue
        with multi(bits_for(_ROOT_DIGITS) + 32).working():
            roots = sorted(root.real.mid() for root, _ in factor.complex_roots() if root.imag == 0)
        exact = sp.Poly(coefficients, sp.Symbol("t"))
        found += [
            Candidate(sp.Float(mpmath.mp.make_mpf(root._mpf_), _ROOT_DIGITS), partial(sp.CRootOf, exact, i))
            for i, root in enumerate(roots)
        ]
    return found


def _rough(formula: sp.Expr, values: Assignment) -> sp.Expr:
    return assigned(formula, values).evalf(2 * _MATCHED_DIGITS)


def _exponents(powers: list[tuple[sp.Expr, sp.Expr]]) -> dict[sp.Expr, sp.Expr]:
    """Π base^exponent as the exponents of its irreducible factors. Those that cancel stay, with the exponent 0."""
    exponents: dict[sp.Expr, sp.Expr] = defaultdict(lambda: sp.S.Zero)
    for base, exponent in powers:
        for factor in sp.Mul.make_args(sp.factor(base)):
            inner, power = factor.as_base_exp() if factor.is_Pow and factor.exp.is_Integer else (factor, 1)
            is_negative = _rough(inner, trial_values(inner.free_symbols)).is_negative  # a choice of spelling alone
            for part in (sp.S.NegativeOne, -inner) if is_negative else (inner,):
                exponents[part] += power * exponent
    return exponents


def _product_of(powers: Iterable[tuple[sp.Expr, sp.Expr]]) -> sp.Expr:
    return sp.Mul(*(held(base, exponent) ** exponent for base, exponent in powers if exponent != 0))


def _location(product: Product, point: sp.Expr) -> sp.Expr:
    """λ(m) at a point, with the factors that its powers share cancelled."""
    powers = [(point, sp.S.NegativeOne), *((1 + point / root, e) for root, e in product.z_powers.items())]
    growth = exponential_part(product.shape, point)
    if point.has(sp.CRootOf, sp.Float) or not all(exponent.is_integer for _, exponent in powers):
        return _product_of(powers) * sp.exp(growth)
    return _multiplied_out(_product_of(_exponents(powers).items())) * sp.exp(sp.factor(growth))


def _multiplied_out(number: sp.Expr) -> sp.Expr:
    """A product of a few surds as a + b√c."""
    exponents = [power.exp for power in number.atoms(sp.Pow)]
    is_short = all(exponent.is_number and abs(exponent) <= _MOST_SURD_POWER for exponent in exponents)
    return sp.expand(sp.radsimp(number)) if is_short and number.count_ops() < _MOST_SURD_OPERATIONS else number


def _as_square(edge: sp.Expr) -> sp.Expr:
    """1 + 2√c + c as (1 + √c)², for a symbol or a Gaussian mass c."""
    radicands = {power.base for power in edge.atoms(sp.Pow) if power.exp.is_Rational and power.exp.q == 2}
    if len(radicands := {base for base in radicands if base.is_Symbol or base.is_Function} - {q}) != 1:
        return edge
    [base], root = radicands, sp.Dummy(positive=True)
    is_plain = symbolic_sign(base) == 1 and all(power.exp.is_Rational for power in edge.atoms(sp.Pow))
    return sp.factor(edge.xreplace({base: root**2})).xreplace({root: sp.sqrt(base)}) if is_plain else edge


def _explicit_candidates(product: Product) -> list[Candidate]:
    """λ(m) where its derivative vanishes, and at m = ∞."""
    explicit, powers = product.shape, product.z_powers
    limits.at_most(len(powers), MOST_DEGREE, "the degree of the edges' polynomial")
    if len(powers) > 3 and not all(root.is_Rational for root in powers):
        raise NoClosedForm(_NO_FORMULA)
    fractions = [(-1, m), (explicit.drift, 1), (explicit.jumps, (1 + m) ** 2), *((e, a + m) for a, e in powers.items())]
    top, bottom = sp.Poly(0, m), sp.Poly(1, m)
    for weight, pole in (pair for pair in fractions if pair[0] != 0):
        top, bottom = top * sp.Poly(pole, m) + bottom * sp.Poly(weight, m), bottom * sp.Poly(pole, m)
    coefficients = (top.quo(sp.Poly(1 + m)) if explicit.jumps != 0 and 1 in powers else top).all_coeffs()
    roots = _real_roots(coefficients) if len(coefficients) > 1 else []
    found = [root.image(partial(_location, product)) for root in roots]
    if explicit.drift == 0 and sum(powers.values()) == 1:
        farthest = sp.exp(explicit.jumps) / sp.Mul(*(root**exponent for root, exponent in powers.items()))
        found.append(Candidate.of(farthest))
    return found


def _parametric_candidates(product: Product) -> list[Candidate]:
    """With one law, m and λ are rational in u = 1/w, and λ's logarithmic derivative has one degree at any depth."""
    [(node, count)], u = product.implicit, sp.Symbol("t")
    own = sum(mass * at / (u - at) for at, mass in node.laws[0].atoms)
    powers = [(own * node.width, -1), (own * u / (1 + own), count)]
    powers += [(1 + own * node.width / root, exponent) for root, exponent in product.z_powers.items()]
    exponents = _exponents(powers)
    # A factor that cancels marks m = ∞, where an edge can be too.
    change = sp.numer(sp.together(sum(exponent * base.diff(u) / base for base, exponent in exponents.items())))
    polynomial = sp.Poly(change * sp.Mul(*(base for base, exponent in exponents.items() if exponent == 0)), u)
    roots = _real_roots(polynomial.all_coeffs()) if polynomial.degree() > 0 else []
    return [root.image(lambda at: _product_of((b.subs(u, at), e) for b, e in exponents.items())) for root in roots]


def _algebraic_candidates(product: Product) -> list[Candidate]:
    """The values of 1/z at which P has a double root in m, or loses one."""
    (node, count), *others = product.implicit
    numbers = [number for law in product.laws for atom in law.atoms for number in atom]
    numbers += [*(node.width for node, _ in product.implicit), *sum(product.z_powers.items(), ())]
    if not all(number.is_Rational for number in numbers):
        raise NoClosedForm(f"The edges have a formula only for rational slopes, masses and widths. {_NUMERICAL}")
    if node.own_law and not others and count + sum(map(abs, product.z_powers.values())) > _SHALLOW:
        return _parametric_candidates(product)
    ring, polynomial = eliminated(product)
    in_z, in_m = map(int, polynomial.degrees()[:2])
    if in_m > 2 and len(ring.held(polynomial)) > 2:  # which roots are edges changes with the values
        raise NoClosedForm(f"With symbols or irrational numbers, only a quadratic P gives edges. {_NUMERICAL}")
    limits.at_most(in_m, MOST_ELIMINATED, "the degree in m of P, for the edges of several slope laws,")
    limits.at_most(in_z * in_m, MOST_DEGREE, "the product of P's degrees, for the edges of several slope laws,")
    name = ring.context.names()[1]
    discriminant = polynomial.resultant(polynomial.derivative(name), name)
    factors = (sp.Poly(ring.expression(factor), z) for factor, _ in discriminant.factor()[1])
    reversals = (factor.all_coeffs()[::-1] for factor in factors if factor.degree() > 0 and factor.TC() != 0)
    return [root for reversal in reversals for root in _real_roots(reversal)]


def _chosen(product: Product, candidates: list[Candidate], values: Assignment) -> list[sp.Expr]:
    """The candidates that are edges when the symbols have these values."""
    intervals = Distribution(assigned_product(product, values)).intervals(digits=_MATCHED_DIGITS + 3)
    sized = [(_rough(near, values), exact) for near, exact in candidates] if intervals else []
    sized = [(size, exact) for size, exact in sized if size.is_Float]
    edges = []
    for end in (sp.Float(end, 2 * _MATCHED_DIGITS) for interval in intervals for end in interval):
        gaps = [abs(size - end) for size, _ in sized]
        if not end.is_zero and not (gaps and min(gaps) < end / 10**_MATCHED_DIGITS):
            raise PrecisionError(f"No exact value matches the edge at {end.evalf(6)}. {_NUMERICAL}")
        edges.append(sp.S.Zero if end.is_zero else sized[gaps.index(min(gaps))][1]())
    return edges


def exact_atoms(product: Product) -> list[tuple[sp.Expr, sp.Expr]]:
    """(location, mass), ascending. The mass at 0 is 1 less the least rank."""
    # With erfc for erf, 1 - rank doesn't cancel when the rank is a Gaussian mass close to 1.
    ranks = [1 - product.atomic_zero_mass] if product.is_atomic else product.ranks
    deficits = [1 - rank.replace(sp.erf, lambda u: 1 - sp.erfc(u)) for rank in least_ranks(ranks)]
    zero = [(sp.S.Zero, sp.Max(*deficits, evaluate=False))] if deficits != [0] else []
    return zero + sorted(product.positive_atoms(), key=lambda atom: approximate(sp.log(atom[0], evaluate=False)))


def exact_edges(product: Product) -> list[sp.Expr]:
    """The ends of the density's intervals, ascending.

    With symbols the choice is made at trial values. It is the same wherever the same factor has the least rank,
    except at the depth 1, so each edge holds under those conditions.
    """
    if product.implicit and not is_algebraic(product):
        raise NoClosedForm(f"The edges have no closed form unless each slope's law is made of atoms. {_NUMERICAL}")
    if not all(count.is_number for _, count in product.implicit):
        raise NoClosedForm(f"These edges have no formula in a symbolic depth. {_NUMERICAL}")
    if product.is_atomic:
        return []
    whole, scale, shape = product, product.explicit.mean, product.shape
    product = Product(((shape, sp.S.One), *product.implicit))
    candidates = _algebraic_candidates(product) if product.implicit else _explicit_candidates(product)
    symbols = symbols_in(product)
    values = trial_values(symbols)
    edges = _chosen(product, candidates, values)
    if symbols and product.implicit:
        if len(candidates) != len(edges) or len(edges) != 2 or 0 in edges:
            raise NoClosedForm(f"Which roots are edges depends on the symbols' values. {_NUMERICAL}")
        edges = [provided(edge, [sp.factor(edges[1] - edges[0])]) for edge in edges]
    edges = [sp.powsimp(scale * edge) if scale.has(sp.exp) else scale * _as_square(edge) for edge in edges]
    for depth in (symbol for symbol in symbols if symbol.is_integer):
        # One Gaussian layer leaves a gap above 0, which a second closes. One orthogonal layer has no density.
        one = {str(depth): sp.S.One}
        if len(alone := exact_edges(assigned_product(whole, one))) != len(edges):
            edges = [provided(edge, [depth - 1]) for edge in edges]
        elif edges and edges[0] == 0 and alone[0] != 0:
            edges[0] = sp.Piecewise((alone[0], sp.Eq(depth, 1)), (0, True))
    if edges and len(ranks := least_ranks(product.ranks)) > 1:
        least, *others = constants.ordered(ranks, key=lambda rank: assigned(rank, values))
        if any(product.z_powers.get(rank) != 1 for rank in ranks) and any(product.z_powers.get(r) == 1 for r in ranks):
            edges[0] = provided(edges[0], [other - least for other in others])
    return edges
