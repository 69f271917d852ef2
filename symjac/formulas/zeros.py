"""Real zeros of smooth expressions in x: exact where algebra finds them, and otherwise to any precision."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from functools import lru_cache

import numpy as np
import sympy as sp
from numpy.typing import NDArray

from symjac import limits
from symjac.errors import InputError, LostPrecision
from symjac.formulas.derivatives import derivative
from symjac.formulas.landmarks import sample_points
from symjac.inputs.guards import is_small_polynomial
from symjac.numerics.arithmetic import Arithmetic, Mask, Values
from symjac.numerics.evaluation import evaluator
from symjac.numerics.float64 import FLOAT
from symjac.numerics.precision import multi
from symjac.numerics.roots import solve_bracketed
from symjac.symbolic.computed import Computed, Recipe
from symjac.symbols import x

_WAVE_POINTS = 20_000
_BEYOND = 1.0137 * np.outer([-1, 1], 2.0 ** np.arange(21, 1000)).ravel()


class TooManyZeros(InputError):
    """There are more zeros than an activation may have kinks. ``nearest`` has a few, closest to 0 first."""

    nearest: list[sp.Expr]


@dataclass(frozen=True)
class Zero(Recipe):
    """The point at which ``function`` goes from negative at one float to positive at another."""

    function: sp.Expr
    bracket: tuple[float, float]
    place: float | None = field(default=None, compare=False, repr=False)  # if float64 has found it already
    encloses = True

    def value(self, ar: Arithmetic) -> Values:
        return np.float64(float(self)) if ar.is_float else _refine(self, ar)

    def vanishing(self) -> sp.Expr:
        return self.function

    def __float__(self) -> float:
        return float(_refine(self, FLOAT)) if self.place is None else self.place


def _solve(ar: Arithmetic, function: sp.Expr, ends: Values, start: Values = None) -> Values:
    with ar.working():
        return solve_bracketed(ar, lambda at, _: evaluator(function, x)(ar, at), *ar.array(ends), start=start)


@lru_cache(maxsize=1024)
def _refine(zero: Zero, ar: Arithmetic) -> Values:
    value = evaluator(zero.function, x)
    with (FLOAT if ar.is_float else multi(ar.bits + 32)).working() as work:
        start = None if ar.is_float else work.array([float(zero)])
        [root] = _solve(work, zero.function, np.transpose([zero.bracket]), start)
        if not ar.is_rigorous:
            return root
        radius = abs(root) * work.two_to(-ar.bits)
        if not value.plain(work, root - radius) * value.plain(work, root + radius) < 0:
            raise LostPrecision("a kink could not be enclosed")
        return (root - radius).union(root + radius)


def sign_changes(expression: sp.Expr, points: NDArray[np.float64]) -> list[tuple[float, float]]:
    """Neighbouring points, negative one first, between which the expression surely changes sign."""
    with FLOAT.working():
        values, errors = evaluator(expression, x).with_error(FLOAT, points)
        sure = np.broadcast_to(np.abs(values) > 4 * errors, points.shape)
    points, positive = points[sure], np.broadcast_to(values, sure.shape)[sure] > 0
    changes = np.flatnonzero(positive[1:] != positive[:-1])
    return [(float(points[i + positive[i]]), float(points[i + 1 - positive[i]])) for i in changes]


def _polynomial_zeros(polynomial: sp.Poly) -> list[sp.Expr]:
    """The zeros of an irreducible polynomial. Past degree 2, flint isolates the real ones, however close."""
    from flint import fmpz_poly

    if polynomial.degree() == 1:
        return [-polynomial.TC() / polynomial.LC()]
    if polynomial.degree() <= 2:
        return list(sp.roots(polynomial))
    whole = polynomial.monic().clear_denoms()[1]
    with multi(64).working():
        roots = fmpz_poly([int(c) for c in whole.all_coeffs()[::-1]]).complex_roots()
        falling = np.sort([float(root.real) for root, _ in roots if root.imag == 0])[::-1]
    zeros = []
    for i, root in enumerate(falling):
        reach = min([abs(root), *abs(np.delete(falling, i) - root)]) / 4
        if not 1e-300 + 1e-15 * abs(root) < reach < 1e300:
            raise InputError(f"The zeros of {polynomial.as_expr()} are too close, or too far out, to locate.")
        step = float(-reach if i % 2 else reach)  # a monic polynomial rises through its last zero
        zeros.append(Computed(Zero(whole.as_expr(), (float(root) - step, float(root) + step))))
    return zeros


def algebraic_zeros(expression: sp.Expr) -> list[sp.Expr] | None:
    """Every zero, perhaps with complex ones, or None if algebra can't find them."""
    if expression.is_Mul:
        parts = [algebraic_zeros(factor) for factor in expression.args if factor.has(x)]
        return None if None in parts else [zero for part in parts for zero in part or ()]
    if expression.is_Pow and not expression.exp.has(x):
        return [] if expression.exp.is_negative else algebraic_zeros(expression.base)
    if expression.func in (sp.tanh, sp.sinh, sp.erf, sp.atan, sp.asinh):
        return algebraic_zeros(expression.args[0])
    if not expression.has(x):
        return []
    if is_small_polynomial(expression, 12 if expression.free_symbols - {x} else 64):
        polynomial = sp.Poly(expression, x)
        if polynomial.degree() <= 2:
            return _polynomial_zeros(polynomial)
        if polynomial.domain in (sp.ZZ, sp.QQ):
            return [zero for factor, _ in polynomial.factor_list()[1] for zero in _polynomial_zeros(factor)]
    if expression.is_positive or expression.is_negative:
        return []
    return None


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


def _recognised(zero: Zero) -> sp.Expr:
    """A numerical zero as a simple number, if it provably is one."""
    value = float(zero)
    guesses = (guess for guess in simple_numbers_near(value) if abs(float(guess) - value) <= 1e-9 * abs(value) < 1e-5)
    return next((guess for guess in guesses if zero.function.subs(x, guess) == 0), Computed(zero))


def _written(zeros: list[Zero]) -> list[sp.Expr]:
    """Zeros as SymPy numbers, in no order. All those of one function are located at once."""
    at_origin = [z for z in zeros if min(z.bracket) < 0 < max(z.bracket) and z.function.subs(x, 0) == 0]
    points = [sp.S.Zero for _ in at_origin]
    for function in dict.fromkeys(zero.function for zero in zeros if zero not in at_origin):
        brackets = [zero.bracket for zero in zeros if zero.function == function and zero not in at_origin]
        places = _solve(FLOAT, function, np.transpose(brackets)).tolist()
        points += [_recognised(Zero(function, *found)) for found in zip(brackets, places, strict=True)]
    return points


def _following_waves(expression: sp.Expr, points: NDArray[np.float64]) -> tuple[NDArray[np.float64], Mask]:
    """More points, so that no wave moves on by over half a radian; and the gaps where that takes too many."""
    phases = [wave.args[0] for wave in expression.atoms(sp.sin, sp.cos, sp.tan) if wave.has(x)]
    if not phases or points.size < 2:
        return points, np.zeros(points.size, dtype=bool)
    with FLOAT.working():
        moves = np.max([abs(np.diff(evaluator(phase, x).plain(FLOAT, points))) for phase in phases], axis=0)
        needed = np.ceil(2 * np.fmin(moves, _WAVE_POINTS)).astype(int).clip(1)
    cheapest = np.argsort(needed, kind="stable")
    blurred = np.isin(np.arange(needed.size), cheapest[np.cumsum(needed[cheapest] - 1) > _WAVE_POINTS])
    needed[blurred] = 1
    marks = np.concatenate([[0], np.cumsum(needed)])
    return np.interp(np.arange(marks[-1] + 1), marks, points), np.repeat(blurred, needed)


def _turns(expression: sp.Expr, points: NDArray[np.float64]) -> tuple[list[Zero], NDArray[np.float64]]:
    """The local extrema among these points, and their places in float64."""
    slope = derivative(expression)
    brackets = sign_changes(slope, points)
    if not brackets:
        return [], np.empty(0)
    with FLOAT.working():
        places = solve_bracketed(
            FLOAT,
            lambda at, _: np.nan_to_num(evaluator(slope, x).plain(FLOAT, at)),
            *np.transpose(brackets),
            floor=1e-30,
        )
    return [Zero(slope, bracket) for bracket in brackets], places


def candidate_zeros(expression: sp.Expr, lower: float, upper: float, *, touching: bool = False) -> list[sp.Expr]:
    """Every zero in the interval at which the sign changes (with ``touching``, the others too).

    Algebra may return more: zeros outside the interval, and complex ones.
    """
    algebraic = algebraic_zeros(expression)
    if algebraic is not None:
        return algebraic
    if expression.free_symbols - {x}:
        raise InputError(f"Can't locate where {expression} = 0 while it has symbols. Give them values.")
    points = np.union1d(sample_points(expression, lower, upper), _BEYOND[(lower < _BEYOND) & (upper > _BEYOND)])
    points, blurred = _following_waves(expression, points)
    # Two zeros may lie between neighbouring points, but then so does a turn.
    turns, places = _turns(expression, points)
    zeros = [Zero(expression, bracket) for bracket in sign_changes(expression, np.union1d(points, places))]
    if touching and turns:
        with FLOAT.working():
            heights, errors = evaluator(expression, x).with_error(FLOAT, places)
            sides = evaluator(expression, x).plain(FLOAT, np.array([turn.bracket[0] for turn in turns]))
        zeros += [
            turn
            for turn, touches in zip(turns, abs(heights) <= 4 * errors + 1e-18 * np.minimum(1, abs(sides)), strict=True)
            if touches
        ]
    zeros.sort(key=lambda zero: (round(abs(sum(zero.bracket)), 9), -zero.bracket[0]))
    if len(zeros) >= limits.FORMULA_PIECES or any(
        blurred[np.searchsorted(points, sum(zero.bracket) / 2) - 1] for zero in zeros
    ):
        error = TooManyZeros(
            f"{expression} is zero too often: the limit on an activation's pieces is "
            f"{limits.FORMULA_PIECES}. Make it smooth outside a finite interval."
        )
        error.nearest = [point for zero in zeros[:4] for point in _written([zero])]
        raise error
    return _written(zeros)
