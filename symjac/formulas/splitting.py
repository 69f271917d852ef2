"""Split an expression at its kinks into analytic pieces, however the kinks are spelt.

Working outwards from x, each abs, max or condition is replaced by its branches between the zeros of its test. Then
each piece is cut where a denominator, a root or a logarithm meets zero. `zeros` proves that no zero is missed.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cmp_to_key
from itertools import pairwise
from typing import Any

import sympy as sp

from symjac import limits
from symjac.errors import InputError, PrecisionError
from symjac.formulas.pieces import SHARES, Piece, is_zero, one_sided
from symjac.formulas.points import ball_around, compare, inside, value_near
from symjac.formulas.singularities import SWITCHES, real_singularities
from symjac.formulas.zeros import TooManyZeros, algebraic_zeros, candidate_zeros, factors
from symjac.inputs.guards import call, is_small_polynomial, substitute
from symjac.messages import shorten
from symjac.symbolic import constants
from symjac.symbolic.opaque import MOST_BITS
from symjac.symbols import x

_RESPELT = {sp.sinc: lambda u: sp.sin(u) / u, sp.acosh: lambda u: sp.log(u + sp.sqrt(u - 1) * sp.sqrt(u + 1))}


def _require_real_constants(node: sp.Expr, subject: str) -> None:
    """Refuse (-8)^(1/3), asin(2), (-2)^x and 1/(sin(1)² + cos(1)² - 1), in which SymPy shows no I or zoo."""
    if node.is_Rational or node.is_Symbol:
        return
    has_negative_base = node.is_Pow and not node.exp.is_integer and not node.base.has(x) and _is_negative(node.base)
    if has_negative_base or (node.is_number and not constants.is_real(node)):
        raise InputError(f"The {subject} has complex or infinite values, from {node}. It must be real.")
    for argument in () if node.is_number else node.args:
        _require_real_constants(argument, subject)


def _is_negative(value: sp.Expr) -> bool:
    return constants.known_sign(value) == -1 if value.is_number else bool(value.is_negative)


def _relations(condition: Any) -> list[Any]:
    return [condition] if condition.is_Relational else [r for part in condition.args for r in _relations(part)]


def trial_parameters(expression: sp.Basic) -> dict[sp.Symbol, sp.Expr]:
    """Unremarkable values for the symbols other than x."""
    in_exponents = {symbol for power in expression.atoms(sp.Pow) for symbol in power.exp.free_symbols}
    trial = {}
    for i, symbol in enumerate(sorted(expression.free_symbols - {x}, key=str)):
        size = sp.Integer(2 + i) if symbol.is_integer else sp.Rational(3 + i, 17 + i)
        size += 2 * (symbol in in_exponents)  # Max(x, 0)^p has a finite slope only from p = 1
        trial[symbol] = -size if symbol.is_nonpositive else size
    return trial


class Splitter:
    """Symbols other than x are given trial values; ``conditions`` records what was assumed of them."""

    def __init__(self, expression: sp.Expr, subject: str = "activation") -> None:
        self.subject = subject  # for messages
        self.trial = trial_parameters(expression)
        self.conditions: list[Any] = []
        self._pieces: dict[tuple[sp.Expr, ...], list[Piece]] = {}

    def tried(self, expression: sp.Expr) -> sp.Expr:
        """With the trial values for its symbols."""
        return substitute(expression, self.trial) if self.trial else expression

    def rough(self, point: sp.Expr) -> float:
        return float(point if point.is_infinite else ball_around(self.tried(point), 53))

    def before(self, left: sp.Expr, right: sp.Expr) -> bool:
        return compare(self.tried(left), self.tried(right)) < 0

    def pieces(self, expression: sp.Expr, lower: sp.Expr, upper: sp.Expr) -> list[Piece]:
        """Analytic pieces that make up an expression, from left to right."""
        for function, spelling in _RESPELT.items():
            while found := expression.atoms(function):
                expression = substitute(expression, {node: spelling(*node.args) for node in found})
        return [part for piece in self.split(expression, lower, upper) for part in self.analytic(piece)]

    def _ascending(self, points: Iterable[sp.Expr]) -> list[sp.Expr]:
        return sorted(dict.fromkeys(points), key=cmp_to_key(lambda a, b: -1 if self.before(a, b) else 1))

    def assume(self, positive: sp.Expr) -> None:
        if positive.free_symbols and not positive.has(sp.oo, -sp.oo):
            scale, rest = sp.factor_terms(positive).as_independent(*positive.free_symbols, as_Add=False)
            relation = constants.sign(scale) * rest >= 0
            if relation is not sp.true and relation not in self.conditions:
                self.conditions.append(relation)

    def between(self, lower: sp.Expr, points: Sequence[sp.Expr], upper: sp.Expr) -> list[tuple[Any, Any]]:
        """The intervals into which points, in any order, cut an interval."""
        ends = [lower]
        for point in self._ascending(points):
            if self.before(ends[-1], point) and self.before(point, upper):
                ends.append(point)
            elif self.trial:
                self.assume(point - upper if self.before(ends[-1], point) else ends[-1] - point)
        limits.at_most(len(ends), limits.FORMULA_PIECES, "a formula's pieces")
        intervals = list(pairwise([*ends, upper]))
        for left, right in intervals if self.trial else ():
            self.assume(right - left)
        return intervals

    def zeros(self, expression: sp.Expr, lower: sp.Expr, upper: sp.Expr, touching: bool) -> list[sp.Expr]:
        """The real zeros in an interval, and perhaps some outside it."""
        zeros = candidate_zeros(expression, self.tried(lower), self.tried(upper), touching=touching)
        for root in (p for zero in zeros for p in zero.atoms(sp.Pow) if p.free_symbols and p.exp == sp.S.Half):
            self.assume(root.base * constants.sign(self.tried(root.base)))  # which zeros are real
        return [zero for zero in zeros if zero.is_number or constants.is_real(self.tried(zero))]

    def sign(self, expression: sp.Expr, lower: sp.Expr, upper: sp.Expr) -> int:
        """The sign of an analytic expression that doesn't change sign on the interval."""
        tried, ends = self.tried(expression), (self.tried(lower), self.tried(upper))
        for share in SHARES:
            value = value_near(tried, inside(*ends, share), most_bits=256)
            if value.contains(0) and is_zero(tried, *ends):
                return 0
            if value.contains(0):
                value = value_near(tried, inside(*ends, share), most_bits=MOST_BITS)
            if not value.is_finite():
                raise InputError(f"The {self.subject} has complex values: {expression} is not real for every x.")
            if not value.contains(0):
                if expression.free_symbols - {x}:
                    self._assume_sign(expression, lower, upper)
                return 1 if value > 0 else -1
        raise PrecisionError(f"Can't tell whether {shorten(expression)} is 0 between x = {lower} and {upper}.")

    def _assume_sign(self, expression: sp.Expr, lower: sp.Expr, upper: sp.Expr) -> None:
        """Once its zeros are in place, one number decides an expression's signs: a polynomial's leading coefficient."""
        finite = [end for end in (lower, upper) if not end.is_infinite] or [sp.S.Zero]
        step = upper - lower if len(finite) == 2 else 1 if upper is sp.oo else -1
        point = finite[0] + sp.Rational(5, 11) * step
        decider = sp.LC(expression, x) if is_small_polynomial(expression) else substitute(expression, {x: point})
        self.assume(decider * constants.sign(self.tried(decider)))

    def analytic(self, piece: Piece) -> list[Piece]:
        """Cut a piece wherever a denominator, a root or a logarithm meets zero."""
        _require_real_constants(piece.value, self.subject)
        intervals = [(piece.lower, piece.upper)]
        for inner, must_be_positive in real_singularities(piece.value):
            if inner.free_symbols - {x} and None in map(algebraic_zeros, factors(inner)):
                continue  # checked when the symbols get values
            try:
                intervals = [i for a, b in intervals for i in self.between(a, self.zeros(inner, a, b, True), b)]
            except TooManyZeros as error:
                for zero in error.nearest:
                    if one_sided(self.tried(piece.value), zero, 1) is sp.zoo:
                        fault = "a pole or complex values" if must_be_positive else "a pole"
                        raise InputError(
                            f"The {self.subject} has {fault} at x = {zero}. It must be finite and real."
                        ) from None
                raise
            for a, b in intervals if must_be_positive else ():
                if self.sign(inner, a, b) < 0:
                    raise InputError(f"The {self.subject} has complex values between x = {a} and {b}. It must be real.")
        return [Piece(a, b, piece.value) for a, b in intervals]

    def signs(self, test: sp.Expr, lower: sp.Expr, upper: sp.Expr) -> list[Piece]:
        """The sign of an expression, as constant pieces."""
        return [
            Piece(a, b, sp.Integer(self.sign(part.value, a, b)))
            for piece in self.split(test, lower, upper)
            for part in self.analytic(piece)
            for a, b in self.between(part.lower, self.zeros(part.value, part.lower, part.upper, False), part.upper)
        ]

    def overlay(self, lower: sp.Expr, upper: sp.Expr, layers: list[list[Piece]]) -> Iterator[tuple[Any, ...]]:
        """The intervals on which several piecewise functions are all smooth, each with their values."""
        places = [0] * len(layers)
        for left, right in self.between(lower, [p.upper for layer in layers for p in layer[:-1]], upper):
            for i, layer in enumerate(layers):
                while places[i] + 1 < len(layer) and not self.before(left, layer[places[i]].upper):
                    places[i] += 1
            yield left, right, [layer[place].value for layer, place in zip(layers, places, strict=True)]

    def split(self, node: sp.Expr, lower: sp.Expr, upper: sp.Expr) -> list[Piece]:
        """Pieces that contain no switch on x. Equal neighbours are joined."""
        if not any(switch.has(x) for switch in node.atoms(*SWITCHES)):
            return [Piece(lower, upper, node)]
        if (node, lower, upper) not in self._pieces:
            if isinstance(node, sp.Piecewise):
                pieces = self._branches(node, lower, upper)
            elif isinstance(node, sp.Max | sp.Min):
                pieces = self._envelope(node, lower, upper)
            else:
                pieces = self._composition(node, lower, upper)
            self._pieces[node, lower, upper] = self.merged(pieces)
        return self._pieces[node, lower, upper]

    def _composition(self, node: sp.Expr, lower: sp.Expr, upper: sp.Expr) -> list[Piece]:
        layers, kinks = [], set[str]()
        for argument in node.args:  # a long sum is refused before all its kinks are located
            layers.append(self.split(argument, lower, upper))
            kinks |= {f"{self.rough(piece.upper):.9g}" for piece in layers[-1]}
            limits.at_most(len(kinks), limits.FORMULA_PIECES, "a formula's pieces")
        if isinstance(node, SWITCHES):
            cells = self.overlay(lower, upper, [layers[0], self.signs(node.args[0], lower, upper)])
            return [
                Piece(a, b, sign * value if isinstance(node, sp.Abs) else call(node.func, sign, *node.args[1:]))
                for a, b, (value, sign) in cells
            ]
        # A new switch may appear, as when sqrt(Max(x, 0)²) becomes sqrt(x²), which SymPy writes Abs(x).
        pieces = []
        for a, b, values in self.overlay(lower, upper, layers):
            value = substitute(node, dict(zip(node.args, values, strict=True)))
            if value.is_Pow and value.base == 0 and not value.has(x):
                self.assume(value.exp - 1)
                value = sp.S.Zero
            pieces += self.split(value, a, b)
        return pieces

    def _envelope(self, node: sp.Expr, lower: sp.Expr, upper: sp.Expr) -> list[Piece]:
        losing = -1 if isinstance(node, sp.Max) else 1
        contenders = [self.split(argument, lower, upper) for argument in node.args]
        while len(contenders) > 1:
            cells = self.overlay(lower, upper, [contenders.pop(0), contenders.pop(0)])
            winners = [
                Piece(part.lower, part.upper, second if part.value == losing else first)
                for a, b, (first, second) in cells
                for part in self.signs(first - second, a, b)
            ]
            contenders.append(self.merged(winners))
        return contenders[0]

    def _branches(self, node: sp.Piecewise, lower: sp.Expr, upper: sp.Expr) -> list[Piece]:
        """A branch is looked at only where it applies: it may be complex or infinite elsewhere."""
        pieces, open_intervals = [], [(lower, upper)]
        for value, condition in node.args:
            relations, intervals, open_intervals = _relations(condition), open_intervals, []
            for low, high in intervals:
                layers = [self.signs(r.lhs - r.rhs, low, high) for r in relations]
                for a, b, signs in self.overlay(low, high, layers):
                    truths = {r: r.func(sign, 0) for r, sign in zip(relations, signs, strict=True)}
                    if substitute(condition, truths) == sp.true:
                        pieces += self.split(value, a, b)
                    else:
                        open_intervals.append((a, b))
        for a, b in open_intervals:
            raise InputError(f"The {self.subject} is undefined for x between {a} and {b}. End Piecewise with True.")
        by_start = {piece.lower: piece for piece in pieces}
        return [by_start[start] for start in self._ascending(by_start)]

    def merged(self, pieces: list[Piece]) -> list[Piece]:
        """Join neighbours that are the same function, so that only real kinks remain."""
        result = pieces[:1]
        for piece in pieces[1:]:
            last, gap = result[-1], piece.value - result[-1].value
            ends = map(self.tried, (piece.lower, piece.upper))
            # The numerical test comes first: expanding a gap that isn't zero can take minutes.
            if is_zero(self.tried(gap), *ends) and (not gap.free_symbols - {x} or is_zero(gap)):
                result[-1] = Piece(last.lower, piece.upper, last.value)
            else:
                result.append(piece)
        limits.at_most(len(result), limits.FORMULA_PIECES, "a formula's pieces")
        return result


def smooth_pieces(expression: sp.Expr, lower: sp.Expr, upper: sp.Expr) -> tuple[Piece, ...]:
    """The analytic pieces of a density. It may jump, or be infinite, where they meet.

    >>> [piece.upper for piece in smooth_pieces(sp.Abs(x - 1) / sp.sqrt(x), sp.S.Zero, sp.oo)]
    [1, oo]
    """
    return tuple(Splitter(expression, "density").pieces(expression, lower, upper))


def negative_point(piece: Piece) -> sp.Expr | None:
    """A point at which a piece is negative, or None if it is proved never to be."""
    splitter = Splitter(piece.value, "density")
    try:
        zeros = splitter.zeros(piece.value, piece.lower, piece.upper, False)
    except TooManyZeros as error:  # its sign changes at each, so it is negative beside the first
        first = sp.Rational(float(error.nearest[0]))
        for point in (first + sp.Rational(side, 2**k) for k in range(4, 40, 4) for side in (1, -1)):
            if compare(piece.lower, point) < 0 < compare(piece.upper, point) and value_near(piece.value, point) < 0:
                return point
        raise PrecisionError(f"Can't establish that {shorten(piece.value)} is never negative.") from None
    intervals = splitter.between(piece.lower, zeros, piece.upper)
    return next((inside(a, b, SHARES[0]) for a, b in intervals if splitter.sign(piece.value, a, b) < 0), None)
