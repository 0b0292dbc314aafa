"""A GPU's loop over rows, as IR. `launcher` says what a kernel's parameters are."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

from llvmlite import ir
from numba import types

from probad._numba import cgutils
from probad.backends.codegen.loop_builder import LoopBuilder, Plan, Row
from probad.backends.codegen.row_function import RowTypes
from probad.engine import symbols
from probad.engine.codegen.program import Program
from probad.engine.symbols import BYTES, DOUBLE, DOUBLES, WORD, WORDS

_PLAN = Plan.START, Plan.STOP, Plan.DIM, Plan.DIRECTIONS
_LONGEST_ON_STACK = 32  # the driver reserves this room for every thread that could run at once


class Grid:
    """The start of a kernel, past which only the threads that have work go."""

    def __init__(self, program: Program, parameters: Sequence[ir.Type]) -> None:
        self.builder = builder = program.start_entry([WORDS, BYTES, WORD, WORD, WORD, *parameters])
        self.flags, arena, share, first, self.threads, *self.parameters = builder.function.args
        place = symbols.call(builder, "probad_begin", WORD, [self.flags, arena, share])
        self.thread = builder.add(first, place)
        with builder.if_then(builder.icmp_signed(">=", self.thread, self.threads)):
            builder.ret_void()


class GridBuilder(LoopBuilder):
    """Neighbouring threads take neighbouring rows, and each has one chunk, with its own sums."""

    def __init__(self, program: Program, row: RowTypes) -> None:
        super().__init__(program, row)
        own = [kind for slot in row.all_slots for kind in _kinds(program.context, slot.stored)]
        self._grid = grid = Grid(program, [DOUBLES, DOUBLES, *[WORD] * len(_PLAN), *own])
        self.builder, parameters = grid.builder, iter(grid.parameters)
        self.x, self.y = next(parameters), next(parameters)
        self.plan = {field: next(parameters) for field in _PLAN}
        self._stored = [self._leaves(slot.stored, parameters) for slot in row.all_slots]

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
    def near(self, sums: list[ir.Value], length: ir.Value) -> Iterator[list[ir.Value]]:
        """Short ones go on the stack, where a GPU interleaves neighbouring threads' entries."""
        builder = self.builder
        fits = builder.icmp_signed("<=", length, WORD(_LONGEST_ON_STACK))
        count = builder.select(fits, length, WORD(0))
        own = [cgutils.alloca_once(builder, DOUBLE, _LONGEST_ON_STACK) for _ in sums]
        with cgutils.for_range(builder, count) as entry:
            for vector in own:
                builder.store(DOUBLE(0), builder.gep(vector, [entry.index]))
        yield [builder.select(fits, *pair) for pair in zip(own, sums, strict=True)]
        with cgutils.for_range(builder, count) as entry:
            for pair in zip(own, sums, strict=True):
                source, target = (builder.gep(vector, [entry.index]) for vector in pair)
                builder.store(builder.fadd(builder.load(target), builder.load(source)), target)

    def note_results(self, value: ir.Value, results: list[ir.Value]) -> None:
        """Flag a NaN that strong-zero code might mend, which spares a pass over the results."""
        builder = self.builder
        tests = [builder.fcmp_unordered("uno", result, result) for result in results]
        has_nan = functools.reduce(builder.or_, tests, cgutils.false_bit)
        with builder.if_then(builder.and_(has_nan, builder.fcmp_ordered("ord", value, value))):
            builder.atomic_rmw("or", self.at(self._grid.flags, 1), WORD(1), "monotonic")

    def _leaves(self, typ: types.Type, parameters: Iterator[ir.Value]) -> list[ir.Value]:
        if isinstance(typ, types.BaseTuple):
            return [leaf for item in typ for leaf in self._leaves(item, parameters)]
        own = [next(parameters) for _ in _kinds(self.program.context, typ)]
        if isinstance(typ, types.Array) and typ.layout == "C":
            return own[: 1 + typ.ndim]
        return [self.builder.trunc(own[0], cgutils.bool_t)] if typ == types.boolean else own


def _kinds(context: Any, typ: types.Type) -> list[ir.Type]:
    """Those of a value's parameters. An array always has its strides, as in `arrays.words`."""
    if isinstance(typ, types.BaseTuple):
        return [kind for item in typ for kind in _kinds(context, item)]
    if isinstance(typ, types.Array):
        return [context.get_data_type(typ.dtype).as_pointer(), *[WORD] * (2 * typ.ndim)]
    if isinstance(typ, types.Float | types.Complex):
        return [DOUBLE] * (typ.bitwidth // 64)
    return [] if typ == types.none else [WORD]
