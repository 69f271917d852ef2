"""Moments of powers and of the logarithm of λ, as integrals of z(m) over the negative m, where it is tame.

Let c be the mass away from 0. With m = -c/(1 + e^-u) and z = -e^s, both rest on ∫ e^(-γs) d(-m) = (πγ/sin πγ) E λ^γ.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import sympy as sp

from symjac.errors import LostPrecision, PrecisionError
from symjac.free.nodes.product import Product, merge
from symjac.free.spectrum import Spectrum
from symjac.gaussian.single.panels import octave
from symjac.numerics.arithmetic import Arithmetic, Floats, Real, Reals
from symjac.numerics.precision import GUARD_BITS, SHORTEST_MULTI, climb, require_accuracy

_FIRST_STEP = 1 / 4  # in τ
_LAST_TAU = 13  # beyond it e^u has a hundred thousand digits
_MOST_HALVINGS = 5
_FLOAT_BITS = 42  # of a term or a sum, that float64 gets right
_ROUGH_BITS = 64  # the rule is first taken this far, which float64 needs and which shows how fast it converges


class SteepStep(PrecisionError):
    """z(m) all but jumps, as it does at the level of a very wide gap. The density is then the better thing to sum."""


@dataclass(frozen=True)
class _Nodes:
    s: Reals  # log(-z)
    s_slope: Reals  # ds/du
    mass: Reals  # d(-m)/du


@dataclass(frozen=True)
class _Integral:
    """∫ du over the whole line, by the trapezoid rule in τ. Its error is about exp(-constant/step).

    With u = centre + sinh τ the terms die out doubly exponentially.
    """

    spectrum: Spectrum
    integrand: Callable[[Arithmetic, _Nodes], tuple[Reals, Reals]]  # a row for each integral, and their errors
    rate: float  # as u → -∞ the integrand falls like exp(rate · (u + lag))
    lag: float
    needs_slope: bool = False

    def _terms(self, ar: Arithmetic, tau: Floats) -> Reals:
        """The terms, their sizes and their errors, by integral and by node."""
        summary = self.spectrum.summary(ar)
        centre = 1.75 - ar.log(summary.spread * summary.rank) / 2
        odds = ar.settle(ar.exp(centre + ar.function("sinh")(ar.array(tau))))
        rest = summary.rank / (1 + odds)
        axis = self.spectrum.negative_axis(ar, -rest * odds, rest, exact=self.needs_slope)
        terms, errors = self.integrand(ar, _Nodes(axis.log_z, axis.slope, rest * odds / (1 + odds)))
        if not ar.isfinite(terms).all():
            raise LostPrecision("an integrand over the negative m is out of range")
        errors = errors + abs(terms) * ar.eps * axis.noise
        return ar.settle(np.stack([terms, abs(terms), errors]) * ar.function("cosh")(ar.array(tau)))

    def _first(self, ar: Arithmetic, bits: int) -> float:
        """The τ below which the terms don't show in this many bits."""
        log_spread = float(ar.log(self.spectrum.summary(ar).spread))
        return -math.asinh((math.log(2) * bits + log_spread) / self.rate + self.lag + 2)

    def _last(self, ar: Arithmetic, *bits: int) -> list[float]:
        """The τ above which they don't. It is sought one node at a time, since the unknowns soon overflow."""
        tau = np.arange(self._first(ar, ar.bits), 3 / 4, _FIRST_STEP)
        sizes = self._terms(ar, tau)[1]
        while (shares := octave(ar, sizes / sizes.sum(axis=1, keepdims=True)).max(axis=0))[-1] > -max(bits):
            tau = np.append(tau, tau[-1] + _FIRST_STEP)
            if tau[-1] > _LAST_TAU:
                raise LostPrecision("an integral over the negative m does not die out")
            sizes = np.hstack([sizes, self._terms(ar, tau[-1:])[1]])
        if not np.isfinite(shares[-1]):
            raise LostPrecision("an integrand over the negative m is out of range")
        rising = np.maximum.accumulate(shares[::-1])
        return (np.ceil(np.interp(-np.array(bits), rising, tau[::-1]) * 32 + 1) / 32).tolist()

    def _sum(self, ar: Arithmetic, bits: int, step: float, last: float, light: float) -> tuple[Reals, float]:
        """The sums of `_terms`, with the step halved until they have this many bits, and the constant of the error.

        Each halving squares the error, so it is enough that every other node gives half the bits. The nodes above
        ``light`` cost the most and weigh the least, and the shortest arithmetic that holds them serves.
        """

        def terms_at(tau: Floats) -> Reals:
            far = [ar.array(climb(lambda short: self._terms(short, tau[tau > light])))] if tau[0] > light else []
            return np.concatenate([*far, self._terms(ar, tau[tau <= light])], axis=-1)

        terms = terms_at(tau := last - step * np.arange(math.ceil((last - self._first(ar, bits)) / step) + 1))
        coarse, total = 2 * step * terms[..., ::2].sum(axis=-1), step * terms.sum(axis=-1)
        for _ in range(_MOST_HALVINGS):
            change = abs(total[0] - coarse[0])
            if np.all(change <= ar.two_to(-bits * (8 if ar.is_float else 7) // 16) * total[1] + total[2]):
                return ar.settle(total), -2 * step * float(ar.log(ar.settle(change / total[1]).max() + ar.eps))
            between, step = tau[:-1] - step / 2, step / 2
            coarse, total = total, total / 2 + step * terms_at(between).sum(axis=-1)
            tau = np.sort(np.append(tau, between))[::-1]
        raise SteepStep("An integral over the negative m did not converge.")

    def value(self, ar: Arithmetic) -> Reals:
        """A longer arithmetic takes its range and its step from a rough pass, and so wastes no nodes."""
        ar.require_estimates("A fractional moment")
        bits = _FLOAT_BITS if ar.is_float else ar.bits - GUARD_BITS

        def roughly(short: Arithmetic) -> tuple[Reals, float, float, float]:
            rough_last, last, light = self._last(short, _FLOAT_BITS, bits, bits - _FLOAT_BITS)
            return *self._sum(short, _ROUGH_BITS, _FIRST_STEP, rough_last, math.inf), last, light

        total, constant, last, light = roughly(ar) if ar.is_float else climb(roughly)
        if not ar.is_float:  # the step is a short binary fraction, so that the nodes are exact
            total = self._sum(ar, bits, math.ceil(2**24 * constant / (math.log(2) * bits)) / 2**24, last, light)[0]
        require_accuracy(ar, total[2], total[1], "a fractional moment cancels")
        return total[0]


def power_moment(ar: Arithmetic, spectrum: Spectrum, power: sp.Expr) -> Real:
    """E λ^γ for γ > -1 that is not whole. The terms of m(z) below z^γ would diverge, and are left out."""
    whole, series = max(math.floor(power), 0), []
    if whole:
        with ar.longer(max(ar.bits, SHORTEST_MULTI)).working() as longer:
            series = spectrum.moments(longer, 9 + 5 * whole)  # enough to take over before the subtraction cancels

    def integrand(ar: Arithmetic, at: _Nodes) -> tuple[Reals, Reals]:
        t, scale = ar.exp(at.s), ar.exp(-ar.number(power) * at.s)
        terms = [-k * moment * ar.power(-t, k) * at.s_slope for k, moment in enumerate(ar.array(series), 1)]
        value = at.mass - sum(terms[:whole])
        error = 16 * ar.eps * (at.mass + sum(map(abs, terms[:whole])))
        if whole:  # for small z the subtraction cancels, and the rest of the series is better
            is_small = abs(terms[-1]) < error
            value, error = np.where(is_small, sum(terms[whole:-1]), value), np.where(is_small, abs(terms[-1]), error)
        return (value * scale)[None], (error * scale)[None]

    integral = _Integral(spectrum, integrand, float(1 + whole - power), 0, needs_slope=whole > 0).value(ar)[0]
    angle = ar.pi * ar.number(power)
    return integral * ar.function("sin")(angle) / angle


def mean_log_terms(ar: Arithmetic, product: Product) -> list[Real]:
    """Terms that add up to E log λ = -∫₀¹ log S(-t) dt, with no atom at 0. It adds over the factors.

    A closed S is integrated exactly, and a square factor gives its own E log K. Only the others need the solver.
    """
    shape, others = product.shape, []
    terms = [ar.number(count) * ar.log(ar.number(form.mean)) for form, count in product.closed]
    terms += [ar.number(-e * (1 + (0 if a == 1 else (a - 1) * sp.log(1 - 1 / a)))) for a, e in shape.powers]
    for node, count in product.implicit:
        if node.own_law and node.width == 1 and (own := node.own_law.mean_log(ar)) is not None:
            terms.append(ar.number(count) * own)
        elif simpler := node.with_same_determinant(ar):
            terms += [ar.number(count) * term for term in mean_log_terms(ar, merge(simpler))]
        else:
            others.append((node, count))
    return [
        *terms,
        -ar.number(shape.drift) / 2,
        *(log_moments(ar, Spectrum(Product(tuple(others))), 1) if others else ()),
    ]


def log_moments(ar: Arithmetic, spectrum: Spectrum, order: int) -> list[Real]:
    """E (log λ)^k for k = 1..order, with no atom at 0.

    Under d(-m), -s has the law of log λ plus an independent logistic variable, whose moments are known.
    """

    def integrand(ar: Arithmetic, at: _Nodes) -> tuple[Reals, Reals]:
        terms = np.stack([ar.power(-at.s, k) * at.mass for k in range(1, order + 1)])
        return terms, 4 * order * ar.eps * abs(terms)

    mixed = [1, *_Integral(spectrum, integrand, 1, 5 * order).value(ar)]
    logistic = [ar.number((2**j - 2) * abs(sp.bernoulli(j))) * ar.power(ar.pi, j) for j in range(order + 1)]
    found: list[Real] = [1]
    for k in range(1, order + 1):
        terms = [mixed[k], *(-math.comb(k, j) * logistic[j] * found[k - j] for j in range(2, k + 1, 2))]
        found.append(sum(terms))
        # An odd moment may itself be a small difference, so the even one below it sets the scale.
        size = sum(map(abs, terms)) + (2 + abs(mixed[1])) * abs(mixed[k - 1])
        require_accuracy(ar, 1e-13 * size, abs(found[k]), "a moment of the logarithm cancels")
    return found[1:]
