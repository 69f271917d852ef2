"""A PyTorch model as steps in series, with skips around some of them.

Each tensor is described by the steps that lead to it from the input, and by an elementwise function of their result
that is not a step yet. So ``x * sigmoid(x)`` grows into one activation. A sum of two tensors with different steps is a
skip, if the steps of one begin those of the other.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import sympy as sp
import torch
from torch.nn import functional

from symjac.errors import InputError
from symjac.formulas.formula import read
from symjac.formulas.torch_module import FormulaModule
from symjac.formulas.tracing import traced
from symjac.inputs.exact import exact
from symjac.inputs.tensors import untensored
from symjac.layers import Dropout, LayerNorm, Linear, RMSNorm, Scale
from symjac.model.layer import Layer
from symjac.model.leaves import Elementwise
from symjac.symbols import x

_SIGNS = {"add": 1, "sub": -1, "subtract": -1}
_RESHAPES = {"flatten", "unflatten", "reshape", "view", "squeeze", "unsqueeze", "clone", "contiguous"}
_CASTS = {"to", "type", "type_as", "float", "double", "half", "bfloat16"}
_DROPOUTS = {"dropout", "dropout1d", "dropout2d", "dropout3d", "alpha_dropout", "feature_alpha_dropout"}


@dataclass(frozen=True, eq=False)
class ModuleStep:
    """A linear layer, a normalisation or a dropout, with its parameters. Its variances are not in ``layer`` yet."""

    name: str
    layer: Layer
    weight: Any = None
    bias: Any = None
    squares: tuple[float, ...] = (0.0, 0.0)  # the mean squares of its real input and output
    concentration: float = 0.0  # Σ x⁴/(Σ x²)² of its real input, which is 1 over the number of units that count


@dataclass(frozen=True)
class FunctionStep:
    """x → factor · shape(x), which is an activation or a `Scale`. Multiples of one shape count as equal."""

    name: str = field(compare=False)
    layer: Layer = field(compare=False)
    factor: sp.Expr = field(compare=False)
    shape: sp.Expr


@dataclass(frozen=True, eq=False)
class SkipStep:
    """x → skip · x + scale · branch(x)."""

    name: str
    branch: tuple["Step", ...]
    scale: sp.Expr
    skip: sp.Expr


Step = ModuleStep | FunctionStep | SkipStep


def linear_steps(steps: tuple[Step, ...]) -> list[ModuleStep]:
    """The linear layers, in the order in which they act."""
    nested = (linear_steps(step.branch) if isinstance(step, SkipStep) else [step] for step in steps)
    return [s for group in nested for s in group if isinstance(s, ModuleStep) and isinstance(s.layer, Linear)]


@dataclass(frozen=True)
class Described:
    """A tensor of the model, which is ``function`` of the result of ``steps``. No function means that result itself."""

    tensor: torch.Tensor
    steps: tuple[Step, ...] = ()
    name: str = ""
    function: Callable[[Any], Any] | None = None

    def scaled_steps(self) -> tuple[tuple[Step, ...], sp.Expr]:
        """The steps, with the function among them unless it is a constant factor, and that factor."""
        if self.function is None:
            return self.steps, sp.S.One
        try:
            formula = read(self.function)
        except InputError as error:
            raise InputError(f"what it has from {self.name} is no activation. {error}") from None
        factor, shape = formula.expression.as_coeff_Mul()
        if shape == x:
            return self.steps, factor
        return (*self.steps, FunctionStep(self.name, Elementwise(formula), factor, shape)), sp.S.One

    def all_steps(self) -> tuple[Step, ...]:
        steps, factor = self.scaled_steps()
        return steps if factor == 1 else (*steps, FunctionStep(self.name, Scale(factor), factor, x))


# The parameters of these have PyTorch's names, so that a call's arguments bind to them as they do there.


def _linear(input: Described, weight: Any, bias: Any = None) -> tuple[Layer, Any, Any]:
    if weight.ndim != 2 or not weight.is_floating_point() or (bias is not None and bias.shape != weight.shape[:1]):
        raise InputError("it needs a real matrix, and a bias for each of its rows or none.")
    return Linear(len(weight)), weight, bias


def _layer_norm(
    input: Described, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> tuple[Layer, Any, Any]:
    if torch.Size(normalized_shape).numel() != input.tensor.shape[-1]:
        raise InputError("it normalises over more than the last dimension.")
    return LayerNorm(eps), weight, bias


def _rms_norm(input: Described, normalized_shape: Any, weight: Any = None, eps: Any = None) -> tuple[Layer, Any, Any]:
    _layer_norm(input, normalized_shape)
    rounding = torch.finfo(torch.promote_types(input.tensor.dtype, torch.float32)).eps  # PyTorch's default
    return RMSNorm(rounding if eps is None else eps), weight, None


def _dropout(input: Described, p: float = 0.5, training: bool = True, inplace: bool = False) -> tuple[Layer, Any, Any]:
    return Dropout(p), None, None


_MODULES: dict[Any, Callable[..., tuple[Layer, Any, Any]]] = {
    functional.linear: _linear,
    functional.layer_norm: _layer_norm,
    functional.rms_norm: _rms_norm,
    functional.dropout: _dropout,
}


def _skip(name: str, sign: int, input: Described, other: Described, alpha: Any = 1) -> tuple[Step, ...]:
    """The steps of input + sign · alpha · other."""
    terms = (*input.scaled_steps(), 1), (*other.scaled_steps(), sign * exact(alpha, "alpha"))
    (trunk, factor, skip), (longer, scale, weight) = sorted(terms, key=lambda term: len(term[0]))
    if longer[: len(trunk)] != trunk:
        raise InputError("it adds two branches. A skip needs x + f(x), where f begins with a layer and no activation.")
    following = longer[len(trunk)]  # terms with equal steps make an activation, and don't come here
    if isinstance(following, FunctionStep) and following.layer == Scale(factor):  # both terms begin with that factor
        trunk, factor = (*trunk, following), sp.S.One
    scale, skip = scale * weight, skip * factor
    for own, shared in zip(trunk, longer, strict=False):
        if isinstance(own, FunctionStep) and isinstance(shared, FunctionStep):
            skip *= own.factor / shared.factor  # only the last step can differ, since modules compare by identity
    return (*longer[: len(trunk)], SkipStep(name, longer[len(trunk) :], scale, skip))


def _composed(target: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Callable[[Any], Any]:
    """A call on functions of one tensor, as a function of that tensor."""

    def function(value: Any) -> Any:
        def at(argument: Any) -> Any:
            if isinstance(argument, torch.Tensor):
                # As the decimals that it prints. More than one, unlike a fresh LayerScale, are refused.
                return torch.tensor(np.unique(untensored(argument * 1)).astype(str).astype(float))
            return (argument.function or torch.clone)(value) if isinstance(argument, Described) else argument

        given, options = list(map(at, arguments)), {key: at(option) for key, option in keywords.items()}
        if isinstance(target, str):
            return operator.methodcaller(target, *given[1:], **options)(given[0])
        return target(*given, **options)

    return function


def described(
    name: str, target: Any, arguments: tuple[Any, ...], keywords: dict[str, Any], result: torch.Tensor
) -> Described:
    """The ``result`` of one call of a function, a method or a module. An `InputError` says why there is none."""
    first, *others = (value for value in (*arguments, *keywords.values()) if isinstance(value, Described))
    kind = getattr(target, "__name__", str(target)).rstrip("_")
    is_cast = kind in _CASTS and first.tensor.is_floating_point() and result.is_floating_point()
    if (
        kind in _RESHAPES
        or is_cast
        or (kind in _DROPOUTS and not (keywords.get("training", True) and keywords.get("p", 1)))
    ):
        has_units = any(not isinstance(step, FunctionStep) for step in first.steps)
        if result.numel() != first.tensor.numel() or (has_units and result.shape[-1:] != first.tensor.shape[-1:]):
            raise InputError("it regroups the units of a layer.")
        return replace(first, tensor=result)
    if target in _MODULES:
        if others:
            raise InputError("its parameters depend on the input.")
        powers = first.tensor.detach().double().square()
        concentration = (powers / powers.sum(-1, keepdim=True)).square().sum(-1).nan_to_num().mean().item()
        squares = tuple(tensor.detach().double().square().mean().item() for tensor in (first.tensor, result))
        step = ModuleStep(name, *_MODULES[target](*arguments, **keywords), squares, concentration)
        return Described(result, (*first.all_steps(), step))
    if kind in ("matmul", "mm", "addmm", "einsum"):
        raise InputError("write a linear layer with nn.Linear or F.linear.")
    if any(value.tensor.numel() != result.numel() for value in (first, *others)):
        raise InputError("it changes the number of units, and is no linear layer.")
    if all(other.steps == first.steps for other in others):
        if isinstance(target, FormulaModule) and first.function is None:
            return Described(result, first.steps, name, target)  # which keeps the formula's own text
        try:  # now, so that this call is refused by name, and not a later one
            traced(function := _composed(target, arguments, keywords))
        except InputError as error:
            raise InputError(f"it is no layer that the theory covers. {error}") from None
        return Described(result, first.steps, name, function)
    if kind not in _SIGNS:
        raise InputError("two paths may meet only in a skip, as in x + f(x).")
    return Described(result, _skip(name, _SIGNS[kind], *arguments, **keywords))
