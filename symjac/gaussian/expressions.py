"""Gaussian means of users' own expressions in an activation, and its Hermite coefficients."""

from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
import sympy as sp

from symjac import symbols
from symjac.errors import InputError, LostPrecision, NoClosedForm
from symjac.formulas.formula import Formula
from symjac.formulas.integrands import DERIVATIVES, Masses, integrand
from symjac.formulas.shape import vanishing_order
from symjac.gaussian.single.integrands import Integrand, at_origin
from symjac.gaussian.single.panels import gaussian_density
from symjac.gaussian.single.quadrature import expect
from symjac.inputs.exact import Numbers, require_numbers
from symjac.inputs.guards import substitute
from symjac.numerics.arithmetic import Arithmetic, Reals
from symjac.numerics.multi import Balls
from symjac.numerics.precision import require_accuracy
from symjac.symbolic import constants
from symjac.symbols import x

_PART_ERROR = 1e-13  # in float64, of a mean by quadrature beside its own size
_SPARE_BITS = 32  # of the balls that enclose a coefficient
_HIGHEST_CLOSED_ORDER = 32  # beyond it, deriving a coefficient to see whether it is 0 takes too long


def integrable(formula: Formula, expression: sp.Expr) -> tuple[Integrand, Masses, list[Any]]:
    """`integrand`, refused if a pole leaves it with no mean. That of 1/x would otherwise come out as 0."""
    pieces, masses, assumed = integrand(formula, expression)
    for piece in (piece for piece in pieces if piece.value.free_symbols == {x}):
        for end, side in ((piece.lower, 1), (piece.upper, -1)):
            if end.is_number and end.is_finite and substitute(piece.value, {x: end}).has(sp.zoo, sp.nan):
                with suppress(NoClosedForm):
                    if vanishing_order(piece.value, end, side) <= -1:
                        raise InputError(f"The integrand has a pole at x = {end}, so it has no mean.")
    return pieces, masses, assumed


def mean_formula(formula: Formula, expression: sp.Expr) -> sp.Expr:
    """The mean as a formula in q. Where symbols decide whether it is finite, it holds only under that condition.

    A Gaussian exp(-a x²) leaves a root of 1 + 2aq in the formula, and a power |x|^p leaves Γ((p + 1)/2).
    """
    from symjac.gaussian.closed.singles import expectation

    pieces, masses, assumed = integrable(formula, expression)
    at_kinks = (weight * sp.exp(-(kink**2) / (2 * symbols.q)) for kink, weight in masses)
    form = sp.Add(expectation(pieces), *(term / sp.sqrt(2 * sp.pi * symbols.q) for term in at_kinks))
    margins = {p.base for p in form.atoms(sp.Pow) if p.base.is_Add and p.base.has(symbols.q) and not p.exp.is_integer}
    margins |= {call.args[0] for call in form.atoms(sp.gamma)}
    return sp.Piecewise((form, sp.And(*assumed, *(margin > 0 for margin in margins if not margin.has(x, sp.I)))))


def _vanishes(form: sp.Expr, q: sp.Expr) -> bool:
    """Whether a closed mean is exactly 0 at a positive variance. No precision would tell that from a tiny one."""
    is_closed = not form.has(sp.Integral, sp.Piecewise) and not constants.is_zero(q)
    return is_closed and constants.try_sign(substitute(form, {symbols.q: q})) == 0


@lru_cache(maxsize=64)
def _numeric_integrand(formula: Formula, expression: sp.Expr) -> tuple[Integrand, Masses]:
    require_numbers("The integrand", *(expression.free_symbols - {x, *DERIVATIVES}))
    return integrable(formula, expression)[:2]


def _mean(ar: Arithmetic, formula: Formula, expression: sp.Expr, q: Reals) -> Reals:
    pieces, masses = _numeric_integrand(formula, expression)
    parts, positive = [expect(ar, pieces, q)], np.asarray(q > 0, dtype=bool)
    for place, weight in masses:
        if place == 0 and not positive.all():
            raise InputError("The integrand has a delta at x = 0, so it has no mean at q = 0.")
        parts.append(ar.zeros(q.shape))
        parts[-1][positive] = ar.number(weight) * gaussian_density(ar, ar.number(place), q[positive])
        ar.require_range(parts[-1][positive], "a delta's mass")
    total = sum(parts[1:], parts[0])
    if masses:
        require_accuracy(ar, _PART_ERROR * sum(map(abs, parts)), abs(total), "the deltas cancel the rest")
    return total


def expression_mean(ar: Arithmetic, formula: Formula, expression: sp.Expr, variances: Numbers) -> Reals:
    """∫ f N(0, q) + Σ weight N(place; 0, q). An expression that holds q is split afresh for each of its values."""
    q = np.ravel(variances.to(ar))
    if ar.is_float and not expression.has(symbols.q):
        return _mean(ar, formula, expression, q).reshape(variances.shape)
    means = ar.zeros(q.shape)
    for index, value in enumerate(variances.exact.flat):
        own = substitute(expression, {symbols.q: value})
        mean = _mean(ar, formula, own, q[index : index + 1])[0]
        is_suspect = not ar.is_float and abs(mean) < ar.two_to(-ar.bits // 2)
        if not (is_suspect and _vanishes(mean_formula(formula, own), value)):
            means[index] = mean
    return means.reshape(variances.shape)


def hermite_coefficient(ar: Arithmetic, formula: Formula, order: int, variances: Numbers) -> Reals:
    """E φ(√q γ) He_order(γ)/√order!, to which only the part of φ with the order's parity contributes."""
    from symjac.gaussian.closed import singles
    from symjac.gaussian.enclosed.moments import hermite_coefficients

    part, result = singles.symmetric_part(formula, (-1) ** order), ar.zeros(variances.shape)
    if len(part) == 1 and part[0].value.is_polynomial(x) and sp.degree(part[0].value, x) < order:
        return result
    for index, q in np.ndenumerate(variances.exact):
        if constants.is_zero(q):
            result[index] = ar.number(0 if order else at_origin(part))
            continue
        with Balls(ar.bits + _SPARE_BITS).working() as balls:
            ball = hermite_coefficients(balls, part, balls.number(q), order + 1)[order]
        if ball.rel_accuracy_bits() >= ar.bits // 2 + 16:
            result[index] = ar.array([ball])[0]
            ar.require_range(result[index], "a coefficient")
        elif order > _HIGHEST_CLOSED_ORDER or not _vanishes(singles.hermite_coefficient(formula, sp.Integer(order)), q):
            raise LostPrecision("a coefficient cancels")
    return result
