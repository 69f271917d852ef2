"""The phase diagram over (σw², σb²). Its edge of chaos is the curve σw² = 1/μ_1(q), σb² = q - E φ²/μ_1(q).

Every cell is read from tables over the variance q, to the accuracy of a picture.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from symjac.boundary import public
from symjac.errors import InputError
from symjac.formulas.formula import Formula, read
from symjac.gaussian.dual.correlation import Correlation
from symjac.gaussian.dual.pairs import Pairs
from symjac.gaussian.means import power_mean
from symjac.inputs.exact import variance
from symjac.messages import shorten
from symjac.numerics.arithmetic import Floats
from symjac.numerics.float64 import FLOAT
from symjac.plots.activations import set_title
from symjac.plots.spectra import new_axes
from symjac.propagation.crossings import scan
from symjac.propagation.fixed_points import BiasCurve

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CELLS = 220  # along each axis
_LEAPS = 20  # steps that are taken one by one where E φ² falls, since a step can then leap over a fixed point
_CHAOTIC_VARIANCES = 16  # at which the correlation map is tabulated
_GAPS = np.geomspace(1e-4, 1, 40)  # values of 1 - c in that table
_DEPTHS = {"xi_c": (1, 300), "xi_q": (0.2, 20)}  # the range of the colours of a depth scale, in layers
_LABELS = {
    "chi": r"$\chi = \sigma_w^2\,\mu_1(q^*)$",
    "xi_c": r"depth scale of correlations $\xi_c$",
    "xi_q": r"depth scale of the variance $\xi_q$",
}


def _moments(formula: Formula) -> tuple[Floats, Floats, Floats, Floats]:
    """Variances, with E φ², its derivative and μ_1 at each."""
    computable = scan(BiasCurve(formula, None))[0]
    q = np.geomspace(computable[0], computable[-1], 500)
    with FLOAT.working() as ar:
        second, change = power_mean(ar, formula, q, 2, log_derivative=True)
        return q, second, change / q, power_mean(ar, formula, q, 0, 2)


def _settled(q: Floats, second: Floats, weight_var: Floats, bias_var: float, input_var: float) -> Floats:
    """log q at the fixed point that the recursion runs into from its input; NaN where the variance explodes."""
    drift = (weight_var[:, None] * second + bias_var) / q - 1
    at = weight_var * input_var + bias_var
    for _ in range(_LEAPS if np.any(np.diff(second) < 0) else 0):
        at = np.where(at < q[-1], weight_var * np.interp(at, q, second) + bias_var, at)
    start = np.clip(np.searchsorted(q, at), 1, len(q) - 1)
    rows, index = np.arange(len(weight_var)), np.arange(len(q))
    rising = drift[rows, start] > 0
    above, below = (drift <= 0) & (index >= start[:, None]), (drift > 0) & (index < start[:, None])
    last_rise = np.where(below.any(axis=1), len(q) - below[:, ::-1].argmax(axis=1), 0)
    after = np.where(rising, above.argmax(axis=1), last_rise)
    before = np.maximum(after - 1, 0)
    share = np.where(after > 0, drift[rows, before] / (drift[rows, before] - drift[rows, after] + (after == 0)), 0)
    return np.where(rising & ~above.any(axis=1), np.nan, np.log(q[before]) + share * np.log(q[after] / q[before]))


def _chaotic_rate(formula: Formula, log_q: Floats, chi: Floats) -> Floats:
    """χ_c at the stable correlation c* < 1, for fixed variances at which χ > 1.

    Let r(c) be the slope of the correlation map's chord from c to 1, over its slope at 1. Then r(c*) = 1/χ, and
    χ_c = χ ρ(c*), where ρ is the correlation of φ'(u) and φ'(v).
    """
    from scipy.interpolate import RegularGridInterpolator

    grid, gains = np.linspace(log_q.min(), log_q.max() + 1e-9, _CHAOTIC_VARIANCES), np.linspace(1, chi.max(), 200)
    table, correlations = [], Correlation.near_end(1 - _GAPS, _GAPS)
    with FLOAT.working() as ar:
        pairs = Pairs(ar, formula)
        for q in np.exp(grid):
            tangent = q * power_mean(ar, formula, q, 0, 2) / power_mean(ar, formula, q, 2)
            chis = np.append(1, tangent * _GAPS / pairs.correlate(q, correlations, False).gap)
            table.append(np.interp(gains, chis, chis * np.append(1, pairs.correlate(q, correlations, True).rho)))
    return np.asarray(RegularGridInterpolator((grid, gains), np.array(table))((log_q, chi)))


@public
def phase_diagram(
    activation: Any,
    ax: "Axes | None" = None,
    *,
    color: str = "chi",
    max_weight_var: Any = None,
    max_bias_var: Any = 0.5,
    input_var: Any = 1,
) -> "Axes":
    """Colour each (σw², σb²) by the ``activation``'s fixed point, and draw the edge of chaos, dashed where unstable.

    The fixed point q* is the one that q → σw² E φ(√q γ)² + σb² reaches from ``input_var``. ``color`` is "chi" for
    χ = σw² E φ'(√q* γ)², or a depth scale as in `fixed_point`: "xi_c" for correlations, or "xi_q" for the variance.
    The axes run from 0 to ``max_weight_var`` and ``max_bias_var``. The figure is drawn on ``ax``, or on new axes.

    >>> phase_diagram("tanh", color="xi_c").get_title()
    'tanh'
    """
    from matplotlib.colors import LogNorm, TwoSlopeNorm

    if not isinstance(color, str) or color not in _LABELS:
        raise InputError(f"color must be 'chi', 'xi_c' or 'xi_q'; got {shorten(color)}.")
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
    log_q = np.array([_settled(q, second, weights, bias, start) for bias in biases])
    chi = weights * np.interp(log_q, np.log(q), slope)

    style: dict[str, Any]
    if color == "chi":
        values, style = chi, {"cmap": "RdBu_r", "norm": TwoSlopeNorm(1, 0, max(1.5, float(np.nanmax(chi))))}
    else:
        rate = chi.copy() if color == "xi_c" else np.abs(weights * np.interp(log_q, np.log(q), growth))
        if color == "xi_c" and (chi > 1).any():
            rate[chi > 1] = _chaotic_rate(formula, log_q[chi > 1], chi[chi > 1])
        values = -1 / np.log(np.clip(rate, 1e-9, 1 - 1e-9))
        style = {"cmap": "YlGnBu", "norm": LogNorm(*_DEPTHS[color])}

    ax = new_axes() if ax is None else ax
    ax.set_facecolor("0.88")
    image = ax.pcolormesh(weights, biases, values, shading="nearest", rasterized=True, **style)
    ax.figure.colorbar(image, ax=ax, label=_LABELS[color], extend="neither" if color == "chi" else "both")
    stable = edge_weight * growth < 1 - 1e-9
    if formula.is_homogeneous:
        ax.plot(edge_weight[:1], [0], "ko", clip_on=False, label="edge of chaos")
    for part, line, label in ((stable, "-", "edge of chaos"), (~stable, "--", "edge of chaos, unstable")):
        if (part & in_view & (edge_bias > top / _CELLS)).any():
            ax.plot(edge_weight, np.where(part | np.roll(part, 1), edge_bias, np.nan), "k", linestyle=line, label=label)
    for region, name in ((chi < 1, "ordered"), (chi > 1, "chaotic"), (np.isnan(chi), "variance\nexplodes")):
        if region.mean() > 0.04:
            row = int(np.median(np.nonzero(region)[0]))
            row = row if region[row].any() else int(region.sum(axis=1).argmax())
            box = {"facecolor": "white", "alpha": 0.75, "edgecolor": "none", "boxstyle": "round"}
            ax.text(float(np.median(weights[region[row]])), biases[row], name, ha="center", va="center", bbox=box)
    ax.set(xlim=(0, right), ylim=(0, top), xlabel=r"$\sigma_w^2$", ylabel=r"$\sigma_b^2$")
    set_title(ax, formula)
    if ax.get_legend_handles_labels()[0]:
        is_left = in_view.any() and edge_weight[in_view][edge_bias[in_view].argmax()] < right / 2  # the edge's top
        ax.legend(loc="upper right" if is_left else "upper left", fontsize="small")
    return ax
