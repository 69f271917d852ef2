"""The phase diagram over (σw², σb²)."""

from typing import TYPE_CHECKING, Any

import numpy as np

from symjac.errors import InputError
from symjac.formulas.formula import Formula, read
from symjac.gaussian.means import power_mean
from symjac.inputs.exact import variance
from symjac.numerics.float64 import FLOAT
from symjac.plots.spectra import Array, new_axes
from symjac.propagation.fixed_points import BiasCurve, scan

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CELLS = 220


def _moments(formula: Formula) -> tuple[Array, Array, Array, Array]:
    """Variances, with E φ², its derivative and μ_1 at each."""
    computable = scan(BiasCurve(formula, None))[0]
    q = np.geomspace(computable[0], computable[-1], 500)
    with FLOAT.working() as ar:
        second, change = power_mean(ar, formula, q, 2, log_derivative=True)
        return q, second, change / q, power_mean(ar, formula, q, 0, 2)


def _settled_gain(q: Array, second: Array, slope: Array, weight_var: Array, bias_var: float, input_var: float) -> Array:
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


def phase_diagram(
    activation: Any,
    ax: "Axes | None" = None,
    *,
    max_weight_var: Any = None,
    max_bias_var: Any = 0.5,
    input_var: Any = 1,
) -> "Axes":
    """Colour each (σw², σb²) by χ at its fixed point, and draw the edge of chaos, dashed where it is unstable."""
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
