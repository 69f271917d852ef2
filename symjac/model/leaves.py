"""The layers that hold no others. For a signal with the mean square s and the mean μ:

Linear         s → σw² s + σb²     the S-transform of its weights, such as 1/(σw² (1 + m))
Elementwise    s → E φ(√s γ)²      a diagonal with the law of φ'(√s γ)²
Dropout        s → s/(1 - p)       a diagonal of 0 and 1/(1 - p)²
Scale          s → c² s            the number c²
LayerNorm      s → 1               the number 1/(s - μ²), or for RMSNorm 1/s
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy as sp

from symjac.boundary import public
from symjac.errors import InputError, PrecisionError
from symjac.formulas.formula import Formula
from symjac.free.nodes.diagonal import Diagonal
from symjac.free.nodes.explicit import Explicit
from symjac.free.transform.measure import Discrete, slope_law
from symjac.inputs.exact import variance
from symjac.model.layer import (
    Counted,
    Derivative,
    Jacobian,
    Layer,
    Site,
    Source,
    as_call,
    nonzero,
    read_number,
    read_width,
)
from symjac.model.signal import NO_VARIANCE, Moment, Signal
from symjac.model.weights import GAUSSIAN, WEIGHTS, read_weights
from symjac.numerics.arithmetic import Floats
from symjac.numerics.caching import cached_property
from symjac.numerics.evaluation import evaluator
from symjac.numerics.float64 import FLOAT
from symjac.symbolic.constants import compare, sign
from symjac.symbols import x as argument

_VANISHING = 1e-300  # the size of the signal that one of exactly 0 stands for
_SMALLEST_SIGNAL = 1e-280  # that can't be mistaken for that one, and is far from float64's subnormal numbers
LEAST_SPREAD = 1e-12  # beside the units' mean, or a skip. Rounding is 1e-4 of it


def _without_underflow(x: Floats, y: Floats) -> Floats:
    """The output y of a linear map at one input x. Later layers might magnify what an underflow leaves of it."""
    if x.ndim == 1 and np.abs(y).max() < _SMALLEST_SIGNAL <= np.abs(x).max():
        raise PrecisionError("The simulated signal underflows float64. Use spectrum().log() for such a network.")
    return y


@public
@dataclass(frozen=True, init=False)
class Linear(Layer):
    """y = W x + b, with entries of variance weight_var/n_in in W, and of variance bias_var in b.

    ``width`` is that of y, and None keeps the input's. Only ratios of widths matter. With ``weights="orthogonal"`` the
    rows of W, or its columns if they are fewer, are orthogonal and of equal length.

    >>> Linear(4, weight_var=2)
    Linear(4, weight_var=2)
    """

    width: sp.Expr | None
    weight_var: sp.Expr
    bias_var: sp.Expr
    weights: str

    jacobian = "mixing"
    depth = 1
    reads_mean = reads_signal = False

    def __init__(self, width: Any = None, weight_var: Any = 1, bias_var: Any = 0, weights: str = GAUSSIAN) -> None:
        vars(self).update(
            width=None if width is None else read_width(width, "width"),
            weight_var=variance(weight_var, "weight_var", symbols=True),
            bias_var=variance(bias_var, "bias_var", zero_ok=True, symbols=True),
            weights=read_weights(weights),
        )

    def __repr__(self) -> str:
        variances = {"weight_var": (self.weight_var, 1), "bias_var": (self.bias_var, 0)}
        return as_call("Linear", [self.width] * bool(self.width), **variances, weights=(self.weights, GAUSSIAN))

    def output_width(self, width: sp.Expr) -> sp.Expr:
        return width if self.width is None else self.width

    def propagate(self, signal: Signal) -> Signal:
        return signal.linear(self.weight_var, self.bias_var)

    def factors(self, site: Site) -> Counted:
        ensemble, rows, columns = WEIGHTS[self.weights], site.after(self).width, site.width
        if ensemble.square_only and compare(rows, columns):
            raise InputError(f"{self.weights.capitalize()} weights need equal widths.")
        yield ensemble.factor(self.weight_var, columns), sp.S.One
        if ensemble.is_isometry and compare(rows, columns) > 0:  # S = (1 + m/rows)/(1 + m/columns)
            yield Explicit(sp.S.One, ((columns, sp.S.One), (rows, sp.S.NegativeOne))), sp.S.One

    def draw(self, x: Floats, source: Source) -> tuple[Floats, Derivative]:
        rows, deviation = len(x) if self.width is None else source.units(self.width), np.sqrt(float(self.weight_var))
        if x.ndim > 1 and self.weights == GAUSSIAN:
            # W x = (W Q) R, and W Q is again Gaussian, so a matrix with a column for each unit is never needed.
            x, deviation = np.asarray(np.linalg.qr(x, mode="r")), deviation * np.sqrt(min(x.shape) / len(x))
        weights = WEIGHTS[self.weights].draw(source.rng, rows, len(x)) * deviation
        y = weights @ x
        if x.ndim == 1 or self.bias_var != 0:
            y = (y.T + np.sqrt(float(self.bias_var)) * source.rng.standard_normal(rows)).T
        return _without_underflow(x, y), lambda: weights


@dataclass(frozen=True)
class Elementwise(Layer):
    """x → φ(x), for the Gaussian x that a `Linear` layer gives. D² has the law of K = φ'(√q γ)²."""

    formula: Formula

    reads_mean = False

    def __repr__(self) -> str:
        return repr(self.formula.label)

    @cached_property
    def jacobian(self) -> Jacobian:
        return "scalar" if self.formula.is_piecewise_linear and not self.formula.kinks else "diagonal"

    @cached_property
    def keeps_gaussian(self) -> bool:
        return self.formula.is_homogeneous and not self.formula.kinks

    @property
    def reads_signal(self) -> bool:
        return not self.formula.has_fixed_slope_law

    def propagate(self, signal: Signal) -> Signal:
        return signal.activated(self.formula)

    def factors(self, site: Site) -> Counted:
        law = slope_law(self.formula, site.variance if self.reads_signal else sp.S.One)
        yield Diagonal(law, site.width, self.reads_signal and site.merged), sp.S.One

    def draw(self, x: Floats, source: Source) -> tuple[Floats, Derivative]:
        if x.ndim == 1:  # a signal of exactly 0 stands for a vanishing one, which falls on either side of a kink at 0
            x = np.where(x == 0, _VANISHING * source.rng.standard_normal(len(x)), x)
        return self._at(x), lambda: self._at(x, slope=True)

    def _at(self, points: Floats, *, slope: bool = False) -> Floats:
        which, result = np.searchsorted([float(kink) for kink in self.formula.kinks], points), np.empty_like(points)
        with FLOAT.working():
            for index, piece in enumerate(self.formula.pieces):
                here = which == index
                result[here] = evaluator(piece.slope if slope else piece.value, argument)(FLOAT, points[here])
        return result


@public
@dataclass(frozen=True, init=False)
class Scale(Layer):
    """x → factor · x.

    >>> Scale("1/sqrt(2)")
    Scale('sqrt(2)/2')
    """

    factor: sp.Expr

    jacobian = "scalar"
    reads_mean = reads_signal = False
    keeps_gaussian = True

    def __init__(self, factor: Any) -> None:
        vars(self).update(factor=nonzero(factor, "factor"))

    def __repr__(self) -> str:
        return as_call("Scale", [self.factor])

    def propagate(self, signal: Signal) -> Signal:
        number = signal.setting.number
        return signal if self.factor == 1 else signal.scaled(number(self.factor), number(self.factor**2))

    def gain(self, signal: Signal) -> Moment:
        return signal.setting.number(self.factor)

    def exact_gain(self, site: Site) -> sp.Expr:
        return self.factor

    def factors(self, site: Site) -> Counted:
        yield Explicit(self.factor**2), sp.S.One

    def draw(self, x: Floats, source: Source) -> tuple[Floats, Derivative]:
        factor = float(self.factor)
        return _without_underflow(x, factor * x), lambda: np.full(x.shape, factor)


@public
@dataclass(frozen=True, init=False)
class Dropout(Layer):
    """Sets each unit to 0 with the probability ``p``, and divides the others by 1 - p, as in training.

    Each input has a mask of its own.

    >>> Dropout(0.1)
    Dropout(0.1)
    """

    p: sp.Expr

    reads_mean = reads_signal = False

    def __init__(self, p: Any = "1/2") -> None:
        number = read_number(p, "p")
        if sign(number) < 0 or sign(1 - number) <= 0:
            raise InputError(f"p is the share of units that are dropped, and must lie in [0, 1); got {number}.")
        vars(self).update(p=number if sign(number) else sp.S.Zero)

    def __repr__(self) -> str:
        return as_call("Dropout", [self.p])

    @property
    def kept(self) -> sp.Expr:
        return 1 - self.p

    @property
    def jacobian(self) -> Jacobian:
        return "scalar" if self.p == 0 else "diagonal"

    @property
    def keeps_gaussian(self) -> bool:
        return self.p == 0

    def propagate(self, signal: Signal) -> Signal:
        return signal.masked(self.kept) if self.p != 0 else signal

    def factors(self, site: Site) -> Counted:
        if self.p != 0:
            yield Diagonal(Discrete(((sp.S.Zero, self.p), (self.kept**-2, self.kept))), site.width), sp.S.One

    def draw(self, x: Floats, source: Source) -> tuple[Floats, Derivative]:
        mask = (source.rng.random(x.shape) >= float(self.p)) / float(self.kept)
        return mask * x, lambda: mask


@public
@dataclass(frozen=True, init=False)
class _Norm(Layer):
    """Divides by a number, which is also its Jacobian but for one or two directions that the limit doesn't see."""

    eps: sp.Expr

    jacobian = "scalar"
    keeps_gaussian = True

    def __init__(self, eps: Any = 0) -> None:
        vars(self).update(eps=variance(read_number(eps, "eps"), "eps", zero_ok=True))

    def __repr__(self) -> str:
        return as_call(type(self).__name__, [], eps=(self.eps, 0))

    def propagate(self, signal: Signal) -> Signal:
        return (signal.centred() if self.reads_mean else signal).normalised(self.eps)

    def gain(self, signal: Signal) -> Moment:
        """The number by which it multiplies each input."""
        number, spread = signal.setting.number, (signal.centred() if self.reads_mean else signal).variance
        return (spread + number(self.eps)) ** number(-sp.S.Half)

    def _squared_size(self, site: Site) -> sp.Expr:
        spread = site.variance - site.mean**2 if self.reads_mean else site.variance
        if spread + self.eps == 0:
            raise InputError(NO_VARIANCE)
        return spread + self.eps

    def exact_gain(self, site: Site) -> sp.Expr:
        return 1 / sp.sqrt(self._squared_size(site))

    def factors(self, site: Site) -> Counted:
        yield Explicit(1 / self._squared_size(site)), sp.S.One

    def draw(self, x: Floats, source: Source) -> tuple[Floats, Derivative]:
        rounding = _SMALLEST_SIGNAL + LEAST_SPREAD * np.abs(x).max(axis=0)
        if self.reads_mean:
            x = x - x[0]  # exactly 0 for a constant, whose mean may be rounded
            x = x - x.mean(axis=0)
        root_mean_square = np.hypot.reduce(x, axis=0, initial=0) / np.sqrt(len(x))  # x² itself may overflow
        if not np.all(size := np.hypot(root_mean_square, np.sqrt(float(self.eps)))):
            raise InputError(NO_VARIANCE)
        if np.any((size < rounding) & (root_mean_square != 0)):
            raise PrecisionError("A simulated normalisation receives a signal whose variance is lost in rounding.")
        y, units = x / size, len(x)
        return y, lambda: (np.eye(units) - (np.outer(y, y) + self.reads_mean) / units) / size


class RMSNorm(_Norm):
    """x → x/√(mean of x² + eps), over a layer's units.

    >>> RMSNorm(eps=1e-6)
    RMSNorm(eps=0.000001)
    """

    reads_mean = False


class LayerNorm(_Norm):
    """x → (x - its mean)/√(its variance + eps), over a layer's units.

    >>> LayerNorm()
    LayerNorm()
    """

    reads_mean = True


Multiplier = Scale | _Norm  # multiplies its input by a number, which is its `gain`, and at most shifts it too
