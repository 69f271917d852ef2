"""What an activation must be: real, finite and continuous, with a finite slope that is not always zero."""

from itertools import pairwise
from typing import Any

import mpmath
import sympy as sp

from symjac.errors import InputError
from symjac.formulas.pieces import Piece, limit_near
from symjac.formulas.splitting import Splitter
from symjac.symbols import x


def _check_kink(left: Piece, right: Piece, trial: dict[sp.Symbol, sp.Expr]) -> None:
    def limits(below: sp.Expr, above: sp.Expr) -> list[Any]:
        kink = left.upper.xreplace(trial)
        return [limit_near(e.xreplace(trial), kink, side) for e, side in ((below, -1), (above, 1))]

    where = f"at x = {left.upper}"
    if None in (values := limits(left.value, right.value)):
        raise InputError(f"The activation has a pole {where}. It must be finite for every x.")
    jump = mpmath.fsub(values[1], values[0], prec=64)
    if abs(jump) > 1e-100 * (abs(values[0]) + abs(values[1])) + 1e-120:
        size = "" if trial else f" by {mpmath.nstr(jump, 6)}"
        raise InputError(f"The activation jumps{size} {where}, so it has no Jacobian there. It must be continuous.")
    if None in limits(left.slope, right.slope):
        raise InputError(f"The activation's slope has a pole {where}. It must be finite for every x.")


def _assume_finite_slope(piece: Piece, kink: sp.Expr, splitter: Splitter) -> None:
    """Record that abs(x)^p needs p ≥ 1: the trial value of p shows only that some p will do."""
    for term in sp.Add.make_args(piece.value):
        powers = [factor.as_base_exp() for factor in sp.Mul.make_args(term)]
        if any(exponent.free_symbols - {x} and base.has(x) for base, exponent in powers):
            order = sp.Add(*(exponent for base, exponent in powers if base.subs(x, kink) == 0))
            if not order.has(x):
                splitter.assume(order - 1)


def validate(pieces: list[Piece], splitter: Splitter) -> None:
    """Raise `InputError` with a reason why these pieces are no activation: the one nearest to x = 0."""
    for left, right in sorted(pairwise(pieces), key=lambda pair: abs(splitter.rough(pair[0].upper))):
        _check_kink(left, right, splitter.trial)
        for piece in (left, right):
            _assume_finite_slope(piece, left.upper, splitter)
    if all(piece.slope == 0 for piece in pieces):
        raise InputError(
            "The activation's slope is zero everywhere, so its Jacobian is zero. "
            "It must depend on x, as leaky_relu(x, 0.1) does."
        )
