"""Draw one finite network from a tree of layers, run inputs through it, and multiply out what the theory predicts.

The Jacobian is J = D^L W^L ⋯ D^1 W^1, or in general the product of the derivatives of the layers, by the chain rule.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import sympy as sp

from symjac import limits
from symjac.errors import InputError, PrecisionError
from symjac.model.containers import chained
from symjac.model.gram_network import GramNetwork
from symjac.model.layer import Source
from symjac.model.network import Model
from symjac.numerics.arithmetic import Floats
from symjac.symbolic.constants import is_zero

_USUAL_WIDTH = 1000  # at which a histogram is close to the limit, and a network takes about a second
_LEAST_REAL_WIDTH = 100  # widths that are all smaller are taken for ratios
_LARGEST_SIGNAL = 1e150  # whose square float64 still holds
_LARGEST_LOG = 350  # of a singular value whose square it holds


def _widths(model: Model) -> list[sp.Expr]:
    return [model.input_width, *(leaf.output_width(model.input_width) for leaf in model.leaves)]


def default_width(model: Model) -> int:
    """The output's width as written, if the widths are those of a real network, and otherwise a usual one."""
    widths = _widths(model)
    widest = max(map(float, widths))
    if all(width.is_Integer for width in widths) and _LEAST_REAL_WIDTH <= widest <= limits.WIDTH:
        return int(model.output_width)
    spread = widest / float(model.output_width)
    return _USUAL_WIDTH if _USUAL_WIDTH * spread <= limits.WIDTH else math.ceil(2 * _USUAL_WIDTH / spread)


def _steps(model: Model, width: int, rng: np.random.Generator) -> Iterator[tuple[Floats, Floats]]:
    """The input and the derivative of each layer in turn, in a network whose output has this width."""
    source = Source(rng, width / model.require_numeric().require_shallow().output_width)
    limits.at_most(model.tree.steps, limits.DEPTH, "the layers of a simulated network")
    sizes = list(map(source.units, _widths(model)))
    if max(sizes) > limits.WIDTH:
        raise InputError(
            f"width = {width:,} is the output's, and gives another layer {max(sizes):,} units. "
            f"The limit on a simulated layer's width is {limits.WIDTH:,}."
        )
    if min(sizes) < 1:
        raise InputError(f"width = {width} leaves a layer with no units. Raise it.")
    for name, value in model.values:
        if isinstance(value, sp.Expr) and not 0 < abs(float(value)) < math.inf and not is_zero(value):
            raise PrecisionError(f"{name} is outside the range of float64, in which networks are simulated.")
    x = rng.standard_normal(sizes[0])
    x -= x.mean() if model.input_mean != 0 and len(x) > 1 else 0
    x = x * np.sqrt(float(model.input_var - model.input_mean**2) / np.mean(x**2)) + float(model.input_mean)
    for layer in model.tree.unrolled():
        if not np.isfinite(x).all():
            raise PrecisionError("The simulated signal overflows float64. Use spectrum().log() for such a network.")
        with np.errstate(all="ignore"):
            y, derivative = layer.draw(x, source)
            step = derivative()
        yield x, step
        x = y


@dataclass(frozen=True)
class DrawnLayer:
    """One dense layer of a real network."""

    inputs: Floats
    weights: Floats
    preactivations: Floats
    slopes: Floats


def forward(model: Model, width: int, rng: np.random.Generator) -> Iterator[DrawnLayer]:
    """The layers of one plain network, each as the input passes through it."""
    steps = _steps(model, width, rng)
    return (DrawnLayer(*next(steps), *next(steps)) for _ in model.dense_layers())


def jacobian_eigenvalues(model: Model, width: int, rng: np.random.Generator, side: str = "output") -> Floats:
    """The eigenvalues of J Jᵀ, or of Jᵀ J for the side "input", ascending. Those lost for lack of rank are 0."""
    jacobian, rank, log_scale = None, width, 0.0
    for x, step in _steps(model, width, rng):
        with np.errstate(all="ignore"):
            jacobian = (np.diag(step) if step.ndim == 1 else step) if jacobian is None else chained(step, jacobian)
        sizes = np.abs(jacobian).max(axis=1)
        rank, size = min(rank, len(x), int(np.count_nonzero(sizes))), sizes.max() or 1.0
        if not np.isfinite(size):
            raise PrecisionError("The simulated Jacobian overflows float64. Use spectrum().log() for such a network.")
        jacobian, log_scale = jacobian / size, log_scale + np.log(size)
    assert jacobian is not None
    singular = np.linalg.svd(jacobian, compute_uv=False)[:rank]
    if singular.size and abs(log_scale + np.log(singular[0])) > _LARGEST_LOG:
        raise PrecisionError("The simulated eigenvalues are outside the range of float64. Use spectrum().log().")
    return np.sort(np.pad((singular * np.exp(log_scale)) ** 2, (0, jacobian.shape[side == "input"] - singular.size)))


@dataclass(frozen=True)
class DrawnGram:
    """``layers[h]`` and ``means[h]`` estimate K^h or S^h and b^h, for 0 ≤ h < depth.

    >>> import symjac as sj
    >>> sj.gram([[1, 0], [0, 1]], "relu", depth=2).simulate(width=100, seed=0).terminal.shape
    (2, 2)
    """

    layers: tuple[Floats, ...]
    means: tuple[Floats, ...]
    terminal: Floats


@np.errstate(all="ignore")
def draw_gram(network: GramNetwork, directions: Floats, width: int, rng: np.random.Generator) -> DrawnGram:
    """The Gram matrices of one network's features at these unit rows, and that of its last weights' gradients."""
    source, x = Source(rng, sp.Integer(width)), directions.T * np.sqrt(directions.shape[1])
    layers, means = [directions @ directions.T], [np.zeros(len(directions))]
    for block in network.blocks[:-1]:
        x, _ = block.draw(x, source)
        if not np.all(np.abs(x) < _LARGEST_SIGNAL):
            raise PrecisionError("The simulated features overflow float64. Lower c_sigma or the depth.")
        layers.append(x.T @ x / width)
        means.append(x.mean(axis=0))
    # The gradient in the row of W that feeds one unit is that unit's slope times the layer's input.
    linear, *elementwise = network.last_branch.unrolled()
    (x, _), slopes = linear.draw(x, source), np.ones(1)
    for layer in elementwise:
        x, derivative = layer.draw(x, source)
        slopes = slopes * derivative()
    if not np.all(np.abs(slopes) < _LARGEST_SIGNAL / np.sqrt(layers[-1].max() + 1)):
        raise PrecisionError("The simulated gradients overflow float64. Lower c_sigma or the depth.")
    return DrawnGram(tuple(layers), tuple(means), layers[-1] * (slopes.T @ slopes) / width)
