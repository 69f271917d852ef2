"""What layers do to two inputs, as formulas. A `Pair` has the operations of `model.signal.Signal`, so layers act on it.

The numerical signal holds correlations and their gaps from 1, which keeps them accurate. A paper holds covariances.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import sympy as sp
from numpy.typing import NDArray

from symjac.derivations.exact.expressions import assigned
from symjac.errors import NoClosedForm
from symjac.formulas.formula import Formula
from symjac.gaussian.closed.singles import mean_form
from symjac.gaussian.dual.deferred import dual_form
from symjac.model.containers import Repeat
from symjac.model.layer import Layer
from symjac.model.leaves import Elementwise, Linear
from symjac.model.signal import Symbolic
from symjac.symbols import Theta, b_u, b_v, cov, q_u, q_v

MOST_STAGE_STEPS = 16  # layers inside one map, whose formulas nest


class PairMoments(NamedTuple):
    """How E φ, E φ², E φ(u) φ(v) and E φ'(u) φ'(v) are written for an activation."""

    mean: Callable[..., sp.Expr]
    second: Callable[..., sp.Expr]
    dual: Callable[..., sp.Expr]
    slope_dual: Callable[..., sp.Expr]


def closed_moments(formula: Formula) -> PairMoments:
    """As formulas in the variances and the covariance."""

    def single(power: int) -> Callable[..., sp.Expr]:
        return lambda variance: assigned(mean_form(formula, power), {"q": variance})

    def pair(slope: bool) -> Callable[..., sp.Expr]:
        return lambda s, t, c: assigned(dual_form(formula, slope), {"q_u": s, "q_v": t, "cov": c})

    return PairMoments(single(1), single(2), pair(False), pair(True))


def _each(function: Callable[..., sp.Expr], values: NDArray[Any]) -> NDArray[Any]:
    return np.array([*map(function, values)], dtype=object)


@dataclass(frozen=True)
class Pair:
    """The two inputs' variances and their means, and their covariance and tangent kernel.

    ``named`` may replace a long value by a name with the given letter, before an activation repeats it.
    """

    moments: Callable[[Formula], PairMoments]
    variance: NDArray[Any]
    mean: NDArray[Any]
    covariance: sp.Expr = cov
    tangent: sp.Expr = Theta
    named: Callable[[sp.Expr, str], sp.Expr] = lambda value, letter: value

    setting = Symbolic

    @classmethod
    def of(cls, moments: Any, variances: Any = (q_u, q_v), means: Any = (b_u, b_v), **others: Any) -> "Pair":
        return cls(moments, np.array(variances, dtype=object), np.array(means, dtype=object), **others)

    def scaled(self, factor: Any, square: sp.Expr | None = None) -> "Pair":
        """By one number, or by one for each input."""
        factors = np.broadcast_to(np.array(factor, dtype=object), 2)
        both, variance, mean = factors.prod(), factors**2 * self.variance, factors * self.mean
        return Pair(self.moments, variance, mean, both * self.covariance, both * self.tangent, self.named)

    def normalised(self, eps: sp.Expr = sp.S.Zero) -> "Pair":
        return self.scaled(1 / _each(sp.sqrt, self.variance + eps))

    def centred(self) -> "Pair":
        variance, covariance = self.variance - self.mean**2, self.covariance - self.mean.prod()
        return replace(self, variance=variance, mean=0 * self.mean, covariance=covariance)

    def masked(self, kept: sp.Expr) -> "Pair":
        """The two inputs have masks of their own, even if they are the same point."""
        return replace(self, variance=self.variance / kept)

    def linear(self, weight_var: sp.Expr, bias_var: sp.Expr) -> "Pair":
        variance, covariance = self.variance * weight_var + bias_var, self.covariance * weight_var + bias_var
        return Pair(
            self.moments, variance, 0 * self.mean, covariance, covariance + weight_var * self.tangent, self.named
        )

    def activated(self, formula: Formula) -> "Pair":
        own, variance = self.moments(formula), _each(lambda value: self.named(value, "q"), self.variance)
        covariance = self.named(self.covariance, "c")
        tangent = self.tangent
        if covariance != self.covariance:  # after a matrix, Θ is the covariance and one more term
            tangent = min(tangent, tangent - self.covariance + covariance, key=sp.count_ops)
        tangent = self.named(tangent, "Θ") * own.slope_dual(*variance, covariance)
        singles = _each(own.second, variance), _each(own.mean, variance)
        return Pair(self.moments, *singles, own.dual(*variance, covariance), tangent, self.named)

    def plus(self, other: "Pair") -> "Pair":
        variance = self.variance + other.variance + 2 * self.mean * other.mean
        covariance = self.covariance + other.covariance + self.mean @ other.mean[::-1]
        return Pair(
            self.moments, variance, self.mean + other.mean, covariance, self.tangent + other.tangent, self.named
        )


Stage = tuple[tuple[Layer, ...], sp.Expr]  # layers that act in turn, and how many times they do


def is_short(layers: tuple[Layer, ...]) -> bool:
    """Whether these layers can be written out as one map."""
    steps = sp.Add(*(layer.steps for layer in layers))
    return bool(steps.is_number and steps <= MOST_STAGE_STEPS)


def through(layers: tuple[Layer, ...], pair: Any) -> Pair:
    """The pair after the layers of one map."""
    if not is_short(layers):
        raise NoClosedForm(
            f"A block that is repeated over {MOST_STAGE_STEPS} times, or a symbolic number of times, has a recursion "
            f"only if it has at most {MOST_STAGE_STEPS} layers. Derive the kernels of its parts."
        )
    return reduce(lambda signal, layer: layer.propagate(signal), layers, pair)


def _pieces(tree: Repeat) -> Iterator[Stage]:
    """The layers as written. L times (W, φ) is W, then L - 1 times (φ, W), then φ: the order that papers use."""
    for layer in tree.layers:
        match layer:
            case Repeat(times=1):
                yield from _pieces(layer)
            case Repeat(times=times, layers=(Linear() as first, Elementwise() as second)):
                yield from (((first,), sp.S.One), ((second, first), times - 1), ((second,), sp.S.One))
            case Repeat(times=sp.Integer() as times) if times <= MOST_STAGE_STEPS and not is_short(layer.layers):
                for _ in range(times):
                    yield from _pieces(layer)
            case Repeat(times=times, layers=layers):
                yield layers, times
            case _:
                yield (layer,), sp.S.One


def stages(tree: Repeat) -> list[Stage]:
    """A tree as a few maps, each of which ends after a matrix, and is applied some number of times."""
    found: list[Stage] = []
    for layers, times in _pieces(tree):
        if found and times == 1 and found[-1][1] == 1 and not found[-1][0][-1].depth:
            layers = found.pop()[0] + layers
        if found and found[-1][0] == layers and layers[-1].depth:
            times += found.pop()[1]
        found.append((layers, times))
    return found
