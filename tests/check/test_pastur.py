from dataclasses import replace

import pytest
import sympy as sp

import symjac as sj
from symjac import check
from symjac.check.pastur import claims, finite_size
from symjac.model import weights as ensembles

ROWS = ["(3.14)", "(3.103)", "(3.110)", "(3.111)", "Lemma 3.12", "Corollary 3.7", "Theorem 2.1", "(2.17)"]
LEMMAS = ["Lemma 3.3", "Lemma 3.9", "Lemma 3.11"]


def test_every_claim_holds_for_a_tanh_network():
    report = check.jacobian(sj.Network("tanh", 2, 1.5, 0.05), digits=12)
    assert all(claim.ok for claim in report)
    assert all(report.select(row).claims for row in ROWS + LEMMAS)
    assert {claim.status for row in LEMMAS for claim in report.select(row)} == {"supported"}
    assert {claim.status for claim in report.select("Corollary 3.7")} == {"proved"}
    assert report["Lemma 3.3"].evidence["rate"] == pytest.approx(-1, abs=0.25)
    assert report["converge to q"].evidence["rate"] == pytest.approx(-0.5, abs=0.2)


@pytest.mark.parametrize(
    ("network", "refuted"),
    [
        (lambda: sj.Network("relu", 100, 2), ["φ is bounded"]),
        (lambda: sj.Network("linear"), ["φ is bounded"]),
        (lambda: sj.Network("relu(x)^2", 1, 0.5), ["φ is bounded", "φ' is bounded"]),
        (lambda: sj.Network.critical("tanh", 3), []),
        (lambda: sj.Network.critical("hard_tanh", 3, 0.05, weights="orthogonal"), ["the weights are Gaussian"]),
        (lambda: sj.Network("hard_tanh", 3, [2, 1, 3], 0.1, widths=[1, 4, 2, 3]), ["the widths are equal"]),
    ],
)
def test_the_conclusions_outlast_the_hypotheses(network, refuted):
    report = check.jacobian(network(), digits=12, simulate=False)
    assert report.ok and [claim.name for claim in report if not claim.ok] == refuted


@pytest.mark.slow
@pytest.mark.parametrize(
    "network",
    [
        lambda: sj.Network("relu", 8, 2),
        lambda: sj.Network("linear", 2, weights="orthogonal"),
        lambda: sj.isometry("erf", 4, 0.25),
        lambda: sj.Network(["gelu", "sin"], 2, [2, 0.5], 0.1, widths=[1, 2, 3]),
    ],
)
def test_real_networks_support_the_finite_size_lemmas(network):
    assert check.jacobian(network(), digits=10).ok


def test_a_wrong_product_formula_is_refuted_layer_by_layer(monkeypatch):
    wrong = replace(ensembles.WEIGHTS["gaussian"], factor=lambda v, columns: ensembles.gaussian_matrix(v, 2 * columns))
    monkeypatch.setitem(ensembles.WEIGHTS, "gaussian", wrong)
    report = check.jacobian(sj.Network("relu", 2, "1.77"), digits=12, simulate=False)
    assert [claim.status for claim in report.select("layer by layer")] == ["refuted", "refuted"]
    assert report["the moments of"].witness["order"] == 2


def test_wrong_variances_are_not_supported(monkeypatch):
    right = finite_size.variances
    monkeypatch.setattr(finite_size, "variances", lambda *arguments: 2 * right(*arguments))
    monkeypatch.setattr(finite_size, "TRIALS", 30)
    report = check.jacobian(sj.Network("relu", 1, 2), digits=10)
    assert [claim.name for claim in report.failures] == [report["converge to q"].name]


def test_a_law_with_another_mean_than_the_layers_give_has_the_wrong_mass(monkeypatch):
    wrong = replace(ensembles.WEIGHTS["gaussian"], factor=lambda v, columns: ensembles.gaussian_matrix(2 * v, columns))
    monkeypatch.setitem(ensembles.WEIGHTS, "gaussian", wrong)
    assert check.jacobian(sj.Network("relu", 1, "1.79"), simulate=False)["mass 1"].status == "refuted"


def test_weights_drawn_from_another_law_than_their_factors_are_not_supported(monkeypatch):
    mixed = replace(ensembles.WEIGHTS["orthogonal"], draw=ensembles.WEIGHTS["gaussian"].draw)
    monkeypatch.setitem(ensembles.WEIGHTS, "orthogonal", mixed)
    monkeypatch.setattr(finite_size, "TRIALS", 12)
    report = check.jacobian(sj.Network("linear", weights="orthogonal"), digits=10)
    assert report["spectrum converges"].status == "undecided"


def test_a_claim_is_added_in_one_place(monkeypatch):
    monkeypatch.setattr(claims, "STEPS", {})

    @claims.step("the mean")
    def mean_is_one(net):
        yield check.Claim("the mean is 1", "supported" if net.moments[-1][1].contains(1) else "refuted")

    assert [check.jacobian(sj.Network("relu", 2, v))["mean is 1"].status for v in (2, 3)] == ["supported", "refuted"]


def test_the_bound_on_the_top_edge_is_proved_unless_it_is_attained():
    relu, linear = (check.jacobian(sj.Network(name), digits=10, simulate=False) for name in ("relu", "linear"))
    assert (relu["top edge"].status, linear["top edge"].status) == ("proved", "supported")


@pytest.mark.parametrize(
    ("statement", "status"),
    [
        ("sqrt(z_M^2) == z_K*z_R/m", "undecided"),
        ("z_M == exp(acos(0.99999999))*z_K*z_R/m", "refuted"),
        ("log(-1 - m^2) == log(-1 - m^2)", "undecided"),
    ],
)
def test_a_corollary_that_is_false_or_nowhere_defined_is_not_proved(statement, status):
    assert check.corollary(statement).status in {status, "refuted"}


@pytest.mark.parametrize(("zeta", "key"), [("-acos(0.99999999)", "h"), ("1 + I*acos(0.99999999)", "Im h")])
def test_a_tiny_part_of_zeta_is_not_taken_for_zero(zeta, key):
    low, high = check.subordination(sj.Network("linear"), zeta, digits=12)[key].bounds
    point = complex(sp.sympify(zeta).evalf(30))
    h, _ = sj.diamond(sj.laws.point_mass(), sj.laws.point_mass()).subordination(point)
    assert float(low + high) / 2 == pytest.approx(h.imag if key == "Im h" else h.real, rel=1e-8)


def test_corollary_3_7_needs_its_one_over_m():
    assert check.corollary().status == "proved"
    assert check.corollary("S_M == S_K * S_R / (1 + m)").status == "proved"
    assert check.corollary("S_M == S_K * S_R").status == "refuted"
    witness = check.corollary("z_M == z_K * z_R").witness
    assert witness["z_M"] != witness["z_K"] * witness["z_R"]
    # The witness comes from real laws: two point masses, which the solver confirms.
    a, b = (witness["m"] / (1 + witness["m"]) / witness[name] for name in ("z_K", "z_R"))
    law = sj.diamond(sj.laws.point_mass(a), sj.laws.point_mass(b))
    assert law.mgf(witness["z_M"]) == pytest.approx(float(witness["m"]))


def test_a_spectrum_below_the_range_of_float64_leaves_claims_undecided():
    report = check.jacobian(sj.Network("relu", 3, "1e-120"))
    assert {claim.status for claim in report.failures} == {"undecided"} and report["the moments of"].ok


def test_bad_subjects_are_refused():
    for call in (lambda: check.jacobian("tanh"), lambda: check.gram([[1]]), lambda: check.corollary("y == 1")):
        with pytest.raises(sj.InputError):
            call()
    with pytest.raises(sj.InputError, match="L"):
        check.jacobian(sj.Network("relu", sp.Symbol("L")))
