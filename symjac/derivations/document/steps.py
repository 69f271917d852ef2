"""A document is a title, hypotheses and numbered steps. It is laid out as text, Markdown, LaTeX or plain data."""

import re
import textwrap
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import sympy as sp

from symjac.boundary import public
from symjac.derivations.document.printing import as_latex, as_text
from symjac.reports.escaping import html_text, latex_text
from symjac.reports.sheets import Sheet

_VERDICTS = {True: "holds", False: "fails", None: "unknown"}
_HTML_SCRIPTS = {"_": "<sub>{}</sub>", "^": "<sup>{}</sup>"}
_LATEX_SCRIPTS = {"_": "${{}}_{}$", "^": "${{}}^{}$"}
_PREAMBLE = r"""\documentclass{article}
\usepackage{amsmath,amssymb}
\usepackage[margin=2cm]{geometry}
\begin{document}
"""


@dataclass(frozen=True)
class Line:
    """left = right. A right side that is a Float is a rounded value."""

    left: sp.Basic
    right: sp.Basic

    @property
    def text(self) -> str:
        return f"{as_text(self.left)} {'≈' if self.right.is_Float else '='} {as_text(self.right)}"

    @property
    def latex(self) -> str:
        sign = r"\approx" if self.right.is_Float else "="
        return f"{as_latex(self.left)} {sign} {as_latex(self.right)}"


@dataclass(frozen=True)
class Step:
    title: str
    text: str
    formulas: tuple[Line, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "formulas", tuple(self.formulas))

    def __repr__(self) -> str:
        prose = textwrap.wrap(self.text, 100, initial_indent="   ", subsequent_indent="   ")
        return "\n".join([self.title, *prose, *(f"     {line.text}" for line in self.formulas)])

    def _repr_markdown_(self) -> str:
        heading = f"**{_markdown(self.title)}.** {_typeset(self.text, _markdown, _HTML_SCRIPTS)}"
        return "\n\n".join([heading, *(f"$${line.latex}$$" for line in self.formulas)])

    def latex(self) -> str:
        heading = rf"\paragraph{{{latex_text(self.title)}.}} {_typeset(self.text, latex_text, _LATEX_SCRIPTS)}"
        return "\n".join([heading, *(rf"\[ {line.latex} \]" for line in self.formulas)])


@dataclass(frozen=True, repr=False)
class Hypothesis:
    """``holds`` is None when that depends on a symbol."""

    statement: str
    holds: bool | None
    note: str = ""

    def __repr__(self) -> str:
        return f"{_VERDICTS[self.holds]}: {self.statement}" + (f" ({self.note})" if self.note else "")


def _markdown(text: str) -> str:
    return re.sub(r"[*_`\[\]]", lambda sign: f"&#{ord(sign[0])};", html_text(text))


def _typeset(text: str, escape: Callable[[str], str], scripts: dict[str, str]) -> str:
    """Escaped prose, with the one-letter subscripts and superscripts of m_K, z^k and σw² set as such."""
    first, *parts = re.split(r"(?<=\w)([_^])([A-Za-z0-9])\b", re.sub(r"σ([wb])²", r"σ_\1 ²", text))
    scripted = zip(parts[::3], parts[1::3], parts[2::3], strict=True)
    pieces = (scripts[mark].format(sign) + escape(rest.replace(" ²", "²")) for mark, sign, rest in scripted)
    return escape(first) + "".join(pieces)


@public
class Document:
    """Subclasses define ``title`` and ``steps``, and perhaps ``hypotheses``."""

    theorem = ""  # what the hypotheses are those of

    @property
    def title(self) -> str:
        raise NotImplementedError

    @property
    def steps(self) -> tuple[Step, ...]:
        raise NotImplementedError

    @property
    def hypotheses(self) -> tuple[Hypothesis, ...]:
        return ()

    def _numbered(self) -> Iterable[Step]:
        return (Step(f"{i}. {step.title}", step.text, step.formulas) for i, step in enumerate(self.steps, 1))

    def __repr__(self) -> str:
        items = "".join(f"\n   {hypothesis}" for hypothesis in self.hypotheses)
        listed = [f"Hypotheses of {self.theorem}{items}"] if items else []
        return "\n\n".join([self.title, *listed, *map(repr, self._numbered())])

    def _repr_markdown_(self) -> str:
        items = "\n".join(f"- {_markdown(repr(hypothesis))}" for hypothesis in self.hypotheses)
        listed = [f"**Hypotheses of {self.theorem}.**", items] if items else []
        steps = (step._repr_markdown_() for step in self._numbered())
        return "\n\n".join([f"#### {_markdown(self.title)}", *listed, *steps])

    def latex(self, *, document: bool = False) -> str:
        """The steps in LaTeX, for amsmath and amssymb; with ``document``, a whole file."""
        parts = [rf"\subsection*{{{latex_text(self.title)}}}"]
        if self.hypotheses:
            items = "\n".join(rf"\item {latex_text(repr(hypothesis))}" for hypothesis in self.hypotheses)
            parts.append(f"Hypotheses of {self.theorem}:\n\\begin{{itemize}}\n{items}\n\\end{{itemize}}")
        body = "\n\n".join([*parts, *(step.latex() for step in self._numbered())]) + "\n"
        return f"{_PREAMBLE}{body}\\end{{document}}\n" if document else body

    def to_dict(self) -> dict[str, Any]:
        """Plain data, for JSON."""
        steps = [
            {
                "title": step.title,
                "text": step.text,
                "formulas": [
                    {"name": str(line.left), "formula": str(line.right), "latex": line.latex} for line in step.formulas
                ],
            }
            for step in self.steps
        ]
        return {"title": self.title, "hypotheses": [vars(h).copy() for h in self.hypotheses], "steps": steps}

    def sheet(self) -> Sheet:
        """One row for each formula, for CSV."""
        steps = enumerate(self.to_dict()["steps"], 1)
        rows = [(i, step["title"], *line.values()) for i, step in steps for line in step["formulas"]]
        return Sheet.of(("step", "title", "name", "formula", "latex"), rows)
