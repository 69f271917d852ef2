"""The derivation of the inverse of a law that has no inverse in closed form."""

import pytest
import sympy as sp

import symjac as sj
from symjac.symbols import m, z

MP = sj.laws.marchenko_pastur


def test_the_inverse_of_an_arcsine_law_has_its_polynomial_and_its_edges():
    coin = 2 * sj.laws.bernoulli("1/2") - 1
    derivation = (sj.free_sum(coin, coin) + 3).inverse().derive()
    # E z/(λ - z) = z/√((1 - z)(5 - z)) under the arcsine law on [1, 5].
    assert sp.cancel(derivation.polynomial() / (m**2 * (1 - z) * (5 - z) - z**2)).is_number
    assert derivation.edges() == [sp.Rational(1, 5), 1]
    assert abs(derivation.mean().evalf(30) ** 2 * 5 - 1) < 1e-28
    assert "1/S_0(-1 - m)" in str(derivation)


@pytest.mark.parametrize("view", [lambda law: 1 - law, lambda law: sj.free_product(law, MP("1/4"))])
def test_the_formulas_of_an_inverse_agree_with_the_solver(view):
    report = view((MP() + 1).inverse()).derive().verify(15)
    assert report["polynomial"].status == "supported" and {claim.status for claim in report} == {"supported"}


def test_a_symbolic_factor_must_not_be_zero():
    with pytest.raises(sj.InputError, match="must not be 0"):
        (MP(2) * "a" + 1).derive().subs(a=0).atoms()
