"""PyTorch tensors as NumPy arrays. PyTorch is not imported: a tensor can only come from a program that has."""

import sys
from typing import Any


def untensored(value: Any) -> Any:
    """A tensor as an array of the same values, on any device and with or without a gradient. All else is unchanged.

    NumPy has no bfloat16, so that becomes float32. Tensors in a list or a tuple are converted too.
    """
    if (torch := sys.modules.get("torch")) is None:
        return value
    if isinstance(value, torch.Tensor):
        return (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)
    if isinstance(value, list | tuple) and any(isinstance(item, torch.Tensor | list | tuple) for item in value):
        return [untensored(item) for item in value]
    return value
