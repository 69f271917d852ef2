"""A table's names, numbers and formulas in plain LaTeX, which needs no package. Users' text stays text."""

import re
from collections.abc import Callable
from textwrap import wrap

import sympy as sp

from symjac.derivations.document.notation import spelled
from symjac.derivations.document.printing import as_latex
from symjac.errors import InputError
from symjac.formulas.spellings import ACTIVATION_FUNCTIONS
from symjac.inputs.syntax import FUNCTIONS, parse
from symjac.reports.escaping import latex_text
from symjac.tables.quantities import NUMBER

_LONGEST = 40  # characters of a number or a formula on one line of a cell
_WITHOUT_AMSMATH = {
    r"\text{": r"\mbox{",
    r"\tfrac": r"\frac",
    r"\begin{cases}": r"\left\{\begin{array}{ll}",
    r"\end{cases}": r"\end{array}\right.",
}
_STACK = r"\begin{tabular}[t]{@{}l@{}}"
_UNPRINTED = re.compile(
    r"\\(left|right|math\w+|ensuremath|nolimits|mbox|texttt|phantom|multicolumn\{2\}\{c\}|(begin|end)\{\w+\})|[{}^_$&]"
)


def words(name: str) -> str:
    """A name such as ``leaky_relu`` or ``fixed_point``, as a paper spells it."""
    return latex_text(spelled(name))


def _stacked(lines: list[str]) -> str:
    return lines[0] if len(lines) == 1 else _STACK + r"\\".join(lines) + r"\end{tabular}"


def typewritten(text: str) -> str:
    """Text as it was typed, on as many lines as it needs in this wider type."""
    return _stacked([rf"\texttt{{{latex_text(line)}}}" for line in wrap(text, _LONGEST * 3 // 4)])


def number_parts(text: str) -> tuple[str, str] | None:
    r"""A decimal before its point, and from there on. Many digits take several lines.

    >>> print(*number_parts("-1.50e-7"))
    $-$1 .50${}\times 10^{-7}$
    """
    number = NUMBER.fullmatch(text)
    if not (number and number["whole"]):
        return None
    first, *others = wrap(number["fraction"] or "", _LONGEST) or [""]
    lines = [first, *(rf"\phantom{{.}}{line}" for line in others)]
    lines[-1] += rf"${{}}\times 10^{{{int(number['exponent'])}}}$" if number["exponent"] else ""
    return number["whole"].replace("-", "$-$"), _stacked(lines)


def _unexpanded(name: str) -> Callable[..., sp.Expr]:
    """A named activation that stays a name. Its keywords become equations, in the order in which they were typed."""
    function = sp.Function(spelled(name).replace(" ", ""))
    return lambda *values, **keywords: function(
        *values, *(sp.Eq(sp.Symbol(key), value, evaluate=False) for key, value in keywords.items())
    )


def mathematics(text: str) -> str:
    r"""An exact number or a formula, for mathematics mode. One that is too long is set as it was typed.

    >>> print(mathematics("sqrt(2)"), mathematics("1e-30"), mathematics("-inf"))
    \sqrt{2} 1\times 10^{-30} -\infty
    """
    if NUMBER.fullmatch(text) or re.fullmatch(r"-?\d+/\d+", text):
        return re.sub(r"[eE]([+-]?\d+)", lambda e: rf"\times 10^{{{int(e[1])}}}", text).replace("inf", r"\infty")
    try:
        formula = parse(text, {name: _unexpanded(name) for name in ACTIVATION_FUNCTIONS} | FUNCTIONS)
        # The parser makes a fraction of each decimal. Those that were typed as decimals are printed so.
        decimals = re.findall(r"(?<![\w.^])\d+\.\d*[1-9](?![\w.])", text)
        latex = as_latex(formula, decimals=decimals)
        latex = re.sub(r"\\operatorname(\{\w+\})", r"\\mathop{\\mathrm\1}\\nolimits", latex)
    except InputError:
        latex = ""
    for macro, plain in _WITHOUT_AMSMATH.items():
        latex = latex.replace(macro, plain)
    if latex and "aligned" not in latex and width(latex) <= _LONGEST:
        return latex
    return rf"\mbox{{{typewritten(text)}}}"


def width(latex: str) -> float:
    """About how many digits are as wide. A narrow character counts as half, and an operator with its spaces as 3."""
    printed = re.sub(r"\\(times|le)\b|(?<= )[-+=<>](?= )", "###", _UNPRINTED.sub("", latex.replace(_STACK, "")))
    lines = [re.sub(r"\\[a-zA-Z]+", "#", line).replace(" ", "") for line in printed.split(r"\\")]
    return max(len(line) - sum(map(line.count, ".,il|'")) / 2 for line in lines)
