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
@pytest.mark.parametrize("room", [100, 1000, 4000])  # full within the plan, the rows, the finished file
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
    assert {100: saved == 0, 1000: 0 < saved < 40, 4000: saved == 40}[room]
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


def stop(path, computed, after, **options):
    computed.stop_after = len(computed) + after
    with pytest.raises(KeyboardInterrupt):
        sj.table(**SWEEP | options, output=path)
    computed.stop_after = None


def test_another_tables_unfinished_rows_are_kept_and_never_used(tmp_path, computed):
    stop(path := tmp_path / "sweep.csv", computed, 4, digits=12)
    with pytest.raises(sj.InputError, match="partial exists"):
        sj.table(**SWEEP, output=path)
    assert saved_rows(path) == 4
    assert sj.table(**SWEEP, output=path, overwrite=True) == sj.table(**SWEEP)


@pytest.mark.parametrize("content", [b"my notes", b'{"symjac": "0.1.0"}\n', b"[1]\n", b"\xff\n"])
def test_a_journal_that_holds_something_else_is_kept(content, tmp_path):
    (journal := tmp_path / "sweep.csv.partial").write_bytes(content)
    with pytest.raises(sj.InputError, match="partial exists"):
        sj.table(**SWEEP, output=tmp_path / "sweep.csv")
    assert journal.read_bytes() == content


def test_a_second_writer_is_refused_even_if_it_may_overwrite(tmp_path, monkeypatch):
    path, compute_row, refusals = tmp_path / "sweep.csv", tables.compute_row, []

    def with_a_rival(row, **options):
        if row["q"] == "5":
            rival = ["table", "--activation=relu", "--quantities=c_sigma", "--overwrite", f"--output={path}"]
            refusals.append(subprocess.run([sys.executable, "-m", "symjac", *rival], capture_output=True, text=True))
            with pytest.raises(sj.InputError, match="Another run is writing"):  # in this process, too
                sj.table("relu", output=path, overwrite=True)
        return compute_row(row, **options)

    monkeypatch.setattr(tables, "compute_row", with_a_rival)
    table = sj.table(**SWEEP, output=path)
    assert [(done.returncode, "Another run is writing" in done.stderr) for done in refusals] == [(2, True)]
    assert (sj.read_table(path), os.listdir(tmp_path)) == (table, ["sweep.csv"])


def test_rows_that_another_table_wrote_into_the_journal_are_not_used(tmp_path, computed):
    """As where the file system has no locks that other machines see."""
    stop(tmp_path / "theirs.csv", computed, 9, activation="relu")
    stop(path := tmp_path / "ours.csv", computed, 3)
    with open(tmp_path / "ours.csv.partial", "ab") as journal:
        journal.write((tmp_path / "theirs.csv.partial").read_bytes().partition(b"\n")[2] + b'[20, "2.000000000"]\n')
    resumed = sj.table(**SWEEP, output=path)
    assert len(computed) == 9 + 40
    assert resumed == sj.table(**SWEEP)
