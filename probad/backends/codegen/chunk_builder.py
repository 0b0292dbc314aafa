"""The CPU's loops over rows, as IR.

Threads share a plan, an int64 array, and each takes the next chunk of rows until none is left.
"""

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
    def __init__(self, program: Program, row: RowTypes) -> None:
        super().__init__(program, row)
        self.builder = builder = program.entry
        words, x, y, plan = builder.function.args
        reader = frame.FrameReader(program.context, builder, words)
        self._stored = [reader.leaves(slot.stored) for slot in row.all_slots]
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
            with self._row_with_memory(loop.index) as row:
                yield row
            latch = builder.block
        # One vector of rows is a single long chain of dependent operations, so run several.
        _give_hint(latch, "interleave.count", self.vectors_at_once)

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

    def _opaque(self, value: ir.Value) -> ir.Value:
        """Seeing a NaN on one path, LLVM would set the sum to it there, and so not vectorise."""
        builder = self.builder
        zero = builder.lshr(self.plan[Plan.START], WORD(62))
        return builder.bitcast(builder.xor(builder.bitcast(value, WORD), zero), DOUBLE)


def _give_hint(latch: ir.Block, name: str, value: int) -> None:
    module = latch.module
    identity = module.add_metadata([f"rows {latch.name}"])
    identity.operands = identity, module.add_metadata([f"llvm.loop.{name}", ir.IntType(32)(value)])
    latch.terminator.set_metadata("llvm.loop", identity)
