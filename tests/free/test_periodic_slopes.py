"""A periodic slope is wound onto one period. The oracles here sum over the whole line instead."""

import math

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

import symjac as sj


def mass_of_arcs(start, stop, period, q):
    """P(start < x < stop, modulo the period) for x ~ N(0, q)."""
    turns = int(16 * mpmath.sqrt(q) / period) + 2
    below = lambda end: mpmath.ncdf(end, 0, mpmath.sqrt(q))  # noqa: E731
    return mpmath.fsum(below(stop + k * period) - below(start + k * period) for k in range(-turns, turns + 1))


@pytest.mark.parametrize("q", ["0.01", "0.13", "0.39", "0.4", "3", pytest.param("900", marks=pytest.mark.slow)])
def test_the_squared_cosine_exceeds_a_level_on_arcs_around_the_multiples_of_pi(q):
    law = sj.laws.slope_law("sin", q)
    with mpmath.workdps(50):
        for level in ("0.001", "0.6", "0.999"):
            arc = mpmath.acos(mpmath.sqrt(level))
            expected = mass_of_arcs(-arc, arc, mpmath.pi, mpmath.mpf(q))
            assert abs(law.ccdf(level, digits=35) / expected - 1) < 1e-34
            assert_allclose(law.ccdf(float(level)), float(expected), rtol=1e-10)


@pytest.mark.parametrize("q", ["0.08", "0.3", "2"])
def test_a_slope_with_no_symmetry_about_zero(q):
    law = sj.laws.slope_law("x + 0.4*sin(x)^2", q)  # the slope is 1 + 0.4 sin 2x
    with mpmath.workdps(50):

        def above(level):
            start = mpmath.asin((mpmath.sqrt(level) - 1) / mpmath.mpf("0.4")) / 2
            return mass_of_arcs(start, mpmath.pi / 2 - start, mpmath.pi, mpmath.mpf(q))

        for level in ("0.37", "1", "1.7"):
            assert abs(law.pdf(level, digits=30) / mpmath.diff(above, mpmath.mpf(level)) + 1) < 1e-29


def test_a_huge_variance_spreads_the_phase_evenly():
    points = np.array([1e-9, 0.3, 0.99])
    assert_allclose(sj.laws.slope_law("sin", 1e12).pdf(points), 1 / (math.pi * np.sqrt(points - points**2)), rtol=1e-10)


@pytest.mark.parametrize(("q", "order"), [("0.7", 40), ("1e8", 6)])
def test_high_moments_of_the_squared_cosine_are_binomial_sums(q, order):
    with mpmath.workdps(40):
        decay = mpmath.exp(-2 * mpmath.mpf(q))
        waves = (mpmath.binomial(2 * order, order + j) * decay ** (j * j) for j in range(-order, order + 1))
        expected = mpmath.fsum(waves) / 4**order
        assert abs(sj.laws.slope_law("sin", q).moment(order, digits=25) / expected - 1) < 1e-24
    assert_allclose(sj.laws.slope_law("sin", q).moment(order), float(expected), rtol=1e-10)


def test_a_slope_that_only_touches_zero_leaves_no_gap():
    law = sj.Network("x + sin(x)^2", 2, 1.5, weights="orthogonal").spectrum()  # the slope is 1 + sin 2x
    assert law.support()[0] == 0 and law.intervals(digits=20)[0][0] == 0
