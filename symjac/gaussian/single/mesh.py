"""The adaptive mesh: panels on which Gauss-Legendre gives ∫ f(x)^k ρ(x) dx to working accuracy.

One mesh serves several powers k and several scales q of the density. It is built in three steps.

1. Cut at the powers of two, since a Gaussian of any variance looks the same on some octave, and ever more finely
   towards each landmark of f and ρ. The landmarks are established by `formulas`, so no feature lies between nodes.
2. Add shells, each twice as far out as the last, until the outermost is negligible in every integral and `tails`
   proves the same of all that lies beyond.
3. Halve each panel whose error, a power of its roughness, is more than rounding in any of the integrals.
"""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from flint import arb

from symjac.errors import HeavyTail, LostPrecision, PrecisionError
from symjac.formulas.derivatives import derivative
from symjac.formulas.landmarks import Landmark, landmarks
from symjac.formulas.points import FIRST_BALLS, with_estimates
from symjac.gaussian.single.curves import Curve
from symjac.gaussian.single.integrands import may_grow_fast
from symjac.gaussian.single.panels import (
    Ends,
    gaussian_density,
    gaussian_reach,
    halved,
    last_coefficients,
    legendre_rule,
    octave,
    panel_nodes,
    panel_order,
)
from symjac.gaussian.single.tails import Remainder
from symjac.numerics.arithmetic import Arithmetic, Floats, Indices, Mask, Numeric, Real, Reals
from symjac.numerics.caching import cached_property
from symjac.numerics.evaluation import evaluator
from symjac.numerics.precision import require_accuracy
from symjac.numerics.rows import Rows
from symjac.symbols import x

STRETCH = 1.0137  # keeps cuts off the round numbers, where a user's point puts a pole

_MOST_SHELLS = 40  # exp(x) at the variance 1e24 peaks 2^40 deviations out
_MOST_OCTAVES = 5000  # of x, each of which has two panels
_FARTHEST_FEATURE = 12  # in octaves of deviations: farther out, the Gaussian is below 2^(-10^7)
_UNSEEN = 2.0**-8  # of rounding: many panels as light as this together don't show in an integral


@dataclass(frozen=True)
class Rule(Rows):
    """A function sampled on panels, one panel to a row."""

    piece: Indices
    left: Reals
    right: Reals
    nodes: Reals
    lengths: Reals  # Gauss-Legendre's weights
    values: Reals
    density: Reals  # by panel, scale and node

    @property
    def terms(self) -> Reals:
        return self.lengths * self.values

    def weighted(self, ar: Arithmetic, q: Reals) -> Reals:
        """The terms of E f(√q γ) on a line that is neither folded nor wound, by variance, panel and node."""
        return self.terms * gaussian_density(ar, self.nodes, q[:, None, None])

    def levels(self, ar: Arithmetic) -> Floats:
        """For each panel, the level of the shell that it lies in."""
        return np.ceil(octave(ar, abs(self.left + self.right) / (2 * STRETCH)))


def powers_of(ar: Arithmetic, values: Reals, powers: range, factor: Reals) -> Iterator[Reals]:
    """``factor`` times each power of the values."""
    step = ar.power(values, powers.step)
    term = factor * ar.power(values, powers.start) if powers.start else factor
    yield term
    for _ in powers[1:]:
        yield (term := term * step)


def _graded_cuts(ar: Arithmetic, marks: Iterable[Landmark], radius: float) -> Iterator[Real]:
    """Cuts whose spacing doubles away from each landmark, until the powers of two or a neighbour's cuts take over."""
    marks = sorted(mark for mark in marks if 2 * mark[1] < abs(mark[0]) < 2 * radius)
    for index, (centre, width) in enumerate(marks):
        for side in (-1, 1):
            neighbours = marks[max(index + side, 0) : index + side + 1]
            room = min([abs(centre) / 2, *(abs(at - centre) for at, own in neighbours if own <= 2 * width)])
            offsets = STRETCH * width * 2.0 ** np.arange(math.ceil(math.log2(max(room / width, 1))))
            yield from ar.settle(ar.number(centre) + ar.array(side * offsets))


@dataclass(frozen=True, eq=False)
class Mesh:
    """Panels along a curve, for the scales q of its density. Level j reaches out to |x| = `radius`(j)."""

    ar: Arithmetic
    curve: Curve
    scales: Reals
    cuts: tuple[Real, ...] = ()  # at which a panel must end, beside the ends of the pieces

    def __post_init__(self) -> None:
        self.ar.require_estimates("An integral by adaptive quadrature")

    @cached_property
    def ends(self) -> list[tuple[Real, Real]]:
        ends = [(self.ar.number(piece.lower), self.ar.number(piece.upper)) for piece in self.curve.pieces]
        if any(piece.value != 0 and not low < high for piece, (low, high) in zip(self.curve.pieces, ends, strict=True)):
            raise LostPrecision("a piece of the integrand is narrower than rounding")
        return ends

    @cached_property
    def _deviations(self) -> Floats:
        """log₂ √q."""
        return octave(self.ar, self.scales) / 2

    @cached_property
    def bulk_level(self) -> int:
        """The level that holds the density's mass and all its landmarks."""
        outermost = [math.log2(abs(centre) + 4 * width) for centre, width in self.curve.weight.landmarks]
        if not all(map(math.isfinite, outermost)):
            raise PrecisionError("The density changes on a scale that is outside the range of float64.")
        return math.ceil(max([self._deviations.max() + math.log2(gaussian_reach(self.ar)), *outermost]))

    def radius(self, level: int) -> Real:
        return self.ar.two_to(level) * STRETCH

    def _landmarks(self, level: int) -> set[Landmark]:
        reach = 2.0 ** np.clip(level + 1, 4, 1000)
        pieces = (piece for piece in self.curve.pieces if piece.value.has(x))
        own = (mark for piece in pieces for mark in landmarks(piece.value, piece.lower, piece.upper, reach=reach))
        return {*own, *self.curve.weight.landmarks}

    def shell(self, inner: int | None, outer: int) -> Ends:
        """The first panels between two levels, or all those within the outer one."""
        ar, marks, limit = self.ar, self._landmarks(outer), self.radius(outer)
        central = (round(math.log2(min(width, 1))) for centre, width in marks if abs(centre) <= 2 * width)
        finest = min([outer, math.floor(self._deviations.min()) + 1, *central]) if inner is None else inner
        if outer - finest > _MOST_OCTAVES:
            raise PrecisionError(
                "A variance is too large or too small for quadrature, beside the scale of its integrand."
            )
        cuts = [side * self.radius(level) for level in range(finest, outer + 1) for side in (-1, 1)]
        cuts += [-self.radius(finest - 3), *self.cuts, *_graded_cuts(ar, marks, 2.0 ** min(outer, 1000))]
        cuts.sort()
        panels = []
        for index, (lower, upper) in enumerate(self.ends):
            lower, upper = max(lower, -limit), min(upper, limit)
            ends = [lower, *(cut for cut in cuts if lower < cut < upper), upper]
            if self.curve.pieces[index].value != 0:
                panels += [(index, left, right) for left, right in pairwise(ends) if left < right]
        if inner is not None:
            panels = [panel for panel in panels if abs(panel[1] + panel[2]) > 2 * self.radius(inner)]
        piece, left, right = zip(*panels, strict=True) if panels else ((), (), ())
        return np.array(piece, dtype=int), ar.settle(ar.array(left)), ar.settle(ar.array(right))

    def values(self, piece: Indices, points: Numeric, order: int = 0, floor: "Reals | None" = None) -> Numeric:
        """f, or its derivative of this order, at points in rows of the given pieces.

        Their error is relative, or small beside ``floor``.
        """
        result = np.empty_like(points)
        for index in np.unique(piece):
            rows, compiled = piece == index, evaluator(derivative(self.curve.pieces[index].value, order), x)
            result[rows] = compiled(self.ar, points[rows], floor=self.ar.negligible if floor is None else floor[rows])
        return result

    def sample(self, piece: Indices, left: Reals, right: Reals) -> Rule:
        nodes, lengths = panel_nodes(self.ar, left, right)
        density = self.curve.weight.density(self.ar, nodes[:, None], self.scales[:, None])
        return Rule(piece, left, right, nodes, lengths, self.values(piece, nodes), density)

    def _measured(self, ends: Ends, powers: range) -> tuple[Rule, Reals, Reals]:
        """The panels sampled, and by panel and integral, ∫ |f^k| ρ and the roughness of f^k ρ."""
        ar, rule = self.ar, self.sample(*ends)
        integrands = np.concatenate(list(powers_of(ar, rule.values[:, None], powers, rule.density)), axis=1)
        flat, weights = abs(integrands).reshape(-1, panel_order(ar)), legendre_rule(ar, panel_order(ar))[1]
        means = ar.settle(ar.matmul(flat, weights[:, None] / 2)).reshape(integrands.shape[:2])
        if not ar.isfinite(means).all():
            raise LostPrecision("an integrand overflows")
        roughness = ar.settle(last_coefficients(ar, integrands)[1] / means)
        return rule, means * (rule.right - rule.left)[:, None], roughness

    def _reaches_far_enough(self, level: int, powers: range, totals: Reals) -> bool:
        """Whether what lies beyond a level is proved negligible beside these integrals, by power and scale.

        A Gaussian's share out there grows with q, so the greatest scale decides. A piece that can't grow fast needs no
        proof, since it has no feature beyond its landmarks.
        """
        ar, weight, widest = self.ar, self.curve.weight, int(np.argmax(self.scales))
        pieces = [piece for piece in self.curve.pieces if weight.landmarks or may_grow_fast(piece.value, powers[-1])]
        if not pieces or not (written := weight.written(ar, self.scales[widest])):
            return True
        sizes = np.maximum(totals.reshape(len(powers), -1)[:, widest], ar.negligible)
        constant, q, radius, eps = abs(written[0]), self.scales[widest], self.radius(level), ar.eps
        with FIRST_BALLS.working():
            unit = arb(eps) * arb(radius) / arb(constant)
            allowed = {k: (unit * arb(size)).lower() for k, size in zip(powers, sizes, strict=True)}
            remainder = Remainder(with_estimates(written[1]), arb(q), arb(radius).lower(), allowed)
            return all(map(remainder.is_negligible, pieces))

    def _covering(self, powers: range) -> tuple[Rule, Reals, Reals]:
        """Shells out to beyond every feature that the density can reach, and on until one is negligible."""
        ar, level = self.ar, self.bulk_level + 1
        features = [abs(end) for ends in self.ends for end in ends if end != 0 and ar.isfinite(end)]
        for piece in self.curve.pieces:
            with suppress(PrecisionError):  # landmarks that recur for ever say nothing of where the mass is
                features += [ar.number(abs(at)) for at, _ in landmarks(piece.value, piece.lower, piece.upper) if at]
        octaves = octave(ar, ar.array(features))
        level = math.ceil((octaves[octaves < self._deviations.max() + _FARTHEST_FEATURE] + 2).max(initial=level))
        while not len((ends := self.shell(None, level))[0]):
            if not (octaves > level - 1).any():
                raise LostPrecision("a piece of the integrand is narrower than rounding")
            level = math.ceil(octaves[octaves > level - 1].min() + 2)
        rule, sizes, roughness = self._measured(ends, powers)
        for outer in range(level, level + _MOST_SHELLS):
            totals = ar.settle(sizes.sum(axis=0))
            is_negligible = np.all(sizes[rule.levels(ar) >= outer].sum(axis=0) <= ar.eps * totals)
            if self._reaches_far_enough(outer, powers, totals) and is_negligible:  # the first refuses a heavy tail
                return rule, sizes, roughness
            if not len((ends := self.shell(outer, outer + 1))[0]):
                continue
            more = self._measured(ends, powers)
            rule, sizes, roughness = (
                Rule.joined([rule, more[0]]),
                np.vstack([sizes, more[1]]),
                np.vstack([roughness, more[2]]),
            )
        if is_negligible:
            raise PrecisionError("Can't establish that an integrand's far tail is negligible.")
        raise HeavyTail

    def resolved(self, powers: range, exponent: float, most_nodes: int) -> tuple[Rule, Mask]:
        """Panels that resolve these powers at every scale, and which of them any integral notices.

        A panel's error is taken to be its roughness to the power ``exponent``, which is 2 at best.
        """
        ar, nodes = self.ar, 0
        kept: list[Rule] = []
        kept_sizes: list[Reals] = []
        rule, sizes, roughness = self._covering(powers)
        while True:
            totals = ar.settle(np.vstack([*kept_sizes, sizes]).sum(axis=0))
            is_noise = roughness <= 32 * (2 * ar.eps + _node_rounding(ar, rule))[:, None]
            split = ((roughness**exponent * sizes > ar.eps * totals) & ~is_noise).any(axis=1)
            kept.append(rule[~split])
            kept_sizes.append(sizes[~split])
            if not split.any():
                break
            if (nodes := nodes + 2 * int(split.sum()) * panel_order(ar)) > most_nodes:
                raise PrecisionError("An integrand varies too fast for quadrature at this scale, or has a pole.")
            rule, sizes, roughness = self._measured(
                halved(ar, rule.piece[split], rule.left[split], rule.right[split]), powers
            )
        rule, sizes = Rule.joined(kept), np.vstack(kept_sizes)
        require_accuracy(ar, _node_rounding(ar, rule) @ sizes, totals, "a feature is narrow beside the rounding of x")
        return rule, (sizes > _UNSEEN * ar.eps * totals).any(axis=1)


def _node_rounding(ar: Arithmetic, rule: Rule) -> Reals:
    """How far rounding moves each panel's nodes, as a share of its width."""
    return ar.settle(ar.eps * abs(rule.left) / (rule.right - rule.left))
