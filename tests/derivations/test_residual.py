"""Derivations for trees of layers."""

import numpy as np
import pytest
import sympy as sp

import symjac as sj
from symjac.layers import Dropout, LayerNorm, Linear, Repeat, Residual
from symjac.symbols import L, m, z

a = sp.Symbol("a", positive=True)


def block(activation, scale, *before):
    return Residual(*before, Linear(2, weight_var=2), activation, Linear(1), scale=scale)


def test_a_linear_block_has_the_moments_of_a_shifted_ginibre_matrix():
    d = sj.sequential(Residual(Linear(), scale=a)).derive()
    assert [sp.expand(sp.cancel(moment)) for moment in d.moments(2)] == [1 + a**2, 1 + 4 * a**2 + 2 * a**4]
    series = sum(moment * z**k for k, moment in enumerate(d.subs(d.moments(5), a=2), 1))
    assert sp.Poly(d.subs(d.polynomial(), a=2).subs(m, series), z).rem(sp.Poly(z**6, z)).is_zero


def test_scaled_blocks_tend_to_the_deep_limit():
    d, limit = sj.sequential(Repeat(L, block("relu", a))).derive(), sj.laws.deep_residual(1).derive()
    for k in (1, 2, 3, 4):
        assert d.evaluate(d.moment(k), L=10**6, a="1/1000") == pytest.approx(float(limit.moment(k)), rel=1e-4)


def test_symbolic_moments_match_a_real_network():
    def network(scale):
        return sj.sequential(Linear(), Repeat(2, block("erf", scale, LayerNorm())), Dropout(0.2), Linear("1/2"))

    d = network(a).derive()
    eigenvalues = np.concatenate([network(0.7).simulate(200, seed) for seed in range(4)])
    for k in (1, 2):
        assert d.evaluate(d.moment(k), a=0.7) == pytest.approx(np.mean(eigenvalues**k), rel=0.06 * k)


@pytest.mark.parametrize(
    ("network", "options"),
    [
        pytest.param(sj.sequential(Repeat(2, block("relu", "1/2"))), {}, marks=pytest.mark.slow),
        (
            sj.sequential(Linear(), block("tanh", 1, LayerNorm()), Linear("1/2", weights="orthogonal")),
            {"side": "input"},
        ),
        (sj.sequential(Repeat(2, Residual(Linear(), "relu", scale="1/2"))), {"assume_free": True}),
    ],
    ids=["relu", "tanh", "free"],
)
def test_a_trees_formulas_agree_with_the_solver(network, options):
    d = network.derive(**options)
    report = d.verify(digits=12)
    assert report.ok, str(report)
    assert ("assume_free" in str(d)) == ("assume_free" in options) and d.steps[-1].title == "Results"
