"""The solver against closed forms."""

import math
import pickle

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

import symjac as sj
from symjac import laws


def fuss_catalan(depth, t):
    """A point and the density there, for 0 < t < π/(depth + 1)."""
    one, many, more = mpmath.sin(t), mpmath.sin(depth * t), mpmath.sin((depth + 1) * t)
    return more ** (depth + 1) / (one * many**depth), one**2 * many ** (depth - 1) / (mpmath.pi * more**depth)


@pytest.mark.parametrize("depth", [1, 2, 3, 10, 100, 1000])
def test_linear_network_has_the_fuss_catalan_density_from_1e_minus_200_to_the_edge(depth):
    law = sj.Network("linear", depth).spectrum()
    with mpmath.workdps(150):
        end, angles = mpmath.pi / (depth + 1), []
        for exponent in (-200, -120, -50, -10, -3, -1, 0):
            low, high = end / 10**6, end
            for _ in range(360):
                middle = (low + high) / 2
                low, high = (middle, high) if fuss_catalan(depth, middle)[0] > 10.0**exponent else (low, middle)
            angles.append(high)
        points, expected = zip(*(fuss_catalan(depth, t) for t in [*angles, end / 50, end / 10**8]), strict=True)
        assert points[0] <= 1e-200
        assert all(abs(a / b - 1) < 1e-40 for a, b in zip(law.pdf(points, digits=40), expected, strict=True))
        assert_allclose(law.pdf(np.array(points[:-1], dtype=float)), np.array(expected[:-1], dtype=float), rtol=1e-10)
        edge = mpmath.mpf(depth + 1) ** (depth + 1) / mpmath.mpf(depth) ** depth
        assert abs(law.support(digits=40)[1] / edge - 1) < 1e-40


@pytest.mark.parametrize("depth", [1, 3, 256])
def test_relu_has_its_known_moments_edge_and_atom(depth):
    law = sj.Network("relu", depth, weight_var=2).spectrum()
    assert [law.moment(k) for k in (1, 2, 3)] == [1, 2 * depth + 1, 6 * depth**2 + 4 * depth + 1]
    m = (1 - depth + math.hypot(depth, 1)) / (2 * depth)
    assert_allclose(law.support(), (0, (1 + m) * (1 + 2 * m) ** depth / m), rtol=1e-10)
    assert law.atoms() == [(0, 0.5)]
    m = law.mgf(0.3 + 0.1j)
    assert_allclose((0.3 + 0.1j) * (1 + m) * (1 + 2 * m) ** depth, m, rtol=1e-10)


def test_the_density_is_defined_everywhere():
    law = laws.marchenko_pastur()
    assert law.pdf([-1, 0, 4, 5, math.inf]).tolist() == [0, math.inf, 0, 0, 0]
    assert law.cdf([-math.inf, -1, 0, 4, 5, math.inf]).tolist() == [0, 0, 0, 1, 1, 1]
    assert law.logpdf(5) == -math.inf
    assert_allclose(law.singular_values().pdf([0, 1, 2]), [2 / math.pi, math.sqrt(3) / math.pi, 0], rtol=1e-10)
    assert law.pdf([[1, 2], [3, 5]]).shape == (2, 2)
    assert law.pdf([]).shape == laws.slope_law("tanh").s_transform([]).shape == (0,)
    assert isinstance(law.pdf(1), float)


def test_a_point_just_inside_an_edge_is_told_from_the_edge():
    at, inside, outside = laws.marchenko_pastur().pdf([4, "4 - 10^(-60)", "4 + 10^(-60)"], digits=15)
    assert at == outside == 0
    assert abs(inside * 4 * mpmath.pi / mpmath.mpf("1e-30") - 1) < 1e-14


def test_both_tails_of_the_distribution_keep_their_relative_accuracy():
    law = laws.marchenko_pastur()
    assert_allclose(law.cdf(1e-300), 2e-150 / math.pi, rtol=1e-10)
    assert_allclose(law.icdf(1e-100), (1e-100 * math.pi / 2) ** 2, rtol=1e-10)
    assert_allclose(float(law.ccdf("4 - 10^(-20)", digits=12)), 1e-30 / (6 * math.pi), rtol=1e-10)


def test_two_orthogonal_relu_layers_give_an_arcsine_law():
    law = sj.Network("relu", 2, 2, weights="orthogonal").spectrum()
    points = np.array([0.01, 1, 3.99])
    assert_allclose(law.pdf(points), 1 / (2 * np.pi * np.sqrt(points * (4 - points))), rtol=1e-10)
    assert law.pdf([0, 4]).tolist() == [math.inf, math.inf]
    assert law.atoms() == [(0, 0.5)]


def test_an_orthogonal_linear_network_is_a_point_mass():
    law = sj.Network("linear", 5, 2, weights="orthogonal").spectrum()
    assert (law.atoms(), law.intervals(), law.variance()) == ([(32, 1)], [], 0)
    assert law.cdf([31, 32, 33]).tolist() == [0, 1, 1]
    assert_allclose([law.icdf(0.3), law.stieltjes(1j)], [32, 1 / (32 - 1j)], rtol=1e-12)


def test_pennington_et_al_s_four_values():
    smooth, gated = (laws.deep_orthogonal("1/4", kind).singular_values() for kind in ("smooth", "bernoulli"))
    assert np.round(smooth.support(), 2).tolist() == [0.57, 1.56]
    assert [round(gated.intervals()[0][1], 2), round(gated.atoms()[0][0], 2)] == [0.82, 1.13]


@pytest.mark.parametrize(("activation", "kind"), [("erf", "smooth"), ("hard_tanh", "bernoulli")])
def test_isometric_networks_approach_the_deep_limit(activation, kind):
    network = sj.isometry(activation, depth=8192, spectrum_var=0.25)
    law, points = network.spectrum(), [0.4, 0.6, 1, 2]
    assert_allclose([law.mean(), law.variance()], [1, 0.25], rtol=1e-9)
    assert_allclose(law.cdf(points), laws.deep_orthogonal(0.25, kind).cdf(points), atol=8192**-0.5)


def test_isometry_has_erfs_closed_form():
    # μ_2/μ_1² = (1 + 4q)/√(1 + 8q) for erf.
    network = sj.isometry("erf", depth=128, spectrum_var="1/4", digits=30)
    with mpmath.workdps(40):
        assert abs(128 * ((1 + 4 * network.q) / mpmath.sqrt(1 + 8 * network.q) - 1) - 0.25) < 1e-29
        assert abs(network.weight_var * 4 / mpmath.pi / mpmath.sqrt(1 + 4 * network.q) - 1) < 1e-29


@pytest.mark.parametrize(("activation", "reason"), [("relu", "always 128"), ("softplus", "negative bias_var")])
def test_isometry_says_why_there_is_none(activation, reason):
    with pytest.raises(sj.InputError, match=reason):
        sj.isometry(activation, depth=128, spectrum_var=0.25)


def test_moments_of_singular_values_and_of_the_logarithm():
    law = laws.marchenko_pastur()
    with mpmath.workdps(30):
        for order in (1, 2, 5):
            expected = mpmath.quad(lambda s, k=order: s**k * mpmath.sqrt(4 - s * s) / mpmath.pi, [0, 2])
            assert abs(law.singular_values().moment(order, digits=20) / expected - 1) < 1e-20
    assert_allclose([law.log().mean(), law.log().variance()], [-1, 1 + math.pi**2 / 3], rtol=1e-10)
    # The mean logarithm of a product of square factors is the sum of theirs.
    slopes = 4 * mpmath.quad(lambda t: -mpmath.log(mpmath.cosh(t)) * mpmath.npdf(t), [-30, -3, 0, 3, 30])
    assert_allclose(sj.Network("tanh").spectrum().log().mean(), float(slopes) - 1, rtol=1e-10)
    assert sj.Network("relu").spectrum().log().mean() == -math.inf


def test_depth_ten_thousand_stays_usable_through_the_log():
    law = sj.Network("linear", 10_000).spectrum()
    # λ^(1/L) tends to the uniform law on [0, 1].
    assert_allclose(law.log().icdf([0.1, 0.5]) / 10_000, np.log([0.1, 0.5]), atol=1e-3)
    with pytest.raises(sj.PrecisionError, match=r"underflows float64: pass digits=, or use the law's log\(\)"):
        law.median()
    assert_allclose(float(mpmath.log(law.median(digits=15))), law.log().median(), rtol=1e-10)


def test_standard_laws_agree_with_their_densities():
    ratio, points = 0.25, np.array([0.3, 1, 2.2])
    expected = np.sqrt((2.25 - points) * (points - 0.25)) / (2 * np.pi * ratio * points)
    given = laws.from_density("2*sqrt((9/4 - x)*(x - 1/4))/(pi*x)", ("1/4", "9/4"))
    for law in (laws.marchenko_pastur(ratio), given, sj.Network("linear", widths=[4, 1]).spectrum()):
        assert_allclose(law.pdf(points), expected, rtol=1e-10)
        assert_allclose(sj.diamond(law, laws.point_mass()).moment(2), 2 + ratio, rtol=1e-10)
    assert laws.marchenko_pastur(4).atoms() == [(0, 0.75)]
    assert_allclose(laws.from_density("1 - Abs(x - 2)", (1, 3)).cdf([1.5, 2.5]), [1 / 8, 7 / 8], rtol=1e-10)
    assert_allclose(laws.from_density("x", (0, 2), normalize=True).mean(), 4 / 3, rtol=1e-10)
    assert_allclose(laws.from_density("exp(-x)", (0, math.inf)).ccdf(30), math.exp(-30), rtol=1e-10)


def test_a_list_of_eigenvalues_is_a_step_function():
    law = laws.from_eigenvalues([0, 1, 1, 4])
    assert law.cdf([0, 0.5, 1, 4]).tolist() == [0.25, 0.25, 0.75, 1]
    assert_allclose(law.icdf([0.1, 0.25, 0.3, 0.75, 0.8]), [0, 0, 1, 1, 4])
    assert law.singular_values().mean() == 1


def test_diamond_is_one_more_gaussian_layer():
    slopes, points = laws.slope_law("tanh", 1), [0.05, 1]
    assert_allclose(sj.diamond(slopes, laws.point_mass()).pdf(points), sj.Network("tanh").spectrum().pdf(points))
    twice = sj.free_product(laws.marchenko_pastur(), laws.marchenko_pastur())
    assert_allclose(twice.cdf(points), laws.fuss_catalan(2).cdf(points), rtol=1e-12)


@pytest.mark.parametrize("zeta", [1 + 1j, 0.25 - 2j, -1, 2])
def test_the_subordination_pair_solves_theorem_3_1(zeta):
    slopes, earlier = {0: 0.25, 1: 0.25, 3: 0.5}, {0.5: 0.5, 2: 0.5}
    law = sj.diamond(laws.mixture(slopes), laws.mixture(earlier))
    h, k = law.subordination(zeta, digits=30)
    with mpmath.workdps(40):
        assert abs(h - sum(p * at / (k * at - zeta) for at, p in earlier.items())) < 1e-28
        assert abs(k - sum(p * at / (h * at + 1) for at, p in slopes.items())) < 1e-28
        assert abs(law.stieltjes(zeta, digits=30) - (h * k - 1) / zeta) < 1e-28
    assert h.imag * complex(zeta).imag >= 0
    assert_allclose(law.subordination(zeta), [complex(h), complex(k)], rtol=1e-10)


@pytest.mark.parametrize("m", [0.05, -0.4, 0.05 + 0.1j, -0.3 - 0.2j])
def test_the_s_transform_inverts_the_mgf(m):
    law = sj.Network("silu", 2, 2, 0.1).spectrum()
    assert_allclose(law.mgf(m * law.s_transform(m) / (1 + m)), m, rtol=1e-9)
    assert_allclose(law.s_transform(0), 1 / law.mean(), rtol=1e-10)


def test_laws_survive_pickling():
    law = sj.Network.critical("tanh", 4, 0.05).spectrum().singular_values()
    assert pickle.loads(pickle.dumps(law)) == law
    assert pickle.loads(pickle.dumps(law)).pdf(1) == law.pdf(1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda law: law.icdf(1.5), "between 0 and 1"),
        (lambda law: law.pdf(math.nan), "finite"),
        (lambda law: law.pdf(1j), "real"),
        (lambda law: law.stieltjes(0), "support"),
        (lambda law: law.log().stieltjes(1j), "eigenvalues"),
        (lambda law: sj.diamond(law, 2), "law of eigenvalues"),
        (lambda law: laws.point_mass(2).stieltjes(2), "atom"),
        (lambda law: laws.mixture([1, 2], [0.5, 0.6]), "add up to 1"),
        (lambda law: laws.from_eigenvalues([1, -1]), "zero or positive"),
        (lambda law: laws.from_density("x", (0, 2)), "integrates to 2"),
        (lambda law: laws.from_density("1 - x", (0, 2)), "negative"),
        (lambda law: sj.Network("x^3", input_var=0).spectrum().pdf(1), "Jacobian is zero"),
        (lambda law: laws.slope_law("softplus", 0.1).s_transform(5), "outside the range"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(sj.InputError, match=message):
        call(laws.marchenko_pastur())
