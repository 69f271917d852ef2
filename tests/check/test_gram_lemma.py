import json
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import mpmath
import numpy as np
import pytest

import symjac as sj
from symjac import check
from symjac.check.gram_lemma import claims
from symjac.model.containers import Residual

REFERENCE = json.loads((Path(__file__).parents[1] / "reference" / "gram.json").read_text())
POINTS = REFERENCE[0]["points"]
CROWDED = [[1, 0], [3, 4], [-5, 12], [1, 0], [-3, -4]]  # more points than dimensions, one repeated, two opposite


@pytest.mark.parametrize("case", REFERENCE, ids=lambda case: f"{case['activation']}-{case['depth']}")
def test_the_enclosure_contains_the_reference_eigenvalue(case):
    g = sj.gram(case["points"], case["activation"], case["depth"], c_res=case["c_res"])
    claim = check.least_eigenvalue(g, digits=30)
    with mpmath.workdps(60):
        low, high = claim.bounds
        assert claim.status == "proved" and low < mpmath.mpf(case["least_eigenvalue"]) < high < low * (
            1 + mpmath.mpf("1e-30")
        )


@pytest.mark.parametrize("seed", range(12))
def test_enclosures_at_different_precisions_overlap(seed):
    rng = np.random.default_rng(seed)
    activation = ["softplus", "relu", "erf", "silu", "hard_tanh", "elu", "sin", "x + x^2/3"][seed % 8]
    points = rng.standard_normal((rng.integers(2, 6), 4))
    g = sj.gram(points, activation, rng.integers(1, 4), c_res=rng.choice([None, "0.7"]), normalize=True)
    claims = [check.least_eigenvalue(g, digits=digits) for digits in (2, 11, 33)]
    assert all(claim.status == "proved" for claim in claims)
    for a, b in combinations(claims, 2):
        assert a.bounds[0] <= b.bounds[1] and b.bounds[0] <= a.bounds[1]
    assert float(claims[-1].bounds[0]) == pytest.approx(g.least_eigenvalue(), rel=1e-9)


def test_balls_stay_narrow_through_a_deep_kinked_network():
    g = sj.gram(POINTS, "relu", 200)
    claim = check.least_eigenvalue(g)
    assert claim.status == "proved" and float(claim.bounds[0]) == pytest.approx(g.least_eigenvalue(), rel=1e-9)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_kinked_activation_with_no_closed_form_is_enclosed_at_close_points(sign):
    g = sj.gram([[1, 0], [sign, "1e-3"]], "softsign" if sign > 0 else "softsign(x - 1/3)", 2, normalize=True)
    claim = check.least_eigenvalue(g, digits=3)
    assert claim.status == "proved" and claim.bounds[0] < g.least_eigenvalue() * (1 + 1e-9)
    assert claim.bounds[1] > g.least_eigenvalue() * (1 - 1e-9)


def test_a_claim_about_each_layer_is_added_in_one_place(monkeypatch):
    monkeypatch.setattr(claims, "OF_EACH_LAYER", [])

    @claims.of_each_layer
    def positive_entries(layer):
        yield layer.claim("has positive entries", "proved" if (layer.matrix > 0).all() else "undecided", "In balls.")

    report = check.gram(sj.gram([[1, 0], [0, 1]], "relu", 2)).select("positive entries")
    assert [claim.status for claim in report] == ["undecided", "proved", "proved"]


def test_precision_rises_for_two_points_that_almost_coincide():
    # For ReLU at depth 1 the entries are ρ (1 - θ/π), so the least eigenvalue is 1 minus that.
    claim = check.least_eigenvalue(sj.gram([[1, 0], [1, "1e-40"]], "relu"), digits=20)
    with mpmath.workdps(150):
        angle = mpmath.atan(mpmath.mpf("1e-40"))
        assert claim.bounds[0] < 1 - mpmath.cos(angle) * (1 - angle / mpmath.pi) < claim.bounds[1]
    assert claim.status == "proved"


@pytest.mark.parametrize("activation", ["softplus", "tanh", "cos(x)", "relu6"])
def test_opposite_points_are_enclosed(activation):
    g = sj.gram([[1, 0], [-1, 0], [3, 4]], activation, 2, normalize=True)
    low, high = check.least_eigenvalue(g, digits=12).bounds
    assert float(low) == pytest.approx(g.least_eigenvalue(), rel=1e-9) == float(high)


@pytest.mark.parametrize("c_res", [None, "1/2"])
@pytest.mark.parametrize("activation", ["softplus", "relu", "erf"])
def test_singular_matrices_are_proved_by_structure(activation, c_res):
    report = check.gram(sj.gram(CROWDED, activation, 3, c_res=c_res, normalize=True, digits=15))
    assert report.ok
    assert len(report.select("semidefinite", status="proved")) == (4 if c_res is None else 6)
    assert len(report.select("as computed", status="supported")) == 4
    assert len(report.select("unit diagonal", status="proved")) == (3 if c_res is None else 2)
    assert "Points 1 and 4" in report["terminal matrix is positive"].detail


@pytest.mark.parametrize(
    ("activation", "refuted"),
    [
        ("softplus", []),
        ("gelu", []),
        ("relu", ["σ' is Lipschitz", "σ is analytic"]),
        ("elu", ["σ is analytic"]),
        ("x^2", ["σ is Lipschitz", "σ is not a polynomial"]),
        ("exp(x)", ["σ is Lipschitz", "σ' is Lipschitz"]),
    ],
)
def test_a_failed_hypothesis_leaves_the_report_ok(activation, refuted):
    report = check.gram(sj.gram([[1, 0], [0, 1]], activation, digits=10))
    assert report.ok
    assert [claim.name for claim in report if not claim.ok] == refuted
    assert all(claim.witness is not None for claim in report.select(status="refuted"))


def test_without_its_normalisation_the_diagonal_is_not_one():
    report = check.gram(sj.gram(POINTS, "relu", 3, c_sigma=1))
    assert [claim.name for claim in report.failures] == ["K^1 has unit diagonal", "K^2 has unit diagonal"]
    assert [float(claim.witness["diagonal"]) for claim in report.failures] == pytest.approx([1 / 2, 1 / 4])
    assert check.gram(sj.gram(POINTS, "relu", 3, c_sigma=2)).select(status="proved", text="unit").claims[2:]
    assert check.unit_diagonal(sj.gram(POINTS, "relu", 2, c_sigma="2 + 1e-100"), 1).status == "refuted"


def test_the_residual_diagonal_is_one_only_at_first():
    g = sj.gram(POINTS, "softplus", 4, c_res="1/2")
    assert [check.unit_diagonal(g, h).status for h in range(4)] == ["proved", "proved", "refuted", "refuted"]
    assert float(check.unit_diagonal(g, 3).witness["diagonal"]) == pytest.approx(
        float(REFERENCE[3]["last_hidden"][0][0])
    )


@pytest.mark.parametrize(
    ("points", "activation", "layer"),
    [
        (CROWDED, "softplus", None),
        ([[1, 0], [0, 1], [-1, 0]], "tanh", None),
        ([[1, 0], [0, 1], [-1, 0]], "abs(x)", 1),
        ([[1, 0], [0, 2], [1, 1]], "softplus", 0),
        ([[1, 0], [0, 2], [1, 1]], "linear", None),
    ],
)
def test_strict_definiteness_fails_on_an_exact_null_vector(points, activation, layer):
    g = sj.gram(points, activation, 2, normalize=True)
    claim = check.psd(g, strict=True, layer=layer)
    vector, matrix = np.array(claim.witness, dtype=float), g.terminal if layer is None else g.layer(layer)
    assert claim.status == "refuted" and vector.any() and np.abs(matrix @ vector).max() < 1e-12
    assert check.psd(g, layer=layer).status == "proved"
    assert check.least_eigenvalue(g, layer=layer).bounds == (0, 0)


def test_distinct_directions_give_a_definite_matrix_beyond_the_dimension():
    assert check.psd(sj.gram(CROWDED[:3], "softplus", 2, normalize=True), strict=True).status == "proved"


def test_real_networks_refute_the_recursion_without_its_mean_terms():
    g = sj.gram(POINTS, "softplus", 4, c_res="1/2")
    dropped = g.layer(1) + sj.activation("softplus").dual(1, 1, g.layer(1).clip(-1, 1)) / 64
    assert check.simulation(g, layer=2).status == check.simulation(g).status == "supported"
    claim = check.simulation(g, dropped, layer=2)
    assert claim.status == "refuted"
    assert claim.witness["simulated"] == pytest.approx(
        g.layer(2)[claim.witness["row"], claim.witness["column"]], rel=0.01
    )


def test_a_wrong_recursion_is_not_proved(monkeypatch):
    right = Residual.join

    def with_too_large_a_mean(*arguments):
        state = right(*arguments)
        return replace(state, mean=2 * state.mean)

    monkeypatch.setattr(Residual, "join", with_too_large_a_mean)
    report = check.gram(sj.gram(POINTS, "relu", 3, c_res="1/3", digits=10))
    assert [claim.name for claim in report.failures] == ["S^2 - b bᵀ is positive semidefinite"]


def test_an_infinite_matrix_is_not_proved_finite():
    report = check.gram(sj.gram(POINTS, "exp(x^2/3)", 2))
    assert not report.ok and report["K^1 is finite"].status == "undecided"


@pytest.mark.slow
@pytest.mark.parametrize("size", [70, 320])
def test_many_points(size):
    points = np.random.default_rng(0).standard_normal((size, 5))
    assert check.gram(sj.gram(points, "softplus", 2, normalize=True), digits=12).ok


@pytest.mark.parametrize(
    ("activation", "depth", "width"), [("exp(3*x)", 1, 5000), ("relu(x - 5)", 1, 5000), ("relu", 30, 2), ("x^2", 8, 50)]
)
def test_networks_too_narrow_for_the_limit_do_not_refute_it(activation, depth, width):
    assert check.simulation(sj.gram(POINTS, activation, depth), width=width).status == "undecided"


def test_a_coordinate_that_sympy_takes_for_zero_is_not_zero():
    g = sj.gram([[1, 0], [1, "acos(0.99999999)"]], "relu")
    claim = check.least_eigenvalue(g, digits=10)
    assert claim.status == "proved" and float(claim.bounds[0]) == pytest.approx(np.sqrt(2e-8) / np.pi, rel=1e-3)
    assert check.psd(g, strict=True, layer=0).status == "proved"


def test_a_zero_in_disguise_is_zero():
    zero = "atan(3) + atan(1/3) - pi/2"
    g = sj.gram([[0, 1], [zero, -1]], "tanh")
    assert check.psd(g, strict=True).status == "refuted" and g.least_eigenvalue() == 0
    with pytest.raises(sj.InputError, match="Row 1 of points is zero"):
        sj.gram([[zero, 0]], "relu", normalize=True)
