"""An activation as the lower layers see it: smooth pieces between kinks."""

import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import sympy as sp

from symjac import limits
from symjac.errors import InputError
from symjac.formulas.named import ALIASES, JUMPING, NAMED, PARAMETER_ALIASES
from symjac.formulas.pieces import Piece, around_zero, straightened
from symjac.formulas.splitting import Splitter
from symjac.formulas.validation import validate
from symjac.inputs.exact import adopt, exact, require_numbers
from symjac.inputs.guards import substitute, within_limits
from symjac.inputs.syntax import FUNCTIONS, parse
from symjac.messages import plain_name, shorten, suggestion
from symjac.numerics.caching import cached_property
from symjac.symbols import x

_GENERIC_FUNCTION = sp.Function("phi", real=True)
_RESERVED = {"m", "z", "zeta", "q", "q_u", "q_v", "cov", "rho"}  # the variables of derived formulas
_LONG_NAME = 6  # shorter names are one letter from other functions: glu and gelu, serf and erf
_IN_PLACE = r"inplace=(True|False)"
_IDLE_OPTIONS = {
    "gelu": r"approximate=(['\"])none\1",
    "prelu": r"num_parameters=\d+",
    "softplus": r"threshold=([2-9]\d|\d{3,})(\.\d*)?",  # from 20 on, it is PyTorch's guard against overflow
}


@dataclass(frozen=True, eq=False)
class Formula:
    """Two formulas are equal when their pieces are, however the kinks are spelt.

    >>> read("(x + abs(x))/2") == read("ReLU")
    True
    """

    pieces: tuple[Piece, ...]
    expression: sp.Expr
    label: str  # the name or the text, for messages
    conditions: tuple[Any, ...] = field(default=())  # on the parameters, for these pieces to be right

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Formula) and self.pieces == other.pieces)

    def __hash__(self) -> int:
        return hash(self.pieces)

    @property
    def is_generic(self) -> bool:
        return self.expression.func == _GENERIC_FUNCTION

    @property
    def kinks(self) -> tuple[sp.Expr, ...]:
        return tuple(piece.upper for piece in self.pieces[:-1])

    @property
    def around_zero(self) -> tuple[tuple[Piece, int], ...]:
        """The pieces just below and just above x = 0, each with its side, -1 or 1."""
        return around_zero(self.pieces)

    @cached_property
    def parameters(self) -> frozenset[sp.Symbol]:
        return frozenset(self.expression.free_symbols - {x})

    @cached_property
    def is_piecewise_linear(self) -> bool:
        return all(piece.is_linear for piece in self.pieces)

    @cached_property
    def has_fixed_slope_law(self) -> bool:
        """Whether the law of φ'(√q γ)² is the same for every q."""
        return self.is_piecewise_linear and (self.kinks in ((), (0,)) or len({p.slope**2 for p in self.pieces}) == 1)

    @cached_property
    def is_homogeneous(self) -> bool:
        """Whether φ(cx) = c φ(x) for c > 0, as for ReLU."""
        return self.kinks in ((), (0,)) and all(piece.value == piece.slope * x for piece in self.pieces)

    def powers(self, value_power: sp.Expr | int, slope_power: sp.Expr | int) -> tuple[Piece, ...]:
        """φ^a φ'^b, piece by piece."""
        return tuple(Piece(p.lower, p.upper, p.value**value_power * p.slope**slope_power) for p in self.pieces)

    def given(self, values: Mapping[sp.Symbol, sp.Expr]) -> "Formula":
        """With these values for its parameters, split afresh. Other symbols among them are ignored."""
        return read(self, **{str(s): values[s] for s in self.parameters if values.get(s, s) != s})

    def require_numeric(self) -> "Formula":
        """This formula, if numbers can be computed from it."""
        if self.is_generic:
            raise InputError("The generic activation is for derive() only. Name a real one to get numbers.")
        if self.parameters:
            require_numbers(f"The activation {shorten(self.label)}", *self.parameters)
        return self


def _keywords(name: str) -> list[str]:
    return list(inspect.signature(_DEFINITIONS[ALIASES.get(name, name)]).parameters)[1:]


def _with_parameters(name: str) -> Callable[..., sp.Expr]:
    def build(argument: sp.Expr = x, *values: sp.Expr, **keywords: sp.Expr) -> sp.Expr:
        known = _keywords(name)
        keywords = {PARAMETER_ALIASES.get(key, key): value for key, value in keywords.items()}
        if len(values) > len(known) or not set(keywords) <= set(known[len(values) :]):
            offer = f"the parameters {', '.join(known)}" if known else "no parameters"
            raise InputError(f"{name} takes {offer}; got {', '.join(map(str, [*values, *keywords]))}.")
        return _DEFINITIONS[name](argument, *values, **keywords)

    return build


_DEFINITIONS = NAMED | JUMPING
ACTIVATION_FUNCTIONS = {name: _with_parameters(ALIASES.get(name, name)) for name in (*_DEFINITIONS, *ALIASES)}
_SPELLINGS = {plain_name(name): name for name in ACTIVATION_FUNCTIONS}


def read(source: Any, **parameters: Any) -> Formula:
    """A name, a formula in text or a SymPy expression, with values for any of its parameters."""
    source = getattr(source, "formula", source)
    if isinstance(source, Formula):
        if not parameters:
            return source
        source = source.expression
    if isinstance(source, sp.Lambda | sp.FunctionClass):
        source = source(x)
    if not isinstance(source, str | sp.Expr):
        raise InputError(
            f"activation must be a name such as 'tanh', a formula in x or a SymPy expression; got {shorten(source)}."
        )
    return _read(source, tuple((key, exact(value, key, symbols=True)) for key, value in parameters.items()))


@lru_cache(maxsize=256)
def _read(source: Any, parameters: tuple[tuple[str, sp.Expr], ...]) -> Formula:
    values = dict(parameters)
    if not isinstance(source, str):
        return from_expression(_bind(adopt(source), values), None)
    text = _tidied(source)
    if plain_name(text) == "generic":
        return Formula((Piece(-sp.oo, sp.oo, _GENERIC_FUNCTION(x)),), _GENERIC_FUNCTION(x), "generic")
    if name := _name_in(text):
        settings = ", ".join(f"{key}={value}" for key, value in parameters)
        return from_expression(ACTIVATION_FUNCTIONS[name](x, **values), f"{name}(x, {settings})" if values else name)
    return from_expression(_bind(_parsed(text), values), None if values else " ".join(text.split()))


def parameter_names(text: str) -> dict[str, bool]:
    """Each keyword that ``read(text, ...)`` takes, and whether it must be given.

    >>> parameter_names("elu"), parameter_names("leaky_relu(x, a)")
    ({'alpha': False}, {'a': True})
    """
    text = _tidied(text)
    if name := _name_in(text):
        aliases = [alias for alias, keyword in PARAMETER_ALIASES.items() if keyword in _keywords(name)]
        return dict.fromkeys(_keywords(name) + aliases, False)
    return {} if plain_name(text) == "generic" else {symbol.name: True for symbol in _parsed(text).free_symbols - {x}}


def _name_in(text: str) -> str | None:
    return _SPELLINGS.get(plain_name(text).replace(" ", ""))


def _tidied(text: str) -> str:
    """Without what PyTorch prints of a module that doesn't bear on its function, and with x after a function's name."""
    limits.at_most(len(text), limits.FORMULA_LENGTH, "a formula's length in characters")
    text = text.strip()
    if plain_name(text) in FUNCTIONS and not _name_in(text):
        return f"{text}(x)"
    module = re.fullmatch(r"(?:(?:torch\.)?nn\.)?(\w+)\(([^()]*)\)", text)
    if not module or not (name := _name_in(module[1])):
        return text
    options = [option.strip() for option in module[2].split(",") if option.strip()]
    kept = [
        option for option in options if not re.fullmatch(_IDLE_OPTIONS.get(name, _IN_PLACE), option.replace(" ", ""))
    ]
    if name == "gelu" and re.fullmatch(r"approximate ?= ?(['\"])tanh\1", ",".join(kept)):
        return "gelu_tanh"
    return (
        text if kept == options and text.startswith(module[1]) else f"{module[1]}({', '.join(kept)})" if kept else name
    )


def _parsed(text: str) -> sp.Expr:
    if re.fullmatch(r"([a-zA-Z][a-zA-Z0-9_ -]*)?", text) and not re.search(r"\b[xX]\b", text):
        hint = suggestion(text, [name for name in ACTIVATION_FUNCTIONS if _is_misspelling(text, name)])
        hint = hint or f" The names are {', '.join(NAMED)}."
        raise InputError(f"Unknown activation {shorten(text)}.{hint} A formula in x, such as 'x*tanh(x)', works too.")
    # PyTorch's LeakyReLU(0.2) gives the parameters alone, and means LeakyReLU(x, 0.2).
    call = re.fullmatch(r"(\w+)\(([-+0-9.][^()]*)\)", text)
    if call and _name_in(call[1]) and not re.search(r"(?<![\w.])[a-zA-Z]\w*\b(?!\s*=)", call[2]):
        text = f"{call[1]}(x, {call[2]})"
    expression = parse(text, {**FUNCTIONS, **ACTIVATION_FUNCTIONS})
    if not isinstance(expression, sp.Expr):
        raise InputError(f"The activation {shorten(text)} is a condition, not a function of x.")
    return expression


def _is_misspelling(text: str, name: str) -> bool:
    """Whether one slip of the hand explains a text. A prefix or a digit (crelu, relu2) names another function."""
    typed, meant = plain_name(text).replace(" ", ""), plain_name(name)
    if len(typed) == len(meant) and any(
        typed[:i] + typed[i : i + 2][::-1] + typed[i + 2 :] == meant for i in range(len(typed))
    ):
        return True
    if typed[:1] != meant[:1] or typed[-1].isdigit():
        return False
    shortened = [{word[:i] + word[i + 1 :] for i in range(len(word))} | {word} for word in (typed, meant)]
    is_doubled = any(typed[:i] + typed[i + 1 :] == meant for i in range(1, len(typed)) if typed[i] == typed[i - 1])
    return is_doubled or (len(meant) >= _LONG_NAME and bool(shortened[0] & shortened[1]))


def _bind(expression: sp.Expr, values: dict[str, sp.Expr]) -> sp.Expr:
    symbols = {symbol.name: symbol for symbol in expression.free_symbols - {x}}
    if unknown := set(values) - set(symbols):
        raise InputError(f"The activation has no parameter {', '.join(sorted(unknown))}.")
    real = {s: sp.Symbol(name, real=True) for name, s in symbols.items() if s.is_real is None}
    return substitute(expression, real | {symbols[name]: value for name, value in values.items()})


def from_expression(expression: sp.Expr, label: str | None) -> Formula:
    """Find and check the pieces of an expression in our symbol x."""
    if expression.has(sp.nan, sp.zoo, sp.oo, -sp.oo):
        raise InputError("The activation is not finite: check its parameters.")
    if expression.has(sp.floor, sp.ceiling, sp.frac, sp.Mod, sp.DiracDelta):
        raise InputError("The activation jumps, or has infinitely many kinks. It must be continuous.")
    if expression.free_symbols and x not in expression.free_symbols:
        names = ", ".join(sorted(map(str, expression.free_symbols)))
        raise InputError(f"The activation must be a function of x; it has only the symbol {names}.")
    if taken := sorted(_RESERVED & {symbol.name for symbol in expression.free_symbols}):
        raise InputError(
            f"The activation has the unbound symbol {taken[0]}, which has its own meaning in symjac's "
            "formulas. Give it a value or another name."
        )
    splitter = Splitter(within_limits(expression))
    pieces = [straightened(piece) for piece in splitter.pieces(expression, -sp.oo, sp.oo)]
    validate(expression, pieces, splitter)
    return Formula(tuple(pieces), expression, label or str(expression), tuple(splitter.conditions))
