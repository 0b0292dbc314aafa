"""A pool of threads that all run the same native call."""

import concurrent.futures
import numbers
import os
from collections.abc import Callable

_MAX_THREADS = 256


def _new_pool() -> None:
    global _pool
    _pool = concurrent.futures.ThreadPoolExecutor(_MAX_THREADS, thread_name_prefix="probad")


_pool: concurrent.futures.ThreadPoolExecutor
_new_pool()
os.register_at_fork(after_in_child=_new_pool)  # threads do not survive a fork


def thread_count(requested: int | None) -> int:
    """Return the number of threads: by default, the cores that this process may use."""
    if requested is None:
        has_affinity = hasattr(os, "sched_getaffinity")
        return len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    if not isinstance(requested, numbers.Integral) or requested < 1:
        raise ValueError(f"threads must be a positive integer or None, not {requested!r}")
    return int(requested)


def run_in_parallel(call: Callable[[], int], threads: int) -> int:
    """Run a call on several threads, this one included. Return the highest status."""
    if threads == 1:
        return call()
    helpers = [_pool.submit(call) for _ in range(min(threads, _MAX_THREADS) - 1)]
    statuses = [call()]
    # A helper that has not started by now has nothing left to do.
    statuses += [helper.result() for helper in helpers if not helper.cancel()]
    return max(statuses)
