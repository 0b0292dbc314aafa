"""Restoration of subnormal numbers, which XLA and TensorFlow flush to zero even in a callback.

That would change results, and any thread that probad started meanwhile would keep the setting.
"""

import contextlib
import ctypes
import math
from collections.abc import Iterator

_SMALLEST = math.ulp(0.0)
_Environment = ctypes.c_uint64 * 32  # larger than any platform's fenv_t
_libm = ctypes.CDLL(None)  # Python itself is linked to the math library
_default = _Environment()
_libm.fegetenv(_default)


@contextlib.contextmanager
def with_subnormals() -> Iterator[None]:
    """Compute with the floating-point settings that were in force when an adapter was made."""
    if _SMALLEST + _SMALLEST > 0:
        yield
        return
    previous = _Environment()
    _libm.fegetenv(previous)
    _libm.fesetenv(_default)
    try:
        yield
    finally:
        _libm.fesetenv(previous)
