"""`symjac gram` on files as people save them."""

import json

import mpmath
import numpy as np
import pytest

import symjac as sj

ROWS = [[1, 0, 0], [0.6, -0.8, 0], [0, 0.28, 0.96]]
CLEAN = "1,0,0\n0.6,-0.8,0\n0,0.28,0.96\n"


@pytest.fixture
def run(symjac_command, tmp_path):
    def on(content, *options):
        path = tmp_path / "points.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return symjac_command("gram", path, "--activation", "relu", "--depth", 2, *options)

    return on


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), ()),
        (CLEAN.replace("\n", "\r"), ()),
        ("My points, March\n\nx,y,z\n" + CLEAN.replace("\n", "\n\n") + ",,\n", ()),
        ("x;y;z\n" + CLEAN.replace(",", ";").replace(".", ","), ()),
        (CLEAN.replace(",", "\t"), ()),
        ("# 3 points\n" + CLEAN.replace(",", "   ").replace("\n", " \n  "), ()),
        (CLEAN.replace("\n", ",\n").replace(",", " , "), ()),
        ('1,0,0\n"0,6","-0,8",0\n0,"0,28","0,96"', ()),
        ("1,0,0\n3/5,−4/5,0\n0,7/25,9.6E-1", ()),
        (CLEAN.replace(",", " ").replace(".", ","), ("--delimiter", "space", "--decimal", ",")),
        ("name,x,y,z,kind\np1,1,0,0,Iris setosa\np2,0.6,-0.8,0,b\np3,0,0.28,0.96,a", ()),
        ("0,1,2\n" + CLEAN, ("--skip-rows", 1)),
        ("id,x,y,z,kind\n1,1,0,0,a\n2,0.6,-0.8,0,b\n3,0,0.28,0.96,a", ("--columns", "2-4")),
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_result(run, content, options):
    status, out, _ = run(content, *options)
    assert (status, out) == (0, run(CLEAN).out)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x,y\n1,0\n0.6\n0,1\n", "line 3 has 1 cells"),
        ("1,0,0\n0.6,,0.8\n", "line 2, column 2: the cell is empty"),
        ("NaN,NaN\n1,0\n", "line 1, column 1: 'NaN' is not a finite number"),
        ("1,0\n#N/A,1\n", "line 2, column 1"),
        ("1,0\nx,y\n0,1\n", "line 2, column 1"),
        ("1,0\n2024-01-02,1\n", "line 2, column 1"),
        ("1,0\n1/0,1\n", "line 2, column 1"),
        ("1;0\n1,234;5\n", "line 2: the comma in 1,234"),
        ("1;0\n0,6;0.8\n", "line 2, column 2"),
        ("0,1,2\n" + CLEAN, "--skip-rows 1"),
        (",x,y\n0,1,0\n1,0.6,0.8\n2,0,1\n", "--columns 2-3"),
        ("x,y\n\n1,0\n0,0\n", "line 4: Row 2 of points is zero"),
        ("1,NaN\n2,NaN\n", "line 1, column 2"),
        ("1,about 2\n2,about 3\n", "line 1, column 2"),
        ("x,y\n", "no line has numbers"),
        ("größe,y\n1,0\n".encode("cp1252"), "line 1 is not UTF-8"),
    ],
)
def test_a_doubtful_file_is_refused_by_line(run, content, message):
    status, out, err = run(content, "--normalize")
    assert (status, out) == (2, "")
    assert message in err


def test_skipped_lines_are_reported(run):
    assert "skipped lines 1, 3 as text" in run("Title\n\nx,y,z\n" + CLEAN).err


def test_a_skipped_column_of_labels_is_reported(run):
    assert "skipped column 4 as text" in run(CLEAN.replace("\n", ",cat\n")).err


def test_a_named_column_with_no_values_is_reported(run):
    assert "line 1 has 4 cells, but only 3 columns" in run("x,y,z,w\n" + CLEAN.replace("\n", ",\n")).err


def test_cells_are_read_exactly(run):
    result = json.loads(
        run(
            "1,0\n1,1e-30\n1/3,0.33333333333333333333334",
            "--normalize",
            "--layer",
            0,
            "--digits",
            30,
            "--format",
            "json",
        ).out
    )
    with mpmath.workdps(50):
        expected = mpmath.cos(mpmath.atan(3 * mpmath.mpf("0.33333333333333333333334")))
        assert abs(mpmath.mpf(result["matrix"][0][2]) - expected) < 1e-30


def test_npy_gives_the_library_result_and_a_plot(symjac_command, tmp_path):
    np.save(tmp_path / "points.npy", np.array(ROWS, dtype=np.float32))
    options = "--depth", 3, "--c-res", "1/2", "--format", "json", "--plot", tmp_path / "plot.png"
    result = json.loads(symjac_command("gram", tmp_path / "points.npy", *options).out)
    g = sj.gram(ROWS, "softplus", 3, c_res=0.5)
    np.testing.assert_allclose(np.array(result["matrix"], dtype=float), g.terminal, rtol=1e-9)
    assert float(result["least_eigenvalue"]) == pytest.approx(g.least_eigenvalue(), rel=1e-9)
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_a_pickled_npy_is_never_loaded(symjac_command, tmp_path):
    np.save(tmp_path / "points.npy", np.array(ROWS, dtype=object))
    status, _, err = symjac_command("gram", tmp_path / "points.npy")
    assert status == 2 and "not an array of numbers" in err
