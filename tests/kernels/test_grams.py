"""The fully connected and residual recursions."""

import json
import math
import pickle
import tracemalloc
from pathlib import Path

import mpmath
import numpy as np
import pytest
import sympy as sp

import symjac as sj
from symjac.symbols import rho

REFERENCE = json.loads((Path(__file__).parents[1] / "reference" / "gram.json").read_text())
POINTS = [[1, 0, 0], ["3/5", "4/5", 0], ["-2/7", "3/7", "6/7"]]


def cloud(count, dimension, seed=0):
    rows = np.random.default_rng(seed).standard_normal((count, dimension))
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def relu_terminal(cosine, depth):
    for _ in range(depth - 1):
        cosine = (mpmath.sqrt(1 - cosine**2) + (mpmath.pi - mpmath.acos(cosine)) * cosine) / mpmath.pi
    return cosine * (1 - mpmath.acos(cosine) / mpmath.pi)


@pytest.mark.parametrize("case", REFERENCE, ids=lambda case: f"{case['activation']}-{case['depth']}")
@pytest.mark.parametrize(("digits", "tolerance"), [(None, 1e-12), (40, 1e-38)])
def test_matrices_match_a_brute_force_computation(case, digits, tolerance):
    g = sj.gram(case["points"], case["activation"], case["depth"], c_res=case["c_res"], digits=digits)
    with mpmath.workdps(60):
        for found, name in ((g.terminal, "terminal"), (g.layer(g.depth - 1), "last_hidden")):
            expected = mpmath.matrix(case[name])
            assert mpmath.norm(mpmath.matrix(found.tolist()) - expected, mpmath.inf) < tolerance * expected[0, 0]
        assert abs(g.least_eigenvalue() / mpmath.mpf(case["least_eigenvalue"]) - 1) < tolerance


@pytest.mark.parametrize("activation", ["softplus", "relu6", "sin(2*x) + 1/2"])
@pytest.mark.parametrize(("c_res", "c_sigma"), [(None, None), ("0.9", None), ("0.9", 2)])
def test_recursions_agree_with_a_wide_network(activation, c_res, c_sigma):
    g = sj.gram(POINTS, activation, 4, c_res=c_res, c_sigma=c_sigma)
    drawn = g.simulate(width=100_000, seed=1)
    for h in range(4):
        np.testing.assert_allclose(drawn.layers[h], g.layer(h), atol=0.05 * g.layer(h)[0, 0])
        np.testing.assert_allclose(drawn.means[h], g.mean(h), atol=0.02 * math.sqrt(g.layer(h)[0, 0]))
    np.testing.assert_allclose(drawn.terminal, g.terminal, atol=0.05 * g.terminal[0, 0])


@pytest.mark.parametrize("digits", [None, 30])
def test_repeated_and_opposite_rows_give_the_exact_end_values(digits):
    u = np.ones(3) / math.sqrt(3)
    assert u @ u > 1
    g = sj.gram([u, u, -u], "relu", digits=digits)
    assert g.terminal.tolist() == [[1, 1, 0], [1, 1, 0], [0, 0, 1]]
    assert g.layer(0).tolist() == [[1, 1, -1], [1, 1, -1], [-1, -1, 1]]
    assert g.least_eigenvalue() == 0


@pytest.mark.parametrize("angle", [1e-4, 1e-10, 1e-100])
def test_least_eigenvalue_sees_an_angle_whose_cosine_rounds_to_one(angle):
    g = sj.gram([[1, 0], [math.cos(angle), math.sin(angle)]], "relu")
    with mpmath.workdps(250):
        expected = 1 - relu_terminal(mpmath.cos(angle), 1)
    assert g.least_eigenvalue() == pytest.approx(float(expected), rel=1e-10, abs=0)


@pytest.mark.parametrize("activation", ["elu", "hard_tanh", "tanh"])
def test_close_points_separate_at_the_rate_that_the_slope_sets(activation):
    """1 - K^1 tends to χ (1 - ρ), and the terminal gap of a pair is its least eigenvalue."""
    phi, small = sj.activation(activation), "1e-40"
    shallow, deep = (sj.gram([[1, 0], [1, small]], activation, depth).least_eigenvalue() for depth in (1, 2))
    growth = phi.slope_moment(1) / phi.second_moment()
    assert deep / shallow == pytest.approx(math.sqrt(growth) if activation == "hard_tanh" else growth, rel=1e-10)


def test_a_jump_in_the_slope_makes_the_least_eigenvalue_linear_in_the_angle():
    phi = sj.activation("hard_tanh")
    crossing = 2 * math.exp(-1 / 2) / (2 * math.pi)  # half the chance that a kink lies between u and v, per radian
    found = sj.gram([[1, 0], [1, 1e-12]], phi).least_eigenvalue()
    assert found == pytest.approx(1e-12 * crossing / phi.second_moment(), rel=1e-10, abs=0)


def test_a_jump_in_the_slope_keeps_all_its_digits_at_a_tiny_angle():
    found = sj.gram([[1, 0], [1, "1e-40"]], "hard_tanh", digits=25).least_eigenvalue()
    with mpmath.workdps(40):
        second_moment = 1 - 2 * mpmath.npdf(1)
        assert abs(found * 10**40 * second_moment * mpmath.pi / mpmath.exp(-0.5) - 1) < 1e-25


def test_relu_at_depth_500_matches_the_arc_cosine_recursion():
    g = sj.gram(POINTS, "relu", 500)
    with mpmath.workdps(50):
        expected = relu_terminal(mpmath.mpf(3) / 5, 500)
        assert g.terminal[0, 1] == pytest.approx(float(expected), rel=1e-12)
        assert abs(g.at(30).terminal[0, 1] - expected) < 1e-30


def test_softplus_at_depth_500_loses_a_factor_chi_with_each_layer():
    phi, g = sj.activation("softplus"), sj.gram(POINTS, "softplus", 500)
    assert 0 < g.least_eigenvalue() < 1e-240
    ratio = g.least_eigenvalue() / g.at_depth(499).least_eigenvalue()
    assert ratio == pytest.approx(phi.slope_moment(1) / phi.second_moment(), rel=1e-10)


def test_an_eigenvalue_below_float64_is_refused_and_digits_gives_it():
    g = sj.gram(POINTS[:2], "x/1000 + 1", 60)
    with pytest.raises(sj.PrecisionError, match=r"underflows.*digits="):
        g.least_eigenvalue()
    with mpmath.workdps(40):
        assert abs(g.at(20).least_eigenvalue() / (mpmath.mpf("0.4") / 1_000_001**60) - 1) < 1e-20


@pytest.mark.parametrize(("count", "dimension", "depth"), [(14, 2, 2), (40, 3, 3), (30, 8, 40)])
def test_an_eigenvalue_lost_in_rounding_is_computed_again(count, dimension, depth):
    g = sj.gram(cloud(count, dimension), "exp(x/2)", depth)
    with mpmath.workdps(110):
        rows = [mpmath.matrix([mpmath.mpf(str(cell)) for cell in row]) for row in cloud(count, dimension)]
        matrix = mpmath.matrix([[(u.T * v)[0] / mpmath.norm(u) / mpmath.norm(v) for v in rows] for u in rows])
        for _ in range(depth - 1):
            matrix = matrix.apply(lambda cosine: mpmath.exp((cosine - 1) / 4))
        expected = min(mpmath.eigsy(matrix.apply(lambda c: c * mpmath.exp((c - 1) / 4) / 4), eigvals_only=True))
        assert expected < 1e-7
        assert abs(g.least_eigenvalue() / expected - 1) < 1e-10
        assert abs(g.at(25).least_eigenvalue() / expected - 1) < 1e-25


def test_points_on_an_arc_have_the_least_eigenvalue_of_the_arcsine_recursion():
    """A trace of tanh takes away erf's closed form, so the entries come from a long series."""
    angles = np.linspace(0, 0.5, 24)
    points = np.column_stack([np.cos(angles), np.sin(angles)])
    with mpmath.workdps(90):
        rows = [mpmath.matrix([mpmath.mpf(str(cell)) for cell in row]) for row in points]
        matrix = mpmath.matrix([[(u.T * v)[0] / mpmath.norm(u) / mpmath.norm(v) for v in rows] for u in rows])
        size = mpmath.asin(mpmath.mpf(2) / 3)
        matrix = matrix.apply(lambda c: mpmath.asin(2 * c / 3) / size)
        expected = min(mpmath.eigsy(matrix.apply(lambda c: 2 * c / mpmath.sqrt(9 - 4 * c * c) / size), True))
    assert expected < 1e-25
    assert abs(sj.gram(points, "erf(x) + 1e-99*tanh(x)", 2).least_eigenvalue() / expected - 1) < 1e-10


CROSS = [[1, 0], [-1, 0], [0, 1], [0, -1], [0.6, 0.8], [-0.6, -0.8]]


@pytest.mark.parametrize(
    ("points", "activation", "depth", "singular"),
    [
        ([[1, 2], [3, 1], [0.5, 1]], "softplus", 3, True),
        ([["sqrt(2)", 1], [2, "sqrt(2)"]], "relu", 2, True),
        (CROSS[:3], "tanh", 3, True),
        (CROSS[:3], "abs(x)", 2, True),
        (CROSS[:3], "sigmoid", 1, True),
        (CROSS[:3], "sigmoid", 2, False),
        (CROSS, "relu", 1, True),
        (CROSS[:4], "relu", 1, False),
        (CROSS, "relu", 2, False),
        (cloud(4, 3), "linear", 3, True),
        (cloud(3, 3), "linear", 3, False),
        (cloud(4, 2), "x^2", 1, True),
        (cloud(3, 2), "x^2", 1, False),
    ],
)
def test_least_eigenvalue_is_exactly_zero_just_when_the_matrix_is_singular(points, activation, depth, singular):
    g = sj.gram(points, activation, depth, normalize=True)
    assert (g.least_eigenvalue() == 0) is singular
    assert g.least_eigenvalue() == pytest.approx(np.linalg.eigvalsh(g.terminal)[0], abs=1e-13)


@pytest.mark.parametrize(
    ("activation", "depth", "c_res"),
    [
        ("tanh", 60, None),
        ("softplus", 6, "1/2"),
        ("hard_tanh", 5, None),
        ("selu", 3, "0.7"),
        ("relu", 9, None),
    ],
)
def test_an_entry_does_not_depend_on_the_other_points(activation, depth, c_res):
    points = cloud(300, 3)
    points[1], points[2], points[3] = points[0], -points[0], points[0] + 1e-7 * points[3]
    whole = sj.gram(points, activation, depth, c_res=c_res).terminal
    chosen = [0, 1, 2, 3, 130, 131, 299]
    part = sj.gram(points[chosen], activation, depth, c_res=c_res).terminal
    np.testing.assert_allclose(whole[np.ix_(chosen, chosen)], part, rtol=0, atol=2e-12 * part[0, 0])
    assert np.array_equal(whole, whole.T)


def test_many_points_keep_all_their_digits():
    points = np.random.default_rng(2).integers(-9, 10, (40, 12))
    terminal = sj.gram(points, "relu", 3, normalize=True, digits=25).terminal
    with mpmath.workdps(40):
        for u, v in ((0, 1), (7, 30), (38, 39)):
            cosine = int(points[u] @ points[v]) / mpmath.sqrt(int(points[u] @ points[u] * (points[v] @ points[v])))
            assert abs(terminal[u, v] - relu_terminal(cosine, 3)) < 1e-25


def test_memory_is_that_of_the_result():
    g = sj.gram(cloud(1500, 20), "softplus", 10)
    tracemalloc.start()
    size, peak = g.terminal.nbytes, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * size


def test_orthogonal_points_stay_exactly_orthogonal_under_an_odd_activation():
    points = np.vstack([np.eye(3), cloud(30, 3)])
    assert sj.gram(points, "tanh", 4).terminal[0, 1] == 0
    assert sj.gram(points[:3], "tanh", 4, digits=20).terminal[0, 1] == 0


def test_a_diagonal_beyond_float64_names_digits():
    g = sj.gram(POINTS, "relu", 400, c_sigma=20)
    with pytest.raises(sj.PrecisionError, match=r"overflows.*digits="):
        _ = g.terminal
    with mpmath.workdps(30):
        assert abs(g.at(20).terminal[0, 0] / 10**400 - 1) < 1e-20


@pytest.mark.parametrize(("activation", "c_res"), [("relu", None), ("erf", "1/2"), ("gelu", "1/3"), ("tanh", None)])
def test_derived_formulas_give_the_computed_entries(activation, c_res):
    g = sj.gram(POINTS, activation, 3, c_res=c_res)
    d = g.derive()
    assert d.evaluate(d.terminal, rho="3/5") == pytest.approx(g.terminal[0, 1], rel=1e-11)
    assert d.evaluate(d.layer(2), rho="-2/7") == pytest.approx(g.layer(2)[0, 2], rel=1e-11)
    assert d.evaluate(d.mean(2)) == pytest.approx(g.mean(2)[0], rel=1e-11)


def test_relu_derives_to_the_arc_cosine_kernel():
    d = sj.gram(POINTS, "relu", 500).derive()
    expected = (sp.sqrt(1 - rho**2) + (sp.pi - sp.acos(rho)) * rho) / sp.pi
    assert sp.expand((d.layer(1) - expected).rewrite(sp.asin)) == 0
    assert "H = 500" in str(d)
    with pytest.raises(sj.InputError, match="layers nested"):
        _ = d.terminal


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        ([[1, 0], [0.6, 0.81]], {}, r"Row 2 .* norm 1\.008.*normalize=True"),
        ([[1, 0], [0, 0]], {"normalize": True}, "Row 2 of points is zero"),
        ([[1, 0], [math.nan, 1]], {}, "Row 2, column 1 .* finite"),
        (np.array([[1, np.inf]]), {}, "Row 1, column 2 .* finite"),
        ([[1, 0], [1]], {}, "Row 2 of points has 1 values"),
        ([[1, 0], ["one two", 0]], {}, "Row 2, column 1"),
        ([[1j, 0]], {}, "real"),
        ([1, 0], {}, "one point to a row"),
        ([], {}, "one point to a row"),
        (POINTS, {"c_res": 1}, "c_res"),
        (POINTS, {"c_sigma": 0}, "c_sigma"),
        (POINTS, {"depth": 0}, "depth"),
        (POINTS, {"depth": 10**9}, "limit"),
    ],
)
def test_bad_input_is_refused_by_name(points, options, message):
    with pytest.raises(sj.InputError, match=message):
        sj.gram(points, "relu", **options)


@pytest.mark.parametrize("scale", [1 + 9e-7, 1e-300, 1e300, "1e-500"])
def test_only_directions_matter(scale):
    points = [[scale, 0], [0.6, 0.8]]
    g = sj.gram(points, "relu", 2, normalize=scale != 1 + 9e-7)
    assert g.terminal[0, 1] == pytest.approx(float(relu_terminal(mpmath.mpf("0.6"), 2)), rel=1e-13)


def test_results_are_immutable_and_pickle():
    points = cloud(4, 3)
    g = sj.gram(points, "softplus", 2)
    points[0] = 0
    with pytest.raises(ValueError, match="read-only"):
        g.terminal[0, 0] = 0
    for original in (g, g.at(15)):
        assert pickle.loads(pickle.dumps(original)).terminal.tolist() == original.terminal.tolist()
    with pytest.raises(sj.InputError, match="from 0 to 1"):
        g.layer(2)
