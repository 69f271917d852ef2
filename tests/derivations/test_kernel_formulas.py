"""The recursions of the NNGP and the NTK, and the formulas at a fixed point."""

import math

import pytest
import sympy as sp

import symjac as sj
from symjac.layers import Dropout, LayerNorm, Linear, Repeat, Residual, RMSNorm, Scale
from symjac.symbols import L, Theta, bias_var, cov, q_u, q_v, weight_var

POINTS = [[1, 1], [3, -1]]
INPUTS = {"q_u": 1, "q_v": 5, "cov": 1, "Theta": 0, "b_u": 1, "b_v": 1}


def iterated(d):
    values = dict(INPUTS)
    for stage in d.recursion:
        for _ in range(stage.times):
            swapped = values | {"q_u": values["q_v"], "b_u": values["b_v"]}
            first, second = (d.evaluate([stage.variance, stage.mean], **own) for own in (values, swapped))
            covariance, tangent = d.evaluate([stage.covariance, stage.tangent], **values)
            values = dict(zip(values, (first[0], second[0], covariance, tangent, first[1], second[1]), strict=True))
    return values["cov"], values["Theta"]


@pytest.mark.parametrize(
    "network",
    [
        sj.Network("relu", 4, 2, 0.1),
        sj.Network(["tanh", "hard_tanh", "erf"], weight_var=[1, 2, 1.5], bias_var=0.2),
        sj.sequential(
            Linear(1, 1, 0.1),
            Repeat(2, Residual(LayerNorm(), Linear(2, 2), "gelu", Dropout(0.2), Linear(1), scale="1/2", skip=0.9)),
            RMSNorm(eps=0.1),
            Linear(1),
            "relu",
            LayerNorm(),
            Scale(2),
            Linear(1),
        ),
    ],
    ids=["relu", "mixed", "residual"],
)
def test_the_recursion_gives_the_computed_kernels(network):
    kernels = network.kernels(POINTS)
    assert iterated(network.derive("kernels")) == pytest.approx((kernels.nngp[0, 1], kernels.ntk[0, 1]), rel=1e-9)


def test_a_shallow_kernel_is_written_out():
    network = sj.Network("erf", 2, 1.5, 0.1)
    d, kernels = network.derive("kernels"), network.kernels(POINTS)
    assert d.evaluate([d.nngp, d.ntk], q_u=1, q_v=5, cov=1) == pytest.approx([kernels.nngp[0, 1], kernels.ntk[0, 1]])


def test_relu_at_any_depth_repeats_the_arc_cosine_map():
    _, stage = sj.Network("relu", L, weight_var, bias_var).derive("kernels").recursion
    angle = sp.pi / 2 - sp.asin(cov / sp.sqrt(q_u * q_v))
    assert stage.times == L and stage.variance == weight_var * q_u / 2 + bias_var
    assert sp.expand(stage.tangent - stage.covariance - weight_var * Theta * (sp.pi - angle) / (2 * sp.pi)) == 0


def test_tanh_has_the_published_correlation_depth():
    d, correlation = sj.Network("tanh", 2, 2.5, 0.05).derive("kernels"), 0.446804232344
    q = sj.Network("tanh", 1, 2.5, 0.05, "fixed_point").variances()[0]
    assert d.evaluate([d.variance_map, d.correlation_map], q=q, rho=correlation) == pytest.approx([q, correlation])
    assert d.evaluate(d.xi_c, q=q, rho=correlation) == pytest.approx(11.7955975159, rel=1e-9)
    slope = (d.evaluate(d.variance_map, q=q + 1e-5) - d.evaluate(d.variance_map, q=q - 1e-5)) / 2e-5
    assert d.evaluate(d.xi_q, q=q) == pytest.approx(-1 / math.log(slope), rel=1e-7)
