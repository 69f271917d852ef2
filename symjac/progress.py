"""Progress on standard error, for work that lasts over a second while someone watches a terminal or a notebook.

Only the outermost call shows anything. A thread draws the line, so that a long step in FLINT or LAPACK still shows
its time going by. A loop that knows its length adds a bar to that line through `counted`.
"""

import multiprocessing
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

Item = TypeVar("Item")

_DELAY = 1.0  # seconds before anything is shown
_REFRESH = 0.25  # seconds


@dataclass
class _Call:
    name: str
    unit: str = ""
    total: int | None = None
    done: int = 0
    started: float = field(default_factory=time.time)
    finished: threading.Event = field(default_factory=threading.Event)


class _Outermost(threading.local):
    call: _Call | None = None


_outermost = _Outermost()


def _is_watched() -> bool:
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    is_main = threading.current_thread() is threading.main_thread() and multiprocessing.parent_process() is None
    with suppress(AttributeError, ValueError):  # a logger may stand in for the stream, or it may be closed
        return is_main and (in_notebook or sys.stderr.isatty())
    return False


def _bar(**options: Any) -> Any:
    from tqdm import tqdm

    class Bar(tqdm):
        monitor_interval = 0  # its thread would rule out forking

    return Bar(**options)


def _draw(call: _Call) -> None:
    if call.finished.wait(_DELAY):
        return
    with _bar(desc=call.name.rpartition(".")[2].replace("__init__", "symjac"), leave=False, bar_format="{desc}") as bar:
        while not bar.disable:
            bar.start_t = call.started
            bar.total, bar.n, bar.unit = call.total, call.done, call.unit
            bar.bar_format = "{l_bar}{bar}| {n}/{total} {unit} [{elapsed}]" if call.total else "{desc}: {elapsed}"
            bar.refresh()
            if call.finished.wait(_REFRESH):
                return


@contextmanager
def shown(name: str, *, draws: bool = True) -> Iterator[None]:
    """Show this call's progress if it lasts. Without ``draws`` it only keeps the calls inside it quiet."""
    if _outermost.call is not None:
        yield
        return
    call = _outermost.call = _Call(name)
    thread = threading.Thread(target=_draw, args=(call,), daemon=True) if draws and _is_watched() else None
    try:
        if thread:
            thread.start()
        yield
    finally:
        _outermost.call = None
        if thread:
            call.finished.set()
            thread.join()


def counted(items: Collection[Item], unit: str) -> Iterator[Item]:
    """The items, each of which moves the bar on. A loop inside another that is counted leaves the bar alone."""
    call = _outermost.call
    if call is None or call.total is not None:
        yield from items
        return
    call.unit, call.total, call.done = unit, len(items), 0
    try:
        for item in items:
            yield item
            call.done += 1
    finally:
        call.total = None


@contextmanager
def rows_bar(total: int, done: int, wanted: bool | None) -> Iterator[Callable[[], Any]]:
    """A function to call after each row of a table. This bar needs no thread, and ``wanted`` forces it on or off."""
    if not (wanted or (wanted is None and _is_watched())):
        yield lambda: None
        return
    with _bar(total=total, initial=done, unit="row", miniters=1, delay=0 if wanted else _DELAY) as bar:
        yield bar.update
