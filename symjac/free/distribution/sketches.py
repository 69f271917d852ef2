"""Where a law's mass is, and its density there, to the accuracy of a picture. Positions are values of log λ."""

import math
from dataclasses import dataclass, field

import numpy as np

from symjac.errors import LostPrecision
from symjac.free.distribution.distribution import Distribution
from symjac.free.solve.axis import OnAxis
from symjac.free.spectrum import Spectrum
from symjac.numerics.arithmetic import Arithmetic, Floats
from symjac.numerics.precision import climb

_POINTS = 200
_MANY_LAYERS = 12  # so many different smooth layers cost more for each point, and make a law that needs half as many
_TAIL = 0.005  # the share of the density's mass that may fall off each open end
_LINEAR_SPAN = math.log(60)  # wider than this between the tails, a law needs a logarithmic axis
_LINEAR_REACH = 600  # of |log λ|: a linear axis can't leave the range of float64
_FAINT = 1e30  # the ratio of a layer's mean squared slope to the least that is drawn
_MOST_BITS = 400  # a picture is not worth a longer arithmetic


@dataclass(frozen=True)
class Sketch:
    """A law's atoms, and the density of log λ at points that suit the axis. Build one with `sketch`."""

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
    bulk: float  # the distance between the two tails
    is_cut_short: bool


def _solved(ar: Arithmetic, spectrum: Spectrum, logs: Floats) -> tuple[Floats, Floats, OnAxis]:
    """The positions at which the solver succeeds, and the density there."""
    axis = spectrum.solver().on_axis(ar, ar.array(logs), np.arange(len(logs)))
    density = ar.floats(axis.density().value)
    found = axis.found & np.isfinite(density)
    if found.mean() < 0.5:
        raise LostPrecision("the law is outside the range of this arithmetic")
    return logs[found], density[found], axis


def _window(ar: Arithmetic, spectrum: Spectrum) -> _Window:
    """Find the two tails on a coarse geometric grid. The window reaches on to an edge that is not far beyond one."""
    summary, support = spectrum.summary(ar), spectrum.support(ar)
    low, high = (float(support.extreme(side).log_position) for side in (-1, 1))
    top = high if math.isfinite(high) else float(summary.log_mean + ar.log(summary.spread)) + 4
    # At z = -1/λ, m + c is a blurred distribution function, which tells where the lower tail begins. Slopes that are
    # as good as zero would stretch the axis until the rest vanished, so their mass is left off.
    faint = spectrum.faint_mass(ar, _FAINT)
    tail = max(summary.rank - support.atom_masses.sum(), summary.rank / 1024) * _TAIL / 2
    rest = ar.array([max(tail, faint)])
    reach = top - max(low, -float(spectrum.negative_axis(ar, rest - summary.rank, rest).log_z[0]))
    unit = min(1.0, abs(top - float(summary.log_mean)) + 1e-12)
    logs, density, _ = _solved(ar, spectrum, top - np.geomspace(min(unit, reach) / 256, reach * (1 - 1e-4), 40)[::-1])
    mass = np.append(0, np.cumsum(np.diff(logs) * (density[1:] + density[:-1]) / 2))
    first, last = np.interp([_TAIL / 2, 1 - _TAIL], mass / mass[-1], logs)
    bulk = last - first
    low = low if first - low < bulk / 2 else first
    high = high if high - last < max(bulk / 2, 0.2 * unit) else last + bulk / 8
    return _Window(low, high, bulk, bool(faint > 2 * _TAIL))


def _curve(ar: Arithmetic, law: Distribution, window: _Window, logarithmic: bool) -> tuple[Floats, Floats, float]:
    """Points that crowd towards the ends of the axis, the density there, and the mass that is left off."""
    spectrum, power, support = law.spectrum, float(law.scale.power), law.spectrum.support(ar)
    count = _POINTS if spectrum.summary(ar).integrals < _MANY_LAYERS else _POINTS // 2
    share = (1 - np.cos(np.linspace(0, math.pi, count + 2)[1:-1])) / 2
    if logarithmic:
        logs = window.low + (window.high - window.low) * share
    else:
        start, lowest = np.exp((np.array([window.low, float(support.extreme(-1).log_position)]) - window.high) * power)
        start = max(lowest, start - (1 - start) / 4)
        logs = window.high + np.log(start + (1 - start) * share) / power
    logs, density, _ = _solved(ar, spectrum, logs)
    left_off = float(_solved(ar, spectrum, logs[:1])[2].tails()[0].value[0]) if window.is_cut_short else 0.0
    for side, end in ((-1, window.low), (1, window.high)):
        edge, where = support.extreme(side), len(logs) * (side > 0)
        if edge.kind == "soft" and end == float(edge.log_position):  # the curve comes right down to the axis
            logs, density = np.insert(logs, where, end), np.insert(density, where, 0)
    return logs, density, left_off


def sketch(law: Distribution, log: bool | None) -> Sketch:
    """The law as it is to be drawn. ``log`` asks for a logarithmic or a linear axis, and None for whichever suits."""

    def compute(ar: Arithmetic) -> Sketch:
        product = law.spectrum.product(ar)
        atoms = product.positive_atoms()
        atom_logs = ar.floats(ar.log(ar.array([at for at, _ in atoms])))
        marked = float(law.spectrum.summary(ar).zero_mass), atom_logs, ar.floats(ar.array([mass for _, mass in atoms]))
        window = None if product.is_atomic else _window(ar, law.spectrum)
        is_wide = (window.bulk if window else np.ptp(atom_logs)) * law.scale.power > _LINEAR_SPAN
        is_far = np.abs(np.append(atom_logs, [window.low, window.high] if window else [])).max() > _LINEAR_REACH
        logarithmic = bool(law.scale.logarithmic or is_far or (is_wide if log is None else log))
        return Sketch(logarithmic, *marked, *(_curve(ar, law, window, logarithmic) if window else ()))

    return climb(compute, most_bits=_MOST_BITS)
