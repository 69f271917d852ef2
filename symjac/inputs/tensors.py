"""PyTorch tensors as NumPy arrays. PyTorch is not imported: a tensor can only come from a program that has."""

import sys
from typing import Any

from symjac.errors import InputError


def untensored(value: Any) -> Any:
    """A tensor as an array of the same values, on any device, in any layout, and with or without a gradient.

    NumPy has no bfloat16 or float8, so those become float32. Tensors in a list or a tuple are converted too. All else
    is unchanged.
    """
    if (torch := sys.modules.get("torch")) is None:
        return value
    if isinstance(value, torch.Tensor):
        if value.is_meta:
            raise InputError("A tensor on the meta device has no values.")
        is_foreign = value.is_floating_point() and value.dtype not in (torch.float16, torch.float32, torch.float64)
        return (value.float() if is_foreign else value).to_dense().numpy(force=True)
    if isinstance(value, list | tuple) and any(isinstance(item, torch.Tensor | list | tuple) for item in value):
        return [untensored(item) for item in value]
    return value
