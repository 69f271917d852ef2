"""Activations that straighten out, as softplus, GELU, ELU and tanh do, seen from a large variance in float64.

Far out their formulas overflow or cancel, and each such value is computed again, slowly. A line does neither.
"""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import sympy as sp

from symjac.errors import LostPrecision, PrecisionError
from symjac.formulas.derivatives import derivative
from symjac.formulas.formula import Formula
from symjac.formulas.pieces import Piece
from symjac.gaussian.single.integrands import Integrand
from symjac.gaussian.single.quadrature import Rule, resolve
from symjac.numerics.arithmetic import Arithmetic, Values
from symjac.numerics.evaluation import evaluator
from symjac.numerics.float64 import FLOAT
from symjac.symbols import x

_WIDEST = 2**10  # of the curved part
_FAR = 2.0**30
_BAND = 8  # octaves of variance
LARGEST_BANDED = 2.0**600
WIDE_VARIANCE = np.array([2.0**40])  # its Gaussian is flat over the curved part


@dataclass(frozen=True)
class Asymptotes:
    """``formula`` is the activation within ±``edge``, and beyond, two lines that match it to rounding."""

    edge: int
    formula: Formula


def has_waves(formula: Formula) -> bool:
    return any(piece.value.has(sp.sin, sp.cos, sp.tan) for piece in formula.pieces)


@lru_cache(maxsize=256)
def bends(formula: Formula) -> Integrand:
    """φ'', where φ is not a polynomial."""
    return tuple(
        Piece(p.lower, p.upper, sp.S.Zero if p.value.is_polynomial(x) else derivative(p.slope)) for p in formula.pieces
    )


def _at(expression: sp.Expr, point: float) -> float:
    return float(evaluator(expression, x)(FLOAT, np.float64(point)))


def _line(piece: Piece, edge: int) -> sp.Expr:
    if piece.is_linear:
        return piece.value
    far = math.copysign(_FAR, edge)
    slope = sp.Rational(_at(piece.slope, far))
    return slope * x + sp.Rational(_at(piece.value - slope * x, edge if slope else far))


@lru_cache(maxsize=256)
def _find(formula: Formula) -> Asymptotes | None:
    curved, (first, last) = bends(formula), (formula.pieces[0], formula.pieces[-1])
    if all(piece.value == 0 for piece in curved) or has_waves(formula):
        return None
    try:
        if any(_at(derivative(piece.slope), far) != 0 for piece, far in ((first, -_FAR), (last, _FAR))):
            return None
        rule = resolve(FLOAT, curved, WIDE_VARIANCE)
    except (LostPrecision, PrecisionError):
        return None
    extent = max(1, -rule.left.min(), rule.right.max(), *(2 * abs(float(kink)) for kink in formula.kinks))
    if (edge := 2 ** math.ceil(math.log2(extent))) > _WIDEST:
        return None
    ends = -sp.oo, sp.Integer(-edge), *formula.kinks, sp.Integer(edge), sp.oo
    values = _line(first, -edge), *(piece.value for piece in formula.pieces), _line(last, edge)
    return Asymptotes(edge, replace(formula, pieces=tuple(map(Piece, ends, ends[1:], values))))


def asymptotes(ar: Arithmetic, formula: Formula, q: Values) -> Asymptotes | None:
    """If φ has them, and these variances are all large enough for its curved part to count in full."""
    if not ar.is_float or not np.size(q) or (least := np.min(q)) < 256 or not (found := _find(formula)):
        return None
    return found if least >= found.edge**2 / 4 else None


def straightened(ar: Arithmetic, formula: Formula, q: Values) -> Formula:
    """The formula to integrate at these variances."""
    found = asymptotes(ar, formula, q)
    return found.formula if found else formula


@lru_cache(maxsize=256)
def _band_rule(integrand: Integrand, band: int) -> Rule:
    return resolve(FLOAT, integrand, 2.0 ** (_BAND * band + np.arange(_BAND + 1)))


def banded_mean(integrand: Integrand, q: Values) -> Values:
    """E f(√q γ) for a straightened f ≥ 0. Variances that grow with depth share a rule for many octaves."""
    flat, result = np.ravel(q), np.empty(np.size(q))
    bands = np.log2(flat).astype(int) // _BAND
    for band in np.unique(bands).tolist():
        rows = np.flatnonzero(bands == band)
        for part in np.array_split(rows, 1 + len(rows) // 256):
            result[part] = _band_rule(integrand, band).weighted(FLOAT, flat[part]).sum(axis=(1, 2))
    return result.reshape(np.shape(q))[()]
