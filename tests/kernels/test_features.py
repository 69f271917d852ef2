"""The spectrum of a finite network's Gram matrix."""

import mpmath
import numpy as np
import pytest

import symjac as sj

# By a separate brute-force computation, for tanh at depth 2 with points = 1/2 and Marchenko-Pastur data of ratio 1/3.
DENSITIES = {
    "0.095": "2.4484457143929777108425054032914278156647805871359e0",
    "0.24": "1.0552240141185700261066682354373112908886075670097e0",
    "0.45": "5.3767686172693634283106363884737888523099494446288e-1",
}
FUNCTIONS = {"tanh": np.tanh, "relu": lambda y: np.maximum(y, 0), "abs(x)": np.abs, "2*x": lambda y: 2 * y}


def real_eigenvalues(activation, inputs, widths, weight_var, centre):
    rng, x = np.random.default_rng(1), inputs
    for width in widths:
        x = FUNCTIONS[activation](x @ rng.standard_normal((x.shape[1], width)) * np.sqrt(weight_var / x.shape[1]))
        x = x - centre * x.mean()
    return np.linalg.eigvalsh(x @ x.T / x.shape[1])


@pytest.mark.parametrize(("digits", "tolerance"), [(None, 1e-10), (35, 1e-35)])
def test_densities_match_the_reference(digits, tolerance):
    law = sj.Network("tanh", depth=2).feature_spectrum(sj.laws.marchenko_pastur("1/3"), points="1/2")
    with mpmath.workdps(50):
        for found, expected in zip(law.pdf(list(DENSITIES), digits=digits), DENSITIES.values(), strict=True):
            assert abs(found / mpmath.mpf(expected) - 1) < tolerance


@pytest.mark.parametrize(
    ("activation", "widths", "centre"),
    [
        ("tanh", [900, 300, 800], False),
        ("relu", [700], False),
        ("relu", [700, 900], True),
        ("abs(x)", [800, 800], True),
        ("2*x", [800, 900], False),
    ],
)
def test_the_law_is_that_of_a_real_network(activation, widths, centre):
    inputs = np.random.default_rng(0).choice([-1.5, 1.5], (400, 600))
    network = sj.Network(activation, weight_var=2, widths=[600, *widths])
    law = network.feature_spectrum(2.25 * sj.laws.marchenko_pastur("2/3"), points=400, centre=centre)
    quantiles = real_eigenvalues(activation, inputs, widths, 2, centre)[[120, 200, 280, 360]]
    np.testing.assert_allclose(law.cdf(quantiles), [0.3, 0.5, 0.7, 0.9], atol=0.025)


def test_a_mean_is_refused_with_the_way_to_remove_it():
    with pytest.raises(sj.InputError, match=r"In layer 1, relu has a mean.*Subtract it, as in '(.*)'") as refusal:
        sj.Network("relu", depth=2).feature_spectrum()
    centred = str(refusal.value).split("'")[1]
    expected = sj.Network("relu", depth=2).feature_spectrum(centre=True)
    assert sj.Network([centred, "relu"]).feature_spectrum().pdf(0.1) == pytest.approx(expected.pdf(0.1), rel=1e-10)


@pytest.mark.parametrize("options", [{"bias_var": 0.1}, {"weights": "orthogonal"}])
def test_networks_for_which_the_formula_fails_are_refused(options):
    with pytest.raises(sj.InputError, match="Gaussian Linear layers with no bias"):
        sj.Network("tanh", depth=2, **options).feature_spectrum()


@pytest.mark.slow
def test_the_mean_of_a_deep_law_is_the_second_moment_of_its_features():
    law = sj.Network("tanh", depth=20).feature_spectrum()
    assert law.mean() == pytest.approx(sj.Network("tanh", depth=21).variances()[-1], rel=1e-10)


def test_a_tiny_mean_or_linear_part_is_not_taken_for_zero():
    found = sj.Network("x^2 - 1 + 1e-60*x").feature_spectrum().moment(3, digits=260)
    with mpmath.workdps(260):
        # The law is MP ⊠ (b² MP + 2), whose third moment is a sum over the partitions of three points.
        linear = mpmath.mpf("1e-120")
        first, second = 2 + linear, (2 + linear) ** 2 + linear**2
        third = first**3 + 3 * first * linear**2 + linear**3
        assert abs(found / (third + 3 * first * second + first**3) - 1) < 1e-255
    with pytest.raises(sj.InputError, match="mean that is not 0"):
        sj.Network("tanh(x) + 1e-60", depth=2).feature_spectrum()
