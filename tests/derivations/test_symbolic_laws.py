"""Laws with symbols in the calculus of laws."""

import pytest
import sympy as sp

import symjac as sj
from symjac import laws

MP = laws.marchenko_pastur


@pytest.mark.parametrize(
    ("law", "cumulants"),
    [
        (MP("c"), lambda c: [1, c, c**2]),
        (laws.bernoulli("c"), lambda c: [c, c * (1 - c), c * (1 - c) * (1 - 2 * c)]),
        (laws.semicircle("c"), lambda c: [0, c, 0]),
    ],
)
def test_a_law_with_symbols_is_subtracted(law, cumulants):
    derivation = sj.free_sum(MP(), -law).derive()
    mean, variance, third = (1 + (-1) ** k * own for k, own in enumerate(cumulants(*derivation.symbols), 1))
    expected = [mean, variance + mean**2, third + 3 * mean * variance + mean**3]
    assert derivation.moments(3) == list(map(sp.expand, expected))
    assert {claim.status for claim in derivation.verify(15)} == {"supported"}


def test_a_density_that_is_normalised_keeps_its_exact_moments():
    for density in ("x", "2*x"):
        assert laws.from_density(density, (0, 1), normalize=True).derive().moment(2) == sp.S.Half


@pytest.mark.parametrize("view", [lambda law: law, lambda law: 1 - law, lambda law: sj.free_product(MP(), law)])
def test_a_symbolic_fraction_stays_at_most_one(view):
    derivation = view(laws.bernoulli("1/2").compress("t")).derive()
    assert derivation.subs(t="1/2").mean() == sp.S.Half
    with pytest.raises(sj.InputError, match="at most 1"):
        derivation.subs(t=2)
