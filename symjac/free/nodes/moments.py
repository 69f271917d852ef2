"""The moments of a product as numbers, from the series of its S-transform."""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import flint
import sympy as sp

from symjac.errors import LostPrecision
from symjac.free.nodes.node import LawMoments, Node, Tree
from symjac.free.nodes.product import merge
from symjac.free.nodes.series import Share, lagrange, log_gain
from symjac.numerics.arithmetic import SMALLEST_FLOAT, Arithmetic, Values
from symjac.numerics.multi import series_length
from symjac.numerics.precision import multi, require_accuracy


def mean_and_share(node: Node, count: sp.Expr, law_moments: LawMoments) -> tuple[Any, Share]:
    mean, share = node.share(law_moments, 0)
    return mean, replace(share, count=count)


def _inverted(parts: list[tuple[Any, Share]], number: Callable[[Any], Any], orders: range) -> list[Values]:
    shares = [share.converted(number) for _, share in parts]
    mean = math.prod(number(scale) ** share.count for (scale, _), share in zip(parts, shares, strict=True))
    gain = log_gain(shares, flint.arb_series, orders[-1])
    return [mean**k * lagrange(gain, flint.arb_series, k) for k in orders]


def moments(ar: Arithmetic, tree: Tree, order: int, *, first: int = 1) -> list[Values]:
    """m_first, ..., m_order. Only the factors' own moments are taken in ``ar``; the series need more."""
    product, orders = merge(tree, ar), range(first, order + 1)
    if ar.is_float and all(law.is_discrete for law in product.laws):
        raise LostPrecision("with no integrals to take, more bits cost nothing")
    parts = product.shares(lambda law: law.moments(ar, order), order)
    # The series alternate and grow geometrically, so they cancel by a few bits for each term.
    longer = ar if ar.is_rigorous else multi(ar.bits + 32 + 8 * order)
    with longer.working(), series_length(order + 1):
        values = ar.settle(
            longer.array(_inverted(parts, lambda value: longer.settle(longer.number(ar.number(value))), orders))
        )
        if ar.is_float:  # shake the rounded inputs by far more than their errors, to see what gets through
            shakes = (1 + 2.0**-47 * math.cos(k * k) for k in itertools.count())
            shaken = _inverted(
                parts,
                lambda v: longer.number(ar.number(v)) * (1 if isinstance(v, sp.Rational) else next(shakes)),
                orders,
            )
            require_accuracy(ar, abs(longer.floats(shaken / values - 1)), 1, "the series for the moments cancel")
            if not all(SMALLEST_FLOAT < value < 1e308 for value in values):
                raise LostPrecision("a moment is outside the range of float64")
            return list(ar.array(values))
        return list(values)
