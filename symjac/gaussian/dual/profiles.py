"""An activation at a variance, as the rules for pairs see it: where it matters, and how fast it varies."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from symjac.errors import LostPrecision, PrecisionError
from symjac.formulas.formula import Formula
from symjac.gaussian.dual.sampling import Floats, kinks, sample, second_moments
from symjac.gaussian.single.asymptotes import asymptotes, bends, has_waves, straightened
from symjac.gaussian.single.integrands import largest_variance
from symjac.gaussian.single.means import power_integrand
from symjac.gaussian.single.panels import gaussian_density, gaussian_reach, octave, panel_order
from symjac.gaussian.single.quadrature import resolve
from symjac.numerics.arithmetic import Arithmetic, Mask, Values
from symjac.numerics.caching import cached_property
from symjac.numerics.float64 import FLOAT

_HIGHEST_BANDWIDTH = 4000  # beyond it, graded panels need fewer nodes than a uniform grid


def agrees(ar: Arithmetic, found: Values, exact: Values) -> Mask:
    """Whether two rules give the same integral, within the error of either."""
    return np.asarray(ar.settle(abs(found - exact)) <= exact * ar.eps * (256 if ar.is_float else 2**14), dtype=bool)


def gaussian_width(ar: Arithmetic) -> float:
    """The widest panel that integrates a standard Gaussian to rounding."""
    order = panel_order(ar)
    return math.sqrt(10 * order * 2 ** (-(ar.bits + 10) / order))


@dataclass(frozen=True)
class Profile:
    """In standard deviations: φ and φ' are resolved between ``cuts``, and negligible past ``reach``.

    ``bandwidth`` is 2π/step of a uniform grid that integrates them, or None where that takes too fine a grid.
    """

    cuts: Floats
    kinks: Floats
    reach: float
    bandwidth: float | None

    def scaled(self, factor: float) -> "Profile":
        return Profile(np.sort(self.cuts * factor), np.sort(self.kinks * factor), self.reach, self.bandwidth)

    @property
    def narrowest(self) -> float:
        return _narrowest(self.cuts)

    @cached_property
    def stretches(self) -> tuple[Floats, Floats]:
        """The left and right ends of the panels, and of the kinks as panels with no width."""
        return np.append(self.cuts[:-1], self.kinks), np.append(self.cuts[1:], self.kinks)


def _narrowest(cuts: Floats) -> float:
    """The least width of a panel, read from two in a row, since a kink can cut a sliver off one."""
    return float((cuts[2:] - cuts[:-2]).min(initial=8.0) / 2)


def profile(ar: Arithmetic, formula: Formula, q: Values) -> Profile:
    """The profile at one variance. Variances within a factor of 2 share the work."""
    if q == 0:
        return Profile(np.empty(0), np.empty(0), gaussian_reach(ar), gaussian_reach(ar) + 2)
    if (lines := asymptotes(ar, formula, q)) and q > (low := 4096.0 * lines.edge**2):
        shape = _profile(ar, formula, low, 2)
        if shape.bandwidth is None and np.abs(shape.cuts).max(initial=0) < 1:  # only the curved part is cut
            return shape.scaled(math.sqrt(low / q))
    low = ar.two_to(math.floor(octave(ar, q)))
    if not 2 * low < largest_variance(power_integrand(formula, 2, 0)):
        return _profile(ar, formula, ar.settle(q), 1)
    return _profile(ar, formula, low, 2).scaled(float(ar.sqrt(low / q)))


def outline(ar: Arithmetic, formula: Formula, q: Values) -> Profile:
    """A profile good for its reach and bandwidth alone, found in float64 whatever the arithmetic.

    With k times the bits, a Gaussian reaches as far as one of k times the variance does in float64.
    """
    ratio = ar.bits / FLOAT.bits
    if ratio > 1 and 1e-100 < (wide := float(q) * ratio) < min(1e100, largest_variance(power_integrand(formula, 2, 0))):
        with suppress(PrecisionError):
            shape, root = profile(FLOAT, formula, np.float64(wide)), math.sqrt(ratio)
            reach = gaussian_reach(ar) * shape.reach / (gaussian_reach(FLOAT) + 1) + 0.5
            return Profile(shape.cuts * root, shape.kinks * root, reach, shape.bandwidth and shape.bandwidth * root)
    return profile(ar, formula, q)


@lru_cache(maxsize=512)
def _profile(ar: Arithmetic, formula: Formula, low: Values, ratio: int) -> Profile:
    q, unit = ar.settle(ar.array([low, low * ratio])), ar.sqrt(low)
    cuts, reach = [np.empty(0)], gaussian_reach(ar) + 1
    for powers in ((2, 0), (0, 2), (1, 0), (0, 1)):
        rule = resolve(ar, power_integrand(straightened(ar, formula, q), *powers), q)
        sizes = abs(rule.weighted(ar, q)).reshape(2, -1)
        for size, variance in zip(sizes, q, strict=True):
            if not size.sum() > ar.negligible:
                raise LostPrecision("an integral underflows")
            matters = np.asarray(size > size.sum() * ar.eps / 4096, dtype=bool)
            reach = max(reach, np.abs(ar.floats(rule.nodes.ravel()[matters] / ar.sqrt(variance))).max() + 0.3)
        cuts += [ar.floats(rule.left / unit), ar.floats(rule.right / unit)]
    near = ar.floats(kinks(ar, formula) / unit)
    near = near[np.abs(near) < reach * math.sqrt(ratio)]
    ends = _graded(_thinned(np.unique(np.concatenate(cuts))), 2 * reach)
    if reach < gaussian_reach(ar) + 2:  # or the mass lies far out, where the Gaussian itself is steep
        ends = _where_curved(ar, formula, q, ends)
    narrowest = _narrowest(ends) / math.sqrt(ratio)
    return Profile(ends, near, reach, None if near.size else _bandwidth(ar, formula, q[1], reach, narrowest))


def _where_curved(ar: Arithmetic, formula: Formula, q: Values, cuts: Floats) -> Floats:
    """Where φ is a polynomial, or has straightened out, only the Gaussian needs resolving."""
    curved = bends(straightened(ar, formula, q))
    if all(piece.value == 0 for piece in curved):
        return np.empty(0)
    try:
        rule = resolve(ar, curved, q)
    except LostPrecision:  # the curved pieces are out of reach
        return cuts
    low, high = (float(end / ar.sqrt(q[0])) for end in (rule.left.min(), rule.right.max()))
    # Two features smoothed together reach twice as far.
    first, last = np.searchsorted(cuts, [min(2 * low, 0), max(2 * high, 0)], side="right")
    return cuts[max(first - 1, 0) : last + 1]


def _thinned(cuts: Floats) -> Floats:
    """Merge cuts that nearly coincide. A real feature has panels that narrow towards it step by step."""
    for count in (3, 2, 1):
        spans, widths = cuts[count + 1 : -1] - cuts[1 : -count - 1], np.diff(cuts)
        starts = np.flatnonzero(8 * spans < np.minimum(widths[: -count - 1], widths[count + 1 :]))
        cuts = np.delete(cuts, (starts[:, None] + 2 + np.arange(count)).ravel())
    return cuts


def _graded(cuts: Floats, reach: float) -> Floats:
    """Let panels widen only step by step. Smoothing by a Gaussian spreads a feature past its own panels."""
    while True:
        ends = np.union1d(cuts, [-reach, reach])
        widths = np.pad(np.diff(ends), 2, constant_values=np.inf)
        nearby = widths[:-1] + widths[1:]  # two in a row, since a kink can cut a sliver off one
        wide = widths[2:-2] > 1.5 * np.minimum(nearby[:-3], nearby[3:])
        if not wide.any():
            return ends
        cuts = np.union1d(ends, (ends[:-1] + ends[1:])[wide] / 2)


def _bandwidth(ar: Arithmetic, formula: Formula, q: Values, reach: float, narrowest: float) -> float | None:
    """Refine a grid until it integrates φ'². A wave could pass by aliasing, so its panels set the start."""
    bandwidth = reach + (1.3 if has_waves(formula) else 0.3) * panel_order(ar) / narrowest
    exact = second_moments(ar, formula, q, True, "quadrature")
    while bandwidth < _HIGHEST_BANDWIDTH:
        count, step = math.ceil(reach * bandwidth / (2 * math.pi)), ar.number(2 * math.pi / bandwidth)
        nodes = (ar.array(np.arange(-count, count + 1)) + 0.15625) * step  # off centre, so that nothing cancels
        slopes = sample(ar, formula, nodes * ar.sqrt(q), True, ar.sqrt(exact))
        total = (slopes * slopes * gaussian_density(ar, nodes, ar.number(1))).sum() * step
        if agrees(ar, total, exact):
            return 1.15 * bandwidth
        bandwidth *= 1.2
    return None
