"""Real finite networks, which share no formula with the solver."""

import numpy as np
import pytest
import sympy as sp

import symjac as sj
from symjac.formulas.named import NAMED
from symjac.free.nodes.explicit import Explicit
from symjac.model.weights import WEIGHTS, Ensemble


def assert_agrees(network, width=400, draws=3):
    samples = np.sort(np.concatenate([network.simulate(width, seed) for seed in range(draws)]))
    law = network.spectrum()
    points = np.unique(np.quantile(samples[samples > 1e-14], np.linspace(0.05, 0.95, 12))) * (1 + 1e-6)
    assert np.abs(np.searchsorted(samples, points) / samples.size - law.cdf(points)).max() < 0.035
    assert samples.mean() == pytest.approx(law.mean(), rel=0.15)


@pytest.mark.parametrize("activation", NAMED)
def test_each_named_activation(activation):
    assert_agrees(sj.Network(activation, 2, weight_var=1.7, bias_var=0.1))


@pytest.mark.parametrize(
    "network",
    [
        sj.Network("tanh", 4, 1.5, 0.05, weights="orthogonal"),
        sj.Network("hard_tanh", 3, 1.1, 0.05, input_var=0.3, weights="orthogonal"),
        sj.Network("elu", weight_var=1.5, widths=[4, 6, 2, 3]),
        sj.Network("relu", weight_var=2, widths=[1, 3, 2]),
        sj.Network(["gelu", "relu", "sin"], weight_var=[2, 3, 1], bias_var=[0, 0.1, 0.5]),
        sj.Network("softsign", weight_var=2, weights=["orthogonal", "gaussian"]),
        sj.Network.critical("tanh", 6, 0.05),
        sj.Network.critical("tanh", 3, weights="orthogonal", q=0.2),
    ],
    ids=repr,
)
def test_each_kind_of_network(network):
    assert_agrees(network)


def test_simulation_tells_different_networks_apart():
    samples, law = sj.Network("tanh", 2, 2.5).simulate(400, 0), sj.Network("tanh", 2, 1).spectrum()
    assert abs(np.mean(samples < law.icdf(0.9)) - 0.9) > 0.06


def test_a_seed_fixes_the_draw_and_rank_loss_gives_exact_zeros():
    network = sj.Network("linear", widths=[1, 4])
    assert np.array_equal(network.simulate(40, seed=1), network.simulate(40, seed=1))
    assert np.count_nonzero(network.simulate(40, seed=1)) == 10


def test_a_new_kind_of_weights_needs_one_entry(monkeypatch):
    def draw(rng, rows, columns):
        return rng.standard_normal((rows, rows)) @ rng.standard_normal((rows, rows)) / rows

    product = Ensemble(lambda variance, size: Explicit(variance, ((size, sp.Integer(2)),)), draw, square_only=True)
    monkeypatch.setitem(WEIGHTS, "factored", product)
    assert_agrees(sj.Network("tanh", 2, 1.5, 0.1, weights="factored"))
    assert sj.Network("linear", 1, weights="factored").derive().moment(3) == 12
    with pytest.raises(sj.InputError, match="equal widths"):
        sj.Network("relu", weights="factored", widths=[1, 2]).spectrum().mean()
