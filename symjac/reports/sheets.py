"""Rows of text under column names, as plain text, CSV, JSON, LaTeX or HTML."""

import csv
import io
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from symjac.reports.escaping import csv_text, html_text, latex_text


def json_text(content: Any) -> str:
    """The one layout of every JSON document that symjac writes."""
    return json.dumps(content, indent=2, ensure_ascii=False) + "\n"


@dataclass(frozen=True)
class Sheet:
    """Cells are text, so that numbers keep all their digits. ``facts`` say what the rows are about.

    >>> print(Sheet.of(["layer", "q"], [[1, "4.0"], [2, "8.0"]], {"activation": "relu"}).text(), end="")
    activation: relu
    <BLANKLINE>
    layer  q
    1      4.0
    2      8.0
    """

    columns: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    facts: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(
        cls, columns: Sequence[str], rows: Iterable[Sequence[Any]], facts: Mapping[str, Any] | None = None
    ) -> "Sheet":
        """The sheet with these columns, rows and facts, each value turned into text.

        >>> Sheet.of(["q"], [[2]]).rows
        (('2',),)
        """
        return cls(
            tuple(columns),
            tuple(tuple(map(str, row)) for row in rows),
            tuple((name, str(value)) for name, value in (facts or {}).items()),
        )

    def records(self) -> list[dict[str, str]]:
        """A dictionary for each row.

        >>> Sheet.of(["q"], [[2]]).records()
        [{'q': '2'}]
        """
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]

    def text(self) -> str:
        """The facts, and then aligned columns.

        >>> Sheet.of(["q"], [[2]]).text().split()
        ['q', '2']
        """
        lines = [self.columns, *self.rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        body = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
        heading = [*(f"{name}: {value}" for name, value in self.facts), ""] if self.facts else []
        return "\n".join([*heading, *body, ""])

    def csv(self) -> str:
        """The header and the rows alone, so that any CSV reader takes it.

        >>> Sheet.of(["q"], [[2]]).csv().split()
        ['q', '2']
        """
        output = io.StringIO()
        csv.writer(output, lineterminator="\n").writerows(map(csv_text, line) for line in (self.columns, *self.rows))
        return output.getvalue()

    def json(self) -> str:
        """The facts, and the `records` under "rows".

        >>> json.loads(Sheet.of(["q"], [[2]]).json())
        {'rows': [{'q': '2'}]}
        """
        return json_text({**dict(self.facts), "rows": self.records()})

    def latex(self) -> str:
        """A ``tabular`` that needs no package, with the facts as comments above it.

        >>> "tabular" in Sheet.of(["q"], [[2]]).latex()
        True
        """
        header, *body = (" & ".join(map(latex_text, line)) + r" \\" for line in (self.columns, *self.rows))
        comments = [f"% {name}: {' '.join(value.split())}" for name, value in self.facts]
        begin = rf"\begin{{tabular}}{{{'l' * len(self.columns)}}}"
        return "\n".join([*comments, begin, r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}", ""])

    def html(self) -> str:
        """A ``table`` element, with each cell escaped.

        >>> "<td>2</td>" in Sheet.of(["q"], [[2]]).html()
        True
        """

        def line(cells: Sequence[str], tag: str) -> str:
            return "".join(["<tr>", *(f"<{tag}>{html_text(cell)}</{tag}>" for cell in cells), "</tr>"])

        body = "\n".join(line(row, "td") for row in self.rows)
        return f"<table>\n<thead>{line(self.columns, 'th')}</thead>\n<tbody>\n{body}\n</tbody>\n</table>"
