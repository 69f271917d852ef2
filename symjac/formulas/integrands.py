"""An expression in x, φ and the derivatives of φ, as smooth pieces and point masses.

At a kink a where φ^(r) is the first derivative to jump, φ^(r+1) has a delta. A term g(x, φ, ..., φ^(r)) φ^(r+1)
then has the mass ∫ g dφ^(r) at a, across the jump, however the kink is smoothed. For g = φ and r = 1 that is
φ(a) (φ'(a+) - φ'(a-)). A power of a delta, a derivative of one, or one times a jump is refused.
"""

import re
from itertools import count, pairwise
from typing import Any

import sympy as sp

from symjac import limits
from symjac.errors import InputError
from symjac.formulas.derivatives import derivative
from symjac.formulas.formula import Formula
from symjac.formulas.pieces import Piece, is_zero, one_sided
from symjac.formulas.spellings import ACTIVATION_FUNCTIONS
from symjac.formulas.splitting import Splitter, trial_parameters
from symjac.inputs.exact import adopt
from symjac.inputs.guards import piecewise, substitute
from symjac.inputs.syntax import FUNCTIONS, parse
from symjac.messages import shorten
from symjac.symbols import x

Masses = tuple[tuple[sp.Expr, sp.Expr], ...]  # (place, weight)

HIGHEST_DERIVATIVE = 8
_PHI = re.compile(r"(?<!\w)(?:phi|φ)(?!\w)(['′″]*)(?:\(\s*x\s*\))?")
DERIVATIVES = sp.symbols(f"phi__0:{HIGHEST_DERIVATIVE + 1}", real=True)


def _derivative_symbol(order: int) -> sp.Symbol:
    limits.at_most(order, HIGHEST_DERIVATIVE, "the order of a derivative of phi")
    return DERIVATIVES[order]


def in_derivatives(source: Any) -> sp.Expr:
    """The expression, with a symbol for each derivative of φ."""
    if isinstance(source, str):
        text = _PHI.sub(lambda found: str(_derivative_symbol(len(found[1].replace("″", "''")))), source)
        if re.search(r"phi__\d\s*\(", text):
            raise InputError(f"In {shorten(source)}, phi can be taken only at x.")
        expression = parse(text, FUNCTIONS | ACTIVATION_FUNCTIONS)
        return expression if isinstance(expression, sp.Expr) else piecewise((1, expression), (0, True))
    if not isinstance(source, sp.Expr):
        raise InputError(f"""The integrand must be text such as "phi*phi''", or SymPy; got {shorten(source)}.""")
    calls = [call for call in source.atoms(sp.core.function.AppliedUndef) if call.name == "phi"]
    if any(len(call.args) != 1 or str(call.args[0]) != "x" for call in calls):
        raise InputError(f"In {shorten(source)}, phi can be taken only at x.")
    changes = {d: _derivative_symbol(d.derivative_count) for d in source.atoms(sp.Derivative) if d.expr in calls}
    plain = [symbol for symbol in source.free_symbols if symbol.name == "phi"]
    return adopt(source.xreplace(changes | dict.fromkeys([*calls, *plain], DERIVATIVES[0])))


def _of(piece: Piece, order: int) -> sp.Expr:
    return derivative(piece.slope, order - 1) if order else piece.value


def _with_derivatives(expression: sp.Expr, piece: Piece) -> sp.Expr:
    """An expression with φ and its derivatives written out on one piece."""
    present = (order for order, symbol in enumerate(DERIVATIVES) if expression.has(symbol))
    return substitute(expression, {DERIVATIVES[order]: _of(piece, order) for order in present})


def _limit_at_kink(factor: sp.Expr, left: Piece, right: Piece, splitter: Splitter) -> sp.Expr:
    """That of what multiplies a delta. If it jumps there too, the mean depends on how the kink is smoothed."""
    before, after = (splitter.pieces(_with_derivatives(factor, p), p.lower, p.upper) for p in (left, right))
    below, above = one_sided(before[-1].value, left.upper, -1), one_sided(after[0].value, left.upper, 1)
    if sp.zoo in (below, above) or not is_zero(above - below):
        raise InputError(
            f"At x = {left.upper} the integrand has a delta times a factor that is not continuous there, "
            "so its expectation is not defined."
        )
    return below


def _mass(expression: sp.Expr, left: Piece, right: Piece, highest: int, splitter: Splitter) -> sp.Expr:
    kink = left.upper
    for order in count():
        if order >= highest:
            return sp.S.Zero
        below, above = one_sided(_of(left, order), kink, -1), one_sided(_of(right, order), kink, 1)
        if order and (sp.zoo in (below, above) or not is_zero(above - below)):
            break
    jumping, delta, *higher = DERIVATIVES[order:]
    factor = expression.diff(delta)
    if sp.zoo in (below, above) or factor.has(delta) or expression.has(*higher) or not factor.is_polynomial(jumping):
        raise InputError(
            f"The derivative of order {order} of the activation jumps at x = {kink}, so the next has a delta there. "
            "The expectation is defined only if that enters linearly, and no higher derivative enters."
        )
    sizes = [_limit_at_kink(size, left, right, splitter) for size in sp.Poly(factor, jumping).all_coeffs()]
    primitive = sp.Poly(sizes, jumping).integrate().as_expr()
    return substitute(primitive, {jumping: above}) - substitute(primitive, {jumping: below})


def integrand(formula: Formula, expression: sp.Expr) -> tuple[tuple[Piece, ...], Masses, list[Any]]:
    """The smooth pieces of an expression from `in_derivatives`, its deltas, and what was assumed of its symbols.

    >>> from symjac.formulas.formula import read
    >>> integrand(read("relu(x - 1) + x"), in_derivatives("phi*phi''"))[1]
    ((1, 1),)
    """
    parameters = formula.parameters
    by_name = {symbol.name: symbol for symbol in (*parameters, *DERIVATIVES)}
    expression = expression.xreplace({s: by_name.get(s.name, s) for s in expression.free_symbols})
    orders = [order for order, symbol in enumerate(DERIVATIVES) if expression.has(symbol)]
    splitter = Splitter(sp.Tuple(formula.expression, expression.xreplace(dict.fromkeys(DERIVATIVES, x))), "integrand")
    splitter.trial |= trial_parameters(formula.expression)  # with these, the activation's own kinks are in order
    masses = [(a.upper, _mass(expression, a, b, max(orders, default=0), splitter)) for a, b in pairwise(formula.pieces)]
    pieces = []
    for piece in formula.pieces:
        value = _with_derivatives(expression, piece)
        if value.has(sp.nan, sp.zoo):
            raise InputError(f"The integrand is not finite between x = {piece.lower} and {piece.upper}.")
        for part in splitter.pieces(value, piece.lower, piece.upper):
            is_null = part.value.free_symbols == {x} and not parameters and is_zero(part.value, part.lower, part.upper)
            pieces.append(Piece(part.lower, part.upper, sp.S.Zero) if is_null else part)
    assumed = [condition for condition in splitter.conditions if condition not in formula.conditions]
    return tuple(pieces), tuple((place, weight) for place, weight in masses if weight != 0), assumed
