"""symjac 0.1.0 wrote the files in format1/. They are never made again: every version opens and resumes them."""

import csv
import json
import math
import shutil
import warnings
from pathlib import Path

import pytest

import symjac as sj

SAVED = Path(__file__).with_name("format1")
GAINS = {
    "activation": ["relu", "-relu(x)", "softplus", "max(x, x/10)"],
    "quantities": ["gains", "critical_q", "layer_variance(2)"],
    "depth": [1, 2],
    "weight_var": "sqrt(2)",
    "bias_var": 0.05,
    "digits": 20,
}
# These calls have critical rows and no q, which meant q = 1.
SLOPE = {"activation": "erf", "quantities": ["slope_moment(1)"], "weight_var": "critical"}
AT_UNIT_Q = {
    "alone": SLOPE | {"depth": [1, 2, 3]},
    "mixed": SLOPE | {"quantities": ["slope_moment(1)", "critical_q"], "bias_var": [0.05, 0.1, 0.2]},
    "critical": {
        "activation": ["erf", "relu"],
        "quantities": ["slope_moment(1)", "mean"],
        "depth": [2, 3],
        "weight_var": ["critical", 1],
        "bias_var": 0.05,
    },
}


@pytest.fixture(autouse=True)
def later_version(tmp_path, monkeypatch):
    """Work on copies, as a version that is not the one that wrote them."""
    shutil.copytree(SAVED, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    for module in ("tables", "tables.plans", "tables.journal"):
        monkeypatch.setattr(f"symjac.{module}.__version__", "9.0")


def numbers(table):
    """The cells, but for the wording of errors."""
    return [[cell.partition(":")[0] for cell in row.values()] for row in table.rows]


@pytest.mark.parametrize("name", ["gains", *AT_UNIT_Q])
def test_a_csv_opens_whole(name):
    table = sj.read_table(f"{name}.csv")
    assert table.to_csv() == Path(f"{name}.csv").read_text("utf-8")
    with open(f"{name}.csv", encoding="utf-8") as file:
        assert table.columns == tuple(next(csv.reader(file))[:-3])


def test_the_json_opens_whole_and_is_the_same_table_as_the_csv():
    table = sj.read_table("gains.json")
    assert json.loads(table.to_json()) == json.loads(Path("gains.json").read_text("utf-8")) | {"format": 2}
    assert table == sj.read_table("gains.csv")
    assert (table["activation"][2], table["gain_rms"][0]) == ("-relu(x)", "1.4142135623730950488")


def test_a_journal_opens_with_its_finished_rows():
    table = sj.read_table("gains-stopped.csv.partial")
    assert table.rows[:2] == sj.read_table("gains.csv").rows[:2]
    assert all("not computed yet" in cell for cell in table["gain_sd"][2:])


@pytest.mark.parametrize("ending", ["csv", "json", "tex", "txt"])
def test_the_same_call_accepts_its_finished_file_and_leaves_it_alone(ending, computed):
    path = Path(f"gains.{ending}")
    assert numbers(sj.table(**GAINS, output=path)) == numbers(sj.read_table("gains.csv"))
    assert path.read_bytes() == (SAVED / path).read_bytes()
    assert len(computed) == (0 if ending in ("csv", "json") else 8)


def test_a_journal_resumes_and_the_table_names_both_versions(computed):
    table = sj.table(**GAINS, output="gains-stopped.csv")
    assert (len(computed), table.version) == (6, "0.1.0, 9.0")
    assert numbers(table) == numbers(sj.read_table("gains.csv"))
    assert sj.table(**GAINS, output="gains-stopped.csv") == table == sj.read_table("gains-stopped.csv")


@pytest.mark.parametrize("name", AT_UNIT_Q)
def test_a_table_begun_at_unit_q_stays_there_however_often_it_is_stopped(name, computed):
    call, expected = AT_UNIT_Q[name] | {"output": f"{name}-stopped.csv"}, sj.read_table(f"{name}.csv")
    if len(expected) > 3:
        computed.stop_after = 2
        with pytest.warns(UserWarning), pytest.raises(KeyboardInterrupt):
            sj.table(**call)
        computed.stop_after = None
    for _ in ("resumed", "read back"):
        with pytest.warns(UserWarning, match="q = 1 in critical rows"):
            table = sj.table(**call)
        assert (numbers(table), set(table["q"])) == (numbers(expected), {"1"})
    assert len(computed) == len(expected) - 2


def test_overwriting_moves_every_row_to_the_critical_q():
    with warnings.catch_warnings(action="error"):
        table = sj.table(**AT_UNIT_Q["mixed"], output="mixed-stopped.csv", overwrite=True)
    expected = [4 / math.pi / math.sqrt(1 + 4 * q) for q in table.values("critical_q")]
    assert table.values("slope_moment(1)") == pytest.approx(expected, rel=1e-9)


def test_a_newer_table_at_unit_q_is_not_taken_for_the_default():
    sj.table(**AT_UNIT_Q["mixed"], q=1, output="new.csv")
    with pytest.raises(sj.InputError, match="holds something else"):
        sj.table(**AT_UNIT_Q["mixed"], output="new.csv")


def test_a_journal_that_two_tables_wrote_into_is_computed_again(computed):
    with open("gains-stopped.csv.partial", "a") as journal:
        journal.write('[1, "7", "7", "7", "7"]\n[5, "7", "7", "7", "7"]\n')
    assert numbers(sj.table(**GAINS, output="gains-stopped.csv")) == numbers(sj.read_table("gains.csv"))
    assert len(computed) == 8
