"""No finished row is lost, and no other file is."""

import os
import signal
import subprocess
import sys
import time

import pytest

import symjac as sj
from symjac import tables

SWEEP = {"activation": "tanh", "quantities": "c_sigma", "q": range(1, 41)}
posix = pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals and limits")


@pytest.fixture
def computed(monkeypatch):
    """The rows that this process computes."""
    rows, compute_row = [], tables.compute_row

    def counted(row, **options):
        rows.append(row)
        return compute_row(row, **options)

    monkeypatch.setattr(tables, "compute_row", counted)
    return rows


def saved_rows(path):
    journal = path.with_name(f"{path.name}.partial")
    return len(set(journal.read_bytes().split(b"\n")[1:-1])) if journal.exists() else 0


@posix
@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.parametrize("interruption", ["SIGINT", "SIGKILL"])
def test_an_interrupted_command_resumes(interruption, jobs, tmp_path, computed, symjac_command):
    path = tmp_path / "sweep.csv"
    arguments = ["table", "--activation=tanh", "--quantities=c_sigma", "--q=0.01:1.5:0.01", "--digits=20"]
    with subprocess.Popen(
        [sys.executable, "-m", "symjac", *arguments, f"--output={path}", f"--jobs={jobs}"],
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while saved_rows(path) < 3 and process.poll() is None:
            time.sleep(0.002)
        # A terminal sends Ctrl-C to the whole group; a kill reaches the parent alone.
        (os.killpg if interruption == "SIGINT" else os.kill)(process.pid, getattr(signal, interruption))
        errors = process.communicate(timeout=60)[1]  # returns only once the workers have gone too
    assert process.returncode == (130 if interruption == "SIGINT" else -signal.SIGKILL)
    assert b"Traceback" not in errors
    assert not path.exists()

    saved = saved_rows(path)
    assert symjac_command(*arguments, f"--output={path}") == (0, "", "")
    assert 0 < len(computed) == 150 - saved <= 147
    assert path.read_text() == symjac_command(*arguments, "--format=csv").out
    assert os.listdir(tmp_path) == ["sweep.csv"]


@posix
@pytest.mark.parametrize("room", [100, 1000, 3000])  # full within the plan, the rows, the finished file
def test_a_full_disk_loses_no_row(room, tmp_path, computed):
    import resource

    path = tmp_path / "sweep.csv"
    arguments = ["table", "--activation=tanh", "--quantities=c_sigma", "--q=1:40", f"--output={path}"]
    done = subprocess.run(
        [sys.executable, "-B", "-m", "symjac", *arguments],
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
    )
    assert (done.returncode, done.stderr.count(b"\n"), os.listdir(tmp_path)) == (2, 1, ["sweep.csv.partial"])
    saved = saved_rows(path)
    assert {100: saved == 0, 1000: 0 < saved < 40, 3000: saved == 40}[room]
    sj.table(**SWEEP, output=path)
    assert len(computed) == 40 - saved
    assert path.read_text() == sj.table(**SWEEP).to_csv()


@pytest.mark.parametrize("ending", ["csv", "json", "tex", "txt"])
def test_a_file_that_holds_something_else_is_kept(ending, tmp_path):
    path = tmp_path / f"sweep.{ending}"
    table = sj.table(**SWEEP, output=path)
    ours = path.read_bytes()
    assert sj.table(**SWEEP, output=path) == table
    sj.table(**SWEEP | {"q": 1}, output=path, overwrite=True)
    for content in (path.read_bytes(), ours + b"my note\n", b"\xff\x00 my thesis"):
        path.write_bytes(content)
        with pytest.raises(sj.InputError, match="holds something else"):
            sj.table(**SWEEP, output=path)
        assert path.read_bytes() == content
    sj.table(**SWEEP, output=path, overwrite=True)
    assert (path.read_bytes(), os.listdir(tmp_path)) == (ours, [path.name])


@pytest.mark.parametrize("ending", ["csv", "json"])
def test_a_finished_file_is_read_back_with_its_errors(ending, tmp_path, computed):
    call = {"activation": ["-relu(x)", "tanh"], "quantities": "critical", "bias_var": 0.1}
    first, second = (sj.table(**call, output=tmp_path / f"sweep.{ending}") for _ in range(2))
    assert (first, second.ok, len(computed)) == (second, False, 2)


def test_another_tables_unfinished_rows_are_kept_and_never_used(tmp_path, monkeypatch):
    path, compute_row = tmp_path / "sweep.csv", tables.compute_row

    def interrupted(row, **options):
        if row["q"] == "5":
            raise KeyboardInterrupt
        return compute_row(row, **options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(tables, "compute_row", interrupted)
        sj.table(**SWEEP, digits=12, output=path)
    with pytest.raises(sj.InputError, match="partial exists"):
        sj.table(**SWEEP, output=path)
    assert saved_rows(path) == 4
    assert sj.table(**SWEEP, output=path, overwrite=True) == sj.table(**SWEEP)
