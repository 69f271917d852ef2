"""NNGP and NTK kernels."""

import json
import pickle
import tracemalloc
from fractions import Fraction
from pathlib import Path

import mpmath
import numpy as np
import pytest
from scipy import integrate, stats
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

import symjac as sj
from symjac.layers import Dropout, LayerNorm, Linear, Repeat, Scale

REFERENCE = json.loads((Path(__file__).parents[1] / "reference" / "kernels.json").read_text())
POINTS = [[0.3, -1.2, 0.5], [2, 0.1, 0], [-0.02, 0.03, 0.01]]


def relative_error(found, expected):
    found, expected = (np.array(matrix.tolist(), dtype=float) for matrix in (found, expected))
    roots = np.sqrt(np.diag(expected))
    return np.max(np.abs(found - expected) / (np.outer(roots, roots) + 1e-300))


def erf_kernels(u, v, depth, weight_var, bias_var):
    q_u, q_v, cov = (weight_var * mpmath.fdot(a, b) / len(u) + bias_var for a, b in ((u, u), (v, v), (u, v)))
    tangent = cov
    for _ in range(depth):
        slope = 4 / mpmath.pi / mpmath.sqrt((1 + 2 * q_u) * (1 + 2 * q_v) - 4 * cov**2)
        q_u, q_v, cov = (
            weight_var * 2 / mpmath.pi * mpmath.asin(2 * c / mpmath.sqrt((1 + 2 * a) * (1 + 2 * b))) + bias_var
            for a, b, c in ((q_u, q_u, q_u), (q_v, q_v, q_v), (q_u, q_v, cov))
        )
        tangent = cov + weight_var * tangent * slope
    return cov, tangent


@pytest.mark.parametrize("case", REFERENCE, ids=lambda case: case["network"]["activation"])
@pytest.mark.parametrize("digits", [None, 20])
def test_kernels_match_neural_tangents(case, digits):
    kernels = sj.Network(**case["network"]).kernels(case["points"], digits=digits)
    nngp, ntk = (np.array(matrix.tolist(), dtype=float) for matrix in (kernels.nngp, kernels.ntk))
    expected = np.array(case["ntk"])
    if case["network"]["activation"] == "relu":  # the peer loses half the digits here, where Θ' = Σ' + σw² Θ/2
        w, b = (float(Fraction(str(case["network"].get(name, 0)))) for name in ("weight_var", "bias_var"))
        diagonal = variance = w * np.mean(np.square(case["points"]), axis=1) + b
        for _ in range(case["network"]["depth"]):
            variance = w * variance / 2 + b
            diagonal = variance + w * diagonal / 2
        np.fill_diagonal(expected, diagonal)
    assert relative_error(nngp, np.array(case["nngp"])) < 1e-11
    assert relative_error(ntk, expected) < 1e-11


def test_relu_ntk_is_exact_between_parallel_points():
    u = np.ones(3) / np.sqrt(3)
    ntk = sj.Network("relu", depth=5, weight_var=2).kernels([u, u, 2 * u]).ntk
    np.testing.assert_allclose(ntk, 6 * 2 / 3 * np.outer([1, 1, 2], [1, 1, 2]), rtol=1e-14)


@pytest.mark.parametrize("activation", ["relu", "tanh", "selu", "gelu"])
def test_a_zero_row_with_no_bias_gives_a_zero_row(activation):
    kernels = sj.Network(activation, depth=3, weight_var=2).kernels([[0, 0, 0], *POINTS])
    alone = sj.Network(activation, depth=3, weight_var=2).kernels(POINTS)
    assert not kernels.nngp[0].any() and not kernels.ntk[:, 0].any()
    assert relative_error(kernels.ntk[1:, 1:], alone.ntk) < 1e-12


def test_a_zero_row_is_the_limit_of_small_ones():
    network = sj.Network("softplus", depth=3)
    zero, small = (network.kernels([[size, 0, 0], *POINTS]) for size in (0, 1e-13))
    assert relative_error(zero.ntk, small.ntk) < 1e-12


def test_overflow_names_digits_which_works():
    network = sj.Network("relu", depth=2000, weight_var=4)
    with pytest.raises(sj.PrecisionError, match=r"overflows.*digits="):
        network.kernels([[1, 1], [1, -1]])
    kernels = network.kernels([[1, 1], [1, -1]], digits=20)
    with mpmath.workdps(30):
        assert abs(kernels.nngp[0, 0] / 2**2002 - 1) < 1e-20
        assert abs(kernels.ntk[1, 1] / 2**2002 / 2001 - 1) < 1e-20


@pytest.mark.parametrize(("depth", "weight_var", "bias_var"), [(3, 9, "0.1"), (50, 6, "0.05"), (40, 1, "0.5")])
def test_erf_kernels_match_the_arcsine_recursion_in_both_phases(depth, weight_var, bias_var):
    others = [[0.3, -1.2, 0.500001], [-4, -0.2, 0]]
    network = sj.Network("erf", depth=depth, weight_var=weight_var, bias_var=bias_var)
    rounded, precise = network.kernels(POINTS, others), network.kernels(POINTS, others, digits=25)
    with mpmath.workdps(70):
        for i, j in np.ndindex(3, 2):
            u, v = ([mpmath.mpf(str(cell)) for cell in row] for row in (POINTS[i], others[j]))
            found = (erf_kernels(*pair, depth, weight_var, mpmath.mpf(bias_var)) for pair in ((u, v), (u, u), (v, v)))
            for name, value, first, second in zip(("nngp", "ntk"), *found, strict=True):
                assert abs(getattr(rounded, name)[i, j] - value) < 1e-10 * mpmath.sqrt(first * second)
                assert abs(getattr(precise, name)[i, j] - value) < 1e-25 * mpmath.sqrt(first * second)


def test_a_chaotic_network_does_not_magnify_the_rounding_of_close_points():
    points = [[1.0], [1.0000001], [1.00000000001], *([value] for value in np.linspace(1.5, 2, 5))]
    kernels = sj.Network("erf", depth=90, weight_var=6, bias_var=0.3).kernels(points)
    with mpmath.workdps(70):
        first, *others = ([mpmath.mpf(str(row[0]))] for row in points[:4])
        for j, other in enumerate(others, 1):
            nngp, _ = erf_kernels(first, other, 90, 6, mpmath.mpf("0.3"))
            assert abs(kernels.nngp[j, 0] - nngp) < 1e-10 * kernels.nngp[0, 0]


def test_tanh_with_large_weights_matches_a_fine_grid():
    z = np.linspace(-9, 9, 1801)
    weights = np.exp(-z * z / 2) * (z[1] - z[0]) / np.sqrt(2 * np.pi)
    u, v = 3 * z[:, None], 3 * (0.6 * z[:, None] + 0.8 * z)
    nngp = 9 * weights @ (np.tanh(u) * np.tanh(v)) @ weights
    ntk = nngp + 9 * 5.4 * weights @ (np.cosh(u) * np.cosh(v)) ** -2 @ weights
    kernels = sj.Network("tanh", depth=1, weight_var=9).kernels([[1, 1], [1.4, -0.2]])
    assert (kernels.nngp[0, 1], kernels.ntk[0, 1]) == pytest.approx((nngp, ntk), rel=1e-12)


def test_layers_may_differ_and_the_read_out_has_the_last_variances():
    kernels = sj.Network(["linear", "relu"], weight_var=[2, 3], bias_var=[1, 0]).kernels([[1, 1]])
    assert (kernels.nngp[0, 0], kernels.ntk[0, 0]) == pytest.approx((13.5, 13.5 + 1.5 * (9 + 3 * 3)), rel=1e-14)


def data_set(kind):
    rng = np.random.default_rng(3)
    points = rng.standard_normal((420, 30))
    if kind == "lengths":
        points *= np.exp(rng.uniform(-2, 1, (420, 1)))
    if kind == "line":
        points = points[:, :1]
    if kind == "positive":
        points = 1 + points / 2
    points[1], points[2], points[3] = points[0], 0, -2 * points[0]
    return points


@pytest.mark.parametrize(
    ("activation", "kind", "bias_var"),
    [
        ("tanh", "lengths", 0.05),
        ("relu", "lengths", 0),
        ("relu", "positive", 0.1),
        ("gelu", "line", 0.1),
        pytest.param("elu", "positive", 0, marks=pytest.mark.slow),
        pytest.param("hard_tanh", "lengths", 0.5, marks=pytest.mark.slow),
    ],
)
def test_an_entry_does_not_depend_on_the_other_points(activation, kind, bias_var):
    network, points = sj.Network(activation, depth=3, weight_var=1.8, bias_var=bias_var), data_set(kind)
    chosen = [0, 1, 2, 3, 100, 127, 128, 300, 419]
    whole, part = network.kernels(points), network.kernels(points[chosen])
    for name in ("nngp", "ntk"):
        assert relative_error(getattr(whole, name)[np.ix_(chosen, chosen)], getattr(part, name)) < 2e-11
    assert np.array_equal(whole.ntk, whole.ntk.T)


def test_points_on_a_line_match_an_integral_over_one_weight():
    line = np.linspace(-3, 3, 120)
    nngp = sj.Network("hard_tanh", depth=1, weight_var=2).kernels(line[:, None]).nngp
    for i, j in ((0, 119), (3, 50), (60, 61), (100, 118)):
        a, b = np.sqrt(2) * line[[i, j]]
        expected, _ = integrate.quad(
            lambda w, a=a, b=b: 4 * np.clip(a * w, -1, 1) * np.clip(b * w, -1, 1) * stats.norm.pdf(w),
            0,
            40,
            points=[1 / abs(a), 1 / abs(b), 8],
            epsabs=0,
            epsrel=1e-13,
        )
        assert nngp[i, j] == pytest.approx(expected, rel=1e-11, abs=0)


@pytest.mark.parametrize(
    ("activation", "bias_var"), [("hard_tanh", 0.05), ("hard_sigmoid", 0.05), ("relu6", 0), ("relu", 1e-24)]
)
def test_an_entry_on_a_line_does_not_depend_on_the_other_points(activation, bias_var):
    """Two of the points nearly coincide, and two are far shorter than the rest."""
    line = np.append([1, 1 + 1e-7, -1, 1e-13, -2e-12, 0], np.linspace(-3, 3, 300))[:, None]
    network, chosen = sj.Network(activation, 3, 1.5, bias_var), [0, 1, 2, 3, 4, 5, 6, 7, 100, 155, 156, 160, 305]
    whole, part = network.kernels(line), network.kernels(line[chosen])
    for name in ("nngp", "ntk"):
        assert relative_error(getattr(whole, name)[np.ix_(chosen, chosen)], getattr(part, name)) < 2e-11


def test_a_kernel_that_is_zero_but_between_close_points_keeps_those_entries():
    """E sin(a γ) sin(b γ) is exp(-(a - b)²/2)/2 for large a and b."""
    line = np.append([1, 1, 1 + 1e-9, 1 + 1e-4], np.linspace(1.5, 3, 300))
    nngp = sj.Network("sin", 1, 4e7).kernels(line[:, None]).nngp
    np.testing.assert_allclose(nngp / 2e7, np.exp(-2e7 * np.subtract.outer(line, line) ** 2), rtol=0, atol=1e-10)


@pytest.mark.parametrize("dimension", [1, 8])
def test_ridges_between_nearly_parallel_points_are_not_passed_over(dimension):
    """Sin x + sin 2x has them where two lengths are equal, and where one is twice the other."""
    rng = np.random.default_rng(0)
    points = np.column_stack([rng.uniform(3e3, 9e3, 400), rng.standard_normal((400, dimension - 1))])
    nngp = sj.Network("sin(x) + sin(2*x)", 1, 1).kernels(points).nngp
    squares = (cdist(a * points, b * points, "sqeuclidean") for a in (1, 2) for b in (1, 2))
    np.testing.assert_allclose(nngp, sum(np.exp(-own / (2 * dimension)) for own in squares) / 2, rtol=0, atol=1e-10)


def test_a_ridge_that_only_the_slope_has_is_not_passed_over():
    """The slope of x + sin(x)² is 1 + sin 2x, and such a network is not chaotic."""
    line = np.random.default_rng(0).uniform(3e3, 9e3, 200)
    kernels = sj.Network("x + sin(x)^2", 1, 1).kernels(line[:150, None], 0.9 * line[:, None])
    slopes = 1 + np.exp(-2 * np.subtract.outer(line[:150], 0.9 * line) ** 2) / 2
    np.testing.assert_allclose(kernels.ntk - kernels.nngp, np.outer(line[:150], 0.9 * line) * slopes, rtol=1e-10)


@pytest.mark.parametrize("kind", ["lengths", "line"])
def test_kernels_do_not_depend_on_the_number_of_threads(kind):
    def with_threads(count):
        with threadpool_limits(count):
            return sj.Network("erf", depth=2, bias_var=0.1).kernels(data_set(kind)).ntk

    assert np.array_equal(with_threads(1), with_threads(3))


@pytest.mark.parametrize("name", ["relu(x - 1)", "Max(0, 1 - abs(x - 3))", "soft_shrink"])
def test_an_activation_that_is_nearly_silent_beside_the_bias_matches_single_duals(name):
    phi, points, bias_var = sj.activation(name), np.array([[0.1], [0.1001], [-0.5], [2.0]]), 0.05
    nngp = ntk = 1.5 * points @ points.T + bias_var
    for _ in range(2):
        arguments = np.diag(nngp)[:, None], np.diag(nngp), nngp
        nngp = 1.5 * phi.dual(*arguments) + bias_var
        ntk = nngp + 1.5 * ntk * phi.slope_dual(*arguments)
    found = sj.Network(name, 2, 1.5, bias_var).kernels(points)
    assert relative_error(found.nngp, nngp) < 2e-11 and relative_error(found.ntk, ntk) < 2e-11


def test_a_variance_that_collapses_past_all_reach_is_not_given_as_zero():
    with pytest.raises(sj.PrecisionError, match=r"too small|underflows"):
        sj.Network("soft_shrink", 2).kernels([[0.015], [1]], diagonal=True)


def test_two_sets_give_a_block_of_the_joint_kernel():
    network, points = sj.Network("erf", depth=4, bias_var=0.1), data_set("lengths")
    block = network.kernels(points[:150], points[150:]).ntk
    np.testing.assert_allclose(block, network.kernels(points).ntk[:150, 150:], rtol=0, atol=2e-11)


def test_kernels_pickle_and_refuse_sets_that_differ_in_dimension():
    kernels = sj.Network("relu", depth=2).kernels(POINTS, [["1/3", 0, 0]], digits=20)
    assert pickle.loads(pickle.dumps(kernels)).ntk == kernels.ntk
    with pytest.raises(sj.InputError, match="3 columns and others has 2"):
        sj.Network("relu", depth=2).kernels(POINTS, [[1, 0]])


@pytest.mark.parametrize("kind", ["lengths", "line"])
def test_interpolated_entries_match_the_arcsine_recursion(kind):
    """With more points than are sampled for the fit, so that some entries lie outside it."""
    rng = np.random.default_rng(5)
    points = rng.standard_normal((700, 1 if kind == "line" else 6)) * np.exp(rng.uniform(-3, 2, (700, 1)))
    kernels = sj.Network("erf", depth=3, weight_var=2, bias_var=0.1).kernels(points)
    cov = tangent = 2 * points @ points.T / points.shape[1] + 0.1
    for _ in range(3):
        spread = np.outer(1 + 2 * np.diag(cov), 1 + 2 * np.diag(cov))
        slope, cov = 4 / np.pi / np.sqrt(spread - 4 * cov**2), 4 / np.pi * np.arcsin(2 * cov / np.sqrt(spread)) + 0.1
        tangent = cov + 2 * tangent * slope
    assert relative_error(kernels.nngp, cov) < 2e-11 and relative_error(kernels.ntk, tangent) < 2e-11


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("given", [np.asarray, list, lambda table: [list(row) for row in table]])
def test_narrow_floats_mean_their_own_values(dtype, given):
    narrow, network = np.array(POINTS, dtype=dtype), sj.Network("tanh", depth=2)
    assert np.array_equal(network.kernels(given(narrow)).ntk, network.kernels(narrow.astype(float)).ntk)
    grams = (sj.gram(points, "relu", normalize=True).terminal for points in (given(narrow), narrow.astype(float)))
    assert np.array_equal(*grams)


def test_a_data_set_of_images_is_not_too_large_to_read():
    images = np.random.default_rng(0).integers(0, 256, (13_000, 784), dtype=np.uint8)
    nngp = sj.Network("linear").kernels(images, images[:2]).nngp
    np.testing.assert_allclose(nngp, images.astype(float) @ images[:2].T / 784, rtol=1e-11)


def test_memory_is_that_of_the_result():
    points = np.random.default_rng(0).standard_normal((1500, 20)) * np.geomspace(0.5, 2, 1500)[:, None]
    tracemalloc.start()
    size, peak = 2 * sj.Network("linear", 2, 1, 0.1).kernels(points).ntk.nbytes, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * size


def test_a_matrix_that_memory_cannot_hold_is_a_clear_error(monkeypatch):
    def empty(shape, *arguments, allocate=np.empty, **keywords):
        return allocate(2**56 if np.prod(shape) > 10**8 else shape, *arguments, **keywords)

    monkeypatch.setattr(np, "empty", empty)
    with pytest.raises(sj.InputError, match="more memory than there is"):
        sj.Network("relu").kernels(np.ones((30_000, 1)))


def test_a_variance_that_cancels_against_its_mean_is_computed_again():
    """sigmoid(u) is 1/2 + u/4 here, so it has the variance q/16."""
    network = sj.sequential(Linear(1, "1e-80"), "sigmoid", LayerNorm(eps="1e-81"), Linear())
    assert network.variances()[1] == pytest.approx(5 / 13, rel=1e-10)


def test_a_constant_signal_is_centred_to_zero():
    network = sj.sequential(LayerNorm(eps="1/4"), Linear(), "sigmoid", LayerNorm(eps="1/4"), Linear(bias_var=1))
    nngp = network.kernels([[3, 3], [0, 0], [1, 2]]).nngp
    assert nngp[:2] == pytest.approx(1, rel=1e-12) and nngp[2, 2] > 1.05


def test_points_that_a_layer_norm_makes_parallel_keep_their_tangent_kernel():
    """Then ReLU's slopes agree, or never do. In a plane every centred point is a multiple of (1, -1)."""
    points = np.random.default_rng(0).standard_normal((100, 2))
    points[0] = 1, 1 + 1e-6
    ntk = sj.sequential(LayerNorm(), Linear(), "relu", Linear()).kernels(points).ntk
    sides = points[:, 0] > points[:, 1]
    np.testing.assert_allclose(ntk, sides[:, None] == sides, rtol=0, atol=1e-12)


@pytest.mark.parametrize("first", [["hard_sigmoid"], ["x + 1"], ["x + 1", Scale(2)]])
def test_a_gap_that_cancels_against_the_means_keeps_its_angle(first):
    network = sj.sequential(Linear(), *first, LayerNorm(), Linear(), "relu", Linear())
    assert network.kernels([[0.1], [0.2]]).ntk[0, 1] == pytest.approx(1.5, rel=1e-11)


def test_short_points_before_a_layer_norm_stay_in_float64():
    """More points than a longer arithmetic would take."""
    points = np.append([1e-3, 0.5], np.linspace(1, 2, 2000))[:, None]
    network = sj.sequential(Linear(), "sigmoid", LayerNorm(1e-5), Linear())
    expected = network.kernels(points[:2], digits=12).nngp
    assert relative_error(network.kernels(points).nngp[:2, :2], expected) < 1e-11


def test_a_narrow_band_of_lengths_that_reaches_another_stable_variance_is_not_passed_over():
    network = sj.sequential(Linear(), "x^2*exp(-x^2)", Linear(1, 3.97), Repeat(40, "tanh(x)^3", Linear(1, 9, 0.001)))
    points = np.geomspace(0.05, 10, 300)[:, None]
    row = np.abs(points - 1).argmin()
    alone = network.kernels(points[row : row + 1], diagonal=True).nngp[0]
    assert alone > 4 and network.kernels(points, diagonal=True).nngp[row] == pytest.approx(alone)


def test_a_second_set_of_points_has_masks_of_its_own():
    network, points = sj.sequential(Linear(), "relu", Dropout(0.5), Linear()), np.eye(2)
    assert (network.kernels(points).nngp[0, 0], network.kernels(points, points).nngp[0, 0]) == pytest.approx(
        (0.5, 0.25)
    )


@pytest.mark.parametrize("name", ["sigmoid", "relu(x) + 1"])
def test_a_nearly_constant_activation_keeps_its_small_angles_among_many_points(name):
    turns = np.arange(10)
    points = 1e-6 * np.column_stack([np.cos(turns), np.sin(turns)]) * np.linspace(1, 2, 10)[:, None]
    network = sj.sequential(Linear(), name, Linear(), "relu", Linear())
    assert relative_error(network.kernels(points).ntk[6:8, 6:8], network.kernels(points[6:8]).ntk) < 1e-11
