"""Gauss-Legendre rules for E f(√q γ) h_k(γ) whose error is proved, for all k < N at once.

h_k are the orthonormal Hermite polynomials. The negative half-line is reflected onto the positive one, so an even
or odd f is covered only once. Every part of the line is charged to the error in one of four ways:

- a panel, by the size of the integrand on an ellipse around it, in which it is proved analytic;
- an interval that is negligible, by the range of the integrand on it;
- the ball in which a kink lies, likewise;
- a tail, by a proved bound on the growth of f.

Samples only choose the tolerance and the panels. No bound rests on them.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import count, islice, pairwise
from typing import Protocol

import numpy as np
import sympy as sp
from flint import arb

from symjac.errors import PrecisionError
from symjac.gaussian.enclosed import ellipses
from symjac.gaussian.single.integrands import Integrand
from symjac.gaussian.single.panels import legendre_rule
from symjac.inputs.guards import substitute
from symjac.numerics.arithmetic import Arithmetic, Complexes, Numeric, Reals
from symjac.numerics.evaluation import evaluator
from symjac.prover.expressions import TailBounds
from symjac.symbolic.intervals import INFINITY, Interval, Ranges, rational
from symjac.symbols import x

_MOST_PANELS = 6000  # tried on one stretch
_PEAK_MARGIN = 64  # by which one sample may overstate the integral over its interval
_FARTHEST = 2.0**14  # standard deviations


@dataclass(frozen=True)
class Stretch:
    """A formula between two ends, with the number of times that it counts towards even and towards odd k."""

    value: sp.Expr
    lower: sp.Expr
    upper: sp.Expr
    even: int
    odd: int

    @property
    def copies(self) -> int:
        """The most times that its error counts."""
        return max(abs(self.even), abs(self.odd))


@lru_cache(maxsize=1024)
def _folded(integrand: Integrand) -> tuple[Stretch, ...]:
    """Each piece's part on either side of 0, as a function of |x|. Parts that are equal up to a sign are one."""
    counts: dict[tuple[sp.Expr, sp.Expr, sp.Expr], tuple[int, int]] = {}
    for side in (1, -1):
        for piece in (piece for piece in integrand if piece.value != 0):
            value, ends = substitute(piece.value, {x: side * x}), (side * piece.lower, side * piece.upper)[::side]
            sign = -1 if (-value, *ends) in counts else 1
            even, odd = counts.get((sign * value, *ends), (0, 0))
            counts[sign * value, *ends] = even + sign, odd + sign * side
    return tuple(Stretch(*key, *copies) for key, copies in counts.items())


@dataclass(frozen=True)
class BoundedPanel:
    """Exact ends in units of √q, and the number of nodes between them."""

    stretch: Stretch
    left: arb
    right: arb
    order: int

    def nodes(self, ar: Arithmetic) -> tuple[Reals, Reals]:
        """Nodes, and weights that include the Gaussian density."""
        return _gaussian_nodes(ar, self.left, self.right, self.order)


@lru_cache(maxsize=128)
def _gaussian_nodes(ar: Arithmetic, left: arb, right: arb, order: int) -> tuple[Reals, Reals]:
    nodes, weights = legendre_rule(ar, order)
    half = (right - left) / 2
    nodes = nodes * half + (left + half)
    return nodes, weights * ar.exp(nodes * nodes / -2) * (half / (2 * ar.pi).sqrt())


class Envelope(Protocol):
    """Bounds on functions G of a positive f, for a rule that is to serve E G(f) for all of them."""

    def on_balls(self, values: Complexes) -> Reals:
        """At least each |G| on these balls, and not finite unless each G is analytic there."""

    def on_interval(self, values: Interval) -> arb:
        """At least each |G(f)|/f for f in this interval."""


def range_on(ar: Arithmetic, value: sp.Expr, where: Interval) -> Interval:
    """A formula's values on an interval that lies on one side of 0, or reaches a little past it."""
    side = 1 if where.high + where.low > 0 else -1
    found = Ranges(ar, {x: where})(value) & Ranges(ar, {x: where})(ellipses.tamed(value, side))
    if where.is_bounded or not abs(where).low >= 2:
        return found
    tail = TailBounds(ar, x, abs(where).low)
    growth = tail.growth(substitute(value, {x: side * x}))
    if all(part == 0 for part in growth.order):
        return found & growth.factor
    top = tail.scale(growth.order).upper() if tail.decay(growth.order) >= 0 else INFINITY
    return found & (growth.factor * Interval(arb(0), top))


def kernel_bound(terms: int, left: arb, right: arb, height: arb) -> arb:
    """At least |h_k(z)| times the Gaussian density, for k < terms, left ≤ Re z ≤ right and |Im z| ≤ height.

    Each term of Mehler's Σ |h_k(z)|² r^k = exp(r x²/(1 + r) + r y²/(1 - r)) / √(1 - r²) is at most the sum.
    """
    r = arb(1 - max(float(height) / (float(height) + math.sqrt(terms)), 1 / terms))
    near = abs(Interval(left.lower(), right.upper())).low
    exponent = (height * height / (1 - r) - near * near / (1 + r)) / 2
    return (exponent.exp() / (r ** (terms - 1) * (1 - r * r).sqrt() * 2 * arb.pi()).sqrt()).upper()


class BoundedRule:
    """``panels`` for a piecewise formula in x, and a bound ``error`` on all that they miss.

    Each interval that is tried takes one item from the ``allowance``, which several rules may share.
    """

    def __init__(
        self,
        ar: Arithmetic,
        integrand: Integrand,
        q: arb,
        terms: int = 1,
        envelope: Envelope | None = None,
        allowance: Iterator[int] | None = None,
    ) -> None:
        if not ar.is_rigorous:
            raise TypeError("Bounds need ball arithmetic.")
        if not q > 0:
            raise PrecisionError("A variance can't be told from 0.")
        self.ar, self.q, self.scale, self.terms, self.envelope = ar, q, q.sqrt(), terms, envelope
        self.panels: list[BoundedPanel] = []
        self.error, self._allowance = arb(0), allowance or count()
        parts = list(self._positive_parts(integrand))
        self._is_odd = not any(stretch.even for stretch, _, _ in parts)
        self.tolerance = max((self._typical(*part) for part in parts), default=arb(0)) * ar.eps
        for part in parts:
            self._cover(*part)

    def values(self, stretch: Stretch, nodes: Reals) -> Reals:
        """The formula at √q times the nodes."""
        return evaluator(stretch.value, x).plain(self.ar, nodes * self.scale)

    def samples(self) -> tuple[Reals, Reals]:
        """f at every node, and the weights for its mean."""
        values, weights = [self.ar.zeros(0)], [self.ar.zeros(0)]
        for panel in (panel for panel in self.panels if panel.stretch.even):
            nodes, own = panel.nodes(self.ar)
            values.append(self.values(panel.stretch, nodes))
            weights.append(own * panel.stretch.even)
        return np.concatenate(values), np.concatenate(weights)

    def mean(self) -> arb:
        """E f(√q γ). It is exactly 0 if the two half-lines cancel."""
        values, weights = self.samples()
        return arb(0) if self._is_odd else arb(0, self.error) + values @ weights

    def _positive_parts(self, integrand: Integrand) -> Iterator[tuple[Stretch, arb, arb]]:
        """The stretches that reach past 0, with their ends in units of √q."""
        for stretch in _folded(integrand):
            start, end = (
                float(at) * INFINITY if at in (sp.oo, -sp.oo) else self.ar.number(at) / self.scale
                for at in (stretch.lower, stretch.upper)
            )
            if not end <= 0:
                if not (end > 0 and (start <= 0 or start > 0)):
                    raise PrecisionError("A kink can't be told from 0.")
                yield stretch, start if start > 0 else arb(0), end

    def _enveloped(self, values: Numeric) -> Numeric:
        return values if self.envelope is None else self.envelope.on_balls(values)

    def _typical(self, stretch: Stretch, start: arb, end: arb) -> arb:
        """A rough size of the integral. It sets the tolerance, and no bound rests on it."""
        reach = (end - start) / (1 + (end - start) / 3) if end.is_finite() else arb(3)
        nearest = 0.003 / self.scale.max(arb(1))  # f changes on a scale of about 1, however wide the Gaussian is
        steps = self.ar.array([0.11, 0.37, 0.83, *(1.2 ** np.arange(1, 30))]) * reach
        steps = np.append(steps, [nearest * reach * factor for factor in (1, 10, 100)])
        steps = steps[steps < end - start]
        nodes, variance = start + steps, 2 - 1 / self.terms  # Hermite polynomials reach further than the density
        sizes = abs(self._enveloped(self.values(stretch, nodes))) * self.ar.exp(nodes * nodes / (-2 * variance))
        sizes *= np.minimum(steps, reach / 8)
        return max((size.upper() for size in sizes if size.is_finite()), default=arb(0))

    def _between(self, stretch: Stretch, left: arb, right: arb) -> arb:
        """A bound on the integral over a real interval that needs no analyticity."""
        where = Interval.around(left * self.scale, right * self.scale)
        values = (
            range_on(self.ar, stretch.value, where) if self.envelope else Ranges(self.ar, {x: where})(stretch.value)
        )
        size = abs(values).high * (self.envelope.on_interval(values) if self.envelope else 1)
        return size * (right - left) * kernel_bound(self.terms, left, right, arb(0))

    def _beyond(self, stretch: Stretch, distance: arb) -> arb:
        """A bound on the integral past a distance. With Hermite polynomials, by Cauchy and Schwarz."""
        power, start = 1 if self.terms == 1 else 2, (distance * self.scale).lower()
        if not start >= 2:
            return INFINITY
        tail = TailBounds(self.ar, x, start)
        growth = tail.growth(stretch.value)
        order = tuple(power * part for part in growth.order)
        order = (order[0] - rational((1 / (2 * self.q)).lower()), *order[1:])
        decay = tail.decay(order)
        if not (decay > 0 and growth.factor.is_bounded):
            return INFINITY
        mass = abs(growth.factor).high ** power * tail.scale(order) / (decay * (2 * arb.pi() * self.q).sqrt())
        if self.envelope:
            mass *= self.envelope.on_interval(range_on(self.ar, stretch.value, Interval(start, INFINITY)))
        return mass.upper() if power == 1 else mass.upper().sqrt()

    def _tail_start(self, stretch: Stretch, near: arb) -> arb:
        """A distance past which the integral is negligible. What lies there is charged to the error."""
        far = max((near + 4).mid(), arb(math.sqrt(1.4 * self.ar.bits))).floor()  # the Gaussian is at rounding
        while not (rest := self._beyond(stretch, far)) <= self.tolerance:
            far = (far * 1.125 + 1).mid().floor()
            if far > _FARTHEST + 4 * near and far * self.scale > 64:
                raise PrecisionError(
                    "No bound on the activation's growth could be proved that makes its Gaussian tail small."
                )
        self.error += stretch.copies * rest
        return far

    def _cover(self, stretch: Stretch, start: arb, end: arb) -> None:
        """Halve intervals until each is accepted."""
        for kink in (start, end):  # a kink is known only to within a ball
            if not kink.is_exact():
                self.error += stretch.copies * self._between(stretch, kink.lower(), kink.upper())
        near = start.upper()
        far = end.lower() if end.is_finite() else self._tail_start(stretch, near)
        cuts = (arb(cut) for cut in (*range(2, 32, 2), *(2**j for j in range(5, 64))))
        pending = list(pairwise([near, *(cut for cut in cuts if near < cut < far), far])) if near < far else []
        for _ in islice(self._allowance, _MOST_PANELS):
            if not pending:
                return
            left, right = pending.pop()
            if not self._accept(stretch, left, right):
                middle = ((left + right) / 2).mid()
                if not left < middle < right:
                    break
                pending += [(left, middle), (middle, right)]
                # The first samples may have missed a narrow peak, beside which their tolerance can't be met.
                seen = abs(self.values(stretch, np.array([middle]))[0]) * (middle * middle / -2).exp() * (right - left)
                if (least := seen * self.ar.eps / _PEAK_MARGIN) > self.tolerance:
                    self.tolerance = least.lower()
        raise PrecisionError(
            "The integrand could not be bounded: it has a singularity on the real line, or varies too fast."
        )

    def _accept(self, stretch: Stretch, left: arb, right: arb) -> bool:
        """Whether an interval is negligible, or is served by one panel of a moderate order."""
        size = self._between(stretch, left, right)
        if size <= self.tolerance:
            self.error += stretch.copies * size
            return True
        half = (right - left) / 2
        centre, width, height = left + half, half * ellipses.LONG_AXIS, half * ellipses.SHORT_AXIS
        values = ellipses.analytic_values(self.ar, stretch.value, (centre + half * ellipses.BOXES) * self.scale)
        size = ellipses.largest(self._enveloped(values)) * half
        size *= kernel_bound(self.terms, centre - width, centre + width, height)
        needed = ellipses.needed_order(size, self.tolerance)
        if not needed < self.ar.bits / 3 + 2 * math.sqrt(self.terms) + 8:
            return False
        step = 8 if needed < 48 else 32 if needed < 192 else 96  # few orders, so that their nodes are shared
        order = step * math.ceil(max(needed, 1) / step)
        self.panels.append(BoundedPanel(stretch, left, right, order))
        self.error += stretch.copies * ellipses.quadrature_error(size, order)
        return True
