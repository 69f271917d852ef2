"""What layers do to two inputs, as formulas. A `Pair` has the operations of `model.signal.Signal`, so layers act on it.

The numerical signal holds correlations and their gaps from 1, which keeps them accurate. A paper holds covariances.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import NamedTuple

import sympy as sp

from symjac.formulas.formula import Formula
from symjac.model.containers import Repeat
from symjac.model.layer import Layer
from symjac.model.leaves import Elementwise, Linear
from symjac.symbols import Theta, b_u, b_v, cov, q_u, q_v


class PairMoments(NamedTuple):
    """How E φ, E φ², E φ(u) φ(v) and E φ'(u) φ'(v) are written for an activation."""

    mean: Callable[[sp.Expr], sp.Expr]
    second: Callable[[sp.Expr], sp.Expr]
    dual: Callable[[sp.Expr, sp.Expr, sp.Expr], sp.Expr]
    slope_dual: Callable[[sp.Expr, sp.Expr, sp.Expr], sp.Expr]


@dataclass(frozen=True)
class Pair:
    """The two inputs' variances, their covariance, their tangent kernel and their means."""

    moments: Callable[[Formula], PairMoments]
    variances: tuple[sp.Expr, sp.Expr] = (q_u, q_v)
    covariance: sp.Expr = cov
    tangent: sp.Expr = Theta
    means: tuple[sp.Expr, sp.Expr] = (b_u, b_v)

    setting = SimpleNamespace(number=sp.S.One.__mul__)

    def _times(self, first: sp.Expr, second: sp.Expr) -> "Pair":
        """With each input multiplied by its own number."""
        (s, t), (a, b), both = self.variances, self.means, first * second
        return Pair(
            self.moments,
            (first**2 * s, second**2 * t),
            both * self.covariance,
            both * self.tangent,
            (first * a, second * b),
        )

    def scaled(self, factor: sp.Expr, square: sp.Expr | None = None) -> "Pair":
        return self._times(factor, factor)

    def normalised(self, eps: sp.Expr = sp.S.Zero) -> "Pair":
        return self._times(*(1 / sp.sqrt(variance + eps) for variance in self.variances))

    def centred(self) -> "Pair":
        (s, t), (a, b) = self.variances, self.means
        return replace(self, variances=(s - a * a, t - b * b), covariance=self.covariance - a * b, means=(0 * a, 0 * b))

    def masked(self, kept: sp.Expr) -> "Pair":
        """The two inputs have masks of their own, even if they are the same point."""
        return replace(self, variances=(self.variances[0] / kept, self.variances[1] / kept))

    def linear(self, weight_var: sp.Expr, bias_var: sp.Expr) -> "Pair":
        s, t, covariance = (weight_var * part + bias_var for part in (*self.variances, self.covariance))
        return Pair(self.moments, (s, t), covariance, covariance + weight_var * self.tangent, (sp.S.Zero, sp.S.Zero))

    def activated(self, formula: Formula) -> "Pair":
        own, (s, t) = self.moments(formula), self.variances
        dual, tangent = own.dual(s, t, self.covariance), self.tangent * own.slope_dual(s, t, self.covariance)
        return Pair(self.moments, (own.second(s), own.second(t)), dual, tangent, (own.mean(s), own.mean(t)))

    def plus(self, other: "Pair") -> "Pair":
        (a, b), (c, d) = self.means, other.means
        s, t = (sum(pair) for pair in zip(self.variances, other.variances, (2 * a * c, 2 * b * d), strict=True))
        covariance = self.covariance + other.covariance + a * d + b * c
        return Pair(self.moments, (s, t), covariance, self.tangent + other.tangent, (a + c, b + d))


Stage = tuple[tuple[Layer, ...], sp.Expr]  # layers that act in turn, and how many times they do


def _pieces(tree: Repeat) -> Iterator[Stage]:
    """The layers as written. L times (W, φ) is W, then L - 1 times (φ, W), then φ: the order that papers use."""
    for layer in tree.layers:
        match layer:
            case Repeat(times=1):
                yield from _pieces(layer)
            case Repeat(times=times, layers=(Linear() as first, Elementwise() as second)):
                yield from (((first,), sp.S.One), ((second, first), times - 1), ((second,), sp.S.One))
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
