"""Pictures of laws."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from symjac.errors import InputError
from symjac.free.distribution.distribution import Distribution
from symjac.free.distribution.scales import Scale
from symjac.free.distribution.sketches import Array, Sketch, sketch_of
from symjac.inputs.exact import Numbers
from symjac.numerics.float64 import FLOAT

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DECADE = math.log(10)


def new_axes() -> "Axes":
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=(6, 3.8), layout="constrained")[1]


class _Frame:
    """How log λ is laid along the horizontal axis."""

    def __init__(self, scale: Scale, logarithmic: bool, extent: float) -> None:
        self.power, self.logarithmic = float(scale.power), logarithmic
        self.unit = 1.0 if scale.logarithmic else _DECADE
        # Past a few dozen decades, powers of ten make poor labels, and soon underflow.
        self.as_exponent = scale.logarithmic or (logarithmic and extent * self.power > 60 * _DECADE)
        self.symbol = r"\lambda" if scale.power == 1 else "s"
        self.name = r"squared singular value $\lambda$" if scale.power == 1 else "singular value $s$"
        self.log_name = rf"$\ln {self.symbol}$" if scale.logarithmic else rf"$\log_{{10}} {self.symbol}$"

    def measured(self, logs: Array) -> Array:
        """The variable whose density is drawn."""
        return logs * self.power / self.unit if self.logarithmic else np.exp(logs * self.power)

    def placed(self, measured: Array) -> Array:
        return 10.0**measured if self.logarithmic and not self.as_exponent else measured

    def height(self, logs: Array, density: Array) -> Array:
        return density / self.power * (self.unit if self.logarithmic else np.exp(-logs * self.power))

    def label(self, ax: "Axes") -> None:
        if self.logarithmic and not self.as_exponent:
            ax.set_xscale("log")
        ax.set_xlabel(self.log_name if self.as_exponent else self.name)
        ax.set_ylabel(f"density of {self.log_name}" if self.logarithmic else "density")
        ax.spines[["top", "right"]].set_visible(False)


def _histogram(ax: "Axes", samples: Any, sketch: Sketch, frame: _Frame) -> None:
    with FLOAT.working():
        values = np.ravel(Numbers(samples, "samples").to(FLOAT))
        if not values.size:
            raise InputError("samples is empty.")
        logs = np.log(values[values > 0])
    if sketch.logs.size:
        # Samples that sit on an atom belong to its stem, not to the density.
        logs = logs[(np.abs(logs[:, None] - sketch.atom_logs) > 1e-8).all(axis=1)]
        ends = frame.measured(sketch.logs[[0, -1]])
        bins = np.linspace(ends[0], ends[1], int(np.clip(np.sqrt(logs.size) * 1.2, 12, 80)))
        heights = np.histogram(frame.measured(logs), bins)[0] / (values.size * np.diff(bins))
        ax.stairs(heights, frame.placed(bins), fill=True, color="0.82", label="simulation", zorder=0)


def _mark_atoms(ax: "Axes", sketch: Sketch, frame: _Frame, color: Any, labelled: bool) -> None:
    """Stems as tall as their masses, on a scale on which the axes' height is 1."""
    places, masses = list(frame.placed(frame.measured(sketch.atom_logs))), list(sketch.atom_masses)
    notes = [f"mass {sketch.mass_left_off:.3g} farther left"] * sketch.is_cut_short
    if sketch.zero_mass > 1e-4 and frame.logarithmic:
        notes.append(f"mass {sketch.zero_mass:.3g} at ${frame.symbol} = 0$")
    elif sketch.zero_mass > 1e-4:
        places, masses = [0.0, *places], [sketch.zero_mass, *masses]
    for note in notes:
        height = 0.97 - 0.07 * sum(text.get_gid() == "beyond" for text in ax.texts)
        placing: dict[str, Any] = {"transform": ax.transAxes, "va": "top", "size": "small", "gid": "beyond"}
        ax.text(0.02, height, rf"$\leftarrow$ {note}", color=color, **placing)
    if places:
        upright, heights = ax.get_xaxis_transform(), 0.9 * np.array(masses)
        ax.vlines(places, 0, heights, transform=upright, color=color)
        ax.plot(places, heights, "o", transform=upright, color=color, markersize=5 if len(places) < 20 else 1)
        for place, mass, height in zip(places, masses, heights, strict=True) if labelled and len(places) <= 8 else ():
            style: dict[str, Any] = {
                "textcoords": "offset points",
                "ha": "center" if place else "left",
                "color": color,
                "size": "small",
            }
            ax.annotate(f"mass {mass:.3g}", (place, height), (0, 6), xycoords=upright, **style)


def plot_law(law: Distribution, ax: "Axes | None", samples: Any, log: bool | None, style: dict[str, Any]) -> "Axes":
    fresh = ax is None or not ax.lines
    if ax is not None and not fresh and log is None:  # share the axis of what is already drawn
        log = "log" in ax.get_ylabel() or "ln" in ax.get_ylabel()
    sketch, logarithmic = sketch_of(law, log)
    ax = new_axes() if ax is None else ax
    frame = _Frame(law.scale, logarithmic, np.abs(np.append(sketch.logs, sketch.atom_logs)).max())
    if not fresh and logarithmic:
        frame.as_exponent = ax.get_xscale() != "log"
    tallest = 0.0 if fresh else ax.get_ylim()[1]
    drawn = np.isfinite(sketch.density)
    logs, heights = sketch.logs[drawn], frame.height(sketch.logs, sketch.density)[drawn]
    if samples is not None:
        _histogram(ax, samples, sketch, frame)
        style = {"label": "theory", **style}
    (line,) = ax.plot(frame.placed(frame.measured(logs)), heights, **{"linewidth": 1.8, **style})
    frame.label(ax)
    _mark_atoms(ax, sketch, frame, line.get_color(), fresh)
    if logs.size:
        # A density that blows up at an end is cut off there, so that the rest stays visible.
        inner = heights[len(heights) // 12 : -len(heights) // 12].max()
        tallest = max(tallest, 1.2 * (heights.max() if heights.max() < 2.5 * inner else 1.3 * inner))
    ax.set_ylim(0, tallest or 1)
    if "label" in style:
        ax.legend(frameon=False)
    return ax
