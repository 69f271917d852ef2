"""The equation of a free product, in numbers.

By Corollary 3.7, z = m/(1 + m) · Π S(m). A factor with no closed form has S = w (1 + m/width)/(m/width), so

    log z = (1 - Σ n) log m + Σ e log(1 + m/a) + Σ n log(w · width) - log scale - drift m - jumps m/(1 + m),

with principal logarithms, where each such factor occurs n times and has equations of its own for its w. Those involve
m and no other factor, so Newton's matrix is an arrow: a step costs as much as the distinct factors, at any depth.

With c the mass away from 0, the unknown for m is v = m/(m + c), from which both m and m + c follow without
cancellation.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import sympy as sp

from symjac.errors import LostPrecision
from symjac.free.nodes.halfplane import split_angle, supplement, upper
from symjac.free.nodes.node import Node
from symjac.free.nodes.product import Product, counted
from symjac.free.nodes.ranks import Ranks, compare_ranks
from symjac.free.nodes.stack import Angles, Label, Linearised, LogTerm, RealRanges
from symjac.free.nodes.terms import Group, Terms
from symjac.numerics.arithmetic import Arithmetic, Complexes, Floats, Indices, Mask, Real, Reals
from symjac.numerics.caching import cached_property
from symjac.numerics.precision import SHORTEST_MULTI
from symjac.numerics.rows import Columns

_MANY_ROUNDINGS = 256  # times those of the rest of the equation: see `_log_scale`


@dataclass
class LogZ(LogTerm, Columns):
    """log z at given unknowns. Its shift puts the factors' equations right at this v, and its slope keeps them so."""

    m: Complexes
    rest: Complexes  # m + c
    strain: Floats  # one row, with the greatest of the factors'
    residuals: Complexes  # these three have a row for each of the factors' unknowns: see `Linearised`
    shifts: Complexes
    slopes: Complexes


def _widths_and_ranks(product: Product) -> list[sp.Expr]:
    return [root for node, _ in product.implicit for root in (node.width, node.rank)]


def _log_scale(ar: Arithmetic, product: Product, roundings: float) -> tuple[Real, Real]:
    """The logarithm of the closed factors' mean, and its rounding error in units of eps.

    Each factor's rounding counts once for each copy. Where that would far exceed the ``roundings`` of the other terms,
    as with 10,000 small residual blocks that each have a LayerNorm, the sum is taken in a longer arithmetic.
    """
    means, counts = zip(*((form.mean, count) for form, count in product.closed if form.mean != 1), (1, 0), strict=True)
    copies = ar.array(counts)
    if copies.sum() <= _MANY_ROUNDINGS * roundings:
        logs = copies * ar.log(ar.array(means))
        return ar.settle(logs.sum()), (abs(logs).sum() + copies.sum()) / 2
    with ar.longer(max(SHORTEST_MULTI, ar.bits + 32)).working() as longer:
        [total] = ar.settle(ar.array([(longer.array(counts) * longer.log(longer.array(means))).sum()]))
    return total, abs(total)


class ProductStack:
    """Several products in one arithmetic, a row for each. The unknowns are each one's v, and then their factors'."""

    def __init__(self, ar: Arithmetic, products: Sequence[Product], *, are_summands: bool = False) -> None:
        self.ar, self.count, self._are_summands = ar, len(products), are_summands
        self.products = products
        ranks = [compare_ranks(ar, [sp.S.One, *own.z_powers, *_widths_and_ranks(own)], own) for own in products]
        self.rank = ar.array([own.least for own in ranks])[:, None]
        self.zero_mass = ar.array([own.zero_mass for own in ranks])[:, None]
        kinds: dict[object, list[tuple[int, sp.Expr, Node]]] = {}
        for row, product in enumerate(products):
            for node, count in product.implicit:
                kinds.setdefault(node.kind, []).append((row, count, node))
        self.groups: list[Group] = []
        self._places: dict[tuple[int, Node], tuple[int, int]] = {}  # each factor's group, and its row there
        self.labels: list[Label] = [("v", None)] * self.count
        for members in kinds.values():
            nodes, first = [node for _, _, node in members], len(self.labels)
            stack, terms = (
                nodes[0].stack(ar, nodes),
                Terms(ar, ranks, [(row, n, node.rank) for row, n, node in members]),
            )
            self.labels += stack.labels
            self._places |= {(row, node): (len(self.groups), i) for i, (row, _, node) in enumerate(members)}
            widths = ar.array([[node.width] for node in nodes])
            self.groups.append(Group(stack, terms, widths, slice(first, len(self.labels))))
        self.has_only_leaves = all(group.stack.is_direct for group in self.groups)
        self.keeps_signs = all(group.stack.keeps_signs for group in self.groups)
        self.m_exponent, self.powers = self._closed_powers(ranks, set())
        # A factor that gives its whole S is spared the (1 + m)/m in `log_z`, which would only cancel.
        whole = {kind for kind, group in zip(kinds, self.groups, strict=True) if group.stack.gives_s}
        self._m_power, self._closed = self._closed_powers(ranks, whole) if whole else (self.m_exponent, self.powers)
        roundings = self._closed.total(abs(self._closed.counts)) + abs(self._m_power) + 1
        scales = [_log_scale(ar, product, roundings[row, 0]) for row, product in enumerate(products)]
        self.log_scale, self.log_scale_size = ar.array(scales).reshape(-1, 2).T[..., None]
        self.drift = ar.array([own.shape.drift for own in products])[:, None]
        self.jumps = ar.array([own.shape.jumps for own in products])[:, None]
        self.has_exponential = any(own.shape.drift != 0 or own.shape.jumps != 0 for own in products)
        self.is_flushed = any(own.flushed.any() for own in ranks)
        if any(own.is_least_flushed for own in ranks) and np.any(self.origin_order < 2):
            raise LostPrecision("the lower part of the law has a mass that underflows")

    def _closed_powers(self, ranks: list[Ranks], spared: set[object]) -> tuple[Indices, Terms]:
        """The exponents of m and of each 1 + m/a in z. Each factor's S adds (1 + m/width)/m, unless it is spared."""
        of_m, rows = [], []
        for row, product in enumerate(self.products):
            widths = [(node.width, count) for node, count in product.implicit if node.kind not in spared]
            of_m.append(1 - sum(int(count) for _, count in widths))
            powers = counted([*((root, -exponent) for root, exponent in product.z_powers.items()), *widths])
            rows += [(row, exponent, root) for root, exponent in powers]
        return np.array(of_m, dtype=int)[:, None], Terms(self.ar, ranks, rows)

    @cached_property
    def owners(self) -> Indices:
        """The product that each unknown belongs to."""
        return np.concatenate([np.arange(self.count), *(g.terms.owners[g.stack.owners] for g in self.groups)])

    @property
    def integrals(self) -> int:
        return sum(group.stack.integrals for group in self.groups)

    @cached_property
    def log_mean(self) -> Reals:
        return sum((g.terms.total(g.terms.exponents * g.stack.log_mean) for g in self.groups), self.log_scale)

    @cached_property
    def spread(self) -> Reals:
        """m_2/m_1² + 1 with every term taken positive, so that each is linear in m while |m| ≪ 1/spread."""
        spread = 1 + self.drift + self.jumps + self.powers.total(abs(self.powers.exponents) / self.powers.roots)
        spread = sum((g.terms.total(g.terms.exponents * g.stack.spread / g.widths) for g in self.groups), spread)
        if not self.ar.isfinite(spread).all():
            raise LostPrecision("a slope law's moments overflow")
        return self.ar.settle(spread)

    @cached_property
    def origin_order(self) -> Floats:
        """|z| grows at least like this power of 1/(m + c), and the mass below λ = 1/z is about m + c."""
        order = -self.powers.total(self.powers.counts * self.powers.is_least)
        return sum(
            (g.terms.total(g.terms.counts * g.terms.is_least * g.stack.origin_order) for g in self.groups), order
        )

    @property
    def is_bounded(self) -> Mask:
        unbounded = (g.terms.total(1 * ~g.stack.is_bounded) for g in self.groups)
        return sum(unbounded, np.zeros((self.count, 1))) == 0

    @cached_property
    def has_bottom_gap(self) -> Mask:
        """There is a gap above 0 just if z(m) has a simple pole at m = -c, through which real m can pass."""
        simple = (self.origin_order == 1) & np.asarray((self.jumps == 0) | (self.zero_mass != 0), dtype=bool)
        for group in self.groups if simple.any() else ():
            simple &= group.terms.total(1 * (group.terms.is_least & ~group.stack.has_bottom_gap)) == 0
        return simple

    @property
    def has_near_ties(self) -> bool:
        """Whether rounding blurs which rank is the least, on which the lowest edge depends."""
        margin, terms = self.ar.two_to(-self.ar.bits // 3), [self.powers, *(group.terms for group in self.groups)]
        return bool(self.is_flushed) or any(np.any(own.offsets < own.blurs * margin) for own in terms)

    def mgf(self, x: Complexes) -> tuple[Complexes, Complexes]:
        """m and m + c."""
        v = x[: self.count]
        rest = self.rank / (1 - v)
        return np.where(abs(v) < 0.5, rest * v, rest - self.rank), rest

    def start(self, m: Complexes, rest: Complexes) -> Complexes:
        """See `Stack.start`."""
        return np.concatenate([self.ar.settle(m / rest), *(g.stack.start(*g.own(m, rest)) for g in self.groups)])

    def confine(self, x: Complexes) -> Complexes:
        """See `Stack.confine`."""
        if self.has_only_leaves:
            return upper(self.ar, x)
        v = upper(self.ar, x[: self.count])
        m, rest = self.mgf(v)
        return np.concatenate([v, *(g.stack.confine(*g.own(m, rest), x[g.unknowns]) for g in self.groups)])

    def unknowns(self, x: Complexes, row: int) -> list[Complexes]:
        """The values of the symbols in one product's `Product.equations`, in the order in which it makes them."""
        (m, rest), found = self.mgf(x), []
        for node, _ in self.products[row].implicit:
            index, place = self._places[row, node]
            group = self.groups[index]
            values = group.stack.unknowns(*group.own(m, rest), x[group.unknowns], place)
            found += values if node.shows_unknowns else []
        return found

    def log_z(self, x: Complexes) -> LogZ:
        """The equation at the unknowns x."""
        m, rest = self.mgf(x)
        term, strain, inner = self._closed_term(m, rest), np.zeros((1, m.shape[1])), []
        for group in self.groups:
            own = self._linearised(group, m, rest, x[group.unknowns])
            term = group.terms.added(term, own.term)
            strain = np.maximum(strain, own.strain)
            inner.append((own.residual, own.shift, own.slope))
        rows = inner[0] if len(inner) == 1 else map(np.concatenate, zip((m[:0],) * 3, *inner, strict=True))
        return LogZ(*vars(term).values(), m, rest, strain, *rows)  # type: ignore[call-arg]

    def _closed_term(self, m: Complexes, rest: Complexes) -> LogTerm:
        """The terms with no w in them. Those of log |m| that belong to the w are left to the factors."""
        ar, powers, total, count = self.ar, self._closed, self._closed.total, self._m_power
        log_m, angle, turns, slope = ar.log(abs(m)), ar.zeros(m.shape), np.zeros(m.shape), count
        if count.any():
            angle, negative = split_angle(ar, m)
            angle, turns = count * angle, turns + count * negative
        size = log_m - self.log_scale
        slope_size, noise, angle_noise = abs(count), abs(log_m) + self.log_scale_size, abs(angle)
        if len(powers.owners):
            bases = powers.bases(rest)
            base_sizes, (angles, negative) = abs(bases), split_angle(ar, bases)
            sizes, angles = powers.exponents * ar.log(base_sizes / powers.roots), powers.exponents * angles
            slopes = powers.exponents * powers.each(m) / bases  # these slopes are in log m
            blur = abs(powers.exponents) * (1 + powers.blurs / base_sizes)
            size, angle, turns = size + total(sizes), angle + total(angles), turns + total(powers.counts * negative)
            slope, slope_size = slope + total(slopes), slope_size + total(abs(slopes))
            noise, angle_noise = noise + total(abs(sizes) + blur), angle_noise + total(abs(angles))
        if self.has_exponential:
            one_more = rest + self.zero_mass
            drift, jumps = self.drift * m, self.jumps * m / one_more
            for term, change in ((drift, drift), (jumps, jumps / one_more)):
                size, angle, slope = size - ar.real(term), angle - ar.imag(term), slope - change
                noise, angle_noise = noise + abs(term), angle_noise + abs(ar.imag(term))
                slope_size = slope_size + abs(change)
        growth = rest / self.rank  # d log m/d log v
        shift = np.zeros(m.shape, dtype=m.dtype)
        return LogTerm(size, angle, turns, shift, slope * growth, slope_size * abs(growth), noise, angle_noise)

    def _linearised(self, group: Group, m: Complexes, rest: Complexes, x: Complexes) -> Linearised:
        """The factors' equations, with their slopes in the product's log v, and with the blur of their ranks."""
        terms, (own_m, own_rest) = group.terms, group.own(m, rest)
        own = group.stack.linearise(own_m, own_rest, x)
        if group.is_square and not terms.is_blurred:
            return own
        term, slope = LogTerm(**vars(own.term)), own.slope
        if terms.is_blurred:
            blur = abs(term.slope) * (terms.blurs / group.widths) / abs(own_rest)
            term.noise, term.angle_noise = term.noise + blur, term.angle_noise + abs(term.angle) * blur
        if not group.is_square:
            gearing = terms.each(rest / self.rank) / own_rest * (terms.roots / group.widths)  # d log v_node/d log v
            term.slope, term.slope_size = term.slope * gearing, term.slope_size * abs(gearing)
            slope = slope * gearing[group.stack.owners]
        return Linearised(own.residual, own.shift, slope, term, own.strain)

    def angles(self, x: Complexes) -> Angles:
        """The distribution function, with no further integral.

        The angle above is Im T, where T = -E log(1 - zλ) has dT = m d log z. That integrates term by term:

            T = (1 - Σ n + Σ e) m - Σ e a log(1 + m/a) + Σ n · width · T_node(w) + the exponentials' terms.

        The angle below is c (π - arg z) - Im T. With arg z from the equation, its terms are all small when it is.
        """
        ar, powers, (m, rest) = self.ar, self.powers, self.mgf(x)
        height = abs(ar.imag(m))
        linear = (self.m_exponent + powers.total(powers.exponents)) * height
        angles, negative = split_angle(ar, powers.bases(rest))
        angles = (angles + ar.pi * negative.astype(int)) * powers.exponents
        above, below = [linear], [-linear, self.rank * self.m_exponent * supplement(ar, m)]
        if self.has_exponential:
            one_more = rest + self.zero_mass
            turn, pull = self.jumps * ar.angle(ar.real(one_more), height), self.jumps * ar.imag(1 / one_more)
            above += [-self.drift * height * ar.real(m), -turn, -pull]
            below += [self.drift * height * ar.real(rest), turn, self.zero_mass * pull]
        sums = [sum(above), sum(map(abs, above)), sum(below), sum(map(abs, below))]
        rows = [
            -powers.roots * angles,
            abs(powers.roots * angles),
            powers.offsets * angles,
            abs(powers.offsets * angles),
        ]
        sums = [total + powers.total(row) for total, row in zip(sums, rows, strict=True)]
        for group in self.groups:
            terms, own = group.terms, group.stack.angles(*group.own(m, rest), x[group.unknowns])
            excess = terms.offsets / group.widths * supplement(ar, x[group.unknowns][: len(terms.owners)])
            rows = [own.above, own.above_size, own.below - excess, own.below_size + excess]
            sums = [t + terms.total(terms.exponents * group.widths * row) for t, row in zip(sums, rows, strict=True)]
        return Angles(*map(ar.settle, sums))

    @cached_property
    def _breaks(self) -> Reals:
        """The v > 0 at which a term is singular, by break and product: m = ∞ is v = 1, and -a is 1 + c/(a - c)."""
        one, breaks = self.ar.number(1), [[self.ar.number(1)] for _ in range(self.count)]
        places = [(terms.owners, terms.offsets) for terms in (self.powers, *(group.terms for group in self.groups))]
        # A sum's equations hold the logarithm of its own 1 + m.
        places += [
            (g.terms.owners, g.terms.offsets + (g.widths - g.terms.roots)) for g in self.groups if not g.stack.is_direct
        ]
        for owners, offsets in places:
            for row, offset in zip(owners, offsets[:, 0], strict=True):
                breaks[row] += [1 + self.rank[row, 0] / offset] if offset != 0 else []
        for row in np.flatnonzero(((self.jumps != 0) | self._are_summands) & (self.zero_mass != 0)):  # log(1 + m)
            breaks[row].append(1 + self.rank[row, 0] / self.zero_mass[row, 0])
        most = max(map(len, breaks), default=1)
        return self.ar.settle(self.ar.array([own + [one] * (most - len(own)) for own in breaks]).T.reshape(most, -1, 1))

    def ranges(self, x: Reals) -> RealRanges:
        """See `Stack.ranges`."""
        ar, v, zero = self.ar, x[: self.count], self.ar.number(0)
        lower = np.where(self._breaks < v, self._breaks, zero).max(axis=0)
        inverse_upper = np.where((self._breaks > v) & (v >= 0), ar.settle(1 / self._breaks), zero).max(axis=0)
        own = RealRanges(
            np.where(ar.isfinite(v), lower, ar.array(math.nan)), inverse_upper, np.zeros(v.shape, dtype=bool)
        )
        return RealRanges.joined([own, *(group.stack.ranges(x[group.unknowns]) for group in self.groups)])
