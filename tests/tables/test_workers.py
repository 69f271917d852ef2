"""Processes, threads and a Dask cluster all give the serial bytes."""

import os
import signal
import socket
import sys
import time
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from types import SimpleNamespace
from unittest.mock import MagicMock

import flint
import mpmath as mp
import nbformat
import pytest
from nbclient import NotebookClient

import symjac as sj
from symjac.tables import workers

SWEEP = {
    "activation": ["tanh", "max(x, x/10)"],
    "quantities": ["variance", "highest", "pdf(0.5)", "gain_sd"],
    "depth": [1, 3],
    "weight_var": [1, 1.7],
}


@pytest.fixture(scope="module")
def serial():
    table = sj.table(**SWEEP)
    assert table.ok
    return table.to_csv()


def test_local_processes_give_the_serial_bytes(serial):
    assert sj.table(**SWEEP, jobs=2).to_csv() == serial


def test_an_executor_gives_the_serial_bytes_and_stays_open(serial):
    with ThreadPoolExecutor(3) as pool:
        assert sj.table(**SWEEP, executor=pool).to_csv() == serial
        assert pool.submit(sj.table, **SWEEP, jobs=2).result().to_csv() == serial  # no fork beside threads


def test_a_local_worker_that_dies_stops_the_sweep_with_a_message():
    with pytest.raises(sj.SymjacError, match="stopped abruptly"), workers.choose(2, None, None) as pool:
        workers.run(pool, os._exit, enumerate([1] * 50), print)


def test_threads_at_different_digits_get_right_results():
    def work(digits):
        q = f"1 + 1/{digits or 7}"  # no cache has seen it
        net = sj.Network("erf", depth=2, weight_var=q)
        return (
            sj.activation("erf").second_moment(q, digits=digits, method="quadrature"),
            net.spectrum().moment(1, digits=digits),
            sj.Network("linear", weight_var=q).spectrum().pdf(f"2*({q})", digits=digits),
            sj.activation(f"min(softplus(x), {q})").kinks[0],
        )

    levels = [None, 15, 60, 21, 90, 33, None, 45, 16, 75, 27, 120]
    settings, interval = (mp.mp.prec, flint.ctx.prec, flint.ctx.cap), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(6) as pool:
            results = list(pool.map(work, levels))
    finally:
        sys.setswitchinterval(interval)
    assert (mp.mp.prec, flint.ctx.prec, flint.ctx.cap) == settings
    with mp.workdps(140):
        for digits, (*numbers, kink) in zip(levels, results, strict=True):
            q = 1 + mp.mpf(1) / (digits or 7)
            second = 2 / mp.pi * mp.asin(2 * q / (1 + 2 * q))
            mean = (4 * q / mp.pi) ** 2 / mp.sqrt((1 + 4 * q) * (1 + 4 * q * second))
            expected = second, mean, 1 / (2 * mp.pi * q), mp.log(mp.expm1(q))
            for value, truth in zip([*numbers, mp.mpf(kink.evalf(125))], expected, strict=True):
                assert abs(value / truth - 1) < mp.mpf(10) ** (1 - (digits or 11))


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="kills with a POSIX signal")
def test_a_dask_sweep_survives_a_killed_worker(tmp_path, symjac_command):
    from distributed import Client, LocalCluster

    path, journal = tmp_path / "sweep.csv", tmp_path / "sweep.csv.partial"
    arguments = ["table", "--activation=tanh", "--quantities=variance", "--weight-var=0.5:2.49:0.01", "--digits=30"]
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=str(tmp_path),
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
        ThreadPoolExecutor(1) as pool,
    ):
        victim = min(client.run(os.getpid).values())
        sweep = pool.submit(symjac_command, *arguments, "-o", path, "--scheduler", cluster.scheduler_address)
        while not sweep.done() and not (journal.exists() and journal.read_bytes().count(b"\n") > 10):
            time.sleep(0.005)
        os.kill(victim, signal.SIGKILL)
        assert journal.read_bytes().count(b"\n") < 200
        assert sweep.result(timeout=120).status == 0
    assert path.read_text() == symjac_command(*arguments, "--format=csv").out


@pytest.mark.slow
def test_a_scheduler_with_no_workers_says_so_and_goes_on_when_one_joins(tmp_path, capsys):
    from distributed import LocalCluster

    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None, "local_directory": str(tmp_path)}
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, threads_per_worker=1, scheduler_kwargs=scheduler, **options) as cluster:
        with ThreadPoolExecutor(1) as pool:
            sweep, err = pool.submit(sj.table, "relu", "c_sigma", scheduler=cluster.scheduler_address), ""
            for _ in range(3000):
                if "no workers" in (err := err + capsys.readouterr().err) or sweep.done():
                    break
                time.sleep(0.01)
            cluster.scale(1)
            assert sweep.result(timeout=120).values("c_sigma") == [2]
        assert f"scheduler at {cluster.scheduler_address} has no workers" in err


def test_a_cluster_that_loses_its_last_worker_says_so_once(client, capsys, monkeypatch):
    monkeypatch.setattr(workers, "_PATIENCE", 0.001)
    row, counts = Future(), iter([{"worker": 1}, {"worker": 1}, {}, {}, {}])
    client.return_value.get_executor.return_value.submit.return_value = row
    client.return_value.nthreads = lambda: row.set_result(("2",)) if (now := next(counts, None)) is None else now
    assert sj.table("relu", "c_sigma", scheduler="cluster")["c_sigma"] == ["2"]
    assert capsys.readouterr().err.count("has no workers") == 1


def test_windows_gets_no_more_processes_than_it_can_wait_for(monkeypatch):
    monkeypatch.setattr(workers, "sys", SimpleNamespace(platform="win32"))
    with workers.choose(100, None, None) as pool:  # no process starts before there is work
        assert pool._max_workers == 61


def test_a_scheduler_without_dask_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(sj.InputError, match=r"symjac\[dask\]"):
        sj.table("relu", scheduler="cluster")


@pytest.mark.slow
def test_an_unreachable_scheduler_gets_one_message(symjac_command, monkeypatch):
    monkeypatch.setattr(workers, "_PATIENCE", 0.3)
    with socket.socket() as silent:  # it holds the port and never listens
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        status, out, err = symjac_command("table", "--activation=relu", "--scheduler", address)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert f"Can't use the Dask scheduler at '{address}'" in err


@pytest.fixture
def client(monkeypatch):
    """Stands in for Dask's, so that nothing is contacted."""
    dask = SimpleNamespace(Client=MagicMock(), KilledWorker=LookupError)
    dask.Client.return_value.__exit__.return_value = False
    monkeypatch.setitem(sys.modules, "distributed", dask)
    return dask.Client


@pytest.mark.parametrize("address", ["", 8786])
def test_what_is_no_address_is_refused_before_connecting(address, client):
    with pytest.raises(sj.InputError, match="must be an address"):
        sj.table("relu", scheduler=address)
    client.assert_not_called()


@pytest.mark.parametrize("failure", [CancelledError, LookupError])
def test_a_cluster_that_is_lost_part_way_gets_a_message(failure, client):
    lost = Future()
    lost.set_exception(failure())
    client.return_value.get_executor.return_value.submit.return_value = lost
    with pytest.raises(sj.SymjacError, match="lost its scheduler"):
        sj.table("relu", scheduler="cluster")


SLOW_ROWS = """
import time, symjac as sj
from symjac import tables
tables.compute_row = lambda row, **options: time.sleep(0.3) or ("1",)
sj.table("relu", "mean", depth=range(1, 6)).ok
"""


@pytest.mark.parametrize("watched", [False, True])
def test_progress_goes_to_standard_error_only_in_a_terminal(watched, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: watched)
    monkeypatch.setattr("symjac.tables.compute_row", None)  # so that it is put back
    exec(SLOW_ROWS, {})
    out, err = capsys.readouterr()
    assert out == ""
    assert "5/5" in err if watched else err == ""


@pytest.mark.slow
def test_progress_shows_in_a_notebook():
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(SLOW_ROWS)])
    outputs = NotebookClient(notebook, kernel_name="python3").execute().cells[0].outputs
    assert "5/5" in "".join(output.text for output in outputs if output.get("name") == "stderr")
