"""`Network`'s arguments, checked and turned into the tree of layers that they are shorthand for, and back."""

from collections.abc import Callable
from itertools import groupby
from typing import Any

import sympy as sp

from symjac import limits, symbols
from symjac.errors import InputError
from symjac.formulas.formula import read
from symjac.inputs.exact import as_array, is_sequence, variance
from symjac.messages import shorten
from symjac.model.containers import read_count
from symjac.model.layer import read_width
from symjac.model.network import Dense, Model, Runs
from symjac.model.weights import read_weights
from symjac.propagation.fixed_points import fixed_point
from symjac.symbolic.computed import Computed


def _column(values: Any, name: str, length: sp.Expr, convert: Callable[[Any], Any]) -> list[Any]:
    """One value for all layers, or one for each."""
    if not is_sequence(values):
        return [convert(values)]
    if len(values) != length:
        unit = "n_0..n_L" if name == "widths" else "one for each layer"
        raise InputError(f"{name} has {len(values)} values, but the depth calls for {length} ({unit}).")
    limits.at_most(len(values), limits.DISTINCT_LAYERS + 1, f"the length of {name}")
    return [convert(value) for value in (values if isinstance(values, list | tuple) else as_array(values, name))]


def read_runs(activation: Any, depth: Any, weight_var: Any, bias_var: Any, weights: Any, widths: Any) -> Runs:
    if depth is None:
        lengths = [len(v) for v in (activation, weight_var, bias_var, weights) if is_sequence(v)]
        depth = lengths[0] if lengths else len(widths) - 1 if is_sequence(widths) else 1
    depth = read_count(depth, "depth")
    if widths is not None and not is_sequence(widths):
        raise InputError(f"widths must list n_0..n_L, or be None for equal widths; got {shorten(widths)}.")
    sizes = _column(1 if widths is None else widths, "widths", depth + 1, lambda v: read_width(v, "widths"))
    columns = [
        _column(activation, "activation", depth, read),
        _column(weight_var, "weight_var", depth, lambda v: variance(v, "weight_var", symbols=True)),
        _column(bias_var, "bias_var", depth, lambda v: variance(v, "bias_var", zero_ok=True, symbols=True)),
        _column(weights, "weights", depth, read_weights),
        sizes[:-1] or sizes,
        sizes[1:] or sizes,
    ]
    count = max(map(len, columns))
    layers = [Dense(*(column[i % len(column)] for column in columns)) for i in range(count)]
    return tuple((layer, depth if count == 1 else sp.Integer(len(list(run)))) for layer, run in groupby(layers))


def specify(
    activation: Any, depth: Any, weight_var: Any, bias_var: Any, input_var: Any, weights: Any, widths: Any
) -> Model:
    runs = read_runs(activation, depth, weight_var, bias_var, weights, widths)
    first = runs[0][0]
    if not (isinstance(input_var, str) and input_var.replace("-", "_") == "fixed_point"):
        return Model.of_runs(runs, variance(input_var, "input_var", zero_ok=True, symbols=True))
    if len({(layer.formula, layer.weight_var, layer.bias_var) for layer, _ in runs}) > 1:
        raise InputError("input_var='fixed_point' needs the same activation and variances in every layer.")
    formula = first.formula
    symbolic = formula.is_generic or formula.parameters or not (first.weight_var.is_number and first.bias_var.is_number)
    q = symbols.q if symbolic else fixed_point(formula, first.weight_var, first.bias_var)
    return at_variance(runs, q, sp.S.One)


def at_variance(runs: Runs, q: sp.Expr | None, input_var: sp.Expr) -> Model:
    """Layers at the fixed point ``q``. If every variance is fixed, ``input_var`` picks it."""
    first = runs[0][0]
    if q is None:
        return Model.of_runs(runs, input_var, first.weight_var * input_var)
    return Model.of_runs(runs, (q - first.bias_var) / first.weight_var, q)


def _shown(value: sp.Expr | str) -> str:
    if isinstance(value, Computed):
        return f"{float(value):.10g}"
    return repr(value) if isinstance(value, str) else str(value)


def written(model: Model, chosen_by: dict[str, sp.Expr] | None = None, *, most: int | None = None) -> str:
    """The call of `Network` that gives a plain model, or that of `Network.critical` with the arguments ``chosen_by``.

    A list of more than ``most`` values is left out.
    """
    runs = model.runs

    def listed(values: list[Any]) -> str:
        return "[...]" if most and len(values) > most else f"[{', '.join(map(_shown, values))}]"

    def column(value: Callable[[Dense], Any]) -> str:
        first, *others = {value(layer) for layer, _ in runs}
        return listed([*map(value, model.dense_layers())]) if others else _shown(first)

    variances = {
        "weight_var": column(lambda layer: layer.weight_var),
        "bias_var": column(lambda layer: layer.bias_var),
        "input_var": _shown(model.input_var if model.fixed_point is None else "fixed_point"),
    }
    keywords = {"depth": str(model.depth)} | (
        {name: _shown(value) for name, value in chosen_by.items()} if chosen_by else variances
    )
    keywords["weights"] = column(lambda layer: layer.weights)
    if {model.input_width, *(layer.width_out * model.output_width for layer, _ in runs)} != {1}:
        widths = (layer.width_out * model.output_width for layer in model.dense_layers())
        keywords["widths"] = listed([model.input_width, *widths])
    arguments = [column(lambda layer: layer.formula.label), *map("=".join, keywords.items())]
    return f"Network{'.critical' * bool(chosen_by)}({', '.join(arguments)})"
