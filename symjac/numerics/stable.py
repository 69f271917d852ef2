"""Rewrite an expression into one that is equal and loses less in float64. It is for evaluating, and not for display."""

from collections.abc import Callable
from functools import lru_cache
from itertools import product

import sympy as sp


class Expm1(sp.Function):
    """exp(u) - 1"""


class Log1p(sp.Function):
    """log(1 + u)"""


class Logistic(sp.Function):
    """1/(1 + exp(-u))"""


class LogOnePlusExp(sp.Function):
    """log(1 + exp(u))"""


class TanhShrink(sp.Function):
    """u - tanh(u)"""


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


def _tanh_shrinks(total: sp.Expr) -> list[sp.Expr]:
    """The terms of a sum, with c u - c tanh(u) as one. It is about c u³/3, so a vanishing signal would cancel."""
    terms = list(total.args)
    for term in total.args:
        for factor in (own for own in sp.Mul.make_args(term) if isinstance(own, sp.tanh)):
            size = -sp.Mul(*(other for other in sp.Mul.make_args(term) if other is not factor))
            if term in terms and (partner := size * factor.args[0]) in terms:
                terms.remove(partner)
                terms[terms.index(term)] = _raw(sp.Mul, size, _raw(TanhShrink, factor.args[0]))
    return terms


def _logistic_power(factor: sp.Expr) -> tuple[sp.Expr, int] | None:
    """(u, n), if the factor is (1 + exp(u))^-n."""
    if not (factor.is_Pow and factor.exp.is_Integer and factor.exp < 0 and factor.base.is_Add):
        return None
    others = [term for term in factor.base.args if term != 1]
    is_logistic = len(factor.base.args) == 2 and len(others) == 1 and isinstance(others[0], sp.exp)
    return (others[0].args[0], -int(factor.exp)) if is_logistic else None


def _with_logistics(factors: list[sp.Expr]) -> list[sp.Expr]:
    """exp(k u)/(1 + exp(u))^n = s(u)^k s(-u)^(n - k), with s the logistic function."""
    for factor in list(factors):
        if (found := _logistic_power(factor)) is None:
            continue
        u, n = found
        partners = ((k, f) for f in factors if isinstance(f, sp.exp) for k in range(1, n + 1) if f.args[0] == k * u)
        k, partner = next(partners, (0, None))
        factors = [other for other in factors if other is not factor and other is not partner]
        for argument, exponent in ((u, k), (-u, n - k)):
            if exponent:
                logistic = _raw(Logistic, argument)
                factors.append(logistic if exponent == 1 else _raw(sp.Pow, logistic, exponent))
    return factors


@lru_cache(maxsize=8192)
def without_overflow(node: sp.Expr) -> sp.Expr:
    """A stabilised expression in which no sigmoid or softplus passes through an exponential that overflows.

    This last step is the evaluator's alone, and also joins u - tanh(u).

    >>> x = sp.Symbol("x")
    >>> without_overflow(stabilise(sp.exp(x) / (1 + sp.exp(x)) ** 2))
    Logistic(-x)*Logistic(x)
    """
    if not (node.is_Add or node.is_Mul or node.is_Pow or node.is_Function) or hasattr(node, "operands"):
        return node
    if isinstance(node, Log1p) and isinstance(node.args[0], sp.exp):
        return _raw(LogOnePlusExp, without_overflow(node.args[0].args[0]))
    factors = list(sp.Mul.make_args(node))
    if any(map(_logistic_power, factors)):
        return _raw(sp.Mul, *map(without_overflow, _with_logistics(factors)))
    parts = _tanh_shrinks(node) if node.is_Add else node.args
    arguments = tuple(without_overflow(part) if isinstance(part, sp.Expr) else part for part in parts)
    return node if arguments == node.args else _raw(node.func, *arguments)
