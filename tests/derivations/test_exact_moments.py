"""Moments and free cumulants, against counting and against simulated networks."""

import numpy as np
import pytest
import sympy as sp

import symjac as sj
from symjac.derivations.exact.moments import GainCoefficient
from symjac.symbols import L, m, mu, n, q, weight_var, z

a = sp.Symbol("a", real=True)


@pytest.mark.parametrize("depth", [1, 2, 5, L])
def test_linear_gaussian_network_has_fuss_catalan_moments(depth):
    d = sj.Network("linear", depth).derive()
    for k in (1, 2, 3, 7) if depth == L else (1, 2, 3, 31, 32, 100):
        assert sp.expand(d.moment(k) - sp.expand_func(sp.binomial((depth + 1) * k, k - 1)) / k) == 0


@pytest.mark.parametrize("name", ["linear", "relu"])
@pytest.mark.parametrize("weights", ["gaussian", "orthogonal"])
def test_a_symbolic_order_gives_every_moment_and_cumulant(name, weights):
    d = sj.Network(name, 2 * L, 3, weights=weights).derive()
    for formula in (d.moment, d.cumulant):
        for k in (1, 2, 5):
            assert formula(n).subs({n: k, L: 2}).doit() == formula(k).subs(L, 2)
            assert d.evaluate(formula(n), n=k, L=2) == pytest.approx(float(formula(k).subs(L, 2)), rel=1e-13)


def test_an_order_may_be_an_expression_in_any_symbol():
    d = sj.laws.fuss_catalan(1).derive()
    assert d.evaluate(d.moment("2*k"), k=2) == 14
    with pytest.raises(sj.InputError, match="whenever its symbols are"):
        d.moment("k/2")


def test_one_gaussian_matrix_has_unit_free_cumulants():
    assert {sj.Network("linear", 1).derive().cumulant(k) for k in range(1, 12)} == {1}


def test_relu_moments_are_polynomials_in_the_depth():
    d = sj.Network("relu", L, 2).derive()
    assert d.moments(3) == [1, 2 * L + 1, 6 * L**2 + 4 * L + 1]
    assert d.moment(12).subs(L, 16) == sj.Network("relu", 16, 2).derive().moment(12)


@pytest.mark.parametrize(("weights", "offset"), [("gaussian", 0), ("orthogonal", 1)])
def test_the_critical_variance_grows_linearly(weights, offset):
    d = sj.Network.critical("generic", L, weights=weights).derive()
    assert d.mean() == 1
    assert sp.expand(d.variance() - L * (mu[2] / mu[1] ** 2 - offset)) == 0
    assert sj.Network.critical("tanh", L, 0.05, weights=weights).derive().mean() == 1


def test_one_generic_layer_has_the_slope_moments_as_moments_or_as_cumulants():
    gaussian, orthogonal = (sj.Network("generic", 1, weights=w).derive() for w in ("gaussian", "orthogonal"))
    for k in range(1, 9):
        assert sp.expand(gaussian.cumulant(k)) == sp.expand(orthogonal.moment(k)) == mu[k]


def test_generic_moments_specialise_to_a_leak_with_a_symbolic_slope():
    generic, leaky = (sj.Network(name, L, weight_var).derive() for name in ("generic", "leaky_relu(x, a)"))
    values = {"L": 3, "weight_var": "3/2", "digits": 40}
    expected = generic.evaluate(generic.moment(8), mu=[(1 + sp.Rational(1, 9) ** k) / 2 for k in range(1, 9)], **values)
    assert abs(leaky.evaluate(leaky.moment(8), a="1/3", **values) - expected) < 1e-39 * expected


@pytest.mark.parametrize(
    "network",
    [
        sj.Network("leaky_relu(x, 1/2)", 2, 1.6, widths=[3, 2, 1]),
        sj.Network("gelu", 2, 2, 0.1, weights="orthogonal"),
        sj.Network(["relu", "erf", "hard_tanh"], weight_var=[2, 1, 1.5], widths=[1, 2, 1, 1]),
        sj.Network("hard_tanh", 8, 1.2, 0.05),
    ],
    ids=repr,
)
def test_moments_match_a_simulated_network(network):
    d = network.derive()
    eigenvalues = np.concatenate([network.simulate(300, seed) for seed in range(6)])
    for k in (1, 2, 3):
        assert d.evaluate(d.moment(k)) == pytest.approx(np.mean(eigenvalues**k), rel=0.07 * k)


@pytest.mark.parametrize("name", ["relu", "leaky_relu(x, 1/3)", "erf"])
def test_numerical_moments_of_high_order_are_the_exact_ones(name):
    network, order = sj.Network(name, 5, 2, weights="orthogonal", input_var=1), 4 if name == "erf" else 80
    d = network.derive()
    exact = d.evaluate(d.moment(order), digits=40)
    assert abs(network.spectrum().moment(order, digits=40) - exact) < 1e-39 * exact


def test_the_inverse_functions_series_inverts_the_moments():
    d = sj.Network("generic", 2).derive()
    inverse = sp.expand(d.inverse_mgf.series(m, 0, 4).removeO())
    composed = sp.expand(inverse.subs(m, sum(d.moment(k) * z**k for k in (1, 2, 3))))
    assert [composed.coeff(z, k) for k in (1, 2, 3)] == [1, 0, 0]


def test_a_density_that_is_a_polynomial_has_exact_moments():
    d = sj.diamond(sj.laws.from_density("2*x", (0, 1)), sj.laws.point_mass(1)).derive()
    assert [d.cumulant(k) for k in (1, 2, 3)] == [sp.Rational(2, k + 2) for k in (1, 2, 3)]


def test_a_formula_too_long_to_use_is_refused():
    with pytest.raises(sj.InputError, match="too long"):
        sj.Network.critical("tanh", L, q=q).derive().moment(100)


def test_a_long_moment_of_different_layers_names_its_coefficients():
    d = sj.Network("erf", 12, weight_var, 0.1).derive()
    moment, law = d.moment(12), sj.Network("erf", 12, 1.5, 0.1).spectrum()
    assert len(str(moment)) < 20_000
    assert d.evaluate(moment, weight_var=1.5) == pytest.approx(law.moment(12), rel=1e-10)
    named = min(moment.atoms(GainCoefficient), key=lambda g: g.operands[0])
    assert not named.doit().has(GainCoefficient)
    assert d.evaluate(named.doit(), weight_var=1.5) == pytest.approx(d.evaluate(named, weight_var=1.5), rel=1e-12)


def test_hard_tanh_moments_are_binomial_sums_in_canonical_form():
    d, p = sj.Network.critical("hard_tanh", 3, q=1).derive(), sp.erf(1 / sp.sqrt(2))
    for k in (1, 2, 9, 40):
        assert d.moment(k) == sum(sp.binomial(3 * k, j) * sp.binomial(k, k - 1 - j) / k / p**j for j in range(k))


@pytest.mark.parametrize("name", ["hard_tanh", "gelu", "leaky_relu(x, a)", "elu", "tanh"])
def test_the_mean_of_any_expression_obeys_the_heat_equation(name):
    f = sj.activation(name).derive()
    values = {"q": 0.8} | dict.fromkeys(map(str, f.symbols), 0.3)
    change = f.evaluate(f.expect("phi'^2 + phi*phi''"), **values)
    assert change == pytest.approx(f.evaluate(f.second_moment.diff(q), **values), rel=1e-10)
