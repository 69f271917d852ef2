"""The options that several verbs share. Numbers stay text, so that the library reads them exactly."""

import functools
import inspect
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from symjac import limits
from symjac.errors import InputError
from symjac.inputs.lists import split_list


class Format(StrEnum):
    """The forms of a verb's output. Each is also the name of the method of `Sheet` that writes it."""

    text = "text"
    json = "json"
    csv = "csv"
    latex = "latex"


def _check_picture(path: Path | None) -> Path | None:
    """Refuse before the work, not after it."""
    if path and path.suffix.lower() not in (".png", ".pdf", ".svg", ".eps", ".jpg", ".jpeg"):
        raise InputError(f"--plot needs a file name that ends in .png, .pdf or .svg; got {path}.")
    if path and not path.parent.is_dir():
        raise InputError(f"--plot: there is no folder {path.parent}.")
    return path


Several = list[str] | None
FormatOption = Annotated[Format, Option("--format", case_sensitive=False, help="How to print the result.")]
DigitsOption = Annotated[
    int | None, Option("--digits", metavar="N", help="Correct digits. Without it, float64 and 10 digits.")
]
PlotOption = Annotated[
    Path | None, Option("--plot", metavar="FILE", callback=_check_picture, help="Save a picture: .png, .pdf or .svg.")
]
SideOption = Annotated[str, Option(metavar="SIDE", help="output for the law of J Jᵀ, or input for that of Jᵀ J.")]
AssumeFreeOption = Annotated[
    bool, Option("--assume-free", help="Take factors that meet through a skip as free, which is an approximation.")
]
DelimiterOption = Annotated[
    str | None, Option(metavar="CHAR", help="What separates cells: a character, 'tab' or 'space'.")
]
DecimalOption = Annotated[str | None, Option(metavar="CHAR", help="The decimal mark: '.' or ','.")]
SkipRowsOption = Annotated[
    int | None, Option(metavar="N", min=0, help="Lines above the data. Without it, lines of text are skipped.")
]
ColumnsOption = Annotated[
    str | None, Option(metavar="LIST", help="The columns to use, from 1, such as 2-5,7. Without it, all but labels.")
]


def number(help: str, *names: str) -> Any:
    """An option whose value is an exact number in text, such as 0.05, 32/17 or sqrt(2)."""
    return Option(*names, metavar="NUMBER", help=help)


def several(help: str, *names: str) -> Any:
    """An option that takes a list with commas, and may be repeated. Read it with `split_list`."""
    return Option(*names, metavar="LIST", help=help)


def with_ranges(given: Several) -> list[str]:
    """The items of lists, with each range FIRST:LAST or FIRST:LAST:STEP written out exactly.

    >>> with_ranges(["1:3,8", "0.1:0.3:0.1"])
    ['1', '2', '3', '8', '0.1', '0.2', '0.3']
    """
    return [value for item in split_list(given) for value in (_range(item) if ":" in item else [item])]


def _range(item: str) -> list[str]:
    """FIRST, FIRST + STEP, ... up to LAST, with a STEP of 1 unless it is given."""
    from symjac.inputs.exact import exact, exact_text
    from symjac.symbolic.constants import compare, sign

    first, last, step, *extra = (exact(part, f"The range {item}") for part in [*item.split(":"), "1"])
    if len(extra) > 1 or sign(step) <= 0 or compare(last, first) < 0:
        raise InputError(f"A range rises, as FIRST:LAST or FIRST:LAST:STEP; got {item}.")
    count = int((last - first) / step) + 1
    limits.at_most(count, limits.RANGE, "a range's values")
    return [exact_text(first + index * step) for index in range(count)]


def built_by(build: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Give a verb the arguments and options of ``build``, whose result becomes its first parameter.

    An option that both declare, such as ``digits``, goes to both.
    """

    def decorate(verb: Callable[..., Any]) -> Callable[..., Any]:
        shared = dict(inspect.signature(build).parameters)
        own = dict(list(inspect.signature(verb).parameters.items())[1:])

        @functools.wraps(verb)
        def run(**options: Any) -> Any:
            built = build(**{name: options[name] for name in shared})
            return verb(built, **{name: options[name] for name in own})

        parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (shared | own).values()]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {p.name: p.annotation for p in parameters}
        return run

    return decorate
