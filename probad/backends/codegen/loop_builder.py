"""The IR generation that the CPU's and the GPU's loops over rows share."""

import abc
import contextlib
import enum
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

from llvmlite import ir
from numba import types

from probad._numba import cgutils
from probad.backends.arguments import ArgumentType, RowTypes
from probad.backends.codegen import row_function
from probad.engine import frame, symbols
from probad.engine.codegen.program import Program
from probad.engine.symbols import BYTES, DOUBLE, VOID, WORD

Row = tuple[ir.Value, list[ir.Value]]  # its number, and the constants for its function


class Plan(enum.IntEnum):
    """The fields of the integer array that tells a kernel what to run."""

    NEXT_CHUNK = 0
    START = 1
    STOP = 2
    CHUNK_ROWS = 3
    DIM = 4
    DIRECTIONS = 5
    PATH = 6  # the first word of the flags, in the plan of a kernel that records its path


class LoopBuilder(abc.ABC):
    """The builder of a kernel. A subclass starts its entry function, and sets these attributes."""

    builder: ir.IRBuilder
    x: ir.Value
    y: ir.Value
    plan: dict[Plan, ir.Value]
    _stored: list[list[ir.Value]]  # the leaves of each argument

    interleave_count = 2  # on a CPU, unless the row is long

    def __init__(self, program: Program, row: RowTypes) -> None:
        self.program, self.row = program, row

    @abc.abstractmethod
    def chunks(self) -> AbstractContextManager[ir.Value]:
        """Emit a loop over this thread's chunks of rows, and yield the chunk's number."""

    @abc.abstractmethod
    def rows(self) -> AbstractContextManager[Row]:
        """Emit a loop over the rows of the current chunk."""

    def flag_nan(self, value: ir.Value, results: list[ir.Value]) -> None:  # noqa: B027
        """Record that a row of a map has a NaN derivative, on a device that needs it recorded."""

    def record_path(self) -> None:  # noqa: B027
        """Record the path that the rows have taken, on a device that can."""

    def accumulators(
        self, sums: list[ir.Value], length: ir.Value
    ) -> AbstractContextManager[list[ir.Value]]:
        """Yield vectors in the fastest memory, whose contents end up added to `sums`."""
        return contextlib.nullcontext(sums)

    def _opaque(self, value: ir.Value) -> ir.Value:
        return value

    def ignore_weights(self) -> None:
        """Leave the weights unread, though the kernel is still passed them."""
        self.row = replace(self.row, weights=None)
        del self._stored[len(self.row.arguments) :]

    def at(self, pointer: ir.Value, index: int) -> ir.Value:
        return self.builder.gep(pointer, [WORD(int(index))])

    def row_of(self, matrix: ir.Value, index: ir.Value, length: ir.Value) -> ir.Value:
        return self.builder.gep(matrix, [self.builder.mul(index, length)], inbounds=True)

    def zeros(self, count: int) -> list[ir.Value]:
        return [cgutils.alloca_once_value(self.builder, DOUBLE(0)) for _ in range(count)]

    def add_terms(self, terms: ir.Value, sums: list[ir.Value]) -> None:
        """Add a row's terms. Only these sums may be reassociated, which lets the loop vectorise."""
        builder, flags = self.builder, ("reassoc", "nsz", "contract")
        for index, total in enumerate(sums):
            term = builder.load(self.at(terms, index))
            term = term if index else self._opaque(term)
            builder.store(builder.fadd(builder.load(total), term, flags=flags), total)

    def scalar_offsets(self) -> list[ir.Value]:
        """Return the positions in theta of the scalar variables and of the predictors."""
        offsets, offset = [], WORD(0)
        for arg, shape in zip(self.row.with_weights, self._stored, strict=True):
            if arg.is_variable:
                offsets += [offset] if arg.is_scalar else []
                shape = shape[:1] if arg.is_predictor else shape
                offset = self.builder.add(offset, frame.product(self.builder, shape))
        return offsets

    def predictor_words(self) -> list[ir.Value]:
        """Return the two words that every predictor stores after its size."""
        pairs = zip(self.row.with_weights, self._stored, strict=True)
        return next(leaves[1:] for arg, leaves in pairs if arg.is_predictor)

    def unrolled(self, function: Any, order: int) -> tuple[ir.Function, ir.Value, int]:
        """Return a function for a row's packed derivatives, a buffer for them, and their number.

        x is replaced by a buffer for the variables, which starts as a copy of it.
        """
        dim = self.row.scalar_dim or 0
        value = row_function.row_value(self.program, function, self.row)
        derivatives = self.program.export(row_function.unrolled_derivatives(value, dim, order))
        if dim:  # once in registers, the variables are provably loop-invariant
            x, self.x = self.x, cgutils.alloca_once(self.builder, DOUBLE, size=dim)
            for index in range(dim):
                self.builder.store(self.builder.load(self.at(x, index)), self.at(self.x, index))
        size = row_function.packed_size(dim, order)
        return derivatives, cgutils.alloca_once(self.builder, DOUBLE, size=size), size

    @contextlib.contextmanager
    def _row_with_memory(self, index: ir.Value) -> Iterator[Row]:
        # The toolchain drops this pair from code that turns out to allocate nothing.
        mark = symbols.call(self.builder, "probad_mark", BYTES, [])
        yield self._row_at(index)
        symbols.call(self.builder, "probad_release", VOID, [mark])

    def _row_at(self, index: ir.Value) -> Row:
        pairs = list(zip(self.row.with_weights, self._stored, strict=True))
        variables = [pair for pair in pairs if pair[0].is_variable]
        for position, (arg, leaves) in enumerate(variables):
            if arg.role == "variable column":
                (value,) = self._entry(arg, leaves, index)
                self.builder.store(value, self.at(self.x, position))
        constants = []
        for arg, leaves in pairs:
            if arg.role == "column":
                constants += self._entry(arg, leaves, index)
            elif arg.role in ("constant", "variable") or arg.is_predictor:
                constants += leaves
        return index, constants

    def _entry(self, typ: ArgumentType, leaves: list[ir.Value], index: ir.Value) -> list[ir.Value]:
        """Load one row of a column, as its leaves: a scalar, or an array's address and shape."""
        builder, context, column = self.builder, self.program.context, typ.stored
        data, shape, strides = leaves[0], leaves[1 : 1 + column.ndim], leaves[1 + column.ndim :]
        if strides:
            start = self.row_of(builder.bitcast(data, BYTES), index, strides[0])
            start = builder.bitcast(start, data.type)
        else:
            start = self.row_of(data, index, frame.product(builder, shape[1:]))
        if isinstance(typ.received, types.Array):
            return [start, *shape[1:], *strides[1:]]
        scalar = context.unpack_value(builder, column.dtype, start)
        if isinstance(column.dtype, types.Complex):
            return [builder.extract_value(scalar, part) for part in range(2)]
        return [context.cast(builder, scalar, column.dtype, typ.received)]
