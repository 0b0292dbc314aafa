"""Limit BLAS to one thread while any sampler runs."""

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any


class _SharedLimit:
    lock, users = threading.Lock(), 0
    limit: Any = None


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """Use one BLAS thread, since rounding in the metric, and so the draws, depend on the count."""
    with _SharedLimit.lock:
        if not _SharedLimit.users:
            _SharedLimit.limit = _thread_pools().limit(limits=1, user_api="blas")
        _SharedLimit.users += 1
    try:
        yield
    finally:
        with _SharedLimit.lock:
            _SharedLimit.users -= 1
            if not _SharedLimit.users:
                _SharedLimit.limit.restore_original_limits()


@functools.cache
def _thread_pools() -> Any:
    import threadpoolctl

    return threadpoolctl.ThreadpoolController()
