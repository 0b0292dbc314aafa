"""Generating the IR for the CPU's loops over rows."""

import contextlib
from collections.abc import Iterator

from llvmlite import ir

from probad._numba import cgutils
from probad.backends.codegen.loop_builder import LoopBuilder, Plan, Row
from probad.backends.codegen.row_function import RowTypes
from probad.engine import frame, symbols
from probad.engine.codegen.program import Program
from probad.engine.symbols import DOUBLE, WORD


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
        self.plan = {field: builder.load(self.at(self._counter, field)) for field in list(Plan)[1:]}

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
