"""NumPy's functions of a list of arrays."""

from typing import Any

import numpy as np
from numba import types

from probad._numba import as_dtype, tuple_setitem
from probad.engine.frontend.overloads import overload, specialize
from probad.engine.language.axes import as_3d, is_none, ndim_of, normalize_axis
from probad.engine.source import define


def _holds_arrays(typ: Any) -> bool:
    items = (
        [typ.dtype]
        if isinstance(typ, types.List)
        else typ
        if isinstance(typ, types.BaseTuple)
        else []
    )
    return any(isinstance(item, types.Array) or _holds_arrays(item) for item in items)


def _scalar_type(typ: Any) -> Any:
    if isinstance(typ, types.BaseTuple):
        return np.result_type(*map(_scalar_type, typ)).type
    is_sequence = isinstance(typ, types.List | types.Array)
    return _scalar_type(typ.dtype) if is_sequence else as_dtype(types.unliteral(typ)).type


@overload(np.asarray)
@overload(np.array)
def _array_of_rows(rows: Any, dtype: Any = None) -> Any:
    is_tuple = isinstance(rows, types.BaseTuple)
    if not _holds_arrays(rows) or (is_tuple and all(isinstance(row, types.Array) for row in rows)):
        return None
    if is_tuple:
        arrays = "".join(f"np.asarray(rows[{at}]), " for at in range(len(rows)))
        return define(f"lambda rows, dtype=None: np.array(({arrays}), dtype)", np=np)
    kind, no_shape = _scalar_type(rows), (0,) * (ndim_of(rows) - 1)
    if not is_none(dtype):
        return lambda rows, dtype=None: np.array(rows).astype(dtype)

    def stack(rows: Any, dtype: Any = None) -> Any:
        shape = np.asarray(rows[0]).shape if len(rows) else no_shape
        result = np.empty((len(rows),) + shape, kind)  # noqa: RUF005
        entries, position = result.reshape(result.size), 0
        for index in range(len(rows)):
            row = np.asarray(rows[index])
            if row.shape != shape:
                raise ValueError("the arrays in the list do not all have the same shape")
            for entry in row.flat:
                entries[position] = entry
                position += 1
        return result

    return stack


def _is_list(parts: Any, *_: Any) -> bool:
    return isinstance(parts, types.List)


@specialize(np.concatenate, when=lambda parts, *_: _is_list(parts) and ndim_of(parts) > 1)
def _concatenate(parts: Any, axis: int = 0) -> Any:
    if not len(parts):
        raise ValueError("need at least one array to concatenate")
    first = np.asarray(parts[0])
    along, total = normalize_axis(axis, first.ndim), 0
    others = tuple_setitem(first.shape, along, 0)
    for index in range(len(parts)):
        shape = np.asarray(parts[index]).shape
        if tuple_setitem(shape, along, 0) != others:
            raise ValueError("the arrays must have the same shape, except along the axis")
        total += shape[along]
    result = np.empty(tuple_setitem(others, along, total), first.dtype)
    target, offset = as_3d(result, along), 0
    for index in range(len(parts)):
        source = as_3d(np.asarray(parts[index]), along)
        for i in range(source.shape[0]):
            for k in range(source.shape[1]):
                for j in range(source.shape[2]):
                    target[i, offset + k, j] = source[i, k, j]
        offset += source.shape[1]
    return result


@overload(np.stack, prefer_literal=True)
def _stack(parts: Any, axis: Any = 0) -> Any:
    def first_axis(parts: Any, axis: Any = 0) -> Any:
        if not len(parts):
            raise ValueError("need at least one array to stack")
        return np.array(parts)

    def any_axis(parts: Any, axis: Any = 0) -> Any:
        whole = np.stack(parts)
        along, shape, before, after = normalize_axis(axis, whole.ndim), whole.shape, 1, 1
        for at in range(1, whole.ndim):
            shape = tuple_setitem(shape, at - (at <= along), whole.shape[at])
            before *= whole.shape[at] if at <= along else 1
            after *= whole.shape[at] if at > along else 1
        source = whole.reshape(len(parts), before, after)
        result = np.empty((before, len(parts), after), whole.dtype)
        for k in range(len(parts)):
            for i in range(before):
                for j in range(after):
                    result[i, k, j] = source[k, i, j]
        return result.reshape(tuple_setitem(shape, along, len(parts)))

    is_first = getattr(axis, "literal_value", getattr(axis, "value", axis)) == 0
    return (first_axis if is_first else any_axis) if _is_list(parts) else None


def _by_rank(function: Any, *versions: Any) -> None:
    """Overload a function of a list, by the number of axes of its items."""

    @overload(function)
    def choose(parts: Any) -> Any:
        return versions[min(ndim_of(parts), len(versions)) - 1] if _is_list(parts) else None


_by_rank(
    np.hstack,
    lambda parts: np.array(parts),
    lambda parts: np.concatenate(parts),
    lambda parts: np.concatenate(parts, 1),
)
_by_rank(
    np.vstack,
    lambda parts: np.array(parts).reshape(len(parts), 1),
    lambda parts: np.stack(parts),
    lambda parts: np.concatenate(parts),
)
_by_rank(
    np.column_stack,
    lambda parts: np.array(parts).reshape(1, len(parts)),
    lambda parts: np.stack(parts, 1),
    lambda parts: np.concatenate(parts, 1),
)
