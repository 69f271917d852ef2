"""What an activation must be: real, finite and continuous, with a slope that is finite and not always zero."""

from itertools import pairwise

import numpy as np
import sympy as sp

from symjac.formulas.pieces import Piece, Splitter, is_zero
from symjac.numbers.errors import InputError
from symjac.symbols import x

_POLES = {sp.tan: sp.cos, sp.sec: sp.cos, sp.cot: sp.sin, sp.csc: sp.sin, sp.coth: sp.sinh, sp.csch: sp.sinh}


def _domains(expression: sp.Expr) -> list[tuple[sp.Expr, bool]]:
    """Expressions at whose zeros analyticity may fail, innermost first, and whether each must be positive."""
    found = []
    for node in sp.postorder_traversal(expression):
        if not node.args or not node.args[0].has(x):
            continue
        inner = node.args[0]
        if node.is_Pow and not (node.exp.is_integer and node.exp.is_nonnegative):
            found.append((inner, not node.exp.is_integer))
        elif node.func in _POLES:
            found.append((_POLES[node.func](inner), False))
        elif node.func in (sp.asin, sp.acos, sp.atanh):
            found += [(1 - inner, True), (1 + inner, True)]
        elif node.func in (sp.log, sp.acosh):
            found.append((inner if node.func is sp.log else inner - 1, True))
    return list(dict.fromkeys(found))


def analytic_pieces(piece: Piece, splitter: Splitter) -> list[Piece]:
    """Cut a piece wherever a denominator, a root or a logarithm meets zero."""
    ends = [piece.lower, piece.upper]
    for inner, must_be_positive in _domains(piece.value):
        if inner.free_symbols - {x} and not inner.is_polynomial(x):
            continue  # checked when the symbols get values
        try:
            ends = [
                end for a, b in pairwise(ends) for end in (a, *splitter.zeros(inner, a, b, touching=True))
            ]
        except InputError:
            raise InputError(f"The activation has poles or complex values wherever {inner} = 0.") from None
        ends.append(piece.upper)
        for a, b in pairwise(ends):
            if must_be_positive and splitter.sign(inner, a, b) < 0:
                raise InputError(
                    f"The activation has complex values between x = {a} and {b}. It must be real."
                )
    return [Piece(a, b, piece.value) for a, b in pairwise(ends)]


def one_sided(expression: sp.Expr, point: sp.Expr, side: int) -> sp.Expr:
    """The limit of an expression from the right (``side`` = 1) or the left (-1); ``zoo`` if there is none."""
    value = expression.subs(x, point)
    inexact = any(abs(inner.subs(x, point).evalf(30)) < 1e-25 for inner, _ in _domains(expression) if point.is_number
                  and not inner.free_symbols - {x})  # fmt: skip
    if not inexact and not value.has(sp.nan, sp.zoo, sp.oo, -sp.oo, sp.AccumBounds):
        return value
    try:
        value = sp.limit(expression, x, point, "+" if side > 0 else "-")
    except (NotImplementedError, ValueError, TypeError, sp.PoleError):
        return sp.zoo
    return sp.zoo if value.has(sp.nan, sp.oo, -sp.oo, sp.AccumBounds, sp.Limit) else value


def validate(pieces: list[Piece], splitter: Splitter) -> None:
    """Raise `InputError` with the first reason why these pieces are no activation."""
    if any(piece.value.has(sp.I) for piece in pieces):
        raise InputError("The activation has complex values. It must be real for every real x.")
    for left, right in pairwise(pieces):
        kink = left.upper.xreplace(splitter.trial)
        values, slopes = (
            [one_sided(e.xreplace(splitter.trial), kink, side) for e, side in zip(pair, (-1, 1), strict=True)]
            for pair in ((left.value, right.value), (left.slope, right.slope))
        )
        if sp.zoo in values:
            raise InputError(f"The activation has a pole at x = {left.upper}. It must be finite for every x.")
        below, above = (value.evalf(50) for value in values)
        if abs(below - above) > 1e-40 * (abs(below) + abs(above)) + 1e-100:
            raise InputError(
                f"The activation jumps at x = {left.upper}, from {below.evalf(6)} to {above.evalf(6)}, "
                "so it has no Jacobian there. It must be continuous."
            )
        if sp.zoo in slopes:
            raise InputError(
                f"The activation's slope has a pole at x = {left.upper}. It must be finite for every x."
            )
    if all(piece.slope == 0 for piece in pieces):
        raise InputError(
            "The activation's slope is zero everywhere, so its Jacobian is zero. It must depend on x."
        )


def straightened(piece: Piece) -> Piece:
    """A piece that is linear in disguise, as log(exp(x)) or sin² + cos² are, written plainly."""
    if piece.value.is_polynomial(x):
        is_linear = piece.value.count_ops() < 50 and piece.slope.diff(x) == 0
        return Piece(piece.lower, piece.upper, sp.expand(piece.value)) if is_linear else piece
    if piece.value.free_symbols - {x}:
        return piece
    lower, upper = float(piece.lower), float(piece.upper)
    if not is_zero(piece.slope.diff(x), lower, upper):
        return piece
    inside = sp.Rational(
        (lower + upper) / 2 if np.isfinite(upper - lower) else np.clip(0, lower + 1, upper - 1)
    )
    slope = sp.simplify(piece.slope.subs(x, inside))
    return Piece(
        piece.lower, piece.upper, slope * x + sp.simplify(piece.value.subs(x, inside) - slope * inside)
    )
