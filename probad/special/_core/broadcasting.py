"""Generate the LLVM IR of a loop that broadcasts a scalar function over arrays.

Numba's own loop carries one index per array between iterations, all of which reverse mode has to
store on its tape. Here each index is computed from the induction variables.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types

from probad._numba import arrayobj, cgutils, impl_ret_new_ref


class _BroadcastArg(NamedTuple):
    kind: types.Type
    value: Any  # a scalar, or an array's structure
    shape: list[ir.Value]


def broadcast(
    context: Any,
    builder: ir.IRBuilder,
    name: str,
    signature: Any,
    args: Sequence[ir.Value],
    compute: Callable[[list[ir.Value]], ir.Value],
) -> ir.Value:
    """Emit the loop. `compute` maps one element of each argument to one element of the result."""
    operands = [
        _operand(context, builder, *each) for each in zip(signature.args, args, strict=True)
    ]
    result_type = signature.return_type
    if not isinstance(result_type, types.Array):
        return compute([_entry(context, builder, each, [], []) for each in operands])
    axis_lengths = [
        [each.shape[axis] for each in operands if len(each.shape) >= -axis]
        for axis in range(-result_type.ndim, 0)
    ]
    shape = [_common_length(context, builder, name, lengths) for lengths in axis_lengths]
    may_repeat = [len(lengths) > 1 for lengths in axis_lengths]
    result = arrayobj()._empty_nd_impl(context, builder, result_type, shape)
    with cgutils.loop_nest(builder, shape, shape[0].type) as indices:
        value = compute([_entry(context, builder, each, indices, may_repeat) for each in operands])
        pointer = cgutils.get_item_pointer(context, builder, result_type, result, indices)
        arrayobj().store_item(context, builder, result_type, value, pointer)
    return impl_ret_new_ref(context, builder, result_type, result._getvalue())


def _operand(
    context: Any, builder: ir.IRBuilder, kind: types.Type, value: ir.Value
) -> _BroadcastArg:
    if not isinstance(kind, types.Array):
        return _BroadcastArg(kind, value, [])
    array = context.make_array(kind)(context, builder, value)
    return _BroadcastArg(kind, array, cgutils.unpack_tuple(builder, array.shape, kind.ndim))


def _common_length(
    context: Any, builder: ir.IRBuilder, name: str, lengths: list[ir.Value]
) -> ir.Value:
    common, one = lengths[0], lengths[0].type(1)
    for length in lengths[1:]:
        common = builder.select(builder.icmp_signed("==", common, one), length, common)
        differs = (builder.icmp_signed("!=", length, each) for each in (common, one))
        with builder.if_then(builder.and_(*differs), likely=False):
            message = f"the arguments of {name}() have shapes that do not broadcast together"
            context.call_conv.return_user_exc(builder, ValueError, (message,))
    return common


def _entry(
    context: Any,
    builder: ir.IRBuilder,
    operand: _BroadcastArg,
    indices: Sequence[ir.Value],
    may_repeat: Sequence[bool],
) -> ir.Value:
    kind, array, shape = operand
    if not isinstance(kind, types.Array):
        return array
    own = []
    for axis in range(-len(shape), 0):
        index = indices[axis]
        if may_repeat[axis]:
            is_single = builder.icmp_signed("==", shape[axis], index.type(1))
            index = builder.select(is_single, index.type(0), index)
        own.append(index)
    pointer = cgutils.get_item_pointer(context, builder, kind, array, own)
    return arrayobj().load_item(context, builder, kind, pointer)
