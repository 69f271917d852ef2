"""A `Gram`'s matrices in ball arithmetic, and the exact reasons for which they can be singular."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import sympy as sp

from symjac import limits
from symjac.api.grams import Gram
from symjac.errors import InputError
from symjac.gaussian.enclosed.pairs import EnclosedPairs
from symjac.inputs.exact import whole
from symjac.inputs.guards import substitute
from symjac.kernels.matrices import symmetric
from symjac.messages import shorten
from symjac.model.signal import Signal
from symjac.numerics.arithmetic import Arithmetic, Indices, Reals
from symjac.numerics.caching import cached_property
from symjac.prover.expressions import Prover
from symjac.prover.regions import Span
from symjac.symbolic.constants import is_zero, try_sign
from symjac.symbols import x

MOST_LAYERS = 1000  # each adds several claims to a report

NullVector = tuple[tuple[sp.Expr, ...], str]  # with the reason that it is one


def require_gram(given: Any) -> Gram:
    if not isinstance(given, Gram):
        raise InputError(f"Expected the result of symjac.gram(); got {shorten(given)}.")
    limits.at_most(given.depth, MOST_LAYERS, "the depth of a checked Gram matrix")
    return given


class EnclosedGram:
    """Layer ``depth`` is the terminal matrix. Unless ``narrow``, costly entries stay wide."""

    def __init__(self, matrices: Any, narrow: bool = True) -> None:
        self.gram, self.narrow = require_gram(matrices), narrow
        self.formula, self.depth = matrices.formula.require_numeric(), matrices.depth
        self.scope = f"these {matrices.size} points"

    def layer_number(self, layer: Any) -> int:
        return self.depth if layer in (None, "terminal") else whole(layer, "layer", least=0, most=self.depth)

    def name(self, layer: int) -> str:
        if layer == self.depth:
            return "the terminal matrix"
        return f"{'K' if self.gram.c_res is None else 'S'}^{layer}"

    def is_residual(self, layer: int) -> bool:
        """Whether this layer adds a branch to the one before."""
        return self.gram.c_res is not None and 2 <= layer < self.depth

    @cached_property
    def _lines(self) -> list[tuple[int, int]]:
        """For each row, the first row on its line, and 1 or -1 for the side that it is on."""
        found = {row: (first, sign) for row, first, sign in self.gram.points.parallel_pairs()}
        return [found.get(row, (row, 1)) for row in range(self.gram.size)]

    @cached_property
    def _distinct(self) -> tuple[Indices, Indices]:
        """The rows that no repetition or symmetry determines, and every row's place among those."""
        codes = [first * 2 + (sign < 0 and not self._parity) for first, sign in self._lines]
        return np.unique(codes, return_index=True, return_inverse=True)[1:]

    def states(self, ar: Arithmetic, *, entries: bool = True) -> Iterator[Signal]:
        """Every layer and then the terminal matrix; without ``entries``, their diagonals and means alone."""
        rows = self._distinct[0][: None if entries else 1]
        left, right = np.triu_indices(len(rows), 1)
        inputs = self.gram.points.correlations(ar, rows[left], rows[right])
        return self.gram.network.states(ar, EnclosedPairs(ar, self.formula, self.narrow), inputs)

    def state(self, ar: Arithmetic, layer: int, *, entries: bool = True) -> Signal:
        return next(islice(self.states(ar, entries=entries), layer, None))

    def _signs(self, layer: int) -> list[int]:
        """The sign with which each row copies its distinct row."""
        flips = [sign < 0 and self._parity and (layer == 0 or self._parity < 0) for _, sign in self._lines]
        return [-1 if flip else 1 for flip in flips]

    def matrix(self, state: Signal, layer: int) -> Reals:
        (rows, places), signs = self._distinct, np.array(self._signs(layer), dtype=object)
        return symmetric(state.entries, state.variance, len(rows))[np.ix_(places, places)] * np.outer(signs, signs)

    @cached_property
    def _parity(self) -> int:
        """1 or -1 if σ is provably even or odd, and otherwise 0."""
        value, region = self.formula.expression, {x: Span(sp.S.Zero, sp.oo)}
        return next((s for s in (1, -1) if Prover().zero(value - s * substitute(value, {x: -x}), region).proved), 0)

    def null_vector(self, layer: int) -> NullVector | None:
        """An exact one, if repeated, opposite or linearly dependent points give one."""
        (rows, places), signs = self._distinct, self._signs(layer)
        for row, first in enumerate(rows[places].tolist()):
            if row != first:
                vector = tuple(sp.Integer((i == first) - signs[row] * (i == row)) for i in range(self.gram.size))
                opposite = f"are opposite and σ is {'even' if self._parity > 0 else 'odd'}"
                cause = "have the same direction" if self._lines[row] == self._lines[first] else opposite
                effect = "equal" if signs[row] > 0 else "opposite"
                return vector, f"Points {first + 1} and {row + 1} {cause}, so their rows are {effect}."
        is_linear = self.formula.is_homogeneous and not self.formula.kinks
        return self._dependence() if layer == 0 or is_linear else None

    def _dependence(self) -> NullVector | None:
        """Σ c_i x_i = 0 among the rows as given, which is Σ c_i |x_i| = 0 among their directions."""
        points = self.gram.points
        if points.rank(range(len(points))) == len(points):
            return None
        rows = sp.Matrix(self.gram.rows[: points.table.shape[1] + 1])
        for weights in rows.T.nullspace(iszerofunc=is_zero)[:1]:
            if all(try_sign(total) == 0 for total in rows.T * weights):
                squares = (rows[i, :].dot(rows[i, :]) for i in range(rows.rows))
                vector = [c * sp.sqrt(square, evaluate=square == 1) for c, square in zip(weights, squares, strict=True)]
                reason = "The points are linearly dependent, and the matrix is a multiple of their inner products."
                return (*vector, *[sp.S.Zero] * (len(points) - len(vector))), reason
        return None
