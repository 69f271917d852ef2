"""Split an expression at its kinks into smooth pieces, however the kinks are spelt."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import sympy as sp

from symjac.formulas.zeros import candidate_zeros, sample_points
from symjac.numbers import limits
from symjac.numbers.arithmetic import FLOAT
from symjac.numbers.errors import InputError
from symjac.numbers.evaluation import evaluator
from symjac.symbols import x

_SWITCHES = (sp.Max, sp.Min, sp.Abs, sp.sign, sp.Heaviside, sp.Piecewise)


@dataclass(frozen=True)
class Piece:
    """An expression in x that is analytic between two exact ends, which may be infinite."""

    lower: sp.Expr
    upper: sp.Expr
    value: sp.Expr

    @cached_property
    def slope(self) -> sp.Expr:
        slope = self.value.diff(x)
        return sp.factor(slope) if slope.is_rational_function(x) and not slope.is_polynomial(x) else slope

    @cached_property
    def is_linear(self) -> bool:
        return not self.slope.has(x)


@dataclass
class Splitter:
    """Symbols other than x are given trial values; ``conditions`` records what was assumed of them."""

    trial: dict[sp.Symbol, sp.Expr]
    conditions: list[Any] = field(default_factory=list)

    @classmethod
    def for_expression(cls, expression: sp.Expr) -> "Splitter":
        trial = {}
        for i, symbol in enumerate(sorted(expression.free_symbols - {x}, key=str)):
            size = sp.Integer(2 + i) if symbol.is_integer else sp.Rational(3 + i, 17 + i)
            trial[symbol] = -size if symbol.is_nonpositive else size
        return cls(trial)

    def position(self, point: sp.Expr) -> Any:
        return point.xreplace(self.trial).evalf(60)

    def assume(self, positive: sp.Expr) -> None:
        if positive.free_symbols and positive.is_finite is not False:
            condition = sp.factor_terms(positive).as_independent(*positive.free_symbols, as_Add=False)
            relation = sp.sign(condition[0]) * condition[1] >= 0
            if relation is not sp.true and relation not in self.conditions:
                self.conditions.append(relation)

    def zeros(
        self, expression: sp.Expr, lower: sp.Expr, upper: sp.Expr, *, touching: bool = False
    ) -> list[sp.Expr]:
        """The distinct real zeros strictly inside an interval, in order."""
        low, high = self.position(lower), self.position(upper)
        inside = {}
        for zero in candidate_zeros(expression, float(low), float(high), touching=touching):
            at = self.position(zero)
            if not at.is_real:
                continue
            margin = abs(at) * sp.Float("1e-50")
            if low + margin < at < high - margin:
                inside[at] = zero
            else:
                self.assume(lower - zero if at - low <= high - at else zero - upper)
        ordered = [inside[at] for at in sorted(inside)]
        for left, right in pairwise([lower, *ordered, upper]):
            self.assume(right - left)
        return ordered

    def sign(self, expression: sp.Expr, lower: sp.Expr, upper: sp.Expr) -> int:
        """The sign of an expression that keeps one sign on the interval."""
        if not expression.has(x) and expression.is_number:
            return int(sp.sign(expression))
        low, high = self.position(lower), self.position(upper)
        for share in (sp.Rational(5, 11), sp.Rational(3, 13), sp.Rational(6, 7)):
            if low.is_finite and high.is_finite:
                point = lower + share * (upper - lower)
            else:
                point = lower + share if low.is_finite else upper - share if high.is_finite else share
            sample = expression.subs(x, point)
            value = sample.xreplace(self.trial).evalf(30, maxn=400)
            if not value.is_extended_real:
                raise InputError(f"The activation has complex values: {expression} is not real for every x.")
            if value != 0 and value._prec > 1:
                sign = 1 if value > 0 else -1
                self.assume(
                    sign * sample if expression.diff(x).free_symbols or not expression.has(x) else sp.S.One
                )
                return sign
        return 0

    def split(self, expression: sp.Expr, lower: sp.Expr, upper: sp.Expr) -> list[Piece]:
        switch = next(
            (n for n in sp.postorder_traversal(expression) if isinstance(n, _SWITCHES) and n.has(x)), None
        )
        if switch is None:
            return [Piece(lower, upper, expression)]
        tests = _tests(switch)
        cuts = {self.position(zero): zero for test in tests for zero in self.zeros(test, lower, upper)}
        pieces: list[Piece] = []
        for left, right in pairwise([lower, *(cuts[at] for at in sorted(cuts)), upper]):
            self.assume(right - left)
            signs = {test: self.sign(test, left, right) for test in tests}
            pieces += self.split(
                expression.xreplace({switch: _branch(switch, signs, left, right)}), left, right
            )
            limits.at_most(len(pieces), limits.FORMULA_PIECES, "an activation's pieces")
        return pieces


def _relations(switch: sp.Piecewise) -> list[Any]:
    found = {r for _, condition in switch.args for r in condition.atoms(sp.core.relational.Relational)}
    return sorted(found, key=sp.default_sort_key)


def _tests(switch: sp.Expr) -> list[sp.Expr]:
    """The expressions whose signs decide a switch."""
    if isinstance(switch, sp.Piecewise):
        return [relation.lhs - relation.rhs for relation in _relations(switch)]
    if isinstance(switch, sp.Max | sp.Min):
        return [a - b for i, a in enumerate(switch.args) for b in switch.args[i + 1 :]]
    return [switch.args[0]]


def _branch(switch: sp.Expr, signs: dict[sp.Expr, int], lower: sp.Expr, upper: sp.Expr) -> sp.Expr:
    if isinstance(switch, sp.Piecewise):
        truths = {r: r.func(signs[r.lhs - r.rhs], 0) for r in _relations(switch)}
        for value, condition in switch.args:
            if condition.xreplace(truths) == sp.true:
                return value
        raise InputError(
            f"The activation is undefined for x between {lower} and {upper}. End Piecewise with True."
        )
    if isinstance(switch, sp.Max | sp.Min):
        best = switch.args[0]
        for other in switch.args[1:]:
            if signs[best - other] == (-1 if isinstance(switch, sp.Max) else 1):
                best = other
        return best
    sign = signs[switch.args[0]]
    return sign * switch.args[0] if isinstance(switch, sp.Abs) else switch.func(sign, *switch.args[1:])


def is_zero(expression: sp.Expr, lower: float = -np.inf, upper: float = np.inf) -> bool:
    """Whether an analytic expression in x vanishes identically: by algebra, or to 60 digits at seven points."""
    if expression == 0 or expression.free_symbols - {x} or expression.is_polynomial(x):
        return bool(sp.expand(expression) == 0)
    points = sample_points(expression, lower, upper)
    with FLOAT.working():
        values, errors = evaluator(expression, x).with_error(points)
        if np.any(np.abs(values) > 4 * errors + 1e-300):
            return False
    nearest = points[np.argsort(np.abs(np.abs(points) - 0.7))[:70:10]]
    samples = (expression.evalf(60, subs={x: sp.Rational(point)}, maxn=200) for point in nearest)
    return all(
        sample == 0 or (sample.is_Float and sample._prec <= 1) or abs(sample) < 1e-200 for sample in samples
    )


def around_zero(pieces: tuple[Piece, ...]) -> tuple[tuple[Piece, int], ...]:
    """The pieces just below and just above x = 0, each with its side, -1 or 1."""
    below = next(piece for piece in pieces if not piece.upper.is_extended_negative)
    return (below, -1), (next(piece for piece in pieces if not piece.upper.is_extended_nonpositive), 1)


def merged(pieces: list[Piece]) -> list[Piece]:
    """Join neighbours that are the same function, so that only real kinks remain."""
    result = pieces[:1]
    for piece in pieces[1:]:
        last = result[-1]
        if sp.expand(piece.value - last.value) == 0:
            result[-1] = Piece(last.lower, piece.upper, last.value)
        else:
            result.append(piece)
    return result
