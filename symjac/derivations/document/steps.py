"""A document is a title, hypotheses and numbered steps. It is laid out as text, Markdown, LaTeX or plain data."""

import re
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import sympy as sp

from symjac.boundary import public
from symjac.derivations.document.notation import named
from symjac.derivations.document.printing import LINE_WIDTH, as_latex, as_text, latex_width
from symjac.errors import InputError
from symjac.messages import shorten
from symjac.reports.escaping import html_text, latex_text
from symjac.reports.sheets import Sheet
from symjac.symbolic.computed import Computed
from symjac.symbols import Named

_COLUMNS = 100  # of the terminal
_GAP = 6  # letters between two formulas on one row
_PREAMBLE = r"""\documentclass{article}
\usepackage{amsmath,amssymb}
\allowdisplaybreaks
\emergencystretch=3em
\begin{document}
"""


class Prose(str):
    """Words with mathematics among them. As a string, it is their text for the terminal. Build it with `prose`."""

    parts: tuple[str | sp.Basic, ...]

    def __new__(cls, *parts: "str | sp.Basic") -> "Prose":
        flat = tuple(piece for part in parts for piece in getattr(part, "parts", (part,)))
        self = super().__new__(cls, "".join(part if isinstance(part, str) else as_text(part) for part in flat))
        self.parts = flat
        return self

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.parts

    def __add__(self, other: str) -> "Prose":
        return Prose(self, other)


def prose(template: str, *inserts: str | sp.Basic) -> Prose:
    """Our own words, with `notation` between dollar signs. Each ``@`` takes a formula, or text that stays text.

    >>> prose("The mean is $σw² μ_1$ for @.", "a $5 name")
    'The mean is σw² μ_1 for a $5 name.'
    """
    remaining, pieces = iter(inserts), re.split(r"(\$[^$]*\$|@)", template)
    return Prose(*(next(remaining) if p == "@" else named(p[1:-1]) if p.startswith("$") else p for p in pieces))


def listed(items: Sequence[str | sp.Basic]) -> Prose:
    """a, b and c"""
    return prose(", ".join("@" * (len(items) - 1)) + " and @" if len(items) > 1 else "@" * len(items), *items)


def typeset(words: str, escape: Callable[[str], str] = latex_text) -> str:
    """Prose with its mathematics between dollar signs, and its words escaped."""
    parts = Prose(words).parts
    return "".join(escape(part) if isinstance(part, str) else f"${as_latex(part, inline=True)}$" for part in parts)


def _markdown(text: str) -> str:
    return re.sub(r"[*_`\[\]]", lambda sign: f"&#{ord(sign[0])};", html_text(text))


@dataclass(frozen=True)
class Line:
    """left = right ≈ value. A right side that is a Float is itself a rounded value."""

    left: sp.Basic
    right: sp.Basic
    value: sp.Float | None = None

    @property
    def name(self) -> str:
        """What it defines: μ_1, for μ_1 = E K = 1/2."""
        return as_text(self.left).partition(" = ")[0]

    @property
    def text(self) -> str:
        rounded = "" if self.value is None else f" ≈ {as_text(self.value)}"
        return f"{as_text(self.left)} {'≈' if self.right.is_Float else '='} {as_text(self.right)}{rounded}"

    @property
    def latex(self) -> str:
        start = as_latex(self.left, room=LINE_WIDTH / 2) + (r" \approx " if self.right.is_Float else " = ")
        right = as_latex(self.right, room=LINE_WIDTH - latex_width(start))
        if self.value is None:
            return start + right
        rounded = rf"\approx {as_latex(self.value)}"
        if latex_width(start + right + rounded) <= LINE_WIDTH:
            return f"{start}{right} {rounded}"
        return rf"\begin{{aligned}} {start.replace(' = ', ' &= ')}{right} \\ &{rounded} \end{{aligned}}"


def with_definitions(line: Line, unstated: dict[str, Line]) -> Iterator[Line]:
    """A line, after those that define the names in it. They are taken out of ``unstated``, which has them by name."""
    used = set(map(as_text, sp.Tuple(line.left, line.right).atoms(Named, Computed)))
    unstated.pop(line.name, None)
    for name in [name for name in unstated if name in used]:
        yield from with_definitions(unstated.pop(name), unstated) if name in unstated else ()
    yield line


@dataclass(frozen=True)
class Step:
    """A heading, a paragraph, and the formulas that it leads to. Each has ``left``, ``right``, ``text`` and ``latex``.

    >>> import symjac as sj
    >>> step = sj.laws.marchenko_pastur().derive().steps[0]
    >>> step.title, step.formulas[0].text
    ('The S-transform', 'S(m) = 1/(1 + m)')
    """

    title: str
    text: str
    formulas: tuple[Line, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "formulas", tuple(self.formulas))

    def __repr__(self) -> str:
        words = textwrap.wrap(self.text, _COLUMNS, initial_indent="   ", subsequent_indent="   ")
        wrapper = textwrap.TextWrapper(_COLUMNS, " " * 5, " " * 9, break_long_words=False, break_on_hyphens=False)
        return "\n".join([self.title, *words, *(wrapper.fill(line.text) for line in self.formulas)])

    def _rows(self) -> list[str]:
        """The formulas in LaTeX, punctuated, with short ones side by side."""
        rows: list[str] = []
        for latex in (line.latex for line in self.formulas):
            if (
                rows
                and r"\begin{aligned}" not in rows[-1] + latex
                and _width(rows[-1]) + _GAP + _width(latex) < LINE_WIDTH
            ):
                rows[-1] += rf", \qquad {latex}"
            else:
                rows.append(latex)
        marks = [","] * (len(rows) - 1) + ["."]
        return [
            re.sub(r"((?: \\end\{\w+\})*)$", rf"{mark}\1", row, count=1) for row, mark in zip(rows, marks, strict=False)
        ]

    def _repr_markdown_(self) -> str:
        heading = f"**{typeset(self.title, _markdown)}.** {typeset(self.text, _markdown)}"
        return "\n\n".join([heading, *(f"$${row}$$" for row in self._rows())])

    def latex(self) -> str:
        r"""The step as a paragraph, with its formulas displayed.

        >>> print(Step("Note", prose("Let $q > 0$.")).latex())
        \paragraph{Note.} Let $q > 0$.
        """
        heading = rf"\paragraph{{{typeset(self.title)}.}} {typeset(self.text)}"
        rows = " \\\\\n".join(self._rows())
        return f"{heading}\n\\begin{{gather*}}\n{rows}\n\\end{{gather*}}" if rows else heading


def _width(latex: str) -> float:
    """Cases are as wide as their widest row."""
    cases = re.sub(
        r"\\begin\{cases\}(.*?)\\end\{cases\}", lambda m: max(m[1].split(r"\\"), key=latex_width) + "x" * 4, latex
    )
    return latex_width(cases.replace(r"\qquad", "x" * _GAP))


@dataclass(frozen=True, repr=False)
class Hypothesis:
    """One of a theorem's. ``holds`` is None when that depends on a symbol, and ``note`` says what a failure means.

    >>> Hypothesis("φ' is bounded", False, "the support is unbounded")
    fails: φ' is bounded (the support is unbounded)
    """

    statement: str
    holds: bool | None
    note: str = ""

    def __repr__(self) -> str:
        verdict = {True: "holds", False: "fails", None: "unknown"}[self.holds]
        return f"{verdict}: {self.statement}" + f" ({self.note})" * bool(self.note)


@public
class Document:
    """A ``title``, the sentence that cites its ``source``, and numbered ``steps``.

    >>> import symjac as sj
    >>> d = sj.Network("relu", depth=3).derive()
    >>> d.title, d.steps[-1].title, "Pastur" in d.source
    ('The spectrum of J Jᵀ for ReLU, depth 3, Gaussian weights', 'Results', True)
    """

    title: str
    steps: tuple[Step, ...]
    source = ""
    hypotheses: tuple[Hypothesis, ...] = ()

    def select(self, *steps: int | str) -> "Document":
        """A document of these steps alone, each given by its number or by words in its title.

        A name that an omitted step defines is defined where it is first used.

        >>> import symjac as sj
        >>> print(sj.Network("relu", depth=3, weight_var=2).derive().select("equation").steps[0].formulas[-1].text)
        m = z (1 + m) (1 + 2m)³
        """
        chosen = []
        for key in steps:
            numbered = enumerate(self.steps, 1)
            found = [s for i, s in numbered if (key.lower() in s.title.lower() if isinstance(key, str) else key == i)]
            if not found:
                titles = "; ".join(f"{i}. {step.title}" for i, step in enumerate(self.steps, 1))
                raise InputError(f"There is no step {shorten(key)}. The steps are {titles}.")
            chosen += found
        chosen, excerpt = list(dict.fromkeys(chosen or self.steps)), Document()
        omitted = {line.name: line for step in self.steps if step not in chosen for line in step.formulas}
        excerpt.title, excerpt.source = self.title, self.source
        excerpt.steps = tuple(
            replace(step, formulas=tuple(own for line in step.formulas for own in with_definitions(line, omitted)))
            for step in chosen
        )
        return excerpt

    def _numbered(self) -> Iterator[Step]:
        return (replace(step, title=prose(f"{i}. @", step.title)) for i, step in enumerate(self.steps, 1))

    def __repr__(self) -> str:
        head = "\n".join([self.title, *textwrap.wrap(self.source, _COLUMNS)])
        return "\n\n".join([head, *map(repr, self._numbered())])

    def _repr_markdown_(self) -> str:
        head = [f"#### {typeset(self.title, _markdown)}", typeset(self.source, _markdown)]
        return "\n\n".join([*filter(None, head), *map(Step._repr_markdown_, self._numbered())])

    def latex(self, *, document: bool = False) -> str:
        """The steps in LaTeX, for amsmath and amssymb; with ``document``, a whole file. `select` chooses steps.

        >>> import symjac as sj
        >>> print(sj.laws.marchenko_pastur().derive().latex(document=True).splitlines()[0])
        \\documentclass{article}
        """
        head = [rf"\subsection*{{\raggedright\boldmath {typeset(self.title)}}}", typeset(self.source)]
        body = "\n\n".join([*filter(None, head), *map(Step.latex, self._numbered())]) + "\n"
        return f"{_PREAMBLE}{body}\\end{{document}}\n" if document else body

    def to_dict(self) -> dict[str, Any]:
        """Plain data, for JSON. A formula is given as SymPy prints it, and in LaTeX.

        >>> import symjac as sj
        >>> sj.laws.marchenko_pastur().derive().to_dict()["steps"][0]["formulas"][0]["formula"]
        '1/(m + 1)'
        """
        steps = [
            {
                "title": str(step.title),
                "text": str(step.text),
                "formulas": [
                    {"name": str(line.left), "formula": str(line.right), "latex": line.latex} for line in step.formulas
                ],
            }
            for step in self.steps
        ]
        hypotheses = [{"statement": str(h.statement), "holds": h.holds, "note": str(h.note)} for h in self.hypotheses]
        return {"title": str(self.title), "hypotheses": hypotheses, "steps": steps}

    def sheet(self) -> Sheet:
        """One row for each formula, for CSV.

        >>> import symjac as sj
        >>> sj.laws.marchenko_pastur().derive().sheet().columns
        ('step', 'title', 'name', 'formula', 'latex')
        """
        steps = enumerate(self.to_dict()["steps"], 1)
        rows = [(i, step["title"], *line.values()) for i, step in steps for line in step["formulas"]]
        return Sheet.of(("step", "title", "name", "formula", "latex"), rows)
