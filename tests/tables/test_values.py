"""What a table holds, and how it is written."""

import csv
import io
import json
import pickle
from fractions import Fraction

import mpmath as mp
import numpy as np
import pytest
import sympy as sp

import symjac as sj


def close(cell, value, digits):
    return abs(mp.mpf(cell) - value) <= abs(value) * mp.mpf(10) ** (1 - digits)


@pytest.mark.parametrize("digits", [None, 40])
def test_one_linear_layer_gives_marchenko_pastur(digits):
    asked = ["moments", "variance", "edges", "mass_at_zero", "pdf(3)", "logpdf(3)", "cdf(6)", "ccdf(6)", "median"]
    (row,) = sj.table("linear", asked, weight_var=3, digits=digits).rows
    with mp.workdps(60):

        def cdf(t):
            return (mp.sqrt(t * (4 - t)) / 2 + 2 * mp.asin(mp.sqrt(t) / 2)) / mp.pi

        density = mp.sqrt(3) / (6 * mp.pi)
        expected = {f"moment({k})": 3**k * catalan for k, catalan in enumerate([1, 2, 5, 14], 1)} | {
            "variance": 9,
            "lowest": 0,
            "highest": 12,
            "mass_at_zero": 0,
            "pdf(3)": density,
            "logpdf(3)": mp.log(density),
            "cdf(6)": cdf(2),
            "ccdf(6)": 1 - cdf(2),
            "quantile(0.5)": 3 * mp.findroot(lambda t: cdf(t) - 0.5, 0.65),
        }
        assert [name for name, value in expected.items() if not close(row[name], value, digits or 10)] == []


def test_relu_follows_its_closed_forms_across_the_grid():
    asked = ["mean", "last_variance", "variances", "mass_at_zero", "activation_mean", "second_moment"]
    table = sj.table("relu", asked, depth=range(1, 4), weight_var=[1, "7/3"], q=[4], digits=25)
    assert list(zip(table["depth"], table["weight_var"], strict=True)) == [(d, w) for d in "123" for w in ("1", "7/3")]
    with mp.workdps(40):
        for row, depth, weight_var in zip(table.rows, table.values("depth"), table.values("weight_var"), strict=True):
            assert close(row["mean"], (weight_var / 2) ** depth, 25)
            assert close(row["last_variance"], 2 * (weight_var / 2) ** depth, 25)
            assert row["layer_variance(3)"] == (row["last_variance"] if depth == 3 else "")
            assert close(row["activation_mean"], mp.sqrt(2 / mp.pi), 25)
            assert (row["second_moment"], row["mass_at_zero"]) == ("2." + "0" * 24, "0.5" + "0" * 24)


def test_published_values():
    assert round(sj.table("tanh", "critical", bias_var=0.05).values("critical_weight_var")[0], 2) == 1.76
    (gelu,) = sj.table("gelu", "critical", q="(3 + sqrt(17))/2", digits=20).rows
    assert [f"{float(gelu[f'critical_{v}_var']):.8f}" for v in ("weight", "bias")] == ["1.98305826", "0.17292239"]
    (relu,) = sj.table("relu", "gains", digits=11).rows
    assert (relu["gain_rms"], relu["gain_sd"]) == ("1.4142135624", "1.7128585504")


def test_the_gain_survives_a_mean_that_dwarfs_the_spread():
    assert sj.table("1e6 + x/2", "gain_sd")["gain_sd"] == ["2.000000000"]


def test_critical_rows_have_mean_one_beside_others():
    table = sj.table(["tanh", "erf"], "mean", depth=5, weight_var=["critical", 1], bias_var=0.1)
    assert table["input_var"] == ["fixed_point", "1"] * 2
    assert [cell == "1.000000000" for cell in table["mean"]] == [True, False] * 2


@pytest.mark.parametrize("digits", [None, 30])
def test_a_critical_row_takes_its_moments_at_its_own_variance(digits):
    """There σw² E φ'² = 1, and σw² E φ² + σb² = q*."""
    asked = ["slope_moment(1)", "second_moment", "c_sigma", "critical_weight_var", "critical_q"]
    table = sj.table(["tanh", "elu"], asked, weight_var="critical", bias_var=[0.05, 0.3], digits=digits)
    assert set(table["q"]) == {"critical"}
    with mp.workdps(50):
        for row in table.rows:
            weight_var, q = mp.mpf(row["critical_weight_var"]), mp.mpf(row["critical_q"])
            second = (q - mp.mpf(row["bias_var"])) / weight_var
            expected = {"slope_moment(1)": 1 / weight_var, "second_moment": second, "c_sigma": q / second}
            assert all(close(row[name], value, (digits or 10) - 1) for name, value in expected.items())


def test_only_critical_rows_default_to_the_critical_variance():
    table = sj.table("erf", "slope_moment(1)", weight_var=["critical", 2], bias_var=0.05)
    at_one = 4 / np.pi / 5**0.5
    assert table["q"] == ["critical", "1"]
    assert table.values("slope_moment(1)") == pytest.approx([1 / 1.3758390073466804, at_one])
    assert sj.table(**json.loads(table.to_json())["call"]) == table
    given = sj.table("erf", "slope_moment(1)", q=[1, "critical"], bias_var=0.05)
    assert given["slope_moment(1)"] == table["slope_moment(1)"][::-1]
    assert sj.table("relu", "second_moment", weight_var="critical")["second_moment"] == ["0.5000000000"]


def test_parameters_are_swept_and_an_activation_that_lacks_one_is_not_repeated():
    x, a = sp.symbols("x a")
    activations = ["leaky_relu", "relu", "b*max(x, a*x)", a * x]
    table = sj.table(activations, "slope_moment(1)", b=[1, 2], a=[0.5], negative_slope=["1/3", 2], digits=20)
    assert table.columns[:4] == ("activation", "a", "b", "negative_slope")
    assert table["b"] == ["", "", "", "1", "2", ""]
    with mp.workdps(30):
        expected = [mp.mpf(5) / 9, 2.5, 0.5, 0.625, 2.5, 0.25]
        assert all(close(cell, value, 20) for cell, value in zip(table["slope_moment(1)"], expected, strict=True))


def test_a_parameters_bad_value_costs_only_its_own_rows():
    table = sj.table("x/a", "mean", a=[0, 2], depth=2)
    assert (table.values("mean"), len(table.errors)) == ([None, 1 / 16], 1)


def test_a_failed_cell_holds_its_error_and_the_others_go_on():
    table = sj.table(["softplus", "tanh"], ["critical_q", "c_sigma"], bias_var=0.05)
    ((row, column, message),) = table.errors
    assert (row, column, table.ok) == (0, "critical_q", False)
    assert "no critical point" in message
    assert table.values("critical_q") == [None, pytest.approx(0.5700478816)]
    for text in (table.to_csv(), table.to_json(), table.to_latex(), str(table), table._repr_html_()):
        assert "no critical point" in text


def test_the_same_call_gives_the_same_bytes_however_numbers_are_spelt():
    first = sj.table("ReLU", "pdf(0.5)", depth=2, weight_var=1.5, bias_var=0.05)
    with mp.workdps(5):
        second = sj.table(["relu"], ["PDF(1/2)"], depth=np.array([2]), weight_var=Fraction(3, 2), bias_var="5e-2")
    assert (first.to_csv(), first.to_json(), first.to_latex()) == (second.to_csv(), second.to_json(), second.to_latex())
    assert pickle.loads(pickle.dumps(first)) == first


def test_a_file_holds_all_that_is_needed_to_make_it_again():
    x = sp.Symbol("x")
    activations = [sj.activation("elu", alpha=0.3), sp.Piecewise((x, x > 0), (sp.tanh(x), True))]
    table = sj.table(activations, ["mean", "c_sigma"], weight_var=[mp.mpf(1) / 3, "sqrt(2)"], digits=20)
    saved = json.loads(table.to_json())
    assert saved["symjac"] == sj.__version__
    assert "J J^T" in saved["conventions"]
    assert sj.table(**saved["call"]).to_json() == table.to_json()
    row = list(csv.DictReader(io.StringIO(table.to_csv())))[-2]
    inputs = {name: row[name] for name, _ in table.plan.axes}
    assert sj.table(**inputs, quantities="mean", digits=int(row["digits"]))["mean"] == [row["mean"]]


@pytest.fixture(scope="module")
def awkward():
    return sj.table(["-x^3*(x<0) + relu(x)", "where((x>0)&(x<9), x, clip(x, 0, 9))"], "critical_q", bias_var=9e9)


def test_users_text_stays_text_in_csv_and_html(awkward):
    assert list(csv.reader(io.StringIO(awkward.to_csv())))[1][0] == "'-x^3*(x<0) + relu(x)"
    assert "(x&gt;0)&amp;(x&lt;9)" in awkward._repr_html_()
    assert "x<" not in awkward._repr_html_()


@pytest.mark.parametrize(
    ("options", "pattern"),
    [
        ({"activation": ["relu", "rleu"]}, "Did you mean 'relu'"),
        ({"activation": "a*x"}, "unbound symbol a"),
        ({"activation": "a*x + b", "a": [1, 2]}, "unbound symbol b"),
        ({"dept": 3}, "Did you mean 'depth'"),
        ({"activation": "elu", "alpha": [1, "one"]}, "alpha"),
        ({"activation": "x + mean", "mean": 1}, "name of a table's column"),
        ({"activation": []}, "empty"),
        ({"activation": None}, "needs an activation"),
        ({"quantities": "varaince"}, "Did you mean 'variance'"),
        ({"quantities": "moment"}, "needs an argument"),
        ({"quantities": "mean(2)"}, "no argument"),
        ({"quantities": "quantile(1.5)"}, "between 0 and 1"),
        ({"quantities": "moment(10^6)"}, "limit"),
        ({"depth": [1, 2.5]}, "whole number"),
        ({"weight_var": [1, -1]}, "positive"),
        ({"weights": "haar"}, "orthogonal"),
        ({"weight_var": "critical", "input_var": 2}, "drop input_var"),
        ({"depth": range(1, 10**6), "bias_var": range(10**6)}, "limit on a table's rows"),
        ({"digits": 0}, "digits"),
        ({"jobs": 0}, "jobs"),
        ({"jobs": 2, "scheduler": "cluster"}, "only one"),
        ({"executor": map}, "concurrent.futures"),
        ({"output": "table.xlsx"}, "ending"),
        ({"output": "missing/table.csv"}, "folder"),
    ],
    ids=str,
)
def test_bad_input_is_refused_before_any_work(options, pattern, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(sj.InputError, match=pattern):
        sj.table(**{"activation": "relu", "output": "table.csv"} | options)
    assert not list(tmp_path.iterdir())


def test_an_input_beyond_float64_keeps_its_value():
    table = sj.table("a*x", "activation_mean", a=["1e400", "1e-400"])
    assert [float(mp.log10(value)) for value in table.values("a")] == pytest.approx([400, -400])
