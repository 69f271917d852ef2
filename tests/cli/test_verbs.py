import csv
import io
import json
import os
import subprocess
import sys
from types import SimpleNamespace

import mpmath as mp
import numpy as np
import pytest
import typer
from matplotlib.image import imread

import symjac as sj
from symjac import cli

COMMAND = [sys.executable, "-m", "symjac"]
VERBS = ["derive", "spectrum", "critical", "gram", "table", "check", "check jacobian", "check gram", "check psd"]


@pytest.fixture
def rows(symjac_command):
    def run(*arguments):
        status, out, err = symjac_command(*arguments, "--format", "json")
        assert (status, err) == (0, "")
        return json.loads(out)["rows"]

    return run


@pytest.fixture
def points(tmp_path):
    path = tmp_path / "points.csv"
    path.write_text("1,0\n3/5,4/5\n0,1\n")
    return path


def test_help_loads_no_numerical_library():
    script = f"""
import sys
from symjac.cli import main
for verb in {["", *VERBS]}:
    try:
        main([*verb.split(), "--help"])
    except SystemExit as stop:
        assert not stop.code
sys.exit(", ".join({{"sympy", "numpy", "flint", "mpmath", "matplotlib", "rich"}} & set(sys.modules)) or 0)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, encoding="utf-8")
    assert (done.returncode, done.stderr) == (0, "")
    assert all(f"Usage: symjac {verb}" in done.stdout for verb in VERBS)


def test_derive_prints_the_librarys_derivation(symjac_command):
    derivation = sj.Network("relu", depth=3, weight_var=2).derive()
    arguments = ["derive", "relu", "--depth", 3, "--weight-var", 2]
    assert symjac_command(*arguments) == (0, f"{str(derivation).rstrip()}\n", "")
    assert symjac_command(*arguments, "--format", "latex").out.strip() == derivation.latex().strip()
    assert json.loads(symjac_command(*arguments, "--format", "json").out) == derivation.to_dict()
    assert len(list(csv.DictReader(io.StringIO(symjac_command(*arguments, "--format", "csv").out)))) > 5


def test_derive_takes_symbols_and_verifies(symjac_command):
    assert "**L" in symjac_command("derive", "relu", "--depth", "L", "--weight-var", "s").out.replace("^", "**")
    assert "arcsin" in symjac_command("derive", "erf", "--expectations").out
    status, out, _ = symjac_command("derive", "relu", "--depth", 2, "--verify", "--format", "json")
    assert (status, json.loads(out)["ok"]) == (0, True)


def test_spectrum_of_one_relu_layer_is_half_an_atom_and_half_marchenko_pastur(rows):
    summary = [tuple(row.values()) for row in rows("spectrum", "relu", "--weight-var", 2)]
    low, high = (f"{(2**0.5 + sign) ** 2:.10g}" for sign in (-1, 1))
    assert summary == [
        ("mean", "", "1.000000000"),
        ("variance", "", "2.000000000"),
        ("lowest", "", "0"),
        ("highest", "", high),
        ("atom", "0", "0.5000000000"),
        ("density_from", "1", low),
        ("density_to", "1", high),
    ]


def test_spectrum_prints_every_digit_of_each_point(rows):
    found = rows(
        "spectrum", "--activation", "linear", "--at", "1:2", "--stieltjes=-1/2", "--moments", 3, "--digits", 40
    )
    values = {(row["quantity"], row["at"]): row["value"] for row in found}
    with mp.workdps(50):
        assert values["pdf", "2"] == mp.nstr(1 / (2 * mp.pi), 40)
        assert values["cdf", "2"] == mp.nstr(0.5 + 1 / mp.pi, 40)
        assert complex(values["stieltjes", "-1/2"]) == 1
    assert (values["moment", "3"], len(values)) == ("5." + "0" * 39, 8)


@pytest.mark.parametrize(
    ("arguments", "quantity", "value"),
    [
        ("linear --singular-values --pdf 1", "pdf", 3**0.5 / np.pi),
        ("linear --log --pdf 0", "pdf", 3**0.5 / (2 * np.pi)),
        ("linear --widths 1,4", "atom", 0.75),
        ("relu,linear --weight-var 3,5 --depth 2", "mean", 7.5),
        ("linear --weights orthogonal --depth 3 --weight-var 2 --quantile 0.3", "quantile", 8),
        ("tanh --depth 6 --critical --bias-var 0.05 --moments 1", "moment", 1),
        ("erf --depth 4 --q 2 --moments 2", "moment", 1 + 4 * 9 / 17**0.5),
        ("erf --depth 16 --spectrum-var 0.25 --moments 2", "moment", 1.25),
    ],
)
def test_options_reach_the_network(arguments, quantity, value, rows):
    found = {row["quantity"]: row["value"] for row in rows("spectrum", *arguments.split())}
    assert float(found[quantity]) == pytest.approx(value, rel=1e-9)


@pytest.mark.parametrize(("option", "scale"), [("--singular-values", np.sqrt), ("--log", np.log)])
def test_simulated_samples_are_on_the_scale_of_the_law(option, scale, symjac_command, monkeypatch):
    drawn = []
    monkeypatch.setattr("symjac.cli.spectra._plot_law", lambda law, samples, path: drawn.append(samples))
    symjac_command("spectrum", "linear", option, "--simulate", 9, "--seed", 3, "--plot", "unused.png", "--cdf", 1)
    assert drawn[0] == pytest.approx(scale(sj.Network("linear").simulate(9, 3)))


def test_a_critical_network_shows_its_stability_and_the_input_that_it_needs(symjac_command):
    """For erf at q* = 2 that is E φ² = (2/π) asin(4/5)."""
    status, out, err = symjac_command("spectrum", "erf", "--q", 2, "--moments", 1)
    assert (status, err) == (0, "")
    assert " stable " in out and f"input_var={2 / np.pi * np.arcsin(0.8):.10g}" in out


@pytest.mark.parametrize("verb", ["spectrum --moments 1 --format csv", "derive"])
def test_an_unstable_fixed_point_gets_a_note_whatever_is_printed(verb, symjac_command):
    status, _, err = symjac_command(*verb.split(), "gelu", "--critical", "--bias-var", 0.05)
    assert (status, "unstable" in err) == (0, True)
    # From the critical point in docs/reference-values.md: E φ² = (q* - σb²)/σw².
    assert float(err.split()[-1].rstrip(".")) == pytest.approx((0.7220357669016 - 0.05) / 2.3025195116928)


def test_critical_lists_points_by_bias_or_by_variance(rows):
    assert [row["stability"] for row in rows("critical", "gelu", "--bias-var", "0.17,0.2")] == ["unstable", "stable"]
    assert rows("critical", "relu") == [
        {"weight_var": "2.000000000", "bias_var": "0", "q": "any", "stability": "marginal"}
    ]
    (erf,) = rows("critical", "erf", "--q", 2, "--digits", 30)
    with mp.workdps(40):
        assert erf["weight_var"] == mp.nstr(3 * mp.pi / 4, 30)


def test_table_sweeps_an_activations_parameters(rows):
    found = rows("table", "--activation", "b*max(x, a*x)", "--parameter", "a=0:1:1/2", "--param=b=2", "--quantity=mean")
    assert [(row["a"], float(row["mean"])) for row in found] == [("0", 2), ("0.5", 2.5), ("1", 4)]


def test_table_says_by_its_status_that_a_cell_failed(symjac_command):
    status, out, err = symjac_command("table", "--activation", "softplus,max(x, 0)", "--quantities", "critical_q")
    assert (status, err) == (1, "1 of 2 cells hold an error.\n")
    assert "any" in out


@pytest.mark.parametrize(
    "arguments",
    [
        "spectrum relu --depth 2 --simulate 50",
        "spectrum relu --simulate 50 --log",
        "derive linear",
        "critical tanh",
        "table --activation relu,tanh --depth 1:3 --quantities mean,variance",
        "table --activation relu,elu --parameter alpha=1:3 --quantities c_sigma",
    ],
)
def test_plot_saves_a_picture(arguments, tmp_path, symjac_command):
    assert symjac_command(*arguments.split(), "--plot", tmp_path / "plot.png").status == 0
    assert imread(tmp_path / "plot.png").std() > 0.05


@pytest.mark.parametrize(
    ("arguments", "status", "word"),
    [
        ("jacobian relu --depth 2 --no-simulate", 0, "proved"),
        ("gram POINTS --activation softplus --depth 2", 0, "proved"),
        ("gram POINTS --activation softplus --depth 2 --c-sigma 1", 1, "refuted"),
        ("least-eigenvalue POINTS --activation relu --depth 1 --format csv", 0, "proved"),
        ("moments tanh --q 0.7 --digits 12", 0, "proved"),
        ("critical tanh --bias-var 0.05 --digits 12", 0, "1.76095463"),
        ("identity sin(x)^2 1-cos(x)^2", 0, "proved"),
        ("identity abs(x) x --domain x=-1:1 --format latex", 1, "refuted"),
        ("inequality x^2<=x --domain x=0:1", 0, "proved"),
        ("inequality x^2<=x --domain x=0:oo --format json", 1, "refuted"),
    ],
)
def test_check_exits_with_its_verdict(arguments, status, word, points, symjac_command):
    outcome = symjac_command("check", *(points if a == "POINTS" else a for a in arguments.split()))
    assert (outcome.status, outcome.err) == (status, "")
    assert word in outcome.out


@pytest.mark.parametrize(("corner", "status"), [("1." + "0" * 59 + "1", 0), ("0." + "9" * 60, 1)])
def test_check_psd_reads_a_file_exactly(corner, status, tmp_path, symjac_command):
    (tmp_path / "matrix.csv").write_text(f"1,1\n1,{corner}\n")
    assert symjac_command("check", "psd", tmp_path / "matrix.csv").status == status


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("spectrum", "Give the activation"),
        ("spectrum relu --activation tanh", "Give the activation once"),
        ("spectrum relu --weight-var 1,5", "has 2 values"),
        ("spectrum relu --bias-var 0,05 --depth 2", "decimal comma"),
        ("spectrum relu --critical --weight-var 2", "drop --weight-var"),
        ("spectrum relu --pdf 3:1", "range rises"),
        ("spectrum relu --pdf 0:1:1e-12", "limit"),
        ("spectrum relu --digits 0", "digits"),
        ("spectrum relu --depth 5000 --weight-var 4", "--digits"),
        ("spectrum relu --plot picture.doc", ".png"),
        ("spectrum relu --plot missing/picture.png", "no folder"),
        ("spectrum relu --simulate 10", "--plot"),
        ("critical softplus --bias-var 0.05", "no critical point"),
        ("critical tanh --bias-var 1 --q 1", "not both"),
        ("table --activation a*x", "--parameter a=LIST"),
        ("table --activation a*x --parameter a", "a=0.1,0.2"),
        ("table --activation digits*x --parameter digits=1", "option of the table"),
        ("check inequality x>0 --domain x", "x=0:1"),
    ],
)
def test_a_mistake_gets_one_line_and_status_two(arguments, words, symjac_command):
    status, out, err = symjac_command(*arguments.split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert words in err


@pytest.mark.skipif(os.name != "posix", reason="uses a POSIX pipe")
def test_a_closed_pipe_ends_the_command_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, "critical", "relu"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_a_formula_is_no_file_pattern_on_windows(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "2x").touch()
    monkeypatch.setattr(sys, "argv", ["symjac", "check", "identity", "2*x", "x+x"])
    monkeypatch.setattr(cli, "_prepare_process", lambda: None)
    monkeypatch.setattr(typer.core, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    with pytest.raises(SystemExit) as stop:
        cli.main()
    assert (stop.value.code, capsys.readouterr().err) == (0, "")


def test_output_is_utf8_in_any_locale():
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run([*COMMAND, "spectrum", "--help"], capture_output=True, env=environment, check=True)
    assert "σw²".encode() in done.stdout


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["identity", "-tanh(x)", "tanh(-x)"], 0),
        (["inequality", "-hard_tanh(x) <= 1"], 0),
        (["induction", "-1", "-x/2", "abs(x) <= 1"], 0),
        (["induction", "1", "x + n", "x < 40", "--steps", "5"], 0),
        (["induction", "1", "x + n", "x < 40"], 1),
    ],
)
def test_a_checked_formula_may_start_with_a_minus(arguments, status, symjac_command):
    assert symjac_command("check", *arguments).status == status
