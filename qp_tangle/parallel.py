"""Overlapping work on threads, with a bound on what waits in memory."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")
_WORKER = "qp-tangle"


def core_count() -> int:
    """The cores that this process may use, which a cluster job or container can restrict."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def ordered_map(
    function: Callable[[T], R], items: Iterable[T], workers: int | None = None, ahead: int = 4
) -> Generator[R, None, None]:
    """`map` on threads, running at most `ahead` items per worker in front of the consumer.

    Within such a thread it is a plain `map`, as the cores are taken already.
    """
    if threading.current_thread().name.startswith(_WORKER):
        return (function(item) for item in items)
    return stoppable_map(lambda item, _: function(item), items, workers or core_count(), ahead)


def stoppable_map(
    function: Callable[[T, Callable[..., None]], R], items: Iterable[T], workers: int, ahead: int
) -> Generator[R, None, None]:
    """For long work, which calls its second argument now and then. That raises once we stop."""
    stopped = threading.Event()

    def check_stopped(*progress: object) -> None:
        if stopped.is_set():
            raise InterruptedError

    pool = ThreadPoolExecutor(workers, _WORKER)
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item, check_stopped))
            if len(pending) > ahead * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        stopped.set()
        pool.shutdown(cancel_futures=True)
