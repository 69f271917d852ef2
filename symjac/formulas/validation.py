"""What an activation must be: real, finite and continuous, with a finite slope that is not always zero."""

from itertools import pairwise

import mpmath
import sympy as sp

from symjac.errors import InputError
from symjac.formulas.pieces import Piece, is_analytic_at, one_sided
from symjac.formulas.singularities import JUMPS
from symjac.formulas.splitting import Splitter
from symjac.inputs.guards import substitute
from symjac.numerics.precision import as_mpmath
from symjac.symbolic.opaque import enclosure
from symjac.symbols import x

_CONTINUITY_BITS = 4096  # two limits that agree this far are taken as equal, since algebra often can't equate them


def _check_kink(left: Piece, right: Piece, splitter: Splitter, may_jump: bool) -> None:
    kink, where = splitter.tried(left.upper), f"at x = {left.upper}"

    def limits(below: sp.Expr, above: sp.Expr) -> list[sp.Expr]:
        return [one_sided(splitter.tried(part), kink, side) for part, side in ((below, -1), (above, 1))]

    is_regular = all(is_analytic_at(splitter.tried(piece.value), kink) for piece in (left, right))
    if is_regular and not may_jump:
        return
    if sp.zoo in (values := limits(left.value, right.value)):
        raise InputError(f"The activation has a pole {where}. It must be finite for every x.")
    jump = enclosure(values[1] - values[0], 32, _CONTINUITY_BITS)
    if jump is not None and not jump.contains(0):
        size = "" if splitter.trial else f" by {mpmath.nstr(as_mpmath(jump, 6), 6)}"
        raise InputError(f"The activation jumps{size} {where}, so it has no Jacobian there. It must be continuous.")
    if not is_regular and sp.zoo in limits(left.slope, right.slope):
        raise InputError(f"The activation's slope has a pole {where}. It must be finite for every x.")


def _assume_finite_slope(piece: Piece, kink: sp.Expr, splitter: Splitter) -> None:
    """Record that abs(x)^p needs p ≥ 1: the trial value of p shows only that some p will do."""
    for term in sp.Add.make_args(piece.value):
        powers = [factor.as_base_exp() for factor in sp.Mul.make_args(term)]
        if any(exponent.free_symbols - {x} and base.has(x) for base, exponent in powers):
            order = sp.Add(*(exponent for base, exponent in powers if substitute(base, {x: kink}) == 0))
            if not order.has(x):
                splitter.assume(order - 1)


def validate(expression: sp.Expr, pieces: list[Piece], splitter: Splitter) -> None:
    """Raise `InputError` with a reason why these pieces are no activation: the one nearest to x = 0."""
    for left, right in sorted(pairwise(pieces), key=lambda pair: abs(splitter.rough(pair[0].upper))):
        _check_kink(left, right, splitter, expression.has(*JUMPS))
        for piece in (left, right):
            _assume_finite_slope(piece, left.upper, splitter)
    if all(piece.slope == 0 for piece in pieces):
        raise InputError(
            "The activation's slope is zero everywhere, so its Jacobian is zero. "
            "It must depend on x, as leaky_relu(x, 0.1) does."
        )
