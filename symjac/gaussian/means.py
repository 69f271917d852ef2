"""E φ^a φ'^b at √q γ, by the route that suits: an enclosure in balls, and otherwise a closed form or quadrature."""

from functools import lru_cache
from typing import Any

import numpy as np
import sympy as sp

from symjac import symbols
from symjac.errors import InputError
from symjac.formulas.formula import Formula
from symjac.gaussian.single.integrands import power_integrand
from symjac.gaussian.single.quadrature import expect, expect_powers
from symjac.messages import shorten
from symjac.numerics.arithmetic import Arithmetic, Mask, Numeric, Real, Reals
from symjac.numerics.evaluation import Evaluator, evaluator
from symjac.numerics.float64 import FLOAT

_HIGHEST_CLOSED_POWER = 8  # beyond it, deriving a formula costs more than one quadrature
_MANY = 500  # variances, from which on deriving a formula pays in any arithmetic
_SHORT = 128  # bits, up to which one mesh serves a few variances sooner than a formula is derived
_FLOAT_ERROR = 2.0**-48  # a closed form that cancels more than this gives way to quadrature


def check_method(method: Any) -> str:
    """The ``method=`` argument, validated."""
    if method not in ("auto", "quadrature"):
        raise InputError(f"method must be 'auto' or 'quadrature'; got {shorten(method)}.")
    return str(method)


@lru_cache(maxsize=1024)
def _compiled(formula: Formula, value_power: int, slope_power: int, change: bool) -> Evaluator | None:
    """The closed form, or q d/dq of it."""
    from symjac.gaussian.closed.singles import closed_mean

    form = closed_mean(formula.require_numeric(), value_power, slope_power, log_derivative=change)
    return None if form is None else evaluator(form, symbols.q)


def _has_quick_form(ar: Arithmetic, formula: Formula, count: int, value_power: int, slope_power: int) -> bool:
    """Whether a closed form exists and is worth deriving. It always is if φ oscillates."""
    pays = ar.bits > _SHORT or count >= _MANY or formula.expression.has(sp.sin, sp.cos)
    is_low = value_power + slope_power <= _HIGHEST_CLOSED_POWER
    return pays and is_low and _compiled(formula, value_power, slope_power, False) is not None


def _closed(ar: Arithmetic, forms: list[Evaluator], q: Reals) -> tuple[list[Reals], Mask]:
    """The closed forms at positive variances, and where they are as accurate as quadrature."""
    if not ar.is_float:
        value = forms[0](ar, q)
        good, is_zero = ar.isfinite(value), np.asarray(value == 0, dtype=bool)
        good[is_zero] = forms[0].plain(ar, q[is_zero]) == 0  # any other 0 is all that was left of terms that cancel
        return [value, *(form(ar, q, floor=abs(value)) for form in forms[1:])], good
    values, errors = zip(*(form.with_error(FLOAT, q) for form in forms), strict=True)
    size = np.broadcast_to(abs(values[0]), q.shape)
    return list(values), (sum(errors) < _FLOAT_ERROR * size) & (size < np.inf)


def power_mean(
    ar: Arithmetic,
    formula: Formula,
    q: Numeric,
    value_power: int = 0,
    slope_power: int = 0,
    *,
    method: str = "auto",
    log_derivative: bool = False,
) -> Numeric:
    """E φ^a φ'^b at √q γ, for one variance or an array; with ``log_derivative``, also q d/dq of it."""
    if ar.is_rigorous:
        from symjac.gaussian.enclosed.moments import enclosed_mean

        return enclosed_mean(ar, formula, q, value_power, slope_power, log_derivative=log_derivative)
    integrand, key = power_integrand(formula, value_power, slope_power), (formula, value_power, slope_power)
    if method != "auto" or not _has_quick_form(ar, formula, np.size(q), value_power, slope_power):
        return expect(ar, integrand, q, log_derivative=log_derivative)
    forms: list[Any] = [_compiled(*key, change) for change in (False, True)[: 1 + log_derivative]]
    shape, q = np.shape(q), np.ravel(q)
    done = np.asarray(q > 0, dtype=bool)
    results = ar.zeros((len(forms), q.size))
    values, good = _closed(ar, forms, q[done])
    for row, value in zip(results, values, strict=True):
        row[done] = value
    done[done] = good
    if not done.all():
        results[:, ~done] = expect(ar, integrand, q[~done], log_derivative=log_derivative)
    shaped = tuple(row.reshape(shape)[()] for row in results)
    return shaped if log_derivative else shaped[0]


def slope_moments(ar: Arithmetic, formula: Formula, q: Real, order: int) -> list[Real]:
    """μ_1, ..., μ_order at one variance."""
    if ar.is_rigorous or all(_has_quick_form(ar, formula, 1, 0, 2 * k) for k in range(order, 0, -1)):
        return [power_mean(ar, formula, q, 0, 2 * k) for k in range(1, order + 1)]
    return list(expect_powers(ar, power_integrand(formula, 0, 2), ar.settle(q), order))
