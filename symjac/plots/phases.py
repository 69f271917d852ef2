"""The phase diagram over (σw², σb²). Its edge of chaos is the curve σw² = 1/μ_1(q), σb² = q - E φ²/μ_1(q)."""

from typing import TYPE_CHECKING, Any

import numpy as np

from symjac.boundary import public
from symjac.errors import InputError
from symjac.formulas.formula import Formula, read
from symjac.gaussian.means import power_mean
from symjac.inputs.exact import variance
from symjac.numerics.arithmetic import Floats
from symjac.numerics.float64 import FLOAT
from symjac.plots.spectra import new_axes
from symjac.propagation.crossings import scan
from symjac.propagation.fixed_points import BiasCurve

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CELLS = 220  # along each axis


def _moments(formula: Formula) -> tuple[Floats, Floats, Floats, Floats]:
    """Variances, with E φ², its derivative and μ_1 at each."""
    computable = scan(BiasCurve(formula, None))[0]
    q = np.geomspace(computable[0], computable[-1], 500)
    with FLOAT.working() as ar:
        second, change = power_mean(ar, formula, q, 2, log_derivative=True)
        return q, second, change / q, power_mean(ar, formula, q, 0, 2)


def _settled_gain(
    q: Floats, second: Floats, slope: Floats, weight_var: Floats, bias_var: float, input_var: float
) -> Floats:
    """χ at the fixed point that the recursion runs into from its input; NaN where the variance explodes."""
    drift = (weight_var[:, None] * second + bias_var) / q - 1
    start = np.clip(np.searchsorted(q, weight_var * input_var + bias_var), 1, len(q) - 1)
    rows, index = np.arange(len(weight_var)), np.arange(len(q))
    rising = drift[rows, start] > 0
    above, below = (drift <= 0) & (index >= start[:, None]), (drift > 0) & (index < start[:, None])
    after = np.where(
        rising, above.argmax(axis=1), np.where(below.any(axis=1), len(q) - below[:, ::-1].argmax(axis=1), 0)
    )
    before = np.maximum(after - 1, 0)
    share = np.where(after > 0, drift[rows, before] / (drift[rows, before] - drift[rows, after] + (after == 0)), 0)
    gain = weight_var * (slope[before] + share * (slope[after] - slope[before]))
    return np.where(rising & ~above.any(axis=1), np.nan, gain)


@public
def phase_diagram(
    activation: Any,
    ax: "Axes | None" = None,
    *,
    max_weight_var: Any = None,
    max_bias_var: Any = 0.5,
    input_var: Any = 1,
) -> "Axes":
    """Colour each (σw², σb²) by χ at its fixed point, and draw the edge of chaos, dashed where it is unstable.

    The fixed point q* is the one that q → σw² E φ(√q γ)² + σb² reaches from ``input_var``, and χ = σw² E φ'(√q* γ)².
    The axes run from 0 to ``max_weight_var`` and ``max_bias_var``. The figure is drawn on ``ax``, or on new axes.

    >>> phase_diagram("tanh").get_title()
    'tanh'
    """
    from matplotlib.colors import TwoSlopeNorm

    formula, top = read(activation).require_numeric(), float(variance(max_bias_var, "max_bias_var"))
    q, second, growth, slope = _moments(formula)
    if not slope.max() > 0:
        raise InputError("The activation's slope vanishes at every variance that can be drawn.")
    edge_weight, edge_bias = 1 / slope, q - second / slope
    edge_bias[np.abs(edge_bias) < 1e-12 * q] = 0
    in_view = (edge_bias >= 0) & (edge_bias <= top)
    default = 1.6 * (edge_weight[in_view].max() if in_view.any() else edge_weight.min())
    right = default if max_weight_var is None else float(variance(max_weight_var, "max_weight_var"))
    weights, biases = np.linspace(0, right, _CELLS), np.linspace(0, top, _CELLS)
    start = float(variance(input_var, "input_var", zero_ok=True))
    gain = np.array([_settled_gain(q, second, slope, weights, bias, start) for bias in biases])

    ax = new_axes() if ax is None else ax
    ax.set_facecolor("0.88")
    norm = TwoSlopeNorm(1, 0, max(1.5, float(np.nanmax(gain))))
    image = ax.pcolormesh(weights, biases, gain, cmap="RdBu_r", norm=norm, shading="nearest", rasterized=True)
    ax.figure.colorbar(image, ax=ax, label=r"$\chi = \sigma_w^2\,\mu_1(q^*)$")
    stable = edge_weight * growth < 1 - 1e-9
    if formula.is_homogeneous:
        ax.plot(edge_weight[:1], [0], "ko", clip_on=False, label="edge of chaos")
    for part, line, label in ((stable, "-", "edge of chaos"), (~stable, "--", "edge of chaos, unstable")):
        if (part & in_view & (edge_bias > 0)).any():
            ax.plot(edge_weight, np.where(part | np.roll(part, 1), edge_bias, np.nan), "k", linestyle=line, label=label)
    for region, name in ((gain < 1, "ordered"), (gain > 1, "chaotic"), (np.isnan(gain), "variance\nexplodes")):
        if region.mean() > 0.04:
            row, column = (int(np.median(axis)) for axis in np.nonzero(region))
            box = {"facecolor": "white", "alpha": 0.75, "edgecolor": "none", "boxstyle": "round"}
            ax.text(weights[column], biases[row], name, ha="center", va="center", bbox=box)
    ax.set(xlim=(0, right), ylim=(0, top), xlabel=r"$\sigma_w^2$", ylabel=r"$\sigma_b^2$")
    ax.set_title(formula.label, parse_math=False)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc="lower right", fontsize="small")
    return ax
