"""A PyTorch model's parameters, drawn as a network says.

The model's steps and the network's layers are walked side by side. They must agree in all but what a draw doesn't
depend on: the widths, dropout, and the eps of a normalisation.
"""

import math
from collections.abc import Iterator
from itertools import pairwise, zip_longest
from typing import Any

import numpy as np
import torch

from symjac.api.networks import Network
from symjac.api.samples import generator
from symjac.errors import InputError
from symjac.formulas.pieces import SHARES
from symjac.formulas.points import inside
from symjac.formulas.torch_module import FormulaModule
from symjac.layers import Dropout, Linear, Repeat, Residual, Scale
from symjac.model.leaves import Elementwise
from symjac.model.weights import WEIGHTS
from symjac.numerics.arithmetic import Floats
from symjac.pytorch.graph import copied, read_inputs, steps_of
from symjac.pytorch.steps import ModuleStep, SkipStep, Step

_ALL_SCALES = np.sinh(np.linspace(-20, 20, 801) + 0.01)
_TOLERANCE = 1e-6  # a model's constants are float32 numbers
_HEADROOM = 10  # standard deviations that a parameter's dtype must hold


def _unrolled(items: tuple[Any, ...]) -> Iterator[Any]:
    """Layers or steps in order, without dropout. A block's skip factor follows it, as a `Scale` of its own."""
    for item in items:
        if isinstance(item, Repeat):
            yield from _unrolled(tuple(item.unrolled()))
        elif isinstance(item, Residual | SkipStep):
            yield from (item, Scale(item.skip))
        elif not isinstance(getattr(item, "layer", item), Dropout):
            yield item


def _trial_points(items: tuple[Any, ...]) -> Floats:
    """Points on every scale, and some in each piece of each activation, however narrow or far out that is."""
    layers = (getattr(item, "layer", item) for item in _unrolled(items))
    pieces = {piece for layer in layers if isinstance(layer, Elementwise) for piece in layer.formula.pieces}
    return np.union1d(_ALL_SCALES, [float(inside(p.lower, p.upper, share)) for p in pieces for share in SHARES])


def _close(first: Floats, second: Floats, points: Floats) -> bool:
    """For values at the trial points. A rounded constant inside a function moves it in proportion to x."""
    floor = _TOLERANCE * min(1, np.nanmax(np.abs(second))) * (1 + np.abs(points))
    return bool(np.allclose(first, second, rtol=_TOLERANCE, atol=floor, equal_nan=True))


def _comparable(items: tuple[Any, ...], points: Floats) -> list[Any]:
    """With each run of activations and factors as its values at the trial points. The identity is left out."""
    joined: list[Any] = []
    for item in _unrolled(items):
        if not isinstance(layer := getattr(item, "layer", item), Elementwise | Scale):
            joined.append(item)
            continue
        values = torch.as_tensor(joined.pop() if joined and isinstance(joined[-1], np.ndarray) else points)
        values = float(layer.factor) * values if isinstance(layer, Scale) else FormulaModule(layer.formula)(values)
        joined.append(values.numpy())
    return [item for item in joined if not (isinstance(item, np.ndarray) and _close(item, points, points))]


def _name(item: Any) -> str:
    if item is None or isinstance(item, np.ndarray):
        return "nothing more" if item is None else "an activation or a factor"
    return getattr(item, "name", type(item).__name__)


def _paired(steps: tuple[Step, ...], layers: tuple[Any, ...], *, is_whole: bool) -> Iterator[tuple[ModuleStep, Any]]:
    """Each of the model's steps that has parameters, with the network's layer for it."""
    points = _trial_points((*steps, *layers))
    ours, theirs = _comparable(layers, points), _comparable(steps, points)
    ends_linear = isinstance(getattr(theirs[-1], "layer", None), Linear) if theirs else False
    if is_whole and ends_linear and isinstance(ours[-1], np.ndarray) and abs(len(theirs) - len(ours)) == 1:
        # A chain ends in its activation. The model may stop before that, or go on to a read-out.
        ours = [*ours, next((layer for layer in reversed(ours) if isinstance(layer, Linear)), None)][: len(theirs)]
    place = "At the start"
    for step, layer in zip_longest(theirs, ours):
        if isinstance(step, np.ndarray) and isinstance(layer, np.ndarray):
            if not _close(step, layer, points):
                raise InputError(f"{place}, the model and the network have different activations or factors.")
            continue
        if isinstance(step, SkipStep) and isinstance(layer, Residual):
            if not math.isclose(step.scale / step.skip, layer.scale / layer.skip, rel_tol=_TOLERANCE):
                raise InputError(f"The model's {step.name} has other factors than the network's residual block.")
            yield from _paired(step.branch, layer.layers, is_whole=False)
        elif isinstance(step, ModuleStep) and type(step.layer) is type(layer):
            yield step, layer
        else:
            raise InputError(f"{place}, the model has {_name(step)} and the network has {_name(layer)}.")
        place = f"After {step.name}"


def _require_drawable(linears: list[tuple[ModuleStep, Linear]]) -> None:
    """Each parameter must hold its values, in memory of its own."""
    spans = []
    for step, layer in linears:
        if step.bias is None and layer.bias_var != 0:
            raise InputError(f"The network has bias_var = {float(layer.bias_var):.4g}, but {step.name} has no bias.")
        for parameter, variance in (step.weight, layer.weight_var / step.weight.shape[1]), (step.bias, layer.bias_var):
            if parameter is None:
                continue
            held = torch.finfo(parameter.dtype)
            if variance != 0 and not held.tiny / _HEADROOM < math.sqrt(variance) < held.max / _HEADROOM:
                raise InputError(f"The {parameter.dtype} of {step.name} can't hold values of the network's variance.")
            if not (parameter.is_contiguous() or parameter.t().is_contiguous()):
                raise InputError(f"The parameters of {step.name} share memory. The theory needs independent ones.")
            spans.append((str(parameter.device), parameter.data_ptr(), parameter.nbytes, step.name))
    for (device, start, size, name), (next_device, next_start, _, next_name) in pairwise(sorted(spans)):
        if device == next_device and next_start < start + size:
            raise InputError(f"{name} and {next_name} share memory. The theory needs independent layers.")


def draw_parameters(model: Any, net: Network, x: Any, seed: Any) -> None:
    """See `symjac.init_torch`. Everything is checked before any parameter changes."""
    trial, source = copied(model), torch.Generator()
    own = {id(None): None} | {id(twin): p for twin, p in zip(trial.parameters(), model.parameters(), strict=True)}
    for matrix in (parameter for parameter in trial.parameters() if parameter.ndim == 2):
        # The trace is held against the model's output, in which weights of 0 would hide a difference.
        matrix.data = torch.randn(matrix.shape, generator=source).to(matrix.dtype) / math.sqrt(matrix.shape[1] or 1)
    pairs = []
    for step, layer in _paired(
        steps_of(trial, None if x is None else read_inputs(x), to_logits=True), net.layers, is_whole=True
    ):
        if not {id(step.weight), id(step.bias)} <= own.keys():
            raise InputError(f"The weights of {step.name} are computed from parameters, so they can't be drawn.")
        pairs.append((ModuleStep(step.name, step.layer, own[id(step.weight)], own[id(step.bias)]), layer))
    _require_drawable([(step, layer) for step, layer in pairs if isinstance(layer, Linear)])
    # With no seed of its own, the draw follows torch.manual_seed, as PyTorch's initialisers do.
    rng = generator(int(torch.randint(2**62, ())) if seed is None else seed)
    for step, layer in pairs:
        weight, bias = np.array(1.0), np.array(0.0)
        if isinstance(layer, Linear):
            weight = math.sqrt(layer.weight_var) * WEIGHTS[layer.weights].draw(rng, *step.weight.shape)
            bias = math.sqrt(layer.bias_var) * rng.standard_normal(len(weight))
        with torch.inference_mode():  # in which any parameter can be written
            for parameter, value in (step.weight, weight), (step.bias, bias):
                if parameter is not None:
                    parameter.copy_(torch.as_tensor(value))
