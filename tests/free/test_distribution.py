"""Quantiles, ties and degenerate laws, as users ask for them."""

import math
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import symjac as sj
from symjac import laws
from symjac.free.distribution.quantiles import Quantiles


@pytest.mark.parametrize("ratio", [1e-13, 1e-16, pytest.param(1e-40, marks=pytest.mark.slow)])
def test_a_narrow_marchenko_pastur_law_has_a_semicircles_quantiles(ratio):
    levels, law = np.array([0.03, 0.4, 0.9]), laws.marchenko_pastur(ratio)
    offsets = 2 * math.sqrt(ratio) * stats.semicircular.ppf(levels)
    assert_allclose(law.icdf(levels), 1 + offsets, rtol=1e-10)
    assert_allclose(law.log().icdf(levels), offsets, rtol=1e-9 + 20 * math.sqrt(ratio))
    assert_allclose(law.log().support(), np.array([-2, 2]) * math.sqrt(ratio), rtol=1e-9 + math.sqrt(ratio))


@pytest.mark.parametrize("width", ["1e-8", "1e-17", "1e-200"])
def test_a_tiny_atom_at_zero_keeps_its_mass(width):
    law, mass = laws.slope_law(f"x - clip(x, -{width}, {width})"), math.erf(float(width) / math.sqrt(2))
    assert_allclose([law.cdf(0), law.atoms()[0][1], law.variance() / (1 - mass)], mass, rtol=1e-10)
    assert law.icdf([mass / 2, 2 * mass]).tolist() == [0, 1]


@pytest.mark.parametrize("depth", [1, 3])
def test_a_gate_that_all_but_never_closes_has_its_variance(depth):
    network = sj.Network("hard_tanh", depth, weights="orthogonal", input_var=1e-4)
    with mpmath.workdps(30):
        expected = depth * mpmath.erfc(mpmath.sqrt(5000))
        assert abs(network.spectrum().variance(digits=15) / expected - 1) < 1e-14


def test_a_smooth_slope_that_is_all_but_constant_has_its_variance():
    assert_allclose(laws.slope_law("tanh", 1e-40).variance(), 8e-80, rtol=1e-10)  # K = 1 - 2x² + ...
    far = laws.slope_law("Piecewise((x, x < 1), (x^2/2 + 1/2, True))", 1e-4)  # K - 1 = x² - 1 beyond 100 σ
    with mpmath.workdps(30):
        excess = mpmath.quad(
            lambda t: (t / 50 + t * t / 10**4) ** 2 * mpmath.exp(-100 * t - t * t / 2), mpmath.linspace(0, 1, 21)
        )
        assert abs(far.variance(digits=15) / (excess * mpmath.npdf(100)) - 1) < 1e-14


def test_atoms_closer_than_rounding_are_told_apart():
    law = laws.mixture([1, "1 + 10^(-60)", 2], ["1/2 - 10^(-50)", "10^(-50)", "1/2"])
    assert law.ccdf("1 + 10^(-61)", digits=60) > law.ccdf("1 + 10^(-60)", digits=60) == 0.5
    assert_allclose(float(law.log().icdf("1/2", digits=10)), 1e-60)
    assert law.icdf("1/2 + 10^(-70)", digits=10) == 2
    assert_allclose(laws.mixture([1, "1 + 10^(-60)"]).singular_values().variance(), 1e-120 / 16)


def test_one_location_in_two_spellings_is_one_atom():
    atoms = laws.mixture(["(1 + sqrt(2))^2", "3 + 2*sqrt(2)", "log(6) - log(2) - log(3)", 1]).atoms()
    assert_allclose(atoms, [(0, 0.25), (1, 0.25), (3 + math.sqrt(8), 0.5)])


@pytest.mark.parametrize("view", [lambda law: law, sj.Law.singular_values, sj.Law.log])
def test_a_step_function_and_its_quantiles_undo_each_other(view):
    law = view(laws.from_eigenvalues(np.random.default_rng(0).uniform(0, 5, 300)))
    places = np.array([at for at, _ in law.atoms()])
    assert law.cdf(places).tolist() == [float(Fraction(k, 300)) for k in range(1, 301)]
    assert law.icdf(law.cdf(places)).tolist() == places.tolist()
    assert law.cdf(np.nextafter(places[7], -np.inf)) == 7 / 300


def test_logarithms_that_cancel_have_the_mean_zero():
    assert laws.mixture(["1/6", 2, 3]).log().mean() == 0


@pytest.mark.slow
def test_a_level_beside_that_of_a_gap_falls_on_the_right_side():
    law = sj.Network("Max(x, x/10)", 1, 2).spectrum()
    (_, low), (high, _) = law.intervals()
    assert_allclose(law.icdf([0.5 - 1e-15, 0.5, 0.5 + 1e-15, 0.5 + 1e-13]), [low, low, high, high], rtol=1e-7)
    assert_allclose([float(x) for x in law.icdf(["1/2", "1/2 + 10^(-40)"], digits=12)], [low, high], rtol=1e-10)


def test_a_level_beside_one_or_beside_the_atom_at_zero_is_not_rounded_to_it():
    assert_allclose(float(laws.from_density("exp(-x)", (0, "oo")).icdf("1 - 10^(-60)", digits=10)), 60 * math.log(10))
    gated = sj.Network("relu", 1, 2).spectrum()
    assert gated.icdf("1/2", digits=10) == 0
    assert_allclose(float(gated.icdf("1/2 + 10^(-60)", digits=10)), (math.sqrt(2) - 1) ** 2)
    with pytest.raises(sj.InputError, match="between 0 and 1"):
        gated.icdf("1 + 10^(-60)")


def test_an_ordinary_quantile_needs_no_list_of_the_gaps(monkeypatch):
    measured = laws.from_eigenvalues(np.random.default_rng(0).chisquare(3, 200))
    law = sj.free_product(measured, laws.marchenko_pastur("1/2"))
    monkeypatch.delattr(Quantiles, "_between_marks")
    assert_allclose(law.median(), optimize.brentq(lambda at: law.cdf(at) - 0.5, 0.5, 5, xtol=1e-13), rtol=1e-10)


def test_quantiles_on_both_sides_of_many_gaps():
    law = sj.free_product(laws.mixture([1, 3, 9, 27]), laws.marchenko_pastur("1/100"))
    levels = np.concatenate([np.arange(1, 40) / 40 + shift for shift in (-1e-4, 1e-9)])
    assert_allclose(law.cdf(law.icdf(levels)), levels, rtol=1e-9)
    assert_allclose(law.icdf([0.25, 0.5, 0.75]), [high for _, high in law.intervals()[:3]], rtol=1e-10)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_the_zero_eigenvalues_of_a_singular_matrix_are_its_atom(dtype):
    tall = np.random.default_rng(1).standard_normal((60, 20)).astype(dtype)
    eigenvalues = np.linalg.eigvalsh(tall @ tall.T)
    assert eigenvalues.min() < 0
    assert laws.from_eigenvalues(eigenvalues).atoms()[0] == (0, 2 / 3)


def test_small_eigenvalues_stay_if_none_is_negative():
    assert laws.from_eigenvalues([1e-30, 1]).support() == (1e-30, 1)
    for values in ([-1e-9, 1], np.float32([-4e-4, 1e-3, 1])):
        with pytest.raises(sj.InputError, match="more than rounding"):
            laws.from_eigenvalues(values)


def test_a_point_that_only_rounds_to_an_edge_is_not_taken_for_it():
    assert_allclose(laws.marchenko_pastur("1/4").pdf("1/4 + 1e-30"), 8 * math.sqrt(2e-30) / math.pi, rtol=1e-10)
    assert_allclose(laws.marchenko_pastur("1e-40").cdf(1), 0.5, rtol=1e-10)
    law = laws.marchenko_pastur("1/2")
    assert law.pdf("(1 + sqrt(1/2))^2") == 0


@pytest.mark.parametrize(
    ("density", "height", "level"),
    [
        ("4*abs(x - 1/2)", 0, 0.5),
        ("1 + cos(2*pi*x)", 0, 0.5),
        ("abs(8*x - 4)^(-1/2)", math.inf, 0.5),
        ("Piecewise((1/2, x < 1/2), (3/2, True))", 1.5, 0.25),
    ],
)
def test_a_density_is_read_at_its_own_kink_zero_pole_or_jump(density, height, level):
    law = 6 * laws.from_density(density, (0, 1))
    assert_allclose([law.pdf(3), law.cdf(3), law.icdf(level)], [height / 6, level, 3], rtol=1e-12)


def test_a_density_has_its_own_limits_at_its_ends():
    law = 2 * laws.from_density("(1 + x^(1/5))*(1 + (1 - x)^(1/3))", (0, 1), normalize=True)
    inner = law.pdf(1) / (1 + 0.5**0.2) / (1 + 0.5 ** (1 / 3))
    assert_allclose(law.pdf([0, 2]), 2 * inner, rtol=1e-10)
    assert (4 * laws.from_density("1/(2*sqrt(x))", (0, 1))).singular_values().pdf(0) == pytest.approx(0.5, rel=1e-12)


def test_a_part_that_is_narrower_than_rounding_is_not_taken_for_a_gap():
    assert_allclose(sj.free_product(laws.bernoulli("1e-30"), laws.marchenko_pastur()).ccdf(1), 5e-31, rtol=1e-10)


def test_quantiles_below_an_edge_that_equals_the_mean():
    law, levels = laws.bernoulli("3/4").compress("3/4"), [0.01, 0.125, 0.2, 0.3]
    assert_allclose(law.cdf(law.icdf(levels)), levels, rtol=1e-10)


def test_a_level_at_one_of_many_gaps_is_found_without_listing_them(monkeypatch):
    law = sj.free_product(laws.mixture(range(1, 7)), laws.marchenko_pastur("1/1000"))
    intervals = law.intervals()
    monkeypatch.setattr(Quantiles, "_between_marks", None)
    assert_allclose([law.median(), -(-law).median()], [intervals[2][1], intervals[3][0]], rtol=1e-10)
    assert_allclose(float(law.icdf("1/3", digits=12)), intervals[1][1], rtol=1e-10)


def test_the_density_is_zero_at_zero_if_the_inverse_has_a_mean():
    assert sj.Network("tanh", 2, weights="orthogonal", input_var=1000).spectrum().pdf(0) == 0


def test_a_level_beside_a_zero_of_the_density_is_not_taken_for_its_level():
    law = laws.from_density("12*(x - 1/2)^2", (0, 1))
    assert_allclose([law.icdf(0.5 + 4e-6), float(law.icdf("1/2 + 4e-21", digits=12))], [0.51, 0.5 + 1e-7], rtol=1e-10)


def test_one_layer_is_read_at_the_limit_of_its_slope():
    crossing = optimize.brentq(lambda t: stats.norm.cdf(t) + t * stats.norm.pdf(t) - 1, 0, 2)
    assert_allclose(laws.slope_law("gelu").cdf(1), stats.norm.cdf(crossing), rtol=1e-10)


def test_a_level_at_which_the_density_all_but_vanishes_is_refused_at_once():
    with pytest.raises(sj.PrecisionError, match="all but vanishes"):
        laws.from_density("exp(-x)/2 + exp(-(x-200)^2/2)/sqrt(8*pi)", (0, "oo")).median()


def test_many_quantiles_are_as_accurate_as_a_few():
    levels = np.random.default_rng(0).random(20_000)
    angles = np.arcsin(np.sqrt(laws.marchenko_pastur().icdf(levels)) / 2)
    assert_allclose((2 * angles + np.sin(2 * angles)) / math.pi, levels, rtol=1e-11)


def test_quantiles_are_accurate_beside_a_pole_of_the_density():
    shares = np.linspace(-1, 1, 41) ** 3 / 10
    quantiles = laws.from_density("abs(8*x - 4)^(-1/2)", (0, 1)).icdf(0.5 + shares[abs(shares) > 3e-4])
    assert_allclose(quantiles, (0.5 + 2 * shares * abs(shares))[abs(shares) > 3e-4], rtol=1e-10)


def test_masses_are_given_once():
    with pytest.raises(sj.InputError, match="not both"):
        laws.mixture({1: 0.5, 2: 0.5}, [0.1, 0.9])
