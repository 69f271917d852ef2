"""The exact description of a network, which every other part reads."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat

import sympy as sp

from symjac import limits
from symjac.formulas.formula import Formula
from symjac.inputs.exact import require_numbers
from symjac.numerics.caching import cached_property


@dataclass(frozen=True)
class Layer:
    """y = W x + b, then φ(y). Widths are relative to the network's last: n_(l-1)/n_L and n_l/n_L."""

    formula: Formula
    weight_var: sp.Expr
    bias_var: sp.Expr
    weights: str  # a key of `free.nodes.ensembles.WEIGHTS`
    width_in: sp.Expr
    width_out: sp.Expr


@dataclass(frozen=True)
class Architecture:
    """Runs of equal layers with their lengths, so that depth costs nothing and can be a symbol."""

    runs: tuple[tuple[Layer, sp.Expr], ...]
    input_var: sp.Expr
    fixed_point: sp.Expr | None = None  # q*, when every layer has that variance

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash((self.runs, self.input_var, self.fixed_point))

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Architecture, (self.runs, self.input_var, self.fixed_point)  # hashes differ between processes

    @cached_property
    def depth(self) -> sp.Expr:
        return sp.Add(*(length for _, length in self.runs))

    @property
    def first_variance(self) -> sp.Expr:
        """q^1, equation (2.2)."""
        first = self.runs[0][0]
        return first.weight_var * self.input_var + first.bias_var if self.fixed_point is None else self.fixed_point

    def layers(self) -> Iterator[Layer]:
        """Every layer in order, for work that must visit each."""
        require_numbers("depth", self.depth)
        limits.at_most(int(self.depth), limits.DISTINCT_LAYERS, "layers that are computed one by one")
        for layer, length in self.runs:
            yield from repeat(layer, int(length))

    def require_numeric(self) -> "Architecture":
        """This architecture, if no symbol is left in it."""
        for layer, length in self.runs:
            layer.formula.require_numeric()
            for name, value in (("depth", length), ("weight_var", layer.weight_var), ("bias_var", layer.bias_var)):
                if not value.is_number:
                    require_numbers(name, value)
        require_numbers("input_var", self.input_var)
        return self
