"""Blocks whose branch can avoid every `Linear` layer, and blocks with no skip or no branch."""

from fractions import Fraction

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose

from symjac import PrecisionError, sequential
from symjac.layers import Dropout, LayerNorm, Linear, Repeat, Residual, RMSNorm, Scale
from symjac.model.layer import Source

POINTS = np.array([[1, 0.5, -1, 2], [0.25, 0.5, 0.125, 0], [-1.5, 0.75, 0.5, 1]])
MLP = Linear(2, 2), "relu", Linear(1)
WITH_SPECTRUM = [
    [Linear(1), "relu", Linear(), Residual(LayerNorm(), Residual(*MLP), scale=0.5)],
    [Linear(1, 4), Residual(Residual(Linear(), "relu", skip=-0.5), RMSNorm(1), scale=2, skip=0.75)],
    [Linear(1), "softplus", Residual(LayerNorm(), scale=-0.25), Residual(RMSNorm(), skip=-0.5), Linear()],
    [Linear(1), Residual(RMSNorm(), Residual(*MLP), skip=-1)],
    [Linear(1, 2), Residual(LayerNorm()), "tanh"],
    [Linear(1), Residual("tanh", Scale(2), scale=-0.25), Linear()],
    ["linear", Residual(Dropout(0)), Linear(1), Residual(*MLP, skip=0), Residual(*MLP, scale=0, skip=0.5), "tanh"],
]


@pytest.mark.parametrize("layers", WITH_SPECTRUM, ids=str)
def test_the_spectrum_is_that_of_a_real_jacobian(layers):
    network = sequential(*layers)
    eigenvalues = network.simulate(200, seed=0, trials=4)
    assert_allclose(network.spectrum().cdf(np.quantile(eigenvalues, [0.55, 0.7, 0.9])), [0.55, 0.7, 0.9], atol=0.04)


@pytest.mark.parametrize(
    "layers", [*WITH_SPECTRUM, [Linear(1), Residual(Repeat(2, Residual(Linear(), "relu")))]], ids=str
)
def test_the_kernel_is_that_of_real_networks(layers):
    network = sequential(*layers)
    outputs, _ = network.model.tree.draw(POINTS.T, Source(np.random.default_rng(0), sp.Integer(200_000)))
    nngp = network.kernels(POINTS).nngp
    assert_allclose(outputs.T @ outputs / len(outputs), nngp, atol=0.02 * nngp.max())


@pytest.mark.parametrize("digits", [None, 20])
def test_a_skip_less_a_norm_is_that_map_of_each_point(digits):
    # The gain 1/σ - 1 has either sign, and is nearly 0 at the last point.
    points = np.vstack([POINTS, [1 + 2**-10, -1, 1, -1]])
    mapped = (points - points.mean(axis=1, keepdims=True)) / points.std(axis=1, keepdims=True) - points
    found = sequential(Residual(LayerNorm(), skip=-1), Linear(), "erf", Linear()).kernels(points, digits=digits)
    expected = sequential(Linear(), "erf", Linear()).kernels(mapped)
    assert_allclose(np.array(found.ntk.tolist(), dtype=float), expected.ntk, rtol=1e-8)


def test_blocks_in_a_row_inside_a_skip():
    # x + (1 + W₂)(1 + W₁) x = (2 + W₁ + W₂ + W₂ W₁) x, whose terms are uncorrelated.
    network = sequential(Residual(Repeat(2, Residual(Linear()))), Linear())
    assert network.variances().tolist() == [1, 2, 7]
    assert network.correlations(0.5).tolist() == pytest.approx([0.5] * 3)
    assert network.kernels([[1, -1]]).ntk[0, 0] == pytest.approx(7 + 4)


def test_a_norm_joins_the_skip_in_a_derivation():
    # x + a (1 + W) x/2 is α + β W, whose second moment is α⁴ + 4 α² β² + 2 β⁴.
    derivation = sequential(Residual(LayerNorm(), Residual(Linear()), scale="a"), input_var=4).derive()
    moment = derivation.moment(2)
    (a,) = moment.free_symbols
    assert sp.cancel(moment - (1 + a / 2) ** 4 - (1 + a / 2) ** 2 * a**2 - a**4 / 8) == 0


def test_an_idle_branch_has_variances_and_no_effect():
    network = sequential(Residual(Linear(1, 3), "relu", Linear(), scale=0, skip=2), Linear(weights="orthogonal"))
    assert network.variances().tolist() == [3, 1.5, 4]
    assert network.spectrum().atoms() == [(4, 1)]


def test_a_skip_that_a_norm_cancels_exactly_leaves_the_inner_branch():
    first = Linear(), "tanh", LayerNorm()
    law = sequential(*first, Residual(LayerNorm(), Residual(Linear()), skip=-1)).spectrum()
    assert law.moment(2) == pytest.approx(sequential(*first, Linear()).spectrum().moment(2), rel=1e-12)


def test_a_long_gain_is_one_number_in_a_derivation():
    block = Residual(RMSNorm(), LayerNorm(0.25), scale=0.5, skip=-1)
    network = sequential(Linear(1, 2), "relu", LayerNorm(0.25), Repeat(3, block))
    assert str(derivation := network.derive())
    assert float(derivation.mean()) == pytest.approx(network.simulate(600, seed=0).mean(), rel=0.1)


def test_chaos_in_the_size_of_the_signal_loses_no_digits():
    size = Fraction(1)
    for _ in range(100):
        size = abs(1 - Fraction(13, 10) * size)
    network = sequential(Linear(), Repeat(100, Residual(RMSNorm(), skip=-1.3)), Linear())
    found = network.variances()[-1], network.kernels([[1, -1]]).nngp[0, 0], network.spectrum().mean()
    assert_allclose(found, float(size**2), rtol=1e-11)


@pytest.mark.parametrize("digits", [None, 20])
def test_a_signal_leaves_a_repelling_size_that_it_is_rounded_to(digits):
    # Each block doubles the distance of the size from 1.
    network = sequential(Linear(1, "(1 + 2**-200)**2"), Repeat(200, Residual(RMSNorm(), skip=2, scale=-1)), Linear())
    assert float(network.variances(digits=digits)[-1]) == pytest.approx(4, rel=1e-12)
    assert float(network.kernels([[1, -1]], digits=digits).nngp[0, 0]) == pytest.approx(4, rel=1e-11)


def test_a_plain_linear_network_keeps_its_fixed_point():
    assert sequential(Repeat(3, Linear(1, 2), "linear"), Linear(1, 2)).derive("kernels").chi == 2


@pytest.mark.parametrize(
    "call", [lambda net: net.variances(), lambda net: net.correlations(0.5), lambda net: net.simulate(50, seed=0)]
)
def test_what_rounding_leaves_of_a_cancelled_skip_is_no_signal(call):
    block = Residual(RMSNorm(0.25), RMSNorm(), skip=-1)
    with pytest.raises(PrecisionError, match="cancels"):
        call(sequential(Linear(), "relu", LayerNorm(), block, RMSNorm(), Linear()))


def test_a_mean_is_followed_through_hundreds_of_reflections():
    """At the variance 1, x - 2 RMSNorm(x) is -x, and so is its Jacobian."""
    reflections = Repeat(301, Residual(RMSNorm(), scale=-2))
    network = sequential(Linear(), "relu", reflections, Residual(Linear(), "relu"), Linear(), input_var=2)
    assert network.spectrum(assume_free=True).mean() == pytest.approx(1 / 2 * (1 + 1 / 2), rel=1e-10)
