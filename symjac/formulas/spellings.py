"""The ways in which text can name an activation: a name in any case, PyTorch's printed form, or a formula."""

import inspect
import re
from collections.abc import Callable
from typing import Any

import sympy as sp

from symjac import limits
from symjac.errors import InputError
from symjac.formulas.named import ALIASES, JUMPING, NAMED, PARAMETER_ALIASES
from symjac.inputs.guards import piecewise
from symjac.inputs.syntax import FUNCTIONS, ExpressionBuilder, parse
from symjac.inputs.written import Written, read_text
from symjac.messages import plain_name, shorten, suggestion
from symjac.symbols import x

_LONG_NAME = 6  # shorter names are one letter from other functions: glu and gelu, serf and erf
_PARTIAL = re.compile(r"\^|sqrt|pow(er)?|ln|log(2|10|1p)?|a(rc)?(sin|cos|cosh|tanh)")
_IN_PLACE = r"(inplace=)?(True|False)"
_IDLE_OPTIONS = {
    "gelu": r"(approximate=)?(['\"])none\2",
    "prelu": r"num_parameters=\d+",
    "softplus": r"threshold=([2-9]\d|\d{3,})(\.\d*)?",  # from 20 on, it is PyTorch's guard against overflow
}


def _keywords(name: str) -> list[str]:
    return list(inspect.signature(_DEFINITIONS[ALIASES.get(name, name)]).parameters)[1:]


def _with_parameters(name: str) -> Callable[..., sp.Expr]:
    def build(argument: sp.Expr = x, *values: sp.Expr, **keywords: sp.Expr) -> sp.Expr:
        known = _keywords(name)
        for alias in (key for key in keywords if PARAMETER_ALIASES.get(key) in keywords):
            raise InputError(f"{alias} is another name for {PARAMETER_ALIASES[alias]}: give only one of them.")
        keywords = {PARAMETER_ALIASES.get(key, key): value for key, value in keywords.items()}
        if len(values) > len(known) or not set(keywords) <= set(known[len(values) :]):
            offer = f"the parameters {', '.join(known)}" if known else "no parameters"
            raise InputError(f"{name} takes {offer}; got {', '.join(map(str, [*values, *keywords]))}.")
        return _DEFINITIONS[name](argument, *values, **keywords)

    return build


_DEFINITIONS = NAMED | JUMPING
ACTIVATION_FUNCTIONS = {name: _with_parameters(ALIASES.get(name, name)) for name in (*_DEFINITIONS, *ALIASES)}
_SPELLINGS = {plain_name(name): name for name in ACTIVATION_FUNCTIONS}


def parameter_names(text: str) -> dict[str, bool]:
    """Each keyword that ``read(text, ...)`` takes, and whether it must be given.

    >>> parameter_names("elu"), parameter_names("leaky_relu(x, a)")
    ({'alpha': False}, {'a': True})
    """
    text = tidied(text)
    if name := name_in(text):
        aliases = [alias for alias, keyword in PARAMETER_ALIASES.items() if keyword in _keywords(name)]
        return dict.fromkeys(_keywords(name) + aliases, False)
    symbols = set() if plain_name(text) == "generic" else parsed(text).free_symbols - {x}
    return {"lam" if symbol.name == "lambda" and "lambda" not in text else symbol.name: True for symbol in symbols}


def name_in(text: str) -> str | None:
    return _SPELLINGS.get(plain_name(text).replace(" ", ""))


def tidied(text: str) -> str:
    """Without what PyTorch prints of a module that doesn't bear on its function, and with x after a function's name."""
    limits.at_most(len(text), limits.FORMULA_LENGTH, "a formula's length in characters")
    text = text.strip()
    if plain_name(text) in FUNCTIONS and not name_in(text):
        return f"{text}(x)"
    module = re.fullmatch(r"(?:(?:torch\.)?nn\.)?(\w+)\(([^()]*)\)", text)
    if not module or not (name := name_in(module[1])):
        return text
    options = [option.strip() for option in module[2].split(",") if option.strip()]
    if module[1] == "PReLU" and options and options[0].isdigit():  # in PyTorch that counts the slopes
        options[0] = f"num_parameters={options[0]}"
    kept = [
        option for option in options if not re.fullmatch(_IDLE_OPTIONS.get(name, _IN_PLACE), option.replace(" ", ""))
    ]
    if name == "gelu" and re.fullmatch(r"(approximate ?= ?)?(['\"])tanh\2", ",".join(kept)):
        return "gelu_tanh"
    return (
        text if kept == options and text.startswith(module[1]) else f"{module[1]}({', '.join(kept)})" if kept else name
    )


def parsed(text: str) -> sp.Expr:
    if re.fullmatch(r"([a-zA-Z][a-zA-Z0-9_ -]*)?", text) and not re.search(r"\b[xX]\b", text):
        hint = suggestion(text, [name for name in ACTIVATION_FUNCTIONS if _is_misspelling(text, name)])
        hint = hint or f" The names are {', '.join(NAMED)}."
        raise InputError(f"Unknown activation {shorten(text)}.{hint} A formula in x, such as 'x*tanh(x)', works too.")
    # PyTorch's LeakyReLU(0.2) gives the parameters alone, and means LeakyReLU(x, 0.2).
    call = re.fullmatch(r"(\w+)\(([-+0-9.][^()]*)\)", text)
    if call and name_in(call[1]) and not re.search(r"(?<![\w.])[a-zA-Z]\w*\b(?!\s*=)", call[2]):
        text = f"{call[1]}(x, {call[2]})"
    expression = parse(text, {**FUNCTIONS, **ACTIVATION_FUNCTIONS})
    if not isinstance(expression, sp.Expr):
        raise InputError(f"The activation {shorten(text)} is a condition, not a function of x.")
    return expression


def partial_functions(text: str) -> list[sp.Expr]:
    """Each root, logarithm and quotient in a text where its branch applies, and 0 elsewhere.

    SymPy cancels such parts as it reads them, as in sqrt(x)^2 and exp(log(x)), and so forgets where they are not real.
    """
    builder, found = ExpressionBuilder(text, FUNCTIONS | ACTIVATION_FUNCTIONS), []

    def visit(node: Written, applies: Any) -> None:
        name = plain_name(node.label[0]) if node.head == "call" else node.head
        if name in ("if", "where"):
            branches: list[Any] = [(node.args[1], node.args[0]), (node.args[2], Written("truth", label=True))]
        else:
            branches = [part.args for part in node.args if name == "piecewise"]
        for value, test in branches:
            visit(test, applies)
            visit(value, sp.And(applies, holds := builder.read(test)))
            applies = sp.And(applies, sp.Not(holds))
        for part in () if branches else node.args:
            visit(part, applies)
        is_plain_power = name == "^" and node.args[1].head == "number" and node.args[1].label in range(limits.EXPONENT)
        if _PARTIAL.fullmatch(name) and not is_plain_power:
            found.append(piecewise((builder.number(node), applies), (0, True)))

    visit(read_text(text), sp.true)
    return list(dict.fromkeys(found))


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
