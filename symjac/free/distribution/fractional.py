"""Moments of powers and of the logarithm of λ, as integrals of z(m) over the negative m, where it is tame.

Let c be the mass away from 0. With m = -c/(1 + e^-u) and z = -e^s, both rest on ∫ e^(-γs) d(-m) = (πγ/sin πγ) E λ^γ.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import sympy as sp

from symjac.errors import LostPrecision
from symjac.free.nodes.product import Product
from symjac.free.spectrum import Spectrum
from symjac.numerics.arithmetic import Arithmetic, Floats, Real, Reals
from symjac.numerics.precision import SHORTEST_MULTI, require_accuracy

_WIDTH = 1.5  # u = centre + _WIDTH sinh τ, so that the terms die out doubly exponentially
_LAST_TAU = 13  # beyond it e^u has a hundred thousand digits
_MOST_HALVINGS = 10


@dataclass(frozen=True)
class _NegativeAxisNodes:
    s: Reals  # log(-z)
    s_slope: Reals  # ds/du
    mass: Reals  # d(-m)/du


# Gives the terms, with a row for each integral, and their rounding errors.
_Terms = Callable[[_NegativeAxisNodes], tuple[Reals, Reals]]


def _over_negative_m(
    ar: Arithmetic, spectrum: Spectrum, integrand: _Terms, reach: float, *, needs_slope: bool = False
) -> Reals:
    """∫ du by the trapezoid rule in τ, from u = -reach up to where the terms have died out."""
    ar.require_estimates("A fractional moment")
    summary = spectrum.summary(ar)
    centre = 1 - ar.log(summary.spread * summary.rank) / 2

    def sums(tau: Floats) -> Reals:
        """The sums of the terms, of their sizes and of their errors."""
        odds = ar.settle(ar.exp(centre + _WIDTH * ar.function("sinh")(ar.array(tau))))
        rest = summary.rank / (1 + odds)
        axis = spectrum.negative_axis(ar, -rest * odds, rest, exact=needs_slope)
        terms, errors = integrand(_NegativeAxisNodes(axis.log_z, axis.slope, rest * odds / (1 + odds)))
        errors = errors + abs(terms) * ar.eps * axis.noise
        speed = _WIDTH * ar.function("cosh")(ar.array(tau))
        return ar.settle((np.stack([terms, abs(terms), errors]) * speed).sum(axis=-1))

    step = round(2**22 / ar.bits * 2 ** (ar.bits.bit_length() - 1)) / 2**24  # each precision has its own nodes
    last = 4 * step
    first = -step * math.ceil(math.asinh((reach + float(abs(centre))) / _WIDTH) / step)
    total = latest = sums(np.arange(first, last + step / 2, step))
    while not np.all(latest[1] <= 256 * ar.eps * total[1]):  # one by one, since the unknowns soon overflow
        last += step
        latest = sums(np.array([last]))
        total = total + latest
        if last > _LAST_TAU:
            raise LostPrecision("an integral over the negative m does not die out")
    total = total * step
    for _ in range(_MOST_HALVINGS):
        previous, total = total, (total + step * sums(np.arange(first + step / 2, last, step))) / 2
        step /= 2
        # Each halving nearly squares the error. Float64 has no second run to check that.
        tolerance = 2.0**-32 if ar.is_float else ar.two_to(-ar.bits * 7 // 16)
        if np.all(abs(total[0] - previous[0]) <= tolerance * total[1] + total[2]):
            require_accuracy(ar, total[2], total[1], "a fractional moment cancels")
            return ar.settle(total[0])
    raise LostPrecision("an integral over the negative m did not converge")


def power_moment(ar: Arithmetic, spectrum: Spectrum, power: sp.Expr) -> Real:
    """E λ^γ for γ > 0 that is not whole. The terms of m(z) below z^γ would diverge, and are left out."""
    whole, gamma, series = math.floor(power), ar.number(power), []
    if whole:
        with ar.longer(max(ar.bits, SHORTEST_MULTI)).working() as longer:
            series = ar.array(spectrum.moments(longer, 9 + 5 * whole))

    def integrand(at: _NegativeAxisNodes) -> tuple[Reals, Reals]:
        t, scale = ar.exp(at.s), ar.exp(-gamma * at.s)
        terms = [-k * moment * ar.power(-t, k) * at.s_slope for k, moment in enumerate(series, 1)]
        value = at.mass - sum(terms[:whole])
        error = 16 * ar.eps * (at.mass + sum(map(abs, terms[:whole])))
        if whole:  # for small z the subtraction cancels, and the rest of the series is better
            is_small = abs(terms[-1]) < error
            value, error = np.where(is_small, sum(terms[whole:-1]), value), np.where(is_small, abs(terms[-1]), error)
        return (value * scale)[None], (error * scale)[None]

    reach = (math.log(2) * ar.bits + float(ar.log(spectrum.summary(ar).spread))) / float(1 + whole - power)
    integral = _over_negative_m(ar, spectrum, integrand, reach, needs_slope=whole > 0)[0]
    return integral * ar.function("sin")(ar.pi * gamma) / (ar.pi * gamma)


def mean_log_terms(ar: Arithmetic, product: Product) -> list[Real]:
    """Terms that add up to E log λ = -∫₀¹ log S(-t) dt, with no atom at 0. It adds over the factors.

    A closed S is integrated exactly, and a square factor gives its own E log K. Only the others need the solver.
    """
    shape, others = product.shape, []
    if shape.jumps != 0:
        return [ar.number(-math.inf)]
    terms = [ar.number(count) * ar.log(ar.number(form.mean)) for form, count in product.closed]
    terms += [ar.number(-e * (1 + (0 if a == 1 else (a - 1) * sp.log(1 - 1 / a)))) for a, e in shape.powers]
    for node, count in product.implicit:
        if node.own_law and node.width == 1 and (own := node.own_law.mean_log(ar)) is not None:
            terms.append(ar.number(count) * own)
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

    def integrand(at: _NegativeAxisNodes) -> tuple[Reals, Reals]:
        terms = np.stack([ar.power(-at.s, k) * at.mass for k in range(1, order + 1)])
        return terms, 4 * order * ar.eps * abs(terms)

    mixed = [1, *_over_negative_m(ar, spectrum, integrand, math.log(2) * ar.bits + 5 * order)]
    logistic = [ar.number((2**j - 2) * abs(sp.bernoulli(j))) * ar.power(ar.pi, j) for j in range(order + 1)]
    found: list[Real] = [1]
    for k in range(1, order + 1):
        terms = [mixed[k], *(-math.comb(k, j) * logistic[j] * found[k - j] for j in range(2, k + 1, 2))]
        found.append(sum(terms))
        # An odd moment may itself be a small difference, so the even one below it sets the scale.
        size = sum(map(abs, terms)) + (2 + abs(mixed[1])) * abs(mixed[k - 1])
        require_accuracy(ar, 1e-13 * size, abs(found[k]), "a moment of the logarithm cancels")
    return found[1:]
