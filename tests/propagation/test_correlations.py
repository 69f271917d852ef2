"""Correlations through depth, their fixed points, and the depth scales."""

import math

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

import symjac as sj
from symjac import fixed_point, sequential
from symjac.layers import Dropout, LayerNorm, Linear, Repeat, Residual


def erf_covariance(weight_var, bias_var, q, cov):
    return weight_var * 2 / mpmath.pi * mpmath.asin(2 * cov / (1 + 2 * q)) + bias_var


def test_tanh_has_its_published_fixed_point():
    p = fixed_point("tanh", weight_var=2.5, bias_var=0.05)
    assert (p.c, p.xi_c, p.phase) == (
        pytest.approx(0.446804232344, rel=1e-11),
        pytest.approx(11.7955975159, rel=1e-10),
        "chaotic",
    )


@pytest.mark.parametrize("digits", [None, 30])
@pytest.mark.parametrize(
    ("weight_var", "bias_var"), [("3", "0.1"), ("1", "0.5"), ("2", "1e-12"), ("1.37585", "0.05"), ("4", "0")]
)
def test_erf_matches_its_arcsine_map(weight_var, bias_var, digits):
    p = fixed_point("erf", weight_var, bias_var, digits=digits)
    with mpmath.workdps(80):
        w, b = mpmath.mpf(weight_var), mpmath.mpf(bias_var)
        q = mpmath.findroot(lambda q: erf_covariance(w, b, q, q) - q, mpmath.mpf(p.q))
        c = (
            mpmath.findroot(lambda c: erf_covariance(w, b, q, q * c) / q - c, (p.c, p.c + 1e-9 * p.gap), tol=1e-120)
            if 0 < p.c < 1
            else p.c
        )
        chi, chi_c = (w * 4 / mpmath.pi / mpmath.sqrt((1 + 2 * q) ** 2 - 4 * (q * r) ** 2) for r in (1, c))
        expected = {"q": q, "chi": chi, "c": c, "gap": 1 - c, "chi_c": chi_c, "xi_c": -1 / mpmath.log(chi_c)}
        expected["xi_q"] = -1 / mpmath.log(mpmath.diff(lambda q: erf_covariance(w, b, q, q), q))
        for name, value in expected.items():
            assert abs(getattr(p, name) - value) <= abs(value) * mpmath.mpf(10) ** -(digits or 10), name
    assert chi_c < 1 and p.phase == ("chaotic" if chi > 1 else "ordered") and (p.c == 0) == (bias_var == "0")


@pytest.mark.parametrize("activation", ["hard_tanh", "elu(x) - relu(x - 1)"])
def test_deep_correlations_approach_the_fixed_point_at_its_rate(activation):
    p = fixed_point(activation, 4, 0.2)
    departures = sj.Network(activation, 90, 4, 0.2, input_var="fixed_point").correlations(0.9) - p.c
    assert departures[-1] / departures[-2] == pytest.approx(math.exp(-1 / p.xi_c), rel=1e-3)


def test_degenerate_fixed_points():
    relu, tanh, small = fixed_point("relu", 2), fixed_point("tanh"), fixed_point("tanh", 0.5)
    assert (relu.q, relu.phase, relu.xi_q, relu.xi_c) == (None, "critical", math.inf, math.inf)
    assert (tanh.q, tanh.chi, tanh.phase, tanh.xi_c) == (0, 1, "critical", math.inf)
    assert (small.q, small.c, small.xi_q) == (0, None, pytest.approx(1 / math.log(2)))
    assert fixed_point("relu", 1, 0.5).q == 1 and fixed_point("relu", 2, input_var=3).q == 6
    point = sj.critical_point("tanh", 0.05).exact
    assert fixed_point("tanh", point.weight_var, 0.05).phase == "critical"
    for arguments in (("relu", 3), ("relu", 2, 0.1), ("softplus", 3, 0.1)):
        with pytest.raises(sj.InputError, match="grows without bound"):
            fixed_point(*arguments)


def test_the_input_decides_between_fixed_points_that_attract():
    assert fixed_point("gelu", 3).q == 0  # and not the positive one, which repels
    with pytest.raises(sj.InputError, match="grows without bound"):
        fixed_point("gelu", 3, input_var=10)
    with pytest.raises(sj.InputError, match="Several fixed points attract"):
        fixed_point("tanh(x)^3", 12)
    for start in (1e-3, 1):
        reached = sj.Network("tanh(x)^3", 40, 12, 1e-4, input_var=start).variances()[-1]
        assert fixed_point("tanh(x)^3", 12, 1e-4, input_var=start).q == pytest.approx(reached, rel=1e-9)


def test_a_vanishing_signal_has_no_depth_scale_for_its_correlation():
    frozen = sj.Network("tanh", 200, 0.5).correlations(0.5)
    assert frozen[-1] == pytest.approx(frozen[100]) and frozen[-1] < 0.5
    smooth, kinked, flat = fixed_point("tanh", 0.5), fixed_point("relu", 1), fixed_point("x^2", "1/3")
    assert [(p.c, p.xi_c) for p in (smooth, kinked, flat)] == [(None, math.inf), (1, math.inf), (None, None)]
    assert fixed_point("linear").c is None and fixed_point("linear", 0.5, 1).c == 1
    with pytest.raises(sj.InputError, match="no signal"):
        fixed_point("tanh", 2, input_var=0)
    with pytest.raises(sj.InputError, match="0/0"):
        sj.Network("tanh", 3, input_var=0).correlations(0.5)


def test_a_variance_map_that_falls_can_leap_over_a_fixed_point():
    bump = "3*exp(-100*x^2) + relu(x)^2/2"
    assert sj.Network(bump, 6, input_var=1e-4).variances()[-1] > 1e8
    with pytest.raises(sj.InputError, match="grows without bound"):
        fixed_point(bump, input_var=1e-4)
    assert fixed_point(bump, input_var=0.1).q == pytest.approx(sj.Network(bump, 60, input_var=0.1).variances()[-1])


def test_a_network_has_the_fixed_point_at_which_it_stands():
    unstable = sj.Network.critical("gelu", bias_var=0.05).fixed_point()
    assert (unstable.phase, unstable.stability, unstable.xi_c) == ("critical", "unstable", math.inf)
    assert unstable.q == sj.critical_point("gelu", 0.05).q and unstable.xi_q < 0
    assert sj.Network("tanh", 3, 2.5, 0.05).fixed_point() == fixed_point("tanh", 2.5, 0.05)
    assert "chi" in str(unstable.derive()).lower() or "χ" in str(unstable.derive())


def test_critical_relu_closes_its_gap_like_the_inverse_square_of_the_depth():
    gaps = sj.Network.critical("relu", 4000).correlations([0, 1], gap=True)
    assert 4000**2 * gaps[-1, 0] == pytest.approx(9 * math.pi**2 / 2, rel=0.01) and not gaps[:, 1].any()


@pytest.mark.parametrize(("weight_var", "c"), [("0.5", "0.3"), ("4", "1 - 1e-40")])
def test_gaps_keep_their_digits_however_small(weight_var, c):
    network = sj.Network("erf", 60, weight_var, "0.5")
    with mpmath.workdps(150):
        w, gap = mpmath.mpf(weight_var), 1 - mpmath.mpf("0.3") if c == "0.3" else mpmath.mpf("1e-40")
        q, cov = w + 0.5, w * (1 - gap) + 0.5
        for _ in range(59):
            q, cov = erf_covariance(w, 0.5, q, q), erf_covariance(w, 0.5, q, cov)
        assert 1 - cov / q < 1e-25
        assert abs(network.correlations(c, gap=True)[-1] / (1 - cov / q) - 1) < 1e-10
        assert abs(network.correlations(c, gap=True, digits=25)[-1] / (1 - cov / q) - 1) < 1e-25


def test_a_gap_below_float64_names_digits():
    with pytest.raises(sj.PrecisionError, match=r"underflows.*digits="):
        sj.Network("linear", 40, 1e-10, 1).correlations(0, gap=True)


def test_correlations_in_a_tree_are_those_of_its_kernel():
    block = Residual(LayerNorm(), Linear(4, 2), "gelu", Dropout(0.1), Linear(1), "relu", scale="1/2")
    network = sequential(Linear(1), Repeat(3, block), Linear(1, 1, 0.1))
    nngp = network.kernels(np.sqrt(2) * np.array([[1, 0], [0.6, 0.8]])).nngp
    assert_allclose(network.correlations(0.6)[[0, -1]], [0.6, nngp[0, 1] / nngp[0, 0]], rtol=1e-12)
    with pytest.raises(sj.InputError, match="cosine"):
        network.correlations([0, 1.5])


@pytest.mark.parametrize("activation", ["gelu", "silu"])
def test_he_initialisation_of_a_smooth_relu_loses_its_signal(activation):
    # q - 2 E φ² falls to 0 like a power of q, and never reaches it.
    assert fixed_point(activation, 2).q == sj.Network(activation, 3, 2, input_var="fixed_point").variances()[0] == 0


def test_an_odd_activation_with_no_bias_is_chaotic_however_small_its_variance():
    # With σw² = 1 + e, q = e/2 and χ_c = 1 - e²/6 + O(e³).
    p = fixed_point("tanh", "1 + 1e-30")
    assert (p.phase, p.c, p.xi_c) == ("chaotic", 0, pytest.approx(6e60, rel=1e-10))


def test_a_fixed_point_too_flat_to_find_is_not_taken_for_none():
    with pytest.raises(sj.PrecisionError, match="out of reach"):
        fixed_point("hard_tanh", "1 + 1e-80")


def test_the_input_may_be_zero_or_on_a_root():
    assert fixed_point("sigmoid", input_var=0).q == fixed_point("sigmoid").q
    assert fixed_point("x^2", input_var="1/3").q == pytest.approx(1 / 3)


def test_the_phase_diagram_follows_a_leap():
    bump = "3*exp(-100*x^2) + relu(x)^2/2"
    diagrams = (sj.phase_diagram(bump, max_weight_var=1, input_var=start) for start in (1e-4, 0.1))
    leaping, settling = (ax.collections[0].get_array()[0, -1] for ax in diagrams)  # at σw² = 1 and σb² = 0
    assert leaping is np.ma.masked
    assert settling == pytest.approx(fixed_point(bump, input_var=0.1).chi, rel=0.02)


def test_a_variance_map_that_touches_the_diagonal_is_not_taken_to_miss_it():
    with pytest.raises(sj.PrecisionError, match="merge near q = 1"):
        fixed_point("relu(x) - 1/sqrt(2*pi)", "1/(1/2 - 1/(2*pi))", input_var="1/10")
    for name in ("tanh", "softplus", "erf"):
        with pytest.raises(sj.PrecisionError, match="merge near q = 1"):
            fixed_point(sj.shape(name, 50).activation.expression, input_var=1)


@pytest.mark.parametrize("name", ["tanh", "softplus", "leaky_relu"])
def test_a_shaped_activation_has_the_fixed_point_of_its_conditions(name):
    psi = sj.shape(name, 50).activation
    point = fixed_point(psi)
    assert (point.q, point.c, point.xi_q, point.phase, point.stability) == (1, 0, math.inf, "chaotic", "marginal")
    assert point.chi**50 == pytest.approx(1.5, rel=1e-9)
    z = np.linspace(-10, 10, 200_001)
    weights = np.exp(-z * z / 2)
    assert point.chi_c == pytest.approx(np.average(z * psi(z), weights=weights) ** 2, rel=1e-8)  # Stein's lemma
    assert sj.Network(psi, 50, input_var="fixed_point").stability == "marginal"
    point = sj.Network(sj.shape(name, 50, "tat").activation, 50).fixed_point()
    assert (point.q, point.chi, point.c, point.xi_q, point.xi_c) == (1, 1, 1, math.inf, math.inf)
    assert point.phase == "critical"


@pytest.mark.parametrize("name", ["tanh", "softplus"])
@pytest.mark.parametrize("start", [0.5, 2])
def test_a_shaped_variance_of_one_attracts_from_one_side(name, start):
    psi = sj.shape(name, 2).activation
    last = sj.Network(psi, 1500, input_var=start).variances()[-1]
    if last > 1e6:
        with pytest.raises(sj.InputError, match="without bound"):
            fixed_point(psi, input_var=start)
    else:
        assert fixed_point(psi, input_var=start).q == pytest.approx(last, abs=0.05)
