"""An activation as a PyTorch module. Only `Activation.to_torch` imports this, and with it PyTorch.

Each piece is evaluated on inputs that are moved into it, so that one that overflows or is undefined elsewhere can't
put NaN into the gradient. Sums of exponentials, as in sigmoids and softpluses, go by their logarithms, since their
plain forms overflow.
"""

import operator
from collections.abc import Callable
from functools import reduce
from itertools import pairwise
from typing import Any

import sympy as sp
import torch

from symjac.errors import InputError
from symjac.formulas.formula import Formula
from symjac.formulas.landmarks import landmarks
from symjac.formulas.pieces import SHARES, Piece, is_analytic_at, one_sided
from symjac.formulas.points import inside
from symjac.formulas.tracing import Tracer
from symjac.inputs.guards import substitute
from symjac.numerics.stable import Expm1, Log1p, stabilise
from symjac.symbols import x

_NAMES = "exp log sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh erf erfc"
_FUNCTIONS: dict[Any, Any] = {getattr(sp, name): getattr(torch, name) for name in _NAMES.split()} | {
    sp.Add: operator.add,
    sp.Mul: operator.mul,
    sp.Pow: operator.pow,
    Expm1: torch.expm1,
    Log1p: torch.log1p,
    sp.sech: lambda u: 2 * torch.exp(-torch.abs(u)) * torch.sigmoid(2 * torch.abs(u)),
}


_SATURATING = (sp.tanh, sp.erf, sp.erfc, sp.atan, sp.exp)  # each is at its limit where its argument is ±exp(_SATURATED)
_SATURATED = 80

Compiled = Callable[[torch.Tensor], Any]


def _exponent(term: sp.Expr) -> sp.Expr | None:
    """u, if the term is exp(u), perhaps with a positive factor, or is a positive constant."""
    factor, rest = term.as_independent(x, as_Add=False)
    is_exponential = factor.is_positive and (rest == 1 or isinstance(rest, sp.exp))
    return sp.log(factor) + (0 if rest == 1 else rest.args[0]) if is_exponential else None


def _logarithm(node: sp.Expr) -> Compiled | None:
    """That of a sum of exponentials, found without them, or else None."""
    exponents = list(map(_exponent, sp.Add.make_args(node.rewrite(sp.exp) if isinstance(node, sp.cosh) else node)))
    if None in exponents or not node.has(x):
        return None
    terms = list(map(_compiled, exponents))
    return lambda v: reduce(torch.logaddexp, [term(v) + torch.zeros_like(v) for term in terms])


def _quotient(node: sp.Expr) -> Compiled | None:
    """A product with a sum of exponentials in its denominator, in which all such factors make one exponential."""
    logarithms, others = [], []
    for factor in sp.Mul.make_args(node):
        base, power = factor.args if factor.is_Pow and factor.exp.is_number else (factor, 1)
        if logarithm := _logarithm(base):
            logarithms.append((float(power), logarithm))
        else:
            others.append(factor)
    if not any(power < 0 for power, _ in logarithms):
        return None
    rest = _compiled(sp.Mul(*others, evaluate=False))
    return lambda v: rest(v) * torch.exp(reduce(operator.add, [power * log(v) for power, log in logarithms]))


def _compiled(node: sp.Expr) -> Compiled:
    """An expression as a function of a tensor, which calls on SymPy no more."""
    if node == x:
        return lambda v: v
    if not node.has(x):
        number = float(node)
        return lambda _: number
    if isinstance(node, sp.log | Log1p) and (found := _logarithm(node.args[0] + int(isinstance(node, Log1p)))):
        return found
    if (node.is_Mul or node.is_Pow) and (found := _quotient(node)):
        return found
    if type(node) not in _FUNCTIONS:
        raise InputError(f"PyTorch has no {node.func}.")
    function, arguments = _FUNCTIONS[type(node)], list(map(_compiled, node.args))
    factor, inner = node.args[0].as_independent(x, as_Add=False)
    if isinstance(node, _SATURATING) and isinstance(inner, sp.exp):  # whose infinite slope would meet a slope of 0
        exponent, sign = _compiled(inner.args[0] + sp.log(abs(factor))), float(sp.sign(factor))
        return lambda v: function(sign * torch.exp(exponent(v).clamp(max=_SATURATED)))
    if len(arguments) == 1:
        return lambda v: function(arguments[0](v))
    return lambda v: reduce(function, [argument(v) for argument in arguments])


def _line_at_hole(left: Piece, right: Piece) -> tuple[float, float, float]:
    """The value and the slope at a kink where the formula fails, and the scale on which it is smooth there, or 0."""
    value, slope = (float(one_sided(function, left.upper, -1)) for function in (left.value, left.slope))
    widths = [width for _, width in landmarks(left.value, left.lower, left.upper, reach=1.0)]
    return value, slope, min([1.0, *widths]) if left.value == right.value else 0.0


class FormulaModule(torch.nn.Module):
    """φ, elementwise, in the dtype and on the device of its input. It has no parameters."""

    def __init__(self, formula: Formula) -> None:
        super().__init__()
        self.formula = formula
        self._pieces = [
            (float(p.upper), float(inside(p.lower, p.upper, SHARES[0])), _compiled(stabilise(p.value)))
            for p in formula.pieces
        ]
        self._holes = {
            float(left.upper): _line_at_hole(left, right)
            for left, right in pairwise(formula.pieces)
            if not is_analytic_at(left.value, left.upper)
        }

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
        for hole, (height, slope, scale) in self._holes.items():  # beside a 0/0, the tangent is nearer than the formula
            here = (inputs - hole).abs() <= scale * torch.finfo(inputs.dtype).eps ** 0.5
            result, is_left = torch.where(here, height + slope * (inputs - hole), result), is_left & ~here
        for upper, inner, value in self._pieces:
            here, is_left = is_left & (inputs <= upper), is_left & (inputs > upper)
            result = torch.where(here, value(torch.where(here, inputs, inner)), result)
        return result
