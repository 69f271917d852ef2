"""An expression in x as a function of a tensor, in which no exponential overflows on the way to a finite result.

A part that holds exponentials is carried as a pair (m, s), which stands for m exp(s). The scale s is a constant to
autograd, so the gradient flows through m, and is as free of overflow as the value.
"""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import sympy as sp
import torch

from symjac.errors import InputError
from symjac.numerics.stable import Expm1, Log1p, Logistic, LogOnePlusExp, TanhShrink, stabilise, without_overflow
from symjac.symbols import x

Compiled = Callable[[torch.Tensor], Any]
Pair = tuple[torch.Tensor, torch.Tensor]

_NAMES = "exp log sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh erf erfc"
_FUNCTIONS: dict[Any, Any] = {getattr(sp, name): getattr(torch, name) for name in _NAMES.split()} | {
    sp.Add: operator.add,
    sp.Mul: operator.mul,
    sp.Pow: operator.pow,
    Expm1: torch.expm1,
    Log1p: torch.log1p,
    Logistic: torch.sigmoid,
    LogOnePlusExp: lambda u: torch.logaddexp(u, u.new_zeros(())),
    TanhShrink: torch.nn.functional.tanhshrink,
    sp.sech: lambda u: 2 * torch.exp(-torch.abs(u)) * torch.sigmoid(2 * torch.abs(u)),
}
_LOGARITHMIC = (Log1p, sp.asinh, sp.acosh)  # each is ±log |u| and a constant, far out
_SATURATING = (sp.tanh, sp.erf, sp.erfc, sp.atan, sp.sech, Logistic, sp.exp, Expm1)
_FAR = 40  # the logarithm of an argument beyond which those have their final form, and whose square fits in float32


def _scale_of(u: torch.Tensor) -> torch.Tensor:
    return u.detach().nan_to_num()


def _exp(u: torch.Tensor) -> Pair:
    return torch.exp(u - (s := _scale_of(u))), s


def _expm1(u: torch.Tensor) -> Pair:
    s = _scale_of(u).clamp(min=0)
    return torch.expm1(u - s) - torch.expm1(-s), s


def _sinh(u: torch.Tensor) -> Pair:
    s = _scale_of(u).abs()
    return (torch.expm1(u - s) - torch.expm1(-u - s)) / 2, s


def _cosh(u: torch.Tensor) -> Pair:
    s = _scale_of(u).abs()
    return (torch.exp(u - s) + torch.exp(-u - s)) / 2, s


def _sech(u: torch.Tensor) -> Pair:
    m, s = _cosh(u)
    return 1 / m, -s


def _vanishing(function: Compiled) -> Callable[[torch.Tensor], Pair]:
    """For a function that is exp(u) far below 0."""

    def pair(u: torch.Tensor) -> Pair:
        is_far = u < math.log(torch.finfo(u.dtype).eps)
        m, s = _exp(u)
        return torch.where(is_far, m, function(u)), torch.where(is_far, s, 0)

    return pair


_EXPONENTIALS = {sp.exp: _exp, Expm1: _expm1, sp.sinh: _sinh, sp.cosh: _cosh, sp.sech: _sech} | {
    kind: _vanishing(_FUNCTIONS[kind]) for kind in (Logistic, LogOnePlusExp)
}


def _sum(first: Pair, second: Pair) -> Pair:
    s = torch.maximum(first[1], second[1])
    return first[0] * torch.exp(first[1] - s) + second[0] * torch.exp(second[1] - s), s


def _product(first: Pair, second: Pair) -> Pair:
    return first[0] * second[0], first[1] + second[1]


def _joined(pair: Pair) -> torch.Tensor:
    return pair[0] * torch.exp(pair[1])


def _bounded(pair: Pair) -> Pair:
    """The number with its logarithm cut off at `_FAR`, and what was cut off."""
    m, s = pair
    kept = torch.minimum(s, (_FAR - m.detach().abs().log()).clamp(max=2 * _FAR))
    return m * torch.exp(kept), s - kept


def _has_scale(node: sp.Expr, *, growing: bool = False) -> bool:
    """Whether a part is made of exponentials, or with ``growing``, of some that are no sigmoid or softplus."""
    if not node.has(x):
        return False
    if node.is_Add or node.is_Mul or node.is_Pow:
        return (node.is_Pow and node.exp.has(x)) or any(_has_scale(part, growing=growing) for part in node.args)
    return type(node) in _EXPONENTIALS and not (growing and isinstance(node, Logistic | LogOnePlusExp))


def _paired(node: sp.Expr) -> Callable[[torch.Tensor], Pair]:
    if not _has_scale(node):
        plain = _plain(node)
        return lambda v: (plain(v) + (zero := v.new_zeros(())), zero)
    if node.is_Add or node.is_Mul:
        parts = list(map(_paired, node.args))
        return lambda v: reduce(_sum if node.is_Add else _product, [part(v) for part in parts])
    if node.is_Pow and not node.exp.has(x):
        base, power = _paired(node.base), float(node.exp)
        return lambda v: ((pair := base(v))[0] ** power, pair[1] * power)
    inner = _plain(node.exp * sp.log(node.base) if node.is_Pow else node.args[0])
    return lambda v: _EXPONENTIALS.get(type(node), _exp)(inner(v))


def _plain(node: sp.Expr) -> Compiled:
    """Pairs are used only where an infinity or a 0 would meet another, since they cost time."""
    if node == x:
        return lambda v: v
    if not node.has(x):
        number = float(node)
        return lambda _: number
    if type(node) not in _FUNCTIONS:
        raise InputError(f"PyTorch has no {node.func}.")
    function, first = _FUNCTIONS[type(node)], node.args[0]
    is_quotient = node.is_Mul and sum(map(_has_scale, node.args)) > 1 and _has_scale(node, growing=True)
    if is_quotient or (node.is_Pow and _has_scale(first) and not (node.exp.is_Integer and node.exp > 0)):
        whole = _paired(node)
        return lambda v: _joined(whole(v))
    if isinstance(node, sp.log) and _has_scale(first):
        inner = _paired(first)
        return lambda v: (pair := inner(v))[0].log() + pair[1]
    if isinstance(node, _LOGARITHMIC) and _has_scale(first, growing=True):
        inner = _paired(first)
        return lambda v: function((pair := _bounded(inner(v)))[0]) + pair[0].sign() * pair[1]
    if isinstance(node, _SATURATING) and _has_scale(first, growing=True):
        inner = _paired(first)
        return lambda v: function(_bounded(inner(v))[0])
    arguments = list(map(_plain, node.args))
    if len(arguments) == 1:
        return lambda v: function(arguments[0](v))
    return lambda v: reduce(function, [argument(v) for argument in arguments])


def compiled(expression: sp.Expr) -> Compiled:
    """The function, which calls on SymPy no more."""
    return _plain(without_overflow(stabilise(expression)))
