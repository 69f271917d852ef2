"""Sums, shifted laws, and the standard laws with symbols."""

import pytest
import sympy as sp
from sympy import Rational, sqrt

import symjac as sj
from symjac.symbols import lam, m, n, x, z

c, v = sp.symbols("c v", positive=True)


def vanishes_on_moments(d, order=7):
    series = sum(moment * z**k for k, moment in enumerate(d.moments(order), 1))
    return sp.Poly(d.polynomial().subs(m, series), z).rem(sp.Poly(z ** (order + 1), z)).is_zero


def test_two_projections_add_up_to_the_arcsine_law():
    d = sj.free_sum(sj.laws.bernoulli("1/2"), sj.laws.bernoulli("1/2")).derive()
    assert d.edges() == [0, 2] and d.moments(4) == [sp.binomial(2 * k, k) / 2**k for k in (1, 2, 3, 4)]
    assert sp.simplify(d.density().subs(lam, Rational(1, 2)) - 2 / (sp.pi * sqrt(3))) == 0


def test_the_semicircle_has_catalan_moments_and_one_cumulant():
    d = sj.laws.semicircle(4, 1).derive()
    assert [d.cumulant(k) for k in (1, 2, 3, 4)] == [1, 4, 0, 0] and d.edges() == [-3, 5]
    assert d.density().subs(x, 1) == 1 / (2 * sp.pi) and d.density().subs(x, -4) == 0
    assert sj.laws.semicircle().derive().moments(8)[1::2] == [1, 2, 5, 14]


@pytest.mark.parametrize(
    "law",
    [
        pytest.param(sj.free_sum(sj.laws.mixture([1, 5]), sj.laws.semicircle()), marks=pytest.mark.slow),
        pytest.param(
            sj.free_product(
                sj.free_sum(sj.laws.bernoulli("1/3"), sj.laws.marchenko_pastur(2)), sj.laws.bernoulli("1/2")
            ),
            marks=pytest.mark.slow,
        ),
        3 - 2 * sj.laws.marchenko_pastur(2),
        sj.laws.marchenko_pastur("1/2").inverse(),
    ],
    ids=str,
)
def test_a_sums_formulas_are_the_laws(law):
    d = law.derive()
    assert vanishes_on_moments(d) and d.verify(digits=12).ok and "Results" in d.latex()
    assert d.evaluate(d.moments(3)) == pytest.approx([law.moment(k) for k in (1, 2, 3)])
    assert d.evaluate(d.edges()) == pytest.approx(list(sum(law.intervals(), ())))
    assert sum(d.evaluate(d.atoms()), ()) == pytest.approx(sum(law.atoms(), ()))
    assert abs(d.evaluate(d.equation, z=0.01j, m=law.mgf(0.01j))) < 1e-11


def test_marchenko_pastur_has_narayana_moments_and_squares_for_edges():
    d = sj.laws.marchenko_pastur(c).derive()
    assert d.subs(d.moment(n), n=4) == 1 + 6 * c + 6 * c**2 + c**3
    assert d.edges() == [(sqrt(c) - 1) ** 2, (sqrt(c) + 1) ** 2]
    assert d.evaluate(d.atoms(), c=[0.5, 2])[0][1].tolist() == [0, 0.5]


@pytest.mark.parametrize(
    "law", [sj.laws.deep_orthogonal(v), sj.laws.deep_orthogonal(v, "bernoulli"), sj.laws.deep_residual(v)], ids=str
)
def test_the_deep_limits_have_laguerre_moments(law):
    d = law.derive()
    for formula in (d.moment, d.cumulant):
        for k in (1, 2, 5):
            assert sp.expand(d.subs(formula(n), n=k) - formula(k)) == 0


def test_the_deep_residual_limit_has_the_published_edges():
    d, root = sj.laws.deep_residual(c).derive(), sqrt(c * (2 + c))
    for edge, sign in zip(d.edges(), (-1, 1), strict=True):
        assert sp.simplify(edge - (1 + c + sign * root) * sp.exp(sign * root)) == 0


def test_a_probability_above_one_is_refused():
    d = sj.laws.bernoulli(v).derive()
    with pytest.raises(sj.InputError, match="mass"):
        d.evaluate(d.variance(), v=2)


def test_an_inverse_is_refused_where_the_law_has_an_atom_at_zero():
    d = sj.laws.marchenko_pastur(c).inverse().derive()
    assert d.evaluate(d.mean(), c=0.5) == 2
    with pytest.raises(sj.InputError, match="no law"):
        d.evaluate(d.moment(3), c=2)


def test_a_density_whose_curve_changes_with_a_ratio_is_refused():
    d = sj.free_product(sj.laws.marchenko_pastur(c), sj.laws.marchenko_pastur(c)).derive()
    with pytest.raises(sj.NoClosedForm):
        d.density()
    at_one = d.subs(c=1)
    assert at_one.evaluate(at_one.density(), lam=2.25) == pytest.approx(0.08306525138789424)


def test_a_sums_equation_follows_the_solution_off_the_first_branch():
    law, point = sj.free_sum(sj.laws.mixture([1, 5]), sj.laws.mixture([0, 2, 9])), 0.15 + 0.001j
    d, height = law.derive(), law.mgf(point)
    assert abs(d.evaluate(d.equation, z=point, m=height)) < 1e-12
    assert abs(d.evaluate(d.equation, z=point, m=1.01 * height)) > 1e-4
    assert abs(d.evaluate(d.inverse_mgf, m=height) - point) > 1e-3


def test_a_multiple_of_a_law_and_a_law_that_is_moved_up_have_s_transforms():
    assert (2 * sj.laws.marchenko_pastur()).derive().s_transform.subs(m, 1) == Rational(1, 4)
    d = (sj.laws.bernoulli("1/2") + 1).derive()
    assert d.evaluate(d.s_transform, m=0.3) == pytest.approx(sj.laws.mixture([1, 2]).s_transform(0.3))


def test_verify_holds_a_shifted_laws_own_formulas(monkeypatch):
    d = (3 - 2 * sj.laws.marchenko_pastur(2)).derive()
    monkeypatch.setattr(type(d), "_images", lambda self, items: items)
    monkeypatch.setattr(type(d), "_moved", lambda self, formula: formula)
    refuted = {claim.name for claim in d.verify(digits=8) if claim.status == "refuted"}
    assert refuted >= {"functional equation", "system of integrals", "polynomial", "edges"}
