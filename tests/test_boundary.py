"""What every public call promises: only our errors, unchanged precision under threads, and progress when watched."""

import inspect
import io
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import mpmath
import numpy as np
import pytest

import symjac as sj
from symjac import progress
from symjac.boundary import public
from symjac.errors import InternalError


def test_a_lack_of_memory_is_one_of_our_errors():
    with pytest.raises(sj.InputError, match="more memory"):
        public(lambda: np.zeros(2**58))()


def test_an_unforeseen_failure_keeps_its_cause():
    with pytest.raises(InternalError) as raised:
        public(lambda: [][0])()
    assert isinstance(raised.value.__cause__, IndexError)


def test_a_misspelt_keyword_stays_a_type_error():
    with pytest.raises(TypeError, match="dept"):
        sj.Network("relu", dept=3)


def public_callables():
    for module in (sj, sj.check, sj.laws):
        for name in module.__all__:
            value = getattr(module, name)
            if inspect.isfunction(value):
                yield name, value
            elif inspect.isclass(value) and not issubclass(value, Exception | str):
                methods = inspect.getmembers(value, inspect.isfunction)
                yield from ((f"{name}.{key}", method) for key, method in methods if not key.startswith("_"))


def test_every_public_call_is_guarded_and_explained():
    calls = dict(public_callables())
    assert len(calls) > 80
    assert [name for name, call in calls.items() if not hasattr(call, "__wrapped__")] == []
    assert [name for name, call in calls.items() if not call.__doc__] == []


def test_threads_leave_the_precision_as_it_was():
    def work(k):
        return sj.activation(f"x*tanh({k}/7) + erf(x + asin(1/{k + 1}))").second_moment(1, digits=15 + k)

    before = mpmath.mp.prec
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(work, range(1, 5)))
    assert mpmath.mp.prec == before
    assert together == list(map(work, range(1, 5)))


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize("stream", [Terminal, io.StringIO])
def test_slow_work_shows_progress_only_where_it_is_watched(stream, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream())
    monkeypatch.setattr(progress, "_DELAY", 0.01)
    monkeypatch.setattr(progress, "_REFRESH", 0.01)
    monkeypatch.setattr(progress.multiprocessing, "parent_process", lambda: None)
    monkeypatch.setattr(progress.threading, "main_thread", threading.current_thread)
    threads = threading.active_count()

    @public
    def slow():
        for index in progress.counted(range(3), "layers"):
            for _ in range(1000 if stream is Terminal else 5):
                if index == 1 and "1/3 layers" not in sys.stderr.getvalue():
                    time.sleep(0.01)

    slow()
    assert ("1/3 layers" in sys.stderr.getvalue()) == (stream is Terminal)
    assert threading.active_count() == threads


def test_a_file_that_cannot_be_opened_raises_our_error_which_is_also_pythons(tmp_path):
    with pytest.raises(FileNotFoundError) as missing:
        sj.read_table(tmp_path / "absent.csv")
    with pytest.raises(OSError, match=tmp_path.name) as folder:
        sj.read_table(tmp_path)
    assert isinstance(missing.value, sj.SymjacError) and isinstance(folder.value, sj.SymjacError)
    assert missing.value.filename == str(tmp_path / "absent.csv")
    with pytest.raises(sj.InputError, match="file's name"):
        sj.table("relu", "mean", output="a\0.csv")


def test_a_number_longer_than_python_prints_is_read_and_shown_and_pythons_limit_stays():
    limit = sys.get_int_max_str_digits()
    assert "1" + "0" * 5000 in repr(sj.Network("relu", weight_var="1e5000"))
    assert sj.laws.mixture(["1e5000", 1]).cdf(2) == 0.5
    assert sys.get_int_max_str_digits() == limit


def test_a_call_works_whatever_stands_in_for_standard_error(monkeypatch):
    (closed := io.StringIO()).close()
    for stream in (None, object(), closed):
        monkeypatch.setattr(sys, "stderr", stream)
        assert sj.activation("relu")(2) == 2


@pytest.mark.parametrize("value", ["false", [0], np.array([1, 2]), 2])
def test_a_flag_is_true_or_false(value, tmp_path):
    (path := tmp_path / "notes.csv").write_text("mine")
    with pytest.raises(sj.InputError, match="overwrite must be True or False"):
        sj.table("relu", "mean", output=path, overwrite=value)
    assert path.read_text() == "mine"
