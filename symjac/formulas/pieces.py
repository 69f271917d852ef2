"""A smooth piece of a formula: its limits at its ends, and whether it is zero or linear."""

from dataclasses import dataclass
from functools import lru_cache

import sympy as sp
from flint import arb

from symjac.formulas.derivatives import derivative
from symjac.formulas.expansions import End
from symjac.formulas.points import (
    FIRST_BALLS,
    ball_around,
    exact_end,
    inside,
    known_sign,
    sign_at,
    value_at,
    value_near,
)
from symjac.formulas.taylor import coefficients
from symjac.inputs.guards import degree_bound, is_small_polynomial, substitute
from symjac.numerics.caching import cached_property
from symjac.symbolic.vanishing import is_undefined, vanishes
from symjac.symbols import x

SHARES = (0.4537, 0.2309, 0.8573)  # of an interval: unremarkable places at which to evaluate
_FAR_SHARES = (23.71, 713.9, 51937.3)  # near 0, a shifted function may be too flat to tell from 0
_LONGEST_IDENTITY = 400  # operations; SymPy can take minutes to expand more


@dataclass(frozen=True)
class Piece:
    """An expression in x that is analytic between two exact ends, which may be infinite."""

    lower: sp.Expr
    upper: sp.Expr
    value: sp.Expr

    @cached_property
    def slope(self) -> sp.Expr:
        slope = derivative(self.value)
        is_fraction = slope.is_algebraic_expr(x) and not slope.is_polynomial(x)
        is_short = is_fraction and degree_bound(slope) <= 24 and slope.count_ops() <= 60
        return sp.factor(slope) if is_short else slope

    @cached_property
    def is_linear(self) -> bool:
        return not self.slope.has(x)


def is_analytic_at(expression: sp.Expr, point: sp.Expr) -> bool:
    """Whether balls show that no denominator, root or logarithm meets zero at a point."""
    with FIRST_BALLS.working() as ar:
        return all(c.is_finite() for c in coefficients(ar, expression, ball_around(point, 64), 2))


@lru_cache(maxsize=1024)
def one_sided(expression: sp.Expr, point: sp.Expr, side: int) -> sp.Expr:
    """The exact limit of an expression from the right (``side`` = 1) or the left (-1); ``zoo`` if it has none.

    >>> one_sided((1 - sp.cos(x)) / x**2, sp.S.Zero, 1), one_sided(sp.sin(1 / x), sp.S.Zero, 1)
    (1/2, zoo)
    """
    if not expression.has(x):
        return expression
    if expression.free_symbols == {x} and point.is_number and not expression.atoms(sp.core.function.AppliedUndef):
        if is_analytic_at(expression, point):
            return value_at(expression, point)
        limit = End(point, side).limit(expression)
        return sp.zoo if limit is None else limit
    if not is_undefined(value := substitute(expression, {x: point})):
        return value
    try:  # with symbols there is nothing to enclose
        value = sp.limit(expression, x, point, "+" if side > 0 else "-")
    except (NotImplementedError, ValueError, TypeError, sp.PoleError):
        return sp.zoo
    return sp.zoo if is_undefined(value) or value.has(sp.Limit) else value


def _may_be_zero(value: arb) -> bool:
    return bool(value.is_finite() and value.contains(0))


def is_zero(expression: sp.Expr, lower: sp.Expr | float = -sp.oo, upper: sp.Expr | float = sp.oo) -> bool:
    """Whether an expression that is analytic on an interval is proved to be 0 there. Being tiny is not enough.

    >>> is_zero(sp.log(1 + sp.exp(x)) - sp.log(1 + sp.exp(-x)) - x), is_zero(sp.exp(-(10**6) * (x - 3) ** 2))
    (True, False)
    """
    if expression.is_number:
        return known_sign(expression) == 0
    if expression.free_symbols - {x}:
        return bool(sp.expand(expression) == 0)
    ends = exact_end(lower), exact_end(upper)
    for share in (*(_FAR_SHARES if any(end.is_infinite for end in ends) else ()), *SHARES):
        point = inside(*ends, share)
        value = value_near(expression, point, most_bits=256)
        if not _may_be_zero(value) and (value.is_finite() or share in SHARES):  # far out it may overflow
            return False
    if degree_bound(expression) > 64 or expression.count_ops() > _LONGEST_IDENTITY:
        return False
    if vanishes(expression):
        return True
    # The derivative has lost the logarithms and inverse functions whose branches algebra would have to choose.
    return vanishes(derivative(expression)) and sign_at(expression, point) == 0


def straightened(piece: Piece) -> Piece:
    """A piece that is linear in disguise, as log(exp(x)) or sin² + cos² are, written plainly."""
    if is_small_polynomial(piece.value):
        polynomial = sp.Poly(piece.value, x)
        if not all(map(is_zero, polynomial.all_coeffs()[:-2])):
            return piece
        slope, height = (sp.S.Zero if is_zero(c := polynomial.nth(k)) else c for k in (1, 0))
        return Piece(piece.lower, piece.upper, sp.expand(slope * x + height))
    if piece.value.free_symbols != {x} or piece.lower.free_symbols or piece.upper.free_symbols:
        return piece
    point = inside(piece.lower, piece.upper, SHARES[0])
    with FIRST_BALLS.working() as ar:
        is_bent = not _may_be_zero(coefficients(ar, piece.value, ar.number(point), 3)[2])
    if is_bent or not is_zero(derivative(piece.slope), piece.lower, piece.upper):
        return piece
    slope = _constant_value(piece.slope, piece, point)
    return Piece(piece.lower, piece.upper, slope * x + _constant_value(piece.value - slope * x, piece, point))


def _constant_value(constant: sp.Expr, piece: Piece, point: sp.Expr) -> sp.Expr:
    """The value of an expression in x that is known to be constant, as a simple fraction if it is one."""
    guess = sp.Rational(float(value_near(constant, point, 53))).limit_denominator(10**6)
    return guess if is_zero(constant - guess, piece.lower, piece.upper) else value_at(constant, point)


def around_zero(pieces: tuple[Piece, ...]) -> tuple[tuple[Piece, int], ...]:
    """The pieces just below and just above x = 0, each with its side, -1 or 1."""

    def sign(end: sp.Expr) -> int | None:
        if end.is_number:
            return known_sign(end)
        return -1 if end.is_negative else 0 if end.is_nonpositive else 1

    below = next(piece for piece in pieces if sign(piece.upper) != -1)
    return (below, -1), (next(piece for piece in pieces if sign(piece.upper) not in (-1, 0)), 1)
