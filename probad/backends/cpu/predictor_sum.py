"""The Hessian of a regression: each row's in its linear predictors, spread out by the chain rule.

That takes one sweep for each predictor, in place of one for each coefficient. Rows go through
in blocks. A block's *design* has a line for each entry of theta, with what that is multiplied by
in each row, which for a scalar parameter is 1.
"""

from dataclasses import dataclass, replace
from typing import Any

from llvmlite import ir
from numba import types

from probad._numba import cgutils
from probad.backends.codegen.chunk_builder import ChunkBuilder
from probad.backends.codegen.loop_builder import Plan
from probad.backends.codegen.row_function import RowTypes
from probad.engine.codegen.program import Program
from probad.engine.symbols import DOUBLE, WORD
from probad.special._core.intrinsics import accumulate

_BLOCK = 128
_LINE = _BLOCK + 8  # the padding spreads the lines over the cache's sets


def chunk_size(dim: int) -> int:
    """The value, the gradient, a matrix whose upper triangle is the Hessian's, and the design."""
    return 1 + dim * (1 + dim + _LINE)


@dataclass(frozen=True)
class PredictorSum:
    """x is theta, and then the number of the variable that each of its entries belongs to."""

    row: RowTypes
    matrices: tuple[tuple[int, int], ...]  # the positions of each vector and of its matrix

    def build(self, program: Program, function: Any) -> None:
        matrices = dict(self.matrices)
        roles: Any = dict.fromkeys(matrices.values(), "unit") | dict.fromkeys(matrices, "predictor")
        slots = [s._replace(role=roles.get(k, s.role)) for k, s in enumerate(self.row.slots)]
        loop = ChunkBuilder(program, replace(self.row, slots=tuple(slots)))
        builder, theta, dim = loop.builder, loop.x, loop.plan[Plan.DIM]
        count = loop.row.scalar_count
        derivatives, terms, size = loop.unrolled(function, 2, is_theta=False)
        predictors, by_row = (
            cgutils.alloca_once(builder, DOUBLE, n * _LINE) for n in (count, size)
        )
        predict, spread = _step(program, _predict, 3, 3), _step(program, _spread, 4, 3)
        first_line = builder.add(WORD(1), builder.mul(dim, builder.add(dim, WORD(1))))
        length = builder.add(first_line, builder.mul(dim, WORD(_LINE)))
        variables = [k for k, slot in enumerate(slots) if slot.is_variable]
        with loop.chunks() as chunk, loop.blocks(_BLOCK) as (start, stop):
            sums = loop.row_of(loop.y, chunk, length)
            design = line = builder.gep(sums, [first_line])
            for position in variables:
                line = _fill_design(loop, line, matrices.get(position), start, stop)
            sizes = dim, WORD(count), builder.sub(stop, start)
            builder.call(predict, [predictors, design, theta, *sizes])
            scalars = [builder.load(loop.at(predictors, k * _LINE)) for k in range(count)]
            with loop.rows(start, stop) as (index, constants):
                place = builder.sub(index, start)
                for k, position in enumerate(variables):
                    own = builder.load(builder.gep(loop.at(predictors, k * _LINE), [place]))
                    builder.store(own if position in matrices else scalars[k], loop.at(loop.x, k))
                builder.call(derivatives, [loop.x, terms, *constants])
                for k in range(size):
                    target = builder.gep(loop.at(by_row, k * _LINE), [place])
                    builder.store(builder.load(loop.at(terms, k)), target)
            builder.call(spread, [sums, design, by_row, builder.gep(theta, [dim]), *sizes])
        builder.ret_void()


def _fill_design(
    loop: ChunkBuilder, line: ir.Value, matrix: int | None, start: ir.Value, stop: ir.Value
) -> ir.Value:
    """One variable's lines. Returns the next line."""
    builder = loop.builder
    width = WORD(1) if matrix is None else loop.width_of(matrix)
    with cgutils.for_range(builder, width) as entry, cgutils.for_range(builder, stop, start) as row:
        value = DOUBLE(1) if matrix is None else loop.element(matrix, row.index, entry.index)
        place = builder.sub(row.index, start)
        builder.store(value, builder.gep(loop.row_of(line, entry.index, WORD(_LINE)), [place]))
    return loop.row_of(line, width, WORD(_LINE))


def _step(program: Program, function: Any, pointers: int, integers: int) -> ir.Function:
    signature = types.int64(*[types.CPointer(types.float64)] * pointers, *[types.int64] * integers)
    return program.export(program.define(f"step{function.__name__}", function, signature))


def _predict(predictors: Any, design: Any, x: Any, dim: int, count: int, rows: int) -> int:
    for place in range(count * _LINE):
        predictors[place] = 0.0
    for entry in range(dim):
        first, coefficient = int(x[dim + entry]) * _LINE, x[entry]
        for row in range(rows):
            predictors[first + row] += design[entry * _LINE + row] * coefficient
    return 0


def _spread(
    sums: Any, design: Any, by_row: Any, owners: Any, dim: int, count: int, rows: int
) -> int:
    """`by_row` has a line for each of a row's packed derivatives."""
    total = 0.0
    for row in range(rows):
        total = accumulate(total, by_row[row])
    sums[0] += total
    for a in range(dim):
        owner, total = int(owners[a]), 0.0
        for row in range(rows):
            total = accumulate(total, design[a * _LINE + row] * by_row[(1 + owner) * _LINE + row])
        sums[1 + a] += total
        diagonal = 1 + count + owner * count - owner * (owner - 1) // 2
        for b in range(a, dim):
            line, total = (diagonal + int(owners[b]) - owner) * _LINE, 0.0
            for row in range(rows):
                weighted = design[a * _LINE + row] * by_row[line + row]
                total = accumulate(total, weighted * design[b * _LINE + row])
            sums[1 + dim * (1 + a) + b] += total
    return 0
