"""An activation as a PyTorch module. Only `Activation.to_torch` imports this, and with it PyTorch.

Each piece is evaluated on inputs that are moved into it, so that one that overflows or is undefined elsewhere can't
put NaN into the gradient. Beside a 0/0 the formula cancels, and its slope more so, and a Taylor polynomial takes over.
"""

from functools import reduce
from typing import Any

import sympy as sp
import torch
from flint import arb, arb_poly

from symjac.formulas.formula import Formula
from symjac.formulas.landmarks import landmarks
from symjac.formulas.pieces import SHARES, Piece, is_analytic_at, one_sided
from symjac.formulas.points import ball_around, inside
from symjac.formulas.taylor import coefficients
from symjac.formulas.torch_expressions import compiled
from symjac.formulas.tracing import Tracer
from symjac.inputs.guards import substitute
from symjac.numerics.multi import Balls
from symjac.symbols import x

_TERMS = 10
_BESIDE = 128  # a series is taken at the distance 2^-128 from the 0/0
_BALLS = Balls(32 * _BESIDE)  # since each term, and each order of the 0/0, cancels that many bits
_OCTAVES = range(24, -64, -1)  # of the radii that are tried
_MOST_CANCELLED = 16  # the sum of a polynomial's terms' sizes, over its value


class _TaylorPatch:
    """A piece beside an end at which its formula fails. ``side`` is 1 at its lower end, and -1 at its upper one."""

    def __init__(self, piece: Piece, end: sp.Expr, side: int) -> None:
        self.end, self.side = float(end), side
        marks = set(landmarks(piece.value, piece.lower, piece.upper, reach=abs(self.end) + 1)) - {(0.0, 1.0)}
        widest = min([float(piece.upper - piece.lower) / 2, *(max(abs(c - self.end) / 8, w) for c, w in marks)])
        value, slope = (one_sided(function, end, side) for function in (piece.value, piece.slope))
        with _BALLS.working() as ar:
            centre = ball_around(end, ar.bits)
            terms = coefficients(ar, piece.value, centre + side * ar.two_to(-_BESIDE), _TERMS)
            terms[:2] = ar.number(value), ar.number(slope)

            def fits(step: arb, eps: float) -> bool:
                [true] = coefficients(ar, piece.value, centre + side * step, 1)
                is_tame = arb_poly(list(map(abs, terms)))(step) < _MOST_CANCELLED * abs(true)
                return bool(is_tame and abs(arb_poly(terms)(side * step) - true) < eps * abs(true))

            # For each dtype, a radius and the coefficients in (x - end)/radius. Without a series, only the end is met.
            self._forms = {}
            for dtype in (torch.float32, torch.float64):
                radii, eps = (2.0**octave for octave in _OCTAVES if 2.0**octave <= widest), torch.finfo(dtype).eps
                radius = next((r for r in radii if all(fits(arb(r * share), eps) for share in (1, *SHARES))), 0.0)
                kept = enumerate(terms if radius else terms[:2])
                self._forms[dtype] = radius, [float(term * arb(radius or 1) ** order) for order, term in kept]

    def __call__(self, inputs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Where it applies, and its values there. The end itself belongs to the piece on its left."""
        (radius, terms), offset = self._forms[inputs.dtype], inputs - self.end
        here = (offset.abs() <= radius) & ((offset > 0) == (self.side > 0))
        step = torch.where(here, offset, 0) / (radius or 1)
        return here, reduce(lambda total, term: total * step + term, reversed(terms))


class FormulaModule(torch.nn.Module):
    """φ, elementwise, in the dtype and on the device of its input. It has no parameters."""

    def __init__(self, formula: Formula) -> None:
        super().__init__()
        self.formula = formula
        self._pieces = [
            (float(p.upper), float(inside(p.lower, p.upper, SHARES[0])), compiled(p.value)) for p in formula.pieces
        ]
        self._patches = [
            _TaylorPatch(piece, end, side)
            for piece in formula.pieces
            for end, side in ((piece.lower, 1), (piece.upper, -1))
            if end.is_finite and not is_analytic_at(piece.value, end)
        ]

    def __reduce__(self) -> tuple[type, tuple[Formula]]:
        return FormulaModule, (self.formula,)

    def extra_repr(self) -> str:
        return self.formula.label

    def forward(self, inputs: Any) -> Any:
        if isinstance(inputs, Tracer):  # as part of a larger activation
            inputs.run.needs_tensors = True
            return Tracer(substitute(self.formula.expression, {x: inputs.expression}), inputs.run)
        wide = inputs.to(torch.promote_types(inputs.dtype, torch.float32))  # in float16 even x³ overflows
        return self._values(wide).type_as(inputs.new_zeros(()) * 1.0)

    def _values(self, inputs: torch.Tensor) -> Any:
        if len(self._pieces) == 1:
            return self._pieces[0][-1](inputs)
        result, is_left = inputs * 0, inputs == inputs  # a NaN stays a NaN
        for patch in self._patches:
            here, values = patch(inputs)
            result, is_left = torch.where(here, values, result), is_left & ~here
        for upper, inner, value in self._pieces:
            here, is_left = is_left & (inputs <= upper), is_left & (inputs > upper)
            result = torch.where(here, value(torch.where(here, inputs, inner)), result)
        return result
