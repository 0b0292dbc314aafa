"""The one C function behind `reshape`, `ravel` and all that flattens an array."""

from typing import Any

from numba.core.types import CPointer, int32, intp

from probad.engine.lowering.substitutes import external

_VECTOR = CPointer(intp)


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
    stride, in_order = itemsize, True
    for axis in range(ndim - 1, -1, -1):
        in_order &= shape[axis] <= 1 or strides[axis] == stride
        stride *= shape[axis]
    is_empty = stride == 0
    stride = itemsize
    for axis in range(new_ndim - 1, -1, -1):
        new_strides[axis] = stride
        stride *= new_shape[axis]
    return int(in_order or is_empty)
