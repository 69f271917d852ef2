"""The proved error of Gauss-Legendre quadrature on [-1, 1].

If the integrand is analytic and at most M on the Bernstein ellipse of parameter ρ, n nodes err by at most
64 M ρ^(2 - 2n) / (15 (ρ² - 1)). Analyticity is itself proved: no pole or branch cut may meet any of the complex
boxes that cover the ellipse. Integrands are real on the axis, so its upper half speaks for both.
"""

import math
from functools import lru_cache

import numpy as np
import sympy as sp
from flint import acb, arb

from symjac.errors import PrecisionError
from symjac.formulas.derivatives import derivative
from symjac.formulas.singularities import singularities
from symjac.numerics.arithmetic import Arithmetic, Complexes
from symjac.numerics.evaluation import evaluator
from symjac.symbolic.intervals import INFINITY
from symjac.symbols import x

_RHO = 4  # each node then gains four bits
LONG_AXIS, SHORT_AXIS = (_RHO + 1 / _RHO) / 2, (_RHO - 1 / _RHO) / 2
BOXES = np.array(  # every number here is exact in binary
    [
        acb(arb(across * LONG_AXIS, LONG_AXIS / 4), arb(up * SHORT_AXIS, SHORT_AXIS / 4))
        for across in (-0.75, -0.25, 0.25, 0.75)
        for up in (0.25, 0.75)
    ]
)


def quadrature_error(size: arb, order: int) -> arb:
    """For an integrand of at most this size on the ellipse."""
    return size * 64 * _RHO**2 / (15 * (_RHO**2 - 1)) / arb(_RHO) ** (2 * order)


def needed_order(size: arb, tolerance: arb) -> float:
    """The number of nodes at which the error falls to the tolerance."""
    if not size.is_finite():
        return math.inf
    return float((quadrature_error(size, 0).upper() / tolerance + 1).log()) / (2 * math.log(_RHO))


def largest(balls: Complexes) -> arb:
    """A bound on their size, which is infinite unless all are finite."""
    return max(ball.abs_upper() for ball in balls) if all(ball.is_finite() for ball in balls) else INFINITY


def analytic_values(ar: Arithmetic, value: sp.Expr, boxes: Complexes) -> Complexes:
    """A formula in x on complex boxes: all NaN, unless it is analytic on every one."""
    value = tamed(value, 1 if boxes[0].real.mid() + boxes[-1].real.mid() > 0 else -1)
    conditions = singularities(value)
    if conditions is None:
        raise PrecisionError(f"The singularities of {value} are not known, so it can't be enclosed.")
    for inner, is_cut in conditions:
        for ball in evaluator(inner, x).plain(ar, boxes):
            if not (ball.is_finite() and (ball.real > 0 or ball.imag != 0 or (not is_cut and ball.real < 0))):
                return boxes * arb.nan()
    return evaluator(value, x).plain(ar, boxes)


@lru_cache(maxsize=512)
def tamed(value: sp.Expr, side: int) -> sp.Expr:
    """The same real function in terms of exponentials that decay towards this side.

    On a wide box one that grows may take any value, so it hides that a denominator keeps away from 0.
    """

    def rises(u: sp.Expr) -> bool:
        """This only chooses between equal forms, so no bound rests on it."""
        return bool((side * derivative(u)).is_positive)

    def large(node: sp.Expr) -> sp.Expr | None:
        rising = [term for term in sp.Add.make_args(node) if isinstance(term, sp.exp) and rises(term.args[0])]
        return rising[0] if node.is_Add and rising and not (node - rising[0]).has(x) else None

    def rewritten(node: sp.Expr) -> sp.Expr:
        inner = node.args[0]
        if isinstance(node, sp.tanh | sp.sech) and (sign := rises(inner) - rises(-inner)):
            small = sp.exp(-sign * inner)
            return (sign * (1 - small**2) if isinstance(node, sp.tanh) else 2 * small) / (1 + small**2)
        if isinstance(node, sp.log) and (term := large(inner)) is not None:
            return term.args[0] + sp.log(1 + (inner - term) / term)
        if node.is_Pow and node.exp.is_Integer and (term := large(inner)) is not None:
            return term**node.exp * (1 + (inner - term) / term) ** node.exp
        return node

    return value.replace(lambda node: isinstance(node, sp.Pow | sp.log | sp.tanh | sp.sech), rewritten)
