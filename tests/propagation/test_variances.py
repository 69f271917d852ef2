"""The variance recursion, its fixed points and the edge of chaos."""

import json
import math
from pathlib import Path

import mpmath
import pytest
import sympy as sp
from numpy.testing import assert_allclose

import symjac as sj
from symjac.formulas.formula import read
from symjac.propagation import criticality
from symjac.propagation.crossings import crossings
from symjac.propagation.fixed_points import BiasCurve

CRITICAL = json.loads((Path(__file__).parents[1] / "reference" / "critical.json").read_text())


@pytest.mark.parametrize("digits", [None, 50])
@pytest.mark.parametrize("case", CRITICAL, ids=lambda case: case["activation"])
def test_critical_points_match_the_reference(case, digits):
    point = sj.critical_point(case["activation"], bias_var=case["bias_var"], digits=digits)
    with mpmath.workdps(70):
        for name in ("weight_var", "q"):
            assert abs(getattr(point, name) / mpmath.mpf(case[name]) - 1) < mpmath.mpf(10) ** -(digits or 10)
    assert point.stable


def test_erf_follows_its_closed_recursion():
    expected = [1.5 * 0.3 + 0.1]
    for _ in range(199):
        expected.append(1.5 * 2 / math.pi * math.asin(2 * expected[-1] / (1 + 2 * expected[-1])) + 0.1)
    assert_allclose(sj.Network("erf", 200, 1.5, 0.1, input_var=0.3).variances(), expected, rtol=1e-12)
    assert_allclose(sj.Network("erf", 3, 1.5, 0.1, input_var="fixed_point").variances(), expected[-3:], rtol=1e-12)


def test_each_layer_uses_the_activation_before_it():
    network = sj.Network(["relu", "linear", "relu"], weight_var=[2, 3, 5], bias_var=[0, 1, 0])
    assert network.variances().tolist() == [2, 4, 20]


def test_overflow_names_digits_which_works():
    network = sj.Network("relu", 2000, 4)
    with pytest.raises(sj.PrecisionError, match="digits="):
        network.variances()
    assert network.variances(digits=20)[-1] == mpmath.ldexp(1, 2001)


@pytest.mark.parametrize(("activation", "threshold"), [("gelu", 0.17292239), ("silu", 0.55514317)])
def test_stability_changes_at_the_published_bias(activation, threshold):
    assert not sj.critical_point(activation, threshold - 1e-8).stable
    assert sj.critical_point(activation, threshold + 1e-8).stable


def test_a_marginal_point_is_reported_as_marginal():
    point = sj.critical_point("gelu", q="(3 + sqrt(17))/2")
    assert (round(point.weight_var, 8), round(point.bias_var, 8)) == (1.98305826, 0.17292239)
    assert point.marginal and not point.stable


def test_degenerate_critical_points():
    relu, tanh = sj.critical_point("relu"), sj.critical_point("tanh")
    assert (relu.weight_var, relu.q, tanh.weight_var, tanh.q) == (2, None, 1, 0)
    assert sj.Network.critical("relu", 2, input_var=3).variances().tolist() == [6, 6]
    assert sj.Network.critical("tanh", 3).spectrum().moment(2) == 4


@pytest.mark.parametrize(("activation", "reason"), [("softplus", "negative bias_var"), ("relu", "never settles")])
def test_no_critical_point_comes_with_its_reason(activation, reason):
    assert sj.critical_points(activation, 0.1) == []
    with pytest.raises(sj.InputError, match=reason):
        sj.Network.critical(activation, 2, 0.1)


def test_an_oscillating_activation_has_its_elementary_critical_point():
    q = sj.critical_point("x + sin(3*x)", 2).q
    second = q + 6 * q * math.exp(-4.5 * q) + (1 - math.exp(-18 * q)) / 2
    assert_allclose(q - second / (1 + 6 * math.exp(-4.5 * q) + 4.5 * (1 + math.exp(-18 * q))), 2, rtol=1e-10)


def test_every_root_is_found_even_two_that_nearly_touch():
    # For φ = x², q = 3q² + σb² has the roots (1 ± √(1 - 12σb²))/6.
    roots = crossings(BiasCurve(read("x^2"), sp.S.One), (1 - sp.Rational(1, 10**8)) / 12)
    assert_allclose([float(q) for q in roots], [0.9999 / 6, 1.0001 / 6], rtol=1e-12)
    network = sj.Network("x^2", 2, 1, "1/16", input_var="fixed_point")
    assert_allclose(network.variances(), 1 / 12, rtol=1e-12)  # the stable one; the other is 1/4


def test_several_critical_points_are_never_picked_from(monkeypatch):
    # No activation with two is known, so the search is made to return two.
    points = [*criticality.with_bias(read("tanh"), sp.S.Half), *criticality.with_bias(read("tanh"), sp.S.One)]
    monkeypatch.setattr(criticality, "with_bias", lambda *_: points)
    assert len(sj.critical_points("tanh", 1)) == 2
    with pytest.raises(sj.InputError, match=r"has 2 critical points.*Choose one with q="):
        sj.Network.critical("tanh", 3, 1)


def test_a_tiny_bias_follows_the_cubic_law():
    # σb² = 4q³/3 + O(q⁴) for tanh.
    assert_allclose(sj.critical_point("tanh", 1e-30).q, (0.75e-30) ** (1 / 3), rtol=1e-9)


def test_a_missing_fixed_point_is_named():
    with pytest.raises(sj.InputError, match="grows without bound"):
        sj.Network("relu", 2, 3, 0.1, input_var="fixed_point")


def fixed_variance(activation, weight_var, bias_var=0):
    return sj.Network(activation, 1, weight_var, bias_var, input_var="fixed_point").variances()[0]


@pytest.mark.parametrize("scale", ["1e-9", "1e7"])
def test_a_fixed_point_scales_with_the_activation(scale):
    found = fixed_variance(f"{scale}*tanh(x/{scale})", 2)
    assert_allclose(found, fixed_variance("tanh", 2) * float(scale) ** 2, rtol=1e-10)


@pytest.mark.parametrize(
    ("activation", "weight_var", "bias_var", "expected"),
    [
        ("1e12*tanh(x)", 1, 0, 1e24),
        ("tanh", "1e30", "1e29", 1.1e30),
        ("tanh", "1/2", "1e-200", 2e-200),
        ("x/2 + 1e-20*x^2", 1, 0, 0.25e40),  # q = q/4 + 3e-40 q²
        ("1e-30 + sin(x)/2", 1, 0, 4e-60 / 3),
    ],
)
def test_a_fixed_point_is_found_however_far_out(activation, weight_var, bias_var, expected):
    assert_allclose(fixed_variance(activation, weight_var, bias_var), expected, rtol=1e-10)


def test_a_double_root_is_not_taken_for_none():
    with pytest.raises(sj.PrecisionError, match=r"merge near q = 0\.166667"):
        fixed_variance("x^2", 1, "1/12")


def test_a_start_within_rounding_of_an_unstable_fixed_point_leaves_it():
    # For φ = x² and σb² = 1/16, q → 3q² + 1/16 repels from 1/4 and attracts to 1/12.
    network = sj.Network("x^2", 400, 1, "1/16", input_var="3/16 - 1e-20")
    assert_allclose(network.variances()[[0, 20, -1]], [1 / 4, 1 / 4, 1 / 12], rtol=1e-10)


def test_every_network_has_numbers_for_its_variances():
    plain = sj.Network("relu", weight_var=[2, "1/2"], bias_var=0.25, input_var="sqrt(2)")
    assert (plain.weight_var, plain.bias_var, plain.input_var, plain.stability) == ((2, 0.5), 0.25, math.sqrt(2), None)
    critical, point = sj.Network.critical("tanh", 10**6, 0.05), sj.critical_point("tanh", 0.05)
    assert (critical.weight_var, critical.bias_var, critical.stability) == (point.weight_var, 0.05, "stable")
    assert_allclose(critical.weight_var * critical.input_var + critical.bias_var, point.q, rtol=1e-12)
    assert sj.Network.critical("relu", 3).stability == "marginal"


def test_an_isometry_says_which_inputs_it_needs():
    network = sj.isometry("gelu", depth=100, spectrum_var=0.5)
    assert network.stability == "unstable" and network.input_var == pytest.approx(1.2e-4, rel=0.05)
    assert "unstable" in repr(network) and f"input_var={network.input_var:.9f}"[:-1] in repr(network)
    again = sj.Network("gelu", 100, network.weight_var, network.bias_var, network.input_var, "orthogonal")
    assert again.spectrum().variance() == pytest.approx(0.5, rel=1e-8)


@pytest.mark.parametrize("digits", [None, 30])
@pytest.mark.parametrize(
    ("weight_var", "bias_var", "input_var"),
    [("2.001", "0.1", "1"), ("1.9", "0", "1"), ("0.5", "1", "1e200"), ("2", "0.3", "0"), ("1", "0", "1e305")],
)
def test_a_relu_chain_has_the_variances_of_a_geometric_series(weight_var, bias_var, input_var, digits):
    found = sj.Network("relu", 1500, weight_var, bias_var, input_var).variances(digits=digits)
    with mpmath.workdps(50):
        w, b, q = map(mpmath.mpf, (weight_var, bias_var, input_var))
        for value in found:
            assert abs(value / (w * q + b) - 1) < (1e-29 if digits else 1e-14)
            q = (w * q + b) / 2


def test_unlike_homogeneous_layers_each_have_their_gain():
    net = sj.Network(["relu"] * 3 + ["abs(x)"] * 2, weight_var=[4, 4, 4, 3, 3], bias_var=[0, 0, 0, 1, 1])
    assert net.variances().tolist() == [4, 8, 16, 25, 76]


@pytest.mark.parametrize("digits", [None, 20])
def test_a_start_beside_an_unstable_variance_is_not_rounded_onto_it(digits):
    """Each layer squares the variance."""
    found = sj.Network("x^2/sqrt(3)", depth=200, input_var="1 + 1e-60").variances(digits=digits)[-1]
    assert float(found) == pytest.approx(float(mpmath.exp(2.0**199 * 1e-60)), rel=1e-12)
