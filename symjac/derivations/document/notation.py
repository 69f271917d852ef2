"""The one notation in which symjac's own mathematics is written, and its text and LaTeX.

It is the Unicode of the docstrings, with braces for grouping as in TeX: ``σw² E φ(√q γ)² + σb²``, ``x^{l-1}``.
It is only for our own words. Users' text never passes through it.
"""

import re
from typing import Any

import sympy as sp

from symjac.reports.escaping import LATEX_MATH
from symjac.symbols import Named

_WORDS = {
    "σw²": r"\sigma_w^2", "σb²": r"\sigma_b^2", "σw": r"\sigma_w", "E": r"\mathbb{E}\,", "P": r"\mathbb{P}",
    "²": "^2", "³": "^3", "ᵀ": r"^{\top}", "*": "^{*}", "∑": r"\sum", "∏": r"\prod", "…": r"\dots", "⋯": r"\cdots",
    "⊠": r"\boxtimes", "⊞": r"\boxplus", "↦": r"\mapsto", "~": r"\sim",
}  # fmt: skip
_TOKEN = re.compile(r"σ[wb]²|σw|_\{\w+\}|√[^{]|[A-Za-z]+|.")
_INNERMOST_GROUP = re.compile(r"(.?)\{([^{}]*)\}")

_SPELLINGS = {
    "relu": "ReLU", "relu6": "ReLU6", "silu": "SiLU", "elu": "ELU", "celu": "CELU", "selu": "SELU", "gelu": "GELU",
    "gaussian": "Gaussian", "bernoulli": "Bernoulli", "marchenko_pastur": "Marchenko–Pastur",
    "fuss_catalan": "Fuss–Catalan",
}  # fmt: skip


def spelled(name: str) -> str:
    """A name from the code as a paper spells it.

    >>> spelled("leaky_relu"), spelled("fixed_point")
    ('leaky ReLU', 'fixed point')
    """
    return _SPELLINGS.get(name) or " ".join(_SPELLINGS.get(word, word) for word in name.split("_"))


def _latex_token(match: re.Match[str]) -> str:
    token = match[0]
    if token[0] == "√":
        return r"\sqrt" + (f"{{{notation_latex(token[1:])}}}\\," if token[1:] else "")
    if token.isascii() and token.isalpha() and len(token) > 1:
        return rf"\operatorname{{{token}}}"
    if token.startswith("_{"):
        return "".join(LATEX_MATH.get(sign, sign) for sign in token)
    command = _WORDS.get(token) or LATEX_MATH.get(token, token)
    return f"{command} " if command[0] == "\\" and command[-1].isalpha() else command


def notation_latex(source: str) -> str:
    r"""LaTeX for math mode.

    >>> print(notation_latex("E φ(√q γ)²"))
    \mathbb{E}\, \varphi (\sqrt{q}\, \gamma )^2
    """
    return re.sub(r" (?=[_^'])|(?<=E\})\\,(?=\[)", "", _TOKEN.sub(_latex_token, source)).strip()


def notation_text(source: str) -> str:
    """Text for a terminal, with parentheses where a group needs them.

    >>> notation_text("K^{l-1}_{ij} = √{2q}")
    'K^(l-1)_ij = √(2q)'
    """

    def grouped(match: re.Match[str]) -> str:
        before, inside = match.groups()
        is_plain = re.fullmatch(r"\w+" if before == "_" else r"\d+|\w|\(\w+\)|\(\w[-+]\w\)", inside)
        return f"{before}{inside}" if is_plain else f"{before}({inside})"

    while (plainer := _INNERMOST_GROUP.sub(grouped, source)) != source:
        source = plainer
    return source


def named(source: str) -> Named:
    """A SymPy symbol that prints as this notation."""
    return Named(notation_text(source), notation_latex(source))


class Applied(sp.Function):
    """A function that a document has named, at some arguments: ``Applied(named("m_K"), w)``."""

    def _sympystr(self, printer: Any) -> str:
        return f"{self.args[0]}({printer.stringify(self.args[1:], ', ')})"
