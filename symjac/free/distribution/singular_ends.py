"""∫ f dν beside an end that quadrature can't reach: an open end of the support, or a point at which f is singular.

Let y → ∞ towards the end. The solver takes a few steps in y, and the density of y is extrapolated from them:

    towards a point,    as d^rate · exp(a polynomial in d), where d = exp(-y) is the distance in log λ;
    towards λ = 0,      from the mass below, which has the same form in d = λ;
    towards λ = ∞,      from the mass above, which goes like λ^-rate, with a rate that may grow like λ^a.

f needs no solver, so it is integrated against this model as far out as it matters, in an arithmetic that has no range
to leave. The steps stop once two models in a row give the same integral. A moment just short of divergence has its
weight thousands of decades out, and still costs only these few steps.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import sympy as sp
from flint import arb_mat

from symjac.errors import LostPrecision, PrecisionError
from symjac.free.distribution.scales import LawScale
from symjac.free.distribution.ties import longest, require_true_tie, tie_width
from symjac.free.solve.axis import Estimated, OnAxis
from symjac.free.spectrum import Spectrum
from symjac.free.transform.measure import Divergent
from symjac.inputs.guards import substitute
from symjac.numerics.arithmetic import Arithmetic, Floats, Real, Reals
from symjac.numerics.caching import cached_property
from symjac.numerics.evaluation import evaluator
from symjac.numerics.precision import climb
from symjac.symbols import x

_STRIDE = 1.3  # each step towards an open end is this much longer than the last
_MOST_STRIDES = 60
_WINDOW = 12  # in y: steps that lie farther back say nothing of a correction in e^-y
_EXPONENTIAL = 0.2  # a tail like exp(-λ^a) counts as one from this a on
_DIVERGING = 2.0**200  # an integrand that has grown this much is not going to die out
_LAST_MASS = 1e-100  # an upper tail that f still outgrows here is not followed further
_OUT_OF_SIGHT = -300  # where the logarithm of the weight has fallen this far, f need not have a value
_SLACK = 2**10  # two models agree if they differ by this many roundings of the integral
_NOISE_GAIN = 8  # by which extrapolation magnifies the solver's errors


_Function = Callable[[Reals], Reals]


class _Model(NamedTuple):
    rate: Real
    log_weight: _Function  # at each distance in y beyond the last step


@dataclass(frozen=True)
class Approach(ABC):
    """The way to one end of an interval, which is its lower (-1) or upper (1) ``side``."""

    spectrum: Spectrum
    scale: LawScale
    value: sp.Expr  # f
    side: int

    @abstractmethod
    def steps(self, ar: Arithmetic) -> Floats:
        """y at all the steps that may be taken."""

    @abstractmethod
    def log_lambda(self, ar: Arithmetic, y: Reals) -> Reals: ...

    @abstractmethod
    def offsets(self, ar: Arithmetic, y: Reals) -> tuple[sp.Expr, Reals]:
        """X as an exact number plus offsets, which keep their digits however small they are."""

    @abstractmethod
    def measured(self, ar: Arithmetic, axis: OnAxis, y: Reals) -> Estimated:
        """What the model is fitted to."""

    @abstractmethod
    def model(self, ar: Arithmetic, y: Reals, logs: Reals, count: int) -> _Model:
        """From the first ``count`` steps, given the logarithms of what was measured."""

    def f(self, ar: Arithmetic, y: Reals) -> Reals:
        origin, offsets = self.offsets(ar, y)
        return evaluator(substitute(self.value, {x: origin + x}), x)(ar, ar.settle(offsets))


@dataclass(frozen=True)
class ToOpenEnd(Approach):
    """log λ = start ± y."""

    start: float
    unit: float

    def steps(self, ar: Arithmetic) -> Floats:
        return np.cumsum(self.unit * _STRIDE ** np.arange(_MOST_STRIDES))

    def log_lambda(self, ar: Arithmetic, y: Reals) -> Reals:
        return self.start + self.side * y

    def offsets(self, ar: Arithmetic, y: Reals) -> tuple[sp.Expr, Reals]:
        return self.scale.shift, self.scale.bare.from_log(ar, self.log_lambda(ar, y)) * ar.number(self.scale.factor)

    def measured(self, ar: Arithmetic, axis: OnAxis, y: Reals) -> Estimated:
        return axis.tails()[self.side > 0]

    def model(self, ar: Arithmetic, y: Reals, logs: Reals, count: int) -> _Model:
        """Every model has the last mass that was measured.

        Its growth is a little too high, or a tail like exp(-λ) would seem to lose against exp(λ/2) in the end.
        """
        if self.side < 0:
            rate, fitted, fall = _fitted(ar, y, logs, count)
            return _Model(rate, lambda t: logs[-1] + fitted(t) - fitted(0 * t[:1]) + ar.log(fall(t)))
        last, strides = slice(count - 3, count), np.diff(y[count - 3 : count])
        before, rate = ar.settle(-np.diff(logs[last]) / strides)
        growth = ar.settle(ar.log(rate / before) / strides[0]) if rate > before > 0 else 0
        if growth > _EXPONENTIAL:
            return _Model(rate, lambda t: logs[-1] + ar.log(rate) + growth * t - rate * _expm1(ar, growth * t) / growth)
        return _Model(rate, lambda t: logs[-1] + ar.log(rate) - rate * t)

    @cached_property
    def depth(self) -> int:
        """The tail may yet change while its mass is above 2^-depth.

        A small term in a formula does that, and so do two ranks that are nearly equal. Both take many bits to write.
        """
        product = climb(self.spectrum.product)
        return 2 * longest([*product.ranks, *(number for law in product.laws for number in law.numbers)]) + 16


@dataclass(frozen=True)
class ToPoint(Approach):
    """log λ = end ∓ exp(-y), where X is exactly ``place`` at the end. The distance halves at each step."""

    end: Real
    place: sp.Expr
    distance: float  # at the first step

    def steps(self, ar: Arithmetic) -> Floats:
        return np.arange(ar.bits) * math.log(2) - math.log(self.distance)

    def log_lambda(self, ar: Arithmetic, y: Reals) -> Reals:
        return self.end - self.side * ar.exp(-y)

    def offsets(self, ar: Arithmetic, y: Reals) -> tuple[sp.Expr, Reals]:
        change = -self.side * ar.exp(-y) * ar.number(self.scale.power)
        if self.scale.logarithmic:
            return self.place, change * ar.number(self.scale.factor)
        return self.place, _expm1(ar, change) * ar.number(self.place - self.scale.shift)

    def measured(self, ar: Arithmetic, axis: OnAxis, y: Reals) -> Estimated:
        density, distance = axis.density(), ar.exp(-y)
        if distance[0] < tie_width(ar) * (1 + abs(self.end)):
            raise LostPrecision("the density has no simple form within rounding of a singular point")
        return Estimated(density.value * distance, density.error * distance)

    def model(self, ar: Arithmetic, y: Reals, logs: Reals, count: int) -> _Model:
        rate, fitted, _ = _fitted(ar, y, logs, count)
        return _Model(rate, fitted)


def _fitted(ar: Arithmetic, y: Reals, logs: Reals, count: int) -> tuple[Real, _Function, _Function]:
    """The rate of a curve c - rate · t + (a polynomial in e^-t) through the latest steps; that curve; and its fall."""
    first = min(count - 2, max(count - 2 * math.isqrt(ar.bits), int(np.argmax(y > y[count - 1] - _WINDOW))))
    t = y[first:count] - y[-1]
    columns = [0 * t + 1, -t, *(ar.exp(j * (t[0] - t)) for j in range(1, len(t) - 1))]
    system = arb_mat(ar.settle(np.stack(columns, axis=1)).tolist())
    height, rate, *bends = system.solve(arb_mat(logs[first:count, None].tolist()), algorithm="approx").entries()
    slopes = [j * bend for j, bend in enumerate(bends, 1)]
    return (
        rate,
        lambda s: height - rate * s + np.polyval([*bends[::-1], 0], ar.exp(t[0] - s)),
        lambda s: rate + np.polyval([*slopes[::-1], 0], ar.exp(t[0] - s)),
    )


def _expm1(ar: Arithmetic, values: Reals) -> Reals:
    return ar.function("expm1")(values)


def _reach(ar: Arithmetic, bits: int, approach: Approach, y: Real, model: _Model) -> tuple[float, float]:
    """The distance in y beyond which the integrand has died out, which may be infinite; and its growth on the way."""
    distances = ar.array(2.0 ** np.arange(-2, min(bits // 2, 500))) / max(model.rate, 1)
    weights = ar.settle(model.log_weight(distances))
    sizes = ar.floats(ar.log(abs(approach.f(ar, y + distances)) * distances + ar.two_to(-(2**20))) + weights)
    sizes = np.where(np.isnan(sizes), np.where(ar.floats(weights - weights[0]) < _OUT_OF_SIGHT, np.nan, np.inf), sizes)
    last = np.flatnonzero(sizes >= np.nanmax(sizes) - math.log(2) * bits).max()
    is_alive = last + 1 == len(sizes) or not sizes[last + 1] < np.inf or sizes[last] == np.inf
    return math.inf if is_alive else float(distances[last + 1]), float(np.nanmax(sizes) - sizes[:4].max())


def _modelled(ar: Arithmetic, bits: int, approach: Approach, y: Real, model: _Model, reach: float, lag: float) -> Reals:
    """f(y), and the integrals of 1, f - f(y), |f - f(y)| and |f - f(y)| t over the distance t beyond y.

    They are trapezoid sums in τ, where t = exp(τ - e^-τ), with the nodes moved by ``lag`` steps.
    """
    step, unit = 7 / (math.log(2) * bits), 1 / max(model.rate, 1)  # 2π times the width of the strip, over the nats
    tau = (np.arange(-math.ceil(math.log(bits) / step), math.log(reach / unit) / step + 2) + lag).astype(float)
    fall = ar.exp(-ar.array(tau) * step)
    t = ar.settle(unit * ar.exp(-fall) / fall)
    weights, values = ar.exp(model.log_weight(t)) * t * (1 + fall) * step, approach.f(ar, np.append(y, y + t))
    change = (values[1:] - values[0]) * weights
    return ar.settle(ar.array([values[0], weights.sum(), change.sum(), abs(change).sum(), (abs(change) * t).sum()]))


def _extrapolated(ar: Arithmetic, approach: Approach, y: Reals, found: list[Estimated], size: Real) -> Reals | None:
    """What `beyond_cut` gives for the last step, if the last two models agree to within rounding of ``size``."""
    last = found[-1]
    depth = approach.depth if isinstance(approach, ToOpenEnd) else 0
    may_change = depth and last.value[0] >= ar.two_to(-depth)
    with ar.longer(max(ar.bits, 64) + 32).working() as longer:
        y, measured = longer.array(y), longer.array([max(one.value[0], one.error[0]) for one in found])
        models = [approach.model(longer, y, longer.log(measured), count) for count in (len(y), len(y) - 1)]
        if not min(model.rate for model in models) > 0:
            return None
        reach, growth = _reach(longer, ar.bits, approach, y[-1], models[0])
        if reach == math.inf:
            if depth and approach.side > 0 and measured[-1] < _LAST_MASS:
                raise Divergent
            if may_change or abs(models[0].rate - models[1].rate) > ar.two_to(-ar.bits // 2):
                return None
            if growth < math.log(_DIVERGING):  # f is within rounding of the threshold
                require_true_tie(ar, approach.spectrum, approach.scale, [approach.value])
            raise Divergent
        here, mass, change, variation, leverage = _modelled(longer, ar.bits, approach, y[-1], models[0], reach, 0)
        _, earlier_mass, earlier_change, *_ = _modelled(longer, ar.bits, approach, y[-1], models[1], reach, 1 / 2)
        noise = _NOISE_GAIN * last.error[0] / measured[-1]
        if depth:  # the mass itself was measured
            mass = earlier_mass = longer.number(last.value[0])
        own_size = abs(here) * mass + variation
        error = noise * (own_size + leverage / (y[-1] - y[-2]))
        doubt = abs(here * (mass - earlier_mass) + change - earlier_change)
        if may_change:  # all that is left might lie much farther out
            doubt += variation + mass * abs(approach.f(longer, y[-1:] + depth)[0] - here)
        is_settled = doubt <= _SLACK * ar.eps * max(size, own_size) + error
        if not (is_settled and abs(mass - earlier_mass) <= ar.two_to(-ar.bits // 2 - 14) + noise * mass):
            return None
        results = longer.settle(np.array([mass, here * mass + change, own_size, error]))
    return ar.array(results)


def beyond_cut(ar: Arithmetic, approach: Approach) -> tuple[Real, Reals]:
    """The log λ at which to cut; and beyond it the mass, the integrals of f and of |f|, and their error."""
    solver, found, sizes = approach.spectrum.solver(), [], []
    steps = ar.array(approach.steps(ar))
    for count in range(1, len(steps)):
        y = steps[count - 1 : count]
        cut = ar.settle(approach.log_lambda(ar, y))
        found.append(last := approach.measured(ar, solver.on_axis(ar, cut, np.arange(1)), y))
        sizes.append(ar.settle(abs(approach.f(ar, y)) * last.value)[0])
        if not (last.error[0] < last.value[0] + 2 * ar.negligible and ar.isfinite(sizes[-1])):
            raise LostPrecision("a tail is outside the range of this arithmetic")
        if sizes[-1] > _DIVERGING * sizes[0] > 0:
            break
        if count > 3 and (rest := _extrapolated(ar, approach, steps[:count], found, max(sizes))) is not None:
            return cut[0], rest
    raise PrecisionError("The expectation is infinite, or its tail falls too slowly to integrate.")
