"""The interface of a layer. A new kind of layer is one frozen dataclass with three methods and one attribute.

A layer maps x to y. It says what that does to the signal's kernel (`Layer.propagate`), which free factors its Jacobian
dy/dx adds to the law of J Jᵀ (`Layer.factors`), and how to draw a real one (`Layer.draw`). `Layer.jacobian` says which
of its neighbours that Jacobian commutes with, and which it is free of.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, Protocol, Self

import numpy as np
import sympy as sp

from symjac.errors import InputError
from symjac.formulas.formula import Formula
from symjac.free.nodes.node import Node
from symjac.inputs.exact import exact, exact_text, variance
from symjac.model.signal import Signal
from symjac.numerics.arithmetic import Floats
from symjac.symbolic.constants import is_zero

_FLOAT_CHARACTERS = 15  # a decimal this short survives being read as a float

Jacobian = Literal["scalar", "diagonal", "mixing"]
Counted = Iterable[tuple[Node, sp.Expr]]  # factors of J Jᵀ, each with the number of times that it occurs
Derivative = Callable[[], Floats]  # a real layer's Jacobian, made on demand: a matrix, or a diagonal as a vector


class ExactSignals(Protocol):
    """A network's signal as exact numbers. Position 0 is its input, and each step of the unrolled tree adds 1."""

    def variance(self, position: int) -> sp.Expr: ...

    def mean(self, position: int) -> sp.Expr: ...

    def distinct_passes(self, position: int, steps: int, times: sp.Expr) -> int:
        """How many passes of the `Repeat` at this position differ by more than rounding, or 0 if all are equal."""


@dataclass(frozen=True)
class Site:
    """Where a layer stands in a network, and what reaches it there."""

    signals: ExactSignals
    position: int
    units: sp.Expr  # the width of the layer's input
    product_units: sp.Expr  # the width of the matrix whose law is wanted
    periods: tuple[int, ...] = ()  # of each `Repeat` around it in whose later passes it stands for the same site

    @property
    def width(self) -> sp.Expr:
        """The input's width, relative to the product's."""
        return self.units / self.product_units

    @property
    def variance(self) -> sp.Expr:
        return self.signals.variance(self.position)

    @property
    def mean(self) -> sp.Expr:
        return self.signals.mean(self.position)

    @property
    def merged(self) -> bool:
        """Whether it stands for several sites whose variances differ, though by less than rounding."""
        return any(self.signals.variance(self.position + period) != self.variance for period in self.periods)

    def after(self, layer: "Layer") -> "Site":
        return replace(self, position=self.position + layer.steps, units=layer.output_width(self.units))


@dataclass(frozen=True)
class Source:
    """The random numbers of one real network, and how many units it has for each unit of width."""

    rng: np.random.Generator
    scale: sp.Expr

    def units(self, width: sp.Expr) -> int:
        return round(float(width * self.scale))


@dataclass(frozen=True)
class Layer(ABC):
    """A map between wide vectors. Its fields are exact: SymPy numbers, formulas, names and other layers."""

    @classmethod
    def exactly(cls, **values: Any) -> Self:
        """The layer with these fields, which are exact already and are not read as a user's arguments."""
        layer = object.__new__(cls)
        vars(layer).update(values)
        return layer

    @property
    @abstractmethod
    def jacobian(self) -> Jacobian:
        """A multiple of 1, another diagonal matrix, or one that mixes the units.

        Diagonals side by side commute, and are free only with a mixing layer between them. A leaf that mixes must be
        invariant under rotations, as a `Linear` layer is, so that its outputs are centred Gaussians.
        """

    @abstractmethod
    def propagate(self, signal: Signal) -> Signal:
        """The signal after this layer."""

    @abstractmethod
    def factors(self, site: Site) -> Counted:
        """The free factors that this layer's Jacobian adds to the law of J Jᵀ."""

    @abstractmethod
    def draw(self, x: Floats, source: Source) -> tuple[Floats, Derivative]:
        """One real layer's output and its derivative, by no formula of the theory.

        ``x`` is one input, or a column for each of several. Of several, only an elementwise derivative is asked.
        """

    @property
    def steps(self) -> int:
        """How many positions it takes in the unrolled tree."""
        return 1

    @property
    def depth(self) -> int:
        """How many `Linear` layers it holds."""
        return 0

    @property
    def reads_mean(self) -> bool:
        """Whether it needs the signal's mean, which costs an integral for each activation in the network."""
        return True

    @property
    def reads_signal(self) -> bool:
        """Whether its factors depend on the signal. If they don't, any number of copies cost as much as one."""
        return True

    @property
    def keeps_gaussian(self) -> bool:
        """Whether it leaves centred Gaussian units so, as an activation needs them."""
        return False

    @property
    def kept(self) -> sp.Expr:
        """The share of the units that it doesn't set to 0 at random."""
        return sp.S.One

    def output_width(self, width: sp.Expr) -> sp.Expr:
        return width

    def walk(self, signal: Signal, step: Callable[["Layer", Signal], Signal]) -> Signal:
        """`propagate`, with ``step`` in place of that of each leaf."""
        return step(self, signal)

    def leaves(self) -> Iterator["Layer"]:
        """The layers in it that hold no others, as written and not unrolled."""
        yield self

    def values(self) -> Iterator[tuple[str, sp.Expr | Formula]]:
        """Its numbers and formulas, at any depth, with the names of their fields."""
        for field in fields(self):
            value = getattr(self, field.name)
            for part in value if isinstance(value, tuple) else (value,):
                if isinstance(part, Layer):
                    yield from part.values()
                elif isinstance(part, sp.Expr | Formula):
                    yield field.name, part

    def mapped(self, change: Callable[[Any], Any]) -> Self:
        """The same tree with ``change`` applied to each of its `values`."""

        def changed(value: Any) -> Any:
            if isinstance(value, tuple):
                return tuple(map(changed, value))
            if isinstance(value, Layer):
                return value.mapped(change)
            return change(value) if isinstance(value, sp.Expr | Formula) else value

        return self.exactly(**{field.name: changed(getattr(self, field.name)) for field in fields(self)})


def shown(value: Any) -> str:
    """An exact argument as Python text that reads back to it: 2, 0.1 or '1/3'."""
    if not isinstance(value, sp.Expr):
        return repr(value)
    try:
        text = exact_text(value)
    except InputError:  # a computed number, such as a critical variance, reads back to the nearest float
        return repr(float(value) if value.is_number else str(value))
    return text if value.is_Rational and "/" not in text and len(text) <= _FLOAT_CHARACTERS else repr(text)


def as_call(name: str, arguments: Iterable[Any], **keywords: tuple[Any, Any]) -> str:
    """A constructor's call. Each keyword is a pair of its value and its default, at which it is left out."""
    named = (f"{key}={shown(value)}" for key, (value, default) in keywords.items() if value != default)
    return f"{name}({', '.join([*map(shown, arguments), *named])})"


def read_number(value: Any, name: str) -> sp.Expr:
    """A user's number, for which not even `derive` takes a symbol."""
    if not (number := exact(value, name, symbols=True)).is_number:
        raise InputError(f"{name} must be a number, and can't be a symbol; got {number}.")
    return number


def read_width(value: Any, name: str) -> sp.Expr:
    return variance(read_number(value, name), name)


def vanishes(number: sp.Expr) -> bool:
    """Whether it is 0 for every value of its symbols."""
    return is_zero(number) if number.is_number else bool(number == 0)


def nonzero(value: Any, name: str) -> sp.Expr:
    """A user's factor, which may be a symbol."""
    if vanishes(number := exact(value, name, symbols=True)):
        raise InputError(f"{name} must not be 0. Leave out what it multiplies.")
    return number
