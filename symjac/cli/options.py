"""The options that several verbs share. Numbers stay text, so that the library reads them exactly."""

import functools
import inspect
import re
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from symjac.numbers.errors import InputError


class Format(StrEnum):
    text = "text"
    json = "json"
    csv = "csv"
    latex = "latex"


FormatOption = Annotated[Format, Option("--format", case_sensitive=False, help="How to print the result.")]
DigitsOption = Annotated[
    int | None, Option("--digits", metavar="N", help="Correct digits. Without it, float64 and 10 digits.")
]
PlotOption = Annotated[
    Path | None, Option("--plot", metavar="FILE", help="Save a picture: .png, .pdf or .svg.")
]


def number(help: str, *names: str) -> Any:
    """An option whose value is an exact number in text, such as 0.05, 32/17 or sqrt(2)."""
    return Option(*names, metavar="NUMBER", help=help)


def several(help: str, *names: str) -> Any:
    """An option that takes a list with commas, and may be repeated. Read it with `split`."""
    return Option(*names, metavar="LIST", help=help)


def split(given: str | list[str] | None) -> list[str]:
    """The items of lists with commas. A comma inside brackets belongs to its item.

    >>> split(["relu, Max(x, x/10)", "tanh"])
    ['relu', 'Max(x, x/10)', 'tanh']
    """
    items = []
    for text in [given] if isinstance(given, str) else given or []:
        if re.search(r"[0-9],0[0-9]", text):
            raise InputError(f"{text} has a decimal comma. Write decimals with a point; commas make lists.")
        level = start = 0
        for index, character in enumerate(text):
            level += (character == "(") - (character == ")")
            if character == "," and level == 0:
                items.append(text[start:index].strip())
                start = index + 1
        items.append(text[start:].strip())
    return items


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
