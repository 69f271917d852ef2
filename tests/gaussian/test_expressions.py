"""Means of users' expressions and Hermite coefficients, where they are exactly 0 or don't exist."""

import math

import pytest

import symjac as sj


def test_a_coefficient_or_a_mean_that_is_exactly_zero_is_delivered():
    # For x cos x, a_1 = √q (1 - q) exp(-q/2).
    assert sj.activation("x*cos(x)").hermite(1, [1, 2]) == pytest.approx([0, -math.sqrt(2) / math.e], abs=0, rel=1e-12)
    assert sj.activation("erf").expect("phi' - x*phi/q", 2, digits=20) == 0  # Stein's lemma
    assert sj.activation("softplus").derive().hermite(3) == 0  # its odd part is x/2


@pytest.mark.parametrize("expression", ["1/x", "1/x^2", "phi/(x - 1)"])
def test_a_pole_leaves_no_mean(expression):
    phi = sj.activation("relu")
    for expect in (phi.expect, phi.derive().expect):
        with pytest.raises(sj.InputError, match="pole"):
            expect(expression)


@pytest.mark.parametrize(
    ("expression", "inside", "value", "outside"), [("exp(a*x^2)", 0.25, math.sqrt(2), 1), ("abs(x)^a", 4, 3, -2)]
)
def test_a_formula_for_a_mean_is_refused_where_the_mean_is_infinite(expression, inside, value, outside):
    f = sj.activation("relu").derive()
    assert f.evaluate(f.expect(expression), q=1, a=inside) == pytest.approx(value)
    with pytest.raises(sj.InputError, match="doesn't hold"):
        f.evaluate(f.expect(expression), q=1, a=outside)
