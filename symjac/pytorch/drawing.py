"""A PyTorch model's parameters, drawn as a network says.

The model's steps and the network's layers are walked side by side. They must agree in all but what a draw doesn't
depend on: the widths, dropout, and the eps of a normalisation.
"""

import math
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

import numpy as np
import torch

from symjac.api.networks import Network
from symjac.api.samples import generator
from symjac.errors import InputError
from symjac.formulas.torch_module import FormulaModule
from symjac.layers import Dropout, LayerNorm, Linear, Repeat, Residual, RMSNorm, Scale
from symjac.model.leaves import Elementwise
from symjac.model.weights import WEIGHTS
from symjac.numerics.arithmetic import Floats
from symjac.pytorch.graph import FunctionStep, LinearStep, Mask, Normalisation, Skip, Step, steps_of

_TRIAL_POINTS = np.sinh(np.linspace(-4, 4, 161) + 0.01)
_TOLERANCE = 1e-6  # a model's constants are float32 numbers

Pair = tuple[LinearStep | Normalisation, Any]


def _unrolled(layers: tuple[Any, ...]) -> Iterator[Any]:
    """The layers in order, with each `Repeat` written out and no dropout."""
    for layer in layers:
        if isinstance(layer, Repeat):
            for _ in range(int(layer.times)):
                yield from _unrolled(layer.layers)
        elif not isinstance(layer, Dropout | Mask):
            yield layer


def _applied(item: Any, values: Floats) -> Floats:
    if (formula := getattr(item, "formula", None)) is None:
        return float(item.factor) * values
    return np.asarray(FormulaModule(formula)(torch.as_tensor(values)))


def _with_values(items: Iterator[Any]) -> list[Any]:
    """Each run of activations and factors as one item: its values at the trial points. The identity is left out."""
    joined: list[Any] = []
    for item in items:
        if not isinstance(item, FunctionStep | Elementwise | Scale):
            joined.append(item)
            continue
        values = joined.pop() if joined and isinstance(joined[-1], np.ndarray) else _TRIAL_POINTS
        joined.append(_applied(item, values))
    return [item for item in joined if not (isinstance(item, np.ndarray) and _close(item, _TRIAL_POINTS))]


def _close(first: Any, second: Any) -> bool:
    return bool(np.allclose(first, second, rtol=_TOLERANCE, atol=_TOLERANCE * min(1, np.abs(second).max())))


def _described(item: Any) -> str:
    if item is None or isinstance(item, np.ndarray):
        return "nothing more" if item is None else "an activation"
    return getattr(item, "name", None) or type(item).__name__


def _paired(steps: tuple[Step, ...], layers: tuple[Any, ...], *, is_whole: bool = False) -> Iterator[Pair]:
    """Each of the model's steps that has parameters, with the network's layer for it."""
    ours, theirs = _with_values(_unrolled(layers)), _with_values(_unrolled(steps))
    if is_whole and ours and isinstance(ours[-1], np.ndarray):
        # A chain ends in its activation. The model may stop before that, or go on to a read-out.
        last = next((layer for layer in reversed(ours) if isinstance(layer, Linear)), None)
        if len(theirs) in (len(ours) - 1, len(ours) + 1) and isinstance(theirs[-1], LinearStep):
            ours = [*ours, last][: len(theirs)]
    place = "At the start"
    for step, layer in zip_longest(theirs, ours):
        if isinstance(step, np.ndarray) and isinstance(layer, np.ndarray):
            if not _close(step, layer):
                raise InputError(f"{place}, the model and the network have different activations.")
        elif isinstance(step, Skip) and isinstance(layer, Residual):
            if not (_close(float(step.scale), float(layer.scale)) and _close(float(step.skip), float(layer.skip))):
                raise InputError(f"The model's {step.name} has other factors than the network's residual block.")
            yield from _paired(step.branch, layer.layers)
        elif (isinstance(step, LinearStep) and isinstance(layer, Linear)) or (
            isinstance(step, Normalisation) and type(layer) is (LayerNorm if step.centred else RMSNorm)
        ):
            yield step, layer
        else:
            raise InputError(f"{place}, the model has {_described(step)} and the network has {_described(layer)}.")
        place = place if isinstance(step, np.ndarray) else f"After {step.name}"


def _drawn(step: LinearStep | Normalisation, layer: Any, rng: np.random.Generator) -> Iterator[tuple[Any, Any]]:
    """Each of a step's parameters, or None where it has none, with its new value."""
    if isinstance(step, Normalisation):
        yield from ((step.weight, 1.0), (step.bias, 0.0))
        return
    rows, columns = step.weight.shape
    yield step.weight, math.sqrt(layer.weight_var) * WEIGHTS[layer.weights].draw(rng, rows, columns)
    yield step.bias, math.sqrt(layer.bias_var) * rng.standard_normal(rows)


def draw_parameters(model: Any, net: Network, seed: Any) -> None:
    """Everything is checked before any parameter changes."""
    pairs = list(_paired(steps_of(model), net.layers, is_whole=True))
    own = {id(None), *map(id, model.parameters())}
    for step, layer in pairs:
        if not {id(step.weight), id(step.bias)} <= own:
            raise InputError(f"The weights of {step.name} are computed from parameters, so they can't be drawn.")
        if isinstance(step, LinearStep) and step.bias is None and layer.bias_var != 0:
            raise InputError(f"The network has bias_var = {float(layer.bias_var):.4g}, but {step.name} has no bias.")
    # With no seed of its own, the draw follows torch.manual_seed, as PyTorch's initialisers do.
    rng = generator(int(torch.randint(2**62, ())) if seed is None else seed)
    with torch.no_grad():
        for step, layer in pairs:
            for parameter, value in _drawn(step, layer, rng):
                if parameter is not None:
                    parameter.copy_(torch.as_tensor(value))
