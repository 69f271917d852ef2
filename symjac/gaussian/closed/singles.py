"""Expectations at one point, E f(√q γ), as formulas in q.

Each piece of f goes to the calculus of `stein`, or to the gamma function if it has a real power of x. A piece that
neither serves stays as an integral that evaluates.
"""

from functools import lru_cache

import sympy as sp

from symjac.formulas.formula import Formula
from symjac.formulas.pieces import Piece, straightened
from symjac.formulas.shape import parity
from symjac.formulas.splitting import Splitter
from symjac.gaussian.closed.algebra import Algebra, Form, compact, sign_of
from symjac.gaussian.closed.integrals import gaussian_integral
from symjac.gaussian.closed.stein import NormalLaw, written
from symjac.gaussian.closed.terms import BasicFunction, OutsideClass, expand, piece_terms
from symjac.gaussian.single.integrands import Integrand
from symjac.inputs.guards import call, substitute
from symjac.symbolic.special import BivariateNormal, OwenT
from symjac.symbols import IndexedSum, Symbol, fresh_index, mu, q, x

_MOST_EXPANDED = 16  # the whole exponents of a piece that SymPy is asked to multiply out
_MOST_MULTIPLIED = 4  # the order of a μ_n for which φ' is multiplied out, as the numerical means do


def algebra_for(integrand: Integrand, *variances: sp.Symbol) -> Algebra:
    """The algebra of these variances and the integrand's parameters."""
    parts = (part for piece in integrand for part in (piece.lower, piece.upper, piece.value))
    return Algebra({*variances, *(symbol for part in parts for symbol in part.free_symbols)} - {x})


def _real_powers(algebra: Algebra, piece: Piece) -> Form:
    """The mean over half-lines of Gaussians times any powers of x, by the gamma function."""
    exponents = [power.exp for power in piece.value.atoms(sp.Pow) if power.has(x)]
    whole = [abs(exponent) for exponent in exponents if exponent.is_Integer]
    ends = [end for end in (piece.lower, piece.upper) if end != 0]
    if len(whole) == len(exponents) or sum(whole) > _MOST_EXPANDED or not all(end.is_infinite for end in ends):
        raise OutsideClass
    size, total = sp.Dummy(positive=True), algebra.zero
    for summand in sp.Add.make_args(sp.expand(sum(substitute(piece.value, {x: sp.sign(end) * size}) for end in ends))):
        factors = [factor.as_base_exp() for factor in sp.Mul.make_args(summand)]
        power = sp.Add(*(exponent for base, exponent in factors if base == size))
        rest = sp.Mul(*(base**exponent for base, exponent in factors if base != size))
        for term, coefficient in expand(algebra, substitute(rest, {size: x})).items():
            half = sp.expand((power + term.power + 1) / 2)
            if term.b != 0 or term.switches or term.may_diverge or half.has(size) or sign_of(half) in (-1, 0):
                raise OutsideClass
            spread = (2 * q) ** (half - sp.S.Half) / (1 + 2 * term.a * q) ** half
            total += coefficient * (spread * call(sp.gamma, half) / (2 * sp.sqrt(sp.pi)))
    return total


@lru_cache(maxsize=1024)
def _integrated(integrand: Integrand) -> tuple[sp.Expr, tuple[Piece, ...]]:
    """The mean over the pieces for which there is a rule, and the other pieces."""
    algebra = algebra_for(integrand, q)
    law = NormalLaw(algebra, [algebra.zero], [[algebra.form(q)]])
    total, left = algebra.zero, []
    for piece in integrand:
        try:
            total += law.expect(piece_terms(algebra, piece))
        except OutsideClass:
            try:
                total += _real_powers(algebra, piece)
            except OutsideClass:
                left.append(piece)
    return written(total), tuple(left)


def expectation(integrand: Integrand) -> sp.Expr:
    """E f(√q γ), with an unevaluated integral for each piece that has no closed form.

    >>> expectation((Piece(-sp.oo, sp.oo, sp.erf(x) ** 2),))
    2*asin(2*q/(2*q + 1))/pi
    """
    closed, left = _integrated(integrand)
    return sp.Add(closed, *(gaussian_integral(piece, q) for piece in left))


def symmetry(formula: Formula) -> int:
    """1 for an even activation, -1 for an odd one, and otherwise 0."""
    is_placed = all(kink.is_number for kink in formula.kinks)
    return parity(formula.pieces) if is_placed and not formula.is_generic else 0


def mean_form(formula: Formula, value_power: int = 0, slope_power: int = 0) -> sp.Expr:
    """E φ^a φ'^b, closed or not."""
    if formula.is_generic and value_power == 0 and slope_power > 0 and slope_power % 2 == 0:
        return mu[slope_power // 2]
    sign = symmetry(formula) if value_power % 2 or slope_power % 2 else 0
    if sign**value_power * (-sign) ** slope_power < 0:
        return sp.S.Zero
    return expectation(formula.powers(value_power, slope_power))


def is_elementary(form: sp.Expr) -> bool:
    """Whether a formula needs only real functions that every arithmetic has."""
    return not form.has(OwenT, BivariateNormal, sp.I)


@lru_cache(maxsize=1024)
def closed_mean(
    formula: Formula, value_power: int = 0, slope_power: int = 0, log_derivative: bool = False
) -> sp.Expr | None:
    """E φ^a φ'^b for q > 0, or q d/dq of it, if it is elementary."""
    form, left = _integrated(formula.powers(value_power, slope_power))
    if left or not is_elementary(form):
        return None
    return compact(q * form.diff(q)) if log_derivative else form


def _slope_power(algebra: Algebra, piece: Piece, order: sp.Expr) -> sp.Expr:
    """E[φ'^(2 order); the piece] for a symbolic order, if φ' is one term or one wave."""
    terms = list(expand(algebra, piece.slope).items())
    if not terms:
        return sp.S.Zero
    (term, coefficient), line = terms[0], (piece.lower, piece.upper) == (-sp.oo, sp.oo)
    if len(terms) == 2 and line and {t for t, _ in terms} == {BasicFunction(b=term.b), BasicFunction(b=-term.b)}:
        j, other = fresh_index("j", piece.slope, order), terms[1][1]
        phase = written((coefficient / other + other / coefficient) / 2)
        if phase not in (1, -1):
            raise OutsideClass
        summand = phase**j * sp.binomial(2 * order, order + j) * sp.exp(2 * j**2 * term.b**2 * q)
        return written(coefficient * other) ** order * IndexedSum(summand, (j, -order, order))
    if len(terms) > 1 or term.switches or term.power:
        raise OutsideClass
    shape = Piece(piece.lower, piece.upper, sp.exp(2 * order * (term.b * x - term.a * x**2)))
    return (coefficient * coefficient).expression() ** order * expectation((shape,))


def slope_moment(formula: Formula, order: sp.Expr) -> sp.Expr:
    """μ_order, for a whole number or a symbol."""
    if order.is_Integer and order <= _MOST_MULTIPLIED:
        return mean_form(formula, 0, 2 * int(order))
    if formula.is_generic:
        return mu[order]
    algebra, parts = algebra_for(formula.pieces, q), []
    for piece, power in zip(formula.pieces, formula.powers(0, 2 * order), strict=True):
        try:
            parts.append(_slope_power(algebra, piece, order))
        except OutsideClass:
            parts.append(expectation((power,)))
    total = sp.Add(*parts)
    return total.replace(lambda node: isinstance(node, sp.Sum), sp.Sum.doit) if order.is_Integer else total


@lru_cache(maxsize=64)
def symmetric_part(formula: Formula, sign: int) -> Integrand:
    """(φ(x) + sign φ(-x))/2. That of softplus, GELU or SiLU with the sign -1 is recognised as x/2."""
    whole = formula.expression
    if formula.conditions:  # its pieces have settled what the parameters leave open
        whole = sp.Piecewise(*((piece.value, x < piece.upper) for piece in formula.pieces))
    part = (whole + sign * substitute(whole, {x: -x})) / 2
    return tuple(map(straightened, Splitter(part).pieces(part, -sp.oo, sp.oo)))


def _polynomial_part(formula: Formula, sign: int) -> sp.Expr | None:
    """The activation's even or odd part, if that is one polynomial."""
    if symmetry(formula) == -sign:
        return sp.S.Zero
    if formula.is_generic or not all(kink.is_number for kink in formula.kinks):
        return None
    first, *others = (piece.value for piece in symmetric_part(formula, sign))
    return first if first.is_polynomial(x) and all(sp.expand(other - first) == 0 for other in others) else None


def hermite_coefficient(formula: Formula, order: sp.Expr) -> sp.Expr:
    """a_order = E φ(√q γ) He_order(γ)/√order!, to which only the part of φ with the order's parity contributes.

    Past the degree of a part that is a polynomial it is 0. No quadrature can show that, so a symbolic order has cases.
    """
    from_zero = {own: Symbol(own.name, nonnegative=True, integer=True) for own in order.free_symbols}
    order = order.xreplace(from_zero)  # so that the cases hold at the order 0 too
    pieces, zeros = formula.pieces, []
    for remainder in (0, 1):
        is_own = sp.Eq(order % 2, remainder)
        if is_own != sp.false and (part := _polynomial_part(formula, (-1) ** remainder)) is not None:
            zeros.append(is_own if part == 0 else is_own & (order > sp.degree(part, x)))
            pieces = (Piece(-sp.oo, sp.oo, part),) if is_own == sp.true else pieces
    if (is_zero := sp.Or(*zeros)) == sp.true:
        return sp.S.Zero
    weight = sp.hermite_prob(order, x / sp.sqrt(q))
    mean = expectation(tuple(Piece(p.lower, p.upper, p.value * weight) for p in pieces))
    return sp.Piecewise((0, is_zero), (mean / sp.sqrt(sp.factorial(order)), True))
