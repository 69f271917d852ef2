"""The words for an activation: its pieces, and its Gaussian expectations."""

import re
from collections.abc import Iterable

import sympy as sp

from symjac.derivations.document.notation import named
from symjac.derivations.document.steps import Line, Prose, listed, prose
from symjac.derivations.document.tidying import size
from symjac.formulas.formula import Formula
from symjac.symbolic.deferred import Deferred
from symjac.symbols import x

LONGEST_SHOWN = 400  # the `size` of a formula that fills about half a page
_LONGEST_IN_TITLE = 24


def is_shown(formula: sp.Expr, longest: int = LONGEST_SHOWN) -> bool:
    """Whether a formula is closed, and short enough to read."""
    is_open = formula.has(sp.Integral) or any(call.operands for call in formula.atoms(Deferred))  # q^(2)(a) has none
    return not is_open and size(formula) <= longest


def activation_name(formula: Formula, letter: str = "φ") -> Prose:
    """Its name in words, or its formula if that is short."""
    if formula.is_generic:
        return prose("any activation")
    if formula.label.isidentifier() and formula.label != str(x):
        return Prose({"relu": "ReLU", "gelu": "GELU"}.get(formula.label, formula.label.replace("_", " ")))
    if re.fullmatch(r"[a-z_]+\((x, )?[-\w ,./=]+\)", formula.label) and formula.kinks:  # a name with its parameters
        name, _, settings = formula.label.partition("(")
        return Prose(f"{name.replace('_', ' ').replace('relu', 'ReLU')}({re.sub('^x, *', '', settings)}")
    if size(formula.expression) > _LONGEST_IN_TITLE or formula.expression.has(sp.Piecewise):
        return prose(f"the activation ${letter}$")
    return Prose(sp.Eq(named(f"{letter}(x)"), formula.expression, evaluate=False))


def activation_lines(formula: Formula, letter: str = "φ") -> list[Line]:
    """φ and φ', piece by piece."""

    def cases(values: list[sp.Expr]) -> sp.Expr:
        if len(values) == 1:
            return values[0]
        ends = [(sp.Ge(x, p.lower, evaluate=False), sp.Lt(x, p.upper, evaluate=False)) for p in formula.pieces]
        tests = [ends[0][1], *(sp.And(*pair) for pair in ends[1:-1]), ends[-1][0]]
        return sp.Piecewise(*zip(values, tests, strict=True), evaluate=False)

    values, slopes = ([getattr(piece, part) for piece in formula.pieces] for part in ("value", "slope"))
    lines = [Line(named(f"{letter}(x)"), cases(values)), Line(named(f"{letter}'(x)"), cases(slopes))]
    return [] if formula.is_generic else lines


def assumptions(formulas: Iterable[Formula]) -> Prose:
    """What the order of the kinks assumes of the parameters, as a sentence."""
    conditions = [condition for formula in formulas for condition in formula.conditions]
    return prose(" We assume @.", listed(conditions)) if conditions else Prose()
