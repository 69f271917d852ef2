"""Exactly where an expression can fail to be analytic."""

from collections.abc import Callable
from functools import lru_cache

import sympy as sp

from symjac.symbolic.special import RealPart
from symjac.symbols import x

# An expression that must not be 0 and, if the flag is set, not negative either: a branch cut.
Condition = tuple[sp.Expr, bool]
Rule = Callable[[sp.Expr], list[Condition]]

JUMPS = (sp.sign, sp.Heaviside, sp.Piecewise)
SWITCHES = (sp.Max, sp.Min, sp.Abs, *JUMPS)

_ENTIRE = ("exp", "expm1", "sin", "cos", "sinh", "cosh", "erf", "erfc", "erfi")
_ON_THE_AXIS: dict[str, Rule] = {
    "log": lambda u: [(u, True)],
    "log1p": lambda u: [(1 + u, True)],
    "acosh": lambda u: [(u - 1, True)],
    **dict.fromkeys(("asin", "acos", "atanh"), lambda u: [(1 - u, True), (1 + u, True)]),
    **dict.fromkeys(("coth", "csch"), lambda u: [(sp.sinh(u), False)]),
    **dict.fromkeys(("tan", "sec"), lambda u: [(sp.cos(u), False)]),
    **dict.fromkeys(("cot", "csc"), lambda u: [(sp.sin(u), False)]),
}
_ANYWHERE: dict[str, Rule] = {
    **_ON_THE_AXIS,
    **dict.fromkeys(("atan", "asinh"), lambda u: [(1 + u**2, True)]),
    **dict.fromkeys(("tanh", "sech"), lambda u: [(sp.cosh(u), False)]),
    **dict.fromkeys(_ENTIRE, lambda u: []),
}


def _conditions(node: sp.Expr, rules: dict[str, Rule]) -> list[Condition] | None:
    """Those that the outermost operation adds, if it has a rule."""
    if not node.args or node.is_Add or node.is_Mul:
        return []
    if node.is_Pow:
        cut = [] if node.exp.is_integer else [(node.base, True)]
        return cut if node.exp.is_positive else [*cut, (node.base, False)]
    rule = None if isinstance(node, sp.core.function.AppliedUndef) else rules.get(type(node).__name__.lower())
    return rule(node.args[0]) if rule else None


@lru_cache(maxsize=1024)
def singularities(expression: sp.Expr) -> tuple[Condition, ...] | None:
    """Conditions, innermost first, under which it is analytic in the complex plane; None if none are known.

    >>> singularities(1 / sp.log(x))
    ((x, True), (log(x), False))
    """
    if expression.has(sp.core.function.AppliedUndef):
        return None
    found = [_conditions(node, _ANYWHERE) for node in sp.postorder_traversal(expression) if node.free_symbols]
    return None if None in found else tuple(dict.fromkeys(condition for own in found for condition in own or ()))


@lru_cache(maxsize=1024)
def real_singularities(expression: sp.Expr) -> tuple[Condition, ...]:
    """The same for real x alone, in an expression that has no switch on x."""
    found: dict[sp.Expr, bool] = {}
    for node in sp.postorder_traversal(expression):
        for inner, is_cut in (node.args and node.args[0].has(x) and _conditions(node, _ON_THE_AXIS)) or ():
            found[inner] = is_cut or found.get(inner, False)
    return tuple(found.items())


def _complex_parts(node: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    """The real and imaginary parts of sums and products of real functions and complex constants."""
    if not node.has(sp.I):
        return node, sp.S.Zero
    if not (node.has(x) and (node.is_Add or node.is_Mul)):
        return node.as_real_imag()
    (a, b), *others = map(_complex_parts, node.args)
    for c, d in others:
        a, b = (a + c, b + d) if node.is_Add else (a * c - b * d, a * d + b * c)
    return a, b


def modulus(expression: sp.Expr) -> sp.Expr:
    """|f| for an f with complex coefficients, such as K/(1 - z K), or for its real part. A real f is kept."""
    if not expression.has(sp.I):
        return expression
    if isinstance(expression, RealPart):
        return modulus(expression.args[0])
    if expression.is_Mul:
        return sp.Mul(*map(modulus, expression.args))
    if expression.is_Pow and not expression.exp.has(sp.I):
        return modulus(expression.base) ** expression.exp
    real, imaginary = _complex_parts(expression)
    return sp.Pow(real**2 + imaginary**2, sp.S.Half, evaluate=not expression.has(x))
