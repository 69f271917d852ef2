"""The summands of several sums, and how each responds when its sum's Cauchy transform G changes.

With q = 1/(1 + ρ), a summand is at the point z_i where its own transform is the sum's:

    log G = log(1 + u_i) + q log z_i(u_i).

**The branch.** The subordination functions ω_i = z_i^(-q) = (1 + u_i)/G stay in the half-plane of the argument, and
only one solution has them all there. At ρ = 1, or for a subtracted summand, -ω_i takes the place of ω_i when its real
part is negative, and then z_i and all the summand's unknowns are in the *lower* half-plane. Such a summand is called
mirrored: it is evaluated at the conjugates, where its G is -conj(G).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy as sp

from symjac.free.nodes.halfplane import HALF_TURN_DUST, reflected, split_angle
from symjac.free.nodes.product import Product
from symjac.free.nodes.product_stack import LogZ, ProductStack
from symjac.free.nodes.terms import Members
from symjac.numerics.arithmetic import Arithmetic, Complexes, Floats, Mask, Reals

_LARGE = 2  # |1 + u| beyond which 1/G is nearly linear in log v


@dataclass(frozen=True, eq=False)
class Summand:
    product: Product
    count: sp.Expr
    sign: int  # -1 if it is subtracted


@dataclass(frozen=True)
class Responses:
    """The summands to first order, as their sums see them, whether or not they are mirrored.

    For a change g in log G, each log v_i must change by ``gear`` g - ``lag``. Its u_i then changes by
    ``conductance`` g - ``drift``.
    """

    miss: Complexes  # the summand's log G less the sum's
    u: Complexes
    speed: Complexes  # du/d log v_i
    gear: Complexes
    lag: Complexes
    part: Complexes  # see `least_part`
    implied_part: Complexes  # the same, but with 1 + u_i taken as G ω_i where G is near 0 or ∞
    conductance: Complexes
    drift: Complexes
    at_rank: Mask
    at_one: Mask
    blur: Reals  # the relative rounding error of the gear, in units of eps


def least_part(m: Complexes, rest: Complexes, one_more: Complexes) -> tuple[Complexes, Mask, Mask]:
    """The least of m, m + c and m + 1, so that a sum of such parts keeps its digits; and where it is the last two."""
    size, rest_size = abs(m), abs(rest)
    at_one = np.asarray(abs(one_more) < np.minimum(size, rest_size), dtype=bool)
    at_rank = np.asarray(rest_size < size, dtype=bool) & ~at_one
    return np.where(at_one, one_more, np.where(at_rank, rest, m)), at_rank, at_one


class Summands(Members):
    """A row for each summand of some sums with one ρ."""

    def __init__(self, ar: Arithmetic, sums: Sequence[Any]) -> None:
        self.places = [(row, place) for row, node in enumerate(sums) for place in range(len(node.summands))]
        super().__init__(len(sums), [row for row, _ in self.places])
        summands = [own for node in sums for own in node.summands]
        self.ar, self.rho = ar, sums[0].rho
        self.products = ProductStack(ar, [own.product for own in summands], are_summands=True)
        self.counts = ar.array([own.count for own in summands])[:, None]
        self.is_subtracted = np.array([own.sign < 0 for own in summands], dtype=bool)[:, None]
        self.is_skip = np.array([own is node.skip for node in sums for own in node.summands], dtype=bool)[:, None]

    def weighted(self, terms: Any) -> Any:
        """Σ n_i times the terms, for each sum."""
        return self.total(self.counts * terms)

    def mirrored(self, one_more: Complexes, w: Complexes, x: Complexes) -> tuple[Mask, Complexes]:
        """Which summands are mirrored, and their unknowns x as they see them. The sums have 1 + m and w."""
        ar, mirrored = self.ar, self.is_subtracted
        if self.rho:  # by the sign of Re ω_i
            root = ar.sqrt(w)
            cauchy = self.each(one_more * ar.complex(ar.real(root), abs(ar.imag(root))))
            own = self.products.mgf(x)[1] + self.products.zero_mass
            side = ar.real(own) * ar.real(cauchy) + ar.imag(own) * abs(ar.imag(cauchy))
            mirrored = np.asarray(ar.settle(side) < 0, dtype=bool)
        return mirrored, self.reflected(x, mirrored)

    def reflected(self, x: Complexes, mirrored: Mask) -> Complexes:
        """Values for the summands' last unknowns, or for all, conjugated where their summand is mirrored."""
        owners = self.products.owners[len(self.products.owners) - len(x) :]
        return reflected(self.ar, x, mirrored[owners]) if mirrored.any() else x

    def responses(self, logs: LogZ, mirrored: Mask, size: Reals, angle: Reals, turns: Floats) -> Responses:
        """From the summands' own equations, and each one's sum's log G = ``size`` + i (``angle`` + π ``turns``).

        Newton's method would crawl on the miss in log G where G is near 0 or ∞. So where u_i is large the step is for
        the miss in 1/G, and where u_i passes through -1 it is for the miss in G.
        """
        ar, products, power = self.ar, self.products, 1 + self.rho
        one_more = logs.rest + products.zero_mass
        more_size, (more_angle, more_turn) = abs(one_more), split_angle(ar, one_more)
        if mirrored.any():
            angle, turns = np.where(mirrored, -angle, angle), np.where(mirrored, 1 - turns, turns)
        size, turns = ar.log(more_size) + logs.size / power - size, more_turn + logs.turns / power - turns
        angle = more_angle + logs.angle / power - angle + ar.pi * np.where(np.abs(turns) < HALF_TURN_DUST, 0.0, turns)
        miss, (part, at_rank, at_one) = ar.complex(size, angle), least_part(logs.m, logs.rest, one_more)

        speed, z_shift, z_slope = logs.m * logs.rest / products.rank, logs.shift / power, logs.slope / power
        gear = 1 / ar.settle((growth := speed / one_more) + z_slope)
        blur, lag = (abs(growth) + logs.slope_size / power) * abs(gear), (miss + z_shift) * gear
        conductance, drift, implied_part = speed * gear, speed * lag, part
        is_large, is_small = more_size > _LARGE, at_one & (more_size * _LARGE < abs(logs.rest))
        if (is_linear := (is_large | is_small) & (abs(size) < _LARGE)).any():
            ratio = ar.exp(miss)
            implied, factor = one_more / ratio, np.where(is_large, ratio, 1 / ratio)  # the first is G ω_i
            lag = np.where(is_linear, (np.where(is_large, factor - 1, 1 - factor) + z_shift) * gear, lag)
            gear = np.where(is_linear, factor * gear, gear)
            conductance = np.where(is_linear, implied * (1 - z_slope * gear), conductance)
            drift = np.where(is_linear, implied * (z_shift - z_slope * lag), drift)
            implied_part = np.where(is_linear, part + (implied - one_more), part)
        numbers = np.array([miss, logs.m, speed, gear, lag, part, implied_part, conductance, drift])
        return Responses(*reflected(ar, ar.settle(numbers), mirrored), at_rank, at_one, blur)  # type: ignore[call-arg]
