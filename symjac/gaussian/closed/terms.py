"""The class of functions that the calculus integrates: sums of x^n exp(-a x² + b x) × step functions.

Sines and cosines are exponentials with imaginary b. A kink and an erf are both a `Switch`.
"""

from functools import reduce
from typing import NamedTuple

import sympy as sp

from symjac.formulas.pieces import Piece
from symjac.gaussian.closed.algebra import Algebra, Form, sign_of
from symjac.inputs.guards import call
from symjac.symbols import x

MOST_TERMS = 1_024  # past these, a closed form is too long to be of use
MOST_DEGREE = 200
MOST_SWITCHES = 4

_EXPONENTIALS = {
    sp.sin: lambda u: ((-sp.I / 2, sp.I * u), (sp.I / 2, -sp.I * u)),
    sp.cos: lambda u: ((sp.S.Half, sp.I * u), (sp.S.Half, -sp.I * u)),
    sp.sinh: lambda u: ((sp.S.Half, u), (-sp.S.Half, -u)),
    sp.cosh: lambda u: ((sp.S.Half, u), (sp.S.Half, -u)),
    sp.exp: lambda u: ((sp.S.One, u),),
}


class OutsideClass(Exception):
    """The calculus has no rule for this expression."""


class Switch(NamedTuple):
    """E sign(slope x + offset + √noise γ): a sign with noise 0, and an erf with noise 1/2."""

    slope: sp.Expr
    offset: sp.Expr
    noise: sp.Expr


class BasicFunction(NamedTuple):
    """x^power exp(-a x² + b x) times the switches."""

    power: int = 0
    a: sp.Expr = sp.S.Zero
    b: sp.Expr = sp.S.Zero
    switches: tuple[Switch, ...] = ()

    @property
    def may_diverge(self) -> bool:
        """Whether a < 0, so that the expectation exists only at small variances. A constant must be known not to be."""
        return sign_of(self.a) in ((-1, None) if self.a.is_number else (-1,))

    def times(self, other: "BasicFunction") -> "BasicFunction":
        switches = tuple(sorted(self.switches + other.switches, key=sp.default_sort_key))
        if len(switches) > MOST_SWITCHES:
            raise OutsideClass
        return BasicFunction(self.power + other.power, self.a + other.a, self.b + other.b, switches)


Terms = dict[BasicFunction, Form]


def added(left: Terms, right: Terms) -> Terms:
    """The sum of two functions."""
    total = left | {term: left[term] + c if term in left else c for term, c in right.items()}
    return {term: coefficient for term, coefficient in total.items() if coefficient}


def multiplied(left: Terms, right: Terms) -> Terms:
    """The product of two functions."""
    if len(left) * len(right) > MOST_TERMS:
        raise OutsideClass
    return reduce(added, ({s.times(t): c * d for s, c in left.items()} for t, d in right.items()), {})


def _coefficients(expression: sp.Expr, degree: int) -> list[sp.Expr]:
    """Those of a polynomial in x of at most this degree, lowest first."""
    if not expression.is_polynomial(x) or any(p.exp > 8 for p in expression.atoms(sp.Pow) if p.has(x)):
        raise OutsideClass
    found = sp.Poly(expression, x).all_coeffs()[::-1]
    if len(found) > degree + 1:
        raise OutsideClass
    return found + [sp.S.Zero] * (degree + 1 - len(found))


def _exponential(algebra: Algebra, scale: sp.Expr, exponent: sp.Expr) -> Terms:
    constant, linear, quadratic = _coefficients(exponent, 2)
    if quadratic.has(sp.I):
        raise OutsideClass
    return {BasicFunction(0, -quadratic, linear): algebra.form(scale * sp.exp(constant))}


def expand(algebra: Algebra, node: sp.Expr) -> Terms:
    """A smooth expression in x as terms."""
    if not node.has(x):
        return added({}, {BasicFunction(): algebra.form(node)})
    if node == x:
        return {BasicFunction(1): algebra.one}
    if node.is_Add or node.is_Mul:
        return reduce(added if node.is_Add else multiplied, (expand(algebra, part) for part in node.args))
    if node.func in _EXPONENTIALS:
        return reduce(added, (_exponential(algebra, *pair) for pair in _EXPONENTIALS[node.func](node.args[0])))
    if node.func in (sp.erf, sp.erfc):
        offset, slope = _coefficients(node.args[0], 1)
        step = BasicFunction(switches=(Switch(slope, offset, sp.S.Half),))
        return {step: algebra.one} if node.func == sp.erf else {BasicFunction(): algebra.one, step: -algebra.one}
    if node.is_Pow and not node.base.has(x) and sign_of(node.base) == 1:
        return _exponential(algebra, sp.S.One, node.exp * call(sp.log, node.base))
    if node.is_Pow and node.exp.is_Integer and 0 < node.exp <= MOST_DEGREE // (2 if node.base.has(sp.Add) else 1):
        return reduce(multiplied, [expand(algebra, node.base)] * int(node.exp))
    raise OutsideClass


def indicator(algebra: Algebra, piece: Piece) -> Terms:
    """1 between a piece's ends and 0 elsewhere, as half a difference of signs."""

    def step(end: sp.Expr, weight: sp.Expr) -> Terms:
        if end.is_infinite:
            return {BasicFunction(): algebra.form(-weight * sp.sign(end))}
        return {BasicFunction(switches=(Switch(sp.S.One, -end, sp.S.Zero),)): algebra.form(weight)}

    return added(step(piece.lower, sp.S.Half), step(piece.upper, -sp.S.Half))


def piece_terms(algebra: Algebra, piece: Piece) -> Terms:
    """The function that is a piece's value between its ends, and 0 elsewhere."""
    terms = expand(algebra, piece.value)
    if any(term.may_diverge for term in terms):
        raise OutsideClass
    return multiplied(terms, indicator(algebra, piece))
