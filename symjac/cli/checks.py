"""The verb `check`, with a subcommand for each kind of claim."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option
from typer.core import TyperCommand

import symjac as sj
from symjac.cli.grams import LayerOption, build_gram
from symjac.cli.networks import build_network, choose_activation
from symjac.cli.options import (
    ColumnsOption,
    DecimalOption,
    DelimiterOption,
    Format,
    FormatOption,
    Several,
    SkipRowsOption,
    built_by,
    number,
    several,
)
from symjac.cli.output import show_report
from symjac.errors import InputError
from symjac.inputs.lists import split_list

if TYPE_CHECKING:
    import sympy as sp

    from symjac.api.grams import Gram
    from symjac.api.networks import Network

_DECIMALS_ARE_EXACT = (
    " The file's decimals were read exactly. To allow for their rounding, pass --tol with their error as a share "
    "of the largest entry, such as 1e-10 for saved float64 results."
)

_PROVED_DIGITS = 30  # the default of the library's checks
ProvedDigits = Annotated[int, Option("--digits", metavar="N", help="The digits on which the bounds agree.")]
DomainOption = Annotated[Several, several("Each symbol's interval, as in x=0:1,a=-oo:oo.")]


def _domain(given: Several) -> dict[str, tuple[str, ...]] | None:
    """Each NAME=LOW:HIGH as the name and its two ends."""
    domain = {}
    for item in split_list(given):
        name, _, ends = item.partition("=")
        if ends.count(":") != 1:
            raise InputError(f"--domain takes intervals such as x=0:1; got {item!r}.")
        domain[name.strip()] = tuple(end.strip() for end in ends.split(":"))
    return domain or None


@built_by(build_network)
def jacobian(
    net: "Network",
    simulate: Annotated[bool, Option(help="Measure the finite-size lemmas on real networks.")] = True,
    seed: Annotated[int, Option(metavar="N", help="The seed of the simulations.")] = 0,
    digits: Annotated[int | None, Option(metavar="N", help="The digits of numerical evidence.")] = None,
    format: FormatOption = Format.text,
) -> None:
    """The steps of Pastur's proof, for one network."""
    show_report(sj.check.jacobian(net, digits=digits, seed=seed, simulate=simulate), format)


@built_by(build_gram)
def gram(g: "Gram", format: FormatOption = Format.text) -> None:
    """The Gram lemma, for the points in a file."""
    show_report(sj.check.gram(g), format)


@built_by(build_gram)
def least_eigenvalue(g: "Gram", layer: LayerOption = None, format: FormatOption = Format.text) -> None:
    """Proved bounds on a Gram matrix's least eigenvalue."""
    show_report(sj.check.least_eigenvalue(g, digits=g.digits or _PROVED_DIGITS, layer=layer), format)


@built_by(choose_activation)
def moments(
    source: str,
    q: Annotated[str, number("The variance.")] = "1",
    digits: ProvedDigits = _PROVED_DIGITS,
    format: FormatOption = Format.text,
) -> None:
    """Proved bounds on E φ, E φ², μ_1 and μ_2."""
    show_report(sj.check.moments(source, q, digits), format)


@built_by(choose_activation)
def critical(
    source: str,
    bias_var: Annotated[str | None, number("σb². Default: 0.")] = None,
    q: Annotated[str | None, number("The fixed variance q*, instead of σb².")] = None,
    digits: ProvedDigits = _PROVED_DIGITS,
    format: FormatOption = Format.text,
) -> None:
    """Proved bounds on a critical point."""
    show_report(sj.check.critical_point(source, bias_var, q=q, digits=digits), format)


def psd(
    file: Annotated[Path, Argument(help="A symmetric matrix. Text is read exactly; .npy is taken as rounded.")],
    strict: Annotated[bool, Option("--strict", help="Claim that it is positive definite.")] = False,
    tol: Annotated[str | None, number("The error of rounded entries, as a share of the largest.")] = None,
    exact: Annotated[bool, Option("--exact", help="Take the entries literally, even those of a .npy file.")] = False,
    delimiter: DelimiterOption = None,
    decimal: DecimalOption = None,
    skip_rows: SkipRowsOption = None,
    columns: ColumnsOption = None,
    format: FormatOption = Format.text,
) -> None:
    """That a matrix is positive semidefinite."""
    from symjac.cli.datafiles import read_file
    from symjac.inputs.exact import Numbers

    matrix, lines = read_file(file, delimiter, decimal, skip_rows, columns)
    caveat = ""
    if lines:
        matrix = Numbers(matrix, str(file)).exact
        if tol is None and not exact and any(map(_may_be_rounded, matrix.flat)):
            caveat = _DECIMALS_ARE_EXACT
    try:
        claim = sj.check.psd(matrix, strict=strict, tol=tol, exact=exact)
    except InputError as error:  # rounding can also break the symmetry
        raise InputError(f"{error}{caveat if matrix.shape[0] == matrix.shape[1] else ''}") from None
    show_report(replace(claim, detail=claim.detail + caveat), format)


def _may_be_rounded(entry: "sp.Expr") -> bool:
    """Whether a number has decimal places, or more digits than a float64 holds."""
    return bool(entry.is_Rational and 10 ** entry.q.bit_length() % entry.q == 0 and (entry.q > 1 or abs(entry) > 2**53))


class FormulaCommand(TyperCommand):
    """Its arguments are formulas, so -x is one of them and not an option."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        return super().parse_args(ctx, [f" {arg}" if re.match(r"-(?!-|h$)", arg) else arg for arg in args])


def identity(left: str, right: str, domain: DomainOption = None, format: FormatOption = Format.text) -> None:
    """That two formulas are equal."""
    show_report(sj.check.identity(left.strip(), right.strip(), domain=_domain(domain)), format)


def inequality(relation: str, domain: DomainOption = None, format: FormatOption = Format.text) -> None:
    """That a relation such as 'tanh(x) <= x' holds."""
    show_report(sj.check.inequality(relation.strip(), domain=_domain(domain)), format)


def induction(
    base: Annotated[str, Argument(help="The first value of x.")],
    step: Annotated[str, Argument(help="The next x, as a formula in x and n.")],
    invariant: Annotated[str, Argument(help="A relation in x and n.")],
    steps: Annotated[int | None, Option(metavar="N", help="Check only this many steps. Default: all n.")] = None,
    start: Annotated[int, Option(metavar="N", help="The first n.")] = 0,
    domain: DomainOption = None,
    format: FormatOption = Format.text,
) -> None:
    """That a recurrence keeps an invariant."""
    show_report(sj.check.induction(base, step, invariant, steps, start=start, domain=_domain(domain)), format)


OF_OBJECTS: tuple[Callable[..., None], ...] = (jacobian, gram, least_eigenvalue, moments, critical, psd)
OF_FORMULAS: tuple[Callable[..., None], ...] = (identity, inequality, induction)
