"""The two networks of Du, Lee, Li, Wang and Zhai, as trees of layers.

With α = c_res/H, and W of variance 1/n_in:

    fully connected:   x^h = √c_σ σ(W x^(h-1))
    residual:          the same for h = 1, and then x^h = x^(h-1) + α σ(W x^(h-1))

The Gram matrix K^h or S^h is the signal's kernel after h blocks, and b^h is its mean. The terminal matrix is the
tangent kernel of the last block's weights alone. Inputs have unit norm, so a layer's diagonal is one number, and each
entry depends only on its own <x_i, x_j>.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import sympy as sp

from symjac.errors import InputError
from symjac.formulas.formula import Formula
from symjac.gaussian.dual.correlation import Correlation
from symjac.gaussian.means import power_mean
from symjac.inputs.exact import exact
from symjac.messages import shorten
from symjac.model.containers import Repeat, Residual, series
from symjac.model.layer import Layer
from symjac.model.leaves import Elementwise, Linear, Scale
from symjac.model.signal import Expectations, Kernel, Setting, Signal, Symbolic
from symjac.numerics.arithmetic import Arithmetic, Real
from symjac.numerics.caching import cached_property
from symjac.symbolic.computed import PositiveComputed, Recipe


@dataclass(frozen=True)
class _UnitGain(Recipe):
    """1/√(E σ(γ)²)."""

    encloses = True

    formula: Formula

    def value(self, ar: Arithmetic) -> Real:
        return 1 / ar.sqrt(power_mean(ar, self.formula, ar.number(1), 2))


class _ToUnitVariance(Scale):
    """The scale √c_σ where it makes the variance 1, which then stays exact through any number of layers."""

    def propagate(self, signal: Signal) -> Signal:
        return signal.normalised()


@dataclass(frozen=True)
class GramNetwork:
    """``c_res`` is None for a fully connected network, and ``c_sigma`` is None for 1/E σ(γ)²."""

    formula: Formula
    depth: int
    c_res: sp.Expr | None
    c_sigma: sp.Expr | None

    @cached_property
    def blocks(self) -> tuple[Layer, ...]:
        """The H layers of the tree."""
        dense = Linear(sp.S.One), Elementwise(self.formula)
        if self.c_sigma is None:
            first = series(*dense, _ToUnitVariance.exactly(factor=PositiveComputed(_UnitGain(self.formula))))
        else:
            first = series(*dense, Scale.exactly(factor=sp.sqrt(self.c_sigma, evaluate=False)))
        later = first if self.c_res is None else Residual(*dense, scale=self.c_res / self.depth)
        return first, *[later] * (self.depth - 1)

    @property
    def last_branch(self) -> Repeat:
        """The last block without its skip, which has no weights: a `Linear` layer, σ and a scale."""
        last = self.blocks[-1]
        return series(*last.layers, Scale(last.scale)) if isinstance(last, Residual) else series(last)

    def layer_number(self, h: Any) -> int:
        """A user's ``h``, validated."""
        number = exact(h, "h")
        if not (number.is_Integer and 0 <= number < self.depth):
            raise InputError(
                f"The layer must be a whole number from 0 to {self.depth - 1}; got {shorten(h)}. "
                f"Layer {self.depth} is the terminal matrix."
            )
        return int(number)

    def gain(self, ar: Arithmetic | Symbolic, expectations: Expectations) -> Real:
        """c_σ."""
        return 1 / expectations.second_moment(ar.number(1), False) if self.c_sigma is None else ar.number(self.c_sigma)

    def states(
        self, ar: Arithmetic | Symbolic, expectations: Expectations, inputs: Correlation | None
    ) -> Iterator[Signal]:
        """K^h or S^h for h = 0..H - 1, and then the terminal matrix, where the inner products are ``inputs``."""
        setting = Setting(ar, lambda _: expectations)
        signal = Signal(setting, Kernel(ar.number(1), inputs), ar.number(0))
        yield signal
        for block in self.blocks[:-1]:
            signal = block.propagate(signal)
            yield signal
        last = self.blocks[-1]
        gain = ar.number(last.scale**2) if isinstance(last, Residual) else self.gain(ar, expectations)
        tangent = signal.kernel.times(setting.dual(self.formula, signal.kernel, slope=True))
        yield Signal(setting, tangent.scaled(gain), ar.number(0))

    def state(
        self, ar: Arithmetic | Symbolic, expectations: Expectations, inputs: Correlation | None, layer: int
    ) -> Signal:
        """One of the `states`, with no other kept."""
        return next(islice(self.states(ar, expectations, inputs), layer, None))
