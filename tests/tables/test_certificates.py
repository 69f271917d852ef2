"""A certified table proves its right numbers, and no wrong one."""

from dataclasses import replace

import pytest

import symjac as sj
from symjac.tables.quantities import QUANTITIES

OF_ACTIVATION = "activation_mean, second_moment, slope_moment(2), c_sigma, gains"
OF_LAW = "variances, mean, variance, moment(3), highest, pdf(1), logpdf(1), cdf(1), ccdf(1), quantile(0.8)"


@pytest.mark.parametrize(
    "activation, quantities, digits",
    [
        ("elu", OF_ACTIVATION, 25),
        ("tanh", "critical", None),
        ("erf", OF_LAW, None),
        ("sin", "activation_mean", None),
        ("relu", "edges, mass_at_zero, quantile(0.2)", 25),
    ],
)
def test_each_kind_of_number_is_proved(activation, quantities, digits):
    table = sj.table(activation, quantities, depth=2, bias_var=0.05, digits=digits, certify=True)
    assert table.ok and table["proved"] == ["all"]


@pytest.mark.parametrize("name", ["gain_sd", "variance", "pdf(1)", "highest", "quantile(0.8)"])
def test_a_number_that_is_off_in_its_last_digits_is_not_proved(name, monkeypatch):
    key = name.partition("(")[0]
    true = QUANTITIES[key].value
    monkeypatch.setitem(QUANTITIES, key, replace(QUANTITIES[key], value=lambda *a, **k: true(*a, **k) * (1 + 3e-9)))
    table = sj.table("relu", [name, "mean"], certify=True)
    assert table["proved"] == ["mean"]
    assert table.ok == (key == "quantile")  # the others are disproved


def test_a_gap_above_zero_is_proved():
    quantities = "lowest, quantile(0), cdf(0.001)"
    assert sj.table("leaky_relu(0.5)", quantities, weights="orthogonal", depth=2, certify=True)["proved"] == ["all"]


def test_a_support_that_begins_at_zero_needs_a_proof(monkeypatch):
    monkeypatch.setitem(QUANTITIES, "quantile", replace(QUANTITIES["quantile"], value=lambda *_, **__: 0))
    assert sj.table("leaky_relu(0.5)", "quantile(0)", weights="orthogonal", certify=True)["proved"] == ["none"]


@pytest.mark.parametrize("ending", ["csv", "json"])
def test_a_certified_table_opens_again(tmp_path, ending):
    table = sj.table("linear", "mean, lowest, cdf(1)", certify=True, output=tmp_path / f"proved.{ending}")
    assert sj.read_table(tmp_path / f"proved.{ending}").rows == table.rows
    assert table["proved"] == ["mean; cdf(1)"] and "mean; cdf(1)" in table.to_latex()
