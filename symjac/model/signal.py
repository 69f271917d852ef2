"""What wide layers do to a set of inputs x_i, which is all in a few kernels on those inputs.

With ⟨·,·⟩ the mean over a layer's units, a signal holds K_ij = ⟨x_i, x_j⟩, the means μ_i = ⟨x_i, 1⟩ and the tangent
kernel Θ. Layers are written in its operations, and each of those is written once:

    linear      K → σw² K + σb²             μ → 0        Θ → σw² Θ + the new K
    activated   K → E φ(u_i) φ(u_j)         μ → E φ      Θ → Θ E φ'(u_i) φ'(u_j),   with u ~ N(0, K)
    scaled      K → c_i c_j K               μ → c μ      Θ → c_i c_j Θ
    centred     K → K - μ μᵀ                μ → 0
    masked      K_ii → K_ii/kept                         Θ_ii → Θ_ii/kept
    plus        K → K + K' + μ μ'ᵀ + μ' μᵀ  μ → μ + μ'   Θ → Θ + Θ'

Nothing here branches on a value, so enclosed expectations give enclosures, and formulas give formulas.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple, cast

import numpy as np
import sympy as sp

from symjac.errors import InputError, LostPrecision
from symjac.formulas.formula import Formula
from symjac.gaussian.dual.correlation import Correlation, reciprocal
from symjac.numerics.arithmetic import SMALLEST_FLOAT, Arithmetic, Indices, Mask
from symjac.numerics.precision import require_accuracy

# Gaussian expectations of one activation. This is no protocol, since each kind has only those that its signals need:
#   second_moment(q, slope)                    E φ², or E φ'²
#   mean(q)                                    E φ
#   elasticity(q)                              d log E φ²/d log q, for the drift
#   correlate(q, correlation, slope)           E φ(u) φ(v)/E φ², or the same for φ', at one variance
#   between(q, left, right, correlation, slope)    the same at the variances q[left] and q[right]
Expectations = Any
Moment = Any  # one number of an arithmetic, an array with one for each input, or a SymPy expression

ROUNDING = 2.0  # units of eps by which one Gaussian expectation is typically off
_WORST_ROUNDING = 64  # and at worst, with room for later layers to amplify it
_FEWEST_BITS = 20  # that must be left of a variance, or two longer arithmetics could agree on what rounding has made
SHARED = Correlation.of(cast(Moment, 1))  # the correlation of a term that all inputs have in common
INDEPENDENT = Correlation.of(cast(Moment, 0))  # and of one that is each input's own
NO_VARIANCE = "A normalisation receives a signal with no variance, and divides 0 by 0. Give it an eps."


class Symbolic:
    """Stands in for an arithmetic, for a signal that is made of SymPy expressions."""

    is_float = False
    number = staticmethod(sp.S.One.__mul__)
    sqrt = staticmethod(sp.sqrt)

    @staticmethod
    def settle(value: sp.Expr) -> sp.Expr:
        return value


class Kernel(NamedTuple):
    """A kernel's diagonal and, for the pairs that are followed, its entries over √(K_ii K_jj)."""

    diagonal: Moment
    correlation: Correlation | None = None

    @property
    def rho(self) -> Moment:
        assert self.correlation is not None
        return self.correlation.rho

    def scaled(self, factor: Moment) -> "Kernel":
        return Kernel(self.diagonal * factor, self.correlation)

    def negated(self, where: Mask) -> "Kernel":
        return Kernel(self.diagonal, self.correlation and self.correlation.negated(where))

    def times(self, other: "Kernel") -> "Kernel":
        """The product, entry by entry."""
        both = self.correlation and other.correlation and self.correlation * other.correlation
        return Kernel(self.diagonal * other.diagonal, both)


class Setting:
    """The arithmetic, the expectations and the pairs of one pass through a network.

    Each input has a variance of its own if ``pairs`` gives the two inputs of each pair. Otherwise all share one.
    """

    def __init__(
        self,
        ar: Arithmetic | Symbolic,
        expectations: Callable[[Formula], Expectations],
        pairs: tuple[Indices, Indices] | None = None,
    ) -> None:
        self.ar, self.pairs = ar, pairs
        self.expectations, self.number = cache(expectations), cache(ar.number)
        self.magnification: Moment = 1  # of rounding, by the skips that have cancelled so far, if no drift is followed

    def dual(self, formula: Formula, kernel: Kernel, slope: bool) -> Kernel:
        """E φ(u_i) φ(u_j), or the same for φ', for u ~ N(0, kernel)."""
        means, (q, correlation) = self.expectations(formula), kernel
        if correlation is not None and self.pairs is not None:
            correlation = means.between(q, *self.pairs, correlation, slope)
        elif correlation is not None:
            correlation = means.correlate(q, correlation, slope)
        return Kernel(means.second_moment(q, slope), correlation)

    def add(self, first: Kernel, second: Kernel, means: tuple[Moment, Moment] | None = None) -> Kernel:
        """K + K' + μ μ'ᵀ + μ' μᵀ. The gaps 1 ∓ ρ are found as sums of their own, so that a small one is accurate."""
        cross = 0 if means is None else 2 * means[0] * means[1]
        total = self.ar.settle(first.diagonal + second.diagonal + cross)
        if first.correlation is None or second.correlation is None:
            return Kernel(total)
        if self.pairs is None:
            parts = zip(first.correlation.parts, second.correlation.parts, (cross, 0, 2 * cross), strict=True)
            entries = (first.diagonal * a + second.diagonal * b + c for a, b, c in parts)
            return Kernel(total, Correlation(*(entry / total for entry in entries)))
        # Each input divides its variance between the two terms by an angle, and unequal angles open a gap.
        (left, right), to_share = self.pairs, reciprocal(total)
        cosine, sine = (self.ar.sqrt(term.diagonal * to_share) for term in (first, second))
        along, across = cosine[left] - cosine[right], sine[left] - sine[right]
        apart = (along * along + across * across) / 2
        weights, common = (cosine[left] * cosine[right], sine[left] * sine[right]), (0, apart, apart)
        if means is not None:
            m, n = (mean * self.ar.sqrt(to_share) for mean in means)
            common = (
                m[left] * n[right] + m[right] * n[left],
                apart + (m[left] - m[right]) * (n[left] - n[right]),
                apart + (m[left] + m[right]) * (n[left] + n[right]),
            )
        parts = zip(first.correlation.parts, second.correlation.parts, common, strict=True)
        return Kernel(total, Correlation(*(weights[0] * a + weights[1] * b + c for a, b, c in parts)))


@dataclass(frozen=True)
class Signal:
    """The inputs as one layer passes them to the next. A part that is None is not followed.

    ``drift`` estimates the relative error that rounding has left in the variance, in units of eps. ``is_constant``
    marks the inputs whose units are known to be all equal, as after an activation at the variance 0.
    """

    setting: Setting
    kernel: Kernel
    mean: Moment | None = None
    tangent: Kernel | None = None
    drift: float | None = None
    is_constant: Mask | bool = False

    @property
    def variance(self) -> Moment:
        """K_ii: the mean square of the units, which is their variance after a `Linear` layer."""
        return self.kernel.diagonal

    @property
    def correlation(self) -> Correlation:
        assert self.kernel.correlation is not None
        return self.kernel.correlation

    @property
    def entries(self) -> Moment:
        """K_ij, where all inputs share one variance."""
        return self.variance * self.kernel.rho

    def _in_range(self, before: Moment) -> "Signal":
        """Hand over to a longer arithmetic before float64 overflows, or rounds a variance to 0."""
        if isinstance(ar := self.setting.ar, Arithmetic) and ar.is_float:
            ar.require_range(self.variance + (before == 0), "a variance")
            if self.tangent is not None:
                ar.require_range(self.tangent.diagonal + 1, "the tangent kernel")
        return self

    def _require_no_cancellation(self, total: Moment, terms: Moment, may_vanish: Mask | bool = False) -> None:
        """Hand over to a longer arithmetic if terms have cancelled the variance, unless to a 0 that may be true."""
        if isinstance(ar := self.setting.ar, Arithmetic) and not ar.is_rigorous:
            error, reason = _WORST_ROUNDING * ar.eps * terms, "a signal cancels against its mean or its skip"
            require_accuracy(ar, error, total, reason)
            if np.any((total < ar.settle(error * 2**_FEWEST_BITS)) & ~np.logical_and(may_vanish, total == 0)):
                raise LostPrecision(reason)

    def _share(self, total: Moment) -> float:
        """The part of a variance's drift that comes from this signal."""
        return float(self.variance / total) * self.drift if self.drift and total != 0 else 0.0

    def scaled(self, factor: Moment, square: Moment | None = None) -> "Signal":
        """c x, for one number c or one for each input. Give its ``square`` if that is known more exactly."""
        square, pairs = factor * factor if square is None else square, self.setting.pairs
        kernel, tangent = self.kernel.scaled(square), self.tangent and self.tangent.scaled(square)
        if pairs is not None and np.ndim(factor) and (is_negative := np.asarray(factor < 0, dtype=bool)).any():
            opposed = is_negative[pairs[0]] != is_negative[pairs[1]]
            kernel, tangent = kernel.negated(opposed), tangent and tangent.negated(opposed)
        scaled = replace(self, kernel=kernel, mean=None if self.mean is None else self.mean * factor, tangent=tangent)
        return scaled._in_range(self.variance * (1 * (factor != 0)))

    def left_of(self, skip: "Signal", branch: "Signal") -> "Signal":
        """This signal as the sum of two correlated terms, whose errors grow by as much as they cancel.

        Block after block that can be chaos: x → RMSNorm(x) - 1.3 x is a tent map of the signal's size.
        """
        if not isinstance(ar := self.setting.ar, Arithmetic) or ar.is_rigorous:
            return self
        size, direct, other = (ar.sqrt(ar.settle(signal.variance)) for signal in (self, skip, branch))
        self._require_no_cancellation(size, direct * self.setting.magnification)
        if self.drift is None:
            self.setting.magnification *= ar.settle(np.maximum(1, direct * reciprocal(size)))
            return self
        terms = ((skip.drift or 0.0) + 1, direct), ((branch.drift or 0.0) + 1, other)
        return replace(self, drift=sum(drift * float(part / size) for drift, part in terms) if size != 0 else 0.0)

    def normalised(self, eps: sp.Expr = sp.S.Zero) -> "Signal":
        """x/√(K_ii + eps). Without eps the variance is exactly 1."""
        setting, total = self.setting, self.variance + self.setting.number(eps)
        if np.any(total == 0):
            raise InputError(NO_VARIANCE)
        scaled = self.scaled(setting.ar.sqrt(1 / total), 1 / total)
        scaled = replace(scaled, mean=self.mean) if self.mean is sp.S.Zero else scaled  # even if the size is unknown
        if eps != 0:
            return replace(scaled, drift=self.drift and self.drift * float(setting.number(eps) / total) + 1)
        one = np.full(np.shape(total), setting.number(sp.S.One)) if np.ndim(total) else setting.number(sp.S.One)
        return replace(scaled, kernel=Kernel(one, self.kernel.correlation), drift=self.drift and 0.0)

    def centred(self) -> "Signal":
        """x - μ, which is a sum with a term whose own kernel is 0 and whose cross term is -μ μᵀ."""
        assert self.mean is not None
        if np.all(self.mean == 0):
            return self
        # Nothing is left of a constant. A subtraction would leave rounding, which a norm would then scale up to 1.
        setting, varies = self.setting, 1 - 1 * self.is_constant
        kernel, mean = self.kernel.scaled(varies), self.mean * varies
        if np.any(varies):
            whole, kernel = kernel.diagonal, setting.add(kernel, Kernel(0 * mean, SHARED), (mean, -mean / 2))
            self._require_no_cancellation(kernel.diagonal, whole)
        drift = self.drift and self._share(kernel.diagonal)
        return Signal(setting, kernel, setting.number(sp.S.Zero), self.tangent, drift)

    def masked(self, kept: sp.Expr) -> "Signal":
        """Each unit is divided by ``kept`` with that probability, and is otherwise 0, afresh for each input."""
        excess = self.setting.number(1 / kept - 1)

        def with_noise(kernel: Kernel) -> Kernel:
            return self.setting.add(kernel, Kernel(kernel.diagonal * excess, INDEPENDENT))

        tangent = self.tangent and with_noise(self.tangent)
        return Signal(self.setting, with_noise(self.kernel), self.mean, tangent, self.drift)

    def linear(self, weight_var: sp.Expr, bias_var: sp.Expr) -> "Signal":
        """W x + b, for fresh weights. A bias is one more coordinate, which all inputs share."""
        setting, gain = self.setting, self.setting.number(weight_var)
        kernel = weighted = Kernel(setting.ar.settle(gain * self.variance), self.kernel.correlation)
        drift = self.drift
        if bias_var != 0:
            kernel = setting.add(weighted, Kernel(setting.number(bias_var), SHARED))
            drift = drift and drift * float(weighted.diagonal / kernel.diagonal)
        tangent = self.tangent and setting.add(kernel, self.tangent.scaled(gain))
        mean = None if self.mean is None else setting.number(sp.S.Zero)
        return Signal(setting, kernel, mean, tangent, drift)._in_range(self.variance if bias_var == 0 else 1)

    def activated(self, formula: Formula) -> "Signal":
        """φ(x), for Gaussian x of mean 0."""
        setting, q = self.setting, self.variance
        kernel, means = setting.dual(formula, self.kernel, False), setting.expectations(formula)
        if setting.ar.is_float:  # what has underflowed must not pass for a true 0
            kernel = Kernel(np.maximum(kernel.diagonal, SMALLEST_FLOAT * (q > 0)), kernel.correlation)
        return Signal(
            setting,
            kernel,
            None if self.mean is None else means.mean(q),
            self.tangent and self.tangent.times(setting.dual(formula, self.kernel, True)),
            None if self.drift is None else math.hypot(self.drift * means.elasticity(q), ROUNDING),
            q == 0,
        )

    def plus(self, other: "Signal") -> "Signal":
        """x + x', where x' has passed through fresh weights. Unless means are followed, it must have none."""
        setting, means = self.setting, None if self.mean is None else (self.mean, other.mean)
        kernel = setting.add(self.kernel, other.kernel, means)
        is_constant = (self.is_constant | (self.variance == 0)) & (other.is_constant | (other.variance == 0))
        if means is not None:
            self._require_no_cancellation(kernel.diagonal, self.variance + other.variance, is_constant)
        return Signal(
            setting,
            kernel,
            means and setting.ar.settle(means[0] + means[1]),
            self.tangent and other.tangent and setting.add(self.tangent, other.tangent),
            None if self.drift is None else self._share(kernel.diagonal) + other._share(kernel.diagonal),
            is_constant,
        )
