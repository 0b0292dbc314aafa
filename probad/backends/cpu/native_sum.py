"""A sum over rows with its gradient, for compiled code to run with no Python in between."""

import contextlib
import ctypes
import math
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from probad.engine.kernel import Kernel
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
    *("x", "y", "plan", "seats"),  # addresses of data
    *("dim", "chunks", "helpers", "runs", "rescues"),
)
SUM = np.dtype([(name, np.int64) for name in _FIELDS])

# Each helping thread has a seat, a cache line that holds its state and then its last status.
_SEAT_BYTES = 64
_IDLE, _INVITED, _WORKING, _DISMISSED = range(4)
_NOT_COMPILED = -2  # a status, like those of kernels


class NativeSum:
    """It serves one thread, which fills `x` and gives `address` to `run_sum`.

    The value and the gradient are then at the start of `y`.
    """

    def __init__(
        self,
        kernel: Callable[[bool], Kernel],
        frame: bytes,
        plan: NDArray[np.int64],
        dim: int,
        chunks: int,
        helpers: int,
    ) -> None:
        """`kernel` gives the strong-zero code or the usual."""
        usual = kernel(False)
        self._kernels, self.errors = [usual], list[BaseException]()
        self._record = record = padded_zeros(1, SUM)
        self._x, self._y = padded_zeros(dim), padded_zeros(chunks * (1 + dim))
        self._plan, self._frame = padded_zeros(len(plan), np.int64), np.frombuffer(frame, np.uint8)
        self._plan[:] = plan
        self._seats = padded_zeros(helpers * _SEAT_BYTES, np.uint8)
        self._helpers, self.address = helpers, address(record)
        kernels, errors = self._kernels, self.errors

        def compile_strong_zero(_address: int) -> int:
            try:
                kernels.append(kernel(True))
            except BaseException as error:  # it cannot pass through machine code
                errors.append(error)
                return _NOT_COMPILED
            record["strong_zero_entry"] = kernels[-1].addresses[1]
            return 0

        self._callback = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(compile_strong_zero)
        code = *usual.addresses, 0, ctypes.cast(self._callback, ctypes.c_void_p).value, 0
        arrays = self._x, self._y, self._plan
        data = address(self._frame), *map(id, arrays), *map(address, (*arrays, self._seats))
        record[0] = *code, *data, dim, chunks, helpers, 0, 0

    def exception(self, status: int) -> BaseException:
        return self._kernels[0].exception(status, lambda: None)

    @contextlib.contextmanager
    def helped(self) -> Iterator[None]:
        """Meanwhile, other threads stand by to take chunks of rows."""
        seats = [address(self._seats) + k * _SEAT_BYTES for k in range(self._helpers)]
        threads = []
        try:
            for seat in seats:
                run = precompiled(_help, _help_types)
                thread = threading.Thread(target=run, args=(self.address, seat), daemon=True)
                thread.start()
                threads.append(thread)
            yield
        finally:
            self._seats.view(np.int64)[:: _SEAT_BYTES // 8] = _DISMISSED
            for thread in threads:
                thread.join()


@jit_without_runtime
def run_sum(total: Any, may_rescue: bool) -> int:
    """Returns a status. `may_rescue` runs the strong-zero kernel if the usual one gives a NaN."""
    total.runs += 1
    status = _run(total, total.entry)
    if status or not may_rescue or not _needs_rescue(total):
        return status
    if not total.strong_zero_entry and call_at(total.compile_strong_zero, (total.x,)):
        return _NOT_COMPILED
    total.rescues += 1
    if 4 * total.rescues > total.runs + 100:  # trying the usual kernel first is a waste
        total.entry = total.strong_zero_entry
    return _run(total, total.strong_zero_entry)


@jit_without_runtime
def _needs_rescue(total: Any) -> bool:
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
        compare_and_swap(total.seats + k * _SEAT_BYTES, _IDLE, _INVITED)
    status = _take_chunks(total)
    for k in range(total.helpers):
        seat = total.seats + k * _SEAT_BYTES
        # A helper that has not started by now has nothing left to do.
        while compare_and_swap(seat, _INVITED, _IDLE) == _WORKING:
            yield_processor()
        status = max(status, words_at(seat)[1])
    for chunk in range(1, total.chunks):
        for i in range(size):
            y[i] += y[chunk * size + i]
    return status


@jit_without_runtime
def _take_chunks(total: Any) -> int:
    arguments = total.running, total.frame, total.x_object, total.y_object, total.plan_object
    return call_at(total.call, arguments)


def _help(sum_address: int, seat: int) -> None:
    """Sleeping and waking would take longer than many a sum, so this spins."""
    state = _IDLE
    while state != _DISMISSED:
        state = compare_and_swap(seat, _INVITED, _WORKING)
        if state == _INVITED:
            words_at(seat)[1] = _take_chunks(record_at(sum_address, SUM))
            compare_and_swap(seat, _WORKING, _IDLE)
        else:
            yield_processor()


def _help_types() -> tuple[types.Type, ...]:
    return types.int64, types.int64
