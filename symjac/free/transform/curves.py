"""The continuous part of a law, as the image of a weight on the line."""

from dataclasses import dataclass
from functools import lru_cache

import sympy as sp

from symjac.formulas.formula import Formula
from symjac.formulas.pieces import Piece, is_zero
from symjac.formulas.shape import period, value_range
from symjac.free.transform.curve_weights import Gaussian, Weight, WrappedGaussian
from symjac.gaussian.single.integrands import parity, right_half
from symjac.gaussian.single.panels import gaussian_reach
from symjac.numerics.arithmetic import Arithmetic, Values
from symjac.numerics.caching import cached_property
from symjac.symbols import x

_SEAM = sp.Rational(5637, 10_000)  # of a period: the ends of a wound curve keep off its zeros and turning points


@dataclass(frozen=True)
class Curve:
    """K = root(x)², where x has the density ``weight``."""

    roots: tuple[Piece, ...]
    weight: Weight
    period: sp.Expr | None = None  # of K, if it repeats along the whole line under a Gaussian

    def ranges(self, ar: Arithmetic) -> list[tuple[Values, Values]]:
        """The interval that K sweeps on each piece."""
        found = []
        for piece in self.roots:
            low, high = value_range(ar, piece)
            small, large = sorted((abs(low), abs(high)))
            lowest = ar.number(0) if low < 0 < high else small * small
            found.append((ar.settle(lowest), ar.settle(large * large if ar.isfinite(large) else large)))
        return found

    def wound_if_wide(self, ar: Arithmetic, q: Values) -> "Curve":
        """The same law on one period, if this variance spans more. Its cost then doesn't grow with the variance."""
        return self._wound if self.period and gaussian_reach(ar) * ar.sqrt(q) > ar.number(self.period) else self

    @cached_property
    def _wound(self) -> "Curve":
        root = Piece((_SEAM - 1) * self.period, _SEAM * self.period, self.roots[0].value)
        return Curve((root,), WrappedGaussian(self.period))


def _period_of_square(root: sp.Expr) -> sp.Expr | None:
    if (length := period(root)) is None:
        return None
    for _ in range(2):
        shifted = root.xreplace({x: x + length / 2})
        if not (is_zero(shifted - root) or is_zero(shifted + root)):
            break
        length /= 2
    return length


@lru_cache(maxsize=256)
def slope_curve(formula: Formula) -> Curve:
    """φ' on the pieces where it varies, under a Gaussian. An even φ'² is folded onto x > 0."""
    slopes = tuple(Piece(piece.lower, piece.upper, piece.slope) for piece in formula.pieces)
    folded = parity(slopes) != 0
    roots = tuple(piece for piece in (right_half(slopes) if folded else slopes) if piece.value.has(x))
    return Curve(roots, Gaussian(1 + folded), _period_of_square(slopes[0].value) if len(slopes) == 1 else None)
