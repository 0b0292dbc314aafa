"""Run PTX over a grid of threads.

Every parameter of a kernel has 8 bytes. They are its flags, its arena for temporaries, each
thread's share of that, the number of its first thread, the number of threads, x, y, and its own.
"""

import functools
import math
import re
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from probad.backends.cuda.driver import OWN_STREAM, Gpu, Memory
from probad.errors import CompileError

MAX_THREADS = 1 << 18  # about as many as a large GPU runs at once
MAX_PARTIAL_SUMS = 1 << 25  # entries, over all threads

_SUMS_PER_ROW_TIME = 100_000  # that a GPU clears and adds up while one thread does a row
_BLOCK = 128  # threads, as in engine/toolchain/targets/gpu.ll
_ALIGNMENT = 32  # in words
_FLAGS = 2  # a status, and whether a derivative was NaN
_SHARE_TOO_SMALL = 1
_INITIAL_SHARE = 512
_MAX_ARENA = 1 << 29  # bytes, unless a single block needs more
_FAN_IN = 64
_MAX_PARAMETERS = 512


def summing_threads(rows: int, size: int) -> int:
    """Return the threads for `size` sums. It ignores the device, so results are reproducible."""
    balanced = math.isqrt(_SUMS_PER_ROW_TIME * rows // size)
    return max(1, min(rows, MAX_THREADS, balanced, MAX_PARTIAL_SUMS // size))


class LaunchResult(NamedTuple):
    exception: bytes  # pickled, or empty
    has_nan: bool
    sums: NDArray[np.float64]


class _Function(NamedTuple):
    handle: Any
    parameters: int


class _Module:
    def __init__(self, gpu: Gpu, ptx: bytes) -> None:
        counts = {
            name: parameters.count(b".param")
            for name, parameters in re.findall(rb"\.entry (\w+)\(([^)]*)\)", ptx)
        }
        if max(counts.values()) > _MAX_PARAMETERS:
            raise CompileError(
                "This function has too many arguments for a GPU. Pass a long tuple as an array."
            )
        with gpu as call:
            module = call("cuModuleLoadData", ptx + b"\0")
            gpu.release_with(self, "cuModuleUnload", module)
            self.entry, self.fold = (
                _Function(call("cuModuleGetFunction", module, name), counts[name])
                for name in (b"probad_entry", b"probad_fold")
            )


_loaded = functools.lru_cache(1024)(_Module)


class Launcher:
    """A synchronous runner of kernels, which keeps its working memory between runs."""

    def __init__(self, gpu: Gpu, stream: int = OWN_STREAM) -> None:
        self.gpu, self.stream = gpu, stream
        self._work = self._arena = Memory(gpu, 0)
        self._shares: dict[bytes, int] = {}
        self._lock = threading.Lock()

    def run(
        self,
        ptx: bytes,
        threads: int,
        x: NDArray[Any],
        words: Sequence[int],
        *,
        y: int | None = None,
        cleared: int = 0,
        parts: int = 1,
        size: int = 0,
    ) -> LaunchResult:
        """Run a kernel on x, a small array of 8-byte numbers, and on the device address y.

        The first `cleared` entries of y are zeroed. Without an address, y is a matrix of zeros of
        `parts` by `size`, whose rows are then summed.
        """
        module = _loaded(self.gpu, ptx)
        # x and the flags are uploaded in one copy, and the flags and the sums downloaded in one.
        sent = np.zeros(-(-(x.size + _FLAGS) // _ALIGNMENT) * _ALIGNMENT, x.dtype)
        sent[: x.size] = x.ravel()
        received, stream = np.empty(_FLAGS + size), self.stream
        with self.gpu as call, self._lock:  # in a forked child, the first raises
            work = self._reserved("_work", sent.nbytes + 8 * parts * size)
            sums = work + sent.nbytes
            y, cleared = (sums, parts * size) if y is None else (y, cleared)
            flags, words = sums - 8 * _FLAGS, (threads, work, y, *words)
            while True:
                call("cuMemcpyHtoDAsync", work, sent.ctypes.data, sent.nbytes, stream)
                if cleared:
                    call("cuMemsetD8Async", y, 0, 8 * cleared, stream)
                self._run_in_batches(module, threads, self._shares.get(ptx, 0), flags, words)
                self._fold(module, sums, parts, size)
                call("cuMemcpyDtoHAsync", received.ctypes.data, flags, received.nbytes, stream)
                call("cuStreamSynchronize", stream)
                status, has_nan = received[:_FLAGS].view(np.int64).tolist()
                if status != _SHARE_TOO_SMALL:
                    break
                self._shares[ptx] = 4 * self._shares.get(ptx, 0) or _INITIAL_SHARE
        return LaunchResult(self._exception_at(status), bool(has_nan), received[_FLAGS:])

    def _reserved(self, name: str, size: int) -> int:
        if getattr(self, name).size < size:
            setattr(self, name, Memory(self.gpu, 0))  # so that the old is freed first
            setattr(self, name, Memory(self.gpu, size))
        return getattr(self, name).address

    def _run_in_batches(
        self, module: _Module, threads: int, share: int, flags: int, words: Sequence[int]
    ) -> None:
        """Run as many threads at a time as the arena fits, so that its size changes no result."""
        batch = _BLOCK * max(1, _MAX_ARENA // (_BLOCK * share) if share else threads)
        arena = self._reserved("_arena", min(batch, threads) * share)
        for first in range(0, threads, batch):
            count = min(batch, threads - first)
            self._launch(module.entry, count, (flags, arena, share, first, *words))

    def _fold(self, module: _Module, sums: int, parts: int, size: int) -> None:
        while parts > 1 and size:
            kept = -(-parts // _FAN_IN)
            self._launch(module.fold, kept * size, (sums, parts * size, kept * size))
            parts = kept

    def _launch(self, function: _Function, threads: int, words: Sequence[int]) -> None:
        if len(words) != function.parameters:  # the driver would read past their end
            raise ValueError(f"the kernel takes {function.parameters} words, not {len(words)}")
        values = np.array(words, np.int64)
        pointers = np.arange(len(words)) * 8 + values.ctypes.data
        shape = -(-threads // _BLOCK), 1, 1, _BLOCK, 1, 1
        self.gpu.call(
            "cuLaunchKernel", function.handle, *shape, 0, self.stream, pointers.ctypes.data, 0
        )

    def _exception_at(self, address: int) -> bytes:
        if not address:
            return b""
        (size,) = self.gpu.download(address, np.empty(1, np.int64), self.stream)
        return self.gpu.download(address + 8, np.empty(size, np.uint8), self.stream).tobytes()
