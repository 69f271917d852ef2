"""The equations of sums, in numbers.

A sum's unknowns are its own point w, and for each summand v_i = u_i/(u_i + c_i) and the unknowns of its product. With
q = 1/(1 + ρ), the Cauchy transform G = y^q is the same for the sum and for each summand at its own point z_i:

    log G = log(1 + m) + q log w = log(1 + u_i) + q log z_i(u_i),      m = Σ n_i u_i.

To first order each u_i moves with log G (`summands`), so the summands act as conductances in parallel, and eliminating
them costs one division each.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from symjac.free.nodes.halfplane import log, split_angle, supplement, upper
from symjac.free.nodes.stack import Angles, GapLevels, Linearised, LogTerm, RealRanges, Stack
from symjac.free.sums import gaps
from symjac.free.sums.summands import Responses, Summands, least_part
from symjac.numerics.arithmetic import Arithmetic, Complexes, Floats, Indices, Mask, Reals
from symjac.numerics.caching import cached_property
from symjac.symbolic.constants import sign

_SMALL_SHARE = 1 / 4  # of m, of 1 + m and of 1: a branch with less than this changes the skip's S only a little


class SumStack(Stack):
    """Sums with one ρ. The unknowns are each sum's w, and then those of all their summands' products."""

    def __init__(self, ar: Arithmetic, nodes: Sequence[Any]) -> None:
        self.ar, self.nodes, self.rho, self.summands = ar, nodes, nodes[0].rho, Summands(ar, nodes)
        self.products, self.gives_s = self.summands.products, bool(self.summands.is_skip.any())
        self.rank, self.zero_mass, self.shift, self.variance = ar.array(
            [[[n.rank / n.width], [n.nullity / n.width], [n.shift], [n.variance]] for n in nodes]
        ).transpose(1, 0, 2)
        only_adds = not (self.summands.is_subtracted.any() or np.any((self.shift < 0) | (self.variance != 0)))
        self.keeps_signs = self.products.keeps_signs and only_adds
        self._ranks_add = np.array([[sign(node.rank_excess) <= 0] for node in nodes])
        self._has_full_ranks = bool((self.products.zero_mass == 0).all())
        self.integrals, role = self.products.integrals, nodes[0].kind
        self.labels = [(role, node) for node in nodes]
        for (inner_role, inner), owner in zip(self.products.labels, self.products.owners, strict=True):
            row, place = self.summands.places[owner]
            self.labels.append(((role, place, inner_role), (nodes[row], place, inner)))

    @cached_property
    def owners(self) -> Indices:
        return np.append(np.arange(len(self.nodes)), self.summands.owners[self.products.owners])

    @cached_property
    def _means(self) -> tuple[Reals, Reals]:
        """Roughly: each sum's mean, and each summand's over that, with its sign."""
        own = self.ar.exp(self.products.log_mean) * np.where(self.summands.is_subtracted, -1, 1)
        self.ar.require_range(own, "the mean of a summand")
        mean = self.ar.settle(self.summands.weighted(own) + self.shift)
        return mean, own / self.summands.each(mean)

    @property
    def log_mean(self) -> Reals:
        return self.ar.log(self._means[0])

    @property
    def spread(self) -> Reals:
        mean, weights = self._means
        return 1 + self.rho + self.summands.weighted(abs(weights) * self.products.spread) + self.variance / mean / mean

    def start(self, m: Complexes, rest: Complexes) -> Complexes:
        """Each u_i takes its share of the mean, as it does for small m. Past m = -c there is no such guess."""
        ar, products, (mean, weights) = self.ar, self.products, self._means
        scaled = np.where(ar.real(rest) > 0, ar.real(m / rest) * self.rank, ar.array(math.nan))
        v = np.minimum(self.summands.each(scaled) * weights / products.rank, 1 / (4 * products.spread))
        inner = products.start(*products.mgf(ar.complex(ar.settle(v))))
        return np.concatenate([ar.complex(ar.settle(scaled / mean)), inner])

    def _parted(self, rest: Complexes, x: Complexes) -> tuple[Complexes, Complexes, Mask, Complexes]:
        """The sums' 1 + m and w; which summands are mirrored, and their unknowns as they see them."""
        one_more, w = rest + self.zero_mass, x[: len(self.nodes)]
        return one_more, w, *self.summands.mirrored(one_more, w, x[len(w) :])

    def confine(self, m: Complexes, rest: Complexes, x: Complexes) -> Complexes:
        """G is also reflected into the disc |G|² ≤ 1/variance, outside which a semicircle has a false root."""
        one_more, w, mirrored, inner = self._parted(rest, x)
        if (self.variance != 0).any():
            excess = self.variance * abs(one_more * w) ** 2
            w = np.where(excess > 1, self.ar.settle(w / excess), w)
        return np.concatenate([upper(self.ar, w), self.summands.reflected(self.products.confine(inner), mirrored)])

    def _excess_rank(self, at_rank: Mask, own_at_rank: Mask | bool) -> tuple[Reals, Reals]:
        """c, where ``own_at_rank``, less the ranks of the summands ``at_rank``; and the size of what that rounds."""
        summands, ranks, own = self.summands, self.products.rank * (1 * at_rank), self.rank * (1 * own_at_rank)
        if self._has_full_ranks:
            return own - summands.weighted(ranks), 0 * own
        cancels = own_at_rank & self._ranks_add & (summands.total(1 * ~at_rank) == 0)
        rounded = summands.weighted(ranks * (self.products.zero_mass != 0)) + own * (self.zero_mass != 0)
        return (own - summands.weighted(ranks)) * ~cancels, rounded * ~cancels

    def linearise(self, m: Complexes, rest: Complexes, x: Complexes) -> Linearised:
        """The residuals are Σ n u_i - m for each sum, and the miss in log G for each summand."""
        ar, summands, each, weighted, power = (
            self.ar,
            self.summands,
            self.summands.each,
            self.summands.weighted,
            1 + self.rho,
        )
        one_more, w, mirrored, inner = self._parted(rest, x)
        logs = self.products.log_z(inner)
        log_m, log_more, log_w = ((ar.log(abs(own)), *split_angle(ar, own)) for own in (m, one_more, w))
        own = summands.responses(logs, mirrored, *(each(a + b / power) for a, b in zip(log_more, log_w, strict=True)))

        # The sum's equation has the summands' terms, and these further ones.
        (part, at_rank, at_one), y = least_part(m, rest, one_more), one_more * w
        excess, excess_size = self._excess_rank(own.at_rank, at_rank)
        excess = excess + (1 * at_one - weighted(1 * own.at_one))
        further = np.array([-part, excess, *([] if self.rho else [self.shift * y, self.variance * y * y])])
        surplus, weights, further_weights = self._in_logarithms(summands.counts * own.implied_part, further)
        conductance, polynomial = weighted(weights * own.conductance), 0
        if not self.rho:
            conductance = conductance + further_weights[2] * further[2] + 2 * further_weights[3] * further[3]
            polynomial = abs(further[2]) + 2 * abs(further[3])

        # log G must change by shift + slope × (the change in log v), and the unknowns follow it.
        speed, resistance = m * rest / self.rank, 1 / ar.settle(conductance)  # the first is dm/d log v
        shift = ar.settle((weighted(weights * own.drift) - surplus) * resistance)
        slope, growth = further_weights[0] * speed * resistance, speed / one_more
        v_shift, v_slope = own.gear * each(shift) - own.lag, own.gear * each(slope)
        w_shift, w_slope = power * shift, power * (slope - growth)

        # The rounding errors. The terms are only as nearly real as m is, even at a real w.
        shares, terms = abs(own.conductance), weighted(abs(own.part)) + abs(part) + polynomial
        noise_in_g = abs(resistance) * (weighted(shares * (logs.noise / power + 4)) + terms + excess_size)
        slope_size = power * (abs(slope * resistance) * (weighted(shares * own.blur) + polynomial) + abs(growth))
        noise, tilt = power * noise_in_g + abs(log_w[0]) + abs(log_m[0]), abs(log_w[1]) + abs(log_m[1])

        if self.gives_s:  # S = w (1 + m)/m
            log_s, fall = (a + b - 1.0 * c for a, b, c in zip(log_w, log_more, log_m, strict=True)), rest / self.rank
            errors = slope_size + abs(fall), noise + abs(log_more[0]), tilt * noise
            term = LogTerm(*log_s, w_shift, w_slope + growth - fall, *errors)  # type: ignore[call-arg]
            errors_of_u = logs.noise / power + each(noise_in_g)
            term = self._beside_skip(term, (m, one_more, speed), own, (v_shift, v_slope), errors_of_u, tilt)
        else:
            term = LogTerm(
                log_w[0] - log_m[0], log_w[1], log_w[2].astype(float), w_shift, w_slope, slope_size, noise, tilt * noise
            )
        residual, owners = weighted(own.part) + further.sum(axis=0), self.products.owners[self.products.count :]
        residuals, shifts, slopes = (
            summands.reflected(rows, mirrored) for rows in (logs.residuals, logs.shifts, logs.slopes)
        )
        return Linearised(
            np.concatenate([residual, own.miss, residuals]),
            np.concatenate([w_shift, v_shift, shifts + slopes * v_shift[owners]]),
            np.concatenate([w_slope, v_slope, slopes * v_slope[owners]]),
            term,
            np.concatenate([ar.floats(abs(own.miss)), ar.floats(2 * abs(residual) / terms), logs.strain]).max(axis=0),
        )

    def _in_logarithms(self, parts: Complexes, further: Complexes) -> tuple[Complexes, Complexes, Complexes]:
        """The equation Σ terms = 0 as A log(A/B) = 0, and the weight of each term's change in that.

        The terms may differ by many orders of magnitude, and Newton's method on their sum would gain one at a time.
        So those that point the way of the largest make up A, and the others -B. Each of the two is then about its
        largest term, whose logarithm is nearly linear in those of the unknowns.
        """
        ar, each, total = self.ar, self.summands.each, self.summands.total
        squares = [own * (own * (1 / np.where(own == 0, 1, abs(own)))) for own in (parts, further)]  # whatever the sign
        axis = ar.conj(ar.sqrt(ar.settle(total(squares[0]) + squares[1].sum(axis=0))))
        opposed = np.asarray(ar.real(parts * each(axis)) < 0, dtype=bool)
        further_opposed = np.asarray(ar.real(further * axis) < 0, dtype=bool)
        first = total(np.where(opposed, 0, parts)) + np.where(further_opposed, 0, further).sum(axis=0)
        second = total(np.where(opposed, parts, 0)) + np.where(further_opposed, further, 0).sum(axis=0)
        is_split = np.asarray((first != 0) & (second != 0), dtype=bool)
        ratio = ar.settle(np.where(is_split, -first / second, 1))
        surplus = np.where(is_split, first * log(ar, ratio), first + second)
        return surplus, np.where(opposed, each(ratio), 1), np.where(further_opposed, ratio, 1)

    def _beside_skip(
        self,
        term: LogTerm,
        point: tuple[Complexes, Complexes, Complexes],
        own: Responses,
        v_step: tuple[Complexes, Complexes],
        noise: Reals,
        tilt: Reals,
    ) -> LogTerm:
        """log S again, where the skip has nearly all of m. With d the branch's share, y = (m - d)(1 + m - d)/skip², so

            S = (1 - d/m)(1 - d/(1 + m))/skip².

        This logarithm is small and keeps its relative accuracy, so 10,000 small blocks have the rounding error of one.
        The ``point`` is m, 1 + m and dm/d log v, and ``v_step`` has the shift and the slope of each log v_i.
        """
        ar, summands, (m, one_more, speed), (v_shift, v_slope) = self.ar, self.summands, point, v_step
        total, counts, skips = summands.total, summands.counts * (1 * ~summands.is_skip), 1 * summands.is_skip
        share = total(counts * own.u)
        first, second = share / m, share / one_more
        largest = np.maximum(
            np.maximum(abs(first), abs(second)), abs(share)
        )  # the v of a large u has few of its digits
        is_small = np.asarray(largest < _SMALL_SHARE, dtype=bool) & (total(skips) > 0)
        if not is_small.any():
            return term
        log_s, log_skip = ar.function("log1p")(first * second - first - second), total(self.products.log_scale * skips)
        gains, speeds = (1 / (m - share), 1 / (one_more - share)), counts * own.speed
        slopes = speed * (first * gains[0] + second * gains[1]), (gains[0] + gains[1]) * total(speeds * v_slope)
        noise = (abs(gains[0]) + abs(gains[1])) * total(abs(speeds * own.gear) * noise) + 2 * (abs(first) + abs(second))
        small = LogTerm(
            size=ar.real(log_s) - log_skip,
            angle=ar.imag(log_s),
            turns=0 * term.turns,
            shift=-(gains[0] + gains[1]) * total(speeds * v_shift),
            slope=slopes[0] - slopes[1],
            slope_size=abs(slopes[0]) + abs(slopes[1]),
            noise=noise + total(self.products.log_scale_size * skips),
            angle_noise=tilt * noise,
        )
        pairs = zip(vars(small).values(), vars(term).values(), strict=True)
        return LogTerm(*(np.where(is_small, *pair) for pair in pairs))

    def angles(self, m: Complexes, rest: Complexes, x: Complexes) -> Angles:
        """P = T - (1 + ρ) log(1 + m) adds over the summands, and the semicircle adds -variance y²/2.

        For the angle below, a summand with u near -c_i is written in its own angle below, and the multiples of
        π - (1 + ρ) arg G that this brings are gathered, since they cancel as λ → 0.
        """
        ar, products, weighted, power = self.ar, self.products, self.summands.weighted, 1 + self.rho
        one_more, w, mirrored, inner = self._parted(rest, x)
        own, (u, u_rest), signs = products.angles(inner), products.mgf(inner), np.where(mirrored, -1, 1)
        cauchy, mores = one_more * (ar.sqrt(w) if self.rho else w), (one_more, u_rest + products.zero_mass)
        own_turn, turns = (power * ar.angle(ar.real(more), abs(ar.imag(more))) for more in mores)
        semicircle = self.variance * ar.real(cauchy) * ar.imag(cauchy)
        above = weighted(signs * (own.above - turns)) + own_turn - semicircle
        above_size = weighted(own.above_size + turns) + own_turn + abs(semicircle)

        is_near = np.asarray(abs(u_rest) < abs(u), dtype=bool) & ~self.summands.is_subtracted
        excess, excess_size = self._excess_rank(is_near, True)
        opening = 2 * ar.angle(abs(ar.imag(cauchy)), ar.real(cauchy)) if self.rho else supplement(ar, cauchy)
        terms = np.where(is_near, own.below + products.zero_mass * turns, turns - own.above)
        sizes = np.where(is_near, own.below_size + products.zero_mass * turns, turns + own.above_size)
        # The summands' angles may be tiny where that of 1 + m is not, and they have its rounding error all the same.
        tilt = self.summands.each(abs(split_angle(ar, one_more)[0]))
        sizes = sizes + 4 * tilt * np.minimum(abs(u), abs(u_rest))
        below = excess * opening + weighted(signs * terms) - self.zero_mass * own_turn + semicircle
        below_size = abs(excess) * (abs(opening) + self.rho) + excess_size * abs(opening) + weighted(sizes)
        return Angles(above, above_size, below, below_size + self.zero_mass * own_turn + abs(semicircle))

    def unknowns(self, m: Complexes, rest: Complexes, x: Complexes, row: int) -> list[Complexes]:
        inner, found = x[len(self.nodes) :], [self.ar.power(rest + self.zero_mass, 1 + self.rho)[row] * x[row]]
        for place in np.flatnonzero(self.summands.owners == row):
            found += [self.products.mgf(inner)[0][place], *self.products.unknowns(inner, int(place))]
        return found

    def ranges(self, x: Reals) -> RealRanges:
        w, inner = np.split(x, [len(self.nodes)])
        return RealRanges.joined([RealRanges(0 * w, 0 * w, np.zeros(w.shape, dtype=bool)), self.products.ranges(inner)])

    @property
    def is_bounded(self) -> Mask:
        return self.summands.total(1 * ~self.products.is_bounded) == 0

    @cached_property
    def has_bottom_gap(self) -> Mask:
        return np.array([[gaps.has_bottom_gap(node, self.summands, row)] for row, node in enumerate(self.nodes)])

    @cached_property
    def inner_levels(self) -> list[GapLevels]:
        rows = range(len(self.nodes))
        return [gaps.gap_levels(self.summands, row, self.rank[row, 0], self.zero_mass[row, 0]) for row in rows]

    @cached_property
    def origin_order(self) -> Floats:
        """At ρ = 1 with no dominant summand, the singular values have a density at 0, and the order is 2."""
        ar, orders = self.ar, np.ones((len(self.nodes), 1))
        for row in np.flatnonzero(~self.has_bottom_gap & ~self._ranks_add & bool(self.rho)).tolist():
            orders[row] += gaps.dominance(ar, self.nodes[row])[1] < 0
        return orders
