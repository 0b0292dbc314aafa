"""The parts that the CPU's loops over rows share, as IR.

Threads share a plan, an int64 array, and each takes the next chunk of rows until none is left.
"""

import contextlib
import enum
from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from probad.backends import row_function
from probad.backends.row_function import RowTypes, Slot
from probad.engine import frame, symbols
from probad.engine.program import Program
from probad.engine.symbols import BYTES, DOUBLE, VOID, WORD

Row = tuple[ir.Value, list[ir.Value]]  # its number, and the constants for its function


class Plan(enum.IntEnum):
    NEXT_CHUNK = 0
    START = 1
    STOP = 2
    CHUNK_ROWS = 3
    DIM = 4
    DIRECTIONS = 5


class LoopBuilder:
    def __init__(self, program: Program, row: RowTypes) -> None:
        self.program, self.row = program, row
        self.builder = builder = program.entry
        words, x, y, plan = builder.function.args
        reader = frame.Reader(program.context, builder, words)
        self._stored = [reader.leaves(slot.stored) for slot in row.all_slots]
        self.x, self.y = (frame.array_data(builder, array, DOUBLE) for array in (x, y))
        self._counter = frame.array_data(builder, plan, WORD)
        self.plan = {field: builder.load(self.at(self._counter, field)) for field in list(Plan)[1:]}

    def at(self, pointer: ir.Value, index: int) -> ir.Value:
        return self.builder.gep(pointer, [WORD(int(index))])

    def row_of(self, matrix: ir.Value, index: ir.Value, length: ir.Value) -> ir.Value:
        return self.builder.gep(matrix, [self.builder.mul(index, length)], inbounds=True)

    def zeros(self, count: int) -> list[ir.Value]:
        return [cgutils.alloca_once_value(self.builder, DOUBLE(0)) for _ in range(count)]

    def add_terms(self, terms: ir.Value, sums: list[ir.Value]) -> None:
        """Only these sums may be reordered, which is what lets the loop vectorise."""
        builder, flags = self.builder, ("reassoc", "nsz", "contract")
        for index, total in enumerate(sums):
            term = builder.load(self.at(terms, index))
            term = term if index else self._opaque(term)
            builder.store(builder.fadd(builder.load(total), term, flags=flags), total)

    def _opaque(self, value: ir.Value) -> ir.Value:
        """Seeing a NaN on one path, LLVM would set the sum to it there, and so not vectorise."""
        builder = self.builder
        zero = builder.lshr(self.plan[Plan.START], WORD(62))
        return builder.bitcast(builder.xor(builder.bitcast(value, WORD), zero), DOUBLE)

    def scalar_places(self) -> list[ir.Value]:
        """Where the scalar variables lie in theta."""
        places, place = [], WORD(0)
        for slot, shape in zip(self.row.all_slots, self._stored, strict=True):
            if slot.is_variable:
                places += [] if shape else [place]
                place = self.builder.add(place, frame.product(self.builder, shape))
        return places

    def unrolled(self, function: Any, order: int) -> tuple[ir.Function, ir.Value, int]:
        """A row's packed derivatives, room for them, and their number."""
        dim = self.row.scalar_dim or 0
        value = row_function.row_value(self.program, function, self.row)
        derivatives = self.program.export(row_function.unrolled_derivatives(value, dim, order))
        if dim:  # once in registers, the variables are plainly the same for every row
            x, self.x = self.x, cgutils.alloca_once(self.builder, DOUBLE, size=dim)
            for index in range(dim):
                self.builder.store(self.builder.load(self.at(x, index)), self.at(self.x, index))
        size = row_function.packed_size(dim, order)
        return derivatives, cgutils.alloca_once(self.builder, DOUBLE, size=size), size

    @contextlib.contextmanager
    def chunks(self) -> Iterator[ir.Value]:
        builder, plan = self.builder, self.plan
        take, work, done = (builder.append_basic_block(name) for name in ("take", "work", "done"))
        builder.branch(take)
        builder.position_at_end(take)
        chunk = builder.atomic_rmw("add", self._counter, WORD(1), "monotonic")
        self._start = builder.add(plan[Plan.START], builder.mul(chunk, plan[Plan.CHUNK_ROWS]))
        end = builder.add(self._start, plan[Plan.CHUNK_ROWS])
        self._stop = symbols.call(builder, "llvm.smin.i64", WORD, [end, plan[Plan.STOP]])
        builder.cbranch(builder.icmp_signed("<", self._start, self._stop), work, done)
        builder.position_at_end(work)
        yield chunk
        builder.branch(take)
        builder.position_at_end(done)

    @contextlib.contextmanager
    def blocks(self, length: int) -> Iterator[tuple[ir.Value, ir.Value]]:
        """The start and stop of each block of the current chunk."""
        builder = self.builder
        with cgutils.for_range_slice(builder, self._start, self._stop, WORD(length)) as (start, _):
            end = builder.add(start, WORD(length))
            yield start, symbols.call(builder, "llvm.smin.i64", WORD, [end, self._stop])

    @contextlib.contextmanager
    def rows(self, start: ir.Value = None, stop: ir.Value = None) -> Iterator[Row]:
        """Each row, on SIMD lanes if it can be. By default they are those of the current chunk."""
        builder = self.builder
        with cgutils.for_range(builder, stop or self._stop, start=start or self._start) as loop:
            # The toolchain drops this pair from code that turns out to allocate nothing.
            mark = symbols.call(builder, "probad_mark", BYTES, [])
            yield self._row_at(loop.index)
            symbols.call(builder, "probad_release", VOID, [mark])
            latch = builder.block
        # One vector of rows is a single long chain of dependent operations, so run two.
        _give_hint(latch, "interleave.count", 2)

    @contextlib.contextmanager
    def rows_in_turn(self, start: ir.Value, stop: ir.Value, step: int) -> Iterator[Row]:
        """Each row, one at a time, in passes that take every `step`th. None may allocate."""
        builder = self.builder
        with cgutils.for_range(builder, WORD(step)) as offset:
            first = builder.add(start, offset.index)
            with cgutils.for_range_slice(builder, first, stop, WORD(step)) as (index, _):
                yield self._row_at(index)
                latch = builder.block
            outer_latch = builder.block
        _give_hint(latch, "isvectorized", 1)
        _give_hint(outer_latch, "unroll.count", 1)

    def _row_at(self, index: ir.Value) -> Row:
        pairs = list(zip(self.row.all_slots, self._stored, strict=True))
        variables = [pair for pair in pairs if pair[0].is_variable]
        for position, (slot, leaves) in enumerate(variables):
            if slot.role == "variable column":
                (value,) = self._entry(slot, leaves, index)
                self.builder.store(value, self.at(self.x, position))
        return index, [leaf for pair in pairs for leaf in self._passed(*pair, index)]

    def _passed(self, slot: Slot, leaves: list[ir.Value], index: ir.Value) -> list[ir.Value]:
        if slot.role == "column":
            return self._entry(slot, leaves, index)
        return [] if slot.role == "variable column" else leaves

    def _entry(self, slot: Slot, leaves: list[ir.Value], index: ir.Value) -> list[ir.Value]:
        """The leaves of one row of a column."""
        builder, context, column = self.builder, self.program.context, slot.stored
        data, shape, strides = leaves[0], leaves[1 : 1 + column.ndim], leaves[1 + column.ndim :]
        if strides:
            start = self.row_of(builder.bitcast(data, BYTES), index, strides[0])
            start = builder.bitcast(start, data.type)
        else:
            start = self.row_of(data, index, frame.product(builder, shape[1:]))
        if isinstance(slot.received, types.Array):
            if slot.is_widened:
                return [self._widened(column, start, shape[1:], strides[1:]), *shape[1:]]
            return [start, *shape[1:], *strides[1:]]
        scalar = context.unpack_value(builder, column.dtype, start)
        if isinstance(column.dtype, types.Complex):
            return [builder.extract_value(scalar, part) for part in range(2)]
        return [context.cast(builder, scalar, column.dtype, slot.received)]

    def _widened(
        self, column: types.Array, start: ir.Value, shape: list[ir.Value], strides: list[ir.Value]
    ) -> ir.Value:
        """A copy of one row's integers as int64 in C order, which lasts until the next row."""
        builder, context = self.builder, self.program.context
        size = builder.mul(frame.product(builder, shape), WORD(8))
        copy = builder.bitcast(symbols.call(builder, "malloc", BYTES, [size]), WORD.as_pointer())
        with cgutils.loop_nest(builder, shape, WORD) as indices:
            source, target = (
                cgutils.get_item_pointer2(context, builder, data, shape, strides, layout, indices)
                for data, layout in ((start, column.layout), (copy, "C"))
            )
            builder.store(
                context.cast(builder, builder.load(source), column.dtype, types.int64), target
            )
        return copy


def _give_hint(latch: ir.Block, name: str, value: int) -> None:
    module = latch.module
    identity = module.add_metadata([f"rows {latch.name}"])
    identity.operands = identity, module.add_metadata([f"llvm.loop.{name}", ir.IntType(32)(value)])
    latch.terminator.set_metadata("llvm.loop", identity)
