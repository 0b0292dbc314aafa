"""The Hessian of a regression, by the chain rule from each row's Hessian in its linear predictors.

That takes one sweep for each predictor, in place of one for each coefficient. Rows are processed
in blocks. A block's design matrix is transposed: it has a line for each entry of theta, holding
that entry's covariate in each row, which for a scalar parameter is 1.
"""

from dataclasses import dataclass, replace
from typing import Any

from llvmlite import ir
from numba import types

from probad._numba import cgutils
from probad.backends.arguments import RowTypes
from probad.backends.codegen.device_builders import ChunkBuilder
from probad.backends.codegen.loop_builder import Plan
from probad.engine.codegen.program import Program
from probad.engine.symbols import DOUBLE, WORD
from probad.special._core.intrinsics import accumulate

_BLOCK = 128
_LINE = _BLOCK + 8  # the padding spreads the lines over the cache's sets


def chunk_size(dim: int) -> int:
    """Return the room for the value, the gradient, the Hessian (upper triangle) and the design."""
    return 1 + dim * (1 + dim + _LINE)


@dataclass(frozen=True)
class PredictorSum:
    """The loop for a regression. x is theta, followed by the variable of each of its entries."""

    row: RowTypes
    matrices: tuple[tuple[int, int], ...]  # the positions of each vector and of its matrix

    def build(self, program: Program, function: Any) -> None:
        matrices = dict(self.matrices)
        roles: Any = dict.fromkeys(matrices.values(), "unit") | dict.fromkeys(matrices, "predictor")
        arguments = [
            s._replace(role=roles.get(k, s.role)) for k, s in enumerate(self.row.arguments)
        ]
        loop = ChunkBuilder(program, replace(self.row, arguments=tuple(arguments)))
        builder, theta, dim = loop.builder, loop.x, loop.plan[Plan.DIM]
        count = loop.row.scalar_count
        derivatives, terms, size = loop.unrolled(function, 2, is_theta=False)
        predictors, by_row = (
            cgutils.alloca_once(builder, DOUBLE, n * _LINE) for n in (count, size)
        )
        predict, chain_rule = _step(program, _predict, 3, 3), _step(program, _chain_rule, 4, 3)
        first_line = builder.add(WORD(1), builder.mul(dim, builder.add(dim, WORD(1))))
        length = builder.add(first_line, builder.mul(dim, WORD(_LINE)))
        variables = [k for k, arg in enumerate(arguments) if arg.is_variable]
        with loop.chunks() as chunk, loop.blocks(_BLOCK) as (start, stop):
            sums = loop.row_of(loop.y, chunk, length)
            design = line = builder.gep(sums, [first_line])
            for position in variables:
                line = _fill_design(loop, line, matrices.get(position), start, stop)
            sizes = dim, WORD(count), builder.sub(stop, start)
            builder.call(predict, [predictors, design, theta, *sizes])
            scalars = [builder.load(loop.at(predictors, k * _LINE)) for k in range(count)]
            with loop.rows(start, stop) as (index, constants):
                offset = builder.sub(index, start)
                for k, position in enumerate(variables):
                    own = builder.load(builder.gep(loop.at(predictors, k * _LINE), [offset]))
                    builder.store(own if position in matrices else scalars[k], loop.at(loop.x, k))
                builder.call(derivatives, [loop.x, terms, *constants])
                for k in range(size):
                    target = builder.gep(loop.at(by_row, k * _LINE), [offset])
                    builder.store(builder.load(loop.at(terms, k)), target)
            builder.call(chain_rule, [sums, design, by_row, builder.gep(theta, [dim]), *sizes])
        builder.ret_void()


def _fill_design(
    loop: ChunkBuilder, line: ir.Value, matrix: int | None, start: ir.Value, stop: ir.Value
) -> ir.Value:
    """Fill one variable's lines of the design, and return the next line."""
    builder = loop.builder
    width = WORD(1) if matrix is None else loop.width_of(matrix)
    with cgutils.for_range(builder, width) as entry, cgutils.for_range(builder, stop, start) as row:
        value = DOUBLE(1) if matrix is None else loop.element(matrix, row.index, entry.index)
        offset = builder.sub(row.index, start)
        builder.store(value, builder.gep(loop.row_of(line, entry.index, WORD(_LINE)), [offset]))
    return loop.row_of(line, width, WORD(_LINE))


def _step(program: Program, function: Any, pointers: int, integers: int) -> ir.Function:
    signature = types.int64(*[types.CPointer(types.float64)] * pointers, *[types.int64] * integers)
    return program.export(program.define(f"step{function.__name__}", function, signature))


def _predict(predictors: Any, design: Any, x: Any, dim: int, count: int, rows: int) -> int:
    for offset in range(count * _LINE):
        predictors[offset] = 0.0
    for entry in range(dim):
        first, coefficient = int(x[dim + entry]) * _LINE, x[entry]
        for row in range(rows):
            predictors[first + row] += design[entry * _LINE + row] * coefficient
    return 0


def _chain_rule(
    sums: Any, design: Any, by_row: Any, variable_of: Any, dim: int, count: int, rows: int
) -> int:
    """Add a block's derivatives in theta. `by_row` has a line for each packed derivative."""
    total = 0.0
    for row in range(rows):
        total = accumulate(total, by_row[row])
    sums[0] += total
    for a in range(dim):
        var, total = int(variable_of[a]), 0.0
        for row in range(rows):
            total = accumulate(total, design[a * _LINE + row] * by_row[(1 + var) * _LINE + row])
        sums[1 + a] += total
        diagonal = 1 + count + var * count - var * (var - 1) // 2
        for b in range(a, dim):
            line, total = (diagonal + int(variable_of[b]) - var) * _LINE, 0.0
            for row in range(rows):
                weighted = design[a * _LINE + row] * by_row[line + row]
                total = accumulate(total, weighted * design[b * _LINE + row])
            sums[1 + dim * (1 + a) + b] += total
    return 0
