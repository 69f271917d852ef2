"""Derivatives in x, by the chain rule alone."""

from functools import lru_cache

import sympy as sp

from symjac.symbols import x

_SMOOTH = (sp.exp, sp.log, sp.sin, sp.cos, sp.sinh, sp.cosh, sp.tanh, sp.erf, sp.erfc, sp.atan, sp.asinh)


@lru_cache(maxsize=4096)
def derivative(expression: sp.Expr, order: int = 1) -> sp.Expr:
    """As ``expression.diff(x, order)``, which is ten times as slow: it tries to prove each part zero.

    >>> derivative(x * sp.tanh(2 * x))
    x*(2 - 2*tanh(2*x)**2) + tanh(2*x)
    """
    if order != 1:
        return derivative(derivative(expression, order - 1)) if order else expression
    if not expression.has(x):
        return sp.S.Zero
    parts = expression.args
    if expression.is_Add:
        return sp.Add(*map(derivative, parts))
    if expression.is_Mul:
        changes = ((i, derivative(part)) for i, part in enumerate(parts) if part.has(x))
        return sp.Add(*(sp.Mul(*parts[:i], change, *parts[i + 1 :]) for i, change in changes))
    if expression.is_Pow and not expression.exp.has(x):
        return sp.Mul(expression.exp, expression.base ** (expression.exp - 1), derivative(expression.base))
    if expression.func in _SMOOTH:
        return expression.fdiff() * derivative(parts[0])
    return expression.diff(x)
