"""Means of users' own expressions, and Hermite coefficients."""

import mpmath as mp
import numpy as np
import pytest
import sympy as sp
from named_definitions import DEFINITIONS

import symjac as sj


def mean(function, q, kinks=()):
    cuts = sorted({*(k * mp.sqrt(q) for k in range(-14, 15, 2)), *kinks})
    return mp.quad(lambda v: function(v) * mp.npdf(v, 0, mp.sqrt(q)), cuts, method="gauss-legendre")


def test_a_second_derivative_matches_mpmath_to_thirty_digits():
    with mp.workdps(36):
        expected = mean(lambda v: (2 * mp.tanh(v) * mp.sech(v) ** 2) ** 2, mp.mpf("0.7"))
        assert abs(sj.activation("tanh").expect("phi''^2", 0.7, digits=30) / expected - 1) < 1e-30


@pytest.mark.parametrize(
    "name", ["gelu", "selu", "hard_tanh", "hard_swish", "relu(x - 1) + x/3", "min(softplus(x), 1)"]
)
def test_steins_identity_holds_with_the_deltas(name):
    """E x g(x) = q E g'(x), for g = φ φ' and for g = φ'³, which jumps."""
    phi, q = sj.activation(name), np.array([0.3, 2.5])
    assert phi.expect("q*(phi'^2 + phi*phi'')", q) == pytest.approx(phi.expect("x*phi*phi'", q), rel=1e-10)
    assert phi.expect("(3*x*phi'^2*φ″ + phi'^3)*q", q) == pytest.approx(phi.expect("x^2*phi'^3", q), rel=1e-10)


def test_an_integrand_may_have_kinks_and_jumps_of_its_own():
    assert sj.activation("tanh").expect("phi > 1/2", 4) == pytest.approx(float(mp.ncdf(-mp.atanh(0.5) / 2)), rel=1e-12)
    assert sj.activation("linear").expect("abs(phi(x))") == pytest.approx(np.sqrt(2 / np.pi), rel=1e-12)


def test_an_integrands_kink_may_fall_on_either_side_of_the_activations():
    q = np.array([0.25, 4])
    expected = [float(mp.ncdf(-max(1, 1 / mp.sqrt(v)))) for v in q]
    assert sj.activation("relu(x - 1)").expect("phi'*(x > sqrt(q))", q) == pytest.approx(expected, rel=1e-12)
    form = sj.activation("relu").derive().expect("phi*max(x - b, 0)")
    assert form.subs({s: -1 for s in form.free_symbols if s.name == "b"}) is sp.nan


def test_sympy_expressions_and_exact_zeros():
    phi, v = sj.activation("tanh"), sp.Symbol("x")
    assert phi.expect(sp.Function("phi")(v).diff(v) ** 2) == pytest.approx(phi.slope_moment(1), rel=1e-12)
    assert (phi.expect("phi''"), phi.expect("phi' + phi^2 - 1", digits=20)) == (0, 0)


@pytest.mark.parametrize(
    ("name", "text", "pattern"),
    [
        ("relu", "phi''^2", "delta"),
        ("relu", "phi'''", "delta"),
        ("elu", "phi'''^2", "delta"),
        ("tanh", "phi(2*x)", "only at x"),
        ("tanh", "a*phi", "symbol a"),
        ("relu", "1/phi", "not finite"),
        ("tanh", "log(phi)", "complex"),
        ("tanh", "exp(x^2)", "infinite"),
        ("tanh", 3, "must be text"),
    ],
)
def test_what_has_no_mean_is_refused(name, text, pattern):
    with pytest.raises(sj.InputError, match=pattern):
        sj.activation(name).expect(text)


@pytest.mark.parametrize(("name", "order"), [("tanh", 3), ("tanh", 15), ("elu", 6), ("hard_swish", 4), ("mish", 0)])
def test_hermite_coefficients_match_mpmath(name, order):
    with mp.workdps(32):
        root = mp.sqrt(mp.mpf("0.7"))
        weight = 1 / mp.sqrt(2**order * mp.factorial(order))
        cuts = sorted({*range(-16, 17), -3 / root, 3 / root})
        expected = weight * mp.quad(
            lambda g: DEFINITIONS[name](root * g) * mp.hermite(order, g / mp.sqrt(2)) * mp.npdf(g),
            cuts,
            method="gauss-legendre",
        )
        assert abs(sj.activation(name).hermite(order, 0.7, digits=20) / expected - 1) < 1e-20
    assert sj.activation(name).hermite(order, [0.7])[0] == pytest.approx(float(expected), rel=1e-10, abs=0)


def test_hermite_coefficients_that_vanish_are_exactly_zero():
    cases = [("tanh", 2), ("gelu", 5), ("relu", 101), ("x^3 - 3*x", 1), ("relu(x - 1)", 4)]
    assert [sj.activation(name).hermite(order) for name, order in cases] == [0] * 5
    assert sj.activation("sigmoid").hermite(0, 0) == 0.5


def test_a_logarithm_is_integrated_through_a_numerical_zero_of_the_slope():
    def slope(v):
        return mp.diff(DEFINITIONS["mish"], v)

    zero = mp.findroot(slope, -1.2)
    with mp.workdps(20):
        expected = mp.quad(lambda v: mp.log(abs(slope(v))) * mp.npdf(v), [-10, -4, zero, 2, 10])
    assert sj.activation("mish").expect("log(abs(phi'))") == pytest.approx(float(expected), rel=1e-10)


@pytest.mark.parametrize("factor", ["(x > 0)", "sign(x)", "(phi > 0)", "phi/x", "1/x", "phi'*(x >= 0)"])
def test_a_delta_times_a_jump_is_refused(factor):
    with pytest.raises(sj.InputError, match="not continuous"):
        sj.activation("relu").expect(f"{factor}*phi''")


@pytest.mark.parametrize(("factor", "limit"), [("(x > -1)", 1), ("sin(x)/x", 1), ("(x == 0)", 0), ("q + abs(x)", 2)])
def test_a_delta_takes_the_limit_of_its_factor(factor, limit):
    assert sj.activation("relu").expect(f"({factor})*phi''", 2) == pytest.approx(limit / (4 * np.pi) ** 0.5, rel=1e-10)
