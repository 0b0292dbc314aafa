"""The limit on BLAS's own threads, while probad's are running."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from probad.engine.runtime.forks import fork_lock


class _Limit:
    """One limit for the process, which holds for as long as any thread asks for it."""

    def __init__(self) -> None:
        self._users = 0
        self._limiter: Any = None

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Use one BLAS thread. More would compete with probad's, and would change the rounding."""
        with fork_lock:
            self._limiter = self._limiter or _libraries().limit(limits=1)
            self._users += 1
        try:
            yield
        finally:
            with fork_lock:
                self._users -= 1
                if not self._users:
                    self._limiter.restore_original_limits()
                    self._limiter = None

    def extend_to_new_libraries(self) -> None:
        with fork_lock:
            _libraries.cache_clear()
            if self._limiter:
                self._limiter.restore_original_limits()
                self._limiter = _libraries().limit(limits=1)


@functools.cache
def _libraries() -> Any:
    import threadpoolctl

    return threadpoolctl.ThreadpoolController().select(user_api="blas")


_limit = _Limit()
one_blas_thread, extend_to_new_libraries = _limit.held, _limit.extend_to_new_libraries
