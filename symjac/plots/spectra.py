"""Pictures of laws: the density as a curve, samples as a histogram, and atoms as stems with an axis of their own."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy as sp

from symjac.errors import InputError
from symjac.free.distribution.distribution import Distribution
from symjac.free.distribution.scales import LawScale
from symjac.numerics.arithmetic import Floats
from symjac.numerics.float64 import FLOAT
from symjac.plots.density_curve import TOO_NARROW, DensityCurve, density_curve

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

_DECADE = math.log(10)
_MOST_DECADES = 60  # beyond these, powers of ten make poor labels, and soon underflow
_ON_ATOM = 1e-7  # of the axis: a sample this near an atom belongs to its stem, and not to the density
_VISIBLE_MASS = 1e-4
_BLOW_UP = 0.03  # of the axis: what the density does this near an end, where it is large, doesn't set the height
_FULL_STEM = 0.9  # the share of the axes' height that stands for the mass 1
_CURVES = ("plain density", "density per decade")  # by `_Abscissa.in_decades`. They mark the lines that are laws
_MOST_LABELS = 8  # of stems
_LABEL_WIDTH, _LABEL_HEIGHT = 0.14, 0.03  # of a stem's label, as shares of the axes' width


def new_axes() -> "Axes":
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=(6, 3.8), layout="constrained")[1]


class _Abscissa:
    """How a law's variable X is laid along the horizontal axis. On a logarithmic one, log₁₀ X is what has a density."""

    def __init__(self, scale: LawScale, logarithmic: bool, logs: Floats, is_jacobian: bool) -> None:
        self.scale, self.in_decades = scale, logarithmic and not scale.logarithmic
        self.as_exponent = self.in_decades and bool(np.abs(self.measured(logs)).max() > _MOST_DECADES)
        is_root, is_plain = scale.power.denominator == 2, scale == scale.bare and scale.power > 0
        self.symbol = "s" if is_root else r"\lambda"
        noun = "singular value" if is_root else "squared singular value" if is_jacobian and is_plain else "eigenvalue"
        self.name = rf"$\ln {self.symbol}$" if scale.logarithmic else f"{noun} ${self.symbol}$"

    def measured(self, logs: Floats) -> Floats:
        """The variable whose density is drawn, at these values of log λ."""
        with FLOAT.working():
            if self.in_decades:
                return (logs * float(self.scale.power) + float(sp.log(self.scale.factor))) / _DECADE
            return self.scale.from_log(FLOAT, logs)

    def of_samples(self, values: Floats) -> Floats:
        with FLOAT.working():
            return np.log10(values) if self.in_decades else values

    def placed(self, measured: Floats) -> Floats:
        return 10.0**measured if self.in_decades and not self.as_exponent else measured

    def height(self, logs: Floats, density: Floats) -> Floats:
        with FLOAT.working():
            if self.in_decades:
                return density * _DECADE / abs(float(self.scale.power))
            return density / self.scale.speed(FLOAT, self.scale.bare.from_log(FLOAT, logs))

    def label(self, ax: "Axes") -> None:
        exponent = rf"$\log_{{10}} {self.symbol}$"
        if self.in_decades and not self.as_exponent:
            ax.set_xscale("log")
            ax.xaxis.get_major_locator().set_params(numticks=7)  # type: ignore[call-arg]
        ax.set_xlabel(exponent if self.as_exponent else self.name)
        ax.set_ylabel(f"density of {exponent}" if self.in_decades else "density")
        ax.spines[["top", "right"]].set_visible(False)


def _draw_histogram(ax: "Axes", samples: Floats, drawn: DensityCurve, abscissa: _Abscissa) -> float:
    """Draw the samples that are not on an atom, and return the height of the tallest inner bar."""
    ends = np.sort(abscissa.measured(drawn.logs[np.flatnonzero(drawn.density)[[0, -1]]]))
    values = abscissa.of_samples(samples)
    atoms = abscissa.measured(np.append(drawn.atom_logs, [-np.inf] * bool(drawn.zero_mass)))
    values = values[np.isfinite(values)]
    values = values[(np.abs(values[:, None] - atoms) > _ON_ATOM * np.ptp(ends)).all(axis=1)]
    bins = np.linspace(ends[0], ends[1], int(np.clip(np.sqrt(values.size) * 1.2, 12, 80)))
    heights = np.histogram(values, bins)[0] / (samples.size * np.diff(bins))
    ax.stairs(heights, abscissa.placed(bins), fill=True, color="0.82", label="simulation", zorder=0)
    return float(heights[1:-1].max())


def _note_beyond(ax: "Axes", note: str, color: Any, *, on_right: bool) -> None:
    """Name some mass that lies off the axis, under any earlier such note."""
    height = 0.98 - 0.06 * sum(text.get_gid() == "beyond" for text in ax.texts)
    across, text, side = (
        (0.98, rf"{note} $\rightarrow$", "right") if on_right else (0.02, rf"$\leftarrow$ {note}", "left")
    )
    ax.text(across, height, text, color=color, transform=ax.transAxes, ha=side, va="top", size="small", gid="beyond")


def _add_mass_axis(ax: "Axes") -> None:
    """The stems' axis, on the right. Like them, it keeps its scale whatever the density's limits become."""

    def mass(height: Any) -> Any:
        return (height - ax.get_ylim()[0]) / np.ptp(ax.get_ylim()) / _FULL_STEM

    def height(mass: Any) -> Any:
        return ax.get_ylim()[0] + mass * _FULL_STEM * np.ptp(ax.get_ylim())

    if not any(child.get_gid() == "masses" for child in ax.child_axes):
        right = ax.secondary_yaxis("right", functions=(mass, height), gid="masses", ylabel="mass of an atom")
        right.set_yticks(np.linspace(0, 1, 5))


def _draw_atoms(ax: "Axes", drawn: DensityCurve, abscissa: _Abscissa, curve: "Line2D") -> None:
    """Stems in the curve's colour. The first law's are labelled where there is room."""
    color, labelled = curve.get_color(), len(ax.lines) == 1
    logs, masses, falls = drawn.atom_logs, drawn.atom_masses, abscissa.scale.falls
    if drawn.mass_left_off:
        _note_beyond(
            ax, f"mass {drawn.mass_left_off:.3g} farther {'right' if falls else 'left'}", color, on_right=falls
        )
    if drawn.zero_mass > _VISIBLE_MASS and drawn.logarithmic:
        _note_beyond(ax, f"mass {drawn.zero_mass:.3g} at ${abscissa.symbol} = 0$", color, on_right=falls)
    elif drawn.zero_mass > _VISIBLE_MASS:
        logs, masses = np.append(-np.inf, logs), np.append(drawn.zero_mass, masses)
    places = abscissa.placed(abscissa.measured(logs))
    if not places.size:
        return
    upright, heights, few = ax.get_xaxis_transform(), _FULL_STEM * np.array(masses), len(places) <= _MOST_LABELS
    ax.vlines(places, 0, heights, transform=upright, color=color)
    ax.plot(places, heights, "o", transform=upright, color=color, markersize=5 if few else 1)
    _add_mass_axis(ax)
    ax.autoscale_view()
    to_axes = (ax.transData + ax.transAxes.inverted()).transform
    across, line = to_axes(np.column_stack([places, 0 * places]))[:, 0], to_axes(curve.get_xydata())
    for place, mass, height, share in zip(places, masses, heights, across, strict=True) if labelled and few else ():
        side, start = (
            ("left", share)
            if share < _LABEL_WIDTH
            else ("right", share - _LABEL_WIDTH)
            if share > 1 - _LABEL_WIDTH
            else ("center", share - _LABEL_WIDTH / 2)
        )
        beside = line[(start <= line[:, 0]) & (line[:, 0] <= start + _LABEL_WIDTH), 1]
        crosses_curve = beside.size and beside.min() < height + 0.07 and beside.max() > height + 0.01
        room = np.sort(np.append(np.abs(across - share), 1))[1]  # to the next stem
        style: dict[str, Any] = {"color": color, "size": "small", "ha": side, "textcoords": "offset points"}
        if crosses_curve or room < 1.5 * _LABEL_WIDTH:  # the label stands on end
            box = {"facecolor": "white", "edgecolor": "none", "pad": 1, "alpha": 0.8}
            style |= {"rotation": 90, "ha": "center", "va": "bottom", "bbox": box}
        if room > _LABEL_HEIGHT:
            ax.annotate(f"mass {mass:.3g}", (place, height), (0, 6), xycoords=upright, **style)


def _ceiling(places: Floats, heights: Floats) -> float:
    """The top of the density's axis. A density that blows up at an end is cut off there, so that the rest shows."""
    share, margin = (places - places[0]) / (places[-1] - places[0]), _BLOW_UP * (heights[[0, -1]] > heights.max() / 4)
    inner = heights[(margin[0] <= share) & (share <= 1 - margin[1])].max()
    return float(1.2 * min(heights.max(), 2 * inner))


def plot_law(
    law: Distribution,
    ax: "Axes | None",
    samples: Floats | None,
    log: bool | None,
    style: dict[str, Any],
    *,
    is_jacobian: bool,
) -> "Axes":
    """See `Law.plot`. On axes that already hold a law, the new one shares its horizontal axis."""
    is_first = ax is None or not ax.lines
    earlier = {str(line.get_gid()) for line in ax.lines} & {*_CURVES} if ax is not None else set()
    if not is_first and log is None:
        log = _CURVES[True] in earlier
    drawn = density_curve(law, log)
    abscissa = _Abscissa(law.scale, drawn.logarithmic, np.append(drawn.logs, drawn.atom_logs), is_jacobian)
    if earlier - {kind := _CURVES[abscissa.in_decades]}:
        raise InputError(
            f"These axes show a {min(earlier)}, and this law would be drawn as a {kind}. "
            "Give each the same log=, or use other axes."
        )
    if (measured := abscissa.measured(drawn.logs)).size and np.ptp(measured) == 0:
        raise InputError(TOO_NARROW)
    ax = new_axes() if ax is None else ax
    if not is_first and abscissa.in_decades:
        abscissa.as_exponent = ax.get_xscale() != "log"
    ceiling, heights = 0.0 if is_first else ax.get_ylim()[1], abscissa.height(drawn.logs, drawn.density)
    if samples is not None and heights.size:
        ceiling = max(ceiling, 1.05 * _draw_histogram(ax, samples, drawn, abscissa))
        style = {"label": "theory", **style}
    (curve,) = ax.plot(abscissa.placed(measured), heights, **{"linewidth": 1.8, "gid": kind, **style})
    abscissa.label(ax)
    ax.set_ylim(0, max(ceiling, _ceiling(measured, heights) if heights.size else 0) or 1 / _FULL_STEM)
    _draw_atoms(ax, drawn, abscissa, curve)
    if "label" in style:
        ax.legend(edgecolor="none")
    return ax
