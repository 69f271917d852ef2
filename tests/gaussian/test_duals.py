"""E φ(u) φ(v), against closed forms and against nested quadrature that shares no code with symjac."""

import math

import mpmath
import numpy as np
import pytest
from scipy import integrate, special

import symjac as sj
from symjac.errors import LostPrecision
from symjac.gaussian.dual.correlation import Correlation
from symjac.gaussian.dual.pairs import Pairs
from symjac.gaussian.dual.profile import profile
from symjac.numerics.float64 import FLOAT

CORRELATIONS = np.array([-1, -1 + 1e-9, -0.99, -0.4, 0, 1e-3, 0.7, 0.98, 0.9999, 1 - 1e-9, 1])
VARIANCES = [(1, 1), (0.25, 4), (2.0**-20, 2.0**-18), (256, 256), (64, 2.0**-6)]


def relu_dual(q_u, q_v, cov, slope):
    angle = mpmath.acos(cov / mpmath.sqrt(q_u * q_v))
    if slope:
        return (mpmath.pi - angle) / (2 * mpmath.pi)
    return (mpmath.sqrt(q_u * q_v - cov**2) + (mpmath.pi - angle) * cov) / (2 * mpmath.pi)


def erf_dual(q_u, q_v, cov, slope):
    product = (1 + 2 * q_u) * (1 + 2 * q_v)
    if slope:
        return 4 / mpmath.pi / mpmath.sqrt(product - 4 * cov**2)
    return 2 / mpmath.pi * mpmath.asin(2 * cov / mpmath.sqrt(product))


def sin_dual(q_u, q_v, cov, slope):
    return mpmath.exp(-(q_u + q_v) / 2) * (mpmath.cosh if slope else mpmath.sinh)(cov)


def exact_values(form, q_u, q_v, covs, slope):
    with mpmath.workdps(80):
        return [form(*(mpmath.mpf(str(value)) for value in (q_u, q_v, cov)), slope) for cov in covs]


@pytest.mark.parametrize("method", ["auto", "quadrature"])
@pytest.mark.parametrize("slope", [False, True])
@pytest.mark.parametrize(("name", "form"), [("relu", relu_dual), ("erf", erf_dual)])
@pytest.mark.parametrize(("q_u", "q_v"), VARIANCES)
def test_duals_match_closed_forms_up_to_both_ends(name, form, q_u, q_v, slope, method):
    phi = sj.activation(name)
    q_u, q_v = (mpmath.mpf(q) for q in (q_u, q_v))
    covs = [mpmath.mpf(rho) * mpmath.sqrt(q_u * q_v) for rho in CORRELATIONS]
    if (name, method, slope) == ("relu", "quadrature", False) and q_u != 1:
        del covs[1]  # 1e-14 of its integrand, so it takes seconds of multiprecision
    found = (phi.slope_dual if slope else phi.dual)(q_u, q_v, covs, method=method)
    with mpmath.workdps(60):
        expected = [float(form(q_u, q_v, cov, slope)) for cov in covs]
    np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-50)


@pytest.mark.parametrize("method", ["auto", "quadrature"])
def test_a_dual_far_below_its_integrand_keeps_its_digits(method):
    found = sj.activation("sin").dual(30, 30, [1, 29.5], method=method)
    np.testing.assert_allclose(found, np.array(exact_values(sin_dual, 30, 30, [1, 29.5], False), float), 1e-10)


def clipped_mean(centre, deviation):
    """E hard_tanh(centre + deviation γ)."""

    def ramp(at):
        return at * special.ndtr(at / deviation) + deviation * math.exp(-((at / deviation) ** 2) / 2) / math.sqrt(
            2 * math.pi
        )

    return ramp(centre + 1) - ramp(centre - 1) - 1


def elu_mean(centre, deviation):
    z = centre / deviation
    below = math.exp(centre + deviation**2 / 2 + special.log_ndtr(-z - deviation)) - special.ndtr(-z)
    return centre * special.ndtr(z) + deviation * math.exp(-z * z / 2) / math.sqrt(2 * math.pi) + below


@pytest.mark.parametrize(
    ("name", "function", "smoothed", "kinks"),
    [
        ("hard_tanh", lambda u: min(1, max(-1, u)), clipped_mean, [-1, 1]),
        ("elu", lambda u: u if u > 0 else math.expm1(u), elu_mean, [0]),
    ],
)
@pytest.mark.parametrize(("q_u", "q_v"), [(1, 1), (0.3, 2), (40, 40), (25, 26)])
@pytest.mark.parametrize("rho", [-0.9999, -0.9, 0.3, 0.97, 0.9995, 1 - 1e-7])
def test_kinked_duals_match_the_conditional_expectation(name, function, smoothed, kinks, q_u, q_v, rho):
    first, second, spread = math.sqrt(q_u), math.sqrt(q_v), math.sqrt(1 - rho**2)
    cuts = {k / first for k in kinks} | {k / second / rho + j * spread for k in kinks for j in (-8, -2, 0, 2, 8)}
    expected, _ = integrate.quad(
        lambda z: function(first * z) * smoothed(rho * second * z, second * spread) * math.exp(-z * z / 2),
        -12,
        12,
        points=[cut for cut in cuts if abs(cut) < 12],
        epsabs=0,
        epsrel=1e-12,
        limit=300,
    )
    found = sj.activation(name).dual(q_u, q_v, rho * first * second)
    assert found == pytest.approx(expected / math.sqrt(2 * math.pi), rel=1e-10)


@pytest.mark.parametrize(
    ("formula", "function", "q"),
    [
        ("tanh", np.tanh, 9),
        ("tanh(20*(x - 1))", lambda u: np.tanh(20 * (u - 1)), 1),
        ("exp(-x^2)", lambda u: np.exp(-u * u), 400),
        ("x*exp(-(x - 3)^4)", lambda u: u * np.exp(-((u - 3) ** 4)), 4),
        ("tanh(x) + sin(9*x)/5", lambda u: np.tanh(u) + np.sin(9 * u) / 5, 2),
    ],
)
def test_steep_and_oscillating_duals_match_a_fine_grid(formula, function, q):
    z = np.linspace(-8.5, 8.5, 2501)
    for rho in (-0.4, 0.995):
        exponent = (z[:, None] ** 2 + z**2 - 2 * rho * np.outer(z, z)) / (2 * (1 - rho**2))
        density = np.exp(-exponent) * (z[1] - z[0]) ** 2 / (2 * np.pi * math.sqrt(1 - rho**2))
        expected = function(math.sqrt(q) * z) @ density @ function(math.sqrt(1.21 * q) * z)
        assert sj.activation(formula).dual(q, 1.21 * q, 1.1 * q * rho) == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize(("name", "form"), [("relu", relu_dual), ("erf", erf_dual)])
@pytest.mark.parametrize(("method", "digits"), [("auto", 60), ("quadrature", 22)])
def test_duals_have_all_their_digits(name, form, method, digits):
    covs = ["0.3", "1.999999999999"]
    found = sj.activation(name).slope_dual(1, 4, covs, digits=digits, method=method)
    with mpmath.workdps(80):
        for value, expected in zip(found, exact_values(form, 1, 4, covs, True), strict=True):
            assert abs(value / expected - 1) < 10.0**-digits


@pytest.mark.parametrize("cov", ["-1.1", "0.2", "1.96", "1.9999999"])
def test_a_slope_with_poles_matches_an_integral_of_the_voigt_profile(cov):
    found = sj.activation("atan(x)").slope_dual(4, 1, cov, digits=30)
    with mpmath.workdps(40):
        rho = mpmath.mpf(cov) / 2
        width = mpmath.sqrt(2 - 2 * rho**2)

        def integrand(z):
            w = (1 - 1j * rho * z) / width
            voigt = (mpmath.exp(w * w) * mpmath.erfc(w)).real * mpmath.sqrt(mpmath.pi) / width
            return 2 * voigt * mpmath.npdf(z) / (1 + 4 * z * z)

        expected = mpmath.quad(integrand, [0, 0.5, 1, 2, 4, 8, 14], method="gauss-legendre", maxdegree=4)
        assert abs(found / expected - 1) < 1e-30


@pytest.mark.parametrize("q", [2.0**12, 2.0**24, 2.0**130])
@pytest.mark.parametrize("slope", [False, True])
def test_duals_at_huge_variances_match_the_closed_form(q, slope):
    rho, variances = np.array([-0.99, 0.3, 0.999, 1 - 2.0**-20]), np.full(4, q)
    with FLOAT.working() as ar:
        formula = sj.activation("erf").formula
        found, sizes = Pairs(ar, formula, "quadrature").products(variances, 4 * variances, Correlation.of(rho), slope)
    with mpmath.workdps(80):
        expected = [float(erf_dual(mpmath.mpf(q), 4 * q, mpmath.mpf(2 * q * r), slope)) for r in rho]
    np.testing.assert_allclose(found / sizes, expected / sizes, rtol=0, atol=1e-13)


def test_a_steep_dual_keeps_ten_digits_close_to_one():
    q, cov = 1e7, 2e7 * (1 - 2.0**-20)
    expected = float(exact_values(erf_dual, q, 4 * q, [cov], True)[0])
    assert sj.activation("erf").slope_dual(q, 4 * q, cov) == pytest.approx(expected, rel=1e-10, abs=0)


@pytest.mark.slow
def test_a_kink_far_beyond_one_variance_keeps_the_digits_of_a_tiny_dual():
    found = sj.activation("Max(x - 4, 0)").slope_dual("0.01", 1, "0.09", digits=15)
    with mpmath.workdps(30):  # P(u > 4, v > 4), given u = 4 + t/400

        def integrand(t):
            z = 40 + t / 40
            return mpmath.exp(800 - z * z / 2) * mpmath.ncdf((9 * z - 40) / mpmath.sqrt(19))

        expected = mpmath.quad(integrand, [0, 10, 100]) * mpmath.npdf(40) / 40
        assert abs(found / expected - 1) < 1e-15


def test_mass_that_underflows_float64_is_left_to_a_longer_arithmetic():
    with FLOAT.working() as ar, pytest.raises(LostPrecision):
        profile(ar, sj.activation("Max(x - 4, 0)").formula, 0.01)


def test_a_variable_of_variance_zero_is_a_constant():
    phi = sj.activation("softplus")
    assert phi.dual(0, 2, 0) == pytest.approx(math.log(2) * phi.mean(2), rel=1e-12)
    assert sj.activation("tanh").dual([0, 1], 1, 0).tolist() == [0, 0]


def test_arguments_broadcast():
    found = sj.activation("tanh").dual([[1], [2]], [1, 2, 3], 0.5)
    assert found.shape == (2, 3)
    assert found[0, 1] == pytest.approx(found[1, 0], rel=1e-13)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((1, 1, 1.001), "cov must lie"), ((-1, 1, 0), "variances"), (([1, 2], [1, 2, 3], 0), "broadcast")],
)
def test_an_impossible_pair_is_refused(arguments, message):
    with pytest.raises(sj.InputError, match=message):
        sj.activation("tanh").dual(*arguments)


def on_graded_panels(function, q, centre, width):
    """Nodes z and weights × function(√q z), on panels that narrow towards x = centre."""
    cuts = np.union1d(np.linspace(-10, 10, 401), (centre + width * np.linspace(-12, 12, 49)) / math.sqrt(q))
    nodes, weights = np.polynomial.legendre.leggauss(8)
    half = np.diff(cuts)[:, None] / 2
    z = (cuts[:-1, None] + half * (1 + nodes)).ravel()
    return z, (half * weights).ravel() * function(math.sqrt(q) * z)


@pytest.mark.parametrize("digits", [None, 12])
@pytest.mark.parametrize(("q_v", "rho"), [(1, 0.5), (2, -0.9), (1, 0.99), (1.1, 0.99)])
def test_a_narrow_bump_behind_an_inner_function_is_not_missed(q_v, rho, digits):
    def function(u):
        return u + np.exp(-1e6 * (np.tanh(u) - 0.3) ** 2)

    (y, f), (z, g) = (on_graded_panels(function, q, math.atanh(0.3), 1e-3) for q in (1, q_v))
    density = np.exp(-(y[:, None] ** 2 + z**2 - 2 * rho * np.outer(y, z)) / (2 * (1 - rho**2)))
    expected = f @ density @ g / (2 * np.pi * math.sqrt(1 - rho**2))
    found = sj.activation("x + exp(-1e6*(tanh(x) - 0.3)^2)").dual(1, q_v, rho * math.sqrt(q_v), digits=digits)
    assert float(found) == pytest.approx(expected, rel=1e-11)


def test_a_product_that_underflows_is_not_taken_for_zero():
    with pytest.raises(sj.PrecisionError):
        sj.activation("exp(-1000*(x - 1)^2)").dual(1, 1, -1)  # about 1e-870


def test_a_result_does_not_depend_on_earlier_calls():
    phi, covs = sj.activation("softsign(x - 1/3)"), np.linspace(1.2, 1.22, 40)
    first = phi.dual(1, 1.5, 1.21), phi.dual(1, 1.5, covs)
    phi.dual(1.1, 1.4, covs), phi.slope_dual(1, 1, covs - 0.3), phi.dual(1, 1.5, 1, digits=12)
    assert first[0] == phi.dual(1, 1.5, 1.21) and np.array_equal(first[1], phi.dual(1, 1.5, covs))
