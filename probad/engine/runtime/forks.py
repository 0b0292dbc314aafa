"""Hooks that make `fork` wait until no other thread holds a lock that the child would need.

The child has only the thread that forked, so a lock that another held would never be released.
"""

import _imp
import contextlib
import os
import sys
import threading
import time
import traceback
from types import FrameType

from probad._numba import global_compiler_lock, llvm_lock

_IMPORT_WAIT_SECONDS = 30  # the other thread's import may itself be waiting for this thread

# Held around a short step that a fork must not split. The step must not compile.
fork_lock = threading.RLock()

_forking = threading.local()


def _hold_locks() -> None:
    deadline = time.monotonic() + _IMPORT_WAIT_SECONDS
    _forking.held = held = contextlib.ExitStack()
    while True:
        for lock in global_compiler_lock, fork_lock, llvm_lock:
            held.enter_context(lock)
        _imp.acquire_lock()  # so that no import starts
        held.callback(_imp.release_lock)
        own = threading.get_ident()
        others = [frame for thread, frame in sys._current_frames().items() if thread != own]
        if not any(map(_imports_for_probad, others)) or time.monotonic() > deadline:
            return
        held.close()
        time.sleep(0.01)


def _release_locks() -> None:
    _forking.held.close()


def _imports_for_probad(innermost: FrameType) -> bool:
    """Return whether a thread is in an import that a call of probad has led to."""
    modules = (str(frame.f_globals.get("__name__")) for frame, _ in traceback.walk_stack(innermost))
    # The second search goes on outwards from where the first ended.
    is_importing = any(name in ("importlib._bootstrap", "_frozen_importlib") for name in modules)
    return is_importing and any(name.startswith("probad.") for name in modules)


os.register_at_fork(
    before=_hold_locks, after_in_parent=_release_locks, after_in_child=_release_locks
)
