"""XLA and TensorFlow set the processor to take subnormal numbers for zero, even in a callback.

That would change results, and any thread that probad started meanwhile would keep the setting.
"""

import contextlib
import ctypes
import math
from collections.abc import Iterator

_SMALLEST = math.ulp(0.0)
_Environment = ctypes.c_uint64 * 32  # roomier than any platform's fenv_t
_libm = ctypes.CDLL(None)  # Python itself is linked to the math library
_usual = _Environment()
_libm.fegetenv(_usual)


@contextlib.contextmanager
def with_subnormals() -> Iterator[None]:
    """Compute with the floating-point settings that were in force when an adapter was made."""
    if _SMALLEST + _SMALLEST > 0:
        yield
        return
    theirs = _Environment()
    _libm.fegetenv(theirs)
    _libm.fesetenv(_usual)
    try:
        yield
    finally:
        _libm.fesetenv(theirs)
