"""Claims as plain data, as a table for a terminal and as a table for a notebook."""

import math
from collections.abc import Mapping
from decimal import MAX_EMAX, MIN_EMIN, ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from itertools import zip_longest
from textwrap import wrap
from typing import Any

import mpmath
import numpy as np

from symjac.inputs.exact import exact
from symjac.numerics.precision import to_text
from symjac.reports.escaping import html_text
from symjac.reports.sheets import Sheet

Row = Mapping[str, Any]

_COLOURS = {"proved": "#1a7f37", "supported": "#0969da", "refuted": "#cf222e", "undecided": "#9a6700"}
_HEADINGS = ("status", "claim", "scope", "detail")
_WIDTHS = (9, 33, 18, 54)
_LONGEST_WITNESS = 240  # characters in a table; JSON has all of it


def outwards(bounds: tuple[Any, Any], digits: int) -> list[str]:
    """An interval as decimals that still enclose it."""
    texts = []
    for end, rounding in zip(bounds, (ROUND_FLOOR, ROUND_CEILING), strict=True):
        number = exact(end, "bounds", infinite=True)
        if not number.is_finite:
            texts.append(str(float(number)))
            continue
        context = Context(digits + 2, rounding, MIN_EMIN, MAX_EMAX)
        texts.append(f"{context.divide(Decimal(int(number.p)), Decimal(int(number.q))):g}")
    return texts


def plain(value: Any, digits: int) -> Any:
    """A witness or a figure as JSON can hold it."""
    if isinstance(value, np.ndarray | np.generic | mpmath.matrix) or getattr(value, "is_Matrix", False):
        value = value.tolist()
    match value:
        case None | bool() | int() | str():
            return value
        case float():
            return value if math.isfinite(value) else str(value)
        case complex() | mpmath.mpf() | mpmath.mpc():
            return to_text(value, digits)
        case Mapping():
            return {str(key): plain(item, digits) for key, item in value.items()}
        case list() | tuple():
            return [plain(item, digits) for item in value]
    return str(value)


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} = {_inline(item)}" for key, item in value.items())
    return f"({', '.join(map(_inline, value))})" if isinstance(value, list) else str(value)


def _findings(row: Row) -> list[str]:
    lines = [row["detail"]] if row["detail"] else []
    if row["bounds"]:
        lines.append("bounds: [{}, {}]".format(*row["bounds"]))
    if row["witness"] not in (None, {}):
        witness = _inline(row["witness"])
        lines.append(f"witness: {witness[:_LONGEST_WITNESS]}{'...' * (len(witness) > _LONGEST_WITNESS)}")
    return lines


def sheet(rows: list[Row], facts: Mapping[str, Any]) -> Sheet:
    """One claim to a row, with nothing cut short."""
    words = ("status", "kind", "name", "scope", "detail")
    cells = (
        [*(row[word] for word in words), *(row["bounds"] or ("", "")), _inline(row["witness"] or "")] for row in rows
    )
    return Sheet.of([*words, "low", "high", "witness"], cells, facts)


def _sections(rows: list[Row]) -> list[tuple[str, list[Row]]]:
    """Hypotheses stand apart from conclusions, under headings if there are any."""
    hypotheses = [row for row in rows if row["kind"] == "hypothesis"]
    conclusions = [row for row in rows if row["kind"] != "hypothesis"]
    sections = [("Hypotheses", hypotheses), ("Conclusions" if hypotheses else "", conclusions)]
    return [section for section in sections if section[1]]


def text_claim(row: Row) -> str:
    head = f"{row['status']}: {row['name']}" + (f" ({row['scope']})" if row["scope"] else "")
    body = [line for finding in _findings(row) for line in wrap(finding, 106, break_long_words=False)]
    return "\n  ".join([head, *body])


def text_table(title: str, rows: list[Row], summary: str) -> str:
    def lines_of(cells: list[list[str]]) -> list[str]:
        columns = [
            [line for text in cell for line in wrap(text, width, break_long_words=False, break_on_hyphens=False)]
            for cell, width in zip(cells, _WIDTHS, strict=True)
        ]
        return ["  ".join(map(str.ljust, parts, _WIDTHS)).rstrip() for parts in zip_longest(*columns, fillvalue="")]

    rule = "  ".join("-" * width for width in _WIDTHS)
    lines = [title]
    for heading, section in _sections(rows):
        lines += ["", *([heading] if heading else []), *lines_of([[word] for word in _HEADINGS]), rule]
        for row in section:
            lines += lines_of([[row["status"]], [row["name"]], [row["scope"]], _findings(row)])
    return "\n".join([*lines, "", summary])


def html_table(title: str, rows: list[Row], summary: str) -> str:
    def line(cells: list[str], tag: str = "td", span: int = 1) -> str:
        style = "text-align:left;vertical-align:top;overflow-wrap:break-word"
        return "<tr>" + "".join(f'<{tag} colspan="{span}" style="{style}">{c}</{tag}>' for c in cells) + "</tr>"

    lines = [line([html_text(title)], "th", 4)] if title else []
    lines.append(line(list(_HEADINGS), "th"))
    for heading, section in _sections(rows):
        lines += [line([heading], "th", 4)] if heading else []
        for row in section:
            status = f'<b style="color:{_COLOURS[row["status"]]}">{row["status"]}</b>'
            findings = "<br>".join(map(html_text, _findings(row)))
            lines.append(line([status, html_text(row["name"]), html_text(row["scope"]), findings]))
    lines += [line([html_text(summary)], "th", 4)] if summary else []
    return f"<table>{''.join(lines)}</table>"
