"""The loops over rows, as programs for the engine. On a GPU a chunk is the rows of one thread."""

import abc
import itertools
from dataclasses import dataclass
from typing import Any

from llvmlite import ir

from probad._numba import cgutils
from probad.backends.arguments import RowTypes
from probad.backends.codegen import row_function
from probad.backends.codegen.device_builders import ChunkBuilder, GridBuilder
from probad.backends.codegen.loop_builder import LoopBuilder, Plan
from probad.engine.codegen.program import Program
from probad.engine.selfcheck import paths
from probad.engine.symbols import DOUBLE, WORD
from probad.engine.toolchain.optimize import loop_fission

# Adjacent rows are often in one group, and their additions to its entry would form a chain.
_SCATTER_STRIDE = 16


@dataclass(frozen=True)
class RowLoop(abc.ABC):
    """A recipe for a kernel on either device."""

    row: RowTypes

    def build(self, program: Program, function: Any) -> None:
        loop = (GridBuilder if program.is_for_gpu else ChunkBuilder)(program, self.row)
        self._emit(loop, function)
        loop.builder.ret_void()

    @abc.abstractmethod
    def _emit(self, loop: LoopBuilder, function: Any) -> None: ...


@dataclass(frozen=True)
class UnrolledSum(RowLoop):
    """A sum in registers. Each chunk gets a row of y, which holds its packed derivatives."""

    order: int

    def _emit(self, loop: LoopBuilder, function: Any) -> None:
        builder = loop.builder
        derivatives, terms, size = loop.unrolled(function, self.order)
        if self.order == 2:  # not for a gradient, which a sampler often sums over few rows
            loop.interleave_count = 4
        with loop.chunks() as chunk:
            sums = loop.zeros(size)
            with loop.rows() as (_, constants):
                builder.call(derivatives, [loop.x, terms, *constants])
                loop.add_terms(terms, sums)
            results = loop.row_of(loop.y, chunk, WORD(size))
            for index, total in enumerate(sums):
                builder.store(builder.load(total), loop.at(results, index))


@dataclass(frozen=True)
class UnrolledMap(RowLoop):
    """A map that stores each row's unweighted value, gradient or full Hessian in a row of y."""

    order: int

    def _emit(self, loop: LoopBuilder, function: Any) -> None:
        builder = loop.builder
        loop.ignore_weights()
        derivatives, terms, _ = loop.unrolled(function, self.order)
        positions = row_function.packed_positions(self.row.scalar_dim or 0, self.order).ravel()
        with loop.chunks(), loop.rows() as (index, constants):
            builder.call(derivatives, [loop.x, terms, *constants])
            number = builder.sub(index, loop.plan[Plan.START])
            results = loop.row_of(loop.y, number, WORD(positions.size))
            value = builder.load(terms)
            is_nan = builder.fcmp_unordered("uno", value, value)  # then so are its derivatives
            entries = [builder.load(loop.at(terms, position)) for position in positions.tolist()]
            for offset, entry in enumerate(entries):
                builder.store(builder.select(is_nan, value, entry), loop.at(results, offset))
            loop.flag_nan(value, entries)
        if self.order:
            loop.record_path()


@dataclass(frozen=True)
class PathOnly(RowLoop):
    """A loop that records the rows' path, and computes only what their comparisons need."""

    def _emit(self, loop: LoopBuilder, function: Any) -> None:
        builder = loop.builder
        value, terms, _ = loop.unrolled(function, 0)
        with loop.chunks(), loop.rows() as (_, constants):
            builder.call(value, [loop.x, terms, *constants])
            paths.discard(builder, builder.load(terms))
        loop.record_path()


@dataclass(frozen=True)
class GradientSum(RowLoop):
    """A sum in memory, for any number of variables. Each chunk adds to a row of y."""

    def _emit(self, loop: LoopBuilder, function: Any) -> None:
        size = loop.builder.add(loop.plan[Plan.DIM], WORD(1))
        with loop.chunks() as chunk:
            sums = loop.row_of(loop.y, chunk, size)
            with loop.accumulators([sums], size) as ys:
                _add_rows(loop, function, [loop.x], ys)


@dataclass(frozen=True)
class TangentSum(RowLoop):
    """A sum of Hessian-vector products in memory, with `width` directions in each sweep.

    The rows of x are the point and then the directions. Each chunk has a matrix in y, to whose
    rows it adds the value and gradient, their derivative along each direction, and a scratch row.
    """

    width: int

    def _emit(self, loop: LoopBuilder, function: Any) -> None:
        builder = loop.builder
        dim, directions = loop.plan[Plan.DIM], loop.plan[Plan.DIRECTIONS]
        columns, scratch = builder.add(dim, WORD(1)), builder.add(directions, WORD(1))
        size = builder.mul(columns, builder.add(scratch, WORD(1)))
        with (
            loop.chunks() as chunk,
            cgutils.for_range_slice(builder, WORD(1), scratch, WORD(self.width)) as (first, sweep),
        ):
            matrix = loop.row_of(loop.y, chunk, size)
            numbers = [builder.add(first, WORD(k)) for k in range(self.width)]
            primal = builder.select(builder.icmp_signed("==", sweep, WORD(0)), WORD(0), scratch)
            xs = [loop.x, *(loop.row_of(loop.x, number, dim) for number in numbers)]
            ys = [loop.row_of(matrix, number, columns) for number in (primal, *numbers)]
            with loop.accumulators(ys, columns) as ys:
                _add_rows(loop, function, xs, ys)


@dataclass(frozen=True)
class ProductSum(RowLoop):
    """A sum in memory of a derivative of order 2 or 3 along directions. It omits the value.

    The rows of x are the point and a direction, or the point, two directions and zeros. Each chunk
    has as many rows in y, laid out as in `TangentSum`, of which the last has the product. For
    order 2 the first has the gradient.
    """

    order: int

    def _emit(self, loop: LoopBuilder, function: Any) -> None:
        builder, dim, count = loop.builder, loop.plan[Plan.DIM], 2 * (self.order - 1)
        columns = builder.add(dim, WORD(1))
        with loop.chunks() as chunk:
            matrix = loop.row_of(loop.y, chunk, builder.mul(columns, WORD(count)))
            xs = [loop.row_of(loop.x, WORD(k), dim) for k in range(count)]
            ys = [loop.row_of(matrix, WORD(k), columns) for k in range(count)]
            _add_rows(loop, function, xs, ys, self.order)


def _add_rows(
    loop: LoopBuilder,
    function: Any,
    xs: list[ir.Value],
    ys: list[ir.Value],
    only_order: int | None = None,
) -> None:
    """Add the chunk's value and gradient to ys[0], and their change along each other x to its y."""
    builder, program, row, width = loop.builder, loop.program, loop.row, len(xs) - 1
    offsets = loop.scalar_offsets()
    scalars = cgutils.alloca_once(builder, DOUBLE, size=len(xs) * len(offsets) or 1)
    for index, (x, offset) in enumerate(itertools.product(xs, offsets)):
        builder.store(builder.load(builder.gep(x, [offset])), loop.at(scalars, index))
    entries = [WORD(0), *(builder.add(offset, WORD(1)) for offset in offsets)]
    totals = [builder.gep(y, [entry]) for y in ys for entry in entries]
    terms, sums = cgutils.alloca_once(builder, DOUBLE, size=len(totals)), loop.zeros(len(totals))
    derivatives = row_function.vector_derivatives(program, function, row, width, only_order)
    args = scalars, terms, *xs, *ys
    if row.has_columns and isinstance(loop, ChunkBuilder):
        roles = row_function.fission_roles(program.context, row, width)
        head, middle, tail = program.export_in_stages(derivatives, roles)
        buffer = cgutils.alloca_once(builder, WORD, size=loop_fission.BUFFER_WORDS)
        with loop.blocks(loop_fission.BLOCK_ROWS) as (start, stop):

            def call(stage: ir.Function, index: ir.Value, constants: list[ir.Value]) -> None:
                offset = builder.gep(buffer, [builder.sub(index, start)], inbounds=True)
                builder.call(stage, [offset, *args, *constants])

            with loop.scalar_rows(start, stop, 1) as each:
                call(head, *each)
            with loop.rows(start, stop) as each:
                call(middle, *each)
                loop.add_terms(terms, sums)
            with loop.scalar_rows(start, stop, _SCATTER_STRIDE) as each:
                call(tail, *each)
    else:
        with loop.rows() as (_, constants):
            builder.call(program.export(derivatives), [*args, *constants])
            loop.add_terms(terms, sums)
    for total, own in zip(totals, sums, strict=True):
        builder.store(builder.fadd(builder.load(total), builder.load(own)), total)
