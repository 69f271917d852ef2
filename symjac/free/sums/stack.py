"""The equations of sums, in numbers.

A sum's unknowns are its own point w, and for each summand v_i = u_i/(u_i + c_i) and the unknowns of its product. With
q = 1/(1 + ρ), the Cauchy transform G = y^q is the same for the sum and for each summand at its own point z_i:

    log G = log(1 + m) + q log w = log(1 + u_i) + q log z_i(u_i),      m = Σ n_i u_i.

To first order each u_i moves with log G, so the summands act as conductances in parallel, and eliminating them costs
one division each.

**The branch.** The subordination functions ω_i = z_i^(-q) stay in the half-plane of the argument, and only one
solution has them all there. At ρ = 1, or for a subtracted summand, -ω_i takes the place of ω_i when its real part is
negative, and then z_i and all the summand's unknowns are in the *lower* half-plane. Such a summand is called mirrored:
it is evaluated at the conjugates, where its G is -conj(G).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy as sp

from symjac.errors import LostPrecision
from symjac.free.nodes.halfplane import HALF_TURN_DUST, reflected, split_angle, supplement, upper
from symjac.free.nodes.levels import added_levels, inner_levels, proper_levels
from symjac.free.nodes.product import Product
from symjac.free.nodes.products import LogZ, Members, Products, shifted
from symjac.free.nodes.stack import Angles, GapLevels, Linearised, RealRanges, Stack
from symjac.free.solve.equation import ProductEquation
from symjac.free.solve.inverses import negative_axis
from symjac.numerics.arithmetic import Arithmetic, Complexes, Floats, Indices, Mask, Real, Reals
from symjac.numerics.caching import cached_property
from symjac.symbolic.computed import Computed
from symjac.symbolic.constants import sign

_LARGE = 2  # |1 + u| beyond which 1/G is nearly linear in log v


@dataclass(frozen=True, eq=False)
class Summand:
    product: Product
    count: sp.Expr
    sign: int  # -1 if it is subtracted


class SumStack(Stack):
    """Sums with one ρ. The unknowns are each sum's w, and then those of all their summands' products."""

    def __init__(self, ar: Arithmetic, nodes: Sequence[Any]) -> None:
        self.ar, self.nodes, self.rho = ar, nodes, nodes[0].rho
        places = [(row, place) for row, node in enumerate(nodes) for place in range(len(node.summands))]
        summands = [nodes[row].summands[place] for row, place in places]
        self.members = Members(len(nodes), [row for row, _ in places])
        self.summands = Products(ar, [own.product for own in summands], are_summands=True)
        self.counts = ar.array([own.count for own in summands])[:, None]
        self.is_subtracted = np.array([own.sign < 0 for own in summands], dtype=bool)[:, None]
        self.rank, self.zero_mass, self.shift, self.variance = ar.array(
            [[[n.rank / n.width], [n.nullity / n.width], [n.shift], [n.variance]] for n in nodes]
        ).transpose(1, 0, 2)
        self.rank_excess = np.array([[sign(node.rank_excess)] for node in nodes])  # its sign
        self.integrals, role = self.summands.integrals, nodes[0].kind
        self.labels = [(role, node) for node in nodes]
        for (inner_role, inner), owner in zip(self.summands.labels, self.summands.owners, strict=True):
            row, place = places[owner]
            self.labels.append(((role, place, inner_role), (nodes[row], place, inner)))

    @cached_property
    def owners(self) -> Indices:
        return np.append(np.arange(len(self.nodes)), self.members.owners[self.summands.owners])

    @cached_property
    def _means(self) -> tuple[Reals, Reals]:
        """Roughly: each sum's mean, and each summand's over that, with its sign."""
        own = self.ar.exp(self.summands.log_mean) * np.where(self.is_subtracted, -1, 1)
        self.ar.require_range(own, "the mean of a summand")
        mean = self.ar.settle(self.members.total(self.counts * own) + self.shift)
        return mean, own / self.members.each(mean)

    @property
    def log_mean(self) -> Reals:
        return self.ar.log(self._means[0])

    @property
    def spread(self) -> Reals:
        mean, weights = self._means
        parts = self.members.total(self.counts * abs(weights) * self.summands.spread)
        return 1 + self.rho + parts + self.variance / mean / mean

    def start(self, m: Complexes, rest: Complexes) -> Complexes:
        """Each u_i takes its share of the mean, as it does for small m. Past m = -c there is no such guess."""
        ar, summands, (mean, weights) = self.ar, self.summands, self._means
        scaled = np.where(ar.real(rest) > 0, ar.real(m / rest) * self.rank, ar.array(math.nan))
        v = np.minimum(self.members.each(scaled) * weights / summands.rank, 1 / (4 * summands.spread))
        inner = summands.start(*summands.mgf(ar.complex(ar.settle(v))))
        return np.concatenate([ar.complex(ar.settle(scaled / mean)), inner])

    def _cauchy(self, m: Complexes, rest: Complexes, w: Complexes) -> Complexes:
        """G = (1 + m) w^q."""
        return shifted(m, rest, 1, self.zero_mass) * (self.ar.sqrt(w) if self.rho else w)

    def _mirrored(self, m: Complexes, rest: Complexes, x: Complexes) -> tuple[Mask, Complexes]:
        """Which summands are mirrored, by the sign of Re ω_i = Re (1 + u_i)/G; and their unknowns as they see them."""
        ar, inner, mirrored = self.ar, x[len(self.nodes) :], self.is_subtracted
        if self.rho:
            cauchy = self.members.each(self._cauchy(m, rest, upper(ar, x[: len(self.nodes)])))
            one_more = shifted(*self.summands.mgf(inner), 1, self.summands.zero_mass)
            side = ar.real(one_more) * ar.real(cauchy) + ar.imag(one_more) * abs(ar.imag(cauchy))
            mirrored = np.asarray(ar.settle(side) < 0, dtype=bool)
        return mirrored, reflected(ar, inner, mirrored[self.summands.owners])

    def confine(self, m: Complexes, rest: Complexes, x: Complexes) -> Complexes:
        mirrored, inner = self._mirrored(m, rest, x)
        inner = reflected(self.ar, self.summands.confine(inner), mirrored[self.summands.owners])
        return np.concatenate([upper(self.ar, x[: len(self.nodes)]), inner])

    def _excess_rank(self, at_rank: Mask, own_at_rank: Mask | bool) -> tuple[Reals, Reals]:
        """c, where ``own_at_rank``, less the ranks of the summands ``at_rank``; and the size of what that rounds."""
        ranks, own = self.counts * self.summands.rank * (1 * at_rank), self.rank * (1 * own_at_rank)
        cancels = own_at_rank & (self.rank_excess <= 0) & (self.members.total(1 * ~at_rank) == 0)
        rounded = self.members.total(ranks * (self.summands.zero_mass != 0)) + own * (self.zero_mass != 0)
        return (own - self.members.total(ranks)) * ~cancels, rounded * ~cancels

    def _misses(self, own_more: Complexes, w: Complexes, logs: LogZ, one_more: Complexes, mirrored: Mask) -> Complexes:
        """log G of each summand less that of its sum, as the summand sees it. The half turns are kept apart."""
        ar, each, power = self.ar, self.members.each, 1 + self.rho
        (own_angle, own_turn), (w_angle, w_turn) = split_angle(ar, own_more), split_angle(ar, w)
        own_angle, own_turns = each(own_angle + w_angle / power), each(own_turn + w_turn / power)
        angle, turn = split_angle(ar, one_more)
        turns = turn + logs.turns / power - np.where(mirrored, 1 - own_turns, own_turns)
        angle = angle + logs.angle / power - np.where(mirrored, -own_angle, own_angle)
        size = ar.log(abs(one_more) / each(abs(own_more))) + (logs.size - each(ar.log(abs(w)))) / power
        return ar.complex(size, angle + ar.pi * np.where(np.abs(turns) < HALF_TURN_DUST, 0.0, turns))

    def linearise(self, m: Complexes, rest: Complexes, x: Complexes) -> Linearised:
        """The residuals are Σ n u_i - m for each sum, and the miss in log G for each summand.

        Newton's method would crawl on those where G is near 0 or ∞. So the step is for the first divided by G, which
        is Σ n (ω_i - 1/G) - (ω - 1/G). Where u_i is large it is for the miss in 1/G, with ω_i taken from its z_i,
        and where u_i passes through -1, for the miss in G.
        """
        ar, summands, each, total = self.ar, self.summands, self.members.each, self.members.total
        w, (mirrored, inner), power = x[: len(self.nodes)], self._mirrored(m, rest, x), 1 + self.rho
        logs = summands.log_z(inner)
        own_more, one_more = shifted(m, rest, 1, self.zero_mass), shifted(logs.m, logs.rest, 1, summands.zero_mass)
        misses = self._misses(own_more, w, logs, one_more, mirrored)
        small_parts, at_rank, at_one = _split(logs.m, logs.rest, one_more)

        # To first order, each log v_i changes by gears · (the change in log G) - lags, and so its u_i by
        # conductances · (the change in log G) - drifts.
        speeds, z_shift, z_slope = logs.m * logs.rest / summands.rank, logs.shift / power, logs.slope / power
        gears = 1 / ar.settle(speeds / one_more + z_slope)
        blurs = (abs(speeds / one_more) + logs.slope_size / power) * abs(gears)
        lags = (misses + z_shift) * gears
        if np.any(is_small := at_one & (abs(one_more) * _LARGE < abs(logs.rest)) & (abs(ar.real(misses)) < _LARGE)):
            ratios = ar.exp(-misses)
            lags, gears = (
                np.where(is_small, (1 - ratios + z_shift) * gears, lags),
                np.where(is_small, ratios * gears, gears),
            )
        conductances, drifts, surplus_parts = speeds * gears, speeds * lags, small_parts
        if np.any(is_large := (abs(one_more) > _LARGE) & (abs(ar.real(misses)) < _LARGE)):
            ratios = ar.exp(misses)
            implied = one_more / ratios  # G ω_i
            lags, gears = (
                np.where(is_large, (ratios - 1 + z_shift) * gears, lags),
                np.where(is_large, ratios * gears, gears),
            )
            conductances = np.where(is_large, implied * (1 - z_slope * gears), conductances)
            drifts = np.where(is_large, implied * (z_shift - z_slope * lags), drifts)
            surplus_parts = np.where(is_large, small_parts + (implied - one_more), small_parts)
        parts = np.stack([misses, gears, lags, conductances, drifts, small_parts, surplus_parts])
        misses, gears, lags, conductances, drifts, small_parts, surplus_parts = reflected(
            ar, ar.settle(parts), mirrored
        )

        (own_part, own_at_rank, own_at_one), y = _split(m, rest, own_more), own_more * w
        excess, excess_size = self._excess_rank(at_rank, own_at_rank)
        excess = excess + (1 * own_at_one - total(self.counts * at_one))
        linear, quadratic = self.shift * y, self.variance * y * y
        others = excess - own_part + linear + quadratic
        residual, surplus = (total(self.counts * parts) + others for parts in (small_parts, surplus_parts))
        conductance = ar.settle(total(self.counts * conductances) + linear + 2 * quadratic - surplus)
        own_speed = m * rest / self.rank
        shift, slope = ar.settle((total(self.counts * drifts) - surplus) / conductance), own_speed / conductance

        v_shift, v_slope, owners = gears * each(shift) - lags, gears * each(slope), summands.owners[summands.count :]
        residuals, shifts, slopes = reflected(
            ar, np.stack([logs.residuals, logs.shifts, logs.slopes]), mirrored[owners]
        )
        weights, polynomial = self.counts * abs(conductances) / each(abs(conductance)), abs(linear) + 2 * abs(quadratic)
        terms = total(self.counts * abs(small_parts)) + abs(own_part) + polynomial
        noise = total(weights * (logs.noise / power + 4)) + (terms + excess_size) / abs(conductance)
        return Linearised(
            residual=np.concatenate([residual, misses, residuals]),
            shift=np.concatenate([power * shift, v_shift, shifts + slopes * v_shift[owners]]),
            slope=np.concatenate([power * (slope - own_speed / own_more), v_slope, slopes * v_slope[owners]]),
            slope_size=power
            * (abs(slope) * (total(weights * blurs) + polynomial / abs(conductance)) + abs(own_speed / own_more)),
            noise=power * noise,
            strain=np.concatenate([ar.floats(abs(misses)), ar.floats(2 * abs(residual) / terms), logs.strain]).max(
                axis=0
            ),
        )

    def angles(self, m: Complexes, rest: Complexes, x: Complexes) -> Angles:
        """P = T - (1 + ρ) log(1 + m) adds over the summands, and the semicircle adds -variance y²/2.

        For the angle below, a summand with u near -c_i is written in its own angle below, and the multiples of
        π - (1 + ρ) arg G that this brings are gathered, since they cancel as λ → 0.
        """
        ar, summands, total, power = self.ar, self.summands, self.members.total, 1 + self.rho
        mirrored, inner = self._mirrored(m, rest, x)
        own, (u, u_rest), cauchy = (
            summands.angles(inner),
            summands.mgf(inner),
            self._cauchy(m, rest, x[: len(self.nodes)]),
        )
        own_turn, turns = (
            power * ar.angle(ar.real(more), abs(ar.imag(more)))
            for more in (shifted(m, rest, 1, self.zero_mass), shifted(u, u_rest, 1, summands.zero_mass))
        )
        signed, semicircle = (
            np.where(mirrored, -self.counts, self.counts),
            self.variance * ar.real(cauchy) * ar.imag(cauchy),
        )
        above = total(signed * (own.above - turns)) + own_turn - semicircle
        above_size = total(self.counts * (own.above_size + turns)) + own_turn + abs(semicircle)

        is_near = np.asarray(abs(u_rest) < abs(u), dtype=bool) & ~self.is_subtracted
        excess, excess_size = self._excess_rank(is_near, True)
        opening = 2 * ar.angle(abs(ar.imag(cauchy)), ar.real(cauchy)) if self.rho else supplement(ar, cauchy)
        terms = np.where(is_near, own.below + summands.zero_mass * turns, turns - own.above)
        sizes = np.where(is_near, own.below_size + summands.zero_mass * turns, turns + own.above_size)
        below = excess * opening + total(signed * terms) - self.zero_mass * own_turn + semicircle
        below_size = abs(excess) * (abs(opening) + self.rho) + excess_size * abs(opening) + total(self.counts * sizes)
        return Angles(above, above_size, below, below_size + self.zero_mass * own_turn + abs(semicircle))

    def unknowns(self, m: Complexes, rest: Complexes, x: Complexes, row: int) -> list[Complexes]:
        inner, found = (
            x[len(self.nodes) :],
            [(self.ar.power(shifted(m, rest, 1, self.zero_mass), 1 + self.rho) * x[row])[row]],
        )
        for place in np.flatnonzero(self.members.owners == row):
            found += [self.summands.mgf(inner)[0][place], *self.summands.unknowns(inner, int(place))]
        return found

    def ranges(self, x: Reals) -> RealRanges:
        w = x[: len(self.nodes)]
        return RealRanges.joined(
            [RealRanges(0 * w, 0 * w, np.zeros(w.shape, dtype=bool)), self.summands.ranges(x[len(w) :])]
        )

    @property
    def is_bounded(self) -> Mask:
        return self.members.total(1 * ~self.summands.is_bounded) == 0

    @cached_property
    def has_bottom_gap(self) -> Mask:
        """Summands of low rank keep their own gaps. Otherwise a sum has one; at ρ = 1, if a summand dominates."""
        all_have_one = self.members.total(1 * ~self.summands.has_bottom_gap) == 0
        gaps = np.where(self.rank_excess > 0, True, all_have_one & (self.rank_excess < 0))
        for row, node in enumerate(self.nodes):
            if node.is_plain and [own.count for own in node.summands] == [1]:
                gaps[row] = all_have_one[row]
            elif self.rho and gaps[row] and self.rank_excess[row] > 0:
                gaps[row] = self._has_dominant_summand(row)
        return gaps

    def _has_dominant_summand(self, row: int) -> bool:
        """B_i plus the rest is invertible just if the rest's mean is below the harmonic mean of B_i B_iᵀ."""
        ar, node, first = self.ar, self.nodes[row], int(np.argmax(self.members.owners == row))
        means = [ar.number(mean) for mean in node.means]
        place = int(np.argmax(ar.array(means)))
        own, others = (
            node.summands[place],
            (ar.number(s.count) * means[i] for i, s in enumerate(node.summands) if i != place),
        )
        if (
            own.count != 1
            or self.summands.zero_mass[first + place, 0] != 0
            or not self.summands.has_bottom_gap[first + place, 0]
        ):
            return False
        ratio = _harmonic_mean(ar, own.product) / sum(others)
        if abs(ratio - 1) > ar.two_to(-ar.bits * 2 // 3):
            return bool(ratio > 1)
        return _exceeds_exactly(ar, node, place)

    @cached_property
    def inner_levels(self) -> list[GapLevels]:
        return [self._levels(row) for row in range(len(self.nodes))]

    def _levels(self, row: int) -> GapLevels:
        """Where G > 0 the summands' masses above add up, and where G < 0 their masses below.

        At ρ = 1 those are the masses of the symmetric laws, which are the same on both sides.
        """
        ar, summands, sides = self.ar, self.summands, ([], [])  # type: ignore[var-annotated]
        for place in np.flatnonzero(self.members.owners == row):
            inner, rank, zero_mass = inner_levels(summands, int(place)), summands.rank[place], summands.zero_mass[place]
            is_gap = [True, bool(summands.has_bottom_gap[place, 0] and (self.rho or zero_mass[0] != 0))]
            above = np.append(np.append(0 * rank, rank)[is_gap], inner.above)
            below = np.append(np.append(0 * rank, zero_mass)[is_gap], zero_mass + inner.below)
            radius = np.append(ar.zeros(sum(is_gap)), inner.radius)
            if self.rho:
                above, radius = np.append(above / 2, 1 - above / 2), np.tile(radius, 2)
            for side, masses in zip(
                sides, (below, above) if self.is_subtracted[place, 0] else (above, below), strict=True
            ):
                side.append((self.counts[place, 0] * masses, self.counts[place, 0] * radius[: len(masses)]))
        rank, zero_mass, (above, radius) = self.rank[row, 0], self.zero_mass[row, 0], added_levels(ar, sides[0])
        if self.rho:
            above, size = 2 * np.minimum(above, 1 - above), 2 * above
            return proper_levels(ar, above, size, rank - above, 2 + size, 2 * radius)
        below, other_radius = added_levels(ar, sides[1])
        pairs = (
            (above, 1 - below),
            (above, 1 + below),
            (rank - above, below - zero_mass),
            (1 + above, below),
            (radius, other_radius),
        )
        return proper_levels(ar, *(np.append(*pair) for pair in pairs))

    @property
    def origin_order(self) -> Floats:
        return np.ones((len(self.nodes), 1))


def _split(m: Complexes, rest: Complexes, one_more: Complexes) -> tuple[Complexes, Mask, Mask]:
    """The least of m, m + c and m + 1, so that a sum of such parts keeps its digits; and where it is the last two."""
    at_one = np.asarray(abs(one_more) < np.minimum(abs(m), abs(rest)), dtype=bool)
    at_rank = np.asarray(abs(rest) < abs(m), dtype=bool) & ~at_one
    return np.where(at_one, one_more, np.where(at_rank, rest, m)), at_rank, at_one


def _harmonic_mean(ar: Arithmetic, product: Product) -> Real:
    """1/E λ⁻¹ = 1/S(-1), for a law that keeps away from 0."""
    rest = ar.array([ar.eps * ar.eps])
    return (
        1
        / (
            ar.exp(negative_axis(lambda own: ProductEquation(own, product), ar, rest - 1, rest, exact=False).log_z)
            * rest
        )[0]
    )


def _exceeds_exactly(ar: Arithmetic, node: Any, place: int) -> bool:
    """Whether a summand's harmonic mean exceeds the rest's mean, when the two are equal to within rounding."""
    own, means = (
        node.summands[place].product,
        [s.count * mean for s, mean in zip(node.summands, node.means, strict=True)],
    )
    if not own.implicit and own.shape.jumps == 0:
        at_minus_one = sp.Mul(*((1 - 1 / root) ** exponent for root, exponent in own.shape.powers))
        difference = means[place] * (at_minus_one * sp.exp(-own.shape.drift) + 1) - sp.Add(*means)
        if not difference.has(Computed):
            return sign(difference) > 0
    if ar.is_float:
        raise LostPrecision("whether a block is invertible depends on means that differ by less than rounding")
    return False
