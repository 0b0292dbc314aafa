"""Reading and writing one entry of an array, in a third of the instructions that Numba emits."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

_NUMBAS = ("getitem_arraynd_intp", "getitem_array_tuple", "setitem_array")


def entry_lowering(context: Any, numbas: Any, signature: Any) -> Callable[..., ir.Value] | None:
    """Return a replacement for one of Numba's lowerings, if that accesses a single number."""
    if getattr(numbas, "__name__", "") not in _NUMBAS:
        return None
    array, index, *stored = signature.args
    kinds = list(index) if isinstance(index, types.BaseTuple) else [index]
    if type(array) is not types.Array or not 0 < len(kinds) == array.ndim:
        return None
    is_number = (isinstance(x, types.Number | types.Boolean) for x in (array.dtype, *stored))
    if not all(is_number) or not all(isinstance(kind, types.Integer) for kind in kinds):
        return None

    def lower(builder: ir.IRBuilder, args: Sequence[ir.Value], loc: Any = None) -> ir.Value:
        is_tuple = isinstance(index, types.BaseTuple)
        indices = cgutils.unpack_tuple(builder, args[1], len(kinds)) if is_tuple else [args[1]]
        pointer = _address(context, builder, array, args[0], list(zip(kinds, indices, strict=True)))
        align = None if array.aligned else 1
        if not stored:
            return context.unpack_value(builder, array.dtype, pointer, align)
        value = context.cast(builder, args[2], stored[0], array.dtype)
        context.pack_value(builder, array.dtype, value, pointer, align)
        return context.get_dummy_value()

    return lower


def _address(
    context: Any,
    builder: ir.IRBuilder,
    typ: types.Array,
    array: ir.Value,
    indices: list[tuple[types.Integer, ir.Value]],
) -> ir.Value:
    position = context.data_model_manager[typ].get_field_position

    def by_axis(field: str) -> list[ir.Value]:
        return [builder.extract_value(array, [position(field), axis]) for axis in range(typ.ndim)]

    shape, checked = by_axis("shape"), []
    for (kind, index), length in zip(indices, shape, strict=True):
        index = context.cast(builder, index, kind, types.intp if kind.signed else types.uintp)
        if kind.signed:
            is_negative = builder.icmp_signed("<", index, index.type(0))
            index = builder.select(is_negative, builder.add(index, length), index)
        if context.enable_boundscheck:
            with builder.if_then(builder.icmp_unsigned(">=", index, length), likely=False):
                context.call_conv.return_user_exc(builder, IndexError, ("index is out of bounds",))
        checked.append(index)
    data = builder.extract_value(array, position("data"))
    strides = by_axis("strides") if typ.layout == "A" else shape  # unused if it is contiguous
    return cgutils.get_item_pointer2(context, builder, data, shape, strides, typ.layout, checked)
