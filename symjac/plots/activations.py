"""A picture of an activation, and its formula as a title."""

from typing import TYPE_CHECKING, Any

import numpy as np

from symjac.derivations.document.activations import activation_name
from symjac.derivations.document.steps import typeset
from symjac.errors import InputError
from symjac.formulas.formula import Formula
from symjac.formulas.landmarks import landmarks
from symjac.inputs.exact import Numbers
from symjac.messages import shorten
from symjac.numerics.arithmetic import Floats
from symjac.numerics.evaluation import evaluator
from symjac.numerics.float64 import FLOAT
from symjac.plots.spectra import new_axes
from symjac.symbols import x

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POINTS = 600
_REACH = 4  # of the default range: four deviations of a standard normal input
_VALUE, _SLOPE = r"$\varphi$", r"$\varphi'$"


def _name(formula: Formula) -> str:
    """A name as a paper spells it, or a short formula typeset. A user's text is never read as mathematics."""
    from matplotlib.mathtext import MathTextParser

    def escaped(text: str) -> str:
        return text.replace("$", r"\$")

    title = typeset(activation_name(formula), escaped)
    try:
        MathTextParser("path").parse(title)
    except ValueError:  # Matplotlib knows only a part of LaTeX
        title = "the activation"
    return escaped(shorten(formula.label).strip("'")) if title.startswith("the activation") else title


def set_title(ax: "Axes", formula: Formula) -> None:
    ax.set_title(_name(formula))


def _sampled(formula: Formula, low: float, high: float) -> tuple[Floats, Floats, Floats]:
    """x, φ and φ', more densely around each landmark, and with a NaN at each kink, where the slope's line breaks."""
    columns = []
    for piece in formula.pieces:
        start, stop = max(low, float(piece.lower)), min(high, float(piece.upper))
        if start < stop:
            marks = landmarks(piece.value, piece.lower, piece.upper, reach=max(abs(low), abs(high)))
            near = (centre + width * np.linspace(-6, 6, 49) for centre, width in marks if width < (high - low) / 50)
            points = np.concatenate([np.linspace(low, high, _POINTS), *near])
            inset = (stop - start) * 1e-9
            points = np.unique(np.clip(points, start + inset, stop - inset))
            with FLOAT.working():
                values = [evaluator(part, x)(FLOAT, points) for part in (piece.value, piece.slope)]
            columns += [np.stack([points, *values]), np.full((3, 1), np.nan)]
    points, values, slopes = np.concatenate(columns, axis=1)
    return points, values, slopes


def plot_activation(formula: Formula, ax: "Axes | None", span: Any, slope: bool, style: dict[str, Any]) -> "Axes":
    """φ, and with ``slope`` also φ', over ``span``. By default that is ±4, widened to show the kinks nearby."""
    if span is None:
        reach = max([_REACH, *(1.25 * at for kink in formula.kinks if (at := abs(float(kink))) < 4 * _REACH)])
        span = -reach, reach
    with FLOAT.working():
        ends = Numbers(span, "span").to(FLOAT)
    if ends.shape != (2,) or not ends[0] < ends[1]:
        raise InputError(f"span must be (low, high) with low < high; got {shorten(span)}.")
    points, values, slopes = _sampled(formula.require_numeric(), *ends)
    ax = new_axes() if ax is None else ax
    is_first = not ax.lines
    if is_first:
        set_title(ax, formula)
    else:  # several activations are told apart by the legend, and the title moves there
        for line in ax.lines:
            line.set_label({_VALUE: ax.get_title(), _SLOPE: "_"}.get(label := str(line.get_label()), label))
        ax.set_title("")
    (line,) = ax.plot(points, values, **{"label": _VALUE if is_first else _name(formula), "linewidth": 1.8, **style})
    if slope:
        label = _SLOPE if is_first and "label" not in style else "_"
        ax.plot(points, slopes, linestyle="--", linewidth=1.2, color=line.get_color(), label=label)
    ax.set(xlabel="$x$", xlim=tuple(ends))
    ax.grid(color="0.92")
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(edgecolor="none")
    return ax
