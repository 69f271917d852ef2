"""Text with one row to a line, split into cells. It loads nothing heavy, since the command imports it."""

import csv
import re
from collections import Counter

from symjac.errors import InputError

Row = tuple[int, list[str]]  # a line's number, and its cells up to the last that is filled


def guess_delimiter(lines: list[str]) -> str:
    """The mark that most lines with digits have. A comma comes last, because it may be a decimal mark."""
    unquoted = (re.sub(r'"[^"]*"', "0", line).strip(" ") for line in reversed(lines) if re.search(r"\d", line))
    votes = Counter(next((mark for mark in ";\t|," if mark in line), " ") for line in unquoted)
    return max(votes, key=votes.__getitem__, default=",")


def split_rows(lines: list[str], mark: str, skipped: int = 0) -> list[Row]:
    """The lines after the first ``skipped`` that have a filled cell. The mark " " stands for any run of blanks."""
    lines = [" ".join(line.split()) + "\n" if mark == " " else line for line in lines[skipped:]]
    reader, rows = csv.reader(lines, delimiter=mark, skipinitialspace=True), []
    try:
        for cells in reader:
            if any("\n" in cell and re.search(rf"{re.escape(mark)}[-+ .]*\d.*\n", cell) for cell in cells):
                raise csv.Error('a quotation mark " on this line or above has taken numbers into one cell')
            if length := next((len(cells) - i for i, cell in enumerate(reversed(cells)) if cell.strip()), 0):
                rows.append((skipped + reader.line_num, [cell.strip() for cell in cells[:length]]))
    except csv.Error as error:
        raise InputError(f"line {skipped + reader.line_num}: {error}.") from None
    return rows
