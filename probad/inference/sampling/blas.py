"""Hold BLAS to one thread for as long as any sampler runs."""

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any


class _Blas:
    lock, users = threading.Lock(), 0
    limit: Any = None


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """With more, the metric's last digits would depend on their number, and so would the draws."""
    with _Blas.lock:
        if not _Blas.users:
            _Blas.limit = _thread_pools().limit(limits=1, user_api="blas")
        _Blas.users += 1
    try:
        yield
    finally:
        with _Blas.lock:
            _Blas.users -= 1
            if not _Blas.users:
                _Blas.limit.restore_original_limits()


@functools.cache
def _thread_pools() -> Any:
    import threadpoolctl

    return threadpoolctl.ThreadpoolController()
