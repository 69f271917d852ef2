"""Terminal matrices that are exactly singular, which no amount of precision could show."""

import math

import sympy as sp

from symjac.formulas.pieces import Piece, one_sided
from symjac.formulas.shape import parity
from symjac.gaussian.single.integrands import power_integrand
from symjac.kernels.points import Points
from symjac.model.gram_network import GramNetwork
from symjac.symbols import x


def _kernel_parity(network: GramNetwork) -> int:
    """Of the terminal entry as a function of ρ. At depth 1 it is ρ E σ'σ', with no σ in it."""
    if network.depth == 1:
        return -parity(power_integrand(network.formula, 0, 1))
    return parity(power_integrand(network.formula, 1, 0))


def _odd_part_is_linear(network: GramNetwork) -> bool:
    """At depth 1 with σ' a constant plus an odd function, as for ReLU and softplus."""
    formula = network.formula
    centre = sum(one_sided(piece.slope, sp.S.Zero, side) for piece, side in formula.around_zero) / 2
    return network.depth == 1 and parity(tuple(Piece(p.lower, p.upper, p.slope - centre) for p in formula.pieces)) < 0


def _feature_count(network: GramNetwork, rank: int) -> float:
    """The dimension of the polynomials on a sphere that the terminal kernel of a polynomial σ can span."""
    power = int(sp.degree(network.formula.pieces[0].value, x))
    if power > 1 and network.depth > 20:
        return math.inf if rank > 1 else 2
    degree = power**network.depth
    other_parity = 0 if _kernel_parity(network) else math.comb(rank + degree - 2, degree - 1)
    return math.comb(rank + degree - 1, degree) + other_parity


def why_singular(network: GramNetwork, points: Points) -> str | None:
    """The reason, if the points and the activation's symmetry force the least eigenvalue to be 0."""
    pairs = points.parallel_pairs()
    seen: dict[int, int] = {}  # the opposite of each row that has one
    for row, first, sign in pairs:
        if sign > 0 or first in seen:
            return f"rows {(first if sign > 0 else seen[first]) + 1} and {row + 1} have the same direction"
        seen[first] = row
    if pairs and _kernel_parity(network):
        return f"rows {pairs[0][1] + 1} and {pairs[0][0] + 1} are opposite, and the kernel is odd or even"
    if pairs and _odd_part_is_linear(network) and points.rank(list(seen)) < len(seen):
        return "the kernel's odd part is linear, and the opposite pairs of rows are linearly dependent"
    pieces = network.formula.pieces
    if len(pieces) == 1 and pieces[0].value.is_polynomial(x):
        features = _feature_count(network, points.rank(range(len(points))))
        if features < len(points):
            return f"the activation is a polynomial, so the matrix has rank at most {features}"
    return None
