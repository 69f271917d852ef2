"""Rewrite an expression into one that is equal and cancels less."""

from typing import Any

import sympy as sp


class Expm1(sp.Function):
    """exp(u) - 1"""


class Log1p(sp.Function):
    """log(1 + u)"""


_RECIPROCALS = {sp.cot: sp.tan, sp.sec: sp.cos, sp.csc: sp.sin, sp.coth: sp.tanh, sp.csch: sp.sinh}


def _paired(factor: sp.Expr, sign: int) -> Any:
    """``1 + sign * factor`` in a form that doesn't cancel, if there is one."""
    if isinstance(factor, sp.erf):
        return sp.erfc(-sign * factor.args[0], evaluate=False)
    if isinstance(factor, sp.tanh):
        return 2 / (1 + sp.exp(-2 * sign * factor.args[0]))
    if sign < 0 and isinstance(factor, sp.exp):
        return -Expm1(factor.args[0])
    if sign < 0 and factor.is_Pow and factor.exp == 2 and isinstance(factor.base, sp.tanh):
        return sp.sech(factor.base.args[0]) ** 2
    return None


def _merge_pairs(total: sp.Expr) -> sp.Expr:
    terms = list(total.args)
    for term in total.args:
        factors = sp.Mul.make_args(term)
        for factor, sign in ((f, s) for f in factors if f.is_Function or f.is_Pow for s in (1, -1)):
            merged = _paired(factor, sign)
            if merged is None or term not in terms:
                continue
            partner = sign * sp.Mul(*(other for other in factors if other is not factor))
            if partner in terms and partner != term:
                terms.remove(partner)
                terms[terms.index(term)] = partner * merged
    return sp.Add(*terms)


def stabilise(node: sp.Expr) -> sp.Expr:
    """
    >>> x = sp.Symbol("x")
    >>> stabilise(1 - sp.tanh(x) ** 2), stabilise(sp.log(1 + sp.exp(x)))
    (sech(x)**2, Log1p(exp(x)))
    """
    if not (node.is_Add or node.is_Mul or node.is_Pow or node.is_Function) or hasattr(node, "operands"):
        return node
    arguments = [stabilise(argument) if isinstance(argument, sp.Expr) else argument for argument in node.args]
    if tuple(arguments) != node.args:
        node = node.func(*arguments)
    if node.func in _RECIPROCALS:
        return 1 / _RECIPROCALS[node.func](node.args[0])
    if isinstance(node, sp.log) and node.args[0].is_Add and sp.S.One in node.args[0].args:
        return Log1p(node.args[0] - 1)
    return _merge_pairs(node) if node.is_Add else node
