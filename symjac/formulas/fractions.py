"""A sum over one denominator, where its terms cancel exactly.

The derivative of a sigmoid s is s - s². Far out these terms agree to many digits, and interval arithmetic finds the
sign of their difference only on very short cells. The numerator has the same zeros, and nothing left to cancel.
"""

import sympy as sp

from symjac.inputs.guards import is_small_polynomial
from symjac.symbols import x

_HYPERBOLIC = (sp.sinh, sp.cosh, sp.tanh)
_MOST = 3  # denominators, and the highest power of one; with more, the expanded numerator is long


def numerator(total: sp.Expr) -> sp.Expr:
    """That of a short sum of fractions with functions in it. Any other expression is kept.

    >>> s = sp.exp(x) / (1 + sp.exp(x))
    >>> numerator(s - s**2)
    exp(x)
    """
    powers = [power for power in total.atoms(sp.Pow) if power.base.has(x) and power.base != x]
    is_short = total.is_Add and all(power.exp.is_Rational and abs(power.exp) <= _MOST for power in powers)
    if not is_short or not 0 < len({power.base for power in powers if power.exp < 0}) <= _MOST:
        return total
    if any(power.base.has(sp.erf) for power in powers):  # multiplied out, 1 + erf could no longer be read as erfc
        return total
    if total.is_rational_function(x) or not all(
        is_small_polynomial(node.args[0], 1) for node in total.atoms(*_HYPERBOLIC)
    ):
        return total
    hidden: dict[sp.Expr, sp.Dummy] = {}

    def rational_form(node: sp.Expr) -> sp.Expr:
        """With a symbol for each root and function, other than the exponential of a line."""
        if not node.has(x) or node == x or (isinstance(node, sp.exp) and is_small_polynomial(node.args[0], 1)):
            return node
        if isinstance(node, _HYPERBOLIC):
            return node.rewrite(sp.exp)
        if node.is_Pow and node.exp.is_Rational and (fraction := node.exp % 1):
            root = hidden.setdefault(node.base**fraction, sp.Dummy())
            return root * rational_form(node.base) ** (node.exp - fraction)
        is_arithmetic = node.is_Add or node.is_Mul or (node.is_Pow and node.exp.is_Integer)
        return node.func(*map(rational_form, node.args)) if is_arithmetic else hidden.setdefault(node, sp.Dummy())

    top = sp.expand(sp.numer(sp.together(rational_form(total))))
    return top.xreplace({symbol: node for node, symbol in hidden.items()})
