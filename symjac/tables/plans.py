"""A table's grid and columns, checked and written as text: all that is needed to make it again."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import sympy as sp

from symjac import __version__, limits
from symjac.boundary import public
from symjac.errors import InputError, SymjacError
from symjac.formulas.formula import read
from symjac.formulas.spellings import parameter_names
from symjac.inputs.exact import as_array, exact, exact_text, is_sequence, variance, whole
from symjac.inputs.lists import split_list
from symjac.jacobian.product import read_side
from symjac.messages import plain_name, shorten, suggestion
from symjac.model.weights import read_weights
from symjac.numerics.precision import check_digits, to_text
from symjac.tables.quantities import (
    CRITICAL,
    FIXED,
    GAUSSIAN,
    INPUTS,
    LAW,
    NETWORK,
    NUMBER,
    PLAIN_LAYERS,
    QUANTITIES,
    SHOWN_FLOAT_DIGITS,
    Column,
    Inputs,
    Topic,
    columns,
)
from symjac.tables.trees import names_in, network_at, network_text

ERROR = "error: "  # starts a cell that could not be computed
PROVENANCE = ("digits", "symjac", "conventions")  # what a saved table says about all of its rows
PROVED = Column("proved")
Cells = tuple[str, ...]
Axes = dict[str, tuple[str, ...]]  # each input's values

_ANY_LAYERS = "Layers: those of symjac.layers, as written; widths are infinite, in the ratios given."
_NOTES = {
    "side": "side = input is the spectrum of J^T J.",
    "assume_free": "assume_free = yes takes factors that meet through a skip as free, which is an approximation.",
}
_CRITICAL_Q = "q = critical is the fixed variance of the critical point at bias_var, or 1 if every variance is fixed."


@dataclass(frozen=True)
class Plan:
    """The grid is the product of the ``axes``, of which the last varies fastest.

    Two inputs follow ``weight_var``. A critical row has its input at the fixed point, and ``q="auto"`` stands for
    the critical variance there and for 1 elsewhere. An activation is not repeated for a parameter that it lacks.
    """

    axes: tuple[tuple[str, tuple[str, ...]], ...]
    columns: tuple[Column, ...]
    digits: int | None

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(name for name, _ in self.axes)

    def _grids(self) -> Iterator[Axes]:
        """The axes of each activation, or of each network, in turn."""
        axes, parameters = dict(self.axes), set(self.inputs) - set(INPUTS)
        kind, names = ("network", names_in) if "network" in axes else ("activation", parameter_names)
        for text in axes[kind]:
            lacking = parameters and parameters - set(names(text))
            yield axes | {kind: (text,)} | dict.fromkeys(lacking, ("",))

    def __len__(self) -> int:
        return sum(math.prod(map(len, grid.values())) for grid in self._grids())

    def rows(self) -> Iterator[dict[str, str]]:
        for grid in self._grids():
            for choice in product(*grid.values()):
                row = dict(zip(grid, choice, strict=True))
                if row.get("weight_var") == "critical" and "input_var" in row:
                    row["input_var"] = "fixed_point"
                if row.get("q") == "auto":
                    row["q"] = _automatic_q(row.get("weight_var"))
                yield row

    @classmethod
    def spanning(cls, rows: Sequence[Inputs], columns: tuple[Column, ...], digits: int | None) -> "Plan":
        """The smallest plan that has these rows. It undoes `rows`."""
        axes = {name: tuple(dict.fromkeys(row[name] for row in rows if row[name])) for name in rows[0]}
        ordinary = [row for row in rows if row.get("weight_var") != "critical"]
        if 0 < len(ordinary) < len(rows):
            if "input_var" in axes:
                axes["input_var"] = tuple(dict.fromkeys(row["input_var"] for row in ordinary))
            if all(row.get("q") == _automatic_q(row["weight_var"]) for row in rows):
                axes["q"] = ("auto",)
        return cls(tuple(axes.items()), columns, digits)

    @property
    def subjects(self) -> list[Topic]:
        """What the columns are read from, in their order."""
        return list(dict.fromkeys(column.quantity.subject for column in self.columns))

    @property
    def has_critical_q(self) -> bool:
        """Whether some Gaussian moment is taken at a critical point's variance."""
        return GAUSSIAN in self.subjects and not {"critical", "auto"}.isdisjoint(dict(self.axes).get("q", ()))

    @property
    def conventions(self) -> str:
        subjects = [s for s in self.subjects if s is not NETWORK or LAW not in self.subjects]  # a law's has the layers'
        notes = [_CRITICAL_Q] * self.has_critical_q + [note for name, note in _NOTES.items() if name in self.inputs]
        text = " ".join([subject.convention for subject in subjects] + notes)
        return text.replace(PLAIN_LAYERS, _ANY_LAYERS) if "network" in self.inputs else text

    def call(self) -> dict[str, Any]:
        """Plain data, with which ``sj.table(**call)`` makes the table again."""
        axes = {name: list(values) for name, values in self.axes}
        return {**axes, "quantities": [str(column) for column in self.columns], "digits": self.digits}

    @classmethod
    def from_call(cls, call: Mapping[str, Any]) -> "Plan":
        """The plan of a saved `call`. Its inputs are not checked, so a table opens even if they are now refused."""
        axes = {name: tuple(map(str, values)) for name, values in call.items() if name not in ("quantities", "digits")}
        return cls(tuple(axes.items()), tuple(map(Column.named, call["quantities"])), check_digits(call["digits"]))


def _automatic_q(weight_var: str | None) -> str:
    return "critical" if weight_var == "critical" else "1"


def _activation_text(source: Any, parameters: Axes) -> str:
    """Text that reads as this activation. With free parameters it may have no pieces until they have values."""
    is_formula = parameters and isinstance(source, str | sp.Expr) and any(parameter_names(str(source)).values())
    text = " ".join(str(source).split()) if is_formula else read(source).label
    names = parameter_names(text)
    if unbound := sorted(name for name, required in names.items() if required and name not in parameters):
        raise InputError(
            f"The activation {shorten(text)} has the unbound symbol {', '.join(unbound)}. "
            f"Give its values as {unbound[0]}=[...] (--parameter {unbound[0]}=LIST)."
        )
    if not (is_formula and isinstance(source, str)):
        sample = {name: values[0] for name, values in parameters.items() if names.get(name)}
        if read(text, **sample) != read(source, **sample).require_numeric():
            raise InputError(f"A table can't record {shorten(text)} exactly. Give it as text.")
    return text


def _variance_text(name: str, *words: str) -> Callable[[Any], str]:
    """A reader of the variance called ``name``, for which one of the ``words`` may stand."""
    spellings = {plain_name(word): word for word in words}

    def text(value: Any) -> str:
        word = isinstance(value, str) and spellings.get(plain_name(value))
        return word or exact_text(variance(value, name, zero_ok=name != "weight_var"))

    return text


def _yes_or_no(flag: Any) -> str:
    if is_sequence(flag) or flag not in (True, False, "yes", "no"):
        raise InputError(f"assume_free must be True or False; got {shorten(flag)}.")
    return "yes" if flag in (True, "yes") else "no"


_READERS: dict[str, Callable[[Any], str]] = {
    "weights": read_weights,
    "depth": lambda depth: str(whole(depth, "depth", most=limits.DEPTH)),
    "weight_var": _variance_text("weight_var", "critical"),
    "bias_var": _variance_text("bias_var"),
    "input_var": _variance_text("input_var", "fixed_point"),
    "q": _variance_text("q", "critical", "auto"),
    "side": read_side,
    "assume_free": _yes_or_no,
}
_DEFAULTS = {"weights": "gaussian", "depth": "1", "weight_var": "1", "bias_var": "0", "input_var": "1"}


def _listed(values: Any, name: str) -> Sequence[Any]:
    if isinstance(values, Iterator | Mapping | set):
        raise InputError(f"{name} must be one value or a list; got {shorten(values)}.")
    if is_sequence(values) and len(values) == 0:
        raise InputError(f"{name} is an empty list, so the table would be empty.")
    if not is_sequence(values):
        return [values]
    return as_array(values, name).tolist() if hasattr(values, "__array__") else values


def _activation_axes(sources: Sequence[Any], parameters: Mapping[str, Sequence[Any]]) -> Axes:
    """The activations, and then their parameters."""
    texts = [str(source) if isinstance(source, str | sp.Expr) else read(source).label for source in sources]
    known = [name for text in texts for name in parameter_names(text)] if parameters else []
    for name in parameters:
        if name not in known:
            hint = suggestion(name, [*known, *INPUTS, "quantities", "digits", "output", "format", "overwrite", "jobs"])
            raise InputError(f"{name} is neither an option of a table nor a parameter of its activations.{hint}")
    axes = _parameter_axes(parameters)
    return {"activation": tuple(_activation_text(source, axes) for source in sources)} | axes


def _parameter_axes(parameters: Mapping[str, Sequence[Any]]) -> Axes:
    for name in parameters:
        if name in (*QUANTITIES, *PROVENANCE):
            raise InputError(f"The parameter {name} has the name of a table's column. Give it another.")
    return {name: tuple(exact_text(exact(value, name)) for value in parameters[name]) for name in sorted(parameters)}


def _network_axes(sources: Sequence[Any], axes: Axes) -> tuple[Axes, int]:
    """The networks with the axes that give their names values, and the greatest depth among them."""
    texts = tuple(map(network_text, sources))
    if unused := sorted(set(axes) - {*_NOTES, *(name for text in texts for name in names_in(text))}):
        raise InputError(f"No network has the name {unused[0]}. To sweep it, write it where its value belongs.")
    corners = [{name: values[end] for name, values in axes.items()} for end in (0, -1)]
    corners += [corners[0] | {name: value} for name, values in axes.items() for value in values[1:-1]]
    return {"network": texts} | axes, max(network_at(text, corner).depth for text in texts for corner in corners)


def _with_defaults(axes: Axes, asked: tuple[Column, ...], default_q: str) -> Axes:
    """The given inputs, and those that the columns need besides."""
    needed = {name for column in asked for name in column.quantity.subject.inputs}
    defaults = {name: (value,) for name, value in (_DEFAULTS | {"q": default_q}).items() if name in needed}
    weight_vars = axes.get("weight_var", ("1",))
    all_critical = set(weight_vars) == {"critical"}
    if all_critical and set(axes.get("input_var", ())) - {"fixed_point"}:
        raise InputError("A critical network's input is at the fixed point: drop input_var.")
    if all_critical and "input_var" in needed:
        defaults["input_var"] = ("fixed_point",)
    if "auto" not in axes.get("q", ("auto",)) and ("weight_var" not in needed or all_critical):
        defaults.pop("bias_var", None)  # q picks the critical point instead
    axes = defaults | axes
    if len(meanings := set(map(_automatic_q, weight_vars))) == 1 and "q" in axes:
        axes["q"] = tuple(min(meanings) if value == "auto" else value for value in axes["q"])
    if not {"critical", "auto"}.isdisjoint(axes.get("q", ())):
        axes.setdefault("bias_var", (_DEFAULTS["bias_var"],))
    return {name: axes[name] for name in INPUTS if name in axes}


def listed_quantities(quantities: Any) -> Sequence[Any]:
    return split_list(quantities) if isinstance(quantities, str) else _listed(quantities, "quantities")


@public
def make_plan(
    inputs: Mapping[str, Any], parameters: Mapping[str, Any], quantities: Any, digits: Any, default_q: str = "auto"
) -> Plan:
    """Check everything that can be checked before the work starts. An input of None was not given."""
    given = {name: _listed(v, name) for name, v in inputs.items() if v is not None}
    if ("activation" in given) == ("network" in given):
        raise InputError("A table needs an activation, or else a network.")
    swept = {name: _listed(values, name) for name, values in parameters.items()}
    limits.at_most(math.prod(map(len, (given | swept).values())), limits.TABLE_ROWS, "a table's rows")
    axes = {name: tuple(map(_READERS[name], given[name])) for name in INPUTS if name in given and name in _READERS}
    if "network" in given:
        leading, deepest = _network_axes(given["network"], _parameter_axes(swept) | axes)
    else:
        leading, deepest = _activation_axes(given["activation"], swept), max(map(int, axes.get("depth", ["1"])))
    names = listed_quantities(quantities)
    limits.at_most(len(names), limits.TABLE_COLUMNS, "a table's columns")
    asked = tuple(dict.fromkeys(column for name in names for column in columns(name, deepest)))
    limits.at_most(len(asked), limits.TABLE_COLUMNS, "a table's columns")
    if "activation" in given:
        leading |= _with_defaults(axes, asked, default_q)
    elif plain := [column for column in asked if column.quantity.subject in (GAUSSIAN, CRITICAL, FIXED)]:
        raise InputError(f"{plain[0]} is a quantity of one activation, so it needs a table of activations.")
    return Plan(tuple(leading.items()), asked, check_digits(digits))


@public
def compute_row(row: Inputs, asked: tuple[Column, ...], digits: int | None, version: str) -> Cells:
    """One row's cells, in this process or a worker's. A cell that fails holds its error."""
    if version != __version__:
        raise InputError(f"A worker has symjac {__version__}, but the table is for {version}. Install the same.")
    built: dict[Topic, Any] = {}

    def cell(column: Column) -> str:
        subject = column.quantity.subject
        try:
            if subject not in built:
                built[subject] = subject.build(row, digits)
            value = column.quantity.value(built[subject], *column.arguments, digits=digits)
        except MemoryError:
            raise  # no fact about this row: another run may succeed
        except Exception as error:  # even a fault of ours must not cost a sweep its other cells
            return ERROR + (str(error) if isinstance(error, SymjacError) else f"{type(error).__name__}: {error}")
        return value if isinstance(value, str) else to_text(value, digits)

    cells = {column: cell(column) for column in asked}
    return tuple((_certified(cells, built, digits) if PROVED in cells else cells).values())


def _certified(cells: dict[Column, str], built: dict[Topic, Any], digits: int | None) -> dict[Column, str]:
    """The cells, with `PROVED` listing those that are proved. A number that is disproved becomes an error."""
    from symjac.tables.certificates import verdict

    verdicts = {
        column: verdict(column, built[column.quantity.subject], cell, digits or SHOWN_FLOAT_DIGITS)
        for column, cell in cells.items()
        if NUMBER.fullmatch(cell)
    }
    proved = [str(column) for column, holds in verdicts.items() if holds]
    wrong = {c: f"{ERROR}{cells[c]} is outside its proved bounds" for c, holds in verdicts.items() if holds is False}
    return cells | wrong | {PROVED: "none" if not proved else "all" if all(verdicts.values()) else "; ".join(proved)}
