"""`symjac gram` on files as people save them."""

import gzip
import io
import json

import mpmath
import numpy as np
import pytest
import scipy.io

import symjac as sj
from symjac.cli.datafiles import read_file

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
        (("größe,y,z\n" + CLEAN).encode("cp1252"), ()),
        ("x,y,z\n,cm,cm\n" + CLEAN, ()),
        ("My points,,\n" + CLEAN, ()),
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
        ("n,x,y\n0,1,0\n1,0.6,0.8\n2,0,1\n", "--columns 2-3"),
        ('"x" "y"\n"17" 1 0\n"4" 0.6 0.8\n', "--columns 2-3"),  # R's write.table
        ("colour,0,1,2\na,1,0,0\nb,0,1,0\n", "could be a header or data"),
        (",2019,2020,2021\na,1,0,0\nb,0,1,0\n", "could be a header or data"),
        (",4,1\n1,2,2\n2,3,6\n", "line 1, column 1: the cell is empty"),
        ("1\t\t2\n3\t4\t5\n", "line 1, column 2: the cell is empty"),
        ("a,1,0\nb,1,1\nTotal,2,1\n", "line 3 looks like totals"),
        ('1,"1,234.5"\n2,3\n', "thousands separators"),
        ("Points,2024\nx,y,z\n" + CLEAN, "--skip-rows 2"),
        ("x,y\n\n1,0\n0,0\n", "line 4: Row 2 of points is zero"),
        ("1,NaN\n2,NaN\n", "line 1, column 2"),
        ("1,2 cm\n2,3 cm\n", "line 1, column 2"),
        ("1,$2.50\n2,$3\n", "line 1, column 2"),
        ("[1 2 3]\n[3 4 5]\n", "line 1, column 1"),
        ('name,x,y\nAda,3,4\n",1,2\n",2,3\nDee,5,6\n', "line 4: a quotation mark"),
        ('the 3 4 1\n" 2 3 6\nof 5 1 1\n" 1 1 7\nis 9 1 2\n', "line 4: a quotation mark"),
        ("name,x,y,z\nAda,,4.25,-1.5\nBo,1,2,3\n", "the cell is empty. For another layout"),
        ("x,y\n", "no line has numbers"),
        ("x,y\n1,0\n".encode("utf-16"), "UTF-8 text"),
    ],
)
def test_a_doubtful_file_is_refused_by_line(run, content, message):
    status, out, err = run(content, "--normalize")
    assert (status, out) == (2, "")
    assert message in err


@pytest.mark.parametrize(
    "content",
    [
        ",x,y,z\n17,3,4,1\n4,1,2,2\n52,2,3,6\n",  # pandas: a sample of rows
        ",0,1,2\n17,3,4,1\n4,1,2,2\n52,2,3,6\n",  # with no names
        ",,x,y,z\n1,7,3,4,1\n1,9,1,2,2\n2,7,2,3,6\n",  # with two levels
        ",Unnamed: 0,x,y,z\n0,17,3,4,1\n1,4,1,2,2\n2,52,2,3,6\n",  # read and saved again
        "\tx\ty\tz\n0.5\t3\t4\t1\n1.5\t1\t2\t2\n2.5\t2\t3\t6\n",
        'A report, March, second draft\n"","x","y","z"\n"17",3,4,1\n"4",1,2,2\n"52",2,3,6\n',
        "x,y,z,sample_id,target\n3,4,1,17,0\n1,2,2,4,1\n2,3,6,52,1\n",
        "|    | x | y | z |\n|---:|---|---|---|\n| 17 | 3 | 4 | 1 |\n| 4 | 1 | 2 | 2 |\n| 52 | 2 | 3 | 6 |\n",
        "# id x y z\n17 3 4 1\n4 1 2 2\n52 2 3 6\n",  # numpy.savetxt
        '#1 Ada,3,4,1\nApt # 2,1,2,2\n"Two\nlines",2,3,6\n',
        "R2D2,3,4,1\n7-Eleven,1,2,2\nJose\u0301 & Co. (UK),2,3,6\n",
        "01.png,3,4,1\n02.png,1,2,2\n03.png,2,3,6\n",
        "3,4,1,🙂\n1,2,2\n2,3,6,None\n",
        "2024-01-02,3,4,1\n2024-01-03,1,2,2\n2024-01-04 12:00,2,3,6\n",
        "3\t4\t1\n1\t\t2\t2\n2\t3\t6\n",
        "name\t\tx\ty\tz\nAl B\t\t3\t4\t1\nBartholomew\t1\t2\t2\nCy\t\t2\t3\t6\n",
        "3\t\t4\t1\n1\t\t2\t2\n2\t\t3\t6\n",
    ],
)
def test_indices_labels_and_padding_are_no_coordinates(run, content):
    assert "least_eigenvalue: 0.1040035328" in run(content, "--normalize", "--depth", 3).out


def test_a_bad_value_in_the_first_point_gets_no_advice_to_skip_it(run):
    assert "--skip-rows" not in run("x,y\nNaN,1\n1,0\n").err


def test_an_index_is_known_by_a_header_that_is_skipped_by_hand(run):
    assert "dimension: 2" in run(",5,8\n17,3,4\n4,1,2\n", "--normalize", "--skip-rows", 1).out


def test_a_measurement_is_not_dropped_for_its_name(run):
    assert "dimension: 3" in run("target,refractive index,z\n0.5,1,3\n1.5,2,2\n", "--normalize").out


def test_a_first_line_that_could_be_column_numbers_says_how_it_was_read(run):
    status, out, err = run("0,1\n0.6,0.8\n1,0\n")
    assert (status, "points: 3" in out) == (0, True)
    assert "line 1, '0,1', was read as data" in err and "--skip-rows 1" in err
    assert run("0,1\n0.6,0.8\n1,0\n", "--skip-rows", 0).err == ""


def matlab_file():
    scipy.io.savemat(buffer := io.BytesIO(), {"X": ROWS})
    return buffer.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        "@relation points\n@attribute x numeric\n@attribute kind {0,1}\n@data\n3,0\n4,1\n",
        "%%MatrixMarket matrix coordinate real general\n2 2 2\n1 1 3\n2 2 4\n",
        "1 1:3 2:4 3:1\n-1 1:1 2:2 3:2\n",
        "1 1:3\n-1 1:1 2:2 3:2\n1 1:2 2:3 3:6\n",
        matlab_file(),
        gzip.compress(CLEAN.encode(), mtime=0),
    ],
    ids=["arff", "matrix market", "libsvm", "sparse libsvm", "mat", "gz"],
)
def test_another_format_is_told_which_are_read(run, content):
    status, _, err = run(content, "--normalize")
    assert (status, "symjac reads .npy, .npz" in err, "--skip-rows" in err) == (2, True, False)


def test_npz_is_read_if_it_has_one_array(run, symjac_command, tmp_path):
    np.savez_compressed(path := tmp_path / "points.npz", X=ROWS)
    assert symjac_command("gram", path, "--activation", "relu", "--depth", 2) == run(CLEAN)
    np.savez(path, X=ROWS, y=[0, 1, 1])
    assert "it has X (3, 3), y (3,)" in symjac_command("gram", path).err


@pytest.mark.parametrize(("layout", "tol"), [("%.18e", 1e-10), ("%.6f", 1e-6)])
def test_a_verdict_on_saved_decimals_names_their_rounding(layout, tol, symjac_command, tmp_path):
    v = np.array([1, 2, 3]) / 7**0.5
    np.savetxt(path := tmp_path / "matrix.txt", np.outer(v, v), layout)
    claim = json.loads(symjac_command("check", "psd", path, "--format", "json").out)
    assert "rounding, pass --tol" in claim["detail"]
    status, out, _ = symjac_command("check", "psd", path, "--tol", tol)
    assert (status, out.startswith("supported"), "read exactly" in out) == (0, True, False)


@pytest.mark.parametrize(("content", "named"), [("1,0.3\n0.30000000000000004,1", True), ("1,1/3\n1/3,0", False)])
def test_rounding_is_named_only_for_decimals(content, named, symjac_command, tmp_path):
    (path := tmp_path / "matrix.csv").write_text(content)
    status, out, err = symjac_command("check", "psd", path)
    assert status and ("--tol" in out + err) == named


def test_skipped_lines_are_reported(run):
    assert "skipped lines 1, 3 as text" in run("Title\n\nx,y,z\n" + CLEAN).err


def test_a_skipped_column_of_labels_is_reported(run):
    assert "skipped column 4 as text" in run(CLEAN.replace("\n", ",cat\n")).err


def test_a_named_column_with_no_values_is_reported(run):
    assert "skipped column 4 as empty" in run("x,y,z,w\n" + CLEAN.replace("\n", ",\n")).err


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
    np.save(tmp_path / "points.npy", np.array(ROWS))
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


@pytest.mark.parametrize(
    "content",
    [
        "name,2020,2021\na,3,4\nb,-1,2\n",
        "3 4 # run 1\n-1 2 # run 7\n",
        "Unnamed: 0.1,Unnamed: 0,x,y\n7,5,3,4\n2,9,-1,2\n",
        "colour,x,y\n#ff0000,3,4\nblue,–1,2\n",
    ],
)
def test_labels_and_comments_are_not_coordinates(content, tmp_path):
    (tmp_path / "points.csv").write_text(content, encoding="utf-8")
    assert read_file(tmp_path / "points.csv", None, None, None, None)[0].tolist() == [[3, 4], [-1, 2]]


def test_missing_values_between_tabs_are_not_closed_up(run):
    assert run("x\ty\tz\n3\t\t1\n1\t2\t\n\t3\t6\n", "--normalize").status == 2
