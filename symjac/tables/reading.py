"""`read_table`: a saved table, from its CSV, its JSON or its journal.

Cells stay the text that the file has. Nothing is computed or checked again, so a table opens whichever version of
symjac wrote it. A CSV may have been through a spreadsheet, which changes delimiters and decimal marks, adds rows
and columns, and rounds numbers.
"""

import json
import os
import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterable
from io import StringIO
from pathlib import Path

from symjac.boundary import public
from symjac.errors import InputError
from symjac.formulas.spellings import parameter_names
from symjac.inputs.delimited import split_rows
from symjac.inputs.lists import is_network_text
from symjac.messages import plain_name, shorten
from symjac.numerics.precision import check_digits
from symjac.tables.journal import Progress, saved_plan
from symjac.tables.plans import ERROR, PROVENANCE, Cells, Plan
from symjac.tables.quantities import INPUTS, NUMBER, QUANTITIES, SHOWN_FLOAT_DIGITS, Column
from symjac.tables.results import Table
from symjac.tables.trees import names_in

Record = tuple[str, dict[str, str]]  # where a row is in the file, and its cells by column


def _cells(records: Iterable[Record], inputs: tuple[str, ...], columns: tuple[Column, ...]) -> tuple[Cells, ...]:
    """The rows' cells, each of which must be one that a table can hold."""
    patterns = {name: ".+" if name in INPUTS else ".*" for name in inputs}
    patterns |= {str(c): "|".join([NUMBER.pattern, f"{ERROR}.*", *c.quantity.words]) for c in columns}
    rows = []
    for place, record in records:
        for name, pattern in patterns.items():
            if not re.fullmatch(pattern, cell := record.get(name, ""), re.DOTALL):
                found = f"has {shorten(cell)}, which is not a plain number" if cell else "is empty"
                raise InputError(f"{place}, column {name}, {found}.")
        rows.append(tuple(record.get(name, "") for name in patterns))
    if not rows:
        raise InputError("it has no rows.")
    return tuple(rows)


def _from_json(text: str) -> Table:
    decoder = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)  # so that no digit is lost
    try:
        if "rows" not in decoder.raw_decode(text)[0]:
            return Progress.read(text).table()
        saved = decoder.decode(text)
        plan = saved_plan(saved)
        records = ((f"row {i}", {k: str(v or "") for k, v in row.items()}) for i, row in enumerate(saved["rows"], 1))
        return Table(plan, _cells(records, plan.inputs, plan.columns), saved["symjac"], saved["conventions"])
    except InputError:
        raise
    except json.JSONDecodeError as error:
        raise InputError(f"it is not valid JSON. {error}.") from None
    except (LookupError, TypeError, ValueError, AttributeError):
        raise InputError("it is not a table's JSON, which has symjac, call, conventions and rows.") from None


def _respelt(name: str, known: Collection[str]) -> str:
    """A column's name in our spelling, if it is a known one in other letter case or with spaces."""
    word, bracket, argument = name.partition("(")
    alike = [ours for ours in known if plain_name(ours) == plain_name(word.replace(" ", ""))]
    return alike[0] + bracket + argument if len(alike) == 1 else name


def _parameters(activations: Iterable[str]) -> set[str]:
    """The names of these activations' parameters. In a formula that can't be read, any word may be one."""
    names: set[str] = set()
    for text in activations:
        try:
            names.update(names_in(text) if is_network_text(text) else parameter_names(text))
        except InputError:
            names.update(re.findall(r"\w+", text))
    return names


def _csv_records(text: str) -> tuple[list[str], list[Record]]:
    """The names in the header, which may stand below a title, and the rows beneath it."""
    lines = StringIO(text).readlines()
    is_header = re.compile(
        "".join(rf"(?=.*\b{name}\b)" for name in ("(activation|network)", *PROVENANCE)), re.IGNORECASE
    ).match
    start = next((index for index, line in enumerate(lines) if is_header(line)), None)
    if start is None:
        raise InputError(
            f"it is neither a table's JSON nor a CSV, in UTF-8, with the columns activation, {', '.join(PROVENANCE)}. "
            "LaTeX and plain text are not read back."
        )
    mark = max(",;\t", key=lines[start].count)
    (_, header), *rows = split_rows(lines, mark, start)
    # A parameter may differ from one of our names only in its letter case, as Q does.
    texts = {cells[0].removeprefix("'") for _, cells in rows} if header[0] in INPUTS[:2] else set()
    own = {name for text in texts for name in re.findall(r"\w+", text)}
    names = [name if name in own else _respelt(name, (*INPUTS, *PROVENANCE, *QUANTITIES)) for name in header]
    # A spreadsheet that writes decimal commas has another delimiter, and leaves no number with a point.
    numbers = [cell for _, cells in rows for cell in cells if NUMBER.fullmatch(cell)]
    has_decimal_commas = mark != "," and not any("." in number for number in numbers)

    def restored(cell: str) -> str:
        cell = cell.replace("−", "-") if cell.startswith("−") and cell[1:2].isdigit() else cell
        with_point = cell.replace(",", ".")
        return with_point if has_decimal_commas and NUMBER.fullmatch(with_point) else cell.removeprefix("'")

    records = []
    for line, cells in rows:
        if len(cells) > len(names):
            raise InputError(f"line {line} has {len(cells)} cells, but the header has {len(names)}.")
        if not cells[0].startswith(("#", "```")):
            records.append((f"line {line}", dict(zip(names, map(restored, cells), strict=False))))
    return names, records


def _from_csv(text: str) -> Table:
    names, records = _csv_records(text)
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise InputError(f"it has the column {repeated[0]} twice.")
    columns = tuple(Column.named(name) for name in names if name.partition("(")[0] in QUANTITIES)
    unknown = sorted(set(names) - {"", *INPUTS, *PROVENANCE, *map(str, columns)})
    kind = "network" if "network" in names else "activation"
    possible = _parameters({record.get(kind, "") for _, record in records}) if unknown else set()
    parameters = {ours: name for name in unknown if (ours := _respelt(name, possible)) in possible}
    for _, record in records:
        record.update({ours: record.get(name, "") for ours, name in parameters.items()})
    inputs = (kind, *sorted(parameters), *(name for name in INPUTS[2:] if name in names))
    cells = _cells(records, inputs, columns)
    digits, version, conventions = (_constant(name, records) for name in PROVENANCE)
    if added := [name for name in unknown if name not in parameters.values()]:
        warnings.warn(f"The column {', '.join(added)} is not part of the table, and was left out.", stacklevel=5)
    rows = [dict(zip(inputs, row, strict=False)) for row in cells]
    plan = Plan.spanning(rows, columns, None if digits == "float64" else check_digits(digits))
    return Table(plan, cells, version, conventions)


def _constant(name: str, records: list[Record]) -> str:
    """The value of a column that says the same in every row."""
    value = records[0][1].get(name)
    for place, record in records:
        if not value or record.get(name) != value:
            raise InputError(f"{place}, column {name}, is empty or differs from the first row. Is it one table?")
    return str(value)


def first_rounded(table: Table) -> str | None:
    """A quantity's cell that has fewer digits than the table wrote, if there is one."""
    promised, start = table.plan.digits or SHOWN_FLOAT_DIGITS, len(table.plan.inputs)
    numbers = (cell for cells in table.cells for cell in cells[start:] if NUMBER.fullmatch(cell))
    return next((n for n in numbers if 0 < len(re.sub(r"[eE].*|\D", "", n).lstrip("0")) < promised), None)


def load(path: Path) -> Table:
    """The table in a file. An `InputError` says why it holds none, in words that follow the file's name."""
    text = path.read_text("utf-8-sig", errors="replace")  # only the errors' messages can be other than ASCII
    return _from_json(text.lstrip()) if text.lstrip().startswith("{") else _from_csv(text)


@public
def read_table(path: str | os.PathLike[str]) -> Table:
    """The table that was saved at ``path`` as CSV or JSON, by this or any earlier version.

    An unfinished ``FILE.partial`` opens too, with an error in each cell that is still to be computed.

    >>> import pathlib, tempfile
    >>> from symjac import table
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     saved = table("relu", "gain_rms", digits=20, output=pathlib.Path(folder, "gain.csv"))
    ...     read_table(pathlib.Path(folder, "gain.csv")).values("gain_rms") == saved.values("gain_rms")
    True
    """
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise InputError(f"path must be a file's name; got {shorten(path)}.")
    try:
        table = load(Path(path).expanduser())
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if rounded := first_rounded(table):
        warnings.warn(
            f"{path}: {rounded} has fewer than the table's {table.plan.digits or SHOWN_FLOAT_DIGITS} digits. "
            "A spreadsheet or another program may have rounded the numbers.",
            stacklevel=3,
        )
    return table
