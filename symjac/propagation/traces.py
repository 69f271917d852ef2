"""One input's signal at every position of a tree, by the recursion (2.5): q^l = σw² E φ(√q^(l-1) γ)² + σb².

Depth is free. Once a pass of a `Repeat` leaves the signal as it was, the passes after it are copies, and are skipped.
The same walk serves an arithmetic (`trace`), where "as it was" means to rounding, and SymPy (`exact_trace`).
"""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import sympy as sp

from symjac import limits
from symjac.errors import LostPrecision
from symjac.formulas.formula import Formula
from symjac.formulas.pieces import one_sided
from symjac.gaussian.means import power_mean
from symjac.model.containers import Repeat, Residual
from symjac.model.layer import Layer
from symjac.model.leaves import Elementwise, Linear
from symjac.model.network import Model
from symjac.model.signal import Kernel, Setting, Signal, Symbolic
from symjac.numerics.arithmetic import Arithmetic, Indices, Mask, Numeric, Real
from symjac.numerics.float64 import FLOAT
from symjac.numerics.precision import SHORTEST_MULTI, climb, multi
from symjac.propagation.limiting_slopes import slopes_have_settled
from symjac.symbolic.constants import known_sign

_MOST_FLOAT_DRIFT = 1e-12 / FLOAT.eps  # beyond this error in a variance, the spectrum could miss its promise
_LINEAR_BITS = 20  # that must be left of a variance in a longer arithmetic, for its error to grow linearly
_MOST_DRIFT_BITS = 1000  # since a drift is a float
_UNCHANGED = 8  # units of eps by which a pass may change a signal that has converged
_CONTRACTING = 0.99  # with a gain below this, all later passes change the signal by at most 100 times as much
_PROBE = 2.0**100  # a drift so large that what is left of it after a pass shows that pass's gain
_STEADY_PASSES, _STEADY = 64, 1e-4  # if so many passes make changes this much alike, none within the limit will settle
_EXACT_PASSES = 64  # of a `Repeat` that are followed exactly
_EXACT_LENGTH = 60  # operations and digits, roughly. A longer value is better known by its name
UNKNOWN = sp.nan  # an exact value that would take an integral; it spreads to all that depends on it


@dataclass(frozen=True)
class Trace:
    """The signal at the positions that were computed. A gap after one repeats the ``period`` steps up to it."""

    positions: Indices
    periods: Indices
    variances: tuple[Real, ...]
    means: tuple[Real, ...]  # or None throughout, if no layer reads them
    last_valid: float  # past this position only the laws of the slopes repeat, and not the signal

    def rows(self, positions: Indices | int) -> Indices:
        """The row that holds each position's signal."""
        while True:
            rows = np.searchsorted(self.positions, positions, side="right") - 1
            if not (beyond := positions - self.positions[rows]).any():
                return rows
            positions = self.positions[rows] - -beyond % self.periods[rows]

    def distinct_passes(self, position: int, period: int, times: int) -> int:
        """How many passes of the `Repeat` that starts here were computed."""
        row = np.searchsorted(self.positions, position + times * period) - 1
        passes, rest = divmod(int(self.positions[row]) - position, period)
        return passes if passes and not rest and self.periods[row] == period else times


class _Pass(NamedTuple):
    """The latest pass of a `Repeat`, with the signals before the first pass, and before and after this one."""

    repeat: Repeat
    position: int  # of its input
    done: int
    left: int
    first: Signal
    before: Signal
    after: Signal


class _Walk:
    """Runs a signal through a tree and records it. Subclasses say when a `Repeat` has no more to tell."""

    def __init__(self, model: Model) -> None:
        self.model, self.end, self.last_valid = model, model.reduced.steps, math.inf
        self.signals: dict[int, tuple[Real, Real | None]] = {}
        self.periods: dict[int, int] = {}

    def trace(self, signal: Signal) -> Trace:
        self.through(self.model.reduced, self.record(signal, 0), 0)
        periods = np.array([self.periods.get(position, 1) for position in self.signals])
        variances, means = zip(*self.signals.values(), strict=True)
        return Trace(np.array(list(self.signals)), periods, variances, means, self.last_valid)

    def record(self, signal: Signal, position: int) -> Signal:
        self.signals[position] = signal.variance, signal.mean
        return signal

    def through(self, layer: Layer, signal: Signal, position: int) -> Signal:
        """The signal after a layer whose input is at this position."""
        if isinstance(layer, Repeat):
            return self._repeat(layer, signal, position)
        if isinstance(layer, Residual):
            branch = self.through(layer.branch, signal, position)
            return self.record(self.join(layer, signal, branch, position), position + layer.steps)
        if position + 1 == self.end and not layer.depth:  # no layer reads it, and it may well be infinite
            return self.record(signal, self.end)
        return self.record(self.step(layer, signal), position + 1)

    def step(self, layer: Layer, signal: Signal) -> Signal:
        return layer.propagate(signal)

    def join(self, block: Residual, signal: Signal, branch: Signal, position: int) -> Signal:
        return block.join(signal, branch)

    def one_pass(self, repeat: Repeat, signal: Signal, position: int) -> Signal:
        for layer in repeat.layers:
            signal, position = self.through(layer, signal, position), position + layer.steps
        return signal

    def _repeat(self, repeat: Repeat, signal: Signal, position: int) -> Signal:
        first = signal
        for done in range(1, int(repeat.times) + 1):
            before = self.before_pass(signal, done)
            signal = self.one_pass(repeat, before, start := position + (done - 1) * repeat.period)
            left = int(repeat.times) - done
            if left and (final := self.final_signal(_Pass(repeat, start, done, left, first, before, signal))):
                self.periods[start + repeat.period] = repeat.period
                return self.record(final, position + repeat.steps)
        return signal

    def before_pass(self, signal: Signal, number: int) -> Signal:
        return signal

    def final_signal(self, latest: _Pass) -> Signal | None:
        """The signal after all the passes of a `Repeat`, if those that are left need not be computed."""
        raise NotImplementedError


def homogeneous_gain(formula: Formula) -> sp.Expr:
    """E φ²/q, which is also μ_1, for an activation such as ReLU."""
    return (formula.pieces[0].slope ** 2 + formula.pieces[-1].slope ** 2) / 2


@lru_cache(maxsize=4096)  # networks that differ only in depth share their first layers
def _second_moment(ar: Arithmetic, formula: Formula, q: Real) -> Numeric:
    """E φ² and q d/dq of it."""
    return power_mean(ar, formula, q, 2, log_derivative=True)


class _Means:
    """The expectations of one activation at one variance."""

    def __init__(self, ar: Arithmetic, formula: Formula) -> None:
        self.ar, self.formula = ar, formula
        self.gain = ar.number(homogeneous_gain(formula)) if formula.is_homogeneous else None

    def second_moment(self, q: Real, slope: bool) -> Real:
        if self.gain is not None:
            return self.gain * q
        ar, formula = self.ar, self.formula
        return power_mean(ar, formula, q, 2) if ar.is_rigorous else _second_moment(ar, formula, ar.settle(q))[0]

    def elasticity(self, q: Real) -> float:
        second, change = (1, 1) if self.gain is not None else _second_moment(self.ar, self.formula, self.ar.settle(q))
        return abs(float(change / second)) if second != 0 else 0.0

    def mean(self, q: Real) -> Real:
        return self.ar.array(climb(lambda ar: power_mean(ar, self.formula, ar.array(q), 1), self.ar))[()]


def _signal(ar: Arithmetic, variance: Real, mean: Real | None, is_constant: Mask | bool) -> Signal:
    setting = Setting(ar, lambda formula: _Means(ar, formula))
    return Signal(setting, Kernel(variance), mean, drift=None if ar.is_rigorous else 0.0, is_constant=is_constant)


def _changes(before: Signal, after: Signal) -> tuple[Real, Real]:
    """In the variance, and in the mean. A skip adds 2 μ μ' to a variance, so the mean's is in those units."""
    moved = 0 if before.mean is None or after.mean is None else abs(after.mean - before.mean)
    return abs(after.variance - before.variance), moved * after.setting.ar.sqrt(after.variance)


class _RoundedWalk(_Walk):
    def __init__(self, ar: Arithmetic, model: Model, slopes_only: bool = False, most_drift: float = math.inf) -> None:
        super().__init__(model)
        self.ar, self.slopes_only, self.most_drift, self.integrals = ar, slopes_only, most_drift, 0

    def record(self, signal: Signal, position: int) -> Signal:
        if signal.drift and signal.drift > self.most_drift * self._allowance(signal.variance):
            raise LostPrecision("the variance recursion amplifies rounding")
        return super().record(signal, position)

    def _allowance(self, variance: Real) -> float:
        """Where a variance collapses, a longer arithmetic may be asked only for its logarithm."""
        return 1.0 if self.ar.is_float or variance == 0 else 1 + abs(float(self.ar.function("log")(variance)))

    def step(self, layer: Layer, signal: Signal) -> Signal:
        self.integrals += _needs_integral(layer)
        self._require_within_limit(self.integrals)
        return layer.propagate(signal)

    @staticmethod
    def _require_within_limit(integrals: int) -> None:
        limits.at_most(integrals, limits.DISTINCT_LAYERS, "layers with different variances")

    def _again(self, ar: Arithmetic, latest: _Pass, signal: Signal) -> Signal:
        """The latest pass once more, unrecorded, from another signal."""
        return _RoundedWalk(ar, self.model).one_pass(latest.repeat, signal, latest.position)

    def _hidden_changes(self, latest: _Pass) -> list[float]:
        """The latest pass's relative `_changes` in units of eps, for float64. Longer runs are tested by comparing."""
        if not self.ar.is_float:
            return [0.0, 0.0]
        with multi(SHORTEST_MULTI).working() as ar:
            variance, mean, is_constant = latest.before.variance, latest.before.mean, latest.before.is_constant
            before = _signal(ar, ar.number(variance), None if mean is None else ar.number(mean), is_constant)
            changes = _changes(before, self._again(ar, latest, before))
            return [float(change / before.variance) / self.ar.eps for change in changes]

    def final_signal(self, latest: _Pass) -> Signal | None:
        if self.ar.is_rigorous:
            return None
        repeat, position, done, left, first, before, after = latest
        if (change := sum(_changes(before, after))) <= _UNCHANGED * self.ar.eps * after.variance:
            gain = (self._again(self.ar, latest, replace(before, drift=_PROBE)).drift or 0.0) / _PROBE
            # A mean that passes no weights, but only skips, need not contract with the variance.
            carries_mean = (
                after.mean is not None
                and after.mean != 0
                and not any(isinstance(part, Linear) for part in repeat.layers)
            )
            if (gain < _CONTRACTING and not carries_mean) or after.variance == 0:
                return after
            # Where the recursion hardly contracts, a change that rounding hides adds up over the passes that are left.
            if gain < 1 or left * math.log(gain) < 1:
                horizon = min(left, 1 / (1 - gain)) if gain < 1 else left
                of_variance, of_mean = self._hidden_changes(latest)
                drift = horizon * of_variance + (left if carries_mean else horizon) * of_mean
                return replace(after, drift=(after.drift or 0.0) + drift)
        elif done == _STEADY_PASSES and abs(sum(_changes(first, after)) - done * change) < _STEADY * done * change:
            self._require_within_limit(self.integrals + left * sum(map(_needs_integral, repeat.leaves())))
        match repeat.layers if self.slopes_only and position + (left + 1) * repeat.period == self.end else ():
            case Linear() as linear, Elementwise(formula):
                q = [linear.propagate(signal).variance for signal in (first, before, after)]
                if slopes_have_settled(self.ar, formula, *q, done=done, left=left):
                    self.last_valid = position + repeat.period
                    return after
        return None


def _needs_integral(layer: Layer) -> bool:
    return not layer.formula.is_homogeneous if isinstance(layer, Elementwise) else layer.reads_signal


@lru_cache(maxsize=32)
def trace(ar: Arithmetic, model: Model, slopes_only: bool) -> Trace:
    """With ``slopes_only``, a last run of dense layers also stops once the law of its slopes no longer changes."""
    mean = ar.number(model.input_mean) if model.require_numeric().reduced.reads_mean else None
    signal = _signal(ar, ar.number(model.input_var), mean, model.has_constant_input)
    # Two longer runs that have both left an unstable fixed point on the wrong side would agree.
    most_drift = _MOST_FLOAT_DRIFT if ar.is_float else 2.0 ** (min(ar.bits, _MOST_DRIFT_BITS) - _LINEAR_BITS)
    return _RoundedWalk(ar, model, slopes_only, most_drift).trace(signal)


class _ExactMeans(NamedTuple):
    """The expectations that need no integral: those of ReLU and its kin, and of a signal that is exactly 0."""

    formula: Formula

    def mean(self, q: sp.Expr) -> sp.Expr:
        if self.formula.is_homogeneous:
            return (self.formula.pieces[-1].slope - self.formula.pieces[0].slope) * sp.sqrt(q / 2 / sp.pi)
        if q != 0:
            return UNKNOWN
        piece, side = self.formula.around_zero[0]
        value = one_sided(piece.value, sp.S.Zero, side)
        return sp.S.Zero if value.is_number and known_sign(value) == 0 else value

    def second_moment(self, q: sp.Expr, slope: bool) -> sp.Expr:
        return q * homogeneous_gain(self.formula) if self.formula.is_homogeneous else self.mean(q) ** 2


def _is_long(value: sp.Expr) -> bool:
    sizes = (
        node.p.bit_length() + node.q.bit_length() if node.is_Rational else 0 for node in sp.preorder_traversal(value)
    )
    return sum(1 + bits // 4 for bits in sizes) > _EXACT_LENGTH


class _ExactWalk(_Walk):
    def record(self, signal: Signal, position: int) -> Signal:
        variance, mean = (UNKNOWN if _is_long(value) else value for value in (signal.variance, signal.mean))
        return super().record(Signal(signal.setting, Kernel(variance), mean), position)

    def join(self, block: Residual, signal: Signal, branch: Signal, position: int) -> Signal:
        """A direct path is followed again with nothing cut short, so every value on it must be known."""
        inside = (value for at in range(position, position + block.steps) for value in self.signals.get(at, ()))
        if block.has_direct_path and (block.steps > _EXACT_PASSES or UNKNOWN in inside):
            return Signal(signal.setting, Kernel(UNKNOWN), block.skip * signal.mean + block.scale * branch.mean)
        return block.join(signal, branch)

    def before_pass(self, signal: Signal, number: int) -> Signal:
        return signal if number <= _EXACT_PASSES else Signal(signal.setting, Kernel(UNKNOWN), UNKNOWN)

    def final_signal(self, latest: _Pass) -> Signal | None:
        before, after = ((signal.variance, signal.mean) for signal in (latest.before, latest.after))
        return latest.after if before == after or latest.done > _EXACT_PASSES else None


@lru_cache(maxsize=32)
def exact_trace(model: Model) -> Trace:
    """The signal in SymPy, which is `UNKNOWN` from an activation on, until a normalisation fixes it again."""
    return _ExactWalk(model).trace(Signal(Setting(Symbolic(), _ExactMeans), Kernel(model.input_var), model.input_mean))
