"""The layers that hold others: in series, over and over, and beside a skip connection.

In series, the S-transforms of the layers multiply. A block skip · x + scale · branch(x) has the variance
skip² s + scale² s_branch, and its law is the free sum of the point mass skip² and the branch's law.

That needs weights on every path through the branch. Where a path passes only norms, scales and the skips of inner
blocks, the branch gives a multiple of x, which joins the skip, and a rest that has passed weights.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from symjac import limits
from symjac.boundary import public
from symjac.errors import InputError, PrecisionError
from symjac.formulas.formula import read
from symjac.formulas.shape import parity
from symjac.free.nodes.explicit import Explicit
from symjac.free.nodes.node import Node
from symjac.free.nodes.product import Product, counted
from symjac.free.sums.node import Sum
from symjac.inputs.exact import exact, whole
from symjac.messages import shorten
from symjac.model.layer import Counted, Derivative, Layer, Site, Source, as_call, shown, vanishes
from symjac.model.leaves import LEAST_SPREAD, Dropout, Elementwise, Linear, Multiplier, Scale
from symjac.model.signal import Moment, Signal
from symjac.numerics.arithmetic import Arithmetic, Floats, Real
from symjac.numerics.caching import cached_property
from symjac.symbolic.computed import Computed, PositiveComputed, Recipe
from symjac.symbolic.constants import compare
from symjac.symbols import counting

_LONGEST_SKIP = 10  # operations. Algebra on a longer sum of roots can take minutes


def chained(step: Floats, before: Floats) -> Floats:
    """The chain rule: the derivative ``step`` after the matrix ``before``."""
    return step @ before if step.ndim == 2 else step[:, None] * before


def read_count(value: Any, name: str) -> sp.Expr:
    """A user's number of layers: a positive integer, or a symbol for one."""
    number = exact(value, name, symbols=True)
    if number.free_symbols and number.is_integer and number.is_positive:
        return number
    return counting(number) if number.is_Symbol else sp.Integer(whole(value, name, most=limits.DEPTH))


def read_layers(given: Sequence[Any], owner: str) -> tuple[Layer, ...]:
    """A user's layers. An activation is a layer as it stands, and a list stands for its items."""
    layers: list[Layer] = []
    for item in given:
        if isinstance(item, type) and issubclass(item, Layer):
            raise InputError(f"{owner} takes layers, and {item.__name__} is a kind of layer. Write {item.__name__}().")
        if isinstance(item, list | tuple):
            layers += read_layers(item, owner)
        else:
            layers.append(item if isinstance(item, Layer) else Elementwise(read(item)))
    if not layers:
        raise InputError(f"{owner} needs at least one layer.")
    return tuple(layers)


class _Container(Layer):
    """What it needs of the signal, and does to it, is what its layers do."""

    layers: tuple[Layer, ...]

    jacobian = "mixing"

    @cached_property
    def reads_mean(self) -> bool:
        return any(layer.reads_mean for layer in self.layers)

    @cached_property
    def reads_signal(self) -> bool:
        return any(layer.reads_signal for layer in self.layers)

    def leaves(self) -> Iterator[Layer]:
        for layer in self.layers:
            yield from layer.leaves()

    def propagate(self, signal: Signal) -> Signal:
        return self.walk(signal, lambda leaf, before: leaf.propagate(before))


@public
@dataclass(frozen=True, init=False)
class Repeat(_Container):
    """These layers in series, ``times`` times over, with fresh weights each time. For `derive`, a symbol will do.

    >>> Repeat(8, Linear(weight_var=2), "relu")
    Repeat(8, Linear(weight_var=2), 'relu')
    """

    times: sp.Expr
    layers: tuple[Layer, ...]

    def __init__(self, times: Any, *layers: Any) -> None:
        vars(self).update(times=read_count(times, "times"), layers=read_layers(layers, "Repeat"))

    def __repr__(self) -> str:
        return as_call("Repeat", [self.times, *self.layers])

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

    def output_width(self, width: sp.Expr) -> sp.Expr:
        return reduce(lambda units, layer: layer.output_width(units), self.layers, width)

    def unrolled(self) -> Iterator[Layer]:
        """Its layers in the order in which they act, with every `Repeat` among them written out."""
        for _ in range(self._count):
            for layer in self.layers:
                yield from layer.unrolled() if isinstance(layer, Repeat) else (layer,)

    def walk(self, signal: Signal, step: Callable[[Layer, Signal], Signal]) -> Signal:
        return reduce(lambda before, layer: layer.walk(before, step), self.unrolled(), signal)

    @cached_property
    def _shares(self) -> list[sp.Expr]:
        """For each layer, the share of its units that survive the dropouts after it, before units are next mixed.

        A diagonal commutes with those masks, and together they act as it would on the surviving units alone.
        """
        shares, share = [], sp.S.One
        for layer in reversed(self.layers):
            shares.append(share if layer.jacobian == "diagonal" else sp.S.One)
            share = sp.S.One if layer.jacobian == "mixing" else share * layer.kept
        return shares[::-1]

    def factors(self, site: Site) -> Counted:
        """Passes that see the same signal and the same width give the same factors, and are only counted."""
        varies = self.reads_signal and self.times != 1
        distinct = site.signals.distinct_passes(site.position, self.period, self.times) if varies else 0
        passes = max(distinct, 2 if self.times != 1 and self.output_width(site.units) != site.units else 1)
        for index in range(passes):
            count = sp.S.One if index < passes - 1 else self.times - index  # the last stands for the rest
            site = replace(site, periods=(*site.periods, self.period)) if distinct and count != 1 else site
            for layer, share in zip(self.layers, self._shares, strict=True):
                found = layer.factors(site if share == 1 else replace(site, units=site.units * share))
                yield from ((factor, copies * count) for factor, copies in found)
                site = site.after(layer)

    def draw(self, x: Floats, source: Source) -> tuple[Floats, Derivative]:
        units, steps = len(x), []
        for layer in self.unrolled():
            x, derivative = layer.draw(x, source)
            steps.append(derivative)
        return x, lambda: reduce(lambda before, step: chained(step(), before), steps, np.eye(units))


def series(*layers: Layer) -> Repeat:
    """These layers, one after another."""
    return Repeat.exactly(times=sp.S.One, layers=layers)


@public
@dataclass(frozen=True, init=False)
class Residual(_Container):
    """x → skip · x + scale · branch(x), where the branch is these layers in series.

    The branch's Jacobian is invariant under rotations, so the law of the block's is a free sum at ρ = 1 of the point
    mass skip² and the branch's law (Haagerup and Larsen).

    >>> Residual(Linear(4, weight_var=2), "gelu", Linear(1), scale="1/2")
    Residual(Linear(4, weight_var=2), 'gelu', Linear(1), scale=0.5)
    """

    layers: tuple[Layer, ...]
    scale: sp.Expr
    skip: sp.Expr

    def __init__(self, *branch: Any, scale: Any = 1, skip: Any = 1) -> None:
        layers = read_layers(branch, "Residual")
        scale, skip = exact(scale, "scale", symbols=True), exact(skip, "skip", symbols=True)
        if vanishes(scale) and vanishes(skip):
            raise InputError("scale and skip must not both be 0, or the block's output is 0.")
        vars(self).update(layers=layers, scale=scale, skip=skip)

    def __repr__(self) -> str:
        return as_call("Residual", self.layers, scale=(self.scale, 1), skip=(self.skip, 1))

    @cached_property
    def branch(self) -> Repeat:
        return series(*self.layers)

    @cached_property
    def reads_mean(self) -> bool:
        return self.branch.reads_mean or not self.has_centred_branch

    @cached_property
    def has_centred_branch(self) -> bool:
        """Whether the branch's output is known to have the mean 0, so that the sum has no cross term."""
        last = next((own for own in reversed(self.layers) if not isinstance(own, Scale | Dropout)), None)
        if isinstance(last, Elementwise):
            return not last.formula.is_generic and parity(last.formula.pieces) < 0
        return isinstance(last, Linear)

    @cached_property
    def is_idle(self) -> bool:
        """Whether the scale is 0, so that the branch has variances of its own and no effect."""
        return vanishes(self.scale)

    @cached_property
    def has_direct_path(self) -> bool:
        """Whether the branch has a path with no weights on it, and so adds a multiple of its input to the skip."""
        return not (self.is_idle or _has_weights(self.branch))

    @property
    def steps(self) -> int:
        return self.branch.steps + 1  # the last is the sum

    @property
    def depth(self) -> int:
        return self.branch.depth

    def join(self, signal: Signal, branch: Signal) -> Signal:
        """The signal after the block, from those before it and at the end of its branch."""
        if self.has_direct_path:
            return self.propagate(signal)  # the branch's end alone doesn't say how much of it is the input
        skip, scale = (Scale.exactly(factor=factor) for factor in (self.skip, self.scale))
        return skip.propagate(signal) if self.is_idle else skip.propagate(signal).plus(scale.propagate(branch))

    def walk(self, signal: Signal, step: Callable[[Layer, Signal], Signal]) -> Signal:
        if self.has_direct_path:
            return _parted(self, signal, step).signal
        return self.join(signal, self.branch.walk(signal, step))

    def _summands(self, site: Site) -> tuple[sp.Expr, list[tuple[Node, sp.Expr]]]:
        """The Jacobian as a + B: the number a, and the factors of B Bᵀ. A direct path may pass one block with a B."""
        if not self.has_direct_path:
            return self.skip, [] if self.is_idle else [(Explicit(self.scale**2), sp.S.One), *self.branch.factors(site)]
        gain = self.scale
        rest: list[tuple[Node, sp.Expr]] = []
        for layer in self.branch.unrolled():
            assert isinstance(layer, Residual | Multiplier)
            own, inner = layer._summands(site) if isinstance(layer, Residual) else (layer.exact_gain(site), [])
            if inner or rest:
                rest = [(Explicit((gain if inner else own) ** 2), sp.S.One), *(inner or rest)]
            gain, site = gain * own, site.after(layer)
        return self.skip + gain, rest

    def factors(self, site: Site) -> Counted:
        one, (skip, rest) = sp.S.One, self._summands(replace(site, product_units=site.units))
        if not vanishes(skip):
            parts = (Explicit(_short(skip**2) if self.has_direct_path else skip**2), one), (Product(counted(rest)), one)
            yield (Sum(1, parts, site.width), one) if rest else parts[0]
        elif rest:
            yield from self._summands(site)[1]
        else:
            raise InputError(f"The branch of {shorten(self)} cancels its skip, so the Jacobian is zero.")

    def draw(self, x: Floats, source: Source) -> tuple[Floats, Derivative]:
        (y, derivative), scale, skip = self.branch.draw(x, source), float(self.scale), float(self.skip)
        total = skip * x + scale * y
        if 0 < np.abs(total).max() < LEAST_SPREAD * np.abs(skip * x).max():  # a later norm would scale that up to 1
            raise PrecisionError(f"The simulated branch of {shorten(self)} cancels its skip to rounding.")
        return total, lambda: skip * np.eye(len(x)) + scale * derivative()


@dataclass(frozen=True)
class _LongSkip(Recipe):
    square: sp.Expr

    @property
    def encloses(self) -> bool:  # type: ignore[override]
        return all(part.encloses for part in self.square.atoms(Computed))

    def value(self, ar: Arithmetic) -> Real:
        return ar.number(self.square)


def _short(square: sp.Expr) -> sp.Expr:
    """A positive number as one atom if it is long, so that SymPy doesn't multiply it out."""
    is_long = square.is_number and (square.has(Computed) or sp.count_ops(square) > _LONGEST_SKIP)
    return PositiveComputed(_LongSkip(square)) if is_long else square


def _has_weights(layer: Layer) -> bool:
    """Whether every path through it passes a layer that mixes the units."""
    if isinstance(layer, Repeat):
        return any(map(_has_weights, layer.layers))
    return layer.jacobian == "mixing" and not isinstance(layer, Residual)


class _Parted(NamedTuple):
    """A layer's output. Less its mean, it is ``gain`` times the centred input, and a ``rest`` that is independent."""

    signal: Signal
    gain: Moment
    rest: Signal | None = None

    def then(self, later: "_Parted") -> "_Parted":
        return _Parted(
            later.signal, self.gain * later.gain, _added(self.rest and self.rest.scaled(later.gain), later.rest)
        )


def _added(first: Signal | None, second: Signal | None) -> Signal | None:
    return first.plus(second) if first and second else first or second


def _parted(layer: Layer, signal: Signal, step: Callable[[Layer, Signal], Signal]) -> _Parted:
    """`Layer.walk` along a path with no weights. The parts are kept apart, so that no variances are subtracted."""
    number = signal.setting.number
    if isinstance(layer, Multiplier):
        return _Parted(step(layer, signal), layer.gain(signal))
    if isinstance(layer, Repeat):
        first = _Parted(signal, number(sp.S.One))
        return reduce(lambda done, part: done.then(_parted(part, done.signal, step)), layer.unrolled(), first)
    assert isinstance(layer, Residual)
    skip, scale = number(layer.skip), number(layer.scale)
    if not layer.has_direct_path:
        branch = layer.branch.walk(signal, step)
        return _Parted(layer.join(signal, branch), skip, None if layer.is_idle else branch.centred().scaled(scale))
    branch, gain, rest = _parted(layer.branch, signal, step)
    gain, rest = skip + scale * gain, rest and rest.scaled(scale)
    total, mean = signal.centred().scaled(gain), signal.setting.ar.settle(skip * signal.mean + scale * branch.mean)
    total = total.plus(rest) if rest else total
    if np.any(mean != 0):  # `Signal.centred` undone: a sum with a term whose kernel is 0 and whose cross term is μ μᵀ
        term = replace(total.scaled(number(sp.S.Zero)), mean=mean / 2)
        total = replace(replace(total, mean=mean).plus(term), mean=mean)
    if isinstance(total, Signal):  # and not formulas, which have no rounding
        total = total.left_of(signal.scaled(skip), branch.scaled(scale))
    return _Parted(total, gain, rest)


def checked_width(layer: Layer, width: sp.Expr) -> sp.Expr:
    """`Layer.output_width`, if every branch keeps the width of its block."""
    if isinstance(layer, Repeat):  # later passes meet no width that the second doesn't
        parts = layer.layers * (1 if layer.times == 1 or not compare(layer.output_width(width), width) else 2)
        return reduce(lambda units, part: checked_width(part, units), parts, width)
    if isinstance(layer, Residual) and compare(end := checked_width(layer.branch, width), width):
        raise InputError(
            f"The branch of {shorten(layer)} changes the width from {shown(width)} to {shown(end)}, "
            f"so it can't be added to its input. End it with Linear({shown(width)})."
        )
    return layer.output_width(width)


def linear_layers(tree: Repeat) -> Iterator[Linear]:
    """Every `Linear` layer, in the order in which they act."""
    for layer in tree.unrolled():
        if isinstance(layer, Residual):
            yield from linear_layers(layer.branch)
        elif isinstance(layer, Linear):
            yield layer
