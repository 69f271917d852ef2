"""`Table`: finished rows, and the forms in which they are written."""

import math
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import mpmath

from symjac.boundary import public
from symjac.errors import InputError
from symjac.inputs.exact import exact
from symjac.messages import shorten, suggestion
from symjac.numerics.caching import cached_property
from symjac.numerics.precision import bits_for, check_digits, deliver_exact, fits_float
from symjac.reports.escaping import html_text
from symjac.reports.sheets import Sheet, json_text
from symjac.tables.plans import ERROR, PROVENANCE, Cells, Plan

if TYPE_CHECKING:
    import pandas

FORMAT = 2  # of saved tables. Format 1 doesn't state its number, has no parameters, and has untagged journal rows.
_FLOAT_DIGITS = 17  # which tell any two floats apart


@public
@dataclass(frozen=True, repr=False)
class Table:
    """One row for each point of a grid. Every cell is text: a number with all its digits, or its error.

    Make one with `table`, or open a saved one with `read_table`.

    >>> from symjac import table
    >>> depths = table("linear", "moment(2)", depth=[1, 2, 3])
    >>> depths["moment(2)"], depths.values("depth"), depths.ok
    (['2.000000000', '3.000000000', '4.000000000'], [1.0, 2.0, 3.0], True)
    >>> depths.columns[-1], depths.rows[0]["depth"], depths.errors
    ('moment(2)', '1', [])
    """

    plan: Plan
    cells: tuple[Cells, ...]  # each row's inputs, and then its quantities
    version: str  # of symjac, or several if the work was resumed after an upgrade
    conventions: str

    def __len__(self) -> int:
        return len(self.cells)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The names of the inputs, and then of the quantities."""
        return (*self.plan.inputs, *map(str, self.plan.columns))

    @property
    def rows(self) -> list[dict[str, str]]:
        """A dictionary of text for each row."""
        return Sheet(self.columns, self.cells).records()

    @property
    def errors(self) -> list[tuple[int, str, str]]:
        """The row, the column and the message of each cell that could not be computed."""
        return [
            (index, column, cell.removeprefix(ERROR))
            for index, cells in enumerate(self.cells)
            for column, cell in zip(self.columns, cells, strict=True)
            if cell.startswith(ERROR)
        ]

    @property
    def ok(self) -> bool:
        """Whether every cell was computed."""
        return not self.errors

    def __getitem__(self, column: str) -> list[str]:
        """A column's text."""
        if not isinstance(column, str) or column not in self.columns:
            hint = suggestion(str(column), list(self.columns))
            raise InputError(f"The table has no column {shorten(column)}.{hint}")
        place = self.columns.index(column)
        return [cells[place] for cells in self.cells]

    def values(self, column: str) -> list[Any]:
        """A column as floats, or as mpf if the table has ``digits``. A cell that is no number gives None.

        >>> from symjac import table
        >>> table("relu", "second_moment", q=[1, 3]).values("second_moment")
        [0.5, 1.5]
        """
        numbers = {cell: _number(cell, self.plan.digits) for cell in set(self[column])}
        return [numbers[cell] for cell in self[column]]

    def to_pandas(self) -> "pandas.DataFrame":
        """A data frame with float64 columns, in which a cell that is no number is NaN. It needs pandas.

        The depth is an integer. An input with a word among its values, such as ``critical``, stays text, and a column
        that float64 can't hold stays mpf. ``attrs`` has the digits, the version and the conventions.

        >>> from symjac import table
        >>> table("linear", "moment(2)", depth=[1, 2]).to_pandas()[["depth", "moment(2)"]]
           depth  moment(2)
        0      1        2.0
        1      2        3.0
        """
        try:
            import pandas
        except ImportError:
            raise ImportError("to_pandas needs pandas. Install symjac with its extra: symjac[pandas].") from None
        words = {
            "activation",
            "network",
            "weights",
            "side",
            "assume_free",
            *(str(column) for column in self.plan.columns if column.quantity.is_word),
        }

        def series(column: str) -> list[Any]:
            cells, numbers = self[column], [] if column in words else self.values(column)
            has_word = any(cell and number is None for cell, number in zip(cells, numbers, strict=False))
            if column in words or (has_word and column in self.plan.inputs):
                return [None if cell.startswith(ERROR) else cell for cell in cells]
            fits = all(map(_is_float, numbers))
            convert = int if column == "depth" else float if fits else lambda number: number
            return [math.nan if number is None else convert(number) for number in numbers]

        frame = pandas.DataFrame({column: series(column) for column in self.columns})
        frame.attrs.update(self._provenance().items())
        return frame

    def _provenance(self) -> dict[str, str]:
        return dict(zip(PROVENANCE, (str(self.plan.digits or "float64"), self.version, self.conventions), strict=True))

    def _with_footnotes(self) -> tuple[Sheet, list[str]]:
        """For the eye, each error's message stands once, below the rows."""
        messages = dict.fromkeys(message for _, _, message in self.errors)
        marks = {ERROR + message: f"error {number}" for number, message in enumerate(messages, 1)}
        rows = ([marks.get(cell, cell) for cell in cells] for cells in self.cells)
        notes = [f"{marks[ERROR + message]}: {message}" for message in messages]
        return Sheet.of(self.columns, rows, self._provenance()), notes

    def to_csv(self) -> str:
        """A header and the rows. Each row ends with the digits, version and conventions: CSV has no other place.

        >>> from symjac import table
        >>> table("relu", "c_sigma").to_csv().splitlines()[0]
        'activation,q,c_sigma,digits,symjac,conventions'
        """
        provenance = self._provenance()
        return Sheet.of((*self.columns, *provenance), ((*cells, *provenance.values()) for cells in self.cells)).csv()

    def to_json(self) -> str:
        """The version, the format's number, the call that makes the table again, the conventions and the rows.

        >>> from symjac import table
        >>> import json
        >>> json.loads(table("relu", "c_sigma").to_json())["rows"]
        [{'activation': 'relu', 'q': '1', 'c_sigma': '2.000000000'}]
        """
        return json_text(heading(self.plan, self.version, self.conventions) | {"rows": self.rows})

    def to_latex(self, *, caption: str | bool = True, label: str | None = None, digits: int | None = None) -> str:
        r"""A ``table`` for a paper, which needs no package. Inputs that don't vary are stated in its caption.

        A ``caption`` in plain text replaces the opening sentence, and ``caption=False`` gives one bare ``tabular``
        with every input as a column. ``label`` is for ``\ref``. ``digits`` rounds the quantities to fewer digits.

        >>> from symjac import table
        >>> print(table("relu", "gain_rms", q=[1, 2]).to_latex(digits=3))  # doctest: +ELLIPSIS
        % digits: float64
        ...
        \caption{Moments of the activation ... For ReLU, to 3 significant digits.}
        ...
        1 & 1&.41 \\
        ...
        """
        from symjac.tables.latex import typeset

        if not isinstance(caption, str | bool):
            raise InputError(f"caption must be text, True or False; got {shorten(caption)}.")
        return typeset(self.plan, *self._with_footnotes(), caption, label, check_digits(digits))

    def to_text(self) -> str:
        """Aligned columns for a terminal.

        >>> from symjac import table
        >>> table("relu", "c_sigma").to_text().splitlines()[-1]
        'relu        1  2.000000000'
        """
        sheet, notes = self._with_footnotes()
        return sheet.text() + "\n" * bool(notes) + "".join(f"{note}\n" for note in notes)

    def render(self, format: str) -> str:
        """The table in a ``format``: ``csv``, ``json``, ``latex``, ``tabular`` or ``text``.

        >>> from symjac import table
        >>> table("relu", "c_sigma").render("text").splitlines()[0]
        'digits: float64'
        """
        if format not in WRITERS:
            raise InputError(f"format must be one of {', '.join(WRITERS)}; got {shorten(format)}.")
        return str(WRITERS[format](self))

    def __repr__(self) -> str:
        return self.to_text().rstrip()

    def _repr_html_(self) -> str:
        sheet, notes = self._with_footnotes()
        return sheet.html() + "".join(f"\n<p>{html_text(note)}</p>" for note in notes)


WRITERS: dict[str, Any] = {
    "csv": Table.to_csv,
    "json": Table.to_json,
    "latex": Table.to_latex,
    "tabular": partial(Table.to_latex, caption=False),
    "text": Table.to_text,
}


def heading(plan: Plan, version: str, conventions: str) -> dict[str, Any]:
    """What a JSON file, or a journal's first line, says about the table."""
    return {"symjac": version, "format": FORMAT, "call": plan.call(), "conventions": conventions}


def _number(cell: str, digits: int | None) -> Any:
    try:
        number = mpmath.mpf(cell, prec=bits_for(digits or _FLOAT_DIGITS) + 8)
    except ValueError:
        try:  # an input such as sqrt(2)
            return deliver_exact(exact(cell, "cell"), digits, "An input")
        except InputError:
            return None
    return float(number) if not digits and _is_float(number) else number


def _is_float(number: Any) -> bool:
    """Whether float64 holds it. An input such as 1e400 is beyond its range."""
    return bool(not number or mpmath.isinf(number) or fits_float(float(number)))
