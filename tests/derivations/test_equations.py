"""The functional equation, its system and its polynomial."""

import pickle

import mpmath
import pytest
import sympy as sp

import symjac as sj
from symjac.symbols import L, bias_var, m, q, w, weight_var, z


def test_relu_ends_in_its_cubic():
    d = sj.Network("relu", 3, 2).derive()
    assert d.equation == sp.Eq(m, z * (1 + m) * (1 + 2 * m) ** 3)
    assert "m = z (1 + m) (1 + 2m)³" in str(d)
    assert d.s_transform == (1 + 2 * m) ** -3
    assert sj.Network("relu", L, 2).derive().polynomial() == z * (1 + m) * (1 + 2 * m) ** L - m


@pytest.mark.parametrize(
    "network",
    [
        sj.Network.critical("tanh", 32, 0.05),
        sj.Network.critical("erf", 4, 0.05, weights="orthogonal"),
        sj.Network.critical("gelu", 3, 0.3),
        sj.Network("x + sin(x)/2", 2, 0.8),
        sj.Network("leaky_relu(x, 0.3)", 3, 2),
    ],
    ids=repr,
)
def test_the_solvers_mgf_solves_the_equation_far_from_zero_too(network):
    d, law = network.derive(), network.spectrum()
    for point in (0.02 + 0.01j, 3 - 0.5j):
        sides = d.equation.subs({m: law.mgf(point, digits=50), z: point}).evalf(50)
        assert abs(sides.lhs - sides.rhs) < 1e-48


def test_the_polynomial_holds_where_an_inverse_has_left_its_first_branch():
    network = sj.Network("leaky_relu(x, 0.3)", 2, 2, widths=[2, 3, 1])
    d = network.derive()
    near, far = ({"z": point, "m": network.spectrum().mgf(point, digits=40)} for point in (0.1j, 3 - 0.5j))
    assert abs(d.evaluate(d.equation, digits=40, **near)) < 1e-39
    terms = d.evaluate(sp.Add.make_args(d.polynomial()), **far)
    assert abs(sum(terms)) < 1e-11 * max(map(abs, terms))


@pytest.mark.parametrize(
    "leaky",
    [
        "leaky_relu(x, a)",
        "a*x + (1 - a)*hard_tanh(x)",
        pytest.param("a*x + (1 - a)*softplus(x, 12)", marks=pytest.mark.slow),
    ],
)
def test_the_equation_follows_the_solution_to_another_branch(leaky):
    d = sj.Network(leaky, 2, 2, widths=[3, 2, 1]).derive()
    law = sj.Network(sj.activation(leaky, a=0.1), 2, 2, widths=[3, 2, 1]).spectrum()
    point = (10 - 0.5j) / law.mean()
    at = {"z": point, "m": law.mgf(point, digits=20), "a": 0.1}
    assert abs(d.evaluate(d.equation, **at)) < 1e-13
    assert abs(d.evaluate(d.equation, **at | {"m": at["m"] * 1.001})) > 1e-5
    assert abs(d.evaluate(d.inverse_mgf, **at) / point - 1) > 0.01  # the first branch is not the one


def test_the_equation_has_the_derivative_of_the_branch_that_it_follows():
    network = sj.Network("leaky_relu(x, 0.1)", 2, 2, widths=[3, 2, 1])
    d, height, step = network.derive(), network.spectrum().mgf(10 - 0.5j), 1e-6
    below, above = d.evaluate(d.equation.rhs, z=10 - 0.5j, m=[height - step, height + step])
    slope = d.evaluate(d.equation.rhs.diff(m), z=10 - 0.5j, m=height)
    assert slope == pytest.approx((above - below) / (2 * step), rel=1e-7)
    assert d.equation.rhs.series(m, 0, 1).removeO() == d.mean() * z


def test_the_equation_holds_for_real_z_of_either_sign():
    network = sj.Network.critical("tanh", 5, 0.05)
    d = network.derive()
    for point in ("0.01", -7):
        assert abs(d.evaluate(d.equation, z=point, m=network.spectrum().mgf(point, digits=50), digits=50)) < 1e-48


def test_the_system_is_solved_by_the_inverse_function():
    d, slope = sj.Network("tanh", 1, 2).derive(), sj.activation("tanh").derive()
    height = 0.1 + 0.05j
    values = {
        "m": height,
        "w": slope.evaluate(slope.inverse_mgf, q=2, m=height),
        "z": d.evaluate(d.inverse_mgf, m=height),
    }
    assert d.unknowns == (m, w) and d.system[0].has(sp.Integral)
    assert max(abs(residual) for residual in d.evaluate(d.system, **values)) < 1e-14


@pytest.mark.slow
def test_the_inverse_function_has_the_derivatives_of_an_inverse():
    f = sj.activation("tanh").derive()
    step = sp.Rational(1, 10**6)
    for symbol, at in ((m, {m: sp.I / 5, q: sp.S.One}), (q, {m: sp.I / 5, q: sp.S.One})):
        above, below = (f.inverse_mgf.subs(at | {symbol: at[symbol] + s}) for s in (step, -step))
        expected = (complex(above) - complex(below)) / 2e-6
        assert complex(f.inverse_mgf.diff(symbol).subs(at)) == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize(
    ("network", "degree"),
    [
        (sj.Network("leaky_relu(x, 1/2)", 3, 2), 2),
        (sj.Network("leaky_relu(x, 1/2)", 2, 2, weights="orthogonal"), 2),
        (sj.Network("leaky_relu(x, 1/3)", 2, 1, widths=[2, 3, 1]), 4),
        (sj.Network(["leaky_relu(x, 1/2)", "2*leaky_relu(x, 1/2)"]), 2),  # the resultant has degree 4
        (sj.Network(["abs(x)", "relu", "leaky_relu(x, -1/2)"]), 2),
    ],
    ids=repr,
)
def test_the_polynomial_is_irreducible_and_vanishes_on_the_moments(network, degree):
    d = network.derive()
    polynomial = sp.Poly(d.polynomial(), m, z)
    assert polynomial.degree(z) == degree and [power for _, power in polynomial.factor_list()[1]] == [1]
    series = sp.Poly([*reversed(d.moments(8)), 0], z)
    value = sum((c * series**i * sp.Poly(z**j, z) for (i, j), c in polynomial.terms()), sp.Poly(0, z))
    assert value.rem(sp.Poly(z**9, z)).is_zero


def test_the_polynomial_takes_irrational_masses_and_symbols():
    network = sj.Network("Piecewise((x/2, x < 0), (x, x < 1), (2*x - 1, True))", 2, 0.5)
    d = network.derive()
    terms = d.evaluate(sp.Add.make_args(d.polynomial()), z=0.1j, m=network.spectrum().mgf(0.1j))
    assert abs(sum(terms)) < 1e-11 * max(map(abs, terms))
    symbolic = sj.Network("leaky_relu(x, a)", 2, weight_var).derive()
    ratio = (
        symbolic.polynomial().subs(dict.fromkeys(symbolic.symbols, 3))
        / sj.Network("leaky_relu(x, 3)", 2, 3).derive().polynomial()
    )
    assert sp.cancel(ratio).is_Rational


def test_a_smooth_activation_has_no_polynomial_edges_or_density():
    d = sj.Network("tanh", 2).derive()
    for call, remedy in ((d.polynomial, "mgf"), (d.edges, "intervals"), (d.density, "pdf")):
        with pytest.raises(sj.NoClosedForm, match=remedy):
            call()


def test_symbolic_variances_pass_through_every_layer():
    d = pickle.loads(pickle.dumps(sj.Network("erf", 3, weight_var, bias_var).derive()))
    moment = pickle.loads(pickle.dumps(d.moment(2)))
    assert moment.free_symbols == {weight_var, bias_var}

    def numerical(value):
        return sj.Network("erf", 3, value, 0.1).spectrum().moment(2)

    assert float(moment.subs({weight_var: 2, bias_var: 0.1})) == pytest.approx(numerical(2), rel=1e-12)
    quotient = (numerical(2.0001) - numerical(1.9999)) / 2e-4
    assert d.evaluate(moment.diff(weight_var), weight_var=2, bias_var=0.1) == pytest.approx(quotient, rel=1e-6)


def test_evaluate_solves_for_a_symbolic_fixed_point():
    critical = sj.Network.critical("tanh", L, bias_var).derive()
    expected = sj.Network.critical("tanh", 32, 0.05).spectrum().variance(digits=30)
    assert abs(critical.evaluate(critical.variance(), L=32, bias_var=0.05, digits=30) - expected) < 1e-28
    fixed = sj.Network("tanh", L, weight_var, bias_var, "fixed_point").derive()
    expected = sj.Network("tanh", 3, 2, 0.1, "fixed_point").spectrum().mean()
    assert fixed.evaluate(fixed.mean(), depth=3, weight_var=2, bias_var=0.1) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("name", ["erf", "gelu", "hard_tanh", "tanh"])
def test_the_critical_curve_passes_through_the_critical_points(name):
    point, d = sj.critical_point(name, bias_var=0.3, digits=30), sj.Network.critical(name, L, q=q).derive()
    with mpmath.workdps(30):
        weight, bias = d.evaluate(d.critical_curve(), q=point.q, digits=30)
        assert abs(weight - point.weight_var) + abs(bias - mpmath.mpf("0.3")) < 1e-28


def test_a_million_layers_cost_nothing():
    network = sj.Network("relu", 10**6, 2.0001)
    d = network.derive()
    assert "**1000000" in str(d.equation)
    assert d.evaluate(d.moment(3)) == pytest.approx(network.spectrum().moment(3), rel=1e-10)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"L": 2.5, "a": 0}, "whole number"),
        ({"L": 2}, "unbound symbol a"),
        ({"L": 2, "a": 0, "b": 1}, "no symbol 'b'"),
        ({"L": 2, "a": 3}, "assume"),
        ({"L": [1, 2], "a": [0, 0, 0]}, "one shape"),
    ],
)
def test_bad_values_are_named(values, message):
    d = sj.Network("Max(x, a*x)", L).derive()
    with pytest.raises(sj.InputError, match=message):
        d.evaluate(d.moment(2), **values)


def test_arrays_of_values_give_arrays():
    d = sj.Network("relu", L, 2).derive()
    assert d.evaluate(d.moment(2), L=[[1, 2], [3, 4]]).tolist() == [[3, 5], [7, 9]]


def test_a_derivation_is_made_again_at_values():
    d = sj.Network("relu", L, weight_var).derive()
    assert d.subs(L=3, weight_var=2).equation == sp.Eq(m, z * (1 + m) * (1 + 2 * m) ** 3)
    assert d.subs(d.mean(), {L: 2, "weight_var": 4}) == 4
    assert sj.Network("leaky_relu(x, a)", 2).derive().subs(a=0).atoms() == [(0, sp.S.Half)]
    with pytest.raises(sj.InputError, match="positive"):
        d.subs(d.mean(), weight_var=-q)
