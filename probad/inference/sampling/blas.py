"""Limit BLAS to one thread while any sampler runs."""

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

# A stack with a limit for each running sampler, so that the last to end restores the original.
_lock, _limits = threading.Lock(), list[Any]()


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """Use one BLAS thread, since rounding in the metric, and so the draws, depend on the count."""
    with _lock:
        _limits.append(_thread_pools().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _lock:
            _limits.pop().restore_original_limits()


@functools.cache
def _thread_pools() -> Any:
    import threadpoolctl

    return threadpoolctl.ThreadpoolController()
