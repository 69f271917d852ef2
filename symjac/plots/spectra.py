"""Pictures of laws: the density as a curve, samples as a histogram, and atoms as stems with an axis of their own."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from symjac.errors import InputError
from symjac.free.distribution.distribution import Distribution
from symjac.free.distribution.scales import Scale
from symjac.free.distribution.sketches import Sketch, sketch
from symjac.inputs.exact import Numbers
from symjac.numerics.arithmetic import Floats
from symjac.numerics.float64 import FLOAT

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DECADE = math.log(10)
_MOST_DECADES = 60  # beyond these, powers of ten make poor labels, and soon underflow
_ON_ATOM = 1e-8  # in log λ: a sample this near an atom belongs to its stem, and not to the density
_VISIBLE_MASS = 1e-4
_FULL_STEM = 0.9  # the share of the axes' height that stands for the mass 1
_MOST_LABELS = 8  # of stems


def new_axes() -> "Axes":
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=(6, 3.8), layout="constrained")[1]


class _Abscissa:
    """How log λ is laid along the horizontal axis."""

    def __init__(self, scale: Scale, logarithmic: bool, extent: float) -> None:
        self.power, self.logarithmic = float(scale.power), logarithmic
        self.unit = 1.0 if scale.logarithmic else _DECADE
        self.as_exponent = scale.logarithmic or (logarithmic and extent * self.power > _MOST_DECADES * _DECADE)
        self.symbol = r"\lambda" if scale.power == 1 else "s"
        self.name = r"squared singular value $\lambda$" if scale.power == 1 else "singular value $s$"
        self.log_name = rf"$\ln {self.symbol}$" if scale.logarithmic else rf"$\log_{{10}} {self.symbol}$"

    def measured(self, logs: Floats) -> Floats:
        """The variable whose density is drawn."""
        return logs * self.power / self.unit if self.logarithmic else np.exp(logs * self.power)

    def placed(self, measured: Floats) -> Floats:
        return 10.0**measured if self.logarithmic and not self.as_exponent else measured

    def height(self, logs: Floats, density: Floats) -> Floats:
        return density / self.power * (self.unit if self.logarithmic else np.exp(-logs * self.power))

    def label(self, ax: "Axes") -> None:
        if self.logarithmic and not self.as_exponent:
            ax.set_xscale("log")
        ax.set_xlabel(self.log_name if self.as_exponent else self.name)
        ax.set_ylabel(f"density of {self.log_name}" if self.logarithmic else "density")
        ax.spines[["top", "right"]].set_visible(False)


def _sample_logs(samples: Any, scale: Scale) -> Floats:
    """log λ for samples of a law's own variable. It is -inf or NaN for those at or below λ = 0."""
    with FLOAT.working():
        values = np.ravel(Numbers(samples, "samples", infinite=scale.logarithmic).to(FLOAT))
        if not values.size:
            raise InputError("samples is empty.")
        return scale.to_log(FLOAT, values)


def _draw_histogram(ax: "Axes", sample_logs: Floats, drawn: Sketch, abscissa: _Abscissa) -> None:
    logs = sample_logs[np.isfinite(sample_logs)]
    logs = logs[(np.abs(logs[:, None] - drawn.atom_logs) > _ON_ATOM).all(axis=1)]
    ends = abscissa.measured(drawn.logs[[0, -1]])
    bins = np.linspace(ends[0], ends[1], int(np.clip(np.sqrt(logs.size) * 1.2, 12, 80)))
    heights = np.histogram(abscissa.measured(logs), bins)[0] / (sample_logs.size * np.diff(bins))
    ax.stairs(heights, abscissa.placed(bins), fill=True, color="0.82", label="simulation", zorder=0)


def _note_beyond(ax: "Axes", note: str, color: Any) -> None:
    """Name some mass that lies off the axis, under any earlier such note."""
    height = 0.97 - 0.07 * sum(text.get_gid() == "beyond" for text in ax.texts)
    ax.text(
        0.02, height, rf"$\leftarrow$ {note}", color=color, transform=ax.transAxes, va="top", size="small", gid="beyond"
    )


def _add_mass_axis(ax: "Axes") -> None:
    """The stems' axis, on the right. Like them, it keeps its scale whatever the density's limits become."""

    def mass(height: Any) -> Any:
        return (height - ax.get_ylim()[0]) / np.ptp(ax.get_ylim()) / _FULL_STEM

    def height(mass: Any) -> Any:
        return ax.get_ylim()[0] + mass * _FULL_STEM * np.ptp(ax.get_ylim())

    if not any(child.get_gid() == "masses" for child in ax.child_axes):
        right = ax.secondary_yaxis("right", functions=(mass, height), gid="masses", ylabel="mass of an atom")
        right.set_yticks(np.linspace(0, 1, 5))


def _draw_atoms(ax: "Axes", drawn: Sketch, abscissa: _Abscissa, color: Any, *, labelled: bool) -> None:
    places, masses = list(abscissa.placed(abscissa.measured(drawn.atom_logs))), list(drawn.atom_masses)
    if drawn.mass_left_off:
        _note_beyond(ax, f"mass {drawn.mass_left_off:.3g} farther left", color)
    if drawn.zero_mass > _VISIBLE_MASS and abscissa.logarithmic:
        _note_beyond(ax, f"mass {drawn.zero_mass:.3g} at ${abscissa.symbol} = 0$", color)
    elif drawn.zero_mass > _VISIBLE_MASS:
        places, masses = [0.0, *places], [drawn.zero_mass, *masses]
    if not places:
        return
    upright, heights, few = ax.get_xaxis_transform(), _FULL_STEM * np.array(masses), len(places) <= _MOST_LABELS
    ax.vlines(places, 0, heights, transform=upright, color=color)
    ax.plot(places, heights, "o", transform=upright, color=color, markersize=5 if few else 1)
    _add_mass_axis(ax)
    for place, mass, height in zip(places, masses, heights, strict=True) if labelled and few else ():
        style: dict[str, Any] = {"color": color, "size": "small", "ha": "center" if place else "left"}
        ax.annotate(f"mass {mass:.3g}", (place, height), (0, 6), xycoords=upright, textcoords="offset points", **style)


def _ceiling(heights: Floats) -> float:
    """The top of the density's axis. A density that blows up at an end is cut off there, so that the rest shows."""
    inner = heights[len(heights) // 12 : -len(heights) // 12].max()
    return float(1.2 * (heights.max() if heights.max() < 2.5 * inner else 1.3 * inner))


def plot_law(law: Distribution, ax: "Axes | None", samples: Any, log: bool | None, style: dict[str, Any]) -> "Axes":
    """See `Law.plot`. On axes that already hold a law, the new one shares its horizontal axis."""
    is_first = ax is None or not ax.lines
    if ax is not None and not is_first and log is None:
        log = "log" in ax.get_ylabel() or "ln" in ax.get_ylabel()
    sample_logs = None if samples is None else _sample_logs(samples, law.scale)
    drawn = sketch(law, log)
    ax = new_axes() if ax is None else ax
    abscissa = _Abscissa(law.scale, drawn.logarithmic, np.abs(np.append(drawn.logs, drawn.atom_logs)).max())
    if not is_first and drawn.logarithmic:
        abscissa.as_exponent = ax.get_xscale() != "log"
    ceiling, heights = 0.0 if is_first else ax.get_ylim()[1], abscissa.height(drawn.logs, drawn.density)
    if sample_logs is not None and heights.size:
        _draw_histogram(ax, sample_logs, drawn, abscissa)
        style = {"label": "theory", **style}
    (line,) = ax.plot(abscissa.placed(abscissa.measured(drawn.logs)), heights, **{"linewidth": 1.8, **style})
    abscissa.label(ax)
    _draw_atoms(ax, drawn, abscissa, line.get_color(), labelled=is_first)
    ax.set_ylim(0, max(ceiling, _ceiling(heights) if heights.size else 0) or 1 / _FULL_STEM)
    if "label" in style:
        ax.legend(frameon=False)
    return ax
