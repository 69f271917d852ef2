"""What the two sources assume of an activation: bounds, Lipschitz constants and analyticity."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, Context
from functools import lru_cache
from itertools import pairwise
from typing import Any

import sympy as sp

from symjac.errors import PrecisionError
from symjac.formulas.derivatives import derivative
from symjac.formulas.expansions import End
from symjac.formulas.extremes import value_range
from symjac.formulas.formula import Formula
from symjac.formulas.pieces import Piece, is_analytic_at, one_sided
from symjac.formulas.points import known_sign
from symjac.formulas.scales import GrowthScale
from symjac.gaussian.enclosed.moments import proved_pieces
from symjac.inputs.guards import call
from symjac.numerics.float64 import FLOAT
from symjac.prover.expressions import Prover
from symjac.prover.regions import Span
from symjac.reports.claims import Claim, Status
from symjac.symbolic.constants import greatest
from symjac.symbolic.vanishing import is_undefined
from symjac.symbols import x

_HIGHEST_JUMP = 8  # the order of a derivative that is looked at for a jump


def _hypothesis(name: str, status: Status, detail: str, **findings: Any) -> Claim:
    return Claim(name, status, "all real x", detail, "hypothesis", **findings)


def _pieces(formula: Formula) -> tuple[Piece, ...]:
    """None at all, unless they are proved to make up the formula."""
    try:
        return proved_pieces(formula)
    except PrecisionError:
        return ()


def _derivative(piece: Piece, order: int) -> sp.Expr:
    return derivative(piece.slope, order - 1) if order > 1 else piece.slope if order else piece.value


def _primed(letter: str, order: int) -> str:
    return letter + "'" * order if order < 4 else f"{letter}^({order})"


@dataclass(frozen=True)
class Supremum:
    """Of |φ^(order)| between the kinks: a proved ``bound``, or a place towards which it provably diverges."""

    bound: sp.Expr | None = None
    diverges_at: sp.Expr | None = None


def _growth(function: sp.Expr, end: End) -> GrowthScale | None:
    """The scale of which a function is a multiple near an end, if the factor is proved to keep away from 0."""
    try:
        found = end.expansion(function)
    except PrecisionError:
        return None
    return found.scale if found.terms and end.where(lambda near: near.relative(near.expansion(function)).sign) else None


def _diverges_at(function: sp.Expr, piece: Piece) -> sp.Expr | None:
    for end in (End(piece.upper, -1), End(piece.lower, 1)):
        is_regular = not end.point.is_infinite and is_analytic_at(function, end.point)
        if not is_regular and (scale := _growth(function, end)) and scale.direction > 0:
            return end.point
    return None


def _bound(function: sp.Expr, piece: Piece) -> sp.Expr | None:
    """The function's range suggests the bound, rounded up to four digits, and the prover has the last word."""
    if function.is_number:
        return call(sp.Abs, function)
    try:
        with FLOAT.working() as ar:
            seen = max(1e-300, *map(abs, value_range(ar, Piece(piece.lower, piece.upper, function))))
    except PrecisionError:
        return None
    if not seen < 1e300:
        return None
    unit, region = sp.Integer(10) ** (math.floor(math.log10(seen)) - 3), {x: Span(piece.lower, piece.upper)}
    for margin in (1 - 1e-12, 1.01, 2):
        bound = math.ceil(seen * margin / float(unit)) * unit
        if all(Prover(boxes=1500).positive(bound + sign * function, region, False).proved for sign in (-1, 1)):
            return bound
    return None


@lru_cache(maxsize=256)
def supremum(formula: Formula, order: int) -> Supremum:
    functions = [(_derivative(piece, order), piece) for piece in _pieces(formula)]
    for function, piece in functions:
        if (end := _diverges_at(function, piece)) is not None:
            return Supremum(diverges_at=end)
    bounds = [_bound(function, piece) for function, piece in functions]
    return (
        Supremum(greatest(bounds)) if bounds and None not in bounds and _analytic_between_kinks(formula) else Supremum()
    )


@lru_cache(maxsize=64)
def _analytic_between_kinks(formula: Formula) -> bool:
    return all(Prover(boxes=1500).is_analytic(p.value, {x: Span(p.lower, p.upper)}) for p in formula.pieces)


def _jumps(formula: Formula, order: int) -> Iterator[tuple[int | None, dict[str, sp.Expr]]]:
    """At each kink, the sign of a derivative's jump if it is known, and its values on the two sides."""
    for left, right in pairwise(_pieces(formula)):
        below, above = (one_sided(_derivative(p, order), left.upper, side) for p, side in ((left, -1), (right, 1)))
        sign = None if is_undefined(above - below) else known_sign(above - below)
        yield sign, {"x": left.upper, "left": below, "right": above}


def bounded(formula: Formula, order: int, letter: str) -> Claim:
    shown, found = _primed(letter, order), supremum(formula, order)
    name = f"{shown} is bounded"
    if found.bound is not None:
        at_most = Context(prec=10, rounding=ROUND_CEILING).create_decimal(str(found.bound.evalf(30))).normalize()
        return _hypothesis(name, Status.PROVED, f"|{shown}| ≤ {float(at_most):.10g}.", evidence={"bound": found.bound})
    if found.diverges_at is not None:
        detail = f"|{shown}| → ∞ as x → {found.diverges_at}, by a proved lower bound on its growth."
        return _hypothesis(name, Status.REFUTED, detail, witness={"x": found.diverges_at})
    return _hypothesis(name, Status.UNDECIDED, f"No bound on {shown} was proved, and no divergence.")


def lipschitz(formula: Formula, order: int, letter: str) -> Claim:
    """Continuous at the kinks, with a bounded derivative between them."""
    shown, slope, jumps = (_primed(letter, order), bounded(formula, order + 1, letter), list(_jumps(formula, order)))
    name = f"{shown} is Lipschitz"
    for sign, sides in jumps:
        if sign:
            return _hypothesis(name, Status.REFUTED, f"{shown} jumps at x = {sides['x']}.", witness=sides)
    if slope.ok and any(sign is None for sign, _ in jumps):
        return _hypothesis(name, Status.UNDECIDED, f"{shown} could not be proved continuous at every kink.")
    return replace(slope, name=name)


def analytic(formula: Formula, letter: str) -> Claim:
    """It is proved if no singular point is real, and refuted by a derivative that jumps or diverges."""
    name = f"{letter} is analytic"
    if not formula.kinks and Prover(boxes=1500).is_analytic(formula.expression, {x: Span(-sp.oo, sp.oo)}):
        return _hypothesis(name, Status.PROVED, "No pole or branch point of its formula lies on the real line.")
    for order in range(1, _HIGHEST_JUMP + 1):
        for sign, sides in _jumps(formula, order):
            if sign:
                return _hypothesis(
                    name, Status.REFUTED, f"{_primed(letter, order)} jumps at x = {sides['x']}.", witness=sides
                )
        for piece in _pieces(formula) if formula.kinks else ():
            if (end := _diverges_at(_derivative(piece, order), piece)) is not None and end.is_finite:
                return _hypothesis(
                    name, Status.REFUTED, f"{_primed(letter, order)} diverges at x = {end}.", witness={"x": end}
                )
    return _hypothesis(name, Status.UNDECIDED, "Its formula has a singular point that may be removable.")


def not_polynomial(formula: Formula, letter: str) -> Claim:
    """A polynomial is analytic, grows like a power of x, and has no bounded derivative that is not constant."""
    name, first = f"{letter} is not a polynomial", formula.pieces[0]
    if not _pieces(formula):
        return _hypothesis(name, Status.UNDECIDED, "Its kinks could not be proved to be all of them.")
    if not formula.kinks and first.value.is_polynomial(x):
        return _hypothesis(name, Status.REFUTED, "It is one.", witness={"degree": sp.degree(first.value, x)})
    if analytic(formula, letter).status == Status.REFUTED:
        return _hypothesis(name, Status.PROVED, "It is not analytic.")
    scales = _growth(first.value, End(-sp.oo, 1)), _growth(formula.pieces[-1].value, End(sp.oo, -1))
    if any(scale and scale.exponent for scale in scales):
        return _hypothesis(name, Status.PROVED, "It grows or decays as no power of x does.")
    for order in (1, 2, 3):  # a polynomial with a bounded derivative of one order has none of the next
        if (
            supremum(formula, order).bound is not None
            and Prover().zero(_derivative(first, order + 1), {x: Span(first.lower, first.upper)}).point
        ):
            return _hypothesis(name, Status.PROVED, f"{_primed(letter, order)} is bounded and not constant.")
    return _hypothesis(name, Status.UNDECIDED, "Its growth doesn't rule that out.")


def not_constant(formula: Formula, letter: str) -> Claim:
    name = f"{letter}' is not identically 0"
    for piece in _pieces(formula):
        region = {x: Span(piece.lower, piece.upper)}
        if (point := Prover().zero(piece.slope, region).point) is not None:
            return _hypothesis(name, Status.PROVED, f"It is not 0 at x = {point[x]}.")
    return _hypothesis(name, Status.UNDECIDED, "No point was found at which it is provably not 0.")
