"""The accuracy contract, on Gaussian expectations with known values."""

import math

import flint
import mpmath
import numpy as np
import pytest

import symjac as sj
from symjac.numerics.float64 import FLOAT
from symjac.numerics.precision import deliver, multi
from symjac.numerics.roots import solve_bracketed

KNOWN = [
    ("erf", lambda q: 2 / mpmath.pi * mpmath.asin(2 * q / (1 + 2 * q)), ["1e-300", "1e-6", "0.7", "1e4", "1e40"]),
    ("sin", lambda q: -mpmath.expm1(-2 * q) / 2, ["1e-6", "300"]),
    ("exp(x)", lambda q: mpmath.exp(2 * q), ["0.1", "100"]),
    ("exp(x^2)", lambda q: 1 / mpmath.sqrt(1 - 4 * q), ["0.24"]),
    ("Abs(x)^(3/2)", lambda q: 2 * q * mpmath.sqrt(2 * q / mpmath.pi), ["2"]),
    ("exp(-10^6*(x - 1)^2)", lambda q: mpmath.exp(-2e6 / (1 + 4e6 * q)) / mpmath.sqrt(1 + 4e6 * q), ["1"]),
    ("Max(x - 20, 0)", lambda q: 401 * mpmath.ncdf(-20) - 20 * mpmath.npdf(20), ["1"]),
]


@pytest.mark.parametrize("digits", [None, 35])
@pytest.mark.parametrize(("formula", "exact", "variances"), KNOWN, ids=[case[0] for case in KNOWN])
def test_quadrature_has_full_relative_accuracy(formula, exact, variances, digits):
    with mpmath.workdps(60):
        for q in variances:
            value = sj.activation(formula).second_moment(q, digits=digits, method="quadrature")
            assert abs(value / exact(mpmath.mpf(q)) - 1) < 10.0 ** -(digits or 10)


def test_digits_do_not_depend_on_global_precision_and_leave_it_alone():
    before = mpmath.mp.prec, flint.ctx.prec, flint.ctx.cap
    with mpmath.workdps(3):
        value = sj.laws.marchenko_pastur().pdf(2, digits=60)
    assert (mpmath.mp.prec, flint.ctx.prec, flint.ctx.cap) == before
    with mpmath.workdps(80):
        assert abs(value * 2 * mpmath.pi - 1) < mpmath.mpf(10) ** -60


def test_a_known_zero_is_exactly_zero():
    assert sj.activation("tanh").mean(2, digits=30) == sj.activation("tanh").mean(2) == 0


@pytest.mark.parametrize(("formula", "q", "word"), [("exp(x)", 400, "overflows"), ("Max(x - 50, 0)", 1, "underflows")])
def test_a_result_out_of_range_is_refused(formula, q, word):
    with pytest.raises(sj.PrecisionError, match=f"{word} float64: pass digits="):
        sj.activation(formula).second_moment(q)


def test_cancellation_raises_the_working_precision():
    value = deliver(lambda ar: ar.exp(ar.two_to(-100)) - 1 + ar.two_to(-140), 20, "it")
    assert abs(value / (2.0**-100 + 2.0**-140) - 1) < 1e-15


def test_a_computation_that_never_settles_is_an_error():
    with pytest.raises(sj.PrecisionError, match="Can't reach 10 digits"):
        deliver(lambda ar: ar.eps, 10, "it")


@pytest.mark.parametrize("ar", [FLOAT, multi(200)])
@pytest.mark.parametrize("with_slope", [False, True])
def test_bracketed_roots_reach_the_working_precision(ar, with_slope):
    with ar.working():
        levels = ar.array([1e-9, 2.0, 1e9])

        def residual(at, active):
            value = ar.exp(at) - levels[active]
            return (value, ar.exp(at)) if with_slope else value

        roots = solve_bracketed(ar, residual, ar.array([-50.0] * 3), ar.array([50.0] * 3))
        assert np.all(abs(roots - ar.log(levels)) < math.log(1e9) * 64 * ar.eps)
