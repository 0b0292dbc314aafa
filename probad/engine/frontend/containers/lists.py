"""The storage of lists that hold more than numbers, and of global lists.

Enzyme must know the type of all memory that is copied, and an array's record mixes addresses with
integers. So such an item is kept in a *box* of its own, and the list holds only addresses.
"""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.cpython import listobj
from numba.np.numpy_support import as_dtype

from probad.engine import symbols
from probad.engine.frontend.memory import REALLOCATES_LIST, Heap
from probad.engine.source import UnsupportedError
from probad.engine.symbols import BYTES, WORD
from probad.engine.type_names import in_words

_BOX = types.voidptr
_BOXES = types.List(_BOX)
_CHANGING = (
    *(f"list.{method}" for method in ("append", "clear", "extend", "insert", "pop")),
    *(operator.setitem, operator.delitem, operator.iadd, operator.imul),
)
# Numba writes all other operations in Python, in terms of these.
_ON_ITEMS = (*_CHANGING, "iternext", operator.getitem, operator.add, operator.mul, operator.eq)


def is_boxed(typ: types.Type) -> bool:
    """Return whether a type is that of a list, or its iterator, whose items are in boxes."""
    container = typ.container if isinstance(typ, types.ListIter) else typ
    return isinstance(container, types.List) and _needs_box(container.dtype)


def _needs_box(item: types.Type) -> bool:
    is_vector = isinstance(item, types.UniTuple) and item.dtype == types.float64
    return not (is_vector or isinstance(item, types.Number | types.Boolean | types.Dummy))


def _clear_unless_ours(
    self: Any, start: Any, stop: Any, clear: Any = listobj.ListInstance.zfill
) -> None:
    """Leave spare items as they are, since Enzyme cannot type the `memset` of all but floats."""
    if not isinstance(self._context.nrt, Heap) or self.dtype == types.float64:
        clear(self, start, stop)


listobj.ListInstance.zfill = _clear_unless_ours


def build(context: Any, builder: ir.IRBuilder, typ: types.List, items: list[ir.Value]) -> ir.Value:
    if is_boxed(typ):
        typ, items = _BOXES, [_box(context, builder, item) for item in items]
    return listobj.build_list(context, builder, typ, items)


def lowering(context: Any, function: Any, signature: Any) -> Callable[..., ir.Value] | None:
    """Return the code for an operation on a list of boxes, or None for any other."""
    key, given = getattr(function, "typing_key", function), signature.as_function().args
    if not any(key is each or (isinstance(key, str) and key == each) for each in _ON_ITEMS):
        return None
    if key in _CHANGING and isinstance(given[0], types.List) and given[0].reflected:
        raise UnsupportedError("a change to a global list", "Change a copy, made with list().")
    lists = [typ for typ in given if isinstance(typ, types.List | types.ListIter)]
    # The list may be the second operand of a product, but anywhere else it is an item or an index.
    owner = lists[0] if key is operator.mul and lists else given[0]
    has_two = key in ("list.extend", operator.add, operator.iadd, operator.eq)
    if not is_boxed(owner) or (has_two and not isinstance(given[1], types.List)):
        return None
    if key is operator.eq:
        return lambda builder, args, _=None: context.compile_internal(
            builder, _are_equal, signature, args
        )
    is_slice = any(isinstance(typ, types.SliceType) for typ in given[1:2])
    puts_item = key in ("list.append", "list.insert", operator.setitem) and not is_slice
    gets_item = key in ("list.pop", operator.getitem) and not is_slice
    result = signature.return_type
    if len(lists) == 2 and not puts_item:
        whole = result if isinstance(result, types.List) else owner
        for each in lists:
            _require_same_storage(each.dtype, whole.dtype)
    stored = [_as_stored(typ) for typ in given]
    stored[-1] = _BOX if puts_item else stored[-1]
    inner = (_BOX if gets_item else _as_stored(result))(*stored)

    def lower(builder: ir.IRBuilder, args: Any, _loc: Any = None) -> ir.Value:
        if puts_item:
            item = context.cast(builder, args[-1], given[-1], owner.dtype)
            args = [*args[:-1], _box(context, builder, item)]
        value = context.get_function(key, inner)(builder, args)
        if key == "iternext":
            return _unbox_next(context, builder, result, value)
        return _unbox(context, builder, result, value) if gets_item else value

    return lower


def _are_equal(first: Any, second: Any) -> bool:
    is_same = len(first) == len(second)
    for at in range(len(first) if is_same else 0):
        is_same = is_same and bool(first[at] == second[at])
    return is_same


def as_new(function: Any, signature: Any) -> Any:
    """Clear the mark of a global from a list that is made from one, by a slice or arithmetic."""
    result, key = signature.return_type, getattr(function, "typing_key", function)
    if not (isinstance(result, types.List) and result.reflected):
        return signature
    is_slice = key is operator.getitem and isinstance(signature.args[1], types.SliceType)
    is_new = is_slice or key is operator.add or key is operator.mul
    return signature.replace(return_type=result.copy(reflected=False)) if is_new else signature


def _as_stored(typ: types.Type) -> types.Type:
    if isinstance(typ, types.Pair):
        return types.Pair(_BOX, typ.second_type)
    if isinstance(typ, types.ListIter):
        return types.ListIter(_BOXES)
    return _BOXES if isinstance(typ, types.List) else typ


def _require_same_storage(old: types.Type, new: types.Type) -> None:
    if isinstance(old, types.BaseTuple) and isinstance(new, types.BaseTuple):
        for pair in zip(old, new, strict=True):
            _require_same_storage(*pair)
    elif isinstance(old, types.List) and isinstance(new, types.List):
        require_same_items(old, new)
    elif not (isinstance(old, types.Array) and isinstance(new, types.Array)) and old != new:
        require_same_items(types.List(old), types.List(new))


def require_same_items(old: types.List, new: types.List) -> None:
    """Refuse to change the type of a list, since its other names would not know."""
    if old.dtype != new.dtype:
        differ = in_words(old) != in_words(new)
        raise UnsupportedError(
            f"{in_words(old)} that becomes {in_words(new)}"
            if differ
            else f"{in_words(old)} that is given a slice, a transpose or data here",
            "A list holds one type. Start it with that type, as in [0.0] * n for floats."
            if differ
            else "Put a .copy() of each array in the list.",
        )


def _fields(kind: ir.Type, path: tuple[int, ...] = ()) -> Iterator[tuple[int, ...]]:
    """Yield the indices of each scalar within a struct. A whole struct would have no type tag."""
    if not isinstance(kind, ir.Aggregate):
        yield path
        return
    for index, element in enumerate(kind.elements):
        yield from _fields(element, (*path, index))


def _box(context: Any, builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    # Like a list that has moved, this needs one direction in each reverse sweep.
    symbols.declare(builder.module, REALLOCATES_LIST, symbols.VOID, [])
    box = context.nrt.allocate(builder, WORD(context.get_abi_sizeof(value.type)))
    record = builder.bitcast(box, value.type.as_pointer())
    for path in _fields(value.type):
        field = cgutils.gep_inbounds(builder, record, 0, *path)
        store = builder.store(builder.extract_value(value, path), field)
        # This keeps LLVM from merging stores of null into a `memset`, which has no type.
        store.set_metadata("nontemporal", builder.module.add_metadata([cgutils.int32_t(1)]))
    return box


def _unbox(context: Any, builder: ir.IRBuilder, typ: types.Type, box: ir.Value) -> ir.Value:
    value = context.get_constant_undef(typ)
    record = builder.bitcast(box, value.type.as_pointer())
    for path in _fields(value.type):
        field = cgutils.gep_inbounds(builder, record, 0, *path)
        value = builder.insert_value(value, builder.load(field), path)
    return value


def _unbox_next(context: Any, builder: ir.IRBuilder, typ: types.Pair, found: Any) -> ir.Value:
    pair = context.make_helper(builder, typ)
    pair.second = builder.extract_value(found, 1)
    with builder.if_then(pair.second):
        pair.first = _unbox(context, builder, typ.first_type, builder.extract_value(found, 0))
    return pair._getvalue()


def constant(context: Any, builder: ir.IRBuilder, typ: types.List, items: list[Any]) -> ir.Value:
    """Emit a global list. One of numbers is laid out in constant memory, and so costs nothing."""
    if typ.dtype not in (types.float64, types.int64):
        values = [context.get_constant_generic(builder, typ.dtype, item) for item in items]
        return build(context, builder, typ, values)
    header = np.array([len(items), len(items), 0]).view(as_dtype(typ.dtype))
    whole = np.concatenate([header, np.array(items, header.dtype)])
    array = types.Array(typ.dtype, 1, "C", readonly=True)
    stored = context.make_constant_array(builder, array, whole)
    payload = builder.bitcast(context.make_array(array)(context, builder, stored).data, BYTES)
    meminfo = context.nrt.allocate(builder, WORD(8))
    builder.store(payload, builder.bitcast(meminfo, BYTES.as_pointer()))
    result = context.make_helper(builder, typ)
    result.meminfo = builder.bitcast(meminfo, result.meminfo.type)
    return result._getvalue()
