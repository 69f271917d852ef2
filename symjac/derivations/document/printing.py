"""Formulas as a mathematician writes them, in text and in LaTeX.

Both come from one layout of sums, fractions and powers. Users' symbols stay text, a very long fraction shows its
leading digits, and LaTeX that is wider than a page is broken into lines.
"""

import re
import unicodedata
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from decimal import MAX_EMAX, MIN_EMIN, ROUND_DOWN, Context, Decimal
from typing import Any

import sympy as sp
from sympy.printing.latex import LatexPrinter
from sympy.printing.str import StrPrinter

from symjac.derivations.document.notation import Applied, named
from symjac.derivations.document.tidying import Power, as_quotient, ordered_terms, regrouped, size
from symjac.gaussian.closed.integrals import GaussianIntegral
from symjac.reports.escaping import LATEX_MATH, latex_text
from symjac.symbolic.computed import Computed
from symjac.symbolic.deferred import Deferred
from symjac.symbolic.opaque import Opaque
from symjac.symbols import Named, mu, weight_var, x

LINE_WIDTH = 65  # in letters: that of LaTeX's article class, less a comma
TILDE = "\N{COMBINING TILDE}"  # at the end of a symbol's name
_SHORTEST_BROKEN = 8  # letters, however deep in brackets they stand
_LONGEST_FRACTION = 10**24
_LEADING_DIGITS = 12  # of a longer one. They are cut off and not rounded, since dots follow them
_DECIMALS = range(4, 19)  # a fraction that needs so many decimal places is written with them
_LONGEST_EXPONENT = 8  # the `size` up to which exp(u) is set as a power of e
_POWERED = (sp.sin, sp.cos, sp.tan, sp.sinh, sp.cosh, sp.tanh)
_FUNCTIONS = {"phi": "φ", "gamma": "Γ", "LerchPhi": "Φ", "OwenT": "T", "BivariateNormal": "Φ_2"}
_NOTATION = {
    **{unicodedata.name(c).split()[-1].lower().replace("lamda", "lambda"): c for c in "αβγδεζηθικλμνξρστυφχψω"},
    **{unicodedata.name(c).split()[-1].title().replace("Lamda", "Lambda"): c for c in "ΓΔΘΛΞΠΣΦΨΩ"},
    "weight_var": "σw²", "bias_var": "σb²", "cov": "c",
    "weight_var_star": "σw²", "bias_var_star": "σb²", "q_star": "q*",
}  # fmt: skip


def _notation(name: str) -> str | None:
    """A symbol's name as a letter, perhaps with an index. None if it is a word."""
    parts = re.fullmatch(r"([^\W\d_]+)(?:_([A-Za-z0-9]+)|([0-9]+))?", name)
    if name in _NOTATION or not parts:
        return _NOTATION.get(name)
    letter, index = _NOTATION.get(parts[1], parts[1]), parts[2] or parts[3]
    is_letter = len(letter) == 1 and (letter.isascii() or letter in LATEX_MATH)
    return letter + (f"_{{{index}}}" if index else "") if is_letter else None


def _readable(expression: sp.Basic) -> sp.Basic:
    """With decimals for the fractions that were typed as such, and leading digits for those too long to read."""
    names = {}
    for number in expression.atoms(sp.Rational):
        places = next((count for count in range(_DECIMALS.stop) if 10**count % number.q == 0), 0)
        if places in _DECIMALS and number.q % 5**3 == 0 and abs(number.p) < _LONGEST_FRACTION:
            text = format(Decimal(abs(number.p) * 10**places // number.q).scaleb(-places), "f")
            names[number] = sp.sign(number) * Named(text, text)
        elif min(abs(number.p), number.q) > _LONGEST_FRACTION or max(abs(number.p), number.q) > _LONGEST_FRACTION**2:
            leading = Context(_LEADING_DIGITS, ROUND_DOWN, MIN_EMIN, MAX_EMAX).divide(abs(number.p), number.q)
            digits = sp.Float(str(leading), _LEADING_DIGITS)
            text, latex = sp.sstr(digits, min=-4, max=6), sp.latex(digits, min=-4, max=6, full_prec=True)
            dots = r"^([\d.]+)"
            names[number] = sp.sign(number) * Named(re.sub(dots, r"\1...", text), re.sub(dots, r"\1\\ldots", latex))
    return expression.xreplace(names)


class _Layout:
    """What the two printers share."""

    _print: Any  # SymPy's dispatch
    is_inline = True  # whether a fraction is written with a slash
    decimals: tuple[str, ...] = ()  # spellings for the fractions that they equal

    @abstractmethod
    def parentheses(self, text: str) -> str: ...

    @abstractmethod
    def juxtaposed(self, factors: list[str]) -> str: ...

    @abstractmethod
    def root(self, text: str) -> str: ...

    @abstractmethod
    def raised(self, base: str, exponent: str) -> str: ...

    @abstractmethod
    def subscripted(self, base: sp.Expr, index: sp.Expr) -> str: ...

    def fraction(self, top: str, bottom: str) -> str:
        return rf"\frac{{{top}}}{{{bottom}}}"  # only LaTeX is ever not inline

    @contextmanager
    def inline(self) -> Iterator[None]:
        before, self.is_inline = self.is_inline, True
        yield
        self.is_inline = before

    def _print_Add(self, total: sp.Add, order: Any = None) -> str:
        if (shorter := regrouped(total)) != total:
            return str(self._print(shorter))
        return " ".join(_signed(self.term(term), not index) for index, term in enumerate(ordered_terms(total)))

    def term(self, term: sp.Expr) -> str:
        return str(self.parentheses(self._print(term)) if _is_conditional(term) else self._print(term))

    def _is_compound(self, base: sp.Expr, text: str) -> bool:
        """Whether a base needs parentheses under an exponent."""
        if base.is_Number:
            return not (base.is_Integer and base >= 0)
        if base.is_symbol or isinstance(base, Computed):
            return bool(re.search(r"[\^²³*]|\w [\w\\]", text))
        return not base.is_Atom and (not base.is_Function or base.func is sp.exp or "^" in text.partition("(")[0])

    def power(self, base: sp.Expr, exponent: sp.Expr) -> str:
        if base == weight_var and exponent != 1:
            base, exponent = named("σw"), 2 * exponent
        text = self._print(base)
        if exponent == 1:
            return self.parentheses(text) if base.is_Add or _is_conditional(base) else text
        if exponent == sp.S.Half:
            return str(self.root(text))
        with self.inline():
            above = self._print(exponent)
        if base.func in _POWERED and exponent.is_Integer and exponent > 0:  # tanh²(x)
            name = text[: text.index(base.func.__name__) + len(base.func.__name__)]
            return str(self.raised(name, above) + text[len(name) :])
        return str(self.raised(self.parentheses(text) if self._is_compound(base, text) else text, above))

    def _side(self, powers: list[Power], *, is_bare: bool) -> str:
        if is_bare and len(powers) == 1 and powers[0][1] == 1:
            return str(self._print(powers[0][0]))
        return str(self.juxtaposed([self.power(*power) for power in powers] or ["1"]))

    def _print_Mul(self, product: sp.Expr) -> str:
        is_negative, above, below = as_quotient(product)
        top, under = (
            side[0][0] if side and side[0][0].is_Integer and side[0][1] == 1 else 1 for side in (above, below)
        )
        if typed := next((text for text in self.decimals if sp.Rational(text) * under == top), None):
            above, below = [(Named(typed, typed), sp.S.One), *above[top != 1 :]], below[1:]
        if not below:
            text = self._side(above, is_bare=False)
        elif self.is_inline and above and isinstance(total := above[-1][0], sp.Sum | sp.Product):
            text = f"({self._print(product / total)}) {self._print(total)}".replace("(-", "(", int(is_negative))
        elif self.is_inline:
            bottom = self._side(below, is_bare=False)
            text = f"{self._side(above, is_bare=False)}/{self.parentheses(bottom) if len(below) > 1 else bottom}"
        else:
            beside = _beside_fraction(above, below)
            sides = (self._side(side, is_bare=True) for side in ([p for p in above if p not in beside], below))
            text = self.juxtaposed([self.fraction(*sides), *(self.power(*power) for power in beside)])
        return f"-{text}" if is_negative else text

    _print_Pow = _print_Mul

    def _print_Rational(self, number: sp.Rational) -> str:
        return str(number.p) if number.q == 1 else self._print_Mul(number)

    _print_Half = _print_Rational

    def _print_Indexed(self, moment: sp.Indexed) -> str:
        return self.subscripted(named("μ") if moment.base == mu else moment.base.label, moment.indices[0])

    def _print_GaussianIntegral(self, integral: GaussianIntegral) -> str:
        """E[f(√q γ); a < √q γ < b]"""
        piece, variance = integral.parts()
        point = sp.sqrt(variance) * named("γ")
        ends = [end for end in (piece.lower, point, piece.upper) if not end.is_infinite]
        where = "; " + " < ".join(map(self._print, ends)) if len(ends) > 1 else ""
        return f"{self._print(named('E'))}[{self._print(piece.value.xreplace({x: point}))}{where}]"

    def _print_And(self, both: sp.And) -> str:
        first, *others = sorted(both.args, key=lambda part: part.func is not sp.Ge)
        if first.func is sp.Ge and len(others) == 1 and others[0].func is sp.Lt and first.lhs == others[0].lhs:
            return " ".join(map(self._print, (first.rhs, named("≤"), others[0])))
        return ", ".join(map(self._print, both.args))

    def call(self, name: str, arguments: tuple[sp.Expr, ...]) -> str:
        def argument(value: sp.Expr) -> str:
            step, index = value.as_coeff_Add() if value.is_Add else (0, value)
            is_next = step == 1 and index.is_Symbol and index.is_integer
            return f"{self._print(index)} + 1" if is_next else str(self._print(value))  # s(l + 1)

        return name + self.parentheses(", ".join(map(argument, arguments)))


def _signed(text: str, is_first: bool) -> str:
    """A term as it stands in a sum. Its sign is taken from its text: SymPy would negate -(a + b) to a bare sum."""
    return text if is_first else f"- {text[1:].lstrip()}" if text.startswith("-") else f"+ {text}"


def _is_conditional(term: sp.Expr) -> bool:
    """Whether it is printed as a value followed by "if"."""
    return bool(term.is_Piecewise and len(term.args) == 1)


def _beside_fraction(above: list[Power], below: list[Power]) -> list[Power]:
    """The factors that stand after a fraction and not on it: sums over an index, and functions that would be tall."""

    def is_tall(base: sp.Expr) -> bool:
        if base.is_Add:
            return all(own.is_number for own, _ in below) and base.has(sp.Function)
        is_call = base.is_Function and not isinstance(base, Applied | Deferred) and base.func not in _POWERED
        return isinstance(base, sp.Sum | sp.Product) or (is_call and not any(own.has(sp.Function) for own, _ in below))

    return [power for power in above if is_tall(power[0])]


class _Text(_Layout, StrPrinter):
    def _print(self, expression: Any, **options: Any) -> str:
        """These would otherwise print themselves, as SymPy shows them."""
        holder: Any = getattr(expression, "recipe", expression)
        if isinstance(expression, Computed | Deferred) and (names := holder.names()):
            name = _NOTATION.get(names[0]) or re.sub(r"^([qsb])(\d+)$", r"\1^(\2)", names[0])
            return self.call(name, expression.operands) if getattr(expression, "operands", ()) else name
        if type(expression).__name__ in _FUNCTIONS:
            return self._print_Function(expression)
        if isinstance(expression, sp.Indexed):
            return self._print_Indexed(expression)
        if isinstance(expression, Opaque):
            return self.power(expression.content, sp.S.One)
        return str(super()._print(expression, **options))

    def parentheses(self, text: str) -> str:
        return f"({text})"

    def juxtaposed(self, factors: list[str]) -> str:
        first, *rest = factors
        gaps = [" · " if factor[0].isdigit() else " " for factor in rest]
        if first.isdigit() and rest and re.match(r"[^\W\d](?![a-z])|√", rest[0]):
            gaps[0] = ""
        return first + "".join(map(str.__add__, gaps, rest))

    def root(self, text: str) -> str:
        return f"√{text}" if re.fullmatch(r"\d+|[^\W\d](_\w+)?", text) else f"√({text})"

    def raised(self, base: str, exponent: str) -> str:
        short = {"2": "²", "3": "³"}.get(exponent)
        return base + (short or (f"^{exponent}" if re.fullmatch(r"\d+|\w", exponent) else f"^({exponent})"))

    def _print_Symbol(self, symbol: sp.Symbol) -> str:
        if isinstance(symbol, Named):
            return symbol.name
        name = symbol.name.removesuffix(TILDE)
        text = named(notation).name if (notation := _notation(name)) else name
        return text[0] + TILDE * (name != symbol.name) + text[1:]

    def subscripted(self, base: sp.Expr, index: sp.Expr) -> str:
        return f"{self._print(base)}_{text if (text := self._print(index)).isalnum() else self.parentheses(text)}"

    def _print_Pi(self, _: sp.Expr) -> str:
        return "π"

    def _print_Exp1(self, _: sp.Expr) -> str:
        return "e"

    def _print_Infinity(self, _: sp.Expr) -> str:
        return "∞"

    def _print_Function(self, call: sp.Expr) -> str:
        name = type(call).__name__
        return self.call(_FUNCTIONS.get(name) or re.sub(r"^a(?=sin|cos|tan)", "arc", name), call.args)

    def _print_assoc_laguerre(self, call: sp.assoc_laguerre) -> str:
        degree, parameter, point = call.args
        return self.call(f"L_({self._print(degree)})^({self._print(parameter)})", (point,))

    def _print_Abs(self, size: sp.Abs) -> str:
        return f"|{self._print(size.args[0])}|"

    def _print_MinMaxBase(self, extremum: sp.Expr) -> str:
        return self.call(type(extremum).__name__.lower(), extremum.args)

    _print_Max = _print_Min = _print_MinMaxBase

    def _print_Relational(self, relation: sp.Rel) -> str:
        sign = {"==": "=", "<=": "≤", ">=": "≥", "!=": "≠"}.get(relation.rel_op, relation.rel_op)
        return f"{self._print(relation.lhs)} {sign} {self._print(relation.rhs)}"

    def _print_Piecewise(self, cases: sp.Piecewise) -> str:
        if len(cases.args) == 1:
            return " if ".join(map(self._print, cases.args[0]))
        tests = ("otherwise" if test == sp.true else f"if {self._print(test)}" for _, test in cases.args)
        return "{" + "; ".join(f"{self._print(c.expr)} {test}" for c, test in zip(cases.args, tests, strict=True)) + "}"

    def _print_Sum(self, total: sp.Sum | sp.Product) -> str:
        index, first, last = map(self._print, total.limits[0])
        sign = "∑" if isinstance(total, sp.Sum) else "∏"
        return f"{sign}_({index} = {first}..{last}) {self.power(total.function, sp.S.One)}"

    _print_Product = _print_Sum

    def _print_FiniteSet(self, points: sp.FiniteSet) -> str:
        return f"{{{self.stringify(points.args, ', ')}}}"

    def _print_Interval(self, interval: sp.Interval) -> str:
        return f"[{self._print(interval.start)}, {self._print(interval.end)}{')' if interval.right_open else ']'}"


class _Latex(_Layout, LatexPrinter):
    is_inline = False

    def _print(self, expression: Any, **options: Any) -> str:
        if isinstance(expression, Deferred):  # without the parameters that it depends on
            return (
                self.call(expression.names()[1], expression.operands) if expression.operands else expression.names()[1]
            )
        return str(super()._print(expression, **options))

    def parentheses(self, text: str) -> str:
        return rf"\left({text}\right)" if re.search(r"\\(frac|sum|prod|binom|begin)", text) else f"({text})"

    def juxtaposed(self, factors: list[str]) -> str:
        first, *rest = factors
        gaps = (
            r" \cdot " if factor[0].isdigit() else r"\," if factor.startswith(("e^", "(")) else " " for factor in rest
        )
        return first + "".join(map(str.__add__, gaps, rest))

    def subscripted(self, base: sp.Expr, index: sp.Expr) -> str:
        return f"{self._print(base)}_{{{self._print(index)}}}"

    def root(self, text: str) -> str:
        return rf"\sqrt{{{text}}}"

    def raised(self, base: str, exponent: str) -> str:
        return f"{base}^{{{exponent}}}"

    def call(self, name: str, arguments: tuple[sp.Expr, ...]) -> str:
        return super().call(name, arguments).replace(name + r"\left", name + r"\mathopen{}\left", 1)

    def _print_Symbol(self, symbol: sp.Symbol, style: str = "plain") -> str:
        name = symbol.name.removesuffix(TILDE)
        latex = named(notation).tex if (notation := _notation(name)) else rf"\text{{{latex_text(name)}}}"
        return latex if name == symbol.name else re.sub(r"^(\\text\{.*\}|[^_^]+)", r"\\tilde{\1}", latex)

    def _print_Sum(self, total: sp.Sum | sp.Product) -> str:
        return f"{self._operator(total)} {self.power(total.function, sp.S.One)}"

    _print_Product = _print_Sum

    def _operator(self, total: sp.Sum | sp.Product) -> str:
        index, first, last = map(self._print, total.limits[0])
        return (r"\sum" if isinstance(total, sp.Sum) else r"\prod") + f"_{{{index}={first}}}^{{{last}}}"

    def _print_Applied(self, call: Applied) -> str:
        return self.call(self._print(call.args[0]), call.args[1:])

    def _print_AppliedUndef(self, call: sp.Expr) -> str:
        return self.call(r"\varphi" if call.name == "phi" else _function_name(call), call.args)

    def _print_Function(self, call: sp.Expr, exp: str | None = None) -> str:
        return self.call(_function_name(call), call.args)

    def _print_exp(self, call: sp.exp, exp: str | None = None) -> str:
        if size(call.exp) > _LONGEST_EXPONENT:
            return self.call(r"\exp", call.args)
        with self.inline():
            return f"e^{{{self._print(call.exp)}}}"

    _print_log = _print_Function

    def _print_Piecewise(self, cases: sp.Piecewise) -> str:
        if len(cases.args) == 1:
            return r" \quad\text{if } ".join(map(self._print, cases.args[0]))
        return str(super()._print_Piecewise(cases))

    def chunks(self, expression: sp.Expr, room: float) -> list[str]:
        """Pieces that together are the expression's LaTeX, between which a line may end."""
        if latex_width(whole := self._print(expression)) <= max(room, _SHORTEST_BROKEN):
            return [whole]
        if expression.is_Add and (expression := regrouped(expression)).is_Add:
            parts = (
                self._bracketed("", term, "", room) if _is_conditional(term) else self.chunks(term, room - 2)
                for term in ordered_terms(expression)
            )
            return [chunk for i, (first, *rest) in enumerate(parts) for chunk in (_signed(first, not i), *rest)]
        if isinstance(expression, sp.Tuple):
            *first, last = _led("(", [f"{self._print(entry)}," for entry in expression])
            return [*first, last.removesuffix(",") + ")"]
        if isinstance(expression, sp.Sum | sp.Product):
            return self._bracketed(self._operator(expression), expression.function, "", room - 4)
        if _is_conditional(expression):
            value, condition = expression.args[0]
            return [*self.chunks(value, room), rf"\quad\text{{if }} {self._print(condition)}"]
        if isinstance(expression, sp.Abs):
            return self._bracketed("", expression.args[0], "", room, "||")
        if not (expression.is_Mul or expression.is_Pow):
            is_call = expression.is_Function and len(expression.args) == 1 and not hasattr(expression, "_latex")
            return self._bracketed(_function_name(expression), expression.args[0], "", room) if is_call else [whole]
        is_negative, above, below = as_quotient(expression)
        short = [sp.Pow(base, -e, evaluate=False) for base, e in below if latex_width(self.power(base, e)) < room / 3]
        powers = above + [(base, -e) for base, e in below if sp.Pow(base, -e, evaluate=False) not in short]
        found = [self._print(sp.Mul(*short, evaluate=False))] if 0 < len(short) < 4 else []
        for base, exponent in powers + ([] if found else [power.args for power in short]):
            if latex_width(text := self.power(base, exponent)) <= max(room - 2, _SHORTEST_BROKEN):
                own = [text]
            elif exponent == 1 and not (base.is_Add or _is_conditional(base)):
                own = self.chunks(base, room - 2)
            else:
                with self.inline():
                    raised = "" if exponent == 1 else f"^{{{self._print(exponent)}}}"
                own = self._bracketed("", base, raised, room)
            found += _led(r"\times" if found else "", own)
        return _led("-" * is_negative, found)

    def _bracketed(self, before: str, inside: sp.Expr, after: str, room: float, ends: str = "()") -> list[str]:
        *first, last = _led(rf"{before}\Bigl{ends[0]}", self.chunks(inside, room - 6))
        return [*first, rf"{last}\Bigr{ends[1]}{after}"]


def _function_name(call: sp.Expr) -> str:
    name = re.sub(r"^a(?=sin|cos|tan)", "arc", type(call).__name__)
    is_standard = re.fullmatch(r"(arc)?(sin|cos|tan)|(sin|cos|tan|cot)h|cot|exp|log", name)
    return f"\\{name}" if is_standard else rf"\operatorname{{{latex_text(name)}}}"


def _led(sign: str, chunks: list[str]) -> list[str]:
    return [f"{sign} {chunks[0]}".strip(), *chunks[1:]]


_LATEX_TOKEN = re.compile(r"\\[A-Za-z]+|\\.|\S")
_WIDTHS = {  # in letters; any other sign counts as one
    **dict.fromkeys(["+", "-", r"\times", r"\cdot"], 2.3), **dict.fromkeys(["=", "<", ">", r"\approx", r"\le"], 2.6),
    **dict.fromkeys([r"\sqrt", r"\sum", r"\prod", "m", "w", "K", "L"], 1.8),
    **dict.fromkeys([r"\left", r"\right"], 0.6), r"\,": 0.4, r"\ldots": 3, r"\Phi": 1.4, r"\Delta": 1.6,
    **dict.fromkeys([r"\operatorname", r"\text", r"\mathbb", r"\mathopen", r"\Bigl", r"\Bigr"], 0.2),
    **{f"\\{name}": len(name) for name in ("arcsin", "arccos", "arctan", "sin", "cos", "tanh", "exp", "log", "max")},
}  # fmt: skip


def latex_width(latex: str) -> float:
    """About how many letters wide some LaTeX is when it is set."""
    tokens = iter(_LATEX_TOKEN.findall(latex))

    def width(token: str) -> float:
        if token == "{":
            return sum(map(width, iter(lambda: next(tokens, "}"), "}")))
        if token in (r"\frac", r"\binom"):
            return max(width(next(tokens)), width(next(tokens))) + 0.5
        return 0.7 * width(next(tokens, "")) if token in ("^", "_") else _WIDTHS.get(token, 1)

    return sum(map(width, tokens))


def as_text(expression: sp.Basic) -> str:
    """A formula for the terminal.

    >>> q = sp.Symbol("q", positive=True)
    >>> as_text(q * sp.erf(1 / sp.sqrt(2 * q)) - sp.erf(1 / sp.sqrt(2 * q)) + 1)
    '1 + (q - 1) erf(1/√(2q))'
    """
    return str(_Text().doprint(_readable(expression)))


def as_latex(
    expression: sp.Basic, *, inline: bool = False, room: float = float("inf"), decimals: Iterable[str] = ()
) -> str:
    """LaTeX for math mode. ``inline`` has slashes for fractions, and what is wider than ``room`` letters is broken.

    Fractions that equal one of the ``decimals`` are written as those are.
    """
    printer = _Latex()
    printer.is_inline, printer.decimals, lines = inline, tuple(decimals), [""]
    for chunk in printer.chunks(_readable(expression), room):
        if lines[-1] and latex_width(f"{lines[-1]} {chunk}") > room:
            lines.append("")
        is_needless = lines[-1] and re.match(r"\\times [^0-9]", chunk)  # a product's sign only starts a line
        lines[-1] = f"{lines[-1]} {chunk.partition(' ')[2] if is_needless else chunk}".strip()
    return lines[0] if len(lines) == 1 else r"\begin{aligned}[t] &" + r" \\ &".join(lines) + r" \end{aligned}"
