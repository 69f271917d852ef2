"""Float64 work on several cores. NumPy lets go of the interpreter's lock inside an operation, so threads serve.

They take the place of BLAS's own threads. So the usual settings, such as OMP_NUM_THREADS, say how many there are, and
no sum is split in a way that depends on that number.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]

_MOST_THREADS = 8  # more would only wait for the interpreter's lock
_AHEAD = 16  # tasks that may be under way, or finished and not yet taken


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def threads() -> Iterator[Mapper]:
    """A `map` that runs in threads. Its tasks must stay in float64, since the caller holds the lock on precision.

    >>> with threads() as in_threads:
    ...     list(in_threads(abs, [-1, 2, -3]))
    [1, 2, 3]
    """
    count = min((library["num_threads"] for library in _blas().info()), default=os.cpu_count() or 1)
    with _blas().limit(limits=1), ThreadPoolExecutor(min(count, _MOST_THREADS)) as pool:

        def in_threads(task: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
            started: deque[Future[Any]] = deque()
            for item in items:
                started.append(pool.submit(copy_context().run, task, item))  # the context has NumPy's error state
                if len(started) > _AHEAD:
                    yield started.popleft().result()
            while started:
                yield started.popleft().result()

        yield in_threads
