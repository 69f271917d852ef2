"""Gaussian moments and Hermite coefficients of an activation as balls that certainly contain them.

Call these inside the scope of a `Balls` arithmetic. What can't be bounded raises `PrecisionError`.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import sympy as sp
from flint import arb

from symjac.errors import PrecisionError
from symjac.formulas.formula import Formula
from symjac.formulas.pieces import Piece
from symjac.formulas.singularities import real_singularities
from symjac.gaussian.enclosed.bounded_rules import BoundedRule, kernel_bound
from symjac.gaussian.single.integrands import Integrand, at_origin, power_integrand
from symjac.numerics.arithmetic import Arithmetic
from symjac.numerics.powers import hermite_sums
from symjac.prover.expressions import Prover
from symjac.prover.regions import Span
from symjac.symbols import x


@lru_cache(maxsize=256)
def _pieces_are_right(expression: sp.Expr, pieces: tuple[Piece, ...]) -> bool:
    """Whether the formula as written equals each piece on its interval, where every root and logarithm is real.

    Interval arithmetic says nothing of a piece such as cos(√x) at x < 0.
    """
    expression = expression.replace(sp.sinc, lambda u: sp.sin(u) / u)
    for piece in pieces:
        region = {x: Span(piece.lower, piece.upper)}
        radicands = (inner for inner, is_cut in real_singularities(piece.value) if is_cut)
        if not all(Prover().positive(inner, region, False).proved for inner in radicands):
            return False
        if not Prover().zero(expression - piece.value, region).proved:
            return False
    return True


def proved_pieces(formula: Formula) -> tuple[Piece, ...]:
    """An activation's pieces, once the prover has confirmed them. So no enclosure trusts the search for kinks."""
    if not _pieces_are_right(formula.require_numeric().expression, formula.pieces):
        raise PrecisionError(f"The kinks found in {formula.label} could not be proved to be all of them.")
    return formula.pieces


def proved_integrand(formula: Formula, value_power: int, slope_power: int) -> Integrand:
    """φ^a φ'^b."""
    proved_pieces(formula)
    return power_integrand(formula, value_power, slope_power)


def enclosed_mean(
    ar: Arithmetic, formula: Formula, q: Any, value_power: int, slope_power: int = 0, *, log_derivative: bool = False
) -> Any:
    """E φ^a φ'^b at √q γ, or its limit at q = 0, for one ball q or an array.

    With ``log_derivative``, for one q, it also gives q d/dq of that, which is a_2/√2.
    """
    integrand = proved_integrand(formula, value_power, slope_power)
    if not log_derivative:
        return np.frompyfunc(lambda own: _mean(ar, integrand, own.mid(), own.rad()), 1, 1)(q)
    mean, _, second = hermite_coefficients(ar, integrand, q, 3)
    return mean, second / arb(2).sqrt()


@lru_cache(maxsize=1024)
def _mean(ar: Arithmetic, integrand: Integrand, centre: arb, radius: arb) -> arb:
    if centre == 0 and radius == 0:
        return ar.number(at_origin(integrand))
    return BoundedRule(ar, integrand, arb(centre, radius)).mean()


def hermite_coefficients(
    ar: Arithmetic, integrand: Integrand, q: arb, terms: int, allowance: Iterator[int] | None = None
) -> list[arb]:
    """E f(√q γ) h_k(γ) for k < terms, with h_k the orthonormal Hermite polynomials.

    They come from moments, which cancel. So those are taken in a longer arithmetic on the midpoints of f, and the
    radii of f are charged to the error beforehand.
    """
    rule = BoundedRule(ar, integrand, q, terms, allowance=allowance)
    reach = min(max((float(panel.right) for panel in rule.panels), default=0), 2 * math.sqrt(terms))
    cancelled = 1.5 * reach * (math.sqrt(terms) - reach / 4)  # bits: the terms of h_k(x) reach exp(x √k - x²/4)
    longer = ar.longer(128 * math.ceil((ar.bits + 32 + cancelled) / 128))
    error, columns = rule.error, [ar.zeros((3, 1))]
    for panel in rule.panels:
        with longer.working():
            nodes, weights = panel.nodes(longer)
        values = rule.values(panel.stretch, nodes)
        spread = max(value.rad() for value in values) * (panel.right - panel.left) * panel.stretch.copies
        error += spread * kernel_bound(terms, panel.left, panel.right, arb(0))
        with longer.working():
            masses = weights * ar.function("mid")(values)
            columns.append(np.array([nodes, masses * panel.stretch.even, masses * panel.stretch.odd]))
    with longer.working():
        points, even, odd = np.hstack(columns)
        sums = hermite_sums(longer, points, even, odd, terms)
    return [value + arb(0, error) for value in sums]
