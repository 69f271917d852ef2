"""Users' text stays text: it never becomes a LaTeX command, HTML markup or a spreadsheet formula."""

import html
import re
import unicodedata

_IN_T1 = r"{\fontencoding{T1}\selectfont%s}"  # for the letters that LaTeX's default encoding lacks
_LATEX_TEXT = {
    **{sign: f"\\{sign}" for sign in "#$%&_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*`"},  # after \\, [ and * would be read as its options
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': "''",
    "–": "--",
    "—": "---",
    "…": r"\ldots{}",
    "‘": "{`}", "’": "{'}", "“": "{``}", "”": "{''}",
    "ß": r"\ss{}", "æ": r"\ae{}", "Æ": r"\AE{}", "œ": r"\oe{}", "Œ": r"\OE{}",
    "ø": r"\o{}", "Ø": r"\O{}", "ł": r"\l{}", "Ł": r"\L{}", "ı": r"\i{}",
    "ð": _IN_T1 % r"\dh", "Ð": _IN_T1 % r"\DH", "þ": _IN_T1 % r"\th", "Þ": _IN_T1 % r"\TH",
    "đ": _IN_T1 % r"\dj", "Đ": _IN_T1 % r"\DJ",
}  # fmt: skip
_ACCENTS = {
    **{chr(0x300 + i): rf"\{name}{{%s}}" for i, name in enumerate("`'^~= u.\" rHv") if name != " "},
    "\N{COMBINING DOT BELOW}": r"\d{%s}",
    "\N{COMBINING COMMA BELOW}": r"\textcommabelow{%s}",
    "\N{COMBINING CEDILLA}": r"\c{%s}",
    "\N{COMBINING OGONEK}": _IN_T1 % r"\k{%s}",
}
LATEX_MATH = {
    "−": "-", "×": r"\times", "·": r"\cdot", "±": r"\pm", "≤": r"\le", "≥": r"\ge", "≠": r"\ne",
    "≈": r"\approx", "∞": r"\infty", "→": r"\to", "√": r"\surd", "∈": r"\in", "∫": r"\int", "∂": r"\partial",
    "◇": r"\diamond", "⊠": r"[\times]", "⊗": r"\otimes", "∘": r"\circ", "⪰": r"\succeq", "′": "'",
    "‖": r"\|", "⟨": r"\langle", "⟩": r"\rangle", "½": "1/2", "φ": r"\varphi", "λ": r"\lambda",
    "Λ": r"\Lambda", "ε": r"\varepsilon", "ℝ": r"\mathbf{R}", "ℂ": r"\mathbf{C}",
    **{c: "\\" + unicodedata.name(c).split()[-1].lower() for c in "αβγδζηθικμνξπρστυχψω"},
    **{c: "\\" + unicodedata.name(c).split()[-1].title() for c in "ΓΔΘΞΠΣΦΨΩ"},
}  # fmt: skip
_NUMBER = re.compile(r"[+-]?(([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?|inf)")


def _latex_character(character: str) -> str:
    if character in _LATEX_TEXT:
        return _LATEX_TEXT[character]
    if character in LATEX_MATH:
        return rf"\ensuremath{{{LATEX_MATH[character]}}}"
    if character.isspace():
        return " "
    if character.isascii() and character.isprintable():
        return character
    accented = re.fullmatch(r"([A-Za-z])(.)", unicodedata.normalize("NFD", character))
    if accented and accented[2] in _ACCENTS:
        return _ACCENTS[accented[2]] % accented[1]
    script = {"<super>": "^", "<sub>": "_"}.get(unicodedata.decomposition(character).partition(" ")[0])
    if script:
        plain = latex_text(unicodedata.normalize("NFKC", character))
        return rf"\ensuremath{{{{}}{script}{{\mathrm{{{plain}}}}}}}"
    return f"(U+{ord(character):04X})"


def latex_text(text: object) -> str:
    r"""ASCII for LaTeX's text mode (or the inside of ``\text``) that prints as this text.

    >>> print(latex_text(r"σ_b² \input{x}"))
    \ensuremath{\sigma}\_b\ensuremath{{}^{\mathrm{2}}} \textbackslash{}input\{x\}
    """
    return "".join(map(_latex_character, unicodedata.normalize("NFC", str(text))))


def html_text(text: object) -> str:
    """HTML that shows this text. A notebook's MathJax pairs no delimiters across tags, hence the spans.

    >>> html_text("x < $1")
    'x &lt; <span>$</span>1'
    """
    return re.sub(r"[$\\]", r"<span>\g<0></span>", html.escape(str(text)))


def csv_text(text: object) -> str:
    """A cell for `csv.writer` that a spreadsheet won't run. Numbers are left as they are.

    >>> csv_text("-x + tanh(x)"), csv_text("-1.5e-3")
    ("'-x + tanh(x)", '-1.5e-3')
    """
    cell = str(text)
    is_formula = cell.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell
