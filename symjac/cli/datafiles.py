"""A table of numbers from a file. What is skipped is reported, and what could be read two ways is refused."""

import csv
import io
import re
import sys
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from symjac.errors import InputError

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

_DELIMITERS = {"tab": "\t", r"\t": "\t", "space": " ", "whitespace": " ", "comma": ",", "semicolon": ";"}
_DECIMAL = r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?"
# Not any formula: a date such as 2024-01-02 or 1/2/2024 would be one.
_NUMBER = re.compile(rf"{_DECIMAL}(\s*/\s*{_DECIMAL})?|[-+*/^().\d\s]*((sqrt\(|pi)[-+*/^().\d\s]*)+", re.ASCII)
_LOOKS_LIKE_DATA = re.compile(r"[-+$€£(]*([.,]?\d[-+\d.,eE/%)\s]*|nan|inf(inity)?|#?n/?a|null|none|#\S+[!?])", re.I)
_WORDS = re.compile(r"[^\W\d][\w.-]*( [^\W\d][\w.-]*)*")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")

Row = tuple[int, list[str]]  # a line's number, and its cells


@dataclass(frozen=True)
class DataFile:
    """``lines`` holds each row's line number, for a text file."""

    values: Any
    lines: tuple[int, ...] = ()


def _guess_delimiter(lines: list[str]) -> str:
    """The mark that most lines have. A comma comes last, because it may be a decimal mark."""
    unquoted = (re.sub(r'"[^"]*"', "0", line).strip(" ") for line in lines if line.strip())
    votes = Counter(next((mark for mark in ";\t|," if mark in line), " ") for line in reversed(list(unquoted)))
    return votes.most_common(1)[0][0] if votes else ","


def _split(text: str, delimiter: str | None, skipped: int) -> list[Row]:
    """The lines that have a cell with something in it."""
    lines = io.StringIO(text).readlines()[skipped:]
    mark = _guess_delimiter(lines) if delimiter is None else _DELIMITERS.get(delimiter.lower(), delimiter)
    if len(mark) != 1 or mark in '"\r\n':
        raise InputError(f"--delimiter must be one character, 'tab' or 'space'; got {delimiter!r}.")
    lines = [" ".join(line.split()) for line in lines] if mark == " " else lines
    reader, rows = csv.reader(lines, delimiter=mark, skipinitialspace=True), []
    try:
        for cells in reader:
            cells = [cell.strip().replace("−", "-") for cell in cells]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                rows.append((skipped + reader.line_num, cells))
    except csv.Error as error:
        raise InputError(f"line {skipped + reader.line_num}: {error}.") from None
    return rows


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith(("#", "```")) and not _LOOKS_LIKE_DATA.fullmatch(cells[0])


def _is_text(cells: list[str]) -> bool:
    return not any(_LOOKS_LIKE_DATA.fullmatch(cell) or _NUMBER.fullmatch(cell) for cell in cells)


def _is_label(cell: str) -> bool:
    return bool(_WORDS.fullmatch(cell)) and _is_text([cell])


def _chosen(columns: str | None, rows: list[Row]) -> tuple[list[int], list[int]]:
    """The columns to read, from 0, and those of labels. Without a choice, empty ones on the left go too."""
    width = max(len(cells) for _, cells in rows)
    if columns is not None:
        return _column_list(columns, width), []
    filled = range(min(next(i for i, cell in enumerate(cells) if cell) for _, cells in rows), width)
    labels = [i for i in filled if all(i < len(cells) and _is_label(cells[i]) for _, cells in rows)]
    return [i for i in filled if i not in labels], labels


def _column_list(columns: str, width: int) -> list[int]:
    chosen: list[int] = []
    for part in columns.split(","):
        match = re.fullmatch(r"\s*([0-9]{1,9})(?:-([0-9]{1,9}))?\s*", part)
        if not match or not 1 <= int(match[1]) <= int(match[2] or match[1]) <= width:
            raise InputError(f"--columns must list columns from 1 to {width}, as in 1-{width}; got {columns!r}.")
        chosen += range(int(match[1]) - 1, int(match[2] or match[1]))
    return chosen


def _counts(cells: list[str], start: int) -> bool:
    return len(cells) > 2 and cells == [str(start + i) for i in range(len(cells))]


def _refuse_numbering(rows: list[Row], has_header: bool, skip_rows: int | None, columns: str | None) -> None:
    """Row and column numbers look like data."""
    (line, first), leading = rows[0], [cells[0] for _, cells in rows]
    whole = all(re.fullmatch(r"[+-]?\d*", cell) for _, cells in rows[1:] for cell in cells[1:])
    names = first[1:] if not first[0] else first
    if skip_rows is None and not has_header and (_counts(names, 0) or (_counts(names, 1) and not whole)):
        raise InputError(
            f"line {line}: {', '.join(names[:3])}, ... could be column numbers or data. "
            f"Pass --skip-rows {line} to leave the line out, or --skip-rows {line - 1} to use it."
        )
    if columns is None and (has_header or not whole) and (_counts(leading, 0) or _counts(leading, 1)):
        raise InputError(
            f"line {line}: column 1 counts {', '.join(leading[:3])}, ..., like row numbers. "
            f"Pass --columns 2-{len(first)} to leave it out, or --columns 1-{len(first)} to use it."
        )


def _decimal_mark(rows: list[Row]) -> str:
    """A comma, if some cell can only be read that way."""
    marked = [(line, cell) for line, cells in rows for cell in cells if "," in cell and _NUMBER.fullmatch(cell)]
    if marked and all(_GROUPED.fullmatch(cell) for _, cell in marked):
        raise InputError(
            f"line {marked[0][0]}: the comma in {marked[0][1]} could mark decimals or thousands. "
            "Pass --decimal , for decimals, or save the file without thousands separators."
        )
    return "," if marked else "."


def _number(cell: str, decimal: str) -> Any:
    """A float where that says exactly the same, which is faster."""
    from symjac.inputs.exact import exact
    from symjac.messages import shorten

    if not cell:
        raise InputError("the cell is empty. Fill it in, or remove the line.")
    if not _NUMBER.fullmatch(cell):
        raise InputError(
            f"{shorten(cell)} is not a finite number. If the file is laid out differently than it was read, "
            "use --skip-rows, --columns, --delimiter or --decimal."
        )
    if (other := "," if decimal == "." else ".") in cell:
        raise InputError(
            f"{cell} has {other!r}, but the decimal mark is {decimal!r}. Use one mark, and no thousands separators."
        )
    cell = cell.replace(",", ".")
    is_short = len(cell) < 30 and re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?", cell)
    if is_short and Decimal(repr(float(cell))) == Decimal(cell):
        return float(cell)
    return exact(cell, "the cell")


def _read_text(
    text: str, delimiter: str | None, decimal: str | None, skip_rows: int | None, columns: str | None
) -> tuple[list[Row], list[str]]:
    """Rows of numbers, and notes on what was left out."""
    found = _split(text, delimiter, skip_rows or 0)
    rows = [row for row in found if not _is_comment(row[1])]
    start = next((i for i, row in enumerate(rows) if not _is_text(row[1])), len(rows))
    header, rows = rows[start - 1] if start else None, rows[start if skip_rows is None else 0 :]
    if not rows:
        raise InputError("no line has numbers on it. If it should, check --delimiter and --skip-rows.")
    _refuse_numbering(rows, header is not None, skip_rows, columns)
    chosen, labels = _chosen(columns, rows)
    usual = Counter(len(cells) for _, cells in rows).most_common(1)[0][0]
    for line, cells in rows:
        if len(cells) != usual and (columns is None or len(cells) > usual or len(cells) <= max(chosen)):
            model = next(number for number, others in rows if len(others) == usual)
            hint = f" If it is not data, pass --skip-rows {line}." if line == rows[0][0] else ""
            raise InputError(f"line {line} has {len(cells)} cells, but line {model} has {usual}.{hint}")
    notes = [f"skipped column {column + 1} as text" for column in labels]
    if header and columns is None and len(header[1]) > usual:
        notes.append(f"line {header[0]} has {len(header[1])} cells, but only {usual} columns have values")
    rows = [(line, [cells[column] for column in chosen]) for line, cells in rows]
    mark, number = decimal or _decimal_mark(rows), cache(_number)
    for line, cells in rows:
        for index, column in enumerate(chosen):
            try:
                cells[index] = number(cells[index], mark)
            except InputError as error:
                raise InputError(f"line {line}, column {column + 1}: {error}") from None
    if skipped := sorted({line for line, _ in found} - {line for line, _ in rows}):
        listed = ", ".join(map(str, skipped[:10])) + ", ..." * (len(skipped) > 10)
        notes.append(f"skipped line{'s' * (len(skipped) > 1)} {listed} as text")
    return rows, notes


def read_file(
    path: Path,
    delimiter: str | None = None,
    decimal: str | None = None,
    skip_rows: int | None = None,
    columns: str | None = None,
) -> DataFile:
    """Read a .npy file, or UTF-8 text with one row to a line."""
    import numpy as np

    if decimal not in (None, ".", ","):
        raise InputError(f"--decimal must be '.' or ','; got {decimal!r}.")
    if path.suffix.lower() == ".npy":
        try:
            array = np.lib.format.open_memmap(path, mode="r")  # which never unpickles
        except (ValueError, EOFError) as error:
            raise InputError(f"{path} is not an array of numbers saved by numpy.save ({error}).") from None
        if array.ndim != 2:
            raise InputError(f"{path} must hold a table, with one point to a row; it has shape {array.shape}.")
        wanted = slice(None) if columns is None else _column_list(columns, array.shape[1])
        return DataFile(np.array(array[skip_rows:, wanted]))
    try:
        rows, notes = _read_text(path.read_text("utf-8-sig"), delimiter, decimal, skip_rows, columns)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise InputError(f"{path}: line {line} is not UTF-8 text. Save it as 'CSV UTF-8', or as .npy.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    for note in notes:
        print(f"Note: {path}: {note}.", file=sys.stderr)
    return DataFile(np.array([cells for _, cells in rows], dtype=object), tuple(line for line, _ in rows))
