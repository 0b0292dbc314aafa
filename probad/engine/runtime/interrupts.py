"""The ending of a long call of machine code: by Ctrl-C, or at the request of another thread.

Such a call runs `should_stop` about 15 times a second. On the main thread, running any Python
also runs the handlers of pending signals, and an exception from one of them ends the call.
"""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

T = TypeVar("T")

# Statuses of a kernel, as in arena.ll. With the first, a Python exception is already set.
SIGNALLED, STOPPED = 2, 3


class StopFlag:
    """A request to end the machine code that threads are running on this thread's behalf."""

    is_set = False

    def set(self) -> None:
        self.is_set = True

    def watch(self, call: Callable[..., T], *args: Any) -> T:
        """Make a call. Once the flag is set, a long kernel in it raises `CancelledError`."""
        outer, _thread.flag = _thread.flag, self
        try:
            return call(*args)
        finally:
            _thread.flag = outer


class _ThreadState(threading.local):
    flag = StopFlag()


_thread = _ThreadState()


def should_stop() -> bool:
    return _thread.flag.is_set


@intrinsic
def raise_if_signalled(_typing: Any, status: Any) -> tuple[Any, Any]:
    """In Numba code that has called a kernel, propagate the exception of a signal's handler."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        is_signalled = builder.icmp_signed("==", args[0], args[0].type(SIGNALLED))
        with builder.if_then(is_signalled, likely=False):
            context.call_conv.return_exc(builder)
        return context.get_dummy_value()

    return types.none(types.int64), generate
