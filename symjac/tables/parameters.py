"""The parameters of an activation that is given as text."""

import inspect

from symjac.formulas.formula import _SPELLINGS, ACTIVATION_FUNCTIONS, _with_argument
from symjac.formulas.named import ALIASES, NAMED
from symjac.inputs.syntax import FUNCTIONS, parse
from symjac.messages import plain_name


def parameter_names(text: str) -> dict[str, bool]:
    """Each keyword that ``read(text, ...)`` takes, and whether it must be given."""
    if name := _SPELLINGS.get(plain_name(text).replace(" ", "")):
        return dict.fromkeys(list(inspect.signature(NAMED[ALIASES.get(name, name)]).parameters)[1:], False)
    if text.isidentifier():
        return {}
    formula = parse(_with_argument(text), FUNCTIONS | ACTIVATION_FUNCTIONS)
    return {symbol.name: True for symbol in formula.free_symbols if symbol.name != "x"}
