"""Answers that depend on something smaller than rounding: a narrow piece, a tiny remainder, a point beside an atom."""

import math

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

import symjac as sj
from symjac import laws

MP, SEMICIRCLE, COIN = laws.marchenko_pastur, laws.semicircle(), 2 * laws.bernoulli("1/2") - 1
AT_ONE = math.sqrt(3) / (2 * math.pi)  # the semicircle's density
GAUSSIAN_AT_ONE = math.exp(-1 / 2) / math.sqrt(2 * math.pi)


@pytest.mark.parametrize(
    ("law", "formula", "expected"),
    [
        (SEMICIRCLE, "abs(x - 1) < 1e-30", 2e-30 * AT_ONE),
        (-SEMICIRCLE, "1 + 1e30*(x > 1)*(x < 1 + 1e-30)", 1 + AT_ONE),
        (MP() + 1, "1 + 1e20*(x < 1 + 1e-40)", 1 + 2 / math.pi),
        (laws.slope_law("x^2/2"), "1 + 1e30*(x > 1)*(x < 1 + 1e-30)", 1 + GAUSSIAN_AT_ONE),
        pytest.param(SEMICIRCLE, "1 + 1e-20/(x^2 + 1e-40)", 2, marks=pytest.mark.slow),
    ],
)
def test_a_narrow_part_of_a_function_counts(law, formula, expected):
    assert_allclose(law.expect(formula), expected, rtol=1e-10)


def test_a_narrow_piece_of_an_activation_counts():
    ramp = "tanh(x) + Piecewise((0, x < 1), (1e30*(x - 1), x < 1 + 1e-30), (1, True))"
    assert_allclose(sj.Network(ramp).spectrum().mean(), 1e30 * GAUSSIAN_AT_ONE, rtol=1e-10)


def test_a_steep_function_of_many_atoms_does_not_see_their_rounding():
    with mpmath.workdps(30):
        expected = sum(mpmath.sin(mpmath.mpf(k * 10**9) / 7) for k in range(1, 101)) / 100
    assert_allclose((laws.mixture(range(1, 101)) / 7).expect("sin(1e9*x)"), float(expected), rtol=1e-10)


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda: (sj.Network("hard_tanh", input_var="1/400").spectrum() - 1).mean(), -math.erfc(math.sqrt(200))),
        (lambda: (laws.from_density("exp(-x)", (0, 200), normalize=True) - 1).mean(), -200 * math.exp(-200)),
        (lambda: COIN.expect("tanh(100*x + 1)"), math.exp(-198) - math.exp(-202)),
        (lambda: COIN.r_transform(1e-60), 1e-60),
        (lambda: float((MP("1/4") - 1).r_transform("1e-100", digits=30)), 0.25e-100),
    ],
)
def test_a_tiny_remainder_is_not_taken_for_zero(call, expected):
    assert_allclose(call(), expected, rtol=1e-10)


def test_a_transform_that_cancels_is_zero():
    assert (MP() - 2).r_transform(0.5) == (laws.mixture([0, 3]) - 1).mgf(-0.25) == (laws.point_mass() - 1).mgf(1) == 0


def test_a_float_just_below_an_atom_at_zero_is_below_it():
    law = sj.free_sum(laws.bernoulli("1/4"), -laws.bernoulli("1/5"))
    assert_allclose(law.cdf([-1e-30, 0, 1e-30]), [0.2, 0.75, 0.75], rtol=1e-10)


def test_a_point_may_leave_the_range_of_float64_in_the_unit_of_the_law():
    assert_allclose((MP() * 1e200).pdf(1e-200), 1 / math.pi, rtol=1e-10)
    assert_allclose((MP() * 1e300).cdf(1e-20), 2e-160 / math.pi, rtol=1e-10)
    assert (MP(2) * 1e200).cdf([-1e-200, 1e-200]).tolist() == [0, 0.5]
    assert_allclose((MP("1/4").inverse() * 1e-200).stieltjes(1e200), -1e-200, rtol=1e-10)


def test_an_atom_is_one_float_wherever_it_appears():
    law = 3 * sj.free_sum(laws.bernoulli("3/4", "1e-5"), laws.bernoulli("4/5", "1e-7"))
    assert law.atoms()[0][0] == law.icdf(0.22) == 3e-7
    assert_allclose(law.cdf(3e-7), 0.25, rtol=1e-10)
    assert np.mean(law.sample(200, seed=0) == 3.03e-5) == pytest.approx(0.55, abs=0.1)


@pytest.mark.parametrize("formula", ["sin(x)", pytest.param("log(2 - x)", marks=pytest.mark.slow)])
def test_an_expectation_is_zero_in_spite_of_the_noise_beside_a_hard_edge(formula):
    assert sj.free_sum(COIN, COIN).expect(formula) == 0


def test_a_tiny_expectation_stands_out_from_that_noise():
    assert_allclose(sj.free_sum(COIN, COIN).expect("sin(x) + 1e-25*x^2"), 2e-25, rtol=1e-10)
