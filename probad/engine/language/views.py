"""Functions that return a view in NumPy and a copy in Numba, so that a write would be lost."""

from typing import Any

import numpy as np
from numba import TypingError, int32, intp, types

from probad._numba import arrayobj, cgutils, tuple_setitem
from probad.engine import frame
from probad.engine.frontend.overloads import (
    EXTERNALS,
    overload_method,
    reimplement,
    specialize,
    substitute,
)
from probad.engine.language.axes import ndim_of, normalize_axis
from probad.engine.symbols import BYTES
from probad.special._core.intrinsics import intrinsic

_VECTOR = types.CPointer(intp)
_as_readonly = arrayobj().get_readonly_array


@intrinsic
def _strided(_typing_context: Any, array: Any, offset: Any, shape: Any, strides: Any) -> Any:
    """View an array's memory from an offset in bytes."""
    sizes = types.UniTuple(intp, len(shape))
    result = array.copy(ndim=len(shape), layout="A")

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        source = context.make_array(array)(context, builder, args[0])
        start = builder.gep(builder.bitcast(source.data, BYTES), [args[1]])
        data = builder.bitcast(start, source.data.type)
        lengths, steps = (cgutils.unpack_tuple(builder, each) for each in args[2:])
        return frame.make_array(context, builder, result, data, lengths, steps, source.meminfo)

    return result(array, intp, sizes, sizes), generate


@intrinsic
def _assume_c_order(_typing_context: Any, array: Any) -> Any:
    result = array.copy(layout="C")

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        source = context.make_array(array)(context, builder, args[0])
        shape = cgutils.unpack_tuple(builder, source.shape)
        return frame.make_array(context, builder, result, source.data, shape, None, source.meminfo)

    return result(array), generate


def _is_in_c_order(a: Any) -> bool:
    stride, is_contiguous = a.itemsize, True
    for axis in range(a.ndim - 1, -1, -1):
        is_contiguous &= a.shape[axis] <= 1 or a.strides[axis] == stride
        stride *= a.shape[axis]
    return is_contiguous


# Numba's versions of these two also make a read-only array writable without copying it.
@reimplement(np.ascontiguousarray)
def _in_c_order(a: Any) -> Any:
    if not isinstance(a, types.Array):
        return (lambda a: np.asarray(a)) if ndim_of(a) else (lambda a: np.array((a,)))
    if a.layout == "C":
        return lambda a: a
    return lambda a: _assume_c_order(a) if _is_in_c_order(a) else a.copy()


@substitute(np.asfortranarray)
def _in_fortran_order(a: Any) -> Any:
    return np.ascontiguousarray(np.asarray(a).T).T


@overload_method(types.Array, "ravel", lambda array: array.layout != "C" and array.ndim > 0)
def _ravel_method(array: Any) -> Any:
    return lambda array: np.ascontiguousarray(array).reshape(array.size)


@substitute(np.ravel)
def _ravel(a: Any) -> Any:
    return np.asarray(a).ravel()


def _reshape_in_c_order(
    _ndim: int,
    _shape: Any,
    _strides: Any,
    new_ndim: int,
    new_shape: Any,
    new_strides: Any,
    itemsize: int,
    _is_fortran: int,
) -> int:
    """Replace the C function that sets the strides in Numba's `reshape`, and returns 1."""
    stride = itemsize
    for axis in range(new_ndim - 1, -1, -1):
        new_strides[axis] = stride
        stride *= new_shape[axis]
    return 1


_RESHAPE_SIGNATURE = int32(intp, _VECTOR, _VECTOR, intp, _VECTOR, _VECTOR, intp, int32)
EXTERNALS["numba_attempt_nocopy_reshape"] = _reshape_in_c_order, _RESHAPE_SIGNATURE


@overload_method(types.Array, "reshape", lambda array: array.layout != "C")
def _reshape(array: Any, *shape: Any) -> Any:
    """Return a view wherever NumPy does. Numba's version is right only in C order."""

    def reshape(array: Any, *shape: Any) -> Any:
        new_shape = _assume_c_order(array).reshape(*shape).shape  # checked, and without -1
        strides, is_view = _reshaped_strides(array, new_shape)
        if is_view:
            return _strided(array, 0, new_shape, strides)
        return array.copy().reshape(new_shape)

    return reshape


def _reshaped_strides(a: Any, shape: Any) -> tuple[Any, bool]:
    """Find strides for a new shape, and whether each new axis lies in an evenly spaced run."""
    strides, axis = shape, a.ndim - 1
    stride, run = a.itemsize, 1  # the stride of the next new axis, and the entries left in its run
    for new in range(len(shape) - 1, -1, -1):
        while axis >= 0 and shape[new] > 0 and run % shape[new]:
            if run == 1:
                stride = a.strides[axis]
            elif a.shape[axis] > 1 and a.strides[axis] != stride * run:
                return strides, False
            run *= a.shape[axis]
            axis -= 1
        strides = tuple_setitem(strides, new, stride)
        stride, run = stride * shape[new], run // max(shape[new], 1)
    return strides, True


@specialize(np.flip, when=lambda _, axis: isinstance(axis, types.Integer))
def _flip(m: Any, axis: int) -> Any:
    a = np.asarray(m)
    along = normalize_axis(axis, a.ndim)
    stride = a.strides[along]
    offset = max(a.shape[along] - 1, 0) * stride
    return _strided(a, offset, a.shape, tuple_setitem(a.strides, along, -stride))


@reimplement(np.diagonal, method="diagonal")
def _diagonal(a: Any, offset: Any = 0) -> Any:
    if ndim_of(a) != 2:
        raise TypingError("diagonal takes a matrix")

    def view(a: Any, offset: Any) -> Any:
        block = np.asarray(a)[max(-offset, 0) :, max(offset, 0) :]
        stride = block.strides[0] + block.strides[1]
        return _as_readonly(_strided(block, 0, (min(block.shape),), (stride,)))

    return view


@reimplement(np.diag)
def _diag(v: Any, k: Any = 0) -> Any:
    def matrix(v: Any, k: Any) -> Any:
        entries = np.asarray(v)
        size = entries.size + abs(k)
        result = np.zeros((size, size), entries.dtype)
        for index in range(entries.size):
            result[index + max(-k, 0), index + max(k, 0)] = entries[index]
        return result

    return matrix if ndim_of(v) == 1 else lambda v, k: np.diagonal(v, k)
