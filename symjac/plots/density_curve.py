"""Where a law's mass is, and its density there, to the accuracy of a picture. Positions are values of log λ.

The distribution function on a coarse grid gives the window that holds all but the tails, and tells whether the axis
should be logarithmic. The density is then taken at Chebyshev points of that axis, and at more beside inner edges.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from symjac.errors import InputError, LostPrecision
from symjac.free.distribution.distribution import Distribution
from symjac.free.spectrum import Spectrum
from symjac.numerics.arithmetic import Arithmetic, Floats
from symjac.numerics.precision import climb

TOO_NARROW = "The law is too narrow, beside its distance from 0, to be drawn. Draw it without its shift."
_POINTS, _COARSE_POINTS = 200, 40
_MANY_LAYERS = 12  # so many different smooth layers cost more for each point, and make a law that needs half as many
_TAIL = 0.005  # the share of the density's mass that may fall off each open end
_LONGEST_TAIL = 2.2  # of the way from the top down to the 5% quantile. A heavier lower tail is left off, and noted
_LEFT_STRIP = 1 / 50  # of a linear axis
_MOST_MASS_IN_STRIP = 1 / 4  # of the mass away from 0; with more in that strip, the axis is logarithmic
_LARGEST_RISE = 1 / 16  # of the curve's height: where neighbouring points differ by more, it gets points between them
_LINEAR_REACH = 600  # of |log λ|: a linear axis can't leave the range of float64
_LEAST_SLOPE_RATIO = 1e30  # the ratio of a layer's mean squared slope to the least that is drawn
_MOST_BITS = 400  # a picture is not worth a longer arithmetic


@dataclass(frozen=True)
class DensityCurve:
    """A law's atoms, and the density of log λ at points that suit the axis. Build one with `density_curve`."""

    logarithmic: bool  # whether the axis is
    zero_mass: float
    atom_logs: Floats
    atom_masses: Floats
    logs: Floats = field(default_factory=lambda: np.empty(0))
    density: Floats = field(default_factory=lambda: np.empty(0))
    mass_left_off: float = 0.0  # of the density below the first point, if that is more than a tail


@dataclass(frozen=True)
class _Window:
    """The range to draw."""

    low: float
    high: float
    logs: Floats  # a coarse grid
    levels: Floats  # the share of the mass away from 0 that is below each


def _solved(ar: Arithmetic, spectrum: Spectrum, logs: Floats, *, cumulative: bool = False) -> tuple[Floats, Floats]:
    """The positions at which the solver succeeds, and there the density of log λ, or P(0 < λ' ≤ λ)."""
    axis = spectrum.solver().on_axis(ar, ar.array(logs), np.arange(len(logs)))
    values = ar.floats((axis.tails()[0] if cumulative else axis.density()).value)
    found = axis.found & np.isfinite(values)
    if found.mean() < 0.5:
        raise LostPrecision("the law is outside the range of this arithmetic")
    return logs[found], values[found]


def _window(ar: Arithmetic, spectrum: Spectrum) -> _Window:
    """Find the two tails on a coarse geometric grid. The window reaches on to an edge that is not far beyond one."""
    summary, support = spectrum.summary(ar), spectrum.support(ar)
    low, high = (float(support.extreme(side).log_position) for side in (-1, 1))
    top = high if math.isfinite(high) else float(summary.log_mean + ar.log(summary.spread)) + 4
    # At z = -1/λ, m + c is a blurred distribution function, which tells where the lower tail begins. Slopes that are
    # as good as zero would stretch the axis until the rest vanished, so their mass is left off.
    continuous = max(summary.rank - support.atom_masses.sum(), summary.rank / 1024)
    rest = ar.array([max(continuous * _TAIL / 2, spectrum.faint_mass(ar, _LEAST_SLOPE_RATIO))])
    reach = top - max(low, -float(spectrum.negative_axis(ar, rest - summary.rank, rest).log_z[0]))
    if not reach > 0:
        raise InputError(TOO_NARROW)
    unit = min(1.0, abs(top - float(summary.log_mean)) + 1e-12)
    grid = top - np.geomspace(min(unit, reach) / 256, reach * (1 - 1e-4), _COARSE_POINTS)[::-1]
    logs, below = _solved(ar, spectrum, grid, cumulative=True)
    in_atoms = (logs[:, None] > ar.floats(support.atom_logs)) @ ar.floats(support.atom_masses)
    shares = np.maximum.accumulate((below - in_atoms) / float(continuous))
    first, early, last = np.interp([_TAIL / 2, 0.05, 1 - _TAIL], shares / shares[-1], logs)
    first = max(first, last - _LONGEST_TAIL * (last - early))
    low = low if first - low < (last - first) / 2 else first
    high = high if high - last < max((last - first) / 2, 0.2 * unit) else last + (last - first) / 8
    return _Window(low, high, logs, below / float(summary.rank))


def _needs_log_axis(window: _Window, power: float) -> bool:
    """Whether a linear axis for λ^power would squeeze much of the mass against its left end."""
    end = window.high if power > 0 else window.low
    start = math.exp(-abs(power) * (window.high - window.low))
    level = np.interp(end + math.log(start + _LEFT_STRIP * (1 - start)) / power, window.logs, window.levels)
    return bool((level if power > 0 else 1 - level) > _MOST_MASS_IN_STRIP)


def _curve(ar: Arithmetic, law: Distribution, window: _Window, logarithmic: bool) -> tuple[Floats, Floats, float]:
    """Points that crowd towards the ends of the axis, the density there, and the mass that is left off below them."""
    spectrum, power, support = law.spectrum, float(law.scale.power), law.spectrum.support(ar)
    count = _POINTS if spectrum.summary(ar).integrals < _MANY_LAYERS else _POINTS // 2
    share = (1 - np.cos(np.linspace(0, math.pi, count + 2)[1:-1])) / 2
    if logarithmic:
        logs = window.low + (window.high - window.low) * share
    else:
        near, end = (window.low, window.high) if power > 0 else (window.high, window.low)
        edge = float(support.extreme(-1 if power > 0 else 1).log_position)
        start, lowest = np.exp((np.array([near, edge]) - end) * power)
        start = max(lowest, start - (1 - start) / 4)
        logs = np.sort(end + np.log(start + (1 - start) * share) / power)
    logs, density = _solved(ar, spectrum, logs)
    for _ in range(3):  # beside inner edges
        steep = np.abs(np.diff(density)) > _LARGEST_RISE * density.max()
        if not (steep := steep | (np.diff(density > 0) & (density[1:] + density[:-1] > density.max() / 200))).any():
            break
        more = _solved(ar, spectrum, (logs[:-1][steep, None] + np.diff(logs)[steep, None] * [1 / 3, 2 / 3]).ravel())
        logs, order = np.unique(np.append(logs, more[0]), return_index=True)
        density = np.append(density, more[1])[order]
    left_off = float(np.interp(logs[0], window.logs, window.levels) * support.rank)
    for side, end in ((-1, window.low), (1, window.high)):
        extreme, where = support.extreme(side), len(logs) * (side > 0)
        if extreme.kind == "soft" and end == float(extreme.log_position):  # the curve comes right down to the axis
            logs, density = np.insert(logs, where, end), np.insert(density, where, 0)
    is_hidden = left_off > 4 * _TAIL and window.low > support.extreme(-1).log_position and (logarithmic or power < 0)
    return logs, density, left_off if is_hidden else 0.0


def density_curve(law: Distribution, log: bool | None) -> DensityCurve:
    """The law as it is to be drawn. ``log`` asks for a logarithmic or a linear axis, and None for whichever suits."""

    def compute(ar: Arithmetic) -> DensityCurve:
        atoms = (product := law.spectrum.product(ar)).positive_atoms()
        atom_logs = ar.floats(ar.log(ar.array([at for at, _ in atoms])))
        marked = float(law.spectrum.summary(ar).zero_mass), atom_logs, ar.floats(ar.array([mass for _, mass in atoms]))
        window = None if product.is_atomic else _window(ar, law.spectrum)
        scale = law.scale
        is_wide = (
            _needs_log_axis(window, float(scale.power))
            if window
            else np.ptp(atom_logs) * abs(scale.power) > -math.log(_LEFT_STRIP)
        )
        is_far = np.abs(np.append(atom_logs, window.high if window else [])).max() > _LINEAR_REACH
        may_be_log = scale.shift == 0 and scale.falls == (scale.power < 0)
        logarithmic = bool(scale.logarithmic or (may_be_log and (is_far or (is_wide if log is None else log))))
        return DensityCurve(logarithmic, *marked, *(_curve(ar, law, window, logarithmic) if window else ()))

    return climb(compute, most_bits=_MOST_BITS)
