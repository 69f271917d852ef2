"""`read_table` on saved tables, also after a spreadsheet has had them, and `to_pandas`."""

import csv
import io
import json
import math
import sys

import mpmath as mp
import pytest

import symjac as sj


@pytest.fixture(scope="module")
def table():
    asked = ["slope_moment(1)", "critical_stability", "layer_variance(2)", "logpdf(1/3)"]
    activations, weight_var = ["-max(x, a*x)", "linear"], ["critical", "sqrt(2)"]
    return sj.table(activations, asked, a=["-1/3", 0.5], depth=[1, 2], weight_var=weight_var, input_var=1.5)


@pytest.fixture
def read(tmp_path):
    def of(content, name="table.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return sj.read_table(tmp_path / name)

    return of


def resaved(table, change=lambda rows: rows, **dialect):
    output = io.StringIO()
    csv.writer(output, **dialect).writerows(change(list(csv.reader(io.StringIO(table.to_csv())))))
    return output.getvalue()


def decimal_commas(rows):
    return [
        [cell.replace(".", ",") if cell.count(".") == 1 and cell[-1].isdigit() else cell for cell in r] for r in rows
    ]


def test_csv_and_json_give_the_table_back(table, read):
    assert read(table.to_csv()) == read(table.to_json(), "any.name") == table
    assert sj.table(**json.loads(read(table.to_csv()).to_json())["call"]) == table


def test_errors_come_back_as_errors(read):
    table = sj.table(["relu", "linear"], "critical_q", bias_var=[0, 1], digits=30)
    assert read(table.to_csv()).errors == table.errors != []


@pytest.mark.parametrize(
    ("change", "dialect"),
    [
        (lambda rows: rows, {"delimiter": "\t", "quoting": csv.QUOTE_ALL}),
        (decimal_commas, {"delimiter": ";"}),
        (lambda rows: [["My values"], [], *rows, [""] * 5], {}),
        (lambda rows: [[name.title().replace("_", " ") for name in rows[0]], *rows[1:]], {}),
        (lambda rows: [[index or "", *row] for index, row in enumerate(rows)], {}),
    ],
)
def test_a_file_as_a_spreadsheet_saves_it_gives_the_same_table(change, dialect, table, read):
    assert read(resaved(table, change, **dialect).encode("utf-8-sig")) == table


def test_columns_may_be_in_any_order(table, read):
    assert read(resaved(table, lambda rows: [row[::-1] for row in rows])).rows == table.rows


def test_rows_may_be_sorted_or_removed(table, read):
    assert read(resaved(table, lambda rows: rows[:1] + rows[:2:-1])).rows == table.rows[:1:-1]


def test_an_added_column_is_left_out_with_a_warning(table, read):
    with pytest.warns(UserWarning, match="notes is not part"):
        assert read(resaved(table, lambda rows: [[*row, "notes"] for row in rows])) == table


def test_rounded_numbers_are_noticed_and_never_pass_for_the_finished_table(read, tmp_path):
    call = {"activation": "relu", "quantities": "gain_rms", "digits": 20}
    with pytest.warns(UserWarning, match="1.414213562 has fewer than the table's 20 digits"):
        read(sj.table(**call).to_csv().replace("1.4142135623730950488", "1.414213562"))
    with pytest.raises(sj.InputError, match="holds something else"):
        sj.table(**call, output=tmp_path / "table.csv")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: t.to_csv().replace("0.5555555556", "#N/A", 1), r"line 2, column slope_moment\(1\), has '#N/A'"),
        (lambda t: t.to_csv() + "Total,3\n", "line 14, column weights, is empty"),
        (lambda t: t.to_csv().replace("float64", "30", 1), "line 3, column digits"),
        (lambda t: t.to_csv().splitlines()[0], "no rows"),
        (lambda t: t.to_csv().encode("utf-16"), "UTF-8"),
        (lambda t: t.to_json()[:-20], "not valid JSON"),
        (lambda t: t.to_json().replace('"format": 2', '"format": 3'), "Upgrade symjac"),
        (lambda t: t.to_latex(), "LaTeX and plain text are not read"),
        (lambda t: '{"rows": [1]}', "not a table's JSON"),
        (lambda t: "x,y\n1,2\n", "columns activation"),
    ],
)
def test_what_is_no_table_is_refused_with_the_cause(spoil, message, table, read):
    with pytest.raises(sj.InputError, match=message):
        read(spoil(table))


def test_a_frame_has_numeric_columns(table):
    pytest.importorskip("pandas")
    frame = table.to_pandas()
    kinds = {name: frame[name].dtype.kind for name in frame if frame[name].dtype.kind in "if"}
    assert kinds == {"depth": "i"} | dict.fromkeys(
        ["a", "bias_var", "slope_moment(1)", "layer_variance(2)", "logpdf(1/3)"], "f"
    )
    assert list(frame["slope_moment(1)"]) == pytest.approx(list(((1 + frame["a"] ** 2) / 2).fillna(1)))
    assert list(frame["layer_variance(2)"].isna()) == list(frame["depth"] == 1)
    assert (frame["weight_var"][0], frame.attrs["digits"]) == ("critical", "float64")


def test_a_frame_has_nan_for_an_error_and_never_rounds_a_number_to_infinity():
    pytest.importorskip("pandas")
    frame = sj.table("relu", ["mean", "critical_q"], depth=2000, weight_var=4, bias_var=1, digits=12).to_pandas()
    assert abs(frame["mean"][0] / mp.mpf(2) ** 2000 - 1) < 1e-11
    assert math.isnan(frame["critical_q"][0])


def test_a_frame_without_pandas_names_the_extra(table, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match=r"symjac\[pandas\]"):
        table.to_pandas()
