"""Functions of one law, its expectations, and the law beside samples. The oracles are closed forms and SciPy."""

import math
import pickle

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import symjac as sj
from symjac import laws
from symjac.free.distribution.fractional import log_moments
from symjac.numerics.float64 import FLOAT

QUARTER = laws.marchenko_pastur("1/4")  # on [1/4, 9/4]
LEAKY = sj.Network("Max(x, x/10)", 1, 2).spectrum()  # with a gap at the level 1/2
GATED = laws.deep_orthogonal("1/4", "bernoulli")  # with an atom of mass 3/4 above its density


def over_marchenko_pastur(f, ratio, *kinks):
    ratio = mpmath.mpf(ratio)
    low, high = (1 - mpmath.sqrt(ratio)) ** 2, (1 + mpmath.sqrt(ratio)) ** 2
    density = lambda t: mpmath.sqrt(abs((high - t) * (t - low))) / (2 * mpmath.pi * ratio * t)  # noqa: E731
    return mpmath.quad(lambda t: f(t) * density(t), [low, *kinks, high])


@pytest.mark.parametrize(("a", "b"), [(2, 1), (3, -4), (-2, 1)])
@pytest.mark.parametrize("view", [lambda law: law, sj.Law.singular_values, sj.Law.log, sj.Law.inverse])
def test_an_affine_map_moves_every_quantity(view, a, b):
    base = view(QUARTER)
    law, points = a * base + b, base.icdf([0.01, 0.3, 0.8])
    assert_allclose(law.pdf(a * points + b), base.pdf(points) / abs(a), rtol=1e-9)
    levels = np.array([0.01, 0.3, 0.8] if a > 0 else [0.99, 0.7, 0.2])
    assert_allclose([law.cdf(a * points + b), law.ccdf(a * points + b)], [levels, 1 - levels], rtol=1e-9)
    assert_allclose(law.icdf(levels), a * points + b, rtol=1e-9)
    assert_allclose([law.support(), *law.intervals()], [sorted(a * np.array(base.support()) + b)] * 2, atol=1e-12)
    assert_allclose([law.mean(), law.standard_deviation()], [a * base.mean() + b, abs(a) * base.variance() ** 0.5])
    assert law.cdf([-math.inf, -100, 100, math.inf]).tolist() == [0, 0, 1, 1]


def test_a_reflected_law_keeps_its_atoms_in_the_cdf_and_its_ties_at_the_lower_end():
    relu = 1 - sj.Network("relu", 1, 2).spectrum()
    assert relu.atoms() == [(1, 0.5)]
    assert relu.cdf([0.99, 1]).tolist() == [0.5, 1] and relu.ccdf([0.99, 1]).tolist() == [0.5, 0]
    assert_allclose(relu.icdf([0.5, 0.51, 1]), [1 - (math.sqrt(2) - 1) ** 2, 1, 1])
    assert_allclose([(-LEAKY).median(), float((-LEAKY).median(digits=12))], -LEAKY.intervals()[1][0])
    top = math.exp(0.25)
    assert_allclose((-GATED).cdf([-top - 1e-6, "-exp(1/4)", -top + 1e-6]), [0, 0.75, 0.75])
    assert_allclose((-GATED).icdf([0, 0.3, 0.75]), -top)
    steps = -laws.mixture([0, 1, 3])
    assert steps.cdf([-3, -2, 0]).tolist() == [1 / 3, 1 / 3, 1] and steps.icdf(["1/3", 0.5], digits=5) == [-3, -1]


def test_what_a_shift_brings_to_zero_is_zero_and_what_it_brings_near_zero_is_not():
    assert (QUARTER - "1/4").support() == (0, 2) and (QUARTER - 1).mean() == 0
    assert_allclose((QUARTER - "1/4 + 10^(-40)").support()[0], -1e-40, rtol=1e-10)
    assert_allclose((laws.marchenko_pastur("1/4", "1 + 10^(-40)") - 1).mean(), 1e-40, rtol=1e-10)
    assert_allclose(float((laws.marchenko_pastur() + 1).cdf("1 + 10^(-60)", digits=12)), 2e-30 / math.pi, rtol=1e-10)


def test_the_transforms_of_a_function_of_a_law():
    for law, g in ((1 - 2 * QUARTER, lambda t: 1 - 2 * t), (QUARTER.inverse() - 3, lambda t: 1 / t - 3)):
        for zeta in (0.3 + 0.2j, -2 - 1j, 7):
            expected = complex(over_marchenko_pastur(lambda t, g=g, zeta=zeta: 1 / (g(t) - zeta), 0.25))
            assert_allclose([law.stieltjes(zeta), law.mgf(1 / zeta)], [expected, -1 - zeta * expected], rtol=1e-9)
        assert_allclose(law.stieltjes(-0.7).imag, math.pi * law.pdf(-0.7), rtol=1e-10)
        assert_allclose(law.mgf(-1.5), law.mgf(-1.5 + 1e-12j), rtol=1e-9)
    assert (QUARTER - 1).mgf(0) == 0
    assert_allclose((QUARTER - 1).mgf(1e-30), 0.25e-60, rtol=1e-10)


@pytest.mark.parametrize("y", [0, 0.1, -3, 0.4 + 0.8j, 1.5])
def test_the_r_transform_has_its_closed_forms(y):
    assert_allclose((2 * QUARTER - 5).r_transform(y), 2 / (1 - y / 2) - 5, rtol=1e-10)
    coin = 2 * laws.bernoulli("1/2") - 1
    assert_allclose(coin.r_transform(y), 2 * y / (1 + np.sqrt(1 + 4 * y * y)), rtol=1e-10)


def test_the_r_transform_inverts_the_stieltjes_transform():
    law = sj.Network("leaky_relu(x, 1/2)", 2, 1.5).spectrum()
    with mpmath.workdps(40):
        for zeta in (mpmath.mpc(1, 0.5), mpmath.mpf(-0.5)):
            y = -law.stieltjes(zeta, digits=32)
            assert abs(law.r_transform(y, digits=28) + 1 / y - zeta) < 1e-26


def test_the_semicircle_has_its_closed_forms():
    law, known = laws.semicircle(4, 1), stats.semicircular(1, 4)
    points, levels = np.array([-4, -2.9, 0, 1, 4.5, 6]), [0, 0.01, 0.5, 0.9, 1]
    assert_allclose([law.pdf(points), law.cdf(points)], [known.pdf(points), known.cdf(points)], rtol=1e-10)
    assert_allclose(law.icdf(levels), known.ppf(levels), rtol=1e-9)
    centred = laws.semicircle()
    assert_allclose([centred.moment(k) for k in range(1, 7)], [0, 1, 0, 2, 0, 5], rtol=1e-12)
    assert centred.median() == centred.expect("sin(x)") == centred.r_transform(0) == 0
    assert_allclose(
        [centred.expect("abs(x)"), centred.stieltjes(0), centred.r_transform(0.3j)], [8 / 3 / math.pi, 1j, 0.3j]
    )
    assert_allclose(laws.semicircle(1, "10^(-30)").median(), 1e-30, rtol=1e-10)


@pytest.mark.parametrize("degree", [2, 3, 5])
def test_free_coins_add_up_to_the_arcsine_and_kesten_mckay_laws(degree):
    coin, points = 2 * laws.bernoulli("1/2") - 1, np.array([-1.9, 0, 0.3, 1.5])
    known = degree * np.sqrt(4 * (degree - 1) - points**2) / (2 * np.pi * (degree**2 - points**2))
    assert_allclose(sj.free_sum(*[coin] * degree).pdf(points), known, rtol=1e-10)
    assert_allclose((degree * coin.compress(f"1/{degree}")).pdf(points), known, rtol=1e-10)


def test_two_free_projections_give_wachters_law():
    p, t, points = 0.3, 0.2, np.array([0.05, 0.3, 0.7])
    low, high = ((math.sqrt(p * (1 - t)) + side * math.sqrt(t * (1 - p))) ** 2 for side in (-1, 1))
    known = np.sqrt((high - points) * (points - low)) / (2 * np.pi * points * (1 - points))
    assert_allclose(sj.free_product(laws.bernoulli(p), laws.bernoulli(t)).pdf(points), known, rtol=1e-10)
    assert_allclose(laws.bernoulli(p).compress(t).pdf(points), known / t, rtol=1e-10)


def test_a_difference_a_shift_and_a_product_nest_as_matrices_do():
    rng, n = np.random.default_rng(0), 400
    a, b, c, d = (rng.standard_normal((n, k * n)) / math.sqrt(k * n) for k in (1, 4, 4, 1))
    inner = a @ a.T - 2 * b @ b.T + (d + d.T) / math.sqrt(2)
    law = sj.free_sum(laws.marchenko_pastur(), -2 * QUARTER, laws.semicircle())
    assert law.compare(np.linalg.eigvalsh(inner)).distance < 0.015
    root = np.linalg.cholesky(c @ c.T)
    outer = np.linalg.eigvalsh(root.T @ (inner + 7 * np.eye(n)) @ root)
    assert sj.free_product(law + 7, QUARTER).compare(outer).distance < 0.015
    assert (law + 7).inverse().compare(1 / (np.linalg.eigvalsh(inner) + 7)).distance < 0.015


def test_the_deep_residual_law_has_its_edges():
    c = 0.7
    r = math.sqrt(c * (2 + c))
    assert_allclose(laws.deep_residual(c).support(), [(1 + c + s) * math.exp(s) for s in (-r, r)], rtol=1e-10)


def test_an_inverse_wishart_factor_gives_fishers_law():
    c, d, points = 0.5, 0.25, np.array([0.2, 1, 5])
    law = sj.free_product(laws.marchenko_pastur(c), laws.marchenko_pastur(d).inverse())
    low, high = (((1 + side * math.sqrt(c + d - c * d)) / (1 - d)) ** 2 for side in (-1, 1))
    density = lambda t: (1 - d) * np.sqrt((high - t) * (t - low)) / (2 * math.pi * t * (c + d * t))  # noqa: E731
    assert_allclose(law.pdf(points), density(points), rtol=1e-10)
    assert_allclose(law.support(), (low, high), rtol=1e-10)
    assert_allclose(
        law.cdf(points), [float(mpmath.quad(lambda t: density(float(t)), [low, at])) for at in points], rtol=1e-8
    )
    assert_allclose(law.mean(), 1 / (1 - d), rtol=1e-12)


def test_atoms_and_densities_can_be_inverted_and_moved_inside_a_product():
    for made, written in (
        (laws.mixture([1, 4]).inverse(), laws.mixture([1, "1/4"])),
        (4 - laws.mixture([1, 4]), laws.mixture([3, 0])),
        (laws.from_density(1, (1, 2)) - 1, laws.from_density(1, (0, 1))),
        (laws.from_density(1, (1, 2)).inverse(), laws.from_density("1/x^2", ("1/2", 1))),
    ):
        assert_allclose(*(sj.free_product(law, QUARTER).cdf([0.6, 1]) for law in (made, written)), rtol=1e-10)


@pytest.mark.parametrize(
    ("formula", "f", "kinks"),
    [
        ("log(1 + x)", lambda t: mpmath.log(1 + t), ()),
        ("abs(x - 1)", lambda t: abs(t - 1), (1,)),
        ("Piecewise((x, x > 2), (0, True))", lambda t: t * (t > 2), (2,)),
        ("exp(-1e4*(x - 1.5)^2)", lambda t: mpmath.exp(-1e4 * (t - 1.5) ** 2), (1.4, 1.47, 1.5, 1.53, 1.6)),
    ],
)
def test_an_expectation_is_the_integral_against_the_density(formula, f, kinks):
    ratio = 0.25 if len(kinks) > 1 else 1
    law = laws.marchenko_pastur(ratio)
    with mpmath.workdps(60):
        expected = over_marchenko_pastur(f, ratio, *kinks)
        assert abs(law.expect(formula, digits=25) / expected - 1) < 1e-24
    assert_allclose(law.expect(formula), float(expected), rtol=1e-10)


@pytest.mark.parametrize(
    "law",
    [
        LEAKY,
        GATED,
        sj.Network("tanh", 6, 2).spectrum(),
        pytest.param(sj.Network("Max(x, 0)^2").spectrum(), marks=pytest.mark.slow),
        -GATED.singular_values(),
    ],
    ids=["gap", "atom", "deep", "unbounded", "reflected"],
)
def test_the_expectation_of_a_polynomial_is_a_sum_of_moments(law):
    assert_allclose(law.expect("abs(1 + x + λ^2)"), 1 + law.mean() + law.moment(2), rtol=1e-10)  # by quadrature


def test_an_expectation_under_one_diagonal_is_taken_in_its_own_variable():
    gelu = sj.Network("gelu", 1, 2, weights="orthogonal").spectrum()  # its density is infinite at an inner point
    assert_allclose(gelu.expect("x*abs(x)"), gelu.moment(2), rtol=1e-10)
    bumps = laws.from_density("exp(-x)/2 + exp(-(x-200)^2/2)/sqrt(8*pi)", (0, "oo"))
    assert_allclose([bumps.expect("Max(x, 100)"), (1 - bumps).expect("Min(x, 2)")], [150, -99.5], rtol=1e-10)
    assert_allclose(
        laws.slope_law("x^2/2").singular_values().expect("Min(x, 1)"),
        2 * (stats.norm.pdf(0) - stats.norm.pdf(1) + stats.norm.sf(1)),
        rtol=1e-10,
    )


def test_expectations_over_atoms_take_the_value_at_the_atom():
    assert laws.mixture([0, 1, 2]).expect("Piecewise((3, x >= 1), (0, True))") == 2
    assert_allclose(laws.mixture(range(100)).expect("Piecewise((x, x >= 90), (0, True))"), 9.45)
    assert_allclose(laws.marchenko_pastur(2).log().expect("exp(x)"), 1, rtol=1e-10)


def test_real_moments_of_marchenko_pasturs_law():
    for order in (0.5, 1.0001, 2.25, -0.3, -1, -2.5):
        assert_allclose(QUARTER.moment(order), float(over_marchenko_pastur(lambda t, k=order: t**k, 0.25)), rtol=1e-10)
    square = laws.marchenko_pastur()  # E λ^s = 4^s Γ(s + 1/2)/(√π Γ(s + 2))
    for order in (-0.3, "sqrt(2)"):
        s = mpmath.sqrt(2) if order == "sqrt(2)" else order
        assert_allclose(square.moment(order), float(4**s * mpmath.gamma(s + 0.5) / mpmath.gamma(s + 2)) / math.pi**0.5)
    assert square.moment("-1/2") == square.inverse().mean() == laws.marchenko_pastur(2).moment(-0.1) == math.inf
    assert_allclose((2 * QUARTER + 1).moment(-0.5), float(over_marchenko_pastur(lambda t: (2 * t + 1) ** -0.5, 0.25)))


@pytest.mark.parametrize(("activation", "widths"), [("gelu", [1, 1, 1]), ("elu", [3, 2, 1]), ("2*x + sin(x)", [1, 1])])
def test_the_mean_logarithm_adds_over_the_factors(activation, widths):
    law = sj.Network(activation, widths=widths, weight_var=2).spectrum()
    with FLOAT.working():
        assert_allclose(law.log().mean(), log_moments(FLOAT, law.spectrum, 1)[0], rtol=1e-10)


def test_mean_logarithms_in_closed_form():
    network = sj.Network("elu", 10, 4)  # log K = 2 min(x, 0)
    expected = sum(math.log(4) - 1 - math.sqrt(2 * q / math.pi) for q in network.variances())
    assert_allclose(network.spectrum().log().mean(), expected, rtol=1e-10)
    assert laws.deep_residual("1/3").log().mean() == 0 and GATED.log().mean() == -math.inf


@pytest.mark.parametrize("order", ["-0.49", "-0.4999999"])
def test_a_moment_just_short_of_divergence(order):
    with mpmath.workdps(30):
        s = mpmath.mpf(order)
        expected = 4**s * mpmath.gamma(s + 0.5) / mpmath.gamma(s + 2) / mpmath.sqrt(mpmath.pi)
    assert_allclose(laws.marchenko_pastur().moment(order), float(expected), rtol=1e-10)


def test_a_function_may_be_singular_inside_the_support():
    assert_allclose(laws.semicircle().expect("log(abs(x))"), -0.5, rtol=1e-10)
    assert laws.semicircle().moment(-2) == math.inf


@pytest.mark.slow
def test_a_function_may_be_singular_at_a_hard_edge():
    arcsine = sj.free_sum(*[2 * laws.bernoulli("1/2") - 1] * 2)
    assert_allclose((arcsine / 3).expect("log(2/3 - x)"), -math.log(3), rtol=1e-10)
    assert_allclose((arcsine + 2).moment(-0.49), 4**-0.49 * math.gamma(0.01) / math.gamma(0.51) / math.pi**0.5, 1e-10)
    assert (arcsine + 2).moment(-0.6) == math.inf
    assert_allclose((laws.semicircle() + 2).inverse().mean(), 1, rtol=1e-10)


def test_an_expectation_passes_a_cusp():
    law = sj.free_sum(2 * laws.bernoulli("1/2") - 1, laws.semicircle())
    assert_allclose(law.expect("Max(x, -3)^2"), 2, rtol=1e-10)


def test_a_signed_law_with_a_gap_at_zero_has_whole_negative_moments():
    law = sj.free_sum(2 * laws.bernoulli("1/2") - 1, laws.semicircle("1/10"))
    assert_allclose(law.moment(-2), 1 / (1 - 1 / 10), rtol=1e-10)  # -G'(0), from G(z) = G_coin(z - G/10)


def test_a_fractional_moment_of_several_slope_laws_has_its_digits():
    law = sj.Network("tanh", 2, 1.5, 0.1).spectrum().singular_values()
    assert_allclose(float(law.mean(digits=15)), law.expect("x"), rtol=1e-12)


def test_negative_moments_are_finite_where_the_density_vanishes_at_zero():
    tanh, ramp = laws.slope_law("tanh"), laws.from_density("2*x", (0, 1))
    assert_allclose(tanh.moment(-1), (math.exp(8) + 4 * math.exp(2) + 3) / 8, rtol=1e-10)  # E cosh⁴
    assert_allclose([ramp.moment(-1), sj.free_product(ramp, QUARTER).moment(-1)], [2, 8 / 3], rtol=1e-10)
    assert laws.from_density(1, (0, 1)).moment(-1) == laws.slope_law("x - tanh(x)").moment(-0.25) == math.inf
    assert_allclose(laws.slope_law("x^2/2").moment(-0.4), 2**-0.4 * math.gamma(0.1) / math.pi**0.5, rtol=1e-10)


def test_a_law_below_zero_has_whole_negative_moments():
    assert_allclose(
        [(laws.semicircle() - 3).moment(-1), (laws.mixture([0, 3]) - 1).moment(-1)], [(5**0.5 - 3) / 2, -0.25]
    )


def test_draws_follow_the_law_and_its_atom():
    law = sj.Network("relu", 2, 2).spectrum()
    draws = law.sample(4000, seed=0)
    assert_allclose(draws[:5], law.sample(5, seed=0), rtol=1e-10)
    assert np.mean(draws == 0) == pytest.approx(0.5, abs=0.03) and draws.mean() == pytest.approx(1, abs=0.1)
    assert_allclose(
        QUARTER.compare(QUARTER.sample(500, seed=1)).distance,
        stats.kstest(QUARTER.sample(500, seed=1), QUARTER.cdf).statistic,
    )


@pytest.mark.parametrize(
    ("view", "convert"), [(lambda law: law, lambda v: v), (sj.Law.singular_values, np.sqrt), (sj.Law.log, np.log)]
)
def test_a_comparison_respects_atoms_and_rounding(view, convert):
    rng = np.random.default_rng(0)
    jacobian = (np.arange(600)[:, None] % 2) * rng.standard_normal((600, 600)) * math.sqrt(2 / 600)
    jacobian = np.linalg.qr(rng.standard_normal((600, 600)))[0] @ jacobian
    samples = convert(np.abs(np.linalg.eigvalsh(jacobian @ jacobian.T)))  # half of them are rounding noise
    right, wrong = (view(sj.Network("relu", 1, weight_var).spectrum()).compare(samples) for weight_var in (2, 4))
    assert right.distance < 0.01 < 0.1 < wrong.distance
    assert convert(1) < wrong.location < convert(6)


def test_scipy_takes_a_law_for_a_distribution():
    frozen = (law := laws.marchenko_pastur(2)).to_scipy()
    assert (frozen.cdf(0), frozen.ppf(0.3)) == (0.5, 0)
    assert_allclose([frozen.mean(), frozen.var(), frozen.moment(3), frozen.sf(1)], [1, 2, 11, 1 - frozen.cdf(1)])
    assert_allclose(frozen.expect(math.cos, epsabs=1e-5), law.expect("cos(x)"), atol=1e-5)
    assert laws.mixture([0, 1, 2]).to_scipy().expect(lb=1, conditional=True) == pytest.approx(1.5)
    _, (slope, _, correlation) = stats.probplot(
        sj.Network("linear", widths=[4, 1]).simulate(200, seed=0), dist=QUARTER.to_scipy()
    )
    assert slope == pytest.approx(1, abs=0.03) and correlation > 0.999


def test_scipy_gets_its_upper_tail_and_central_moments_without_cancellation():
    assert_allclose(laws.from_density("exp(-x)", (0, "oo")).to_scipy().isf(1e-20), 20 * math.log(10), rtol=1e-10)
    frozen = pickle.loads(pickle.dumps((QUARTER + 10**6).to_scipy()))
    assert_allclose(frozen.stats("sk"), [1 / 2, 1 / 4 - 1], rtol=1e-10)


def test_a_list_of_short_floats_has_their_rounding():
    assert laws.bernoulli("3/4", 1.3).compare([np.float16(1.3)] * 3 + [np.float16(1e-7)]).distance == 0


def test_a_tiny_term_is_not_lost_beside_one_that_cancels():
    coin = 2 * laws.bernoulli("1/2") - 1
    assert_allclose(
        [coin.expect("sin(x) + exp(-x^2 - 200)"), coin.expect("x + exp(-200)")], np.exp([-201, -200]), 1e-10
    )


def test_a_tiny_irrational_parameter_is_not_taken_for_zero():
    assert_allclose((laws.semicircle() + "exp(-200)").mean(), math.exp(-200), rtol=1e-10)
    skewed = sj.free_sum(laws.semicircle(), (laws.marchenko_pastur() - 1) * "exp(-100)")
    assert_allclose(skewed.moment(3), math.exp(-300), rtol=1e-10)


def test_a_law_says_which_it_is():
    law = (1 - sj.free_product(QUARTER, laws.mixture({1: "1/3", 2: "2/3"})).singular_values()) / 2
    assert (
        repr(law)
        == "<Law 1/2 * (1 - free_product(marchenko_pastur(1/4), mixture({1: 1/3, 2: 2/3})).singular_values())>"
    )
    assert repr(pickle.loads(pickle.dumps(law))) == repr(law)
    assert np.float64(2) * QUARTER == 2 * QUARTER != QUARTER


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sj.free_product(QUARTER - 1, QUARTER), "reaches down to -0.75"),
        (lambda: QUARTER + QUARTER, "free_sum"),
        (lambda: QUARTER * QUARTER, "free_product"),
        (lambda: sj.free_product(laws.point_mass() - 1, QUARTER), "some mass away from 0"),
        (lambda: 0 * QUARTER, "must not be 0"),
        (lambda: (QUARTER - 1).log(), r"on \[0, ∞\)"),
        (lambda: (QUARTER - 1).moment(0.5), "below 0"),
        (lambda: laws.semicircle().moment(-1), "no value"),
        (lambda: laws.marchenko_pastur(2).inverse(), "atom at 0"),
        (lambda: sj.free_product(laws.marchenko_pastur().inverse(), QUARTER), "bounded"),
        (lambda: laws.marchenko_pastur(2).expect("log(x)"), "atom at 0"),
        (lambda: QUARTER.expect("a*x"), "unbound symbol a"),
        (lambda: laws.marchenko_pastur("c").pdf(1), "unbound symbol c"),
        (lambda: laws.marchenko_pastur(2).to_scipy().entropy(), "no differential entropy"),
        (lambda: laws.mixture([-2, 0, 3]).to_scipy().expect(lb=1, ub=2, conditional=True), "nothing to condition on"),
        (lambda: QUARTER.compress(2), "at most 1"),
        (lambda: QUARTER.compare([]), "empty"),
    ],
)
def test_what_has_no_answer_is_refused_clearly(call, message):
    with pytest.raises(sj.InputError, match=message):
        call()


def test_a_function_that_is_flat_at_first_is_followed_into_the_tail():
    expected = 1 + mpmath.factorial(300) * 2**301 / (mpmath.pi * mpmath.mpf(200) ** 300)
    assert_allclose(laws.marchenko_pastur().log().expect("1 + (x/200)^300"), float(expected), rtol=1e-10)


@pytest.mark.slow
def test_a_faint_part_of_a_density_is_followed_into_the_tail_of_a_product():
    faint = laws.from_density("exp(-x) + 1e-30*exp(-x/1e15)", (0, "oo"), normalize=True)
    assert_allclose(sj.free_product(faint, QUARTER).expect("abs(x)"), 2, rtol=1e-10)


def test_a_heavy_tail_has_the_fractional_moments_that_are_finite():
    assert_allclose(laws.from_density("2/(1 + x)^3", (0, "oo")).moment(1.5), 0.75 * math.pi, rtol=1e-10)


def test_a_law_with_a_very_wide_gap_has_its_fractional_moments():
    law = sj.free_product(laws.mixture(["1e-30", 1]), QUARTER)  # the small half all but vanishes
    assert_allclose(law.moment(0.5), sj.free_product(laws.bernoulli("1/2"), QUARTER).moment(0.5), rtol=1e-10)


def test_a_polynomial_has_its_expectation_from_the_moments():
    assert (2 * QUARTER - 2).expect("x^3 + x^2", digits=40) == 1.5 and QUARTER.expect("x - 1") == 0


def test_a_condition_and_a_limit_at_the_atom_at_zero():
    assert_allclose(QUARTER.expect("x > 1"), QUARTER.ccdf(1), rtol=1e-10)
    assert_allclose(laws.bernoulli("1/2", 2).expect("x*log(x)"), math.log(2), rtol=1e-10)


@pytest.mark.parametrize("formula", ["1/x", "1 + 1e-40/x", "1 + 1e-30/(x - 1)^2"])
def test_an_infinite_expectation_is_refused(formula):
    with pytest.raises(sj.PrecisionError, match="infinite"):
        laws.marchenko_pastur().expect(formula)


def test_a_network_that_is_only_a_number_shifts_a_sum():
    two, coin = sj.Network("linear", 1, 2, weights="orthogonal").spectrum(), 2 * laws.bernoulli("1/2") - 1
    assert sj.free_sum(two, coin).cdf([1, 2, 3]).tolist() == [0.5, 0.5, 1]
    assert two.compress("1/2").median() == 2 and sj.free_sum(two, two).intervals() == []
    assert_allclose(sj.free_sum(two, -laws.from_density("2*x", (0, 1))).pdf([1, 1.5, 2]), [2, 1, 0], rtol=1e-10)


def test_a_negative_law_is_the_inverse_of_its_inverse():
    assert_allclose((QUARTER - 3).inverse().inverse().support(), (-2.75, -0.75), rtol=1e-10)


def test_a_transform_is_refused_at_a_hard_edge():
    with pytest.raises(sj.InputError, match="infinite"):
        sj.free_sum(laws.bernoulli("1/2"), laws.bernoulli("1/2")).stieltjes(2)


def test_a_function_with_no_value_at_an_atom_takes_its_limit_if_it_has_one():
    law = laws.mixture([0, 1, 3]) - 1
    assert_allclose(law.expect("x^2*log(x^2)"), 4 * math.log(4) / 3, rtol=1e-10)
    with pytest.raises(sj.InputError, match="atom at 0"):
        law.expect("atan(1/x)")


def test_a_negative_sample_is_no_singular_value():
    law = QUARTER.singular_values()
    assert law.compare(-law.icdf([0.25, 0.75])).distance == 1


def test_a_singular_value_that_rounding_makes_negative_is_at_the_atom():
    law = laws.bernoulli("1/2").singular_values()
    assert (law.compare([-1e-17, 1]).distance, law.compare([-1e-3, 1]).distance) == (0, 0.5)


def test_scipy_has_an_atom_at_the_very_end_of_the_support():
    frozen = laws.bernoulli("1e-4").to_scipy()
    assert frozen.support() == (0, 1) and frozen.isf([1e-4, 0.9e-4]).tolist() == [0, 1]
    assert_allclose([frozen.cdf(0), frozen.sf(0)], [0.9999, 1e-4], rtol=1e-12)


@pytest.mark.parametrize("at", [0, 2, -0.5])
def test_scipy_has_no_mass_above_a_lone_atom(at):
    frozen = laws.point_mass(at).to_scipy()
    assert frozen.sf([at - 1, at, at + 1]).tolist() == [1, 0, 0]
    assert frozen.cdf([at - 1, at, at + 1]).tolist() == [0, 1, 1]


@pytest.mark.parametrize("start", [1, 30, 60])
def test_scipy_conditions_on_a_far_tail(start):
    memoryless = laws.from_density("exp(-x)", (0, "oo")).to_scipy()
    assert_allclose(memoryless.expect(lb=start, conditional=True), start + 1, rtol=1e-8)


def test_a_mirrored_arcsine_law_has_its_logarithm():
    coin = laws.bernoulli("1/2")
    assert_allclose((2 - sj.free_sum(coin, coin)).log().mean(), -math.log(2), rtol=1e-10)


def test_scipy_gets_a_tie_an_infinite_moment_and_an_entropy_right():
    assert laws.bernoulli("1/2").to_scipy().isf([0.5, 0.4, 1e-9]).tolist() == [0, 1, 1]
    assert np.isnan(laws.marchenko_pastur(2).log().to_scipy().stats("sk")).all()
    apart = laws.from_density("Piecewise((1/2, x < 1), (0, x < 1000), (1/2, True))", (0, 1001))
    assert_allclose(apart.to_scipy().entropy(), math.log(2), rtol=1e-8)


def test_scipy_refuses_a_law_whose_mass_its_quadrature_misses():
    with pytest.raises(sj.PrecisionError, match="own expect"):
        laws.fuss_catalan(30).to_scipy().expect(math.cos)


@pytest.mark.parametrize(
    "call",
    [lambda law: sj.free_sum(QUARTER, -law.inverse()), lambda law: (law + 1).inverse().derive()],
    ids=["difference", "inverse"],
)
def test_a_law_with_symbols_is_refused_where_an_edge_is_needed(call):
    with pytest.raises(sj.InputError, match="needs a number for c"):
        call(laws.marchenko_pastur("c"))


@pytest.mark.slow
def test_an_expectation_passes_an_infinite_density():
    law = sj.free_sum(laws.marchenko_pastur(2), -laws.marchenko_pastur(2))
    series = 1 + sum((-1) ** k * law.moment(2 * k) / math.factorial(2 * k) for k in range(1, 18))
    assert_allclose(law.expect("cos(x)"), series, rtol=1e-10)


def test_atoms_and_densities_may_lie_below_zero():
    coin = laws.mixture([1, -1])
    assert coin.atoms() == (2 * laws.bernoulli("1/2") - 1).atoms() == [(-1, 0.5), (1, 0.5)]
    assert_allclose(sj.free_sum(coin, coin, laws.point_mass(-2)).pdf(-1), 1 / (math.pi * 3**0.5), rtol=1e-10)
    assert laws.mixture([-3]).atoms() == [(-3, 1)] and laws.point_mass(0).atoms() == [(0, 1)]
    assert_allclose(laws.from_density("abs(x)", (-1, 2), normalize=True).cdf([0, 1]), [0.2, 0.4], rtol=1e-10)
    with pytest.raises(sj.InputError, match="negative at x = -"):
        laws.from_density("x", (-1, 2), normalize=True)


def test_scipy_integrates_to_a_relative_tolerance():
    assert_allclose((1e-12 * laws.marchenko_pastur()).to_scipy().expect(), 1e-12, rtol=1e-8)
    at_the_edge = laws.marchenko_pastur().to_scipy().expect(lb=4 - 1e-8, conditional=True)
    assert_allclose(4 - at_the_edge, 3 / 5 * 1e-8, rtol=1e-4)  # the density there is a square root


def test_scipy_takes_the_near_end_of_a_tie_that_rounding_hides():
    assert laws.bernoulli(0.7).to_scipy().isf([0.7, 0.69999999]).tolist() == [0, 1]
