"""`from_torch` and `init_torch`: from a PyTorch model to its network, and from a network to the model's parameters."""

import importlib.util
import math
from typing import Any

from symjac.api.networks import Network
from symjac.boundary import public
from symjac.errors import InputError, MissingPackage
from symjac.messages import shorten


def _require_torch() -> None:
    if importlib.util.find_spec("torch") is None:
        raise MissingPackage("This needs PyTorch. Install symjac with its extra: symjac[torch].")


@public
def from_torch(model: Any, x: Any) -> Network:
    """The random network of which a freshly initialised PyTorch ``model`` is one draw, for inputs like ``x``.

    Each linear layer has σw² = n_in · mean(W²) and σb² = mean(b²), and the input has the mean and the mean square of
    ``x``, which is one input or a batch. Dropout counts only in training mode. A copy of the model is traced and run
    on ``x``, and the model itself is not changed. A module that the theory doesn't cover, and weights that don't look
    freshly drawn, are refused by name.

    >>> import torch
    >>> model = torch.nn.Sequential(torch.nn.Linear(400, 400), torch.nn.ReLU())
    >>> round(from_torch(model, torch.randn(8, 400)).spectrum().mean(), 2)  # PyTorch's 1/3, and ReLU's 1/2
    0.17
    """
    _require_torch()
    from symjac.pytorch.reading import network_of

    return network_of(model, x)


@public
def init_torch(model: Any, net: Network, *, x: Any = None, seed: Any = None, allow_unstable: bool = False) -> float:
    """Draw the parameters of a PyTorch ``model`` as ``net`` says, and return the scale that its inputs need.

    That scale is √input_var: multiply standardised inputs by it. The model must have the network's layers and
    activations, in any widths, and may end with or without a read-out. Without ``seed`` the draw follows
    ``torch.manual_seed``. A network at an unstable fixed point is refused unless ``allow_unstable``. A call that is
    refused changes nothing. ``x`` is an example input, for a model that can't run on one row of features.

    >>> import torch
    >>> model = torch.nn.Sequential(*(m for _ in range(8) for m in (torch.nn.Linear(64, 64), torch.nn.Tanh())))
    >>> round(init_torch(model, Network.critical("tanh", depth=8, bias_var=0.05, weights="orthogonal")), 4)
    0.5434
    """
    _require_torch()
    from symjac.pytorch.drawing import draw_parameters

    if not isinstance(net, Network):
        raise InputError(f"net must be a Network; got {shorten(net)}.")
    net.model.require_numeric()
    if net.stability == "unstable" and not allow_unstable:
        raise InputError(
            f"The network's fixed point is unstable: a signal whose variance is not exactly {net.input_var:.4g} drifts "
            "away from it. Choose a stable one, as a larger bias_var often is, or pass allow_unstable=True."
        )
    scale = math.sqrt(net.input_var)
    if scale == 0:
        raise InputError("The network needs inputs of variance 0. Give it a positive bias_var or input_var.")
    draw_parameters(model, net, x, seed)
    return scale
