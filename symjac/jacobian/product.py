"""The law of J Jᵀ as a product: one slope law and one weight matrix for each layer."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import dataclass

import sympy as sp

from symjac import limits
from symjac.free.nodes.ensembles import WEIGHTS
from symjac.free.nodes.factors import Diagonal, Factor, Factors, Product, counted
from symjac.free.transform.measure import slope_law
from symjac.model.architecture import Architecture
from symjac.numerics.arithmetic import Arithmetic
from symjac.propagation.variances import layer_variance, variance_steps


def layer_factors(
    architecture: Architecture, variance: Callable[[int], sp.Expr], ar: Arithmetic | None = None
) -> Factors:
    """The factors of J Jᵀ, given q^l for each layer l from 1. The depth may be a symbol if the layers are equal."""
    factors: list[tuple[Factor, sp.Expr]] = []
    position = 0
    for layer, length in architecture.runs:
        if layer.formula.has_fixed_slope_law:
            laws = [(sp.S.One, length)]
        elif architecture.fixed_point is not None:
            laws = [(architecture.fixed_point, length)]
        else:
            end = position + int(length)
            if ar is None:
                limits.at_most(end, limits.DISTINCT_LAYERS, "layers with different variances")
            changes = range(end) if ar is None else variance_steps(ar, architecture, True)[0]
            starts = [position, *changes[bisect_right(changes, position) : bisect_left(changes, end)]]
            laws = [(variance(a + 1), sp.Integer(b - a)) for a, b in zip(starts, [*starts[1:], end], strict=True)]
        varying = not layer.formula.has_fixed_slope_law and architecture.fixed_point is None
        factors += [
            (Diagonal(slope_law(layer.formula, q), layer.width_out, varying and count != 1), count) for q, count in laws
        ]
        factors.append((WEIGHTS[layer.weights].factor(layer.weight_var, layer.width_in), length))
        position += int(length) if length.is_number else 0
    return counted(factors)


@dataclass(frozen=True)
class JacobianProduct(Product):
    architecture: Architecture

    def factors(self, ar: Arithmetic | None = None) -> Factors:
        return layer_factors(self.architecture, lambda layer: layer_variance(self.architecture, layer), ar)
