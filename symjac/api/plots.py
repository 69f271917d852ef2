"""Pictures of laws."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from symjac.measures.axis import OnAxis
from symjac.measures.distribution import Distribution
from symjac.measures.equation import equation
from symjac.measures.inverses import inverse_logs
from symjac.measures.landscape import Landscape, landscape
from symjac.measures.newton import Targets
from symjac.measures.scales import Scale
from symjac.measures.solver import Solver
from symjac.numbers.arithmetic import FLOAT, Arithmetic
from symjac.numbers.errors import InputError, LostPrecision
from symjac.numbers.exact import Numbers
from symjac.numbers.precision import multi

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Array = NDArray[np.float64]

_POINTS = 200
_TAIL = 0.005  # the share of the density's mass that may fall off each open end
_LINEAR_SPAN = math.log(60)  # wider than this between the tails, a law needs a logarithmic axis
_DECADE = math.log(10)


def new_axes() -> "Axes":
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=(6, 3.8), layout="constrained")[1]


class _Sketch:
    """A law in float64 terms, to the accuracy of a picture. Positions are values of log λ."""

    def __init__(self, ar: Arithmetic, law: Distribution) -> None:
        self.ar, self.product = ar, law.product
        self.land: Landscape = landscape(ar, law.product)
        self.atom_logs, self.atom_masses = ar.floats(self.land.atom_logs), ar.floats(self.land.atom_masses)
        self.zero_mass = float(self.land.zero_mass)
        self.logs = self.density = np.empty(0)
        if not self.land.is_atomic:
            self.trace()

    def density_at(self, logs: Array) -> Array:
        ar = self.ar
        solution = Solver(self.product)(ar, Targets.at_angle(ar, ar.array(-logs)), np.arange(len(logs)))
        density = ar.floats(OnAxis(equation(ar, self.product), solution).density().value)
        if solution.found.mean() < 0.5:
            raise LostPrecision("the law is outside the range of float64")
        return np.where(solution.found, density, np.nan)

    def far_below(self) -> float:
        """A position with little of the density below it. At z = -1/λ, m + c is a blurred distribution function."""
        ar, eq = self.ar, equation(self.ar, self.product)
        rest = ar.complex(ar.array([max(eq.rank - self.land.atom_masses.sum(), eq.rank / 1024) * _TAIL / 2]))
        return -float(inverse_logs(eq, rest - eq.rank, rest).size[0])

    def trace(self) -> None:
        """Find where the mass is on a coarse geometric grid, and then sample that range evenly."""
        eq = equation(self.ar, self.product)
        low, high = (float(self.land.extreme(side).log_position) for side in (-1, 1))
        top = high if math.isfinite(high) else float(eq.log_mean + self.ar.log(eq.spread)) + 4
        reach = min(top - low, top - self.far_below())
        unit = min(1.0, abs(top - float(eq.log_mean)) + 1e-12)
        logs = top - np.geomspace(min(unit, reach) / 256, reach * (1 - 1e-4), 40)[::-1]
        density = np.nan_to_num(self.density_at(logs))
        mass = np.append(0, np.cumsum(np.diff(logs) * (density[1:] + density[:-1]) / 2))
        first, last = np.interp([_TAIL / 2, 1 - _TAIL], mass / mass[-1], logs)
        self.bulk, self.bottom = last - first, low
        self.low = low if first - low < self.bulk / 2 else first
        self.high = high if high - last < max(self.bulk / 2, 0.2 * unit) else last + self.bulk / 8

    def curve(self, scale: Scale, logarithmic: bool) -> None:
        # Many different smooth layers cost more for each point, and make a smoother law.
        layers = sum(bool(factor.law.curves) for factor in equation(self.ar, self.product).diagonals)
        share = (1 - np.cos(np.linspace(0, math.pi, (_POINTS if layers < 12 else _POINTS // 2) + 2)[1:-1])) / 2
        if logarithmic:
            self.logs = self.low + (self.high - self.low) * share
        else:
            start, lowest = (math.exp((end - self.high) * scale.power) for end in (self.low, self.bottom))
            start = max(lowest, start - (1 - start) / 4)
            self.logs = self.high + np.log(start + (1 - start) * share) / float(scale.power)
        self.density = self.density_at(self.logs)


def _sketch(law: Distribution, log: bool | None) -> tuple[_Sketch, bool]:
    for ar in (FLOAT, multi(96)):
        try:
            with ar.working():
                sketch = _Sketch(ar, law)
                spots = np.append(sketch.atom_logs, [] if sketch.land.is_atomic else [sketch.low, sketch.high])
                wide = (np.ptp(spots) if sketch.land.is_atomic else sketch.bulk) * law.scale.power > _LINEAR_SPAN
                logarithmic = law.scale.logarithmic or np.abs(spots).max() > 600 or (wide if log is None else log)
                if not sketch.land.is_atomic:
                    sketch.curve(law.scale, logarithmic)
                return sketch, bool(logarithmic)
        except LostPrecision:
            if not ar.is_float:
                raise
    raise AssertionError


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


def _histogram(ax: "Axes", samples: Any, sketch: _Sketch, frame: _Frame) -> None:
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


def _mark_atoms(ax: "Axes", sketch: _Sketch, frame: _Frame, color: Any, labelled: bool) -> None:
    """Stems as tall as their masses, on a scale on which the axes' height is 1."""
    places, masses = list(frame.placed(frame.measured(sketch.atom_logs))), list(sketch.atom_masses)
    if sketch.zero_mass > 1e-4 and frame.logarithmic:
        earlier = sum(text.get_gid() == "zero" for text in ax.texts)
        note = rf"$\leftarrow$ mass {sketch.zero_mass:.3g} at ${frame.symbol} = 0$"
        ax.text(
            0.02,
            0.97 - 0.07 * earlier,
            note,
            transform=ax.transAxes,
            color=color,
            va="top",
            size="small",
            gid="zero",
        )
    elif sketch.zero_mass > 1e-4:
        places, masses = [0.0, *places], [sketch.zero_mass, *masses]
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
    sketch, logarithmic = _sketch(law, log)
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
