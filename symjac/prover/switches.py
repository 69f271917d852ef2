"""Abs, Max, Piecewise and their kin, decided by proved signs and never by SymPy's numerical comparisons."""

from collections.abc import Mapping
from functools import reduce
from itertools import combinations
from typing import Any

import sympy as sp
from sympy.concrete.expr_with_limits import ExprWithLimits
from sympy.core.relational import Relational

from symjac.formulas.singularities import SWITCHES
from symjac.inputs.guards import piecewise
from symjac.symbolic.constants import try_sign
from symjac.symbolic.vanishing import is_undefined

_BINDERS = (ExprWithLimits, sp.Derivative, sp.Subs, sp.Limit, sp.Lambda, sp.RootSum, sp.CRootOf, sp.Order)


def tests(switch: sp.Expr) -> list[sp.Expr]:
    """The expressions whose signs decide a switch."""
    if isinstance(switch, sp.Piecewise):
        return sorted({r.lhs - r.rhs for _, test in switch.args for r in test.atoms(Relational)}, key=str)
    if isinstance(switch, sp.Max | sp.Min):
        return [a - b for a, b in combinations(switch.args, 2)]
    return [switch.args[0]]


def branch(switch: sp.Expr, signs: dict[sp.Expr, Any]) -> sp.Expr:
    if isinstance(switch, sp.Piecewise):
        truths = {r: r.func(signs[r.lhs - r.rhs], 0) for _, test in switch.args for r in test.atoms(Relational)}
        return next((value for value, test in switch.args if test.xreplace(truths) == sp.true), sp.nan)
    if isinstance(switch, sp.Max | sp.Min):
        loses = -1 if isinstance(switch, sp.Max) else 1
        return reduce(lambda best, other: other if signs[best - other] == loses else best, switch.args)
    sign = signs[switch.args[0]]
    return sign * switch.args[0] if isinstance(switch, sp.Abs) else switch.func(sign, *switch.args[1:])


def substituted(node: Any, change: Mapping[Any, sp.Expr]) -> Any:
    """A simultaneous substitution, which decides each switch on numbers whose signs can be proved."""
    if node in change:
        return change[node]
    if not (change and node.has(*change)):
        return node
    if isinstance(node, sp.Expr) and (not node.has(*SWITCHES) or hasattr(node, "variables")):
        is_plain = all(key.is_Symbol for key in change) and not node.has(*_BINDERS)
        return node.xreplace(change) if is_plain else node.subs(change, simultaneous=True)
    if isinstance(node, sp.Piecewise):
        return piecewise(*(tuple(substituted(part, change) for part in pair.args) for pair in node.args))
    arguments = [substituted(argument, change) for argument in node.args]
    if not (node.is_Relational or isinstance(node, SWITCHES)):
        return node.func(*arguments)
    if any(is_undefined(argument) for argument in arguments):
        return sp.false if node.is_Relational else sp.nan
    node = node.func(*arguments, evaluate=False)
    if node.free_symbols or not (node.is_Relational or isinstance(node, SWITCHES)):
        return node
    if node.is_Relational:
        sign = try_sign(node.lhs - node.rhs)
        return node if sign is None else node.func(sign, 0)
    signs = {test: try_sign(test) for test in tests(node)}
    return node if None in signs.values() else branch(node, signs)
