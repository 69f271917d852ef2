"""An activation is a function."""

import mpmath
import numpy as np
import pytest
import sympy as sp
from scipy.special import ndtr

import symjac as sj


def test_gelu_keeps_its_relative_accuracy_in_the_tail():
    points = np.linspace(-30, 30, 12).reshape(3, 4)
    assert sj.activation("gelu")(points) == pytest.approx(points * ndtr(points), rel=1e-12, abs=0)


def test_a_kink_has_the_mean_slope_and_a_hole_has_its_limit():
    assert sj.activation("relu").slope([-1, 0, 1]).tolist() == [0, 0.5, 1]
    assert sj.activation("sin(x)/x")(0) == 1


def test_digits_and_symbols():
    phi, y = sj.activation("tanh"), sp.Symbol("y")
    with mpmath.workdps(60):
        assert abs(phi.slope("0.1", digits=50) - mpmath.sech(mpmath.mpf("0.1")) ** 2) < 1e-50
    assert (phi(2 * y), phi.slope(y)) == (sp.tanh(2 * y), 1 - sp.tanh(y) ** 2)


def test_an_underflow_is_not_passed_off_as_zero():
    with pytest.raises(sj.PrecisionError, match="digits="):
        sj.activation("sigmoid")([0, -1000])


def test_a_value_that_cancels_to_thousands_of_digits_is_not_zero():
    with mpmath.workdps(30):
        assert abs(sj.activation("x - sin(x)")("1e-900", digits=20) / mpmath.mpf("1e-2700") * 6 - 1) < 1e-19
        assert abs(sj.activation("cosh(x) - sinh(x)")(4000, digits=20) / mpmath.exp(-4000) - 1) < 1e-19


def test_a_point_is_not_rounded_onto_a_kink_or_a_zero():
    phi = sj.activation("relu(x - 0.1)")
    assert phi.slope(["0.1 - 1e-30", "0.1", "0.1 + 1e-30"]).tolist() == [0, 0.5, 1]
    assert phi(0.100000000001) == pytest.approx(1e-12, rel=1e-13, abs=0)
    assert sj.activation("sin")(["pi", "pi - 1e-20"]).tolist() == [0, pytest.approx(1e-20, rel=1e-13, abs=0)]


def test_a_slope_that_cancels_beside_a_huge_power_is_refused():
    with pytest.raises(sj.PrecisionError, match="cancels"):
        sj.activation("2^x/(1 + 2^x)").slope(1e8, digits=17)
