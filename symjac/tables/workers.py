"""Where rows are computed: here, in local processes, in the caller's executor or on a Dask cluster.

All but the first are a `concurrent.futures.Executor`, so one loop hands out the rows and collects them.
"""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, ProcessPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from multiprocessing.connection import Connection, wait
from queue import SimpleQueue
from typing import Any, TypeVar

from symjac import limits
from symjac.errors import InputError, SymjacError
from symjac.inputs.exact import whole
from symjac.messages import shorten

Task = TypeVar("Task")
Result = TypeVar("Result")

_PATIENCE = 10  # seconds for a scheduler to answer, and between looks at whether it has workers
_JOBS_ON_WINDOWS = 61  # the most processes that Python's pool can wait for there
_IN_FLIGHT = 4096  # tasks handed over at once: enough for a large cluster, with bounded memory


class _OwnPool(ProcessPoolExecutor):
    """Our own pool, which we stop by ending its workers. Cancelling its work as well would print a traceback."""


def _follow_parent(stop: Connection) -> None:
    """A worker leaves Ctrl-C to its parent, and ends when told to or when the parent is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    parent: Any = multiprocessing.parent_process()

    def watch() -> None:
        wait([stop, parent.sentinel])
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _processes(jobs: int) -> Iterator[Executor]:
    jobs = min(jobs, _JOBS_ON_WINDOWS) if sys.platform == "win32" else jobs
    # Forking saves each worker the imports, but would copy any lock that another thread holds.
    can_fork = sys.platform == "linux" and threading.active_count() == 1
    context = multiprocessing.get_context("fork" if can_fork else "spawn")
    stop, order = context.Pipe(duplex=False)
    with stop, order, _OwnPool(jobs, context, _follow_parent, (stop,)) as pool:
        try:
            yield pool
        except BaseException:
            order.send(None)
            raise


@contextmanager
def _watching(has_workers: Callable[[], bool], address: str) -> Iterator[None]:
    """Say so whenever a cluster is left without workers. The wait goes on, since a queue may still start some."""
    stop = threading.Event()

    def look(had_workers: bool) -> bool:
        if not (has := has_workers()) and had_workers:
            waiting = f"The Dask scheduler at {address} has no workers. Waiting for one to join; Ctrl-C stops."
            print(waiting, file=sys.stderr, flush=True)
        return has

    def watch(had_workers: bool) -> None:
        with suppress(Exception):  # the rows report a scheduler that is lost
            while not stop.wait(_PATIENCE):
                had_workers = look(had_workers)

    threading.Thread(target=watch, args=(look(True),), daemon=True).start()
    try:
        yield
    finally:
        stop.set()


@contextmanager
def _cluster(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise InputError("A scheduler needs Dask. Install symjac with its extra: symjac[dask].") from None
    try:
        client = Client(address, set_as_default=False, timeout=_PATIENCE)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"Can't use the Dask scheduler at {shorten(address)}: {error}") from None
    with client, _watching(lambda: bool(client.nthreads()), address):
        try:
            yield client.get_executor(pure=False)
        except (CancelledError, KilledWorker):
            raise SymjacError(f"The Dask cluster at {shorten(address)} lost its scheduler or its workers.") from None


def choose(jobs: Any, executor: Any, scheduler: Any) -> AbstractContextManager[Executor | None]:
    """The executor that the arguments ask for, not yet started. None means this thread."""
    jobs = whole(jobs, "jobs", most=limits.JOBS)
    if (jobs > 1) + (executor is not None) + (scheduler is not None) > 1:
        raise InputError("Give only one of jobs, executor and scheduler.")
    if executor is not None and not isinstance(executor, Executor):
        raise InputError(
            f"executor must be a concurrent.futures executor, such as a Dask client's get_executor(); "
            f"got {shorten(executor)}."
        )
    if scheduler is not None:
        if not (isinstance(scheduler, str) and scheduler.strip()):
            raise InputError(f"scheduler must be an address, as in tcp://HOST:PORT; got {shorten(scheduler)}.")
        return _cluster(scheduler)
    return _processes(jobs) if jobs > 1 else nullcontext(executor)


def run(
    executor: Executor | None,
    function: Callable[[Task], Result],
    tasks: Iterable[tuple[int, Task]],
    save: Callable[[int, Result], None],
) -> None:
    """Apply a function to numbered tasks, and save each result as it arrives, even on the way out."""
    if executor is None:
        for index, task in tasks:
            save(index, function(task))
        return
    pending: dict[Future[Result], int] = {}
    arrived: SimpleQueue[Future[Result]] = SimpleQueue()

    def collect() -> None:
        future = arrived.get()
        save(pending[future], future.result())
        del pending[future]

    try:
        for index, task in tasks:
            future = executor.submit(function, task)
            pending[future] = index
            future.add_done_callback(arrived.put)
            while len(pending) >= _IN_FLIGHT or not arrived.empty():
                collect()
        while pending:
            collect()
    except BrokenExecutor:
        raise SymjacError("A worker stopped abruptly, perhaps for want of memory. Try fewer jobs.") from None
    except BaseException:
        for future in () if isinstance(executor, _OwnPool) else pending:
            future.cancel()
        raise
    finally:
        for future, index in pending.items():
            if future.done() and not future.cancelled() and future.exception() is None:
                save(index, future.result())
