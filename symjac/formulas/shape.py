"""How a smooth expression behaves: its turning points, its limits and its growth, found numerically."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np
import sympy as sp

from symjac.errors import LostPrecision, PrecisionError
from symjac.formulas.derivatives import derivative
from symjac.formulas.formula import Formula
from symjac.formulas.landmarks import landmarks, sample_points
from symjac.formulas.pieces import Piece, one_sided
from symjac.formulas.zeros import Zero, sign_changes
from symjac.numerics.arithmetic import Arithmetic, Values
from symjac.numerics.evaluation import evaluator
from symjac.numerics.float64 import FLOAT
from symjac.numerics.precision import multi
from symjac.symbolic.computed import Computed, Recipe
from symjac.symbols import x

_WAVES = (sp.sin, sp.cos, sp.tan)


@dataclass(frozen=True)
class Tail:
    """Behaviour as x → ±∞. ``gaussian_rate`` is the limit of log|f|/x², or 0 if that is negative."""

    kind: Literal["converges", "diverges", "oscillates"]
    gaussian_rate: float


def _far_values(expression: sp.Expr, side: int, octave: int, count: int) -> Values:
    with multi(64).working() as ar:
        points = side * ar.two_to(octave) * ar.array(1 + np.sqrt(np.arange(count) / (count + 0.37)))
        return evaluator(expression, x)(ar, points, floor=1e-30)


@lru_cache(maxsize=1024)
def tail(expression: sp.Expr, side: int) -> Tail:
    """Classify an expression at +∞ (``side`` = 1) or -∞ (-1), from its values near 2^30 and 2^60."""
    if not expression.has(x):
        return Tail("converges", 0.0)
    count = 24 if expression.has(*_WAVES) else 1
    near, far = (_far_values(expression, side, octave, count) for octave in (30, 60))
    with multi(64).working() as ar:
        if not (ar.isfinite(near).all() and ar.isfinite(far).all()):
            return Tail("diverges", np.inf)
        near_size, far_size = abs(near).max(), abs(far).max()
        if far_size > 1.05 * near_size and far_size > 1e-20:
            rates = [float(ar.log(size + 1) / ar.two_to(2 * o)) for size, o in ((near_size, 30), (far_size, 60))]
            rate = np.inf if rates[1] > 5 * rates[0] else rates[1] if rates[1] > rates[0] / 5 else 0.0
            return Tail("diverges", rate / 4 if count > 1 else rate)
        spread = [values.max() - values.min() for values in (near, far)]
        return Tail("oscillates" if spread[1] > spread[0] / 2 and spread[1] > 1e-20 else "converges", 0.0)


@lru_cache(maxsize=1024)
def limit_at_infinity(ar: Arithmetic, expression: sp.Expr, side: int) -> Values:
    """The limit of an expression that converges. One that shrinks steadily to nothing has the limit 0."""
    with multi(ar.bits + 32).working() as work:
        previous = None
        for octave in (10, 20, 40, *(2**j for j in range(6, 17))):
            value = evaluator(expression, x)(work, side * work.two_to(octave) * 1.1)
            if previous is not None and octave > 20:
                if abs(value - previous) <= abs(value) * work.eps * 2**16:
                    return ar.array(value)[()]
                if abs(value) <= abs(previous) * work.two_to(-max(8, octave // 16)) and abs(value) < 1e-60:
                    return ar.number(0)
            previous = value
    raise LostPrecision(f"{expression} approaches its limit too slowly")


@dataclass(frozen=True)
class _Limit(Recipe):
    expression: sp.Expr
    side: int

    def value(self, ar: Arithmetic) -> Values:
        return limit_at_infinity(ar, self.expression, self.side)


def _settled(node: sp.Expr, side: int) -> sp.Expr:
    """An oscillating expression with each part that converges replaced by its limit."""
    if not node.has(x) or isinstance(node, _WAVES):
        return node
    if tail(node, side).kind == "converges":
        limit = _Limit(node, side)
        return sp.S.Zero if limit.value(FLOAT) == 0 else Computed(limit)
    return node.func(*(_settled(part, side) for part in node.args)) if node.args else node


def _independent_waves(expression: sp.Expr) -> list[sp.Expr]:
    """A sum as one periodic part, or two of unrelated periods, which come as near as one likes to any two phases."""
    parts = [sp.S.Zero, sp.S.Zero]
    for term in sorted(sp.Add.make_args(sp.expand_mul(expression)), key=lambda term: not term.has(x)):
        home = next((i for i, part in enumerate(parts) if period(part + term)), None)
        if home is None:
            raise PrecisionError(f"Can't bound {expression}, which oscillates for ever without repeating.")
        parts[home] += term
    return [part for part in parts if part != 0]


@lru_cache(maxsize=1024)
def period(expression: sp.Expr) -> sp.Expr | None:
    """A period, if x enters only through waves of commensurate frequencies."""
    waves = [wave for wave in expression.atoms(*_WAVES) if wave.has(x) and not derivative(wave.args[0]).has(x)]
    if not waves or expression.xreplace({wave: sp.Dummy() for wave in waves}).has(x):
        return None
    first, *others = (derivative(wave.args[0]) for wave in waves)
    ratios = [other / first for other in others]
    if not all(ratio.is_Rational for ratio in ratios):
        return None
    return 2 * sp.pi / abs(first) * sp.ilcm(1, 1, *(ratio.q for ratio in ratios))


@lru_cache(maxsize=1024)
def turning_points(expression: sp.Expr, lower: sp.Expr, upper: sp.Expr) -> tuple[sp.Expr, ...]:
    """The local extrema at which an expression is highest and lowest inside an interval."""
    low, high = float(lower), float(upper)
    points, slope = sample_points(expression, low, high), derivative(expression)
    if expression.has(*_WAVES):
        centre = np.clip(0, low, high)
        reach = 1.1 * float(period(expression) or 64 * min(width for _, width in landmarks(expression)))
        points = np.linspace(max(low, centre - reach), min(high, centre + reach), 4002)[1:-1]
    turns = [Zero(slope, bracket) for bracket in sign_changes(slope, points)]
    if len(turns) > 2:
        with FLOAT.working():
            heights = evaluator(expression, x)(FLOAT, np.array([sum(turn.bracket) / 2 for turn in turns]))
        margin = 0.01 * np.ptp(heights)
        turns = [
            t for t, h in zip(turns, heights, strict=True) if not heights.min() + margin < h < heights.max() - margin
        ]
    return tuple(sp.S.Zero if math.prod(t.bracket) < 0 and slope.subs(x, 0) == 0 else Computed(t) for t in turns)


@lru_cache(maxsize=1024)
def value_range(ar: Arithmetic, piece: Piece) -> tuple[Values, Values]:
    """The infimum and supremum of a piece's value; either may be infinite."""
    expression = piece.value
    exact, heights = [], []
    for turn in turning_points(expression, piece.lower, piece.upper):
        height = evaluator(expression, x)(ar, ar.number(turn))
        if turn != 0 and abs(height) > ar.two_to(-ar.bits // 2):
            heights.append(height)
        else:  # rounding the place would lift a value that touches 0
            exact.append(expression.subs(x, turn))
    for end, side in ((piece.lower, -1), (piece.upper, 1)):
        if end.is_finite:
            exact.append(one_sided(expression, end, -side))
        elif (kind := tail(expression, side).kind) == "converges":
            heights.append(limit_at_infinity(ar, expression, side))
        elif kind == "diverges":
            far = _far_values(expression, side, 30, 24 if expression.has(*_WAVES) else 1)
            heights += [ar.number(np.inf if value > 0 else -np.inf) for value in far]
        elif period(expression) is None:
            waves = _independent_waves(_settled(expression, side))
            heights += map(sum, zip(*(value_range(ar, Piece(-sp.oo, sp.oo, wave)) for wave in waves), strict=True))
    heights += [evaluator(height)(ar) for height in exact]
    return min(heights), max(heights)


def is_bounded(formula: Formula, order: int) -> bool:
    """Whether φ (``order`` = 0) or its derivative of that order stays bounded as x → ±∞."""
    ends = ((formula.pieces[0], -1), (formula.pieces[-1], 1))
    return all(tail(derivative(p.slope, order - 1) if order else p.value, side).kind != "diverges" for p, side in ends)
