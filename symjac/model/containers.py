"""The layers that hold others: in series, over and over, and beside a skip connection."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import sympy as sp

from symjac.errors import InputError
from symjac.model.layer import Counted, Derivative, Layer, Site, Source
from symjac.model.leaves import Scale
from symjac.model.signal import Signal
from symjac.numerics.arithmetic import Floats
from symjac.numerics.caching import cached_property


def chained(step: Floats, before: Floats) -> Floats:
    """The chain rule: the derivative ``step`` after the matrix ``before``."""
    return step @ before if step.ndim == 2 else step[:, None] * before


@dataclass(frozen=True)
class Repeat(Layer):
    """These layers in series, ``times`` times over, with fresh weights each time. ``times`` may be a symbol."""

    times: sp.Expr
    layers: tuple[Layer, ...]

    @cached_property
    def _count(self) -> int:
        return int(self.times) if self.times.is_Integer else self.times

    @cached_property
    def period(self) -> int:
        """The steps of one pass."""
        return sum(layer.steps for layer in self.layers)

    @property
    def steps(self) -> int:
        return self._count * self.period

    @cached_property
    def depth(self) -> int:
        return self._count * sum(layer.depth for layer in self.layers)

    @cached_property
    def reads_mean(self) -> bool:
        return any(layer.reads_mean for layer in self.layers)

    @cached_property
    def reads_signal(self) -> bool:
        return any(layer.reads_signal for layer in self.layers)

    def output_width(self, width: sp.Expr) -> sp.Expr:
        return reduce(lambda units, layer: layer.output_width(units), self.layers, width)

    def leaves(self) -> Iterator[Layer]:
        for layer in self.layers:
            yield from layer.leaves()

    def unrolled(self) -> Iterator[Layer]:
        """Its layers in the order in which they act, with every `Repeat` among them written out."""
        for _ in range(self._count):
            for layer in self.layers:
                yield from layer.unrolled() if isinstance(layer, Repeat) else (layer,)

    def propagate(self, signal: Signal) -> Signal:
        for layer in self.unrolled():
            signal = layer.propagate(signal)
        return signal

    def factors(self, site: Site) -> Counted:
        """Passes that see the same signal and the same width give the same factors, and are only counted."""
        varies = self.reads_signal and self.times != 1
        distinct = site.signals.distinct_passes(site.position, self.period, self.times) if varies else 0
        passes = max(distinct, 2 if self.times != 1 and self.output_width(site.units) != site.units else 1)
        for index in range(passes):
            count = sp.S.One if index < passes - 1 else self.times - index  # the last stands for the rest
            site = replace(site, merged=True) if distinct and count != 1 else site
            for layer in self.layers:
                yield from ((factor, copies * count) for factor, copies in layer.factors(site))
                site = site.after(layer)

    def draw(self, x: Floats, source: Source) -> tuple[Floats, Derivative]:
        units, steps = len(x), []
        for layer in self.unrolled():
            x, derivative = layer.draw(x, source)
            steps.append(derivative)
        return x, lambda: reduce(lambda before, step: chained(step(), before), steps, np.eye(units))


def series(*layers: Layer) -> Repeat:
    """These layers, one after another."""
    return Repeat(sp.S.One, layers)


@dataclass(frozen=True)
class Residual(Layer):
    """x → skip · x + scale · branch(x)."""

    branch: Repeat
    scale: sp.Expr = sp.S.One
    skip: sp.Expr = sp.S.One

    @property
    def steps(self) -> int:
        return self.branch.steps + 1  # the last is the sum

    @property
    def depth(self) -> int:
        return self.branch.depth

    @property
    def reads_signal(self) -> bool:
        return self.branch.reads_signal

    def leaves(self) -> Iterator[Layer]:
        return self.branch.leaves()

    def join(self, signal: Signal, branch: Signal) -> Signal:
        """The signal after the block, from those before it and at the end of its branch."""
        return Scale(self.skip).propagate(signal).plus(Scale(self.scale).propagate(branch))

    def propagate(self, signal: Signal) -> Signal:
        return self.join(signal, self.branch.propagate(signal))

    def factors(self, site: Site) -> Counted:
        raise InputError("The law of a residual block's Jacobian is not a free product.")

    def draw(self, x: Floats, source: Source) -> tuple[Floats, Derivative]:
        (y, derivative), scale, skip = self.branch.draw(x, source), float(self.scale), float(self.skip)
        return skip * x + scale * y, lambda: skip * np.eye(len(x)) + scale * derivative()
