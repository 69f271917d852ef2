"""Trees of layers against real networks, which the simulator draws as they were written."""

import json
import pickle
from pathlib import Path

import mpmath
import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose

import symjac as sj
from symjac import read_network, sequential
from symjac.layers import Dropout, LayerNorm, Linear, Repeat, Residual, RMSNorm, Scale
from symjac.model.layer import Source

KERNELS = json.loads((Path(__file__).parents[1] / "reference" / "block-kernels.json").read_text())
ACTIVATIONS = ["tanh", "relu", "gelu", "leaky_relu(0.2)", "erf", "hard_tanh", "softplus"]
POINTS = np.array([[1, 0.5, -1, 2], [0.25, 2, 1, 0], [-1.5, 0.75, 0.5, 1]])


def built(layer):
    """A layer from its form in the reference files."""
    match layer:
        case ["Residual", branch, scale, skip]:
            return Residual(*map(built, branch), scale=scale, skip=skip)
        case ["Linear", *arguments]:
            return Linear(*arguments)
    return LayerNorm() if layer == "LayerNorm" else layer


def random_layers(rng, width, levels):
    """Layers that keep this width, and begin and end with weights."""

    def linear(width):
        return Linear(width, rng.choice([1, 1.5, 2]), rng.choice([0, 0.1]), rng.choice(["gaussian", "orthogonal"]))

    hidden, activation = width * rng.choice([0.5, 1, 2]), str(rng.choice(ACTIVATIONS))
    extras = [[], [], [Dropout(0.2)], [LayerNorm()], [RMSNorm(0.1)], [Scale(-0.8), "tanh"], [LayerNorm(), Dropout(0.1)]]
    layers = [linear(hidden), activation, *extras[rng.integers(len(extras))], linear(width)]
    if not levels:
        return layers
    norm = [[], [LayerNorm()], [RMSNorm()]][rng.integers(3)]
    inner = random_layers(rng, width, levels - 1)
    if isinstance(inner[0], Residual):  # test_direct_paths.py has the branches that can avoid every Linear
        inner = [Linear(), *inner]
    block = Residual(*norm, *inner, scale=rng.choice([0.5, 1]), skip=rng.choice([0.8, 1]))
    return [layers[0], activation, layers[-1], Repeat(rng.integers(1, 3), block)] if rng.random() < 0.5 else [block]


def drawn_gram(network, points, width, trials):
    """The mean Gram matrix of real networks' outputs."""
    rng, total = np.random.default_rng(0), 0
    for _ in range(trials):
        outputs, _ = network.model.tree.draw(points.T, Source(rng, sp.Integer(width)))
        total = total + outputs.T @ outputs / len(outputs)
    return total / trials


def distance(network, width=400, **options):
    """Between the law's distribution function and that of real networks, at the latter's deciles."""
    eigenvalues = network.simulate(width, seed=0, trials=3, side=options.get("side", "output"))
    places = np.maximum(np.quantile(eigenvalues, np.arange(0.05, 1, 0.1)) * (1 + 1e-6), 1e-13)
    law = network.spectrum(**options)
    return np.abs(law.cdf(places) - np.searchsorted(eigenvalues, places, side="right") / len(eigenvalues)).max()


@pytest.mark.parametrize("case", KERNELS)
@pytest.mark.parametrize("digits", [None, 15])
def test_kernels_match_neural_tangents(case, digits):
    kernels = sequential(*map(built, case["layers"])).kernels(case["points"], digits=digits)
    for name in ("nngp", "ntk"):
        assert_allclose(np.array(getattr(kernels, name).tolist(), dtype=float), case[name], rtol=0, atol=1e-10)


@pytest.mark.parametrize("seed", range(8))
def test_a_random_chain_has_the_spectrum_of_a_real_jacobian(seed):
    rng = np.random.default_rng(seed)
    network = sequential(*random_layers(rng, 1, 0), *random_layers(rng, 1, 0), input_width=rng.choice([0.5, 1, 1.5]))
    assert distance(network, 200, side=["output", "input"][seed % 2]) < 0.05


@pytest.mark.parametrize("seed", [*range(5), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(5, 30))])
def test_a_random_residual_tree_has_the_spectrum_of_a_real_jacobian(seed):
    rng = np.random.default_rng(seed)
    assert distance(sequential(Linear(1), *random_layers(rng, 1, 1 + seed % 2), input_width=2), 200) < 0.05


@pytest.mark.parametrize(
    "layers",
    [
        [Linear(), "tanh", Dropout(0.5), Linear()],
        [Linear(weights="orthogonal"), "tanh", Dropout(0.3)],
        [Linear(weights="orthogonal"), "leaky_relu(0.5)", Dropout(0.3)],
        [Linear(2), Dropout(0.4), "gelu", LayerNorm(), Dropout(0.2), Linear(1)],
        [Linear(), "softplus", Scale(2), "sin", Linear()],
        [Repeat(3, Dropout(0.2), Linear(weight_var=2), "tanh"), Dropout(0.3)],
        [Linear(), Repeat(2, "relu", Linear(weight_var=2), "tanh")],
    ],
    ids=str,
)
def test_diagonals_side_by_side_make_one_law(layers):
    network = sequential(*layers)
    assert distance(network, 300) < 0.035
    assert_allclose(drawn_gram(network, np.tile(POINTS, 250), 1000, 12), network.kernels(POINTS).nngp, atol=0.04)


def test_a_masked_gate_is_a_gate():
    # ReLU keeps half the units and the mask half of those, so one orthogonal layer has an atom of mass 1/4 at 4.
    law = sequential(Linear(weights="orthogonal"), "relu", Dropout(0.5)).spectrum()
    assert law.atoms() == [(0, 0.75), (4, 0.25)]


@pytest.mark.parametrize(
    "layers",
    [
        [Linear(1), Repeat(3, Residual(Linear(bias_var=0.2), "softplus", scale=-0.5)), LayerNorm()],
        [Linear(1), "relu", Residual(Linear(), "sigmoid", skip=0.7), RMSNorm(), Linear()],
        [Linear(1), Repeat(2, Residual("gelu", Linear()), LayerNorm()), "tanh"],
        [LayerNorm(eps=0.5), Linear(1), "relu"],
    ],
    ids=str,
)
def test_means_reach_the_kernels_as_in_real_networks(layers):
    network = sequential(*layers)
    assert_allclose(drawn_gram(network, POINTS, 40_000, 4), network.kernels(POINTS).nngp, atol=0.02)
    assert_allclose(
        np.array(network.kernels(POINTS, digits=12).ntk.tolist(), float), network.kernels(POINTS).ntk, 1e-10
    )


def test_a_norm_on_the_input_acts_on_each_point():
    points = np.random.default_rng(0).standard_normal((60, 20)) + 1
    standard = (points - points.mean(axis=1, keepdims=True)) / points.std(axis=1, keepdims=True)
    found, expected = (
        sequential(LayerNorm(), Linear(), "erf").kernels(points),
        sequential(Linear(), "erf").kernels(standard),
    )
    assert_allclose(found.ntk, expected.ntk, atol=1e-11)


def test_a_norm_after_a_large_mean_loses_no_digits():
    shifted, plain = (sequential(Linear(), f"relu(x) + {c}", LayerNorm(), Linear()) for c in ("1e5", 0))
    assert_allclose(shifted.kernels(POINTS).ntk, plain.kernels(POINTS).ntk, rtol=1e-10)
    assert shifted.spectrum().mean() == pytest.approx(plain.spectrum().mean(), rel=1e-10)


def test_many_points_give_the_kernels_of_few():
    block = Residual(LayerNorm(), Linear(4, 2), "gelu", Dropout(0.1), Linear(1), scale="1/2")
    network, points = (
        sequential(Linear(1), Repeat(3, block), "relu", LayerNorm()),
        np.random.default_rng(1).random((300, 20)),
    )
    whole, part = network.kernels(points), network.kernels(points[::60])
    assert_allclose(whole.ntk[::60, ::60], part.ntk, atol=2e-11 * part.ntk.min())
    assert_allclose(network.kernels(points, ntk=False).nngp, whole.nngp, atol=2e-11)
    assert_allclose(network.kernels(points, diagonal=True).ntk, np.diag(whole.ntk), rtol=1e-11)


def test_variances_are_those_of_the_linear_layers():
    block = Residual(LayerNorm(), Linear(4, 2, 1), "relu", Dropout(0.25), Linear(1), scale="1/2")
    network = sequential(Linear(1), Repeat(2, block), Linear(), input_var=3)
    assert network.variances().tolist() == pytest.approx([3, 3, 2, 3, 2, 4], rel=1e-14)
    assert (network.depth, network.weight_var) == (6, (1, 2, 1, 2, 1, 1))
    centred = sequential(LayerNorm(eps=1), Linear(), input_var=5, input_mean=2)
    with mpmath.workdps(30):
        assert centred.variances(digits=20) == [mpmath.mpf(1) / 2]


def test_both_sides_have_the_same_nonzero_eigenvalues():
    network = sj.Network("tanh", weight_var=1.5, weights="orthogonal", widths=[4, 6, 3])
    output, other = network.spectrum(), network.spectrum(side="input")
    assert_allclose(4 * other.pdf([0.1, 0.4]), 3 * output.pdf([0.1, 0.4]), rtol=1e-10)
    assert other.atoms() == [(0, 0.25)] and distance(network, 150) < 0.04


def test_real_widths_are_simulated_as_written():
    network = sequential(Linear(512), "relu", Linear(512), "relu", Linear(10), input_width=784)
    assert np.array_equal(network.simulate(seed=1), network.simulate(10, seed=1))
    assert np.count_nonzero(network.simulate(seed=1, side="input")) == 10
    with pytest.raises(sj.InputError, match="is the output's, and gives another layer 78,400"):
        network.simulate(1000)


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        (["tanh", Linear()], "'tanh' receives units that are not Gaussian, from the network's input"),
        ([Linear(), Dropout(0.1), "softplus"], r"'softplus' receives units that are not Gaussian, from Dropout\(0.1\)"),
        ([Linear(), "relu", LayerNorm(), "tanh"], "'tanh' receives units that are not Gaussian, from 'relu'"),
        ([Linear(), Repeat(2, Residual("tanh", Linear()))], "'tanh' is fed by a residual sum"),
        ([Linear(), Residual(Linear()), "relu"], "'relu' is fed by a residual sum"),
        ([Linear(), Residual(LayerNorm(), "tanh")], "passes 'tanh' and no Linear layer"),
        ([Residual(Dropout(0.5), Residual(Linear()))], r"passes Dropout\(0.5\) and no Linear layer"),
        ([Residual(Repeat(2, Residual(Linear())))], r"Residual\(Repeat.* several blocks in a row.* not a free sum"),
        ([Linear(), Residual(RMSNorm(), Residual(Linear())), "relu"], "'relu' is fed by a residual sum"),
        ([Linear(), "sin", "relu"], r"\['sin', 'relu'\] act as one activation"),
        ([Linear(), "relu", Scale(-1), "relu"], r"\['relu', Scale\(-1\), 'relu'\] act as one activation"),
        ([Linear(), Residual("linear", scale=-1)], r"Residual\('linear', scale=-1\) is 0"),
    ],
)
def test_what_is_not_covered_is_refused_by_layer(layers, message):
    network = sequential(*layers)
    with pytest.raises(sj.InputError, match=message):
        network.spectrum(assume_free=True)
    assert len(network.simulate(20, seed=0)) == 20


@pytest.mark.parametrize(
    "layers",
    [
        [Repeat(2, Residual(Linear(), "relu"))],
        [Linear(), "tanh", Residual(Linear(), Dropout(0.1))],
        [Linear(), "tanh", Residual(Linear()), Dropout(0.1)],
        [Repeat(2, Residual(Dropout(0.1), Linear()))],
        [Linear(), "tanh", Residual(Residual(Linear(), "relu"), Linear())],
    ],
)
def test_diagonals_that_meet_through_a_skip_need_assume_free(layers):
    for call in (sequential(*layers).spectrum, sequential(*layers).derive):
        with pytest.raises(sj.InputError, match=r"not free.*assume_free=True"):
            call()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: sequential(Linear(2), Residual(Linear(4))), r"from 2 to 4.*Linear\(2\)"),
        (lambda: sequential(LayerNorm, Linear()), r"Write LayerNorm\(\)"),
        (lambda: sequential(Scale(2)), "at least one Linear"),
        (lambda: sequential(Linear(), input_mean=2), "mean square"),
        (lambda: sequential(Repeat(1000, Repeat(1001, Linear()))), "limit"),
        (lambda: sequential(Linear(), LayerNorm(), Linear(), input_var=0).variances(), "divides 0 by 0"),
        (lambda: sequential(Linear(), LayerNorm(), input_var=0).spectrum().mean(), "divides 0 by 0"),
        (lambda: sequential(Linear(), RMSNorm()).kernels([[0, 0]]), "divides 0 by 0"),
        (lambda: sequential(Linear()).spectrum(side="left"), "side must be"),
        (lambda: sequential(Residual(Residual(Linear(2)), skip=-1)), "from 1 to 2"),
        (lambda: sj.Network("relu", widths=[1, "r"]), "widths must be a number"),
        (lambda: Residual(Linear(), scale=0, skip=0), "must not both be 0"),
        (lambda: Residual(), "at least one layer"),
        (lambda: Repeat(0, Linear()), "times"),
        (lambda: Dropout(1), r"\[0, 1\)"),
        (lambda: Linear(-1), "width must be positive"),
        (lambda: read_network("Linear(1), LayerNrom()"), "Did you mean 'LayerNorm'"),
        (lambda: read_network("Linear(1, depth=2)"), "unexpected keyword"),
        (lambda: read_network("Linear(1"), "Can't read"),
        (lambda: read_network("Linear(1), open('x')"), "not allowed"),
        (lambda: read_network("Linear(*[1])"), "width"),
    ],
)
def test_bad_input_is_refused_by_name(build, message):
    with pytest.raises(sj.InputError, match=message):
        build()


@pytest.mark.parametrize("seed", range(6))
def test_a_network_reads_back_from_its_repr_and_its_pickle(seed):
    network = sequential(Linear("1/3", "sqrt(2)"), *random_layers(np.random.default_rng(seed), 1 / 3, 0), input_var=0.1)
    nested = sequential(*random_layers(np.random.default_rng(seed), 1, 2))
    for original in (network, nested):
        assert read_network(repr(original)) == original == pickle.loads(pickle.dumps(original))


def test_text_is_read_as_python_would_with_exact_numbers():
    text = """sj.sequential(
        Linear(1, weight_var=0.1000000000000000000001),  # more digits than a float has
        [LayerNorm, x*tanh(x), LeakyReLU(0.2)], input_width=3/2)"""
    layers = Linear(1, "0.1000000000000000000001"), LayerNorm(), "x*tanh(x)", "leaky_relu(0.2)"
    assert read_network(text) == sequential(*layers, input_width=1.5)
    assert read_network("Network.critical(tanh, 4, bias_var=0.05)") == sj.Network.critical("tanh", 4, 0.05)


@pytest.mark.parametrize(
    "build",
    [
        lambda: sj.Network("relu", weight_var="1/3", input_var="sqrt(2)", widths=[784, 512, 10]),
        lambda: sj.Network("relu", widths=[2, 2, 2]),
        lambda: sj.Network(["relu", "tanh"] * 6, weight_var=range(1, 13), weights=["gaussian", "orthogonal"] * 6),
        lambda: sj.Network("relu", depth="L", weight_var="s"),
        lambda: sj.Network("tanh", 3, 2, 0.1, "fixed_point"),
        lambda: sj.Network.critical("gelu", 3, bias_var=0.05),
        lambda: sj.Network.critical("tanh", q=1, widths=[1, 2, 3]),
        lambda: sj.Network.critical("erf", "L", q="q"),
        lambda: sj.Network.critical("relu", 3, input_var=2),
        lambda: sj.Network.critical("relu", 3, q=2),
        lambda: sj.isometry("erf", 8, 0.25, digits=20),
        lambda: sj.isometry("relu", 8, 8),
    ],
)
def test_a_shorthand_network_reads_back_from_its_repr(build):
    network = build()
    assert read_network(repr(network)) == network == read_network(repr(pickle.loads(pickle.dumps(network))))


def test_the_repr_of_critical_layers_keeps_their_variance():
    net = sj.sequential(*sj.Network.critical("tanh", depth=3, bias_var=0.05).layers)
    assert_allclose(read_network(repr(net)).weight_var, net.weight_var, rtol=1e-15)
