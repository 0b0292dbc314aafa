"""The loops around a row, as recipes for the engine.

On a GPU a chunk is the rows of one thread.
"""

import itertools
from dataclasses import dataclass
from typing import Any

from llvmlite import ir

from probad._numba import cgutils
from probad.backends.codegen import row_function, vector_row
from probad.backends.codegen.chunk_builder import ChunkBuilder
from probad.backends.codegen.loop_builder import LoopBuilder, Plan
from probad.backends.codegen.row_function import RowTypes
from probad.backends.cuda.grid_builder import GridBuilder
from probad.engine.codegen.program import Program
from probad.engine.symbols import DOUBLE, WORD
from probad.engine.toolchain.optimize import loop_fission

# Neighbouring rows are often of one group, and each would wait for the last to add to its entry.
_ROWS_APART = 16


@dataclass(frozen=True)
class UnrolledSum:
    """Sum in registers. Each chunk gets a row of y, which holds its packed derivatives."""

    row: RowTypes
    order: int

    def build(self, program: Program, function: Any) -> None:
        loop = _loop_builder(program, self.row)
        builder = loop.builder
        derivatives, terms, size = loop.unrolled(function, self.order)
        if self.order == 2:  # a sampler's gradient often has too few rows for so many
            loop.vectors_at_once = 4
        with loop.chunks() as chunk:
            sums = loop.zeros(size)
            with loop.rows() as (_, constants):
                builder.call(derivatives, [loop.x, terms, *constants])
                loop.add_terms(terms, sums)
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
        loop = _loop_builder(program, self.row)
        builder = loop.builder
        derivatives, terms, _ = loop.unrolled(function, self.order)
        positions = row_function.packed_positions(self.row.scalar_dim or 0, self.order).ravel()
        with loop.chunks(), loop.rows() as (index, constants):
            builder.call(derivatives, [loop.x, terms, *constants])
            number = builder.sub(index, loop.plan[Plan.START])
            results = loop.row_of(loop.y, number, WORD(positions.size))
            value = builder.load(terms)
            is_nan = builder.fcmp_unordered("uno", value, value)  # then so are its derivatives
            entries = [builder.load(loop.at(terms, position)) for position in positions.tolist()]
            for place, entry in enumerate(entries):
                builder.store(builder.select(is_nan, value, entry), loop.at(results, place))
            loop.note_results(value, entries)
        builder.ret_void()


@dataclass(frozen=True)
class GradientSum:
    """Sum in memory, for any number of variables. Each chunk adds to a row of y."""

    row: RowTypes

    def build(self, program: Program, function: Any) -> None:
        loop = _loop_builder(program, self.row)
        size = loop.builder.add(loop.plan[Plan.DIM], WORD(1))
        with loop.chunks() as chunk, loop.near([loop.row_of(loop.y, chunk, size)], size) as ys:
            _add_rows(loop, function, [loop.x], ys)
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
        loop = _loop_builder(program, self.row)
        builder = loop.builder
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
            with loop.near(ys, columns) as ys:
                _add_rows(loop, function, xs, ys)
        builder.ret_void()


def _loop_builder(program: Program, row: RowTypes) -> LoopBuilder:
    return GridBuilder(program, row) if program.is_for_gpu else ChunkBuilder(program, row)


def _add_rows(loop: LoopBuilder, function: Any, xs: list[ir.Value], ys: list[ir.Value]) -> None:
    """Add the chunk's value and gradient to ys[0], and their change along each other x to its y."""
    builder, program, row, width = loop.builder, loop.program, loop.row, len(xs) - 1
    places = loop.scalar_places()
    scalars = cgutils.alloca_once(builder, DOUBLE, size=len(xs) * len(places) or 1)
    for index, (x, place) in enumerate(itertools.product(xs, places)):
        builder.store(builder.load(builder.gep(x, [place])), loop.at(scalars, index))
    entries = [WORD(0), *(builder.add(place, WORD(1)) for place in places)]
    totals = [builder.gep(y, [entry]) for y in ys for entry in entries]
    terms, sums = cgutils.alloca_once(builder, DOUBLE, size=len(totals)), loop.zeros(len(totals))
    derivatives = vector_row.derivatives(program, function, row, width)
    args = scalars, terms, *xs, *ys
    if row.has_plain_columns and isinstance(loop, ChunkBuilder):
        roles = vector_row.roles(program.context, row, width)
        head, middle, tail = program.export_in_stages(derivatives, roles)
        buffer = cgutils.alloca_once(builder, WORD, size=loop_fission.BUFFER_WORDS)
        with loop.blocks(loop_fission.BLOCK_ROWS) as (start, stop):

            def call(stage: ir.Function, index: ir.Value, constants: list[ir.Value]) -> None:
                place = builder.gep(buffer, [builder.sub(index, start)], inbounds=True)
                builder.call(stage, [place, *args, *constants])

            with loop.rows_in_turn(start, stop, 1) as each:
                call(head, *each)
            with loop.rows(start, stop) as each:
                call(middle, *each)
                loop.add_terms(terms, sums)
            with loop.rows_in_turn(start, stop, _ROWS_APART) as each:
                call(tail, *each)
    else:
        with loop.rows() as (_, constants):
            builder.call(program.export(derivatives), [*args, *constants])
            loop.add_terms(terms, sums)
    for total, own in zip(totals, sums, strict=True):
        builder.store(builder.fadd(builder.load(total), builder.load(own)), total)
