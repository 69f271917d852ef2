"""`Table`: finished rows, and the forms in which they are written."""

import csv
import io
import json
from dataclasses import dataclass, replace
from typing import Any

import mpmath

from symjac.errors import InputError
from symjac.inputs.exact import exact
from symjac.messages import shorten, suggestion
from symjac.numerics.precision import bits_for, deliver_exact
from symjac.reports.escaping import html_text, latex_text
from symjac.reports.sheets import Sheet, json_text
from symjac.tables.plans import ERROR, Cells, Plan

FORMATS = {"csv": ".csv", "json": ".json", "latex": ".tex", "text": ".txt"}  # and their files' endings


@dataclass(frozen=True, repr=False)
class Table:
    """One row for each point of a grid. Every cell is text: a number with all its digits, or its error."""

    plan: Plan
    cells: tuple[Cells, ...]  # of the quantities, without the inputs

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def columns(self) -> tuple[str, ...]:
        return (*(name for name, _ in self.plan.axes), *map(str, self.plan.columns))

    @property
    def rows(self) -> list[dict[str, str]]:
        """A dictionary for each row, as `pandas.DataFrame` takes them."""
        return self._sheet().records()

    @property
    def errors(self) -> list[tuple[int, str, str]]:
        """The row, the column and the message of each cell that could not be computed."""
        return [
            (index, str(column), cell.removeprefix(ERROR))
            for index, cells in enumerate(self.cells)
            for column, cell in zip(self.plan.columns, cells, strict=True)
            if cell.startswith(ERROR)
        ]

    @property
    def ok(self) -> bool:
        return not self.errors

    def __getitem__(self, column: str) -> list[str]:
        """A column's text."""
        if column not in self.columns:
            hint = suggestion(str(column), list(self.columns))
            raise InputError(f"The table has no column {shorten(column)}.{hint}")
        return [row[column] for row in self.rows]

    def values(self, column: str) -> list[Any]:
        """A column as floats, or as mpf if the table has ``digits``. A cell that is no number gives None."""
        return [_number(cell, self.plan.digits) for cell in self[column]]

    def _sheet(self) -> Sheet:
        rows = zip(self.plan.rows(), self.cells, strict=False)
        return Sheet.of(self.columns, ((*inputs.values(), *cells) for inputs, cells in rows))

    def _provenance(self) -> dict[str, str]:
        plan = self.plan
        return {"digits": str(plan.digits or "float64"), "symjac": plan.version, "conventions": plan.conventions}

    def _with_footnotes(self) -> tuple[Sheet, list[str]]:
        """For the eye, each message stands once, below the rows."""
        messages = dict.fromkeys(ERROR + message for _, _, message in self.errors)
        marks = {message: f"error {number}" for number, message in enumerate(messages, 1)}
        marked = replace(self, cells=tuple(tuple(marks.get(c, c) for c in cells) for cells in self.cells))
        sheet = replace(marked._sheet(), facts=tuple(self._provenance().items()))
        return sheet, [f"{mark}: {message.removeprefix(ERROR)}" for message, mark in marks.items()]

    def to_csv(self) -> str:
        """Every row ends with the digits, version and conventions: CSV has no other place for them."""
        sheet, provenance = self._sheet(), self._provenance()
        return Sheet.of((*sheet.columns, *provenance), ((*r, *provenance.values()) for r in sheet.rows)).csv()

    def to_json(self) -> str:
        return json_text({**self.plan.description(), "rows": self.rows})

    def to_latex(self) -> str:
        sheet, notes = self._with_footnotes()
        return sheet.latex() + "".join(f"\n{latex_text(note)}\n" for note in notes)

    def to_text(self) -> str:
        sheet, notes = self._with_footnotes()
        return sheet.text() + "\n" * bool(notes) + "".join(f"{note}\n" for note in notes)

    def render(self, format: str) -> str:
        return str(getattr(self, f"to_{format}")())

    def __repr__(self) -> str:
        return self.to_text().rstrip()

    def _repr_html_(self) -> str:
        sheet, notes = self._with_footnotes()
        return sheet.html() + "".join(f"\n<p>{html_text(note)}</p>" for note in notes)


def _number(cell: str, digits: int | None) -> Any:
    try:
        number = mpmath.mpf(cell, prec=bits_for(digits or 17) + 8)
    except ValueError:
        try:  # an input such as sqrt(2)
            return deliver_exact(exact(cell, "cell"), digits, "An input")
        except InputError:
            return None
    return number if digits else float(number)


def recover(plan: Plan, text: str, format: str) -> Table | None:
    """The table of this plan that is written as exactly this CSV or JSON text, if there is one."""
    try:
        rows = json.loads(text)["rows"] if format == "json" else list(csv.DictReader(io.StringIO(text)))
        table = Table(plan, tuple(tuple(str(row[str(column)]) for column in plan.columns) for row in rows))
    except (ValueError, LookupError, TypeError, csv.Error):
        return None
    return table if len(table) == len(plan) and table.render(format) == text else None
