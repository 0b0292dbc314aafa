"""Indexing that Numba does not check or does not support: masks, lists and `.flat`."""

import operator
from typing import Any

import numpy as np
from numba import TypingError, types

from probad._numba import arrayobj, cgutils
from probad.engine.frontend.overloads import (
    CallSite,
    before_call,
    reimplement,
    specialize,
)
from probad.engine.source import UnsupportedError


def _is_mask(typ: types.Type) -> bool:
    return isinstance(typ, types.Array) and isinstance(typ.dtype, types.Boolean)


@before_call(operator.getitem, operator.setitem)
def _check_flat_index(call: CallSite) -> None:
    flat, index_type, *written = call.signature.args
    if not isinstance(flat, types.NumpyFlatType):
        return
    if written and not flat.array_type.mutable:
        raise TypingError("this array is read-only")
    context, builder = call.context, call.builder
    iterator = arrayobj().make_array_flat_cls(flat)(context, builder, value=call.args[0])
    size = context.make_array(flat.array_type)(context, builder, iterator.array).nitems
    call.args[1] = arrayobj().fix_integer_index(context, builder, index_type, call.args[1], size)
    cgutils.do_boundscheck(context, builder, call.args[1], size)


@before_call(operator.getitem, operator.setitem)
def _check_mask_length(call: CallSite) -> None:
    array_type, index_type, *_ = call.signature.args
    is_tuple = isinstance(index_type, types.BaseTuple)
    kinds = list(index_type) if is_tuple else [index_type]
    if not (isinstance(array_type, types.Array) and any(map(_is_mask, kinds))):
        return
    if _needs_integers(array_type, index_type):
        return
    position = _position_of_only_mask(kinds)
    # An ellipsis spans the axes that have no index, so after one the count is from the end.
    if types.ellipsis in kinds[:position]:
        axis = array_type.ndim - sum(kind != types.none for kind in kinds[position:])
    else:
        axis = sum(kind != types.none for kind in kinds[:position])
    builder = call.builder
    value = builder.extract_value(call.args[1], position) if is_tuple else call.args[1]
    mask = call.context.make_array(kinds[position])(call.context, builder, value)
    length = builder.extract_value(call.array(0).shape, axis)
    differ = builder.icmp_signed("!=", mask.nitems, length)
    call.raise_if(differ, IndexError, "boolean index did not match the length of the indexed axis")


def _position_of_only_mask(kinds: list[types.Type]) -> int:
    """Find the mask. Numba misplaces axes if there are other arrays or non-adjacent integers."""
    arrays = [i for i, kind in enumerate(kinds) if isinstance(kind, types.Array)]
    advanced = [i for i, kind in enumerate(kinds) if isinstance(kind, types.Array | types.Integer)]
    if len(arrays) > 1 or kinds[arrays[0]].ndim != 1 or advanced[-1] - advanced[0] >= len(advanced):
        raise UnsupportedError(
            "a mask together with these other indices",
            "Index in two steps, or turn the mask into integers with np.nonzero.",
        )
    return arrays[0]


@reimplement()
def _as_integers(array: Any, index: Any) -> Any:
    """Convert a list, or a mask of several axes, to an index that Numba supports."""
    if isinstance(index, types.List):
        return lambda array, index: np.array(index)
    ndim = index.ndim

    def of_mask(array: Any, index: Any) -> Any:
        if array.shape[:ndim] != index.shape:
            raise IndexError("boolean index did not match the shape of the indexed array")
        return np.nonzero(index)

    return of_mask


def _needs_integers(array: types.Type, index: types.Type) -> bool:
    is_unsupported = isinstance(index, types.List) or (_is_mask(index) and index.ndim > 1)
    return isinstance(array, types.Array) and is_unsupported


@specialize(operator.getitem, when=_needs_integers)
def _getitem(array: Any, index: Any) -> Any:
    return array[_as_integers(array, index)]


@specialize(operator.setitem, when=lambda array, index, _: _needs_integers(array, index))
def _setitem(array: Any, index: Any, value: Any) -> None:
    array[_as_integers(array, index)] = value


@specialize(arrayobj().raise_with_shape_context)
def _raise_for_shapes(source: Any, target: Any) -> None:
    """Raise a fixed message. Numba's formats both shapes, which is very slow to compile."""
    raise ValueError("could not broadcast the array into the slice that it is assigned to")
