"""All the real zeros of an analytic expression in x: by algebra where that finds them, and otherwise isolated.

Near each end of the interval an expansion proves that the sign is fixed. What is left is cut into cells, on each
of which either the expression or its derivative keeps one sign. A multiple zero defeats that, and is accepted only
if it is a simple number at which algebra confirms it, and then expansions clear its two sides.
"""

import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import lru_cache
from itertools import islice, pairwise

import sympy as sp
from flint import arb, fmpz_poly

from symjac import limits
from symjac.errors import InputError, PrecisionError
from symjac.formulas.cells import Cell, subdivide
from symjac.formulas.derivatives import derivative
from symjac.formulas.expansions import End, far_values
from symjac.formulas.pieces import is_zero
from symjac.formulas.points import FIRST_BALLS, OFF_ROUND, Zero, compare, exact_end, inside, known_sign, sign_at, span
from symjac.formulas.taylor import coefficients
from symjac.formulas.waves import period
from symjac.inputs.guards import degree_bound, is_small_polynomial
from symjac.messages import shorten
from symjac.numerics.stable import stabilise
from symjac.symbolic.computed import Computed
from symjac.symbolic.intervals import Interval, Ranges, rational
from symjac.symbols import x

_VANISH_WITH_ARGUMENT = (sp.tanh, sp.sinh, sp.erf, sp.erfi, sp.atan, sp.asinh)
_NEVER_VANISH = (sp.exp, sp.cosh, sp.sech, sp.erfc)
_RECOGNISABLE = 2.0**-44  # a cell this narrow gives the twelve digits that `simple_numbers_near` needs
_FRACTION_DEGREE = 24  # up to which a sum of fractions is put over one denominator
_UNPROVED_OCTAVE = 64  # the search goes this far towards an end that it can't clear, to see if zeros are too many


class TooManyZeros(InputError):
    """There are more zeros than an activation may have kinks. ``nearest`` has a few, closest to 0 first."""

    def __init__(self, message: str, nearest: tuple[sp.Expr, ...] = ()) -> None:
        super().__init__(message)
        self.nearest = nearest


def _never_vanishes(node: sp.Expr) -> bool:
    if node.is_Mul:
        return all(map(_never_vanishes, node.args))
    return not node.has(x) or isinstance(node, _NEVER_VANISH) or (node.is_Pow and _never_vanishes(node.base))


def _common_factors(total: sp.Expr) -> sp.Expr:
    """A sum with the factors that all its terms share taken out."""
    terms = [sp.Mul.make_args(term) for term in total.args]
    shared = [factor for factor in terms[0] if factor.has(x) and all(factor in others for others in terms)]
    rest = sp.Add(*(sp.Mul(*(factor for factor in term if factor not in shared)) for term in terms))
    return sp.Mul(*shared, rest, evaluate=False) if shared else total


def factors(expression: sp.Expr, *, touching: bool = True) -> list[sp.Expr]:
    """Simpler expressions that have all its zeros; without ``touching``, all those at which its sign changes."""
    if _never_vanishes(stabilise(expression)):
        return []
    if expression.is_Add and not is_small_polynomial(expression):
        is_fraction = degree_bound(expression) <= _FRACTION_DEGREE and expression.is_rational_function(x)
        expression = sp.numer(sp.together(expression)) if is_fraction else _common_factors(expression)
    if expression.is_Mul:
        parts = expression.args
    elif expression.is_Pow and not expression.exp.has(x):
        parts = () if expression.exp.is_negative or (expression.exp.is_even and not touching) else (expression.base,)
    elif isinstance(expression, _VANISH_WITH_ARGUMENT):
        parts = expression.args
    else:
        return [expression]
    return list(dict.fromkeys(factor for part in parts for factor in factors(part, touching=touching)))


def _irreducible_zeros(polynomial: sp.Poly) -> list[sp.Expr]:
    """Past degree 2, flint isolates the real zeros, however close they are."""
    if polynomial.degree() == 1:
        return [-polynomial.TC() / polynomial.LC()]
    if polynomial.degree() == 2:
        a, b, c = polynomial.all_coeffs()
        sign = known_sign(b * b - 4 * a * c) if polynomial.free_symbols == {x} else 1
        if sign is None:
            raise PrecisionError(f"Can't tell whether {shorten(polynomial.as_expr())} has real zeros.")
        return list(sp.roots(polynomial)) if sign > 0 else [-b / (2 * a)] if sign == 0 else []
    whole = polynomial.monic().clear_denoms()[1]
    with FIRST_BALLS.working():
        roots = fmpz_poly([int(c) for c in whole.all_coeffs()[::-1]]).complex_roots()
        balls = [(rational(root.real), rational(root.real.rad())) for root, _ in roots if root.imag == 0]
    if not (balls := sorted(balls, reverse=True)):
        return []
    gaps = [(high - above + low + below) / 2 for (high, above), (low, below) in pairwise(balls)]
    cuts = [balls[0][0] + abs(balls[0][0]) / 2, *gaps, balls[-1][0] - abs(balls[-1][0]) / 2]
    # A monic polynomial rises through its last zero.
    return [Computed(Zero(whole.as_expr(), ends if i % 2 else ends[::-1])) for i, ends in enumerate(pairwise(cuts))]


def algebraic_zeros(factor: sp.Expr) -> list[sp.Expr] | None:
    """Every real zero of one of the `factors`, or None if algebra can't find them. One with symbols may be complex."""
    has_symbols = factor.free_symbols != {x}
    if not is_small_polynomial(factor, 12 if has_symbols else 64):
        return [] if has_symbols and (factor.is_positive or factor.is_negative) else None
    polynomial = sp.Poly(factor, x)
    if polynomial.degree() <= 0:
        return []
    if polynomial.degree() <= 2 and (has_symbols or known_sign(polynomial.LC())):
        return _irreducible_zeros(polynomial)
    if polynomial.domain in (sp.ZZ, sp.QQ):
        return [zero for part, _ in polynomial.factor_list()[1] for zero in _irreducible_zeros(part)]
    if has_symbols and polynomial.TC() == 0:
        others = algebraic_zeros(polynomial.quo(sp.Poly(x, x)).as_expr())
        return others if others is None else [sp.S.Zero, *others]
    return [] if has_symbols and (factor.is_positive or factor.is_negative) else None


def simple_numbers_near(value: float) -> Iterator[sp.Expr]:
    """Exact numbers such as 2/3, π/2, log 2 or √3 that agree with a float to twelve digits."""
    if not abs(value) < 1e9:
        return
    sign = 1 if value > 0 else -1
    forms = [
        (value, lambda r: r),
        (value / math.pi, lambda r: r * sp.pi),
        (math.exp(min(value, 30)), sp.log),
        (value * value, lambda r: sign * sp.sqrt(r)),
        (math.log(abs(value) or 1), lambda r: sign * sp.exp(r)),
        (value * math.e, lambda r: r / sp.E),
    ]
    for image, back in forms:
        simple = Fraction(image).limit_denominator(10_000)
        if abs(simple - image) <= 1e-12 * max(1, abs(image)) and (guess := back(sp.Rational(simple))).is_finite:
            yield guess


def _guesses(function: sp.Expr, value: float) -> Iterator[sp.Expr]:
    """Points near a float at which x is a simple number, or a function's linear argument is, as in sin(2x + 1)."""
    for argument in dict.fromkeys(
        [x, *sorted((f.args[0] for f in function.atoms(sp.Function)), key=sp.default_sort_key)]
    ):
        if argument.free_symbols == {x} and (slope := derivative(argument)).is_number:
            height = argument.xreplace({x: sp.S.Zero})
            yield from ((guess - height) / slope for guess in simple_numbers_near(float(slope) * value + float(height)))


def _written(zero: Zero) -> sp.Expr:
    """A zero as a simple number, if it provably is one."""
    low, high = sorted(zero.bracket)
    if low < 0 < high and sign_at(zero.function, sp.S.Zero) == 0:
        return sp.S.Zero
    guesses = (
        guess for guess in _guesses(zero.function, float(zero)) if compare(low, guess) < 0 < compare(high, guess)
    )
    return next((guess for guess in guesses if sign_at(zero.function, guess) == 0), Computed(zero))


class _Search:
    """The isolation of one function's zeros. Without ``touching``, it need only not change sign on a cell."""

    def __init__(self, function: sp.Expr, touching: bool, skip: Callable[[Cell], bool] | None) -> None:
        self.function, self.touching, self.skip = function, touching, skip
        self.cleared: list[Interval] = []  # around multiple zeros
        self.tried: set[sp.Expr] = set()
        self.multiple: list[sp.Expr] = []

    def keeps_sign(self, values: Interval) -> bool:
        return bool(values.sign or (not self.touching and (values.low >= 0 or values.high <= 0)))

    def edge(self, end: End) -> arb | None:
        function = self.function
        return end.edge(lambda ranges: ranges(function).sign, lambda near: self.keeps_sign(near.signs(function)))

    def settle(self, cell: Cell) -> list[Zero] | None:
        if any(part.low <= cell.low and cell.high <= part.high for part in self.cleared):
            return []
        if (self.skip and self.skip(cell)) or (plain := cell.ranges(self.function)).sign:
            return []
        if not self.keeps_sign(plain):
            values, slopes = cell.taylor(self.function)
            if not (values.sign or slopes.sign) and cell.cancels(self.function):
                values, slopes = (far_values(cell, part) for part in (self.function, derivative(self.function)))
            if values.sign:
                return []
            if not slopes.sign:
                cell.sign_at(self.function, cell.centre)  # the halves are of no use in balls that are too short
                self._look_for_multiple_zero(cell)
                return None
        first, last = (cell.sign_at(self.function, end) for end in (cell.low, cell.high))
        return [] if first == last else [Zero(self.function, (rational(cell.low), rational(cell.high))[::last])]

    def _look_for_multiple_zero(self, cell: Cell) -> None:
        guesses = list(_guesses(self.function, float(cell.centre))) if cell.is_narrow(_RECOGNISABLE) else []
        for guess in [sp.S.Zero] if cell.low < 0 < cell.high else guesses:
            if guess in self.tried:
                continue
            self.tried.add(guess)
            is_flat = all(c.contains(0) for c in coefficients(cell.ar, self.function, cell.ar.number(guess), 2))
            if not is_flat or sign_at(self.function, guess) != 0:
                continue
            below, above = (End(guess, side).where(lambda near: near.signs(self.function).sign) for side in (-1, 1))
            if below and above:
                self.cleared.append(Interval(below.edge, above.edge))
                with FIRST_BALLS.working():
                    if self.touching or below.signs(self.function).sign != above.signs(self.function).sign:
                        self.multiple.append(guess)


def isolated_zeros(
    function: sp.Expr, lower: sp.Expr, upper: sp.Expr, *, touching: bool, skip: Callable[[Cell], bool] | None = None
) -> Iterator[sp.Expr]:
    """The zeros inside an interval, roughly from the nearest to 0 outwards. Cells that ``skip`` accepts are left out.

    If an end can't be cleared the zeros may never stop. If they do, `PrecisionError` follows them.
    """
    search, ends = _Search(function, touching, skip), (End(lower, 1), End(upper, -1))
    with FIRST_BALLS.working():
        is_settled = search.keeps_sign(Ranges(FIRST_BALLS, {x: span(lower, upper)})(function))
    if is_settled or is_zero(function, lower, upper):
        return
    edges = [search.edge(end) for end in ends]
    low, high = (end.beyond(_UNPROVED_OCTAVE).edge if e is None else e for end, e in zip(ends, edges, strict=True))
    for _, zeros in subdivide(low, high, search.settle, function):
        yield from map(_written, zeros)
        while search.multiple:
            yield search.multiple.pop()
    for end in (end for end, edge in zip(ends, edges, strict=True) if edge is None):
        raise PrecisionError(f"Can't establish the sign of {shorten(function)} as x → {end.point}.")


def around_one_period(length: sp.Expr, lower: sp.Expr, upper: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    """An interval, or if it is long, a part of it near 0 that still holds more than a period."""
    reach = rational(arb(OFF_ROUND * float(length)))
    if compare(upper, lower + 2 * reach) <= 0:
        return lower, upper
    if compare(lower, -reach) >= 0:
        return lower, inside(lower + reach, lower + 2 * reach, OFF_ROUND - 1)
    return (
        (inside(upper - 2 * reach, upper - reach, 2 - OFF_ROUND), upper)
        if compare(upper, reach) <= 0
        else (-reach, reach)
    )


@lru_cache(maxsize=1024)
def _factor_zeros(factor: sp.Expr, lower: sp.Expr, upper: sp.Expr, touching: bool) -> tuple[sp.Expr, ...]:
    if (zeros := algebraic_zeros(factor)) is not None:
        return tuple(zeros)
    if factor.free_symbols != {x}:
        raise InputError(f"Can't locate where {factor} = 0 while it has symbols. Give them values.")
    length = period(factor) if lower.is_infinite or upper.is_infinite else None
    window = around_one_period(length, lower, upper) if length else (lower, upper)
    zeros = list(islice(isolated_zeros(factor, *window, touching=touching), limits.FORMULA_PIECES))
    if len(zeros) >= (1 if length else limits.FORMULA_PIECES):
        raise TooManyZeros(
            f"{factor} is zero too often: the limit on a formula's pieces is "
            f"{limits.FORMULA_PIECES}. Make it smooth outside a finite interval.",
            tuple(sorted(zeros, key=lambda zero: (round(abs(float(zero)), 9), -float(zero)))[:4]),
        )
    return tuple(zeros)


def candidate_zeros(
    expression: sp.Expr, lower: sp.Expr | float, upper: sp.Expr | float, *, touching: bool = False
) -> list[sp.Expr]:
    """Every zero inside an interval at which the sign changes, and with ``touching`` the others too.

    The expression is analytic there. Algebra may add zeros outside the interval, and ones that only touch.

    >>> candidate_zeros(sp.exp(x) - sp.E * x, -sp.oo, sp.oo, touching=True)
    [1]
    """
    ends = exact_end(lower), exact_end(upper)
    return [
        zero for factor in factors(expression, touching=touching) for zero in _factor_zeros(factor, *ends, touching)
    ]
