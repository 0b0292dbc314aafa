"""Let the compiled sampler call a sum that only Python can run."""

import ctypes
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from probad.backends.bound_rows import Vector
from probad.backends.cpu.native_sum import NativeSum

_WORD, _OBJECT = ctypes.c_int64, ctypes.py_object
_KERNEL_CALL = ctypes.CFUNCTYPE(_WORD, _WORD, _WORD, _OBJECT, _OBJECT, _WORD)
_FAILED = 1


def native_sum(gradient: Callable[[Vector], tuple[float, Vector]], dim: int) -> NativeSum:
    errors: list[BaseException] = []

    def call(_entry: int, _frame: int, x: Vector, y: Vector, _plan: int) -> int:
        try:
            y[0], y[1:] = gradient(x)
        except BaseException as error:  # it cannot pass through machine code
            errors.append(error)
            return _FAILED
        return 0

    callback = _KERNEL_CALL(call)
    address = ctypes.cast(callback, ctypes.c_void_p).value
    kernel: Any = SimpleNamespace(addresses=(address, address), callback=callback)
    total = NativeSum(lambda _strong_zero: kernel, b"", np.zeros(1, np.int64), dim, 1, 0)
    errors = total.errors
    return total
