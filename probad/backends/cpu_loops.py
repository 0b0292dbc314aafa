"""The loops that the CPU puts around a row, as recipes for the engine.

Threads share a plan, an int64 array, and each takes the next chunk of rows until none is left.
"""

import contextlib
import enum
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from probad.backends import row_function
from probad.backends.row_function import RowTypes, Slot
from probad.engine import frame, sweeps, symbols
from probad.engine.program import Program
from probad.engine.symbols import BYTES, DOUBLE, VOID, WORD


class Plan(enum.IntEnum):
    NEXT_CHUNK = 0
    START = 1
    STOP = 2
    CHUNK_ROWS = 3
    DIM = 4
    DIRECTIONS = 5


@dataclass(frozen=True)
class UnrolledSum:
    """Sum in registers. Each chunk gets a row of y, which holds its packed derivatives."""

    row: RowTypes
    order: int

    def build(self, program: Program, function: Any) -> None:
        loop = _Loop(program, self.row)
        builder = loop.builder
        derivatives, terms, size = loop.unrolled(function, self.order)
        with loop.chunks() as chunk:
            sums = [cgutils.alloca_once_value(builder, DOUBLE(0)) for _ in range(size)]
            with loop.rows() as (_, constants):
                builder.call(derivatives, [loop.x, terms, *constants])
                for index, total in enumerate(sums):
                    term = builder.load(loop.at(terms, index))
                    # Only these sums may be reordered, which is what lets the loop vectorise.
                    flags = ("reassoc", "nsz", "contract")
                    builder.store(builder.fadd(builder.load(total), term, flags=flags), total)
            results = loop.row_of(loop.y, chunk, WORD(size))
            for index, total in enumerate(sums):
                builder.store(builder.load(total), loop.at(results, index))
        builder.ret_void()


@dataclass(frozen=True)
class UnrolledMap:
    """Each row from the plan's start on gets a row of y: its value, gradient or full Hessian."""

    row: RowTypes
    order: int

    def build(self, program: Program, function: Any) -> None:
        loop = _Loop(program, self.row)
        builder = loop.builder
        derivatives, terms, _ = loop.unrolled(function, self.order)
        positions = row_function.packed_positions(self.row.scalar_dim or 0, self.order).ravel()
        with loop.chunks(), loop.rows() as (index, constants):
            builder.call(derivatives, [loop.x, terms, *constants])
            number = builder.sub(index, loop.plan[Plan.START])
            results = loop.row_of(loop.y, number, WORD(positions.size))
            value = builder.load(terms)
            is_nan = builder.fcmp_unordered("uno", value, value)  # then so are its derivatives
            for entry, position in enumerate(positions.tolist()):
                result = builder.select(is_nan, value, builder.load(loop.at(terms, position)))
                builder.store(result, loop.at(results, entry))
        builder.ret_void()


@dataclass(frozen=True)
class GradientSum:
    """Sum in memory, for any number of variables. Each chunk adds to a row of y."""

    row: RowTypes

    def build(self, program: Program, function: Any) -> None:
        loop = _Loop(program, self.row)
        value = row_function.row_value(program, function, self.row)
        gradient = program.export(sweeps.with_gradient(value).function)
        size = loop.builder.add(loop.plan[Plan.DIM], WORD(1))
        with loop.chunks() as chunk, loop.rows() as (_, constants):
            loop.builder.call(gradient, [loop.x, loop.row_of(loop.y, chunk, size), *constants])
        loop.builder.ret_void()


@dataclass(frozen=True)
class TangentSum:
    """Sum Hessian-vector products in memory, `width` directions a sweep.

    The rows of x are the point and then the directions. Each chunk has a matrix in y, to whose
    rows it adds the value and gradient, their derivative along each direction, and waste.
    """

    row: RowTypes
    width: int

    def build(self, program: Program, function: Any) -> None:
        loop = _Loop(program, self.row)
        builder = loop.builder
        value = row_function.row_value(program, function, self.row)
        tangents = program.export(row_function.gradient_tangents(value, self.width))
        dim, directions = loop.plan[Plan.DIM], loop.plan[Plan.DIRECTIONS]
        columns, waste = builder.add(dim, WORD(1)), builder.add(directions, WORD(1))
        size = builder.mul(columns, builder.add(waste, WORD(1)))
        with (
            loop.chunks() as chunk,
            cgutils.for_range_slice(builder, WORD(1), waste, WORD(self.width)) as (first, sweep),
        ):
            matrix = loop.row_of(loop.y, chunk, size)
            numbers = [builder.add(first, WORD(k)) for k in range(self.width)]
            primal = builder.select(builder.icmp_signed("==", sweep, WORD(0)), WORD(0), waste)
            xs = [loop.x, *(loop.row_of(loop.x, number, dim) for number in numbers)]
            ys = [loop.row_of(matrix, number, columns) for number in (primal, *numbers)]
            with loop.rows() as (_, constants):
                builder.call(tangents, [*xs, *ys, *constants])
        builder.ret_void()


class _Loop:
    """The parts that all the loops share."""

    def __init__(self, program: Program, row: RowTypes) -> None:
        self._program, self._row = program, row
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

    def unrolled(self, function: Any, order: int) -> tuple[ir.Function, ir.Value, int]:
        """A row's packed derivatives, room for them, and their number."""
        dim = self._row.scalar_dim or 0
        value = row_function.row_value(self._program, function, self._row)
        derivatives = self._program.export(row_function.unrolled_derivatives(value, dim, order))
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
    def rows(self) -> Iterator[tuple[ir.Value, list[ir.Value]]]:
        """Each row of the current chunk: its number, and the constants for its function."""
        builder = self.builder
        with cgutils.for_range(builder, self._stop, start=self._start) as loop:
            # The toolchain drops this pair from code that turns out to allocate nothing.
            mark = symbols.call(builder, "probad_mark", BYTES, [])
            pairs = list(zip(self._row.all_slots, self._stored, strict=True))
            variables = [pair for pair in pairs if pair[0].is_variable]
            for position, (slot, leaves) in enumerate(variables):
                if slot.role == "variable column":
                    (value,) = self._entry(slot, leaves, loop.index)
                    builder.store(value, self.at(self.x, position))
            yield loop.index, [leaf for pair in pairs for leaf in self._passed(*pair, loop.index)]
            symbols.call(builder, "probad_release", VOID, [mark])
            latch = builder.block
        # One vector of rows is a single long chain of dependent operations, so run two.
        hint = ["llvm.loop.interleave.count", ir.IntType(32)(2)]
        identity = builder.module.add_metadata([f"rows {latch.name}"])
        identity.operands = (identity, builder.module.add_metadata(hint))
        latch.terminator.set_metadata("llvm.loop", identity)

    def _passed(self, slot: Slot, leaves: list[ir.Value], index: ir.Value) -> list[ir.Value]:
        if slot.role == "column":
            return self._entry(slot, leaves, index)
        return [] if slot.role == "variable column" else leaves

    def _entry(self, slot: Slot, leaves: list[ir.Value], index: ir.Value) -> list[ir.Value]:
        """The leaves of one row of a column."""
        builder, context, column = self.builder, self._program.context, slot.stored
        data, shape, strides = leaves[0], leaves[1 : 1 + column.ndim], leaves[1 + column.ndim :]
        if strides:
            start = self.row_of(builder.bitcast(data, BYTES), index, strides[0])
            start = builder.bitcast(start, data.type)
        else:
            start = self.row_of(data, index, frame.product(builder, shape[1:]))
        if isinstance(slot.received, types.Array):
            if slot.received.dtype != column.dtype:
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
        builder, context = self.builder, self._program.context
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
