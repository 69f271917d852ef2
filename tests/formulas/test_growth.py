"""Inequalities that are decided only far out, where a function of a decaying argument meets a growing factor."""

import pytest

import symjac as sj


@pytest.mark.parametrize(
    ("statement", "status"),
    [
        ("mish(1.437*x) > -0.31", "proved"),  # the minimum is -0.3088
        ("mish(1.437*x) > -0.308", "refuted"),
        ("x*erf(softplus(1.437*x)) > -0.25", "proved"),
        ("x^2*atan(1/(1 + 1.437*x^2)) < 0.7", "proved"),  # it rises to 1/1.437 = 0.6959
        ("x^2*atan(1/(1 + 1.437*x^2)) < 0.6958", "refuted"),
    ],
)
def test_a_function_through_the_origin_decays_as_its_argument_does(statement, status):
    assert sj.check.inequality(statement).status == status
