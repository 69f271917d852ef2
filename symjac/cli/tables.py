"""The verb `table`."""

import inspect
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

import symjac as sj
from symjac.cli.options import AssumeFreeOption, DigitsOption, PlotOption, Several, several, with_ranges
from symjac.cli.output import NOT_OK, picture, write
from symjac.errors import InputError
from symjac.inputs.lists import split_list

_QUANTITIES = (
    "mean, variance, moment(k), edges, mass_at_zero, quantile(p), pdf(λ), logpdf(λ), cdf(λ), ccdf(λ), "
    "variances, last_variance, correlation(c), fixed_point, critical, activation_mean, second_moment, slope_moment(k), "
    "c_sigma, gains. Default: mean,variance,edges."
)


class TableFormat(StrEnum):
    """The usual formats, and LaTeX without the float and its caption."""

    text = "text"
    json = "json"
    csv = "csv"
    latex = "latex"
    tabular = "tabular"


def _parameters(given: Several) -> dict[str, list[str]]:
    """Each NAME=LIST as the name and its values. A name that is repeated gains more."""
    parameters: dict[str, list[str]] = {}
    for item in given or []:
        name, _, values = (part.strip() for part in item.partition("="))
        if not (name.isidentifier() and values):
            raise InputError(f"--parameter takes a name and its values, as in a=0.1,0.2 or a=0:1:0.25; got {item!r}.")
        if name in inspect.signature(sj.table).parameters:
            raise InputError(f"{name} is an option of the table itself, so it can't be an activation's parameter.")
        parameters.setdefault(name, []).extend(with_ranges([values]))
    return parameters


def table(
    activation: Annotated[Several, several("Names or formulas.", "--activation", "--activations")] = None,
    network: Annotated[
        Several, Option(metavar="TEXT", help="A network as in Python, in place of activations. It may be repeated.")
    ] = None,
    quantities: Annotated[Several, several(_QUANTITIES, "--quantities", "--quantity")] = None,
    parameter: Annotated[
        Several,
        Option(
            "--parameter",
            "--param",
            metavar="NAME=LIST",
            help="A name in an activation or a network, as in a=0:1:0.25.",
        ),
    ] = None,
    depth: Annotated[Several, several("Default: 1.")] = None,
    weight_var: Annotated[Several, several("σw², or critical. Default: 1.")] = None,
    bias_var: Annotated[Several, several("σb². Default: 0.")] = None,
    input_var: Annotated[Several, several("|x|²/n of the input, or fixed_point. Default: 1.")] = None,
    weights: Annotated[Several, several("Kinds of matrix, such as orthogonal. Default: gaussian.")] = None,
    q: Annotated[
        Several, several("The variance for Gaussian moments. Default: critical in critical rows, else 1.")
    ] = None,
    side: Annotated[Several, several("output for J Jᵀ, or input for Jᵀ J.")] = None,
    assume_free: AssumeFreeOption = False,
    digits: DigitsOption = None,
    certify: Annotated[bool, Option("--certify", help="Prove each number that can be, and say which were.")] = False,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Save to a .csv, .json, .tex or .txt file.")
    ] = None,
    format: Annotated[
        TableFormat | None, Option(case_sensitive=False, help="Default: by the file's ending, or text.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a file that holds something else.")] = False,
    jobs: Annotated[int, Option("--jobs", "-j", metavar="N", help="Local processes.")] = 1,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None,
    progress: Annotated[
        bool | None, Option("--progress/--no-progress", help="Default: only in a terminal.", show_default=False)
    ] = None,
    plot: PlotOption = None,
) -> None:
    """Tabulate quantities over a grid of networks.

    Lists have commas and ranges: 1:4,8,16 or 0.5:2:0.25. With --output, rows are saved as they finish and the
    same command resumes. The exit status is 1 if a cell holds an error.

    Example: symjac table --activation tanh,erf --depth 1:4 --quantities 'variance,pdf(0.5)' -o sweep.csv
    """
    from symjac.tables.drawing import NO_PLOT, draw

    lists = {"depth": depth, "weight_var": weight_var, "bias_var": bias_var, "input_var": input_var, "q": q}
    options: dict[str, Any] = {name: with_ranges(given) for name, given in lists.items() if given}
    options |= _parameters(parameter)
    if plot and all(len(values) == 1 for values in options.values()):
        raise InputError(NO_PLOT)
    if quantities:
        options["quantities"] = split_list(quantities)
    result = sj.table(
        split_list(activation) or None,
        network=network or None,
        side=split_list(side) or None,
        assume_free=assume_free,
        weights=split_list(weights) or None,
        digits=digits,
        certify=certify,
        output=output,
        format=format if output else None,
        overwrite=overwrite,
        jobs=jobs,
        scheduler=scheduler,
        progress=progress,
        **options,
    )
    if output is None:
        write(result.render(format or TableFormat.text))
    if plot:
        with picture(plot) as figure:
            draw(result, figure)
    if errors := result.errors:
        print(f"{len(errors)} of {len(result) * len(result.plan.columns)} cells hold an error.", file=sys.stderr)
        raise Exit(NOT_OK)
