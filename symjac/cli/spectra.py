"""The verbs `derive`, `spectrum` and `critical`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

import symjac as sj
from symjac.cli.networks import build_network, choose_activation
from symjac.cli.options import (
    AssumeFreeOption,
    DigitsOption,
    Format,
    FormatOption,
    PlotOption,
    Several,
    SideOption,
    built_by,
    several,
    with_ranges,
)
from symjac.cli.output import picture, show, show_report, write
from symjac.errors import InputError

if TYPE_CHECKING:
    from symjac.api.networks import Network
    from symjac.api.spectra import Law
    from symjac.numerics.arithmetic import Floats


def _plot_law(law: "Law", samples: "Floats | None", path: Path | None) -> None:
    if path:
        with picture(path) as figure:
            law.plot(ax=figure.subplots(), samples=samples)


@built_by(build_network)
def derive(
    net: "Network",
    expectations: Annotated[
        bool, Option("--expectations", help="Derive the activation's Gaussian expectations instead.")
    ] = False,
    verify: Annotated[
        bool, Option("--verify", help="Report on the formulas against quadrature and the solver instead.")
    ] = False,
    kernels: Annotated[bool, Option("--kernels", help="Derive the recursions of the kernels instead.")] = False,
    steps: Annotated[Several, several("Only these steps, by number or by a word of the title.")] = None,
    side: SideOption = "output",
    assume_free: AssumeFreeOption = False,
    digits: Annotated[int, Option(metavar="N", help="The digits to which --verify compares.")] = 30,
    format: FormatOption = Format.text,
    plot: PlotOption = None,
) -> None:
    """Show the steps from an activation to the spectrum's equation.

    Example: symjac derive relu --depth 3 --weight-var 2
    """
    from symjac.reports.sheets import json_text

    if plot:
        _plot_law(net.spectrum(side=side, assume_free=assume_free), None, plot)
    formulas = net.model.formulas
    if expectations and (kernels or len(formulas) != 1):
        raise InputError("--expectations takes one activation, and no --kernels.")
    derivation: Any
    if expectations:
        derivation = sj.activation(*formulas).derive()
    else:
        derivation = net.derive("kernels" if kernels else "spectrum", side=side, assume_free=assume_free)
    if steps and not verify:
        derivation = derivation.select(*(int(step) if step.isdecimal() else step for step in with_ranges(steps)))
    if verify:
        show_report(derivation.verify(digits=digits), format)
    elif format is Format.csv:
        show(derivation.sheet(), format)
    elif format is Format.json:
        write(json_text(derivation.to_dict()))
    else:
        write(derivation.latex() if format is Format.latex else str(derivation))


def _summary(law: "Law", digits: int | None) -> list[tuple[str, Any, Any]]:
    """The rows of a law that is asked nothing in particular: a quantity, where it is taken, and its value."""
    intervals = law.intervals(digits=digits)
    return [
        ("mean", "", law.mean(digits=digits)),
        ("variance", "", law.variance(digits=digits)),
        *zip(("lowest", "highest"), ("", ""), law.support(digits=digits), strict=True),
        *(("atom", location, mass) for location, mass in law.atoms(digits=digits)),
        *(
            (f"density_{side}", str(index), edge)
            for index, interval in enumerate(intervals, 1)
            for side, edge in zip(("from", "to"), interval, strict=True)
        ),
    ]


@built_by(build_network)
def spectrum(
    net: "Network",
    at: Annotated[Several, several("Points for both the density and the distribution function.")] = None,
    pdf: Annotated[Several, several("Points for the density.")] = None,
    logpdf: Annotated[Several, several("Points for its logarithm.")] = None,
    cdf: Annotated[Several, several("Points for the distribution function.")] = None,
    ccdf: Annotated[Several, several("Points for the upper tail, 1 - cdf.")] = None,
    quantile: Annotated[Several, several("Probabilities.", "--quantile", "--icdf")] = None,
    stieltjes: Annotated[Several, several("Complex points, such as 0.5+0.25j.")] = None,
    moments: Annotated[int | None, Option(metavar="N", help="The first N moments.")] = None,
    singular_values: Annotated[bool, Option("--singular-values", help="Use the law of √λ.")] = False,
    log: Annotated[bool, Option("--log", help="Use the law of log λ.")] = False,
    side: SideOption = "output",
    assume_free: AssumeFreeOption = False,
    simulate: Annotated[
        int | None, Option(metavar="WIDTH", help="Draw one real network's histogram in the --plot.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", help="The seed of --simulate.")] = 0,
    digits: DigitsOption = None,
    format: FormatOption = Format.text,
    plot: PlotOption = None,
) -> None:
    """Compute the law of the eigenvalues λ of J Jᵀ.

    Without points or --moments it prints the mean, variance, edges and atoms. A list of points has commas
    and ranges: 0.1,0.5,1:4:0.5.

    Example: symjac spectrum tanh --depth 8 --critical --bias-var 0.05 --pdf 0.3 --digits 50
    """
    import numpy as np

    from symjac import limits
    from symjac.inputs.exact import whole
    from symjac.numerics.precision import check_digits, to_text
    from symjac.reports.sheets import Sheet

    check_digits(digits)
    orders = range(1, 1 + (0 if moments is None else whole(moments, "moments", most=limits.ORDER)))
    if singular_values and log:
        raise InputError("Give --singular-values or --log, not both.")
    if simulate is not None and not plot:
        raise InputError("--simulate adds a histogram to a picture: give --plot FILE too.")
    law: Any = net.spectrum(side=side, assume_free=assume_free)
    law, variable = (law.singular_values(), "√λ") if singular_values else (law.log(), "log λ") if log else (law, "λ")
    samples = None if simulate is None else net.simulate(simulate, seed, side=side)
    if samples is not None and (singular_values or log):
        with np.errstate(divide="ignore"):  # an eigenvalue 0 has the logarithm -inf
            samples = np.log(samples) if log else np.sqrt(samples)
    _plot_law(law, samples, plot)

    asked = {"pdf": (at or []) + (pdf or []), "logpdf": logpdf, "cdf": (at or []) + (cdf or []), "ccdf": ccdf}
    rows: list[tuple[str, Any, Any]] = [("moment", str(k), law.moment(k, digits=digits)) for k in orders]
    for name, given in (asked | {"quantile": quantile, "stieltjes": stieltjes}).items():
        if points := with_ranges(given):
            values = getattr(law, "icdf" if name == "quantile" else name)(points, digits=digits)
            rows += [(name, point, value) for point, value in zip(points, values, strict=True)]
    cells = ([c if isinstance(c, str) else to_text(c, digits) for c in row] for row in rows or _summary(law, digits))
    matrix = ("J Jᵀ" if side == "output" else "Jᵀ J") + ", assuming freeness" * assume_free
    facts = {"network": net, "law": f"{variable}, for the eigenvalues λ of {matrix}"}
    show(Sheet.of(("quantity", "at", "value"), cells, facts), format)


@built_by(choose_activation)
def critical(
    source: str,
    bias_var: Annotated[Several, several("σb². Default: 0.")] = None,
    q: Annotated[Several, several("The fixed variance q*, instead of σb².")] = None,
    digits: DigitsOption = None,
    format: FormatOption = Format.text,
    plot: PlotOption = None,
) -> None:
    """Find every point on the edge of chaos.

    --plot draws the phase diagram.

    Example: symjac critical tanh --bias-var 0.05 --digits 50
    """
    from symjac.numerics.precision import to_text
    from symjac.reports.sheets import Sheet

    if bias_var and q:
        raise InputError("Give --bias-var or --q, not both: on the edge of chaos each fixes the other.")
    phi = sj.activation(source)
    if plot:
        with picture(plot) as figure:
            sj.phase_diagram(phi, ax=figure.subplots())
        if not (bias_var or q or sj.critical_points(phi)):
            raise Exit  # the picture is all that was asked for
    points = [sj.critical_point(phi, q=value, digits=digits) for value in with_ranges(q)]
    for value in [] if q else with_ranges(bias_var) or ["0"]:
        # Where there is none, critical_point raises the reason.
        points += sj.critical_points(phi, value, digits=digits) or [sj.critical_point(phi, value)]
    rows = (
        [*("any" if v is None else to_text(v, digits) for v in (p.weight_var, p.bias_var, p.q)), p.stability]
        for p in points
    )
    show(Sheet.of(("weight_var", "bias_var", "q", "stability"), rows, {"activation": phi.formula.label}), format)
