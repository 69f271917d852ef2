"""E φ(u) φ(v) in multiprecision, for any activation, as a convolution on a lattice.

A Gaussian pair is a narrower pair plus independent noise. Averaging φ over that noise leaves an entire
function, which a coarse trapezoidal rule integrates and which depends on no variance. So φ is smoothed once for
each level of noise, and an entry is a sum Σ F_i G_j exp(c i j): one product of polynomials. Where many entries
share their variances, Mehler's series expands the same sum.
"""

import math
from dataclasses import dataclass

import numpy as np

from symjac.formulas.formula import Formula
from symjac.gaussian.dual.correlation import Correlation
from symjac.gaussian.dual.mehler import terms_needed, truncated_sums
from symjac.gaussian.dual.profiles import gaussian_width, outline
from symjac.gaussian.dual.sampling import Floats, Indices, kinks, sample
from symjac.gaussian.single.means import power_integrand
from symjac.gaussian.single.panels import octave, panel_nodes
from symjac.gaussian.single.quadrature import resolve
from symjac.numerics.arithmetic import Arithmetic, Values
from symjac.numerics.powers import exponential_terms, power_sums
from symjac.numerics.precision import multi

_GUARD_BITS = 32  # for the rounding that long running products gather
_REMEMBERED_BITS = 2**27  # of series
_NODES_PER_BIT = 1.15  # at ρ = 0
_MANY = 16  # entries, for which it pays to have levels between the usual ones
_FINEST_STRIDE = 40  # panels are cheaper than more samples of φ than this to a step


def _gaussians(ar: Arithmetic, square: Values, linear: Values, indices: range) -> Values:
    """exp(square i² + linear i), at two products each."""
    first, factors = indices.start, np.full(len(indices), ar.exp(2 * square))
    factors[0] = ar.exp(square * (2 * first - 1) + linear)
    factors = np.cumprod(factors)
    factors[0] = ar.exp((square * first + linear) * first)
    return np.cumprod(factors)


def _convolve(ar: Arithmetic, first: Values, second: Values) -> Values:
    from flint import arb_poly

    terms = (arb_poly(ar.settle(first).tolist()) * arb_poly(ar.settle(second).tolist())).coeffs()
    return np.fromiter(terms + [ar.number(0)] * (len(first) + len(second) - 1 - len(terms)), dtype=object)


def _around(centre: float, radius: float) -> range:
    return range(math.floor(centre - radius), math.ceil(centre + radius) + 1)


def _blurred(ar: Arithmetic, values: Values, variance: Values, reach: float, stride: int) -> Values:
    """Every stride-th of these centred values, after smoothing. The variance is in their own steps."""
    taps = _around(0, reach * math.sqrt(float(variance)))
    smooth = _convolve(ar, values, _gaussians(ar, -1 / (2 * variance), 0, taps))
    return smooth[len(smooth) // 2 % stride :: stride] / ar.sqrt(2 * ar.pi * variance)


def lattice_size(ar: Arithmetic, correlation: Correlation) -> Floats:
    """About how many nodes each entry takes. A node is the unit of cost."""
    return _NODES_PER_BIT * ar.bits / np.sqrt(ar.floats(correlation.gap * correlation.cogap))


def _paying_length(ar: Arithmetic, correlation: Correlation, variances: int, reuse: int) -> int:
    """The length of Mehler's series that saves the most convolutions; 0 if none pays."""
    lengths = 2 ** np.arange(6, 14)
    sizes = _NODES_PER_BIT * ar.bits / np.sqrt(_area_served(ar, lengths))
    saved = reuse * (terms_needed(ar, correlation) <= lengths[:, None]) @ lattice_size(ar, correlation)
    saved -= variances * sizes * (2 + lengths * (ar.bits + lengths / 2) / (45_000 + 120 * ar.bits))
    return int(lengths[saved.argmax()]) if saved.max() > 0 else 0


def _area_served(ar: Arithmetic, terms: Values) -> Values:
    """1 - ρ² where ρ^terms is at rounding."""
    return 1 - 2.0 ** (-2 * ar.bits / terms)


@dataclass(frozen=True)
class _Smoothed:
    """Values at the multiples of ``step``, centred on 0. They serve variances up to ``q``, out to ``reach``."""

    step: Values
    values: Values
    q: Values
    reach: float

    def at(self, indices: range) -> Values:
        return self.values[indices.start + len(self.values) // 2 : indices.stop + len(self.values) // 2]

    def within(self, indices: range) -> range:
        return range(max(indices.start, -(len(self.values) // 2)), min(indices.stop, len(self.values) // 2 + 1))

    def mirrored(self) -> "_Smoothed":
        return _Smoothed(self.step, self.values[::-1], self.q, self.reach)


class Lattice:
    """φ or φ', smoothed by noise of variance 2^level for each level that is asked for."""

    def __init__(self, ar: Arithmetic, formula: Formula, slope: bool, reuse: int) -> None:
        self.ar, self.formula, self.slope, self.reuse = ar, formula, slope, reuse
        # In squared steps. Aliasing is then below rounding while the noise is at most q (1 - ρ²)/3.
        self._noise = ar.number(3 * math.log(2) * (ar.bits + 2) / (2 * math.pi) ** 2)
        self._levels: dict[int, _Smoothed] = {}
        self._series: dict[Values, Values] = {}  # by variance, for the passes that an interpolant makes

    def means(self, q: Values, norms: Values, sides: Indices, correlation: Correlation) -> Values:
        """The expectations, for |ρ| < 1. The two rows of ``sides`` index the ascending variances ``q``."""
        used, sides = np.unique(sides, return_inverse=True)
        ar, q, norms, sides = self.ar, q[used], norms[used], sides.reshape(2, -1)
        known = min(len(self._series.get(variance, ())) for variance in q)
        terms = max(known, _paying_length(ar, correlation, len(q), self.reuse))
        short, result = terms_needed(ar, correlation) <= terms, ar.zeros(sides.shape[1])
        long, reach = np.flatnonzero(~short), max(outline(ar, self.formula, variance).reach for variance in q)
        # Smooth for both sides of each long entry, and then for each new series.
        owners = np.append(sides[:, long], np.arange(len(q) if terms > known else 0))
        areas = np.full(len(owners), _area_served(ar, max(terms, 1)), dtype=object)
        areas[: 2 * len(long)] = np.tile((correlation.gap * correlation.cogap)[long], 2)
        with multi(ar.bits + _GUARD_BITS).working() as work:
            smoothed = self._smooth(work, q[owners], areas, norms[owners], reach, len(long) >= _MANY)
            for entry, first, second in zip(long, smoothed, smoothed[len(long) :], strict=False):
                second = second.mirrored() if correlation.rho[entry] < 0 else second
                result[entry] = self._sum(work, first, second, q[sides[:, entry]], correlation.distance[entry], reach)
        series = [self._hermite(side, q[row], terms, reach) for row, side in enumerate(smoothed[2 * len(long) :])]
        series = series or [self._series.get(variance, result[:0])[:terms] for variance in q]
        if len(q) == 1 and len(self._series) * terms * ar.bits < _REMEMBERED_BITS:
            self._series[q[0]] = series[0]
        result[short] = truncated_sums(ar, np.array(series), sides[0, short], sides[1, short], correlation[short])
        return ar.settle(result)

    def _smooth(
        self, work: Arithmetic, q: Values, areas: Values, norms: Values, reach: float, all_levels: bool
    ) -> list[_Smoothed]:
        """The coarsest lattice for each variance and value of 1 - ρ². Alternate levels can be made from each other."""
        spacing = 1 if all_levels else 2
        levels = spacing * np.floor(octave(work, q * areas / 3) / spacing).astype(int)
        for level in np.unique(levels).tolist():
            users = (levels >= level) & (levels <= level + 2)
            self._prepare(work, level, np.array([q[users].min(), q[users].max()]), norms[users].min(), reach)
        return [self._levels[level] for level in levels.tolist()]

    def _hermite(self, side: _Smoothed, q: Values, terms: int, reach: float) -> Values:
        """Coefficients at the variance q, from the lattice's moments. Those cancel by half a bit for each term."""
        with multi(self.ar.bits + _GUARD_BITS + terms // 2).working() as work:
            variance = q / (side.step * side.step) - self._noise
            nodes = side.within(range(math.ceil(reach * math.sqrt(float(variance))) + 1))
            weights = _gaussians(work, -1 / (2 * variance), 0, nodes) / work.sqrt(2 * work.pi * variance)
            weights[0] /= 2
            above, below, points = side.at(nodes), side.mirrored().at(nodes), work.array(nodes) / work.sqrt(variance)
            parts = np.array([above + below, (above - below) * points]) * weights
            moments = power_sums(work, work.settle(parts), work.settle(np.array([points * points] * 2)), terms // 2)
            # Σ E He_k t^k/k! = exp(-t²/2) Σ E x^k t^k/k!, and the smoothing has shrunk each term.
            moments = moments.T.ravel() * exponential_terms(work.number(1), terms)
            bell = exponential_terms(work.number(-0.5), terms // 2)
            series = np.array([_convolve(work, moments[odd::2], bell)[: terms // 2] for odd in (0, 1)]).T.ravel()
            scales = work.sqrt(exponential_terms(variance / (variance + self._noise), terms))
        return self.ar.settle(series / scales)

    def _prepare(self, work: Arithmetic, level: int, q: Values, norm: Values, reach: float) -> None:
        """Smooth φ for variances between these two, from a finer level if there is one."""
        step = work.settle(work.sqrt(work.two_to(level) / self._noise))
        for finer in range(level, level - 12, -2):
            if (known := self._levels.get(finer)) and known.q >= q[1] and known.reach >= reach:
                if (stride := 2 ** ((level - finer) // 2)) > 1:
                    values = _blurred(work, known.values, self._noise * (stride**2 - 1), reach, stride)
                    self._levels[level] = _Smoothed(step, values, known.q, reach)
                return
        # Variances that creep up with depth would otherwise need a new lattice at every layer.
        widest = q[1] * (1.5 if level in self._levels else 1)
        steps = reach * float(work.sqrt(widest) / step)
        bandwidth = (outline(self.ar, self.formula, q[1]).bandwidth or math.inf) * float(step / work.sqrt(q[1]))
        if (stride := (bandwidth + reach / math.sqrt(float(self._noise))) / (2 * math.pi)) < _FINEST_STRIDE:
            stride = math.ceil(stride)
            nodes = work.array(_around(0, steps * stride)) * (step / stride)
            samples = sample(work, self.formula, nodes, self.slope, norm)
            values = _blurred(work, samples, self._noise * stride**2, reach, stride)
        else:
            values = self._from_panels(work, step, math.ceil(steps), q, norm, reach)
        self._levels[level] = _Smoothed(step, values, work.settle(widest), reach)

    def _panels(self, work: Arithmetic, q: Values, regular: Values) -> Values:
        """The regular cuts, with more at the kinks and wherever φ needs narrower panels."""
        with self.ar.working() as ar:
            rule = resolve(ar, power_integrand(self.formula, int(not self.slope), int(self.slope)), np.unique(q))
        narrow = np.asarray(rule.right - rule.left < 2 * (regular[1] - regular[0]), dtype=bool)
        cuts = np.concatenate([regular, kinks(work, self.formula), rule.left[narrow], rule.right[narrow]])
        return np.unique(cuts[np.asarray(abs(cuts) <= regular[-1], dtype=bool)])

    def _from_panels(self, work: Arithmetic, step: Values, steps: int, q: Values, norm: Values, reach: float) -> Values:
        """Smooth a kinked or steep φ. Each panel spreads its nodes' weights over the lattice near it."""
        deviation, rate = math.sqrt(float(self._noise)), 1 / (2 * self._noise)
        width = math.floor(gaussian_width(self.ar) * deviation)
        regular = work.settle(work.array(_around(0, steps / width)) * (width * step))
        cuts = self._panels(work, q, regular)
        (nodes, weights), middles = panel_nodes(self.ar, cuts[:-1], cuts[1:]), (cuts[:-1] + cuts[1:]) / 2
        terms = weights * sample(work, self.formula, nodes, self.slope, norm, middles)

        window = _around(0, reach * deviation + width / 2 + 1)
        centres, half = np.floor(work.floats(middles / step) + 0.25).astype(int), steps + width + window.stop
        values, falls = work.zeros(2 * half + 1), _gaussians(work, -rate, 0, window)
        on_grid, matters = np.diff(np.searchsorted(regular, cuts, side="right")) > 0, (terms != 0).any(axis=1)
        alike = on_grid & np.append(True, on_grid[:-1])  # whole regular panels, which share their exponentials
        for rows in filter(len, [np.flatnonzero(alike & matters), *np.argwhere(~alike & matters)]):
            offsets = nodes[rows[:1]] / step - int(centres[rows[0]])
            heights = terms[rows] * work.exp(rate * offsets * (2 * window.start - offsets))
            spread = power_sums(work, heights, work.exp(2 * rate * offsets), len(window)) * falls
            np.add.at(values, half + centres[rows, None] + np.array(window), spread)
        return values / (step * work.sqrt(2 * work.pi * self._noise))

    def _sum(
        self, work: Arithmetic, first: _Smoothed, second: _Smoothed, q: Values, distance: Values, reach: float
    ) -> Values:
        """The trapezoidal rule. A band of the lattice is taken in parts, so that no factor is out of proportion."""
        a, b = (variance / (side.step * side.step) for variance, side in zip(q, (first, second), strict=True))
        a, b, c = a - self._noise, b - self._noise, work.sqrt(a * b) * (1 - distance)
        determinant = a * b - c * c
        rate, tilt = -1 / (2 * determinant), float(c / a)
        across, band = first.within(_around(0, reach * math.sqrt(float(a)))), reach * math.sqrt(float(determinant / a))
        total, length = 0, math.ceil(len(across) / math.ceil(len(across) / (6 * band)))
        for start in range(0, len(across), length):
            rows = across[start : start + length]
            middle, radius = (rows.start + rows.stop - 1) / 2, (len(rows) - 1) / 2
            wide = min(tilt * radius + band, abs(tilt * middle) + reach * math.sqrt(float(b)))
            columns, shift = second.within(_around(tilt * middle, wide)), round((1 - tilt) * middle)
            # 2 i j = i² + j² - (i - j - shift)² - 2 shift (i - j) + shift²
            down = first.at(rows) * _gaussians(work, rate * (b - c), 2 * rate * c * shift, rows)
            along = second.at(columns) * _gaussians(work, rate * (a - c), -2 * rate * c * shift, columns)
            sums, lowest = _convolve(work, down, along[::-1]), rows.start - columns.stop + 1 - shift
            lags = _around(0, abs(1 - tilt) * radius + band + 1)
            lags = range(max(lags.start, lowest), min(lags.stop, lowest + len(sums)))
            part = sums[lags.start - lowest : lags.stop - lowest] @ _gaussians(work, rate * c, 0, lags)
            total += part * work.exp(-rate * c * shift * shift)
        return total / (2 * work.pi * work.sqrt(determinant))
