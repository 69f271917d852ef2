"""The network that a PyTorch model is one draw of."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from symjac.api.networks import Network
from symjac.api.sequential import sequential
from symjac.errors import InputError
from symjac.inputs.exact import exact
from symjac.inputs.tensors import untensored
from symjac.layers import Linear, Residual, Scale
from symjac.model.layer import Layer
from symjac.model.leaves import Elementwise
from symjac.numerics.arithmetic import Floats
from symjac.pytorch.graph import copied, read_inputs, steps_of
from symjac.pytorch.measuring import measured, output_kurtosis, require_gaussian, require_independent
from symjac.pytorch.steps import FunctionStep, ModuleStep, SkipStep, Step, linear_steps
from symjac.symbols import x as argument

_MOST_SPREAD = 0.25  # log of a batch's mean square over its inputs' geometric mean; their norms then vary by a third
_SAMPLING_SPREAD = 20  # over the width: what Gaussian inputs of one variance add to that, at most


def _gain(step: ModuleStep) -> float:
    """The one number by which a normalisation multiplies its result."""
    gains = np.unique(1.0 if step.weight is None else untensored(step.weight))
    if len(gains) > 1 or not gains.all() or (step.bias is not None and step.bias.any()):
        raise InputError(f"The parameters of {step.name} don't look fresh: it needs one gain, not 0, and no bias.")
    return float(gains[0])


def _layers(steps: tuple[Step, ...]) -> Iterator[Layer]:
    for step in steps:
        if isinstance(step, SkipStep):
            yield Residual(*_layers(step.branch), scale=step.scale, skip=step.skip)
        elif isinstance(step, FunctionStep):
            yield step.layer
        elif isinstance(step.layer, Linear):
            yield measured(step)
        else:
            yield from (step.layer,) if (gain := _gain(step)) == 1 else (step.layer, Scale(gain))


def _require_gaussian_units(steps: tuple[Step, ...]) -> None:
    """At each activation that follows a linear layer, perhaps after factors and normalisations."""
    q = kurtosis = None
    for step in steps:
        if isinstance(step, SkipStep):
            _require_gaussian_units(step.branch)
            q = kurtosis = None
        elif isinstance(step, ModuleStep) and isinstance(step.layer, Linear):
            q, kurtosis = step.squares[1], output_kurtosis(step)
        elif q is None or kurtosis is None:
            continue
        elif isinstance(step, ModuleStep):
            q = step.squares[1]
        elif isinstance(step.layer, Elementwise):
            require_gaussian(step.layer.formula, step.name, q, kurtosis)
            q = kurtosis = None


def _require_alike(inputs: Floats) -> None:
    """A network has one input variance and one mean, so the rows of a batch must have about the same."""
    for pooled, own in ((np.mean(inputs**2), np.mean(inputs**2, axis=1)), (inputs.var(), inputs.var(axis=1))):
        floor = np.finfo(float).eps * np.mean(inputs**2) + np.finfo(float).tiny
        if inputs.shape[1] > 1 and (
            np.mean(np.log((pooled + floor) / (own + floor))) > _MOST_SPREAD + _SAMPLING_SPREAD / inputs.shape[1]
        ):
            raise InputError(
                "The inputs in x differ so much in norm or in mean that no one network describes them. "
                "Standardise each, or give one of them."
            )


def network_of(model: Any, x: Any) -> Network:
    """See `symjac.from_torch`."""
    model, inputs = copied(model), read_inputs(x)
    linears = linear_steps(steps := steps_of(model, inputs))
    layers, width = list(_layers(steps)), linears[0].weight.shape[1]
    if isinstance(first := layers[0], Elementwise) and first.jacobian == "scalar":  # a x + b is a (x + b/a)
        [line] = first.formula.pieces
        layers[0], inputs = Scale(line.slope), inputs + float(line.value.subs(argument, 0) / line.slope)
    require_independent(linears)
    _require_gaussian_units(steps)
    _require_alike(inputs.reshape(-1, width))
    # The mean square is added up exactly, so that a large mean can't cancel the variance that a LayerNorm sees.
    mean, spread = exact(float(inputs.mean()), "x"), exact(float(inputs.var()), "x")
    return sequential(*layers, input_width=width, input_var=mean**2 + spread, input_mean=mean)
