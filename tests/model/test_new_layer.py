"""A layer that the package doesn't know, in one class, serves every consumer of the tree."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
import sympy as sp

import symjac as sj
from symjac import sequential
from symjac.free.nodes.diagonal import Diagonal
from symjac.free.nodes.explicit import gaussian_matrix
from symjac.free.transform.measure import Discrete
from symjac.layers import Dropout, Linear, Repeat, Residual
from symjac.model.layer import Layer


@dataclass(frozen=True)
class Gains(Layer):
    """Multiplies each unit by 1 or by ``gain``, at random, and alike for all inputs."""

    gain: sp.Expr

    jacobian = "diagonal"

    def propagate(self, signal):
        number = signal.setting.number
        scaled = signal.scaled(number(sp.sqrt((1 + self.gain**2) / 2)))
        return replace(scaled, mean=signal.mean * number((1 + self.gain) / 2))

    def factors(self, site):
        yield Diagonal(Discrete(((sp.S.One, sp.S.Half), (self.gain**2, sp.S.Half))), site.width), sp.S.One

    def draw(self, x, source):
        gains = source.rng.choice([1, float(self.gain)], len(x))
        return (gains * x.T).T, lambda: gains


@dataclass(frozen=True)
class Mixer(Layer):
    """A square Gaussian matrix."""

    jacobian = "mixing"

    def propagate(self, signal):
        return signal.linear(sp.S.One, sp.S.Zero)

    def factors(self, site):
        yield gaussian_matrix(sp.S.One, site.width), sp.S.One

    def draw(self, x, source):
        weights = source.rng.standard_normal((len(x), len(x))) / np.sqrt(len(x))
        return weights @ x, lambda: weights


BLOCK = Repeat(3, Linear(None, 2, 0.1), "tanh", Linear(), Gains(sp.Integer(3)))
NETWORK = sequential(BLOCK, Linear(0.5))
TWIN = sj.Network("tanh", weight_var=[2, 10, 10], bias_var=0.1)  # E gain² = 5 goes into the next weights


def test_it_has_variances():
    np.testing.assert_allclose(NETWORK.variances()[:6:2], TWIN.variances(), rtol=1e-13)
    assert NETWORK.variances()[6] == pytest.approx(5 * sj.activation("tanh").second_moment(TWIN.variances()[2]))


def test_its_spectrum_is_that_of_its_simulation():
    law, eigenvalues = NETWORK.spectrum(), NETWORK.simulate(width=400, seed=0)
    assert law.mean() == pytest.approx(5 * TWIN.spectrum().mean(), rel=1e-12)
    assert np.abs(law.cdf(eigenvalues[20::40]) - np.arange(20.5, 400, 40) / 400).max() < 0.04


def test_it_has_kernels():
    points = [[1, 2], [0.5, -1], [0, 0.1]]
    expected = sj.Network(["tanh", "linear"] * 3, weight_var=[2, 5] * 3, bias_var=[0.1, 0] * 3).kernels(points)
    found = sequential(BLOCK, Linear(None, 5)).kernels(points)
    np.testing.assert_allclose(found.nngp, expected.nngp, rtol=1e-12)
    np.testing.assert_allclose(found.ntk, expected.ntk, rtol=1e-12)


def test_it_is_not_taken_to_be_free_of_the_diagonal_beside_it():
    with pytest.raises(sj.InputError, match="not free"):
        sequential(Linear(), "tanh", Gains(sp.Integer(3))).spectrum()


def test_a_layer_that_mixes_units_is_free_of_the_diagonals_around_it():
    def moments(mixer):
        law = sequential(Linear(), "relu", mixer, Dropout(0.5), Residual(mixer, "tanh", mixer)).spectrum()
        return [law.moment(order) for order in (1, 2, 3)]

    assert moments(Mixer()) == pytest.approx(moments(Linear()), rel=1e-12)
    law = sequential(Linear(), Mixer(), Dropout(0.5)).spectrum()
    assert law.moment(2) / law.mean() ** 2 == pytest.approx(4)  # each of three free factors adds 1 to the dispersion
