"""`reshape`, and a body for the C function that Numba calls to reshape or flatten an array."""

from typing import Any

from numba import int32, intp, types

from probad._numba import arrayobj
from probad.engine.frontend.overloads import external, overload_method

_VECTOR = types.CPointer(intp)
_as_readonly = arrayobj().get_readonly_array


@external(
    "numba_attempt_nocopy_reshape", int32, *(intp, _VECTOR, _VECTOR) * 2, intp, int32
)  # fmt: skip
def _reshape_in_place(
    ndim: int,
    shape: Any,
    strides: Any,
    new_ndim: int,
    new_shape: Any,
    new_strides: Any,
    itemsize: int,
    _is_fortran: int,
) -> int:
    """Fill in the new strides and return 1, or return 0 if the array is not in C order."""
    stride, is_contiguous = itemsize, True
    for axis in range(ndim - 1, -1, -1):
        is_contiguous &= shape[axis] <= 1 or strides[axis] == stride
        stride *= shape[axis]
    is_empty = stride == 0
    stride = itemsize
    for axis in range(new_ndim - 1, -1, -1):
        new_strides[axis] = stride
        stride *= new_shape[axis]
    return int(is_contiguous or is_empty)


@overload_method(types.Array, "reshape", lambda array: array.layout != "C")
def _reshape_copy(array: Any, *shape: Any) -> Any:
    """Reshape a copy, since Numba's version is right only in C order.

    The copy is read-only, since NumPy might have made a view and a write would then be lost.
    """
    return lambda array, *shape: _as_readonly(array.copy().reshape(*shape))
