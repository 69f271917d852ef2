"""SymPy numbers that keep their defining computation, so that they serve any precision."""

from contextlib import suppress
from functools import lru_cache
from typing import Any

import mpmath
import sympy as sp

from symjac.errors import LostPrecision
from symjac.numerics.arithmetic import Arithmetic, Real
from symjac.numerics.float64 import FLOAT
from symjac.numerics.operations import require_service
from symjac.numerics.precision import as_mpmath, converge, fits_float

_sort_key = lru_cache(maxsize=4096)(repr)


class Recipe:
    """How to compute one real number. Subclasses are frozen dataclasses."""

    encloses = False  # whether `value` bounds all its errors, and so serves balls

    def value(self, ar: Arithmetic) -> Real:
        raise NotImplementedError

    def vanishing(self) -> sp.Expr | None:
        """An expression in x of which the number is an exact zero, if it is defined as one."""
        return None

    def names(self) -> tuple[str, str] | None:
        """The number's name in text and in LaTeX. Without one it prints as its leading digits."""
        return None

    def __float__(self) -> float:
        return float(_converged(self, 18))

    # SymPy orders the terms of a sum by comparing their contents.
    def __lt__(self, other: object) -> bool:
        return _sort_key(self) < _sort_key(other)

    def __gt__(self, other: object) -> bool:
        return _sort_key(self) > _sort_key(other)


@lru_cache(maxsize=1024)
def _converged(recipe: Recipe, digits: int) -> mpmath.mpf:
    return as_mpmath(converge(recipe.value, digits), digits)


class NumberAtom(sp.AtomicExpr):
    """A constant that SymPy knows only through ``evalf``. Generated code holds its digits."""

    is_number = is_commutative = True

    def _pythoncode(self, printer: Any) -> str:
        return str(printer._print(self.evalf(17)))

    _numpycode = _lambdacode = _pythoncode

    def _mpmathcode(self, printer: Any) -> str:
        return str(printer._print(self.evalf(mpmath.mp.dps + 2)))


class Computed(NumberAtom):
    """A real number given by a `Recipe`: a root, a fixed point or a layer's variance."""

    is_real = is_finite = True
    recipe: Any

    def __new__(cls, recipe: Recipe) -> "Computed":
        self = super().__new__(cls)
        self.recipe = recipe
        return self

    def __getnewargs__(self) -> tuple[Recipe]:
        return (self.recipe,)

    def _hashable_content(self) -> tuple[Recipe]:
        return (self.recipe,)

    @property
    def encloses(self) -> bool:
        return bool(self.recipe.encloses)

    def in_arithmetic(self, ar: Arithmetic) -> Real:
        require_service(ar, self)
        return self.recipe.value(ar)

    def _eval_evalf(self, prec: int) -> sp.Float:
        if prec <= 32:  # SymPy's assumptions ask for a few bits, again and again
            with FLOAT.working(), suppress(LostPrecision):
                if fits_float(rough := self.recipe.value(FLOAT)):
                    return sp.Float(float(rough), precision=prec)
        return sp.Float(_converged(self.recipe, max(18, prec * 302 // 1000 + 1)), precision=prec)

    def __float__(self) -> float:
        return float(self.recipe)

    def _sympystr(self, printer: Any) -> str:
        names = self.recipe.names()
        return names[0] if names else f"{float(self):.10g}..."

    def _latex(self, printer: Any) -> str:
        names = self.recipe.names()
        return names[1] if names else printer._print(self.evalf(10)) + r"\ldots"


class PositiveComputed(Computed):
    """A `Computed` number known to be positive, which saves SymPy from evaluating it to find out."""

    is_positive = True
