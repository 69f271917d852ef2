"""Formulas as text and as LaTeX. Users' symbols stay text, and long fractions show their leading digits."""

import re

import sympy as sp
from sympy.printing.latex import LatexPrinter
from sympy.printing.str import StrPrinter

from symjac.reports.escaping import latex_text
from symjac.symbols import Named, bias_var, cov, weight_var

_LONGEST_FRACTION = 10**24
_LINE_LENGTH = 240  # characters of LaTeX that fill a line
_SYMBOLS = {weight_var: r"\sigma_w^2", bias_var: r"\sigma_b^2", cov: "c"}


def _readable(expression: sp.Basic) -> sp.Basic:
    long = {n for n in expression.atoms(sp.Rational) if min(abs(n.p), n.q) > _LONGEST_FRACTION}
    long |= {n for n in expression.atoms(sp.Rational) if max(abs(n.p), n.q) > _LONGEST_FRACTION**4}
    shown = {n: f"{sp.Float(abs(n), 12)}" for n in long}
    names = {n: Named(f"{text}...", sp.latex(sp.Float(text, 12)) + r"\ldots") for n, text in shown.items()}
    return expression.xreplace({n: sp.sign(n) * name for n, name in names.items()}) if long else expression


class _Text(StrPrinter):
    def _print_Equality(self, equation: sp.Eq) -> str:
        return f"{self._print(equation.lhs)} = {self._print(equation.rhs)}"


class _Latex(LatexPrinter):
    def _print_Symbol(self, symbol: sp.Symbol, style: str = "plain") -> str:
        if symbol in _SYMBOLS or re.fullmatch(r"[A-Za-z]+[0-9]*(_[A-Za-z0-9]+)?", symbol.name):
            return _SYMBOLS.get(symbol) or super()._print_Symbol(symbol, style)
        return rf"\text{{{latex_text(symbol.name)}}}"

    def _print_AppliedUndef(self, call: sp.Expr, exp: str | None = None) -> str:
        return self._print_Function(call, exp).replace(r"\phi", r"\varphi", 1)


def as_text(expression: sp.Basic) -> str:
    return _Text().doprint(_readable(expression))


def as_latex(expression: sp.Basic) -> str:
    """LaTeX for display mode. A long sum is broken into lines."""
    printer, expression = _Latex({"inv_trig_style": "full"}), _readable(expression)
    whole = printer.doprint(expression)
    if len(whole) <= _LINE_LENGTH or not expression.is_Add:
        return whole
    lines = [""]
    for index, term in enumerate(expression.as_ordered_terms()):
        part = printer.doprint(term)
        if len(lines[-1]) > _LINE_LENGTH // 8 and len(lines[-1]) + len(part) > _LINE_LENGTH:
            lines.append("")
        lines[-1] += part if index == 0 or part.startswith("-") else f" + {part}"
    return r"\begin{aligned}[t] &" + r" \\ &".join(lines) + r" \end{aligned}"
