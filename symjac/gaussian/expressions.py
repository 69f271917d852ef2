"""Gaussian means of users' own expressions in an activation, and its Hermite coefficients."""

from functools import lru_cache

import numpy as np
import sympy as sp

from symjac import symbols
from symjac.errors import InputError, LostPrecision
from symjac.formulas.formula import Formula
from symjac.formulas.integrands import DERIVATIVES, Masses, integrand
from symjac.formulas.pieces import Piece, straightened
from symjac.formulas.splitting import Splitter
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
_HIGHEST_CLOSED_ORDER = 32  # beyond it, deriving a coefficient costs more than enclosing it


@lru_cache(maxsize=64)
def _numeric_integrand(formula: Formula, expression: sp.Expr) -> tuple[Integrand, Masses]:
    require_numbers("The integrand", *(expression.free_symbols - {x, *DERIVATIVES}))
    return integrand(formula, expression)[:2]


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
    if not expression.has(symbols.q):
        return _mean(ar, formula, expression, q).reshape(variances.shape)
    given = (substitute(expression, {symbols.q: value}) for value in variances.exact.flat)
    return np.concatenate([_mean(ar, formula, own, q[i : i + 1]) for i, own in enumerate(given)]).reshape(
        variances.shape
    )


@lru_cache(maxsize=64)
def _symmetric_part(formula: Formula, sign: int) -> Integrand:
    """(φ(x) + sign φ(-x))/2. That of softplus, GELU or SiLU with the sign -1 is recognised as x/2."""
    part = (formula.expression + sign * substitute(formula.expression, {x: -x})) / 2
    return tuple(map(straightened, Splitter(part).pieces(part, -sp.oo, sp.oo)))


def hermite_coefficient(ar: Arithmetic, formula: Formula, order: int, variances: Numbers) -> Reals:
    """E φ(√q γ) He_order(γ)/√order!, to which only the part of φ with the order's parity contributes."""
    from symjac.gaussian.closed.singles import expectation
    from symjac.gaussian.enclosed.moments import hermite_coefficients

    part, result = _symmetric_part(formula, (-1) ** order), ar.zeros(variances.shape)
    is_polynomial = all(piece.value.is_polynomial(x) for piece in part)
    if is_polynomial and len(part) == 1 and sp.degree(part[0].value, x) < order:
        return result
    for index, q in np.ndenumerate(variances.exact):
        if constants.is_zero(q):
            result[index] = ar.number(0 if order else at_origin(part))
        elif is_polynomial and order <= _HIGHEST_CLOSED_ORDER:
            weight = sp.hermite_prob(order, x / sp.sqrt(symbols.q)) / sp.sqrt(sp.factorial(order))
            form = substitute(
                expectation(tuple(Piece(p.lower, p.upper, p.value * weight) for p in part)), {symbols.q: q}
            )
            if not constants.is_zero(form):
                result[index] = ar.number(form)
                ar.require_range(result[index], "a coefficient")
        else:
            with Balls(ar.bits + _SPARE_BITS).working() as balls:
                ball = hermite_coefficients(balls, part, balls.number(q), order + 1)[order]
            if ball.rel_accuracy_bits() < ar.bits // 2 + 16:
                raise LostPrecision("a coefficient cancels")
            result[index] = ar.array([ball])[0]
            ar.require_range(result[index], "a coefficient")
    return result
