"""Numba's memory management, reduced to `malloc`.

Enzyme cannot follow reference counts, so there are none. Nothing is freed either: the finished
code takes its memory from an arena that is emptied after each call.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.runtime.context import NRTContext

from probad.engine import symbols
from probad.engine.frontend.overloads import CallSite, before_call
from probad.engine.symbols import BYTES, WORD

REALLOCATES_LIST = "probad.reallocates_list"  # declared by code that may reallocate a list

_MEMINFO = ir.LiteralStructType([BYTES, WORD])  # data, and its size in bytes

# A list starts with its length, its capacity and a flag byte. Its items follow, aligned.
_LIST_HEADER_SIZE = 17
_LIST_ITEMS_OFFSET = 24
_RESIZING = [f"list.{method}" for method in ("append", "clear", "extend", "insert", "pop")]


class Heap(NRTContext):
    def incref(self, *_: Any) -> None:
        pass

    decref = free = meminfo_varsize_free = incref

    def allocate(self, builder: ir.IRBuilder, size: ir.Value) -> ir.Value:
        pointer = symbols.call(builder, "malloc", BYTES, [size])
        # The arena raises rather than return null, so Numba's checks can go.
        pointer.callee.return_value.add_attribute("nonnull")
        return pointer

    allocate_unchecked = allocate

    def meminfo_alloc(self, builder: ir.IRBuilder, size: ir.Value, *_: Any, **__: Any) -> ir.Value:
        meminfo = self.allocate(builder, WORD(16))
        self.meminfo_varsize_alloc(builder, meminfo, size)
        return meminfo

    meminfo_alloc_unchecked = meminfo_alloc
    meminfo_alloc_aligned = meminfo_alloc_aligned_unchecked = meminfo_alloc
    meminfo_alloc_dtor = meminfo_alloc_dtor_unchecked = meminfo_alloc
    meminfo_new_varsize = meminfo_new_varsize_unchecked = meminfo_alloc
    meminfo_new_varsize_dtor = meminfo_new_varsize_dtor_unchecked = meminfo_alloc

    def meminfo_data(self, builder: ir.IRBuilder, meminfo: ir.Value) -> ir.Value:
        return builder.load(_field(builder, meminfo, 0))

    def meminfo_varsize_alloc(
        self, builder: ir.IRBuilder, meminfo: ir.Value, size: ir.Value
    ) -> ir.Value:
        data = self.allocate(builder, size)
        builder.store(data, _field(builder, meminfo, 0))
        builder.store(size, _field(builder, meminfo, 1))
        return data

    meminfo_varsize_alloc_unchecked = meminfo_varsize_alloc

    def meminfo_varsize_realloc(
        self, builder: ir.IRBuilder, meminfo: ir.Value, size: ir.Value
    ) -> ir.Value:
        """Reallocate a list. In a single copy, Enzyme would type its items as integers."""
        symbols.declare(builder.module, REALLOCATES_LIST, symbols.VOID, [])
        old = self.meminfo_data(builder, meminfo)
        old_size = builder.load(_field(builder, meminfo, 1))
        new = self.meminfo_varsize_alloc(builder, meminfo, size)
        size_kept = builder.select(builder.icmp_unsigned("<", old_size, size), old_size, size)
        cgutils.raw_memcpy(builder, new, old, WORD(_LIST_HEADER_SIZE), 1)
        offset = WORD(_LIST_ITEMS_OFFSET)
        pointer = getattr(builder, "list_item", BYTES.pointee).as_pointer()
        items = [builder.bitcast(builder.gep(payload, [offset]), pointer) for payload in (new, old)]
        # A `memmove` becomes a loop. Enzyme's own `memcpy` of other items' shadows has no type.
        copy = cgutils.raw_memcpy if "double" in str(pointer) else cgutils.raw_memmove
        copy(builder, *items, builder.sub(size_kept, offset), 1)
        return new

    meminfo_varsize_realloc_unchecked = meminfo_varsize_realloc


@before_call(*_RESIZING, operator.iadd, operator.imul, operator.setitem, operator.delitem)
def _note_list_item(call: CallSite) -> None:
    """Record the type of a list's items for its reallocation, since Enzyme may not infer it."""
    if isinstance(container := call.signature.args[0], types.List):
        call.builder.list_item = call.context.get_data_type(container.dtype)


def define_move(module: ir.Module, item: ir.Type) -> ir.Function:
    """Define `memmove` for items of one type, as a loop that starts at the safe end."""
    builder = symbols.define(module, "move", symbols.VOID, [BYTES, BYTES, WORD])
    target, source, size = builder.function.args
    item_size = builder.ptrtoint(builder.gep(item.as_pointer()(None), [WORD(1)]), WORD)
    count, is_downwards = builder.udiv(size, item_size), builder.icmp_unsigned("<", target, source)
    target, source = (builder.bitcast(each, item.as_pointer()) for each in (target, source))
    with cgutils.for_range(builder, count) as step:
        from_end = builder.sub(builder.sub(count, WORD(1)), step.index)
        index = [builder.select(is_downwards, step.index, from_end)]
        value = builder.load(builder.gep(source, index, inbounds=True))
        builder.store(value, builder.gep(target, index, inbounds=True))
    builder.ret_void()
    return builder.function


def _field(builder: ir.IRBuilder, meminfo: ir.Value, index: int) -> ir.Value:
    return cgutils.gep_inbounds(builder, builder.bitcast(meminfo, _MEMINFO.as_pointer()), 0, index)
