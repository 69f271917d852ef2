"""The network that a PyTorch model is one draw of."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from symjac.api.networks import Network
from symjac.api.sequential import sequential
from symjac.errors import InputError
from symjac.inputs.exact import exact
from symjac.inputs.tensors import untensored
from symjac.layers import Dropout, LayerNorm, Linear, Residual, RMSNorm, Scale
from symjac.pytorch.graph import LinearStep, Mask, Normalisation, Skip, Step, linear_steps, steps_of
from symjac.pytorch.measuring import measure, refuse_copies


def _gain(step: Normalisation) -> float:
    """The one number by which a normalisation multiplies its result."""
    gains = np.unique(1.0 if step.weight is None else untensored(step.weight))
    if len(gains) > 1 or (step.bias is not None and step.bias.any()):
        raise InputError(f"The parameters of {step.name} don't look fresh: it needs equal gains, and biases of 0.")
    return float(gains[0])


def _layers(steps: tuple[Step, ...], rounding: float) -> Iterator[Any]:
    """``rounding`` is that of the model's numbers, which is RMSNorm's eps where none is set."""
    for step in steps:
        if isinstance(step, LinearStep):
            yield Linear(len(step.weight), *measure(step))
        elif isinstance(step, Normalisation):
            yield (LayerNorm if step.centred else RMSNorm)(eps=rounding if step.eps is None else step.eps)
            if (gain := _gain(step)) != 1:
                yield Scale(gain)
        elif isinstance(step, Mask):
            yield Dropout(step.p)
        elif isinstance(step, Skip):
            yield Residual(*_layers(step.branch, rounding), scale=step.scale, skip=step.skip)
        else:
            yield step.formula or Scale(step.factor)


def network_of(model: Any, x: Any) -> Network:
    steps = steps_of(model)
    if not (linears := linear_steps(steps)):
        raise InputError("The model has no linear layer, so nothing in it is random.")
    refuse_copies(linears)
    width = linears[0].weight.shape[1]
    try:
        inputs = np.asarray(untensored(x), dtype=float)
    except (TypeError, ValueError):
        raise InputError("x must be a tensor or an array: one input of the model, or a batch.") from None
    if not inputs.size or width not in np.cumprod(inputs.shape[::-1]) or not np.isfinite(inputs).all():
        raise InputError(f"x must hold finite inputs with {width} features each; its shape is {inputs.shape}.")
    mean, square = (exact(float(np.mean(inputs**power)), "x") for power in (1, 2))
    return sequential(
        *_layers(steps, torch.finfo(linears[0].weight.dtype).eps),
        input_width=width,
        input_var=max(square, mean**2),
        input_mean=mean,
    )
