"""A PyTorch model as steps in series, with skips around some of them.

`torch.fx` records what ``forward`` does as a graph. Each tensor in it is described here by the steps that lead to it
from the input, and by an elementwise function of their result that is not a step yet. So ``x * sigmoid(x)`` grows
into one activation. A sum of two tensors with different steps is a skip, if the steps of one begin those of the other.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import sympy as sp
import torch
from torch import fx, nn
from torch.nn import functional

from symjac.errors import InputError
from symjac.formulas.formula import Formula, read
from symjac.formulas.torch_module import FormulaModule
from symjac.symbols import x

_SUMS = {operator.add: 1, torch.add: 1, "add": 1, "add_": 1, operator.sub: -1, torch.sub: -1, "sub": -1, "sub_": -1}
_ARITHMETIC = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": operator.truediv}
_AUGMENTED = {
    operator.iadd: operator.add,
    operator.isub: operator.sub,
    operator.imul: operator.mul,
    operator.itruediv: operator.truediv,
}
_RESHAPES = {torch.flatten, torch.reshape, "flatten", "reshape", "view", nn.Flatten}
_IDENTITIES = {torch.clone, "clone", "contiguous", nn.Identity}
_SHAPE_QUERIES = {getattr, "size", "dim"}
_NORMS = {functional.layer_norm, functional.rms_norm}
_LINEARS = {nn.Linear, nn.modules.linear.NonDynamicallyQuantizableLinear}


@dataclass(frozen=True, eq=False)
class LinearStep:
    """A linear layer's parameters."""

    name: str
    weight: torch.Tensor
    bias: torch.Tensor | None


@dataclass(frozen=True, eq=False)
class Normalisation:
    """LayerNorm if it is ``centred``, and otherwise RMSNorm."""

    name: str
    centred: bool
    eps: float | None
    weight: torch.Tensor | None
    bias: torch.Tensor | None


@dataclass(frozen=True, eq=False)
class Mask:
    """Dropout, in a model that is in training mode."""

    name: str
    p: float


@dataclass(frozen=True)
class FunctionStep:
    """x → factor · shape(x), which is an activation if it has a ``formula``. Multiples of one shape count as equal."""

    name: str = field(compare=False)
    formula: Formula | None = field(compare=False)
    factor: sp.Expr = field(compare=False)
    shape: sp.Expr = x


@dataclass(frozen=True, eq=False)
class Skip:
    """x → skip · x + scale · branch(x)."""

    name: str
    branch: tuple["Step", ...]
    scale: sp.Expr
    skip: sp.Expr


Step = LinearStep | Normalisation | Mask | FunctionStep | Skip


@dataclass(frozen=True)
class _Tensor:
    """``function`` of the result of ``steps``. No function means that result itself."""

    steps: tuple[Step, ...]
    name: str = ""
    function: Callable[[Any], Any] | None = None

    def at(self, value: Any) -> Any:
        return value if self.function is None else self.function(value)

    def scaled_steps(self) -> tuple[tuple[Step, ...], sp.Expr]:
        """The steps, with the function among them unless it is a constant factor, and that factor."""
        if self.function is None:
            return self.steps, sp.S.One
        try:
            formula = read(self.function)
        except InputError as error:
            raise InputError(f"Can't express {self.name}: it is no layer that the theory covers. {error}") from None
        factor, shape = formula.expression.as_coeff_Mul()
        if shape == x:
            return self.steps, factor
        return (*self.steps, FunctionStep(self.name, formula, factor, shape)), sp.S.One

    def all_steps(self) -> tuple[Step, ...]:
        steps, factor = self.scaled_steps()
        return steps if factor == 1 else (*steps, FunctionStep(self.name, None, factor))


def _recorded(operation: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda self, other: self.tracer.create_proxy("call_function", operation, (self, other), {})


class _Proxy(fx.Proxy):
    """torch.fx records ``x += y`` as ``x + y``, which hides that every other name of x changes too."""

    __iadd__, __isub__, __imul__, __itruediv__ = map(_recorded, _AUGMENTED)


class _Tracer(fx.Tracer):
    def proxy(self, node: fx.Node) -> fx.Proxy:
        return _Proxy(node, self)

    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        """One of our own activations is not looked into, so it keeps its exact formula."""
        return isinstance(module, FormulaModule) or super().is_leaf_module(module, name)


class _Shape:
    """A value that was read from a tensor's shape, and serves only to reshape."""


class _Reader(fx.Interpreter):
    """Runs the graph on descriptions of tensors."""

    def _is_used_later(self, node: fx.Node) -> bool:
        """Whether the input of a call is used after it, under its own name or another, as after ``view``."""
        aliases = [other for other, value in self.env.items() if value is self.env[node.all_input_nodes[0]]]
        return any(user is not node and user not in self.env for alias in aliases for user in alias.users)

    def run_node(self, node: fx.Node) -> Any:
        if not node.op.startswith("call"):
            return super().run_node(node)
        arguments, keywords = self.fetch_args_kwargs_from_env(node)
        module = self.fetch_attr(str(node.target)) if node.op == "call_module" else None
        kind = _AUGMENTED.get(node.target, node.target) if module is None else type(module)
        name = f"{node.name}" if module is None else f"{node.target} ({type(module).__name__})"
        given = [*arguments, *keywords.values()]
        tensors = [value for value in given if isinstance(value, _Tensor)]
        if kind in _SHAPE_QUERIES or (not tensors and any(isinstance(value, _Shape) for value in given)):
            return _Shape()
        if not tensors:
            return super().run_node(node)
        _refuse_hooks(name, module)
        if _overwrites(node, module, keywords) and self._is_used_later(node):
            raise InputError(f"{name} overwrites a tensor that the model uses again. Write it out of place.")
        if kind in _IDENTITIES or (kind in _RESHAPES and not _holds_linear(tensors[0].steps)):
            return tensors[0]
        if any(isinstance(value, _Shape) for value in given) and kind not in _NORMS:
            raise InputError(f"Can't express {name}: it reads a tensor's shape. Write that number as a constant.")
        if step := _own_step(name, kind, module, arguments[1:], keywords):
            return _Tensor((*tensors[0].all_steps(), step))
        if kind in (nn.Dropout, functional.dropout):  # in evaluation mode
            return tensors[0]
        if all(tensor.steps == tensors[0].steps for tensor in tensors):
            if module is not None and len(given) == 1 and tensors[0].function is None:
                return _Tensor(tensors[0].steps, name, module)
            return _Tensor(tensors[0].steps, name, _composed(kind if module is None else module, arguments, keywords))
        if kind in _SUMS and len(tensors) == 2:
            return _skip(name, tensors[0], tensors[1], _SUMS[kind] * sp.Rational(str(keywords.get("alpha", 1))))
        raise InputError(f"Can't express {name}: two paths may meet only in a skip, as in x + f(x).")


def _refuse_hooks(name: str, module: nn.Module | None) -> None:
    if module is not None and (module._forward_hooks or module._forward_pre_hooks):
        raise InputError(f"Can't express {name}: it has a forward hook, as weight_norm adds, which tracing can't see.")


def _overwrites(node: fx.Node, module: nn.Module | None, keywords: dict[str, Any]) -> bool:
    if module is not None:
        return bool(getattr(module, "inplace", False))
    name = getattr(node.target, "__name__", str(node.target))
    return node.target in _AUGMENTED or bool(keywords.get("inplace")) or name.endswith("_")


def _holds_linear(steps: tuple[Step, ...]) -> bool:
    return any(isinstance(step, LinearStep | Skip) for step in steps)


def _own_step(name: str, kind: Any, module: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Step | None:
    """The step for a call that is not elementwise. ``arguments`` are those after its input."""

    def settings(*names: str) -> list[Any]:
        known = dict(zip(names, arguments, strict=False)) | keywords
        return [known.get(key) if module is None else getattr(module, key, None) for key in names]

    if kind in _LINEARS or kind is functional.linear:
        return LinearStep(name, *settings("weight", "bias"))
    if kind in (nn.Dropout, functional.dropout):
        p, training = settings("p", "training")
        return Mask(name, p) if training and p else None
    if kind in (nn.LayerNorm, functional.layer_norm):
        shape, weight, bias, eps = settings("normalized_shape", "weight", "bias", "eps")
    elif kind in (nn.RMSNorm, functional.rms_norm):
        (shape, weight, eps), bias = settings("normalized_shape", "weight", "eps"), None
    else:
        return None
    if isinstance(shape, tuple | list) and len(shape) > 1:
        raise InputError(f"Can't express {name}: it normalises over more than the last dimension.")
    return Normalisation(name, kind in (nn.LayerNorm, functional.layer_norm), eps, weight, bias)


def _composed(target: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Callable[[Any], Any]:
    """A call on functions of one tensor, as a function of that tensor."""

    def function(value: Any) -> Any:
        def at(argument: Any) -> Any:
            if isinstance(argument, torch.Tensor) and len(entries := argument.unique()) == 1:
                return entries.item()  # as in a fresh LayerScale
            return argument.at(value) if isinstance(argument, _Tensor) else argument

        first, *rest = map(at, arguments)
        options = {key: at(option) for key, option in keywords.items() if key != "inplace"}
        if isinstance(first, int | float) and target in _ARITHMETIC:  # a method of a constant tensor
            return _ARITHMETIC[target](first, *rest, **options)
        if isinstance(target, str):
            return getattr(first, target.rstrip("_"))(*rest, **options)
        return target(first, *rest, **options)

    return function


def _skip(name: str, left: _Tensor, right: _Tensor, sign: sp.Expr) -> _Tensor:
    """left + sign · right."""
    (first, first_factor), (second, second_factor) = left.scaled_steps(), right.scaled_steps()
    sides = (first, first_factor), (second, sign * second_factor)
    (trunk, skip), (longer, scale) = sorted(sides, key=lambda side: len(side[0]))
    if longer[: len(trunk)] != trunk:
        raise InputError(f"Can't express {name}: it adds two branches, and a skip must carry its input unchanged.")
    for own, shared in zip(trunk, longer, strict=False):
        if isinstance(own, FunctionStep) and isinstance(shared, FunctionStep) and own.factor != shared.factor:
            skip *= own.factor / shared.factor  # only the last step can differ, since modules compare by identity
    return _Tensor((*longer[: len(trunk)], Skip(name, longer[len(trunk) :], scale, skip)))


def linear_steps(steps: tuple[Step, ...]) -> list[LinearStep]:
    """The linear layers, in the order in which they act."""
    nested = (linear_steps(step.branch) if isinstance(step, Skip) else [step] for step in steps)
    return [step for group in nested for step in group if isinstance(step, LinearStep)]


def steps_of(model: Any) -> tuple[Step, ...]:
    """The steps of a model with one input and one output. The model is not run, and not changed."""
    if not isinstance(model, nn.Module):
        raise InputError(f"model must be a torch.nn.Module; got {type(model).__name__}.")
    if any(nn.parameter.is_lazy(parameter) or parameter.is_meta for parameter in model.parameters()):
        raise InputError("The model's parameters have no values yet: it is lazy, or on the meta device.")
    _refuse_hooks("the model", model)
    tracer = _Tracer()
    root = nn.Sequential(model) if tracer.is_leaf_module(model, "") else model
    try:
        graph = tracer.trace(root)
    except Exception as error:  # the model's own code runs here, and may raise anything
        raise InputError(f"torch.fx can't trace the model: {error}") from error
    reader = _Reader(root, garbage_collect_values=False, graph=graph)
    reader.extra_traceback = False
    inputs = [node for node in graph.nodes if node.op == "placeholder" and not node.args]
    output = reader.run(_Tensor(())) if len(inputs) <= 1 else None
    if not isinstance(output, _Tensor):
        raise InputError("The model must take one tensor and return one tensor.")
    steps, seen, width = output.all_steps(), set(), None
    for layer in linear_steps(steps):
        if not isinstance(layer.weight, torch.Tensor):
            raise InputError(f"The weights of {layer.name} depend on the input.")
        if width not in (None, layer.weight.shape[1]):
            raise InputError(f"{layer.name} takes {layer.weight.shape[1]} features, but it is given {width}.")
        width = len(layer.weight)
        if id(layer.weight) in seen:
            raise InputError(f"The weights of {layer.name} are used twice. The theory needs independent layers.")
        seen.add(id(layer.weight))
    return steps
