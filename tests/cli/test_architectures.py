"""Networks written as in Python, and signal propagation, through the command and in tables."""

import csv
import io
import math

import pytest

import symjac as sj
from symjac.layers import Linear, Repeat, Residual

BLOCKS = "Repeat(L, Residual(Linear(2, weight_var=2), relu, Linear(1), scale=a))"
NOT_FREE = "Repeat(2, Residual(Linear(), 'tanh'))"


def records(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_the_command_reads_layers(symjac_command):
    layers = "Linear(2), Repeat(3, Residual(Linear(), scale=1/2))"
    for side, mean in (("output", 1.25**3), ("input", 1.25**3 / 2)):
        out = symjac_command("spectrum", layers, "--input-width=4", "--side", side, "--moments=1", "--format=csv").out
        assert float(records(out)[0]["value"]) == pytest.approx(mean)


def test_the_command_refuses_an_approximation_unless_it_is_asked_for(symjac_command):
    refusal = symjac_command("spectrum", NOT_FREE, "--moments=1")
    assert refusal.status == 2 and "--assume-free" in refusal.err
    assert "assuming freeness" in symjac_command("spectrum", NOT_FREE, "--moments=1", "--assume-free").out


def test_a_networks_text_is_never_run(symjac_command, tmp_path):
    marker = tmp_path / "marker"
    assert symjac_command("spectrum", f"Linear(open({str(marker)!r}, 'w'))").status == 2
    assert not marker.exists()


def test_linear_is_still_an_activation(symjac_command):
    for text in ("Linear", "Linear(2*x)/2"):
        assert "2.000000000" in symjac_command("spectrum", text, "--moments=2").out


@pytest.mark.parametrize("ending", ["csv", "json"])
def test_a_table_sweeps_the_names_in_a_network(tmp_path, ending):
    table = sj.table(BLOCKS, "mean, last_variance", L=[1, 3], a=["1/2", 1], output=tmp_path / f"blocks.{ending}")
    assert table.values("mean") == pytest.approx([(1 + a * a) ** depth for depth in (1, 3) for a in (0.5, 1)])
    saved = sj.read_table(tmp_path / f"blocks.{ending}")
    assert (saved.rows, saved.plan) == (table.rows, table.plan)
    assert sj.table(**table.plan.call()).rows == table.rows
    assert "equal" not in table.conventions and "Repeat(L," in table.to_latex()


def test_a_table_takes_networks_and_says_what_it_assumed(symjac_command):
    assert sj.table([sj.sequential(Repeat(2, Residual(Linear())))], "mean").values("mean") == [4]
    assert not sj.table(NOT_FREE, "mean").ok
    [row] = records(
        symjac_command("table", "--network", NOT_FREE, "--quantity=mean", "--assume-free", "--format=csv").out
    )
    assert row["assume_free"] == "yes" and "approximation" in row["conventions"]


@pytest.mark.parametrize(
    "call, reason",
    [
        ({"L": 2}, "unbound symbol a"),
        ({"L": 2, "a": 1, "depth": 3}, "No network has the name depth"),
        ({"L": [1, 1.5, 2], "a": 1}, "whole number"),
        ({"L": 2, "a": 1, "quantities": "gains"}, "one activation"),
    ],
)
def test_a_bad_table_of_networks_is_refused_before_any_work(call, reason):
    with pytest.raises(sj.InputError, match=reason):
        sj.table(BLOCKS, **call)


def test_the_fixed_point_is_the_published_one(symjac_command):
    [printed] = records(symjac_command("propagate", "tanh", "--weight-var=2.5", "--bias-var=0.05", "--format=csv").out)
    chaotic, critical = sj.table("tanh", "fixed_point", weight_var=[2.5, "critical"], bias_var=0.05).rows
    assert printed["c"] == chaotic["fixed_c"] == "0.4468042323" and printed["xi_c"] == chaotic["xi_c"] == "11.79559752"
    assert (chaotic["phase"], critical["phase"], critical["xi_c"]) == ("chaotic", "critical", "inf")


def test_orthogonal_inputs_meet_at_one_over_pi_after_a_relu(symjac_command):
    out = symjac_command("propagate", "relu", "--depth=2", "--weight-var=2", "--correlation=0", "--format=csv").out
    [tabulated] = sj.table("relu", "correlation(0)", depth=2).values("correlation(0)")
    assert float(records(out)[1]["c"]) == tabulated == pytest.approx(1 / math.pi)
