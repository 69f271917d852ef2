"""A table as a figure, with a panel for each quantity."""

import math
from itertools import groupby
from typing import TYPE_CHECKING

from symjac.errors import InputError
from symjac.tables.results import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_PANELS = 12
_MOST_LINES_IN_A_LEGEND = 10  # Matplotlib has no more colours
_PANEL_HEIGHT = 2.2  # inches
NO_PLOT = f"--plot needs a list of depths, variances or parameters, and 1 to {_MOST_PANELS} numerical columns."


def _floats(result: Table, column: str) -> list[float]:
    return [math.nan if value is None else float(value) for value in result.values(column)]


def draw(result: Table, figure: "Figure") -> None:
    """Each quantity against the last numerical input that varies; the other inputs get a line each."""
    varying = [name for name, values in result.plan.axes if len(values) > 1]
    numerical = [name for name in varying if result.values(name).count(None) == result[name].count("")]
    across = numerical[-1] if numerical else None
    drawn = [c for c in map(str, result.plan.columns) if any(v is not None for v in result.values(c))]
    if across is None or not 0 < len(drawn) <= _MOST_PANELS:
        raise InputError(NO_PLOT)
    labels = [
        ", ".join(f"{name} = {row[name]}" for name in varying if name != across and row[name]) for row in result.rows
    ]
    abscissas = _floats(result, across)
    known = [x for x in abscissas if not math.isnan(x)]
    order = sorted(range(len(result)), key=lambda index: (labels[index], abscissas[index]))
    figure.set_figheight(1 + _PANEL_HEIGHT * len(drawn))
    panels = figure.subplots(len(drawn), sharex=True, squeeze=False)[:, 0]
    for panel, column in zip(panels, drawn, strict=True):
        heights = _floats(result, column)
        for label, indices in groupby(order, labels.__getitem__):
            xs, ys = zip(*((abscissas[i], heights[i]) for i in indices), strict=True)
            if math.isnan(xs[0]):  # an activation that lacks this parameter is a level line
                xs, ys = (min(known), max(known)), ys[:1] * 2
            panel.plot(xs, ys, ".-", label=label)
        panel.set_ylabel(column)
    panels[-1].set_xlabel(across)
    if 1 < len(set(labels)) <= _MOST_LINES_IN_A_LEGEND:
        panels[0].legend(fontsize="small", frameon=False)
