"""Where a verb's results go: standard output, and a picture's file."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from symjac.cli.options import Format

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from symjac.reports.claims import Claim, Report
    from symjac.reports.sheets import Sheet

NOT_OK = 1  # a claim is refuted or undecided, or a cell holds an error
BROKEN_PIPE = 141  # what a shell reports for a command that `head` cut short
_FIGURE_SIZE = (6.4, 4.2)  # inches: the width of a page's text
_DOTS_PER_INCH = 200  # sharp on a screen and in a draft


def write(text: str) -> None:
    """Print text, which ends in one newline. If the reader has gone, stop quietly."""
    try:
        print(text.rstrip("\n"), flush=True)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python fails again on exit
        if isinstance(error, BrokenPipeError):
            raise SystemExit(BROKEN_PIPE) from None
        raise


def note(message: object) -> None:
    """Tell the user how their input was read, without disturbing the results on standard output."""
    print(f"Note: {str(message).rstrip('.')}.", file=sys.stderr)


def show(sheet: "Sheet", format: Format) -> None:
    """Print a sheet in the format asked for."""
    write(getattr(sheet, format)())


def show_report(report: "Report | Claim", format: Format) -> None:
    """Print verdicts, and exit with a status that sums them up."""
    if format in (Format.text, Format.json):
        write(report.to_json() if format is Format.json else str(report))
    else:
        show(report.sheet(), format)
    raise SystemExit(0 if report.ok else NOT_OK)


@contextmanager
def picture(path: Path, size: tuple[float, float] = _FIGURE_SIZE) -> Iterator["Figure"]:
    """A Matplotlib figure, saved to ``path`` when the block ends. It needs no display."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=size, layout="constrained")
    yield figure
    figure.savefig(path, dpi=_DOTS_PER_INCH)
