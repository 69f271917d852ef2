"""The layers that hold no others."""

from dataclasses import dataclass

import numpy as np
import sympy as sp

from symjac.formulas.formula import Formula
from symjac.free.nodes.diagonal import Diagonal
from symjac.free.nodes.explicit import Explicit
from symjac.free.transform.measure import slope_law
from symjac.model.layer import Counted, Derivative, Layer, Site, Source
from symjac.model.signal import Signal
from symjac.model.weights import GAUSSIAN, WEIGHTS
from symjac.numerics.arithmetic import Floats
from symjac.numerics.evaluation import evaluator
from symjac.numerics.float64 import FLOAT
from symjac.symbols import x as argument

_VANISHING = 1e-300  # the size of the signal that one of exactly 0 stands for


@dataclass(frozen=True)
class Linear(Layer):
    """y = W x + b, with entries of variance weight_var/n_in in W, and of variance bias_var in b."""

    width: sp.Expr | None = None  # None keeps the input's
    weight_var: sp.Expr = sp.S.One
    bias_var: sp.Expr = sp.S.Zero
    weights: str = GAUSSIAN

    depth = 1
    reads_mean = reads_signal = False

    def output_width(self, width: sp.Expr) -> sp.Expr:
        return width if self.width is None else self.width

    def propagate(self, signal: Signal) -> Signal:
        return signal.linear(self.weight_var, self.bias_var)

    def factors(self, site: Site) -> Counted:
        yield WEIGHTS[self.weights].factor(self.weight_var, site.width), sp.S.One

    def draw(self, x: Floats, source: Source) -> tuple[Floats, Derivative]:
        rows, deviation = len(x) if self.width is None else source.units(self.width), np.sqrt(float(self.weight_var))
        if x.ndim > 1 and self.weights == GAUSSIAN:
            # W x = (W Q) R, and W Q is again Gaussian, so a matrix with a column for each unit is never needed.
            x, deviation = np.asarray(np.linalg.qr(x, mode="r")), deviation * np.sqrt(min(x.shape) / len(x))
        weights = WEIGHTS[self.weights].draw(source.rng, rows, len(x)) * deviation
        y = weights @ x
        if x.ndim == 1 or self.bias_var != 0:
            y = (y.T + np.sqrt(float(self.bias_var)) * source.rng.standard_normal(rows)).T
        return y, lambda: weights


@dataclass(frozen=True)
class Elementwise(Layer):
    """x → φ(x), for the Gaussian x that a `Linear` layer gives. D² has the law of K = φ'(√q γ)²."""

    formula: Formula

    reads_mean = False

    @property
    def reads_signal(self) -> bool:
        return not self.formula.has_fixed_slope_law

    def propagate(self, signal: Signal) -> Signal:
        return signal.activated(self.formula)

    def factors(self, site: Site) -> Counted:
        law = slope_law(self.formula, site.variance if self.reads_signal else sp.S.One)
        yield Diagonal(law, site.width, site.merged and self.reads_signal), sp.S.One

    def draw(self, x: Floats, source: Source) -> tuple[Floats, Derivative]:
        def slopes() -> Floats:
            # A signal of exactly 0 stands for a vanishing one, which falls on either side of a kink at 0.
            vanishing = _VANISHING * source.rng.standard_normal(len(x)) if x.ndim == 1 else x
            return self._at(np.where(x == 0, vanishing, x), slope=True)

        return self._at(x), slopes

    def _at(self, points: Floats, *, slope: bool = False) -> Floats:
        which, result = np.searchsorted([float(kink) for kink in self.formula.kinks], points), np.empty_like(points)
        with FLOAT.working():
            for index, piece in enumerate(self.formula.pieces):
                here = which == index
                result[here] = evaluator(piece.slope if slope else piece.value, argument)(FLOAT, points[here])
        return result


@dataclass(frozen=True)
class Scale(Layer):
    """x → factor · x."""

    factor: sp.Expr

    reads_mean = reads_signal = False

    def propagate(self, signal: Signal) -> Signal:
        number = signal.setting.number
        return signal if self.factor == 1 else signal.scaled(number(self.factor), number(self.factor**2))

    def factors(self, site: Site) -> Counted:
        yield Explicit(self.factor**2), sp.S.One

    def draw(self, x: Floats, source: Source) -> tuple[Floats, Derivative]:
        factor = float(self.factor)
        return factor * x, lambda: np.full(x.shape, factor)
