"""The steps of a PyTorch model, from the graph that `torch.fx` records of it.

The graph is run on a real input, with each tensor's description beside it. A trace can't see everything: a test of the
input's type, a tensor that is overwritten under another name, or a gradient of the model's own making. So the run must
give the model's own output and gradient. All this is done to copies, since a model may change itself as it runs.
"""

import copy
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import fx, nn
from torch.nn.utils.parametrize import ParametrizationList

from symjac.errors import InputError
from symjac.formulas.torch_module import FormulaModule
from symjac.inputs.tensors import untensored
from symjac.numerics.arithmetic import Floats
from symjac.pytorch.steps import Described, Step, described, linear_steps

_SHAPE_QUERIES = {getattr, "size", "dim", "numel"}


@contextmanager
def _refusing(start: str) -> Iterator[None]:
    """The model's own code runs in here, and may raise anything."""
    try:
        yield
    except Exception as error:
        raise InputError(f"{start}: {error}") from error


def _name(stack: dict[str, Any], call: str = "a call") -> str:
    """That of the innermost module that is running, with the ``call`` if the module is the user's own."""
    path, kind = list(stack.values())[-1] if stack else ("", nn.Module)
    module = f"{path.partition('.')[2] or 'the model'} ({kind.__name__})"
    return module if stack and kind.__module__.startswith(("torch.nn", "symjac")) else f"{call} in {module}"


class _GraphTracer(fx.Tracer):
    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        """PyTorch's own modules are looked into as well, so that each layer has one form, that of its function."""
        return isinstance(module, FormulaModule | ParametrizationList)


class _Describer(fx.Interpreter):
    """Runs the graph with no tensor changed in place, and describes those that depend on the input."""

    def run_node(self, node: fx.Node) -> Any:
        arguments, keywords = self.fetch_args_kwargs_from_env(node)
        if not node.op.startswith("call"):
            return super().run_node(node)
        name = _name(node.meta.get("nn_module_stack", {}), node.name)
        real = fx.node.map_aggregate((arguments, keywords), lambda v: v.tensor.clone() if type(v) is Described else v)
        with _refusing(f"On its input x, the model fails at {name}"):
            result = getattr(self, node.op)(node.target, *real)
        is_constant = not any(isinstance(self.env[source], Described) for source in node.all_input_nodes)
        if is_constant or (node.target in _SHAPE_QUERIES and not isinstance(result, torch.Tensor)):
            return result
        if node.meta.get("is_ignored"):
            return replace(self.env[node.all_input_nodes[0]], tensor=result)
        target = self.fetch_attr(str(node.target)) if node.op == "call_module" else node.target
        with _refusing(f"Can't express {name}"):
            is_direct = any(isinstance(value, Described) for value in (*arguments, *keywords.values()))
            if not (is_direct and isinstance(result, torch.Tensor)):
                raise InputError("it is no layer that the theory covers.")
            return described(name, target, arguments, keywords, result)


def copied(model: Any) -> nn.Module:
    """A copy on the CPU, inside a module that calls it as a user does, with the input alone."""
    if not isinstance(model, nn.Module):
        raise InputError(f"model must be a torch.nn.Module; got {type(model).__name__}.")
    if any(isinstance(module, torch.jit.ScriptModule) for module in model.modules()):
        raise InputError("torch.fx can't look into a TorchScript module. Give the model as it was before scripting.")
    if any(nn.parameter.is_lazy(parameter) or parameter.is_meta for parameter in model.parameters()):
        raise InputError("The model's parameters have no values yet: it is lazy, or on the meta device.")
    for name, module in model.named_modules():
        if module._forward_hooks or module._forward_pre_hooks:
            raise InputError(f"Can't express {name or 'the model'} ({type(module).__name__}): it has a forward hook.")
    with _refusing("Can't copy the model"), torch.inference_mode(False):
        return nn.Sequential(copy.deepcopy(model)).cpu()


def read_inputs(x: Any) -> Floats:
    with _refusing("x must be a tensor or an array of finite real numbers, for one input of the model or a batch"):
        inputs = np.asarray(untensored(x)).astype(float, casting="same_kind")
        if not (inputs.size and np.isfinite(inputs).all()):
            raise InputError("it is empty, or not finite.")
    return inputs


def _random_state() -> tuple[Any, Any]:
    return torch.get_rng_state().tolist(), random.getstate()


def _graph(model: nn.Module) -> fx.Graph:
    tracer, state = _GraphTracer(), _random_state()
    try:
        graph = tracer.trace(model)
    except Exception as error:
        raise InputError(f"torch.fx can't trace {_name(tracer.module_stack)}: {error}") from error
    if state != _random_state():
        raise InputError("The model draws random numbers as it runs. Of such layers only dropout is covered.")
    return graph


def _run(forward: Callable[[torch.Tensor], Any], x: torch.Tensor) -> tuple[Any, torch.Tensor, torch.Tensor]:
    """The result, its tensor, and the gradient of a random sum of that. Dropout has the same masks in each run."""
    torch.default_generator.manual_seed(0)
    result = forward((x := x.clone().requires_grad_()).clone())
    if not isinstance(y := getattr(result, "tensor", result), torch.Tensor):
        raise InputError("The model must take one tensor and return one tensor.")
    with _refusing("The model has no gradient"):
        return result, y.detach().nan_to_num(), torch.autograd.grad(y, x, torch.randn(y.shape))[0].double().nan_to_num()


def steps_of(model: nn.Module, x: Any, *, to_logits: bool = False) -> tuple[Step, ...]:
    """The steps of a `copied` model, which hold its own parameters. If ``x`` is None it is run on a random row.

    With ``to_logits``, a softmax at the very end is left out.
    """
    with torch.random.fork_rng(devices=[]), torch.inference_mode(False), torch.enable_grad():
        untraced, graph = copy.deepcopy(model), _graph(model)
        describer, last = _Describer(model, graph=graph), list(graph.nodes)[-2]
        last.meta["is_ignored"] = to_logits and "softmax" in getattr(last.target, "__name__", str(last.target))
        describer.extra_traceback = False
        used = (describer.fetch_attr(str(node.target)) for node in graph.nodes if node.op == "get_attr")
        matrices = [tensor for tensor in (*used, *model.parameters()) if getattr(tensor, "ndim", 0) == 2]
        if not matrices:
            raise InputError("The model has no linear layer, so nothing in it is random.")
        x = (torch.randn(1, matrices[0].shape[1]) if x is None else torch.tensor(x)).to(matrices[0].dtype)
        result, y, gradient = _run(lambda inputs: describer.run(Described(inputs)), x)
        with _refusing("Can't express the model's output"):
            steps = result.all_steps()
        _, true_y, true_gradient = _run(_refusing("The model fails")(untraced), x)
    tolerance = torch.finfo(x.dtype).eps ** 0.5 * true_gradient.norm()  # gradients may be added up in another order
    if not torch.equal(y, true_y) or (gradient - true_gradient).norm() > tolerance:
        raise InputError(
            "The model's output or gradient is not that of its trace. It may be that it overwrites a tensor that it "
            "uses again, as inplace=True at the start of a branch does, tests its input's type, or changes gradients."
        )
    if not (linears := linear_steps(steps)):
        raise InputError("The model has no linear layer, so nothing in it is random.")
    seen = set()
    for step, parameter in ((s, p) for s in linears for p in (s.weight, s.bias) if p is not None):
        if id(parameter) in seen:
            raise InputError(f"The parameters of {step.name} are used twice. The theory needs independent layers.")
        seen.add(id(parameter))
    return steps
