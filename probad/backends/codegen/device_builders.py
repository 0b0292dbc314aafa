"""The two kinds of `LoopBuilder`: chunks of rows on CPU threads, and a grid of GPU threads."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

from llvmlite import ir
from numba import types

from probad._numba import cgutils
from probad.backends.arguments import RowTypes
from probad.backends.codegen.loop_builder import LoopBuilder, Plan, Row
from probad.engine import frame, symbols
from probad.engine.codegen.program import Program
from probad.engine.selfcheck import paths
from probad.engine.symbols import BYTES, DOUBLE, DOUBLES, WORD, WORDS

_GPU_PLAN = Plan.START, Plan.STOP, Plan.DIM, Plan.DIRECTIONS
_MAX_ON_STACK = 32  # a GPU's driver reserves this room for every thread that could run at once


class ChunkBuilder(LoopBuilder):
    """A CPU kernel, whose threads each take the next chunk from a counter in the shared plan."""

    def __init__(self, program: Program, row: RowTypes) -> None:
        super().__init__(program, row)
        self.builder = builder = program.entry
        words, x, y, plan = builder.function.args
        reader = frame.FrameReader(program.context, builder, words)
        self._stored = [reader.leaves(arg.stored) for arg in row.with_weights]
        self.x, self.y = (frame.array_data(builder, array, DOUBLE) for array in (x, y))
        self._counter = frame.array_data(builder, plan, WORD)
        fields = list(Plan)[Plan.START : Plan.PATH]
        self.plan = {field: builder.load(self.at(self._counter, field)) for field in fields}

    def record_path(self) -> None:
        paths.record(self.builder, self.at(self._counter, Plan.PATH), is_shared=True)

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
        """Emit a loop over the blocks of the current chunk, and yield their start and stop."""
        builder = self.builder
        with cgutils.for_range_slice(builder, self._start, self._stop, WORD(length)) as (start, _):
            end = builder.add(start, WORD(length))
            yield start, symbols.call(builder, "llvm.smin.i64", WORD, [end, self._stop])

    @contextlib.contextmanager
    def rows(self, start: ir.Value = None, stop: ir.Value = None) -> Iterator[Row]:
        """Emit a loop that LLVM may vectorise, by default over the rows of the current chunk."""
        builder = self.builder
        with cgutils.for_range(builder, stop or self._stop, start=start or self._start) as loop:
            with self._row_with_memory(loop.index) as row:
                yield row
            latch = builder.block
        # One vector of rows is a single long chain of dependent operations, so run several.
        _set_loop_hint(latch, "interleave.count", self.interleave_count)

    @contextlib.contextmanager
    def scalar_rows(self, start: ir.Value, stop: ir.Value, step: int) -> Iterator[Row]:
        """Emit scalar loops that each take every `step`th row. No row may allocate."""
        builder = self.builder
        with cgutils.for_range(builder, WORD(step)) as offset:
            first = builder.add(start, offset.index)
            with cgutils.for_range_slice(builder, first, stop, WORD(step)) as (index, _):
                yield self._row_at(index)
                latch = builder.block
            outer_latch = builder.block
        _set_loop_hint(latch, "isvectorized", 1)
        _set_loop_hint(outer_latch, "unroll.count", 1)

    def _opaque(self, value: ir.Value) -> ir.Value:
        """Hide a value from LLVM, which would fold a NaN into the sum and then not vectorise."""
        builder = self.builder
        zero = builder.lshr(self.plan[Plan.START], WORD(62))
        return builder.bitcast(builder.xor(builder.bitcast(value, WORD), zero), DOUBLE)


def _set_loop_hint(latch: ir.Block, name: str, value: int) -> None:
    module = latch.module
    identity = module.add_metadata([f"rows {latch.name}"])
    identity.operands = identity, module.add_metadata([f"llvm.loop.{name}", ir.IntType(32)(value)])
    latch.terminator.set_metadata("llvm.loop", identity)


class Grid:
    """The prologue of a GPU kernel, which ends idle threads. `launcher` lists its parameters."""

    def __init__(self, program: Program, parameters: Sequence[ir.Type]) -> None:
        self.builder = builder = program.start_entry([WORDS, BYTES, WORD, WORD, WORD, *parameters])
        self.flags, arena, share, first, self.threads, *self.parameters = builder.function.args
        offset = symbols.call(builder, "probad_begin", WORD, [self.flags, arena, share])
        self.thread = builder.add(first, offset)
        with builder.if_then(builder.icmp_signed(">=", self.thread, self.threads)):
            builder.ret_void()


class GridBuilder(LoopBuilder):
    """A GPU kernel with a grid-stride loop. Each thread has one chunk, with its own sums."""

    def __init__(self, program: Program, row: RowTypes) -> None:
        super().__init__(program, row)
        own = [kind for arg in row.with_weights for kind in _ir_types(program.context, arg.stored)]
        self._grid = grid = Grid(program, [DOUBLES, DOUBLES, *[WORD] * len(_GPU_PLAN), *own])
        self.builder, parameters = grid.builder, iter(grid.parameters)
        self.x, self.y = next(parameters), next(parameters)
        self.plan = {field: next(parameters) for field in _GPU_PLAN}
        self._stored = [self._leaves(arg.stored, parameters) for arg in row.with_weights]

    @contextlib.contextmanager
    def chunks(self) -> Iterator[ir.Value]:
        yield self._grid.thread

    @contextlib.contextmanager
    def rows(self) -> Iterator[Row]:
        builder, grid = self.builder, self._grid
        first = builder.add(self.plan[Plan.START], grid.thread)
        with (
            cgutils.for_range_slice(builder, first, self.plan[Plan.STOP], grid.threads) as turn,
            self._row_with_memory(turn[0]) as row,
        ):
            yield row

    @contextlib.contextmanager
    def accumulators(self, sums: list[ir.Value], length: ir.Value) -> Iterator[list[ir.Value]]:
        """Put short sums on the stack, where a GPU coalesces the accesses of adjacent threads."""
        builder = self.builder
        fits = builder.icmp_signed("<=", length, WORD(_MAX_ON_STACK))
        count = builder.select(fits, length, WORD(0))
        own = [cgutils.alloca_once(builder, DOUBLE, _MAX_ON_STACK) for _ in sums]
        with cgutils.for_range(builder, count) as entry:
            for vector in own:
                builder.store(DOUBLE(0), builder.gep(vector, [entry.index]))
        yield [builder.select(fits, *pair) for pair in zip(own, sums, strict=True)]
        with cgutils.for_range(builder, count) as entry:
            for pair in zip(own, sums, strict=True):
                source, target = (builder.gep(vector, [entry.index]) for vector in pair)
                builder.store(builder.fadd(builder.load(target), builder.load(source)), target)

    def flag_nan(self, value: ir.Value, results: list[ir.Value]) -> None:
        """Flag a NaN derivative of a value that is not NaN, which saves a pass over the results."""
        builder = self.builder
        tests = [builder.fcmp_unordered("uno", result, result) for result in results]
        has_nan = functools.reduce(builder.or_, tests, cgutils.false_bit)
        with builder.if_then(builder.and_(has_nan, builder.fcmp_ordered("ord", value, value))):
            builder.atomic_rmw("or", self.at(self._grid.flags, 1), WORD(1), "monotonic")

    def _leaves(self, typ: types.Type, parameters: Iterator[ir.Value]) -> list[ir.Value]:
        if isinstance(typ, types.BaseTuple):
            return [leaf for item in typ for leaf in self._leaves(item, parameters)]
        own = [next(parameters) for _ in _ir_types(self.program.context, typ)]
        if isinstance(typ, types.Array) and typ.layout == "C":
            return own[: 1 + typ.ndim]
        return [self.builder.trunc(own[0], cgutils.bool_t)] if typ == types.boolean else own


def _ir_types(context: Any, typ: types.Type) -> list[ir.Type]:
    """Return the IR types of a value's parameters, in the layout of `arrays.words`."""
    if isinstance(typ, types.BaseTuple):
        return [kind for item in typ for kind in _ir_types(context, item)]
    if isinstance(typ, types.Array):
        return [context.get_data_type(typ.dtype).as_pointer(), *[WORD] * (2 * typ.ndim)]
    if isinstance(typ, types.Float | types.Complex):
        return [DOUBLE] * (typ.bitwidth // 64)
    return [] if typ == types.none else [WORD]
