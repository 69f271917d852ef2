"""The moments and the variance of a law, in whichever variable it is read."""

import math

import numpy as np

from symjac.errors import LostPrecision
from symjac.free.distribution.fractional import log_moments, power_moment
from symjac.free.distribution.scales import Scale
from symjac.free.nodes.factors import Product
from symjac.free.nodes.moments import moments
from symjac.free.support.landscape import landscape
from symjac.numerics.arithmetic import Arithmetic, Values
from symjac.numerics.precision import require_accuracy


def scaled_moments(ar: Arithmetic, product: Product, scale: Scale, orders: range) -> list[Values]:
    """E X^k for each k ≥ 1, where X is λ on this scale."""
    powers = [scale.power * k for k in orders]
    if not scale.logarithmic and all(power.denominator == 1 for power in powers):
        return moments(ar, product, int(powers[-1]), first=int(powers[0]))
    land = landscape(ar, product)
    if scale.logarithmic and land.zero_mass != 0:
        return [ar.number((-1) ** k * math.inf) for k in orders]
    if land.is_atomic:
        return [(land.atom_masses * ar.power(scale.from_log(ar, land.atom_logs), k)).sum() for k in orders]
    if scale.logarithmic:
        found = log_moments(ar, product, orders[-1])
        return [found[k - 1] * ar.number(scale.power**k) for k in orders]
    return [
        moments(ar, product, int(power), first=int(power))[0]
        if power.denominator == 1
        else power_moment(ar, product, power)
        for power in powers
    ]


def variance(ar: Arithmetic, product: Product, scale: Scale) -> Values:
    land = landscape(ar, product)
    if land.is_atomic and land.zero_mass == 0 and len(land.atom_logs) == 1:
        return ar.number(0)
    mean, second = scaled_moments(ar, product, scale, range(1, 3))
    if scale.logarithmic and land.zero_mass != 0:
        return second
    difference = ar.settle(second - mean * mean)
    require_accuracy(ar, 2e-13 * second, difference, "the variance cancels")
    if not np.all(difference > ar.eps * second * 256):
        raise LostPrecision("the variance cancels")
    return difference
