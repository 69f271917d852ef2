"""The variances of a layer's parameters, and whether they look freshly drawn.

The theory holds for independent entries of mean 0, and for Haar orthogonal matrices. Training, or a structured
initialisation, breaks that in ways that show in three numbers: the entries' mean, the spread of the singular
values, and the largest of them. Each test allows `_DEVIATIONS` standard deviations, so fresh weights pass.
"""

import math

import numpy as np
import scipy.linalg
import scipy.stats
import torch

from symjac.errors import InputError
from symjac.inputs.tensors import untensored
from symjac.model.weights import GAUSSIAN
from symjac.numerics.arithmetic import Floats
from symjac.pytorch.graph import LinearStep

_DEVIATIONS = 7
_CHANCE = 1e-10  # of refusing a fresh layer for its mean
_DIGITS = 7  # of a measured variance; its sampling error is far larger, and short numbers keep formulas short
_HAAR_KURTOSIS = 3  # entries of a Haar matrix are no more peaked than Gaussian ones
_SAME = 1e-6  # a multiple of a float32 matrix is rounded by less than this
_FEWEST_COMPARED = 16  # entries. Tiny orthogonal matrices can agree by chance
_ROUNDINGS = 8  # a stored orthogonal matrix is one to this many units in its last place


def mean_square(values: Floats) -> float:
    return float(f"{np.mean(values**2):.{_DIGITS}g}")


def _is_off_centre(values: Floats) -> bool:
    """Student's test of the mean 0."""
    if values.size < 2:
        return False
    bound = scipy.stats.t.isf(_CHANCE, values.size - 1) * values.std(ddof=1) / math.sqrt(values.size)
    return bool(abs(values.mean()) > bound)


def _kind(weight: Floats, rounding: float) -> str:
    """The kind of matrix, or else an `InputError` whose message is the reason that it is neither."""
    narrow, wide = sorted(weight.shape)
    rows = (weight if len(weight) == narrow else weight.T) / math.sqrt(np.mean(weight**2) * wide)
    gram, kurtosis = rows @ rows.T, float(np.mean(rows**4)) * wide**2
    if narrow > 1 and np.abs(gram - np.eye(narrow)).max() <= _ROUNDINGS * max(
        rounding, float(np.finfo(np.float32).eps)
    ):
        if kurtosis > _HAAR_KURTOSIS + _DEVIATIONS * math.sqrt(24 / weight.size):  # 24/n is its variance
            raise InputError("they are orthogonal, but too few entries are large for a random rotation")
        return "orthogonal"
    if _is_off_centre(weight):
        raise InputError(f"their mean is {weight.mean():.3g}, not 0")
    # Independent entries give Marchenko and Pastur's law: the second moment 1 + c and the top edge (1 + √c)².
    ratio = narrow / wide
    second = float(np.sum(gram**2)) / narrow
    if abs(second - 1 - ratio - (kurtosis - 2) / wide) > _DEVIATIONS * (2 + kurtosis / math.sqrt(narrow)) / wide:
        raise InputError(f"their squared singular values have the variance {second - 1:.3g}, not {ratio:.3g}")
    [top] = scipy.linalg.eigvalsh(gram, subset_by_index=[narrow - 1, narrow - 1])
    width = (1 + math.sqrt(ratio)) ** (4 / 3) * narrow ** (-1 / 6) / math.sqrt(wide)  # Tracy and Widom's scale
    if top > (edge := (1 + math.sqrt(ratio)) ** 2) + _DEVIATIONS * width * max(1, kurtosis / _HAAR_KURTOSIS):
        raise InputError(f"their largest singular value is {math.sqrt(top / edge):.3g} times that of a random matrix")
    return GAUSSIAN


def refuse_copies(layers: list[LinearStep]) -> None:
    """Two layers aren't independent if one is a copy, a transpose or a multiple of the other.

    Such layers agree in |Σ w|/√(Σ w²) and in Σ w⁴/(Σ w²)², and independent ones never do.
    """
    seen: list[tuple[str, Floats]] = []
    for layer in (layer for layer in layers if layer.weight.numel() >= _FEWEST_COMPARED):
        unit = untensored(layer.weight.double() / layer.weight.double().norm())
        marks = np.array([unit.size, abs(unit.sum()), unit.size * np.sum(unit**4)])
        for name in (name for name, other in seen if np.abs(marks - other).max() < _SAME):
            raise InputError(f"{layer.name} has the weights of {name}. The theory needs independent layers.")
        seen.append((layer.name, marks))


def measure(layer: LinearStep) -> tuple[float, float, str]:
    """σw² = n_in · mean(W²), σb² = mean(b²), and the kind of W."""
    weight = untensored(layer.weight.double())
    bias = np.zeros(1) if layer.bias is None else untensored(layer.bias.double())
    try:
        if not (np.isfinite(weight).all() and np.isfinite(bias).all() and weight.any()):
            raise InputError("they are all 0, or not finite")
        if _is_off_centre(bias):
            raise InputError(f"the biases have the mean {bias.mean():.3g}, not 0")
        kind = _kind(weight, torch.finfo(layer.weight.dtype).eps)
    except InputError as reason:
        raise InputError(
            f"The weights of {layer.name} don't look freshly drawn: {reason}. The theory is of random networks."
        ) from None
    return mean_square(weight * math.sqrt(weight.shape[1])), mean_square(bias), kind
