"""Draw one finite network, run an input through it, and multiply out its Jacobian."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from symjac import limits
from symjac.errors import InputError, PrecisionError
from symjac.formulas.formula import Formula
from symjac.free.nodes.ensembles import WEIGHTS
from symjac.model.architecture import Architecture
from symjac.numerics.evaluation import evaluator
from symjac.numerics.float64 import FLOAT
from symjac.symbols import x

Array = NDArray[np.float64]


def apply(formula: Formula, points: Array, *, slope: bool = False) -> Array:
    """φ or φ' at each point."""
    points = np.asarray(points, dtype=float)
    which = np.searchsorted([float(kink) for kink in formula.kinks], points)
    result = np.empty_like(points)
    with FLOAT.working():
        for index, piece in enumerate(formula.pieces):
            result[which == index] = evaluator(piece.slope if slope else piece.value, x)(FLOAT, points[which == index])
    return result


@dataclass(frozen=True)
class DrawnLayer:
    weights: Array
    inputs: Array
    preactivations: Array
    slopes: Array


def forward(architecture: Architecture, width: int, rng: np.random.Generator) -> Iterator[DrawnLayer]:
    """The layers of one network whose output has this width, each as the input passes through it."""
    layers = list(architecture.require_numeric().layers())
    sizes = [round(float(share * width)) for share in (layers[0].width_in, *(layer.width_out for layer in layers))]
    limits.at_most(max(sizes), limits.WIDTH, "a simulated layer's width")
    if min(sizes) < 1:
        raise InputError(f"width = {width} leaves a layer with no units. Raise it.")
    signal = rng.standard_normal(sizes[0])
    signal *= np.sqrt(float(architecture.input_var) / np.mean(signal**2))
    for layer, rows, columns in zip(layers, sizes[1:], sizes, strict=False):
        weights = WEIGHTS[layer.weights].draw(rng, rows, columns) * np.sqrt(float(layer.weight_var))
        with np.errstate(all="ignore"):
            preactivations = weights @ signal + np.sqrt(float(layer.bias_var)) * rng.standard_normal(rows)
        if not np.isfinite(preactivations).all():
            raise PrecisionError("The simulated signal overflows float64. Use spectrum().log() for such a network.")
        # A signal of exactly 0 stands for a vanishing one, which falls on either side of a kink at 0.
        vanishing = np.where(preactivations == 0, 1e-300 * rng.standard_normal(rows), preactivations)
        yield DrawnLayer(weights, signal, preactivations, apply(layer.formula, vanishing, slope=True))
        signal = apply(layer.formula, preactivations)


def jacobian_eigenvalues(architecture: Architecture, width: int, rng: np.random.Generator) -> Array:
    """The eigenvalues of J Jᵀ, ascending. Those that vanish for lack of rank are exactly 0."""
    jacobian, rank, log_scale = None, width, 0.0
    for layer in forward(architecture, width, rng):
        step = layer.slopes[:, None] * layer.weights
        jacobian = step if jacobian is None else step @ jacobian
        rank = min(rank, int(np.count_nonzero(layer.slopes)), layer.weights.shape[1])
        size = np.abs(jacobian).max() or 1.0
        jacobian /= size
        log_scale += np.log(size)
    assert jacobian is not None
    singular = np.linalg.svd(jacobian, compute_uv=False)[:rank]
    if singular.size and abs(log_scale + np.log(singular[0])) > 350:
        raise PrecisionError("The simulated eigenvalues are outside the range of float64. Use spectrum().log().")
    return np.sort(np.pad((singular * np.exp(log_scale)) ** 2, (0, len(jacobian) - singular.size)))
