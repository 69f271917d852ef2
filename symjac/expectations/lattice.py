"""E φ(u) φ(v) in multiprecision, for any activation, as a convolution on a lattice.

A Gaussian pair is a narrower pair plus independent noise. Averaging φ over that noise leaves an entire
function, which a coarse trapezoidal rule integrates and which depends on no variance. So φ is smoothed once for
each level of noise, and an entry is a sum Σ F_i G_j exp(c i j): one product of polynomials.
"""

import math
from dataclasses import dataclass

import numpy as np

from symjac.expectations.correlation import Correlation
from symjac.expectations.panels import octave, panel_nodes
from symjac.expectations.profiles import gaussian_width, outline
from symjac.expectations.quadrature import resolve
from symjac.expectations.sampling import Floats, Indices, sample
from symjac.expectations.single import power_integrand
from symjac.formulas.formula import Formula
from symjac.numbers.arithmetic import Arithmetic, Values
from symjac.numbers.powers import power_sums
from symjac.numbers.precision import multi

_GUARD_BITS = 32  # for the rounding that long running products gather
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
    """About how many nodes each entry takes."""
    return 1.15 * ar.bits / np.sqrt(ar.floats(correlation.gap * correlation.cogap))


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

    def __init__(self, ar: Arithmetic, formula: Formula, slope: bool) -> None:
        self.ar, self.formula, self.slope = ar, formula, slope
        # In squared steps. Aliasing is then below rounding while the noise is at most q (1 - ρ²)/3.
        self._noise = ar.number(3 * math.log(2) * ar.bits / (2 * math.pi) ** 2)
        self._levels: dict[int, _Smoothed] = {}

    def means(self, q: Values, norms: Values, left: Indices, right: Indices, correlation: Correlation) -> Values:
        """The expectations, for |ρ| < 1 and the positive ascending variances q[left] and q[right]."""
        ar, sides, spacing = self.ar, np.array([left, right]), 1 if len(left) >= _MANY else 2
        levels = octave(ar, q[sides] * (correlation.gap * correlation.cogap / 3))
        levels = spacing * np.floor(levels / spacing).astype(int)
        reach = max(outline(ar, self.formula, variance).reach for variance in q[np.unique(sides)])
        with multi(ar.bits + _GUARD_BITS).working() as work:
            for level in np.unique(levels).tolist():
                users = sides[(levels >= level) & (levels <= level + 2)]
                self._prepare(work, level, q[[users.min(), users.max()]], norms[users].min(), reach)
            result = ar.zeros(len(left))
            for entry, (pair, distance) in enumerate(zip(q[sides].T, correlation.distance, strict=True)):
                first, second = (self._levels[level] for level in levels[:, entry])
                second = second.mirrored() if correlation.rho[entry] < 0 else second
                result[entry] = self._sum(work, first, second, pair, distance, reach)
        return ar.settle(result)

    def _prepare(self, work: Arithmetic, level: int, q: Values, norm: Values, reach: float) -> None:
        """Smooth φ for variances between these two, from a finer level if there is one."""
        step, extent = work.settle(work.sqrt(work.two_to(level) / self._noise)), reach * work.sqrt(q[1])
        for finer in range(level, level - 12, -2):
            if (known := self._levels.get(finer)) and known.q >= q[1] and known.reach >= reach:
                if (stride := 2 ** ((level - finer) // 2)) > 1:
                    values = _blurred(work, known.values, self._noise * (stride**2 - 1), reach, stride)
                    self._levels[level] = _Smoothed(step, values, known.q, reach)
                return
        steps = float(extent / step)
        bandwidth = (outline(self.ar, self.formula, q[1]).bandwidth or math.inf) * reach / steps
        if (stride := (bandwidth + reach / math.sqrt(float(self._noise))) / (2 * math.pi)) < _FINEST_STRIDE:
            stride = math.ceil(stride)
            nodes = work.array(_around(0, steps * stride)) * (step / stride)
            samples = sample(work, self.formula, nodes, self.slope, norm)
            values = _blurred(work, samples, self._noise * stride**2, reach, stride)
        else:
            values = self._from_panels(work, step, math.ceil(steps), q, norm, reach)
        self._levels[level] = _Smoothed(step, values, q[1], reach)

    def _from_panels(self, work: Arithmetic, step: Values, steps: int, q: Values, norm: Values, reach: float) -> Values:
        """Smooth a kinked or steep φ. Each panel spreads its nodes' weights over the lattice near it."""
        ar, deviation = self.ar, math.sqrt(float(self._noise))
        with ar.working():
            rule = resolve(ar, power_integrand(self.formula, int(not self.slope), int(self.slope)), np.unique(q))
        width = math.floor(0.9 * gaussian_width(ar) * deviation)
        regular = work.array(_around(0, steps / width)) * (width * step)
        cuts = np.unique(work.settle(np.concatenate([regular, rule.left, rule.right])))
        cuts = cuts[np.asarray(abs(cuts) <= work.settle(regular[-1]), dtype=bool)]
        (nodes, weights), middles = panel_nodes(ar, cuts[:-1], cuts[1:]), (cuts[:-1] + cuts[1:]) / 2
        terms = weights * sample(work, self.formula, nodes, self.slope, norm, middles)

        rate, half = 1 / (2 * self._noise), steps + 2 * width + math.ceil(reach * deviation) + 2
        values = work.zeros(2 * half + 1)
        for row in np.flatnonzero((terms != 0).any(axis=1)):
            centre, length = round(float(middles[row] / step)), float((cuts[row + 1] - cuts[row]) / step)
            inner = max(0, abs(centre) - length) / steps  # both Gaussians share the reach
            window = _around(0, reach * deviation * math.sqrt(max(0, 1 - inner**2)) + length / 2 + 1)
            offsets = nodes[row] / step - centre
            heights = terms[row] * work.exp(rate * offsets * (2 * window.start - offsets))
            sums = power_sums(work, heights[None], work.exp(2 * rate * offsets)[None], len(window))[0]
            place = slice(half + centre + window.start, half + centre + window.stop)
            values[place] += sums * _gaussians(work, -rate, 0, window)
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
