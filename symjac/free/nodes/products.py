"""The equation of a free product, in numbers.

By Corollary 3.7, z = m/(1 + m) · Π S(m). A factor with no closed form has S = w (1 + m/width)/(m/width), so

    log z = (1 - Σ n) log m + Σ e log(1 + m/a) + Σ n log(w · width) - log scale - drift m - jumps m/(1 + m),

with principal logarithms, where each such factor occurs n times and has equations of its own for its w. Those involve
m and no other factor, so Newton's matrix is an arrow: a step costs as much as the distinct factors, at any depth.

With c the mass away from 0, the unknown for m is v = m/(m + c), from which both m and m + c follow without
cancellation. Each argument is split into a small angle and a number of half turns, so that the turns cancel exactly
at any depth and a tiny imaginary part survives.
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
from symjac.free.nodes.ranks import compare_ranks
from symjac.free.nodes.stack import Angles, Label, RealRanges, Stack
from symjac.numerics.arithmetic import Arithmetic, Complexes, Floats, Indices, Mask, Numeric, Real, Reals
from symjac.numerics.caching import cached_property
from symjac.numerics.operations import TINY
from symjac.numerics.rows import Columns


@dataclass
class LogZ(Columns):
    """log z = ``size`` + i (``angle`` + π ``turns``) at given unknowns, and its linearisation in log v."""

    m: Complexes
    rest: Complexes  # m + c
    size: Reals
    angle: Reals
    turns: Floats
    shift: Complexes  # the change in log z when the factors' equations are put right at this v
    slope: Complexes  # d log z/d log v, with those equations kept
    slope_size: Reals  # of the terms that make up the slope
    noise: Reals  # the rounding error in log z, in units of eps
    angle_noise: Reals  # that in its imaginary part alone
    strain: Floats  # one row, with the greatest of the factors'
    residuals: Complexes  # these three have a row for each of the factors' unknowns: see `Linearised`
    shifts: Complexes
    slopes: Complexes


def shifted(m: Complexes, rest: Complexes, roots: Numeric, offsets: Numeric) -> Complexes:
    """a + m for a = c + offset, from whichever of m and m + c is the smaller."""
    return np.where(abs(m) < abs(rest), roots + m, offsets + rest)


class Members:
    """Rows that each belong to one of several owners, in the order of the owners."""

    def __init__(self, count: int, owners: Sequence[int]) -> None:
        self._count, self.owners = count, np.array(owners, dtype=int)
        self._present, self._starts = np.unique(self.owners, return_index=True)

    def each(self, values: Numeric) -> Numeric:
        """From a row for each owner, a row for each member."""
        return values if self._count == 1 else values[self.owners]

    def total(self, terms: Numeric) -> Numeric:
        """The sum over the members of each owner."""
        if self._count == 1:
            return terms.sum(axis=0, keepdims=True)
        totals = np.zeros((self._count, terms.shape[1]), dtype=terms.dtype)
        totals[self._present] = terms if len(terms) == len(self._starts) else np.add.reduceat(terms, self._starts)
        return totals


class Terms(Members):
    """The terms of some products' log z that are singular at some m = -a."""

    def __init__(self, ar: Arithmetic, products: int, rows: list[tuple[int, sp.Expr, sp.Expr, Real, Real]]) -> None:
        """A row has the product's index, the term's exponent, a, a - c, and the size of what was rounded in that."""
        super().__init__(products, [row[0] for row in rows])
        self.exponents, self.roots, self.offsets, self.blurs = (
            ar.array([row[column] for row in rows])[:, None] for column in range(1, 5)
        )
        self.counts = ar.floats(self.exponents)
        self.is_least = np.asarray(self.offsets == 0, dtype=bool)

    def bases(self, m: Complexes, rest: Complexes) -> Complexes:
        """a + m."""
        return shifted(self.each(m), self.each(rest), self.roots, self.offsets)


@dataclass(frozen=True)
class Group:
    """The implicit factors of one kind. Their terms' exponents are their counts, and the roots are their ranks."""

    stack: Stack
    terms: Terms
    widths: Reals
    unknowns: slice

    def own(self, m: Complexes, rest: Complexes) -> tuple[Complexes, Complexes]:
        """Each factor's own m and m + c."""
        return self.terms.each(m) / self.widths, self.terms.bases(m, rest) / self.widths


class Products:
    """Several products in one arithmetic, a row for each. The unknowns are each one's v, and then their factors'."""

    def __init__(self, ar: Arithmetic, products: Sequence[Product], *, are_summands: bool = False) -> None:
        self.ar, self.count, self._are_summands = ar, len(products), are_summands
        self.products = products
        powers, ranks, zero_masses, flushed = [], [], [], []
        kinds: dict[object, list[tuple[Node, tuple[int, sp.Expr, sp.Expr, Real, Real]]]] = {}
        for row, product in enumerate(products):
            widths = ((node.width, count) for node, count in product.implicit)
            own = counted([*((root, -exponent) for root, exponent in product.z_powers.items()), *widths])
            roots = [sp.S.One, *(root for root, _ in own), *(node.rank for node, _ in product.implicit)]
            found = compare_ranks(ar, roots, product)
            rows = list(zip(roots, found.offsets, found.blurs, strict=True))[1:]
            powers += [(row, exponent, *place) for (_, exponent), place in zip(own, rows[: len(own)], strict=True)]
            for (node, count), place in zip(product.implicit, rows[len(own) :], strict=True):
                kinds.setdefault(node.kind, []).append((node, (row, count, *place)))
            ranks.append(found.least)
            flushed.append([found.flushed.any(), np.any(found.offsets[found.flushed] == 0)])
            # An atom at 0 whose mass underflows must still be told from none.
            zero_masses.append(max(found.offsets[0], TINY) if flushed[-1][1] else found.offsets[0])
        self.rank, self.zero_mass = ar.array(ranks)[:, None], ar.array(zero_masses)[:, None]
        self.powers = Terms(ar, self.count, powers)
        self.groups: list[Group] = []
        self._places: dict[tuple[int, Node], tuple[int, int]] = {}  # each factor's group, and its row there
        self.labels: list[Label] = [("v", None)] * self.count
        for members in kinds.values():
            nodes, terms = [node for node, _ in members], Terms(ar, self.count, [term for _, term in members])
            stack, first = nodes[0].stack(ar, nodes), len(self.labels)
            self.labels += stack.labels
            self._places |= {(term[0], node): (len(self.groups), i) for i, (node, term) in enumerate(members)}
            widths = ar.array([[node.width] for node in nodes])
            self.groups.append(Group(stack, terms, widths, slice(first, len(self.labels))))
        self.has_only_leaves = all(group.stack.is_direct for group in self.groups)
        self.m_exponent = np.array([1 - sum(int(n) for _, n in own.implicit) for own in products], dtype=int)[:, None]
        logs = [ar.log(ar.array([form.mean for form, _ in own.closed])) for own in products]
        logs = [
            own * ar.array([count for _, count in product.closed]) for own, product in zip(logs, products, strict=True)
        ]
        self.log_scale, self.log_scale_size = (
            ar.array([part(own).sum() for own in logs])[:, None] for part in (np.positive, abs)
        )
        self.drift = ar.array([own.shape.drift for own in products])[:, None]
        self.jumps = ar.array([own.shape.jumps for own in products])[:, None]
        self.has_exponential = any(own.shape.drift != 0 or own.shape.jumps != 0 for own in products)
        self.is_flushed = any(some for some, _ in flushed)
        if any(least for _, least in flushed) and np.any(self.origin_order < 2):
            raise LostPrecision("the lower part of the law has a mass that underflows")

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

    @property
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
        logs = self._closed_terms(*self.mgf(x))
        for group in self.groups:
            self._add_group(logs, group, x[group.unknowns])
        return logs

    def _closed_terms(self, m: Complexes, rest: Complexes) -> LogZ:
        """The terms with no w in them. Those of log |m| that belong to the w are left to `_add_group`."""
        ar, powers, total = self.ar, self.powers, self.powers.total
        bases = powers.bases(m, rest)
        base_sizes, (angles, negative), (m_angle, m_negative) = abs(bases), split_angle(ar, bases), split_angle(ar, m)
        sizes, angles = powers.exponents * ar.log(base_sizes / powers.roots), powers.exponents * angles
        log_m, slopes = ar.log(abs(m)), powers.exponents * powers.each(m) / bases  # the slopes are in log m
        size = log_m - self.log_scale + total(sizes)
        angle = self.m_exponent * m_angle + total(angles)
        turns = self.m_exponent * m_negative + total(powers.counts * negative)
        slope, slope_size = self.m_exponent + total(slopes), abs(self.m_exponent) + total(abs(slopes))
        blur = abs(powers.exponents) * (1 + powers.blurs / base_sizes)
        noise = abs(log_m) + self.log_scale_size + total(abs(sizes) + blur)
        angle_noise = abs(self.m_exponent * m_angle) + total(abs(angles))
        if self.has_exponential:
            one_more = shifted(m, rest, 1, self.zero_mass)
            drift, jumps = self.drift * m, self.jumps * m / one_more
            for term, change in ((drift, drift), (jumps, jumps / one_more)):
                size, angle, slope = size - ar.real(term), angle - ar.imag(term), slope - change
                noise, angle_noise = noise + abs(term), angle_noise + abs(ar.imag(term))
                slope_size = slope_size + abs(change)
        growth, none = rest / self.rank, m[:0]  # d log m/d log v
        slope, slope_size, shift = slope * growth, slope_size * abs(growth), np.zeros_like(m)
        errors = noise, angle_noise, np.zeros((1, m.shape[1]))
        return LogZ(m, rest, size, angle, turns, shift, slope, slope_size, *errors, none, none, none)

    def _add_group(self, logs: LogZ, group: Group, x: Complexes) -> None:
        """Add n log w for each factor, with its unknowns eliminated by their own equations."""
        ar, terms, total, counts = self.ar, group.terms, group.terms.total, group.terms.exponents
        m, rest = group.own(logs.m, logs.rest)
        own, nodes = group.stack.linearise(m, rest, x), len(counts)
        gearing = terms.each(logs.rest / self.rank) / rest * (terms.roots / group.widths)  # d log v_node/d log v
        slopes = own.slope * gearing[group.stack.owners]
        angles, negative = split_angle(ar, x[:nodes])
        sizes = counts * ar.log(abs(x[:nodes]) / abs(m))
        blur = own.noise + abs(own.slope[:nodes]) * (terms.blurs / group.widths) / abs(rest)
        logs.size = logs.size + total(sizes)
        logs.angle = logs.angle + total(counts * angles)
        logs.turns = logs.turns + total(terms.counts * negative)
        logs.shift = logs.shift + total(counts * own.shift[:nodes])
        logs.slope = logs.slope + total(counts * slopes[:nodes])
        logs.slope_size = logs.slope_size + total(counts * own.slope_size * abs(gearing))
        logs.noise = logs.noise + total(abs(sizes) + counts * blur)
        # A leaf's terms are as nearly real as its w. A sum's are only as nearly real as its v, even at a real w.
        tilt = abs(angles) if group.stack.is_direct else abs(angles) + abs(split_angle(ar, m / rest)[0])
        logs.angle_noise = logs.angle_noise + total(counts * tilt * (1 + blur))
        logs.strain = np.maximum(logs.strain, own.strain)
        logs.residuals = np.concatenate([logs.residuals, own.residual])
        logs.shifts, logs.slopes = np.concatenate([logs.shifts, own.shift]), np.concatenate([logs.slopes, slopes])

    def angles(self, x: Complexes) -> Angles:
        """The distribution function, with no further integral.

        The angle above is Im T, where T = -E log(1 - zλ) has dT = m d log z. That integrates term by term:

            T = (1 - Σ n + Σ e) m - Σ e a log(1 + m/a) + Σ n · width · T_node(w) + the exponentials' terms.

        The angle below is c (π - arg z) - Im T. With arg z from the equation, its terms are all small when it is.
        """
        ar, powers, (m, rest) = self.ar, self.powers, self.mgf(x)
        height = abs(ar.imag(m))
        linear = (self.m_exponent + powers.total(powers.exponents)) * height
        angles, negative = split_angle(ar, powers.bases(m, rest))
        angles = (angles + ar.pi * negative.astype(int)) * powers.exponents
        above, below = [linear], [-linear, self.rank * self.m_exponent * supplement(ar, m)]
        if self.has_exponential:
            one_more = shifted(m, rest, 1, self.zero_mass)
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
