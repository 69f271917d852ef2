"""Signals that are constant, or that float64 can't hold. Rounding must not pass for a signal."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import symjac as sj
from symjac.layers import LayerNorm, Linear, Repeat, RMSNorm, Scale

ROWS = [[0.7, 0.7, 0.7], [1, 2, 3]]


@pytest.mark.parametrize(
    "call",
    [
        lambda: sj.sequential(LayerNorm(), Linear()).kernels(ROWS, digits=20),
        lambda: sj.sequential(Scale("1/3"), LayerNorm(), Linear()).kernels(ROWS),
        lambda: sj.sequential(Linear(), "softplus", Scale("1/3"), LayerNorm()).kernels([[0, 0], [1, 2]]),
        lambda: sj.sequential(Linear(), "sigmoid(x + 1)", LayerNorm(), Linear(), input_var=0).variances(),
        lambda: sj.sequential(Linear(), "sigmoid(x + 1)", LayerNorm(), input_var=0).simulate(30, seed=0),
        lambda: sj.sequential(LayerNorm(), Linear(), input_var="1/9", input_mean="1/3").simulate(100, seed=0),
        lambda: sj.sequential(RMSNorm(), LayerNorm(), Linear(), input_var="1/9", input_mean="1/3").variances(),
        lambda: sj.sequential(LayerNorm(), Linear(), input_var="1/9", input_mean="1/3").correlations(1),
    ],
)
def test_a_layer_norm_of_a_constant_is_zero_over_zero(call):
    with pytest.raises(sj.InputError, match="divides 0 by 0"):
        call()


@pytest.mark.parametrize("digits", [None, 20])
def test_a_layer_norm_with_an_eps_sends_a_constant_to_zero(digits):
    spread = np.var(ROWS[1]) / 9
    nngp = sj.sequential(Scale("1/3"), LayerNorm(eps=1), Linear()).kernels(ROWS, digits=digits).nngp
    assert_allclose(np.array(nngp.tolist(), dtype=float), [[0, 0], [0, spread / (spread + 1)]], rtol=1e-12)


@pytest.mark.parametrize(
    "network",
    [
        sj.sequential(Repeat(8, Linear(1, "1e-90"), "tanh"), RMSNorm()),
        sj.sequential(Repeat(2, Scale("1e-200")), Linear(), "tanh", Repeat(2, Scale("1e200")), Linear(), "tanh"),
        sj.sequential(Linear(), "softplus", LayerNorm(), input_var="1e-31"),
    ],
    ids=range(3),
)
def test_a_simulation_refuses_a_signal_that_rounding_has_taken(network):
    with pytest.raises(sj.PrecisionError, match=r"underflows|lost in rounding"):
        network.simulate(30, seed=0)
