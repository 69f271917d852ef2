"""The verb `propagate`."""

from typing import TYPE_CHECKING, Annotated

import symjac as sj
from symjac.cli.networks import build_network
from symjac.cli.options import DigitsOption, Format, FormatOption, PlotOption, built_by, number
from symjac.cli.output import picture, show
from symjac.errors import InputError

if TYPE_CHECKING:
    from symjac.api.networks import Network


@built_by(build_network)
def propagate(
    net: "Network",
    correlation: Annotated[str | None, number("Follow two inputs with this cosine through the layers instead.")] = None,
    digits: DigitsOption = None,
    format: FormatOption = Format.text,
    plot: PlotOption = None,
) -> None:
    """Find where the variance and the correlation settle, with χ and the depth scales.

    --plot draws the phase diagram, coloured by the depth scale of the correlation.

    Example: symjac propagate tanh --weight-var 2.5 --bias-var 0.05
    """
    from symjac.numerics.precision import to_text
    from symjac.reports.sheets import Sheet

    if plot:
        if not net.model.is_plain or len(net.model.formulas) != 1:
            raise InputError("--plot draws the phase diagram of plain layers with one activation.")
        with picture(plot) as figure:
            sj.phase_diagram(*net.model.formulas, ax=figure.subplots(), color="xi_c")
    if correlation is not None:
        followed = (net.correlations(correlation, gap=gap, digits=digits) for gap in (False, True))
        layers = enumerate(zip(net.variances(digits=digits), *followed, strict=True), 1)
        rows = ([str(index), *(to_text(value, digits) for value in values)] for index, values in layers)
        show(Sheet.of(("layer", "q", "c", "gap"), rows, {"network": net}), format)
        return
    point = net.fixed_point(digits=digits)
    missing = "unknown" if point.chi_c is None else "any"
    values = [missing if (value := getattr(point, name)) is None else to_text(value, digits) for name in point.NUMBERS]
    show(Sheet.of((*point.NUMBERS, "phase"), [[*values, point.phase]], {"network": net}), format)
