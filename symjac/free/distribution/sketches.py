"""Where a law's mass is, and its density there, to the accuracy of a picture."""

import math

import numpy as np
from numpy.typing import NDArray

from symjac.errors import LostPrecision
from symjac.free.distribution.distribution import Distribution
from symjac.free.distribution.scales import Scale
from symjac.free.solve.axis import OnAxis
from symjac.free.solve.equation import equation
from symjac.free.solve.inverses import inverse_logs
from symjac.free.solve.newton import Targets
from symjac.free.solve.solver import Solver
from symjac.free.support.landscape import Landscape, landscape
from symjac.numerics.arithmetic import Arithmetic
from symjac.numerics.float64 import FLOAT
from symjac.numerics.precision import multi

Array = NDArray[np.float64]

_POINTS = 200
_TAIL = 0.005  # the share of the density's mass that may fall off each open end
_LINEAR_SPAN = math.log(60)  # wider than this between the tails, a law needs a logarithmic axis
_FAINT = 1e30  # the ratio of a layer's mean squared slope to the least that is drawn


class Sketch:
    """Build one with `sketch_of`. Positions are values of log λ."""

    def __init__(self, ar: Arithmetic, law: Distribution) -> None:
        self.ar, self.product = ar, law.product
        self.land: Landscape = landscape(ar, law.product)
        self.atom_logs, self.atom_masses = ar.floats(self.land.atom_logs), ar.floats(self.land.atom_masses)
        self.zero_mass = float(self.land.zero_mass)
        self.logs = self.density = np.empty(0)
        self.is_cut_short, self.mass_left_off = False, 0.0
        if not self.land.is_atomic:
            self.trace()

    def solved(self, logs: Array) -> OnAxis:
        ar = self.ar
        solution = Solver(self.product)(ar, Targets.at_angle(ar, ar.array(-logs)), np.arange(len(logs)))
        if solution.found.mean() < 0.5:
            raise LostPrecision("the law is outside the range of float64")
        return OnAxis(equation(ar, self.product), solution)

    def density_at(self, logs: Array) -> Array:
        axis = self.solved(logs)
        return np.where(axis.solution.found, self.ar.floats(axis.density().value), np.nan)

    def far_below(self) -> float:
        """A position with little of the density below it. At z = -1/λ, m + c is a blurred distribution function."""
        ar, eq = self.ar, equation(self.ar, self.product)
        rest = max(eq.rank - self.land.atom_masses.sum(), eq.rank / 1024) * _TAIL / 2
        if eq.laws is not None:  # slopes that are as good as zero would stretch the axis until the rest vanished
            faint = ar.real(eq.laws(ar.complex(-_FAINT / eq.law_means)).rest)
            faint = (faint * eq.widths - eq.law_offsets).max()
            self.is_cut_short, rest = bool(faint > 2 * _TAIL), max(rest, faint)
        rest = ar.complex(ar.array([rest]))
        return -float(inverse_logs(eq, rest - eq.rank, rest).size[0])

    def trace(self) -> None:
        """Find where the mass is on a coarse geometric grid, and then sample that range evenly."""
        eq = equation(self.ar, self.product)
        low, high = (float(self.land.extreme(side).log_position) for side in (-1, 1))
        top = high if math.isfinite(high) else float(eq.log_mean + self.ar.log(eq.spread)) + 4
        reach = min(top - low, top - self.far_below())
        unit = min(1.0, abs(top - float(eq.log_mean)) + 1e-12)
        logs = top - np.geomspace(min(unit, reach) / 256, reach * (1 - 1e-4), 40)[::-1]
        density = np.nan_to_num(self.density_at(logs))
        mass = np.append(0, np.cumsum(np.diff(logs) * (density[1:] + density[:-1]) / 2))
        first, last = np.interp([_TAIL / 2, 1 - _TAIL], mass / mass[-1], logs)
        self.bulk, self.bottom = last - first, low
        self.low = low if first - low < self.bulk / 2 else first
        self.high = high if high - last < max(self.bulk / 2, 0.2 * unit) else last + self.bulk / 8

    def curve(self, scale: Scale, logarithmic: bool) -> None:
        # Many different smooth layers cost more for each point, and make a smoother law.
        layers = sum(bool(factor.law.curves) for factor in equation(self.ar, self.product).diagonals)
        share = (1 - np.cos(np.linspace(0, math.pi, (_POINTS if layers < 12 else _POINTS // 2) + 2)[1:-1])) / 2
        if logarithmic:
            self.logs = self.low + (self.high - self.low) * share
        else:
            start, lowest = (math.exp((end - self.high) * scale.power) for end in (self.low, self.bottom))
            start = max(lowest, start - (1 - start) / 4)
            self.logs = self.high + np.log(start + (1 - start) * share) / float(scale.power)
        self.density = self.density_at(self.logs)
        for side, end in ((-1, self.low), (1, self.high)):
            edge, where = self.land.extreme(side), len(self.logs) * (side > 0)
            if edge.kind == "soft" and end == float(edge.log_position):  # the curve comes right down to the axis
                self.logs, self.density = np.insert(self.logs, where, end), np.insert(self.density, where, 0)
        if self.is_cut_short:
            self.mass_left_off = float(self.solved(self.logs[np.isfinite(self.density)][:1]).tails()[0].value[0])


def sketch_of(law: Distribution, log: bool | None) -> tuple[Sketch, bool]:
    """The sketch, and whether its axis is logarithmic."""
    for ar in (FLOAT, multi(96)):
        try:
            with ar.working():
                sketch = Sketch(ar, law)
                spots = np.append(sketch.atom_logs, [] if sketch.land.is_atomic else [sketch.low, sketch.high])
                wide = (np.ptp(spots) if sketch.land.is_atomic else sketch.bulk) * law.scale.power > _LINEAR_SPAN
                logarithmic = law.scale.logarithmic or np.abs(spots).max() > 600 or (wide if log is None else log)
                if not sketch.land.is_atomic:
                    sketch.curve(law.scale, logarithmic)
                return sketch, bool(logarithmic)
        except LostPrecision:
            if not ar.is_float:
                raise
    raise AssertionError
