"""The moments of a product as numbers, from the series of its S-transform."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import flint
import sympy as sp

from symjac.errors import LostPrecision
from symjac.free.nodes.product import Product
from symjac.free.nodes.series import Share, lagrange, log_gain
from symjac.numerics.arithmetic import Arithmetic, Real, Reals
from symjac.numerics.multi import series_length
from symjac.numerics.precision import require_accuracy

_SHAKE = 2.0**-47  # relative: well above the error of a law's moment in float64
_BITS_PER_TERM = 8  # the series alternate and grow geometrically, so they cancel by a few bits for each term


def _inverted(ar: Arithmetic, parts: list[tuple[Any, Share]], number: Callable[[Any], Real], orders: range) -> Reals:
    shares = [share.converted(number) for _, share in parts]
    mean = math.prod(number(scale) ** share.count for (scale, _), share in zip(parts, shares, strict=True))
    gain = log_gain(shares, flint.arb_series, orders[-1])
    return ar.settle(ar.array([mean**k * lagrange(gain, flint.arb_series, k) for k in orders]))


def moments(ar: Arithmetic, product: Product, order: int, *, first: int = 1) -> list[Real]:
    """m_first, ..., m_order. Only the factors' own moments are taken in ``ar``; the series need more bits."""
    if ar.is_float and all(law.is_discrete for law in product.laws):
        raise LostPrecision("with no integrals to take, more bits cost nothing")
    parts, orders = product.shares(lambda law: law.moments(ar, order), order), range(first, order + 1)
    longer = ar if ar.is_rigorous else ar.longer(ar.bits + 32 + _BITS_PER_TERM * order)
    shakes = (1 + _SHAKE * math.cos(k * k) for k in itertools.count())

    def exact(value: Any) -> Real:
        return longer.settle(longer.number(value if isinstance(value, sp.Rational) else ar.number(value)))

    def shaken(value: Any) -> Real:
        return exact(value) * (1 if isinstance(value, sp.Rational) else next(shakes))

    with longer.working(), series_length(order + 1):
        values = _inverted(longer, parts, exact, orders)
        if ar.is_float:  # it has no second run: shake the rounded inputs, to see how much gets through
            change = longer.floats(_inverted(longer, parts, shaken, orders) / values - 1)
            require_accuracy(ar, abs(change), 1, "the series for the moments cancel")
    values = ar.array(values)
    ar.require_range(values, "a moment", margin=1)
    return list(values)
