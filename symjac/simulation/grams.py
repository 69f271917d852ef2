"""Draw one finite fully connected or residual network, and take the Gram matrices of its features."""

from dataclasses import dataclass

import numpy as np

from symjac.errors import PrecisionError
from symjac.formulas.formula import Formula
from symjac.simulation.networks import Array, apply


@dataclass(frozen=True)
class DrawnGram:
    """``layers[h]`` and ``means[h]`` estimate K^h or S^h and b^h, for 0 ≤ h < depth."""

    layers: tuple[Array, ...]
    means: tuple[Array, ...]
    terminal: Array


def draw_gram(
    formula: Formula,
    rows: Array,
    depth: int,
    c_sigma: float,
    c_res: float | None,
    width: int,
    rng: np.random.Generator,
) -> DrawnGram:
    """Pass unit rows through x^h = √(c_σ/m) σ(W x^(h-1)), or from h = 2 on x^(h-1) + (α/√m) σ(W x^(h-1)).

    The terminal matrix is the Gram matrix of the last layer's gradients in its own weights.
    """
    features, layers, means = rows.T, [], []
    for layer in range(1, depth + 1):
        layers.append(features.T @ features)
        means.append(features.sum(axis=0) / np.sqrt(width) if layer > 1 else np.zeros(len(rows)))
        # W x = (W Q) R, and W Q is again standard normal, so the width × width matrix is never needed.
        triangle = np.linalg.qr(features, mode="r")
        preactivations = rng.standard_normal((width, len(triangle))) @ triangle
        skip = c_res is not None and layer > 1
        factor = (c_res / depth if c_res is not None and skip else np.sqrt(c_sigma)) / np.sqrt(width)
        branch = factor * apply(formula, preactivations)
        features = features + branch if skip else branch
        if not np.all(np.abs(features) < 1e150):
            raise PrecisionError("The simulated features overflow float64. Lower c_sigma or the depth.")
    slopes = factor * apply(formula, preactivations, slope=True)
    return DrawnGram(tuple(layers), tuple(means), layers[-1] * (slopes.T @ slopes))
