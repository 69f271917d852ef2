"""How a smooth expression behaves at its ends, and its symmetry. All of it is read from exact expansions or algebra."""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Literal

import sympy as sp
from flint import arb

from symjac.errors import PrecisionError
from symjac.formulas.derivatives import derivative
from symjac.formulas.expansions import End, Neighbourhood, has_terms
from symjac.formulas.formula import Formula
from symjac.formulas.pieces import Piece, is_zero
from symjac.formulas.points import FIRST_BALLS, OFF_ROUND, compare, known_sign, with_estimates
from symjac.formulas.scales import GrowthScale, T
from symjac.formulas.singularities import modulus
from symjac.formulas.waves import has_waves, period
from symjac.formulas.zeros import algebraic_zeros, around_one_period, factors, isolated_zeros
from symjac.messages import shorten
from symjac.symbolic.intervals import rational
from symjac.symbols import x

_NEGLIGIBLE_BITS = 200  # of the gap between a function and its asymptote


@dataclass(frozen=True)
class Tail:
    """Behaviour as x → ±∞. It "oscillates" if it is bounded and shows no limit, and "diverges" if it shows no bound.

    ``gaussian_rate`` is at least the upper limit of log|f|/x², and is never negative.
    """

    kind: Literal["converges", "diverges", "oscillates"]
    gaussian_rate: float


def _infinity(side: int) -> End:
    return End(side * sp.oo, -side)


def _square_rate(scale: GrowthScale) -> sp.Expr:
    """The limit of log(scale)/t²."""
    if not scale.logarithm or (top := scale.logarithm[0])[0] < T**2:
        return sp.S.Zero
    return top[1] if top[0] == T**2 else scale.direction * sp.oo


@lru_cache(maxsize=1024)
def tail(expression: sp.Expr, side: int) -> Tail:
    """Classify an expression at +∞ (``side`` = 1) or -∞ (-1).

    >>> tail(sp.exp(x**2 / 4 - 10**30 * x), 1)
    Tail(kind='diverges', gaussian_rate=0.25)
    """
    expression = modulus(with_estimates(expression))
    if not expression.has(x) or limit(expression, side) is not None:
        return Tail("converges", 0.0)
    scale = _infinity(side).expansion(expression).scale
    return Tail("diverges" if scale.direction > 0 else "oscillates", float(_square_rate(scale)))


@dataclass(frozen=True)
class Majorant:
    """The bound |f(x)| ≤ size × scale(|x|) from |x| = start on. It ``is_sharp`` if f does reach that scale."""

    start: arb
    size: arb
    scale: GrowthScale
    is_sharp: bool


@lru_cache(maxsize=1024)
def majorant(expression: sp.Expr, side: int) -> Majorant:
    """A bound towards +∞ (``side`` = 1) or -∞ (-1).

    >>> majorant(x**3 * sp.tanh(x), 1).scale == T**3
    True
    """
    if not (near := _infinity(side).where(lambda near: near.relative(near.expansion(expression)).is_bounded)):
        raise PrecisionError(f"Can't establish how {shorten(expression)} behaves as x → {side * sp.oo}.")
    with FIRST_BALLS.working():
        found = near.expansion(expression)
        return Majorant(near.start, abs(near.relative(found)).high, found.scale, has_terms(found))


def limit(expression: sp.Expr, side: int) -> sp.Expr | None:
    """The exact limit at +∞ (``side`` = 1) or -∞ (-1), or None if it shows no finite one."""
    return _infinity(side).limit(expression) if expression.has(x) else expression


def is_bounded(formula: Formula, order: int) -> bool | None:
    """Whether φ (``order`` = 0) or its derivative of that order stays bounded as x → ±∞; None if that is unsettled."""
    answers = set[bool | None]()
    for piece, side in ((formula.pieces[0], -1), (formula.pieces[-1], 1)):
        try:
            found = _infinity(side).expansion(derivative(piece.slope, order - 1) if order else piece.value)
            answers.add(True if found.scale.direction <= 0 else False if found.terms else None)
        except PrecisionError:
            answers.add(None)
    return False if False in answers else None if None in answers else True


@lru_cache(maxsize=256)
def asymptote(piece: Piece, side: int) -> tuple[float, sp.Expr] | None:
    """An edge and a line, such that beyond ``side`` × edge the value and the slope are within 2^-200 of the line's.

    >>> asymptote(Piece(-sp.oo, sp.oo, sp.log(1 + sp.exp(x))), 1)
    (256.0, x)
    """
    try:
        slope = limit(piece.slope, side)
        height = None if slope is None else limit(piece.value - slope * x, side)
    except PrecisionError:
        return None
    if height is None:
        return None
    gaps = piece.value - slope * x - height, piece.slope - slope
    for octave in range(6, 21):
        if _infinity(side).holds(lambda near: all(_is_negligible(near, gap) for gap in gaps), octave - 0.02):
            return 2.0**octave, slope * x + height
    return None


def _is_negligible(near: Neighbourhood, expression: sp.Expr) -> bool:
    return bool(abs(near.values(expression)).high < 2.0**-_NEGLIGIBLE_BITS)


def _leading_scale(expression: sp.Expr, end: End) -> GrowthScale:
    if not (found := end.expansion(expression, has_terms)).terms:
        raise PrecisionError(f"Can't establish how fast {shorten(expression)} changes as x → {end.point}.")
    return found.scale


def vanishing_order(expression: sp.Expr, point: sp.Expr, side: int) -> sp.Expr:
    """The limit of log|f|/log|x - point| from the right (``side`` = 1) or the left (-1). It may be infinite.

    >>> vanishing_order(x - sp.sin(x), sp.S.Zero, 1), vanishing_order(sp.exp(-1 / x), sp.S.Zero, 1)
    (3, oo)
    """
    scale = _leading_scale(expression, End(point, side))
    is_power = not scale.logarithm or not GrowthScale(log_power=sp.S.One) < scale.logarithm[0][0]
    return -scale.power if is_power else -scale.direction * sp.oo


def decay_rate(expression: sp.Expr, side: int) -> sp.Expr:
    """The a for which it is like exp(-a x²) far out: 0 if it is larger than any such, and ∞ if it is smaller."""
    scale = _leading_scale(expression, _infinity(side))
    return -_square_rate(scale) if scale.direction < 0 else sp.S.Zero


def _zeros_of_all_orders(factor: sp.Expr, piece: Piece) -> tuple[list[sp.Expr], bool]:
    """Zeros of every order that a factor has, and whether it also has simple ones that aren't listed."""
    if (zeros := algebraic_zeros(factor)) is not None:
        return zeros, False
    ends, is_endless = [piece.lower, piece.upper], False
    if length := period(factor):
        ends = list(around_one_period(length, *ends))
    for i, end in enumerate((End(ends[0], 1), End(ends[1], -1))):
        if end.point.is_infinite and has_waves(factor) and not end.where(lambda near: near.signs(factor).sign):
            if not (near := end.where(lambda near: near.signs(factor**2 + derivative(factor) ** 2).sign)):
                raise PrecisionError(f"Can't establish the orders of the zeros of {shorten(factor)}.")
            ends[i], is_endless = rational(near.edge), True  # beyond this, every zero is simple
    is_empty = compare(*ends) >= 0
    return [] if is_empty else list(isolated_zeros(factor, *ends, touching=True)), is_endless


def zero_orders(piece: Piece) -> set[sp.Expr]:
    """The orders of the zeros inside a piece, of which there may be infinitely many.

    >>> zero_orders(Piece(-sp.oo, sp.oo, (x - 3) * (1 + sp.cos(x))))
    {1, 2}
    """
    orders = set()
    for factor in factors(piece.value):
        zeros, is_endless = _zeros_of_all_orders(factor, piece)
        if is_endless:
            far = piece.upper if piece.upper.is_infinite else piece.lower
            start = max(abs(float(end)) for end in (*zeros, 0, piece.lower, piece.upper) if math.isfinite(end))
            beyond = sorted((sp.sign(far) * sp.Rational(OFF_ROUND * (start + 1)), far))
            zeros += islice(isolated_zeros(factor, *beyond, touching=True), 1)
        inner = (zero for zero in zeros if compare(piece.lower, zero) < 0 < compare(piece.upper, zero))
        orders |= {vanishing_order(piece.value, zero, 1) for zero in inner}
    return orders


def _mirror_sign(piece: Piece, mirror: Piece) -> int | None:
    """The s for which f(x) = s g(-x), for a piece and the one opposite. It is 0 if there is none, and None for both."""
    value, other = piece.value, mirror.value
    if value == 0 and other == 0:
        return None
    if value.is_Pow and other.is_Pow and value.exp == other.exp and value.exp.is_Integer:
        sign = _mirror_sign(*(Piece(p.lower, p.upper, p.value.base) for p in (piece, mirror)))
        return sign and sign ** abs(int(value.exp))
    reflected = other.xreplace({x: -x})
    return next((sign for sign in (1, -1) if is_zero(value - sign * reflected, piece.lower, piece.upper)), 0)


@lru_cache(maxsize=1024)
def parity(pieces: tuple[Piece, ...]) -> int:
    """1 for a function that is proved even, -1 for one that is proved odd, and otherwise 0.

    >>> parity((Piece(-sp.oo, sp.oo, 1 / (1 + sp.exp(x)) - sp.S.Half),))
    -1
    """
    pairs = list(zip(pieces, reversed(pieces), strict=True))[: (len(pieces) + 1) // 2]
    gaps = (piece.upper + mirror.lower for piece, mirror in pairs if piece is not mirror)
    if pieces[0].lower != -pieces[-1].upper or any(
        gap != 0 and (not gap.is_number or known_sign(gap) != 0) for gap in gaps
    ):
        return 0
    signs = set()
    for pair in pairs:
        signs |= {_mirror_sign(*pair)} - {None}
        if 0 in signs or len(signs) > 1:
            return 0
    return signs.pop() or 0 if signs else 1
