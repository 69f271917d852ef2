"""The variances of a layer's parameters, and whether they look freshly drawn.

The theory holds for independent weights of mean 0 or Haar orthogonal matrices, if each activation gets Gaussian units.
Training, or a structured initialisation, breaks that in ways that show in a few numbers: the entries' mean and
kurtosis, the traces of W and W², the spread of the singular values, the largest of them, and the correlation of two
layers. Each test allows `_DEVIATIONS` standard deviations, so fresh parameters pass.
"""

import math
import warnings

import numpy as np
import scipy.linalg
import scipy.stats
import sympy as sp
import torch

from symjac.errors import InputError
from symjac.formulas.formula import Formula
from symjac.formulas.pieces import one_sided
from symjac.formulas.torch_module import FormulaModule
from symjac.inputs.tensors import untensored
from symjac.layers import Linear
from symjac.model.weights import GAUSSIAN
from symjac.numerics.arithmetic import Floats
from symjac.pytorch.steps import ModuleStep

_DEVIATIONS = 7
_CHANCE = 1e-10  # of refusing a fresh layer for its mean; its square is that for a pair of layers
_DIGITS = 7  # of a measured variance; its sampling error is far larger, and short numbers keep formulas short
_GAUSSIAN_KURTOSIS = 3  # entries of a Haar matrix are no more peaked than that
_FEWEST_ENTRIES = 10  # that carry a row's weight, which is about the width over the kurtosis
_FEWEST_VALUES = 5  # whose mean is tested; fewer can be rounded to one number by chance
_FEWEST_FOR_KURTOSIS = 20  # values with which it can be tested
_MOST_CHANGE = 0.05  # of an activation's moments, for want of Gaussian units; sampling does as much at a width of 400
_NORMALS = np.linspace(-6, 6, 240)
_POWER_STEPS = 8  # a pattern stands far above the other singular values
_CORNER = 16  # rows and columns in which two layers are compared
_LEAST_ROUNDING = 1e-3  # of an orthogonal matrix's entries, which leaves room for a float32 factorisation


def _mean_square(values: Floats) -> float:
    return float(f"{np.mean(values**2):.{_DIGITS}g}")


def _require_centred(values: Floats, name: str) -> None:
    """Student's test of the mean 0."""
    if values.size >= _FEWEST_VALUES and abs(values.mean()) > scipy.stats.t.isf(
        _CHANCE, values.size - 1
    ) * scipy.stats.sem(values, None):
        raise InputError(f"the {name} have the mean {values.mean():.3g}, not 0")


def _require_no_pattern(weight: Floats) -> None:
    """Mark the larger half of the entries by 1, and the others by -1. If at random, the norm is about √rows + √columns.

    A mask of blocks or a triangle gives far more. The power method finds a lower bound on it.
    """
    marks = np.where(abs(weight) > np.median(abs(weight)), 1.0, -1.0)
    marks -= marks.mean()
    vector = marks[0]
    for _ in range(_POWER_STEPS):
        vector = marks.T @ (marks @ vector)
        vector /= np.linalg.norm(vector) or 1
    if np.linalg.norm(marks @ vector) > np.sqrt(weight.shape).sum() + _DEVIATIONS:
        raise InputError("their large entries lie in a pattern")


def _kind(weight: Floats, rounding: float) -> str:
    """The kind of matrix, or else an `InputError` whose message is the reason that it is neither."""
    narrow, wide = sorted(weight.shape)
    rows = (weight if len(weight) == narrow else weight.T) / math.sqrt(np.mean(weight**2) * wide)
    gram, kurtosis = rows @ rows.T, float(np.mean(rows**4)) * wide**2
    ratio = narrow / wide  # for independent entries, it is also the mean square distance of the Gram matrix from 1
    is_orthogonal = narrow > 1 and np.sum((gram - np.eye(narrow)) ** 2) / narrow <= ratio * rounding**2
    excess = kurtosis - _GAUSSIAN_KURTOSIS - _DEVIATIONS * math.sqrt(24 / weight.size)  # 24/n is its variance
    if excess > (0 if is_orthogonal else wide / _FEWEST_ENTRIES):
        raise InputError(f"too few entries are large for a random {'rotation' if is_orthogonal else 'matrix'}")
    _require_centred(weight, "weights")
    row_sums = np.sum(weight.sum(axis=1) ** 2) / np.mean(weight**2) / weight.shape[1]  # a χ² with one term for each row
    if len(weight) >= _FEWEST_VALUES and scipy.stats.chi2.cdf(row_sums, len(weight)) < _CHANCE:
        raise InputError("their rows add up to 0, which takes an activation's mean out of the signal")
    square = rows[:, :narrow]  # for either kind, tr W and tr W² are of order 1, with the variances 1 and 2
    if max(abs(np.trace(square)), (abs(np.sum(square * square.T)) - 1) / math.sqrt(2)) > _DEVIATIONS:
        raise InputError("they lean to the identity, or to a symmetric or antisymmetric matrix")
    _require_no_pattern(weight)
    if is_orthogonal:
        return "orthogonal"
    # Independent entries give Marchenko and Pastur's law: the second moment 1 + c and the top edge (1 + √c)².
    second = float(np.sum(gram**2)) / narrow
    if abs(second - 1 - ratio - (kurtosis - 2) / wide) > _DEVIATIONS * (2 + kurtosis / math.sqrt(narrow)) / wide:
        raise InputError(f"their squared singular values have the variance {second - 1:.3g}, not {ratio:.3g}")
    [top] = scipy.linalg.eigvalsh(gram, subset_by_index=[narrow - 1, narrow - 1])
    width = (1 + math.sqrt(ratio)) ** (4 / 3) * narrow ** (-1 / 6) / math.sqrt(wide)  # Tracy and Widom's scale
    if top > (edge := (1 + math.sqrt(ratio)) ** 2) + _DEVIATIONS * width * max(1, kurtosis / _GAUSSIAN_KURTOSIS):
        raise InputError(f"their largest singular value is {math.sqrt(top / edge):.3g} times that of a random matrix")
    return GAUSSIAN


def _excess_kurtosis(values: Floats) -> float:
    """That of some parameters, or 0 if they may well be Gaussian."""
    if values.size < _FEWEST_FOR_KURTOSIS or not values.any():
        return 0.0
    with warnings.catch_warnings(action="ignore"):  # the test has no statistic for the flattest laws, such as ±1
        is_gaussian = abs(scipy.stats.kurtosistest(values, None).statistic) < _DEVIATIONS
    return 0.0 if is_gaussian else float(scipy.stats.kurtosis(values, None))


def output_kurtosis(step: ModuleStep) -> float:
    """The excess kurtosis of W x + b. Each term of the sum adds its own, times the square of its share of q."""
    weight = untensored(step.weight.double())
    bias = np.zeros(1) if step.bias is None else untensored(step.bias.double())
    weighted, bias_var = step.squares[0] * weight.shape[1] * np.mean(weight**2), np.mean(bias**2)
    if not 0 < (q := weighted + bias_var) < math.inf:
        return 0.0
    of_weights = _excess_kurtosis(weight) * step.concentration
    return float(of_weights * (weighted / q) ** 2 + _excess_kurtosis(bias) * (bias_var / q) ** 2)


def require_gaussian(formula: Formula, name: str, q: float, kurtosis: float) -> None:
    """Refuse an activation that tells its real inputs, with this variance and excess kurtosis, from Gaussian ones.

    To first order in Edgeworth's series, the mean of f changes by kurtosis · E f(√q γ) He_4(γ)/24.
    """
    if q == 0 and len({one_sided(piece.slope, sp.S.Zero, side) for piece, side in formula.around_zero}) > 1:
        raise InputError(f"On x, every unit of {name} is at its kink, where the model has no Jacobian. Give another x.")
    if abs(kurtosis) < _MOST_CHANGE or not 0 < q < math.inf:
        return
    points, density = torch.tensor(math.sqrt(q) * _NORMALS), np.exp(-(_NORMALS**2) / 2)
    with torch.inference_mode(False), torch.enable_grad():
        values = FormulaModule(formula)(points := points.clone().requires_grad_())
        [slopes] = torch.autograd.grad(values.sum(), points)
    for function in untensored([values, slopes]):
        weights = density * function**2
        if abs(kurtosis * weights @ (_NORMALS**4 - 6 * _NORMALS**2 + 3)) / 24 > _MOST_CHANGE * weights.sum():
            raise InputError(
                f"On x, the units that reach {name} are not Gaussian: their excess kurtosis is {kurtosis:.2g}. A large "
                "bias, or an input with few large entries, does that unless the parameters are drawn from a normal law."
            )


def _require_unfitted(step: ModuleStep, weight: Floats, bias: Floats) -> None:
    """For an input that the parameters don't depend on, the output's mean square over σw² s + σb² is a χ²/n."""
    (given, found), square = step.squares, np.mean(weight**2)
    expected, held = given * square * weight.shape[1] + np.mean(bias**2), torch.finfo(step.weight.dtype)
    degrees = len(weight) * min(1, _GAUSSIAN_KURTOSIS * square**2 / np.mean(weight**4)) / 2  # fewer, if W is sparse
    if len(weight) >= _FEWEST_VALUES and held.tiny**2 < expected and np.isfinite([expected, found]).all():
        low, high = scipy.stats.chi2.interval(1 - _CHANCE, degrees)
        if not low < degrees * found / expected < high:
            raise InputError(f"on x they give {found / expected:.3g} times the variance that independent ones would")


def measured(step: ModuleStep) -> Linear:
    """The layer with σw² = n_in · mean(W²), σb² = mean(b²), and the kind of W."""
    weight = untensored(step.weight.double())
    bias = np.zeros(1) if step.bias is None else untensored(step.bias.double())
    try:
        if not (np.isfinite(weight).all() and np.isfinite(bias).all() and weight.any()):
            raise InputError("they are all 0, or not finite")
        _require_centred(bias, "biases")
        kind = _kind(weight, max(2 * torch.finfo(step.weight.dtype).eps, _LEAST_ROUNDING))
        _require_unfitted(step, weight, bias)
    except InputError as reason:
        raise InputError(
            f"The parameters of {step.name} don't look freshly drawn: {reason}. The theory is of random networks."
        ) from None
    return Linear(len(weight), _mean_square(weight * math.sqrt(weight.shape[1])), _mean_square(bias), kind)


def require_independent(steps: list[ModuleStep]) -> None:
    """Refuse two layers whose weights, one's perhaps transposed, or whose biases are correlated.

    The squared cosine of n independent pairs of entries exceeds r with a chance of about (1 - r)^((n - 1)/2).
    """
    corners = np.zeros((2, len(steps), _CORNER, _CORNER))
    for weight, bias, step in zip(*corners, steps, strict=True):
        weight[: step.weight.shape[0], : step.weight.shape[1]] = untensored(step.weight[:_CORNER, :_CORNER])
        if step.bias is not None:
            bias.flat[: len(step.bias)] = untensored(step.bias[: _CORNER**2])
    weights, biases = corners
    for name, *pair in (
        ("weights", weights, weights),
        ("weights", weights, weights.swapaxes(1, 2)),
        ("biases", biases, biases),
    ):
        a, b = (side.reshape(len(steps), -1) for side in pair)
        has_a, has_b = np.sign(a) ** 2, np.sign(b) ** 2
        with np.errstate(all="ignore"):
            rest = np.maximum(1 - (a @ b.T) ** 2 / (a**2 @ has_b.T) / (has_a @ b.T**2), np.finfo(np.float32).eps)
            suspects = np.argwhere(np.triu(rest ** ((has_a @ has_b.T - 1) / 2) < _CHANCE**2, 1))
        for first, second in suspects:
            raise InputError(
                f"{steps[second].name} has the {name} of {steps[first].name}. The theory needs independent layers."
            )
