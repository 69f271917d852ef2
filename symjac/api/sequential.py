"""`sequential`: a network of any architecture, from layers or from the text of such a call."""

import ast
import inspect
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from symjac import layers as kinds
from symjac import limits
from symjac.api.isometries import isometry
from symjac.api.networks import Network
from symjac.boundary import public
from symjac.errors import InputError
from symjac.formulas.formula import read
from symjac.inputs.exact import variance
from symjac.messages import shorten, suggestion
from symjac.model.containers import checked_width, read_layers, series
from symjac.model.layer import read_number, read_width
from symjac.model.network import Model
from symjac.symbolic.constants import sign

_MOST_CHARACTERS = 50 * limits.FORMULA_LENGTH  # of a network's text


@public
def sequential(*layers: Any, input_width: Any = 1, input_var: Any = 1, input_mean: Any = 0) -> Network:
    """The network that applies these layers of `symjac.layers` in turn.

    ``input_width`` is in the units of the layers' widths. ``input_var`` is the mean square of the input's entries,
    and ``input_mean`` is their mean, which only a `LayerNorm` or a skip on the input itself can see.

    >>> from symjac.layers import LayerNorm, Linear
    >>> sequential(Linear(4, weight_var=2), "relu", LayerNorm(), Linear(1, bias_var=1), input_var=3).variances()
    array([6., 2.])
    """
    tree, mean = series(*read_layers(layers, "sequential")), read_number(input_mean, "input_mean")
    square = variance(input_var, "input_var", zero_ok=True, symbols=True)
    if square.is_number and sign(square - mean * mean) < 0:
        raise InputError(f"input_var is the input's mean square, so it must be at least input_mean² = {mean * mean}.")
    model = Model(tree, read_width(input_width, "input_width"), square, None, mean)
    if model.depth == 0:
        raise InputError("A network needs at least one Linear layer.")
    if model.depth.is_number:
        limits.at_most(int(model.depth), limits.DEPTH, "a network's Linear layers")
    checked_width(tree, model.input_width)
    return Network.of_model(model)


_CALLS: dict[str, Callable[..., Any]] = {
    "sequential": sequential,
    "Network": Network,
    "Network.critical": Network.critical,
    "isometry": isometry,
    **{name: getattr(kinds, name) for name in kinds.__all__},
}


@public
def read_network(text: str, **inputs: Any) -> Network:
    """A network from its Python text, which is read by an allow-list and never run.

    The text is a call of `sequential`, `Network` or `isometry`, or only the layers, for which ``inputs`` are the
    keywords of `sequential`. Numbers are exact, and formulas and activations need no quotes.

    >>> read_network("Linear(2), Repeat(3, Residual(Linear(), tanh, Linear(), scale=1/3))", input_width=4)
    sequential(Linear(2), Repeat(3, Residual(Linear(), 'tanh', Linear(), scale='1/3')), input_width=4)
    """
    if not isinstance(text, str):
        raise InputError(f"A network's text must be a string; got {shorten(text)}.")
    limits.at_most(len(text), _MOST_CHARACTERS, "the characters of a network's text")
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source := f"({text}\n)", mode="eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise InputError(
            f"Can't read the network {shorten(text)}: {getattr(error, 'msg', 'it is malformed')}."
        ) from None
    found = _argument(tree.body, source.encode().splitlines(keepends=True))
    if not isinstance(found, Network):
        return sequential(found, **inputs)
    if inputs:
        raise InputError(f"The text is a whole network, so {', '.join(inputs)} must be given inside it.")
    return found


def _argument(node: ast.expr, lines: list[bytes]) -> Any:
    """A layer, a network or a list. Anything else stays text, for the reader of numbers or of activations."""
    if isinstance(node, ast.List | ast.Tuple):
        return [_argument(item, lines) for item in node.elts]
    if isinstance(node, ast.Constant) and (node.value is None or isinstance(node.value, str)):
        return node.value
    name = ast.unparse(node.func if isinstance(node, ast.Call) else node)
    name = name.removeprefix("symjac.").removeprefix("sj.").removeprefix("layers.")
    if name in _CALLS:
        return _call(name, node if isinstance(node, ast.Call) else ast.Call(node, [], []), lines)
    if isinstance(node, ast.Call) and name[:1].isupper() and (hint := suggestion(name, kinds.__all__)):
        with suppress(InputError):  # PyTorch's activations have capitals too
            return read(_source(node, lines))
        raise InputError(f"Unknown layer {shorten(name)}.{hint}")
    return _source(node, lines)


def _source(node: ast.expr, lines: list[bytes]) -> str:
    """A node's own text, in which a decimal is still exact."""
    spanned = lines[node.lineno - 1 : node.end_lineno]
    spanned[-1] = spanned[-1][: node.end_col_offset]
    return b"".join(spanned)[node.col_offset :].decode()


def _call(name: str, node: ast.Call, lines: list[bytes]) -> Any:
    arguments = [_argument(argument, lines) for argument in node.args]
    keywords = {str(keyword.arg): _argument(keyword.value, lines) for keyword in node.keywords}
    try:
        inspect.signature(_CALLS[name]).bind(*arguments, **keywords)
    except TypeError as error:
        raise InputError(f"Can't read {name}(...): {error}.") from None
    return _CALLS[name](*arguments, **keywords)
