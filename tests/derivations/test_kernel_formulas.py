"""The recursions of the NNGP and the NTK, and the formulas at a fixed point."""

import math
from dataclasses import dataclass, replace

import pytest
import sympy as sp

import symjac as sj
from symjac.layers import Dropout, LayerNorm, Linear, Repeat, Residual, RMSNorm, Scale
from symjac.model.layer import Layer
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


def test_hard_tanh_is_evaluated_where_two_points_are_equal_or_opposite():
    phi, gram = sj.activation("hard_tanh"), sj.gram([[1, 0], [0, 1]], "hard_tanh", depth=2)
    f, d = phi.derive(), gram.derive()
    assert f.evaluate(f.dual, q_u=1, q_v=1, cov=1) == pytest.approx(phi.second_moment(1))
    assert d.evaluate(d.terminal, rho=[1, -1]) == pytest.approx([gram.terminal[0, 0], -gram.terminal[0, 0]])


def test_a_critical_networks_variances_are_named_once():
    text = str(sj.Network.critical("tanh", L, q=sj.symbols.q).derive("kernels"))
    assert "σw² = 1/G(q, q, q)" in text and "c' = σb² + σw² F(q_u, q_v, c)" in text
    assert sj.Network("relu", L, 2).derive("kernels").xi_q == sp.oo


def test_repeats_inside_repeats_have_a_recursion():
    block = Residual(Linear(), "relu", Linear())
    d = sj.sequential(Repeat(2, Repeat(L, block), LayerNorm())).derive("kernels")
    assert [stage.times for stage in d.recursion] == [L, 1, L, 1] and "Map 4" in str(d)
    with pytest.raises(sj.InputError, match="too long"):
        _ = sj.Network("linear", 10_000).derive("kernels").nngp


def test_a_layer_from_outside_may_change_the_signals_mean():
    @dataclass(frozen=True)
    class Halved(Layer):
        factors = draw = jacobian = None

        def propagate(self, signal):
            return replace(signal, mean=signal.mean * signal.setting.number(sp.S.Half))

    [_, stage] = sj.sequential(Linear(), "relu", Halved()).derive("kernels").recursion
    assert stage.mean == sp.sqrt(q_u / (8 * sp.pi))
