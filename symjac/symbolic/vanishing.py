"""Exact zeros, by rewriting. A zero is never inferred from a value's being small.

Each rewriting is an identity, or multiplies by a denominator. Constants that SymPy would misjudge are sealed first.
"""

import math
from collections.abc import Callable
from functools import lru_cache

import sympy as sp
from sympy.concrete.expr_with_limits import ExprWithLimits
from sympy.functions.elementary.hyperbolic import HyperbolicFunction
from sympy.functions.elementary.trigonometric import TrigonometricFunction
from sympy.polys.polyerrors import BasePolynomialError

from symjac.symbolic.computed import Computed
from symjac.symbolic.opaque import Opaque, enclosure, seal
from symjac.symbols import x

_HIGHEST_DEGREE = 64
_LONGEST_POWER = 10**5
_LONGEST_SIMPLIFIED = 120  # operations; SymPy's time on more is unbounded in practice


def is_undefined(expression: sp.Basic) -> bool:
    """Whether it has no finite value. An infinite limit of integration or an untaken branch doesn't count."""
    if expression in (sp.nan, sp.zoo, sp.oo, -sp.oo) or isinstance(expression, sp.AccumBounds):
        return True
    is_lazy = isinstance(expression, sp.Piecewise | sp.Limit | ExprWithLimits)
    return not is_lazy and any(map(is_undefined, expression.args))


def is_small(expression: sp.Expr, operations: int) -> bool:
    """Whether SymPy can factor it quickly. It reads exp(1000 x) as a polynomial of degree 1000."""
    exponents = [power.exp for power in expression.atoms(sp.Pow)]
    exponents += [f.args[0] for f in expression.atoms(sp.exp, HyperbolicFunction, TrigonometricFunction)]
    return sp.count_ops(expression) <= operations and all(
        abs(getattr(term.as_coeff_Mul()[0], "p", 1)) <= _HIGHEST_DEGREE
        for exponent in exponents
        for term in sp.Add.make_args(sp.expand(exponent))
    )


def _respelt(expression: sp.Expr) -> sp.Expr:
    """Sealed values in terms that need no seal, where there are any: erfc(9) becomes 1 - erf(9)."""

    def spelling(value: sp.Expr) -> sp.Expr:
        value = value.rewrite(sp.erfc, sp.erf).rewrite([HyperbolicFunction, TrigonometricFunction], sp.exp)
        return seal(sp.expand_log(value, deep=False) if isinstance(value, sp.log) else value)

    return expression.xreplace({atom: spelling(atom.content) for atom in expression.atoms(Opaque)})


def _numerator(expression: sp.Expr) -> sp.Expr:
    return sp.expand(sp.numer(sp.together(expression)))


def _exponentials(expression: sp.Expr) -> sp.Expr:
    expression = expression.rewrite(sp.erfc, sp.erf).rewrite([HyperbolicFunction, TrigonometricFunction], sp.exp)
    return _numerator(sp.expand(expression))


def _logarithms(expression: sp.Expr) -> sp.Expr:
    if not is_small(expression, _LONGEST_SIMPLIFIED):
        return expression
    logarithmic = expression.rewrite([sp.asinh, sp.acosh, sp.atanh, HyperbolicFunction], sp.log)
    return _numerator(logarithmic.replace(sp.log, lambda u: sp.log(sp.factor(u.rewrite(HyperbolicFunction, sp.exp)))))


def _is_above_one(number: sp.Expr) -> bool:
    ball = enclosure(number, 1, 0)
    return ball is not None and bool(ball.imag.is_zero() and ball.real > 1)


def _arctangents(expression: sp.Expr) -> sp.Expr:
    """atan c = π/2 - atan(1/c) for c > 0. It is applied to constants above 1."""
    steep = (angle for angle in expression.atoms(sp.atan) if angle.is_number and _is_above_one(angle.args[0]))
    return _numerator(expression.xreplace({angle: sp.pi / 2 - sp.atan(1 / angle.args[0]) for angle in steep}))


def _algebraic_degree(number: sp.Expr) -> int:
    """A bound on the degree of an algebraic number: a q-th root has degree q, and cos(π p/q) has at most that."""
    roots = [power.exp.q for power in number.atoms(sp.Pow) if power.exp.is_Rational]
    angles = [f.args[0].as_coeff_Mul()[0] for f in number.atoms(sp.exp, TrigonometricFunction)]
    orders = [root.poly.degree() for root in number.atoms(sp.CRootOf)]
    return math.prod(roots + orders) * math.lcm(*(getattr(angle, "q", 1) for angle in angles))


def _is_algebraic(node: sp.Expr) -> bool:
    """Whether a number's form shows it to be algebraic. SymPy's own test evaluates it, at any cost."""
    if isinstance(node, sp.exp | TrigonometricFunction):
        return bool(node.args[0].as_coeff_Mul()[1] == (sp.I * sp.pi if isinstance(node, sp.exp) else sp.pi))
    if node.is_Add or node.is_Mul or (node.is_Pow and node.exp.is_Rational):
        return all(map(_is_algebraic, node.args))
    return bool(node.is_Rational or node is sp.I or isinstance(node, sp.CRootOf))


def _algebraic(expression: sp.Expr) -> sp.Expr:
    """An algebraic number is 0 if its minimal polynomial is x."""
    is_modest = _is_algebraic(expression) and _algebraic_degree(expression) <= _HIGHEST_DEGREE
    return sp.S.Zero if is_modest and sp.minimal_polynomial(expression, x) == x else expression


def _at_own_root(expression: sp.Expr) -> sp.Expr:
    """A numerical root is an exact zero of the function that defines it."""
    for root in expression.atoms(Computed):
        if (function := root.recipe.vanishing()) is not None:
            value = function.subs(x, root)
            if 0 in (_numerator(expression - value), _numerator(expression + value)):
                return sp.S.Zero
    return expression


def _simplified(expression: sp.Expr) -> sp.Expr:
    is_short = is_small(expression, _LONGEST_SIMPLIFIED) and not expression.has(Computed)
    is_modest = is_short and _algebraic_degree(expression) <= _HIGHEST_DEGREE**2
    return sp.simplify(expression, doit=False) if is_modest else expression


_REWRITINGS: tuple[Callable[[sp.Expr], sp.Expr], ...] = (
    _numerator, _at_own_root, _exponentials, _logarithms, _arctangents, _algebraic, _simplified,
)  # fmt: skip


@lru_cache(maxsize=1024)
def vanishes(expression: sp.Expr) -> bool:
    """Whether exact rewriting takes an expression to 0. False means only that it didn't.

    >>> vanishes(sp.atan(3) + sp.atan(sp.S.One / 3) - sp.pi / 2), vanishes(sp.atan(3) + sp.atan(3) - sp.pi / 2)
    (True, False)
    >>> vanishes(sp.tanh(x) - 2 / (1 + sp.exp(-2 * x)) + 1), vanishes(sp.exp(-1000))
    (True, False)
    """
    if expression.is_Rational or expression.has(sp.Float) or is_undefined(expression):
        return expression is sp.S.Zero
    # Rewriting would write out an unevaluated power such as 2^(10^8), so each counts as an unknown.
    powers = (power for power in expression.atoms(sp.Pow) if power.base.is_Rational and power.exp.is_number)
    long = (power for power in powers if any(abs(n) > _LONGEST_POWER for n in power.exp.atoms(sp.Rational)))
    expression = _respelt(seal(expression.xreplace({power: sp.Dummy() for power in long})))
    for rewrite in _REWRITINGS:
        try:
            if rewrite(expression) is sp.S.Zero:
                return True
        except (BasePolynomialError, NotImplementedError, TypeError):
            continue
    return False
