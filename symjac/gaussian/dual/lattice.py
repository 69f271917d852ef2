"""E φ(u) φ(v) in multiprecision, for any activation, as a convolution on a lattice.

A Gaussian pair is a narrower pair plus independent noise. Averaging φ over that noise leaves an entire
function, which a coarse trapezoidal rule integrates and which depends on no variance. So φ is smoothed once for
each level of noise, and an entry is a sum Σ F_i G_j exp(c i j): one product of polynomials. Where many entries
share their variances, Mehler's series expands the same sum.
"""

import math
from dataclasses import dataclass

import numpy as np

from symjac.formulas.shape import parity
from symjac.gaussian.dual.correlation import Correlation, reciprocal
from symjac.gaussian.dual.mehler import complete_lengths, mehler_sums, terms_needed
from symjac.gaussian.dual.profile import bandwidth, gaussian_width, reach_of
from symjac.gaussian.dual.rule import Batch, DualRule, Marginals
from symjac.gaussian.dual.sampling import kinks, sample
from symjac.gaussian.single.integrands import power_integrand
from symjac.gaussian.single.panels import gaussian_reach, octave, panel_nodes
from symjac.gaussian.single.quadrature import resolve
from symjac.numerics.arithmetic import Arithmetic, Floats, Mask, Numeric, Real, Reals
from symjac.numerics.powers import convolve, exponential_terms, power_sums

_GUARD_BITS = 32  # for the rounding that long running products gather
_NODES_PER_BIT = 1.15  # at ρ = 0
_LEAST_GAP = 2.0**-16  # where a lattice has 200 nodes for each bit, and costs as much as a double integral
_LEAST_GAP_AT_ONE_VARIANCE = 2.0**-11  # where strips cost less, since all entries share them
_FARTHEST = 16  # times the usual reach. A lattice grows with its square, when the mass of φ lies far out
_MANY = 16  # entries, for which it pays to have levels between the usual ones
_FINEST_STRIDE = 40  # panels are cheaper than more samples of φ than this to a step
_FINER_LEVELS = 12  # within which a known lattice has few enough nodes to be smoothed further
_HEADROOM = 1.5  # for variances that creep up with depth, and would otherwise need a new lattice at every layer
_PART_LENGTH = 6  # widths of the band, over which a part's factors stay within the guard bits of each other
_TOP_FREQUENCY = 1.1  # of a Hermite function of degree k, over √k
_LENGTHS = 2 ** np.arange(6, 17)  # of a series
_FULL_FREQUENCY = 0.45  # of the bandwidth: tanh, softplus and erf end a little sooner
_BREAK_EVEN = 256  # a series of N terms costs as much as 2 + N/256 convolutions, whatever the precision


def _gaussians(ar: Arithmetic, square: Real, linear: Real | int, indices: range) -> Reals:
    """exp(square i² + linear i), at two products each."""
    first, factors = indices.start, np.full(len(indices), ar.exp(2 * square))
    factors[0] = ar.exp(square * (2 * first - 1) + linear)
    factors = np.cumprod(factors)
    factors[0] = ar.exp((square * first + linear) * first)
    return np.cumprod(factors)


def _around(centre: float, radius: float) -> range:
    return range(math.floor(centre - radius), math.ceil(centre + radius) + 1)


def _blurred(ar: Arithmetic, values: Reals, variance: Real, reach: float, stride: int) -> Reals:
    """Every stride-th of these centred values, after smoothing. The variance is in their own steps."""
    taps = _around(0, reach * math.sqrt(float(variance)))
    smooth = convolve(ar.settle(values), ar.settle(_gaussians(ar, -1 / (2 * variance), 0, taps)))
    return smooth[len(smooth) // 2 % stride :: stride] / ar.sqrt(2 * ar.pi * variance)


def transform_size(least: float) -> int:
    """The first length from this one on whose Fourier transform is quick."""
    return min(odd * 2 ** max(1, math.ceil(math.log2(least / odd))) for odd in (1, 3, 5))


def lattice_size(ar: Arithmetic, correlation: Correlation) -> Floats:
    """About how many nodes each entry takes."""
    return _NODES_PER_BIT * ar.bits / np.sqrt(ar.floats(correlation.gap * correlation.cogap))


@dataclass(frozen=True)
class _Smoothed:
    """Values at the multiples of ``step``, centred on 0. They serve variances up to ``q``, out to ``reach``."""

    step: Real
    values: Reals
    q: Real
    reach: float

    def at(self, indices: range) -> Reals:
        return self.values[indices.start + len(self.values) // 2 : indices.stop + len(self.values) // 2]

    def within(self, indices: range) -> range:
        return range(max(indices.start, -(len(self.values) // 2)), min(indices.stop, len(self.values) // 2 + 1))

    def mirrored(self) -> "_Smoothed":
        return _Smoothed(self.step, self.values[::-1], self.q, self.reach)


class _Smoothing:
    """φ or φ', smoothed by noise of variance 2^level for each level that is asked for."""

    def __init__(self, marginals: Marginals, slope: bool) -> None:
        self.marginals, self.ar, self.formula, self.slope = marginals, marginals.ar, marginals.formula, slope
        self.work = self.ar.longer(self.ar.bits + _GUARD_BITS)
        # In squared steps. Aliasing is then below rounding while the noise is at most q (1 - ρ²)/3.
        self.noise = self.ar.number(3 * math.log(2) * (self.ar.bits + 2) / (2 * math.pi) ** 2)
        self._levels: dict[int, _Smoothed] = {}

    def lattices(self, q: Reals, areas: Numeric, reach: float) -> list[_Smoothed]:
        """The coarsest lattice for each variance and value of 1 - ρ². Alternate levels can be made from each other."""
        spacing, norms = 1 if len(q) >= 2 * _MANY else 2, self.marginals.norms(q, self.slope)
        levels = spacing * np.floor(octave(self.ar, q * areas / 3) / spacing).astype(int)
        with self.work.working() as work:
            for level in np.unique(levels).tolist():
                users = (levels >= level) & (levels <= level + 2)
                self._prepare(work, level, np.array([q[users].min(), q[users].max()]), norms[users].min(), reach)
        return [self._levels[level] for level in levels.tolist()]

    def _prepare(self, work: Arithmetic, level: int, q: Reals, norm: Real, reach: float) -> None:
        """Smooth φ for variances between these two, from a finer level if there is one."""
        step = work.settle(work.sqrt(work.two_to(level) / self.noise))
        for finer in range(level, level - _FINER_LEVELS, -2):
            if (known := self._levels.get(finer)) and known.q >= q[1] and known.reach >= reach:
                if (stride := 2 ** ((level - finer) // 2)) > 1:
                    values = _blurred(work, known.values, self.noise * (stride**2 - 1), reach, stride)
                    self._levels[level] = _Smoothed(step, values, known.q, reach)
                return
        widest = q[1] * (_HEADROOM if level in self._levels else 1)
        steps = reach * float(work.sqrt(widest) / step)
        with self.ar.working() as ar:
            highest = bandwidth(ar, self.formula, q[1]) * float(step / ar.sqrt(q[1]))  # frequency of φ, in steps
        if (stride := (highest + reach / math.sqrt(float(self.noise))) / (2 * math.pi)) < _FINEST_STRIDE:
            stride = math.ceil(stride)
            nodes = work.array(_around(0, steps * stride)) * (step / stride)
            samples = sample(work, self.formula, nodes, self.slope, norm)
            values = _blurred(work, samples, self.noise * stride**2, reach, stride)
        else:
            values = self._from_panels(work, step, math.ceil(steps), q, norm, reach)
        self._levels[level] = _Smoothed(step, values, work.settle(widest), reach)

    def _panels(self, work: Arithmetic, q: Reals, regular: Reals) -> Reals:
        """The regular cuts, with more at the kinks and wherever φ needs narrower panels."""
        with self.ar.working() as ar:
            rule = resolve(ar, power_integrand(self.formula, int(not self.slope), int(self.slope)), np.unique(q))
        narrow = np.asarray(rule.right - rule.left < 2 * (regular[1] - regular[0]), dtype=bool)
        cuts = np.concatenate([regular, kinks(work, self.formula), rule.left[narrow], rule.right[narrow]])
        return np.unique(cuts[np.asarray(abs(cuts) <= regular[-1], dtype=bool)])

    def _from_panels(self, work: Arithmetic, step: Real, steps: int, q: Reals, norm: Real, reach: float) -> Reals:
        """Smooth a kinked or steep φ. Each panel spreads its nodes' weights over the lattice near it."""
        deviation, rate = math.sqrt(float(self.noise)), 1 / (2 * self.noise)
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
        return values / (step * work.sqrt(2 * work.pi * self.noise))


def _trapezoidal_sum(
    work: Arithmetic, noise: Real, first: _Smoothed, second: _Smoothed, q: Reals, distance: Real, reach: float
) -> Real:
    """E f(u) f(v). A band of the lattice is taken in parts, so that no factor is out of proportion."""
    a, b = (variance / (side.step * side.step) for variance, side in zip(q, (first, second), strict=True))
    a, b, c = a - noise, b - noise, work.sqrt(a * b) * (1 - distance)
    determinant = a * b - c * c
    rate, tilt = -1 / (2 * determinant), float(c / a)
    across, band = first.within(_around(0, reach * math.sqrt(float(a)))), reach * math.sqrt(float(determinant / a))
    total, length = 0, math.ceil(len(across) / math.ceil(len(across) / (_PART_LENGTH * band)))
    for start in range(0, len(across), length):
        rows = across[start : start + length]
        middle, radius = (rows.start + rows.stop - 1) / 2, (len(rows) - 1) / 2
        wide = min(tilt * radius + band, abs(tilt * middle) + reach * math.sqrt(float(b)))
        columns, shift = second.within(_around(tilt * middle, wide)), round((1 - tilt) * middle)
        # 2 i j = i² + j² - (i - j - shift)² - 2 shift (i - j) + shift²
        down = first.at(rows) * _gaussians(work, rate * (b - c), 2 * rate * c * shift, rows)
        along = second.at(columns) * _gaussians(work, rate * (a - c), -2 * rate * c * shift, columns)
        sums, lowest = convolve(work.settle(down), work.settle(along[::-1])), rows.start - columns.stop + 1 - shift
        lags = _around(0, abs(1 - tilt) * radius + band + 1)
        lags = range(max(lags.start, lowest), min(lags.stop, lowest + len(sums)))
        part = sums[lags.start - lowest : lags.stop - lowest] @ _gaussians(work, rate * c, 0, lags)
        total += part * work.exp(-rate * c * shift * shift)
    return total / (2 * work.pi * work.sqrt(determinant))


def _hermite_series(
    ar: Arithmetic, noise: Real, side: _Smoothed, q: Real, terms: int, reach: float, sign: int
) -> Reals:
    """Hermite coefficients at the variance q, of a function with the parity ``sign``, before it was smoothed.

    Within reach the values are a sum of waves exp(iωx), and a wave's kth coefficient is exp(-qω²/2) (iω√q)^k/√k!. That
    is at most 1, so the sum doesn't cancel however long the series is. Smoothing has put in exp(-noise ω²/2) already.
    """
    from flint import acb

    variance = q / (side.step * side.step) - noise
    nodes = side.within(_around(0, reach * math.sqrt(float(variance))))
    bell, size = _gaussians(ar, -1 / (4 * variance), 0, nodes), transform_size(len(nodes))
    mean = ar.settle(
        side.at(nodes) @ (bell * bell) / (bell @ bell)
    )  # without it, a nearly constant f's series ends too
    sizes = abs(side.at(nodes) - mean) + ar.two_to(-(2**20))  # every wave carries the rounding of the largest
    with ar.longer(ar.bits + _GUARD_BITS + math.ceil(octave(ar, sizes.max() / (sizes * bell).max()))).working() as work:
        values = np.append(side.at(nodes) - mean, work.zeros(size - len(nodes)))
        waves = np.fromiter(acb.dft(np.roll(values, nodes.start).tolist()), object)
        step = 2 * work.pi / size
        indices = range(math.ceil((math.sqrt(terms) + reach) / (float(step) * math.sqrt(float(variance)))))
        waves = waves[np.array(indices) % size] * _gaussians(work, -variance * step * step / 2, 0, indices) * 2 / size
        waves[0] /= 2
        frequencies, series = work.array(indices) * (step * work.sqrt(variance + noise)), work.zeros(terms)
        for start, weights in enumerate((work.real(waves), -work.imag(waves) * frequencies)):
            if sign != (1 if start else -1):
                series[start::2] = power_sums(work, weights[None], -(frequencies * frequencies)[None], terms // 2)[0]
        series[0] += mean * (sign >= 0)
        return work.settle(series * work.sqrt(exponential_terms(work.number(1), terms)))


class Lattice(DualRule):
    """One convolution for each entry."""

    def __init__(self, marginals: Marginals) -> None:
        super().__init__(marginals)
        self._smoothings = {slope: _Smoothing(marginals, slope) for slope in (False, True)}

    def _reach(self, batch: Batch) -> float:
        return max((reach_of(self.ar, self.formula, q) for q in batch.q if q > 0), default=math.inf)

    def _is_near(self, batch: Batch) -> Mask:
        return batch.has_positive_variances & (self._reach(batch) <= _FARTHEST * gaussian_reach(self.ar))

    def domain(self, batch: Batch) -> Mask:
        """1 - |ρ| from 2^-16 up, and from 2^-11 where strips would serve, unless the mass of φ lies very far out."""
        inputs = batch.correlation
        least = np.where(batch.has_one_variance & ~inputs.is_negative, _LEAST_GAP_AT_ONE_VARIANCE, _LEAST_GAP)
        return (wide := self.ar.floats(inputs.distance) >= least) & (wide.any() and self._is_near(batch))

    def correlate(self, batch: Batch) -> tuple[Correlation, Mask]:
        smoothing, inputs, reach = self._smoothings[batch.slope], batch.correlation, self._reach(batch)
        rows, norms = np.array([batch.left, batch.right]), self.marginals.norms(batch.q, batch.slope)
        sides = smoothing.lattices(batch.q[rows].ravel(), np.tile(inputs.gap * inputs.cogap, 2), reach)
        means = self.ar.zeros(len(batch))
        with smoothing.work.working() as work:
            for i, (is_negative, distance) in enumerate(zip(inputs.is_negative, inputs.distance, strict=True)):
                first, second = sides[i], sides[len(batch) + i].mirrored() if is_negative else sides[len(batch) + i]
                means[i] = _trapezoidal_sum(work, smoothing.noise, first, second, batch.q[rows[:, i]], distance, reach)
        return batch.from_rho(self.ar, self.ar.settle(means * reciprocal(norms[rows].prod(axis=0))))


class LatticeSeries(Lattice):
    """Mehler's series, from the moments of a lattice. One that is to be complete takes φ itself, with no smoothing."""

    def __init__(self, marginals: Marginals) -> None:
        super().__init__(marginals)
        self._latest: dict[bool, tuple[Reals, Reals, Floats]] = {}  # variances, coefficients and complete lengths

    def _known(self, batch: Batch) -> int:
        """The length of the series that is at hand for these variances."""
        latest = self._latest.get(batch.slope)
        return latest[1].shape[1] if latest and np.array_equal(latest[0], batch.q) else 0

    def _full_length(self, batch: Batch) -> float:
        """About where a complete series ends. h_k has the frequency √k, and a square has twice the bandwidth."""
        return (_FULL_FREQUENCY * bandwidth(self.ar, self.formula, batch.q[-1])) ** 2

    def _length(self, batch: Batch) -> int:
        """The longest series whose last half serves enough entries to pay for it, or 0."""
        cost = len(batch.q) * (2 + _LENGTHS / _BREAK_EVEN)
        if len(batch) < cost[0] or not self._is_near(batch).any():
            return 0
        needed = np.clip(terms_needed(self.ar, batch.correlation), _LENGTHS[0], self._full_length(batch))[:, None]
        if (full := np.searchsorted(_LENGTHS, self._full_length(batch))) < len(cost) and len(batch) >= 2 * cost[full]:
            return int(_LENGTHS[full])  # which later layers will want, if this one doesn't
        return int(_LENGTHS[((needed <= _LENGTHS) & (2 * needed > _LENGTHS)).sum(axis=0) >= cost].max(initial=0))

    def domain(self, batch: Batch) -> Mask:
        """Variances that enough entries share, or whose series is at hand."""
        return batch.has_positive_variances & bool(self._known(batch) or self._length(batch))

    def correlate(self, batch: Batch) -> tuple[Correlation, Mask]:
        if (terms := self._length(batch)) > self._known(batch):
            self._latest[batch.slope] = batch.q, *self._expansion(batch, terms)
        if not self._known(batch):
            return batch.correlation, np.zeros(len(batch), dtype=bool)
        return mehler_sums(self.ar, *self._latest[batch.slope][1:], batch)

    def _expansion(self, batch: Batch, terms: int) -> tuple[Reals, Floats]:
        ar, smoothing, reach = self.ar, self._smoothings[batch.slope], self._reach(batch)
        norms, may_end = self.marginals.norms(batch.q, batch.slope), terms >= self._full_length(batch)
        if may_end:
            step = 2 * math.pi / (bandwidth(ar, self.formula, batch.q[-1]) + _TOP_FREQUENCY * math.sqrt(terms))
            spacings, nodes = ar.settle(ar.sqrt(batch.q) * step), ar.array(_around(0, reach / step))
            values = sample(ar, self.formula, np.outer(spacings, nodes), batch.slope, norms[:, None])
            noise, sides = ar.number(0), [_Smoothed(*own, reach) for own in zip(spacings, values, batch.q, strict=True)]
        else:  # as smooth as suits the ρ at which ρ^terms is eps
            noise, sides = smoothing.noise, smoothing.lattices(batch.q, 1 - 2.0 ** (-2 * ar.bits / terms), reach)
        sign = parity(power_integrand(self.formula, int(not batch.slope), int(batch.slope)))
        rows = [_hermite_series(ar, noise, *own, terms, reach, sign) for own in zip(sides, batch.q, strict=True)]
        found = ar.settle(np.array(rows) * reciprocal(norms)[:, None])
        return found, np.where(may_end, complete_lengths(ar, found, (found[:, 1:] * found[:, 1:]).sum(axis=1)), np.inf)


class CompleteSeries(LatticeSeries):
    """The same for an entry that has cancelled on a lattice, as it does when φ is nearly constant."""

    def _length(self, batch: Batch) -> int:
        """That of the complete series, whatever it costs, or 0 if φ is not smooth enough to have one."""
        lengths = _LENGTHS[self._full_length(batch) <= _LENGTHS] if self._is_near(batch).any() else _LENGTHS[:0]
        return int(lengths[0]) if lengths.size else 0
