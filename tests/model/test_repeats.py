"""A `Repeat` is counted, rotated and cut short, and must still mean what its layers written out mean."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import symjac as sj
from symjac.layers import Dropout, LayerNorm, Linear, Repeat, Residual, RMSNorm, Scale
from symjac.numerics.float64 import FLOAT


def written_out(layers):
    for layer in layers:
        if isinstance(layer, Repeat):
            yield from written_out(layer.layers * int(layer.times))
        elif isinstance(layer, Residual):
            yield Residual(*written_out(layer.layers), scale=layer.scale, skip=layer.skip)
        else:
            yield layer


QUICK = Linear(None, "1e-4", 1)  # after which the variance settles in four passes
TREES = [
    [Repeat(4, Repeat(7, QUICK, "erf"), Linear(2), "relu", LayerNorm())],
    [Repeat(3, Linear(3), Repeat(7, QUICK, "erf")), Linear(1, 2), "tanh"],
    [Linear(), Repeat(7, Residual(Repeat(7, QUICK, "erf"), Linear(), scale=0.5), RMSNorm())],
    [Repeat(3, Repeat(2, Dropout(0.1), Linear(2), "tanh"), Scale(2)), Dropout(0.2), Linear(1)],
    [Linear(), Repeat(3, Repeat(2, "relu"), Linear(None, 2), Repeat(2, Dropout(0.1))), "tanh"],
    [Linear(), Repeat(70, Residual(LayerNorm(), Linear(4), "relu", Linear(2))), LayerNorm(), Linear()],
    [Repeat(6, Linear(), "softplus", Residual(Linear(), Repeat(2, Residual(Linear())), skip=0.5), LayerNorm(0.1))],
]


@pytest.mark.parametrize("layers", TREES, ids=range(len(TREES)))
def test_a_repeat_is_its_layers_written_out(layers):
    counted, flat = (sj.sequential(*given, input_width=2) for given in (layers, written_out(layers)))
    assert_allclose(counted.variances(), flat.variances(), rtol=1e-12)
    assert_allclose(counted.correlations(0.3), flat.correlations(0.3), atol=1e-12)
    assert_allclose(
        *([law.mean(), law.variance() / law.mean() ** 2] for law in (counted.spectrum(), flat.spectrum())), rtol=1e-10
    )
    assert np.array_equal(counted.simulate(8, seed=0), flat.simulate(8, seed=0))


def test_equal_blocks_cost_as_much_as_one():
    post_norm = Residual(Linear(4, 2), "gelu", Linear(1)), LayerNorm()
    few, many = (sj.sequential(Linear(), Repeat(times, *post_norm)).spectrum() for times in (4, 400_000))
    assert len(few.product.factors(FLOAT)) == len(many.product.factors(FLOAT))


@pytest.mark.parametrize("weight_var", ["1e200", "1e-200"])
def test_a_simulated_norm_undoes_a_scale_whose_square_is_out_of_range(weight_var):
    scaled, plain = (sj.sequential(Repeat(2, Linear(1, given)), LayerNorm()) for given in (weight_var, 1))
    assert_allclose(scaled.simulate(8, seed=0), plain.simulate(8, seed=0), atol=1e-12)
    with pytest.raises(sj.PrecisionError, match="weight_var"):
        sj.sequential(Linear(1, f"({weight_var})^2")).simulate(8)


def test_a_vanishing_signal_is_on_one_side_of_every_kink_that_it_meets():
    eigenvalues = sj.sequential(Linear(), "relu", "x + abs(x)/2", input_var=0).simulate(200, seed=0)
    assert eigenvalues.mean() == pytest.approx(1.5**2 / 2, rel=0.2)


@pytest.mark.parametrize(
    "repeat",
    [
        Repeat(100, Residual(Linear()), RMSNorm()),  # the mean decays
        Repeat(2, Residual(Linear(), scale="1e-9", skip=-1)),  # it changes its sign
        Repeat(300, Residual(Linear(), "relu", scale="1e-9"), RMSNorm()),  # it grows by a little each time
    ],
    ids=range(3),
)
def test_a_repeat_goes_on_while_its_mean_moves(repeat):
    counted, flat = (
        sj.sequential(Linear(), "relu", *middle, Residual(Linear(), "relu"), Linear()).variances()[-1]
        for middle in ([repeat], written_out([repeat]))
    )
    assert counted == pytest.approx(flat, rel=1e-12)


def test_a_mean_that_grows_from_zero_adds_its_square_to_the_variance():
    network = sj.sequential(Linear(), Repeat(2000, Residual(Linear(), "relu", scale="5e-8")), Linear())
    assert network.variances()[-1] - 1 == pytest.approx(1e-8 / (2 * np.pi), rel=2e-3)


def test_a_mean_that_has_decayed_is_zero_to_a_later_layer_norm():
    blocks = Repeat(10**5, Residual(Linear(), scale=4), RMSNorm())
    centred, plain = (sj.sequential(Linear(), "relu", blocks, norm).spectrum() for norm in (LayerNorm(), RMSNorm()))
    assert centred.mean(digits=20) == pytest.approx(plain.mean(digits=20), rel=1e-18)
