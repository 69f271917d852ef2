"""A tree of layers with its input, and the view of it as Pastur's chain of dense layers."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import groupby, repeat
from typing import Any

import numpy as np
import sympy as sp

from symjac import limits
from symjac.errors import InputError
from symjac.formulas.formula import Formula
from symjac.inputs.exact import require_numbers
from symjac.inputs.guards import substitute
from symjac.model.containers import Repeat, Residual, series
from symjac.model.coverage import Coverage
from symjac.model.layer import Layer, as_call, vanishes
from symjac.model.leaves import Elementwise, Linear
from symjac.model.reduction import reduced
from symjac.numerics.arithmetic import Indices
from symjac.numerics.caching import cached_property
from symjac.symbolic.deferred import ordered
from symjac.symbols import mu


@dataclass(frozen=True)
class Dense:
    """A `Linear` layer and the activation after it. In `Model.runs`, widths are relative to the last."""

    formula: Formula
    weight_var: sp.Expr
    bias_var: sp.Expr
    weights: str
    width_in: sp.Expr
    width_out: sp.Expr

    @property
    def linear(self) -> Linear:
        return Linear.exactly(
            width=self.width_out, weight_var=self.weight_var, bias_var=self.bias_var, weights=self.weights
        )


Runs = tuple[tuple[Dense, sp.Expr], ...]  # equal layers in a row, with their number


def _linear_positions(layer: Layer) -> Indices:
    if not isinstance(layer, Repeat):
        return _linear_positions(layer.branch) if isinstance(layer, Residual) else np.ones(layer.depth, dtype=np.intp)
    starts = np.cumsum([0, *(part.steps for part in layer.layers)])
    once = np.concatenate([start + _linear_positions(part) for start, part in zip(starts, layer.layers, strict=False)])
    return np.add.outer(layer.period * np.arange(int(layer.times)), once).ravel()


@dataclass(frozen=True)
class Model:
    """Everything that is known of a network. ``input_var`` is |x^0|²/n_0, which includes the square of the mean."""

    tree: Repeat
    input_width: sp.Expr = sp.S.One
    input_var: sp.Expr = sp.S.One
    fixed_point: sp.Expr | None = None  # q*, when every `Linear` layer of a plain chain has that variance
    input_mean: sp.Expr = sp.S.Zero

    @staticmethod
    def of_runs(
        runs: Iterable[tuple[Dense, sp.Expr]], input_var: sp.Expr, fixed_point: sp.Expr | None = None
    ) -> "Model":
        """The tree for which a chain of dense layers is shorthand."""
        runs = tuple(runs)
        blocks = (Repeat.exactly(times=count, layers=(a.linear, Elementwise(a.formula))) for a, count in runs)
        return Model(series(*blocks), runs[0][0].width_in, input_var, fixed_point)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Model, (self.tree, self.input_width, self.input_var, self.fixed_point, self.input_mean)

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        """Kept, as a tree can be large. It differs between processes, so a pickle holds the fields alone."""
        return hash(self.__reduce__())

    @cached_property
    def depth(self) -> sp.Expr:
        """L, the number of `Linear` layers."""
        return sp.S.One * self.tree.depth

    @cached_property
    def has_constant_input(self) -> bool:
        """Whether the input's entries are all equal, so that a `LayerNorm` leaves nothing of it."""
        return self.input_mean != 0 and vanishes(self.input_var - self.input_mean**2)

    @cached_property
    def _reduced(self) -> Repeat:
        try:
            return self.tree if self.is_plain else reduced(self.tree)
        except InputError as error:
            raise InputError(f"{error}{' simulate() still draws this network.' * (not self.symbols)}") from None

    @cached_property
    def coverage(self) -> Coverage:
        return Coverage(self._reduced)

    @property
    def reduced(self) -> Repeat:
        """The tree as the theory reads it. One whose signal it can't follow is refused."""
        if not self.is_plain and self.coverage.no_signal:
            raise InputError(f"{self.coverage.no_signal} simulate() still draws this network.")
        return self._reduced

    @property
    def not_free(self) -> str | None:
        """Why the free product is not exact for this network, if it isn't."""
        return None if self.is_plain else self.coverage.not_free

    @cached_property
    def linear_positions(self) -> Indices:
        """Where y^1, ..., y^L stand in the unrolled `reduced` tree, whose input is at 0."""
        require_numbers("depth", self.depth)
        return _linear_positions(self.reduced)

    @cached_property
    def output_width(self) -> sp.Expr:
        return self.tree.output_width(self.input_width)

    @cached_property
    def leaves(self) -> tuple[Layer, ...]:
        return tuple(self.tree.leaves())

    @cached_property
    def values(self) -> tuple[tuple[str, sp.Expr | Formula], ...]:
        """Every number and formula in it, once for each name that it has."""
        inputs = [("input_var", value) for value in (self.input_var, self.fixed_point) if value is not None]
        return tuple(dict.fromkeys([*self.tree.values(), *inputs]))

    @cached_property
    def formulas(self) -> tuple[Formula, ...]:
        """The distinct activations."""
        return tuple(value for _, value in self.values if isinstance(value, Formula))

    @cached_property
    def symbols(self) -> tuple[sp.Symbol, ...]:
        """What has no value yet, but for the moments of the generic activation."""
        parts = (value.parameters if isinstance(value, Formula) else value.free_symbols for _, value in self.values)
        return ordered({symbol for part in parts for symbol in part if symbol.is_Symbol} - {mu.label})

    def mapped(self, change: Callable[[Any], Any]) -> "Model":
        """The same network with ``change`` applied to each of its `values`."""
        fixed_point = None if self.fixed_point is None else change(self.fixed_point)
        return Model(self.tree.mapped(change), self.input_width, change(self.input_var), fixed_point, self.input_mean)

    def given(self, values: Mapping[str, sp.Expr]) -> "Model":
        """The same network with these values for the symbols of these names."""

        def change(value: sp.Expr | Formula) -> sp.Expr | Formula:
            if isinstance(value, Formula):
                return value.given({s: values.get(str(s), s) for s in value.parameters})
            known = {s: values[str(s)] for s in value.free_symbols if str(s) in values}
            return substitute(value, known) if known else value

        return self.mapped(change)

    def require_numeric(self) -> "Model":
        """This network, if no symbol is left in it."""
        for name, value in self.values:
            if isinstance(value, Formula):
                value.require_numeric()
            elif not value.is_number:
                require_numbers("depth" if name == "times" else name, value)
        return self

    def require_shallow(self) -> "Model":
        """This network, if work that must visit every layer can do so."""
        require_numbers("depth", self.depth)
        limits.at_most(int(self.depth), limits.DISTINCT_LAYERS, "layers that are computed one by one")
        return self

    @cached_property
    def _runs(self) -> Runs | None:
        found, width, layers = [], self.input_width / self.output_width, iter(self.tree.layers)
        for layer in layers:
            count, pair = (layer.times, layer.layers) if isinstance(layer, Repeat) else (1, (layer, next(layers, None)))
            match pair:
                case Linear() as linear, Elementwise(formula):
                    after = linear.output_width(width * self.output_width) / self.output_width
                    first = Dense(formula, linear.weight_var, linear.bias_var, linear.weights, width, after)
                    found += [(first, sp.S.One), (replace(first, width_in=after), count - 1)]
                    width = after
                case _:
                    return None
        groups = groupby((run for run in found if run[1] != 0), key=lambda run: run[0])
        return tuple((dense, sp.Add(*(count for _, count in group))) for dense, group in groups)

    @property
    def is_plain(self) -> bool:
        """Whether it is y^l = W^l x^(l-1) + b^l and x^l = φ(y^l), for l = 1..L, and nothing else."""
        return self._runs is not None

    @property
    def runs(self) -> Runs:
        """A plain network as runs of equal dense layers, so that depth costs nothing and can be a symbol."""
        if self._runs is None:
            raise InputError("This needs a plain network, in which Linear layers and activations alternate.")
        return self._runs

    def dense_layers(self) -> Iterator[Dense]:
        """Every layer of a plain network in order."""
        for dense, count in self.require_shallow().runs:
            yield from repeat(dense, int(count))

    def __str__(self) -> str:
        """The call of `sequential` that builds it."""
        inputs = {"input_width": 1, "input_var": 1, "input_mean": 0}
        return as_call("sequential", self.tree.layers, **{k: (getattr(self, k), usual) for k, usual in inputs.items()})

    @property
    def first_variance(self) -> sp.Expr:
        """q^1 of a plain network, equation (2.2)."""
        first = self.runs[0][0]
        return first.weight_var * self.input_var + first.bias_var if self.fixed_point is None else self.fixed_point
