"""Periods, from algebra alone: a formula is periodic if x enters it only through waves of commensurate frequencies."""

from functools import lru_cache

import sympy as sp

from symjac.formulas.derivatives import derivative
from symjac.inputs.guards import call
from symjac.symbols import x

WAVES = (sp.sin, sp.cos, sp.tan, sp.cot, sp.sec, sp.csc)


def has_waves(expression: sp.Expr) -> bool:
    return any(wave.has(x) for wave in expression.atoms(*WAVES))


@lru_cache(maxsize=1024)
def period(expression: sp.Expr) -> sp.Expr | None:
    """A period, though not always the least.

    >>> period(sp.sin(2 * x) + sp.exp(sp.cos(3 * x))), period(sp.sin(x) + sp.sin(sp.sqrt(2) * x))
    (2*pi, None)
    """
    waves = [wave for wave in expression.atoms(*WAVES) if wave.has(x) and not derivative(wave.args[0]).has(x)]
    if not waves or expression.xreplace({wave: sp.Dummy() for wave in waves}).has(x):
        return None
    first, *others = sorted((derivative(wave.args[0]) for wave in waves), key=sp.default_sort_key)
    ratios = [other / first for other in others]
    if not all(ratio.is_Rational for ratio in ratios):
        return None
    return 2 * sp.pi / call(sp.Abs, first) * sp.ilcm(1, 1, *(ratio.q for ratio in ratios))
