"""The words for an activation: its pieces, and its Gaussian expectations."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress

import sympy as sp

from symjac.derivations.document.definitions import Definitions
from symjac.derivations.document.notation import named, spelled
from symjac.derivations.document.steps import Line, Prose, listed, prose
from symjac.derivations.document.tidying import size
from symjac.derivations.exact.expressions import first_case
from symjac.errors import InputError
from symjac.formulas.formula import Formula
from symjac.inputs.exact import exact
from symjac.symbolic.deferred import Deferred
from symjac.symbols import x

LONGEST_SHOWN = 400  # the `size` of a formula that fills about half a page
_LONGEST_IN_TITLE = 24  # and of one that fits a line in large type


def is_shown(formula: sp.Expr, longest: int = LONGEST_SHOWN) -> bool:
    """Whether a formula is closed, and short enough to read. A signal such as s(l) counts as closed."""
    calls = (call for call in formula.atoms(Deferred) if call.operands and call.subject.name not in ("s", "b"))
    return not formula.has(sp.Integral) and not any(calls) and size(formula) <= longest


def expectation_lines(forms: Mapping[str, sp.Expr], definitions: Definitions) -> tuple[Line, ...]:
    """Those of these expectations that are short, by their notation, with names for their repeated roots."""
    lines = tuple(Line(named(left), first_case(form)) for left, form in forms.items() if is_shown(first_case(form)))
    definitions.name_radicands(line.right for line in lines)
    return lines


def call_in_words(call: str) -> Prose | None:
    """A call such as ``leaky_relu(x, a)`` with its name spelt out and its arguments typeset. None if it is nested."""
    if parts := re.fullmatch(r"([a-z_]+\d?)\((?:x, *)?([^()]+)\)", call):
        with suppress(InputError):
            texts = (text.strip().rpartition("=")[2] for text in parts[2].split(","))
            values = [spelled(text.strip("'")) if "'" in text else exact(text, "", symbols=True) for text in texts]
            return prose(f"@({', '.join('@' * len(values))})", spelled(parts[1]), *values)
    return None


def activation_name(formula: Formula, letter: str = "φ") -> Prose:
    """Its name in words, or its formula if that is short."""
    if formula.is_generic:
        return prose("any activation")
    if formula.label.isidentifier() and formula.label != str(x):
        return Prose(spelled(formula.label))
    if (
        formula.kinks
        and re.match(r"(?![mM]ax|[mM]in)\w+\(x,", formula.label)
        and (words := call_in_words(formula.label))
    ):
        return words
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
