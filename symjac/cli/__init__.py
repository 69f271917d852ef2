"""The `symjac` command. Verbs import the library inside their bodies, so that `--help` is quick."""

import io
import sys
from typing import Annotated

import typer

from symjac import __version__
from symjac.numbers.errors import SymjacError

BAD_INPUT = 2

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"symjac {__version__}")
        raise typer.Exit


@app.callback()
def _symjac(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Jacobian spectra and Gram matrices of deep random networks: derived, solved and checked."""


def main(arguments: list[str] | None = None) -> None:
    """Run the command and exit. What the user can put right gets one line, not a traceback."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8")
    try:
        app(arguments, prog_name="symjac")
    except SymjacError as error:
        message = str(error)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}." if error.filename else str(error)
    except MemoryError:
        message = "There is not enough memory. Try a smaller size."
    print(f"Error: {message}", file=sys.stderr)
    raise SystemExit(BAD_INPUT)
