"""A table of numbers from a file. What is left out is reported, and what could be read two ways is refused."""

import re
import zlib
from bisect import bisect_left
from collections import Counter
from decimal import Decimal
from functools import cache
from io import StringIO
from itertools import takewhile, zip_longest
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import sympy as sp
from numpy.typing import NDArray

from symjac.cli.output import note
from symjac.errors import InputError
from symjac.inputs.delimited import Row, guess_delimiter, split_rows
from symjac.inputs.exact import exact
from symjac.messages import shorten

_FORMATS = "symjac reads .npy, .npz with one array, and tables of numbers as UTF-8 text (CSV, TSV or with spaces)."
_OTHER_LAYOUT = f"For another layout, use --columns, --delimiter or --decimal. {_FORMATS}"
_DELIMITERS = {"tab": "\t", r"\t": "\t", "space": " ", "whitespace": " ", "comma": ",", "semicolon": ";"}
_DECIMAL = r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?"
# Not any formula: a date such as 2024-01-02 or 1/2/2024 would be one.
_NUMBER = re.compile(rf"{_DECIMAL}(\s*/\s*{_DECIMAL})?|[-+*/^().\d\s]*((sqrt\(|pi)[-+*/^().\d\s]*)+", re.ASCII)
_VALUE = re.compile(r"[-+$€£(]*([.,]?\d[-+\d.,eE/%)\s]*|nan|inf(inity)?|#?n/?a|null|none|#\S+[!?])", re.I)
# A number with something else, as in 3 cm, <5 or exp(1), but not a date, nor a name such as 01.png or 2024-Q1.
_DRESSED_NUMBER = re.compile(r"(?!\d+([-/.])\d+\1\d+(\s|T|$)|\d+[-._][^\W\deE])([\w.]+\()?\W*\d.*")
_LABEL_NAME = re.compile(r"unnamed: [\d.]+|level_\d|(.*[_ ])?id|index|idx|label|class|target", re.I)
_COMMENT = re.compile("#|```")
_DECORATION = re.compile(r"(?m)(?<=[\d.]) +# .*|^[:+| ]*---[-:+| ]*$")  # a comment after a number, or a ruled line
_TOTAL = re.compile(r"(grand )?(totals?|sum|mean|average):?", re.I)


def _is_text(cells: list[str]) -> bool:
    return not any(_VALUE.fullmatch(cell) or _NUMBER.fullmatch(cell) for cell in cells)


def _is_tagged(cells: list[str], length: int) -> bool:
    """Whether a line that starts like a comment is data with a label such as #ff0000."""
    return len(cells) == length and bool(re.match(r"#\w", cells[0])) and not _is_text(cells[1:])


def _counts(cells: list[str]) -> bool:
    return any(cells == [str(start + i) for i in range(len(cells))] for start in (0, 1))


def _header_and_data(text: str, delimiter: str | None, skip_rows: int | None) -> tuple[list[str], list[Row]]:
    """The columns' names, if a line above the data names at least half of them, and the rows of data."""
    if re.search(r"(?ims)\0.?\0|^(@relation|%%MatrixMarket)", text[:100_000]):  # its start isn't a plain table's
        raise InputError(f"its format is not one that can be read. {_FORMATS}")
    lines = StringIO(_DECORATION.sub("", re.sub("[−–]", "-", text))).readlines()
    mark = guess_delimiter(lines[skip_rows:]) if delimiter is None else _DELIMITERS.get(delimiter.lower(), delimiter)
    if len(mark) != 1 or mark in '"\r\n':
        raise InputError(f"--delimiter must be one character, 'tab' or 'space'; got {delimiter!r}.")
    found = split_rows(lines, mark, skip_rows or 0)
    plain = [cells for _, cells in found if not _COMMENT.match(cells[0])]
    labelled = len(plain[-1]) if plain and _is_text(plain[-1][:1]) else 0  # the cells in a line that has a label
    rows = [(n, c) for n, c in found if not _COMMENT.match(c[0]) or _VALUE.fullmatch(c[0]) or _is_tagged(c, labelled)]
    above = split_rows(lines[:skip_rows], mark) if skip_rows is not None else []
    if skip_rows is None:
        above = list(takewhile(lambda row: _is_text(row[1]), rows))
        if not above and len(rows) > 1:  # pandas' header for columns with no names, or numbers as names
            corner, *others = rows[0][1]
            is_named = corner.lower() == "name" or _LABEL_NAME.fullmatch(corner)
            above = rows[:1] if is_named or (not corner and rows[1][1][0] and _counts(others)) else []
        rows = rows[len(above) :]
        if rows and not above:  # NumPy saves its header as a comment
            above = split_rows([line[1:] for line in lines[: rows[0][0] - 1] if line[0] == "#"][-1:], mark)
            above = [row for row in above if len(row[1]) == len(rows[0][1]) and _is_text(row[1])]
    if not rows:
        raise InputError(f"no line has numbers on it. If one should, check --delimiter. {_FORMATS}")
    if skipped := sorted({line for line, _ in found} - {line for line, _ in rows}):
        note(f"skipped line{'s' * (len(skipped) > 1)} {str(skipped[:10])[1:-1]}{', ...' * (len(skipped) > 10)} as text")
    if mark == "\t" and len({sum(map(bool, c)) for _, c in above[-1:] + rows}) == 1 < len({len(c) for _, c in rows}):
        note("read each run of tabs as one")
        above, rows = ([(n, [*filter(None, c)]) for n, c in part] for part in (above, rows))
    names = max((cells for _, cells in above), key=lambda cells: (len(cells), -cells.count("")), default=[])
    return names if 2 * (len(names) - names.count("")) >= sum(map(bool, rows[0][1])) else [], rows


def _why_not_data(column: int, cells: tuple[str, ...], names: list[str]) -> str | None:
    """What a column is, unless it holds numbers. Numbers that can't be read are data, to be refused later."""
    if not any(map(_NUMBER.fullmatch, cells)):
        has_words = any(c and not (_VALUE.fullmatch(c) or _DRESSED_NUMBER.fullmatch(c)) for c in cells)
        return "text" if has_words else None if any(cells) else "empty"
    if column < len(names) and _LABEL_NAME.fullmatch(names[column]) and all(c.lstrip("-").isdigit() for c in cells):
        return f"labels, since it is named {names[column]!r}"
    return "an index, since it has no name" if names and not any(names[: column + 1]) else None


def _column_list(columns: str, width: int) -> list[int]:
    chosen: list[int] = []
    for match in (re.fullmatch(r"\s*([0-9]{1,9})(?:-([0-9]{1,9}))?\s*", part) for part in columns.split(",")):
        if not match or not 1 <= int(match[1]) <= int(match[2] or match[1]) <= width:
            raise InputError(f"--columns must list columns from 1 to {width}, as in 1-{width}; got {columns!r}.")
        chosen += range(int(match[1]) - 1, int(match[2] or match[1]))
    return chosen


def _question_numbering(rows: list[Row], chosen: list[int], names: list[str], of_line: bool, of_column: bool) -> None:
    """Column numbers and row numbers look like data. They are refused where likely, and else noted."""
    (line, cells), start = rows[0], chosen[0] + 1
    first, leading = [cells[column] for column in chosen], [row[chosen[0]] for _, row in rows]
    whole = all(re.fullmatch(r"[+-]?\d+", row[column]) for _, row in rows[1:] for column in chosen[1:])
    are_years = len(rows) > 1 and all(re.fullmatch(r"(19|20)\d\d", cell) for cell in first)
    if of_line and not names and (_counts(first) or are_years or (len(rows) > 1 and not cells[0] and rows[1][1][0])):
        doubt, remedy = f"line {line}, {shorten(','.join(cells))},", f"--skip-rows {line} to leave it out"
        if len(first) > 2 and (first[0] != "1" or not whole):
            raise InputError(f"{doubt} could be a header or data. Pass {remedy}, or --skip-rows {line - 1} to use it.")
        note(f"{doubt} was read as data, not as a header. Pass {remedy}")
    # R writes a header with no cell for the row names.
    unnamed = len(names) == len(cells) - 1 and len({*filter(str.isdigit, leading)}) == len(leading)
    if of_column and len(chosen) > 1 and ((len(leading) > 2 and _counts(leading)) or (unnamed and start == 1)):
        doubt, remedy = f"column {start}, {', '.join(leading[:3])}, ...,", f"--columns {start + 1}-{chosen[-1] + 1}"
        if names or not whole:
            raise InputError(f"{doubt} could be row numbers or data. Choose the columns to use, as in {remedy}.")
        note(f"{doubt} was read as data, not as row numbers. Pass {remedy} to leave it out")


def _decimal_mark(rows: list[Row], chosen: list[int]) -> str:
    """A comma, if some cell can only be read that way."""
    marked = [(line, row[c]) for line, row in rows for c in chosen if "," in row[c] and _NUMBER.fullmatch(row[c])]
    if marked and all(re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", cell) for _, cell in marked):
        remedy = "Pass --decimal , for decimals, or save the file without thousands separators."
        raise InputError(f"line {marked[0][0]}: the comma in {marked[0][1]} could mark decimals or thousands. {remedy}")
    return "," if marked else "."


def _number(cell: str, decimal: str) -> float | sp.Expr:
    """A cell's exact value. It is a float where that says exactly the same, which is faster."""
    if ("," if decimal == "." else ".") in cell and not _is_text([cell]):
        raise InputError(f"{shorten(cell)} doesn't fit the decimal mark {decimal!r}. Drop any thousands separators.")
    if not _NUMBER.fullmatch(cell):
        raise InputError(f"{shorten(cell)} is not a finite number." if cell else "the cell is empty.")
    cell = cell.replace(",", ".")
    is_short = len(cell) < 30 and re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?", cell)
    return float(cell) if is_short and Decimal(repr(float(cell))) == Decimal(cell) else exact(cell, "the cell")


def _values(rows: list[Row], chosen: list[int], decimal: str, faults: dict[int, str]) -> NDArray[np.object_]:
    """The chosen cells as numbers. ``faults`` has what is already known to be wrong, by line."""
    values, number = [], cache(_number)
    for line, cells in rows:
        for column in chosen:
            try:
                values.append(number(cells[column], decimal))
            except InputError as error:
                faults.setdefault(line, f", column {column + 1}: {error}")
    if faults:
        last, cells = rows[len(faults) - 1]  # faults on top, in lines that lack numbers, may be a title and a header
        is_heading = last == max(faults) < rows[-1][0] and 2 * sum(_is_text([cells[c]]) for c in chosen) > len(chosen)
        hint = f"If the data start below line {last}, pass --skip-rows {last}." if is_heading else _OTHER_LAYOUT
        raise InputError(f"line {min(faults)}{faults[min(faults)]} {hint}")
    return np.array(values, dtype=object).reshape(len(rows), len(chosen))


def _read_rows(
    names: list[str], rows: list[Row], decimal: str | None, skip_rows: int | None, columns: str | None
) -> NDArray[np.object_]:
    table = list(zip_longest([""] * len(names), *(cells for _, cells in rows), fillvalue=""))
    reasons = [_why_not_data(column, cells[1:], names) for column, cells in enumerate(table)]
    data = [column for column, reason in enumerate(reasons) if reason is None]
    sizes = [bisect_left(data, len(cells)) for _, cells in rows]  # how many columns of data each line reaches
    usual = Counter(sizes).most_common(1)[0][0]
    model_line, model = rows[sizes.index(usual)]
    faults = {
        line: f" has {len(cells)} cells, but line {model_line} has {len(model)}."
        for (line, cells), size in zip(rows, sizes, strict=True)
        if size > usual or (size < usual and not columns)
    }
    for column, reason in enumerate([] if columns else reasons):
        if reason:
            note(f"skipped column {column + 1} as {reason}")
    if not (chosen := _column_list(columns, len(table)) if columns else data):
        raise InputError(f"no column is left to use as data. Choose some with --columns. {_FORMATS}")
    rows = [(line, cells + [""] * (len(table) - len(cells))) for line, cells in rows]
    values = _values(rows, chosen, decimal or _decimal_mark(rows, chosen), faults)
    if not columns and any(map(_TOTAL.fullmatch, rows[-1][1])):
        raise InputError(f"line {rows[-1][0]} looks like totals. Remove it, or choose --columns to use it as data.")
    _question_numbering(rows, chosen, names, of_line=skip_rows is None, of_column=not columns)
    return values


def _read_array(path: Path) -> NDArray[np.generic]:
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        arrays = {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (ValueError, EOFError, BadZipFile, zlib.error):
        raise InputError(f"it is not an array of numbers saved by NumPy. {_FORMATS}") from None
    if [np.ndim(array) for array in arrays.values()] != [2]:
        found = ", ".join(f"{name} {np.shape(array)}".strip() for name, array in arrays.items())
        raise InputError(f"it must hold one array with one point to a row; it has {found or 'none'}.")
    return next(iter(arrays.values()))


def read_file(
    path: Path, delimiter: str | None, decimal: str | None, skip_rows: int | None, columns: str | None
) -> tuple[NDArray[np.generic], list[int]]:
    """The numbers in a file and, if it is text, the line of each row."""
    if decimal not in (None, ".", ","):
        raise InputError(f"--decimal must be '.' or ','; got {decimal!r}.")
    try:
        if path.suffix.lower() in (".npy", ".npz"):
            array = _read_array(path)
            return np.array(array[skip_rows:, _column_list(columns, array.shape[1]) if columns else slice(None)]), []
        text = path.read_text("utf-8-sig", errors="replace")  # numbers are ASCII, whatever the encoding of the names
        names, rows = _header_and_data(text, delimiter, skip_rows)
        return _read_rows(names, rows, decimal, skip_rows, columns), [line for line, _ in rows]
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
