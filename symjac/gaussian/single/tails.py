"""A proof that a mesh reaches far enough: that ∫ |f|^k ρ beyond its radius R is below a given size θ.

A small term that grows fast has its mass far beyond the rest, where no node would look. It is enough that

    |f(x)|^k ρ(x) x² ≤ θ R    for |x| ≥ R.

Interval arithmetic shows that on cells, out to where the `majorant`s of f and ρ take over.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import sympy as sp
from flint import arb

from symjac import symbols
from symjac.errors import HeavyTail
from symjac.formulas.cells import Cell, subdivide
from symjac.formulas.pieces import Piece
from symjac.formulas.points import FIRST_BALLS, span, with_estimates
from symjac.formulas.scales import T
from symjac.formulas.shape import majorant
from symjac.formulas.singularities import modulus
from symjac.symbolic.intervals import INFINITY, Interval, Ranges, rational
from symjac.symbols import x

_FINEST_CELL = 2.0**-6  # beside its distance from 0; it is cheaper to lengthen the mesh than to look closer
_LEAST_VARIANCE = arb((1, -70_000))  # far out a wider Gaussian is higher, and this one outweighs any coefficient
_VARIANCE_BITS = 40  # to which q is rounded up, which keeps it below `largest_variance`


@dataclass(frozen=True)
class Remainder:
    """What a mesh of this radius leaves out. ``density`` is in x and q, and ``allowed`` has θ R for each power k."""

    density: sp.Expr
    q: arb
    radius: arb
    allowed: Mapping[int, arb]

    def is_negligible(self, piece: Piece) -> bool:
        """Whether the bound is proved on a piece. Call it inside the scope of `FIRST_BALLS`."""
        value, ends = modulus(with_estimates(piece.value)), span(piece.lower, piece.upper)
        for side, stretch in ((1, ends), (-1, -ends)):
            near, far = (stretch & Interval(self.radius, INFINITY)).ends
            if far == INFINITY and (far := self._start_of_far_bound(value, side, near)) == INFINITY:
                return False
            low, high = (near, far) if side > 0 else (-Interval(near, far)).ends
            if not all(holds for _, holds in subdivide(low, high, lambda cell: self._on_cell(value, cell), value)):
                return False
        return True

    def _on_cell(self, value: sp.Expr, cell: Cell) -> bool | None:
        box = {x: Interval(cell.low, cell.high), symbols.q: Interval.around(self.q)}
        height, rest = abs(cell.ranges(value)).high, abs(Ranges(FIRST_BALLS, box)(self.density * x**2)).high
        holds = all(height**k * rest <= most for k, most in self.allowed.items())
        return holds or (False if cell.is_narrow(_FINEST_CELL) else None)

    def _start_of_far_bound(self, value: sp.Expr, side: int, least: arb) -> arb:
        """The distance from which on the majorants prove the bound, or ∞ if they don't."""
        with FIRST_BALLS.longer(_VARIANCE_BITS).working():
            q = rational((+self.q.max(_LEAST_VARIANCE)).upper())
        f, rho = majorant(value, side), majorant(self.density.xreplace({symbols.q: q}), side)
        start = max(least, f.start, rho.start)
        for k, most in reversed(list(self.allowed.items())):
            scale = f.scale**k * rho.scale * T**2
            if scale.direction > 0 and f.is_sharp and rho.is_sharp:
                raise HeavyTail
            if not f.size**k * rho.size * scale.values(start).high <= most:
                return INFINITY
        return start
