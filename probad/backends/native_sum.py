"""A sum over rows and its gradient, in a form that compiled code can call."""

import contextlib
import ctypes
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from probad._typing import Array
from probad.engine.kernel import Kernel
from probad.engine.runtime.interrupts import StopFlag
from probad.engine.runtime.pointers import (
    address,
    call_at,
    compare_and_swap,
    doubles_at,
    jit_without_runtime,
    padded_zeros,
    record_at,
    words_at,
    yield_processor,
)
from probad.engine.runtime.precompiled import precompiled

_FIELDS = (
    *("call", "entry", "strong_zero_entry", "compile_strong_zero", "running"),  # addresses of code
    *("frame", "x_object", "y_object", "plan_object"),  # what a kernel takes
    *("x", "y", "plan", "mailboxes"),  # addresses of data
    *("dim", "chunks", "helpers", "runs", "retries"),
)
SUM = np.dtype([(name, np.int64) for name in _FIELDS])

# Each helper thread has a mailbox: a cache line that holds its state and then its last status.
_MAILBOX_BYTES = 64
_IDLE, _REQUESTED, _WORKING, _STOPPED = range(4)
_NOT_COMPILED, _RAISED = -2, 1  # statuses, like those of kernels
_WORD, _OBJECT = ctypes.c_int64, ctypes.py_object

Gradient = Callable[[Array], tuple[float, Array]]


class NativeSum:
    """The record and the buffers that `run_sum` takes. They serve one thread at a time.

    The caller fills `x`, and then finds the value and the gradient at the start of `y`.
    `kernel(strong_zero)` returns the code. There is no self-check.
    """

    def __init__(
        self,
        kernel: Callable[[bool], "Kernel | _PythonKernel"],
        dim: int,
        frame: bytes = b"",
        plan: Sequence[int] | NDArray[np.int64] = (0,),
        chunks: int = 1,
        helpers: int = 0,
    ) -> None:
        self._kernels = kernels = [kernel(False)]
        self.errors = errors = list[BaseException]()  # raised in callbacks from machine code
        self._record = record = padded_zeros(1, SUM)
        self._x, self._y = padded_zeros(dim), padded_zeros(chunks * (1 + dim))
        self._plan, self._frame = padded_zeros(len(plan), np.int64), np.frombuffer(frame, np.uint8)
        self._plan[:] = plan
        self._mailboxes = padded_zeros(helpers * _MAILBOX_BYTES, np.uint8)
        self._helpers, self.address, self.stop_flag = helpers, address(record), StopFlag()

        def compile_strong_zero(_address: int) -> int:
            try:
                kernels.append(kernel(True))
            except BaseException as error:
                errors.append(error)
                return _NOT_COMPILED
            record["strong_zero_entry"] = kernels[-1].addresses[1]
            return 0

        self._callback = ctypes.CFUNCTYPE(_WORD, _WORD)(compile_strong_zero)
        code = *kernels[0].addresses, 0, _address_of(self._callback), 0
        arrays = self._x, self._y, self._plan
        data = address(self._frame), *map(id, arrays), *map(address, (*arrays, self._mailboxes))
        record[0] = *code, *data, dim, chunks, helpers, 0, 0

    @classmethod
    def calling_python(cls, gradient: Gradient, dim: int) -> "NativeSum":
        """Wrap a sum that only Python can run."""
        kernel = _PythonKernel(gradient)
        total = cls(lambda _strong_zero: kernel, dim)
        total.errors = kernel.errors
        return total

    def exception(self, status: int) -> BaseException:
        return self._kernels[0].exception(status, lambda: None)

    @contextlib.contextmanager
    def helper_threads(self) -> Iterator[None]:
        """Run threads that take a share of the chunks of rows, while the context lasts."""
        threads = []
        try:
            for k in range(self._helpers):
                args = precompiled(_run_helper, _run_helper_types), k
                thread = threading.Thread(target=self._help, args=args, daemon=True)
                with contextlib.suppress(RuntimeError):  # Python is exiting, or threads are limited
                    thread.start()
                    threads.append(thread)
            yield
        finally:
            self._mailboxes.view(np.int64)[:: _MAILBOX_BYTES // 8] = _STOPPED
            for thread in threads:
                thread.join()

    def _help(self, run: Callable[[int, int], None], number: int) -> None:
        self.stop_flag.watch(run, self.address, address(self._mailboxes) + number * _MAILBOX_BYTES)


class _PythonKernel:
    """A ctypes callback with the calling convention of a kernel."""

    def __init__(self, gradient: Gradient) -> None:
        self.errors = errors = list[BaseException]()

        def call(_entry: int, _frame: int, x: Array, y: Array, _plan: int) -> int:
            try:
                y[0], y[1:] = gradient(x)
            except BaseException as error:
                errors.append(error)
                return _RAISED
            return 0

        self._callback = ctypes.CFUNCTYPE(_WORD, _WORD, _WORD, _OBJECT, _OBJECT, _WORD)(call)
        self.addresses = _address_of(self._callback), _address_of(self._callback)

    def exception(self, status: int, replay: Callable[[], object]) -> BaseException:
        return self.errors[0]


def _address_of(callback: Any) -> int:
    return ctypes.cast(callback, ctypes.c_void_p).value or 0


@jit_without_runtime
def run_sum(total: Any, may_retry: bool) -> int:
    """Run the sum and return a status. `may_retry` reruns it with strong zeros after a NaN."""
    total.runs += 1
    status = _run(total, total.entry)
    if status or not may_retry or not _needs_retry(total):
        return status
    if not total.strong_zero_entry and call_at(total.compile_strong_zero, (total.x,)):
        return _NOT_COMPILED
    total.retries += 1
    if 4 * total.retries > total.runs + 100:  # so frequent that it pays to start with it
        total.entry = total.strong_zero_entry
    return _run(total, total.strong_zero_entry)


@jit_without_runtime
def _needs_retry(total: Any) -> bool:
    y, count = doubles_at(total.y), 0
    for i in range(total.dim):
        count += math.isnan(y[1 + i])
    return count > 0 and math.isfinite(y[0])


@jit_without_runtime
def _run(total: Any, entry: int) -> int:
    y, size = doubles_at(total.y), 1 + total.dim
    for i in range(total.chunks * size):
        y[i] = 0.0
    words_at(total.plan)[0] = 0
    total.running = entry
    for k in range(total.helpers):
        compare_and_swap(total.mailboxes + k * _MAILBOX_BYTES, _IDLE, _REQUESTED)
    status = _take_chunks(total)
    for k in range(total.helpers):
        mailbox = total.mailboxes + k * _MAILBOX_BYTES
        # A helper that has not started by now has nothing left to do.
        while compare_and_swap(mailbox, _REQUESTED, _IDLE) == _WORKING:
            yield_processor()
        status = max(status, words_at(mailbox)[1])
    for chunk in range(1, total.chunks):
        for i in range(size):
            y[i] += y[chunk * size + i]
    return status


@jit_without_runtime
def _take_chunks(total: Any) -> int:
    arguments = total.running, total.frame, total.x_object, total.y_object, total.plan_object
    return call_at(total.call, arguments)


def _run_helper(sum_address: int, mailbox: int) -> None:
    """Take chunks on request. It busy-waits, since waking would take longer than most sums."""
    state = _IDLE
    while state != _STOPPED:
        state = compare_and_swap(mailbox, _REQUESTED, _WORKING)
        if state == _REQUESTED:
            words_at(mailbox)[1] = _take_chunks(record_at(sum_address, SUM))
            compare_and_swap(mailbox, _WORKING, _IDLE)
        else:
            yield_processor()


def _run_helper_types() -> tuple[types.Type, ...]:
    return types.int64, types.int64
