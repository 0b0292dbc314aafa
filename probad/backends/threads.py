"""The number of threads to use, and pools of them."""

import concurrent.futures
import concurrent.futures.thread  # pandas needs it, and it cannot load after the main thread ends
import contextlib
import numbers
import os
import queue
import threading
from collections.abc import Callable
from typing import Any

from probad.engine.runtime.interrupts import StopFlag
from probad.engine.runtime.resources import usable_cores

_MAX_THREADS = 256
_LIMITING_VARIABLES = "OMP_NUM_THREADS", "NUMBA_NUM_THREADS"


class ThreadPool:
    """Threads that run calls. Unlike Python's executor, it works after the main thread has ended.

    If the system allows no thread at all, `submit` makes the call itself.
    """

    def __init__(self, size: int) -> None:
        self._size, self._threads = size, list[threading.Thread]()
        self._tasks: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)

    def submit(self, call: Callable[..., Any], *args: Any) -> concurrent.futures.Future[Any]:
        future = concurrent.futures.Future[Any]()
        if not self._idle.acquire(blocking=False) and len(self._threads) < self._size:
            thread = threading.Thread(target=self._serve, name="probad", daemon=True)
            with contextlib.suppress(RuntimeError):  # Python is exiting, or threads are limited
                thread.start()
                self._threads.append(thread)
        if self._threads:
            self._tasks.put((future, call, args))
        else:
            future.set_result(call(*args))
        return future

    def close(self) -> None:
        """End the threads, once they have made all calls."""
        self._tasks.put(None)
        for thread in self._threads:
            thread.join()

    def _serve(self) -> None:
        while task := self._tasks.get():
            _fulfil(*task)
            del task  # it may hold the data
            self._idle.release()
        self._tasks.put(None)  # for the next thread


def _fulfil(future: concurrent.futures.Future[Any], call: Callable[..., Any], args: Any) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(call(*args))
        except BaseException as error:
            future.set_exception(error)


def _new_pool() -> None:
    global _pool
    _pool = ThreadPool(_MAX_THREADS)


_pool: ThreadPool
_new_pool()
os.register_at_fork(after_in_child=_new_pool)  # threads do not survive a fork


def thread_count(requested: int | None) -> int:
    """Return the number of threads: by default the usable cores, or fewer if a variable says so."""
    if requested is None:
        # OpenMP takes a list, for nested levels. A value that is no count is ignored, as there.
        limits = [
            os.environ.get(name, "").partition(",")[0].strip() for name in _LIMITING_VARIABLES
        ]
        return min([usable_cores(), *(int(x) for x in limits if x.isdecimal() and int(x))])
    if not isinstance(requested, numbers.Integral) or requested < 1:
        raise ValueError(f"threads must be a positive integer or None, not {requested!r}")
    return int(requested)


def run_in_parallel(call: Callable[[], int], threads: int) -> int:
    """Run a call on several threads, this one included. Return the highest status.

    After Ctrl-C the other threads run on for a moment, so `call` must keep its data alive.
    """
    if threads == 1:
        return call()
    flag = StopFlag()
    try:
        helpers = [_pool.submit(flag.watch, call) for _ in range(min(threads, _MAX_THREADS) - 1)]
        statuses = [call()]
        # A helper that has not started by now has nothing left to do.
        statuses += [helper.result() for helper in helpers if not helper.cancel()]
    finally:
        flag.set()
    return max(statuses)
