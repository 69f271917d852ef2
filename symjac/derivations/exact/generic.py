"""Formulas that hold for most values of their symbols, and that say so.

The atoms of leaky ReLU's spectrum, and its power law at 0, are those of a slope law with two atoms, 1 and a². At
a = 0 or a = ±1 the law has another form, and the true answer is not the formula's limit. So such a formula carries
its assumption with it: once the parameters have values, it becomes its value or raises an error.
"""

from collections.abc import Callable, Iterable
from typing import Any

import sympy as sp

from symjac.errors import InputError
from symjac.formulas.formula import Formula
from symjac.free.transform.measure import gathered
from symjac.messages import shorten
from symjac.symbolic import constants
from symjac.symbolic.deferred import Deferred, Subject, ordered

Feature = Callable[[Formula], Any]  # of an activation: all that some formula assumes of it


def _flat_squares(formula: Formula) -> list[sp.Expr]:
    return [square for square, _ in gathered([(p.slope**2, sp.S.One) for p in formula.pieces if p.is_linear])]


def rank_form(formula: Formula) -> tuple[bool, bool]:
    """Whether the slope law has an atom at 0, and whether it has atoms alone."""
    return 0 in _flat_squares(formula), formula.is_piecewise_linear


def atom_form(formula: Formula) -> tuple[bool, bool, int]:
    """`rank_form`, and the number of atoms."""
    return *rank_form(formula), len(_flat_squares(formula))


def require_generic(formula: Formula, special: Formula, feature: Feature) -> None:
    """Refuse an activation's values if they change this feature of it."""
    if feature(special) != feature(formula):
        raise InputError(
            f"At these values the slope of {shorten(formula.label)} has a law of another form, which gives other "
            "atoms, edges and asymptotics. Write the values into the activation, and derive again."
        )


class Generic(Deferred):
    """Its one operand, wherever the activations keep the feature that they have for generic parameters."""

    is_real = True

    @classmethod
    def eval(cls, subject: Subject, value: sp.Expr, *parameters: sp.Expr) -> sp.Expr | None:
        if not all(parameter.is_number for parameter in parameters):
            return None
        feature, formulas = subject.content
        for formula in formulas:
            require_generic(formula, formula.given(dict(zip(subject.symbols, parameters, strict=True))), feature)
        return value

    def names(self) -> tuple[str, str]:
        return "generic", r"\operatorname{generic}"

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr:
        return self.func(self.subject, self.operands[0].diff(symbol), *self.values.values())


def generic(value: sp.Expr, formulas: Iterable[Formula], feature: Feature) -> sp.Expr:
    """``value``, marked if any of these activations has parameters."""
    marked = tuple(formula for formula in formulas if formula.parameters)
    symbols = ordered({symbol for formula in marked for symbol in formula.parameters})
    return Generic.of(Subject("generic", (feature, marked), symbols), value) if marked else value


def symbolic_sign(expression: sp.Expr) -> int | None:
    """The sign that an expression has at all values of its symbols, if that is evident.

    It knows that a Gaussian mass such as erf(1/√(2q)) lies between 0 and 1.
    """
    if expression.is_number:
        return constants.sign(expression)
    masses = [mass for mass in expression.atoms(sp.erf, sp.erfc) if mass.args[0].is_positive]
    odds = {mass.args[0]: sp.Dummy(positive=True) for mass in masses}
    shares = {mass: (odds[mass.args[0]] if mass.func is sp.erf else 1) / (1 + odds[mass.args[0]]) for mass in masses}
    plain = sp.factor(expression.xreplace(shares))
    return 0 if plain == 0 else 1 if plain.is_positive else -1 if plain.is_negative else None


def provided(value: sp.Expr, margins: Iterable[sp.Expr]) -> sp.Expr:
    """``value`` where each margin is positive. Elsewhere it is undefined, and `evaluate` refuses it."""
    conditions = (sp.Gt(margin, 0).canonical for margin in margins if symbolic_sign(margin) != 1)
    return sp.Piecewise((value, sp.And(*conditions)))


def least_ranks(ranks: list[sp.Expr]) -> list[sp.Expr]:
    """Those of a product's ranks that may be the least: one, unless symbols leave that open."""
    numbers = [rank for rank in ranks if rank.is_number]
    kept = [constants.least(numbers)] if numbers else []
    for rank in (rank for rank in ranks if not rank.is_number):
        if all(symbolic_sign(rank - other) in (-1, None) for other in kept[:2]):
            kept = [other for other in kept[:2] if symbolic_sign(rank - other) is None] + kept[2:] + [rank]
    return kept
