"""Moments of powers and of the logarithm of λ, as integrals of m(z) along the negative axis, where it is tame."""

import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np
import sympy as sp

from symjac.measures.equation import equation
from symjac.measures.factors import Product
from symjac.measures.moments import moments
from symjac.measures.newton import Targets
from symjac.measures.solver import Solver
from symjac.numbers.arithmetic import Arithmetic, Values
from symjac.numbers.errors import LostPrecision
from symjac.numbers.precision import multi, require_accuracy

# Maps s, m(-e^s) and m + c to terms, with a row for each integral, and to their rounding errors.
Integrand = Callable[[Values, Values, Values], tuple[Values, Values]]


def _along_negative_axis(ar: Arithmetic, product: Product, integrand: Integrand, reach: tuple[float, float]) -> Values:
    """∫ ds by the trapezoid rule after s = centre + sinh τ, halving the step until half the digits agree."""
    eq = equation(ar, product)
    centre, ends = -eq.log_mean - ar.log(eq.spread), [math.asinh(side) for side in reach]
    total = error = previous = 0
    for level in range(1, 12):
        step = 2.0**-level
        k = np.arange(-math.ceil(ends[0] / step), math.ceil(ends[1] / step) + 1)
        tau = ar.array(step * (k if level == 1 else k[k % 2 == 1]))
        s = ar.settle(centre + ar.function("sinh")(tau))
        solution = Solver(product)(ar, Targets.at_angle(ar, s, turns=1), np.arange(len(s)))
        if not solution.found.all():
            raise LostPrecision("the solver did not converge on the negative axis")
        m, rest = eq.moment_function(solution.v)
        terms, errors = integrand(s, ar.real(m), ar.real(rest))
        weights = ar.function("cosh")(tau) * step
        total, error = total / 2 + (terms * weights).sum(axis=1), error / 2 + (errors * weights).sum(axis=1)
        size = (abs(terms) * weights).sum(axis=1)
        if level > 2 and np.all(abs(total - previous) <= ar.two_to(-ar.bits * 3 // 4) * size + error):
            require_accuracy(ar, error, size, "a fractional moment cancels")
            return ar.settle(total)
        previous = total
    raise LostPrecision("an integral along the negative axis did not converge")


def power_moment(ar: Arithmetic, product: Product, power: Fraction) -> Values:
    """E λ^(j + α) = (sin πα/π) ∫ t^(1 - α) E[λ^(j+1)/(1 + tλ)] d log t, for 0 < α < 1."""
    whole, part = divmod(power, 1)
    extra = 8 + 4 * whole if whole else 0
    with multi(max(ar.bits, 96)).working() as longer:
        series = ar.array(moments(longer, product, whole + extra + 1))
    alpha = ar.number(sp.Rational(part))

    def integrand(s: Values, m: Values, _: Values) -> tuple[Values, Values]:
        t = ar.exp(s)
        value, size = m / -t, abs(m / t)
        for moment in series[:whole]:
            value, size = (value - moment) / -t, (size + moment) / t
        error = 16 * ar.eps * size
        if whole:  # for small t the subtraction cancels, and the series itself is better
            tail = sum(ar.power(-t, i) * moment for i, moment in enumerate(series[whole:-1]))
            remainder = ar.power(t, extra) * series[-1]
            value, error = np.where(remainder < error, tail, value), np.minimum(remainder, error)
        scale = ar.exp((1 - alpha) * s)
        return (value * scale)[None], (error * scale)[None]

    digits = math.log(2) * ar.bits + float(ar.log(equation(ar, product).spread))
    reach = (digits / float(1 - part), digits / float(part))
    return ar.function("sin")(ar.pi * alpha) / ar.pi * _along_negative_axis(ar, product, integrand, reach)[0]


def log_moment(ar: Arithmetic, product: Product, order: int) -> Values:
    """E (log λ)^order, with no atom at 0.

    As a function of s, -m(-e^s) is the distribution function of Y - log λ, with Y an independent logistic.
    It is compared with that of a point mass at the mean.
    """
    eq = equation(ar, product)

    def integrand(s: Values, m: Values, rest: Values) -> tuple[Values, Values]:
        low, small = np.asarray(s + eq.log_mean < 0, dtype=bool), 1 / (1 + ar.exp(abs(s + eq.log_mean)))
        powers = np.stack([-k * ar.power(-s, k - 1) for k in range(1, order + 1)])
        return powers * np.where(low, small + m, rest - small), 64 * ar.eps * abs(powers) * (
            small + np.where(low, -m, rest)
        )

    near = math.log(2) * ar.bits + 5 * order
    for reach in near * eq.steepness * 4.0 ** np.arange(8):  # until the far tail holds no mass
        solution = Solver(product)(ar, Targets.at_angle(ar, ar.array([reach]) - eq.log_mean, turns=1), np.arange(1))
        if not solution.found[0] or ar.log(abs(solution.v[0])) > near:
            break
    mixed = [0, *_along_negative_axis(ar, product, integrand, (near, float(reach)))]
    found: list[Values] = []
    logistic = [ar.number((2**j - 2) * abs(sp.bernoulli(j))) * ar.power(ar.pi, j) for j in range(order + 1)]
    size = 0
    for k in range(order + 1):
        terms = [mixed[k], *(-math.comb(k, j) * logistic[j] * found[k - j] for j in range(2, k + 1, 2))]
        found.append(sum(terms))
        size = sum(map(abs, terms))
    moment = found[order] + ar.power(eq.log_mean, order)
    require_accuracy(ar, 1e-13 * (size + abs(eq.log_mean) ** order), abs(moment), "a moment of the logarithm cancels")
    return moment
