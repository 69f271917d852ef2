"""`symjac gram`: the Gram matrices of the points in a file."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from symjac.cli.options import (
    ColumnsOption,
    DecimalOption,
    DelimiterOption,
    DigitsOption,
    Format,
    FormatOption,
    PlotOption,
    SkipRowsOption,
    built_by,
    number,
)
from symjac.cli.output import picture, show, write
from symjac.errors import InputError, PrecisionError

if TYPE_CHECKING:
    from symjac.api.grams import Gram

LayerOption = Annotated[int | None, Option(metavar="H", help="Take this layer instead of the terminal matrix.")]

_SHOWN = 8  # rows and columns that fit in a terminal
_TWO_PANELS = (10, 4)  # inches


def build_gram(
    file: Annotated[Path, Argument(help="One point to a row: CSV, TSV, text with spaces, .npy or .npz.")],
    activation: Annotated[str, Option(metavar="NAME", help="A name, or a formula in x.")] = "softplus",
    depth: Annotated[str, number("The number of layers, H.")] = "1",
    c_res: Annotated[str | None, number("Between 0 and 1: makes the network residual.")] = None,
    c_sigma: Annotated[str | None, number("The layers' gain. Without it, 1/E σ².")] = None,
    normalize: Annotated[bool, Option("--normalize", help="Use the rows' directions, whatever their norms.")] = False,
    delimiter: DelimiterOption = None,
    decimal: DecimalOption = None,
    skip_rows: SkipRowsOption = None,
    columns: ColumnsOption = None,
    digits: DigitsOption = None,
) -> "Gram":
    """The Gram matrices of the points in a file. An error about a row names its line."""
    from symjac.api import grams
    from symjac.cli.datafiles import read_file

    points, lines = read_file(file, delimiter, decimal, skip_rows, columns)
    try:
        return grams.gram(points, activation, depth, c_res=c_res, c_sigma=c_sigma, normalize=normalize, digits=digits)
    except InputError as error:
        if lines and (row := re.match(r"Row (\d+)", str(error))):
            raise InputError(f"{file}: line {lines[int(row[1]) - 1]}: {error}") from None
        raise


def _facts(g: "Gram", layer: int | None) -> dict[str, Any]:
    """What is printed above the matrix. A least eigenvalue that is out of reach doesn't cost the matrix."""
    from symjac.numerics.precision import to_text

    facts = {"points": g.size, "dimension": g.points.table.shape[1], "activation": g.formula.label, "depth": g.depth}
    facts |= {name: str(value) for name, value in (("c_res", g.c_res), ("c_sigma", g.c_sigma)) if value is not None}
    if layer is not None:
        return facts | {"layer": layer, "mean": to_text(g.mean(layer)[0], g.digits)}
    try:
        return facts | {"layer": "terminal", "least_eigenvalue": to_text(g.least_eigenvalue(), g.digits)}
    except PrecisionError as error:
        return facts | {"layer": "terminal", "least_eigenvalue_refused": str(error)}


@built_by(build_gram)
def gram(g: "Gram", layer: LayerOption = None, format: FormatOption = Format.text, plot: PlotOption = None) -> None:
    """The population Gram matrix of a data set, and its least eigenvalue."""
    from symjac.numerics.precision import to_text
    from symjac.reports.sheets import Sheet, json_text

    matrix = g.terminal if layer is None else g.layer(layer)
    if plot:
        with picture(plot, size=_TWO_PANELS) as figure:
            left, right = figure.subplots(1, 2)
            g.plot_matrix(left, layer)
            g.plot_least_eigenvalue(right)
    size = min(g.size, _SHOWN) if format is Format.text else g.size
    cells = [[to_text(value, g.digits) for value in row] for row in matrix[:size, :size].tolist()]
    facts = {} if format is Format.csv else _facts(g, layer)
    if format is Format.json:
        write(json_text(facts | {"matrix": cells}))
        return
    if size < g.size:
        facts["shown"] = f"the first {size} points; --format csv or json gives all"
    show(Sheet.of([f"x{i + 1}" for i in range(size)], cells, facts), format)
