"""Argument marshalling: from Python as a frame of 8-byte words, and between functions as leaves.

A number is one word. An array is the address of its ndarray object, whose fields the machine
code reads itself, since that is far quicker than reading them in Python. Leaves are the
LLVM scalars of a value: for an array its data pointer, its shape and, if strided, its strides.
"""

import functools
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types

from probad._numba import cgutils
from probad.engine.frontend.containers.aggregates import AGGREGATES, Aggregate
from probad.engine.frontend.containers.dicts import StaticDict
from probad.engine.symbols import WORD, WORDS

# Offsets in words into PyArrayObject, which is part of NumPy's stable ABI.
_DATA_FIELD = object.__basicsize__ // 8
_SHAPE_FIELD = _DATA_FIELD + 2
_STRIDES_FIELD = _DATA_FIELD + 3

REAL_TYPES = (types.Float, types.Integer, types.Boolean)


def array_type(array: np.ndarray) -> types.Array:
    flags = array.flags
    return _array_type(array.dtype, array.ndim, flags.aligned, flags.c_contiguous)


@functools.lru_cache(maxsize=256)  # Numba takes microseconds to make a type
def _array_type(dtype: np.dtype, ndim: int, is_aligned: bool, is_contiguous: bool) -> types.Array:
    if dtype.kind not in "biufc" or not dtype.isnative or not is_aligned:
        raise TypeError(f"compiled code cannot read this array of {dtype} in place")
    return types.Array(numba.from_dtype(dtype), ndim, "C" if is_contiguous else "A", readonly=True)


_tuple_type = functools.lru_cache(maxsize=256)(types.BaseTuple.from_types)


def type_of(value: Any) -> types.Type:
    """Return the Numba type that a Python value has in a frame."""
    if isinstance(value, float | np.floating):
        return types.float64
    if isinstance(value, np.ndarray) or hasattr(type(value), "__cuda_array_interface__"):
        return array_type(value)
    if isinstance(value, bool | np.bool_):
        return types.boolean
    if isinstance(value, int | np.integer):
        return types.int64
    if isinstance(value, complex | np.complexfloating):
        return types.complex128
    if isinstance(value, tuple):
        named = type(value) if hasattr(value, "_fields") else None
        return _tuple_type(tuple(map(type_of, value)), named)
    if isinstance(value, dict):
        return StaticDict((key, type_of(item)) for key, item in value.items())
    if value is None or isinstance(value, str):  # constants, which take no words
        return types.none if value is None else types.literal(str(value))
    raise TypeError(
        f"compiled code takes numbers, arrays and tuples of them, not {type(value).__name__}"
    )


def describe(typ: types.Type) -> str:
    """Describe a type for a cache key. Numba's own name omits the fields of a named tuple."""
    if isinstance(typ, types.BaseTuple):
        return f"{getattr(typ, 'fields', '')}({', '.join(map(describe, typ))})"
    if isinstance(typ, StaticDict):
        return f"{typ.keys}{{{', '.join(map(describe, typ))}}}"
    return str(typ)


def map_types(typ: types.Type, change: Callable[[types.Type], types.Type]) -> types.Type:
    """Apply a function to each type within nested tuples, closures and dicts."""
    if not isinstance(typ, AGGREGATES):
        return change(typ)
    items = [map_types(item, change) for item in typ]
    if isinstance(typ, Aggregate):
        return typ.with_parts(items)
    return types.BaseTuple.from_types(items, getattr(typ, "instance_class", None))


def flatten(
    builder: ir.IRBuilder, typ: types.Type, value: ir.Value
) -> list[tuple[types.Type, ir.Value]]:
    """List the type and the value of each item within nested tuples, closures and dicts."""
    if not isinstance(typ, AGGREGATES):
        return [(typ, value)]
    items = zip(typ, cgutils.unpack_tuple(builder, value, len(typ)), strict=True)
    return [pair for item in items for pair in flatten(builder, *item)]


def pack(values: Sequence[Any]) -> bytes:
    """Pack values into a frame. The caller must keep their arrays alive and not reshape them."""
    return b"".join(map(_words, values))


def _words(value: Any) -> bytes:
    if isinstance(value, np.ndarray):
        return struct.pack("Q", id(value))
    if isinstance(value, tuple):
        return pack(value) if value else b""
    if isinstance(value, dict):
        return pack(list(value.values()))
    if isinstance(value, float | np.floating):
        return struct.pack("d", value)
    if isinstance(value, complex | np.complexfloating):
        return struct.pack("dd", value.real, value.imag)
    return (
        b""
        if value is None or isinstance(value, str)
        else int(value).to_bytes(8, "little", signed=True)
    )


class FrameReader:
    """Emits the code that loads values from a frame, in order."""

    def __init__(self, context: Any, builder: ir.IRBuilder, frame: ir.Value) -> None:
        self._context, self._builder, self._frame = context, builder, frame
        self._position = 0

    def leaves(self, typ: types.Type) -> list[ir.Value]:
        builder = self._builder
        if isinstance(typ, AGGREGATES):
            return [leaf for item in typ for leaf in self.leaves(item)]
        if is_constant(typ):
            return []
        if typ == types.complex128:
            return self.leaves(types.UniTuple(types.float64, 2))
        word = _load(builder, self._frame, self._position)
        self._position += 1
        if isinstance(typ, types.Array):
            return self._array_leaves(typ, builder.inttoptr(word, WORDS))
        if typ == types.boolean:
            return [builder.trunc(word, cgutils.bool_t)]
        return [builder.bitcast(word, self._context.get_value_type(typ))]

    def _array_leaves(self, typ: types.Array, ndarray: ir.Value) -> list[ir.Value]:
        leaves = [array_data(self._builder, ndarray, self._context.get_data_type(typ.dtype))]
        for field in (_SHAPE_FIELD,) if typ.layout == "C" else (_SHAPE_FIELD, _STRIDES_FIELD):
            vector = _load(self._builder, ndarray, field, WORDS)
            leaves += [_load(self._builder, vector, axis) for axis in range(typ.ndim)]
        return leaves


def array_data(builder: ir.IRBuilder, ndarray: ir.Value, element: ir.Type) -> ir.Value:
    return _load(builder, ndarray, _DATA_FIELD, element.as_pointer())


def array_length(builder: ir.IRBuilder, ndarray: ir.Value) -> ir.Value:
    return _load(builder, _load(builder, ndarray, _SHAPE_FIELD, WORDS), 0)


def imitate_ndarray(
    builder: ir.IRBuilder, data: ir.Value, shape: ir.Value, strides: ir.Value
) -> ir.Value:
    """Put the ndarray fields that machine code reads on the stack, and return their address."""
    fields = cgutils.alloca_once(builder, WORD, size=_STRIDES_FIELD + 1)
    shape, strides = (cgutils.alloca_once_value(builder, vector) for vector in (shape, strides))
    for field, pointer in (_DATA_FIELD, data), (_SHAPE_FIELD, shape), (_STRIDES_FIELD, strides):
        builder.store(builder.ptrtoint(pointer, WORD), builder.gep(fields, [WORD(field)]))
    return builder.ptrtoint(fields, WORD)


def _load(builder: ir.IRBuilder, words: ir.Value, index: int, kind: ir.Type = WORD) -> ir.Value:
    return builder.load(builder.gep(builder.bitcast(words, kind.as_pointer()), [WORD(index)]))


def is_constant(typ: types.Type) -> bool:
    """Return whether a type has one value, as None, a literal string and a function have."""
    is_function = isinstance(typ, types.Callable) and isinstance(typ, types.Dummy)
    return is_function or isinstance(typ, types.NoneType | types.StringLiteral | types.Module)


def leaf_types(context: Any, typ: types.Type) -> list[ir.Type]:
    if isinstance(typ, AGGREGATES):
        return [leaf for item in typ for leaf in leaf_types(context, item)]
    if isinstance(typ, types.Array):
        words = typ.ndim * (1 if typ.layout == "C" else 2)
        return [context.get_data_type(typ.dtype).as_pointer(), *[WORD] * words]
    if isinstance(typ, types.Complex):
        return [context.get_value_type(typ.underlying_float)] * 2
    return [] if is_constant(typ) else [context.get_value_type(typ)]


def leaves_of(
    context: Any, builder: ir.IRBuilder, typ: types.Type, value: ir.Value
) -> list[ir.Value]:
    if isinstance(typ, AGGREGATES):
        items = flatten(builder, typ, value)
        return [leaf for item in items for leaf in leaves_of(context, builder, *item)]
    if isinstance(typ, types.Array):
        array = context.make_array(typ)(context, builder, value)
        vectors = [array.shape] if typ.layout == "C" else [array.shape, array.strides]
        words = [word for each in vectors for word in cgutils.unpack_tuple(builder, each, typ.ndim)]
        return [array.data, *words]
    if isinstance(typ, types.Complex):
        return cgutils.unpack_tuple(builder, value, 2)
    return [] if is_constant(typ) else [value]


def assemble(
    context: Any, builder: ir.IRBuilder, typ: types.Type, leaves: Iterator[ir.Value]
) -> ir.Value:
    """Build Numba's value of a type from the next leaves."""
    if isinstance(typ, AGGREGATES):
        items = [assemble(context, builder, item, leaves) for item in typ]
        return context.make_tuple(builder, typ, items)
    if isinstance(typ, types.Array):
        data, shape = next(leaves), [next(leaves) for _ in range(typ.ndim)]
        strides = None if typ.layout == "C" else [next(leaves) for _ in range(typ.ndim)]
        return make_array(context, builder, typ, data, shape, strides)
    if isinstance(typ, types.Complex):
        return cgutils.pack_struct(builder, [next(leaves), next(leaves)])
    return context.get_constant_null(typ) if is_constant(typ) else next(leaves)


def make_array(
    context: Any,
    builder: ir.IRBuilder,
    typ: types.Array,
    data: ir.Value,
    shape: Sequence[ir.Value],
    strides: Sequence[ir.Value] | None = None,
    meminfo: ir.Value | None = None,
) -> ir.Value:
    """Build an array that views some memory, in C order unless strides are given."""
    itemsize = WORD(context.get_abi_sizeof(context.get_data_type(typ.dtype)))
    if strides is None:
        strides = [product(builder, [itemsize, *shape[axis + 1 :]]) for axis in range(typ.ndim)]
    array = context.make_array(typ)(context, builder)
    fields = {"shape": list(shape), "strides": list(strides), "itemsize": itemsize}
    context.populate_array(array, data=data, meminfo=meminfo, **fields)
    return array._getvalue()


def product(builder: ir.IRBuilder, factors: Sequence[ir.Value]) -> ir.Value:
    return functools.reduce(builder.mul, factors, WORD(1))
