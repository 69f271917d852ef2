"""Gaussian moments and Hermite coefficients of an activation as balls that certainly contain them.

Call these inside the scope of a `Balls` arithmetic. What can't be bounded raises `PrecisionError`.
"""

import math
from functools import lru_cache

import numpy as np
import sympy as sp
from flint import arb, arb_poly

from symjac.errors import PrecisionError
from symjac.formulas.formula import Formula
from symjac.formulas.pieces import Piece
from symjac.gaussian.enclosed.bounded_rules import BoundedRule, kernel_bound
from symjac.gaussian.single.integrands import Integrand, at_origin, power_integrand
from symjac.numerics.arithmetic import Arithmetic, Values
from symjac.numerics.multi import Balls
from symjac.numerics.powers import power_sums
from symjac.prover.regions import Span
from symjac.prover.signs import Prover
from symjac.symbols import x


@lru_cache(maxsize=256)
def _pieces_are_right(expression: sp.Expr, pieces: tuple[Piece, ...]) -> bool:
    expression = expression.replace(sp.sinc, lambda u: sp.sin(u) / u)
    return all(Prover().zero(expression - p.value, {x: Span(p.lower, p.upper)}).proved for p in pieces)


def proved_pieces(formula: Formula) -> tuple[Piece, ...]:
    """An activation's pieces. They were found by a numerical search, so here they are proved to be all."""
    if not _pieces_are_right(formula.require_numeric().expression, formula.pieces):
        raise PrecisionError(f"The kinks found in {formula.label} could not be proved to be all of them.")
    return formula.pieces


def proved_integrand(formula: Formula, value_power: int, slope_power: int) -> Integrand:
    """φ^a φ'^b."""
    proved_pieces(formula)
    return power_integrand(formula, value_power, slope_power)


def enclosed_mean(
    ar: Arithmetic, formula: Formula, q: arb, value_power: int, slope_power: int = 0, *, log_derivative: bool = False
) -> Values:
    """E φ^a φ'^b at √q γ, or its limit at q = 0. With ``log_derivative``, also q d/dq of it, which is a_2/√2."""
    integrand = proved_integrand(formula, value_power, slope_power)
    if not log_derivative:
        return _mean(ar, integrand, q.mid(), q.rad())
    mean, _, second = hermite_coefficients(ar, integrand, q, 3)
    return mean, second / arb(2).sqrt()


@lru_cache(maxsize=1024)
def _mean(ar: Arithmetic, integrand: Integrand, centre: arb, radius: arb) -> arb:
    if centre == 0 and radius == 0:
        return ar.number(at_origin(integrand))
    return BoundedRule(ar, integrand, arb(centre, radius)).mean()


def hermite_coefficients(ar: Arithmetic, integrand: Integrand, q: arb, terms: int) -> list[arb]:
    """E f(√q γ) h_k(γ) for k < terms, with h_k the orthonormal Hermite polynomials.

    They come from power sums, since Σ a_k t^k/√k! = exp(-t²/2) Σ E[f γ^j] t^j/j!. That cancels, so it is done
    in a longer arithmetic on the midpoints of f, and the radii of f are charged to the error beforehand.
    """
    rule = BoundedRule(ar, integrand, q, terms)
    reach = min(max((float(panel.right) for panel in rule.panels), default=0), 2 * math.sqrt(terms))
    longer = Balls(128 * math.ceil((ar.bits + 32 + 1.5 * reach * (math.sqrt(terms) - reach / 4)) / 128))
    error, sums, samples = rule.error, ar.zeros(terms), []
    for panel in rule.panels:
        with longer.working():
            nodes, weights = panel.nodes(longer)
        values = rule.values(panel.stretch, nodes)
        spread = max(value.rad() for value in values) * (panel.right - panel.left) * panel.stretch.copies
        error += spread * kernel_bound(terms, panel.left, panel.right, arb(0))
        samples.append((nodes, weights, ar.function("mid")(values), (panel.stretch.even, panel.stretch.odd)))
    with longer.working():
        for odd in range(min(2, terms)):
            parts = [(at * at, w * f * at**odd * counts[odd]) for at, w, f, counts in samples if counts[odd]]
            if parts:
                squares, masses = np.concatenate(parts, axis=1)
                sums[odd::2] = power_sums(longer, masses[None], squares[None], len(sums[odd::2]))[0]
        factorials = [arb.fac_ui(j) for j in range(terms)]
        gaussian = [0 if j % 2 else arb(-2) ** -(j // 2) / factorials[j // 2] for j in range(terms)]
        series = arb_poly([s / f for s, f in zip(sums, factorials, strict=True)]) * arb_poly(gaussian)
        exact = [series[k] * factorials[k].sqrt() for k in range(terms)]
    return [value + arb(0, error) for value in exact]
