"""An activation as a PyTorch module. Only `Activation.to_torch` imports this, and with it PyTorch.

Each piece is evaluated on inputs that are moved into it, so that one that overflows or is undefined elsewhere can't
put NaN into the gradient. Sigmoids and softpluses are recognised, since their plain forms overflow.
"""

import math
import operator
from functools import reduce
from typing import Any

import sympy as sp
import torch

from symjac.errors import InputError
from symjac.formulas.formula import Formula
from symjac.formulas.pieces import SHARES, is_analytic_at, one_sided
from symjac.formulas.points import inside
from symjac.numerics.stable import Expm1, Log1p, stabilise
from symjac.symbols import x

_NAMES = "exp log sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh erf erfc"
_FUNCTIONS = {getattr(sp, name): getattr(torch, name) for name in _NAMES.split()} | {
    Expm1: torch.expm1,
    Log1p: torch.log1p,
    sp.sech: lambda u: 2 * torch.exp(-torch.abs(u)) * torch.sigmoid(2 * torch.abs(u)),
}


def _evaluate(node: sp.Expr, known: dict[sp.Expr, Any]) -> Any:
    if node not in known:
        known[node] = _operation(node, known) if node.has(x) else float(node)
    return known[node]


def _operation(node: sp.Expr, known: dict[sp.Expr, Any]) -> Any:
    first = node.args[0]
    if isinstance(node, Log1p) and isinstance(first, sp.exp):
        return -torch.nn.functional.logsigmoid(-_evaluate(first.args[0], known))
    if node.is_Pow and node.exp.is_negative and first.is_Add and isinstance(first - 1, sp.exp):
        return torch.sigmoid(-_evaluate((first - 1).args[0], known)) ** -float(node.exp)
    arguments = [_evaluate(argument, known) for argument in node.args]
    if node.is_Add or node.is_Mul or node.is_Pow:
        return reduce(operator.add if node.is_Add else operator.mul if node.is_Mul else operator.pow, arguments)
    if type(node) not in _FUNCTIONS:
        raise InputError(f"PyTorch has no {node.func}.")
    return _FUNCTIONS[type(node)](*arguments)


class FormulaModule(torch.nn.Module):
    """φ, elementwise, in the dtype and on the device of its input. It has no parameters."""

    def __init__(self, formula: Formula) -> None:
        super().__init__()
        self.formula = formula
        self._pieces = [
            (float(p.lower), float(p.upper), float(inside(p.lower, p.upper, SHARES[0])), stabilise(p.value))
            for p in formula.pieces
        ]
        singular = [piece for piece in formula.pieces[:-1] if not is_analytic_at(piece.value, piece.upper)]
        self._holes = {float(piece.upper): float(one_sided(piece.value, piece.upper, -1)) for piece in singular}
        self(torch.zeros(1))  # a function that PyTorch lacks is refused now

    def extra_repr(self) -> str:
        return self.formula.label

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        if len(self._pieces) == 1:
            return _evaluate(self._pieces[0][-1], {x: inputs})  # type: ignore[no-any-return]
        result = inputs * 0  # a NaN stays a NaN
        for lower, upper, inner, value in self._pieces:
            here = (inputs > lower if lower > -math.inf else inputs >= lower) & (
                inputs < upper if upper in self._holes else inputs <= upper
            )
            result = torch.where(here, _evaluate(value, {x: torch.where(here, inputs, inner)}), result)
        for hole, height in self._holes.items():
            result = torch.where(inputs == hole, height, result)
        return result
