"""Exactly where an expression can fail to be analytic."""

from collections.abc import Callable
from functools import lru_cache

import sympy as sp

# An expression that must not be 0 and, if the flag is set, not negative either: a branch cut.
Condition = tuple[sp.Expr, bool]

_ENTIRE = ("exp", "expm1", "sin", "cos", "sinh", "cosh", "erf", "erfc", "erfi")
_CONDITIONS: dict[str, Callable[[sp.Expr], Condition]] = {
    "log": lambda u: (u, True),
    "log1p": lambda u: (1 + u, True),
    "acosh": lambda u: (u - 1, True),
    **dict.fromkeys(("atan", "asinh"), lambda u: (1 + u**2, True)),
    **dict.fromkeys(("asin", "acos", "atanh"), lambda u: (1 - u**2, True)),
    **dict.fromkeys(("tanh", "sech"), lambda u: (sp.cosh(u), False)),
    **dict.fromkeys(("coth", "csch"), lambda u: (sp.sinh(u), False)),
    **dict.fromkeys(("tan", "sec"), lambda u: (sp.cos(u), False)),
    **dict.fromkeys(("cot", "csc"), lambda u: (sp.sin(u), False)),
}


@lru_cache(maxsize=1024)
def singularities(expression: sp.Expr) -> tuple[Condition, ...] | None:
    """Conditions, innermost first, under which it is analytic in the complex plane; None if none are known.

    >>> singularities(1 / sp.log(sp.Symbol("u")))
    ((u, True), (log(u), False))
    """
    found: list[Condition] = []
    for node in sp.postorder_traversal(expression):
        name = type(node).__name__.lower()
        if isinstance(node, sp.core.function.AppliedUndef):
            return None
        if not node.args or not node.free_symbols or node.is_Add or node.is_Mul or name in _ENTIRE:
            continue
        if node.is_Pow:
            found += [(node.base, True)] * (not node.exp.is_Integer)
            found += [(node.base, False)] * (not node.exp.is_positive)
        elif name in _CONDITIONS:
            found.append(_CONDITIONS[name](node.args[0]))
        else:
            return None
    return tuple(dict.fromkeys(found))
