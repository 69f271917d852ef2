"""Depth is free because passes that change nothing are skipped. That must not show in any answer."""

import numpy as np
import pytest

import symjac as sj
from symjac.jacobian.product import JacobianProduct
from symjac.numerics.float64 import FLOAT
from symjac.numerics.precision import deliver
from symjac.propagation.traces import trace


def layer_by_layer(activation, depth, weight_var, input_var, weights):
    """The same law as a product of one-layer networks, which leaves nothing to skip."""
    variances = sj.Network(activation, depth, weight_var, input_var=input_var).variances(digits=30)
    layers = [sj.Network(activation, 1, weight_var, input_var=q / weight_var, weights=weights) for q in variances]
    return sj.free_product(*(layer.spectrum() for layer in layers))


def distinct_laws(network):
    with FLOAT.working():
        return len(JacobianProduct(network.model).factors(FLOAT)) - 1


def dispersion(network):
    """The variance over the squared mean, from the factors that float64 keeps apart. It adds over a product."""
    with FLOAT.working():
        laws = [(node.own_law, int(count)) for node, count in JacobianProduct(network.model).factors(FLOAT)]
    terms = [(law, count) for law, count in laws if law]

    def total(ar):
        return sum(count * law.variance(ar) / law.moments(ar, 1)[0] ** 2 for law, count in terms)

    return deliver(total, None, "The dispersion", use_float=False)


def test_a_density_made_of_departures_from_the_limit_keeps_each_layers_own():
    law = sj.Network("x + tanh(x)", depth=3, weight_var=4, input_var=1e40, weights="orthogonal").spectrum()
    assert law.pdf(100) == pytest.approx(1.00769e-22, rel=1e-5, abs=0)


def test_skipped_layers_add_no_departure_of_their_own():
    # A layer adds a multiple of 1/√q to the dispersion, and √q grows by 1e5 in each.
    one, many = (sj.Network("x + tanh(x)", depth, 1e10, input_var=1e30, weights="orthogonal") for depth in (1, 5000))
    assert dispersion(many) == pytest.approx(dispersion(one) / (1 - 1e-5), rel=1e-10, abs=0)


@pytest.mark.parametrize(
    ("activation", "weight_var", "input_var"),
    [
        ("x + tanh(x/1e60)*1e60", 10**20, 1),  # its slope changes far beyond where the others' have settled
        ("x + tanh(1e60*x)/1e60", 2.0**-70, 1),
    ],
)
def test_a_slope_that_changes_on_another_scale_is_followed_there(activation, weight_var, input_var):
    law = sj.Network(activation, 9, weight_var, input_var=input_var).spectrum()
    expected = layer_by_layer(activation, 9, weight_var, input_var, "gaussian")
    assert law.mean() == pytest.approx(expected.mean(), rel=1e-10, abs=0)


def test_a_vanishing_variance_keeps_the_width_of_a_narrow_law():
    # K = 1 - 2q γ² + ..., so each layer adds 8q² to the dispersion, and q falls by 1000 in each.
    network = sj.Network("tanh", 5000, "1/1000", input_var="1e-37", weights="orthogonal")
    assert dispersion(network) == pytest.approx(8e-80 / (1 - 1e-6), rel=1e-10, abs=0)


@pytest.mark.parametrize(
    ("activation", "weight_var", "bias_var"),
    [("tanh", 1.5, 0.1), ("tanh", 0.5, 0), ("elu", 4, 0), ("hard_swish", 4, 0)],
)
def test_a_million_layers_have_few_distinct_laws(activation, weight_var, bias_var):
    assert distinct_laws(sj.Network(activation, 10**6, weight_var, bias_var)) < 300


def test_skipped_layers_have_the_variances_of_their_run():
    network = sj.Network(["erf"] * 300 + ["tanh"] * 300, weight_var=1.5, bias_var=0.1)
    ends = [sj.Network(name, 1, 1.5, 0.1, input_var="fixed_point").variances()[0] for name in ("erf", "tanh")]
    np.testing.assert_allclose(network.variances()[[200, 299, 300, 500, 599]], np.repeat(ends, [3, 2]), rtol=1e-12)


@pytest.mark.parametrize(
    ("activation", "depth", "weight_var", "input_var", "last"),
    [("hard_tanh", 10**5, 1, 1e-4, 1e-4), ("tanh", 15_000, 1, 1e-18, 1e-18), ("leaky_relu(0.5)", 10**6, 1.6, 1, 1.6)],
)
def test_a_variance_that_all_but_stands_still_costs_no_depth(activation, depth, weight_var, input_var, last):
    network = sj.Network(activation, depth, weight_var, input_var=input_var)
    assert network.variances()[-1] == pytest.approx(last, rel=1e-12, abs=0)
    with FLOAT.working():
        assert len(trace(FLOAT, network.model, False).variances) < 20


def test_a_variance_that_creeps_for_too_long_is_refused_for_all_its_layers_at_once():
    with pytest.raises(sj.InputError, match="got 1,000,000"):
        sj.Network("tanh", 10**6, input_var=1e-8).variances()
