"""What the rules need to know of an activation at a variance: where its mass lies, and how fast it varies.

All of it is read from the panels of the one-point quadrature, which start from the formula's established landmarks.
So a bump that is too narrow for a grid to meet still has its panels here. Lengths are in standard deviations.
"""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import sympy as sp

from symjac.errors import LostPrecision, PrecisionError
from symjac.formulas.formula import Formula
from symjac.gaussian.dual.sampling import kinks, sample
from symjac.gaussian.means import power_mean
from symjac.gaussian.single.integrands import largest_variance, power_integrand
from symjac.gaussian.single.panels import gaussian_density, gaussian_reach, legendre_rule, octave, panel_order
from symjac.gaussian.single.quadrature import resolve
from symjac.numerics.arithmetic import Arithmetic, Floats, Indices, Mask, Numeric, Real, Reals
from symjac.numerics.caching import cached_property
from symjac.numerics.float64 import FLOAT
from symjac.numerics.precision import require_accuracy

BAND = 4  # the ratio of the variances that share a profile
_WIDENING = 2 / 3  # a panel's width over its middle's distance from a feature, as for the panel [1, 2] and 0
_SPREAD = 8  # times the finest panel: noise that widens a feature to that width carries it this far
_FLAT = 16  # units in the last place by which φ' may vary over a panel on which φ is a line
_MOST_PANELS = 20_000  # along one line
_PAST_LAST_NODE = 0.3  # deviations: about the distance to the next node, which no longer matters
_FIRST_GRID, _FIRST_GRID_OF_A_WAVE = 0.1, 1.3  # radians of bandwidth for each node of the narrowest panel
_REFINEMENT = 1.2  # from one grid to the next
_OFF_CENTRE = 5 / 32  # of a step, so that no symmetry helps a grid
_BANDWIDTH_MARGIN = 1.1  # for the few bits that `agrees` lets pass
_MOST_WAVE_VARIANCE = 1e6  # above which the panels of a wave are too many to count
_HIGHEST_BANDWIDTH = 4000  # beyond it, graded panels need fewer nodes than a uniform grid


def gaussian_width(ar: Arithmetic) -> float:
    """The widest panel that integrates a standard Gaussian to rounding.

    With n nodes on a panel of width w, the error is about (w²/10n)^n.
    """
    order = panel_order(ar)
    return math.sqrt(10 * order * 2 ** (-(ar.bits + 10) / order))


def agrees(ar: Arithmetic, found: Numeric, exact: Numeric) -> Mask:
    """Whether two sums of thousands of positive terms are equal, within the rounding that either may gather."""
    return np.asarray(ar.settle(abs(found - exact)) <= exact * ar.two_to(max(9, ar.bits // 8) - ar.bits), dtype=bool)


@dataclass(frozen=True)
class Features:
    """The places where a function changes, and the width of a panel that resolves it at each."""

    centres: Floats
    widths: Floats

    def scaled(self, factor: float) -> "Features":
        return Features(self.centres * factor, self.widths * abs(factor))

    @property
    def narrowest(self) -> float:
        return float(self.widths.min(initial=math.inf))

    def mesh(self, start: float, stop: float, widest: float, finest: float = 0.0) -> Floats:
        """Cuts whose panels are as narrow as each feature, or else as ``finest``, and double in width away from it.

        Outside the stretch that holds the features the function is a line, and the panels are the widest at once.
        """
        margins = self.widths / 2 + _SPREAD * finest
        first, last = (self.centres - margins).min(initial=math.inf), (self.centres + margins).max(initial=-math.inf)

        def width(at: float) -> float:
            allowed = np.maximum(self.widths, _WIDENING * np.abs(self.centres - at)).min(initial=widest)
            return max(float(allowed), finest, 4 * math.ulp(at))

        cuts = [start]
        while cuts[-1] < stop:
            at = cuts[-1]
            step = width(at + width(at) / 2) if first <= at < last else widest
            cuts.append(min(stop, at + step, first if at < first else stop))
            if len(cuts) > _MOST_PANELS:
                raise PrecisionError("The activation varies too fast for an expectation over pairs at this variance.")
        return np.array(cuts)


@dataclass(frozen=True, eq=False)
class Profile:
    """φ and φ' at variances up to ``q``, in units of √q. Both are negligible beyond ``reach``."""

    q: Real
    features: Features
    reach: float
    is_smooth: bool  # whether no kink lies within reach

    @cached_property
    def cuts(self) -> tuple[Floats, Floats]:
        """Cuts between which φ and φ' are resolved, but for kinks, and the width of the narrower panel at each."""
        mesh = self.features.mesh(-2 * self.reach, 2 * self.reach, 4 * self.reach)
        return mesh[1:-1], np.minimum(np.diff(mesh)[1:], np.diff(mesh)[:-1])


def profile(ar: Arithmetic, formula: Formula, q: Real) -> Profile:
    """The profile for a positive variance. It is that of a whole band, unless the mass is far out and moves with q."""
    return Profiles(ar, formula, ar.array([q])).distinct[0]


class Profiles:
    """The `profile` of each of many positive variances: that of q[i] is distinct[which[i]]."""

    def __init__(self, ar: Arithmetic, formula: Formula, q: Reals) -> None:
        levels, self.which = np.unique(np.floor(octave(ar, q) / math.log2(BAND)).astype(int), return_inverse=True)
        found = [_band_profile(ar, formula, level) for level in levels.tolist()]
        if None in found:
            found = [
                found[i] or _resolved(ar, formula, (ar.settle(own),)) for i, own in zip(self.which, q, strict=True)
            ]
            self.which = np.arange(len(q))
        self.distinct = [shape for shape in found if shape]
        self.reach = max(shape.reach for shape in self.distinct)
        self.spreads = ar.sqrt(q / ar.array([shape.q for shape in self.distinct])[self.which])  # in the profile's units

    def cuts(self, rows: Indices | slice, factors: Floats | float = 1.0) -> tuple[Floats, Floats]:
        """`Profile.cuts` in each of these variances' own deviations, times a factor. Infinity fills up short rows."""
        table = np.full((2, len(self.distinct), max(len(shape.cuts[0]) for shape in self.distinct)), np.inf)
        for row, shape in enumerate(self.distinct):
            table[:, row, : len(shape.cuts[0])] = shape.cuts
        scales = (factors / self.spreads[rows].astype(float))[:, None]
        return table[0, self.which[rows]] * scales, table[1, self.which[rows]] * np.abs(scales)


@lru_cache(maxsize=512)
def _band_profile(ar: Arithmetic, formula: Formula, level: int) -> Profile | None:
    low = ar.two_to(level * int(math.log2(BAND)))
    if not BAND * low < largest_variance(power_integrand(formula, 2, 0)):
        return None
    with suppress(PrecisionError):  # the variance itself may still be served
        if (found := _resolved(ar, formula, (low, BAND * low))).reach < 2 * gaussian_reach(ar):
            return found
    return None


@lru_cache(maxsize=512)
def _resolved(ar: Arithmetic, formula: Formula, variances: tuple[Real, ...]) -> Profile:
    """From the rules for φ², φ'² and φ' at the ends of a band. A square can be smoother than its root."""
    q, unit, reach, found = ar.array(variances), ar.sqrt(variances[-1]), gaussian_reach(ar) + 1, []
    for powers in ((2, 0), (0, 2), (0, 1)):
        if all(piece.value == 0 for piece in power_integrand(formula, *powers)):
            continue
        rule = resolve(ar, power_integrand(formula, *powers), q)
        for sizes, variance in zip(abs(rule.weighted(ar, q)), q, strict=True):
            if not sizes.sum() > ar.negligible:
                raise LostPrecision("an integral underflows")
            matters = np.asarray(sizes > sizes.sum() * ar.eps / sizes.size, dtype=bool)
            reach = max(reach, np.abs(ar.floats(rule.nodes[matters] / ar.sqrt(variance))).max() + _PAST_LAST_NODE)
            moved = sizes.sum(axis=1) @ (ar.eps * abs(rule.left) / (rule.right - rule.left))
            require_accuracy(ar, moved, sizes.sum(), "rounding moves the nodes too far within a narrow feature")
        order = np.argsort(rule.left)
        left, right = (ar.floats(ends[order] / unit) for ends in (rule.left, rule.right))
        # A panel between two wider ones is a sliver left by two cuts that nearly coincide, and no feature.
        widths = np.pad(right - left, 1, mode="edge")
        found.append([(left + right) / 2, np.maximum(widths[1:-1], np.minimum(widths[:-2], widths[2:]))])
    centres, widths = np.hstack([np.empty((2, 0)), *found])
    if found and reach < gaussian_reach(ar) + 2:  # or else the mass lies far out, where the Gaussian itself is steep
        slopes = ar.settle(rule.terms[order] / legendre_rule(ar, panel_order(ar))[1])  # the last rule is that of φ'
        is_curved = np.asarray(np.ptp(slopes, axis=1) > _FLAT * ar.eps * abs(slopes).max(axis=1), dtype=bool)
        kept = (centres > left[is_curved].min(initial=math.inf)) & (centres < right[is_curved].max(initial=-math.inf))
        centres, widths = centres[kept], widths[kept]
    is_smooth = not np.any(np.abs(ar.floats(kinks(ar, formula) / unit)) < reach)
    return Profile(variances[-1], Features(centres, widths), reach, is_smooth)


def sharpness(formula: Formula, q: float) -> float:
    """Up to this variance, the largest distance of a feature from 0 over its width. Two close kinks are a feature.

    It is a few units for an activation that bends only around 0, and about √q for sin.
    """
    if formula.expression.has(sp.sin, sp.cos, sp.tan) and q > _MOST_WAVE_VARIANCE:
        return math.inf
    try:
        features, places = profile(FLOAT, formula, q).features, kinks(FLOAT, formula)
    except PrecisionError:
        return math.inf
    ratios = np.append(features.centres / features.widths, (places[1:] + places[:-1]) / 2 / np.diff(places))
    return float(np.abs(ratios).max(initial=0))


def _float_variance(ar: Arithmetic, formula: Formula, q: Real) -> float | None:
    """With k times the bits, a Gaussian reaches as far as one of k times the variance does in float64."""
    wide = float(q) * ar.bits / FLOAT.bits
    return wide if 1e-100 < wide < min(1e100, largest_variance(power_integrand(formula, 2, 0))) else None


def reach_of(ar: Arithmetic, formula: Formula, q: Real) -> float:
    """`Profile.reach`, found in float64 where that can be done."""
    if wide := _float_variance(ar, formula, q):
        with suppress(PrecisionError):
            return gaussian_reach(ar) * profile(FLOAT, formula, wide).reach / (gaussian_reach(FLOAT) + 1) + 0.5
    return profile(ar, formula, q).reach


@lru_cache(maxsize=256)
def bandwidth(ar: Arithmetic, formula: Formula, q: Real) -> float:
    """2π/step of a uniform grid that integrates φ'² to rounding, or infinity if φ is too far from smooth.

    A grid is refined until it agrees with the adaptive quadrature, which it can't while it misses a feature. A wave
    could pass by aliasing, so its first grid has five nodes to a panel. A longer arithmetic starts from float64's.
    """
    reach, trial = reach_of(ar, formula, q), None
    if not ar.is_float and (wide := _float_variance(ar, formula, q)):
        with suppress(PrecisionError):
            trial = bandwidth(FLOAT, formula, wide) * math.sqrt(ar.bits / FLOAT.bits)
    if trial is None:
        shape = profile(ar, formula, q)
        narrowest = shape.features.narrowest * float(ar.sqrt(shape.q / q))
        share = _FIRST_GRID_OF_A_WAVE if formula.expression.has(sp.sin, sp.cos, sp.tan) else _FIRST_GRID
        trial = reach + share * panel_order(ar) / narrowest if shape.is_smooth else math.inf
    exact = None
    while trial < _HIGHEST_BANDWIDTH:
        exact = ar.settle(power_mean(ar, formula, q, 0, 2)) if exact is None else exact
        count, step = math.ceil(reach * trial / (2 * math.pi)), ar.number(2 * math.pi / trial)
        nodes = (ar.array(np.arange(-count, count + 1)) + _OFF_CENTRE) * step
        slopes = sample(ar, formula, nodes * ar.sqrt(q), True, ar.sqrt(exact))
        if agrees(ar, (slopes * slopes) @ gaussian_density(ar, nodes, ar.number(1)) * step, exact):
            return _BANDWIDTH_MARGIN * trial
        trial *= _REFINEMENT
    return math.inf
