"""A table as a paper prints it.

Inputs that don't vary go to the caption, headers are mathematics, and numbers line up on their decimal points.
Columns that would overrun the line continue below, beside the same inputs, and rows that would overrun the page
continue in another float. Sizes are those of the ``article`` class, whose page is among the smallest.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal

import mpmath

from symjac.errors import InputError
from symjac.inputs.lists import is_network_text
from symjac.messages import shorten
from symjac.numerics.precision import bits_for, to_text
from symjac.reports.escaping import latex_text
from symjac.reports.sheets import Sheet
from symjac.tables.plans import PROVED, Plan
from symjac.tables.quantities import NUMBER, SHOWN_FLOAT_DIGITS, Column
from symjac.tables.typesetting import mathematics, number_parts, typewritten, width, words

_LINE = 74  # digits of \small type on a line of 345 pt
_GAP = 2.6  # the space between columns, in digits
_PAGE = 42  # lines in a float, beside its caption
_FRAME = 4  # lines that a tabular takes for its header, its rules and the space below it
_RULE = r"\noalign{\smallskip}\hline\noalign{\smallskip}"

_SYMBOLS = {"depth": "L", "weight_var": r"\sigma_w^2", "bias_var": r"\sigma_b^2", "input_var": r"\|x^0\|^2/n"}
_PHRASES = {
    ("weight_var", "critical"): r"critical $\sigma_w^2$",
    ("input_var", "fixed_point"): "the input at the fixed point",
    ("q", "critical"): "$q = q_*$",
}


@dataclass(frozen=True)
class _Field:
    """One column of the table. If it has decimals it is two in LaTeX, which meet at the point."""

    layout: str
    header: str
    cells: Sequence[str]
    width: float

    @classmethod
    def of(cls, header: str, texts: Sequence[str], other: Callable[[str], str]) -> "_Field":
        """``other`` typesets a cell that is no number."""
        numbers = list(map(number_parts, texts))
        cells = ["".join(parts) if parts else other(text) for parts, text in zip(numbers, texts, strict=True)]
        sides = [max((width(parts[side]) for parts in numbers if parts), default=0) for side in (0, 1)]
        size = max(sum(sides), *map(width, [header, *cells])) + _GAP
        if not sides[1]:
            return cls("r" if sides[0] else "l", header, cells, size)
        across = r"\multicolumn{2}{c}{%s}"
        cells = ["&".join(parts) if parts else across % cell for parts, cell in zip(numbers, cells, strict=True)]
        return cls("r@{}l", across % header, cells, size)


def _cell(text: str) -> str:
    if error := re.fullmatch(r"error (\d+)", text):
        return f"---$^{{{error[1]}}}$"
    if is_network_text(text):
        return typewritten(text)
    is_name = re.fullmatch(r"([a-z]\w+)?", text) and text not in ("pi", "inf")
    return words(text) if is_name else f"${mathematics(text)}$"


def _input_header(name: str, inputs: Sequence[str]) -> str:
    """A short name or a Greek letter is a symbol. A longer one is a word, and so is one whose symbol is taken."""
    if _SYMBOLS.get(name) in inputs:
        return words(name)
    symbol = _SYMBOLS.get(name) or mathematics(name)
    return f"${symbol}$" if name in _SYMBOLS or width(symbol) <= 3 else words(name)


def _quantity_header(column: Column) -> str:
    header = column.quantity.header
    return (
        header(*column.arguments)
        if callable(header)
        else header.replace("#", "".join(map(mathematics, column.arguments)))
    )


def _setting(name: str, value: str, inputs: Sequence[str]) -> str:
    """An input that doesn't vary, as the caption states it."""
    cell = _cell(value)
    if name == "activation":
        return rf"$\varphi(x) = {cell[1:]}" if cell.startswith("$") else cell
    if name in ("network", "side", "assume_free"):
        return rf"{words(name)} \texttt{{{latex_text(value)}}}"
    if name == "weights":
        return f"{cell} weights"
    return _PHRASES.get((name, value)) or f"{_input_header(name, inputs)}${{}}= {cell[1:]}".replace("$${}", " ")


def _listing(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def _caption(plan: Plan, constants: dict[str, str], opening: str | bool, digits: int) -> str:
    settings = _listing([_setting(name, value, plan.inputs) for name, value in constants.items() if value])
    if isinstance(opening, str):
        about = latex_text(opening.rstrip(". "))
    else:
        about = "; ".join(subject.caption for subject in plan.subjects)
        about = about[:1].upper() + about[1:]
    accuracy = f"{digits} significant digit{'s' * (digits > 1)}"
    return f"{about}. For {settings}, to {accuracy}." if settings else f"{about}, to {accuracy}."


def _rounded(cell: str, digits: int) -> str:
    if not (number := NUMBER.fullmatch(cell)) or not number["whole"]:
        return cell
    return to_text(mpmath.mpf(f"{Decimal(cell):.{digits - 1}e}", prec=bits_for(digits)), digits)


def _tabular(fields: Sequence[_Field], rows: Sequence[int]) -> str:
    header = " & ".join(field.header for field in fields) + r" \\"
    body = [" & ".join(field.cells[row] for field in fields) + r" \\" for row in rows]
    begin = rf"\begin{{tabular}}{{{' '.join(field.layout for field in fields)}}}"
    return "\n".join([begin, _RULE, header, _RULE, *body, _RULE, r"\end{tabular}"])


def _packed(sizes: Sequence[float], room: float) -> Iterator[range]:
    """Consecutive items in groups that fit the room. An item that is too large stands alone."""
    start, used = 0, 0.0
    for index, size in enumerate(sizes):
        if used and used + size > room:
            yield range(start, index)
            start, used = index, 0
        used += size
    yield range(start, len(sizes))


def _blocks(inputs: list[_Field], quantities: list[_Field], notes: list[str]) -> Iterator[tuple[str, int]]:
    """Tabulars that fit the page, and then the notes, each with its height in lines."""
    for group in _packed([field.width for field in quantities], _LINE - sum(field.width for field in inputs)):
        fields = inputs + [quantities[index] for index in group]
        heights = [1 + max(cell.count(r"\\") for cell in row) for row in zip(*(f.cells for f in fields), strict=True)]
        for rows in _packed(heights, _PAGE - _FRAME):
            yield _tabular(fields, rows), sum(heights[row] for row in rows) + _FRAME
    for note in notes:
        yield rf"\parbox{{\linewidth}}{{\footnotesize\raggedright {note}}}", 2 + len(note) // _LINE


def typeset(
    plan: Plan, sheet: Sheet, notes: list[str], caption: str | bool, label: str | None, digits: int | None
) -> str:
    """The LaTeX of `Table.to_latex`. In the sheet an error is ``error N``, and its note starts with the same."""
    available = plan.digits or SHOWN_FLOAT_DIGITS
    if digits and digits > available:
        raise InputError(f"The table has {available} digits, so it can't print {digits}. Make it with more.")
    if label is not None and not (caption and re.fullmatch(r"[A-Za-z0-9:._-]+", str(label))):
        raise InputError(f"label needs a caption, and may have letters, digits and :._- only; got {shorten(label)}.")
    texts = dict(zip(sheet.columns, zip(*sheet.rows, strict=True), strict=True))
    constants = {name: texts[name][0] for name in plan.inputs if caption and len(set(texts[name])) == 1}
    inputs = [
        _Field.of(_input_header(name, plan.inputs), texts[name], _cell) for name in plan.inputs if name not in constants
    ]
    quantities = [
        _Field.of(
            _quantity_header(column),
            [_rounded(c, digits) if digits else c for c in texts[str(column)]],
            typewritten if column == PROVED else _cell,
        )
        for column in plan.columns
    ]
    notes = [f"$^{{{number}}}$ {latex_text(note.partition(': ')[2])}" for number, note in enumerate(notes, 1)]
    comments = "".join(f"% {name}: {' '.join(value.split())}\n" for name, value in sheet.facts)
    if not caption:
        return comments + "\n\n".join([_tabular(inputs + quantities, range(len(sheet.rows))), *notes]) + "\n"

    blocks, floats = list(_blocks(inputs, quantities, notes)), []
    title = rf"\caption{{{_caption(plan, constants, caption, digits or available)}}}"
    title += rf"\label{{{label}}}" if label else ""
    for group in _packed([height for _, height in blocks], _PAGE):
        body = "\n\\par\\medskip\n".join(blocks[index][0] for index in group)
        floats.append(
            "\n".join([r"\begin{table}[htbp]", r"\centering", title, r"\small\smallskip", body, "\\end{table}\n"])
        )
        title = r"\tablename~\thetable, continued.\par"
    return comments + "\\clearpage\n".join(floats)  # LaTeX can hold only so many floats at once
