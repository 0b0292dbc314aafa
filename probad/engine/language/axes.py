"""The application of a function of one vector along any axis of an array."""

from typing import Any

import numpy as np
from numba import TypingError, types

from probad._numba import cgutils, tuple_setitem
from probad.engine.frontend.overloads import reimplement

is_none = cgutils.is_nonelike


def constant(typ: Any, name: str) -> Any:
    """Return the value of an argument that must be a compile-time constant."""
    if isinstance(typ, types.Literal):
        return typ.literal_value
    if isinstance(typ, types.Omitted):
        return typ.value
    if isinstance(typ, types.Type) and not is_none(typ):
        raise TypingError(f"{name} must be a constant")
    return None if is_none(typ) else typ


def ndim_of(typ: Any) -> int:
    """Return the number of axes that `np.asarray` would give a value of this type."""
    if isinstance(typ, types.BaseTuple):
        return 1 + ndim_of(typ[0]) if len(typ) else 1
    return 1 + ndim_of(typ.dtype) if isinstance(typ, types.List) else getattr(typ, "ndim", 0)


@reimplement()
def as_vector(a: Any) -> Any:
    """Return all the entries as a vector, in C order."""
    if isinstance(a, types.Array) and a.ndim == 1:
        return lambda a: a
    return lambda a: _contiguous(np.asarray(a)).ravel()


@reimplement()
def _contiguous(a: Any) -> Any:
    """Copy unless the type is in C order. That compiles faster than a test at run time."""
    return (lambda a: a) if a.layout == "C" else (lambda a: a.copy())


def normalize_axis(axis: int, ndim: int) -> int:
    if not -ndim <= axis < ndim:
        raise ValueError("axis is out of bounds for the array's dimension")
    return axis + ndim if axis < 0 else axis


def as_3d(a: Any, axis: int) -> Any:
    """Reshape an array to three axes: all before the given one, that one, and all after it."""
    before = length = after = 1
    axis = normalize_axis(axis, a.ndim)
    for index, size in enumerate(a.shape):
        before *= size if index < axis else 1
        length *= size if index == axis else 1
        after *= size if index > axis else 1
    return _contiguous(a).reshape(before, length, after)


def from_3d(a: Any, source: Any, axis: int) -> Any:
    """Reshape the three axes of `as_3d` back to those of `a`. The middle length may differ."""
    return source.reshape(tuple_setitem(a.shape, normalize_axis(axis, a.ndim), source.shape[1]))


def _without(shape: Any, axis: int) -> Any:
    rest = shape[1:]
    for index in range(normalize_axis(axis, len(shape))):
        rest = tuple_setitem(rest, index, shape[index])
    return rest


def _with_one(shape: Any, axis: int) -> Any:
    return tuple_setitem(shape, normalize_axis(axis, len(shape)), 1)


def _result_type(kernel: Any, array: Any, extra: Any) -> Any:
    """Return the type of a kernel's result for one vector along an axis."""
    vector = array.copy(ndim=1, layout="A")
    given = (vector, *map(types.unliteral, extra))
    return kernel.get_call_type(kernel.dispatcher.typingctx, given, {}).return_type


@reimplement()
def reduce_along(kernel: Any, a: Any, axis: Any, keepdims: Any, extra: Any) -> Any:
    """Reduce by `kernel(vector, *extra)`, which gives a scalar. Axes are as in `np.sum`."""
    keep, ndim = bool(constant(keepdims, "keepdims")), ndim_of(a)
    ones = (1,) * ndim
    count = ndim if is_none(axis) else len(axis) if isinstance(axis, types.BaseTuple) else 1

    def whole_as_array(kernel: Any, a: Any, axis: Any, keepdims: Any, extra: Any) -> Any:
        return np.full(ones, reduce_along(kernel, a, axis, False, extra))

    def as_array_first(kernel: Any, a: Any, axis: Any, keepdims: Any, extra: Any) -> Any:
        return reduce_along(kernel, np.asarray(a), axis, keep, extra)

    def only_axis(kernel: Any, a: Any, axis: Any, keepdims: Any, extra: Any) -> Any:
        normalize_axis(axis, 1)
        return kernel(a, *extra)

    if keep and count == ndim:
        return whole_as_array
    if is_none(axis):
        return lambda kernel, a, axis, keepdims, extra: kernel(as_vector(a), *extra)
    if not isinstance(a, types.Array):
        return as_array_first
    if isinstance(axis, types.BaseTuple):
        if keep:
            raise TypingError("keepdims takes one axis at a time")
        return _over_several(ndim, [constant(each, "each of several axes") for each in axis])
    if ndim == 1:
        return only_axis
    kind, shaped = _result_type(kernel, a, extra), _with_one if keep else _without

    def one_axis(kernel: Any, a: Any, axis: Any, keepdims: Any, extra: Any) -> Any:
        source = as_3d(a, axis)
        result = np.empty((source.shape[0], source.shape[2]), kind)
        for i in range(source.shape[0]):
            for j in range(source.shape[2]):
                result[i, j] = kernel(source[i, :, j], *extra)
        return result.reshape(shaped(a.shape, axis))

    return one_axis


def _over_several(ndim: int, axes: list[int]) -> Any:
    """Build a reduction over several axes, which moves them to the end and merges them."""
    if not all(-ndim <= axis < ndim for axis in axes):
        raise TypingError("axis is out of bounds for the array's dimension")
    merged = [axis % ndim for axis in axes]
    order = (*(axis for axis in range(ndim) if axis not in merged), *merged)
    length = ndim - len(merged) + 1

    def reduce(kernel: Any, a: Any, axis: Any, keepdims: Any, extra: Any) -> Any:
        moved = a.transpose(order).copy()
        shape = tuple_setitem(moved.shape[:length], length - 1, -1)
        return reduce_along(kernel, moved.reshape(shape), -1, False, extra)

    return reduce


@reimplement()
def map_along(kernel: Any, a: Any, axis: Any) -> Any:
    """Apply `kernel(vector)`, which keeps the length, along an axis or to the flattened array."""

    def only_axis(kernel: Any, a: Any, axis: Any) -> Any:
        normalize_axis(axis, 1)
        return kernel(as_vector(a))

    if is_none(axis):
        return lambda kernel, a, axis: kernel(as_vector(a))
    if ndim_of(a) == 1:
        return only_axis
    if not isinstance(a, types.Array):
        return lambda kernel, a, axis: map_along(kernel, np.asarray(a), axis)
    kind = _result_type(kernel, a, ()).dtype

    def one_axis(kernel: Any, a: Any, axis: Any) -> Any:
        source = as_3d(a, axis)
        result = np.empty(source.shape, kind)
        for i in range(source.shape[0]):
            for j in range(source.shape[2]):
                for k, entry in enumerate(kernel(source[i, :, j])):
                    result[i, k, j] = entry
        return result.reshape(a.shape)

    return one_axis
