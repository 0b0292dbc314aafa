"""Code generation for trees (numbers, arrays and nested tuples of them) as flat vectors."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

from llvmlite import ir
from numba import types

from probad._numba import cgutils
from probad.engine import frame
from probad.engine.source import UnsupportedError
from probad.engine.symbols import DOUBLE, DOUBLES, WORD
from probad.engine.type_names import in_words

Shape = list[ir.Value]


def float_type(ndim: int) -> types.Type:
    return types.Array(types.float64, ndim, "C") if ndim else types.float64


def as_floats(typ: types.Type, role: str) -> types.Type:
    """Return the type of the same tree in float64."""

    if isinstance(typ, types.BaseTuple):
        items = [as_floats(item, role) for item in typ]
        return types.BaseTuple.from_types(items, getattr(typ, "instance_class", None))
    is_array = isinstance(typ, types.Array)
    if not isinstance(typ.dtype if is_array else typ, frame.REAL_TYPES):
        raise UnsupportedError(
            f"a derivative whose {role} is {in_words(typ)}",
            "It must be a real number, an array of them, or a tuple of those, on every path.",
        )
    return float_type(typ.ndim if is_array else 0)


def ranks(typ: types.Type) -> list[int]:
    """List the number of axes of each leaf."""
    if isinstance(typ, types.BaseTuple):
        return [rank for item in typ for rank in ranks(item)]
    return [getattr(typ, "ndim", 0)]


class TreeLayout:
    """The shapes of the leaves of a tree, and their offsets in its flat vector."""

    def __init__(self, builder: ir.IRBuilder, typ: types.Type, shapes: Sequence[Shape]) -> None:
        self.type, self.shapes = typ, shapes
        self.sizes = [frame.product(builder, shape) for shape in shapes]
        *self.offsets, end = itertools.accumulate(self.sizes, builder.add, initial=WORD(0))
        self.size = end if any(shapes) else WORD(len(shapes))  # a constant, if it can be

    @property
    def lengths(self) -> list[ir.Value]:
        return [length for shape in self.shapes for length in shape]


class Trees:
    """Emits code on trees. `owner` is the meminfo of views, where references are counted."""

    def __init__(self, context: Any, builder: ir.IRBuilder, owner: ir.Value | None = None) -> None:
        self.context, self.builder, self._owner = context, builder, owner

    def items(self, typ: types.BaseTuple, value: ir.Value) -> list[ir.Value]:
        return cgutils.unpack_tuple(self.builder, value, len(typ))

    def select(self, kinds: Any, items: Sequence[ir.Value], positions: Sequence[int]) -> Any:
        """Return the type and the value of the tuple of the items at some positions."""
        typ = types.Tuple([kinds[at] for at in positions])
        return typ, self.context.make_tuple(self.builder, typ, [items[at] for at in positions])

    def layout(self, typ: types.Type, value: ir.Value) -> TreeLayout:
        shapes = [self._shape(*leaf) for leaf in frame.flatten(self.builder, typ, value)]
        return TreeLayout(self.builder, as_floats(typ, "value"), shapes)

    def layout_from(self, typ: types.Type, lengths: Iterator[ir.Value]) -> TreeLayout:
        shapes = [[next(lengths) for _ in range(rank)] for rank in ranks(typ)]
        return TreeLayout(self.builder, typ, shapes)

    def at(self, vector: ir.Value, *factors: ir.Value) -> ir.Value:
        """Return the address of the entry whose index is the product of the factors."""
        return self.builder.gep(vector, [frame.product(self.builder, factors)], inbounds=True)

    def allocate(self, count: ir.Value) -> ir.Value:
        memory = self.context.nrt.allocate(self.builder, self.builder.mul(count, WORD(8)))
        return self.builder.bitcast(memory, DOUBLES)

    def zeros(self, *factors: ir.Value) -> ir.Value:
        """Allocate as many zeros as the product of the factors, on the stack if it is known."""
        builder = self.builder
        count = frame.product(builder, factors)
        if all(isinstance(factor, ir.Constant) for factor in factors):
            length = math.prod(factor.constant for factor in factors)
            vector = cgutils.alloca_once(builder, DOUBLE, size=max(length, 1))
        else:
            vector = self.allocate(count)
        cgutils.memset(builder, vector, builder.mul(count, WORD(8)), 0)
        return vector

    def flattened(self, typ: types.Type, value: ir.Value) -> tuple[TreeLayout, ir.Value]:
        layout = self.layout(typ, value)
        vector = self.zeros(layout.size)
        self.write(typ, value, vector)
        return layout, vector

    def write(self, typ: types.Type, value: ir.Value, vector: ir.Value, add: bool = False) -> None:
        """Store a tree's numbers in a vector, or add them to it."""
        builder = self.builder
        leaves = frame.flatten(builder, typ, value)
        for leaf, offset in zip(leaves, self.layout(typ, value).offsets, strict=True):
            for index, number in self._numbers(*leaf):
                place = self.at(vector, builder.add(offset, index))
                builder.store(builder.fadd(builder.load(place), number) if add else number, place)

    def view(self, layout: TreeLayout, vector: ir.Value) -> ir.Value:
        """Build the tree whose numbers are in a vector."""
        places = zip(layout.shapes, layout.offsets, strict=True)
        leaves = (self.leaf(shape, self.at(vector, offset)) for shape, offset in places)
        return self.build(layout.type, leaves)

    def leaf(self, shape: Shape, data: ir.Value) -> ir.Value:
        if not shape:
            return self.builder.load(data)
        typ = float_type(len(shape))
        return frame.make_array(self.context, self.builder, typ, data, shape, meminfo=self._owner)

    def build(self, typ: types.Type, leaves: Iterator[ir.Value]) -> ir.Value:
        if not isinstance(typ, types.BaseTuple):
            return next(leaves)
        return self.context.make_tuple(self.builder, typ, [self.build(t, leaves) for t in typ])

    def _shape(self, typ: types.Type, value: ir.Value) -> Shape:
        if not isinstance(typ, types.Array):
            return []
        array = self.context.make_array(typ)(self.context, self.builder, value)
        return cgutils.unpack_tuple(self.builder, array.shape, typ.ndim)

    def _numbers(self, typ: types.Type, value: ir.Value) -> Iterator[tuple[ir.Value, ir.Value]]:
        """Emit a loop over a leaf, and yield the position in C order and the number, once."""
        context, builder = self.context, self.builder
        if not isinstance(typ, types.Array):
            yield WORD(0), context.cast(builder, value, typ, types.float64)
            return
        array, shape = context.make_array(typ)(context, builder, value), self._shape(typ, value)
        with cgutils.loop_nest(builder, shape, WORD) as indices:
            position = WORD(0)
            for index, length in zip(indices, shape, strict=True):
                position = builder.add(builder.mul(position, length), index)
            pointer = cgutils.get_item_pointer(context, builder, typ, array, indices)
            number = context.unpack_value(builder, typ.dtype, pointer)
            yield position, context.cast(builder, number, typ.dtype, types.float64)
