"""Real zeros of smooth expressions in x: exact where algebra finds them, and otherwise to any precision."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import sympy as sp
from numpy.typing import NDArray

from symjac.formulas.derivatives import derivative
from symjac.numbers import limits
from symjac.numbers.arithmetic import FLOAT, Arithmetic, Mask, Values
from symjac.numbers.computed import Computed, Recipe
from symjac.numbers.errors import InputError, LostPrecision
from symjac.numbers.evaluation import evaluator
from symjac.numbers.guards import degree_bound
from symjac.numbers.precision import multi
from symjac.numbers.roots import solve_bracketed
from symjac.symbols import x

Landmark = tuple[float, float]  # where a function changes, and over what distance
_WAVE_POINTS = 20_000
_BEYOND = 1.0137 * np.outer([-1, 1], 2.0 ** np.arange(21, 1000)).ravel()


class TooManyZeros(InputError):
    """There are more zeros than an activation may have kinks. ``nearest`` has a few, closest to 0 first."""

    nearest: list[sp.Expr]


def is_small_polynomial(expression: sp.Expr, degree: int = 12) -> bool:
    """Whether an expression is a polynomial in x that is cheap to expand."""
    return degree_bound(expression) <= degree and bool(expression.is_polynomial(x))


@dataclass(frozen=True)
class Zero(Recipe):
    """The point at which ``function`` goes from negative at one float to positive at another."""

    function: sp.Expr
    bracket: tuple[float, float]
    encloses = True

    def value(self, ar: Arithmetic) -> Values:
        return _refine(self, ar)

    def __float__(self) -> float:
        return float(_refine(self, FLOAT))


@lru_cache(maxsize=1024)
def _refine(zero: Zero, ar: Arithmetic) -> Values:
    value = evaluator(zero.function, x)
    with (FLOAT if ar.is_float else multi(ar.bits + 32)).working() as work:
        ends = [work.array([end]) for end in zero.bracket]
        start = None if ar.is_float else work.array([float(zero)])
        root = solve_bracketed(work, lambda at, _: value(work, at), *ends, start=start)[0]
        if not ar.is_rigorous:
            return root
        radius = abs(root) * work.two_to(-ar.bits)
        if not value.plain(work, root - radius) * value.plain(work, root + radius) < 0:
            raise LostPrecision("a kink could not be enclosed")
        return (root - radius).union(root + radius)


def _rounded(node: sp.Expr) -> sp.Expr:
    """An expression with rationals for its other constants, over which SymPy's polynomials are slow."""
    if node.is_number:
        return node if node.is_Rational else sp.Rational(float(node))
    return node.func(*map(_rounded, node.args)) if node.args else node


def _coefficients(polynomial: sp.Poly) -> list[float]:
    return [float(coefficient) for coefficient in polynomial.all_coeffs()]


@lru_cache(maxsize=1024)
def _polynomial_landmarks(argument: sp.Expr) -> tuple[Landmark, ...]:
    try:
        exact = sp.Poly(_rounded(argument), x)
        polynomial = np.poly1d(_coefficients(exact))
        # Rounding would split a multiple root into a cluster of false, narrow features.
        simple = (p.sqf_part() if p.degree() > 1 else p for p in (exact, exact.diff()))
        roots = np.concatenate([np.roots(_coefficients(p)) for p in simple])
    except (TypeError, OverflowError, np.linalg.LinAlgError):  # constants that float64 can't hold
        return ()
    found = []
    for root in roots[np.abs(roots) < 1e12]:
        taylor = np.abs(polynomial(np.poly1d([1, root.real])).coeffs[::-1][1:])
        width = 1 / max(taylor ** (1 / np.arange(1, taylor.size + 1)))
        width = min(width, abs(root.imag)) if abs(root.imag) > 1e-7 * abs(root) else width
        found.append((float(f"{root.real:.12g}"), 2.0 ** np.round(np.log2(width))))
    return tuple(found)


@lru_cache(maxsize=1024)
def landmarks(expression: sp.Expr) -> tuple[Landmark, ...]:
    """Where the arguments of an expression's functions, and its denominators, pass near zero."""
    inner = {f.args[0] for f in expression.atoms(sp.Function)}
    inner |= {p.base for p in expression.atoms(sp.Pow) if not (p.exp.is_Integer and p.exp > 0)}
    polynomials = (u for u in inner - {x} if u.free_symbols == {x} and is_small_polynomial(u))
    return tuple(sorted({(0.0, 1.0), *(mark for u in polynomials for mark in _polynomial_landmarks(u))}))


def sample_points(expression: sp.Expr, lower: float, upper: float) -> NDArray[np.float64]:
    """Points inside an interval, dense near its ends and near the expression's landmarks."""
    offsets = np.concatenate(
        [2.0 ** np.arange(-20, -4), np.arange(1 / 16, 16, 1 / 16), 2.0 ** np.arange(4, 20.1, 1 / 4)]
    )
    offsets = np.concatenate([-offsets, offsets]) * 1.0137  # off the round numbers where zeros lie
    centres = [*landmarks(expression), *((end, min(1.0, (upper - lower) / 16)) for end in (lower, upper))]
    points = np.unique(np.concatenate([c + width * offsets for c, width in centres if np.isfinite(c)]))
    return points[(points > lower) & (points < upper)]


def sign_changes(expression: sp.Expr, points: NDArray[np.float64]) -> list[tuple[float, float]]:
    """Neighbouring points, negative one first, between which the expression surely changes sign."""
    with FLOAT.working():
        values, errors = evaluator(expression, x).with_error(points)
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


def _recognised(zero: Zero) -> sp.Expr:
    """A numerical zero as a simple number, if it provably is one."""
    value = 0.0 if min(zero.bracket) < 0 < max(zero.bracket) and zero.function.subs(x, 0) == 0 else float(zero)
    guesses = [
        sp.Rational(value).limit_denominator(1000),
        sp.pi * sp.Rational(value / np.pi).limit_denominator(100),
    ]
    if abs(value) < 20:
        guesses.append(sp.log(sp.Rational(np.exp(value)).limit_denominator(1000) or 1))
    for guess in guesses:
        if abs(float(guess) - value) <= 1e-9 * abs(value) < 1e-5 and zero.function.subs(x, guess) == 0:
            return guess
    return Computed(zero)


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
            heights, errors = evaluator(expression, x).with_error(places)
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
        error.nearest = [_recognised(zero) for zero in zeros[:4]]
        raise error
    return [_recognised(zero) for zero in zeros]
