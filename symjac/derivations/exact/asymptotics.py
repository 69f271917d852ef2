"""The density's power law at 0, from the pole of z(m) at m = -c, where c is the mass away from 0.

If z(m) has a pole of order j > 1 there, then m + c is like λ^(1/j), and the density Im m/(πλ) is like λ^(1/j - 1).
The order adds over the factors whose rank is c.
"""

import sympy as sp

from symjac.derivations.exact.generic import least_ranks, provided, symbolic_sign
from symjac.errors import NoClosedForm
from symjac.formulas.pieces import Piece
from symjac.formulas.shape import decay_rate, vanishing_order, zero_orders
from symjac.free.nodes.product import Product
from symjac.free.transform.densities import Density
from symjac.free.transform.measure import Measure, SlopeLaw
from symjac.inputs.guards import extremum

_NUMERICAL = "The law's logpdf gives the density however close to 0."


def _piece_orders(piece: Piece, q: sp.Expr) -> list[sp.Expr]:
    """1/α for each place that gives P(K < ε) a share like ε^α.

    A slope like |x - x0|^j gives 2j, and one like exp(-a x²) in a Gaussian tail gives 4aq.
    """
    orders = [2 * order for order in zero_orders(piece)]
    for end, side in ((piece.lower, -1), (piece.upper, 1)):
        is_tail = end == side * sp.oo
        orders.append(
            4 * q * decay_rate(piece.slope, side) if is_tail else 2 * vanishing_order(piece.slope, end, -side)
        )
    return orders


def _pole_order(law: Measure | None) -> sp.Expr:
    """Of z_K(m) at m = -P(K ≠ 0). It is 1 unless E 1/K is infinite, by more than a logarithm."""
    if law is None:
        raise NoClosedForm(
            f"The power law has no formula here for a sum or a skip that has the least rank. {_NUMERICAL}"
        )
    if law.is_discrete:
        return sp.S.One
    if isinstance(law, Density):
        first = law.pieces[0]
        orders = [1 / (1 + vanishing_order(first.value, first.lower, 1))] if first.lower == 0 else []
    elif isinstance(law, SlopeLaw) and not (law.formula.is_generic or law.formula.parameters):
        orders = [order for piece in law.formula.pieces if not piece.is_linear for order in _piece_orders(piece, law.q)]
    else:
        raise NoClosedForm(
            f"The power law depends on where each slope vanishes: give the activation its values. {_NUMERICAL}"
        )
    order = extremum(sp.Max, sp.S.One, *orders)
    return order if order.is_number else sp.Max(*order.args)


def power_law(product: Product) -> sp.Expr:
    """The exponent e with log density ~ e log λ as λ → 0."""
    candidates = least_ranks(product.ranks)
    below_one = [rank for rank in candidates if rank != 1]
    if len(below_one) > 1:
        raise NoClosedForm(f"The power law depends on which layer has the least rank. {_NUMERICAL}")
    [least] = below_one or candidates
    if least == 1 and product.shape.jumps != 0:
        return sp.S.NegativeOne  # an essential singularity

    def is_least(rank: sp.Expr) -> bool:
        return symbolic_sign(rank - least) == 0

    order = sp.Add(*(exponent for root, exponent in product.z_powers.items() if is_least(root)))
    for node, count in product.implicit:
        if is_least(node.rank):  # S_K = (1 + m) z_K/m, whose 1 + m may cancel one order
            order += count * (_pole_order(node.own_law) - int(is_least(node.width)))
    if order.is_finite is not False and symbolic_sign(order - 1) in (-1, 0):
        reason = "has no pole at 0" if len(candidates) == 1 else "at 0 depends on the symbols: give them values"
        raise NoClosedForm(f"The density {reason}. {_NUMERICAL}")
    return provided(1 / order - 1, [order - 1, *(rank - least for rank in candidates if rank != least)])
