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


def test_normalised_blocks_multiply_to_a_mean_that_is_linear_in_the_depth():
    d = sj.sequential(Repeat(L, block("relu", a, LayerNorm()))).derive()
    assert sp.cancel(d.subs(d.mean(), L=5)) == 1 + 5 * a**2  # the product telescopes
    lines = [line.text for step in d.steps for line in step.formulas]
    assert {"s(l) = 1 + a² (l - 1)", "m_1 = ∏_(l = 1..L) (1 + a²/s(l))"} <= set(lines)
    with pytest.raises(sj.NoClosedForm, match="subs"):
        d.atoms()


@pytest.mark.parametrize(
    ("network", "depth"),
    [
        (lambda depth: sj.sequential(Linear(), Repeat(depth, block("tanh", "1/2"))), 3),
        (lambda depth: sj.Network("hard_tanh", depth, 2, 0.1), 1),
        (lambda depth: sj.sequential(Repeat(depth, block("relu", 1)), LayerNorm(), Repeat(depth, block("erf", 1))), 2),
        (lambda depth: sj.sequential(Repeat(depth, Residual(Linear(), "relu")), LayerNorm(), Linear("1/2")), 3),
        (lambda depth: sj.sequential(Repeat(depth, block("erf", 1), LayerNorm())), 2),
    ],
    ids=["tanh", "plain", "two stages", "with a mean", "normalised after"],
)
def test_a_symbolic_depth_serves_blocks_that_change_with_the_signal(network, depth):
    d, law = network(L).derive(assume_free=True), network(depth).spectrum(assume_free=True)
    found = d.evaluate([d.variance(), d.moment(3), d.s_transform], L=depth, m=0.05)
    assert found == pytest.approx([law.variance(), law.moment(3), law.s_transform(0.05)])
    assert "Var λ" in str(d) and "Integral" not in str(d)


def test_many_different_blocks_are_shown_by_one_of_them():
    network = sj.sequential(Repeat(8, block("relu", 1, LayerNorm())))
    lines = {line.name: line.text for step in network.derive().steps for line in step.formulas}
    assert lines["L"] == "L = 8" and lines["m_1"] == "m_1 = ∏_(l = 1..L) (1 + 1/s(l)) ≈ 9.0000000"
    text = str(sj.Network(["relu"] + ["erf"] * 7).derive())
    assert "L = 8" in text and "M = 7" in text and "∏_(l = 1..M)" in text


def test_edges_whose_formula_changes_with_the_scale_are_refused():
    d = sj.sequential(Residual(Linear(), scale=a)).derive()
    with pytest.raises(sj.NoClosedForm, match="intervals"):
        d.edges()
    assert d.subs(a=2).edges()[0] == 0 and "Results" in str(
        sj.sequential(Residual(block("abs(x)", a), Linear())).derive()
    )
    d = sj.sequential(Residual(Linear(weights="orthogonal"), scale="b")).derive()
    assert d.evaluate(d.edges(), b=2) == [1, 9]
    with pytest.raises(sj.InputError, match="another case"):
        d.evaluate(d.edges(), b=-2)


def test_what_a_symbolic_depth_cannot_give_is_refused():
    with pytest.raises(sj.InputError, match="inside another block"):
        sj.sequential(Repeat(3, Repeat(L, block("tanh", 1)))).derive().mean()
    with pytest.raises(sj.NoClosedForm, match="derivative"):
        sj.sequential(Repeat(L, block("erf", a))).derive().mean().diff(a)


def test_a_law_that_assumes_freeness_says_so_in_its_own_derivation():
    law = sj.sequential(Repeat(2, Residual(Linear(), "relu"))).spectrum(assume_free=True)
    for source in (law, sj.free_product(law, sj.laws.marchenko_pastur("c")) - 1):
        d = source.derive()
        assert "assuming freeness" in d.title and any("approximate" in step.text for step in d.steps)
    with pytest.raises(sj.NoClosedForm, match="a skip"):
        law.derive().power_law()
