"""What the layer after an activation means for the activation's dual."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

import sympy as sp

from symjac.formulas.formula import Formula, from_expression
from symjac.formulas.pieces import one_sided
from symjac.model.containers import Repeat, Residual, series
from symjac.model.layer import Layer
from symjac.model.leaves import Elementwise, LayerNorm, Linear
from symjac.numerics.float64 import FLOAT


def bias_floors(tree: Repeat, formula: Formula) -> Iterator[float]:
    """σb²/σw² of the `Linear` layer after each use of an activation, or 0 where another kind of layer comes next."""
    for layer, following in set(pairwise([*tree.unrolled(), None])):
        if isinstance(layer, Residual):
            yield from bias_floors(layer.branch, formula)
        elif isinstance(layer, Elementwise) and layer.formula == formula:
            yield FLOAT.number(following.bias_var / following.weight_var) if isinstance(following, Linear) else 0.0


@lru_cache(maxsize=64)
def _through_origin(formula: Formula) -> Formula:
    piece, side = formula.around_zero[0]
    height = one_sided(piece.value, sp.S.Zero, side)
    return formula if height == 0 else from_expression(formula.expression - height, formula.label)


def without_offsets(tree: Repeat) -> Repeat:
    """The same network with φ - φ(0) before each `LayerNorm`, which takes a constant away in any case.

    At a small variance E φ² - (E φ)² then doesn't cancel.
    """

    def shifted(layer: Layer, following: Layer | None) -> Layer:
        if isinstance(layer, Residual):
            return Residual.exactly(layers=without_offsets(layer.branch).layers, scale=layer.scale, skip=layer.skip)
        if isinstance(layer, Elementwise) and isinstance(following, LayerNorm):
            return Elementwise(_through_origin(layer.formula))
        return layer

    layers = list(tree.unrolled())
    return series(*map(shifted, layers, [*layers[1:], None])) if tree.reads_mean else tree
