"""A table's grid and columns, checked and written as text: all that is needed to make it again."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

from symjac import __version__, limits
from symjac.api.networks import Network
from symjac.errors import InputError, SymjacError
from symjac.formulas.formula import read
from symjac.inputs.exact import exact_text, is_sequence, variance, whole
from symjac.inputs.lists import split_list
from symjac.messages import plain_name, shorten
from symjac.model.weights import GAUSSIAN
from symjac.numerics.precision import check_digits, to_text
from symjac.tables.quantities import LAW, NETWORK, Column, Inputs, Subject, columns

ERROR = "error: "  # starts a cell that could not be computed
Cells = tuple[str, ...]


def _activation_text(source: Any) -> str:
    formula = read(source).require_numeric()
    if read(formula.label) != formula:
        raise InputError(f"A table can't record {shorten(formula.label)} exactly. Give it as text.")
    return formula.label


def _variance_text(name: str, word: str | None = None) -> Callable[[Any], str]:
    def text(value: Any) -> str:
        if word and isinstance(value, str) and plain_name(value) == plain_name(word):
            return word
        return exact_text(variance(value, name, zero_ok=name != "weight_var"))

    return text


# Each input's reader and default, in the order of the columns. The last varies fastest.
_AXES: dict[str, tuple[Callable[[Any], str], Any]] = {
    "activation": (_activation_text, None),
    "weights": (lambda kind: Network("linear", weights=[kind]).architecture.runs[0][0].weights, GAUSSIAN),
    "depth": (lambda depth: str(whole(depth, "depth", most=limits.DEPTH)), 1),
    "weight_var": (_variance_text("weight_var", "critical"), 1),
    "bias_var": (_variance_text("bias_var"), 0),
    "input_var": (_variance_text("input_var", "fixed_point"), 1),
    "q": (_variance_text("q"), 1),
}


@dataclass(frozen=True)
class Plan:
    axes: tuple[tuple[str, tuple[str, ...]], ...]
    columns: tuple[Column, ...]
    digits: int | None
    version: str = __version__

    def __len__(self) -> int:
        return math.prod(len(values) for _, values in self.axes)

    def rows(self) -> Iterator[dict[str, str]]:
        names, values = zip(*self.axes, strict=True)
        for choice in product(*values):
            row = dict(zip(names, choice, strict=True))
            if row.get("weight_var") == "critical" and "input_var" in row:
                row["input_var"] = "fixed_point"
            yield row

    @property
    def conventions(self) -> str:
        subjects = dict.fromkeys(column.quantity.subject for column in self.columns)
        return " ".join(s.convention for s in subjects if s is not NETWORK or LAW not in subjects)

    def description(self) -> dict[str, Any]:
        """Plain data. ``sj.table(**description["call"])`` makes the table again."""
        call = {name: list(values) for name, values in self.axes}
        return {
            "symjac": self.version,
            "call": {**call, "quantities": [str(column) for column in self.columns], "digits": self.digits},
            "conventions": self.conventions,
        }


def _listed(values: Any, name: str) -> Any:
    if isinstance(values, Iterator | Mapping | set):
        raise InputError(f"{name} must be one value or a list; got {shorten(values)}.")
    if is_sequence(values) and len(values) == 0:
        raise InputError(f"{name} is an empty list, so the table would be empty.")
    return values if is_sequence(values) else [values]


def make_plan(inputs: Mapping[str, Any], quantities: Any, digits: Any) -> Plan:
    """Check everything that can be checked before the work starts. An input of None was not given."""
    given = {name: _listed(v, name) for name, v in inputs.items() if v is not None or name == "activation"}
    limits.at_most(math.prod(map(len, given.values())), limits.TABLE_ROWS, "a table's rows")
    axes = {name: tuple(map(_AXES[name][0], values)) for name, values in given.items()}

    deepest = max(map(int, axes.get("depth", "1")))
    names = split_list(quantities) if isinstance(quantities, str) else _listed(quantities, "quantities")
    limits.at_most(len(names), limits.TABLE_COLUMNS, "a table's columns")
    asked = tuple(dict.fromkeys(column for name in names for column in columns(name, deepest)))
    limits.at_most(len(asked), limits.TABLE_COLUMNS, "a table's columns")

    needed = {name for column in asked for name in column.quantity.subject.inputs}
    defaults = {name: (str(default),) for name, (_, default) in _AXES.items() if name in needed}
    all_critical = set(axes.get("weight_var", ())) == {"critical"}
    if all_critical and set(axes.get("input_var", ())) - {"fixed_point"}:
        raise InputError("A critical network's input is at the fixed point: drop input_var.")
    if all_critical and "input_var" in needed:
        defaults["input_var"] = ("fixed_point",)
    if "q" in axes and ("weight_var" not in needed or all_critical):
        defaults.pop("bias_var", None)  # q picks the critical point instead
    axes = defaults | axes
    return Plan(tuple((name, axes[name]) for name in _AXES if name in axes), asked, check_digits(digits))


def compute_row(row: Inputs, asked: tuple[Column, ...], digits: int | None, version: str) -> Cells:
    """One row's cells, in this process or a worker's. A cell that fails holds its error."""
    if version != __version__:
        raise InputError(f"A worker has symjac {__version__}, but the table is for {version}. Install the same.")
    built: dict[Subject, Any] = {}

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

    return tuple(map(cell, asked))
