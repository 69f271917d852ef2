"""The `symjac` command. Verbs import the library inside their bodies, so that `--help` is quick."""

import atexit
import gc
import io
import re
import sys
import warnings
from functools import partial
from typing import Annotated

import typer

from symjac import __version__
from symjac.cli import checks, grams, signals, spectra, tables
from symjac.cli.output import note
from symjac.errors import SymjacError

BAD_INPUT = 2  # the exit status that Typer gives to a mistake in the options, too
_ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000

_IN_OPTIONS = {  # remedies that the library names in Python
    "digits=": "--digits",
    "normalize=True": "--normalize",
    "assume_free=True": "--assume-free",
    "exact=True": "--exact",
    "with q=": "with --q",
    "input_var='fixed_point'": "--input-var fixed_point",
    "weights='gaussian'": "--weights gaussian",
    "Network.critical": "--critical",
}

_group = partial(
    typer.Typer,
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
app = _group()
for _verb in (spectra.derive, spectra.spectrum, spectra.critical, signals.propagate, grams.gram, tables.table):
    app.command()(_verb)
_check = _group(help="Check claims. The exit status is 0 if all conclusions stand, and 1 if not.")
for _verb in checks.OF_OBJECTS:
    _check.command()(_verb)
for _verb in checks.OF_FORMULAS:
    _check.command(cls=checks.FormulaCommand)(_verb)
app.add_typer(_check, name="check")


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


def _prepare_process() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8")
    sys.set_int_max_str_digits(0)  # exact results can be longer than Python's default
    # Searching SymPy's objects for garbage, while it loads and again on exit, would be a tenth of a short run.
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


def main(arguments: list[str] | None = None) -> None:
    """Run the command and exit. What the user can put right gets one line, not a traceback."""
    if arguments is None:
        _prepare_process()
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *where, **more: note(message)
            app(arguments, prog_name="symjac", windows_expand_args=False)  # a*x is a formula, not a file pattern
    except OSError as error:
        message = f"{error.filename}: {error.strerror}." if error.filename else str(error)
    except SymjacError as error:
        message = str(error)
        for keyword, option in _IN_OPTIONS.items():
            message = re.sub(rf"{re.escape(keyword)}(?!\w)", option, message)
    except MemoryError:
        message = "There is not enough memory. Try a smaller size."
    print(f"Error: {message}", file=sys.stderr)
    raise SystemExit(BAD_INPUT)
