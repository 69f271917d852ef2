"""Rewrite an expression into one that is equal and cancels less. It is for evaluating, and not for display."""

from collections.abc import Callable
from functools import lru_cache
from itertools import product

import sympy as sp


class Expm1(sp.Function):
    """exp(u) - 1"""


class Log1p(sp.Function):
    """log(1 + u)"""


RECIPROCALS = {sp.cot: sp.tan, sp.sec: sp.cos, sp.csc: sp.sin, sp.coth: sp.tanh, sp.csch: sp.sinh}


def _raw(kind: type[sp.Expr], *arguments: sp.Expr | int) -> sp.Expr:
    """A node as it stands. SymPy's search for a simpler form would cost more than all the rest."""
    return kind(*arguments, evaluate=False)


def _merger(factor: sp.Expr, sign: int) -> Callable[[], sp.Expr] | None:
    """What builds ``1 + sign * factor`` in a form that doesn't cancel, if there is one."""
    if isinstance(factor, sp.erf):
        return lambda: _raw(sp.erfc, -sign * factor.args[0])
    if isinstance(factor, sp.tanh):
        return lambda: 2 * _raw(sp.Pow, 1 + _raw(sp.exp, -2 * sign * factor.args[0]), -1)
    if sign < 0 and isinstance(factor, sp.exp):
        return lambda: -_raw(Expm1, factor.args[0])
    if sign < 0 and factor.is_Pow and factor.exp == 2 and isinstance(factor.base, sp.tanh):
        return lambda: _raw(sp.Pow, _raw(sp.sech, factor.base.args[0]), 2)
    return None


def _merge_pairs(total: sp.Expr) -> list[sp.Expr]:
    terms = list(total.args)
    for term in total.args:
        factors = sp.Mul.make_args(term)
        for factor, sign in product(factors, (1, -1)):
            if (merged := _merger(factor, sign)) is None or term not in terms:
                continue
            partner = sign * sp.Mul(*(other for other in factors if other is not factor))
            if partner in terms and partner != term:
                terms.remove(partner)
                terms[terms.index(term)] = merged() if partner == 1 else _raw(sp.Mul, partner, merged())
    return terms


@lru_cache(maxsize=8192)
def stabilise(node: sp.Expr) -> sp.Expr:
    """The expression with 1 ± erf, 1 ± tanh, 1 - tanh², exp - 1 and log(1 + u) each written as one function.

    >>> x = sp.Symbol("x")
    >>> stabilise(1 - sp.tanh(x) ** 2), stabilise(sp.log(1 + sp.exp(x)))
    (sech(x)**2, Log1p(exp(x)))
    """
    if not (node.is_Add or node.is_Mul or node.is_Pow or node.is_Function) or hasattr(node, "operands"):
        return node
    if node.func in RECIPROCALS:
        return _raw(sp.Pow, _raw(RECIPROCALS[node.func], stabilise(node.args[0])), -1)
    if isinstance(node, sp.log) and node.args[0].is_Add and sp.S.One in node.args[0].args:
        return _raw(Log1p, stabilise(node.args[0] - 1))
    parts = _merge_pairs(node) if node.is_Add else node.args
    arguments = tuple(stabilise(part) if isinstance(part, sp.Expr) else part for part in parts)
    return node if arguments == node.args else _raw(node.func, *arguments)
