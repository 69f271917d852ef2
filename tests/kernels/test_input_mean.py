"""Kernels of networks that see the inputs' own means, against a recursion on whole matrices for ReLU."""

import numpy as np
import pytest

import symjac as sj
from symjac.kernels.input_mean import mean_weights
from symjac.layers import LayerNorm, Linear, Repeat, Residual, RMSNorm, Scale

PRE_NORM = Residual(LayerNorm(1e-3), Linear(4, 2, 0.1), "relu", Linear(1), scale=0.5, skip=-0.9)
ENDS_IN_RELU = Residual(LayerNorm(1e-3), Linear(1, 2, 0.1), "relu")
RIDING = [
    [Repeat(3, PRE_NORM)],
    [Scale(3), PRE_NORM, Linear(1, 2, 0.3), Scale(0.5), Linear(1, 3)],
    [ENDS_IN_RELU, PRE_NORM, LayerNorm(1e-3), Linear()],
]
SEEN = [
    [ENDS_IN_RELU, PRE_NORM],
    [PRE_NORM, RMSNorm(1e-3), Linear()],
    [PRE_NORM, Linear(), "relu", LayerNorm(1e-3)],
    [Residual(Linear(1, 2, 0.1), "relu", Linear(1)), LayerNorm(1e-3), PRE_NORM],
]


def through(layers, nngp, ntk, mean):
    for layer in layers:
        scales = np.sqrt(np.diag(nngp))
        if isinstance(layer, Repeat):
            nngp, ntk, mean = through(layer.layers * int(layer.times), nngp, ntk, mean)
        elif isinstance(layer, Residual):
            (branch, tangent, shift), a, b = (
                through(layer.layers, nngp, ntk, mean),
                float(layer.skip),
                float(layer.scale),
            )
            nngp = a * a * nngp + b * b * branch + a * b * (np.outer(mean, shift) + np.outer(shift, mean))
            ntk, mean = a * a * ntk + b * b * tangent, a * mean + b * shift
        elif isinstance(layer, Linear):
            nngp = float(layer.weight_var) * nngp + float(layer.bias_var)
            ntk, mean = float(layer.weight_var) * ntk + nngp, 0 * mean
        elif isinstance(layer, Scale):
            c = float(layer.factor)
            nngp, ntk, mean = c * c * nngp, c * c * ntk, c * mean
        elif isinstance(layer, LayerNorm | RMSNorm):
            if isinstance(layer, LayerNorm):
                nngp, mean = nngp - np.outer(mean, mean), 0 * mean
            c = (np.diag(nngp) + float(layer.eps)) ** -0.5
            nngp, ntk, mean = np.outer(c, c) * nngp, np.outer(c, c) * ntk, c * mean
        else:
            angle = np.arccos(np.clip(nngp / np.outer(scales, scales), -1, 1)) * (1 - np.eye(len(nngp)))
            nngp = np.outer(scales, scales) * (np.sin(angle) + (np.pi - angle) * np.cos(angle)) / (2 * np.pi)
            ntk, mean = ntk * (np.pi - angle) / (2 * np.pi), scales / np.sqrt(2 * np.pi)
    return nngp, ntk, mean


@pytest.mark.parametrize("layers", RIDING + SEEN)
def test_kernels_of_points_with_large_means(layers):
    rng, network = np.random.default_rng(0), sj.sequential(*layers)
    points = rng.standard_normal((400, 30)) + rng.uniform(-2, 2, (400, 1))
    points[0] = 1.5  # all mean
    whole, block = network.kernels(points), network.kernels(points[:150], points[150:], ntk=False)
    nngp, ntk, _ = through(Repeat(1, *layers).layers, points @ points.T / 30, np.zeros((400, 400)), points.mean(axis=1))
    for found, expected in ((whole.nngp, nngp), (whole.ntk, ntk)):
        assert np.all(np.abs(found - expected) <= 1e-10 * np.sqrt(np.outer(np.diag(expected), np.diag(expected))))
        assert np.array_equal(found, found.T)
    np.testing.assert_allclose(block.nngp, nngp[:150, 150:], rtol=0, atol=1e-10 * nngp.max())
    assert (mean_weights(Repeat(1, *layers)) is not None) == (layers in RIDING)


@pytest.mark.parametrize("offset", [10**12, -(10**12), "sqrt(2)*10^12"])
def test_a_layer_norm_takes_away_an_offset_that_dwarfs_the_spread(offset):
    rows = [[1, 2, -4], [3, -1, 0]]
    shifted = [[f"{offset} + {cell}" if isinstance(offset, str) else offset + cell for cell in row] for row in rows]
    found = sj.sequential(LayerNorm(), Linear()).kernels(shifted).nngp
    np.testing.assert_allclose(found, np.corrcoef(rows), rtol=0, atol=1e-12)


def test_an_odd_activation_at_the_end_of_a_branch_adds_no_cross_term():
    points = np.array([[1, 2, 4], [3, 1, 0.5]])
    inputs, scales = points @ points.T / 3, np.sqrt(1 + 2 * np.mean(points**2, axis=1))
    expected = inputs + 2 / np.pi * np.arcsin(2 * inputs / np.outer(scales, scales))
    np.testing.assert_allclose(sj.sequential(Residual(Linear(), "erf")).kernels(points).nngp, expected, rtol=1e-12)
